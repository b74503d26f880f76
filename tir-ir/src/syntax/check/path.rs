//! Names and paths.

use super::infer::Owner;
use super::literal::associated_constant;
use super::program::Origin;
use super::{At, Checked, Checker, Class, Ty, Typed, Value, advise, bare, name_of, refuse};
use crate::ext::*;
use crate::ir::evaluate;
use crate::ir::{Scalar, Var};
use crate::syntax::diagnostic::closest;

/// The names along a path, less the crates and modules that the language's own items come from.
pub(super) fn segments(path: &syn::Path) -> Vec<String> {
    let mut names: Vec<String> = path
        .segments
        .iter()
        .map(|segment| name_of(&segment.ident))
        .collect();
    let last = names.pop();
    names.retain(|name| {
        ![
            "std",
            "core",
            "tir",
            "half",
            "num",
            "num_complex",
            "cmp",
            "mem",
        ]
        .contains(&name.as_str())
    });
    if names.len() == 2 && names[1] == "consts" && Scalar::from_name(&names[0]).is_some() {
        names.pop();
    }
    names.into_iter().chain(last).collect()
}

fn is_constant_name(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
}

/// Whether `expr` is arithmetic on literals and at least one constant from outside the macro.
pub(super) fn is_outer_constant(checker: &Checker, expr: &syn::Expr) -> bool {
    let (mut pending, mut found) = (vec![expr], false);
    while let Some(next) = pending.pop() {
        match bare(next) {
            syn::Expr::Lit(_) => {}
            syn::Expr::Unary(unary) => pending.push(&unary.expr),
            syn::Expr::Binary(binary) => pending.extend([&*binary.left, &*binary.right]),
            syn::Expr::Path(path) if checker.is_outer(&path.path) => found = true,
            _ => return false,
        }
    }
    found
}

impl Checker<'_, '_> {
    fn is_declared(&self, name: &str) -> bool {
        self.scope.get(name).is_some()
            || self.items.constants.contains_key(name)
            || self.items.imports.contains_key(name)
            || self.items.outer_tables.contains_key(name)
    }

    /// Whether `expr` is a constant from outside the macro, or an entry of a table there.
    pub(super) fn comes_from_outside(&self, mut expr: &syn::Expr) -> bool {
        while let syn::Expr::Index(index) = bare(expr) {
            expr = &index.expr;
        }
        let is_table = |name: &syn::Ident| self.items.outer_tables.contains_key(&name_of(name));
        matches!(bare(expr), syn::Expr::Path(it) if self.is_outer(&it.path) || it.path.get_ident().is_some_and(is_table))
    }

    /// Whether `path` is left for Rust to look up, in the module around the macro.
    fn is_outer(&self, path: &syn::Path) -> bool {
        self.items.origin == Origin::Macro
            && !self.is_associated(path)
            && match &segments(path)[..] {
                [name] => {
                    is_constant_name(name)
                        && !self.is_declared(name)
                        && self.named_type(name).is_none()
                }
                [first, .., last] => is_constant_name(last) && self.named_type(first).is_none(),
                [] => false,
            }
    }

    /// Whether `path` is a function, as in `.map(f32::abs)`.
    pub(super) fn names_function(&self, path: &syn::Path) -> bool {
        match &segments(path)[..] {
            [name] if path.segments.len() == 1 => {
                !self.is_declared(name)
                    && (self.items.functions.contains_key(name)
                        || self.struct_named(name).is_some())
            }
            [.., last] => !is_constant_name(last),
            [] => false,
        }
    }

    /// A path, or `<f32>::MAX` as `macro_rules!` writes it.
    pub(super) fn qualified_path(&mut self, path: &syn::ExprPath) -> Checked<Value> {
        match (&path.qself, path.path.segments.last()) {
            (Some(qualifier), Some(last)) => self.type_constant(
                self.written_type(&qualifier.ty)?,
                &name_of(&last.ident),
                path,
            ),
            _ => self.path(&path.path),
        }
    }

    pub(super) fn path(&mut self, path: &syn::Path) -> Checked<Value> {
        match &segments(path)[..] {
            [name] if let Some(value) = self.scope.get(name) => {
                self.check_unadvanced(name, value, path)?;
                let value = self.in_formula(value.clone());
                self.resolved(value, path)
            }
            [name] if let Some(var) = self.items.imports.get(name) => Ok(Typed::size(var).into()),
            [name] if let Some(&table) = self.items.outer_tables.get(name) => {
                let site = super::scope::Site::default();
                self.table(name, |this| {
                    this.within(&site, |this| this.outer_table(table))
                })
            }
            [name] if let Some(&constant) = self.items.constants.get(name) => {
                self.module_constant(constant)
            }
            [ty, name] if let Some(ty) = self.named_type(ty) => self.type_constant(ty, name, path),
            _ if self.is_associated(path) => self.associated(path, None),
            _ if self.is_outer(path) => Ok(self.outer_constant(path, None).into()),
            names => self.unknown_name(&names.join("::"), path),
        }
    }

    /// Within a `compute`, index `let`s are written out, so that its block depends on sizes alone.
    fn in_formula(&self, value: Value) -> Value {
        match value {
            Value::Scalar(typed) if self.formula.is_some() => {
                typed.with(self.without_lets(&typed.expr)).into()
            }
            other => other,
        }
    }

    fn type_constant(&mut self, ty: Ty, name: &str, at: At) -> Checked<Value> {
        let (owner, scalar) = (self.type_name(ty), self.scalar_of(ty));
        let constant = match (ty, name) {
            (Ty::Usize, "MIN") => Some(0.into()),
            (Ty::Usize, "MAX") => Some((-1).into()),
            _ => associated_constant(scalar, name),
        };
        let constant = constant.map(|value| match value.scalar() == scalar {
            true => Typed::new(value, ty).into(),
            false => value.into(),
        });
        constant.ok_or_else(|| {
            refuse(
                at,
                format!("kernels do not know the constant `{owner}::{name}`"),
            )
            .help("write its value as a literal")
        })
    }

    fn unknown_name<T>(&self, name: &str, at: At) -> Checked<T> {
        let known = self
            .scope
            .names()
            .chain(self.items.constants.keys().map(String::as_str));
        let help = match closest(name, known) {
            Some(other) => format!("there is one called `{other}`"),
            None if is_constant_name(name) => format!("declare a size among the generics, as in `fn kernel<{name}>(…)`"),
            None => "a kernel sees only its parameters, its own variables and constants: pass this as a parameter".into(),
        };
        advise(at, format!("there is no `{name}` here"), help)
    }

    /// The value of a `const` item, worked out now if it is a number.
    pub(super) fn constant(&mut self, item: &syn::ItemConst) -> Checked<Value> {
        let subject = std::mem::replace(&mut self.subject, name_of(&item.ident));
        let value = self.eval(&item.expr)?;
        self.subject = subject;
        self.ascribe(&value, &item.ty, &item.expr)?;
        let value = self.restated(value, Some(&item.ty));
        Ok(self.worked_out(value))
    }

    /// `value` as a constant: folded if it is a number, and read-only if it is an array.
    pub(super) fn worked_out(&mut self, mut value: Value) -> Value {
        if let Value::Scalar(typed) = &mut value
            && typed.ty == Ty::Usize
            && self.bounds.is_moderate(&typed.expr)
            && self.bounds.of(&typed.expr).0 >= 0
        {
            typed.ty = self.length_type();
        }
        match value {
            Value::Scalar(typed)
                if typed.expr.depth() > 1
                    && self.memo.types.is_settled
                    && !matches!(typed.expr.scalar(), Scalar::Param(..)) =>
            {
                typed
                    .with(evaluate(&typed.expr, &|_| None).map_or(typed.expr.clone(), Into::into))
                    .into()
            }
            other => self.held_as(other, "it is a constant: use `let mut`"),
        }
    }

    /// The variable that gets the value of the Rust expression `tokens` when the kernel is first used.
    pub(super) fn outer_constant(&mut self, tokens: At, ty: Option<Ty>) -> Typed {
        let name = tokens.to_token_stream().to_string().replace(" :: ", "::");
        let ty = ty.unwrap_or_else(|| {
            self.memo
                .types
                .unknown(Owner::Constant(name.clone()), Class::Element)
        });
        let scalar = self.scalar_of(ty);
        // A constant that is used with a generic type is converted to it.
        let own = match scalar {
            Scalar::Param(..) if scalar.is_float() => Scalar::F64,
            Scalar::Param(..) => Scalar::I64,
            _ => scalar,
        };
        let var = match self.memo.types.is_settled {
            true => {
                let tokens = tokens.to_token_stream();
                self.items
                    .outer_constant(&name, own, tokens.clone(), tokens)
            }
            false => Var::index(name).retyped(own),
        };
        Typed::new(var.expr().cast(scalar), ty)
    }
}
