//! Programs whose automatic schedules could be invalid or enormous are vectorised, and stay small.

use tir::ir::{Module, Stmt};
use tir::schedule::Schedule;
use tir::{Target, syntax};
use tir_core::ext::*;
use tir_core::lower::{Options, lower};

use crate::{assert_same_outputs, tiers};

fn scheduled(module: &Module, sizes: &[(&str, i64)], target: Target) -> Schedule {
    let mut s = Schedule::new(module);
    s.specialize(sizes).unwrap();
    s.auto(&target.machine()).unwrap();
    s
}

/// The nodes of `module` once it is scheduled and lowered, if that leaves vectors in it, as it should.
#[track_caller]
fn vectorised_size(
    module: &Module,
    sizes: &[(&str, i64)],
    target: Target,
) -> (Schedule, Option<usize>) {
    let s = scheduled(module, sizes, target);
    let lowered = lower(s.module(), "f", &Options::new(target.machine())).unwrap();
    let body = &lowered.entry().body;
    let is_vector = |stmt: &Stmt| stmt.as_store().is_some_and(|store| store.value.lanes() > 1);
    let size = body.any(is_vector).then(|| body.nodes());
    // With four lanes and no masked loads, a long chain may be quicker as it is.
    assert!(size.is_some() || target == Target::neon(), "{s}");
    (s, size)
}

/// Runs the program of `length` parts, and checks that one twice as long has about twice the code.
#[track_caller]
fn check_linear(length: usize, shapes: &[Vec<usize>], source: impl Fn(usize) -> String) {
    let [short, long] = [length, 2 * length].map(|length| syntax::parse(&source(length)).unwrap());
    let fixed = [("N", 37)];
    for (target, sizes) in
        (tiers().map(|tier| (tier, &fixed[..]))).chain([(Target::host(), &[][..])])
    {
        let (schedule, _) = vectorised_size(&short, sizes, target);
        assert_same_outputs(&short, &schedule, target, shapes);
    }
    let [short, long] =
        [short, long].map(|module| vectorised_size(&module, &fixed, Target::host()).1);
    if let (Some(short), Some(long)) = (short, long) {
        assert!(
            long < 3 * short,
            "{short} nodes became {long}: {}",
            source(2)
        );
    }
}

fn check_formula(length: usize, formula: impl Fn(usize) -> String) {
    check_linear(length, &[vec![37 + 64], vec![37]], |length| {
        format!(
            "fn f<N>(x: &Buffer<f32, {{N + 64}}>, y: &mut Buffer<f32, N>) {{ {} }}",
            formula(length)
        )
    });
}

fn joined(length: usize, between: &str, part: impl Fn(usize) -> String) -> String {
    (0..length).map(part).collect::<Vec<_>>().join(between)
}

#[test]
fn chains_of_and_and_or() {
    for (operators, test) in [
        (["&&"; 2], ">= -3.0 +"),
        (["||"; 2], "> 6.0 +"),
        (["&&", "||"], ">"),
    ] {
        check_formula(24, |length| {
            let term = |k: usize| format!("x[i] {test} x[i + {k}] {}", operators[k % 2]);
            let chain = joined(length, " ", term);
            format!("y.compute(|i| if {chain} x[i] > 0.0 {{ 1.0 }} else {{ x[i + 1] }});")
        });
    }
}

#[test]
fn chains_of_else_if() {
    for condition in [
        "x[i] < K.5 - 4.0",
        "x[i + K] > 3.0",
        "i < 2 * K",
        "x[i] > 1.0 && x[i + K] > 2.0",
    ] {
        let test = |k: usize| condition.replace('K', &k.to_string());
        check_formula(16, |length| {
            let chain = joined(length, " ", |k| {
                format!("if {} {{ x[i + {k}] }} else", test(k))
            });
            format!("y.compute(|i| {chain} {{ 0.5 }});")
        });
        check_formula(16, |length| {
            let arm = |k| format!("if {} {{ y[i] = x[i + {k}]; }} else", test(k));
            format!(
                "for i in 0..N {{ {} {{ y[i] += 0.5; }} }}",
                joined(length, " ", arm)
            )
        });
    }
}

#[test]
fn chains_whose_loads_need_their_masks() {
    // A load from an output is never made unless its condition holds.
    check_formula(24, |length| {
        let chain = joined(length, " && ", |k| format!("y[i] + x[i + {k}] > -6.0"));
        format!("for i in 0..N {{ y[i] = if {chain} {{ 1.0 }} else {{ 2.0 }}; }}")
    });
    check_formula(16, |length| {
        let chain = joined(length, " ", |k| {
            format!("if y[i] < {k}.5 - 4.0 {{ {k}.0 }} else")
        });
        format!("for i in 0..N {{ y[i] = {chain} {{ 0.5 }}; }}")
    });
}

#[test]
fn nested_conditions_and_matches() {
    check_formula(16, |length| {
        let nest = (0..length).fold("x[i]".to_owned(), |inner, k| {
            format!("if x[i + {k}] > -4.0 {{ {inner} }} else {{ x[i + {k}] + {k}.0 }}")
        });
        format!("y.compute(|i| {nest});")
    });
    check_formula(16, |length| {
        let nest = (0..length).fold("x[i]".to_owned(), |inner, k| {
            format!("(if {inner} > 0.0 {{ x[i + {k}] }} else {{ -x[i + {k}] }})")
        });
        format!("y.compute(|i| {nest});")
    });
    check_formula(16, |length| {
        let arms = joined(length, " ", |k| format!("{k} => x[i + {k}],"));
        format!("y.compute(|i| match x[i] as i32 + 3 {{ {arms} _ => 0.5 }});")
    });
}

/// Checks `length` stages over `shape`, each of which is `formula` of the one before it, `@`.
fn check_stages(length: usize, (shape, axes): (&str, &str), lengths: &[usize], formula: &str) {
    check_linear(length, &[lengths.to_vec(), lengths.to_vec()], |length| {
        let stages = joined(length, "\n", |k| {
            let formula = formula.replace('@', &format!("t{k}"));
            format!("let t{} = compute([{shape}], |{axes}| {formula});", k + 1)
        });
        format!(
            "fn f<N>(t0: &Buffer<f32, {shape}>, y: &mut Buffer<f32, {shape}>) {{
                {stages} y.compute(|{axes}| t{length}[[{axes}]].sqrt().max(t{length}[[{axes}]]));
            }}"
        )
    });
}

#[test]
fn stages_that_repeat_their_index() {
    for formula in [
        "@[if i < 3 { 3 - i } else { i - 3 }]",
        "@[(i - 3).max(3 - i)]",
        "if i < 3 { @[3 - i] } else { @[i - 3] }",
        "{ let k = if i < 3 { 3 - i } else { i - 3 }; @[k] }",
    ] {
        check_stages(10, ("N", "i"), &[37], formula);
    }
}

#[test]
fn transposing_reshapes() {
    for formula in [
        "@[[(j * 6 + i) / N, (j * 6 + i) % N]]",
        "{ let at = j * 6 + i; @[[at / N, at % N]] }",
    ] {
        check_stages(16, ("6, N", "i, j"), &[6, 37], formula);
    }
}

/// Runs `body` for each row `b`, with a `start` and a `len` that are read from memory.
fn check_ragged(body: &str, schedule: impl Fn(&Module, &[(&str, i64)], Target) -> Schedule) {
    let text = format!(
        "fn f<B, N>(lens: &Buffer<i32, B>, x: &Buffer<f32, B, N>, y: &mut Buffer<f32, B, N>) {{
            for b in 0..B {{
                let (start, len) = (lens[B - 1 - b].abs() as i64, (lens[b] as i64 + 4) * 9);
                {body}
            }}
        }}"
    );
    let module = syntax::parse(&text).unwrap();
    for sizes in [&[("B", 23), ("N", 77)][..], &[]] {
        for target in tiers() {
            let shapes = [vec![23], vec![23, 77], vec![23, 77]];
            assert_same_outputs(&module, &schedule(&module, sizes, target), target, &shapes);
        }
    }
}

#[test]
fn loops_whose_lengths_are_data() {
    for body in [
        "y[[b, 0]] = x[[b, start..start + len]].iter().sum();",
        "y[[b, 0]] = (start..start + len).map(|t| x[[b, t]]).fold(-9.0, f32::max);",
        "let e = compute([len], |t| x[[b, t]].exp()); y[[b, 0]] = (0..len).map(|t| e[t]).sum();",
        "let e = compute([len], |t| x[[b, t]].exp());
         let total: f32 = (0..len).map(|t| e[t]).sum();
         y[[b, ..len]].compute(|t| e[t] / total);",
        "for t in 0..len { y[[b, start + t]] = x[[b, t]] * 2.0; }",
        "for t in 0..N { y[[b, t]] = if t < len { x[[b, t]] } else { 0.0 }; }",
        "y[[b, 0]] = grid(start, len).map(|(s, t)| x[[b, s + t]]).sum();",
    ] {
        check_ragged(body, |module, sizes, target| {
            vectorised_size(module, sizes, target).0
        });
    }
    for body in [
        "for t in start..len { y[[b, t]] += x[[b, t]]; }",
        "y[[b, 0]] = (0..lens[b] + 4).map(|t| x[[b, t as i64]]).sum();",
    ] {
        check_ragged(body, scheduled);
    }
}

#[test]
fn a_producer_is_not_computed_whole_for_each_band() {
    for index in [
        "if i < 3 { 3 - i } else { i - 3 }",
        "(i - 3).abs()",
        "i] / t[M - 1 - i",
        "i] / t[i / 2",
    ] {
        let text = format!(
            "fn f<M>(x: &Buffer<f32, M, 64>, y: &mut Buffer<f32, M, 64>) {{
                let t = compute([M], |i| (0..64).map(|j| x[[i, j]]).sum::<f32>());
                y.compute(|i, j| x[[i, j]] / t[{index}]);
            }}"
        );
        let s = scheduled(
            &syntax::parse(&text).unwrap(),
            &[("M", 9999)],
            Target::host(),
        );
        assert!(!s.trace().to_rust().contains("compute_at"), "{s}");
    }
}

#[test]
fn only_loads_that_need_their_condition_are_masked() {
    for (next, is_masked) in [("x[i + 1]", false), ("x[i + x[i] as i64]", true)] {
        let text = format!(
            "fn f(x: &Buffer<f32, 66>, y: &mut Buffer<f32, 64>) {{
                y.compute(|i| if x[i].abs() == x[i] && x[i] < 3.0 && {next} > 0.0 {{ x[i + 2] }} else {{ 1.0 }});
            }}"
        );
        let (module, target) = (syntax::parse(&text).unwrap(), Target::host());
        let mut s = Schedule::new(&module);
        let [i] = s.get_loops("y").unwrap();
        s.vectorize(i).unwrap();
        assert_same_outputs(&module, &s, target, &[vec![66], vec![64]]);
        let lowered = lower(s.module(), "f", &Options::new(target.machine())).unwrap();
        let text = lowered.module.to_string();
        assert_eq!(text.contains("load_masked"), is_masked, "{text}");
    }
}
