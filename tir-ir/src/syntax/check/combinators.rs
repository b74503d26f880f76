//! The methods of `Option`, and those of `bool` that make one.
//!
//! ```text
//! o.map_or(d, f)   =>   if o_is_some { f(o_payload) } else { d }
//! ```

use super::branch::Arm;
use super::option::{Optional, is_copyable};
use super::sequence::callable;
use super::{At, Checked, Checker, Class, Operand, Typed, Value, advise, bare};
use crate::ir::{Expr, Scalar, Stmt};

pub(super) const METHODS: &[&str] = &[
    "unwrap",
    "expect",
    "unwrap_or",
    "unwrap_or_else",
    "unwrap_or_default",
    "is_some",
    "is_none",
    "is_some_and",
    "is_none_or",
    "map",
    "map_or",
    "map_or_else",
    "and_then",
    "filter",
    "or",
    "or_else",
    "zip",
    "copied",
    "cloned",
];

/// One of the two ways to go on from an option.
type Choice<'f, C> = &'f dyn Fn(&mut C) -> Checked<Value>;

impl Checker<'_, '_> {
    /// `value` with copies in place of its shared references to elements.
    fn copies(&mut self, value: Value, at: At) -> Checked<Value> {
        match value {
            Value::Reference(view) if is_copyable(&view) => self.read(Value::Place(view), at),
            Value::Tuple(_) => value.try_map_parts(|part| self.copies(part, at)),
            Value::Place(_) => self.read(value, at),
            other => Ok(other),
        }
    }

    /// `flag.then(…)` or `flag.then_some(…)`, if it is one of those.
    pub(super) fn option_from_flag(
        &mut self,
        name: &syn::Ident,
        args: &[Operand],
    ) -> Checked<Option<Value>> {
        let ([flag, payload], "then" | "then_some") = (args, name.to_string().as_str()) else {
            return Ok(None);
        };
        let value = self.scalar_in(flag.value.clone(), flag.at)?;
        self.expect(&value, Scalar::Bool, flag.at)?;
        self.expect_lanes(&value, 1, flag.at)?;
        let flag = self.freeze(&value.expr);
        Ok(Some(match name == "then" {
            true => self.some_where(&flag, name, |this| {
                this.invoke(&callable(payload)?, Vec::new())
            })?,
            false => Optional::of(flag, self.done(payload.value.clone())),
        }))
    }

    /// `value`, evaluated now, failures and all.
    pub(super) fn done(&mut self, value: Value) -> Value {
        let value = self.evaluated(value);
        self.forced_items(value)
    }

    /// An option that holds what `make` gives, which is evaluated only where `flag` holds.
    pub(super) fn some_where(
        &mut self,
        flag: &Expr,
        at: At,
        make: impl FnOnce(&mut Self) -> Checked<Value>,
    ) -> Checked<Value> {
        let made = self.arm_where((flag, true), self.unset.clone(), |this| {
            let value = make(this)?;
            match value {
                Value::Reference(view) if view.rank() > 0 && !view.is_array => {
                    Ok(Value::Reference(view))
                }
                value => this.copies(value, at),
            }
        })?;
        if made.stmts.is_empty() && made.value.as_view().is_some() {
            return Ok(Optional::of(flag.clone(), made.value));
        }
        let zero = Arm::of(self.zero_like(&made.value));
        let payload = self.merge(flag.clone(), made, zero, at)?;
        Ok(Optional::of(flag.clone(), self.done(payload)))
    }

    pub(super) fn option_method(
        &mut self,
        option: Value,
        call: &syn::ExprMethodCall,
    ) -> Checked<Value> {
        let (name, at): (_, At) = (call.method.to_string(), &call.method);
        let whole = self.evaluated(option);
        // The message of `expect` is text, which has no value here.
        let args = &self.values(call.args.iter().filter(|_| name != "expect"))?[..];
        let option = self.as_option(&whole, at)?;
        let (flag, payload) = (
            self.scalar_in(option.flag.clone(), at)?.expr,
            &option.payload,
        );
        // No closure sees the payload of a bare `None`.
        let apply = |this: &mut Self, function: &Operand| match option.is_bare() {
            true => callable(function).map(|_| Value::Never),
            false => this.invoke(
                &callable(function)?,
                vec![Operand {
                    value: payload.clone(),
                    at,
                }],
            ),
        };
        let make =
            |this: &mut Self, function: &Operand| this.invoke(&callable(function)?, Vec::new());
        let either = |this: &mut Self, some: Choice<Self>, none: Choice<Self>| {
            let [some, none] = [(some, true), (none, false)].map(|(arm, outcome)| {
                this.arm_where((&flag, outcome), this.unset.clone(), |this| {
                    let value = arm(this)?;
                    this.copies(value, at)
                })
            });
            this.merge(
                flag.clone(),
                some?,
                none?,
                args.last().map_or(at, |last| last.at),
            )
        };
        let constant = |value: bool| move |_: &mut Self| Ok(Expr::from(value).into());
        let (own, nothing) = (
            |_: &mut Self| Ok(payload.clone()),
            |this: &mut Self| Ok(this.none(&call.method)),
        );
        match (name.as_str(), args) {
            ("is_some", []) => Ok(flag.into()),
            ("is_none", []) => Ok((!flag).into()),
            ("unwrap", []) | ("expect", _) => {
                self.check_some(flag, call)?;
                Ok(match option.is_bare() {
                    true => self.unknown_payload(call),
                    false => payload.clone(),
                })
            }
            ("unwrap_or", [default]) => {
                let default = self.done(default.value.clone());
                either(self, &own, &|_| Ok(default.clone()))
            }
            ("unwrap_or_else", [default]) => either(self, &own, &|this| make(this, default)),
            ("unwrap_or_default", []) => {
                let like = self.copied_payload(option, at)?;
                either(self, &own, &|this| Ok(this.zero_like(&like)))
            }
            ("is_some_and", [test]) => either(self, &|this| apply(this, test), &constant(false)),
            ("is_none_or", [test]) => either(self, &|this| apply(this, test), &constant(true)),
            ("map", [function]) => self.some_where(&flag, at, |this| apply(this, function)),
            ("map_or", [default, function]) => {
                let default = self.done(default.value.clone());
                either(
                    self,
                    &|this| apply(this, function),
                    &|_| Ok(default.clone()),
                )
            }
            ("map_or_else", [default, function]) => {
                either(self, &|this| apply(this, function), &|this| {
                    make(this, default)
                })
            }
            ("and_then", [function]) => either(self, &|this| apply(this, function), &nothing),
            ("filter", [test]) => {
                let keeps = either(self, &|this| apply(this, test), &constant(false))?;
                Ok(Optional::of(self.done(keeps), payload.clone()))
            }
            ("or", [other]) => {
                let other = self.done(other.value.clone());
                either(self, &|_| Ok(whole.clone()), &|_| Ok(other.clone()))
            }
            ("or_else", [other]) => either(self, &|_| Ok(whole.clone()), &|this| make(this, other)),
            ("zip", [other]) => {
                let other = self.as_option(&other.value, other.at)?;
                let both = flag.and(self.scalar_in(other.flag.clone(), at)?.expr);
                Ok(Optional::of(
                    both,
                    Value::Tuple(vec![payload.clone(), other.payload.clone()]),
                ))
            }
            ("copied" | "cloned" | "clone", []) => {
                let copy = self.copied_payload(option, at)?;
                Ok(Optional::of(flag, copy))
            }
            _ => advise(
                at,
                format!("kernels do not have this `{name}` on an `Option`"),
                format!(
                    "use `match`, `if let`, or one of `{}`",
                    METHODS.join("`, `")
                ),
            ),
        }
    }

    /// Stands for the payload of a `None`, until a later run knows it.
    fn unknown_payload(&mut self, call: &syn::ExprMethodCall) -> Value {
        let ty = self.unknown(&call.dot_token, Class::Element);
        Typed::new(Expr::int(0, self.scalar_of(ty)), ty).into()
    }

    /// The check that `unwrap` or `expect` makes.
    fn check_some(&mut self, flag: Expr, call: &syn::ExprMethodCall) -> Checked<()> {
        let message = match (call.args.first().map(bare), call.args.len()) {
            (None, _) if call.method == "unwrap" => "called `unwrap` on a `None`".into(),
            (
                Some(syn::Expr::Lit(syn::ExprLit {
                    lit: syn::Lit::Str(text),
                    ..
                })),
                1,
            ) => text.value().replace("{}", "{ }"),
            _ => {
                return advise(
                    &call.method,
                    "`expect` takes a message",
                    "write it as a literal",
                );
            }
        };
        if self.memo.types.is_settled && !self.is_known(&flag) {
            self.emit(Stmt::assert(flag, message, Vec::new()));
        }
        Ok(())
    }
}
