//! Whether linear constraints have no integer solution.
//!
//! Equalities are solved exactly. Inequalities go through Fourier-Motzkin elimination, rounding each
//! derived bound to an integer. Every step only weakens the system, also when a number overflows or the
//! budget runs out, so "empty" is always true and "not empty" means "not known to be".

use smallvec::SmallVec;

use super::const_bounds::{ConstBounds, gcd};

/// The number of an unknown.
pub(super) type Column = usize;

pub(super) type Terms = SmallVec<[(Column, i64); 4]>;

/// Constraints narrower than this are tried value by value when elimination loses too much.
const ENUMERATED_WIDTH: i64 = 4;

/// The work that one question may still do. It counts rows, never time, so answers repeat.
pub(super) struct Budget(pub usize);

impl Budget {
    pub fn spend(&mut self, work: usize) -> bool {
        self.0 = self.0.saturating_sub(work);
        self.0 > 0
    }
}

/// The constraint that a sum of `coefficient * unknown` lies within bounds.
#[derive(Debug)]
pub(super) struct Row {
    /// Sorted by column, without zeros.
    pub terms: Terms,
    pub bounds: ConstBounds,
}

impl Clone for Row {
    /// Systems are cloned for every case, and the derived form would copy term by term.
    fn clone(&self) -> Self {
        Self {
            terms: Terms::from_slice(&self.terms),
            bounds: self.bounds,
        }
    }
}

impl Row {
    /// A row from terms in any order, where a column may repeat.
    pub fn new(mut terms: Terms, mut bounds: ConstBounds) -> Self {
        terms.sort_unstable_by_key(|term| term.0);
        terms.dedup_by(|next, kept| {
            if next.0 == kept.0 {
                match kept.1.checked_add(next.1) {
                    Some(sum) => kept.1 = sum,
                    None => bounds = ConstBounds::ANY,
                }
            }
            next.0 == kept.0
        });
        terms.retain(|term| term.1 != 0);
        Self { terms, bounds }
    }

    fn coefficient(&self, column: Column) -> i64 {
        self.terms
            .iter()
            .find(|term| term.0 == column)
            .map_or(0, |term| term.1)
    }

    /// `self * a + other * b`, or `None` on overflow.
    fn combine(&self, a: i64, other: &Row, b: i64) -> Option<Row> {
        let (mut terms, mut sides) = (Terms::new(), [(&self.terms[..], a), (&other.terms[..], b)]);
        while let Some(column) = (sides.iter())
            .filter_map(|(rest, _)| Some(rest.first()?.0))
            .min()
        {
            let mut sum = 0_i64;
            for (rest, factor) in &mut sides {
                if let [(first, coefficient), later @ ..] = *rest
                    && *first == column
                {
                    (sum, *rest) = (sum.checked_add(coefficient.checked_mul(*factor)?)?, later);
                }
            }
            if sum != 0 {
                terms.push((column, sum));
            }
        }
        let bounds = self.bounds.scale(a) + other.bounds.scale(b);
        Some(Row { terms, bounds })
    }

    /// The combination of two rows in which `column` cancels.
    fn cancel(&self, other: &Row, column: Column) -> Option<Row> {
        let (a, b) = (self.coefficient(column), other.coefficient(column));
        let common = gcd(a, b);
        self.combine(b / common, other, (a / common).checked_neg()?)
    }

    /// Makes the coefficients coprime and the first one positive. Returns false on a contradiction.
    fn normalize(&mut self) -> bool {
        let Some(&(_, first)) = self.terms.first() else {
            let holds = ConstBounds::point(0).within(self.bounds);
            self.bounds = ConstBounds::ANY;
            return holds;
        };
        if self.terms.iter().any(|term| term.1 == i64::MIN) {
            self.bounds = ConstBounds::ANY;
            return true;
        }
        let common = if self.terms.iter().any(|term| term.1.abs() == 1) {
            1
        } else {
            self.terms
                .iter()
                .fold(0, |common, term| gcd(common, term.1))
        };
        let factor = common * first.signum();
        if factor != 1 {
            self.terms.iter_mut().for_each(|term| term.1 /= factor);
            self.bounds = self.bounds.unscale(factor);
        }
        !self.bounds.is_empty()
    }
}

/// A conjunction of rows.
#[derive(Clone, Debug, Default)]
pub(super) struct System {
    pub rows: Vec<Row>,
}

/// What one run of elimination found.
enum Verdict {
    Empty,
    /// There is a solution, or no more can be learnt.
    Open,
    /// There is a solution in fractions, which may hide that there is none in integers.
    Rounded,
}

impl System {
    /// True only if no integers satisfy every row.
    pub fn is_empty(&self, budget: &mut Budget) -> bool {
        let mut system = self.clone();
        if !system.reduce(budget) {
            return true;
        }
        let narrow = (system.rows.iter().enumerate())
            .filter_map(|(at, row)| Some((row.bounds.width()?, at)))
            .min()
            .filter(|&(width, _)| (1..ENUMERATED_WIDTH).contains(&width));
        let Some((_, at)) = narrow else {
            return matches!(system.eliminate_all(budget), Verdict::Empty);
        };
        match system.clone().eliminate_all(budget) {
            Verdict::Empty => true,
            Verdict::Open => false,
            Verdict::Rounded => system.rows[at].bounds.ends().is_some_and(|(min, max)| {
                (min..=max).all(|value| {
                    system.rows[at].bounds = ConstBounds::point(value);
                    system.is_empty(budget)
                })
            }),
        }
    }

    fn eliminate_all(mut self, budget: &mut Budget) -> Verdict {
        let mut verdict = Verdict::Open;
        while let Some((column, exact)) = self.cheapest_column() {
            if !exact {
                verdict = Verdict::Rounded;
            }
            if !self.eliminate(column, budget) {
                return Verdict::Open;
            }
            if !self.reduce(budget) {
                return Verdict::Empty;
            }
        }
        verdict
    }

    /// Merges parallel rows and solves equalities. Returns false on a contradiction.
    fn reduce(&mut self, budget: &mut Budget) -> bool {
        loop {
            if !self.rows.iter_mut().all(Row::normalize) {
                return false;
            }
            self.rows.retain(|row| row.bounds != ConstBounds::ANY);
            self.rows.sort_unstable_by(|a, b| a.terms.cmp(&b.terms));
            self.rows.dedup_by(|next, kept| {
                let parallel = next.terms == kept.terms;
                if parallel {
                    kept.bounds = kept.bounds.intersect(next.bounds);
                }
                parallel
            });
            if self.rows.iter().any(|row| row.bounds.is_empty()) {
                return false;
            }
            if !budget.spend(self.rows.len()) {
                return true;
            }
            let mut solved = false;
            while let Some(at) = self
                .rows
                .iter()
                .position(|row| row.bounds.as_point().is_some())
            {
                let mut equality = self.rows.swap_remove(at);
                if !equality.normalize() {
                    return false;
                }
                self.solve(equality);
                solved = true;
            }
            if !solved {
                return true;
            }
        }
    }

    /// Substitutes a normalised equality into every row. Without a unit coefficient, Euclid's algorithm
    /// changes the unknowns until there is one.
    fn solve(&mut self, mut equality: Row) {
        while equality.bounds.as_point().is_some() {
            let Some(&(column, pivot)) = equality.terms.iter().min_by_key(|term| term.1.abs())
            else {
                return;
            };
            if pivot.abs() == 1 {
                return self.rewrite(column, |row| row.cancel(&equality, column));
            }
            let quotients = equality.terms.iter().filter(|term| term.0 != column);
            let shift = Row::new(
                quotients.map(|&(other, c)| (other, -(c / pivot))).collect(),
                ConstBounds::point(0),
            );
            let shifted = |row: &Row| row.combine(1, &shift, row.coefficient(column));
            self.rewrite(column, shifted);
            let Some(smaller) = shifted(&equality) else {
                return;
            };
            equality = smaller;
        }
    }

    /// Replaces each row that mentions `column`, or drops it.
    fn rewrite(&mut self, column: Column, replace: impl Fn(&Row) -> Option<Row>) {
        self.rows.retain_mut(|row| {
            row.coefficient(column) == 0 || replace(row).map(|new| *row = new).is_some()
        });
    }

    /// The unknown to eliminate next, and whether that keeps exactly the integer solutions.
    fn cheapest_column(&self) -> Option<(Column, bool)> {
        #[derive(Clone, Default)]
        struct Uses {
            below: usize,
            above: usize,
            scaled: usize,
            largest: i64,
            has_gaps: bool,
        }
        let last = self
            .rows
            .iter()
            .filter_map(|row| row.terms.last())
            .map(|term| term.0)
            .max()?;
        let mut columns = vec![Uses::default(); last + 1];
        for row in &self.rows {
            for &(column, coefficient) in &row.terms {
                let (uses, size) = (&mut columns[column], coefficient.saturating_abs());
                let bounds = row.bounds.scale(coefficient.signum());
                uses.below += usize::from(bounds.min.is_some());
                uses.above += usize::from(bounds.max.is_some());
                uses.scaled += usize::from(size > 1);
                uses.largest = uses.largest.max(size);
                uses.has_gaps |= row.bounds.width().is_some_and(|width| width < size - 1);
            }
        }
        let costs = columns
            .iter()
            .enumerate()
            .filter(|(_, uses)| uses.largest > 0)
            .map(|(column, uses)| {
                let pairs = uses.below * uses.above;
                let exact = pairs == 0 || (uses.scaled <= 1 && !uses.has_gaps);
                // Low digits first: rounding what they leave behind is what separates two mixed-radix numbers.
                (!exact, if exact { 0 } else { uses.largest }, pairs, column)
            });
        costs
            .min()
            .map(|(inexact, _, _, column)| (column, !inexact))
    }

    /// Projects `column` away. Returns false when the budget does not allow it.
    fn eliminate(&mut self, column: Column, budget: &mut Budget) -> bool {
        let using: Vec<Row> = self
            .rows
            .extract_if(.., |row| row.coefficient(column) != 0)
            .collect();
        if !budget.spend(using.len() * using.len() / 2) {
            return false;
        }
        for (at, first) in using.iter().enumerate() {
            self.rows.extend(
                using[..at]
                    .iter()
                    .filter_map(|second| first.cancel(second, column)),
            );
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Compares with enumeration on systems of three unknowns in a small box.
    #[test]
    fn agrees_with_enumeration() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut empty, mut proved) = (0, 0);
        for _ in 0..2000 {
            let mut rows: Vec<Row> = (0..3)
                .map(|c| Row::new([(c, 1)][..].into(), ConstBounds::new(-3, 3)))
                .collect();
            for _ in 0..rng.usize(1..4) {
                let min = rng.i64(-20..20);
                let bounds = ConstBounds {
                    min: Some(min),
                    max: rng.bool().then(|| min + rng.i64(0..4)),
                };
                rows.push(Row::new(
                    (0..3).map(|c| (c, rng.i64(-7..8))).collect(),
                    bounds,
                ));
            }
            let solvable = (0..343).any(|n: i64| {
                let point = [n % 7 - 3, n / 7 % 7 - 3, n / 49 - 3];
                let value = |row: &Row| row.terms.iter().map(|&(c, k)| point[c] * k).sum();
                rows.iter()
                    .all(|row| ConstBounds::point(value(row)).within(row.bounds))
            });
            let system = System { rows };
            let claimed = system.is_empty(&mut Budget(10_000));
            assert!(!(claimed && solvable), "{system:?}");
            empty += usize::from(!solvable);
            proved += usize::from(claimed);
        }
        assert!(proved * 100 >= empty * 95, "proved {proved} of {empty}");
    }
}
