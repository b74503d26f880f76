//! tir's side of the benchmark, which `benches/run` drives.
//!
//! With `--serve` it reads a job as a line of JSON, compiles and runs it, and then answers each
//! count that it reads with the seconds of one call.

mod kernels;
mod schedules;

use std::io::stdin;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tir::ir::{Module, Scalar};
use tir::schedule::Schedule;
use tir::tune::Tuner;
use tir::{Argument, Kernel, Target};

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("--serve") => return serve(),
        Some("--where") => println!("{}", std::env::current_exe()?.display()),
        _ => println!("run benches/run, which times these workloads beside the peers"),
    }
    Ok(())
}

/// An array that starts on a cache line, as the peers' arrays do.
struct Array {
    bytes: Vec<u8>,
    shape: Vec<usize>,
}

impl Array {
    fn data(&mut self) -> &mut [u8] {
        let (start, length) = (self.bytes.as_ptr().align_offset(64), self.bytes.len() - 64);
        &mut self.bytes[start..][..length]
    }

    /// Filled with NaNs, so that an element that is not written fails the check.
    fn new(shape: &[usize]) -> Self {
        Self {
            bytes: vec![0xff; 4 * shape.iter().product::<usize>() + 64],
            shape: shape.into(),
        }
    }
}

fn arguments(arrays: &mut [Array]) -> Vec<Argument<'_>> {
    let all = arrays
        .iter_mut()
        .map(|array| (array.shape.clone(), array.data()));
    all.map(|(shape, data)| Argument::bytes_mut(data, Scalar::F32, &shape))
        .collect()
}

fn serve() -> Result<()> {
    let mut requests = stdin().lines();
    let job: Value = serde_json::from_str(&requests.next().context("no job was sent")??)?;
    let text = |field: &str| {
        job[field]
            .as_str()
            .with_context(|| format!("the job has no `{field}`"))
    };
    let shapes: Vec<Vec<usize>> = serde_json::from_value(job["shapes"].clone())?;
    let folder = Path::new(text("folder")?);
    let mut arrays: Vec<Array> = shapes.iter().map(|shape| Array::new(shape)).collect();
    for (position, array) in arrays.iter_mut().enumerate().take(shapes.len() - 1) {
        array
            .data()
            .copy_from_slice(&std::fs::read(folder.join(position.to_string()))?);
    }

    let target = if text("target")? == "avx2" {
        Target::avx2()
    } else {
        Target::host()
    };
    let target = target.with_threads(serde_json::from_value(job["threads"].clone())?);
    let (formula, by_hand) = schedules::find(text("formula")?).context("unknown formula")?;
    let module = text("script").map_or(Ok(formula), tir::tvmscript::parse)?;
    warm_up(target)?;

    let started = Instant::now();
    let mut s = Schedule::new(&module);
    match text("mode")? {
        "as written" => {}
        "symbolic" => by_hand(&mut s, &target.machine(), &shapes)?,
        "hand" => schedules::fix_sizes(&mut s, &shapes)
            .and_then(|()| by_hand(&mut s, &target.machine(), &shapes))?,
        "auto" => schedules::fix_sizes(&mut s, &shapes).and_then(|()| s.auto(&target.machine()))?,
        "tuned" => {
            s = tune(
                &module,
                target,
                job["seconds"].as_f64().unwrap_or(0.0),
                &shapes,
                &mut arrays,
            )?
        }
        other => bail!("unknown mode `{other}`"),
    }
    let scheduled = started.elapsed();
    let kernel = Kernel::compile(&s, target)?;
    let compiled = started.elapsed() - scheduled;

    kernel.call(&mut arguments(&mut arrays))?;
    std::fs::write(
        folder.join("output"),
        arrays.last_mut().context("no arrays")?.data(),
    )?;
    println!(
        "{}",
        json!({"schedule": scheduled.as_secs_f64(), "compile": compiled.as_secs_f64()})
    );

    let mut args = arguments(&mut arrays);
    for request in requests {
        let (count, started): (u32, _) = (request?.parse()?, Instant::now());
        (0..count).try_for_each(|_| kernel.call(&mut args).map(drop))?;
        println!(
            "{}",
            json!({"seconds": started.elapsed().as_secs_f64() / f64::from(count)})
        );
    }
    Ok(())
}

fn tune(
    module: &Module,
    target: Target,
    seconds: f64,
    shapes: &[Vec<usize>],
    arrays: &mut [Array],
) -> Result<Schedule> {
    let mut tuner = Tuner::new(target).with_budget(Duration::try_from_secs_f64(seconds)?);
    let tuned = tuner.tune(module, &arguments(arrays))?;
    let gain = tuned.automatic_time().div_duration_f64(tuned.time());
    eprintln!(
        "{shapes:?}: {} trials made it {gain:.2} times as fast",
        tuned.trials()
    );
    Ok(tuned.schedule().clone())
}

/// Pays the compiler's start-up now, as the peers do, so that no workload's time includes it.
fn warm_up(target: Target) -> Result<()> {
    let mut s = Schedule::new(kernels::multiply::ir());
    s.auto(&target.machine())?;
    Kernel::compile(&s, target)?;
    Ok(())
}
