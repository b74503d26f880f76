//! Structural and fluid mechanics.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f32s, f64s, random};

same_tokens! {
    // Adds the axial force of each bar of a plane truss to its two joints.
    fn truss_forces(ends: &[u32], stiffness: &[f64], xy: &[f64], moved: &[f64], force: &mut [f64]) {
        force.fill(0.0);
        for (bar, &ea) in stiffness.iter().enumerate() {
            let (a, b) = (2 * ends[2 * bar] as usize, 2 * ends[2 * bar + 1] as usize);
            let (dx, dy) = (xy[b] - xy[a], xy[b + 1] - xy[a + 1]);
            let length = (dx * dx + dy * dy).sqrt();
            let (c, s) = (dx / length, dy / length);
            let stretch = c * (moved[b] - moved[a]) + s * (moved[b + 1] - moved[a + 1]);
            let axial = ea * stretch / length;
            force[a] -= axial * c;
            force[a + 1] -= axial * s;
            force[b] += axial * c;
            force[b + 1] += axial * s;
        }
    }

    // Miner's sum of the fatigue cycles that close in a history of load reversals.
    fn rainflow_damage(reversals: &[f32], stack: &mut [f32]) -> f32 {
        let mut top = 0;
        let mut damage = 0.0;
        for &load in reversals {
            stack[top] = load;
            top += 1;
            while top >= 4 {
                let inner = (stack[top - 2] - stack[top - 3]).abs();
                if inner > (stack[top - 1] - stack[top - 2]).abs() || inner > (stack[top - 3] - stack[top - 4]).abs() {
                    break;
                }
                damage += inner.powi(3) / 2e12;
                stack[top - 3] = stack[top - 1];
                top -= 2;
            }
        }
        damage
    }

    // The peak acceleration of a damped oscillator of each period, in an earthquake.
    fn response_spectrum(dt: f64, ground: &[f64], periods: &[f64], peaks: &mut [f64]) {
        for (peak, &period) in peaks.iter_mut().zip(periods) {
            let omega = std::f64::consts::TAU / period;
            let (mut u, mut v, mut largest) = (0.0_f64, 0.0_f64, 0.0_f64);
            for &shake in ground {
                v += dt * (-shake - 0.1 * omega * v - omega * omega * u);
                u += dt * v;
                largest = largest.max(u.abs());
            }
            *peak = largest * omega * omega;
        }
    }

    // Darcy's friction factor of each pipe, by Colebrook's equation where the flow is turbulent.
    fn colebrook_friction(reynolds: &[f64], roughness: &[f64], friction: &mut [f64]) {
        for i in 0..friction.len() {
            if reynolds[i] < 2300.0 {
                friction[i] = 64.0 / reynolds[i];
                continue;
            }
            let mut x = 7.0_f64;
            for _ in 0..6 {
                x = -2.0 * (roughness[i] / 3.7 + 2.51 * x / reynolds[i]).log10();
            }
            friction[i] = 1.0 / (x * x);
        }
    }

    // The highest head at a valve that shuts at once, by the method of characteristics.
    fn water_hammer(steps: usize, head: &mut [f64], flow: &mut [f64], plus: &mut [f64], minus: &mut [f64]) -> f64 {
        let (impedance, resistance) = (520.0, 0.8);
        let last = head.len() - 1;
        let mut surge = head[last];
        for _ in 0..steps {
            for i in 0..=last {
                let carried = flow[i] * (impedance - resistance * flow[i].abs());
                plus[i] = head[i] + carried;
                minus[i] = head[i] - carried;
            }
            for i in 1..last {
                head[i] = 0.5 * (plus[i - 1] + minus[i + 1]);
                flow[i] = (plus[i - 1] - minus[i + 1]) / (2.0 * impedance);
            }
            flow[0] = (head[0] - minus[1]) / impedance;
            flow[last] = 0.0;
            head[last] = plus[last - 1];
            surge = surge.max(head[last]);
        }
        surge
    }
}

tir::tir! {
    /// The worst von Mises stress of each element, over all load cases.
    fn stress_envelope<L, E>(stress: &Buffer<f32, L, E, 6>, worst: &mut Buffer<f32, E>) {
        worst.compute(|e| {
            (0..L).map(|l| {
                let (x, y, z) = (stress[[l, e, 0]], stress[[l, e, 1]], stress[[l, e, 2]]);
                let shear: f32 = (3..6).map(|k| stress[[l, e, k]].powi(2)).sum();
                (0.5 * ((x - y).powi(2) + (y - z).powi(2) + (z - x).powi(2)) + 3.0 * shear).sqrt()
            }).max()
        });
    }

    /// The stiffness matrix of each plane triangle, from its strain matrix and the material's.
    fn triangle_stiffness<E>(b: &Buffer<f64, E, 3, 6>, d: &Buffer<f64, 3, 3>, area: &Buffer<f64, E>, k: &mut Buffer<f64, E, 6, 6>) {
        let db = compute([E, 3, 6], |e, r, j| (0..3).map(|s| d[[r, s]] * b[[e, s, j]]).sum::<f64>());
        k.compute(|e, i, j| area[e] * (0..3).map(|r| b[[e, r, i]] * db[[e, r, j]]).sum::<f64>());
    }

    /// Smagorinsky's eddy viscosity at the inner cells of a plane flow.
    fn eddy_viscosity<H, W>(dx: f32, u: &Buffer<f32, H, W>, v: &Buffer<f32, H, W>, nu: &mut Buffer<f32, H, W>) {
        for y in 1..H - 1 {
            for x in 1..W - 1 {
                let sxx = (u[[y, x + 1]] - u[[y, x - 1]]) / (2.0 * dx);
                let syy = (v[[y + 1, x]] - v[[y - 1, x]]) / (2.0 * dx);
                let sxy = (u[[y + 1, x]] - u[[y - 1, x]] + v[[y, x + 1]] - v[[y, x - 1]]) / (4.0 * dx);
                nu[[y, x]] = (0.17 * dx).powi(2) * (2.0 * (sxx * sxx + syy * syy + 2.0 * sxy * sxy)).sqrt();
            }
        }
    }
}

fn rust_envelope(stress: &[f32], worst: &mut [f32]) {
    worst.fill(f32::NEG_INFINITY);
    for load in stress.as_chunks().0.chunks_exact(worst.len()) {
        for (worst, &[x, y, z, a, b, c]) in worst.iter_mut().zip(load) {
            let normal = (x - y).powi(2) + (y - z).powi(2) + (z - x).powi(2);
            *worst = worst.max((0.5 * normal + 3.0 * (a * a + b * b + c * c)).sqrt());
        }
    }
}

fn rust_stiffness(b: &[f64], d: &[f64], area: &[f64], k: &mut [f64]) {
    let elements = b.as_chunks::<18>().0.iter().zip(area);
    for (k, (b, area)) in k.as_chunks_mut::<36>().0.iter_mut().zip(elements) {
        let mut db = [[0.0_f64; 6]; 3];
        for (r, row) in db.iter_mut().enumerate() {
            *row = std::array::from_fn(|j| (0..3).map(|s| d[3 * r + s] * b[6 * s + j]).sum());
        }
        for (i, row) in k.as_chunks_mut::<6>().0.iter_mut().enumerate() {
            for (j, out) in row.iter_mut().enumerate() {
                *out = area * (0..3).map(|r| b[6 * r + i] * db[r][j]).sum::<f64>();
            }
        }
    }
}

fn rust_viscosity(w: usize, dx: f32, u: &[f32], v: &[f32], nu: &mut [f32]) {
    for y in 1..nu.len() / w - 1 {
        let [u, v] = [u, v].map(|field| [y - 1, y, y + 1].map(|y| &field[y * w..][..w]));
        let out = &mut nu[y * w..][..w];
        for x in 1..w - 1 {
            let sxx = (u[1][x + 1] - u[1][x - 1]) / (2.0 * dx);
            let syy = (v[2][x] - v[0][x]) / (2.0 * dx);
            let sxy = (u[2][x] - u[0][x] + v[1][x + 1] - v[1][x - 1]) / (4.0 * dx);
            let rate = (2.0 * (sxx * sxx + syy * syy + 2.0 * sxy * sxy)).sqrt();
            out[x] = (0.17 * dx).powi(2) * rate;
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (joints, bars) = (bench.size(5000) + 8, bench.size(15_000));
    let ends = random(1, bars, |rng| {
        let a = rng.u32(..joints as u32 - 8);
        [a, a + rng.u32(1..=8)]
    });
    let (ends, ea) = (ends.concat(), random(2, bars, |rng| 1.0 + rng.f64()));
    let (xy, moved) = (f64s(3, [2 * joints]), f64s(4, [2 * joints]));
    let case = bench.case("truss_forces", vec![0.0_f64; 2 * joints]);
    race!(case.within(1e-12), |f| truss_forces(
        &ends, &ea, &xy, &moved, f
    ));

    let n = bench.size(10_000);
    let loads = random(5, n, |rng| [200.0 * rng.f32(), -150.0 * rng.f32()]).concat();
    let case = bench.case("rainflow_damage", vec![0.0_f32; 2 * n]);
    race!(case.within(1e-4), |stack| rainflow_damage(&loads, stack));

    let (ground, n) = (f64s(6, [bench.size(2000)]), bench.size(100));
    let periods = random(7, n, |rng| 0.1 + 4.0 * rng.f64());
    let case = bench.case("response_spectrum", vec![0.0_f64; n]);
    race!(case.within(1e-10), |y| response_spectrum(
        0.005_f64, &ground, &periods, y
    ));

    let n = bench.size(5000);
    let reynolds = random(8, n, |rng| 10.0_f64.powf(3.0 + 4.0 * rng.f64()));
    let rough = random(9, n, |rng| 0.01 * rng.f64());
    let case = bench.case("colebrook_friction", vec![0.0_f64; n]);
    race!(case.within(1e-11), |f| colebrook_friction(
        &reynolds, &rough, f
    ));

    let (steps, n) = (bench.size(600), bench.size(400) + 1);
    let outputs = [100.0_f64, 0.1, 0.0, 0.0].map(|start| vec![start; n]);
    let case = bench.case("water_hammer", <(_, _, _, _)>::from(outputs));
    race!(case, |(h, q, p, m)| water_hammer(steps, h, q, p, m));

    let (loads, n) = (bench.size(12), bench.size(4000));
    let stress = f32s(10, [loads, n, 6]);
    race!(
        bench
            .case("stress_envelope", Array::zeros([n]))
            .within(1e-5),
        |worst| stress_envelope(&stress, worst),
        |worst| rust_envelope(&stress, worst),
    );
    let (b, d) = (f64s(11, [n, 3, 6]), f64s(12, [3, 3]));
    let area = random(13, n, |rng| 0.1 + rng.f64());
    race!(
        bench
            .case("triangle_stiffness", Array::zeros([n, 6, 6]))
            .within(1e-12),
        |k| triangle_stiffness(&b, &d, &area, k),
        |k| rust_stiffness(&b, &d, &area, k),
    );

    let (h, w) = (bench.size(256), bench.size(384));
    let (u, v) = (f32s(14, [h, w]), f32s(15, [h, w]));
    let dx = 1.0 / w as f32;
    race!(
        bench.case("eddy_viscosity", Array::zeros([h, w])),
        |nu| eddy_viscosity(dx, &u, &v, nu),
        |nu| rust_viscosity(w, dx, &u, &v, nu),
    );
}
