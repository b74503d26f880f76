//! The ways to run one nest.

use std::collections::BTreeSet;

use super::Planner;
use super::bands::banded;
use super::block::{Block, PLENTY, THREADS};
use super::carried::Run;
use super::combine::atomically;
use super::fission::{around_carried, around_costliest};
use super::fusion::{Depth, fuse};
use super::in_place::{with_value_carried, without_reads_across};
use super::plan::{Piece, Plan};
use super::product::Product;
use super::ranges::in_runs;
use super::scatter::with_atomics;
use super::split::{Parts, Splittable};
use super::stream::{LONG_ROW, streamed};
use super::sweep::*;
use super::transpose::through_tiles;
use crate::cost::{MULTIPROCESSORS, Place, launch_cycles, product};
use crate::ext::*;
use crate::ir::*;
use crate::lower::cuda::WARP;
use crate::lower::cuda::tree::{read, written};

/// The sizes of teams that are tried.
const TEAMS: [i64; 6] = [1, 4, 8, WARP, THREADS, 1024];
/// The fewest statements that a part of a loop is given to run, and the most parts.
const SHORTEST_PART: i64 = 128;
const MOST_PARTS: i64 = 1 << 14;
/// The results of a product that keep one multiprocessor busy.
const TILE_RESULTS: i64 = 64 * 64;

impl Planner<'_> {
    /// At least one, for a statement that holds a long loop.
    pub(super) fn ways(&self, stmt: &Stmt, place: &Place) -> Vec<Plan> {
        let sweep = Sweep::independent(stmt, place);
        let mut ways = Vec::from_iter(
            self.launches(&sweep, stmt, place)
                .into_iter()
                .map(Plan::from),
        );
        let may_search = self.budget.replace(self.budget.get().saturating_sub(1)) > 0;
        if may_search && !holds_return(stmt) {
            ways.extend(self.rewritten(&sweep, stmt, place));
        }
        let mut has_inner = false;
        stmt.for_each_child(|child| has_inner |= is_long(child));
        if has_inner && (sweep.loops.is_empty() && may_search || ways.is_empty()) {
            ways.push(self.on_host(stmt, place).into());
        }
        if ways.is_empty() || holds_return(stmt) {
            let alone = Block::launch(self.machine, &Sweep::once(stmt), 1, place);
            let cycles = alone.map_or(f64::MAX, |it| launch_cycles(&it, &place.guesses));
            ways.push(Piece::fixed(stmt.clone(), cycles).into());
        }
        ways
    }

    /// The best launch of a single block for `source`.
    pub(super) fn in_one_block(&self, source: &Stmt, place: &Place) -> Option<Piece> {
        let launches = self.in_teams(&Sweep::once(source), place).into_iter();
        (launches.map(|it| costed(it, source, place))).min_by(|a, b| a.cycles.total_cmp(&b.cycles))
    }

    /// The single launches that would run `sweep`, which is `stmt`.
    fn launches(&self, sweep: &Sweep, stmt: &Stmt, place: &Place) -> Vec<Piece> {
        if holds_return(stmt) {
            return Vec::new();
        }
        let product = product_of(sweep, place);
        let mut all = product
            .as_ref()
            .map_or(Vec::new(), |it| it.launches(self.machine, place));
        if !all.is_empty() && product.is_some_and(|it| it.belongs_on_cores(self.machine, place)) {
            let only = |launch| Piece {
                source: None,
                ..costed(launch, stmt, place)
            };
            return all.into_iter().map(only).collect();
        }
        all.extend(self.in_teams(sweep, place));
        let in_blocks = |sweep: Sweep| Block::launch(self.machine, &sweep, THREADS, place);
        all.extend(
            [32, 64]
                .into_iter()
                .filter_map(|side| in_blocks(through_tiles(sweep, side, place)?)),
        );
        let streamed = streamed(&sweep.body, LONG_ROW, &place.inside(&sweep.loops))
            .map(|it| sweep.with_body(it));
        all.extend(streamed.iter().flat_map(|it| self.in_teams(it, place)));
        if has_nested_work(&sweep.body) || streamed.is_some() {
            let rows = streamed.as_ref().unwrap_or(sweep);
            all.extend(
                [64, 32]
                    .into_iter()
                    .filter_map(|height| in_blocks(banded(rows, height, place)?)),
            );
        }
        all.into_iter().map(|it| costed(it, stmt, place)).collect()
    }

    fn in_teams(&self, sweep: &Sweep, place: &Place) -> Vec<Stmt> {
        let work = weight(&sweep.body, &place.inside(&sweep.loops));
        let is_alone = sweep.loops.is_empty();
        let suits = |size: &i64| {
            *size == 1
                || is_long(&sweep.body) && *size as f64 <= work && !(is_alone && *size < WARP)
        };
        let sizes = TEAMS.into_iter().filter(suits);
        sizes
            .filter_map(|size| Block::launch(self.machine, sweep, size, place))
            .collect()
    }

    /// The plans of the other nests that `stmt` could become.
    fn rewritten(&self, sweep: &Sweep, stmt: &Stmt, place: &Place) -> Vec<Plan> {
        let (points, mut ways) = (place.points(&sweep.loops), Vec::new());
        let product = product_of(sweep, place);
        let is_sparse =
            points < PLENTY || product.is_some() && points < 2 * MULTIPROCESSORS * TILE_RESULTS;
        let splittable = is_sparse.then(|| Splittable::of(sweep, place)).flatten();
        if let Some(own) = &splittable {
            let trips = place.points(&own.run.sweep.loops);
            let each = weight(
                &own.run.sweep.body,
                &place.inside(&sweep.loops).inside(&own.run.sweep.loops),
            );
            let most = ((trips as f64 * each) as i64 / SHORTEST_PART)
                .min(trips)
                .min(MOST_PARTS);
            let wanted = match product {
                Some(_) => [2, 8]
                    .map(|each| each * MULTIPROCESSORS * TILE_RESULTS / points.max(TILE_RESULTS)),
                None => [8 * MULTIPROCESSORS / points, PLENTY / points],
            };
            for parts in BTreeSet::from(wanted.map(|it| it.min(most)))
                .into_iter()
                .filter(|it| *it > 1)
            {
                ways.extend(
                    own.split(parts, place)
                        .and_then(|it| self.in_parts(it, place)),
                );
            }
        }
        let plan = |stmts: Vec<Stmt>| self.each(&stmts, place, false);
        let apart = |stmts: Vec<Stmt>| {
            let (greed, mut plan) = (greed(&stmts, stmt, place), plan(stmts));
            plan.0.iter_mut().for_each(|piece| piece.cycles *= greed);
            plan
        };
        if sweep.loops.is_empty() {
            ways.extend(around_carried(stmt, place).map(apart));
            ways.extend(in_runs(stmt, place).map(|it| self.sequence(&it, place, false)));
        }
        if !sweep.loops.is_empty()
            && product.is_none()
            && (is_sparse || has_nested_work(&sweep.body))
        {
            ways.extend(around_costliest(sweep, place).map(apart));
            ways.extend(turned_inside_out(sweep).map(|it| self.on_host(&it, place).into()));
        }
        if is_sparse && let Some(run) = Run::of(stmt, place).filter(|it| !it.can_be_shared()) {
            let stmts =
                with_atomics(&run, place).or_else(|| without_reads_across(stmt, &run, place));
            ways.extend(stmts.map(|it| {
                plan(
                    fuse(&Stmt::seq(it), Depth::Whole, place)
                        .as_slice()
                        .to_vec(),
                )
            }));
        }
        if !sweep.loops.is_empty() && is_sparse {
            let body = with_value_carried(&sweep.body, &place.inside(&sweep.loops));
            ways.extend(body.map(|it| plan(vec![sweep.with_body(it).stmt()])));
        }
        ways
    }

    /// The plan of parts, none of which is cut again.
    fn in_parts(&self, parts: Parts, place: &Place) -> Option<Plan> {
        let mut plan = Plan::default();
        for stmt in &parts.stmts {
            if is_declaration(stmt) {
                plan.0.push(Piece::fixed(stmt.clone(), 0.0));
                continue;
            }
            let mut all = self.launches(&Sweep::independent(stmt, place), stmt, place);
            if parts.tables.iter().any(|it| stmt.uses_buffer(it)) {
                let atomic = |it: Piece| Piece {
                    source: None,
                    ..costed(atomically(&it.code, &parts.tables), stmt, place)
                };
                all = all.into_iter().map(atomic).collect();
            }
            plan.0.push(
                all.into_iter()
                    .min_by(|a, b| a.cycles.total_cmp(&b.cycles))?,
            );
        }
        Some(plan)
    }
}

/// The product that `sweep` is, or would be if it worked out each term as it added it.
fn product_of(sweep: &Sweep, place: &Place) -> Option<Product> {
    Product::of(sweep, place).or_else(|| {
        let body = streamed(&sweep.body, 0, &place.inside(&sweep.loops))?;
        Product::of(&sweep.with_body(body), place)
    })
}

fn costed(code: Stmt, source: &Stmt, place: &Place) -> Piece {
    Piece {
        cycles: launch_cycles(&code, &place.guesses),
        source: Some(source.clone()),
        code,
    }
}

/// How many times the memory that `stmt` uses the temporaries of its `parts` take, if that is more. Time is not all:
/// one that grows faster than the arguments soon does not fit.
fn greed(parts: &[Stmt], stmt: &Stmt, place: &Place) -> f64 {
    let bytes = |buffer: &Buffer| {
        let length = product(buffer.shape.iter().map(|it| place.guesses.length(it)));
        length as f64 * buffer.elem.bytes() as f64
    };
    let allocated = |part: &Stmt| match part.kind() {
        StmtKind::Alloc(buffer) => bytes(buffer),
        _ => 0.0,
    };
    let own = &(&read(stmt) | &written(stmt)) - &stmt.allocated_buffers();
    (parts.iter().map(allocated).sum::<f64>() / own.iter().map(bytes).sum::<f64>()).max(1.0)
}

/// Whether `body` has a long loop in another or beside another, which might be a product by itself.
fn has_nested_work(body: &Stmt) -> bool {
    let mut loops = 0;
    body.visit(|stmt| loops += usize::from(is_loop(stmt) && is_long(stmt)));
    loops > 1
}

/// `for i { for t { … } }` as `for t { for i { … } }`, in which the loops inside can join `i`.
fn turned_inside_out(sweep: &Sweep) -> Option<Stmt> {
    let inner = sweep.body.as_loop().filter(|it| is_long(&it.body))?;
    let moves =
        |(var, _): &Counter| inner.range.min.uses_var(var) || inner.range.extent.uses_var(var);
    let is_safe = crate::lower::context::is_total(&inner.range.end(), &Default::default());
    (is_safe && !sweep.loops.iter().any(moves)).then(|| {
        Stmt::serial(
            inner.var.clone(),
            inner.range.clone(),
            sweep.with_body(inner.body.clone()).stmt(),
        )
    })
}
