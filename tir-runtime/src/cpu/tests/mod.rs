//! Tests of the back end alone, on programs that are written in the lowered form.

mod code;
mod failures;
mod integers;
mod lanes;
mod memory;
mod neon;
mod operations;
mod programs;
mod scalars;

use tir_core::ext::*;
use tir_core::interp::{Array, Value};
use tir_core::ir::{Buffer, Expr, Module, Number, Param, PrimFunc, Range, Scalar, Stmt, Var};
use tir_testing::{Fenced, Layout, Tolerance, interpret};

use super::{Build, Code, Tiers};
use crate::Target;
use crate::abi::Executable;

/// A function under construction, with its arguments.
#[derive(Default)]
struct Program {
    params: Vec<Param>,
    args: Vec<Array>,
    rng: fastrand::Rng,
}

impl Program {
    fn new(seed: u64) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            ..Self::default()
        }
    }

    /// A parameter that holds `numbers`.
    fn buffer(&mut self, name: impl Into<String>, numbers: &[Number]) -> Buffer {
        let buffer = Buffer::new(name, numbers[0].ty(), [numbers.len() as i64]);
        self.params.push(Param::output(buffer.clone()));
        self.args
            .push(Array::from_fn(buffer.elem, [numbers.len()], |at| {
                numbers[at]
            }));
        buffer
    }

    /// A parameter that holds what is apt to go wrong, and random bits.
    fn awkward(&mut self, name: impl Into<String>, ty: Scalar, count: usize) -> Buffer {
        let numbers: Vec<Number> = (0..count).map(|_| awkward(&mut self.rng, ty)).collect();
        self.buffer(name, &numbers)
    }

    /// Compiles `body` for every CPU, and runs it on those that this one can stand in for. Only an
    /// assertion that says "it fails" may stop it.
    fn agrees(&self, body: Stmt) {
        let module = Module::from(PrimFunc::new("test", self.params.clone(), body));
        let args: Vec<Value> = self.args.iter().cloned().map(Value::from).collect();
        let expected = interpret(&module, "test", &args, &[]);
        if let Err(error) = &expected {
            assert!(error.to_string().contains("it fails"), "{error}");
        }

        let foreign = (!cfg!(target_arch = "aarch64")).then(|| Tiers::aarch64().unwrap());
        for tiers in foreign.into_iter().flatten() {
            let build = Build::new(&module, &tiers, true).unwrap();
            (build.emitted.iter()).for_each(|emitted| decodes(&emitted.code));
        }

        for target in [
            Target::baseline(),
            Target::cranelift(),
            Target::avx2(),
            Target::avx512(),
            Target::neon(),
        ] {
            // Each kind of CPU is compiled for above, or on the machines that have it.
            let is_x86 = target == Target::avx2() || target == Target::avx512();
            if target.check_available().is_err() && !(is_x86 && cfg!(target_arch = "x86_64")) {
                continue;
            }
            let build = Build::new(&module, &Tiers::of(&target).unwrap(), true).unwrap();
            build
                .emitted
                .iter()
                .for_each(|emitted| decodes(&emitted.code));
            if target.check_available().is_err() {
                continue;
            }
            let fence = |array| Fenced::new(array, Layout::Dense);
            let mut memory: Vec<Fenced> = self.args.iter().map(fence).collect();
            let address = |array: &mut Fenced| array.pages.bytes().as_mut_ptr() as u64;
            let slots: Vec<u64> = memory.iter_mut().map(address).collect();
            // SAFETY: each slot points to as many elements as its parameter has.
            let outcome = unsafe { build.jit.finish(build.sites).unwrap().run(&slots, 1) };
            assert_eq!(
                outcome.is_ok(),
                expected.is_ok(),
                "{target}: {outcome:?}\n{module}"
            );
            let Ok((expected, _)) = &expected else {
                continue;
            };
            for ((param, memory), wanted) in self.params.iter().zip(memory).zip(expected) {
                let (name, found) = (param.name(), memory.into_array().unwrap());
                let (found, wanted) = (found.values(), wanted.numbers());
                if let Some(at) = tolerance(name).first_difference(found, wanted) {
                    let inputs = self.args.iter().take(3);
                    let inputs: Vec<_> = inputs.filter_map(|arg| arg.values().get(at)).collect();
                    let (found, wanted) = (found[at], wanted[at]);
                    panic!(
                        "{target}: `{name}`[{at}] is {found:?}, not {wanted:?}, from {inputs:?}"
                    );
                }
            }
        }
    }
}

/// Which NaN an operation gives, and which zero is the lesser, are unspecified. So is the last bit of
/// a function of the platform's library.
fn tolerance(operation: &str) -> Tolerance {
    let has = |names: &[&str]| names.iter().any(|name| operation.contains(name));
    match () {
        _ if has(&["min", "max"]) => Tolerance::Relative(0.0),
        _ if has(&["cbrt", "exp", "ln", "tan", "pow"]) => Tolerance::Relative(4.0 * f64::EPSILON),
        _ => Tolerance::Bits,
    }
}

/// Checks that wide code is all valid instructions of the target's own encodings.
#[cfg(feature = "asm")]
fn decodes(code: &Code) {
    use super::Tier;
    use super::wide::{arm, x86};
    match code {
        Code::Wide(code) if code.tier == Tier::Neon => arm::listing::assert_decodes(code.text()),
        Code::Wide(code) => x86::listing::assert_decodes(code.text(), code.tier == Tier::Avx512),
        Code::Cranelift(..) => {}
    }
}

#[cfg(not(feature = "asm"))]
fn decodes(_: &Code) {}

fn awkward(rng: &mut fastrand::Rng, ty: Scalar) -> Number {
    const FLOATS: [f64; 12] = [
        0.0,
        0.5,
        1.5,
        2.5,
        0.499_999_98,
        255.5,
        65_519.9,
        65_520.0,
        6e-8,
        1e-40,
        f64::INFINITY,
        f64::NAN,
    ];
    let sign = if rng.bool() { 1 } else { -1 };
    let near_power =
        (1i128 << [0, 7, 8, 15, 16, 24, 31, 32, 63, 64][rng.usize(..10)]) + rng.i128(-2..=1);
    match rng.u8(..4) {
        _ if ty == Scalar::Bool => rng.bool().into(),
        0 if ty.is_float() => {
            Number::from_float(FLOATS[rng.usize(..FLOATS.len())] * sign as f64, ty)
        }
        1 if ty.is_float() => Number::from_float((rng.f64() - 0.5) * 600.0, ty),
        0 => Number::from_int(rng.i128(-9..=9), ty),
        1 | 2 => Number::from_int(near_power * sign, ty),
        _ => Number::from_bits(rng.u64(..), ty),
    }
}

/// `lanes` contiguous indices from `start`.
fn run_of(start: impl Into<Expr>, lanes: u16) -> Expr {
    strided(start, 1, lanes)
}

fn strided(start: impl Into<Expr>, stride: i64, lanes: u16) -> Expr {
    if lanes == 1 {
        start.into()
    } else {
        Expr::ramp(start.into(), stride.into(), lanes)
    }
}

fn masked_load(buffer: &Buffer, index: Expr, mask: Option<Expr>) -> Expr {
    tir_core::ir::Load::new(buffer, vec![index], mask).into()
}

fn masked_store(buffer: &Buffer, index: Expr, value: Expr, mask: Option<Expr>) -> Stmt {
    tir_core::ir::Load::new(buffer, vec![index], mask)
        .into_store(value)
        .into()
}

fn repeat(count: impl Into<Expr>, body: impl FnOnce(&Var) -> Vec<Stmt>) -> Stmt {
    let counter = Var::index("i");
    let body = Stmt::seq(body(&counter));
    Stmt::serial(counter, Range::up_to(count), body)
}
