//! Helpers that are expanded in place.

use tir::{Result, View, ViewMut, tir};

const X: &[i32] = &[3, -1, 4, 1, -5, 9, 2, 6, 5, 3, -5];
const SLICES: [(&[i32],); 4] = [(X,), (&[],), (&[7],), (&[-2, -2, 8],)];

same_as_rust! {
    helpers {
        fn apply(x: i32, f: impl Fn(i32) -> i32) -> i32 { let k = 100; f(x) + k }
        fn twice<F>(x: i32, f: F) -> i32 where F: Fn(i32) -> i32 + Copy { apply(apply(x, f), f) }
        fn by_reference(x: i32, f: &dyn Fn(i32) -> i32, g: fn(i32) -> i32) -> i32 { g(f(x)) }
        fn visit<F: FnMut(usize, i32)>(x: &[i32], mut f: F) { for i in 0..x.len() { f(i, x[i]); } }
        fn negated(x: i32) -> i32 { -x }
        fn folded<A>(x: &[i32], start: A, f: impl Fn(A, i32) -> A) -> A {
            let mut state = start;
            for &v in x { state = f(state, v); }
            state
        }
        fn larger<T: PartialOrd + Copy>(a: T, b: T) -> T { if a > b { a } else { b } }
        fn total(items: impl Iterator<Item = i32>) -> i32 { items.sum() }
        fn swapped((a, b): (i32, u8)) -> (u8, i32) { (b.wrapping_add(200), a) }
        fn bump(count: &mut i32, by: &i32) -> i32 { *count += *by; *count }
        fn sign(x: i32) -> (i32, bool) {
            if x < 0 { return (-1, true); }
            let x = x * 2;
            if x > 10 { let x = 5; return (x, false); } else if x == 2 { return (7, true); } else { let x = 1; _ = x; }
            (x, false)
        }
        fn find(x: &[i32], wanted: impl Fn(i32, i32) -> bool) -> (usize, usize) {
            for i in 0..x.len() {
                for j in 0..i {
                    if x[j] == 1 { continue; }
                    if wanted(x[i], x[j]) { return (i, j); }
                }
                if x[i] == 6 { break; }
            }
            (99, x.len())
        }
        fn add_unless(total: &mut i32, v: i32) {
            if v < 0 { if v < -1 { return; } *total += 1000; }
            *total += v;
        }
        fn ends<const N: usize>(x: &[i32; N]) -> (i32, usize) { (x[0] - x[N - 1], N) }
        fn tail<'a>(x: &'a [i32], from: usize) -> &'a [i32] { &x[from.min(x.len())..] }
        fn scaled<const K: i32, const ON: bool>(x: i32) -> i32 { if ON { x * K } else { x } }
        fn doubly<const K: i32>(x: i32) -> i32 { scaled::<K, true>(scaled::<{ 1 + 2 }, true>(x)) }
    }

    fn closures_see_their_own_names(k: i32) -> i32 {
        let x = 7;
        apply(2, |v| v * k + x) + twice(k, |v| apply(v, |w| w + v + x))
    } for [(3,), (-4,)];
    fn functions_as_closures(k: i32) -> i32 {
        twice(k, negated) + apply(k, i32::abs) + by_reference(k, &|v| v * k, negated)
    } for [(3,), (-4,)];
    fn closures_that_write(x: &[i32]) -> i32 {
        let mut sum = 0;
        let mut add = |i: usize, v| sum += v * i as i32;
        visit(x, &mut add);
        visit(x, |_, v| { if v < 0 { return; } sum ^= v; });
        sum
    } for SLICES;
    fn types_differ_by_call(x: &[i32]) -> f64 {
        let (low, high) = folded(x, (0, 0), |(low, high), v| (v.min(low), larger(v, high)));
        folded(x, 0.5, |sum, v| sum + v as f64) + (high - low) as f64 + larger(1.5_f32, 2.5) as f64
    } for SLICES;
    fn iterators_as_arguments(x: &[i32]) -> i32 { let k = 3; total(x.iter().map(|v| v * k)) } for SLICES;
    fn tuples(k: i32) -> i32 { let (a, b) = swapped((k, 100)); a as i32 + b } for [(3,)];
    fn arguments_are_evaluated_first(k: i32) -> i32 {
        let (mut count, mut cells) = (k, [1, 2]);
        let sum = count + bump(&mut count, &k) * 10 + bump(&mut cells[1], &5) + count;
        sum * 100 + apply(cells[1], |v| v + cells[0])
    } for [(3,)];
    fn guards(k: i32) -> i32 { let (a, b) = sign(k); a * 2 + b as i32 } for [(-3,), (0,), (1,), (4,), (6,)];
    fn returns_from_loops(x: &[i32]) -> usize {
        let mut sum = 0;
        for k in 0..12 {
            let (i, j) = find(x, |a, b| a + b == k);
            if i == 2 { continue; }
            sum = sum * 3 + i + j;
        }
        sum
    } for SLICES;
    fn returns_with_no_value(x: &[i32]) -> i32 { let mut sum = 0; for &v in x { add_unless(&mut sum, v); } sum } for SLICES;
    fn closures_return(x: &[i32]) -> i32 {
        let first = |least: i32| { for &v in x { if v >= least { return v; } } -1 };
        first(5) * 100 + first(50) + x.iter().map(|&v| { if v < 0 { return 0; } v }).sum::<i32>()
    } for SLICES;
    fn sizes_from_arguments(k: i32) -> i32 { let (a, n) = ends(&[k, 2, 9]); a + n as i32 + ends(&[k, 1]).0 } for [(3,)];
    fn slices_as_results(x: &[i32]) -> i32 { tail(x, 2).iter().sum() } for SLICES;
    fn constants_are_named(k: i32) -> i32 { scaled::<5, false>(k) + doubly::<-2>(k) } for [(3,)];
}

tir! {
    const WEIGHTS: [f32; 3] = [1.0, 2.0, 4.0];

    fn layer<M, N>(w: &Buffer<f32, M, N>, x: &Buffer<f32, {N + 1}>, y: &mut Buffer<f32, M>, f: impl Fn(f32) -> f32) {
        let sums = compute([M], |i| (0..N).map(|j| w[[i, j]] * x[j + 1]).sum());
        y.compute(|i| f(sums[i]));
    }

    fn rectified<A, B>(w: &Buffer<f32, A, B>, x: &[f32], y: &mut [f32]) {
        layer(w, x, y, |v| weighted(v, 1).0.max(0.0));
    }

    #[private]
    fn weighted<T: Float>(v: T, at: usize) -> (T, T) {
        if v > 100.0 {
            return (0.0, v);
        }
        (v * WEIGHTS[at] as T, v)
    }

    #[private]
    #[strict]
    fn moments(x: &[f32]) -> (f32, usize) { (x.iter().sum(), x.len()) }

    fn ordered(x: &[f32]) -> f32 { moments(x).0 }
}

#[test]
fn formulas_keep_their_blocks() -> Result<()> {
    let (w, mut y) = ([1.0, 2.0, -3.0, 1.0], [0.0; 2]);
    rectified(&View::new(&w, [2, 2]), &[9.0, 1.0, 2.0], &mut y)?;
    assert_eq!(y, [10.0, 0.0]);
    let mut schedule = tir::schedule::Schedule::new(rectified::ir());
    let [_, _] = schedule.get_loops("sums")?;
    let [_] = schedule.get_loops("y")?;
    Ok(())
}

#[test]
fn shapes_are_checked() {
    let w = View::new(&[0.0; 4], [2, 2]);
    let error = rectified(&w, &[0.0; 4], &mut ViewMut::new(&mut [0.0; 2], [2])).unwrap_err();
    assert!(
        error
            .message()
            .contains("`x` has a dimension of 3, but is given one of 4"),
        "{error}"
    );
}

#[test]
fn a_strict_helper_stays_strict() -> Result<()> {
    assert_eq!(ordered(&[[3e38, -3e38]; 32].concat())?, 0.0);
    assert!(ordered::ir().to_string().contains("#[strict]"));
    Ok(())
}
