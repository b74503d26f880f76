//! Separating the border of a padded copy from its interior.
//!
//! The fill writes the padding for every instance, and the interior then overwrites its own part. The
//! block is a pure map, so each element ends as before. The fill runs early, which nothing can see if
//! each read in the loop came after the block's write of that element.

use super::prelude::*;
use super::relayout::substitute_and_simplify;
use crate::analysis::Part;
use crate::arith::Interval;
use crate::ext::*;
use crate::updated;

primitive! {
    /// Splits a block of the form `t[…] = if inside { value } else { padding }` in two. A new block,
    /// `NAME_pad_const`, which is returned, writes the padding everywhere just before `loop`. The
    /// old block then covers only the inside, with no condition.
    ///
    /// The condition must be on the axes alone, and the padding must read no memory. Each instance
    /// must write an element of its own, which nothing else in the loop writes or reads before.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 8>, y: &mut Buffer<f32, 12>) {
    ///         y.compute(|i| if 2 <= i && i < 10 { x[i - 2] } else { 0.0 });
    ///     }",
    /// )?);
    /// let [i] = s.get_loops("y")?;
    /// s.decompose_padding("y", i)?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 8>, y: &mut Buffer<f32, 12>) {
    ///         for i in 0..12 {
    ///             'y_pad_const: {
    ///                 let v_i = spatial(12, i);
    ///                 y[v_i] = 0.0;
    ///             }
    ///         }
    ///         for i in 0..8 {
    ///             'y: {
    ///                 let v_i = spatial(8, i);
    ///                 y[v_i + 2] = x[v_i];
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn decompose_padding(
        block: impl IntoBlock => input(Target),
        r#loop: LoopRef => input(Target),
    ) -> BlockRef;
    static DECOMPOSE_PADDING = ("DecomposePadding", decompose_padding).attempt("take the padding out of {}");
}

fn decompose_padding(step: &mut Step, site: BlockSite, at: LoopSite) -> Result<BlockId> {
    let block = site.node();
    let (store, is_inside, value, padding) = padded_store(&site)?;
    let loops: Vec<LoopSite> = site
        .loops()
        .into_iter()
        .skip_while(|outer| !outer.is(&at))
        .collect();
    ensure!(
        !loops.is_empty(),
        Schedule,
        "loop `{}` is not one of its loops",
        at.node().var
    );
    check_fill_may_go_first(step, &site, &at, &store.buffer)?;

    let fill = updated!(Block {
        name: format!("{}_pad_const", block.name),
        reads: Vec::new(),
        body: updated!(Store {
            value: padding.clone(),
            ..store.clone()
        })
        .into(),
        attrs: Attrs::new(),
        ..block.clone()
    });
    let fill = loops
        .iter()
        .rfold(fill.into(), |body, outer| {
            Stmt::from(outer.node().with_body(body))
        })
        .duplicate();
    let mut id = block.id;
    fill.visit(|stmt| id = stmt.as_block().map_or(id, |fill| fill.id));

    let own = site.ancestors[at.depth()..]
        .iter()
        .rev()
        .map_while(Stmt::as_loop)
        .count();
    let outermost = site.at_depth(site.depth() - own);
    let interior = updated!(Block {
        body: updated!(Store {
            value: value.clone(),
            ..store.clone()
        })
        .into(),
        ..block.clone()
    });
    let interior = restrict(
        interior,
        is_inside,
        &loops[loops.len() - own..],
        &outermost.analyzer(&step.func),
    );
    let inside = at
        .stmt
        .replace(&mut |stmt| stmt.same(&outermost.stmt).then(|| interior.clone()));
    step.replace(&at, Stmt::seq([fill, inside]));
    check_declarations_reach(&step.func, &*step.block(id)?)?;
    step.check_marked_loops(&*step.block(id)?)?;
    Ok(id)
}

/// The block's store, and the condition, the value and the padding in it.
fn padded_store(site: &BlockSite) -> Result<(&Store, &Expr, &Expr, &Expr)> {
    let block = site.node();
    let loops = site.loop_ranges();
    let is_of_axes =
        |expr: &Expr| is_movable(expr) && !loops.iter().any(|(var, _)| expr.uses_var(var));
    if let (Some(store), None) = (block.body.as_store(), &block.init)
        && let ExprKind::If(is_inside, value, padding) = store.value.kind()
        && (block.allocs.is_empty() && block.matches.is_empty())
        && (is_of_axes(is_inside) && is_of_axes(padding) && !is_inside.dtype().is_vector())
        && block.axes.iter().all(|axis| axis.value.is_index())
    {
        return Ok((store, is_inside, value, padding));
    }
    Err(refuse(
        "it is not one store of `if inside { value } else { padding }`",
        "choose a block with a condition on its axes, and padding that reads no memory",
    ))
}

fn check_fill_may_go_first(
    step: &Step,
    site: &BlockSite,
    at: &LoopSite,
    buffer: &Buffer,
) -> Result<()> {
    let help = "choose a loop that holds only this block";
    // The fill copies the loops and the predicate, and must visit the same instances.
    let is_steady = |stmt: &Stmt| match stmt.kind() {
        StmtKind::For(outer) => {
            !outer.range.min.reads_memory() && !outer.range.extent.reads_memory()
        }
        StmtKind::Block(block) => !block.predicate.as_ref().is_some_and(Expr::reads_memory),
        kind => matches!(kind, StmtKind::Seq(_)),
    };
    if !site.path().skip(at.depth()).all(is_steady) || holds_return(&at.stmt) {
        return Err(refuse(
            "whether it runs depends on more than its loops",
            help,
        ));
    }
    check_unaliased(&step.func, &site.enclosing()?, site)?;
    let (accesses, id, tile) = (step.accesses(), site.node().id, Part::from(&at.node().var));
    accesses.check_pure_map(id).or_help(help)?;
    let mut others = accesses
        .inside(tile.clone())
        .filter(|access| access.buffer == *buffer && !is_in(access, id))
        .peekable();
    if others.peek().is_none() {
        return Ok(());
    }
    ensure!(
        !others.any(|access| access.is_write),
        Schedule,
        "something else in the loop writes `{}` too",
        buffer.name
    );
    accesses
        .check_written_before_read(buffer, tile)
        .or_help(help)
}

/// `loops` around `block`, running only where `condition` holds, with axes that start at zero there.
fn restrict(mut block: Block, condition: &Expr, loops: &[LoopSite], analyzer: &Analyzer) -> Stmt {
    let mut loops: Vec<Loop> = loops.iter().map(|outer| outer.node().clone()).collect();
    let mut values: Substitution = block
        .axes
        .iter()
        .map(|axis| (axis.var.clone(), axis.value.clone()))
        .collect();
    // The condition stays as a guard unless it is proved, so narrowing the loops only has to lose
    // nothing.
    let guards: Vec<Expr> = values
        .expr(condition)
        .conjuncts()
        .into_iter()
        .chain(block.predicate.take().iter().flat_map(Expr::conjuncts))
        .collect();
    let (domains, old_axes) = (block.axis_domains(), block.axes.clone());
    let (mut shifted_axes, mut shifted_loops) = (Substitution::new(), Substitution::new());
    for axis in &mut block.axes {
        let bounds = analyzer.bounds_under(&axis.var.expr(), &domains, &condition.conjuncts());
        let Some(inside) =
            analyzer.range_of(&analyzer.intersection(&bounds, &Interval::of(&axis.domain)))
        else {
            continue;
        };
        let is_its_loop =
            |outer: &Loop| axis.value.as_var() == Some(&outer.var) && outer.range == axis.domain;
        // The domains of the other axes are only hints, which must not narrow a loop.
        let alone = analyzer.bounds_under(
            &axis.var.expr(),
            &[(axis.var.clone(), axis.domain.clone())],
            &condition.conjuncts(),
        );
        let is_sure = alone == bounds
            && !old_axes
                .iter()
                .any(|other| inside.min.uses_var(&other.var) || inside.extent.uses_var(&other.var));
        if let Some(outer) = loops.iter_mut().find(|outer| is_sure && is_its_loop(outer)) {
            outer.range = Range::up_to(&inside.extent);
            shifted_loops.set_var(&outer.var, plus(&outer.var.expr(), &inside.min));
        }
        let var = axis.var.renamed(axis.var.name());
        shifted_axes.set_var(&axis.var, plus(&var.expr(), &inside.min));
        *axis = Axis::new(
            var,
            axis.kind,
            Range::up_to(inside.extent),
            &axis.value - inside.min,
        );
    }
    for outer in &mut loops {
        outer.range = shifted_loops.range(&outer.range);
    }
    let ranges: Vec<_> = loops.iter().map(|outer| outer.counter()).collect();
    let analyzer = analyzer.with_ranges(&ranges);
    let block = shifted_loops.stmt(&substitute_and_simplify(
        &block.into(),
        &mut shifted_axes,
        &Analyzer::new(),
    ));
    let block = block.as_block().map(|block| {
        block.with(|block| {
            block
                .axes
                .iter_mut()
                .for_each(|axis| axis.value = analyzer.simplify_index(&axis.value));
            let guards = guards
                .iter()
                .map(|guard| analyzer.simplify(&shifted_loops.expr(guard)));
            block.predicate = conjunction(guards.filter(|guard| !analyzer.can_prove(guard)));
        })
    });
    loops
        .iter()
        .rfold(Stmt::seq(block.map(Stmt::from)), |body, outer| {
            outer.with_body(body).into()
        })
}
