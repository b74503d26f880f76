//! Schedules a kernel, writes it as C, and links it into the program.

use std::path::PathBuf;
use std::{env, fs};

use tir::schedule::Schedule;
use tir::{Target, tir};

tir! {
    fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
    }
}

fn main() -> anyhow::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut compiler = cc::Build::new();

    // The kernel may use what the rest of the program may, as with `-C target-cpu=x86-64-v3`.
    let features = env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    let has = |feature| features.split(',').any(|enabled| enabled == feature);
    let target = if has("avx2") && has("fma") {
        compiler.flag("-mavx2").flag("-mfma");
        Target::avx2()
    } else {
        Target::baseline()
    };
    let target = target.with_threads(1);

    let mut schedule = Schedule::new(matmul::ir());
    schedule.auto(&target.machine())?;

    let path = PathBuf::from(env::var("OUT_DIR")?).join("matmul.c");
    fs::write(&path, tir::to_c(&schedule, target)?.source)?;
    Ok(compiler.file(path).opt_level(2).try_compile("matmul")?)
}
