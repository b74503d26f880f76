//! Hydrology, agriculture and ecology.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, random};

same_tokens! {
    // Passes each reach's water downstream, less its losses. A reach comes before the one it feeds.
    fn route_rivers(downstream: &[i32], loss: &[f32], runoff: &[f32], flow: &mut [f32]) {
        flow.copy_from_slice(runoff);
        for reach in 0..flow.len() {
            if downstream[reach] >= 0 {
                flow[downstream[reach] as usize] += flow[reach] * (1.0 - loss[reach]);
            }
        }
    }

    // Builds and melts the snow at each elevation, by degree days, and totals each day's melt.
    fn melt_snowpack(temperature: &[f32], precipitation: &[f32], elevation: &[f32], snow: &mut [f32], melt: &mut [f32]) {
        for day in 0..temperature.len() {
            melt[day] = 0.0;
            for cell in 0..snow.len() {
                let t = temperature[day] - 0.0065 * elevation[cell];
                if t <= 0.0 {
                    snow[cell] += precipitation[day];
                } else {
                    let melted = (3.0 * t).min(snow[cell]);
                    snow[cell] -= melted;
                    melt[day] += melted;
                }
            }
        }
    }

    #[private]
    fn vapour_pressure(t: f32) -> f32 {
        0.6108 * (17.27 * t / (t + 237.3)).exp()
    }

    // The daily water use of a reference crop, by the FAO's Penman-Monteith equation.
    fn evapotranspiration(low: &[f32], high: &[f32], humidity: &[f32], wind: &[f32], radiation: &[f32], water: &mut [f32]) {
        let gamma = 0.0665;
        for i in 0..water.len() {
            let t = (low[i] + high[i]) / 2.0;
            let saturated = (vapour_pressure(low[i]) + vapour_pressure(high[i])) / 2.0;
            let deficit = saturated * (1.0 - humidity[i]);
            let slope = 4098.0 * vapour_pressure(t) / (t + 237.3).powi(2);
            water[i] = (0.408 * slope * radiation[i] + gamma * 900.0 / (t + 273.0) * wind[i] * deficit)
                / (slope + gamma * (1.0 + 0.34 * wind[i]));
        }
    }

    // The day on which each field has had enough growing degree days to flower, or -1.
    fn flowering_days(days: usize, needed: f32, low: &[f32], high: &[f32], flowering: &mut [i32]) {
        for field in 0..flowering.len() {
            let mut heat = 0.0;
            flowering[field] = -1;
            for day in 0..days {
                let at = field * days + day;
                heat += (low[at].clamp(10.0, 30.0) + high[at].clamp(10.0, 30.0)) / 2.0 - 10.0;
                if heat >= needed {
                    flowering[field] = day as i32;
                    break;
                }
            }
        }
    }

    // The Shannon diversity of each site, from its counts of species.
    fn shannon_diversity(species: usize, counts: &[u32], diversity: &mut [f64]) {
        for (site, out) in diversity.iter_mut().enumerate() {
            let row = &counts[site * species..(site + 1) * species];
            let total = row.iter().sum::<u32>() as f64;
            *out = -row.iter().filter(|&&c| c > 0).map(|&c| c as f64 / total).map(|p| p * p.ln()).sum::<f64>();
        }
    }

    // Projects a fish stock by age, with Beverton-Holt recruitment, and gives each year's catch.
    fn project_stock(weight: &[f64], maturity: &[f64], fishing: &[f64], fish: &mut [f64], landed: &mut [f64]) {
        let ages = fish.len();
        for year in 0..landed.len() {
            let spawners: f64 = (0..ages).map(|a| fish[a] * weight[a] * maturity[a]).sum();
            landed[year] = 0.0;
            for a in (0..ages).rev() {
                let z = 0.2 + fishing[a];
                let survivors = fish[a] * (-z).exp();
                landed[year] += fishing[a] / z * (fish[a] - survivors) * weight[a];
                if a + 1 < ages {
                    fish[a + 1] = survivors;
                }
            }
            fish[0] = 5000.0 * spawners / (800.0 + spawners);
        }
    }
}

tir::tir! {
    /// The Bray-Curtis dissimilarity of each pair of sites.
    fn bray_curtis<N, S>(counts: &Buffer<u32, N, S>, unlike: &mut Buffer<f32, N, N>) {
        let total = compute([N], |i| (0..S).map(|s| counts[[i, s]]).sum());
        unlike.compute(|i, j| {
            let shared: u32 = (0..S).map(|s| counts[[i, s]].min(counts[[j, s]])).sum();
            1.0 - 2.0 * shared as f32 / (total[i] + total[j]).max(1) as f32
        });
    }

    /// One step of a wildfire. A cell is bare (0), wooded (1) or burning (2), and damp woods resist.
    fn spread_fire<H, W>(state: &Buffer<u8, H, W>, damp: &Buffer<u8, H, W>, next: &mut Buffer<u8, H, W>) {
        next.compute(|y, x| match state[[y, x]] {
            1 => {
                let mut flames = 0_u8;
                for ny in (y - 1).max(0)..(y + 2).min(H) {
                    for nx in (x - 1).max(0)..(x + 2).min(W) {
                        flames += (state[[ny, nx]] == 2) as u8;
                    }
                }
                if flames > damp[[y, x]] { 2 } else { 1 }
            }
            _ => 0,
        });
    }
}

fn rust_bray_curtis(species: usize, counts: &[u32], unlike: &mut [f32]) {
    let sites = || counts.chunks_exact(species);
    let total: Vec<u32> = sites().map(|site| site.iter().sum()).collect();
    for (i, a) in sites().enumerate() {
        for (j, b) in sites().enumerate() {
            let shared: u32 = a.iter().zip(b).map(|(&a, &b)| a.min(b)).sum();
            unlike[i * total.len() + j] =
                1.0 - 2.0 * shared as f32 / (total[i] + total[j]).max(1) as f32;
        }
    }
}

fn rust_fire(h: usize, w: usize, state: &[u8], damp: &[u8], next: &mut [u8]) {
    for y in 0..h {
        for x in 0..w {
            let at = y * w + x;
            if state[at] != 1 {
                next[at] = 0;
                continue;
            }
            let mut flames = 0;
            for ny in y.saturating_sub(1)..(y + 2).min(h) {
                for nx in x.saturating_sub(1)..(x + 2).min(w) {
                    flames += (state[ny * w + nx] == 2) as u8;
                }
            }
            next[at] = if flames > damp[at] { 2 } else { 1 };
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (n, mut reach) = (bench.size(60_000), 0);
    let downstream = random(1, n, |rng| {
        reach += 1;
        let next = reach + rng.i32(0..30);
        if next < n as i32 { next } else { -1 }
    });
    let loss = random(2, n, |rng| 0.02 * rng.f32());
    let runoff = random(3, n, |rng| rng.f32());
    let case = bench.case("route_rivers", vec![0.0_f32; n]);
    race!(case, |flow| route_rivers(&downstream, &loss, &runoff, flow));

    let (days, n) = (bench.size(180), bench.size(2000));
    let temperature = random(4, days, |rng| 20.0 * rng.f32() - 2.0);
    let fall = random(5, days, |rng| 12.0 * rng.f32());
    let elevation = random(6, n, |rng| 3000.0 * rng.f32());
    let case = bench.case("melt_snowpack", (vec![20.0_f32; n], vec![0.0_f32; days]));
    race!(case.within(1e-4), |(snow, melt)| melt_snowpack(
        &temperature,
        &fall,
        &elevation,
        snow,
        melt
    ));

    let between =
        |seed, n, least: f32, most: f32| random(seed, n, |rng| least + (most - least) * rng.f32());
    let n = bench.size(20_000);
    let (low, high) = (between(7, n, 2.0, 18.0), between(8, n, 18.0, 35.0));
    let (humidity, wind) = (between(9, n, 0.2, 1.0), between(10, n, 0.0, 8.0));
    let sun = between(11, n, 2.0, 20.0);
    let case = bench.case("evapotranspiration", vec![0.0_f32; n]);
    race!(case.within(1e-5), |water| evapotranspiration(
        &low, &high, &humidity, &wind, &sun, water
    ));

    let (days, n) = (bench.size(150), bench.size(1200));
    let low = between(12, n * days, 2.0, 18.0);
    let high = between(13, n * days, 18.0, 35.0);
    let needed = 6.0 * days as f32;
    let case = bench.case("flowering_days", vec![0_i32; n]);
    race!(case, |day| flowering_days(days, needed, &low, &high, day));

    let abundance = |rng: &mut fastrand::Rng| (200.0 * rng.f32().powi(6)) as u32;
    let (n, species) = (bench.size(300), bench.size(250));
    let counts = random(14, n * species, abundance);
    let case = bench.case("shannon_diversity", vec![0.0_f64; n]);
    race!(case.within(1e-10), |out| shannon_diversity(
        species, &counts, out
    ));

    let (ages, years) = (bench.size(30), bench.size(200));
    let weight: Vec<f64> = (1..=ages).map(|a| 0.3 * a as f64).collect();
    let maturity: Vec<f64> = (1..=ages).map(|a| (a as f64 / 6.0).min(1.0)).collect();
    let fishing = random(15, ages, |rng| 0.3 * rng.f64());
    let case = bench.case(
        "project_stock",
        (vec![1000.0_f64; ages], vec![0.0_f64; years]),
    );
    race!(case.within(1e-10), |(fish, landed)| project_stock(
        &weight, &maturity, &fishing, fish, landed
    ));

    let (n, species) = (bench.size(120), bench.size(250));
    let counts = Array::random(16, [n, species], abundance);
    race!(
        bench.case("bray_curtis", Array::zeros([n, n])),
        |unlike| bray_curtis(&counts, unlike),
        |unlike| rust_bray_curtis(species, &counts, unlike),
    );

    let (h, w) = (bench.size(200), bench.size(300));
    let state = Array::random(17, [h, w], |rng| [0_u8, 1, 1, 1, 1, 2][rng.usize(..6)]);
    let damp = Array::random(18, [h, w], |rng| rng.u8(..4));
    race!(
        bench.case("spread_fire", Array::zeros([h, w])),
        |next| spread_fire(&state, &damp, next),
        |next| rust_fire(h, w, &state, &damp, next),
    );
}
