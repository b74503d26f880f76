//! The sampling primitives.

use std::collections::BTreeSet;

use tir_core::Result;
use tir_core::schedule::{Operand, Schedule, ValueRef};
use tir_core::syntax::parse;
use tir_testing::rewrites::{keeps_meaning, refused};

use super::programs::*;

const TWELVE: &str = "fn f(y: &mut Buffer<f32, 12>) { y.compute(|i| i as f32); }";

/// All that `sample` gives over many seeds.
fn outcomes<const N: usize>(
    sample: impl Fn(&mut Schedule) -> Result<[ValueRef; N]>,
) -> Vec<[i64; N]> {
    let start = Schedule::new(parse(TWELVE).unwrap());
    let draw = |seed| {
        let mut s = start.clone().with_seed(seed);
        sample(&mut s)
            .unwrap()
            .map(|value| s.value(value).unwrap().unwrap())
    };
    assert_eq!(draw(7), draw(7));
    (0..200)
        .map(draw)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

#[test]
fn every_allowed_choice_is_drawn_and_no_other() {
    assert_eq!(
        outcomes(|s| Ok([s.sample_categorical([2, 3, 5], [1.0, 0.0, 3.0])?])),
        [[2], [5]]
    );
    let tiles = outcomes(|s| {
        s.get_loops::<[_; 1]>("y")
            .and_then(|[i]| s.sample_perfect_tile(i, 2, 4))
    });
    assert_eq!(tiles, [[3, 4], [4, 3], [6, 2], [12, 1]]);
    let tiles = outcomes(|s| {
        s.get_loops::<[_; 1]>("y")
            .and_then(|[i]| s.sample_partitioned_tile(i, 3, 1, 6))
    });
    assert!(
        tiles
            .iter()
            .all(|[a, b, c]| a * b * c == 12 && b * c % 6 == 0)
    );
    assert_eq!(tiles.len(), 10);
}

#[test]
fn a_stale_decision_is_mended() {
    let tiles = outcomes(|s| {
        s.get_loops::<[_; 1]>("y")
            .and_then(|[i]| s.sample_perfect_tile_with(i, 3, -1, [9, 5, 2]))
    });
    assert_eq!(tiles, [[1, 6, 2]]);
}

#[test]
fn a_symbolic_extent_leaves_a_factor_to_infer() {
    let s = keeps_meaning(SCALE, |s| {
        let [i] = s.get_loops("y")?;
        let factors: Vec<_> = s.sample_perfect_tile(i, 2, 16)?;
        s.split(i, factors).map(drop)
    });
    let python = s.trace().as_python();
    assert_eq!(
        python[2],
        "_, v3 = sch.sample_perfect_tile(loop=l1, n=2, max_innermost_factor=16, decision=[-1, 1])"
    );
    assert!(python[3].starts_with("l4, l5 = sch.split(loop=l1, factors=[None, v3]"));
}

#[test]
fn every_sampled_location_is_accepted() {
    let decisions = (0..16).map(|seed| {
        let s = keeps_meaning(BLUR, |s| {
            *s = s.clone().with_seed(seed);
            let place = s.sample_compute_location("rows")?;
            s.compute_at_with("rows", place, true, -1)
        });
        match s.trace().get_decision(1) {
            Some(&Operand::Int(decision)) => decision,
            other => panic!("{other:?}"),
        }
    });
    assert_eq!(decisions.collect::<BTreeSet<_>>(), [-2, -1, 0, 1].into());
}

#[test]
fn bad_distributions_are_refused() {
    for probs in [&[1.0][..], &[0.0, 0.0], &[-1.0, 2.0]] {
        refused(
            TWELVE,
            |_| Ok(()),
            |s, ()| s.sample_categorical([1, 2], probs),
            "are not chances",
        );
    }
    refused(
        TWELVE,
        |_| Ok(()),
        |s, ()| s.sample_categorical_with([1], [1.0], 1),
        "past the last candidate",
    );
    refused(
        TWELVE,
        |s| s.get_loops::<[_; 1]>("y"),
        |s, [i]| s.sample_perfect_tile::<Vec<_>>(i, 0, 4),
        "`n` must be",
    );
}
