//! `tensorize`, and the proof that a registered intrinsic is what it says.

use tir_core::ir::{Attr, Module};
use tir_core::schedule::{LoopRef, Schedule, TensorIntrinsic};
use tir_core::transform::Pass;
use tir_core::{ErrorKind, Result};
use tir_testing::rewrites::{Program, SIZES, assert_same_results, keeps_meaning, refused};

const SIGNATURE: &str = "(a: &Buffer<f32, 2, 3>, b: &Buffer<f32, 3, 4>, c: &mut Buffer<f32, 2, 4>)";
const DESCRIPTION: &str = "for (i, j, k) in grid(2, 4, 3) { c[[i, j]] += a[[i, k]] * b[[k, j]]; }";
const VECTORS: &str = "for i in 0..2 {
    let mut sum = alloc::<f32>([4]);
    sum[ramp(0, 1, 4)] = broadcast(0.0, 4);
    for k in 0..3 {
        sum[ramp(0, 1, 4)] = broadcast(a[[i, 2 - k]], 4).mul_add(b[[2 - k, ramp(0, 1, 4)]], sum[ramp(0, 1, 4)]);
    }
    c[[i, ramp(0, 1, 4)]] += sum[ramp(0, 1, 4)];
}";

const MATMUL: &str =
    "fn f<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
    c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
}";

fn pair(signature: &str, description: &str, implementation: &str) -> Module {
    format!("fn description{signature} {{ {description} }} #[defer_checks] fn implementation{signature} {{ {implementation} }}").as_str().module()
}

fn register(name: &str, implementation: &str) -> Result<()> {
    let module = pair(SIGNATURE, DESCRIPTION, implementation);
    TensorIntrinsic::register(name, &module.funcs[0], &module.funcs[1])
}

/// Tiles the last three loops of block `c`, and gives the outermost loop of a tile.
fn tile(s: &mut Schedule, [rows, columns, depth]: [i64; 3]) -> Result<LoopRef> {
    let [.., i, j, k] = s.get_loops::<Vec<_>>("c")?[..] else {
        unreachable!()
    };
    let [io, ii] = s.split(i, [None, Some(rows)])?;
    let ([jo, ji], [ko, ki]) = (
        s.split(j, [None, Some(columns)])?,
        s.split(k, [None, Some(depth)])?,
    );
    s.reorder([io, jo, ko, ii, ji, ki]).map(|()| ii)
}

#[test]
fn a_registered_intrinsic_replaces_a_tile() {
    register("matmul_2x4x3", VECTORS).unwrap();
    let s = keeps_meaning(MATMUL, |s| {
        s.pad_einsum("c", [2, 4, 3])?;
        tile(s, [2, 4, 3]).and_then(|tile| s.tensorize(tile, "matmul_2x4x3"))
    });
    assert!(s.to_string().contains("mul_add"), "{s}");
    assert_same_results(
        &MATMUL.module(),
        &Pass::LowerBlocks.run(s.module()).unwrap(),
        "f",
        &SIZES,
    );
}

#[test]
fn operands_may_have_more_dimensions_and_change_sides() {
    register("matmul_2x4x3", VECTORS).unwrap();
    let batched = "fn f<B>(a: &Buffer<f32, B, 4, 6>, b: &Buffer<f32, 7, B, 9>, c: &mut Buffer<f32, B, 4, 8>) {
        c.compute(|n, i, j| (0..6).map(|k| b[[k + 1, n, j + 1]] * a[[n, i, k]]).sum());
    }";
    keeps_meaning(batched, |s| {
        let tile = tile(s, [2, 4, 3])?;
        let [n, ..] = s.get_loops::<[_; 7]>("c")?;
        s.decompose_reduction("c", n)?;
        let block = s.blockize(tile)?;
        s.tensorize(block, "matmul_2x4x3")
    });
}

#[test]
fn a_built_in_intrinsic_marks_the_block_and_keeps_its_body() {
    let dots =
        "fn f<M, N, K>(a: &Buffer<u8, M, K>, b: &Buffer<i8, N, K>, c: &mut Buffer<i32, M, N>) {
        c.compute(|i, j| (0..K).map(|k| (a[[i, k]] as i32) * (b[[j, k]] as i32)).sum());
    }";
    let mut s = keeps_meaning(dots, |s| {
        tile(s, [1, 16, 4]).and_then(|tile| s.tensorize(tile, "dot_u8_i8_16x4"))
    });
    let block = s.get_block("c_o").unwrap();
    assert_eq!(
        s.block_of(block).unwrap().attrs["tir.intrinsic"],
        Attr::from("dot_u8_i8_16x4")
    );
    assert_same_results(
        &dots.module(),
        &Pass::LowerBlocks.run(s.module()).unwrap(),
        "f",
        &SIZES,
    );
    for name in TensorIntrinsic::names() {
        assert!(
            TensorIntrinsic::get(&name)
                .unwrap()
                .description()
                .buffers()
                .count()
                > 1
        );
    }
}

#[test]
fn a_tile_that_is_something_else_is_refused() {
    register("matmul_2x4x3", VECTORS).unwrap();
    let tensorize = |s: &mut Schedule, tile| s.tensorize(tile, "matmul_2x4x3");
    let program = |ty: &str, term: &str| {
        format!("fn f(a: &Buffer<{ty}, 12, 12>, b: &Buffer<{ty}, 12, 24>, c: &mut Buffer<{ty}, 12, 12>) {{
            c.compute(|i, j| (0..12).map(|k| {term}).sum());
        }}")
    };
    let cases = [
        ("f32", "a[[i, k]] * b[[k, j]]", [2, 4, 4], "runs over 0..4"),
        ("f32", "a[[i, k]] * b[[j, k]]", [2, 4, 3], "not indexed"),
        ("f32", "a[[i, k]] * b[[k, j * 2]]", [2, 4, 3], "not indexed"),
        ("f32", "a[[i, k]] - b[[k, j]]", [2, 4, 3], "it computes"),
        ("f64", "a[[i, k]] * b[[k, j]]", [2, 4, 3], "f64"),
    ];
    for (ty, term, sizes, reason) in cases {
        refused(&*program(ty, term), |s| tile(s, sizes), tensorize, reason);
    }
    refused(MATMUL, |s| tile(s, [2, 4, 3]), tensorize, "guard");
    refused(
        MATMUL,
        |s| tile(s, [2, 4, 3]),
        |s, tile| s.tensorize(tile, "unheard_of"),
        "no intrinsic",
    );
    let in_place = "fn f(b: &Buffer<f32, 3, 4>, c: &mut Buffer<f32, 2, 4>) {
        'c: { for (i, j, k) in grid(2, 4, 3) { c[[i, j]] += c[[i, k]] * b[[k, j]]; } }
    }";
    refused(
        in_place,
        |s| s.get_block("c"),
        |s, block| s.tensorize(block, "matmul_2x4x3"),
        "both an output",
    );
}

#[test]
fn an_implementation_that_might_differ_is_refused() {
    let all = "for (i, j, k) in grid(2, 4, 3)";
    let cases = [
        (
            "for (i, j, k) in grid(2, 4, 2) { c[[i, j]] += a[[i, k]] * b[[k, j]]; }".into(),
            "element 0",
        ),
        (
            format!("{DESCRIPTION} c[[1, 3]] = c[[1, 3]].min(1e30);"),
            "element 7",
        ),
        (
            format!(
                "{all} {{ c[[i, j]] += if a[[i, k]] == 12345.0 {{ 0.0 }} else {{ a[[i, k]] * b[[k, j]] }}; }}"
            ),
            "element 0",
        ),
        (
            format!("{all} {{ c[[i, j]] += (a[[i, k]] as f16 as f32) * b[[k, j]]; }}"),
            "element 0",
        ),
        (
            format!("{DESCRIPTION} let mut t = alloc::<f32>([1]); c[[0, 1]] *= t[0];"),
            "element 1",
        ),
        (
            format!("{DESCRIPTION} for j in 0..5 {{ c[[1, j]] += 0.0; }}"),
            "out of bounds",
        ),
        (
            format!("{DESCRIPTION} if a[[0, 0]] == 12345.0 {{ c[[0, 0]] = 0.0; }}"),
            "depends on data",
        ),
        (
            format!("{DESCRIPTION} let unused = 1 / (a[[0, 0]] as i32);"),
            "division",
        ),
        (
            format!("{DESCRIPTION} store(data(c), 9, 0.0_f32);"),
            "cannot follow",
        ),
        (format!("{DESCRIPTION} return;"), "`return`"),
    ];
    for (implementation, reason) in cases {
        let error = register("suspect", &implementation).unwrap_err();
        assert!(
            error.message().contains(reason),
            "{implementation}: {error}"
        );
    }
    assert!(TensorIntrinsic::get("suspect").is_err());
}

#[test]
fn an_endless_implementation_is_refused_by_a_limit() {
    let error = register("endless", "let mut t = alloc::<f32>([1000000000]);").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}

#[test]
fn a_name_keeps_its_meaning() {
    register("taken", VECTORS).unwrap();
    register("taken", VECTORS).unwrap();
    for name in ["taken", "dot_u8_i8_16x4"] {
        assert!(
            register(name, DESCRIPTION)
                .unwrap_err()
                .message()
                .contains("another intrinsic")
        );
    }
}

#[test]
fn an_unproved_implementation_is_still_kept_within_its_tile() {
    let module = pair(
        "(y: &mut Buffer<f32, 4>)",
        "for i in 0..4 { y[i] = 1.0; }",
        "for i in 0..5 { y[i] = 1.0; }",
    );
    TensorIntrinsic::unsafe_register("overrun", &module.funcs[0], &module.funcs[1]).unwrap();
    let mut s = Schedule::new(
        "fn f(y: &mut Buffer<f32, 9>) { 'y: { for i in 0..4 { y[i] = 1.0; } } }".module(),
    );
    s.tensorize("y", "overrun").unwrap();
    let mut args = [tir_core::interp::Array::from_values([9], [0.0_f32; 9]).into()];
    let error = tir_core::interp::run(&Pass::LowerBlocks.run(s.module()).unwrap(), "f", &mut args)
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Fault);
}
