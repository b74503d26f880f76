//! Giving a reduction's `init` a block of its own.
//!
//! Two things make it right. The new nest runs the `init` for just the points that the loops started
//! (`check_starts_every_point`), and no `init` overtakes an access that it conflicts with
//! (`check_init_comes_first`).

use super::prelude::*;
use super::reduction_nest::ReductionNest;

primitive! {
    /// Moves a reduction's `init` into a new block `NAME_init`, just before a loop, and returns that block.
    /// The reduction becomes `NAME_update`.
    ///
    /// The loop must be around the block, and no loop further out may feed a reduction axis. Nothing in the
    /// loop may touch an element before its `init` has run, or change what the `init` reads.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "pub fn row_sums<M, N>(a: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {
    ///         y.compute(|i| (0..N).map(|k| a[[i, k]]).sum());
    ///     }",
    /// )?);
    /// let [_, k] = s.get_loops("y")?;
    /// s.decompose_reduction("y", k)?;
    ///
    /// let after = parse(
    ///     "pub fn row_sums<M, N>(a: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {
    ///         for i in 0..M {
    ///             'y_init: {
    ///                 let vi = spatial(M, i);
    ///                 y[vi] = 0.0;
    ///             }
    ///             for k in 0..N {
    ///                 'y_update: {
    ///                     let (vi, vk) = (spatial(M, i), reduce(N, k));
    ///                     y[vi] += a[[vi, vk]];
    ///                 }
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn decompose_reduction(block: impl IntoBlock => input(Target), r#loop: LoopRef => input(Target)) -> BlockRef;
    static DECOMPOSE_REDUCTION = ("DecomposeReduction", decompose_reduction).attempt("decompose {}");
}

fn decompose_reduction(step: &mut Step, block: BlockSite, at: LoopSite) -> Result<BlockId> {
    let Some(init) = &block.node().init else {
        return Err(refuse(
            "it has no `init`",
            "choose a reduction that has not been decomposed yet",
        ));
    };
    let nest = ReductionNest::new(&at, &block)?;
    if let Some(outer) = at
        .loops()
        .into_iter()
        .find(|outer| nest.reduces(outer.node()))
    {
        return Err(refuse(
            format!("{} is further out, and feeds a reduction axis", *outer),
            "choose that loop, or one around it",
        ));
    }
    let outside = at.analyzer(&step.func);
    nest.check_starts_every_point(&outside)?;
    check_init_comes_first(&step.accesses(), &nest, &at)?;

    let start = init_nest(&nest, init)?;
    let id = first_block(&start);
    step.replace(&block, update_block(block.node()).into());
    let at = step.find_loop(&at.node().var)?;
    step.replace(&at, Stmt::seq([start, at.stmt.clone()]));
    let start = step.block(id)?;
    let copies = nest
        .loops
        .iter()
        .filter(|inner| nest.is_spatial(inner))
        .count();
    check_declarations_reach(&step.func, &start.at_depth(start.depth() - copies))?;
    // In the copy of such a loop, several iterations write one element.
    if nest.has_mixed_loop() {
        step.check_marked_loops(&start)?;
    }
    Ok(id)
}

/// Checks that running every `init` before the loop swaps no two accesses of one element.
fn check_init_comes_first(accesses: &Accesses, nest: &ReductionNest, at: &LoopSite) -> Result<()> {
    let (id, var) = (nest.block.id, &at.node().var);
    accesses
        .check_transparent(&var.into())
        .or_help("choose a loop further in")?;
    let shared = at
        .ancestors
        .iter()
        .filter(|outer| matches!(outer.kind(), StmtKind::For(_) | StmtKind::While(..)))
        .count();
    // An `init` is the first thing in its block.
    let starts: Vec<&Access> = accesses
        .inside(id)
        .take_while(|access| access.in_init)
        .collect();
    let is_start = |access: &Access| starts.iter().any(|start| start.order == access.order);
    for start in &starts {
        let conflicts =
            |other: &&Access| other.buffer == start.buffer && (start.is_write || other.is_write);
        let overtakes = |other: &Access| {
            // The `init`s keep their order. But one that runs again must not read what it writes.
            if is_start(other) {
                nest.has_mixed_loop() && start.is_write != other.is_write
            } else {
                accesses.may_precede(other, start, shared)
            }
        };
        if accesses.inside(var).filter(conflicts).any(overtakes) {
            let reason = format!(
                "the loop may use an element of `{}` before the `init` does",
                start.buffer.name
            );
            return Err(refuse(reason, "choose a loop further in"));
        }
    }
    Ok(())
}

/// The `init` as a block, under copies of the spatial loops.
impl ReductionNest<'_> {
    /// Whether a loop feeds both kinds of axis, so that its copy may run an `init` several times.
    fn has_mixed_loop(&self) -> bool {
        self.loops
            .iter()
            .any(|inner| self.is_spatial(inner) && self.reduces(inner))
    }
}

fn init_nest(nest: &ReductionNest, init: &Stmt) -> Result<Stmt> {
    let old = nest.block;
    let mut start = Block::new(format!("{}_init", old.name), init.clone());
    start.matches = old.matches.clone();
    let is_used = |at: usize, matches: &[MatchBuffer]| {
        init.uses_buffer(&matches[at].buffer)
            || matches[at + 1..]
                .iter()
                .any(|later| later.source.buffer == matches[at].buffer)
    };
    for at in (0..old.matches.len()).rev() {
        if !is_used(at, &start.matches) {
            start.matches.remove(at);
        }
    }
    (start.axes, start.attrs) = (nest.spatial_axes().cloned().collect(), old.attrs.clone());
    start.predicate = conjunction(nest.point_guards());
    let mut at_first_step: Substitution = old
        .reduce_axes()
        .map(|axis| (axis.var.clone(), axis.domain.min.clone()))
        .collect();
    let start = at_first_step.stmt(&with_inferred_regions(start).into());
    if nest.steps().any(|step| start.uses_var(&step.var))
        || old.allocs.iter().any(|buffer| start.uses_buffer(buffer))
    {
        return Err(refuse(
            "its `init` uses a reduction loop or one of the block's own buffers",
            "compute the first value from the spatial axes alone",
        ));
    }
    let spatial: Vec<&Loop> = nest
        .loops
        .iter()
        .copied()
        .filter(|inner| nest.is_spatial(inner))
        .collect();
    let mut renamed = Substitution::new();
    let copies = spatial.iter().map(|&inner| {
        let mut copy = inner.with_body(Stmt::empty());
        (copy.range, copy.var) = (
            renamed.range(&inner.range),
            inner.var.renamed(format!("{}_init", inner.var)),
        );
        renamed.set_var(&inner.var, &copy.var);
        copy
    });
    let copies: Vec<Loop> = copies.collect();
    Ok(around(copies.iter(), renamed.stmt(&start.duplicate())))
}

fn first_block(mut stmt: &Stmt) -> BlockId {
    while let Some(inner) = stmt.as_loop() {
        stmt = &inner.body;
    }
    stmt.as_block()
        .expect("the nest was built around a block")
        .id
}

/// The block without its `init`, so that it reads what it updates.
fn update_block(old: &Block) -> Block {
    old.with(|block| {
        (block.name, block.init) = (format!("{}_update", old.name), None);
        let unread = old
            .writes
            .iter()
            .filter(|write| !old.reads.iter().any(|read| read.buffer == write.buffer));
        block.reads = unread.chain(&old.reads).cloned().collect();
    })
}
