//! Ranges that are empty, facts that contradict each other, and numbers at the limits of 64 bits.

use fastrand::Rng;
use tir_core::arith::{Analyzer, Interval};
use tir_core::ir::{BinaryOp, Expr, Math, Number, Range, Scalar, Var};
use tir_core::ir::{evaluate, evaluate_index};

const SMALL: [i64; 10] = [-5, -2, -1, 0, 0, 1, 1, 2, 3, 8];
const HUGE: [i64; 7] = [
    i64::MIN,
    i64::MIN + 1,
    -1 << 62,
    1 << 32,
    1 << 62,
    i64::MAX - 1,
    i64::MAX,
];

/// Nested loops and guards, of which about half are never reached.
struct Nest {
    rng: Rng,
    loops: Vec<(Var, Range)>,
    guards: Vec<Expr>,
}

type Point = Vec<(Var, i64)>;

fn lookup(point: &Point) -> impl Fn(&Var) -> Option<Number> {
    |var| Some(point.iter().find(|(other, _)| other == var)?.1.into())
}

impl Nest {
    fn new(seed: u64) -> Self {
        let mut nest = Self {
            rng: Rng::with_seed(seed),
            loops: Vec::new(),
            guards: Vec::new(),
        };
        for name in ["a", "b", "c"] {
            let (min, extent) = (nest.integer(0), nest.integer(0));
            let extent = if nest.rng.bool() {
                extent
            } else {
                3_i64.into()
            };
            nest.loops.push((Var::index(name), Range::new(min, extent)));
        }
        nest.guards = (0..nest.rng.u8(..3)).map(|_| nest.condition(1)).collect();
        nest
    }

    fn analyzer(&self) -> Analyzer {
        let mut analyzer = Analyzer::new().with_ranges(&self.loops);
        self.guards.iter().for_each(|guard| analyzer.assume(guard));
        analyzer
    }

    /// The iterations at the ends of each loop that pass the guards.
    fn points(&self) -> Vec<Point> {
        let mut points = vec![Point::new()];
        for (var, range) in &self.loops {
            let extend = |point: &Point| {
                let [min, end] =
                    [&range.min, &range.end()].map(|end| evaluate_index(end, &lookup(point)).ok());
                let values = min?..end?;
                let ends = values.clone().take(2).chain(values.rev().take(1));
                let with = |value| [point.as_slice(), &[(var.clone(), value)]].concat();
                Some(ends.map(with).collect::<Vec<_>>())
            };
            points = points.iter().filter_map(extend).flatten().collect();
        }
        points.retain(|point| {
            (self.guards.iter()).all(|guard| evaluate(guard, &lookup(point)) == Ok(true.into()))
        });
        points
    }

    fn integer(&mut self, depth: u32) -> Expr {
        use BinaryOp::*;
        if depth == 0 {
            return match self.loops.get(self.rng.usize(..5)) {
                Some((var, _)) => var.expr(),
                None if self.rng.u8(..4) == 0 => self.rng.choice(HUGE).unwrap().into(),
                None => self.rng.choice(SMALL).unwrap().into(),
            };
        }
        let (a, shallower) = (self.integer(depth - 1), self.rng.u32(..depth));
        let b = self.integer(shallower);
        let ops = match self.rng.u8(..12) {
            0 => return Expr::if_else(self.condition(depth - 1), a, b),
            1 => return Expr::math(Math::Abs, [a]),
            2 => return a.cast(Scalar::U8).cast(Scalar::I64),
            3..6 => [BitAnd, BitOr, BitXor, Shl, Shr, Div, Rem],
            _ => [Add, Sub, Mul, FloorDiv, FloorMod, Min, Max],
        };
        Expr::binary(self.rng.choice(ops).unwrap(), a, b)
    }

    fn condition(&mut self, depth: u32) -> Expr {
        use BinaryOp::*;
        let op = self.rng.choice([Lt, Le, Gt, Ge, Eq, Ne]).unwrap();
        Expr::binary(op, self.integer(depth), self.integer(depth / 2))
    }
}

/// Runs `check` on seeded nests, whether they are reached or not. `TIR_ARITH_CASES` asks for more of them.
fn for_nests(mut check: impl FnMut(&mut Nest, &Analyzer, &[Point])) {
    let (cases, mut unreached) = (super::cases_wanted(), 0);
    for seed in 0..cases {
        let mut nest = Nest::new(seed);
        let (analyzer, points) = (nest.analyzer(), nest.points());
        unreached += u64::from(points.is_empty());
        check(&mut nest, &analyzer, &points);
    }
    assert!((cases / 5..cases * 4 / 5).contains(&unreached));
}

#[test]
fn simplifying_and_proving_are_right_wherever_a_run_gets_to() {
    for_nests(|nest, analyzer, points| {
        let (expr, claim) = (nest.integer(3), nest.condition(2));
        let (as_data, as_index) = (analyzer.simplify(&expr), analyzer.simplify_index(&expr));
        let (simpler, is_proved) = (analyzer.simplify(&claim), analyzer.can_prove(&claim));
        for point in points {
            let vars = lookup(point);
            let agree = |old: Option<Number>, new: Option<Number>, from: &Expr, to: &Expr| {
                assert!(
                    old.is_none() || old == new,
                    "{from:?} is {old:?} but {to:?} is {new:?} at {point:?}"
                );
            };
            let value = |expr| evaluate(expr, &vars).ok();
            let index = |expr| evaluate_index(expr, &vars).ok().map(Number::from);
            agree(value(&expr), value(&as_data), &expr, &as_data);
            // Exact arithmetic may pass 64 bits in one order and not in another, which is an error at run time.
            agree(
                index(&expr),
                index(&as_index).or(index(&expr)),
                &expr,
                &as_index,
            );
            agree(
                value(&claim),
                value(&simpler).or(value(&claim)),
                &claim,
                &simpler,
            );
            assert!(
                !is_proved || value(&claim) != Some(false.into()),
                "{claim:?} is false at {point:?}"
            );
        }
    });
}

#[test]
fn bounds_hold_wherever_a_run_gets_to() {
    for_nests(|nest, analyzer, points| {
        let expr = nest.integer(3);
        let (outer, inner) = nest.loops.split_at(nest.rng.usize(..3));
        let outside = Analyzer::new().with_ranges(outer);
        let interval = outside.bounds_under(&expr, inner, &nest.guards);
        let with_empty = outside.union(&interval, &Interval::of(&Range::up_to(0_i64)));
        let (constant, divisor) = (analyzer.const_bounds(&expr), analyzer.divisor_of(&expr));
        for point in points {
            let Ok(value) = evaluate_index(&expr, &lookup(point)) else {
                continue;
            };
            let end = |end: &Option<Expr>| evaluate_index(end.as_ref()?, &lookup(point)).ok();
            let symbolic = [&interval, &with_empty].map(|ends| (end(&ends.min), end(&ends.max)));
            for (min, max) in symbolic.into_iter().chain([(constant.min, constant.max)]) {
                assert!(
                    min.is_none_or(|min| min <= value) && max.is_none_or(|max| value <= max),
                    "{expr:?} is {value} at {point:?}, outside {constant:?} or {with_empty:?}"
                );
            }
            let rest = i128::from(value).checked_rem(divisor.into());
            assert_eq!(rest.unwrap_or(value.into()), 0, "{expr:?} by {divisor}");
        }
    });
}

#[test]
fn maps_are_right_wherever_a_run_gets_to() {
    for_nests(|nest, _, points| {
        let (exprs, analyzer) = ([nest.integer(2), nest.integer(1)], Analyzer::new());
        let (loops, guards) = (&nest.loops, &nest.guards);
        let is_injective = analyzer.is_injective(&exprs, loops, guards);
        let bindings = analyzer.simplify_bindings(&exprs, loops, guards.first(), false);
        let inverse = analyzer.inverse(&exprs, loops, &exprs);
        let is_empty = |(_, range): &(Var, Range)| range.extent.as_int().is_some_and(|n| n <= 0);
        assert!(
            !analyzer.is_onto(&exprs[..1], loops, guards, &[Range::up_to(1_i64)])
                || !loops.iter().any(is_empty),
            "nothing reaches zero in {loops:?}"
        );
        let at = |exprs: &[Expr], point| -> Option<Vec<i64>> {
            let value = |expr| evaluate_index(expr, &lookup(point)).ok();
            exprs.iter().map(value).collect()
        };
        for point in points {
            let Some(image) = at(&exprs, point) else {
                continue;
            };
            let collides = |other| other != point && at(&exprs, other).as_ref() == Some(&image);
            assert!(
                !is_injective || !points.iter().any(collides),
                "{exprs:?} at {point:?}"
            );
            assert!(
                at(&bindings, point).is_none_or(|values| values == image),
                "{exprs:?} is not {bindings:?} at {point:?}"
            );
            let found = inverse.as_ref().and_then(|inverse| at(inverse, point));
            assert!(
                found.is_none_or(|found| found.iter().eq(point.iter().map(|(_, value)| value))),
                "{inverse:?} does not undo {exprs:?} at {point:?}"
            );
        }
    });
}
