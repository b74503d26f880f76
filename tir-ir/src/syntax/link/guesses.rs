//! Aliases from outside the macro, whose meaning it cannot see.
//!
//! ```text
//! type Real = f32;   tir! { fn half(x: Real) -> Real { x * 0.5 } }   =>   checked for any `Real: Float`
//! ```
//!
//! A block that names unknown types is checked under guesses at them, the most general first, until it has no
//! mistake. A guess is a bound, which makes the name a type parameter of every function, or else one type.
//! Sound because the generated code has Rust check the guess.

use syn::fold::{self, Fold};
use syn::{Ident, Item, Type};

use super::aliases::Aliases;
use super::walk::{self, Mentions, is_capital};
use super::{Entry, Linked};
use crate::ir::TypeBound;
use crate::stack::with_stack;
use crate::syntax::check::{Origin, Program, name_of};

/// What the macro takes a type from outside for.
#[derive(Clone, Copy, PartialEq)]
pub enum Guess {
    /// Any type that has this bound.
    Within(TypeBound),
    /// The number type of this name.
    Exactly(&'static str),
}

/// The most combinations of guesses that a block is checked under.
const MOST_ATTEMPTS: usize = 27;

const GUESSES: &[Guess] = {
    use Guess::*;
    &[
        Within(TypeBound::Numeric),
        Within(TypeBound::Float),
        Within(TypeBound::Integer),
        Exactly("f32"),
        Exactly("usize"),
        Exactly("f64"),
        Exactly("i32"),
        Exactly("u32"),
        Exactly("i64"),
        Exactly("u64"),
        Exactly("u8"),
        Exactly("i8"),
        Exactly("u16"),
        Exactly("i16"),
        Exactly("bool"),
    ]
};

/// Collects the plain names that stand where only a type can.
struct TypeNames(Vec<Ident>);

impl Fold for TypeNames {
    fn fold_type(&mut self, ty: Type) -> Type {
        if let Type::Path(syn::TypePath { qself: None, path }) = &ty {
            self.0.extend(path.get_ident().cloned());
        }
        with_stack(|| fold::fold_type(self, ty))
    }

    fn fold_expr(&mut self, expr: syn::Expr) -> syn::Expr {
        with_stack(|| fold::fold_expr(self, expr))
    }

    /// A generic argument may be a constant, unless it is the first of a `Buffer`.
    fn fold_path_segment(&mut self, segment: syn::PathSegment) -> syn::PathSegment {
        if let syn::PathArguments::AngleBracketed(list) = &segment.arguments
            && let Some(syn::GenericArgument::Type(elem)) = list.args.first()
            && segment.ident == "Buffer"
        {
            self.fold_type(elem.clone());
        }
        segment
    }
}

impl Linked {
    /// Checks it, under the first guesses that leave no mistake, or else those that leave fewest.
    pub(in crate::syntax) fn check(self) -> (Self, Program) {
        let program = self.check_as_guessed();
        if program.is_valid() || self.origin == Origin::File {
            return (self, program);
        }
        let names = self.unknown_types();
        let fits = |each: &usize| {
            each.checked_pow(names.len() as u32)
                .is_some_and(|all| all <= MOST_ATTEMPTS)
        };
        let each = (2..=GUESSES.len())
            .rfind(fits)
            .filter(|_| !names.is_empty())
            .unwrap_or(0);
        let mut best = (None, program);
        for attempt in 0..each.pow(names.len().max(1) as u32) {
            let guess = |(name, place): (&Ident, u32)| {
                (name.clone(), GUESSES[attempt / each.pow(place) % each])
            };
            let linked = self.guessing(names.iter().zip(0..).map(guess).collect());
            let program = linked.check_as_guessed();
            if program.errors.len() < best.1.errors.len() {
                best = (Some(linked), program);
            }
            if best.1.is_valid() {
                break;
            }
        }
        (best.0.unwrap_or(self), best.1)
    }

    pub(super) fn unknown_types(&self) -> Vec<Ident> {
        let known = |name: &Ident| {
            self.entries
                .iter()
                .any(|entry| walk::name(&entry.item) == Some(name))
        };
        let mut unknown = Vec::new();
        for Entry { item, .. } in &self.entries[..self.own] {
            let (declared, mut names) = (Mentions::of(item).declared, TypeNames(Vec::new()));
            names.fold_item(item.clone());
            for name in names.0 {
                let text = name_of(&name);
                let is_built_in = !is_capital(&text)
                    || ["Self", "Handle", "String", "Complex32", "Complex64"].contains(&&*text);
                if !(is_built_in
                    || declared.contains(&text)
                    || known(&name)
                    || unknown.contains(&name))
                {
                    unknown.push(name);
                }
            }
        }
        unknown
    }

    fn guessing(&self, guesses: Vec<(Ident, Guess)>) -> Self {
        let alias = |(name, guess): &(Ident, Guess)| match guess {
            Guess::Exactly(ty) => {
                let ty = Ident::new(ty, name.span());
                Some(syn::parse_quote!(type #name = #ty;))
            }
            Guess::Within(_) => None,
        };
        let mut aliases = Aliases::among(&guesses.iter().filter_map(alias).collect::<Vec<Item>>());
        let mut linked = Self {
            guesses,
            ..self.clone()
        };
        let entries = linked.entries.iter_mut().map(|entry| &mut entry.item);
        for item in entries.chain(&mut linked.for_rust) {
            *item = aliases.fold_item(item.clone());
        }
        linked
    }
}
