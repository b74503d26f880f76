//! Whether two accesses may touch the same element.
//!
//! ```text
//! write a[2 * i], read a[2 * i + 1]   =>   2 * i == 2 * i' + 1 has no solution: they never meet
//! write a[i],     read a[i - 1]       =>   i == i' - 1: they meet, with the write in an earlier iteration
//! ```
//!
//! The second access gets variables of its own, and the solver is asked to refute that the indices are
//! equal. Only "no" is a proof. A dimension that cannot be stated is left out, which can only turn a no
//! into a yes.

use super::{Access, Accesses};
use crate::arith::{Analyzer, Linear};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Range, Rewriter, Scalar, Substitution, Var};

/// How a loop's iteration at one access relates to its iteration at another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// The same iteration.
    Same,
    /// The first access is in an earlier iteration.
    Before,
    /// The first access is in a later iteration.
    After,
    /// Either of the last two.
    Different,
}

/// An index as `sum(strides[i] * loops[i]) + rest`, for the quick test that spares the solver.
#[derive(Clone, Debug)]
pub(super) struct Subscript {
    dim: usize,
    strides: Vec<i64>,
    rest: Linear,
    /// How many of the loops `rest` may depend on.
    rest_depth: usize,
}

/// Two runs of accesses, in the same iteration of the outer loops.
pub(super) struct Pair<'a> {
    first: &'a Access,
    second: &'a Access,
    /// Knows where both run.
    pub analyzer: Analyzer,
    /// Gives the second run variables of its own.
    pub to_second: Substitution,
    /// That they touch one element.
    pub meet: Expr,
}

impl Accesses {
    /// Whether two accesses may touch one element when their common loops are related as given.
    /// A loop that is not listed may be in any two iterations.
    pub fn may_meet(&self, a: &Access, b: &Access, relation: &[(Var, Relation)]) -> bool {
        if a.buffer != b.buffer {
            return a.buffer == self.anything || b.buffer == self.anything;
        }
        let common = &a.loops[..a.common_depth(b)];
        let relation_at = |depth: usize| {
            relation
                .iter()
                .find(|(var, _)| *var == common[depth].0)
                .map(|found| found.1)
        };
        let is_same = |depth: &usize| relation_at(*depth) == Some(Relation::Same);
        let shared = (0..common.len())
            .take_while(is_same)
            .count()
            .max(self.allocation_depth(a).min(common.len()));
        let Some(pinned) = pinned_loops(a, b, shared) else {
            return false;
        };
        let differs = |depth| relation_at(depth).is_some_and(|relation| relation != Relation::Same);
        if (0..common.len()).any(|depth| pinned[depth] && differs(depth)) {
            return false;
        }
        let mut pair = self.pair(a, b, shared);
        let related: Vec<Expr> = (shared..common.len())
            .filter_map(|depth| Some(pair.related(depth, relation_at(depth)?)))
            .collect();
        pair.may_meet_when(Expr::all(related))
    }

    /// How many loops are around the allocation. Each of their iterations has its own memory.
    pub(super) fn allocation_depth(&self, access: &Access) -> usize {
        self.allocated.get(&access.buffer).copied().unwrap_or(0)
    }

    /// Two accesses of one buffer, in the same iteration of the first `shared` loops.
    pub(super) fn pair<'a>(
        &self,
        first: &'a Access,
        second: &'a Access,
        shared: usize,
    ) -> Pair<'a> {
        let mut to_second = renaming(second, shared);
        let mut analyzer = self.facts(&first.loops, &first.guards);
        for (var, range) in &second.loops[shared..] {
            let twin = to_second.expr(&var.expr());
            twin.as_var()
                .into_iter()
                .for_each(|twin| analyzer.bind_range(twin, &to_second.range(range)));
        }
        second
            .guards
            .iter()
            .for_each(|guard| analyzer.assume(&to_second.expr(guard)));
        let (ours, theirs) = match (&first.view, &second.view) {
            (Some(a), Some(b)) if a.region.buffer == b.region.buffer && a.depth <= shared => {
                (&a.region.ranges, &b.region.ranges)
            }
            _ => (&first.region, &second.region),
        };
        let meet = Expr::all(
            ours.iter()
                .zip(theirs)
                .filter_map(|(a, b)| overlap(a, &to_second.range(b), &analyzer)),
        );
        Pair {
            first,
            second,
            analyzer,
            to_second,
            meet,
        }
    }
}

/// New variables for all that differs between two runs of an access within `shared` loops.
pub(super) fn renaming(access: &Access, shared: usize) -> Substitution {
    let loops = access.loops[shared..].iter().map(|(var, _)| var);
    let unknowns = access
        .unknowns
        .iter()
        .filter(|unknown| unknown.depth > shared)
        .map(|unknown| &unknown.var);
    loops
        .chain(unknowns)
        .map(|var| (var.clone(), var.renamed(var.name()).expr()))
        .collect()
}

/// The condition that two ranges overlap, unless stating it would make exact arithmetic wrap.
fn overlap(a: &Range, b: &Range, analyzer: &Analyzer) -> Option<Expr> {
    let wide = |index: &Expr| index.cast(Scalar::I64);
    if a.extent.as_int() == Some(1) && b.extent.as_int() == Some(1) {
        let are_equal = || equal_digits(&wide(&a.min), &wide(&b.min), analyzer);
        return (a.min.is_index() == b.min.is_index()).then(are_equal);
    }
    let is_exact = [a, b]
        .iter()
        .all(|range| range.min.is_index() && range.extent.is_index());
    is_exact.then(|| a.min.lt(b.end()).and(b.min.lt(a.end())))
}

/// `a == b`. Where both are `row * n + column` with the column below a symbolic `n`, that is said of the
/// rows and of the columns, which leaves the solver no products.
fn equal_digits(a: &Expr, b: &Expr, analyzer: &Analyzer) -> Expr {
    let is_product = |node: &Expr| matches!(node.kind(), ExprKind::Binary(BinaryOp::Mul, x, y) if x.as_int().or(y.as_int()).is_none());
    if !a.is_index() || !b.is_index() || !a.any(is_product) {
        return a.equals(b);
    }
    let digits = |index: &Expr, width: &Var| {
        let row = analyzer.simplify_index(&index.div_floor(width));
        let column = analyzer.simplify_index(&(index - &row * width));
        let is_whole =
            !row.any(|node| node.variable_divisor().is_some()) && row.nodes() < index.nodes();
        is_whole.then_some((row, column))
    };
    let mut widths = a
        .free_vars()
        .into_iter()
        .filter(|var| b.uses_var(var) && analyzer.can_prove(&var.expr().gt(0)));
    match widths.find_map(|width| Some((digits(a, &width)?, digits(b, &width)?))) {
        Some((a, b)) => equal_digits(&a.0, &b.0, analyzer).and(a.1.equals(b.1)),
        None => a.equals(b),
    }
}

impl Pair<'_> {
    /// That the two runs are so related in their common loop at `depth`.
    pub fn related(&mut self, depth: usize, relation: Relation) -> Expr {
        let (ours, theirs) = (
            self.first.loops[depth].0.expr(),
            self.to_second.expr(&self.second.loops[depth].0.expr()),
        );
        match relation {
            Relation::Same => ours.equals(theirs),
            Relation::Before => ours.lt(theirs),
            Relation::After => ours.gt(theirs),
            Relation::Different => ours.not_equals(theirs),
        }
    }

    /// That the loops at `depths` are in the same iteration, in both runs.
    pub fn same(&mut self, depths: impl IntoIterator<Item = usize>) -> Expr {
        Expr::all(
            depths
                .into_iter()
                .map(|depth| self.related(depth, Relation::Same)),
        )
    }

    pub fn may_meet_when(&self, condition: Expr) -> bool {
        !self.analyzer.can_prove(&!condition.and(&self.meet))
    }
}

/// For each common loop, whether two accesses that meet are surely in the same iteration of it, given
/// that they are in the first `shared`. `None` if they never meet.
///
/// This reads each index as a number in mixed radix, which settles ordinary tiles without the solver.
pub(super) fn pinned_loops(a: &Access, b: &Access, shared: usize) -> Option<Vec<bool>> {
    if a.is_in_empty_loop() || b.is_in_empty_loop() {
        return None;
    }
    let common = a.common_depth(b);
    let mut pinned: Vec<bool> = a.loops[..common]
        .iter()
        .enumerate()
        .map(|(depth, (_, range))| depth < shared || is_fixed_unit(range))
        .collect();
    loop {
        // A pinned loop drops out of every index, which may let the next smaller stride be pinned.
        let before = pinned.clone();
        for ours in a.subscripts() {
            if let Some(theirs) = b.subscripts().iter().find(|theirs| theirs.dim == ours.dim) {
                pin((a, ours), (b, theirs), &mut pinned)?;
            }
        }
        if pinned == before {
            return Some(pinned);
        }
    }
}

fn is_fixed_unit(range: &Range) -> bool {
    range.extent.as_int() == Some(1) && range.min.as_int().is_some()
}

/// Pins the loop with the largest stride in one index, if the rest of the index cannot make up for a step of it.
fn pin(
    (a, ours): (&Access, &Subscript),
    (b, theirs): (&Access, &Subscript),
    pinned: &mut [bool],
) -> Option<()> {
    // The two rests cancel only if their variables have the same values in both runs.
    let is_settled = |subscript: &Subscript| {
        pinned
            .get(..subscript.rest_depth)
            .is_some_and(|outer| outer.iter().all(|&pinned| pinned))
    };
    let offset = (ours.rest.clone() - &theirs.rest)
        .as_constant()
        .filter(|_| is_settled(ours) && is_settled(theirs));
    let Some(offset) = offset else {
        return Some(());
    };
    let is_paired =
        |depth: usize| depth < pinned.len() && ours.strides[depth] == theirs.strides[depth];
    let open = (0..pinned.len())
        .filter(|&depth| is_paired(depth) && !pinned[depth] && ours.strides[depth] != 0);
    let top = open.max_by_key(|&depth| ours.strides[depth].unsigned_abs());
    // Bounds on the difference of the two indices, apart from the term of `top`.
    let (mut least, mut most) = (i128::from(offset), i128::from(offset));
    for (access, subscript, sign) in [(a, ours, 1), (b, theirs, -1)] {
        for (depth, (&stride, (_, range))) in
            subscript.strides.iter().zip(&access.loops).enumerate()
        {
            if stride == 0 || Some(depth) == top || (is_paired(depth) && pinned[depth]) {
                continue;
            }
            let Some((min, extent)) = range.min.as_int().zip(range.extent.as_int()) else {
                return Some(());
            };
            let ends = [i128::from(min), i128::from(min) + i128::from(extent) - 1]
                .map(|end| end * i128::from(stride) * sign);
            (least, most) = (least + ends[0].min(ends[1]), most + ends[0].max(ends[1]));
        }
    }
    match top {
        Some(top) => {
            pinned[top] = least.abs().max(most.abs()) < ours.strides[top].unsigned_abs().into()
        }
        None if least > 0 || most < 0 => return None,
        None => {}
    }
    Some(())
}

impl Access {
    fn subscripts(&self) -> &[Subscript] {
        self.subscripts.get_or_init(|| {
            let analyzer = Analyzer::new();
            self.region
                .iter()
                .enumerate()
                .filter_map(|(dim, range)| self.subscript(&analyzer, dim, range))
                .collect()
        })
    }

    fn subscript(&self, analyzer: &Analyzer, dim: usize, range: &Range) -> Option<Subscript> {
        /// Multiples of a loop's steps up to this stay far below what wraps in 64 bits, or in sums of `i128`.
        const WRAPPING_STRIDE: u64 = 1 << 14;
        const EXACT_STRIDE: u64 = 1 << 48;
        if range.extent.as_int() != Some(1)
            || !(range.min.is_index() || range.min.scalar() == Scalar::I64)
        {
            return None;
        }
        let mut rest = analyzer.linear_before_wrapping(&range.min);
        let strides: Vec<i64> = self
            .loops
            .iter()
            .map(|(var, _)| rest.coefficient(var))
            .collect();
        for ((var, _), _) in self
            .loops
            .iter()
            .zip(&strides)
            .filter(|(_, stride)| **stride != 0)
        {
            rest = rest.without(var);
        }
        let limit = if range.min.is_index() {
            EXACT_STRIDE
        } else {
            WRAPPING_STRIDE
        };
        let is_small = strides.iter().all(|stride| stride.unsigned_abs() <= limit)
            && rest.constant().unsigned_abs() <= EXACT_STRIDE;
        let loops = self
            .loops
            .iter()
            .enumerate()
            .map(|(depth, (var, _))| (var, depth + 1));
        let unknowns = self
            .unknowns
            .iter()
            .map(|unknown| (&unknown.var, unknown.depth));
        let rest_depth = loops
            .chain(unknowns)
            .filter(|(var, _)| rest.uses(var))
            .map(|(_, depth)| depth)
            .max()
            .unwrap_or(0);
        is_small.then_some(Subscript {
            dim,
            strides,
            rest,
            rest_depth,
        })
    }
}
