//! Errors that point at tokens.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};

use crate::ext::*;
use crate::{Error, ErrorKind};

/// The result of a step of the front end.
pub(super) type Checked<T> = Result<T, Diagnostic>;

/// The tokens that an error would point at.
pub(super) type At<'a> = &'a dyn ToTokens;

/// An error, with the first and the last of the tokens at fault.
#[derive(Clone)]
pub(super) struct Diagnostic {
    error: Error,
    first: Span,
    last: Span,
}

/// A mistake in the tokens `at`.
pub(super) fn refuse(at: impl ToTokens, message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(at, Error::new(ErrorKind::Syntax, message))
}

/// [`refuse`], with what to write instead.
pub(super) fn advise<T>(
    at: impl ToTokens,
    message: impl Into<String>,
    help: impl Into<String>,
) -> Checked<T> {
    Err(refuse(at, message).help(help))
}

/// The one of `known` that `name` is most likely a misspelling of.
pub(super) fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // One edit apart: what is left between the common start and the common end is tiny.
    let edit = |other: &str| {
        let (a, b) = (name.to_lowercase(), other.to_lowercase());
        let start = a.chars().zip(b.chars()).take_while(|(x, y)| x == y).count();
        let end = a
            .chars()
            .rev()
            .zip(b.chars().rev())
            .take_while(|(x, y)| x == y)
            .count();
        let (a, b) = (a.chars().count(), b.chars().count());
        let left = a.max(b) - (start + end).min(a.min(b));
        (left <= 2 && left * 2 < a.max(b)).then_some(left)
    };
    let scored = known
        .into_iter()
        .filter_map(|other| Some((edit(other)?, other)));
    scored.min().map(|(_, other)| other)
}

impl Diagnostic {
    pub(super) fn new(at: impl ToTokens, error: Error) -> Self {
        let mut spans = at.into_token_stream().into_iter().map(|token| token.span());
        let first = spans.next().unwrap_or_else(Span::call_site);
        Self {
            error,
            first,
            last: spans.last().unwrap_or(first),
        }
    }

    pub(super) fn at_span(span: Span, error: Error) -> Self {
        Self {
            error,
            first: span,
            last: span,
        }
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self {
            error: self.error.with_help(help),
            ..self
        }
    }

    /// What it shares only with another report of the same mistake.
    pub(super) fn identity(&self) -> (proc_macro2::LineColumn, String) {
        (self.first.start(), self.error.message().into())
    }

    /// The error, placed in `text`, whose first `skipped` bytes were not lexed.
    pub(super) fn located(self, text: &str, skipped: usize) -> Error {
        let bytes = match self.first.byte_range().start..self.last.byte_range().end {
            // Only the end of the input has no tokens.
            bytes if bytes.end == 0 && self.error.message().contains("end of input") => {
                text.trim_end().len()..text.trim_end().len()
            }
            bytes => bytes.start + skipped..bytes.end + skipped,
        };
        self.error.at(text, bytes)
    }

    pub(super) fn into_compile_error(self) -> TokenStream {
        let [first, last] = [self.first, self.last].map(|span| Ident::new("_", span));
        syn::Error::new_spanned(quote!(#first #last), self.error).into_compile_error()
    }
}

impl From<syn::Error> for Diagnostic {
    fn from(error: syn::Error) -> Self {
        Self::at_span(
            error.span(),
            Error::new(ErrorKind::Syntax, error.to_string()),
        )
    }
}
