//! Gives accumulators of its own to a guarded tile that adds straight into a larger buffer.
//!
//! ```text
//! for k { tile { if g { c[o + t] += x } } }
//!     =>  tile { if g { acc[t] = c[o + t] } }
//!         for k { tile { if g { acc[t] += x } } }
//!         tile { if g { c[o + t] = acc[t] } }
//! ```
//!
//! A partial vector at the end of one row of `c` overlaps the next, and so cannot stay in a
//! register. In a temporary it can, and needs no guard.

use crate::Machine;
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    Buffer, Expr, ExprKind, Loop, LoopKind, PrimFunc, Rewriter, Scope, Stmt, StmtKind, Store,
    Substitution, around,
};
use crate::lower::context::{self, is_tile, when_all};
use crate::lower::fold;
use crate::updated;

pub(crate) fn accumulate_locally(func: &PrimFunc, machine: &Machine) -> PrimFunc {
    fn rewrite(stmt: &Stmt, func: &PrimFunc, machine: &Machine, facts: &mut Analyzer) -> Stmt {
        TileUpdate::of(stmt)
            .and_then(|reduction| reduction.with_accumulators(func, machine, facts))
            .unwrap_or_else(|| {
                map_within(stmt, facts, &mut |child, facts| {
                    rewrite(child, func, machine, facts)
                })
            })
    }
    if !func.body.any(|stmt| TileUpdate::of(stmt).is_some()) {
        return func.clone();
    }
    func.with_body(rewrite(
        &func.body,
        func,
        machine,
        &mut context::on_entry(func),
    ))
}

/// A perfect nest, whose outermost loop repeats a guarded update of the same tile of elements.
struct TileUpdate<'a> {
    loops: Vec<&'a Loop>,
    guard: &'a Expr,
    store: &'a Store,
}

impl<'a> TileUpdate<'a> {
    fn of(mut stmt: &'a Stmt) -> Option<Self> {
        let mut loops = Vec::new();
        while let Some(inner) = stmt.as_loop() {
            loops.push(inner);
            stmt = &inner.body;
        }
        let StmtKind::If(guard, then, None) = stmt.kind() else {
            return None;
        };
        let store = then.as_store()?;
        let nest = Self {
            loops,
            guard,
            store,
        };
        let suits = |inner: &&Loop| match nest.moves_with(inner) {
            true => is_tile(inner),
            false => matches!(inner.kind, LoopKind::Serial | LoopKind::Unrolled),
        };
        let is_edge = |inner: &Loop| inner.kind == LoopKind::Vectorized;
        let is_wanted = !nest.moves_with(nest.loops.first()?)
            && nest.loops.iter().all(suits)
            && nest.tile().any(is_edge)
            && nest.tile().any(|inner| guard.uses_var(&inner.var));
        (is_wanted && nest.reads_only_its_element()).then_some(nest)
    }

    fn moves_with(&self, inner: &Loop) -> bool {
        (self.store.indices.iter()).any(|index| index.uses_var(&inner.var))
    }

    fn tile(&self) -> impl DoubleEndedIterator<Item = &'a Loop> {
        (self.loops.iter().copied()).filter(|inner| self.moves_with(inner))
    }

    fn steps(&self) -> impl Iterator<Item = &'a Loop> {
        (self.loops.iter().copied()).filter(|inner| !self.moves_with(inner))
    }

    fn element(&self) -> Expr {
        self.store.buffer.load(self.store.indices.iter().cloned())
    }

    fn reads_only_its_element(&self) -> bool {
        let (Store { buffer, value, .. }, element) = (self.store, self.element());
        let is_other = |node: &Expr| match node.kind() {
            ExprKind::Load(load) => load.buffer == *buffer && *node != element,
            kind => matches!(kind, ExprKind::Call(_)),
        };
        self.store.mask.is_none()
            && value.dtype().lanes == 1
            && value.uses_buffer(buffer)
            && !value.any(is_other)
    }

    fn with_accumulators(
        &self,
        func: &PrimFunc,
        machine: &Machine,
        facts: &mut Analyzer,
    ) -> Option<Stmt> {
        let target = &self.store.buffer;
        let (shape, indices): (Vec<i64>, Vec<Expr>) = (self.store.indices.iter())
            .map(|index| self.within_tile(index, facts))
            .collect::<Option<_>>()?;
        let elements = (shape.iter()).try_fold(1_i64, |all, &extent| all.checked_mul(extent))?;
        let room = machine.lanes(target.elem) * machine.vector_registers as i64;
        let is_tile_already = func.buffers().all(|param| param != target)
            && target
                .const_shape()
                .is_some_and(|own| crate::cost::product(own) <= room);
        if is_tile_already || elements > room {
            return None;
        }
        let (runs, edge) = self.conditions(facts)?;

        let local = Buffer::new(format!("{}_tile", target.name), target.elem, shape)
            .with(|info| info.scope = Scope::Local);
        let (element, accumulator) = (self.element(), local.load(indices.clone()));
        let over_tile =
            |store: Stmt| around(self.tile(), when_all(edge.iter().cloned(), store)).duplicate();
        let update = local.store(indices.clone(), self.store.value.clone());
        let update = fold::replace(&update, &|node| {
            (*node == element).then(|| accumulator.clone())
        });
        let result = updated!(Store {
            value: accumulator,
            ..self.store.clone()
        });
        let body = [
            StmtKind::Alloc(local.clone()).into(),
            over_tile(local.store(indices, element)),
            around(
                self.loops.iter().copied(),
                Stmt::when(self.guard.clone(), update),
            ),
            over_tile(result.into()),
        ];
        Some(when_all(runs, Stmt::seq(body)))
    }

    /// How many values `index` takes within the tile, and which of them it is.
    fn within_tile(&self, index: &Expr, facts: &Analyzer) -> Option<(i64, Expr)> {
        if !index.is_index() || !context::is_total(index, facts) {
            return None;
        }
        let (mut extent, mut offset) = (1_i64, index.like(0));
        for inner in self.tile() {
            let (stride, _) = facts.stride_of(index, &inner.var)?;
            let stride = stride.as_int().filter(|&stride| stride >= 0)?;
            let last = inner.range.extent.as_int().filter(|&count| count > 0)? - 1;
            extent = extent.checked_add(stride.checked_mul(last)?)?;
            if inner.range.min.as_int() != Some(0) {
                return None;
            }
            offset = offset + Expr::from(&inner.var).cast(index.scalar()) * stride;
        }
        Some((extent, facts.simplify_index(&offset)))
    }

    /// When there is a first step, and which elements it updates. No later step updates others, so
    /// the copies touch nothing that the nest would not have.
    fn conditions(&self, facts: &Analyzer) -> Option<(Vec<Expr>, Vec<Expr>)> {
        let varies = |expr: &Expr| self.loops.iter().any(|inner| expr.uses_var(&inner.var));
        let (mut first, mut runs) = (Substitution::new(), Vec::new());
        for Loop { var, range, .. } in self.steps() {
            let is_fixed = |bound: &Expr| !varies(bound) && context::is_total(bound, facts);
            if !is_fixed(&range.min) || !is_fixed(&range.extent) {
                return None;
            }
            first.set_var(var, range.min.clone());
            runs.extend((!context::is_positive(&range.extent, facts)).then(|| range.extent.gt(0)));
        }
        let mut edge = Vec::new();
        for part in self.guard.conjuncts() {
            if !context::is_total(&part, facts) {
                return None;
            } else if !self.steps().any(|step| part.uses_var(&step.var)) {
                edge.push(part);
            } else if !facts.can_prove(&first.expr(&part)) {
                return None;
            }
        }
        Some((runs, edge))
    }
}
