//! The kernels that most people write first.

use tir::schedule::Schedule;
use tir::{ErrorKind, Result, Target, View, ViewMut, tir};

use super::{assert_close, noise};

tir! {
    /// Doc comments carry over to the generated function.
    pub fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
    }

    pub fn softmax<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
        let peak = compute([M], |i| (0..N).map(|j| x[[i, j]]).max());
        let e = compute([M, N], |i, j| (x[[i, j]] - peak[i]).exp());
        let total = compute([M], |i| (0..N).map(|j| e[[i, j]]).sum());
        y.compute(|i, j| e[[i, j]] / total[i]);
    }

    pub fn axpy<N>(alpha: f32, x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        for i in 0..N {
            y[i] += alpha * x[i];
        }
    }

    pub fn gather<N, M>(table: &Buffer<f32, N>, at: &Buffer<i64, M>, out: &mut Buffer<f32, M>) {
        out.compute(|i| table[at[i]]);
    }

    fn layer_norm<M, N>(x: &mut Buffer<f32, M, N>, gain: &Buffer<f32, N>, epsilon: f32) {
        let mean = compute([M], |i| (0..N).map(|j| x[[i, j]]).sum::<f32>() / N as f32);
        let spread = compute([M], |i| (0..N).map(|j| (x[[i, j]] - mean[i]).powi(2)).sum());
        x.compute(|i, j| (x[[i, j]] - mean[i]) / (spread[i] / N as f32 + epsilon).sqrt() * gain[j]);
    }

    fn convolve<H, W>(x: &Buffer<f32, H, W>, w: &Buffer<f32, 3, 3>, y: &mut Buffer<f32, {H - 2}, {W - 2}>) {
        y.compute(|i, j| (0..3).map(|r| (0..3).map(|s| x[[i + r, j + s]] * w[[r, s]]).sum()).sum());
    }

    fn histogram<N, BINS>(x: &Buffer<u8, N>, counts: &mut Buffer<u32, BINS>) {
        counts.fill(0);
        for i in 0..N {
            counts[x[i] as usize] += 1;
        }
    }

    fn prefix_sum<N>(x: &Buffer<i64, N>, y: &mut Buffer<i64, N>) {
        let mut total = 0;
        for i in 0..N {
            total += x[i];
            y[i] = total;
        }
    }

        fn usize_extrema<N>(x: &Buffer<i64, N>, found: &mut Buffer<i64, 3>) {
        found[0] = (0..N).map(|i| x[i] as usize).max() as i64;
        found[1] = (0..N).filter(|i| i > 0).map(|i| x[i] as usize).min() as i64;
        found[2] = (0..N).map(|i| x[i] as usize).argmax();
    }

    fn argmax<M, N>(x: &Buffer<f32, M, N>, at: &mut Buffer<i64, M>) {
        at.compute(|i| (0..N).map(|j| x[[i, j]]).argmax());
    }
}

fn product(a: &[f32], b: &[f32], [m, n, k]: [usize; 3]) -> Vec<f32> {
    let element = |at: usize| (0..k).map(|p| a[at / n * k + p] * b[p * n + at % n]).sum();
    (0..m * n).map(element).collect()
}

#[test]
fn matmul_of_any_size() -> Result<()> {
    for [m, n, k] in [[5, 19, 7], [1, 1, 1], [3, 2, 0], [0, 4, 4]] {
        let (a, b, mut c) = (noise(m * k), noise(k * n), vec![f32::NAN; m * n]);
        matmul(
            &View::new(&a, [m, k]),
            &View::new(&b, [k, n]),
            &mut ViewMut::new(&mut c, [m, n]),
        )?;
        assert_close(&c, product(&a, &b, [m, n, k]));
    }
    Ok(())
}

#[test]
fn matmul_under_a_schedule() -> Result<()> {
    let mut s = Schedule::new(matmul::ir());
    let c = s.get_block("c")?;
    let [i, j, k] = s.get_loops(c)?;
    let [jo, ji] = s.split(j, [None, Some(16)])?;
    s.reorder([i, jo, k, ji])?;
    s.vectorize(ji)?;
    let kernel = matmul::compile(&s, Target::host())?;
    let (a, b, mut c) = (noise(3 * 5), noise(5 * 21), vec![0.0; 3 * 21]);
    kernel.call(
        &View::new(&a, [3, 5]),
        &View::new(&b, [5, 21]),
        &mut ViewMut::new(&mut c, [3, 21]),
    )?;
    assert_close(&c, product(&a, &b, [3, 21, 5]));
    Ok(())
}

#[test]
fn softmax_of_rows() -> Result<()> {
    let (x, mut y) = (noise(3 * 37), vec![0.0; 3 * 37]);
    softmax(&View::new(&x, [3, 37]), &mut ViewMut::new(&mut y, [3, 37]))?;
    let row = |row: &[f32]| {
        row.iter()
            .map(|v| v.exp() / row.iter().map(|v| v.exp()).sum::<f32>())
            .collect::<Vec<_>>()
    };
    assert_close(&y, x.chunks(37).flat_map(row));
    Ok(())
}

#[test]
fn axpy_on_arrays_slices_and_vecs() -> Result<()> {
    let mut y = vec![1.0, 1.0, 1.0];
    axpy(2.0, &[1.0, 2.0, 3.0], &mut y)?;
    axpy(-1.0, &noise(9)[..0], &mut y[..0])?;
    assert_eq!(y, [3.0, 5.0, 7.0]);
    assert_eq!(
        axpy(2.0, &[1.0], &mut y).unwrap_err().kind(),
        ErrorKind::Argument
    );
    Ok(())
}

#[test]
fn gather_checks_its_indices() -> Result<()> {
    let (table, mut out) = ([10.0, 20.0, 30.0], [0.0; 2]);
    gather(&table, &[2, 0], &mut out)?;
    assert_eq!(out, [30.0, 10.0]);
    assert_eq!(
        gather(&table, &[1, 3], &mut out).unwrap_err().kind(),
        ErrorKind::Fault
    );
    Ok(())
}

#[test]
fn layer_norm_in_place() -> Result<()> {
    let (before, gain) = (noise(4 * 21), noise(21));
    let mut x = before.clone();
    layer_norm(&mut ViewMut::new(&mut x, [4, 21]), &gain, 1e-5)?;
    let normalise = |row: &[f32]| {
        let mean = row.iter().sum::<f32>() / 21.0;
        let deviation = (row.iter().map(|v| (v - mean).powi(2)).sum::<f32>() / 21.0 + 1e-5).sqrt();
        row.iter()
            .zip(&gain)
            .map(|(v, g)| (v - mean) / deviation * g)
            .collect::<Vec<_>>()
    };
    assert_close(&x, before.chunks(21).flat_map(normalise));
    Ok(())
}

#[test]
fn convolution_with_a_derived_size() -> Result<()> {
    let (x, w, mut y) = (noise(6 * 23), noise(9), vec![0.0; 4 * 21]);
    let (image, weights) = (View::new(&x, [6, 23]), View::new(&w, [3, 3]));
    convolve(&image, &weights, &mut ViewMut::new(&mut y, [4, 21]))?;
    let element = |at: usize| {
        (0..9)
            .map(|k| x[(at / 21 + k / 3) * 23 + at % 21 + k % 3] * w[k])
            .sum()
    };
    assert_close(&y, (0..4 * 21).map(element));
    let wrong = convolve(&image, &weights, &mut ViewMut::new(&mut y, [21, 4]));
    assert_eq!(wrong.unwrap_err().kind(), ErrorKind::Argument);
    Ok(())
}

#[test]
fn histogram_of_bytes() -> Result<()> {
    let mut counts = [9; 4];
    histogram(&[3, 0, 3, 1, 3], &mut counts)?;
    assert_eq!(counts, [1, 1, 0, 3]);
    assert_eq!(
        histogram(&[4], &mut counts).unwrap_err().kind(),
        ErrorKind::Fault
    );
    Ok(())
}

#[test]
fn prefix_sum_in_order() -> Result<()> {
    let (x, mut y): (Vec<i64>, _) = ((1..=40).collect(), [0; 40]);
    prefix_sum(&x, &mut y)?;
    assert!(y.into_iter().eq((1..=40).map(|n| n * (n + 1) / 2)));
    Ok(())
}

#[test]
fn extrema_of_usize_are_unsigned() -> Result<()> {
    let mut found = [0; 3];
    usize_extrema(&[3, i64::MIN, -2, 7], &mut found)?;
    assert_eq!(found, [-2, 7, 2]);
    Ok(())
}

#[test]
fn argmax_takes_the_first_of_a_tie_and_skips_nan() -> Result<()> {
    let x = [
        [1.0, 7.0, 7.0],
        [f32::NAN, -3.0, -2.0],
        [f32::NEG_INFINITY; 3],
    ];
    let mut at = [-1; 3];
    argmax(&View::new(x.as_flattened(), [3, 3]), &mut at)?;
    assert_eq!(at, [1, 2, 0]);
    Ok(())
}
