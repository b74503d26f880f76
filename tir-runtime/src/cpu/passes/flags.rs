//! Carries vectors of `bool`s through loops and branches as masks, and not as the bytes that memory holds.
//!
//! ```text
//! loop f = m as u8 { … f != 0 …; f = n as u8 }   =>   loop f = m { … f …; f = n }
//! ```
//!
//! A *flag* is a vector of bytes that are all zero or one: such a constant, a choice between flags, or a parameter
//! or a result that only takes flags.

use rustc_hash::{FxHashMap, FxHashSet};
use tir_core::ir::{BinaryOp, Scalar};

use crate::cpu::ssa::{Branch, Builder, Copier, Function, Loop, Node, Op, Rewrite, Value};

pub(in crate::cpu) fn carry_masks(source: Function) -> Function {
    let flags = flags(&source);
    if !flags.iter().any(|&flag| source[flag].op == Op::Bound) {
        return source;
    }
    let builder = Builder::new();
    Flags {
        copier: Copier::new(&source, &builder),
        flags,
        masks: FxHashMap::default(),
    }
    .nodes(&source.body.nodes);
    builder.finish()
}

/// The flags that are no constants.
fn flags(function: &Function) -> FxHashSet<Value> {
    let mut sources = Vec::new();
    let mut note = |value: Value, from: [Value; 2]| {
        let ty = function[value].ty;
        sources.extend((ty.is_vector() && ty.scalar == Scalar::U8).then_some((value, from)));
    };
    function.body.walk(&mut |node| match node {
        Node::Inst(value) if function[*value].op == Op::Select => {
            note(*value, [1, 2].map(|nth| function[*value].args[nth]))
        }
        Node::Inst(_) => {}
        Node::Loop(inner) => (0..inner.params.len()).for_each(|at| {
            let from = [inner.inits[at], inner.body.yields[at]];
            note(inner.params[at], from);
            note(inner.results[at], from);
        }),
        Node::Branch(inner) => (inner.results.iter().enumerate())
            .for_each(|(at, &it)| note(it, [0, 1].map(|arm| inner.arms[arm].yields[at]))),
    });
    let mut flags = FxHashSet::from_iter(sources.iter().map(|it| it.0));
    loop {
        let before = flags.len();
        for (value, from) in &sources {
            let is_flag =
                |it: &Value| flags.contains(it) || matches!(function.int(*it), Some(0 | 1));
            if !from.iter().all(is_flag) {
                flags.remove(value);
            }
        }
        if flags.len() == before {
            return flags;
        }
    }
}

struct Flags<'a> {
    copier: Copier<'a>,
    flags: FxHashSet<Value>,
    masks: FxHashMap<Value, Value>,
}

impl Flags<'_> {
    fn mask(&self, flag: Value) -> Value {
        let of_constant = || (self.copier.builder).convert(self.copier.get(flag), Scalar::Bool);
        self.masks.get(&flag).copied().unwrap_or_else(of_constant)
    }

    fn set_mask(&mut self, flag: Value, mask: Value) {
        self.masks.insert(flag, mask);
        let bytes = self.copier.builder.convert(mask, Scalar::U8);
        self.copier.set(flag, bytes);
    }

    /// What carries each of `values` to its place among `targets`.
    fn carry_to(&self, values: &[Value], targets: &[Value]) -> Vec<Value> {
        let carry = |(&value, target)| match self.flags.contains(target) {
            true => self.mask(value),
            false => self.copier.get(value),
        };
        values.iter().zip(targets).map(carry).collect()
    }
}

impl<'a> Rewrite<'a> for Flags<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        let (source, b) = (self.copier.source, self.copier.builder);
        match (&source[value].op, &source[value].args[..]) {
            (Op::Select, &[condition, then, otherwise]) if self.flags.contains(&value) => {
                let condition = self.copier.get(condition);
                self.set_mask(
                    value,
                    b.select(condition, self.mask(then), self.mask(otherwise)),
                )
            }
            (Op::Binary(BinaryOp::Ne), &[flag, zero])
                if self.flags.contains(&flag) && source.int(zero) == Some(0) =>
            {
                self.copier.set(value, self.mask(flag))
            }
            _ => self.copier.copy(value),
        }
    }

    fn bind(&mut self, values: &[Value], carried: &[Value]) {
        for (&value, &copy) in values.iter().zip(carried) {
            match self.flags.contains(&value) {
                true => self.set_mask(value, copy),
                false => self.copier.set(value, copy),
            }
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
            (
                self.carry_to(&source.body.yields, &source.params),
                source.repeat.map(|value| self.copier.get(value)),
            )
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
