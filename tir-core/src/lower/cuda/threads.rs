//! The blocks and threads that a kernel is launched with: one axis for all the loops bound to it.
//!
//! ```text
//! for i in 0..32 on threadIdx.x { … }   =>   for tx in 0..64 on threadIdx.x { … }
//! for j in 0..64 on threadIdx.x { … }
//! ```

use std::collections::BTreeSet;

use super::tree::{bound_axis, counted};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::*;
use crate::stack::with_stack;
use crate::{Result, error};

/// The axes that a kernel uses, outermost first.
pub(super) struct Threads {
    pub axes: Vec<Axis>,
}

pub(super) struct Axis {
    pub kind: ThreadAxis,
    pub var: Var,
    pub extent: Expr,
    /// The loops that are bound to it.
    pub loops: Vec<Loop>,
    /// Whether it has one loop, and all of the kernel is inside that.
    pub is_outermost: bool,
}

impl Threads {
    pub fn of(kernel: &Stmt, analyzer: &Analyzer) -> Result<Self> {
        let mut found = Vec::new();
        extents(kernel, &mut Vec::new(), analyzer, &mut found);
        let is_bound = |nest: &&Loop| bound_axis(nest).is_some();
        let outermost = kernel.as_loop().filter(is_bound);
        let outermost =
            std::iter::successors(outermost, |nest| nest.body.as_loop().filter(is_bound));
        let (outermost, inner) = (Vec::from_iter(outermost), kernel.defined_vars());
        let mut kinds = Vec::from_iter(BTreeSet::from_iter(
            found.iter().filter_map(|it| bound_axis(&it.0)),
        ));
        kinds.sort_by_key(|kind| {
            (
                matches!(kind, ThreadAxis::Thread(_)),
                std::cmp::Reverse(*kind),
            )
        });
        let mut axes = Vec::new();
        for kind in kinds {
            let (mut loops, mut extent) = (Vec::new(), None::<Expr>);
            for (nest, most) in found
                .iter()
                .filter(|(nest, _)| bound_axis(nest) == Some(kind))
            {
                let on_host = |most: &&Expr| !most.reads_memory() && !most.uses_any(&inner);
                let is_known = |most: &&Expr| on_host(most) && !nest.range.extent.reads_memory();
                let most = most.as_ref().filter(is_known).ok_or_else(|| {
                    let (var, axis) = (&nest.var, kind.name());
                    error!(Compile, "cannot bind loop `{var}` to `{axis}`: its extent is not known at the launch")
                        .with_help("split it by a constant, and bind the inner loop")
                })?;
                extent = Some(extent.map_or(most.clone(), |extent| extent.max(most)));
                loops.push(nest.clone());
            }
            let is_outermost =
                loops.len() == 1 && outermost.iter().any(|it| it.var == loops[0].var);
            let extent = extent.unwrap_or_else(|| 1i64.into());
            // What is outside its loops must run even if they are empty.
            let extent =
                analyzer.simplify_index(&if is_outermost { extent } else { extent.max(1) });
            let var = Var::index(kind.name().replace("lockIdx.", "").replace("hreadIdx.", ""));
            axes.push(Axis {
                kind,
                var,
                extent,
                loops,
                is_outermost,
            });
        }
        Ok(Self { axes })
    }

    /// A thread's place along an axis, and the number of threads along it.
    pub fn position(&self, kind: ThreadAxis) -> (Expr, Expr) {
        let axis = self.axes.iter().find(|axis| axis.kind == kind);
        axis.map_or((0i64.into(), 1i64.into()), |axis| {
            (axis.var.expr(), axis.extent.clone())
        })
    }

    /// One loop for each axis, around the code of a thread.
    pub fn around(&self, code: &Stmt) -> Stmt {
        let unified = |axis: &'_ Axis| {
            Vec::from_iter(
                axis.loops
                    .iter()
                    .map(|it| (it.var.clone(), axis.var.expr())),
            )
        };
        let code = Substitution::from_iter(self.axes.iter().flat_map(unified)).stmt(code);
        let wrap =
            |body, axis: &Axis| counted(&axis.var, &axis.extent, LoopKind::Bound(axis.kind), body);
        self.axes.iter().rfold(code, wrap)
    }
}

/// Finds each bound loop, with the greatest extent that it has.
fn extents(
    stmt: &Stmt,
    outer: &mut Vec<(Var, Range)>,
    analyzer: &Analyzer,
    found: &mut Vec<(Loop, Option<Expr>)>,
) {
    let depth = outer.len();
    if let Some(nest) = stmt.as_loop() {
        if bound_axis(nest).is_some() {
            found.push((
                nest.clone(),
                analyzer.bounds_over(&nest.range.extent, outer).max,
            ));
        }
        outer.push(nest.counter());
    }
    stmt.for_each_child(|child| with_stack(|| extents(child, outer, analyzer, found)));
    outer.truncate(depth);
}
