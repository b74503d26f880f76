//! Look-ups, handles and annotations.

use tir_core::ir::Attr;
use tir_core::schedule::{BlockRef, Schedule};
use tir_core::syntax::parse;
use tir_testing::rewrites::{keeps_meaning, refused};

use super::programs::*;

#[test]
fn blocks_know_their_neighbours() -> tir_core::Result<()> {
    let mut s = Schedule::new(parse(NORMALISE)?);
    let found: [Vec<BlockRef>; 4] = [
        s.get_child_blocks("root")?,
        s.get_producers("y")?,
        s.get_consumers("e")?,
        s.get_output_blocks("root")?,
    ];
    let names = found.map(|blocks| {
        blocks
            .iter()
            .map(|&b| s.block_of(b).unwrap().name)
            .collect::<Vec<_>>()
            .join(" ")
    });
    assert_eq!(names, ["e total y", "e total", "total y", "y"]);
    Ok(())
}

#[test]
fn a_wrong_name_or_count_is_explained() {
    let error = refused(
        STAGES,
        |_| Ok(()),
        |s, ()| s.compute_inline("z"),
        "0 blocks are called `z`",
    );
    assert_eq!(error.help(), Some("the blocks are `root`, `t`, `y`"));
    refused(
        STAGES,
        |_| Ok(()),
        |s, ()| s.get_loops::<[_; 1]>("y"),
        "it gives 2 results",
    );
}

#[test]
fn handles_last_as_long_as_what_they_name() {
    let split = |s: &mut Schedule| {
        let [i] = s.get_loops("y")?;
        s.split(i, [None, Some(2)]).map(|_| i)
    };
    refused(
        SCALE,
        split,
        |s, i| s.unroll(i),
        "loop `i` no longer exists",
    );
    let inlined = |s: &mut Schedule| {
        s.get_block("t")
            .and_then(|t| s.compute_inline(t).map(|()| t))
    };
    refused(
        STAGES,
        inlined,
        |s, t| s.cache_read(t, 0, "local"),
        "no longer exists",
    );

    let mut first = Schedule::new(parse(SCALE).unwrap());
    let [i] = first.get_loops("y").unwrap();
    first.clone().unroll(i).unwrap();
    refused(SCALE, |_| Ok(()), |s, ()| s.unroll(i), "another schedule");
}

#[test]
fn each_function_of_a_module_can_be_scheduled() {
    let both = format!("{SCALE} {TRANSPOSE}");
    refused(
        &*both,
        |_| Ok(()),
        |s, ()| s.get_block("y"),
        "no single public function",
    );
    keeps_meaning(&*both, |s| {
        s.work_on("scale")?;
        let [only] = s.get_loops("y")?;
        s.work_on("transpose")?;
        let [i, j] = s.get_loops("y")?;
        assert!(
            s.fuse([only, j])
                .unwrap_err()
                .message()
                .contains("different functions")
        );
        s.vectorize(only)?;
        s.reorder([j, i])
    });
}

#[test]
fn annotations_come_and_go() {
    keeps_meaning(SCALE, |s| {
        let y = s.get_block("y")?;
        let mixed = Attr::List(vec!["a".into(), 4.into(), 1.5.into()]);
        s.annotate(y, "mixed", mixed.clone())?;
        s.annotate(y, "mixed", 0)?;
        s.annotate(y, "gone", true)?;
        s.unannotate(y, "gone")?;
        assert_eq!(s.block_of(y)?.attrs, [("mixed".into(), mixed)].into());
        Ok(())
    });
    refused(
        SCALE,
        |_| Ok(()),
        |s, ()| s.annotate("y", "key", f64::NAN),
        "finite",
    );
}
