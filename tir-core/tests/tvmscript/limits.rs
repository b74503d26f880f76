//! Input past the limits is refused, and input within them is read, on a small stack.

use tir_core::{ErrorKind, tvmscript};

use super::kernel;

fn parse(source: String) -> tir_core::Result<()> {
    let round_trip = move || tvmscript::print(&tvmscript::parse(&source)?).map(drop);
    let thread = std::thread::Builder::new()
        .stack_size(128 << 10)
        .spawn(round_trip);
    thread.unwrap().join().unwrap()
}

fn nested_loops(depth: usize) -> String {
    let heads = (0..depth).map(|level| format!("{}for k in range(2):\n", " ".repeat(level)));
    kernel(&format!(
        "{}{}A[0] = 1",
        heads.collect::<String>(),
        " ".repeat(depth)
    ))
}

#[test]
fn deep_and_explosive_input_names_a_limit() {
    let value = |text: String| kernel(&format!("A[0] = {text}"));
    for source in [
        value(format!("{}i{}", "(".repeat(50_000), ")".repeat(50_000))),
        value("(".repeat(50_000)),
        value(format!("i{}", " + i".repeat(100_000))),
        value(format!("i{}", " + i".repeat(5_000))),
        value(format!("{}i", "-".repeat(50_000))),
        value(format!("b{}", " and b".repeat(5_000))),
        value(format!("A{}", ".ty".repeat(50_000))),
        value(format!("{}0", "lambda p, q: ".repeat(50_000))),
        nested_loops(300),
        kernel(&format!(
            "if b:\n    pass\n{}",
            "elif b:\n    pass\n".repeat(5_000)
        )),
        kernel(&"T.launch_thread(\"vthread\", 1)\n".repeat(5_000)),
        kernel(&format!(
            "p = T.meta_var(i)\n{}",
            "p = T.meta_var(p + p)\n".repeat(40)
        )),
        format!("p = []\n{}{}", "p = [p]\n".repeat(300), kernel("pass")),
        format!("p = 'ab'\n{}{}", "p = p + p\n".repeat(60), kernel("pass")),
        format!(
            "@T.macro\ndef forever():\n    forever()\n{}",
            kernel("forever()")
        ),
    ] {
        let start = source.chars().take(300).collect::<String>();
        let error = parse(source).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit, "{start}: {error}");
        assert!(error.message().contains("limit"), "{error}");
    }
}

#[test]
fn deep_input_within_the_limits_is_read() {
    parse(kernel(&format!("A[0] = i{}", " + A[i] * i".repeat(2_000)))).unwrap();
    parse(kernel(&format!(
        "A[0] = {}i{}",
        "T.min(l, ".repeat(200),
        ")".repeat(200)
    )))
    .unwrap();
    parse(nested_loops(200)).unwrap();
}
