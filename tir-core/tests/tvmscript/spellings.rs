//! Different ways to write one program.

use tir_core::ir::{Param, structural_equal};

use super::{assert_equal, kernel, read};

const PRINTED: &str = r#"
# from tvm.script import tirx as T
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer(("n", 8), "float32"), C: T.Buffer((n,), "float32")):
        n = T.int32()
        # with T.sblock("root"):
        B = T.sblock_alloc_buffer((n, 8))
        for i, k in T.grid(n, 8):
            with T.sblock("B"):
                vi, vk = T.axis.remap("SS", [i, k])
                T.reads(A[vi, vk])
                T.writes(B[vi, vk])
                T.sblock_attr({"hint": [1, "a"]})
                B[vi, vk] = A[vi, vk] * T.float32(2.0)
        for i, k in T.grid(n, 8):
            with T.sblock("C"):
                vi, vk = T.axis.remap("SR", [i, k])
                T.reads(B[vi, vk])
                T.writes(C[vi])
                with T.init():
                    C[vi] = T.float32(0.0)
                C[vi] = C[vi] + B[vi, vk]
"#;

#[test]
fn the_older_spellings_mean_the_same() {
    let older = r#"
from tvm.script import tir as T

@T.prim_func
def main(a: T.handle, c: T.handle) -> None:
    T.func_attr({"global_symbol": "main"})
    n = T.var("int32")
    A = T.match_buffer(a, [n, 8])
    C = T.match_buffer(c, n, dtype="float32")
    B = T.alloc_buffer(A.shape, dtype=A.dtype)
    for i in range(0, n):
        for k in T.serial(0, 8):
            with T.block("B") as []:
                vi = T.axis.S(n, i)
                vk = T.axis.spatial((0, 8), k)
                T.block_attr({"hint": (1, "a")})
                B[vi, vk] = A[vi, vk] * 2
    for i, k in T.grid(*A.shape):
        with T.block("C"):
            vi, vk = T.axis.remap("SR", [i, k])
            T.writes([C[vi:vi + 1]])
            with T.init():
                C[vi] = 0
            C[vi] += B[vi, vk]
"#;
    assert_equal(&read(older), &read(PRINTED));
}

#[test]
fn only_parameters_that_are_written_are_mutable() {
    let mutable = |source: &str| -> Vec<bool> {
        let params = read(source).funcs.remove(0).params;
        let flag = |param| matches!(param, Param::Buffer { mutable: true, .. });
        params.into_iter().take(2).map(flag).collect()
    };
    assert_eq!(mutable(PRINTED), [false, true]);
    assert_eq!(
        mutable(&kernel("G = A.view(4, 4)\nH = F.view(16)\nG[0, 0] = H[0]")),
        [true, false]
    );
    let matched = "with T.sblock():\n    G = T.match_buffer(F[0, 0:4], (4,))\n    G[0] = A[0]";
    assert_eq!(mutable(&kernel(matched)), [false, true]);
}

#[test]
fn sizes_are_declared_in_several_ways() {
    let sized = |before: &str, head: &str, inside: &str| {
        let rest = "    for i in range(n):\n        A[i] = 1.0\n";
        read(&format!(
            "{before}\n@T.prim_func(s_tir=True)\ndef main{head}:\n    {inside}\n{rest}"
        ))
    };
    let expected = sized(
        "",
        "(a: T.handle)",
        "n = T.int64(); A = T.match_buffer(a, (n * 2,))",
    );
    for (before, head, inside) in [
        (
            "n = TypeVar(\"n\")",
            "(A: T.Buffer((\"n * T.int64(2)\",)))",
            "pass",
        ),
        ("", "[n](A: T.Buffer((\"n * 2\",)))", "pass"),
        ("", "(A: T.Buffer((\"n * 2\",)))", "n = T.int64()"),
        (
            "from tvm import te\nn = te.var(\"n\", \"int64\")",
            "(A: T.Buffer[(n * 2,), \"float32\"])",
            "pass",
        ),
    ] {
        assert_equal(&sized(before, head, inside), &expected);
    }
}

#[test]
fn alloc_buffer_is_a_statement_unless_the_file_has_old_blocks() {
    let allocations = |block: &str| {
        let body = format!("G = T.alloc_buffer((4,))\nwith T.{block}(\"G\"):\n    G[0] = x");
        read(&kernel(&body)).funcs[0].root().unwrap().allocs.len()
    };
    assert_eq!((allocations("sblock"), allocations("block")), (0, 1));
}

#[test]
fn a_lone_opaque_block_is_the_root_and_infers_no_regions() {
    let module = read(&kernel("with T.sblock():\n    A[0] = A[1]"));
    let root = module.funcs[0].root().unwrap();
    assert_eq!(
        (&*root.name, root.reads.len(), root.writes.len()),
        ("root", 0, 0)
    );
    assert!(root.body.as_store().is_some());
}

#[test]
fn operators_fold_as_in_tvm_and_constructors_do_not() {
    let value = |text: &str| read(&kernel(&format!("A[0] = {text}")));
    assert_equal(&value("i * 1 + 0 + T.int32(2) * 3"), &value("i + 6"));
    assert_equal(&value("-i"), &value("i * -1"));
    for kept in [
        "T.Add(i, 0)",
        "T.Mul(i, 1)",
        "T.FloorDiv(i, 1)",
        "T.Min(i, i)",
        "T.Cast(\"int32\", i)",
    ] {
        assert!(
            structural_equal(&value(kept), &value("i")).is_err(),
            "{kept}"
        );
    }
}

#[test]
fn types_hints_and_empty_regions_all_count() {
    let block = |line: &str| {
        read(&kernel(&format!(
            "for k in range(4):\n    with T.sblock():\n        {line}\n        A[k] = A[0]"
        )))
    };
    let variants = [
        "pass",
        "T.reads()",
        "T.reads(A[T.int64(0)])",
        "T.where(k < 3)",
        "T.sblock_attr({\"a\": True})",
        "T.sblock_attr({\"a\": T.bool(True)})",
        "T.sblock_attr({\"a\": 1})",
        "T.sblock_attr({\"a\": T.int64(1)})",
    ]
    .map(block);
    for (at, a) in variants.iter().enumerate() {
        assert!(
            variants[..at]
                .iter()
                .all(|b| structural_equal(a, b).is_err()),
            "{a}"
        );
    }
}
