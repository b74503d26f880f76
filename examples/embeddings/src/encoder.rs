//! The forward pass.

use anyhow::{Result, ensure};
use tir::schedule::Schedule;
use tir::{Target, View, ViewMut};

use crate::kernels::{add_and_norm, attend, embed, linear, linear_gelu, pool};
use crate::weights::{Config, Linear, Norm, Weights};

/// Sentences go through the whole model this many tokens at a time, so that they stay in cache.
const TOKENS_AT_ONCE: usize = 512;

pub struct Encoder {
    config: Config,
    weights: Weights,
    attend: attend::Kernel,
    activations: [Aligned; 4],
}

/// Floats that start on a cache line, so that no vector straddles two.
#[derive(Default)]
struct Aligned(Vec<f32>);

impl Aligned {
    /// The first `length`, which are kept from the last use unless it has to grow.
    fn first(&mut self, length: usize) -> &mut [f32] {
        if self.0.len() < length + 16 {
            self.0 = vec![0.0; length + 16];
        }
        let start = self.0.as_ptr().align_offset(64);
        &mut self.0[start..][..length]
    }
}

/// With the heads outermost, one head's keys and scores stay in cache.
fn attend_by_head(config: &Config) -> tir::Result<attend::Kernel> {
    let (target, heads) = (Target::installed(), config.num_attention_heads);
    let mut s = Schedule::new(attend::ir());
    let [_, token, head, _] = s.get_loops("out")?;
    s.reorder([head, token])?;
    s.specialize([
        ("H", heads as i64),
        ("D", (config.hidden_size / heads) as i64),
    ])?;
    s.auto(&target.machine())?;
    attend::compile(&s, target)
}

impl Linear {
    /// So many `rows` of its inputs and of its outputs, from the starts of `from` and `to`.
    fn views<'a>(
        &self,
        rows: usize,
        from: &'a [f32],
        to: &'a mut [f32],
    ) -> (View<'a, f32, 2>, ViewMut<'a, f32, 2>) {
        let [outputs, inputs] = self.matrix.shape();
        (
            View::new(&from[..rows * inputs], [rows, inputs]),
            ViewMut::new(&mut to[..rows * outputs], [rows, outputs]),
        )
    }

    fn apply(&self, rows: usize, from: &[f32], to: &mut [f32]) -> tir::Result<()> {
        let (x, mut out) = self.views(rows, from, to);
        linear(&x, &self.matrix, &self.bias, &mut out)
    }

    fn apply_with_gelu(&self, rows: usize, from: &[f32], to: &mut [f32]) -> tir::Result<()> {
        let (x, mut out) = self.views(rows, from, to);
        linear_gelu(&x, &self.matrix, &self.bias, &mut out)
    }
}

impl Encoder {
    /// `weights` are the contents of a `safetensors` file.
    pub fn new(config: Config, weights: &[u8]) -> Result<Self> {
        ensure!(
            config.hidden_size > 0 && config.num_attention_heads > 0,
            "the model's configuration has a size of 0"
        );
        Ok(Self {
            config,
            weights: Weights::read(weights, &config)?,
            attend: attend_by_head(&config)?,
            activations: Default::default(),
        })
    }

    pub fn dimensions(&self) -> usize {
        self.config.hidden_size
    }

    /// One unit vector for each row of `length` tokens. `mask` is 1, or 0 where a row is padded.
    pub fn encode(&mut self, tokens: &[u32], mask: &[f32], length: usize) -> Result<Vec<f32>> {
        ensure!(length > 0, "a sentence has no tokens");
        let (sentences, hidden) = (TOKENS_AT_ONCE.div_ceil(length), self.dimensions());
        let mut embeddings = vec![0.0; tokens.len() / length * hidden];
        let inputs = tokens
            .chunks(sentences * length)
            .zip(mask.chunks(sentences * length));
        for ((tokens, mask), out) in inputs.zip(embeddings.chunks_mut(sentences * hidden)) {
            self.forward(tokens, mask, [tokens.len() / length, length], out)?;
        }
        Ok(embeddings)
    }

    fn forward(
        &mut self,
        tokens: &[u32],
        mask: &[f32],
        [batch, length]: [usize; 2],
        out: &mut [f32],
    ) -> tir::Result<()> {
        let Self {
            config,
            weights,
            attend,
            activations: [x, update, attended, wide],
        } = self;
        let (rows, hidden, heads) = (
            batch * length,
            config.hidden_size,
            config.num_attention_heads,
        );
        let [x, update, attended] = [x, update, attended].map(|memory| memory.first(rows * hidden));
        let wide = wide.first(rows * config.intermediate_size.max(3 * hidden));
        let mask = View::new(mask, [batch, length]);
        let add_and_norm = |update: &[f32], norm: &Norm, x: &mut [f32]| {
            let (update, mut x) = (
                View::new(update, [rows, hidden]),
                ViewMut::new(x, [rows, hidden]),
            );
            add_and_norm(
                config.layer_norm_eps,
                &update,
                &norm.gain,
                &norm.bias,
                &mut x,
            )
        };

        let [words, places, types] = [&weights.words, &weights.places, &weights.types]
            .map(|table| View::new(table, [table.len() / hidden, hidden]));
        embed(
            &View::new(tokens, [batch, length]),
            &words,
            &places,
            &types,
            &mut ViewMut::new(update, [batch, length, hidden]),
        )?;
        x.fill(0.0);
        add_and_norm(update, &weights.after_embedding, x)?;
        for layer in &weights.layers {
            layer.qkv.apply(rows, x, wide)?;
            let qkv = View::new(
                &wide[..3 * rows * hidden],
                [batch, length, 3, heads, hidden / heads],
            );
            attend.call(
                &qkv,
                &mask,
                &mut ViewMut::new(attended, [batch, length, heads, hidden / heads]),
            )?;
            layer.mix.apply(rows, attended, update)?;
            add_and_norm(update, &layer.after_attention, x)?;
            layer.expand.apply_with_gelu(rows, x, wide)?;
            layer.contract.apply(rows, wide, update)?;
            add_and_norm(update, &layer.after_expansion, x)?;
        }
        pool(
            &View::new(x, [batch, length, hidden]),
            &mask,
            &mut ViewMut::new(out, [batch, hidden]),
        )
    }
}
