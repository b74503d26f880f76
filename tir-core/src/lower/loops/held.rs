//! Has each iteration of a vectorised loop work on a copy of the pixel that it updates under conditions.
//!
//! ```text
//! p[[x, 0]] += a; if c { p[[x, 1]] = b; }   =>   own = p[[x, ..]]; own[0] += a; if c { own[1] = b; }; p[[x, ..]] = own;
//! ```
//!
//! A masked store to one channel would stall the next load of any of them. The copy is sound if the
//! iteration reaches that buffer nowhere else, the whole pixel is in bounds, and no other uses it meanwhile,
//! which the caller proves.

use super::gaps::{Pixel, is_inside, is_on_data, pixel};
use crate::analysis::facts::map_within;
use crate::analysis::float_term;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Buffer, Expr, Loop, Redirect, Rewriter, Scope, Stmt, StmtKind, Store};

/// The pixels that `inner` only updates, in part under conditions on data.
pub(super) fn updated_pixels(inner: &Loop) -> Vec<Pixel> {
    let mut buffers = Vec::new();
    inner.body.visit(|stmt| {
        if matches!(stmt.kind(), StmtKind::If(condition, ..) if is_on_data(condition)) {
            stmt.visit(|it| buffers.extend(it.as_store().map(|store| &store.buffer)));
        }
    });
    buffers.retain(|it| it.rank() > 0);
    buffers.sort();
    buffers.dedup();
    let pixels = buffers.into_iter().filter_map(|it| only_pixel(it, inner));
    pixels.collect()
}

fn only_pixel(buffer: &Buffer, inner: &Loop) -> Option<Pixel> {
    let (mut stores, mut loads, mut loops) = (Vec::<&Store>::new(), Vec::new(), Vec::new());
    inner.body.visit(|stmt| {
        stores.extend(stmt.as_store().filter(|it| it.buffer == *buffer));
        loops.extend(stmt.as_loop());
    });
    let of = |indices: &[Expr]| {
        let moves = |it: &&&Loop| indices.iter().any(|index| index.uses_var(&it.var));
        pixel(buffer, indices, inner, loops.iter().find(moves).copied())
    };
    let first = of(&stores.first()?.indices)?;
    inner.body.visit_exprs(|node| {
        loads.extend(node.as_load().filter(|it| it.buffer == *buffer).cloned())
    });
    // A copy would hide a running sum from the pass that takes it in blocks.
    let is_sum = loads.len() == stores.len() && stores.iter().all(|it| float_term(it).is_some());
    let mut all = (stores.iter().map(|it| &it.indices)).chain(loads.iter().map(|it| &it.indices));
    let suits = !loads.is_empty()
        && !is_sum
        && !inner
            .body
            .any_expr(|expr| expr.has_call() || expr.lanes() > 1)
        && !inner.body.allocated_buffers().contains(buffer)
        && all.all(|it| {
            of(it).is_some_and(|it| (&it.first, it.channels) == (&first.first, first.channels))
        });
    suits.then_some(first)
}

/// `body`, within the guards of its position, on a copy of `pixel`.
pub(super) fn hold(body: &Stmt, pixel: &Pixel, facts: &mut Analyzer) -> Stmt {
    if matches!(body.kind(), StmtKind::If(guard, _, None) if !is_on_data(guard)) {
        return map_within(body, facts, &mut |it, facts| hold(it, pixel, facts));
    }
    let channels = Vec::from_iter((0..pixel.channels).map(|it| (it, pixel.channel(it, facts))));
    if !(channels.iter()).all(|(_, at)| is_inside(&pixel.buffer, at, facts)) {
        return body.clone();
    }
    let own = Buffer::scratch(&pixel.buffer.name, pixel.buffer.elem, [pixel.channels])
        .with(|info| info.scope = Scope::Local);
    let before = (channels.iter()).map(|(nth, at)| own.store([*nth], pixel.buffer.load(at)));
    let after = (channels.iter()).map(|(nth, at)| pixel.buffer.store(at, own.load([*nth])));
    let body = Copy { pixel, own: &own }.rewriter().stmt(body);
    let start = [StmtKind::Alloc(own.clone()).into()].into_iter();
    Stmt::seq(start.chain(before).chain([body]).chain(after))
}

struct Copy<'a> {
    pixel: &'a Pixel,
    own: &'a Buffer,
}

impl Redirect for Copy<'_> {
    fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        let last = indices.last().filter(|_| *buffer == self.pixel.buffer)?;
        let channel = Analyzer::new().simplify_index(&(last - self.pixel.first.last()?));
        Some((self.own.clone(), vec![channel]))
    }
}
