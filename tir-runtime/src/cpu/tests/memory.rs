//! Masked, strided and gathered accesses, against a guard page.

use tir_core::ext::*;
use tir_core::ir::{Buffer, Expr, Load, Number, Scalar, Stmt, StmtKind, Var};

use super::{Program, masked_load, masked_store, repeat, run_of, strided};

const SHAPES: [(Scalar, u16); 9] = {
    use Scalar::*;
    [
        (U8, 4),
        (U8, 32),
        (I16, 8),
        (F32, 2),
        (F32, 4),
        (I32, 8),
        (F32, 16),
        (F64, 4),
        (I64, 16),
    ]
};

#[test]
fn masked_tails_touch_nothing_past_the_end() {
    for (ty, lanes) in SHAPES {
        let (mut program, count) = (Program::new(1), 3 * i64::from(lanes) - 1);
        let [from, to, zeroed] = [count, count, count + 1]
            .map(|count| program.awkward(format!("{ty}x{lanes}"), ty, count as usize));
        program.agrees(repeat(3, |i| {
            let at = run_of(i * i64::from(lanes), lanes);
            let mask = Some(at.lt(count));
            let value = masked_load(&from, at.clone(), mask.clone());
            vec![
                masked_store(&to, at.clone(), value.clone(), mask),
                zeroed.store([at], value),
            ]
        }));
    }
}

#[test]
fn strides_reach_no_further_than_their_last_lane() {
    for (ty, lanes) in SHAPES {
        let (mut program, width) = (Program::new(2), i64::from(lanes));
        let mut copies = Vec::new();
        let body = repeat(2, |i| {
            for stride in [-3_i64, -1, 2, 3, 4, 9] {
                let reach = (width - 1) * stride.abs();
                let [from, to, packed] = [reach + 2, reach + 2, 2 * width].map(|count| {
                    program.awkward(format!("{ty}x{lanes} by {stride}"), ty, count as usize)
                });
                let at = strided(i + if stride < 0 { reach } else { 0 }, stride, lanes);
                copies.push(packed.store([run_of(i * width, lanes)], from.load([&at])));
                let mask = (stride != 2).then(|| run_of(0, lanes).lt(width - 1));
                copies.push(masked_store(
                    &to,
                    at.clone(),
                    masked_load(&from, at, mask.clone()),
                    mask,
                ));
            }
            copies
        });
        program.agrees(body);
    }
}

#[test]
fn gathers_and_scatters() {
    for ((ty, lanes), index_type) in SHAPES
        .into_iter()
        .zip([Scalar::I64, Scalar::I32, Scalar::U8].into_iter().cycle())
    {
        let (mut program, count) = (Program::new(3), 2 * usize::from(lanes));
        let indices: Vec<Number> = (0..count)
            .map(|_| Number::from_int(program.rng.i128(0..60), index_type))
            .collect();
        let indices = program.buffer("indices", &indices);
        let [table, gathered, guarded, stepped, scattered] = [60, count, count, count, 60]
            .map(|count| program.awkward(format!("{ty}x{lanes}"), ty, count));
        program.agrees(repeat(2, |i| {
            let at = run_of(i * i64::from(lanes), lanes);
            let index = indices.load([&at]).cast(Scalar::I64);
            let (far, steps) = (&index + 30, Expr::ramp(i.expr(), i * 3 + 1, lanes));
            vec![
                gathered.store([&at], table.load([&index])),
                guarded.store([&at], masked_load(&table, far.clone(), Some(far.lt(60)))),
                stepped.store(
                    [&at],
                    masked_load(&table, steps.clone(), Some(steps.lt(60))),
                ),
                masked_store(
                    &scattered,
                    far.clone(),
                    gathered.load([&at]),
                    Some(far.lt(60)),
                ),
            ]
        }));
    }
}

#[test]
fn streaming_stores_need_no_alignment() {
    let mut program = Program::new(4);
    let [from, to] = ["from", "to"].map(|name| program.awkward(name, Scalar::F32, 17 * 16 + 16));
    program.agrees(repeat(17, |i| {
        let at = run_of(i * 17, 16);
        let mut store = Load::new(&to, vec![at.clone()], None).into_store(from.load([at]));
        store.streaming = true;
        vec![store.into()]
    }));
}

#[test]
fn a_square_in_registers_is_transposed() {
    for (ty, lanes) in [
        (Scalar::U8, 16),
        (Scalar::I16, 16),
        (Scalar::F32, 4),
        (Scalar::F32, 8),
        (Scalar::F32, 16),
        (Scalar::F64, 8),
    ] {
        let (mut program, side) = (Program::new(5), i64::from(lanes));
        let [from, to] =
            ["from", "to"].map(|name| program.awkward(name, ty, (side * side) as usize));
        let tile = Buffer::new("tile", ty, [side * side]);
        let row = |n: i64| run_of(n * side, lanes);
        let loads = (0..side).map(|n| tile.store([row(n)], from.load([row(n)])));
        let stores = (0..side).map(|n| to.store([row(n)], tile.load([strided(n, side, lanes)])));
        program.agrees(Stmt::seq(
            [StmtKind::Alloc(tile.clone()).into()]
                .into_iter()
                .chain(loads)
                .chain(stores),
        ));
    }
}

#[test]
fn strided_stores_that_fill_a_range_are_joined() {
    for ((ty, lanes), channels) in SHAPES.into_iter().zip([3, 2, 4, 2, 4, 3, 16, 2, 3]) {
        let (mut program, width) = (Program::new(6), i64::from(lanes));
        let count = (2 * width * channels) as usize;
        let [from, to, tail] = [count, count, count - channels as usize]
            .map(|count| program.awkward(format!("{ty}x{lanes}"), ty, count));
        program.agrees(repeat(2, |i| {
            let channel = |nth: i64| {
                let (at, value) = (
                    strided(i * width * channels + nth, channels, lanes),
                    from.load([run_of(nth * width, lanes)]),
                );
                let mask = run_of(i * width, lanes).lt(2 * width - 1);
                [
                    to.store(
                        [&at],
                        Expr::select(to.load([&at]).lt(0), value.clone(), to.load([&at])),
                    ),
                    masked_store(&tail, at, value, Some(mask)),
                ]
            };
            (0..channels).rev().flat_map(channel).collect()
        }));
    }
}

#[test]
fn compared_floats_need_no_alignment() {
    let mut program = Program::new(7);
    let [from, to] = ["from", "to"].map(|name| program.awkward(name, Scalar::F32, 7));
    program.agrees(repeat(4, |i| {
        let at = run_of(i, 4);
        vec![to.store([&at], to.load([&at]).lt(from.load([&at])).cast(Scalar::F32))]
    }));
}

#[test]
fn a_loop_may_have_more_invariants_than_registers() {
    const TAPS: i64 = 40;
    let mut program = Program::new(8);
    let [weights, from, to] =
        [TAPS, 3 * TAPS + 48, 48].map(|count| program.awkward("taps", Scalar::I32, count as usize));
    let (size, stride) = (
        program.buffer("size", &[3_i64.into()]),
        Var::data("stride", Scalar::I64),
    );
    let filter = repeat(3, |i| {
        let tap = |nth: i64| from.load([run_of(i * 16 + &stride * nth, 16)]) * weights.load([nth]);
        vec![to.store(
            [run_of(i * 16, 16)],
            (1..TAPS).map(tap).fold(tap(0), |sum, term| sum + term),
        )]
    });
    program.agrees(Stmt::seq([
        Stmt::bind(stride.clone(), size.load([0])),
        filter,
    ]));
}

#[test]
fn a_recurrence_reads_what_the_last_iteration_wrote() {
    for (lanes, step, back) in [
        (1, 1, 1),
        (1, -1, -1),
        (1, 1, 2),
        (1, 2, 2),
        (4, 4, 4),
        (4, 2, 2),
    ] {
        let mut program = Program::new(9);
        let [terms, sums] = ["terms", "sums"].map(|name| program.awkward(name, Scalar::I32, 64));
        program.agrees(repeat(7, |i| {
            let at = |back: i64| run_of(i * step + (24 - back), lanes);
            vec![sums.store([at(0)], sums.load([at(back)]) + terms.load([at(0)]))]
        }));
    }
}
