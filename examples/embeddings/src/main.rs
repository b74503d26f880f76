//! Ranks sentences against a query with `all-MiniLM-L6-v2`, in which every operation is a tir kernel.

mod encoder;
mod kernels;
mod weights;

use std::io::stdin;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use hub::Source;
use serde::Deserialize;
use tir::{Target, View};
use tokenizers::{PaddingParams, Tokenizer, TruncationParams};

use crate::encoder::Encoder;

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// The length that the model was trained to read.
const LONGEST: usize = 256;

/// Ranks sentences by how close they are in meaning to a query.
#[derive(Parser)]
struct Options {
    #[arg(default_value = "How do I make my program faster?")]
    query: String,
    #[arg(default_values = [
        "The train to Lisbon leaves at nine.",
        "Profile first, then optimise the hottest loop.",
        "Simmer the onions until they are soft.",
        "Vector instructions do sixteen additions at once.",
    ])]
    sentences: Vec<String>,
    /// A folder with config.json, tokenizer.json and model.safetensors [default: download them]
    #[arg(long, value_name = "FOLDER")]
    model: Option<PathBuf>,
    /// [default: one for each core]
    #[arg(long)]
    threads: Option<usize>,
    /// Answer requests from compare.py on standard input
    #[arg(long)]
    serve: bool,
}

fn main() -> Result<()> {
    let (options, started) = (Options::parse(), Instant::now());
    if let Some(threads) = options.threads {
        Target::host().with_threads(threads).install()?;
    }
    let source = Source::new(options.model.as_deref(), MODEL, env!("CARGO_MANIFEST_DIR"));
    let config = serde_json::from_slice(&source.read("config.json")?)
        .context("config.json is not that of a BERT model")?;
    let mut encoder = Encoder::new(config, &source.read("model.safetensors")?)?;
    if options.serve {
        return serve(&mut encoder);
    }

    let texts: Vec<&str> = [&options.query]
        .into_iter()
        .chain(&options.sentences)
        .map(String::as_str)
        .collect();
    let batch =
        tokenize(&source.read("tokenizer.json")?, &texts).map_err(|error| anyhow!(error))?;
    let embeddings = batch.encode(&mut encoder)?;
    let (query, sentences) = embeddings.split_at(encoder.dimensions());
    let mut scores = vec![0.0; options.sentences.len()];
    kernels::similarity(
        &View::new(sentences, [scores.len(), query.len()]),
        query,
        &mut scores,
    )?;

    let mut ranked: Vec<_> = scores.iter().zip(&options.sentences).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(a.0));
    println!("{}", options.query);
    ranked
        .iter()
        .for_each(|(score, sentence)| println!("{score:7.3}  {sentence}"));
    eprintln!("loaded, compiled and ranked in {:.0?}", started.elapsed());
    Ok(())
}

/// Rows of tokens, padded to one length.
#[derive(Deserialize)]
struct Batch {
    tokens: Vec<u32>,
    mask: Vec<f32>,
    length: usize,
}

impl Batch {
    fn encode(&self, encoder: &mut Encoder) -> Result<Vec<f32>> {
        encoder.encode(&self.tokens, &self.mask, self.length)
    }
}

fn tokenize(tokenizer: &[u8], texts: &[&str]) -> tokenizers::Result<Batch> {
    let mut tokenizer = Tokenizer::from_bytes(tokenizer)?;
    tokenizer.with_padding(Some(PaddingParams::default()));
    tokenizer.with_truncation(Some(TruncationParams {
        max_length: LONGEST,
        ..TruncationParams::default()
    }))?;
    let rows = tokenizer.encode_batch(texts.to_vec(), true)?;
    Ok(Batch {
        tokens: rows.iter().flat_map(|row| row.get_ids()).copied().collect(),
        mask: rows
            .iter()
            .flat_map(|row| row.get_attention_mask())
            .map(|&real| real as f32)
            .collect(),
        length: rows.first().map_or(0, |row| row.len()),
    })
}

/// Answers each batch, a line of JSON, with its embeddings and the seconds that they took.
fn serve(encoder: &mut Encoder) -> Result<()> {
    for line in stdin().lines() {
        let (batch, started): (Batch, _) = (serde_json::from_str(&line?)?, Instant::now());
        let embeddings = batch.encode(encoder)?;
        let seconds = started.elapsed().as_secs_f64();
        println!(
            "{}",
            serde_json::json!({"seconds": seconds, "embeddings": embeddings})
        );
    }
    Ok(())
}
