//! Gives the statements of a body their own copies of its loops.
//!
//! ```text
//! for i { alloc s; s = f(i); y[i] = g(s); }   =>   alloc s[n];  for i { s[i] = f(i); }  for i { y[i] = g(s[i]); }
//! ```
//!
//! Each copy repeats the checks before it, which its accesses may be proved from again.

use std::collections::BTreeSet;

use super::sweep::*;
use crate::analysis::{Accesses, Relation};
use crate::cost::Place;
use crate::ext::*;
use crate::ir::*;
use crate::lower::context::is_total;
use crate::lower::cuda::races::meet;
use crate::lower::cuda::tree::*;
use crate::lower::fold;

/// The statements of a body, inside the conditions on indices that are around all of them.
pub(super) struct Statements {
    pub guards: Vec<Expr>,
    pub stmts: Vec<Stmt>,
}

impl Statements {
    pub fn of(mut body: &Stmt) -> Self {
        let mut guards = Vec::new();
        while let StmtKind::If(guard, then, None) = body.kind()
            && !guard.reads_memory()
        {
            guards.push(guard.clone());
            body = then;
        }
        let stmts = body.as_slice().to_vec();
        Self { guards, stmts }
    }

    /// Where the long statements are.
    pub fn long(&self) -> Vec<usize> {
        (0..self.stmts.len())
            .filter(|&at| is_long(&self.stmts[at]))
            .collect()
    }

    /// Where the statements begin that prepare for the long one `at`: the first that sets what it updates.
    pub fn start_of(&self, at: usize) -> usize {
        let after = self.stmts[..at]
            .iter()
            .rposition(is_long)
            .map_or(0, |it| it + 1);
        let targets = written(&self.stmts[at]);
        let prepares = |it: &usize| {
            let stmt = &self.stmts[*it];
            !(&written(stmt) | &stmt.allocated_buffers()).is_disjoint(&targets) || only_checks(stmt)
        };
        (after..at).find(prepares).unwrap_or(at)
    }

    /// The new temporaries, and a body for each run between the `cuts`, to go inside its own copy of `loops`.
    /// It is for the caller to know that they may run one after another.
    pub fn cut(
        &self,
        cuts: &[usize],
        loops: &[Counter],
        place: &Place,
    ) -> Option<(Vec<Buffer>, Vec<Stmt>)> {
        let whole = Stmt::seq(self.stmts.iter().cloned());
        let mut defined = whole.defined_vars();
        defined.extend(loops.iter().map(|(var, _)| var.clone()));
        let at = Vec::from_iter(
            loops
                .iter()
                .map(|(var, range)| fold::sub(&var.expr(), &range.min)),
        );
        let wider = |name: &str, elem, shape: &[Expr]| {
            let longest = |extent: &Expr| {
                let most = place.facts.bounds_over(extent, loops).max?;
                (!most.uses_any(&defined) && is_total(&most, &place.facts)).then_some(most)
            };
            let outer = loops.iter().map(|(_, range)| Some(range.extent.clone()));
            let shape: Vec<Expr> = outer
                .chain(shape.iter().map(longest))
                .collect::<Option<_>>()?;
            Some(Buffer::scratch(name, elem, shape))
        };
        let ends = BTreeSet::from_iter(cuts.iter().copied().chain([self.stmts.len()]));
        let (mut stmts, changing) = (self.stmts.clone(), written(&whole));
        let (mut temporaries, mut bodies, mut repeated) = (Vec::new(), Vec::new(), Vec::new());
        let mut body = Vec::new();
        for position in 0..stmts.len() {
            let end = *ends.range(position + 1..).next()?;
            let (stmt, is_last) = (stmts[position].clone(), end == stmts.len());
            let is_steady = read(&stmt)
                .iter()
                .all(|it| !changing.contains(it) && !temporaries.contains(it));
            match stmt.kind() {
                StmtKind::Alloc(old) if stmts[end..].iter().any(|it| it.uses_buffer(old)) => {
                    let new = wider(&old.name, old.elem, &old.shape)?;
                    for later in &mut stmts[position + 1..] {
                        *later = reindex(later, old, &new, &|own| [at.clone(), own].concat());
                    }
                    temporaries.push(new);
                }
                StmtKind::Let(var, value) if !(is_last || is_steady && is_cheap(value)) => {
                    body.push(stmt.clone());
                    let is_needed = |(at, it): (usize, &Stmt)| {
                        it.uses_var(var)
                            && (at >= end
                                || only_checks(it)
                                || matches!(it.kind(), StmtKind::Let(..))
                                    && is_repeated(it, &changing))
                    };
                    if stmts.iter().enumerate().any(is_needed) {
                        let kept = wider(var.name(), var.dtype().scalar, &[])?;
                        body.push(kept.store(&at, var.expr()));
                        repeated.push(Stmt::bind(var.clone(), kept.load(&at)));
                        temporaries.push(kept);
                    }
                }
                kind if matches!(kind, StmtKind::Let(..)) || only_checks(&stmt) => {
                    (is_steady || is_last).then_some(())?;
                    repeated.push(stmt.clone());
                    body.push(stmt);
                }
                _ => body.push(stmt),
            }
            if position + 1 == end {
                let done = Stmt::seq(std::mem::replace(&mut body, repeated.clone()));
                if !written(&done).is_empty() || is_last && has_checks(&done) {
                    bodies.push(guarded(self.guards.clone(), without_unused(&done)));
                }
            }
        }
        Some((temporaries, bodies))
    }
}

/// Whether a definition is made again in each copy, and not kept.
fn is_repeated(definition: &Stmt, changing: &BTreeSet<Buffer>) -> bool {
    read(definition).is_disjoint(changing) && !definition.any_expr(|value| !is_cheap(value))
}

fn is_cheap(value: &Expr) -> bool {
    !value.any(|node| matches!(node.kind(), ExprKind::Math(..)))
}

/// `body` without the `let`s of its own sequence that nothing uses.
pub(super) fn without_unused(body: &Stmt) -> Stmt {
    let mut kept: Vec<Stmt> = Vec::new();
    for stmt in body.as_slice().iter().rev() {
        if !matches!(stmt.kind(), StmtKind::Let(var, _) if !kept.iter().any(|it| it.uses_var(var)))
        {
            kept.push(stmt.clone());
        }
    }
    Stmt::seq(kept.into_iter().rev())
}

/// `sweep` as several nests, after their temporaries: the costliest loop of its body, and what comes before and after.
pub(super) fn around_costliest(sweep: &Sweep, place: &Place) -> Option<Vec<Stmt>> {
    let (body, inside) = (Statements::of(&sweep.body), place.inside(&sweep.loops));
    let long = body.long();
    let weight = |at: &usize| weight(&body.stmts[long[*at]], &inside);
    let costliest = (0..long.len()).max_by(|a, b| weight(a).total_cmp(&weight(b)))?;
    let cuts = match long[..] {
        [only] => vec![only, only + 1],
        _ => (long.iter().take(costliest + 2).skip(costliest.max(1)))
            .map(|&at| body.start_of(at))
            .collect(),
    };
    let (temporaries, bodies) = body.cut(&cuts, &sweep.loops, place)?;
    let nests = bodies
        .iter()
        .map(|it| sweep.with_body(it.clone()).stmt().duplicate());
    (bodies.len() > 1).then(|| temporaries.iter().map(alloc).chain(nests).collect())
}

/// A loop that is not independent as several, so that what passes between iterations holds back less of it.
pub(super) fn around_carried(stmt: &Stmt, place: &Place) -> Option<Vec<Stmt>> {
    let own = stmt.as_loop().filter(|_| is_long(stmt))?;
    let loops = [own.counter()];
    let (accesses, relation) = (
        Accesses::under(stmt, &place.facts),
        [(own.var.clone(), Relation::Different)],
    );
    let mut carried = written_outside(stmt);
    carried.retain(|it| meet(&accesses, it, &relation));

    let (mut body, mut inside) = (Statements::of(&own.body), place.inside(&loops));
    inside.facts.assume_all(&body.guards);
    // An inner loop is taken apart only if some of it has nothing to do with the rest.
    let touches = |stmt: &Stmt| carried.iter().any(|it| stmt.uses_buffer(it));
    let is_free = |stmt: &Stmt| is_loop(stmt) && !touches(stmt);
    for stmt in std::mem::take(&mut body.stmts) {
        let parts = touches(&stmt)
            .then(|| around_carried(&stmt, &inside))
            .flatten();
        inside.pass(&stmt);
        body.stmts.extend(
            parts
                .filter(|it| it.iter().any(is_free))
                .unwrap_or_else(|| vec![stmt]),
        );
    }
    let span = |buffer| {
        let uses = |stmt: &Stmt| stmt.uses_buffer(buffer);
        Some([
            body.stmts.iter().position(uses)?,
            body.stmts.iter().rposition(uses)? + 1,
        ])
    };
    let spans: Vec<_> = carried.iter().map(span).collect::<Option<_>>()?;
    let is_between = |cut: &usize| spans.iter().all(|[start, end]| cut <= start || end <= cut);
    let cuts = Vec::from_iter(spans.iter().flatten().copied().filter(is_between));
    let (temporaries, bodies) = body.cut(&cuts, &loops, place)?;
    let copy = |body: &Stmt| nest(&loops, body.clone()).duplicate();
    (bodies.len() > 1).then(|| {
        temporaries
            .iter()
            .map(alloc)
            .chain(bodies.iter().map(copy))
            .collect()
    })
}
