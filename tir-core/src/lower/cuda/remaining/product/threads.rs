//! A tile whose terms each thread works out by itself.
//!
//! ```text
//! for round in 0..=rounds {
//!     fetch the operands of this round into registers;
//!     add the terms of the last, from one half of shared memory;
//!     store those registers in the other half;  barrier();
//! }
//! ```
//!
//! So the loads have all that arithmetic to arrive in. In shared memory a step's operands lie side by side, and a
//! thread takes four neighbouring rows or columns with one load.

use super::tile::*;
use crate::analysis::Combiner;
use crate::ir::*;
use crate::lower::cuda::remaining::block::{Block, THREADS};
use crate::lower::cuda::remaining::sweep::*;
use crate::lower::cuda::tree::*;

/// The threads along each side of a tile.
const SIDE: i64 = 16;
const LANES: i64 = 4;

impl Tile<'_> {
    pub(super) fn on_threads(&self, block: &mut Block) -> Sums {
        let (
            product,
            Tiling {
                block: lengths,
                part,
                ..
            },
        ) = (self.product, self.tiling);
        let operands = product.sides.iter().map(|it| it.operands.len()).max();
        let depth = match operands {
            Some(3..) => 4,
            _ if part[0] * part[1] > 16 => 8,
            _ => 16,
        };
        let (thread, round, step) = (block.lane(THREADS), Var::index("round"), Var::index("step"));
        // A warp has four rows of eight, so that it reads few different operands.
        let position = [
            thread.div_floor(8).mod_floor(4) + thread.div_floor(64) * 4,
            thread.mod_floor(8) + thread.div_floor(32).mod_floor(2) * 8,
        ];
        let runs = part.map(|it| it.min(LANES));
        let in_tile = |side: usize, group: &Var, lane: &Var| {
            (group * SIDE + &position[side]) * runs[side] + lane
        };
        let own = [0, 1].map(|_| ["group", "lane"].map(Var::index));
        let in_part = |side: usize| &own[side][0] * runs[side] + &own[side][1];

        let (mut allocs, mut fetches, mut loads, mut stores) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut term = Substitution::new();
        for (side, name) in ["rows", "columns"].into_iter().enumerate() {
            let (operands, length) = (&product.sides[side].operands, lengths[side]);
            let lanes = (length * depth / THREADS).clamp(1, LANES);
            let slots = (length * depth / THREADS).max(1);
            let [mut tiles, mut fetched] = [const { Vec::new() }; 2];
            for (at, (var, _)) in operands.iter().enumerate() {
                let ty = var.dtype().scalar;
                // The gap spreads the stores of one thread's steps over the banks.
                let tile = block.staging(&format!("{name}_{at}"), ty, &[2, depth, length + LANES]);
                let (next, now) = (
                    registers("next", ty, &[slots]),
                    registers("now", ty, &[part[side]]),
                );
                loads.push(alloc(&now));
                loads.push(unrolled("group", part[side] / runs[side], |group| {
                    let lane = Var::index("lane");
                    let value = tile.load([
                        (&round + 1).mod_floor(2),
                        step.expr(),
                        in_tile(side, group, &lane),
                    ]);
                    counted(
                        &lane,
                        runs[side],
                        LoopKind::Vectorized,
                        now.store([group * runs[side] + &lane], value),
                    )
                }));
                term.set_var(var, now.load([in_part(side)]));
                allocs.push(alloc(&next));
                tiles.push(tile);
                fetched.push(next);
            }
            fetches.push(self.each_fetched(side, [depth, lanes], &thread, |at| {
                self.fetch(side, &(&round * depth), at, |which, value| {
                    fetched[which].store([&at.slot], value)
                })
            }));
            stores.push(self.each_fetched(side, [depth, lanes], &thread, |at| {
                let place = [round.expr().mod_floor(2), at.step.clone(), at.own.clone()];
                Stmt::seq(
                    tiles
                        .iter()
                        .zip(&fetched)
                        .map(|(tile, next)| tile.store(&place, next.load([&at.slot]))),
                )
            }));
        }

        let sums = registers("sums", product.term.scalar(), &part);
        let (sum, term) = (
            sums.load([in_part(0), in_part(1)]),
            term.expr(&product.term),
        );
        let added = match term.kind() {
            ExprKind::Binary(BinaryOp::Mul, a, b)
                if product.op == Combiner::Sum && sums.elem.is_float() && block.machine.fma =>
            {
                Expr::math(Math::Fma, [a.clone(), b.clone(), sum.clone()])
            }
            _ => Expr::binary(product.op.op(), sum.clone(), term),
        };
        let loops = (0..2).flat_map(|side| {
            own[side]
                .clone()
                .into_iter()
                .zip([part[side] / runs[side], runs[side]])
        });
        let mut all = Sums {
            code: Stmt::empty(),
            loops: loops.collect(),
            at: [0, 1].map(|side| in_tile(side, &own[side][0], &own[side][1])),
            sum: sum.clone(),
        };
        loads.push(all.each(assign(&sum, added), [LoopKind::Unrolled; 2]));
        let mut add = Stmt::seq(loads);
        if !product.is_plain {
            let body = guarded(product.step_guards.clone(), add);
            add = Sweep {
                loops: product.steps.clone(),
                body,
            }
            .at(&((&round - 1) * depth + &step));
        }
        let rounds = self.rounds(depth);
        let unless_last = |stmts| Stmt::when(round.expr().lt(&rounds), Stmt::seq(stmts));
        let body = [
            unless_last(fetches),
            Stmt::when(
                round.expr().gt(0),
                counted(&step, depth, LoopKind::Unrolled, add),
            ),
            unless_last(stores),
            barrier(),
        ];
        let start = all.each(
            assign(&sum, product.op.identity(sums.elem)),
            [LoopKind::Unrolled; 2],
        );
        let main = main_loop(&round, &rounds + 1, allocs.into_iter().chain(body));
        all.code = Stmt::seq([alloc(&sums), start, main]);
        all
    }
}
