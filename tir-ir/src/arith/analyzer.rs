//! The facts at one point of a program, and proofs under them.
//!
//! ```text
//! i in 0..4, j in 0..8   proves   8 * i + j < 32   by constant bounds
//! i in 0..N, j in 0..i   proves   j < N - 1        by the solver, which refutes the opposite
//! ```
//!
//! No fact about memory is kept, so no store can make one false. Forgetting a fact is always sound,
//! which is what every limit here does.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::atom::{Atom, Kind};
use super::const_bounds::gcd;
use super::formula::Formula;
use super::normalize::{Meaning, compare};
use super::opaque::type_bounds;
use super::{ConstBounds, Linear};
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, PrimFunc, Range, Scalar, Var, VarKind};
use crate::limits;

/// A larger value is not remembered, so that a chain of `let`s never grows into a tree.
const REMEMBERED_SIZE: u32 = 64;
/// Constant bounds look for a matching fact among this many of the innermost.
const MATCHED_FACTS: usize = 32;

/// Simplifies, bounds and proves integer expressions under a set of facts.
///
/// ```
/// use tir_ir::arith::Analyzer;
/// use tir_ir::ir::{Range, Var};
///
/// let (n, tile, i) = (Var::index("n"), Var::index("tile"), Var::index("i"));
/// let mut analyzer = Analyzer::new();
/// analyzer.bind_range(&tile, &Range::up_to(n.expr().div_floor(8)));
/// analyzer.bind_range(&i, &Range::up_to(8));
/// let index = &tile * 8 + &i;
/// assert!(analyzer.can_prove(&index.lt(&n)));
/// assert_eq!(analyzer.simplify_index(&index.mod_floor(8)), i.expr());
/// ```
#[derive(Clone, Debug, Default)]
pub struct Analyzer {
    known: Arc<Known>,
    /// Simplification keeps the variables that were bound to values; proofs see through them.
    keeps_variables: bool,
    /// Set while the solver is running, since it must not start itself again.
    is_solving: bool,
    /// That of the function which the facts are about. Analyses of a part of it find it here.
    pub float_order: crate::ir::FloatOrder,
}

#[derive(Clone, Debug, Default)]
struct Known {
    bounds: FxHashMap<Atom, ConstBounds>,
    values: FxHashMap<Var, Value>,
    facts: Vec<Arc<Fact>>,
    undo: Vec<Undo>,
}

#[derive(Clone, Debug)]
enum Value {
    Integer(Linear),
    Condition(Formula),
}

#[derive(Debug)]
pub(super) struct Fact {
    pub formula: Formula,
    /// The variables and opaque values that it is about.
    pub leaves: Vec<Atom>,
}

#[derive(Clone, Debug)]
enum Undo {
    Bounds(Atom, ConstBounds),
    Value(Var),
    Fact,
}

impl Analyzer {
    /// An analyzer that knows nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// What every call of `func` guarantees: its sizes are in range, and its leading assertions hold.
    pub fn for_func(func: &PrimFunc) -> Self {
        let mut this = Self::new();
        this.float_order = func.float_order();
        let sizes = ConstBounds::new(0, limits::SIZE);
        // A stride or an offset is not an extent, and has no bounds but its type's.
        let is_stride = |size: &Var| {
            let layout = |buffer: &Buffer| {
                buffer
                    .strides
                    .iter()
                    .chain(&buffer.offset)
                    .any(|expr| expr.uses_var(size))
            };
            func.buffers().any(layout)
        };
        for size in &func.sizes {
            let bounds = if is_stride(size) {
                ConstBounds::ANY
            } else {
                sizes
            };
            this.tighten(
                &Atom::var(size),
                bounds.intersect(type_bounds(size.dtype().scalar)),
            );
        }
        for extent in func.buffers().flat_map(|buffer| &buffer.shape) {
            // What a derived size is at most follows from the sizes in it.
            let bounds = if extent.as_var().is_some() {
                sizes
            } else {
                ConstBounds::at_or_above(0)
            };
            this.learn(Formula::Within(this.index(extent), bounds));
        }
        func.preconditions()
            .for_each(|condition| this.assume(condition));
        this
    }

    /// States that `var` lies in `range`, and so that the range is not empty.
    pub fn bind_range(&mut self, var: &Var, range: &Range) {
        let value = Linear::from(Atom::var(var));
        let (min, extent) = (self.index(&range.min), self.index(&range.extent));
        self.learn(Formula::le(&min, &value));
        self.learn(Formula::lt(&value, &(min + &extent)));
        self.learn(Formula::Within(extent, ConstBounds::at_or_above(1)));
    }

    /// States that `var` holds `value`. Of a value that reads memory, only constant bounds are kept.
    pub fn bind_value(&mut self, var: &Var, value: &Expr) {
        if value.dtype().is_vector() || value.scalar().int_range().is_none() || is_sorting(value) {
            return;
        }
        let known = if value.scalar() == Scalar::Bool {
            let formula = self.formula(value);
            let mut size = 0u32;
            formula.for_each_atom(&mut |atom| size = size.saturating_add(atom.size()));
            (!value.reads_memory() && size <= REMEMBERED_SIZE && formula.parts() <= REMEMBERED_SIZE)
                .then_some(Value::Condition(formula))
        } else {
            let linear = self.value(
                value,
                Meaning::exact_if(var.kind() == VarKind::Index && value.is_index()),
            );
            self.tighten(&Atom::var(var), self.bounds(&linear));
            let is_informative =
                !value.reads_memory() && linear.size() <= REMEMBERED_SIZE && !linear.uses(var);
            is_informative.then_some(Value::Integer(linear))
        };
        if let Some(value) = known {
            let known = Arc::make_mut(&mut self.known);
            known.values.insert(var.clone(), value);
            known.undo.push(Undo::Value(var.clone()));
        }
    }

    /// States that `condition` holds. What it says about memory is dropped, since a store may change that.
    pub fn assume(&mut self, condition: &Expr) {
        if !condition.dtype().is_vector() {
            condition
                .conjuncts()
                .iter()
                .for_each(|part| self.learn(self.formula(part)));
        }
    }

    /// Assumes each of `conditions`.
    pub fn assume_all<'a>(&mut self, conditions: impl IntoIterator<Item = &'a Expr>) {
        conditions.into_iter().for_each(|it| self.assume(it));
    }

    /// Runs `inside`, and then forgets the facts that it added.
    pub fn scoped<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.mark();
        let result = inside(self);
        self.rewind(mark);
        result
    }

    /// A point to [`rewind`](Self::rewind) to, for walkers that hold the analyzer in a field.
    pub fn mark(&self) -> usize {
        self.known.undo.len()
    }

    /// Forgets the facts added since `mark`.
    pub fn rewind(&mut self, mark: usize) {
        if mark >= self.mark() {
            return;
        }
        let known = Arc::make_mut(&mut self.known);
        for undo in known.undo.drain(mark..).rev() {
            match undo {
                Undo::Bounds(atom, ConstBounds::ANY) => drop(known.bounds.remove(&atom)),
                Undo::Bounds(atom, bounds) => drop(known.bounds.insert(atom, bounds)),
                Undo::Value(var) => drop(known.values.remove(&var)),
                Undo::Fact => drop(known.facts.pop()),
            }
        }
    }

    /// Whether `condition` follows from the facts, in every lane.
    pub fn can_prove(&self, condition: &Expr) -> bool {
        self.proves(&self.formula(condition))
    }

    /// Whether two indices, of any integer types, are equal.
    pub fn can_prove_equal(&self, a: &Expr, b: &Expr) -> bool {
        (a == b && !a.has_call()) || self.can_compare(BinaryOp::Eq, a, b)
    }

    /// Whether one index is at most another.
    pub fn can_prove_le(&self, a: &Expr, b: &Expr) -> bool {
        self.can_compare(BinaryOp::Le, a, b)
    }

    /// Whether one index is less than another.
    pub fn can_prove_lt(&self, a: &Expr, b: &Expr) -> bool {
        self.can_compare(BinaryOp::Lt, a, b)
    }

    fn can_compare(&self, op: BinaryOp, a: &Expr, b: &Expr) -> bool {
        let lanes_match = a.lanes() == b.lanes() || a.lanes() == 1 || b.lanes() == 1;
        lanes_match
            && a.scalar().is_int()
            && b.scalar().is_int()
            && self.proves(&compare(op, &self.index(a), &self.index(b)))
    }

    /// Constant bounds of an index, over all of its lanes.
    pub fn const_bounds(&self, expr: &Expr) -> ConstBounds {
        self.bounds(&self.index(expr))
    }

    /// The normal form of an index. Variables that were bound to values are replaced by them.
    pub fn linear(&self, expr: &Expr) -> Linear {
        self.index(expr)
    }

    /// A sum that equals `expr`, or else differs from it only because `expr` wraps.
    pub(crate) fn linear_before_wrapping(&self, expr: &Expr) -> Linear {
        if expr.is_index() || !super::normalize::is_tractable(expr) || !expr.scalar().is_int() {
            return self.index(expr);
        }
        self.residue(expr, Meaning::Wrapping)
    }

    /// Whether index arithmetic has the same value where it would wrap.
    pub(crate) fn is_exact_as_data(&self, expr: &Expr) -> bool {
        self.value(expr, Meaning::Wrapping) == self.index(expr)
    }

    /// `(stride, base)` with `expr = stride * var + base`, where neither depends on `var`.
    pub fn stride_of(&self, expr: &Expr, var: &Var) -> Option<(Expr, Expr)> {
        let (stride, base) = self.index(expr).divide(&Atom::var(var).into());
        if stride.uses(var) || base.uses(var) || expr.dtype().is_vector() {
            return None;
        }
        Some((stride.to_expr(expr.dtype()), base.to_expr(expr.dtype())))
    }

    /// A constant that is known to divide an index; 0 if the index is 0.
    pub fn divisor_of(&self, expr: &Expr) -> i64 {
        let value = self.index(expr);
        let atom_divisor = |atom: &Atom| {
            let remainders = self
                .known
                .bounds
                .iter()
                .filter(|(_, bounds)| bounds.as_point() == Some(0));
            let periods = remainders.filter_map(|(known, _)| match known.kind() {
                Kind::Mod(x, period) if x.as_atom().is_some_and(|x| atom.factors().contains(x)) => {
                    period.as_constant()
                }
                _ => None,
            });
            self.atom_bounds(atom)
                .as_point()
                .or(periods.max())
                .unwrap_or(1)
        };
        let divisors = value
            .terms
            .iter()
            .map(|(atom, scale)| atom_divisor(atom).checked_mul(*scale).unwrap_or(*scale));
        divisors.fold(gcd(value.constant, 0), gcd)
    }

    pub(super) fn proves(&self, formula: &Formula) -> bool {
        self.proves_with(formula, super::solver::WORK)
    }

    pub(super) fn proves_with(&self, formula: &Formula, work: usize) -> bool {
        match formula {
            Formula::All(parts) => parts.iter().all(|part| self.proves_with(part, work)),
            _ => self
                .decide(formula)
                .unwrap_or_else(|| !self.is_solving && self.refutes(formula.not(), work)),
        }
    }

    /// What constant bounds alone say about a formula. `Some(false)` means that it cannot be proved.
    fn decide(&self, formula: &Formula) -> Option<bool> {
        match formula {
            Formula::Within(value, wanted) => {
                let bounds = self.bounds(value);
                let is_free = |(atom, _): &(Atom, i64)| {
                    atom.as_var()
                        .is_some_and(|var| self.value_of(var).is_none())
                        && !self.facts().iter().any(|fact| fact.leaves.contains(atom))
                };
                if bounds.within(*wanted) {
                    Some(true)
                } else {
                    // With independent variables and no other facts about them, the solver would know
                    // no more.
                    value.terms.iter().all(is_free).then_some(false)
                }
            }
            Formula::Any(options) => options
                .iter()
                .any(|option| self.decide(option) == Some(true))
                .then_some(true),
            Formula::All(parts) => parts
                .iter()
                .all(|part| self.decide(part) == Some(true))
                .then_some(true),
        }
    }

    pub(super) fn bounds(&self, value: &Linear) -> ConstBounds {
        let terms = value
            .terms
            .iter()
            .map(|(atom, coefficient)| self.atom_bounds(atom).scale(*coefficient));
        let mut bounds = terms.fold(ConstBounds::point(0), |sum, term| sum + term);
        if value.terms.len() > 1 {
            for fact in self.facts().iter().rev().take(MATCHED_FACTS) {
                if let Formula::Within(known, within) = &fact.formula
                    && known.terms.len() == value.terms.len()
                    && let Some(factor) = value.multiple_of(known)
                {
                    bounds = bounds
                        .intersect((*within - ConstBounds::point(known.constant)).scale(factor));
                }
            }
        }
        bounds + ConstBounds::point(value.constant)
    }

    pub(super) fn atom_bounds(&self, atom: &Atom) -> ConstBounds {
        let of = |operand| self.bounds(operand);
        let own = match atom.kind() {
            Kind::Var(var) if var.kind() == VarKind::Index => ConstBounds::ANY,
            Kind::Var(var) => type_bounds(var.dtype().scalar),
            Kind::Opaque(opaque) => opaque.bounds,
            Kind::Product(factors) => factors
                .0
                .iter()
                .fold(ConstBounds::point(1), |product, factor| {
                    product * self.atom_bounds(factor)
                }),
            Kind::Div(a, b) => of(a).floor_div(of(b)),
            Kind::Mod(a, b) => of(a).floor_mod(of(b)),
            Kind::Min(a, b) => of(a).smaller(of(b)),
            Kind::Max(a, b) => of(a).larger(of(b)),
            Kind::Unexpanded { base, a, b } => of(base) + of(a) * of(b),
        };
        self.known
            .bounds
            .get(atom)
            .map_or(own, |known| own.intersect(*known))
    }

    pub(super) fn facts(&self) -> &[Arc<Fact>] {
        &self.known.facts
    }

    pub(super) fn value_of(&self, var: &Var) -> Option<&Linear> {
        match self.known.values.get(var)? {
            Value::Integer(value) => Some(value),
            Value::Condition(_) => None,
        }
    }

    pub(super) fn condition_of(&self, var: &Var) -> Option<&Formula> {
        match self.known.values.get(var)? {
            Value::Condition(formula) => Some(formula),
            Value::Integer(_) => None,
        }
    }

    pub(super) fn expands_values(&self) -> bool {
        !self.keeps_variables
    }

    /// The same facts, with normal forms that keep bound variables as they are.
    pub(super) fn keeping_variables(&self) -> Self {
        Self {
            keeps_variables: true,
            ..self.clone()
        }
    }

    /// The same facts, with proofs by constant bounds alone.
    pub(super) fn within_solver(&self) -> Self {
        Self {
            is_solving: true,
            ..self.clone()
        }
    }

    pub(super) fn learn(&mut self, formula: Formula) {
        match &formula {
            Formula::All(parts) => return parts.iter().for_each(|part| self.learn(part.clone())),
            Formula::Within(value, bounds) => {
                if self.bounds(value).within(*bounds) {
                    return;
                }
                self.propagate(value, *bounds);
                // The variable's own bounds now say it all.
                if matches!(value.terms.as_slice(), [(atom, _)] if atom.as_var().is_some_and(|var| self.value_of(var).is_none()))
                {
                    return;
                }
            }
            Formula::Any(options) => {
                let mut possible = options
                    .iter()
                    .filter(|option| self.decide(&option.not()) != Some(true));
                if let (Some(only), None) = (possible.next(), possible.next()) {
                    return self.learn(only.clone());
                }
            }
        }
        let (mut leaves, mut reads_memory) = (Vec::new(), false);
        formula.for_each_atom(&mut |atom| {
            reads_memory |= atom.reads_memory();
            atom.any_leaf(&mut |leaf| {
                if !leaves.contains(leaf) {
                    leaves.push(leaf.clone());
                }
                false
            });
        });
        if !reads_memory {
            let known = Arc::make_mut(&mut self.known);
            known.facts.push(Arc::new(Fact { formula, leaves }));
            known.undo.push(Undo::Fact);
        }
    }

    /// Narrows each atom of `value` to what the others leave for it.
    fn propagate(&mut self, value: &Linear, bounds: ConstBounds) {
        let terms: Vec<_> = value
            .terms
            .iter()
            .map(|(atom, coefficient)| self.atom_bounds(atom).scale(*coefficient))
            .collect();
        for (at, (atom, coefficient)) in value.terms.iter().enumerate() {
            let others = terms.iter().enumerate().filter(|(other, _)| *other != at);
            let left = others.fold(
                bounds - ConstBounds::point(value.constant),
                |left, (_, term)| left - *term,
            );
            self.tighten(atom, left.unscale(*coefficient));
        }
    }

    fn tighten(&mut self, atom: &Atom, bounds: ConstBounds) {
        if self.atom_bounds(atom).within(bounds) || atom.reads_memory() {
            return;
        }
        let known = Arc::make_mut(&mut self.known);
        let entry = known.bounds.entry(atom.clone()).or_default();
        known.undo.push(Undo::Bounds(atom.clone(), *entry));
        *entry = entry.intersect(bounds);
        // A fused loop runs only if each of its parts does.
        if bounds.at_least(1)
            && atom.factors().len() > 1
            && atom
                .factors()
                .iter()
                .all(|factor| self.atom_bounds(factor).at_least(0))
        {
            atom.factors()
                .iter()
                .for_each(|factor| self.tighten(factor, ConstBounds::at_or_above(1)));
        }
    }
}

/// Whether `value` is part of a network that sorts data, as a median filter is. The solver would try to
/// order each pair in it, and learn nothing.
fn is_sorting(value: &Expr) -> bool {
    const MOST_COMPARED: usize = 3;
    let mut compared = 0;
    value.walk(&mut |node| {
        if let ExprKind::Binary(BinaryOp::Min | BinaryOp::Max, a, b) = node.kind() {
            let is_datum = |side: &Expr| !side.is_index() && side.as_int().is_none();
            compared += usize::from(is_datum(a) && is_datum(b));
        }
        !node.is_index() && node.as_load().is_none()
    });
    compared > MOST_COMPARED
}
