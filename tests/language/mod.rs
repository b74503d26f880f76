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
                    let interpreted = super::$name::compile(&tir::schedule::Schedule::new(ir), tir::Target::interpreter())?;
                    let mut outcomes = [const { Vec::new() }; 3];
                    for (way, outcomes) in outcomes.iter_mut().enumerate() {
                        for ($($param,)*) in $cases {
                            let result = match way {
                                0 => rust($($param),*),
                                1 => interpreted.call($($param),*)?,
                                _ => super::$name($($param),*)?,
                            };
                            outcomes.push(format!("{result:?} {:?}", ($(&$param,)*)));
                        }
                    }
                    assert_eq!(outcomes[1], outcomes[0], "interpreted");
                    assert_eq!(outcomes[2], outcomes[0], "compiled");
                    Ok(())
                }
            )+
        }
    };
}

mod effects;
mod failures;
mod halves;
mod helpers;
mod hygiene;
mod iterators;
mod kernels;
mod numbers;
mod ranges;
mod records;
mod sizes;
mod statements;
mod surroundings;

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
