//! Programs that are large in some way: they compile quickly, or are refused by name.

use tir::ErrorKind;
use tir::ir::{ExprKind, Scalar};
use tir_core::ext::*;
use tir_testing::{Layout, array, run, zeros};

use crate::harness::program;

#[test]
fn narrow_indices_are_computed_in_64_bits() {
    let source = "#[index(i32)] fn f(x: &mut Buffer<u8, 70000, 70000>) {
        for i in 69999..70000 { for j in 69999..70000 { x[[i, j]] = 1; } }
    }";
    let lowered = program(source).lowered(32).unwrap();
    assert_eq!(
        lowered.entry().body.as_store().unwrap().indices[0].as_int(),
        Some(4_899_999_999)
    );

    let guarded = "#[index(i32)] fn f(y: &mut Buffer<i32, 8>) {
        for i in 0..8 { if i * 1000000000 > 2000000000 { y[i] = i * 1000000000; } }
    }";
    program(guarded).agrees(&[&[]]);
}

#[test]
fn a_chain_of_lets_is_never_expanded() {
    for (ty, first) in [("f32", "x[i]"), ("i64", "i")] {
        let lets: String = (1..=500)
            .map(|n| format!("let x{n} = x{} * x{};", n - 1, n - 1))
            .collect();
        let kernel = program(&format!(
            "fn f<N>(x: &mut Buffer<{ty}, N>) {{ #[vectorize] for i in 0..N {{ let x0 = {first}; {lets} x[i] = x500; }} }}"
        ));
        assert!(kernel.lowered(32).unwrap().entry().body.nodes() < 10_000);
        kernel.agrees(&[&[3]]);
    }
}

#[test]
fn a_repeated_operand_is_computed_once() {
    let formula = (0..5).fold("x[i] + 1.0".to_owned(), |inner, _| {
        format!("({inner}).min(3.0) * ({inner})")
    });
    let kernel = program(&format!(
        "fn f<N>(x: &mut Buffer<f32, N>) {{ for i in 0..N {{ x[i] = {formula}; }} }}"
    ));
    assert!(kernel.lowered(32).unwrap().entry().body.nodes() < 60);
    kernel.agrees(&[&[9]]);
}

#[test]
fn unrolling_past_the_limit_is_refused() {
    let nested = "#[unroll] for i in 0..1000 { #[unroll] for j in 0..1000 { x[0] += 1; } }";
    for body in ["#[unroll] for i in 0..100000000 { x[0] += 1; }", nested] {
        let error = program(&format!("fn f(x: &mut Buffer<i32, 1>) {{ {body} }}"))
            .lowered(32)
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert!(error.message().contains("limit of 4096"), "{error}");
    }
}

#[test]
fn nested_uneven_splits_make_two_copies() {
    let kernel =
        program("fn f<N>(y: &mut Buffer<i32, N>) { y.compute(|i| i as i32); }").scheduled(|s| {
            let [mut rest] = s.get_loops("y")?;
            for _ in 0..6 {
                let [outer, inner] = s.split(rest, [None, Some(2)])?;
                s.unroll(inner)?;
                rest = outer;
            }
            Ok(())
        });
    let mut stores = 0;
    kernel
        .lowered(32)
        .unwrap()
        .entry()
        .body
        .visit(|stmt| stores += usize::from(stmt.as_store().is_some()));
    assert_eq!(stores, 2 * 64);
    kernel.agrees(&[&[0], &[63], &[130]]);
}

#[test]
fn a_large_temporary_fits_on_a_small_stack() {
    let kernel = program(
        r#"fn f(at: &Buffer<i64, 1>, y: &mut Buffer<f32, 1>) {
            #[scope("local")] let mut t = alloc::<f32>([300000]);
            t[at[0]] = 2.0;
            y[0] = t[at[0]];
        }"#,
    );
    let allocates = |stmt: &tir::ir::Stmt| matches!(stmt.kind(), tir::ir::StmtKind::Alloc(t) if t.shape[0].kind() == &ExprKind::Int(300_000));
    assert!(kernel.lowered(32).unwrap().entry().body.any(allocates));
    for &target in crate::harness::TARGETS.iter() {
        let compiled = kernel.compile(target);
        let call = move || {
            run(
                &compiled,
                &[array([299_999i64]), zeros(Scalar::F32, [1])],
                &[],
                Layout::Dense,
            )
        };
        let (values, _) = std::thread::Builder::new()
            .stack_size(128 << 10)
            .spawn(call)
            .unwrap()
            .join()
            .unwrap()
            .unwrap();
        assert_eq!(values[1], array([2.0f32]));
    }
}

#[test]
fn too_much_unrolled_code_is_refused_by_its_limit() {
    let terms: String = (0..300).map(|n| format!(" + x[i] * {n}.5")).collect();
    let source = format!(
        "fn f(x: &mut Buffer<f32, 4000>) {{ #[unroll] for i in 0..4000 {{ x[i] = 1.0{terms}; }} }}"
    );
    let error = program(&source).lowered(32).map(drop).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(error.message().contains("nodes of code"), "{error}");
}

#[test]
fn data_at_the_limit_of_its_type_does_not_become_an_index() {
    let source = "fn f(seen: &mut Buffer<u64, 1>) {
        for i in i64::MIN..i64::MIN + 5 { for j in -3..i % 6 { seen[0] += j as u64 + i as u64 * 3; } }
    }";
    let fresh = || vec![zeros(Scalar::U64, [1])];
    let ran = run(
        &program(source).compile(tir::Target::host()),
        &fresh(),
        &[],
        Layout::Dense,
    );
    assert_eq!(ran.unwrap().0, [array([10_u64])]);
    let scheduled = program(source).scheduled(|s| s.auto(&tir::Machine::cpu(32)));
    scheduled.agrees_on([fresh()]);
}

#[test]
fn lowering_may_unroll_within_the_most_copies() {
    let source = format!(
        "fn f(x: &mut Buffer<i32, {0}, 2>) {{ #[unroll] for i in 0..{0} {{ for j in 0..2 {{ x[[i, j]] = 1; }} }} }}",
        tir::limits::UNROLLED_COPIES
    );
    program(&source).lowered(16).unwrap();
}
