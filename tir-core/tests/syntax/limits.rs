//! Text that is huge, deep, odd or wrong.

use tir_core::ErrorKind;
use tir_core::ext::*;
use tir_core::ir::structural_equal;
use tir_core::syntax::parse;

use super::round_trip;

fn returning(value: String) -> String {
    format!("fn f(x: f32) -> f32 {{ {value} }}")
}

#[test]
fn depth_past_the_limits_is_refused() {
    let bodies = [
        format!("{}x{}", "(".repeat(50_000), ")".repeat(50_000)),
        format!("x{}", " + x".repeat(100_000)),
        format!("x{}", " + x".repeat(5000)),
        format!("{}x", "-".repeat(50_000)),
        format!("{}x", "- #[a] #[b] ".repeat(17_000)),
        format!("x{}", ".abs()".repeat(20_000)),
        format!("{}x", "|a, b| ".repeat(10_000)),
        format!("{}x", "return ".repeat(20_000)),
        format!("{}{{ x }}", "if x < x { x } else ".repeat(10_000)),
        format!("x as {}f32{}", "A<B, ".repeat(10_000), ">".repeat(10_000)),
    ];
    for body in bodies {
        let error = parse(&returning(body)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    }
}

#[test]
fn depth_that_only_syn_sees_does_not_overflow_the_stack() {
    let bodies = [
        format!("{}x", "return ".repeat(16_000)),
        format!("{}x", "x = ".repeat(16_000)),
        format!("x as {}f32", "&".repeat(16_000)),
        format!("x as {}f32{}", "A<".repeat(8000), ">".repeat(8000)),
        format!("let {}x = x; x", "x @ ".repeat(16_000)),
    ];
    for body in bodies {
        assert!(parse(&returning(body)).is_err());
    }
}

#[test]
fn a_constant_that_needs_itself_is_refused() {
    let error = parse("const A: i64 = B; const B: i64 = A + 1; fn f() -> i64 { A }").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}

#[test]
fn long_programs_within_the_limits_work() {
    round_trip(&returning(format!("x{}", " + x".repeat(2000))));
    let squares = round_trip(&returning(format!("{}x", "let x = x * x; ".repeat(2000))));
    assert!(squares.funcs[0].body.nodes() < 10_000);
}

#[test]
fn line_ends_tabs_and_a_byte_order_mark_change_nothing() {
    let clean = "//! Größe\n/// Doubles.\nfn f(x: f32) -> f32 {\n    x * 2.0 // ×2\n}\n";
    let odd = format!(
        "\u{feff}{}",
        clean.replace('\n', "\r\n").replace("    ", "\t")
    );
    structural_equal(&parse(clean).unwrap(), &parse(&odd).unwrap()).unwrap();
}

#[test]
fn errors_point_at_their_tokens() {
    let cases = [
        (
            "\u{feff}// é\r\nfn f(x: f32) -> f32 {\r\n\tx * wrong\r\n}",
            "wrong",
            3,
        ),
        (
            "fn f(a: &Buffer<f32, 4>) -> f32 {\n a[[1, 2]] }",
            "[1, 2]",
            2,
        ),
        ("fn f(a: &Buffer<f32, N>) {}", "N", 1),
        ("fn f() {\n\n let x = ; }", ";", 3),
    ];
    for (text, tokens, line) in cases {
        let error = parse(text).unwrap_err();
        let location = error.location().unwrap();
        assert_eq!(
            (&text[location.bytes.clone()], location.line),
            (tokens, line),
            "{error}"
        );
    }
    assert_eq!(
        parse("fn f() {}\nfn g()")
            .unwrap_err()
            .location()
            .unwrap()
            .line,
        2
    );
}
