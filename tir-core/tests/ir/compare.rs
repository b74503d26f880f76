use tir_core::ir::{decode, encode, structural_equal, structural_hash};

use super::parse;

const SUMS: &str = r#"fn sums<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {
    #[attr(note = [1, "a"])]
    for i in 0..M {
        for j in 0..N {
            'y: {
                let (vi, vj) = (spatial(M, i), reduce(N, j));
                init(|| y[vi] = 0.0);
                y[vi] += x[[vi, vj]] * 0.5;
            }
        }
    }
}"#;

#[test]
fn names_do_not_matter() {
    let renamed = parse(
        &SUMS
            .replace("vi", "row")
            .replace("'y", "'total")
            .replace("x[", "w[")
            .replace("x:", "w:"),
    );
    structural_equal(&parse(SUMS), &renamed).unwrap();
    assert_eq!(structural_hash(&parse(SUMS)), structural_hash(&renamed));
}

#[test]
fn everything_else_does_and_the_first_difference_is_shown() {
    for (old, new, shown) in [
        ("0.5", "0.25", "0.25"),
        ("f32", "f64", "f64"),
        ("x[[vi, vj]]", "x[[vj, vi]]", "`vj`"),
        ("\"a\"", "\"b\"", "\"b\""),
        ("reduce(", "opaque(", "opaque"),
        ("init(", "reads(); init(", "'y"),
        ("fn sums", "fn totals", "totals"),
    ] {
        let changed = parse(&SUMS.replace(old, new));
        let difference = structural_equal(&parse(SUMS), &changed)
            .unwrap_err()
            .to_string();
        let (_, right) = difference.split_once("right:").unwrap();
        assert!(right.contains(shown), "{difference}");
        assert_ne!(structural_hash(&parse(SUMS)), structural_hash(&changed));
    }
}

#[test]
fn encoding_loses_nothing_and_a_torn_one_is_refused() {
    let bytes = encode(&parse(SUMS));
    assert_eq!(decode(&bytes).unwrap().to_string(), parse(SUMS).to_string());
    assert!((0..bytes.len()).all(|length| decode(&bytes[..length]).is_err()));
}
