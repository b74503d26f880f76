//! Drives the built `tir` command.

mod arrays;
mod compiling;
mod failures;
mod linking;
mod text;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use npyz::{AutoSerialize, Deserialize, NpyFile, WriteOptions, WriterBuilder};
use tempfile::TempDir;

const KERNELS: &str = "
pub fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
    c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
}

pub fn axpy<N>(alpha: f32, x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    for i in 0..N {
        y[i] += alpha * x[i];
    }
}

pub fn gather<N, M>(table: &Buffer<f32, N>, at: &Buffer<i64, M>, out: &mut Buffer<f32, M>) {
    out.compute(|i| table[at[i]]);
}
";

const SCALE: &str = r#"
@T.prim_func(s_tir=True)
def main(a: T.handle, b: T.handle, n: T.int32):
    A = T.match_buffer(a, (n * 2,), "int32")
    B = T.match_buffer(b, (n * 2,), "int32")
    for i in range(n * 2):
        with T.sblock("B"):
            vi = T.axis.spatial(n * 2, i)
            B[vi] = A[vi] * 3 + vi
"#;

/// Splits the loop of [`SCALE`] by four, and vectorises the inner part.
const SPLIT: &str = r#"[[
    ["GetSBlock", [], ["B", "main"], ["b0"]],
    ["GetLoops", ["b0"], [], ["l1"]],
    ["Split", ["l1", "None", 4], [true, false], ["l2", "l3"]],
    ["Vectorize", ["l3"], [], []]
], []]"#;

/// A folder that holds the fixtures, in which the command runs.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("kernels.tir", KERNELS);
        folder.write("scale.py", SCALE);
        folder.write("split.json", SPLIT);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn save<T: AutoSerialize>(
        &self,
        name: &str,
        shape: &[u64],
        values: impl IntoIterator<Item = T>,
    ) {
        let file = fs::File::create(self.path(name)).unwrap();
        let mut writer = WriteOptions::new()
            .default_dtype()
            .shape(shape)
            .writer(file)
            .begin_nd()
            .unwrap();
        writer.extend(values).unwrap();
        writer.finish().unwrap();
    }

    fn load<T: Deserialize>(&self, name: &str) -> (Vec<u64>, Vec<T>) {
        let file = NpyFile::new(fs::File::open(self.path(name)).unwrap()).unwrap();
        (file.shape().to_vec(), file.into_vec().unwrap())
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tir"));
        command.current_dir(&self.0).args(line.split(' '));
        command
    }

    #[track_caller]
    fn exits(&self, line: &str, status: i32) -> Output {
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "tir {line}\n{message}");
        output
    }

    /// What a command that succeeds prints.
    #[track_caller]
    fn tir(&self, line: &str) -> String {
        String::from_utf8(self.exits(line, 0).stdout).unwrap()
    }

    /// Checks that a command is refused with a message that has each of `parts`.
    #[track_caller]
    fn refuses(&self, line: &str, parts: &[&str]) {
        let message = String::from_utf8(self.exits(line, 1).stderr).unwrap();
        for part in parts {
            assert!(
                message.contains(part),
                "tir {line}: no {part:?} in\n{message}"
            );
        }
    }
}
