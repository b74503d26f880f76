//! `ndarray`'s arrays and views.

use ndarray::{Array2, Array3, ArrayD, IxDyn, Order, arr1, s};

use tir_testing::assert_fails;

use crate::{copy, matmul, numbers};

fn matrix(rows: usize, columns: usize) -> Array2<f32> {
    Array2::from_shape_vec((rows, columns), numbers(rows * columns, rows as u64)).unwrap()
}

#[test]
fn sliced_transposed_and_reversed_views_multiply() {
    let (a, b) = (matrix(40, 37), matrix(70, 37));
    let mut c = Array2::zeros((40, 70));
    matmul(&a, &b.t(), &mut c).unwrap();
    assert_eq!(c, a.dot(&b.t()));

    let (a, b) = (a.slice(s![..;-2, 1..20]), b.slice(s![3..22, ..;3]));
    let mut wide = Array2::zeros((13, 41));
    matmul(&a, &b, &mut wide.slice_mut(s![.., 1..;2]).reversed_axes()).unwrap();
    assert_eq!(wide.slice(s![.., 1..;2]).t(), a.dot(&b));
    assert!(
        wide.slice(s![.., ..;2])
            .iter()
            .all(|&untouched| untouched == 0.0)
    );
}

#[test]
fn reshaped_views_are_accepted() {
    let (flat, mut cube) = (arr1(&[1, 2, 3, 4, 5, 6]), Array3::zeros((3, 1, 2)));
    let mut rows = cube.view_mut().into_shape_with_order((3, 2)).unwrap();
    copy(
        &flat.to_shape(((3, 2), Order::ColumnMajor)).unwrap(),
        &mut rows,
    )
    .unwrap();
    assert_eq!(cube.as_slice().unwrap(), [1, 4, 2, 5, 3, 6]);
}

#[test]
fn empty_sizes_work() {
    for (m, n, k) in [
        (0, 3, 2),
        (3, 0, 2),
        (3, 2, 0),
        (1, 1, 1),
        (0, 0, 0),
        (2, 3, 0),
    ] {
        let (a, b, mut c) = (matrix(m, k), matrix(k, n), Array2::ones((m, n)));
        matmul(&a, &b, &mut c).unwrap();
        assert_eq!(c, a.dot(&b));
    }
}

#[test]
fn interleaved_and_broadcast_views_are_accepted() {
    let mut both = Array2::from_shape_fn((3, 40), |(i, j)| (40 * i + j) as i32);
    let (even, mut odd) = both.multi_slice_mut((s![.., ..;2], s![.., 1..;2]));
    copy(&even, &mut odd).unwrap();
    assert_eq!(
        both,
        Array2::from_shape_fn((3, 40), |(i, j)| (40 * i + j / 2 * 2) as i32)
    );

    let (row, mut rows) = (arr1(&[1, 2]), Array2::zeros((3, 2)));
    copy(&row.broadcast((3, 2)).unwrap(), &mut rows).unwrap();
    assert_eq!(rows.sum(), 9);
}

#[test]
fn a_dynamic_rank_is_checked_at_the_call() {
    let mut y = ArrayD::zeros(IxDyn(&[2, 2]));
    copy(&ArrayD::from_elem(IxDyn(&[2, 2]), 5), &mut y).unwrap();
    assert_eq!(y.sum(), 20);
    assert_fails(
        copy(&ArrayD::zeros(IxDyn(&[4])), &mut y),
        "argument `x` must have 2 dimension(s), but has shape [4]",
    );
}

#[test]
fn writing_a_shared_array_leaves_its_clones_alone() {
    let original = Array2::<i32>::zeros((1, 2)).into_shared();
    let mut clone = original.clone();
    copy(&[[1, 2]], &mut clone).unwrap();
    assert_eq!((original.sum(), clone.sum()), (0, 3));
}
