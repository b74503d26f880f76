//! Finding and changing the names that an item takes from its module.
//!
//! A name is the first segment of a path, or what a pattern, a generic or an item declares. The names
//! of fields, methods and attributes are none. Changing every one of a name to a fresh one keeps the
//! meaning of an item, whatever shadows what.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use rustc_hash::{FxHashMap, FxHashSet};
use syn::fold::{self, Fold};
use syn::{Expr, Ident, Item, Pat, Path, Type};

use crate::stack::with_stack;
use crate::syntax::check::name_of;
use crate::syntax::tokens::regrouped;

/// Where a path stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Value,
    Callee,
    /// In a type, a trait bound, or before the braces of a struct.
    Type,
}

pub(super) trait Visitor {
    fn path(&mut self, path: &mut Path, role: Role);

    /// A name that the item declares, as its own or inside itself.
    fn declared(&mut self, _name: &mut Ident) {}
}

pub(super) fn walk(item: Item, visitor: &mut impl Visitor) -> Item {
    Walk::new(visitor).fold_item(item)
}

pub(super) fn walk_expr(expr: Expr, visitor: &mut impl Visitor) -> Expr {
    Walk::new(visitor).fold_expr(expr)
}

/// The name of an item that has one.
pub(super) fn name(item: &Item) -> Option<&Ident> {
    match item {
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Const(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        _ => None,
    }
}

pub(super) fn first_name(path: &Path) -> Option<String> {
    let first = path
        .segments
        .first()
        .filter(|_| path.leading_colon.is_none());
    first.map(|first| name_of(&first.ident))
}

pub(super) fn is_capital(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
}

/// What tells one piece of syntax from another, wherever it is written.
pub(super) fn text_of(tokens: impl ToTokens) -> String {
    tokens
        .into_token_stream()
        .to_string()
        .split_whitespace()
        .collect()
}

/// The names in an item.
#[derive(Default)]
pub(super) struct Mentions {
    /// Without their generic arguments.
    pub paths: Vec<(Path, Role)>,
    pub declared: FxHashSet<String>,
}

impl Mentions {
    pub(super) fn of(item: &Item) -> Self {
        let mut mentions = Self::default();
        walk(item.clone(), &mut mentions);
        mentions
    }

    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        let used = self.paths.iter().filter_map(|(path, _)| first_name(path));
        used.chain(self.declared.iter().cloned())
    }
}

impl Visitor for Mentions {
    fn path(&mut self, path: &mut Path, role: Role) {
        let segments = path
            .segments
            .iter()
            .map(|segment| syn::PathSegment::from(segment.ident.clone()));
        self.paths.push((
            Path {
                leading_colon: path.leading_colon,
                segments: segments.collect(),
            },
            role,
        ));
    }

    fn declared(&mut self, name: &mut Ident) {
        self.declared.insert(name_of(name));
    }
}

/// Gives names new ones, and whole paths a name.
#[derive(Default)]
pub(super) struct Renaming {
    pub names: FxHashMap<String, String>,
    /// Those of `names` that are functions, whose name a module before `::` may share.
    pub functions: FxHashSet<String>,
    /// By [`path_text`].
    pub paths: FxHashMap<String, String>,
}

/// The names along `path`, without its generic arguments.
pub(super) fn path_text(path: &Path) -> String {
    let names = path.segments.iter().map(|segment| name_of(&segment.ident));
    names.collect::<Vec<_>>().join("::")
}

pub(super) fn ident(name: &str, span: proc_macro2::Span) -> Ident {
    match crate::syntax::is_identifier(name) {
        true => Ident::new(name, span),
        false => Ident::new_raw(name, span),
    }
}

impl Visitor for Renaming {
    fn path(&mut self, path: &mut Path, _: Role) {
        if let Some(name) = self.paths.get(&path_text(path))
            && let Some(mut last) = path.segments.last().cloned()
        {
            last.ident = ident(name, last.ident.span());
            *path = last.into();
        } else if let Some(first) = first_name(path)
            && (path.segments.len() == 1 || !self.functions.contains(&first))
        {
            self.declared(&mut path.segments[0].ident);
        }
    }

    fn declared(&mut self, name: &mut Ident) {
        if let Some(new) = self.names.get(&name_of(name)) {
            *name = ident(new, name.span());
        }
    }
}

/// Puts a whole path in place of the first name of others.
pub(super) struct Qualifying<F>(pub F);

impl<F: FnMut(&str, &Path) -> Option<Path>> Visitor for Qualifying<F> {
    fn path(&mut self, path: &mut Path, _: Role) {
        if let Some(start) = first_name(path).and_then(|first| (self.0)(&first, path)) {
            *path = joined(start, path);
        }
    }
}

/// `path` with `start` for its first name, which keeps its generic arguments and its place in the source.
pub(super) fn joined(mut start: Path, path: &Path) -> Path {
    let mut rest = path.segments.iter().cloned();
    if let (Some(last), Some(first)) = (start.segments.last_mut(), rest.next()) {
        if !first.arguments.is_none() {
            last.arguments = first.arguments;
        }
        let span = |own: &Ident| own.span().located_at(first.ident.span());
        (start.segments.iter_mut())
            .for_each(|segment| segment.ident.set_span(span(&segment.ident)));
    }
    start.segments.extend(rest);
    start
}

struct Walk<'v, V> {
    visitor: &'v mut V,
    /// Whether the pattern in hand may fail to match, so that a name in capitals is a constant.
    is_refutable: bool,
}

impl<'v, V: Visitor> Walk<'v, V> {
    fn new(visitor: &'v mut V) -> Self {
        Self {
            visitor,
            is_refutable: false,
        }
    }

    fn visit(&mut self, path: Path, role: Role) -> Path {
        let mut path = fold::fold_path(self, path);
        self.visitor.path(&mut path, role);
        path
    }

    fn value(&mut self, mut expr: syn::ExprPath, role: Role) -> syn::ExprPath {
        match expr.qself {
            Some(qself) => expr.qself = Some(self.fold_qself(qself)),
            None => expr.path = self.visit(expr.path, role),
        }
        expr
    }
}

impl<V: Visitor> Fold for Walk<'_, V> {
    fn fold_path(&mut self, path: Path) -> Path {
        self.visit(path, Role::Type)
    }

    fn fold_expr_path(&mut self, expr: syn::ExprPath) -> syn::ExprPath {
        self.value(expr, Role::Value)
    }

    fn fold_expr(&mut self, expr: Expr) -> Expr {
        let is_refutable = std::mem::take(&mut self.is_refutable);
        let expr = with_stack(|| match expr {
            Expr::Call(mut call) => {
                *call.func = match *call.func {
                    Expr::Path(callee) => self.value(callee, Role::Callee).into(),
                    other => self.fold_expr(other),
                };
                call.args = call
                    .args
                    .into_iter()
                    .map(|arg| self.fold_expr(arg))
                    .collect();
                call.into()
            }
            Expr::Let(mut test) => {
                self.is_refutable = true;
                *test.pat = self.fold_pat(*test.pat);
                *test.expr = self.fold_expr(*test.expr);
                test.into()
            }
            other => fold::fold_expr(self, other),
        });
        self.is_refutable = is_refutable;
        expr
    }

    fn fold_type(&mut self, ty: Type) -> Type {
        with_stack(|| fold::fold_type(self, ty))
    }

    fn fold_arm(&mut self, arm: syn::Arm) -> syn::Arm {
        self.is_refutable = true;
        fold::fold_arm(self, arm)
    }

    fn fold_pat(&mut self, pattern: Pat) -> Pat {
        let mut binding = match pattern {
            Pat::Ident(binding) => fold::fold_pat_ident(self, binding),
            other => return fold::fold_pat(self, other),
        };
        if !(self.is_refutable && is_capital(&name_of(&binding.ident))) {
            self.visitor.declared(&mut binding.ident);
            return binding.into();
        }
        let path = self.visit(binding.ident.clone().into(), Role::Value);
        match path.get_ident().cloned() {
            Some(ident) => syn::PatIdent { ident, ..binding }.into(),
            None => Pat::Path(syn::parse_quote!(#path)),
        }
    }

    fn fold_field_value(&mut self, field: syn::FieldValue) -> syn::FieldValue {
        let mut field = fold::fold_field_value(self, field);
        if field.colon_token.is_none() && text_of(&field.member) != text_of(&field.expr) {
            field.colon_token = Some(Default::default());
        }
        field
    }

    fn fold_field_pat(&mut self, field: syn::FieldPat) -> syn::FieldPat {
        let mut field = fold::fold_field_pat(self, field);
        if matches!((&field.member, &*field.pat), (syn::Member::Named(name), Pat::Ident(own)) if *name != own.ident)
        {
            field.colon_token.get_or_insert_default();
        }
        field
    }

    fn fold_generic_param(&mut self, mut param: syn::GenericParam) -> syn::GenericParam {
        match &mut param {
            syn::GenericParam::Type(param) => self.visitor.declared(&mut param.ident),
            syn::GenericParam::Const(param) => self.visitor.declared(&mut param.ident),
            syn::GenericParam::Lifetime(_) => {}
        }
        fold::fold_generic_param(self, param)
    }

    fn fold_item(&mut self, mut item: Item) -> Item {
        match &mut item {
            Item::Fn(item) => self.visitor.declared(&mut item.sig.ident),
            Item::Const(item) => self.visitor.declared(&mut item.ident),
            Item::Struct(item) => self.visitor.declared(&mut item.ident),
            Item::Type(item) => self.visitor.declared(&mut item.ident),
            _ => {}
        }
        fold::fold_item(self, item)
    }

    fn fold_visibility(&mut self, visibility: syn::Visibility) -> syn::Visibility {
        visibility
    }

    fn fold_macro(&mut self, mut call: syn::Macro) -> syn::Macro {
        call.tokens = fold_arguments(self, call.tokens);
        call
    }

    fn fold_attribute(&mut self, attribute: syn::Attribute) -> syn::Attribute {
        fold_attribute(self, attribute)
    }
}

/// Folds the expressions of an attribute that has any.
pub(super) fn fold_attribute(
    folder: &mut impl Fold,
    mut attribute: syn::Attribute,
) -> syn::Attribute {
    if let syn::Meta::List(list) = &mut attribute.meta
        && ["strides", "offset", "sizes"]
            .iter()
            .any(|name| list.path.is_ident(name))
    {
        list.tokens = fold_arguments(folder, std::mem::take(&mut list.tokens));
    }
    attribute
}

/// Folds the arguments of a macro: as expressions if they are, and otherwise name by name.
pub(super) fn fold_arguments(folder: &mut impl Fold, tokens: TokenStream) -> TokenStream {
    match syn::parse2(quote!([#tokens])).map(|list| folder.fold_expr(list)) {
        Ok(Expr::Array(list)) => return list.elems.into_token_stream(),
        Ok(Expr::Repeat(syn::ExprRepeat {
            expr,
            semi_token,
            len,
            ..
        })) => {
            return quote!(#expr #semi_token #len);
        }
        _ => {}
    }
    let (mut folded, mut starts_path) = (TokenStream::new(), true);
    for token in tokens {
        match &token {
            TokenTree::Ident(name) if starts_path && let Ok(name) = syn::parse2(quote!(#name)) => {
                folder.fold_expr(name).to_tokens(&mut folded)
            }
            TokenTree::Group(group) => {
                folded.extend([regrouped(group, |inner| fold_arguments(folder, inner))]);
            }
            other => folded.extend([other.clone()]),
        }
        starts_path = !matches!(token, TokenTree::Punct(punct) if ".:".contains(punct.as_char()));
    }
    folded
}
