//! One iteration, as a list of steps with no control flow but their guards.
//!
//! Each value has one definition, and an array that the loop writes is read only by a `let` that is just
//! that load. So a step touches at most one element that another may, and can move on its own.

use rustc_hash::{FxHashMap, FxHashSet};

use super::carried::Carried;
use super::packs::Pack;
use super::scans::Scan;
use super::selections::Selection;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Buffer, Expr, Load, Rewriter, Stmt, StmtKind, Substitution, Var};
use crate::lower::context::is_total;

/// The most nodes that a value may grow to as its `let`s are written out.
const EXPANDED_NODES: usize = 96;

#[derive(Clone)]
pub(super) struct Step {
    /// It runs where all of these hold. None reads memory.
    pub guard: Vec<Expr>,
    pub action: Action,
}

#[derive(Clone)]
pub(super) enum Action {
    /// A `let`, a store or an assertion. Where its guard fails, a `let` gives zero.
    Run(Stmt),
    /// The loop may end in this iteration.
    Exit,
    /// Defines what the scalar at this position of [`Body::carried`] starts the iteration with.
    Receive(usize, Var),
    /// Hands on what it ends the iteration with.
    Pass(usize, Expr),
    Scan(Scan),
    Pack(Pack),
}

/// A scalar, or one fixed element, that outlives the iteration that sets it.
#[derive(Clone)]
pub(super) struct Cell {
    /// Its value as the first strip starts, in terms of the loop's variable there.
    pub initial: Expr,
    /// Where its last value goes.
    pub place: Option<Load>,
    /// Its values at the start and at the end of an iteration.
    pub before: Var,
    pub after: Expr,
}

#[derive(Clone, Default)]
pub(super) struct Body {
    pub steps: Vec<Step>,
    /// The buffers that steps store to at indices that vary.
    pub arrays: FxHashSet<Buffer>,
    /// The loads whose values count only where the loop has not stored.
    pub stale: FxHashSet<Var>,
    /// The cells that have no way across the lanes yet.
    pub cells: Vec<Cell>,
    pub carried: Vec<Carried>,
    pub selections: Vec<Selection>,
    /// Places, each with a value that only the last iteration need compute.
    pub last_values: Vec<(Load, Formula)>,
    /// The places that steps accumulate into.
    pub reductions: Vec<super::reductions::Reduction>,
}

/// A value that follows from the loop's variable.
#[derive(Clone)]
pub(super) struct Formula {
    lets: Vec<Stmt>,
    value: Expr,
}

impl Formula {
    /// New `let`s, and the value after them, for the iteration in which `var` is `iteration`.
    pub fn at(&self, var: &Var, iteration: Expr) -> (Vec<Stmt>, Expr) {
        let mut copy = Substitution::fresh();
        copy.set_var(var, iteration);
        let lets = self.lets.iter().map(|it| copy.stmt(it)).collect();
        (lets, copy.expr(&self.value))
    }
}

impl Step {
    pub fn always(action: Action) -> Self {
        let guard = Vec::new();
        Self { guard, action }
    }

    pub fn bind(var: &Var, value: Expr) -> Self {
        Self::always(Action::Run(Stmt::bind(var.clone(), value)))
    }

    pub fn as_let(&self) -> Option<(&Var, &Expr)> {
        match self.as_stmt()?.kind() {
            StmtKind::Let(var, value) => Some((var, value)),
            _ => None,
        }
    }

    pub fn as_stmt(&self) -> Option<&Stmt> {
        match &self.action {
            Action::Run(stmt) => Some(stmt),
            _ => None,
        }
    }

    pub fn is_exit(&self) -> bool {
        matches!(self.action, Action::Exit)
    }

    pub fn defines(&self) -> Option<&Var> {
        match &self.action {
            Action::Receive(_, var) | Action::Scan(Scan { total: var, .. }) => Some(var),
            _ => self.as_let().map(|(var, _)| var),
        }
    }

    pub fn for_each_expr<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        self.guard.iter().for_each(&mut visit);
        match &self.action {
            Action::Run(stmt) => stmt.for_each_expr(visit),
            Action::Pass(_, value) | Action::Scan(Scan { term: value, .. }) => visit(value),
            Action::Pack(pack) => pack.operands.iter().for_each(visit),
            Action::Exit | Action::Receive(..) => {}
        }
    }

    pub fn for_each_use<'a>(&'a self, mut visit: impl FnMut(&'a Var)) {
        self.for_each_expr(|expr| {
            expr.visit(|node| node.as_var().into_iter().for_each(&mut visit))
        });
    }

    pub fn uses_any(&self, vars: &FxHashSet<Var>) -> bool {
        let mut found = false;
        self.for_each_use(|var| found |= vars.contains(var));
        found
    }

    pub fn map_exprs(&mut self, mut map: impl FnMut(&Expr) -> Expr) {
        self.guard.iter_mut().for_each(|part| *part = map(part));
        match &mut self.action {
            Action::Run(stmt) => *stmt = stmt.map_own_exprs(map),
            Action::Pass(_, value) | Action::Scan(Scan { term: value, .. }) => *value = map(value),
            Action::Pack(pack) => pack.operands.iter_mut().for_each(|it| *it = map(it)),
            Action::Exit | Action::Receive(..) => {}
        }
    }

    pub fn condition(&self) -> Expr {
        Expr::all(self.guard.iter().cloned())
    }

    /// Its statement, under its guard.
    pub fn guarded(&self) -> Option<Stmt> {
        let stmt = self.as_stmt()?;
        let guarded = match stmt.kind() {
            _ if self.guard.is_empty() => return Some(stmt.clone()),
            StmtKind::Let(var, value) => {
                let lazy = Expr::if_else(self.condition(), value.clone(), value.like(0));
                Stmt::bind(var.clone(), lazy)
            }
            _ => Stmt::when(self.condition(), stmt.clone()),
        };
        Some(guarded.at_line(stmt.line()))
    }

    /// Whether it is a `let` that reads nothing and cannot fail.
    pub fn is_arithmetic(&self) -> bool {
        (self.as_let()).is_some_and(|(_, value)| is_total(value, &Analyzer::new()))
    }
}

/// An element that a step reads or writes.
pub(super) struct Touch<'a> {
    pub step: usize,
    pub buffer: &'a Buffer,
    pub indices: &'a [Expr],
    pub is_write: bool,
}

impl Body {
    /// The accesses of [`Body::arrays`], in order. An update counts as its store.
    pub fn touches(&self) -> Vec<Touch<'_>> {
        let touches = self.steps.iter().enumerate().filter_map(|(step, it)| {
            let (buffer, indices, is_write) = match it.as_stmt()?.kind() {
                StmtKind::Store(store) => (&store.buffer, &store.indices, true),
                StmtKind::Let(_, value) => {
                    value.as_load().map(|it| (&it.buffer, &it.indices, false))?
                }
                _ => return None,
            };
            self.arrays.contains(buffer).then_some(Touch {
                step,
                buffer,
                indices,
                is_write,
            })
        });
        touches.collect()
    }

    pub fn packs(&self) -> impl Iterator<Item = &Pack> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Pack(pack) => Some(pack),
            _ => None,
        })
    }

    pub fn has_exits(&self) -> bool {
        self.steps.iter().any(Step::is_exit)
    }

    /// The value of each `let`, where its guard holds.
    pub fn definitions(&self) -> FxHashMap<Var, Expr> {
        let lets = self.steps.iter().filter_map(Step::as_let);
        lets.map(|(var, it)| (var.clone(), it.clone())).collect()
    }

    /// The variables that may differ from one iteration to the next, but for the loop's own.
    pub fn varying(&self) -> FxHashSet<Var> {
        let defined = self.steps.iter().filter_map(Step::defines);
        let starts = self.cells.iter().map(|cell| &cell.before);
        defined.chain(starts).cloned().collect()
    }

    /// `var`, and all that one iteration computes from it.
    pub fn downstream(&self, var: &Var) -> FxHashSet<Var> {
        let mut found = FxHashSet::from_iter([var.clone()]);
        for step in &self.steps {
            if let Some(defined) = step.defines().filter(|_| step.uses_any(&found)) {
                found.insert(defined.clone());
            }
        }
        found
    }

    /// All that one iteration computes `values` from.
    pub fn upstream<'a>(&self, values: impl IntoIterator<Item = &'a Expr>) -> FxHashSet<Var> {
        let mut found = FxHashSet::from_iter(values.into_iter().flat_map(Expr::free_vars));
        for step in self.steps.iter().rev() {
            if step.defines().is_some_and(|var| found.contains(var)) {
                step.for_each_use(|var| found.extend([var.clone()]));
            }
        }
        found
    }

    /// Whether `vars` serve only to compute the new values of the cells that start as `owners`.
    pub fn is_only_for(&self, vars: &FxHashSet<Var>, owners: &[&Var]) -> bool {
        let (own, others): (Vec<_>, Vec<_>) =
            (self.cells.iter()).partition(|cell| owners.contains(&&cell.before));
        let needed = self.upstream(own.iter().map(|cell| &cell.after));
        let serves = |step: &Step| {
            let is_array = |load: &Load| self.arrays.contains(&load.buffer);
            step.as_let().is_some_and(|(var, value)| {
                needed.contains(var) && !value.as_load().is_some_and(is_array)
            })
        };
        (self.steps.iter()).all(|step| !step.uses_any(vars) || serves(step))
            && !others.iter().any(|cell| cell.after.uses_any(vars))
    }

    /// `value` as a formula, if it follows from the loop's variable.
    pub fn formula(&self, value: &Expr) -> Option<Formula> {
        let needed = self.upstream([value]);
        let is_needed = |step: &&Step| step.defines().is_some_and(|var| needed.contains(var));
        let arithmetic = |step: &Step| step.guarded().filter(|_| step.is_arithmetic());
        let lets = self.steps.iter().filter(is_needed).map(arithmetic);
        let is_free = !self.cells.iter().any(|cell| needed.contains(&cell.before));
        Some(Formula {
            lets: lets.collect::<Option<_>>()?,
            value: (is_free && is_total(value, &Analyzer::new())).then(|| value.clone())?,
        })
    }

    /// Adds a step that names `value`, at the end.
    pub fn name(&mut self, name: &str, value: Expr) -> Expr {
        let var = Var::data(name, value.dtype());
        self.steps.push(Step::bind(&var, value));
        var.into()
    }

    /// Takes out the cell that starts an iteration as `before`.
    pub fn take_cell(&mut self, before: &Var) -> Option<Cell> {
        let at = self.cells.iter().position(|cell| cell.before == *before)?;
        Some(self.cells.remove(at))
    }

    /// Drops the values that nothing uses, unless computing them may fail.
    pub fn prune(&mut self) {
        let afters = self.cells.iter().flat_map(|cell| cell.after.free_vars());
        let mut used = FxHashSet::from_iter(afters);
        let mut kept = Vec::new();
        for step in self.steps.drain(..).rev() {
            let is_idle = step.is_arithmetic() || matches!(step.action, Action::Receive(..));
            if !is_idle || step.defines().is_some_and(|var| used.contains(var)) {
                step.for_each_use(|var| used.extend([var.clone()]));
                kept.push(step);
            }
        }
        kept.reverse();
        self.steps = kept;
    }
}

/// `value`, or what it names if it is only a variable.
pub(super) fn resolved<'a>(mut value: &'a Expr, definitions: &'a FxHashMap<Var, Expr>) -> &'a Expr {
    while let Some(named) = value.as_var().and_then(|var| definitions.get(var)) {
        value = named;
    }
    value
}

/// Whether two values are the same wherever both are computed. It may miss that they are.
pub(super) fn is_same(a: &Expr, b: &Expr, body: &Body, definitions: &FxHashMap<Var, Expr>) -> bool {
    // Two loads of what the loop writes may have a store between them.
    let is_stable = |value: &&Expr| !body.arrays.iter().any(|array| value.uses_buffer(array));
    let expanded = |value: &Expr| {
        let mut value = value.clone();
        while value.nodes() <= EXPANDED_NODES {
            let named = |node: &Expr| definitions.get(node.as_var()?).filter(is_stable).cloned();
            match value.replace(&mut |node| named(node)) {
                next if next == value => break,
                next => value = next,
            }
        }
        value
    };
    a == b || expanded(a) == expanded(b)
}
