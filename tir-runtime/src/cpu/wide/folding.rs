//! Decides which values are computed by their users: loads as memory operands, comparisons as
//! flags, negations within a fused multiply-add. Others wait until they are first needed.
//!
//! ```text
//! x = load p; y = add s, x   =>   y = add s, [p]
//! ```
//!
//! A folded value is computed later than it was written. That is sound for a load only if no store,
//! loop or branch lies in between, which is what the times here count; the others read no memory. A
//! user with no form that absorbs the value just computes it, so any instruction set can use this.

use rustc_hash::FxHashMap;
use tir_core::ir::{BinaryOp, Scalar, UnaryOp};
use tir_core::stack::with_stack;

use super::control::Tail;
use crate::cpu::ssa::{Function, Inst, Loop, Node, Op, Region, Repeat, Value};

/// Where a value is computed.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    AsWritten,
    /// By each of its users.
    Folded,
    /// Where each path first needs it.
    Deferred,
}

pub(super) struct Folding {
    /// The uses of each value that are still to be selected.
    uses: Vec<u32>,
    all_uses: Vec<u32>,
    folds_loads: bool,
    places: Vec<Place>,
    /// The next value of each counter whose step is deferred, and the size of that step.
    pub steps: FxHashMap<Value, (Value, i64)>,
}

/// The uses of a value within its own region.
#[derive(Default)]
struct Users {
    count: u32,
    /// Further uses, which only a failure makes.
    reports: u32,
    /// When the last one seen is computed, in stores and regions before the region's end.
    time: u32,
    /// That one, if it is an instruction.
    last: Option<Value>,
}

/// The time of what is computed more than once, which no load can share.
const REPEATEDLY: u32 = u32::MAX;

impl Folding {
    pub fn of(function: &Function, folds_loads: bool) -> Self {
        let uses = function.use_counts();
        let mut folding = Self {
            all_uses: uses.clone(),
            uses,
            folds_loads,
            steps: FxHashMap::default(),
            places: vec![Place::AsWritten; function.value_count()],
        };
        folding.region(function, &function.body, None);
        folding
    }

    /// `last` is a condition that is tested at the region's end.
    fn region(&mut self, function: &Function, region: &Region, last: Option<Value>) {
        let mut users = FxHashMap::<Value, Users>::default();
        let note = |users: &mut FxHashMap<_, Users>, value, time, last| {
            let entry = users.entry(value).or_default();
            (entry.count, entry.time, entry.last) = (entry.count + 1, time, last);
        };
        last.into_iter()
            .for_each(|condition| note(&mut users, condition, 0, None));
        let mut tail = last.and_then(|last| Tail::of(function, &region.nodes, last));
        let mut now = 0;
        for node in region.nodes.iter().rev() {
            match node {
                &Node::Inst(value) => {
                    let (inst, uses) = (&function[value], self.uses[value.index()]);
                    now += u32::from(matches!(inst.op, Op::Store(_)));
                    let own = users.get(&value);
                    let is_cold = own.is_some_and(|own| own.reports == uses) && can_wait(inst);
                    let place = &mut self.places[value.index()];
                    let mut time = now;
                    if is_cold || tail.is_some() || *place == Place::Deferred {
                        (*place, time) = (Place::Deferred, REPEATEDLY);
                    } else if let Some(later) = (own.filter(|own| own.count == uses))
                        .filter(|_| self.folds_loads || !matches!(inst.op, Op::Load(_)))
                        .and_then(|own| folded_time(function, inst, own, now))
                    {
                        (*place, time) = (Place::Folded, later);
                    } else if is_simple_test(function, inst) {
                        (*place, time) = (Place::Folded, REPEATEDLY);
                    }
                    let hot = match inst.op {
                        Op::Check(_) => 1,
                        _ if is_cold => 0,
                        _ => inst.args.len(),
                    };
                    let (hot, cold) = inst.args.split_at(hot);
                    hot.iter()
                        .for_each(|&arg| note(&mut users, arg, time, Some(value)));
                    cold.iter()
                        .for_each(|&arg| users.entry(arg).or_default().reports += 1);
                }
                Node::Loop(inner) => {
                    now += 1;
                    self.defer_steps(function, inner);
                    let last = match inner.repeat {
                        Repeat::While(condition) => Some(condition),
                        Repeat::Times(_) => None,
                    };
                    with_stack(|| self.region(function, &inner.body, last));
                }
                Node::Branch(inner) => {
                    now += 1;
                    note(&mut users, inner.condition, now, None);
                    let result = tail.take().map(|tail| tail.result);
                    for arm in &inner.arms {
                        with_stack(|| self.region(function, arm, result.map(|at| arm.yields[at])));
                    }
                }
            }
        }
    }

    /// A counter that steps after the last use of its old value needs one register, and no copy.
    fn defer_steps(&mut self, function: &Function, source: &Loop) {
        if source.body.has_loop() {
            return;
        }
        for (&param, &next) in source.params.iter().zip(&source.body.yields) {
            let Inst { op, ty, args } = &function[next];
            if *op == Op::Binary(BinaryOp::Add)
                && !ty.is_vector()
                && args[0] == param
                && let Some(step) = function.int(args[1])
            {
                self.steps.insert(param, (next, step));
                self.places[next.index()] = Place::Deferred;
            }
        }
    }

    pub fn is_folded(&self, value: Value) -> bool {
        self.places[value.index()] == Place::Folded
    }

    pub fn is_deferred(&self, value: Value) -> bool {
        self.places[value.index()] == Place::Deferred
    }

    pub fn is_last_use(&self, value: Value) -> bool {
        self.uses[value.index()] == 1
    }

    pub fn is_used_once(&self, value: Value) -> bool {
        self.all_uses[value.index()] == 1
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.uses[value.index()] > 0
    }

    /// Notes that `inst` has been selected.
    pub fn pass(&mut self, inst: &Inst) {
        inst.args.iter().for_each(|arg| self.uses[arg.index()] -= 1);
    }
}

/// Whether `inst` gives the same value wherever it is computed.
pub(super) fn can_wait(inst: &Inst) -> bool {
    !inst.op.has_effect() && !matches!(inst.op, Op::Load(_))
}

/// Whether `inst` compares an integer with a constant, which is as cheap as to test its result.
fn is_simple_test(function: &Function, inst: &Inst) -> bool {
    let is_short = |&arg: &Value| {
        function
            .int(arg)
            .is_some_and(|it| i32::try_from(it).is_ok())
    };
    matches!(inst.op, Op::Binary(op) if op.is_comparison())
        && inst.ty == Scalar::Bool
        && inst.args.iter().any(is_short)
}

/// When `inst` is computed, if its users do that.
fn folded_time(function: &Function, inst: &Inst, users: &Users, now: u32) -> Option<u32> {
    use BinaryOp::*;
    let is_scalar = !inst.ty.is_vector();
    let folds = match inst.op {
        Op::Binary(op) if op.is_comparison() && is_scalar && users.count > 1 => {
            return Some(REPEATEDLY);
        }
        Op::Unary(_) if inst.ty == Scalar::Bool && users.count > 1 => return Some(REPEATEDLY),
        _ if users.count > 1 => false,
        Op::Binary(op) if op.is_comparison() => is_scalar,
        _ if users.time == REPEATEDLY => false,
        Op::Load(_) => {
            users.time == now
                && inst.args[1..]
                    .iter()
                    .all(|&arg| !function[arg].ty.is_vector())
        }
        Op::Binary(BitAnd | BitOr) | Op::Unary(_) if inst.ty == Scalar::Bool => true,
        Op::Unary(UnaryOp::Neg) if inst.ty.scalar.is_float() => true,
        Op::Reinterpret => matches!(function[inst.args[0]].op, Op::Load(_)),
        Op::Extract(_) => true,
        _ => {
            let user = users.last.filter(|_| is_scalar && inst.ty.scalar.is_int());
            user.is_some_and(|user| is_absorbed(function, inst, &function[user]))
        }
    };
    folds.then_some(users.time)
}

/// Whether machines commonly have one instruction for both of these, on scalar integers.
fn is_absorbed(function: &Function, inst: &Inst, user: &Inst) -> bool {
    use BinaryOp::*;
    let constant = |inst: &Inst| function.int(inst.args[1]);
    match (&inst.op, &user.op) {
        (Op::Binary(Mul), Op::Binary(Add)) => {
            constant(inst).is_some_and(|factor| factor % 2 == 0 && (2..=72).contains(&factor))
        }
        (Op::Binary(Shl), Op::Binary(Add)) => matches!(constant(inst), Some(1..=3)),
        (Op::Binary(BitAnd) | Op::MaskBits, Op::Binary(Eq | Ne)) => constant(user) == Some(0),
        (Op::Unary(_), Op::Binary(BitAnd)) => true,
        (Op::Binary(Add), Op::Binary(BitAnd)) => user.args.contains(&inst.args[0]),
        (Op::Binary(Add | Sub | BitAnd | BitOr | BitXor), Op::Store(_)) => {
            (inst.args.iter()).any(|&arg| reads_what_is_written(&function[arg], user))
        }
        _ => false,
    }
}

/// Whether `load` is a load from the address of `store`.
pub(super) fn reads_what_is_written(load: &Inst, store: &Inst) -> bool {
    matches!(load.op, Op::Load(_))
        && load.op.access() == store.op.access()
        && load.args[..] == store.args[..3]
}
