//! Divides memory that is accessed at constant offsets into cells that fit registers.
//!
//! ```text
//! store t[0..4]; store t[4..8]; load t[3..5]   =>   cells c0 and c1; the load is [c0[3], c1[0]]
//! ```
//!
//! Every element that is stored lies in exactly one lane of one cell. All accesses have one type of
//! element, so they overlap by whole elements. A cell has a mask only if every load of it is of just
//! that cell, under that mask: then nothing reads its other lanes, and a store need not keep them.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use tir_core::ext::*;
use tir_core::ir::{DType, Scalar};

use crate::cpu::ssa::{Builder, Function, Op, Value};

/// More cells than this would only be spilled.
const MAX_CELLS: usize = 64;

/// A load or store at constant offsets from its base.
pub(super) struct Touch {
    pub value: Value,
    pub ty: DType,
    /// The byte offset of each lane.
    pub offsets: Vec<i64>,
    pub mask: Option<Value>,
    pub is_store: bool,
}

impl Touch {
    pub fn of(function: &Function, value: Value) -> Option<Self> {
        let inst = &function[value];
        let (Op::Load(access) | Op::Store(access)) = inst.op else {
            return None;
        };
        let (ty, index, mask) = (function.operand_type(inst), inst.args[1], inst.args[2]);
        let step = if function[index].ty.is_vector() {
            0
        } else {
            ty.scalar.bytes()
        };
        let offset = |lane: usize| {
            let index = i32::try_from(function.lane(index, lane)?.to_int()).ok()?;
            Some(
                i64::from(access.offset)
                    + i64::from(index) * i64::from(access.scale)
                    + (lane * step) as i64,
            )
        };
        Some(Self {
            value,
            ty,
            offsets: (0..usize::from(ty.lanes))
                .map(offset)
                .collect::<Option<_>>()?,
            mask: function[mask].ty.is_vector().then_some(mask),
            is_store: matches!(inst.op, Op::Store(_)),
        })
    }
}

pub(super) struct Cell {
    pub ty: DType,
    pub offsets: Vec<i64>,
    /// A mask of the source function, outside which the lanes are never read.
    pub mask: Option<Value>,
}

/// The elements that some stores write, grouped as the innermost and widest of them are.
pub(super) struct Cells {
    pub cells: Vec<Cell>,
    /// The cell and lane of each offset.
    places: FxHashMap<i64, (usize, u16)>,
    element: Scalar,
}

impl Cells {
    /// Masks that are at most `depth` deep hold still for as long as the cells live.
    pub fn plan(function: &Function, touches: &[Touch], depth: u32) -> Option<Self> {
        let element = touches.first().map_or(Scalar::U8, |touch| touch.ty.scalar);
        let is_regular = |touch: &Touch| {
            let repeats = touch.is_store && !is_monotonic(&touch.offsets);
            touch.ty.scalar == element && !repeats
        };
        if !touches.iter().all(is_regular) {
            return None;
        }
        let mut plan = Self {
            cells: Vec::new(),
            places: FxHashMap::default(),
            element,
        };
        let mut stores: Vec<_> = touches.iter().filter(|touch| touch.is_store).collect();
        stores.sort_by_key(|store| Reverse((function.depth(store.value), store.ty.lanes)));
        for store in stores {
            let free: Vec<_> = store
                .offsets
                .iter()
                .copied()
                .filter(|at| !plan.places.contains_key(at))
                .collect();
            let lanes = if free.len() == store.offsets.len() {
                free.len()
            } else {
                1
            };
            free.chunks(lanes).for_each(|offsets| plan.add(offsets));
            if plan.cells.len() > MAX_CELLS {
                return None;
            }
        }
        // For each cell, the mask that all its loads agree on so far.
        let mut masks = vec![None; plan.cells.len()];
        for load in touches.iter().filter(|touch| !touch.is_store) {
            let is_steady =
                |mask: &Value| function.depth(*mask) <= depth && plan.exactly(load).is_some();
            let mask = load.mask.filter(is_steady);
            for cell in plan.overlapping(load) {
                masks[cell] =
                    Some(mask.filter(|_| masks[cell].is_none_or(|agreed| agreed == mask)));
            }
        }
        plan.cells
            .iter_mut()
            .zip(masks)
            .for_each(|(cell, mask)| cell.mask = mask.flatten());
        Some(plan)
    }

    /// Holds each cell as a `bool`, if they are single bytes and nothing else is ever stored to them.
    pub fn with_flags(mut self, function: &Function, touches: &[Touch]) -> Self {
        let is_flag = |value: Value| match function[value].op {
            Op::Convert => function[function[value].args[0]].ty == Scalar::Bool,
            _ => matches!(function.int(value), Some(0 | 1)),
        };
        let suits = |touch: &Touch| {
            touch.ty == Scalar::U8 && (!touch.is_store || is_flag(function[touch.value].args[3]))
        };
        if touches.iter().all(suits) {
            (self.cells.iter_mut()).for_each(|cell| cell.ty = Scalar::Bool.into());
        }
        self
    }

    fn add(&mut self, offsets: &[i64]) {
        self.places.extend(
            offsets
                .iter()
                .zip(0..)
                .map(|(&at, lane)| (at, (self.cells.len(), lane))),
        );
        let ty = self.element.x(offsets.len() as u16);
        self.cells.push(Cell {
            ty,
            offsets: offsets.to_vec(),
            mask: None,
        });
    }

    /// The cell that `touch` covers, lane for lane.
    pub fn exactly(&self, touch: &Touch) -> Option<usize> {
        let &(cell, _) = self.places.get(&touch.offsets[0])?;
        (self.cells[cell].offsets == touch.offsets).then_some(cell)
    }

    /// The cell of each lane of `touch` that has one.
    pub fn overlapping(&self, touch: &Touch) -> Vec<usize> {
        touch
            .offsets
            .iter()
            .filter_map(|at| Some(self.places.get(at)?.0))
            .collect()
    }

    /// What `touch` covers, given the cells' `values`. What nothing writes is zero.
    pub fn read(&self, builder: &Builder, values: &[Value], touch: &Touch) -> Value {
        if let Some(cell) = self.exactly(touch) {
            return builder.convert(values[cell], self.element);
        }
        let lane = |at| match self.places.get(at) {
            Some(&(cell, lane)) => (values[cell], lane),
            None => (builder.int(0, self.element.into()), 0),
        };
        builder.assemble(&touch.offsets.iter().map(lane).collect::<Vec<_>>())
    }

    /// Puts `value` into what `touch` covers of the cells' `values`.
    pub fn write(&self, builder: &Builder, values: &mut [Value], touch: &Touch, value: Value) {
        if let Some(cell) = self.exactly(touch) {
            values[cell] = builder.convert(value, self.cells[cell].ty.scalar);
            return;
        }
        let mut changed = self.overlapping(touch);
        changed.sort_unstable();
        changed.dedup();
        for cell in changed {
            let lane =
                |(at, kept): (&i64, u16)| match touch.offsets.iter().position(|own| own == at) {
                    Some(written) => (value, written as u16),
                    None => (values[cell], kept),
                };
            let lanes: Vec<_> = self.cells[cell].offsets.iter().zip(0..).map(lane).collect();
            values[cell] = builder.assemble(&lanes);
        }
    }
}

/// Whether they only rise or only fall, and so all differ.
pub(super) fn is_monotonic(offsets: &[i64]) -> bool {
    offsets.is_sorted_by(|a, b| a < b) || offsets.is_sorted_by(|a, b| a > b)
}
