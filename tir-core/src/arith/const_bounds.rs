//! Interval arithmetic on constants.

use std::ops::{Add, Mul, Neg, Sub};

/// Inclusive constant bounds of an integer. `None` means that no bound is known on that side.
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
        let times = |end: Option<i64>| end?.checked_mul(factor);
        match factor {
            0 => Self::point(0),
            1.. => Self {
                min: times(self.min),
                max: times(self.max),
            },
            _ => Self {
                min: times(self.max),
                max: times(self.min),
            },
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
        if divisor.at_most(-1) {
            return (-self).floor_div(-divisor);
        }
        let Some(least) = divisor.min.filter(|&min| min >= 0).map(|min| min.max(1)) else {
            return self.union(-self);
        };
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
        let sum = |a: Option<i64>, b: Option<i64>| a?.checked_add(b?);
        Self {
            min: sum(self.min, other.min),
            max: sum(self.max, other.max),
        }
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
