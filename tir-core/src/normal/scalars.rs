//! Keeps a mutable scalar only where control flow merges its values, and in the innermost loop that can
//! hold it.
//!
//! ```text
//! let mut t;                                for i {
//! for i { t = q[i] + 1.0;              =>       let t = q[i] + 1.0;
//!         p[i] = t * t; }                       p[i] = t * t; }
//! ```
//!
//! A walk backwards finds who needs each store. If every load that it reaches has no other source, the
//! store becomes a `let`. A scalar that each iteration sets before reading is declared in the loop, and if
//! its last value is needed afterwards, each iteration ends by copying it out.

use rustc_hash::{FxHashMap, FxHashSet};

use super::effects::{assign, for_each_read, local_scalars, new_scalar, read};
use crate::ext::*;
use crate::ir::{Buffer, Expr, Loop, Stmt, StmtKind, Var};
use crate::stack::with_stack;

pub(super) fn name_values(stmt: &Stmt) -> Stmt {
    let scalars = local_scalars(stmt);
    if scalars.is_empty() {
        return stmt.clone();
    }
    let mut liveness = Liveness {
        scalars: &scalars,
        needs: FxHashMap::default(),
        fates: Vec::new(),
    };
    liveness.stmt(stmt);
    let changes_nothing = |fate: &Fate| match fate {
        Fate::Store { is_named } => !is_named,
        Fate::Loop { private } => private.is_empty(),
    };
    if liveness.fates.iter().all(changes_nothing) {
        return stmt.clone();
    }
    let mut namer = Namer {
        scalars: &scalars,
        fates: liveness.fates,
        values: FxHashMap::default(),
        cells: FxHashMap::default(),
    };
    namer.stmt(stmt)
}

/// What the rest of the program needs of a scalar, if anything.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// Its present value, within the sequence in hand.
    Value,
    /// The variable itself, since paths with other stores join before it is read.
    Cell,
}

/// What becomes of a store to a scalar, or of a loop.
enum Fate {
    Store { is_named: bool },
    Loop { private: Vec<Private> },
}

struct Private {
    scalar: Buffer,
    is_needed_after: bool,
}

/// Those of `scalars` that `stmt` stores to and does not declare, oldest first.
fn outer_writes(stmt: &Stmt, scalars: &FxHashSet<Buffer>) -> Vec<Buffer> {
    let (mut written, declared) = (Vec::new(), stmt.allocated_buffers());
    stmt.visit(|stmt| written.extend(stmt.as_store().map(|store| &store.buffer)));
    written.retain(|buffer| scalars.contains(buffer) && !declared.contains(buffer));
    written.sort();
    written.dedup();
    written.into_iter().cloned().collect()
}

struct Liveness<'a> {
    scalars: &'a FxHashSet<Buffer>,
    needs: FxHashMap<Buffer, Need>,
    /// Last first.
    fates: Vec<Fate>,
}

impl Liveness<'_> {
    fn stmt(&mut self, stmt: &Stmt) {
        with_stack(|| match stmt.kind() {
            StmtKind::Seq(stmts) => stmts.iter().rev().for_each(|stmt| self.stmt(stmt)),
            StmtKind::Alloc(buffer) => drop(self.needs.remove(buffer)),
            StmtKind::Store(store) if self.scalars.contains(&store.buffer) => {
                let is_named = self.needs.remove(&store.buffer) != Some(Need::Cell);
                self.fates.push(Fate::Store { is_named });
            }
            StmtKind::If(_, then, otherwise) => self.branch(stmt, [otherwise.as_ref(), Some(then)]),
            StmtKind::Block(block) => self.branch(stmt, [None, Some(&block.body)]),
            StmtKind::For(Loop { body, .. }) | StmtKind::While(_, body) => self.repeat(stmt, body),
            _ => {}
        });
        stmt.for_each_expr(|expr| {
            for_each_read(expr, |buffer| {
                if self.scalars.contains(buffer) {
                    self.needs.entry(buffer.clone()).or_insert(Need::Value);
                }
            });
        });
    }

    fn branch(&mut self, stmt: &Stmt, arms: [Option<&Stmt>; 2]) {
        let written = outer_writes(stmt, self.scalars);
        let needed_after: Vec<&Buffer> = (written.iter())
            .filter(|scalar| self.needs.contains_key(scalar))
            .collect();
        let mut on_entry = vec![None; written.len()];
        for arm in arms {
            (self.needs).extend(needed_after.iter().map(|&it| (it.clone(), Need::Cell)));
            arm.inspect(|arm| self.stmt(arm));
            for (scalar, need) in written.iter().zip(&mut on_entry) {
                *need = self.needs.remove(scalar).max(*need);
            }
        }
        let needed = written.iter().zip(on_entry);
        (self.needs).extend(needed.filter_map(|(scalar, need)| Some((scalar.clone(), need?))));
    }

    fn repeat(&mut self, stmt: &Stmt, body: &Stmt) {
        let written = outer_writes(body, self.scalars);
        let mut iteration = Iteration::default();
        if !written.is_empty() {
            if let StmtKind::While(condition, _) = stmt.kind() {
                iteration.note_reads(condition);
            }
            iteration.stmt(body);
        }
        let (mut private, mut needed_before) = (Vec::new(), Vec::new());
        for scalar in written {
            let is_needed_after = self.needs.remove(&scalar).is_some();
            let is_carried = iteration.exposed.contains(&scalar);
            let can_copy_out = iteration.set.contains(&scalar) && iteration.read.contains(&scalar);
            if is_carried || is_needed_after {
                needed_before.push((scalar.clone(), Need::Cell));
            }
            if is_carried || is_needed_after && !can_copy_out {
                self.needs.insert(scalar, Need::Cell);
                continue;
            }
            (self.needs).extend(is_needed_after.then(|| (scalar.clone(), Need::Value)));
            private.push(Private {
                scalar,
                is_needed_after,
            });
        }
        self.stmt(body);
        self.needs.extend(needed_before);
        self.fates.push(Fate::Loop { private });
    }
}

/// What one iteration does to scalars, up to the statement in hand.
#[derive(Default)]
struct Iteration<'a> {
    /// Stored to on every path.
    set: FxHashSet<&'a Buffer>,
    read: FxHashSet<&'a Buffer>,
    /// Read before they are sure to be set.
    exposed: FxHashSet<&'a Buffer>,
}

impl<'a> Iteration<'a> {
    fn note_reads(&mut self, expr: &'a Expr) {
        for_each_read(expr, |buffer| {
            self.read.insert(buffer);
            if !self.set.contains(buffer) {
                self.exposed.insert(buffer);
            }
        });
    }

    /// Gives the scalars that `stmt` adds to `set`.
    fn stmt(&mut self, stmt: &'a Stmt) -> Vec<&'a Buffer> {
        stmt.for_each_expr(|expr| self.note_reads(expr));
        let mut added = Vec::new();
        match stmt.kind() {
            StmtKind::Store(store) => {
                added.extend(self.set.insert(&store.buffer).then_some(&store.buffer));
            }
            StmtKind::Seq(_) => stmt.for_each_child(|child| added.extend(self.stmt(child))),
            StmtKind::If(_, then, Some(otherwise)) => {
                let [first, second] = [then, otherwise].map(|arm| with_stack(|| self.perhaps(arm)));
                added.extend(first.into_iter().filter(|it| second.contains(it)));
                self.set.extend(&added);
            }
            _ => stmt.for_each_child(|child| drop(self.perhaps(child))),
        }
        added
    }

    /// [`Iteration::stmt`] for one that may not run.
    fn perhaps(&mut self, stmt: &'a Stmt) -> Vec<&'a Buffer> {
        let added = self.stmt(stmt);
        for scalar in &added {
            self.set.remove(scalar);
        }
        added
    }
}

/// Carries out the fates, in the order of the text.
struct Namer<'a> {
    scalars: &'a FxHashSet<Buffer>,
    fates: Vec<Fate>,
    /// The name of each scalar's present value, if it has one.
    values: FxHashMap<Buffer, Var>,
    /// The private copy that stands for each scalar, if any does.
    cells: FxHashMap<Buffer, Buffer>,
}

impl Namer<'_> {
    fn cell<'a>(&'a self, scalar: &'a Buffer) -> &'a Buffer {
        self.cells.get(scalar).unwrap_or(scalar)
    }

    fn value(&self, scalar: &Buffer) -> Expr {
        (self.values.get(scalar)).map_or_else(|| read(self.cell(scalar)), Var::expr)
    }

    fn expr(&self, expr: &Expr) -> Expr {
        expr.replace(&mut |node| match node.as_load() {
            Some(load) if self.scalars.contains(&load.buffer) => Some(self.value(&load.buffer)),
            _ => (!node.reads_memory()).then(|| node.clone()),
        })
    }

    fn forget(&mut self, scalars: &[Buffer]) {
        scalars.iter().for_each(|it| drop(self.values.remove(it)));
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let written = match stmt.kind() {
            StmtKind::Seq(_) => return stmt.map_children(|child| self.stmt(child)),
            StmtKind::Store(store) if self.scalars.contains(&store.buffer) => {
                return self.store(&store.buffer, self.expr(&store.value));
            }
            StmtKind::Store(_) | StmtKind::Let(..) => Vec::new(),
            _ => outer_writes(stmt, self.scalars),
        };
        if let StmtKind::While(..) = stmt.kind() {
            self.forget(&written);
        }
        let stmt = stmt.map_own_exprs(|expr| self.expr(expr));
        let new = match stmt.kind() {
            StmtKind::For(_) | StmtKind::While(..) => {
                self.forget(&written);
                stmt.map_children(|body| self.iteration(body))
            }
            StmtKind::Block(block) => {
                let body = with_stack(|| self.stmt(&block.body));
                match body.same(&block.body) {
                    true => stmt.clone(),
                    false => block.with(|block| block.body = body).into(),
                }
            }
            _ => {
                let named = |it: &Buffer| Some((it.clone(), self.values.get(it)?.clone()));
                let before: Vec<_> = written.iter().filter_map(named).collect();
                stmt.map_children(|arm| {
                    self.forget(&written);
                    self.values.extend(before.iter().cloned());
                    self.stmt(arm)
                })
            }
        };
        self.forget(&written);
        new
    }

    fn store(&mut self, scalar: &Buffer, value: Expr) -> Stmt {
        if let Some(Fate::Store { is_named: true }) = self.fates.pop() {
            let var = Var::data(&scalar.name, scalar.elem);
            self.values.insert(scalar.clone(), var.clone());
            return Stmt::bind(var, value);
        }
        self.values.remove(scalar);
        assign(self.cell(scalar), value)
    }

    fn iteration(&mut self, body: &Stmt) -> Stmt {
        let Some(Fate::Loop { private }) = self.fates.pop() else {
            unreachable!("both walks meet the same stores and loops");
        };
        let (mut stmts, mut outer_cells) = (Vec::new(), Vec::new());
        for Private { scalar, .. } in &private {
            let own = new_scalar(&scalar.name, scalar.elem);
            stmts.push(StmtKind::Alloc(own.clone()).into());
            outer_cells.push(self.cell(scalar).clone());
            self.cells.insert(scalar.clone(), own);
        }
        stmts.push(self.stmt(body));
        for (it, outer) in private.into_iter().zip(outer_cells) {
            stmts.extend((it.is_needed_after).then(|| assign(&outer, self.value(&it.scalar))));
            self.cells.insert(it.scalar, outer);
        }
        Stmt::seq(stmts)
    }
}
