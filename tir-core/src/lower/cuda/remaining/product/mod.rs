//! Products: sums whose terms are made of values that whole rows, or whole columns, of results have in common.
//!
//! ```text
//! for (n, o, i, j) { s = 0; for (c, r, t) { s += x[[n, c, i + r, j + t]] * w[[o, c, r, t]]; } y[[n, o, i, j]] = f(s); }
//!   rows: o     columns: n, i, j     steps: c, r, t     term: a * b
//! ```
//!
//! A block takes a tile of rows and columns. It fetches those values into shared memory, for a few steps at a time,
//! and keeps the sums in registers. It then runs the body for each result, with the sum in place of the loop.
//!
//! | Part | File |
//! |---|---|
//! | Finding one, and what it is safe to fetch | `recognize.rs` |
//! | What all tiles have in common | `tile.rs` |
//! | Any term, on each thread's own registers | `threads.rs` |
//! | Products of halves or bytes, on tensor cores | `cores.rs` |

mod cores;
mod recognize;
mod threads;
mod tile;

use self::tile::{Tile, Tiling, Unit};
use super::block::{Block, THREADS};
use super::sweep::*;
use crate::Machine;
use crate::analysis::Combiner;
use crate::cost::Place;
use crate::ir::*;

/// Neighbouring blocks take so many rows of tiles together, so that the columns which they read stay in cache.
const GROUPED_ROWS: i64 = 8;
/// With fewer rows or columns than an instruction has, tensor cores must show that they pay.
const INSTRUCTION_SIDE: i64 = 16;

pub(super) struct Product {
    batch: Vec<Counter>,
    /// The rows, and the columns.
    sides: [Side; 2],
    steps: Vec<Counter>,
    /// Conditions on the steps alone, without which there is no term.
    step_guards: Vec<Expr>,
    op: Combiner,
    /// In terms of the sides' operands.
    term: Expr,
    /// Whether it is a sum of one operand times the other, so that a term which does not count can have a zero.
    is_plain: bool,
    /// The body, which takes all the terms as `sum`.
    rest: Stmt,
    sum: Var,
    /// The body as it was, if a zero in place of an operand could make a NaN.
    exact: Option<Stmt>,
}

#[derive(Default)]
struct Side {
    loops: Vec<Counter>,
    /// What must come before its operands are evaluated.
    setup: Vec<Item>,
    operands: Vec<(Var, Expr)>,
    /// Whether neighbouring steps are nearer in memory than neighbouring rows or columns.
    is_along_steps: bool,
}

#[derive(Clone)]
enum Item {
    /// A definition or a check.
    Run(Stmt),
    Guard(Expr),
}

impl Product {
    /// Whether it should run on tensor cores, whatever the cost model says.
    pub fn belongs_on_cores(&self, machine: &Machine, place: &Place) -> bool {
        let loops = [&self.sides[0].loops, &self.sides[1].loops, &self.steps];
        self.core_types(machine).is_some()
            && loops.iter().all(|it| place.points(it) >= INSTRUCTION_SIDE)
    }

    /// A launch for each way to tile it.
    pub fn launches(&self, machine: &Machine, place: &Place) -> Vec<Stmt> {
        let launch = |tiling: Tiling| {
            let [down, across] =
                [0, 1].map(|at| div_ceil(&count(&self.sides[at].loops), tiling.block[at]));
            let group = (down.as_int()).map_or(1, |down| GROUPED_ROWS.min(down & -down).max(1));
            let tiles = [
                counter("down", div_ceil(&down, group)),
                counter("across", across),
                counter("row", group),
            ];
            let origin = [&tiles[0].0 * group + &tiles[2].0, tiles[1].0.expr()];
            let mut sweep = Sweep::once(&Stmt::empty());
            sweep.loops = [&self.batch[..], &tiles].concat();
            let mut block = Block::new(
                machine,
                [THREADS; 2],
                &sweep.with_body(self.rest.clone()),
                place,
            );
            let code =
                Tile::new(self, tiling, origin, &place.inside(&sweep.loops)).code(&mut block)?;
            block.finish(&sweep.with_body(code), THREADS, 1, place)
        };
        self.tilings(machine, true, place)
            .into_iter()
            .filter_map(launch)
            .collect()
    }

    /// The code with which one block runs all of it, if that is large enough for a tile.
    pub fn in_block(&self, block: &mut Block, place: &Place) -> Option<Stmt> {
        let [rows, columns] = self.lengths(place);
        let fits = |it: &Tiling| it.block[0] <= rows && it.block[1] <= columns;
        let tilings = self.tilings(block.machine, false, place);
        let tiling = tilings
            .into_iter()
            .find(fits)
            .filter(|_| block.threads == THREADS)?;
        let tiles = [0, 1].map(|at| {
            counter(
                "tile",
                div_ceil(&count(&self.sides[at].loops), tiling.block[at]),
            )
        });
        let (origin, loops) = (
            tiles.each_ref().map(|it| it.0.expr()),
            [&self.batch[..], &tiles].concat(),
        );
        let code = Tile::new(self, tiling, origin, &place.inside(&loops)).code(block)?;
        Some(nest(&loops, code))
    }

    fn lengths(&self, place: &Place) -> [i64; 2] {
        self.sides.each_ref().map(|side| place.points(&side.loops))
    }

    /// The largest first, without those of which half would be wasted, where a smaller one would waste less.
    fn tilings(&self, machine: &Machine, is_alone: bool, place: &Place) -> Vec<Tiling> {
        let unit = match self.core_types(machine) {
            None => Unit::Thread,
            Some([ty, _]) if ty.is_half() && is_alone && machine.compute_capability == 90 => {
                Unit::Group
            }
            Some(_) => Unit::Warp,
        };
        // Wide sums, many operands or a test of each step leave no room for the largest tile of a thread.
        let is_light = self.is_plain
            && self.term.scalar().bytes() <= 4
            && (self.sides.iter()).all(|it| {
                it.operands.len() <= 1 && it.operands.iter().all(|it| it.1.scalar().bytes() <= 4)
            });
        let is_small = |it: &Tiling| it.part[0] * it.part[1] <= 16;
        let all = || {
            Tiling::all(unit)
                .filter(|it| unit != Unit::Thread || is_light && is_alone || is_small(it))
        };
        let lengths = self.lengths(place);
        let waste = |it: &Tiling| {
            (0..2)
                .map(|at| (it.block[at] / lengths[at]).max(1))
                .product::<i64>()
        };
        let least = all().map(|it| waste(&it)).min();
        all().filter(|it| Some(waste(it)) == least).collect()
    }
}
