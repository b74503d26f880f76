use tir_core::ir::*;
use tir_testing::assert_fails;

/// Verifies a function of an input `x` and an output `y`.
fn verify_body(body: impl FnOnce(&Buffer, &Buffer) -> Stmt) -> tir_core::Result<()> {
    let [x, y] = ["x", "y"].map(|name| Buffer::new(name, Scalar::F32, [4]));
    let body = body(&x, &y);
    verify(&PrimFunc::new("f", vec![Param::input(x), Param::output(y)], body).into())
}

#[test]
fn scopes_and_identities_are_enforced() {
    let i = Var::index("i");
    let copy = |x: &Buffer, y: &Buffer| {
        Stmt::serial(i.clone(), Range::up_to(4), y.store([&i], x.load([&i])))
    };
    verify_body(|x, y| Stmt::seq([copy(x, y), copy(x, y).duplicate()])).unwrap();
    assert_fails(
        verify_body(|x, y| Stmt::seq([copy(x, y), copy(x, y)])),
        "`i` is defined twice",
    );
    assert_fails(
        verify_body(|x, y| Stmt::seq([copy(x, y), y.store([&i], x.load([0]))])),
        "`i` is used where it is not defined",
    );
    assert_fails(
        verify_body(|x, y| copy(&x.with(|_| {}), y)),
        "`x` is used where it is not defined",
    );
    assert_fails(
        verify_body(|x, y| copy(y, x)),
        "it writes to `x`, which is an input",
    );
}

#[test]
fn types_and_ranks_are_enforced() {
    let stores = |value: fn(&Buffer) -> Expr, reason| {
        assert_fails(verify_body(|x, y| y.store([0], value(x))), reason)
    };
    stores(|_| 1.into(), "it stores a i64 where `y` needs a f32");
    stores(|x| x.load([0, 0]), "cannot make a f32");
    stores(|x| x.load([x.load([0])]), "cannot make a f32");
    stores(
        |x| Expr::binary(BinaryOp::Add, x.load([0]), 1.into()),
        "cannot make a f32 from [f32, i64]",
    );
    stores(
        |x| Expr::math(Math::Pow, [x.load([0])]),
        "cannot make a f32",
    );
    stores(
        |_| Expr::from(1).bitcast(Scalar::F32),
        "cannot make a f32 from [i64]",
    );
    stores(
        |x| Expr::shuffle(vec![x.load([0]).broadcast(4)], vec![4]),
        "cannot make a f32",
    );
    stores(
        |x| Expr::new(ExprKind::RawLoad(x.data(), 0.into()), Scalar::F64).cast(Scalar::F32),
        "cannot make a f64",
    );
    stores(
        |_| Expr::call(Callee::Func("g".into()), vec![], Scalar::F32),
        "`g`, which is not in the module",
    );
    stores(
        |_| Expr::call(Callee::Func("f".into()), vec![], Scalar::F32),
        "takes 2 arguments",
    );
}

#[test]
fn huge_trees_are_refused_and_dropped_without_overflowing_the_stack() {
    let deep = |x: &Buffer| (0..200_000).fold(x.load([0]), |sum, _| sum + 1);
    assert_fails(
        verify_body(|x, y| y.store([0], deep(x))),
        "deeper than the limit",
    );
    let wide = |x: &Buffer| (0..500).fold(x.load([0]), |square, _| &square * &square);
    assert_fails(
        verify_body(|x, y| y.store([0], wide(x))),
        "more nodes than the limit",
    );
    let nested = |_: &Buffer, _: &Buffer| {
        (0..100_000).fold(Stmt::empty(), |body, _| Stmt::when(true.into(), body))
    };
    assert_fails(verify_body(nested), "nested more deeply than the limit");
}
