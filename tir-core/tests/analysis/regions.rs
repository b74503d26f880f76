use tir_core::analysis::{Part, infer_regions};
use tir_core::ir::Region;

use super::subject;

fn text(regions: &[Region]) -> String {
    regions
        .iter()
        .map(Region::to_string)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn inferred_hints() {
    let cases = [
        (
            "x[v] = a[[v, 0]] + a[[v + 2, 0]];",
            "a[[v..v + 3, 0]]",
            "x[v]",
        ),
        (
            "init(|| x[v] = 0.0); x[v] += a[[at[v], 1]];",
            "a[[at[v], 1]] at[v]",
            "x[v]",
        ),
        (
            "for j in 0..8 { if j < 5 { x[v * 8 + j] = a[[at[j], 0]]; } }",
            "a[[0..N, 0]] at[0..5]",
            "x[v * 8..v * 8 + 5]",
        ),
        (
            "let row = &mut y[[v, 0..8]]; let mut t = alloc::<f32>([1]); t[0] = 1.0; row[3] = t[0];",
            "",
            "y[[v, 3]]",
        ),
    ];
    for (body, reads, writes) in cases {
        let s = subject(&format!(
            "for i in 0..N {{ 'b: {{ let v = spatial(N, i); {body} }} }}"
        ));
        let inferred = infer_regions(s.node("b"));
        assert_eq!(
            (text(&inferred.0).as_str(), text(&inferred.1).as_str()),
            (reads, writes)
        );
    }
}

#[test]
fn true_regions_ignore_hints() {
    let s = subject(
        "for (p, i) in grid(N / 4, 4) { 'b: { let v = spatial(N, p * 4 + i); reads(); x[v] = a[[v + 1, at[v]]]; } }",
    );
    let buffer = s.buffer("a");
    let ranges = s
        .accesses
        .region_of(s.accesses.of_buffer(&buffer), &[s.var("p")])
        .unwrap();
    assert_eq!(
        text(&[Region { buffer, ranges }]),
        "a[[p * 4 + 1..p * 4 + 1 + 4, 0..M]]"
    );
}

#[test]
fn the_arms_of_a_choice_by_data_cover_a_read_together() {
    let (first, second) = ("t[i] = 1.0;", "t[i] = 2.0;");
    let (a, b) = ("a[[i, 0]] > 0.0", "at[i] > 2");
    let cases = [
        (format!("if {a} {{ {first} }} else {{ {second} }}"), true),
        (
            format!("if {a} && {b} {{ {first} }} else {{ {second} }}"),
            true,
        ),
        (
            format!("if {a} {{ {first} }} else if {b} {{ {second} }} else {{ {first} }}"),
            true,
        ),
        (
            format!("if {a} {{ {first} }} else if {b} {{ {second} }}"),
            false,
        ),
        (format!("if {a} {{ {first} }} if {b} {{ {second} }}"), false),
        (
            format!("if {a} {{ {first} }} else {{ t[0] = 2.0; }}"),
            false,
        ),
        (
            format!("if {b} {{ if {a} {{ {first} }} else {{ {second} }} }}"),
            false,
        ),
    ];
    for (fill, is_covered) in cases {
        let s = subject(&format!(
            "let mut t = alloc::<f32>([N]); for i in 0..N {{ {fill} }} x.compute(|i| t[N - 1 - i]);"
        ));
        let verdict = s
            .accesses
            .check_written_before_read(&s.buffer("t"), Part::All);
        assert_eq!(verdict.is_ok(), is_covered, "{fill}");
    }
}
