//! Finds the outermost statements of a function that do the same at every call.
//!
//! ```text
//! sums.compute(|n| … w[[n, k]] …);          steady, as is `sums`, if `w` is constant
//! y.compute(|n| … x[k] … sums[n] …);        not
//! ```
//!
//! A steady statement names only constants, steady temporaries and the sizes of the constants' shapes, and
//! has no effect but its stores. Only such statements write a steady temporary, and any other sees it
//! only after the last of them. So they may all run first, and once: nothing can tell, unless one fails.

use rustc_hash::{FxHashMap, FxHashSet};

use super::marked;
use crate::ext::*;
use crate::ir::{
    Buffer, Expr, ExprKind, PrimFunc, Rewriter, Scalar, Stmt, StmtKind, Var, holds_return,
};

/// What depends only on the constants of one function.
#[derive(Default)]
pub(crate) struct Steady {
    /// The constants, and the steady temporaries.
    buffers: FxHashSet<Buffer>,
    /// The variables in the layouts of the constants.
    sizes: FxHashSet<Var>,
    /// The statements of the root, or none if nothing is constant.
    pub(super) parts: Vec<Part>,
}

/// An outermost statement, and what it takes from outside itself, in order of appearance.
pub(super) struct Part {
    pub stmt: Stmt,
    pub is_steady: bool,
    pub buffers: Vec<Buffer>,
    pub vars: Vec<Var>,
    /// The buffers that it stores to, or lends to something that might.
    writes: FxHashSet<Buffer>,
    /// Whether it ends, and does nothing but compute and store.
    is_pure: bool,
}

impl Steady {
    pub fn of(func: &PrimFunc) -> Self {
        let constants = Vec::from_iter(marked(func).map(|(_, buffer)| buffer));
        if constants.is_empty() || func.root().is_some_and(|root| !root.is_bare_root()) {
            return Self::default();
        }
        let layouts = constants.iter().flat_map(|buffer| buffer.layout_exprs());
        let stmts = func.root().map_or(&func.body, |root| &root.body).as_slice();
        let mut steady = Self {
            buffers: constants.iter().copied().cloned().collect(),
            sizes: layouts.flat_map(Expr::free_vars).collect(),
            parts: stmts.iter().map(Part::of).collect(),
        };
        let in_root = func.root().into_iter().flat_map(|root| &root.allocs);
        let mut temporaries = Vec::from_iter(in_root.chain(stmts.iter().filter_map(allocated)));
        temporaries.retain(|buffer| steady.can_keep(buffer));
        (steady.buffers).extend(temporaries.iter().copied().cloned());
        loop {
            steady.judge_parts();
            let mut unsteady = steady.seen_unfinished();
            unsteady.retain(|buffer| !constants.contains(&buffer));
            if unsteady.is_empty() {
                return steady;
            }
            steady.buffers.retain(|buffer| !unsteady.contains(buffer));
        }
    }

    pub fn has_buffer(&self, buffer: &Buffer) -> bool {
        self.buffers.contains(buffer)
    }

    /// Whether `extent` follows from the shapes of the constants.
    pub fn has_extent(&self, extent: &Expr) -> bool {
        extent.is_index()
            && !extent.reads_memory()
            && (extent.free_vars().iter()).all(|var| self.sizes.contains(var))
    }

    /// Whether `temporary` could be an argument.
    fn can_keep(&self, temporary: &Buffer) -> bool {
        temporary.strides.is_empty()
            && temporary.offset.is_none()
            && Scalar::ELEMENTS.contains(&temporary.elem)
            && temporary.shape.iter().all(|extent| self.has_extent(extent))
    }

    fn judge_parts(&mut self) {
        let (mut known, mut may_have_returned) = (self.sizes.clone(), false);
        for part in &mut self.parts {
            part.is_steady = part.is_pure
                && !may_have_returned
                && part.buffers.iter().all(|it| self.buffers.contains(it))
                && part.vars.iter().all(|var| known.contains(var));
            known.extend(part.defined().filter(|_| part.is_steady).cloned());
            may_have_returned |= !part.is_pure && holds_return(&part.stmt);
        }
    }

    /// The buffers, so far taken as steady, that a statement which runs at each call writes, or sees
    /// before their last write.
    fn seen_unfinished(&self) -> FxHashSet<Buffer> {
        let mut last_write = FxHashMap::default();
        for (at, part) in self.parts.iter().enumerate() {
            last_write.extend(part.writes.iter().map(|buffer| (buffer, at)));
        }
        let staying = (self.parts.iter().enumerate()).filter(|(_, part)| !part.can_move());
        let seen = staying.flat_map(|(at, part)| part.buffers.iter().map(move |it| (at, it)));
        let is_early = |&(at, buffer): &(usize, &Buffer)| {
            self.has_buffer(buffer) && last_write.get(buffer).is_some_and(|&last| at <= last)
        };
        seen.filter(is_early).map(|(_, it)| it.clone()).collect()
    }
}

impl Part {
    fn of(stmt: &Stmt) -> Self {
        let mut survey = Survey::default();
        survey.stmt(stmt);
        survey.writes.retain(|it| !survey.own_buffers.contains(it));
        Self {
            stmt: stmt.clone(),
            is_steady: false,
            buffers: survey.buffers,
            vars: survey.vars,
            writes: survey.writes,
            is_pure: !survey.has_effects,
        }
    }

    /// Whether it can leave the function. A `let` or an `assert!` is needed where it is.
    pub fn can_move(&self) -> bool {
        self.is_steady && !self.writes.is_empty()
    }

    /// The variable that it defines for later statements.
    pub fn defined(&self) -> Option<&Var> {
        match self.stmt.kind() {
            StmtKind::Let(var, _) => Some(var),
            _ => None,
        }
    }
}

pub(super) fn allocated(stmt: &Stmt) -> Option<&Buffer> {
    match stmt.kind() {
        StmtKind::Alloc(buffer) => Some(buffer),
        _ => None,
    }
}

/// A rewriter that changes nothing, since only those see hints too.
#[derive(Default)]
struct Survey {
    buffers: Vec<Buffer>,
    vars: Vec<Var>,
    writes: FxHashSet<Buffer>,
    has_effects: bool,
    own_buffers: FxHashSet<Buffer>,
    own_vars: FxHashSet<Var>,
}

impl Rewriter for Survey {
    fn expr(&mut self, expr: &Expr) -> Expr {
        match expr.kind() {
            ExprKind::Var(var) if !self.own_vars.contains(var) && !self.vars.contains(var) => {
                self.vars.push(var.clone());
            }
            kind @ (ExprKind::Call(_)
            | ExprKind::AddressOf(..)
            | ExprKind::Data(_)
            | ExprKind::RawLoad(..)) => {
                self.has_effects = true;
                kind.for_each_buffer(|lent| _ = self.writes.insert(lent.clone()));
            }
            _ => {}
        }
        self.walk_expr(expr)
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::Store(store) => _ = self.writes.insert(store.buffer.clone()),
            StmtKind::Block(block) => {
                let sources = block.matches.iter().map(|it| it.source.buffer.clone());
                self.writes.extend(sources);
            }
            // A `while` may end only because an earlier check has passed.
            StmtKind::While(..)
            | StmtKind::Return(_)
            | StmtKind::RawStore(..)
            | StmtKind::DeclBuffer(..) => self.has_effects = true,
            _ => {}
        }
        self.walk_stmt(stmt)
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        if !self.own_buffers.contains(buffer) && !self.buffers.contains(buffer) {
            self.buffers.push(buffer.clone());
        }
        buffer.clone()
    }

    fn define_buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.own_buffers.insert(buffer.clone());
        self.walk_layout(buffer)
    }

    fn define_var(&mut self, var: &Var) -> Var {
        self.own_vars.insert(var.clone());
        var.clone()
    }
}
