//! The forward pass, and the cache of the tokens that it has read.

use anyhow::{Result, ensure};
use half::f16;
use tir::{View, ViewMut};

use crate::config::Config;
use crate::kernels::{add_and_norm, angles, attend, gate, rotate};
use crate::weights::Weights;

/// A long prompt goes through the model in pieces, which bounds the memory for activations.
const TOKENS_AT_ONCE: usize = 512;

/// A size that varies has code of its own for many rows, for up to 15, for up to 4 and for one.
const REHEARSED: [usize; 4] = [16, 5, 2, 1];

pub struct Decoder {
    config: Config,
    weights: Weights,
    caches: Vec<Cache>,
    /// How many tokens the caches hold.
    length: usize,
    activations: [Aligned; 8],
}

/// One layer's keys and values, with a row for each token.
#[derive(Clone, Default)]
struct Cache {
    keys: Vec<f16>,
    values: Vec<f16>,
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

impl Cache {
    /// Keeps the tokens before `start`, adds those of `qkv`, and has each of them attend.
    fn attend(
        &mut self,
        config: &Config,
        start: usize,
        qkv: &[f32],
        turns: &View<f32, 3>,
        q: &mut [f32],
        y: &mut [f32],
    ) -> tir::Result<()> {
        let [rows, _, pairs] = turns.shape();
        let (heads, shared) = (config.num_attention_heads, config.num_key_value_heads);
        let [keys, values] = &mut [&mut self.keys, &mut self.values].map(|cache| {
            cache.resize((start + rows) * config.key_size(), f16::ZERO);
            ViewMut::new(
                &mut cache[start * config.key_size()..],
                [rows, shared, 2, pairs],
            )
        });
        let qkv = View::new(qkv, [rows, heads + 2 * shared, 2, pairs]);
        rotate(
            &qkv,
            turns,
            &mut ViewMut::new(q, [rows, heads, 2, pairs]),
            keys,
            values,
        )?;

        let [keys, values] = &[&self.keys, &self.values]
            .map(|cache| View::new(cache, [start + rows, shared, 2 * pairs]));
        let grouped = [rows, shared, heads / shared, 2 * pairs];
        attend(
            &View::new(q, grouped),
            keys,
            values,
            &mut ViewMut::new(y, grouped),
        )
    }
}

impl Decoder {
    /// It reads a few tokens and forgets them, so that nothing is left to compile or to pack.
    pub fn new(config: Config, weights: Weights) -> Result<Self> {
        let mut decoder = Self {
            caches: vec![Cache::default(); weights.layers.len()],
            config,
            weights,
            length: 0,
            activations: Default::default(),
        };
        for count in REHEARSED {
            let count = count.min(decoder.room());
            decoder.read(&vec![0; count], count.min(1))?;
        }
        decoder.truncate(0);
        Ok(decoder)
    }

    /// How many more tokens it can read.
    pub fn room(&self) -> usize {
        self.config.max_position_embeddings - self.length
    }

    /// Forgets all but the first `length` tokens.
    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    /// Reads `tokens` after those that it has read, and gives the logits after each of the last `wanted`.
    pub fn read(&mut self, tokens: &[u32], wanted: usize) -> Result<Vec<f32>> {
        let (words, longest) = (self.config.vocab_size, self.config.max_position_embeddings);
        ensure!(
            tokens.len() <= self.room(),
            "the conversation is longer than the model's {longest} tokens"
        );
        ensure!(
            tokens.iter().all(|&token| (token as usize) < words),
            "a token is not among the model's {words}"
        );
        ensure!(
            wanted <= tokens.len(),
            "there are fewer than {wanted} tokens to read"
        );

        let mut logits = vec![0.0; wanted * words];
        let (mut unread, mut unfilled) = (tokens.len(), &mut logits[..]);
        for piece in tokens.chunks(TOKENS_AT_ONCE) {
            unread -= piece.len();
            let now;
            (now, unfilled) = unfilled.split_at_mut(unfilled.len().saturating_sub(unread * words));
            self.forward(piece, now)?;
            self.length += piece.len();
        }
        Ok(logits)
    }

    /// `logits` has a row for each of the last few `tokens`, or none.
    fn forward(&mut self, tokens: &[u32], logits: &mut [f32]) -> Result<()> {
        let Self {
            config,
            weights,
            caches,
            length,
            activations,
        } = self;
        let [x, update, normed, q, turns, qkv, expanded, gated] = activations;
        let (rows, hidden, wide) = (tokens.len(), config.hidden_size, config.intermediate_size);
        let [x, update, normed, q] =
            [x, update, normed, q].map(|memory| memory.first(rows * hidden));
        let qkv = qkv.first(rows * (hidden + 2 * config.key_size()));
        let (expanded, gated) = (expanded.first(rows * 2 * wide), gated.first(rows * wide));

        let (turns, pairs) = (
            turns.first(rows * config.head_size()),
            config.head_size() / 2,
        );
        angles(
            *length as f32,
            config.rope_theta,
            &mut ViewMut::new(turns, [rows, 2, pairs]),
        )?;
        let turns = View::new(turns, [rows, 2, pairs]);

        x.fill(0.0);
        let mut add_and_norm = |update: &[f32], gain: &[f32], y: &mut [f32]| {
            let [x, y] = &mut [&mut *x, y].map(|floats| ViewMut::new(floats, [rows, hidden]));
            add_and_norm(
                config.rms_norm_eps,
                &View::new(update, [rows, hidden]),
                gain,
                x,
                y,
            )
        };
        weights.words.look_up(tokens, update)?;
        for (layer, cache) in weights.layers.iter().zip(caches) {
            add_and_norm(update, &layer.attention_gain, normed)?;
            layer.qkv.apply(normed, qkv)?;
            cache.attend(config, *length, qkv, &turns, q, normed)?;
            layer.mix.apply(normed, update)?;

            add_and_norm(update, &layer.expansion_gain, normed)?;
            layer.expand.apply(normed, expanded)?;
            gate(
                &View::new(expanded, [rows, 2, wide]),
                &mut ViewMut::new(gated, [rows, wide]),
            )?;
            layer.contract.apply(gated, update)?;
        }
        if !logits.is_empty() {
            add_and_norm(update, &weights.output_gain, normed)?;
            let first = rows - logits.len() / config.vocab_size;
            weights.words.apply(&normed[first * hidden..], logits)?;
        }
        Ok(())
    }
}
