//! The normal form. Each program runs before and after, on data that tells the two apart if anything can.

mod branches;
mod helpers;
mod indices;
mod loops;
mod random;
mod scalars;

use tir_core::ext::*;
use tir_core::ir::{Module, Number, Param, Scalar, verify};
use tir_core::schedule::Schedule;
use tir_core::syntax::parse;
use tir_testing::rewrites::SIZES;
use tir_testing::{Tolerance, arguments, interpret, sizes_in_order};

/// Floats with ties, both zeros, and sums that depend on their order.
const FLOATS: [f64; 10] = [0.0, -0.0, -1.0, 0.1, 3e7, -2.5, 1.0, 1.0, f64::NAN, -3e7];

/// Normalises `text`, and checks that it gives the same bits, and fails on the same arguments.
#[track_caller]
fn normal(text: &str) -> Module {
    let (after, has_run) = runs_alike(text).unwrap_or_else(|why| panic!("{why}"));
    assert!(has_run, "the program always fails");
    after
}

/// The normal form of `text` and whether any call of it succeeded, or else how the two differ.
fn runs_alike(text: &str) -> Result<(Module, bool), String> {
    let before = parse(text).map_err(|error| error.to_string())?;
    let mut s = Schedule::new(&before);
    s.normalize().unwrap();
    let (after, func) = (s.module(), before.entry().unwrap());
    verify(after).map_err(|error| format!("{error}\nin:\n{after}"))?;
    let mut has_run = false;
    for (seed, sizes) in (0..6).flat_map(|seed| SIZES.map(|sizes| (seed, sizes))) {
        let (sizes, mut rng) = (sizes_in_order(func, &sizes), fastrand::Rng::with_seed(seed));
        let args = arguments(func, &sizes, |param, ty: Scalar| match param {
            _ if ty.is_float() => FLOATS[rng.usize(..(2 * seed as usize + 2).min(10))].into(),
            Param::Scalar(_) => Number::from([3, 0, 1, -1, 2, i64::MAX][seed as usize]),
            _ => rng.i64(-(seed as i64 % 2)..=4).into(),
        });
        let run = |module| interpret(module, &func.name, &args, &sizes);
        let outcome = match (run(after), run(&before)) {
            (Ok(found), Ok(wanted)) => {
                has_run = true;
                Tolerance::Bits.compare(func, &found, &wanted)
            }
            (Err(_), Err(_)) => Ok(()),
            (Err(error), _) => Err(format!("it now fails: {error}")),
            (_, Err(error)) => Err(format!("it no longer fails: {error}")),
        };
        outcome.map_err(|why| format!("for {sizes:?}, data {seed}: {why}\nin:\n{after}"))?;
    }
    Ok((after.clone(), has_run))
}

/// The entry's normal form as text, on one line.
#[track_caller]
fn normal_text(text: &str) -> String {
    let printed = normal(text).entry().unwrap().to_string();
    printed.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Checks that the normal form of `text` holds each of `wanted`, and none of `unwanted`.
#[track_caller]
fn check(text: &str, wanted: &[&str], unwanted: &[&str]) {
    let found = normal_text(text);
    for part in wanted {
        assert!(found.contains(part), "no `{part}` in:\n{found}");
    }
    for part in unwanted {
        assert!(!found.contains(part), "`{part}` in:\n{found}");
    }
}

/// Checks that all the programs have one normal form.
#[track_caller]
fn alike(texts: &[&str]) {
    let entry = |text| {
        let func = normal(text).entry().unwrap().clone();
        let root = func
            .root()
            .filter(|root| root.allocs.is_empty() && !root.body.holds_block());
        Module::from(root.map_or(func.clone(), |root| func.with_body(root.body.clone())))
    };
    let first = entry(texts[0]);
    for text in &texts[1..] {
        tir_testing::assert_equal(&entry(text), &first);
    }
}

/// A kernel with this body, over floats `q`, `p` and `r`, integers `at` and `out`, and a number `n`.
fn kernel(body: &str) -> String {
    format!(
        "fn f<N, M>(n: i64, flag: bool, q: &Buffer<f32, N>, at: &Buffer<i32, N>, a: &Buffer<f32, N, M>,
            p: &mut Buffer<f32, N>, r: &mut Buffer<f32, N, M>, out: &mut Buffer<i32, N>,
            result: &mut [f32; 4], count: &mut [i64; 4]) {{ {body} }}"
    )
}

/// [`check`] for the body of a [`kernel`].
#[track_caller]
fn gives(body: &str, wanted: &[&str], unwanted: &[&str]) {
    check(&kernel(body), wanted, unwanted);
}

/// [`alike`] for the bodies of [`kernel`]s.
#[track_caller]
fn bodies_alike(bodies: &[&str]) {
    let texts: Vec<String> = bodies.iter().map(|body| kernel(body)).collect();
    alike(&texts.iter().map(String::as_str).collect::<Vec<_>>());
}

/// Checks only that each body keeps its meaning.
#[track_caller]
fn keep_meaning(bodies: &[&str]) {
    bodies.iter().for_each(|body| drop(normal(&kernel(body))));
}

#[test]
fn a_normal_program_stays_as_it_is() {
    let before = parse(&kernel(
        "let peak = compute([N], |i| (0..M).map(|j| a[[i, j]]).max());
        r.compute(|i, j| if j > 0 { a[[i, j - 1]] - peak[i] } else { 0.0 });
        for i in 0..N { let mut s = 0.0; for j in 0..M { s += a[[i, j]]; } p[i] = s; }",
    ))
    .unwrap();
    let mut s = Schedule::new(&before);
    s.normalize().unwrap();
    tir_testing::assert_equal(s.module(), &before);
}

#[test]
fn a_marked_nest_is_left_alone_and_its_neighbours_are_not() {
    gives(
        "let mut k = 0;
        for i in (0..N).rev() { p[i] = q[i]; }
        #[unroll] for i in 0..3 { let mut t = n; t += i; count[k] = t; k += 1; }",
        &["p[k_1] = q[k_1]", "t += i", "k += 1"],
        &[],
    );
}
