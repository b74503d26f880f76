//! One loop for each mechanism of a vectorising compiler. rustc and tir compile the same tokens.

use std::hint::black_box;

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::random;

const N: usize = 16384;

fn whole<T>(elements: Vec<T>) -> Box<[T; N]> {
    elements.try_into().ok().expect("`N` elements")
}

/// Whole numbers from -1000 to 1000.
fn numbers<T: From<i16>>(seed: u64) -> Box<[T; N]> {
    whole(random(seed, N, |rng| rng.i16(-1000..=1000).into()))
}

/// Each loop writes `p` and `r`, and reads `q`, the indices `at` and a `step` of 1.
macro_rules! loops {
    (|$p:ident, $r:ident, $q:ident, $at:ident, $step:ident| $($name:ident: $ty:ident $body:block)+) => {
        same_tokens! {
            $(fn $name($q: &[$ty; N], $at: &[u32; N], $step: usize, $p: &mut [$ty; N], $r: &mut [$ty; N]) $body)+
        }

        pub fn run(bench: &mut Bench) {
            let at = whole(random(1, N, |rng| rng.u32(..N as u32)));
            let step: usize = black_box(1);
            $(
                let (q, outputs) = (numbers::<$ty>(2), (numbers::<$ty>(3), numbers::<$ty>(4)));
                race!(bench.case(stringify!($name), outputs).within(1e-6), |(p, r)| $name(&q, &at, step, p, r));
            )+
        }
    };
}

loops! { |p, r, q, at, step|
    two_statements: f32 { for i in 0..N { p[i] = 0.5 * p[i] + q[i]; r[i] -= 0.25 * p[i]; } }
    store_and_sum: i32 { let mut s = 0; for i in 0..N { p[i] = q[i] * 2; s += p[i]; } r[0] = s; }
    reads_ahead: i32 { for i in 0..N - 1 { p[i] = p[i + 1] + q[i]; } }
    distance_64: f32 { for i in 64..N { p[i] = p[i - 64] * 0.5 + q[i]; } }
    feeds_next: f32 { for i in 0..N - 1 { p[i + 1] = q[i] * 2.0; r[i] = p[i] + 1.0; } }
    both_arms_store: f32 { for i in 0..N { if q[i] > 0.0 { p[i] += r[i]; } else { p[i] += q[i]; } } }
    one_arm_stores: f32 { for i in 0..N { if q[i] > 0.0 { p[i] = q[i] * r[i]; } } }
    rare_branch: f32 {
        for i in 0..N { p[i] = if q[i] > 998.0 { (q[i] * 0.001).powf(1.7).sin().exp() } else { q[i] }; }
    }
    counter: f32 { let mut k = 0; for i in 0..N - 1 { k += 1; p[k] = q[i] + r[i]; } }
    outer_scalar: f32 { let mut t; for i in 0..N { t = q[i] + 1.0; p[i] = t * t; } }
    previous: f32 { let mut last = 0.0; for i in 0..N { p[i] = q[i] + last; last = q[i]; } }
    max_by_if: i32 { let mut top = q[0]; for i in 0..N { if q[i] > top { top = q[i]; } } r[0] = top; }
    argmax_by_if: f32 {
        let (mut top, mut best) = (q[0], 0);
        for i in 0..N { if q[i] > top { top = q[i]; best = i; } }
        r[0] = best as f32;
    }
    run_time_stride: f32 { for i in 0..N / 2 { p[i * step] += q[i]; } }
    run_time_offset: f32 { for i in 0..N / 2 { p[i] = p[i + step] + q[i]; } }
    reversed: f32 { for i in (0..N).rev() { p[i] = q[i] + 1.0; } }
    index_as_float: f32 { for i in 0..N { p[i] = q[i] * i as f32; } }
    gathered: f32 { for i in 0..N { p[i] += q[at[i] as usize] * 2.0; } }
    scattered: f32 { for i in 0..N { p[at[i] as usize] = q[i] * r[i]; } }
    search: i32 { for i in 0..N { if q[i] > 5000 { r[0] = i as i32; break; } } }
    pack: f32 { let mut k = 0; for i in 0..N { if q[i] > 800.0 { p[k] = q[i]; k += 1; } } }
    unrolled_by_hand: f32 {
        for i in (0..N).step_by(4) { p[i] += q[i]; p[i + 1] += q[i + 1]; p[i + 2] += q[i + 2]; p[i + 3] += q[i + 3]; }
    }
    running_total: i32 { for i in 1..N { p[i] = p[i - 1] + q[i]; } }
    crc: i32 {
        let mut c = 0xffff_ffffu32;
        for i in 0..N {
            c ^= at[i] & 255;
            for _ in 0..8 { c = (c >> 1) ^ (0xedb8_8320 & 0u32.wrapping_sub(c & 1)); }
        }
        r[0] = (c >> 16) as i32;
    }
    insertion_sort: i32 {
        for i in 1..1024 {
            let (v, mut j) = (p[i], i);
            while j > 0 && p[j - 1] > v { p[j] = p[j - 1]; j -= 1; }
            p[j] = v;
        }
    }
}
