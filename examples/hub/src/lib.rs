//! Reads the files of an example's model, from Hugging Face or a folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// How long a download may stall.
const PATIENCE: Duration = Duration::from_secs(300);

/// Where a model's files are.
pub struct Source {
    folder: PathBuf,
    /// The model on Hugging Face that has what the folder lacks.
    remote: Option<&'static str>,
}

impl Source {
    /// The user's `folder` if there is one, or else `model`, whose files are kept under `package`.
    pub fn new(folder: Option<&Path>, model: &'static str, package: &str) -> Self {
        let downloads = || Path::new(package).join("target").join(model);
        Self {
            folder: folder.map_or_else(downloads, Path::to_owned),
            remote: folder.is_none().then_some(model),
        }
    }

    /// The contents of one file.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.folder.join(name);
        if let Some(model) = self.remote.filter(|_| !path.exists()) {
            self.download(model, name)
                .with_context(|| format!("cannot download {name} of {model}"))?;
        }
        fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn download(&self, model: &str, name: &str) -> Result<()> {
        let agent = ureq::builder().timeout_read(PATIENCE).build();
        let url = format!("https://huggingface.co/{model}/resolve/main/{name}");
        let response = agent.get(&url).call()?;
        let length = response.header("content-length");
        let length = length.and_then(|length| length.parse().ok());
        let progress = bar(format!("downloading {name}"), length, "{bytes}")?;

        // An interrupted download must not pass for the file.
        let partial = self.folder.join(format!("partial-{}", std::process::id()));
        fs::create_dir_all(&self.folder)?;
        let mut body = progress.wrap_read(response.into_reader());
        std::io::copy(&mut body, &mut File::create(&partial)?)?;
        Ok(fs::rename(partial, self.folder.join(name))?)
    }
}

/// A bar of so many steps, which shows on a terminal until it is dropped.
pub fn progress(message: &str, steps: usize) -> Result<ProgressBar> {
    bar(message.to_owned(), Some(steps as u64), "{pos}/{len}")
}

fn bar(message: String, length: Option<u64>, count: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {count}"))?;
    Ok(length
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style)
        .with_message(message)
        .with_finish(ProgressFinish::AndClear))
}
