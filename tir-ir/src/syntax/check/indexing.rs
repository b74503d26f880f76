//! `base[index]`, where the base may be a struct with an `impl Index`.
//!
//! ```text
//! v[i] += w[j];   =>   *v.index_mut(i) += *w.index(j);
//! ```
//!
//! As in Rust, the place of an assignment or of a `&mut` takes `index_mut`, and any other takes `index`.

use super::shape::Shape;
use super::{At, Checked, Checker, Operand, Value, View, address, advise, bare};

impl Checker<'_, '_> {
    /// Notes that `place` is about to be assigned, or borrowed as mutable.
    pub(super) fn note_written(&mut self, mut place: &syn::Expr) {
        loop {
            place = match bare(place) {
                syn::Expr::Field(field) => &field.base,
                syn::Expr::Index(index) => {
                    self.written_places.insert(address(index));
                    &index.expr
                }
                _ => return,
            };
        }
    }

    /// `base[index]`. In `base[i][j]`, the first index may leave dimensions for the second.
    pub(super) fn index(&mut self, expr: &syn::ExprIndex, is_partial: bool) -> Checked<Value> {
        let base = match bare(&expr.expr) {
            syn::Expr::Index(inner) => self.nested(inner, |this| this.index(inner, true))?,
            other => self.eval(other)?,
        };
        let is_written = self.written_places.remove(&address(expr));
        if base.record().is_some() {
            return self.index_struct(base, expr, is_written);
        }
        let is_tuple =
            |view: &View| view.is_record() && matches!(view.item_shape(), Shape::Tuple(_));
        let help = match (&base, base.as_view()) {
            (_, Some(view)) if !is_tuple(view) => {
                return self.index_view(view, expr, is_partial).map(Value::Place);
            }
            (Value::Tuple(_), _) | (_, Some(_)) => {
                "write `.0` for its first item, or make it an array"
            }
            (Value::Sequence(_), _) => "write `.nth(i)`, or `.collect()` it into a `Vec` first",
            (Value::Optional(_), _) => "write `.unwrap()` first, or use `if let`",
            _ => {
                "only buffers, arrays and tables have elements: state the type of a table from outside the macro, as in `const TABLE: [[f32; 3]];`"
            }
        };
        let message = format!("{} cannot be indexed", base.description());
        advise(&expr.expr, message, help)
    }

    fn index_struct(
        &mut self,
        base: Value,
        expr: &syn::ExprIndex,
        is_written: bool,
    ) -> Checked<Value> {
        let (trait_name, name) = match is_written {
            true => ("IndexMut", "index_mut"),
            false => ("Index", "index"),
        };
        let (mut methods, at): (_, At) = (self.namesakes(name), &*expr.expr);
        methods.retain(|it| it.is_of_trait);
        let owner = base.record().map_or(String::new(), |it| it.name());
        let value = self.evaluated(base);
        let args = self.operands_after(vec![Operand { value, at }], [&*expr.index])?;
        let Some(method) = self.fittest(methods, &args) else {
            return advise(
                expr,
                format!("a `{owner}` has no `{trait_name}` for this index"),
                format!(
                    "index one of its fields, or write `impl std::ops::{trait_name}<…> for {owner}` inside `tir!`"
                ),
            );
        };
        let mut place = self.call_method(&method, args, &*expr.index)?;
        if let (Value::Reference(view), false) = (&mut place, is_written) {
            view.read_only = Some("borrow it first, as in `(&mut v[i]).method()`");
        }
        Ok(place.dereferenced())
    }
}
