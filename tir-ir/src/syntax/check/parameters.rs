//! Checking the arguments of an expanded helper against its signature, and naming them.
//!
//! ```text
//! fn dot<N>(a: &Buffer<f32, N>, b: &Buffer<f32, N>) -> (f32, f32)
//! dot(&x, &y[1..])   =>   N is x.len();   assert!(y.len() - 1 == N);
//! ```

use std::rc::Rc;

use syn::{GenericArgument, Type};

use super::expand::Expansion;
use super::generics::{Calls, Generic, Generics, element_of, input_type};
use super::scope::Site;
use super::shape::Shape;
use super::signature::identifiers;
use super::types::{bare_type, type_name};
use super::value::Callable;
use super::{
    At, Checked, Checker, Operand, Typed, Value, View, advise, bare, counted, name_of, refuse,
};
use crate::ir::{Expr, Stmt};

/// The type that a helper's signature gives a closure.
pub(super) struct Promise {
    expansion: Rc<Expansion>,
    /// The closure's position among the parameters.
    position: usize,
    /// Where the names in that type have their meaning.
    site: Site,
}

/// A dimension as a type states it.
#[derive(Clone, Copy)]
pub(super) enum Dimension<'t> {
    /// That of a slice.
    Any,
    Length(&'t syn::Expr),
    Argument(&'t GenericArgument),
}

/// The dimensions of `ty`, and the type of its elements. A number has none.
pub(super) fn dimensions(mut ty: &Type) -> (Vec<Dimension<'_>>, &Type) {
    let mut all = Vec::new();
    while let Some(elem) = element_of(ty) {
        match (bare_type(ty), type_name(ty)) {
            (Type::Array(array), _) => all.push(Dimension::Length(&array.len)),
            (_, Some((name, args))) if name != "Vec" => {
                all.extend(args[1..].iter().map(|arg| Dimension::Argument(arg)))
            }
            _ => all.push(Dimension::Any),
        }
        ty = elem;
    }
    (all, ty)
}

/// How many dimensions a parameter has.
pub(in crate::syntax) fn rank_of(input: &syn::FnArg) -> usize {
    match bare_type(input_type(input)) {
        Type::Reference(reference) => dimensions(&reference.elem).0.len(),
        ty => dimensions(ty).0.len(),
    }
}

impl<'t> Dimension<'t> {
    fn tokens(self) -> Option<At<'t>> {
        match self {
            Self::Any => None,
            Self::Length(length) => Some(length),
            Self::Argument(argument) => Some(argument),
        }
    }

    fn expr(self) -> Option<&'t syn::Expr> {
        match self {
            Self::Length(expr) | Self::Argument(GenericArgument::Const(expr)) => Some(expr),
            _ => None,
        }
    }
}

/// A dimension of an argument, and what the signature says of it.
struct Claim<'t> {
    stated: Dimension<'t>,
    actual: Expr,
    param: String,
    at: At<'t>,
}

impl Checker<'_, '_> {
    /// Defines the generics and the parameters of a helper, in its own frame.
    pub(super) fn bind_parameters(
        &mut self,
        expansion: &Rc<Expansion>,
        generics: &Generics,
        constants: Vec<(String, Operand)>,
        args: Vec<Operand>,
        call: At,
    ) -> Checked<()> {
        for (name, Operand { value, at }) in constants {
            let value = match generics.get(&name) {
                Some(Generic::Constant(ty)) => self.named_constant(value, ty, at)?,
                _ => {
                    let size = self.integer_in(&Operand { value, at }, "a size")?;
                    self.size_of(generics, &name, size.expr)
                }
            };
            self.scope.define(name, value);
        }
        let (mut claims, mut closures) = (Vec::new(), Vec::new());
        for (position, (input, arg)) in expansion.sig.inputs.iter().zip(args).enumerate() {
            let ty = input_type(input);
            if let Some(calls) = generics.calls(ty) {
                closures.push((position, input, check_closure(&arg, &calls)?, arg.at));
                continue;
            }
            let name = match input {
                syn::FnArg::Typed(input) => super::binding::pattern_name(&input.pat),
                syn::FnArg::Receiver(_) => Some("self".into()),
            };
            let value = self.argument(
                &name.unwrap_or("it".into()),
                ty,
                arg.value,
                arg.at,
                &mut claims,
            )?;
            self.bind_input(input, value, arg.at)?;
        }
        self.bind_sizes(generics, claims, call)?;
        let site = self.site();
        for (position, input, mut function, at) in closures {
            function.promises.push(Rc::new(Promise {
                expansion: expansion.clone(),
                position,
                site: site.clone(),
            }));
            self.bind_input(input, Value::Callable(function), at)?;
        }
        Ok(())
    }

    fn bind_input(&mut self, input: &syn::FnArg, value: Value, at: At) -> Checked<()> {
        match input {
            syn::FnArg::Typed(input) => self.bind(&input.pat, value, at),
            syn::FnArg::Receiver(receiver) => {
                let pattern = syn::PatIdent {
                    attrs: Vec::new(),
                    by_ref: None,
                    mutability: receiver.mutability.filter(|_| receiver.reference.is_none()),
                    ident: receiver.self_token.into(),
                    subpat: None,
                };
                self.bind_name(&pattern, value, at)
            }
        }
    }

    fn named_constant(&mut self, value: Value, ty: &Type, at: At) -> Checked<Value> {
        self.constant_type(ty)?;
        self.ascribe(&value, ty, at)?;
        let value = self.restated(value, Some(ty));
        Ok(self.worked_out(value))
    }

    /// `value` as the parameter `name` of type `ty` sees it.
    fn argument<'t>(
        &mut self,
        name: &str,
        ty: &'t Type,
        value: Value,
        at: At<'t>,
        claims: &mut Vec<Claim<'t>>,
    ) -> Checked<Value> {
        let (borrow, inner) = match bare_type(ty) {
            Type::Reference(reference) => (Some(reference.mutability.is_some()), &*reference.elem),
            _ => (None, ty),
        };
        match (bare_type(inner), &value) {
            (Type::ImplTrait(_), Value::Sequence(_)) => return Ok(value),
            (Type::Tuple(types), Value::Tuple(items))
                if borrow.is_none() && types.elems.len() == items.len() =>
            {
                let items = types.elems.iter().zip(items.clone());
                let items = items.map(|(ty, item)| self.argument(name, ty, item, at, claims));
                return items.collect::<Checked<_>>().map(Value::Tuple);
            }
            _ => {}
        }
        let (stated, elem) = dimensions(inner);
        let value = match (value.as_view(), borrow) {
            (Some(view), _)
                if self.written_type(elem).is_ok()
                    || self.is_composite(elem) && !stated.is_empty() =>
            {
                let mut view = self.frozen(view);
                match (bare_type(inner), element_of(inner)) {
                    (Type::Array(_), _) => view.is_array = view.rank() == 1,
                    (Type::Path(_), Some(item)) if !self.is_composite(item) => {
                        view = view.unnested()
                    }
                    _ => {}
                }
                let lengths = self.check_layout(name, &view, stated.len(), elem, at)?;
                if let (Some(Dimension::Length(stated)), Value::Owned(_)) = (stated.first(), &value)
                    && !self.memo.types.is_settled
                    && let Ok(stated) = self.extent(stated)
                {
                    self.learn_length(&lengths[0], &stated);
                }
                if stated.iter().any(|dim| dim.tokens().is_some()) {
                    self.checked_length(&view);
                }
                claims.extend(
                    stated
                        .into_iter()
                        .zip(lengths)
                        .map(|(stated, actual)| Claim {
                            stated,
                            actual,
                            param: name.into(),
                            at,
                        }),
                );
                match value {
                    Value::Owned(_) => Value::Owned(view),
                    _ => Value::Place(view),
                }
            }
            (None, _) if !stated.is_empty() && self.written_type(elem).is_ok() => {
                let message = format!("`{name}` is a buffer, but this is {}", value.description());
                return advise(at, message, "pass `&a`, or a slice such as `&a[[i, ..]]`");
            }
            _ => {
                self.ascribe(&value, inner, at)?;
                self.restated(value, Some(inner))
            }
        };
        match borrow {
            Some(is_mutable) => self.lent(name, value, is_mutable, at),
            None if self.is_composite(ty) => self.read(value.dereferenced(), at),
            None => self.read(value, at),
        }
    }

    /// Checks the rank and the elements of `view`, and gives its lengths and those of the arrays in it.
    fn check_layout(
        &mut self,
        name: &str,
        view: &View,
        rank: usize,
        elem: &Type,
        at: At,
    ) -> Checked<Vec<Expr>> {
        let (mut lengths, mut item) = (view.shape(), view.item_shape());
        while let Shape::Array(inner, length) = item.clone()
            && lengths.len() < rank
        {
            lengths.push(length);
            item = Shape::clone(&inner);
        }
        if lengths.len() != rank {
            let has = counted(rank, "dimension", "dimensions");
            let help = match rank {
                0 => format!("pass one element, as in `{}`", view.example()),
                _ => "pass a slice with a range for each dimension, such as `&a[[i, ..]]` for one"
                    .into(),
            };
            return advise(
                at,
                format!("`{name}` has {has}, but this has {}", view.rank()),
                help,
            );
        }
        let elem = self.written_shape(elem)?;
        if !self.unify_shapes(&item, &elem) {
            let (expected, found) = (self.shape_name(&elem), self.shape_name(&item));
            return Err(refuse(
                at,
                format!("`{name}` holds `{expected}`, but this holds `{found}`"),
            ));
        }
        Ok(lengths)
    }

    /// A borrow of `value`, for the parameter `name`.
    fn lent(&mut self, name: &str, value: Value, is_mutable: bool, at: At) -> Checked<Value> {
        match super::elements::as_one_place(&value).map_or(value, Value::Place) {
            Value::Place(view) | Value::Reference(view) | Value::Owned(view) => {
                let read_only = match is_mutable {
                    true => self.check_writable(&view, at).map(|()| None)?,
                    false => Some(super::boundary::INPUT),
                };
                Ok(Value::Reference(View { read_only, ..view }))
            }
            value @ (Value::Scalar(_) | Value::Tuple(_) | Value::Struct(..)) if is_mutable => {
                advise(
                    at,
                    format!("`{name}` is a `&mut`, but this is {}", value.description()),
                    match name {
                        "self" => "this method changes it, so declare it with `let mut`",
                        _ => "pass `&mut` and a variable that is declared with `let mut`",
                    },
                )
            }
            other => Ok(other),
        }
    }

    fn size_of(&self, generics: &Generics, name: &str, size: Expr) -> Value {
        match generics.get(name) {
            Some(Generic::Size { is_const: true }) => self.length_of(size).into(),
            _ => Typed::size(size).into(),
        }
    }

    /// Reads each size from the first dimension that gives it, and checks the other dimensions.
    fn bind_sizes(&mut self, generics: &Generics, mut claims: Vec<Claim>, call: At) -> Checked<()> {
        let sizes = generics
            .params
            .iter()
            .filter(|(_, own)| matches!(own, Generic::Size { .. }));
        let mut open: Vec<String> = sizes.map(|(name, _)| name_of(name)).collect();
        open.retain(|name| self.scope.get(name).is_none());
        claims.retain(|claim| claim.stated.tokens().is_some());
        // A bare name comes before a formula, which may then need no solving.
        claims.sort_by_key(|claim| {
            identifiers(claim.stated.tokens()).len() > 1
                || claim
                    .stated
                    .expr()
                    .is_some_and(|expr| !matches!(unbraced(expr), syn::Expr::Path(_)))
        });
        while let Some(first) = open.first() {
            let only_open = |claim: &Claim| {
                let names = identifiers(claim.stated.tokens());
                let mut found = (0..open.len()).filter(|&at| names.contains(&open[at]));
                found.next().filter(|_| found.next().is_none())
            };
            let mut solved = None;
            for (claim, at) in claims
                .iter()
                .filter_map(|claim| Some((claim, only_open(claim)?)))
            {
                let size = match claim.stated.expr() {
                    Some(formula) => self.solved(formula, &open[at], claim.actual.clone())?,
                    None => Some(claim.actual.clone()),
                };
                if let Some(size) = size {
                    solved = Some((at, size));
                    break;
                }
            }
            let Some((at, size)) = solved else {
                return advise(
                    call,
                    format!("no argument gives the size `{first}`"),
                    "use it in the shape of a buffer, or make it a parameter",
                );
            };
            let name = open.remove(at);
            let size = self.size_of(generics, &name, size);
            self.scope.define(name, size);
        }
        claims
            .into_iter()
            .try_for_each(|claim| self.check_claim(claim))
    }

    /// The value of `size` for which `formula` would be `actual`, if any is. The caller checks it.
    fn solved(&mut self, formula: &syn::Expr, size: &str, actual: Expr) -> Checked<Option<Expr>> {
        let binary = match unbraced(formula) {
            syn::Expr::Path(_) => return Ok(Some(actual)),
            syn::Expr::Binary(binary) => binary,
            _ => return Ok(None),
        };
        let (left, right) = (&*binary.left, &*binary.right);
        let (inner, other, is_left) =
            match [left, right].map(|side| identifiers([side]).contains(size)) {
                [true, false] => (left, right, true),
                [false, true] => (right, left, false),
                _ => return Ok(None),
            };
        let other = self.extent(other)?.cast(actual.scalar());
        let actual = match binary.op {
            syn::BinOp::Add(_) => (actual - other).max(0),
            syn::BinOp::Sub(_) if is_left => actual + other,
            syn::BinOp::Mul(_) if other.as_int() > Some(0) => actual / other,
            syn::BinOp::Mul(_) => actual / other.max(1),
            _ => return Ok(None),
        };
        let actual = crate::ir::evaluate(&actual, &|_| None).map_or(actual, Into::into);
        self.solved(inner, size, actual)
    }

    fn check_claim(
        &mut self,
        Claim {
            stated,
            actual,
            param,
            at,
        }: Claim,
    ) -> Checked<()> {
        let expected = match stated {
            Dimension::Any => return Ok(()),
            Dimension::Length(length) => self.extent(length)?,
            Dimension::Argument(argument) => self.dimension(argument)?,
        };
        let wide = |length: Expr| length.cast(crate::ir::Scalar::I64);
        let (expected, actual) = (wide(expected), wide(actual));
        let value = |length| {
            crate::ir::evaluate(length, &|_| None)
                .ok()
                .map(|n| n.to_int())
        };
        match (value(&expected), value(&actual)) {
            (Some(expected), Some(found)) if expected != found => Err(refuse(
                at,
                format!("`{param}` has a dimension of {expected} where this has {found}"),
            )),
            _ if expected == actual || self.is_known(&expected.equals(&actual)) => Ok(()),
            _ => {
                let message =
                    format!("`{param}` has a dimension of {{}}, but is given one of {{}}");
                self.emit(Stmt::assert(
                    expected.equals(&actual),
                    message,
                    vec![expected, actual],
                ));
                Ok(())
            }
        }
    }

    /// Calls `function`, with the arguments and the result checked against each of `promises`.
    pub(super) fn keep_promises(
        &mut self,
        function: &Callable,
        promises: &[Rc<Promise>],
        args: Vec<Operand>,
        call: At,
    ) -> Checked<Value> {
        let Some((promise, earlier)) = promises.split_last() else {
            return self.run(function, args);
        };
        let sig = &promise.expansion.sig;
        let (generics, ty) = (Generics::of(sig), input_type(&sig.inputs[promise.position]));
        let Some(Calls { inputs, output }) = generics.calls(ty) else {
            return self.keep_promises(function, earlier, args, call);
        };
        if inputs.len() != args.len() {
            let takes = counted(inputs.len(), "argument", "arguments");
            return Err(refuse(
                call,
                format!("this closure takes {takes}, but is given {}", args.len()),
            ));
        }
        let args = self.within(&promise.site, |this| {
            let (mut checked, mut claims) = (Vec::new(), Vec::new());
            for (ty, Operand { value, at }) in inputs.into_iter().zip(args) {
                let value = this.argument("the closure's parameter", ty, value, at, &mut claims)?;
                checked.push(Operand { value, at });
            }
            claims
                .into_iter()
                .try_for_each(|claim| this.check_claim(claim))?;
            Ok(checked)
        })?;
        let value = match function.is_placeholder && earlier.is_empty() {
            true => None,
            false => Some(self.keep_promises(function, earlier, args, call)?),
        };
        let at = super::compute::result_of(function);
        self.within(&promise.site, |this| match (output, value) {
            (syn::ReturnType::Type(_, ty), None) => this.placeholder(ty),
            (syn::ReturnType::Type(_, ty), Some(value)) => {
                this.ascribe(&value, ty, at)?;
                Ok(this.restated(value, Some(ty)))
            }
            (_, Some(value)) if !value.is_unit() && !matches!(value, Value::Never) => advise(
                at,
                format!(
                    "`{}` takes a closure with no result, but this is {}",
                    sig.ident,
                    value.description()
                ),
                "put it in braces, and end it with `;`",
            ),
            _ => Ok(Value::UNIT),
        })
    }
}

/// The closure that `arg` is, if it takes as many arguments as it will be given.
fn check_closure(arg: &Operand, calls: &Calls) -> Checked<Callable> {
    let function = super::sequence::callable(arg)?;
    match &*function.syntax {
        syn::Expr::Closure(closure) if closure.inputs.len() != calls.inputs.len() => {
            let takes = counted(closure.inputs.len(), "argument", "arguments");
            let names: Vec<String> = ('a'..='z')
                .take(calls.inputs.len())
                .map(String::from)
                .collect();
            advise(
                arg.at,
                format!(
                    "this closure takes {takes}, but is given {}",
                    calls.inputs.len()
                ),
                format!("write `|{}| …`", names.join(", ")),
            )
        }
        _ => Ok(function),
    }
}

/// `expr` without the parentheses and the braces around it.
fn unbraced(expr: &syn::Expr) -> &syn::Expr {
    match bare(expr) {
        syn::Expr::Block(block) if let [syn::Stmt::Expr(only, None)] = &block.block.stmts[..] => {
            unbraced(only)
        }
        other => other,
    }
}
