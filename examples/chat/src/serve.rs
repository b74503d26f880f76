//! Runs the decoder for `compare.py` and the tests.

use std::io::{Write, stdin, stdout};
use std::time::Instant;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::decoder::Decoder;

#[derive(Deserialize)]
struct Request {
    /// Load the weights again first, and count that as a step. Compiled code is kept.
    #[serde(default)]
    reload: bool,
    /// How many of the tokens read so far come before these.
    keep: usize,
    /// The tokens of each call of the decoder.
    steps: Vec<Vec<u32>>,
    /// How many of each step's last tokens get logits.
    wanted: usize,
}

/// Answers each request, a line of JSON, with a line that lists the seconds of each step, and then
/// the bytes of the last step's logits.
pub fn serve(load: impl Fn() -> Result<Decoder>) -> Result<()> {
    let (mut loaded, mut out) = (None, stdout().lock());
    for line in stdin().lines() {
        let request: Request = serde_json::from_str(&line?).context("cannot read a request")?;
        let started = Instant::now();
        let decoder = match loaded.take().filter(|_| !request.reload) {
            Some(decoder) => loaded.insert(decoder),
            None => loaded.insert(load()?),
        };
        let mut seconds = Vec::from_iter(request.reload.then(|| started.elapsed().as_secs_f64()));
        let mut logits = Vec::new();
        decoder.truncate(request.keep);
        for tokens in &request.steps {
            let started = Instant::now();
            logits = decoder.read(tokens, request.wanted)?;
            seconds.push(started.elapsed().as_secs_f64());
        }
        writeln!(out, "{seconds:?}")?;
        out.write_all(bytemuck::cast_slice(&logits))?;
        out.flush()?;
    }
    Ok(())
}
