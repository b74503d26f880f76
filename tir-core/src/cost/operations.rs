//! The walk that lists a nest's loops and its arithmetic.
//!
//! Each operation knows the loops that it varies with. That is all it takes to see what a tile shares
//! between its rows, and what leaves a loop.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Guesses;
use super::guess::ASSUMED_TRIPS;
use super::nest::{Level, Loops};
use super::table::Class;
use super::widths::Width;
use crate::analysis::{Accesses, Combiner, Selection, Update};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, Expr, ExprKind, FloatOrder, LoopKind, Math, Scalar, Stmt, StmtKind, Store,
    UnaryOp, Var,
};
use crate::variance::Variance;

pub(super) struct Operation {
    pub class: Class,
    /// The widest of its operands and its result.
    pub ty: Scalar,
    /// The bytes in each of its lanes. A conversion that narrow lanes make needless has none.
    bytes: usize,
    /// If it is part of a sum of narrow terms: the loops that move the sum, and the bytes that it takes in
    /// vectors along any other, where one instruction adds several terms to a lane.
    folding: Option<(Loops, usize)>,
    pub varies: Loops,
    /// The loop whose body holds it.
    pub home: Option<usize>,
    /// The share of iterations in which scalar code runs it.
    pub share: f64,
    /// Whether it is on 64-bit counters, which do not decide the number of lanes.
    pub is_on_indices: bool,
    /// Whether it adds a term to an accumulator.
    pub accumulates: bool,
}

impl Operation {
    /// The bytes in each of its lanes, in vectors along the loop at `level`.
    pub fn bytes_along(&self, level: usize) -> usize {
        match self.folding {
            Some((moving, bytes)) if !moving.has(level) => self.bytes.min(bytes),
            _ => self.bytes,
        }
    }
}

/// The stores to one buffer in the body of one loop.
pub(super) struct Write {
    pub is_reduction: bool,
    /// Whether it is half of the pair that an `argmax` keeps.
    pub is_selection: bool,
    pub latency: f64,
}

#[derive(Clone, Copy, Default)]
struct Value {
    varies: Loops,
    /// The loops in which the data that it is made from vary, if there are any.
    data: Option<Loops>,
    /// The cycles since a load of something that the nest writes.
    latency: Option<f64>,
    width: Width,
    /// The conversion between integers that gives it, which is needed only if a user has other lanes.
    conversion: Option<usize>,
    /// The bytes of its factors, if it is a product of integers, or a sum of those.
    factors: Option<usize>,
}

impl Value {
    fn and(self, other: Self) -> Self {
        let data = self.data.map(|own| own | other.data.unwrap_or_default());
        let latency = self
            .latency
            .map(|own| own.max(other.latency.unwrap_or(0.0)));
        Self {
            varies: self.varies | other.varies,
            data: data.or(other.data),
            latency: latency.or(other.latency),
            ..Self::default()
        }
    }
}

pub(super) struct Survey {
    pub levels: Vec<Level>,
    pub positions: FxHashMap<Var, usize>,
    pub operations: Vec<Operation>,
    pub guesses: Guesses,
    /// The loops around each allocation.
    pub allocated: FxHashMap<Buffer, Loops>,
    pub writes: FxHashMap<(Option<usize>, Buffer), Write>,
    written: FxHashSet<Buffer>,
    variance: Variance,
    /// The variables that `Accesses` gave the `while` loops still to come, the next one last.
    rounds: Vec<Var>,
    values: FxHashMap<Var, Value>,
    /// What has been computed in the body in hand, and so costs nothing again.
    computed: FxHashMap<Expr, Value>,
    /// The latency of what each scalar was last given.
    scalars: FxHashMap<Buffer, f64>,
    float_order: FloatOrder,
    home: Option<usize>,
    around: Loops,
    share: f64,
}

impl Survey {
    pub fn of(stmt: &Stmt, accesses: &Accesses, guesses: Guesses, facts: &Analyzer) -> Self {
        let mut rounds = Vec::new();
        if stmt.any(|inner| matches!(inner.kind(), StmtKind::While(..))) {
            let mut seen = stmt.defined_vars();
            let loops = accesses.iter().flat_map(|access| &access.loops);
            rounds.extend(
                loops
                    .map(|(var, _)| var.clone())
                    .filter(|var| seen.insert(var.clone())),
            );
            rounds.reverse();
        }
        let written = accesses.iter().filter(|access| access.is_write);
        let mut survey = Self {
            levels: Vec::new(),
            positions: FxHashMap::default(),
            operations: Vec::new(),
            guesses,
            allocated: FxHashMap::default(),
            writes: FxHashMap::default(),
            written: written.map(|access| access.buffer.clone()).collect(),
            rounds,
            variance: match stmt.allocated_buffers().is_empty() {
                true => Variance::default(),
                false => Variance::of(stmt),
            },
            values: FxHashMap::default(),
            computed: FxHashMap::default(),
            scalars: FxHashMap::default(),
            float_order: facts.float_order,
            home: None,
            around: Loops::default(),
            share: 1.0,
        };
        survey.stmt(stmt);
        survey
    }

    /// The loops in which the data in `index` vary, if it has any.
    pub fn loops_of_data_in(&self, index: &Expr) -> Option<Loops> {
        let mut all = Value::default();
        index.walk(&mut |node| {
            match node.kind() {
                ExprKind::Var(var) => {
                    all = all.and(self.values.get(var).copied().unwrap_or_default())
                }
                ExprKind::Load(load) => {
                    all = all.and(self.loaded(&load.buffer, self.loops_of(node)))
                }
                _ => {}
            }
            true
        });
        all.data
    }

    fn loops_of(&self, expr: &Expr) -> Loops {
        let mut all = Loops::default();
        expr.visit(|node| {
            let value = node.as_var().and_then(|var| self.values.get(var));
            all = all | value.map(|value| value.varies).unwrap_or_default();
        });
        all
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.kind() {
            StmtKind::For(inner) => {
                let first = self.expr(&inner.range.min);
                let extent = self.expr(&inner.range.extent).and(first);
                let trips = self.guesses.enter(&inner.var, &inner.range);
                let level = self.open(&inner.var, trips, inner.kind);
                self.levels[level].is_fixed = inner.range.extent.as_int().is_some();
                self.levels[level].is_ragged = extent.data.is_some();
                self.levels[level].start = first.varies;
                // Where data say where it starts, each iteration of the outer loops jumps elsewhere.
                if first.data.is_some() {
                    self.values
                        .entry(inner.var.clone())
                        .and_modify(|own| *own = own.and(first));
                }
                self.inside(level, |this| this.body(&inner.body));
            }
            StmtKind::While(condition, body) => {
                let var = self.rounds.pop().unwrap_or_else(|| Var::index("round"));
                let level = self.open(&var, ASSUMED_TRIPS, LoopKind::Serial);
                (self.levels[level].is_ragged, self.levels[level].stops_early) = (true, true);
                self.inside(level, |this| {
                    this.expr(condition);
                    this.stmt(body);
                });
            }
            // A way out is taken once, so it is predicted, and its arm costs next to nothing.
            StmtKind::If(condition, then, None) if then.as_slice().iter().any(is_way_out) => {
                self.expr(condition);
                let share = std::mem::replace(&mut self.share, 0.0);
                self.stmt(then);
                self.share = share;
            }
            StmtKind::If(condition, then, otherwise) => {
                self.branch(condition, otherwise.is_some(), |this| {
                    [then]
                        .into_iter()
                        .chain(otherwise)
                        .for_each(|arm| this.stmt(arm))
                });
            }
            StmtKind::Block(block) => {
                (block.axes.iter()).for_each(|axis| self.define(&axis.var, &axis.value));
                (self.allocated).extend(block.allocs.iter().map(|it| (it.clone(), self.around)));
                self.body(&block.body);
            }
            StmtKind::Let(var, value) => self.define(var, value),
            StmtKind::Alloc(buffer) => drop(self.allocated.insert(buffer.clone(), self.around)),
            StmtKind::Store(store) => self.store(store),
            kind => {
                let mut level = self.home.filter(|_| matches!(kind, StmtKind::Return(_)));
                while let Some(left) = level.map(|level| &mut self.levels[level]) {
                    (left.stops_early, level) = (true, left.parent);
                }
                stmt.for_each_expr(|expr| _ = self.expr(expr));
                stmt.for_each_child(|child| self.stmt(child));
            }
        }
    }

    fn body(&mut self, body: &Stmt) {
        crate::stack::with_stack(|| self.stmt(body));
        for store in Selection::of(body)
            .filter(|it| it.tie.is_by_index())
            .into_iter()
            .flat_map(|it| [it.best, it.at])
        {
            let write = self.writes.get_mut(&(self.home, store.buffer));
            write
                .into_iter()
                .for_each(|write| write.is_selection = true);
        }
    }

    fn open(&mut self, var: &Var, trips: i64, kind: LoopKind) -> usize {
        let level = self.levels.len();
        self.levels.push(Level {
            var: var.clone(),
            parent: self.home,
            trips,
            is_fixed: false,
            start: Loops::default(),
            is_ragged: false,
            stops_early: false,
            kind,
            carried: OnceCell::new(),
        });
        self.positions.insert(var.clone(), level);
        let varies = Loops::only(level);
        self.values.insert(
            var.clone(),
            Value {
                varies,
                ..Value::default()
            },
        );
        level
    }

    fn inside(&mut self, level: usize, walk: impl FnOnce(&mut Self)) {
        let outer = (self.home.replace(level), self.around);
        self.around = self.around | Loops::only(level);
        self.scalars.clear();
        walk(self);
        (self.home, self.around) = outer;
    }

    fn define(&mut self, var: &Var, value: &Expr) {
        let found = self.expr(value);
        self.values.insert(var.clone(), found);
        self.guesses.define(var, value);
    }

    /// A condition on indices alone is predicted, and most often holds.
    fn branch(&mut self, condition: &Expr, has_two_arms: bool, arms: impl FnOnce(&mut Self)) {
        let (taken, share) = (self.expr(condition), self.share);
        if taken.data.is_some() {
            self.count(Class::Branch, Scalar::Bool, taken);
        }
        if taken.data.is_some() || has_two_arms {
            self.share /= 2.0;
        }
        arms(self);
        self.share = share;
    }

    fn store(&mut self, store: &Store) {
        let moving =
            (store.indices.iter()).fold(Loops::default(), |all, it| all | self.expr(it).varies);
        let first = self.operations.len();
        let (ty, update) = (store.buffer.elem, Update::of_element(store));
        let latency = match &update {
            Some(Update { op, term }) => {
                // Subtracting costs what adding does.
                let term = match term.kind() {
                    ExprKind::Unary(UnaryOp::Neg, term) if *op == Combiner::Sum => term,
                    // Lowering splits off the borders of a window.
                    ExprKind::If(inside, term, edge)
                        if edge.as_number().is_some() && is_border(inside) =>
                    {
                        term
                    }
                    _ => term,
                };
                let (class, mut term) = match term.kind() {
                    // The product is fused into the sum.
                    ExprKind::Binary(BinaryOp::Mul, a, b)
                        if *op == Combiner::Sum && ty.is_float() =>
                    {
                        (Class::Multiply, self.expr(a).and(self.expr(b)))
                    }
                    _ if *op == Combiner::Product => (Class::Multiply, self.expr(term)),
                    _ => (Class::Simple, self.expr(term)),
                };
                term.varies = self.around;
                self.take(term, ty.bytes());
                self.count(class, ty, term);
                let taken = term.factors.unwrap_or(term.width.bytes);
                if *op == Combiner::Sum && ty.is_int() && (1..=2).contains(&taken) {
                    let bytes = if term.factors.is_some() { 2 } else { taken };
                    let folding = Some((moving, bytes));
                    (self.operations[first..].iter_mut()).for_each(|it| it.folding = folding);
                }
                self.operations
                    .last_mut()
                    .into_iter()
                    .for_each(|it| it.accumulates = true);
                class.latency(ty)
            }
            None => {
                let value = self.expr(&store.value);
                self.take(value, ty.bytes());
                value.latency.unwrap_or(0.0)
            }
        };
        let is_reduction = update.is_some_and(|update| update.op.may_reorder(ty, self.float_order));
        let write = self.writes.entry((self.home, store.buffer.clone()));
        let write = write.or_insert(Write {
            is_reduction,
            is_selection: false,
            latency,
        });
        write.is_reduction &= is_reduction;
        write.latency = write.latency.max(latency);
        if store.buffer.rank() == 0 {
            self.scalars.insert(store.buffer.clone(), latency);
        }
        self.computed
            .retain(|expr, _| !expr.uses_buffer(&store.buffer));
    }

    fn loaded(&self, buffer: &Buffer, indices: Loops) -> Value {
        let is_written = self.written.contains(buffer);
        let varies = match self.variance.of_buffer(buffer) {
            Some(loops) => {
                let levels = loops.iter().filter_map(|var| self.positions.get(var));
                let whiles = (0..self.levels.len())
                    .filter(|&it| self.levels[it].stops_early && self.around.has(it));
                levels
                    .copied()
                    .chain(whiles)
                    .fold(indices, |all, level| all | Loops::only(level))
            }
            // A scalar from outside the nest may change in any of its loops.
            None if is_written && buffer.rank() == 0 => {
                (0..self.levels.len()).fold(indices, |all, it| all | Loops::only(it))
            }
            None => indices,
        };
        Value {
            varies,
            data: Some(varies),
            latency: is_written.then(|| self.scalars.get(buffer).copied().unwrap_or(0.0)),
            width: Width::of(buffer.elem),
            ..Value::default()
        }
    }

    /// Notes that `value` is used in lanes of so many `bytes`.
    fn take(&mut self, value: Value, bytes: usize) {
        if let Some(at) = value.conversion.filter(|_| value.width.bytes != bytes) {
            self.operations[at].bytes = bytes.max(self.operations[at].bytes);
        }
    }

    /// The value of `expr`, which is neither a name nor a load.
    fn arithmetic(&mut self, expr: &Expr) -> Value {
        let mut operands = Vec::new();
        (expr.kind())
            .for_each_child(|operand| operands.push((self.expr(operand), operand.scalar())));
        let all = (operands.iter()).fold(Value::default(), |all, it| all.and(it.0));
        let (ty, width) = (widest_type(expr), Width::of(expr.scalar()));
        let Some(class) = class_of(expr) else {
            return Value { width, ..all };
        };
        let mut value = Value {
            width,
            ..self.count(class, ty, all)
        };
        let at = self.operations.len() - 1;
        if !expr.scalar().is_float() && operands.iter().all(|it| !it.1.is_float()) {
            let widths = Vec::from_iter(operands.iter().map(|it| it.0.width));
            value.width = Width::after(expr, &widths);
            self.operations[at].bytes = value.width.bytes;
            value.factors = match expr.kind() {
                ExprKind::Binary(BinaryOp::Mul, ..) => widths.iter().map(|it| it.bytes).max(),
                ExprKind::Binary(BinaryOp::Add | BinaryOp::Sub, ..) | ExprKind::Cast(_) => {
                    operands.iter().map(|it| it.0.factors).max().flatten()
                }
                _ => None,
            };
            if matches!(expr.kind(), ExprKind::Cast(_)) {
                self.operations[at].bytes = 0;
                self.take(operands[0].0, value.width.bytes);
                return Value {
                    conversion: Some(at),
                    ..value
                };
            }
        }
        let bytes = self.operations[at].bytes;
        operands.into_iter().for_each(|it| self.take(it.0, bytes));
        value
    }

    fn expr(&mut self, expr: &Expr) -> Value {
        if let Some(&value) = self.computed.get(expr) {
            return value;
        }
        let value = expr.descend(|| match expr.kind() {
            ExprKind::Var(var)
                if !expr.is_index()
                    && let Some(&value) = self.values.get(var) =>
            {
                value
            }
            _ if let Some(number) = expr.as_int() => Value {
                width: Width::constant(number),
                ..Value::default()
            },
            ExprKind::Var(var) => {
                let value = self.values.get(var).copied().unwrap_or_default();
                Value {
                    width: width_of_position(expr, value.varies),
                    ..value
                }
            }
            // Addresses advance by themselves.
            _ if expr.is_index() => {
                let varies = self.loops_of(expr);
                Value {
                    varies,
                    width: width_of_position(expr, varies),
                    ..Value::default()
                }
            }
            ExprKind::Let(var, value, body) => {
                self.define(var, value);
                self.expr(body)
            }
            ExprKind::Load(load) => {
                let mut varies = Loops::default();
                for index in &load.indices {
                    varies = varies
                        | match is_position(index) {
                            true => self.loops_of(index),
                            false => self.expr(index).varies,
                        };
                }
                self.loaded(&load.buffer, varies)
            }
            ExprKind::If(condition, a, b) if a.nodes() + b.nodes() > CHOSEN_NODES => {
                let mut value = self.expr(condition);
                self.branch(condition, true, |this| {
                    value = value.and(this.expr(a)).and(this.expr(b))
                });
                Value {
                    width: Width::of(expr.scalar()),
                    ..value
                }
            }
            _ => self.arithmetic(expr),
        });
        if expr.depth() > 1 && self.computed.len() < REMEMBERED_VALUES {
            self.computed.insert(expr.clone(), value);
        }
        value
    }

    fn count(&mut self, class: Class, ty: Scalar, operands: Value) -> Value {
        self.operations.push(Operation {
            class,
            ty,
            bytes: ty.bytes(),
            folding: None,
            varies: operands.varies,
            home: self.home,
            share: self.share,
            is_on_indices: ty == Scalar::I64,
            accumulates: false,
        });
        Value {
            latency: operands.latency.map(|latency| latency + class.latency(ty)),
            ..operands
        }
    }
}

/// Lowering computes both arms of an `if` this small, and chooses between them.
const CHOSEN_NODES: usize = 24;
/// Each store looks through them.
const REMEMBERED_VALUES: usize = 512;

/// Whether it returns, or raises a flag, as a `break` does.
fn is_way_out(stmt: &Stmt) -> bool {
    let raises = |store: &Store| store.buffer.rank() == 0 && store.value.as_bool() == Some(true);
    matches!(stmt.kind(), StmtKind::Return(_)) || stmt.as_store().is_some_and(raises)
}

/// Whether `condition` only compares indices.
fn is_border(condition: &Expr) -> bool {
    let compares = |it: &Expr| it.operands().iter().all(|side| side.is_index());
    (condition.conjuncts().iter())
        .all(|it| it.as_var().is_none() && it.as_load().is_none() && compares(it))
}

/// Whether `index` is an address that advances by itself away from its borders, in whatever type.
fn is_position(index: &Expr) -> bool {
    use BinaryOp::{Add, Max, Min, Sub};
    let is_step = match index.kind() {
        ExprKind::Cast(_) => index.scalar().is_int() && index.scalar().bytes() >= 4,
        kind => matches!(kind, ExprKind::Binary(Add | Sub | Min | Max, ..)),
    };
    index.is_index()
        || index.as_int().is_some()
        || is_step && index.descend(|| index.operands().into_iter().all(is_position))
}

/// The width of an argument or an index, which has no lanes of its own unless it `varies`.
fn width_of_position(expr: &Expr, varies: Loops) -> Width {
    let mut width = Width::of(expr.scalar());
    width.bytes = if varies.is_empty() {
        0
    } else {
        width.bytes.min(4)
    };
    width
}

fn widest_type(expr: &Expr) -> Scalar {
    let mut widest = expr.scalar();
    expr.kind().for_each_child(|operand| {
        if !operand.is_index() && operand.scalar().bytes() > widest.bytes() {
            widest = operand.scalar();
        }
    });
    if widest.is_half() {
        Scalar::F32
    } else {
        widest
    }
}

fn class_of(expr: &Expr) -> Option<Class> {
    use Math::*;
    Some(match expr.kind() {
        ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Bitcast(_) => return None,
        // Lowering takes tests of indices out of the inside of a nest.
        ExprKind::Binary(op, a, b) if op.is_comparison() && a.is_index() && b.is_index() => {
            return None;
        }
        ExprKind::Binary(op, _, by) if op.is_division() => match by.as_int() {
            _ if expr.operands()[1]
                .as_float()
                .is_some_and(|by| by.abs().log2().fract() == 0.0) =>
            {
                Class::Multiply
            }
            _ if expr.scalar().is_float() => Class::Divide,
            Some(by) if by.count_ones() == 1 => Class::Simple,
            Some(_) => Class::DivideByConstant,
            None => Class::DivideIntegers,
        },
        ExprKind::Binary(BinaryOp::Mul, ..) | ExprKind::Math(Fma, _) => Class::Multiply,
        ExprKind::Math(Sqrt | Rsqrt, _) => Class::Divide,
        ExprKind::Math(Exp | Exp2 | Sigmoid | Tanh | Erf | Ln | Log2 | Sin | Cos, _) => {
            Class::Polynomial
        }
        ExprKind::Math(Pow, _) if expr.scalar() != Scalar::F64 => Class::Polynomial,
        ExprKind::Math(CountOnes | LeadingZeros | TrailingZeros, _) => Class::CountBits,
        ExprKind::Math(IsNan | IsInfinite | IsFinite, _) => Class::Simple,
        ExprKind::Math(Abs | Floor | Ceil | Trunc | Round | RoundEven | Copysign, _) => {
            Class::Simple
        }
        ExprKind::Math(..) if expr.scalar().is_float() => Class::Call,
        ExprKind::Call(_) => Class::Call,
        _ => Class::Simple,
    })
}
