//! The methods that consume an iterator.

use super::loops::{declared, until};
use super::sequence::{Sequence, callable};
use super::value::within_lets;
use super::{At, Checked, Checker, Class, Operand, Ty, Typed, Value, advise, now};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Scalar, Stmt, StmtKind, Var, nest};
use crate::syntax::accumulate::marked;
use crate::syntax::rules::{mutable_scalar, range_between};
use crate::syntax::stage::{Fold, Loops, over_nothing, stage};

/// The methods of iterators that this file and `adapters` have.
const METHODS: &[&str] = &[
    "map",
    "filter",
    "rev",
    "step_by",
    "skip",
    "take",
    "zip",
    "enumerate",
    "cycle",
    "copied",
    "cloned",
    "sum",
    "product",
    "max",
    "min",
    "argmax",
    "argmin",
    "count",
    "any",
    "all",
    "fold",
    "for_each",
    "collect",
    "len",
];

/// Every method that iterators have.
pub(super) fn all_methods() -> Vec<&'static str> {
    [METHODS, super::stream::ADAPTERS, super::search::METHODS].concat()
}

/// A reduction whose term is a plain expression.
#[derive(Clone)]
pub(super) struct Pending {
    pub reduction: Fold,
    /// The method's name, which is part of the block's.
    pub method: String,
    /// How many statements compute it where it stands. Zero if it waits for a stage of its own.
    emitted: usize,
}

impl Checker<'_, '_> {
    pub(super) fn sequence_method(
        &mut self,
        items: &Sequence,
        call: &syn::ExprMethodCall,
        args: &[Operand],
    ) -> Checked<Value> {
        use BinaryOp::*;
        if let Some(adapted) = self.adapt(items, &call.method, args)? {
            return Ok(Value::Sequence(adapted.held_by(None).into()));
        }
        let name = call.method.to_string();
        match (name.as_str(), args) {
            ("by_ref", []) => return self.advance(items, call).map(|()| super::held::held(items)),
            ("remainder" | "into_remainder", []) if let Some(rest) = items.remainder() => {
                return Ok(rest.clone());
            }
            ("collect", []) => return self.collect(items, call),
            ("max" | "min", [])
                if self
                    .memo
                    .types
                    .lessons
                    .options
                    .contains(&super::address(call)) =>
            {
                return self.extreme_item(items, call);
            }
            ("eq", [other]) => {
                let operands = [
                    Operand {
                        value: Value::Sequence(items.clone().into()),
                        at: &call.receiver,
                    },
                    other.clone(),
                ];
                return self.library_call(
                    &super::library::OF_ITERATORS,
                    "eq",
                    (super::address(&call.method), call.method.span()),
                    &operands,
                );
            }
            _ if let Some(item) = self.search_method(items, call, args)? => return Ok(item),
            _ => {}
        }
        if name != "len" {
            self.run_prelude(items, call)?;
        }
        if matches!(name.as_str(), "any" | "all") {
            self.advance(items, call)?;
        }
        let mut result = match (name.as_str(), args) {
            ("sum" | "product", []) => {
                let (op, names) = (
                    if name == "sum" { Add } else { Mul },
                    self.block_names.mark(),
                );
                match self.reduction_of_any(items, op, call)? {
                    Ok(number) => number,
                    Err(record) => {
                        self.block_names.release(names);
                        return self.combined(
                            &record,
                            Value::Sequence(items.without_prelude().into()),
                            call,
                        );
                    }
                }
            }
            ("count", []) => self.reduction(items, Add, call)?,
            ("max" | "argmax", []) => self.reduction(items, Max, call)?,
            ("min" | "argmin", []) => self.reduction(items, Min, call)?,
            ("any", [test]) => self.reduction(&items.clone().mapped(callable(test)?), Or, call)?,
            ("all", [test]) => self.reduction(&items.clone().mapped(callable(test)?), And, call)?,
            ("fold", [start, step]) => return self.fold(items, start, step, call),
            ("for_each", [body]) => {
                let items = items.clone().mapped(callable(body)?);
                return self
                    .for_each(&items, call, |this, value| this.discard(value, body.at))
                    .map(|()| Value::UNIT);
            }
            ("len", []) => {
                let extent = items.line(&call.method)?.extent.max(0);
                match items.count() {
                    Some(count) => Typed::new(count.len(), Ty::Usize),
                    None => self.length_of(extent),
                }
            }
            ("contains", [value]) if let Some(range) = items.as_range() => {
                self.contains(range, items.ends(), value)?.into()
            }
            _ => {
                let known = all_methods();
                return Err(super::unknown::method(&call.method, "an iterator", &known));
            }
        };
        if matches!(name.as_str(), "max" | "min") {
            self.extremes
                .insert(result.expr.clone(), super::address(call));
        }
        let stated: Vec<_> = call.turbofish.iter().flat_map(|list| &list.args).collect();
        if let (Some(dtype), [syn::GenericArgument::Type(ty)]) =
            (self.turbofish(&stated)?, &stated[..])
        {
            let ty = super::types::stated(ty, dtype.scalar);
            self.expect(&result, ty, call)?;
            result.ty = ty;
        }
        Ok(result.into())
    }

    pub(super) fn reduction(
        &mut self,
        items: &Sequence,
        op: BinaryOp,
        call: &syn::ExprMethodCall,
    ) -> Checked<Typed> {
        self.reduction_of_any(items, op, call)?.or_else(|record| {
            let message = format!(
                "`{}` needs numbers, but each item is a `{}`",
                call.method,
                record.name()
            );
            advise(
                &call.receiver,
                message,
                "`map` them to numbers, or use `fold`",
            )
        })
    }

    /// The result if the items are numbers. If they are structs, it emits nothing and says which.
    fn reduction_of_any(
        &mut self,
        items: &Sequence,
        op: BinaryOp,
        call: &syn::ExprMethodCall,
    ) -> Checked<Result<Typed, super::shape::Record>> {
        let mut record = None;
        if items.stream().is_some() {
            if call.method == "sum" || call.method == "product" {
                let look = |_: &mut Self, item: Value| {
                    record = item.record();
                    Ok(())
                };
                self.rehearse(|this| this.for_each(items, call, look))?;
            }
            return match record {
                Some(record) => Ok(Err(record)),
                None => self.stream_reduction(items, op, call).map(Ok),
            };
        }
        let (method, loops) = (call.method.to_string(), self.counters(items, None));
        let position = match method.starts_with("arg") {
            true if !items.has_places() => {
                return items.line(&call.method).map(|_| Ok(Expr::from(0).into()));
            }
            true => Some(position_in(&loops)),
            false => None,
        };
        // The type of the items, where they are combined in another.
        let (mut own_type, first_id) = (None, now());
        let mut term = |this: &mut Self, item: Value| {
            this.note_item_of(call, &item);
            record = item.record().filter(|_| method != "count");
            if record.is_some() {
                return Ok(Value::UNIT);
            }
            let term = if method == "count" {
                this.discard(item, &call.receiver)?;
                this.length_of(1.into())
            } else {
                this.scalar_in(item, &call.receiver)?
            };
            match op {
                BinaryOp::And | BinaryOp::Or => this.expect(&term, Scalar::Bool, &call.args)?,
                _ => {
                    this.expect_class(&term, Class::Number, &format!("`{method}`"), &call.receiver)?
                }
            }
            this.expect_lanes(&term, 1, &call.receiver)?;
            let wide = match op {
                BinaryOp::Min | BinaryOp::Max if this.may_be_large(&term) => Scalar::U64,
                BinaryOp::Add | BinaryOp::Mul if this.scalar_of(term.ty).is_half() => Scalar::F32,
                _ => return Ok(term.into()),
            };
            own_type = Some(term.ty);
            Ok(term.expr.cast(wide).into())
        };
        let skipped = |this: &mut Self, kept: &Value| match kept {
            Value::Scalar(term) => term.with(over_nothing(op, this.scalar_of(term.ty))).into(),
            other => other.clone(),
        };
        let (stmts, term) =
            self.capture(|this| this.visit(items, &loops, &mut term, &skipped, &call.receiver))?;
        if let Some(record) = record {
            return Ok(Err(record));
        }
        let term = self.scalar_in(term, &call.receiver)?;
        if matches!(op, BinaryOp::And | BinaryOp::Or)
            && !(self.is_harmless(&loops, &stmts, &term.expr, first_id)
                && (!items.is_of_range() || self.are_short(&loops, &term.expr)))
        {
            let found = self.search(&loops, stmts, term.expr, op == BinaryOp::Or);
            return Ok(Ok(found.into()));
        }
        let ty = match (&position, own_type) {
            (Some(_), _) => Ty::Size,
            (None, Some(own)) => own,
            // Over nothing, it is the limit of an `i64`.
            _ if term.ty == Ty::Usize
                && matches!(op, BinaryOp::Min | BinaryOp::Max)
                && self.memo.types.is_settled =>
            {
                Ty::Size
            }
            _ => term.ty,
        };
        let start = over_nothing(op, self.scalar_of(term.ty));
        let reduction = Fold {
            loops,
            term: term.expr,
            op,
            start,
            position,
        };
        let result = self.reduce(reduction, stmts, method);
        Ok(Ok(Typed::new(result.cast(self.scalar_of(ty)), ty)))
    }

    /// `any` if `wanted` is true, and otherwise `all`: a loop that ends at the first such `test`.
    fn search(&mut self, loops: &Loops, stmts: Vec<Stmt>, test: Expr, wanted: bool) -> Expr {
        let found = mutable_scalar("found", Scalar::Bool);
        let as_wanted = |value: Expr| if wanted { value } else { !value };
        let body = Stmt::seq(
            stmts
                .into_iter()
                .chain([found.store([0; 0], as_wanted(test))]),
        );
        self.emit(declared(&found, false.into()));
        self.emit(until(loops, std::slice::from_ref(&found), body));
        as_wanted(found.load([0; 0]))
    }

    /// The result of `reduction`, whose term needs `stmts` to run first.
    fn reduce(&mut self, mut reduction: Fold, mut stmts: Vec<Stmt>, method: String) -> Expr {
        if let Some(inner) = self.reductions.get(&reduction.term)
            && inner.emitted == stmts.len()
            && can_share_block(&reduction, &inner.reduction)
        {
            reduction.loops.extend(inner.reduction.loops.clone());
            reduction.term = inner.reduction.term.clone();
            if !std::mem::take(&mut stmts).is_empty() {
                let last = self.block_names.mark().saturating_sub(1);
                self.block_names.release(last);
            }
        }
        if let Some(term) = within_lets(&stmts, &reduction.term) {
            (reduction.term, stmts) = (term, Vec::new());
        }

        if matches!(method.as_str(), "sum" | "product") {
            reduction.term = marked(&reduction.term);
        }
        let (is_plain, height) = (stmts.is_empty(), self.out.len());
        let result = match &self.formula {
            Some(formula) if formula.hoists && is_plain => {
                Var::data(&method, reduction.ty()).into()
            }
            _ => self.reduce_in_place(&reduction, stmts, &method),
        };
        if is_plain {
            self.reductions.insert(
                result.clone(),
                Pending {
                    reduction,
                    method,
                    emitted: self.out.len() - height,
                },
            );
        }
        result
    }

    /// Emits loops that accumulate into a scalar.
    fn reduce_in_place(&mut self, reduction: &Fold, stmts: Vec<Stmt>, method: &str) -> Expr {
        let name = self
            .block_names
            .claim(&format!("{}_{method}", self.subject));
        let result = mutable_scalar(&name, reduction.ty());
        let best = reduction.companion(&result);
        for scalar in [&result].into_iter().chain(&best) {
            self.emit(StmtKind::Alloc(scalar.clone()));
        }
        let (init, update) =
            reduction.statements((&result, &[]), best.as_ref().map(|best| (best, &[][..])));
        let reads_bounds = reduction
            .loops
            .iter()
            .any(|(_, range)| range.min.reads_memory() || range.extent.reads_memory());
        if stmts.is_empty() && !reads_bounds {
            self.emit(stage(&name, &[], &reduction.loops, Some(init), update));
        } else {
            self.emit(init);
            self.emit(nest(
                &reduction.loops,
                Stmt::seq(stmts.into_iter().chain([update])),
            ));
        }
        result.load([0; 0])
    }

    fn fold(
        &mut self,
        items: &Sequence,
        start: &Operand,
        step: &Operand,
        at: At,
    ) -> Checked<Value> {
        let function = callable(step)?;
        let mut next = |this: &mut Self, so_far: Value, item: Value| {
            let next = this.invoke(
                &function,
                vec![
                    Operand {
                        value: so_far.clone(),
                        at,
                    },
                    Operand { value: item, at },
                ],
            )?;
            this.expect_alike(&next, &so_far, step.at).map(|()| next)
        };
        if let Value::Scalar(start) = &start.value
            && items.stream().is_none()
            && let Some(result) = self.fold_as_reduction(items, start, &mut next, at)?
        {
            return Ok(result.into());
        }
        let state = self.variables("state", &start.value, start.at)?;
        self.initialise(&state, start.value.clone());
        self.for_each(items, at, |this, item| {
            let so_far = this.read(state.clone(), at)?;
            let value = next(this, so_far, item)?;
            let value = this.evaluated(value);
            this.initialise(&state, value);
            Ok(())
        })?;
        self.read(state, at)
    }

    /// A fold whose step is `so_far op term`, which can be scheduled like `sum`.
    fn fold_as_reduction(
        &mut self,
        items: &Sequence,
        start: &Typed,
        next: &mut dyn FnMut(&mut Self, Value, Value) -> Checked<Value>,
        at: At,
    ) -> Checked<Option<Typed>> {
        let (so_far, loops) = (
            Var::data("so_far", start.expr.dtype()),
            self.counters(items, None),
        );
        let before_typed = start.with(so_far.expr());
        let before = Value::from(before_typed.clone());
        let mut step = |this: &mut Self, item| next(this, before.clone(), item);
        let names = self.block_names.mark();
        let (stmts, after) =
            self.capture(|this| this.visit(items, &loops, &mut step, &|_, _| before.clone(), at))?;
        let after = self.scalar_in(after, at)?;
        let Some((op, term)) = within_lets(&stmts, &after.expr)
            .and_then(|after| split_update(&after, &so_far))
            .filter(|_| start.expr.lanes() == 1)
        else {
            self.block_names.release(names);
            return Ok(None);
        };
        let first = self.freeze(&start.expr).cast(term.scalar());
        let reduction = Fold {
            loops,
            term,
            op,
            start: first,
            position: None,
        };
        let result = self.reduce(reduction, Vec::new(), "fold".into());
        let ty = self.common_type(&[&before_typed, &after]);
        Ok(Some(Typed::new(result.cast(start.expr.scalar()), ty)))
    }
}

/// How many points of `loops` come before the current one.
fn position_in(loops: &Loops) -> Expr {
    let mut before = None::<Expr>;
    for (var, range) in loops {
        let own = range_between(&range.min, &var.expr())
            .extent
            .cast(Scalar::I64);
        before = Some(before.map_or(own.clone(), |rows| {
            rows * range.extent.cast(Scalar::I64) + own
        }));
    }
    before.unwrap_or(0.into())
}

/// The operator and the term of an update that is `so_far op term`, inside any `let`s.
fn split_update(update: &Expr, so_far: &Var) -> Option<(BinaryOp, Expr)> {
    use BinaryOp::*;
    update.descend(|| match update.kind() {
        ExprKind::Let(var, value, body) if !value.uses_var(so_far) => {
            let (op, term) = split_update(body, so_far)?;
            Some((op, Expr::let_in(var.clone(), value.clone(), term)))
        }
        // The least or the greatest of `usize`s is taken among `u64`s.
        ExprKind::Cast(bits)
            if let ExprKind::Binary(op @ (Min | Max), a, b) = bits.kind()
                && (so_far.dtype().scalar, bits.scalar()) == (Scalar::I64, Scalar::U64) =>
        {
            let own = so_far.expr().cast(Scalar::U64);
            let term = [(a, b), (b, a)]
                .into_iter()
                .find(|(one, term)| **one == own && !term.uses_var(so_far));
            term.map(|(_, term)| (*op, term.clone()))
        }
        ExprKind::Binary(op @ (Add | Mul | Min | Max | BitAnd | BitOr | BitXor), a, b) => {
            let term = [(a, b), (b, a)]
                .into_iter()
                .find(|(own, term)| own.as_var() == Some(so_far) && !term.uses_var(so_far));
            term.map(|(_, term)| (*op, term.clone()))
        }
        _ => None,
    })
}

/// Whether `inner`, which is the whole term of `outer`, can add its loops to those.
fn can_share_block(outer: &Fold, inner: &Fold) -> bool {
    let depends_on = |var: &Var| {
        inner
            .loops
            .iter()
            .any(|(_, range)| range.min.uses_var(var) || range.extent.uses_var(var))
    };
    let is_plain = |reduction: &Fold| reduction.position.is_none() && reduction.op == outer.op;
    is_plain(outer)
        && is_plain(inner)
        && matches!(
            inner.op,
            BinaryOp::Add
                | BinaryOp::Mul
                | BinaryOp::Min
                | BinaryOp::Max
                | BinaryOp::And
                | BinaryOp::Or
        )
        && inner.start == over_nothing(inner.op, inner.ty())
        && !outer.loops.iter().any(|(var, _)| depends_on(var))
}
