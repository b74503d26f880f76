//! Every operation of a ResNet, in PyTorch's layout: pictures, channels, rows, columns.

use tir::tir;

tir! {
    pub fn normalise<H, W>(pixels: &Buffer<u8, H, W, 3>, mean: &[f32; 3], deviation: &[f32; 3], y: &mut Buffer<f32, 3, H, W>) {
        y.compute(|c, i, j| (pixels[[i, j, c]] as f32 / 255.0 - mean[c]) / deviation[c]);
    }

    /// Makes one convolution of a convolution and the batch norm after it. `bias` starts as the norm's.
    pub fn fold_norm<O, R>(gain: &Buffer<f32, O>, mean: &Buffer<f32, O>, variance: &Buffer<f32, O>, w: &mut Buffer<f32, O, R>, bias: &mut Buffer<f32, O>) {
        let scale = compute([O], |o| gain[o] / (variance[o] + 1e-5).sqrt());
        w.compute(|o, r| w[[o, r]] * scale[o]);
        bias.compute(|o| bias[o] - mean[o] * scale[o]);
    }

    /// The picture is padded with zeros, by half a window on each side.
    pub fn conv<N, C, O, H, W, K, OH, OW>(stride: i64, x: &Buffer<f32, N, C, H, W>, w: &Buffer<f32, O, C, K, K>, bias: &Buffer<f32, O>, y: &mut Buffer<f32, N, O, OH, OW>) {
        y.compute(|n, o, i, j| {
            let sum = grid(C, K, K).map(|(c, r, s)| {
                let (h, v) = (stride * i + r - K / 2, stride * j + s - K / 2);
                if h >= 0 && h < H && v >= 0 && v < W { x[[n, c, h, v]] * w[[o, c, r, s]] } else { 0.0 }
            }).sum::<f32>();
            sum + bias[o]
        });
    }

    pub fn conv_relu<N, C, O, H, W, K, OH, OW>(stride: i64, x: &Buffer<f32, N, C, H, W>, w: &Buffer<f32, O, C, K, K>, bias: &Buffer<f32, O>, y: &mut Buffer<f32, N, O, OH, OW>) {
        conv(stride, x, w, bias, y);
        y.compute(|n, o, i, j| y[[n, o, i, j]].max(0.0));
    }

    /// The end of a residual block.
    pub fn conv_add_relu<N, C, O, H, W, K>(x: &Buffer<f32, N, C, H, W>, w: &Buffer<f32, O, C, K, K>, bias: &Buffer<f32, O>, shortcut: &Buffer<f32, N, O, H, W>, y: &mut Buffer<f32, N, O, H, W>) {
        conv(1, x, w, bias, y);
        y.compute(|n, o, i, j| (y[[n, o, i, j]] + shortcut[[n, o, i, j]]).max(0.0));
    }

    pub fn max_pool<N, C, H, W, OH, OW>(x: &Buffer<f32, N, C, H, W>, y: &mut Buffer<f32, N, C, OH, OW>) {
        y.compute(|n, c, i, j| grid(3, 3).map(|(r, s)| {
            let (h, v) = (2 * i + r - 1, 2 * j + s - 1);
            if h >= 0 && h < H && v >= 0 && v < W { x[[n, c, h, v]] } else { f32::NEG_INFINITY }
        }).max());
    }

    /// A linear layer on the mean of each channel.
    pub fn score<N, C, H, W, L>(x: &Buffer<f32, N, C, H, W>, w: &Buffer<f32, L, C>, bias: &Buffer<f32, L>, y: &mut Buffer<f32, N, L>) {
        let mean = compute([N, C], |n, c| grid(H, W).map(|(i, j)| x[[n, c, i, j]]).sum::<f32>() / (H * W) as f32);
        y.compute(|n, l| (0..C).map(|c| mean[[n, c]] * w[[l, c]]).sum::<f32>() + bias[l]);
    }

    pub fn softmax<L>(x: &Buffer<f32, L>, y: &mut Buffer<f32, L>) {
        let peak = (0..L).map(|l| x[l]).max();
        let total = (0..L).map(|l| (x[l] - peak).exp()).sum::<f32>();
        y.compute(|l| (x[l] - peak).exp() / total);
    }
}
