//! Turns a `while` loop that only counts into a `for` loop.
//!
//! ```text
//! let mut i = 0;                        let mut i = 0;
//! while i + 4 <= n { …; i += 4; }  =>   for _ in 0..n / 4 { …; i += 4; }
//! ```
//!
//! `induction.rs` then takes the counter away. The number of rounds is a guess, which stands only if the
//! analyzer proves that the condition holds before each of them and fails after the last. A counter that
//! goes up by one towards a limit cannot wrap on the way, and needs no proof.

use rustc_hash::{FxHashMap, FxHashSet};

use super::conditions::mirrored;
use super::effects::{Changes, has_init, local_scalars, read, written_buffers};
use super::induction::step_of;
use super::scales::written_out;
use crate::analysis::facts::{learn, map_within};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Range, Scalar, Stmt, StmtKind, Var};

/// No loop gets this far, so a longer one is cut short, as the front end does.
pub(super) const LONGEST_LOOP: i64 = 1 << 52;
/// A larger step is part of a hash, not of a count.
const LARGEST_STEP: u64 = 1 << 24;

/// Which loops to turn.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Limits {
    /// Those whose counters have bounds. More may have, once the other passes have run.
    Bounded,
    /// Also those that count by one between any two numbers.
    Any,
}

pub(super) fn count_rounds(stmt: &Stmt, facts: &mut Analyzer, limits: Limits) -> Stmt {
    if !stmt.any(is_candidate) {
        return stmt.clone();
    }
    let counter = Counter {
        scalars: local_scalars(stmt),
        limits,
    };
    counter.stmt(stmt, facts, &mut FxHashMap::default())
}

fn is_candidate(stmt: &Stmt) -> bool {
    matches!(stmt.kind(), StmtKind::While(condition, _) if sides(condition).is_some())
}

fn sides(condition: &Expr) -> Option<(BinaryOp, &Expr, &Expr)> {
    match condition.kind() {
        ExprKind::Binary(op, a, b) if op.is_comparison() && a.scalar().is_int() => {
            Some((*op, a, b))
        }
        _ => None,
    }
}

/// The scalars whose values are known, as expressions that read no memory.
type Known = FxHashMap<Buffer, Expr>;

struct Counter {
    scalars: FxHashSet<Buffer>,
    limits: Limits,
}

impl Counter {
    fn stmt(&self, stmt: &Stmt, facts: &mut Analyzer, known: &mut Known) -> Stmt {
        match stmt.kind() {
            StmtKind::Seq(_) => {
                return map_within(stmt, facts, &mut |child, facts| {
                    self.stmt(child, facts, known)
                });
            }
            StmtKind::Store(store)
                if self.scalars.contains(&store.buffer) && !store.value.reads_memory() =>
            {
                known.insert(store.buffer.clone(), store.value.clone());
                return stmt.clone();
            }
            _ => {}
        }
        let counted = (facts.scoped(|facts| self.counted(stmt, facts, known)))
            .or_else(|| written_out(stmt, |scalar| known.get(scalar)));
        let on_entry = matches!(stmt.kind(), StmtKind::If(..)).then(|| known.clone());
        if !known.is_empty() {
            written_buffers(stmt)
                .iter()
                .for_each(|it| drop(known.remove(it)));
        }
        match counted {
            Some(counted) => counted,
            None if has_init(stmt) || !stmt.any(is_candidate) => stmt.clone(),
            None => map_within(stmt, facts, &mut |child, facts| {
                self.stmt(
                    child,
                    facts,
                    &mut on_entry.as_ref().unwrap_or(known).clone(),
                )
            }),
        }
    }

    fn counted(&self, stmt: &Stmt, facts: &mut Analyzer, known: &Known) -> Option<Stmt> {
        let StmtKind::While(condition, body) = stmt.kind() else {
            return None;
        };
        let ((op, a, b), changes) = (sides(condition)?, Changes::of(stmt));
        let (op, moving, limit) = match changes.spare(b) {
            true => (op, a, b),
            false => (mirrored(op), b, changes.spare(a).then_some(a)?),
        };
        let mut counter = None;
        moving.visit(|node| counter = counter.or(node.as_load().map(|load| &load.buffer)));
        let counter = counter.filter(|it| self.scalars.contains(it) && it.elem.is_int())?;
        let step = facts
            .simplify(&step_of(counter, body, &changes)?)
            .as_int()?;
        let now = Var::data(&counter.name, counter.elem);
        let moving = moving.replace(&mut |node| (*node == read(counter)).then(|| now.expr()));
        let may_fail = moving.any(|node| node.failing_divisor().is_some());
        if moving.reads_memory() || may_fail || step == 0 || step.unsigned_abs() > LARGEST_STEP {
            return None;
        }

        // As data, since the comparison was.
        let (first, end) = (now.renamed(now.name()), Var::data("end", limit.dtype()));
        let start = known.get(counter).cloned().unwrap_or_else(|| read(counter));
        let lets = [
            Stmt::bind(first.clone(), start),
            Stmt::bind(end.clone(), limit.clone()),
        ];
        lets.iter().for_each(|stmt| learn(stmt, facts));
        let test = Test {
            op,
            now,
            moving,
            end,
            first,
            step,
        };
        let rounds = match test.proved_rounds(facts) {
            None if self.limits == Limits::Any => test.rounds_by_one()?,
            proved => proved?,
        };
        // Then the loop's variable is the counter itself.
        let from = facts.linear(&test.first.expr()).to_expr(Scalar::I64);
        let is_modest =
            from.is_index() && super::exact::is_small(&from) && crate::arith::is_modest(&from);
        let range = Range::new(
            if step == 1 && is_modest {
                from
            } else {
                0.into()
            },
            rounds,
        );
        let counted = Stmt::serial(Var::index(&counter.name), range, body.clone());
        Some(Stmt::seq(lets.into_iter().chain([counted])))
    }
}

/// The condition `moving op end`, where `moving` depends on the counter's value `now`.
struct Test {
    op: BinaryOp,
    now: Var,
    moving: Expr,
    end: Var,
    /// The counter's value before the loop.
    first: Var,
    step: i64,
}

impl Test {
    fn holds(&self) -> Expr {
        Expr::binary(self.op, self.moving.clone(), self.end.expr())
    }

    fn proved_rounds(&self, facts: &mut Analyzer) -> Option<Expr> {
        let from = self
            .moving
            .substitute(&self.now, &self.first)
            .cast(Scalar::I64);
        let to = self.end.expr().cast(Scalar::I64);
        let gap = if self.step > 0 { to - from } else { from - to };
        let is_closed = matches!(self.op, BinaryOp::Le | BinaryOp::Ge);
        let rounds = match self.step.abs() {
            1 => gap + i64::from(is_closed),
            step => (gap + (step - i64::from(!is_closed))).div_floor(step),
        };
        let (count, round) = (Var::index("count"), Var::index("round"));
        facts.bind_value(&count, &rounds);
        // The analyzer sees that data does not wrap only from constant bounds, so it is offered these.
        let ends = [&self.first, &self.end].map(|end| facts.const_bounds(&end.expr()));
        let least = ends[0].min.zip(ends[1].min).map(|(a, b)| a.min(b));
        let most = ends[0].max.zip(ends[1].max).map(|(a, b)| a.max(b));
        let bounds = |value: &Expr| {
            let above = [
                Some(0),
                least,
                least.and_then(|it| it.checked_sub(self.step.abs())),
            ];
            let below = [most, most.and_then(|it| it.checked_add(self.step.abs()))];
            let above = above.into_iter().flatten().map(|least| value.ge(least));
            above
                .chain(below.into_iter().flatten().map(|most| value.le(most)))
                .collect::<Vec<_>>()
        };
        let mut proves = |range: Range, given: Expr, outcome: Expr| {
            facts.can_prove(&!&given)
                || facts.scoped(|facts| {
                    facts.assume(&given);
                    facts.bind_range(&round, &range);
                    let value = self.first.expr().cast(Scalar::I64) + &round * self.step;
                    for bound in bounds(&value) {
                        if facts.can_prove(&bound) {
                            facts.assume(&bound);
                        }
                    }
                    facts.bind_value(&self.now, &value.cast(self.now.dtype().scalar));
                    facts.can_prove(&outcome)
                })
        };
        let is_right = proves(Range::up_to(&count), true.into(), self.holds())
            && proves(Range::point(&count), count.expr().gt(0), !self.holds())
            && proves(Range::point(0), count.expr().le(0), !self.holds());
        is_right.then_some(rounds)
    }

    fn rounds_by_one(&self) -> Option<Expr> {
        let counter = match self.moving.kind() {
            ExprKind::Cast(inner) if inner.scalar().bits() == self.moving.scalar().bits() => inner,
            _ => &self.moving,
        };
        let from = self.moving.substitute(&self.now, &self.first);
        let wide = |value: &Expr| value.cast(Scalar::U64);
        let gap = match (self.op, self.step) {
            _ if counter.as_var() != Some(&self.now) => return None,
            (BinaryOp::Lt, 1) => wide(&self.end.expr()) - wide(&from),
            (BinaryOp::Gt, -1) => wide(&from) - wide(&self.end.expr()),
            _ => return None,
        };
        let runs = self.holds().substitute(&self.now, &self.first);
        Some(Expr::select(
            runs,
            gap.min(LONGEST_LOOP).cast(Scalar::I64),
            0.into(),
        ))
    }
}
