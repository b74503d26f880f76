//! Finds the sums that go across lanes, and gives them to the instructions that add several terms in each.
//!
//! ```text
//! loop { s: i32x64 += a as i32 * b as i32 }   =>   loop { s: i32x16 = dot(s, a, b) }
//! reduce(s)                                        reduce(s)
//!
//! s + (t[0, 2, 4, …] + t[1, 3, 5, …])         =>   s + mul_add_pairs(…), where t is a product
//! ```
//!
//! An accumulator may change its number of lanes if it is only added to, carried and reduced: wrapping
//! addition then gives the same total, whichever lane takes each term.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use tir_core::ext::*;
use tir_core::ir::{BinaryOp, DType};

use super::super::Abilities;
use super::dots::{Kind, Pairs, Total};
use super::facts::Facts;
use super::is_integers;
use super::shapes::{Shaper, View};
use crate::cpu::ssa::{Branch, Builder, Copier, Function, Loop, Node, Op, Rewrite, Value};

/// No register is shorter, in bytes.
const BLOCK: usize = 16;

/// `None` if there is no such sum.
pub(super) fn fold(source: &Function, abilities: &dyn Abilities) -> Option<Function> {
    let mut is_needed = false;
    source.for_each_inst(&source.body.nodes, |value, inst| {
        is_needed |= is_integers(source.operand_type(inst))
            && (inst.op == Op::Reduce(BinaryOp::Add) || neighbours(source, value).is_some());
    });
    if !is_needed {
        return None;
    }
    let (builder, [old, new]) = (Builder::keeping_branches(), <[Facts; 2]>::default());
    let view = View {
        function: source,
        facts: &old,
    };
    let mut sharing = FxHashMap::default();
    source.for_each_inst(&source.body.nodes, |_, inst| {
        let factors = inst
            .args
            .iter()
            .filter(|_| inst.op == Op::Binary(BinaryOp::Mul));
        factors.for_each(|&it| *sharing.entry(view.bare(it)).or_default() += 1);
    });
    Sums {
        copier: Copier::new(source, &builder),
        view,
        shaper: Shaper {
            b: &builder,
            facts: &new,
        },
        abilities,
        lanes: Accumulators::of(source).lanes(view, abilities),
        sharing,
        pairs: RefCell::default(),
    }
    .nodes(&source.body.nodes);
    Some(builder.finish())
}

/// The vector whose neighbouring lanes `value` adds up, by twos or by more.
fn neighbours(function: &Function, value: Value) -> Option<Value> {
    let side = |nth: usize| {
        let part = &function[function[value].args[nth]];
        let Op::Shuffle(lanes) = &part.op else {
            return None;
        };
        let all = (nth as u16..function[part.args[0]].ty.lanes).step_by(2);
        lanes.iter().copied().eq(all).then_some(part.args[0])
    };
    let is_sum = function[value].op == Op::Binary(BinaryOp::Add) && is_integers(function[value].ty);
    let whole = is_sum.then(|| side(0).filter(|&it| side(1) == Some(it)))??;
    Some(neighbours(function, whole).unwrap_or(whole))
}

/// The lanes of a total that takes `term` at no loss.
fn lanes_for(view: View, term: Value, abilities: &dyn Abilities) -> u16 {
    let ty = view.function[term].ty;
    let widest = view
        .parts(term)
        .into_iter()
        .map(|it| view.bytes_taken(it))
        .max();
    let bytes = widest.unwrap_or(1) * usize::from(ty.lanes);
    let lanes = bytes.clamp(BLOCK, abilities.vector_bytes()) / ty.scalar.bytes();
    ty.lanes.min(lanes as u16)
}

/// The vectors that loops and branches carry, and what is added to them, in groups that flow into each other.
#[derive(Default)]
struct Accumulators {
    /// Each leads to the one that names its group.
    parents: FxHashMap<Value, Value>,
    /// An accumulator, with something that is added to it or that it starts from.
    terms: Vec<(Value, Value)>,
    /// Those whose lanes matter.
    read: Vec<Value>,
}

impl Accumulators {
    fn of(function: &Function) -> Self {
        let (mut all, mut flows) = (Self::default(), Vec::new());
        function.body.walk(&mut |node| {
            let first = flows.len();
            match node {
                &Node::Inst(value) => {
                    let (inst, is_member) =
                        (&function[value], |it: &Value| all.parents.contains_key(it));
                    match inst.op {
                        Op::Binary(BinaryOp::Add | BinaryOp::Sub)
                            if inst.args.iter().any(is_member) =>
                        {
                            flows.extend(inst.args.iter().map(|&arg| (value, arg)))
                        }
                        Op::Reduce(BinaryOp::Add) => {}
                        _ => all.read.extend(inst.args.iter().copied().filter(is_member)),
                    }
                }
                Node::Loop(inner) => {
                    for sources in [&inner.inits, &inner.body.yields] {
                        flows.extend(inner.params.iter().copied().zip(sources.iter().copied()));
                    }
                    flows.extend(
                        inner
                            .results
                            .iter()
                            .copied()
                            .zip(inner.params.iter().copied()),
                    );
                }
                Node::Branch(inner) => {
                    for arm in &inner.arms {
                        flows.extend(
                            inner
                                .results
                                .iter()
                                .copied()
                                .zip(arm.yields.iter().copied()),
                        );
                    }
                }
            }
            let new = flows[first..]
                .iter()
                .filter(|(to, _)| is_integers(function[*to].ty));
            all.parents.extend(new.map(|&(to, _)| (to, to)));
        });
        for (to, from) in flows {
            match [to, from].map(|it| all.group(it)) {
                [Some(to), Some(from)] => _ = all.parents.insert(to, from),
                [Some(_), None] => all.terms.push((to, from)),
                _ => {}
            }
        }
        all
    }

    fn group(&mut self, mut value: Value) -> Option<Value> {
        while let parent = *self.parents.get(&value)?
            && parent != value
        {
            let further = self.parents[&parent];
            self.parents.insert(value, further);
            value = further;
        }
        Some(value)
    }

    /// The new number of lanes of each that changes.
    fn lanes(mut self, view: View, abilities: &dyn Abilities) -> FxHashMap<Value, u16> {
        let mut of_groups = FxHashMap::default();
        let terms = std::mem::take(&mut self.terms).into_iter();
        let read = std::mem::take(&mut self.read).into_iter();
        let needs = (terms.map(|(total, term)| (total, lanes_for(view, term, abilities))))
            .chain(read.map(|total| (total, u16::MAX)));
        for (total, lanes) in needs {
            let most = of_groups.entry(self.group(total)).or_insert(lanes);
            *most = lanes.max(*most);
        }
        let members = Vec::from_iter(self.parents.keys().copied());
        let changed = |total: Value| {
            let lanes = *of_groups.get(&self.group(total))?;
            (lanes < view.function[total].ty.lanes).then_some((total, lanes))
        };
        members.into_iter().filter_map(changed).collect()
    }
}

struct Sums<'a> {
    copier: Copier<'a>,
    view: View<'a>,
    shaper: Shaper<'a>,
    abilities: &'a dyn Abilities,
    /// The accumulators whose copies have fewer lanes.
    lanes: FxHashMap<Value, u16>,
    /// How many products each value is a factor of.
    sharing: FxHashMap<Value, u32>,
    pairs: RefCell<FxHashMap<Value, Pairs>>,
}

impl Sums<'_> {
    /// The copy `total`, with the lanes of the original `term` added or subtracted.
    fn plus(&self, total: Value, term: Value, op: BinaryOp, is_ordered: bool) -> Value {
        let b = self.shaper.b;
        if self.lanes.contains_key(&term) && !is_ordered {
            return b.binary(op, total, self.copier.get(term));
        }
        let mut total = Total {
            shaper: self.shaper,
            abilities: self.abilities,
            value: total,
            is_ordered,
            pairs: &self.pairs,
        };
        let parts = self.view.parts(term).into_iter();
        for mut part in parts.filter(|_| self.view.constant(term) != Some(0)) {
            let is_shared = match part.kind {
                Kind::Product(factors) => factors.map(|it| {
                    let is_invariant =
                        self.view.function.depth(it) < self.view.function.depth(term);
                    is_invariant || self.sharing.get(&it) > Some(&1)
                }),
                _ => [false; 2],
            };
            part.is_negated ^= op == BinaryOp::Sub;
            total.add(part.map(|it| self.copier.get(it)), is_shared);
        }
        total.value
    }

    /// The original `value` in so many `lanes`, with the same total.
    fn folded(&self, value: Value, lanes: u16) -> Value {
        let zero = self.shaper.b.int(0, self.ty(value).scalar.x(lanes));
        self.plus(zero, value, BinaryOp::Add, false)
    }

    fn ty(&self, value: Value) -> DType {
        self.copier.source[value].ty
    }

    /// The copies of `values`, to become `targets`.
    fn carry_to(&self, values: &[Value], targets: &[Value]) -> Vec<Value> {
        let copy = |(&value, target)| match self.lanes.get(target) {
            Some(&lanes) => self.folded(value, lanes),
            None => self.copier.get(value),
        };
        values.iter().zip(targets).map(copy).collect()
    }

    /// A copy of `value`, if it sums across lanes.
    fn summed(&self, value: Value) -> Option<Value> {
        let (function, b) = (self.copier.source, self.copier.builder);
        let (inst, add) = (&function[value], BinaryOp::Add);
        let args = &inst.args[..];
        match (&inst.op, self.lanes.get(&value)) {
            (&Op::Binary(op), Some(&lanes)) => {
                let first = usize::from(op == add && !self.lanes.contains_key(&args[0]));
                Some(self.plus(self.folded(args[first], lanes), args[1 - first], op, false))
            }
            (Op::Reduce(BinaryOp::Add), _) if is_integers(self.ty(args[0])) => {
                let lanes = self.lanes.get(&args[0]).copied();
                let lanes = lanes.unwrap_or_else(|| lanes_for(self.view, args[0], self.abilities));
                Some(b.emit(inst.op.clone(), inst.ty, &[self.folded(args[0], lanes)]))
            }
            _ if let Some(whole) = neighbours(function, value) => {
                Some(self.plus(b.int(0, inst.ty), whole, add, true))
            }
            (&Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub)), _) => {
                let whole = neighbours(function, args[1])?;
                Some(self.plus(self.copier.get(args[0]), whole, op, true))
            }
            _ => None,
        }
    }
}

impl<'a> Rewrite<'a> for Sums<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        match self.summed(value) {
            Some(copy) => self.copier.set(value, copy),
            None => self.copier.copy(value),
        }
    }

    fn repeat(&mut self, source: &'a Loop) {
        let (b, inits) = (
            self.copier.builder,
            self.carry_to(&source.inits, &source.params),
        );
        let results = b.repeat_like(source, inits, &source.writes, |params| {
            self.bind(&source.params, params);
            self.nodes(&source.body.nodes);
            let repeat = source.repeat.map(|value| self.copier.get(value));
            (self.carry_to(&source.body.yields, &source.params), repeat)
        });
        self.bind(&source.results, &results);
    }

    fn branch(&mut self, source: &'a Branch) {
        let (b, condition) = (self.copier.builder, self.copier.get(source.condition));
        let results = b.branch(condition, |taken| {
            let arm = &source.arms[usize::from(!taken)];
            self.nodes(&arm.nodes);
            self.carry_to(&arm.yields, &source.results)
        });
        self.bind(&source.results, &results);
    }
}
