//! Chats with `SmolLM2-135M-Instruct`, in which every operation is a tir kernel.

mod blocks;
mod config;
mod conversation;
mod decoder;
mod kernels;
mod matrix;
mod serve;
mod weights;

use std::io::{IsTerminal, stdin, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use hub::Source;
use tir::Target;

use crate::config::Config;
use crate::conversation::{Conversation, Pace, Sampler};
use crate::decoder::Decoder;
use crate::matrix::Format;
use crate::weights::Weights;

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
/// What the model's own template says.
const SYSTEM: &str = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";

/// Chats with a small language model.
#[derive(Parser)]
struct Options {
    /// [default: a conversation, with a question on each line of standard input]
    question: Option<String>,
    /// How the weights are stored
    #[arg(long, value_enum, default_value_t = Format::Q8)]
    format: Format,
    /// A folder with config.json, tokenizer.json and model.safetensors [default: download them]
    #[arg(long, value_name = "FOLDER")]
    model: Option<PathBuf>,
    /// What the model is told before the first question
    #[arg(long, value_name = "TEXT", default_value = SYSTEM)]
    system: String,
    /// The most tokens in an answer
    #[arg(long, value_name = "TOKENS", default_value_t = 512)]
    longest: usize,
    /// At 0 it takes the likeliest token, and above that it draws one
    #[arg(long, default_value_t = 0.2, value_parser = temperature)]
    temperature: f32,
    /// Makes the draws repeatable
    #[arg(long)]
    seed: Option<u64>,
    /// [default: one for each core]
    #[arg(long)]
    threads: Option<NonZeroUsize>,
    /// Answer requests from compare.py on standard input
    #[arg(long)]
    serve: bool,
}

fn temperature(text: &str) -> Result<f32> {
    let value: f32 = text.parse()?;
    ensure!(value >= 0.0, "it must be 0 or more");
    Ok(value)
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(threads) = options.threads {
        Target::host().with_threads(threads.get()).install()?;
    }
    let source = Source::new(options.model.as_deref(), MODEL, env!("CARGO_MANIFEST_DIR"));
    let load = || {
        let config = Config::parse(&source.read("config.json")?)?;
        let weights = Weights::read(&source.read("model.safetensors")?, &config, options.format)?;
        Decoder::new(config, weights)
    };
    if options.serve {
        return serve::serve(load);
    }

    let sampler = Sampler {
        temperature: options.temperature,
        random: options
            .seed
            .map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed),
    };
    let (decoder, tokenizer) = (load()?, source.read("tokenizer.json")?);
    let mut conversation = Conversation::new(decoder, &tokenizer, sampler, &options.system)?;
    let mut answer = |question: &str| {
        let [Pace(read, reading), Pace(written, writing)] =
            conversation.answer(question, options.longest, &mut stdout())?;
        let rate = written as f64 / writing.as_secs_f64();
        eprintln!(
            "[read {read} tokens in {reading:.0?}, and wrote {written} at {rate:.0} a second]"
        );
        Ok(())
    };
    if let Some(question) = &options.question {
        return answer(question);
    }
    while let Some(question) = next_question()? {
        answer(&question)?;
    }
    Ok(())
}

/// The next line of standard input that is not blank.
fn next_question() -> Result<Option<String>> {
    loop {
        if stdin().is_terminal() {
            eprint!("> ");
        }
        let line = stdin().lines().next().transpose();
        match line.context("cannot read a question")? {
            Some(line) if line.trim().is_empty() => {}
            line => return Ok(line),
        }
    }
}
