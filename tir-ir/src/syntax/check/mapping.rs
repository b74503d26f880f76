//! The arrays that a closure makes: `array.map(f)` and `array::from_fn(f)`.
//!
//! ```text
//! let b: [f32; 2] = from_fn(f);   =>   let mut b = alloc([2]);  b[0] = f(0);  b[1] = f(1);
//! ```
//!
//! The length of a `from_fn` is inferred as the type of a literal is: the first run learns it from
//! the type that the array meets.

use super::array::WRITTEN_OUT;
use super::sequence::callable;
use super::shape::{Shape, constant_length};
use super::{At, Checked, Checker, Memo, Operand, Value, View, address, advise};
use crate::ir::{Expr, Stmt, Var, nest};

/// So many tuples or structs are written out, and can stay in registers. No vector would hold them.
const RECORDS_WRITTEN_OUT: i64 = 16;

/// What the first run learns of the length of a `from_fn`.
#[derive(Clone)]
pub(super) enum Length {
    /// It stands for the length, until that is known.
    Open(Var),
    Constant(i64),
    /// The size or the constant of this name.
    Named(String),
}

impl Memo {
    /// How many types and lengths have been decided.
    pub(super) fn learnt(&self) -> usize {
        let is_known = |length: &&Length| !matches!(length, Length::Open(_));
        self.types.learnt() + self.lengths.values().filter(is_known).count()
    }
}

impl Checker<'_, '_> {
    /// `array.map(function)`.
    pub(super) fn map_array(&mut self, array: &View, function: &Operand) -> Checked<Value> {
        let (at, function) = (function.at, callable(function)?);
        let source = self.read(Value::Place(array.clone()), at)?;
        let source = source.as_view().unwrap_or(array);
        self.made_array(array.shape().remove(0), at, &mut |this, index| {
            let value = this.read(Value::Place(source.element([index])), at)?;
            this.invoke(&function, vec![Operand { value, at }])
        })
    }

    /// `from_fn::<stated>(function)`.
    pub(super) fn array_from_fn(
        &mut self,
        name: &syn::PathSegment,
        function: &Operand,
    ) -> Checked<Value> {
        let (at, function) = (function.at, callable(function)?);
        let stated = super::types::generic_arguments(&name.arguments);
        let open = || Length::Open(Var::index("_"));
        let known = self
            .memo
            .lengths
            .entry(address(name))
            .or_insert_with(open)
            .clone();
        let length = match (stated.get(1), known) {
            (Some(syn::GenericArgument::Type(syn::Type::Infer(_))) | None, known) => {
                self.inferred_length(known)
            }
            (Some(stated), _) => Some(self.dimension(stated)?),
        };
        let Some(length) = length else {
            return advise(
                name,
                "the length of this array is not known",
                "state its type, as in `let a: [f32; 4] = …`",
            );
        };
        self.made_array(length, at, &mut |this, index| {
            let value = this.length_of(index.clone()).into();
            this.invoke(&function, vec![Operand { value, at }])
        })
    }

    fn inferred_length(&self, known: Length) -> Option<Expr> {
        match known {
            Length::Constant(length) => Some(length.into()),
            Length::Named(name) => {
                let sizes = self.on_entry.iter().flat_map(|func| &func.sizes);
                let mut known = sizes.cloned().chain(self.items.outer_named(&name));
                let var = known.find(|var| var.name() == name);
                // A helper that is checked alone has no sizes of the IR's.
                var.or_else(|| self.on_entry.is_none().then(|| Var::index(name)))
                    .map(Into::into)
            }
            Length::Open(var) => (!self.memo.types.is_settled).then(|| var.into()),
        }
    }

    /// Notes that two lengths are the same, and says whether one of them was not known.
    pub(super) fn learn_length(&mut self, a: &Expr, b: &Expr) -> bool {
        let mut was_open = false;
        for length in self.memo.lengths.values_mut() {
            let Length::Open(var) = &*length else {
                continue;
            };
            if let Some((_, other)) = [(a, b), (b, a)]
                .into_iter()
                .find(|(own, _)| own.as_var() == Some(var))
            {
                let named = other
                    .as_var()
                    .filter(|it| it.name() != "_")
                    .map(|it| Length::Named(it.name().into()));
                *length = (constant_length(other).map(Length::Constant).or(named))
                    .unwrap_or(length.clone());
                was_open = true;
            }
        }
        was_open
    }

    /// A new array of what `item` gives for each index, in order.
    fn made_array(
        &mut self,
        length: Expr,
        at: At,
        item: &mut dyn FnMut(&mut Self, &Expr) -> Checked<Value>,
    ) -> Checked<Value> {
        let (loops, names) = (
            self.loops_over(std::slice::from_ref(&length), None)?,
            self.block_names.mark(),
        );
        let index = loops[0].0.expr();
        let mut item = |this: &mut Self, index: &Expr| {
            let value = item(this, index)?;
            this.element_value(value, "an array", at)
        };
        let (mut body, (value, shape)) = self.capture(|this| {
            this.enter(&loops);
            item(this, &index)
        })?;
        let most = if value.is_compound() {
            RECORDS_WRITTEN_OUT
        } else {
            WRITTEN_OUT
        };
        let array = self.new_array(&Shape::Array(shape.into(), length.clone()));
        let store = |this: &mut Self, index: &Expr, value| {
            this.initialise(&array.element([index]).contents(), value)
        };
        match constant_length(&length).filter(|length| *length <= most) {
            Some(length) => {
                self.block_names.release(names);
                for index in (0..length).map(Expr::from) {
                    let (value, _) = item(self, &index)?;
                    store(self, &index, value);
                }
            }
            None => {
                let (stores, ()) = self.capture(|this| {
                    store(this, &index, value);
                    Ok(())
                })?;
                body.extend(stores);
                self.emit(nest(&loops, Stmt::seq(body)));
            }
        }
        Ok(Value::Owned(array))
    }
}
