//! The terms of a [`Linear`]: whatever is not a sum.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::Linear;
use super::opaque::Opaque;
use crate::ext::*;
use crate::ir::{Scalar, Var};

/// An integer that linear reasoning treats as one unknown. Cheap to clone and to compare.
#[derive(Clone, Debug)]
pub(super) struct Atom(Arc<Node>);

#[derive(Debug)]
struct Node {
    kind: Kind,
    fingerprint: u64,
    size: u32,
}

/// Quotients and remainders round down.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Var(Var),
    Opaque(Opaque),
    Product(Factors),
    Div(Linear, Linear),
    Mod(Linear, Linear),
    Min(Linear, Linear),
    Max(Linear, Linear),
    /// `base + a * b`, whose expansion would overflow a coefficient or be too long.
    Unexpanded {
        base: Linear,
        a: Linear,
        b: Linear,
    },
}

/// Two or more atoms that are not products themselves. Equality ignores their order.
#[derive(Debug, Eq)]
pub(super) struct Factors(pub Vec<Atom>);

impl Atom {
    pub fn new(kind: Kind) -> Self {
        let size = match &kind {
            Kind::Product(factors) => factors
                .0
                .iter()
                .map(Atom::size)
                .fold(1, u32::saturating_add),
            _ => kind
                .operands()
                .map(Linear::size)
                .fold(1, u32::saturating_add),
        };
        // The rotation keeps sums of fingerprints from cancelling.
        let fingerprint = FxBuildHasher.hash_one(FxBuildHasher.hash_one(&kind).rotate_left(29));
        Self(Arc::new(Node {
            kind,
            fingerprint,
            size,
        }))
    }

    pub fn var(var: &Var) -> Self {
        Self::new(Kind::Var(var.clone()))
    }

    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    pub fn size(&self) -> u32 {
        self.0.size
    }

    pub fn fingerprint(&self) -> u64 {
        self.0.fingerprint
    }

    pub fn as_var(&self) -> Option<&Var> {
        match self.kind() {
            Kind::Var(var) => Some(var),
            _ => None,
        }
    }

    /// The factors of a product, or else the atom itself.
    pub fn factors(&self) -> &[Atom] {
        match self.kind() {
            Kind::Product(factors) => &factors.0,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn times(&self, other: &Atom) -> Atom {
        Self::new(Kind::Product(Factors(
            [self.factors(), other.factors()].concat(),
        )))
    }

    /// What is left after dividing by `factors`, if they are all factors of this.
    pub fn without(&self, factors: &[Atom]) -> Option<Linear> {
        let mut rest = self.factors().to_vec();
        for factor in factors {
            rest.remove(rest.iter().position(|other| other == factor)?);
        }
        Some(match rest.len() {
            0 => 1.into(),
            1 => rest.remove(0).into(),
            _ => Self::new(Kind::Product(Factors(rest))).into(),
        })
    }

    /// Whether `test` holds for any of the variables and opaque values inside.
    pub fn any_leaf(&self, test: &mut dyn FnMut(&Atom) -> bool) -> bool {
        match self.kind() {
            Kind::Var(_) | Kind::Opaque(_) => test(self),
            Kind::Product(factors) => factors.0.iter().any(|factor| factor.any_leaf(test)),
            kind => kind
                .operands()
                .flat_map(|operand| &operand.terms)
                .any(|(atom, _)| atom.any_leaf(test)),
        }
    }

    pub fn uses_any(&self, test: &dyn Fn(&Var) -> bool) -> bool {
        self.any_leaf(&mut |leaf| match leaf.kind() {
            Kind::Opaque(opaque) => opaque.expr.any(|node| node.as_var().is_some_and(test)),
            _ => leaf.as_var().is_some_and(test),
        })
    }

    pub fn reads_memory(&self) -> bool {
        self.any_leaf(
            &mut |leaf| matches!(leaf.kind(), Kind::Opaque(opaque) if opaque.expr.reads_memory()),
        )
    }

    /// `i64` if any leaf is that wide, and otherwise `i32`.
    pub fn scalar(&self) -> Scalar {
        let is_wide = self.any_leaf(&mut |leaf| {
            let scalar = match leaf.kind() {
                Kind::Opaque(opaque) => opaque.expr.scalar(),
                _ => leaf.as_var().map_or(Scalar::I64, |var| var.dtype().scalar),
            };
            scalar.bytes() > 4 || scalar == Scalar::U32
        });
        if is_wide { Scalar::I64 } else { Scalar::I32 }
    }
}

impl Kind {
    fn operands(&self) -> impl Iterator<Item = &Linear> {
        let operands = match self {
            Kind::Var(_) | Kind::Opaque(_) | Kind::Product(_) => [None; 3],
            Kind::Div(a, b) | Kind::Mod(a, b) | Kind::Min(a, b) | Kind::Max(a, b) => {
                [Some(a), Some(b), None]
            }
            Kind::Unexpanded { base, a, b } => [Some(base), Some(a), Some(b)],
        };
        operands.into_iter().flatten()
    }
}

impl PartialEq for Atom {
    fn eq(&self, other: &Self) -> bool {
        self.0.fingerprint == other.0.fingerprint
            && (Arc::ptr_eq(&self.0, &other.0) || self.0.kind == other.0.kind)
    }
}

impl Eq for Atom {}

impl Hash for Atom {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.fingerprint);
    }
}

impl PartialEq for Factors {
    fn eq(&self, other: &Self) -> bool {
        let count =
            |factors: &Self, atom| factors.0.iter().filter(|&factor| factor == atom).count();
        self.0.len() == other.0.len()
            && self
                .0
                .iter()
                .all(|atom| count(self, atom) == count(other, atom))
    }
}

impl Hash for Factors {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(
            self.0
                .iter()
                .map(Atom::fingerprint)
                .fold(0, u64::wrapping_add),
        );
    }
}
