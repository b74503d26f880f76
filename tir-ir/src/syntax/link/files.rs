//! `use` in a `.tir` file, which names other files as Rust names modules.
//!
//! ```text
//! use math::square;           `square` of `math.tir`, beside this file
//! use super::nn::act::relu;   `relu` of `../nn/act.tir`
//! use crate::math::square;    from the folder of the file that is read first
//! ```

use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::ToTokens;
use rustc_hash::FxHashMap;
use syn::spanned::Spanned;

use super::{Bundle, Linked, Unit, Wanted};
use crate::syntax::check::{Origin, Program, name_of};
use crate::syntax::diagnostic::{Checked, closest};
use crate::syntax::source;
use crate::syntax::tokens::placed;
use crate::{Error, Result, limits};

/// The bundle of each item of a file that others may use, by its name.
type Exports = Rc<FxHashMap<String, TokenStream>>;

/// The files that one text has led to.
#[derive(Default)]
pub(in crate::syntax) struct Files {
    read: FxHashMap<PathBuf, Exports>,
    /// Those that are being read, the first one first.
    open: Vec<PathBuf>,
}

impl Files {
    /// What `then` makes of `text`, once that is linked and checked. It is from the file `path`, if any.
    pub(in crate::syntax) fn check<R>(
        &mut self,
        text: &str,
        path: Option<&Path>,
        then: impl FnOnce(&Linked, Program) -> R,
    ) -> Result<R> {
        let code = text.strip_prefix('\u{feff}').unwrap_or(text);
        let depth = self.open.len();
        let whole = |path: &Path| {
            path.canonicalize()
                .or_else(|_| std::path::absolute(path))
                .unwrap_or(path.into())
        };
        self.open.extend(path.map(whole));
        let result = source::lex(code).and_then(|tokens| self.check_tokens(tokens, then));
        self.open.truncate(depth);
        result.map_err(|diagnostic| diagnostic.located(text, text.len() - code.len()))
    }

    fn check_tokens<R>(
        &mut self,
        tokens: TokenStream,
        then: impl FnOnce(&Linked, Program) -> R,
    ) -> Checked<R> {
        source::read(tokens, |input| {
            let unit = Unit::new(input.items);
            let fetch = |wanted: &Wanted| match self.fetch(&wanted.path) {
                // A call by a path that leads nowhere is one of an unknown function.
                Err(_) if wanted.name.is_none() && self.open.is_empty() => {
                    Bundle::Ordinary.into_token_stream()
                }
                Err(reason) => Bundle::Refused(reason).into_token_stream(),
                Ok(bundle) => placed(bundle, wanted.path.span()),
            };
            let bundles: TokenStream = unit.uses.wanted.iter().map(fetch).collect();
            let id = self.open.last().map(|path| path.display().to_string());
            source::with_room_for(bundles, |bundles| {
                let bundles = syn::parse::Parser::parse2(
                    |input: syn::parse::ParseStream| super::repeated(input, |input| input.parse()),
                    bundles,
                )?;
                let linked = unit.link(bundles, &id.unwrap_or_default(), Origin::File);
                let (linked, mut program) = linked.check();
                match std::mem::take(&mut program.errors).into_iter().next() {
                    Some(error) => Err(error),
                    None => Ok(then(&linked, program)),
                }
            })
        })?
    }

    /// The bundle of the item at `path`, or else why there is none, and on a second line what to do.
    fn fetch(&mut self, path: &syn::Path) -> Result<TokenStream, String> {
        let (Some(first), Some(own)) = (self.open.first(), self.open.last()) else {
            return Err(
                "this text is in no file, so it can use no other\nread it with `syntax::parse_at`"
                    .into(),
            );
        };
        let mut names: Vec<String> = path
            .segments
            .iter()
            .map(|segment| name_of(&segment.ident))
            .collect();
        let name = names.pop().unwrap_or_default();
        if names
            .last()
            .is_none_or(|last| ["self", "super", "crate"].contains(&&**last))
        {
            return Err(format!(
                "this path names no file\nwrite `use math::{name};` for an item of `math.tir`"
            ));
        }
        let mut file = if names[0] == "crate" { first } else { own }.clone();
        file.pop();
        for part in &names {
            match part.as_str() {
                "self" | "crate" => {}
                "super" => drop(file.pop()),
                folder => file.push(folder),
            }
        }
        file.set_extension("tir");
        let shown = format!(
            "{}.tir",
            names
                .join("/")
                .replace("super/", "../")
                .replace("self/", "")
                .replace("crate/", "")
        );
        let exports = self.exports(&file, &shown)?;
        exports.get(&name).cloned().ok_or_else(|| {
            let help = match closest(&name, exports.keys().map(String::as_str)) {
                Some(other) => format!("there is one called `{other}`"),
                None => "declare it there, with `pub` if it is `#[private]`".into(),
            };
            format!("`{shown}` has no `{name}` that another file can use\n{help}")
        })
    }

    fn exports(&mut self, file: &Path, shown: &str) -> Result<Exports, String> {
        let unreadable = |cause: std::io::Error| format!("cannot read `{shown}`: {cause}");
        let file = file.canonicalize().map_err(unreadable)?;
        if let Some(known) = self.read.get(&file) {
            return Ok(known.clone());
        }
        if self.open.contains(&file) || self.open.len() > limits::NESTING {
            return Err(format!(
                "`{shown}` and this file use each other\nmove what both need to a third"
            ));
        }
        let (mut text, limit) = (String::new(), limits::SOURCE_BYTES);
        let opened = std::fs::File::open(&file).map_err(unreadable)?;
        opened
            .take(limit as u64 + 1)
            .read_to_string(&mut text)
            .map_err(unreadable)?;
        if text.len() > limit {
            return Err(format!(
                "`{shown}` is longer than the limit of {limit} bytes"
            ));
        }
        let exports = self.check(&text, Some(&file), |linked, program| {
            let all = linked.exports(&program).into_iter();
            all.map(|export| (name_of(&export.name), export.bundle.into_token_stream()))
                .collect()
        });
        let located = |error: Error| {
            let at = error
                .location()
                .map(|at| format!(":{}:{}", at.line, at.column));
            let (at, help) = (at.unwrap_or_default(), error.help().unwrap_or_default());
            format!("{shown}{at}: {}\n{help}", error.message())
        };
        let exports = Rc::new(exports.map_err(located)?);
        self.read.insert(file, Rc::clone(&exports));
        Ok(exports)
    }
}
