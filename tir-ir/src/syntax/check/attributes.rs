//! Attributes: which are allowed where, and what they say.

use syn::parse::ParseStream;
use syn::{Attribute, Lit, Token};

use super::{Checked, Checker, advise, name_of, refuse};
use crate::ext::*;
use crate::ir::{Attr, Attrs, Buffer, Expr, Scalar, Scope, VarKind};
use crate::syntax::diagnostic::closest;

/// The attributes that describe where a buffer lies.
pub(super) const LAYOUT: &[&str] = &["scope", "strides", "offset", "align", "offset_factor"];

/// Attributes that speak to Rust's tools, and mean nothing here.
const INERT: &[&str] = &[
    "doc", "allow", "expect", "warn", "deny", "forbid", "rustfmt", "clippy",
];

fn name(attr: &Attribute) -> String {
    attr.path()
        .segments
        .first()
        .map(|first| name_of(&first.ident))
        .unwrap_or_default()
}

pub(super) fn find<'a>(attrs: &'a [Attribute], wanted: &str) -> Option<&'a Attribute> {
    attrs.iter().find(|attr| attr.path().is_ident(wanted))
}

/// Refuses any attribute that is not among those `known` on `what`.
pub(super) fn allow(attrs: &[Attribute], known: &[&str], what: &str) -> Checked<()> {
    let is_known = |attr: &&Attribute| known.iter().chain(INERT).any(|other| *other == name(attr));
    let Some(attr) = attrs.iter().find(|attr| !is_known(attr)) else {
        return Ok(());
    };
    let listed: Vec<String> = known.iter().map(|other| format!("`#[{other}]`")).collect();
    let help = match closest(&name(attr), known.iter().copied()) {
        Some(other) => format!("write `#[{other}]`"),
        None if known.is_empty() => "remove it".into(),
        None => format!("it takes {}", listed.join(", ")),
    };
    advise(
        attr,
        format!("`#[{}]` means nothing on {what}", name(attr)),
        help,
    )
}

/// The name that `#[name = "…"]` gives, or else the one that `ident` spells.
pub(super) fn own_name(attrs: &[Attribute], ident: &syn::Ident) -> Checked<String> {
    let Some(attr) = find(attrs, "name") else {
        return Ok(name_of(ident));
    };
    match &attr.meta.require_name_value()?.value {
        syn::Expr::Lit(syn::ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Ok(text.value()),
        other => Err(refuse(other, "expected a string")),
    }
}

pub(super) fn scope(attrs: &[Attribute]) -> Checked<Option<Scope>> {
    let Some(attr) = find(attrs, "scope") else {
        return Ok(None);
    };
    let text: syn::LitStr = attr.parse_args()?;
    let all: Vec<String> = Scope::ALL
        .iter()
        .map(|scope| format!("\"{scope}\""))
        .collect();
    match Scope::from_name(&text.value()) {
        Some(scope) => Ok(Some(scope)),
        None => advise(
            &text,
            format!("there is no scope {:?}", text.value()),
            format!("the scopes are {}", all.join(", ")),
        ),
    }
}

/// The kind that the attributes or a pointer type give a variable.
pub(super) fn stated_kind(
    attrs: &[Attribute],
    pointee: Option<Scalar>,
) -> Checked<Option<VarKind>> {
    Ok(match pointee {
        Some(elem) => Some(VarKind::Pointer(
            elem,
            scope(attrs)?.unwrap_or(Scope::Global),
        )),
        None if find(attrs, "index").is_some() => Some(VarKind::Index),
        None => find(attrs, "data").map(|_| VarKind::Data),
    })
}

/// `i32` or `i64`.
pub(super) fn index_type(name: &syn::Ident) -> Checked<Scalar> {
    match Scalar::from_name(&name_of(name)) {
        Some(ty @ (Scalar::I32 | Scalar::I64)) => Ok(ty),
        _ => Err(refuse(name, "an index is an `i32` or an `i64`")),
    }
}

/// The contents of every `#[attr(key = value, …)]`.
pub(super) fn annotations(attrs: &[Attribute]) -> Checked<Attrs> {
    let mut all = Attrs::new();
    for attr in attrs.iter().filter(|attr| attr.path().is_ident("attr")) {
        all.extend(attr.parse_args_with(entries)?);
    }
    Ok(all)
}

fn entries(input: ParseStream) -> syn::Result<Attrs> {
    let entry = |input: ParseStream| {
        let key = match input.parse::<Option<syn::LitStr>>()? {
            Some(text) => text.value(),
            None => name_of(&input.parse()?),
        };
        input.parse::<Token![=]>()?;
        Ok((key, annotation(input)?))
    };
    Ok(input
        .parse_terminated(entry, Token![,])?
        .into_iter()
        .collect())
}

fn annotation(input: ParseStream) -> syn::Result<Attr> {
    let inner;
    if input.peek(syn::token::Bracket) {
        syn::bracketed!(inner in input);
        return Ok(Attr::List(
            inner
                .parse_terminated(annotation, Token![,])?
                .into_iter()
                .collect(),
        ));
    }
    if input.peek(syn::token::Brace) {
        syn::braced!(inner in input);
        return entries(&inner).map(Attr::Map);
    }
    if input.peek(syn::Ident) && input.peek2(syn::token::Paren) {
        let name: syn::Ident = input.parse()?;
        syn::parenthesized!(inner in input);
        let typed = match (Scalar::from_name(&name_of(&name)), annotation(&inner)?) {
            (Some(ty), Attr::Float(value)) if ty.is_float() => Some(Expr::float(value, ty)),
            (Some(ty), value) => value.as_int().map(|value| Expr::int(value, ty)),
            _ => None,
        };
        return typed.map(Attr::Typed).ok_or_else(|| {
            syn::Error::new(name.span(), "expected a typed constant such as `i64(2)`")
        });
    }
    let sign: i8 = if input.parse::<Option<Token![-]>>()?.is_some() {
        -1
    } else {
        1
    };
    if let Some(word) = input.parse::<Option<syn::Ident>>()? {
        let special = word
            .to_string()
            .parse::<f64>()
            .map_err(|_| syn::Error::new(word.span(), "expected a literal"))?;
        return Ok(Attr::Float(special.copysign(sign.into())));
    }
    Ok(match input.parse()? {
        Lit::Int(value) => {
            Attr::Int((i128::from(sign) * i128::from(value.base10_parse::<u64>()?)) as i64)
        }
        Lit::Float(value) => Attr::Float(f64::from(sign) * value.base10_parse::<f64>()?),
        Lit::Bool(flag) if sign > 0 => Attr::Bool(flag.value),
        Lit::Str(text) if sign > 0 => Attr::Str(text.value()),
        other => {
            return Err(syn::Error::new(
                other.span(),
                "expected a number, a string or a `bool`",
            ));
        }
    })
}

impl Checker<'_, '_> {
    /// `buffer` with the layout that `attrs` give it.
    pub(super) fn laid_out(&mut self, buffer: Buffer, attrs: &[Attribute]) -> Checked<Buffer> {
        let mut info = crate::ir::BufferInfo::clone(&buffer);
        info.scope = scope(attrs)?.unwrap_or(info.scope);
        if let Some(attr) = find(attrs, "strides") {
            info.strides = self.extents_in(attr, buffer.rank())?;
        }
        if let Some(attr) = find(attrs, "offset") {
            info.offset = self.extents_in(attr, 1)?.pop();
        }
        for (name, field) in [
            ("align", &mut info.align),
            ("offset_factor", &mut info.offset_factor),
        ] {
            if let Some(attr) = find(attrs, name) {
                *field = attr.parse_args::<syn::LitInt>()?.base10_parse()?;
            }
        }
        Ok(info.into())
    }

    fn extents_in(&mut self, attr: &Attribute, count: usize) -> Checked<Vec<Expr>> {
        let exprs = self.arguments_in(&attr.meta.require_list()?.tokens)?;
        if exprs.len() != count {
            return Err(refuse(
                attr,
                format!("expected {}", super::counted(count, "value", "values")),
            ));
        }
        exprs.iter().map(|expr| self.extent(expr)).collect()
    }
}

/// The sizes and integers that `#[varies(…)]` names. An array stands for the sizes in its shape.
pub(super) fn varying(attr: &syn::Attribute, func: &crate::ir::PrimFunc) -> Checked<Attr> {
    let listed = syn::punctuated::Punctuated::<syn::Ident, syn::Token![,]>::parse_terminated;
    let mut names = Vec::new();
    for ident in attr.parse_args_with(listed)? {
        let name = super::name_of(&ident);
        let integers = func.params.iter().filter_map(|param| param.as_scalar());
        let own = (func.sizes.iter().chain(integers))
            .filter(|var| var.name() == name && var.dtype().scalar.is_int());
        let arrays = func.buffers().filter(|buffer| *buffer.name == *name);
        let in_shapes = arrays
            .flat_map(|it| &it.shape)
            .flat_map(|it| it.free_vars());
        let vars = Vec::from_iter(own.cloned().chain(in_shapes));
        if vars.is_empty() {
            return super::advise(
                ident,
                format!("`{name}` is nothing of `{}` that could vary", func.name),
                "name a size, an integer parameter, or an array of numbers whose shape has a size",
            );
        }
        names.extend(vars.iter().map(|var| Attr::Str(var.name().into())));
    }
    Ok(Attr::List(names))
}
