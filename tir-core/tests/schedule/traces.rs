//! Traces as text: JSON in and out, Python, and Rust.

use proptest::prelude::*;
use tir_core::ErrorKind;
use tir_core::ir::Expr;
use tir_core::schedule::*;
use tir_core::syntax::parse;
use tir_testing::rewrites::{assert_same_results, keeps_meaning};

use super::programs::*;

/// Runs the statements that `to_rust` must print for their own trace.
fn pasted() -> Schedule {
    keeps_meaning(MATMUL, include!("pasted.rs.txt"))
}

#[test]
fn printed_rust_compiles_and_gives_the_same_trace() {
    let printed = format!("|s| {{\n{}Ok(())\n}}\n", pasted().trace().to_rust());
    assert_eq!(printed, include_str!("pasted.rs.txt"));
}

#[test]
fn python_is_as_tvm_prints_it() {
    let python = pasted().trace().as_python();
    let expected = [
        (2, r#"b2 = sch.reindex(block=b0, buffer=("read", 0))"#),
        (
            3,
            r#"b3 = sch.cache_write(block=b0, write_buffer_index=0, storage_scope="local")"#,
        ),
        (
            5,
            "v7 = sch.sample_categorical(candidates=[2, 4], probs=[0.5, 0.5], decision=1)",
        ),
        (8, "sch.reorder(l8, l10, l6, l9, l11)"),
        (
            11,
            "sch.reverse_compute_at(block=b3, loop=l10, preserve_unit_loops=True, index=-1)",
        ),
        (
            12,
            r#"b17 = sch.cache_read(block=b0, read_buffer_index=0, storage_scope="local", consumer_blocks=[b0])"#,
        ),
        (
            15,
            r#"sch.annotate(block_or_loop=l8, ann_key="say \"hi\"\n", ann_val=[1, 2.5])"#,
        ),
    ];
    for (position, line) in expected {
        assert_eq!(python[position], line);
    }
}

#[test]
fn floats_print_with_seventeen_digits() -> tir_core::Result<()> {
    let mut s = Schedule::new(parse(SCALE)?);
    s.sample_categorical([1, 2, 3, 4], [1.0 / 3.0, 1e20, 1e-5, 0.25])?;
    assert!(
        s.trace().as_python()[0]
            .contains("[0.33333333333333331, 1e+20, 1.0000000000000001e-05, 0.25]")
    );
    Ok(())
}

#[test]
fn every_float_reads_back_exactly() -> tir_core::Result<()> {
    let mut random = fastrand::Rng::with_seed(3);
    let mut s = Schedule::new(parse(SCALE)?);
    let weights: [f64; 4] = [5.777777777777778e76, 1.0, 2.0, 3.0];
    s.sample_categorical([1, 2, 3, 4], weights)?;
    for _ in 0..200 {
        s.sample_categorical([1, 2], [random.f64(), random.f64() * 1e-90])?;
    }
    let json = s.trace().to_json();
    assert_eq!(Trace::from_json(&json)?.to_json(), json);
    Ok(())
}

/// `lambda i, j: (j // 5, i, j % 5)`, as TVM 0.27 writes it.
const TILED: &str = r#"{"root_index":13,"nodes":[{"type":"None"},{"type":"ir.PrimType","data":{"span":0,"dtype":"int32"}},{"type":"ffi.String","data":"i"},{"type":"ir.Var","data":{"span":0,"ty":1,"name":2}},{"type":"ffi.String","data":"j"},{"type":"ir.Var","data":{"span":0,"ty":1,"name":4}},{"type":"ffi.Array","data":[3,5]},{"type":"int","data":5},{"type":"ir.IntImm","data":{"span":0,"ty":1,"value":7}},{"type":"prim.FloorDiv","data":{"span":0,"ty":1,"a":5,"b":8}},{"type":"ir.IntImm","data":{"span":0,"ty":1,"value":7}},{"type":"prim.FloorMod","data":{"span":0,"ty":1,"a":5,"b":10}},{"type":"ffi.Array","data":[9,3,11]},{"type":"tirx.IndexMap","data":{"initial_indices":6,"final_indices":12,"inverse_index_map":0}}],"metadata":{"tvm_version":"0.27.0.post1"}}"#;

fn with_map(graph: &str) -> String {
    serde_json::json!([
        [
            ["GetSBlock", [], ["y", "main"], ["b0"]],
            ["ReindexCacheRead", ["b0", graph], [0, "shared"], ["b1"]]
        ],
        []
    ])
    .to_string()
}

#[test]
fn an_index_map_from_tvm_applies_to_wider_indices() {
    let trace = Trace::from_json(&with_map(TILED)).unwrap();
    assert!(trace.as_python()[1].ends_with("index_map=lambda i, j: (j // 5, i, j % 5,))"));
    keeps_meaning(TRANSPOSE, |s| trace.apply(s));
}

#[test]
fn a_malformed_trace_is_explained() {
    let self_referring = TILED.replace(r#""a":5,"b":8"#, r#""a":9,"b":9"#);
    let texts = [
        (String::new(), "malformed"),
        ("[".repeat(100_000), "malformed"),
        (
            format!(r#"[[["Unroll", {}, [], []]], []]"#, "[".repeat(100_000)),
            "recursion limit",
        ),
        (
            r#"[[["Spilt", [], [], []]], []]"#.into(),
            "instruction 0 (Spilt): there is no instruction",
        ),
        (
            r#"[[["Unroll", ["l3"], [], []]], []]"#.into(),
            "no earlier instruction gives `l3`",
        ),
        (
            r#"[[["Unroll", [], [], []]], []]"#.into(),
            "lacks its `loop`",
        ),
        (
            r#"[[["EnterPostproc", [], [1], []]], []]"#.into(),
            "too many attributes",
        ),
        (
            r#"[[["EnterPostproc", [], [], []]], [[0, 1]]]"#.into(),
            "makes no decision",
        ),
        (r#"[[], [[0, 1]]]"#.into(), "which the trace lacks"),
        (with_map(&self_referring), "index map is malformed"),
    ];
    for (text, reason) in texts {
        let error = Trace::from_json(&text).unwrap_err();
        assert!(error.message().contains(reason), "{error}");
    }
}

#[test]
fn a_trace_has_a_limit() {
    let count = tir_core::limits::TRACE_INSTRUCTIONS + 1;
    let instructions = vec![r#"["EnterPostproc",[],[],[]]"#; count].join(",");
    assert_eq!(
        Trace::from_json(&format!("[[{instructions}],[]]"))
            .unwrap_err()
            .kind(),
        ErrorKind::Limit
    );
}

#[test]
fn a_trace_that_is_refused_halfway_changes_nothing() {
    let mut s = Schedule::new(parse(&MATMUL.replace("a[[i, k]] * ", "")).unwrap());
    let before = s.to_string();
    let error = pasted().trace().apply(&mut s).unwrap_err();
    assert!(
        error
            .message()
            .starts_with("instruction 1 (ReindexCacheRead): cannot"),
        "{error}"
    );
    assert_eq!((s.to_string(), s.trace().len()), (before, 0));
}

#[test]
fn every_kind_has_its_own_name() {
    let names: std::collections::BTreeSet<_> =
        InstructionKind::all().map(InstructionKind::name).collect();
    assert_eq!(names.len(), InstructionKind::all().count());
}

#[test]
fn an_edited_trace_is_refused_or_keeps_the_meaning() {
    let (json, module) = (pasted().trace().to_json(), parse(MATMUL).unwrap());
    let tokens: Vec<&str> = json.split_inclusive([',', '[', ']']).collect();
    let words = [
        "0",
        "1",
        "3",
        "-1",
        "-9223372036854775808",
        "1e300",
        "null",
        "\"None\"",
        "\"b0\"",
        "\"l6\"",
        "\"l10\"",
        "[]",
        "",
    ];
    let config = ProptestConfig {
        cases: 150,
        failure_persistence: None,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    };
    proptest!(config, |(at in 0..tokens.len(), word in prop::sample::select(words.to_vec()))| {
        let mut edited = tokens.clone();
        let token = format!("{word}{}", tokens[at].chars().last().unwrap());
        edited[at] = &token;
        if let Ok(trace) = Trace::from_json(&edited.concat()) {
            let texts = [trace.to_rust(), trace.to_string(), trace.to_json()];
            prop_assert!(texts.iter().all(|text| !text.is_empty()));
            let mut s = Schedule::new(&module);
            if trace.apply(&mut s).is_ok() {
                assert_same_results(&module, s.module(), "matmul", &[[5, 9, 3]]);
            }
        }
    });
}

#[test]
fn the_region_of_a_scalar_is_stored_and_replayed() {
    let source =
        "fn f(x: &Buffer<i32, 4>, y: &mut Buffer<i32>) { for i in 0..4 { y[[]] += x[i]; } }";
    let s = keeps_meaning(source, |s| {
        s.wrap_in_blocks()?;
        s.annotate_buffer_access(
            "y",
            BufferIndex::Write(0),
            IndexMap::from_fn(1, |_| Vec::new()),
        )
    });
    let mut replayed = Schedule::new(parse(source).unwrap());
    Trace::from_json(&s.trace().to_json())
        .unwrap()
        .apply(&mut replayed)
        .unwrap();
    tir_testing::assert_equal(replayed.module(), s.module());
}
