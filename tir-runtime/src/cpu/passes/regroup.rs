//! Regroups integer sums, minima and the like, so that what an iteration waits for comes in last.
//!
//! ```text
//! loop { s = (s + x[i]) - x[i - w] }   =>   loop { s = (x[i] - x[i - w]) + s }
//! ```
//!
//! These operations on wrapping integers associate and commute, so no order changes a result.

use rustc_hash::FxHashMap;
use tir_core::ext::*;
use tir_core::ir::BinaryOp;

use crate::cpu::ssa::{Copier, Function, Loop, Node, Op, Value};

/// More operands than this, all kept until the last, would only be spilled.
const MOST_OPERANDS: usize = 8;

/// For the values of an innermost loop that wait for the iteration before, about how many cycles.
pub(super) struct Regrouping(FxHashMap<Value, u32>);

/// The latency of `op` in cycles, as on AMD's Zen 3 and Intel's Ice Lake.
fn latency(op: &Op) -> u32 {
    match op {
        Op::Binary(BinaryOp::Mul) | Op::MulHigh => 3,
        Op::Binary(op) if op.is_division() => 12,
        Op::Binary(BinaryOp::Min | BinaryOp::Max) => 2,
        Op::Load(_) => 4,
        _ => 1,
    }
}

/// The operation that chains of `op` are made of, if they may be regrouped.
fn family(op: &Op) -> Option<BinaryOp> {
    use BinaryOp::*;
    match *op {
        Op::Binary(Sub) => Some(Add),
        Op::Binary(op @ (Add | Min | Max | BitAnd | BitOr | BitXor)) => Some(op),
        _ => None,
    }
}

impl Regrouping {
    pub fn of(function: &Function, source: &Loop) -> Self {
        let carried = || {
            source
                .params
                .iter()
                .copied()
                .zip(source.body.yields.iter().copied())
        };
        let is_counter = |&(param, next): &(Value, Value)| {
            let inst = &function[next];
            inst.op == Op::Binary(BinaryOp::Add)
                && inst.args.contains(&param)
                && inst
                    .args
                    .iter()
                    .any(|&step| function.depth(step) < source.depth)
        };
        let first = carried()
            .filter(|pair| !is_counter(pair))
            .map(|(param, _)| (param, 0));
        // A second iteration tells what is on a cycle from what is only passed on.
        let once = Self::after(function, source, first.collect());
        let second = carried().filter_map(|(param, next)| Some((param, *once.0.get(&next)?)));
        Self::after(function, source, second.collect())
    }

    /// The times of an iteration whose parameters come at these.
    fn after(function: &Function, source: &Loop, mut times: FxHashMap<Value, u32>) -> Self {
        source.body.walk(&mut |node| {
            let mut latest = None;
            node.for_each_use(function, |value| {
                latest = latest.max(times.get(&value).copied())
            });
            let Some(latest) = latest else {
                return;
            };
            let own = match node {
                Node::Inst(value) => latency(&function[*value].op),
                _ => 1,
            };
            times.extend(node.results().iter().map(|&result| (result, latest + own)));
        });
        Self(times)
    }

    /// A copy of `root` in a better order, if it ends a chain that has one.
    pub fn copy(&self, root: Value, copier: &Copier, uses: &[u32]) -> Option<Value> {
        let (function, b) = (copier.source, copier.builder);
        let op = family(&function[root].op).filter(|_| function[root].ty.scalar.is_int())?;
        // Each operand, with whether it is subtracted.
        let (mut operands, mut pending) = (Vec::new(), vec![(root, false)]);
        while let Some((value, is_negated)) = pending.pop() {
            let inst = &function[value];
            let is_inner =
                uses[value.index()] == 1 && function.depth(value) == function.depth(root);
            if family(&inst.op) == Some(op)
                && (value == root || is_inner)
                && operands.len() + pending.len() < MOST_OPERANDS
            {
                let subtracts = inst.op == Op::Binary(BinaryOp::Sub);
                pending.extend([
                    (inst.args[1], is_negated != subtracts),
                    (inst.args[0], is_negated),
                ]);
            } else {
                operands.push((value, is_negated));
            }
        }
        let time = |(value, _): &(Value, bool)| self.0.get(value);
        if operands.len() < 3 || operands.is_sorted_by_key(time) {
            return None;
        }
        operands.sort_by_key(time);
        let copies = operands
            .into_iter()
            .map(|(value, is_negated)| (copier.get(value), is_negated));
        // The first operand of the chain is never subtracted, so neither is the whole.
        let (whole, _) = copies.reduce(|(x, first), (y, second)| match (first, second) {
            (false, true) => (b.sub(x, y), false),
            (true, false) => (b.sub(y, x), false),
            _ => (b.binary(op, x, y), first),
        })?;
        Some(whole)
    }
}
