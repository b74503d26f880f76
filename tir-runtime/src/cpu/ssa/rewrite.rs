//! The frame of every pass: a copy of a function, with hooks.

use std::cell::Cell;

use tir_core::stack::with_stack;

use super::{Branch, Builder, Function, Inst, Loop, Node, Value, Values, Writes};

/// Copies the values of one function into the builder of another.
pub(in crate::cpu) struct Copier<'a> {
    pub source: &'a Function,
    pub builder: &'a Builder<'a>,
    copies: Vec<Cell<Option<Value>>>,
}

impl<'a> Copier<'a> {
    pub fn new(source: &'a Function, builder: &'a Builder<'a>) -> Self {
        Self {
            source,
            builder,
            copies: vec![Cell::new(None); source.value_count()],
        }
    }

    /// What stands for `value` now.
    pub fn get(&self, value: Value) -> Value {
        let copy = &self.copies[value.index()];
        copy.get().unwrap_or_else(|| {
            let Inst { op, ty, .. } = &self.source[value];
            assert!(op.is_constant(), "{op:?} is used before it is defined");
            let constant = self.builder.intern(op.clone(), *ty);
            copy.set(Some(constant));
            constant
        })
    }

    /// Whether `value` has been copied, and is no constant.
    pub fn has(&self, value: Value) -> bool {
        self.copies[value.index()].get().is_some() && !self.source[value].op.is_constant()
    }

    pub fn set(&mut self, value: Value, copy: Value) {
        self.copies[value.index()].set(Some(copy));
    }

    pub fn args(&self, value: Value) -> Values {
        self.source[value]
            .args
            .iter()
            .map(|&arg| self.get(arg))
            .collect()
    }

    /// Copies an instruction as it is.
    pub fn copy(&mut self, value: Value) {
        let Inst { op, ty, .. } = &self.source[value];
        self.set(value, self.builder.emit(op.clone(), *ty, &self.args(value)));
    }
}

/// A pass. By default it changes nothing.
pub(in crate::cpu) trait Rewrite<'a>: Sized {
    fn copier(&mut self) -> &mut Copier<'a>;

    fn inst(&mut self, value: Value) {
        self.copier().copy(value);
    }

    /// The new values that carry `values` into or out of a region.
    fn carry(&mut self, values: &[Value]) -> Vec<Value> {
        values
            .iter()
            .map(|&value| self.copier().get(value))
            .collect()
    }

    /// Takes up what [`Self::carry`] gave, on the other side.
    fn bind(&mut self, values: &[Value], carried: &[Value]) {
        values
            .iter()
            .zip(carried)
            .for_each(|(&value, &copy)| self.copier().set(value, copy));
    }

    fn nodes(&mut self, nodes: &'a [Node]) {
        for node in nodes {
            self.node(node);
        }
    }

    fn node(&mut self, node: &'a Node) {
        match node {
            Node::Inst(value) => self.inst(*value),
            Node::Loop(inner) => with_stack(|| self.repeat(inner)),
            Node::Branch(inner) => with_stack(|| self.branch(inner)),
        }
    }

    fn repeat(&mut self, source: &'a Loop) {
        self.copy_loop(source);
    }

    fn branch(&mut self, source: &'a Branch) {
        self.copy_branch(source);
    }

    fn copy_loop(&mut self, source: &'a Loop) {
        self.copy_loop_writing(source, &source.writes);
    }

    fn copy_loop_writing(&mut self, source: &'a Loop, writes: &Writes) {
        let (builder, inits) = (self.copier().builder, self.carry(&source.inits));
        let results = builder.repeat_like(source, inits, writes, |params| {
            self.bind(&source.params, params);
            self.nodes(&source.body.nodes);
            (
                self.carry(&source.body.yields),
                source.repeat.map(|value| self.copier().get(value)),
            )
        });
        self.bind(&source.results, &results);
    }

    fn copy_branch(&mut self, source: &'a Branch) {
        let (builder, condition) = (self.copier().builder, self.copier().get(source.condition));
        let results = builder.branch(condition, |taken| {
            let arm = &source.arms[usize::from(!taken)];
            self.nodes(&arm.nodes);
            self.carry(&arm.yields)
        });
        self.bind(&source.results, &results);
    }
}

impl<'a> Rewrite<'a> for Copier<'a> {
    fn copier(&mut self) -> &mut Self {
        self
    }
}
