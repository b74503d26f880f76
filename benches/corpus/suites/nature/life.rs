//! Epidemics, genetics and neuroscience.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, bytes, random};

same_tokens! {
    // Daily steps of an SIR epidemic among groups that mix by a contact matrix.
    fn mixing_epidemic(days: usize, contacts: &[f64], susceptible: &mut [f64], infected: &mut [f64], force: &mut [f64]) {
        let n = infected.len();
        for _ in 0..days {
            for i in 0..n {
                force[i] = (0..n).map(|j| contacts[i * n + j] * infected[j]).sum();
            }
            for i in 0..n {
                let cases = susceptible[i] * (1.0 - (-force[i]).exp());
                susceptible[i] -= cases;
                infected[i] += cases - 0.2 * infected[i];
            }
        }
    }

    // Each region's daily reproduction number, from its cases and the serial interval.
    fn reproduction_numbers(days: usize, interval: &[f32], cases: &[u32], r: &mut [f32]) {
        for region in 0..cases.len() / days {
            let first = region * days;
            for day in 0..days {
                let mut pressure = 0.0;
                for lag in 1..=interval.len().min(day) {
                    pressure += interval[lag - 1] * cases[first + day - lag] as f32;
                }
                r[first + day] = (1.0 + cases[first + day] as f32) / (0.2 + pressure);
            }
        }
    }

    // The frequency of each variant, from genotypes packed four to a byte, where 1 is missing.
    fn allele_frequencies(samples: usize, packed: &[u8], frequency: &mut [f32]) {
        let stride = samples.div_ceil(4);
        for variant in 0..frequency.len() {
            let (mut alleles, mut called) = (0_u32, 0_u32);
            for s in 0..samples {
                match (packed[variant * stride + s / 4] >> (2 * (s % 4))) & 3 {
                    0 => alleles += 2,
                    1 => continue,
                    2 => alleles += 1,
                    _ => {}
                }
                called += 2;
            }
            frequency[variant] = alleles as f32 / called.max(1) as f32;
        }
    }

    // How many well mapped reads cover each base.
    fn read_depth(starts: &[u32], lengths: &[u16], quality: &[u8], depth: &mut [u16]) {
        depth.fill(0);
        for read in 0..starts.len() {
            if quality[read] < 20 {
                continue;
            }
            let start = starts[read] as usize;
            let end = (start + lengths[read] as usize).min(depth.len());
            for d in &mut depth[start..end] {
                *d = d.saturating_add(1);
            }
        }
    }

    // Runs Izhikevich neurons on steady currents, and counts their spikes.
    fn izhikevich_spikes(steps: usize, current: &[f32], v: &mut [f32], u: &mut [f32], spikes: &mut [u32]) {
        for _ in 0..steps {
            for i in 0..v.len() {
                v[i] += 0.5 * (0.04 * v[i] * v[i] + 5.0 * v[i] + 140.0 - u[i] + current[i]);
                u[i] += 0.5 * 0.02 * (0.2 * v[i] - u[i]);
                if v[i] >= 30.0 {
                    v[i] = -65.0;
                    u[i] += 8.0;
                    spikes[i] += 1;
                }
            }
        }
    }

    // A histogram of the lags between the sorted spikes of two neurons.
    fn spike_correlogram(bin: i64, a: &[i64], b: &[i64], counts: &mut [u32]) {
        let span = bin * counts.len() as i64;
        let mut first = 0;
        for &t in a {
            let from = t - span / 2;
            while first < b.len() && b[first] < from {
                first += 1;
            }
            let mut j = first;
            while j < b.len() && b[j] < from + span {
                counts[((b[j] - from) / bin) as usize] += 1;
                j += 1;
            }
        }
    }
}

tir::tir! {
    /// One node of Felsenstein's pruning: the likelihood of each base at each site, from two children.
    fn prune_likelihoods<S>(
        to_left: &Buffer<f64, 4, 4>,
        to_right: &Buffer<f64, 4, 4>,
        left: &Buffer<f64, S, 4>,
        right: &Buffer<f64, S, 4>,
        parent: &mut Buffer<f64, S, 4>,
    ) {
        parent.compute(|site, base| {
            let l: f64 = (0..4).map(|k| to_left[[base, k]] * left[[site, k]]).sum();
            let r: f64 = (0..4).map(|k| to_right[[base, k]] * right[[site, k]]).sum();
            l * r
        });
    }

    /// The mean response of each EEG channel after a stimulus, less its level at the onset.
    fn evoked_potentials<C, T, E, L>(eeg: &Buffer<f32, C, T>, onsets: &Buffer<u32, E>, mean: &mut Buffer<f32, C, L>) {
        mean.compute(|c, t| {
            let total: f32 = onsets.iter().map(|&at| eeg[[c, at as i64 + t]] - eeg[[c, at]]).sum();
            total / E as f32
        });
    }
}

fn rust_prune(to_left: &[f64], to_right: &[f64], left: &[f64], right: &[f64], parent: &mut [f64]) {
    let dot = |p: &[f64], x: &[f64; 4]| p[0] * x[0] + p[1] * x[1] + p[2] * x[2] + p[3] * x[3];
    let (to_left, to_right) = (&to_left[..16], &to_right[..16]);
    let children = left.as_chunks().0.iter().zip(right.as_chunks().0);
    for (out, (l, r)) in parent.as_chunks_mut::<4>().0.iter_mut().zip(children) {
        *out = std::array::from_fn(|base| {
            dot(&to_left[4 * base..], l) * dot(&to_right[4 * base..], r)
        });
    }
}

fn rust_evoked(channels: usize, eeg: &[f32], onsets: &[u32], mean: &mut [f32]) {
    let (samples, window) = (eeg.len() / channels, mean.len() / channels);
    for (out, trace) in mean.chunks_exact_mut(window).zip(eeg.chunks_exact(samples)) {
        out.fill(0.0);
        for &at in onsets {
            let level = trace[at as usize];
            for (sum, x) in out.iter_mut().zip(&trace[at as usize..]) {
                *sum += x - level;
            }
        }
        out.iter_mut().for_each(|sum| *sum /= onsets.len() as f32);
    }
}

pub fn run(bench: &mut Bench) {
    let (days, n) = (bench.size(120), bench.size(85));
    let contacts = random(1, n * n, |rng| 0.8 * rng.f64() / n as f64);
    let state = (vec![0.999_f64; n], vec![0.001_f64; n], vec![0.0_f64; n]);
    let case = bench.case("mixing_epidemic", state).within(1e-8);
    race!(case, |(s, i, force)| mixing_epidemic(
        days, &contacts, s, i, force
    ));

    let (days, regions, lags) = (bench.size(365), bench.size(100), bench.size(21));
    let interval = random(2, lags, |rng| 2.0 * rng.f32() / lags as f32);
    let cases = random(3, regions * days, |rng| rng.u32(..500));
    let case = bench.case("reproduction_numbers", vec![0.0_f32; cases.len()]);
    race!(case.within(1e-5), |r| reproduction_numbers(
        days, &interval, &cases, r
    ));

    let (samples, n) = (bench.size(1000), bench.size(200));
    let packed = bytes(4, [n * samples.div_ceil(4)]);
    let case = bench.case("allele_frequencies", vec![0.0_f32; n]);
    race!(case, |frequency| allele_frequencies(
        samples, &packed, frequency
    ));

    let (reads, bases) = (bench.size(10_000), bench.size(50_000));
    let mut starts = random(5, reads, |rng| rng.u32(..bases as u32));
    starts.sort_unstable();
    let lengths = random(6, reads, |rng| rng.u16(80..=150));
    let quality = random(7, reads, |rng| rng.u8(10..=60));
    let case = bench.case("read_depth", vec![0_u16; bases]);
    race!(case, |depth| read_depth(&starts, &lengths, &quality, depth));

    let (steps, n) = (bench.size(200), bench.size(1000));
    let current = random(8, n, |rng| 15.0 * rng.f32());
    let state = (vec![-65.0_f32; n], vec![-13.0_f32; n], vec![0_u32; n]);
    let case = bench.case("izhikevich_spikes", state);
    race!(case, |(v, u, spikes)| izhikevich_spikes(
        steps, &current, v, u, spikes
    ));

    let (n, bins) = (bench.size(10_000), bench.size(101));
    let [a, b] = [9, 10].map(|seed| {
        let mut t = 0;
        random(seed, n, |rng| {
            t += rng.i64(30..900);
            t
        })
    });
    let case = bench.case("spike_correlogram", vec![0_u32; bins]);
    race!(case, |counts| spike_correlogram(30_i64, &a, &b, counts));

    let n = bench.size(10_000);
    let [p, q] = [11, 12].map(|seed| Array::random(seed, [4, 4], |rng| rng.f64()));
    let [left, right] = [13, 14].map(|seed| Array::random(seed, [n, 4], |rng| rng.f64()));
    race!(
        bench
            .case("prune_likelihoods", Array::zeros([n, 4]))
            .within(1e-12),
        |parent| prune_likelihoods(&p, &q, &left, &right, parent),
        |parent| rust_prune(&p, &q, &left, &right, parent),
    );

    let (channels, window) = (bench.size(32), bench.size(200));
    let (span, events) = (bench.size(15_000), bench.size(60));
    let eeg = Array::random(15, [channels, span + window], |rng| 50.0 * rng.f32());
    let mut onsets = random(16, events, |rng| rng.u32(..span as u32));
    onsets.sort_unstable();
    race!(
        bench
            .case("evoked_potentials", Array::zeros([channels, window]))
            .within(1e-4),
        |mean| evoked_potentials(&eeg, &onsets, mean),
        |mean| rust_evoked(channels, &eeg, &onsets, mean),
    );
}
