//! What rustc's build of each function gives.

use std::fs::{self, File};
use std::io::Read;
use std::process::Command;

use crate::Case;
use crate::call::{Call, Outcome, Values};

/// The outcome of each call of each case.
pub fn run(cases: &[Case]) -> Vec<Vec<Outcome>> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [source, program, input] =
        ["reference.rs", "reference.exe", "input"].map(|name| folder.path().join(name));
    fs::write(&source, program_text(cases)).unwrap();
    fs::write(&input, requests(cases)).unwrap();
    // Integers wrap, as in a release build, but nothing is optimised.
    output_of(
        Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
            .args(["--edition=2024", "-Copt-level=0", "-Cdebug-assertions=off"])
            .args(["-Coverflow-checks=off", "-Aoverflowing_literals", "-o"])
            .args([&program, &source]),
    );
    let output = output_of(Command::new(&program).stdin(File::open(&input).unwrap()));
    let mut rest = output.as_slice();
    let outcomes = |case: &Case| {
        let calls = case.calls.iter();
        calls
            .map(|call| read_outcome(case, call, &mut rest))
            .collect()
    };
    cases.iter().map(outcomes).collect()
}

fn program_text(cases: &[Case]) -> String {
    let (mut text, mut callers) = (include_str!("driver.rs").to_owned(), String::new());
    for Case { seed, function, .. } in cases {
        text += &format!("mod seed_{seed} {{\n{}}}\n", function.as_rust());
        callers += &format!("caller!(seed_{seed}::kernel),\n");
    }
    text + &format!("const FUNCTIONS: &[fn(usize)] = &[{callers}];")
}

fn requests(cases: &[Case]) -> Vec<u8> {
    let count: usize = cases.iter().map(|case| case.calls.len()).sum();
    let mut bytes = count.to_le_bytes().to_vec();
    for (function, case) in cases.iter().enumerate() {
        for call in &case.calls {
            bytes.extend([function, call.len()].map(usize::to_le_bytes).concat());
            (call.0.iter()).for_each(|values| bytes.extend_from_slice(&values.bytes));
        }
    }
    bytes
}

fn read_outcome(case: &Case, call: &Call, output: &mut &[u8]) -> Outcome {
    let mut has_returned = [0];
    output.read_exact(&mut has_returned).unwrap();
    let [.., y, z, seen] = call.0.clone();
    let result = Values::zeros(case.function.signature.result, 1);
    (has_returned == [1]).then(|| {
        [y, z, seen, result].map(|mut values| {
            output.read_exact(&mut values.bytes).unwrap();
            values
        })
    })
}

fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{errors}",
        output.status
    );
    output.stdout
}
