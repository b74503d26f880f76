//! `Option`, as a flag and a payload.
//!
//! ```text
//! x.get(i).copied().unwrap_or(0)   =>   if i >= 0 && i < x.len() { x[i] } else { 0 }
//! ```
//!
//! A number in a payload can be evaluated whatever the flag is. A reference may lie anywhere while the
//! flag is false, so it is read only under a test of the flag.

use super::branch::Arm;
use super::facts::Fact;
use super::shape::Shape;
use super::types::type_name;
use super::{At, Checked, Checker, Operand, Typed, Value, View, address, advise};
use crate::ir::{Expr, Scalar, Stmt};

#[derive(Clone)]
pub(super) struct Optional {
    /// A `bool`, or a variable that holds one.
    pub flag: Value,
    /// [`Value::Never`] for a `None` of which nothing more is known.
    pub payload: Value,
    /// The address of that `None`, under which its payload is noted once it meets a `Some`.
    origin: Option<usize>,
}

impl Optional {
    pub(super) fn of(flag: impl Into<Value>, payload: Value) -> Value {
        let (flag, origin) = (flag.into(), None);
        Value::Optional(
            Self {
                flag,
                payload,
                origin,
            }
            .into(),
        )
    }

    /// The type of the variables that can hold its payload, unless it is bare.
    fn shape(&self, at: At) -> Checked<Option<Shape>> {
        let is_kept = |leaf: &&Value| !matches!(leaf, Value::Reference(view) if !is_copyable(view));
        match Shape::of(&places(self.payload.clone())) {
            _ if self.is_bare() => Ok(None),
            Some(shape) if self.payload.leaves().iter().all(is_kept) => Ok(Some(shape)),
            _ => advise(
                at,
                "an `Option` that varies can hold only numbers, and arrays, tuples and structs of them",
                "keep a position in it, and index with that",
            ),
        }
    }

    /// Whether it is a `None` with no payload at all.
    pub(super) fn is_bare(&self) -> bool {
        matches!(self.payload, Value::Never)
    }
}

/// Whether a copy serves as well as this reference, since nothing can write to it while it is borrowed.
pub(super) fn is_copyable(view: &View) -> bool {
    view.read_only.is_some() && (view.rank() == 0 || view.is_array)
}

/// `value` with places for its references.
fn places(value: Value) -> Value {
    match value {
        Value::Tuple(_) => value.map_parts(places),
        other => other.dereferenced(),
    }
}

/// The `T` of `Option<T>`.
pub(super) fn payload_type(ty: &syn::Type) -> Option<&syn::Type> {
    match type_name(ty)? {
        (name, args) if name == "Option" => match args[..] {
            [syn::GenericArgument::Type(payload)] => Some(payload),
            _ => None,
        },
        _ => None,
    }
}

/// Whether `path` is `None`, or `Some`, as `variant` says.
pub(super) fn is_variant(path: &syn::Path, variant: &str) -> bool {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    names.next().is_some_and(|last| last == variant) && names.next().is_none_or(|it| it == "Option")
}

impl Checker<'_, '_> {
    /// The `None` that is written at `node`.
    pub(super) fn none<T>(&mut self, node: &T) -> Value {
        let origin = address(node);
        let shape = self.memo.types.lessons.payloads.get(&origin).cloned();
        let payload = shape.map_or(Value::Never, |shape| self.zero_of(&shape));
        let (flag, origin) = (Expr::from(false).into(), Some(origin));
        Value::Optional(
            Optional {
                flag,
                payload,
                origin,
            }
            .into(),
        )
    }

    pub(super) fn zero_of(&mut self, shape: &Shape) -> Value {
        match shape {
            Shape::Number(ty) => Typed::new(Expr::int(0, self.scalar_of(*ty)), *ty).into(),
            Shape::Array(..) => Value::Owned(self.new_array(shape)),
            _ => shape.holding(
                shape
                    .fields()
                    .iter()
                    .map(|(_, it)| self.zero_of(it))
                    .collect(),
            ),
        }
    }

    /// Zeros in the shape of `like`, if it has one.
    pub(super) fn zero_like(&mut self, like: &Value) -> Value {
        match like {
            Value::Optional(inner) => {
                Optional::of(Expr::from(false), self.zero_like(&inner.payload))
            }
            Value::Tuple(_) => like.clone().map_parts(|part| self.zero_like(&part)),
            _ => Shape::of(like).map_or(like.clone(), |shape| self.zero_of(&shape)),
        }
    }

    /// Tells a bare `None` what its payload is in the next run.
    fn learn_payload(&mut self, option: &Optional, shape: Shape, at: At) -> Checked<()> {
        match option.origin {
            Some(origin) if !self.memo.types.is_settled && shape.numbers().is_some() => {
                self.memo.types.lessons.payloads.insert(origin, shape);
                Ok(())
            }
            _ if self.memo.types.is_settled => advise(
                at,
                "a kernel cannot tell what this `Option` holds",
                "write its type, as in `Option<f32>`",
            ),
            _ => Ok(()),
        }
    }

    /// Checks that two options hold values of one type.
    pub(super) fn expect_same_payload(
        &mut self,
        a: &Optional,
        b: &Optional,
        at: At,
    ) -> Checked<()> {
        match (a.shape(at)?, b.shape(at)?) {
            (Some(shape), None) => self.learn_payload(b, shape, at),
            (None, Some(shape)) => self.learn_payload(a, shape, at),
            (Some(_), Some(shape)) => self.expect_shape(&places(a.payload.clone()), &shape, at),
            (None, None) => Ok(()),
        }
    }

    /// Checks `value` against the type `Option<payload>`.
    pub(super) fn ascribe_option(
        &mut self,
        value: &Value,
        payload: &syn::Type,
        at: At,
    ) -> Checked<()> {
        let option = self.as_option(value, at)?;
        let copied = match super::types::bare_type(payload) {
            syn::Type::Reference(shared) => &shared.elem,
            other => other,
        };
        match option.is_bare() {
            true => self
                .written_shape(copied)
                .and_then(|shape| self.learn_payload(option, shape, at)),
            false => self.ascribe(&option.payload, payload, at),
        }
    }

    /// Variables that can hold an option `like` this one.
    pub(super) fn option_variables(
        &mut self,
        name: &str,
        like: &Optional,
        at: At,
    ) -> Checked<Value> {
        let flag = Value::Place(self.variable(&format!("{name}_is_some"), Scalar::Bool.into()));
        let payload = like
            .shape(at)?
            .map_or(Value::Never, |shape| self.locals(name, &shape));
        Ok(Value::Optional(
            Optional {
                flag,
                payload,
                ..*like
            }
            .into(),
        ))
    }

    /// Gives new [`Checker::option_variables`] their value.
    pub(super) fn initialise_option(&mut self, variables: &Optional, value: Optional) {
        self.initialise(&variables.flag, value.flag);
        let (height, is_borrowed) = (
            self.out.len(),
            value
                .payload
                .leaves()
                .iter()
                .any(|it| matches!(it, Value::Reference(_))),
        );
        self.initialise(&variables.payload, places(value.payload));
        if let (true, Some(flag)) = (is_borrowed, variables.flag.as_view()) {
            let stores = Stmt::seq(self.out.split_off(height));
            self.emit(Stmt::when(flag.buffer.load(flag.indices()), stores));
        }
    }

    /// `target = value`.
    pub(super) fn write_option(
        &mut self,
        target: &Optional,
        place: At,
        value: &Value,
        at: At,
    ) -> Checked<()> {
        let value = self.as_option(value, at)?;
        self.expect_same_payload(value, target, at)?;
        let payload = self.copied_payload(value, at)?;
        let (flag, payload) = (self.evaluated(value.flag.clone()), self.evaluated(payload));
        self.write(&target.flag, place, flag, at)?;
        self.write(&target.payload, place, payload, at)
    }

    /// The payload, with copies in place of its shared references.
    pub(super) fn copied_payload(&mut self, option: &Optional, at: At) -> Checked<Value> {
        if !option
            .payload
            .leaves()
            .iter()
            .any(|it| matches!(it, Value::Reference(_)))
        {
            return Ok(option.payload.clone());
        }
        let flag = self.scalar_in(option.flag.clone(), at)?.expr;
        let read = self.arm(|this| this.read(places(option.payload.clone()), at))?;
        let zero = Arm::of(self.zero_like(&read.value));
        self.merge(flag, read, zero, at)
    }

    /// `a == b`.
    pub(super) fn options_equal(&mut self, a: &Optional, b: &Optional, at: At) -> Checked<Expr> {
        self.expect_same_payload(a, b, at)?;
        let [ours, theirs] = [a, b].map(|it| self.scalar_in(it.flag.clone(), at));
        let (ours, theirs) = (self.share(&ours?).expr, theirs?.expr);
        if a.is_bare() || b.is_bare() {
            return Ok(ours.equals(theirs));
        }
        // Comparing several numbers takes statements, which must not read through a `None`.
        let mut payload = |option: &Optional| {
            let value = match option.payload.is_composite() {
                true => self.copied_payload(option, at)?,
                false => option.payload.clone(),
            };
            Checked::Ok(Operand { value, at })
        };
        let (a, b) = (payload(a)?, payload(b)?);
        let same = self.equal(&a, &b, at)?;
        Ok(ours.equals(theirs).and((!ours).or(same)))
    }

    /// `option?`, which leaves a function or a closure that gives an `Option`.
    pub(super) fn question_mark(&mut self, expr: &syn::ExprTry) -> Checked<Value> {
        let value = self.eval(&expr.expr)?;
        self.want_option(&value);
        let value = self.read(value, expr)?;
        let Value::Optional(option) = self.evaluated(value) else {
            return advise(
                expr.question_token,
                "`?` needs an `Option`",
                "remove it: a fault stops the kernel, and its caller gets the error",
            );
        };
        let flag = self.scalar_in(option.flag.clone(), expr)?.expr;
        let leave = self.arm(|this| {
            let none = this.none(&expr.question_token);
            this.leave(none, &expr.question_token)
        })?;
        self.emit(Stmt::when(!&flag, Stmt::seq(leave.stmts)));
        self.facts.push(Fact::Holds(flag));
        Ok(option.payload.clone())
    }

    /// Notes for the next run that `value` should be an `Option`, if it is the number that `max` or `min` gave.
    pub(super) fn want_option(&mut self, value: &Value) {
        let Value::Scalar(Typed { expr, .. }) = value else {
            return;
        };
        let mut sources =
            std::iter::successors(Some(expr), |expr| match self.origin_of(expr.as_var()?)? {
                Fact::Equals(_, value) => Some(value),
                _ => None,
            });
        let call = sources.find_map(|it| self.extremes.get(it)).copied();
        self.memo.types.lessons.options.extend(call);
    }

    pub(super) fn as_option<'v>(&mut self, value: &'v Value, at: At) -> Checked<&'v Optional> {
        self.want_option(value);
        match value {
            Value::Optional(option) => Ok(option),
            other => advise(
                at,
                format!("expected an `Option`, found {}", other.description()),
                "write `Some(…)` or `None`",
            ),
        }
    }
}
