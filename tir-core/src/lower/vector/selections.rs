//! Vectorised `argmax` and `argmin`: each lane keeps its own best, and the lanes compete at the end.
//!
//! ```text
//! for o { for l in vector { offer(best, at, x[o, l]) } }
//!   =>  b[..] = best; a[..] = at;  for o { for l in vector { offer(b[l], a[l], x[o, l]) } }
//!       for l { offer(best, at, b[l]) }
//! ```
//!
//! Sound when ties go by index and a NaN never wins, since the order of the candidates then does not
//! matter.

use rustc_hash::FxHashSet;

use crate::analysis::facts::map_within;
use crate::analysis::{Selection, Tie};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Buffer, Expr, Loop, LoopKind, Range, Scalar, Scope, Stmt, StmtKind, Store, Var};
use crate::lower::context::{self, is_within};

/// Whether all that a vectorised loop does is to select into one pair, in a way that any order keeps.
pub(crate) fn is_selection(marked: &Loop) -> bool {
    ByLanes::of(&marked.clone().into()).is_some()
}

/// A selection, rewritten so that each lane has its own pair.
struct ByLanes {
    selection: Selection,
    /// The stores of the best value and of its index, as they were.
    targets: [Store; 2],
    nest: Stmt,
}

impl ByLanes {
    fn of(nest: &Stmt) -> Option<Self> {
        let (vector, body) = vector_and_body(nest)?;
        let mut stores = Vec::new();
        body.visit(|stmt| stores.extend(stmt.as_store()));
        let mut targets = <[&Store; 2]>::try_from(stores).ok()?.map(Store::clone);
        let varying = nest.defined_vars();
        let mut indices = targets.iter().flat_map(|target| &target.indices);
        if !indices.all(|index| index.is_index() && !index.uses_any(&varying)) {
            return None;
        }
        let partials = targets.each_ref().map(|target| {
            let name = format!("{}_partial", target.buffer.name);
            Buffer::new(name, target.buffer.elem, [&vector.range.extent])
                .with(|info| info.scope = Scope::Local)
        });
        let partial_of = |buffer: &Buffer, indices: &[Expr]| {
            let is_it = |target: &Store| target.buffer == *buffer && target.indices == indices;
            Some(&partials[targets.iter().position(is_it)?])
        };
        let own_loads = body.map_exprs(&mut |expr| {
            expr.replace(&mut |node| {
                let load = node.as_load()?;
                Some(partial_of(&load.buffer, &load.indices)?.load([&vector.var]))
            })
        });
        let own = own_loads.replace(&mut |stmt| {
            let store = stmt.as_store()?;
            Some(
                partial_of(&store.buffer, &store.indices)?
                    .store([&vector.var], store.value.clone()),
            )
        });
        // Each lane makes its own checks of its candidate.
        let is_check = |stmt: &Stmt| {
            matches!(stmt.kind(), StmtKind::Assert(_))
                && !partials.iter().any(|it| stmt.uses_buffer(it))
        };
        let selection = Selection::of(&own.replace(&mut |it| is_check(it).then(Stmt::empty)))?;
        if !selection.tie.is_by_index()
            || !selection.skips_nan
            || targets.iter().any(|target| own.uses_buffer(&target.buffer))
        {
            return None;
        }
        if selection.best.buffer != partials[0] {
            targets.reverse();
        }
        let nest = nest.replace(&mut |stmt| stmt.same(body).then(|| own.clone()));
        Some(Self {
            selection,
            targets,
            nest,
        })
    }
}

pub(super) fn split_selections(
    stmt: &Stmt,
    contended: &FxHashSet<&Buffer>,
    facts: &mut Analyzer,
) -> Stmt {
    select_by_lanes(stmt, contended, facts).unwrap_or_else(|| {
        map_within(stmt, facts, &mut |child, facts| {
            split_selections(child, contended, facts)
        })
    })
}

/// `nest` with a pair for each lane, if all that it does is to select over a vectorised loop.
fn select_by_lanes(nest: &Stmt, contended: &FxHashSet<&Buffer>, facts: &Analyzer) -> Option<Stmt> {
    let ByLanes {
        selection,
        targets,
        nest,
    } = ByLanes::of(nest)?;
    // The pair is now read and written whatever the guards say, so it must be in bounds and not
    // contended.
    let mut dims = targets
        .iter()
        .flat_map(|target| target.indices.iter().zip(&target.buffer.shape));
    if targets
        .iter()
        .any(|target| contended.contains(&target.buffer))
        || !dims.all(|(index, extent)| {
            context::is_total(index, facts) && is_within(index, extent, facts)
        })
    {
        return None;
    }
    let partials = [&selection.best.buffer, &selection.at.buffer];
    let lanes = partials[0].shape[0].as_int()?;

    // Selecting a candidate twice changes nothing, so every lane starts from the pair so far.
    let current = targets
        .each_ref()
        .map(|target| target.buffer.load(&target.indices));
    let each_lane = |kind, body: &dyn Fn(&Var) -> Stmt| -> Stmt {
        let lane = Var::index("lane");
        Loop::new(lane.clone(), Range::up_to(lanes), body(&lane))
            .with_kind(kind)
            .into()
    };
    let start = each_lane(LoopKind::Vectorized, &|lane| {
        Stmt::seq([0, 1].map(|at| partials[at].store([lane], current[at].clone())))
    });
    let finish = each_lane(LoopKind::Serial, &|lane| {
        let candidate = [0, 1].map(|at| partials[at].load([lane]));
        let wins = Var::data("wins", Scalar::Bool);
        let stores = [0, 1].map(|at| {
            let value = Expr::select(wins.expr(), candidate[at].clone(), current[at].clone());
            targets[at].buffer.store(&targets[at].indices, value)
        });
        Stmt::seq(
            [Stmt::bind(wins, beats(&selection, &candidate, &current))]
                .into_iter()
                .chain(stores),
        )
    });
    let allocs = partials
        .iter()
        .map(|&partial| StmtKind::Alloc(partial.clone()).into());
    Some(Stmt::seq(allocs.chain([start, nest, finish])))
}

/// The vectorised loop of a perfect nest, and what is under it and its guards.
fn vector_and_body(nest: &Stmt) -> Option<(&Loop, &Stmt)> {
    let (mut vector, mut body) = (None, nest);
    nest.as_loop()?;
    loop {
        body = match body.kind() {
            StmtKind::For(inner) if vector.is_none() && inner.kind != LoopKind::Parallel => {
                vector = Some(inner).filter(|inner| inner.kind == LoopKind::Vectorized);
                &inner.body
            }
            StmtKind::If(guard, then, None) if !guard.reads_memory() => then,
            _ => return Some((vector?, body)),
        };
    }
}

fn beats(selection: &Selection, [value, index]: &[Expr; 2], [best, at]: &[Expr; 2]) -> Expr {
    let is_better = if selection.is_max {
        value.gt(best)
    } else {
        value.lt(best)
    };
    let wins_tie = if selection.tie == Tie::Smaller {
        index.lt(at)
    } else {
        index.gt(at)
    };
    is_better | (value.equals(best) & wins_tie)
}
