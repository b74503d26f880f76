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
    BinaryOp, Buffer, Expr, ExprKind, Loop, LoopKind, Module, Number, PrimFunc, Scalar, Stmt,
    StmtKind, Store, Var, evaluate_index,
};

/// The updates of one buffer of floats, whose elements are the same in every iteration of a loop.
pub struct RunningSum<'a> {
    /// What is added to.
    pub buffer: &'a Buffer,
    /// Each addition to it, in program order.
    pub steps: Vec<Addition<'a>>,
    /// The conditions that name a later iteration than the first in which the loop also sets or reads
    /// the sum.
    pub ends: Vec<Expr>,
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
    let body = match stmt.kind() {
        StmtKind::For(Loop {
            kind: LoopKind::Parallel | LoopKind::Bound(_),
            ..
        }) => return Vec::new(),
        StmtKind::For(inner) if inner.range.extent.as_int().is_none_or(|count| count > 1) => {
            &inner.body
        }
        StmtKind::While(_, body) => body,
        _ => return Vec::new(),
    };
    let own = stmt.as_loop();
    let mut survey = Survey {
        own,
        varying: own.iter().map(|it| it.var.clone()).collect(),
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

    let is_first = |end: &Expr| {
        let at_start = stmt
            .as_loop()
            .map(|own| end.substitute(&own.var, &own.range.min));
        at_start.is_some_and(|holds| holds.is_index() && Analyzer::new().can_prove(&holds))
    };
    let mut sums = Vec::new();
    for whole in survey.sums {
        let uses: Vec<&Use> = (survey.uses.iter())
            .filter(|it| it.buffer == whole.buffer)
            .collect();
        let is_observed = uses.iter().any(|it| it.only_if.is_none());
        for mut sum in if is_observed {
            whole.by_element()
        } else {
            vec![whole]
        } {
            let touches = |it: &&&Use| !is_observed || it.may_touch(sum.steps[0].store);
            let ends = uses.iter().filter(touches).map(|it| it.only_if.clone());
            if let Some(ends) = ends.collect::<Option<Vec<Expr>>>() {
                sum.ends = ends.into_iter().filter(|end| !is_first(end)).collect();
                sums.push(sum);
            }
        }
    }
    sums
}

impl RunningSum<'_> {
    /// One sum for each set of constant indices, as `y[0]` and `y[1]` are two.
    fn by_element(self) -> Vec<Self> {
        let constants = |step: &Addition| -> Vec<Option<i64>> {
            step.store.indices.iter().map(Expr::as_int).collect()
        };
        let mut sums: Vec<Self> = Vec::new();
        for step in self.steps {
            match (sums.iter_mut()).find(|sum| constants(&sum.steps[0]) == constants(&step)) {
                Some(sum) => sum.steps.push(step),
                None => sums.push(Self {
                    buffer: self.buffer,
                    steps: vec![step],
                    ends: Vec::new(),
                }),
            }
        }
        sums
    }
}

/// A use of a buffer that is not the step of a sum.
struct Use<'a> {
    buffer: &'a Buffer,
    /// Empty if it may be of any element.
    indices: &'a [Expr],
    /// A condition that it runs under, and that holds in at most one iteration.
    only_if: Option<Expr>,
}

impl Use<'_> {
    fn may_touch(&self, store: &Store) -> bool {
        let differ =
            |(a, b): (&Expr, &Expr)| a.as_int().zip(b.as_int()).is_some_and(|(a, b)| a != b);
        !self.indices.iter().zip(&store.indices).any(differ)
    }
}

#[derive(Default)]
struct Survey<'a> {
    /// The loop that is surveyed, unless it is a `while`.
    own: Option<&'a Loop>,
    /// The variables that may differ from one iteration to the next.
    varying: FxHashSet<Var>,
    written: FxHashSet<&'a Buffer>,
    loops: Vec<&'a Stmt>,
    guards: Vec<Expr>,
    /// What keeps the statement in hand to at most one iteration.
    only_if: Option<Expr>,
    sums: Vec<RunningSum<'a>>,
    uses: Vec<Use<'a>>,
}

impl<'a> Survey<'a> {
    fn stmt(&mut self, stmt: &'a Stmt) {
        if let Some(store) = stmt.as_store().filter(|store| self.is_step(store)) {
            return self.step(stmt, store);
        }
        stmt.for_each_expr(|expr| self.read(expr));
        let outer = (self.loops.len(), self.guards.len(), self.only_if.clone());
        match stmt.kind() {
            StmtKind::Store(store) => self.observe(&store.buffer, &store.indices),
            StmtKind::Alloc(buffer) => self.uses.push(Use {
                buffer,
                indices: &[],
                only_if: None,
            }),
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
                self.only_if = self.only_if.take().or(self.part_that_holds_once(condition));
            }
            _ => {}
        }
        stmt.for_each_child(|child| self.stmt(child));
        self.loops.truncate(outer.0);
        self.guards.truncate(outer.1);
        self.only_if = outer.2;
    }

    fn is_step(&self, store: &Store) -> bool {
        // A loop that only a guard mentions may be one that a schedule has added, and that runs once.
        let is_idle = |term: &Expr| !self.varies(term) && !self.guards_repeat();
        float_term(store).is_some_and(|term| !is_idle(&term))
            && self.only_if.is_none()
            && !store.indices.iter().any(|index| self.varies(index))
    }

    /// Whether the guards are seen to let two iterations through, near an end of the loop, when what
    /// comes from outside it is all zero or all large.
    fn guards_repeat(&self) -> bool {
        const TRIED: i64 = 8;
        let Some(own) = self.own else { return true };
        let guards = self.guards.iter().filter(|it| it.uses_var(&own.var));
        let Some(guard) = guards.cloned().reduce(|a, b| a & b) else {
            return true;
        };
        let inner = self.loops.iter().filter_map(|it| it.as_loop());
        let guard = inner.rfold(guard, |guard, it| guard.substitute(&it.var, &it.range.min));
        [0, 1 << 14].into_iter().any(|outside| {
            let value = |expr: &Expr, at: i64| {
                let number = |var: &Var| {
                    let value = if *var == own.var { at } else { outside };
                    Some(Number::from_int(value.into(), var.dtype().scalar))
                };
                evaluate_index(expr, &number).ok()
            };
            let (Some(first), Some(length)) =
                (value(&own.range.min, 0), value(&own.range.extent, 0))
            else {
                return false;
            };
            let steps =
                (0..length.min(TRIED)).chain(length.saturating_sub(TRIED).max(TRIED)..length);
            let holds = |step: &i64| value(&guard, first.wrapping_add(*step)) == Some(1);
            steps.filter(holds).count() > 1
        })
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
                ends: Vec::new(),
            }),
        }
    }

    fn read(&mut self, expr: &'a Expr) {
        self.read_but(None, expr);
    }

    fn read_but(&mut self, own: Option<&Buffer>, expr: &'a Expr) {
        expr.walk(&mut |node| {
            let indices = node.as_load().map_or(&[][..], |load| &load.indices);
            node.kind().for_each_buffer(|buffer| {
                if Some(buffer) != own {
                    self.observe(buffer, indices);
                }
            });
            node.reads_memory()
        });
    }

    fn observe(&mut self, buffer: &'a Buffer, indices: &'a [Expr]) {
        if buffer.elem.is_float() && self.written.contains(buffer) {
            self.uses.push(Use {
                buffer,
                indices,
                only_if: self.only_if.clone(),
            });
        }
    }

    fn varies(&self, expr: &Expr) -> bool {
        let is_written =
            |node: &Expr| (node.as_load()).is_some_and(|it| self.written.contains(&it.buffer));
        expr.has_call()
            || expr.uses_any(&self.varying)
            || expr.reads_memory() && expr.any(is_written)
    }

    /// A part of `condition` that is true for at most one value of the loop's variable.
    fn part_that_holds_once(&self, condition: &Expr) -> Option<Expr> {
        let fixes = |part: &Expr| match (part.kind(), self.own) {
            (ExprKind::Binary(BinaryOp::Eq, a, b), Some(own)) if a.is_index() && b.is_index() => {
                let stride = Analyzer::new().stride_of(&(a - b), &own.var);
                stride.is_some_and(|(stride, _)| stride.as_int().is_some_and(|by| by != 0))
            }
            _ => false,
        };
        condition.conjuncts().into_iter().find(fixes)
    }
}

/// The additions in one block of a long sum of `f32`. Each errs by at most 2⁻²⁴ of a sum of terms of one sign, so together
/// they stay within 10⁻⁴.
pub const SUM_BLOCK: i64 = 1536;

/// Whether `func`, or a function that it may call, could add more than a block of terms to an `f32`.
pub fn may_have_long_sums(func: &PrimFunc, module: &Module) -> bool {
    fn is_long(stmt: &Stmt, repeats: i64) -> bool {
        let repeats = match stmt.kind() {
            StmtKind::Store(store) => return repeats > SUM_BLOCK && may_add(store, &[]),
            StmtKind::Seq(stmts) if repeats > SUM_BLOCK => {
                let is_sum = |at: usize| {
                    (stmts[at].as_store()).is_some_and(|store| may_add(store, &stmts[..at]))
                };
                if (0..stmts.len()).any(is_sum) {
                    return true;
                }
                repeats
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

/// Whether `store`, which follows `before`, may turn out to add to an `f32` once lowering has written
/// out its calls and its `let`s.
fn may_add(store: &Store, before: &[Stmt]) -> bool {
    let reads_it = |expr: &Expr| expr.uses_buffer(&store.buffer);
    let holds_it = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Let(_, value) if reads_it(value));
    store.buffer.elem == Scalar::F32
        && match Update::of(store) {
            Some(update) => update.op == Combiner::Sum,
            None => reads_it(&store.value) || before.iter().any(holds_it),
        }
}
