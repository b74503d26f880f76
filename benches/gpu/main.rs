//! Times kernels on a GPU, beside cuBLAS and a copy on the device, and checks their results.
//!
//! `cargo bench --features cuda --bench gpu [-- FILTER]`

mod cublas;
mod kernels;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use kernels::{Tiles, start};
use rayon::prelude::*;
use tir::cuda::cudarc::driver::sys::CUevent_flags;
use tir::cuda::cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut};
use tir::cuda::{self, View, ViewMut};
use tir::schedule::Schedule;
use tir::{Argument, Kernel, Target, f16};

/// The rows and columns of the arrays of the bandwidth kernels, which are far larger than the cache.
const ROWS: usize = 16384;
const COLUMNS: usize = 4096;
const SIDE: usize = 4096;

/// A name, and the steps that make a schedule.
type Variant = (String, Box<dyn Fn(&mut Schedule) -> tir::Result<()> + Sync>);

fn variant(
    name: impl Into<String>,
    steps: impl Fn(&mut Schedule) -> tir::Result<()> + Sync + 'static,
) -> Variant {
    (name.into(), Box::new(steps))
}

fn main() -> Result<()> {
    let filter = std::env::args()
        .skip(1)
        .find(|arg| !arg.starts_with('-'))
        .unwrap_or_default();
    let bench = Bench {
        stream: cuda::default_stream()?,
        filter,
        failed: false.into(),
    };
    println!("{}", bench.stream.context().name()?);
    bench.bandwidth()?;
    bench.single_precision()?;
    bench.half_precision()?;
    ensure!(!bench.failed.into_inner(), "some kernels failed");
    Ok(())
}

struct Bench {
    stream: Arc<CudaStream>,
    filter: String,
    failed: AtomicBool,
}

impl Bench {
    /// The median time of one run of `work`, in seconds.
    fn time(&self, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
        const RUNS: usize = 10;
        let now = || {
            self.stream
                .record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))
        };
        let mut samples = Vec::new();
        for _ in 0..7 {
            work()?;
            let start = now()?;
            (0..RUNS).try_for_each(|_| work())?;
            samples.push(f64::from(start.elapsed_ms(&now()?)?) / 1e3 / RUNS as f64);
        }
        samples.sort_by(f64::total_cmp);
        Ok(samples[samples.len() / 2])
    }

    /// Compiles the variants of a kernel that the filter lets through, and the automatic schedule.
    fn compile(
        &self,
        name: &str,
        text: &str,
        sizes: &[(&str, usize)],
        mut variants: Vec<Variant>,
    ) -> Result<Vec<(String, Kernel)>> {
        variants.push(variant("automatic", |s| s.auto(&Target::cuda().machine())));
        let sizes: Vec<_> = sizes
            .iter()
            .map(|&(name, size)| (name, size as i64))
            .collect();
        let compile = |(variant, steps): &Variant| {
            let name = format!("{name}, {variant}");
            name.contains(&self.filter).then_some(())?;
            let scheduled = start(text, &sizes).and_then(|mut s| steps(&mut s).map(|()| s));
            let kernel = scheduled.and_then(|s| Kernel::compile(&s, Target::cuda()));
            Some((
                name.clone(),
                self.succeeded(&name, kernel.map_err(Into::into))?,
            ))
        };
        Ok(variants.par_iter().filter_map(compile).collect())
    }

    /// Reports a failure, and lets the other variants go on.
    fn succeeded<T>(&self, name: &str, result: Result<T>) -> Option<T> {
        let report = |error: &_| {
            println!("{name} FAILED: {error}");
            self.failed.store(true, Ordering::Relaxed);
        };
        result.inspect_err(report).ok()
    }

    fn check(&self, name: &str, is_right: bool) {
        self.succeeded(name, is_right.then_some(()).context("its result is wrong"));
    }

    fn bandwidth(&self) -> Result<()> {
        let (stream, length) = (&self.stream, ROWS * COLUMNS);
        let (x, z) = (random(length, 1), random(length, 2));
        let (on_x, on_z, mut on_y) = (
            stream.clone_htod(&x)?,
            stream.clone_htod(&z)?,
            stream.alloc_zeros::<f32>(length)?,
        );
        let mut measure = |name: &str,
                           arrays: f64,
                           expected: &dyn Fn(usize) -> f32,
                           call: &dyn Fn(
            &mut CudaSlice<f32>,
        ) -> tir::Result<Option<tir::ir::Number>>| {
            let copy = self.time(|| Ok(stream.memcpy_dtod(&on_z, &mut on_y)?))?;
            let seconds = self.time(|| Ok(call(&mut on_y).map(drop)?))?;
            let y = stream.clone_dtoh(&on_y)?;
            let is_right = |at: usize| (y[at] - expected(at)).abs() <= 1e-4 * expected(at).abs();
            self.check(
                name,
                (0..length)
                    .step_by(65_537)
                    .chain([length - 1])
                    .all(is_right),
            );
            let rate = |arrays: f64, seconds: f64| arrays * 4.0 * length as f64 / seconds / 1e9;
            report(name, rate(arrays, seconds), rate(2.0, copy), "GB/s", "copy");
            anyhow::Ok(())
        };

        let variants = [128, 256].map(|threads| {
            variant(format!("{threads} threads"), move |s| {
                kernels::add(s, threads)
            })
        });
        for (name, kernel) in self.compile("add", kernels::ADD, &[], variants.into())? {
            let [a, b] = [&on_x, &on_z].map(|it| View::new(stream, it, [length]));
            measure(&name, 3.0, &|at| x[at] + z[at], &|y| {
                kernel.call(&mut [
                    Argument::input(&a),
                    Argument::input(&b),
                    Argument::output(&mut ViewMut::new(stream, y, [length])),
                ])
            })?;
        }

        let (sizes, matrix) = (
            [("M", ROWS), ("N", COLUMNS)],
            View::new(stream, &on_x, [ROWS, COLUMNS]),
        );
        let unary = |kernel: &Kernel, y: &mut CudaSlice<f32>, shape: [usize; 2]| {
            kernel.call(&mut [
                Argument::input(&matrix),
                Argument::output(&mut ViewMut::new(stream, y, shape)),
            ])
        };
        let softmax = |at: usize| {
            x[at].exp()
                / x[at - at % COLUMNS..][..COLUMNS]
                    .iter()
                    .map(|it| it.exp())
                    .sum::<f32>()
        };
        let variants = [128, 256, 512].map(|threads| {
            variant(format!("{threads} threads"), move |s| {
                kernels::softmax(s, threads)
            })
        });
        for (name, kernel) in self.compile("softmax", kernels::SOFTMAX, &sizes, variants.into())? {
            measure(&name, 2.0, &softmax, &|y| {
                unary(&kernel, y, [ROWS, COLUMNS])
            })?;
        }

        let variants = [
            (32, 128, 1),
            (32, 128, 4),
            (64, 256, 1),
            (64, 256, 4),
            (64, 512, 4),
        ]
        .map(|(side, threads, lanes)| {
            variant(format!("{side}×{side} by {threads}×{lanes}"), move |s| {
                kernels::transpose(s, side, threads, lanes)
            })
        });
        for (name, kernel) in
            self.compile("transpose", kernels::TRANSPOSE, &sizes, variants.into())?
        {
            measure(&name, 2.0, &|at| x[at % ROWS * COLUMNS + at / ROWS], &|y| {
                unary(&kernel, y, [COLUMNS, ROWS])
            })?;
        }
        Ok(())
    }

    fn single_precision(&self) -> Result<()> {
        let tiles = [
            ([128, 128, 16], [8, 8], 1),
            ([128, 128, 32], [8, 8], 1),
            ([128, 128, 8], [8, 8], 2),
            ([128, 128, 16], [16, 8], 1),
            ([128, 128, 8], [16, 8], 2),
            ([128, 128, 16], [8, 16], 2),
            ([128, 256, 16], [8, 16], 2),
            ([256, 128, 16], [16, 8], 2),
            ([64, 128, 16], [8, 8], 2),
        ];
        let variants = tiles
            .map(|(block, part, ahead)| tiled("", Tiles { block, part, ahead }, kernels::matmul));
        let kernels = self.compile(
            "f32 matmul",
            kernels::MATMUL,
            &MATMUL_SIZES,
            variants.into(),
        )?;
        self.matmuls(kernels, |value| value, |value| value, 1e-5)
    }

    fn half_precision(&self) -> Result<()> {
        let warps = [
            ([128, 256, 64], [64, 64], 2),
            ([128, 128, 64], [64, 64], 2),
            ([128, 128, 32], [64, 64], 3),
            ([128, 256, 32], [64, 64], 3),
        ];
        let groups = [
            ([128, 256, 64], [64, 256], 3),
            ([128, 128, 64], [64, 128], 2),
            ([256, 128, 64], [128, 128], 3),
            ([128, 128, 64], [128, 128], 2),
            ([128, 256, 128], [64, 256], 1),
        ];
        let warps = warps.map(|(block, part, ahead)| {
            tiled("mma ", Tiles { block, part, ahead }, |s, it| {
                kernels::warp_matmul(s, it, "f16")
            })
        });
        let groups = groups.map(|(block, part, ahead)| {
            tiled("wgmma ", Tiles { block, part, ahead }, |s, it| {
                kernels::group_matmul(s, it, "f16")
            })
        });
        let is_hopper = Target::cuda().machine().compute_capability == 90;
        let variants = warps
            .into_iter()
            .chain(groups.into_iter().filter(|_| is_hopper))
            .collect();
        let kernels = self.compile("f16 matmul", kernels::HALF_MATMUL, &MATMUL_SIZES, variants)?;
        self.matmuls(kernels, f16::from_f32, f16::to_f32, 2e-3)
    }

    /// Times each kernel in turn with cuBLAS, and compares their results.
    fn matmuls<T: tir::Element>(
        &self,
        kernels: Vec<(String, Kernel)>,
        narrow: fn(f32) -> T,
        widen: fn(T) -> f32,
        tolerance: f32,
    ) -> Result<()> {
        let (stream, blas) = (&self.stream, cublas::Cublas::new()?);
        let upload = |seed| {
            Matrix::new(
                stream,
                &random(SIDE * SIDE, seed)
                    .into_iter()
                    .map(narrow)
                    .collect::<Vec<_>>(),
            )
        };
        let (a, b, mut c, mut reference) = (upload(1)?, upload(2)?, upload(3)?, upload(4)?);
        for (name, kernel) in kernels {
            stream.memset_zeros(&mut c.0)?;
            let peer = self.time(|| blas.matmul(T::SCALAR, SIDE, &a.0, &b.0, &mut reference.0))?;
            let (a, b, mut product) = (a.view(), b.view(), c.view_mut());
            let [a, b] = [&a, &b].map(|it| View::new(stream, it, [SIDE; 2]));
            let mut product = ViewMut::new(stream, &mut product, [SIDE; 2]);
            let seconds = self.time(|| {
                kernel.call(&mut [
                    Argument::input(&a),
                    Argument::input(&b),
                    Argument::output(&mut product),
                ])?;
                Ok(())
            })?;
            drop(product);
            let (ours, theirs) = (c.sample()?, reference.sample()?);
            let largest = theirs.iter().map(|&it| widen(it).abs()).fold(0.0, f32::max);
            let is_close = |(&a, &b): (&T, &T)| (widen(a) - widen(b)).abs() <= tolerance * largest;
            self.check(&name, ours.iter().zip(&theirs).all(is_close));
            let rate = |seconds: f64| 2.0 * (SIDE as f64).powi(3) / seconds / 1e12;
            report(&name, rate(seconds), rate(peer), "TFLOP/s", "cuBLAS");
        }
        Ok(())
    }
}

const MATMUL_SIZES: [(&str, usize); 3] = [("M", SIDE), ("N", SIDE), ("K", SIDE)];

fn tiled(
    prefix: &str,
    tiles: Tiles,
    steps: fn(&mut Schedule, Tiles) -> tir::Result<()>,
) -> Variant {
    let Tiles {
        block: [m, n, k],
        part: [rows, columns],
        ahead,
    } = tiles;
    variant(
        format!("{prefix}{m}×{n}×{k} in {rows}×{columns}, {ahead} ahead"),
        move |s| steps(s, tiles),
    )
}

fn report(name: &str, ours: f64, theirs: f64, unit: &str, peer: &str) {
    println!(
        "{name:<54} {ours:7.1} {unit}  {:.2}× {peer} ({theirs:.1})",
        ours / theirs
    );
}

/// Numbers between -1 and 1.
fn random(length: usize, seed: u64) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let period: Vec<f32> = (0..1_000_003).map(|_| rng.f32() * 2.0 - 1.0).collect();
    let mut all = period.repeat(length.div_ceil(period.len()));
    all.truncate(length);
    all
}

/// A matrix on the device, held as bytes because `cudarc` knows `f16` only with a feature.
struct Matrix<T>(CudaSlice<u8>, std::marker::PhantomData<T>);

impl<T: tir::Element> Matrix<T> {
    fn new(stream: &Arc<CudaStream>, elements: &[T]) -> Result<Self> {
        // SAFETY: an element is a number, with no padding.
        let bytes = unsafe {
            std::slice::from_raw_parts(elements.as_ptr().cast::<u8>(), size_of_val(elements))
        };
        Ok(Self(stream.clone_htod(bytes)?, std::marker::PhantomData))
    }

    fn view(&self) -> CudaView<'_, T> {
        // SAFETY: the bytes are so many elements.
        unsafe { self.0.transmute(SIDE * SIDE) }.expect("the matrix has this length")
    }

    fn view_mut(&mut self) -> CudaViewMut<'_, T> {
        // SAFETY: the bytes are so many elements.
        unsafe { self.0.transmute_mut(SIDE * SIDE) }.expect("the matrix has this length")
    }

    /// Elements from every row and column.
    fn sample(&self) -> Result<Vec<T>> {
        let bytes = self.0.stream().clone_dtoh(&self.0)?;
        let element = |bytes: &[u8]| {
            let bits = bytes
                .iter()
                .rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            T::from_number(tir::ir::Number::from_bits(bits, T::SCALAR))
        };
        Ok(bytes
            .chunks(size_of::<T>())
            .step_by(251)
            .map(element)
            .collect())
    }
}
