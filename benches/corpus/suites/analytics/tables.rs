//! Databases and graphs.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::random;

same_tokens! {
    fn filtered_revenue(from: i32, to: i32, day: &[i32], quantity: &[i32], price: &[f64], discount: &[f64]) -> f64 {
        (0..day.len())
            .filter(|&i| day[i] >= from && day[i] < to && quantity[i] < 24 && discount[i] >= 0.03)
            .map(|i| price[i] * discount[i])
            .sum()
    }

    fn group_by(group: &[u32], amount: &[i32], count: &mut [u32], total: &mut [i64], largest: &mut [i32]) {
        for (&g, &value) in group.iter().zip(amount.iter()) {
            let g = g as usize;
            count[g] += 1;
            total[g] += value as i64;
            largest[g] = largest[g].max(value);
        }
    }

    fn merge_join(left: &[u32], right: &[u32], matches: &mut [u32]) -> usize {
        let (mut i, mut j, mut found) = (0, 0, 0);
        while i < left.len() && j < right.len() {
            if left[i] < right[j] {
                i += 1;
            } else if left[i] > right[j] {
                j += 1;
            } else {
                matches[found] = i as u32;
                found += 1;
                i += 1;
            }
        }
        found
    }

    fn count_distinct(keys: &[u32], slots: &mut [u32]) -> u32 {
        let mask = slots.len() - 1;
        let mut distinct = 0;
        slots.fill(u32::MAX);
        for &key in keys {
            let mut slot = (key.wrapping_mul(0x9e37_79b1) >> 12) as usize & mask;
            while slots[slot] != u32::MAX && slots[slot] != key {
                slot = (slot + 1) & mask;
            }
            if slots[slot] == u32::MAX {
                slots[slot] = key;
                distinct += 1;
            }
        }
        distinct
    }

    fn lower_bounds(sorted: &[u32], probes: &[u32], positions: &mut [u32]) {
        for (position, &probe) in positions.iter_mut().zip(probes.iter()) {
            let (mut low, mut high) = (0, sorted.len());
            while low < high {
                let middle = low + (high - low) / 2;
                if sorted[middle] < probe {
                    low = middle + 1;
                } else {
                    high = middle;
                }
            }
            *position = low as u32;
        }
    }

    fn unpack_column(bits: usize, base: u32, words: &[u64], values: &mut [u32]) {
        let mask = (1_u64 << bits) - 1;
        for i in 0..values.len() {
            let (word, shift) = (i * bits / 64, i * bits % 64);
            let mut field = words[word] >> shift;
            if shift + bits > 64 {
                field |= words[word + 1] << (64 - shift);
            }
            values[i] = base + (field & mask) as u32;
        }
    }

    fn skyline(price: &[f64], day: &[i32], kept: &mut [u8]) {
        let n = price.len();
        for i in 0..n {
            let beaten = (0..n).any(|j| price[j] < price[i] && day[j] < day[i]);
            kept[i] = if beaten { 0 } else { 1 };
        }
    }

    fn pagerank(starts: &[u32], targets: &[u32], rank: &mut [f32], next: &mut [f32]) {
        let n = rank.len();
        for _ in 0..4 {
            next.fill(0.15 / n as f32);
            for node in 0..n {
                let edges = &targets[starts[node] as usize..starts[node + 1] as usize];
                if edges.is_empty() {
                    continue;
                }
                let share = 0.85 * rank[node] / edges.len() as f32;
                for &target in edges {
                    next[target as usize] += share;
                }
            }
            rank.copy_from_slice(next);
        }
    }

    fn breadth_first(starts: &[u32], targets: &[u32], depth: &mut [i32], queue: &mut [u32]) -> usize {
        depth.fill(-1);
        depth[0] = 0;
        queue[0] = 0;
        let (mut head, mut tail) = (0, 1);
        while head < tail {
            let node = queue[head] as usize;
            head += 1;
            for edge in starts[node]..starts[node + 1] {
                let target = targets[edge as usize];
                if depth[target as usize] < 0 {
                    depth[target as usize] = depth[node] + 1;
                    queue[tail] = target;
                    tail += 1;
                }
            }
        }
        tail
    }

    fn dense_dijkstra(weights: &[u32], distance: &mut [u32], done: &mut [u8]) {
        let n = distance.len();
        distance.fill(u32::MAX);
        distance[0] = 0;
        for _ in 0..n {
            let (mut nearest, mut best) = (n, u32::MAX);
            for v in 0..n {
                if done[v] == 0 && distance[v] < best {
                    best = distance[v];
                    nearest = v;
                }
            }
            if nearest == n {
                return;
            }
            done[nearest] = 1;
            let row = &weights[nearest * n..(nearest + 1) * n];
            for (d, &w) in distance.iter_mut().zip(row.iter()) {
                if w != 0 && best + w < *d {
                    *d = best + w;
                }
            }
        }
    }
}

/// Running totals of steps below `step`, from zero.
fn ascending(seed: u64, len: usize, step: u32) -> Vec<u32> {
    let mut next = 0;
    random(seed, len, |rng| {
        let value = next;
        next += rng.u32(1..step);
        value
    })
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(50_000);
    let (day, quantity) = (
        random(1, n, |rng| rng.i32(0..2500)),
        random(2, n, |rng| rng.i32(1..50)),
    );
    let (price, discount) = (
        random(3, n, |rng| rng.f64() * 1000.0),
        random(4, n, |rng| rng.f64() * 0.1),
    );
    let case = bench.case("filtered_revenue", ()).within(1e-12);
    race!(case, |_| filtered_revenue(
        365_i32, 1460_i32, &day, &quantity, &price, &discount
    ));
    let groups = bench.size(200);
    let group = random(5, n, |rng| rng.u32(..groups as u32));
    let outputs = (
        vec![0_u32; groups],
        vec![0_i64; groups],
        vec![i32::MIN; groups],
    );
    let case = bench.case("group_by", outputs);
    race!(case, |(count, total, largest)| group_by(
        &group, &quantity, count, total, largest
    ));
    let bits = bench.size(13);
    let words = random(6, (n * bits).div_ceil(64), |rng| rng.u64(..));
    let case = bench.case("unpack_column", vec![0_u32; n]);
    race!(case, |values| unpack_column(bits, 1000_u32, &words, values));

    let n = bench.size(10_000);
    let (left, right) = (ascending(7, n, 6), ascending(8, bench.size(10_000), 6));
    let case = bench.case("merge_join", vec![0_u32; n]);
    race!(case, |matches| merge_join(&left, &right, matches));
    let keys = random(9, n, |rng| rng.u32(..3 * n as u32));
    let case = bench.case("count_distinct", vec![0_u32; (2 * n).next_power_of_two()]);
    race!(case, |slots| count_distinct(&keys, slots));
    let case = bench.case("lower_bounds", vec![0_u32; n]);
    race!(case, |positions| lower_bounds(&right, &keys, positions));

    let n = bench.size(5000);
    let (price, day) = (
        random(10, n, |rng| rng.f64()),
        random(11, n, |rng| rng.i32(0..2500)),
    );
    let case = bench.case("skyline", vec![0_u8; n]);
    race!(case, |kept| skyline(&price, &day, kept));
    let starts = ascending(12, n + 1, 16);
    let targets = random(13, starts[n] as usize, |rng| rng.u32(..n as u32));
    let case = bench.case("pagerank", (vec![1.0 / n as f32; n], vec![0.0_f32; n]));
    race!(case, |(rank, next)| pagerank(&starts, &targets, rank, next));
    let case = bench.case("breadth_first", (vec![0_i32; n], vec![0_u32; n]));
    race!(case, |(depth, queue)| breadth_first(
        &starts, &targets, depth, queue
    ));

    let n = bench.size(300);
    let weights = random(
        14,
        n * n,
        |rng| if rng.bool() { rng.u32(1..1000) } else { 0 },
    );
    let case = bench.case("dense_dijkstra", (vec![0_u32; n], vec![0_u8; n]));
    race!(case, |(distance, done)| dense_dijkstra(
        &weights, distance, done
    ));
}
