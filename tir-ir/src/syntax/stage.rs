//! Stages: the loop nests around one block each that formulas turn into.

use crate::analysis::{Combiner, infer_regions};
use crate::ext::*;
use crate::ir::{
    Axis, AxisKind, BinaryOp, Block, Buffer, Expr, Range, Rewriter, Scalar, Stmt, Substitution,
    Var, nest,
};

/// Loop variables with their ranges, outermost first.
pub type Loops = Vec<(Var, Range)>;

/// A loop for each axis, around a block in which each variable `i` has become the axis `v_i`.
pub fn stage(
    name: &str,
    spatial: &[(Var, Range)],
    reduce: &[(Var, Range)],
    init: Option<Stmt>,
    body: Stmt,
) -> Stmt {
    let (mut loops, mut axes, mut to_axes) = (Vec::new(), Vec::new(), Substitution::new());
    let kinds = spatial
        .iter()
        .map(|_| AxisKind::Spatial)
        .chain(reduce.iter().map(|_| AxisKind::Reduce));
    for ((var, range), kind) in spatial.iter().chain(reduce).zip(kinds) {
        let (outer, inner) = (var.renamed(var.name()), var.renamed(format!("v_{var}")));
        to_axes.set_var(var, &inner);
        axes.push(Axis {
            var: inner,
            kind,
            domain: range.clone(),
            value: outer.expr(),
        });
        loops.push((outer, range.clone()));
    }
    if axes.is_empty() {
        // As in TVM, where a block with no axes would be opaque.
        let (var, domain) = (Var::index("vi"), Range::up_to(1));
        axes.push(Axis {
            var,
            kind: AxisKind::Spatial,
            domain,
            value: 0.into(),
        });
    }
    let mut block = Block::new(name, to_axes.stmt(&body));
    (block.axes, block.init) = (axes, init.map(|init| to_axes.stmt(&init)));
    (block.reads, block.writes) = infer_regions(&block);
    nest(&loops, block.into())
}

/// What a reduction by `op` gives over nothing: its identity, but an infinity in place of NaN.
pub fn over_nothing(op: BinaryOp, ty: Scalar) -> Expr {
    match Combiner::of(op) {
        Some(Combiner::Max | Combiner::Min) => extreme(ty, op == BinaryOp::Min),
        combiner => combiner.unwrap_or(Combiner::Sum).identity(ty),
    }
}

/// The greatest or the least value of a type, which for a float is infinite.
pub fn extreme(ty: Scalar, greatest: bool) -> Expr {
    Expr::saturating(if greatest { 1.0 } else { -1.0 } * f64::INFINITY, ty)
}

/// The length of a buffer with an element for each step of a loop, whose extent may be negative.
pub(super) fn length_of_loop(Range { extent, .. }: &Range) -> Expr {
    match extent.kind() {
        crate::ir::ExprKind::Int(0..) => extent.clone(),
        crate::ir::ExprKind::Var(size) if size.kind() == crate::ir::VarKind::Index => {
            extent.clone()
        }
        _ => extent.max(0),
    }
}

/// How far each variable is into its range.
pub(super) fn from_zero(loops: &Loops) -> Vec<Expr> {
    loops
        .iter()
        .map(|(var, range)| super::rules::range_between(&range.min, &var.expr()).extent)
        .collect()
}

/// One value made from a term at each point of some loops.
#[derive(Clone)]
pub struct Fold {
    /// What it runs over.
    pub loops: Loops,
    /// What each point gives.
    pub term: Expr,
    /// How the terms are combined.
    pub op: BinaryOp,
    /// The result over nothing.
    pub start: Expr,
    /// If this is given, the result is its value at the first term that `op` picks.
    pub position: Option<Expr>,
}

impl Fold {
    /// The type of the result.
    pub fn ty(&self) -> Scalar {
        self.position.as_ref().unwrap_or(&self.term).scalar()
    }

    /// A buffer for the best term so far, if the result is a position. It is shaped `like` another.
    pub fn companion(&self, like: &Buffer) -> Option<Buffer> {
        self.position.as_ref().map(|_| {
            like.with(|info| {
                (info.name, info.elem) = (format!("{}_{}", like.name, self.op), self.term.scalar())
            })
        })
    }

    /// The statements that start and update `result`, and `best` if there is a position.
    pub fn statements(
        &self,
        result: (&Buffer, &[Expr]),
        best: Option<(&Buffer, &[Expr])>,
    ) -> (Stmt, Stmt) {
        let set = |(buffer, at): (&Buffer, &[Expr]), value: Expr| buffer.store(at, value);
        let get = |(buffer, at): (&Buffer, &[Expr])| buffer.load(at);
        let (Some(position), Some(best)) = (&self.position, best) else {
            let next = Expr::binary(self.op, get(result), self.term.clone());
            return (set(result, self.start.clone()), set(result, next));
        };
        let mut update = Vec::new();
        let mut bind = |name: &str, value: Expr| {
            let var = Var::data(name, value.dtype());
            update.push(Stmt::bind(var.clone(), value));
            var.expr()
        };
        let term = match self.term.as_load() {
            Some(_) if !self.term.has_call() => self.term.clone(),
            _ => bind("term", self.term.clone()),
        };
        let beats = if self.op == BinaryOp::Max {
            term.gt(get(best))
        } else {
            term.lt(get(best))
        };
        // Comparing positions makes the first of a tie win in whatever order they are visited.
        let wins = bind(
            "wins",
            beats.or(term.equals(get(best)).and(position.lt(get(result)))),
        );
        let keep =
            |place, winner: Expr| set(place, Expr::if_else(wins.clone(), winner, get(place)));
        update.extend([keep(result, position.clone()), keep(best, term)]);
        let init = [set(result, position.like(0)), set(best, self.start.clone())];
        (Stmt::seq(init), Stmt::seq(update))
    }
}
