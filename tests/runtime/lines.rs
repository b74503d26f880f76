//! A failed check names its kernel and its line, under any schedule and on every back end.

use tir::ir::{Module, structural_equal, structural_hash};
use tir::schedule::Schedule;
use tir::syntax::parse;
use tir::{Argument, Error, Kernel, Target, tir};

tir! {
    fn stores<N, M>(at: &Buffer<i64, M>, y: &mut Buffer<i64, N>) {
        for i in 0..M {
            let value = i * 2;
            y[at[i]] = value; // stores
        }
    }

    fn in_a_formula<N, M>(at: &Buffer<i64, M>, y: &mut Buffer<i64, N>) {
        y.compute(|i| {
            let first = at[0];
            let found = at[at[i % 2]]; // in_a_formula
            first + found
        });
    }

    fn in_a_closure<N, M>(at: &Buffer<i64, M>, y: &mut Buffer<i64, N>) {
        let look_up = |i: i64| {
            at[at[i]] // in_a_closure
        };
        for i in 0..2 {
            y[i] = look_up(i);
        }
    }

    fn in_a_sum<N, M>(at: &Buffer<i64, M>, y: &mut Buffer<i64, N>) {
        y.compute(|i| {
            (0..M)
                .map(|k| at[k] + i)
                .map(|k| at[k]) // in_a_sum
                .sum()
        });
    }

    #[private]
    fn element<N>(x: &Buffer<i64, N>, at: i64) -> i64 {
        x[at] // in_a_helper, in_a_slice
    }

    fn in_a_helper<N, M>(at: &Buffer<i64, M>, y: &mut Buffer<i64, N>) {
        y.compute(|i| element(at, at[i % 2]) + 1);
    }

    fn in_a_slice<N, M>(at: &Buffer<i64, M>, y: &mut Buffer<i64, N>) {
        for i in 0..N {
            y[i] = element(&at[0..1], i);
        }
    }

    fn leaves_its_loop<N, M>(at: &Buffer<i64, M>, y: &mut Buffer<i64, N>) {
        for i in 0..N {
            y[i] = 1
                + at[i]; // leaves_its_loop
        }
    }

    fn divides<N, M>(at: &Buffer<i64, M>, y: &mut Buffer<i64, N>) {
        y.compute(|i| {
            let share = i / at[0]; // divides
            share + 1
        });
    }

    fn asserts<N, M>(at: &Buffer<i64, M>, y: &mut Buffer<i64, N>) {
        for i in 0..M {
            y[0] += 1;
            assert!(at[i] < 50); // asserts
        }
    }

    fn searches<N, M>(at: &Buffer<i64, M>, y: &mut Buffer<i64, N>) {
        let mut i = 0;
        while at[i] >= 0 { // searches
            i += 1;
        }
        y[0] = i;
    }

    fn generic<T: Integer, N, M>(at: &Buffer<i64, M>, y: &mut Buffer<T, N>) {
        for i in 0..M {
            y[0] = 0;
            y[1] = y[at[i]]; // generic
        }
    }
}

/// Every kernel above fails on these, with an output of 40 elements.
const AT: [i64; 2] = [0, 99];

/// The line of this file whose comment names `kernel`.
fn line_of(kernel: &str) -> usize {
    let names = |line: &str| {
        let comment = line.split_once("// ").unwrap_or_default().1;
        comment.split(", ").any(|name| name == kernel)
    };
    include_str!("lines.rs").lines().position(names).unwrap() + 1
}

#[track_caller]
fn assert_placed(error: &Error, kernel: &str, how: impl std::fmt::Display) {
    let place = format!(" (in `{kernel}`, at {}:{})", file!(), line_of(kernel));
    assert_eq!(
        error.to_string(),
        format!("{}{place}", error.message()),
        "{how}"
    );
}

fn failure(program: &impl tir::Program, target: Target) -> Error {
    let mut y = [0_i64; 40];
    let kernel = Kernel::compile(program, target).unwrap();
    (kernel.call(&mut [Argument::input(&AT), Argument::output(&mut y)])).unwrap_err()
}

type PlainCall = fn(&[i64; 2], &mut [i64; 40]) -> tir::Result<()>;

fn kernels() -> Vec<(Module, PlainCall)> {
    macro_rules! each {
        ($($name:ident),+) => { vec![$(($name::ir(), $name)),+, (generic::ir::<i64>(), generic)] };
    }
    each!(
        stores,
        in_a_formula,
        in_a_closure,
        in_a_sum,
        in_a_helper,
        in_a_slice,
        leaves_its_loop,
        divides,
        asserts,
        searches
    )
}

#[test]
fn a_plain_call_names_the_line() {
    for (module, call) in kernels() {
        let name = &module.entry().unwrap().name;
        // The second call finds the code of the first.
        for _ in 0..2 {
            assert_placed(
                &call(&AT, &mut [0; 40]).expect_err(name),
                name,
                "a plain call",
            );
        }
    }
}

#[test]
fn every_back_end_names_the_line_with_and_without_a_schedule() {
    for (module, _) in kernels() {
        let name = &module.entry().unwrap().name;
        let mut scheduled = Schedule::new(&module);
        scheduled.auto(&Target::host().machine()).unwrap();
        for target in [Target::interpreter(), Target::cranelift(), Target::host()] {
            assert_placed(&failure(&module, target), name, target);
            assert_placed(&failure(&scheduled, target), name, target);
        }
    }
}

#[test]
fn a_hand_schedule_keeps_the_line() {
    let mut s = Schedule::new(in_a_sum::ir());
    let [i, k] = s.get_loops("y").unwrap();
    let [outer, lanes] = s.split(i, [None, Some(8)]).unwrap();
    s.reorder([outer, k, lanes]).unwrap();
    s.cache_write("y", 0, "local").unwrap();
    s.parallel(outer).unwrap();
    s.vectorize(lanes).unwrap();
    assert_placed(&failure(&s, Target::host()), "in_a_sum", "by hand");
}

#[test]
fn parsed_text_has_lines_and_no_file() {
    let text = "fn f<N, M>(at: &Buffer<i64, M>, y: &mut Buffer<i64, N>) {\n\n y[at[1]] = 1;\n}";
    let error = failure(&parse(text).unwrap(), Target::host());
    let line = error.line().unwrap();
    assert_eq!(
        (error.kernel(), line.file(), line.number()),
        (Some("f"), None, 3)
    );
    assert!(error.to_string().ends_with(" (in `f`, at line 3)"));
}

#[test]
#[cfg(feature = "c")]
fn c_names_the_line() {
    for target in tir_testing::available([Target::c()]) {
        assert_placed(&failure(&in_a_helper::ir(), target), "in_a_helper", target);
    }
}

#[test]
#[cfg(feature = "tvmscript")]
fn tvmscript_has_lines() {
    let script = "
@T.prim_func
def f(at: T.Buffer((2,), 'int64'), y: T.Buffer((40,), 'int64')):
    for i in range(2):
        y[i] = 0
        y[at[i]] = 1
";
    let error = failure(&tir::tvmscript::parse(script).unwrap(), Target::host());
    assert_eq!(error.line().map(|line| line.number()), Some(6));
}

#[test]
fn lines_change_neither_equality_nor_the_hash_nor_the_text() {
    for (module, _) in kernels() {
        let text = module.to_string();
        let moved = parse(&format!("\n\n{}", text.replace(';', ";\n"))).unwrap();
        structural_equal(&module, &moved).unwrap();
        assert_eq!(structural_hash(&module), structural_hash(&moved));
        assert_eq!(moved.to_string(), text);
    }
}
