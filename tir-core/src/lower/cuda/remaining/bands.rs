//! Gives a block a band of rows, so that the sums which each row takes over the same data become products.
//!
//! ```text
//! for i { for j { s = Σd q[[i, d]] * k[[j, d]];  for d { y[d] += f(s) * v[[j, d]]; } } }
//!   =>  for band { for tile { for (i, j) in them { s[[i, j]] = Σd … }  for (i, j, d) { y[[i, d]] += … } } }
//! ```
//!
//! A long loop goes a tile at a time, so what passes between its statements fits in shared memory. That reorders only
//! the terms of its totals.

use super::carried::Run;
use super::cells::Kind;
use super::fission::Statements;
use super::stream::LONG_ROW;
use super::sweep::*;
use crate::cost::Place;
use crate::ext::*;
use crate::ir::*;
use crate::lower::cuda::tree::*;

const TILE: i64 = 64;

/// `sweep`, with bands of so many `rows` in place of one of its loops, if some long loop of its body holds others.
pub(super) fn banded(sweep: &Sweep, rows: i64, place: &Place) -> Option<Sweep> {
    let nest = place.describe(&sweep.stmt());
    // The loop along which the innermost loops read the most that is the same.
    let shares = |at: &usize| nest.sharing(&sweep.loops[*at].0);
    let long = (0..sweep.loops.len()).filter(|&at| 2 * place.points(&sweep.loops[at..=at]) > rows);
    let at = long
        .max_by(|a, b| shares(a).total_cmp(&shares(b)))
        .filter(|at| shares(at) > 0.0)?;
    let (var, range) = &sweep.loops[at];
    let (band, row) = (
        counter("band", div_ceil(&range.extent, rows)),
        counter(var.name(), rows),
    );
    let mut loops = sweep.loops.clone();
    loops.remove(at);
    loops.push(band.clone());
    let position = &band.0 * rows + &row.0;
    let body = Statements::of(&Stmt::when(
        position.lt(&range.extent),
        sweep.body.substitute(var, &range.min + &position),
    ));

    let (inside, row) = (place.inside(&loops), [row]);
    let cuts = Vec::from_iter(body.long().into_iter().flat_map(|at| [at, at + 1]));
    let (temporaries, bodies) = body.cut(&cuts, &row, &inside)?;
    let (mut stmts, mut has_tiles) = (Vec::from_iter(temporaries.iter().map(alloc)), false);
    for body in bodies {
        let nest = independent(&row, body).duplicate();
        let tiles = in_tiles(&nest, &inside);
        has_tiles |= tiles.is_some();
        stmts.push(tiles.unwrap_or(nest));
    }
    has_tiles.then(|| Sweep {
        loops,
        body: Stmt::seq(stmts),
    })
}

/// `for i { for j { a; b } }` as `for tile { for (i, j) { a }  for (i, j) { b } }`, if `j` carries only totals.
fn in_tiles(nest: &Stmt, place: &Place) -> Option<Stmt> {
    let [rows, columns, ..] = &perfect(nest, place)[..] else {
        return None;
    };
    let in_row = place.inside(&[rows.counter()]);
    let is_long_enough = in_row.guesses.length(&columns.range.extent) > LONG_ROW / 2;
    (is_long_enough && is_long(&columns.body)).then_some(())?;
    let run = Run::of_outermost(&columns.clone().into(), &in_row)?;
    (run.unexplained.is_empty() && !run.has(Kind::Running)).then_some(())?;
    let carried = run.targets();

    let (range, guard) = boxed(columns, std::slice::from_ref(rows), place)?;
    let (tile, column) = (
        counter("tile", div_ceil(&range.extent, TILE)),
        counter(columns.var.name(), TILE),
    );
    let position = &range.min + &tile.0 * TILE + &column.0;
    let mut body = Statements::of(&columns.body);
    let is_inside = [columns.var.expr().lt(range.end())]
        .into_iter()
        .chain(guard);
    let mut in_column = in_row.inside(&[columns.counter()]);
    in_column.facts.assume_all(&body.guards);
    let is_valid = valid_columns(&columns.var, &columns.body, &in_column);
    body.guards
        .splice(..0, is_valid.into_iter().chain(is_inside));
    body.guards
        .iter_mut()
        .for_each(|it| *it = it.substitute(&columns.var, &position));
    let body = Statements {
        stmts: Stmt::seq(body.stmts)
            .substitute(&columns.var, &position)
            .as_slice()
            .to_vec(),
        guards: body.guards,
    };

    let kind = |stmt: &Stmt| (carried.iter().any(|it| stmt.uses_buffer(it)), is_long(stmt));
    let mut cuts = Vec::new();
    let (mut carries, mut has_loop) = (false, false);
    for (at, stmt) in body.stmts.iter().enumerate() {
        let (is_carried, is_long) = kind(stmt);
        // What follows a sum is its epilogue, up to the first use of a total.
        if is_carried != carries && (is_carried || is_long)
            || is_long && (has_loop || is_carried)
            || carries && has_loop
        {
            cuts.push(if is_long && !is_carried {
                body.start_of(at)
            } else {
                at
            });
            (carries, has_loop) = (is_carried, false);
        }
        has_loop |= is_long;
    }
    let (loops, inside) = (
        [rows.counter(), column],
        place.inside(std::slice::from_ref(&tile)),
    );
    let (temporaries, bodies) = body.cut(&cuts, &loops, &inside)?;
    let nests = bodies
        .into_iter()
        .map(|body| independent(&loops[..1], crate::ir::nest(&loops[1..], body)).duplicate());
    Some(crate::ir::nest(
        &[tile],
        Stmt::seq(temporaries.iter().map(alloc).chain(nests)),
    ))
}

/// That `var` is within each dimension that it indexes in `body`. It holds wherever the body runs anyway, but unlike the
/// loop's own end it is the same for every row, so it can guard what they share.
fn valid_columns(var: &Var, body: &Stmt, place: &Place) -> Vec<Expr> {
    let mut extents = Vec::new();
    body.visit_exprs(|node| {
        let dims = node
            .as_load()
            .into_iter()
            .flat_map(|it| it.indices.iter().zip(&it.buffer.shape));
        extents.extend(
            dims.filter(|(index, _)| index.as_var() == Some(var))
                .map(|it| it.1.clone()),
        );
    });
    extents.dedup();
    let bounds = extents.into_iter().map(|extent| var.expr().lt(extent));
    bounds.filter(|it| place.facts.can_prove(it)).collect()
}
