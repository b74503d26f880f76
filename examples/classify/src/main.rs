//! Names what a picture shows with `resnet18.a1_in1k`, in which every operation is a tir kernel.

mod config;
mod kernels;
mod network;
mod picture;
mod weights;

use std::collections::BTreeMap;
use std::io::{BufRead, Read, Write, stdin, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use hub::Source;
use serde::Deserialize;
use tir::Target;

use crate::config::Preparation;
use crate::network::Network;
use crate::weights::Weights;

const MODEL: &str = "timm/resnet18.a1_in1k";
/// timm's files do not name ImageNet's classes, and this model's `config.json` does.
const MODEL_WITH_LABELS: &str = "microsoft/resnet-50";
const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

/// Names what pictures show.
#[derive(Parser)]
struct Options {
    /// JPEG or PNG files
    #[arg(required_unless_present = "serve")]
    pictures: Vec<PathBuf>,
    /// How many classes to list for each
    #[arg(long, default_value_t = 5)]
    top: usize,
    /// A folder with config.json and model.safetensors [default: download them]
    #[arg(long, value_name = "FOLDER")]
    model: Option<PathBuf>,
    /// A name for each class, one on a line [default: ImageNet's, or none with --model]
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// [default: one for each core]
    #[arg(long)]
    threads: Option<NonZeroUsize>,
    /// Answer requests from compare.py on standard input
    #[arg(long)]
    serve: bool,
}

impl Options {
    fn labels(&self, classes: usize) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Named {
            id2label: BTreeMap<usize, String>,
        }
        let labels: Vec<String> = if let Some(path) = &self.labels {
            let text = std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {}", path.display()))?;
            text.lines().map(str::to_owned).collect()
        } else if self.model.is_some() {
            vec![String::new(); classes]
        } else {
            let config = Source::new(None, MODEL_WITH_LABELS, PACKAGE).read("config.json")?;
            let named: Named = serde_json::from_slice(&config)
                .with_context(|| format!("{MODEL_WITH_LABELS} names no classes"))?;
            named.id2label.into_values().collect()
        };
        ensure!(
            labels.len() == classes,
            "there are {} labels for the model's {classes} classes",
            labels.len()
        );
        Ok(labels)
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(threads) = options.threads {
        Target::host().with_threads(threads.get()).install()?;
    }
    let source = Source::new(options.model.as_deref(), MODEL, PACKAGE);
    let preparation = Preparation::parse(&source.read("config.json")?)?;
    let mut network = Network::new(Weights::read(&source.read("model.safetensors")?)?);
    let side = preparation.side() as usize;
    if options.serve {
        return serve(&mut network, side);
    }

    let (labels, mut out) = (options.labels(network.classes())?, stdout().lock());
    for path in &options.pictures {
        let picture =
            picture::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let logits = network.logits(&picture::prepare(&picture, &preparation)?, side);
        let logits = logits.context("the model's layers do not fit together")?;
        let mut chances = vec![0.0; logits.len()];
        kernels::softmax(&logits, &mut chances)?;

        let mut ranked: Vec<usize> = (0..logits.len()).collect();
        ranked.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        writeln!(out, "{}", path.display())?;
        for class in ranked.into_iter().take(options.top) {
            let line = format!(
                "{:6.2}% {class:4}  {}",
                100.0 * chances[class],
                labels[class]
            );
            writeln!(out, "{}", line.trim_end())?;
        }
    }
    Ok(())
}

/// Answers the bytes of each prepared picture with a line of JSON: its logits, and the seconds that they took.
fn serve(network: &mut Network, side: usize) -> Result<()> {
    let (mut planes, mut input) = (vec![0.0_f32; 3 * side * side], stdin().lock());
    while !input.fill_buf()?.is_empty() {
        let bytes = bytemuck::cast_slice_mut(&mut planes);
        input
            .read_exact(bytes)
            .context("cannot read a whole picture")?;
        let started = Instant::now();
        let logits = network.logits(&planes, side)?;
        let seconds = started.elapsed().as_secs_f64();
        let reply = serde_json::json!({"seconds": seconds, "logits": logits});
        writeln!(stdout(), "{reply}")?;
    }
    Ok(())
}
