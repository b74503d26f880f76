//! What a block's `use`s and paths ask for.
//!
//! ```text
//! use math::{square, Block as B};   asks another block for `square` and for `Block`
//! math::cube(x)                     asks for `cube`
//! use std::f32::consts::PI;         asks for nothing: `PI` becomes that path
//! use crate::math;                  the same, if `math` only ever stands before `::`
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use syn::fold::{self, Fold};
use syn::{Ident, Item, ItemUse, Path, UseTree};

use super::walk::{self, Mentions, Qualifying, Role, first_name, is_capital, joined, path_text};
use crate::ir::Scalar;
use crate::syntax::check::name_of;
use crate::syntax::diagnostic::{Diagnostic, refuse};
use crate::syntax::source::is_disabled;

/// The crates whose items the language knows by itself, if it knows them at all.
const KNOWN_CRATES: &[&str] = &[
    "std",
    "core",
    "alloc",
    "tir",
    "half",
    "num",
    "num_complex",
    "num_traits",
    "libm",
];

/// The other names that a path to a built-in function may start from.
const KNOWN_MODULES: &[&str] = &[
    "cmp", "mem", "iter", "array", "slice", "convert", "ops", "usize", "isize",
];

/// One item of another block.
pub(super) struct Wanted {
    pub path: Path,
    /// What this block calls it, unless it calls it by its path.
    pub name: Option<Ident>,
    /// Whether other blocks may take it from this one.
    pub is_public: bool,
}

#[derive(Default)]
pub(super) struct Uses {
    pub wanted: Vec<Wanted>,
    /// The `use`s that Rust gets too.
    pub for_rust: Vec<ItemUse>,
    /// The paths behind the names that stay Rust's.
    pub ordinary: FxHashMap<String, Path>,
    pub errors: Vec<Diagnostic>,
}

/// Takes the `use`s out of the bodies of functions.
struct Nested<'u>(&'u mut Vec<ItemUse>);

impl Fold for Nested<'_> {
    fn fold_block(&mut self, mut block: syn::Block) -> syn::Block {
        let is_use = |stmt: &mut syn::Stmt| matches!(stmt, syn::Stmt::Item(Item::Use(_)));
        for stmt in block.stmts.extract_if(.., is_use) {
            if let syn::Stmt::Item(Item::Use(item)) = stmt {
                self.0.push(item);
            }
        }
        fold::fold_block(self, block)
    }
}

fn is_known(path: &Path) -> bool {
    let first = path.segments.first();
    first.is_some_and(|first| KNOWN_CRATES.iter().any(|name| first.ident == name))
}

impl Uses {
    /// Reads the `use`s among `items`, and gives the other items, with Rust's own names as whole paths.
    pub(super) fn of(items: Vec<Item>) -> (Self, Vec<Item>) {
        let (mut declarations, mut rest) = (Vec::new(), Vec::new());
        for item in items {
            match item {
                Item::Use(item) => declarations.push((item, None)),
                other => {
                    let mut nested = Vec::new();
                    let other = Nested(&mut nested).fold_item(other);
                    declarations.extend(nested.into_iter().map(|item| (item, Some(rest.len()))));
                    rest.push(other);
                }
            }
        }
        let (mut uses, mut leaves) = (Self::default(), Vec::new());
        for (item, owner) in declarations
            .iter()
            .filter(|(item, _)| !is_disabled(&item.attrs))
        {
            let is_public = !matches!(item.vis, syn::Visibility::Inherited);
            let (root, start) = (
                Path {
                    leading_colon: item.leading_colon,
                    segments: Default::default(),
                },
                leaves.len(),
            );
            uses.flatten(&item.tree, root, &mut |name, path| {
                leaves.push((name, path, is_public, *owner))
            });
            if is_public && leaves.len() > start {
                uses.for_rust.push(item.clone());
            }
        }

        let mentions: Vec<Mentions> = rest.iter().map(Mentions::of).collect();
        let paths = || {
            mentions
                .iter()
                .flat_map(|mentions| &mentions.paths)
                .map(|(path, _)| path)
        };
        let is_module = |name: &str| {
            let all = paths().chain(leaves.iter().map(|(_, path, ..)| path));
            let mut own = all.filter(|path| first_name(path).as_deref() == Some(name));
            !is_capital(name)
                && own.any(|path| path.segments.len() > 1)
                && !paths().any(|path| path.get_ident().is_some_and(|only| name_of(only) == name))
        };
        let modules: FxHashMap<String, Path> = (leaves.iter())
            .map(|(name, path, ..)| (name_of(name), path.clone()))
            .filter(|(name, _)| is_module(name))
            .collect();
        let mut local = vec![FxHashMap::default(); rest.len()];
        for (name, mut path, is_public, owner) in leaves {
            let text = name_of(&name);
            if let Some(start) = first_name(&path)
                .filter(|first| *first != text)
                .and_then(|first| modules.get(&first))
            {
                path = joined(start.clone(), &path);
            }
            if is_known(&path) || modules.contains_key(&text) {
                uses.for_rust.push(syn::parse_quote!(use #path as _;));
                owner
                    .map_or(&mut uses.ordinary, |at| &mut local[at])
                    .insert(text, path);
            } else {
                uses.want(path, Some(name), is_public);
            }
        }
        let types = rest.iter().filter(|item| !matches!(item, Item::Fn(_)));
        let types: FxHashSet<String> = types.filter_map(walk::name).map(name_of).collect();
        let mut items = Vec::new();
        for ((item, mut mentions), local) in rest.into_iter().zip(mentions).zip(local) {
            let item = match local.is_empty() && uses.ordinary.is_empty() {
                true => item,
                false => {
                    let item = qualified(item, &mentions, |name| {
                        local.get(name).or(uses.ordinary.get(name))
                    });
                    mentions = Mentions::of(&item);
                    item
                }
            };
            for (path, _) in mentions
                .paths
                .iter()
                .filter(|(_, role)| *role != Role::Type)
            {
                if is_foreign_function(path)
                    && !first_name(path).is_some_and(|first| types.contains(&first))
                {
                    uses.want(path.clone(), None, false);
                }
            }
            items.push(item);
        }
        (uses, items)
    }

    fn want(&mut self, path: Path, name: Option<Ident>, is_public: bool) {
        let is_same =
            |other: &Wanted| other.name == name && path_text(&other.path) == path_text(&path);
        if !self.wanted.iter().any(is_same) {
            self.wanted.push(Wanted {
                path,
                name,
                is_public,
            });
        }
    }

    /// Hands each name that `tree` brings in to `found`, with its path, which starts with `start`.
    fn flatten(&mut self, tree: &UseTree, mut start: Path, found: &mut dyn FnMut(Ident, Path)) {
        let (last, rename) = match tree {
            UseTree::Path(inner) => {
                start.segments.push(inner.ident.clone().into());
                return crate::stack::with_stack(|| self.flatten(&inner.tree, start, found));
            }
            UseTree::Group(group) => {
                return (group.items.iter())
                    .for_each(|tree| self.flatten(tree, start.clone(), found));
            }
            UseTree::Glob(_) if is_known(&start) => {
                return self.for_rust.push(syn::parse_quote!(use #start::*;));
            }
            UseTree::Glob(star) => {
                let error = refuse(star, "`tir!` cannot see what `*` stands for");
                return self
                    .errors
                    .push(error.help("name each item, as in `use math::{square, cube};`"));
            }
            UseTree::Name(inner) => (&inner.ident, None),
            UseTree::Rename(inner) => (&inner.ident, Some(&inner.rename)),
        };
        if last != "self" || start.segments.is_empty() {
            start.segments.push(last.clone().into());
        }
        let name = rename.or(start.segments.last().map(|last| &last.ident));
        match name.cloned() {
            Some(name) if ["self", "super", "crate"].iter().any(|word| name == word) => self
                .errors
                .push(refuse(&name, "this names no item").help("write `use path::name;`")),
            Some(name) if name != "_" => found(name, start),
            _ => self.for_rust.push(syn::parse_quote!(use #start as _;)),
        }
    }
}

/// Whether `path` leads through `modules` that the language does not know.
pub(super) fn is_foreign(path: &Path, modules: &[String]) -> bool {
    let is_built_in =
        |first: &String| KNOWN_MODULES.contains(&&**first) || Scalar::from_name(first).is_some();
    !is_known(path)
        && modules.first().is_some_and(|first| !is_built_in(first))
        && !modules.iter().any(|name| is_capital(name))
}

fn is_foreign_function(path: &Path) -> bool {
    let names: Vec<String> = path
        .segments
        .iter()
        .map(|segment| name_of(&segment.ident))
        .collect();
    names
        .split_last()
        .is_some_and(|(last, modules)| !is_capital(last) && is_foreign(path, modules))
}

/// `item` with the path that `lookup` gives in place of each name, unless the item declares that.
pub(super) fn qualified<'p>(
    item: Item,
    mentions: &Mentions,
    lookup: impl Fn(&str) -> Option<&'p Path>,
) -> Item {
    let start = |name: &str, path: &Path| {
        let is_hidden =
            mentions.declared.contains(name) && (path.segments.len() == 1 || is_capital(name));
        lookup(name).filter(|_| !is_hidden).cloned()
    };
    walk::walk(item, &mut Qualifying(start))
}
