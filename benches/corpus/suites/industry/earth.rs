//! The earth sciences and chemistry.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f32s, f64s, random};

same_tokens! {
    fn haversine(from_lat: f64, from_lon: f64, lat: &[f64], lon: &[f64], km: &mut [f64]) {
        for i in 0..km.len() {
            let north = ((lat[i] - from_lat) / 2.0).sin();
            let east = ((lon[i] - from_lon) / 2.0).sin();
            let a = north * north + from_lat.cos() * lat[i].cos() * east * east;
            km[i] = 2.0 * 6371.0 * a.sqrt().asin();
        }
    }

    fn dew_point(celsius: &[f32], humidity: &[f32], dew: &mut [f32]) {
        for ((out, &t), &h) in dew.iter_mut().zip(celsius).zip(humidity) {
            let (b, c) = if t >= 0.0 { (17.368, 238.88) } else { (17.966, 247.15) };
            let gamma = (h / 100.0).ln() + b * t / (c + t);
            *out = c * gamma / (b - gamma);
        }
    }

    fn soil_runoff(rain: &[f32], capacity: &[f32], stored: &mut [f32], runoff: &mut [f32]) {
        let cells = capacity.len();
        for (day, flow) in runoff.iter_mut().enumerate() {
            *flow = 0.0;
            for c in 0..cells {
                stored[c] += rain[day * cells + c];
                if stored[c] > capacity[c] {
                    *flow += stored[c] - capacity[c];
                    stored[c] = capacity[c];
                }
                stored[c] *= 0.97;
            }
        }
    }

    fn van_der_waals_volumes(a: f64, b: f64, kelvin: &[f64], pascal: &[f64], volume: &mut [f64]) {
        for i in 0..volume.len() {
            let (rt, p) = (8.314462618 * kelvin[i], pascal[i]);
            let mut v = rt / p;
            for _ in 0..30 {
                let residual = (p + a / (v * v)) * (v - b) - rt;
                let step = residual / (p - a / (v * v) + 2.0 * a * b / (v * v * v));
                v -= step;
                if step.abs() < 1e-12 * v {
                    break;
                }
            }
            volume[i] = v;
        }
    }

    fn absorption_spectrum(centres: &[f32], widths: &[f32], strengths: &[f32], spectrum: &mut [f32]) {
        let step = 1.0 / spectrum.len() as f32;
        spectrum.fill(0.0);
        for line in 0..centres.len() {
            let gamma = widths[line];
            for (i, total) in spectrum.iter_mut().enumerate() {
                let offset = i as f32 * step - centres[line];
                *total += strengths[line] * gamma / (offset * offset + gamma * gamma);
            }
        }
    }
}

tir::tir! {
    /// The neighbour to which each inner cell drains, from 0 to 8. A pit drains to itself, 4.
    fn flow_direction<H, W>(height: &Buffer<f32, H, W>, towards: &mut Buffer<u8, {H - 2}, {W - 2}>) {
        towards.compute(|y, x| {
            (0..9).map(|k| {
                let fall = height[[y + 1, x + 1]] - height[[y + k / 3, x + k % 3]];
                if k % 2 == 0 { fall * 0.707 } else { fall }
            }).argmax() as u8
        });
    }
}

fn rust_flow(w: usize, height: &[f32], towards: &mut [u8]) {
    for (y, out) in towards.chunks_exact_mut(w - 2).enumerate() {
        let rows = [0, 1, 2].map(|i| &height[(y + i) * w..][..w]);
        for (x, out) in out.iter_mut().enumerate() {
            let mut steepest = (f32::NEG_INFINITY, 0);
            for k in 0..9 {
                let fall = rows[1][x + 1] - rows[k / 3][x + k % 3];
                let slope = if k % 2 == 0 { fall * 0.707 } else { fall };
                if slope > steepest.0 {
                    steepest = (slope, k as u8);
                }
            }
            *out = steepest.1;
        }
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(10_000);
    let (lat, lon) = (f64s(1, [n]), f64s(2, [n]));
    let case = bench.case("haversine", vec![0.0_f64; n]).within(1e-11);
    race!(case, |km| haversine(0.9_f64, 0.1_f64, &lat, &lon, km));
    let kelvin = random(3, n, |rng| 320.0 + 200.0 * rng.f64());
    let pascal = random(4, n, |rng| 1e5 + 4e6 * rng.f64());
    let case = bench.case("van_der_waals_volumes", vec![0.0_f64; n]);
    let (a, b) = (0.364_f64, 4.267e-5_f64);
    race!(case, |v| van_der_waals_volumes(a, b, &kelvin, &pascal, v));

    let n = bench.size(50_000);
    let celsius = random(5, n, |rng| 55.0 * rng.f32() - 15.0);
    let humidity = random(6, n, |rng| 10.0 + 90.0 * rng.f32());
    let case = bench.case("dew_point", vec![0.0_f32; n]).within(1e-4);
    race!(case, |dew| dew_point(&celsius, &humidity, dew));

    let (days, cells) = (bench.size(365), bench.size(400));
    let rain = random(7, days * cells, |rng| 20.0 * rng.f32().powi(4));
    let capacity = random(8, cells, |rng| 20.0 + 130.0 * rng.f32());
    let outputs = (vec![15.0_f32; cells], vec![0.0_f32; days]);
    let case = bench.case("soil_runoff", outputs).within(1e-4);
    race!(case, |(wet, flow)| soil_runoff(&rain, &capacity, wet, flow));

    let (lines, n) = (bench.size(150), bench.size(4000));
    let [centres, strengths] = [9, 10].map(|seed| random(seed, lines, |rng| rng.f32()));
    let widths = random(11, lines, |rng| 0.001 + 0.01 * rng.f32());
    let case = bench
        .case("absorption_spectrum", vec![0.0_f32; n])
        .within(1e-5);
    race!(case, |y| absorption_spectrum(
        &centres, &widths, &strengths, y
    ));

    let (h, w) = (bench.size(250), bench.size(300));
    let height = f32s(12, [h + 2, w + 2]);
    race!(
        bench.case("flow_direction", Array::zeros([h, w])),
        |towards| flow_direction(&height, towards),
        |towards| rust_flow(w + 2, &height, towards),
    );
}
