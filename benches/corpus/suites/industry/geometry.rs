//! Geometry, graphics and games.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f32s, f64s, random};

same_tokens! {
    fn polygon_area(x: &[f64], y: &[f64]) -> f64 {
        let n = x.len();
        let mut twice = 0.0;
        for i in 0..n {
            let next = (i + 1) % n;
            twice += x[i] * y[next] - x[next] * y[i];
        }
        twice.abs() / 2.0
    }

    fn frustum_cull(planes: &[f32], spheres: &[f32], visible: &mut [u8]) {
        for (i, flag) in visible.iter_mut().enumerate() {
            let s = &spheres[4 * i..4 * i + 4];
            let inside = (0..6).all(|p| {
                planes[4 * p] * s[0] + planes[4 * p + 1] * s[1] + planes[4 * p + 2] * s[2] + planes[4 * p + 3] >= -s[3]
            });
            *flag = inside as u8;
        }
    }

    #[private]
    fn edge(ax: i32, ay: i32, bx: i32, by: i32, x: i32, y: i32) -> i32 {
        (bx - ax) * (y - ay) - (by - ay) * (x - ax)
    }

    fn rasterize_depth(width: usize, corners: &[i32], depths: &[f32], nearest: &mut [f32]) {
        for (t, &depth) in depths.iter().enumerate() {
            let c = &corners[6 * t..6 * t + 6];
            let (x0, y0, x1, y1, x2, y2) = (c[0], c[1], c[2], c[3], c[4], c[5]);
            for y in y0.min(y1).min(y2)..=y0.max(y1).max(y2) {
                for x in x0.min(x1).min(x2)..=x0.max(x1).max(x2) {
                    let covered = edge(x0, y0, x1, y1, x, y) >= 0
                        && edge(x1, y1, x2, y2, x, y) >= 0
                        && edge(x2, y2, x0, y0, x, y) >= 0;
                    let at = y as usize * width + x as usize;
                    if covered && depth < nearest[at] {
                        nearest[at] = depth;
                    }
                }
            }
        }
    }

    fn flock_steering(radius: f32, x: &[f32], y: &[f32], steer_x: &mut [f32], steer_y: &mut [f32]) {
        for i in 0..x.len() {
            let (mut sum_x, mut sum_y, mut near) = (0.0, 0.0, 0);
            for j in 0..x.len() {
                let (dx, dy) = (x[j] - x[i], y[j] - y[i]);
                if j != i && dx * dx + dy * dy < radius * radius {
                    sum_x += dx;
                    sum_y += dy;
                    near += 1;
                }
            }
            if near > 0 {
                steer_x[i] = sum_x / near as f32;
                steer_y[i] = sum_y / near as f32;
            }
        }
    }

    fn knight_mobility(knights: &[u64], own: &[u64], moves: &mut [u8]) {
        for i in 0..moves.len() {
            let k = knights[i];
            let one = ((k >> 1) & 0x7f7f_7f7f_7f7f_7f7f) | ((k << 1) & 0xfefe_fefe_fefe_fefe);
            let two = ((k >> 2) & 0x3f3f_3f3f_3f3f_3f3f) | ((k << 2) & 0xfcfc_fcfc_fcfc_fcfc);
            let attacks = (one << 16) | (one >> 16) | (two << 8) | (two >> 8);
            moves[i] = (attacks & !own[i]).count_ones() as u8;
        }
    }
}

tir::tir! {
    fn life_on_torus<H, W>(cells: &Buffer<u8, H, W>, next: &mut Buffer<u8, H, W>) {
        next.compute(|y, x| {
            let block: u8 = grid(3, 3).map(|(i, j)| cells[[(y + i + H - 1) % H, (x + j + W - 1) % W]]).sum();
            match (cells[[y, x]], block) {
                (_, 3) | (1, 4) => 1,
                _ => 0,
            }
        });
    }

    fn hausdorff<M, N>(a: &Buffer<f32, M, 3>, b: &Buffer<f32, N, 3>) -> f32 {
        let nearest = compute([M], |i| {
            (0..N).map(|j| (0..3).map(|k| (a[[i, k]] - b[[j, k]]).powi(2)).sum::<f32>()).min()
        });
        nearest.iter().copied().max().sqrt()
    }
}

fn rust_life(w: usize, cells: &[u8], next: &mut [u8]) {
    let h = cells.len() / w;
    let row = |y: usize| &cells[y % h * w..][..w];
    let mut columns = vec![0; w + 2];
    for (y, out) in next.chunks_exact_mut(w).enumerate() {
        let (up, here, down) = (row(y + h - 1), row(y), row(y + 1));
        for (x, total) in columns[1..=w].iter_mut().enumerate() {
            *total = up[x] + here[x] + down[x];
        }
        (columns[0], columns[w + 1]) = (columns[w], columns[1]);
        for ((out, &cell), three) in out.iter_mut().zip(here).zip(columns.windows(3)) {
            *out = matches!((cell, three[0] + three[1] + three[2]), (_, 3) | (1, 4)) as u8;
        }
    }
}

fn rust_hausdorff(a: &[f32], b: &[f32]) -> f32 {
    let nearest = |p: &[f32; 3]| {
        let squared = |q: &[f32; 3]| (0..3).map(|k| (p[k] - q[k]).powi(2)).sum::<f32>();
        let squares = b.as_chunks().0.iter().map(squared);
        squares.fold(f32::INFINITY, f32::min)
    };
    let squares = a.as_chunks().0.iter().map(nearest);
    squares.fold(0.0, f32::max).sqrt()
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(40_000);
    let radii = f64s(1, [n + 3]);
    let corner = |(i, r): (usize, &f64)| {
        let (sin, cos) = (std::f64::consts::TAU * i as f64 / radii.len() as f64).sin_cos();
        ((2.0 + r) * cos, (2.0 + r) * sin)
    };
    let (x, y): (Vec<f64>, Vec<f64>) = radii.iter().enumerate().map(corner).unzip();
    let case = bench.case("polygon_area", ()).within(1e-10);
    race!(case, |_| polygon_area(&x, &y));
    let (planes, spheres) = (f32s(2, [6, 4]), f32s(3, [4 * n]));
    let through = |plane: &[f32]| [plane[0], plane[1], plane[2], 1.0];
    let planes: Vec<f32> = planes.chunks(4).flat_map(through).collect();
    let case = bench.case("frustum_cull", vec![0_u8; n]);
    race!(case, |visible| frustum_cull(&planes, &spheres, visible));
    let knights = random(4, n, |rng| 1_u64 << rng.u32(..64) | 1 << rng.u32(..64));
    let own = random(5, n, |rng| rng.u64(..) & rng.u64(..));
    let case = bench.case("knight_mobility", vec![0_u8; n]);
    race!(case, |moves| knight_mobility(&knights, &own, moves));

    let (side, reach, triangles) = (bench.size(256), bench.size(40), bench.size(500));
    let corners = random(6, triangles, |rng| {
        let origin = [rng.usize(..side), rng.usize(..side)];
        [0, 1, 0, 1, 0, 1].map(|axis| (origin[axis] + rng.usize(..reach)) as i32)
    });
    let (corners, depths, w) = (corners.concat(), f32s(7, [triangles]), side + reach);
    let case = bench.case("rasterize_depth", vec![1.0_f32; w * w]);
    race!(case, |z| rasterize_depth(w, &corners, &depths, z));

    let n = bench.size(400);
    let (x, y) = (f32s(8, [n]), f32s(9, [n]));
    let outputs = (vec![0.0_f32; n], vec![0.0_f32; n]);
    let case = bench.case("flock_steering", outputs).within(1e-4);
    race!(case, |(u, v)| flock_steering(0.3_f32, &x, &y, u, v));
    let (a, b) = (f32s(10, [n, 3]), f32s(11, [bench.size(600), 3]));
    race!(
        bench.case("hausdorff", ()).within(1e-5),
        |_| hausdorff(&a, &b),
        |_| rust_hausdorff(&a, &b),
    );

    let (h, w) = (bench.size(500), bench.size(500));
    let cells = Array::random(12, [h, w], |rng| rng.u8(..2));
    race!(
        bench.case("life_on_torus", Array::zeros([h, w])),
        |next| life_on_torus(&cells, next),
        |next| rust_life(w, &cells, next),
    );
}
