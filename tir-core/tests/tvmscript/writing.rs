//! Programs in tir's own language, written for TVM.

use tir_core::interp::{Array, run};
use tir_core::ir::Module;
use tir_core::{syntax, tvmscript};

use super::{assert_equal, read};

fn exported(source: &str) -> (Module, String) {
    let module = syntax::parse(source).unwrap();
    let python = tvmscript::print(&module).unwrap();
    (module, python)
}

#[test]
fn the_text_is_what_tvm_users_write() {
    let (module, python) = exported(
        "pub fn total<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, 1>) {
            y.compute(|i| (0..N).map(|k| -x[k]).sum());
        }",
    );
    let expected = r#"# from tvm.script import ir as I
# from tvm.script import tirx as T

@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def total(x_handle: T.handle, y: T.Buffer((T.int64(1),), "float32")):
        N = T.int64()
        x = T.match_buffer(x_handle, (N,), "float32")
        for i, k in T.grid(T.int64(1), N):
            with T.sblock("y"):
                v_i, v_k = T.axis.remap("SR", [i, k])
                T.reads(x[v_k])
                T.writes(y[v_i])
                with T.init():
                    y[v_i] = T.float32(-0.0)
                y[v_i] = y[v_i] + T.Mul(x[v_k], T.float32(-1.0))
"#;
    assert_eq!(python, expected);
    assert_equal(&read(&python), &module);
}

#[test]
fn precedence_and_unfolded_operators_survive() {
    let (module, python) = exported(
        "pub fn f(a: i32, b: i32, p: bool, x: f32, out: &mut Buffer<i32, 4>) {
            out[0] = a - (b - 1) * (a / b) % 3 + (a + 0) * 1 + 2 * 3;
            out[1] = ((a < b) == (p || !p && a >= 0)) as i32;
            out[2] = (a | b) & !a ^ (b << 1 >> 0);
            out[3] = (x * 0.0 + 0.0 + x % 2.0 + x.cbrt() + x.round() + f32::NEG_INFINITY) as i32;
        }",
    );
    assert_equal(&read(&python), &module);
}

#[test]
fn what_tvm_lacks_keeps_its_value() {
    let (module, python) = exported(
        "pub fn f<N>(a: &Buffer<i8, N>, b: &Buffer<i8, N>, out: &mut Buffer<i8, N, 6>) {
            for i in 0..N {
                out[[i, 0]] = a[i].saturating_add(b[i]);
                out[[i, 1]] = a[i].saturating_sub(b[i]);
                out[[i, 2]] = a[i].trailing_zeros() as i8;
                out[[i, 3]] = a[i].leading_zeros() as i8;
                out[[i, 4]] = a[i].abs();
                out[[i, 5]] = (a[i] as u8).saturating_sub(b[i] as u8).saturating_add(77) as i8;
            }
        }",
    );
    let outputs = |module: &Module| {
        let edges = [-128_i8, -127, -1, 0, 1, 12, 127];
        let mut args = [
            Array::from_values([49], (0..49).map(|n| edges[n / 7])).into(),
            Array::from_values([49], (0..49).map(|n| edges[n % 7])).into(),
            Array::from_values([49, 6], [0_i8; 294]).into(),
        ];
        run(module, "f", &mut args).unwrap();
        args
    };
    assert_eq!(outputs(&read(&python)), outputs(&module));
}

#[test]
fn users_text_stays_text() {
    let (module, python) = exported(
        r#"pub fn f(lambda: &mut Buffer<i32, 4>, T: i32, range: i32, größe: i32, r#type: i32) {
            #[attr("a\"b" = "line\nend \\ */ \u{2028} 大")]
            for def in 0..4 {
                #[block("quote \" and\nnewline")]
                {
                    let T = T + range;
                    lambda[def] = T + größe + r#type;
                }
            }
            assert!(T > 0, "say \"no\"");
        }"#,
    );
    assert!(python.contains("größe: T.int32, type: T.int32"), "{python}");
    let again = read(&python);
    assert_equal(&again, &module);
    assert!(again.to_string().contains(r#"quote \" and\nnewline"#));
}

#[test]
fn definite_mistakes_survive_as_tir_text() {
    for body in [
        "A[16] = 1",
        "for k in T.parallel(4):\n    A[0] = k",
        "with T.sblock(\"b\"):\n    T.reads(F[A[16], 0])\n    A[0] = 1",
        "with T.sblock(\"b\"):\n    v = T.axis.spatial(A[16], 0)\n    A[v] = 1",
    ] {
        let text = super::read(&super::kernel(body)).to_string();
        assert!(text.contains("#[defer_checks]"), "{text}");
    }
}

#[test]
fn a_zero_offset_is_kept_where_tvm_tells_it_from_none() {
    for (layout, is_kept) in [
        ("(), elem_offset=0", true),
        ("(), elem_offset=T.int64(0)", false),
        ("(4,), elem_offset=0", false),
        ("(4,), elem_offset=T.int64(0)", true),
        ("(T.int64(4),), elem_offset=0", true),
        ("(4,), elem_offset=0, offset_factor=4", true),
    ] {
        let source = format!("@T.prim_func\ndef main(A: T.Buffer({layout})):\n    pass\n");
        let written = tir_core::tvmscript::print(&super::read(&source)).unwrap();
        assert_eq!(written.contains("elem_offset"), is_kept, "{written}");
    }
}
