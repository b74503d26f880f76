//! Particles, molecules and geometry.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{f32s, f64s, random};

same_tokens! {
    fn lennard_jones(side: f64, x: &[f64], y: &[f64], fx: &mut [f64], fy: &mut [f64]) -> f64 {
        let mut energy = 0.0;
        for i in 0..x.len() {
            for j in i + 1..x.len() {
                let (mut dx, mut dy) = (x[i] - x[j], y[i] - y[j]);
                dx -= side * (dx / side).round();
                dy -= side * (dy / side).round();
                let r2 = dx * dx + dy * dy;
                if r2 > 6.25 {
                    continue;
                }
                let inverse6 = 1.0 / (r2 * r2 * r2);
                let force = 24.0 * inverse6 * (2.0 * inverse6 - 1.0) / r2;
                fx[i] += force * dx;
                fy[i] += force * dy;
                fx[j] -= force * dx;
                fy[j] -= force * dy;
                energy += 4.0 * inverse6 * (inverse6 - 1.0);
            }
        }
        energy
    }

    fn bouncing_particles(dt: f32, height: &mut [f32], speed: &mut [f32]) -> u32 {
        let mut bounces = 0;
        for (h, v) in height.iter_mut().zip(speed.iter_mut()) {
            *v -= 9.81 * dt;
            *h += *v * dt;
            if *h < 0.0 {
                *h = -*h;
                *v *= -0.8;
                bounces += 1;
            }
        }
        bounces
    }

    fn deposit_charge(position: &[f64], charge: &[f64], density: &mut [f64]) {
        let cells = density.len() - 1;
        density.fill(0.0);
        for p in 0..position.len() {
            let x = position[p] * cells as f64;
            let cell = x as usize;
            let part = x - cell as f64;
            density[cell] += charge[p] * (1.0 - part);
            density[cell + 1] += charge[p] * part;
        }
    }

    fn radial_distribution(reach: f32, atoms: &[f32], shells: &mut [u32]) {
        let n = atoms.len() / 3;
        let width = reach / shells.len() as f32;
        for i in 0..n {
            for j in 0..i {
                let dx = atoms[3 * i] - atoms[3 * j];
                let dy = atoms[3 * i + 1] - atoms[3 * j + 1];
                let dz = atoms[3 * i + 2] - atoms[3 * j + 2];
                let shell = ((dx * dx + dy * dy + dz * dz).sqrt() / width) as usize;
                if shell < shells.len() {
                    shells[shell] += 2;
                }
            }
        }
    }

    fn arrhenius_rates(a: &[f64], beta: &[f64], barrier: &[f64], temperature: &[f64], rates: &mut [f64]) {
        let reactions = a.len();
        for (cell, &t) in temperature.iter().enumerate() {
            let row = &mut rates[cell * reactions..(cell + 1) * reactions];
            for r in 0..reactions {
                row[r] = a[r] * t.powf(beta[r]) * (-barrier[r] / (8.314 * t)).exp();
            }
        }
    }

    fn structure_factor(x: &[f64], weight: &[f64], waves: &[f64], intensity: &mut [f64]) {
        for (out, &k) in intensity.iter_mut().zip(waves.iter()) {
            let (mut re, mut im) = (0.0, 0.0);
            for j in 0..x.len() {
                re += weight[j] * (k * x[j]).cos();
                im += weight[j] * (k * x[j]).sin();
            }
            *out = re * re + im * im;
        }
    }

    #[private]
    fn duffing(x: f64, v: f64) -> f64 {
        x - x * x * x - 0.2 * v
    }

    fn runge_kutta_ensemble(steps: usize, h: f64, xs: &mut [f64], vs: &mut [f64]) {
        for i in 0..xs.len() {
            let (mut x, mut v) = (xs[i], vs[i]);
            for _ in 0..steps {
                let a1 = duffing(x, v);
                let v2 = v + 0.5 * h * a1;
                let a2 = duffing(x + 0.5 * h * v, v2);
                let v3 = v + 0.5 * h * a2;
                let a3 = duffing(x + 0.5 * h * v2, v3);
                let v4 = v + h * a3;
                let a4 = duffing(x + h * v3, v4);
                x += h / 6.0 * (v + 2.0 * v2 + 2.0 * v3 + v4);
                v += h / 6.0 * (a1 + 2.0 * a2 + 2.0 * a3 + a4);
            }
            xs[i] = x;
            vs[i] = v;
        }
    }

    fn points_in_polygon(vx: &[f32], vy: &[f32], px: &[f32], py: &[f32], inside: &mut [u8]) {
        for p in 0..px.len() {
            let mut odd = false;
            let mut j = vx.len() - 1;
            for i in 0..vx.len() {
                if (vy[i] > py[p]) != (vy[j] > py[p])
                    && px[p] < (vx[j] - vx[i]) * (py[p] - vy[i]) / (vy[j] - vy[i]) + vx[i]
                {
                    odd = !odd;
                }
                j = i;
            }
            inside[p] = odd as u8;
        }
    }

    fn lower_hull(x: &[f64], y: &[f64], hull: &mut [u32]) -> usize {
        let mut len = 0;
        for i in 0..x.len() {
            while len >= 2 {
                let (a, b) = (hull[len - 2] as usize, hull[len - 1] as usize);
                if (x[b] - x[a]) * (y[i] - y[a]) - (y[b] - y[a]) * (x[i] - x[a]) > 0.0 {
                    break;
                }
                len -= 1;
            }
            hull[len] = i as u32;
            len += 1;
        }
        len
    }

    fn track_length(latitude: &[f64], longitude: &[f64]) -> f64 {
        (1..latitude.len())
            .map(|i| {
                let north = (0.5 * (latitude[i] - latitude[i - 1])).sin();
                let east = (0.5 * (longitude[i] - longitude[i - 1])).sin();
                let a = north * north + latitude[i].cos() * latitude[i - 1].cos() * east * east;
                2.0 * 6371.0 * a.sqrt().asin()
            })
            .sum()
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(300);
    let (across, jitter) = (n.isqrt() + 1, f64s(1, [2 * n]));
    let x: Vec<f64> = (0..n)
        .map(|i| 1.2 * (i % across) as f64 + 0.1 * jitter[i])
        .collect();
    let y: Vec<f64> = (0..n)
        .map(|i| 1.2 * (i / across) as f64 + 0.1 * jitter[n + i])
        .collect();
    let side = 1.2 * across as f64;
    let case = bench
        .case("lennard_jones", (vec![0.0_f64; n], vec![0.0_f64; n]))
        .within(1e-11);
    race!(case, |(fx, fy)| lennard_jones(side, &x, &y, fx, fy));
    let atoms = f32s(2, [3 * n]);
    let case = bench.case("radial_distribution", vec![0_u32; 64]);
    race!(case, |shells| radial_distribution(2.0_f32, &atoms, shells));
    let m = bench.size(64);
    let (weight, waves) = (random(3, n, |rng| rng.f64()), f64s(4, [m]));
    let case = bench
        .case("structure_factor", vec![0.0_f64; m])
        .within(1e-10);
    race!(case, |intensity| structure_factor(
        &x, &weight, &waves, intensity
    ));

    let n = bench.size(50_000);
    let case = bench.case(
        "bouncing_particles",
        (random(5, n, |rng| rng.f32()), f32s(6, [n])),
    );
    race!(case, |(height, speed)| bouncing_particles(
        0.05_f32, height, speed
    ));
    let (position, charge, cells) = (random(7, n, |rng| rng.f64()), f64s(8, [n]), bench.size(512));
    let case = bench.case("deposit_charge", vec![0.0_f64; cells + 1]);
    race!(case, |density| deposit_charge(&position, &charge, density));

    let (cells, reactions) = (bench.size(400), bench.size(30));
    let (a, beta) = (
        random(9, reactions, |rng| rng.f64() * 1e6),
        f64s(10, [reactions]),
    );
    let barrier = random(11, reactions, |rng| rng.f64() * 1e5);
    let temperature = random(12, cells, |rng| 800.0 + 1200.0 * rng.f64());
    let case = bench
        .case("arrhenius_rates", vec![0.0_f64; cells * reactions])
        .within(1e-12);
    race!(case, |rates| arrhenius_rates(
        &a,
        &beta,
        &barrier,
        &temperature,
        rates
    ));

    let (n, steps) = (bench.size(256), bench.size(60));
    let case = bench
        .case("runge_kutta_ensemble", (f64s(13, [n]), f64s(14, [n])))
        .within(1e-11);
    race!(case, |(xs, vs)| runge_kutta_ensemble(
        steps, 0.02_f64, xs, vs
    ));

    let (n, corners) = (bench.size(2000), bench.size(40));
    let angles = (0..corners).map(|i| i as f32 * std::f32::consts::TAU / corners as f32);
    let (vx, vy): (Vec<f32>, Vec<f32>) = angles.map(f32::sin_cos).unzip();
    let (px, py) = (f32s(15, [n]), f32s(16, [n]));
    let case = bench.case("points_in_polygon", vec![0_u8; n]);
    race!(case, |inside| points_in_polygon(&vx, &vy, &px, &py, inside));

    let n = bench.size(10_000);
    let (x, y): (Vec<f64>, _) = ((0..n).map(|i| i as f64).collect(), f64s(17, [n]));
    let case = bench.case("lower_hull", vec![0_u32; n]);
    race!(case, |hull| lower_hull(&x, &y, hull));
    let longitude = f64s(18, [n]);
    let case = bench.case("track_length", ()).within(1e-11);
    race!(case, |_| track_length(&y, &longitude));
}
