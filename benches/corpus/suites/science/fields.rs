//! Partial differential equations, and other work on grids.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{f32s, f64s, random};

same_tokens! {
    fn wave_leapfrog(steps: usize, c2: f64, u: &mut [f64], v: &mut [f64]) {
        let n = u.len();
        for _ in 0..steps {
            for i in 1..n - 1 {
                v[i] += c2 * (u[i - 1] - 2.0 * u[i] + u[i + 1]);
            }
            for (u, v) in u.iter_mut().zip(v.iter()) {
                *u += *v;
            }
        }
    }

    #[private]
    fn minmod(a: f64, b: f64) -> f64 {
        if a * b <= 0.0 {
            0.0
        } else if a.abs() < b.abs() {
            a
        } else {
            b
        }
    }

    fn muscl_advection(courant: f64, u: &[f64], flux: &mut [f64], next: &mut [f64]) {
        let n = u.len();
        for i in 0..n {
            let (left, right) = (u[(i + n - 1) % n], u[(i + 1) % n]);
            flux[i] = u[i] + 0.5 * (1.0 - courant) * minmod(u[i] - left, right - u[i]);
        }
        for i in 0..n {
            let inflow = if i == 0 { flux[n - 1] } else { flux[i - 1] };
            next[i] = u[i] - courant * (flux[i] - inflow);
        }
    }

    fn gray_scott(n: usize, feed: f32, kill: f32, u: &[f32], v: &[f32], u2: &mut [f32], v2: &mut [f32]) {
        for i in 1..n - 1 {
            for j in 1..n - 1 {
                let c = i * n + j;
                let lap_u = u[c - 1] + u[c + 1] + u[c - n] + u[c + n] - 4.0 * u[c];
                let lap_v = v[c - 1] + v[c + 1] + v[c - n] + v[c + n] - 4.0 * v[c];
                let reaction = u[c] * v[c] * v[c];
                u2[c] = u[c] + 0.16 * lap_u - reaction + feed * (1.0 - u[c]);
                v2[c] = v[c] + 0.08 * lap_v + reaction - (feed + kill) * v[c];
            }
        }
    }

    fn red_black_sor(n: usize, omega: f64, rhs: &[f64], p: &mut [f64]) -> f64 {
        let mut worst = 0.0_f64;
        for colour in 0..2 {
            for i in 1..n - 1 {
                for j in (1 + (i + colour) % 2..n - 1).step_by(2) {
                    let around = p[(i - 1) * n + j] + p[(i + 1) * n + j] + p[i * n + j - 1] + p[i * n + j + 1];
                    let change = 0.25 * (around - rhs[i * n + j]) - p[i * n + j];
                    p[i * n + j] += omega * change;
                    worst = worst.max(change.abs());
                }
            }
        }
        worst
    }

    fn multigrid_restrict(m: usize, fine: &[f64], coarse: &mut [f64]) {
        let n = 2 * m + 1;
        for i in 0..m {
            let above = &fine[2 * i * n..(2 * i + 1) * n];
            let middle = &fine[(2 * i + 1) * n..(2 * i + 2) * n];
            let below = &fine[(2 * i + 2) * n..(2 * i + 3) * n];
            for j in 0..m {
                let k = 2 * j + 1;
                let edges = above[k] + below[k] + middle[k - 1] + middle[k + 1];
                let corners = above[k - 1] + above[k + 1] + below[k - 1] + below[k + 1];
                coarse[i * m + j] = (4.0 * middle[k] + 2.0 * edges + corners) / 16.0;
            }
        }
    }

    fn lattice_collide(omega: f32, f: &mut [f32]) {
        let cx = [0.0_f32, 1.0, 0.0, -1.0, 0.0, 1.0, -1.0, -1.0, 1.0];
        let cy = [0.0_f32, 0.0, 1.0, 0.0, -1.0, 1.0, 1.0, -1.0, -1.0];
        let shares = [16.0_f32, 4.0, 4.0, 4.0, 4.0, 1.0, 1.0, 1.0, 1.0];
        let cells = f.len() / 9;
        for c in 0..cells {
            let (mut rho, mut ux, mut uy) = (0.0, 0.0, 0.0);
            for q in 0..9 {
                let part = f[q * cells + c];
                rho += part;
                ux += part * cx[q];
                uy += part * cy[q];
            }
            ux /= rho;
            uy /= rho;
            for q in 0..9 {
                let cu = 3.0 * (cx[q] * ux + cy[q] * uy);
                let rest = shares[q] / 36.0 * rho * (1.0 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy));
                f[q * cells + c] += omega * (rest - f[q * cells + c]);
            }
        }
    }

    fn shallow_water_flux(h: &[f64], hu: &[f64], mass: &mut [f64], momentum: &mut [f64]) -> f64 {
        let g = 9.81;
        let mut fastest = 0.0;
        for i in 0..h.len() - 1 {
            let (hl, hr) = (h[i], h[i + 1]);
            let ul = if hl > 0.01 { hu[i] / hl } else { 0.0 };
            let ur = if hr > 0.01 { hu[i + 1] / hr } else { 0.0 };
            let speed = (ul.abs() + (g * hl).sqrt()).max(ur.abs() + (g * hr).sqrt());
            mass[i] = 0.5 * (hl * ul + hr * ur - speed * (hr - hl));
            let (left, right) = (hl * ul * ul + 0.5 * g * hl * hl, hr * ur * ur + 0.5 * g * hr * hr);
            momentum[i] = 0.5 * (left + right - speed * (hu[i + 1] - hu[i]));
            if speed > fastest {
                fastest = speed;
            }
        }
        fastest
    }

    fn ising_energy(n: usize, spins: &[i8]) -> i32 {
        let mut energy = 0;
        for i in 0..n {
            let down = if i + 1 == n { 0 } else { i + 1 };
            for j in 0..n {
                let neighbours = spins[down * n + j] + spins[i * n + (j + 1) % n];
                energy -= (spins[i * n + j] * neighbours) as i32;
            }
        }
        energy
    }

    fn eikonal_sweep(n: usize, slowness: &[f64], time: &mut [f64]) {
        for i in 1..n {
            for j in 1..n {
                let (a, b, s) = (time[(i - 1) * n + j], time[i * n + j - 1], slowness[i * n + j]);
                let arrival = if (a - b).abs() >= s {
                    a.min(b) + s
                } else {
                    0.5 * (a + b + (2.0 * s * s - (a - b) * (a - b)).sqrt())
                };
                if arrival < time[i * n + j] {
                    time[i * n + j] = arrival;
                }
            }
        }
    }

    fn divergence3d(n: usize, h: f32, u: &[f32], v: &[f32], w: &[f32], div: &mut [f32]) {
        let at = |x: usize, y: usize, z: usize| (z * n + y) * n + x;
        for z in 1..n - 1 {
            for y in 1..n - 1 {
                for x in 1..n - 1 {
                    let du = u[at(x + 1, y, z)] - u[at(x - 1, y, z)];
                    let dv = v[at(x, y + 1, z)] - v[at(x, y - 1, z)];
                    let dw = w[at(x, y, z + 1)] - w[at(x, y, z - 1)];
                    div[at(x, y, z)] = (du + dv + dw) / (2.0 * h);
                }
            }
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (n, steps) = (bench.size(4000), bench.size(50));
    let case = bench.case("wave_leapfrog", (f64s(1, [n]), vec![0.0_f64; n]));
    race!(case, |(u, v)| wave_leapfrog(steps, 0.25_f64, u, v));

    let n = bench.size(30_000);
    let (u, depth) = (f64s(2, [n]), random(3, n, |rng| rng.f64() * 2.0));
    let pair = (vec![0.0_f64; n], vec![0.0_f64; n]);
    let case = bench.case("muscl_advection", pair.clone());
    race!(case, |(flux, next)| muscl_advection(
        0.4_f64, &u, flux, next
    ));
    let case = bench.case("shallow_water_flux", pair);
    race!(case, |(mass, momentum)| shallow_water_flux(
        &depth, &u, mass, momentum
    ));

    let n = bench.size(256);
    let (u, v) = (
        random(4, n * n, |rng| rng.f32()),
        random(5, n * n, |rng| rng.f32()),
    );
    let case = bench.case("gray_scott", (u.clone(), v.clone()));
    race!(case, |(u2, v2)| gray_scott(
        n, 0.035_f32, 0.06_f32, &u, &v, u2, v2
    ));
    let rhs = f64s(6, [n * n]);
    let case = bench.case("red_black_sor", f64s(7, [n * n]));
    race!(case, |p| red_black_sor(n, 1.7_f64, &rhs, p));
    let spins = random(8, n * n, |rng| if rng.bool() { 1_i8 } else { -1 });
    let case = bench.case("ising_energy", ());
    race!(case, |_| ising_energy(n, &spins));
    let slowness = random(9, n * n, |rng| 0.5 + rng.f64());
    let time: Vec<f64> = (0..n * n)
        .map(|c| if c < n || c % n == 0 { 0.0 } else { 1e9 })
        .collect();
    let case = bench.case("eikonal_sweep", time);
    race!(case, |time| eikonal_sweep(n, &slowness, time));

    let m = bench.size(200);
    let fine = f64s(10, [(2 * m + 1) * (2 * m + 1)]);
    let case = bench.case("multigrid_restrict", vec![0.0_f64; m * m]);
    race!(case, |coarse| multigrid_restrict(m, &fine, coarse));

    let f = random(11, 9 * bench.size(10_000), |rng| 0.1 + 0.05 * rng.f32());
    let case = bench.case("lattice_collide", f).within(1e-5);
    race!(case, |f| lattice_collide(1.2_f32, f));

    let n = bench.size(48);
    let [u, v, w] = [12, 13, 14].map(|seed| f32s(seed, [n * n * n]));
    let case = bench.case("divergence3d", vec![0.0_f32; n * n * n]);
    race!(case, |div| divergence3d(n, 0.1_f32, &u, &v, &w, div));
}
