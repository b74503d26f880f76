//! `CompactBufferAllocation`, followed by `StmtSimplify`.

use tir::ir::{Module, Scalar};
use tir::transform::Pass;
use tir::{te, tir};
use tir_core::interp::{Array, Value, run};
use tir_testing::rewrites::run_passes;

use super::{assert_equal, check_passes};

const PASSES: [Pass; 2] = [Pass::CompactBufferAllocation, Pass::StmtSimplify];

#[track_caller]
fn check(before: Module, after: Module) {
    check_passes(before, &PASSES, after);
}

/// For false hints, which the pass follows: the result may differ, but stays within its buffers.
#[track_caller]
fn check_structure(before: Module, after: Module, shapes: &[&[usize]]) -> tir::Result<()> {
    let result = run_passes(&before, &PASSES);
    assert_equal(&result, &after);
    let mut args: Vec<Value> = shapes
        .iter()
        .map(|&shape| Array::zeros(Scalar::F32, shape).into())
        .collect();
    run(&result, "before", &mut args).map(drop)
}

#[test]
fn a_row_that_is_computed_and_used_needs_one_row() {
    tir! {
        fn before(x: &Buffer<f32, 5, 13>, y: &mut Buffer<f32, 5, 13>) {
            for i in 0..5 {
                'row: {
                    let mut t = alloc::<f32>([5, 13]);
                    for j in 0..13 { 'fill: { t[[i, j]] = x[[i, j]] + 1.0; } }
                    for j in 0..13 { 'drain: { y[[i, j]] = t[[i, j]] * 2.0; } }
                }
            }
        }
        fn after(x: &Buffer<f32, 5, 13>, y: &mut Buffer<f32, 5, 13>) {
            for i in 0..5 {
                'row: {
                    let mut t = alloc::<f32>([1, 13]);
                    for j in 0..13 { 'fill: { t[[0, j]] = x[[i, j]] + 1.0; } }
                    for j in 0..13 { 'drain: { y[[i, j]] = t[[0, j]] * 2.0; } }
                }
            }
        }
    }
    check(before::ir(), after::ir());
}

#[test]
fn a_raw_access_keeps_the_whole_buffer() {
    tir! {
        fn before(x: &Buffer<f32, 5, 13>, y: &mut Buffer<f32, 5, 13>) {
            for i in 0..5 {
                'row: {
                    let mut t = alloc::<f32>([5, 13]);
                    for j in 0..13 { store(data(t), i * 13 + j, x[[i, j]] + 1.0); }
                    for j in 0..13 { y[[i, j]] = t[[i, j]] * 2.0; }
                }
            }
        }
    }
    check(before::ir(), before::ir());
}

#[test]
fn parameters_never_change() {
    tir! {
        fn before(x: &Buffer<f32, 9, 9>, y: &mut Buffer<f32, 9, 9>) {
            for i in 0..5 {
                'row: {
                    for j in 0..7 { 'copy: { y[[i, j]] = x[[i, j]] + 1.0; } }
                }
            }
        }
    }
    check(before::ir(), before::ir());
}

/// One row for each thread, of two blocks of two virtual threads of four threads.
macro_rules! rows_on_threads {
    ($name:ident, $scope:literal, $rows:literal, |$b:ident, $v:ident, $t:ident| $($row:tt)+) => {
        tir! {
            fn $name(x: &Buffer<f32, 16, 7>, y: &mut Buffer<f32, 16, 7>) {
                #[bind("blockIdx.x")]
                for $b in 0..2 {
                    #[bind("vthread")]
                    for $v in 0..2 {
                        #[bind("threadIdx.x")]
                        for $t in 0..4 {
                            'row: {
                                #[scope($scope)]
                                let mut staged = alloc::<f32>([$rows, 7]);
                                for j in 0..7 { 'fill: { staged[[$($row)+, j]] = x[[$b * 8 + $v * 4 + $t, j]] + 1.0; } }
                                for j in 0..7 { 'drain: { y[[$b * 8 + $v * 4 + $t, j]] = staged[[$($row)+, j]] * 2.0; } }
                            }
                        }
                    }
                }
            }
        }
    };
}

#[test]
fn shared_memory_has_room_for_every_thread_and_virtual_thread() {
    rows_on_threads!(before, "shared", 16, |b, v, t| b * 8 + v * 4 + t);
    rows_on_threads!(after, "shared", 8, |b, v, t| v * 4 + t);
    check(before::ir(), after::ir());
}

#[test]
fn warp_memory_has_room_for_every_thread() {
    rows_on_threads!(before, "warp", 16, |b, v, t| b * 8 + v * 4 + t);
    rows_on_threads!(after, "warp", 4, |b, v, t| t);
    check(before::ir(), after::ir());
}

#[test]
fn local_memory_has_room_for_one_thread() {
    rows_on_threads!(before, "local", 16, |b, v, t| b * 8 + v * 4 + t);
    rows_on_threads!(after, "local", 1, |b, v, t| 0);
    check(before::ir(), after::ir());
}

#[test]
fn a_symbolic_buffer_becomes_one_tile() {
    tir! {
        fn before(x: &Buffer<f32, { n * 8 }>, y: &mut Buffer<f32, { n * 8 }>, n: i64) {
            for i in 0..n {
                'tile: {
                    let mut t = alloc::<f32>([n * 8]);
                    for j in 0..8 { 'fill: { t[i * 8 + j] = x[i * 8 + j] + 1.0; } }
                    for j in 0..8 { 'drain: { y[i * 8 + j] = t[i * 8 + j] * 2.0; } }
                }
            }
        }
        fn after(x: &Buffer<f32, { n * 8 }>, y: &mut Buffer<f32, { n * 8 }>, n: i64) {
            for i in 0..n {
                'tile: {
                    let mut t = alloc::<f32>([8]);
                    for j in 0..8 { 'fill: { t[j] = x[i * 8 + j] + 1.0; } }
                    for j in 0..8 { 'drain: { y[i * 8 + j] = t[j] * 2.0; } }
                }
            }
        }
    }
    check(before::ir(), after::ir());
}

#[test]
fn regions_are_united() {
    tir! {
        fn before(x: &Buffer<f32, 9>, y: &mut Buffer<f32, 9>) {
            'all: {
                let mut t = alloc::<f32>([20]);
                for j in 3..6 { t[j] = x[j]; }
                for j in 5..9 { t[j] = x[j] + 1.0; }
                for j in 4..8 { y[j] = t[j]; }
            }
        }
        fn after(x: &Buffer<f32, 9>, y: &mut Buffer<f32, 9>) {
            'all: {
                let mut t = alloc::<f32>([6]);
                for j in 3..6 { t[j - 3] = x[j]; }
                for j in 5..9 { t[j - 3] = x[j] + 1.0; }
                for j in 4..8 { y[j] = t[j - 3]; }
            }
        }
    }
    check(before::ir(), after::ir());
}

#[test]
fn declared_regions_are_united_with_plain_accesses() {
    tir! {
        fn before(x: &Buffer<f32, 8, 8>, y: &mut Buffer<f32, 8, 8>) {
            for i in 0..8 {
                'row: {
                    let mut t = alloc::<f32>([8, 8]);
                    reads(x[[0, 8]]);
                    writes(y[[0, 8]]);
                    for j in 0..4 {
                        'raw: {
                            let mut u = alloc::<f32>([8, 8]);
                            reads(x[[i, j]]);
                            writes(t[[i, j]]);
                            for k in 4..8 { u[[k, j]] = 1.0; }
                            for k in 2..4 { store(data(t), j, x[[i, j]] + u[[k, j]]); }
                        }
                    }
                    for j in 3..5 { 'near: { y[[i, j]] = t[[i, j]]; } }
                    for j in 6..8 { 'far: { y[[i, j]] = t[[i, j]]; } }
                }
            }
        }
        fn after(x: &Buffer<f32, 8, 8>, y: &mut Buffer<f32, 8, 8>) {
            for i in 0..8 {
                'row: {
                    let mut t = alloc::<f32>([1, 8]);
                    reads(x[[0, 8]]);
                    writes(y[[0, 8]]);
                    for j in 0..4 {
                        'raw: {
                            let mut u = alloc::<f32>([6, 1]);
                            reads(x[[i, j]]);
                            writes(t[[0, j]]);
                            for k in 4..8 { u[[k - 2, 0]] = 1.0; }
                            for k in 2..4 { store(data(t), j, x[[i, j]] + u[[k - 2, 0]]); }
                        }
                    }
                    for j in 3..5 { 'near: { y[[i, j]] = t[[0, j]]; } }
                    for j in 6..8 { 'far: { y[[i, j]] = t[[0, j]]; } }
                }
            }
        }
    }
    check_structure(before::ir(), after::ir(), &[&[8, 8], &[8, 8]]).unwrap();
}

#[test]
fn nested_views_follow_their_source() {
    tir! {
        fn before(x: &Buffer<f32, 5, 13>, y: &mut Buffer<f32, 5, 13>) {
            for i in 0..5 {
                'row: {
                    let mut t = alloc::<f32>([5, 13]);
                    let x_row = &x[[i, 0..13]];
                    let y_row = &mut y[[i, 0..13]];
                    'fill: {
                        let t_row = &mut t[[i, 0..13]];
                        for j in 0..13 {
                            'one: {
                                let from = &x_row[j];
                                let to = &mut t_row[j];
                                to[[]] = from[[]] + 1.0;
                            }
                        }
                    }
                    for j in 0..13 {
                        'drain: {
                            let to = &mut y_row[j];
                            let from = &t[[i, j]];
                            to[[]] = from[[]] * 2.0;
                        }
                    }
                }
            }
        }
        fn after(x: &Buffer<f32, 5, 13>, y: &mut Buffer<f32, 5, 13>) {
            for i in 0..5 {
                'row: {
                    let mut t = alloc::<f32>([1, 13]);
                    let x_row = &x[[i, 0..13]];
                    let y_row = &mut y[[i, 0..13]];
                    'fill: {
                        let t_row = &mut t[[0, 0..13]];
                        for j in 0..13 {
                            'one: {
                                let from = &x_row[j];
                                let to = &mut t_row[j];
                                to[[]] = from[[]] + 1.0;
                            }
                        }
                    }
                    for j in 0..13 {
                        'drain: {
                            let to = &mut y_row[j];
                            let from = &t[[0, j]];
                            to[[]] = from[[]] * 2.0;
                        }
                    }
                }
            }
        }
    }
    check(before::ir(), after::ir());
}

#[test]
fn alignment_becomes_strides() {
    tir! {
        fn before(x: &Buffer<f32, 5, 16>, y: &mut Buffer<f32, 5, 16>) {
            for i in 0..5 {
                'row: {
                    let mut t = alloc::<f32>([5, 16]);
                    for j in 0..16 {
                        #[attr(buffer_dim_align = [[0, 0, 16, 15]])]
                        'fill: { t[[i, j]] = x[[i, j]] + 1.0; }
                    }
                    for j in 0..16 { 'drain: { y[[i, j]] = t[[i, j]] * 2.0; } }
                }
            }
        }
        fn after(x: &Buffer<f32, 5, 16>, y: &mut Buffer<f32, 5, 16>) {
            for i in 0..5 {
                'row: {
                    #[strides(31, 1)]
                    let mut t = alloc::<f32>([1, 16]);
                    for j in 0..16 {
                        #[attr(buffer_dim_align = [[0, 0, 16, 15]])]
                        'fill: { t[[0, j]] = x[[i, j]] + 1.0; }
                    }
                    for j in 0..16 { 'drain: { y[[i, j]] = t[[0, j]] * 2.0; } }
                }
            }
        }
    }
    check(before::ir(), after::ir());
}

#[test]
fn a_conditional_read_counts_only_where_it_happens() {
    macro_rules! padded {
        ($name:ident, $rows:literal, $columns:literal) => {
            tir! {
                fn $name(x: &Buffer<f32, 7, 9>, y: &mut Buffer<f32, 11, 13>) {
                    let mut t = alloc::<f32>([$rows, $columns]);
                    for (i, j) in grid(7, 9) { 'copy: { t[[i, j]] = x[[i, j]]; } }
                    for (i, j) in grid(11, 13) {
                        'pad: { y[[i, j]] = if 2 <= i && i < 9 && 2 <= j && j < 11 { t[[i - 2, j - 2]] } else { 0.0 }; }
                    }
                }
            }
        };
    }
    padded!(before, 11, 13);
    padded!(after, 7, 9);
    check(before::ir(), after::ir());
}

#[test]
fn each_arm_of_a_branch_counts_only_where_it_is_taken() {
    macro_rules! quadrants {
        ($name:ident, $corner:literal, |$i:ident, $j:ident| $($far:tt)+) => {
            tir! {
                fn $name(x: &Buffer<f32, 10, 10>, y: &mut Buffer<f32, 10, 10>) {
                    let mut both = alloc::<f32>([$corner, $corner]);
                    let mut not_both = alloc::<f32>([10, 10]);
                    let mut either = alloc::<f32>([10, 10]);
                    let mut neither = alloc::<f32>([$corner, $corner]);
                    for ($i, $j) in grid(10, 10) {
                        'and: {
                            if $i < 5 && $j < 5 { both[[$i, $j]] = x[[$i, $j]] * 2.0; } else { not_both[[$i, $j]] = x[[$i, $j]] + 3.0; }
                        }
                    }
                    for ($i, $j) in grid(10, 10) {
                        'or: {
                            if $i < 5 || $j < 5 { either[[$i, $j]] = x[[$i, $j]] * 2.0; } else { neither[[$($far)+]] = x[[$i, $j]] + 3.0; }
                        }
                    }
                    for ($i, $j) in grid(10, 10) {
                        y[[$i, $j]] = if $i < 5 && $j < 5 { both[[$i, $j]] } else { not_both[[$i, $j]] }
                            - if $i < 5 || $j < 5 { either[[$i, $j]] * 5.0 } else { neither[[$($far)+]] * 7.0 };
                    }
                }
            }
        };
    }
    quadrants!(before, 10, |i, j| i, j);
    quadrants!(after, 5, |i, j| i - 5, j - 5);
    check(before::ir(), after::ir());
}

#[test]
fn a_raw_access_counts_as_the_declared_region() {
    macro_rules! annotated {
        ($name:ident, $length:literal) => {
            tir! {
                fn $name(x: &Buffer<f32, 100>) {
                    let mut undeclared = alloc::<f32>([100]);
                    let mut declared = alloc::<f32>([$length]);
                    for i in 0..50 {
                        'silent: {
                            reads();
                            writes();
                            store(data(undeclared), i, x[i]);
                        }
                        'generous: {
                            reads(undeclared[i]);
                            writes(declared[i..i + 9]);
                            store(data(declared), i, load::<f32>(data(undeclared), i));
                        }
                    }
                }
            }
        };
    }
    annotated!(before, 100);
    annotated!(after, 58);
    check_structure(before::ir(), after::ir(), &[&[100]]).unwrap();
}

#[test]
fn a_hint_that_is_too_small_gives_an_error_and_no_stray_write() {
    macro_rules! modest {
        ($name:ident, $length:literal) => {
            tir! {
                fn $name(x: &Buffer<f32, 100>) {
                    let mut t = alloc::<f32>([$length]);
                    for i in 0..100 {
                        'modest: {
                            reads(x[i]);
                            writes(t[0..4]);
                            store(data(t), i, x[i]);
                        }
                    }
                }
            }
        };
    }
    modest!(before, 100);
    modest!(after, 4);
    let error = check_structure(before::ir(), after::ir(), &[&[100]]).unwrap_err();
    assert_eq!(error.kind(), tir::ErrorKind::Fault);
    let kernel = after::compile(
        &tir::schedule::Schedule::new(after::ir()),
        tir::Target::host(),
    )
    .unwrap();
    assert_eq!(
        kernel.call(&[0.0; 100]).unwrap_err().kind(),
        tir::ErrorKind::Fault
    );
}

#[test]
fn a_window_with_conditional_padding_does_not_shift_its_source() {
    tir! {
        fn before(image: &Buffer<f32, 6, 7>, peak: &mut Buffer<f32, 6, 7>) {
            let t = compute([6, 7], |y, x| image[[y, x]]);
            peak.compute(|y, x| {
                (0..3).map(|r| (0..3).map(|s| {
                    if 1 <= y + r && y + r < 7 && 1 <= x + s && x + s < 8 { t[[y + r - 1, x + s - 1]] } else { -9.0 }
                }).max()).max()
            });
        }
    }
    check_passes(before::ir(), &[Pass::CompactBufferAllocation], before::ir());
}

#[test]
fn a_lowered_tensor_expression_is_left_alone() {
    let x = te::placeholder("x", Scalar::F32, [1]);
    let y = te::compute("y", [1], |i| x.at(i) + 2);
    let lowered = Pass::LowerBlocks
        .run(&te::create_prim_func("add", [&x, &y]).unwrap().into())
        .unwrap();
    check_passes(lowered.clone(), &[Pass::CompactBufferAllocation], lowered);
}
