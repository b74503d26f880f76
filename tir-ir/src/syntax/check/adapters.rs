//! The methods that make one iterator from another.

use super::range::Count;
use super::sequence::{Adapter, Sequence, callable, counter_type};
use super::view::shifted;
use super::{Checked, Checker, Operand, Ty, Typed, advise, refuse};
use crate::ir::{BinaryOp, Expr, Range, Scalar, Stmt};
use crate::limits::SIZE;
use crate::syntax::rules::{offset_by, range_between};
use crate::syntax::wrapping::as_data;

impl Checker<'_, '_> {
    /// `items.method(args)`, if that is another iterator.
    pub(super) fn adapt(
        &mut self,
        items: &Sequence,
        method: &syn::Ident,
        args: &[Operand],
    ) -> Checked<Option<Sequence>> {
        let name = method.to_string();
        if let Some(stream) = self.adapt_stream(items, method, args)? {
            return Ok(Some(stream));
        }
        Ok(Some(match (name.as_str(), args) {
            ("cycle", []) if items.is_mapped() => {
                return advise(
                    method,
                    "`cycle` cannot follow `map` in a kernel",
                    "put the `map` after it",
                );
            }
            ("cycle", []) => {
                let (items, _) = self.counted_from_zero(items, method)?;
                let count = items.points();
                items.cycled(count)
            }
            ("into_iter" | "clone", []) => items.clone(),
            ("copied" | "cloned", []) => items.clone().copied(),
            ("map", [function]) => items.clone().mapped(callable(function)?),
            ("filter", [function]) => items.clone().then(Adapter::Filter(callable(function)?)),
            ("enumerate", []) => {
                let (items, count) = self.counted_from_zero(items, method)?;
                count
                    .into_iter()
                    .fold(items.numbered(self.length_type()), Sequence::counted)
            }
            ("zip", [other]) => self.zip(items, other, method)?,
            ("rev", []) | ("step_by" | "skip" | "take", [_]) => {
                self.sample(items, method, args.first())?
            }
            _ => return Ok(None),
        }))
    }

    /// `items` by a loop that starts from zero, and their count if that loop may be cut short.
    pub(super) fn counted_from_zero(
        &mut self,
        items: &Sequence,
        method: &syn::Ident,
    ) -> Checked<(Sequence, Option<Count>)> {
        let items = self.frozen_sequence(items);
        let range = items.line(method)?.clone();
        let count = self.wide_count(&items, &range, "");
        let extent = count.as_ref().map_or(range.extent, Count::extent);
        Ok((
            items.sampled(extent, range.min.clone(), range.min.like(1)),
            count,
        ))
    }

    fn zip(&mut self, items: &Sequence, other: &Operand, method: &syn::Ident) -> Checked<Sequence> {
        if !items.is_line() {
            let other = self.sequence_in(other.value.clone(), other.at)?;
            return items.alongside(&other).ok_or_else(|| {
                refuse(
                    method,
                    "`zip` needs iterators over one dimension, or over the same grid",
                )
                .help("write `.flatten()` on each buffer")
            });
        }
        let (mut ours, _) = self.counted_from_zero(items, method)?;
        let other = self.sequence_in(other.value.clone(), other.at)?;
        let (theirs, _) = self.counted_from_zero(&other, method)?;
        let (extent, length) = (
            ours.line(method)?.extent.clone(),
            &theirs.line(method)?.extent,
        );
        let shorter = if *length == extent {
            extent
        } else {
            let tails = [
                items_from(&ours, length, method)?,
                items_from(&theirs, &extent, method)?,
            ];
            ours.tail.extend(tails.into_iter().flatten());
            extent.min(length)
        };
        Ok(ours.paired(theirs, shorter))
    }

    /// `rev`, or `step_by`, `skip` or `take` of an `amount`.
    fn sample(
        &mut self,
        items: &Sequence,
        method: &syn::Ident,
        amount: Option<&Operand>,
    ) -> Checked<Sequence> {
        let (name, items) = (method.to_string(), self.frozen_sequence(items));
        let range = items.line(method)?.clone();
        let amount = amount
            .map(|amount| self.amount(amount, &name, &range.extent))
            .transpose()?;
        let short = amount
            .as_ref()
            .map(|amount| self.shortened(amount, &range.extent));
        let passes_effects = matches!(name.as_str(), "skip" | "step_by")
            && items.is_mapped()
            && self.would_have_effects(|this| {
                this.for_each(&items.without_prelude(), method, |this, item| {
                    this.discard(item, method)
                })
            })?;
        let mut items = items;
        match (name.as_str(), &short) {
            ("step_by", Some(step)) if passes_effects => {
                return Ok(items.then(Adapter::Every(range.min, step.clone())));
            }
            ("skip", Some(skipped)) if items.is_mapped() => {
                let passed = items.without_prelude().sampled(
                    range.extent.min(skipped),
                    range.min.clone(),
                    range.min.like(1),
                );
                if passes_effects
                    || self.would_risk_failing(|this| this.pass_over(&passed, method))?
                {
                    items.prelude.push(passed);
                }
                for cut in &mut items.tail {
                    *cut = cut.only_if(&skipped.lt(&range.extent));
                }
            }
            ("rev", _) => self.turn_around(&mut items, method)?,
            ("take", Some(taken)) => {
                let cut = items_from(&items, taken, method)?;
                items.tail.extend(cut);
                for passed in items.prelude.iter_mut().chain(&mut items.tail) {
                    *passed = passed.only_if(&taken.gt(0));
                }
            }
            _ => {}
        }
        if let Some(count) = self.wide_count(&items, &range, &name) {
            let amount = amount.map(|amount| amount.expr.cast(Scalar::I64));
            return Ok(self.sample_wide(items, range.min, count, &name, amount));
        }
        let Range { min, extent } = range;
        let one = min.like(1);
        Ok(match (name.as_str(), short) {
            (_, None) => items.sampled(
                extent.clone(),
                offset_by(&shifted(&min, &extent), -1),
                min.like(-1),
            ),
            ("take", Some(taken)) => items.sampled(extent.min(taken), min, one),
            ("skip", Some(skipped)) => items.sampled(
                range_between(&skipped, &extent).extent,
                shifted(&min, &skipped),
                one,
            ),
            (_, Some(step)) => {
                // Rounding up must not wrap.
                let is_exact = extent.as_int().is_some()
                    || extent.is_index() && self.index_type == Scalar::I32;
                let extent = if is_exact {
                    extent
                } else {
                    extent.cast(Scalar::I64)
                };
                items.sampled(steps_in(&extent, &step), min, step)
            }
        })
    }

    /// Rust gets to the last of `items` through those that were cut off, and never skips to the first.
    fn turn_around(&mut self, items: &mut Sequence, method: &syn::Ident) -> Checked<()> {
        let skipped = std::mem::take(&mut items.prelude);
        for cut in std::mem::replace(&mut items.tail, skipped) {
            if self.would_have_effects(|this| this.pass_over(&cut, method))? {
                return advise(
                    method,
                    "`rev` would run a closure that writes on items that were left out",
                    "put the `map` after `rev`, or use a `for` loop",
                );
            }
            if self.would_risk_failing(|this| this.pass_over(&cut, method))? {
                items.prelude.push(cut);
            }
        }
        Ok(())
    }

    /// The count of `items`, if the extent of their loop is no good to `adapter`.
    fn wide_count(&mut self, items: &Sequence, range: &Range, adapter: &str) -> Option<Count> {
        let may_wrap = items.is_of_range()
            && !range.extent.is_index()
            && !self.bounds.is_moderate(&range.extent)
            && (adapter == "step_by" || self.bounds.of(&range.min).0 < 0);
        let count = items
            .count()
            .cloned()
            .or_else(|| may_wrap.then(|| Count::of(range)));
        count.map(|count| self.frozen_count(&count))
    }

    fn sample_wide(
        &mut self,
        items: Sequence,
        min: Expr,
        Count { any, last }: Count,
        adapter: &str,
        amount: Option<Expr>,
    ) -> Sequence {
        let bits = |amount: &Expr| amount.cast(Scalar::U64);
        let (first, step, any, last) = match (adapter, amount) {
            (_, None) => (
                shifted(&min, &last.cast(Scalar::I64)),
                (-1).into(),
                any,
                last,
            ),
            ("take", Some(taken)) => (
                min,
                1.into(),
                any.and(taken.not_equals(0)),
                last.min(bits(&taken) - 1),
            ),
            ("skip", Some(skipped)) => {
                let first = min + as_data(&skipped);
                (
                    first,
                    1.into(),
                    any.and(bits(&skipped).le(&last)),
                    last - bits(&skipped),
                )
            }
            (_, Some(step)) => (min, step.clone(), any, last / bits(&step)),
        };
        let count = self.frozen_count(&Count { any, last });
        let first = if first.is_index() {
            first
        } else {
            self.define("first", &first)
        };
        items.sampled(count.extent(), first, step).counted(count)
    }

    /// The argument of `step_by`, `skip` or `take`, as an index like `extent`.
    pub(super) fn amount(
        &mut self,
        amount: &Operand,
        adapter: &str,
        extent: &Expr,
    ) -> Checked<Typed> {
        let value = self.integer_in(amount, &format!("`{adapter}`"))?;
        self.memo.types.note_counter(value.ty);
        let is_large = self.may_be_large(&value);
        let ty = match value.expr.as_int() {
            Some(constant) if !is_large && i32::try_from(constant).is_ok() => extent.scalar(),
            _ => counter_type(value.expr.scalar()),
        };
        let (expr, least) = (
            self.freeze(&value.expr.cast(ty)),
            i64::from(adapter == "step_by"),
        );
        let message = format!("`{adapter}` needs at least {least}");
        let check = |holds| Stmt::assert(holds, format!("{message}, not {{}}"), vec![expr.clone()]);
        match expr.as_int() {
            _ if is_large && least == 0 => {}
            _ if is_large => self.emit(check(expr.not_equals(0))),
            Some(constant) if constant < least => return Err(refuse(amount.at, message)),
            None if least > 0 || !self.is_nonnegative(&expr) => self.emit(check(expr.ge(least))),
            _ => {}
        }
        let ty = if is_large { Ty::Usize } else { ty.into() };
        Ok(Typed::new(expr, ty))
    }

    /// `amount`, or else one with the same effect on `extent` items that leaves room for arithmetic.
    fn shortened(&mut self, amount: &Typed, extent: &Expr) -> Expr {
        let is_small = self.bounds.of(&amount.expr).1 <= SIZE.into();
        if amount.ty != Ty::Usize && (is_small || !amount.expr.is_index()) {
            return amount.expr.clone();
        }
        let most = extent.cast(Scalar::I64).max(1);
        if amount.expr.as_int().is_some() && self.bounds.of(&most).1 <= SIZE.into() {
            return most;
        }
        let short = self.unsigned(BinaryOp::Min, as_data(&amount.expr), most);
        self.define("amount", &short)
    }
}

/// What follows the first `count` of `items`, if a closure makes it.
fn items_from(items: &Sequence, count: &Expr, method: &syn::Ident) -> Checked<Option<Sequence>> {
    let Range { min, extent } = items.line(method)?;
    Ok(items.is_mapped().then(|| {
        let count = count.max(0);
        let left = extent.cast(Scalar::I64) - count.cast(Scalar::I64);
        items
            .without_prelude()
            .sampled(left, shifted(min, &count), min.like(1))
    }))
}

/// How many of `0, step, 2 * step, …` are below `extent`.
fn steps_in(extent: &Expr, step: &Expr) -> Expr {
    match (extent.as_int(), step.as_int()) {
        (Some(length), Some(step)) => extent.like(
            length
                .max(0)
                .cast_unsigned()
                .div_ceil(step.cast_unsigned())
                .cast_signed(),
        ),
        _ => shifted(extent, &offset_by(step, -1)).div_floor(step),
    }
}
