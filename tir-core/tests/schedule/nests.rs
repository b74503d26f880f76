//! The primitives for imperfect, triangular and in-place nests of plain loops.

use tir_core::Result;
use tir_core::ir::Stmt;
use tir_core::schedule::{LoopRef, Schedule};
use tir_testing::rewrites::{keeps_meaning, refused};

fn function(body: &str) -> String {
    format!(
        "fn f<N>(a: &Buffer<i32, N, N>, x: &mut Buffer<i32, N, N>, y: &mut Buffer<i32, N>) {{ {body} }}"
    )
}

fn outermost(s: &mut Schedule) -> Result<LoopRef> {
    s.get_loop(0)
}

fn wrapped(s: &mut Schedule) -> Result<[LoopRef; 2]> {
    s.wrap_in_blocks()?;
    s.get_loops("y")
}

const LU: &str = "for k in 0..N { for i in k + 1..N {
    x[[i, k]] ^= x[[k, k]];
    for j in k + 1..N { x[[i, j]] -= x[[i, k]] * x[[k, j]]; }
} }";

const CHOLESKY: &str = "for i in 0..N {
    for j in 0..i { for k in 0..j { x[[i, j]] -= x[[i, k]] * x[[j, k]]; } x[[i, j]] ^= x[[j, j]]; }
    for k in 0..i { x[[i, i]] -= x[[i, k]] * x[[i, k]]; }
    x[[i, i]] *= 3;
}";

/// The part beside the diagonal comes first in the text, and last in the order of the dependences.
const BACK_SUBSTITUTION: &str = "for r in 0..N {
    for j in N - r..N { y[N - 1 - r] -= a[[N - 1 - r, j]] * y[j]; }
    y[N - 1 - r] *= 3;
}";

#[test]
fn stages_come_apart_as_far_as_their_dependences_allow() {
    for (body, nests) in [
        (
            "for i in 0..N { for j in 0..=i { x[[i, j]] *= 2; } for k in 0..N { for j in 0..=i { x[[i, j]] += a[[i, k]] * a[[j, k]]; } } }",
            2,
        ),
        (
            "for i in 0..N { for j in 0..N { for k in i + 1..N { x[[i, j]] += a[[k, i]] * x[[k, j]]; } x[[i, j]] *= 3; } }",
            2,
        ),
        // A scalar and a `let` cross, in a triangle.
        (
            "for i in 0..N { for j in i..N { let w = a[[i, j]]; let mut s = 1; for k in 0..N { s += a[[k, i]] * w; } x[[j, i]] = s - w; } }",
            3,
        ),
        // The second stage feeds the next iteration's first, so they change places.
        (
            "for i in 1..N { for j in 0..N { y[i] += x[[i - 1, j]]; } for j in 0..N { x[[i, j]] = a[[i, j]]; } }",
            2,
        ),
        // The first and the last are on a cycle, which the second only reads from.
        (
            "for i in 1..N { y[i] += y[i - 1]; for j in 0..N { x[[i, j]] = y[i - 1]; } y[i] = y[i] * 2 + 1; }",
            2,
        ),
        // A temporary that starts as zeros keeps its users together.
        (
            "for i in 0..N { let mut t = alloc::<i32>([N]); for j in 0..i { t[j] += a[[i, j]]; } for j in 0..N { y[i] += t[j]; } for j in 0..N { x[[i, j]] = 1; } }",
            2,
        ),
    ] {
        keeps_meaning(&*function(body), |s| {
            let i = outermost(s)?;
            assert_eq!(s.separate::<Vec<_>>(i)?.len(), nests, "{s}");
            Ok(())
        });
    }
}

#[test]
fn stages_on_a_cycle_stay_together() {
    for body in [
        "for i in 0..N { for j in 0..i { y[i] -= a[[i, j]] * y[j]; } y[i] *= 3; }",
        "let mut s = 0; for i in 0..N { for j in 0..N { x[[i, j]] = s; } s += x[[i, 0]] + 1; }",
        "for i in 0..N { for j in 0..N { x[[i, j]] = 1; } if a[[i, 0]] == 2 { return; } y[i] = 1; }",
        // Sums of one element commute with each other, but not with a product.
        "for i in 0..N { for j in 0..N { y[0] += a[[i, j]]; } for j in 0..N { y[0] *= a[[j, i]]; } }",
        "for i in 0..N { for j in 0..N { y[0] += a[[i, j]]; } for j in 0..N { let k = 0; y[0] += y[k]; } }",
    ] {
        refused(
            &*function(body),
            outermost,
            |s, i| s.separate::<Vec<_>>(i),
            "depend on one another",
        );
    }
}

#[test]
fn a_band_of_a_triangle_has_a_rectangle() {
    for (body, nests) in [(LU, 4), (CHOLESKY, 4), (BACK_SUBSTITUTION, 2)] {
        for size in [1, 4, 5] {
            keeps_meaning(&*function(body), |s| {
                let outer = outermost(s)?;
                let [_, rows, _] = s.split_diagonal(outer, size)?;
                let found = s.separate::<Vec<_>>(rows)?.len();
                assert!(size == 1 || found == nests, "{found} nests in {s}");
                Ok(())
            });
        }
    }
}

#[test]
fn a_triangle_that_is_squared_off_can_be_reordered() {
    for range in [
        "0..i",
        "0..=i",
        "i + 1..N",
        "(i - 2).max(0)..(i + 3).min(N)",
        "N - i..N",
        "i..i / 2",
    ] {
        let body = format!("for i in 0..N {{ for j in {range} {{ y[i] += a[[i, j]]; }} }}");
        keeps_meaning(&*function(&body), |s| {
            let (i, j) = (s.get_loop(0)?, s.get_loop(1)?);
            s.square_off(j, i)?;
            s.reorder([j, i])
        });
    }
    let started = function("for i in 0..N { y[i] = 0; for j in 0..i { y[i] += a[[i, j]]; } }");
    refused(
        &*started,
        wrapped,
        |s, [i, j]| s.square_off(j, i),
        "must run its `init`",
    );
}

/// Orders the loops of a product's block `x` as panels, tiles of rows, steps, rows and columns.
fn tile(s: &mut Schedule) -> Result<[LoopRef; 5]> {
    s.wrap_in_blocks()?;
    let [i, j, k] = s.get_loops("x")?;
    s.square_off(j, i)?;
    s.square_off(k, i)?;
    let ([tiles, rows], [panels, columns]) =
        (s.split(i, [None, Some(3)])?, s.split(j, [None, Some(4)])?);
    let order = [panels, tiles, k, rows, columns];
    s.reorder(order).map(|()| order)
}

#[test]
fn operands_are_packed_and_targets_held_in_any_domain() {
    for (columns, steps, term) in [
        ("0..N", "0..N", "a[[i, k]] * a[[k, j]]"),
        ("0..=i", "0..N", "a[[i, k]] * (a[[j, k]] * 5 + 1)"),
        ("i..N", "1..N", "a[[k, i]] * a[[k - 1, j]]"),
        ("0..N", "i + 1..N", "a[[k, i]] * x[[k, j]]"),
    ] {
        let body = format!(
            "for i in 0..N {{ for j in {columns} {{ for k in {steps} {{ x[[i, j]] += {term}; }} }} }}"
        );
        let s = keeps_meaning(&*function(&body), |s| {
            let [_, tiles, k, ..] = tile(s)?;
            s.pack("x", tiles, 2)?;
            s.cache_accumulator("x", k).map(drop)
        });
        let update = s.func().unwrap().body.clone();
        let scales = |stmt: &Stmt| {
            stmt.as_block()
                .is_some_and(|it| it.name == "x" && format!("{:?}", it.body).contains("* 5"))
        };
        assert!(!update.any(scales), "{s}");
    }
}

#[test]
fn what_a_loop_changes_first_is_not_copied() {
    let solve = function("for i in 0..N { for j in 0..N { y[i] -= a[[i, j]] * y[j]; } }");
    refused(
        &*solve,
        wrapped,
        |s, [i, _]| s.pack("y", i, 2),
        "before it is read",
    );
    refused(
        &*solve,
        wrapped,
        |s, [i, _]| s.pack("y", i, 3),
        "3 different loads",
    );
    refused(
        &*solve,
        wrapped,
        |s, [i, _]| s.cache_accumulator("y", i),
        "more of `y` than a tile",
    );
    let through = function("for i in 0..N { for j in 0..=i { y[i] -= a[[i, j]] * y[j]; } }");
    refused(
        &*through,
        wrapped,
        |s, [_, j]| s.cache_accumulator("y", j),
        "under other indices",
    );
    let overlapping =
        function("for i in 0..N { for j in 0..4 { y[(j / 2).min(N - 1)] += a[[i, 0]]; } }");
    refused(
        &*overlapping,
        wrapped,
        |s, [i, _]| s.cache_accumulator("y", i),
        "may write the same",
    );
}

#[test]
fn a_copy_loses_no_check() {
    let past = function("for i in 0..N { for j in 0..N { y[2 * i] += a[[0, 2 * j]]; } }");
    refused(
        &*past,
        wrapped,
        |s, [i, _]| s.pack("y", i, 1),
        "not known to be in bounds",
    );
    refused(
        &*past,
        wrapped,
        |s, [_, j]| s.cache_accumulator("y", j),
        "not known to be in bounds",
    );
}

#[test]
fn an_init_may_read_its_own_element() {
    let body = "for i in 0..N { y[i] *= 3; for j in 0..N { y[i] += a[[i, j]]; } }";
    keeps_meaning(&*function(body), |s| {
        s.wrap_whole_bodies()?;
        let [i, j] = s.get_loops("y")?;
        s.reorder([j, i])?;
        s.decompose_reduction("y", j).map(drop)
    });
}
