//! Read-only walks.

use std::collections::BTreeSet;

use easy_ext::ext;
use rustc_hash::FxHashSet;

use super::expr::mention;
use super::{Arg, BinaryOp, Buffer, Expr, ExprKind, Loop, Range, Stmt, StmtKind, Var};
use crate::ext::*;
use crate::stack::with_stack;

fn bounds(ranges: &[Range]) -> impl Iterator<Item = &Expr> {
    ranges.iter().flat_map(|range| [&range.min, &range.extent])
}

impl ExprKind {
    /// Calls `visit` on each direct operand, in the order of evaluation.
    pub fn for_each_child<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        match self {
            Self::Int(_) | Self::Float(_) | Self::Var(_) | Self::Data(_) => {}
            Self::Cast(a) | Self::Bitcast(a) | Self::Broadcast(a) => visit(a),
            Self::Unary(_, a) | Self::Reduce(_, a) => visit(a),
            Self::Binary(_, a, b) | Self::Let(_, a, b) | Self::Ramp(a, b) | Self::RawLoad(a, b) => {
                visit(a);
                visit(b);
            }
            Self::Select(a, b, c) | Self::If(a, b, c) => [a, b, c].into_iter().for_each(visit),
            Self::Math(_, all) | Self::Shuffle(all, _) | Self::AddressOf(_, all) => {
                all.iter().for_each(visit);
            }
            Self::Load(load) => load.indices.iter().chain(&load.mask).for_each(visit),
            Self::Call(call) => call.args.iter().for_each(|arg| match arg {
                Arg::Value(value) => visit(value),
                Arg::Buffer(region) => bounds(&region.ranges).for_each(&mut visit),
            }),
        }
    }
}

/// What only the compiler needs of [`ExprKind`].
#[ext(ExprKindExt)]
pub impl ExprKind
where
    Self: Sized,
{
    /// Calls `visit` on each buffer that this node itself names.
    fn for_each_buffer<'a>(&'a self, mut visit: impl FnMut(&'a Buffer)) {
        match self {
            Self::Load(load) => visit(&load.buffer),
            Self::AddressOf(buffer, _) | Self::Data(buffer) => visit(buffer),
            Self::Call(call) => call.args.iter().for_each(|arg| match arg {
                Arg::Buffer(region) => visit(&region.buffer),
                Arg::Value(_) => {}
            }),
            _ => {}
        }
    }
}

impl Expr {
    /// Calls `visit` on every node, parents first.
    pub fn visit<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        self.walk(&mut |expr| {
            visit(expr);
            true
        });
    }

    /// Whether any node satisfies `test`.
    pub fn any(&self, test: impl FnMut(&Expr) -> bool) -> bool {
        self.any_within(|_| true, test)
    }

    /// Whether it mentions `var`.
    pub fn uses_var(&self, var: &Var) -> bool {
        let bit = mention(var.id());
        self.any_within(
            |expr| expr.may_mention(bit),
            |expr| expr.as_var() == Some(var),
        )
    }

    /// Whether it reads `buffer`, takes its address or passes it to a call.
    pub fn uses_buffer(&self, buffer: &Buffer) -> bool {
        let bit = mention(buffer.id());
        self.any_within(
            |expr| expr.may_mention(bit),
            |expr| expr.names_buffer(buffer),
        )
    }

    fn any_within(
        &self,
        enter: impl Fn(&Expr) -> bool,
        mut test: impl FnMut(&Expr) -> bool,
    ) -> bool {
        let mut found = false;
        self.walk(&mut |expr| {
            let entered = !found && enter(expr);
            found |= entered && test(expr);
            entered
        });
        found
    }

    /// The variables that it uses and does not define, in order of appearance.
    pub fn free_vars(&self) -> Vec<Var> {
        let (mut free, mut defined) = (Vec::new(), Vec::new());
        self.visit(|expr| match expr.kind() {
            ExprKind::Let(var, ..) => defined.push(var),
            ExprKind::Var(var) if !free.contains(var) && !defined.contains(&var) => {
                free.push(var.clone())
            }
            _ => {}
        });
        free
    }
}

/// What only the compiler needs of [`Expr`].
#[ext(ExprWalk)]
pub impl Expr
where
    Self: Sized,
{
    /// Calls `visit` on it and then on its operands, entering only where `visit` returns true.
    fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr) -> bool) {
        if visit(self) {
            self.descend(|| self.kind().for_each_child(|child| child.walk(visit)));
        }
    }

    /// Its direct operands, in the order of evaluation.
    fn operands(&self) -> Vec<&Expr> {
        let mut operands = Vec::new();
        self.kind().for_each_child(|operand| operands.push(operand));
        operands
    }

    /// Whether this node may leave an operand unevaluated.
    fn is_lazy(&self) -> bool {
        use BinaryOp::{And, Or};
        matches!(
            self.kind(),
            ExprKind::If(..) | ExprKind::Binary(And | Or, ..)
        )
    }

    /// Whether this node itself reads `buffer`, takes its address or passes it to a call.
    fn names_buffer(&self, buffer: &Buffer) -> bool {
        let mut found = false;
        self.kind()
            .for_each_buffer(|named| found |= named == buffer);
        found
    }

    /// Whether it mentions any of `vars`.
    fn uses_any(&self, vars: &FxHashSet<Var>) -> bool {
        self.any(|node| node.as_var().is_some_and(|var| vars.contains(var)))
    }
}

impl Stmt {
    /// Calls `visit` on each statement directly inside this one. A block's `init` comes first.
    pub fn for_each_child<'a>(&'a self, mut visit: impl FnMut(&'a Stmt)) {
        with_stack(|| match self.kind() {
            StmtKind::Seq(stmts) => stmts.iter().for_each(visit),
            StmtKind::For(inner) => visit(&inner.body),
            StmtKind::While(_, body) => visit(body),
            StmtKind::If(_, then, otherwise) => [then].into_iter().chain(otherwise).for_each(visit),
            StmtKind::Block(block) => block.init.iter().chain([&block.body]).for_each(visit),
            _ => {}
        });
    }

    /// Calls `visit` on each expression that this statement itself evaluates, including the layouts
    /// of buffers that it defines. A block's `reads`, `writes` and domains are hints, and left out.
    pub fn for_each_expr<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        match self.kind() {
            StmtKind::Seq(_) => {}
            StmtKind::Let(_, value) | StmtKind::Eval(value) => visit(value),
            StmtKind::While(condition, _) | StmtKind::If(condition, ..) => visit(condition),
            StmtKind::Return(value) => value.iter().for_each(visit),
            StmtKind::Alloc(buffer) => buffer.layout_exprs().for_each(visit),
            StmtKind::DeclBuffer(buffer, data) => {
                buffer.layout_exprs().chain([data]).for_each(visit)
            }
            StmtKind::Assert(check) => [&check.cond]
                .into_iter()
                .chain(&check.values)
                .for_each(visit),
            StmtKind::Store(store) => {
                [&store.value]
                    .into_iter()
                    .chain(&store.indices)
                    .chain(&store.mask)
                    .for_each(visit);
            }
            StmtKind::RawStore(handle, index, value) => {
                [value, handle, index].into_iter().for_each(visit)
            }
            StmtKind::For(inner) => bounds(std::slice::from_ref(&inner.range)).for_each(visit),
            StmtKind::Block(block) => {
                block.predicate.iter().for_each(&mut visit);
                block.axes.iter().for_each(|axis| visit(&axis.value));
                block
                    .allocs
                    .iter()
                    .flat_map(Buffer::layout_exprs)
                    .for_each(&mut visit);
                for matched in &block.matches {
                    bounds(&matched.source.ranges)
                        .chain(matched.buffer.layout_exprs())
                        .for_each(&mut visit);
                }
            }
        }
    }

    /// Calls `visit` on every statement, parents first.
    pub fn visit<'a>(&'a self, mut visit: impl FnMut(&'a Stmt)) {
        self.walk(&mut |stmt| {
            visit(stmt);
            true
        });
    }

    /// Calls `visit` on every node of every expression that is evaluated anywhere inside.
    pub fn visit_exprs<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        self.visit(|stmt| stmt.for_each_expr(|expr| expr.visit(&mut visit)));
    }

    /// Whether it, or any statement inside, satisfies `test`.
    pub fn any(&self, mut test: impl FnMut(&Stmt) -> bool) -> bool {
        let mut found = false;
        self.walk(&mut |stmt| {
            found = found || test(stmt);
            !found
        });
        found
    }

    /// Whether anything that is evaluated inside mentions `var`.
    pub fn uses_var(&self, var: &Var) -> bool {
        self.any_expr(|expr| expr.uses_var(var))
    }

    /// Whether anything inside reads, writes, matches or takes the address of `buffer`.
    pub fn uses_buffer(&self, buffer: &Buffer) -> bool {
        let names_it = |stmt: &Stmt| match stmt.kind() {
            StmtKind::Store(store) => store.buffer == *buffer,
            StmtKind::Block(block) => block.matches.iter().any(|m| m.source.buffer == *buffer),
            _ => false,
        };
        self.any(names_it) || self.any_expr(|expr| expr.uses_buffer(buffer))
    }
}

/// What only the compiler needs of [`Stmt`].
#[ext(StmtWalk)]
pub impl Stmt
where
    Self: Sized,
{
    /// Calls `visit` on it and then on what it holds, entering only where `visit` returns true.
    fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Stmt) -> bool) {
        if visit(self) {
            self.for_each_child(|child| child.walk(visit));
        }
    }

    /// Whether `test` holds for any whole expression that is evaluated inside.
    fn any_expr(&self, mut test: impl FnMut(&Expr) -> bool) -> bool {
        self.any(|stmt| {
            let mut found = false;
            stmt.for_each_expr(|expr| found = found || test(expr));
            found
        })
    }

    /// The variables of the loops and `let`s inside.
    fn defined_vars(&self) -> FxHashSet<Var> {
        let mut vars = FxHashSet::default();
        self.visit(|inner| {
            if let StmtKind::Let(var, _) | StmtKind::For(Loop { var, .. }) = inner.kind() {
                vars.insert(var.clone());
            }
        });
        vars
    }

    /// The buffers that statements inside allocate, oldest first. Those of blocks are left out.
    fn allocated_buffers(&self) -> BTreeSet<Buffer> {
        let mut buffers = BTreeSet::new();
        self.visit(|inner| {
            if let StmtKind::Alloc(buffer) = inner.kind() {
                buffers.insert(buffer.clone());
            }
        });
        buffers
    }

    /// The number of statements and expression nodes inside.
    fn nodes(&self) -> usize {
        let mut count = 0;
        self.visit(|stmt| {
            count += 1;
            stmt.for_each_expr(|expr| count += expr.nodes());
        });
        count
    }
}

/// Whether `stmt` is or holds a `return`.
pub fn holds_return(stmt: &Stmt) -> bool {
    stmt.any(|inner| matches!(inner.kind(), StmtKind::Return(_)))
}
