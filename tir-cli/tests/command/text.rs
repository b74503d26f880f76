//! `check`, `fmt`, `equal`, `schedule` and `pass`.

use super::{Folder, KERNELS, SCALE};

#[test]
fn both_languages_convert_to_one_another() {
    let folder = Folder::new();
    assert_eq!(folder.tir("check kernels.tir"), "");
    folder.write("kernels.py", folder.tir("fmt kernels.tir --to tvmscript"));
    folder.write("scale.tir", folder.tir("fmt scale.py"));
    folder.tir("equal kernels.py kernels.tir");
    folder.tir("equal scale.py scale.tir");
}

#[test]
fn equal_shows_the_first_difference() {
    let folder = Folder::new();
    folder.write("renamed.py", SCALE.replace("vi", "v"));
    folder.write("other.py", SCALE.replace("* 3", "* 17"));
    folder.tir("equal scale.py renamed.py");
    folder.refuses("equal scale.py other.py", &["differ", "`3`", "`17`"]);
}

#[test]
fn a_trace_is_replayed() {
    let folder = Folder::new();
    assert!(
        folder
            .tir("schedule scale.py --trace split.json")
            .contains("#[vectorize]")
    );
    assert!(
        folder
            .tir("schedule scale.py --trace split.json --to tvmscript")
            .contains("T.vectorized(4)")
    );
    assert!(
        folder
            .tir("schedule scale.py --trace split.json --steps")
            .contains(".split(")
    );
    folder.refuses(
        "schedule kernels.tir --func matmul --trace split.json",
        &["`B`"],
    );
}

#[test]
fn passes_run_in_order() {
    let folder = Folder::new();
    folder.write(
        "loop.tir",
        "pub fn f(x: &mut Buffer<i64, 2>) { #[unroll] for i in 0..2 { x[i] = i + 5; } }",
    );
    folder.write(
        "flat.tir",
        "pub fn f(x: &mut Buffer<i64, 2>) { x[0] = 5; x[1] = 6; }",
    );
    folder.write(
        "result.tir",
        folder.tir("pass loop.tir UnrollLoop,StmtSimplify"),
    );
    folder.tir("equal result.tir flat.tir");
    folder.refuses("pass loop.tir Unroll", &["`Unroll`", "UnrollLoop"]);
}

#[test]
fn untidy_files_read_like_clean_ones() {
    let folder = Folder::new();
    let untidy = |comment: &str, text: &str| {
        format!("\u{feff}{comment} größer 大\n{text}")
            .replace("    ", "\t")
            .replace('\n', "\r\n")
    };
    for (name, text, clean) in [
        ("my kernels.tir", untidy("//", KERNELS), "kernels.tir"),
        ("my größe.PY", untidy("#", SCALE), "scale.py"),
        ("scale.py.txt", SCALE.into(), "scale.py"),
    ] {
        folder.write(name, text);
        assert!(
            folder
                .command("equal")
                .args([name, clean])
                .status()
                .unwrap()
                .success(),
            "{name}"
        );
    }
    folder.write(
        "untidy.json",
        format!("\u{feff}{}", super::SPLIT.replace('\n', "\r\n")),
    );
    assert_eq!(
        folder.tir("schedule scale.py --trace untidy.json"),
        folder.tir("schedule scale.py --trace split.json")
    );
}

const FACTORY: &str = r#"
@R.function
def network(x):
    return x

def make(n, dtype="int32"):
    @T.prim_func(s_tir=True)
    def count(A: T.Buffer((n,), dtype)):
        for i in range(n):
            A[i] = i
    return count
"#;

#[test]
fn every_command_takes_the_arguments_of_a_factory() {
    let folder = Folder::new();
    folder.write("made.py", FACTORY);
    folder.write("none.json", "[[], []]");
    for command in [
        "check made.py",
        "fmt made.py",
        "schedule made.py --trace none.json",
        "pass made.py StmtSimplify",
        "equal made.py made.py",
        "emit made.py --as c",
        "run made.py",
        "bench made.py --seconds 0",
        "tune made.py --seconds 0 --out best.json",
    ] {
        let output = folder.exits(&format!("{command} --define n=3"), 0);
        let warnings = String::from_utf8(output.stderr).unwrap();
        assert!(
            warnings.contains("made.py:2: `network` is passed over"),
            "{warnings}"
        );
    }
    assert_eq!(
        folder.tir("run made.py -D n=3 -D dtype=uint8"),
        "A: u8[3] = [0, 1, 2]\n"
    );
    folder.refuses("check made.py -D n=3 -D m=4", &["`--define m`"]);
    folder.refuses("check made.py -D n=3 -D n=4", &["twice"]);
    folder.refuses("check made.py -D n=(3", &["cannot define `n`"]);
    folder.refuses("check made.py", &["`count`", "--define n="]);
}

#[test]
fn constants_and_types_are_defined_likewise() {
    let folder = Folder::new();
    folder.write(
        "open.tir",
        "const LEN: i64; fn ones<T: Float>(x: &mut Buffer<T, LEN>) { x.fill(1.0); }",
    );
    assert_eq!(
        folder.tir("run open.tir -D LEN=2 -D T=f64"),
        "x: f64[2] = [1.0, 1.0]\n"
    );
    folder.refuses("run open.tir -D LEN=2", &["`T` needs a `--define`"]);
    folder.refuses(
        "run open.tir -D LEN=x -D T=f64",
        &["`LEN` needs a value of type i64"],
    );
    folder.refuses("check kernels.tir -D LEN=2", &["`--define LEN`"]);
}

#[test]
fn a_comment_ends_at_a_carriage_return() {
    let folder = Folder::new();
    folder.write("old.tir", "// A comment.\rfn one() -> i32 { 1 }\r");
    assert_eq!(folder.tir("run old.tir"), "1\n");
}
