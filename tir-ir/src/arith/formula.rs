//! Conditions on exact integers, with negations pushed down to the comparisons.
//!
//! ```text
//! !(i < n && j == 0)   =>   Any(i - n >= 0, Any(j <= -1, j >= 1))
//! ```

use super::atom::Atom;
use super::{ConstBounds, Linear};

#[derive(Clone, Debug, Hash)]
pub(super) enum Formula {
    Within(Linear, ConstBounds),
    All(Vec<Formula>),
    Any(Vec<Formula>),
}

impl Formula {
    pub const TRUE: Self = Self::All(Vec::new());
    pub const FALSE: Self = Self::Any(Vec::new());

    pub fn le(a: &Linear, b: &Linear) -> Self {
        Self::Within(b.clone() - a, ConstBounds::at_or_above(0))
    }

    pub fn lt(a: &Linear, b: &Linear) -> Self {
        Self::Within(b.clone() - a, ConstBounds::at_or_above(1))
    }

    pub fn eq(a: &Linear, b: &Linear) -> Self {
        Self::Within(b.clone() - a, ConstBounds::point(0))
    }

    pub fn not(&self) -> Self {
        match self {
            Self::All(parts) => Self::Any(parts.iter().map(Self::not).collect()),
            Self::Any(parts) => Self::All(parts.iter().map(Self::not).collect()),
            Self::Within(value, bounds) => {
                let below = bounds.min.map(|min| Self::lt(value, &min.into()));
                let above = bounds.max.map(|max| Self::lt(&max.into(), value));
                match (below, above) {
                    (Some(only), None) | (None, Some(only)) => only,
                    (below, above) => Self::Any(below.into_iter().chain(above).collect()),
                }
            }
        }
    }

    /// The number of comparisons and connectives.
    pub fn parts(&self) -> u32 {
        match self {
            Self::Within(..) => 1,
            Self::All(parts) | Self::Any(parts) => 1 + parts.iter().map(Self::parts).sum::<u32>(),
        }
    }

    pub fn for_each_atom<'a>(&'a self, visit: &mut impl FnMut(&'a Atom)) {
        match self {
            Self::Within(value, _) => value.terms.iter().for_each(|(atom, _)| visit(atom)),
            Self::All(parts) | Self::Any(parts) => {
                parts.iter().for_each(|part| part.for_each_atom(visit))
            }
        }
    }
}
