//! A block with the loops that it has to itself: what the proposers schedule.

use std::ops::Deref;
use std::rc::Rc;

use super::Planner;
use super::sweep::{Axis, Sweep};
use crate::Result;
use crate::cost::Guesses;
use crate::cost::Place;
use crate::ext::*;
use crate::ir::{
    self, AxisKind, BlockId, Loop, LoopKind, PrimFunc, Range, Rewriter, Stmt, StmtKind,
    Substitution, Var, VarKind,
};
use crate::schedule::{BlockRef, LoopRef, Schedule};

/// A block with no other inside it. The variables of its axes are the block's, and so outlast its loops.
#[derive(Clone)]
pub(super) struct Stage {
    pub block: BlockRef,
    pub id: BlockId,
    pub has_init: bool,
    sweep: Rc<Sweep>,
}

impl Deref for Stage {
    type Target = Sweep;

    fn deref(&self) -> &Sweep {
        &self.sweep
    }
}

impl Stage {
    pub fn of(s: &mut Schedule, block: BlockRef) -> Result<Self> {
        let node = s.block_of(block)?;
        let handles: Vec<LoopRef> = s.get_loops(block)?;
        let loops = handles.iter().map(|&handle| s.loop_of(handle));
        let loops: Vec<Loop> = loops.collect::<Result<_>>()?;
        let mut fed: Vec<&ir::Axis> = Vec::new();
        for own in loops.iter().rev() {
            let mut axes = node
                .axes
                .iter()
                .filter(|axis| axis.value.uses_var(&own.var));
            let is_alone = own.body.as_loop().is_some() || own.body.as_block().is_some();
            match (axes.next(), axes.next()) {
                (Some(axis), None)
                    if is_alone && own.kind == LoopKind::Serial && !fed.contains(&axis) =>
                {
                    fed.insert(0, axis)
                }
                _ => break,
            }
        }
        let first = loops.len() - fed.len();
        let mut place = Place::of(s.func()?);
        place.guesses = guesses_with_lengths(s.func()?);
        loops[..first].iter().for_each(|outer| place.enter(outer));
        for axis in node.axes.iter().filter(|axis| !fed.contains(axis)) {
            place.define(&axis.var, &axis.value);
        }

        let (mut by_axes, mut axes) = (Substitution::new(), Vec::new());
        for ((own, &handle), axis) in loops[first..].iter().zip(&handles[first..]).zip(fed) {
            let start = axis.value.substitute(&own.var, &own.range.min);
            let range = by_axes.range(&Range::new(start, &own.range.extent));
            let position = match axis.value.as_var() {
                Some(_) => axis.var.expr(),
                None => &axis.var - &range.min + by_axes.expr(&own.range.min),
            };
            by_axes.set_var(&own.var, position);
            axes.push(Axis {
                reduces: axis.kind == AxisKind::Reduce,
                is_banded: own.range.extent != axis.domain.extent,
                ..Axis::new(axis.var.clone(), range, handle)
            });
        }
        let allocs = node
            .allocs
            .iter()
            .map(|own| StmtKind::Alloc(own.clone()).into());
        let body = Stmt::seq(allocs.chain([by_axes.stmt(&node.body)]));
        let body = node
            .predicate
            .iter()
            .fold(body, |body, guard| Stmt::when(by_axes.expr(guard), body));
        Ok(Self {
            block,
            id: node.id,
            has_init: node.init.is_some(),
            sweep: Rc::new(Sweep::new(node.name.clone(), axes, body, &place)),
        })
    }

    /// Whether the bounds of `axis` move with another of its axes.
    pub fn is_leaning(&self, axis: &Axis) -> bool {
        self.axes.iter().any(|outer| axis.leans_on(outer))
    }

    pub fn reduces(&self) -> bool {
        self.has_init || self.reductions().next().is_some()
    }
}

/// The guesses on entry to `func`, where a length that it reads for a temporary counts as a size.
pub(super) fn guesses_with_lengths(func: &PrimFunc) -> Guesses {
    let (mut read, mut lengths) = (Vec::new(), Vec::new());
    func.body.visit(|stmt| match stmt.kind() {
        StmtKind::Let(var, value) if var.kind() == VarKind::Index && value.reads_memory() => {
            read.push(var)
        }
        StmtKind::Alloc(buffer) => {
            let is_length = |var: &&&Var| buffer.shape.iter().any(|it| it.uses_var(var));
            lengths.extend(read.iter().filter(is_length).map(|&var| var.clone()));
        }
        _ => {}
    });
    if lengths.is_empty() {
        return Guesses::of(func);
    }
    let mut sized = func.clone();
    sized.sizes.extend(lengths);
    Guesses::of(&sized)
}

impl Planner<'_> {
    /// The function's stages, in order, less those in an empty loop, or a nest that the user has marked.
    pub(super) fn stages(&mut self) -> Result<Vec<Stage>> {
        let Some(root) = self.s.func()?.root().cloned() else {
            return Ok(Vec::new());
        };
        let is_marked = |stmt: &Stmt| stmt.as_loop().is_some_and(|it| it.kind != LoopKind::Serial);
        let is_empty = |stmt: &Stmt| {
            let extent = stmt.as_loop().and_then(|inner| inner.range.extent.as_int());
            extent.is_some_and(|extent| extent <= 0)
        };
        let mut free = Vec::new();
        for nest in root
            .body
            .as_slice()
            .iter()
            .filter(|nest| !self.is_the_users(nest))
        {
            nest.walk(&mut |stmt| {
                free.extend(stmt.as_block().map(|block| block.id));
                !is_marked(stmt) && !is_empty(stmt)
            });
        }
        let mut names = Vec::new();
        root.body.walk(&mut |stmt| {
            names.extend(stmt.as_block().map(|block| &block.name));
            stmt.as_block().is_none()
        });
        // Names read better in a trace than positions, and hold in a part of a function.
        let by_name: Result<Vec<_>> = names.iter().map(|name| self.s.get_block(name)).collect();
        let blocks = by_name.or_else(|_| {
            let root = self.s.get_block(&root.name)?;
            self.s.get_child_blocks(root)
        })?;
        let mut stages = Vec::new();
        for block in blocks {
            let node = self.s.block_of(block)?;
            if free.contains(&node.id) && !node.body.holds_block() && !node.body.any(is_marked) {
                stages.push(Stage::of(self.s, block)?);
            }
        }
        Ok(stages)
    }

    /// Whether `stage` writes only temporaries.
    pub(super) fn is_internal(&self, stage: &Sweep) -> bool {
        self.s.func().is_ok_and(|func| {
            stage
                .writes
                .iter()
                .all(|write| func.buffers().all(|param| *param != write.buffer))
        })
    }
}
