//! What every test of a schedule or a pass does: verify, run before and after, and compare the text.

use tir_core::ir::{Module, Number, Param, Scalar, VarKind, verify};
use tir_core::schedule::{Schedule, Trace};
use tir_core::transform::Pass;
use tir_core::{Result, syntax};

use crate::{Tolerance, arguments, assert_equal, interpret};

/// Values for a function's sizes, in turn. They are empty, single, and just off common tiles.
pub const SIZES: [[i64; 3]; 7] = [
    [7, 13, 5],
    [33, 3, 9],
    [2, 17, 4],
    [1, 1, 1],
    [0, 2, 3],
    [3, 0, 2],
    [2, 3, 0],
];

/// A program, as text or as the IR of a `tir!`.
pub trait Program {
    /// Its IR.
    fn module(self) -> Module;
}

impl Program for &str {
    #[track_caller]
    fn module(self) -> Module {
        syntax::parse(self).unwrap()
    }
}

impl Program for &Module {
    fn module(self) -> Module {
        self.clone()
    }
}

impl Program for Module {
    fn module(self) -> Module {
        self
    }
}

/// Checks that the schedule keeps the meaning of `before`, and turns it into `after`.
#[track_caller]
pub fn check(
    before: impl Program,
    schedule: impl FnOnce(&mut Schedule) -> Result<()>,
    after: impl Program,
) -> Schedule {
    let s = keeps_meaning(before, schedule);
    assert_equal(s.module(), &after.module());
    s
}

/// Checks that the schedule is accepted, keeps the meaning of `before`, and replays from its JSON.
#[track_caller]
pub fn keeps_meaning(
    before: impl Program,
    schedule: impl FnOnce(&mut Schedule) -> Result<()>,
) -> Schedule {
    let before = before.module();
    let mut s = Schedule::new(&before);
    schedule(&mut s).unwrap_or_else(|error| panic!("{error}\nin:\n{s}"));
    verify(s.module()).unwrap_or_else(|error| panic!("{error}\nin:\n{s}"));
    assert_same_results(&before, s.module(), &s.func().unwrap().name, &SIZES);

    let trace = Trace::from_json(&s.trace().to_json()).unwrap();
    let mut replayed = Schedule::new(&before).with_seed(1);
    trace.apply(&mut replayed).unwrap();
    assert_eq!(replayed.to_string(), s.to_string(), "the replay differs");
    assert_eq!(replayed.trace().as_python(), s.trace().as_python());
    s
}

/// Checks that after `setup`, `attempt` is refused for `reason`, and changes nothing.
#[track_caller]
pub fn refused<Handles, Output>(
    before: impl Program,
    setup: impl FnOnce(&mut Schedule) -> Result<Handles>,
    attempt: impl FnOnce(&mut Schedule, Handles) -> Result<Output>,
    reason: &str,
) -> tir_core::Error {
    let mut s = Schedule::new(before.module());
    let handles = setup(&mut s).unwrap();
    let (text, trace) = (s.to_string(), s.trace().clone());
    let Err(error) = attempt(&mut s, handles) else {
        panic!("accepted, giving:\n{s}");
    };
    assert!(error.message().contains(reason), "another reason: {error}");
    assert_eq!(
        (s.to_string(), s.trace()),
        (text, &trace),
        "the refusal left a change"
    );
    error
}

/// Runs the passes in turn, and checks that the result is well formed.
#[track_caller]
pub fn run_passes(module: &Module, passes: &[Pass]) -> Module {
    let run = |module, pass: &Pass| pass.run(&module).unwrap();
    let result = passes.iter().fold(module.clone(), run);
    verify(&result).unwrap_or_else(|error| panic!("{error}\nin:\n{result}"));
    result
}

/// Runs `entry` of both modules on the same arguments, for each of `sizes` that `before` accepts.
#[track_caller]
pub fn assert_same_results(before: &Module, after: &Module, entry: &str, sizes: &[[i64; 3]]) {
    let func = before.func(entry).unwrap();
    let act_as_sizes = func.params.iter().filter_map(|param| match param {
        Param::Scalar(var) if var.kind() == VarKind::Index => Some(var),
        _ => None,
    });
    let vars = func.sizes.iter().chain(act_as_sizes);
    let names: Vec<&str> = vars.map(|var| var.name()).collect();
    let attempt = |values: &[i64; 3]| -> Result<()> {
        let sizes: Vec<_> = (names.iter().copied().zip(values.iter().copied().cycle())).collect();
        let mut rng = fastrand::Rng::with_seed(1);
        // Small whole numbers keep sums exact in any order, and serve as indices and divisors.
        let args = arguments(func, &sizes, |param, ty: Scalar| match param {
            Param::Scalar(_) => Number::from(3_i64),
            _ => rng.i64(if ty.is_float() { -4..=4 } else { 1..=4 }).into(),
        });
        let wanted = interpret(before, entry, &args, &sizes)?;
        interpret(after, entry, &args, &sizes)
            .map_err(|error| error.to_string())
            .and_then(|found| Tolerance::Relative(1e-4).compare(func, &found, &wanted))
            .unwrap_or_else(|why| panic!("for {sizes:?}: {why}\nin:\n{after}"));
        Ok(())
    };
    let tried = if names.is_empty() { &sizes[..1] } else { sizes };
    let outcome = tried.iter().map(attempt).reduce(Result::or).unwrap();
    outcome.expect("the unscheduled program must run");
}
