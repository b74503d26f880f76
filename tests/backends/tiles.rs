//! Register tiles under real schedules, at sizes that they do not divide.

use tir::Result;
use tir::ir::{Expr, ExprKind, Math, Stmt};
use tir::schedule::Schedule;
use tir_core::arith::Analyzer;
use tir_core::ext::*;

use crate::harness::{Program, program};

fn matmul(m: &str, n: &str, k: &str) -> Program {
    let sizes = if m == "M" { "<M, N, K>" } else { "" };
    program(&format!(
        "fn f{sizes}(a: &Buffer<f32, {m}, {k}>, b: &Buffer<f32, {k}, {n}>, c: &mut Buffer<f32, {m}, {n}>) {{
            c.compute(|i, j| (0..{k}).map(|k| a[[i, k]] * b[[k, j]]).sum());
        }}"
    ))
}

/// Tiles of 3 by 32 in registers, from panels of `b` if `packs`.
fn tile(s: &mut Schedule, packs: bool) -> Result<()> {
    let c = s.get_block("c")?;
    let store = s.cache_write(c, 0, "local")?;
    let [i, j, k] = s.get_loops(c)?;
    let [io, ii] = s.split(i, [None, Some(3)])?;
    let [jo, ji] = s.split(j, [None, Some(32)])?;
    s.reorder([jo, io, k, ii, ji])?;
    s.reverse_compute_at(store, io)?;
    let mut copies = vec![store];
    if packs {
        copies.push(s.cache_read(c, 1, "global")?);
        s.compute_at(copies[1], jo)?;
    }
    for copy in copies {
        let loops: Vec<_> = s.get_loops(copy)?;
        s.vectorize(loops[loops.len() - 1])?;
    }
    s.parallel(jo)?;
    s.unroll(ii)?;
    s.vectorize(ji)
}

/// The bodies of the innermost loops that multiply and add.
fn inner_products(kernel: &Program) -> Vec<Stmt> {
    let mut bodies = Vec::new();
    kernel.lowered(32).unwrap().entry().body.visit(|stmt| {
        let innermost = stmt
            .as_loop()
            .filter(|inner| !inner.body.any(|stmt| stmt.as_loop().is_some()));
        let multiplies = |body: &&Stmt| {
            body.any_expr(|expr| matches!(expr.kind(), ExprKind::Math(Math::Fma, _)))
        };
        bodies.extend(
            innermost
                .map(|inner| &inner.body)
                .filter(multiplies)
                .cloned(),
        );
    });
    bodies
}

const SIZES: &[&[i64]] = &[
    &[0, 5, 2],
    &[4, 0, 2],
    &[4, 33, 0],
    &[1, 1, 1],
    &[6, 64, 2],
    &[7, 45, 3],
];

#[test]
fn a_packed_matmul_has_no_guard_or_mask_in_its_inner_loops() {
    for kernel in [
        matmul("M", "N", "K"),
        matmul("7", "45", "19"),
        matmul("6", "64", "19"),
    ] {
        let kernel = kernel.scheduled(|s| tile(s, true)).runs_as_marked();
        let bodies = inner_products(&kernel);
        assert!(
            (1..=2).contains(&bodies.len()),
            "{}",
            kernel.lowered(32).unwrap().module
        );
        for body in bodies {
            let is_plain = |stmt: &Stmt| {
                stmt.as_store().is_some_and(|store| {
                    store.mask.is_none() && store.indices[0].free_vars().is_empty()
                })
            };
            assert!(
                body.as_slice().len() == 12 && body.as_slice().iter().all(is_plain),
                "{body}"
            );
            assert!(!body.to_string().contains("masked"), "{body}");
        }
    }
}

#[test]
fn matmuls_are_right_at_every_edge() {
    for packs in [false, true] {
        matmul("M", "N", "K")
            .scheduled(|s| tile(s, packs))
            .runs_as_marked()
            .in_every_layout()
            .agrees(SIZES);
        matmul("7", "45", "3")
            .scheduled(|s| tile(s, packs))
            .runs_as_marked()
            .agrees(&[&[]]);
    }
}

#[test]
fn a_tile_may_accumulate_in_its_output() {
    let kernel = matmul("M", "N", "K").scheduled(|s| {
        let [i, j, k] = s.get_loops("c")?;
        let [io, im, ii] = s.split(i, [None, Some(2), Some(2)])?;
        let [jo, ji] = s.split(j, [None, Some(24)])?;
        let [ko, ki] = s.split(k, [None, Some(2)])?;
        s.reorder([io, ko, jo, im, ki, ii, ji])?;
        s.unroll(ii)?;
        s.vectorize(ji)
    });
    kernel.runs_as_marked().agrees(SIZES);
}

#[test]
fn a_tile_at_the_edge_of_its_output_accumulates_in_registers() {
    let adding = |generics: &str, m: &str, n: &str, k: &str| {
        let kernel = program(&format!(
            "fn f{generics}(a: &Buffer<f32, {m}, {k}>, b: &Buffer<f32, {k}, {n}>, c: &mut Buffer<f32, {m}, {n}>) {{
                for i in 0..{m} {{ for j in 0..{n} {{ for k in 0..{k} {{ c[[i, j]] += a[[i, k]] * b[[k, j]]; }} }} }}
            }}"
        ));
        kernel.scheduled(|s| {
            s.wrap_in_blocks()?;
            let [i, j, k] = s.get_loops("c")?;
            let [io, ii] = s.split(i, [None, Some(3)])?;
            let [jo, ji] = s.split(j, [None, Some(16)])?;
            let [ko, ki] = s.split(k, [None, Some(50)])?;
            s.reorder([ko, io, jo, ki, ii, ji])?;
            s.parallel(io)?;
            s.unroll(ii)?;
            s.vectorize(ji)
        })
    };
    for (kernel, sizes) in [
        (adding("<M, N, K>", "M", "N", "K"), SIZES),
        (adding("<M, N, K>", "M", "N", "K"), &[&[4, 19, 103]]),
        (adding("", "7", "13", "103"), &[&[]]),
    ] {
        let bodies = inner_products(&kernel);
        let in_tile = |stmt: &Stmt| stmt.as_store().is_none_or(|s| s.buffer.name == "c_tile");
        assert!(!bodies.is_empty());
        for body in bodies {
            assert!(!body.any(|stmt| !in_tile(stmt)), "{body}");
        }
        kernel.runs_as_marked().in_every_layout().agrees(sizes);
    }
}

#[test]
fn a_fused_stencil_recomputes_its_halo() {
    let source = "fn f<H, W>(x: &Buffer<f32, H, W>, y: &mut Buffer<f32, {H - 2}, {W - 2}>) {
        let rows = compute([H, W - 2], |i, j| x[[i, j]] + x[[i, j + 1]] + x[[i, j + 2]]);
        y.compute(|i, j| rows[[i, j]] + rows[[i + 1, j]] + rows[[i + 2, j]]);
    }";
    let kernel = program(source).scheduled(|s| {
        let [i, j] = s.get_loops("y")?;
        let [io, ii] = s.split(i, [None, Some(4)])?;
        let [jo, ji] = s.split(j, [None, Some(16)])?;
        s.reorder([io, jo, ii, ji])?;
        s.compute_at("rows", jo)?;
        let [_, _, _, lanes] = s.get_loops("rows")?;
        s.vectorize(lanes)?;
        s.vectorize(ji)
    });
    kernel
        .runs_as_marked()
        .agrees(&[&[2, 2], &[3, 3], &[6, 18], &[11, 41]]);
}

#[test]
fn a_square_tile_is_transposed_from_contiguous_loads() {
    for ty in ["f32", "f64", "u8"] {
        let source = format!(
            "fn f<M, N>(x: &Buffer<{ty}, M, N>, y: &mut Buffer<{ty}, N, M>) {{ y.compute(|i, j| x[[j, i]]); }}"
        );
        let kernel = program(&source).scheduled(|s| {
            let [i, j] = s.get_loops("y")?;
            let [io, ii] = s.split(i, [None, Some(16)])?;
            let [jo, ji] = s.split(j, [None, Some(16)])?;
            s.reorder([io, jo, ii, ji])?;
            s.unroll(ii)?;
            s.vectorize(ji)
        });
        assert!(
            kernel
                .lowered(32)
                .unwrap()
                .module
                .to_string()
                .contains("x_tile"),
            "{ty}"
        );
        kernel
            .runs_as_marked()
            .agrees(&[&[1, 3], &[16, 16], &[35, 18]]);
    }
}

#[test]
fn short_dot_products_use_one_instruction_or_plain_arithmetic() {
    for (a, b, sum, depth, name) in [
        ("u8", "i8", "i32", 4, "dot_u8_i8"),
        ("bf16", "bf16", "f32", 2, "dot_bf16"),
    ] {
        let kernel = program(&format!(
            "fn f<K, N>(a: &Buffer<{a}, K, {depth}>, b: &Buffer<{b}, K, N, {depth}>, c: &mut Buffer<{sum}, N>) {{
                for k in 0..K {{
                    #[vectorize] for j in 0..N {{
                        for q in 0..{depth} {{ c[j] += a[[k, q]] as {sum} * b[[k, j, q]] as {sum}; }}
                    }}
                }}
            }}"
        ));
        let uses_it = |bytes| {
            kernel
                .lowered(bytes)
                .unwrap()
                .module
                .to_string()
                .contains(name)
        };
        assert_eq!(
            [uses_it(64), uses_it(32)],
            [true, false],
            "{}",
            kernel.lowered(64).unwrap().module
        );
        kernel.agrees(&[&[0, 16], &[3, 16], &[2, 37]]);
    }
}

/// How many stores `stmt` reaches, masked ones included, where all its loops have known bounds.
fn stores_reached(stmt: &Stmt) -> i64 {
    let Some(inner) = stmt.as_loop() else {
        let mut count = i64::from(stmt.as_store().is_some());
        stmt.for_each_child(|child| count += stores_reached(child));
        return count;
    };
    let value = |bound: &Expr| Analyzer::new().simplify(bound).as_int().unwrap();
    (value(&inner.range.min)..value(&inner.range.end()))
        .map(|at| stores_reached(&inner.body.substitute(&inner.var, Expr::from(at))))
        .sum()
}

#[test]
fn the_last_piece_of_a_split_stops_with_the_data() {
    let in_pieces = |sizes: &str, length: &str| {
        program(&format!(
            "fn f{sizes}(x: &Buffer<f32, {length}>, y: &mut Buffer<f32, {length}>) {{ y.compute(|i| x[i] * 2.0); }}"
        ))
        .scheduled(|s| {
            let [i] = s.get_loops("y")?;
            let [pieces, piece] = s.split(i, [None, Some(512)])?;
            s.vectorize(piece)?;
            s.parallel(pieces)
        })
    };
    for (length, vectors) in [("520", 65), ("1045", 131)] {
        let kernel = in_pieces("", length);
        let lowered = kernel.lowered(32).unwrap();
        assert_eq!(stores_reached(&lowered.entry().body), vectors);
        kernel.agrees(&[&[]]);
    }
    in_pieces("<N>", "N").agrees(&[&[0], &[1], &[511], &[512], &[513], &[1045]]);
}
