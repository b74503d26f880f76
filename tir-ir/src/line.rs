//! Lines of the user's source.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};

/// A line of the source that a kernel was written in. It prints as `src/main.rs:12`, or as `line 12`.
///
/// Like a name, it is only a hint: programs that differ in their lines are equal, and print alike.
///
/// ```
/// # use tir_ir as tir;
/// # use tir::interp::run;
/// let module = tir::syntax::parse("fn share(n: i32) -> i32 {\n    12 / n\n}")?;
/// # let error = run(&module, "share", &mut [0_i32.into()]).unwrap_err();
/// // After a call with a zero:
/// let line = error.line().unwrap();
/// assert_eq!((line.file(), line.number()), (None, 2));
/// # Ok::<(), tir::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SourceLine {
    /// One more than its position in [`FILES`], or zero.
    file: u32,
    number: NonZeroU32,
}

/// The Rust files that hold a `tir!`. Only the macro names a file, so the program bounds this list.
static FILES: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());

impl SourceLine {
    /// The Rust file, as `file!()` names it. Text that was parsed has none.
    pub fn file(self) -> Option<&'static str> {
        let files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
        Some(files[self.file.checked_sub(1)? as usize])
    }

    /// Its number, from 1.
    pub fn number(self) -> usize {
        self.number.get() as usize
    }
}

/// What only the compiler needs of [`SourceLine`].
#[easy_ext::ext(SourceLineExt)]
pub impl SourceLine
where
    Self: Sized,
{
    /// Line `number` of `file`, which is empty for text that was parsed. There is no line 0.
    fn new(file: &str, number: usize) -> Option<Self> {
        let number = NonZeroU32::new(number.try_into().ok()?)?;
        if file.is_empty() {
            return Some(Self { file: 0, number });
        }
        let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
        let known = files.iter().rposition(|known| *known == file);
        let at = known.unwrap_or_else(|| {
            files.push(String::from(file).leak());
            files.len() - 1
        });
        let file = (at + 1).try_into().ok()?;
        Some(Self { file, number })
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file() {
            Some(file) => write!(f, "{file}:{}", self.number),
            None => write!(f, "line {}", self.number),
        }
    }
}

impl fmt::Debug for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
