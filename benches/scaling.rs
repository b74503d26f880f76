//! How time and memory grow when a job is ten times as large.
//!
//! Run it on Linux with `taskset -c 0 cargo bench --bench scaling`. Each job has a process of its own.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tir::ir::Scalar;
use tir::schedule::{Schedule, Trace};
use tir::{Argument, Kernel, Target, syntax};

/// A body for `x` and `y`, their rows, and a trace to replay in place of the automatic schedule.
type Job = (String, usize, Option<String>);
/// What grows, from what size, and the job for a size.
type Series = (&'static str, usize, fn(usize) -> Job);

const COLUMNS: usize = 256;
const SERIES: &[Series] = &[
    ("elements", 40_000, |rows| {
        (
            normalise("x", "t") + "y.compute(|i, j| t[[i, j]]);",
            rows,
            None,
        )
    }),
    ("elementwise blocks", 100, |count| {
        chain(count, |from, to| {
            format!("let {to} = compute([M, N], |i, j| ({from}[[i, j]] * 0.5).max(x[[i, j]]));")
        })
    }),
    ("stencil blocks", 20, |count| {
        chain(count, |from, to| {
            format!(
                "let {to} = compute([M, N], |i, j| {from}[[(i - 1).max(0), j]] - {from}[[i, j]] * 0.5);"
            )
        })
    }),
    ("reduction blocks", 20, |count| chain(count, normalise)),
    ("statements", 200, |count| {
        let steps = "v = (v * 0.5).max(x[[i, j]]);".repeat(count);
        (
            format!("for (i, j) in grid(M, N) {{ let mut v = 0.0; {steps} y[[i, j]] = v; }}"),
            64,
            None,
        )
    }),
    ("terms of a sum", 200, |count| {
        let terms: String = (0..count)
            .map(|term| format!(" + x[[i, j]] * {term}.5"))
            .collect();
        (format!("y.compute(|i, j| 0.0{terms});"), 64, None)
    }),
    ("steps of a trace", 2000, |count| {
        let steps = r#",["Annotate",["b0",1],["note"],[]],["Unannotate",["b0"],["note"],[]]"#
            .repeat(count / 2);
        let trace = format!(r#"[[["GetSBlock",[],["y","f"],["b0"]]{steps}],[]]"#);
        ("y.compute(|i, j| x[[i, j]]);".into(), 64, Some(trace))
    }),
];

fn normalise(from: &str, to: &str) -> String {
    format!(
        "let {to}_peak = compute([M], |i| (0..N).map(|j| {from}[[i, j]]).max());
        let {to} = compute([M, N], |i, j| {from}[[i, j]] - {to}_peak[i]);"
    )
}

fn chain(count: usize, stage: fn(&str, &str) -> String) -> Job {
    let name = |at: usize| {
        if at == 0 {
            "x".into()
        } else {
            format!("t{at}")
        }
    };
    let stages: String = (0..count)
        .map(|at| stage(&name(at), &name(at + 1)))
        .collect();
    (
        format!("{stages} y.compute(|i, j| t{count}[[i, j]]);"),
        64,
        None,
    )
}

/// The seconds to read, to schedule, to compile and to run, and the most kilobytes held.
fn measure((body, rows, trace): Job) -> Result<[f64; 5]> {
    let target = Target::host().with_threads(1);
    let source =
        format!("fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {{ {body} }}");
    let (x, mut y) = (vec![0x3f; 4 * rows * COLUMNS], vec![0; 4 * rows * COLUMNS]);
    let shape = [rows, COLUMNS];
    let mut args = [
        Argument::bytes(&x, Scalar::F32, &shape),
        Argument::bytes_mut(&mut y, Scalar::F32, &shape),
    ];
    let mut best = [f64::INFINITY; 5];
    for _ in 0..3 {
        let (mut phases, mut started) = (best.iter_mut(), Instant::now());
        let mut lap = || {
            phases
                .next()
                .into_iter()
                .for_each(|least| *least = least.min(started.elapsed().as_secs_f64()));
            started = Instant::now();
        };
        let mut schedule = Schedule::new(syntax::parse(&source)?);
        lap();
        schedule.specialize([("M", rows as i64), ("N", COLUMNS as i64)])?;
        match &trace {
            Some(trace) => Trace::from_json(trace)?.apply(&mut schedule)?,
            None => schedule.auto(&target.machine())?,
        }
        lap();
        let kernel = Kernel::compile(&schedule, target)?;
        lap();
        kernel.call(&mut args)?;
        lap();
    }
    let status = std::fs::read_to_string("/proc/self/status")?;
    let mut words = status
        .split_whitespace()
        .skip_while(|word| *word != "VmHWM:");
    best[4] = words.nth(1).context("no peak of memory")?.parse()?;
    Ok(best)
}

fn in_a_process(series: usize, size: usize) -> Result<[f64; 5]> {
    let args = [series.to_string(), size.to_string()];
    let output = Command::new(std::env::current_exe()?).args(args).output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn main() -> Result<()> {
    if let [_, series, size] = &std::env::args().collect::<Vec<_>>()[..] {
        let (_, _, job) = SERIES[series.parse::<usize>()?];
        println!("{:?}", measure(job(size.parse()?))?);
        return Ok(());
    }
    println!("ten times the        from    read  schedule  compile     run   memory   ms to code");
    for (series, &(name, size, _)) in SERIES.iter().enumerate() {
        let (small, large) = (
            in_a_process(series, size)?,
            in_a_process(series, 10 * size)?,
        );
        let growth: String = small
            .iter()
            .zip(large)
            .map(|(small, large)| format!("{:>8.1}×", large / small))
            .collect();
        println!(
            "{name:<19}{size:>6}{growth}{:>12.0}",
            1e3 * large[..3].iter().sum::<f64>()
        );
    }
    Ok(())
}
