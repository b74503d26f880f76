//! Files that the C and C++ compilers make for the stand-in, which later runs find again.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn own(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/cuda/stand_in")
        .join(file)
}

pub fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// A file that `build` makes from `text` and the stand-in's own files, unless an earlier run has.
pub fn cached(text: &str, build: impl FnOnce(&Path)) -> PathBuf {
    let sources = ["driver.c", "fibers.h", "fibers.cc", "shim.h"]
        .map(|file| std::fs::read(own(file)).unwrap());
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((sources, text));
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stand-in");
    let path = folder.join(format!("{hash:016x}"));
    if !path.exists() {
        std::fs::create_dir_all(&folder).unwrap();
        let built = tempfile::NamedTempFile::new_in(&folder)
            .unwrap()
            .into_temp_path();
        build(&built);
        built.persist(&path).unwrap();
    }
    path
}
