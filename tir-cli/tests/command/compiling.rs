//! `emit`, `bench` and `tune`.

use serde_json::Value;

use super::Folder;

const MATMUL: &str = "kernels.tir --func matmul --arg M=9 --arg N=37 --arg K=5 --threads 1";

#[test]
fn each_stage_is_shown() {
    let folder = Folder::new();
    for (stage, part) in [
        ("steps", ".split("),
        ("scheduled", "#[vectorize]"),
        ("lowered", "ramp("),
        ("clif --target cranelift", "imul"),
        ("asm --target cranelift", "ret"),
        ("asm", "ret"),
        ("report", "spills"),
        ("c", "tir_main("),
        ("c-header", "tir_main("),
    ] {
        let text = folder.tir(&format!("emit scale.py --trace split.json --as {stage}"));
        assert!(text.contains(part), "{stage}:\n{text}");
    }
    assert!(
        folder
            .tir(&format!("emit {MATMUL} --as scheduled"))
            .contains("Buffer<f32, 9, 37>")
    );
    assert!(
        folder
            .tir(&format!("emit {MATMUL} --auto --as cuda"))
            .contains("__global__")
    );
}

#[test]
fn bench_prints_a_table_or_json() {
    let folder = Folder::new();
    let figures: Value = folder
        .tir(&format!("bench {MATMUL} --auto --seconds 0.01 --json"))
        .parse()
        .unwrap();
    let [best, median, scheduling, compiling] =
        ["best", "median", "schedule_seconds", "compile_seconds"]
            .map(|key| figures[key].as_f64().unwrap());
    assert!(
        0.0 < best && best <= median && scheduling > 0.0 && compiling > 0.0,
        "{figures}"
    );

    // Its random integers are valid indices.
    let table = folder.tir("bench kernels.tir --func gather --arg N=3 --arg M=500 --seconds 0");
    assert!(
        table.lines().any(|line| line.starts_with("median")),
        "{table}"
    );
}

#[test]
fn a_tuned_trace_and_its_record_replay() {
    let folder = Folder::new();
    folder.tir(&format!(
        "tune {MATMUL} --seconds 0.2 --out best.json --records all.jsonl"
    ));
    folder.save("a.npy", &[9, 5], [2.0_f32; 45]);
    folder.save("b.npy", &[5, 37], [3.0_f32; 185]);
    for schedule in ["--trace best.json", "--records all.jsonl"] {
        let output = folder.exits(
            &format!("run {MATMUL} {schedule} --arg a=a.npy --arg b=b.npy --save c=c.npy"),
            0,
        );
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        assert_eq!(folder.load::<f32>("c.npy").1, [30.0; 333]);
    }
    folder.refuses(
        "run kernels.tir --func matmul --trace best.json --arg M=10",
        &["`M`", "10", "9"],
    );
    folder.refuses(
        &format!("tune {MATMUL} --seconds 1000 --out missing/best.json"),
        &["missing/best.json"],
    );
    folder.refuses(
        &format!("tune {MATMUL} --seconds 1000 --out best.json --records missing/all.jsonl"),
        &["missing/all.jsonl"],
    );
    folder.refuses(
        &format!("tune {MATMUL} --out ./all.jsonl --records all.jsonl"),
        &["both name"],
    );
}

#[test]
fn a_constant_is_packed_once() {
    let folder = Folder::new();
    let call =
        "kernels.tir --func matmul --arg M=2 --arg N=300 --arg K=70 --threads 1 --constant b";
    let steps = folder.tir(&format!("emit {call} --auto --as steps"));
    assert!(steps.contains("pack_constant"), "{steps}");
    let lowered = folder.tir(&format!("emit {call} --auto --as lowered"));
    assert!(lowered.contains("fn matmul_prepare_0"), "{lowered}");
    folder.save("a.npy", &[2, 70], (0..140).map(|at| (at % 5) as f32));
    folder.save("b.npy", &[70, 300], (0..21000).map(|at| (at % 7) as f32));
    let [found, wanted] = ["--auto", "--target interp"].map(|how| {
        folder.tir(&format!(
            "run {call} --arg a=a.npy --arg b=b.npy --save c=c.npy {how}"
        ));
        folder.load::<f32>("c.npy")
    });
    assert_eq!(found, wanted);
    for name in ["c", "K", "d"] {
        folder.refuses(
            &format!("run {call} --constant {name}"),
            &["only reads", "`a`, `b`"],
        );
    }
    folder.tir(&format!(
        "tune {call} --seconds 0.1 --out t.json --records r.jsonl"
    ));
    for schedule in ["--trace t.json", "--records r.jsonl"] {
        let steps = folder.tir(&format!("emit {call} {schedule} --as steps"));
        assert!(steps.contains("mark_constant"), "{steps}");
        let table = folder.tir(&format!("bench {call} {schedule} --seconds 0"));
        assert!(table.contains("median"), "{table}");
    }
}

#[test]
fn a_gpu_report_lists_launches() {
    let absent = tir::cuda::assemble(
        &tir::syntax::parse("fn f() {}").unwrap(),
        tir::Target::cuda(),
    )
    .err();
    if let Some(why) = absent.filter(|_| std::env::var_os("CI").is_none()) {
        return println!("skipped: {why}");
    }
    let (folder, command) = (
        Folder::new(),
        format!("emit {MATMUL} --auto --target cuda --as report"),
    );
    assert!(folder.tir(&command).contains(" registers, 0 bytes spilled"));
    let report: Value = folder.tir(&format!("{command} --json")).parse().unwrap();
    let launch = &report["launches"][0];
    let threads = ["grid", "block"].map(|it| {
        launch[it]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.as_u64().unwrap())
            .product::<u64>()
    });
    assert!(
        threads[0] * threads[1] >= 32 && launch["shared_bytes"].is_u64(),
        "{report}"
    );
    assert_eq!(report["temporary_bytes"], 0);
}
