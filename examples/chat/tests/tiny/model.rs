//! A tiny Llama model with random weights, in a folder.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Seek, Write};
use std::process::{Command, Output};

use half::bf16;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const HIDDEN: usize = 64;
pub const WIDE: usize = 96;
pub const HEADS: usize = 4;
pub const KEY_HEADS: usize = 2;
pub const HEAD: usize = HIDDEN / HEADS;
pub const LAYERS: usize = 2;
pub const WORDS: usize = 50;
pub const LONGEST: usize = 600;
pub const EPSILON: f32 = 1e-3;
pub const THETA: f32 = 1000.0;
/// The first tokens. Any later one is `w` and its number.
const NAMED: [&str; 5] = ["<|im_start|>", "<|im_end|>", "system", "user", "assistant"];

pub struct Model {
    pub folder: TempDir,
    /// The shape and the numbers of each module's weights.
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

pub fn word(token: usize) -> String {
    NAMED
        .get(token)
        .map_or(format!("w{token}"), |&name| name.to_owned())
}

fn shapes() -> Vec<(String, Vec<usize>)> {
    let layer = [
        ("input_layernorm", vec![HIDDEN]),
        ("self_attn.q_proj", vec![HIDDEN, HIDDEN]),
        ("self_attn.k_proj", vec![KEY_HEADS * HEAD, HIDDEN]),
        ("self_attn.v_proj", vec![KEY_HEADS * HEAD, HIDDEN]),
        ("self_attn.o_proj", vec![HIDDEN, HIDDEN]),
        ("post_attention_layernorm", vec![HIDDEN]),
        ("mlp.gate_proj", vec![WIDE, HIDDEN]),
        ("mlp.up_proj", vec![WIDE, HIDDEN]),
        ("mlp.down_proj", vec![HIDDEN, WIDE]),
    ];
    let mut shapes = vec![
        ("embed_tokens".to_owned(), vec![WORDS, HIDDEN]),
        ("norm".to_owned(), vec![HIDDEN]),
    ];
    for number in 0..LAYERS {
        shapes.extend(
            layer
                .clone()
                .map(|(name, shape)| (format!("layers.{number}.{name}"), shape)),
        );
    }
    shapes
}

fn tokenizer() -> Value {
    let vocab: BTreeMap<_, _> = (0..WORDS).map(|token| (word(token), token)).collect();
    let added = [0, 1].map(|token| {
        json!({
            "id": token, "content": word(token), "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    });
    json!({
        "added_tokens": added,
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocab, "unk_token": word(WORDS - 1)},
    })
}

impl Model {
    pub fn new() -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let tensors = shapes().into_iter().map(|(name, shape)| {
            let spread = if shape.len() == 1 { 3.0 } else { 0.4 };
            let numbers = (0..shape.iter().product())
                .map(|_| bf16::from_f32((random.f32() - 0.5) * spread).to_f32());
            (name, (shape, numbers.collect()))
        });
        let model = Self {
            folder: TempDir::new().unwrap(),
            tensors: tensors.collect(),
        };
        model.write_weights();
        model.write_config(&json!({}));
        model.write("tokenizer.json", tokenizer().to_string());
        model
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), contents).unwrap();
    }

    fn write_weights(&self) {
        let to_bytes = |&number: &f32| bf16::from_f32(number).to_le_bytes();
        let bytes: Vec<Vec<u8>> = self
            .tensors
            .values()
            .map(|(_, numbers)| numbers.iter().flat_map(to_bytes).collect())
            .collect();
        let views = self
            .tensors
            .iter()
            .zip(&bytes)
            .map(|((name, (shape, _)), bytes)| {
                let view = TensorView::new(Dtype::BF16, shape.clone(), bytes).unwrap();
                (format!("model.{name}.weight"), view)
            });
        self.write(
            "model.safetensors",
            safetensors::serialize(views, None).unwrap(),
        );
    }

    pub fn write_config(&self, changes: &Value) {
        let mut config = json!({
            "model_type": "llama", "tie_word_embeddings": true, "rope_scaling": null,
            "hidden_size": HIDDEN, "intermediate_size": WIDE, "vocab_size": WORDS,
            "num_attention_heads": HEADS, "num_key_value_heads": KEY_HEADS,
            "num_hidden_layers": LAYERS, "max_position_embeddings": LONGEST,
            "rms_norm_eps": EPSILON, "rope_theta": THETA,
        });
        for (key, value) in changes.as_object().unwrap() {
            config[key] = value.clone();
        }
        self.write("config.json", config.to_string());
    }

    /// Runs the program on this model, with `input` as its standard input.
    pub fn run(&self, arguments: &[&str], input: &str) -> Output {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_bytes()).unwrap();
        file.rewind().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_chat"));
        command.arg("--model").arg(self.folder.path());
        command.args(arguments).stdin(file).output().unwrap()
    }
}
