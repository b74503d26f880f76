//! Narrow integers under the automatic schedule, on values from all of their range.

use tir::ir::Number;
use tir::schedule::Schedule;
use tir::{Kernel, Target, syntax};
use tir_core::interp::{Array, Value};
use tir_core::lower::{Options, lower};
use tir_testing::{Layout, Tolerance, run};

use crate::tiers;

/// Checks `source` with these `sizes` against its plain loops, and gives its schedule and lowered form for AVX2.
#[track_caller]
fn check(source: &str, sizes: &[(&str, i64)]) -> [String; 2] {
    let mut fixed = Schedule::new(syntax::parse(source).unwrap());
    fixed.specialize(sizes).unwrap();
    let (func, mut rng) = (fixed.func().unwrap().clone(), fastrand::Rng::with_seed(5));
    let plain = Kernel::compile(&fixed, Target::baseline()).unwrap();
    let scheduled = |target: Target| {
        let mut schedule = fixed.clone();
        schedule.auto(&target.with_threads(1).machine()).unwrap();
        schedule
    };
    let kernels =
        Vec::from_iter(tiers().map(|it| (it, Kernel::compile(&scheduled(it), it).unwrap())));
    // Random bits, and then the ends of each type, at which sums would saturate.
    for end in [None, Some(0), Some(1)] {
        let array = |buffer: &tir::ir::Buffer| {
            let shape = Vec::from_iter(buffer.const_shape().unwrap().iter().map(|&it| it as usize));
            let ends: [i128; 2] = buffer.elem.int_range().unwrap().into();
            Value::from(Array::from_fn(buffer.elem, shape, |_| match end {
                None => Number::from_bits(rng.u64(..), buffer.elem),
                Some(end) => Number::from_int(ends[end], buffer.elem),
            }))
        };
        let args = Vec::from_iter(func.buffers().map(array));
        let wanted = run(&plain, &args, &[], Layout::Dense).unwrap();
        for (target, kernel) in &kernels {
            let found = run(kernel, &args, &[], Layout::Dense).unwrap();
            if let Err(difference) = Tolerance::Bits.compare(&func, &found, &wanted) {
                panic!("{source} on {target} with {sizes:?}: {difference}");
            }
        }
    }
    let schedule = scheduled(Target::avx2());
    let lowered = lower(
        schedule.module(),
        "f",
        &Options::new(Target::avx2().machine()),
    )
    .unwrap();
    [schedule.to_string(), lowered.module.to_string()]
}

#[test]
fn products_of_any_factors_that_fit_words_take_two_steps_at_once() {
    for (a, b, term) in [
        ("u8", "i8", "a[[i, k]] as i32 * b[[k, j]] as i32"),
        ("i8", "i8", "b[[k, j]] as i32 * a[[i, k]] as i32"),
        ("i16", "i16", "a[[i, k]] as i32 * b[[k, j]] as i32"),
        (
            "u8",
            "u8",
            "(a[[i, k]] as i32 - 128) * (b[[k, j]] as i32 - zeros[j] as i32)",
        ),
        (
            "i8",
            "u8",
            "a[[i, k]] as i32 * ((b[[k, j]] >> 4) as i32 - 8)",
        ),
    ] {
        let source = format!(
            "fn f<M, N, K>(a: &Buffer<{a}, M, K>, b: &Buffer<{b}, K, N>, zeros: &Buffer<u8, N>, c: &mut Buffer<i32, M, N>) {{
                c.compute(|i, j| (0..K).map(|k| {term}).sum());
            }}"
        );
        check(&source, &[("M", 13), ("N", 77), ("K", 23)]);
        let [schedule, lowered] = check(&source, &[("M", 26), ("N", 83), ("K", 40)]);
        assert!(lowered.contains("terms"), "{schedule}");
    }
}

#[test]
fn filters_of_samples_take_two_taps_at_once() {
    let source = "fn f<N, K>(x: &Buffer<i16, {N + K - 1}>, h: &Buffer<i16, K>, y: &mut Buffer<i16, N>) {
        y.compute(|i| ((0..K).map(|k| h[k] as i32 * x[i + k] as i32).sum::<i32>() >> 15).clamp(-32768, 32767) as i16);
    }";
    check(source, &[("N", 301), ("K", 31)]);
    let [schedule, lowered] = check(source, &[("N", 301), ("K", 32)]);
    assert!(lowered.contains("terms"), "{schedule}");
}

#[test]
fn temporaries_are_as_narrow_as_their_values() {
    for (weights, narrowest) in [("1, 4, 6, 4, 1", "u16"), ("1, 4, 7, 4, 1", "u32")] {
        let source = format!(
            "fn f<H, W>(x: &Buffer<u8, {{H + 4}}, {{W + 4}}>, y: &mut Buffer<u64, H, W>) {{
                const TAPS: [u64; 5] = [{weights}];
                let v = compute([H, W + 4], |i, j| (0..5).map(|k| TAPS[k] * x[[i + k, j]] as u64).sum::<u64>());
                let w = compute([H, W], |i, j| (0..5).map(|k| TAPS[k] * v[[i, j + k]]).sum::<u64>());
                y.compute(|i, j| w[[i, j]] + 1);
            }}"
        );
        let [schedule, _] = check(&source, &[("H", 5), ("W", 131)]);
        assert!(
            schedule.contains(&format!("w = alloc::<{narrowest}>")),
            "{schedule}"
        );
    }
    // It is added to in every round.
    let growing = "fn f(x: &Buffer<u8, 40>, y: &mut Buffer<u32, 40>) {
        let mut t = compute([40], |i| x[i] as u32);
        for _ in 0..20 { for i in 0..40 { t[i] += t[i] + 1; } }
        y.compute(|i| t[i]);
    }";
    let mut schedule = Schedule::new(syntax::parse(growing).unwrap());
    assert!(schedule.narrow_temporaries().is_err(), "{schedule}");
}

#[test]
fn a_search_is_vectorised_around_a_short_sum() {
    let source = "fn f<N>(codes: &Buffer<u64, N, 4>, query: &Buffer<u64, 4>) -> i64 {
        (0..N).map(|i| (0..4).map(|w| (codes[[i, w]] ^ query[w]).count_ones()).sum::<u32>()).argmin()
    }";
    check(source, &[("N", 1003)]);
    let mut schedule = Schedule::new(syntax::parse(source).unwrap());
    let machine = tir::Machine::cpu(64);
    schedule.auto(&machine).unwrap();
    let lowered = lower(schedule.module(), "f", &Options::new(machine)).unwrap();
    assert!(
        lowered.notes.iter().any(|note| note.lanes > 4),
        "{}",
        lowered.module
    );
}
