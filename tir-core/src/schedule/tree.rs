//! Pieces of tree editing that several primitives share.

use super::refusal::refuse;
use super::site::Site;
use crate::Result;
use crate::analysis::infer_regions;
use crate::arith::{Analyzer, IndexMap};
use crate::ext::*;
use crate::ir::{
    Block, Buffer, Expr, ExprKind, Loop, Param, PrimFunc, Range, Rewriter, Scalar, Stmt, StmtKind,
    Substitution, Var,
};

/// All of `conditions`, or nothing if there are none.
pub(super) fn conjunction(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    conditions.into_iter().reduce(|all, next| all.and(next))
}

/// The parts of "`value` lies in `range`" that are not known to hold.
pub(super) fn unproved_bounds(value: &Expr, range: &Range, analyzer: &Analyzer) -> Vec<Expr> {
    let bounds = [range.min.le(value), value.lt(range.end())].into_iter();
    bounds.filter(|bound| !analyzer.can_prove(bound)).collect()
}

/// Whether evaluating it where it was not evaluated before is harmless, and gives the same value.
pub(super) fn is_movable(expr: &Expr) -> bool {
    !expr.reads_memory() && !expr.any(|node| node.failing_divisor().is_some())
}

/// Whether `extent` is known on entry to `func`, where the root's temporaries are allocated.
pub(super) fn is_of_sizes(extent: &Expr, func: &PrimFunc) -> bool {
    let is_size =
        |var: &Var| func.sizes.contains(var) || func.params.contains(&Param::Scalar(var.clone()));
    extent.is_index() && is_movable(extent) && extent.free_vars().iter().all(is_size)
}

/// Whether the statement establishes something for the rest of its sequence.
pub(super) fn is_declaration(stmt: &Stmt) -> bool {
    use StmtKind::*;
    matches!(stmt.kind(), Let(..) | Alloc(_) | DeclBuffer(..) | Assert(_))
}

/// The block, with `reads` and `writes` that describe its body.
pub(super) fn with_inferred_regions(mut block: Block) -> Block {
    (block.reads, block.writes) = infer_regions(&block);
    block
}

/// `stmt`, doing nothing unless `condition` holds. The guard sinks through loops and joins blocks'
/// predicates, so that the loops can still be reordered.
pub(super) fn guarded(stmt: &Stmt, condition: &Expr) -> Stmt {
    match stmt.kind() {
        StmtKind::Block(block) => {
            // The old predicate may rely on the guard to stay in bounds.
            let predicate = match &block.predicate {
                None => condition.clone(),
                Some(old) if old.reads_memory() => condition.and(old),
                Some(old) => old.and(condition),
            };
            block.with(|block| block.predicate = Some(predicate)).into()
        }
        StmtKind::For(Loop { range, .. })
            if is_movable(&range.min) && is_movable(&range.extent) =>
        {
            stmt.map_children(|body| guarded(body, condition))
        }
        StmtKind::Seq(stmts) if !stmts.iter().any(is_declaration) && stmt.holds_block() => {
            stmt.map_children(|child| guarded(child, condition))
        }
        _ => Stmt::when(condition.clone(), stmt.clone()),
    }
}

/// Tidies the axes' values of the outermost blocks in `stmt`, which is to take the place of `site`.
pub(super) fn simplify_bindings(
    stmt: &Stmt,
    site: &Site,
    func: &PrimFunc,
    preserve_unit_iters: bool,
) -> Stmt {
    struct Bindings {
        analyzer: Analyzer,
        loops: Vec<(Var, Range)>,
        preserve_unit_iters: bool,
    }

    impl Bindings {
        /// What decides whether the reduction of `block` is empty. Its `init` runs even then, so its axes
        /// may not be simplified by what a step would show about these.
        fn deciding_emptiness(&self, block: &Block) -> Vec<Var> {
            let may_be_empty = |&at: &usize| {
                let (var, Range { extent, .. }) = &self.loops[at];
                let around = || self.analyzer.with_ranges(&self.loops[..at]);
                block.init.is_some()
                    && extent.as_int().is_none()
                    && block.reduce_axes().any(|axis| axis.value.uses_var(var))
                    && !around().can_prove_lt(&extent.like(0), extent)
            };
            let steps = (0..self.loops.len()).filter(may_be_empty);
            Vec::from_iter(steps.flat_map(|at| self.loops[at].1.extent.free_vars()))
        }

        fn simplify(&mut self, stmt: &Stmt) -> Stmt {
            match stmt.kind() {
                StmtKind::For(inner) => {
                    self.loops.push(inner.counter());
                    let body = crate::stack::with_stack(|| self.simplify(&inner.body));
                    self.loops.pop();
                    inner.with_body(body).into()
                }
                StmtKind::Block(block) if !block.axes.is_empty() => {
                    let values: Vec<Expr> =
                        block.axes.iter().map(|axis| axis.value.clone()).collect();
                    let (loops, guard) = (&self.loops, block.predicate.as_ref());
                    let values = (self.analyzer).simplify_bindings(
                        &values,
                        loops,
                        guard,
                        self.preserve_unit_iters,
                    );
                    let doubtful = self.deciding_emptiness(block);
                    let mut block = block.clone();
                    for (axis, value) in block.axes.iter_mut().zip(values) {
                        if !doubtful.iter().any(|var| axis.value.uses_var(var)) {
                            axis.value = value.cast(axis.value.scalar());
                        }
                    }
                    block.into()
                }
                _ => stmt.map_children(|child| self.simplify(child)),
            }
        }
    }

    let mut bindings = Bindings {
        analyzer: Analyzer::for_func(func),
        loops: site.loop_ranges(),
        preserve_unit_iters,
    };
    bindings.simplify(stmt)
}

/// Replaces `old` by `new` in `stmt`. Views of it there take the new scope and element type too.
pub(super) fn swap_buffer(stmt: &Stmt, old: &Buffer, new: &Buffer) -> Stmt {
    let mut substitution = Substitution::new();
    substitution.set_buffer(old, new.clone());
    let mut family = vec![old.clone()];
    let mut follow = |view: &Buffer, is_view_of: &dyn Fn(&Buffer) -> bool| {
        if family.iter().any(is_view_of) {
            let follower = view.with(|info| {
                if info.scope != new.scope {
                    (info.name, info.scope) = (format!("{}_{}", info.name, new.scope), new.scope);
                }
                if info.elem == old.elem {
                    info.elem = new.elem;
                }
            });
            substitution.set_buffer(view, follower);
            family.push(view.clone());
        }
    };
    stmt.visit(|stmt| match stmt.kind() {
        StmtKind::Block(block) => {
            for matched in &block.matches {
                follow(&matched.buffer, &|buffer| matched.source.buffer == *buffer);
            }
        }
        StmtKind::DeclBuffer(view, data) => follow(view, &|buffer| data.uses_buffer(buffer)),
        _ => {}
    });
    substitution.stmt(stmt)
}

/// The block or the statement that allocates `buffer`. Parameters and views have none.
pub(super) fn allocation_of(func: &PrimFunc, buffer: &Buffer) -> Option<Site> {
    let allocates = |stmt: &Stmt| match stmt.kind() {
        StmtKind::Block(block) => block.allocs.contains(buffer),
        StmtKind::Alloc(allocated) => allocated == buffer,
        _ => false,
    };
    Site::root(func).outermost(allocates).pop()
}

/// The results of `map` at `indices`, in the type of the indices.
pub(super) fn apply_map(map: &IndexMap, indices: &[Expr]) -> Result<Vec<Expr>> {
    if map.params.len() != indices.len() {
        return Err(refuse(
            format!(
                "the index map takes {} indices, and there are {}",
                map.params.len(),
                indices.len()
            ),
            "give the map one parameter for each",
        ));
    }
    let scalar = indices
        .iter()
        .map(Expr::scalar)
        .max()
        .unwrap_or(Scalar::I64);
    fn retyped(expr: &Expr, scalar: Scalar, value_of: &dyn Fn(&Var) -> Option<Expr>) -> Expr {
        expr.replace(&mut |node| match node.kind() {
            ExprKind::Var(var) => value_of(var),
            ExprKind::Int(_) if node.is_index() => Some(node.cast(scalar)).filter(Expr::is_index),
            ExprKind::Cast(inner) if node.is_index() => Some(retyped(inner, scalar, value_of)),
            _ => None,
        })
    }
    let value_of =
        |var: &Var| Some(indices[map.params.iter().position(|param| param == var)?].clone());
    Ok(map
        .results
        .iter()
        .map(|result| retyped(result, scalar, &value_of))
        .collect())
}
