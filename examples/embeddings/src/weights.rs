//! A BERT model's configuration and weights.

use anyhow::{Context, Result, ensure};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use tir::{Constant, View};

#[derive(Clone, Copy, Deserialize)]
pub struct Config {
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_attention_heads: usize,
    pub num_hidden_layers: usize,
    pub layer_norm_eps: f32,
}

pub struct Linear {
    /// A row for each output.
    pub matrix: Constant<f32, 2>,
    pub bias: Vec<f32>,
}

pub struct Norm {
    pub gain: Vec<f32>,
    pub bias: Vec<f32>,
}

pub struct Layer {
    pub qkv: Linear,
    pub mix: Linear,
    pub after_attention: Norm,
    pub expand: Linear,
    pub contract: Linear,
    pub after_expansion: Norm,
}

pub struct Weights {
    pub words: Vec<f32>,
    pub places: Vec<f32>,
    pub types: Vec<f32>,
    pub after_embedding: Norm,
    pub layers: Vec<Layer>,
}

struct Reader<'a> {
    tensors: SafeTensors<'a>,
}

impl Weights {
    /// Reads a `safetensors` file.
    pub fn read(bytes: &[u8], config: &Config) -> Result<Self> {
        let reader = Reader {
            tensors: SafeTensors::deserialize(bytes)?,
        };
        let layer = |number| {
            let linear = |parts: &[&str]| {
                reader.linear(
                    parts
                        .iter()
                        .map(|part| format!("encoder.layer.{number}.{part}")),
                )
            };
            let norm = |part| reader.norm(&format!("encoder.layer.{number}.{part}"));
            Ok(Layer {
                qkv: linear(&[
                    "attention.self.query",
                    "attention.self.key",
                    "attention.self.value",
                ])?,
                mix: linear(&["attention.output.dense"])?,
                after_attention: norm("attention.output")?,
                expand: linear(&["intermediate.dense"])?,
                contract: linear(&["output.dense"])?,
                after_expansion: norm("output")?,
            })
        };
        Ok(Self {
            words: reader.floats("embeddings.word_embeddings.weight")?,
            places: reader.floats("embeddings.position_embeddings.weight")?,
            types: reader.floats("embeddings.token_type_embeddings.weight")?,
            after_embedding: reader.norm("embeddings")?,
            layers: (0..config.num_hidden_layers)
                .map(layer)
                .collect::<Result<_>>()?,
        })
    }
}

impl Reader<'_> {
    fn floats(&self, name: &str) -> Result<Vec<f32>> {
        let tensor = self
            .tensors
            .tensor(name)
            .with_context(|| format!("the model has no `{name}`"))?;
        ensure!(
            tensor.dtype() == Dtype::F32,
            "`{name}` holds {:?}, not F32",
            tensor.dtype()
        );
        Ok(bytemuck::pod_collect_to_vec(tensor.data()))
    }

    fn norm(&self, name: &str) -> Result<Norm> {
        Ok(Norm {
            gain: self.floats(&format!("{name}.LayerNorm.weight"))?,
            bias: self.floats(&format!("{name}.LayerNorm.bias"))?,
        })
    }

    /// Several layers with one input become one.
    fn linear(&self, names: impl Iterator<Item = String>) -> Result<Linear> {
        let (mut stored, mut bias) = (Vec::new(), Vec::new());
        for name in names {
            stored.append(&mut self.floats(&format!("{name}.weight"))?);
            bias.append(&mut self.floats(&format!("{name}.bias"))?);
        }
        ensure!(!bias.is_empty(), "a layer has no outputs");
        let shape = [bias.len(), stored.len() / bias.len()];
        let matrix = Constant::new(&View::new(&stored, shape))?;
        Ok(Linear { matrix, bias })
    }
}
