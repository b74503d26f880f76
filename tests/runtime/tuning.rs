//! The tuner, and the records that it leaves.

use std::ops::ControlFlow;
use std::time::Duration;

use tir::schedule::{Schedule, Trace};
use tir::tune::{Records, Tuned, Tuner};
use tir::{Argument, Target, View, ViewMut};
use tir_testing::assert_fails;

use crate::{assert_same_outputs, copy, matmul, numbers};

const SIZE: usize = 24;

fn with_args<T>(size: usize, then: impl FnOnce(&[Argument]) -> T) -> T {
    let (a, mut c) = (numbers(size * size, 1), vec![7.0_f32; size * size]);
    let (a, mut output) = (
        View::new(&a, [size, size]),
        ViewMut::new(&mut c, [size, size]),
    );
    let result = then(&[
        Argument::input(&a),
        Argument::input(&a),
        Argument::output(&mut output),
    ]);
    assert!(c.iter().all(|&untouched| untouched == 7.0));
    result
}

/// A tuner that is interrupted after `trials`, long before its budget ends.
fn tuner(trials: usize) -> Tuner<'static> {
    let stop = move |progress: &tir::tune::Progress| {
        if progress.trials < trials {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    Tuner::new(Target::host())
        .with_budget(Duration::MAX)
        .with_seed(1)
        .on_progress(stop)
}

fn tuned() -> Tuned {
    with_args(SIZE, |args| {
        tuner(3).tune(&Schedule::new(matmul::ir()), args)
    })
    .unwrap()
}

#[test]
fn an_interrupted_search_keeps_a_right_schedule_that_is_no_worse() {
    let tuned = tuned();
    assert_eq!(tuned.trials(), 3);
    assert!(tuned.time() <= tuned.automatic_time());
    let mut replayed = Schedule::new(matmul::ir());
    Trace::from_json(&tuned.trace().to_json())
        .unwrap()
        .apply(&mut replayed)
        .unwrap();
    tir::ir::structural_equal(replayed.module(), tuned.schedule().module()).unwrap();
    assert_same_outputs(
        &matmul::ir(),
        &replayed,
        Target::host(),
        &vec![vec![SIZE; 2]; 3],
    );
}

#[test]
fn a_users_space_is_searched_until_it_is_exhausted() {
    let space = |s: &mut Schedule| {
        let [_, j, _] = s.get_loops("c")?;
        let width = s.sample_categorical([4, 8, 12], [0.25, 0.25, 0.5])?;
        let [_, lanes] = s.split(j, [None, Some(width)])?;
        s.vectorize(lanes)
    };
    let program = Schedule::new(matmul::ir());
    let interrupt = Duration::from_millis(20);
    let mut fruitless = 0;
    let observer = |progress: &tir::tune::Progress| {
        fruitless += usize::from(progress.trials == 4 && progress.elapsed > interrupt);
        if fruitless < 20 {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    let mut tuner = Tuner::new(Target::host())
        .with_budget(Duration::MAX)
        .on_progress(observer);
    assert_eq!(
        with_args(SIZE, |args| tuner.tune_in(&program, args, space))
            .unwrap()
            .trials(),
        4
    );

    let broken = |s: &mut Schedule| s.get_block("missing").map(drop);
    assert_fails(
        with_args(SIZE, |args| self::tuner(9).tune_in(&program, args, broken)),
        "the search space made no schedule",
    );
}

#[test]
fn records_survive_torn_lines_concatenation_and_concurrent_appends() {
    let (record, folder) = (tuned().record().clone(), tempfile::tempdir().unwrap());
    let (line, path) = (
        record.to_string(),
        folder.path().join("tuning records.jsonl"),
    );
    let torn = &line[..line.len() / 2];
    let future = line.replace("\"version\":1", "\"version\":2");
    std::fs::write(
        &path,
        format!("\u{feff}{line}\r\n\n{torn}{line}\n{future}\n{torn}"),
    )
    .unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..5).for_each(|_| record.append_to(&path).unwrap()));
        }
    });
    let records = Records::load(&path).unwrap();
    assert_eq!(records.len(), 42);
    let skipped: Vec<String> = records.skipped().iter().map(ToString::to_string).collect();
    assert!(
        skipped[0].starts_with("line 3 is skipped: it is not a whole record"),
        "{skipped:?}"
    );
    assert!(
        skipped[1].starts_with("line 4 is skipped: it has version 2"),
        "{skipped:?}"
    );
    assert!(
        skipped[2].starts_with("line 5") && skipped.len() == 3,
        "{skipped:?}"
    );
    assert_fails(Records::load(folder.path().join("absent")), "cannot read");
}

#[test]
fn a_record_serves_only_its_own_function_shapes_and_target() {
    let tuned = tuned();
    let records = Records::parse(&tuned.record().to_string());
    let find = |size, target| {
        with_args(size, |args| {
            records.find(&Schedule::new(matmul::ir()), args, target)
        })
    };
    tir::ir::structural_equal(
        find(SIZE, Target::host()).unwrap().module(),
        tuned.schedule().module(),
    )
    .unwrap();
    assert!(find(SIZE + 1, Target::host()).is_none() && find(SIZE, Target::baseline()).is_none());
    assert!(
        with_args(SIZE, |args| records.find(
            &Schedule::new(copy::ir()),
            args,
            Target::host()
        ))
        .is_none()
    );
    assert_eq!(records.skipped(), []);

    let edited = tir::syntax::parse(&matmul::ir().to_string().replace("0.0", "1.0")).unwrap();
    assert!(with_args(SIZE, |args| records.find(&edited, args, Target::host())).is_none());
    assert!(
        records.skipped()[0]
            .message()
            .contains("`matmul` has changed since it was tuned")
    );
}

#[test]
fn a_plain_call_reports_and_skips_a_record_that_was_edited_by_hand() {
    let record: serde_json::Value = serde_json::from_str(&tuned().record().to_string()).unwrap();
    let with_step = |step: &str| {
        let mut record = record.clone();
        let trace = format!(
            r#"[[["GetSBlock", [], ["c", "main"], ["b0"]], ["GetLoops", ["b0"], [], ["l1", "l2", "l3"]], {step}], []]"#
        );
        record["trace"] = serde_json::from_str(&trace).unwrap();
        format!("{record}\n")
    };
    let records = Records::parse(
        &[
            r#"["Parallel", ["l3"], [], []]"#,
            r#"["UnsafeSetDType", ["b0"], [0, "float16"], []]"#,
        ]
        .map(with_step)
        .concat(),
    );
    records.install();
    let mut c = [[0.0; SIZE]; SIZE];
    matmul(&[[1.0; SIZE]; SIZE], &[[2.0; SIZE]; SIZE], &mut c).unwrap();
    assert_eq!(c, [[2.0 * SIZE as f32; SIZE]; SIZE]);
    let skipped = format!("{:?}", records.skipped());
    assert!(
        skipped.contains("line 1 is skipped: it is stale")
            && skipped.contains("may change the result"),
        "{skipped}"
    );
}

#[test]
fn a_record_that_fixes_a_stride_serves_only_that_stride() {
    let module = tir::syntax::parse(
        "fn pick<M, N>(stride: i64, gain: i32, x: &Buffer<i32, M>, y: &mut Buffer<i32, N>) {
            y.compute(|i| x[i * stride] * gain);
        }",
    )
    .unwrap();
    let with_args = |stride: i64, gain: i32, then: &mut dyn FnMut(&[Argument])| {
        let (stride, gain) = (Argument::scalar(stride), Argument::scalar(gain));
        let (x, mut y) = ([1; 300], [0; 100]);
        then(&[stride, gain, Argument::input(&x), Argument::output(&mut y)]);
    };
    let mut line = String::new();
    with_args(2, 5, &mut |args| {
        line = tuner(2).tune(&module, args).unwrap().record().to_string()
    });
    let records = Records::parse(&line);
    for (stride, gain, is_served) in [(2, 5, true), (2, 6, true), (3, 5, false)] {
        with_args(stride, gain, &mut |args| {
            let found = records.find(&module, args, Target::host());
            assert_eq!(found.is_some(), is_served, "{stride}, {gain}");
        });
    }
    assert!(records.skipped().is_empty());
}
