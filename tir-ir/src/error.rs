//! The one error type of every stage.

use std::fmt;

use easy_ext::ext;

use crate::SourceLine;

/// The result of anything that tir can refuse.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Which stage refused, for programs that handle some errors and report the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Text that does not parse or type-check, or a malformed trace or record.
    Syntax,
    /// IR that breaks the verifier's contract.
    Invalid,
    /// A schedule primitive or a pass could not prove that it keeps the result.
    Schedule,
    /// The program cannot be compiled for this target.
    Compile,
    /// The input is past one of the documented limits.
    Limit,
    /// An argument has the wrong type, shape or layout, or overlaps an output.
    Argument,
    /// The kernel stopped: a bad index, a zero divisor, a failed assertion or allocation.
    Fault,
    /// The machine lacks something: a CPU feature, a compiler, a driver or a file.
    Environment,
    /// A fault in tir itself, which should be reported.
    Internal,
}

/// A refusal: the reason first, then where it arose and a way out.
///
/// ```
/// # use tir_ir as tir;
/// let error = tir::syntax::parse("fn f(x: &Buffer<f32, 4>) { x[0] = 1.0; }").unwrap_err();
/// assert_eq!(error.kind(), tir::ErrorKind::Syntax);
/// assert_eq!(error.message(), "cannot write to `x`, which is read-only");
/// assert_eq!(error.location().map(|at| at.column), Some(28));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    snippet: Option<String>,
    location: Option<Location>,
    kernel: Option<String>,
    line: Option<SourceLine>,
}

/// A place in source text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// Byte offsets into the text that was parsed.
    pub bytes: std::ops::Range<usize>,
    /// The line, from 1.
    pub line: usize,
    /// The character within the line, from 1.
    pub column: usize,
}

impl Error {
    /// An error whose `message` states the reason, in lower case and with no full stop.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details {
            kind,
            message,
            help: None,
            snippet: None,
            location: None,
            kernel: None,
            line: None,
        }))
    }

    /// Adds what the user can do about it.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Puts what was being attempted before the reason: `"{attempt}: {reason}"`.
    #[must_use]
    pub fn context(mut self, attempt: impl fmt::Display) -> Self {
        self.0.message = format!("{attempt}: {}", self.0.message);
        self
    }

    /// Which stage refused.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The reason alone.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The way out, if there is one.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The part of the program at fault, as text.
    pub fn snippet(&self) -> Option<&str> {
        self.0.snippet.as_deref()
    }

    /// Where in the parsed text it arose.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// The name of the kernel that stopped, for an error of kind [`ErrorKind::Fault`].
    pub fn kernel(&self) -> Option<&str> {
        self.0.kernel.as_deref()
    }

    /// The line at which a kernel stopped, if it has one. That may be in a helper of the kernel.
    pub fn line(&self) -> Option<SourceLine> {
        self.0.line
    }
}

/// What only the compiler needs of [`Error`].
#[ext(ErrorDetails)]
pub impl Error
where
    Self: Sized,
{
    /// Adds a few lines that show the loop, block or statement at fault.
    fn with_snippet(mut self, snippet: impl Into<String>) -> Self {
        self.0.snippet = Some(snippet.into());
        self
    }

    /// Says at which line a fault arose, unless that is known already.
    fn at_line(mut self, line: Option<SourceLine>) -> Self {
        if self.0.kind == ErrorKind::Fault {
            self.0.line = self.0.line.or(line);
        }
        self
    }

    /// Says which kernel a fault stopped.
    fn in_kernel(mut self, name: &str) -> Self {
        if self.0.kind == ErrorKind::Fault {
            self.0.kernel = Some(name.into());
        }
        self
    }

    /// Points at `bytes` of `source`.
    fn at(mut self, source: &str, bytes: std::ops::Range<usize>) -> Self {
        let start = source.floor_char_boundary(bytes.start);
        let end = source.ceil_char_boundary(bytes.end).max(start);
        let before = &source[..start];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        self.0.location = Some(Location {
            bytes: start..end,
            line,
            column,
        });
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if let Some(Location { line, column, .. }) = self.location() {
            write!(f, " (line {line}, column {column})")?;
        }
        match (self.kernel(), self.line()) {
            (Some(kernel), Some(line)) => write!(f, " (in `{kernel}`, at {line})")?,
            (Some(kernel), None) => write!(f, " (in `{kernel}`)")?,
            (None, Some(line)) => write!(f, " (at {line})")?,
            (None, None) => {}
        }
        for line in self.snippet().into_iter().flat_map(str::lines) {
            write!(f, "\n  | {line}")?;
        }
        self.help()
            .map_or(Ok(()), |help| write!(f, "\nhelp: {help}"))
    }
}

// `main` and `unwrap` print errors with `Debug`, so it is as readable as `Display`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] of the named [`ErrorKind`] from a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`] of the named [`ErrorKind`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+)) };
}

/// Returns an [`Error`] of the named [`ErrorKind`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => { if $condition {} else { $crate::bail!($($error)+) } };
}
