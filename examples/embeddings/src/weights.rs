//! A BERT model's configuration and weights.

use anyhow::{Context, Result, ensure};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use tir::{View, ViewMut};

use crate::kernels;

#[derive(Clone, Copy, Deserialize)]
pub struct Config {
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_attention_heads: usize,
    pub num_hidden_layers: usize,
    pub layer_norm_eps: f32,
}

/// Floats that start on a cache line, so that no vector straddles two.
#[derive(Default)]
pub struct Aligned(Vec<f32>);

impl Aligned {
    /// The first `length`, which are kept from the last use unless it has to grow.
    pub fn first(&mut self, length: usize) -> &mut [f32] {
        if self.0.len() < length + 16 {
            self.0 = vec![0.0; length + 16];
        }
        let start = self.0.as_ptr().align_offset(64);
        &mut self.0[start..][..length]
    }

    fn all(&self) -> &[f32] {
        &self.0[self.0.as_ptr().align_offset(64)..][..self.0.len() - 16]
    }
}

/// A packed matrix and its bias.
pub struct Linear {
    packed: Aligned,
    bias: Vec<f32>,
    /// Panels, inputs, and the columns of one panel.
    pub shape: [usize; 3],
}

impl Linear {
    pub fn matrix(&self) -> View<'_, f32, 3> {
        View::new(self.packed.all(), self.shape)
    }

    pub fn bias(&self) -> View<'_, f32, 2> {
        View::new(&self.bias, [self.shape[0], self.shape[2]])
    }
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
    width: usize,
}

impl Weights {
    /// Reads a `safetensors` file, and packs its matrices into panels of `width` columns.
    pub fn read(bytes: &[u8], config: &Config, width: usize) -> Result<Self> {
        let reader = Reader {
            tensors: SafeTensors::deserialize(bytes)?,
            width,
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
        let (outputs, width) = (bias.len(), self.width);
        ensure!(
            outputs > 0 && outputs % width == 0,
            "a layer has {outputs} outputs, which is no multiple of {width}"
        );
        let (panels, inputs, mut packed) =
            (outputs / width, stored.len() / outputs, Aligned::default());
        let shape = [panels, inputs, width];
        kernels::pack(
            &View::new(&stored, [panels, width, inputs]),
            &mut ViewMut::new(packed.first(stored.len()), shape),
        )?;
        Ok(Linear {
            packed,
            bias,
            shape,
        })
    }
}
