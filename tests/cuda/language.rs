//! Structs, closures, tables and the methods of slices, as they are written and under the automatic schedule.

use tir::Target;
use tir::schedule::Schedule;

use super::check;

fn both_ways(text: &str, sizes: &[&[i64]], expected: &[&str]) {
    let plain = tir::syntax::parse(text).unwrap_or_else(|error| panic!("{error}"));
    check([&plain, &plain], sizes, &[]);
    let mut schedule = Schedule::new(&plain);
    schedule.auto(&Target::cuda_for(80).machine()).unwrap();
    check([&plain, schedule.module()], sizes, expected);
}

#[test]
fn structs_with_methods_and_operators() {
    let text = "struct Point { x: f32, y: f32 }
        struct Hit { kind: u8, depth: f64, at: [u16; 2] }
        impl std::ops::Add for Point {
            type Output = Self;
            fn add(self, other: Self) -> Self { Self { x: self.x + other.x, y: self.y + other.y } }
        }
        impl Point { fn turned(self) -> Self { Self { x: -self.y, y: self.x } } }
        fn f<N>(by: &Buffer<Point, 1>, points: &mut Buffer<Point, N>, hits: &mut Buffer<Hit, N>) {
            for i in 0..N {
                points[i] = points[i].turned() + by[0];
                let [a, b] = hits[i].at;
                hits[i] = Hit { depth: points[i].x as f64, at: [b, a], ..hits[i] };
            }
        }";
    both_ways(text, &[&[70], &[0]], &["threadIdx.x"]);
}

#[test]
fn blocks_and_the_tables_of_helpers() {
    let text = "struct Block { scale: f32, codes: [u8; 8] }
        const LEVELS: [i8; 4] = [-9, -2, 3, 100];
        #[private] fn level(code: u8) -> f32 { LEVELS[code as usize % 4] as f32 }
        fn f<M, B>(w: &Buffer<Block, M, B>, y: &mut Buffer<f32, M>) {
            y.compute(|i| grid(B, 8).map(|(b, j)| w[[i, b]].scale * level(w[[i, b]].codes[j])).sum());
        }";
    both_ways(text, &[&[5, 3]], &["threadIdx.x"]);
}

#[test]
fn closures_tuples_and_complex_numbers() {
    let text = "#[private] fn each(x: &[Complex32], y: &mut [Complex32], f: impl Fn(Complex32) -> Complex32) {
            for i in 0..y.len() { y[i] = f(x[i]); }
        }
        fn f<N>(x: &Buffer<Complex32, N>, y: &mut Buffer<Complex32, N>) -> (Complex32, usize) {
            each(x, y, |z| (z * z.conj()).exp() / (z + 3.0));
            (y[0], y.len())
        }";
    both_ways(text, &[&[37]], &["threadIdx.x"]);
}

#[test]
fn chunks_windows_searches_and_swaps() {
    let text = "fn f<N>(x: &Buffer<u32, N>, y: &mut Buffer<u32, N>) -> Option<usize> {
            for (to, window) in y.iter_mut().zip(x.windows(3)) { *to = window[0].reverse_bits() ^ window[2].isqrt(); }
            for chunk in y.chunks_mut(4) { chunk.reverse(); }
            let mut next = y.to_vec();
            for _ in 0..3 {
                let (front, back) = y.split_at(N / 2);
                for ((to, a), b) in next.iter_mut().zip(front).zip(back) { *to = a ^ (b | 1).ilog2(); }
                std::mem::swap(y, &mut next);
            }
            y.iter().position(|v| v % 5 == 0)
        }";
    both_ways(text, &[&[23], &[2]], &[]);
}
