//! Arrays as values: literals and copies.
//!
//! ```text
//! let mut b = a;   =>   let mut b = alloc([3]);  b[0] = a[0];  b[1] = a[1];  b[2] = a[2];
//! ```
//!
//! An array is always in memory, and the normal form makes variables of a small one. One that can
//! never change is as good as its copy, so reading it copies nothing.

use super::operator::assignable;
use super::shape::{Shape, constant_length};
use super::{At, Checked, Checker, Class, Value, View, advise, bare, refuse};
use crate::ir::{Expr, Range, Scalar, Stmt, Var, nest};
use crate::syntax::stage::Loops;

/// A loop over an array of this many numbers is written out. It is the length of the narrowest vector.
pub(super) const WRITTEN_OUT: i64 = 4;

pub(super) const IMMUTABLE: &str = "declare it with `let mut`";

/// A value in an array expression, and where it goes.
struct Entry<'e> {
    indices: Vec<Expr>,
    repeats: Loops,
    value: Value,
    at: At<'e>,
}

impl Checker<'_, '_> {
    /// `[a, b, c]` or `[value; length]`, nested to any depth.
    pub(super) fn array(&mut self, expr: &syn::Expr) -> Checked<View> {
        let mut entries = Vec::new();
        let shape = self.array_entries(expr, &mut Vec::new(), &mut entries)?;
        let view = self.new_array(&shape);
        for entry in entries {
            let place = Value::Place(view.element(entry.indices));
            let (stores, ()) =
                self.capture(|this| this.write(&place, entry.at, entry.value, entry.at))?;
            self.emit(nest(&entry.repeats, Stmt::seq(stores)).duplicate());
        }
        Ok(view)
    }

    /// A local array of the type `shape`, named after what is being defined.
    pub(super) fn new_array(&mut self, shape: &Shape) -> View {
        match self.locals(&self.subject.clone(), shape) {
            Value::Place(view) => view,
            _ => unreachable!("an array is one place"),
        }
    }

    /// Collects the values in `expr`, which lies at `path`, and gives its type.
    fn array_entries<'e>(
        &mut self,
        expr: &'e syn::Expr,
        path: &mut Vec<(Expr, Option<Range>)>,
        entries: &mut Vec<Entry<'e>>,
    ) -> Checked<Shape> {
        let (length, items): (Expr, Vec<_>) = match bare(expr) {
            syn::Expr::Array(list) => {
                let items = list.elems.iter().zip(0..);
                let items = items.map(|(item, at)| (item, (Expr::from(at), None)));
                ((list.elems.len() as i64).into(), items.collect())
            }
            syn::Expr::Repeat(repeat) => {
                let length = self.integer(&repeat.len, "a length")?.expr;
                let length = self.freeze(&length.cast(Scalar::I64));
                let step = (Var::index("i").into(), Some(Range::up_to(&length)));
                (length, vec![(&*repeat.expr, step)])
            }
            _ => {
                let value = self.eval(expr)?;
                let (value, shape) = self.element_value(value, "an array", expr)?;
                let repeats = path
                    .iter()
                    .filter_map(|(index, range)| Some((index.as_var()?.clone(), range.clone()?)));
                entries.push(Entry {
                    indices: path.iter().map(|(index, _)| index.clone()).collect(),
                    repeats: repeats.collect(),
                    value: self.evaluated(value),
                    at: expr,
                });
                return Ok(shape);
            }
        };
        let mut first: Option<Shape> = None;
        for (item, step) in items {
            path.push(step);
            let shape = self.nested(item, |this| this.array_entries(item, path, entries))?;
            path.pop();
            match (&*first.get_or_insert_with(|| shape.clone()), &shape) {
                // Storing a number checks it, and has more advice to give.
                (Shape::Number(_), Shape::Number(_)) => {}
                (first, shape) if self.unify_shapes(first, shape) => {}
                (first, shape) => {
                    let (expected, found) = (self.shape_name(first), self.shape_name(shape));
                    let message = format!("expected `{expected}`, found `{found}`");
                    return advise(item, message, "the items of an array all have one type");
                }
            }
        }
        match first {
            Some(item) => Ok(Shape::Array(item.into(), length)),
            None => advise(
                expr,
                "an array needs at least one element",
                "write `alloc::<f32>([0])` for an empty buffer",
            ),
        }
    }

    /// What `value` holds and its type, if that is one which `holder` can have for its elements.
    pub(super) fn element_value(
        &mut self,
        value: Value,
        holder: &str,
        at: At,
    ) -> Checked<(Value, Shape)> {
        let value = if value.is_composite() {
            self.read(value.dereferenced(), at)?
        } else {
            let number = self.scalar_in(value, at)?;
            self.expect_class(&number, Class::Element, holder, at)?;
            self.expect_lanes(&number, 1, at)?;
            number.into()
        };
        match Shape::of(&value) {
            Some(shape) => Ok((value, shape)),
            None => Err(refuse(
                at,
                format!("{holder} holds only numbers, and arrays, tuples and structs of them"),
            )),
        }
    }

    /// The value of the array at `view`.
    pub(super) fn array_value(&mut self, view: &View, at: At) -> Checked<Value> {
        let storage = view.storage();
        if !storage.iter().all(|it| self.unchanging.contains(it)) {
            self.check_read_in_formula(view, at)?;
            return Ok(Value::Owned(self.copy_of_array(view)));
        }
        let view = View {
            read_only: Some(IMMUTABLE),
            ..self.frozen(view)
        };
        // A copy would fail here if the array lay outside its buffer.
        if view.picks.len() > 1 && constant_length(&view.shape()[0]) > Some(0) {
            let first = view.element([0]).contents();
            self.discard(first.leaves()[0].clone(), at)?;
        }
        Ok(Value::Place(view))
    }

    /// `value.into_iter()`, if it is an array and not a reference to one.
    pub(super) fn items_by_value(
        &mut self,
        value: &Value,
        may_change: bool,
        at: At,
    ) -> Checked<Option<Value>> {
        if !matches!(value, Value::Place(view) | Value::Owned(view) if view.is_array) {
            return Ok(None);
        }
        let array = if may_change {
            self.read(value.clone(), at)?
        } else {
            value.clone()
        };
        Ok(Some(Value::Sequence(
            self.sequence_in(array, at)?.copied().into(),
        )))
    }

    pub(super) fn copy_of_array(&mut self, view: &View) -> View {
        let length = view.shape().remove(0);
        let copy = self.new_array(&Shape::Array(view.item_shape().into(), length));
        self.copy_array(&copy, view);
        copy
    }

    /// Copies between two arrays of one type. They cannot overlap, unless they are the same.
    pub(super) fn copy_array(&mut self, to: &View, from: &View) {
        let (to, from) = (self.frozen(to), self.frozen(from));
        let copied = self.for_each_index(&to, &mut |this, index| {
            let [to, from] = [&to, &from].map(|view| view.element([index]).contents());
            this.initialise(&to, from);
            Ok(())
        });
        debug_assert!(copied.is_ok(), "its steps cannot be refused");
    }

    /// Emits `step` for each index of `array`, in order.
    pub(super) fn for_each_index(
        &mut self,
        array: &View,
        step: &mut dyn FnMut(&mut Self, &Expr) -> Checked<()>,
    ) -> Checked<()> {
        let length = array.shape().remove(0);
        let is_small = |numbers| numbers <= WRITTEN_OUT;
        if let Some(length) = constant_length(&length).filter(|length| is_small(*length))
            && array.item_shape().numbers().is_some_and(is_small)
        {
            return (0..length).try_for_each(|index| step(self, &index.into()));
        }
        let loops = self.loops_over(&[length], None)?;
        let (stmts, ()) = self.capture(|this| {
            this.enter(&loops);
            step(this, &loops[0].0.expr())
        })?;
        self.emit(nest(&loops, Stmt::seq(stmts)));
        Ok(())
    }

    /// `target = value`, for an array, a tuple or a struct that has been evaluated.
    pub(super) fn write_composite(
        &mut self,
        target: &Value,
        place: At,
        value: Value,
        at: At,
    ) -> Checked<()> {
        let value = self.opened(value.dereferenced(), at)?;
        let parts = match (target, value.as_view()) {
            // `[a, b] = array`.
            (Value::Tuple(targets), Some(array))
                if constant_length(&array.shape()[0]) == Some(targets.len() as i64) =>
            {
                let item = |index| Value::Place(array.element([index as i64]));
                (0..targets.len()).map(item).collect()
            }
            _ => match Shape::of(&target.clone().dereferenced()) {
                Some(Shape::Number(super::Ty::Literal)) => {
                    return advise(
                        at,
                        format!("expected a number, found {}", value.description()),
                        "a `let` with no value needs the type written, as in `let p: Point;`",
                    );
                }
                Some(shape) => {
                    self.expect_shape(&value, &shape, at)?;
                    value.parts().to_vec()
                }
                None => return assignable(target, place).map(drop),
            },
        };
        if let (Some(to), Some(from)) = (target.as_view(), value.as_view()) {
            self.check_writable(to, place)?;
            self.check_bounds(to, place)?;
            self.copy_array(to, from);
            return Ok(());
        }
        let targets = self.opened(target.clone(), place)?;
        (targets.parts().iter().zip(parts))
            .try_for_each(|(target, part)| self.write(target, place, part, at))
    }

    /// `value` as that of an immutable variable, which takes over the arrays in it.
    pub(super) fn held_as(&mut self, value: Value, help: &'static str) -> Value {
        match value {
            Value::Owned(view) => {
                self.unchanging.extend(view.storage());
                Value::Place(View {
                    read_only: Some(help),
                    ..view
                })
            }
            other => other.map_parts(|part| self.held_as(part, help)),
        }
    }

    /// [`Checker::variables`], but a new array in `value` is its own place.
    pub(super) fn variables_taking(&mut self, name: &str, value: &Value, at: At) -> Checked<Value> {
        match value {
            Value::Owned(view) => Ok(Value::Place(view.clone())),
            _ if value.is_compound() => {
                value.try_map_named(name, |name, part| self.variables_taking(name, part, at))
            }
            _ => self.variables(name, value, at),
        }
    }
}
