//! Exit statuses, messages, limits and what a failure leaves behind.

use std::fs;
use std::process::Stdio;

use super::{Folder, SCALE};

#[test]
fn usage_errors_exit_with_2() {
    let folder = Folder::new();
    for line in [
        "frobnicate",
        "fmt",
        "fmt scale.py --to xml",
        "schedule scale.py",
        "run scale.py --arg n",
        "run scale.py --auto --trace split.json",
        "bench scale.py --threads 0",
        "tune scale.py --out t.json --seconds soon",
    ] {
        assert!(!folder.exits(line, 2).stderr.is_empty());
    }
    assert!(folder.tir("run --help").contains("Examples:"));
}

#[test]
fn errors_show_the_line_with_a_caret() {
    let folder = Folder::new();
    folder.write("bad.py", SCALE.replace("A[vi] * 3", "T.vscale()"));
    folder.refuses(
        "check bad.py",
        &[
            "`T.vscale`",
            "bad.py:9:21",
            "B[vi] = T.vscale() + vi",
            "^^^^^^^^^^",
        ],
    );
    folder.write(
        "bad.tir",
        "// größe\npub fn f(x: &mut Buffer<f32, 4>) {\n    x[0] = nothing;\n}",
    );
    folder.refuses("check bad.tir", &["`nothing`", "bad.tir:3:12", "^^^^^^^"]);
    folder.write("cut.py", "@T.prim_func\ndef f(");
    folder.refuses("check cut.py", &["invalid Python", "cut.py:2"]);
}

#[test]
fn what_is_missing_is_named() {
    let folder = Folder::new();
    folder.write("latin1.tir", b"// gr\xf6\xdfe\n");
    folder.refuses("check latin1.tir", &["latin1.tir", "UTF-8"]);
    folder.refuses("check absent.tir", &["absent.tir"]);
    folder.refuses("run kernels.tir", &["`matmul`", "`axpy`"]);
    folder.refuses("run scale.py --arg m=1", &["`m`", "`n`"]);
    folder.refuses("run scale.py --arg n=1 --arg n=1", &["twice"]);
    folder.refuses("run scale.py --arg n=1 --save C=c.npy", &["`C`", "`B`"]);
    folder.refuses(
        "run kernels.tir --func axpy --arg alpha=1 --arg N=100000000000000",
        &["`x`", "no memory"],
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    let folder = Folder::new();
    let (open, close) = ("(".repeat(50_000), ")".repeat(50_000));
    folder.write(
        "deep.tir",
        format!("pub fn f() -> i32 {{ {open}1{close} }}"),
    );
    folder.write(
        "long.tir",
        format!("pub fn f(a: i32) -> i32 {{ a{} }}", " + a".repeat(100_000)),
    );
    folder.write(
        "deep.py",
        SCALE.replace("* 3", &format!("* {open}3{close}")),
    );
    folder.write("deep.json", "[".repeat(50_000));
    folder.write("huge.py", "#".repeat(17 << 20));
    for line in [
        "check deep.tir",
        "check long.tir",
        "check deep.py",
        "check huge.py",
    ] {
        folder.refuses(line, &["limit"]);
    }
    folder.refuses("schedule scale.py --trace deep.json", &["at most 128 deep"]);
}

#[test]
fn a_failure_leaves_old_outputs_whole() {
    let folder = Folder::new();
    folder.save("at.npy", &[1], [7_i64]);
    folder.write("out.npy", "old");
    let files = || fs::read_dir(folder.path("")).unwrap().count();
    let before = files();
    let gather = "run kernels.tir --func gather --arg at=at.npy --save at=out.npy";
    folder.refuses(&format!("{gather} --arg N=3"), &["table", "7"]);
    folder.refuses(
        &format!("{gather} --arg N=8 --save out=missing/out.npy"),
        &["missing/out.npy"],
    );
    assert_eq!(
        (fs::read_to_string(folder.path("out.npy")).unwrap(), files()),
        ("old".into(), before)
    );
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::new();
    folder.write("real.npy", "old");
    fs::set_permissions(folder.path("real.npy"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("real.npy", folder.path("link.npy")).unwrap();
    folder.tir("run scale.py --arg n=1 --save B=link.npy");
    assert_eq!(folder.load::<i32>("real.npy").1, [0, 1]);
    assert!(folder.path("link.npy").is_symlink());
    assert_eq!(
        fs::metadata(folder.path("real.npy"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = Folder::new();
    let output = folder
        .command("fmt kernels.tir")
        .stdout(writer)
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
