//! Cuts each longest run of call-free code that has loops or vectors out into a function of its
//! own, for the wide tier. That takes scalar loops too, since Cranelift leaves copies and jumps in them.
//!
//! ```text
//! s = 0; loop { s += x[i] }; y = atan(s)   =>   slots[0] = x; nest(slots); y = atan(slots[1])
//! ```
//!
//! A run takes in the statements around its loops, so accumulators start and end inside it. What
//! does cross the cut goes through slots: in, each value from outside that it uses; out, each of its
//! own that has more uses in the function than in the run. A return or a failed check in a nest
//! ends the caller too, as it did before.

use std::fmt;

use rustc_hash::FxHashMap;
use tir_core::ir::{BinaryOp, Math};

use crate::cpu::library;
use crate::cpu::ssa::{
    Builder, Call, Copier, Function, FunctionId, Inst, Loop, Memory, Node, Op, Rewrite, Slots,
    VOID, Value, Writes,
};

/// What keeps code out of a nest, from the least to the most telling. It prints as the end of "it …".
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::cpu) enum Obstacle {
    Call,
    Allocation,
    Remainder,
    Library(Math),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call => f.write_str("calls a function"),
            Self::Allocation => f.write_str("allocates memory of a size that changes"),
            Self::Remainder => f.write_str("takes the remainder of single floats"),
            Self::Library(math) => {
                write!(f, "calls `{math}` on single values")
            }
        }
    }
}

pub(in crate::cpu) fn obstacle(inst: &Inst) -> Option<Obstacle> {
    match inst.op {
        // A call from a nest is dear, but it serves all the lanes, or is only for a huge angle.
        Op::Math(_) | Op::Binary(_) if inst.ty.is_vector() => None,
        Op::Math(Math::Sin | Math::Cos) => None,
        Op::Math(math) if math == Math::Sigmoid || library::function(math).is_some() => {
            Some(Obstacle::Library(math))
        }
        Op::Binary(BinaryOp::Rem) if inst.ty.scalar.is_float() => Some(Obstacle::Remainder),
        Op::Allocate(_) => Some(Obstacle::Allocation),
        Op::Call(..) | Op::Frame(_) | Op::Parameter(_) => Some(Obstacle::Call),
        Op::Load(access) | Op::Store(access) if access.memory == Memory::FRAMES => {
            Some(Obstacle::Call)
        }
        _ => None,
    }
}

/// Whether all of `function` could be one nest.
pub(in crate::cpu) fn is_leaf(function: &Function) -> bool {
    let mut is_leaf = true;
    function.for_each_inst(&function.body.nodes, |_, inst| {
        is_leaf &= matches!(inst.op, Op::Parameter(_)) || obstacle(inst).is_none()
    });
    is_leaf
}

/// Returns `source` without its nests. `define` takes each of them, and names it.
pub(in crate::cpu) fn outline(
    source: &Function,
    define: &mut dyn FnMut(Function) -> FunctionId,
) -> Function {
    let builder = Builder::new();
    Outline {
        copier: Copier::new(source, &builder),
        uses: source.use_counts(),
        define,
    }
    .nodes(&source.body.nodes);
    builder.finish()
}

struct Outline<'a> {
    copier: Copier<'a>,
    uses: Vec<u32>,
    define: &'a mut dyn FnMut(Function) -> FunctionId,
}

/// The values that cross into and out of a run.
struct Boundary {
    inputs: Vec<Value>,
    /// Splats from outside, whose scalars are among the inputs.
    splats: Vec<Value>,
    outputs: Vec<Value>,
}

impl<'a> Outline<'a> {
    fn is_call_free(&self, node: &Node) -> bool {
        let mut is_free = true;
        self.copier
            .source
            .for_each_inst(std::slice::from_ref(node), |_, inst| {
                is_free = is_free && obstacle(inst).is_none()
            });
        is_free
    }

    fn boundary(&self, run: &[Node]) -> Boundary {
        let source = self.copier.source;
        let mut inside = FxHashMap::<Value, u32>::default();
        run.iter().for_each(|node| {
            node.walk(&mut |node| {
                node.for_each_use(source, |value| *inside.entry(value).or_default() += 1)
            })
        });
        let escapes =
            |value: &Value| self.uses[value.index()] > inside.get(value).copied().unwrap_or(0);
        let outputs = run
            .iter()
            .flat_map(Node::results)
            .copied()
            .filter(escapes)
            .collect();
        // What is outside the run has been copied already.
        let (mut splats, mut inputs): (Vec<_>, Vec<_>) = (inside.into_keys())
            .filter(|&value| self.copier.has(value))
            .partition(|&value| {
                source[value].op == Op::Splat && self.copier.has(source[value].args[0])
            });
        splats.sort_unstable();
        inputs.extend(splats.iter().map(|&splat| source[splat].args[0]));
        inputs.sort_unstable();
        inputs.dedup();
        Boundary {
            inputs,
            splats,
            outputs,
        }
    }

    /// Replaces `run` by a call, if that is worth it. Returns whether it did.
    fn cut(&mut self, run: &'a [Node]) -> bool {
        let (source, b) = (self.copier.source, self.copier.builder);
        let (mut vector_insts, mut has_loop) = (0, false);
        source.for_each_inst(run, |_, inst| {
            vector_insts += usize::from(source.operand_type(inst).is_vector())
        });
        run.iter()
            .for_each(|node| node.walk(&mut |node| has_loop |= matches!(node, Node::Loop(_))));
        if vector_insts == 0 && !has_loop {
            return false;
        }
        let Boundary {
            inputs,
            splats,
            outputs,
        } = self.boundary(run);
        let types = || inputs.iter().chain(&outputs).map(|&value| source[value].ty);
        if !has_loop && vector_insts <= 2 * types().filter(|ty| ty.is_vector()).count() {
            return false;
        }
        let slots = Slots::new(types());

        let nest = Builder::new();
        let mut copier = Copier::new(source, &nest);
        copier.bind(
            &inputs,
            &slots.read(&nest, Memory::ARGUMENTS, nest.arguments(), 0..inputs.len()),
        );
        splats.into_iter().for_each(|splat| copier.copy(splat));
        copier.nodes(run);
        slots.write(
            &nest,
            Memory::ARGUMENTS,
            nest.arguments(),
            inputs.len(),
            &copier.carry(&outputs),
        );
        let id = (self.define)(nest.finish());

        let frame = slots.pass(b, &self.carry(&inputs));
        b.emit(Op::Call(Call::Nest, id), VOID, &[frame]);
        self.bind(
            &outputs,
            &slots.read(
                b,
                Memory::FRAMES,
                frame,
                inputs.len()..inputs.len() + outputs.len(),
            ),
        );
        true
    }
}

impl<'a> Rewrite<'a> for Outline<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn nodes(&mut self, mut nodes: &'a [Node]) {
        while !nodes.is_empty() {
            let (run, rest) = nodes.split_at(
                nodes
                    .iter()
                    .take_while(|node| self.is_call_free(node))
                    .count(),
            );
            if !self.cut(run) {
                self.copier.nodes(run);
            }
            let Some((obstacle, rest)) = rest.split_first() else {
                return;
            };
            self.node(obstacle);
            nodes = rest;
        }
    }

    /// The loop may come to hold calls, which nothing may be moved across.
    fn repeat(&mut self, source: &'a Loop) {
        self.copy_loop_writing(source, &Writes::Anything);
    }
}
