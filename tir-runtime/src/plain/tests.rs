use tir_core::syntax::parse;

use super::Function;
use crate::{Argument, Kernel, Target, View};

fn compilations(function: &Function) -> usize {
    function.instance(&[]).unwrap().compilations()
}

#[test]
fn a_growing_cache_compiles_a_few_times_and_each_call_keeps_its_bits() {
    static WEIGH: Function = Function::new("weigh", |_| {
        parse(
            "fn weigh<D, T>(v: &Buffer<f32, D, T>, y: &mut Buffer<f32, D>) {
                y.compute(|d| (0..T).map(|t| v[[d, t]]).sum());
            }",
        )
    });
    let v: Vec<f32> = (1..=3 * 900).map(|at| 1.0 / at as f32).collect();
    let call = |length: usize| {
        let (v, mut y) = (&v[..3 * length], [0.0_f32; 3]);
        let view = View::new(v, [3, length]);
        let args = &mut [Argument::input(&view), Argument::output(&mut y)];
        WEIGH.call(&[], args).unwrap();
        let expected: f32 = v[..length].iter().sum();
        assert!((y[0] - expected).abs() < 1e-4 * expected);
        y.map(f32::to_bits)
    };
    let first: Vec<_> = (1..=900).map(call).collect();
    // Four lengths, then the small ones, then the large ones on one thread and on several.
    assert_eq!(compilations(&WEIGH), 7);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert!((1..=900).rev().all(|at| call(at) == first[at - 1])));
        }
    });
    assert_eq!(compilations(&WEIGH), 7);
}

#[test]
fn what_is_said_to_vary_is_open_from_the_first_call() {
    static TAIL: Function = Function::new("tail", |_| {
        parse(
            "#[varies(x, from)] fn tail(from: usize, x: &[i64]) -> i64 { x[from..].iter().sum() }",
        )
    });
    let x: Vec<i64> = (0..200).collect();
    for (from, length) in [(3, 100), (0, 17), (40, 200), (40, 41)] {
        let (wanted, x) = (x[from..length].iter().sum::<i64>(), &x[..length]);
        let args = &mut [Argument::scalar(from as i64), Argument::input(x)];
        assert_eq!(TAIL.call(&[], args), Ok(Some(wanted.into())));
    }
    assert_eq!(compilations(&TAIL), 1);
    let error = parse("#[varies(gain)] fn f(gain: f32) {}").unwrap_err();
    assert!(error.to_string().contains("could vary"), "{error}");
}

#[test]
fn a_position_that_changes_on_every_call_compiles_a_few_times() {
    static PICK: Function = Function::new("pick", |_| {
        parse("fn pick<N>(at: i64, add: i64, x: &Buffer<i64, N>) -> i64 { x[at] + add }")
    });
    let x: Vec<i64> = (0..500).map(|at| at * 3).collect();
    for at in 0..500_i64 {
        let [position, add] = [at, -at].map(Argument::scalar);
        let found = PICK.call(&[], &mut [position, add, Argument::input(&x)]);
        assert_eq!(found, Ok(Some((2 * at).into())));
    }
    assert_eq!(compilations(&PICK), 6);
}

#[test]
fn a_fixed_argument_gives_the_results_and_errors_of_a_symbolic_one() {
    const SOURCE: &str =
        "fn f<M, N>(stride: i64, by: i64, x: &Buffer<i64, M>, y: &mut Buffer<i64, N>) {
        assert!(stride != 7, \"not seven\");
        for i in 0..N { y[i] = x[i * stride / by]; }
    }";
    let symbolic = Kernel::compile(&parse(SOURCE).unwrap(), Target::host()).unwrap();
    let x: Vec<i64> = (0..10).collect();
    let cases = [(2, 1), (0, 1), (7, 1), (1, 0), (-1, -1), (-1, 1), (10, 1)];
    for (stride, by) in cases.into_iter().chain([(i64::MAX, 1), (i64::MIN, -1)]) {
        let run = |call: &dyn Fn(&mut [Argument]) -> tir_core::Result<_>| {
            let mut y = [0_i64; 2];
            let [stride, by] = [stride, by].map(Argument::scalar);
            call(&mut [stride, by, Argument::input(&x), Argument::output(&mut y)]).map(|_| y)
        };
        let fresh = &*Box::leak(Box::new(Function::new("f", |_| parse(SOURCE))));
        assert_eq!(
            run(&|args| fresh.call(&[], args)),
            run(&|args| symbolic.call(args)),
            "{stride}, {by}"
        );
    }
}

#[test]
fn a_zero_does_not_hide_the_size_that_it_multiplies() {
    static FILL: Function = Function::new("fill", |_| {
        parse("fn fill<D>(heads: i64, y: &mut Buffer<i64, { heads * D }>) { y.compute(|i| i); }")
    });
    for (heads, length) in (2..12).map(|length| (1, length)).chain([(0, 0)]) {
        let mut y = vec![0_i64; length];
        let args = &mut [Argument::scalar(heads as i64), Argument::output(&mut y)];
        FILL.call(&[], args).unwrap();
        assert!(y.into_iter().eq(0..length as i64));
    }
}

#[test]
fn a_schedule_that_does_not_compile_is_blamed_and_the_call_still_runs() {
    use super::instance::compile_or_fall_back;
    use tir_core::{ErrorKind, schedule::Schedule};

    let source = "fn f(y: &mut Buffer<i64, 5000>) { y.compute(|i| i); }";
    let plain = Schedule::new(parse(source).unwrap());
    let mut unrolled = plain.clone();
    let [i] = unrolled.get_loops("y").unwrap();
    unrolled.unroll(i).unwrap();

    let mut blamed = None;
    let blame = |cause: tir_core::Error| blamed = Some(cause.kind());
    let kernel = compile_or_fall_back(&unrolled, &plain, Target::host(), blame).unwrap();
    assert_eq!(blamed, Some(ErrorKind::Limit));
    let mut y = vec![0_i64; 5000];
    kernel.call(&mut [Argument::output(&mut y)]).unwrap();
    assert!(y.into_iter().eq(0..5000));

    // A program that does not compile as written is refused, and that is no fault of tir's.
    let blame = |cause| panic!("{cause}");
    assert!(compile_or_fall_back(&unrolled, &unrolled, Target::host(), blame).is_err());
}

#[test]
fn an_argument_that_varies_is_compiled_as_a_size_and_still_wraps_beyond_that() {
    static ROWS: Function = Function::new("rows", |_| {
        parse(
            "fn rows(n: usize, x: &[i64; 900], y: &mut [i64; 30]) -> i64 {
                for i in 0..n.min(30) { y[i] = (0..n.min(30)).map(|j| x[i * n.min(30) + j]).sum(); }
                (n as i64).wrapping_mul(1 << 60)
            }",
        )
    });
    let x: Vec<i64> = (0..900).collect();
    for n in (0..40).chain([1 << 20, (1 << 20) + 1, i64::MAX, -1, 7]) {
        let (mut y, width) = ([0_i64; 30], (n as u64).min(30) as usize);
        let args = &mut [
            Argument::scalar(n),
            Argument::input(&x),
            Argument::output(&mut y),
        ];
        assert_eq!(
            ROWS.call(&[], args),
            Ok(Some(n.wrapping_mul(1 << 60).into()))
        );
        assert!((0..width).all(|i| y[i] == x[i * width..][..width].iter().sum::<i64>()));
    }
    // Five values, then the counts, then all others.
    assert_eq!(compilations(&ROWS), 7);
}
