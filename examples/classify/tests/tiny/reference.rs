//! The network in ordinary Rust, with its batch norms kept apart.

use image::RgbImage;

use crate::model::{BLOCKS, DEVIATION, MEAN, Model, SIDE};

/// Channels, rows and columns.
type Planes = Vec<Vec<Vec<f32>>>;

fn planes(channels: usize, side: usize, at: impl Fn(usize, usize, usize) -> f32) -> Planes {
    let row = |c, i| (0..side).map(|j| at(c, i, j)).collect();
    (0..channels)
        .map(|c| (0..side).map(|i| row(c, i)).collect())
        .collect()
}

/// The window of `size` around a point, row by row, with nothing where it leaves the plane.
fn window(
    plane: &[Vec<f32>],
    size: usize,
    i: usize,
    j: usize,
) -> impl Iterator<Item = Option<f32>> {
    (0..size * size).map(move |at| {
        let row = plane.get((i + at / size).checked_sub(size / 2)?)?;
        row.get((j + at % size).checked_sub(size / 2)?).copied()
    })
}

fn relu(x: &Planes) -> Planes {
    planes(x.len(), x[0].len(), |c, i, j| x[c][i][j].max(0.0))
}

fn conv_and_norm(model: &Model, conv: &str, norm: &str, stride: usize, x: &Planes) -> Planes {
    let (shape, filters) = &model.tensors[&format!("{conv}.weight")];
    let [gain, bias, mean, variance] = ["weight", "bias", "running_mean", "running_var"]
        .map(|part| &model.tensors[&format!("{norm}.{part}")].1);
    planes(shape[0], (x[0].len() - 1) / stride + 1, |o, i, j| {
        let inputs = x
            .iter()
            .flat_map(|plane| window(plane, shape[2], stride * i, stride * j));
        let filter = &filters[o * filters.len() / shape[0]..];
        let sum: f32 = inputs.zip(filter).map(|(x, w)| x.unwrap_or(0.0) * w).sum();
        (sum - mean[o]) / (variance[o] + 1e-5).sqrt() * gain[o] + bias[o]
    })
}

/// The percentage for each class, of the square of `picture` that starts at the column `left`.
pub fn percentages(model: &Model, picture: &RgbImage, left: usize) -> Vec<f32> {
    let x = planes(3, SIDE, |c, i, j| {
        let level = picture.get_pixel((left + j) as u32, i as u32)[c];
        (f32::from(level) / 255.0 - MEAN[c]) / DEVIATION[c]
    });
    let x = relu(&conv_and_norm(model, "conv1", "bn1", 2, &x));
    let mut x = planes(x.len(), (x[0].len() - 1) / 2 + 1, |c, i, j| {
        window(&x[c], 3, 2 * i, 2 * j)
            .flatten()
            .fold(f32::MIN, f32::max)
    });
    for (block, channels, stride) in BLOCKS {
        let layer = |conv, norm, stride, x: &Planes| {
            conv_and_norm(
                model,
                &format!("{block}.{conv}"),
                &format!("{block}.{norm}"),
                stride,
                x,
            )
        };
        let y = layer("conv2", "bn2", 1, &relu(&layer("conv1", "bn1", stride, &x)));
        if stride > 1 {
            x = layer("downsample.0", "downsample.1", stride, &x);
        }
        x = relu(&planes(channels, y[0].len(), |c, i, j| {
            x[c][i][j] + y[c][i][j]
        }));
    }

    let means = Vec::from_iter(
        x.iter()
            .map(|plane| plane.concat().iter().sum::<f32>() / plane.len().pow(2) as f32),
    );
    let [weights, bias] = ["fc.weight", "fc.bias"].map(|name| &model.tensors[name].1);
    let odds =
        Vec::from_iter(weights.chunks(means.len()).zip(bias).map(|(row, bias)| {
            (row.iter().zip(&means).map(|(w, x)| w * x).sum::<f32>() + bias).exp()
        }));
    let total: f32 = odds.iter().sum();
    odds.iter().map(|odds| 100.0 * odds / total).collect()
}
