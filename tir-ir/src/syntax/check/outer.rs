//! The constants whose values come later: from the Rust around the macro, or from a kernel's caller.
//!
//! Each is a variable of the module. A table's is stored to its first element, and loading the module
//! puts a store of each entry in place of that one.

use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

use super::attributes::{self, find, own_name};
use super::infer::Owner;
use super::parameters::{Dimension, dimensions};
use super::program::{Items, Origin};
use super::shape::Shape;
use super::types::bare_type;
use super::{Checked, Checker, Class, Memo, Ty, Typed, Value, View, advise, name_of, refuse};
use crate::ir::{Expr, Scalar, Var, VarKind};
use crate::syntax::outer::{Outer, OuterValue};

impl<'s> Items<'s> {
    /// The variable that stands for `outer`, which is made at its first use.
    fn variable(&mut self, name: &str, ty: Scalar, kind: VarKind, outer: Outer) -> Var {
        let is_same = |(var, known): &&(Var, Outer)| {
            (var.name(), var.dtype(), var.kind()) == (name, ty.into(), kind)
                && std::mem::discriminant(&known.value) == std::mem::discriminant(&outer.value)
                && (self.origin == Origin::File
                    || known.written.to_string() == outer.written.to_string())
        };
        let known = self.outer.iter().find(is_same).map(|(var, _)| var.clone());
        known.unwrap_or_else(|| {
            let var = Var::new(name, ty, kind);
            self.outer.push((var.clone(), outer));
            var
        })
    }

    /// The variable for what is `written`, whose value is that of the Rust expression `tokens`.
    pub(super) fn outer_constant(
        &mut self,
        name: &str,
        ty: Scalar,
        written: TokenStream,
        tokens: TokenStream,
    ) -> Var {
        let kind = if ty == Scalar::I64 {
            VarKind::Index
        } else {
            VarKind::Data
        };
        self.variable(
            name,
            ty,
            kind,
            Outer {
                written,
                value: OuterValue::Number(tokens),
            },
        )
    }

    /// Declares `const NAME: type;`.
    pub(super) fn import(&mut self, item: &'s syn::ItemConst) -> Checked<()> {
        attributes::allow(&item.attrs, &["name", "converted"], "a constant")?;
        let (own, tokens) = rust_name(item)?;
        if !dimensions(referent(&item.ty)).0.is_empty() {
            if self.origin == Origin::File {
                return advise(
                    &item.ident,
                    "a table in a file needs a value",
                    "write its entries, or make it a parameter",
                );
            }
            self.outer_tables.insert(name_of(&item.ident), item);
            return Ok(());
        }
        let ty = Checker::new(self, &mut Memo::default()).number_type(&item.ty)?;
        let var = self.outer_constant(&own, ty, item.ident.to_token_stream(), tokens);
        self.imports.insert(name_of(&item.ident), var);
        Ok(())
    }
}

fn referent(ty: &syn::Type) -> &syn::Type {
    match bare_type(ty) {
        syn::Type::Reference(reference) => &reference.elem,
        other => other,
    }
}

/// The name of a constant that has no value, and the expression that Rust knows it by.
fn rust_name(item: &syn::ItemConst) -> Checked<(String, TokenStream)> {
    let (own, span) = (own_name(&item.attrs, &item.ident)?, item.ident.span());
    if own == name_of(&item.ident) {
        return Ok((own, item.ident.to_token_stream()));
    }
    let tokens = syn::LitStr::new(&own, span).parse();
    Ok((
        own,
        tokens.map_err(|_| refuse(&item.ident, "the name of this constant is not Rust"))?,
    ))
}

impl Checker<'_, '_> {
    /// The value of a kernel's `const` generic that its caller names.
    pub(super) fn generic_constant(&mut self, param: &syn::ConstParam) -> Checked<Typed> {
        let ty = self.constant_type(&param.ty)?;
        let outer = Outer {
            written: param.ident.to_token_stream(),
            value: OuterValue::Generic(param.ident.clone()),
        };
        // Only a count is sure not to be negative.
        let kind = if ty == Ty::Usize {
            VarKind::Index
        } else {
            VarKind::Data
        };
        let (name, scalar) = (own_name(&param.attrs, &param.ident)?, self.scalar_of(ty));
        let var = self.items.variable(&name, scalar, kind, outer);
        if ty != Ty::Usize {
            return Ok(Typed::new(var.expr(), ty));
        }
        self.nonnegative.insert(var.clone());
        Ok(self.length_of(var.expr()))
    }

    /// The type of a `const` generic.
    pub(super) fn constant_type(&self, ty: &syn::Type) -> Checked<Ty> {
        let is_allowed = |ty: &Ty| matches!(ty.scalar(), Some(ty) if !matches!(ty, Scalar::Param(..)) && (ty.is_int() || ty == Scalar::Bool));
        self.written_type(ty)
            .ok()
            .filter(is_allowed)
            .ok_or_else(|| {
                refuse(ty, "a `const` generic is an integer or a `bool`")
                    .help("make it a parameter of the function")
            })
    }

    /// Finds the constants from outside the macro in `alias`, which another block may need.
    pub(super) fn note_lengths(&mut self, alias: &syn::ItemType) -> Checked<()> {
        for param in alias.generics.const_params() {
            self.size(&param.ident, "", Scalar::I64);
        }
        for param in alias.generics.type_params() {
            self.size(&param.ident, "", Scalar::I64);
            self.type_args.push((name_of(&param.ident), Scalar::F32));
        }
        self.placeholder(&alias.ty).map(drop)
    }

    /// Declares and fills the table that Rust knows as `item`.
    pub(super) fn outer_table(&mut self, item: &syn::ItemConst) -> Checked<Value> {
        let ((name, mut table), ident) = (rust_name(item)?, &item.ident);
        let (stated, elem) = dimensions(referent(&item.ty));
        let ty = match bare_type(elem) {
            syn::Type::Infer(_) => self
                .memo
                .types
                .unknown(Owner::Constant(name.clone()), Class::Element),
            _ => self.written_type(elem)?,
        };
        let scalar = self.scalar_of(ty);
        if matches!(scalar, Scalar::Param(..)) {
            let help = format!(
                "state it inside `tir!`, as in `const {ident}: [f32];`, and convert its entries with `as`"
            );
            return advise(
                ident,
                format!("the type of the table `{name}` cannot be a generic one"),
                help,
            );
        }
        let (mut shape, is_settled) = (Vec::new(), self.memo.types.is_settled);
        let variable = |this: &mut Self, name: &str, ty, kind, outer| match is_settled {
            true => this.items.variable(name, ty, kind, outer).expr(),
            false => Var::new(name, ty, kind).expr(),
        };
        for (axis, dim) in stated.iter().enumerate() {
            shape.push(match dim {
                Dimension::Length(length) if !matches!(length, syn::Expr::Infer(_)) => {
                    self.extent(length)?
                }
                _ => {
                    let outer = Outer {
                        written: quote!(#ident.len(#axis)),
                        value: OuterValue::Length(table.clone(), axis),
                    };
                    variable(
                        self,
                        &format!("{name}.len({axis})"),
                        Scalar::I64,
                        VarKind::Index,
                        outer,
                    )
                }
            });
        }
        // Rust checks the lengths that are stated.
        if let Some(lengths) = shape.iter().map(Expr::as_int).collect::<Option<Vec<_>>>() {
            let array = lengths.iter().rfold(quote!(_), |elem, &length| {
                let length = length as usize;
                quote!([#elem; #length])
            });
            table = quote!(::core::convert::identity::<&#array>(&#table));
        }
        let cast = find(&item.attrs, "converted").map(|_| elem.to_token_stream());
        let outer = Outer {
            written: quote!(#ident[..]),
            value: OuterValue::Entries(table, shape.len(), cast),
        };
        let entries = variable(self, &name, scalar, VarKind::Data, outer);
        let array = |item, length| Shape::Array(Rc::new(item), length);
        let place = self.locals(&name, &shape.into_iter().rfold(Shape::Number(ty), array));
        let view = place
            .as_view()
            .cloned()
            .ok_or_else(|| refuse(ident, "a table is an array"))?;
        for buffer in view.storage() {
            self.emit(buffer.store(vec![0; buffer.rank()], entries.clone()));
        }
        Ok(Value::Reference(View {
            read_only: Some("it is a constant: use `let mut`"),
            ..view
        }))
    }
}
