//! Moving a block under a loop of its consumers, or of its producers.

use super::inline::{compute_inline, reverse_compute_inline};
use super::loop_kind::check_axes_distinct;
use super::prelude::*;
use super::solve::{Relation, instances_for};
use crate::analysis::Part;
use crate::schedule::decode::Location;
use crate::schedule::span::{Span, stale_input};
use crate::schedule::tile::{Footprint, Tile, between};

primitive! {
    /// Moves a producer under a loop of its consumers, where it computes what one iteration needs.
    ///
    /// The block gets new loops, one for each axis that still varies. Where iterations need the same
    /// elements, each computes them. For a buffer in shared memory it computes what all the threads
    /// of a GPU block need.
    ///
    /// The block must be a pure map or a whole reduction, and the only writer of its buffers. Those
    /// must be temporaries that are read only under the loop. What the block reads must not change
    /// between its old place and its new one.
    ///
    /// EXAMPLE stages
    /// let [i] = s.get_loops("y")?;
    /// let [outer, _] = s.split(i, [None, Some(8)])?;
    /// s.compute_at("t", outer)?;
    /// AFTER
    pub fn compute_at(block: impl IntoBlock => input(Target), r#loop: LoopRef => input(Target));
    /// [`compute_at`](Self::compute_at), with TVM's options.
    ///
    /// With `preserve_unit_loops`, every axis gets a loop. `index` is the block's position in the
    /// loop's body: -1 is as late as possible, and -2 as early.
    pub fn compute_at_with(
        ..,
        preserve_unit_loops: bool = false => attr(Flag),
        index: i64 = -1_i64 => attr(Plain),
    );
    static COMPUTE_AT = ("ComputeAt", compute_at).attempt("compute {} at {}");
}

pub(super) fn compute_at(
    step: &mut Step,
    block: BlockSite,
    place: Location,
    unit_loops: bool,
    index: i64,
) -> Result<()> {
    let target = match place {
        Location::InPlace => return Ok(()),
        Location::Inlined => return compute_inline(step, block),
        Location::Loop(target) => target,
    };
    let moving = Move::new(step, block, target, unit_loops, index)?;
    let Move {
        block,
        target,
        span,
        accesses,
        ..
    } = &moving;
    let outputs = buffers_of(accesses, block.node(), true);
    for output in &outputs {
        check_read_only_under(&step.func, output, block, target)?;
        if !span.starts_afresh(&step.func, output) {
            (accesses.check_written_before_read(output, Part::All))
                .or_help("schedule the enclosing block or loop as a whole")?;
        }
    }
    if can_fail(&step.func, block) {
        // Instances that did not run before might stop the kernel.
        accesses
            .check_covers_domain(block.node().id)
            .or_help("move it before its other placements")?;
    }
    let needs = |access: &&Access| !access.is_write && outputs.contains(&access.buffer);
    let needed: Vec<&Access> = accesses.inside(&target.node().var).filter(needs).collect();
    
    for init in needed.iter().filter(|read| read.in_init) {
        let body = target.child(&target.node().body);
        init.blocks
            .iter()
            .try_for_each(|&reader| check_runs_with_init(&step.func, &body, reader))?;
    }
    // Its consumers need no check: it computes all that they read, just before they do.
    moving.apply(step, &needed, Relation::Overlaps, |step, accesses, moved| {
        stale_input(accesses, moved).map_or(Ok(()), |_| span.check_pipeline(step, accesses, moved))
    })
}

fn check_read_only_under(
    func: &PrimFunc,
    output: &Buffer,
    block: &BlockSite,
    target: &LoopSite,
) -> Result<()> {
    if allocation_of(func, output).is_none() {
        return Err(refuse(
            format!(
                "it writes `{}`, which is an output, and needed whole",
                output.name
            ),
            "use `cache_write` to compute it in a temporary first",
        ));
    }
    let users = other_users(func, block, output);
    let Some(outside) = users.iter().find(|user| !target.encloses(user)) else {
        return Ok(());
    };
    let user = outside
        .scope()
        .filter(|scope| scope.depth() > 0)
        .map_or(outside.clone(), Site::from);
    Err(refuse(
        format!(
            "{user} also uses `{}`, and is not under the loop",
            output.name
        ),
        "move that under the loop first, or choose a loop around every consumer",
    ))
}

primitive! {
    /// Moves a consumer under a loop of its producer, where it computes what that iteration makes possible.
    ///
    /// The block must be a pure map or a whole reduction that runs over all of its domain, and the
    /// only writer of its buffers. At its new place everything that it reads must be final, at least
    /// the last time that it computes each element.
    ///
    /// EXAMPLE stages
    /// let [i] = s.get_loops("t")?;
    /// let [outer, _] = s.split(i, [None, Some(8)])?;
    /// s.reverse_compute_at("y", outer)?;
    /// AFTER
    pub fn reverse_compute_at(block: impl IntoBlock => input(Target), r#loop: LoopRef => input(Target));
    /// [`reverse_compute_at`](Self::reverse_compute_at), with the options of
    /// [`compute_at_with`](Self::compute_at_with).
    pub fn reverse_compute_at_with(
        ..,
        preserve_unit_loops: bool = false => attr(Flag),
        index: i64 = -1_i64 => attr(Plain),
    );
    static REVERSE_COMPUTE_AT = ("ReverseComputeAt", reverse_compute_at).attempt("compute {} at {}");
}

fn reverse_compute_at(
    step: &mut Step,
    block: BlockSite,
    place: Location,
    unit_loops: bool,
    index: i64,
) -> Result<()> {
    let target = match place {
        Location::InPlace => return Ok(()),
        Location::Inlined => return reverse_compute_inline(step, block),
        Location::Loop(target) => target,
    };
    let moving = Move::new(step, block, target, unit_loops, index)?;
    let Move {
        block,
        target,
        span,
        accesses,
        ..
    } = &moving;
    span.check_may_run_whole(&step.func, accesses, block)?;
    let inputs = buffers_of(accesses, block.node(), false);
    let feeds = |access: &&Access| access.is_write && inputs.contains(&access.buffer);
    let mut produced: Vec<&Access> = accesses.inside(&target.node().var).filter(feeds).collect();
    if let Some(&last) = produced.last() {
        produced.retain(|write| write.buffer == last.buffer);
    }
    moving.apply(step, &produced, Relation::EndsIn, |step, accesses, moved| {
        span.check_pipeline(step, accesses, moved)?;
        accesses.check_covers_domain(moved.id)?;
        accesses.check_recomputable(moved.id)
    })
}

/// A block that may be taken out of its loops, and where it is to go.
struct Move {
    block: BlockSite,
    target: LoopSite,
    span: Span,
    /// Those of the span, before the move.
    accesses: Accesses,
    unit_loops: bool,
    index: i64,
}

impl Move {
    fn new(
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
        let accesses = span.accesses(step);
        (accesses.check_recomputable(block.node().id)).or_help(
            "move a block before `decompose_reduction` or `loop_partition` divides its work",
        )?;
        span.check_pipeline(step, &accesses, block.node()).or_help("leave the block where it is")?;
        Ok(Self {
            block,
            target,
            span,
            accesses,
            unit_loops,
            index,
        })
    }

    /// Moves the block to run the instances that have `relation` to what `others` touch in one
    /// iteration. Constant extents are tried first, and then exact ones.
    fn apply(
        &self,
        step: &mut Step,
        others: &[&Access],
        relation: Relation,
        check: impl Fn(&Step, &Accesses, &Block) -> Result<()>,
    ) -> Result<()> {
        let position = self.position()?;
        let attempt = |exact: bool| -> Result<PrimFunc> {
            let mut step = step.clone();
            let nest = self.nest(&step.func, others, relation, exact);
            step.remove(&self.block);
            let target = step.find_loop(&self.target.node().var)?;
            step.insert(&target.child(&target.node().body), position, nest);

            let moved = step.block(self.block.node().id)?;
            check_declarations_reach(&step.func, &moved)?;
            let accesses = self.span.accesses(&step);
            check(&step, &accesses, moved.node())
                .or_help("choose a loop further out")?;
            step.check_marked_loops(&moved)?;
            check_axes_distinct(&step.func, &moved)?;
            Ok(step.func)
        };
        let has_guards = others.iter().any(|access| !access.guards.is_empty());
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

    /// The block in its new loops.
    fn nest(&self, func: &PrimFunc, others: &[&Access], relation: Relation, exact: bool) -> Stmt {
        let body = self.target.child(&self.target.node().body);
        let (analyzer, block) = (body.analyzer(func), self.block.node());
        let (own, _) = instance_accesses(func, &self.block);
        let (mut wanted, mut conditions, mut guards) = (None::<Vec<Range>>, Vec::new(), Vec::new());
        let mut seen = Vec::new();
        for buffer in others.iter().map(|access| &access.buffer) {
            if seen.contains(&buffer) {
                continue;
            }
            seen.push(buffer);
            let theirs: Vec<&Access> = others
                .iter()
                .copied()
                .filter(|a| a.buffer == *buffer)
                .collect();
            let mut footprint = Footprint::at(&body, analyzer.clone());
            footprint.exact = exact;
            if relation == Relation::Overlaps {
                let outer = body.ancestors.iter().filter_map(Stmt::as_loop);
                let sharing = outer.filter(|outer| shares(outer.kind, buffer.scope));
                sharing.for_each(|thread| footprint.relax(&thread.var, &thread.range));
            }
            if exact && seen.len() == 1 && theirs.len() == others.len() {
                guards = footprint.shared_guards(&theirs);
            }
            let region = footprint.of(buffer, &theirs);
            let instances = instances_for(block, &own, buffer, &region, relation, &analyzer);
            conditions = instances.conditions;
            wanted = Some(match wanted {
                None => instances.ranges,
                Some(earlier) => hull(&earlier, &instances.ranges, &analyzer),
            });
        }

        let domains: Vec<Range> = block.axes.iter().map(|axis| axis.domain.clone()).collect();
        let mut tile = Tile::new(
            wanted.as_ref().unwrap_or(&domains),
            &domains,
            self.unit_loops,
            &analyzer,
        );
        let mut values: Substitution = block
            .axes
            .iter()
            .map(|axis| axis.var.clone())
            .zip(tile.point.clone())
            .collect();
        for (index, range) in &conditions {
            tile.require_within(&values.expr(index), range);
        }
        tile.guards.extend(guards);
        let mut moved = block.with(|moved| moved.predicate = tile.predicate());
        for (axis, value) in moved.axes.iter_mut().zip(&tile.point) {
            axis.value = value.clone();
        }
        let old_loops = self.block.loop_ranges();
        let hinted = moved
            .reads
            .iter()
            .chain(&moved.writes)
            .flat_map(|region| &region.ranges);
        if hinted
            .map(Range::end)
            .any(|end| old_loops.iter().any(|(var, _)| end.uses_var(var)))
        {
            moved = with_inferred_regions(moved);
        }
        nest(&tile.loops, moved.into())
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
