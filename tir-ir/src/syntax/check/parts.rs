//! The parts of a slice: chunks, windows, the two sides of a split, and its ends.
//!
//! ```text
//! for c in x.chunks_exact(4) { s += c[1]; }   =>   for k in 0..x.len() / 4 { s += x[k * 4 + 1]; }
//! ```
//!
//! A part is a view of the same buffer. The slice is checked once, before it is cut, so its parts lie
//! inside the buffer, and an index into one is checked only where that is not proved needless.

use super::option::Optional;
use super::sequence::Sequence;
use super::shape::Shape;
use super::view::Pick;
use super::{At, Checked, Checker, Operand, Value, View, advise, bare, refuse};
use crate::ir::{BinaryOp, Expr, ExprKind, Range, Scalar, Stmt, Var};
use crate::limits::SIZE;
use crate::syntax::rules::{offset_by, range_between};

/// Each of these also has a `_mut` form, but for `windows`.
pub(super) const METHODS: &[&str] = &[
    "chunks",
    "chunks_exact",
    "rchunks",
    "rchunks_exact",
    "windows",
    "split_at",
    "first",
    "last",
    "get",
    "split_first",
    "split_last",
    "as_chunks",
];

/// A slice that lies inside its buffer.
#[derive(Clone)]
pub(super) struct Slice {
    view: View,
    pub len: Expr,
}

impl Slice {
    pub(super) fn whole(self) -> View {
        self.view
    }

    /// `length` items from `start`, which the caller knows it to have.
    pub(super) fn part(&self, start: impl Into<Expr>, length: impl Into<Expr>) -> Value {
        Value::Reference(self.view.narrowed([Pick::Span(Range::new(start, length))]))
    }

    /// All from `start` on.
    pub(super) fn rest(&self, start: &Expr) -> Value {
        self.part(start, difference(&self.len, start))
    }

    /// Its start, as `count` arrays of `size` items.
    fn arrays(&self, count: &Expr, size: &Expr) -> Value {
        let dims = super::elements::with_indices(std::slice::from_ref(count));
        let start = product(&dims[0].0.expr(), size);
        let array = View {
            is_array: true,
            ..self.view.narrowed([Pick::Span(Range::new(start, size))])
        };
        let shape = Shape::Array(self.view.item_shape().into(), size.clone());
        let arrays = View::of_elements(
            &array.buffer.name.clone(),
            &shape,
            &dims,
            Value::Place(array),
        );
        Value::Reference(View {
            is_inside: true,
            read_only: self.view.read_only,
            ..arrays
        })
    }

    pub(super) fn item(&self, position: impl Into<Expr>) -> Value {
        Value::Reference(self.view.element([position]))
    }
}

/// `a - b`, worked out as far as they are constants.
pub(super) fn difference(a: &Expr, b: &Expr) -> Expr {
    match b.as_int() {
        Some(b) => offset_by(a, -b),
        None => a - b,
    }
}

/// `a * b`, worked out as far as they are constants.
pub(super) fn product(a: &Expr, b: &Expr) -> Expr {
    match (a.as_int(), b.as_int()) {
        (Some(a), Some(b)) if let Some(product) = a.checked_mul(b) => product.into(),
        (Some(1), _) => b.clone(),
        (_, Some(1)) => a.clone(),
        _ => a * b,
    }
}

/// `a / b` for an `a` of zero or more, worked out as far as they are constants.
pub(super) fn quotient(a: &Expr, b: &Expr) -> Expr {
    match (a.as_int(), b.as_int()) {
        (Some(a), Some(b @ 1..)) => (a / b).into(),
        (_, Some(1)) => a.clone(),
        _ => a / b,
    }
}

impl Checker<'_, '_> {
    /// `view`, checked now to lie inside its buffer.
    pub(super) fn inside(&mut self, view: &View) -> View {
        let mut view = self.frozen(view);
        self.check_slices(&mut view, |_| None);
        View {
            is_inside: true,
            ..view
        }
    }

    /// What a method called `name` may do with its receiver: write to it only if it ends in `_mut`.
    pub(super) fn borrowed(&mut self, view: &View, name: &str, at: At) -> Checked<View> {
        let mut view = view.clone();
        match name.ends_with("_mut") {
            true => self.check_writable(&view, at)?,
            false => view.read_only = view.read_only.or(Some("use the method's `_mut` form")),
        }
        Ok(view)
    }

    /// `view` as a slice, for the sake of `user`.
    pub(super) fn slice(&mut self, view: &View, user: At) -> Checked<Slice> {
        if view.rank() != 1 {
            return advise(
                user,
                format!(
                    "this needs one dimension, but `{}` has {}",
                    view.buffer.name,
                    view.rank()
                ),
                "take `.row(i)`, loop over `.rows()`, or lay the rows end to end with `.flatten()`",
            );
        }
        let view = self.inside(view);
        let len = view.shape()[0].cast(Scalar::I64);
        Ok(Slice { view, len })
    }

    /// `view.name(args)`, if that is a part of it or an iterator over its parts.
    pub(super) fn part_method(
        &mut self,
        view: &View,
        call: &syn::ExprMethodCall,
        args: &[Operand],
    ) -> Checked<Option<Value>> {
        let full_name = call.method.to_string();
        let name = full_name.strip_suffix("_mut").unwrap_or(&full_name);
        if !METHODS.contains(&name) || full_name == "windows_mut" {
            return Ok(None);
        }
        let view = self.borrowed(view, &full_name, &call.receiver)?;
        let slice = self.slice(&view, &call.method)?;
        let (any, last) = (slice.len.gt(0), offset_by(&slice.len, -1));
        let pair = |a, b| Value::Tuple(vec![a, b]);
        Ok(Some(match (name, args) {
            ("first", []) => Optional::of(any, slice.item(0)),
            ("last", []) => Optional::of(any, slice.item(last)),
            ("split_first", []) => Optional::of(any, pair(slice.item(0), slice.rest(&1.into()))),
            ("split_last", []) => Optional::of(any, pair(slice.item(&last), slice.part(0, last))),
            ("as_chunks", [])
                if let Some(size) = call.turbofish.as_ref().and_then(|it| it.args.first()) =>
            {
                let value = self.dimension(size)?.into();
                let size = self.part_size(&Operand { value, at: size }, name)?;
                let count = quotient(&slice.len, &size);
                pair(
                    slice.arrays(&count, &size),
                    slice.rest(&product(&count, &size)),
                )
            }
            ("as_chunks", _) => {
                return advise(
                    &call.method,
                    "`as_chunks` needs the length of its arrays",
                    "write `x.as_chunks::<4>()`",
                );
            }
            ("get", [position]) => {
                let position = self.position(position, "`get`")?;
                let is_there = position.ge(0).and(position.lt(&slice.len));
                Optional::of(is_there, slice.item(position))
            }
            ("split_at", [middle]) => {
                let (at, middle) = (middle.at, self.position(middle, "`split_at`")?);
                let message = "cannot split at {}, in a slice of length {}";
                let fits = [middle.ge(0), middle.le(&slice.len)];
                self.require(fits, message, [&middle, &slice.len], at)?;
                pair(slice.part(0, &middle), slice.rest(&middle))
            }
            (_, [size]) if name.contains("chunks") || name == "windows" => {
                let size = self.part_size(size, name)?;
                Value::Sequence(parts(slice, size, name).into())
            }
            _ => {
                let argument = match name {
                    "get" | "split_at" => "i",
                    _ if name.contains("first") || name.contains("last") => "",
                    _ => "size",
                };
                let message = format!("`{full_name}` has the wrong number of arguments");
                let help = format!("write `x.{full_name}({argument})`");
                return advise(&call.method, message, help);
            }
        }))
    }

    /// `view.get(a..b)`, whose range may leave out its ends, if that is what `call` is.
    pub(super) fn get_range(
        &mut self,
        view: &View,
        call: &syn::ExprMethodCall,
    ) -> Checked<Option<Value>> {
        let name = call.method.to_string();
        let ("get" | "get_mut", 1, Some(syn::Expr::Range(range))) =
            (name.as_str(), call.args.len(), call.args.first().map(bare))
        else {
            return Ok(None);
        };
        let view = self.borrowed(view, &name, &call.receiver)?;
        let slice = self.slice(&view, &call.method)?;
        let range = self.slice_range(range, &slice.len)?;
        let range = self.frozen_range(&range);
        let is_there = Expr::all(fits(&range, &slice.len));
        Ok(Some(Optional::of(
            is_there,
            slice.part(range.min, range.extent),
        )))
    }

    /// An argument that counts items, as an `i64` that keeps its value.
    pub(super) fn position(&mut self, operand: &Operand, user: &str) -> Checked<Expr> {
        let value = self.integer_in(operand, user)?;
        self.memo.types.note_counter(value.ty);
        let value = self.widened_loop_var(&value.expr).unwrap_or(value.expr);
        Ok(self.freeze(&value.cast(Scalar::I64)))
    }

    /// The size of chunks or windows, as an index of at least one.
    fn part_size(&mut self, operand: &Operand, method: &str) -> Checked<Expr> {
        let ty = self.integer_in(operand, &format!("`{method}`"))?.ty;
        let size = self.position(operand, method)?;
        let is_unsigned = ty == super::Ty::Usize || self.scalar_of(ty).is_unsigned();
        let is_size = size.is_index() && self.bounds.of(&size).1 <= SIZE.into();
        let is_positive = match is_unsigned && !(is_size && self.is_natural(&size)) {
            true => size.not_equals(0),
            false => size.gt(0),
        };
        let message = format!("`{method}` needs a size of at least 1, not {{}}");
        self.require([is_positive], &message, [&size], operand.at)?;
        if is_size && (!is_unsigned || self.is_natural(&size)) {
            return Ok(size);
        }
        // No slice is longer, so any larger size has the same effect.
        let short = self.unsigned(BinaryOp::Min, size, (SIZE + 1).into());
        Ok(self.define_var(Var::index("size"), &short.max(1)))
    }

    /// Checks those of `conditions` that are not sure to hold. One that is sure to fail is refused.
    pub(super) fn require<const N: usize>(
        &mut self,
        conditions: impl IntoIterator<Item = Expr>,
        message: &str,
        values: [&Expr; N],
        at: At,
    ) -> Checked<()> {
        // The first run only gathers types, and a statement may have no place here.
        if !self.memo.types.is_settled {
            return Ok(());
        }
        let mut doubtful = Vec::from_iter(conditions);
        doubtful.retain(|condition| !self.is_known(condition));
        let constant = |value: &Expr| crate::ir::evaluate(value, &|_| None).ok();
        let fails = |condition: &Expr| constant(condition).is_some_and(|it| it.to_bits() == 0);
        if !self.in_branch && !self.defers_checks && doubtful.iter().any(fails) {
            let fill = |text: String, value: &&Expr| text.replacen("{}", &value.to_string(), 1);
            return Err(refuse(at, values.iter().fold(message.into(), fill)));
        }
        if !doubtful.is_empty() {
            let values = values.into_iter().cloned().collect();
            self.emit(Stmt::assert(Expr::all(doubtful), message, values));
        }
        Ok(())
    }

    /// Checks `picks` against a `view` that lies inside its buffer, so that what they choose does too.
    pub(super) fn stay_inside(&mut self, view: &View, picks: &mut [Pick], at: At) -> Checked<()> {
        let spans = view.picks.iter().zip(view.dims());
        let spans = spans.filter_map(|(pick, dim)| match pick {
            Pick::Span(span) => Some((span, dim)),
            Pick::At(_) => None,
        });
        for ((span, dim), pick) in spans.zip(picks) {
            let length = span.extent.cast(Scalar::I64);
            // Lowering sees to the edges of the buffer itself.
            let has_edges =
                view.remap.is_none() && view.elements.is_none() && !self.is_within_elements(view);
            match pick {
                Pick::At(_) if has_edges && *span == Range::up_to(dim) => {}
                Pick::At(index) => {
                    *index = self.freeze(index);
                    let wide = index.cast(Scalar::I64);
                    let mut limits = match length.kind() {
                        ExprKind::Binary(BinaryOp::Min, a, b) => vec![a, b],
                        _ => vec![&length],
                    };
                    limits.retain(|limit| !(has_edges && **limit == difference(dim, &span.min)));
                    let below = limits.into_iter().map(|limit| wide.lt(limit));
                    let message = format!(
                        "index {{}} is outside a slice of `{}` of length {{}}",
                        view.buffer.name
                    );
                    let conditions = [wide.ge(0)].into_iter().chain(below);
                    self.require(conditions, &message, [&wide, &length], at)?;
                }
                Pick::Span(range) => {
                    *range = self.frozen_range(range);
                    let message = format!(
                        "{{}}..{{}} is outside a slice of `{}` of length {{}}",
                        view.buffer.name
                    );
                    let [start, end] = [&range.min, &range.end()].map(|it| it.cast(Scalar::I64));
                    self.require(fits(range, &length), &message, [&start, &end, &length], at)?;
                }
            }
        }
        Ok(())
    }
}

/// The conditions under which `range` is a part of `0..length`.
fn fits(range: &Range, length: &Expr) -> [Expr; 3] {
    let [start, extent] = [&range.min, &range.extent].map(|it| it.cast(Scalar::I64));
    [start.ge(0), extent.ge(0), extent.le(length - &start)]
}

/// The iterator that the method `name` gives.
fn parts(slice: Slice, size: Expr, name: &str) -> Sequence {
    let len = slice.len.clone();
    if name == "windows" {
        let count = difference(&len, &offset_by(&size, -1));
        return Sequence::made([count], move |at| slice.part(&at[0], &size));
    }
    let (is_reversed, is_even) = (name.starts_with('r'), is_multiple(&len, &size));
    if name.ends_with("exact") || is_even {
        let count = quotient(&len, &size);
        let covered = product(&count, &size);
        let remainder = match is_reversed {
            true => slice.part(0, difference(&len, &covered)),
            false => slice.rest(&covered),
        };
        let items = Sequence::made([count], move |at| match is_reversed {
            true => slice.part(difference(&len, &size) - product(&at[0], &size), &size),
            false => slice.part(product(&at[0], &size), &size),
        });
        return items.leaving(name.ends_with("exact").then_some(remainder));
    }
    let count = quotient(&super::view::shifted(&len, &offset_by(&size, -1)), &size);
    Sequence::made([count], move |at| {
        let passed = product(&at[0], &size);
        let left = range_between(&passed, &len).extent;
        match is_reversed {
            true => slice.part(difference(&left, &size).max(0), size.min(left)),
            false => slice.part(passed, size.min(left)),
        }
    })
}

fn is_multiple(len: &Expr, size: &Expr) -> bool {
    match (len.as_int(), size.as_int(), len.kind()) {
        (Some(len), Some(size @ 1..), _) => len % size == 0,
        (.., ExprKind::Binary(BinaryOp::Mul, a, b)) => {
            len.is_index() && (is_multiple(a, size) || is_multiple(b, size))
        }
        _ => len == size,
    }
}
