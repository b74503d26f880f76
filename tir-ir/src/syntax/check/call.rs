//! Calls of closures and of the module's functions.

use super::infer::Owner;
use super::path::segments;
use super::program::Instance;
use super::types::{generic_arguments, stated};
use super::value::Callable;
use super::{
    At, Checked, Checker, Class, Operand, Ty, Value, address, advise, bare, counted, name_of,
    refuse,
};
use crate::ir::{Arg, Buffer, Callee, Expr, Param, PrimFunc, Scalar, StmtKind, VarKind};
use crate::syntax::diagnostic::closest;

impl Checker<'_, '_> {
    /// The name and the syntax of the call that `expr` is, unless it calls the user's own function.
    pub(super) fn builtin_call<'e>(
        &self,
        expr: &'e syn::Expr,
    ) -> Option<(String, &'e syn::ExprCall)> {
        match bare(expr) {
            syn::Expr::Call(call) => Some((self.builtin_name(&call.func)?, call)),
            _ => None,
        }
    }

    pub(super) fn builtin_name(&self, callee: &syn::Expr) -> Option<String> {
        let syn::Expr::Path(syn::ExprPath {
            qself: None, path, ..
        }) = bare(callee)
        else {
            return None;
        };
        let [name] = <[String; 1]>::try_from(segments(path)).ok()?;
        let is_own = self.items.functions.contains_key(&name)
            || matches!(self.scope.get(&name), Some(Value::Callable(_)));
        (path.segments.len() > 1 || !is_own).then_some(name)
    }

    pub(super) fn call(&mut self, call: &syn::ExprCall) -> Checked<Value> {
        if let Some(value) = self.standard_call(call)? {
            return Ok(value);
        }
        if let Some(name) = self.builtin_name(&call.func)
            && let Some(value) = self.builtin(&name, call)?
        {
            self.note_beyond_rust(name != "swap");
            return Ok(value);
        }
        let args = self.operands(&call.args)?;
        match bare(&call.func) {
            syn::Expr::Path(path) => self.call_path(path, args),
            other => {
                let function = super::sequence::callable(&Operand {
                    value: self.eval(other)?,
                    at: other,
                })?;
                self.invoke(&function, args)
            }
        }
    }

    fn call_path(&mut self, path: &syn::ExprPath, args: Vec<Operand>) -> Checked<Value> {
        let (names, is_single) = (segments(&path.path), path.path.segments.len() == 1);
        let last = path
            .path
            .segments
            .last()
            .ok_or_else(|| refuse(path, "expected a function"))?;
        let owner = match (&path.qself, &names[..]) {
            (Some(qualifier), _) => Some(self.written_type(&qualifier.ty)?),
            (None, [ty, _]) => self.named_type(ty),
            _ => None,
        };
        if let Some(record) = self.struct_at(&path.path)? {
            return self.tuple_struct(&record, args, path);
        }
        if let ([.., module, name], [function]) = (&names[..], &args[..])
            && (module.as_str(), name.as_str()) == ("array", "from_fn")
        {
            return self.array_from_fn(last, function);
        }
        if self.is_associated(&path.path) {
            return self.associated(&path.path, Some(args));
        }
        // Rust has no helpers and no built-in functions, and its kernels give a `Result`.
        let is_closure = matches!(&names[..], [name] if self.scope.get(name).is_some());
        self.note_beyond_rust(is_single && path.qself.is_none() && !is_closure);
        match (&names[..], owner) {
            (_, Some(ty))
                if args.iter().any(|arg| arg.value.record().is_some())
                    && let Some(value) = self.implemented_function(ty, &last.ident, &args)? =>
            {
                Ok(value)
            }
            (_, Some(ty)) => self.associated_function(ty, &last.ident, &args),
            ([name], _) if let Some(Value::Callable(function)) = self.scope.get(name).cloned() => {
                self.keep_promises(&function, &function.promises, args, path)
            }
            ([name], _) if is_single && let Some(&at) = self.items.functions.get(name) => {
                let function = &self.items.source.functions[at];
                let is_passed = |arg: &Operand| {
                    arg.value
                        .as_view()
                        .is_none_or(|it| it.as_region().is_some())
                };
                if !function.is_expanded() && args.iter().all(is_passed) {
                    return self.call_function(at, last, &args);
                }
                let stated = generic_arguments(&last.arguments);
                self.expand(function.as_helper()?, &stated, args, last)
            }
            ([_], _) if let Some(value) = self.math_function(&last.ident, &args)? => Ok(value),
            _ => {
                let name = name_of(&last.ident);
                let help = match closest(&name, self.items.functions.keys().map(String::as_str).chain(["compute", "alloc", "grid"])) {
                    Some(other) if other != name => format!("there is one called `{other}`"),
                    _ => "a kernel calls only functions that are in a `tir!`: move it in, as a `#[private] fn`, or write a `use` of it inside the macro".into(),
                };
                advise(
                    path,
                    format!("there is no function `{}` here", names.join("::")),
                    help,
                )
            }
        }
    }

    /// Evaluates the body of a closure in place, or calls a function.
    pub(super) fn invoke(&mut self, function: &Callable, args: Vec<Operand>) -> Checked<Value> {
        self.keep_promises(function, &function.promises, args, &*function.syntax)
    }

    /// [`Checker::invoke`], whatever types helpers have given `function`.
    pub(super) fn run(&mut self, function: &Callable, args: Vec<Operand>) -> Checked<Value> {
        self.within(&function.site, |this| {
            for (name, copy) in function.copies.iter().cloned() {
                this.scope.define(name, copy);
            }
            match &*function.syntax {
                syn::Expr::Closure(closure) => this.inline(closure, args),
                syn::Expr::Path(path) => this.call_path(path, args),
                other => Err(refuse(other, "expected a function")),
            }
        })
    }

    fn inline(&mut self, closure: &syn::ExprClosure, args: Vec<Operand>) -> Checked<Value> {
        if closure.inputs.len() != args.len() {
            let (takes, given) = (
                counted(closure.inputs.len(), "argument", "arguments"),
                args.len(),
            );
            return Err(refuse(
                closure,
                format!("this closure takes {takes}, but is given {given}"),
            ));
        }
        let ty = match &closure.output {
            syn::ReturnType::Type(_, ty) => Some(&**ty),
            syn::ReturnType::Default => None,
        };
        let (stmts, value) = self.returning(ty, &closure.body, |this| {
            for (pattern, arg) in closure.inputs.iter().zip(args) {
                this.bind(pattern, arg.value, arg.at)?;
            }
            this.eval(&closure.body)
        })?;
        Ok(self.splice(stmts, value))
    }

    fn call_function(
        &mut self,
        function: usize,
        name: &syn::PathSegment,
        args: &[Operand],
    ) -> Checked<Value> {
        let Some(callee) = self.items.signatures[function].clone() else {
            return Err(refuse(
                name,
                format!(
                    "`{}` cannot be called until its signature is mended",
                    name.ident
                ),
            ));
        };
        let syntax = &self.items.source.functions[function].sig;
        super::expand::check_argument_count(syntax, args.len(), name)?;
        let types = self.type_arguments(&callee, name)?;
        let bound = |ty: Scalar| match ty {
            Scalar::Param(at, _) => types[usize::from(at)],
            _ => ty.into(),
        };
        let mut passed = Vec::new();
        for ((param, arg), input) in callee.params.iter().zip(args).zip(&syntax.inputs) {
            passed.push(match param {
                Param::Buffer { buffer, mutable } => {
                    let elem = super::types::stated_element(
                        super::generics::input_type(input),
                        bound(buffer.elem),
                    );
                    self.buffer_argument(buffer, elem, *mutable, arg)?
                }
                Param::Scalar(var) => {
                    let (value, ty) = (
                        self.scalar_in(arg.value.clone(), arg.at)?,
                        bound(var.dtype().scalar),
                    );
                    let ty = match input {
                        syn::FnArg::Typed(input) => stated(&input.ty, ty),
                        syn::FnArg::Receiver(_) => ty,
                    };
                    // Index arithmetic is exact, so it passes as either type of index.
                    let is_exact = var.kind() == VarKind::Index && value.expr.is_index();
                    if is_exact
                        && !value.expr.free_vars().is_empty()
                        && var.dtype() != self.index_type
                    {
                        self.settled(value.ty);
                    }
                    self.expect(&value, ty, arg.at)
                        .or_else(|error| if is_exact { Ok(()) } else { Err(error) })?;
                    self.writes += usize::from(var.dtype() == Scalar::Handle);
                    Arg::Value(value.expr)
                }
            });
        }
        let (target, result) = (
            self.instance(function, &callee, &types),
            bound(callee.ret.unwrap_or(Scalar::Void)),
        );
        let call = Expr::call(Callee::Func(target), passed, self.scalar_of(result));
        let ty = match &syntax.output {
            syn::ReturnType::Type(_, ty) => stated(ty, result),
            syn::ReturnType::Default => result,
        };
        Ok(self.call_result(super::Typed::new(call, ty)))
    }

    /// The value of a call. One that has none happens now.
    pub(super) fn call_result(&mut self, call: super::Typed) -> Value {
        if call.expr.scalar() != Scalar::Void {
            return call.into();
        }
        self.emit(StmtKind::Eval(call.expr));
        Value::UNIT
    }

    fn type_arguments(&mut self, callee: &PrimFunc, name: &syn::PathSegment) -> Checked<Vec<Ty>> {
        let stated = generic_arguments(&name.arguments);
        let outer = self.items.source.outer_types().count();
        if let Some(extra) = stated.get(callee.type_params.len() - outer) {
            return advise(
                extra,
                "sizes are not passed",
                "remove it: they are read from the arguments",
            );
        }
        let mut types = Vec::from_iter(self.type_args[..outer].iter().map(|(_, ty)| Ty::from(*ty)));
        for (at, param) in callee.type_params[outer..].iter().enumerate() {
            let ty = self
                .memo
                .types
                .unknown(Owner::Syntax(address(name), at), Class::of(param.bound));
            if let Some(given) = self.turbofish(stated.get(at..=at).unwrap_or_default())?
                && !self.memo.types.unify(ty, given.scalar.into())
            {
                return Err(refuse(
                    stated[at],
                    format!("this type is not `{}`", param.bound),
                ));
            }
            types.push(ty);
        }
        Ok(types)
    }

    /// The name of the function that serves a call of `callee` with these types.
    fn instance(&mut self, function: usize, callee: &PrimFunc, types: &[Ty]) -> String {
        if types.is_empty() || !self.memo.types.is_settled {
            return callee.name.clone();
        }
        let names: Vec<String> = types
            .iter()
            .map(|ty| {
                let scalar = self.scalar_of(*ty);
                self.type_name(scalar.into())
            })
            .collect();
        let types: Vec<Scalar> = types.iter().map(|ty| self.scalar_of(*ty)).collect();
        // The functions that one kernel reaches all share its type parameters.
        let is_own = |(at, ty): (usize, &Scalar)| matches!(ty, Scalar::Param(own, _) if usize::from(*own) == at);
        let bounds = |params: &[crate::ir::TypeParam]| {
            params.iter().map(|param| param.bound).collect::<Vec<_>>()
        };
        if bounds(&callee.type_params) == bounds(&self.type_params)
            && types.iter().enumerate().all(is_own)
        {
            return callee.name.clone();
        }
        let is_generic = types.iter().any(|ty| matches!(ty, Scalar::Param(..)));
        let type_params = if is_generic {
            self.type_params.clone()
        } else {
            Vec::new()
        };
        self.items.request(Instance {
            function,
            name: format!("{}_{}", callee.name, names.join("_")),
            types,
            type_params,
        })
    }

    fn buffer_argument(
        &mut self,
        param: &Buffer,
        elem: Ty,
        mutable: bool,
        Operand { value, at }: &Operand,
    ) -> Checked<Arg> {
        let (name, at): (_, At) = (&param.name, *at);
        let Some(view) = value.as_view() else {
            return advise(
                at,
                format!("`{name}` is a buffer, but this is {}", value.description()),
                "pass `&a`, or a slice such as `&a[[i, ..]]`",
            );
        };
        let view = &view.unnested();
        if !self.memo.types.unify(view.ty, elem) {
            let (expected, found) = (self.type_name(elem), self.shape_name(&view.item_shape()));
            return Err(refuse(
                at,
                format!("`{name}` holds `{expected}`, but this holds `{found}`"),
            ));
        }
        let shape = view.shape();
        let long_dims = shape.iter().filter(|dim| dim.as_int() != Some(1)).count();
        if param.rank() < long_dims || param.rank() > view.buffer.rank() {
            let message = format!(
                "`{name}` has {}, but this has {}",
                counted(param.rank(), "dimension", "dimensions"),
                shape.len()
            );
            return advise(
                at,
                message,
                "pass a slice with a range for each dimension, such as `&a[[i, ..]]` for one",
            );
        }
        let differs = |(expected, found): &(&Expr, &Expr)| {
            expected
                .as_int()
                .zip(found.as_int())
                .is_some_and(|(a, b)| a != b)
        };
        if let Some((expected, found)) = param
            .shape
            .iter()
            .zip(&shape)
            .find(differs)
            .filter(|_| shape.len() == param.rank())
        {
            return Err(refuse(
                at,
                format!("`{name}` has a dimension of {expected} where this has {found}"),
            ));
        }
        if mutable {
            self.check_writable(view, at)?;
        }
        self.check_read_in_formula(view, at)?;
        Ok(Arg::Buffer(view.region()))
    }
}
