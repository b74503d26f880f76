//! A temporary that is indexed by loops, for the elements that one expression of a block takes in them.
//!
//! ```text
//! for k { for i { for j { … b[[k, 8 * p + j]] … } } }   =>   copy[[k, j]], with loops over `k` and `j` to fill it
//! ```
//!
//! The loops of the copy leave out those that the expression does not use, and the guards on them. So
//! it may reach elements that the block did not, and it tests their bounds. The block's own accesses
//! must be proved in bounds, so that no check is lost.

use rustc_hash::FxHashSet;

use super::prelude::*;
use crate::arith::minus;
use crate::ext::*;

pub(super) struct TileCopy<'a> {
    block: &'a Block,
    /// The loops that the expression moves with, outermost first.
    dims: Vec<&'a Loop>,
    /// Where it is valid, in terms of those and of what is outside.
    guards: Vec<Expr>,
    /// The expression, in those terms too.
    pub value: Expr,
    pub buffer: Buffer,
}

/// The loops from `at` down to `block`, with nothing else between but sequences.
pub(super) fn loops_between<'a>(at: &LoopSite, block: &'a BlockSite) -> Result<Vec<&'a Loop>> {
    ensure!(
        at.encloses(block),
        Schedule,
        "the loop is not around the block"
    );
    let path = &block.ancestors[at.depth()..];
    let is_plain = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::For(_) | StmtKind::Seq(_));
    ensure!(
        path.iter().all(is_plain) && block.node().matches.is_empty(),
        Schedule,
        "a condition, a view or another block lies between them"
    );
    Ok(path.iter().filter_map(Stmt::as_loop).collect())
}

/// `expr`, with the values of the block's axes for their variables.
pub(super) fn in_loops(expr: &Expr, block: &Block) -> Expr {
    let values = block
        .axes
        .iter()
        .map(|axis| (axis.var.clone(), axis.value.clone()));
    Substitution::from_iter(values).expr(expr)
}

/// The variables of the loops in `stmt`, and of its `let`s of both kinds.
pub(super) fn defined_within(stmt: &Stmt) -> FxHashSet<Var> {
    let mut vars = stmt.defined_vars();
    stmt.visit_exprs(|node| {
        if let ExprKind::Let(var, ..) = node.kind() {
            vars.insert(var.clone());
        }
    });
    vars
}

impl<'a> TileCopy<'a> {
    /// For `expr` of `block`, just before the loop `at`.
    pub fn new(
        func: &PrimFunc,
        at: &LoopSite,
        block: &'a BlockSite,
        expr: &Expr,
        name: String,
    ) -> Result<Self> {
        let (loops, node) = (loops_between(at, block)?, block.node());
        let value = in_loops(expr, node);
        let dims = Vec::from_iter(loops.into_iter().filter(|it| value.uses_var(&it.var)));
        let mut inner = defined_within(&at.stmt);
        inner.retain(|var| dims.iter().all(|dim| dim.var != *var));
        let is_known = |expr: &Expr| is_movable(expr) && !expr.uses_any(&inner);
        let is_allocated = |buffer: &Buffer| {
            node.allocs.contains(buffer)
                || allocation_of(func, buffer).is_some_and(|site| at.encloses(&site))
        };
        let mut loads = Vec::new();
        value.visit(|node| loads.extend(node.as_load()));
        let is_plain = |load: &&Load| {
            load.mask.is_none()
                && !is_allocated(&load.buffer)
                && load
                    .indices
                    .iter()
                    .all(|index| index.is_index() && index.lanes() == 1 && is_known(index))
        };
        let has_exact_bounds = |dim: &&Loop| {
            [&dim.range.min, &dim.range.extent]
                .iter()
                .all(|it| it.is_index() && is_known(it))
        };
        ensure!(
            loads.iter().all(is_plain)
                && dims.iter().all(has_exact_bounds)
                && !value.uses_any(&inner),
            Schedule,
            "where `{expr}` lies is not known before the loop"
        );

        let (outside, mut within) = (at.analyzer(func), block.analyzer(func));
        let predicate = Vec::from_iter(node.predicate.iter().flat_map(Expr::conjuncts));
        within.assume_all(&predicate);
        let mut guards = Vec::from_iter(predicate.into_iter().filter(is_known));
        let counters = Vec::from_iter(dims.iter().map(|dim| dim.counter()));
        let mut copying = outside.with_ranges(&counters);
        copying.assume_all(&guards);
        for (index, extent) in loads
            .iter()
            .flat_map(|load| load.indices.iter().zip(&load.buffer.shape))
        {
            let unproved = unproved_bounds(index, &Range::up_to(extent), &copying);
            if !unproved
                .iter()
                .all(|bound| is_movable(bound) && within.can_prove(bound))
            {
                return Err(refuse(
                    format!("`{expr}` is not known to be in bounds"),
                    "state how the sizes are related, in the signature or with `assert!`",
                ));
            }
            guards.extend(unproved);
        }

        let around = Vec::from_iter(
            at.ancestors
                .iter()
                .filter_map(Stmt::as_loop)
                .map(Loop::counter),
        );
        let length = |dim: &&Loop| {
            let most = outside.bounds_over(&dim.range.extent, &counters).max?;
            // One size for all iterations of the loops outside needs no new allocation in each.
            let ever = Analyzer::for_func(func).bounds_over(&most, &around).max;
            let most = ever.filter(|ever| is_of_sizes(ever, func)).unwrap_or(most);
            Some(outside.simplify_index(&most.max(0))).filter(is_movable)
        };
        let shape = dims.iter().map(length).collect::<Option<Vec<_>>>();
        let shape = shape
            .ok_or_else(|| refuse("the loops have no known length", "give them fixed bounds"))?;
        Ok(Self {
            block: node,
            buffer: Buffer::scratch(name, expr.scalar(), shape),
            dims,
            guards,
            value,
        })
    }

    /// The indices of the temporary that stand for the expression, inside the block.
    pub fn indices(&self) -> Vec<Expr> {
        let index = |dim: &&Loop| {
            let position = minus(&dim.var.expr(), &dim.range.min);
            let axis = self.block.axes.iter().find(|axis| axis.value == position);
            axis.map_or(position, |axis| axis.var.expr())
        };
        self.dims.iter().map(index).collect()
    }

    /// That the expression is valid, unless it always is.
    pub fn guard(&self) -> Option<Expr> {
        conjunction(self.guards.iter().cloned())
    }

    /// New loops around a block with this `predicate`, whose body is made from the temporary's indices.
    /// Both are in terms of the old loops, as [`Self::value`] is. Those of a tile keep their kinds.
    pub fn nest(
        &self,
        name: String,
        predicate: Option<Expr>,
        body: impl FnOnce(Vec<Expr>) -> Stmt,
    ) -> (Stmt, BlockId) {
        let (mut by_loops, mut by_axes) = (Substitution::new(), Substitution::new());
        let (mut loops, mut axes) = (Vec::new(), Vec::new());
        for (dim, length) in self.dims.iter().zip(&self.buffer.shape) {
            let [var, axis] =
                ["", "v"].map(|prefix| dim.var.renamed(format!("{prefix}{}", dim.var)));
            let range = Range::up_to(by_loops.expr(&dim.range.extent));
            let is_tile = matches!(dim.kind, LoopKind::Unrolled | LoopKind::Vectorized);
            let kind = if is_tile { dim.kind } else { LoopKind::Serial };
            loops.push(Loop::new(var.clone(), range, Stmt::empty()).with_kind(kind));
            let firsts = (by_loops.expr(&dim.range.min), by_axes.expr(&dim.range.min));
            by_loops.set_var(&dim.var, plus(&firsts.0, &var.expr()));
            by_axes.set_var(&dim.var, plus(&firsts.1, &axis.expr()));
            axes.push(Axis::new(
                axis,
                AxisKind::Spatial,
                Range::up_to(length),
                var,
            ));
        }
        let body = body(axes.iter().map(|axis| axis.var.expr()).collect());
        let mut block = Block::new(name, by_axes.stmt(&body).duplicate());
        (block.axes, block.predicate) = (axes, predicate.map(|guard| by_loops.expr(&guard)));
        let id = block.id;
        (
            around(loops.iter(), with_inferred_regions(block).into()),
            id,
        )
    }
}

/// `block` in new loops, one over the whole domain of each axis.
pub(super) fn whole_stage(mut block: Block) -> Stmt {
    let mut loops = Vec::new();
    for Axis {
        var, domain, value, ..
    } in &mut block.axes
    {
        let counter = var.renamed(var.name().strip_prefix("v_").unwrap_or(var.name()));
        *value = counter.expr();
        loops.push((counter, domain.clone()));
    }
    nest(&loops, with_inferred_regions(block).into())
}

impl Step<'_> {
    /// Puts `stage`, which computes `operand` ahead, before the outermost statement that holds `block`.
    pub(super) fn insert_before_nest(
        &mut self,
        block: BlockId,
        operand: &Expr,
        stage: Stmt,
    ) -> Result<()> {
        let Some(root) = self.func.root().filter(|root| root.id != block).cloned() else {
            return Err(refuse("it is the root", "choose a block inside it"));
        };
        let holds_block =
            |stmt: &Stmt| stmt.any(|it| it.as_block().is_some_and(|it| it.id == block));
        let mut stmts = root.body.as_slice().to_vec();
        let position = stmts.iter().position(holds_block).unwrap_or_default();
        let is_written =
            |it: &Expr| (it.as_load()).is_some_and(|it| may_write(&stmts[position], &it.buffer));
        if operand.any(is_written) {
            return Err(refuse(
                format!("its nest writes what `{operand}` reads"),
                "use `pack`, which makes its copy further in",
            ));
        }
        stmts.insert(position, stage);
        self.edit_block(root.id, |root| root.body = Stmt::seq(stmts))
    }
}

/// `block`, with `new` wherever its body has `old`.
pub(super) fn with_replaced(block: &Block, old: &Expr, new: &Expr) -> Block {
    let replace = |expr: &Expr| expr.replace(&mut |node| (node == old).then(|| new.clone()));
    with_inferred_regions(
        block.with(|block| block.body = block.body.map_exprs(&mut |expr| replace(expr))),
    )
}
