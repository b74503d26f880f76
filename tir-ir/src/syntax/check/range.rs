//! Ranges. Most become a loop as they stand; those that may reach the limits of 64 bits keep their
//! ends and their count beside it.

use super::sequence::{Sequence, counter_type};
use super::{Checked, Checker, Operand, Ty, Typed, Value, advise};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Range, Scalar};
use crate::syntax::bounds::is_far;
use crate::syntax::rules::{distance, is_negative, offset_by, range_between, stated_extent};
use crate::syntax::wrapping::{as_data, end_may_wrap};

/// No loop gets this far, so a longer one is cut short to leave room for arithmetic on its counter.
pub(super) const LONGEST_LOOP: i64 = 1 << 52;

/// The ends of a range, as the bits of `i64`s.
#[derive(Clone)]
pub(super) struct Ends {
    start: Expr,
    end: Expr,
    is_closed: bool,
    is_unsigned: bool,
    /// The range as a part of a buffer, where a value that does not fit is out of bounds anyway.
    pub as_slice: Range,
}

/// How many items there are, which may be 2⁶⁴.
#[derive(Clone)]
pub(super) struct Count {
    pub any: Expr,
    /// The position of the last item, as a `u64`.
    pub last: Expr,
}

impl Count {
    /// That of a loop over `range`, whose extent may have wrapped.
    pub(super) fn of(range: &Range) -> Self {
        Self {
            any: as_data(&range.min).lt(as_data(&range.min) + &range.extent),
            last: range.extent.cast(Scalar::U64) - 1,
        }
    }

    /// As the bits of a `usize`.
    pub(super) fn len(&self) -> Expr {
        Expr::select(
            self.any.clone(),
            (&self.last + 1).cast(Scalar::I64),
            0.into(),
        )
    }

    /// The extent of a loop over the items.
    pub(super) fn extent(&self) -> Expr {
        let last = self.last.min(LONGEST_LOOP - 1).cast(Scalar::I64);
        Expr::select(self.any.clone(), last + 1, 0.into())
    }
}

impl Ends {
    /// Whether `value` comes before the end.
    fn reaches(&self, value: &Expr) -> Expr {
        let op = if self.is_closed {
            BinaryOp::Le
        } else {
            BinaryOp::Lt
        };
        self.compare(op, value, &self.end)
    }

    fn compare(&self, op: BinaryOp, a: &Expr, b: &Expr) -> Expr {
        let ty = if self.is_unsigned {
            Scalar::U64
        } else {
            Scalar::I64
        };
        Expr::binary(op, a.cast(ty), b.cast(ty))
    }

    fn count(&self) -> Count {
        let distance = self.end.cast(Scalar::U64) - self.start.cast(Scalar::U64);
        Count {
            any: self.reaches(&self.start),
            last: if self.is_closed {
                distance
            } else {
                distance - 1
            },
        }
    }
}

fn is_closed(range: &syn::ExprRange) -> bool {
    matches!(range.limits, syn::RangeLimits::Closed(_))
}

impl Checker<'_, '_> {
    /// Those of the two ends that are written.
    fn ends<'e>(&mut self, range: &'e syn::ExprRange) -> Checked<Vec<Operand<'e>>> {
        self.operands(
            range
                .start
                .as_deref()
                .into_iter()
                .chain(range.end.as_deref()),
        )
    }

    fn integer_ends(&mut self, operands: &[Operand]) -> Checked<Vec<Typed>> {
        let ends: Vec<Typed> = operands
            .iter()
            .map(|end| self.integer_in(end, "a range"))
            .collect::<Checked<_>>()?;
        if let [start, end] = &ends[..] {
            self.expect(start, end.ty, operands[0].at)?;
        }
        ends.iter()
            .for_each(|end| self.memo.types.note_counter(end.ty));
        Ok(ends)
    }

    fn between(&mut self, start: Expr, end: &Expr, is_closed: bool) -> Range {
        let start = if start.has_call() {
            self.freeze(&start)
        } else {
            start
        };
        range_between(&start, &offset_by_closed(end, is_closed))
    }

    /// `start..end` within a dimension of length `dim`, to whose ends either defaults.
    pub(super) fn slice_range(&mut self, range: &syn::ExprRange, dim: &Expr) -> Checked<Range> {
        let ends = self.ends(range)?;
        let mut ends = self
            .integer_ends(&ends)?
            .into_iter()
            .map(|end| end.expr.cast(counter_type(end.expr.scalar())));
        let (start, end) = (range.start.as_ref().and_then(|_| ends.next()), ends.next());
        let end = end.unwrap_or_else(|| dim.clone());
        let items = self.between(start.unwrap_or_else(|| end.like(0)), &end, is_closed(range));
        // A loop that ends before it starts is empty, but such a slice is an error.
        let end = offset_by_closed(&end, is_closed(range));
        Ok(match items.extent.kind() {
            ExprKind::Binary(BinaryOp::Sub, clamped, _) if *clamped == end.max(&items.min) => {
                Range::new(&items.min, end - &items.min)
            }
            _ => items,
        })
    }

    pub(super) fn range_sequence(&mut self, range: &syn::ExprRange) -> Checked<Value> {
        let ends = self.ends(range)?;
        let items = match &ends[..] {
            [start] if range.end.is_none() => self.sequence_from(start)?,
            _ => self.sequence_between(range, &ends)?,
        };
        Ok(Value::Sequence(items.into()))
    }

    /// `start..`, which wraps at the limit of its type.
    fn sequence_from(&mut self, start: &Operand) -> Checked<Sequence> {
        let start = self.integer_ends(std::slice::from_ref(start))?.remove(0);
        let (first, scalar) = (
            self.freeze(&start.expr.cast(Scalar::I64)),
            self.scalar_of(start.ty),
        );
        let items = Sequence::counting(Range::up_to(LONGEST_LOOP), Scalar::I64, start.ty, scalar);
        let first = if self.is_index_like(&first) {
            first
        } else {
            as_data(&first)
        };
        Ok(items.sampled(LONGEST_LOOP.into(), first, 1.into()))
    }

    fn sequence_between(&mut self, range: &syn::ExprRange, ends: &[Operand]) -> Checked<Sequence> {
        let [start, end] = &self.integer_ends(ends)?[..] else {
            return advise(range, "this range needs a start", "write `0..N`");
        };
        let (ty, is_closed) = (self.common_type(&[start, end]), is_closed(range));
        let scalar = self.scalar_of(ty);
        let is_unsigned = ty == Ty::Usize || scalar == Scalar::U64;
        let [start, end] = [start, end].map(|end| match is_unsigned {
            true => end.expr.clone(),
            false => self.wrapping_end(&end.expr),
        });
        let reaches_limit = |end: &Expr| is_closed && self.bounds.of(end).1 >= i32::MAX.into();
        let counter = match scalar {
            Scalar::I32 if self.index_type != scalar && reaches_limit(&end) => Scalar::I64,
            _ => counter_type(scalar),
        };
        let (start, end) = (start.cast(counter), end.cast(counter));
        Ok(
            if !self.memo.types.is_settled || self.suits_loop(&start, &end, ty, is_closed) {
                let range = match is_unsigned || is_closed {
                    true => self.between(start, &end, is_closed),
                    false => self.signed_range(start, &end),
                };
                Sequence::counting(range, counter, ty, scalar)
            } else {
                let (start, end) = (self.freeze(&start), self.freeze(&end));
                let as_slice = self.between(start.clone(), &end, is_closed);
                self.wide_range(
                    Ends {
                        start,
                        end,
                        is_closed,
                        is_unsigned,
                        as_slice,
                    },
                    ty,
                    scalar,
                )
            },
        )
    }

    /// One end of a range, as data if its arithmetic must wrap.
    fn wrapping_end(&mut self, end: &Expr) -> Expr {
        let formula = self.without_lets(end);
        if self.wraps_ranges
            && self
                .bounds
                .with_trust(|bounds| end_may_wrap(&formula, bounds))
        {
            self.define_data("end", end)
        } else {
            end.clone()
        }
    }

    /// `start..end`. One that is written `a..a + n` has `n` items only if the sum does not wrap.
    fn signed_range(&mut self, start: Expr, end: &Expr) -> Range {
        let counts_sizes = self.memo.has_signed_sizes && end.scalar() == Scalar::I64;
        if self.wraps_ranges
            && !counts_sizes
            && stated_extent(&start, end).is_some_and(|n| self.bounds.sum_may_wrap(&start, &n))
        {
            let start = if start.has_call() {
                self.freeze(&start)
            } else {
                start
            };
            return Range::new(&start, distance(&start, end));
        }
        self.between(start, end, false)
    }

    /// Whether a loop from `start` to `end`, as signed values, visits what the range does.
    fn suits_loop(&mut self, start: &Expr, end: &Expr, ty: Ty, is_closed: bool) -> bool {
        if is_far(start) || is_far(end) {
            return false;
        }
        if ty == Ty::Usize || ty == Scalar::U64.into() {
            // An end such as `x.len() - 1` leaves the range empty, where Rust's would never finish.
            let formula = self.without_lets(end);
            let is_length =
                formula.is_index() && self.bounds.is_moderate(end) && !formula.any(is_negative);
            return self.is_index_like(start) && (is_length || self.is_index_like(end));
        }
        !is_closed || end.is_index() && ty == Ty::Size || self.bounds.of(end).1 < i64::MAX.into()
    }

    fn wide_range(&mut self, ends: Ends, ty: Ty, scalar: Scalar) -> Sequence {
        let counting = |range| Sequence::counting(range, Scalar::I64, ty, scalar);
        let (start, end) = (ends.start.clone(), ends.end.clone());
        let items = if ends.is_unsigned && self.is_index_like(&end) {
            let end = offset_by_closed(&end, ends.is_closed);
            let start = self.unsigned(BinaryOp::Min, start, end.clone());
            counting(range_between(&self.freeze(&start), &end))
        } else if self.is_index_like(&start) && self.bounds.of(&start).1 < (LONGEST_LOOP / 2).into()
        {
            let end = match ends.is_unsigned {
                true => self.unsigned(BinaryOp::Min, end, LONGEST_LOOP.into()),
                false => end.min(LONGEST_LOOP),
            };
            let range = self.between(start, &end, ends.is_closed);
            counting(range).counted(ends.count())
        } else {
            let count = self.frozen_count(&ends.count());
            let first = if start.is_index() {
                self.define_data("start", &start)
            } else {
                start
            };
            counting(ends.as_slice.clone())
                .sampled(count.extent(), first, 1.into())
                .counted(count)
        };
        items.between(ends)
    }

    pub(super) fn frozen_count(&mut self, count: &Count) -> Count {
        Count {
            any: self.define("any", &count.any),
            last: self.define("last", &count.last),
        }
    }

    /// `(start..end).contains(value)`, which needs neither integers nor both ends.
    pub(super) fn written_range_contains(
        &mut self,
        range: &syn::ExprRange,
        value: &syn::Expr,
    ) -> Checked<Expr> {
        let ends = self.ends(range)?;
        let mut ends = self.operands_after(ends, [value])?;
        let value = ends.remove(ends.len() - 1);
        let number = self.scalar_in(value.value.clone(), value.at)?;
        let has_sign = |this: &mut Self| {
            this.memo.types.so_far(number.ty) != Ty::Usize && this.scalar_of(number.ty).is_signed()
        };
        // Integers of any two types may be compared here.
        let mut is_alike = true;
        for end in &ends {
            let end = self.scalar_in(end.value.clone(), end.at)?;
            if !has_sign(self) || self.memo.types.is_open(number.ty) {
                is_alike &= self.memo.types.unify(end.ty, number.ty);
            }
        }
        if ends.len() == 2 && (has_sign(self) || !is_alike) {
            let items = self.sequence_between(range, &ends)?;
            if let Some(range) = items.as_range() {
                return self.contains(range, items.ends(), &value);
            }
        }
        let value = Operand {
            value: self.share(&number).into(),
            at: value.at,
        };
        let below = if is_closed(range) {
            BinaryOp::Le
        } else {
            BinaryOp::Lt
        };
        let sides = range.start.iter().map(|_| BinaryOp::Ge).chain([below]);
        let tests = sides.zip(&ends).map(|(op, end)| {
            let end = self.scalar_in(end.value.clone(), end.at)?;
            let end = end.with(self.forced(&end.expr));
            // An end of zero is no sign that the value may be negative.
            let ty = self.memo.types.so_far(end.ty);
            let end = Operand {
                value: Typed { ty, ..end }.into(),
                at: value.at,
            };
            Ok(self.apply(op, &value, &end)?.expr)
        });
        tests.collect::<Checked<Vec<_>>>().map(Expr::all)
    }

    /// `range.contains(value)`, where the range has these `ends` if it is wide.
    pub(super) fn contains(
        &mut self,
        range: &Range,
        ends: Option<&Ends>,
        value: &Operand,
    ) -> Checked<Expr> {
        let value = self.integer_in(value, "`contains`")?;
        let value = self.share(&value).expr.cast(Scalar::I64);
        Ok(match ends {
            Some(ends) => ends
                .compare(BinaryOp::Le, &ends.start, &value)
                .and(ends.reaches(&value)),
            None => {
                let range = self.frozen_range(range);
                let range = Range::new(&range.min, self.forced(&range.extent));
                range.min.le(&value).and(value.lt(range.end()))
            }
        })
    }
}

/// The first value past a range that ends at `end`.
fn offset_by_closed(end: &Expr, is_closed: bool) -> Expr {
    if is_closed {
        offset_by(end, 1)
    } else {
        end.clone()
    }
}
