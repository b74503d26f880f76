use tir_core::arith::{Analyzer, ConstBounds, Interval};
use tir_core::ext::*;
use tir_core::ir::{Buffer, Expr, Range, Scalar, Var};

use super::{loops, vars, with_sizes};

#[test]
fn remainders_are_not_reasoned_away() {
    let [n, x, y, z] = vars(["n", "x", "y", "z"]);
    let analyzer = Analyzer::new().with_ranges(&loops(&[
        (&n, 100.into()),
        (&x, 4.into()),
        (&y, 8.into()),
        (&z, 2.into()),
    ]));
    let rest = (&n * 320 + 255).mod_floor(256);
    assert_eq!(analyzer.const_bounds(&rest), ConstBounds::new(63, 255));
    assert!(
        [63, 127, 191, 255]
            .iter()
            .all(|&value| !analyzer.can_prove(&rest.not_equals(value)))
    );

    let mut under = analyzer.clone();
    under.assume(&(&x * 8 + &y - &z).lt(16));
    assert!(!under.can_prove(&x.lt(2)) && under.can_prove(&x.lt(3)));

    assert_eq!(
        analyzer.const_bounds(&(&x * 32 - &y).mod_floor(64)).max,
        Some(63)
    );

    let lanes = Expr::ramp(60.into(), 1.into(), 5).mod_floor(64);
    assert_eq!(analyzer.const_bounds(&lanes), ConstBounds::new(0, 63));
    assert_eq!(analyzer.simplify_index(&lanes), lanes);
}

#[test]
fn data_wraps_and_indices_do_not() {
    let (x, i) = (
        Var::data("x", Scalar::I32).expr(),
        Var::index("i").retyped(Scalar::I32).expr(),
    );
    let mut analyzer = Analyzer::new();
    assert_eq!(analyzer.simplify(&(&x * 4 / 4)), &x * 4 / 4);
    assert!(!analyzer.can_prove(&x.lt(&x + 1)));
    assert_eq!(
        analyzer.simplify(&(&i * 4).div_floor(4)),
        (&i * 4).div_floor(4)
    );
    assert_eq!(analyzer.simplify_index(&(&i * 4).div_floor(4)), i);

    analyzer.assume(&x.ge(0).and(x.lt(1000)));
    assert_eq!(analyzer.simplify(&(&x * 4 / 4)), x);
    analyzer.bind_range(i.as_var().unwrap(), &Range::up_to(i.like(70_000)));
    assert_eq!(
        analyzer.const_bounds(&(&i * 70_000 + 69_999)).max,
        Some(4_899_999_999)
    );
}

#[test]
fn facts_about_memory_are_dropped() {
    let element = Buffer::new("at", Scalar::I64, [1]).load([0]);
    let (mut analyzer, first) = (Analyzer::new(), Var::data("first", Scalar::I64));
    analyzer.assume(&element.lt(4));
    analyzer.bind_value(&first, &element);
    assert!(!analyzer.can_prove(&element.lt(4)));
    assert!(!analyzer.can_prove_equal(&first.expr(), &element));
    assert!(analyzer.can_prove(&element.max(0).min(3).lt(4)));
}

#[test]
fn scopes_undo_their_facts() {
    let [i, n] = vars(["i", "n"]);
    let mut analyzer = Analyzer::new();
    analyzer.scoped(|inner| {
        inner.bind_range(i.as_var().unwrap(), &Range::up_to(&n));
        assert!(inner.can_prove(&n.gt(0)));
    });
    assert!(!analyzer.can_prove(&n.gt(0)) && !analyzer.can_prove(&i.lt(&n)));
}

#[test]
fn shapes_are_canonical() {
    let [f, a, b, n] = vars(["f", "a", "b", "n"]);
    let analyzer = with_sizes(&[&n]).with_ranges(&loops(&[
        (&f, 273.into()),
        (&a, 100.into()),
        (&b, 4.into()),
    ]));
    let nine = Expr::from(9);
    let cases = [
        (f.div_floor(7).mod_floor(13), f.mod_floor(91).div_floor(7)),
        (f.div_floor(7).div_floor(13), f.div_floor(91)),
        (
            f.div_floor(91) * 91 + f.mod_floor(91).div_floor(7) * 7 + f.mod_floor(7),
            f.clone(),
        ),
        (f.div_floor(&n) * &n + f.mod_floor(&n), f.clone()),
        ((&a * 4 + &b).mod_floor(8), a.mod_floor(2) * 4 + &b),
        ((&a * 4 + &b).div_floor(8), a.div_floor(2)),
        ((&a - 4).mod_floor(13), (&a + 9).mod_floor(13)),
        (&nine - (&a * 2 + &b), &nine - &b - &a * 2),
        (&b - 1 + &a * 4, &a * 4 + &b - 1),
        ((&n + 8 - 1).div_floor(8), (&n + 7).div_floor(8)),
        ((&a - 2).ge(0), Expr::from(2).le(&a)),
        ((&a * 4 + 2).lt(15), a.lt(4)),
        (b.lt(4).and(a.lt(&n)), a.lt(&n)),
    ];
    for (before, after) in cases {
        assert_eq!(analyzer.simplify_index(&before), after);
    }
}

#[test]
fn fused_symbolic_loops_stay_in_bounds() {
    let [f, i, j, n, m, k] = vars(["f", "i", "j", "n", "m", "k"]);
    let sizes = with_sizes(&[&n, &m, &k]);
    let proves =
        |extent: Expr, claim: Expr| sizes.with_ranges(&loops(&[(&f, extent)])).can_prove(&claim);
    assert!(proves(
        &n * &m,
        f.div_floor(&m)
            .lt(&n)
            .and(f.mod_floor(&m).lt(&m))
            .and(m.gt(0))
    ));
    assert!(!proves(&n * &m, f.div_floor(&m).lt(&m)));
    assert!(proves(
        &n * &m * &k,
        f.div_floor(&m * &k)
            .lt(&n)
            .and(f.mod_floor(&m * &k).div_floor(&k).lt(&m))
    ));
    let tiles = (&m + 7).div_floor(8);
    assert!(proves(
        &n * &tiles,
        (f.mod_floor(&tiles) * 8)
            .lt(&m)
            .and(f.div_floor(&tiles).lt(&n))
    ));

    let mut rows = sizes.with_ranges(&loops(&[(&i, n.clone()), (&j, m.clone())]));
    assert!(rows.can_prove(&(&i * &m + &j).lt(&n * &m)));
    assert!(!rows.can_prove(&(&i * &m + &j + 1).lt(&n * &m)));
    rows.assume(&(&m % 8).equals(0));
    assert_eq!(rows.divisor_of(&(&i * &m + 16)), 8);

    let (high, wide) = (&n - 2, &m - 2);
    let mut inner = sizes.clone();
    inner.assume(&high.ge(0).and(wide.ge(0)));
    assert!(
        inner
            .with_ranges(&loops(&[(&f, &high * &wide)]))
            .can_prove(&f.div_floor(&wide).lt(&high))
    );
}

#[test]
fn bounds_follow_dependent_ranges_and_conditions() {
    let [i, j, n] = vars(["i", "j", "n"]);
    let analyzer = with_sizes(&[&n]);
    let between = |min: i64, max: Expr| Interval {
        min: Some(min.into()),
        max: Some(max),
    };
    assert_eq!(
        analyzer.bounds_over(&(&i - &j), &loops(&[(&i, n.clone()), (&j, &i + 1)])),
        between(0, &n - 1)
    );
    let tiles = loops(&[(&i, 4.into()), (&j, 4.into())]);
    assert_eq!(
        analyzer.bounds_under(&(&i * 4 + &j), &tiles, &[(&i * 4 + &j).lt(15)]),
        between(0, 14.into())
    );
}

#[test]
fn a_chain_of_values_is_not_expanded() {
    let mut analyzer = Analyzer::new();
    let mut last = Var::index("x");
    for _ in 0..500 {
        let next = Var::index("x");
        analyzer.bind_value(&next, &(&last * &last).max(&last + 1));
        last = next;
    }
    assert_eq!(analyzer.simplify_index(&(&last + 0)), last.expr());
    assert!(!analyzer.can_prove(&last.expr().lt(0)));
}

#[test]
fn clamps_of_clamps_stay_short() {
    let i = Var::index("i").expr();
    let steps = [-1_i64, -1, 2, -3, 1, 1, -2, 2, -1, -1, -1, 2];
    let clamped = (steps.iter()).fold(i.clone(), |at, &step| (at + step).max(0).min(9));
    let short = Analyzer::new().simplify_index(&clamped);
    assert!(short.nodes() <= 11, "{short}");
    for start in -12..24 {
        let wanted = (steps.iter()).fold(start, |at, step| (at + step).clamp(0, 9));
        let found = tir_core::ir::evaluate_index(&short, &|_| Some(start.into()));
        assert_eq!(found.unwrap(), wanted, "{short} at {start}");
    }
}

#[test]
fn float_comparisons_are_mirrored_and_never_negated() {
    let [x, y] = ["x", "y"].map(|name| Var::data(name, Scalar::F32).expr());
    let analyzer = Analyzer::new();
    assert_eq!(analyzer.simplify(&x.gt(&y)), y.lt(&x));
    assert_eq!(analyzer.simplify(&x.ge(&y)), y.le(&x));
    // Both differ from `x <= y` and `true` when `x` is NaN.
    assert_eq!(analyzer.simplify(&!x.gt(&y)), !y.lt(&x));
    assert_eq!(analyzer.simplify(&x.ge(&x)), x.le(&x));
}
