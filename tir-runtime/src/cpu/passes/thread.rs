//! Turns flags back into control flow: what follows a branch moves into its arms, if there it is known
//! which way a later test goes.
//!
//! ```text
//! stop = if c { a; true } else { false }        again = if c { a; false }
//! if !stop { b }                           =>           else { b; i < n }
//! again = !stop && i < n
//! ```
//!
//! That is how `break`, `&&` and `||` come to cost one jump. Each path runs what it ran before, in the
//! same order. Only a few instructions are ever copied into both arms, and no loop is.

use rustc_hash::FxHashMap;
use tir_core::ir::{BinaryOp, Scalar, UnaryOp};
use tir_core::stack::with_stack;

use crate::cpu::ssa::{
    Branch, Builder, Copier, Function, Loop, Node, Op, Region, Rewrite, VOID, Value,
};

/// The most instructions that one branch may copy into both its arms.
const COPIED_INSTS: usize = 16;

pub(super) fn thread_branches(source: &Function) -> Function {
    let builder = Builder::new();
    Thread(Copier::new(source, &builder)).nodes(&source.body.nodes);
    builder.finish()
}

/// Whether some branch gives a condition.
pub(super) fn has_flags(source: &Function) -> bool {
    let mut has = false;
    source.body.walk(&mut |node| {
        let is_flag = |&result: &Value| source[result].ty == Scalar::Bool;
        has |= matches!(node, Node::Branch(inner) if inner.results.iter().any(is_flag));
    });
    has
}

/// A step of what remains to be copied.
#[derive(Clone, Copy)]
enum Step<'a> {
    Node(&'a Node),
    /// The end of an arm, which gives these results those values.
    Yield(&'a [Value], &'a [Value]),
    /// The end of an iteration, where this decides whether there is another.
    Test(Value),
}

impl<'a> Step<'a> {
    fn results(self) -> &'a [Value] {
        match self {
            Self::Node(node) => node.results(),
            Self::Yield(results, _) => results,
            Self::Test(_) => &[],
        }
    }
}

/// The steps of one arm of `branch`, last first.
fn steps_of(branch: &Branch, taken: bool) -> impl Iterator<Item = Step<'_>> {
    let Region { nodes, yields } = &branch.arms[usize::from(!taken)];
    let end = Step::Yield(&branch.results, yields);
    [end].into_iter().chain(nodes.iter().rev().map(Step::Node))
}

struct Thread<'a>(Copier<'a>);

impl<'a> Thread<'a> {
    /// Copies `steps`, which are listed last first.
    fn run(&mut self, mut steps: Vec<Step<'a>>) {
        let b = self.0.builder;
        while let Some(step) = steps.pop() {
            match step {
                Step::Node(Node::Branch(inner)) => match b.int_of(self.0.get(inner.condition)) {
                    Some(known) => steps.extend(steps_of(inner, known != 0)),
                    None => {
                        let count = worth_moving(self.0.source, inner, &steps);
                        let moved = steps.split_off(steps.len() - count);
                        with_stack(|| self.fork(inner, &moved));
                    }
                },
                Step::Node(node) => self.node(node),
                Step::Yield(results, yields) => {
                    let yields = self.carry(yields);
                    self.bind(results, &yields);
                }
                Step::Test(_) => {}
            }
        }
    }

    /// Copies `source`, with the steps that were `moved` at the end of each arm.
    fn fork(&mut self, source: &'a Branch, moved: &[Step<'a>]) {
        let (function, b) = (self.0.source, self.0.builder);
        let later = moved.iter().flat_map(|step| step.results());
        let results: Vec<Value> = (source.results.iter().chain(later).copied())
            .filter(|&value| function[value].ty != VOID)
            .collect();
        let (tested, is_negated) = plain(function, source.condition);
        let (condition, outside) = (self.0.get(source.condition), self.0.get(tested));
        let copies = b.branch(condition, |taken| {
            self.0.set(source.condition, b.constant(taken.into(), 1));
            self.0
                .set(tested, b.constant((taken != is_negated).into(), 1));
            self.run(
                moved
                    .iter()
                    .copied()
                    .chain(steps_of(source, taken))
                    .collect(),
            );
            self.carry(&results)
        });
        self.bind(&[source.condition, tested], &[condition, outside]);
        self.bind(&results, &copies);
    }
}

/// `condition` without a negation, and whether it had one.
fn plain(function: &Function, condition: Value) -> (Value, bool) {
    match function[condition].op {
        Op::Unary(UnaryOp::Not) => (function[condition].args[0], true),
        _ => (condition, false),
    }
}

impl<'a> Rewrite<'a> for Thread<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.0
    }

    fn nodes(&mut self, nodes: &'a [Node]) {
        self.run(nodes.iter().rev().map(Step::Node).collect());
    }

    fn repeat(&mut self, source: &'a Loop) {
        let b = self.0.builder;
        let results = b.repeat_like(
            source,
            self.carry(&source.inits),
            &source.writes,
            |params| {
                self.bind(&source.params, params);
                let body = source.body.nodes.iter().rev().map(Step::Node);
                self.run(
                    [Step::Test(source.repeat.value())]
                        .into_iter()
                        .chain(body)
                        .collect(),
                );
                let repeat = source.repeat.map(|value| self.0.get(value));
                (self.carry(&source.body.yields), repeat)
            },
        );
        self.bind(&source.results, &results);
    }
}

/// The conditions that depend on which arm of a branch ran, each with its value if that arm fixes it.
struct Path<'a> {
    function: &'a Function,
    conditions: FxHashMap<Value, Option<bool>>,
}

impl<'a> Path<'a> {
    fn through(function: &'a Function, branch: &Branch, taken: bool) -> Self {
        let (tested, is_negated) = plain(function, branch.condition);
        let known = [(branch.condition, taken), (tested, taken != is_negated)];
        let conditions = known
            .into_iter()
            .map(|(value, holds)| (value, Some(holds)))
            .collect();
        let mut path = Self {
            function,
            conditions,
        };
        let yields = &branch.arms[usize::from(!taken)].yields;
        path.bind(&branch.results, yields);
        path
    }

    fn known(&self, value: Value) -> Option<bool> {
        let constant = self.function.int(value).map(|number| number != 0);
        constant.or_else(|| *self.conditions.get(&value)?)
    }

    fn bind(&mut self, results: &[Value], yields: &[Value]) {
        for (&result, &value) in results.iter().zip(yields) {
            if self.function[result].ty == Scalar::Bool {
                self.conditions.insert(result, self.known(value));
            }
        }
    }

    /// Follows logic on its conditions. Returns whether that leaves nothing to compute.
    fn evaluate(&mut self, value: Value) -> bool {
        let inst = &self.function[value];
        if !inst
            .args
            .iter()
            .any(|arg| self.conditions.contains_key(arg))
        {
            return false;
        }
        let arg = |at: usize| self.known(inst.args[at]);
        let known = match inst.op {
            _ if inst.ty != Scalar::Bool => return inst.op == Op::Select && arg(0).is_some(),
            Op::Unary(_) => arg(0).map(|holds| !holds),
            Op::Binary(op @ (BinaryOp::BitAnd | BinaryOp::BitOr)) => {
                let decisive = Some(op == BinaryOp::BitOr);
                if arg(0) == decisive || arg(1) == decisive {
                    decisive
                } else {
                    arg(0).and(arg(1))
                }
            }
            _ => None,
        };
        self.conditions.insert(value, known);
        known.is_some()
    }
}

/// How many of the `steps` after `branch`, which are listed last first, should move into its arms.
fn worth_moving(function: &Function, branch: &Branch, steps: &[Step]) -> usize {
    let mut paths = [true, false].map(|taken| Path::through(function, branch, taken));
    let (mut copied, mut worthwhile) = (0, 0);
    for (passed, step) in steps.iter().rev().enumerate().take(4 * COPIED_INSTS) {
        let mut gains = false;
        match *step {
            Step::Test(condition) => gains = paths[0].conditions.contains_key(&condition),
            Step::Yield(results, yields) => {
                paths.iter_mut().for_each(|path| path.bind(results, yields))
            }
            Step::Node(&Node::Inst(value)) if can_be_copied(&function[value].op) => {
                copied +=
                    usize::from(paths.each_mut().map(|path| path.evaluate(value)) == [false; 2]);
            }
            Step::Node(Node::Branch(later)) => {
                let ways = paths.each_ref().map(|path| path.known(later.condition));
                for (arm, taken) in later.arms.iter().zip([true, false]) {
                    if !ways.contains(&Some(!taken)) {
                        copied += size(function, &arm.nodes, COPIED_INSTS + 1);
                    }
                }
                for (path, way) in paths.iter_mut().zip(ways) {
                    let yields = way.map_or(&later.results, |taken| {
                        &later.arms[usize::from(!taken)].yields
                    });
                    path.bind(&later.results, yields);
                }
                gains = ways != [None; 2];
                copied += usize::from(!gains);
            }
            Step::Node(_) => break,
        }
        if copied > COPIED_INSTS {
            break;
        }
        if gains {
            worthwhile = passed + 1;
        }
    }
    worthwhile
}

/// Scratch lives to the end of its region, and a frame's address may not leave its own.
fn can_be_copied(op: &Op) -> bool {
    !matches!(op, Op::Allocate(_) | Op::Frame(_) | Op::Call(..))
}

/// The instructions in `nodes`, counted up to `most`. What may not be copied counts as that many.
fn size(function: &Function, nodes: &[Node], most: usize) -> usize {
    let mut total = 0;
    for node in nodes {
        total += match node {
            _ if total >= most => break,
            Node::Inst(value) if can_be_copied(&function[*value].op) => 1,
            Node::Branch(inner) => {
                let arms = inner.arms.iter();
                1 + arms
                    .map(|arm| size(function, &arm.nodes, most - total - 1))
                    .sum::<usize>()
            }
            _ => most,
        };
    }
    total
}
