//! What a model's `config.json` says of its input, in timm's format.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// No ResNet was trained on pictures near this size, and it bounds the memory for activations.
const LONGEST_SIDE: u32 = 2048;

#[derive(Deserialize)]
struct Config {
    architecture: String,
    pretrained_cfg: Preparation,
}

/// How the pictures that it was trained on were prepared.
#[derive(Deserialize)]
pub struct Preparation {
    input_size: [u32; 3],
    /// The share of the shorter side that is kept.
    pub crop_pct: f64,
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

impl Preparation {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let Config {
            architecture,
            pretrained_cfg: this,
        } = serde_json::from_slice(json).context("config.json is not that of a timm model")?;
        ensure!(
            ["resnet18", "resnet34"].contains(&&*architecture),
            "the model is a `{architecture}`, not a `resnet18` or a `resnet34`"
        );
        let side = this.side();
        ensure!(
            this.input_size == [3, side, side] && (1..=LONGEST_SIDE).contains(&side),
            "`input_size` is {:?}, not three square channels of up to {LONGEST_SIDE} pixels a side",
            this.input_size
        );
        ensure!(
            (0.5..=1.0).contains(&this.crop_pct),
            "`crop_pct` is {}, not between 0.5 and 1",
            this.crop_pct
        );
        ensure!(
            this.std.iter().all(|&std| std > 0.0),
            "`std` is not positive"
        );
        Ok(this)
    }

    pub fn side(&self) -> u32 {
        self.input_size[1]
    }
}
