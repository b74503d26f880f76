use tir_core::arith::{Analyzer, IndexMap};
use tir_core::ext::*;
use tir_core::ir::{Expr, Range};

use super::{loops, vars, with_sizes};

#[test]
fn split_and_fused_loops_are_bijective() {
    let [a, b, c, f, n, m, k] = vars(["a", "b", "c", "f", "n", "m", "k"]);
    let analyzer = with_sizes(&[&n, &m, &k]);
    let check = |exprs: &[Expr], extents: &[(&Expr, Expr)], guards: &[Expr], shape: &[Expr]| {
        let (vars, target): (_, Vec<_>) =
            (loops(extents), shape.iter().map(Range::up_to).collect());
        assert!(
            analyzer.is_injective(exprs, &vars, guards),
            "{exprs:?} is one-to-one"
        );
        assert!(
            analyzer.is_onto(exprs, &vars, guards, &target),
            "{exprs:?} is onto"
        );
    };
    let tiled = &a * 8 + &b;
    check(
        std::slice::from_ref(&tiled),
        &[(&a, (&n + 7).div_floor(8)), (&b, 8.into())],
        &[tiled.lt(&n)],
        std::slice::from_ref(&n),
    );
    let (chunk, inner) = ((&n + 4).div_floor(5), &b * 2 + &c);
    let chunked = &a * &chunk + &b;
    check(
        std::slice::from_ref(&chunked),
        &[(&a, 5.into()), (&b, chunk.clone())],
        &[chunked.lt(&n)],
        std::slice::from_ref(&n),
    );
    check(
        &[&a * 3 + &inner],
        &[(&a, 5.into()), (&b, 2.into()), (&c, 2.into())],
        &[inner.lt(3)],
        &[15.into()],
    );
    check(
        &[Expr::from(9) - f.div_floor(7), f.mod_floor(7)],
        &[(&f, 70.into())],
        &[],
        &[10.into(), 7.into()],
    );
    let resplit = &a * 5 + &b;
    let digits = [
        resplit.div_floor(21),
        resplit.mod_floor(21).div_floor(7),
        resplit.mod_floor(7),
    ];
    check(
        &digits,
        &[(&a, 9.into()), (&b, 5.into())],
        &[resplit.lt(42)],
        &[2.into(), 3.into(), 7.into()],
    );
    check(
        &[(&f + 9).mod_floor(13)],
        &[(&f, 13.into())],
        &[],
        &[13.into()],
    );
    check(
        &[f.div_floor(&m), f.mod_floor(&m)],
        &[(&f, &n * &m)],
        &[],
        &[n.clone(), m.clone()],
    );
    let digits = [
        f.div_floor(&m * &k),
        f.mod_floor(&m * &k).div_floor(&k),
        f.mod_floor(&k),
    ];
    check(
        &digits,
        &[(&f, &n * &m * &k)],
        &[],
        &[n.clone(), m.clone(), k.clone()],
    );
    let row = &a * &chunk + f.div_floor(&m);
    check(
        &[row.clone(), f.mod_floor(&m)],
        &[(&a, 5.into()), (&f, &chunk * &m)],
        &[row.lt(&n)],
        &[n.clone(), m.clone()],
    );
}

#[test]
fn overlaps_and_gaps_are_noticed() {
    let [a, b] = vars(["a", "b"]);
    let (analyzer, index) = (Analyzer::new(), [&a * 4 + &b]);
    let (halo, gaps) = (
        loops(&[(&a, 3.into()), (&b, 6.into())]),
        loops(&[(&a, 3.into()), (&b, 3.into())]),
    );
    assert!(
        !analyzer.is_injective(&index, &halo, &[])
            && analyzer.is_onto(&index, &halo, &[], &[Range::up_to(14)])
    );
    assert!(!analyzer.is_onto(&index, &halo, &[], &[Range::up_to(15)]));
    assert!(
        analyzer.is_injective(&index, &gaps, &[])
            && !analyzer.is_onto(&index, &gaps, &[], &[Range::up_to(11)])
    );
}

#[test]
fn an_index_map_has_an_inverse_and_padding() {
    let analyzer = Analyzer::new();
    let tiled = IndexMap::from_fn(1, |i| vec![i[0].div_floor(4), i[0].mod_floor(4)]);
    let (back, padding) = tiled.inverse(&[Range::up_to(14)], &analyzer).unwrap();
    let index = &back.params[0] * 4 + &back.params[1];
    assert_eq!(back.results, std::slice::from_ref(&index));
    assert_eq!(padding, Some(Expr::from(14).le(index)));
    assert_eq!(
        tiled.inverse(&[Range::up_to(16)], &analyzer).unwrap().1,
        None
    );

    let folded = IndexMap::from_fn(2, |i| vec![&i[0] + &i[1]]);
    let refusal = folded
        .inverse(&[Range::up_to(2), Range::up_to(2)], &analyzer)
        .unwrap_err();
    assert!(refusal.message().contains("one-to-one"));
}
