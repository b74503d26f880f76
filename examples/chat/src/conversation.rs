//! Turns of text, in the ChatML form that the model was tuned on.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use tokenizers::Tokenizer;

use crate::decoder::Decoder;
use crate::kernels::{draw, likeliest};

const START: &str = "<|im_start|>";
const END: &str = "<|im_end|>";

/// How each token of an answer is chosen.
pub struct Sampler {
    pub temperature: f32,
    pub random: fastrand::Rng,
}

pub struct Conversation {
    decoder: Decoder,
    tokenizer: Tokenizer,
    sampler: Sampler,
    end: u32,
    /// What the decoder has yet to read, before the next question.
    unread: String,
}

/// A number of tokens, and the time that they took.
pub struct Pace(pub usize, pub Duration);

impl Sampler {
    fn choose(&mut self, logits: &[f32]) -> tir::Result<u32> {
        if self.temperature == 0.0 {
            return likeliest(logits);
        }
        draw(logits, self.temperature, self.random.f32())
    }
}

impl Conversation {
    /// `tokenizer` is the contents of `tokenizer.json`.
    pub fn new(decoder: Decoder, tokenizer: &[u8], sampler: Sampler, system: &str) -> Result<Self> {
        let tokenizer = Tokenizer::from_bytes(tokenizer).map_err(Error::from_boxed);
        let tokenizer = tokenizer.context("tokenizer.json is damaged")?;
        let end = tokenizer.token_to_id(END);
        Ok(Self {
            end: end
                .with_context(|| format!("the model is not one for chat: it has no `{END}`"))?,
            unread: format!("{START}system\n{system}"),
            decoder,
            tokenizer,
            sampler,
        })
    }

    /// Writes at most `longest` tokens as they come, and gives the pace of reading and of answering.
    pub fn answer(
        &mut self,
        question: &str,
        longest: usize,
        out: &mut impl Write,
    ) -> Result<[Pace; 2]> {
        let unread = std::mem::take(&mut self.unread);
        let prompt = format!("{unread}{END}\n{START}user\n{question}{END}\n{START}assistant\n");
        let prompt = self
            .tokenizer
            .encode(prompt, false)
            .map_err(Error::from_boxed)?;
        let started = Instant::now();
        let mut logits = self.decoder.read(prompt.get_ids(), 1)?;
        let reading = Pace(prompt.len(), started.elapsed());

        // A character may span several tokens, so the stream holds back what is incomplete.
        let mut stream = self.tokenizer.decode_stream(true);
        let (started, mut count) = (Instant::now(), 0);
        while count < longest && self.decoder.room() > 0 {
            let token = self.sampler.choose(&logits)?;
            if token == self.end {
                break;
            }
            if let Some(text) = stream.step(token).map_err(Error::from_boxed)? {
                write!(out, "{text}")?;
                out.flush()?;
            }
            logits = self.decoder.read(&[token], 1)?;
            count += 1;
        }
        writeln!(out)?;
        Ok([reading, Pace(count, started.elapsed())])
    }
}
