//! Checks an index that moves by a constant only at the two ends of its loop.
//!
//! ```text
//! loop n times { check 0 <= k + i < m; …; i += 1 }   =>   check 0 <= k + i < m
//!                                                         check 0 <= k + i + (n - 1) < m
//!                                                         loop n times { …; i += 1 }
//! ```
//!
//! Lowering does this for exact index arithmetic. Here `k` may be any data, which wraps. If the whole
//! way is shorter than 2⁶³, an index that starts and ends in bounds has not wrapped, and so was in
//! bounds throughout. If it is longer, some step leaves the bounds. So the loop fails exactly if the
//! new checks do, as long as every iteration makes the check and nothing else can end the loop.

use rustc_hash::{FxHashMap, FxHashSet};
use tir_core::ext::*;
use tir_core::ir::{BinaryOp, Scalar};

use super::streams::inductions;
use crate::cpu::ssa::{
    Builder, Copier, Function, Inst, Loop, Node, Op, Polynomial, Polynomials, Repeat, Rewrite,
    VOID, Value, WORD,
};

/// The most instructions that are computed again for one check.
const MOST_INSTS: usize = 16;

/// A check that can leave its loop.
struct Movable {
    check: Value,
    /// The position of the one parameter that it depends on, and that parameter's step.
    counter: (usize, i64),
    /// How far its index moves in an iteration.
    stride: u64,
    /// What computes its operands within the loop, in order.
    insts: Vec<Value>,
}

/// It leaves every branch a branch. `None` if no check moves.
pub(super) fn check_at_ends(source: &Function) -> Option<Function> {
    let (mut polynomials, mut movable) = (Polynomials::default(), Vec::new());
    source.body.walk(&mut |node| {
        if let Node::Loop(inner) = node {
            movable.extend(find(source, inner, &mut polynomials));
        }
    });
    if movable.is_empty() {
        return None;
    }
    let builder = Builder::keeping_branches();
    let mut pass = Ends {
        copier: Copier::new(source, &builder),
        movable: movable.into_iter().map(|it| (it.check, it)).collect(),
    };
    pass.nodes(&source.body.nodes);
    Some(builder.finish())
}

/// The instructions that stand directly in `source`.
fn own_insts(source: &Loop) -> impl Iterator<Item = Value> {
    source.body.nodes.iter().filter_map(|node| match node {
        Node::Inst(value) => Some(*value),
        _ => None,
    })
}

fn find(function: &Function, source: &Loop, polynomials: &mut Polynomials) -> Vec<Movable> {
    let is_check = |value: &Value| matches!(function[*value].op, Op::Check(_));
    let checks: Vec<Value> = own_insts(source).filter(is_check).collect();
    if checks.is_empty() || !runs_to_its_end(function, source) {
        return Vec::new();
    }
    let inductions = inductions(function, polynomials, source);
    let movable = |check: Value| {
        let (insts, param) = operands(function, source, check)?;
        let step = inductions
            .iter()
            .find(|(own, _)| *own == param)?
            .1
            .step
            .as_constant()?;
        let index = polynomials.of(
            function,
            index_of(function, source, function[check].args[0])?,
        );
        let (moving, _) =
            index.partition(|factors| factors.iter().any(|&x| function.depth(x) >= source.depth));
        let factor = moving.without(param).as_constant()?;
        let stride = factor.checked_mul(step)?.unsigned_abs();
        let at = source.params.iter().position(|&own| own == param)?;
        (stride > 0 && moving == Polynomial::atom(param).scaled(factor)).then_some(Movable {
            check,
            counter: (at, step),
            stride,
            insts,
        })
    };
    checks.into_iter().filter_map(movable).collect()
}

fn runs_to_its_end(function: &Function, source: &Loop) -> bool {
    let mut does = matches!(source.repeat, Repeat::Times(_));
    source.body.walk(&mut |node| {
        does &= match node {
            Node::Inst(value) => function[*value].op != Op::Leave,
            Node::Loop(inner) => matches!(inner.repeat, Repeat::Times(_)),
            Node::Branch(_) => true,
        }
    });
    does
}

/// The index, if `condition` says that one is at least zero and within an invariant bound.
fn index_of(function: &Function, source: &Loop, condition: Value) -> Option<Value> {
    use BinaryOp::*;
    let operands = |value: Value, op| {
        (function[value].op == Op::Binary(op)).then(|| [0, 1].map(|at| function[value].args[at]))
    };
    let index = if let Some([above, below]) = operands(condition, BitAnd) {
        let ([zero, index], [same, bound]) = (operands(above, Le)?, operands(below, Lt)?);
        (function.int(zero) == Some(0) && index == same && function.depth(bound) < source.depth)
            .then_some(index)?
    } else {
        let [bits, bound] = operands(condition, Le)?;
        let Inst { op, ty, args } = &function[bits];
        (*op == Op::Reinterpret && *ty == Scalar::U64 && function.int(bound)? >= 0)
            .then(|| args[0])?
    };
    (function[index].ty == WORD).then_some(index)
}

/// The instructions of `source` that `check` needs, if they only compute from one bound value, and that.
fn operands(function: &Function, source: &Loop, check: Value) -> Option<(Vec<Value>, Value)> {
    let (mut pending, mut seen, mut bound) =
        (function[check].args.to_vec(), FxHashSet::default(), None);
    while let Some(value) = pending.pop() {
        match function[value].op {
            _ if function.depth(value) < source.depth => {}
            Op::Bound if *bound.get_or_insert(value) == value => {}
            Op::Binary(op) if op.is_division() => return None,
            Op::Binary(_) | Op::Unary(_) | Op::Reinterpret if seen.len() < MOST_INSTS => {
                if seen.insert(value) {
                    pending.extend(&function[value].args);
                }
            }
            _ => return None,
        }
    }
    let mut insts = Vec::from_iter(seen);
    insts.sort_unstable();
    Some((insts, bound?))
}

struct Ends<'a> {
    copier: Copier<'a>,
    movable: FxHashMap<Value, Movable>,
}

impl<'a> Rewrite<'a> for Ends<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        if !self.movable.contains_key(&value) {
            self.copier.copy(value);
        }
    }

    fn repeat(&mut self, source: &'a Loop) {
        let (b, copier) = (self.copier.builder, &mut self.copier);
        for Movable {
            check,
            counter: (at, step),
            stride,
            insts,
        } in own_insts(source).filter_map(|value| self.movable.get(&value))
        {
            let (first, steps) = (
                copier.get(source.inits[*at]),
                b.sub(copier.get(source.repeat.value()), b.word(1)),
            );
            for counter in [first, b.add(first, b.mul(steps, b.word(*step)))] {
                copier.set(source.params[*at], counter);
                insts.iter().for_each(|&value| copier.copy(value));
                copier.copy(*check);
            }
            if *stride > 1 {
                let mut args = copier.args(*check);
                args[0] = b.le(steps, b.word((i64::MAX as u64 / stride) as i64));
                b.emit(copier.source[*check].op.clone(), VOID, &args);
            }
        }
        self.copy_loop(source);
    }
}
