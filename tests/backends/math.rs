//! The error of the inline functions, over the whole range.

use tir::ir::{Math, Number};
use tir::{Argument, Kernel, Target};
use tir_core::ext::*;

use crate::harness::{LENGTHS, TARGETS, program};

/// The documented bound, in units in the last place.
const MOST_ULP: f64 = 4.0;

/// Every float is tried when `TIR_MATH_STEP` is 1.
fn step() -> usize {
    std::env::var("TIR_MATH_STEP").map_or(104_729, |step| step.parse().unwrap())
}

fn edges() -> Vec<f32> {
    let sizes = [
        0.0,
        1e-45,
        f32::MIN_POSITIVE,
        0.5,
        1.0,
        2.0,
        3.0,
        88.72,
        88.73,
        103.9,
        128.0,
        149.5,
        f32::MAX,
        f32::INFINITY,
        f32::NAN,
    ];
    sizes.into_iter().flat_map(|size| [size, -size]).collect()
}

fn ulp_error(found: f32, exact: f64) -> f64 {
    let rounded = exact as f32;
    if !rounded.is_finite() || !found.is_finite() || exact == 0.0 {
        let is_same = found.to_bits() == rounded.to_bits() || (found.is_nan() && rounded.is_nan());
        return if is_same { 0.0 } else { f64::INFINITY };
    }
    let ulp = f64::from(rounded.abs()) - f64::from(rounded.abs().next_down());
    (f64::from(found) - exact).abs() / ulp
}

fn check(function: Math, xs: &[f32], ys: &[f32]) {
    let operand = if function.arity() == 2 { "y[i]" } else { "" };
    let kernel = program(&format!(
        "fn f<N>(x: &Buffer<f32, N>, y: &Buffer<f32, N>, out: &mut Buffer<f32, N>) {{
            #[vectorize] for i in 0..N {{ out[i] = x[i].{function}({operand}); }}
        }}"
    ));
    let text = kernel.lowered(16).unwrap().module.to_string();
    assert!(
        function == Math::Sqrt || !text.contains(&format!(".{function}(")),
        "{text}"
    );
    let exact = xs.iter().zip(ys).map(|(&x, &y)| {
        let operands = [x, y].map(|operand| Number::from(f64::from(operand)));
        Number::math(function, &operands[..function.arity()])
            .unwrap()
            .to_float()
    });
    let exact: Vec<f64> = exact.collect();
    for target in TARGETS
        .iter()
        .copied()
        .chain([Target::host().with_strict_math(true)])
    {
        let (compiled, mut out): (Kernel, _) = (kernel.compile(target), vec![0.0f32; xs.len()]);
        compiled
            .call(&mut [
                Argument::input(xs),
                Argument::input(ys),
                Argument::output(&mut out),
            ])
            .unwrap();
        let errors = out
            .iter()
            .zip(&exact)
            .map(|(&found, &exact)| ulp_error(found, exact));
        let (at, worst) = errors
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap();
        println!("{function} on {target}: {worst:.2} ulp");
        assert!(
            worst <= MOST_ULP,
            "{target}: {function}({:e}, {:e}) is {:e}, not {:e}",
            xs[at],
            ys[at],
            out[at],
            exact[at]
        );
    }
}

fn whole_range(function: Math, extra: impl IntoIterator<Item = f32>) {
    let spread = (0..=u32::MAX).step_by(step()).map(f32::from_bits);
    let near_zero = (-4000..4000).map(|at| at as f32 * 0.00271);
    let xs: Vec<f32> = spread
        .chain(near_zero)
        .chain(edges())
        .chain(extra)
        .collect();
    xs.chunks(1 << 26).for_each(|xs| check(function, xs, xs));
}

#[test]
fn exponentials() {
    for function in [Math::Exp, Math::Exp2, Math::Sigmoid, Math::Tanh, Math::Erf] {
        whole_range(function, (-1600..1400).map(|at| at as f32 * 0.1));
    }
}

#[test]
fn logarithms_and_roots() {
    for function in [Math::Ln, Math::Log2, Math::Sqrt, Math::Rsqrt] {
        whole_range(
            function,
            (-500..500).map(|at| 1.0 + at as f32 * f32::EPSILON),
        );
    }
}

#[test]
fn sines_are_accurate_near_their_zeros() {
    // The float that is nearest of all to a multiple of π/2.
    let hardest = 7.729_179e28;
    for function in [Math::Sin, Math::Cos] {
        let multiples =
            (0..3000).map(|at| (f64::from(at * 31) * std::f64::consts::FRAC_PI_2) as f32);
        whole_range(function, multiples.chain([hardest]));
    }
}

#[test]
fn powers() {
    let mut pairs: Vec<(f32, f32)> = edges()
        .into_iter()
        .flat_map(|x| edges().into_iter().map(move |y| (x, y)))
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for x in (0..=u32::MAX).step_by(step().max(97)).map(f32::from_bits) {
        // Exponents that spread the results over the whole range.
        let y = (random.f32() * 300.0 - 160.0) / x.abs().log2();
        pairs.push((x, if x < 0.0 { y.round() } else { y }));
    }
    let (xs, ys): (Vec<f32>, Vec<f32>) = pairs.into_iter().unzip();
    check(Math::Pow, &xs, &ys);
}

#[test]
fn double_precision() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut xs: Vec<f64> = edges().into_iter().map(f64::from).collect();
    xs.extend([
        5e-324,
        f64::MIN_POSITIVE,
        f64::MAX,
        709.78,
        709.79,
        -745.1,
        -745.2,
        1023.99,
        1024.0,
        -1074.0,
    ]);
    // Angles are in order of size, so that the huge ones share no vector with the others.
    xs.extend((0..4000).map(|at| f64::from(at * 157) * std::f64::consts::FRAC_PI_2));
    xs.extend((-200..200).map(|at| 1.0 + f64::from(at) * f64::EPSILON));
    for scale in [1e-9, 1.0, 4.0, 40.0, 1100.0, 1e6] {
        xs.extend((0..4000).map(|_| (2.0 * random.f64() - 1.0) * scale));
    }
    xs.extend((0..4000).map(|_| f64::from_bits(random.u64(..))));

    use Math::*;
    for function in [Exp, Exp2, Sigmoid, Tanh, Erf, Ln, Log2, Sin, Cos] {
        let kernel = program(&format!(
            "fn f<N>(x: &mut Buffer<f64, N>) {{ #[vectorize] for i in 0..N {{ x[i] = x[i].{function}(); }} }}"
        ));
        for target in TARGETS
            .iter()
            .copied()
            .chain([Target::host().with_strict_math(true)])
        {
            let (mut out, mut worst) = (xs.clone(), 0);
            kernel
                .compile(target)
                .call(&mut [Argument::output(&mut out)])
                .unwrap();
            for (&x, found) in xs.iter().zip(out) {
                let wanted = Number::math(function, &[x.into()]).unwrap().to_float();
                let apart = found.to_bits().abs_diff(wanted.to_bits());
                worst = worst.max(if found.is_nan() && wanted.is_nan() {
                    0
                } else {
                    apart
                });
                assert!(
                    worst <= MOST_ULP as u64,
                    "{target}: {function}({x:e}) is {found:e}, not {wanted:e}"
                );
            }
            println!("{function} in f64 on {target}: {worst} ulp");
        }
    }
}

/// Checks `x / divisor` in vectors of `$ty` against Rust's, bit for bit.
macro_rules! check_quotients {
    ($ty:ident, $dividends:expr) => {
        let extremes = [$ty::MAX, $ty::MIN].into_iter();
        let xs: Vec<$ty> = (extremes.chain(edges().into_iter().map($ty::from)))
            .chain((0..3000).flat_map(|bits| [$ty::from_bits(bits), -$ty::from_bits(bits)]))
            .chain($dividends)
            .collect();
        for divisor in [3.0, 6.0, 7.0, 9.0, 255.0, 65_535.0, -3.0, 1.5, 2.0, -0.25, 16_777_216.0] {
            let kernel = program(&format!(
                "fn f<N>(x: &mut Buffer<{}, N>) {{ #[vectorize] for i in 0..N {{ x[i] /= {divisor:?}; }} }}",
                stringify!($ty)
            ));
            for &target in TARGETS.iter() {
                let mut out = xs.clone();
                let compiled = kernel.compile(target);
                compiled.call(&mut [Argument::output(&mut out)]).unwrap();
                for (x, found) in xs.iter().zip(out) {
                    let wanted = x / divisor;
                    assert!(
                        found.to_bits() == wanted.to_bits() || (found.is_nan() && wanted.is_nan()),
                        "{target}: {x:e} / {divisor} is {found:e}, not {wanted:e}"
                    );
                }
            }
        }
    };
}

#[test]
fn quotients_by_constants_are_exact() {
    check_quotients!(f32, (0..=u32::MAX).step_by(step()).map(f32::from_bits));
    let mut random = fastrand::Rng::with_seed(3);
    let any_or_tiny = |at: u32| f64::from_bits(random.u64(..) >> (at % 2 * 9));
    check_quotients!(f64, (0..20_000).map(any_or_tiny));
}

#[test]
fn other_functions_and_types_agree_with_the_interpreter() {
    let formula = "x[i].exp() + x[i].sin() * x[i].tanh() + x[i].atan() + (x[i].abs() + 1.0).ln().powf(x[i].abs()) + x[i].abs().ln_1p()";
    for (ty, tolerance) in [("f16", 1e-2), ("bf16", 5e-2), ("f32", 1e-5), ("f64", 1e-13)] {
        let source = format!(
            "fn f(x: &mut Buffer<{ty}, 21>) {{
                for i in 0..5 {{ x[i] = {formula}; }}
                #[vectorize] for i in 5..21 {{ x[i] = {formula}; }}
            }}"
        );
        program(&source).within(tolerance).agrees(&[&[]]);
    }
}

#[test]
fn a_polynomial_works_on_two_registers_in_a_reduction_too() {
    let source = "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) -> f32 {
        let mut total = 0.0;
        #[vectorize] for i in 0..N { y[i] = x[i].exp(); total += y[i]; }
        total
    }";
    let kernel = program(source).within(1e-5);
    assert_eq!(kernel.lowered(64).unwrap().notes[0].lanes, 32);
    kernel.agrees(LENGTHS);
}
