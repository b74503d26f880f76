//! Logistics and scheduling.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::random;

same_tokens! {
    fn knapsack(weights: &[u32], values: &[u32], best: &mut [u32]) {
        for (&weight, &value) in weights.iter().zip(values.iter()) {
            let weight = weight as usize;
            for room in (weight..best.len()).rev() {
                best[room] = best[room].max(best[room - weight] + value);
            }
        }
    }

    fn best_two_opt(distance: &[f32], tour: &[u32], cut: &mut [u32]) -> f32 {
        let n = tour.len();
        let between = |i: usize, j: usize| distance[tour[i] as usize * n + tour[j] as usize];
        let mut best = 0.0;
        for i in 1..n {
            for j in i + 1..n - 1 {
                let saving = between(i - 1, i) + between(j, j + 1) - between(i - 1, j) - between(i, j + 1);
                if saving > best {
                    best = saving;
                    cut[0] = i as u32;
                    cut[1] = j as u32;
                }
            }
        }
        best
    }

    fn first_fit(capacity: u32, parcels: &[u32], loads: &mut [u32]) -> usize {
        let mut used = 0;
        for &parcel in parcels {
            let mut bin = 0;
            while bin < used && loads[bin] + parcel > capacity {
                bin += 1;
            }
            loads[bin] += parcel;
            used = used.max(bin + 1);
        }
        used
    }

    fn flow_shop_makespan(minutes: &[u32], free_at: &mut [u32]) -> u32 {
        let machines = free_at.len();
        for job in 0..minutes.len() / machines {
            let mut ready = 0_u32;
            for m in 0..machines {
                ready = ready.max(free_at[m]) + minutes[job * machines + m];
                free_at[m] = ready;
            }
        }
        free_at[machines - 1]
    }

    fn opening_savings(cost: &[f32], current: &[f32], saving: &mut [f32]) {
        let customers = current.len();
        for (site, total) in saving.iter_mut().enumerate() {
            let from_site = &cost[site * customers..(site + 1) * customers];
            *total = current.iter().zip(from_site).map(|(now, new)| (now - new).max(0.0)).sum();
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (items, room) = (bench.size(100), bench.size(5000));
    let weights = random(1, items, |rng| rng.u32(1..=room as u32 / 10 + 2));
    let values = random(2, items, |rng| rng.u32(1..1000));
    let case = bench.case("knapsack", vec![0_u32; room + 1]);
    race!(case, |best| knapsack(&weights, &values, best));

    let n = bench.size(300);
    let towns = random(3, n, |rng| (rng.f32(), rng.f32()));
    let from = |&(x, y): &(f32, f32)| towns.iter().map(move |(u, v)| (x - u).hypot(y - v));
    let distance: Vec<f32> = towns.iter().flat_map(from).collect();
    let mut tour: Vec<u32> = (0..n as u32).collect();
    fastrand::Rng::with_seed(4).shuffle(&mut tour);
    let case = bench.case("best_two_opt", vec![0_u32; 2]);
    race!(case, |cut| best_two_opt(&distance, &tour, cut));

    let parcels = random(5, bench.size(1200), |rng| rng.u32(1..700));
    let case = bench.case("first_fit", vec![0_u32; parcels.len()]);
    race!(case, |loads| first_fit(1000_u32, &parcels, loads));

    let (jobs, machines) = (bench.size(5000), bench.size(20));
    let minutes = random(6, jobs * machines, |rng| rng.u32(1..100));
    let case = bench.case("flow_shop_makespan", vec![0_u32; machines]);
    race!(case, |free_at| flow_shop_makespan(&minutes, free_at));

    let (sites, customers) = (bench.size(100), bench.size(1500));
    let cost = random(7, sites * customers, |rng| rng.f32());
    let current = random(8, customers, |rng| rng.f32());
    let case = bench
        .case("opening_savings", vec![0.0_f32; sites])
        .within(1e-4);
    race!(case, |saving| opening_savings(&cost, &current, saving));
}
