//! What a function will launch, which is found without a GPU.

use std::fmt;

use tir_core::emit::CudaProgram;
use tir_core::ir::{Expr, Number};
use tir_core::lower::cuda::{HostStep, Launch};
use tir_core::{Error, Result, error};

use super::steps::Values;
use super::{nvrtc, plan};
use crate::{Program, Target};

/// A launch with fewer blocks than this leaves much of a large GPU idle, which matters if it lasts for so many cycles.
const FEW_BLOCKS: i64 = 64;
const NOTICEABLE_CYCLES: f64 = 50_000.0;

/// The launches of a function, in the order in which they are written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// One that the host repeats is listed once, as it is in the middle of that loop.
    pub launches: Vec<LaunchReport>,
    /// The most global memory that its temporaries take at once.
    pub temporary_bytes: u64,
}

/// One launch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LaunchReport {
    /// Its symbol.
    pub name: String,
    /// Blocks along x, y and z.
    pub grid: [i64; 3],
    /// Threads along x, y and z.
    pub block: [i64; 3],
    /// For each block, static and dynamic together.
    pub shared_bytes: u64,
    /// For each thread.
    pub registers: u64,
    /// What a thread stores for want of registers.
    pub spilled_bytes: u64,
    /// How often the host starts it, unless data decide that.
    pub repeats: Option<u64>,
    /// That it leaves the GPU idle for long, if it does.
    pub warning: Option<String>,
    /// Whether data decide its shape, which is then given as if those were 1024.
    pub varies: bool,
}

/// What `program` will launch. Its sizes must be fixed. It needs NVRTC, but no GPU.
pub fn report(program: &(impl Program + ?Sized), target: Target) -> Result<Report> {
    let (module, entry) = program.entry()?;
    if let Some(size) = module.func(&entry)?.sizes.first() {
        let refusal = error!(Argument, "the launches depend on the size `{size}`");
        return Err(refusal.with_help("give every size a value"));
    }
    let program = plan(program, target)?;
    let mut walk = Walk {
        program: &program,
        log: &nvrtc::assemble(&program.source, target)?.log,
        values: Values::default(),
        guessed: Vec::new(),
        report: Report {
            launches: Vec::new(),
            temporary_bytes: 0,
        },
    };
    walk.steps(&program.steps, Some(1), 0)?;
    Ok(walk.report)
}

struct Walk<'a> {
    program: &'a CudaProgram,
    log: &'a str,
    values: Values,
    /// The variables that only a call would give their values.
    guessed: Vec<tir_core::ir::Var>,
    report: Report,
}

impl Walk<'_> {
    const GUESS: i128 = 1024;

    /// Gives a value to each variable of `expr` that has none, and says whether it depends on a guess.
    fn guess(&mut self, expr: &Expr) -> bool {
        for var in expr.free_vars() {
            if self.values.number(&var.expr()).is_err() {
                self.values
                    .set(&var, Number::from_int(Self::GUESS, var.dtype().scalar));
                self.guessed.push(var);
            }
        }
        self.guessed.iter().any(|var| expr.uses_var(var))
    }

    fn steps(&mut self, steps: &[HostStep], repeats: Option<u64>, mut bytes: u64) -> Result<()> {
        for step in steps {
            match step {
                HostStep::Let(var, value) => {
                    if self.guess(value) {
                        self.guessed.push(var.clone());
                    }
                    self.values
                        .number(value)
                        .into_iter()
                        .for_each(|it| self.values.set(var, it));
                }
                HostStep::Alloc(buffer, factors) => {
                    factors.iter().for_each(|it| _ = self.guess(it));
                    let length = self.values.product(factors)? as u64;
                    bytes = bytes.saturating_add(length.saturating_mul(buffer.elem.bytes() as u64));
                    self.report.temporary_bytes = self.report.temporary_bytes.max(bytes);
                }
                HostStep::Launch(number) | HostStep::Read(_, number) => {
                    let launch = self.launch(&self.program.launches[*number], repeats)?;
                    self.report.launches.push(launch);
                }
                HostStep::For(var, range, body) => {
                    let is_known = !self.guess(&range.end());
                    let (first, count) = (
                        self.values.index(&range.min)?,
                        self.values.index(&range.extent)?.max(0),
                    );
                    self.values.set(var, first.wrapping_add(count / 2).into());
                    let repeats = repeats
                        .filter(|_| is_known)
                        .map(|it| it.saturating_mul(count as u64));
                    self.steps(body, repeats, bytes)?;
                }
                HostStep::While(first, _, second) | HostStep::If(_, first, second) => {
                    self.steps(first, None, bytes)?;
                    self.steps(second, None, bytes)?;
                }
                HostStep::Assert(..) | HostStep::Return(_) => {}
            }
        }
        Ok(())
    }

    fn launch(&mut self, launch: &Launch, repeats: Option<u64>) -> Result<LaunchReport> {
        let shape = || {
            launch
                .grid
                .iter()
                .chain(&launch.block)
                .chain([&launch.shared_bytes])
        };
        let varies = shape().fold(false, |varies, it| self.guess(it) | varies);
        let numbers = shape()
            .map(|it| self.values.index(it))
            .collect::<Result<Vec<_>, Error>>()?;
        let (grid, block) = (
            [numbers[0], numbers[1], numbers[2]],
            [numbers[3], numbers[4], numbers[5]],
        );
        // The assembler's log has a paragraph for each function, and puts a figure before its name.
        let heading = format!("'{}'", launch.name);
        let paragraph = self
            .log
            .split("Compiling entry function")
            .find(|it| it.trim_start().starts_with(&heading));
        let figure = |name: &str| {
            let (before, _) = paragraph?.split_once(name)?;
            before.split_whitespace().next_back()?.parse::<u64>().ok()
        };
        let blocks = grid.iter().fold(1i64, |all, it| all.saturating_mul(*it));
        let threads = block.iter().fold(blocks, |all, it| all.saturating_mul(*it));
        let is_idle =
            blocks < FEW_BLOCKS && launch.cycles * repeats.unwrap_or(1) as f64 > NOTICEABLE_CYCLES;
        Ok(LaunchReport {
            name: launch.name.clone(),
            grid,
            block,
            shared_bytes: figure(" bytes smem").unwrap_or(0) + numbers[6].max(0) as u64,
            registers: figure(" registers").unwrap_or(0),
            spilled_bytes: figure(" bytes spill stores").unwrap_or(0),
            repeats,
            warning: is_idle.then(|| match threads {
                1 => "it leaves the GPU idle: one thread does all of its work".into(),
                _ => format!(
                    "it leaves most of the GPU idle: it has {}",
                    counted(blocks, "block")
                ),
            }),
            varies,
        })
    }
}

fn counted(count: i64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for launch in &self.launches {
            let LaunchReport {
                name,
                grid,
                block,
                shared_bytes,
                registers,
                spilled_bytes,
                ..
            } = launch;
            write!(
                f,
                "{name}: grid {grid:?}, block {block:?}, {shared_bytes} bytes shared, {registers} registers, {spilled_bytes} bytes spilled"
            )?;
            match launch.repeats {
                Some(1) => {}
                Some(repeats) => write!(f, ", {repeats} times")?,
                None => write!(f, ", as often as the data say")?,
            }
            writeln!(
                f,
                "{}",
                if launch.varies {
                    "; data decide its shape"
                } else {
                    ""
                }
            )?;
            launch
                .warning
                .iter()
                .try_for_each(|it| writeln!(f, "  warning: {it}"))?;
        }
        writeln!(f, "temporaries: {} bytes", self.temporary_bytes)
    }
}
