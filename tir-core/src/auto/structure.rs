//! Choosing the structure of each imperfect nest of plain loops.
//!
//! | Candidate | From `for i { A(i); for j { B(i, j) } }` |
//! |---|---|
//! | Kept | the same, with each inner nest at its best |
//! | In vectors | the same, with a lane for each `i` |
//! | Separated | `for i { A }  for i { for j { B } }` |
//! | Banded | a band of `i` at a time, with its rectangle separated from its diagonal |
//! | Sunk | the outer of two loops moved inside the other, and separated there |
//!
//! Each is tried on a copy of the schedule, and its nests are searched in turn. The cost model then
//! counts the cycles of the whole, with the best proposal for each perfect nest.

use super::apply::comes_before;
use super::propose::{Proposal, Shape};
use super::stage::guesses_with_lengths;
use super::sweep::{Axis, Sweep};
use super::{Planner, unsuitable};
use crate::Result;
use crate::cost::Place;
use crate::cost::Plan;
use crate::ext::*;
use crate::ir::{Loop, LoopKind, Stmt, StmtKind, Var, holds_return};
use crate::schedule::{LoopRef, Schedule, is_long_nest, started_nest};

/// The share of the cycles that a change of structure must save, which is about the model's error.
const WORTHWHILE: f64 = 0.1;
/// The nests that are described for one outermost nest, before the rest are kept as they are.
const BUDGET: usize = 48;
/// The bands of a triangle. The diagonal's share of the work is then about one and a half in so many.
const BANDS: i64 = 16;
/// With fewer, too much of the work is beside the diagonal.
const LEAST_BANDS: i64 = 6;

/// A nest, as some candidate leaves it.
struct Arranged {
    /// The outermost loops that have taken its place.
    loops: Vec<LoopRef>,
    plans: Vec<Plan>,
    /// The imperfect nests that are to run whole in vectors.
    in_vectors: Vec<(Sweep, Proposal)>,
    cycles: f64,
}

/// The changes that may still be tried on a nest. None is worth repeating on its own results.
#[derive(Clone, Copy)]
struct Moves {
    separate: bool,
    band: bool,
    sink: bool,
}

impl Planner<'_> {
    pub(super) fn choose_structures(&mut self) -> Result<()> {
        let func = self.s.func()?.clone();
        let (body, mut place) = (
            func.root().map_or(&func.body, |root| &root.body),
            Place::of(&func),
        );
        place.guesses = guesses_with_lengths(&func);
        for nest in body.as_slice() {
            let mut inner = Vec::new();
            outermost_loops(nest, &mut place, &mut inner);
            for (outer, place) in inner
                .into_iter()
                .filter(|_| !self.is_the_users(nest))
                .collect::<Vec<_>>()
            {
                if outer.body.any(is_imperfect) {
                    self.attempt(|this| this.choose_structure(&outer.var, &place));
                }
            }
        }
        Ok(())
    }

    fn choose_structure(&mut self, var: &Var, place: &Place) -> Result<()> {
        let moves = Moves {
            separate: true,
            band: true,
            sink: true,
        };
        let top = self.handle_of(var)?;
        let arranged = self.arrange(top, place, moves, &mut BUDGET.clone(), true)?;
        for (sweep, proposal) in arranged.in_vectors {
            self.attempt(|this| this.vectorize_whole(&sweep, &proposal.plan));
        }
        Ok(())
    }

    pub(super) fn handle_of(&mut self, var: &Var) -> Result<LoopRef> {
        let mut loops = Vec::new();
        self.s
            .func()?
            .body
            .visit(|stmt| loops.extend(stmt.as_loop()));
        let position = loops
            .iter()
            .position(|it| it.var == *var)
            .ok_or_else(unsuitable)?;
        self.s.get_loop(position)
    }

    /// The perfect part of the nest at `top`. The stores that start a reduction do not end it.
    fn sweep_at(&mut self, top: LoopRef, place: &Place) -> Result<Sweep> {
        let (mut axes, mut body) = (Vec::new(), Stmt::from(self.s.loop_of(top)?));
        while let Some(inner) = started_nest(&body).unwrap_or(&body).as_loop().cloned() {
            let handle = if axes.is_empty() {
                top
            } else {
                self.handle_of(&inner.var)?
            };
            axes.push(Axis::new(inner.var, inner.range, handle));
            body = inner.body;
        }
        Ok(Sweep::new(String::new(), axes, body, place))
    }

    /// Leaves the schedule with the best candidate for the nest at `top`.
    fn arrange(
        &mut self,
        top: LoopRef,
        place: &Place,
        moves: Moves,
        budget: &mut usize,
        is_outermost: bool,
    ) -> Result<Arranged> {
        let sweep = self.sweep_at(top, place)?;
        *budget = budget.saturating_sub(1);
        if !sweep.body.any(is_long_nest) || sweep.body.as_block().is_some() {
            let best = self.proposals(&sweep).first().ok_or_else(unsuitable)?;
            return Ok(Arranged {
                loops: vec![top],
                plans: vec![best.plan.clone()],
                in_vectors: Vec::new(),
                cycles: best.cycles,
            });
        }
        let (start, name) = (self.s.clone(), sweep.axes[0].var.name().to_owned());
        let mut candidates: Vec<(Schedule, Arranged)> = Vec::new();
        let mut consider =
            |this: &mut Self,
             handicap: f64,
             arrange: &mut dyn FnMut(&mut Self) -> Result<Arranged>| {
                if let Ok(mut arranged) = arrange(this) {
                    arranged.cycles *= handicap;
                    candidates.push((this.s.clone(), arranged));
                }
                *this.s = start.clone();
            };
        let (changed, may_change) = (
            1.0 + WORTHWHILE,
            *budget > 0 && !sweep.body.holds_block() && !holds_return(&sweep.body),
        );
        let mut is_separable = false;
        if may_change && moves.separate {
            consider(self, changed, &mut |this| {
                let nests = this.s.separate(top)?;
                is_separable = true;
                this.arrange_each(
                    nests,
                    place,
                    Moves {
                        separate: false,
                        ..moves
                    },
                    budget,
                )
            });
        }
        // Whatever else can be done has been tried on the separated nests.
        let moves = Moves {
            band: moves.band && !is_separable,
            sink: moves.sink && !is_separable,
            ..moves
        };
        consider(self, 1.0, &mut |this| {
            this.kept(
                &sweep,
                place,
                Moves {
                    band: moves.band && !is_triangle(&sweep),
                    ..moves
                },
                budget,
            )
        });
        if may_change && moves.band {
            consider(self, changed, &mut |this| {
                this.banded(&sweep, place, moves, budget)
            });
        }
        if may_change && moves.sink {
            consider(self, changed, &mut |this| {
                this.sunk(&sweep, place, moves, budget)
            });
        }
        let mut sweep = Some(sweep);
        consider(self, changed, &mut |this| {
            this.in_vectors(sweep.take().ok_or_else(unsuitable)?)
        });

        candidates.sort_by(|a, b| a.1.cycles.total_cmp(&b.1.cycles));
        let name = if is_outermost {
            format!("loop {name}")
        } else {
            String::new()
        };
        let chosen = self
            .choices
            .choose(&name, "structure", 0, 1..candidates.len());
        let (schedule, arranged) = candidates.into_iter().nth(chosen).ok_or_else(unsuitable)?;
        *self.s = schedule;
        Ok(arranged)
    }

    /// Arranges nests that follow one another, and costs them together.
    fn arrange_each(
        &mut self,
        nests: Vec<LoopRef>,
        place: &Place,
        moves: Moves,
        budget: &mut usize,
    ) -> Result<Arranged> {
        let mut all = Arranged::of(Vec::new());
        for nest in nests {
            let mut arranged = self.arrange(nest, place, moves, budget, false)?;
            all.loops.append(&mut arranged.loops);
            all.include(arranged);
        }
        self.costed(all, place)
    }

    fn costed(&self, mut arranged: Arranged, place: &Place) -> Result<Arranged> {
        let nests = arranged
            .loops
            .iter()
            .map(|&nest| self.s.loop_of(nest).map(Stmt::from));
        let nest = place.describe(&Stmt::seq(nests.collect::<Result<Vec<_>>>()?));
        arranged.cycles = nest.cycles(&arranged.plans, self.machine);
        Ok(arranged)
    }

    fn kept(
        &mut self,
        sweep: &Sweep,
        place: &Place,
        moves: Moves,
        budget: &mut usize,
    ) -> Result<Arranged> {
        let (mut inside, mut nests) = (place.clone(), Vec::new());
        for axis in &sweep.axes {
            inside.enter(&self.s.loop_of(axis.handle)?);
        }
        outermost_loops(&sweep.body, &mut inside, &mut nests);
        let mut all = Arranged::of(vec![sweep.axes[0].handle]);
        for (nest, inside) in nests {
            let nest = self.handle_of(&nest.var)?;
            all.include(self.arrange(nest, &inside, moves, budget, false)?);
        }
        self.costed(all, place)
    }

    fn in_vectors(&self, sweep: Sweep) -> Result<Arranged> {
        let is_plain = |proposal: &&Proposal| {
            let passes = |axis: &Axis| {
                sweep
                    .axes
                    .iter()
                    .any(|outer| axis.leans_on(outer) && comes_before(&proposal.plan, axis, outer))
            };
            matches!(proposal.shape, Shape::Along | Shape::Around) && !sweep.axes.iter().any(passes)
        };
        let best = self
            .proposals(&sweep)
            .iter()
            .find(is_plain)
            .ok_or_else(unsuitable)?
            .clone();
        Ok(Arranged {
            loops: vec![sweep.axes[0].handle],
            plans: vec![best.plan.clone()],
            cycles: best.cycles,
            in_vectors: vec![(sweep, best)],
        })
    }

    fn banded(
        &mut self,
        sweep: &Sweep,
        place: &Place,
        moves: Moves,
        budget: &mut usize,
    ) -> Result<Arranged> {
        let outer = &sweep.axes[0];
        let lanes = sweep.lanes(self.machine);
        let size = ((outer.length / BANDS) as u64)
            .next_power_of_two()
            .clamp(lanes.max(8) as u64, 128) as i64;
        if outer.length < LEAST_BANDS * size || !is_triangle(sweep) || sweep.is_independent(outer) {
            return Err(unsuitable());
        }
        let size = self
            .choices
            .scale(&format!("loop {}", outer.var), "band", size, outer.length);
        let [bands, rows, rest] = self.s.split_diagonal(outer.handle, size)?;
        let nests = self.s.separate(rows)?;
        let mut inside = place.clone();
        inside.enter(&self.s.loop_of(bands)?);
        let mut arranged = self.arrange_each(
            nests,
            &inside,
            Moves {
                separate: false,
                ..moves
            },
            budget,
        )?;
        arranged.loops = vec![bands, rest];
        self.costed(arranged, place)
    }

    /// Moves an independent loop inside the one below it, where it can join the nests of the body.
    fn sunk(
        &mut self,
        sweep: &Sweep,
        place: &Place,
        moves: Moves,
        budget: &mut usize,
    ) -> Result<Arranged> {
        let [above @ .., outer, inner] = &sweep.axes[..] else {
            return Err(unsuitable());
        };
        if inner.leans_on(outer)
            || outer.length == 1
            || !sweep.is_independent(outer)
            || sweep.is_independent(inner)
        {
            return Err(unsuitable());
        }
        self.s.reorder([inner.handle, outer.handle])?;
        self.s.separate::<Vec<_>>(outer.handle)?;
        let top = above.first().unwrap_or(inner).handle;
        self.arrange(
            top,
            place,
            Moves {
                separate: false,
                sink: false,
                ..moves
            },
            budget,
            false,
        )
    }

    fn vectorize_whole(&mut self, sweep: &Sweep, plan: &Plan) -> Result<()> {
        let loops = self.lay_out_around(sweep, plan)?;
        let (loops, _) = self.vectorize_around(sweep, plan, &loops)?;
        self.attempt(|this| this.share_loops(&loops, "whole nest"));
        Ok(())
    }
}

impl Arranged {
    fn of(loops: Vec<LoopRef>) -> Self {
        Self {
            loops,
            plans: Vec::new(),
            in_vectors: Vec::new(),
            cycles: 0.0,
        }
    }

    fn include(&mut self, mut inner: Self) {
        self.plans.append(&mut inner.plans);
        self.in_vectors.append(&mut inner.in_vectors);
    }
}

/// Whether the bounds of some loop move with the outermost.
fn is_triangle(sweep: &Sweep) -> bool {
    let outer = &sweep.axes[0];
    let leans = |stmt: &Stmt| {
        let range = stmt.as_loop().map(|inner| &inner.range);
        range.is_some_and(|range| {
            range.min.uses_var(&outer.var) || range.extent.uses_var(&outer.var)
        })
    };
    sweep.axes.iter().any(|axis| axis.leans_on(outer)) || sweep.body.any(leans)
}

/// Whether a long loop has other statements beside it.
fn is_imperfect(stmt: &Stmt) -> bool {
    let is_branch = matches!(
        stmt.kind(),
        StmtKind::Seq(_) | StmtKind::If(..) | StmtKind::While(..)
    );
    is_branch && stmt.any(is_long_nest)
}

/// Finds the serial loops in `stmt` that are inside no other and no block, each with its place.
fn outermost_loops(stmt: &Stmt, place: &mut Place, found: &mut Vec<(Loop, Place)>) {
    match stmt.kind() {
        StmtKind::For(inner) if inner.kind == LoopKind::Serial => {
            found.push((inner.clone(), place.clone()))
        }
        StmtKind::For(_) | StmtKind::Block(_) => {}
        StmtKind::Let(var, value) => place.define(var, value),
        _ => stmt.for_each_child(|child| outermost_loops(child, place, found)),
    }
}
