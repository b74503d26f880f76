//! The normal form, so that how a kernel is spelt does not decide how it is scheduled.
//!
//! Each pass keeps every result bit for bit, keeps every failure, and adds none. One that finds nothing
//! to do gives back the very statement that it was given. Each does one small thing, and leaves the
//! tidying to the others, so they run in rounds until none has more to do.

mod arrays;
mod blocks;
mod bounds;
mod branches;
mod choices;
mod collapse;
mod conditions;
mod dead;
mod digits;
mod direction;
mod effects;
mod exact;
mod exits;
mod extrema;
mod helpers;
mod indices;
mod induction;
mod invariants;
mod last_values;
mod lengths;
mod lets;
mod offers;
mod ranges;
mod remainders;
mod reroll;
mod scalars;
mod scales;
mod selections;
mod sink;
mod stores;
mod tallies;
mod terms;
mod ties;
mod triangles;
mod unswitch;
mod whiles;
mod windows;

use self::whiles::Limits;
use crate::analysis::{infer_regions, without_unseen_zeros};
use crate::arith::Analyzer;
use crate::blocks::rooted;
use crate::ext::*;
use crate::ir::{LoopKind, Module, PrimFunc, Stmt, StmtKind};

/// A counter takes a round for each loop that it runs through, and few nests are deeper than this.
const ROUNDS: usize = 12;

/// `func` in normal form. It may call the functions of `module`.
pub(crate) fn normalize(func: &PrimFunc, module: &Module) -> PrimFunc {
    let inlined = helpers::inline_helpers(func, module);
    let whole = inlined.as_ref().unwrap_or(func);
    let old = whole.root().map_or(&whole.body, |root| &root.body);
    // Not `for_func` alone, which assumes the leading assertions and so would prove them away.
    let facts = &mut Analyzer::for_func(&func.with_body(Stmt::empty()));
    let is_plain = effects::is_plain(&whole.body);
    let new = outside_marked_nests(old, &mut |stmt| {
        let new = terms::write_out_terms(&blocks::dissolve_partial_blocks(stmt));
        let new = if is_plain { passes(new, facts) } else { new };
        if new.same(stmt) {
            new
        } else {
            with_new_hints(&new)
        }
    });
    let with_bounds = |func: PrimFunc| {
        let is_free = is_plain && !func.body.any(is_marked);
        let asserted = is_free.then(|| bounds::assert_first_bounds(&func));
        asserted.flatten().unwrap_or(func)
    };
    if inlined.is_none() && new.same(old) {
        return with_bounds(func.clone());
    }
    let body = match whole.root() {
        Some(root) => root.with(|root| root.body = new).into(),
        None => rooted(new),
    };
    let func = helpers::with_temporaries_in_root(func.with_body(body));
    with_bounds(without_unseen_zeros(&func))
}

/// The order of the passes.
fn passes(stmt: Stmt, facts: &mut Analyzer) -> Stmt {
    let stmt = unswitch::unswitch_nests(&stmt);
    let stmt = lengths::index_lengths(&stmt, facts);
    let stmt = remainders::floor_remainders(&stmt, facts);
    let stmt = in_rounds(stmt, facts);

    // These need to see a loop as it will stay.
    let old = stmt;
    let stmt = whiles::count_rounds(&old, facts, Limits::Any);
    let stmt = last_values::sink_last_values(&stmt, facts);
    let stmt = reroll::reroll_loops(&stmt, facts);
    let stmt = sink::sink_lets(&stmt, facts);
    let stmt = collapse::collapse_nests(&stmt, facts);
    let stmt = windows::guard_windows(&stmt, facts);
    let old = if stmt.same(&old) {
        stmt
    } else {
        in_rounds(stmt, facts)
    };

    let stmt = invariants::name_invariants(&old, facts);
    let stmt = direction::run_forwards(&stmt, facts);
    let stmt = extrema::recognize_extrema(&stmt, facts);
    let stmt = selections::recognize_selections(&stmt, facts);
    let stmt = ties::settle_ties_by_order(&stmt);
    let stmt = tallies::narrow_tallies(&stmt, facts);
    if stmt.same(&old) {
        stmt
    } else {
        tidied(&stmt, facts)
    }
}

fn in_rounds(mut old: Stmt, facts: &mut Analyzer) -> Stmt {
    for _ in 0..ROUNDS {
        let stmt = exits::remove_flags(&old);
        let stmt = scalars::name_values(&stmt);
        let stmt = tidied(&stmt, facts);
        let stmt = triangles::write_out_triangles(&stmt);
        let stmt = arrays::split_arrays(&stmt);
        let stmt = branches::merge_branches(&stmt, facts);
        let stmt = choices::recognize_updates(&stmt);
        let stmt = stores::merge_stores(&stmt);
        let stmt = whiles::count_rounds(&stmt, facts, Limits::Bounded);
        let stmt = induction::close_counters(&stmt);
        let stmt = ranges::narrow_ranges(&stmt, facts);
        let stmt = digits::split_flat_loops(&stmt, facts);
        if stmt.same(&old) {
            break;
        }
        old = stmt;
    }
    old
}

fn tidied(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let stmt = indices::make_indices_exact(stmt, facts);
    lets::inline_lets(&dead::remove_unused(&stmt), facts)
}

/// Applies `rewrite` to all of `body`, or else to each of its nests that nobody has scheduled.
fn outside_marked_nests(body: &Stmt, rewrite: &mut dyn FnMut(&Stmt) -> Stmt) -> Stmt {
    match body.kind() {
        _ if !body.any(is_marked) => rewrite(body),
        StmtKind::Seq(_) => body.map_children(|stmt| match effects::is_loop(stmt) {
            true if !stmt.any(is_marked) => rewrite(stmt),
            _ => stmt.clone(),
        }),
        _ => body.clone(),
    }
}

fn is_marked(stmt: &Stmt) -> bool {
    match stmt.kind() {
        StmtKind::For(inner) => inner.kind != LoopKind::Serial || !inner.attrs.is_empty(),
        StmtKind::Block(block) => !block.attrs.is_empty(),
        _ => false,
    }
}

/// The passes neither read nor keep up the regions that blocks declare.
fn with_new_hints(stmt: &Stmt) -> Stmt {
    let stmt = stmt.map_children(with_new_hints);
    match stmt.as_block() {
        Some(block) => block
            .with(|new| (new.reads, new.writes) = infer_regions(block))
            .into(),
        None => stmt,
    }
}
