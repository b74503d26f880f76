//! Takes the overhead out of loops: a short body is repeated, and a scalar loop that has a
//! counter ends by it, instead of by a second one.
//!
//! ```text
//! loop n times { load [p + i*4]; i += 1 }   =>   end = i + (n & -2)
//!                                                if n >= 2 { loop { load [p + i*4]; load [p + i*4 + 4]
//!                                                                   i += 2; while i != end } }
//!                                                if n & 1 { load [p + i*4] }
//! ```
//!
//! The iterations run in the same order. A counter that steps by one takes no value twice within 2⁶³
//! steps, so it equals its end only after the last. The sums of each body are [regrouped](super::regroup)
//! as it is copied.

use tir_core::ext::*;
use tir_core::ir::BinaryOp;

use super::regroup::Regrouping;
use crate::cpu::ssa::{
    Access, Builder, Copier, Function, Inst, Loop, Node, Op, Repeat, Rewrite, Value, WORD,
};

/// The most instructions that a body is repeated to. Past that, its jump costs under a tenth of it.
const UNROLLED_INSTS: usize = 32;
const MOST_COPIES: usize = 4;
/// A loop of fewer iterations than this would spend its time in the copies for the remainder.
const FEWEST_ITERATIONS: i64 = 16;

/// `None` if no innermost loop is scalar or short.
pub(super) fn tighten(source: &Function) -> Option<Function> {
    let mut is_needed = false;
    source.body.walk(&mut |node| {
        is_needed |= matches!(node, Node::Loop(inner) if is_scalar_and_innermost(source, inner) || is_short(inner));
    });
    if !is_needed {
        return None;
    }
    let builder = Builder::keeping_branches();
    let mut pass = Tighten {
        copier: Copier::new(source, &builder),
        uses: source.use_counts(),
        outermost: None,
        regrouping: None,
        is_unrolling: false,
    };
    pass.nodes(&source.body.nodes);
    Some(builder.finish())
}

fn has_vectors(function: &Function, source: &Loop) -> bool {
    let mut has = false;
    function.for_each_inst(&source.body.nodes, |_, inst| {
        has |= inst.ty.is_vector() || function.operand_type(inst).is_vector();
    });
    has
}

fn is_scalar_and_innermost(function: &Function, source: &Loop) -> bool {
    !source.body.has_loop() && !has_vectors(function, source)
}

/// Whether it is counted, has no branches, and is short enough to repeat.
fn is_short(source: &Loop) -> bool {
    let nodes = &source.body.nodes;
    matches!(source.repeat, Repeat::Times(_))
        && nodes.len() < UNROLLED_INSTS / 2
        && nodes.iter().all(|node| matches!(node, Node::Inst(_)))
}

struct Tighten<'a> {
    copier: Copier<'a>,
    uses: Vec<u32>,
    /// The depth of the body of the outermost loop around this point.
    outermost: Option<u32>,
    regrouping: Option<Regrouping>,
    is_unrolling: bool,
}

impl<'a> Tighten<'a> {
    /// How many times to repeat the body of `source`, which is innermost.
    fn copies(&self, source: &Loop, count: Value) -> usize {
        let (function, mut size) = (self.copier.source, 1);
        function.for_each_inst(&source.body.nodes, |_, inst| {
            size += match inst.op {
                Op::Binary(op) if op.is_division() => UNROLLED_INSTS,
                _ if super::obstacle(inst).is_some() => UNROLLED_INSTS,
                _ => 1,
            };
        });
        // Where the count varies, the branches for the remainder would be mispredicted.
        let varies = self
            .outermost
            .is_some_and(|depth| function.depth(count) >= depth);
        if varies
            || function
                .int(count)
                .is_some_and(|count| count < FEWEST_ITERATIONS)
        {
            return 1;
        }
        1 << (UNROLLED_INSTS / size).clamp(1, MOST_COPIES).ilog2()
    }

    /// The position and the step of a parameter that moves by one, and is there for more than that.
    fn counter(&self, source: &Loop) -> Option<(usize, i64)> {
        let function = self.copier.source;
        (0..source.params.len()).find_map(|at| {
            let (param, Inst { op, ty, args }) =
                (source.params[at], &function[source.body.yields[at]]);
            let is_step = *op == Op::Binary(BinaryOp::Add) && *ty == WORD && args[0] == param;
            Some((
                at,
                is_step
                    .then(|| function.int(args[1]))
                    .flatten()
                    .filter(|step| matches!(step, 1 | -1))?,
            ))
        })
    }

    /// What `times` iterations make of `state`.
    fn iterate(&mut self, source: &'a Loop, state: &[Value], times: usize) -> Vec<Value> {
        (0..times).fold(state.to_vec(), |state, _| {
            self.bind(&source.params, &state);
            self.nodes(&source.body.nodes);
            self.carry(&source.body.yields)
        })
    }

    /// A loop of `rounds` times `copies` iterations from `state`.
    fn rounds(
        &mut self,
        source: &'a Loop,
        state: &[Value],
        rounds: Value,
        copies: usize,
    ) -> Vec<Value> {
        let b = self.copier.builder;
        let end = self.counter(source).map(|(at, step)| {
            let way = b.mul(rounds, b.word(copies as i64));
            (
                at,
                b.binary(
                    if step > 0 {
                        BinaryOp::Add
                    } else {
                        BinaryOp::Sub
                    },
                    state[at],
                    way,
                ),
            )
        });
        b.repeat(&source.name, state.to_vec(), &source.writes, |params| {
            let next = self.iterate(source, params, copies);
            let repeat = end.map_or(Repeat::Times(rounds), |(at, end)| {
                Repeat::While(b.ne(next[at], end))
            });
            (next, repeat)
        })
    }

    fn counted(&mut self, source: &'a Loop, count: Value, copies: usize) {
        let (b, count) = (self.copier.builder, self.copier.get(count));
        let mut state = self.carry(&source.inits);
        let (rounds, zero) = (b.shr(count, copies.ilog2()), b.word(0));
        self.is_unrolling = copies > 1;
        let has_round = if copies > 1 {
            b.ne(rounds, zero)
        } else {
            b.always()
        };
        state = b.branch(has_round, |taken| match taken {
            true => self.rounds(source, &state, rounds, copies),
            false => state.clone(),
        });
        for times in (0..copies.ilog2()).rev().map(|bit| 1 << bit) {
            let is_left = b.ne(b.and(count, b.word(times as i64)), zero);
            state = b.branch(is_left, |taken| {
                self.iterate(source, &state, if taken { times } else { 0 })
            });
        }
        self.is_unrolling = false;
        self.bind(&source.results, &state);
    }

    /// Copies an access, with the steps of earlier copies of the body in its displacement.
    fn displaced(&self, value: Value, mut access: Access) -> Value {
        let (b, inst) = (self.copier.builder, &self.copier.source[value]);
        let mut args = self.copier.args(value);
        for (part, scale) in args.iter_mut().zip([1, access.scale.into()]) {
            let Inst { op, args, .. } = b.inst(*part);
            if op == Op::Binary(BinaryOp::Add)
                && let Some(step) = b.int_of(args[1]).and_then(|step| i16::try_from(step).ok())
            {
                *part = args[0];
                access.offset += i32::from(step) * scale;
            }
        }
        b.emit(inst.op.with_access(access), inst.ty, &args)
    }
}

impl<'a> Rewrite<'a> for Tighten<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        let changed = match self.copier.source[value].op.access() {
            Some(access) => self.is_unrolling.then(|| self.displaced(value, access)),
            None => (self.regrouping.as_ref())
                .and_then(|plan| plan.copy(value, &self.copier, &self.uses)),
        };
        match changed {
            Some(copy) => self.copier.set(value, copy),
            None => self.copier.copy(value),
        }
    }

    fn repeat(&mut self, source: &'a Loop) {
        let (function, outermost) = (self.copier.source, self.outermost);
        let is_innermost = is_scalar_and_innermost(function, source);
        self.regrouping = is_innermost.then(|| Regrouping::of(function, source));
        let copies = match source.repeat {
            Repeat::Times(count) if is_innermost || is_short(source) => self.copies(source, count),
            _ => 1,
        };
        self.outermost = outermost.or(Some(source.depth));
        match source.repeat {
            Repeat::Times(count) if copies > 1 || !has_vectors(function, source) => {
                self.counted(source, count, copies)
            }
            _ => self.copy_loop(source),
        }
        (self.outermost, self.regrouping) = (outermost, None);
    }
}
