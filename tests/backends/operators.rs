//! Every operator on every element type, at the edges of its range, as scalars and as vectors.

use tir::ir::{Number, Scalar};
use tir_core::interp::{Array, Value};
use tir_testing::zeros;

use crate::harness::program;

fn edges(ty: Scalar) -> Vec<Number> {
    let Some((least, most)) = ty.int_range() else {
        let large = [
            300.5,
            -70000.0,
            2147483648.0,
            -2147483904.0,
            4294967296.0,
            1e19,
            -1e30,
            1e-40,
        ];
        let small = [
            0.0,
            -0.0,
            0.5,
            -1.5,
            2.5,
            0.49999997,
            3.0,
            f64::INFINITY,
            f64::NEG_INFINITY,
            f64::NAN,
        ];
        return small
            .into_iter()
            .chain(large)
            .map(|value| Number::from_float(value, ty))
            .collect();
    };
    let values = [
        0,
        1,
        2,
        7,
        33,
        -1,
        -7,
        least,
        least + 1,
        most,
        most - 1,
        most / 2 + 1,
    ];
    values
        .into_iter()
        .map(|value| Number::from_int(value, ty))
        .collect()
}

/// Computes each formula of `a` and `b` for every pair of edge values.
fn check(ty: Scalar, result: Scalar, formulas: &[String]) {
    let stores = |into: &str| -> String {
        formulas
            .iter()
            .enumerate()
            .map(|(row, formula)| format!("{into}[[{row}, i]] = {formula};\n"))
            .collect()
    };
    let (values, rows) = (edges(ty), formulas.len());
    let pairs = values.len() * values.len();
    // A multiple of every width would have no tail.
    let len = pairs | 1;
    let source = format!(
        "fn f(x: &Buffer<{ty}, {len}>, y: &Buffer<{ty}, {len}>, scalar: &mut Buffer<{result}, {rows}, {len}>, vector: &mut Buffer<{result}, {rows}, {len}>) {{
            for i in 0..{len} {{ let a = x[i]; let b = y[i]; {} }}
            #[vectorize] for i in 0..{len} {{ let a = x[i]; let b = y[i]; {} }}
        }}",
        stores("scalar"),
        stores("vector"),
    );
    let column = |step: usize| {
        Value::from(Array::from_fn(ty, [len], |at| {
            values[at / step % values.len()]
        }))
    };
    let kernel = program(&source);
    assert_eq!(kernel.lowered(32).unwrap().notes[0].fallback, None);
    kernel.agrees_on([vec![
        column(1),
        column(values.len()),
        zeros(result, [rows, len]),
        zeros(result, [rows, len]),
    ]]);
}

fn formulas(ty: Scalar, operators: &[&str], methods: &[&str]) -> Vec<String> {
    let comparisons = ["==", "!=", "<", "<=", ">", ">="]
        .map(|op| format!("if a {op} b {{ a }} else {{ (a == a) as u8 as {ty} }}"));
    let operators = operators.iter().map(|op| format!("a {op} b"));
    let methods = methods.iter().map(|method| format!("a.{method}"));
    operators.chain(methods).chain(comparisons).collect()
}

fn integers(types: [Scalar; 2]) {
    for ty in types {
        let methods = ["min(b)", "max(b)", "saturating_add(b)", "saturating_sub(b)"];
        let mut all = formulas(ty, &["+", "-", "*", "&", "|", "^", "<<", ">>"], &methods);
        let counts = ["count_ones", "leading_zeros", "trailing_zeros"];
        all.extend(counts.map(|count| format!("a.{count}() as {ty}")));
        all.extend(
            [
                "!a",
                "a / 7",
                "a % 8",
                "a.div_floor(4)",
                "a.mod_floor(3)",
                "a >> 3",
                "a << 2",
            ]
            .map(String::from),
        );
        let is_valid = if ty.is_signed() {
            format!("b != 0 && (b != -1 || a != {ty}::MIN)")
        } else {
            "b != 0".into()
        };
        let divisions = ["a / b", "a % b", "a.div_floor(b)", "a.mod_floor(b)"];
        all.extend(
            divisions.map(|division| format!("if {is_valid} {{ {division} }} else {{ 0 }}")),
        );
        if ty.is_signed() {
            all.extend(["-a", "a.abs()"].map(String::from));
        }
        check(ty, ty, &all);
    }
}

#[test]
fn bytes() {
    integers([Scalar::I8, Scalar::U8]);
}

#[test]
fn shorts() {
    integers([Scalar::I16, Scalar::U16]);
}

#[test]
fn words() {
    integers([Scalar::I32, Scalar::U32]);
}

#[test]
fn long_words() {
    integers([Scalar::I64, Scalar::U64]);
}

#[test]
fn floats() {
    for ty in [Scalar::F16, Scalar::BF16, Scalar::F32, Scalar::F64] {
        let methods = [
            "min(b)",
            "max(b)",
            "abs()",
            "sqrt()",
            "floor()",
            "ceil()",
            "trunc()",
            "round()",
            "round_ties_even()",
            "mul_add(b, a)",
            "div_floor(b)",
        ];
        let mut all = formulas(ty, &["+", "-", "*", "/", "%"], &methods);
        all.extend(["-a", "if b == b { a.copysign(b) } else { a }"].map(String::from));
        all.extend(
            ["is_nan", "is_infinite", "is_finite"].map(|test| format!("a.{test}() as u8 as {ty}")),
        );
        check(ty, ty, &all);
    }
}

#[test]
fn booleans() {
    let mut all = ["&", "|", "^", "&&", "||", "==", "!=", "<", ">="]
        .map(|op| format!("a {op} b"))
        .to_vec();
    all.push("!a".into());
    check(Scalar::Bool, Scalar::Bool, &all);
}

#[test]
fn every_conversion() {
    let numbers = &Scalar::ELEMENTS[1..];
    for &from in numbers {
        let params: String = numbers
            .iter()
            .map(|to| format!("to_{to}: &mut Buffer<{to}, 2, 21>,"))
            .collect();
        let stores = |row| -> String {
            numbers
                .iter()
                .map(|to| format!("to_{to}[[{row}, i]] = x[i] as {to};"))
                .collect()
        };
        let (scalar, vector) = (stores(0), stores(1));
        let source = format!(
            "fn f(x: &Buffer<{from}, 21>, {params}) {{ for i in 0..21 {{ {scalar} }} #[vectorize] for i in 0..21 {{ {vector} }} }}"
        );
        let values = edges(from);
        let input = Array::from_fn(from, [21], |at| values[at % values.len()]).into();
        program(&source).agrees_on([[input]
            .into_iter()
            .chain(numbers.iter().map(|&to| zeros(to, [2, 21])))
            .collect()]);
    }
}
