//! What is refused, by name and with its line.

use tir_core::tvmscript::parse;

use super::kernel;

#[test]
fn a_refusal_names_the_construct_and_points_at_it() {
    for (line, reason, blamed) in [
        (
            "T.tvm_mma_sync(A.data, 0)",
            "`T.tvm_mma_sync` is not supported",
            "T.tvm_mma_sync(A.data, 0)",
        ),
        (
            "T.call_packed(\"f\", T.shape_of)",
            "`T.call_packed` is not supported",
            "T.call_packed(\"f\", T.shape_of)",
        ),
        (
            "G = T.alloc_buffer(4, scope=\"wmma.accumulator\")",
            "`wmma.accumulator`",
            "T.alloc_buffer(4, scope=\"wmma.accumulator\")",
        ),
        (
            "G = T.alloc_buffer(4, \"float8_e5m2\")",
            "`float8_e5m2`",
            "T.alloc_buffer(4, \"float8_e5m2\")",
        ),
        (
            "G = T.alloc_buffer(4, dtypes=\"int8\")",
            "`dtypes`",
            "T.alloc_buffer(4, dtypes=\"int8\")",
        ),
        ("A[0] = missing + 1", "`missing` is not defined", "missing"),
        ("A[0] = i / 2", "`/` on integers", "i / 2"),
        ("A[0] = F[1]", "`F` has 2 dimensions", "F[1]"),
        ("A[x] = 1", "expected an integer", "x"),
        ("A[0] = T.exp(i)", "not defined on int32", "T.exp(i)"),
        (
            "A[0] = T.int8(300)",
            "300 does not fit in int8",
            "T.int8(300)",
        ),
        ("A[0] = x // 2.0", "not defined on float32", "x // 2.0"),
        ("G = A.view(-2, 8)", "cannot be -2", "A.view(-2, 8)"),
        ("A[0] = x ** 2", "`**`", "x ** 2"),
        ("n = T.int32(); A[0] = n", "nothing gives `n` a value", "n"),
        ("T.where(b)", "belongs inside", "T.where(b)"),
        ("raise ValueError", "`raise ValueError`", "raise ValueError"),
        ("break", "within their loop", "break"),
        ("A[0] = = 1", "invalid Python", "="),
    ] {
        let source = kernel(line);
        let error = parse(&source).unwrap_err();
        assert!(error.message().contains(reason), "{line}: {error}");
        let location = error.location().unwrap_or_else(|| panic!("{error}"));
        assert_eq!(
            (location.line, &source[location.bytes.clone()]),
            (3, blamed)
        );
    }
}

#[test]
fn a_file_without_kernels_is_refused() {
    assert!(
        parse("print(1)\n")
            .unwrap_err()
            .message()
            .contains("no kernel")
    );
    let relax = "@I.ir_module\nclass M:\n    @R.function\n    def main(x):\n        return x\n";
    assert!(
        parse(relax)
            .unwrap_err()
            .message()
            .contains("`@R.function`")
    );
}
