//! A tiny ResNet with random weights, in a folder.

use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Output};

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;
use tempfile::TempDir;

/// It halves to sizes that are both even and odd.
pub const SIDE: usize = 36;
pub const CLASSES: usize = 10;
pub const MEAN: [f32; 3] = [0.5, 0.4, 0.3];
pub const DEVIATION: [f32; 3] = [0.2, 0.25, 0.3];
/// Each block's name, its channels and its stride.
pub const BLOCKS: [(&str, usize, usize); 5] = [
    ("layer1.0", 4, 1),
    ("layer1.1", 4, 1),
    ("layer2.0", 6, 2),
    ("layer3.0", 8, 2),
    ("layer4.0", 9, 2),
];

pub struct Model {
    pub folder: TempDir,
    /// The shape and the numbers of each.
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
    random: fastrand::Rng,
}

impl Model {
    pub fn new() -> Self {
        let mut model = Self {
            folder: TempDir::new().unwrap(),
            tensors: BTreeMap::new(),
            random: fastrand::Rng::with_seed(1),
        };
        let mut inputs = BLOCKS[0].1;
        model.add_conv("", "conv1", "bn1", [inputs, 3, 7, 7]);
        for (name, channels, stride) in BLOCKS {
            let block = format!("{name}.");
            model.add_conv(&block, "conv1", "bn1", [channels, inputs, 3, 3]);
            model.add_conv(&block, "conv2", "bn2", [channels, channels, 3, 3]);
            if stride > 1 {
                model.add_conv(
                    &block,
                    "downsample.0",
                    "downsample.1",
                    [channels, inputs, 1, 1],
                );
            }
            inputs = channels;
        }
        model.add("fc.weight", &[CLASSES, inputs], 0.0);
        model.add("fc.bias", &[CLASSES], 0.0);
        model.write_weights();
        model.write_config("resnet18", SIDE, 1.0);
        model
    }

    /// Random numbers around `middle`, spread so that a layer keeps the size of its input.
    pub fn add(&mut self, name: &str, shape: &[usize], middle: f32) {
        let inputs = shape[1..].iter().product::<usize>().max(9);
        let spread = 4.0 / (inputs as f32).sqrt();
        let numbers =
            (0..shape.iter().product()).map(|_| middle + (self.random.f32() - 0.5) * spread);
        self.tensors
            .insert(name.to_owned(), (shape.to_vec(), numbers.collect()));
    }

    fn add_conv(&mut self, block: &str, conv: &str, norm: &str, shape: [usize; 4]) {
        self.add(&format!("{block}{conv}.weight"), &shape, 0.0);
        for (part, middle) in [
            ("weight", 1.0),
            ("bias", 0.1),
            ("running_mean", 0.0),
            ("running_var", 1.5),
        ] {
            self.add(&format!("{block}{norm}.{part}"), &shape[..1], middle);
        }
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), contents).unwrap();
    }

    pub fn write_weights(&self) {
        let views = self.tensors.iter().map(|(name, (shape, numbers))| {
            let view = TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(numbers));
            (name, view.unwrap())
        });
        self.write(
            "model.safetensors",
            safetensors::serialize(views, None).unwrap(),
        );
    }

    pub fn write_config(&self, architecture: &str, side: usize, crop: f32) {
        let preparation = json!({"input_size": [3, side, side], "crop_pct": crop, "mean": MEAN, "std": DEVIATION});
        let config = json!({"architecture": architecture, "pretrained_cfg": preparation});
        self.write("config.json", config.to_string());
    }

    /// Runs the program on this model, in its folder.
    pub fn run(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_classify"));
        command.current_dir(self.folder.path()).arg("--model=.");
        command.args(arguments).output().unwrap()
    }
}
