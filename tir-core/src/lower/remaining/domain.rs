//! The iterations that strips may run, and what must be so before they do.
//!
//! ```text
//! need i + k < n in each iteration   =>   strips end before n - k
//! need k - i < n                     =>   a test that k - first < n
//! ```
//!
//! A need that is not met is never an error: the loop as it was runs the other iterations.

use super::Source;
use crate::arith::Analyzer;
use crate::ir::{Expr, Range, Rewriter, Scalar, Stmt, Substitution, Var, VarKind};
use crate::limits::SIZE;
use crate::lower::context::{excess, is_total};
use crate::lower::fold;

/// The largest datum that exact arithmetic takes as an operand. Small multiples of it cannot overflow.
const LARGEST_OPERAND: i64 = 1 << 40;

#[derive(Clone)]
pub(super) struct Domain {
    pub var: Var,
    /// The range of a `for`, with no bound that could overflow.
    pub range: Option<Range>,
    /// How many iterations run before the first strip.
    pub peeled: i64,
    /// Strips stop before each of these.
    pub limits: Vec<Expr>,
    /// What runs before the tests, unless a `for` is empty.
    pub hoisted: Vec<Stmt>,
    /// Conditions on data, and then on operands too.
    tests: Vec<Expr>,
    /// Data, each with the index variable that stands for it once the tests have passed.
    operands: Vec<(Expr, Var, Var)>,
    /// What holds before the loop, and what holds in a strip.
    pub outside: Analyzer,
    pub facts: Analyzer,
}

impl Domain {
    pub fn of(source: &Source, facts: &Analyzer) -> Self {
        let mut domain = Self {
            var: source.var.clone(),
            range: None,
            peeled: 0,
            limits: Vec::new(),
            hoisted: Vec::new(),
            tests: Vec::new(),
            operands: Vec::new(),
            outside: facts.clone(),
            facts: facts.clone(),
        };
        if let Some(Range { min, extent }) = source.stmt.as_loop().map(|it| &it.range) {
            let [min, extent] = [min, extent].map(|bound| {
                let is_tame = |var: &Var| domain.is_modest(&var.expr());
                match bound.free_vars().iter().all(is_tame) && bound.as_int() < Some(SIZE) {
                    true => bound.clone(),
                    false => domain.operand(bound),
                }
            });
            domain.range = Some(Range::new(min, extent));
        }
        let range = domain.range.clone().unwrap_or_else(|| Range::up_to(SIZE));
        domain.facts.bind_range(source.var, &range);
        domain
    }

    /// The first iteration of the loop.
    pub fn origin(&self) -> Expr {
        (self.range.as_ref()).map_or(0.into(), |range| range.min.clone())
    }

    /// The first iteration of a strip.
    pub fn first(&self) -> Expr {
        fold::add(&self.origin(), &self.peeled.into())
    }

    /// The iteration that no strip reaches. A `while` has one only if it has limits.
    pub fn end(&self) -> Option<Expr> {
        let ends = self.range.iter().map(Range::end).chain(self.limits.clone());
        Some(simplified(&ends.reduce(|a, b| a.min(b))?))
    }

    /// How many iterations strips may run.
    pub fn count(&self) -> Option<Expr> {
        Some(simplified(&(self.end()? - self.first())))
    }

    /// Whether an index is known to be no larger than a few sizes.
    pub fn is_modest(&self, index: &Expr) -> bool {
        let bounds = self.outside.const_bounds(index);
        bounds.at_least(-4 * SIZE) && bounds.at_most(4 * SIZE)
    }

    /// Names `value` before the loop.
    pub fn hoist(&mut self, name: &str, value: Expr) -> Var {
        let var = Var::data(name, value.dtype());
        self.outside.bind_value(&var, &value);
        self.facts.bind_value(&var, &value);
        self.hoisted.push(Stmt::bind(var.clone(), value));
        var
    }

    /// An index variable with the bits of `datum`, which the loop does not change.
    pub fn operand(&mut self, datum: &Expr) -> Expr {
        if let Some((.., operand)) = self.operands.iter().find(|(known, ..)| known == datum) {
            return operand.expr();
        }
        let wide = datum.cast(Scalar::I64);
        let raw = match wide.as_var().filter(|var| var.kind() == VarKind::Data) {
            Some(var) => var.clone(),
            None => self.hoist("operand", wide),
        };
        for test in [
            raw.expr().ge(-LARGEST_OPERAND),
            raw.expr().le(LARGEST_OPERAND),
        ] {
            if !self.outside.can_prove(&test) {
                self.facts.assume(&test);
                self.tests.push(test);
            }
        }
        let operand = Var::index(raw.name());
        self.facts.bind_value(&operand, &raw.expr());
        self.operands.push((datum.clone(), raw, operand.clone()));
        operand.into()
    }

    pub fn is_operand(&self, index: &Expr) -> bool {
        (self.operands.iter()).any(|(.., operand)| index.as_var() == Some(operand))
    }

    /// Lets strips run only if `test` holds before the loop. `None` if it cannot.
    pub fn test(&mut self, test: Expr) -> Option<()> {
        if !self.facts.can_prove(&test) {
            (!self.facts.can_prove(&!&test)).then_some(())?;
            self.facts.assume(&test);
            self.tests.push(test);
        }
        Some(())
    }

    /// Keeps strips to iterations in which a comparison of indices holds. `None` if that is not possible.
    ///
    /// Only the loop's variable may vary in it.
    pub fn require(&mut self, condition: &Expr) -> Option<()> {
        if self.facts.can_prove(condition) {
            return Some(());
        }
        match self.stride(&excess(condition)?)? {
            (stride @ 1.., base) => {
                let limit = simplified(&(base.like(stride) - base).div_floor(stride));
                (!self.facts.can_prove(&limit.le(self.first()))).then_some(())?;
                self.limits.push(limit);
            }
            (stride, base) => self.test(simplified(&(self.first() * stride + base)).le(0))?,
        }
        self.facts.assume(condition);
        Some(())
    }

    /// `index` as a constant times the loop's variable, and the rest.
    pub fn stride(&self, index: &Expr) -> Option<(i64, Expr)> {
        let plain = Analyzer::new();
        (index.is_index() && is_total(index, &plain)).then_some(())?;
        let (stride, base) = plain.stride_of(index, &self.var)?;
        let stride = stride.as_int().filter(|it| it.unsigned_abs() < 1 << 32)?;
        Some((stride, base))
    }

    pub fn is_unconditional(&self) -> bool {
        self.tests.is_empty() && self.operands.is_empty()
    }

    /// The test that lets strips run, which includes `also`, and the `let`s that come after it.
    pub fn entry(&self, also: Option<Expr>) -> (Expr, Vec<Stmt>) {
        let operands = self.operands.iter();
        let mut to_data: Substitution = (operands
            .clone()
            .map(|(_, raw, operand)| (operand.clone(), raw.expr())))
        .collect();
        // The operands are tested before any sum of them is, so none of these wraps unnoticed.
        let tests = self.tests.iter().chain(&also).map(|it| to_data.expr(it));
        let lets = operands.map(|(_, raw, operand)| Stmt::bind(operand.clone(), raw.expr()));
        (Expr::all(tests), lets.collect())
    }
}

/// An index in its shortest form, with every variable kept.
pub(super) fn simplified(index: &Expr) -> Expr {
    Analyzer::new().simplify_index(index)
}
