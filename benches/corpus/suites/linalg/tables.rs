//! Dynamic programs.

use crate::Bench;
use crate::case::race;
use crate::data::{Array, random};

tir::tir! {
    fn floyd<N>(d: &mut Buffer<f64, N, N>) {
        for k in 0..N { for i in 0..N { for j in 0..N {
            d[[i, j]] = d[[i, j]].min(d[[i, k]] + d[[k, j]]);
        } } }
    }

    fn nussinov<N>(seq: &Buffer<u8, N>, t: &mut Buffer<i32, N, N>) {
        for i in (0..N).rev() {
            for j in i + 1..N {
                let pair = (i < j - 1 && seq[i] + seq[j] == 3) as i32;
                let mut best = t[[i, j - 1]].max(t[[i + 1, j]]).max(t[[i + 1, j - 1]] + pair);
                for k in i + 1..j { best = best.max(t[[i, k]] + t[[k + 1, j]]); }
                t[[i, j]] = best;
            }
        }
    }

    fn edit_distance(a: &[u8], b: &[u8]) -> i32 {
        let mut row = alloc::<i32>([b.len() + 1]);
        for j in 0..=b.len() { row[j] = j as i32; }
        for (i, &ca) in a.iter().enumerate() {
            let (mut diag, mut left) = (row[0], i as i32 + 1);
            row[0] = left;
            for (j, &cb) in b.iter().enumerate() {
                let up = row[j + 1];
                left = (diag + (ca != cb) as i32).min(up + 1).min(left + 1);
                row[j + 1] = left;
                diag = up;
            }
        }
        row[b.len()]
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(300);
    let mut distances = Array::random(1, [n, n], |rng| rng.f64() * 2.0 + 0.01);
    (0..n).for_each(|i| distances[i * n + i] = 0.0);
    race!(
        bench.case("floyd", distances),
        |d| floyd(d),
        |d| rust_floyd(n, d)
    );

    let n = bench.size(500).max(2);
    let strand = bases(1, n);
    race!(
        bench.case("nussinov", Array::zeros([n, n])),
        |table| nussinov(&strand, table),
        |table| rust_nussinov(&strand, table),
    );

    let [a, b] = [1, 2].map(|seed| bases(seed, bench.size(2000)));
    race!(
        bench.case("edit_distance", ()),
        |()| edit_distance(&a, &b),
        |()| rust_edit_distance(&a, &b),
    );
}

fn bases(seed: u64, len: usize) -> Vec<u8> {
    random(seed, len, |rng| rng.u8(..4))
}

fn rust_floyd(n: usize, distances: &mut [f64]) {
    let mut onward = vec![0.0; n];
    for k in 0..n {
        onward.copy_from_slice(&distances[k * n..][..n]);
        for row in distances.chunks_exact_mut(n) {
            let via = row[k];
            for (distance, onward) in row.iter_mut().zip(&onward) {
                *distance = distance.min(via + onward);
            }
        }
    }
}

fn rust_nussinov(strand: &[u8], t: &mut [i32]) {
    let n = strand.len();
    for i in (0..n).rev() {
        for j in i + 1..n {
            let pair = i32::from(i < j - 1 && strand[i] + strand[j] == 3);
            let unpaired = t[i * n + j - 1].max(t[(i + 1) * n + j]);
            let mut best = unpaired.max(t[(i + 1) * n + j - 1] + pair);
            for k in i + 1..j {
                best = best.max(t[i * n + k] + t[(k + 1) * n + j]);
            }
            t[i * n + j] = best;
        }
    }
}

fn rust_edit_distance(a: &[u8], b: &[u8]) -> i32 {
    let mut row: Vec<i32> = (0..=b.len() as i32).collect();
    for (i, &ours) in a.iter().enumerate() {
        let (mut diagonal, mut left) = (row[0], i as i32 + 1);
        row[0] = left;
        for (cell, &theirs) in row[1..].iter_mut().zip(b) {
            let up = *cell;
            left = (diagonal + i32::from(ours != theirs))
                .min(up + 1)
                .min(left + 1);
            (*cell, diagonal) = (left, up);
        }
    }
    row[b.len()]
}
