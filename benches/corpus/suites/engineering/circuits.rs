//! Circuits, power systems and control.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f64s, random};

same_tokens! {
    // The real and reactive power that each bus of a grid injects.
    fn power_injections(g: &[f64], b: &[f64], volts: &[f64], angle: &[f64], p: &mut [f64], q: &mut [f64]) {
        let n = volts.len();
        for i in 0..n {
            p[i] = 0.0;
            q[i] = 0.0;
            for k in 0..n {
                let theta = angle[i] - angle[k];
                let vv = volts[i] * volts[k];
                p[i] += vv * (g[i * n + k] * theta.cos() + b[i * n + k] * theta.sin());
                q[i] += vv * (g[i * n + k] * theta.sin() - b[i * n + k] * theta.cos());
            }
        }
    }

    #[private]
    fn magnitude_at(coefficients: &[f64], omega: f64) -> f64 {
        let (mut re, mut im) = (0.0_f64, 0.0_f64);
        for &c in coefficients {
            (re, im) = (c - im * omega, re * omega);
        }
        re.hypot(im)
    }

    // The gain of a transfer function at each frequency, in decibels.
    fn bode_gain(numerator: &[f64], denominator: &[f64], omegas: &[f64], db: &mut [f64]) {
        for (out, &omega) in db.iter_mut().zip(omegas) {
            *out = 20.0 * (magnitude_at(numerator, omega) / magnitude_at(denominator, omega)).log10();
        }
    }

    // Simulates a sorted netlist on 64 test patterns at once.
    fn simulate_gates(kinds: &[u8], left: &[u32], right: &[u32], nets: &mut [u64]) {
        let inputs = nets.len() - kinds.len();
        for g in 0..kinds.len() {
            let (a, b) = (nets[left[g] as usize], nets[right[g] as usize]);
            nets[inputs + g] = match kinds[g] {
                0 => a & b,
                1 => a | b,
                2 => a ^ b,
                3 => !(a & b),
                _ => !a,
            };
        }
    }

    // Elmore's delay to each node of an RC tree whose parents come first.
    fn elmore_delays(parent: &[u32], ohms: &[f32], farads: &[f32], load: &mut [f32], delay: &mut [f32]) {
        load.copy_from_slice(farads);
        for node in (1..parent.len()).rev() {
            load[parent[node] as usize] += load[node];
        }
        delay[0] = ohms[0] * load[0];
        for node in 1..parent.len() {
            delay[node] = delay[parent[node] as usize] + ohms[node] * load[node];
        }
    }

    // The timer counts of a motor's three phases, from its voltage vector in Q15.
    fn space_vector_duties(period: i32, alpha: &[i16], beta: &[i16], duties: &mut [u16]) {
        for i in 0..alpha.len() {
            let a = alpha[i] as i32;
            let cross = (beta[i] as i32 * 28378) >> 15;
            let phases = [a, -a / 2 + cross, -a / 2 - cross];
            let middle = (a.max(phases[1]).max(phases[2]) + a.min(phases[1]).min(phases[2])) / 2;
            for k in 0..3 {
                let count = period / 2 + (((phases[k] - middle) * period) >> 16);
                duties[3 * i + k] = count.clamp(0, period) as u16;
            }
        }
    }

    // The total half-perimeter of the boxes around the nets of a placed chip.
    fn wire_length(starts: &[u32], pins: &[u32], x: &[i32], y: &[i32]) -> i64 {
        let mut total = 0;
        for net in 0..starts.len() - 1 {
            let (mut left, mut right, mut low, mut high) = (i32::MAX, i32::MIN, i32::MAX, i32::MIN);
            for &cell in &pins[starts[net] as usize..starts[net + 1] as usize] {
                left = left.min(x[cell as usize]);
                right = right.max(x[cell as usize]);
                low = low.min(y[cell as usize]);
                high = high.max(y[cell as usize]);
            }
            total += (right - left + high - low) as i64;
        }
        total
    }
}

tir::tir! {
    /// The output of a discrete linear plant with one input, from rest.
    fn state_space_response<N, T>(a: &Buffer<f64, N, N>, b: &Buffer<f64, N>, c: &Buffer<f64, N>, u: &Buffer<f64, T>, y: &mut Buffer<f64, T>) {
        let mut x = alloc::<f64>([N]);
        for t in 0..T {
            y[t] = (0..N).map(|i| c[i] * x[i]).sum();
            let next = compute([N], |i| (0..N).map(|j| a[[i, j]] * x[j]).sum::<f64>() + b[i] * u[t]);
            x.compute(|i| next[i]);
        }
    }
}

fn rust_response(a: &[f64], b: &[f64], c: &[f64], u: &[f64], y: &mut [f64]) {
    let dot = |p: &[f64], q: &[f64]| p.iter().zip(q).map(|(p, q)| p * q).sum::<f64>();
    let (mut x, mut next) = (vec![0.0; b.len()], vec![0.0; b.len()]);
    for (y, u) in y.iter_mut().zip(u) {
        *y = dot(c, &x);
        for ((next, row), b) in next.iter_mut().zip(a.chunks_exact(b.len())).zip(b) {
            *next = dot(row, &x) + b * u;
        }
        std::mem::swap(&mut x, &mut next);
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(118);
    let (g, b, angle) = (f64s(1, [n * n]), f64s(2, [n * n]), f64s(3, [n]));
    let volts = random(4, n, |rng| 0.95 + 0.1 * rng.f64());
    let case = bench.case("power_injections", (vec![0.0_f64; n], vec![0.0_f64; n]));
    race!(case.within(1e-11), |(p, q)| power_injections(
        &g, &b, &volts, &angle, p, q
    ));

    let (order, n) = (bench.size(8), bench.size(4000));
    let (top, bottom) = (f64s(5, [order]), f64s(6, [order + 1]));
    let omegas = random(7, n, |rng| 10.0_f64.powf(5.0 * rng.f64() - 2.0));
    let case = bench.case("bode_gain", vec![0.0_f64; n]).within(1e-11);
    race!(case, |db| bode_gain(&top, &bottom, &omegas, db));

    let (inputs, n) = (bench.size(256), bench.size(30_000));
    let earlier = |seed, first: usize| -> Vec<u32> {
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..n)
            .map(|i| rng.u32(..(first + i).max(1) as u32))
            .collect()
    };
    let kinds = random(8, n, |rng| rng.u8(..5));
    let (left, right) = (earlier(9, inputs), earlier(10, inputs));
    let case = bench.case("simulate_gates", random(11, inputs + n, |rng| rng.u64(..)));
    race!(case, |nets| simulate_gates(&kinds, &left, &right, nets));
    let parent = earlier(12, 0);
    let [r, c] = [13, 14].map(|seed| random(seed, n, |rng| rng.f32()));
    let case = bench.case("elmore_delays", (vec![0.0_f32; n], vec![0.0_f32; n]));
    race!(case.within(1e-5), |(load, delay)| elmore_delays(
        &parent, &r, &c, load, delay
    ));
    let [alpha, beta] = [15, 16].map(|seed| random(seed, n, |rng| rng.i16(..)));
    let case = bench.case("space_vector_duties", vec![0_u16; 3 * n]);
    race!(case, |duties| space_vector_duties(
        4200_i32, &alpha, &beta, duties
    ));

    let (cells, nets) = (bench.size(10_000), bench.size(12_000));
    let mut starts = vec![0_u32];
    for degree in random(17, nets, |rng| 2 + (12.0 * rng.f32().powi(4)) as u32) {
        starts.push(starts[starts.len() - 1] + degree);
    }
    let pins = random(18, starts[nets] as usize, |rng| rng.u32(..cells as u32));
    let [x, y] = [19, 20].map(|seed| random(seed, cells, |rng| rng.i32(0..100_000)));
    let case = bench.case("wire_length", ());
    race!(case, |_| wire_length(&starts, &pins, &x, &y));

    let (n, steps) = (bench.size(12), bench.size(3000));
    let a = Array::random(21, [n, n], |rng| (2.0 * rng.f64() - 1.0) / n as f64);
    let (b, c, u) = (f64s(22, [n]), f64s(23, [n]), f64s(24, [steps]));
    race!(
        bench
            .case("state_space_response", Array::zeros([steps]))
            .within(1e-11),
        |y| state_space_response(&a, &b, &c, &u, y),
        |y| rust_response(&a, &b, &c, &u, y),
    );
}
