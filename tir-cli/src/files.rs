//! Reading text, and replacing files atomically.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use tir::limits::SOURCE_BYTES;

use crate::report::InFile;

/// What `parse` makes of a file of UTF-8 text.
pub fn parse<T>(path: &Path, parse: impl FnOnce(&str) -> tir::Result<T>) -> Result<T> {
    let text = read_text(path).with_context(|| format!("cannot read `{}`", path.display()))?;
    parse(&text).map_err(|error| InFile::new(path, text, error).into())
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(SOURCE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= SOURCE_BYTES,
        "it is larger than the limit of {SOURCE_BYTES} bytes"
    );
    let text = String::from_utf8(bytes).context("it is not text in UTF-8")?;
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

/// New contents for a file. The old ones stay whole until [`Replacement::commit`].
pub struct Replacement {
    path: PathBuf,
    staged: Option<NamedTempFile>,
}

impl Replacement {
    pub fn stage(
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Self> {
        Self::try_stage(path, write).with_context(|| format!("cannot write `{}`", path.display()))
    }

    fn try_stage(
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let write_to = |file: &File| {
            let mut writer = BufWriter::new(file);
            write(&mut writer).and_then(|()| writer.flush())
        };
        let old = fs::metadata(path).ok();
        // A pipe or a device has no old contents to keep, and must not be renamed over.
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            write_to(&File::create(path)?)?;
            return Ok(Self {
                path: path.into(),
                staged: None,
            });
        }
        // Through a link, it is the file that is replaced.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        let staged = tempfile::Builder::new()
            .prefix(".tir-")
            .make_in(folder, |path| File::create_new(path))?;
        write_to(staged.as_file())?;
        if let Some(old) = old {
            staged.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self {
            path,
            staged: Some(staged),
        })
    }

    pub fn commit(self) -> Result<()> {
        let outcome = self
            .staged
            .map(|staged| staged.persist(&self.path))
            .transpose();
        let outcome = outcome.map(drop).map_err(|failure| failure.error);
        outcome.with_context(|| format!("cannot write `{}`", self.path.display()))
    }
}
