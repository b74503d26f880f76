//! `specialize`, `transform_layout`, `transform_block_layout`, `rolling_buffer` and the hints.

use tir_core::interp::{Array, Value, run};
use tir_core::ir::{Attr, Scalar};
use tir_core::schedule::BufferIndex::{Read, Write};
use tir_core::schedule::{Schedule, size};
use tir_core::{Result, index_map};
use tir_testing::rewrites::{Program, check, keeps_meaning, refused};

const STAGES: &str = "fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
    let t = compute([M, N], |i, j| x[[i, j]] * 2.0);
    y.compute(|i, j| t[[i, j]] + 1.0);
}";

const FIXED: &str = "fn f(x: &Buffer<f32, 7, 12>, y: &mut Buffer<f32, 7, 12>) {
    let t = compute([7, 12], |i, j| x[[i, j]] * 2.0);
    y.compute(|i, j| t[[i, j]] + 1.0);
}";

const WINDOWS: &str = "fn f<H, W>(x: &Buffer<f32, {H + 2}, {W + 2}>, y: &mut Buffer<f32, H, W>) {
    let t = compute([H + 2, W + 2], |i, j| x[[i, j]] * 2.0);
    y.compute(|i, j| (0..3).map(|r| (0..3).map(|s| t[[i + r, j + s]]).sum()).sum());
}";

fn nothing(_: &mut Schedule) -> Result<()> {
    Ok(())
}

fn floats(shape: &[usize], values: impl IntoIterator<Item = f32>) -> Value {
    Array::from_values(shape, values).into()
}

#[test]
fn specialize_fixes_sizes_everywhere() {
    let mut s = Schedule::new(STAGES.module());
    s.specialize([("N", 12), ("M", 7)]).unwrap();
    assert_eq!(s.to_string(), FIXED.module().to_string());
}

#[test]
fn a_specialised_parameter_is_checked_at_the_call() {
    let mut s = Schedule::new(
        "fn f(n: i64, y: &mut Buffer<f32, {n * 2}>) { y.compute(|i| n as f32); }".module(),
    );
    s.specialize([("n", 1)]).unwrap();
    let mut args = [Value::Scalar(1_i64.into()), floats(&[2], [0.0; 2])];
    run(s.module(), "f", &mut args).unwrap();
    assert_eq!(args[1], floats(&[2], [1.0; 2]));
    args[0] = Value::Scalar(2_i64.into());
    assert!(
        run(s.module(), "f", &mut args)
            .unwrap_err()
            .message()
            .contains("specialised for 1")
    );
}

#[test]
fn specialize_refuses_impossible_values() {
    let even = "fn f<N>(y: &mut Buffer<f32, {N - 2}>) { assert!(N % 2 == 0); y.compute(|i| 0.0); }";
    for (name, value, reason) in [
        ("K", 4, "no size"),
        ("N", -4, "cannot be"),
        ("N", 0, "negative"),
        ("N", 5, "asserts"),
    ] {
        refused(even, nothing, |s, ()| s.specialize([(name, value)]), reason);
    }
    let recursive = "fn f<N>(y: &mut Buffer<f32, N>) { if N > 1 { f(&mut y[1..N]); } }";
    refused(
        recursive,
        nothing,
        |s, ()| s.specialize([("N", 4)]),
        "is called",
    );
}

#[test]
fn a_layout_changes_every_access() {
    check(
        FIXED,
        |s| {
            s.transform_layout(
                "y",
                Read(0),
                index_map!(|i, j| [j.div_floor(4), i, j.mod_floor(4)]),
            )
        },
        "fn f(x: &Buffer<f32, 7, 12>, y: &mut Buffer<f32, 7, 12>) {
            let mut t = alloc::<f32>([3, 7, 4]);
            for (i, j) in grid(7, 12) { 't: {
                let (vi, vj) = (spatial(7, i), spatial(12, j));
                t[[vj.div_floor(4), vi, vj.mod_floor(4)]] = x[[vi, vj]] * 2.0;
            } }
            y.compute(|i, j| t[[j.div_floor(4), i, j.mod_floor(4)]] + 1.0);
        }",
    );
}

#[test]
fn layouts_keep_the_result_for_any_size() {
    let maps = [
        index_map!(|i, j| [j, i]),
        index_map!(|i, j| [i * size("N") + j]),
        index_map!(|i, j| [size("M") - 1 - i, j]),
        index_map!(|i, j| [i + 3, j]),
        index_map!(|i, j| [i, j * 2]),
        index_map!(|i, j| [i, i + j]),
        index_map!(|i, j| [
            j.div_floor(4),
            i.div_floor(3),
            i.mod_floor(3),
            j.mod_floor(4)
        ]),
    ];
    for map in maps {
        keeps_meaning(STAGES, |s| {
            s.transform_layout_with("t", Write(0), map.clone(), 0.0, false)
        });
        keeps_meaning(STAGES, |s| {
            let [i, _] = s.get_loops("y")?;
            s.compute_at("t", i)?;
            s.transform_layout_with("t", Write(0), map, 0.0, false)
        });
    }
}

#[test]
fn the_gaps_of_an_output_hold_the_pad_value() {
    for is_split in [false, true] {
        let mut s =
            Schedule::new("fn f(y: &mut Buffer<f32, 5>) { y.compute(|i| i as f32); }".module());
        if is_split {
            let [i] = s.get_loops("y").unwrap();
            s.split(i, [None, Some(2)]).unwrap();
        }
        let rows = index_map!(|i| [i.div_floor(4), i.mod_floor(4)]);
        s.transform_layout_with("y", Write(0), rows, -1.0, false)
            .unwrap();
        assert_eq!(s.get_block("buffer_y_padding").is_ok(), is_split);
        let mut args = [Array::zeros(Scalar::F32, [2, 4]).into()];
        run(s.module(), "f", &mut args).unwrap();
        assert_eq!(
            args[0],
            floats(&[2, 4], [0.0, 1.0, 2.0, 3.0, 4.0, -1.0, -1.0, -1.0])
        );
    }
}

#[test]
fn an_input_is_passed_in_its_new_layout() {
    let mut s = Schedule::new(
        "fn f(x: &Buffer<f32, 3>, y: &mut Buffer<f32, 3>) { y.compute(|i| x[i]); }".module(),
    );
    let columns = index_map!(|i| [i.mod_floor(2), i.div_floor(2)]);
    s.transform_layout_with("y", Read(0), columns, 0.0, false)
        .unwrap();
    let mut args = [
        floats(&[2, 2], [1.0, 3.0, 2.0, 0.0]),
        floats(&[3], [0.0; 3]),
    ];
    run(s.module(), "f", &mut args).unwrap();
    assert_eq!(args[1], floats(&[3], [1.0, 2.0, 3.0]));
}

#[test]
fn a_scan_is_padded_without_reordering_it() {
    let scan = "fn f(x: &Buffer<f32, 5, 7>, y: &mut Buffer<f32, 5, 7>) {
        let mut t = alloc::<f32>([5, 7]);
        for (i, j) in grid(5, 7) { 't: {
            let (vi, vj) = (spatial(5, i), spatial(7, j));
            t[[vi, vj]] = x[[vi, vj]] + if vi > 0 { t[[vi - 1, 6 - vj]] } else { 0.0 };
        } }
        y.compute(|i, j| t[[i, j]]);
    }";
    let panels = index_map!(|i, j| [j.div_floor(4), i, j.mod_floor(4)]);
    keeps_meaning(scan, |s| {
        s.transform_layout_with("t", Write(0), panels, 0.0, false)
    });
}

#[test]
fn bad_layouts_are_refused() {
    let cases = [
        (
            index_map!(|i, j| [i, j.div_floor(5), j.mod_floor(5)]),
            "gaps",
        ),
        (index_map!(|i, j| [i + j]), "one-to-one"),
        (index_map!(|i, j| [i, j - 1]), "negative"),
        (index_map!(|i| [i]), "takes 1"),
        (index_map!(|i, j| [i, j, j.div_floor(i)]), "not safe"),
    ];
    for (map, reason) in cases {
        refused(
            FIXED,
            nothing,
            |s, ()| s.transform_layout("t", Write(0), map),
            reason,
        );
    }
    let folded = index_map!(|i, j| [i + j]);
    refused(
        FIXED,
        nothing,
        |s, ()| s.transform_layout_with("t", Write(0), folded, 0.0, true),
        "one-to-one",
    );
    let flat =
        "fn f(y: &mut Buffer<f32, 2, 3>) { y.compute(|i, j| 1.0); store(data(y), 1, 2.0_f32); }";
    refused(
        flat,
        nothing,
        |s, ()| s.transform_layout("y", Write(0), index_map!(|i, j| [j, i])),
        "handle",
    );
}

#[test]
fn a_block_gets_new_axes_and_loops() {
    check(
        "fn f(x: &Buffer<f32, 3, 4, 6>, y: &mut Buffer<f32, 3, 4>) { y.compute(|i, j| (0..6).map(|k| x[[i, j, k]]).sum()); }",
        |s| s.transform_block_layout("y", index_map!(|i, j, k| [k.div_floor(2), i * 4 + j, k.mod_floor(2)])),
        "fn f(x: &Buffer<f32, 3, 4, 6>, y: &mut Buffer<f32, 3, 4>) {
            for (a, b, c) in grid(3, 12, 2) { 'y: {
                let (ko, f, ki) = (reduce(3, a), spatial(12, b), reduce(2, c));
                init(|| y[[f.div_floor(4), f.mod_floor(4)]] = 0.0);
                y[[f.div_floor(4), f.mod_floor(4)]] += x[[f.div_floor(4), f.mod_floor(4), ko * 2 + ki]];
            } }
        }",
    );
    keeps_meaning(STAGES, |s| {
        s.transform_block_layout("t", index_map!(|i, j| [j, size("M") - 1 - i]))
    });
}

#[test]
fn new_axes_that_would_change_the_result_are_refused() {
    let diagonal = "fn f(x: &Buffer<f32, 4, 4>, y: &mut Buffer<f32, 8>) {
        for (i, j) in grid(4, 4) { 'y: { let (vi, vj) = (spatial(4, i), spatial(4, j)); y[vi + vj] = x[[vi, vj]]; } }
    }";
    for map in [index_map!(|i, j| [j, i]), index_map!(|i, j| [j * 4 + i])] {
        refused(
            diagonal,
            nothing,
            |s, ()| s.transform_block_layout("y", map),
            "y",
        );
    }
    let mixed = index_map!(|i, j, r, s| [i, j * 3 + r, s]);
    refused(
        WINDOWS,
        nothing,
        |s, ()| s.transform_block_layout("y", mixed),
        "mixes",
    );
    let uneven = index_map!(|i, j| [i.div_floor(2), i.mod_floor(2), j]);
    refused(
        FIXED,
        nothing,
        |s, ()| s.transform_block_layout("y", uneven),
        "gaps",
    );
}

#[test]
fn a_rolling_buffer_computes_each_element_once() {
    for (rows, columns) in [(1, 1), (4, 3), (2, 5)] {
        let s = keeps_meaning(WINDOWS, |s| {
            let [i, j, ..] = s.get_loops::<[_; 4]>("y")?;
            let ([io, ii], [jo, ji]) = (
                s.split(i, [None, Some(rows)])?,
                s.split(j, [None, Some(columns)])?,
            );
            s.reorder([io, jo, ii, ji])?;
            s.compute_at("t", jo)?;
            s.rolling_buffer("t", 0)
        });
        let shape = &s.func().unwrap().root().unwrap().allocs[0].shape;
        assert_eq!(shape[0].as_int(), Some(rows + 2));
    }
}

#[test]
fn rolling_needs_serial_overlapping_tiles() {
    let roll = |s: &mut Schedule, ()| s.rolling_buffer("t", 0);
    let at_rows = |s: &mut Schedule| {
        let loops: Vec<_> = s.get_loops("y")?;
        s.compute_at("t", loops[0]).map(|()| loops[0])
    };
    refused(WINDOWS, nothing, roll, "no loop holds both");
    refused(WINDOWS, nothing, |s, ()| s.rolling_buffer("y", 0), "output");
    refused(STAGES, |s| at_rows(s).map(drop), roll, "do not overlap");
    refused(
        WINDOWS,
        |s| at_rows(s).and_then(|rows| s.parallel(rows)),
        roll,
        "race",
    );
    let changing = "fn f(x: &mut Buffer<f32, 9>) {
        let mut t = alloc::<f32>([9]);
        for i in 0..8 {
            for k in 0..2 { 't: { let v = spatial(9, i + k); t[v] = x[v]; } }
            'x: { let v = spatial(8, i); x[v + 1] = t[v] + t[v + 1]; }
        }
    }";
    refused(changing, nothing, roll, "`x");
}

#[test]
fn alignment_is_recorded_once_for_each_axis() {
    let s = keeps_meaning(FIXED, |s| {
        s.storage_align("t", 0, 0, 8, 3)?;
        s.storage_align("t", 0, -2, 16, 17)
    });
    let lowered = tir_core::transform::Pass::LowerBlocks
        .run(s.module())
        .unwrap();
    assert!(lowered.to_string().contains("strides(17, 1)"), "{lowered}");
    refused(
        FIXED,
        nothing,
        |s, ()| s.storage_align("y", 0, 0, 8, 1),
        "not a temporary",
    );
    refused(
        FIXED,
        nothing,
        |s, ()| s.storage_align("t", 0, 2, 8, 1),
        "no axis 2",
    );
    refused(
        FIXED,
        nothing,
        |s, ()| s.storage_align("t", 0, 0, 0, 1),
        "`factor`",
    );
}

#[test]
fn false_regions_change_no_later_result() {
    let mut s = keeps_meaning(WINDOWS, |s| {
        s.annotate_buffer_access("y", Read(0), index_map!(|i, j, r, s| [i, i + 1, j, j + 1]))?;
        s.unsafe_hide_buffer_access("t", "write", [0])?;
        let loops: Vec<_> = s.get_loops("y")?;
        s.compute_at("t", loops[0])
    });
    let (y, t) = (s.get_block("y").unwrap(), s.get_block("t").unwrap());
    assert_eq!(
        s.block_of(y).unwrap().attrs["explicit_read_region"],
        Attr::from(vec![0_i64])
    );
    assert!(s.block_of(t).unwrap().writes.is_empty());
    refused(
        FIXED,
        nothing,
        |s, ()| s.annotate_buffer_access("t", Read(0), index_map!(|i, j| [i, j])),
        "4 indices",
    );
    refused(
        FIXED,
        nothing,
        |s, ()| s.unsafe_hide_buffer_access("t", "read", [1]),
        "out of range",
    );
    refused(
        FIXED,
        nothing,
        |s, ()| s.unsafe_hide_buffer_access("t", "both", [0]),
        "not a kind",
    );
}

#[test]
fn a_narrower_temporary_rounds_what_passes_through_it() {
    let copy = "fn f(x: &Buffer<f32, 2>, y: &mut Buffer<f32, 2>) { let t = compute([2], |i| x[i]); y.compute(|i| t[i]); }";
    let mut s = Schedule::new(copy.module());
    s.unsafe_set_dtype("t", 0, "i8").unwrap();
    let mut args = [floats(&[2], [1.5, 300.0]), floats(&[2], [0.0; 2])];
    run(s.module(), "f", &mut args).unwrap();
    assert_eq!(args[1], floats(&[2], [1.0, 127.0]));
    refused(
        copy,
        nothing,
        |s, ()| s.unsafe_set_dtype("y", 0, "f16"),
        "not a temporary",
    );
}

#[test]
fn a_specialised_count_becomes_an_extent_and_still_wraps() {
    let steps = "fn f(n: i64, y: &mut Buffer<i64, 3>) {
        for i in 0..n { y[i] = if i * n * 0x2000_0000_0000_0000 < 0 { 1 } else { n }; }
    }";
    let s = keeps_meaning(steps, |s| s.specialize([("n", 3)]));
    assert!(s.to_string().contains("for i in 0..3"), "{s}");
}

#[test]
fn a_block_that_works_in_place_gets_new_axes() {
    let in_place = "fn f(y: &mut Buffer<f32, 3, 4>) { y.compute(|i, j| y[[i, j]] * 2.0 + 1.0); }";
    keeps_meaning(in_place, |s| {
        s.transform_block_layout("y", index_map!(|i, j| [j * 3 + i]))
    });
}

#[test]
fn the_steps_of_an_ordered_reduction_are_not_mirrored() {
    let horner = "fn f(x: &Buffer<i32, 4, 7>, y: &mut Buffer<i32, 4>) {
        for (i, k) in grid(4, 7) {
            'y: {
                let (vi, vk) = (spatial(4, i), reduce(7, k));
                init(|| y[vi] = 0);
                y[vi] = y[vi] * 3 + x[[vi, vk]];
            }
        }
    }";
    let mirror =
        |s: &mut Schedule, ()| s.transform_block_layout("y", index_map!(|i, k| [i, -k + 6]));
    refused(horner, |_| Ok(()), mirror, "the order of its steps");
    keeps_meaning(horner, |s| {
        s.transform_block_layout("y", index_map!(|i, k| [-i + 3, k]))
    });
}

#[test]
fn padding_keeps_the_start_of_an_axis() {
    let program = "pub fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, 1>) {
        for k in 3..N + 3 {
            'y: { let vk = reduce(3..N + 3, k); reads(); init(|| y[0] = 1.0); y[0] = y[0].max(x[vk - 3]); }
        }
    }";
    keeps_meaning(program, |s| s.pad_einsum("y", [8]));
}
