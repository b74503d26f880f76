//! The passes that have TVM's names.

use tir_core::ErrorKind;
use tir_core::transform::Pass;
use tir_testing::rewrites::Program;

use super::{check, keeps_meaning};

#[test]
fn passes_are_found_by_name() {
    for &pass in Pass::ALL {
        assert_eq!(pass.name().parse(), Ok(pass));
    }
    assert_eq!("Simplify".parse(), Ok(Pass::StmtSimplify));
    let error = "Unroll".parse::<Pass>().unwrap_err();
    assert!(error.help().unwrap().contains("UnrollLoop"), "{error}");
}

#[test]
fn an_init_becomes_a_condition() {
    let program = |start: &str| {
        format!(
            "fn f(x: &Buffer<f32, 3, 5, 7>, y: &mut Buffer<f32, 3>) {{
                for (i, j, k) in grid(3, 5, 7) {{ 'y: {{
                    let (vi, vj, vk) = (spatial(3, i), reduce(5, j), reduce(7, k));
                    reads(x[[vi, vj, vk]]);
                    {start}
                    y[vi] += x[[vi, vj, vk]];
                }} }}
            }}"
        )
    };
    let (before, after) = (
        program("init(|| y[vi] = 0.0);"),
        program("if vj == 0 && vk == 0 { y[vi] = 0.0; }"),
    );
    check(&*before, Pass::LowerInitBlock, &*after);
}

#[test]
fn an_empty_reduction_keeps_its_init() {
    let sums = "fn f<M, N, K>(x: &Buffer<f32, M, N, K>, y: &mut Buffer<f32, M>) {
        for (j, i, k) in grid(N, M, K) { 'y: {
            let (vi, vj, vk) = (spatial(M, i), reduce(N, j), reduce(K, k));
            init(|| y[vi] = 1.0);
            y[vi] += x[[vi, vj, vk]];
        } }
    }";
    for pass in [
        Pass::LowerInitBlock,
        Pass::ConvertBlocksToOpaque,
        Pass::LowerOpaqueBlock,
        Pass::LowerBlocks,
    ] {
        assert!(!keeps_meaning(sums, pass).to_string().contains("init("));
    }
}

#[test]
fn axes_give_way_to_their_values() {
    check(
        "fn f(x: &Buffer<f32, 10>, y: &mut Buffer<f32, 10>) {
            for (a, b) in grid(3, 4) { 'y: {
                let v = spatial(10, a * 4 + b);
                guard(a * 4 + b < 10);
                y[v] = x[v] + 1.0;
            } }
        }",
        Pass::ConvertBlocksToOpaque,
        "fn f(x: &Buffer<f32, 10>, y: &mut Buffer<f32, 10>) {
            for (a, b) in grid(3, 4) { 'y: { guard(a * 4 + b < 10); y[a * 4 + b] = x[a * 4 + b] + 1.0; } }
        }",
    );
}

#[test]
fn an_axis_from_memory_is_read_once() {
    let chase = "fn f(next: &mut Buffer<i64, 6>, y: &mut Buffer<i64, 6>) {
        for i in 0..6 { 'y: { let v = opaque(6, next[i]); next[i] = 0; y[i] = v; } }
    }";
    keeps_meaning(chase, Pass::ConvertBlocksToOpaque);
}

#[test]
fn opaque_blocks_become_plain_statements() {
    check(
        "fn f(x: &Buffer<f32, 5>, y: &mut Buffer<f32, 5>) {
            for i in 0..8 { 'y: { guard(i < 5); let mut t = alloc::<f32>([1]); t[0] = x[i]; y[i] = t[0]; } }
        }",
        Pass::LowerOpaqueBlock,
        "fn f(x: &Buffer<f32, 5>, y: &mut Buffer<f32, 5>) {
            for i in 0..8 { if i < 5 { let mut t = alloc::<f32>([1]); t[0] = x[i]; y[i] = t[0]; } }
        }",
    );
}

#[test]
fn nested_views_become_their_source() {
    check(
        "fn f(x: &mut Buffer<f32, 4, 9>) {
            for i in 0..4 { 'row: {
                let row = &mut x[[i, 1..9]];
                for j in 0..4 { 'pair: { let pair = &mut row[j * 2..j * 2 + 2]; pair[1] *= 2.0; } }
            } }
        }",
        Pass::LowerMatchBuffer,
        "fn f(x: &mut Buffer<f32, 4, 9>) {
            for i in 0..4 { 'row: {
                for j in 0..4 { 'pair: { x[[i, 1 + (j * 2 + 1)]] *= 2.0; } }
            } }
        }",
    );
}

#[test]
fn a_view_stays_where_it_was_made() {
    let moving = "fn f(at: &mut Buffer<i64, 1>, x: &mut Buffer<f32, 9>) {
        'window: { let window = &mut x[at[0]..at[0] + 2]; at[0] = 7; window[1] = 5.0; }
    }";
    keeps_meaning(moving, Pass::LowerMatchBuffer);
}

#[test]
fn an_allocation_moves_to_the_loop_that_uses_it() {
    check(
        "fn f(x: &Buffer<f32, 5, 7>, y: &mut Buffer<f32, 5, 7>) {
            let mut t = alloc::<f32>([5, 7]);
            for i in 0..5 {
                for j in 0..7 { 't: { t[[i, j]] = x[[i, j]] * 2.0; } }
                for j in 0..7 { 'y: { y[[i, j]] = t[[i, 6 - j]]; } }
            }
        }",
        Pass::PlanAndUpdateBufferAllocationLocation,
        "fn f(x: &Buffer<f32, 5, 7>, y: &mut Buffer<f32, 5, 7>) {
            for i in 0..5 { #[block] {
                let mut t = alloc::<f32>([5, 7]);
                for j in 0..7 { 't: { t[[i, j]] = x[[i, j]] * 2.0; } }
                for j in 0..7 { 'y: { y[[i, j]] = t[[i, 6 - j]]; } }
            } }
        }",
    );
}

#[test]
fn an_allocation_stays_outside_a_loop_that_carries_it() {
    let delayed = "fn f(x: &Buffer<f32, 7>, y: &mut Buffer<f32, 7>) {
        let mut t = alloc::<f32>([7]);
        for i in 0..7 {
            't: { t[i] = x[i]; }
            'y: { y[i] = t[(i - 1).max(0)]; }
        }
    }";
    check(
        delayed,
        Pass::PlanAndUpdateBufferAllocationLocation,
        delayed,
    );
}

#[test]
fn simplification_uses_what_surrounds_a_statement() {
    check(
        "fn f<N>(x: &Buffer<f32, N, 4>, y: &mut Buffer<f32, N, 4>) {
            assert!(N < 100);
            for (i, j, unit) in grid(N, 4, 1) {
                assert!(j < 4);
                if i < N { y[[(i * 4 + j).div_floor(4), j + unit]] = x[[i, j.mod_floor(4)]]; }
                if j > 3 { y[[0, 0]] = 1.0; } else { y[[i, j]] = y[[i, j]]; }
            }
        }",
        Pass::StmtSimplify,
        "fn f<N>(x: &Buffer<f32, N, 4>, y: &mut Buffer<f32, N, 4>) {
            assert!(N < 100);
            for (i, j, unit) in grid(N, 4, 1) { y[[i, j]] = x[[i, j]]; }
        }",
    );
}

#[test]
fn simplification_respects_wrapping_and_stores() {
    let delicate = "fn f(x: &mut Buffer<i8, 3>, y: &mut Buffer<i8, 3>) {
        y[0] = x[0] * 100 / 100;
        if x[1] > 0 { x[1] = 0; if x[1] > 0 { y[1] = 9; } }
    }";
    keeps_meaning(delicate, Pass::StmtSimplify);
}

#[test]
fn only_marked_loops_of_constant_extent_are_unrolled() {
    check(
        "fn f<N>(x: &mut Buffer<i64, N, 5>) {
            #[unroll] for i in 0..N { #[unroll] for j in 2..4 { let v = x[[i, j]]; x[[i, j]] = v * v; } }
            for i in 0..N { for j in 0..2 { x[[i, j]] = 1; } }
        }",
        Pass::UnrollLoop,
        "fn f<N>(x: &mut Buffer<i64, N, 5>) {
            #[unroll] for i in 0..N { let v = x[[i, 2]]; x[[i, 2]] = v * v; let w = x[[i, 3]]; x[[i, 3]] = w * w; }
            for i in 0..N { for j in 0..2 { x[[i, j]] = 1; } }
        }",
    );
}

#[test]
fn unrolling_too_much_is_refused() {
    for loops in [
        "for i in 0..100000000 { #[unroll] for j in 0..1",
        "for i in 0..100 { #[unroll] for j in 0..100",
    ] {
        let text =
            format!("fn f(x: &mut Buffer<i64, 1>) {{ #[unroll] {loops} {{ x[0] += i + j; }} }} }}");
        assert_eq!(
            Pass::UnrollLoop
                .run(&text.as_str().module())
                .unwrap_err()
                .kind(),
            ErrorKind::Limit
        );
    }
}
