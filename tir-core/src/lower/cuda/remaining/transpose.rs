//! Takes an input that is read across its rows through shared memory, a square tile at a time.
//!
//! ```text
//! for (j, i) { y[[j, i]] = x[[i, j]]; }
//!   =>  for each tile { for (i, j) in it { t[[i, j]] = x[[i, j]]; }  for (j, i) in it { y[[j, i]] = t[[i, j]]; } }
//! ```

use super::sweep::*;
use crate::cost::Place;
use crate::ext::*;
use crate::ir::*;
use crate::lower::context::is_within;
use crate::lower::cuda::tree::*;

/// A sweep over tiles of this `side`, if `sweep` has such an input.
pub(super) fn through_tiles(sweep: &Sweep, side: i64, place: &Place) -> Option<Sweep> {
    let (column, others) = sweep
        .loops
        .split_last()
        .filter(|_| !sweep.body.any(is_loop))?;
    let (inside, changing) = (place.inside(&sweep.loops), written(&sweep.body));
    let mut found = None;
    sweep.body.visit_exprs(|node| {
        let Some(load) = node.as_load().filter(|it| !changing.contains(&it.buffer)) else {
            return;
        };
        let is_valid = |(index, extent): (&Expr, _)| {
            index.is_index() && is_within(index, extent, &inside.facts)
        };
        if let Some(last) = load
            .indices
            .last()
            .filter(|it| node.uses_var(&column.0) && !it.uses_var(&column.0))
            && let Some(row) = others.iter().position(|it| last.uses_var(&it.0))
            && !node.uses_any(&sweep.body.defined_vars())
            && load.indices.iter().zip(&load.buffer.shape).all(is_valid)
        {
            found.get_or_insert((node.clone(), row));
        }
    });
    let (load, row) = found?;
    let mut loops = others.to_vec();
    let axes = [loops.remove(row), column.clone()];
    axes.iter()
        .all(|it| 2 * place.points(std::slice::from_ref(it)) >= side)
        .then_some(())?;

    let own = axes.each_ref().map(|(var, _)| counter(var.name(), side));
    let (mut values, mut guards) = (Substitution::new(), Vec::new());
    for ((var, range), (within, _)) in axes.iter().zip(&own) {
        loops.push(counter("tile", div_ceil(&range.extent, side)));
        let position = &loops[loops.len() - 1].0 * side + within;
        guards.push(position.lt(&range.extent));
        values.set_var(var, &range.min + position);
    }
    // One more in each row spreads a column over the banks.
    let tile = Buffer::scratch("tile", load.scalar(), [side, side + 1]);
    let element = tile.load([&own[1].0, &own[0].0]);
    let mut from_tile =
        |expr: &Expr| expr.replace(&mut |node| (*node == load).then(|| element.clone()));
    let bodies = [
        assign(&element, load.clone()),
        sweep.body.map_exprs(&mut from_tile),
    ];
    let nests = bodies
        .map(|body| independent(&own, guarded(guards.clone(), values.stmt(&body))).duplicate());
    Some(Sweep {
        loops,
        body: Stmt::seq([alloc(&tile)].into_iter().chain(nests)),
    })
}
