//! Shuffles, reductions and bit casts.

use tir_core::ext::*;
use tir_core::ir::{BinaryOp, Expr, Scalar};

use super::{Program, repeat, run_of};

/// Checks what `operations` makes of two vectors of `ty`.
fn check(
    ty: Scalar,
    lanes: u16,
    operations: impl FnOnce(&mut fastrand::Rng, [Expr; 2]) -> Vec<(String, Expr)>,
) {
    const ROUNDS: i64 = 3;
    let mut program = Program::new(u64::from(lanes));
    let inputs =
        ["a", "b"].map(|name| program.awkward(name, ty, ROUNDS as usize * usize::from(lanes)));
    let body = repeat(ROUNDS, |i| {
        let nth = |lanes: u16| run_of(i * i64::from(lanes), lanes);
        let results = operations(
            &mut program.rng,
            inputs.map(|buffer| buffer.load([nth(lanes)])),
        );
        let store = |(name, value): (String, Expr)| {
            let count = ROUNDS as usize * usize::from(value.lanes());
            program
                .awkward(format!("{ty}x{lanes} {name}"), value.scalar(), count)
                .store([nth(value.lanes())], value)
        };
        results.into_iter().map(store).collect()
    });
    program.agrees(body);
}

const SHAPES: [(Scalar, &[u16]); 5] = [
    (Scalar::U8, &[2, 16, 32, 64]),
    (Scalar::I16, &[4, 16, 32]),
    (Scalar::F32, &[2, 4, 8, 16, 32]),
    (Scalar::I64, &[2, 4, 8]),
    (Scalar::Bool, &[8]),
];

#[test]
fn shuffles() {
    for (ty, lanes) in SHAPES
        .iter()
        .flat_map(|&(ty, all)| all.iter().map(move |&lanes| (ty, lanes)))
    {
        check(ty, lanes, |rng, [a, b]| {
            let block = lanes.min(16 / ty.bytes() as u16);
            let mut patterns: Vec<Vec<u16>> = vec![
                (0..2 * lanes).collect(),
                (0..lanes).rev().collect(),
                (lanes / 2..lanes).collect(),
                (0..lanes).map(|at| 2 * at + 1).collect(),
                (0..lanes)
                    .map(|at| at % 2 * lanes + at / block * block + at % block / 2)
                    .collect(),
                (0..lanes).map(|at| at ^ 1).collect(),
                vec![lanes - 1],
            ];
            for _ in 0..8 {
                let count = (lanes << 1 >> rng.u16(..3)).max(1);
                let (group, sources) = ((1 << rng.u16(..5)).min(count).min(lanes), rng.u16(1..=2));
                let starts: Vec<u16> = (0..count / group)
                    .map(|_| rng.u16(..sources * lanes / group) * group)
                    .collect();
                patterns.push(
                    starts
                        .into_iter()
                        .flat_map(|start| start..start + group)
                        .collect(),
                );
            }
            patterns
                .into_iter()
                .map(|picks| {
                    (
                        format!("{picks:?}"),
                        Expr::shuffle(vec![a.clone(), b.clone()], picks),
                    )
                })
                .collect()
        });
    }
}

#[test]
fn reductions_and_bit_casts() {
    use BinaryOp::*;
    for (ty, lanes) in SHAPES[..4]
        .iter()
        .flat_map(|&(ty, all)| all.iter().map(move |&lanes| (ty, lanes)))
    {
        check(ty, lanes, |_, [a, b]| {
            let ops: &[_] = if ty.is_float() {
                &[Min, Max]
            } else {
                &[Add, Mul, Min, Max, BitXor]
            };
            let mut results: Vec<_> = ops
                .iter()
                .map(|&op| (op.to_string(), Expr::reduce(op, a.clone())))
                .collect();
            results.push(("any".into(), Expr::reduce(BitOr, a.equals(&b))));
            results.push(("all".into(), Expr::reduce(BitAnd, a.not_equals(&b))));
            let bytes = lanes * ty.bytes() as u16;
            for to in [Scalar::I8, Scalar::U16, Scalar::F64]
                .into_iter()
                .filter(|to| to.bytes() as u16 <= bytes)
            {
                results.push((
                    format!("as bits of {to}"),
                    a.bitcast(to.x(bytes / to.bytes() as u16)),
                ));
            }
            results
        });
    }
}
