//! Entering a block: its axes, and when its `init` runs.
//!
//! ```text
//! let v = reduce(K, k); init(|| y = 0);   =>   write y   loops: k in 0..max(K, 1)   guards: k == 0
//! ```
//!
//! An `init` is listed as ordinary accesses, so other analyses need no rule for when it runs.

use super::Collector;
use crate::analysis::Selection;
use crate::analysis::access::{Instance, Role};
use crate::analysis::regions::points;
use crate::ext::*;
use crate::ir::{AxisKind, Block, Region, Stmt, Var};

impl Collector {
    pub(super) fn block(&mut self, stmt: &Stmt, block: &Block) {
        block
            .predicate
            .iter()
            .for_each(|predicate| self.expr(predicate));
        let predicate = block
            .predicate
            .as_ref()
            .map(|predicate| self.resolve(predicate));
        self.guarded(predicate, |this| {
            let instance = this.open(stmt, block);
            let start = this.found.list.len();
            let scope = std::mem::replace(
                &mut this.scope,
                (this.place.loops.len(), this.place.guards.len()),
            );
            let carriers = this.carriers.clone();
            let reduces = this.feed(block);
            this.blocks.push(block.id);
            if let Some(init) = &block.init {
                this.stop_carrying();
                this.init(init, &instance, &reduces);
            }
            let outer = this.accumulators.len();
            if let Some(selection) = Selection::of(&block.body)
                .filter(|selection| selection.tie.is_by_index() && selection.skips_nan)
            {
                this.accumulators.extend(
                    [selection.best, selection.at]
                        .map(|store| (store.buffer, Role::Selection(block.id))),
                );
            }
            this.stmt(&block.body);
            this.accumulators.truncate(outer);
            this.blocks.pop();
            (this.scope, this.carriers) = (scope, carriers);
            this.found
                .blocks
                .insert(block.id, (instance, start..this.found.list.len()));
        });
    }

    /// Defines a block's axes and buffers.
    fn open(&mut self, stmt: &Stmt, block: &Block) -> Instance {
        let serial = self.found.defined.len();
        let (mut values, mut domains) = (Vec::new(), Vec::new());
        for axis in &block.axes {
            self.expr(&axis.value);
            self.define(&axis.var, &axis.value);
            values.push(self.resolve(&axis.var.expr()));
            domains.push(self.resolve_range(&axis.domain));
        }
        for buffer in &block.allocs {
            buffer.layout_exprs().for_each(|expr| self.expr(expr));
            self.allocate(buffer);
        }
        block
            .matches
            .iter()
            .for_each(|matched| self.match_buffer(matched));
        let axes = Region {
            buffer: self.found.anything.clone(),
            ranges: points(&values),
        };
        let mut at = self.access(axes.clone(), axes, false, true);
        at.unknowns = self.unknowns_in(
            at.expressions().chain(
                domains
                    .iter()
                    .flat_map(|domain| [&domain.min, &domain.extent]),
            ),
        );
        Instance {
            stmt: stmt.clone(),
            at,
            domains,
            outer: self.scope,
            serial,
        }
    }

    /// Follows each loop into the axes that it feeds, and says which loops feed reduction axes alone.
    fn feed(&mut self, block: &Block) -> Vec<bool> {
        let follow = |carriers: &mut Vec<Var>| {
            let fed: Vec<_> = block
                .axes
                .iter()
                .filter(|axis| carriers.iter().any(|var| axis.value.uses_var(var)))
                .collect();
            let reduces = !fed.is_empty() && fed.iter().all(|axis| axis.kind == AxisKind::Reduce);
            if !fed.is_empty() {
                *carriers = fed
                    .iter()
                    .filter(|_| reduces)
                    .map(|axis| axis.var.clone())
                    .collect();
            }
            reduces
        };
        self.carriers.iter_mut().map(follow).collect()
    }

    pub(super) fn stop_carrying(&mut self) -> Vec<Vec<Var>> {
        let stopped = vec![Vec::new(); self.carriers.len()];
        std::mem::replace(&mut self.carriers, stopped)
    }

    /// An `init` runs at the first step of its reduction, and also when a loop that `reduces` is empty.
    fn init(&mut self, init: &Stmt, instance: &Instance, reduces: &[bool]) {
        let outer = self.place.clone();
        for ((var, range), _) in self
            .place
            .loops
            .iter_mut()
            .zip(reduces)
            .filter(|(_, reduces)| **reduces)
        {
            if !self.found.analyzer.const_bounds(&range.extent).at_least(1) {
                let is_empty = range.extent.le(0);
                self.place
                    .guards
                    .iter_mut()
                    .filter(|guard| guard.uses_var(var))
                    .for_each(|guard| *guard = guard.or(&is_empty));
                range.extent = range.extent.max(1);
            }
        }
        let axes = instance
            .block()
            .axes
            .iter()
            .zip(&instance.at.region)
            .zip(&instance.domains);
        let starts = axes
            .filter(|((axis, _), _)| axis.kind == AxisKind::Reduce)
            .map(|((_, value), domain)| value.min.equals(&domain.min));
        self.place.guards.extend(starts);
        let was_in_init = std::mem::replace(&mut self.in_init, true);
        self.stmt(init);
        (self.place, self.in_init) = (outer, was_in_init);
    }
}
