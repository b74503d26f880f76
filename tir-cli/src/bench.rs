//! `tir bench`.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use tir::{Argument, Kernel};

use crate::inputs::Filling;
use crate::options::Bench;
use crate::program::{Program, timed};

/// Brief calls are timed in batches of this length, so that the clock's own cost does not count.
const SHORTEST_SAMPLE: Duration = Duration::from_micros(200);
const FEWEST_SAMPLES: usize = 3;

pub fn bench(options: &Bench, out: &mut dyn Write) -> Result<()> {
    let program = Program::read(&options.call, &options.scheduling)?;
    let (name, target, scheduling) = (
        program.func()?.name.clone(),
        program.target,
        program.scheduling_time,
    );
    let (kernel, compiling) = timed(|| program.compile())?;
    let mut inputs = program.into_inputs(Filling::Random)?;
    // The first call prepares them.
    if !options.call.constants.is_empty() {
        kernel.call(&mut inputs.arguments())?;
    }
    let samples = measure(&kernel, &mut inputs.arguments(), options.seconds)?;

    let (best, median) = (samples[0], samples[samples.len() / 2]);
    let (scheduling, compiling) = (scheduling.as_secs_f64(), compiling.as_secs_f64());
    let threads = target.machine().threads;
    if options.json {
        let figures = serde_json::json!({
            "best": best,
            "median": median,
            "schedule_seconds": scheduling,
            "compile_seconds": compiling,
            "samples": samples.len(),
            "threads": threads,
            "target": target.to_string(),
        });
        return Ok(writeln!(out, "{figures}")?);
    }
    let rows = [
        ("function", name),
        ("target", target.to_string()),
        ("threads", threads.to_string()),
        ("samples", samples.len().to_string()),
        ("best", readable(best)),
        ("median", readable(median)),
        ("schedule", readable(scheduling)),
        ("compile", readable(compiling)),
    ];
    Ok(rows
        .iter()
        .try_for_each(|(label, value)| writeln!(out, "{label:<10}{value}"))?)
}

/// The seconds that one call took in each sample, shortest first.
fn measure(kernel: &Kernel, arguments: &mut [Argument], duration: Duration) -> Result<Vec<f64>> {
    let mut time = |calls: u32| kernel.time(arguments, calls);
    // The warm-up touches the memory, starts the threads and finds the size of a batch.
    let (start, mut calls) = (Instant::now(), 1);
    loop {
        match time(calls)? {
            brief if brief < SHORTEST_SAMPLE && calls < 1 << 20 => calls *= 2,
            _ if start.elapsed() >= duration / 10 => break,
            _ => {}
        }
    }
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < FEWEST_SAMPLES || start.elapsed() < duration {
        samples.push(time(calls)?.as_secs_f64() / f64::from(calls));
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples)
}

/// A time in the unit that suits it.
pub fn readable(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (scale, unit) = units
        .into_iter()
        .find(|(scale, _)| seconds >= *scale)
        .unwrap_or((1e-9, "ns"));
    format!("{:.2} {unit}", seconds / scale)
}
