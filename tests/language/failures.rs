//! Where Rust panics, a kernel gives an error, even if the operand at fault cannot change the value.

use std::panic::catch_unwind;

use tir::schedule::Schedule;
use tir::{ErrorKind, Target};

const X: &[i32] = &[3, 1, 4, 1, 5];

/// Each body is a function of `x: &[i32]` and `k: usize`, which must panic for some `k` and not for all.
macro_rules! fails_as_rust {
    (|$x:ident, $k:ident| $($name:ident: $body:block)+) => {
        tir::tir! {
            #[private]
            fn ignore(_value: i32) -> i32 { 1 }

            $(fn $name($x: &[i32], $k: usize) -> i32 $body)+
        }

        #[allow(unused, clippy::all)]
        mod fails_as_rust {
            use super::*;

            fn ignore(_value: i32) -> i32 { 1 }

            $(
                #[test]
                fn $name() -> tir::Result<()> {
                    fn rust($x: &[i32], $k: usize) -> i32 $body
                    let written = Schedule::new(super::$name::ir());
                    let interpreted = super::$name::compile(&written, Target::interpreter())?;
                    let compiled = super::$name::compile(&written, Target::host())?;
                    agree(rust, [&|x, k| interpreted.call(x, k), &|x, k| compiled.call(x, k), &super::$name]);
                    Ok(())
                }
            )+
        }
    };
}

type Call<'a> = &'a dyn Fn(&[i32], usize) -> tir::Result<i32>;

/// The first plain calls have their sizes fixed, so the values of `k` that fail most often come first.
#[track_caller]
fn agree(rust: fn(&[i32], usize) -> i32, kernels: [Call; 3]) {
    let outcomes = [5, 0, 9, 1, 2, 4].map(|k| (k, catch_unwind(|| rust(X, k)).ok()));
    let fails = outcomes.map(|(_, wanted)| wanted.is_none());
    assert!(fails.contains(&true) && fails.contains(&false));
    for (way, kernel) in ["interpreted", "as written", "plain"].iter().zip(kernels) {
        for (k, wanted) in outcomes {
            let found = kernel(X, k).map_err(|error| error.kind());
            assert_eq!(found, wanted.ok_or(ErrorKind::Fault), "{way}, k = {k}");
        }
    }
}

fails_as_rust! { |x, k|
    times_zero: { x[k].abs() * 0 }
    times_zero_in_a_loop: { let mut s = 0; for i in 0..k { s += x[i + 1] * 0; } s }
    and_zero: { x[k] & 0 }
    power_zero: { x[k].pow(0) }
    float_power_zero: { (x[k] as f32).powi(0) as i32 }
    over_itself: { let n = x[k.min(5)..].len(); n.div_ceil(n) as i32 }
    counter_over_itself: { (k.min(1)..3).map(|i| (i / i) as i32).sum() }
    zero_over: { (0 / k) as i32 }
    quotient_less_itself: { (x.len() / k - x.len() / k) as i32 }
    equal_to_itself: { (x[k] == x[k]) as i32 }
    within_its_type: { ((x[k] as u8 as i32) < 256) as i32 }
    below_a_huge_size: { ((x[k] as u8 as usize) < !k) as i32 + (!k <= x[k] as u8 as usize) as i32 }
    quotient_below_a_huge_size: { (x.len() / k < !k) as i32 }
    and_false: { (x[k] > 0 && false) as i32 }
    equal_arms: { if x[k] > 0 { 1 } else { 1 } }
    empty_arms: { if x[k] > 0 {} 1 }
    empty_loop: { for _ in 0..x[k] {} 1 }
    sure_assertion: { assert!(x[k] <= i32::MAX); 1 }
    stored_to_itself: { let mut t = [1; 5]; t[k] += 0; t[0] }
    never_read: { let mut t = [1; 5]; t[k] = 2; 1 }
    unnamed: { let _ = x[k]; 1 }
    unused_name: { let _value = x[k]; 1 }
    statement: { x[k]; 1 }
    unused_reference: { let _ = &x[k]; 1 }
    other_field: { (x[k], 1).1 }
    unused_by_a_closure: { let one = |_| 1; one(x[k]) }
    unused_by_a_helper: { ignore(x[k]) }
    unused_quotient: { (0..2).map(|i| 10 / (i + k)).map(|_quotient| 1).sum() }
    counted: { (0..k).map(|i| x[i + 1]).count() as i32 }
    skipped: { (0..2).map(|i| x[k * (1 - i)]).skip(1).sum() }
    upper_bound_of_a_clamp: { (-9.0_f32).clamp(0.0, x[k] as f32) as i32 }
    end_of_a_range: { (0.0..x[k] as f32).contains(&-1.0) as i32 }
    slice_past_the_end: { x[k + 2..].iter().sum() }
    slice_in_a_for: { let mut s = 0; for v in &x[k..] { s += *v; } s }
    empty_slice_past_the_end: { x[k..k + k / 10].iter().sum() }
    reversed_slice: { x[3..k.min(5)].iter().sum() }
    length_of_a_reversed_slice: { x[3..k].len() as i32 }
    slice_between_data: { x[x[0] as usize..k.min(5)].len() as i32 }
    filled_slice: { let mut t = [1; 5]; t[k..].fill(2); t[4] }
}
