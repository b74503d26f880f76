//! The loops and blocks that formulas turn into.

use super::{prints_as, round_trip};

#[track_caller]
fn has_blocks(body: &str, expected: &[&str]) {
    let text = format!("fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {{ {body} }}");
    let (module, mut names) = (round_trip(&text), Vec::new());
    module.funcs[0].body.visit(|stmt| {
        names.extend(
            stmt.as_block()
                .map(|block| format!("{}/{}", block.name, block.axes.len())),
        );
    });
    assert_eq!(names[1..], *expected, "{module}");
}

#[test]
fn a_formula_is_a_nest_around_one_block() {
    prints_as(
        "pub fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
            c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
        }",
        "
pub fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
    for (i, j, k) in grid(M, N, K) {
        'c: {
            let (v_i, v_j, v_k) = (spatial(M, i), spatial(N, j), reduce(K, k));
            init(|| c[[v_i, v_j]] = -0.0);
            c[[v_i, v_j]] += a[[v_i, v_k]] * b[[v_k, v_j]];
        }
    }
}
",
    );
}

#[test]
fn directly_nested_reductions_share_a_block() {
    has_blocks(
        "y.compute(|i| (0..N).map(|j| (0..3).map(|k| x[[k, j]]).sum()).sum());",
        &["y/3"],
    );
    has_blocks(
        "y[0] = (0..M).map(|i| (0..N).map(|j| x[[i, j]]).max()).max();",
        &["y_max/2"],
    );
}

#[test]
fn other_reductions_get_blocks_over_the_axes_that_they_use() {
    has_blocks(
        "y.compute(|i| (0..N).map(|j| x[[i, j]]).sum::<f32>().sqrt());",
        &["y_sum/2", "y/1"],
    );
    has_blocks(
        "y.compute(|i| y[i] / (0..N).map(|j| x[[0, j]]).max());",
        &["y_max/1", "y/1"],
    );
    has_blocks(
        "y.compute(|i| (0..N).map(|j| x[[i, j]] * y[i]).sum());",
        &["y_sum/2", "y/1"],
    );
    has_blocks(
        "y.compute(|i| (0..N).map(|j| (0..M).map(|k| x[[k, j]]).sum()).max());",
        &["y_sum/2", "y/2"],
    );
    has_blocks(
        "y.compute(|i| x[[i, ..]].iter().fold(0.0, f32::max));",
        &["y/2"],
    );
    has_blocks(
        "let at = compute([M], |i| (0..N).map(|j| x[[i, j]]).argmax()); y.fill(0.0); y.fill(1.0);",
        &["at/2", "y/1", "y_1/1"],
    );
}

#[test]
fn a_reduction_whose_range_varies_stays_inside() {
    has_blocks(
        "y.compute(|i| (0..=i).map(|k| x[[k, 0]]).sum());",
        &["y/1", "y_sum/1"],
    );
}

#[test]
fn strict_is_an_annotation_of_the_function() {
    let text = "
#[strict]
pub fn square(x: f32) -> f32 {
    x * x
}
";
    let module = round_trip(text);
    assert_eq!(module.funcs[0].attrs["tir.strict"].as_int(), Some(1));
    assert!(module.to_string().starts_with("#[strict]\npub fn"));
}
