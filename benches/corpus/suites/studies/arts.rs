//! Linguistics, music analysis and typography.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f32s, random};

same_tokens! {
    #[private]
    fn is_vowel(letter: u8) -> bool {
        match letter | 0x20 {
            b'a' | b'e' | b'i' | b'o' | b'u' | b'y' => true,
            _ => false,
        }
    }

    // Flesch's reading ease of a text, counting each run of vowels as a syllable.
    fn reading_ease(text: &[u8]) -> f64 {
        let (mut sentences, mut words, mut syllables) = (1_u32, 1_u32, 0_u32);
        let mut previous = b' ';
        for &c in text {
            if c == b'.' || c == b'?' || c == b'!' {
                sentences += 1;
            } else if c == b' ' && previous != b' ' {
                words += 1;
            } else if is_vowel(c) && !is_vowel(previous) {
                syllables += 1;
            }
            previous = c;
        }
        206.835 - 1.015 * words as f64 / sentences as f64 - 84.6 * syllables as f64 / words as f64
    }

    // The perplexity of a text under a bigram model with add-one smoothing.
    fn bigram_perplexity(tokens: &[u16], singles: &[u32], pairs: &[u32]) -> f64 {
        let v = singles.len();
        let mut bits = 0.0;
        for i in 1..tokens.len() {
            let (a, b) = (tokens[i - 1] as usize, tokens[i] as usize);
            bits -= ((pairs[a * v + b] + 1) as f64 / (singles[a] as f64 + v as f64)).log2();
        }
        (bits / tokens.len() as f64).exp2()
    }

    // YIN's normalized difference of a frame of sound at each lag, for finding its pitch.
    fn yin_difference(frame: &[f32], difference: &mut [f32]) {
        let window = frame.len() - difference.len();
        let mut running = 0.0;
        difference[0] = 1.0;
        for lag in 1..difference.len() {
            let d: f32 = (0..window).map(|j| (frame[j] - frame[j + lag]).powi(2)).sum();
            running += d;
            difference[lag] = d * lag as f32 / running;
        }
    }

    // Folds the spectrum of each frame into twelve pitch classes, with the strongest at 1.
    fn fold_chroma(class: &[u8], spectra: &[f32], chroma: &mut [f32]) {
        let bins = class.len();
        for frame in 0..chroma.len() / 12 {
            let out = &mut chroma[12 * frame..12 * frame + 12];
            out.fill(0.0);
            for bin in 0..bins {
                out[class[bin] as usize] += spectra[frame * bins + bin].powi(2);
            }
            let peak = out.iter().fold(1e-9_f32, |peak, &x| peak.max(x));
            out.iter_mut().for_each(|x| *x /= peak);
        }
    }

    // Breaks a paragraph into lines, so that the sum of the squares of their slack is least.
    fn break_lines(measure: i64, space: i64, widths: &[u16], cost: &mut [i64], line_start: &mut [u32]) {
        cost[0] = 0;
        for end in 1..=widths.len() {
            cost[end] = i64::MAX;
            let mut width = -space;
            for start in (0..end).rev() {
                width += widths[start] as i64 + space;
                if width > measure {
                    break;
                }
                let total = cost[start] + (measure - width).pow(2);
                if total < cost[end] {
                    cost[end] = total;
                    line_start[end] = start as u32;
                }
            }
        }
    }

    // The position of each glyph of a run, in 64ths of a pixel, with kerning by classes.
    fn place_glyphs(scale: i32, glyphs: &[u16], advance: &[i16], class: &[u8], kerning: &[i16], x: &mut [i32]) -> i32 {
        let mut pen = 0;
        for i in 0..glyphs.len() {
            let glyph = glyphs[i] as usize;
            if i > 0 {
                let pair = class[glyphs[i - 1] as usize] as usize * 32 + class[glyph] as usize;
                pen += (kerning[pair] as i32 * scale + 0x8000) >> 16;
            }
            x[i] = pen;
            pen += (advance[glyph] as i32 * scale + 0x8000) >> 16;
        }
        pen
    }
}

tir::tir! {
    /// The positive pointwise mutual information of each word with each context.
    fn word_associations<W, C>(counts: &Buffer<f32, W, C>, pmi: &mut Buffer<f32, W, C>) {
        let of_word = compute([W], |w| (0..C).map(|c| counts[[w, c]]).sum());
        let of_context = compute([C], |c| (0..W).map(|w| counts[[w, c]]).sum());
        let total: f32 = of_word.iter().sum();
        pmi.compute(|w, c| {
            if counts[[w, c]] > 0.0 {
                (counts[[w, c]] * total / (of_word[w] * of_context[c])).log2().max(0.0)
            } else {
                0.0
            }
        });
    }

    /// The cost of aligning a performance with its score, by dynamic time warping of their chroma.
    fn align_performance<M, N>(score: &Buffer<f32, M, 12>, played: &Buffer<f32, N, 12>) -> f32 {
        let mut cost = alloc::<f32>([M + 1, N + 1]);
        cost.fill(f32::INFINITY);
        cost[[0, 0]] = 0.0;
        for (i, j) in grid(M, N) {
            let distance: f32 = (0..12).map(|k| (score[[i, k]] - played[[j, k]]).abs()).sum();
            cost[[i + 1, j + 1]] = distance + cost[[i, j]].min(cost[[i, j + 1]]).min(cost[[i + 1, j]]);
        }
        cost[[M, N]]
    }

    /// The outline of a variable font's glyphs, from the default points and each master's deltas.
    fn blend_outlines<M, P>(default: &Buffer<i16, P, 2>, deltas: &Buffer<i16, M, P, 2>, weight: &Buffer<f32, M>, points: &mut Buffer<i16, P, 2>) {
        points.compute(|p, axis| {
            let shift: f32 = (0..M).map(|m| weight[m] * deltas[[m, p, axis]] as f32).sum();
            default[[p, axis]] + shift.round() as i16
        });
    }
}

fn rust_associations(contexts: usize, counts: &[f32], pmi: &mut [f32]) {
    let rows = || counts.chunks_exact(contexts);
    let of_word: Vec<f32> = rows().map(|row| row.iter().sum()).collect();
    let mut of_context = vec![0.0_f32; contexts];
    for row in rows() {
        of_context
            .iter_mut()
            .zip(row)
            .for_each(|(sum, n)| *sum += n);
    }
    let total: f32 = of_word.iter().sum();
    for ((out, row), word) in pmi.chunks_exact_mut(contexts).zip(rows()).zip(of_word) {
        for ((out, &n), context) in out.iter_mut().zip(row).zip(&of_context) {
            *out = if n > 0.0 {
                (n * total / (word * context)).log2().max(0.0)
            } else {
                0.0
            };
        }
    }
}

fn rust_align(score: &[f32], played: &[f32]) -> f32 {
    let (score, played) = (score.as_chunks::<12>().0, played.as_chunks::<12>().0);
    let w = played.len() + 1;
    let mut cost = vec![f32::INFINITY; (score.len() + 1) * w];
    cost[0] = 0.0;
    for (i, a) in score.iter().enumerate() {
        let (above, row) = cost[i * w..].split_at_mut(w);
        for (j, b) in played.iter().enumerate() {
            let distance: f32 = a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum();
            row[j + 1] = distance + above[j].min(above[j + 1]).min(row[j]);
        }
    }
    cost[cost.len() - 1]
}

fn rust_outlines(default: &[i16], deltas: &[i16], weight: &[f32], points: &mut [i16]) {
    let mut shift = vec![0.0_f32; default.len()];
    for (master, w) in deltas.chunks_exact(default.len()).zip(weight) {
        for (sum, &delta) in shift.iter_mut().zip(master) {
            *sum += w * delta as f32;
        }
    }
    for ((out, point), shift) in points.iter_mut().zip(default).zip(shift) {
        *out = point + shift.round() as i16;
    }
}

pub fn run(bench: &mut Bench) {
    let letters = b"eeeeetttaaaoooiiinnnssshhrrddllcumwfgypbvkTA          ,.";
    let text = random(1, bench.size(80_000), |rng| {
        letters[rng.usize(..letters.len())]
    });
    race!(bench.case("reading_ease", ()), |_| reading_ease(&text));

    let (n, v) = (bench.size(40_000), bench.size(500));
    let tokens = random(2, n, |rng| (v as f64 * rng.f64().powi(3)) as u16);
    let pairs = random(3, v * v, |rng| rng.u32(..20));
    let singles: Vec<u32> = pairs.chunks(v).map(|row| row.iter().sum()).collect();
    let case = bench.case("bigram_perplexity", ()).within(1e-9);
    race!(case, |_| bigram_perplexity(&tokens, &singles, &pairs));

    let (window, lags) = (bench.size(1024), bench.size(512));
    let frame = f32s(4, [window + lags]);
    let case = bench.case("yin_difference", vec![0.0_f32; lags]);
    race!(case.within(1e-4), |difference| yin_difference(
        &frame, difference
    ));

    let (frames, bins) = (bench.size(100), bench.size(1024));
    let semitone = |bin: usize| (12.0 * (bin as f32).log2()).round() as u8 % 12;
    let class: Vec<u8> = (1..=bins).map(semitone).collect();
    let spectra = f32s(5, [frames * bins]);
    let case = bench.case("fold_chroma", vec![0.0_f32; 12 * frames]);
    race!(case.within(1e-5), |chroma| fold_chroma(
        &class, &spectra, chroma
    ));

    let n = bench.size(5000);
    let widths = random(6, n, |rng| rng.u16(8..90));
    let case = bench.case("break_lines", (vec![0_i64; n + 1], vec![0_u32; n + 1]));
    race!(case, |(cost, start)| break_lines(
        640_i64, 5_i64, &widths, cost, start
    ));

    let (n, font) = (bench.size(30_000), bench.size(600));
    let glyphs = random(7, n, |rng| rng.u16(..font as u16));
    let advance = random(8, font, |rng| rng.i16(400..1800));
    let class = random(9, font, |rng| rng.u8(..32));
    let kerning = random(10, 32 * 32, |rng| rng.i16(-120..40));
    let case = bench.case("place_glyphs", vec![0_i32; n]);
    race!(case, |x| place_glyphs(
        28_672_i32, &glyphs, &advance, &class, &kerning, x
    ));

    let (words, contexts) = (bench.size(400), bench.size(300));
    let counts = Array::random(11, [words, contexts], |rng| {
        (40.0 * rng.f32().powi(6)).floor()
    });
    race!(
        bench
            .case("word_associations", Array::zeros([words, contexts]))
            .within(1e-5),
        |pmi| word_associations(&counts, pmi),
        |pmi| rust_associations(contexts, &counts, pmi),
    );

    let (m, n) = (bench.size(250), bench.size(300));
    let (score, played) = (f32s(12, [m, 12]), f32s(13, [n, 12]));
    race!(
        bench.case("align_performance", ()).within(1e-5),
        |_| align_performance(&score, &played),
        |_| rust_align(&score, &played),
    );

    let (masters, n) = (bench.size(8), bench.size(15_000));
    let default = Array::random(14, [n, 2], |rng| rng.i16(-400..1800));
    let deltas = Array::random(15, [masters, n, 2], |rng| rng.i16(-150..150));
    let weight = random(16, masters, |rng| rng.u8(..) as f32 / 256.0);
    race!(
        bench.case("blend_outlines", Array::zeros([n, 2])),
        |points| blend_outlines(&default, &deltas, &weight, points),
        |points| rust_outlines(&default, &deltas, &weight, points),
    );
}
