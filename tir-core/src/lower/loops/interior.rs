//! What the body of a loop comes to away from its borders, and the iterations in which it does.
//!
//! | In the body | In the interior | Where |
//! |---|---|---|
//! | `a[(x + k).max(0)]` | `a[x + k]` | `x + k >= 0`, for every `k` |
//! | `a[(x - 1).abs()]` | `a[x - 1]` | `x >= 1` |
//! | `a[(x + n - 1) % n]` | `a[x - 1]` | `n <= x + n - 1 < 2 * n` |
//! | `if x == 0 { 0 } else { a[x - 1] }` | `a[x - 1]` | `x > 0` |
//! | `a[(x as i32 + 1) as usize]` | `a[x + 1]` | nothing wraps |
//!
//! Which side of a border is inside is a guess. A wrong one costs speed alone, since each replacement
//! comes with the bound on the loop's variable that proves it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::arith::{Analyzer, is_modest};
use crate::cost::Guesses;
use crate::cost::LONGEST_PERIOD;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Expr, ExprKind, Load, Loop, Math, Range, Scalar, Stmt, StmtKind, Store, UnaryOp, Var,
};
use crate::lower::context::{excess, is_total};
use crate::lower::fold;
use crate::stack::with_stack;
use crate::updated;

/// The largest datum or constant that a bound holds, and the largest factor. No sum of a few overflows.
const LARGEST_OPERAND: i64 = 1 << 40;
const LARGEST_FACTOR: u64 = 1 << 12;
/// A position that its names expand to more nodes than this is left as it is.
const POSITION_NODES: usize = 256;

/// The kinds of border that a loop has.
#[derive(Clone, Copy, Default)]
pub(super) struct Kinds {
    /// An index is clamped or mirrored.
    pub bends: bool,
    pub wraps: bool,
    /// An access is under a condition.
    pub guards: bool,
    /// That condition is more than a count of lanes.
    pub is_uneven: bool,
    /// Data stand between the loop's variable and a border.
    pub has_data: bool,
}

/// Where the replacements hold.
#[derive(Clone, Default)]
pub(super) struct Limits {
    /// From each of these iterations on, and before each of those.
    pub starts: Vec<Expr>,
    pub ends: Vec<Expr>,
    /// And only if these hold. They do not depend on the loop.
    pub tests: Vec<Expr>,
    /// Data from outside the loop, each with the index variable that stands for it if it is small.
    operands: Vec<(Expr, Var)>,
    pub kinds: Kinds,
}

impl Limits {
    /// Whether they can be computed before the loop, where it is not known to run.
    pub fn are_total(&self, outside: &Analyzer) -> bool {
        let operands = self.operands.iter().map(|(value, _)| value);
        let mut all = (self.starts.iter().chain(&self.ends).chain(&self.tests)).chain(operands);
        all.all(|it| is_total(it, outside))
    }

    /// Defines the variables that they use.
    pub fn definitions(&self) -> impl Iterator<Item = Stmt> {
        self.operands.iter().map(|(value, name)| {
            let small = value.max(-LARGEST_OPERAND).min(LARGEST_OPERAND);
            Stmt::bind(name.clone(), small)
        })
    }
}

/// The body of `whole` in its interior. `facts` hold inside the loop, and `guesses` are half way through it.
pub(super) fn of(whole: &Loop, facts: &Analyzer, guesses: &mut Guesses) -> (Stmt, Limits) {
    let mut interior = Interior {
        var: &whole.var,
        length: guesses.length(&whole.range.extent),
        facts,
        guesses,
        local: Stmt::from(whole.clone()).defined_vars(),
        loops: Vec::new(),
        names: FxHashMap::default(),
        known: FxHashMap::default(),
        limits: Limits::default(),
    };
    (interior.stmt(&whole.body), interior.limits)
}

struct Interior<'a> {
    var: &'a Var,
    /// A guess at the iterations of the loop.
    length: i64,
    facts: &'a Analyzer,
    guesses: &'a mut Guesses,
    /// What the loop defines.
    local: FxHashSet<Var>,
    /// The loops between it and the statement in hand.
    loops: Vec<(Var, Range)>,
    /// The values of its `let`s that read no memory.
    names: FxHashMap<Var, Expr>,
    /// What each position has come to.
    known: FxHashMap<Expr, Option<Expr>>,
    limits: Limits,
}

impl Interior<'_> {
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::For(inner) => {
                let [min, extent] =
                    [&inner.range.min, &inner.range.extent].map(|it| self.bound(it));
                let range = Range::new(min, extent);
                self.guesses.enter(&inner.var, &range);
                self.loops.push((inner.var.clone(), range.clone()));
                let body = with_stack(|| self.stmt(&inner.body));
                self.loops.pop();
                updated!(Loop {
                    range,
                    body,
                    ..inner.clone()
                })
                .into()
            }
            StmtKind::Seq(_) => self.without_unused_names(stmt),
            StmtKind::If(condition, then, otherwise) => {
                // The guard of an uneven split holds, though a guess at the size may say otherwise.
                let is_guard = otherwise.is_none()
                    && matches!(condition.kind(), ExprKind::Binary(BinaryOp::Lt, _, limit) if limit.as_int().is_none());
                let condition = self.condition(condition, is_guard.then_some(true));
                match (condition.as_bool(), otherwise) {
                    (Some(true), _) => self.stmt(then),
                    (Some(false), Some(otherwise)) => self.stmt(otherwise),
                    (Some(false), None) => Stmt::empty(),
                    (None, _) => (stmt.map_own_exprs(|_| condition.clone()))
                        .map_children(|arm| self.stmt(arm)),
                }
            }
            StmtKind::Store(store) => Stmt::from(updated!(Store {
                value: self.value(&store.value),
                indices: self.subscripts(&store.indices),
                ..store.clone()
            }))
            .at_line(stmt.line()),
            kind => {
                if let StmtKind::Let(var, value) = kind
                    && !value.reads_memory()
                    && !value.scalar().is_float()
                    && let Some(value) = self.expanded(value)
                {
                    self.names.insert(var.clone(), value);
                }
                (stmt.map_own_exprs(|expr| self.value(expr))).map_children(|it| self.stmt(it))
            }
        }
    }

    /// A bound of an inner loop, in terms of what is outside if it only names data from there.
    fn bound(&mut self, bound: &Expr) -> Expr {
        let data = (self.expanded(bound)).filter(|it| it != bound && !it.uses_any(&self.local));
        let exact = data.and_then(|it| self.attempt(|this| this.position(&it)));
        exact.unwrap_or_else(|| bound.clone())
    }

    /// A name that only served a border would still make the lanes as wide as itself.
    fn without_unused_names(&mut self, sequence: &Stmt) -> Stmt {
        let done = sequence.map_children(|stmt| self.stmt(stmt));
        let (mut used, mut kept) = (FxHashSet::default(), Vec::new());
        for stmt in done.as_slice().iter().rev() {
            let is_unused = matches!(stmt.kind(), StmtKind::Let(var, value)
                if self.names.contains_key(var) && !used.contains(var) && is_total(value, self.facts));
            if !is_unused {
                stmt.visit_exprs(|node| used.extend(node.as_var()));
                kept.push(stmt.clone());
            }
        }
        Stmt::seq(kept.into_iter().rev())
    }

    fn expanded(&self, expr: &Expr) -> Option<Expr> {
        let expanded = expr.replace(&mut |node| self.names.get(node.as_var()?).cloned());
        (expanded.nodes() <= POSITION_NODES).then_some(expanded)
    }

    fn value(&mut self, expr: &Expr) -> Expr {
        expr.descend(|| match expr.kind() {
            _ if !expr.reads_memory() => expr.clone(),
            ExprKind::Load(load) => Expr::from(updated!(Load {
                indices: self.subscripts(&load.indices),
                ..load.clone()
            }))
            .at_line(expr.line()),
            ExprKind::If(condition, a, b) | ExprKind::Select(condition, a, b) => {
                let condition = self.condition(condition, None);
                if let Some(holds) = condition.as_bool() {
                    return self.value(if holds { a } else { b });
                }
                let mut operands = [condition, self.value(a), self.value(b)].into_iter();
                expr.map_children(|old| operands.next().unwrap_or_else(|| old.clone()))
            }
            ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..) => self.condition(expr, None),
            _ => expr.map_children(|operand| self.value(operand)),
        })
    }

    fn subscripts(&mut self, indices: &[Expr]) -> Vec<Expr> {
        let subscript = |index: &Expr| {
            let moving = self.expanded(index).filter(|it| it.uses_var(self.var));
            let exact = moving.and_then(|it| self.attempt(|this| this.position(&it)));
            exact.unwrap_or_else(|| index.clone())
        };
        indices.iter().map(subscript).collect()
    }

    /// Keeps the limits that `find` sets only if it succeeds.
    fn attempt<T>(&mut self, find: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let before = self.limits.clone();
        find(self).or_else(|| {
            self.limits = before;
            self.known.clear();
            None
        })
    }

    /// The interior is where all of `a && b` holds, and none of `a || b`: that is what is `usual`.
    fn condition(&mut self, condition: &Expr, usual: Option<bool>) -> Expr {
        condition.descend(|| match condition.kind() {
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                let goes_on = *op == BinaryOp::And;
                let a = self.condition(a, Some(goes_on));
                if a.as_bool() == Some(!goes_on) {
                    return a;
                }
                match self.condition(b, Some(goes_on)) {
                    // The first may fail, and so must still run.
                    b if b.as_bool() == Some(!goes_on) && !is_total(&a, self.facts) => {
                        Expr::binary(*op, a, b)
                    }
                    b => fold::binary(*op, &a, &b),
                }
            }
            ExprKind::Unary(UnaryOp::Not, inner) => {
                fold::not(&self.condition(inner, usual.map(|it| !it)))
            }
            ExprKind::Var(name) if self.names.contains_key(name) => {
                let decided = self.condition(&self.names[name].clone(), usual);
                decided
                    .as_bool()
                    .map_or_else(|| condition.clone(), Expr::from)
            }
            ExprKind::Binary(op, a, _) if op.is_comparison() && a.scalar().is_int() => {
                let moving = (self.expanded(condition)).filter(|it| it.uses_var(self.var));
                let decided = moving.and_then(|it| self.attempt(|this| this.decide(&it, usual)));
                decided.map_or_else(|| self.value(condition), Expr::from)
            }
            _ => self.value(condition),
        })
    }

    fn decide(&mut self, comparison: &Expr, usual: Option<bool>) -> Option<bool> {
        let ExprKind::Binary(op, a, b) = comparison.kind() else {
            return None;
        };
        let (a, b) = (self.position(a)?, self.position(b)?);
        self.limits.kinds.guards = true;
        self.limits.kinds.is_uneven |= a.any(is_quotient) || b.any(is_quotient);
        if matches!(op, BinaryOp::Eq | BinaryOp::Ne) {
            self.limits.kinds.is_uneven = true;
            let is_below = self.guesses.value(&a.lt(&b))? != 0;
            self.require(&if is_below { a.lt(&b) } else { a.gt(&b) })?;
            return Some(*op == BinaryOp::Ne);
        }
        let test = Expr::binary(*op, a, b);
        let holds = usual.or_else(|| Some(self.guesses.value(&test)? != 0))?;
        self.require(&if holds { test } else { !test })?;
        Some(holds)
    }

    /// The index arithmetic that an integer equals in the interior.
    fn position(&mut self, expr: &Expr) -> Option<Expr> {
        if expr.is_index() && !expr.uses_var(self.var) {
            return Some(expr.clone());
        }
        if let Some(known) = self.known.get(expr) {
            return known.clone();
        }
        if expr.reads_memory() || !expr.scalar().is_int() {
            return None;
        }
        let found = expr.descend(|| match expr.uses_any(&self.local) {
            true => self.operation(expr),
            false => self.operand(expr),
        });
        let found = found.filter(|exact| expr.is_index() || self.fits(exact, expr.scalar()));
        self.known.insert(expr.clone(), found.clone());
        found
    }

    /// Whether data of type `ty` can be kept from wrapping, so that they equal `exact`.
    fn fits(&mut self, exact: &Expr, ty: Scalar) -> bool {
        self.limits.kinds.has_data = true;
        let ends = ty.int_range().filter(|_| is_modest(exact));
        ends.is_some_and(|(least, most)| {
            (ty == Scalar::I64 || self.require(&exact.ge(least as i64)).is_some())
                && (ty.bytes() == 8 || self.require(&exact.le(most as i64)).is_some())
        })
    }

    fn operand(&mut self, data: &Expr) -> Option<Expr> {
        if let Some(number) = data.as_int() {
            return Some(number.into());
        }
        let value = is_total(data, self.facts).then(|| data.cast(Scalar::I64))?;
        let name = Var::index("operand");
        self.guesses.define(&name, &value);
        self.limits.tests.push(value.equals(&name));
        self.limits.operands.push((value, name.clone()));
        Some(name.into())
    }

    fn operation(&mut self, expr: &Expr) -> Option<Expr> {
        use BinaryOp::*;
        match expr.kind() {
            ExprKind::Var(_) => expr.is_index().then(|| expr.clone()),
            ExprKind::Cast(inner) => self.position(inner),
            ExprKind::Unary(UnaryOp::Neg, inner) => {
                Some(fold::sub(&0.into(), &self.position(inner)?))
            }
            ExprKind::Math(Math::Abs, operands) if expr.uses_var(self.var) => {
                let value = self.position(&operands[0])?;
                let negated = fold::sub(&0.into(), &value);
                self.extreme(Max, value, negated)
            }
            ExprKind::If(condition, a, b) | ExprKind::Select(condition, a, b) => {
                let holds = self.condition(condition, None).as_bool()?;
                self.limits.kinds.bends = true;
                self.position(if holds { a } else { b })
            }
            ExprKind::Binary(op, a, b) => {
                let (x, y) = (self.position(a)?, self.position(b)?);
                let moves = x.uses_var(self.var) || y.uses_var(self.var);
                let inside = match op {
                    Min | Max if moves => self.attempt(|it| it.extreme(*op, x.clone(), y.clone())),
                    Rem | FloorMod if moves => self.attempt(|it| it.remainder(*op, &x, &y)),
                    _ => None,
                };
                let is_total = matches!(op, Add | Sub | Mul | Min | Max)
                    || op.is_division() && (expr.is_index() || y.as_int() > Some(0));
                inside.or_else(|| is_total.then(|| fold::binary(*op, &x, &y)))
            }
            _ => None,
        }
    }

    /// A clamp usually leaves alone the side that moves.
    fn extreme(&mut self, op: BinaryOp, a: Expr, b: Expr) -> Option<Expr> {
        let wins = |a: &Expr, b: &Expr| match op {
            BinaryOp::Min => a.le(b),
            _ => a.ge(b),
        };
        let is_first = match (a.uses_var(self.var), b.uses_var(self.var)) {
            (true, true) => self.guesses.value(&wins(&a, &b))? != 0,
            (is_first, _) => is_first,
        };
        let (kept, other) = if is_first { (a, b) } else { (b, a) };
        self.require(&wins(&kept, &other))?;
        self.limits.kinds.bends = true;
        Some(kept)
    }

    /// A remainder whose period is about as long as the loop has one quotient for most of it.
    fn remainder(&mut self, op: BinaryOp, whole: &Expr, period: &Expr) -> Option<Expr> {
        // The loop may run over the channels of each position too. A short period is a pattern in the lanes.
        let is_long = |length: &i64| *length > self.length / 8 && *length > LONGEST_PERIOD;
        let length = self.guesses.value(period).filter(is_long)?;
        let turns = self.guesses.value(whole)?.div_euclid(length);
        (turns.unsigned_abs() <= LARGEST_FACTOR && (op == BinaryOp::FloorMod || turns >= 0))
            .then_some(())?;
        let rest = fold::sub(whole, &fold::mul(period, &turns.into()));
        self.require(&rest.ge(0))?;
        self.require(&rest.lt(period))?;
        self.limits.kinds.wraps = true;
        Some(rest)
    }

    /// Narrows the interior to where `condition` holds in all of the loops around it.
    fn require(&mut self, condition: &Expr) -> Option<()> {
        let worst = self
            .facts
            .bounds_over(&excess(condition)?, &self.loops)
            .max?;
        let is_huge = |node: &Expr| {
            (node.as_int()).is_some_and(|it| it.unsigned_abs() > LARGEST_OPERAND as u64)
        };
        let is_inner = |node: &Expr| {
            node.as_var()
                .is_some_and(|it| it != self.var && self.local.contains(it))
        };
        if self.facts.const_bounds(&worst).at_most(0) {
            return Some(());
        }
        if !worst.is_index()
            || worst.any(is_huge)
            || worst.any(is_inner)
            || !is_total(&worst, self.facts)
        {
            return None;
        }
        self.solve(&worst)
    }

    /// Narrows it to where `excess` is at most zero, if that only rises or only falls.
    fn solve(&mut self, excess: &Expr) -> Option<()> {
        let linear = Analyzer::new().linear(excess);
        let mut moving = linear.terms().filter(|(term, _)| term.uses_var(self.var));
        let (term, step) = match (moving.next(), moving.next()) {
            // The variable may be spelt in it, and cancel.
            (None, _) => return add_new(&mut self.limits.tests, linear.to_expr(Scalar::I64).le(0)),
            (Some((term, step)), None) if step.unsigned_abs() <= LARGEST_FACTOR => (term, step),
            _ => return None,
        };
        let simple = |index: Expr| Analyzer::new().linear(&index).to_expr(Scalar::I64);
        let rest = simple(excess - &term * step);
        // The first value of `term` that fails if it rises, and the first that holds if it falls.
        let limit = match step > 0 {
            true => (Expr::from(step) - rest).div_floor(step),
            false => (rest - step - 1).div_floor(-step),
        };
        match term.kind() {
            _ if limit.uses_var(self.var) && simple(limit.clone()).uses_var(self.var) => None,
            ExprKind::Var(_) if step > 0 => add_new(&mut self.limits.ends, simple(limit)),
            ExprKind::Var(_) => add_new(&mut self.limits.starts, simple(limit)),
            ExprKind::Binary(BinaryOp::FloorDiv, whole, by) => {
                let by = (by.as_int()).filter(|by| (1..=LARGEST_FACTOR as i64).contains(by))?;
                let gap = whole - limit * by;
                self.solve(&if step > 0 { gap + 1 } else { -gap })
            }
            _ => None,
        }
    }
}

fn is_quotient(node: &Expr) -> bool {
    node.integer_divisor().is_some()
}

fn add_new(list: &mut Vec<Expr>, item: Expr) -> Option<()> {
    if !list.contains(&item) {
        list.push(item);
    }
    Some(())
}
