//! How `tir!` fits into the Rust around it.

use std::f32::consts::PI;

use tir::schedule::Schedule;
use tir::{Result, Target, f16, tir};

const TILE: usize = 4;
const GAIN: f32 = 0.5;
const CLIPS: bool = true;

mod limits {
    pub const CEILING: u8 = 200;
}

tir! {
    const HALF: usize = TILE / 2;

    fn constants<G>(x: &Buffer<u8, {G * TILE}>, y: &mut Buffer<f32, G, HALF>) {
        y.compute(|g, h| {
            let value = x[g * TILE + h * HALF];
            let value = if CLIPS { value.min(limits::CEILING) } else { value };
            value as f32 * GAIN + (TILE + 1) as f32 + PI.floor()
        });
    }

    #[private]
    fn square<U: Numeric>(x: U) -> U {
        x * x
    }

    fn norm<T: Float, N>(x: &Buffer<T, N>) -> T {
        ((0..N).map(|i| square(x[i])).sum::<T>() * 0.25).sqrt()
    }

    fn peak<T, N>(x: &Buffer<T, N>, offset: T) -> T where T: Numeric {
        (0..N).map(|i| x[i]).max() + offset * 2
    }

    fn convert<A: Integer, B: Float, const N: usize>(x: &Buffer<A, N>, y: &mut Buffer<B, N>) {
        y.compute(|i| square(x[i] as B) + square(i) as B);
    }

    #[cfg(test)]
    #[private]
    fn chosen() -> i32 { 1 }

    #[cfg(not(test))]
    #[private]
    fn chosen() -> i32 { this is not even checked }

    /// Attributes that Rust knows are passed on.
    #[inline]
    fn configured() -> i32 {
        let mut total = chosen();
        #[cfg(any(test, unix))]
        { total += 10; }
        #[cfg(any())]
        { total += 100; }
        total
    }

    fn r#match<Größe>(r#in: &Buffer<f64, Größe>, höhe: f64, A: f64) -> f64 {
        let r#type = compute([Größe], |größe| r#in[größe] * höhe);
        r#type.iter().sum::<f64>() + A
    }
}

macro_rules! elementwise {
    ($name:ident: $ty:ty, $len:expr, |$x:ident| $value:expr) => {
        tir! {
            fn $name(input: &Buffer<$ty, $len>, output: &mut Buffer<$ty, $len>) {
                output.compute(|i| {
                    let $x = input[i];
                    ($value * 2 as $ty).min(<$ty>::MAX)
                });
            }
        }
    };
}
elementwise!(doubled_successor: i16, 2, |x| x + 1);
elementwise!(doubled_root: f64, { 1 + 1 }, |x| x.sqrt());

#[test]
fn constants_of_the_module() -> Result<()> {
    let mut y = [[0.0; HALF]; 2];
    constants(
        &[2, 0, 255, 0, 4, 0, 6, 0],
        &mut tir::ViewMut::new(y.as_flattened_mut(), [2, 2]),
    )?;
    assert_eq!(y, [[9.0, 108.0], [10.0, 11.0]]);
    Ok(())
}

#[test]
fn generic_element_types() -> Result<()> {
    assert_eq!(norm(&[6.0_f32, 8.0])?, 5.0);
    assert_eq!(
        norm(&[f16::from_f32(6.0), f16::from_f32(8.0)])?,
        f16::from_f32(5.0)
    );
    assert_eq!(peak(&[-9_i8, -5], 1)?, -3);
    assert_eq!(peak(&[-9.0, -5.5], 1.0)?, -3.5);
    let mut y = [0.0_f64; 2];
    convert(&[20_u8, 30], &mut y)?;
    assert_eq!(y, [400.0, 901.0]);
    let compiled = norm::compile::<f64>(&Schedule::new(norm::ir::<f64>()), Target::host())?;
    assert_eq!(compiled.call(&[2.0])?, 1.0);
    Ok(())
}

#[test]
fn cfg_on_functions_and_statements() -> Result<()> {
    assert_eq!(configured()?, 11);
    Ok(())
}

#[test]
fn keywords_and_other_alphabets_as_names() -> Result<()> {
    assert_eq!(r#match(&[1.0, 2.0], 2.0, 0.5)?, 6.5);
    assert!(
        r#match::ir()
            .to_string()
            .starts_with("pub fn r#match<Größe>(r#in: ")
    );
    Ok(())
}

#[test]
fn inside_macro_rules() -> Result<()> {
    let (mut whole, mut real) = ([0; 2], [0.0; 2]);
    doubled_successor(&[1, -4], &mut whole)?;
    doubled_root(&[9.0, 4.0], &mut real)?;
    assert_eq!((whole, real), ([4, -6], [6.0, 4.0]));
    Ok(())
}

#[test]
fn inside_a_function() -> Result<()> {
    const STEP: u32 = 3;
    tir! {
        fn next(x: u32) -> u32 { x + STEP }
    }
    assert_eq!(next(4)?, 7);
    Ok(())
}

mod attributes {
    #![deny(unfulfilled_lint_expectations)]

    tir::tir! {
        /// Doc comments are attributes too, and take the same way.
        #[deprecated = "use `1`"]
        fn one() -> i32 { 1 }
    }

    #[test]
    #[expect(deprecated)]
    fn reach_the_function() {
        assert_eq!(one(), Ok(1));
    }
}
