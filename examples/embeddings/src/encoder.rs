//! The forward pass. Its kernels are compiled once, for the model's sizes and any batch or length.

use anyhow::{Result, ensure};
use tir::ir::{Module, Scalar};
use tir::schedule::Schedule;
use tir::{Target, View, ViewMut};

use crate::kernels::{add_and_norm, attend, embed, linear, linear_gelu, pool};
use crate::weights::{Aligned, Config, Linear, Norm, Weights};

/// Sentences go through the whole model this many tokens at a time, so that they stay in cache.
const TOKENS_AT_ONCE: usize = 512;

pub struct Encoder {
    config: Config,
    weights: Weights,
    kernels: Kernels,
    activations: [Aligned; 4],
}

struct Kernels {
    embed: embed::Kernel,
    qkv: linear::Kernel,
    attend: attend::Kernel,
    mix: linear::Kernel,
    expand: linear_gelu::Kernel,
    contract: linear::Kernel,
    add_and_norm: add_and_norm::Kernel,
    pool: pool::Kernel,
}

impl Kernels {
    fn compile(config: &Config, width: usize, target: Target) -> tir::Result<Self> {
        let (hidden, inner, heads) = (
            config.hidden_size,
            config.intermediate_size,
            config.num_attention_heads,
        );
        let automatic = |mut s: Schedule, sizes: &[(&str, usize)]| {
            s.specialize(
                sizes
                    .iter()
                    .map(|&(name, size)| (name, size as i64))
                    .collect::<Vec<_>>(),
            )?;
            s.auto(&target.machine()).map(|()| s)
        };
        let rows = |module: Module| automatic(Schedule::new(module), &[("E", hidden)]);
        let product = |module: Module, inputs, outputs: usize| {
            automatic(
                Schedule::new(module),
                &[("K", inputs), ("P", outputs / width), ("W", width)],
            )
        };

        // With the heads outermost, one head's keys and scores stay in cache.
        let mut by_head = Schedule::new(attend::ir());
        let [_, token, head, _] = by_head.get_loops("out")?;
        by_head.reorder([head, token])?;
        Ok(Self {
            embed: embed::compile(&rows(embed::ir())?, target)?,
            qkv: linear::compile(&product(linear::ir(), hidden, 3 * hidden)?, target)?,
            attend: attend::compile(
                &automatic(by_head, &[("H", heads), ("D", hidden / heads)])?,
                target,
            )?,
            mix: linear::compile(&product(linear::ir(), hidden, hidden)?, target)?,
            expand: linear_gelu::compile(&product(linear_gelu::ir(), hidden, inner)?, target)?,
            contract: linear::compile(&product(linear::ir(), inner, hidden)?, target)?,
            add_and_norm: add_and_norm::compile(&rows(add_and_norm::ir())?, target)?,
            pool: pool::compile(&rows(pool::ir())?, target)?,
        })
    }
}

/// Calls a kernel with the signature of `linear`.
macro_rules! apply {
    ($kernel:expr, $layer:expr, $rows:expr, $from:expr => $to:expr) => {{
        let layer: &Linear = $layer;
        let [panels, inputs, width] = layer.shape;
        let mut out = ViewMut::new(&mut $to[..$rows * panels * width], [$rows, panels, width]);
        $kernel.call(
            &View::new(&$from[..$rows * inputs], [$rows, inputs]),
            &layer.matrix(),
            &layer.bias(),
            &mut out,
        )?
    }};
}

impl Encoder {
    /// `weights` are the contents of a `safetensors` file.
    pub fn new(config: Config, weights: &[u8], target: Target) -> Result<Self> {
        ensure!(
            config.hidden_size > 0 && config.num_attention_heads > 0,
            "the model's configuration has a size of 0"
        );
        let machine = target.machine();
        let width = machine.lanes(Scalar::F32) as usize * machine.vector_registers / 8;
        let (weights, kernels) = (
            Weights::read(weights, &config, width)?,
            Kernels::compile(&config, width, target)?,
        );
        Ok(Self {
            config,
            weights,
            kernels,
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
            kernels,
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
            kernels.add_and_norm.call(
                config.layer_norm_eps,
                &update,
                &norm.gain,
                &norm.bias,
                &mut x,
            )
        };

        let [words, places, types] = [&weights.words, &weights.places, &weights.types]
            .map(|table| View::new(table, [table.len() / hidden, hidden]));
        kernels.embed.call(
            &View::new(tokens, [batch, length]),
            &words,
            &places,
            &types,
            &mut ViewMut::new(update, [batch, length, hidden]),
        )?;
        x.fill(0.0);
        add_and_norm(update, &weights.after_embedding, x)?;
        for layer in &weights.layers {
            apply!(kernels.qkv, &layer.qkv, rows, x => wide);
            let qkv = View::new(
                &wide[..3 * rows * hidden],
                [batch, length, 3, heads, hidden / heads],
            );
            kernels.attend.call(
                &qkv,
                &mask,
                &mut ViewMut::new(attended, [batch, length, heads, hidden / heads]),
            )?;
            apply!(kernels.mix, &layer.mix, rows, attended => update);
            add_and_norm(update, &layer.after_attention, x)?;
            apply!(kernels.expand, &layer.expand, rows, x => wide);
            apply!(kernels.contract, &layer.contract, rows, wide => update);
            add_and_norm(update, &layer.after_expansion, x)?;
        }
        kernels.pool.call(
            &View::new(x, [batch, length, hidden]),
            &mask,
            &mut ViewMut::new(out, [batch, hidden]),
        )
    }
}
