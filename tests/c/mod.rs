//! What only the C back end has: its source, and the exported entry point. The tests in `backends`
//! compare its results with the interpreter's.

#![cfg(feature = "c")]

use std::process::Command;

use tir::{Argument, Kernel, Target, syntax, to_c};

/// Builds `main` against the export of `kernel`, with every warning an error, and gives what it prints.
fn run_exported(kernel: &str, main: &str, flags: &[&str]) -> Option<String> {
    if let Err(missing) = Target::c().check_available() {
        assert!(std::env::var_os("CI").is_none(), "{missing}");
        println!("skipped: {missing}");
        return None;
    }
    let module = syntax::parse(kernel).unwrap_or_else(|error| panic!("{error}"));
    let (c, folder) = (
        to_c(&module, Target::avx2()).unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let main = format!(
        "#include <stdio.h>\n#include \"kernel.h\"\nint main(void) {{ char error[99]; {main} }}"
    );
    for (name, text) in [
        ("kernel.c", &c.source),
        ("kernel.h", &c.header),
        ("main.c", &main),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let options =
        "-std=c11 -O2 -Wall -Wextra -Werror -fsanitize=address,undefined -fno-sanitize-recover=all";
    let mut build = Command::new("cc");
    build
        .args(options.split(' '))
        .args(flags)
        .args(["kernel.c", "main.c", "-o", "main", "-lm"]);
    let outputs = [&mut build, &mut Command::new(folder.path().join("main"))].map(|command| {
        let output = command
            .current_dir(&folder)
            .env_remove("LD_PRELOAD")
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}\n{}",
            c.source,
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    });
    Some(String::from_utf8_lossy(&outputs[1]).into())
}

fn prints(kernel: &str, main: &str, flags: &[&str], expected: &[&str]) {
    if let Some(printed) = run_exported(kernel, main, flags) {
        let lines: Vec<_> = printed.lines().collect();
        assert_eq!(lines.len(), expected.len(), "{printed}");
        assert!(
            lines
                .iter()
                .zip(expected)
                .all(|(line, part)| line.contains(part)),
            "{printed}"
        );
    }
}

#[test]
fn a_vector_loop_has_vector_types_and_a_right_tail() {
    let kernel = "fn product(a: &Buffer<f32, 100, 500>, b: &Buffer<f32, 100, 500>, c: &mut Buffer<f32, 100, 500>) {
        for (i, j) in grid(100, 32) {
            #[vectorize] for v in 0..16 { if j * 16 + v < 500 { c[[i, j * 16 + v]] = a[[i, j * 16 + v]] * b[[i, j * 16 + v]]; } }
        }
    }";
    let source = to_c(&syntax::parse(kernel).unwrap(), Target::avx512())
        .unwrap()
        .source;
    assert!(
        source.contains("typedef float f32x16 __attribute__((vector_size(64)));"),
        "{source}"
    );
    assert!(
        source.contains("store_f32x16(c + ") && source.contains(") * load_f32x16(b + "),
        "{source}"
    );
    let main = r#"static float a[50000], c[50000];
        for (int i = 0; i < 50000; i++) a[i] = (float)(i % 7);
        int wrong = tir_product(a, 50000, a, 50000, c, 50000, error, sizeof error);
        for (int i = 0; i < 50000; i++) wrong += c[i] != a[i] * a[i];
        printf("%d wrong\n", wrong);"#;
    prints(kernel, main, &[], &["0 wrong"]);
}

#[test]
fn the_entry_checks_sizes_lengths_overlap_and_indices() {
    let kernel = "fn gather<N, M>(table: &Buffer<f32, {N * N}>, at: &Buffer<i64, M>, out: &mut Buffer<f32, M>) -> f32 {
        let mut copy = alloc::<f32>([N * N]);
        for i in 0..N * N { copy[i] = table[i]; }
        #[parallel] for i in 0..M { out[i] = copy[at[i]]; }
        out[0]
    }";
    let main = r#"float table[4] = {1, 2, 3, 4}, out[2], first = 0;
        int64_t at[2] = {3, 0};
        #define CALL(...) puts(tir_gather(__VA_ARGS__, &first, error, sizeof error) ? error : "fine")
        CALL(table, 4, at, 2, out, 2, 2, 2);
        printf("%g %g\n", first, out[1]);
        CALL(table, 4, at, 2, out, 2, 2, -1);
        CALL(table, 4, at, 2, out, 2, 1ll << 32, 2);
        CALL(table, 3, at, 2, out, 2, 2, 2);
        CALL(table, 4, at, 2, table + 2, 2, 2, 2);
        at[1] = 41;
        CALL(table, 4, at, 2, out, 2, 2, 2);
        printf("%d\n", tir_gather(table, 4, at, 2, out, 2, 2, 2, &first, NULL, 0));"#;
    let expected = [
        "fine",
        "4 1",
        "`M` cannot be -1",
        "no valid shape",
        "`table` has 3 elements",
        "`out` overlaps `table`",
        "41",
        "1",
    ];
    for flags in [&[][..], &["-fopenmp"]] {
        prints(kernel, main, flags, &expected);
    }
}

#[test]
fn names_and_messages_are_only_text() {
    let kernel = r#"fn fail<NULL>(double: &mut Buffer<i32, NULL>, context: i32, é: bool, free: &Buffer<bool, 1>) {
        for int in 0..NULL {
            let calloc = double[int] + context;
            assert!(calloc < 9 || é || free[0], "*/ \" \\ %s ??/ ü");
            double[int] = calloc;
        }
    }"#;
    let main = r#"int32_t x[2] = {1, 8};
        bool no = false;
        if (tir_fail_kernel(x, 2, 2, false, &no, 1, 2, error, sizeof error)) printf("%d\n%s\n", x[0], error);"#;
    prints(kernel, main, &[], &["3", r#"*/ " \ %s ??/ ü"#]);
}

#[test]
fn half_precision_conversions_are_exact() {
    if Target::c().check_available().is_err() {
        return println!("skipped: there is no C compiler");
    }
    let text = "fn f<N>(x: &Buffer<f32, N>, h: &mut Buffer<f16, N>, b: &mut Buffer<bf16, N>, back: &mut Buffer<f32, N>) {
        for i in 0..N { h[i] = x[i] as f16; b[i] = x[i] as bf16; back[i] = h[i] as f32; }
    }";
    // Every exponent, with ties and their neighbours at the last place of each type.
    let bits = (0..1 << 20)
        .step_by(3)
        .flat_map(|high: u32| [0, 1].map(|low| high << 12 | low));
    let x: Vec<f32> = bits.map(f32::from_bits).filter(|it| !it.is_nan()).collect();
    let (mut h, mut b, mut back) = (
        vec![tir::f16::ZERO; x.len()],
        vec![tir::bf16::ZERO; x.len()],
        x.clone(),
    );
    let kernel = Kernel::compile(&syntax::parse(text).unwrap(), Target::c()).unwrap();
    kernel
        .call(&mut [
            Argument::input(&x),
            Argument::output(&mut h),
            Argument::output(&mut b),
            Argument::output(&mut back),
        ])
        .unwrap();
    for (at, &x) in x.iter().enumerate() {
        let (half, brain) = (tir::f16::from_f32(x), tir::bf16::from_f32(x));
        assert_eq!(
            (h[at].to_bits(), b[at].to_bits(), back[at].to_bits()),
            (half.to_bits(), brain.to_bits(), half.to_f32().to_bits()),
            "{x:e}"
        );
    }
}
