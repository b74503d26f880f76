//! Telemetry, databases and networks.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, bytes, random};

same_tokens! {
    // How much each counter rose over its samples, allowing for restarts.
    fn counter_increase(samples: &[f64], increase: &mut [f64]) {
        let n = samples.len() / increase.len();
        for (series, out) in increase.iter_mut().enumerate() {
            let s = &samples[series * n..(series + 1) * n];
            *out = (1..n).map(|t| if s[t] >= s[t - 1] { s[t] - s[t - 1] } else { s[t] }).sum();
        }
    }

    // Counts latencies in buckets of eight to an octave, and gives the 99th percentile's bucket.
    fn tail_latency(micros: &[u32], buckets: &mut [u32]) -> usize {
        buckets.fill(0);
        for &latency in micros {
            let shift = 28 - (latency | 8).leading_zeros();
            buckets[(8 * shift + (latency >> shift)) as usize] += 1;
        }
        let mut seen = 0;
        for (bucket, &count) in buckets.iter().enumerate() {
            seen += count as usize;
            if 100 * seen >= 99 * micros.len() {
                return bucket;
            }
        }
        buckets.len()
    }

    // Numbers the sessions in a log sorted by user and time, and gives how many there are.
    fn sessionize(timeout: i64, user: &[u32], time: &[i64], session: &mut [u32]) -> u32 {
        let mut current = 0;
        for i in 0..user.len() {
            if i == 0 || user[i] != user[i - 1] || time[i] - time[i - 1] > timeout {
                current += 1;
            }
            session[i] = current;
        }
        current
    }

    #[private]
    fn mix(key: u64) -> u64 {
        let h = (key ^ (key >> 33)).wrapping_mul(0xff51_afd7_ed55_8ccd);
        let h = (h ^ (h >> 33)).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
        h ^ (h >> 33)
    }

    // Whether a Bloom filter may hold each key.
    fn bloom_probe(filter: &[u64], keys: &[u64], maybe: &mut [u8]) {
        let bits = 64 * filter.len() as u64;
        for (out, &key) in maybe.iter_mut().zip(keys) {
            let hash = mix(key);
            *out = (0..4_u64).all(|k| {
                let bit = ((hash & 0xffff_ffff) + k * (hash >> 32)) % bits;
                (filter[(bit / 64) as usize] >> (bit % 64)) & 1 != 0
            }) as u8;
        }
    }

    // The server of each key, by rendezvous hashing.
    fn rendezvous_shards(servers: &[u64], keys: &[u64], shard: &mut [u16]) {
        for i in 0..keys.len() {
            let mut highest = 0;
            for (s, &server) in servers.iter().enumerate() {
                let weight = mix(keys[i] ^ server);
                if weight >= highest {
                    highest = weight;
                    shard[i] = s as u16;
                }
            }
        }
    }

    // The year and month of each day since 1970.
    fn extract_year_month(days: &[i32], year: &mut [i16], month: &mut [u8]) {
        for (i, &day) in days.iter().enumerate() {
            let z = day + 719_468;
            let of_era = z.rem_euclid(146_097);
            let era = (z - of_era) / 146_097;
            let years = (of_era - of_era / 1460 + of_era / 36_524 - of_era / 146_096) / 365;
            let of_year = of_era - (365 * years + years / 4 - years / 100);
            let from_march = (5 * of_year + 2) / 153;
            let m = if from_march < 10 { from_march + 3 } else { from_march - 9 };
            year[i] = (years + 400 * era + (m <= 2) as i32) as i16;
            month[i] = m as u8;
        }
    }

    // Lets each packet through if its client's bucket holds enough tokens.
    fn token_buckets(client: &[u32], now: &[u32], size: &[u16], tokens: &mut [u32], last: &mut [u32], passed: &mut [u8]) {
        for p in 0..client.len() {
            let c = client[p] as usize;
            let available = tokens[c].saturating_add((now[p] - last[c]) / 8).min(3000);
            let fits = available >= size[p] as u32;
            tokens[c] = if fits { available - size[p] as u32 } else { available };
            last[c] = now[p];
            passed[p] = fits as u8;
        }
    }

    // The first firewall rule that matches each packet, or -1.
    fn match_rules(nets: &[u32], masks: &[u32], ports: &[u16], address: &[u32], port: &[u16], rule: &mut [i32]) {
        for p in 0..rule.len() {
            rule[p] = -1;
            for r in 0..nets.len() {
                if address[p] & masks[r] == nets[r] && port[p] >= ports[2 * r] && port[p] <= ports[2 * r + 1] {
                    rule[p] = r as i32;
                    break;
                }
            }
        }
    }

    // Undoes the masking of a WebSocket frame, in place.
    fn unmask_frame(key: &[u8], payload: &mut [u8]) {
        for (i, byte) in payload.iter_mut().enumerate() {
            *byte ^= key[i % 4];
        }
    }
}

tir::tir! {
    /// Merges HyperLogLog sketches, and estimates the visitors in their union.
    fn unique_visitors<S, R>(sketches: &Buffer<u8, S, R>) -> f64 {
        let merged = compute([R], |r| (0..S).map(|s| sketches[[s, r]]).max());
        let harmonic: f64 = merged.iter().map(|&rank| 1.0 / (1_u64 << rank) as f64).sum();
        0.7213 / (1.0 + 1.079 / R as f64) * (R * R) as f64 / harmonic
    }
}

fn rust_visitors(registers: usize, sketches: &[u8]) -> f64 {
    let mut merged = vec![0_u8; registers];
    for sketch in sketches.chunks_exact(registers) {
        for (most, &rank) in merged.iter_mut().zip(sketch) {
            *most = rank.max(*most);
        }
    }
    let harmonic: f64 = merged.iter().map(|&r| 1.0 / (1_u64 << r) as f64).sum();
    0.7213 / (1.0 + 1.079 / registers as f64) * (registers * registers) as f64 / harmonic
}

pub fn run(bench: &mut Bench) {
    let (series, n, mut count) = (bench.size(400), bench.size(240), 0.0);
    let samples = random(1, series * n, |rng| {
        count = if rng.u8(..) == 0 {
            0.0
        } else {
            count + rng.u8(..) as f64
        };
        count
    });
    let case = bench.case("counter_increase", vec![0.0_f64; series]);
    race!(case.within(1e-12), |rise| counter_increase(&samples, rise));

    let n = bench.size(50_000);
    let micros = random(2, n, |rng| (200.0 / (1.0 - rng.f64())) as u32);
    let case = bench.case("tail_latency", vec![0_u32; 240]);
    race!(case, |buckets| tail_latency(&micros, buckets));
    let (mut id, mut clock) = (0, 0);
    let user = random(3, n, |rng| {
        id += u32::from(rng.u8(..30) == 0);
        id
    });
    let time = random(4, n, |rng| {
        clock += (4000.0 * rng.f64().powi(8)) as i64;
        clock
    });
    let case = bench.case("sessionize", vec![0_u32; n]);
    race!(case, |session| sessionize(1800_i64, &user, &time, session));
    let days = random(5, n, |rng| rng.i32(-10_000..25_000));
    let case = bench.case("extract_year_month", (vec![0_i16; n], vec![0_u8; n]));
    race!(case, |(year, month)| extract_year_month(&days, year, month));

    let n = bench.size(10_000);
    let keys = random(6, n, |rng| rng.u64(..));
    let filter = random(7, bench.size(15_000), |rng| rng.u64(..));
    let case = bench.case("bloom_probe", vec![0_u8; n]);
    race!(case, |maybe| bloom_probe(&filter, &keys, maybe));
    let servers = random(8, bench.size(24), |rng| rng.u64(..));
    let case = bench.case("rendezvous_shards", vec![0_u16; n]);
    race!(case, |shard| rendezvous_shards(&servers, &keys, shard));

    let (n, clients) = (bench.size(30_000), bench.size(1000));
    let client = random(9, n, |rng| rng.u32(..clients as u32));
    let now: Vec<u32> = (0..n as u32).map(|p| 5 * p).collect();
    let size = random(10, n, |rng| rng.u16(64..1500));
    let outputs = (vec![3000_u32; clients], vec![0_u32; clients], vec![0_u8; n]);
    let case = bench.case("token_buckets", outputs);
    race!(case, |(tokens, last, passed)| token_buckets(
        &client, &now, &size, tokens, last, passed
    ));

    let (n, rules) = (bench.size(3000), bench.size(128));
    let masks = random(11, rules, |rng| u32::MAX << rng.u32(22..30));
    let mut nets = random(12, rules, |rng| rng.u32(..));
    nets.iter_mut()
        .zip(&masks)
        .for_each(|(net, mask)| *net &= mask);
    let ports = random(13, rules, |rng| [rng.u16(..1024), rng.u16(1024..)]).concat();
    let (address, port) = (
        random(14, n, |rng| rng.u32(..)),
        random(15, n, |rng| rng.u16(..)),
    );
    let case = bench.case("match_rules", vec![0_i32; n]);
    race!(case, |rule| match_rules(
        &nets, &masks, &ports, &address, &port, rule
    ));

    let (key, payload) = (bytes(16, [4]), bytes(17, [bench.size(500_000)]));
    let case = bench.case("unmask_frame", payload);
    race!(case, |payload| unmask_frame(&key, payload));

    let (count, registers) = (bench.size(30), bench.size(16_384));
    let rank = |rng: &mut fastrand::Rng| rng.u32(..).leading_zeros() as u8 + 1;
    let sketches = Array::random(18, [count, registers], rank);
    race!(
        bench.case("unique_visitors", ()).within(1e-12),
        |_| unique_visitors(&sketches),
        |_| rust_visitors(registers, &sketches),
    );
}
