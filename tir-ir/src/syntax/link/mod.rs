//! Making one module of a block and of what it takes from others, before any of it is checked.
//!
//! ```text
//! use math::norm;  fn square…        fn square…  fn f(…) { norm(…) }
//! fn f(…) { norm(…) }           =>   #[private] fn norm(…) { square_1(…) }   #[private] fn square_1…
//! ```
//!
//! `uses` says what is wanted, and the macro or `files` fetches a `bundle` for each. A name in a
//! bundle keeps its spelling unless something else is called that. So the checker sees one flat list of
//! items, and knows nothing of modules or of aliases.

mod aliases;
mod bundle;
mod export;
mod files;
mod guesses;
mod tables;
mod uses;
mod walk;

use proc_macro2::TokenStream;
use quote::quote;
use rustc_hash::{FxHashMap, FxHashSet};
use syn::fold::Fold;
use syn::{Item, Path};

use super::check::{self, Origin, Program, name_of};
use super::diagnostic::{Diagnostic, refuse};
use super::names::numbered;
use super::outer::OuterValue;
use super::source::{Source, is_import};
use aliases::Aliases;
pub(super) use bundle::{Bundle, repeated};
use bundle::{Contents, Entry};
pub use export::Export;
pub(super) use files::Files;
pub use guesses::Guess;
use uses::{Wanted, qualified};
use walk::{Mentions, Qualifying, Renaming, is_capital, path_text, text_of};

/// The items of one `tir!` or file, before it is linked.
pub(super) struct Unit {
    uses: uses::Uses,
    items: Vec<Item>,
}

/// A block, with all that it needs.
#[derive(Clone)]
pub(super) struct Linked {
    origin: Origin,
    /// What the identities of its own items start with.
    id: String,
    /// Its own items, and then the others.
    entries: Vec<Entry>,
    own: usize,
    /// The identity behind each name that came in a bundle.
    ids: FxHashMap<String, String>,
    /// The Rust expression for each constant that only another block's Rust knows, by its text.
    values: FxHashMap<String, TokenStream>,
    /// The names that it passes on with `pub use`, and what they are called in `entries`.
    passed_on: Vec<(syn::Ident, String)>,
    /// Its own items, in names that the Rust around it knows.
    for_rust: Vec<Item>,
    /// What it takes each type from outside the macro for.
    guesses: Vec<(syn::Ident, Guess)>,
    errors: Vec<Diagnostic>,
}

impl Unit {
    pub(super) fn new(items: Vec<Item>) -> Self {
        let (uses, items) = uses::Uses::of(items);
        Self { uses, items }
    }

    /// The path of each item for which [`Unit::link`] takes a bundle.
    pub(super) fn wanted(&self) -> impl Iterator<Item = &Path> {
        self.uses.wanted.iter().map(|wanted| &wanted.path)
    }

    pub(super) fn link(self, bundles: Vec<Bundle>, id: &str, origin: Origin) -> Linked {
        let Self { uses, mut items } = self;
        let mut linked = Linked {
            origin,
            id: id.into(),
            entries: Vec::new(),
            own: items.len(),
            ids: FxHashMap::default(),
            values: FxHashMap::default(),
            passed_on: Vec::new(),
            for_rust: Vec::new(),
            guesses: Vec::new(),
            errors: uses.errors,
        };
        linked.errors.extend(duplicates(&uses.wanted, &items));
        let mut imports = Vec::new();
        for (wanted, bundle) in uses.wanted.iter().zip(bundles) {
            match (bundle, &wanted.name) {
                (Bundle::Items(contents), _) => imports.push((wanted, *contents)),
                (Bundle::Refused(reason), _) => {
                    let (reason, help) = reason.split_once('\n').unwrap_or((&reason, ""));
                    let error = refuse(&wanted.path, reason);
                    (linked.errors).push(if help.is_empty() {
                        error
                    } else {
                        error.help(help)
                    });
                }
                (Bundle::Ordinary, Some(name)) => {
                    let path = |own: &str| (own == name_of(name)).then_some(&wanted.path);
                    let qualify = |item: Item| qualified(item.clone(), &Mentions::of(&item), path);
                    items = items.into_iter().map(qualify).collect();
                }
                (Bundle::Ordinary, None) => {}
            }
        }
        if origin == Origin::Macro {
            linked.for_rust = for_rust(&items, &imports);
            linked
                .for_rust
                .extend(uses.for_rust.into_iter().map(Item::Use));
        }
        linked.merge(items, imports);
        let mut aliases = Aliases::among(linked.entries.iter().map(|entry| &entry.item));
        let write_out = |Entry { id, item }| Entry {
            id,
            item: aliases.fold_item(item),
        };
        linked.entries = linked.entries.into_iter().map(write_out).collect();
        linked.errors.extend(aliases.errors);
        if origin == Origin::Macro {
            linked.declare_tables();
        }
        linked
    }
}

/// Refuses a name that a `use` brings in, if it is taken.
fn duplicates(wanted: &[Wanted], items: &[Item]) -> Vec<Diagnostic> {
    let mut taken: FxHashSet<String> = items.iter().filter_map(walk::name).map(name_of).collect();
    let names = wanted.iter().filter_map(|wanted| wanted.name.as_ref());
    let error = |name| {
        refuse(name, format!("there is already an item called `{name}`")).help(format!(
            "give this one another name, as in `use … as other_{name};`"
        ))
    };
    names
        .filter(|name| !taken.insert(name_of(name)))
        .map(error)
        .collect()
}

/// `items` with the paths of the types and constants that they import, since Rust gets no `use` of those.
fn for_rust(items: &[Item], imports: &[(&Wanted, Contents)]) -> Vec<Item> {
    // The typed function depends on what an alias stands for, which can be written out if it names nothing.
    let plain_alias = |(wanted, contents): &(&Wanted, Contents)| match &contents.entries[..] {
        [
            Entry {
                item: Item::Type(alias),
                ..
            },
        ] if contents.outer.is_empty() => Some(Item::Type(syn::ItemType {
            ident: wanted.name.clone()?,
            ..alias.clone()
        })),
        _ => None,
    };
    let plain: Vec<Item> = imports.iter().filter_map(plain_alias).collect();
    let mut aliases = Aliases::among(items.iter().chain(&plain));
    let named =
        |(wanted, _): &(&'_ Wanted, _)| Some((name_of(wanted.name.as_ref()?), wanted.path.clone()));
    let paths: FxHashMap<String, Path> = imports.iter().filter_map(named).collect();
    let convert = |item: &Item| match aliases.fold_item(item.clone()) {
        item if paths.is_empty() => item,
        item => qualified(item.clone(), &Mentions::of(&item), |name| paths.get(name)),
    };
    items.iter().map(convert).collect()
}

/// The first of `stem`, `stem_1` and so on that is free.
fn free_name(stem: &str, is_free: impl Fn(&str) -> bool) -> String {
    let mut names = (0..).map(|suffix| numbered(stem, suffix));
    names.find(|name| is_free(name)).unwrap_or_default()
}

impl Linked {
    /// Gives every item a name of its own, and lists each once.
    fn merge(&mut self, mut items: Vec<Item>, imports: Vec<(&Wanted, Contents)>) {
        let mut others = Vec::new();
        if !imports.is_empty() {
            let mut renaming = Renaming::default();
            let (globals, mut taken) = global_names(&items, &imports);
            let mut declared: FxHashSet<String> =
                items.iter().filter_map(walk::name).map(name_of).collect();
            declared.extend(globals.values().cloned());
            for (wanted, contents) in imports {
                let head = contents
                    .head_id()
                    .and_then(|id| globals.get(id))
                    .cloned()
                    .unwrap_or_default();
                match &wanted.name {
                    Some(name) => renaming.names.insert(name_of(name), head.clone()),
                    None => renaming.paths.insert(path_text(&wanted.path), head.clone()),
                };
                let passed_on = wanted.name.clone().filter(|_| wanted.is_public);
                self.passed_on.extend(passed_on.map(|name| (name, head)));
                for entry in self.adopt(&wanted.path, contents, &globals, &declared, &mut taken) {
                    if !others.iter().any(|other: &Entry| other.id == entry.id) {
                        others.push(entry);
                    }
                }
            }
            renaming.functions = renaming
                .names
                .keys()
                .filter(|name| !is_capital(name))
                .cloned()
                .collect();
            items = items
                .into_iter()
                .map(|item| walk::walk(item, &mut renaming))
                .collect();
            self.ids = globals.into_iter().map(|(id, name)| (name, id)).collect();
        }
        let own = items.into_iter().enumerate();
        let own = own.map(|(at, item)| Entry {
            id: format!("{}/{at}", self.id),
            item,
        });
        self.entries = own.chain(others).collect();
    }

    /// The entries of the bundle at `path`, under the `globals` for their identities.
    fn adopt(
        &mut self,
        path: &Path,
        contents: Contents,
        globals: &FxHashMap<String, String>,
        declared: &FxHashSet<String>,
        taken: &mut FxHashSet<String>,
    ) -> Vec<Entry> {
        let global =
            |(name, id): &(syn::Ident, String)| Some((name_of(name), globals.get(id)?.clone()));
        let names: FxHashMap<String, String> = contents.names.iter().filter_map(global).collect();
        let functions = contents
            .entries
            .iter()
            .filter(|entry| matches!(entry.item, Item::Fn(_)));
        let functions: FxHashSet<_> = functions
            .filter_map(|entry| walk::name(&entry.item))
            .map(name_of)
            .collect();
        let renaming = || Renaming {
            names: names.clone(),
            functions: functions.clone(),
            ..Renaming::default()
        };
        let accessor = &contents.accessor;
        for (at, constant) in contents.outer.into_iter().enumerate() {
            let text = text_of(walk::walk_expr(constant, &mut renaming()));
            self.values
                .entry(text)
                .or_insert_with(|| quote!(#path #accessor (#at)));
        }
        let adopt = |Entry { id, item }| {
            let (mentions, mut renaming) = (Mentions::of(&item), renaming());
            let is_new = |name: &str| declared.contains(name) && !names.contains_key(name);
            // One of its variables must not hide an item that has just been given that name.
            for local in mentions.declared.iter().filter(|local| is_new(local)) {
                if names.values().any(|global| global == local) {
                    let fresh = free_name(local, |name| !taken.contains(name));
                    taken.insert(fresh.clone());
                    renaming.names.insert(local.clone(), fresh);
                }
            }
            // Nor may an item hide a function of the language from it.
            let built_in = |name: &str, own: &Path| {
                let is_hidden =
                    is_new(name) && !is_capital(name) && !mentions.declared.contains(name);
                own.segments
                    .first()
                    .filter(|_| is_hidden && own.segments.len() == 1)
                    .map(|own| {
                        let own = &own.ident;
                        syn::parse_quote!(tir::#own)
                    })
            };
            let old_name = walk::name(&item).map(name_of).unwrap_or_default();
            let item = walk::walk(walk::walk(item, &mut Qualifying(built_in)), &mut renaming);
            Entry {
                id,
                item: self.as_import(item, &old_name),
            }
        };
        contents.entries.into_iter().map(adopt).collect()
    }

    /// `item` as no entry point. A constant that a file leaves open is still bound by its `old_name`.
    fn as_import(&self, mut item: Item, old_name: &str) -> Item {
        let is_name = |attr: &syn::Attribute| attr.path().is_ident("name");
        match &mut item {
            Item::Fn(function) => {
                (function.attrs).retain(|attr| !is_name(attr) && !attr.path().is_ident("private"));
                function.attrs.push(syn::parse_quote!(#[private]));
            }
            Item::Const(constant) if self.origin == Origin::Macro => {
                constant.attrs.retain(|attr| !is_name(attr))
            }
            Item::Const(constant) if is_import(constant) && !constant.attrs.iter().any(is_name) => {
                constant.attrs.push(syn::parse_quote!(#[name = #old_name]))
            }
            _ => {}
        }
        item
    }

    /// Its own functions come first in the program's signatures.
    fn check_as_guessed(&self) -> Program {
        let mut source = Source::new(self.entries.iter().map(|entry| entry.item.clone()));
        source.errors.splice(..0, self.errors.iter().cloned());
        source.guesses.clone_from(&self.guesses);
        let mut program = check::check(&source, self.origin);
        for outer in program
            .constants
            .iter_mut()
            .filter(|_| self.origin == Origin::Macro)
        {
            let names = outer
                .paths()
                .into_iter()
                .filter_map(|path| path.get_ident().map(name_of));
            let is_generic = matches!(outer.value, OuterValue::Generic(_));
            let Some(name) = names
                .into_iter()
                .find(|name| self.ids.contains_key(name) && !is_generic)
            else {
                continue;
            };
            let value = self.values.get(&text_of(&outer.written));
            outer.value =
                OuterValue::Imported(value.cloned().unwrap_or(quote!(::core::unreachable!())));
            if value.is_none() {
                let error = refuse(
                    &outer.written,
                    format!("the value of `{name}` is not known outside this module"),
                );
                (program.errors).push(error.help("declare the constant inside `tir!`"));
            }
        }
        program
    }

    /// Its own items, as Rust is to see them.
    pub(super) fn for_rust(&self) -> Source {
        Source {
            guesses: self.guesses.clone(),
            ..Source::new(self.for_rust.iter().cloned())
        }
    }
}

impl Contents {
    fn head_id(&self) -> Option<&String> {
        let head = self.names.iter().find(|(name, _)| *name == self.head);
        head.map(|(_, id)| id)
    }
}

/// A name for each identity in the bundles, and every name that is then in use.
fn global_names(
    items: &[Item],
    imports: &[(&Wanted, Contents)],
) -> (FxHashMap<String, String>, FxHashSet<String>) {
    let names_in = |item: &Item| Vec::from_iter(Mentions::of(item).names());
    // These must not come to mean an item of a bundle: the block's names, and a bundle's other names.
    let mut reserved: FxHashSet<String> = items.iter().flat_map(names_in).collect();
    let mut taken = FxHashSet::default();
    let mut globals = FxHashMap::default();
    for (wanted, contents) in imports {
        let listed: FxHashSet<String> = contents
            .names
            .iter()
            .map(|(name, _)| name_of(name))
            .collect();
        let all = contents
            .entries
            .iter()
            .flat_map(|entry| names_in(&entry.item));
        reserved.extend(all.filter(|name| !listed.contains(name)));
        taken.extend(listed);
        if let (Some(name), Some(id)) = (&wanted.name, contents.head_id()) {
            reserved.insert(name_of(name));
            globals.entry(id.clone()).or_insert(name_of(name));
        }
    }
    for (name, id) in imports.iter().flat_map(|(_, contents)| &contents.names) {
        if !globals.contains_key(id) {
            let own = name_of(name);
            let global = free_name(&own, |name| {
                !reserved.contains(name) && (name == own || !taken.contains(name))
            });
            reserved.insert(global.clone());
            globals.insert(id.clone(), global);
        }
    }
    taken.extend(reserved);
    (globals, taken)
}

impl super::outer::Outer {
    /// The paths of the constants that it is made from.
    fn paths(&self) -> Vec<Path> {
        let mut mentions = Mentions::default();
        if let Ok(expr) = syn::parse2(self.written.clone()) {
            walk::walk_expr(expr, &mut mentions);
        }
        let values = mentions
            .paths
            .into_iter()
            .filter(|(_, role)| *role == walk::Role::Value);
        values.map(|(path, _)| path).collect()
    }
}
