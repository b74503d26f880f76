//! The report says what holds each loop back, where that loop is, and nothing about a healthy one.

use tir::syntax::parse;
use tir::{Kernel, Remark, RemarkKind, Report, Target, View, ViewMut, tir};
use tir_testing::{assert_fails, available};

tir! {
    fn smooth<N>(x: &mut Buffer<f32, N>) {
        for i in 1..N {
            x[i] = 0.5 * x[i - 1] + x[i];
        }
    }

    fn relax<N>(x: &mut Buffer<f64, N>) {
        for i in 1..N - 1 {
            x[i] = (x[i - 1] + (x[i] * x[i] + x[i + 1] * x[i + 1]).sqrt() / 3.0) / 7.0;
        }
    }

    fn shift<N>(by: usize, x: &mut Buffer<f32, N>) {
        for i in 0..1001 {
            x[i] += x[i + by] * x[i + 1];
        }
    }

    fn double<T: Numeric, M, N>(x: &Buffer<T, M, N>, y: &mut Buffer<T, M, N>) {
        y.compute(|i, j| x[[i, j]] * 2);
    }

    fn negate<N>(x: &mut Buffer<i32, N>) {
        x.compute(|i| -x[i]);
    }
}

const SMOOTH_LOOP: usize = 9;

/// `body` starts on line 2.
fn report(body: &str, target: Target) -> Report {
    let source = format!(
        "fn f<N>(at: &Buffer<i32, N>, x: &Buffer<f32, N, 64>, y: &mut Buffer<f32, N>, z: &mut Buffer<f32, N, 64>) {{\n{body} }}"
    );
    let kernel = Kernel::compile(&parse(&source).unwrap(), target).unwrap();
    kernel.report().unwrap()
}

fn of_kind(report: &Report, kind: RemarkKind) -> Vec<&Remark> {
    Vec::from_iter(report.remarks.iter().filter(|remark| remark.kind == kind))
}

/// Checks that there is one remark of this kind, that it is on `line`, and that it mentions each of `parts`.
#[track_caller]
fn assert_says(report: &Report, kind: RemarkKind, line: usize, parts: &[&str]) {
    let [remark] = of_kind(report, kind)[..] else {
        panic!("not one remark of kind {kind:?}:\n{report}");
    };
    let text = remark.to_string();
    assert_eq!(remark.line.map(|it| it.number()), Some(line), "{report}");
    assert!(parts.iter().all(|part| text.contains(part)), "{report}");
    assert!(report.to_string().contains(&text));
}

fn wide_targets() -> Vec<Target> {
    available([Target::avx2(), Target::avx512()])
}

#[test]
fn a_healthy_nest_has_its_lines_and_no_remark() {
    for target in crate::tiers() {
        let body = "#[parallel] for i in 0..N {
            #[vectorize] for j in 0..61 { z[[i, j]] = x[[i, j]] + 1.0; } }";
        let report = report(body, target.with_threads(2));
        assert_eq!(report.remarks, [], "{report}");
        for row in &report.loops {
            let line = row.line.map(|line| line.number());
            assert_eq!(
                (line, row.is_parallel),
                (Some(2 + row.depth), row.depth == 0)
            );
        }
    }
}

#[test]
fn a_scalar_loop_has_its_reason() {
    let cases: [(&str, &[&str]); 4] = [
        (
            "for i in 1..N { y[i] = y[i - 1] * 0.5; }",
            &["`y[i - 1]`", "help: "],
        ),
        (
            "for i in 0..N { y[at[i]] += 1.0; }",
            &["`y[at[i]", "help: "],
        ),
        (
            "let mut i = 0; while at[i] >= 0 { i = at[i] as i64; }",
            &["loop `while`", "help: "],
        ),
        (
            "#[vectorize] for i in 1..N { y[i] = y[i - 1]; }",
            &["`y[i - 1]`", "help: "],
        ),
    ];
    for target in crate::tiers() {
        for (body, parts) in cases {
            assert_says(&report(body, target), RemarkKind::Scalar, 2, parts);
        }
    }
}

#[test]
fn an_access_that_goes_lane_by_lane_is_named() {
    use RemarkKind::{Gathers, Scatters};
    for target in wide_targets() {
        let body = |statement| format!("#[vectorize] for i in 0..N {{ {statement} }}");
        let column = report(&body("y[i] = x[[i, 3]];"), target);
        assert_says(
            &column,
            Gathers,
            2,
            &["reads `x` at a stride of 64", "help: "],
        );
        assert!(of_kind(&column, Scatters).is_empty(), "{column}");
        let looked_up = report(&body("y[i] = x[[0, at[i]]];"), target);
        assert_says(&looked_up, Gathers, 2, &["reads `x` at an index"]);
        let written = report(&body("z[[i, 3]] = y[i];"), target);
        assert_says(&written, Scatters, 2, &["writes `z` at a stride of 64"]);

        // Whole vectors and shuffles cover a short stride.
        let pairs = "for i in 0..N { #[vectorize] for j in 0..32 { z[[i, j]] = x[[i, 2 * j]]; } }";
        let pairs = report(pairs, target);
        assert!(of_kind(&pairs, Gathers).is_empty(), "{pairs}");
    }
}

#[test]
fn a_loop_that_spills_or_calls_a_library_says_so() {
    for target in wide_targets() {
        let names = || (0..40).map(|at| format!("s{at}"));
        let declared: String = names().map(|s| format!("let mut {s} = y[0];")).collect();
        let steps = names().zip(names().cycle().skip(1));
        let steps: String = steps
            .map(|(s, next)| format!("{s} = {s} * {next} + y[i];"))
            .collect();
        let body = format!("{declared}\nfor i in 0..N {{ {steps} }} y[0] = s0;");
        assert_says(
            &report(&body, target),
            RemarkKind::Spills,
            3,
            &["stack", "help: "],
        );

        let body = "for i in 0..N - 16 { y[ramp(i, 1, 16)] += broadcast(y[i].atan(), 16); }";
        assert_says(&report(body, target), RemarkKind::Narrow, 2, &["`atan`"]);
    }
}

#[test]
fn a_nest_on_one_thread_has_its_reason() {
    let rows = |statement| format!("for i in 1..N {{ for j in 0..N {{ {statement} }} }}");
    let cases: [(String, usize, &[&str]); 6] = [
        (
            rows("y[i] += y[i - 1];"),
            2,
            &["while another reads `y[i - 1]`"],
        ),
        (
            rows("y[0] += x[[j, 0]];"),
            2,
            &["all write `y[0]`", "`rfactor`"],
        ),
        (
            rows("y[i] += x[[j, 0]];"),
            2,
            &["independent", "`#[parallel]`"],
        ),
        (
            rows("y[j] = y[j] * 0.5 + 1.0;"),
            2,
            &["loop `j` inside it has too little"],
        ),
        (
            format!("#[parallel] {}", rows("y[i] += x[[j, 0]];")),
            1,
            &["one thread"],
        ),
        (
            "for j in 0..64 { z[[0, j]] = 0.0; }".into(),
            2,
            &["too little work"],
        ),
    ];
    for (body, threads, parts) in cases {
        let report = report(&body, Target::host().with_threads(threads));
        assert_says(&report, RemarkKind::NotThreaded, 2, parts);
    }
}

#[test]
fn a_long_serial_nest_beside_a_parallel_one_is_named() {
    let body = "for t in 0..10 { #[parallel] for i in 0..N { y[i] += 1.0; }
        for i in 1..N { for j in 0..N { y[i] += y[i - 1]; } } }";
    let report = report(body, Target::host().with_threads(2));
    assert_says(&report, RemarkKind::NotThreaded, 3, &["`y[i - 1]`"]);
}

#[test]
fn a_plain_calls_report_names_the_file_and_runs_nothing() -> tir::Result<()> {
    let mut x = vec![1.0; 1000];
    let report = smooth::report(&mut x)?;
    let place = format!("loop `i` at {}:{SMOOTH_LOOP} is scalar: ", file!());
    assert_says(
        &report,
        RemarkKind::Scalar,
        SMOOTH_LOOP,
        &[&place, "help: "],
    );
    assert_eq!(x, [1.0; 1000]);
    Ok(())
}

#[test]
fn a_loop_that_is_partly_serial_is_scalar_and_a_remainder_is_not() -> tir::Result<()> {
    let report = relax::report(&mut vec![1.0; 5000])?;
    assert_says(&report, RemarkKind::Scalar, SMOOTH_LOOP + 6, &["help: "]);
    let report = shift::report(100, &mut vec![1.0; 5000])?;
    assert!(of_kind(&report, RemarkKind::Scalar).is_empty(), "{report}");
    Ok(())
}

#[test]
fn a_plain_calls_report_is_on_the_code_for_its_arguments() -> tir::Result<()> {
    let (x, mut y) = (vec![1.0_f32; 256 * 512], vec![0.0; 256 * 256]);
    let mut y = ViewMut::new(&mut y, [256, 256]);
    let is_slow = |report: Report| {
        (report.remarks.iter())
            .any(|it| matches!(it.kind, RemarkKind::Gathers | RemarkKind::Scalar))
    };
    assert!(!is_slow(double::report(
        &View::new(&x[..256 * 256], [256, 256]),
        &mut y
    )?));
    assert!(is_slow(double::report(
        &View::strided(&x, [256, 256], [512, 2]),
        &mut y
    )?));
    assert_fails(
        double::report(&View::new(&x, [256, 512]), &mut y),
        "dimension 1",
    );
    Ok(())
}

#[test]
fn a_brief_call_of_code_for_any_size_says_why_it_has_one_thread() -> tir::Result<()> {
    let mut x = vec![1; 200];
    (100..110).try_for_each(|length| negate(&mut x[..length]))?;
    let report = negate::report(&mut x)?;
    let [remark] = of_kind(&report, RemarkKind::NotThreaded)[..] else {
        panic!("{report}");
    };
    assert!(remark.reason.contains("too little work"), "{report}");
    Ok(())
}
