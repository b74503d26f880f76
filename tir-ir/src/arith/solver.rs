//! Whether a formula has no integer solution under an analyzer's facts.
//!
//! Each atom becomes an unknown, tied to its operands by a definition. Disjunctions are split into cases,
//! and each case goes to [`System`]. Anything left out only makes the answer "unknown".
//!
//! ```text
//! i in 0..8, and i / 4 >= 2   =>   0 <= i <= 7,  0 <= i - 4 * q <= 3,  q >= 2:  no solution
//! ```

use std::cell::RefCell;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::atom::{Atom, Kind};
use super::formula::Formula;
use super::products::Products;
use super::system::{Budget, Column, Row, System};
use super::{Analyzer, ConstBounds, Linear};

/// The rows that one question may process.
pub(super) const WORK: usize = 60_000;
/// The same for a question that every normal form of an expression asks again.
pub(super) const BRIEF_WORK: usize = 6_000;
/// A failure that took more work than this is remembered, among at most this many.
const HARD: usize = 200;
const REMEMBERED: usize = 4096;
/// Past this many unknowns, no more definitions or facts are brought in.
const UNKNOWNS: usize = 160;
/// Only this many of the innermost facts are searched for relevant ones.
const RECENT_FACTS: usize = 256;

thread_local! {
    /// The hashes of problems that were not refuted. Passes and primitives ask the same ones many times.
    static UNREFUTED: RefCell<FxHashSet<u64>> = RefCell::default();
}

/// A comparison that holds in the case at hand.
pub(super) type Constraint<'a> = (&'a Linear, ConstBounds);

impl Analyzer {
    /// True only if `formula` contradicts the facts.
    pub(super) fn refutes(&self, formula: Formula, work: usize) -> bool {
        let mut problem = Problem {
            analyzer: self,
            columns: FxHashMap::default(),
            atoms: Vec::new(),
            formulas: Vec::new(),
        };
        problem.add(formula);
        problem.gather();
        let bounds: Vec<_> = (problem.atoms.iter().map(|atom| self.atom_bounds(atom))).collect();
        let key = FxBuildHasher.hash_one((&problem.formulas, &bounds, work));
        // Only failures are remembered, so a collision of hashes costs a proof, and never makes a false
        // one.
        if UNREFUTED.with_borrow(|keys| keys.contains(&key)) {
            return false;
        }
        let rows = (bounds.into_iter())
            .enumerate()
            .map(|(column, bounds)| Row::new(smallvec::smallvec![(column, 1)], bounds));
        let mut case = Case {
            system: System {
                rows: rows.collect(),
            },
            constraints: Vec::new(),
            choices: Vec::new(),
        };
        problem
            .formulas
            .iter()
            .for_each(|formula| case.assume(formula, &problem));
        let products = Products::among(&problem.atoms, self);
        let mut search = Search {
            problem: &problem,
            products,
            budget: Budget(work),
        };
        let is_refuted = search.refutes(case);
        if !is_refuted && work - search.budget.0 > HARD {
            UNREFUTED.with_borrow_mut(|keys| {
                if keys.len() == REMEMBERED {
                    keys.clear();
                }
                keys.insert(key);
            });
        }
        is_refuted
    }
}

struct Problem<'a> {
    analyzer: &'a Analyzer,
    columns: FxHashMap<Atom, Column>,
    atoms: Vec<Atom>,
    formulas: Vec<Formula>,
}

impl Problem<'_> {
    fn add(&mut self, formula: Formula) {
        formula.for_each_atom(&mut |atom| self.declare(atom));
        self.formulas.push(formula);
    }

    fn declare(&mut self, atom: &Atom) {
        if !self.columns.contains_key(atom) {
            self.columns.insert(atom.clone(), self.atoms.len());
            self.atoms.push(atom.clone());
        }
    }

    /// Brings in the definitions of the unknowns, and the facts about them, until nothing is new.
    fn gather(&mut self) {
        let mut unused: Vec<_> = self
            .analyzer
            .facts()
            .iter()
            .rev()
            .take(RECENT_FACTS)
            .collect();
        let mut defined = 0;
        while defined < self.atoms.len().min(UNKNOWNS) {
            while let Some(atom) = self
                .atoms
                .get(defined)
                .filter(|_| defined < UNKNOWNS)
                .cloned()
            {
                self.define(&atom);
                defined += 1;
            }
            unused.retain(|fact| {
                let relevant = self.atoms.len() < UNKNOWNS
                    && fact
                        .leaves
                        .iter()
                        .any(|leaf| self.columns.contains_key(leaf));
                if relevant {
                    self.add(fact.formula.clone());
                }
                !relevant
            });
        }
    }

    fn define(&mut self, atom: &Atom) {
        let value = Linear::from(atom.clone());
        let either = |a, b| Formula::Any(vec![a, b]);
        let definition = match atom.kind() {
            Kind::Var(var) => self
                .analyzer
                .value_of(var)
                .map(|known| Formula::eq(&value, known)),
            Kind::Opaque(opaque) => self.analyzer.within_solver().definition(&value, opaque),
            Kind::Unexpanded { .. } => None,
            Kind::Product(_) => {
                let cofactors = atom
                    .factors()
                    .chunks(1)
                    .filter_map(|factor| atom.without(factor));
                return cofactors
                    .flat_map(|cofactor| cofactor.terms)
                    .for_each(|(part, _)| self.declare(&part));
            }
            Kind::Min(a, b) => {
                let is_one = either(Formula::le(a, &value), Formula::le(b, &value));
                Some(Formula::All(vec![
                    Formula::le(&value, a),
                    Formula::le(&value, b),
                    is_one,
                ]))
            }
            Kind::Max(a, b) => {
                let is_one = either(Formula::le(&value, a), Formula::le(&value, b));
                Some(Formula::All(vec![
                    Formula::le(a, &value),
                    Formula::le(b, &value),
                    is_one,
                ]))
            }
            Kind::Div(x, divisor) | Kind::Mod(x, divisor) => Some(self.division(atom, x, divisor)),
        };
        definition
            .into_iter()
            .for_each(|definition| self.add(definition));
    }

    /// What a quotient or a remainder is. A divisor that is not positive leaves it unknown, unless constant.
    fn division(&self, atom: &Atom, x: &Linear, divisor: &Linear) -> Formula {
        let quotient = Linear::from(Atom::new(Kind::Div(x.clone(), divisor.clone())));
        let mut rest = x.clone() - &(&quotient * divisor);
        let mut parts = Vec::new();
        if let Kind::Mod(..) = atom.kind() {
            parts.push(Formula::eq(&atom.clone().into(), &rest));
            rest = atom.clone().into();
        }
        match divisor.as_constant() {
            Some(0) => return Formula::TRUE,
            Some(divisor) => parts.push(Formula::Within(
                rest,
                ConstBounds::ANY.floor_mod(ConstBounds::point(divisor)),
            )),
            None => {
                parts.extend([Formula::le(&0.into(), &rest), Formula::lt(&rest, divisor)]);
                parts.extend(self.same_low_digit(atom, x, divisor));
                if !self.analyzer.bounds(divisor).at_least(1) {
                    return Formula::Any(vec![
                        Formula::le(divisor, &0.into()),
                        Formula::All(parts),
                    ]);
                }
            }
        }
        Formula::All(parts)
    }

    /// `x % k` equals `x % (m * k) % k`, which ties together the digits of three fused symbolic loops.
    fn same_low_digit(&self, atom: &Atom, x: &Linear, divisor: &Linear) -> Option<Formula> {
        let Kind::Mod(..) = atom.kind() else {
            return None;
        };
        let wider = self.atoms.iter().find(|other| {
            matches!(other.kind(), Kind::Mod(y, period) if y == x && period != divisor && period.divide(divisor).1.is_zero())
        })?;
        let nested = Atom::new(Kind::Mod(wider.clone().into(), divisor.clone()));
        Some(Formula::eq(&atom.clone().into(), &nested.into()))
    }

    /// The row of a constraint, unless it has an atom that is not an unknown.
    fn row(&self, (value, bounds): Constraint) -> Option<Row> {
        let terms = value
            .terms
            .iter()
            .map(|(atom, coefficient)| Some((*self.columns.get(atom)?, *coefficient)));
        Some(Row::new(
            terms.collect::<Option<_>>()?,
            bounds - ConstBounds::point(value.constant),
        ))
    }
}

#[derive(Clone)]
struct Case<'a> {
    system: System,
    constraints: Vec<Constraint<'a>>,
    /// The disjunctions that are still to be split.
    choices: Vec<&'a [Formula]>,
}

impl<'a> Case<'a> {
    fn assume(&mut self, formula: &'a Formula, problem: &Problem) {
        match formula {
            Formula::Within(value, bounds) => {
                self.system.rows.extend(problem.row((value, *bounds)));
                self.constraints.push((value, *bounds));
            }
            Formula::All(parts) => parts.iter().for_each(|part| self.assume(part, problem)),
            Formula::Any(options) if options.len() == 1 => self.assume(&options[0], problem),
            Formula::Any(options) => self.choices.push(options),
        }
    }
}

struct Search<'a> {
    problem: &'a Problem<'a>,
    products: Products,
    budget: Budget,
}

impl<'a> Search<'a> {
    fn refutes(&mut self, mut case: Case<'a>) -> bool {
        if case.choices.iter().any(|options| options.is_empty())
            || self.is_empty(&case.system, &case.constraints)
        {
            return true;
        }
        if case.choices.is_empty() {
            return self.refutes_orderings(&case.system, &case.constraints, 0);
        }
        let options = case.choices.remove(0);
        options.iter().all(|option| {
            let mut case = case.clone();
            case.assume(option, self.problem);
            // What an option brings with it is likelier to matter than what has waited.
            let waiting = case.choices.len() - count_choices(option);
            case.choices.rotate_left(waiting);
            self.budget.spend(1) && self.refutes(case)
        })
    }

    fn is_empty(&mut self, system: &System, constraints: &[Constraint]) -> bool {
        let implied = self.products.implied_by(constraints, &mut self.budget);
        if implied.is_empty() {
            return system.is_empty(&mut self.budget);
        }
        let mut system = system.clone();
        system.rows.extend(
            implied
                .iter()
                .filter_map(|value| self.problem.row((value, ConstBounds::at_or_above(0)))),
        );
        system.is_empty(&mut self.budget)
    }

    /// Splits on the order of `a` and `b` wherever `a * m` and `b * m` both occur.
    fn refutes_orderings(
        &mut self,
        system: &System,
        constraints: &[Constraint],
        next: usize,
    ) -> bool {
        let Some(difference) = self.products.differences.get(next).cloned() else {
            return false;
        };
        [
            ConstBounds::point(0),
            ConstBounds::at_or_above(1),
            ConstBounds::at_or_below(-1),
        ]
        .into_iter()
        .all(|order| {
            let mut system = system.clone();
            system.rows.extend(self.problem.row((&difference, order)));
            let constraints = [constraints, &[(&difference, order)]].concat();
            self.budget.spend(1)
                && (self.is_empty(&system, &constraints)
                    || self.refutes_orderings(&system, &constraints, next + 1))
        })
    }
}

/// How many choices [`Case::assume`] adds for this formula.
fn count_choices(formula: &Formula) -> usize {
    match formula {
        Formula::Within(..) => 0,
        Formula::Any(options) if options.len() != 1 => 1,
        Formula::All(parts) | Formula::Any(parts) => parts.iter().map(count_choices).sum(),
    }
}
