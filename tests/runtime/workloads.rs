//! The benchmark's kernels, by hand and automatically, on awkward sizes.

#[path = "../../benches/workloads/kernels.rs"]
mod kernels;
#[path = "../../benches/workloads/schedules.rs"]
mod schedules;

use tir::schedule::Schedule;

use crate::{assert_same_outputs, tiers};

fn check(formula: &str, shapes: &[&[usize]]) {
    let shapes: Vec<Vec<usize>> = shapes.iter().map(|shape| shape.to_vec()).collect();
    let (module, by_hand) = schedules::find(formula).unwrap();
    for (tier, fixed) in tiers().flat_map(|tier| [(tier, true), (tier, false)]) {
        let mut start = Schedule::new(&module);
        if fixed {
            schedules::fix_sizes(&mut start, &shapes).unwrap();
        }
        let (target, mut hand, mut automatic) = (tier.with_threads(2), start.clone(), start);
        by_hand(&mut hand, &target.machine(), &shapes).unwrap();
        assert_same_outputs(&module, &hand, target, &shapes);
        automatic.auto(&target.machine()).unwrap();
        assert_same_outputs(&module, &automatic, target, &shapes);
    }
}

#[test]
fn matmul() {
    check("matmul", &[&[13, 131], &[131, 71], &[13, 71]]);
    check("matmul", &[&[7, 0], &[0, 1], &[7, 1]]);
}

#[test]
fn dense_gelu() {
    check("dense_gelu", &[&[13, 9], &[9, 71], &[71], &[13, 71]]);
}

#[test]
fn conv2d() {
    check(
        "conv2d",
        &[&[2, 15, 9, 3], &[3, 3, 3, 35], &[35], &[2, 15, 9, 35]],
    );
}

#[test]
fn row_by_row() {
    check("softmax", &[&[5, 131], &[5, 131]]);
    check("layer_norm", &[&[5, 131], &[131], &[131], &[5, 131]]);
}

#[test]
fn moving_data() {
    check("blur", &[&[21, 39], &[19, 37]]);
    check("multiply", &[&[7, 37], &[7, 37], &[7, 37]]);
    check("transpose", &[&[35, 67], &[67, 35]]);
}

#[test]
fn attention() {
    check("attention", &[&[2, 37, 19][..]; 4]);
}
