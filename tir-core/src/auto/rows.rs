//! Running a chain of nests a band of rows at a time, where the rows that pass between them are long.
//!
//! ```text
//! for i { for j in 0..N { s[[i, j]] = … } }          for band {
//! for i { for j in 0..=i { y[i] += s[[i, j]] } }  =>     for i in band { for j in 0..band.end { s[[i, j]] = … } }
//!                                                        for i in band { for j in 0..=i { y[i] += s[[i, j]] } } }
//! ```
//!
//! A temporary then takes a band of memory, and is computed only as far as that band reads it. Unlike the
//! stages of `fuse.rs`, these nests may be triangular or imperfect, work in place, and order their loops as
//! they like. The chain is only a guess, which `compute_at` and `merge` check.

use rustc_hash::FxHashMap;

use super::stage::{Stage, guesses_with_lengths};
use super::sweep::Axis;
use super::{Planner, unsuitable};
use crate::Result;
use crate::analysis::{Access, Accesses};
use crate::arith::Analyzer;
use crate::cost::{Guesses, Stream, product};
use crate::ext::*;
use crate::ir::{Buffer, Loop, Var};
use crate::schedule::LoopRef;

/// Bands are a multiple of this, which tiles of four or six rows divide.
const TILE_ROWS: i64 = 24;
/// Past this, a band gains little more from sharing a product's operand.
const MOST_ROWS: i64 = 96;
/// Packing an operand for a band takes about as long as so many of its rows.
const PACKING_ROWS: i64 = 4;

/// The stages under one loop of a sequence.
struct Nest<'a> {
    stages: Vec<&'a Stage>,
    /// The loops that are directly nested at its top.
    loops: Vec<Loop>,
    /// The position among `loops` of each batch axis and then of the row axis, if it is in the chain.
    keys: Option<Vec<usize>>,
}

/// The buffers that pass from nest to nest.
struct Chain {
    /// The dimension of each for each batch axis, and then for the rows.
    dims: FxHashMap<Buffer, Vec<usize>>,
    /// The one that the chain was found from.
    first: Buffer,
    guesses: Guesses,
}

impl Planner<'_> {
    /// Joins each chain under a loop over bands. Gives the stages as they are then.
    pub(super) fn band_long_rows(&mut self, mut stages: Vec<Stage>) -> Result<Vec<Stage>> {
        for at in (0..stages.len()).rev() {
            let reader = &stages[at];
            let banded = reader.reads.iter().find_map(|read| {
                let writes = |it: &&Stage| it.writes.iter().any(|it| it.buffer == read.buffer);
                let writer = stages[..at].iter().find(writes)?;
                let (row, dims) = self.long_rows(reader, read, writer)?;
                self.attempt(|this| this.band_chain(&stages, [writer, reader], read, row, dims))
            });
            if let Some(band) = banded {
                self.bands.push(band);
                let anew = stages.iter().map(|it| Stage::of(self.s, it.block));
                stages = anew.collect::<Result<_>>()?;
            }
        }
        Ok(stages)
    }

    /// The stages of `others` that share a band with `stage`, after it and the last first, if it is in one.
    pub(super) fn band_of(&self, stage: &Stage, others: &[Stage]) -> Option<Vec<Stage>> {
        let band = self.band_around(stage)?;
        let others = others.iter().rev().filter(|it| holds(&band, it));
        Some([stage].into_iter().chain(others).cloned().collect())
    }

    fn band_around(&self, stage: &Stage) -> Option<Loop> {
        let mut bands = self.bands.iter().filter_map(|&it| self.s.loop_of(it).ok());
        bands.find(|band| holds(band, stage))
    }

    /// The axis of `reader` to band, and the dimensions of `read` that it and the batch axes take.
    fn long_rows<'a>(
        &self,
        reader: &'a Stage,
        read: &Stream,
        writer: &Stage,
    ) -> Option<(&'a Axis, Vec<usize>)> {
        let dim = |axis: &Axis| (read.indices.iter()).position(|it| it.as_var() == Some(&axis.var));
        let is_leant_on =
            |row: &&Axis| (reader.axes.iter()).any(|it| read.uses(it) && it.leans_on(row));
        let is_large = |stage: &Stage| self.has_large_operand(stage);
        let shares_operand = |row: &&Axis| {
            let mut operands = reader.reads.iter().filter(|it| it.buffer != read.buffer);
            (is_large(reader) || is_large(writer)) && operands.any(|it| !it.uses(row))
        };
        let rows = || reader.spatial().filter(|axis| dim(axis).is_some());
        let longest = || rows().filter(shares_operand).max_by_key(|it| it.length);
        let row = rows().rfind(is_leant_on).or_else(longest)?;
        let batch = rows().filter(|axis| axis.var != row.var && !axis.leans_on(row));
        let dims: Vec<usize> = batch.chain([row]).filter_map(dim).collect();
        let suits = dims.len() < read.indices.len()
            && self.is_internal(writer)
            && self.band_around(reader).is_none();
        suits.then_some((row, dims))
    }

    /// Gives the loop over the bands.
    fn band_chain(
        &mut self,
        stages: &[Stage],
        ends: [&Stage; 2],
        read: &Stream,
        row: &Axis,
        dims: Vec<usize>,
    ) -> Result<LoopRef> {
        let (depth, mut nests) = self.sibling_nests(stages, ends)?;
        let mut chain = Chain {
            dims: FxHashMap::from_iter([(read.buffer.clone(), dims)]),
            first: read.buffer.clone(),
            guesses: guesses_with_lengths(self.s.func()?),
        };
        chain.grow(&mut nests, &Accesses::of(self.s.func()?));
        nests.retain(|nest| nest.keys.is_some());
        let rows = self.rows_in_band(&nests, &chain, ends, read, row)?;

        let (last, earlier) = nests.split_last().ok_or_else(unsuitable)?;
        let mut band = self.cut_into_bands(last, depth, rows)?;
        for nest in earlier.iter().rev() {
            let computed = |this: &mut Self| match nest.stages[..] {
                [only] if only.writes.iter().any(|it| chain.is_long(&it.buffer)) => {
                    this.s.compute_at_with(only.block, band, true, -1)
                }
                _ => Err(unsuitable()),
            };
            if self.attempt(computed).is_none() {
                let merged = self.attempt(|this| {
                    let own = this.cut_into_bands(nest, depth, rows)?;
                    this.s.merge([own, band])
                });
                band = merged.unwrap_or(band);
            }
        }
        let around = self.s.loop_of(band)?;
        let is_joined = ends.iter().all(|end| holds(&around, end));
        is_joined.then_some(band).ok_or_else(unsuitable)
    }

    /// The nests of the sequence in which the two `ends` part, and how many loops are around it.
    fn sibling_nests<'a>(
        &mut self,
        stages: &'a [Stage],
        ends: [&Stage; 2],
    ) -> Result<(usize, Vec<Nest<'a>>)> {
        let (first, second) = (self.loops_around(ends[0])?, self.loops_around(ends[1])?);
        let shared = |a: &[Loop]| {
            a.iter()
                .zip(&first)
                .take_while(|(a, b)| a.var == b.var)
                .count()
        };
        let (depth, mut nests) = (shared(&second), Vec::<Nest>::new());
        for stage in stages {
            let loops = self.loops_around(stage)?;
            let Some(top) = loops.get(depth).filter(|_| shared(&loops) >= depth) else {
                continue;
            };
            match nests.last_mut().filter(|it| it.loops[0].var == top.var) {
                Some(nest) => nest.stages.push(stage),
                None => nests.push(Nest {
                    stages: vec![stage],
                    loops: [top]
                        .into_iter()
                        .chain(top.body.nested_loops())
                        .cloned()
                        .collect(),
                    keys: None,
                }),
            }
        }
        Ok((depth, nests))
    }

    fn loops_around(&mut self, stage: &Stage) -> Result<Vec<Loop>> {
        let handles: Vec<LoopRef> = self.s.get_loops(stage.block)?;
        handles.iter().map(|&it| self.s.loop_of(it)).collect()
    }

    fn rows_in_band(
        &self,
        nests: &[Nest],
        chain: &Chain,
        [writer, reader]: [&Stage; 2],
        read: &Stream,
        row: &Axis,
    ) -> Result<i64> {
        let stages = || nests.iter().flat_map(|nest| &nest.stages);
        let along = || reader.axes.iter().filter(|axis| read.uses(axis));
        let own = along().filter(|axis| axis.reduces || axis.leans_on(row));
        let length = product(own.map(|axis| axis.length));
        let is_window = along().any(|axis| {
            let end = Analyzer::new().simplify_index(&axis.range.end());
            axis.range.min.uses_var(&row.var) && end.uses_var(&row.var)
        });
        // Each band packs the operands again, and half a band of each row lies beyond each diagonal.
        let balanced = (2 * PACKING_ROWS * length / (1 + i64::from(is_window))).isqrt();
        let rows = ((balanced + TILE_ROWS / 2) / TILE_ROWS * TILE_ROWS).clamp(TILE_ROWS, MOST_ROWS);

        let long = stages()
            .flat_map(|it| &it.writes)
            .filter(|it| chain.is_long(&it.buffer));
        let bytes: i64 = long.map(Stream::elem_bytes).sum();
        let reread: i64 = stages().map(|it| it.shared_operand_bytes()).sum();
        let is_box = |it: &Stage| !it.axes.iter().any(|axis| it.is_leaning(axis));
        let trims = is_box(writer) && !is_box(reader);
        // What stays in a band is neither written to memory nor read from it.
        let pays = trims
            || product([reader.footprint(read), bytes]) > self.machine.l2_bytes as i64 / 2
                && reread <= product([2 * rows, length, bytes]);
        if !self.choices.flag(&reader.name, "bands of rows", pays) {
            return Err(unsuitable());
        }
        // Threads share the bands, and no loop inside one.
        let is_batch = |axis: &&Axis| !axis.reduces && axis.var != row.var && !axis.leans_on(row);
        let batch = product(along().filter(is_batch).map(|axis| axis.length));
        let shared = batch.saturating_mul(row.length) / self.planned_threads;
        let rows = rows
            .min((shared / TILE_ROWS).max(1) * TILE_ROWS)
            .min(row.length);
        if batch == 1 && rows == row.length {
            return Err(unsuitable());
        }
        Ok(self.choices.scale(&reader.name, "band", rows, row.length))
    }

    /// Puts the batch loops of `nest` outermost, and then one over bands, which it gives.
    fn cut_into_bands(&mut self, nest: &Nest, depth: usize, rows: i64) -> Result<LoopRef> {
        let keys = nest.keys.as_ref().ok_or_else(unsuitable)?;
        let loops: Vec<LoopRef> = self.s.get_loops(nest.stages[0].block)?;
        let passed = (0..keys.iter().max().copied().unwrap_or(0)).filter(|at| !keys.contains(at));
        let order = Vec::from_iter(keys.iter().copied().chain(passed));
        if !order.is_sorted() {
            self.s
                .reorder(Vec::from_iter(order.iter().map(|at| loops[depth + at])))?;
        }
        let row = loops[depth + keys[keys.len() - 1]];
        let [bands, _] = self.s.split(row, [None, Some(rows)])?;
        Ok(bands)
    }
}

fn holds(outer: &Loop, stage: &Stage) -> bool {
    (outer.body).any(|stmt| stmt.as_block().is_some_and(|block| block.id == stage.id))
}

impl Chain {
    /// Whether `buffer` is in the chain, with rows about as long as those of the first.
    fn is_long(&self, buffer: &Buffer) -> bool {
        let row = |buffer: &Buffer| {
            let keys = self.dims.get(buffer)?;
            let others = (0..buffer.rank()).filter(|dim| !keys.contains(dim));
            Some(product(
                others.map(|dim| self.guesses.length(&buffer.shape[dim])),
            ))
        };
        row(buffer).map(|length| 2 * length) > row(&self.first)
    }

    /// Gives keys to each nest that goes through the rows of one of its buffers, and adds those that it shares.
    fn grow(&mut self, nests: &mut [Nest], accesses: &Accesses) {
        let writes = nests
            .iter()
            .flat_map(|it| &it.stages)
            .flat_map(|it| &it.writes);
        let written = Vec::from_iter(writes.map(|it| it.buffer.clone()));
        loop {
            let mut waiting = nests.iter_mut().filter(|nest| nest.keys.is_none());
            let Some((keys, nest)) = waiting.find_map(|it| Some((self.keys_of(it, accesses)?, it)))
            else {
                return;
            };
            let inside = accesses.inside(&nest.loops[0].var);
            for access in inside.filter(|it| written.contains(&it.buffer)) {
                let dim = |&key: &usize| dim_of(access, &nest.loops[key].var);
                if let Some(own) = keys.iter().map(dim).collect() {
                    self.dims.entry(access.buffer.clone()).or_insert(own);
                }
            }
            nest.keys = Some(keys);
        }
    }

    /// The loops of `nest` that index the chain's buffers, if they are the same in every access.
    fn keys_of(&self, nest: &Nest, accesses: &Accesses) -> Option<Vec<usize>> {
        let inside = accesses.inside(&nest.loops[0].var);
        // Each band reads a product's operand again, which only long rows make up for.
        let is_product = nest.stages.iter().any(|it| it.shared_operand_bytes() > 0);
        if is_product && !inside.clone().any(|it| self.is_long(&it.buffer)) {
            return None;
        }
        let mut each = inside.filter_map(|access| {
            let key = |&dim: &usize| {
                let var = access.region[dim].min.as_var()?;
                nest.loops.iter().position(|it| it.var == *var)
            };
            Some(self.dims.get(&access.buffer)?.iter().map(key).collect())
        });
        let first: Option<Vec<usize>> = each.next()?;
        each.all(|other| other == first).then_some(first)?
    }
}

fn dim_of(access: &Access, var: &Var) -> Option<usize> {
    (access.region.iter()).position(|range| range.min.as_var() == Some(var))
}
