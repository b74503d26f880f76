//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tir::transform::Pass;

/// Checks, schedules, runs and times tensor kernels.
///
/// FILE is tir's own language (.tir) or TVMScript (.py). The exit status is 0 for success, 1 for a
/// refusal or a difference, and 2 for a mistake in the command line.
#[derive(Parser)]
#[command(
    name = "tir",
    version,
    after_help = "\
Examples:
  tir fmt matmul.py > matmul.tir
  tir run matmul.tir --arg a=a.npy --arg b=b.npy --save c=c.npy
  tir bench matmul.tir --auto --arg M=512 --arg N=512 --arg K=512"
)]
pub struct Options {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Parses, type-checks and verifies
    #[command(
        after_help = "Examples:\n  tir check kernels.tir\n  tir check rope.py --define head_dim=128 --define dtype=float16"
    )]
    Check(Source),
    /// Prints the module, in either language
    #[command(after_help = "Examples:\n  tir fmt matmul.py\n  tir fmt matmul.tir --to tvmscript")]
    Fmt {
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        to: To,
    },
    /// Replays a trace in TVM's JSON, and prints the result
    #[command(after_help = "\
Examples:
  tir schedule matmul.py --trace tiled.json --to tvmscript
  tir schedule matmul.tir --trace tiled.json --steps")]
    Schedule(Replay),
    /// Runs passes, by TVM's names, and prints the result
    #[command(after_help = "Example:\n  tir pass blur.py CompactBufferAllocation,StmtSimplify")]
    Pass {
        #[command(flatten)]
        source: Source,
        /// The passes, in order
        #[arg(required = true, value_delimiter = ',', long_help = pass_names())]
        names: Vec<String>,
        #[command(flatten)]
        to: To,
    },
    /// Compares two modules by structure, and shows the first difference
    #[command(after_help = "Example:\n  tir equal matmul.py matmul.tir")]
    Equal {
        /// A .tir or TVMScript file
        a: PathBuf,
        /// Another, in either language
        b: PathBuf,
        #[command(flatten)]
        defines: Defines,
    },
    /// Shows a stage of compilation, for any sizes that are given
    #[command(after_help = "\
Examples:
  tir emit matmul.tir --as lowered --trace tiled.json
  tir emit matmul.tir --as asm --arg M=64 --arg N=64 --arg K=64")]
    Emit(Emit),
    /// Runs a kernel on .npy files; buffers that are not given start as zeros
    #[command(after_help = "\
Examples:
  tir run axpy.tir --arg alpha=2 --arg x=x.npy --arg y=y.npy --save y=out.npy
  tir run fill.py --target interp --arg n=3")]
    Run(Run),
    /// Times a kernel; buffers that are not given hold random data
    #[command(after_help = "\
Examples:
  tir bench matmul.tir --arg M=512 --arg N=512 --arg K=512
  tir bench matmul.py --auto --threads 1 --json")]
    Bench(Bench),
    /// Searches for a fast schedule, and saves its trace; Ctrl-C keeps the best so far
    #[command(after_help = "\
Example:
  tir tune matmul.tir --arg M=512 --arg N=512 --arg K=512 --seconds 20 --out best.json
  tir bench matmul.tir --trace best.json")]
    Tune(Tune),
}

#[derive(Args)]
pub struct Source {
    /// A .tir or TVMScript file
    pub file: PathBuf,
    #[command(flatten)]
    pub defines: Defines,
}

#[derive(Args)]
pub struct Defines {
    /// An argument of a Python function that makes kernels, or a constant or type of a .tir file, as in n=64
    #[arg(id = "define", long, short = 'D', value_name = "NAME=VALUE", value_parser = assignment)]
    pub all: Vec<Assignment>,
}

#[derive(Args)]
pub struct To {
    /// The language to print
    #[arg(long = "to", value_name = "LANGUAGE", default_value = "tir")]
    pub language: Language,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Language {
    /// The language of `tir! { … }`
    Tir,
    /// Python for TVM 0.27
    Tvmscript,
}

#[derive(Args)]
pub struct Replay {
    #[command(flatten)]
    pub source: Source,
    /// The function [default: the only public one, or else main]
    #[arg(long, value_name = "NAME")]
    pub func: Option<String>,
    /// The trace
    #[arg(long, value_name = "T.json")]
    pub trace: PathBuf,
    /// Prints the calls that make the schedule, as Rust or Python, in place of the result
    #[arg(long)]
    pub steps: bool,
    #[command(flatten)]
    pub to: To,
}

/// How a kernel is scheduled before it is compiled. By default it runs as written.
#[derive(Args, Default)]
#[group(skip)]
pub struct Scheduling {
    /// Replays a trace in TVM's JSON first
    #[arg(long, value_name = "T.json")]
    pub trace: Option<PathBuf>,
    /// Applies the automatic schedule, for the sizes of the arguments
    #[arg(long, conflicts_with = "trace")]
    pub auto: bool,
    /// Applies the best schedule in a file of tuning records, or else the automatic one
    #[arg(long, value_name = "R.jsonl", conflicts_with = "trace")]
    pub records: Option<PathBuf>,
    /// Compiles for exactly the sizes of the arguments
    #[arg(long)]
    pub specialize: bool,
}

#[derive(Args)]
pub struct Emit {
    #[command(flatten)]
    pub call: Call,
    #[command(flatten)]
    pub scheduling: Scheduling,
    /// What to show
    #[arg(long = "as", value_name = "STAGE")]
    pub stage: Stage,
    /// Print a GPU's report as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Stage {
    /// The schedule, as Rust
    Steps,
    /// The program after its schedule
    Scheduled,
    /// The program as the back end receives it
    Lowered,
    /// Cranelift's IR
    Clif,
    /// The CPU's assembly
    Asm,
    /// Self-contained C11
    C,
    /// The header for that C
    CHeader,
    /// CUDA C
    Cuda,
    /// What NVRTC makes of that
    Ptx,
    /// For each loop: its tier, vector width, spills and remaining checks. For a GPU, its launches
    Report,
}

/// A kernel, its arguments and what it is compiled for.
#[derive(Args)]
pub struct Call {
    #[command(flatten)]
    pub source: Source,
    /// The function [default: the only public one, or else main]
    #[arg(long, value_name = "NAME")]
    pub func: Option<String>,
    /// A buffer from a .npy file, a scalar or a size, as in a=a.npy or n=3
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = assignment)]
    pub args: Vec<Assignment>,
    /// An input that is the same at every call, so that what depends only on it is computed once
    #[arg(long = "constant", value_name = "NAME")]
    pub constants: Vec<String>,
    /// What to compile for [default: cpu]
    #[arg(long)]
    pub target: Option<Backend>,
    /// The GPU to compile for, such as 90 for sm_90 [default: the one present, or else 80]
    #[arg(long, value_name = "N")]
    pub sm: Option<u32>,
    /// The most threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Never fuse a * b + c, so that results repeat from machine to machine
    #[arg(long)]
    pub strict: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Backend {
    /// This CPU, with its widest vectors
    Cpu,
    /// The interpreter, which is slow and defines the meaning
    Interp,
    /// This CPU, through the system's C compiler
    C,
    /// The first NVIDIA GPU
    Cuda,
    /// This CPU through Cranelift alone
    Cranelift,
    /// This CPU with AVX2
    Avx2,
    /// This CPU with AVX-512
    Avx512,
    /// This CPU with NEON
    Neon,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub call: Call,
    #[command(flatten)]
    pub scheduling: Scheduling,
    /// Writes a buffer to a .npy file after the run, as in c=c.npy
    #[arg(long = "save", value_name = "NAME=FILE", value_parser = assignment)]
    pub saves: Vec<Assignment>,
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    pub call: Call,
    #[command(flatten)]
    pub scheduling: Scheduling,
    /// How long to keep measuring
    #[arg(long, value_name = "S", default_value = "0.5", value_parser = seconds)]
    pub seconds: Duration,
    /// Prints one JSON object, with times in seconds
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Tune {
    #[command(flatten)]
    pub call: Call,
    /// How long to search
    #[arg(long, value_name = "S", default_value = "10", value_parser = seconds)]
    pub seconds: Duration,
    /// Where to save the best trace
    #[arg(long, value_name = "T.json")]
    pub out: PathBuf,
    /// Also appends the result to a file of tuning records
    #[arg(long, value_name = "R.jsonl")]
    pub records: Option<PathBuf>,
    /// Seeds the search
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Prints one JSON object, with times in seconds
    #[arg(long)]
    pub json: bool,
}

/// `NAME=VALUE`.
#[derive(Clone)]
pub struct Assignment {
    pub name: String,
    pub value: String,
}

fn assignment(text: &str) -> Result<Assignment, &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => Ok(Assignment {
            name: name.into(),
            value: value.into(),
        }),
        _ => Err("expected a name, `=` and a value"),
    }
}

fn pass_names() -> String {
    let names: Vec<_> = Pass::ALL.iter().map(|pass| pass.name()).collect();
    format!("The passes, in order, out of:\n  {}", names.join("\n  "))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| *seconds >= 0.0);
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected a number of seconds")
}
