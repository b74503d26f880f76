//! The figures, as text. Every ratio is another's time over the plain call's, so above 1 tir is ahead.

use std::time::Duration;

use tir::Target;

/// The best times of one kernel. Those of a call are in seconds.
pub struct Row {
    pub suite: &'static str,
    pub name: &'static str,
    pub plain: f64,
    pub rust: f64,
    pub unscheduled: f64,
    pub library: Option<f64>,
    /// The fastest of the schedules that the cost model ranked.
    pub candidate: Option<f64>,
    /// The same kernel compiled for one thread, if the plain call had more.
    pub one_thread: Option<f64>,
    /// Fixing the sizes, scheduling and compiling, in a warm process.
    pub compiling: Duration,
}

const RIVALS: [&str; 5] = [
    "plain Rust",
    "no schedule",
    "library",
    "candidate",
    "one thread",
];

impl Row {
    /// Against each of [`RIVALS`].
    fn ratios(&self) -> [Option<f64>; 5] {
        [
            Some(self.rust),
            Some(self.unscheduled),
            self.library,
            self.candidate,
            self.one_thread,
        ]
        .map(|time| Some(time? / self.plain))
    }

    pub fn print(&self) {
        let [rust, unscheduled, library, candidate, one_thread] =
            (self.ratios()).map(|ratio| ratio.map_or(String::new(), |ratio| format!("{ratio:.2}")));
        println!(
            "{:<8} {:<20} {:>12.3} {rust:>11} {unscheduled:>12} {library:>8} {candidate:>10} {one_thread:>11} {:>11.1}",
            self.suite,
            self.name,
            self.plain * 1e6,
            milliseconds(self.compiling)
        );
    }
}

pub fn print_head(target: Target) {
    let [rust, unscheduled, library, candidate, one_thread] = RIVALS;
    println!("{target}, {} thread(s)\n", target.machine().threads);
    println!(
        "{:<8} {:<20} {:>12} {rust:>11} {unscheduled:>12} {library:>8} {candidate:>10} {one_thread:>11} {:>11}",
        "suite", "kernel", "call µs", "compile ms"
    );
}

pub fn print_summary(rows: &[Row]) {
    let suites: Vec<&[Row]> = rows.chunk_by(|a, b| a.suite == b.suite).collect();
    for suite in &suites {
        summarize(suite[0].suite, suite);
    }
    if suites.len() > 1 {
        summarize("all", rows);
    }
}

fn summarize(title: &str, rows: &[Row]) {
    println!("\n{title}");
    for (at, rival) in RIVALS.iter().enumerate() {
        let named = |row: &Row| Some((row.ratios()[at]?, row.name));
        let ratios: Vec<(f64, &str)> = rows.iter().filter_map(named).collect();
        let Some((least, name)) = ratios.iter().min_by(|a, b| a.0.total_cmp(&b.0)) else {
            continue;
        };
        let count = ratios.len();
        let mean = (ratios.iter().map(|(ratio, _)| ratio.ln()).sum::<f64>() / count as f64).exp();
        println!("  {rival:<12} geometric mean {mean:.2} of {count}, least {least:.2} ({name})");
    }
    let ranked = Vec::from_iter(
        rows.iter()
            .filter_map(|row| Some(row.plain / row.candidate?)),
    );
    if !ranked.is_empty() {
        let near = ranked.iter().filter(|&&ratio| ratio <= 1.1).count();
        println!(
            "  {:<12} within 10% of the best candidate for {near} of {}",
            "cost model",
            ranked.len()
        );
    }
    let mut times: Vec<_> = rows.iter().map(|row| (row.compiling, row.name)).collect();
    times.sort();
    let ((median, _), (most, name)) = (times[times.len() / 2], times[times.len() - 1]);
    let (median, most) = (milliseconds(median), milliseconds(most));
    println!(
        "  {:<12} median {median:.1} ms, most {most:.1} ms ({name})",
        "compiling"
    );
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
