//! A ResNet's weights, from a `safetensors` file, with each batch norm folded into its convolution.

use anyhow::{Context, Result, ensure};
use safetensors::{Dtype, SafeTensors};
use tir::{Constant, View, ViewMut};

use crate::kernels::fold_norm;

const STAGES: usize = 4;

pub struct Conv {
    pub filters: Constant<f32, 4>,
    pub bias: Vec<f32>,
    pub stride: usize,
}

/// Two convolutions, whose result is added to their input.
pub struct Block {
    pub first: Conv,
    pub second: Conv,
    /// Brings the input to the result's shape, where they differ.
    pub shortcut: Option<Conv>,
}

pub struct Weights {
    pub stem: Conv,
    pub blocks: Vec<Block>,
    /// A row for each class.
    pub classes: Constant<f32, 2>,
    pub class_bias: Vec<f32>,
}

struct Reader<'a>(SafeTensors<'a>);

impl Weights {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let reader =
            Reader(SafeTensors::deserialize(bytes).context("model.safetensors is damaged")?);
        let mut blocks = Vec::new();
        for stage in hub::progress("loading stages", STAGES)?.wrap_iter(1..=STAGES) {
            blocks.push(reader.block(&format!("layer{stage}.0"), if stage == 1 { 1 } else { 2 })?);
            let others = (1..).map(|number| format!("layer{stage}.{number}"));
            for name in others.take_while(|name| reader.has(&format!("{name}.conv1"))) {
                blocks.push(reader.block(&name, 1)?);
            }
        }
        let (classes, shape) = reader.floats("fc.weight")?;
        Ok(Self {
            stem: reader.conv("conv1", "bn1", 2)?,
            blocks,
            classes: Constant::new(&View::new(&classes, shape))?,
            class_bias: reader.vector("fc.bias", shape[0])?,
        })
    }
}

impl Reader<'_> {
    fn has(&self, module: &str) -> bool {
        self.0.tensor(&format!("{module}.weight")).is_ok()
    }

    fn block(&self, name: &str, stride: usize) -> Result<Block> {
        let conv = |conv, norm, stride| {
            self.conv(&format!("{name}.{conv}"), &format!("{name}.{norm}"), stride)
        };
        let shortcut = (stride > 1).then(|| conv("downsample.0", "downsample.1", stride));
        Ok(Block {
            first: conv("conv1", "bn1", stride)?,
            second: conv("conv2", "bn2", 1)?,
            shortcut: shortcut.transpose()?,
        })
    }

    fn conv(&self, conv: &str, norm: &str, stride: usize) -> Result<Conv> {
        let (mut filters, shape) = self.floats::<4>(&format!("{conv}.weight"))?;
        let [gain, bias, mean, variance] = ["weight", "bias", "running_mean", "running_var"]
            .map(|part| self.vector(&format!("{norm}.{part}"), shape[0]));
        let (mut bias, rows) = (bias?, [shape[0], filters.len() / shape[0]]);
        fold_norm(
            &gain?,
            &mean?,
            &variance?,
            &mut ViewMut::new(&mut filters, rows),
            &mut bias,
        )?;
        let filters = Constant::new(&View::new(&filters, shape))?;
        Ok(Conv {
            filters,
            bias,
            stride,
        })
    }

    fn vector(&self, name: &str, length: usize) -> Result<Vec<f32>> {
        let (floats, [found]) = self.floats(name)?;
        ensure!(
            found == length,
            "`{name}` has {found} numbers, not {length}"
        );
        Ok(floats)
    }

    fn floats<const RANK: usize>(&self, name: &str) -> Result<(Vec<f32>, [usize; RANK])> {
        let tensor = self.0.tensor(name).ok();
        let tensor = tensor.with_context(|| format!("the model has no `{name}`"))?;
        let (dtype, found) = (tensor.dtype(), tensor.shape());
        ensure!(dtype == Dtype::F32, "`{name}` holds {dtype:?}, not F32");
        ensure!(!found.contains(&0), "`{name}` is empty");
        let shape = found.try_into().ok();
        let shape = shape
            .with_context(|| format!("`{name}` has the shape {found:?}, not {RANK} dimensions"))?;
        Ok((bytemuck::pod_collect_to_vec(tensor.data()), shape))
    }
}
