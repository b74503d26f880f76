//! Telling that a long loop has nothing to do, because a loop inside it is empty.
//!
//! ```text
//! for i in 0..huge { for j in 0..0 { a } }   runs only for i = 0
//! ```
//!
//! Sound when the inner extent is the same in every iteration, and what is around that loop cannot
//! fail, start a reduction, or write anything but its own variables.

use super::call::Interpreter;
use crate::ext::*;
use crate::ir::{AxisKind, Block, Buffer, Expr, ExprKind, Loop, Stmt, StmtKind, Var};

/// A shorter loop is just run.
pub(super) const LONG_LOOP: i64 = 64;

/// A loop, and what its body has defined so far.
struct Nest<'a> {
    outer: &'a Loop,
    varying: Vec<&'a Var>,
    own: Vec<&'a Buffer>,
}

impl Interpreter<'_> {
    /// Whether no iteration of `outer` after the first can have an effect or fail.
    pub(super) fn is_idle_after_first(&mut self, outer: &Loop) -> bool {
        let (varying, own) = (vec![&outer.var], Vec::new());
        let mut nest = Nest {
            outer,
            varying,
            own,
        };
        self.is_idle(&outer.body, &mut nest)
    }

    fn is_idle<'a>(&mut self, stmt: &'a Stmt, nest: &mut Nest<'a>) -> bool {
        let mut is_idle = match stmt.kind() {
            StmtKind::Seq(_) | StmtKind::If(..) => true,
            StmtKind::Let(var, _) | StmtKind::For(Loop { var, .. }) => {
                nest.varying.push(var);
                true
            }
            StmtKind::Alloc(buffer) => {
                nest.own.push(buffer);
                true
            }
            StmtKind::Store(store) => store.indices.is_empty() && nest.own.contains(&&store.buffer),
            StmtKind::Block(block) => {
                nest.varying.extend(block.axes.iter().map(|axis| &axis.var));
                nest.own.extend(&block.allocs);
                block.matches.is_empty()
            }
            _ => false,
        };
        stmt.for_each_expr(|expr| is_idle &= !expr.any(may_fail));
        if let Some(inner) = stmt.as_loop().filter(|_| is_idle) {
            let extent = &inner.range.extent;
            let is_known =
                !extent.reads_memory() && !nest.varying.iter().any(|var| extent.uses_var(var));
            if is_known && self.index(extent).is_ok_and(|extent| extent <= 0) {
                let empty = std::slice::from_ref(&inner.var);
                return !may_start_reductions(&inner.body, empty, Some(nest.outer));
            }
        }
        stmt.for_each_child(|child| is_idle = is_idle && self.is_idle(child, nest));
        is_idle
    }
}

fn may_fail(node: &Expr) -> bool {
    match node.kind() {
        ExprKind::Load(load) => !load.indices.is_empty(),
        ExprKind::Call(_) | ExprKind::RawLoad(..) | ExprKind::AddressOf(..) => true,
        _ => node.doubtful_divisor().is_some(),
    }
}

/// Whether an `init` under `stmt` may run though the loops of `empty` are, and the loop
/// `past_first` is past its first iteration.
pub(super) fn may_start_reductions(stmt: &Stmt, empty: &[Var], past_first: Option<&Loop>) -> bool {
    let is_reduced_over = |var: &Var| {
        stmt.any(|stmt| {
            let mut axes = stmt.as_block().into_iter().flat_map(Block::reduce_axes);
            axes.any(|axis| axis.value.uses_var(var))
        })
    };
    if !empty.iter().all(is_reduced_over) {
        return false;
    }
    let mut found = false;
    stmt.walk(&mut |stmt| {
        let Some(block) = stmt.as_block() else {
            return true;
        };
        let has_no_elements = block.axes.iter().any(|axis| {
            axis.kind != AxisKind::Reduce && empty.iter().any(|var| axis.value.uses_var(var))
        });
        let is_its_step = |outer: &Loop| {
            block.reduce_axes().any(|axis| {
                axis.value.as_var() == Some(&outer.var) && axis.domain.min == outer.range.min
            })
        };
        found |= !has_no_elements && block.init.is_some() && !past_first.is_some_and(is_its_step);
        !has_no_elements
    });
    found
}
