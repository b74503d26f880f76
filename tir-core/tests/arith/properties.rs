//! Random expressions, evaluated at every point of a small domain.

use fastrand::Rng;
use tir_core::arith::Analyzer;
use tir_core::ext::*;
use tir_core::ir::{BinaryOp, Expr, Number, Range, Scalar, Var};
use tir_core::ir::{evaluate, evaluate_index};

/// Loop variables, a guard on them, and a piece of data that takes extreme values.
struct World {
    rng: Rng,
    loops: Vec<(Var, Range)>,
    data: Option<Var>,
    guard: Expr,
}

type Point = Vec<(Var, Number)>;

fn lookup(point: &Point) -> impl Fn(&Var) -> Option<Number> {
    |var| {
        point
            .iter()
            .find(|(other, _)| other == var)
            .map(|found| found.1)
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let mut world = Self {
            rng: Rng::with_seed(seed),
            loops: Vec::new(),
            data: None,
            guard: true.into(),
        };
        for name in ["a", "b", "c"] {
            let min = if world.rng.bool() {
                0
            } else {
                world.rng.i64(-4..4)
            };
            let extent = match world.loops.last() {
                Some((outer, _)) if world.rng.u8(..4) == 0 => outer + 2,
                _ => Expr::int(world.rng.i64(1..6), Scalar::I32),
            };
            world.loops.push((
                Var::index(name).retyped(Scalar::I32),
                Range::new(extent.like(min), extent),
            ));
        }
        world.data = (world.rng.u8(..4) == 0).then(|| Var::data("x", Scalar::I32));
        if world.rng.bool() {
            world.guard = world.condition(1);
        }
        world
    }

    fn analyzer(&self) -> Analyzer {
        let mut analyzer = Analyzer::new().with_ranges(&self.loops);
        analyzer.assume(&self.guard);
        analyzer
    }

    fn points(&self) -> Vec<Point> {
        let number = |value: i64| Number::from_int(value.into(), Scalar::I32);
        let mut points: Vec<Point> = match &self.data {
            Some(var) => [i32::MIN, -3, 2, i32::MAX]
                .map(|value| vec![(var.clone(), number(value.into()))])
                .to_vec(),
            None => vec![Vec::new()],
        };
        for (var, range) in &self.loops {
            let extend = |point: &Point| {
                let [min, end] = [&range.min, &range.end()]
                    .map(|expr| evaluate_index(expr, &lookup(point)).unwrap());
                (min..end)
                    .map(|value| [point.as_slice(), &[(var.clone(), number(value))]].concat())
                    .collect::<Vec<_>>()
            };
            points = points.iter().flat_map(extend).collect();
        }
        points.retain(|point| {
            evaluate(&self.guard, &lookup(point)).is_ok_and(|holds| holds.to_int() == 1)
        });
        points
    }

    fn constant(&mut self) -> Expr {
        Expr::int(
            self.rng
                .choice([-7, -2, -1, 0, 1, 2, 2, 3, 4, 4, 6, 8, 12, 1 << 30])
                .unwrap(),
            Scalar::I32,
        )
    }

    fn integer(&mut self, depth: u32) -> Expr {
        use BinaryOp::*;
        if depth == 0 {
            return match (self.rng.usize(..5), self.data.clone()) {
                (at @ ..3, _) => self.loops[at].0.expr(),
                (3, Some(data)) => data.expr(),
                _ => self.constant(),
            };
        }
        let (a, shallower) = (self.integer(depth - 1), self.rng.u32(..depth));
        let b = self.integer(shallower);
        match self.rng.u8(..20) {
            ..7 => Expr::binary(self.rng.choice([Add, Add, Sub]).unwrap(), a, b),
            7..14 => Expr::binary(
                self.rng.choice([Mul, Mul, FloorDiv, FloorMod]).unwrap(),
                a,
                self.constant(),
            ),
            14..17 => Expr::binary(
                self.rng
                    .choice([Mul, FloorDiv, FloorMod, Div, Rem, Min, Max])
                    .unwrap(),
                a,
                b,
            ),
            17 => Expr::binary(
                self.rng
                    .choice([Div, Rem, Shl, Shr, BitAnd, BitOr])
                    .unwrap(),
                a,
                self.constant(),
            ),
            18 => Expr::if_else(self.condition(depth - 1), a, b),
            _ => a
                .cast(self.rng.choice([Scalar::U8, Scalar::I64]).unwrap())
                .cast(Scalar::I32),
        }
    }

    fn condition(&mut self, depth: u32) -> Expr {
        use BinaryOp::*;
        match self.rng.u8(..8) {
            0 if depth > 0 => self.condition(depth - 1).and(self.condition(depth)),
            1 if depth > 0 => self.condition(depth - 1).or(!self.condition(depth - 1)),
            _ => Expr::binary(
                self.rng.choice([Lt, Le, Gt, Ge, Eq, Ne]).unwrap(),
                self.integer(depth),
                self.integer(depth / 2),
            ),
        }
    }
}

/// Runs `check` on seeded worlds. `TIR_ARITH_CASES` asks for more of them.
fn for_worlds(mut check: impl FnMut(&mut World, &Analyzer, &[Point])) {
    for seed in 0..super::cases_wanted() {
        let mut world = World::new(seed);
        let (analyzer, points) = (world.analyzer(), world.points());
        if !points.is_empty() {
            check(&mut world, &analyzer, &points);
        }
    }
}

#[test]
fn simplifying_keeps_every_value_and_is_idempotent() {
    for_worlds(|world, analyzer, points| {
        let expr = if world.rng.bool() {
            world.integer(4)
        } else {
            world.condition(2)
        };
        let (as_data, as_index) = (analyzer.simplify(&expr), analyzer.simplify_index(&expr));
        for point in points {
            let vars = lookup(point);
            if let Ok(value) = evaluate(&expr, &vars) {
                assert_eq!(
                    evaluate(&as_data, &vars),
                    Ok(value),
                    "{expr:?} is not {as_data:?} at {point:?}"
                );
            }
            if let Ok(value) = evaluate_index(&expr, &vars) {
                assert_eq!(
                    evaluate_index(&as_index, &vars),
                    Ok(value),
                    "{expr:?} is not {as_index:?} at {point:?}"
                );
            }
        }
        assert_eq!(analyzer.simplify(&as_data), as_data, "from {expr:?}");
        assert_eq!(
            analyzer.simplify_index(&as_index),
            as_index,
            "from {expr:?}"
        );
    });
}

#[test]
fn what_is_proved_is_true() {
    let (mut truths, mut proofs) = (0, 0);
    for_worlds(|world, analyzer, points| {
        let claim = world.condition(2);
        let holds = points
            .iter()
            .filter_map(|point| evaluate(&claim, &lookup(point)).ok())
            .all(|value| value.to_int() == 1);
        let is_proved = analyzer.can_prove(&claim);
        assert!(
            holds || !is_proved,
            "{claim:?} under {:?} and {:?}",
            world.loops,
            world.guard
        );
        truths += usize::from(holds);
        proofs += usize::from(is_proved);
    });
    assert!(proofs * 100 >= truths * 75, "proved {proofs} of {truths}");
}

#[test]
fn bounds_hold_every_value() {
    for_worlds(|world, analyzer, points| {
        let expr = world.integer(3);
        let (outer, inner) = world.loops.split_at(world.rng.usize(..3));
        let interval = Analyzer::new().with_ranges(outer).bounds_under(
            &expr,
            inner,
            std::slice::from_ref(&world.guard),
        );
        let (constant, divisor) = (analyzer.const_bounds(&expr), analyzer.divisor_of(&expr));
        for point in points {
            let Ok(value) = evaluate_index(&expr, &lookup(point)) else {
                continue;
            };
            let end = |end: &Option<Expr>| evaluate_index(end.as_ref()?, &lookup(point)).ok();
            for (min, max) in [
                (constant.min, constant.max),
                (end(&interval.min), end(&interval.max)),
            ] {
                let is_within =
                    min.is_none_or(|min| min <= value) && max.is_none_or(|max| value <= max);
                assert!(
                    is_within,
                    "{expr:?} is {value} at {point:?}, outside {constant:?} or {interval:?}"
                );
            }
            assert_eq!(
                value.checked_rem(divisor).unwrap_or(value),
                0,
                "{divisor} does not divide {expr:?}"
            );
        }
        let mut ends = interval.min.iter().chain(&interval.max);
        assert!(
            !ends.any(|end| inner.iter().any(|(var, _)| end.uses_var(var))),
            "{interval:?} of {expr:?}"
        );
    });
}

#[test]
fn maps_that_are_proved_bijective_are() {
    for_worlds(|world, _, points| {
        let (exprs, guard) = ([world.integer(2), world.integer(2)], [world.guard.clone()]);
        let image: Result<Vec<Vec<i64>>, _> = points
            .iter()
            .map(|point| {
                exprs
                    .iter()
                    .map(|expr| evaluate_index(expr, &lookup(point)))
                    .collect()
            })
            .collect();
        let (Ok(image), None) = (image, &world.data) else {
            return;
        };
        if Analyzer::new().is_injective(&exprs, &world.loops, &guard) {
            assert!(
                image
                    .iter()
                    .enumerate()
                    .all(|(at, value)| !image[..at].contains(value)),
                "{exprs:?} over {:?}",
                world.loops
            );
        }
        let start = image[0][0];
        if Analyzer::new().is_onto(&exprs[..1], &world.loops, &guard, &[Range::new(start, 3)]) {
            assert!(
                (start..start + 3).all(|value| image.iter().any(|found| found[0] == value)),
                "{exprs:?} over {:?}",
                world.loops
            );
        }
    });
}
