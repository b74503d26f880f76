//! Operations research, numerical methods and quantum circuits.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f32s, f64s, random};

same_tokens! {
    // One pivot of the simplex method, on a dense tableau.
    fn simplex_pivot(columns: usize, row: usize, column: usize, tableau: &mut [f64]) {
        let pivot = tableau[row * columns + column];
        for j in 0..columns {
            tableau[row * columns + j] /= pivot;
        }
        for i in 0..tableau.len() / columns {
            let factor = tableau[i * columns + column];
            if i != row && factor != 0.0 {
                for j in 0..columns {
                    tableau[i * columns + j] -= factor * tableau[row * columns + j];
                }
            }
        }
    }

    // The fewest agents who keep the chance of waiting under a target, by Erlang's C formula.
    fn erlang_staffing(target: f64, load: &[f64], agents: &mut [u32]) {
        for (out, &a) in agents.iter_mut().zip(load) {
            let (mut n, mut blocked) = (0.0, 1.0);
            loop {
                n += 1.0;
                blocked = a * blocked / (n + a * blocked);
                if n > a && n * blocked / (n - a * (1.0 - blocked)) < target {
                    break;
                }
            }
            *out = n as u32;
        }
    }

    // The polynomial through given nodes at many points, by the barycentric formula.
    fn barycentric_values(nodes: &[f64], weights: &[f64], values: &[f64], x: &[f64], y: &mut [f64]) {
        for i in 0..x.len() {
            let (mut above, mut below) = (0.0, 0.0);
            for j in 0..nodes.len() {
                let term = weights[j] / (x[i] - nodes[j]);
                above += term * values[j];
                below += term;
            }
            y[i] = above / below;
        }
    }

    // Points of a Halton sequence, with a prime base for each dimension.
    fn halton_points(bases: &[u32], points: &mut [f64]) {
        let dims = bases.len();
        for i in 0..points.len() / dims {
            for (d, &base) in bases.iter().enumerate() {
                let (mut rest, mut scale, mut x) = (i as u32 + 1, 1.0, 0.0);
                while rest > 0 {
                    scale /= base as f64;
                    x += scale * (rest % base) as f64;
                    rest /= base;
                }
                points[i * dims + d] = x;
            }
        }
    }

    // Rotates every qubit of a state about the Y axis, each by its own angle.
    fn rotate_qubits(angles: &[f32], re: &mut [f32], im: &mut [f32]) {
        for (qubit, &angle) in angles.iter().enumerate() {
            let (c, s) = ((angle / 2.0).cos(), (angle / 2.0).sin());
            let stride = 1_usize << qubit;
            for block in (0..re.len()).step_by(2 * stride) {
                for i in block..block + stride {
                    let j = i + stride;
                    (re[i], re[j]) = (c * re[i] - s * re[j], s * re[i] + c * re[j]);
                    (im[i], im[j]) = (c * im[i] - s * im[j], s * im[i] + c * im[j]);
                }
            }
        }
    }

    // The expectation of each string of Pauli operators, given as masks of its X and Z parts.
    fn pauli_expectations(flips: &[u32], phases: &[u32], re: &[f64], im: &[f64], mean: &mut [f64]) {
        for term in 0..mean.len() {
            let mut total = 0.0;
            for i in 0..re.len() {
                let j = i ^ flips[term] as usize;
                let sign = if (i as u32 & phases[term]).count_ones() % 2 == 0 { 1.0 } else { -1.0 };
                total += sign * (re[i] * re[j] + im[i] * im[j]);
            }
            mean[term] = total;
        }
    }
}

tir::tir! {
    /// Sinkhorn's scalings of a plan that transports supplies to demands.
    fn sinkhorn_plan<M, N>(cost: &Buffer<f32, M, N>, supply: &Buffer<f32, M>, demand: &Buffer<f32, N>, u: &mut Buffer<f32, M>, v: &mut Buffer<f32, N>) {
        let kernel = compute([M, N], |i, j| (-cost[[i, j]] / 0.2).exp());
        v.fill(1.0);
        for _ in 0..20 {
            u.compute(|i| supply[i] / (0..N).map(|j| kernel[[i, j]] * v[j]).sum::<f32>());
            v.compute(|j| demand[j] / (0..M).map(|i| kernel[[i, j]] * u[i]).sum::<f32>());
        }
    }

    /// The cost of placing each facility at its site, in a quadratic assignment problem.
    fn layout_costs<P, N>(flow: &Buffer<i32, N, N>, distance: &Buffer<i32, N, N>, site: &Buffer<u16, P, N>, cost: &mut Buffer<i32, P>) {
        cost.compute(|p| grid(N, N).map(|(i, j)| flow[[i, j]] * distance[[site[[p, i]], site[[p, j]]]]).sum());
    }
}

fn rust_sinkhorn(cost: &[f32], supply: &[f32], demand: &[f32], u: &mut [f32], v: &mut [f32]) {
    let kernel: Vec<f32> = cost.iter().map(|c| (-c / 0.2).exp()).collect();
    let rows = || kernel.chunks_exact(demand.len());
    v.fill(1.0);
    for _ in 0..20 {
        for ((u, row), s) in u.iter_mut().zip(rows()).zip(supply) {
            *u = s / row.iter().zip(&*v).map(|(k, v)| k * v).sum::<f32>();
        }
        v.fill(0.0);
        for (row, u) in rows().zip(&*u) {
            v.iter_mut().zip(row).for_each(|(sum, k)| *sum += k * u);
        }
        v.iter_mut().zip(demand).for_each(|(v, d)| *v = d / *v);
    }
}

fn rust_layouts(n: usize, flow: &[i32], distance: &[i32], site: &[u16], cost: &mut [i32]) {
    for (out, sites) in cost.iter_mut().zip(site.chunks_exact(n)) {
        *out = 0;
        for (flows, &from) in flow.chunks_exact(n).zip(sites) {
            let row = &distance[from as usize * n..][..n];
            let pairs = flows.iter().zip(sites);
            *out += pairs.map(|(f, &to)| f * row[to as usize]).sum::<i32>();
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (rows, columns) = (bench.size(200), bench.size(500));
    let (row, column) = (rows / 3, columns / 2);
    let case = bench.case("simplex_pivot", f64s(1, [rows * columns]));
    race!(case, |tableau| simplex_pivot(columns, row, column, tableau));

    let n = bench.size(672);
    let load = random(2, n, |rng| 5.0 + 120.0 * rng.f64());
    let case = bench.case("erlang_staffing", vec![0_u32; n]);
    race!(case, |agents| erlang_staffing(0.2_f64, &load, agents));

    let (degree, n) = (bench.size(64), bench.size(3000));
    let angle = |j| std::f64::consts::PI * (j as f64 + 0.5) / degree as f64;
    let nodes: Vec<f64> = (0..degree).map(|j| angle(j).cos()).collect();
    let weights: Vec<f64> = (0..degree)
        .map(|j| [1.0, -1.0][j % 2] * angle(j).sin())
        .collect();
    let (values, x) = (f64s(3, [degree]), f64s(4, [n]));
    let case = bench.case("barycentric_values", vec![0.0_f64; n]);
    race!(case.within(1e-10), |y| barycentric_values(
        &nodes, &weights, &values, &x, y
    ));

    let (dims, n) = (bench.size(8), bench.size(2048));
    let bases = [2_u32, 3, 5, 7, 11, 13, 17, 19][..dims].to_vec();
    let case = bench.case("halton_points", vec![0.0_f64; n * dims]);
    race!(case.within(1e-14), |points| halton_points(&bases, points));

    let qubits = bench.size(14);
    let angles = f32s(5, [qubits]);
    let state = (f32s(6, [1 << qubits]), f32s(7, [1 << qubits]));
    let case = bench.case("rotate_qubits", state).within(1e-5);
    race!(case, |(re, im)| rotate_qubits(&angles, re, im));

    let (n, terms) = (1 << bench.size(12), bench.size(60));
    let flips = random(8, terms, |rng| rng.u32(..n as u32));
    let masks = random(9, terms, |rng| rng.u32(..n as u32));
    let phases: Vec<u32> = masks.iter().zip(&flips).map(|(z, x)| z & !x).collect();
    let (re, im) = (f64s(10, [n]), f64s(11, [n]));
    let case = bench.case("pauli_expectations", vec![0.0_f64; terms]);
    race!(case.within(1e-10), |mean| pauli_expectations(
        &flips, &phases, &re, &im, mean
    ));

    let (m, n) = (bench.size(120), bench.size(160));
    let cost = Array::random(12, [m, n], |rng| rng.f32());
    let (supply, demand) = (vec![1.0 / m as f32; m], vec![1.0 / n as f32; n]);
    race!(
        bench
            .case("sinkhorn_plan", (vec![0.0_f32; m], vec![0.0_f32; n]))
            .within(1e-4),
        |(u, v)| sinkhorn_plan(&cost, &supply, &demand, u, v),
        |(u, v)| rust_sinkhorn(&cost, &supply, &demand, u, v),
    );

    let (layouts, n) = (bench.size(100), bench.size(50));
    let [flow, distance] = [13, 14].map(|seed| Array::random(seed, [n, n], |rng| rng.i32(0..100)));
    let shuffled = random(15, layouts, |rng| {
        let mut sites: Vec<u16> = (0..n as u16).collect();
        rng.shuffle(&mut sites);
        sites
    });
    let site = Array::new([layouts, n], shuffled.concat());
    race!(
        bench.case("layout_costs", vec![0_i32; layouts]),
        |cost| layout_costs(&flow, &distance, &site, cost),
        |cost| rust_layouts(n, &flow, &distance, &site, cost),
    );
}
