//! A typed call skips the general checks where it can. It must still do just what they would.

use tir::__private::{Function, Passed, call_directly};
use tir::schedule::Schedule;
use tir::syntax::parse;
use tir::{Argument, Input, Kernel, Output, Target, View, ViewMut, bf16, f16, tir};

tir! {
    fn same<T: Numeric>(value: T, y: &mut Buffer<T, 1>) -> T {
        y[0] = value;
        value
    }

    fn differ(a: bool, b: bool) -> bool {
        a != b
    }

    fn length(x: &[f32], more: usize) -> usize {
        x.len() + more
    }

    fn total<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {
        y.compute(|i| (0..N).map(|j| x[[i, j]]).sum());
    }
}

/// Each body is valid only if the arguments fit, and shows what every size was taken to be.
const SIGNATURES: [&str; 8] = [
    "<M, N>(n: i64, x: &Buffer<i64, M, N>, y: &mut Buffer<i64, M>)",
    "<N>(n: i64, x: &Buffer<i64, N, N>, y: &mut Buffer<i64, N>)",
    "<N>(n: i64, x: &Buffer<i64, { N + 1 }, 2>, y: &mut Buffer<i64, N>)",
    "<M, N>(n: i64, x: &Buffer<i64, M, N>, y: &mut Buffer<i64, { 2 * N - 1 }>)",
    "<N>(n: i64, x: &Buffer<i64, n, N>, y: &mut Buffer<i64, { n + 1 }>)",
    "(n: i64, x: &Buffer<i64, 2, 3>, y: &mut Buffer<i64, 2>)",
    // These two have no direct call, except with their sizes fixed.
    "<M, N>(n: i64, x: &Buffer<i64, M, N>, y: &mut Buffer<i64, { M * N }>)",
    "<M, N>(n: i64, x: &Buffer<i64, M, { N + 1 }>, y: &mut Buffer<i64, M>)",
];

fn source(signature: &str) -> String {
    let body = "let (rows, columns) = x.dim(); let last = x[[rows - 1, columns - 1]];
        y.compute(|i| x[[n / 2, 0]] + last * 100 + columns * 10 + i); rows";
    format!("fn f{signature} -> i64 {{ {body} }}")
}

type Outcome = tir::Result<(i64, Vec<i64>)>;

/// Gives `call` every combination of a few small arguments, most of which do not fit.
fn outcomes(
    mut call: impl FnMut(i64, &View<i64, 2>, &mut Vec<i64>) -> Option<tir::Result<i64>>,
) -> Vec<Option<Outcome>> {
    let data: Vec<i64> = (1..=20).collect();
    let mut all = Vec::new();
    for case in 0..5 * 4 * 4 * 5 * 2 {
        let (rows, columns, length) = (case / 5 % 4, case / 20 % 4, case / 80 % 5);
        let n = [0, 1, 2, -1, i64::MIN][case % 5];
        let x = View::new(&data[..rows * columns + case / 400], [rows, columns]);
        let mut y = vec![0; length];
        all.push(call(n, &x, &mut y).map(|result| Ok((result?, y))));
    }
    all
}

fn erased(result: tir::Result<Option<tir::ir::Number>>) -> Option<tir::Result<i64>> {
    Some(result.map(|number| number.unwrap().to_int() as i64))
}

macro_rules! passed {
    () => { () };
    ($how:ident $value:expr $(, $hows:ident $values:expr)*) => {
        (Passed::$how($value), passed!($($hows $values),*))
    };
}

#[test]
fn a_direct_call_agrees_with_the_checked_one_or_declines() {
    for (at, signature) in SIGNATURES.into_iter().enumerate() {
        let kernel = Kernel::compile(&parse(&source(signature)).unwrap(), Target::host()).unwrap();
        let direct = outcomes(|n, x, y| {
            call_directly::<_, 9>(&kernel, passed!(scalar n, input x, output y))
        });
        let checked = outcomes(|n, x, y| {
            erased(kernel.call(&mut [Argument::scalar(n), x.as_input(), y.as_output()]))
        });
        for (direct, checked) in direct.into_iter().zip(checked) {
            let has_run = matches!(&checked, Some(Ok((_, y))) if !y.is_empty());
            match direct {
                Some(_) => assert_eq!(direct, checked, "{signature}"),
                None => assert!(!has_run || at >= 6, "{signature} declines {checked:?}"),
            }
        }
    }
}

#[test]
fn a_direct_call_declines_other_types_ranks_and_counts() {
    let module = parse("fn f<N>(a: i32, y: &mut Buffer<i32, N>) { y.fill(a); }").unwrap();
    let kernel = Kernel::compile(&module, Target::host()).unwrap();
    macro_rules! runs {
        ($($args:tt)*) => { call_directly::<(), 9>(&kernel, passed!($($args)*)).is_some() };
    }
    assert!(runs!(scalar 1_i32, output &mut [0_i32; 4]));
    assert!(!runs!(scalar 1_i32, input &[0_i32; 4]));
    assert!(!runs!(scalar 1_i32, output &mut [0_i8; 4]));
    assert!(!runs!(scalar 1_i32, output &mut ViewMut::new(&mut [0_i32; 4], [4, 1])));
    assert!(!runs!(scalar 1_i32, scalar 1_i32));
    assert!(!runs!(scalar 1_u32, output &mut [0_i32; 4]));
    assert!(!runs!(scalar 1_i32));
}

#[test]
fn a_plain_call_that_is_direct_agrees_with_the_checked_one() {
    macro_rules! functions {
        ($($at:literal)+) => { [$(Function::new("f", |_| parse(&source(SIGNATURES[$at])))),+] };
    }
    static FUNCTIONS: [Function; 4] = functions!(2 4 6 7);
    for (at, function) in FUNCTIONS.iter().enumerate() {
        let checked = outcomes(|n, x, y| {
            erased(function.call(&[], &mut [Argument::scalar(n), x.as_input(), y.as_output()]))
        });
        let direct = outcomes(|n, x, y| {
            function.call_directly::<_, 9>(&[], passed!(scalar n, input x, output y))
        });
        assert!(at >= 2 || direct.iter().any(|it| matches!(it, Some(Ok(_)))));
        for (direct, checked) in direct.into_iter().zip(checked) {
            assert!(
                direct.is_none() || direct == checked,
                "{direct:?} {checked:?}"
            );
        }
    }
}

#[test]
fn every_type_goes_in_and_comes_back() -> tir::Result<()> {
    macro_rules! check {
        ($($value:expr),+) => {$(
            let mut y = [Default::default()];
            assert_eq!((same($value, &mut y)?, y), ($value, [$value]));
        )+};
    }
    // The first round compiles, and the second is direct.
    for _ in 0..2 {
        check!(
            -3_i8,
            -3_i16,
            -3_i32,
            i64::MIN,
            200_u8,
            u16::MAX,
            u32::MAX,
            u64::MAX
        );
        check!(
            f16::from_f32(-1.5),
            bf16::from_f32(-1.5),
            -1.5_f32,
            -1e300_f64
        );
        assert_eq!([differ(true, false)?, differ(true, true)?], [true, false]);
        assert_eq!(length(&[0.0; 3], 4)?, 7);
    }
    Ok(())
}

#[test]
fn a_call_with_too_much_for_the_short_way_takes_the_long_one() -> tir::Result<()> {
    macro_rules! check {
        ($rank:literal, $ty:ty, $first:tt: $($name:ident)+) => {{
            tir! {
                fn add($($name: &$ty),+) -> i32 { 0 $(+ $name[$first])+ }
            }
            $(let $name = View::new(&[1], [1; $rank]);)+
            [add($(&$name),+)?, add($(&$name),+)?]
        }};
    }
    let dimensions = check!(4, Buffer<i32, 1, 1, 1, 1>, [0, 0, 0, 0]: a b c d e f g h i);
    let arguments = check!(1, Buffer<i32, 1>, 0: a b c d e f g h i j k l m n o p q r s t u v w x y z aa ab ac ad ae af ag);
    assert_eq!((dimensions, arguments), ([9; 2], [33; 2]));
    Ok(())
}

#[test]
fn a_call_keeps_its_bits_once_its_size_has_varied() -> tir::Result<()> {
    let x: Vec<f32> = (1..=3000).map(|at| 1.0 / at as f32).collect();
    let call = |columns: usize| {
        let mut y = [0.0; 3];
        total(&View::new(&x[..3 * columns], [3, columns]), &mut y).unwrap();
        y.map(f32::to_bits)
    };
    let lengths = || (0..20).map(|step| 100 + 37 * step).chain(0..20);
    let first: Vec<_> = lengths().map(call).collect();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..20).for_each(|_| assert!(lengths().map(call).eq(first.clone()))));
        }
    });
    Ok(())
}

#[test]
fn an_array_that_misstates_itself_is_refused_every_time() -> tir::Result<()> {
    /// It claims to be an output, and gives an input.
    struct ReadOnly([f32; 2]);

    impl Output<f32, 1> for ReadOnly {
        fn as_output(&mut self) -> Argument<'_> {
            Argument::input(&self.0)
        }
    }

    let kernel = total::compile(&Schedule::new(total::ir()), Target::host())?;
    let (x, mut y) = ([1.0; 4], [0.0; 2]);
    kernel.call(&View::new(&x, [2, 2]), &mut y)?;
    assert!(
        kernel
            .call(&View::new(&x, [2, 2]), &mut ReadOnly(y))
            .is_err()
    );
    for shape in [[2, 3], [2, (1 << 63) + 2], [2, 1]] {
        assert!(kernel.call(&View::new(&x, shape), &mut y).is_err());
    }
    assert!(
        kernel
            .call(&[[1.0]; 3], &mut ViewMut::new(&mut y, [3]))
            .is_err()
    );
    Ok(())
}
