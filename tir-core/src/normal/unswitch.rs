//! Tests a flag once, before the nest that it steers.
//!
//! ```text
//! for i { a;  if flag { b } else { c } }   =>   if flag { for i { a; b } } else { for i { a; c } }
//! ```
//!
//! Each copy is then scheduled for what it does. Sound when no loop changes the condition, and it cannot
//! fail. Only a branch in a nest's deepest loop is worth the time that a second copy takes to compile.

use super::effects::{Changes, cannot_fail, is_loop};
use crate::ext::*;
use crate::ir::{Expr, Stmt, StmtKind};

/// The most nodes in all the copies of one nest.
const UNSWITCHED_NODES: usize = 512;
/// The most conditions that are taken out of one nest.
const CONDITIONS: usize = 2;

pub(super) fn unswitch_nests(stmt: &Stmt) -> Stmt {
    stmt.replace(&mut |stmt| {
        let is_nest = is_loop(stmt) || stmt.as_block().is_some();
        is_nest.then(|| unswitched(stmt, CONDITIONS, UNSWITCHED_NODES))
    })
}

fn unswitched(nest: &Stmt, conditions: usize, nodes: usize) -> Stmt {
    let mut branches = Vec::new();
    let deepest = find_branches(nest, 0, &mut branches);
    branches.retain(|(depth, _)| *depth == deepest);
    if conditions == 0 || branches.is_empty() || nest.holds_block() || 2 * nest.nodes() > nodes {
        return nest.clone();
    }
    let changes = Changes::of(nest);
    let mut tests = branches.into_iter().map(|(_, test)| test);
    let Some(test) =
        tests.find(|it| it.as_bool().is_none() && changes.spare(it) && cannot_fail(it))
    else {
        return nest.clone();
    };
    let copy = |holds| {
        unswitched(
            &given(nest, test, holds).duplicate(),
            conditions - 1,
            nodes / 2,
        )
    };
    StmtKind::If(test.clone(), copy(true), Some(copy(false))).into()
}

/// Lists the conditions in `stmt` with the number of loops around each, and gives the greatest such number.
fn find_branches<'a>(stmt: &'a Stmt, depth: usize, found: &mut Vec<(usize, &'a Expr)>) -> usize {
    if let StmtKind::If(test, ..) = stmt.kind() {
        found.push((depth, test));
    }
    let inner = depth + usize::from(is_loop(stmt));
    let mut deepest = inner;
    stmt.for_each_child(|child| deepest = deepest.max(find_branches(child, inner, found)));
    deepest
}

/// `stmt`, where `test` is known to be as `holds` says.
fn given(stmt: &Stmt, test: &Expr, holds: bool) -> Stmt {
    match stmt.kind() {
        StmtKind::If(condition, then, otherwise) if condition == test => {
            let taken = if holds {
                Some(then)
            } else {
                otherwise.as_ref()
            };
            taken.map_or_else(Stmt::empty, |arm| {
                crate::stack::with_stack(|| given(arm, test, holds))
            })
        }
        _ => stmt.map_children(|child| given(child, test, holds)),
    }
}
