//! A loop with totals, dealt out to a team: each thread keeps its own, and shuffles bring them together.
//!
//! A running total takes two passes over each thread's few iterations. The first finds what they add, from which
//! each thread learns what all those before it add. The second is the loop as it was written.

use std::collections::BTreeSet;

use super::block::{Block, in_lanes};
use super::carried::Run;
use super::cells::*;
use super::hazards::Hazards;
use super::team::{fitting, in_steps};
use crate::analysis::Update;
use crate::cost::Place;
use crate::ext::*;
use crate::ir::*;
use crate::lower::cuda::WARP;
use crate::lower::cuda::tree::*;

/// The iterations that a thread takes at once, where there is a running total.
const SCANNED: i64 = 8;

impl Block<'_> {
    pub fn combine(
        &mut self,
        run: &Run,
        size: i64,
        place: &Place,
        hazards: &mut Hazards,
    ) -> Option<Stmt> {
        let (mut body, mut ahead) = (run.sweep.body.clone(), run.lookahead.clone());
        let (mut code, mut totals, mut running) = (Vec::new(), Vec::new(), Vec::new());
        for cell in run.cells.iter().filter(|it| it.kind != Kind::Table) {
            let own = self.registers(cell, "own");
            let start = self.after(hazards, cell.start(&own), false, size);
            code.push(start);
            if cell.kind == Kind::Running {
                let [mine, now] = ["mine", "now"].map(|name| self.registers(cell, name));
                (body, ahead) = (cell.redirect(&body, &now), cell.redirect(&ahead, &mine));
                running.push((cell, own.clone(), mine, now));
            } else {
                body = cell.redirect(&body, &own);
            }
            totals.push((cell, own));
        }
        let mut sweep = self.for_teams(&run.sweep.with_body(body), 1, place)?;
        let ahead = self.for_teams(&run.sweep.with_body(ahead), 1, place)?;
        if size == 1 {
            code.push(nest(&sweep.loops, sweep.body));
        } else {
            let tables = run.of_kind(Kind::Table).map(|it| it.buffer().clone());
            sweep.body = atomically(&sweep.body, &tables.collect());
            let lanes = match running.is_empty() {
                true => run.sweep.lanes(place),
                false => SCANNED,
            };
            let (lanes, lane) = (fitting(lanes, &sweep, size, place), self.lane(size));
            let dealt = in_steps(&sweep, size * lanes, |step| {
                let own = |sweep| in_lanes(sweep, &(step * size + &lane), lanes);
                let mut stmts = Vec::from_iter(running.iter().map(|it| it.0.start(&it.2)));
                stmts.extend((!running.is_empty()).then(|| own(&ahead)));
                for (cell, so_far, mine, now) in &running {
                    stmts.push(self.scan(cell, [so_far, mine, now], size));
                }
                Stmt::seq(stmts.into_iter().chain([own(&sweep)]))
            });
            code.push(self.after(hazards, dealt, false, size));
        }
        for (cell, own) in &totals {
            if cell.kind == Kind::Total {
                code.push(self.gather(cell, own, None, size, hazards));
            }
            let finish = cell.each(|at| cell.finish(at, &elements(own, at)));
            code.push(
                match size == 1 || self.private.contains(cell.buffer()) && cell.targets.len() == 1 {
                    true => self.after(hazards, finish, false, size),
                    false => self.finish_alone(finish, size, place, hazards)?,
                },
            );
        }
        Some(Stmt::seq(code))
    }

    /// Has the first thread run `finish`, or else each thread whatever part of it is for its own copies.
    fn finish_alone(
        &mut self,
        finish: Stmt,
        size: i64,
        place: &Place,
        hazards: &mut Hazards,
    ) -> Option<Stmt> {
        if !written(&finish).is_disjoint(&self.private) {
            return self.statement(&finish, size, place, hazards);
        }
        let alone = Stmt::when(self.lane(size).lt(1), finish);
        Some(self.after(hazards, alone, true, size))
    }

    fn registers(&mut self, cell: &Cell, name: &str) -> Vec<Buffer> {
        let copy = cell.registers(name);
        self.private.extend(copy.iter().cloned());
        copy
    }

    /// Sets `now` to the running total before this thread's iterations, which add `mine`. Those of earlier steps
    /// added `so_far`, which gains this step's.
    fn scan(&mut self, cell: &Cell, [so_far, mine, now]: [&Vec<Buffer>; 3], size: i64) -> Stmt {
        let one = |copy: &[Buffer]| elements(copy, &[]);
        let (mut hazards, original) = (Hazards::default(), cell.originals(&[]));
        Stmt::seq([
            cell.start(now),
            self.gather(cell, mine, Some(now), size, &mut hazards),
            cell.merge(&one(now), &one(so_far)),
            cell.merge(&one(now), &original),
            cell.merge(&one(so_far), &one(mine)),
            // The next step writes the warps' totals again.
            self.sync(if size > WARP { size } else { 1 }),
        ])
    }

    /// Leaves in each thread's `own` the merger of them all, and merges into `before` those of the threads before it.
    fn gather(
        &mut self,
        cell: &Cell,
        own: &[Buffer],
        before: Option<&Vec<Buffer>>,
        size: i64,
        hazards: &mut Hazards,
    ) -> Stmt {
        let (lane, lanes) = (self.lane(size), size.min(WARP));
        let note = |is_before: Expr, theirs: &[Expr]| {
            let merged = before.map(|it| cell.merge(&elements(it, &[]), theirs));
            merged.map(|merged| Stmt::when(is_before, merged))
        };
        // Lanes swap with partners twice as far in each step.
        let shuffles = cell.each(|at| {
            let (own, mut stmts) = (elements(own, at), Vec::new());
            for distance in (0..lanes.ilog2()).map(|step| 1 << step) {
                let theirs = Vec::from_iter(own.iter().map(|value| {
                    let var = Var::data("theirs", value.dtype());
                    stmts.push(Stmt::bind(var.clone(), shuffled(value, distance, lanes)));
                    var.expr()
                }));
                stmts.extend(note(lane.mod_floor(2 * distance).ge(distance), &theirs));
                stmts.push(cell.merge(&own, &theirs));
            }
            Stmt::seq(stmts)
        });
        if size <= WARP {
            return shuffles;
        }
        let shared = Vec::from_iter(own.iter().map(|it| {
            let shape = [vec![size / WARP], it.const_shape().unwrap_or_default()].concat();
            self.shared(&format!("{}_warps", it.name), it.elem, &shape)
        }));
        let of_warp = |warp: Expr, at: &[Expr]| elements(&shared, &[&[warp], at].concat());
        let (my_warp, warp) = (lane.div_floor(WARP), Var::index("warp"));
        let offer = cell.each(|at| assign_all(&of_warp(my_warp.clone(), at), &elements(own, at)));
        let collect = cell.each(|at| {
            let (own, theirs) = (elements(own, at), of_warp(warp.expr(), at));
            let earlier = note(warp.expr().lt(&my_warp), &theirs);
            let first = assign_all(&own, &theirs);
            let merge = StmtKind::If(warp.expr().lt(1), first, Some(cell.merge(&own, &theirs)));
            let body = Stmt::seq(earlier.into_iter().chain([merge.into()]));
            counted(&warp, size / WARP, LoopKind::Unrolled, body)
        });
        *hazards = Hazards::of(&collect, false, &self.private);
        let offer = Stmt::when(lane.mod_floor(WARP).lt(1), offer);
        Stmt::seq(
            shared
                .iter()
                .map(alloc)
                .chain([shuffles, offer, barrier(), collect]),
        )
    }
}

/// `code`, with each update of one of `tables` made atomic.
pub(super) fn atomically(code: &Stmt, tables: &BTreeSet<Buffer>) -> Stmt {
    code.replace(&mut |stmt| {
        let store = stmt.as_store().filter(|it| tables.contains(&it.buffer))?;
        let update = Update::of(store).expect("a table is only updated");
        let element = run(&store.buffer, store.indices.clone(), 1);
        let args = [element, Arg::Value(update.term), operator(update.op.op())];
        Some(call(GpuOp::Atomic, args))
    })
}
