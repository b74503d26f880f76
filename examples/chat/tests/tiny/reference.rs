//! The decoder in ordinary Rust, a token at a time. It rounds floats where the program stores blocks.

use half::f16;

use crate::model::{EPSILON, HEAD, HEADS, HIDDEN, KEY_HEADS, LAYERS, Model, THETA};

type Rounding = fn(&[f32]) -> Vec<f32>;

pub struct Reference<'a> {
    model: &'a Model,
    /// For the layers' weights.
    coarse: Rounding,
    /// For the embeddings and each product's input.
    fine: Rounding,
    /// Each layer's keys and values, for each token.
    cache: [Vec<[Vec<f32>; 2]>; LAYERS],
}

fn to_half(x: f32) -> f32 {
    f16::from_f32(x).to_f32()
}

fn in_blocks(x: &[f32], scale: fn(f32) -> f32, code: fn(f32) -> f32) -> Vec<f32> {
    let round = |block: &[f32]| {
        let farthest = block
            .iter()
            .fold(0.0_f32, |far, &x| if x.abs() > far.abs() { x } else { far });
        let scale = scale(farthest);
        Vec::from_iter(
            block
                .iter()
                .map(|x| code(x * (1.0 / scale)) * to_half(scale)),
        )
    };
    x.chunks(32).flat_map(round).collect()
}

fn q8(x: &[f32]) -> Vec<f32> {
    in_blocks(x, |far| far.abs() / 127.0, f32::round)
}

fn q4(x: &[f32]) -> Vec<f32> {
    in_blocks(x, |far| far / -8.0, |x| (x + 8.5).floor().min(15.0) - 8.0)
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(x: &mut [f32], times: f32, update: &[f32]) {
    x.iter_mut()
        .zip(update)
        .for_each(|(x, update)| *x += times * update);
}

fn rotate(heads: &mut [f32], position: usize) {
    for head in heads.chunks_mut(HEAD) {
        let (first, second) = head.split_at_mut(HEAD / 2);
        for (pair, (a, b)) in first.iter_mut().zip(second).enumerate() {
            let angle = position as f32 / THETA.powf(2.0 * pair as f32 / HEAD as f32);
            let (sin, cos) = angle.sin_cos();
            (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
        }
    }
}

fn attend(q: &[f32], cache: &[[Vec<f32>; 2]]) -> Vec<f32> {
    let mut y = vec![0.0; HIDDEN];
    for (head, (q, y)) in q.chunks(HEAD).zip(y.chunks_mut(HEAD)).enumerate() {
        let at = head / (HEADS / KEY_HEADS) * HEAD;
        let weights = Vec::from_iter(
            cache
                .iter()
                .map(|[k, _]| (dot(q, &k[at..]) / (HEAD as f32).sqrt()).exp()),
        );
        let total: f32 = weights.iter().sum();
        for (weight, [_, v]) in weights.iter().zip(cache) {
            add(y, weight / total, &v[at..]);
        }
    }
    y
}

impl<'a> Reference<'a> {
    pub fn new(model: &'a Model, format: &str) -> Self {
        let [coarse, fine]: [Rounding; 2] = match format {
            "q8_0" => [q8, q8],
            "q4_0" => [q4, q8],
            _ => [<[f32]>::to_vec; 2],
        };
        Self {
            model,
            coarse,
            fine,
            cache: Default::default(),
        }
    }

    /// The logits after each token.
    pub fn read(&mut self, tokens: &[usize]) -> Vec<f32> {
        tokens.iter().flat_map(|&token| self.step(token)).collect()
    }

    fn step(&mut self, token: usize) -> Vec<f32> {
        let Self {
            model,
            coarse,
            fine,
            cache,
        } = self;
        let weights = |name: &str| &model.tensors[name].1;
        let norm = |name: &str, x: &[f32]| {
            let size = (dot(x, x) / HIDDEN as f32 + EPSILON).sqrt();
            Vec::from_iter(x.iter().zip(weights(name)).map(|(x, gain)| x / size * gain))
        };
        let product = |w: &[f32], x: &[f32]| {
            let x = fine(x);
            Vec::from_iter(w.chunks(x.len()).map(|row| dot(row, &x)))
        };

        let words = fine(weights("embed_tokens"));
        let mut x = words[token * HIDDEN..][..HIDDEN].to_vec();
        for (number, cache) in cache.iter_mut().enumerate() {
            let name = |part: &str| format!("layers.{number}.{part}");
            let linear = |part: &str, x: &[f32]| product(&coarse(weights(&name(part))), x);

            let normed = norm(&name("input_layernorm"), &x);
            let [mut q, mut k, v] =
                ["q", "k", "v"].map(|part| linear(&format!("self_attn.{part}_proj"), &normed));
            rotate(&mut q, cache.len());
            rotate(&mut k, cache.len());
            cache.push([k, v].map(|floats| floats.into_iter().map(to_half).collect()));
            add(&mut x, 1.0, &linear("self_attn.o_proj", &attend(&q, cache)));

            let normed = norm(&name("post_attention_layernorm"), &x);
            let [gate, up] = ["mlp.gate_proj", "mlp.up_proj"].map(|part| linear(part, &normed));
            let gated = Vec::from_iter(
                gate.iter()
                    .zip(up)
                    .map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up),
            );
            add(&mut x, 1.0, &linear("mlp.down_proj", &gated));
        }
        product(&words, &norm("norm", &x))
    }
}
