//! Declares the tables that a block takes from the Rust around it, with as many dimensions as it uses.
//!
//! ```text
//! y[i] = GAINS[k][c] * CODES[i] as f32;   =>   const GAINS: [[_; _]; _];
//!                                              #[name = "CODES"] #[converted] const CODES_1: [f32; _];
//!                                              y[i] = GAINS[k][c] * CODES_1[i] as f32;
//! ```
//!
//! Rust converts the entries of the second, so their own type need not be known.

use quote::quote;
use rustc_hash::{FxHashMap, FxHashSet};
use syn::fold::{self, Fold};
use syn::{Expr, Item, Path, Type};

use super::walk::{self, Mentions, first_name, fold_arguments, is_capital, path_text};
use super::{Entry, Linked, free_name};
use crate::ir::Scalar;
use crate::stack::with_stack;
use crate::syntax::check::{bare, name_of, rank_of};

/// The methods that show their receiver to be a slice, and those that show their argument to be one.
const OF_SLICES: &[&str] = &[
    "len",
    "is_empty",
    "iter",
    "into_iter",
    "first",
    "last",
    "get",
    "chunks",
    "chunks_exact",
    "windows",
    "split_at",
];
const TAKING_SLICES: &[&str] = &["zip", "copy_from_slice"];

struct Table {
    path: Path,
    rank: usize,
    /// The type that Rust converts its entries to.
    cast: Option<Type>,
    name: syn::Ident,
}

struct Finder<'f> {
    /// The names of the module's items, and the rank of each parameter of those that are functions.
    items: &'f FxHashMap<String, Vec<usize>>,
    /// What the item in hand declares.
    declared: FxHashSet<String>,
    taken: FxHashSet<String>,
    tables: Vec<Table>,
    /// The tables whose length is asked for, and the constant that gives it.
    lengths: Vec<(Path, syn::Ident)>,
}

impl Linked {
    pub(super) fn declare_tables(&mut self) {
        let ranks = |Entry { item, .. }: &Entry| {
            let ranks = match item {
                Item::Fn(function) => function.sig.inputs.iter().map(rank_of).collect(),
                _ => Vec::new(),
            };
            Some((name_of(walk::name(item)?), ranks))
        };
        let items = self.entries.iter().filter_map(ranks).collect();
        let mentions: Vec<_> = self
            .entries
            .iter()
            .map(|entry| Mentions::of(&entry.item))
            .collect();
        let mut finder = Finder {
            items: &items,
            declared: FxHashSet::default(),
            taken: mentions.iter().flat_map(Mentions::names).collect(),
            tables: Vec::new(),
            lengths: Vec::new(),
        };
        for (entry, mentions) in self.entries[..self.own].iter_mut().zip(mentions) {
            finder.declared = mentions.declared;
            entry.item =
                finder.fold_item(std::mem::replace(&mut entry.item, Item::Verbatim(quote!())));
        }
        let text = |path: &Path| walk::text_of(path);
        let table = |Table {
                         path, cast, name, ..
                     }: &Table|
         -> Item {
            let same = finder.tables.iter().filter(|other| other.path == *path);
            let rank = same.map(|other| other.rank).max().unwrap_or(1);
            let (text, converted) = (text(path), cast.as_ref().map(|_| quote!(#[converted])));
            let ty = (0..rank).fold(
                cast.as_ref().map_or(quote!(_), |ty| quote!(#ty)),
                |ty, _| quote!([#ty; _]),
            );
            syn::parse_quote_spanned!(name.span()=> #[name = #text] #converted const #name: #ty = _;)
        };
        let length = |(path, name): &(Path, syn::Ident)| -> Item {
            let text = format!("{}.len()", text(path));
            syn::parse_quote_spanned!(name.span()=> #[name = #text] const #name: i64 = _;)
        };
        let declarations = finder
            .tables
            .iter()
            .map(table)
            .chain(finder.lengths.iter().map(length));
        let entry = |(at, item)| Entry {
            id: format!("{}/table {at}", self.id),
            item,
        };
        self.entries.extend(declarations.enumerate().map(entry));
    }
}

impl Finder<'_> {
    fn is_outer(&self, path: &Path) -> bool {
        let is_known = |name: String| {
            self.items.contains_key(&name)
                || self.declared.contains(&name)
                || name == "Self"
                || Scalar::from_name(&name).is_some()
        };
        path.segments
            .last()
            .is_some_and(|last| is_capital(&name_of(&last.ident)))
            && !first_name(path).is_some_and(is_known)
    }

    /// Notes that `expr` has `rank` dimensions, if it is a table or a part of one.
    fn note(&mut self, expr: &mut Expr, rank: usize, cast: Option<&Type>) {
        match expr {
            Expr::Paren(syn::ExprParen { expr, .. })
            | Expr::Group(syn::ExprGroup { expr, .. })
            | Expr::Reference(syn::ExprReference { expr, .. }) => self.note(expr, rank, cast),
            Expr::Index(index) => {
                let is_range = |index: &&Expr| matches!(bare(index), Expr::Range(_));
                let indices = match bare(&index.index) {
                    Expr::Array(list) => Vec::from_iter(&list.elems),
                    single => vec![single],
                };
                let ranges = indices.iter().copied().filter(is_range).count();
                let rank = rank.max(ranges) + indices.len() - ranges;
                with_stack(|| self.note(&mut index.expr, rank, cast))
            }
            Expr::Path(syn::ExprPath {
                qself: None, path, ..
            }) if rank > 0 && self.is_outer(path) => {
                *path = self.table(path, rank, cast).into();
            }
            _ => {}
        }
    }

    /// A constant for the length of the table at `path`. Its entries, whose type may be unknown, are not needed.
    fn length(&mut self, path: &Path, span: proc_macro2::Span) -> Expr {
        let known = self.lengths.iter().find(|(own, _)| own == path);
        let name = known.map_or_else(
            || free_name("LENGTH", |name| !self.taken.contains(name)),
            |(_, name)| name_of(name),
        );
        let ident = walk::ident(&name, span);
        if self.taken.insert(name) {
            self.lengths.push((path.clone(), ident.clone()));
        }
        syn::parse_quote_spanned!(span=> (#ident as usize))
    }

    /// The name under which the table at `path` is declared.
    fn table(&mut self, path: &Path, rank: usize, cast: Option<&Type>) -> syn::Ident {
        let Some(last) = path.segments.last().map(|last| &last.ident) else {
            return syn::parse_quote!(TABLE);
        };
        // The walk comes to the parts of an expression again, after they have been renamed.
        let is_same = |table: &&mut Table| {
            path.is_ident(&table.name) && cast.is_none()
                || path_text(&table.path) == path_text(path) && table.cast.as_ref() == cast
        };
        if let Some(table) = self.tables.iter_mut().find(is_same) {
            table.rank = table.rank.max(rank);
            return walk::ident(&name_of(&table.name), last.span());
        }
        let name = match (path.get_ident(), cast) {
            (Some(own), None) => name_of(own),
            _ => free_name(&name_of(last), |name| {
                !self.taken.contains(name) && last != name
            }),
        };
        self.taken.insert(name.clone());
        let name = walk::ident(&name, last.span());
        self.tables.push(Table {
            path: path.clone(),
            rank,
            cast: cast.cloned(),
            name: name.clone(),
        });
        name
    }
}

/// Whether Rust's `as` can give `ty`.
fn is_primitive(ty: &Type) -> bool {
    let name = walk::text_of(ty);
    name == "usize"
        || Scalar::from_name(&name)
            .is_some_and(|ty| ty.is_int() || [Scalar::F32, Scalar::F64].contains(&ty))
}

impl Fold for Finder<'_> {
    fn fold_expr(&mut self, mut expr: Expr) -> Expr {
        match &mut expr {
            Expr::Cast(cast) if is_primitive(&cast.ty) => {
                self.note(&mut cast.expr, 0, Some(&cast.ty))
            }
            Expr::Index(_) => self.note(&mut expr, 0, None),
            Expr::ForLoop(repeat) => self.note(&mut repeat.expr, 1, None),
            Expr::MethodCall(call)
                if let Expr::Path(syn::ExprPath {
                    qself: None, path, ..
                }) = bare(&call.receiver)
                    && call.method == "len"
                    && self.is_outer(path) =>
            {
                return self.length(path, call.method.span());
            }
            Expr::MethodCall(call) => {
                if OF_SLICES.iter().any(|name| call.method == name) {
                    self.note(&mut call.receiver, 1, None);
                }
                for arg in call
                    .args
                    .iter_mut()
                    .filter(|_| TAKING_SLICES.iter().any(|name| call.method == name))
                {
                    self.note(arg, 1, None);
                }
            }
            Expr::Call(call) if let Expr::Path(callee) = &*call.func => {
                let ranks = self
                    .items
                    .get(&path_text(&callee.path))
                    .into_iter()
                    .flatten();
                for (arg, rank) in call.args.iter_mut().zip(ranks) {
                    self.note(arg, *rank, None);
                }
            }
            _ => {}
        }
        with_stack(|| fold::fold_expr(self, expr))
    }

    fn fold_macro(&mut self, mut call: syn::Macro) -> syn::Macro {
        call.tokens = fold_arguments(self, call.tokens);
        call
    }
}
