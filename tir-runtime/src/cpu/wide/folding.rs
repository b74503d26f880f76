//! Decides which values are computed by their users: loads as memory operands, comparisons as
//! flags, negations within a fused multiply-add.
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

use crate::cpu::ssa::{Function, Inst, Node, Op, Region, Repeat, Value};

pub(super) struct Folding {
    /// The uses of each value that are still to be selected.
    uses: Vec<u32>,
    folded: Vec<bool>,
}

/// The uses of a value within its own region.
#[derive(Default)]
struct Users {
    count: u32,
    /// When the last one seen is computed, in stores and regions before the region's end.
    time: u32,
}

/// The time of what is computed more than once, which no load can share.
const REPEATEDLY: u32 = u32::MAX;

impl Folding {
    pub fn of(function: &Function) -> Self {
        let mut folding = Self {
            uses: function.use_counts(),
            folded: vec![false; function.value_count()],
        };
        folding.region(function, &function.body, None);
        folding
    }

    /// `last` is a condition that is tested at the region's end.
    fn region(&mut self, function: &Function, region: &Region, last: Option<Value>) {
        let mut users = FxHashMap::<Value, Users>::default();
        let note = |users: &mut FxHashMap<_, Users>, value, time| {
            let entry = users.entry(value).or_default();
            *entry = Users {
                count: entry.count + 1,
                time,
            };
        };
        last.into_iter()
            .for_each(|condition| note(&mut users, condition, 0));
        let mut now = 0;
        for node in region.nodes.iter().rev() {
            match node {
                &Node::Inst(value) => {
                    let inst = &function[value];
                    now += u32::from(matches!(inst.op, Op::Store(_)));
                    let own = users
                        .get(&value)
                        .filter(|users| users.count == self.uses[value.index()]);
                    let time = own.and_then(|users| folded_time(function, inst, users, now));
                    self.folded[value.index()] = time.is_some();
                    // A check may report its values from several places.
                    let reported = if matches!(inst.op, Op::Check(_)) {
                        1
                    } else {
                        inst.args.len()
                    };
                    inst.args[..reported]
                        .iter()
                        .for_each(|&arg| note(&mut users, arg, time.unwrap_or(now)));
                }
                Node::Loop(inner) => {
                    now += 1;
                    let last = if let Repeat::While(condition) = inner.repeat {
                        Some(condition)
                    } else {
                        None
                    };
                    with_stack(|| self.region(function, &inner.body, last));
                }
                Node::Branch(inner) => {
                    now += 1;
                    note(&mut users, inner.condition, now);
                    inner
                        .arms
                        .iter()
                        .for_each(|arm| with_stack(|| self.region(function, arm, None)));
                }
            }
        }
    }

    pub fn is_folded(&self, value: Value) -> bool {
        self.folded[value.index()]
    }

    pub fn is_last_use(&self, value: Value) -> bool {
        self.uses[value.index()] == 1
    }

    /// Notes that `inst` has been selected.
    pub fn pass(&mut self, inst: &Inst) {
        inst.args.iter().for_each(|arg| self.uses[arg.index()] -= 1);
    }
}

/// When `inst` is computed, if its users do that.
fn folded_time(function: &Function, inst: &Inst, users: &Users, now: u32) -> Option<u32> {
    let folds = match inst.op {
        Op::Binary(op) if op.is_comparison() && !inst.ty.is_vector() && users.count > 1 => {
            return Some(REPEATEDLY);
        }
        _ if users.count > 1 || users.time == REPEATEDLY => false,
        Op::Load(_) => {
            users.time == now
                && inst.args[1..]
                    .iter()
                    .all(|&arg| !function[arg].ty.is_vector())
        }
        Op::Binary(op) if op.is_comparison() => !inst.ty.is_vector(),
        Op::Binary(BinaryOp::BitAnd) => inst.ty == Scalar::Bool,
        Op::Unary(UnaryOp::Neg) => inst.ty.scalar.is_float(),
        Op::Reinterpret => matches!(function[inst.args[0]].op, Op::Load(_)),
        Op::Extract(_) => true,
        _ => false,
    };
    folds.then_some(users.time)
}
