//! Finds the sums that a loop adds to.
//!
//! `s += x` is the step of a *running sum* when a loop repeats it on one element, and nothing looks
//! at that element in between. `y[i] += a * x[i]` is none, since each element has one term. Nor is
//! the `p += v * dt` of a simulation, whose every step reads `p`.

use rustc_hash::FxHashSet;

use crate::analysis::{Combiner, Update};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, Expr, ExprKind, Loop, LoopKind, Module, PrimFunc, Scalar, Stmt, StmtKind,
    Store, Var,
};

/// The updates of one buffer of floats, whose elements are the same in every iteration of a loop.
pub struct RunningSum<'a> {
    /// What is added to.
    pub buffer: &'a Buffer,
    /// Each addition to it, in program order.
    pub steps: Vec<Addition<'a>>,
    /// Whether the loop also sets or reads the sum in one particular iteration, as an `init` does.
    pub has_ends_inside: bool,
}

/// One `+=`.
pub struct Addition<'a> {
    /// The statement.
    pub stmt: &'a Stmt,
    /// The same, as a store.
    pub store: &'a Store,
    /// The loops between it and the one that repeats it, outermost first.
    pub loops: Vec<&'a Stmt>,
    /// The conditions on indices between the two, under which it runs.
    pub guards: Vec<Expr>,
}

/// What `store` adds to a float, if that is what it does.
pub fn float_term(store: &Store) -> Option<Expr> {
    let update = store.buffer.elem.is_float().then(|| Update::of(store))??;
    (update.op == Combiner::Sum).then_some(update.term)
}

/// Whether anything in `stmt` adds to a float.
pub fn adds_floats(stmt: &Stmt) -> bool {
    stmt.any(|stmt| stmt.as_store().and_then(float_term).is_some())
}

/// The running sums of `stmt`, if it is a loop that one thread repeats.
pub fn running_sums(stmt: &Stmt) -> Vec<RunningSum<'_>> {
    let (var, body) = match stmt.kind() {
        StmtKind::For(Loop {
            kind: LoopKind::Parallel | LoopKind::Bound(_),
            ..
        }) => return Vec::new(),
        StmtKind::For(inner) if inner.range.extent.as_int().is_none_or(|count| count > 1) => {
            (Some(&inner.var), &inner.body)
        }
        StmtKind::While(_, body) => (None, body),
        _ => return Vec::new(),
    };
    let mut survey = Survey {
        var,
        varying: var.into_iter().cloned().collect(),
        ..Survey::default()
    };
    body.visit(|stmt| {
        survey.written.extend(stmt.as_store().map(|it| &it.buffer));
        stmt.for_each_expr(|expr| {
            if expr.has_call() {
                expr.visit(|node| {
                    node.kind()
                        .for_each_buffer(|it| survey.written.extend([it]))
                });
            }
        });
    });
    if let StmtKind::While(condition, _) = stmt.kind() {
        survey.read(condition);
    }
    survey.stmt(body);
    let Survey {
        mut sums,
        observed,
        ends,
        ..
    } = survey;
    sums.retain(|sum| !observed.contains(sum.buffer));
    for sum in &mut sums {
        sum.has_ends_inside = ends.contains(sum.buffer);
    }
    sums
}

#[derive(Default)]
struct Survey<'a> {
    var: Option<&'a Var>,
    /// The variables that may differ from one iteration to the next.
    varying: FxHashSet<Var>,
    written: FxHashSet<&'a Buffer>,
    loops: Vec<&'a Stmt>,
    guards: Vec<Expr>,
    /// Whether the statement in hand runs in at most one iteration.
    runs_once: bool,
    sums: Vec<RunningSum<'a>>,
    /// The buffers that are used in some other way: in any iteration, or in just one.
    observed: FxHashSet<&'a Buffer>,
    ends: FxHashSet<&'a Buffer>,
}

impl<'a> Survey<'a> {
    fn stmt(&mut self, stmt: &'a Stmt) {
        if let Some(store) = stmt.as_store().filter(|store| self.is_step(store)) {
            return self.step(stmt, store);
        }
        stmt.for_each_expr(|expr| self.read(expr));
        let outer = (self.loops.len(), self.guards.len(), self.runs_once);
        match stmt.kind() {
            StmtKind::Store(store) => self.observe(&store.buffer),
            StmtKind::Alloc(buffer) => self.observed.extend([buffer]),
            StmtKind::Let(var, value) if self.varies(value) => self.varying.extend([var.clone()]),
            StmtKind::For(inner) => {
                if self.varies(&inner.range.min) {
                    self.varying.insert(inner.var.clone());
                }
                self.loops.push(stmt);
            }
            StmtKind::While(..) => self.loops.push(stmt),
            StmtKind::If(condition, _, None) => {
                let parts = condition.conjuncts().into_iter();
                self.guards
                    .extend(parts.filter(|part| !part.reads_memory()));
                self.runs_once |= self.holds_once(condition);
            }
            _ => {}
        }
        stmt.for_each_child(|child| self.stmt(child));
        self.loops.truncate(outer.0);
        self.guards.truncate(outer.1);
        self.runs_once = outer.2;
    }

    fn is_step(&self, store: &Store) -> bool {
        // A loop that only a guard mentions may be one that a schedule has added, and that runs once.
        let is_guarded =
            || (self.var).is_some_and(|var| self.guards.iter().any(|it| it.uses_var(var)));
        let is_idle = |term: &Expr| is_guarded() && !self.varies(term);
        float_term(store).is_some_and(|term| !is_idle(&term))
            && !self.runs_once
            && !store.indices.iter().any(|index| self.varies(index))
    }

    fn step(&mut self, stmt: &'a Stmt, store: &'a Store) {
        stmt.for_each_expr(|expr| self.read_but(Some(&store.buffer), expr));
        let step = Addition {
            stmt,
            store,
            loops: self.loops.clone(),
            guards: self.guards.clone(),
        };
        match self.sums.iter_mut().find(|sum| *sum.buffer == store.buffer) {
            Some(sum) => sum.steps.push(step),
            None => self.sums.push(RunningSum {
                buffer: &store.buffer,
                steps: vec![step],
                has_ends_inside: false,
            }),
        }
    }

    fn read(&mut self, expr: &'a Expr) {
        self.read_but(None, expr);
    }

    fn read_but(&mut self, own: Option<&Buffer>, expr: &'a Expr) {
        expr.walk(&mut |node| {
            node.kind().for_each_buffer(|buffer| {
                if Some(buffer) != own {
                    self.observe(buffer);
                }
            });
            node.reads_memory()
        });
    }

    fn observe(&mut self, buffer: &'a Buffer) {
        match self.runs_once {
            true => self.ends.insert(buffer),
            false => self.observed.insert(buffer),
        };
    }

    fn varies(&self, expr: &Expr) -> bool {
        let is_written =
            |node: &Expr| (node.as_load()).is_some_and(|it| self.written.contains(&it.buffer));
        expr.has_call()
            || expr.uses_any(&self.varying)
            || expr.reads_memory() && expr.any(is_written)
    }

    /// Whether `condition` is true for at most one value of the loop's variable.
    fn holds_once(&self, condition: &Expr) -> bool {
        let fixes = |part: &Expr| match (part.kind(), self.var) {
            (ExprKind::Binary(BinaryOp::Eq, a, b), Some(var)) if a.is_index() && b.is_index() => {
                let stride = Analyzer::new().stride_of(&(a - b), var);
                stride.is_some_and(|(stride, _)| stride.as_int().is_some_and(|by| by != 0))
            }
            _ => false,
        };
        condition.conjuncts().iter().any(fixes)
    }
}

/// The additions in one block of a long sum of `f32`. Each errs by at most 2⁻²⁴ of a sum of terms of one sign, so together
/// they stay within 10⁻⁴.
pub const SUM_BLOCK: i64 = 1536;

/// Whether `func`, or a function that it may call, could add more than a block of terms to an `f32`.
pub fn may_have_long_sums(func: &PrimFunc, module: &Module) -> bool {
    fn is_long(stmt: &Stmt, repeats: i64) -> bool {
        let repeats = match stmt.kind() {
            StmtKind::Store(store) => {
                return store.buffer.elem == Scalar::F32
                    && repeats > SUM_BLOCK
                    && float_term(store).is_some();
            }
            StmtKind::For(inner) => {
                repeats.saturating_mul(inner.range.extent.as_int().unwrap_or(i64::MAX))
            }
            StmtKind::While(..) => i64::MAX,
            _ => repeats,
        };
        let mut found = false;
        stmt.for_each_child(|child| found = found || is_long(child, repeats));
        found
    }
    let may_be_called = |other: &PrimFunc| is_long(&other.body, i64::MAX);
    is_long(&func.body, 1)
        || func.body.any_expr(Expr::has_call) && module.funcs.iter().any(may_be_called)
}
