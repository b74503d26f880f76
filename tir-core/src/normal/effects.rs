//! The questions that the passes share: what a statement changes, and whether a value can fail.

use rustc_hash::FxHashSet;

use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::failures::may_fail;
use crate::ir::{
    Buffer, Expr, ExprKind, Loop, Range, Scalar, Scope, Stmt, StmtKind, Store, Var, index_var,
};

/// Whether each buffer in `stmt` has one name and a shape that no store changes, and each value one lane.
/// The passes take that for granted.
pub(super) fn is_plain(stmt: &Stmt) -> bool {
    let has_fixed_shape = |buffer: &Buffer| !buffer.layout_exprs().any(Expr::reads_memory);
    let is_odd = |stmt: &Stmt| match stmt.kind() {
        StmtKind::DeclBuffer(..) | StmtKind::RawStore(..) => true,
        StmtKind::Alloc(buffer) => !has_fixed_shape(buffer),
        StmtKind::Store(store) => store.mask.is_some() || store.streaming,
        StmtKind::Block(block) => {
            let mut domains = block.axes.iter().map(|axis| &axis.domain);
            !block.matches.is_empty()
                || !block.allocs.iter().all(has_fixed_shape)
                || domains.any(|it| it.min.reads_memory() || it.extent.reads_memory())
        }
        _ => false,
    };
    let is_odd_value = |node: &Expr| {
        node.scalar() == Scalar::Handle
            || node.dtype().is_vector()
            || matches!(node.scalar(), Scalar::Param(..))
            || node.as_load().is_some_and(|load| load.mask.is_some())
    };
    !stmt.any(is_odd) && !stmt.any_expr(|expr| expr.any(is_odd_value))
}

/// The buffers that `stmt` stores to, allocates or hands to a call.
pub(super) fn written_buffers(stmt: &Stmt) -> FxHashSet<Buffer> {
    let mut written = passed_buffers(stmt);
    stmt.visit(|stmt| match stmt.kind() {
        StmtKind::Store(Store { buffer, .. }) | StmtKind::Alloc(buffer) => {
            written.insert(buffer.clone());
        }
        StmtKind::Block(block) => written.extend(block.allocs.iter().cloned()),
        _ => {}
    });
    written
}

/// The buffers that `stmt` hands to a call.
pub(super) fn passed_buffers(stmt: &Stmt) -> FxHashSet<Buffer> {
    let mut passed = FxHashSet::default();
    let mut note = |node: &Expr| {
        if node.as_call().is_some() {
            (node.kind()).for_each_buffer(|buffer| passed.extend([buffer.clone()]));
        }
        node.has_call()
    };
    stmt.visit(|stmt| stmt.for_each_expr(|expr| expr.walk(&mut note)));
    passed
}

/// The mutable scalars that `stmt` declares, and that only its plain loads and stores touch.
pub(super) fn local_scalars(stmt: &Stmt) -> FxHashSet<Buffer> {
    let mut scalars: FxHashSet<Buffer> = (stmt.allocated_buffers().into_iter())
        .filter(|buffer| buffer.rank() == 0 && buffer.offset.is_none())
        .collect();
    if scalars.is_empty() {
        return scalars;
    }
    let mut others = passed_buffers(stmt);
    // An `init` may run although the loop around it does not.
    stmt.visit(|stmt| {
        if let Some(init) = stmt.as_block().and_then(|block| block.init.as_ref()) {
            others.extend(written_buffers(init));
            init.visit_exprs(|node| others.extend(node.as_load().map(|it| it.buffer.clone())));
        }
    });
    scalars.retain(|buffer| !others.contains(buffer));
    scalars
}

/// Calls `visit` on the buffer of each load in `expr`.
pub(super) fn for_each_read<'a>(expr: &'a Expr, mut visit: impl FnMut(&'a Buffer)) {
    expr.walk(&mut |node| {
        node.as_load().into_iter().for_each(|it| visit(&it.buffer));
        node.reads_memory()
    });
}

/// Calls `visit` on the buffer and the indices of each load and store in `stmt`.
pub(super) fn for_each_access<'a>(stmt: &'a Stmt, mut visit: impl FnMut(&'a Buffer, &'a [Expr])) {
    stmt.visit(|stmt| {
        (stmt.as_store().into_iter()).for_each(|store| visit(&store.buffer, &store.indices));
        stmt.for_each_expr(|expr| {
            expr.walk(&mut |node| {
                (node.as_load().into_iter()).for_each(|load| visit(&load.buffer, &load.indices));
                node.reads_memory()
            });
        });
    });
}

/// What may differ from one part of a statement's run to another.
pub(super) struct Changes {
    pub written: FxHashSet<Buffer>,
    defined: FxHashSet<Var>,
}

impl Changes {
    pub fn of(stmt: &Stmt) -> Self {
        let mut defined = stmt.defined_vars();
        stmt.visit(|stmt| {
            let axes = stmt.as_block().into_iter().flat_map(|block| &block.axes);
            defined.extend(axes.map(|axis| axis.var.clone()));
        });
        Self {
            written: written_buffers(stmt),
            defined,
        }
    }

    /// Whether `expr` has one value before, throughout and after the statement.
    pub fn spare(&self, expr: &Expr) -> bool {
        self.spare_memory_of(expr) && !expr.uses_any(&self.defined)
    }

    /// Whether all that `expr` reads stays as it is.
    pub fn spare_memory_of(&self, expr: &Expr) -> bool {
        let mut is_spared = !expr.has_call();
        for_each_read(expr, |buffer| is_spared &= !self.written.contains(buffer));
        is_spared
    }

    /// Those `let`s among `before` that `value` needs, if they and it can be computed again afterwards.
    pub fn slice(&self, before: &[Stmt], value: &Expr) -> Option<Vec<Stmt>> {
        let mut needed = FxHashSet::from_iter(value.free_vars());
        let (mut lets, mut is_spared) = (Vec::new(), self.spare_memory_of(value));
        for stmt in before.iter().rev() {
            if let StmtKind::Let(var, value) = stmt.kind()
                && needed.contains(var)
            {
                is_spared &= self.spare_memory_of(value);
                needed.extend(value.free_vars());
                lets.push(stmt.clone());
            }
        }
        lets.reverse();
        is_spared.then_some(lets)
    }
}

/// Whether its spelling shows that `expr` has no effect and cannot fail.
pub(super) fn cannot_fail(expr: &Expr) -> bool {
    let is_fallible = |node: &Expr| {
        node.failing_divisor().is_some() || node.as_load().is_some_and(|it| it.buffer.rank() > 0)
    };
    !expr.has_call() && !expr.any(is_fallible)
}

/// Whether `expr` has no effect and cannot fail, wherever `facts` hold.
pub(super) fn is_total(expr: &Expr, facts: &Analyzer) -> bool {
    !expr.has_call() && !may_fail(expr, facts)
}

/// Whether every evaluation of `expr` is sure to evaluate `part`, and to fail if that does.
pub(super) fn always_evaluates(expr: &Expr, part: &Expr) -> bool {
    let mut operands = expr.operands();
    if expr.is_lazy() || matches!(expr.kind(), ExprKind::Select(..)) {
        operands.truncate(1);
    }
    expr == part || expr.descend(|| operands.iter().any(|it| always_evaluates(it, part)))
}

/// The element that `store` writes, as a load.
pub(super) fn element(store: &Store) -> Expr {
    store.buffer.load(&store.indices)
}

/// `(condition, then, otherwise)`, if `expr` is either kind of choice.
pub(super) fn as_choice(expr: &Expr) -> Option<(&Expr, &Expr, &Expr)> {
    match expr.kind() {
        ExprKind::If(condition, a, b) | ExprKind::Select(condition, a, b) => {
            Some((condition, a, b))
        }
        _ => None,
    }
}

/// A mutable scalar that is set before it is read.
pub(super) fn new_scalar(name: &str, elem: Scalar) -> Buffer {
    Buffer::scratch(name, elem, [0; 0]).with(|info| info.scope = Scope::Local)
}

pub(super) fn read(scalar: &Buffer) -> Expr {
    scalar.load([0; 0])
}

pub(super) fn assign(scalar: &Buffer, value: Expr) -> Stmt {
    scalar.store([0; 0], value)
}

/// `let mut scalar = value;`.
pub(super) fn declare(scalar: &Buffer, value: Expr) -> Stmt {
    Stmt::seq([
        StmtKind::Alloc(scalar.clone()).into(),
        assign(scalar, value),
    ])
}

/// `range`, with a name in `lets` for each bound that would not mean the same at another place or time.
pub(super) fn pinned(range: &Range, lets: &mut Vec<Stmt>) -> Range {
    let mut pin = |name: &str, bound: &Expr| {
        if bound.is_index() && (bound.scalar() == Scalar::I64 || bound.nodes() == 1) {
            return bound.clone();
        }
        let var = index_var(name, bound);
        lets.push(Stmt::bind(var.clone(), bound.cast(var.dtype().scalar)));
        var.expr()
    };
    Range::new(pin("start", &range.min), pin("count", &range.extent))
}

/// Offers `rewrite` each loop that `is_candidate` picks, inner ones first, with what holds before it.
pub(super) fn rewrite_loops(
    stmt: &Stmt,
    facts: &mut Analyzer,
    is_candidate: &dyn Fn(&Loop) -> bool,
    rewrite: &mut dyn FnMut(&Stmt, &Loop, &mut Analyzer) -> Option<Stmt>,
) -> Stmt {
    let is_wanted = |stmt: &Stmt| stmt.as_loop().is_some_and(is_candidate);
    if has_init(stmt) || !stmt.any(is_wanted) {
        return stmt.clone();
    }
    let stmt = map_within(stmt, facts, &mut |child, facts| {
        rewrite_loops(child, facts, is_candidate, rewrite)
    });
    let candidate = stmt.as_loop().filter(|inner| is_candidate(inner));
    let new = candidate.and_then(|inner| rewrite(&stmt, inner, facts));
    new.map_or_else(|| stmt.clone(), |new| new.at_line(stmt.line()))
}

/// Whether it is a block with an `init`, which may run where the facts of the loops around it are false.
pub(super) fn has_init(stmt: &Stmt) -> bool {
    stmt.as_block().is_some_and(|block| block.init.is_some())
}

pub(super) fn is_loop(stmt: &Stmt) -> bool {
    matches!(stmt.kind(), StmtKind::For(_) | StmtKind::While(..))
}

/// Whether a loop around `body` may count the steps of a block in it, whose `init` then runs even if the
/// loop does not.
pub(super) fn may_step_reduction(body: &Stmt) -> bool {
    let mut own = FxHashSet::default();
    body.any(|stmt| {
        own.extend(stmt.as_loop().map(|inner| inner.var.clone()));
        let block = stmt.as_block().filter(|block| block.init.is_some());
        let mut steps = block.into_iter().flat_map(|block| block.reduce_axes());
        steps.any(|axis| axis.value.as_var().is_none_or(|var| !own.contains(var)))
    })
}

/// A loop up to this long is better left in order, with the vectors along a loop around it.
const BRIEF_LOOP: i64 = 32;

pub(super) fn is_long(inner: &Loop) -> bool {
    (inner.range.extent.as_int()).is_none_or(|count| count > BRIEF_LOOP)
}
