//! The signature and the body of a function.

use proc_macro2::TokenTree;
use quote::ToTokens;
use rustc_hash::FxHashSet;
use syn::{FnArg, GenericParam, Pat, PatIdent, PatType, TypeParamBound};

use super::attributes::{self, LAYOUT, find, own_name, stated_kind};
use super::boundary::{Declared, INPUT};
use super::program::Instance;
use super::types::{bare_type, stated};
use super::{Checked, Checker, Ty, Typed, Value, View, advise, name_of, refuse};
use crate::ir::keys::{STRICT, VARIES};
use crate::ir::{
    Attr, Buffer, Param, PrimFunc, Scalar, Stmt, StmtKind, TypeBound, TypeParam, Var, VarKind,
    holds_return,
};
use crate::syntax::rules::parameter_kind;
use crate::syntax::source::Function;

/// What the macro passes on to the Rust function, beside what the language reads.
const FUNCTION_ATTRIBUTES: &[&str] = &[
    "private",
    "strict",
    "varies",
    "defer_checks",
    "index",
    "attr",
    "name",
    "inline",
    "must_use",
    "deprecated",
    "cfg_attr",
];

impl Checker<'_, '_> {
    /// Defines the generics and parameters, and gives the function with an empty body.
    pub(super) fn signature(
        &mut self,
        function: &Function,
        instance: Option<&Instance>,
    ) -> Checked<PrimFunc> {
        let Function { attrs, sig, .. } = function;
        attributes::allow(attrs, FUNCTION_ATTRIBUTES, "a function")?;
        if let Some(attr) = find(attrs, "index") {
            self.index_type = attributes::index_type(&attr.parse_args()?)?;
            self.memo.has_signed_sizes = true;
        }
        let mut func = PrimFunc::new(own_name(attrs, &sig.ident)?, Vec::new(), Stmt::empty());
        self.defers_checks = find(attrs, "defer_checks").is_some();
        func.private = find(attrs, "private").is_some();
        func.attrs = attributes::annotations(attrs)?;
        if let Some(attr) = find(attrs, "strict") {
            attr.meta.require_path_only()?;
            func.attrs.insert(STRICT.into(), Attr::Bool(true));
        }
        func.sizes = self.generics(sig)?;
        if let Some(instance) = instance {
            (func.name, func.private) = (instance.name.clone(), true);
            self.type_params = instance.type_params.clone();
            self.type_args
                .iter_mut()
                .zip(&instance.types)
                .for_each(|((_, own), ty)| *own = *ty);
        }
        func.type_params = self.type_params.clone();
        let mut boundary = super::Boundary::default();
        for (params, mut flattened) in self.params(sig, &mut func.sizes)? {
            let first = func.params.len();
            func.params.extend(params);
            (flattened.iter_mut()).for_each(|it| it.params = first..func.params.len());
            boundary.params.push(flattened);
        }
        if let Some(attr) = find(attrs, "varies") {
            let names = attributes::varying(attr, &func)?;
            func.attrs.insert(VARIES.into(), names);
        }
        self.result = match &sig.output {
            syn::ReturnType::Default => None,
            syn::ReturnType::Type(_, ty) => match bare_type(ty) {
                syn::Type::Tuple(unit) if unit.elems.is_empty() => None,
                _ if super::types::type_name(ty).is_some_and(|(name, _)| name == "Vec") => {
                    return advise(
                        ty,
                        "a kernel cannot return a `Vec`",
                        "take a parameter such as `out: &mut [f32]`, and write the items to that",
                    );
                }
                _ if self.is_composite(ty) || super::option::payload_type(ty).is_some() => {
                    boundary.result = Some(self.composite_result(ty, &mut func.params)?);
                    None
                }
                _ => Some(self.written_type(ty).map_err(|_| {
                    refuse(
                        ty,
                        "a kernel returns a number, an array, a tuple or one of its structs",
                    )
                    .help("write other results to a `&mut Buffer` parameter")
                })?),
            },
        };
        func.ret = self.result.and_then(Ty::scalar);
        self.items.boundaries.insert(name_of(&sig.ident), boundary);
        self.on_entry = Some(func.clone());
        Ok(func)
    }

    /// Defines the type parameters and the sizes, and gives the sizes.
    fn generics(&mut self, sig: &syn::Signature) -> Checked<Vec<Var>> {
        let (generics, mut sizes) = (&sig.generics, Vec::new());
        for param in &generics.params {
            let (attrs, ident, bound) = match param {
                GenericParam::Type(param) => {
                    (&param.attrs, &param.ident, bound_of(param, generics)?)
                }
                GenericParam::Const(param) => (&param.attrs, &param.ident, None),
                GenericParam::Lifetime(_) => {
                    return advise(param, "a kernel has no lifetimes", "remove it");
                }
            };
            attributes::allow(attrs, &["name"], "a generic parameter")?;
            let name = self.unused_name(ident)?;
            if let GenericParam::Const(param) = param
                && !super::generics::is_given(sig, param)
            {
                let value = self.generic_constant(param)?;
                self.scope.define(name, value.into());
                continue;
            }
            let is_rust = matches!(param, GenericParam::Const(_));
            match bound.map(|bound| (bound, TypeBound::from_name(&name_of(bound)))) {
                Some((_, Some(bound))) => {
                    let at = u8::try_from(self.type_params.len())
                        .map_err(|_| refuse(ident, "there are too many type parameters"))?;
                    self.type_args
                        .push((name.clone(), Scalar::Param(at, bound)));
                    self.type_params.push(TypeParam { name, bound });
                }
                Some((bound, None)) => {
                    let ty = attributes::index_type(bound).map_err(|_| unknown_bound(bound))?;
                    sizes.push(self.size(ident, &own_name(attrs, ident)?, ty));
                }
                None => {
                    self.memo.has_signed_sizes |= !is_rust;
                    let size = self.size(ident, &own_name(attrs, ident)?, self.index_type);
                    if is_rust {
                        self.scope.define(name, self.length_of(size.expr()).into());
                    }
                    sizes.push(size);
                }
            }
        }
        self.nonnegative.extend(sizes.iter().cloned());
        Ok(sizes)
    }

    pub(super) fn size(&mut self, ident: &syn::Ident, name: &str, ty: Scalar) -> Var {
        let var = Var::new(name, ty, VarKind::Index);
        self.scope.define(name_of(ident), Typed::size(&var).into());
        var
    }

    pub(super) fn unused_name(&self, ident: &syn::Ident) -> Checked<String> {
        let name = name_of(ident);
        if self.scope.get(&name).is_some() || self.type_args.iter().any(|(other, _)| *other == name)
        {
            return advise(
                ident,
                format!("`{name}` is declared twice"),
                "rename one of them",
            );
        }
        Ok(name)
    }

    fn params(&mut self, sig: &syn::Signature, sizes: &mut Vec<Var>) -> Checked<Vec<Declared>> {
        let declared: Vec<_> = sig.inputs.iter().map(declaration).collect::<Checked<_>>()?;
        let is_buffer = |ty| matches!(bare_type(ty), syn::Type::Reference(_));
        let in_layout = identifiers(
            declared
                .iter()
                .map(|(param, _)| *param)
                .filter(|param| is_buffer(&param.ty)),
        );
        let mut params = vec![None; declared.len()];
        // Shapes may use scalars that come later in the list.
        for buffers in [false, true] {
            for (slot, (param, pattern)) in params.iter_mut().zip(&declared) {
                if is_buffer(&param.ty) == buffers {
                    let (ident, name) = (&pattern.ident, name_of(&pattern.ident));
                    *slot = match self.composite_param(param, ident, sizes)? {
                        None => Some((
                            vec![self.param(param, ident, in_layout.contains(&name), sizes)?],
                            None,
                        )),
                        composite => composite,
                    };
                }
            }
        }
        Ok(params.into_iter().flatten().collect())
    }

    fn param(
        &mut self,
        param: &PatType,
        ident: &syn::Ident,
        in_layout: bool,
        sizes: &mut Vec<Var>,
    ) -> Checked<Param> {
        let (identifier, name) = (self.unused_name(ident)?, own_name(&param.attrs, ident)?);
        let Some(ty) = self.buffer_type(&param.ty)? else {
            attributes::allow(
                &param.attrs,
                &["name", "index", "data", "scope"],
                "a scalar parameter",
            )?;
            let dtype = self.value_type(&param.ty)?;
            let kind = stated_kind(&param.attrs, self.pointee(&param.ty)?)?;
            let var = Var::new(
                name,
                dtype,
                kind.unwrap_or(parameter_kind(dtype.scalar, in_layout)),
            );
            let ty = match stated(&param.ty, dtype.scalar) {
                Ty::Usize if in_layout => self.length_type(),
                ty => ty,
            };
            self.scope
                .define(identifier, Typed::new(var.expr(), ty).into());
            return Ok(Param::Scalar(var));
        };
        attributes::allow(&param.attrs, &[LAYOUT, &["name"]].concat(), "a buffer")?;
        let shape = (ty.shape).unwrap_or_else(|| vec![self.slice_length(&name, sizes)]);
        let buffer = self.laid_out(Buffer::new(name, ty.elem, shape), &param.attrs)?;
        self.unchanging
            .extend((!ty.mutable).then(|| buffer.clone()));
        let view = View {
            read_only: (!ty.mutable).then_some(INPUT),
            is_array: matches!(bare_type(&param.ty), syn::Type::Reference(it) if matches!(bare_type(&it.elem), syn::Type::Array(_))),
            ..View::whole(
                buffer.clone(),
                super::types::stated_element(&param.ty, ty.elem),
            )
        };
        self.scope.define(identifier, Value::Reference(view));
        Ok(Param::Buffer {
            buffer,
            mutable: ty.mutable,
        })
    }

    /// A new size, for the length of the slice `name`.
    pub(super) fn slice_length(&mut self, name: &str, sizes: &mut Vec<Var>) -> crate::ir::Expr {
        let length = Var::new(format!("{name}_len"), self.index_type, VarKind::Index);
        self.nonnegative.insert(length.clone());
        sizes.push(length.clone());
        length.into()
    }

    pub(super) fn function_body(
        &mut self,
        function: &Function,
        body: &syn::Block,
    ) -> Checked<Stmt> {
        self.root_block(|this| {
            for input in &function.sig.inputs {
                let (_, pattern) = declaration(input)?;
                if let Some(value) = this.scope.get(&name_of(&pattern.ident)).cloned()
                    && !matches!(&value, Value::Reference(view) if view.rank() == 0)
                    && pattern.mutability.is_some()
                {
                    this.bind_name(pattern, value, input)?;
                }
            }
            // Assertions stay first, where they are preconditions.
            let checks = body
                .stmts
                .iter()
                .take_while(|stmt| matches!(stmt, syn::Stmt::Macro(_)))
                .count();
            let (checks, rest) = body
                .stmts
                .split_at(checks.min(body.stmts.len().saturating_sub(1)));
            this.statements(checks)?;
            let value = this.with_tables(body, |this| this.statements(rest))?;
            let ends_in_return =
                matches!(value, Value::Never) || this.out.last().is_some_and(holds_return);
            match (body.stmts.last(), &function.sig.output) {
                (Some(syn::Stmt::Expr(last, None)), _)
                    if !value.is_unit() && this.results.is_some() =>
                {
                    this.after_results(value, last).map(drop)
                }
                (Some(syn::Stmt::Expr(last, None)), _) if !value.is_unit() => {
                    this.finish(value, last)
                }
                (_, syn::ReturnType::Type(_, ty))
                    if (this.result.is_some() || this.results.is_some()) && !ends_in_return =>
                {
                    advise(
                        ty,
                        "the function can end without giving this result",
                        "end it with a value, and no `;` after that",
                    )
                }
                _ => Ok(()),
            }
        })
    }

    /// Leaves the function with `value`.
    pub(super) fn finish(&mut self, value: Value, at: super::At) -> Checked<()> {
        let result = match (self.result, self.after_results(value, at)?) {
            (_, Value::Never) => return Ok(()),
            (None, value) if value.is_unit() => None,
            (None, value) => {
                let help = "declare the result, as in `-> f32`, or write it to a buffer";
                return advise(
                    at,
                    format!(
                        "the function has no result, but this is {}",
                        value.description()
                    ),
                    help,
                );
            }
            (Some(ty), value) => {
                let value = self.scalar_in(value, at)?;
                self.expect(&value, ty, at)?;
                Some(value.expr)
            }
        };
        self.emit(StmtKind::Return(result));
        self.unset.clear();
        Ok(())
    }
}

fn declaration(input: &FnArg) -> Checked<(&PatType, &PatIdent)> {
    match input {
        FnArg::Typed(param) if let Pat::Ident(pattern) = &*param.pat => Ok((param, pattern)),
        _ => advise(
            input,
            "each parameter of a kernel has a name and a type",
            "write `name: f32` or `name: &Buffer<f32, N>`",
        ),
    }
}

/// The one bound of a generic parameter, stated beside it or under `where`.
fn bound_of<'a>(
    param: &'a syn::TypeParam,
    generics: &'a syn::Generics,
) -> Checked<Option<&'a syn::Ident>> {
    let clauses = generics
        .where_clause
        .iter()
        .flat_map(|clause| &clause.predicates);
    let clauses = clauses.filter_map(|predicate| match predicate {
        syn::WherePredicate::Type(clause) => Some(clause),
        _ => None,
    });
    let own = clauses.filter(|clause| {
        super::types::type_name(&clause.bounded_ty).is_some_and(|(name, _)| param.ident == name)
    });
    match param
        .bounds
        .iter()
        .chain(own.flat_map(|clause| &clause.bounds))
        .collect::<Vec<_>>()[..]
    {
        [] => Ok(None),
        [TypeParamBound::Trait(bound)] => Ok(bound.path.segments.last().map(|last| &last.ident)),
        [.., last] => Err(unknown_bound(last)),
    }
}

fn unknown_bound(at: impl ToTokens) -> super::Diagnostic {
    refuse(at, "a kernel does not know this bound")
        .help("a type has one of `Float`, `Integer` and `Numeric`, and a size has none")
}

/// Every identifier among the tokens of `nodes`.
pub(super) fn identifiers(nodes: impl IntoIterator<Item: ToTokens>) -> FxHashSet<String> {
    let mut pending: Vec<_> = nodes.into_iter().map(ToTokens::into_token_stream).collect();
    let mut found = FxHashSet::default();
    while let Some(tokens) = pending.pop() {
        for token in tokens {
            match token {
                TokenTree::Group(group) => pending.push(group.stream()),
                TokenTree::Ident(ident) => found.extend([name_of(&ident)]),
                _ => {}
            }
        }
    }
    found
}
