//! Each way to share out a nest gives the interpreter's results.
//!
//! A size that is left open is taken to be large, so a small call runs the launches of a large one.
//! `launches.rs` checks their shapes.

use tir::ir::Number;
use tir::{ErrorKind, Kernel, Target};
use tir_testing::{Layout, array, run};

use crate::check;
use crate::formulas::{Sizes, formula};
use crate::stand_in::has_gpu;

fn automatic(name: &str, fixed: Sizes, sizes: &[&[i64]], expected: &[&str]) {
    check(
        formula(name, fixed, Target::cuda_for(90)).each_ref(),
        sizes,
        expected,
    );
}

const LENGTHS: &[&[i64]] = &[&[0], &[1], &[77], &[3001]];

#[test]
fn elementwise() {
    automatic(
        "bias_relu",
        &[],
        &[&[9, 132], &[7, 5], &[0, 3], &[3, 0]],
        &["!kernel_1"],
    );
}

#[test]
fn transpose() {
    automatic("transpose", &[], &[&[70, 131], &[1, 3]], &["__syncthreads"]);
}

#[test]
fn rows_with_totals() {
    for name in ["softmax", "layer_norm"] {
        automatic(
            name,
            &[],
            &[&[3, 300], &[2, 1]],
            &["__shfl_xor_sync", "!kernel_1"],
        );
        automatic(name, &[("N", 19)], &[&[70]], &["!kernel_1"]);
        automatic(name, &[("M", 2), ("N", 1500)], &[&[]], &["__syncthreads"]);
    }
    automatic("centre_rows", &[], &[&[5]], &["blockIdx.x"]);
    automatic("margins", &[], &[&[5, 70], &[130, 3], &[0, 3]], &[]);
}

#[test]
fn long_totals_are_taken_in_parts() {
    automatic("dot", &[], LENGTHS, &["kernel_1"]);
    automatic("hottest", &[], LENGTHS, &["__shfl_xor_sync"]);
    automatic(
        "argmax",
        &[("M", 2)],
        &[&[1], &[77], &[3001]],
        &["__shfl_xor_sync", "kernel_1"],
    );
}

#[test]
fn stores_that_may_meet() {
    for name in ["histogram", "scatter_add", "scatter"] {
        automatic(name, &[], LENGTHS, &["atomic"]);
    }
    automatic(
        "narrow_histogram",
        &[],
        &[&[0], &[5001]],
        &["__shfl_xor_sync"],
    );
    automatic("pair_distances", &[("N", 300)], &[&[]], &["atomic"]);
}

#[test]
fn running_totals() {
    automatic("prefix_sum", &[], LENGTHS, &["__shfl_xor_sync"]);
    automatic("running_sum", &[], LENGTHS, &["__shfl_xor_sync"]);
    automatic("compact", &[], LENGTHS, &["__shfl_xor_sync"]);
    automatic(
        "prefix_rows",
        &[("M", 3), ("N", 2500)],
        &[&[]],
        &["__shfl_xor_sync"],
    );
}

#[test]
fn what_other_iterations_write() {
    automatic("deltas", &[], LENGTHS, &["blockIdx.x"]);
    automatic("shift", &[], LENGTHS, &["x_old"]);
    automatic("shortest_paths", &[], &[&[0], &[1], &[9]], &["kernel_2"]);
    automatic("echo", &[], LENGTHS, &["threadIdx.x"]);
    automatic("substitution", &[], &[&[0], &[67]], &["__shfl_xor_sync"]);
    automatic(
        "normal_equations",
        &[],
        &[&[70, 45], &[0, 3]],
        &["kernel_1"],
    );
}

#[test]
fn a_search_fails_only_where_it_would_have_got_to() {
    automatic("position", &[], LENGTHS, &["__shfl_xor_sync"]);
    if !has_gpu() {
        return;
    }
    let [_, module] = formula("first_fall", &[], Target::cuda());
    let kernel = Kernel::compile(&module, Target::cuda()).unwrap();
    let found = |falls: &[usize]| {
        let x = (0..900).map(|at| if falls.contains(&at) { 0u8 } else { 200 });
        let (after, _) = run(&kernel, &[array(x), array([-1i64])], &[], Layout::Dense)?;
        Ok::<_, tir::Error>(after[1].numbers()[0])
    };
    assert_eq!(found(&[]), Ok(Number::from(-1i64)));
    assert_eq!(found(&[333, 334, 899]), Ok(Number::from(333i64)));
    assert_eq!(found(&[0, 333]).unwrap_err().kind(), ErrorKind::Fault);
}

#[test]
fn a_scattered_sum_keeps_small_terms_and_infinities() {
    if !has_gpu() {
        return;
    }
    let [_, module] = formula("scatter_add", &[], Target::cuda());
    let kernel = Kernel::compile(&module, Target::cuda()).unwrap();
    let (infinity, tiny) = (f32::INFINITY, f32::from_bits(1));
    let terms = [
        [1e30, 2e30],
        [tiny, tiny],
        [infinity, 1.0],
        [infinity, -infinity],
        [f32::MAX; 2],
        [-1.5, 1e-3],
    ];
    let at = (0..12u8).map(|it| it / 2);
    let args = [array(at), array(terms.concat()), array([0f32; 256])];
    let (after, _) = run(&kernel, &args, &[], Layout::Dense).unwrap();
    for (found, [a, b]) in after[2].numbers().iter().zip(terms) {
        let found = found.to_float() as f32;
        assert!(
            found == a + b || found.is_nan() && (a + b).is_nan(),
            "{a} + {b} is not {found}"
        );
    }
}

#[test]
fn products() {
    automatic(
        "matmul",
        &[],
        &[&[9, 12, 20], &[130, 3, 5], &[3, 3, 0]],
        &["!kernel_1", "!status"],
    );
    automatic(
        "linear",
        &[("M", 33), ("N", 70), ("K", 36)],
        &[&[2]],
        &["__syncthreads", "!kernel_1"],
    );
    automatic(
        "block_matmul",
        &[],
        &[&[5, 67, 3]],
        &["dp4a", "__syncthreads"],
    );
}

#[test]
fn a_deep_product_is_split() {
    automatic(
        "matmul",
        &[("M", 33), ("N", 20)],
        &[&[0], &[150]],
        &["__syncthreads", "kernel_1"],
    );
}

#[test]
fn products_on_tensor_cores() {
    for name in ["half_matmul", "turned_matmul"] {
        automatic(
            name,
            &[("N", 40), ("K", 72)],
            &[&[24]],
            &["wgmma.mma_async", "cp.async"],
        );
    }
    automatic("half_matmul", &[], &[&[5, 7, 67]], &["wgmma.mma_async"]);
    automatic("masked_update", &[], &[&[5, 7, 67], &[2, 2, 0]], &["mma"]);
    automatic("byte_matmul", &[], &[&[17, 33, 70]], &["mma.sync"]);
    automatic(
        "convolution",
        &[("C", 5), ("O", 20), ("H", 6), ("W", 7)],
        &[&[2]],
        &["mma"],
    );
    automatic("scores", &[("D", 24)], &[&[19, 2]], &["mma"]);
}

#[test]
fn attention() {
    automatic(
        "attention",
        &[("H", 1), ("D", 64)],
        &[&[70]],
        &["!kernel_1"],
    );
    automatic(
        "half_attention",
        &[("H", 1), ("D", 64)],
        &[&[70]],
        &["mma.sync", "!kernel_1"],
    );
}
