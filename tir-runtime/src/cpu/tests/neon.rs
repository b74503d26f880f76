//! Plain formulas for Arm: the instructions that they get on any machine, and their results on one that can run them.

use tir_core::interp::Value;
use tir_core::ir::{Module, Number};
use tir_core::lower::{Options, lower};
use tir_core::schedule::Schedule;
use tir_core::syntax::parse;
use tir_testing::{Fenced, Layout, Tolerance, arguments, interpret};

use super::super::{Build, Tiers, wide};
use crate::Target;
use crate::abi::Executable;
use crate::host::Features;

/// Runs `f` of `module`, whose parameters are arrays of one shape each, against the interpreter.
fn agrees(module: &Module, tiers: &Tiers) {
    let (build, func) = (built(module, tiers), &module.funcs[0]);
    let mut rng = fastrand::Rng::with_seed(1);
    // Small whole numbers keep sums of floats exact in any order.
    let args = arguments(func, &[], |_, ty| match ty.is_float() {
        true => rng.i64(-4..=4).into(),
        false => Number::from_bits(rng.u64(..), ty),
    });
    let arrays = Vec::from_iter(args.iter().filter_map(Value::as_array));
    let mut memory = Vec::from_iter(arrays.iter().map(|it| Fenced::new(it, Layout::Dense)));
    let mut slots = Vec::from_iter(
        memory
            .iter_mut()
            .map(|it| it.pages.bytes().as_mut_ptr() as u64),
    );
    for shape in arrays.iter().map(|it| it.shape()) {
        slots.extend((1..=shape.len()).map(|at| shape[at..].iter().product::<usize>() as u64));
    }
    // SAFETY: each address is of as many elements as its parameter has, and the strides follow.
    unsafe { build.jit.finish(build.sites).unwrap().run(&slots, 1) }.unwrap();
    let found = memory.into_iter().map(|it| it.into_array().unwrap().into());
    let wanted = interpret(module, "f", &args, &[]).unwrap();
    Tolerance::Bits
        .compare(func, &(found.collect(), None), &wanted)
        .unwrap();
}

fn built(module: &Module, tiers: &Tiers) -> Build {
    let mut schedule = Schedule::new(module);
    schedule.auto(&tiers.machine).unwrap();
    let lowered = lower(schedule.module(), "f", &Options::new(tiers.machine)).unwrap();
    Build::new(&lowered.module, tiers, true).unwrap()
}

/// The newest cores get all of `wanted`, and every core the interpreter's results.
#[track_caller]
fn check(source: &str, wanted: &[&str]) {
    let (module, [_, newest]) = (parse(source).unwrap(), Tiers::aarch64().unwrap());
    let emitted = built(&module, &newest).emitted;
    super::integers::has_instruction(emitted.iter().map(|it| &it.code), &wanted.join(" "), source);

    if let Err(why) = Target::neon().check_available() {
        return println!("skipped: {why}");
    }
    let own = Target::neon().features();
    for features in [Features::NEON, Features { i8mm: false, ..own }, own] {
        let mut tiers = Tiers::of(&Target::neon()).unwrap();
        (tiers.wide, tiers.machine) = (wide::Compiler::new(features), features.machine(1));
        // The oldest are also encoded as a function of over a megabyte would be.
        if let (Some(wide::Compiler::Arm(isa)), false) = (&mut tiers.wide, features.dotprod) {
            isa.near = 0;
        }
        agrees(&module, &tiers);
    }
}

#[test]
fn products() {
    let cases: [(_, _, _, &[&str]); 7] = [
        ("f32", "f32", "f32", &["fmla", ".s[0]"]),
        ("f32", "f16", "f32", &["fcvtl"]),
        ("bf16", "bf16", "f32", &["bfmlalt", "bfmlalb"]),
        ("i8", "i8", "i32", &["sdot", ".4b[0]"]),
        ("u8", "u8", "u32", &["udot"]),
        ("u8", "i8", "i32", &["sudot"]),
        ("i8", "u8", "i32", &["usdot"]),
    ];
    for (left, right, sum, wanted) in cases {
        let source = format!(
            "fn f(a: &Buffer<{left}, 25, 36>, b: &Buffer<{right}, 36, 35>, c: &mut Buffer<{sum}, 25, 35>) {{
                c.compute(|i, j| (0..36).map(|k| a[[i, k]] as {sum} * b[[k, j]] as {sum}).sum());
            }}"
        );
        check(&source, wanted);
    }
}

#[test]
fn channels() {
    for count in 2..=4 {
        let (load, store) = (format!("ld{count}"), format!("st{count}"));
        let parts = format!(
            "fn f(x: &Buffer<u8, 83, {count}>, y: &mut Buffer<u8, 83>) {{
                y.compute(|i| ((77 * x[[i, 0]] as u32 + 150 * x[[i, {count} - 1]] as u32 + 128) >> 8) as u8);
            }}"
        );
        check(&parts, &[&load, "umlal2", "rshrn2"]);
        let joins = format!(
            "fn f(x: &Buffer<u8, {count}, 83>, y: &mut Buffer<u8, 83, {count}>) {{ y.compute(|i, c| x[[c, i]]); }}"
        );
        check(&joins, &[&store]);
    }
}

#[test]
fn a_table_of_bytes() {
    check(
        "fn f(x: &Buffer<u8, 83>, table: &Buffer<u8, 256>, y: &mut Buffer<u8, 83>) {
            y.compute(|i| table[x[i] as usize]);
        }",
        &["tbl", "!ins"],
    );
}

#[test]
fn a_load_that_stays_inside_needs_no_mask() {
    check(
        "fn f(x: &Buffer<f32, 4096>, z: &Buffer<f32, 4096>, y: &mut Buffer<f32, 4096>) {
            y.compute(|i| if x[i] > 0.0 { z[i] } else { x[i] });
        }",
        &["fcmgt", "!addv"],
    );
}
