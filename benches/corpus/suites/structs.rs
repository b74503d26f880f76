//! Kernels written with structs, arrays and methods, each after the same kernel written with indices.
//!
//! The other ways to run a case take the IR's arguments, which are the arrays of the flat form.

use std::hint::black_box;
use std::ops::{AddAssign, Mul, Sub};

use tir::ir::{Number, Scalar};
use tir::{View, ViewMut, f16};

use crate::Bench;
use crate::case::race;
use crate::data::{Array, Memory, Passed, bytes, f32s, random};

tir::tir! {
    fn nbody_flat<N>(pos: &Buffer<f32, N, 3>, mass: &Buffer<f32, N>, acc: &mut Buffer<f32, N, 3>) {
        for i in 0..N {
            let mut a = [0.0f32; 3];
            for j in 0..N {
                let d = [pos[[j, 0]] - pos[[i, 0]], pos[[j, 1]] - pos[[i, 1]], pos[[j, 2]] - pos[[i, 2]]];
                let r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01;
                let s = mass[j] / (r2 * r2.sqrt());
                for c in 0..3 { a[c] += s * d[c]; }
            }
            for c in 0..3 { acc[[i, c]] = a[c]; }
        }
    }

    #[derive(Clone, Copy, Default)]
    struct Vec3 { x: f32, y: f32, z: f32 }

    impl Vec3 {
        fn dot(self, other: Self) -> f32 { self.x * other.x + self.y * other.y + self.z * other.z }

        fn pull(self, places: &[Self], masses: &[f32]) -> [f32; 3] {
            let mut sum = Self::default();
            for (&place, mass) in places.iter().zip(masses) {
                let d = place - self;
                let r2 = d.dot(d) + 0.01;
                sum += d * (mass / (r2 * r2.sqrt()));
            }
            [sum.x, sum.y, sum.z]
        }
    }

    impl Sub for Vec3 {
        type Output = Self;
        fn sub(self, other: Self) -> Self { Self { x: self.x - other.x, y: self.y - other.y, z: self.z - other.z } }
    }

    impl Mul<f32> for Vec3 {
        type Output = Self;
        fn mul(self, k: f32) -> Self { Self { x: self.x * k, y: self.y * k, z: self.z * k } }
    }

    impl AddAssign for Vec3 {
        fn add_assign(&mut self, other: Self) { self.x += other.x; self.y += other.y; self.z += other.z; }
    }

    fn nbody_structs(places: &[Vec3], masses: &[f32], pulls: &mut [[f32; 3]]) {
        for (pull, place) in pulls.iter_mut().zip(places) { *pull = place.pull(places, masses); }
    }

    fn mandelbrot_flat<H, W>(limit: u32, out: &mut Buffer<u32, H, W>) {
        out.compute(|y, x| {
            let (cr, ci) = (x as f32 * (3.0 / W as f32) - 2.0, y as f32 * (2.0 / H as f32) - 1.0);
            let (mut zr, mut zi, mut n) = (0.0f32, 0.0f32, 0);
            while n < limit && zr * zr + zi * zi <= 4.0 {
                (zr, zi) = (zr * zr - zi * zi + cr, 2.0 * zr * zi + ci);
                n += 1;
            }
            n
        });
    }

    fn mandelbrot_structs<H, W>(limit: u32, out: &mut Buffer<u32, H, W>) {
        out.compute(|y, x| {
            let c = Complex::new(x as f32 * (3.0 / W as f32) - 2.0, y as f32 * (2.0 / H as f32) - 1.0);
            let (mut z, mut n) = (Complex32::ZERO, 0);
            while n < limit && z.norm_sqr() <= 4.0 {
                z = z * z + c;
                n += 1;
            }
            n
        });
    }

    fn grey_flat<H, W>(rgb: &Buffer<u8, H, W, 3>, out: &mut Buffer<u8, H, W>) {
        out.compute(|y, x| ((77 * rgb[[y, x, 0]] as u16 + 150 * rgb[[y, x, 1]] as u16 + 29 * rgb[[y, x, 2]] as u16) >> 8) as u8);
    }

    struct Rgb { r: u8, g: u8, b: u8 }

    impl Rgb {
        fn grey(&self) -> u8 { ((77 * self.r as u16 + 150 * self.g as u16 + 29 * self.b as u16) >> 8) as u8 }
    }

    fn grey_structs<H, W>(rgb: &Buffer<Rgb, H, W>, out: &mut Buffer<u8, H, W>) {
        out.compute(|y, x| rgb[[y, x]].grey());
    }

    fn brighten_flat<H, W>(by: u8, rgb: &mut Buffer<u8, H, W, 3>) {
        rgb.compute(|y, x, c| rgb[[y, x, c]].saturating_add(by));
    }

    fn brighten_structs<H, W>(by: u8, rgb: &mut Buffer<[u8; 3], H, W>) {
        rgb.compute(|y, x| rgb[[y, x]].map(|channel| channel.saturating_add(by)));
    }

    fn shift_flat<N>(points: &mut Buffer<f32, N, 3>, by: &[f32; 3]) {
        for i in 0..N { for c in 0..3 { points[[i, c]] += by[c]; } }
    }

    fn shift_structs(points: &mut [[f32; 3]], by: [f32; 3]) {
        for p in points.iter_mut() { let [x, y, z] = *p; *p = [x + by[0], y + by[1], z + by[2]]; }
    }

    fn q4_flat<N, B>(w: &Buffer<u8, N, B, 18>, x: &Buffer<f32, B, 32>, y: &mut Buffer<f32, N>) {
        y.compute(|n| (0..B).map(|b| {
            let dot: f32 = (0..16).map(|j| {
                let q = w[[n, b, 2 + j]];
                ((q & 15) as i32 - 8) as f32 * x[[b, j]] + ((q >> 4) as i32 - 8) as f32 * x[[b, j + 16]]
            }).sum();
            f16::from_bits(w[[n, b, 0]] as u16 | (w[[n, b, 1]] as u16) << 8) as f32 * dot
        }).sum());
    }

    struct Block { scale: f16, codes: [u8; 16] }

    impl Block {
        fn dot(&self, x: &[f32; 32]) -> f32 {
            let term = |(j, &q): (usize, &u8)| {
                ((q & 15) as i32 - 8) as f32 * x[j] + ((q >> 4) as i32 - 8) as f32 * x[j + 16]
            };
            self.scale.to_f32() * self.codes.iter().enumerate().map(term).sum::<f32>()
        }
    }

    fn q4_structs<N, B>(w: &Buffer<Block, N, B>, x: &Buffer<[f32; 32], B>, y: &mut Buffer<f32, N>) {
        y.compute(|n| (0..B).map(|b| w[[n, b]].dot(&x[b])).sum());
    }
}

/// Races `$flat` and then `$structs` against one Rust form. `[$($whole),*]` are the IR's arguments for `$structs`.
macro_rules! pair {
    ($bench:ident, $start:expr, $tolerance:expr, |$out:ident| $flat:ident($($arg:expr),*),
     $structs:ident($($typed:expr),*) on [$($whole:expr),*], $rust:expr) => {
        race!($bench.case(stringify!($flat), $start).within($tolerance), |$out| $flat($($arg),*), |$out| $rust);
        $bench.case(stringify!($structs), $start).within($tolerance).race(
            $structs::ir,
            |$out| $structs($($typed),*),
            |$out, take| take(&mut [$(Passed::from($whole)),*]),
            |$out| $rust,
        );
    };
}

pub fn run(bench: &mut Bench) {
    geometry(bench);
    pictures(bench);
    blocks(bench);
}

fn geometry(bench: &mut Bench) {
    let n = bench.size(1024);
    let (flat, masses) = (f32s(1, [n, 3]), random(2, n, |rng| rng.f32() * 2.0 + 0.5));
    let places: Vec<_> = (flat.as_chunks().0.iter())
        .map(|&[x, y, z]| Vec3 { x, y, z })
        .collect();
    pair!(
        bench, Array::<f32, 2>::zeros([n, 3]), 1e-4,
        |pulls| nbody_flat(&flat, &masses, pulls),
        nbody_structs(&places, &masses, pulls.as_chunks_mut().0) on [&flat, &masses, pulls],
        for (pull, place) in pulls.as_chunks_mut().0.iter_mut().zip(&places) {
            *pull = place.pull(&places, &masses);
        }
    );

    let (n, by) = (
        bench.size(20_000),
        Box::new(black_box([0.5_f32, -1.0, 2.0])),
    );
    pair!(
        bench, f32s(1, [n, 3]), 0.0,
        |points| shift_flat(points, &by),
        shift_structs(points.as_chunks_mut().0, *by) on [points, &by],
        for [x, y, z] in points.as_chunks_mut().0 {
            (*x, *y, *z) = (*x + by[0], *y + by[1], *z + by[2]);
        }
    );
}

fn pictures(bench: &mut Bench) {
    let ([height, width], limit) = ([bench.size(256), bench.size(384)], black_box(200_u32));
    pair!(
        bench, Array::<u32, 2>::zeros([height, width]), 0.0,
        |out| mandelbrot_flat(limit, out),
        mandelbrot_structs(limit, out) on [limit, out],
        for (at, out) in out.iter_mut().enumerate() {
            let re = (at % width) as f32 * (3.0 / width as f32) - 2.0;
            let im = (at / width) as f32 * (2.0 / height as f32) - 1.0;
            let (c, mut z) = (num_complex::Complex::new(re, im), num_complex::Complex32::ZERO);
            *out = 0;
            while *out < limit && z.norm_sqr() <= 4.0 {
                (z, *out) = (z * z + c, *out + 1);
            }
        }
    );

    let flat = bytes(1, [height, width, 3]);
    let pixels: Vec<_> = (flat.as_chunks().0.iter())
        .map(|&[r, g, b]| Rgb { r, g, b })
        .collect();
    pair!(
        bench, Array::<u8, 2>::zeros([height, width]), 0.0,
        |out| grey_flat(&flat, out),
        grey_structs(&View::new(&pixels, [height, width]), out) on [&flat, out],
        (out.iter_mut().zip(&pixels)).for_each(|(out, pixel)| *out = pixel.grey())
    );

    let by = black_box(40_u8);
    pair!(
        bench, flat.clone(), 0.0,
        |rgb| brighten_flat(by, rgb),
        brighten_structs(by, &mut ViewMut::new(rgb.as_chunks_mut().0, [height, width])) on [by, rgb],
        rgb.iter_mut().for_each(|channel| *channel = channel.saturating_add(by))
    );
}

fn blocks(bench: &mut Bench) {
    let (rows, columns) = (bench.size(1536), bench.size(18));
    let w = random(1, rows * columns, |rng| Block {
        scale: f16::from_f32(rng.f32()),
        codes: std::array::from_fn(|_| rng.u8(..)),
    });
    let bytes = w
        .iter()
        .flat_map(|it| it.scale.to_le_bytes().into_iter().chain(it.codes));
    let (flat, x) = (
        Array::new([rows, columns, 18], bytes.collect()),
        f32s(2, [columns, 32]),
    );
    let halves = flat
        .as_chunks()
        .0
        .iter()
        .map(|&pair| u16::from_le_bytes(pair));
    let halves = Halves(Array::new([rows, columns, 9], halves.collect()));
    pair!(
        bench, vec![0.0_f32; rows], 1e-4,
        |y| q4_flat(&flat, &x, y),
        q4_structs(&View::new(&w, [rows, columns]), x.as_chunks().0, y) on [&halves, &flat, &x, y],
        for (y, row) in y.iter_mut().zip(w.chunks(columns)) {
            *y = (row.iter().zip(x.as_chunks().0)).map(|(block, x)| block.dot(x)).sum();
        }
    );
}

/// The bits of `f16`s.
struct Halves(Array<u16, 3>);

impl Memory for Halves {
    fn elem(&self) -> Scalar {
        Scalar::F16
    }

    fn shape(&self) -> Vec<usize> {
        self.0.shape()
    }

    fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        self.0.bytes_mut()
    }

    fn numbers(&self) -> Vec<Number> {
        self.0
            .iter()
            .map(|&bits| f16::from_bits(bits).into())
            .collect()
    }
}
