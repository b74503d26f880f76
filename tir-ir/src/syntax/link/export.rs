//! The bundle of each item that another block may use: all that it names, and all that those name.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use rustc_hash::{FxHashMap, FxHashSet};
use syn::{Ident, Item, Path};

use super::bundle::{Bundle, Contents, Entry};
use super::walk::{self, Mentions, Renaming, Role, first_name, is_capital, path_text};
use super::{Linked, free_name};
use crate::syntax::check::{Origin, Program, name_of};
use crate::syntax::outer::OuterValue;
use crate::syntax::source::is_import;

/// An item that another block may use.
pub struct Export {
    /// The item, as it is checked.
    pub item: Item,
    /// The positions among the program's constants of those whose values the other block asks for.
    pub constants: Vec<usize>,
    pub(super) name: Ident,
    pub(super) bundle: Bundle,
}

impl Export {
    /// What the other block gets. It calls the item's path and then `accessor` for each of the constants.
    pub fn bundle(&self, accessor: TokenStream) -> TokenStream {
        let mut bundle = self.bundle.clone();
        if let Bundle::Items(contents) = &mut bundle {
            contents.accessor = accessor;
        }
        bundle.into_token_stream()
    }
}

/// What each entry of a block names.
struct Graph<'l> {
    linked: &'l Linked,
    mentions: Vec<Mentions>,
    /// The position of each entry that has a name.
    named: FxHashMap<String, usize>,
    /// For each `impl`, its position and those of the entries that its header names.
    impls: Vec<(usize, Vec<usize>)>,
    /// The paths in each of the program's constants.
    constants: Vec<Vec<Path>>,
}

impl Linked {
    pub(in crate::syntax) fn exports(&self, program: &Program) -> Vec<Export> {
        let graph = Graph::new(self, program);
        let is_own = |&(_, at): &(&String, &usize)| {
            *at < self.own && self.is_exported(&self.entries[*at].item)
        };
        let own = graph.named.iter().filter(is_own).map(|(_, &at)| at);
        let mut heads: Vec<_> = own
            .filter_map(|at| Some((at, walk::name(&self.entries[at].item)?)))
            .collect();
        heads.sort_by_key(|(at, _)| *at);
        // In Rust, the `pub use` itself passes an item on.
        for (name, global) in self
            .passed_on
            .iter()
            .filter(|_| self.origin == Origin::File)
        {
            heads.extend(graph.named.get(global).map(|&at| (at, name)));
        }
        let export = |(at, name): (usize, &Ident)| {
            let item = self.entries[at].item.clone();
            let (contents, mut constants) = graph.contents(at, program);
            let refusal =
                |reason: String| Bundle::Refused(format!("`{name}` cannot be used {reason}"));
            let bundle = match &item {
                _ if !program.is_valid() => refusal("until the mistakes in its `tir!` are mended".into()),
                _ if let Some(ty) = graph.outer_type(at) => {
                    refusal(format!("here, since it needs the type `{ty}` from outside its `tir!`\ndeclare the alias inside it"))
                }
                Item::Const(_) if contents.has_outer_names() && self.origin == Origin::Macro => Bundle::Ordinary,
                _ if self.origin == Origin::File || constants.is_empty() => Bundle::Items(contents.into()),
                Item::Struct(record) if !matches!(record.fields, syn::Fields::Named(_)) && record.generics.lt_token.is_some() => {
                    refusal("here, since it needs constants from outside its `tir!`\ndeclare them inside it, or give its fields names".into())
                }
                _ => Bundle::Items(contents.into()),
            };
            constants.retain(|_| matches!(bundle, Bundle::Items(_)));
            Export {
                item,
                constants,
                name: name.clone(),
                bundle,
            }
        };
        heads.into_iter().map(export).collect()
    }

    fn is_exported(&self, item: &Item) -> bool {
        match item {
            Item::Fn(function) => {
                !matches!(function.vis, syn::Visibility::Inherited)
                    || !function
                        .attrs
                        .iter()
                        .any(|attr| attr.path().is_ident("private"))
            }
            Item::Const(constant) => self.origin == Origin::File || !is_import(constant),
            _ => true,
        }
    }
}

impl<'l> Graph<'l> {
    fn new(linked: &'l Linked, program: &Program) -> Self {
        let items = || linked.entries.iter().map(|entry| &entry.item).enumerate();
        let name = |(at, item)| Some((name_of(walk::name(item)?), at));
        let named: FxHashMap<String, usize> = items().rev().filter_map(name).collect();
        let header = |(at, item): (usize, &Item)| {
            let Item::Impl(block) = item else { return None };
            let header = Mentions::of(&Item::Impl(syn::ItemImpl {
                items: Vec::new(),
                ..block.clone()
            }));
            Some((
                at,
                header
                    .names()
                    .filter_map(|name| named.get(&name).copied())
                    .collect(),
            ))
        };
        let paths = |outer: &crate::syntax::outer::Outer| match outer.value {
            OuterValue::Generic(_) => Vec::new(),
            _ => outer.paths(),
        };
        Self {
            linked,
            mentions: items().map(|(_, item)| Mentions::of(item)).collect(),
            impls: items().filter_map(header).collect(),
            named,
            constants: program.constants.iter().map(paths).collect(),
        }
    }

    /// The positions, in order, of the entry at `head` and of all that it needs.
    fn needed(&self, head: usize) -> Vec<usize> {
        let (mut found, mut pending) = (FxHashSet::default(), vec![head]);
        while !pending.is_empty() {
            while let Some(at) = pending.pop() {
                if found.insert(at) {
                    let names = self.mentions[at]
                        .paths
                        .iter()
                        .filter_map(|(path, _)| first_name(path));
                    pending.extend(names.filter_map(|name| self.named.get(&name)));
                }
            }
            let applies = |(at, types): &&(usize, Vec<usize>)| {
                !found.contains(at) && types.iter().all(|ty| found.contains(ty))
            };
            pending.extend(self.impls.iter().filter(applies).map(|(at, _)| *at));
        }
        let mut found = Vec::from_iter(found);
        found.sort_unstable();
        found
    }

    /// A type that only Rust knows, if the entry at `head` needs one.
    fn outer_type(&self, head: usize) -> Option<Ident> {
        let is_named = |name: &&Ident| {
            let mut paths = self
                .needed(head)
                .into_iter()
                .flat_map(|at| &self.mentions[at].paths);
            paths.any(|(path, _)| first_name(path) == Some(name_of(name)))
        };
        let guessed = self.linked.guesses.iter().map(|(name, _)| name);
        // No guess is made at a type that only an unused alias names.
        let is_alias = matches!(self.linked.entries[head].item, Item::Type(_));
        let unknown = if is_alias {
            self.linked.unknown_types()
        } else {
            Vec::new()
        };
        guessed.chain(&unknown).find(is_named).cloned()
    }

    /// Whether `path`, in the entry at `at`, can only be a constant of the Rust around the block.
    fn looks_outer(&self, path: &Path, role: Role, at: usize) -> bool {
        let names: Vec<String> = path
            .segments
            .iter()
            .map(|segment| name_of(&segment.ident))
            .collect();
        role == Role::Value
            && match &names[..] {
                [only] => {
                    is_capital(only)
                        && !["None", "Self"].contains(&&**only)
                        && !self.mentions[at].declared.contains(only)
                }
                [modules @ .., last] => is_capital(last) && super::uses::is_foreign(path, modules),
                [] => false,
            }
    }

    /// The bundle of the entry at `head`, and the positions of the constants that it lists.
    fn contents(&self, head: usize, program: &Program) -> (Contents, Vec<usize>) {
        let (linked, needed) = (self.linked, self.needed(head));
        let paths = || {
            let own = |&at: &usize| {
                self.mentions[at]
                    .paths
                    .iter()
                    .map(move |(path, role)| (path, *role, at))
            };
            needed.iter().flat_map(own)
        };
        let mentioned: FxHashSet<String> = paths().map(|(path, ..)| path_text(path)).collect();
        let is_needed = |&at: &usize| {
            let paths = &self.constants[at];
            linked.origin == Origin::Macro
                && !paths.is_empty()
                && paths
                    .iter()
                    .all(|path| mentioned.contains(&path_text(path)))
        };
        let constants: Vec<usize> = (0..self.constants.len()).filter(is_needed).collect();

        let entry_name = |&at: &usize| {
            let Entry { id, item } = &linked.entries[at];
            Some((walk::name(item)?.clone(), id.clone()))
        };
        let mut names: Vec<(Ident, String)> = needed.iter().filter_map(entry_name).collect();
        // A constant from outside gets a name like an item's, so that it is not taken for the other block's.
        let suspects = paths().filter(|(path, role, at)| self.looks_outer(path, *role, *at));
        let outer = (constants.iter().flat_map(|&at| &self.constants[at]))
            .chain(suspects.map(|(path, ..)| path));
        let mut renaming = Renaming::default();
        let mut seen: FxHashSet<String> = self.named.keys().cloned().collect();
        let mut taken: FxHashSet<String> = needed
            .iter()
            .flat_map(|&at| self.mentions[at].names())
            .collect();
        for path in outer.filter(|_| linked.origin == Origin::Macro) {
            let text = path_text(path);
            let (Some(last), true) = (path.segments.last(), seen.insert(text.clone())) else {
                continue;
            };
            let mut name = last.ident.clone();
            if path.segments.len() > 1 {
                let fresh = free_name(&name_of(&name), |name| !taken.contains(name));
                name = walk::ident(&fresh, name.span());
                taken.insert(fresh.clone());
                renaming.paths.insert(text.clone(), fresh);
            }
            let id = linked.ids.get(&text).cloned();
            names.push((name, id.unwrap_or_else(|| format!("{}/{text}", linked.id))));
        }

        let entry = |&at: &usize| {
            let Entry { id, item } = linked.entries[at].clone();
            Entry {
                id,
                item: walk::walk(undocumented(item), &mut renaming),
            }
        };
        let entries = needed.iter().map(entry).collect();
        let written = |&at: &usize| {
            let expr = syn::parse2(program.constants[at].written.clone());
            walk::walk_expr(expr.unwrap_or(syn::Expr::PLACEHOLDER), &mut renaming)
        };
        let own_name = walk::name(&linked.entries[head].item).cloned();
        let contents = Contents {
            head: own_name.unwrap_or_else(|| Ident::new("_", Span::call_site())),
            accessor: TokenStream::new(),
            names,
            outer: constants.iter().map(written).collect(),
            entries,
        };
        (contents, constants)
    }
}

impl Contents {
    /// Whether it names a constant that only Rust knows.
    fn has_outer_names(&self) -> bool {
        let named = self
            .entries
            .iter()
            .filter_map(|entry| walk::name(&entry.item));
        !self.outer.is_empty() || named.count() < self.names.len()
    }
}

fn undocumented(mut item: Item) -> Item {
    if let Item::Fn(function) = &mut item {
        function.attrs.retain(|attr| !attr.path().is_ident("doc"));
    }
    item
}
