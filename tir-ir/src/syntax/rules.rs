//! What the text leaves unsaid. The parser fills it in by these rules, and the printer leaves out
//! only what they would give back.

use rustc_hash::FxHashMap;

use super::bounds::Bounds;
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Range, Scalar, Scope, Var, VarKind};

/// The methods that combine the lanes of a vector.
pub(super) const LANE_REDUCTIONS: [(&str, BinaryOp); 9] = [
    ("reduce_sum", BinaryOp::Add),
    ("reduce_product", BinaryOp::Mul),
    ("reduce_min", BinaryOp::Min),
    ("reduce_max", BinaryOp::Max),
    ("reduce_all", BinaryOp::And),
    ("reduce_any", BinaryOp::Or),
    ("reduce_and", BinaryOp::BitAnd),
    ("reduce_or", BinaryOp::BitOr),
    ("reduce_xor", BinaryOp::BitXor),
];

/// Decides which `let` variables are exact index arithmetic, and which wrap as data does.
#[derive(Default)]
pub(super) struct LetKinds {
    bits: FxHashMap<Var, u32>,
}

impl LetKinds {
    /// The bits that a size or a loop variable is taken to need.
    const TYPICAL_BITS: u32 = 12;

    /// The kind of a variable that holds `value`, in a function whose indices are `index_type`.
    pub(super) fn infer(&self, value: &Expr, index_type: Scalar) -> VarKind {
        match value.kind() {
            ExprKind::AddressOf(buffer, _) | ExprKind::Data(buffer) => {
                VarKind::Pointer(buffer.elem, buffer.scope)
            }
            ExprKind::Var(var) if value.scalar() == Scalar::Handle => var.kind(),
            // Arithmetic that grows past any address, as a hash does, is meant to wrap.
            _ if value.is_index()
                && [Scalar::I64, index_type].contains(&value.scalar())
                && self.bits(value) < i64::BITS - 1 =>
            {
                VarKind::Index
            }
            _ => VarKind::Data,
        }
    }

    /// Notes that `var` holds `value`.
    pub(super) fn record(&mut self, var: &Var, value: &Expr) {
        if var.kind() == VarKind::Index && value.is_index() {
            self.bits.insert(var.clone(), self.bits(value));
        }
    }

    fn bits(&self, value: &Expr) -> u32 {
        value.descend(|| match value.kind() {
            ExprKind::Int(constant) => u64::BITS - constant.unsigned_abs().leading_zeros(),
            ExprKind::Var(var) => *self.bits.get(var).unwrap_or(&Self::TYPICAL_BITS),
            ExprKind::Binary(BinaryOp::Mul, a, b) => self.bits(a).saturating_add(self.bits(b)),
            kind => {
                let mut most = 0;
                kind.for_each_child(|child| most = most.max(self.bits(child)));
                most
            }
        })
    }
}

/// The kind of a scalar parameter: an integer that a buffer's layout uses is an index.
pub(super) fn parameter_kind(dtype: Scalar, in_layout: bool) -> VarKind {
    match dtype {
        Scalar::I32 | Scalar::I64 if in_layout => VarKind::Index,
        _ => VarKind::Data,
    }
}

/// The range that is written `start..end`.
pub(super) fn range_between(start: &Expr, end: &Expr) -> Range {
    let extent = stated_extent(start, end).unwrap_or_else(|| distance(start, end));
    Range::new(start, extent)
}

/// The `end` for which a loop over `range` is one over `min..end`, if its extent is a [`distance`].
pub(super) fn distant_end(range: &Range) -> Option<&Expr> {
    let ExprKind::Binary(BinaryOp::Sub, last, _) = range.extent.kind() else {
        return None;
    };
    let unclamped = match last.kind() {
        ExprKind::Binary(BinaryOp::Max, end, _) => Some(end),
        _ => None,
    };
    let mut ends = [last].into_iter().chain(unclamped);
    ends.find(|end| end.dtype() == range.min.dtype() && range_between(&range.min, end) == *range)
}

/// The `n` of a range that is written as `a..a + n`.
pub(super) fn stated_extent(start: &Expr, end: &Expr) -> Option<Expr> {
    let difference = || {
        let ((start_base, from), (end_base, to)) = (split_offset(start), split_offset(end));
        let extent = to.checked_sub(from).filter(|_| start_base == end_base)?;
        Some(end.like(extent))
    };
    match end.kind() {
        _ if start.as_int() == Some(0) => Some(end.clone()),
        ExprKind::Binary(BinaryOp::Add, base, extent) if base == start => Some(extent.clone()),
        _ => difference(),
    }
}

/// The extent of `start..end`, whatever their values.
pub(super) fn distance(start: &Expr, end: &Expr) -> Expr {
    match end.scalar() {
        _ if start.is_index() && end.is_index() || is_safe_to_subtract(start, end) => end - start,
        // Data wraps, and the distance between two values need not fit in their type.
        Scalar::I32 => end.cast(Scalar::I64) - start.cast(Scalar::I64),
        _ => end.max(start) - start,
    }
}

/// Whether `start` is a positive constant, and `end` too far from the least of its type to wrap.
fn is_safe_to_subtract(start: &Expr, end: &Expr) -> bool {
    let room = end
        .scalar()
        .int_range()
        .map(|(least, _)| Bounds::cautious().of(end).0 - least);
    start
        .as_int()
        .zip(room)
        .is_some_and(|(start, room)| (1..=room).contains(&start.into()))
}

/// `value + offset`, folded into a constant that ends `value`.
pub(super) fn offset_by(value: &Expr, offset: i64) -> Expr {
    let (base, own) = split_offset(value);
    match (base, own.checked_add(offset)) {
        (None, Some(sum)) => value.like(sum),
        (Some(base), Some(0)) => base.clone(),
        (Some(base), Some(sum @ 1..)) => base + sum,
        (Some(base), Some(sum)) if sum > i64::MIN => base - (-sum),
        _ => value + offset,
    }
}

fn split_offset(value: &Expr) -> (Option<&Expr>, i64) {
    let split = match value.kind() {
        ExprKind::Binary(BinaryOp::Add, base, offset) => offset.as_int().map(|n| (Some(base), n)),
        ExprKind::Binary(BinaryOp::Sub, base, offset) => {
            let negated = offset.as_int().and_then(i64::checked_neg);
            negated.map(|n| (Some(base), n))
        }
        _ => value.as_int().map(|n| (None, n)),
    };
    split.unwrap_or((Some(value), 0))
}

/// Whether `dim` is a constant that no buffer can have as a dimension.
pub(super) fn is_negative(dim: &Expr) -> bool {
    dim.as_int().is_some_and(i64::is_negative)
}

/// Whether `index` is a constant that lies outside a dimension of length `dim`.
pub(super) fn is_out_of_bounds(index: &Expr, dim: &Expr) -> bool {
    index
        .as_int()
        .is_some_and(|index| index < 0 || dim.as_int().is_some_and(|length| index >= length))
}

/// The message of an `assert!` that gives none.
pub(super) fn assertion_message(condition: &Expr) -> String {
    format!("assertion failed: {condition}")
}

/// The buffer behind `let mut name: elem;`.
pub(super) fn mutable_scalar(name: &str, elem: Scalar) -> Buffer {
    Buffer::new(name, elem, Vec::<Expr>::new()).with(|info| info.scope = Scope::Local)
}
