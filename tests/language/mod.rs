//! Kernels written in `tir!` and run by the plain call, against the same thing in plain Rust.

// Generated code raises no warnings.
#![deny(unused, nonstandard_style)]

/// Makes each function both a kernel and a Rust function, and tests that they agree on `$cases`.
macro_rules! same_as_rust {
    ($(helpers { $($helper:item)+ })? $(fn $name:ident($($param:ident: $ty:ty),*) -> $result:ty $body:block for $cases:expr;)+) => {
        tir::tir! { $($(#[private] $helper)+)? $(fn $name($($param: $ty),*) -> $result $body)+ }

        mod same_as_rust {
            use super::*;
            $($(#[allow(clippy::all)] $helper)+)?
            $(
                #[test]
                fn $name() -> tir::Result<()> {
                    fn rust($($param: $ty),*) -> $result $body
                    let interpreted = super::$name::compile(&tir::schedule::Schedule::new(super::$name::ir()), tir::Target::interpreter())?;
                    $crate::language::assert_prints_and_parses(&super::$name::ir())?;
                    for case @ ($($param,)*) in $cases {
                        let expected = format!("{:?}", rust($($param),*));
                        assert_eq!(format!("{:?}", interpreted.call($($param),*)?), expected, "interpreted on {case:?}");
                        assert_eq!(format!("{:?}", super::$name($($param),*)?), expected, "compiled on {case:?}");
                    }
                    Ok(())
                }
            )+
        }
    };
}

/// Makes each function both a kernel and a Rust function. Tests that they give the same results and
/// leave the same arguments, and that the kernel's text parses to the same IR.
macro_rules! same_effects_as_rust {
    ({ $($item:tt)* } $(fn $name:ident($($param:ident: $ty:ty),*) -> $result:ty $body:block for $cases:expr;)+) => {
        tir::tir! { $($item)* $(fn $name($($param: $ty),*) -> $result $body)+ }

        mod same_effects {
            use super::*;
            $(
                #[test]
                fn $name() -> tir::Result<()> {
                    fn rust($($param: $ty),*) -> $result $body
                    let ir = super::$name::ir();
                    let again = tir::syntax::parse(&ir.to_string())?;
                    assert_eq!(tir::ir::structural_equal(&ir, &again), Ok(()), "{ir}");
                    let plain = tir::schedule::Schedule::new(ir);
                    // None is Rust, and then comes the plain call.
                    let mut ways = vec![None, Some(None)];
                    for target in $crate::language::targets() {
                        ways.push(Some(Some(super::$name::compile(&plain, target)?)));
                    }
                    let mut expected = None;
                    for way in ways {
                        let mut outcomes = Vec::new();
                        for ($($param,)*) in $cases {
                            let result = match &way {
                                None => rust($($param),*),
                                Some(None) => super::$name($($param),*)?,
                                Some(Some(kernel)) => kernel.call($($param),*)?,
                            };
                            outcomes.push(format!("{result:?} {:?}", ($(&$param,)*)));
                        }
                        assert_eq!(&outcomes, expected.get_or_insert_with(|| outcomes.clone()), "{way:?}");
                    }
                    Ok(())
                }
            )+
        }
    };
}

/// Makes each body both a kernel and a Rust function of two slices and a count, and tests that they agree.
macro_rules! on_slices {
    (|$x:ident, $n:ident, $y:ident| $($name:ident $body:block)+) => {
        tir::tir! { $(fn $name($x: &[i32], $n: usize, $y: &mut [i32]) -> i64 $body)+ }

        mod on_slices {
            #[allow(unused_imports)]
            use super::*;
            $(
                #[test]
                fn $name() -> tir::Result<()> {
                    #[allow(unused_variables, clippy::all)]
                    fn rust($x: &[i32], $n: usize, $y: &mut [i32]) -> i64 $body
                    crate::language::agree_on_slices(super::$name::ir(), rust, |x, n, y| super::$name(x, n, y))
                }
            )+
        }
    };
}

mod axes;
mod bits;
#[cfg(feature = "num-complex")]
mod complex;
mod constants;
mod effects;
mod failures;
mod halves;
mod helpers;
mod hygiene;
mod iterators;
mod kernels;
mod linking;
mod methods;
mod moves;
mod numbers;
mod options;
mod ordinary;
mod quantised;
mod ranges;
mod records;
mod sizes;
mod slices;
mod statements;
mod surroundings;
mod tables;
mod traits;

use tir::ir::Number;
use tir_testing::Tolerance;

fn assert_prints_and_parses(module: &tir::ir::Module) -> tir::Result<()> {
    let again = tir::syntax::parse(&module.to_string())?;
    assert!(
        tir::ir::structural_equal(module, &again).is_ok(),
        "{module}"
    );
    Ok(())
}

/// The interpreter, and C if there is a compiler.
fn targets() -> Vec<tir::Target> {
    tir_testing::available([
        tir::Target::interpreter(),
        #[cfg(feature = "c")]
        tir::Target::c(),
    ])
}

/// Every ordered pair of `values`.
fn pairs<T: Copy>(values: &[T]) -> Vec<(T, T)> {
    values
        .iter()
        .flat_map(|&a| values.iter().map(move |&b| (a, b)))
        .collect()
}

/// Values between -2 and 2 that follow no pattern.
fn noise(len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.f32() * 4.0 - 2.0).collect()
}

#[track_caller]
fn assert_close(found: &[f32], expected: impl IntoIterator<Item = f32>) {
    let found: Vec<Number> = found.iter().copied().map(Number::from).collect();
    let expected: Vec<Number> = expected.into_iter().map(Number::from).collect();
    let at = Tolerance::Relative(1e-4).first_difference(&found, &expected);
    assert_eq!(at, None, "\n   found {found:?}\nexpected {expected:?}");
}

/// Checks that `ir` prints and parses, and that it gives what `rust` does, or fails where that panics: in the
/// interpreter, in C, under the automatic schedule, and once in the `plain` call, which compiles for each size.
fn agree_on_slices(
    ir: tir::ir::Module,
    rust: fn(&[i32], usize, &mut [i32]) -> i64,
    plain: fn(&[i32], usize, &mut [i32]) -> tir::Result<i64>,
) -> tir::Result<()> {
    use tir::{Argument, Kernel, Target};
    tir::ir::structural_equal(&ir, &tir::syntax::parse(&ir.to_string())?)?;
    let mut schedule = tir::schedule::Schedule::new(ir);
    let as_written = |target| Kernel::compile(&schedule, target);
    let mut kernels: Vec<_> = targets()
        .into_iter()
        .map(as_written)
        .collect::<tir::Result<_>>()?;
    schedule.auto(&Target::host().machine())?;
    kernels.push(Kernel::compile(&schedule, Target::host())?);
    let (mut random, mut results) = (fastrand::Rng::with_seed(1), 0);
    let cases = [13, 0, 1, 2, 3, 6, 8, 24]
        .into_iter()
        .flat_map(|len| [2, 0, 1, 3, 5].map(|n| (len, n)));
    for (case, (len, n)) in cases.enumerate() {
        let [x, start] =
            [len, len + n % 2].map(|len| Vec::from_iter((0..len).map(|_| random.i32(-5..10))));
        let mut y = start.clone();
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| rust(&x, n, &mut y)));
        let expected = outcome
            .map(|result| (result, y))
            .map_err(|_| tir::ErrorKind::Fault);
        for kernel in kernels.iter().map(Some).chain((case == 0).then_some(None)) {
            let mut y = start.clone();
            let result = match kernel {
                Some(kernel) => kernel
                    .call(&mut [
                        Argument::input::<i32, 1>(&x),
                        Argument::scalar(n),
                        Argument::output::<i32, 1>(&mut y),
                    ])
                    .map(|result| result.map_or(0, |it| it.to_int() as i64)),
                None => plain(&x, n, &mut y),
            };
            assert_eq!(
                result
                    .map(|result| (result, y))
                    .map_err(|error| error.kind()),
                expected,
                "on {x:?} and {n}"
            );
        }
        results += usize::from(expected.is_ok());
    }
    assert!(results >= 5, "too few results");
    Ok(())
}
