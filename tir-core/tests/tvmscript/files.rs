//! Kernels among other Python.

use tir_core::tvmscript::parse;

use super::{assert_equal, kernel, read, results};

fn names(source: &str) -> Vec<String> {
    read(source)
        .funcs
        .into_iter()
        .map(|func| func.name)
        .collect()
}

#[test]
fn constants_helpers_and_macros_are_followed() {
    let around = r#"
"""A script."""
import math, sys
import tvm.script.tirx as TX
ROWS, COLUMNS = 2, 3
SIZES = {"n": ROWS * COLUMNS, "type": f"int{2 ** 5}"}
device = tvm.cpu(0)
offset = 100

def twice(value):
    return value * 2

@T.macro
def put(buffer, at, value=offset):
    buffer[at] = value + offset
"#;
    let body = "offset = T.meta_var(1)\nput(A, 0, twice(SIZES[\"n\"]))\nput(A, at=offset)\n\
                A[2] = TX.cast(math.pi, SIZES[\"type\"])\nA[3] = [k * k for k in range(4)][-1]\n\
                if ROWS > 2:\n    A[4] = undefined";
    let after = "\nif __name__ == \"__main__\":\n    sys.exit(main.show())\n";
    assert_eq!(
        results(&read(&format!("{around}{}{after}", kernel(body))), 5),
        [112, 200, 3, 9, 0]
    );
}

#[test]
fn a_value_that_needs_the_file_run_is_refused_only_if_used() {
    for before in [
        "N = int(input())",
        "N = 1\nif big:\n    N = 2",
        "sizes = [1]\nsizes.append(2)\nN = len(sizes)",
        "sizes = [1]\nsizes[0] = 2\nN = sizes[0]",
        "N = 1\nfor N in sizes:\n    pass",
    ] {
        read(&format!("{before}\n{}", kernel("A[0] = 1")));
        let error = parse(&format!("{before}\n{}", kernel("A[0] = N"))).unwrap_err();
        assert!(error.location().is_some(), "{error}");
    }
}

#[test]
fn kernels_are_found_in_functions_and_named_apart() {
    let source = r#"
def make(n=4):
    @T.prim_func
    def fill(A: T.Buffer((n,))):
        A[0] = 1.0
    return fill

class Case:
    @I.ir_module
    class Before:
        @T.prim_func
        def main():
            cls = Before
            cls.helper(1)
        @T.prim_func(private=True)
        def helper(x: T.float64):
            T.evaluate(0)
    @I.ir_module
    class After:
        @T.prim_func
        def main():
            T.evaluate(0)
"#;
    assert_eq!(
        names(source),
        ["fill", "Case_Before_main", "helper", "Case_After_main"]
    );
}

#[test]
fn functions_call_one_another() {
    let helpers = r#"
@T.prim_func(private=True, s_tir=True)
def square(v: T.int32) -> T.int32:
    T.ret(v * v)

@T.prim_func(private=True, s_tir=True)
def bump(G: T.Buffer(16, "int32")):
    G[1] += 1

@T.prim_func(private=True, s_tir=True)
def poke(data: T.handle("int32")):
    G = T.decl_buffer(1, "int32", data=data)
    G[0] = 5
"#;
    let array = "T.tvm_stack_make_array(A.data, T.tvm_stack_make_shape(*A.shape, dtype=\"handle\"), \
                 0, len(A.shape), 0.0, A.elem_offset, dtype=\"handle\")";
    let body = format!("A[0] = square(i)\nbump(A)\nbump({array})\npoke(T.address_of(A[2]))");
    assert_eq!(
        results(&read(&format!("{helpers}{}", kernel(&body))), 3),
        [49, 2, 5]
    );
}

#[test]
fn line_ends_marks_and_tabs_make_no_difference() {
    let clean = kernel("for k in range(4):\n    A[k] = k");
    let untidy = format!("\u{feff}# größer 大\n{clean}")
        .replace("    ", "\t")
        .replace('\n', "\r\n");
    assert_equal(&read(&untidy), &read(&clean));
}
