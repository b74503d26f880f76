//! Masked, strided and gathered accesses, against a guard page.

use tir_core::ir::{Buffer, Expr, Number, Scalar, Stmt, StmtKind, Store};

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
                copies.extend((stride == 2).then(|| to.store([&at], from.load([&at]))));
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
        vec![
            Store {
                buffer: to,
                indices: vec![at.clone()],
                value: from.load([at]),
                mask: None,
                streaming: true,
            }
            .into(),
        ]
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
