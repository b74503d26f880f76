use super::separates;

#[test]
fn pure_maps() {
    separates(
        |s| s.accesses.check_pure_map(s.block("b")).is_ok(),
        &[
            "for i in 0..N { 'b: { let v = spatial(N, i); x[N - 1 - v] = a[[at[v], 0]]; } }",
            "for (i, j) in grid(3, 7) { 'b: { let (v, w) = (spatial(3, i), spatial(7, j)); x[v * 7 + w] = 1.0; } }",
            "for i in 0..N { 'b: { let v = spatial(N, i); x[v] = 0.0; for k in 0..M { x[v] += a[[v, k]]; } } }",
        ],
        &[
            "for i in 0..N { 'b: { let v = spatial(N, i); x[v] += 1.0; } }",
            "for i in 0..N { 'b: { let v = spatial(N, i); x[v / 2] = a[[v, 0]]; } }",
            "for (i, j) in grid(3, 9) { 'b: { let (v, w) = (spatial(3, i), spatial(7, j)); x[v * 7 + w] = v as f32; } }",
            "for (i, j) in grid(N, M) { 'b: { let v = spatial(N, i); x[v] = a[[v, j]]; } }",
        ],
    );
}

#[test]
fn proper_reductions() {
    let sum = |loops: &str, step: &str, update: &str| {
        format!(
            "for {loops} {{ 'b: {{ let (v, k) = (spatial(N, i), reduce(12, {step})); init(|| x[v] = 0.0); x[v] = {update} + a[[v, k]]; }} }}"
        )
    };
    separates(
        |s| s.accesses.check_reduction(s.block("b")).is_ok(),
        &[
            &sum("(p, i, q) in grid(4, N, 3)", "q * 4 + p", "x[v]"),
            &sum("(p, i, q) in grid(3, N, 4)", "p * 4 + q", "x[v] * 2.0"),
        ],
        &[
            &sum("(p, i, q) in grid(4, N, 3)", "q * 4 + p", "x[v] * 2.0"),
            &sum("(i, p) in grid(N, 12)", "11 - p", "x[v]"),
            &sum("(i, p, q) in grid(N, 12, 2)", "p", "x[v]"),
        ],
    );
}

#[test]
fn covering_a_domain() {
    let visit = |loops: &str, guard: &str, value: &str| {
        format!(
            "for {loops} {{ 'b: {{ let v = spatial(N, {value}); guard({guard}); x[v] = 1.0; }} }}"
        )
    };
    separates(
        |s| s.accesses.check_covers_domain(s.block("b")).is_ok(),
        &[
            &visit(
                "(p, q) in grid((N + 3) / 4, 6)",
                "p * 4 + q < N",
                "p * 4 + q",
            ),
            &visit("p in 0..N + 2", "2 <= p", "p - 2"),
        ],
        &[
            &visit("(p, q) in grid(N / 4, 4)", "true", "p * 4 + q"),
            &visit("(p, q) in grid(M, N)", "true", "q"),
            &visit("p in 0..N", "at[p] > 0", "p"),
            &visit("p in 0..N + 1", "true", "p"),
        ],
    );
}

#[test]
fn reading_final_values() {
    let tiles = |producer: &str| {
        format!(
            "let mut t = alloc::<f32>([N + 2]);
            for p in 0..N {{
                {producer}
                'reader: {{ let v = spatial(N, p); y[[v, 0]] = t[v] + t[v + 2]; }}
            }}"
        )
    };
    let halo =
        |axes: &str, body: &str| format!("'t: {{ let v = spatial(N + 2, p + i); {axes} {body} }}");
    let start = halo("", "t[v] = 0.0;").replace("'t", "'start");
    let add = |step: &str| halo(&format!("let r = reduce(M, {step});"), "t[v] += a[[0, r]];");
    separates(
        |s| {
            s.accesses
                .check_reads_final(s.block("reader"), &s.buffer("t"))
                .is_ok()
        },
        &[
            &tiles(&format!(
                "for i in 0..3 {{ {} }}",
                halo("", "t[v] = v as f32;")
            )),
            &tiles(&format!(
                "for i in 0..3 {{ {start} for k in 0..M {{ {} }} }}",
                add("k")
            )),
        ],
        &[
            &tiles(&format!(
                "for i in 0..3 {{ {} }}",
                halo("", "t[v] = p as f32;")
            )),
            &tiles(&format!(
                "x[0] += 1.0; for i in 0..3 {{ {} }}",
                halo("", "t[v] = x[0];")
            )),
            &tiles(&format!(
                "for i in 0..3 {{ for k in 0..M {{ {} }} }}",
                add("k")
            )),
            &tiles(&format!(
                "for i in 0..3 {{ {start} for k in 0..p.min(M) {{ {} }} }}",
                add("k")
            )),
        ],
    );
}
