//! From text to the items of a module, as `syn` trees.

use std::rc::Rc;

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Ident, Item, Token};

use super::diagnostic::{Checked, Diagnostic, refuse};
use super::link::{Bundle, Guess, repeated};
use crate::ir::TypeBound;
use crate::{error, limits};

/// The items of a `tir!` body or a `.tir` file.
#[derive(Default)]
pub struct Source {
    /// Its functions, in order.
    pub functions: Vec<Function>,
    /// Its constants that have a value.
    pub constants: Vec<syn::ItemConst>,
    /// Its structs.
    pub structs: Vec<Rc<syn::ItemStruct>>,
    /// Its `impl` blocks.
    pub impls: Vec<syn::ItemImpl>,
    /// Its type aliases.
    pub aliases: Vec<syn::ItemType>,
    /// The types that it takes from the Rust around it, and what it takes them for.
    pub guesses: Vec<(Ident, Guess)>,
    /// The `use`s that Rust gets.
    pub uses: Vec<syn::ItemUse>,
    /// Its constants that take their value from the surrounding Rust module.
    pub(super) imports: Vec<syn::ItemConst>,
    pub(super) errors: Vec<Diagnostic>,
}

/// A function as it is written.
pub struct Function {
    /// Its attributes, doc comments included.
    pub attrs: Vec<Attribute>,
    /// Who in Rust may call it.
    pub vis: syn::Visibility,
    /// Its name, generics, parameters and result.
    pub sig: syn::Signature,
    /// A body that does not parse leaves the rest usable.
    pub(super) body: Checked<syn::Block>,
}

/// What the macro is given.
pub(super) struct Input {
    /// `const NAME: type;` has the value `_`, and a body that does not parse is one verbatim item.
    pub items: Vec<Item>,
    /// A bundle for each item that it wants of other blocks, once they have been fetched.
    pub bundles: Option<Vec<Bundle>>,
}

/// The most operators, keywords and brackets along one path into an expression. An ordinary level
/// of an expression has a few of them.
const SYNTAX_DEPTH: usize = 8 * limits::EXPRESSION_DEPTH;

/// What `syn` may need of the stack for each of them, when built without optimisation.
const STACK_PER_LEVEL: usize = 48 << 10;

pub(super) fn lex(text: &str) -> Checked<TokenStream> {
    text.parse().map_err(|cause: proc_macro2::LexError| {
        let error = error!(Syntax, "this is not made of Rust's tokens");
        let help = match text.contains('\r') && !text.contains('\n') {
            true => "its lines end in a carriage return alone; save it with LF or CRLF line ends",
            false => {
                "look for a bracket, quote or comment that is not closed, or a stray character"
            }
        };
        Diagnostic::at_span(cause.span(), error.with_help(help))
    })
}

/// Parses `tokens` and hands the items to `then`, on a stack that is large enough for their depth.
pub(super) fn read<R>(tokens: TokenStream, then: impl FnOnce(Input) -> R) -> Checked<R> {
    with_room_for(tokens, |tokens| Ok(then(syn::parse2(tokens)?)))
}

/// Runs `parse` on a stack that is large enough for the depth of `tokens`.
pub(super) fn with_room_for<R>(
    tokens: TokenStream,
    parse: impl FnOnce(TokenStream) -> Checked<R>,
) -> Checked<R> {
    let stack = (depth(tokens.clone(), 0)? + 16) * STACK_PER_LEVEL;
    stacker::maybe_grow(stack, stack, || parse(tokens))
}

/// A bound on how deeply `syn` recurses over `tokens`, which lie within `nesting` brackets.
fn depth(tokens: TokenStream, nesting: usize) -> Checked<usize> {
    let (mut deepest, mut run, mut previous) = (0, Run::default(), None);
    for token in tokens {
        if run.ends_before(&token, previous.as_ref()) {
            run = Run::default();
        }
        match &token {
            TokenTree::Group(group) if nesting == limits::NESTING => {
                let error = error!(
                    Limit,
                    "brackets are nested more deeply than the limit of {nesting}"
                );
                return Err(Diagnostic::at_span(group.span_open(), error));
            }
            TokenTree::Group(group) => {
                let inner = crate::stack::with_stack(|| depth(group.stream(), nesting + 1))?;
                let is_attribute =
                    matches!(&previous, Some(TokenTree::Punct(hash)) if hash.as_char() == '#');
                run.operators += usize::from(!is_attribute);
                run.inner = run.inner.max(inner + usize::from(is_attribute));
            }
            TokenTree::Punct(punct) => run.operator(punct.as_char(), previous.as_ref()),
            // Besides keywords this counts names, but only those that follow no operator.
            TokenTree::Ident(_) => {
                run.operators += usize::from(!matches!(previous, Some(TokenTree::Punct(_))))
            }
            TokenTree::Literal(_) => {}
        }
        deepest = deepest.max(run.operators + run.inner);
        if deepest > SYNTAX_DEPTH {
            let limit = limits::EXPRESSION_DEPTH;
            let error = error!(Limit, "this expression is deeper than the limit of {limit}");
            return Err(Diagnostic::at_span(
                token.span(),
                error.with_help("split it up with `let`, or use a loop"),
            ));
        }
        previous = Some(token);
    }
    Ok(deepest)
}

/// Tokens within one pair of brackets that may all be part of one expression or type.
#[derive(Default)]
struct Run {
    operators: usize,
    /// The depth of the deepest brackets among them.
    inner: usize,
    open_angles: usize,
    has_bar: bool,
}

impl Run {
    fn operator(&mut self, symbol: char, previous: Option<&TokenTree>) {
        self.operators += usize::from(symbol != '#');
        match symbol {
            '<' => self.open_angles += 1,
            '>' if !is_joint(previous, '-') => {
                self.open_angles = self.open_angles.saturating_sub(1)
            }
            '|' => self.has_bar = true,
            _ => {}
        }
    }

    fn ends_before(&self, token: &TokenTree, previous: Option<&TokenTree>) -> bool {
        let after = |delimiter| matches!(previous, Some(TokenTree::Group(group)) if group.delimiter() == delimiter);
        match token {
            TokenTree::Punct(punct) => match punct.as_char() {
                ';' => true,
                // Generic arguments and the parameters of closures have commas but no brackets.
                ',' => self.open_angles == 0 && !self.has_bar,
                '>' => is_joint(previous, '='),
                '#' | '\'' => after(Delimiter::Brace),
                _ => false,
            },
            TokenTree::Ident(word) => {
                after(Delimiter::Brace) && !["as", "else", "in"].iter().any(|other| word == other)
            }
            _ => false,
        }
    }
}

fn is_joint(token: Option<&TokenTree>, symbol: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == symbol && punct.spacing() == Spacing::Joint)
}

/// Whether the attributes remove what they are on. The macro has resolved every other `cfg`.
pub(super) fn is_disabled(attrs: &[Attribute]) -> bool {
    let is_false = |attr: &Attribute| {
        attr.parse_args::<syn::LitBool>()
            .is_ok_and(|flag| !flag.value)
    };
    attrs
        .iter()
        .any(|attr| attr.path().is_ident("cfg") && is_false(attr))
}

pub(super) fn is_item_disabled(item: &Item) -> bool {
    is_disabled(match item {
        Item::Const(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Type(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    })
}

/// Whether the constant has no value, and takes one from the Rust around it or from its user.
pub(super) fn is_import(constant: &syn::ItemConst) -> bool {
    matches!(*constant.expr, syn::Expr::Infer(_))
}

/// The items, or `@{ items }` and then the bundles.
impl Parse for Input {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let items = |input: ParseStream| {
            input.call(Attribute::parse_inner)?;
            let mut items = repeated(input, item)?;
            items.retain(|item| !is_item_disabled(item));
            syn::Result::Ok(items)
        };
        if !(input.peek(Token![@]) && input.peek2(syn::token::Brace)) {
            return items(input).map(|items| Self {
                items,
                bundles: None,
            });
        }
        input.parse::<Token![@]>()?;
        let own;
        syn::braced!(own in input);
        Ok(Self {
            items: items(&own)?,
            bundles: Some(repeated(input, Bundle::parse)?),
        })
    }
}

fn item(input: ParseStream) -> syn::Result<Item> {
    let ahead = input.fork();
    let (attrs, vis) = (ahead.call(Attribute::parse_outer)?, ahead.parse()?);
    let item = if ahead.peek(Token![fn]) {
        let (sig, body) = (ahead.parse()?, ahead.parse::<TokenTree>()?);
        let unparsed = |_| syn::Block {
            brace_token: Default::default(),
            stmts: vec![syn::Stmt::Item(Item::Verbatim(body.clone().into()))],
        };
        let block = syn::parse2(body.clone().into())
            .unwrap_or_else(unparsed)
            .into();
        Item::Fn(syn::ItemFn {
            attrs,
            vis,
            sig,
            block,
        })
    } else if let Ok((ident, ty)) = declaration(&ahead) {
        syn::parse_quote_spanned!(ident.span()=> #(#attrs)* #vis const #ident: #ty = _;)
    } else {
        return Ok(match input.parse()? {
            Item::Static(syn::ItemStatic {
                attrs,
                vis,
                ident,
                ty,
                expr,
                mutability: syn::StaticMutability::None,
                ..
            }) => {
                syn::parse_quote_spanned!(ident.span()=> #(#attrs)* #vis const #ident: #ty = #expr;)
            }
            other => other,
        });
    };
    syn::parse::discouraged::Speculative::advance_to(input, &ahead);
    Ok(item)
}

/// `const NAME: type;`.
fn declaration(input: ParseStream) -> syn::Result<(Ident, syn::Type)> {
    let (_, ident, _, ty, _): (Token![const], _, Token![:], _, Token![;]) = (
        input.parse()?,
        input.parse()?,
        input.parse()?,
        input.parse()?,
        input.parse()?,
    );
    Ok((ident, ty))
}

impl Source {
    pub(super) fn new(items: impl IntoIterator<Item = Item>) -> Self {
        let mut source = Self::default();
        items.into_iter().for_each(|item| source.push(item));
        source
    }

    /// The types from outside that every function has as its first type parameters.
    pub fn outer_types(&self) -> impl Iterator<Item = (&Ident, TypeBound)> {
        self.guesses.iter().filter_map(|(name, guess)| match guess {
            Guess::Within(bound) => Some((name, *bound)),
            Guess::Exactly(_) => None,
        })
    }

    fn push(&mut self, item: Item) {
        match item {
            Item::Const(constant) if is_import(&constant) => self.imports.push(constant),
            Item::Const(constant) => self.constants.push(constant),
            Item::Struct(mut record) => {
                if let syn::Fields::Named(syn::FieldsNamed { named: fields, .. })
                | syn::Fields::Unnamed(syn::FieldsUnnamed {
                    unnamed: fields, ..
                }) = &mut record.fields
                {
                    let all = std::mem::take(fields).into_iter();
                    *fields = all.filter(|it| !is_disabled(&it.attrs)).collect();
                }
                self.structs.push(record.into());
            }
            Item::Impl(block) => self.impls.push(block),
            Item::Type(alias) => self.aliases.push(alias),
            Item::Use(declaration) => self.uses.push(declaration),
            Item::Fn(syn::ItemFn {
                attrs,
                vis,
                sig,
                block,
            }) if is_plain(&sig) => {
                let body = match &block.stmts[..] {
                    [syn::Stmt::Item(Item::Verbatim(tokens))] => {
                        syn::parse2(tokens.clone()).map_err(Into::into)
                    }
                    _ => Ok(*block),
                };
                self.functions.push(Function {
                    attrs,
                    vis,
                    sig,
                    body,
                });
            }
            Item::Fn(function) => {
                let qualified = refuse(&function.sig, "a kernel is a plain `fn`");
                self.errors
                    .push(qualified.help("remove `const`, `async`, `unsafe` or `extern`"));
            }
            other => {
                let foreign = refuse(
                    other,
                    "only functions, structs, `impl`s, constants, aliases and `use`s can be declared here",
                );
                self.errors
                    .push(foreign.help("move this item outside `tir!`"));
            }
        }
    }
}

fn is_plain(sig: &syn::Signature) -> bool {
    sig.constness.is_none()
        && sig.asyncness.is_none()
        && sig.unsafety.is_none()
        && sig.abi.is_none()
}
