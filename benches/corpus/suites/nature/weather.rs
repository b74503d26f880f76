//! Weather and oceans.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f32s, f64s, random};

same_tokens! {
    // Adds one radar scan to the rainfall totals, by the Marshall-Palmer relation.
    fn radar_rainfall(hours: f32, echo: &[u8], total: &mut [f32]) {
        for (mm, &raw) in total.iter_mut().zip(echo) {
            let dbz = raw as f32 * 0.5 - 32.0;
            if raw != 255 && dbz > 7.0 {
                let z = 10.0_f32.powf(dbz.min(55.0) / 10.0);
                *mm += hours * (z / 200.0).powf(0.625);
            }
        }
    }

    // The continuous ranked probability score of an ensemble forecast at each station.
    fn ensemble_scores(members: usize, forecast: &[f32], observed: &[f32], score: &mut [f32]) {
        let m = members as f32;
        for s in 0..observed.len() {
            let runs = &forecast[s * members..(s + 1) * members];
            let error: f32 = runs.iter().map(|x| (x - observed[s]).abs()).sum();
            let mut spread = 0.0;
            for a in runs {
                for b in runs {
                    spread += (a - b).abs();
                }
            }
            score[s] = error / m - spread / (2.0 * m * m);
        }
    }

    // The longest run of days with under a millimetre of rain in each cell, from daily maps.
    fn dry_spells(days: usize, rain: &[f32], longest: &mut [u16]) {
        let cells = longest.len();
        for cell in 0..cells {
            let (mut run, mut best) = (0_u16, 0_u16);
            for day in 0..days {
                run = if rain[day * cells + cell] < 1.0 { run + 1 } else { 0 };
                best = best.max(run);
            }
            longest[cell] = best;
        }
    }

    // Euler steps of the Lorenz 96 model of a circle of latitude.
    fn lorenz96(steps: usize, dt: f64, x: &mut [f64], rate: &mut [f64]) {
        let n = x.len();
        for _ in 0..steps {
            for i in 0..n {
                rate[i] = (x[(i + 1) % n] - x[(i + n - 2) % n]) * x[(i + n - 1) % n] - x[i] + 8.0;
            }
            for i in 0..n {
                x[i] += dt * rate[i];
            }
        }
    }

    // The height of the tide every six minutes, from its harmonic constituents in degrees.
    fn predict_tides(datum: f64, amplitude: &[f64], speed: &[f64], phase: &[f64], height: &mut [f64]) {
        for (i, h) in height.iter_mut().enumerate() {
            let hours = i as f64 * 0.1;
            *h = datum;
            for k in 0..amplitude.len() {
                *h += amplitude[k] * (speed[k] * hours - phase[k]).to_radians().cos();
            }
        }
    }

    #[private]
    fn pure_water_density(t: f64) -> f64 {
        999.842594 + t * (6.793952e-2 + t * (-9.09529e-3 + t * (1.001685e-4 + t * (-1.120083e-6 + t * 6.536332e-9))))
    }

    // The density of seawater at the surface, by the UNESCO equation of state.
    fn seawater_density(temperature: &[f64], salinity: &[f64], density: &mut [f64]) {
        for i in 0..density.len() {
            let (t, s) = (temperature[i], salinity[i]);
            let a = 0.824493 + t * (-4.0899e-3 + t * (7.6438e-5 + t * (-8.2467e-7 + t * 5.3875e-9)));
            let b = -5.72466e-3 + t * (1.0227e-4 - t * 1.6546e-6);
            density[i] = pure_water_density(t) + a * s + b * s * s.sqrt() + 4.8314e-4 * s * s;
        }
    }
}

tir::tir! {
    /// Spreads the stations' readings over a grid, with Cressman's weights.
    fn cressman_analysis<S, H, W>(radius: f32, stations: &Buffer<f32, S, 3>, field: &mut Buffer<f32, H, W>) {
        let r2 = radius * radius;
        field.compute(|y, x| {
            let (mut sum, mut weights) = (0.0, 0.0);
            for s in 0..S {
                let d2 = (x as f32 - stations[[s, 0]]).powi(2) + (y as f32 - stations[[s, 1]]).powi(2);
                if d2 < r2 {
                    let w = (r2 - d2) / (r2 + d2);
                    sum += w * stations[[s, 2]];
                    weights += w;
                }
            }
            if weights > 0.0 { sum / weights } else { 0.0 }
        });
    }

    /// The first depth at which each column of the ocean is 0.2 degrees cooler than its surface.
    fn mixed_layer_depth<Z, H, W>(depth: &Buffer<f32, Z>, temperature: &Buffer<f32, Z, H, W>, layer: &mut Buffer<f32, H, W>) {
        for (y, x) in grid(H, W) {
            let mut k = 0;
            while k < Z - 1 && temperature[[0, y, x]] - temperature[[k, y, x]] < 0.2 {
                k += 1;
            }
            layer[[y, x]] = depth[k];
        }
    }

    /// The water vapour above each point, by the trapezoid rule over pressure levels.
    fn precipitable_water<L, H, W>(pressure: &Buffer<f32, L>, humidity: &Buffer<f32, L, H, W>, water: &mut Buffer<f32, H, W>) {
        water.compute(|y, x| {
            (1..L)
                .map(|l| 0.5 * (humidity[[l - 1, y, x]] + humidity[[l, y, x]]) * (pressure[l - 1] - pressure[l]))
                .sum::<f32>()
                / 9.81
        });
    }
}

fn rust_cressman(w: usize, radius: f32, stations: &[f32], field: &mut [f32]) {
    let r2 = radius * radius;
    for (y, row) in field.chunks_exact_mut(w).enumerate() {
        for (x, out) in row.iter_mut().enumerate() {
            let (mut sum, mut weights) = (0.0, 0.0);
            for &[sx, sy, reading] in stations.as_chunks().0 {
                let d2 = (x as f32 - sx).powi(2) + (y as f32 - sy).powi(2);
                if d2 < r2 {
                    let weight = (r2 - d2) / (r2 + d2);
                    sum += weight * reading;
                    weights += weight;
                }
            }
            *out = if weights > 0.0 { sum / weights } else { 0.0 };
        }
    }
}

fn rust_mixed_layer(depth: &[f32], temperature: &[f32], layer: &mut [f32]) {
    let (cells, last) = (layer.len(), depth.len() - 1);
    for (i, out) in layer.iter_mut().enumerate() {
        let is_cooler = |k: &usize| temperature[i] - temperature[k * cells + i] >= 0.2;
        *out = depth[(0..last).find(is_cooler).unwrap_or(last)];
    }
}

fn rust_water(pressure: &[f32], humidity: &[f32], water: &mut [f32]) {
    let cells = water.len();
    water.fill(0.0);
    for (l, p) in pressure.windows(2).enumerate() {
        let (below, above) = humidity[l * cells..].split_at(cells);
        for ((sum, a), b) in water.iter_mut().zip(below).zip(above) {
            *sum += 0.5 * (a + b) * (p[0] - p[1]);
        }
    }
    water.iter_mut().for_each(|sum| *sum /= 9.81);
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(360 * 240);
    let echo = random(1, n, |rng| rng.u8(..160));
    let case = bench.case("radar_rainfall", vec![0.0_f32; n]).within(1e-5);
    race!(case, |total| radar_rainfall(0.083_f32, &echo, total));

    let (n, members) = (bench.size(300), bench.size(51));
    let (forecast, observed) = (f32s(2, [n * members]), f32s(3, [n]));
    let case = bench.case("ensemble_scores", vec![0.0_f32; n]).within(1e-3);
    race!(case, |score| ensemble_scores(
        members, &forecast, &observed, score
    ));

    let (days, n) = (bench.size(365), bench.size(1500));
    let rain = random(4, days * n, |rng| 20.0 * rng.f32().powi(8));
    let case = bench.case("dry_spells", vec![0_u16; n]);
    race!(case, |longest| dry_spells(days, &rain, longest));

    let (steps, n) = (bench.size(100), bench.size(400) + 3);
    let case = bench.case("lorenz96", (f64s(5, [n]), vec![0.0_f64; n]));
    race!(case, |(x, rate)| lorenz96(steps, 0.005_f64, x, rate));

    let (n, waves) = (bench.size(1680), bench.size(37));
    let amplitude = random(6, waves, |rng| rng.f64());
    let speed = random(7, waves, |rng| 60.0 * rng.f64());
    let phase = random(8, waves, |rng| 360.0 * rng.f64());
    let case = bench.case("predict_tides", vec![0.0_f64; n]).within(1e-10);
    race!(case, |height| predict_tides(
        2.5_f64, &amplitude, &speed, &phase, height
    ));

    let n = bench.size(50_000);
    let temperature = random(9, n, |rng| 30.0 * rng.f64());
    let salinity = random(10, n, |rng| 30.0 + 8.0 * rng.f64());
    let case = bench.case("seawater_density", vec![0.0_f64; n]);
    race!(case, |density| seawater_density(
        &temperature,
        &salinity,
        density
    ));

    let (n, h, w) = (bench.size(120), bench.size(60), bench.size(90));
    let station = |rng: &mut fastrand::Rng| [w as f32, h as f32, 30.0].map(|most| most * rng.f32());
    let stations = Array::new([n, 3], random(11, n, station).concat());
    race!(
        bench
            .case("cressman_analysis", Array::zeros([h, w]))
            .within(1e-5),
        |field| cressman_analysis(15.0_f32, &stations, field),
        |field| rust_cressman(w, 15.0, &stations, field),
    );

    let (levels, h, w) = (bench.size(40), bench.size(90), bench.size(180));
    let depth: Vec<f32> = (0..levels).map(|k| 5.0 * k as f32).collect();
    let lapse = random(12, h * w, |rng| 0.004 + 0.03 * rng.f32());
    let cooled = (0..levels).flat_map(|k| lapse.iter().map(move |rate| 18.0 - rate * k as f32));
    let temperature = Array::new([levels, h, w], cooled.collect());
    race!(
        bench.case("mixed_layer_depth", Array::zeros([h, w])),
        |layer| mixed_layer_depth(&depth, &temperature, layer),
        |layer| rust_mixed_layer(&depth, &temperature, layer),
    );

    let pressure: Vec<f32> = (0..levels).map(|l| 1e5 - 2400.0 * l as f32).collect();
    let humidity = Array::random(13, [levels, h, w], |rng| 0.01 * rng.f32());
    race!(
        bench
            .case("precipitable_water", Array::zeros([h, w]))
            .within(1e-5),
        |water| precipitable_water(&pressure, &humidity, water),
        |water| rust_water(&pressure, &humidity, water),
    );
}
