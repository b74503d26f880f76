use super::{separates, subject};

#[test]
fn races() {
    separates(
        |s| s.accesses.check_race_free(&s.var("p")).is_ok(),
        &[
            "for p in 0..N { for j in 0..M { y[[p, j]] += a[[at[p], j]]; } }",
            "for p in 0..(N + 7) / 8 { for i in 0..8 { if p * 8 + i < N { x[p * 8 + i] *= 2.0; } } }",
            "for p in 0..N * M { y[[p / M, p % M]] += 1.0; }",
            "for p in 0..N / 2 { x[p * 2] = x[p * 2 + 1]; }",
            "for p in 0..N { x[p + shift] += 1.0; }",
            "for p in 0..N { let i = N - 1 - p; x[i] += 1.0; }",
            "for p in 0..N { #[block] { let row = &mut y[[p, 0..M]]; for j in 1..M { row[j] += row[j - 1]; } } }",
            "for p in 0..N { let mut n = 0; while n < at[p] { x[p] += 1.0; n += 1; } }",
            "for k in 0..N { for p in 0..M { y[[at[k], p]] += 1.0; } }",
        ],
        &[
            "for p in 0..M { for i in 0..N { x[i] += a[[i, p]]; } }",
            "for p in 1..N { x[p] = x[p - 1]; }",
            "for p in 0..N { x[at[p]] = 1.0; }",
            "for p in 0..N { x[p + at[p]] = 1.0; }",
            "for p in 0..N { x[p * shift] = 1.0; }",
            "for p in 0..N / 8 { for i in 0..9 { if p * 8 + i < N { x[p * 8 + i] = 1.0; } } }",
            "for p in 0..N * M { x[p / M] = 1.0; }",
            "for p in 0..N { #[block] { let row = &mut y[[p / 2, 0..M]]; row[0] = 1.0; } }",
            "for p in 0..N { store(address_of(x[p]), 1, 1.0); }",
            "for p in 0..N { if at[p] == 0 { return; } x[p] = 1.0; }",
        ],
    );
}

#[test]
fn private_temporaries() {
    let around =
        |body: &str| format!("let mut t = alloc::<f32>([N + 2]); for p in 0..N {{ {body} }}");
    let good = [
        "for i in 0..3 { t[p + i] = 1.0; } x[p] = t[p] + t[p + 2];",
        "if a[[p, 0]] > 0.0 { t[0] = 1.0; } else { t[0] = 2.0; } x[p] = t[0];",
        "if a[[p, 0]] > 0.0 { t[0] = 1.0; x[p] = t[0]; }",
        "for i in 0..N + 2 { t[i] = 1.0; } x[p] = t[at[p]];",
        "t[0] = 1.0; x[p] = t[0]; } t[0] = 2.0; x[0] = t[0]; for i in 0..1 {",
        "t[0] = 0.0; for i in 1..N { t[i] = t[i - 1] + 1.0; } x[p] = t[p];",
        "for k in 0..M { 't: { let vk = reduce(M, k); init(|| t[0] = 0.0); t[0] += a[[p, vk]]; } } x[p] = t[0];",
    ];
    let bad = [
        "for i in 0..2 { t[p + i] = 1.0; } x[p] = t[p] + t[p + 2];",
        "if a[[p, 0]] > 0.0 { t[0] = 1.0; } x[p] = t[0];",
        "for i in 0..M { t[0] = 1.0; } x[p] = t[0];",
        "for i in 0..3 { if a[[p, i]] > 0.0 { t[i] = 1.0; } } x[p] = t[1];",
        "x[p] = t[0]; t[0] = 1.0;",
        "for i in 0..3 { t[i] = 1.0; x[p] = t[2]; }",
        "t[0] = 1.0; } x[0] = t[0]; for i in 0..1 {",
    ];
    let (good, bad) = (good.map(around), bad.map(around));
    separates(
        |s| s.accesses.check_race_free(&s.var("p")).is_ok(),
        &good.each_ref().map(String::as_str),
        &bad.each_ref().map(String::as_str),
    );
    let halo = subject(&good[0]);
    assert!(
        halo.accesses
            .check_race_free_as_allocated(&halo.var("p"))
            .is_err()
    );
}

#[test]
fn only_associative_updates_may_share_an_element() {
    separates(
        |s| {
            s.accesses
                .check_race_free_but_reductions(&s.var("p"))
                .is_ok()
        },
        &[
            "for p in 0..M { x[0] = x[0].max(a[[0, p]]); }",
            "for p in 0..M { 'x: { let k = reduce(M, p); init(|| x[0] = 0.0); x[0] += a[[0, k]]; } }",
        ],
        &[
            "for p in 0..M { x[0] = x[0] * 2.0 + a[[0, p]]; }",
            "for p in 0..M { x[0] += a[[0, p]]; y[[0, p]] = x[0]; }",
            "for p in 0..M { x[0] += a[[0, p]]; x[0] *= 2.0; }",
            "for p in 0..M { 'x: { let k = reduce(M, M - 1 - p); init(|| x[0] = 0.0); x[0] += a[[0, k]]; } }",
        ],
    );
}

#[test]
fn swapping_loops() {
    separates(
        |s| {
            s.accesses
                .check_iterations_commute(&[s.var("i"), s.var("j")], &[s.var("j"), s.var("i")])
                .is_ok()
        },
        &[
            "for (i, j) in grid(N, M) { x[i] = x[i] * 2.0 + a[[i, j]]; }",
            "for (i, j) in grid(N, M) { x[0] += a[[i, j]]; }",
            "for i in 1..N { for j in 1..M { y[[i, j]] = y[[i - 1, j - 1]]; } }",
            "let mut t = 0.0; for (i, j) in grid(N, M) { t = a[[i, j]]; y[[i, j]] = t; }",
        ],
        &[
            "for (i, j) in grid(N, M) { x[0] = x[0] * 2.0 + a[[i, j]]; }",
            "for i in 1..N { for j in 0..M - 1 { y[[i, j]] = y[[i - 1, j + 1]]; } }",
            "for (i, j) in grid(N, M) { 'x: { let (vi, vj) = (spatial(N, i), spatial(M, j)); x[vi + vj] = a[[vi, vj]]; } }",
            "let mut t = 0.0; for (i, j) in grid(N, M) { if j == 0 { t = x[i]; } y[[i, j]] = t; }",
        ],
    );
}

#[test]
fn swapping_and_fusing_statements() {
    let after_filling = |second: &str| {
        subject(&format!(
            "for i in 0..N / 2 {{ x[i] = 1.0; }} for j in 0..N / 2 {{ y[[j, 0]] = {second}; }}"
        ))
    };
    for (second, is_independent, is_fusable) in [
        ("x[j + N / 2]", true, true),
        ("x[j]", false, true),
        ("x[j / 2]", false, true),
        ("x[j + 1]", false, false),
    ] {
        let s = after_filling(second);
        assert_eq!(
            s.accesses
                .check_independent(s.var("i").into(), s.var("j").into())
                .is_ok(),
            is_independent,
            "{second}"
        );
        assert_eq!(
            s.accesses.check_fusable(&s.var("i"), &s.var("j")).is_ok(),
            is_fusable,
            "{second}"
        );
    }
}

#[test]
fn definite_races_are_told_from_possible_ones() {
    separates(
        |s| s.accesses.definite_race(&s.var("p")).is_some(),
        &[
            "for p in 0..M { x[0] = a[[0, p]]; }",
            "for p in 1..N { x[p] = x[p - 1]; }",
            "let mut t = 0.0; for p in 0..N { t += x[p]; }",
        ],
        &[
            "for p in 0..1 { x[0] = 1.0; }",
            "for p in 0..N { x[at[p]] = 1.0; }",
            "for p in 0..N { if p == 0 { x[0] = 1.0; } }",
            "let mut t = 0.0; for p in 0..N { t = x[p]; x[p] = t; }",
        ],
    );
}

#[test]
fn a_refusal_names_the_element() {
    let s = subject("for p in 0..M { for i in 0..N { x[i] += a[[i, p]]; } }");
    assert_eq!(
        s.accesses
            .check_race_free(&s.var("p"))
            .unwrap_err()
            .message(),
        "its iterations all write `x[i]`"
    );
}

#[test]
fn rows_of_a_symbolic_length_do_not_meet() {
    let is_race_free = |body: &str| {
        let text =
            format!("fn f<M, N, L>(a: &Buffer<f32, M, N>, c: &mut Buffer<f32, L>) {{ {body} }}");
        let module = tir_core::syntax::parse(&text).unwrap();
        let func = module.entry().unwrap();
        let rows = &func.body.as_loop().unwrap().var;
        tir_core::analysis::Accesses::of(func)
            .check_race_free(rows)
            .is_ok()
    };
    assert!(is_race_free(
        "for i in 0..M { for j in 0..N { c[i * N + j] += 1.0; } }"
    ));
    assert!(is_race_free(
        "for j in 0..N { for i in 0..M { c[i * N + j] += 1.0; } }"
    ));
    assert!(is_race_free(
        "for i in 0..M { for j in 0..N { c[i * N + j] = 0.0; } for j in 1..N { c[i * N + j] += c[i * N + j - 1]; } }"
    ));
    assert!(is_race_free(
        "for i in 0..M { for j in 0..M { for k in 0..N { c[(i * M + j) * N + k] += 1.0; } } }"
    ));
    assert!(is_race_free(
        "for i in 0..N { for j in 0..N { for k in 0..N { c[i * N * N + j * N + k] += 1.0; } } }"
    ));
    assert!(!is_race_free(
        "for i in 0..M { for j in 0..=N { c[i * N + j] += 1.0; } }"
    ));
    assert!(!is_race_free(
        "for i in 0..M { for j in 0..M { c[i * N + j] += 1.0; } }"
    ));
    assert!(!is_race_free(
        "for i in 1..M { for j in 0..N { c[i * N + j] = c[i * N + j - 1]; } }"
    ));
}
