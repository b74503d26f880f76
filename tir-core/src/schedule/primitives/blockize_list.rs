//! `blockize` on a list of blocks.
//!
//! Nothing moves, so no dependence matters. A declaration may not be among the statements, since the
//! new block would end its scope.

use super::prelude::*;
use crate::updated;

/// Wraps the statements that hold `blocks` in a block with an axis for each loop around them.
pub(super) fn blockize_blocks(step: &mut Step, blocks: &[BlockSite]) -> Result<BlockId> {
    let scope = blocks[0].enclosing()?;
    let common = blocks
        .iter()
        .fold(Site::clone(&blocks[0]), |common, block| {
            common.common_ancestor(block)
        });
    let stmts = common.stmt.as_slice();
    let positions = blocks
        .iter()
        .map(|block| common.position_of(block).unwrap_or(0));
    let span = positions.clone().min().unwrap_or(0)..positions.max().unwrap_or(0) + 1;
    let body = Stmt::seq(stmts[span.clone()].iter().cloned());
    let is_listed = |site: &Site| blocks.iter().any(|block| block.is(site));
    let inside = stmts[span.clone()].iter().flat_map(|stmt| {
        common
            .child(stmt)
            .outermost(|stmt| stmt.as_block().is_some())
    });
    let is_whole =
        inside.clone().all(|site| is_listed(&site)) && !body.as_slice().iter().any(is_declaration);
    if !is_whole
        || !blocks
            .iter()
            .all(|block| block.scope().is_some_and(|other| other.is(&scope)))
    {
        return Err(refuse(
            "the blocks are not consecutive in one scope",
            "list every block between the first and the last",
        ));
    }
    let mut on_axes = Substitution::new();
    let axis_for = |(var, range): (Var, Range)| {
        // An empty loop reaches an `init` further in only through reduction axes.
        let kind = if reductions_over(&body, &var).is_empty() {
            AxisKind::Spatial
        } else {
            AxisKind::Reduce
        };
        let axis = Axis::new(var.renamed(format!("v{var}")), kind, range, var.expr());
        on_axes.set_var(&var, &axis.var);
        axis
    };
    let axes: Vec<Axis> = common.loop_ranges().into_iter().map(axis_for).collect();
    let names: String = blocks
        .iter()
        .map(|block| format!("{}_", block.node().name))
        .collect();
    let outer = with_inferred_regions(updated!(Block {
        axes,
        ..Block::new(format!("outer_{names}"), on_axes.stmt(&body))
    }));
    let id = outer.id;
    let (before, after) = (
        stmts[..span.start].iter().cloned(),
        stmts[span.end..].iter().cloned(),
    );
    step.replace(
        &common,
        Stmt::seq(before.chain([outer.into()]).chain(after)),
    );
    Ok(id)
}
