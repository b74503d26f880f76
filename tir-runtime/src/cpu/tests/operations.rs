//! Every lanewise operation on every type, as a scalar and in short, full and overfull vectors.

use tir_core::ir::{BinaryOp, Expr, Math, Number, Scalar, UnaryOp};

use super::{Program, awkward, repeat, run_of};

const COUNT: usize = 96;

/// Checks what `operations` makes of three operands of type `ty`, and of a valid divisor.
fn check(ty: Scalar, lanes: u16, operations: impl Fn([Expr; 4]) -> Vec<(String, Expr)>) {
    let mut program = Program::new(u64::from(lanes));
    let [a, b, c] = ["a", "b", "c"].map(|name| program.awkward(name, ty, COUNT));
    let divisors = std::iter::repeat_with(|| awkward(&mut program.rng, ty));
    let divisors: Vec<Number> = divisors
        .filter(|by| ty.is_float() || !matches!(by.to_int(), 0 | -1))
        .take(COUNT)
        .collect();
    let divisor = program.buffer("divisor", &divisors);
    let body = repeat(COUNT as i64 / i64::from(lanes), |i| {
        let at = run_of(i * i64::from(lanes), lanes);
        let results = operations([&a, &b, &c, &divisor].map(|buffer| buffer.load([&at])));
        let store = |(name, value): (String, Expr)| {
            program
                .awkward(format!("{ty}x{lanes} {name}"), value.scalar(), COUNT)
                .store([&at], value)
        };
        results.into_iter().map(store).collect()
    });
    program.agrees(body);
}

fn binary(ops: &[BinaryOp], a: &Expr, b: &Expr) -> Vec<(String, Expr)> {
    ops.iter()
        .map(|&op| (format!("{op} {b}"), Expr::binary(op, a.clone(), b.clone())))
        .collect()
}

fn math(functions: &[Math], args: &[Expr]) -> Vec<(String, Expr)> {
    functions
        .iter()
        .map(|&math| {
            (
                math.to_string(),
                Expr::math(math, args[..math.arity()].to_vec()),
            )
        })
        .collect()
}

fn casts(value: &Expr) -> Vec<(String, Expr)> {
    Scalar::ELEMENTS
        .iter()
        .map(|&to| (format!("{value} as {to}"), value.cast(to)))
        .collect()
}

/// What every type that has arithmetic can do.
fn common([a, b, c, divisor]: &[Expr; 4]) -> Vec<(String, Expr)> {
    use BinaryOp::*;
    let mut results = binary(&[Add, Sub, Mul, Min, Max, Eq, Ne, Lt, Le, Gt, Ge], a, b);
    results.extend(binary(&[Min, Max, Lt, Le, Gt, Ge], a, &a.like(3)));
    results.extend(binary(&[Div, FloorDiv, FloorMod], a, divisor));
    results.extend(casts(a));
    results.push(("negate".into(), Expr::unary(UnaryOp::Neg, a.clone())));
    results.push(("select".into(), Expr::select(a.lt(b), c.clone(), b.clone())));
    results.push(("lesser".into(), Expr::select(a.lt(c), a.clone(), c.clone())));
    results.push((
        "greater".into(),
        Expr::select(a.gt(c), a.clone(), c.clone()),
    ));
    results.push((
        "or zero".into(),
        Expr::select(a.le(c) | !a.ge(b), b.clone(), a.like(0)),
    ));
    results.push((
        "mixed".into(),
        Expr::select(
            a.gt(b) & b.cast(Scalar::U8).lt(90),
            c.cast(Scalar::I16),
            b.cast(Scalar::I16),
        ),
    ));
    results
}

fn integers(ty: Scalar, lanes: u16) {
    use {BinaryOp::*, Math::*};
    check(ty, lanes, |operands| {
        let [a, b, ..] = &operands;
        let mut results = common(&operands);
        results.extend(binary(&[BitAnd, BitOr, BitXor, Shl, Shr], a, b));
        results.extend(binary(&[Shl, Shr], a, &a.like(5)));
        [3, 7, 8, 10, 100]
            .into_iter()
            .for_each(|by| results.extend(binary(&[Div, Rem, FloorDiv, FloorMod], a, &a.like(by))));
        results.extend(binary(
            &[Div, FloorDiv],
            a,
            &a.like(ty.int_range().unwrap().1 as i64),
        ));
        results.extend(math(&[Abs, SaturatingAdd, SaturatingSub], &operands));
        if lanes <= 2 {
            results.extend(math(&[CountOnes, LeadingZeros, TrailingZeros], &operands));
        }
        results.push(("not".into(), !a));
        results.push((
            "rotate".into(),
            (a << 3) | (a >> (i64::from(ty.bits()) - 3)),
        ));
        results.push(("between".into(), a.gt(a.like(2)) & a.le(a.like(127))));
        results.push(("one bit".into(), (a & 4).equals(4)));
        for by in [2_i64, 3, 7, 10, 17, 24, 48, 127, -8] {
            let by = Expr::from(by).cast(ty);
            let product = a * &by;
            results.push((format!("{by} times, plus b"), &product + b));
            results.push((format!("{by} times b, plus 1"), b * &by + 1));
        }
        results
    });
}

fn floats(ty: Scalar, lanes: u16) {
    use Math::*;
    check(ty, lanes, |operands| {
        let [a, b, c, _] = &operands;
        let mut results = common(&operands);
        results.extend(math(
            &[
                Abs, Sqrt, Floor, Ceil, Trunc, Round, RoundEven, IsNan, IsInfinite, IsFinite,
                Copysign, Fma,
            ],
            &operands,
        ));
        results.push((
            "negated product".into(),
            Expr::math(Fma, [-b, a.clone(), c.clone()]),
        ));
        results.push((
            "negated addend".into(),
            Expr::math(Fma, [a + b, b.clone(), -c]),
        ));
        results.push((
            "by a constant".into(),
            Expr::math(Fma, [a * c, a.like(3), b.clone()]),
        ));
        results.extend(casts(&(a.max(-100).min(100) * 2)));
        results
    });
}

#[test]
fn signed_integers() {
    for (ty, lanes) in [
        (Scalar::I8, [1, 2, 32]),
        (Scalar::I16, [1, 4, 16]),
        (Scalar::I32, [1, 2, 16]),
        (Scalar::I64, [1, 2, 8]),
    ] {
        lanes.into_iter().for_each(|lanes| integers(ty, lanes));
    }
}

#[test]
fn unsigned_integers() {
    for (ty, lanes) in [
        (Scalar::U8, [1, 8]),
        (Scalar::U16, [1, 32]),
        (Scalar::U32, [1, 8]),
        (Scalar::U64, [1, 4]),
    ] {
        lanes.into_iter().for_each(|lanes| integers(ty, lanes));
    }
}

#[test]
fn single_and_double_precision() {
    for (ty, lanes) in [(Scalar::F32, [1, 2, 16]), (Scalar::F64, [1, 4, 16])] {
        lanes.into_iter().for_each(|lanes| floats(ty, lanes));
    }
}

#[test]
fn half_precision() {
    for (ty, lanes) in [
        (Scalar::F16, 1),
        (Scalar::F16, 16),
        (Scalar::BF16, 1),
        (Scalar::BF16, 4),
    ] {
        check(ty, lanes, |[a, b, ..]| {
            [
                casts(&a),
                binary(&[BinaryOp::Add, BinaryOp::Lt], &a, &b),
                vec![("negate".into(), -&a)],
            ]
            .concat()
        });
    }
}

#[test]
fn booleans() {
    use BinaryOp::*;
    for lanes in [1, 4, 32] {
        check(Scalar::Bool, lanes, |[a, b, c, _]| {
            let choices = vec![
                ("not".into(), !&a),
                ("select".into(), Expr::select(a.clone(), b.clone(), c)),
            ];
            [
                casts(&a),
                binary(&[BitAnd, BitOr, BitXor, Eq, Ne], &a, &b),
                choices,
            ]
            .concat()
        });
    }
}

#[test]
fn library_functions() {
    use Math::*;
    for (ty, lanes) in [(Scalar::F32, 1), (Scalar::F64, 4)] {
        check(ty, lanes, |operands| {
            [
                math(&[Cbrt, Exp, Ln1p, Erf, Tan, Asinh, Pow, Atan2], &operands),
                binary(&[BinaryOp::Rem], &operands[0], &operands[1]),
            ]
            .concat()
        });
    }
}

#[test]
fn packing() {
    use tir_core::ir::{Arg, Callee};
    for (ty, lanes) in [
        (Scalar::U8, 16),
        (Scalar::U8, 8),
        (Scalar::I16, 8),
        (Scalar::F32, 4),
        (Scalar::F32, 8),
        (Scalar::F64, 4),
        (Scalar::I32, 16),
        (Scalar::I64, 8),
        (Scalar::F64, 16),
    ] {
        check(ty, lanes, |[a, b, c, _]| {
            let packed = Expr::call(
                Callee::Compress,
                [a.clone(), b.lt(&c)].map(Arg::Value).into(),
                a.dtype(),
            );
            let count = Expr::reduce(BinaryOp::Add, b.lt(&c).cast(Scalar::I32));
            vec![
                ("compress".into(), packed),
                ("count".into(), count.broadcast(lanes)),
            ]
        });
    }
}

#[test]
fn dot_products() {
    for lanes in [1, 4, 16] {
        check(Scalar::I32, lanes, |operands| {
            math(&[Math::DotU8I8], &operands)
        });
        check(Scalar::U32, lanes, |[sum, a, b, _]| {
            // Small whole numbers, since the instruction takes subnormals for zero.
            let pair = |x: Expr| (x & 0x8060_8060_i64) | 0x4080_4100;
            math(
                &[Math::DotBf16],
                &[(sum & 255).cast(Scalar::F32), pair(a), pair(b)],
            )
        });
    }
}
