//! The parts of a slice: chunks, windows, the two sides of a split, and its ends.
//!
//! ```text
//! for c in x.chunks_exact(4) { s += c[1]; }   =>   for k in 0..x.len() / 4 { s += x[k * 4 + 1]; }
//! ```
//!
//! A part is a view of the same buffer. The slice is checked once, before it is cut, so its parts lie
//! inside the buffer, and an index into one is checked only where that is not proved needless.

use super::library::OF_SLICES;
use super::option::Optional;
use super::sequence::Sequence;
use super::shape::Shape;
use super::view::Pick;
use super::{At, Checked, Checker, Operand, Value, View, advise, bare, refuse};
use crate::ir::{BinaryOp, Expr, ExprKind, Range, Scalar, Stmt};
use crate::limits::SIZE;
use crate::syntax::rules::offset_by;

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

    /// `view.get(a..b)` or `view.copy_within(a..b, to)`, whose range may leave out its ends, if that is what `call` is.
    pub(super) fn range_method(
        &mut self,
        view: &View,
        call: &syn::ExprMethodCall,
    ) -> Checked<Option<Value>> {
        let name = call.method.to_string();
        let ("get" | "get_mut" | "copy_within", Some(syn::Expr::Range(written))) =
            (name.as_str(), call.args.first().map(bare))
        else {
            return Ok(None);
        };
        let view = if name == "copy_within" {
            view.clone()
        } else {
            self.borrowed(view, &name, &call.receiver)?
        };
        let slice = self.slice(&view, &call.method)?;
        let range = self.slice_range(written, &slice.len)?;
        let range = self.frozen_range(&range);
        if name != "copy_within" {
            let is_there = Expr::all(fits(&range, &slice.len));
            let part = Optional::of(is_there, slice.part(range.min, range.extent));
            return Ok((call.args.len() == 1).then_some(part));
        }
        let mut picks = [Pick::Span(range)];
        self.stay_inside(&slice.view, &mut picks, written)?;
        let views = [slice.view.narrowed([]), slice.view.narrowed(picks)].map(Value::Reference);
        let operands = views.map(|value| Operand {
            value,
            at: &call.receiver,
        });
        let operands = self.operands_after(operands.into(), call.args.iter().skip(1))?;
        self.library_method(&OF_SLICES, &name, &call.method, &operands)
    }

    /// `a == b` or `a != b`, if they are slices, whose lengths may differ.
    pub(super) fn compare_slices(
        &mut self,
        op: &syn::BinOp,
        operands: &[Operand],
    ) -> Checked<Option<Value>> {
        let views = operands
            .iter()
            .map(|it| it.value.as_view().filter(|view| view.rank() == 1));
        let (syn::BinOp::Eq(_) | syn::BinOp::Ne(_), Some(views)) =
            (op, views.collect::<Option<Vec<_>>>())
        else {
            return Ok(None);
        };
        if views.iter().all(|view| view.is_array) && views[0].shape() == views[1].shape() {
            return Ok(None);
        }
        let mut operands = operands.to_vec();
        for (operand, view) in operands.iter_mut().zip(views) {
            operand.value = Value::Reference(view.clone());
        }
        let equal = self.library_call(
            &OF_SLICES,
            "eq",
            (super::address(op), syn::spanned::Spanned::span(op)),
            &operands,
        )?;
        let equal = self.scalar_in(equal, op)?.expr;
        Ok(Some(
            if matches!(op, syn::BinOp::Eq(_)) {
                equal
            } else {
                !equal
            }
            .into(),
        ))
    }

    /// An argument that counts items, as an `i64` that keeps its value.
    pub(super) fn position(&mut self, operand: &Operand, user: &str) -> Checked<Expr> {
        let value = self.integer_in(operand, user)?;
        self.memo.types.note_counter(value.ty);
        let value = self.widened_loop_var(&value.expr).unwrap_or(value.expr);
        Ok(self.freeze(&value.cast(Scalar::I64)))
    }

    /// The size of chunks or windows. It stays as it is written, so that a call can fix it.
    fn part_size(&mut self, operand: &Operand, method: &str) -> Checked<Expr> {
        let ty = self.integer_in(operand, &format!("`{method}`"))?.ty;
        let size = self.position(operand, method)?;
        // No slice is longer, so any larger size has the same effect.
        if let Some(size) = super::shape::constant_length(&size)
            && (size > SIZE || size < 0 && ty == super::Ty::Usize)
        {
            return Ok((SIZE + 1).into());
        }
        let message = format!("`{method}` needs a size from 1 to 2^48, not {{}}");
        let is_small = self.bounds.of(&size).1 <= SIZE.into();
        let conditions = [size.gt(0)]
            .into_iter()
            .chain((!is_small).then(|| size.le(SIZE)));
        self.require(conditions, &message, [&size], operand.at)?;
        Ok(size)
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
    let count = quotient(&len, &size);
    let full = {
        let (slice, size) = (slice.clone(), size.clone());
        move |at: &[Expr]| match is_reversed {
            true => slice.part(
                difference(&slice.len, &size) - product(&at[0], &size),
                &size,
            ),
            false => slice.part(product(&at[0], &size), &size),
        }
    };
    if name.ends_with("exact") || is_even {
        let covered = product(&count, &size);
        let remainder = match is_reversed {
            true => slice.part(0, difference(&len, &covered)),
            false => slice.rest(&covered),
        };
        return Sequence::made([count], full).leaving(name.ends_with("exact").then_some(remainder));
    }
    let all = quotient(&super::view::shifted(&len, &offset_by(&size, -1)), &size);
    let items = Sequence::made([all], move |at| {
        let passed = product(&at[0], &size);
        let left = difference(&len, &passed);
        match is_reversed {
            true => slice.part(difference(&left, &size).max(0), size.min(left)),
            false => slice.part(passed, size.min(left)),
        }
    });
    items.mostly(count, full)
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
