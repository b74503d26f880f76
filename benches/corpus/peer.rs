//! The libraries, in a Python process that waits while tir is timed. `benches/peers/corpus_peer.py` is the other end.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tempfile::TempDir;
use tir::ir::Number;

use crate::data::Passed;

pub struct Peer {
    process: Child,
    answers: BufReader<ChildStdout>,
    /// The cases that it can run.
    names: Vec<String>,
    /// Where arrays are handed over.
    folder: TempDir,
}

impl Peer {
    pub fn start(python: &Path, threads: usize) -> Result<Self> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/corpus_peer.py");
        let mut process = Command::new(python)
            .args([script, &threads.to_string()])
            // Some machines set these, which can halve OpenBLAS.
            .env_remove("OPENBLAS_CORETYPE")
            .env_remove("OPENBLAS_L2_SIZE")
            .env("OPENBLAS_NUM_THREADS", threads.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run `{}`", python.display()))?;
        let mut peer = Self {
            answers: BufReader::new(process.stdout.take().context("no pipe")?),
            process,
            names: Vec::new(),
            folder: tempfile::tempdir()?,
        };
        peer.names = serde_json::from_value(peer.answer()?)?;
        Ok(peer)
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    /// The seconds that a library takes on the kernel's own arguments. It checks itself against `wanted`.
    pub fn time(&mut self, name: &str, passed: &[Passed], wanted: &[Vec<Number>]) -> Result<f64> {
        let mut files = (0..).map(|at| self.folder.path().join(at.to_string()));
        let mut save = |bytes: &[u8]| -> Result<_> {
            let path = files.next().context("no name")?;
            std::fs::write(&path, bytes)?;
            Ok(path)
        };
        let mut describe = |passed: &Passed| match (passed, passed.as_memory()) {
            (Passed::Number(number), _) if number.ty().is_float() => Ok(json!(number.to_float())),
            (Passed::Number(number), _) => Ok(json!(number.to_int() as i64)),
            (_, array) => {
                let array = array.context("no array")?;
                Ok(json!({
                    "file": save(array.bytes())?,
                    "type": array.elem().to_string(),
                    "shape": array.shape(),
                    "is_output": matches!(passed, Passed::Output(_)),
                }))
            }
        };
        let arguments: Vec<Value> = passed.iter().map(&mut describe).collect::<Result<_>>()?;
        let as_floats = |numbers: &Vec<Number>| {
            let floats: Vec<f64> = numbers.iter().map(|number| number.to_float()).collect();
            save(bytemuck::cast_slice(&floats))
        };
        let wanted: Vec<_> = wanted.iter().map(as_floats).collect::<Result<_>>()?;
        let request = json!({ "name": name, "arguments": arguments, "wanted": wanted });
        writeln!(self.process.stdin.as_ref().context("no pipe")?, "{request}")?;
        match self.answer()? {
            Value::String(error) => bail!("the library disagrees: {error}"),
            seconds => seconds.as_f64().context("the peer gave no time"),
        }
    }

    fn answer(&mut self) -> Result<Value> {
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        serde_json::from_str(&line)
            .context("the peer has ended: it needs numpy, scipy and opencv-python-headless")
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        _ = self.process.wait();
    }
}
