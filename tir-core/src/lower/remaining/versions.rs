//! Puts the strips, their tests and the loop as it was together.
//!
//! ```text
//! if the tests pass { the first iterations, if any trail;  strips;  the iterations left over }
//! else { the loop as it was }
//! ```
//!
//! The strips leave every scalar as the iterations that they stand for would have. So a `while` needs no
//! second copy: it follows the strips, and takes up from wherever they stopped.

use super::Source;
use super::domain::simplified;
use super::plan::Plan;
use super::strips::Code;
use crate::ext::*;
use crate::ir::{Buffer, Expr, Loop, Range, Scalar, Stmt, StmtKind, Var};
use crate::lower::fold;
use crate::lower::notes::without_note;
use crate::lower::vector::FIXED_LANES;
use crate::updated;

/// A reduction has several accumulators only if it is likely to fill so many registers.
const REGISTERS_OF_A_LONG_LOOP: i64 = 8;

/// The rounds of a repeated search that run one by one, before it is taken to be long.
const FIRST_ROUNDS: i64 = 8;

/// Strips run only for at least the `fewest` iterations. If a test fails, `otherwise` runs.
pub(super) fn assemble(
    plan: &Plan,
    code: &Code,
    source: &Source,
    fewest: Option<i64>,
    otherwise: &Stmt,
) -> Stmt {
    let (domain, assembly) = (&plan.domain, Assembly { plan, code, source });
    let (first, end) = (
        domain.first(),
        domain.end().unwrap_or_else(|| domain.first()),
    );
    let is_long =
        |fewest: i64| Some(domain.count()?.ge(fewest)).filter(|it| !domain.outside.can_prove(it));
    let (test, mut stmts) = domain.entry(fewest.and_then(is_long));
    let versions = match &domain.range {
        None => {
            stmts.push(assembly.run(&first, &end, None));
            Stmt::seq([
                fold::statement(Stmt::when(test, Stmt::seq(stmts))),
                source.stmt.clone(),
            ])
        }
        Some(range) => {
            let past = simplified(&range.end());
            if domain.peeled > 0 {
                stmts.push(assembly.one_by_one(&range.min, &first.min(&past)));
            }
            match &plan.gap {
                None => stmts.push(assembly.run(&first, &end, Some(&past))),
                Some([from, to]) => {
                    // After whole strips, so that vectors are aligned as before.
                    let strips = (to.max(&first) - &first + (plan.width - 1)).div_floor(plan.width);
                    let resumes = domain.facts.simplify_index(&(strips * plan.width + &first));
                    stmts.push(assembly.run(&first, &from.min(&end), Some(&resumes.min(&past))));
                    stmts.push(assembly.run(&resumes, &end, Some(&past)));
                }
            }
            fold::statement(
                StmtKind::If(test, Stmt::seq(stmts), Some(otherwise.duplicate())).into(),
            )
        }
    };
    let whole = Stmt::seq(domain.hoisted.iter().cloned().chain([versions]));
    // The loops around it can then be skipped if it is empty, too.
    match source.stmt.as_loop().filter(|_| whole.as_loop().is_none()) {
        Some(inner) => assembly.when(&inner.range.extent.gt(0), whole),
        None => whole,
    }
    .at_line(source.stmt.line())
}

/// `vectors`, after the first rounds of the `while` that they stand for. A strip is wasted on a search that
/// ends inside it, and those in a nest mostly do.
pub(super) fn after_first_rounds(source: &Source, vectors: Stmt) -> Stmt {
    let StmtKind::While(again, body) = source.stmt.kind() else {
        return vectors;
    };
    let left = Buffer::scratch("rounds_left", Scalar::I64, [0; 0]);
    let count = left.store([0; 0], left.load([0; 0]) - 1);
    let first = StmtKind::While(
        again.and(left.load([0; 0]).gt(0)),
        Stmt::seq([body.duplicate(), count]),
    );
    Stmt::seq([
        StmtKind::Alloc(left.clone()).into(),
        left.store([0; 0], FIRST_ROUNDS.into()),
        Stmt::from(first).at_line(source.stmt.line()),
        Stmt::when(again.clone(), vectors),
    ])
}

struct Assembly<'a> {
    plan: &'a Plan,
    code: &'a Code,
    source: &'a Source<'a>,
}

impl Assembly<'_> {
    fn simple(&self, index: &Expr) -> Expr {
        let known = self.plan.domain.outside.simplify_index(index);
        if known.is_index() {
            known
        } else {
            simplified(index)
        }
    }

    /// The loop as it was, over `from..to`.
    fn one_by_one(&self, from: &Expr, to: &Expr) -> Stmt {
        let Some(inner) = self.source.stmt.as_loop() else {
            return Stmt::empty();
        };
        let range = Range::new(self.simple(from), self.simple(&(to - from)));
        let mut rest = updated!(Loop {
            range,
            ..inner.clone()
        });
        // Copies of a few iterations would cost more time to compile than they save.
        rest.attrs.insert(FIXED_LANES.into(), 1.into());
        fold::statement(rest.into()).duplicate()
    }

    /// Strips from `first`, none of which passes `end`, and then single iterations up to `past`.
    fn run(&self, first: &Expr, end: &Expr, past: Option<&Expr>) -> Stmt {
        let (plan, code) = (self.plan, self.code);
        let count = self.simple(&(end - first));
        let mut stmts = Vec::new();
        let (vectors, done) = match plan.is_one_loop {
            true => (self.marked(first, &count), count.max(0)),
            false => {
                let strips = self.simple(&count.max(0).div_floor(plan.width));
                let (vectors, done) = self.strips(first, &strips, &mut stmts);
                (vectors, done * plan.width)
            }
        };
        let counted = stmts.pop();
        let next = self.simple(&(first + &done));
        let whole = Stmt::seq([
            code.before.substitute(&code.start, first),
            vectors,
            code.after.clone(),
        ]);
        let is_plain = code.before.is_empty() && code.after.is_empty();
        let least = if plan.is_one_loop { 1 } else { plan.width };
        stmts.push(self.when(
            &if is_plain {
                true.into()
            } else {
                count.ge(least)
            },
            whole,
        ));
        stmts.extend(counted);
        let last_values = plan.body.last_values.iter().flat_map(|(place, formula)| {
            let (lets, value) = formula.at(&plan.domain.var, fold::sub(&next, &1.into()));
            lets.into_iter()
                .chain([place.clone().into_store(value).into()])
        });
        stmts.push(self.when(&done.gt(0), Stmt::seq(last_values)));
        let is_all = plan.is_one_loop && plan.domain.limits.is_empty();
        stmts.extend(
            past.filter(|_| !is_all)
                .map(|past| self.one_by_one(&next, past)),
        );
        Stmt::seq(stmts).duplicate()
    }

    fn when(&self, condition: &Expr, then: Stmt) -> Stmt {
        match then.is_empty() || self.plan.domain.outside.can_prove(condition) {
            true => then,
            false => Stmt::when(condition.clone(), then),
        }
    }

    /// The one phase as a marked loop, which lowering cuts to its registers and gives a masked tail.
    fn marked(&self, first: &Expr, count: &Expr) -> Stmt {
        let (plan, code) = (self.plan, self.code);
        Stmt::seq(code.loops().map(|lanes| {
            let mut body = lanes.body.substitute(&code.start, first);
            if code.is_reversed {
                body = body.substitute(&lanes.var, count - 1 - &lanes.var);
            }
            let facts = &mut crate::arith::Analyzer::new();
            let mut marked = lanes.with_body(crate::simplify::simplify_stmt(&body, facts));
            (marked.range, marked.attrs) = (Range::up_to(count), self.source.noted.clone());
            if count.as_int().is_none() && plan.trips < REGISTERS_OF_A_LONG_LOOP * plan.lanes {
                marked.attrs.insert(FIXED_LANES.into(), plan.lanes.into());
            }
            marked.into()
        }))
    }

    /// The loop over strips, and how many of them ran. If that takes counting, `around` gets what comes
    /// before the loop, and last the `let` that comes after it.
    fn strips(&self, first: &Expr, strips: &Expr, around: &mut Vec<Stmt>) -> (Stmt, Expr) {
        let (var, code) = (&self.plan.domain.var, self.code);
        let strip = Var::index(format!("{var}_strip")).at_line(var.line());
        let declare = |scalar: &Buffer, value: Expr| {
            Stmt::seq([
                StmtKind::Alloc(scalar.clone()).into(),
                scalar.store([0; 0], value),
            ])
        };
        let (mut body, mut done) = (
            Stmt::seq([code.probe.clone(), code.strip.clone()]),
            strips.clone(),
        );
        if self.plan.body.has_exits() {
            let going = Buffer::scratch("going", Scalar::Bool, [0; 0]);
            let finished = Buffer::scratch("finished", Scalar::I64, [0; 0]);
            let rest = Stmt::seq([code.strip.clone(), finished.store([0; 0], &strip + 1)]);
            let choice = StmtKind::If(
                code.leaves.load([0; 0]),
                going.store([0; 0], false.into()),
                Some(rest),
            );
            let probed = [
                declare(&code.leaves, false.into()),
                code.probe.clone(),
                choice.into(),
            ];
            body = Stmt::when(going.load([0; 0]), Stmt::seq(probed));
            let counted = Var::index("finished");
            around.extend([
                declare(&going, true.into()),
                declare(&finished, 0.into()),
                Stmt::bind(
                    counted.clone(),
                    finished.load([0; 0]).max(0).min(crate::limits::SIZE),
                ),
            ]);
            done = counted.into();
        }
        let body = body.substitute(&code.start, fold::add(&(&strip * self.plan.width), first));
        let mut repeated = Loop::new(strip, Range::up_to(strips), body);
        repeated.attrs = without_note(self.source.noted);
        (repeated.into(), done)
    }
}
