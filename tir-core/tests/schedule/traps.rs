//! Schedules that other tensor compilers have got wrong.

use tir_core::ext::*;
use tir_core::ir::Module;
use tir_core::schedule::{LoopRef, Schedule};
use tir_testing::rewrites::{Program, assert_same_results, keeps_meaning, refused};
use tir_testing::{array, interpret};

use super::programs::*;

#[test]
fn a_reduction_under_an_uneven_split_stays_in_bounds() {
    let row_sums = "fn f(a: &Buffer<f32, 101, 101>, c: &mut Buffer<f32, 101>) {
        let b = compute([101], |i| (0..101).map(|k| a[[i, k]]).sum());
        c.compute(|i| b[i]);
    }";
    for decompose in [false, true] {
        keeps_meaning(row_sums, |s| {
            let [i] = s.get_loops("c")?;
            let [_, inner] = s.split(i, [None, Some(100)])?;
            s.compute_at("b", inner)?;
            if decompose {
                let [_, _, k] = s.get_loops("b")?;
                s.decompose_reduction("b", k)?;
            }
            Ok(())
        });
    }
}

#[test]
fn copies_after_an_uneven_split_touch_no_more_than_the_block() {
    let copy = "let v = spatial(120, outer * 8 + inner); y[v] = x[v] + 1.0;";
    let guard = "outer * 8 + inner < 120";
    let bodies = [
        format!("'y: {{ guard({guard}); {copy} }}"),
        format!("if {guard} {{ 'y: {{ {copy} }} }}"),
        format!("'y: {{ 'inner: {{ guard({guard}); {copy} }} }}"),
    ];
    for (body, length) in bodies.iter().flat_map(|body| [(body, 120), (body, 128)]) {
        let program = format!(
            "fn f(x: &Buffer<f32, 120>, y: &mut Buffer<f32, {length}>) {{ for (outer, inner) in grid(16, 8) {{ {body} }} }}"
        );
        keeps_meaning(&*program, |s| {
            for copy in [
                s.cache_write("y", 0, "local")?,
                s.cache_read("y", 0, "local")?,
            ] {
                let [only] = s.get_loops(copy)?;
                assert_eq!(s.loop_of(only)?.range.extent.as_int(), Some(120));
            }
            Ok(())
        });
    }
}

#[test]
fn consumers_under_a_split_of_a_symbolic_length_finish() {
    let chain = "fn f<N>(a: &Buffer<f32, N>, b: &Buffer<f32, N>, e: &mut Buffer<f32, N>) {
        let c = compute([N], |i| a[i] + b[i]);
        let d = compute([N], |i| c[i] + c[i]);
        e.compute(|i| d[i] + a[i]);
    }";
    let s = keeps_meaning(chain, |s| {
        let [i] = s.get_loops("c")?;
        let [outer, _] = s.split(i, [None, Some(32)])?;
        s.reverse_compute_at("d", outer)?;
        s.reverse_compute_at("e", outer)
    });
    let lengths = [0, 1, 31, 33, 1024].map(|n| [n; 3]);
    assert_same_results(&chain.module(), s.module(), "f", &lengths);
}

#[test]
fn inlining_into_a_producer_keeps_outputs_and_bounds() {
    let both_outputs = "fn f(a: &Buffer<f32, 8>, b: &mut Buffer<f32, 8>, c: &mut Buffer<f32, 8>) {
        b.compute(|i| a[i] * 2.0);
        c.compute(|i| b[i] + 1.0);
    }";
    refused(
        both_outputs,
        |_| Ok(()),
        |s, ()| s.reverse_compute_inline("c"),
        "`b` is an output",
    );
    let smaller = "fn f(a: &Buffer<f32, 128, 128>, c: &mut Buffer<f32, 127, 127>) {
        let b = compute([128, 128], |i, j| a[[i, j]] * 2.0);
        c.compute(|i, j| b[[i, j]] + 1.0);
    }";
    keeps_meaning(smaller, |s| s.reverse_compute_inline("c"));
}

#[test]
fn a_block_with_an_init_is_not_inlined() {
    refused(
        NORMALISE,
        |_| Ok(()),
        |s, ()| s.compute_inline("total"),
        "has an `init`",
    );
    let clamped = "fn f(a: &Buffer<f32, 1, 2>, c: &mut Buffer<f32, 1>) {
        let sum = compute([1], |i| (0..2).map(|k| a[[i, k]]).sum());
        c.compute(|i| sum[i].clamp(-5.0, 5.0));
    }";
    refused(
        clamped,
        |_| Ok(()),
        |s, ()| s.reverse_compute_inline("c"),
        "has an `init`",
    );
}

#[test]
fn one_thread_axis_binds_nested_loops_only_in_a_cooperative_fetch() {
    for first in 0..2 {
        let setup = |s: &mut Schedule| {
            let loops: [_; 2] = s.get_loops("y")?;
            s.bind(loops[first], "threadIdx.x")
                .map(|()| loops[1 - first])
        };
        refused(
            TRANSPOSE,
            setup,
            |s, other| s.bind(other, "threadIdx.x"),
            "would both be `threadIdx.x`",
        );
    }
    keeps_meaning(MATMUL, |s| {
        let [i, j, k] = s.get_loops("c")?;
        let [jo, ji] = s.split(j, [None, Some(4)])?;
        s.bind(i, "blockIdx.y")?;
        s.bind(jo, "blockIdx.x")?;
        s.bind(ji, "threadIdx.x")?;
        let fetch = s.cache_read("c", 1, "shared")?;
        s.compute_at(fetch, k)?;
        let [_, _, _, _, column] = s.get_loops(fetch)?;
        s.bind(column, "threadIdx.x")
    });
}

#[test]
fn nested_splits_of_an_unrolled_loop_finish() {
    let long = "fn f(y: &mut Buffer<f32, 1000000>) { y.compute(|i| 0.0); }";
    let mut s = Schedule::new(tir_core::syntax::parse(long).unwrap());
    let [mut outer] = s.get_loops("y").unwrap();
    for _ in 0..13 {
        s.unroll(outer).unwrap();
        [outer, _] = s.split(outer, [None, Some(3)]).unwrap();
    }
    assert!(s.func().unwrap().body.nodes() < 1000);
}

#[test]
fn merging_passes_no_statement_that_shares_memory() {
    let program = |between: &str| {
        format!(
            "fn f(a: &mut Buffer<i64, 2, 4>, b: &mut Buffer<i64, 4>, c: &mut Buffer<i64, 4>, d: &mut Buffer<i64, 1>) {{
                'o: {{
                    let row = &mut a[[1, 0..4]];
                    for i in 0..4 {{ 'b: {{ let v = spatial(4, i); b[v] = row[v]; row[v] = 0; }} }}
                    {between}
                    for j in 0..4 {{ 'c: {{ let v = spatial(4, j); c[v] = d[0]; }} }}
                }}
            }}"
        )
    };
    let loops = |s: &mut Schedule| {
        let ([first], [second]) = (s.get_loops("b")?, s.get_loops("c")?);
        Ok([first, second])
    };
    let merge = |s: &mut Schedule, both: [LoopRef; 2]| s.merge(both).map(drop);
    // One loop can go to the other.
    for between in [
        "row[0] = 9;",
        "d[0] = 9;",
        "for k in 0..row[0] { a[[0, k]] = 9; }",
    ] {
        keeps_meaning(&*program(between), |s| {
            loops(s).and_then(|both| merge(s, both))
        });
    }
    for between in [
        "row[0] = 9; d[0] = 9;",
        "d[0] = row[1];",
        "for k in 0..row[0] { d[0] += k; }",
    ] {
        refused(&*program(between), loops, merge, "change the order");
    }
}

#[test]
fn a_strict_argmax_is_regrouped_only_if_it_skips_nan() {
    let program = |takes: &str| {
        format!(
            "#[strict] fn f(x: &Buffer<f32, 4>, best: &mut Buffer<f32, 1>, at: &mut Buffer<i64, 1>) {{
                for k in 0..4 {{ 'm: {{
                    let v = reduce(4, k);
                    init(|| {{ best[0] = -1.0; at[0] = -1; }});
                    if {takes} {{ best[0] = x[v]; at[0] = v; }}
                }} }}
            }}"
        )
    };
    let factor = |s: &mut Schedule| {
        let [k] = s.get_loops("m")?;
        let [_, lane] = s.split(k, [None, Some(2)])?;
        s.rfactor(lane, 0).map(drop)
    };
    let skips = program("x[v] > best[0]").module();
    let factored = keeps_meaning(&skips, factor);
    let args = [
        array([5.0, f32::NAN, 1.0, 0.0]),
        array([0f32]),
        array([0i64]),
    ];
    for module in [&skips, factored.module()] {
        let (results, _) = interpret(module, "f", &args, &[]).unwrap();
        assert_eq!(results[2].numbers(), array([0i64]).numbers());
    }

    let takes = program("!(x[v] <= best[0])");
    keeps_meaning(&*takes.replace("#[strict]", ""), factor);
    let factor_whole = |s: &mut Schedule, [k]: [_; 1]| s.rfactor(k, 0);
    refused(&*takes, |s| s.get_loops("m"), factor_whole, "takes a NaN");
}

#[test]
fn many_circular_indices_give_small_regions() {
    let program = |terms: i64| {
        let terms = Vec::from_iter((0..terms).map(|k| format!("t[(i + {k}) % N]")));
        format!(
            "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {{
                let t = compute([N], |i| x[i] * 2.0);
                y.compute(|i| {});
            }}",
            terms.join(" + ")
        )
        .module()
    };
    let region_size = |module: &Module| {
        let mut size = 0;
        module.funcs[0].body.visit(|stmt| {
            if let Some(block) = stmt.as_block().filter(|block| block.name == "y") {
                size = block.reads[0].ranges[0].extent.nodes();
            }
        });
        size
    };
    let many = program(40);
    assert!(region_size(&many) < region_size(&program(3)));
    keeps_meaning(&many, |s| {
        let [i] = s.get_loops("y")?;
        s.compute_at("t", i)
    });
}
