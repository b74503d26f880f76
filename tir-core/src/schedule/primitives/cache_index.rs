//! Computing costly indices ahead, into tables.
//!
//! A table holds a function of the axes alone, which reads no memory and cannot fail. So it may be
//! filled at any earlier time, and for the whole domain. The axes are proved to keep to that domain,
//! and so to the table.

use super::prelude::*;
use super::staging::{Gap, allocate, spatial_axes};
use crate::ext::*;
use crate::schedule::tile::Tile;

primitive! {
    /// Has `block` look up the indices of its reads that need a division in tables `index_var_0`,
    /// `index_var_1`, …, and returns the blocks `index_0`, `index_1`, … that fill them before its loops.
    ///
    /// An index is cached if it occurs at least `cse_thresh` times; otherwise its parts may be. The
    /// block must be one store, and its axes must start at 0.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4>, y: &mut Buffer<f32, 12>) {
    ///         y.compute(|i| x[i / 3]);
    ///     }",
    /// )?);
    /// let [table] = s.cache_index("y", "global", 0)?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 4>, y: &mut Buffer<f32, 12>) {
    ///         let mut index_var_0 = alloc::<i64>([12]);
    ///         for ax0 in 0..12 {
    ///             'index_0: {
    ///                 let v0 = spatial(12, ax0);
    ///                 index_var_0[v0] = v0 / 3;
    ///             }
    ///         }
    ///         for i in 0..12 {
    ///             'y: {
    ///                 let v_i = spatial(12, i);
    ///                 reads(x[v_i / 3], index_var_0[v_i]);
    ///                 y[v_i] = x[index_var_0[v_i]];
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn cache_index<R: Handles<BlockRef>>(
        block: impl IntoBlock => input(Target),
        storage_scope: &str => attr(Plain),
        cse_thresh: usize => attr(Plain),
    ) -> R;
    static CACHE_INDEX = ("CacheIndex", cache_index).many().attempt("cache the indices of {}");
}

fn cache_index(
    step: &mut Step,
    block: BlockSite,
    storage: Scope,
    threshold: usize,
) -> Result<Vec<BlockId>> {
    let scope = block.enclosing()?;
    let mut store = block.node().body.as_store().cloned().ok_or_else(|| {
        refuse(
            "its body is not a single store",
            "choose an innermost block",
        )
    })?;
    check_within_domain(&step.func, &block)?;
    let gap = Gap::before(block.at_depth(scope.depth() + 1), &block);
    let analyzer = gap.sequence.analyzer(&step.func);

    let (mut tables, mut fills, mut ids) = (Vec::new(), Vec::new(), Vec::new());
    for (number, index) in costly_indices(block.node(), &store.value, threshold, &analyzer)
        .iter()
        .enumerate()
    {
        let vars = index.free_vars();
        let axes = vars
            .iter()
            .filter_map(|var| block.node().axes.iter().find(|axis| axis.var == *var));
        let domains: Vec<Range> = axes.map(|axis| axis.domain.clone()).collect();
        let shape = domains
            .iter()
            .map(|domain| analyzer.simplify_index(&domain.extent.max(0)));
        let table = Buffer::scratch(format!("index_var_{number}"), index.scalar(), shape)
            .with(|info| info.scope = storage);

        let tile = Tile::over(&domains, &analyzer);
        let axes = spatial_axes(&domains, &tile.point);
        let at: Vec<Expr> = axes.iter().map(|axis| axis.var.expr()).collect();
        let value = vars
            .iter()
            .cloned()
            .zip(at.clone())
            .collect::<Substitution>()
            .expr(index);
        let fill = Block::new(format!("index_{number}"), table.store(at, value))
            .with(|fill| fill.axes = axes);
        ids.push(fill.id);
        fills.push(nest(&tile.loops, with_inferred_regions(fill).into()));

        let entry = table.load(&vars);
        store.value = store
            .value
            .replace(&mut |expr| (expr == index).then(|| entry.clone()));
        tables.push(Region {
            ranges: vars.iter().map(Range::point).collect(),
            buffer: table,
        });
    }
    step.insert(&gap.sequence, gap.position, Stmt::seq(fills));
    step.edit_block(block.node().id, |block| {
        block.body = store.into();
        block.reads.extend_from_slice(&tables);
    })?;
    tables
        .iter()
        .try_for_each(|table| allocate(step, scope.node().id, &table.buffer))?;
    Ok(ids)
}

/// The parts of the indices in `value` that are worth a table, largest first.
fn costly_indices(block: &Block, value: &Expr, threshold: usize, analyzer: &Analyzer) -> Vec<Expr> {
    let mut indices = Vec::new();
    value.visit(|expr| indices.extend(expr.as_load().into_iter().flat_map(|load| &load.indices)));
    let occurrences = |part: &Expr| {
        let mut count = 0;
        indices
            .iter()
            .for_each(|index| index.visit(|expr| count += usize::from(expr == part)));
        count
    };
    let analyzer = analyzer.with_ranges(&block.axis_domains());
    let is_tabulable = |part: &Expr| {
        let is_axis = |var: &Var| {
            let is_plain =
                |axis: &Axis| axis.domain.min.as_int() == Some(0) && axis.domain.extent.is_index();
            block
                .axes
                .iter()
                .any(|axis| axis.var == *var && is_plain(axis))
        };
        // In a table the index is data, which wraps.
        let is_exact = |expr: &Expr| {
            let bounds = analyzer.const_bounds(expr);
            let (lowest, highest) = expr.scalar().int_range().unwrap_or_default();
            let is_within = |bound: Option<i64>| {
                bound.is_some_and(|bound| (lowest..=highest).contains(&bound.into()))
            };
            expr.as_var().is_some() || is_within(bounds.min) && is_within(bounds.max)
        };
        part.is_index()
            && is_movable(part)
            && part.free_vars().iter().all(is_axis)
            && !part.any(|expr| !is_exact(expr))
    };
    let divides = |expr: &Expr| matches!(expr.kind(), ExprKind::Binary(op, ..) if op.is_division());
    let mut costly: Vec<Expr> = Vec::new();
    for index in &indices {
        index.walk(&mut |part| {
            let is_chosen =
                part.any(divides) && is_tabulable(part) && occurrences(part) >= threshold;
            costly.extend(Some(part.clone()).filter(|part| is_chosen && !costly.contains(part)));
            !is_chosen
        });
    }
    costly.sort_by_key(|index| std::cmp::Reverse(index.nodes()));
    costly
}
