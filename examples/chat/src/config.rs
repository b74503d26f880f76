//! The sizes of a Llama model, from its `config.json`.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Clone, Deserialize)]
pub struct Config {
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_attention_heads: usize,
    pub num_key_value_heads: usize,
    pub num_hidden_layers: usize,
    pub max_position_embeddings: usize,
    pub vocab_size: usize,
    pub rms_norm_eps: f32,
    pub rope_theta: f32,
    model_type: String,
    tie_word_embeddings: bool,
    rope_scaling: Option<serde::de::IgnoredAny>,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
}

impl Config {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let config: Self =
            serde_json::from_slice(json).context("config.json is not that of a Llama model")?;
        config
            .check()
            .context("cannot run the model of config.json")?;
        Ok(config)
    }

    pub fn head_size(&self) -> usize {
        self.hidden_size / self.num_attention_heads
    }

    /// The numbers in one token's keys, or in its values.
    pub fn key_size(&self) -> usize {
        self.num_key_value_heads * self.head_size()
    }

    fn check(&self) -> Result<()> {
        let (hidden, heads, shared) = (
            self.hidden_size,
            self.num_attention_heads,
            self.num_key_value_heads,
        );
        ensure!(
            self.model_type == "llama",
            "it is a `{}`, not a `llama`",
            self.model_type
        );
        ensure!(
            self.tie_word_embeddings,
            "its output layer is not its embeddings"
        );
        ensure!(self.rope_scaling.is_none(), "it scales its positions");
        ensure!(!self.attention_bias && !self.mlp_bias, "it has biases");
        let sizes = [
            hidden,
            heads,
            shared,
            self.intermediate_size,
            self.vocab_size,
            self.num_hidden_layers,
        ];
        ensure!(!sizes.contains(&0), "it has a size of 0");
        ensure!(
            hidden.is_multiple_of(heads) && self.head_size().is_multiple_of(2),
            "{hidden} numbers do not make {heads} heads of an even size"
        );
        ensure!(
            heads.is_multiple_of(shared),
            "{heads} heads cannot share {shared} keys evenly"
        );
        Ok(())
    }
}
