//! A tile on tensor cores, whose operands are fetched some rounds ahead.
//!
//! ```text
//! for round in 0..2 { fetch(round); }
//! for round in 0..rounds { wait for its copies; barrier(); fetch(round + 2); multiply(round); }
//! ```
//!
//! Four warps multiply without waiting, so they start that before the fetch, and then wait only for the round before.
//! That takes one more tile in shared memory. The layouts of fragments are those of `fragments.rs`.

use super::Product;
use super::tile::*;
use crate::Machine;
use crate::ir::*;
use crate::lower::cuda::WARP;
use crate::lower::cuda::bytes::byte_type;
use crate::lower::cuda::fetch_ahead::marked;
use crate::lower::cuda::fragments::{SIDE, matrix_line};
use crate::lower::cuda::products::GROUP;
use crate::lower::cuda::remaining::block::{Block, THREADS};
use crate::lower::cuda::remaining::sweep::*;
use crate::lower::cuda::tree::*;

/// The bytes of one copy, and of the steps that one instruction takes.
const COPY_BYTES: i64 = 16;
const SLICE_BYTES: i64 = 32;

impl Product {
    /// The types in which tensor cores would take its operands.
    pub(super) fn core_types(&self, machine: &Machine) -> Option<[Scalar; 2]> {
        let factors = self
            .factors()
            .filter(|_| self.is_plain && machine.compute_capability >= 75)?;
        if self.term.scalar() == Scalar::I32 {
            return Some([byte_type(factors[0])?, byte_type(factors[1])?]);
        }
        let [a, b] = factors.map(|it| narrowest(it).scalar());
        let is_known = a == Scalar::F16 || a == Scalar::BF16 && machine.compute_capability >= 80;
        // They round no product, as a fused one is not rounded.
        (is_known && a == b && self.term.scalar() == Scalar::F32 && machine.fma).then_some([a, b])
    }
}

/// `value` before it was widened from half precision.
fn narrowest(value: &Expr) -> &Expr {
    match value.kind() {
        ExprKind::Cast(half) if half.scalar().is_half() && value.scalar() == Scalar::F32 => half,
        _ => value,
    }
}

/// One side's tiles in shared memory.
struct Operand {
    tiles: Buffer,
    /// Whether its rows there are steps.
    is_transposed: bool,
    unit: Unit,
}

impl Operand {
    fn at(&self, stage: &Expr, own: Expr, step: Expr) -> Vec<Expr> {
        let [row, column] = if self.is_transposed {
            [step, own]
        } else {
            [own, step]
        };
        match self.unit {
            Unit::Group => vec![
                stage.clone(),
                column.div_floor(GROUP),
                row,
                column.mod_floor(GROUP),
            ],
            _ => vec![stage.clone(), row, column],
        }
    }
}

impl Tile<'_> {
    pub(super) fn on_cores(&self, block: &mut Block) -> Option<Sums> {
        let Tiling {
            unit,
            block: lengths,
            part,
        } = self.tiling;
        let (types, is_group) = (self.product.core_types(block.machine)?, unit == Unit::Group);
        let bytes = types[0].bytes() as i64;
        let (depth, lanes) = (
            if is_group {
                GROUP
            } else {
                2 * SLICE_BYTES / bytes
            },
            COPY_BYTES / bytes,
        );
        let has_copies = block.machine.compute_capability >= 80;
        let (rounds, ahead) = (self.rounds(depth), 1 + i64::from(has_copies));
        let stages =
            (ahead + 1 + i64::from(is_group)).min(rounds.as_int().unwrap_or(i64::MAX).max(1));
        let operands = [0, 1].map(|side| {
            // Only 16-bit numbers can be turned round as they are loaded.
            let is_transposed = !self.product.sides[side].is_along_steps && bytes == 2;
            let [rows, columns] = if is_transposed {
                [depth, lengths[side]]
            } else {
                [lengths[side], depth]
            };
            let shape = match unit {
                Unit::Group => vec![stages, columns / GROUP, rows, GROUP],
                // An odd number of copies in each row spreads a column over the banks.
                _ => vec![stages, rows, columns + lanes],
            };
            let tiles = block.staging(["rows", "columns"][side], types[side], &shape);
            Operand {
                tiles,
                is_transposed,
                unit,
            }
        });

        let (thread, round) = (block.lane(THREADS), Var::index("round"));
        let fetch = |round: Expr| {
            let sides = operands.iter().enumerate().map(|(side, operand)| {
                self.each_fetched(side, [depth, lanes], &thread, |at| {
                    let place =
                        operand.at(&round.mod_floor(stages), at.own.clone(), at.step.clone());
                    let put = |_, value: Expr| {
                        operand
                            .tiles
                            .store(&place, narrowest(&value).cast(types[side]))
                    };
                    self.fetch(side, &(&round * depth), at, put)
                })
            });
            let copies = Stmt::when(round.lt(&rounds), Stmt::seq(sides));
            match has_copies {
                // Past the end it commits an empty group, so that the wait can count groups.
                true => Stmt::seq([marked(&copies), call(GpuOp::CommitCopies, [])]),
                false => copies,
            }
        };
        let (size, across) = (if is_group { 4 * WARP } else { WARP }, lengths[1] / part[1]);
        let number = thread.div_floor(size);
        let corner = [
            number.div_floor(across) * part[0],
            number.mod_floor(across) * part[1],
        ];
        let bands = if is_group { 1 } else { part[0] / SIDE };
        let sums = registers("sums", self.product.term.scalar(), &[bands * part[1] / 2]);
        let (stage, slices) = (round.expr().mod_floor(stages), depth * bytes / SLICE_BYTES);
        let multiply = unrolled("slice", slices, |slice| {
            let first = slice * (SLICE_BYTES / bytes);
            match unit {
                Unit::Group => by_group(&sums, &operands, &stage, &corner, &first),
                _ => by_warp(&sums, &operands, [&stage, &first, &thread], &corner, part),
            }
        });
        let whole = || Arg::Buffer(sums.full_region());
        let wait = |unfinished| call(GpuOp::GroupEnd, [whole(), constant(unfinished)]);
        let mut body =
            Vec::from_iter(has_copies.then(|| call(GpuOp::WaitCopies, [constant(ahead - 1)])));
        body.push(barrier());
        body.extend(match unit {
            Unit::Group => vec![
                call(GpuOp::GroupBegin, [whole()]),
                multiply,
                fetch(&round + ahead),
                wait(1),
            ],
            _ => vec![fetch(&round + ahead), multiply],
        });

        let [band, tile, half, pair] = ["band", "tile", "half", "pair"].map(Var::index);
        let sum = sums.load([&band * (part[1] / 2) + &tile * 4 + &half * 2 + &pair]);
        let row =
            thread.mod_floor(size).div_floor(WARP) * SIDE + thread.mod_floor(WARP).div_floor(4);
        let mut all = Sums {
            code: Stmt::empty(),
            at: [
                &corner[0] + &band * SIDE + row + &half * 8,
                &corner[1] + &tile * 8 + thread.mod_floor(4) * 2 + &pair,
            ],
            loops: vec![(band, bands), (tile, part[1] / 8), (half, 2), (pair, 2)],
            sum: sum.clone(),
        };
        all.code = Stmt::seq([
            alloc(&sums),
            all.each(
                assign(&sum, self.product.op.identity(sums.elem)),
                [LoopKind::Unrolled; 2],
            ),
            unrolled("early", ahead, |early| fetch(early.expr())),
            main_loop(&round, rounds.clone(), body),
            if is_group { wait(0) } else { Stmt::empty() },
            // The tiles may be filled again.
            barrier(),
        ]);
        Some(all)
    }
}

/// One instruction's steps, from `first`, for a warp's `part`.
fn by_warp(
    sums: &Buffer,
    operands: &[Operand; 2],
    [stage, first, thread]: [&Expr; 3],
    corner: &[Expr; 2],
    part: [i64; 2],
) -> Stmt {
    let mut stmts = Vec::new();
    let lanes = COPY_BYTES / operands[0].tiles.elem.bytes() as i64;
    let fragments = [0, 1].map(|side| {
        let (operand, tiles) = (&operands[side], part[side] / SIDE);
        let fragment = registers("fragment", operand.tiles.elem, &[tiles * lanes]);
        let [own, step] = matrix_line(&thread.mod_floor(WARP), operand.is_transposed, lanes);
        stmts.push(alloc(&fragment));
        stmts.push(unrolled("tile", tiles, |tile| {
            let line = operand.at(stage, &corner[side] + tile * SIDE + own, first + step);
            let args = [
                run(&fragment, vec![tile * lanes], lanes),
                run(&operand.tiles, line, lanes),
            ];
            call(
                GpuOp::LoadMatrix,
                args.into_iter()
                    .chain([constant(operand.is_transposed.into())]),
            )
        }));
        fragment
    });
    stmts.push(unrolled("band", part[0] / SIDE, |band| {
        unrolled("tile", part[1] / SIDE, |tile| {
            let own = run(sums, vec![band * (part[1] / 2) + tile * 8], 8);
            let [a, b] = [(0, band), (1, tile)]
                .map(|(side, at)| run(&fragments[side], vec![at * lanes], lanes));
            call(GpuOp::Mma, [own, a, b])
        })
    }));
    Stmt::seq(stmts)
}

/// The same for four warps, which read shared memory themselves.
fn by_group(
    sums: &Buffer,
    operands: &[Operand; 2],
    stage: &Expr,
    corner: &[Expr; 2],
    first: &Expr,
) -> Stmt {
    let starts = (operands.iter().zip(corner))
        .map(|(it, corner)| run(&it.tiles, it.at(stage, corner.clone(), first.clone()), 1));
    let panels = operands
        .iter()
        .map(|it| constant(GROUP * GROUP * i64::from(it.is_transposed)));
    let args = [Arg::Buffer(sums.full_region())]
        .into_iter()
        .chain(starts)
        .chain(panels);
    call(GpuOp::GroupMma, args)
}
