//! Vector forms of expressions. What is the same in every lane stays a scalar, and what is linear
//! in the lane stays a `Ramp`.
//!
//! ```text
//! x[2 * i + 1] * s                 =>   x[ramp(1, 2)] * broadcast(s)
//! if i < n { x[i] } else { 0.0 }   =>   x[ramp(0, 1)], masked by ramp(0, 1) < n
//! ```
//!
//! Checks were made for the lanes that run, and for no others. So under a mask an access is masked or
//! proved to be inside, a divisor is 1 in the idle lanes, and what is done once for all of them waits
//! for a test that one is running.

use rustc_hash::{FxHashMap, FxHashSet};

use super::counters::Counters;
use crate::arith::Analyzer;
use crate::cost::is_worth_skipping;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, Expr, ExprKind, Load, Range, Scalar, Stmt, StmtKind, UnaryOp, Var, VarKind,
};
use crate::lower::context::{is_total, is_within};
use crate::lower::fold;

/// A buffer of up to this size may be in registers, where a masked load costs an instruction.
const UNMASKED_ELEMENTS: i64 = 2048;
/// Each access under a mask repeats it, so one of more nodes than this is given a name. One that
/// reads no memory may grow larger first, since unrolling often folds it away.
const UNNAMED_NODES: usize = 32;
const UNNAMED_INDEX_NODES: usize = 256;

/// What was built for some of the running lanes.
pub(super) struct Masked<T> {
    pub built: T,
    /// The test that must come before it, if it needs one.
    pub test: Option<Expr>,
    /// The mask, if both refer to it by a name.
    pub named: Option<(Var, Expr)>,
}

pub(super) struct Lanes {
    pub count: u16,
    /// The type in which lane numbers are compared, so that masks are as wide as the data.
    pub counter: Scalar,
    /// The variables that differ from lane to lane.
    pub values: FxHashMap<Var, Expr>,
    /// Buffers that each lane has its own of, interleaved in the last dimension, with the
    /// lanes that use them.
    pub private: FxHashMap<Buffer, (Buffer, Option<Expr>)>,
    /// The scalars of the body that are the same in every lane, and stay scalars.
    pub shared: FxHashSet<Buffer>,
    pub counters: Counters,
    /// The loops around the statement in hand.
    pub loops: Vec<(Var, Range)>,
    /// The buffers that the loop has loaded from so far.
    pub loaded: FxHashSet<Buffer>,
    /// The loads at fixed places that every lane is sure to have made by now. They need no mask again.
    made: Vec<Load>,
    /// The lanes that are running, if not all are.
    pub mask: Option<Expr>,
    /// Whether code under the mask does something once for all lanes, which is valid only if at
    /// least one of them is running.
    pub needs_a_lane: bool,
    /// Whether to make what is quick, and not just what TVM would.
    pub is_for_machine: bool,
    /// Whether no load has a mask on that machine, so that one is dropped wherever it can be.
    pub lacks_masks: bool,
}

/// The first lane and the step between lanes, of a scalar or a `Ramp`.
pub(super) fn affine(value: &Expr) -> Option<(Expr, Expr)> {
    match value.kind() {
        ExprKind::Ramp(base, stride) => Some((base.clone(), stride.clone())),
        _ => {
            (value.lanes() == 1 && value.scalar().is_int()).then(|| (value.clone(), value.like(0)))
        }
    }
}

/// Whether any lane of a mask is on.
pub(super) fn any(mask: &Expr) -> Expr {
    match mask.kind() {
        ExprKind::Binary(BinaryOp::Lt, lanes, count) if is_lane_numbers(lanes) => {
            match count.kind() {
                ExprKind::Broadcast(count) => fold::binary(BinaryOp::Gt, count, &count.like(0)),
                _ => Expr::reduce(BinaryOp::BitOr, mask.clone()),
            }
        }
        _ => fold::root(Expr::reduce(BinaryOp::BitOr, mask.clone())),
    }
}

fn is_slow(node: &Expr) -> bool {
    matches!(node.kind(), ExprKind::Math(..)) || node.variable_divisor().is_some()
}

fn is_lane_numbers(expr: &Expr) -> bool {
    matches!(expr.kind(), ExprKind::Ramp(base, stride) if (base.as_int(), stride.as_int()) == (Some(0), Some(1)))
}

/// What stands for `mask`: itself, or a variable that is to be defined as it.
fn name_if_large(mask: Expr) -> (Expr, Option<(Var, Expr)>) {
    let most = match mask.reads_memory() {
        true => UNNAMED_NODES,
        false => UNNAMED_INDEX_NODES,
    };
    if mask.nodes() <= most {
        return (mask, None);
    }
    let name = Var::data("mask", mask.dtype());
    (name.expr(), Some((name, mask)))
}

/// `body`, within the definition of the `named` mask if it needs that.
pub(super) fn defining(named: Option<(Var, Expr)>, body: Expr) -> Expr {
    match named {
        Some((name, mask)) if body.uses_var(&name) => Expr::let_in(name, mask, body),
        _ => body,
    }
}

impl Lanes {
    /// For a loop whose variable takes the values `first..first + count`.
    pub fn new(var: &Var, first: Expr, count: u16, counter: Scalar) -> Self {
        let ty = var.dtype().scalar;
        let ramp = Expr::ramp(first.cast(ty), Expr::int(1, ty), count);
        Self {
            count,
            counter,
            values: [(var.clone(), ramp)].into_iter().collect(),
            private: FxHashMap::default(),
            shared: FxHashSet::default(),
            counters: Counters::default(),
            loops: Vec::new(),
            loaded: FxHashSet::default(),
            made: Vec::new(),
            mask: None,
            needs_a_lane: false,
            is_for_machine: false,
            lacks_masks: false,
        }
    }

    pub fn spread(&self, value: &Expr) -> Expr {
        value.broadcast(self.count)
    }

    /// 0, 1, 2, …
    pub fn numbers(&self, ty: Scalar) -> Expr {
        Expr::ramp(Expr::int(0, ty), Expr::int(1, ty), self.count)
    }

    /// The running lanes where `condition` holds.
    pub fn running(&self, condition: &Expr) -> Expr {
        let condition = self.spread(condition);
        (self.mask.as_ref()).map_or(condition.clone(), |mask| {
            fold::binary(BinaryOp::BitAnd, mask, &condition)
        })
    }

    /// Builds something for the running lanes where `condition` holds.
    pub fn under<T>(&mut self, condition: &Expr, build: impl FnOnce(&mut Self) -> T) -> Masked<T> {
        let (mask, named) = name_if_large(self.running(condition));
        let outer = (
            self.mask.replace(mask.clone()),
            std::mem::take(&mut self.needs_a_lane),
        );
        let built = build(self);
        let test = self.needs_a_lane.then(|| any(&mask));
        (self.mask, self.needs_a_lane) = outer;
        Masked { built, test, named }
    }

    pub fn expr(&mut self, expr: &Expr) -> Expr {
        expr.descend(|| match expr.kind() {
            ExprKind::Int(_) | ExprKind::Float(_) => expr.clone(),
            ExprKind::Var(var) => self.values.get(var).unwrap_or(expr).clone(),
            ExprKind::Load(load) => self.load(load),
            ExprKind::If(condition, a, b) => self.choice(condition, a, b),
            ExprKind::Select(condition, a, b)
                if [a, b].iter().any(|arm| self.skips_value(condition, arm)) =>
            {
                self.choice(condition, a, b)
            }
            ExprKind::Binary(BinaryOp::And, a, b) => self.choice(a, b, &false.into()),
            ExprKind::Binary(BinaryOp::Or, a, b) => self.choice(a, &true.into(), b),
            ExprKind::Binary(op, a, b) => {
                let is_exact = a.is_index() && b.is_index();
                let (x, y) = (self.expr(a), self.expr(b));
                if expr.doubtful_divisor().is_some() {
                    return self.divide(*op, x, y);
                }
                match (x.lanes(), y.lanes()) {
                    (1, 1) if x.same(a) && y.same(b) => expr.clone(),
                    (1, 1) => Expr::combine(*op, x, y),
                    _ => (self.linear(*op, &x, &y, is_exact))
                        .or_else(|| self.repeating(*op, &x, &y).filter(|_| is_exact))
                        .or_else(|| self.narrow_comparison(*op, &x, &y))
                        .unwrap_or_else(|| Expr::combine(*op, self.spread(&x), self.spread(&y))),
                }
            }
            ExprKind::Let(var, value, body) => {
                let value = self.expr(value);
                let own = var.retyped(value.dtype());
                self.values.insert(var.clone(), own.expr());
                Expr::let_in(own, value, self.expr(body))
            }
            _ => self.lane_wise(expr),
        })
    }

    fn lane_wise(&mut self, expr: &Expr) -> Expr {
        let operands = Vec::from_iter(
            expr.operands()
                .into_iter()
                .map(|operand| self.expr(operand)),
        );
        let count = operands.iter().map(Expr::lanes).max().unwrap_or(1);
        match (expr.kind(), &operands[..]) {
            (ExprKind::Bitcast(_), [value]) => return value.bitcast(expr.scalar().x(count)),
            (ExprKind::Cast(_), [value]) if count > 1 && expr.scalar().is_int() => {
                // Narrowing keeps a ramp a ramp, since both wrap.
                let is_narrower = expr.scalar().bytes() <= value.scalar().bytes();
                if let Some((base, stride)) = affine(value).filter(|_| is_narrower) {
                    return Expr::ramp(base.cast(expr.scalar()), stride.cast(expr.scalar()), count);
                }
            }
            (ExprKind::Cast(wide), [value]) if self.is_for_machine && expr.scalar().is_float() => {
                if let Some(converted) = self.positions_as_floats(wide, value, expr.scalar()) {
                    return converted;
                }
            }
            (ExprKind::Unary(UnaryOp::Neg, _), [value]) if count > 1 && value.scalar().is_int() => {
                if let Some(negated) = self.linear(BinaryOp::Sub, &expr.like(0), value, false) {
                    return negated;
                }
            }
            _ => {}
        }
        let mut operands = operands.into_iter();
        expr.map_children(|old| {
            operands
                .next()
                .map_or_else(|| old.clone(), |new| new.broadcast(count))
        })
    }

    /// What the loops of constant range say.
    pub fn constant_facts(&self) -> Analyzer {
        let mut facts = Analyzer::new();
        for (var, range) in &self.loops {
            if range.min.as_int().is_some() && range.extent.as_int().is_some() {
                facts.bind_range(var, range);
            }
        }
        facts
    }

    /// Arithmetic on ramps that gives a ramp, and exact comparisons of them.
    fn linear(&self, op: BinaryOp, x: &Expr, y: &Expr, is_exact: bool) -> Option<Expr> {
        use BinaryOp::*;
        let ((a, a_step), (b, b_step)) = (affine(x)?, affine(y)?);
        let (base, stride) = match op {
            _ if x.scalar() != y.scalar() => return None,
            Add | Sub => (fold::binary(op, &a, &b), fold::binary(op, &a_step, &b_step)),
            Mul if y.lanes() == 1 => (fold::mul(&a, &b), fold::mul(&a_step, &b)),
            Mul if x.lanes() == 1 => (fold::mul(&a, &b), fold::mul(&a, &b_step)),
            Lt | Le if is_exact => return self.prefix(op == Le, (a, a_step), (b, b_step)),
            Gt | Ge if is_exact => return self.prefix(op == Ge, (b, b_step), (a, a_step)),
            _ => return None,
        };
        Some(if stride.as_int() == Some(0) {
            base
        } else {
            Expr::ramp(base, stride, self.count)
        })
    }

    /// `low < high` as a count of leading lanes, which needs no 64-bit vectors.
    fn prefix(&self, or_equal: bool, low: (Expr, Expr), high: (Expr, Expr)) -> Option<Expr> {
        use BinaryOp::*;
        let step = low.1.as_int()?.checked_sub(high.1.as_int()?)?;
        let reach = step
            .checked_abs()
            .filter(|step| (1..1 << 32).contains(step))?
            * i64::from(self.count);
        let constant = |value| low.0.like(value);
        // The condition is `step * lane < room` or, for a falling ramp, its opposite.
        let (room, or_equal) = match step > 0 {
            true => (fold::sub(&high.0, &low.0), or_equal),
            false => (fold::sub(&low.0, &high.0), !or_equal),
        };
        // The clamp keeps the count between 0 and the number of lanes, so it fits the narrow type.
        let (least, most) = (-i64::from(or_equal), reach - i64::from(or_equal));
        let room = fold::binary(
            Min,
            &fold::binary(Max, &room, &constant(least)),
            &constant(most),
        );
        let rounded_up = fold::add(&room, &constant(step.abs() - 1 - least));
        let count = fold::binary(FloorDiv, &rounded_up, &constant(step.abs())).cast(self.counter);
        Some(fold::binary(
            if step > 0 { Lt } else { Ge },
            &self.numbers(self.counter),
            &self.spread(&count),
        ))
    }

    /// A division whose divisor was checked only for the running lanes.
    fn divide(&mut self, op: BinaryOp, dividend: Expr, divisor: Expr) -> Expr {
        match (&self.mask, dividend.lanes().max(divisor.lanes())) {
            (Some(mask), 2..) => {
                let divisor = self.spread(&divisor);
                let safe = Expr::select(mask.clone(), divisor.clone(), divisor.like(1));
                Expr::combine(op, self.spread(&dividend), safe)
            }
            _ => {
                self.needs_a_lane = true;
                Expr::combine(op, dividend, divisor)
            }
        }
    }

    /// The buffer and indices that the lanes access.
    pub fn element(&mut self, buffer: &Buffer, indices: &[Expr]) -> (Buffer, Vec<Expr>) {
        let mut indices: Vec<Expr> = indices.iter().map(|index| self.expr(index)).collect();
        let Some((interleaved, _)) = self.private.get(buffer).cloned() else {
            return (buffer.clone(), indices);
        };
        let last = indices.pop().unwrap_or_else(|| 0.into());
        let (scale, lanes) = (
            Expr::int(self.count.into(), last.scalar()),
            self.numbers(last.scalar()),
        );
        let linear = |op, a: &Expr, b: &Expr| self.linear(op, a, b, false);
        let index = linear(BinaryOp::Mul, &last, &scale)
            .and_then(|scaled| linear(BinaryOp::Add, &scaled, &lanes));
        indices.push(index.unwrap_or_else(|| last * scale + lanes));
        (interleaved, indices)
    }

    /// Whether an access stays within a small buffer of constant size, whatever its guards say.
    pub fn is_always_inside(&self, buffer: &Buffer, indices: &[Expr]) -> bool {
        self.is_always_within(buffer, indices, UNMASKED_ELEMENTS)
    }

    /// The same for a buffer of up to `most` elements.
    fn is_always_within(&self, buffer: &Buffer, indices: &[Expr], most: i64) -> bool {
        let is_small = |extent: &Expr| extent.as_int().is_some_and(|extent| extent <= most);
        if !buffer.shape.iter().all(is_small) || !indices.iter().all(Expr::is_index) {
            return false;
        }
        let facts = self.constant_facts();
        let is_inside =
            |(index, extent)| is_total(index, &facts) && is_within(index, extent, &facts);
        indices.iter().zip(&buffer.shape).all(is_inside)
    }

    fn load(&mut self, load: &Load) -> Expr {
        if let Some(agreed) = self.counters.load(&load.buffer) {
            return agreed;
        }
        let (buffer, indices) = self.element(&load.buffer, &load.indices);
        self.loaded.insert(buffer.clone());
        let is_vector = indices.iter().any(|index| index.lanes() > 1);
        let most = if is_vector && !self.lacks_masks {
            UNMASKED_ELEMENTS
        } else {
            i64::MAX
        };
        if self.is_for_machine && self.mask.is_none() && load.indices.iter().all(Expr::is_index) {
            self.made.push(load.clone());
        }
        let is_always_valid = self.mask.is_some()
            && (self.made.contains(load)
                || self.is_always_within(&load.buffer, &load.indices, most));
        // A scalar load takes no mask.
        self.needs_a_lane |= !is_vector && !is_always_valid;
        let mask = self.mask.clone().filter(|_| is_vector && !is_always_valid);
        fold::root(Load::new(&buffer, indices, mask).into())
    }

    /// What `build` makes of code that may not run.
    pub fn perhaps<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.made.len();
        let built = build(self);
        self.made.truncate(before);
        built
    }

    fn choice(&mut self, condition: &Expr, then: &Expr, otherwise: &Expr) -> Expr {
        let skipped = [then, otherwise].map(|arm| self.skips_value(condition, arm));
        let condition = self.expr(condition);
        if let Some(holds) = fold::truth(&condition) {
            return self.expr(if holds { then } else { otherwise });
        }
        if condition.lanes() == 1 {
            let [a, b] = [then, otherwise].map(|arm| self.perhaps(|this| this.expr(arm)));
            let count = a.lanes().max(b.lanes());
            return match (a.as_bool(), b.as_bool(), count) {
                (_, Some(false), 1) => condition.and(a),
                (Some(true), _, 1) => condition.or(b),
                _ => Expr::if_else(condition, a.broadcast(count), b.broadcast(count)),
            };
        }
        // The arms' masks hold the condition, whose own loads hold the masks before it.
        let (name, named) = name_if_large(condition.clone());
        let (a, b) = (
            self.arm(&name, then, skipped[0]),
            self.arm(&fold::not(&name), otherwise, skipped[1]),
        );
        let named = named.filter(|(name, _)| a.uses_var(name) || b.uses_var(name));
        let condition = if named.is_some() { name } else { condition };
        let is_zero = otherwise
            .as_number()
            .is_some_and(|number| number.to_bits() == 0);
        let chosen = match (fold::truth(&a), fold::truth(&b)) {
            (_, Some(false)) => fold::binary(BinaryOp::BitAnd, &condition, &a),
            (Some(true), _) => fold::binary(BinaryOp::BitOr, &condition, &b),
            // A masked load gives zero by itself.
            _ if is_zero
                && then.as_load().is_some()
                && a.as_load().is_some_and(|load| load.mask.is_some()) =>
            {
                a
            }
            _ => Expr::select(condition, a, b),
        };
        defining(named, chosen)
    }

    /// Whether `arm`, which runs where `condition` holds or where it fails, should wait for a test that
    /// some lane does. A condition on positions holds nearly everywhere, or is settled for whole tiles.
    pub fn skips(&self, condition: &Expr, arm: &Stmt) -> bool {
        let is_datum = |node: &Expr| node.as_var().is_some_and(|it| it.kind() == VarKind::Data);
        self.is_for_machine
            && arm.any_expr(|expr| expr.any(is_slow))
            && (condition.reads_memory() || condition.any(is_datum))
            && is_worth_skipping(arm, self.count.into())
    }

    fn skips_value(&self, condition: &Expr, arm: &Expr) -> bool {
        self.is_for_machine
            && arm.any(is_slow)
            && self.skips(condition, &StmtKind::Eval(arm.clone()).into())
    }

    fn arm(&mut self, condition: &Expr, arm: &Expr, is_skipped: bool) -> Expr {
        let Masked { built, test, named } = self.under(condition, |this| {
            this.needs_a_lane = is_skipped;
            this.expr(arm)
        });
        let value = match test {
            Some(test) => fold::root(Expr::if_else(test, built.clone(), built.like(0))),
            None => built,
        };
        defining(named, self.spread(&value))
    }
}
