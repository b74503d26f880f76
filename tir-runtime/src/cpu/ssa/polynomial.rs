//! Addresses as sums of products, so that their terms can be regrouped by how often they change.
//!
//! ```text
//! a + ((i * n + j) + 1) * 4   =>   4 + a + 4·i·n + 4·j
//! ```
//!
//! Wrapping arithmetic is a ring, so regrouping never changes a value.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tir_core::ir::{BinaryOp, UnaryOp};

use super::{Access, Builder, Function, Inst, Op, Value};

/// Past these a value is left whole, which keeps the work on each one bounded.
const MAX_TERMS: usize = 24;
const MAX_FACTORS: usize = 5;
const MAX_DEPTH: usize = 48;

/// Sorted factors. With none, it is the number one.
type Product = SmallVec<[Value; 4]>;

/// A sum of distinct products in order, each with a coefficient that is not zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(in crate::cpu) struct Polynomial(Vec<(Product, i64)>);

impl Polynomial {
    pub fn constant(value: i64) -> Self {
        Self::sum([(Product::new(), value)])
    }

    pub fn atom(value: Value) -> Self {
        Self(vec![(smallvec![value], 1)])
    }

    fn sum(terms: impl IntoIterator<Item = (Product, i64)>) -> Self {
        let mut terms: Vec<_> = terms.into_iter().collect();
        terms.sort_unstable();
        terms.dedup_by(|next, kept| {
            let is_like = next.0 == kept.0;
            if is_like {
                kept.1 = kept.1.wrapping_add(next.1);
            }
            is_like
        });
        terms.retain(|term| term.1 != 0);
        Self(terms)
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.0
            .iter()
            .all(|term| term.0.is_empty())
            .then(|| self.constant_term())
    }

    fn constant_term(&self) -> i64 {
        self.0
            .first()
            .filter(|term| term.0.is_empty())
            .map_or(0, |term| term.1)
    }

    pub fn factors(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().flat_map(|term| &term.0)
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self::sum(self.0.iter().chain(&other.0).cloned())
    }

    pub fn scaled(&self, factor: i64) -> Self {
        Self::sum(
            self.0
                .iter()
                .map(|(product, times)| (product.clone(), times.wrapping_mul(factor))),
        )
    }

    pub fn times(&self, other: &Self) -> Self {
        let pairs = self
            .0
            .iter()
            .flat_map(|a| other.0.iter().map(move |b| (a, b)));
        Self::sum(pairs.map(|(a, b)| {
            let mut product: Product = a.0.iter().chain(&b.0).copied().collect();
            product.sort_unstable();
            (product, a.1.wrapping_mul(b.1))
        }))
    }

    /// The terms whose factors pass `test`, and the others.
    pub fn partition(&self, test: impl Fn(&[Value]) -> bool) -> (Self, Self) {
        let (passed, failed) = self.0.iter().cloned().partition(|term| test(&term.0));
        (Self(passed), Self(failed))
    }

    /// Itself divided by `factor`, which every term has once.
    pub fn without(&self, factor: Value) -> Self {
        let rest = |product: &Product| {
            product
                .iter()
                .copied()
                .filter(|&value| value != factor)
                .collect()
        };
        Self::sum(
            self.0
                .iter()
                .map(|(product, times)| (rest(product), *times)),
        )
    }

    /// What decides its remainder by a power of two.
    pub fn modulo(&self, power: i64) -> Self {
        Self::sum(
            (self.0.iter()).map(|(product, times)| (product.clone(), times.rem_euclid(power))),
        )
    }

    /// The greatest scale of an address, up to eight, that divides it, and the quotient.
    pub fn unscaled(&self) -> (u8, Self) {
        let shift = self
            .0
            .iter()
            .map(|term| term.1.trailing_zeros())
            .fold(3, u32::min);
        (
            1 << shift,
            Self(
                self.0
                    .iter()
                    .map(|(product, times)| (product.clone(), times >> shift))
                    .collect(),
            ),
        )
    }

    /// Its constant term, if that can be a displacement, and the rest.
    pub fn split_offset(&self) -> (i32, Self) {
        match self.constant_term() {
            offset if offset != 0 && Access::is_near(offset) => {
                (offset as i32, Self(self.0[1..].to_vec()))
            }
            _ => (0, self.clone()),
        }
    }
}

/// Reads values of one function as polynomials, and remembers them.
#[derive(Default)]
pub(in crate::cpu) struct Polynomials(FxHashMap<Value, Rc<Polynomial>>);

impl Polynomials {
    /// A scalar `i64` as a polynomial.
    pub fn of(&mut self, function: &Function, value: Value) -> Rc<Polynomial> {
        self.within(function, value, MAX_DEPTH)
    }

    /// `base + index * scale`, leaving out an index that is a vector.
    pub fn address(
        &mut self,
        function: &Function,
        base: Value,
        index: Value,
        scale: u8,
    ) -> Polynomial {
        let address = self.of(function, base);
        if function[index].ty.is_vector() || function.int(index) == Some(0) {
            return Polynomial::clone(&address);
        }
        address.plus(&self.of(function, index).scaled(scale.into()))
    }

    fn within(&mut self, function: &Function, value: Value, depth: usize) -> Rc<Polynomial> {
        if let Some(known) = self.0.get(&value) {
            return known.clone();
        }
        let expanded = depth
            .checked_sub(1)
            .and_then(|depth| self.expand(function, value, depth));
        let is_small = |sum: &Polynomial| {
            sum.0.len() <= MAX_TERMS && sum.0.iter().all(|term| term.0.len() <= MAX_FACTORS)
        };
        let polynomial = Rc::new(
            expanded
                .filter(is_small)
                .unwrap_or_else(|| Polynomial::atom(value)),
        );
        self.0.insert(value, polynomial.clone());
        polynomial
    }

    fn expand(&mut self, function: &Function, value: Value, depth: usize) -> Option<Polynomial> {
        let Inst { op, args, .. } = &function[value];
        let mut arg = |n: usize| self.within(function, args[n], depth);
        Some(match op {
            Op::Constant(_) => Polynomial::constant(function.int(value)?),
            Op::Unary(UnaryOp::Neg) => arg(0).scaled(-1),
            Op::Binary(BinaryOp::Add) => arg(0).plus(&arg(1)),
            Op::Binary(BinaryOp::Sub) => arg(0).plus(&arg(1).scaled(-1)),
            Op::Binary(BinaryOp::Shl) => {
                let bits = function.int(args[1])? & 63;
                arg(0).scaled(1 << bits)
            }
            Op::Binary(BinaryOp::Mul) => {
                // A stride such as `w - 2` stays whole: it is the side that changes less often.
                let stride = usize::from(function.depth(args[0]) >= function.depth(args[1]));
                let (whole, expanded) = (Polynomial::atom(args[stride]), arg(stride));
                arg(1 - stride).times(if expanded.0.len() > 1 {
                    &whole
                } else {
                    &expanded
                })
            }
            _ => return None,
        })
    }
}

impl Builder<'_> {
    /// Computes a polynomial so that the terms which change least are summed first, and hoisted.
    /// `atom` gives this builder's value for each factor.
    pub fn materialize(&self, polynomial: &Polynomial, atom: impl Fn(Value) -> Value) -> Value {
        let depth = |value: &Value| self.function().depth(*value);
        let term = |(product, times): &(Product, i64)| {
            let mut factors: Product = product.iter().copied().map(&atom).collect();
            factors.sort_by_key(depth);
            factors.iter().fold(self.word(*times), |product, &factor| {
                self.mul(product, factor)
            })
        };
        let mut terms: Vec<Value> = polynomial.0.iter().map(term).collect();
        terms.sort_by_key(depth);
        terms
            .into_iter()
            .reduce(|sum, term| self.add(sum, term))
            .unwrap_or_else(|| self.word(0))
    }
}
