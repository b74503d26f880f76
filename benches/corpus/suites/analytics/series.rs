//! Statistics, finance and time series.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{f32s, f64s, random};

same_tokens! {
    fn kurtosis(x: &[f64]) -> f64 {
        let n = x.len() as f64;
        let mean = x.iter().sum::<f64>() / n;
        let (mut second, mut fourth) = (0.0, 0.0);
        for &value in x {
            let square = (value - mean) * (value - mean);
            second += square;
            fourth += square * square;
        }
        if second == 0.0 { 0.0 } else { n * fourth / (second * second) }
    }

    fn autocorrelation(x: &[f64], by_lag: &mut [f64]) {
        let power: f64 = x.iter().map(|v| v * v).sum();
        for lag in 0..by_lag.len() {
            by_lag[lag] = x.iter().zip(x.iter().skip(lag)).map(|(a, b)| a * b).sum::<f64>() / power;
        }
    }

    fn bollinger_bands(window: usize, price: &[f64], low: &mut [f64], high: &mut [f64]) {
        for end in window..=price.len() {
            let recent = &price[end - window..end];
            let mean = recent.iter().sum::<f64>() / window as f64;
            let variance = recent.iter().map(|p| (p - mean).powi(2)).sum::<f64>() / window as f64;
            low[end - 1] = mean - 2.0 * variance.sqrt();
            high[end - 1] = mean + 2.0 * variance.sqrt();
        }
    }

    fn max_drawdown(price: &[f64]) -> f64 {
        let (mut peak, mut worst) = (price[0], 0.0_f64);
        for &p in price {
            peak = peak.max(p);
            worst = worst.max((peak - p) / peak);
        }
        worst
    }

    fn garch_likelihood(omega: f64, alpha: f64, beta: f64, returns: &[f64]) -> f64 {
        let mut variance = omega / (1.0 - alpha - beta);
        let mut total = 0.0;
        for &r in returns {
            total -= 0.5 * (variance.ln() + r * r / variance);
            variance = omega + alpha * r * r + beta * variance;
        }
        total
    }

    fn american_put(strike: f64, up: f64, spot: &mut [f64], value: &mut [f64]) -> f64 {
        let steps = value.len() - 1;
        let (p, discount) = (0.502, 0.9999);
        for i in 0..=steps {
            value[i] = (strike - spot[i]).max(0.0);
        }
        for step in (0..steps).rev() {
            for i in 0..=step {
                spot[i] *= up;
                let hold = discount * (p * value[i + 1] + (1.0 - p) * value[i]);
                value[i] = hold.max(strike - spot[i]);
            }
        }
        value[0]
    }

    fn barrier_paths(steps: usize, barrier: f32, shocks: &[f32], payoff: &mut [f32]) {
        'paths: for path in 0..payoff.len() {
            let mut price = 100.0_f32;
            for &shock in &shocks[path * steps..(path + 1) * steps] {
                price *= 1.0002 + 0.03 * shock;
                if price < barrier {
                    payoff[path] = 0.0;
                    continue 'paths;
                }
            }
            payoff[path] = (price - 100.0).max(0.0);
        }
    }

    fn kendall_score(x: &[f32], y: &[f32]) -> i64 {
        let mut score = 0;
        for i in 0..x.len() {
            for j in i + 1..x.len() {
                let agreement = (x[i] - x[j]) * (y[i] - y[j]);
                if agreement > 0.0 {
                    score += 1;
                } else if agreement < 0.0 {
                    score -= 1;
                }
            }
        }
        score
    }

    fn standardize_columns(rows: usize, table: &mut [f32], mean: &mut [f32], spread: &mut [f32]) {
        let columns = mean.len();
        for c in 0..columns {
            mean[c] = (0..rows).map(|r| table[r * columns + c]).sum::<f32>() / rows as f32;
            let mut squares = 0.0;
            for r in 0..rows {
                let d = table[r * columns + c] - mean[c];
                squares += d * d;
            }
            spread[c] = (squares / rows as f32 + 1e-3).sqrt();
        }
        for r in 0..rows {
            for c in 0..columns {
                table[r * columns + c] = (table[r * columns + c] - mean[c]) / spread[c];
            }
        }
    }

    fn kernel_density(bandwidth: f64, samples: &[f64], density: &mut [f64]) {
        let step = 2.0 / density.len() as f64;
        let scale = 0.3989422804 / (bandwidth * samples.len() as f64);
        for (i, out) in density.iter_mut().enumerate() {
            let x = -1.0 + step * i as f64;
            let bumps = samples.iter().map(|s| (x - s) / bandwidth).map(|z| (-0.5 * z * z).exp());
            *out = scale * bumps.sum::<f64>();
        }
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(50_000);
    let x = f64s(1, [n]);
    let mut last = 100.0;
    let price = random(2, n, |rng| {
        last *= 0.99 + 0.02 * rng.f64();
        last
    });
    let case = bench.case("kurtosis", ()).within(1e-11);
    race!(case, |_| kurtosis(&x));
    let case = bench.case("max_drawdown", ());
    race!(case, |_| max_drawdown(&price));
    let case = bench.case("garch_likelihood", ()).within(1e-10);
    race!(case, |_| garch_likelihood(0.03_f64, 0.1_f64, 0.8_f64, &x));
    let window = bench.size(20);
    let case = bench
        .case("bollinger_bands", (vec![0.0_f64; n], vec![0.0_f64; n]))
        .within(1e-11);
    race!(case, |(low, high)| bollinger_bands(
        window, &price, low, high
    ));

    let (x, lags) = (f64s(3, [bench.size(4000)]), bench.size(64));
    let case = bench
        .case("autocorrelation", vec![0.0_f64; lags])
        .within(1e-11);
    race!(case, |by_lag| autocorrelation(&x, by_lag));
    let (samples, points) = (f64s(4, [bench.size(500)]), bench.size(128));
    let case = bench
        .case("kernel_density", vec![0.0_f64; points])
        .within(1e-11);
    race!(case, |density| kernel_density(0.2_f64, &samples, density));

    let steps = bench.size(600);
    let spot: Vec<f64> = (0..=steps)
        .map(|i| 100.0 * 1.01_f64.powi(2 * i as i32 - steps as i32))
        .collect();
    let case = bench.case("american_put", (spot, vec![0.0_f64; steps + 1]));
    race!(case, |(spot, value)| american_put(
        105.0_f64, 1.01_f64, spot, value
    ));

    let (paths, steps) = (bench.size(1000), bench.size(100));
    let shocks = f32s(5, [paths * steps]);
    let case = bench.case("barrier_paths", vec![0.0_f32; paths]);
    race!(case, |payoff| barrier_paths(
        steps, 80.0_f32, &shocks, payoff
    ));

    let n = bench.size(500);
    let (x, y) = (f32s(6, [n]), f32s(7, [n]));
    let case = bench.case("kendall_score", ());
    race!(case, |_| kendall_score(&x, &y));

    let (rows, columns) = (bench.size(2000), bench.size(40));
    let outputs = (
        random(8, rows * columns, |rng| rng.f32()),
        vec![0.0_f32; columns],
        vec![0.0_f32; columns],
    );
    let case = bench.case("standardize_columns", outputs).within(1e-4);
    race!(case, |(table, mean, spread)| standardize_columns(
        rows, table, mean, spread
    ));
}
