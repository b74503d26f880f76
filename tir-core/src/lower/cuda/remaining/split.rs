//! Cuts a long loop with totals into parts, which different blocks can run.
//!
//! ```text
//! for i { a; for k in 0..n { s += x[[i, k]]; } b }
//!   =>  for (p, i) { own = 0; for k in part p { own += x[[i, k]]; } parts[[p, i]] = own; }
//!       for i { a; for p { s += parts[[p, i]]; } b }
//! ```
//!
//! A running total is first found for each part, and a third nest then runs the parts from where each starts. A
//! table is updated atomically, from a copy for each part if it is small.

use std::collections::BTreeSet;

use super::carried::Run;
use super::cells::*;
use super::slice::checked_slice;
use super::sweep::*;
use crate::cost::Place;
use crate::ext::*;
use crate::ir::*;
use crate::lower::context::is_total;
use crate::lower::cuda::tree::*;
use crate::lower::fold;

/// The largest table that is copied to shared memory.
const TABLE_BYTES: i64 = 32 << 10;
/// A part is a multiple of this, if it is longer, so that it starts a vector and a tile.
const GRAIN: i64 = 64;

/// Independent points, each of which has a long loop with totals.
pub(super) struct Splittable<'a> {
    sweep: &'a Sweep,
    /// The loop, as the body has it.
    stmt: Stmt,
    pub run: Run,
}

/// Statements to run one after another.
pub(super) struct Parts {
    pub stmts: Vec<Stmt>,
    /// What they must update atomically.
    pub tables: BTreeSet<Buffer>,
}

impl<'a> Splittable<'a> {
    pub fn of(sweep: &'a Sweep, place: &Place) -> Option<Self> {
        let inside = place.inside(&sweep.loops);
        let stmt = heaviest_loop(&sweep.body, &inside)?.clone();
        let run = Run::of(&stmt, &inside).filter(Run::can_be_shared)?;
        let own = sweep.stmt().defined_vars();
        let is_known = |(_, range): &Counter| {
            !range.extent.uses_any(&own) && is_total(&range.extent, &place.facts)
        };
        let copies = run.cells.iter().filter(|it| it.kind != Kind::Table);
        let is_only_totals = written_outside(&stmt) == run.targets()
            && run.cells.iter().all(|it| it.kind == Kind::Total);
        let is_valid = (is_only_totals || stmt.same(&sweep.body))
            && copies.flat_map(Cell::loops).all(|it| is_known(&it))
            && run.sweep.loops.iter().all(is_known);
        is_valid.then_some(Self { sweep, stmt, run })
    }

    /// In about so many `parts`.
    pub fn split(&self, parts: i64, place: &Place) -> Option<Parts> {
        let (part, loops, cut) = self.cut(parts, place);
        let point = &part.0 * &loops[0].1.extent + &loops[0].0;
        let in_part = |body: &Stmt| {
            let (loops_of_run, body) = (cut.to_vec(), body.clone());
            nest(
                &loops,
                Sweep {
                    loops: loops_of_run,
                    body,
                }
                .at(&point),
            )
        };
        let outer = [std::slice::from_ref(&part), &self.sweep.loops].concat();
        let shape = Vec::from_iter(outer.iter().map(|(_, range)| range.extent.clone()));
        let place_of = Vec::from_iter(
            outer
                .iter()
                .map(|(var, range)| fold::sub(&var.expr(), &range.min)),
        );
        let stored = |buffers: &[Buffer], at: &[Expr]| elements(buffers, &[&place_of, at].concat());

        let (mut body, mut ahead) = (self.run.sweep.body.clone(), self.run.lookahead.clone());
        // What comes before and after the loop of a part, in the first pass and in the main one.
        let [mut first, mut main] = [const { (Vec::new(), Vec::new()) }; 2];
        let (mut temporaries, mut starts, mut merges) = (Vec::new(), Vec::new(), Vec::new());
        let mut tables = BTreeSet::new();
        for cell in &self.run.cells {
            let (own, kept) = (cell.copies("own", &[]), cell.copies("parts", &shape));
            let keep = cell.each(|at| assign_all(&stored(&kept, at), &elements(&own, at)));
            match cell.kind {
                Kind::Total => {
                    main.0.push(cell.start(&own));
                    main.1.push(keep);
                    merges.push(cell.each(|at| cell.finish(at, &stored(&kept, at))));
                }
                Kind::Running => {
                    let (start, original) = (cell.copies("starts", &shape), cell.originals(&[]));
                    ahead = cell.redirect(&ahead, &own);
                    first.0.push(cell.start(&own));
                    first.1.push(keep);
                    starts.push(assign_all(&stored(&start, &[]), &original));
                    starts.push(cell.merge(&original, &stored(&kept, &[])));
                    main.0.extend([
                        alloc(&own[0]),
                        assign_all(&elements(&own, &[]), &stored(&start, &[])),
                    ]);
                    temporaries.extend(start);
                }
                Kind::Table => {
                    tables.insert(cell.buffer().clone());
                    let bytes = cell
                        .length()
                        .map(|it| it * cell.buffer().elem.bytes() as i64);
                    if bytes.is_none_or(|it| it > TABLE_BYTES.min(4 * place.points(&loops))) {
                        continue;
                    }
                    main.0.push(cell.start(&own));
                    main.1
                        .push(cell.each(|at| cell.finish(at, &elements(&own, at))));
                }
            }
            body = cell.redirect(&body, &own);
            temporaries.extend(kept.into_iter().filter(|_| cell.kind != Kind::Table));
        }
        let whole_part = |(before, after): (Vec<Stmt>, Vec<Stmt>), body: &Stmt| {
            Stmt::seq(before.into_iter().chain([in_part(body)]).chain(after))
        };
        let over_parts = |stmts: Vec<Stmt>| nest(std::slice::from_ref(&part), Stmt::seq(stmts));
        let mut stmts = Vec::from_iter(temporaries.iter().map(alloc));
        if !starts.is_empty() {
            stmts.push(independent(&outer, whole_part(first, &ahead)).duplicate());
            stmts.push(self.sweep.with_body(over_parts(starts)).stmt().duplicate());
        }
        let mut main = whole_part(main, &body);
        if !self.stmt.same(&self.sweep.body) {
            let wanted = BTreeSet::from_iter(temporaries);
            let unstable = written_outside(&self.stmt);
            main = checked_slice(
                &self.ending_with(&self.sweep.body, &main),
                &wanted,
                &unstable,
            )?;
        }
        stmts.push(independent(&outer, main).duplicate());
        if !merges.is_empty() {
            let merged = self.replaced(over_parts(merges));
            stmts.push(self.sweep.with_body(merged).stmt().duplicate());
        }
        Some(Parts { stmts, tables })
    }

    /// The loop over parts, the loops of one part, and the run's loops that those two first ones stand for.
    fn cut(&self, parts: i64, place: &Place) -> (Counter, Vec<Counter>, &[Counter]) {
        let all = &self.run.sweep.loops;
        // The inner loops stay whole where the outer ones make enough parts.
        let is_enough = |depth: &usize| place.points(&all[..*depth]) >= parts;
        let (cut, whole) = all.split_at((1..all.len()).find(is_enough).unwrap_or(all.len()));
        let total = count(cut);
        let mut length = div_ceil(&total, parts);
        if place.guesses.length(&length) > GRAIN {
            length = fold::mul(&div_ceil(&length, GRAIN), &GRAIN.into());
        }
        let parts = match length.as_int() {
            Some(length @ 1..) => div_ceil(&total, length),
            _ => (&total + length.max(1) - 1).div_floor(length.max(1)),
        };
        let loops = [&[counter(cut[0].0.name(), &length)], whole].concat();
        (counter("part", parts), loops, cut)
    }

    /// `body` as far as the loop, with `last` in its place. What follows needs the totals.
    fn ending_with(&self, body: &Stmt, last: &Stmt) -> Stmt {
        let holds = |stmt: &Stmt| stmt.any(|it| it.same(&self.stmt));
        let Some(at) = body.as_slice().iter().position(holds) else {
            return Stmt::empty();
        };
        let own = match &body.as_slice()[at] {
            own if own.same(&self.stmt) => last.clone(),
            own => own.map_children(|it| self.ending_with(it, last)),
        };
        Stmt::seq(body.as_slice()[..at].iter().cloned().chain([own]))
    }

    /// The body, with `stmt` in the loop's place.
    fn replaced(&self, stmt: Stmt) -> Stmt {
        (self.sweep.body).replace(&mut |it| it.same(&self.stmt).then(|| stmt.clone()))
    }
}

/// The loop that does the most work of those in `body` that are in no other.
pub(super) fn heaviest_loop<'a>(body: &'a Stmt, place: &Place) -> Option<&'a Stmt> {
    let mut loops = Vec::new();
    body.walk(&mut |stmt| {
        loops.extend(stmt.as_loop().map(|_| stmt));
        !is_loop(stmt)
    });
    (loops.into_iter()).max_by(|a, b| weight(a, place).total_cmp(&weight(b, place)))
}
