//! Dissolving a block into its consumers, or into its producer.
//!
//! A read may become the formula if the element held the formula's value, and the formula gives the
//! same value at the read. The first needs a pure map whose results are final when they are read. The
//! second needs its inputs to be final there too, which is checked on the result. See `span.rs`.

use super::prelude::*;
use crate::analysis::Part;
use crate::ext::*;
use crate::limits;
use crate::schedule::span::{Span, stale_read};

primitive! {
    /// Replaces each read of a block's buffer by the block's formula, and removes block and buffer.
    ///
    /// The block must have no `init`, and be one store, perhaps after `let`s, to an element that
    /// determines its axes. The buffer must be a temporary that nothing else writes or views. What
    /// the block reads must not change before its consumers have run.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// s.compute_inline("t")?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         for i in 0..N {
    ///             'y: {
    ///                 let v_i = spatial(N, i);
    ///                 y[v_i] = x[v_i] * 2.0 + 1.0;
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn compute_inline(block: impl IntoBlock => input(Target));
    static COMPUTE_INLINE = ("ComputeInline", compute_inline).attempt("inline {}");
}

pub(super) fn compute_inline(step: &mut Step, block: BlockSite) -> Result<()> {
    let scope = block.enclosing()?;
    let store = formula(block.node())?;
    let buffer = &store.buffer;
    check_temporary(&step.func, buffer)?;
    let users = other_users(&step.func, &block, buffer);
    let span = Span::around(&block, &users.iter().collect::<Vec<_>>())?;
    check_unaliased(&step.func, &scope, &block)?;

    let accesses = span.accesses(step);
    let id = block.node().id;
    accesses
        .check_recomputable(id)
        .and_then(|()| span.check_values_final(step, &accesses, block.node()))
        .or_help(KEEP)?;
    let axes = axes_at_element(&step.func, &block, &store.indices)?;
    // A read of an element that the block skipped now gets the formula. That is harmless only if the
    // element held nothing, and the formula cannot fail there.
    let is_total = || is_whole_buffer(block.node(), &store) && !can_fail(&step.func, &block);
    if !(span.starts_afresh(&step.func, buffer) && is_total()) {
        accesses
            .check_written_before_read(buffer, Part::All)
            .or_help(KEEP)?;
    }

    check_declarations_reach_users(&step.func, &block, buffer)?;

    step.remove(&block);
    let mut inliner = Inliner {
        store: &store,
        axes: &axes,
        block: block.node(),
        nodes: 0,
    };
    step.func.body = inliner.stmt(&step.func.body);
    let limit = limits::EXPRESSION_NODES;
    ensure!(
        inliner.nodes <= limit,
        Limit,
        "its copies are past the limit of {limit} expression nodes"
    );
    if step.func.body.uses_buffer(buffer) {
        return Err(refuse(
            format!("`{}` is also used other than by plain reads", buffer.name),
            KEEP,
        ));
    }
    let readers = accesses
        .iter()
        .filter(|access| access.buffer == *buffer && !access.is_write);
    let readers: Vec<_> = readers.map(|read| read.blocks.last()).collect();
    let inputs = buffers_of(&accesses, block.node(), false);
    let is_inlined = |read: &Access| readers.contains(&read.blocks.last());
    let stale = |inlined: &Accesses| {
        inputs
            .iter()
            .find_map(|input| stale_read(inlined, input, is_inlined))
    };
    span.check_none_stale(step, &span.accesses(step), stale)
        .or_help(KEEP)?;
    deallocate(step, buffer);
    step.check_marked_loops(&*step.block(scope.node().id)?)
}

const KEEP: &str = "keep the block, and bring it closer with `compute_at`";

primitive! {
    /// Folds a consumer into the block that produces its input, and removes the buffer between them.
    ///
    /// Both must be one store with no `init`. The consumer must read one element of one produced
    /// buffer, which determines its axes. That buffer must be a temporary with no other user. Where
    /// the consumer needs only part of it, the producer gains a guard.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// s.reverse_compute_inline("y")?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         for i in 0..N {
    ///             't: {
    ///                 let v_i = spatial(N, i);
    ///                 y[v_i] = x[v_i] * 2.0 + 1.0;
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn reverse_compute_inline(block: impl IntoBlock => input(Target));
    static REVERSE_COMPUTE_INLINE =
        ("ReverseComputeInline", reverse_compute_inline).attempt("inline {} into its producer");
}

pub(super) fn reverse_compute_inline(step: &mut Step, block: BlockSite) -> Result<()> {
    let scope = block.enclosing()?;
    let store = formula(block.node())?;
    let (producer, read) = sole_input(&step.func, &scope, &block, &store)?;
    let produced = formula(producer.node()).map_err(|error| {
        (error.context(format_args!("its producer is {}", *producer)))
            .with_help("use `reverse_compute_at`, or `fuse_reduction_epilogue` after a reduction")
    })?;
    let span = Span::around(&block, &[&producer])?;
    check_unaliased(&step.func, &scope, &block)?;
    check_within_domain(&step.func, &block)?;
    let accesses = span.accesses(step);
    (accesses.check_recomputable(block.node().id))
        .and_then(|()| accesses.check_recomputable(producer.node().id))
        .and_then(|()| span.check_values_final(step, &accesses, block.node()))
        .or_help("use `reverse_compute_at`")?;
    span.check_may_run_whole(&step.func, &accesses, &block)?;
    if !span.starts_afresh(&step.func, &read.buffer) {
        accesses
            .check_written_before_read(&read.buffer, Part::All)
            .or_help("use `reverse_compute_at`")?;
    }

    let axes = axes_at_element(&step.func, &block, &read.indices)?;
    let values = apply_map(&axes, &produced.indices)?;
    let mut at_producer = bind_axes(block.node(), &values);
    let mut bindings = bind_axes(
        producer.node(),
        &producer
            .node()
            .axes
            .iter()
            .map(|a| a.value.clone())
            .collect::<Vec<_>>(),
    );
    let mut known = producer.analyzer(&step.func);
    known.assume_all(&producer.node().predicate);
    let mut guards = Vec::new();
    // The producer keeps only the instances whose element some instance of the consumer reads.
    for (axis, value) in block.node().axes.iter().zip(&values) {
        guards.extend(unproved_bounds(&bindings.expr(value), &axis.domain, &known));
    }
    for (index, written) in read.indices.iter().zip(&produced.indices) {
        guards.push(bindings.expr(&at_producer.expr(index).equals(written)));
    }
    guards.retain(|guard| !known.can_prove(guard));
    let guards = guards.iter().map(|guard| known.simplify_index(guard));
    let predicate = conjunction(producer.node().predicate.iter().cloned().chain(guards));
    let mut instances = block.node().with(|instances| {
        (instances.id, instances.predicate) = (producer.node().id, predicate.clone())
    });
    for (axis, value) in instances.axes.iter_mut().zip(&values) {
        axis.value = bindings.expr(value);
    }
    check_every_instance_runs(step, &span, &block, &producer, instances, &read.buffer)?;

    // The producer's value takes the place of the read only now, so that its own variables stay.
    let placeholder = Var::data("produced", read.buffer.elem);
    let is_read = |expr: &Expr| expr.as_load() == Some(&read);
    let value = store
        .value
        .replace(&mut |expr| is_read(expr).then(|| placeholder.expr()));
    let value = at_producer
        .expr(&value)
        .substitute(&placeholder, &produced.value);
    let fused = producer.node().with(|fused| {
        fused.predicate = predicate;
        fused.body = store.buffer.store(at_producer.exprs(&store.indices), value);
    });
    step.replace(&producer, with_updated_regions(fused).into());
    step.remove(&*step.block(block.node().id)?);
    let fused = step.block(producer.node().id)?;

    span.check_values_final(step, &span.accesses(step), fused.node())
        .or_help("use `reverse_compute_at`")?;
    step.check_placed(fused.node().id)?;
    deallocate(step, &read.buffer);
    Ok(())
}

/// Checks that no instance of `consumer` is lost if only `instances` of it run, in the place of `producer`.
fn check_every_instance_runs(
    step: &Step,
    span: &Span,
    consumer: &BlockSite,
    producer: &BlockSite,
    instances: Block,
    between: &Buffer,
) -> Result<()> {
    let (own, _) = instance_accesses(&step.func, consumer);
    // If each instance reads an element that the producer wrote, each has a producer's instance to run
    // in.
    let always_reads = own.of_buffer(between).any(|read| read.guards.is_empty());
    if always_reads
        && span
            .accesses(step)
            .check_written_before_read(between, Part::All)
            .is_ok()
    {
        return Ok(());
    }
    let (mut draft, id) = (step.clone(), instances.id);
    draft.replace(producer, instances.into());
    span.accesses(&draft)
        .check_covers_domain(id)
        .or_help("inline the producer with `compute_inline`")
}

/// The one block whose result `block` reads, and that read.
fn sole_input(
    func: &PrimFunc,
    scope: &BlockSite,
    block: &BlockSite,
    store: &Store,
) -> Result<(BlockSite, Load)> {
    let mut reads: Vec<&Load> = Vec::new();
    store
        .value
        .visit(|expr| reads.extend(expr.as_load().filter(|load| !reads.contains(load))));
    reads.retain(|read| may_write(&scope.node().body, &read.buffer));
    let [read] = reads[..] else {
        return Err(refuse(
            format!(
                "it reads {} elements that other blocks compute, not one",
                reads.len()
            ),
            "inline its producers with `compute_inline`",
        ));
    };
    check_temporary(func, &read.buffer)?;
    let users = other_users(func, block, &read.buffer);
    let is_plain = read.mask.is_none()
        && read.indices.iter().all(Expr::is_index)
        && !store
            .indices
            .iter()
            .any(|index| index.uses_buffer(&read.buffer));
    let producer = users.first().and_then(Site::scope).filter(|producer| {
        is_plain
            && producer.stmt.any(|stmt| stmt.stores_to(&read.buffer))
            && users.iter().all(|user| producer.encloses(user))
    });
    match producer.filter(|producer| producer.scope().is_some_and(|other| other.is(scope))) {
        Some(producer) => Ok((producer, read.clone())),
        None => Err(refuse(
            format!(
                "`{}` is not written by one block beside it, and read by it alone",
                read.buffer.name
            ),
            "use `reverse_compute_at`",
        )),
    }
}

/// The store that is all a block does, with any `let`s folded into its value.
pub(super) fn formula(block: &Block) -> Result<Store> {
    if block.init.is_some() {
        return Err(refuse(
            "it has an `init`, so it is a reduction",
            "use `compute_at`",
        ));
    }
    let folded = || {
        let (last, lets) = block.body.as_slice().split_last()?;
        let mut store = last.as_store()?.clone();
        for stmt in lets.iter().rev() {
            let StmtKind::Let(var, value) = stmt.kind() else {
                return None;
            };
            if store.indices.iter().any(|index| index.uses_var(var)) {
                return None;
            }
            store.value = Expr::let_in(var.clone(), value.clone(), store.value);
        }
        // A stored value is data. Bare, it would become exact inside an index or a comparison.
        if store.value.is_index() && store.value.as_int().is_none() {
            let stored = Var::data(&store.buffer.name, store.value.dtype());
            store.value = Expr::let_in(stored.clone(), store.value, stored.expr());
        }
        let is_simple = store.mask.is_none() && store.value.lanes() == 1;
        (is_simple && block.allocs.is_empty() && block.matches.is_empty()).then_some(store)
    };
    folded().ok_or_else(|| refuse("its body is not a single store", "use `compute_at`"))
}

fn check_temporary(func: &PrimFunc, buffer: &Buffer) -> Result<()> {
    allocation_of(func, buffer).map(drop).ok_or_else(|| {
        refuse(
            format!(
                "`{}` is an output, so it must still be written",
                buffer.name
            ),
            "use `merge` or `reverse_compute_at` to compute both in one loop",
        )
    })
}

/// The map from the element at `indices` to the values of the block's axes that lead there.
fn axes_at_element(func: &PrimFunc, block: &BlockSite, indices: &[Expr]) -> Result<IndexMap> {
    let params: Vec<Var> = indices.iter().map(|index| index_var("at", index)).collect();
    let at: Vec<Expr> = params.iter().map(Var::expr).collect();
    let direct = block.node().axes.iter().map(|axis| {
        let position = indices
            .iter()
            .position(|index| index.as_var() == Some(&axis.var))?;
        Some(at[position].clone())
    });
    if let Some(values) = direct.collect() {
        return Ok(IndexMap::new(params, values));
    }
    check_within_domain(func, block)?;
    let values = Analyzer::for_func(func).inverse(indices, &block.node().axis_domains(), &at);
    let values = values.ok_or_else(|| {
        refuse(
            "the element does not determine its axes",
            "use `compute_at`",
        )
    })?;
    Ok(IndexMap::new(params, values))
}

/// Whether the block's domain is all of the buffer that it stores to.
fn is_whole_buffer(block: &Block, store: &Store) -> bool {
    let is_whole = |(axis, (index, extent)): (&Axis, (&Expr, &Expr))| {
        index.as_var() == Some(&axis.var) && axis.domain == Range::up_to(extent)
    };
    block.axes.len() == store.indices.len()
        && block
            .axes
            .iter()
            .zip(store.indices.iter().zip(&store.buffer.shape))
            .all(is_whole)
}

/// Replaces the axes of `block` by `values`, and gives the `let`s that it meets new variables.
fn bind_axes(block: &Block, values: &[Expr]) -> Substitution {
    let mut substitution = Substitution::fresh();
    for (axis, value) in block.axes.iter().zip(values) {
        substitution.set_var(&axis.var, value.cast(axis.var.dtype().scalar));
    }
    substitution
}

/// The block with the regions that TVM declares after inlining, by whose positions traces name
/// buffers: a buffer of indices comes before the one that it indexes.
fn with_updated_regions(block: Block) -> Block {
    fn list<'a>(expr: &'a Expr, buffers: &mut Vec<&'a Buffer>) {
        expr.descend(|| expr.kind().for_each_child(|child| list(child, buffers)));
        expr.kind().for_each_buffer(|buffer| buffers.push(buffer));
    }
    let mut block = with_inferred_regions(block);
    let is_gather = |expr: &Expr| {
        expr.as_load()
            .is_some_and(|load| load.indices.iter().any(Expr::reads_memory))
    };
    if block.body.any_expr(|expr| expr.any(is_gather)) {
        let mut order = Vec::new();
        block
            .body
            .visit(|stmt| stmt.for_each_expr(|expr| list(expr, &mut order)));
        block
            .reads
            .sort_by_key(|region| order.iter().position(|buffer| **buffer == region.buffer));
    }
    block
}

fn deallocate(step: &mut Step, buffer: &Buffer) {
    let Some(site) = allocation_of(&step.func, buffer) else {
        return;
    };
    let rest = match site.stmt.as_block() {
        Some(block) => block
            .with(|block| block.allocs.retain(|other| other != buffer))
            .into(),
        None => Stmt::empty(),
    };
    step.replace(&site, rest);
    step.func.body = without_hints_of(buffer, &step.func.body);
}

/// A block may declare a buffer that it does not use, such as one that only its `init` read.
fn without_hints_of(buffer: &Buffer, stmt: &Stmt) -> Stmt {
    let stmt = stmt.map_children(|child| without_hints_of(buffer, child));
    let mentions = |region: &Region| {
        let in_range =
            |range: &Range| range.min.uses_buffer(buffer) || range.extent.uses_buffer(buffer);
        region.buffer == *buffer || region.ranges.iter().any(in_range)
    };
    match stmt.as_block() {
        Some(block) if block.reads.iter().chain(&block.writes).any(mentions) => {
            with_inferred_regions(block.clone()).into()
        }
        _ => stmt,
    }
}

/// Replaces the reads of what `store` writes by its value.
struct Inliner<'a> {
    store: &'a Store,
    block: &'a Block,
    axes: &'a IndexMap,
    /// The size of what it has inserted. Past the limit it stops.
    nodes: usize,
}

impl Rewriter for Inliner<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        if !expr.uses_buffer(&self.store.buffer) {
            return expr.clone();
        }
        let expr = self.walk_expr(expr);
        let is_plain_read = |load: &&Load| {
            let is_plain = |index: &Expr| index.lanes() == 1 && !index.has_call();
            load.buffer == self.store.buffer
                && load.mask.is_none()
                && load.indices.iter().all(is_plain)
        };
        let Some(load) = expr
            .as_load()
            .filter(is_plain_read)
            .filter(|_| self.nodes <= limits::EXPRESSION_NODES)
        else {
            return expr;
        };
        let params = self.axes.params.iter().zip(&load.indices);
        let indices: Vec<Expr> = params
            .map(|(param, index)| index.cast(param.dtype().scalar))
            .collect();
        let value = bind_axes(self.block, &self.axes.apply(&indices)).expr(&self.store.value);
        self.nodes = self.nodes.saturating_add(value.nodes());
        value
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let new = self.walk_stmt(stmt);
        if self.nodes > limits::EXPRESSION_NODES {
            return new;
        }
        let is_stale = |block: &&Block| {
            block
                .reads
                .iter()
                .chain(&block.writes)
                .any(|r| r.buffer == self.store.buffer)
        };
        new.as_block()
            .filter(is_stale)
            .map_or(new.clone(), |block| {
                with_updated_regions(block.clone()).into()
            })
    }
}
