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
}

#[test]
fn a_division_fails_even_if_nothing_uses_it() {
    assert_eq!(unused_quotients(7, 1, 1), Ok(1));
    assert!(unused_quotients(7, 0, 1).is_err() && unused_quotients(7, 1, 0).is_err());
}
