//! The automatic schedule keeps results, and does what it says.

#[path = "../../benches/formulas/kernels.rs"]
mod formulas;

use tir::ir::{LoopKind, Module};
use tir::schedule::Schedule;
use tir::{Kernel, Target, View, ViewMut, syntax};

use tir_core::lower::{Options, lower};

use crate::{assert_same_outputs, matmul, numbers, tiers};

/// Checks the automatic schedule with symbolic and with fixed `sizes`, and gives the last.
fn check(module: Module, sizes: &[(&str, i64)]) -> Schedule {
    let mut fixed = Schedule::new(&module);
    fixed.specialize(sizes).unwrap();
    let shape = |buffer: &tir::ir::Buffer| {
        buffer
            .const_shape()
            .unwrap()
            .into_iter()
            .map(|dim| dim as usize)
            .collect()
    };
    let shapes: Vec<Vec<usize>> = fixed.func().unwrap().buffers().map(shape).collect();
    let scheduled = |start: &Schedule, target: Target| {
        let mut schedule = start.clone();
        schedule.auto(&target.with_threads(2).machine()).unwrap();
        schedule
    };
    for (target, start) in [(Target::host(), &Schedule::new(&module))]
        .into_iter()
        .chain(tiers().map(|tier| (tier, &fixed)))
    {
        assert_same_outputs(&module, &scheduled(start, target), target, &shapes);
    }
    // What the cost model chooses depends on the machine.
    scheduled(&fixed, Target::avx2())
}

fn has_loop(schedule: &Schedule, kind: LoopKind) -> bool {
    schedule
        .func()
        .unwrap()
        .body
        .any(|stmt| stmt.as_loop().is_some_and(|inner| inner.kind == kind))
}

#[track_caller]
fn check_vectorised(module: Module, sizes: &[(&str, i64)]) {
    let schedule = check(module, sizes);
    assert!(has_loop(&schedule, LoopKind::Vectorized), "{schedule}");
}

#[test]
fn products() {
    let sizes = [("M", 13), ("N", 37), ("K", 21)];
    check_vectorised(formulas::matvec::ir(), &sizes[..2]);
    check_vectorised(formulas::transposed::ir(), &sizes);
    check_vectorised(formulas::accumulating::ir(), &sizes);
    check_vectorised(
        formulas::batched::ir(),
        &[("B", 3), ("M", 7), ("N", 19), ("K", 5)],
    );
    check_vectorised(
        formulas::distances::ir(),
        &[("M", 13), ("N", 37), ("D", 21)],
    );
}

#[test]
fn windows() {
    let sizes = [("C", 3), ("H", 5), ("W", 37), ("F", 7)];
    check_vectorised(formulas::depthwise::ir(), &sizes[..3]);
    check_vectorised(formulas::pooling::ir(), &sizes[..3]);
    check_vectorised(formulas::strided::ir(), &sizes);
    check_vectorised(formulas::stencil::ir(), &[("D", 3), ("H", 5), ("W", 37)]);
}

#[test]
fn reductions() {
    check_vectorised(formulas::column_sums::ir(), &[("M", 300), ("N", 137)]);
    check_vectorised(formulas::row_norms::ir(), &[("M", 5), ("N", 137)]);
}

#[test]
fn plain_loops_become_stages() {
    for (name, body) in [
        (
            "running sum",
            "for i in 0..M { for j in 0..N { let mut t = 0.0; for k in 0..N { t += x[[i, k]] * w[[k, j]]; } y[[i, j]] = t.max(0.0); } }",
        ),
        (
            "no start",
            "for i in 0..M { for k in 0..N { for j in 0..N { y[[i, j]] += x[[i, k]] * w[[k, j]]; } } }",
        ),
        (
            "shared factor",
            "for i in 0..M { for k in 0..N { let a = x[[i, k]]; for j in 0..N { y[[i, j]] += a * w[[k, j]]; } } }",
        ),
        (
            "softmax",
            "for i in 0..M {
            let mut peak = f32::NEG_INFINITY;
            for j in 0..N { peak = peak.max(x[[i, j]]); }
            let mut total = 0.0;
            for j in 0..N { let e = (x[[i, j]] - peak).exp(); y[[i, j]] = e; total += e; }
            for j in 0..N { y[[i, j]] /= total; }
        }",
        ),
        (
            "two sums",
            "for i in 1..M - 1 {
            let (above, mut sum, mut squares) = (i - 1, 0.0, 0.0);
            for j in 0..N { let v = x[[above, j]]; sum += v; squares += v * v; }
            let spread = squares - sum;
            for j in 0..N { y[[i, j]] = x[[i, j]] * spread + sum; }
        }",
        ),
        (
            "a row of scratch",
            "for i in 0..M { let n = x[[i, 0]].abs() as i64 + 1; for j in 0..N { y[[i, j]] = x[[i, j]]; } for j in 0..N { let mut t = alloc::<f32>([n]); t[0] = 2.0; y[[i, j]] *= t[0]; } }",
        ),
        (
            "steps in time",
            "for t in 0..3 { for i in 0..M { y[[i, 0]] = t as f32; for j in 1..N { y[[i, 0]] += x[[i, j]]; } } }",
        ),
        (
            "carried rows",
            "for i in 1..M { let first = y[[i - 1, 0]]; for j in 0..N { y[[i, j]] = first + x[[i, j]]; } }",
        ),
    ] {
        let text = format!(
            "fn f<M, N>(x: &Buffer<f32, M, N>, w: &Buffer<f32, N, N>, y: &mut Buffer<f32, M, N>) {{ {body} }}"
        );
        let schedule = check(syntax::parse(&text).unwrap(), &[("M", 7), ("N", 37)]);
        assert!(
            has_loop(&schedule, LoopKind::Vectorized),
            "{name}: {schedule}"
        );
    }
}

#[test]
fn large_nests_are_shared_among_threads_and_small_ones_are_not() {
    assert!(has_loop(
        &check(matmul::ir(), &[("M", 100), ("N", 130), ("K", 50)]),
        LoopKind::Parallel
    ));
    assert!(!has_loop(
        &check(matmul::ir(), &[("M", 9), ("N", 9), ("K", 9)]),
        LoopKind::Parallel
    ));
}

#[test]
fn a_product_into_one_row_of_its_output() {
    let text = "fn f<N>(x: &Buffer<f32, N>, w: &Buffer<f32, N, N>, y: &mut Buffer<f32, 2, N>) {
        for (j, k) in grid(N, N) {
            'y: {
                let (vj, vk) = (spatial(N, j), reduce(N, k));
                init(|| y[[1, vj]] = 0.0);
                y[[1, vj]] += x[vk] * w[[vk, vj]];
            }
        }
    }";
    check_vectorised(syntax::parse(text).unwrap(), &[("N", 21)]);
}

#[test]
fn a_long_function_is_scheduled_in_parts_and_its_trace_replays() {
    let stages = [
        "from[[(i - 1).max(0), j]] - from[[i, j]]",
        "from[[i, j]].max(t1[[i, j]])",
        "(0..N).map(|k| from[[i, k]] * x[[k % M, j]]).sum::<i32>()",
        "from[[i, j]] % 7",
        "from[[i, j]] + from[[(i + 1).min(M - 1), j]]",
    ];
    for (count, kinds) in [(53, 5), (30, 1)] {
        let stage = |at: usize| {
            let formula = stages[at % kinds].replace("from", &format!("t{at}"));
            format!("let t{} = compute([M, N], |i, j| {formula});", at + 1)
        };
        let text = format!(
            "fn f<M, N>(x: &Buffer<i32, M, N>, y: &mut Buffer<i32, M, N>) {{
                assert!(M > 0);
                let t0 = compute([M, N], |i, j| x[[i, j]]);
                {}
                y.compute(|i, j| t{count}[[i, j]]);
            }}",
            (0..count).map(stage).collect::<String>()
        );
        let module = syntax::parse(&text).unwrap();
        let [mut schedule, mut replayed] = [(); 2].map(|()| Schedule::new(&module));
        schedule.specialize([("M", 9), ("N", 21)]).unwrap();
        schedule.auto(&Target::host().machine()).unwrap();
        assert!(has_loop(&schedule, LoopKind::Vectorized));
        assert_same_outputs(
            &module,
            &schedule,
            Target::host(),
            &[vec![9, 21], vec![9, 21]],
        );
        schedule.trace().apply(&mut replayed).unwrap();
        tir::ir::structural_equal(replayed.module(), schedule.module()).unwrap();
    }
}

#[test]
fn a_long_sum_is_shared_among_threads() {
    let dot = "fn dot<N>(a: &Buffer<i32, N>, y: &mut Buffer<i32, 1>) { y.compute(|_| (0..N).map(|i| a[i] * a[i]).sum()); }";
    let schedule = check(syntax::parse(dot).unwrap(), &[("N", 300_007)]);
    assert!(
        has_loop(&schedule, LoopKind::Parallel) && has_loop(&schedule, LoopKind::Vectorized),
        "{schedule}"
    );
}

#[test]
fn narrow_products_use_dot_instructions() {
    for (a, b, c, instruction) in [
        ("u8", "i8", "i32", "dot_u8_i8"),
        ("bf16", "bf16", "f32", "dot_bf16"),
    ] {
        for (shape, element) in [("K, N", "k, j"), ("N, K", "j, k")] {
            let text = format!(
                "fn f<M, N, K>(a: &Buffer<{a}, M, K>, b: &Buffer<{b}, {shape}>, c: &mut Buffer<{c}, M, N>) {{
                    c.compute(|i, j| (0..K).map(|k| a[[i, k]] as {c} * b[[{element}]] as {c}).sum());
                }}"
            );
            let module = syntax::parse(&text).unwrap();
            check(module.clone(), &[("M", 13), ("N", 77), ("K", 23)]);

            check(module.clone(), &[("M", 130), ("N", 203), ("K", 23)]);

            let mut machine = tir::Machine::cpu(64);
            (machine.dot_u8_i8, machine.dot_bf16) = (true, true);
            for sizes in [&[][..], &[("M", 130), ("N", 203), ("K", 23)]] {
                let mut schedule = Schedule::new(&module);
                schedule.specialize(sizes).unwrap();
                schedule.auto(&machine).unwrap();
                let lowered = lower(schedule.module(), "f", &Options::new(machine)).unwrap();
                let text = lowered.module.to_string();
                // The tiles at the edges use it too, so nothing is widened.
                assert!(text.contains(instruction), "{schedule}");
                assert!(!text.contains(&format!("] as {c}, ")), "{text}");
            }
        }
    }
}

#[test]
fn a_softmax_over_a_large_input_prefetches_its_next_rows() {
    let softmax = "fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
        let peak = compute([M], |i| (0..N).map(|j| x[[i, j]]).max());
        let e = compute([M, N], |i, j| (x[[i, j]] - peak[i]).exp());
        let total = compute([M], |i| (0..N).map(|j| e[[i, j]]).sum());
        y.compute(|i, j| e[[i, j]] / total[i]);
    }";
    let module = syntax::parse(softmax).unwrap();
    let mut machine = tir::Machine::cpu(32);
    machine.l2_bytes = 64 << 10;
    for (rows, prefetches) in [(7, false), (67, true)] {
        let mut s = Schedule::new(&module);
        s.specialize([("M", rows), ("N", 515)]).unwrap();
        s.auto(&machine).unwrap();
        assert_eq!(s.to_string().contains("tir.prefetch"), prefetches, "{s}");
        let shapes = vec![vec![rows as usize, 515]; 2];
        assert_same_outputs(&module, &s, Target::host(), &shapes);
    }
}

#[test]
fn a_stencil_that_divides_is_inlined_into_rows_that_share_it() {
    let blur = "fn f<H, W>(x: &Buffer<f32, {H + 2}, {W + 2}>, y: &mut Buffer<f32, H, W>) {
        let t = compute([H + 2, W], |i, j| (x[[i, j]] + x[[i, j + 1]] + x[[i, j + 2]]) / 3.0);
        y.compute(|i, j| (t[[i, j]] + t[[i + 1, j]] + t[[i + 2, j]]) / 3.0);
    }";
    let schedule = check(syntax::parse(blur).unwrap(), &[("H", 13), ("W", 77)]);
    assert!(schedule.trace().to_rust().contains("compute_inline"));
}

#[test]
fn rows_whose_indices_are_values_are_not_fused() {
    let triangle = "fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
        y.compute(|i, j| if j <= i { x[[i, j]] } else { 0.0 });
    }";
    let schedule = check(syntax::parse(triangle).unwrap(), &[("M", 41), ("N", 37)]);
    assert!(has_loop(&schedule, LoopKind::Vectorized));
    assert!(!schedule.trace().to_rust().contains("fuse"), "{schedule}");
}

/// Checks `module` at `shapes` on a machine whose caches are as good as none, and gives the program.
fn check_with_tiny_caches(module: &Module, sizes: &[(&str, i64)], shapes: &[Vec<usize>]) -> String {
    let mut text = String::new();
    for target in tiers() {
        let mut machine = target.with_threads(2).machine();
        (machine.l1_bytes, machine.l2_bytes) = (1 << 10, 4 << 10);
        let mut s = Schedule::new(module);
        s.specialize(sizes).unwrap();
        s.auto(&machine).unwrap();
        assert_same_outputs(module, &s, target.with_threads(2), shapes);
        text = s.to_string();
    }
    text
}

#[test]
fn deep_products_and_those_with_few_rows_take_passes() {
    let with_epilogue =
        "fn f<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum::<f32>().max(0.0));
    }";
    let modules = [
        matmul::ir(),
        formulas::accumulating::ir(),
        syntax::parse(with_epilogue).unwrap(),
    ];
    for (m, n, k) in [(13, 37, 131), (3, 531, 37)] {
        for module in &modules {
            let sizes = [("M", m as i64), ("N", n as i64), ("K", k as i64)];
            let text =
                check_with_tiny_caches(module, &sizes, &[vec![m, k], vec![k, n], vec![m, n]]);
            assert!(text.contains("k_0"), "{text}");
        }
    }
}

#[test]
fn a_transposed_first_operand_is_copied() {
    let module = syntax::parse(
        "fn f<M, N, K>(a: &Buffer<f32, K, M>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
            c.compute(|i, j| (0..K).map(|k| a[[k, i]] * b[[k, j]]).sum());
        }",
    )
    .unwrap();
    let shapes = [vec![29, 19], vec![29, 67], vec![19, 67]];
    for sizes in [&[][..], &[("M", 19), ("N", 67), ("K", 29)]] {
        let text = check_with_tiny_caches(&module, sizes, &shapes);
        assert!(text.contains("a_packed"), "{text}");
    }
}

#[test]
fn a_machine_that_cannot_be_is_refused() {
    let result = Schedule::new(matmul::ir()).auto(&tir::Machine::cpu(0));
    tir_testing::assert_fails(result, "`vector_bytes` is 0");
}

#[test]
fn dependences_keep_a_loop_as_it_is() {
    let scan = "fn scan<N>(x: &mut Buffer<i32, N>) { for i in 1..N { x[i] += x[i - 1]; } }";
    let schedule = check(syntax::parse(scan).unwrap(), &[("N", 100_000)]);
    assert!(!has_loop(&schedule, LoopKind::Vectorized) && !has_loop(&schedule, LoopKind::Parallel));
}

#[test]
fn a_nest_that_the_user_marked_stays_as_it_is() {
    let text = "fn fill<M, N>(x: &mut Buffer<i32, M, N>) { #[parallel] for i in 0..M { for j in 0..N { x[[i, j]] = 1; } } }";
    assert!(!has_loop(
        &check(syntax::parse(text).unwrap(), &[("M", 3), ("N", 999)]),
        LoopKind::Vectorized
    ));
}

#[test]
fn a_stream_of_shapes_gives_right_results() {
    for size in 0..40 {
        let (m, n, k) = (size % 7 + size / 8, size * 5 % 73, size % 11);
        let (a, b, mut c) = (numbers(m * k, 1), numbers(k * n, 2), vec![9.0; m * n]);
        matmul(
            &View::new(&a, [m, k]),
            &View::new(&b, [k, n]),
            &mut ViewMut::new(&mut c, [m, n]),
        )
        .unwrap();
        let expected: Vec<f32> = (0..m * n)
            .map(|at| {
                (0..k)
                    .map(|step| a[at / n * k + step] * b[step * n + at % n])
                    .sum()
            })
            .collect();
        assert_eq!(c, expected, "{m}×{n}×{k}");
    }
}

#[test]
fn a_trace_replays_when_parts_make_blocks_of_one_name() {
    let total = |name: &str, from: usize| {
        format!("let {name} = compute([1], |_| (0..N).map(|k| t{from}[k]).sum());")
    };
    let stages: String = (0..30)
        .map(|at| {
            format!(
                "let t{} = compute([N], |i| t{at}[i] * 3 + t0[N - 1 - i]);",
                at + 1
            )
        })
        .collect();
    let text = format!(
        "fn f<N>(t0: &Buffer<i32, N>, y: &mut Buffer<i32, N>) {{
            {} {stages} {} y.compute(|i| t30[i] + a[0] + a_rf[0]);
        }}",
        total("a", 0),
        total("a_rf", 30)
    );
    let module = syntax::parse(&text).unwrap();
    let [mut schedule, mut replayed] = [(); 2].map(|()| Schedule::new(&module));
    schedule
        .auto(&Target::host().with_threads(2).machine())
        .unwrap();
    let mut sized = Schedule::new(&module);
    sized.specialize([("N", 300_000)]).unwrap();
    sized
        .auto(&Target::host().with_threads(2).machine())
        .unwrap();
    assert!(sized.trace().to_rust().contains("rfactor"));
    sized.trace().apply(&mut replayed).unwrap();
    tir::ir::structural_equal(replayed.module(), sized.module()).unwrap();
    assert_same_outputs(&module, &schedule, Target::host(), &[vec![37], vec![37]]);
}

#[test]
fn vectors_stay_whole_around_calls_of_the_math_library() {
    let values = [
        "x[i].atan2(y[i]) * x[i]",
        "(x[i] * 1e9).sin() + x[i].cos()",
        "if x[i] > y[i] { x[i] % 0.3 } else { y[i].tan().cbrt() }",
    ];
    for (value, ty) in values.iter().flat_map(|it| [(it, "f32"), (it, "f64")]) {
        let text = format!(
            "fn f<N>(x: &Buffer<{ty}, N>, y: &mut Buffer<{ty}, N>, top: &mut Buffer<{ty}, 2>) {{
                #[vectorize] for i in 0..N {{
                    top[0] = top[0].max(x[i]);
                    y[i] += {value};
                    top[1] = top[1].min(y[i]);
                }}
            }}"
        );
        let marked = syntax::parse(&text).unwrap();
        let plain = syntax::parse(&text.replace("#[vectorize]", "")).unwrap();
        for target in tiers() {
            for n in [1, 16, 67] {
                assert_same_outputs(&plain, &marked, target, &[vec![n], vec![n], vec![2]]);
            }
            let report = Kernel::compile(&marked, target).unwrap().report().unwrap();
            let is_narrow = |it: &tir::Remark| it.kind == tir::RemarkKind::Narrow;
            assert!(!report.remarks.iter().any(is_narrow), "{report}");
        }
    }
}

#[test]
fn a_counter_in_lanes_is_shared_only_while_they_agree() {
    let searches = [
        "while k < 9 && edge[k] != x[i] { k += 1; }",
        "for j in 0..12 { if edge[j] > x[i] { k = j; break; } }",
        "while k < 9 { if edge[k] < x[i] { k += 1; } s += edge[k]; k += 1; }",
        "while k < 9 { s += edge[k]; k += 1 + (x[i] & 1) as i64; }",
        "if x[i] > 0 { k = 2; } while k < 9 && edge[k] <= x[i] { k += 1; }",
        "if x[i] > 0 { k = 2; while edge[k] < x[i] && k < 9 { k += 2; } } else { s = edge[k]; }",
        "for _ in 0..2 { while k < 9 && edge[k] != x[i] { s += edge[k]; k += 1; } k += 1; }",
        "while k < 9 && s < 5 { let mut m = k; while m < 11 && edge[m] < x[i] { m += 1; } s += m as i32 - k as i32; k += 1; }",
    ];
    for search in searches {
        let text = format!(
            "fn f<N>(edge: &Buffer<i32, 12>, x: &Buffer<i32, N>, y: &mut Buffer<i32, N>) {{
                #[vectorize] for i in 0..N {{
                    let mut k: i64 = 0;
                    let mut s = 0;
                    {search}
                    y[i] = 100 * s + edge[k] + 10 * k as i32;
                }}
            }}"
        );
        let marked = syntax::parse(&text).unwrap();
        let plain = syntax::parse(&text.replace("#[vectorize]", "")).unwrap();
        for (target, n) in tiers().flat_map(|tier| [(tier, 3), (tier, 131)]) {
            assert_same_outputs(&plain, &marked, target, &[vec![12], vec![n], vec![n]]);
        }
    }
}

#[test]
fn indices_of_one_dimension_may_differ_in_type() {
    let text = "fn f<N>(at: &Buffer<u8, N>, x: &Buffer<i32, 300>, y: &mut Buffer<i32, 9>) {
        y.compute(|t| at.iter().map(|&at| x[at as i64 + t] - x[at] + x[at as u32]).sum());
    }";
    let module = syntax::parse(text).unwrap();
    for target in tiers() {
        let mut s = Schedule::new(&module);
        s.auto(&target.machine()).unwrap();
        assert_same_outputs(&module, &s, target, &[vec![37], vec![300], vec![9]]);
    }
}
