//! The times that the formulas are compared with.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use tir::cuda::cudarc::driver::sys::CUevent_flags;
use tir::cuda::default_stream;

use crate::arrays::Arrays;
use crate::cublas::Cublas;
use crate::formulas::Sizes;

#[derive(Clone, Copy)]
pub enum Peer {
    Cublas,
    /// One on the device that reads and writes, between them, as many bytes as the arguments have.
    Copy,
    /// Its `scaled_dot_product_attention`.
    Torch {
        is_causal: bool,
    },
}

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cublas => "cuBLAS",
            Self::Copy => "a copy",
            Self::Torch { .. } => "PyTorch",
        }
    }

    pub fn seconds(self, sizes: Sizes, Arrays(arrays): &Arrays, is_real: bool) -> Result<f64> {
        let (stream, elem) = (default_stream()?, arrays[0].elem);
        let sizes = Vec::from_iter(sizes.iter().map(|it| it.1));
        match self {
            Self::Cublas => {
                ensure!(is_real, "it needs a GPU");
                let (blas, shape) = (Cublas::new()?, sizes[..].try_into()?);
                let [a, b, c] = [0, 1, 2].map(|at| stream.clone_htod(arrays[at].bytes()));
                let (a, b, mut c) = (a?, b?, c?);
                on_device(|| blas.matmul(elem, shape, &a, &b, &mut c))
            }
            Self::Copy => {
                let all = Vec::from_iter(arrays.iter().map(|it| it.bytes())).concat();
                let from = stream.clone_htod(&all[..all.len() / 2])?;
                let mut to = stream.alloc_zeros::<u8>(from.len())?;
                on_device(|| Ok(stream.memcpy_dtod(&from, &mut to)?))
            }
            Self::Torch { is_causal } => {
                let mut python = Command::new("python3");
                python.args([
                    "-c",
                    include_str!("attention.py"),
                    &elem.to_string(),
                    &is_causal.to_string(),
                ]);
                let output = python
                    .args(sizes.iter().map(i64::to_string))
                    .output()
                    .context("python3")?;
                let errors = String::from_utf8_lossy(&output.stderr);
                ensure!(
                    output.status.success(),
                    "{}",
                    errors.lines().last().unwrap_or_default()
                );
                Ok(String::from_utf8(output.stdout)?.trim().parse()?)
            }
        }
    }
}

/// The time of one call, from samples of `time`, which is that of so many calls.
pub fn median(mut time: impl FnMut(u32) -> Result<f64>) -> Result<f64> {
    const SAMPLES: usize = 3;
    /// Long enough for the GPU to reach its clock, after it has waited for the arrays.
    const SECONDS: f64 = 0.1;
    const MOST_CALLS: f64 = 1000.0;
    let calls = (SECONDS / time(1)?).clamp(1.0, MOST_CALLS) as u32;
    let mut samples: Vec<f64> = (0..SAMPLES).map(|_| time(calls)).collect::<Result<_>>()?;
    samples.sort_by(f64::total_cmp);
    Ok(samples[SAMPLES / 2] / f64::from(calls))
}

fn on_device(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let stream = default_stream()?;
    let now = || stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
    // A library's first call loads its code.
    work()?;
    median(|calls| {
        let start = now()?;
        (0..calls).try_for_each(|_| work())?;
        Ok(f64::from(start.elapsed_ms(&now()?)?) / 1e3)
    })
}
