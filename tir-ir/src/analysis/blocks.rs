//! Whether a block is a function of its axes, and how the loops around it visit them.
//!
//! ```text
//! c[[i, j]] = a[[i, j]] + 1                a map: any order, any number of times
//! init c[i] = 0;  c[i] += a[[i, k]]        a reduction: each point once, `init` first
//! c[i] = c[i - 1] + a[i]                   neither
//! ```
//!
//! The kinds and domains of axes are the author's claims. These checks prove them from the accesses,
//! and a primitive that has passed one may then reason about points of the axes, and forget the loops.

use super::access::Instance;
use super::order::commute;
use super::{Access, Accesses, Part, Relation};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Axis, AxisKind, BlockId, Buffer, Expr, Range, Rewriter, Stmt, Var};
use crate::{Result, bail, ensure};

impl Accesses {
    /// The block may run any number of times and in any order: each point of its axes writes elements of
    /// its own, from nothing that the block itself wrote in another run.
    pub fn check_pure_map(&self, id: BlockId) -> Result<()> {
        let instance = self.instance(id)?;
        self.check_only_axes_vary(instance, instance.outer.0)?;
        self.check_is_map(instance)
    }

    /// The block is a proper reduction: each spatial point has elements of its own, `init` comes first,
    /// no point is visited twice, and the order of the steps either does not matter or is that of the axes.
    pub fn check_reduction(&self, id: BlockId) -> Result<()> {
        let instance = self.instance(id)?;
        ensure!(
            instance.block().init.is_some(),
            Schedule,
            "block `{}` has no `init`",
            instance.block().name
        );
        self.check_reduction_within(instance, instance.outer.0)
    }

    /// [`Accesses::check_reduction`], for a block that may take its starting values from elsewhere.
    pub fn check_accumulation(&self, id: BlockId) -> Result<()> {
        let instance = self.instance(id)?;
        self.check_only_axes_vary(instance, instance.outer.0)?;
        self.check_accumulates(instance, instance.outer.0)
    }

    fn check_reduction_within(&self, instance: &Instance, shared: usize) -> Result<()> {
        self.check_only_axes_vary(instance, instance.outer.0)?;
        self.check_accumulates(instance, shared)?;
        if let Some(read) = self.read_from_before(instance, shared) {
            bail!(
                Schedule,
                "{} may be updated before its `init` has run",
                read.describe()
            );
        }
        Ok(())
    }

    /// The block is a pure map, or a reduction that goes through its whole domain each time that it
    /// starts. Nothing else writes what it writes.
    pub fn check_recomputable(&self, id: BlockId) -> Result<()> {
        let instance = self.instance(id)?;
        if instance.block().init.is_some() {
            self.check_whole_reduction(instance)?
        } else {
            self.check_pure_map(id)?
        }
        let inside = self.span(&id.into());
        for buffer in self.outputs(instance) {
            let is_shared = self
                .of_buffer(buffer)
                .any(|access| access.is_write && !inside.contains(&access.order));
            ensure!(
                !is_shared,
                Schedule,
                "`{}` is also written outside block `{}`",
                buffer.name,
                instance.block().name
            );
        }
        Ok(())
    }

    /// Like [`Accesses::check_reduction`], but loops outside those of the reduction may repeat it.
    fn check_whole_reduction(&self, instance: &Instance) -> Result<()> {
        let (at, block) = (&instance.at, instance.block());
        let feeds = |(var, _): &(Var, Range)| {
            let mut values = block.axes.iter().zip(&at.region);
            values.any(|(axis, value)| axis.kind == AxisKind::Reduce && value.min.uses_var(var))
        };
        let tile = at.loops.iter().position(feeds).unwrap_or(at.loops.len());
        let tile = tile.max(instance.outer.0);
        self.check_reduction_within(instance, tile)?;
        ensure!(
            self.reduces_whole_domain(instance, tile),
            Schedule,
            "the loops around block `{}` may skip part of its reduction",
            block.name
        );
        Ok(())
    }

    /// In each run of the enclosing block, this one visits every point of its axes' domains, and no other.
    pub fn check_covers_domain(&self, id: BlockId) -> Result<()> {
        let instance = self.instance(id)?;
        let (at, (loops, guards), name) = (&instance.at, instance.outer, &instance.block().name);
        let inside = self.analyzer_at(id);
        for ((axis, value), domain) in instance
            .block()
            .axes
            .iter()
            .zip(&at.region)
            .zip(&instance.domains)
        {
            ensure!(
                is_within(&inside, &value.min, domain),
                Schedule,
                "axis `{}` of block `{name}` may leave its domain",
                axis.var
            );
        }
        let is_fixed = |range: &Range| {
            !at.loops[loops..]
                .iter()
                .any(|(var, _)| range.min.uses_var(var) || range.extent.uses_var(var))
        };
        let is_covered = at.unknowns.iter().all(|unknown| unknown.depth <= loops)
            && instance.domains.iter().all(is_fixed)
            && self
                .facts(&at.loops[..loops], &at.guards[..guards])
                .is_onto(
                    &at.indices(),
                    &at.loops[loops..],
                    &at.guards[guards..],
                    &instance.domains,
                );
        ensure!(
            is_covered,
            Schedule,
            "the loops around block `{name}` may skip part of its domain"
        );
        Ok(())
    }

    /// The axes' values are treated as an access, so two visits of one point show as a dependence.
    fn check_visits_once(&self, instance: &Instance, shared: usize) -> Result<()> {
        let at = &instance.at;
        let repeats = (shared..at.loops.len())
            .find(|&depth| self.is_carried(at, at, depth, Relation::Before));
        repeats.map_or(Ok(()), |depth| {
            bail!(
                Schedule,
                "loop `{}` may run block `{}` twice at one point",
                at.loops[depth].0,
                instance.block().name
            )
        })
    }

    /// The body takes nothing from the loops past the first `shared`, except through its axes.
    pub(super) fn check_only_axes_vary(&self, instance: &Instance, shared: usize) -> Result<()> {
        let block = instance.block();
        let own: Stmt = block
            .with(|block| (block.axes, block.predicate) = (Vec::new(), None))
            .into();
        // What was defined since those loops began is at the end of the list.
        let mut varying = self.defined[..instance.serial]
            .iter()
            .rev()
            .take_while(|(_, depth)| *depth > shared);
        match varying.find(|(var, _)| own.uses_var(var)) {
            Some((var, _)) => bail!(
                Schedule,
                "block `{}` uses `{var}` directly, and not through an axis",
                block.name
            ),
            None => Ok(()),
        }
    }

    pub(super) fn check_is_map(&self, instance: &Instance) -> Result<()> {
        let block = instance.block();
        ensure!(
            block.init.is_none(),
            Schedule,
            "block `{}` is a reduction",
            block.name
        );
        self.check_transparent(&block.id.into())?;
        if let Some(read) = self.read_from_before(instance, instance.at.loops.len()) {
            bail!(
                Schedule,
                "block `{}` reads {} and writes that buffer too",
                block.name,
                read.describe()
            );
        }
        self.check_own_elements(instance, true)
    }

    /// The conditions on a reduction, within `shared` loops, apart from where its `init` is.
    pub(super) fn check_accumulates(&self, instance: &Instance, shared: usize) -> Result<()> {
        let block = instance.block();
        self.check_transparent(&block.id.into())?;
        self.check_own_elements(instance, false)?;
        self.check_visits_once(instance, shared)?;
        let is_commutative = |buffer: &&Buffer| {
            let mut steps = self
                .of_buffer_in(buffer, &block.id.into())
                .filter(|access| !(access.in_init && access.blocks.last() == Some(&block.id)));
            steps
                .clone()
                .next()
                .is_none_or(|first| steps.all(|step| commute(first, step)))
        };
        let is_ordered = self.outputs(instance).iter().all(is_commutative)
            || self.visits_in_order(instance, shared);
        ensure!(
            is_ordered,
            Schedule,
            "the result of block `{}` depends on the order of its steps",
            block.name
        );
        Ok(())
    }

    /// Whether the loops take each spatial point through the reduction axes in lexicographic order.
    fn visits_in_order(&self, instance: &Instance, shared: usize) -> bool {
        let (at, axes) = (&instance.at, &instance.block().axes);
        (shared..at.loops.len()).all(|depth| {
            let mut pair = self.pair(at, at, depth);
            let (mut same_point, mut is_next) =
                (pair.related(depth, Relation::Before), Expr::from(false));
            for (axis, value) in axes.iter().zip(at.indices()).rev() {
                let later = pair.to_second.expr(&value);
                match axis.kind {
                    AxisKind::Reduce => {
                        is_next = value.lt(&later).or(value.equals(&later).and(is_next))
                    }
                    _ => same_point = same_point.and(value.equals(later)),
                }
            }
            pair.analyzer.can_prove(&(!same_point).or(is_next))
        })
    }

    /// A read of one of the block's outputs that the block may not have written within `shared` loops.
    fn read_from_before(&self, instance: &Instance, shared: usize) -> Option<&Access> {
        self.outputs(instance)
            .into_iter()
            .find_map(|buffer| self.unwritten_read(buffer, &instance.block().id.into(), shared))
    }

    /// Different points of the spatial axes, or of all axes, touch different elements of the outputs.
    fn check_own_elements(&self, instance: &Instance, with_reduction_axes: bool) -> Result<()> {
        let block = instance.block();
        let counts = |axis: &&Axis| with_reduction_axes || axis.kind != AxisKind::Reduce;
        let outputs = self.outputs(instance);
        // The usual case: the same axes are the indices everywhere.
        let is_indexed_by = |buffer: &&Buffer, axis: &Axis| {
            let has_axis = |access: &Access, dim: usize| {
                access.spelling.buffer == access.buffer
                    && access.spelling.ranges[dim] == Range::point(&axis.var)
            };
            (0..buffer.rank()).any(|dim| {
                self.of_buffer_in(buffer, &block.id.into())
                    .all(|access| has_axis(access, dim))
            })
        };
        if outputs.iter().all(|buffer| {
            block
                .axes
                .iter()
                .filter(counts)
                .all(|axis| is_indexed_by(buffer, axis))
        }) {
            return Ok(());
        }
        let (nest, loops) = self.over_axes(instance);
        // Judged alone, the block must name each output in one way.
        let names: usize = outputs
            .iter()
            .map(|buffer| self.of_buffer_in(buffer, &block.id.into()).count())
            .sum();
        let seen_alone = nest
            .written(Part::All)
            .into_iter()
            .filter(|buffer| !nest.allocated.contains_key(buffer));
        let (count, seen) = seen_alone.fold((0, 0), |(count, seen), buffer| {
            (count + 1, seen + nest.of_buffer(buffer).count())
        });
        ensure!(
            (count, seen) == (outputs.len(), names),
            Schedule,
            "block `{}` reaches one buffer under two names",
            block.name
        );
        // The reduction axes are innermost, so a race in an outer loop is one between spatial points.
        let shared = loops
            .iter()
            .take(block.axes.iter().filter(counts).count())
            .find(|var| nest.check_race_free_as_allocated(var).is_err());
        shared.map_or(Ok(()), |axis| {
            bail!(
                Schedule,
                "two values of axis `{axis}` of block `{}` may touch the same element",
                block.name
            )
        })
    }

    /// The buffers that a block writes and that outlive it.
    pub(super) fn outputs(&self, instance: &Instance) -> Vec<&Buffer> {
        let block = instance.block();
        let local = block.temporaries();
        let mut written = self.written(block.id);
        written.retain(|buffer| !local.contains(buffer));
        written
    }

    /// The accesses of a block under one loop for each axis, the reduction axes last, and those loops.
    fn over_axes(&self, instance: &Instance) -> (Accesses, Vec<Var>) {
        let (block, inside) = (instance.block(), self.analyzer_at(instance.block().id));
        let mut loops = Vec::new();
        let mut free = block.with(|block| block.predicate = None);
        for ((axis, value), domain) in free
            .axes
            .iter_mut()
            .zip(&instance.at.region)
            .zip(&instance.domains)
        {
            let var = axis.var.renamed(axis.var.name());
            let is_fixed = |end: &Expr| !instance.at.loops.iter().any(|(var, _)| end.uses_var(var));
            // A domain is a hint, so it counts only where the binding is seen to keep to it.
            let is_true = is_fixed(&domain.min)
                && is_fixed(&domain.extent)
                && is_within(&inside, &value.min, domain);
            let range = if is_true {
                domain.clone()
            } else {
                Range::new(Var::index("min"), Var::index("extent"))
            };
            axis.value = var.expr();
            loops.push((axis.kind == AxisKind::Reduce, var, range));
        }
        loops.sort_by_key(|(is_reduction, ..)| *is_reduction);
        let vars = loops.iter().map(|(_, var, _)| var.clone()).collect();
        let nest = loops
            .into_iter()
            .rfold(Stmt::from(free), |body, (_, var, range)| {
                Stmt::serial(var, range, body)
            });
        (Accesses::under(&nest, &self.analyzer), vars)
    }
}

pub(super) fn is_within(analyzer: &Analyzer, value: &Expr, domain: &Range) -> bool {
    analyzer.can_prove_le(&domain.min, value) && analyzer.can_prove_lt(value, &domain.end())
}
