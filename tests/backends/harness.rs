//! Runs one kernel everywhere, and compares each result with the interpreter's.
//!
//! "Everywhere" includes the lowered form in the interpreter, which reports any access that the
//! lowering left unchecked, and tells its faults from a back end's.

use std::sync::LazyLock;

use tir::ir::{Module, PrimFunc, Var, verify};
use tir::schedule::Schedule;
use tir::{ErrorKind, Kernel, Machine, Result, Target, syntax};
use tir_core::interp::{Array, Value};
use tir_core::lower::{Lowered, Options, lower};
use tir_testing::{
    Layout, Outcome, Tolerance, arguments, available, interpret, run, sizes_in_order,
};

/// Lengths around each number of lanes.
pub const LENGTHS: &[&[i64]] = &[&[0], &[1], &[3], &[8], &[17], &[64], &[131]];

/// The compiling targets that this machine has.
pub static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
    available([
        Target::baseline(),
        Target::cranelift(),
        Target::avx2(),
        Target::avx512(),
        Target::neon(),
        #[cfg(feature = "c")]
        Target::c(),
    ])
});

pub struct Program {
    /// What defines the results.
    original: Module,
    scheduled: Module,
    /// The relative error allowed in floats.
    tolerance: f64,
    layouts: &'static [Layout],
}

/// The kernel in `source`, with results that must be exact.
pub fn program(source: &str) -> Program {
    program_of(syntax::parse(source).unwrap_or_else(|error| panic!("{error}\nin {source}")))
}

pub fn program_of(module: Module) -> Program {
    Program {
        original: module.clone(),
        scheduled: module,
        tolerance: 0.0,
        layouts: &[Layout::Dense],
    }
}

/// The arguments of one call, and the sizes that they give.
struct Call {
    args: Vec<Value>,
    sizes: Vec<i64>,
}

impl Program {
    pub fn scheduled(mut self, steps: impl FnOnce(&mut Schedule) -> Result<()>) -> Self {
        let mut schedule = Schedule::new(&self.scheduled);
        steps(&mut schedule).unwrap();
        self.scheduled = schedule.module().clone();
        self
    }

    pub fn within(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    pub fn in_every_layout(self) -> Self {
        Self {
            layouts: &[Layout::Dense, Layout::Padded, Layout::Scattered],
            ..self
        }
    }

    fn func(&self) -> &PrimFunc {
        self.original.entry().unwrap()
    }

    /// The lowered form for vectors of `bytes`.
    pub fn lowered(&self, bytes: usize) -> Result<Lowered> {
        let mut machine = Machine::cpu(bytes);
        (machine.dot_u8_i8, machine.dot_bf16) = (bytes == 64, bytes == 64);
        let lowered = lower(&self.scheduled, &self.func().name, &Options::new(machine))?;
        verify(&lowered.module).unwrap_or_else(|error| panic!("{error}\nin {}", lowered.module));
        Ok(lowered)
    }

    pub fn compile(&self, target: Target) -> Kernel {
        Kernel::compile(&self.scheduled, target).unwrap_or_else(|error| panic!("{target}: {error}"))
    }

    /// Requires that every marked loop runs as marked, with no check left in it.
    #[track_caller]
    pub fn runs_as_marked(self) -> Self {
        let lowered = self.lowered(32).unwrap();
        for note in &lowered.notes {
            assert_eq!(
                (&note.fallback, note.checks),
                (&None, 0),
                "{note:?} in {}",
                lowered.module
            );
        }
        self
    }

    /// Runs it on small whole numbers, whose sums are exact in any order, for each list of sizes.
    #[track_caller]
    pub fn agrees(&self, sizes: &[&[i64]]) {
        self.agrees_on(sizes.iter().map(|sizes| self.arguments(sizes)));
    }

    #[track_caller]
    pub fn agrees_on(&self, calls: impl IntoIterator<Item = Vec<Value>>) {
        let calls: Vec<Call> = calls.into_iter().map(|args| self.call(args)).collect();
        let expected: Vec<_> = calls
            .iter()
            .map(|call| self.interpret(call).unwrap())
            .collect();
        self.everywhere(&calls, &mut |place, at, outcome| {
            let tolerance = Tolerance::Relative(self.tolerance);
            outcome
                .map_err(|error| error.to_string())
                .and_then(|found| tolerance.compare(self.func(), &found, &expected[at]))
                .unwrap_or_else(|why| panic!("{place}, sizes {:?}: {why}", calls[at].sizes));
        });
    }

    /// Requires a fault whose message holds `message` on `bad`, and then that `good` still works.
    #[track_caller]
    pub fn faults(&self, bad: Vec<Value>, message: &str, good: Vec<Value>) {
        let calls = [self.call(bad), self.call(good)];
        assert!(
            self.interpret(&calls[0]).is_err(),
            "the interpreter has no error"
        );
        let (wanted, _) = self.interpret(&calls[1]).unwrap();
        self.everywhere(&calls, &mut |place, at, outcome| match (at, outcome) {
            (0, Err(error)) => {
                assert_eq!(error.kind(), ErrorKind::Fault, "{place}: {error}");
                assert!(error.message().contains(message), "{place}: {error}");
            }
            (0, Ok(_)) => panic!("{place}: no error"),
            (_, outcome) => assert_eq!(outcome.unwrap().0, wanted, "{place}"),
        });
    }

    /// Arguments for these values of the kernel's sizes. Integers are from 0 to 7.
    pub fn arguments(&self, sizes: &[i64]) -> Vec<Value> {
        let mut rng = fastrand::Rng::with_seed(7);
        arguments(self.func(), &sizes_in_order(self.func(), sizes), |_, ty| {
            rng.i64(if ty.is_float() { -4..5 } else { 0..8 }).into()
        })
    }

    fn call(&self, args: Vec<Value>) -> Call {
        let func = self.func();
        let size = |size: &Var| {
            let given = func.params.iter().zip(&args).find_map(|(param, arg)| {
                let dim = param
                    .as_buffer()?
                    .shape
                    .iter()
                    .position(|dim| dim.as_var() == Some(size))?;
                Some(arg.as_array()?.shape()[dim] as i64)
            });
            given.expect("each size is a whole dimension of some argument")
        };
        Call {
            sizes: func.sizes.iter().map(size).collect(),
            args,
        }
    }

    fn interpret(&self, call: &Call) -> Result<Outcome> {
        interpret(&self.original, &self.func().name, &call.args, &[])
    }

    fn everywhere(&self, calls: &[Call], check: &mut dyn FnMut(&str, usize, Result<Outcome>)) {
        let lowered = self.lowered(64).unwrap();
        for (at, call) in calls.iter().enumerate() {
            let place = format!("{}\nthe lowered form", lowered.module);
            check(&place, at, interpret_lowered(&lowered, call));
        }
        tir_runtime::compile_for_aarch64(&self.scheduled, &self.func().name).unwrap();
        for &target in TARGETS.iter() {
            let kernel = self.compile(target);
            for &layout in self.layouts {
                for (at, call) in calls.iter().enumerate() {
                    let outcome = run(&kernel, &call.args, &[], layout);
                    check(&format!("{target}, {layout:?}"), at, outcome);
                }
            }
        }
    }
}

fn interpret_lowered(lowered: &Lowered, call: &Call) -> Result<Outcome> {
    let reshaped = |value: &Value, shape: &dyn Fn(&Array) -> Vec<usize>| match value.as_array() {
        Some(array) => Array::from_fn(array.elem(), shape(array), |at| array.values()[at]).into(),
        None => value.clone(),
    };
    let strides = call
        .args
        .iter()
        .filter_map(Value::as_array)
        .flat_map(|array| {
            (1..=array.shape().len())
                .map(|dim| array.shape()[dim..].iter().product::<usize>() as i64)
        });
    let flat = call
        .args
        .iter()
        .map(|arg| reshaped(arg, &|array| vec![array.values().len()]));
    let args: Vec<Value> = flat
        .chain(call.sizes.iter().copied().chain(strides).map(Value::from))
        .collect();
    let (args, result) = interpret(&lowered.module, &lowered.entry().name, &args, &[])?;
    let values = args.iter().zip(&call.args).map(|(flat, given)| {
        reshaped(flat, &|_| {
            given
                .as_array()
                .map_or(Vec::new(), |array| array.shape().to_vec())
        })
    });
    Ok((values.collect(), result))
}
