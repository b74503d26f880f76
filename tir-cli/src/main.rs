//! The `tir` command.

mod array;
mod bench;
mod emit;
mod files;
mod inputs;
mod npy;
mod options;
mod program;
mod report;
mod run;
mod source;
mod text;
mod tune;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::options::{Command, Options};

fn main() -> ExitCode {
    let command = Options::parse().command;
    let mut stdout = std::io::stdout().lock();
    match execute(command, &mut stdout).and_then(|()| Ok(stdout.flush()?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            report::print(&error);
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command, out: &mut dyn Write) -> Result<()> {
    match command {
        Command::Check(source) => source.read().map(drop),
        Command::Fmt { source, to } => text::print(&source.read()?, to.language, out),
        Command::Schedule(options) => text::schedule(&options, out),
        Command::Pass { source, names, to } => text::pass(&source, &names, to.language, out),
        Command::Emit(options) => emit::emit(options, out),
        Command::Equal { a, b, defines } => text::equal(&a, &b, &defines),
        Command::Run(options) => run::run(&options, out),
        Command::Bench(options) => bench::bench(&options, out),
        Command::Tune(options) => tune::tune(&options, out),
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<std::io::Error>();
    cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}
