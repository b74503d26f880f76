//! Rows, columns, transposes and other shapes of a buffer, under the names that `ndarray` gives them.
//!
//! ```text
//! let m = x.reshape([M, N]); m.column(j)[i]   =>   assert!(M * N == x.len()); x[i * N + j]
//! ```
//!
//! Nothing is copied: a [`Remap`] turns the indices of the new shape into those of the old. They are
//! checked against the new shape, since one that is too large may well land inside the buffer.

use super::parts::{product, quotient};
use super::sequence::Sequence;
use super::view::{Pick, shifted};
use super::{Checked, Checker, Operand, Value, View, advise, bare, counted};
use crate::ir::{Expr, Range, Scalar};
use crate::limits::SIZE;

/// Those that give a view or an iterator also have a `_mut` form.
pub(super) const METHODS: &[&str] = &[
    "row",
    "column",
    "rows",
    "columns",
    "outer_iter",
    "axis_iter",
    "index_axis",
    "indexed_iter",
    "nrows",
    "ncols",
    "len_of",
    "t",
    "diag",
    "reshape",
    "flatten",
    "as_flattened",
    "view",
];

/// A view with dimensions of its own.
pub(super) struct Remap {
    pub base: View,
    pub shape: Vec<Expr>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The same elements, in row-major order.
    Reshape,
    /// The dimensions in reverse.
    Transpose,
    Diagonal,
}

impl Remap {
    /// The element of the base that is at `indices` here.
    pub(super) fn element(&self, indices: Vec<Expr>) -> View {
        let indices: Vec<Expr> = match self.kind {
            Kind::Transpose => indices.into_iter().rev().collect(),
            Kind::Diagonal => vec![indices[0].clone(); self.base.rank()],
            Kind::Reshape => reshaped(&indices, &self.shape, &self.base.shape()),
        };
        self.base.picked(&mut indices.into_iter().map(Pick::At))
    }
}

/// The indices within the shape `to` of the element that is at `indices` within the shape `from`.
fn reshaped(indices: &[Expr], from: &[Expr], to: &[Expr]) -> Vec<Expr> {
    // A dimension that both have keeps its index, which saves dividing.
    match (from, to) {
        ([a, from @ ..], [b, to @ ..]) if a == b => {
            [&indices[..1], &reshaped(&indices[1..], from, to)].concat()
        }
        ([from @ .., a], [to @ .., b]) if a == b => {
            let (leading, last) = indices.split_at(from.len());
            [&reshaped(leading, from, to), last].concat()
        }
        _ => {
            let step = |flat: Expr, (index, dim): (&Expr, &Expr)| match flat.as_int() {
                Some(0) => index.cast(Scalar::I64),
                _ => shifted(&product(&flat, dim), index),
            };
            let mut flat = indices.iter().zip(from).fold(0.into(), step);
            let mut found = Vec::new();
            for (axis, dim) in to.iter().enumerate().rev() {
                found.push(if axis == 0 { flat.clone() } else { &flat % dim });
                flat = quotient(&flat, dim);
            }
            found.into_iter().rev().collect()
        }
    }
}

impl View {
    fn remapped(self, kind: Kind, shape: Vec<Expr>) -> Self {
        let whole = |dim| Pick::Span(Range::up_to(dim));
        let (picks, base) = (shape.iter().map(whole).collect(), self.clone());
        Self {
            picks,
            is_array: false,
            remap: Some(Remap { base, shape, kind }.into()),
            ..self
        }
    }

    /// The part at these indices, and all of each dimension that has none.
    fn lane(&self, indices: impl IntoIterator<Item = Option<Expr>>) -> Self {
        let pick = |(index, dim): (Option<Expr>, Expr)| {
            index.map_or(Pick::Span(Range::up_to(dim)), Pick::At)
        };
        self.narrowed(indices.into_iter().zip(self.shape()).map(pick))
    }

    /// The same elements as a part of the buffer's own dimensions, if they are one.
    pub(super) fn as_region(&self) -> Option<Self> {
        let Some(remap) = &self.remap else {
            return Some(self.clone());
        };
        let first = self.first_indices();
        let plain = match (remap.kind, self.picks.last()) {
            _ if self.rank() == 0 => remap.element(first),
            _ if self.rank() > 1 => return None,
            (Kind::Transpose, _) => remap.base.narrowed(self.picks.iter().rev().cloned()),
            (Kind::Reshape, Some(Pick::Span(run))) => {
                let (from, to) = (&remap.shape, remap.base.shape());
                let (last, leading) = to.split_last()?;
                // The run must not cross the end of a row of the base.
                if from.last() != Some(last) && !from.starts_with(leading) {
                    return None;
                }
                let mut start = reshaped(&first, from, &to);
                let run = Pick::Span(Range::new(start.pop()?, &run.extent));
                (remap.base).narrowed(start.into_iter().map(Pick::At).chain([run]))
            }
            _ => return None,
        };
        let read_only = self.read_only;
        Self { read_only, ..plain }.as_region()
    }
}

impl Checker<'_, '_> {
    /// `view.name(args)`, if it is one of these methods. It evaluates the arguments.
    pub(super) fn axis_method(
        &mut self,
        view: &View,
        call: &syn::ExprMethodCall,
    ) -> Checked<Option<Value>> {
        let (full_name, method) = (call.method.to_string(), &call.method);
        let name = full_name.strip_suffix("_mut").unwrap_or(&full_name);
        if !METHODS.contains(&name) {
            return Ok(None);
        }
        self.note_beyond_rust(name != "as_flattened");
        // A slice of arrays has two dimensions, but to `reshape`, which moves its items whole.
        let view = if view.rank() == 1 && name != "reshape" {
            view.unnested()
        } else {
            view.clone()
        };
        let view = self.borrowed(&view, &full_name, &call.receiver)?;
        let (view, rank) = (self.inside(&view), view.rank());
        let (shape, args) = (view.shape(), Vec::from_iter(&call.args));
        if rank != 2 && ["row", "column", "nrows", "ncols", "diag"].contains(&name) {
            let has = counted(rank, "dimension", "dimensions");
            return advise(
                method,
                format!("`{full_name}` needs 2 dimensions, but this has {has}"),
                "give it a shape with `.reshape([M, N])`, or use `.index_axis(Axis(0), i)`",
            );
        }
        Ok(Some(match (name, &args[..]) {
            ("view", []) => Value::Reference(view),
            ("nrows", []) => self.length_of(shape[0].clone()).into(),
            ("ncols", []) => self.length_of(shape[1].clone()).into(),
            ("len_of", [axis]) => {
                let axis = self.axis_number(axis, rank)?;
                self.length_of(shape[axis].clone()).into()
            }
            ("row", [index]) => self.at_index(&view, 0, index)?,
            ("column", [index]) => self.at_index(&view, 1, index)?,
            ("index_axis", [axis, index]) => {
                let axis = self.axis_number(axis, rank)?;
                self.at_index(&view, axis, index)?
            }
            ("rows", []) => lanes(view, |axis| axis + 1 < rank),
            ("columns", []) => lanes(view, |axis| axis > 0),
            ("outer_iter", []) => lanes(view, |axis| axis == 0),
            ("axis_iter", [axis]) => {
                let chosen = self.axis_number(axis, rank)?;
                lanes(view, |axis| axis == chosen)
            }
            ("indexed_iter", []) => {
                let like = self.length_of(0.into());
                let items = Sequence::made(shape, move |at| {
                    let mut point =
                        Vec::from_iter(at.iter().map(|it| like.with(it.clone()).into()));
                    let point = match rank {
                        1 => point.remove(0),
                        _ => Value::Tuple(point),
                    };
                    Value::Tuple(vec![point, Value::Reference(view.element(at))])
                });
                Value::Sequence(items.into())
            }
            ("t", []) => {
                let reversed = shape.into_iter().rev().collect();
                Value::Reference(view.remapped(Kind::Transpose, reversed))
            }
            ("diag", []) => {
                let length = match shape[0] == shape[1] {
                    true => shape[0].clone(),
                    false => shape[0].min(&shape[1]),
                };
                Value::Reference(view.remapped(Kind::Diagonal, vec![length]))
            }
            ("flatten" | "as_flattened", [])
                if rank == 1 && matches!(view.item_shape(), super::shape::Shape::Array(..)) =>
            {
                return advise(
                    method,
                    "the numbers of these arrays do not lie in one buffer",
                    "write `.iter().flatten()`",
                );
            }
            ("as_flattened", []) if rank != 2 => {
                return advise(
                    method,
                    "`as_flattened` needs a slice of arrays of numbers",
                    "write `.flatten()`, which joins every dimension",
                );
            }
            ("flatten", []) if rank == 1 => Value::Reference(view),
            ("flatten" | "as_flattened", []) => {
                Value::Reference(view.remapped(Kind::Reshape, vec![count(&shape)]))
            }
            ("reshape", [dims]) => Value::Reference(self.reshape(view, dims)?),
            _ => {
                let arguments = match name {
                    "row" | "column" => "i",
                    "index_axis" => "Axis(0), i",
                    "axis_iter" | "len_of" => "Axis(0)",
                    "reshape" => "[M, N]",
                    _ => "",
                };
                let message = format!("`{full_name}` has the wrong number of arguments");
                return advise(
                    method,
                    message,
                    format!("write `a.{full_name}({arguments})`"),
                );
            }
        }))
    }

    /// The `n` of `Axis(n)`.
    fn axis_number(&mut self, axis: &syn::Expr, rank: usize) -> Checked<usize> {
        let number = match bare(axis) {
            syn::Expr::Call(call)
                if let syn::Expr::Path(name) = &*call.func
                    && name
                        .path
                        .segments
                        .last()
                        .is_some_and(|it| it.ident == "Axis")
                    && call.args.len() == 1 =>
            {
                self.integer(&call.args[0], "`Axis`")?.expr.as_int()
            }
            _ => None,
        };
        match number.and_then(|number| usize::try_from(number).ok()) {
            Some(number) if number < rank => Ok(number),
            _ => advise(
                axis,
                "this is not an axis of the buffer",
                format!("write one from `Axis(0)` to `Axis({})`", rank - 1),
            ),
        }
    }

    /// What `view` has at `index` along `axis`.
    fn at_index(&mut self, view: &View, axis: usize, at: &syn::Expr) -> Checked<Value> {
        let value = self.eval(at)?;
        let (index, dim) = (
            self.position(&Operand { value, at }, "an index")?,
            &view.shape()[axis],
        );
        let message = format!(
            "index {{}} is outside dimension {axis} of `{}`, of length {{}}",
            view.buffer.name
        );
        // A statement would cost a formula its blocks, and an element of a whole buffer is checked anyway.
        let is_checked_later = self.formula.is_some() && view.is_whole();
        if !is_checked_later {
            self.require([index.ge(0), index.lt(dim)], &message, [&index, dim], at)?;
        }
        let indices = (0..=axis).map(|other| (other == axis).then(|| index.clone()));
        Ok(Value::Reference(view.lane(indices)))
    }

    fn reshape(&mut self, view: View, dims: &syn::Expr) -> Checked<View> {
        let written = match bare(dims) {
            syn::Expr::Array(list) => self.operands(&list.elems)?,
            syn::Expr::Tuple(list) => self.operands(&list.elems)?,
            _ => Vec::new(),
        };
        if written.is_empty() {
            let help = "write the dimensions in brackets, as in `[M, N]`";
            return advise(dims, "expected a shape", help);
        }
        let mut shape = Vec::new();
        for operand in &written {
            let dim = self.position(operand, "a dimension")?;
            let dim = self.without_lets(&dim);
            // Arithmetic on data wraps, so a product of it is kept in range.
            let (before, all) = (count(&shape), product(&count(&shape), &dim));
            let limit =
                (!all.is_index()).then(|| dim.le(quotient(&SIZE.into(), &at_least_one(&before))));
            let conditions = [dim.ge(0)].into_iter().chain(limit);
            self.require(conditions, "a dimension cannot be {}", [&dim], operand.at)?;
            shape.push(dim);
        }
        let (old, new) = (count(&view.shape()), count(&shape));
        let message = format!(
            "cannot give the {{}} elements of `{}` a shape of {{}}",
            view.buffer.name
        );
        self.require([old.equals(&new)], &message, [&old, &new], dims)?;
        Ok(view.remapped(Kind::Reshape, shape))
    }
}

fn at_least_one(count: &Expr) -> Expr {
    count
        .as_int()
        .map_or(count.max(1), |count| count.max(1).into())
}

/// How many elements `shape` has.
fn count(shape: &[Expr]) -> Expr {
    let times = |count: Expr, dim: &Expr| product(&count, &dim.cast(Scalar::I64));
    shape.iter().fold(1.into(), times)
}

/// The parts of `view` at each point of the axes that `is_outer` picks.
fn lanes(view: View, is_outer: impl Fn(usize) -> bool) -> Value {
    let shape = view.shape();
    let outer = Vec::from_iter((0..shape.len()).map(is_outer));
    let extents = shape.into_iter().zip(&outer).filter(|(_, outer)| **outer);
    let mut extents = Vec::from_iter(extents.map(|(dim, _)| dim));
    if extents.is_empty() {
        extents.push(1.into());
    }
    let items = Sequence::made(extents, move |at| {
        let mut at = at.iter().cloned();
        let indices = outer.iter().map(|outer| outer.then(|| at.next()).flatten());
        Value::Reference(view.lane(indices))
    });
    Value::Sequence(items.into())
}
