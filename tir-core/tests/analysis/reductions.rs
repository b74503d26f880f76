use tir_core::analysis::{Combiner, Reduction, Tie};

use super::subject;

fn recognised(body: &str) -> Option<Reduction> {
    let text = format!(
        "let mut j = alloc::<i64>([1]); for l in 0..M {{ 'b: {{ let k = reduce(M, l); let v = a[[0, k]]; {body} }} }}"
    );
    Reduction::of(subject(&text).node("b"))
}

#[test]
fn updates() {
    let cases = [
        ("x[0] = v + x[0] - 1.0;", Some(Combiner::Sum)),
        ("x[0] = v.mul_add(v, x[0]);", Some(Combiner::Sum)),
        ("x[0] *= v;", Some(Combiner::Product)),
        ("x[0] = v.min(x[0]);", Some(Combiner::Min)),
        ("j[0] ^= k;", Some(Combiner::Xor)),
        ("x[0] = v - x[0];", None),
        ("x[0] = x[0] * 2.0 + v;", None),
        ("x[0] += x[1];", None),
        ("x[0] += v; y[[0, 0]] += x[0];", None),
    ];
    for (body, expected) in cases {
        let op = match recognised(body) {
            Some(Reduction::Updates(updates)) => Some(updates[0].1.op),
            _ => None,
        };
        assert_eq!(op, expected, "{body}");
    }
}

#[test]
fn pairs() {
    let cases = [
        (
            "if v > x[0] { x[0] = v; j[0] = k; }",
            Some((true, Tie::First)),
        ),
        (
            "if v <= x[0] { j[0] = k; x[0] = v; }",
            Some((false, Tie::Last)),
        ),
        (
            "let takes = v > x[0] || v == x[0] && k < j[0]; j[0] = select(takes, k, j[0]); x[0] = select(takes, v, x[0]);",
            Some((true, Tie::Smaller)),
        ),
        (
            "j[0] = select(x[0] >= v, j[0], k); x[0] = x[0].max(v);",
            Some((true, Tie::First)),
        ),
        (
            "x[0] = x[0].max(v); j[0] = select(v > x[0], k, j[0]);",
            None,
        ),
        ("if v != x[0] { x[0] = v; j[0] = k; }", None),
    ];
    for (body, expected) in cases {
        let pair = match recognised(body) {
            Some(Reduction::Selection(pair)) => Some((pair.is_max, pair.tie)),
            _ => None,
        };
        assert_eq!(pair, expected, "{body}");
    }
}
