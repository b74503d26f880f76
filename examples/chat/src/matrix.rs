//! A constant matrix in one of the formats, with a row for each output.

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use half::bf16;
use tir::{Constant, View, ViewMut};

use crate::blocks::{BLOCK, Q4, Q8, linear_q4, linear_q8, quantise_q4, quantise_q8, rows_q8};
use crate::kernels::{linear_bf16, rows_bf16};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Bf16,
    #[value(name = "q8_0")]
    Q8,
    #[value(name = "q4_0")]
    Q4,
}

pub enum Matrix {
    Bf16(Constant<bf16, 2>),
    Q8(Constant<Q8, 2>),
    Q4(Constant<Q4, 2>),
}

impl Matrix {
    pub fn new(weights: &[bf16], columns: usize, format: Format) -> Result<Self> {
        ensure!(
            format == Format::Bf16 || columns.is_multiple_of(BLOCK),
            "rows of {columns} weights do not make blocks of {BLOCK}: use `--format bf16`"
        );
        let (rows, blocks) = (weights.len() / columns, columns / BLOCK);
        let (in_blocks, shape) = (View::new(weights, [rows, blocks, BLOCK]), [rows, blocks]);
        Ok(match format {
            Format::Bf16 => Self::Bf16(Constant::new(&View::new(weights, [rows, columns]))?),
            Format::Q8 => {
                let mut codes = vec![Q8::default(); rows * blocks];
                quantise_q8(&in_blocks, &mut ViewMut::new(&mut codes, shape))?;
                Self::Q8(Constant::new(&View::new(&codes, shape))?)
            }
            Format::Q4 => {
                let mut codes = vec![Q4::default(); rows * blocks];
                quantise_q4(&in_blocks, &mut ViewMut::new(&mut codes, shape))?;
                Self::Q4(Constant::new(&View::new(&codes, shape))?)
            }
        })
    }

    /// Its rows and its columns.
    fn shape(&self) -> [usize; 2] {
        let unblocked = |[rows, blocks]: [usize; 2]| [rows, blocks * BLOCK];
        match self {
            Self::Bf16(w) => w.shape(),
            Self::Q8(w) => unblocked(w.shape()),
            Self::Q4(w) => unblocked(w.shape()),
        }
    }

    /// Multiplies each row of `x` by it.
    pub fn apply(&self, x: &[f32], y: &mut [f32]) -> tir::Result<()> {
        let [outputs, inputs] = self.shape();
        let rows = x.len() / inputs;
        let in_blocks = View::new(x, [rows, inputs / BLOCK, BLOCK]);
        let y = &mut ViewMut::new(y, [rows, outputs]);
        match self {
            Self::Bf16(w) => linear_bf16(&View::new(x, [rows, inputs]), w, y),
            Self::Q8(w) => linear_q8(&in_blocks, w, y),
            Self::Q4(w) => linear_q4(&in_blocks, w, y),
        }
    }

    /// Copies some of its rows.
    pub fn look_up(&self, rows: &[u32], y: &mut [f32]) -> Result<()> {
        let (count, [_, columns]) = (rows.len(), self.shape());
        match self {
            Self::Bf16(w) => rows_bf16(rows, w, &mut ViewMut::new(y, [count, columns]))?,
            Self::Q8(w) => rows_q8(
                rows,
                w,
                &mut ViewMut::new(y, [count, columns / BLOCK, BLOCK]),
            )?,
            Self::Q4(_) => bail!("embeddings need more than four bits"),
        }
        Ok(())
    }
}
