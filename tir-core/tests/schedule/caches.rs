//! The primitives that stage a buffer in another.

use tir_core::schedule::{BufferIndex, Schedule, index_map, size};
use tir_testing::rewrites::{check, keeps_meaning, refused};

use super::programs::*;

fn block_names(s: &Schedule) -> Vec<String> {
    let mut s = s.clone();
    let blocks: Vec<_> = s.get_child_blocks("root").unwrap();
    blocks
        .into_iter()
        .map(|block| s.block_of(block).unwrap().name)
        .collect()
}

#[test]
fn an_input_is_cached_first_and_an_output_copied_last() {
    let s = check(
        SCALE,
        |s| {
            s.cache_read("y", 0, "shared")?;
            s.cache_write("y", 0, "local").map(drop)
        },
        r#"fn scale<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
            #[scope("shared")]
            let mut x_shared = alloc::<f32>([N]);
            #[scope("local")]
            let mut y_local = alloc::<f32>([N]);
            x_shared.compute(|i| x[i]);
            y_local.compute(|i| x_shared[i] * 2.0);
            y.compute(|i| y_local[i]);
        }"#,
    );
    assert_eq!(block_names(&s), ["x_shared", "y", "y_local"]);
}

#[test]
fn a_cache_serves_only_readers_of_the_same_values() {
    let s = keeps_meaning(IN_PLACE, |s| s.cache_read("t", 0, "local").map(drop));
    assert_eq!(block_names(&s), ["x_local", "t", "x", "y"]);
    let s = keeps_meaning(IN_PLACE, |s| s.cache_read("y", 1, "local").map(drop));
    assert_eq!(block_names(&s), ["t", "x", "x_local", "y"]);
    let s = keeps_meaning(IN_PLACE, |s| s.cache_read("x", 0, "local").map(drop));
    assert_eq!(block_names(&s), ["t", "x", "x_local", "y"]);
}

#[test]
fn consumers_can_be_chosen() {
    keeps_meaning(NORMALISE, |s| {
        let (total, y) = (s.get_block("total")?, s.get_block("y")?);
        s.cache_read_with(y, 0, "local", [y])?;
        s.cache_write_with("e", 0, "shared", [total])?;
        let read = |block| s.block_of(block).unwrap().reads[0].buffer.name.clone();
        assert_eq!([total, y].map(read), ["e_shared", "e_local"]);
        Ok(())
    });
}

#[test]
fn caches_follow_a_producer_inside_a_loop() {
    keeps_meaning(BLUR, |s| {
        let [i, _] = s.get_loops("y")?;
        let [outer, _] = s.split(i, [None, Some(4)])?;
        s.parallel(outer)?;
        s.compute_at("rows", outer)?;
        s.cache_read("y", 0, "local")?;
        s.cache_write("rows", 0, "shared")?;
        let [_, _, _, _] = s.get_child_blocks(outer)?;
        Ok(())
    });
}

#[test]
fn old_contents_are_loaded_only_when_they_are_needed() {
    let every_other = "fn f<N>(y: &mut Buffer<f32, {N * 2}>) { for i in 0..N { y[i * 2] = 1.0; } }";
    let interior = "fn f<N>(y: &mut Buffer<f32, N>) { for i in 1..N - 1 { y[i] = 1.0; } }";
    let accumulating = "fn f<N>(y: &mut Buffer<f32, N>) { for i in 0..N { y[i] += 1.0; } }";
    for (program, loads) in [(every_other, true), (interior, false), (accumulating, true)] {
        let s = keeps_meaning(program, |s| {
            s.wrap_in_blocks()?;
            s.cache_write("y", 0, "local").map(drop)
        });
        assert_eq!(
            block_names(&s).contains(&"y_local_load".into()),
            loads,
            "{s}"
        );
    }
}

#[test]
fn views_follow_their_source_into_the_cache() {
    let rows = "fn f(x: &Buffer<f32, 5, 3>, y: &mut Buffer<f32, 5, 3>) {
        for i in 1..4 {
            'y: {
                let v = spatial(5, i);
                let from = &x[[v, 0..3]];
                let to = &mut y[[v, 0..3]];
                for j in 0..3 { to[j] = from[2 - j]; }
            }
        }
    }";
    keeps_meaning(rows, |s| {
        s.cache_read("y", 0, "shared")?;
        s.cache_write("y", 0, "local").map(drop)
    });
}

#[test]
fn a_copy_stays_within_the_life_of_its_buffer() {
    let unread = "fn f(y: &mut Buffer<f32, 4>) {
        for i in 0..4 {
            let mut t = alloc::<f32>([4]);
            't: { let v = spatial(4, i); t[v] = 1.0; }
            y[i] = 2.0;
        }
    }";
    refused(
        unread,
        |_| Ok(()),
        |s, ()| s.cache_write("t", 0, "local"),
        "`t` is not defined",
    );
}

#[test]
fn an_update_works_on_a_copy() {
    let s = keeps_meaning(IN_PLACE, |s| {
        let [i] = s.get_loops("x")?;
        s.split(i, [None, Some(4)])?;
        let [_, _] = s.cache_inplace("x", 0, "local")?;
        Ok(())
    });
    assert_eq!(block_names(&s), ["t", "x_local", "x", "x_local", "y"]);
    refused(
        SCALE,
        |_| Ok(()),
        |s, ()| s.cache_inplace::<Vec<_>>("y", 0, "local"),
        "does not write `x`",
    );
}

#[test]
fn tiles_are_copied_at_a_loop() {
    keeps_meaning(MATMUL, |s| {
        let [i, _, k] = s.get_loops("c")?;
        let [io, _] = s.split(i, [None, Some(4)])?;
        let [ko, _] = s.split(k, [None, Some(2)])?;
        s.read_at(io, "c", 0, "shared")?;
        s.read_at(ko, "c", 1, "local")?;
        s.write_at(io, "c", 0, "local").map(drop)
    });
    let reduction_loop = |s: &mut Schedule| s.get_loops::<[_; 3]>("c").map(|[_, _, k]| k);
    refused(
        MATMUL,
        reduction_loop,
        |s, k| s.write_at(k, "c", 0, "local"),
        "may be empty",
    );
}

#[test]
fn reindexing_gives_each_axis_a_dimension() {
    let padded = "fn f<N>(x: &Buffer<f32, N>, w: &Buffer<f32, 3>, y: &mut Buffer<f32, N>) {
        y.compute(|i| (0..3).map(|r| if i + r >= 1 && i + r <= N { x[i + r - 1] * w[r] } else { 0.0 }).sum());
    }";
    let s = keeps_meaning(padded, |s| {
        s.reindex("y", BufferIndex::Read(0))?;
        s.reindex("y", BufferIndex::Write(0)).map(drop)
    });
    assert_eq!(block_names(&s), ["x_reindex_reindex", "y", "y_reindex"]);
    assert!(
        s.to_string().contains("x_reindex = alloc::<f32>([N, 3])"),
        "{s}"
    );
}

#[test]
fn reindexing_needs_one_settled_element() {
    refused(
        BLUR,
        |_| Ok(()),
        |s, ()| s.reindex("y", BufferIndex::Read(0)),
        "exactly one element",
    );
    refused(
        IN_PLACE,
        |_| Ok(()),
        |s, ()| s.reindex("x", BufferIndex::Write(0)),
        "read before it is written",
    );
    refused(
        IN_PLACE,
        |_| Ok(()),
        |s, ()| s.reindex("x", BufferIndex::Read(0)),
        "both written and read",
    );
}

#[test]
fn reindexing_stays_inside_shared_loops() {
    keeps_meaning(STAGES, |s| {
        let [i, _] = s.get_loops("y")?;
        let [outer, _] = s.split(i, [None, Some(4)])?;
        s.compute_at("t", outer)?;
        s.reindex("y", BufferIndex::Read(0))?;
        s.reindex("t", BufferIndex::Write(0))?;
        let [_, _, _, _] = s.get_child_blocks(outer)?;
        Ok(())
    });
}

#[test]
fn operands_are_packed_by_an_index_map() {
    keeps_meaning(MATMUL, |s| {
        s.reindex_cache_read(
            "c",
            1,
            "global",
            index_map!(|i, j, k| [j.div_floor(4), k, j.mod_floor(4)]),
        )?;
        s.reindex_cache_write(
            "c",
            0,
            "local",
            index_map!(|i, j, k| [size("N") - 1 - j, i]),
        )
        .map(drop)
    });
    let maps = [
        (index_map!(|i, j, k| [j + k]), "two values of the axes"),
        (index_map!(|i, j| [j, i]), "takes 2 indices"),
        (index_map!(|i, j, k| [j - 1, k]), "may be negative"),
        (
            index_map!(|i, j, k| [j, k + size("Q")]),
            "no size of the function",
        ),
    ];
    for (map, reason) in maps {
        refused(
            MATMUL,
            |_| Ok(()),
            |s, ()| s.reindex_cache_read("c", 1, "local", map),
            reason,
        );
    }
}

#[test]
fn indices_are_tabulated() {
    let resize = "fn f(x: &Buffer<f32, 5, 12>, y: &mut Buffer<f32, 21, 13>) {
        y.compute(|i, j| x[[j / 3, i / 3 + j / 3]]);
    }";
    for (threshold, tables) in [(0, 2), (2, 1), (3, 0)] {
        keeps_meaning(resize, |s| {
            assert_eq!(
                s.cache_index::<Vec<_>>("y", "global", threshold)?.len(),
                tables
            );
            Ok(())
        });
    }
}

#[test]
fn a_cache_of_fused_loops_does_not_divide_by_an_empty_size() {
    let copy = "fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) { y.compute(|i, j| x[[i, j]]); }";
    keeps_meaning(copy, |s| {
        let [i, j] = s.get_loops("y")?;
        let fused = s.fuse([i, j])?;
        s.split(fused, [None, Some(4)])?;
        s.cache_write("y", 0, "local").map(drop)
    });
}

#[test]
fn what_an_init_reads_is_not_staged_along_an_empty_reduction() {
    let program = "fn f<K>(x: &Buffer<i32, K>, start: &Buffer<i32, 2>, y: &mut Buffer<i32, 2>) {
        for (i, k) in grid(2, K) { 'y: {
            let (vi, vk) = (spatial(2, i), reduce(K, k));
            reads(start[vi], x[vk]);
            init(|| y[vi] = start[vi]);
            y[vi] -= x[vk];
        } }
    }";
    let along_both = index_map!(|i, k| [i, k]);
    refused(
        program,
        |_| Ok(()),
        |s, ()| s.reindex_cache_read("y", 0, "global", along_both),
        "may be empty",
    );
    keeps_meaning(program, |s| {
        s.reindex_cache_read("y", 0, "global", index_map!(|i, _k| [i]))
            .map(drop)
    });
}

#[test]
fn reindexing_evaluates_no_arm_that_a_select_skips() {
    let shifted = "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        y.compute(|i| select(i > 0, x[i - 1], 0.0));
    }";
    keeps_meaning(shifted, |s| s.reindex("y", BufferIndex::Read(0)).map(drop));
    refused(
        "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
            y.compute(|i| select(i > 0, x[N / i - 1], 0.0));
        }",
        |_| Ok(()),
        |s, ()| s.reindex("y", BufferIndex::Read(0)),
        "not always used",
    );
}
