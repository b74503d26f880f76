//! The forward pass.

use tir::{Result, View, ViewMut};

use crate::kernels::{conv, conv_add_relu, conv_relu, max_pool, score};
use crate::weights::{Conv, Weights};

pub struct Network {
    weights: Weights,
    activations: [Planes; 4],
}

/// A layer's result. It starts on a cache line, and its memory is used again by later layers.
#[derive(Default)]
struct Planes {
    memory: Vec<f32>,
    shape: [usize; 4],
}

impl Planes {
    fn range(&self) -> std::ops::Range<usize> {
        let start = self.memory.as_ptr().align_offset(64);
        start..start + self.shape.iter().product::<usize>()
    }

    fn input(&self) -> View<'_, f32, 4> {
        View::new(&self.memory[self.range()], self.shape)
    }

    fn output(&mut self, shape: [usize; 4]) -> ViewMut<'_, f32, 4> {
        let length = shape.iter().product::<usize>() + 16;
        if self.memory.len() < length {
            self.memory = vec![0.0; length];
        }
        self.shape = shape;
        let range = self.range();
        ViewMut::new(&mut self.memory[range], shape)
    }
}

impl Conv {
    fn output_shape(&self, [pictures, _, height, width]: [usize; 4]) -> [usize; 4] {
        [
            pictures,
            self.bias.len(),
            height.div_ceil(self.stride),
            width.div_ceil(self.stride),
        ]
    }

    fn apply(&self, x: &View<f32, 4>, y: &mut Planes) -> Result<()> {
        let y = &mut y.output(self.output_shape(x.shape()));
        conv(self.stride as i64, x, &self.filters, &self.bias, y)
    }

    fn apply_with_relu(&self, x: &View<f32, 4>, y: &mut Planes) -> Result<()> {
        let y = &mut y.output(self.output_shape(x.shape()));
        conv_relu(self.stride as i64, x, &self.filters, &self.bias, y)
    }

    fn apply_and_add(&self, x: &View<f32, 4>, shortcut: &Planes, y: &mut Planes) -> Result<()> {
        let y = &mut y.output(shortcut.shape);
        conv_add_relu(x, &self.filters, &self.bias, &shortcut.input(), y)
    }
}

impl Network {
    pub fn new(weights: Weights) -> Self {
        Self {
            weights,
            activations: Default::default(),
        }
    }

    pub fn classes(&self) -> usize {
        self.weights.class_bias.len()
    }

    /// The logit of each class, for three square planes of colour.
    pub fn logits(&mut self, planes: &[f32], side: usize) -> Result<Vec<f32>> {
        let mut logits = vec![0.0; self.classes()];
        let Self {
            weights,
            activations: [x, inner, resized, y],
        } = self;
        weights
            .stem
            .apply_with_relu(&View::new(planes, [1, 3, side, side]), inner)?;
        let [_, channels, side, _] = inner.shape;
        let pooled = [1, channels, side.div_ceil(2), side.div_ceil(2)];
        max_pool(&inner.input(), &mut x.output(pooled))?;

        for block in &weights.blocks {
            block.first.apply_with_relu(&x.input(), inner)?;
            if let Some(shortcut) = &block.shortcut {
                shortcut.apply(&x.input(), resized)?;
                std::mem::swap(x, resized);
            }
            block.second.apply_and_add(&inner.input(), x, y)?;
            std::mem::swap(x, y);
        }
        let out = &mut ViewMut::new(&mut logits, [1, weights.class_bias.len()]);
        score(&x.input(), &weights.classes, &weights.class_bias, out)?;
        Ok(logits)
    }
}
