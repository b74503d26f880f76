//! What expressions evaluate to, and the checks on their types.

use std::rc::Rc;

use super::facts::Fact;
use super::infer::Owner;
use super::sequence::Sequence;
use super::{At, Checked, Checker, Class, Ty, View, address, advise, refuse};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Scalar, Stmt, StmtKind, Var, VarKind};

#[derive(Clone)]
pub(super) enum Value {
    /// Control never gets here.
    Never,
    Scalar(Typed),
    Tuple(Vec<Value>),
    /// Its fields are in the order of their declaration.
    Struct(super::shape::Record, Vec<Value>),
    /// Memory: a `let mut` variable, an element, a slice or a whole buffer.
    Place(View),
    /// A borrow of a place.
    Reference(View),
    /// A new buffer, which becomes a place when `let` names it.
    Owned(View),
    Callable(Callable),
    Sequence(Rc<Sequence>),
    Optional(Box<super::option::Optional>),
    /// A variable that may stand for one buffer and then another. Only a scope and a target hold one.
    Movable(Rc<super::moves::Movable>),
}

/// A number, a `bool`, a vector or a handle.
#[derive(Clone)]
pub(super) struct Typed {
    pub expr: Expr,
    pub ty: Ty,
}

/// A closure or the path of a function, with the place where it was written.
#[derive(Clone)]
pub(super) struct Callable {
    pub syntax: Rc<syn::Expr>,
    pub site: super::scope::Site,
    /// The copies that a `move` closure has made of variables.
    pub copies: Rc<[(String, Value)]>,
    /// The types that it has had as a parameter of helpers, the latest last.
    pub promises: Vec<Rc<super::parameters::Promise>>,
    /// Whether it stands for any closure, in a helper that is checked alone.
    pub is_placeholder: bool,
}

/// A value with the tokens that it came from.
#[derive(Clone)]
pub(super) struct Operand<'a> {
    pub value: Value,
    pub at: At<'a>,
}

impl Value {
    pub(super) const UNIT: Self = Self::Tuple(Vec::new());

    pub(super) fn is_unit(&self) -> bool {
        matches!(self, Self::Tuple(items) if items.is_empty())
    }

    pub(super) fn as_view(&self) -> Option<&View> {
        match self {
            Self::Place(view) | Self::Reference(view) | Self::Owned(view) => Some(view),
            _ => None,
        }
    }

    pub(super) fn description(&self) -> String {
        match self {
            Self::Never => "an expression that never finishes".into(),
            Self::Scalar(value) => format!("a value of type `{}`", value.expr.dtype()),
            Self::Tuple(items) if items.is_empty() => "`()`".into(),
            Self::Tuple(items) => format!("a tuple of {}", items.len()),
            Self::Struct(record, _) => format!("a `{}`", record.name()),
            Self::Place(view) | Self::Reference(view) if view.is_record() => {
                view.contents().description()
            }
            Self::Place(view) | Self::Reference(view) | Self::Owned(view) => match view.rank() {
                0 => format!("a value of type `{}`", view.buffer.elem),
                _ if view.is_array => format!("the array `{}`", view.buffer.name),
                _ => format!("the buffer `{}`", view.buffer.name),
            },
            Self::Callable(_) => "a function".into(),
            Self::Sequence(_) => "an iterator".into(),
            Self::Optional(_) => "an `Option`".into(),
            Self::Movable(_) => "a buffer".into(),
        }
    }
}

impl Typed {
    pub(super) fn new(expr: Expr, ty: Ty) -> Self {
        Self { expr, ty }
    }

    /// `expr` as `ty`, one of the types that an `i64` holds, unless it is an `i32` index.
    pub(super) fn wide(expr: Expr, ty: Ty) -> Self {
        match expr.scalar() {
            Scalar::I64 => Self::new(expr, ty),
            _ => expr.into(),
        }
    }

    pub(super) fn size(expr: impl Into<Expr>) -> Self {
        Self::wide(expr.into(), Ty::Size)
    }

    /// Another value of the same type.
    pub(super) fn with(&self, expr: Expr) -> Self {
        Self {
            expr,
            ..self.clone()
        }
    }
}

impl From<Expr> for Typed {
    fn from(expr: Expr) -> Self {
        let ty = expr.scalar().into();
        Self { expr, ty }
    }
}

impl<T: Into<Typed>> From<T> for Value {
    fn from(value: T) -> Self {
        Self::Scalar(value.into())
    }
}

/// `value` inside the `let`s of `stmts`, if there is nothing else among them.
pub(super) fn within_lets(stmts: &[Stmt], value: &Expr) -> Option<Expr> {
    stmts
        .iter()
        .rev()
        .try_fold(value.clone(), |body, stmt| match stmt.kind() {
            StmtKind::Let(var, bound)
                if ![bound.scalar(), value.scalar()].contains(&Scalar::Handle) =>
            {
                Some(Expr::let_in(var.clone(), bound.clone(), body))
            }
            _ => None,
        })
}

impl Checker<'_, '_> {
    /// The most nodes that are copied, rather than bound to a variable, for a second use.
    pub(super) const CHEAP_NODES: usize = 12;

    /// The type that belongs to the piece of syntax `node`, and is inferred from how it is used.
    pub(super) fn unknown<T>(&mut self, node: &T, class: Class) -> Ty {
        self.memo
            .types
            .unknown(Owner::Syntax(address(node), 0), class)
    }

    pub(super) fn scalar_of(&mut self, ty: Ty) -> Scalar {
        self.memo.types.guess(ty, self.index_type)
    }

    /// Decides `ty` now, where it must not depend on later uses.
    pub(super) fn settled(&mut self, ty: Ty) -> Scalar {
        let scalar = self.scalar_of(ty);
        if self.memo.types.is_open(ty) {
            self.memo
                .types
                .unify(ty, Typed::size(Expr::int(0, scalar)).ty);
        }
        scalar
    }

    /// `value` with its expression in its type, which the first run may have learnt since.
    pub(super) fn updated(&mut self, value: &Typed) -> Typed {
        match self.memo.types.is_settled || !matches!(value.ty, Ty::Unknown(_)) {
            true => value.clone(),
            false => value.with(value.expr.cast(self.scalar_of(value.ty))),
        }
    }

    pub(super) fn type_name(&mut self, ty: Ty) -> String {
        if ty == Ty::Usize {
            return "usize".into();
        }
        let scalar = self.scalar_of(ty);
        let param = self
            .type_args
            .iter()
            .find(|(_, arg)| *arg == scalar && matches!(arg, Scalar::Param(..)));
        param.map_or(scalar.name(), |(name, _)| name).into()
    }

    pub(super) fn expect(&mut self, value: &Typed, ty: impl Into<Ty>, at: At) -> Checked<()> {
        let ty = ty.into();
        if self.memo.types.unify(value.ty, ty) {
            return Ok(());
        }
        let (expected, found, scalar) = (
            self.type_name(ty),
            self.type_name(value.ty),
            self.scalar_of(ty),
        );
        let error = refuse(at, format!("expected `{expected}`, found `{found}`"));
        Err(match (value.expr.as_int(), scalar) {
            (_, Scalar::Handle) => error.help("take a handle with `address_of(a[i])` or `data(a)`"),
            (_, Scalar::Bool) => {
                error.help(format!("compare it, as in `x != {}`", value.expr.like(0)))
            }
            (Some(whole), _) if scalar.is_float() => error.help(format!("write `{whole}.0`")),
            _ => error.help(format!("convert it with `as {expected}`")),
        })
    }

    /// Checks that `value` has the type of `other`, lanes included.
    pub(super) fn expect_like(&mut self, value: &Typed, other: &Typed, at: At) -> Checked<()> {
        self.expect(value, other.ty, at)?;
        self.expect_lanes(value, other.expr.lanes(), at)
    }

    pub(super) fn expect_lanes(&self, value: &Typed, lanes: u16, at: At) -> Checked<()> {
        let shape = |lanes| match lanes {
            1 => "a scalar".into(),
            _ => format!("a vector of {lanes} lanes"),
        };
        let message = || {
            format!(
                "expected {}, found {}",
                shape(lanes),
                shape(value.expr.lanes())
            )
        };
        match value.expr.lanes() {
            own if own == lanes => Ok(()),
            1 => advise(at, message(), format!("write `broadcast(x, {lanes})`")),
            _ => Err(refuse(at, message())),
        }
    }

    /// Checks that `value` is of a type that `user` accepts.
    pub(super) fn expect_class(
        &mut self,
        value: &Typed,
        class: Class,
        user: &str,
        at: At,
    ) -> Checked<()> {
        if self.memo.types.restrict(value.ty, class) {
            return Ok(());
        }
        let found = self.type_name(value.ty);
        let suitable = if class == Class::Float { "f32" } else { "i64" };
        let message = format!(
            "{user} needs {}, but this is `{found}`",
            class.description()
        );
        advise(at, message, format!("convert it with `as {suitable}`"))
    }

    /// What `value` holds: a place is read, and a reference is left alone.
    pub(super) fn read(&mut self, value: Value, at: At) -> Checked<Value> {
        match value {
            Value::Place(ref view) if view.is_record() => {
                let fields = self.opened(value, at)?;
                self.read(fields, at)
            }
            Value::Place(view) if view.rank() == 0 => self.load(&view, at).map(Value::Scalar),
            Value::Place(view) if view.is_array => self.array_value(&view, at),
            Value::Place(view) => advise(
                at,
                format!("the buffer `{}` cannot be copied", view.buffer.name),
                "borrow it with `&` or `&mut`, or index one element",
            ),
            other => other.try_map_parts(|part| self.read(part, at)),
        }
    }

    pub(super) fn scalar_in(&mut self, value: Value, at: At) -> Checked<Typed> {
        let error = |value: &Value| {
            refuse(
                at,
                format!("expected a number, found {}", value.description()),
            )
        };
        match (&value, value.as_view()) {
            (Value::Scalar(typed), _) => Ok(self.updated(typed)),
            (_, Some(view)) if view.rank() == 0 => self.load(view, at),
            (_, Some(view)) => {
                Err(error(&value).help(format!("index one element, as in `{}`", view.example())))
            }
            (Value::Sequence(_), _) => {
                Err(error(&value).help("reduce it, with `.sum()` or `.max()` for example"))
            }
            (Value::Optional(_), _) => {
                Err(error(&value).help("write `.unwrap_or(…)` or `.unwrap()`, or use `if let`"))
            }
            _ if value.is_unit() => {
                Err(error(&value).help("remove a last `;`, or add a missing `else`"))
            }
            _ => Err(error(&value)),
        }
    }

    pub(super) fn scalar(&mut self, expr: &syn::Expr) -> Checked<Typed> {
        let value = self.eval(expr)?;
        self.scalar_in(value, expr)
    }

    pub(super) fn integer_in(&mut self, operand: &Operand, user: &str) -> Checked<Typed> {
        let value = self.scalar_in(operand.value.clone(), operand.at)?;
        self.expect_class(&value, Class::Integer, user, operand.at)?;
        self.expect_lanes(&value, 1, operand.at)?;
        Ok(value)
    }

    pub(super) fn integer(&mut self, expr: &syn::Expr, user: &str) -> Checked<Typed> {
        let value = self.eval(expr)?;
        self.integer_in(&Operand { value, at: expr }, user)
    }

    /// A `bool`, or a vector of them.
    pub(super) fn mask(&mut self, expr: &syn::Expr) -> Checked<Typed> {
        let value = self.scalar(expr)?;
        self.expect(&value, Scalar::Bool, expr)?;
        Ok(value)
    }

    pub(super) fn condition(&mut self, expr: &syn::Expr) -> Checked<Expr> {
        let value = self.mask(expr)?;
        self.expect_lanes(&value, 1, expr)?;
        Ok(value.expr)
    }

    /// Evaluates something that has no place for statements, such as a shape.
    pub(super) fn pure(
        &mut self,
        at: At,
        evaluate: impl FnOnce(&mut Self) -> Checked<Typed>,
    ) -> Checked<Typed> {
        let in_pure = std::mem::replace(&mut self.in_pure, true);
        let (stmts, value) = self.capture(evaluate)?;
        self.in_pure = in_pure;
        match within_lets(&stmts, &value.expr) {
            Some(expr) => Ok(value.with(expr)),
            None => advise(
                at,
                "only a plain expression can stand here",
                "compute it beforehand with `let`",
            ),
        }
    }

    /// Evaluates `value` now, into a new variable.
    pub(super) fn define(&mut self, name: &str, value: &Expr) -> Expr {
        let kind = self.lets.infer(value, self.index_type);
        self.define_var(Var::new(name, value.dtype(), kind), value)
    }

    /// [`Checker::define`], for a value whose arithmetic must wrap.
    pub(super) fn define_data(&mut self, name: &str, value: &Expr) -> Expr {
        self.define_var(Var::data(name, value.dtype()), value)
    }

    pub(super) fn define_var(&mut self, var: Var, value: &Expr) -> Expr {
        self.bounds.bind_value(&var, value);
        self.facts.push(Fact::Equals(var.clone(), value.clone()));
        self.lets.record(&var, value);
        if self.is_nonnegative(value) {
            self.nonnegative.insert(var.clone());
        }
        if var.kind() == VarKind::Index && var.dtype() == value.dtype() {
            let formula = self.without_lets(value);
            if formula.is_index() && formula.nodes() <= 4 * Self::CHEAP_NODES {
                self.index_formulas.insert(var.clone(), formula);
            }
        }
        self.emit(Stmt::bind(var.clone(), value.clone()));
        var.into()
    }

    /// `expr` with the index variables of `let`s replaced by what they stand for.
    pub(super) fn without_lets(&self, expr: &Expr) -> Expr {
        expr.replace(&mut |node| self.index_formulas.get(node.as_var()?).cloned())
    }

    /// `value` in a form that can be used several times in one expression.
    pub(super) fn share(&mut self, value: &Typed) -> Typed {
        let is_cheap = value.expr.nodes() <= Self::CHEAP_NODES
            && !value.expr.has_call()
            && !value
                .expr
                .any(|node| node.as_var().is_some() && self.reductions.contains_key(node));
        if is_cheap {
            value.clone()
        } else {
            value.with(self.define("value", &value.expr))
        }
    }

    /// `expr` in a form that keeps its value whatever is written later.
    pub(super) fn freeze(&mut self, expr: &Expr) -> Expr {
        if expr.reads_memory() {
            self.define("value", expr)
        } else {
            self.share(&expr.clone().into()).expr
        }
    }

    /// `expr` in a form that has failed already if it is going to, for a use that may pass over it.
    pub(super) fn forced(&mut self, expr: &Expr) -> Expr {
        if self.may_fail(expr) {
            self.define("value", expr)
        } else {
            expr.clone()
        }
    }

    /// Evaluates `exprs` from left to right. One that emits a write does not affect earlier ones.
    pub(super) fn operands<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e syn::Expr>,
    ) -> Checked<Vec<Operand<'e>>> {
        self.operands_after(Vec::new(), exprs)
    }

    /// [`Checker::operands`], after some that have just been evaluated.
    pub(super) fn operands_after<'e>(
        &mut self,
        mut operands: Vec<Operand<'e>>,
        exprs: impl IntoIterator<Item = &'e syn::Expr>,
    ) -> Checked<Vec<Operand<'e>>> {
        let earlier = operands.len();
        let mut moments = vec![(self.out.len(), self.writes); earlier];
        for expr in exprs {
            let value = match self.eval(expr)? {
                Value::Place(view) if view.rank() > 0 => Value::Place(view),
                value => self.read(value, expr)?,
            };
            operands.push(Operand { value, at: expr });
            moments.push((self.out.len(), self.writes));
        }
        let end = self.out.len();
        for (at, (position, writes)) in moments.into_iter().enumerate().rev() {
            if position < end {
                let (operand, later) = (&mut operands[at], self.out.split_off(position));
                if at >= earlier && writes != self.writes && operand.value.is_composite() {
                    operand.value = self.read(operand.value.clone(), operand.at)?;
                }
                self.keep(&mut operand.value, writes != self.writes);
                self.out.extend(later);
            }
        }
        Ok(operands)
    }

    /// Evaluates now the parts of `value` that would otherwise be overtaken by later statements.
    fn keep(&mut self, value: &mut Value, memory_changes: bool) {
        match value {
            Value::Scalar(Typed { expr, .. })
                if expr.has_call() || memory_changes && expr.reads_memory() =>
            {
                *expr = self.define("value", expr);
            }
            Value::Tuple(items) | Value::Struct(_, items) => items
                .iter_mut()
                .for_each(|item| self.keep(item, memory_changes)),
            Value::Optional(option) => [&mut option.flag, &mut option.payload]
                .into_iter()
                .for_each(|part| self.keep(part, memory_changes)),
            _ => {}
        }
    }

    /// Whether `expr` is plainly not negative.
    pub(super) fn is_nonnegative(&self, expr: &Expr) -> bool {
        use BinaryOp::*;
        expr.descend(|| match expr.kind() {
            ExprKind::Int(value) => *value >= 0,
            ExprKind::Var(var) => self.nonnegative.contains(var),
            ExprKind::Cast(from) if from.scalar().bytes() < expr.scalar().bytes() => {
                from.scalar().is_unsigned()
                    || from.scalar() == Scalar::Bool
                    || self.is_nonnegative(from)
            }
            ExprKind::Binary(Max, a, b) => self.is_nonnegative(b) || self.is_nonnegative(a),
            ExprKind::Binary(Add | Mul | Div | Rem | FloorDiv | FloorMod | Min, a, b) => {
                expr.is_index() && self.is_nonnegative(b) && self.is_nonnegative(a)
            }
            _ => false,
        })
    }
}
