//! `Vec`s that keep their length, which are temporaries like any other.
//!
//! ```text
//! let v: Vec<f32> = x.iter().map(f).collect();   =>   let v = alloc([x.len()]); for k in … { v[k] = f(x[k]); }
//! ```
//!
//! Where only running an iterator can count its items, there is room for as many as it may have.

use std::rc::Rc;

use super::search::pair;
use super::sequence::Sequence;
use super::shape::Shape;
use super::stream::{Stops, get, set};
use super::view::Pick;
use super::{At, Checked, Checker, Value, View, address, advise, refuse};
use crate::ext::*;
use crate::ir::{Buffer, Expr, Range, Scalar, Stmt};
use crate::limits::SIZE;
use crate::syntax::stage::stage;

/// What to do in place of changing the length of a `Vec`.
pub(super) const FIXED_LENGTH: &str = "a `Vec` in a kernel keeps its length: write `vec![0.0; n]` and index it, or `.collect()` an iterator";

impl Checker<'_, '_> {
    /// The expression that `parse` makes of the tokens of `call`. Every run gets the same one.
    pub(super) fn expansion_of(
        &mut self,
        call: &syn::Macro,
        parse: impl FnOnce(syn::parse::ParseStream) -> syn::Result<syn::Expr>,
    ) -> Checked<Rc<syn::Expr>> {
        if let Some(known) = self.memo.callables.get(&address(&call.tokens)) {
            return Ok(known.clone());
        }
        let parsed = Rc::new(call.parse_body_with(parse)?);
        self.memo
            .callables
            .insert(address(&call.tokens), parsed.clone());
        Ok(parsed)
    }

    /// `vec![value; length]` or `vec![a, b, c]`.
    pub(super) fn vec_macro(&mut self, call: &syn::Macro) -> Checked<Value> {
        if call.tokens.is_empty() {
            return advise(call, "this `Vec` has no items", FIXED_LENGTH);
        }
        let array = self.expansion_of(call, |input| {
            let items: proc_macro2::TokenStream = input.parse()?;
            syn::parse2(quote::quote_spanned!(call.delimiter.span().join()=> [#items]))
        })?;
        let syn::Expr::Repeat(repeat) = &*array else {
            return self.eval(&array);
        };
        let operands = self.operands([&*repeat.expr, &*repeat.len])?;
        let length = self.position(&operands[1], "a length")?;
        let length = self.possible_length(length, &repeat.len)?;
        let (value, item) =
            self.element_value(operands[0].value.clone(), "a `Vec`", &repeat.expr)?;
        let value = self.evaluated(value);
        let view = self.new_vector(&item, &[length]);
        self.allocate_vector(&view);
        // An allocation starts as zeros.
        if !matches!(&value, Value::Scalar(it) if it.expr.as_number().is_some_and(|it| it.to_bits() == 0))
        {
            self.fill_vector(&view, &|_| value.clone(), call)?;
        }
        Ok(Value::Owned(view))
    }

    /// A buffer of `item`s, which is yet to be allocated.
    fn new_vector(&mut self, item: &Shape, dims: &[Expr]) -> View {
        let (name, dims) = (
            self.subject.clone(),
            Vec::from_iter(dims.iter().map(|dim| self.without_lets(dim))),
        );
        let view = match item {
            Shape::Number(ty) => View::whole(Buffer::new(name, self.scalar_of(*ty), &dims), *ty),
            _ => self.buffer_of(&name, item, &dims, &mut |_, name, elem, dims| {
                Buffer::new(name, elem, dims)
            }),
        };
        // Like an array, it is a value.
        View {
            is_array: dims.len() == 1,
            ..view
        }
    }

    fn allocate_vector(&mut self, view: &View) {
        view.storage()
            .iter()
            .for_each(|buffer| self.allocate(buffer));
    }

    /// A stage that sets each element of `view` to the `item` at its indices.
    fn fill_vector(&mut self, view: &View, item: &dyn Fn(&[Expr]) -> Value, at: At) -> Checked<()> {
        let loops = self.loops_over(&view.shape(), None)?;
        let indices = Vec::from_iter(loops.iter().map(|(var, _)| var.expr()));
        let (stmts, ()) = self.capture(|this| {
            this.enter(&loops);
            this.write(
                &Value::Place(view.element(&indices)),
                at,
                item(&indices),
                at,
            )
        })?;
        let name = self.block_names.claim(&view.buffer.name);
        self.emit(stage(&name, &loops, &[], None, Stmt::seq(stmts)));
        Ok(())
    }

    /// `view.to_vec()`.
    pub(super) fn copy_to_vector(&mut self, view: &View, at: At) -> Checked<Value> {
        let from = self.inside(view);
        let to = self.new_vector(&from.item_shape(), &from.shape());
        self.allocate_vector(&to);
        self.fill_vector(&to, &|indices| Value::Place(from.element(indices)), at)?;
        Ok(Value::Owned(to))
    }

    /// `items.collect()`.
    pub(super) fn collect(
        &mut self,
        items: &Sequence,
        call: &syn::ExprMethodCall,
    ) -> Checked<Value> {
        let (at, items): (At, _) = (&call.receiver, self.frozen_sequence(items));
        let Some(room) = items
            .most_items()
            .filter(|most| self.bounds.of(most).0 <= SIZE.into())
        else {
            let help = "put a `.take(n)` before it, to say how many there may be";
            return advise(
                &call.method,
                "a kernel cannot tell how much room these items need",
                help,
            );
        };
        let is_full = items.has_places() && items.is_line();
        let (room, subject) = (self.freeze(&room), self.subject.clone());
        let count = (!is_full).then(|| self.state("count", 0));
        let items = if is_full {
            self.numbered_items(&items, &call.method)?
        } else {
            items
        };
        let (start, mut vector) = (super::now(), None::<View>);
        let mut push = |this: &mut Self, item| {
            let (position, item) = match &count {
                Some(count) => (get(count), item),
                None => {
                    let (position, item) = pair(item);
                    (this.scalar_in(position, at)?.expr, item)
                }
            };
            let (value, shape) = this.element_value(item, "a `Vec`", at)?;
            if matches!(&shape, Shape::Array(_, length) if length.free_vars().iter().any(|var| var.id() > start))
            {
                return advise(
                    at,
                    "the rows of a `Vec` must all have one length",
                    "write `vec![vec![0.0; n]; m]`, and set its elements",
                );
            }
            this.subject.clone_from(&subject);
            let view =
                vector.get_or_insert_with(|| this.new_vector(&shape, std::slice::from_ref(&room)));
            this.write(&Value::Place(view.element([&position])), at, value, at)?;
            this.out
                .extend(count.iter().map(|count| set(count, &position + 1)));
            Ok(())
        };
        let (stmts, ()) =
            self.capture(|this| this.drive(&items, &Stops::default(), &mut push, at))?;
        let mut view = vector.ok_or_else(|| refuse(at, "this iterator has no items"))?;
        self.allocate_vector(&view);
        self.out.extend(stmts);
        if let Some(count) = count {
            let length = self.define("length", &get(&count).cast(Scalar::I64));
            view = view.narrowed([Pick::Span(Range::up_to(length))]);
            (view.is_inside, view.is_array) = (true, true);
        }
        let value = Value::Owned(view);
        for stated in call.turbofish.iter().flat_map(|list| &list.args) {
            match stated {
                syn::GenericArgument::Type(ty) => self.ascribe(&value, ty, at)?,
                other => return Err(refuse(other, "expected a type")),
            }
        }
        Ok(value)
    }
}
