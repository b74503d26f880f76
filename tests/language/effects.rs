//! What closures and iterators run, and what they leave unrun.

const X: &[i32] = &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
const AMOUNTS: [(&[i32], usize); 4] = [(X, 1), (X, 3), (X, 10), (X, 99)];

same_as_rust! {
    fn move_copies(p: i32) -> i32 {
        let (mut a, mut table, mut calls) = (p, [p; 2], 0);
        let f = move |v: i32| v + a + table[1];
        let mut next = move || { calls += 1; calls };
        (a, table[1]) = (100, 1000);
        f(1) + a + table[1] + 10 * next() + 10 * next() + calls
    } for [(1,)];
    fn any_stops(x: &[i32]) -> bool {
        (0..x.len()).any(|i| { let mut t = x[i + 1]; t -= x[i]; t > 0 })
    } for [(X,)];
    fn all_stops(x: &[i32]) -> i32 {
        let mut n = 0;
        let small = x.iter().all(|&v| { n += 1; v < 3 });
        n + 100 * small as i32
    } for [(X,), (&X[..2],)];
    fn rising(z: &[i32]) -> bool { (0..z.len()).all(|j| z[j] < z[j + 1]) } for [(&[1, 2, -1, 3][..],), (&[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 0, 16],)];
    fn divisors_stop(x: &[i32]) -> bool { x.iter().any(|v| 12 / (7 - v) == 3) } for [(X,)];
    fn has_a_factor(n: u64) -> bool { (2..n).any(|d| n % d < 1) } for [(1_000_000_000_000,), (13,)];
    fn long_searches_stop(q: i64) -> bool {
        (0..usize::MAX).any(|i| i == 5) && (0..q).any(|i| i == 5) && !(0..1_000_000_000_000_i64).all(|i| i < 9)
    } for [(i64::MAX,), (3,)];
    fn held_and_used_once(x: &[i32], c: bool) -> bool {
        let mut it = x.iter();
        let mut count = 0;
        for k in 0..3 { let mut own = it.clone(); count += own.any(|&v| v == k) as i32; }
        if c { it.any(|&v| v == count) } else { it.all(|&v| v > count) }
    } for [(X, true), (X, false)];
    fn skip_runs_map(x: &[i32], k: usize) -> i32 {
        let mut s = 0;
        let total: i32 = x.iter().map(|&v| { s += v; s }).skip(k).sum();
        total * 100 + s
    } for AMOUNTS;
    fn step_by_runs_map(x: &[i32], k: usize) -> i32 {
        let mut s = 0;
        let total: i32 = x.iter().map(|&v| { s += v; s }).step_by(k).sum();
        total * 100 + s
    } for AMOUNTS;
    fn skip_waits_for_an_item(x: &[i32], k: usize) -> i32 {
        let mut s = 0;
        let total: i32 = x.iter().map(|&v| { s += v; s }).skip(2).take(k - 1).sum();
        total * 100 + s
    } for AMOUNTS;
}

tir::tir! {
    fn unused_quotients(n: i32, a: i32, b: i32) -> i32 {
        let one = |_quotient: i32| 1;
        let _ = n % b;
        one(n / a)
    }

    fn skipped(x: &[i32], k: i32) -> i32 { x.iter().map(|&v| 100 / (v - k)).skip(1).sum() }

    fn skipped_index(x: &[i32]) -> usize { (0..x.len()).map(|i| 100 / i).skip(1).sum() }

    fn cut_off(x: &[i32], k: i32) -> i32 { x.iter().map(|&v| 100 / (v - k)).take(2).rev().sum() }

    fn unpaired(x: &[i32], k: i32) -> i32 { x.iter().map(|&v| 100 / (v - k)).zip(0..2).rev().map(|(q, _)| q).sum() }
}

#[test]
fn a_division_fails_even_if_nothing_uses_it() {
    assert_eq!(unused_quotients(7, 1, 1), Ok(1));
    assert!(unused_quotients(7, 0, 1).is_err() && unused_quotients(7, 1, 0).is_err());
}

#[test]
fn an_item_that_is_passed_over_may_fail() {
    assert_eq!(skipped(&X[..3], 0), Ok(50 + 33));
    assert!(skipped(X, 1).is_err());
    assert_eq!(skipped_index(&[]), Ok(0));
    assert!(skipped_index(X).is_err());
    for from_the_back in [cut_off, unpaired] {
        assert_eq!(from_the_back(X, 0), Ok(150));
        assert!(from_the_back(X, 7).is_err());
    }
}

#[test]
fn what_a_kernel_would_run_otherwise_than_rust_is_refused() {
    let (advanced, repeated, left_out) = ("has been advanced", "last repetition", "left out");
    for (body, cause) in [
        ("it.any(|&v| v == 3) && it.any(|&v| v == 2)", advanced),
        ("if n > 0 { it.all(|&v| v < 3); } it.sum() > 0", advanced),
        ("for _ in &mut it { break; } it.count() > 0", advanced),
        (
            "let r = &mut it; r.any(|&v| v > 0) && r.any(|&v| v > 0)",
            advanced,
        ),
        ("while it.any(|&v| v > 0) { n += 1; } n > 0", repeated),
        ("(0..3).all(|k| it.any(|&v| v > k))", repeated),
        (
            "it.map(|_| { n += 1; n }).take(4).rev().sum() > 0",
            left_out,
        ),
        (
            "it.map(|_| { n += 1; n }).zip(0..4).rev().count() > 0",
            left_out,
        ),
    ] {
        let text =
            format!("fn f(x: &[i32]) -> bool {{ let mut n = 0; let mut it = x.iter(); {body} }}");
        let error = tir::syntax::parse(&text).unwrap_err();
        assert!(error.message().contains(cause), "{body}: {error}");
    }
}
