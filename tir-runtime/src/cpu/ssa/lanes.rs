//! Builds a vector out of the lanes of others, with few shuffles.

use tir_core::ext::*;
use tir_core::ir::Scalar;

use super::{Builder, Op, Value, bytes};

/// Bytes within which machines shuffle cheaply, and insert single lanes.
const BLOCK: usize = 16;

/// A lane of a vector, or lane 0 of a scalar.
pub(in crate::cpu) type Lane = (Value, u16);

impl Builder<'_> {
    pub fn shuffle(&self, a: Value, b: Value, lanes: impl IntoIterator<Item = u16>) -> Value {
        let lanes: std::rc::Rc<[u16]> = lanes.into_iter().collect();
        let ty = self.ty(a).scalar.x(lanes.len() as u16);
        self.emit(Op::Shuffle(lanes), ty, &[a, b])
    }

    /// `count` lanes of `vector`, from `start`.
    pub fn slice(&self, vector: Value, start: u16, count: u16) -> Value {
        self.assemble(
            &(start..start + count)
                .map(|lane| (vector, lane))
                .collect::<Vec<_>>(),
        )
    }

    /// A vector of these scalars.
    pub fn pack(&self, scalars: impl IntoIterator<Item = Value>) -> Value {
        self.assemble(
            &scalars
                .into_iter()
                .map(|scalar| (scalar, 0))
                .collect::<Vec<_>>(),
        )
    }

    /// A vector of these lanes, whose count is a power of two. One lane gives a scalar.
    pub fn assemble(&self, lanes: &[Lane]) -> Value {
        let (first, count) = (lanes[0].0, lanes.len() as u16);
        let (ty, sources) = (self.ty(first), sources(lanes));
        if count == 1 {
            return self.extract(first, lanes[0].1);
        }
        if sources.len() == 1
            && (!ty.is_vector() || lanes.iter().map(|lane| lane.1).eq(0..ty.lanes))
        {
            return self.splat(first, count);
        }
        if ty.scalar == Scalar::Bool {
            let as_bytes = |&(source, lane): &Lane| (self.convert(source, Scalar::U8), lane);
            return self.convert(
                self.assemble(&lanes.iter().map(as_bytes).collect::<Vec<_>>()),
                Scalar::Bool,
            );
        }
        let is_uniform = sources.iter().all(|&source| self.ty(source) == ty);
        if is_uniform && ty.is_vector() && sources.len() <= 2 {
            let index = |&(source, lane): &Lane| {
                if source == first {
                    lane
                } else {
                    ty.lanes + lane
                }
            };
            return self.shuffle(first, sources[sources.len() - 1], lanes.iter().map(index));
        }
        if is_uniform
            && ty.lanes == count
            && sources.len() == lanes.len()
            && lanes.iter().all(|lane| lane.1 == lanes[0].1)
        {
            return self.column(&sources, lanes[0].1);
        }
        let is_narrower = sources.iter().all(|&source| self.ty(source).lanes < count);
        let has_scalar = sources.iter().any(|&source| !self.ty(source).is_vector());
        if has_scalar && bytes(ty.scalar.x(count)) <= BLOCK {
            return self.insert_scalars(lanes);
        }
        if is_narrower {
            let (low, high) = lanes.split_at(lanes.len() / 2);
            return self.shuffle(self.assemble(low), self.assemble(high), 0..count);
        }
        let early = &sources[..sources.len() / 2];
        let is_early = |at: u16| early.contains(&lanes[usize::from(at)].0);
        let [a, b] =
            [true, false].map(|side| self.assemble_where(lanes, |at| is_early(at) == side));
        self.shuffle(
            a,
            b,
            (0..count).map(|at| if is_early(at) { at } else { count + at }),
        )
    }

    /// A vector that agrees with `lanes` at the positions that `keep` accepts, of which there is one.
    fn assemble_where(&self, lanes: &[Lane], keep: impl Fn(u16) -> bool) -> Value {
        let positions = 0..lanes.len() as u16;
        let filler = lanes[usize::from(positions.clone().find(|&at| keep(at)).unwrap_or(0))].0;
        let width = self.ty(filler).lanes;
        let lane = |at: u16| {
            if keep(at) {
                lanes[usize::from(at)]
            } else {
                (filler, at % width)
            }
        };
        self.assemble(&positions.map(lane).collect::<Vec<_>>())
    }

    fn insert_scalars(&self, lanes: &[Lane]) -> Value {
        let is_scalar = |at: u16| !self.ty(lanes[usize::from(at)].0).is_vector();
        let start = self.assemble_where(lanes, |at| !is_scalar(at));
        let missing = (0..lanes.len() as u16)
            .filter(|&at| is_scalar(at) && self.scalar_of(start) != Some(lanes[usize::from(at)].0));
        missing.fold(start, |vector, at| {
            self.emit(
                Op::Insert(at),
                self.ty(vector),
                &[vector, lanes[usize::from(at)].0],
            )
        })
    }

    /// One column of a square of `rows`. The columns share their steps, so together they are a
    /// transposition in `n log n` shuffles.
    fn column(&self, rows: &[Value], lane: u16) -> Value {
        let ty = self.ty(rows[0]);
        let (count, block) = (ty.lanes, ty.lanes.min((BLOCK / ty.scalar.bytes()) as u16));
        let mut rows = rows.to_vec();
        for step in 0..count.ilog2() {
            let (group, within_block) = (1 << step, step < block.ilog2());
            let half = |upper: u16| {
                (0..count).map(move |at| {
                    if within_block {
                        // Interleaves groups from one half of each block.
                        let (start, nth) = (at - at % block, at % block / group);
                        nth % 2 * count + start + upper * block / 2 + nth / 2 * group + at % group
                    } else {
                        // Takes every other block.
                        (at / block * 2 + upper) * block + at % block
                    }
                })
            };
            let bit = if within_block {
                block.ilog2() - 1 - step
            } else {
                step
            };
            // Both halves are made at once, which ends the lives of their operands early.
            let pair = |pair: &[Value]| {
                [0, 1].map(|upper| self.shuffle(pair[0], pair[1], half(upper)))
                    [usize::from(lane >> bit & 1)]
            };
            rows = rows.chunks(2).map(pair).collect();
        }
        rows[0]
    }
}

/// The values that `lanes` come from, in the order of their first use.
fn sources(lanes: &[Lane]) -> Vec<Value> {
    let mut sources = Vec::new();
    for (source, _) in lanes {
        if !sources.contains(source) {
            sources.push(*source);
        }
    }
    sources
}
