//! Type aliases, which are written out before anything is checked.
//!
//! ```text
//! type Row<const N: usize> = [f32; N];   fn f(x: &Row<4>)   =>   fn f(x: &[f32; 4])
//! ```

use std::rc::Rc;

use rustc_hash::FxHashMap;
use syn::fold::{self, Fold};
use syn::{Expr, GenericArgument, GenericParam, Item, ItemType, Path, PathArguments, Type};

use super::walk::{first_name, fold_arguments, fold_attribute, joined};
use crate::stack::with_stack;
use crate::syntax::check::name_of;
use crate::syntax::diagnostic::{Checked, Diagnostic, advise};
use crate::{error, limits};

/// The most aliases that writing out one of them may go through.
const MOST_STEPS: usize = limits::NESTING;

#[derive(Clone)]
enum Meaning {
    Alias(Rc<ItemType>),
    /// What a parameter of the alias in hand is given.
    Argument(Rc<GenericArgument>),
    /// A generic parameter, which hides any alias.
    Generic,
}

#[derive(Default)]
pub(super) struct Aliases {
    scope: FxHashMap<String, Meaning>,
    /// The aliases that are being written out.
    open: Vec<String>,
    steps: usize,
    pub errors: Vec<Diagnostic>,
}

impl Aliases {
    pub(super) fn among<'i>(items: impl IntoIterator<Item = &'i Item>) -> Self {
        let mut aliases = Self::default();
        items.into_iter().for_each(|item| aliases.declare(item));
        aliases
    }

    fn declare(&mut self, item: &Item) {
        if let Item::Type(alias) = item {
            let meaning = Meaning::Alias(alias.clone().into());
            self.scope.insert(name_of(&alias.ident), meaning);
        }
    }

    fn scoped<T>(&mut self, fold: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let result = fold(self);
        self.scope = outer;
        result
    }

    /// What the first name of `path` stands for, if that is to be written out.
    fn meaning(&mut self, path: &Path) -> Option<GenericArgument> {
        match self.scope.get(&first_name(path)?)?.clone() {
            Meaning::Generic => None,
            Meaning::Argument(argument) => Some((*argument).clone()),
            Meaning::Alias(alias) => {
                let ty = self.written_out(&alias, &path.segments[0]);
                ty.map_err(|error| self.errors.push(error))
                    .ok()
                    .map(GenericArgument::Type)
            }
        }
    }

    fn written_out(&mut self, alias: &ItemType, used: &syn::PathSegment) -> Checked<Type> {
        let name = name_of(&alias.ident);
        self.steps = if self.open.is_empty() {
            0
        } else {
            self.steps + 1
        };
        if self.open.contains(&name) {
            return advise(
                &alias.ident,
                format!("the type `{name}` is defined by itself"),
                "write the type that it stands for",
            );
        }
        if self.steps > MOST_STEPS {
            let error = error!(
                Limit,
                "this type goes through more than the limit of {MOST_STEPS} aliases"
            );
            return Err(Diagnostic::new(&alias.ident, error));
        }
        let stated = match &used.arguments {
            PathArguments::AngleBracketed(list) => list.args.iter().cloned().collect(),
            _ => Vec::new(),
        };
        let mut stated = stated
            .into_iter()
            .filter(|arg| !matches!(arg, GenericArgument::Lifetime(_)));
        self.open.push(name.clone());
        let ty = self.scoped(|this| {
            (this.scope).retain(|_, meaning| matches!(meaning, Meaning::Alias(_)));
            for param in &alias.generics.params {
                let (own, default) = match param {
                    GenericParam::Type(param) => (
                        &param.ident,
                        param.default.clone().map(GenericArgument::Type),
                    ),
                    GenericParam::Const(param) => (
                        &param.ident,
                        param.default.clone().map(GenericArgument::Const),
                    ),
                    GenericParam::Lifetime(_) => continue,
                };
                let argument = stated
                    .next()
                    .or_else(|| Some(this.fold_generic_argument(default?)));
                let inferred = || syn::parse_quote_spanned!(used.ident.span()=> _);
                let argument = Meaning::Argument(argument.unwrap_or_else(inferred).into());
                this.scope.insert(name_of(own), argument);
            }
            this.fold_type((*alias.ty).clone())
        });
        self.open.pop();
        match stated.next() {
            Some(extra) => advise(
                extra,
                format!("`{name}` has no generic parameter for this"),
                "remove it",
            ),
            None => Ok(ty),
        }
    }
}

/// The path of a type, in the form that an expression needs.
fn for_expression(mut path: Path) -> Path {
    for segment in &mut path.segments {
        if let PathArguments::AngleBracketed(list) = &mut segment.arguments {
            list.colon2_token.get_or_insert_default();
        }
    }
    path
}

impl Fold for Aliases {
    fn fold_type(&mut self, ty: Type) -> Type {
        with_stack(|| match ty {
            Type::Path(syn::TypePath { qself: None, path }) if path.segments.len() == 1 => {
                let path = fold::fold_path(self, path);
                match self.meaning(&path) {
                    Some(GenericArgument::Type(ty)) => ty,
                    _ => syn::TypePath { qself: None, path }.into(),
                }
            }
            other => fold::fold_type(self, other),
        })
    }

    fn fold_generic_argument(&mut self, argument: GenericArgument) -> GenericArgument {
        match &argument {
            // A constant's name is read as a type's.
            GenericArgument::Type(Type::Path(syn::TypePath { qself: None, path }))
                if let Some(Meaning::Argument(given)) = path
                    .get_ident()
                    .and_then(|name| self.scope.get(&name_of(name))) =>
            {
                (**given).clone()
            }
            _ => fold::fold_generic_argument(self, argument),
        }
    }

    /// One that names a struct, or something of a type's.
    fn fold_path(&mut self, path: Path) -> Path {
        let mut path = fold::fold_path(self, path);
        if let Some(GenericArgument::Type(Type::Path(ty))) = self.meaning(&path) {
            path.segments[0].arguments = PathArguments::None;
            return joined(for_expression(ty.path), &path);
        }
        path
    }

    fn fold_expr(&mut self, expr: Expr) -> Expr {
        with_stack(|| match &expr {
            Expr::Path(syn::ExprPath {
                qself: None, path, ..
            }) => match (self.meaning(path), path.segments.get(1)) {
                (Some(GenericArgument::Const(value)), None) => value,
                (Some(GenericArgument::Type(ty)), Some(member)) if !matches!(ty, Type::Path(_)) => {
                    syn::parse_quote_spanned!(member.ident.span()=> <#ty>::#member)
                }
                _ => fold::fold_expr(self, expr),
            },
            _ => fold::fold_expr(self, expr),
        })
    }

    fn fold_generics(&mut self, generics: syn::Generics) -> syn::Generics {
        let types = generics.type_params().map(|param| &param.ident);
        let names = types.chain(generics.const_params().map(|param| &param.ident));
        self.scope
            .extend(names.map(|name| (name_of(name), Meaning::Generic)));
        fold::fold_generics(self, generics)
    }

    fn fold_item(&mut self, item: Item) -> Item {
        self.scoped(|this| fold::fold_item(this, item))
    }

    fn fold_impl_item(&mut self, item: syn::ImplItem) -> syn::ImplItem {
        self.scoped(|this| fold::fold_impl_item(this, item))
    }

    fn fold_block(&mut self, mut block: syn::Block) -> syn::Block {
        let is_alias = |stmt: &mut syn::Stmt| matches!(stmt, syn::Stmt::Item(Item::Type(_)));
        let local: Vec<_> = block.stmts.extract_if(.., is_alias).collect();
        if local.is_empty() {
            return fold::fold_block(self, block);
        }
        self.scoped(|this| {
            for stmt in &local {
                match stmt {
                    syn::Stmt::Item(item) if !crate::syntax::source::is_item_disabled(item) => {
                        this.declare(item)
                    }
                    _ => {}
                }
            }
            fold::fold_block(this, block)
        })
    }

    fn fold_visibility(&mut self, visibility: syn::Visibility) -> syn::Visibility {
        visibility
    }

    fn fold_macro(&mut self, mut call: syn::Macro) -> syn::Macro {
        if self
            .scope
            .values()
            .any(|meaning| !matches!(meaning, Meaning::Generic))
        {
            call.tokens = fold_arguments(self, call.tokens);
        }
        call
    }

    fn fold_attribute(&mut self, attribute: syn::Attribute) -> syn::Attribute {
        fold_attribute(self, attribute)
    }
}
