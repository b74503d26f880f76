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
