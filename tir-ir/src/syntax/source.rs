//! From text to the items of a module, as `syn` trees.

use std::rc::Rc;

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Ident, Token};

use super::diagnostic::{Checked, Diagnostic, refuse};
use crate::{error, limits};

/// The items of a `tir!` body or a `.tir` file.
pub struct Source {
    /// Its functions, in order.
    pub functions: Vec<Function>,
    /// Its constants that have a value.
    pub constants: Vec<syn::ItemConst>,
    /// Its structs.
    pub structs: Vec<Rc<syn::ItemStruct>>,
    /// Its constants that take their value from the surrounding Rust module.
    pub(super) imports: Vec<Import>,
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

/// `const NAME: type;`.
pub(super) struct Import {
    pub attrs: Vec<Attribute>,
    pub name: Ident,
    pub ty: syn::Type,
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
pub(super) fn read<R>(tokens: TokenStream, then: impl FnOnce(&Source) -> R) -> Checked<R> {
    let stack = (depth(tokens.clone(), 0)? + 16) * STACK_PER_LEVEL;
    stacker::maybe_grow(stack, stack, || Ok(then(&syn::parse2(tokens)?)))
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

impl Parse for Source {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let mut source = Self {
            functions: Vec::new(),
            constants: Vec::new(),
            structs: Vec::new(),
            imports: Vec::new(),
            errors: Vec::new(),
        };
        input.call(Attribute::parse_inner)?;
        while !input.is_empty() {
            source.item(input)?;
        }
        source
            .functions
            .retain(|function| !is_disabled(&function.attrs));
        source
            .constants
            .retain(|constant| !is_disabled(&constant.attrs));
        source.imports.retain(|import| !is_disabled(&import.attrs));
        Ok(source)
    }
}

impl Source {
    fn item(&mut self, input: ParseStream) -> syn::Result<()> {
        // `macro_rules!` wraps an `$item` in invisible brackets.
        if let Some((inner, ..)) = input.cursor().group(Delimiter::None)
            && let Ok(inner) = syn::parse2::<Self>(inner.token_stream())
            && inner.functions.len() + inner.constants.len() + inner.structs.len() > 0
        {
            input.parse::<TokenTree>()?;
            self.functions.extend(inner.functions);
            self.constants.extend(inner.constants);
            self.structs.extend(inner.structs);
            return Ok(());
        }
        let ahead = input.fork();
        ahead.call(Attribute::parse_outer)?;
        ahead.parse::<syn::Visibility>()?;
        if ahead.peek(Token![fn]) {
            let (attrs, vis, sig) = (
                input.call(Attribute::parse_outer)?,
                input.parse()?,
                input.parse()?,
            );
            let body = syn::parse2(input.parse::<TokenTree>()?.into()).map_err(Into::into);
            self.functions.push(Function {
                attrs,
                vis,
                sig,
                body,
            });
        } else if is_import(&ahead) {
            let attrs = input.call(Attribute::parse_outer)?;
            let _: (syn::Visibility, Token![const]) = (input.parse()?, input.parse()?);
            let (name, _, ty, _): (_, Token![:], _, Token![;]) = (
                input.parse()?,
                input.parse()?,
                input.parse()?,
                input.parse()?,
            );
            self.imports.push(Import { attrs, name, ty });
        } else {
            match input.parse()? {
                syn::Item::Const(constant) => self.constants.push(constant),
                syn::Item::Struct(record) if is_disabled(&record.attrs) => {}
                syn::Item::Struct(mut record) => {
                    if let syn::Fields::Named(fields) = &mut record.fields {
                        let all = std::mem::take(&mut fields.named).into_iter();
                        fields.named = all.filter(|it| !is_disabled(&it.attrs)).collect();
                    }
                    self.structs.push(record.into());
                }
                syn::Item::Fn(function) => {
                    let qualified = refuse(&function.sig, "a kernel is a plain `fn`");
                    self.errors
                        .push(qualified.help("remove `const`, `async`, `unsafe` or `extern`"));
                }
                other => {
                    let foreign = refuse(
                        other,
                        "only functions, structs and constants can be declared here",
                    );
                    self.errors
                        .push(foreign.help("move this item outside `tir!`"));
                }
            }
        }
        Ok(())
    }
}

fn is_import(ahead: ParseStream) -> bool {
    let declaration = || -> syn::Result<(Token![const], Ident, Token![:], syn::Type, Token![;])> {
        Ok((
            ahead.parse()?,
            ahead.parse()?,
            ahead.parse()?,
            ahead.parse()?,
            ahead.parse()?,
        ))
    };
    declaration().is_ok()
}
