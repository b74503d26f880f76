//! Joins neighbouring nests along the loops in which each iteration needs only the same one of the other.
//!
//! ```text
//! alloc s[m];  for i { s[i] = f(i); }  for i { for j { y[[i, j]] = g(s[i]); } }
//!   =>  for i { alloc s; s = f(i); for j { y[[i, j]] = g(s); } }
//! ```
//!
//! It joins whatever it may. The cost model decides afterwards what to take apart again.

use super::sweep::*;
use crate::cost::Place;
use crate::ext::*;
use crate::ir::*;
use crate::lower::cuda::tree::*;

/// Each statement that a nest gains makes more ways to take it apart.
const MOST_JOINED: usize = 12;

/// How far two nests must go together.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    Any,
    /// All of their independent loops.
    Whole,
}

/// The sequence `body`, with its nests joined, and its temporaries as far in as they can go.
pub(super) fn fuse(body: &Stmt, depth: Depth, place: &Place) -> Stmt {
    let (mut place, mut stmts) = (place.clone(), Vec::new());
    // The last nest, with its position and how many it is made of.
    let mut open: Option<(Sweep, usize, usize)> = None;
    for stmt in body.as_slice() {
        if let Some((_, at, _)) = open.as_mut().filter(|_| is_declaration(stmt)) {
            stmts.insert(*at, stmt.clone());
            *at += 1;
        } else {
            let sweep = Some(stmt).filter(|it| {
                it.as_loop().is_some() && !any_loop(it, |_| true) && !holds_return(it)
            });
            let sweep = sweep.filter(|_| body.as_slice().len() > 1);
            let sweep = sweep.map(|it| Sweep::independent(it, &place));
            let earlier = open.take().filter(|it| it.2 < MOST_JOINED);
            let both = earlier
                .zip(sweep.as_ref())
                .and_then(|((first, at, count), second)| {
                    Some((joined(&first, second, depth, &place)?, at, count + 1))
                });
            match &both {
                Some((joined, at, _)) => stmts[*at] = joined.stmt(),
                None => stmts.push(stmt.clone()),
            }
            open = both.or(sweep.map(|it| (it, stmts.len() - 1, 1)));
        }
        place.pass(stmt);
    }
    contract(&Stmt::seq(stmts))
}

fn joined(first: &Sweep, second: &Sweep, depth: Depth, place: &Place) -> Option<Sweep> {
    let (a, b) = (&first.body, &second.body);
    // All of the first's checks may be what makes it end.
    (!has_checks(a) || !has_while(b)).then_some(())?;
    let uses = |stmt| &read(stmt) | &written(stmt);
    let common = &uses(a) & &uses(b);
    let passed = &common & &(&written(a) | &written(b));
    // Nests that pass nothing are joined so that they read their inputs once.
    let decisive = match passed.is_empty() {
        true => &common
            .into_iter()
            .filter(|it| it.rank() > 0)
            .max_by_key(|it| it.rank())
            .into_iter()
            .collect(),
        false => &passed,
    };
    let go_together = |ours: &Counter, theirs: &Counter| {
        let is_along = |stmt, buffer, dim: usize, var: &Var| {
            (elements_of(stmt, buffer).iter()).all(|indices| indices[dim].as_var() == Some(var))
        };
        place.facts.can_prove_equal(&ours.1.min, &theirs.1.min)
            && place
                .facts
                .can_prove_equal(&ours.1.extent, &theirs.1.extent)
            && decisive.iter().all(|it| {
                (0..it.rank())
                    .any(|dim| is_along(a, it, dim, &ours.0) && is_along(b, it, dim, &theirs.0))
            })
    };
    let (mut ours, mut theirs, mut shared) = (first.loops.clone(), Vec::new(), Vec::new());
    let mut renamed = Substitution::new();
    for own in &second.loops {
        match ours.iter().position(|it| go_together(it, own)) {
            Some(at) => {
                renamed.set_var(&ours.remove(at).0, &own.0);
                shared.push(own.clone());
            }
            None => theirs.push(own.clone()),
        }
    }
    let is_whole = ours.is_empty() && theirs.is_empty();
    let is_allowed = is_whole || depth == Depth::Any && !passed.is_empty();
    (is_allowed && !shared.is_empty() && !decisive.is_empty()).then(|| {
        let both = [
            renamed.stmt(&independent(&ours, a.clone())),
            independent(&theirs, b.clone()),
        ];
        let body = Stmt::seq(both);
        Sweep {
            body: fuse(&body, Depth::Whole, &place.inside(&shared)),
            loops: shared,
        }
    })
}

/// Moves each temporary of a sequence into the one nest that uses it, without the dimensions that its loops pick.
fn contract(body: &Stmt) -> Stmt {
    let mut stmts = body.as_slice().to_vec();
    for at in (0..stmts.len()).rev() {
        let StmtKind::Alloc(buffer) = stmts[at].kind().clone() else {
            continue;
        };
        let users =
            Vec::from_iter((at + 1..stmts.len()).filter(|&it| stmts[it].uses_buffer(&buffer)));
        if let [only] = users[..]
            && let Some(nest) = with_own_slices(&stmts[only], &buffer)
        {
            stmts[only] = nest;
            stmts.remove(at);
        }
    }
    Stmt::seq(stmts)
}

fn with_own_slices(stmt: &Stmt, buffer: &Buffer) -> Option<Stmt> {
    let outer = stmt.as_loop().filter(|_| !any_loop(stmt, |_| true))?;
    let all = elements_of(stmt, buffer);
    let is_picked = |dim: &usize| all.iter().all(|it| it[*dim].as_var() == Some(&outer.var));
    let dim = (0..buffer.rank()).find(is_picked)?;
    let without = |mut indices: Vec<Expr>| {
        indices.remove(dim);
        indices
    };
    let slice = Buffer::scratch(&buffer.name, buffer.elem, without(buffer.shape.clone()));
    let mut stmts = reindex(&outer.body, buffer, &slice, &without)
        .as_slice()
        .to_vec();
    stmts.insert(
        stmts.iter().position(|it| it.uses_buffer(&slice))?,
        alloc(&slice),
    );
    Some(outer.with_body(contract(&Stmt::seq(stmts))).into())
}

/// `stmt`, whose temporaries have lost each dimension of length one, as they would have to a loop over it.
pub(super) fn without_unit_dimensions(stmt: &Stmt) -> Stmt {
    if stmt.as_loop().and_then(bound_axis).is_some() {
        return stmt.clone();
    }
    let StmtKind::Seq(stmts) = stmt.kind() else {
        return stmt.map_children(without_unit_dimensions);
    };
    let mut stmts = Vec::from_iter(stmts.iter().map(without_unit_dimensions));
    for at in 0..stmts.len() {
        let StmtKind::Alloc(old) = stmts[at].kind().clone() else {
            continue;
        };
        let kept = |all: Vec<Expr>| {
            let pairs = all.into_iter().zip(&old.shape);
            Vec::from_iter(pairs.filter(|it| it.1.as_int() != Some(1)).map(|it| it.0))
        };
        let new = Buffer::scratch(&old.name, old.elem, kept(old.shape.clone()));
        let is_users = |it: &Stmt| it.uses_buffer(&old) && any_loop(it, |_| true);
        if new.rank() < old.rank() && !stmts[at..].iter().any(is_users) {
            stmts[at] = alloc(&new);
            for later in &mut stmts[at + 1..] {
                *later = reindex(later, &old, &new, &kept);
            }
        }
    }
    Stmt::seq(stmts)
}
