//! Insurance, billing and logistics.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, random};

same_tokens! {
    // The present value of each term life policy's benefit, from a mortality table.
    fn term_life_values(interest: f64, mortality: &[f64], age: &[u8], term: &[u8], benefit: &[f64], value: &mut [f64]) {
        for p in 0..value.len() {
            let (mut alive, mut discount, mut total) = (1.0, 1.0, 0.0);
            for year in 0..term[p] as usize {
                let q = mortality[age[p] as usize + year];
                discount /= 1.0 + interest;
                total += alive * q * discount;
                alive *= 1.0 - q;
            }
            value[p] = benefit[p] * total;
        }
    }

    // The distribution of a year's total claims, by Panjer's recursion for a Poisson count.
    fn aggregate_claims(rate: f64, severity: &[f64], total: &mut [f64]) {
        total[0] = (rate * (severity[0] - 1.0)).exp();
        for s in 1..total.len() {
            let most = s.min(severity.len() - 1);
            let sum: f64 = (1..=most).map(|k| k as f64 * severity[k] * total[s - k]).sum();
            total[s] = rate / s as f64 * sum;
        }
    }

    // Each customer's bill in cents, under prices in thousandths of a cent that change by tier.
    fn tiered_bills(edges: &[i64], prices: &[i64], usage: &[i64], cents: &mut [i64]) {
        for (bill, &used) in cents.iter_mut().zip(usage) {
            let mut owed = 0;
            for (tier, &price) in prices.iter().enumerate() {
                owed += (used.min(edges[tier + 1]) - edges[tier]).max(0) * price;
            }
            *bill = (owed + 500) / 1000;
        }
    }

    // The cheapest carrier's price for each parcel, by its real or its volumetric weight.
    fn cheapest_shipping(base: &[f32], per_kilo: &[f32], limit: &[f32], sides: &[f32], kilos: &[f32], price: &mut [f32]) {
        for i in 0..price.len() {
            let volumetric = sides[3 * i] * sides[3 * i + 1] * sides[3 * i + 2] / 5000.0;
            let billed = (2.0 * kilos[i].max(volumetric)).ceil() / 2.0;
            price[i] = (0..base.len())
                .filter(|&c| billed <= limit[c])
                .map(|c| base[c] + per_kilo[c] * billed)
                .fold(f32::INFINITY, |best, offer| best.min(offer));
        }
    }
}

tir::tir! {
    /// What each reinsurance layer pays in each simulated year, up to twice its limit.
    fn layer_losses<Y, E, L>(losses: &Buffer<f32, Y, E>, attachment: &Buffer<f32, L>, limit: &Buffer<f32, L>, paid: &mut Buffer<f32, Y, L>) {
        paid.compute(|y, l| {
            let ceded: f32 = (0..E).map(|e| (losses[[y, e]] - attachment[l]).clamp(0.0, limit[l])).sum();
            ceded.min(2.0 * limit[l])
        });
    }

    /// Next day's demand for each product, by Holt-Winters smoothing with a weekly season.
    fn forecast_demand<P, D>(sales: &Buffer<f32, P, D>, forecast: &mut Buffer<f32, P>) {
        for p in 0..P {
            let (mut level, mut trend) = (sales[[p, 0]], 0.0);
            let mut season = [0.0_f32; 7];
            for day in 1..D {
                let (sold, before) = (sales[[p, day]], level);
                level = 0.3 * (sold - season[day % 7]) + 0.7 * (level + trend);
                trend = 0.05 * (level - before) + 0.95 * trend;
                season[day % 7] = 0.2 * (sold - level) + 0.8 * season[day % 7];
            }
            forecast[p] = (level + trend + season[D % 7]).max(0.0);
        }
    }
}

fn rust_layers(events: usize, losses: &[f32], attachment: &[f32], limit: &[f32], paid: &mut [f32]) {
    for (year, paid) in losses
        .chunks_exact(events)
        .zip(paid.chunks_exact_mut(limit.len()))
    {
        for ((out, from), &limit) in paid.iter_mut().zip(attachment).zip(limit) {
            let ceded: f32 = year
                .iter()
                .map(|loss| (loss - from).clamp(0.0, limit))
                .sum();
            *out = ceded.min(2.0 * limit);
        }
    }
}

fn rust_forecast(days: usize, sales: &[f32], forecast: &mut [f32]) {
    for (out, sales) in forecast.iter_mut().zip(sales.chunks_exact(days)) {
        let (mut level, mut trend, mut season) = (sales[0], 0.0, [0.0_f32; 7]);
        for (day, sold) in sales.iter().enumerate().skip(1) {
            let (before, weekday) = (level, &mut season[day % 7]);
            level = 0.3 * (sold - *weekday) + 0.7 * (level + trend);
            trend = 0.05 * (level - before) + 0.95 * trend;
            *weekday = 0.2 * (sold - level) + 0.8 * *weekday;
        }
        *out = (level + trend + season[days % 7]).max(0.0);
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(4000);
    let mortality: Vec<f64> = (0..100).map(|age| 5e-5 * 1.09_f64.powi(age)).collect();
    let (age, term) = (
        random(1, n, |rng| rng.u8(20..65)),
        random(2, n, |rng| rng.u8(5..=35)),
    );
    let benefit = random(3, n, |rng| 5e4 + 1e6 * rng.f64());
    let case = bench.case("term_life_values", vec![0.0_f64; n]);
    race!(case.within(1e-12), |v| term_life_values(
        0.03_f64, &mortality, &age, &term, &benefit, v
    ));

    let (sizes, n) = (bench.size(200), bench.size(2000));
    let severity = random(4, sizes, |rng| 2.0 * rng.f64() / sizes as f64);
    let case = bench.case("aggregate_claims", vec![0.0_f64; n]);
    race!(case.within(1e-11), |total| aggregate_claims(
        8.0_f64, &severity, total
    ));

    let (tiers, n) = (bench.size(5), bench.size(20_000));
    let edges: Vec<i64> = (0..=tiers as i64).map(|t| 1000 * t * t * t).collect();
    let prices = random(5, tiers, |rng| rng.i64(500..9000));
    let usage = random(6, n, |rng| rng.i64(0..edges[tiers]));
    let case = bench.case("tiered_bills", vec![0_i64; n]);
    race!(case, |cents| tiered_bills(&edges, &prices, &usage, cents));

    let (carriers, n) = (bench.size(12), bench.size(10_000));
    let [base, rate] = [7, 8].map(|seed| random(seed, carriers, |rng| 1.0 + 5.0 * rng.f32()));
    let mut limit = random(9, carriers, |rng| 2.0 + 30.0 * rng.f32());
    limit[0] = 70.0;
    let sides = random(10, 3 * n, |rng| 5.0 + 55.0 * rng.f32());
    let kilos = random(11, n, |rng| 25.0 * rng.f32().powi(2));
    let case = bench.case("cheapest_shipping", vec![0.0_f32; n]);
    race!(case, |price| cheapest_shipping(
        &base, &rate, &limit, &sides, &kilos, price
    ));

    let (years, events, layers) = (bench.size(1000), bench.size(50), bench.size(6));
    let losses = Array::random(12, [years, events], |rng| 1.0 / (1.001 - rng.f32()));
    let [from, limit] = [13, 14].map(|seed| random(seed, layers, |rng| 2.0 + 50.0 * rng.f32()));
    race!(
        bench
            .case("layer_losses", Array::zeros([years, layers]))
            .within(1e-5),
        |paid| layer_losses(&losses, &from, &limit, paid),
        |paid| rust_layers(events, &losses, &from, &limit, paid),
    );

    let (products, days) = (bench.size(300), bench.size(365));
    let sales = Array::random(15, [products, days], |rng| rng.u8(..40) as f32);
    race!(
        bench.case("forecast_demand", Array::zeros([products])),
        |forecast| forecast_demand(&sales, forecast),
        |forecast| rust_forecast(days, &sales, forecast),
    );
}
