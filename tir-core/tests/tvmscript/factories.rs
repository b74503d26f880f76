//! Kernels that Python functions make, and functions that are passed over.

use tir_core::tvmscript::{Import, import};

use super::{kernel, results};

/// A function with these parameters, which runs `before` and then defines a [`kernel`].
fn factory(parameters: &str, before: &str, body: &str) -> String {
    let lines = format!("{before}\n{}return main", kernel(body));
    let lines: String = lines.lines().map(|line| format!("    {line}\n")).collect();
    format!("def make({parameters}):\n{lines}")
}

/// The names of the kernels that were read, and of the functions that were not.
fn names(import: &Import) -> [Vec<&str>; 2] {
    [
        import.module.funcs.iter().map(|func| &*func.name).collect(),
        import.passed_over.iter().map(|func| &*func.name).collect(),
    ]
}

#[test]
fn defined_values_come_before_defaults() {
    let body = "A[0] = n\nA[1] = m\nA[2] = T.cast(x, dtype) * shape[1]";
    let source = factory("n, dtype, shape, m=2, *, k=5", "m = m * k", body);
    let defines = [
        ("n", "-3"),
        ("dtype", "int8"),
        ("shape", "(2, 4)"),
        ("k", "10"),
        ("typo", "1"),
    ];
    let import = import(&source, &defines).unwrap();
    assert_eq!(results(&import.module, 3), [-3, 20, 8]);
    assert_eq!(import.unused_defines, ["typo"]);
}

#[test]
fn a_value_that_needs_the_file_run_can_be_defined() {
    let source = format!("N = int(sys.argv[1])\n{}", kernel("A[0] = N"));
    assert_eq!(
        results(&import(&source, &[("N", "9")]).unwrap().module, 1),
        [9]
    );
}

#[test]
fn a_size_can_stay_symbolic() {
    let source =
        "def make(n):\n    @T.prim_func\n    def f(A: T.Buffer((n,))):\n        A[n - 1] = 1\n";
    let module = import(source, &[("n", "T.int64()")]).unwrap().module;
    assert_eq!(module.funcs[0].sizes[0].name(), "n");
}

#[test]
fn conditions_on_arguments_are_decided_as_python_does() {
    for (test, holds, fails) in [
        ("v", "True", "false"),
        ("v", "2", "0"),
        ("not v", "None", "[1]"),
        ("v is None", "None", "0"),
        ("v is True", "True", "1"),
        ("v != None", "'a'", "None"),
        ("v == 'float16'", "float16", "16"),
        ("v == (1, 2)", "(1, 2)", "(1, 2, 3)"),
        ("v is not None and v > 4", "5", "None"),
        ("(v or 8) == 8", "None", "4"),
        ("v in ('int8', 'uint8')", "uint8", "int4"),
        ("'scale' not in v", "{}", "{'scale': 2}"),
        ("v.get('kind', 'a') == 'a'", "{}", "{'kind': 'b'}"),
        ("v.startswith('float')", "float32", "int32"),
        ("isinstance(v, (int, float))", "1.5", "n"),
    ] {
        let outside = format!("if {test}:\n    k = 1\nelse:\n    k = 0");
        // The branch that is not taken is never read.
        let inside = format!(
            "A[0] = k\nA[1] = 1 if {test} else 0\nif {test}:\n    A[2] = 1 if k else missing\n\
             elif k:\n    A[2] = missing"
        );
        let source = factory("v", &outside, &inside);
        for (value, wanted) in [(holds, 1), (fails, 0)] {
            let import =
                import(&source, &[("v", value)]).unwrap_or_else(|error| panic!("{test}: {error}"));
            assert_eq!(
                results(&import.module, 3),
                [wanted; 3],
                "{test} for {value}"
            );
        }
    }
}

#[test]
fn only_the_kernel_that_python_would_define_is_read() {
    let source = r#"
def make(mode):
    assert mode != "bad", "no such mode"
    if mode == "a":
        @T.prim_func
        def pick(A: T.Buffer(1)):
            A[0] = 1
    elif mode == "b":
        @T.prim_func
        def pick(A: T.Buffer(2)):
            A[0] = 1
        return pick
    else:
        raise ValueError(mode)
    @T.prim_func
    def after(A: T.Buffer(3)):
        A[0] = 1
"#;
    let read = |mode| import(source, &[("mode", mode)]);
    assert_eq!(names(&read("a").unwrap()), [vec!["pick", "after"], vec![]]);
    let second = read("b").unwrap();
    assert_eq!(names(&second), [vec!["pick"], vec![]]);
    assert!(second.module.to_string().contains("f32, 2>"));
    assert!(
        read("c")
            .unwrap_err()
            .message()
            .contains("`raise ValueError(mode)`")
    );
    assert!(read("bad").unwrap_err().message().contains("`assert mode"));
}

#[test]
fn what_cannot_be_read_is_named_with_its_reason() {
    let source = r#"
from tvm.script import relax as Rx

@I.ir_module
class Module:
    I.module_attrs({"model": "tiny"})

    @T.prim_func(private=True)
    def add(A: T.Buffer(4)):
        A[0] += 1

    @Rx.function(pure=False)
    def main(x: Rx.Tensor(("n", 4), "float32")) -> Rx.Tensor:
        with Rx.dataflow():
            y = Rx.call_tir(Module.add, (x,), out_ty=Rx.Tensor((4,), "float32"))
        return y

def make(n):
    @I.ir_module
    class Inner:
        @T.prim_func
        def caller(A: T.Buffer(4)):
            Inner.sized(A)
        @T.prim_func
        def sized(A: T.Buffer(n)):
            A[0] = 1
        @T.prim_func
        def fixed(A: T.Buffer(4)):
            A[0] = 1
        @T.prim_func
        def exotic(A: T.Buffer(4)):
            T.tvm_mma_sync(A.data)

@tf.function
def unrelated(x):
    print(x)
"#;
    let import = import(source, &[]).unwrap();
    assert_eq!(
        names(&import),
        [
            vec!["add", "fixed"],
            vec!["main", "sized", "exotic", "caller"]
        ]
    );
    let reasons = [
        "`@Rx.function`",
        "--define n=",
        "`T.tvm_mma_sync`",
        "calls `sized`",
    ];
    for (function, reason) in import.passed_over.iter().zip(reasons) {
        assert!(function.to_string().contains(reason), "{function}");
    }
    assert_eq!(import.passed_over[0].reason.location().unwrap().line, 12);
}

#[test]
fn a_kernel_may_call_plain_functions_that_choose_by_its_arguments() {
    let helpers = r#"
def squared(v):
    """Gives a formula, and the values that it names."""
    named = tirx.Var("named", "int32")
    return named * named, {named: v}

def doubled(v):
    return v * 2, {}

def formula(kind):
    if kind == "square":
        return squared
    elif kind == "double":
        return doubled
    raise ValueError(kind)

def fibonacci(n):
    if n < 2:
        return n
    return fibonacci(n - 1) + fibonacci(n - 2)

unused = fibonacci(90)
"#;
    let inner = "def value(v, extra=None):\n    result, names = formula(kind)(v)\n    \
                 if extra:\n        result += extra\n    \
                 for var, bound in names.items():\n        result = tirx.Let(var, bound, result)\n    return result";
    let source = helpers.to_owned()
        + &factory(
            "kind",
            inner,
            "A[0] = value(i + 1)\nA[1] = value(i, fibonacci(5))",
        );
    let read = |kind| import(&source, &[("kind", kind)]);
    assert_eq!(results(&read("square").unwrap().module, 2), [64, 54]);
    assert_eq!(results(&read("double").unwrap().module, 2), [16, 19]);
    assert!(
        read("cube")
            .unwrap_err()
            .message()
            .contains("`raise ValueError(kind)`")
    );
}

#[test]
fn a_plain_function_cannot_choose_by_data_or_change_what_it_is_given() {
    for (body, reason) in [
        ("if v > 0:\n        return 1\n    return 2", "cannot decide"),
        ("sizes[0] = v\n    return 1", "cannot assign"),
        ("sizes += [v]\n    return 1", "changes a list"),
        ("sizes.append(v)\n    return 1", "not supported"),
    ] {
        let source = format!(
            "def f(v, sizes):\n    {body}\n{}",
            kernel("A[0] = f(i, [1])")
        );
        let error = import(&source, &[]).unwrap_err();
        assert!(error.message().contains(reason), "{error}");
    }
}

#[test]
fn the_advice_names_the_argument_that_a_value_depends_on() {
    let source = factory("wide", "k = 1\nif wide:\n    k = 2", "A[0] = k");
    assert!(
        import(&source, &[])
            .unwrap_err()
            .help()
            .unwrap()
            .contains("--define wide=")
    );
}
