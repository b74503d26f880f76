//! Scalars that keep what one iteration gave them: the last that met a condition, or the one with the
//! best key, as in an `argmax`.
//!
//! ```text
//! if q[i] > top { top = q[i]; kept = r[i]; }
//!   =>  each lane has its own `top` and `kept`, and notes `when` it last took them;
//!       afterwards, the earliest of the lanes with the greatest `top` wins
//! ```
//!
//! The loop as it was ends on the first or the last of the best keys, as its comparison is strict or not.
//! So does the lane that holds that iteration, which then wins. A NaN is never taken, in either.

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Body, Cell, Formula, is_same, resolved};
use super::carried::Route;
use super::domain::Domain;
use super::strips::Frame;
use super::{Site, exits};
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Load, Scalar, Stmt, StmtKind, UnaryOp, Var};
use crate::lower::fold;

/// Positions are 32 bits wide, so that they take no more registers than keys do.
const MOST_ITERATIONS: i64 = i32::MAX as i64;
/// How many nested choices are looked through.
const CHOICES: usize = 32;

#[derive(Clone)]
pub(super) struct Selection {
    /// Positions in [`Body::carried`].
    when: usize,
    key: Option<(usize, BinaryOp)>,
    kept: Vec<usize>,
    keeps_first: bool,
    /// What need not be kept, since it follows from `when`.
    computed: Vec<(Load, Formula)>,
}

/// A cell that either stays as it is, or takes `value` where all of `conditions` hold.
struct Choice {
    conditions: Vec<Expr>,
    value: Expr,
}

pub(super) fn recognize(body: &mut Body, domain: &mut Domain, site: &Site) {
    for keyed in [true, false] {
        for cell in body.cells.clone() {
            let chain = body.downstream(&cell.before);
            let is_left = body.cells.iter().any(|it| it.before == cell.before);
            if is_left && cell.place.is_some() && cell.after.uses_any(&chain) {
                let mut trial = (body.clone(), domain.clone());
                if select(&cell.before, keyed, &mut trial.0, &mut trial.1, site).is_some() {
                    (*body, *domain) = trial;
                }
            }
        }
    }
}

fn select(
    leader: &Var,
    keyed: bool,
    body: &mut Body,
    domain: &mut Domain,
    site: &Site,
) -> Option<()> {
    let cell = body.cells.iter().find(|it| it.before == *leader)?.clone();
    let own = choice(&cell.after, leader, body)?;
    let is_keyed = (own.conditions.iter()).any(|it| it.uses_any(&body.downstream(leader)));
    (is_keyed == keyed).then_some(())?;
    if keyed {
        run_whatever_the_key(leader, body, domain, site)?;
    }
    let (chain, definitions) = (body.downstream(leader), body.definitions());
    let order = match keyed {
        true => Some(comparison(&own, leader, &chain, body, &definitions)?),
        false => None,
    };
    (!own.value.uses_any(&chain)).then_some(())?;

    let (mut members, mut inner) = (
        vec![(cell.clone(), (!keyed).then(|| own.value.clone()))],
        chain.clone(),
    );
    for other in body.cells.iter().filter(|it| keyed && it.before != *leader) {
        if other.after.uses_any(&chain) {
            let (theirs, its_chain) = (
                choice(&other.after, &other.before, body)?,
                body.downstream(&other.before),
            );
            let mut pairs = own.conditions.iter().zip(&theirs.conditions);
            let is_alongside = own.conditions.len() == theirs.conditions.len()
                && pairs.all(|(a, b)| is_same(a, b, body, &definitions));
            (is_alongside && other.place.is_some() && !cell.after.uses_any(&its_chain))
                .then_some(())?;
            inner.extend(its_chain);
            members.push((other.clone(), Some(theirs.value)));
        }
    }
    let values = || members.iter().filter_map(|(_, value)| value.as_ref());
    let owners = Vec::from_iter(members.iter().map(|(cell, _)| &cell.before));
    (!values().any(|it| it.uses_any(&inner)) && body.is_only_for(&inner, &owners)).then_some(())?;

    // A NaN that `max` starts from is replaced, though no comparison with it holds.
    let is_extremum = matches!(
        resolved(&cell.after, &definitions).kind(),
        ExprKind::Binary(..)
    );
    if cell.after.scalar().is_float() && is_extremum {
        let initial = domain.hoist(leader.name(), cell.initial.clone()).expr();
        domain.test(initial.equals(&initial))?;
    }
    domain.require(&(&domain.var - domain.first()).lt(MOST_ITERATIONS))?;

    let before = Var::data("when", Scalar::I32);
    let position = fold::sub(&domain.var.expr(), &domain.first()).cast(Scalar::I32);
    let takes = Expr::all(own.conditions.iter().cloned());
    let when = Cell {
        initial: Expr::int(-1, Scalar::I32),
        place: None,
        after: body.name("when", Expr::select(takes, position, before.expr())),
        before,
    };
    let (mut kept, mut computed) = (Vec::new(), Vec::new());
    for (member, value) in members {
        let formula = value.and_then(|it| body.formula(&it));
        let member = body.take_cell(&member.before)?;
        match formula {
            Some(formula) => {
                let (dropped, place) = (body.downstream(&member.before), member.place?);
                body.steps.retain(|step| !step.uses_any(&dropped));
                computed.push((place, formula));
            }
            None => kept.push(body.carry(member, Route::SameLane)),
        }
    }
    let selection = Selection {
        when: body.carry(when, Route::SameLane),
        key: order.map(|(op, _)| (kept[0], op)),
        keeps_first: order.is_some_and(|(_, is_strict)| is_strict),
        kept,
        computed,
    };
    body.selections.push(selection);
    Some(())
}

/// A lane takes candidates that the loop as it was would not, so computing them must be safe anyway.
fn run_whatever_the_key(
    key: &Var,
    body: &mut Body,
    domain: &mut Domain,
    site: &Site,
) -> Option<()> {
    let (chain, mut freed) = (body.downstream(key), Vec::new());
    for (at, step) in body.steps.iter_mut().enumerate() {
        if let Some(first) = step.guard.iter().position(|part| part.uses_any(&chain)) {
            step.as_let()?;
            step.guard.truncate(first);
            freed.push(at);
        }
    }
    exits::make_safe(&freed, body, domain, site).ok()
}

/// How `value` comes from the cell that starts as `before`. Its conditions are each evaluated only
/// where those before them hold.
fn choice(value: &Expr, before: &Var, body: &Body) -> Option<Choice> {
    let (chain, definitions) = (body.downstream(before), body.definitions());
    let is_old = |value: &Expr| resolved(value, &definitions).as_var() == Some(before);
    // A value may depend on the cell only through its guard, and is then no step of the choice.
    let is_choice = |value: &Expr| {
        let operands = resolved(value, &definitions).operands();
        value.uses_any(&chain) && operands.iter().any(|operand| operand.uses_any(&chain))
    };
    let (mut conditions, mut value) = (Vec::new(), value);
    for _ in 0..CHOICES {
        if !is_choice(value) {
            let is_new = !conditions.is_empty() && !is_old(value);
            let value = value.clone();
            return is_new.then_some(Choice { conditions, value });
        }
        let (condition, taken) = match resolved(value, &definitions).kind() {
            ExprKind::Select(condition, a, b) | ExprKind::If(condition, a, b) => match is_old(b) {
                true => (condition.clone(), a),
                false => (fold::not(condition), is_old(a).then_some(b)?),
            },
            ExprKind::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b)
                if conditions.is_empty() =>
            {
                let new = if is_old(a) {
                    b
                } else {
                    is_old(b).then_some(a)?
                };
                let wins = if *op == BinaryOp::Max {
                    new.gt(before)
                } else {
                    new.lt(before)
                };
                (wins, new)
            }
            _ => return None,
        };
        conditions.extend(condition.conjuncts());
        value = taken;
    }
    None
}

/// Whether the greatest or the least key wins, and whether a tie leaves the old one.
fn comparison(
    choice: &Choice,
    key: &Var,
    chain: &FxHashSet<Var>,
    body: &Body,
    definitions: &FxHashMap<Var, Expr>,
) -> Option<(BinaryOp, bool)> {
    use BinaryOp::*;
    let (last, others) = choice.conditions.split_last()?;
    (!others.iter().any(|it| it.uses_any(chain))).then_some(())?;
    let (test, is_negated) = match resolved(last, definitions).kind() {
        // It would take a NaN.
        ExprKind::Unary(UnaryOp::Not, _) if key.dtype().scalar.is_float() => return None,
        ExprKind::Unary(UnaryOp::Not, inner) => (resolved(inner, definitions), true),
        _ => (resolved(last, definitions), false),
    };
    let ExprKind::Binary(op @ (Lt | Le | Gt | Ge), a, b) = test.kind() else {
        return None;
    };
    let is_old = |side: &Expr| resolved(side, definitions).as_var() == Some(key);
    let new = if is_old(a) {
        b
    } else {
        is_old(b).then_some(a)?
    };
    let is_max = (matches!(op, Lt | Le) == is_old(a)) != is_negated;
    let is_plain = !key.dtype().scalar.is_half() && key.dtype().scalar != Scalar::Bool;
    (is_plain && is_same(new, &choice.value, body, definitions)).then_some((
        if is_max { Max } else { Min },
        matches!(op, Lt | Gt) != is_negated,
    ))
}

impl Selection {
    /// Lets the lanes compete, and stores what the winner holds.
    pub fn finish(&self, body: &Body, domain: &Domain, frame: &Frame) -> Stmt {
        let state = |at: usize, lane: &Var| frame.states[at].load([lane]);
        let mut stmts = Vec::new();
        let mut over_lanes = |name, op, start: Expr, term: &dyn Fn(&Var) -> Expr| {
            let all = Buffer::scratch(name, start.scalar(), [0; 0]);
            let update =
                |lane: &Var| all.store([0; 0], Expr::binary(op, all.load([0; 0]), term(lane)));
            let result = Var::data(name, all.elem);
            stmts.extend([
                StmtKind::Alloc(all.clone()).into(),
                all.store([0; 0], start),
                frame.each_lane(update),
                Stmt::bind(result.clone(), all.load([0; 0])),
            ]);
            result.expr()
        };
        let best = self.key.map(|(at, op)| {
            let start = body.carried[at].cell.initial.clone();
            (at, over_lanes("best", op, start, &|lane| state(at, lane)))
        });
        let (op, none) = match self.keeps_first {
            true => (BinaryOp::Min, Expr::int(MOST_ITERATIONS, Scalar::I32)),
            false => (BinaryOp::Max, Expr::int(-1, Scalar::I32)),
        };
        let when = over_lanes("when", op, none.clone(), &|lane| {
            let when = state(self.when, lane);
            let is_best = best.iter().map(|(at, best)| state(*at, lane).equals(best));
            let competes = is_best.fold(when.ge(0), |all, part| all & part);
            Expr::select(competes, when, none.clone())
        });
        let mut stores = Vec::new();
        for &at in &self.kept {
            let ty = frame.states[at].elem;
            let (as_bits, zero) = match ty.is_float() {
                true => (Some(ty.unsigned()), Expr::int(0, ty.unsigned())),
                false => (None, Expr::int(0, ty)),
            };
            let bits = over_lanes("kept", BinaryOp::BitOr, zero.clone(), &|lane| {
                let own = as_bits.map_or(state(at, lane), |bits| state(at, lane).bitcast(bits));
                Expr::select(state(self.when, lane).equals(&when), own, zero.clone())
            });
            let value = as_bits.map_or(bits.clone(), |_| bits.bitcast(ty));
            let place = body.carried[at].cell.place.clone();
            stores.extend(place.map(|place| Stmt::from(place.into_store(value))));
        }
        for (place, formula) in &self.computed {
            let (lets, value) = formula.at(&domain.var, domain.first() + when.cast(Scalar::I64));
            stores.extend(lets);
            stores.push(place.clone().into_store(value).into());
        }
        stmts.push(Stmt::when(when.not_equals(none), Stmt::seq(stores)));
        Stmt::seq(stmts)
    }
}
