//! Plain calls beside the same loops in plain Rust, on one thread.
//!
//! Run it with `RUSTFLAGS="-C target-cpu=native" taskset -c 0 cargo bench --bench formulas`.

mod kernels;

use std::array::from_fn;
use std::hint::black_box;
use std::time::{Duration, Instant};

use tir::{View, ViewMut};

/// Times both in turns, checks that they agree, and prints the ratio.
fn race<const INPUTS: usize>(
    name: &str,
    inputs: [usize; INPUTS],
    output: usize,
    kernel: impl Fn([&[f32]; INPUTS], &mut [f32]) -> tir::Result<()>,
    rust: impl Fn([&[f32]; INPUTS], &mut [f32]),
) -> tir::Result<()> {
    let mut random = fastrand::Rng::with_seed(0);
    let data = inputs.map(|count| (0..count).map(|_| random.f32() - 0.5).collect::<Vec<_>>());
    let inputs = from_fn(|at| &data[at][..]);
    let (mut ours, mut theirs) = (vec![0.0; output], vec![0.0; output]);
    let (mut best, started) = ([Duration::MAX; 2], Instant::now());
    while started.elapsed() < Duration::from_millis(600) {
        for _ in 0..3 {
            let lap = Instant::now();
            kernel(inputs, &mut ours)?;
            best[0] = best[0].min(lap.elapsed());
        }
        for _ in 0..3 {
            let lap = Instant::now();
            rust(black_box(inputs), black_box(&mut theirs));
            best[1] = best[1].min(lap.elapsed());
        }
    }
    assert!(
        ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-3),
        "{name}: the results differ"
    );
    let [ours, theirs] = best;
    println!(
        "{name:<14} tir {ours:>9.1?}   Rust {theirs:>9.1?}   {:>6.2}×",
        theirs.div_duration_f64(ours)
    );
    Ok(())
}

fn products() -> tir::Result<()> {
    let (m, n) = black_box((1000, 700));
    race(
        "matvec",
        [m * n, n],
        m,
        |[a, x], y| kernels::matvec(&View::new(a, [m, n]), x, y),
        |[a, x], y| {
            for (y, row) in y.iter_mut().zip(a.chunks(n)) {
                *y = row.iter().zip(x).map(|(a, x)| a * x).sum();
            }
        },
    )?;

    let (batch, m, n, k) = black_box((24, 50, 70, 90));
    let multiply = |a: &[f32], b: &[f32], c: &mut [f32]| {
        c.fill(0.0);
        for (c_row, a_row) in c.chunks_mut(n).zip(a.chunks(k)) {
            for (a, b_row) in a_row.iter().zip(b.chunks(n)) {
                c_row.iter_mut().zip(b_row).for_each(|(c, b)| *c += a * b);
            }
        }
    };
    race(
        "batched",
        [batch * m * k, batch * k * n],
        batch * m * n,
        |[a, b], c| {
            kernels::batched(
                &View::new(a, [batch, m, k]),
                &View::new(b, [batch, k, n]),
                &mut ViewMut::new(c, [batch, m, n]),
            )
        },
        |[a, b], c| {
            for ((a, b), c) in a
                .chunks(m * k)
                .zip(b.chunks(k * n))
                .zip(c.chunks_mut(m * n))
            {
                multiply(a, b, c);
            }
        },
    )?;
    race(
        "accumulating",
        [m * k, k * n],
        m * n,
        |[a, b], c| {
            kernels::accumulating(
                &View::new(a, [m, k]),
                &View::new(b, [k, n]),
                &mut ViewMut::new(c, [m, n]),
            )
        },
        |[a, b], c| multiply(a, b, c),
    )?;

    let (m, n, k) = black_box((200, 300, 250));
    race(
        "transposed",
        [k * m, n * k],
        m * n,
        |[a, b], c| {
            kernels::transposed(
                &View::new(a, [k, m]),
                &View::new(b, [n, k]),
                &mut ViewMut::new(c, [m, n]),
            )
        },
        |[a, b], c| {
            for (i, c_row) in c.chunks_mut(n).enumerate() {
                for (c, b_row) in c_row.iter_mut().zip(b.chunks(k)) {
                    *c = a[i..]
                        .iter()
                        .step_by(m)
                        .zip(b_row)
                        .map(|(a, b)| a * b)
                        .sum();
                }
            }
        },
    )?;
    race(
        "distances",
        [m * k, n * k],
        m * n,
        |[p, q], y| {
            kernels::distances(
                &View::new(p, [m, k]),
                &View::new(q, [n, k]),
                &mut ViewMut::new(y, [m, n]),
            )
        },
        |[p, q], y| {
            for (y_row, p) in y.chunks_mut(n).zip(p.chunks(k)) {
                for (y, q) in y_row.iter_mut().zip(q.chunks(k)) {
                    *y = p
                        .iter()
                        .zip(q)
                        .map(|(p, q)| (p - q).powi(2))
                        .sum::<f32>()
                        .sqrt();
                }
            }
        },
    )
}

fn windows() -> tir::Result<()> {
    let (c, f, h, w) = black_box((32, 48, 56, 56));
    race(
        "depthwise",
        [c * (h + 2) * (w + 2), c * 9],
        c * h * w,
        |[x, taps], y| {
            kernels::depthwise(
                &View::new(x, [c, h + 2, w + 2]),
                &View::new(taps, [c, 3, 3]),
                &mut ViewMut::new(y, [c, h, w]),
            )
        },
        |[x, taps], y| {
            for (at, y_row) in y.chunks_mut(w).enumerate() {
                let (channel, i) = (at / h, at % h);
                let rows: [_; 9] =
                    from_fn(|tap| &x[(channel * (h + 2) + i + tap / 3) * (w + 2) + tap % 3..][..w]);
                let taps = &taps[channel * 9..][..9];
                for (j, y) in y_row[..w].iter_mut().enumerate() {
                    *y = (0..9).map(|tap| rows[tap][j] * taps[tap]).sum();
                }
            }
        },
    )?;

    let (tall, wide) = (2 * h + 1, 2 * w + 1);
    race(
        "strided",
        [c * tall * wide, f * c * 9],
        f * h * w,
        |[x, taps], y| {
            kernels::strided(
                &View::new(x, [c, tall, wide]),
                &View::new(taps, [f, c, 3, 3]),
                &mut ViewMut::new(y, [f, h, w]),
            )
        },
        |[x, taps], y| {
            y.fill(0.0);
            for (at, y_row) in y.chunks_mut(w).enumerate() {
                for (tap, weight) in taps[at / h * c * 9..][..c * 9].iter().enumerate() {
                    let row = &x[(tap / 9 * tall + 2 * (at % h) + tap % 9 / 3) * wide + tap % 3..]
                        [..2 * w - 1];
                    y_row
                        .iter_mut()
                        .zip(row.iter().step_by(2))
                        .for_each(|(y, x)| *y += x * weight);
                }
            }
        },
    )?;
    race(
        "pooling",
        [c * 4 * h * w],
        c * h * w,
        |[x], y| {
            kernels::pooling(
                &View::new(x, [c, 2 * h, 2 * w]),
                &mut ViewMut::new(y, [c, h, w]),
            )
        },
        |[x], y| {
            for (y_row, pair) in y.chunks_mut(w).zip(x.chunks(4 * w)) {
                let (top, bottom) = pair.split_at(2 * w);
                for ((y, top), bottom) in y_row
                    .iter_mut()
                    .zip(top.chunks_exact(2))
                    .zip(bottom.chunks_exact(2))
                {
                    *y = top[0].max(top[1]).max(bottom[0]).max(bottom[1]);
                }
            }
        },
    )?;

    let side = black_box(94);
    race(
        "stencil",
        [(side + 2) * (side + 2) * (side + 2)],
        side * side * side,
        |[x], y| {
            kernels::stencil(
                &View::new(x, [side + 2; 3]),
                &mut ViewMut::new(y, [side; 3]),
            )
        },
        |[x], y| {
            for (at, y_row) in y.chunks_mut(side).enumerate() {
                let row = |i, j, k| {
                    &x[((at / side + i) * (side + 2) + at % side + j) * (side + 2) + k..][..side]
                };
                let around = [
                    row(0, 1, 1),
                    row(2, 1, 1),
                    row(1, 0, 1),
                    row(1, 2, 1),
                    row(1, 1, 0),
                    row(1, 1, 2),
                ];
                let centre = row(1, 1, 1);
                for (k, y) in y_row[..side].iter_mut().enumerate() {
                    *y = around.iter().map(|row| row[k]).sum::<f32>() - 6.0 * centre[k];
                }
            }
        },
    )
}

fn reductions() -> tir::Result<()> {
    let (m, n) = black_box((1000, 700));
    race(
        "column_sums",
        [m * n],
        n,
        |[x], y| kernels::column_sums(&View::new(x, [m, n]), y),
        |[x], y| {
            y.fill(0.0);
            x.chunks(n)
                .for_each(|row| y.iter_mut().zip(row).for_each(|(y, x)| *y += x));
        },
    )?;
    race(
        "row_norms",
        [m * n],
        m,
        |[x], y| kernels::row_norms(&View::new(x, [m, n]), y),
        |[x], y| {
            for (y, row) in y.iter_mut().zip(x.chunks(n)) {
                *y = row.iter().map(|x| x * x).sum::<f32>().sqrt();
            }
        },
    )
}

fn main() -> tir::Result<()> {
    products()
        .and_then(|()| windows())
        .and_then(|()| reductions())
}
