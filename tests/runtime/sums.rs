//! Sums and products of floats in a plain call: how accurate they are, and that they repeat.

use tir::schedule::Schedule;
use tir::{Argument, Kernel, Target, View, ViewMut, bf16, syntax, tir};

use crate::{matmul, tiers};

tir! {
    fn repeated(value: f32, rows: i64, columns: i64) -> f32 {
        let mut total = 0.0;
        for _ in 0..rows {
            for j in 0..columns {
                total += if j < 0 { 0.0 } else { value };
            }
        }
        total
    }

    fn repeated_from(value: f32, first: i64, count: i64) -> f32 {
        let mut total = 0.0;
        for i in 0..count {
            if i >= first && i % 3 != 0 {
                total += value;
            }
        }
        total
    }

    fn column_means<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, N>) {
        y.compute(|j| (0..M).map(|i| x[[i, j]]).sum::<f32>() / M as f32);
    }

    fn column_sums<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, N>) {
        for i in 0..M {
            for j in 0..N {
                y[j] += x[[i, j]];
            }
        }
    }

    #[private]
    fn until_negative(x: &[f32]) -> f32 {
        let mut total = 0.0;
        for &value in x {
            if value < 0.0 {
                break;
            }
            total += value;
        }
        total
    }

    fn in_a_helper(x: &[f32]) -> f32 {
        until_negative(x)
    }

    #[private]
    fn add(a: f32, b: f32) -> f32 {
        a + b
    }

    fn other_spellings(x: &[f32], y: &mut [f32; 6]) {
        let (mut named, mut first, mut second, mut called, mut chosen) = (0.0, 0.0, 0.0, 0.0, 0.0);
        for &value in x {
            let next = named + value;
            named = next;
            (first, second) = (first + value, second - value);
            called = add(called, value);
            chosen = if value > 0.0 { chosen + value } else { chosen };
        }
        (y[0], y[1], y[2], y[3], y[4]) = (named, first, -second, called, chosen);
        y[5] = x.iter().fold(0.0, |sum, &value| if value.is_nan() { sum } else { sum + value });
    }

    fn two_sums_and_a_peak(x: &[f32], y: &mut [f32; 3]) {
        for &value in x {
            if value < 0.0 {
                return;
            }
            y[0] += value;
            y[1] = y[1].max(value);
            y[2] += value * value;
        }
    }

    fn restarted<M, N>(x: &Buffer<f32, M, N>, restart: i64, y: &mut Buffer<f32, N>) {
        for i in 0..M {
            for j in 0..N {
                if i == restart {
                    y[j] = 0.0;
                }
                y[j] += x[[i, j]];
            }
            if i == M - 1 {
                for j in 0..N {
                    y[j] /= (M - restart) as f32;
                }
            }
        }
    }

    fn total(x: &[f32]) -> f32 {
        x.iter().sum()
    }

    fn product(x: &[f32]) -> f32 {
        x.iter().product()
    }

    fn half_loop(x: &[bf16], y: &mut [bf16; 1]) {
        for &value in x {
            y[0] += value;
        }
    }

    #[strict]
    fn in_order(x: &[f32]) -> f32 {
        let mut total = 0.0;
        for &value in x {
            total += value;
        }
        total
    }
}

#[track_caller]
fn assert_close(found: &[f32], wanted: f64) {
    for &found in found {
        let error = (f64::from(found) / wanted - 1.0).abs();
        assert!(error <= 1e-4, "{found} is not {wanted}");
    }
}

#[test]
fn a_billion_terms_are_accurate() -> tir::Result<()> {
    assert_close(&[repeated(0.1, 1, 1_000_000_000)?], 1e8);
    assert_close(&[repeated(0.1, 3_000_000, 7)?], 2.1e6);
    assert_close(&[repeated_from(0.1, 300, 30_000_300)?], 2e6);
    Ok(())
}

#[test]
fn long_sums_are_accurate_in_every_form() -> tir::Result<()> {
    const ROWS: usize = 1_000_003;
    // More shapes than get code of their own, and rows both narrower and wider than the registers.
    for (rows, columns) in [
        (ROWS, 1),
        (ROWS, 3),
        (ROWS, 16),
        (ROWS, 21),
        (70_001, 300),
        (70_002, 301),
    ] {
        let (x, mut y) = (vec![0.1; rows * columns], vec![0.0; columns]);
        let x = View::new(&x, [rows, columns]);
        column_sums(&x, &mut y)?;
        assert_close(&y, 0.1 * rows as f64);
        column_means(&x, &mut y)?;
        assert_close(&y, 0.1);
    }
    let x = vec![0.1; ROWS];
    assert_close(&[total(&x)?, in_a_helper(&x)?], 0.1 * ROWS as f64);
    Ok(())
}

#[test]
fn long_sums_are_accurate_in_every_spelling() -> tir::Result<()> {
    const TERMS: usize = 1_000_003;
    let (mut x, mut sums) = (vec![0.1; TERMS], [0.0; 6]);
    other_spellings(&x, &mut sums)?;
    assert_close(&sums, 0.1 * TERMS as f64);

    x.extend([-1.0, 7.0]);
    let mut y = [0.0; 3];
    two_sums_and_a_peak(&x, &mut y)?;
    assert_close(&[y[0], y[2] * 10.0], 0.1 * TERMS as f64);
    assert_eq!(y[1], 0.1);

    for restart in [0, 1, 5000] {
        y.fill(9.0);
        restarted(&View::new(&x[..999_999], [333_333, 3]), restart, &mut y)?;
        assert_close(&y, 0.1);
    }
    Ok(())
}

#[test]
fn deep_products_are_accurate() -> tir::Result<()> {
    const DEPTH: usize = 200_003;
    for (rows, columns) in [(1, 1), (2, 520), (13, 19)] {
        let (a, b) = (vec![0.1; rows * DEPTH], vec![1.0; DEPTH * columns]);
        let mut c = vec![0.0; rows * columns];
        matmul(
            &View::new(&a, [rows, DEPTH]),
            &View::new(&b, [DEPTH, columns]),
            &mut ViewMut::new(&mut c, [rows, columns]),
        )?;
        assert_close(&c, 0.1 * DEPTH as f64);
    }
    Ok(())
}

#[test]
fn a_product_that_is_resumed_is_accurate_and_repeats_on_any_threads() -> tir::Result<()> {
    let step =
        "for i in 0..M { for k in 0..K { for j in 0..N { c[[i, j]] += a[[i, k]] * b[[k, j]]; } } }";
    let cases = [
        (step.to_owned(), [2, 520, 40_003], 1),
        (step.to_owned(), [50, 70, 40_003], 1),
        (format!("for _ in 0..400 {{ {step} }}"), [13, 70, 100], 400),
        (
            format!("let mut t = 1.0; while t <= 400.0 {{ {step} t += 1.0; }}"),
            [13, 70, 100],
            400,
        ),
    ];
    for ((body, [m, n, k], times), tier) in cases
        .iter()
        .flat_map(|it| tiers().map(move |tier| (it, tier)))
    {
        let text = format!(
            "fn f<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {{ {body} }}"
        );
        let (a, b) = (vec![0.1_f32; m * k], vec![1.0_f32; k * n]);
        let (a, b) = (View::new(&a, [*m, *k]), View::new(&b, [*k, *n]));
        let result = |target: Target| {
            let mut s = Schedule::new(syntax::parse(&text)?);
            s.specialize([("M", *m as i64), ("N", *n as i64), ("K", *k as i64)])?;
            s.auto(&target.machine())?;
            let mut c = vec![0.0_f32; m * n];
            let mut view = ViewMut::new(&mut c, [*m, *n]);
            let mut args = [
                Argument::input(&a),
                Argument::input(&b),
                Argument::output(&mut view),
            ];
            Kernel::compile(&s, target)?.call(&mut args)?;
            drop(args);
            Ok::<_, tir::Error>(c)
        };
        let alone = result(tier.with_threads(1))?;
        assert_close(&alone, 0.1 * (k * times) as f64);
        assert!(alone == result(tier.with_threads(3))?, "{body} on {tier}");
    }
    Ok(())
}

#[test]
fn only_sums_of_single_and_double_precision_are_reordered() -> tir::Result<()> {
    for pairs in [3200, 1 << 18] {
        assert_eq!(product(&[2.0, 0.5].repeat(pairs))?, 1.0);
        assert_eq!(in_order(&[3e38, -3e38].repeat(pairs))?, 0.0);
    }
    let (ones, mut y) = (vec![bf16::ONE; 4096], [bf16::ZERO]);
    half_loop(&ones, &mut y)?;
    assert_eq!(y[0], ones.iter().fold(bf16::ZERO, |sum, &one| sum + one));
    Ok(())
}

#[test]
fn a_sum_of_negative_zeros_is_negative() -> tir::Result<()> {
    for count in [0, 1, 37, 5000, 1 << 19] {
        let x = vec![-0.0_f32; count];
        assert_eq!(
            total(&x)?.to_bits(),
            x.iter().sum::<f32>().to_bits(),
            "{count}"
        );
    }
    Ok(())
}

#[test]
fn threads_do_not_change_a_sum() -> tir::Result<()> {
    let bodies = [
        "y.fill(grid(M, N).map(|(i, j)| x[[i, j]]).sum());",
        "for i in 0..M { for j in 0..N { y[i % 3] += x[[i, j]]; } }",
        "let mean = compute([M], |i| (0..N).map(|j| x[[i, j]]).sum::<f32>() / N as f32);
        y.compute(|i| (0..N).map(|j| (x[[i, j]] - mean[i]).powi(2)).sum());",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (body, shape) in bodies
        .iter()
        .flat_map(|body| [[5, 70_001], [9001, 37]].map(|it| (body, it)))
    {
        let text =
            format!("fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {{ {body} }}");
        let x: Vec<f32> = (0..shape[0] * shape[1]).map(|_| random.f32()).collect();
        let result = |target: Target| {
            let mut s = Schedule::new(syntax::parse(&text)?);
            s.specialize([("M", shape[0] as i64), ("N", shape[1] as i64)])?;
            s.auto(&target.machine())?;
            let (x, mut y) = (View::new(&x, shape), vec![0.0_f32; shape[0]]);
            Kernel::compile(&s, target)?
                .call(&mut [Argument::input(&x), Argument::output(&mut y)])?;
            Ok::<_, tir::Error>(y)
        };
        let tier = tiers().last().unwrap();
        let alone = result(tier.with_threads(1))?;
        for threads in [2, 7] {
            assert!(
                alone == result(tier.with_threads(threads))?,
                "{body} on {shape:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_strict_sum_keeps_its_order_when_only_one_lane_has_terms() -> tir::Result<()> {
    let mut s = Schedule::new(syntax::parse(
        "#[strict] fn f(x: &Buffer<f32, 3>, y: &mut Buffer<f32, 1>) {
            for k in 0..3 { 'y: { let v = reduce(3, k); init(|| y[0] = 1e8); y[0] += x[v]; } }
        }",
    )?);
    let [k] = s.get_loops("y")?;
    let [lanes, _] = s.split(k, [8, 5])?;
    s.vectorize(lanes)?;
    for tier in tiers() {
        let (x, mut y) = ([3.0_f32; 3], [0.0_f32]);
        Kernel::compile(&s, tier)?.call(&mut [Argument::input(&x), Argument::output(&mut y)])?;
        assert_eq!(y, [1e8]);
    }
    Ok(())
}
