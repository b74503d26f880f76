//! The code with which a team of threads runs some statements together.
//!
//! ```text
//! alloc top;  top = x[0];                          top = x[0];                    // each has its own
//! for j in 0..n { top = top.max(x[j]); }     =>    for j in lane, lane + 32, … { … }  top = all the lanes';
//! for j in 0..n { y[j] = x[j] - top; }             for j in lane, lane + 32, … { y[j] = x[j] - top; }
//! z[0] = top;                                      if lane == 0 { z[0] = top; }
//! ```
//!
//! All the threads take the same path through what is not dealt out, so they can wait for one another anywhere in it.

use super::block::{Block, THREADS, in_lanes};
use super::carried::Run;
use super::cells::Kind;
use super::hazards::Hazards;
use super::product::Product;
use super::sweep::*;
use crate::cost::{Place, product};
use crate::ext::*;
use crate::ir::*;
use crate::lower::cuda::WARP;
use crate::lower::cuda::tree::*;
use crate::stack::with_stack;

/// So many steps of a simple body are written out, so that their loads start together.
const UNROLLED_STEPS: i64 = 8;
/// The iterations that each thread should have, to be worth its share of a reduction.
const OWN_ITERATIONS: i64 = 8;

impl Block<'_> {
    pub fn sequence(
        &mut self,
        body: &Stmt,
        size: i64,
        place: &Place,
        hazards: &mut Hazards,
    ) -> Option<Stmt> {
        let (mut place, mut code) = (place.clone(), Vec::new());
        let mut rest = body.as_slice().to_vec();
        for at in 0..rest.len() {
            let stmt = rest[at].clone();
            if let StmtKind::Alloc(old) = stmt.kind() {
                let (new, part) = self.place(old, size, &place)?;
                for later in rest[at + 1..].iter_mut().filter(|it| it.uses_buffer(old)) {
                    *later = reindex(later, old, &new, &|own| [part.clone(), own].concat());
                }
                code.extend((new.scope != Scope::Global).then(|| alloc(&new)));
            } else {
                code.push(with_stack(|| self.statement(&stmt, size, &place, hazards))?);
                place.pass(&stmt);
            }
        }
        Some(Stmt::seq(code))
    }

    pub fn statement(
        &mut self,
        stmt: &Stmt,
        size: i64,
        place: &Place,
        hazards: &mut Hazards,
    ) -> Option<Stmt> {
        let changed = written_outside(stmt);
        let (is_own, is_common) = (
            changed.is_subset(&self.private),
            changed.is_disjoint(&self.private),
        );
        if stmt.as_loop().is_some() && is_long(stmt) && !(size == 1 && is_own) {
            let sweep = (size > 1 && is_common).then(|| Sweep::independent(stmt, place));
            if let Some(sweep) = sweep.filter(|it| !it.loops.is_empty()) {
                return self.deal(&sweep, size, place, hazards);
            }
            if let Some(run) = Run::of(stmt, place).filter(|it| self.suits(it, size, place)) {
                return self.combine(&run, size, place, hazards);
            }
        }
        if size > 1 && !is_own && is_common && !is_long(stmt) {
            let alone = Stmt::when(self.lane(size).lt(1), self.team(stmt, 1, place)?);
            return Some(self.after(hazards, alone, true, size));
        }
        match stmt.kind() {
            StmtKind::For(_) | StmtKind::While(..) | StmtKind::If(..) => {
                self.control(stmt, size, place, hazards)
            }
            _ => Some(self.after(hazards, stmt.clone(), false, size)),
        }
    }

    /// `code`, after a wait if it needs one.
    pub fn after(&self, hazards: &mut Hazards, code: Stmt, is_by_first: bool, size: i64) -> Stmt {
        let own = Hazards::of(&code, is_by_first, &self.private);
        let wait = hazards.meet(&own).then(|| {
            hazards.clear();
            self.sync(size)
        });
        hazards.add(own);
        Stmt::seq(wait.into_iter().chain([code]))
    }

    /// A loop or a condition that every thread goes through.
    fn control(
        &mut self,
        stmt: &Stmt,
        size: i64,
        place: &Place,
        hazards: &mut Hazards,
    ) -> Option<Stmt> {
        let header = Hazards::of(&stmt.map_children(|_| Stmt::empty()), false, &self.private);
        let own = Vec::from_iter(stmt.as_loop().map(Loop::counter));
        let (depth, mut left) = (self.around.len(), header.clone());
        self.around.extend(own.clone());
        let mut holds = match stmt.kind() {
            StmtKind::If(condition, ..) => vec![!condition, condition.clone()],
            _ => Vec::new(),
        };
        let code = stmt.try_map_children(|body| {
            let (mut inside, mut inner) = (place.inside(&own), header.clone());
            holds.pop().inspect(|it| inside.facts.assume(it));
            let mut code = self.sequence(body, size, &inside, &mut inner).ok_or(())?;
            let again = Hazards::of(&stmt.map_children(|_| code.clone()), false, &self.private);
            if is_loop(stmt) && inner.meet(&again) {
                code = Stmt::seq([code, self.sync(size)]);
                inner.clear();
            }
            left.add(inner);
            Ok::<_, ()>(code)
        });
        self.around.truncate(depth);
        let code = code.ok()?;
        let waits = hazards.meet(&Hazards::of(&code, false, &self.private));
        if waits {
            hazards.clear();
        }
        hazards.add(left);
        Some(Stmt::seq(
            waits.then(|| self.sync(size)).into_iter().chain([code]),
        ))
    }

    /// Deals out independent iterations, to single threads or to smaller teams.
    fn deal(
        &mut self,
        sweep: &Sweep,
        size: i64,
        place: &Place,
        hazards: &mut Hazards,
    ) -> Option<Stmt> {
        let product = (size == self.threads).then(|| Product::of(sweep, place));
        if let Some(code) = product.flatten().and_then(|it| it.in_block(self, place)) {
            return Some(self.after(hazards, code, false, size));
        }
        let part = match inner_lanes(sweep, place) {
            None => 1,
            Some((trips, is_along)) => {
                let wanted = (trips / OWN_ITERATIONS).clamp(4, WARP) * i64::from(is_along);
                let spare = (size / place.points(&sweep.loops)).min(trips);
                match 1 << wanted.max(spare).clamp(1, size).ilog2() {
                    part if part > WARP && trips >= size => size,
                    part => part.min(WARP),
                }
            }
        };
        if part == size {
            return self.control(&sweep.stmt(), size, place, hazards);
        }
        let lanes = if part == 1 { sweep.lanes(place) } else { 1 };
        let sweep = self.for_teams(sweep, part, place)?;
        let (team, teams) = (self.lane(size).div_floor(part), size / part);
        let lanes = fitting(lanes, &sweep, teams, place);
        let code = in_steps(&sweep, teams * lanes, |step| {
            in_lanes(&sweep, &(step * teams + team), lanes)
        });
        Some(self.after(hazards, code, false, size))
    }

    /// `sweep`, whose body is now the code of a team.
    pub fn for_teams(&mut self, sweep: &Sweep, size: i64, place: &Place) -> Option<Sweep> {
        let depth = self.around.len();
        self.around.extend(sweep.loops.iter().cloned());
        let code = self.team(&sweep.body, size, &place.inside(&sweep.loops));
        self.around.truncate(depth);
        Some(sweep.with_body(code?))
    }

    /// Whether to deal out `run`, rather than the loops inside it.
    fn suits(&self, run: &Run, size: i64, place: &Place) -> bool {
        let is_direct = |it: &Buffer| !self.private.contains(it);
        let others = &written_outside(&run.sweep.body) - &run.targets();
        if size == 1 {
            let totals = run.cells.iter().filter(|it| it.kind == Kind::Total);
            return run.unexplained.is_empty()
                && totals.count() == run.cells.len()
                && !run.cells.is_empty();
        }
        let is_better_inside = inner_lanes(&run.sweep, place).is_some_and(|(trips, is_along)| {
            is_along && trips >= size || place.points(&run.sweep.loops) < size.min(trips)
        });
        // What one iteration keeps is then work for all of the team, and too much for a thread's registers.
        let is_large = |it: &Buffer| {
            product(it.shape.iter().map(|it| place.guesses.length(it))) >= size.max(THREADS)
        };
        run.can_be_shared()
            && !run.sweep.body.allocated_buffers().iter().any(is_large)
            && others.iter().all(is_direct)
            && run.of_kind(Kind::Table).all(|it| is_direct(it.buffer()))
            && !is_better_inside
    }
}

/// The most iterations that a loop inside `sweep` has, and whether such a loop runs along memory better than its own.
fn inner_lanes(sweep: &Sweep, place: &Place) -> Option<(i64, bool)> {
    let (last, _) = sweep.loops.last().filter(|_| is_long(&sweep.body))?;
    let nest = place.describe(&sweep.stmt());
    let inner = || nest.levels[sweep.loops.len()..].iter();
    let trips = inner().map(|it| it.trips).max()?;
    let own = nest.closeness(last);
    Some((
        trips,
        inner().any(|it| it.trips >= 16 && nest.closeness(&it.var) > own),
    ))
}

/// As many of `lanes` as leave work for each of so many `teams`.
pub(super) fn fitting(lanes: i64, sweep: &Sweep, teams: i64, place: &Place) -> i64 {
    1 << (place.points(&sweep.loops) / teams).clamp(1, lanes).ilog2()
}

/// A loop that goes through the points of `sweep`, so many at `once`.
pub(super) fn in_steps(sweep: &Sweep, once: i64, body: impl FnOnce(&Var) -> Stmt) -> Stmt {
    let (step, steps) = (Var::index("step"), div_ceil(&sweep.points(), once));
    let kind = match steps.as_int() {
        Some(..=UNROLLED_STEPS) if !sweep.body.any(is_loop) => LoopKind::Unrolled,
        _ => LoopKind::Serial,
    };
    counted(&step, steps, kind, body(&step))
}
