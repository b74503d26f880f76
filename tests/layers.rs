//! Each folder of the compiler uses only those before it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The modules of each crate, lowest first. Those in one string may not use each other either.
const LAYERS: [(&str, &[&str]); 2] = [
    (
        "tir-ir",
        &[
            "limits line stack",
            "error",
            "ir",
            "arith interp",
            "analysis",
            "syntax",
        ],
    ),
    (
        "tir-core",
        &[
            "failures span tvm_names variance",
            "internal machine simplify te tensor_cores tvmscript",
            "blocks constants cost",
            "inline",
            "normal",
            "lower schedule",
            "auto emit transform",
        ],
    ),
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The first segment of each path in `text` that starts from `crate`.
fn modules_named(text: &str) -> BTreeSet<String> {
    let code: String = text
        .lines()
        .filter(|line| !line.trim().starts_with("//"))
        .collect();
    let word = |text: &str| -> String {
        let text = text.trim_start().chars();
        text.take_while(|&it| it.is_alphanumeric() || it == '_')
            .collect()
    };
    let mut names = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        match path
            .strip_prefix('{')
            .and_then(|group| group.split(';').next())
        {
            Some(group) => names.extend(group.split(',').map(word)),
            None => names.extend([word(path)]),
        }
    }
    names
}

#[test]
fn no_folder_uses_a_later_one() {
    for (package, layers) in LAYERS {
        let layer_of = |module: &str| {
            layers
                .iter()
                .position(|it| it.split(' ').any(|it| it == module))
        };
        let root = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(package)
            .join("src");
        for entry in fs::read_dir(root).unwrap() {
            let path = entry.unwrap().path();
            let module = path.file_stem().unwrap().to_str().unwrap();
            if module == "lib" {
                continue;
            }
            let own = layer_of(module).unwrap_or_else(|| panic!("give `{module}` a layer"));
            for file in sources(&path) {
                for used in modules_named(&fs::read_to_string(&file).unwrap()) {
                    let is_allowed =
                        used == module || layer_of(&used).is_none_or(|layer| layer < own);
                    assert!(is_allowed, "{} uses `{used}`", file.display());
                }
            }
        }
    }
}
