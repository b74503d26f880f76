//! Taking a block out of its loops, and giving it new ones under another loop.
//!
//! ```text
//! for i in 0..N { 'b: … }                 for t in 0..N / 4 {
//! for t in 0..N / 4 {                =>       for ax0 in 0..4 { 'b: … at 4 * t + ax0 }
//!     for j in 0..4 { … b[4 * t + j] } }      for j in 0..4 { … b[4 * t + j] } }
//! ```
//!
//! The box that one iteration reads or writes (`tile.rs`) is turned into ranges of the block's axes
//! (`solve.rs`). A producer's ranges must hold every instance that is needed. A consumer's are a guess,
//! and the caller checks the result.

use super::loop_kind::check_axes_distinct;
use super::prelude::*;
use super::solve::{Instance, constraining};
use crate::schedule::span::Span;
use crate::schedule::tile::{Footprint, Tile, between};
use crate::stack::with_stack;

/// A block that may be taken out of its loops, and where it is to go.
pub(super) struct Move {
    pub(super) block: BlockSite,
    pub(super) target: LoopSite,
    pub(super) span: Span,
    /// Those of the span, before the move.
    pub(super) accesses: Accesses,
    unit_loops: bool,
    index: i64,
}

impl Move {
    pub(super) fn new(
        step: &Step,
        block: BlockSite,
        target: LoopSite,
        unit_loops: bool,
        index: i64,
    ) -> Result<Self> {
        let scope = block.enclosing()?;
        if target.encloses(&block) {
            return Err(refuse(
                "it is under that loop already",
                "choose a loop of another block",
            ));
        }
        if !target.scope().is_some_and(|other| other.is(&scope)) {
            return Err(refuse(
                "they are inside different blocks",
                "choose a loop of the same enclosing block",
            ));
        }
        let span = Span::around(&block, &[&target])?;
        check_unaliased(&step.func, &scope, &block)?;
        check_within_domain(&step.func, &block)?;
        // The old loops are thrown away, so the axes must say all there is to say about an instance.
        let accesses = span.accesses(step);
        (accesses.check_recomputable(block.node().id)).or_help(
            "move a block before `decompose_reduction` or `loop_partition` divides its work",
        )?;
        span.check_values_final(step, &accesses, block.node())
            .or_help("leave the block where it is")?;
        Ok(Self {
            block,
            target,
            span,
            accesses,
            unit_loops,
            index,
        })
    }

    /// Moves the block into the loops that `tile` gives, if `check` passes on the result. It asks for
    /// plain loops first, and then for exact ones, which skip all that other blocks' guards do.
    pub(super) fn apply(
        &self,
        step: &mut Step,
        tile: impl Fn(&PrimFunc, bool) -> Tile,
        check: impl Fn(&Step, &Accesses, &Block) -> Result<()>,
    ) -> Result<()> {
        let position = self.position()?;
        let attempt = |exact: bool| -> Result<PrimFunc> {
            let mut step = step.clone();
            let nest = self.nest(&tile(&step.func, exact));
            step.remove(&self.block);
            let target = step.find_loop(&self.target.node().var)?;
            step.insert(&target.child(&target.node().body), position, nest);

            let moved = step.block(self.block.node().id)?;

            let accesses = self.span.accesses(&step);
            check(&step, &accesses, moved.node()).or_help("choose a loop further out")?;
            step.check_placed(moved.node().id)?;
            check_axes_distinct(&step.func, &moved)?;
            Ok(step.func)
        };
        let has_guards = self
            .accesses
            .inside(&self.target.node().var)
            .any(|access| !access.guards.is_empty());
        step.func = match attempt(false) {
            Err(error) if has_guards => attempt(true).map_err(|_| error)?,
            result => result?,
        };
        Ok(())
    }

    /// Where in the loop's body it goes: after its producers, and before its consumers.
    fn position(&self) -> Result<usize> {
        let stmts = self.target.node().body.as_slice();
        let [inputs, outputs] =
            [false, true].map(|written| buffers_of(&self.accesses, self.block.node(), written));
        let produces = |stmt: &Stmt| inputs.iter().any(|input| may_write(stmt, input));
        let consumes = |stmt: &Stmt| outputs.iter().any(|output| stmt.uses_buffer(output));
        let earliest = stmts.iter().rposition(produces).map_or(0, |last| last + 1);
        let latest = stmts.iter().position(consumes).unwrap_or(stmts.len());
        if earliest > latest {
            return Err(refuse(
                "under that loop, what it writes is needed before what it reads is ready",
                "choose a loop further in",
            ));
        }
        match (self.index, usize::try_from(self.index)) {
            (-1, _) => Ok(latest),
            (-2, _) => Ok(earliest),
            (_, Ok(position)) if (earliest..=latest).contains(&position) => Ok(position),
            (index, _) => Err(refuse(
                format!("position {index} is not between its producers and its consumers"),
                format!("use -1, -2, or a position from {earliest} to {latest}"),
            )),
        }
    }

    /// The new loops of a producer, which run the instances that write what `reads` need.
    pub(super) fn producing(&self, func: &PrimFunc, reads: &[&Access], exact: bool) -> Tile {
        let body = self.target.child(&self.target.node().body);
        let analyzer = body.analyzer(func);
        let instance = Instance::of(func, &self.block);
        let footprint = |buffer: &Buffer| {
            let mut footprint = Footprint::at(&body, analyzer.clone(), exact);
            let outer = body.ancestors.iter().filter_map(Stmt::as_loop);
            for thread in outer.filter(|outer| shares(outer.kind, buffer.scope)) {
                footprint.relax(&thread.var, &thread.range);
            }
            footprint
        };
        let outputs = buffers_of(&self.accesses, self.block.node(), true);
        let wanted = outputs.iter().filter_map(|output| {
            let reads: Vec<&Access> = reads
                .iter()
                .copied()
                .filter(|read| read.buffer == *output)
                .collect();
            let region = (!reads.is_empty()).then(|| footprint(output).of(output, &reads))?;
            Some(instance.writers_of(output, &region, &analyzer))
        });
        let mut tile = self.tile(wanted.reduce(|a, b| hull(&a, &b, &analyzer)), &analyzer);
        if let (true, [output]) = (exact, &outputs[..]) {
            footprint(output)
                .shared_guards(reads)
                .into_iter()
                .for_each(|guard| tile.require(guard));
        }
        tile
    }

    /// The new loops of a consumer, which run the instances whose last input `writes` provide.
    pub(super) fn consuming(&self, func: &PrimFunc, writes: &[&Access], exact: bool) -> Tile {
        let body = self.target.child(&self.target.node().body);
        let analyzer = body.analyzer(func);
        let Some(write) = writes.last() else {
            return self.tile(None, &analyzer);
        };
        let footprint = Footprint::at(&body, analyzer.clone(), exact);
        let region = footprint.of(&write.buffer, writes);
        let instance = Instance::of(func, &self.block);
        let last_read = instance.last_read(&write.buffer, &analyzer);
        let conditions = constraining(&write.buffer, &last_read, &region, &analyzer);
        let mut tile = self.tile(Some(instance.solve(&conditions, &analyzer)), &analyzer);

        let axes = self.block.node().axes.iter().map(|axis| axis.var.clone());
        let mut values: Substitution = axes.zip(tile.point.clone()).collect();
        // The ranges may hold too much, and an instance that runs too early would read what is not
        // there yet.
        for (index, range) in conditions
            .iter()
            .filter(|condition| condition.is_needed)
            .map(|c| (&c.index, &c.range))
        {
            match range.extent.as_int() {
                Some(1) => tile.require(values.expr(index).equals(&range.min)),
                _ => tile.require_within(&values.expr(index), range),
            }
        }
        if let (true, Some(element)) = (exact, last_read.into_iter().collect::<Option<Vec<_>>>()) {
            let guards = footprint.guards_at(write, &values.exprs(&element));
            guards.into_iter().for_each(|guard| tile.require(guard));
        }
        tile
    }

    /// Loops over the `wanted` values of each axis, or else over its domain.
    fn tile(&self, wanted: Option<Vec<Range>>, analyzer: &Analyzer) -> Tile {
        let domains: Vec<Range> = self
            .block
            .node()
            .axes
            .iter()
            .map(|axis| axis.domain.clone())
            .collect();
        Tile::new(
            wanted.as_ref().unwrap_or(&domains),
            &domains,
            self.unit_loops,
            analyzer,
        )
    }

    /// The block in the loops of `tile`.
    fn nest(&self, tile: &Tile) -> Stmt {
        let mut moved = self
            .block
            .node()
            .with(|moved| moved.predicate = tile.predicate());
        for (axis, value) in moved.axes.iter_mut().zip(&tile.point) {
            axis.value = value.clone();
        }
        let moved = with_hints_apart_from(&moved.into(), &self.block.loop_ranges());
        nest(&tile.loops, moved)
    }
}

/// `stmt`, with new regions for each block in it whose declared ones name some of `loops`.
fn with_hints_apart_from(stmt: &Stmt, loops: &[(Var, Range)]) -> Stmt {
    let stmt = with_stack(|| stmt.map_children(|child| with_hints_apart_from(child, loops)));
    let is_stale = |block: &&Block| {
        let mut ranges = (block.reads.iter().chain(&block.writes)).flat_map(|it| &it.ranges);
        ranges.any(|range| loops.iter().any(|(var, _)| range.end().uses_var(var)))
    };
    match stmt.as_block().filter(is_stale) {
        Some(block) => with_inferred_regions(block.clone()).into(),
        None => stmt,
    }
}

/// Whether the iterations of a loop of this kind share one copy of a buffer in this scope.
fn shares(kind: LoopKind, scope: Scope) -> bool {
    match (kind, scope) {
        (
            LoopKind::Bound(ThreadAxis::Thread(_) | ThreadAxis::Virtual(_)),
            Scope::Shared | Scope::SharedDyn,
        ) => true,
        (LoopKind::Bound(axis), Scope::Warp) => axis == ThreadAxis::Thread(Dim::X),
        _ => false,
    }
}

fn hull(a: &[Range], b: &[Range], analyzer: &Analyzer) -> Vec<Range> {
    let both = |(a, b): (&Range, &Range)| match a == b {
        true => a.clone(),
        false => between(&a.min.min(&b.min), &(a.end().max(b.end()) - 1), analyzer),
    };
    a.iter().zip(b).map(both).collect()
}
