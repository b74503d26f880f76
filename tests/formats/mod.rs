//! Files that a release wrote or read. They are never edited: every later release must open them.

use tir::ir::{Module, structural_equal, structural_hash};
use tir::schedule::{Schedule, Trace};
use tir::tune::Records;
use tir::{Argument, Kernel, Target, syntax};

fn layer() -> Module {
    syntax::parse(include_str!("layer.tir")).unwrap()
}

/// Checks the schedule that `find` gives for the sizes that the samples were tuned for.
fn check_layer(find: impl FnOnce(&[Argument]) -> Schedule) {
    let (x, mut w, mut y) = (
        [[0.5_f32; 70]; 13],
        [[2.0_f32; 40]; 70],
        [[9.0_f32; 40]; 13],
    );
    w.iter_mut().for_each(|row| row[39] = -1.0);
    let mut args = [
        Argument::input(&x),
        Argument::input(&w),
        Argument::output(&mut y),
    ];
    let schedule = find(&args);
    assert!(structural_equal(schedule.module(), &layer()).is_err());
    Kernel::compile(&schedule, Target::host())
        .unwrap()
        .call(&mut args)
        .unwrap();
    drop(args);
    assert!(
        y.iter()
            .all(|row| row[..39] == [70.0; 39] && row[39] == 0.0)
    );
}

#[test]
fn the_long_form_runs() {
    let module = syntax::parse(include_str!("long-form.tir")).unwrap();
    for target in [Target::interpreter(), Target::host()] {
        let (kernel, mut y) = (Kernel::compile(&module, target).unwrap(), [0, 0]);
        let result = kernel.call(&mut [
            Argument::input(&[[1, 2, 3, 4], [5, 6, 7, 8]]),
            Argument::output(&mut y),
        ]);
        assert_eq!((result.unwrap(), y), (Some((-6 ^ 3).into()), [23, 52]));
    }
}

#[test]
fn a_trace_replays() {
    check_layer(|_| {
        let mut schedule = Schedule::new(layer());
        Trace::from_json(include_str!("trace.json"))
            .unwrap()
            .apply(&mut schedule)
            .unwrap();
        schedule
    });
}

#[test]
fn a_record_is_found_by_its_hash() {
    let text = include_str!("records.jsonl");
    assert!(text.contains(&format!("{:016x}", structural_hash(&layer().funcs[0]))));
    let records = Records::parse(text);
    check_layer(|args| {
        records
            .find(&layer(), args, Target::cranelift().with_threads(1))
            .unwrap()
    });
    assert!(records.skipped().is_empty());
}

/// Records are keyed by these, so a change would make users' records stale.
#[test]
fn hashes_stay_the_same() {
    let hashes = [
        include_str!("long-form.tir"),
        include_str!("expressions.tir"),
    ]
    .map(|text| {
        let module = syntax::parse(text).unwrap();
        format!("{:016x}", structural_hash(&module))
    });
    assert_eq!(hashes, ["a6cb3d6c9e9e296a", "201c3aeead89386c"]);
}
