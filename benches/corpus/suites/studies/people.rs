//! Econometrics, surveys and psychometrics.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f64s, random};

same_tokens! {
    // The long-run variance of residuals, with the weights of Newey and West.
    fn newey_west(lags: usize, e: &[f64]) -> f64 {
        let n = e.len();
        let mut total: f64 = e.iter().map(|x| x * x).sum();
        for lag in 1..=lags {
            let weight = 1.0 - lag as f64 / (lags + 1) as f64;
            total += 2.0 * weight * (lag..n).map(|t| e[t] * e[t - lag]).sum::<f64>();
        }
        total / n as f64
    }

    // Takes each firm's mean from its rows of an unbalanced panel.
    fn demean_panel(starts: &[u32], y: &mut [f64]) {
        for firm in 0..starts.len() - 1 {
            let rows = &mut y[starts[firm] as usize..starts[firm + 1] as usize];
            let mean = rows.iter().sum::<f64>() / rows.len() as f64;
            for value in rows.iter_mut() {
                *value -= mean;
            }
        }
    }

    // The Gini coefficient of sorted incomes with survey weights.
    fn weighted_gini(income: &[f64], weight: &[f64]) -> f64 {
        let (mut people, mut earned, mut area) = (0.0, 0.0, 0.0);
        for (&x, &w) in income.iter().zip(weight) {
            area += w * (earned + w * x / 2.0);
            earned += w * x;
            people += w;
        }
        1.0 - 2.0 * area / (people * earned)
    }

    // Rakes survey weights until each question's answers match the census.
    fn rake_weights(questions: usize, answers: &[u8], census: &[f64], weight: &mut [f64]) {
        for _ in 0..5 {
            for q in 0..questions {
                let mut totals = [0.0; 8];
                for i in 0..weight.len() {
                    totals[answers[i * questions + q] as usize] += weight[i];
                }
                for i in 0..weight.len() {
                    let answer = answers[i * questions + q] as usize;
                    weight[i] *= census[q * 8 + answer] / totals[answer];
                }
            }
        }
    }

    // The means of samples drawn with replacement, by a xorshift generator.
    fn bootstrap_means(seed: u64, x: &[f64], means: &mut [f64]) {
        let mut state = seed;
        for mean in means.iter_mut() {
            let mut sum = 0.0;
            for _ in 0..x.len() {
                state ^= state << 13;
                state ^= state >> 7;
                state ^= state << 17;
                sum += x[(state % x.len() as u64) as usize];
            }
            *mean = sum / x.len() as f64;
        }
    }

    // Each candidate's ability under a two-parameter logistic model, by Newton's method.
    fn estimate_abilities(slope: &[f32], difficulty: &[f32], correct: &[u8], ability: &mut [f32]) {
        let items = slope.len();
        for person in 0..ability.len() {
            let mut theta = 0.0_f32;
            for _ in 0..5 {
                let (mut score, mut information) = (-theta, 1.0);
                for j in 0..items {
                    let p = 1.0 / (1.0 + (-slope[j] * (theta - difficulty[j])).exp());
                    score += slope[j] * (correct[person * items + j] as f32 - p);
                    information += slope[j] * slope[j] * p * (1.0 - p);
                }
                theta += score / information;
            }
            ability[person] = theta;
        }
    }
}

tir::tir! {
    /// The log-likelihood of travellers' choices, under a conditional logit model.
    fn choice_likelihood<N, A, K>(x: &Buffer<f64, N, A, K>, beta: &Buffer<f64, K>, chosen: &Buffer<u8, N>) -> f64 {
        let utility = compute([N, A], |n, a| (0..K).map(|k| x[[n, a, k]] * beta[k]).sum());
        (0..N)
            .map(|n| utility[[n, chosen[n]]] - (0..A).map(|a| utility[[n, a]].exp()).sum::<f64>().ln())
            .sum()
    }

    /// The weighted table of answers to two questions. A negative answer is a refusal.
    fn cross_tabulate<N, R, C>(first: &Buffer<i8, N>, second: &Buffer<i8, N>, weight: &Buffer<f32, N>, table: &mut Buffer<f32, R, C>) {
        table.fill(0.0);
        for i in 0..N {
            if first[i] >= 0 && second[i] >= 0 {
                table[[first[i], second[i]]] += weight[i];
            }
        }
    }

    /// Cronbach's alpha of a questionnaire.
    fn cronbach_alpha<N, K>(answers: &Buffer<u8, N, K>) -> f64 {
        let mean = compute([K], |k| (0..N).map(|i| answers[[i, k]] as f64).sum::<f64>() / N as f64);
        let of_items: f64 = grid(N, K).map(|(i, k)| (answers[[i, k]] as f64 - mean[k]).powi(2)).sum();
        let of_totals: f64 = (0..N)
            .map(|i| (0..K).map(|k| answers[[i, k]] as f64 - mean[k]).sum::<f64>().powi(2))
            .sum();
        K as f64 / (K - 1) as f64 * (1.0 - of_items / of_totals)
    }
}

fn rust_likelihood(x: &[f64], beta: &[f64], chosen: &[u8]) -> f64 {
    let mut total = 0.0;
    for (options, &choice) in x.chunks_exact(x.len() / chosen.len()).zip(chosen) {
        let mut sum = 0.0;
        for (a, option) in options.chunks_exact(beta.len()).enumerate() {
            let utility: f64 = option.iter().zip(beta).map(|(x, b)| x * b).sum();
            sum += utility.exp();
            if a == choice as usize {
                total += utility;
            }
        }
        total -= sum.ln();
    }
    total
}

fn rust_tabulate(columns: usize, first: &[i8], second: &[i8], weight: &[f32], table: &mut [f32]) {
    table.fill(0.0);
    for ((&a, &b), w) in first.iter().zip(second).zip(weight) {
        if a >= 0 && b >= 0 {
            table[a as usize * columns + b as usize] += w;
        }
    }
}

fn rust_alpha(items: usize, answers: &[u8]) -> f64 {
    let mut mean = vec![0.0; items];
    for row in answers.chunks_exact(items) {
        for (sum, &answer) in mean.iter_mut().zip(row) {
            *sum += answer as f64;
        }
    }
    let people = (answers.len() / items) as f64;
    mean.iter_mut().for_each(|sum| *sum /= people);
    let (mut of_items, mut of_totals) = (0.0, 0.0);
    for row in answers.chunks_exact(items) {
        let mut total = 0.0;
        for (&answer, mean) in row.iter().zip(&mean) {
            let deviation = answer as f64 - mean;
            of_items += deviation * deviation;
            total += deviation;
        }
        of_totals += total * total;
    }
    items as f64 / (items - 1) as f64 * (1.0 - of_items / of_totals)
}

pub fn run(bench: &mut Bench) {
    let (n, lags) = (bench.size(10_000), bench.size(24));
    let residuals = f64s(1, [n]);
    let case = bench.case("newey_west", ()).within(1e-10);
    race!(case, |_| newey_west(lags, &residuals));

    let (firms, mut rows) = (bench.size(5000), 0);
    let mut starts = random(2, firms, |rng| {
        rows += rng.u32(2..30);
        rows
    });
    starts.insert(0, 0);
    let case = bench.case("demean_panel", f64s(3, [rows as usize]));
    race!(case.within(1e-12), |y| demean_panel(&starts, y));

    let n = bench.size(60_000) + 1;
    let mut income = random(4, n, |rng| 1e4 * (3.0 * rng.f64()).exp());
    income.sort_by(f64::total_cmp);
    let weight = random(5, n, |rng| 0.5 + rng.f64());
    let case = bench.case("weighted_gini", ()).within(1e-9);
    race!(case, |_| weighted_gini(&income, &weight));

    let (n, questions) = (bench.size(4000), bench.size(6));
    let answers = random(6, n * questions, |rng| rng.u8(..8));
    let census = random(7, 8 * questions, |rng| 400.0 + 200.0 * rng.f64());
    let case = bench.case("rake_weights", vec![1.0_f64; n]).within(1e-10);
    race!(case, |weight| rake_weights(
        questions, &answers, &census, weight
    ));

    let (n, draws) = (bench.size(500), bench.size(200));
    let x = random(8, n, |rng| rng.f64());
    let case = bench.case("bootstrap_means", vec![0.0_f64; draws]);
    race!(case.within(1e-12), |means| bootstrap_means(
        0x9e37_79b9_u64,
        &x,
        means
    ));

    let (n, items) = (bench.size(400), bench.size(60));
    let slope = random(9, items, |rng| 0.5 + rng.f32());
    let difficulty = random(10, items, |rng| 4.0 * rng.f32() - 2.0);
    let correct = random(11, n * items, |rng| (rng.f32() < 0.65) as u8);
    let case = bench.case("estimate_abilities", vec![0.0_f32; n]);
    race!(case.within(1e-4), |ability| estimate_abilities(
        &slope,
        &difficulty,
        &correct,
        ability
    ));

    let (n, options, k) = (bench.size(3000), bench.size(4) + 1, bench.size(8));
    let (x, beta) = (f64s(12, [n, options, k]), f64s(13, [k]));
    let chosen = random(14, n, |rng| rng.u8(..options as u8));
    race!(
        bench.case("choice_likelihood", ()).within(1e-10),
        |_| choice_likelihood(&x, &beta, &chosen),
        |_| rust_likelihood(&x, &beta, &chosen),
    );

    let (n, rows, columns) = (bench.size(50_000), bench.size(12), bench.size(7));
    let first = random(15, n, |rng| rng.i8(-1..rows as i8));
    let second = random(16, n, |rng| rng.i8(-1..columns as i8));
    let weight = random(17, n, |rng| 0.5 + rng.f32());
    race!(
        bench
            .case("cross_tabulate", Array::zeros([rows, columns]))
            .within(1e-5),
        |table| cross_tabulate(&first, &second, &weight, table),
        |table| rust_tabulate(columns, &first, &second, &weight, table),
    );

    let (n, items) = (bench.size(3000) + 4, bench.size(39) + 1);
    let noise = random(18, n * items, |rng| rng.u8(1..=3));
    let leaning = (noise.iter().enumerate()).map(|(at, x)| x + (at / items % 3) as u8);
    let answers = Array::new([n, items], leaning.collect());
    race!(
        bench.case("cronbach_alpha", ()).within(1e-8),
        |_| cronbach_alpha(&answers),
        |_| rust_alpha(items, &answers),
    );
}
