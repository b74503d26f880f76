//! Patterns that may not match: in `match`, `if let`, `while let` and `let … else`.
//!
//! ```text
//! if let [first, rest @ ..] = x { … }   =>   if x.len() >= 1 { let (first, rest) = (&x[0], &x[1..]); … }
//! ```
//!
//! A pattern is tested first, and its names are bound only where the test holds, so that nothing is
//! read from a slice or an option that does not have it.

use syn::Pat;

use super::branch::Arm;
use super::facts::Fact;
use super::option::is_variant;
use super::pattern::is_rest;
use super::shape::constant_length;
use super::{Checked, Checker, Operand, Ty, Value, advise, bare, name_of, ordering};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, Scalar, Stmt};
use crate::syntax::rules::offset_by;

/// What to evaluate on one side of a test.
pub(super) type Branch<'f, C> = &'f dyn Fn(&mut C) -> Checked<Value>;

/// The operands of the `&&`s in `condition`, if one of them is a `let`.
pub(super) fn let_chain(condition: &syn::Expr) -> Option<Vec<&syn::Expr>> {
    let (mut links, mut rest) = (Vec::new(), condition);
    while let syn::Expr::Binary(both) = rest
        && matches!(both.op, syn::BinOp::And(_))
    {
        links.push(&*both.right);
        rest = &both.left;
    }
    links.push(rest);
    links.reverse();
    let is_let = |link: &&syn::Expr| matches!(bare(link), syn::Expr::Let(_));
    links.iter().any(is_let).then_some(links)
}

/// Whether `pattern` is one that only an `Option` fits.
fn is_of_option(pattern: &Pat) -> bool {
    match pattern {
        Pat::TupleStruct(some) => is_variant(&some.path, "Some"),
        Pat::Path(none) => is_variant(&none.path, "None"),
        Pat::Ident(none) => none.ident == "None",
        _ => false,
    }
}

fn is_constant(name: &syn::PatIdent) -> bool {
    name_of(&name.ident).starts_with(char::is_uppercase)
}

/// The condition on a value itself, and the patterns that its parts must then match.
struct Parts<'p> {
    test: Option<Expr>,
    parts: Vec<(&'p Pat, Value)>,
}

impl Checker<'_, '_> {
    /// The value of `expr`, for patterns to be tried on.
    pub(super) fn subject(&mut self, expr: &syn::Expr) -> Checked<Value> {
        let value = match self.eval(expr)? {
            Value::Place(view) if view.rank() > 0 && !view.is_array => Value::Place(view),
            value => self.read(value, expr)?,
        };
        Ok(self.evaluated(value))
    }

    /// Takes `subject` apart, if `pattern` does.
    fn parts<'p>(&mut self, pattern: &'p Pat, subject: &Value) -> Checked<Option<Parts<'p>>> {
        let (test, parts) = match (pattern, subject) {
            (Pat::Paren(inner), _) => (None, vec![(&*inner.pat, subject.clone())]),
            (Pat::Reference(inner), _) => {
                (None, vec![(&*inner.pat, subject.clone().dereferenced())])
            }
            _ if is_of_option(pattern) && !matches!(subject, Value::Optional(_)) => {
                return Ok(None);
            }
            (_, Value::Optional(option)) if is_of_option(pattern) => {
                let flag = self.scalar_in(option.flag.clone(), pattern)?.expr;
                match pattern {
                    Pat::TupleStruct(some) if some.elems.len() == 1 => {
                        (Some(flag), vec![(&some.elems[0], option.payload.clone())])
                    }
                    Pat::TupleStruct(_) => return Ok(None),
                    _ => (Some(!flag), Vec::new()),
                }
            }
            (Pat::Slice(list), _)
                if let Some(view) = subject.as_view().filter(|it| {
                    it.rank() > 0 && !(it.is_array && constant_length(&it.shape()[0]).is_some())
                }) =>
            {
                let slice = self.slice(view, pattern)?;
                let gap = list.elems.iter().position(is_rest);
                let (count, least) = (
                    list.elems.len() as i64,
                    list.elems.iter().filter(|it| !is_rest(it)).count() as i64,
                );
                if count > least + 1 {
                    return advise(
                        pattern,
                        "a pattern has one `..` at most",
                        "remove the others",
                    );
                }
                let item = |position: Expr| match subject {
                    Value::Reference(_) => slice.item(position),
                    _ => slice.item(position).dereferenced(),
                };
                let part = |(at, inner): (usize, &'p Pat)| {
                    let position = at as i64;
                    (
                        inner,
                        match gap {
                            Some(gap) if at == gap => {
                                slice.part(position, offset_by(&slice.len, -least))
                            }
                            Some(gap) if at > gap => item(offset_by(&slice.len, position - count)),
                            _ => item(position.into()),
                        },
                    )
                };
                let op = if gap.is_some() {
                    BinaryOp::Ge
                } else {
                    BinaryOp::Eq
                };
                let always = slice
                    .len
                    .as_int()
                    .is_some_and(|len| len == least || gap.is_some() && len > least);
                let test = (!always).then(|| Expr::combine(op, slice.len.clone(), least));
                (test, list.elems.iter().enumerate().map(part).collect())
            }
            _ => match self.taken_apart(pattern, subject, pattern)? {
                Some(parts) => (None, parts),
                None => return Ok(None),
            },
        };
        Ok(Some(Parts { test, parts }))
    }

    /// Whether `pattern` asks for the payload of a `None` that has none.
    pub(super) fn is_hopeless(&mut self, pattern: &Pat, subject: &Value) -> Checked<bool> {
        let (_, parts) = self.capture(|this| this.parts(pattern, subject))?;
        for (inner, part) in parts.into_iter().flat_map(|it| it.parts) {
            if matches!(part, Value::Never) || self.is_hopeless(inner, &part)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The condition under which `subject` matches `pattern`, unless it always does.
    pub(super) fn test(&mut self, pattern: &Pat, subject: &Value) -> Checked<Option<Expr>> {
        if let Some(Parts { test, parts }) = self.parts(pattern, subject)? {
            let mut tests = Vec::new();
            let mut test_parts = |this: &mut Self| {
                for (inner, part) in &parts {
                    tests.extend(this.nested(inner, |this| this.test(inner, part))?);
                }
                Ok(Value::UNIT)
            };
            let Some(test) = test else {
                test_parts(self)?;
                return Ok(tests.into_iter().reduce(|a, b| a.and(b)));
            };
            let arm = self.arm(test_parts)?;
            return Ok(Some(match tests.into_iter().reduce(|a, b| a.and(b)) {
                Some(inner) => self.both(
                    Some(test),
                    Arm {
                        value: inner.into(),
                        ..arm
                    },
                    pattern,
                )?,
                None => test,
            }));
        }
        let compare = |this: &mut Self, op, value| {
            let operand = |value| Operand { value, at: pattern };
            let (left, right) = (operand(subject.clone()), operand(value));
            match op {
                BinaryOp::Eq => this.equal(&left, &right, pattern),
                _ => this.apply(op, &left, &right).map(|test| test.expr),
            }
        };
        Ok(match pattern {
            Pat::Wild(_) | Pat::Rest(_) => None,
            _ if is_of_option(pattern) => {
                self.want_option(subject);
                return mismatch(pattern, subject);
            }
            Pat::Ident(name) if is_constant(name) => {
                let constant = self.path(&name.ident.clone().into())?;
                Some(compare(self, BinaryOp::Eq, constant)?)
            }
            Pat::Ident(name) => {
                (name.subpat.as_ref()).map_or(Ok(None), |(_, inner)| self.test(inner, subject))?
            }
            Pat::Lit(literal) => {
                let constant = self.literal(&literal.lit, false, None)?;
                Some(compare(self, BinaryOp::Eq, constant.into())?)
            }
            // So the three of them cover every `i8`.
            Pat::Path(path) if let Some(variant) = ordering::variant(&path.path) => {
                let op = match variant.as_int() {
                    Some(-1) => BinaryOp::Le,
                    Some(1) => BinaryOp::Ge,
                    _ => BinaryOp::Eq,
                };
                Some(compare(self, op, variant.into())?)
            }
            Pat::Path(path) => {
                let constant = self.qualified_path(path)?;
                Some(compare(self, BinaryOp::Eq, constant)?)
            }
            Pat::Range(range) => {
                let below = if matches!(range.limits, syn::RangeLimits::Closed(_)) {
                    BinaryOp::Le
                } else {
                    BinaryOp::Lt
                };
                let mut tests = Vec::new();
                for (op, bound) in [(BinaryOp::Ge, &range.start), (below, &range.end)] {
                    if let Some(bound) = bound.as_ref().map(|bound| self.eval(bound)).transpose()? {
                        tests.push(compare(self, op, bound)?);
                    }
                }
                Some(Expr::all(tests))
            }
            Pat::Or(cases) => {
                let tests: Vec<_> = (cases.cases.iter())
                    .map(|case| self.test(case, subject))
                    .collect::<Checked<_>>()?;
                tests.into_iter().reduce(|a, b| Some(a?.or(b?))).flatten()
            }
            _ => return mismatch(pattern, subject),
        })
    }

    /// `first && second`, where the statements of `second` run only if `first` holds.
    pub(super) fn both(
        &mut self,
        first: Option<Expr>,
        second: Arm,
        at: super::At,
    ) -> Checked<Expr> {
        let value = self.scalar_in(second.value.clone(), at)?.expr;
        if let Some(second) = super::value::within_lets(&second.stmts, &value) {
            return Ok(Expr::all(first.into_iter().chain([second])));
        }
        let both = self.merge(
            first.unwrap_or(true.into()),
            second,
            Arm::of(Expr::from(false)),
            at,
        )?;
        Ok(self.scalar_in(both, at)?.expr)
    }

    /// Gives names to the parts of `subject`, which has passed the [`Checker::test`] of `pattern`.
    pub(super) fn bind_matched(&mut self, pattern: &Pat, subject: &Value) -> Checked<()> {
        if let Some(Parts { parts, .. }) = self.parts(pattern, subject)? {
            return (parts.iter()).try_for_each(|(inner, part)| self.bind_matched(inner, part));
        }
        match pattern {
            Pat::Ident(name) if !is_constant(name) => {
                let value = match subject {
                    Value::Place(view) if view.rank() == 0 => {
                        self.read(subject.clone(), pattern)?
                    }
                    other => other.clone(),
                };
                self.bind_name(name, value, pattern)?;
                (name.subpat.iter()).try_for_each(|(_, inner)| self.bind_matched(inner, subject))
            }
            Pat::Or(cases) => {
                let mark = self.scope.mark();
                for case in &cases.cases {
                    if !self.is_hopeless(case, subject)? {
                        self.bind_matched(case, subject)?;
                    }
                }
                match self.scope.mark() == mark {
                    true => Ok(()),
                    false => advise(
                        pattern,
                        "alternatives cannot bind names here",
                        "write an arm for each",
                    ),
                }
            }
            _ => Ok(()),
        }
    }

    /// `then` where every link of a [`let_chain`] holds, and elsewhere `otherwise`.
    pub(super) fn if_let(
        &mut self,
        links: &[&syn::Expr],
        then: Branch<Self>,
        otherwise: Branch<Self>,
    ) -> Checked<Value> {
        let site = self.site();
        self.first_link(links, then, &|this| this.within(&site, otherwise))
    }

    fn first_link(
        &mut self,
        links: &[&syn::Expr],
        then: Branch<Self>,
        otherwise: Branch<Self>,
    ) -> Checked<Value> {
        let Some((link, rest)) = links.split_first() else {
            return then(self);
        };
        let (test, matched) = match bare(link) {
            syn::Expr::Let(syn::ExprLet { pat, expr, .. }) => {
                let subject = self.subject(expr)?;
                if self.is_hopeless(pat, &subject)? {
                    let arm = self.arm(otherwise)?;
                    self.unset = arm.unset.unwrap_or_default();
                    return Ok(self.splice(arm.stmts, arm.value));
                }
                (
                    self.test(pat, &subject)?.unwrap_or(true.into()),
                    Some((pat, subject)),
                )
            }
            plain => (self.condition(plain)?, None),
        };
        let advanced = self.advanced.clone();
        let taken = self.arm_where((&test, true), self.unset.clone(), |this| {
            (matched.iter())
                .try_for_each(|(pattern, subject)| this.bind_matched(pattern, subject))?;
            this.nested(link, |this| this.first_link(rest, then, otherwise))
        })?;
        let advanced = std::mem::replace(&mut self.advanced, advanced);
        let passed = self.arm_where((&test, false), self.unset.clone(), otherwise)?;
        self.advanced.extend(advanced);
        self.merge(test, taken, passed, link)
    }

    /// `let pattern = init else { diverge };`
    pub(super) fn let_else(
        &mut self,
        pattern: &Pat,
        init: &syn::Expr,
        diverge: &syn::Expr,
    ) -> Checked<Value> {
        let (pattern, ty) = super::binding::split_type(pattern);
        let subject = self.subject(init)?;
        ty.map(|ty| self.ascribe(&subject, ty, init)).transpose()?;
        let test = self.test(pattern, &subject)?.unwrap_or(true.into());
        let leave = self.arm_where((&test, false), self.unset.clone(), |this| {
            this.eval(diverge)
        })?;
        if !matches!(leave.value, Value::Never) {
            let help = "end it with `return`, `break`, `continue` or `panic!`";
            return advise(diverge, "the `else` of a `let` must not finish", help);
        }
        self.emit(Stmt::when(!&test, Stmt::seq(leave.stmts)));
        self.facts.push(Fact::Holds(test));
        self.bind_matched(pattern, &subject).map(|()| Value::UNIT)
    }

    /// `matches!(subject, pattern if guard)`.
    pub(super) fn matches(&mut self, call: &syn::Macro) -> Checked<Value> {
        self.expansion_of(call, |input| {
            let (subject, _): (syn::Expr, syn::Token![,]) = (input.parse()?, input.parse()?);
            let pattern = Pat::parse_multi_with_leading_vert(input)?;
            let keyword: Option<syn::Token![if]> = input.parse()?;
            let guard: Option<syn::Expr> = keyword.map(|_| input.parse()).transpose()?;
            input.parse::<Option<syn::Token![,]>>()?;
            syn::parse2(quote::quote_spanned! {call.bang_token.span=>
                match (#subject) { #pattern #keyword #guard => true, _ => false }
            })
        })
        .and_then(|choice| self.eval(&choice))
    }

    /// Whether one of `tests` holds for every value of `subject`. They compare its parts with
    /// constants, so it is enough to try the values beside those.
    pub(super) fn covers(&mut self, subject: &Value, tests: &[Expr]) -> bool {
        const MOST_CASES: usize = 1 << 12;
        if !self.memo.types.is_settled {
            return true;
        }
        let mut constants = vec![0];
        tests.iter().for_each(|test| {
            test.visit(|node| constants.extend(node.as_number().map(|n| n.to_int())))
        });
        let (mut cases, mut parts) = (vec![Vec::new()], vec![subject.clone()]);
        while let Some(part) = parts.pop() {
            let (part, is_natural) = match &part {
                Value::Tuple(items) | Value::Struct(_, items) => {
                    parts.extend(items.iter().cloned());
                    continue;
                }
                Value::Optional(option) => {
                    parts.extend([option.flag.clone(), option.payload.clone()]);
                    continue;
                }
                Value::Scalar(part) => (
                    part.expr.clone(),
                    part.ty == Ty::Usize && self.is_natural(&part.expr),
                ),
                _ => match part.as_view() {
                    Some(view) if view.is_record() => {
                        parts.push(view.contents());
                        continue;
                    }
                    Some(view) if view.rank() == 0 => (view.buffer.load(view.indices()), false),
                    Some(view) if let Some(length @ ..=16) = constant_length(&view.shape()[0]) => {
                        parts.extend((0..length).map(|at| Value::Place(view.element([at]))));
                        continue;
                    }
                    Some(view) => (view.shape()[0].cast(Scalar::I64), true),
                    None => continue,
                },
            };
            // A part that is left as it is makes a test on it fail to evaluate.
            let is_tested = tests.iter().any(|test| test.any(|node| *node == part));
            let Some(mut values) = values_beside(&constants, part.scalar()).filter(|_| is_tested)
            else {
                continue;
            };
            values.retain(|value| !is_natural || value.as_int() >= Some(0));
            if cases.len() * values.len() > MOST_CASES {
                return false;
            }
            let extended = |case: Vec<_>| {
                let part = part.clone();
                (values.clone().into_iter())
                    .map(move |value| [&case[..], &[(part.clone(), value)]].concat())
            };
            cases = cases.into_iter().flat_map(extended).collect();
        }
        cases.iter().all(|case| {
            let mut fill = |node: &Expr| {
                case.iter()
                    .find(|(part, _)| part == node)
                    .map(|(_, value)| value.clone())
            };
            tests.iter().any(|test| {
                crate::ir::evaluate(&test.replace(&mut fill), &|_| None)
                    .is_ok_and(|holds| holds.to_bits() != 0)
            })
        })
    }
}

fn mismatch<T>(pattern: &Pat, subject: &Value) -> Checked<T> {
    advise(
        pattern,
        format!("this pattern does not fit {}", subject.description()),
        match subject {
            Value::Optional(_) => "match on `Some(…)` and `None`",
            _ => "match on literals, ranges, tuples, slices, structs and `_`",
        },
    )
}

/// The ends of the integer type `ty`, and its values at and next to `constants`.
fn values_beside(constants: &[i128], ty: Scalar) -> Option<Vec<Expr>> {
    let (min, max) = ty.int_range()?;
    let near = constants
        .iter()
        .flat_map(|constant| [constant - 1, *constant, constant + 1]);
    let values: std::collections::BTreeSet<i128> = near
        .chain([min, max])
        .map(|value| value.clamp(min, max))
        .collect();
    Some(
        values
            .into_iter()
            .map(|value| Expr::int(value as i64, ty))
            .collect(),
    )
}
