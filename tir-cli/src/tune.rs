//! `tir tune`.

use std::fs;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use tir::tune::{Progress, Tuner};

use crate::bench::readable;
use crate::files::Replacement;
use crate::inputs::Filling;
use crate::options::{Scheduling, Tune};
use crate::program::Program;
use crate::report::say;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn tune(options: &Tune, out: &mut dyn Write) -> Result<()> {
    let program = Program::read(&options.call, &Scheduling::default())?;
    let place = |path: &Path| {
        fs::canonicalize(path)
            .or_else(|_| std::path::absolute(path))
            .ok()
    };
    ensure!(
        options
            .records
            .as_deref()
            .is_none_or(|records| place(records) != place(&options.out)),
        "`--out` and `--records` both name `{}`, and the trace would replace the records",
        options.out.display()
    );
    // A path that cannot be written is better found before the search than after it.
    for path in [&options.out].into_iter().chain(&options.records) {
        Replacement::stage(path, |_| Ok(()))?;
    }
    let (module, name, target) = (program.plain.clone(), program.name.clone(), program.target);
    let mut inputs = program.into_inputs(Filling::Random)?;

    ctrlc::set_handler(|| {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            say("error: interrupted again, so nothing is saved");
            std::process::exit(1);
        }
    })?;
    let style = ProgressStyle::with_template("{bar:30} {elapsed} {msg}")?;
    let bar = ProgressBar::new(options.seconds.as_millis() as u64).with_style(style);
    let observer = |progress: &Progress| {
        bar.set_position(progress.elapsed.as_millis() as u64);
        bar.set_message(format!(
            "{} trials, best {}",
            progress.trials,
            readable(progress.time.as_secs_f64())
        ));
        match INTERRUPTED.load(Ordering::Relaxed) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    };
    let mut tuner = Tuner::new(target)
        .with_budget(options.seconds)
        .with_seed(options.seed)
        .on_progress(observer);
    let tuned = tuner.tune(&(&module, &*name), &inputs.arguments());
    bar.finish_and_clear();
    let tuned = tuned?;

    Replacement::stage(&options.out, |file| {
        writeln!(file, "{}", tuned.trace().to_json())
    })?
    .commit()?;
    if let Some(path) = &options.records {
        tuned.record().append_to(path)?;
    }
    let [best, automatic] = [tuned.time(), tuned.automatic_time()].map(|time| time.as_secs_f64());
    let trials = tuned.trials();
    if options.json {
        let figures = serde_json::json!({ "best": best, "automatic": automatic, "trials": trials });
        return Ok(writeln!(out, "{figures}")?);
    }
    let (speedup, best) = (automatic / best, readable(best));
    Ok(writeln!(
        out,
        "{trials} trials: the best takes {best}, {speedup:.2} times as fast as the automatic schedule"
    )?)
}
