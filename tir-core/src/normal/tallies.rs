//! Keeps a tally in 32 bits where it cannot need more, so that it does not halve the lanes of its loop.
//!
//! ```text
//! let mut n: i64 = 0;                          let mut n: i32 = 0;
//! for i in 0..999 { n += (x[i] > 0) as i64; }  =>  for i in 0..999 { n += (x[i] > 0) as i32; }
//! y[0] = n;                                    y[0] = n as i64;
//! ```
//!
//! Sound when the scalar is only given constants and added to, and all of those together, each as often as
//! the loops around it can run, stay below 2³¹. Then no value that it takes wraps in either type.

use rustc_hash::FxHashMap;

use super::effects::{local_scalars, new_scalar, read};
use crate::analysis::facts::map_within;
use crate::analysis::{Combiner, Update};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Buffer, Scalar, Stmt, StmtKind};

pub(super) fn narrow_tallies(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let mut wide = local_scalars(stmt);
    wide.retain(|it| it.elem.is_int() && it.elem.bytes() == 8);
    if wide.is_empty() {
        return stmt.clone();
    }
    let mut survey = Survey {
        tallies: wide.into_iter().map(|it| (it, Tally::default())).collect(),
        trips: Vec::new(),
    };
    survey.stmt(stmt, facts);
    let fits = |tally: &Tally| tally.is_summed && tally.most < f64::from(i32::MAX);
    let narrow: FxHashMap<&Buffer, Buffer> = (survey.tallies.iter())
        .filter(|(_, tally)| fits(tally))
        .map(|(wide, _)| (wide, new_scalar(&wide.name, Scalar::I32)))
        .collect();
    if narrow.is_empty() {
        return stmt.clone();
    }
    let stmt = stmt.replace(&mut |stmt| match stmt.kind() {
        StmtKind::Alloc(wide) => Some(StmtKind::Alloc(narrow.get(wide)?.clone()).into()),
        StmtKind::Store(store) => {
            let tally = narrow.get(&store.buffer)?;
            let value = match Update::of(store) {
                Some(update) => read(tally) + update.term.cast(Scalar::I32),
                None => store.value.cast(Scalar::I32),
            };
            Some(tally.store([0; 0], value))
        }
        _ => None,
    });
    stmt.map_exprs(&mut |expr| {
        expr.replace(&mut |node| {
            Some(read(narrow.get(&node.as_load()?.buffer)?).cast(node.scalar()))
        })
    })
}

#[derive(Default)]
struct Tally {
    /// How many loops are around its declaration, once that has been met.
    depth: Option<usize>,
    /// A bound on its size.
    most: f64,
    is_summed: bool,
}

struct Survey {
    /// The scalars that have not been ruled out.
    tallies: FxHashMap<Buffer, Tally>,
    /// The most iterations of each loop around the statement in hand.
    trips: Vec<f64>,
}

impl Survey {
    fn stmt(&mut self, stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
        let depth = self.trips.len();
        match stmt.kind() {
            StmtKind::Alloc(buffer) => {
                self.tallies
                    .entry(buffer.clone())
                    .and_modify(|it| it.depth = Some(depth));
            }
            StmtKind::For(inner) => {
                let most = facts.const_bounds(&inner.range.extent).max;
                self.trips
                    .push(most.map_or(f64::INFINITY, |it| it.max(1) as f64));
            }
            StmtKind::While(..) => self.trips.push(f64::INFINITY),
            StmtKind::Store(store) if let Some(tally) = self.tallies.get_mut(&store.buffer) => {
                let update = Update::of(store).filter(|it| it.op == Combiner::Sum);
                let term = update.as_ref().map_or(&store.value, |it| &it.term);
                let bounds = facts.const_bounds(term);
                let size = (bounds.min.zip(bounds.max))
                    .map(|(a, b)| a.unsigned_abs().max(b.unsigned_abs()));
                let loops = &self.trips[tally.depth.unwrap_or(0)..];
                // One that steps evenly, or is set in a loop, is a position.
                let is_tally = tally.depth.is_some()
                    && loops.is_empty() == term.as_int().is_some()
                    && loops.is_empty() == update.is_none();
                let size = size
                    .filter(|_| is_tally)
                    .map_or(f64::INFINITY, |it| it as f64);
                tally.most += size.max(1.0) * loops.iter().product::<f64>();
                tally.is_summed |= update.is_some();
            }
            _ => {}
        }
        // So is one that the loops read as they go.
        let own = stmt.as_store().map(|it| &it.buffer);
        stmt.for_each_expr(|expr| {
            expr.visit(|node| {
                let read = node
                    .as_load()
                    .map(|it| &it.buffer)
                    .filter(|&it| Some(it) != own);
                if let Some(tally) = read.and_then(|it| self.tallies.get_mut(it))
                    && tally.depth != Some(depth)
                {
                    tally.most = f64::INFINITY;
                }
            })
        });
        let same = map_within(stmt, facts, &mut |child, facts| self.stmt(child, facts));
        self.trips.truncate(depth);
        same
    }
}
