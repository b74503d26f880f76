//! Rows, columns and shapes, against the same elements by index, and the rest that Rust has no form of.

use tir::ir::{StmtKind, structural_equal};
use tir::{ErrorKind, Result, View, ViewMut, syntax, tir};

use super::{assert_close, noise};

tir! {
    fn scale_rows<M, N>(a: &Buffer<f32, M, N>, b: &mut Buffer<f32, M, N>) {
        for (mut to, from) in b.rows_mut().into_iter().zip(a.rows()) {
            let total = from.sum();
            to.iter_mut().zip(from).for_each(|(to, from)| *to = from * total);
        }
        b.column_mut(0).fill(a.nrows() as f32);
    }

    #[private]
    fn total(x: &[f32]) -> f32 {
        x.iter().sum()
    }

    fn flat_product(a: &[f32], b: &[f32], inner: usize, c: &mut [f32]) {
        let (a, b) = (a.reshape([a.len() / inner, inner]), b.reshape((inner, b.len() / inner)));
        c.reshape_mut([a.nrows(), b.ncols()]).compute(|i, j| a.row(i).dot(&b.column(j)));
    }

    fn heads<T, H, D>(x: &Buffer<f32, T, {H * D}>, y: &mut Buffer<f32, H, T>, _of: &Buffer<f32, D>) {
        let split = x.reshape([T, H, D]);
        for ((h, t), to) in y.indexed_iter_mut() {
            *to = total(split.index_axis(Axis(1), h).row(t));
        }
    }

    fn turned<M, N>(a: &Buffer<f32, M, N>, y: &mut [f32]) -> f32 {
        y.copy_from_slice(a.t().flatten());
        total(a.diag()) + a.columns().map(|column| column[0]).sum::<f32>() + total(a.t().row(0))
    }

    fn element(x: &[f32], rows: usize, i: usize, j: usize) -> f32 {
        x.reshape([rows, 3])[[i, j]]
    }

    fn brightest<M, N>(a: &Buffer<f32, M, N>, at: &mut [usize; 2]) {
        at[0] = grid(1..M, N).map(|(i, j)| a[[i, j]]).argmax();
        at[1] = a.iter().argmin();
    }

    #[private]
    fn bump(counts: &mut [usize], at: usize) {
        counts[at] += 1;
    }

    fn tally(keys: &[usize], counts: &mut [usize]) -> usize {
        keys.iter().for_each(|key| bump(counts, key % counts.len()));
        keys.iter().copied().max().unwrap_or(0) / 2
    }

    fn shuffled<M, N>(state: &mut u64, step: &u64, a: &Buffer<f32, M, N>, b: &mut Buffer<f32, M, N>) {
        for (at, (to, from)) in b.iter_mut().zip(a).enumerate() {
            *state += step;
            *to = from + at as f32;
        }
        b.swap([0, 0], [M - 1, N - 1]);
    }

    fn lanes(x: &[f32]) -> f32 {
        let mut sums: Simd<f32, 4> = broadcast(0.0, 4);
        for i in 0..x.len() / 4 {
            sums += x[ramp(4 * i, 1, 4)];
            if i == 1 {
                sums = sums * sums;
            }
        }
        sums[3] = 0.0;
        sums.reduce_sum() + sums[0]
    }

    fn smooth<N>(steps: usize, u: &mut Buffer<f32, N>) {
        let mut next = alloc::<f32>([N]);
        for _ in 0..steps {
            next.compute(|i| u[(i + 1) % N] + 1.0);
            std::mem::swap(u, &mut next);
        }
    }
}

const SHAPES: [[usize; 2]; 3] = [[1, 1], [5, 3], [7, 18]];

#[test]
fn rows_and_columns() -> Result<()> {
    for [m, n] in SHAPES {
        let (a, mut b) = (noise(m * n), vec![0.0; m * n]);
        scale_rows(&View::new(&a, [m, n]), &mut ViewMut::new(&mut b, [m, n]))?;
        let total = |at: usize| a[at / n * n..][..n].iter().sum::<f32>();
        assert_close(
            &b,
            (0..m * n).map(|at| {
                if at % n == 0 {
                    m as f32
                } else {
                    a[at] * total(at)
                }
            }),
        );
    }
    Ok(())
}

#[test]
fn slices_take_a_shape() -> Result<()> {
    for [m, k] in SHAPES {
        let (a, b, mut c) = (noise(m * k), noise(k * 9), vec![0.0; m * 9]);
        flat_product(&a, &b, k, &mut c)?;
        assert_close(
            &c,
            (0..m * 9).map(|at| (0..k).map(|i| a[at / 9 * k + i] * b[i * 9 + at % 9]).sum()),
        );
    }
    Ok(())
}

#[test]
fn a_dimension_is_split() -> Result<()> {
    let (x, mut y) = (noise(5 * 6), [[0.0; 5]; 2]);
    heads(&View::new(&x, [5, 6]), &mut y, &[0.0; 3])?;
    assert_close(
        y.as_flattened(),
        (0..10).map(|at| x[at % 5 * 6 + at / 5 * 3..][..3].iter().sum()),
    );
    Ok(())
}

#[test]
fn transposes_and_diagonals() -> Result<()> {
    let mut y = [0.0; 6];
    assert_eq!(
        turned(&[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], &mut y)?,
        6.0 + 6.0 + 5.0
    );
    assert_eq!(y, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    Ok(())
}

#[test]
fn a_shape_and_its_indices_are_checked() {
    let x = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];
    assert_eq!(element(&x, 2, 1, 2).unwrap(), 5.0);
    for (rows, i, j) in [
        (2, 0, 3),
        (2, 2, 0),
        (2, 1, usize::MAX),
        (1, 0, 0),
        (usize::MAX / 3 * 2 + 2, 0, 0),
    ] {
        assert_eq!(
            element(&x, rows, i, j).unwrap_err().kind(),
            ErrorKind::Fault
        );
    }
}

#[test]
fn the_best_of_a_grid_is_counted_by_rows() -> Result<()> {
    let (mut a, mut at) = ([[1.0; 21]; 6], [0; 2]);
    (a[0][3], a[2][17], a[4][1], a[3][20], a[5][0]) = (9.0, 5.0, 5.0, 0.0, 0.0);
    brightest(&a, &mut at)?;
    assert_eq!(at, [21 + 17, 3 * 21 + 20]);
    Ok(())
}

#[test]
fn buffers_hold_usize() -> Result<()> {
    let mut counts = vec![0; 3];
    assert_eq!(tally(&[4, usize::MAX, 7, 2], &mut counts)?, usize::MAX / 2);
    assert_eq!(counts, [1, 2, 1]);
    Ok(())
}

#[test]
fn buffers_of_one_shape_are_zipped() -> Result<()> {
    let (mut state, mut b) = (1, [[0.0; 2]; 2]);
    shuffled(&mut state, &10, &[[0.5, 0.25], [0.0, 1.0]], &mut b)?;
    assert_eq!((state, b), (41, [[4.0, 1.25], [2.0, 0.5]]));
    Ok(())
}

#[test]
fn a_vector_may_vary() -> Result<()> {
    assert_eq!(
        lanes(&Vec::from_iter((0..13).map(|i| i as f32)))?,
        2.0 * 24.0 + 45.0 + 74.0
    );
    Ok(())
}

#[test]
fn an_argument_is_swapped_with_a_temporary() -> Result<()> {
    for (steps, expected) in [
        (0, [0.0, 10.0, 20.0]),
        (1, [11.0, 21.0, 1.0]),
        (2, [22.0, 2.0, 12.0]),
    ] {
        let mut u = [0.0, 10.0, 20.0];
        smooth(steps, &mut u)?;
        assert_eq!(u, expected);
    }
    Ok(())
}

#[test]
fn parts_give_the_ir_of_indices() -> Result<()> {
    let kernel = |body| syntax::parse(&format!("fn f(x: &[f32], y: &mut [f32]) {{ {body} }}"));
    for (parts, indices) in [
        (
            "y[0] = x.windows(2).map(|w| w[1] - w[0]).sum();",
            "y[0] = (0..x.len() - 1).map(|k| x[k + 1] - x[k]).sum();",
        ),
        (
            "for c in y.chunks_exact_mut(4) { c[3] = c[0]; }",
            "for k in 0..y.len() / 4 { y[k * 4 + 3] = y[k * 4]; }",
        ),
    ] {
        structural_equal(&kernel(parts)?, &kernel(indices)?)?;
    }
    Ok(())
}

#[test]
fn a_ping_pong_copies_nothing() -> Result<()> {
    let module = syntax::parse(
        "fn f(steps: usize, mut a: &mut [f32], mut b: &mut [f32]) {
            for _ in 0..steps { b[0] = a[0] + 1.0; std::mem::swap(&mut a, &mut b); }
        }",
    )?;
    let mut loops = 0;
    module
        .entry()?
        .body
        .visit(|stmt| loops += usize::from(matches!(stmt.kind(), StmtKind::For(_))));
    assert_eq!(loops, 1);
    Ok(())
}
