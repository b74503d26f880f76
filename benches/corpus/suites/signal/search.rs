//! Nearest neighbours, scores and sparse rows.

use std::hint::black_box;

use crate::Bench;
use crate::case::race;
use crate::data::{Array, f64s, random};

tir::tir! {
    fn kmeans<N, K, D>(x: &Buffer<f32, N, D>, centres: &Buffer<f32, K, D>, label: &mut Buffer<u32, N>) {
        label.compute(|i| (0..K).map(|c| (0..D).map(|d| (x[[i, d]] - centres[[c, d]]).powi(2)).sum::<f32>()).argmin() as u32);
    }

    fn hamming<N, W>(codes: &Buffer<u64, N, W>, query: &Buffer<u64, W>) -> i64 {
        (0..N).map(|i| (0..W).map(|w| (codes[[i, w]] ^ query[w]).count_ones()).sum::<u32>()).argmin()
    }

    fn dot_i8<N, D>(rows: &Buffer<i8, N, D>, query: &Buffer<i8, D>, score: &mut Buffer<i32, N>) {
        score.compute(|i| (0..D).map(|d| rows[[i, d]] as i32 * query[d] as i32).sum());
    }

    fn spmv<R>(start: &Buffer<u32, {R + 1}>, col: &[u32], val: &[f64], x: &[f64], y: &mut Buffer<f64, R>) {
        y.compute(|r| (start[r]..start[r + 1]).map(|p| val[p] * x[col[p]]).sum());
    }
}

pub fn run(bench: &mut Bench) {
    let many_dimensions = [bench.size(10_000), bench.size(64), bench.size(32)];
    let few_dimensions = [bench.size(100_000), bench.size(16), black_box(3)];
    for (name, [n, k, d]) in [
        ("kmeans_d32", many_dimensions),
        ("kmeans_d3", few_dimensions),
    ] {
        // Whole numbers, so that every order of summing agrees.
        let whole = |seed, rows| Array::random(seed, [rows, d], |rng| f32::from(rng.u8(..)));
        let (points, centres) = (whole(1, n), whole(2, k));
        race!(
            bench.case(name, vec![0; n]),
            |labels| kmeans(&points, &centres, labels),
            |labels| rust_kmeans(d, &points, &centres, labels),
        );
    }

    let codes = Array::random(1, [bench.size(100_000), 4], |rng| rng.u64(..));
    let query = random(2, 4, |rng| rng.u64(..));
    race!(
        bench.case("hamming", ()),
        |()| hamming(&codes, &query),
        |()| rust_hamming(codes.as_chunks().0, query.as_chunks().0[0]),
    );

    let (n, d) = (bench.size(10_000), bench.size(256));
    let rows = Array::random(1, [n, d], |rng| rng.i8(..));
    let query = random(2, d, |rng| rng.i8(..));
    race!(
        bench.case("dot_i8", vec![0; n]),
        |scores| dot_i8(&rows, &query, scores),
        |scores| rust_dot_i8(&rows, &query, scores),
    );

    let (n, mut end) = (bench.size(20_000), 0);
    let mut starts = random(1, n, |rng| {
        end += rng.u32(4..36);
        end
    });
    starts.insert(0, 0);
    let columns = random(2, end as usize, |rng| rng.u32(..n as u32));
    let (values, x) = (f64s(3, [end as usize]), f64s(4, [n]));
    race!(
        bench.case("spmv", vec![0.0; n]).within(1e-13),
        |y| spmv(&starts, &columns, &values, &x, y),
        |y| rust_spmv(&starts, &columns, &values, &x, y),
    );
}

fn rust_kmeans(d: usize, points: &[f32], centres: &[f32], labels: &mut [u32]) {
    for (label, point) in labels.iter_mut().zip(points.chunks_exact(d)) {
        let mut best = (f32::INFINITY, 0);
        for (at, centre) in centres.chunks_exact(d).enumerate() {
            let distance: f32 = point.iter().zip(centre).map(|(p, c)| (p - c).powi(2)).sum();
            if distance < best.0 {
                best = (distance, at);
            }
        }
        *label = best.1 as u32;
    }
}

fn rust_hamming(codes: &[[u64; 4]], query: [u64; 4]) -> i64 {
    let mut best = (u32::MAX, 0);
    for (at, code) in codes.iter().enumerate() {
        let distance: u32 = (0..4).map(|w| (code[w] ^ query[w]).count_ones()).sum();
        if distance < best.0 {
            best = (distance, at);
        }
    }
    best.1 as i64
}

fn rust_dot_i8(rows: &[i8], query: &[i8], scores: &mut [i32]) {
    for (score, row) in scores.iter_mut().zip(rows.chunks_exact(query.len())) {
        *score = row
            .iter()
            .zip(query)
            .map(|(&a, &b)| a as i32 * b as i32)
            .sum();
    }
}

fn rust_spmv(starts: &[u32], columns: &[u32], values: &[f64], x: &[f64], y: &mut [f64]) {
    for (y, ends) in y.iter_mut().zip(starts.windows(2)) {
        let row = ends[0] as usize..ends[1] as usize;
        let entries = values[row.clone()].iter().zip(&columns[row]);
        *y = entries
            .map(|(value, &column)| value * x[column as usize])
            .sum();
    }
}
