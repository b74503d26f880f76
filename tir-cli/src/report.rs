//! Errors, as the user sees them.

use std::fmt;
use std::io::{IsTerminal, Write};
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

/// A refusal of a file's text.
#[derive(Debug)]
pub struct InFile {
    path: String,
    text: String,
    error: tir::Error,
}

impl InFile {
    pub fn new(path: &Path, text: String, error: tir::Error) -> Self {
        let path = path.display().to_string();
        Self { path, text, error }
    }

    /// The reason, the line with a caret under the fault, and the way out.
    fn group(&self) -> Group<'_> {
        let title = Group::with_title(Level::ERROR.primary_title(self.error.message()));
        let place = match self.error.location() {
            Some(location) => {
                // A whole statement may be blamed, and its first line shows which.
                let blamed = &self.text[location.bytes.clone()];
                let first_line = blamed.lines().next().unwrap_or_default();
                let start = location.bytes.start;
                let caret = AnnotationKind::Primary.span(start..start + first_line.len());
                title.element(
                    Snippet::source(&self.text)
                        .path(&self.path)
                        .annotation(caret),
                )
            }
            None => title.element(Origin::path(&self.path)),
        };
        let snippet = self.error.snippet().map(|text| Level::NOTE.message(text));
        let help = self.error.help().map(|text| Level::HELP.message(text));
        place.elements(snippet).elements(help)
    }
}

impl fmt::Display for InFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.error)
    }
}

impl std::error::Error for InFile {}

pub fn print(error: &anyhow::Error) {
    let in_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let renderer = if in_colour {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    match error.downcast_ref::<InFile>() {
        Some(in_file) => say(renderer.render(&[in_file.group()])),
        None => say(format_args!("error: {error:#}")),
    }
}

/// Prints a line on standard error. If that is closed, there is nobody left to tell.
pub fn say(line: impl fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
