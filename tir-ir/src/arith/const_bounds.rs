//! Interval arithmetic on constants.
//!
//! ```text
//! i in 0..=3, j in 0..=7   =>   8 * i + j in 0..=31,   i - j in -7..=3
//! ```
//!
//! An end that 64 bits cannot hold moves outwards or is dropped, so overflow only loses precision.

use std::ops::{Add, Mul, Neg, Sub};

/// Inclusive constant bounds of an integer. `None` means that no bound is known on that side.
///
/// Inside an empty loop, or under facts that contradict each other, `min` may be above `max`. There is no such
/// value, so whatever is derived from it is true, but neither end says anything about the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ConstBounds {
    /// The value is at least this.
    pub min: Option<i64>,
    /// The value is at most this.
    pub max: Option<i64>,
}

impl ConstBounds {
    /// Bounds that say nothing.
    pub const ANY: Self = Self {
        min: None,
        max: None,
    };

    /// From `min` to `max`, both included.
    pub const fn new(min: i64, max: i64) -> Self {
        Self {
            min: Some(min),
            max: Some(max),
        }
    }

    pub(super) const fn point(value: i64) -> Self {
        Self::new(value, value)
    }

    pub(super) const fn at_or_above(min: i64) -> Self {
        Self {
            min: Some(min),
            max: None,
        }
    }

    pub(super) const fn at_or_below(max: i64) -> Self {
        Self {
            min: None,
            max: Some(max),
        }
    }

    /// The value, when the bounds leave only one.
    pub fn as_point(self) -> Option<i64> {
        self.min.filter(|_| self.min == self.max)
    }

    /// Whether every value within the bounds is at least `value`.
    pub fn at_least(self, value: i64) -> bool {
        self.min.is_some_and(|min| min >= value)
    }

    /// Whether every value within the bounds is at most `value`.
    pub fn at_most(self, value: i64) -> bool {
        self.max.is_some_and(|max| max <= value)
    }

    /// Whether every value within these bounds is also within `outer`.
    pub fn within(self, outer: Self) -> bool {
        outer.min.is_none_or(|min| self.at_least(min))
            && outer.max.is_none_or(|max| self.at_most(max))
    }

    pub(super) fn is_empty(self) -> bool {
        self.ends().is_some_and(|(min, max)| min > max)
    }

    pub(super) fn ends(self) -> Option<(i64, i64)> {
        self.min.zip(self.max)
    }

    /// `max - min`.
    pub(super) fn width(self) -> Option<i64> {
        self.max?.checked_sub(self.min?)
    }

    pub(super) fn intersect(self, other: Self) -> Self {
        Self {
            min: either(self.min, other.min, i64::max),
            max: either(self.max, other.max, i64::min),
        }
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self {
            min: both(self.min, other.min, i64::min),
            max: both(self.max, other.max, i64::max),
        }
    }

    /// Bounds of the smaller of two values.
    pub(super) fn smaller(self, other: Self) -> Self {
        Self {
            min: both(self.min, other.min, i64::min),
            max: either(self.max, other.max, i64::min),
        }
    }

    /// Bounds of the larger of two values.
    pub(super) fn larger(self, other: Self) -> Self {
        Self {
            min: either(self.min, other.min, i64::max),
            max: both(self.max, other.max, i64::max),
        }
    }

    pub(super) fn scale(self, factor: i64) -> Self {
        let times = |end: Option<i64>| Some(i128::from(end?) * i128::from(factor));
        match factor {
            0 => Self::point(0),
            1.. => Self::narrowed(times(self.min), times(self.max)),
            _ => Self::narrowed(times(self.max), times(self.min)),
        }
    }

    /// The tightest bounds that 64 bits can state.
    fn narrowed(min: Option<i128>, max: Option<i128>) -> Self {
        Self {
            min: min.and_then(|min| min.min(i64::MAX.into()).try_into().ok()),
            max: max.and_then(|max| max.max(i64::MIN.into()).try_into().ok()),
        }
    }

    /// Bounds of `x`, given these bounds of `x * factor`. The factor is not zero.
    pub(super) fn unscale(self, factor: i64) -> Self {
        if factor < 0 {
            return factor
                .checked_neg()
                .map_or(Self::ANY, |factor| (-self).unscale(factor));
        }
        let round_up = |min: i64| min.div_euclid(factor) + i64::from(min.rem_euclid(factor) != 0);
        Self {
            min: self.min.map(round_up),
            max: self.max.map(|max| max.div_euclid(factor)),
        }
    }

    /// Bounds of a floor quotient whose divisor is not zero.
    pub(super) fn floor_div(self, divisor: Self) -> Self {
        if divisor.at_least(0) {
            self.floor_div_by_positive(divisor)
        } else if divisor.at_most(0) {
            (-self).floor_div_by_positive(-divisor)
        } else {
            self.union(-self)
        }
    }

    fn floor_div_by_positive(self, divisor: Self) -> Self {
        let least = divisor.min.unwrap_or(1).max(1);
        let by_most = |end: i64| match divisor.max {
            Some(most) => end.div_euclid(most.max(1)),
            None => -i64::from(end < 0),
        };
        Self {
            min: self.min.map(|min| by_most(min).min(min.div_euclid(least))),
            max: self.max.map(|max| by_most(max).max(max.div_euclid(least))),
        }
    }

    /// Bounds of a floor remainder whose divisor is not zero.
    pub(super) fn floor_mod(self, divisor: Self) -> Self {
        let zero = Self::point(0);
        let period = Self {
            min: divisor.min.map(|min| min.saturating_add(1).min(0)),
            max: divisor.max.map(|max| max.saturating_sub(1).max(0)),
        };
        if self.at_least(0) && divisor.at_least(0) {
            period.intersect(self.union(zero))
        } else {
            period
        }
    }
}

fn both(a: Option<i64>, b: Option<i64>, pick: fn(i64, i64) -> i64) -> Option<i64> {
    Some(pick(a?, b?))
}

fn either(a: Option<i64>, b: Option<i64>, pick: fn(i64, i64) -> i64) -> Option<i64> {
    both(a, b, pick).or(a).or(b)
}

impl Add for ConstBounds {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let sum = |a: Option<i64>, b: Option<i64>| Some(i128::from(a?) + i128::from(b?));
        Self::narrowed(sum(self.min, other.min), sum(self.max, other.max))
    }
}

impl Neg for ConstBounds {
    type Output = Self;

    fn neg(self) -> Self {
        self.scale(-1)
    }
}

impl Sub for ConstBounds {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for ConstBounds {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        match (self.ends(), other.ends()) {
            (Some((min, max)), _) => other.scale(min).union(other.scale(max)),
            (_, Some(_)) => other * self,
            _ => match (self.min, other.min) {
                (Some(a @ 0..), Some(b @ 0..)) => Self::at_or_above(a.saturating_mul(b)),
                _ => Self::ANY,
            },
        }
    }
}

/// The greatest common divisor, or 1 when that does not fit.
pub(super) fn gcd(a: i64, b: i64) -> i64 {
    let (mut a, mut b) = (a.unsigned_abs(), b.unsigned_abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    i64::try_from(a).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EDGES: [i64; 9] = [i64::MIN, i64::MIN + 1, -3, -1, 0, 1, 2, 7, i64::MAX];

    /// Every pair of ends, in either order, each with the values of interest that it holds.
    fn all_bounds() -> Vec<(ConstBounds, Vec<i128>)> {
        let ends = || EDGES.into_iter().map(Some).chain([None]);
        // A value with no bound may be past 64 bits.
        let values = EDGES.map(i128::from).into_iter();
        let values = values.chain([i128::from(i64::MIN) - 1, i128::from(i64::MAX) + 1]);
        let held = |bounds| values.clone().filter(|&x| holds(bounds, x)).collect();
        ends()
            .flat_map(|min| ends().map(move |max| ConstBounds { min, max }))
            .map(|bounds| (bounds, held(bounds)))
            .collect()
    }

    fn holds(bounds: ConstBounds, value: i128) -> bool {
        bounds.min.is_none_or(|min| i128::from(min) <= value)
            && bounds.max.is_none_or(|max| value <= max.into())
    }

    fn floor_div(a: i128, b: i128) -> Option<i128> {
        (a * b.signum()).checked_div_euclid(b.abs())
    }

    #[test]
    fn every_operation_takes_any_bounds_and_holds_every_result() {
        type OnBounds = fn(ConstBounds, ConstBounds) -> ConstBounds;
        type OnValues = fn(i128, i128) -> Option<i128>;
        let operations: [(&str, OnBounds, OnValues); 9] = [
            ("+", Add::add, |a, b| Some(a + b)),
            ("-", Sub::sub, |a, b| Some(a - b)),
            ("*", Mul::mul, |a, b| Some(a * b)),
            ("/", ConstBounds::floor_div, floor_div),
            ("%", ConstBounds::floor_mod, |a, b| {
                Some(a - floor_div(a, b)? * b)
            }),
            ("min", ConstBounds::smaller, |a, b| Some(a.min(b))),
            ("max", ConstBounds::larger, |a, b| Some(a.max(b))),
            ("or", ConstBounds::union, |a, _| Some(a)),
            ("and", ConstBounds::intersect, |a, b| (a == b).then_some(a)),
        ];
        let all = all_bounds();
        for (name, on_bounds, on_values) in operations {
            for ((a, xs), (b, ys)) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
                let bounds = on_bounds(*a, *b);
                for (&x, &y) in xs.iter().flat_map(|x| ys.iter().map(move |y| (x, y))) {
                    assert!(
                        on_values(x, y).is_none_or(|value| holds(bounds, value)),
                        "{x} {name} {y} is outside {bounds:?}, from {a:?} and {b:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn unscaling_keeps_every_value_whose_multiple_is_within() {
        for (bounds, _) in all_bounds() {
            for factor in EDGES.into_iter().filter(|&factor| factor != 0) {
                let unscaled = bounds.unscale(factor);
                for value in EDGES.map(i128::from) {
                    assert!(
                        !holds(bounds, value * i128::from(factor)) || holds(unscaled, value),
                        "{value} is outside {unscaled:?}, from {bounds:?} over {factor}"
                    );
                }
            }
        }
    }
}
