//! Which steps must wait for which, and how many iterations apart.
//!
//! ```text
//! 0: let v = p[i + 1];   0 -> 1 in one iteration, for `v`
//! 1: p[i] = v;           0 -> 1 one iteration later, for the element
//! ```
//!
//! Indices with equal strides give a distance at once, and the solver is asked about the rest. An edge
//! may be stated that is not there, and a distance may be understated. Neither is ever the other way.

use std::cell::LazyCell;

use rustc_hash::FxHashMap;

use super::body::{Action, Body, Step, Touch};
use super::carried::Route;
use super::domain::{Domain, simplified};
use crate::analysis::{Access, Accesses, Relation};
use crate::ext::*;
use crate::ir::{Expr, Range, Stmt};
use crate::limits::SIZE;

#[derive(Clone)]
pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    /// How many iterations later `to` is, at least.
    pub distance: i64,
    /// Whether it is just so many.
    pub is_exact: bool,
    pub escape: Option<Escape>,
}

/// A way to run strips that an edge stays out of.
#[derive(Clone)]
pub(super) enum Escape {
    /// The two indices in one dimension differ by this, so they never meet unless it is zero.
    Apart(Expr),
    /// They meet only `gap / stride` iterations later.
    Far { gap: Expr, stride: i64 },
    /// They pass each other near iteration `at`, and within a strip meet only up to `reach` times its
    /// width from there.
    Crossing { at: Expr, reach: f64 },
}

impl Edge {
    fn new(from: usize, to: usize, distance: i64) -> Self {
        Self {
            from,
            to,
            distance,
            is_exact: true,
            escape: None,
        }
    }
}

pub(super) fn of(body: &Body, domain: &Domain) -> Vec<Edge> {
    let steps = || body.steps.iter().enumerate();
    let defined = FxHashMap::from_iter(steps().filter_map(|(at, it)| Some((it.defines()?, at))));
    let mut edges = Vec::new();
    for (to, step) in steps() {
        step.for_each_use(|var| edges.extend(defined.get(var).map(|&from| Edge::new(from, to, 0))));
        let is_source = |other: &Step| match (&other.action, &step.action) {
            (Action::Pass(a, _), Action::Receive(b, _)) => {
                a == b && body.carried[*a].route == Route::NextLane
            }
            (Action::Exit, _) => has_effect(step, body),
            (Action::Run(_), Action::Pack(pack)) => other.as_let().is_some_and(|(_, value)| {
                let mut targets = pack.targets.iter().filter_map(Expr::as_load);
                targets.any(|target| value.uses_buffer(&target.buffer))
            }),
            _ => false,
        };
        let distance = i64::from(matches!(step.action, Action::Receive(..)));
        let sources = steps().filter(|(_, other)| is_source(other));
        edges.extend(sources.map(|(from, _)| Edge::new(from, to, distance)));
    }
    through_memory(body, domain, &mut edges);
    edges
}

/// Whether `step` changes something that outlasts a strip which is given up.
fn has_effect(step: &Step, body: &Body) -> bool {
    match &step.action {
        Action::Run(_) => step.as_let().is_none(),
        Action::Pass(at, _) => body.carried[*at].route == Route::SameLane,
        Action::Scan(_) | Action::Pack(_) => true,
        Action::Exit | Action::Receive(..) => false,
    }
}

fn through_memory(body: &Body, domain: &Domain, edges: &mut Vec<Edge>) {
    let (touches, varying) = (body.touches(), body.varying());
    let accesses = LazyCell::new(|| Accesses::under(&as_loop(body, domain), &domain.facts));
    let lines = Vec::from_iter(touches.iter().map(|touch| {
        let line = |index: &Expr| domain.stride(index).filter(|_| !index.uses_any(&varying));
        Vec::from_iter(touch.indices.iter().map(line))
    }));
    for (second, b) in touches.iter().enumerate() {
        for (first, a) in touches[..=second].iter().enumerate() {
            if a.buffer != b.buffer || !a.is_write && !b.is_write {
                continue;
            }
            let is_stale = |it: &Touch| {
                body.steps[it.step]
                    .defines()
                    .is_some_and(|it| body.stale.contains(it))
            };
            if let Some((load, store)) = [(a, b), (b, a)].into_iter().find(|pair| is_stale(pair.0))
            {
                edges.push(Edge::new(load.step, store.step, 1));
                continue;
            }
            let Some(meeting) = Meeting::of(&lines[first], &lines[second]) else {
                continue;
            };
            let may_meet = |relation| {
                let [a, b] = [a, b].map(|touch| access_of(touch, &touches, &accesses));
                let pair = a.zip(b);
                pair.is_none_or(|(a, b)| accesses.may_meet(a, b, &[(domain.var.clone(), relation)]))
            };
            let edge = |from: &Touch, to: &Touch, distance: i64, escape| Edge {
                is_exact: meeting.distance.is_some(),
                escape,
                ..Edge::new(from.step, to.step, distance)
            };
            match meeting.distance {
                Some(0) if first == second => {}
                Some(distance @ 0..) => edges.push(edge(a, b, distance, None)),
                _ => {
                    let is_known = meeting.distance.is_some();
                    let backward = is_known && meeting.is_sure || may_meet(Relation::After);
                    // Two that may meet are never put in one phase, so no proof rests on an escape.
                    let is_kept_apart = backward && meeting.escape.is_some();
                    if first != second && !is_known && (is_kept_apart || may_meet(Relation::Before))
                    {
                        edges.push(edge(a, b, 1, None));
                    } else if first != second && !is_known && may_meet(Relation::Same) {
                        edges.push(edge(a, b, 0, None));
                    }
                    let distance = meeting.distance.map_or(1, i64::saturating_neg);
                    edges.extend(backward.then(|| edge(b, a, distance, meeting.escape)));
                }
            }
        }
    }
}

/// The access that `touch` makes, given that there is one of its kind for each like it.
fn access_of<'a>(touch: &Touch, touches: &[Touch], accesses: &'a Accesses) -> Option<&'a Access> {
    let is_alike =
        |other: &&Touch| other.buffer == touch.buffer && other.is_write == touch.is_write;
    let nth = touches
        .iter()
        .filter(is_alike)
        .position(|it| it.step == touch.step)?;
    (accesses
        .of_buffer(touch.buffer)
        .filter(|it| it.is_write == touch.is_write))
    .nth(nth)
}

/// The steps as one serial loop, in which what is carried is unknown.
pub(super) fn as_loop(body: &Body, domain: &Domain) -> Stmt {
    let stmts = body
        .steps
        .iter()
        .filter_map(|step| match (&step.action, step.defines()) {
            (Action::Exit, _) => Some(Stmt::when(step.condition(), Stmt::empty())),
            (Action::Receive(..) | Action::Scan(_), Some(var)) => {
                let unknown = crate::ir::Buffer::new(var.name(), var.dtype().scalar, [SIZE]);
                Some(Stmt::bind(var.clone(), unknown.load([&domain.var])))
            }
            _ => step.guarded(),
        });
    let range = Range::new(
        domain.first(),
        domain.count().unwrap_or_else(|| SIZE.into()),
    );
    Stmt::serial(domain.var.clone(), range, Stmt::seq(stmts))
}

/// What the strides of two accesses say of when they meet.
struct Meeting {
    /// How many iterations later the second then is.
    distance: Option<i64>,
    /// Whether they do meet then, if both run.
    is_sure: bool,
    escape: Option<Escape>,
}

type Line = Option<(i64, Expr)>;

impl Meeting {
    /// `None` if they never do.
    fn of(first: &[Line], second: &[Line]) -> Option<Self> {
        let mut meeting = Self {
            distance: None,
            is_sure: true,
            escape: None,
        };
        let mut escapes = Vec::new();
        for pair in first.iter().zip(second) {
            let (Some((stride, a)), Some((other, b))) = pair else {
                meeting.is_sure = false;
                continue;
            };
            let gap = simplified(&(a - b));
            match (*stride, gap.as_int()) {
                _ if stride != other => escapes.push(Escape::Crossing {
                    at: simplified(
                        &(gap * (other - stride).signum()).div_floor((other - stride).abs()),
                    ),
                    reach: stride.abs().min(other.abs()) as f64 / (other - stride).abs() as f64,
                }),
                (0, Some(gap)) => (gap == 0).then_some(())?,
                (0, None) => escapes.push(Escape::Apart(gap)),
                (_, Some(gap)) => {
                    let distance = gap.checked_div(*stride).filter(|it| it * stride == gap)?;
                    (*meeting.distance.get_or_insert(distance) == distance).then_some(())?;
                }
                (_, None) => escapes.push(Escape::Far {
                    gap: simplified(&(gap * -stride.signum())),
                    stride: stride.abs(),
                }),
            }
        }
        meeting.is_sure &= escapes.is_empty();
        // The likeliest to hold comes first.
        meeting.escape = escapes.into_iter().min_by_key(|escape| match escape {
            Escape::Crossing { .. } => 0,
            Escape::Far { .. } => 1,
            Escape::Apart(_) => 2,
        });
        Some(meeting)
    }
}
