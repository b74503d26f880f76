//! A Llama model's weights, from a `safetensors` file.

use anyhow::{Context, Result, ensure};
use half::bf16;
use half::vec::HalfBitsVecExt;
use safetensors::{Dtype, SafeTensors};

use crate::config::Config;
use crate::matrix::{Format, Matrix};

pub struct Layer {
    pub attention_gain: Vec<f32>,
    pub qkv: Matrix,
    pub mix: Matrix,
    pub expansion_gain: Vec<f32>,
    pub expand: Matrix,
    pub contract: Matrix,
}

pub struct Weights {
    /// The embeddings, which are also the output layer.
    pub words: Matrix,
    pub layers: Vec<Layer>,
    pub output_gain: Vec<f32>,
}

struct Reader<'a> {
    tensors: SafeTensors<'a>,
    config: &'a Config,
}

impl Weights {
    pub fn read(bytes: &[u8], config: &Config, format: Format) -> Result<Self> {
        let tensors = SafeTensors::deserialize(bytes).context("model.safetensors is damaged")?;
        let reader = Reader { tensors, config };
        let progress = hub::progress("loading layers", config.num_hidden_layers)?;
        let layers = progress.wrap_iter(0..config.num_hidden_layers);
        // Four bits would cost the output layer too much accuracy. llama.cpp spares it too.
        let finer = if format == Format::Q4 {
            Format::Q8
        } else {
            format
        };
        let words = [("embed_tokens", config.vocab_size)];
        Ok(Self {
            words: reader.matrix("model", &words, config.hidden_size, finer)?,
            layers: layers
                .map(|number| reader.layer(number, format))
                .collect::<Result<_>>()?,
            output_gain: reader.gain("model.norm")?,
        })
    }
}

impl Reader<'_> {
    fn layer(&self, number: usize, format: Format) -> Result<Layer> {
        let layer = format!("model.layers.{number}");
        let (attention, mlp) = (format!("{layer}.self_attn"), format!("{layer}.mlp"));
        let (hidden, wide, keys) = (
            self.config.hidden_size,
            self.config.intermediate_size,
            self.config.key_size(),
        );
        let qkv = [("q_proj", hidden), ("k_proj", keys), ("v_proj", keys)];
        let expand = [("gate_proj", wide), ("up_proj", wide)];
        Ok(Layer {
            attention_gain: self.gain(&format!("{layer}.input_layernorm"))?,
            qkv: self.matrix(&attention, &qkv, hidden, format)?,
            mix: self.matrix(&attention, &[("o_proj", hidden)], hidden, format)?,
            expansion_gain: self.gain(&format!("{layer}.post_attention_layernorm"))?,
            expand: self.matrix(&mlp, &expand, hidden, format)?,
            contract: self.matrix(&mlp, &[("down_proj", hidden)], wide, format)?,
        })
    }

    /// Matrices with one input become one. Each of the `parts` has a name and a number of rows.
    fn matrix(
        &self,
        module: &str,
        parts: &[(&str, usize)],
        columns: usize,
        format: Format,
    ) -> Result<Matrix> {
        let mut stacked = Vec::new();
        for &(part, rows) in parts {
            stacked.append(&mut self.weights(&format!("{module}.{part}"), &[rows, columns])?);
        }
        Matrix::new(&stacked, columns, format)
    }

    fn gain(&self, module: &str) -> Result<Vec<f32>> {
        let gain = self.weights(module, &[self.config.hidden_size])?;
        Ok(gain.into_iter().map(f32::from).collect())
    }

    fn weights(&self, module: &str, shape: &[usize]) -> Result<Vec<bf16>> {
        let name = format!("{module}.weight");
        let tensor = self.tensors.tensor(&name).ok();
        let tensor = tensor.with_context(|| format!("the model has no `{name}`"))?;
        let (dtype, found) = (tensor.dtype(), tensor.shape());
        ensure!(dtype == Dtype::BF16, "`{name}` holds {dtype:?}, not BF16");
        ensure!(
            found == shape,
            "`{name}` has the shape {found:?}, but config.json implies {shape:?}"
        );
        Ok(bytemuck::pod_collect_to_vec::<_, u16>(tensor.data()).reinterpret_into())
    }
}
