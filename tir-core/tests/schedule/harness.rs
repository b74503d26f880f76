//! What every schedule test does: verify, run before and after, replay from JSON, compare the text.

use tir_core::Result;
use tir_core::interp::{Array, Value, run_with_sizes};
use tir_core::ir::evaluate_index;
use tir_core::ir::{Module, Number, Param, PrimFunc, Var, VarKind, structural_equal, verify};
use tir_core::schedule::{Schedule, Trace};
use tir_core::syntax;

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
    if let Err(difference) = structural_equal(s.module(), &after.module()) {
        panic!("{difference}\nthe schedule gave:\n{s}");
    }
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

/// Runs `entry` of both modules on the same arguments, for each of `sizes` that `before` accepts.
#[track_caller]
pub fn assert_same_results(before: &Module, after: &Module, entry: &str, sizes: &[[i64; 3]]) {
    let func = before.func(entry).unwrap();
    let is_symbolic = !index_vars(func).is_empty();
    let mut outcomes = sizes[..if is_symbolic { sizes.len() } else { 1 }]
        .iter()
        .map(|sizes| {
            let expected = outcome(before, func, sizes)?;
            let actual = outcome(after, func, sizes)
                .unwrap_or_else(|error| panic!("for {sizes:?}: {error}\nin:\n{after}"));
            let differing = expected
                .iter()
                .zip(&actual)
                .position(|(a, b)| !is_close(*a, *b));
            if let Some(at) = differing {
                panic!(
                    "for {sizes:?}, number {at} is {:?}, not {:?}, in:\n{after}",
                    actual[at], expected[at]
                );
            }
            Ok(())
        });
    let first: Result<()> = outcomes.next().unwrap();
    outcomes
        .fold(first, Result::or)
        .expect("the unscheduled program must run");
}

/// The sizes, and the integer parameters that act as sizes.
fn index_vars(func: &PrimFunc) -> Vec<&Var> {
    let scalars = func.params.iter().filter_map(|param| match param {
        Param::Scalar(var) if var.kind() == VarKind::Index => Some(var),
        _ => None,
    });
    func.sizes.iter().chain(scalars).collect()
}

/// The result of running `module` on arguments for `func`, followed by every argument's elements.
fn outcome(module: &Module, func: &PrimFunc, sizes: &[i64]) -> Result<Vec<Number>> {
    let vars = index_vars(func);
    let size_of =
        |var: &Var| Some(sizes[vars.iter().position(|known| *known == var)? % sizes.len()]);
    let mut random = fastrand::Rng::with_seed(1);
    // Small whole numbers keep sums exact in any order, and serve as indices and divisors.
    let mut number = |is_float: bool| {
        Number::from(if is_float {
            random.i64(-4..=4)
        } else {
            random.i64(1..=4)
        })
    };
    let argument = |param: &Param| match param {
        Param::Scalar(var) => {
            Value::Scalar(Number::from(size_of(var).unwrap_or(3)).cast(var.dtype().scalar))
        }
        _ => {
            let buffer = param.as_buffer().unwrap();
            let extent = |extent| {
                evaluate_index(extent, &|var| size_of(var).map(Number::from))
                    .unwrap()
                    .max(0) as usize
            };
            let shape: Vec<usize> = buffer.shape.iter().map(extent).collect();
            Array::from_fn(buffer.elem, shape, |_| number(buffer.elem.is_float())).into()
        }
    };
    let mut args: Vec<Value> = func.params.iter().map(argument).collect();
    let kept = &module.func(&func.name)?.sizes;
    let named: Vec<_> = kept
        .iter()
        .filter_map(|var| Some((var.name(), size_of(var)?)))
        .collect();
    let result = run_with_sizes(module, &func.name, &mut args, &named)?;
    Ok(result
        .into_iter()
        .chain(args.iter().flat_map(Value::numbers).copied())
        .collect())
}

fn is_close(a: Number, b: Number) -> bool {
    let (x, y) = (a.to_float(), b.to_float());
    a == b
        || a.ty().is_float()
            && (x.is_nan() && y.is_nan() || (x - y).abs() <= 1e-4 * x.abs().max(1.0))
}
