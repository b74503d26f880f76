//! Search, recommendation and ads.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, bytes, f32s, random};

same_tokens! {
    // Adds one term's BM25 score to each document in its posting list.
    fn bm25_scores(idf: f32, mean_length: f32, docs: &[u32], counts: &[u8], lengths: &[u16], scores: &mut [f32]) {
        let (k1, b) = (1.2, 0.75);
        for (&doc, &count) in docs.iter().zip(counts) {
            let tf = count as f32;
            let norm = 1.0 - b + b * lengths[doc as usize] as f32 / mean_length;
            scores[doc as usize] += idf * tf * (k1 + 1.0) / (tf + k1 * norm);
        }
    }

    // The mean discounted cumulative gain of pages of graded results.
    fn mean_dcg(page: usize, grades: &[u8]) -> f64 {
        let queries = grades.len() / page;
        let mut total = 0.0;
        for q in 0..queries {
            for rank in 0..page {
                let gain = (1_u32 << grades[q * page + rank]) - 1;
                total += gain as f64 / (rank as f64 + 2.0).log2();
            }
        }
        total / queries as f64
    }

    // The SimHash fingerprint of each document, from the hashes of its words.
    fn simhash(words: &[u64], prints: &mut [u64]) {
        let length = words.len() / prints.len();
        for (doc, print) in prints.iter_mut().enumerate() {
            let mut votes = [0_i32; 64];
            for &hash in &words[doc * length..(doc + 1) * length] {
                for bit in 0..64 {
                    votes[bit] += if (hash >> bit) & 1 == 1 { 1 } else { -1 };
                }
            }
            *print = 0;
            for bit in 0..64 {
                if votes[bit] > 0 {
                    *print |= 1 << bit;
                }
            }
        }
    }

    // One pass of gradient descent over ratings, for the factors of users and items.
    fn factorize_ratings(rank: usize, who: &[u32], what: &[u32], stars: &[f32], users: &mut [f32], items: &mut [f32]) {
        for r in 0..stars.len() {
            let (u, i) = (who[r] as usize * rank, what[r] as usize * rank);
            let guess: f32 = (0..rank).map(|k| users[u + k] * items[i + k]).sum();
            let error = stars[r] - guess;
            for k in 0..rank {
                let (p, q) = (users[u + k], items[i + k]);
                users[u + k] += 0.005 * (error * q - 0.02 * p);
                items[i + k] += 0.005 * (error * p - 0.02 * q);
            }
        }
    }

    // The winner of each ad auction, or -1, and the second price that it pays.
    fn second_price(floors: &[u32], bids: &[u32], winner: &mut [i32], price: &mut [u32]) {
        let bidders = bids.len() / floors.len();
        for (slot, &floor) in floors.iter().enumerate() {
            let (mut best, mut second, mut who) = (floor, floor, -1);
            for b in 0..bidders {
                let bid = bids[slot * bidders + b];
                if bid > best {
                    second = best;
                    best = bid;
                    who = b as i32;
                } else if bid > second {
                    second = bid;
                }
            }
            winner[slot] = who;
            price[slot] = if who >= 0 { second } else { 0 };
        }
    }
}

tir::tir! {
    /// The distance from a query to each product-quantized vector, by table.
    fn quantized_distances<N, M>(table: &Buffer<f32, M, 256>, codes: &Buffer<u8, N, M>, distance: &mut Buffer<f32, N>) {
        distance.compute(|i| (0..M).map(|m| table[[m, codes[[i, m]]]]).sum());
    }

    /// A factorization machine's chance of a click, from the embeddings of each row's fields.
    fn click_chances<N, F, V, K>(ids: &Buffer<u32, N, F>, linear: &Buffer<f32, V>, embedding: &Buffer<f32, V, K>, chance: &mut Buffer<f32, N>) {
        for row in 0..N {
            let mut logit: f32 = (0..F).map(|f| linear[ids[[row, f]]]).sum();
            for k in 0..K {
                let (mut sum, mut squares) = (0.0, 0.0);
                for f in 0..F {
                    let v = embedding[[ids[[row, f]], k]];
                    sum += v;
                    squares += v * v;
                }
                logit += 0.5 * (sum * sum - squares);
            }
            chance[row] = logit.sigmoid();
        }
    }

    /// Picks results one by one, trading relevance against likeness to those already picked.
    fn diversify<N, K>(relevance: &Buffer<f32, N>, likeness: &Buffer<f32, N, N>, picks: &mut Buffer<u32, K>) {
        let mut penalty = alloc::<f32>([N]);
        for k in 0..K {
            let best = (0..N).map(|i| 0.7 * relevance[i] - 0.3 * penalty[i]).argmax();
            picks[k] = best as u32;
            penalty.compute(|i| penalty[i].max(likeness[[best, i]]));
            penalty[best] = f32::INFINITY;
        }
    }
}

fn rust_distances(table: &[f32], codes: &[u8], distance: &mut [f32]) {
    let tables = table.as_chunks::<256>().0;
    for (out, code) in distance.iter_mut().zip(codes.chunks_exact(tables.len())) {
        *out = tables.iter().zip(code).map(|(t, &c)| t[c as usize]).sum();
    }
}

fn rust_chances(ids: &[u32], linear: &[f32], embedding: &[f32], chance: &mut [f32]) {
    let (fields, rank) = (ids.len() / chance.len(), embedding.len() / linear.len());
    let (mut sums, mut squares) = (vec![0.0_f32; rank], vec![0.0_f32; rank]);
    for (out, ids) in chance.iter_mut().zip(ids.chunks_exact(fields)) {
        let mut logit = 0.0;
        sums.fill(0.0);
        squares.fill(0.0);
        for &id in ids {
            logit += linear[id as usize];
            let vector = &embedding[id as usize * rank..][..rank];
            for ((sum, square), v) in sums.iter_mut().zip(&mut squares).zip(vector) {
                *sum += v;
                *square += v * v;
            }
        }
        let pairs: f32 = sums.iter().zip(&squares).map(|(s, q)| s * s - q).sum();
        *out = 1.0 / (1.0 + (-logit - 0.5 * pairs).exp());
    }
}

fn rust_diversify(relevance: &[f32], likeness: &[f32], picks: &mut [u32]) {
    let mut penalty = vec![0.0_f32; relevance.len()];
    for pick in picks {
        let (mut best, mut highest) = (0, f32::NEG_INFINITY);
        for (i, (r, p)) in relevance.iter().zip(&penalty).enumerate() {
            let score = 0.7 * r - 0.3 * p;
            if score > highest {
                (best, highest) = (i, score);
            }
        }
        *pick = best as u32;
        for (p, &like) in penalty.iter_mut().zip(&likeness[best * relevance.len()..]) {
            *p = p.max(like);
        }
        penalty[best] = f32::INFINITY;
    }
}

pub fn run(bench: &mut Bench) {
    let (n, mut doc) = (bench.size(30_000), 0);
    let docs = random(1, n, |rng| {
        doc += rng.u32(1..8);
        doc
    });
    let counts = random(2, n, |rng| rng.u8(1..12));
    let lengths = random(3, doc as usize + 1, |rng| rng.u16(20..2000));
    let case = bench.case("bm25_scores", vec![0.0_f32; lengths.len()]);
    race!(case, |scores| bm25_scores(
        2.3_f32, 1010.0_f32, &docs, &counts, &lengths, scores
    ));

    let (page, queries) = (bench.size(10), bench.size(3000));
    let grades = random(4, page * queries, |rng| rng.u8(..5));
    let case = bench.case("mean_dcg", ()).within(1e-10);
    race!(case, |_| mean_dcg(page, &grades));

    let (n, length) = (bench.size(100), bench.size(200));
    let words = random(5, n * length, |rng| rng.u64(..));
    let case = bench.case("simhash", vec![0_u64; n]);
    race!(case, |prints| simhash(&words, prints));

    let (rank, n) = (bench.size(32), bench.size(8000));
    let (users, items) = (bench.size(2000), bench.size(800));
    let who = random(6, n, |rng| rng.u32(..users as u32));
    let what = random(7, n, |rng| rng.u32(..items as u32));
    let stars = random(8, n, |rng| rng.u8(1..=5) as f32);
    let factors = (f32s(9, [users * rank]), f32s(10, [items * rank]));
    let case = bench.case("factorize_ratings", factors).within(1e-4);
    race!(case, |(p, q)| factorize_ratings(
        rank, &who, &what, &stars, p, q
    ));

    let (n, bidders) = (bench.size(4000), bench.size(20));
    let floors = random(11, n, |rng| rng.u32(100..5000));
    let bids = random(12, n * bidders, |rng| rng.u32(..5000));
    let case = bench.case("second_price", (vec![0_i32; n], vec![0_u32; n]));
    race!(case, |(winner, price)| second_price(
        &floors, &bids, winner, price
    ));

    let (n, parts) = (bench.size(20_000), bench.size(16));
    let table = Array::random(13, [parts, 256], |rng| rng.f32());
    let codes = bytes(14, [n, parts]);
    race!(
        bench
            .case("quantized_distances", Array::zeros([n]))
            .within(1e-5),
        |distance| quantized_distances(&table, &codes, distance),
        |distance| rust_distances(&table, &codes, distance),
    );

    let (n, fields) = (bench.size(1000), bench.size(26));
    let (values, rank) = (bench.size(10_000), bench.size(16));
    let ids = Array::random(15, [n, fields], |rng| rng.u32(..values as u32));
    let linear = random(16, values, |rng| 0.4 * rng.f32() - 0.2);
    let embedding = Array::random(17, [values, rank], |rng| 0.2 * rng.f32() - 0.1);
    race!(
        bench.case("click_chances", Array::zeros([n])).within(1e-4),
        |chance| click_chances(&ids, &linear, &embedding, chance),
        |chance| rust_chances(&ids, &linear, &embedding, chance),
    );

    let (n, k) = (bench.size(600), bench.size(60));
    let (relevance, likeness) = (f32s(18, [n]), f32s(19, [n, n]));
    race!(
        bench.case("diversify", Array::zeros([k.min(n)])),
        |picks| diversify(&relevance, &likeness, picks),
        |picks| rust_diversify(&relevance, &likeness, picks),
    );
}
