//! Computes interleaved channels in the order of memory, where each takes the same steps as the others.
//!
//! ```text
//! interleave(x[[0, 2, 4, 6]] + a, x[[1, 3, 5, 7]] + b)   =>   x[0..8] + interleave(a, b)
//! ```
//!
//! An operation on single lanes gives the same before a shuffle as after it. So the shuffle moves back through
//! the operations that the channels have in common, as far as that saves shuffles: one of loads that fill whole
//! vectors is no shuffle at all, and one of invariants leaves the loop.

use tir_core::ir::Scalar;

use super::Abilities;
use super::cells::Touch;
use super::permute::Permuter;
use crate::cpu::ssa::{Access, Builder, Copier, Function, Op, Value, Values, bytes};

/// How many operations the shuffle may move back through.
const DEPTH: u32 = 24;
/// The cost of shuffling masks, which no saving makes up for.
const NEVER: i32 = 1 << 20;

/// How to make some channels in the order of memory.
pub(super) enum Weave {
    Shuffled(Vec<Value>),
    /// As contiguous loads, from where this one starts.
    Loaded(Value, i64),
    /// As the parameters of a loop, which carries them in that order.
    Carried,
    /// As this operation.
    Computed(Value, Vec<Weave>),
}

/// The point of a function at which channels are wanted.
pub(super) struct Loom<'a> {
    pub function: &'a Function,
    pub uses: &'a [u32],
    /// The loads that would give the same here.
    pub fresh: Vec<Value>,
    pub depth: u32,
    /// The channels that a loop would carry in the order of memory.
    pub carried: &'a [Value],
}

/// The offset of the first element, if the `channels` take turns through contiguous memory.
pub(super) fn start_of(function: &Function, channels: &[&Touch]) -> Option<i64> {
    let (first, count) = (channels[0], channels.len());
    let (start, size) = (first.offsets[0], first.ty.scalar.bytes());
    let is_in_turn = |(nth, own): (usize, &&Touch)| {
        let offset = |lane| start + ((lane * count + nth) * size) as i64;
        let [a, b] = [own, &first].map(|it| &function[it.value]);
        own.mask.is_none()
            && (own.ty, a.args[0], a.args[2]) == (first.ty, b.args[0], b.args[2])
            && a.op.access().map(|it| it.memory) == b.op.access().map(|it| it.memory)
            && (own.offsets.iter().enumerate()).all(|(lane, &at)| at == offset(lane))
    };
    (Access::is_near(start) && channels.iter().enumerate().all(is_in_turn)).then_some(start)
}

impl Loom<'_> {
    /// `None` if shuffling the finished `channels` is as good as anything.
    pub fn plan(&self, channels: Vec<Value>) -> Option<Weave> {
        Some(self.best(channels, DEPTH).0).filter(|it| !matches!(it, Weave::Shuffled(_)))
    }

    /// The way to the next values of the carried channels, if it needs no shuffles.
    pub fn plan_round(&self, next: Vec<Value>) -> Option<Weave> {
        Some(self.best(next, DEPTH).0).filter(|it| it.is_free(self) && it.carries())
    }

    /// With the bytes of each lane that it shuffles, less those that no longer need to be.
    fn best(&self, channels: Vec<Value>, reach: u32) -> (Weave, i32) {
        let (function, first) = (self.function, &self.function[channels[0]]);
        let is_mask = first.ty.scalar == Scalar::Bool;
        let size = if is_mask {
            NEVER
        } else {
            first.ty.scalar.bytes() as i32
        };
        if !is_mask && channels.iter().all(|&it| function.depth(it) < self.depth) {
            return (Weave::Shuffled(channels), 0);
        }
        let is_only_for_this = channels.iter().all(|it| self.uses[it.index()] == 1);
        if is_only_for_this && channels == self.carried {
            return (Weave::Carried, 0);
        }
        if let Some(start) = self.loaded(&channels) {
            let saved = if is_only_for_this { size } else { 0 };
            return (Weave::Loaded(channels[0], start), -saved);
        }
        let is_alike = |&value: &Value| {
            let types = |args: &Values| Vec::from_iter(args.iter().map(|&it| function[it].ty));
            let inst = &function[value];
            (&inst.op, inst.ty, types(&inst.args)) == (&first.op, first.ty, types(&first.args))
        };
        if reach > 0 && is_only_for_this && first.op.is_lanewise() && channels.iter().all(is_alike)
        {
            let operand = |nth: usize| {
                let operands = channels.iter().map(|&it| function[it].args[nth]);
                self.best(operands.collect(), reach - 1)
            };
            let (operands, costs): (Vec<_>, Vec<_>) = (0..first.args.len()).map(operand).unzip();
            if let cost = costs.iter().sum()
                && cost < size
            {
                return (Weave::Computed(channels[0], operands), cost);
            }
        }
        (Weave::Shuffled(channels), size)
    }

    fn loaded(&self, channels: &[Value]) -> Option<i64> {
        let touch = |it: &Value| Touch::of(self.function, *it).filter(|_| self.fresh.contains(it));
        let touches: Vec<Touch> = channels.iter().map(touch).collect::<Option<_>>()?;
        start_of(self.function, &Vec::from_iter(&touches))
    }
}

impl Weave {
    fn is_free(&self, loom: &Loom) -> bool {
        match self {
            Self::Shuffled(values) => values
                .iter()
                .all(|&it| loom.function.depth(it) < loom.depth),
            Self::Computed(_, operands) => operands.iter().all(|it| it.is_free(loom)),
            _ => true,
        }
    }

    fn carries(&self) -> bool {
        match self {
            Self::Computed(_, operands) => operands.iter().any(Self::carries),
            _ => matches!(self, Self::Carried),
        }
    }

    /// As many vectors as there are `channels`, each of the type of one.
    pub fn build(
        &self,
        (channels, carried): (usize, &[Value]),
        copier: &Copier,
        abilities: &dyn Abilities,
    ) -> Vec<Value> {
        let (source, b) = (copier.source, copier.builder);
        match self {
            Self::Carried => carried.to_vec(),
            Self::Shuffled(values) => {
                let values = Vec::from_iter(values.iter().map(|&it| copier.get(it)));
                shuffled(b, &values, abilities)
            }
            Self::Loaded(first, start) => {
                let inst = &source[*first];
                let memory = inst.op.access().expect("it is a load").memory;
                let offset = |nth| *start as i32 + (nth * bytes(inst.ty)) as i32;
                let base = copier.get(inst.args[0]);
                let load = |nth| b.load(inst.ty, Access::at(memory, offset(nth)), base);
                (0..channels).map(load).collect()
            }
            Self::Computed(first, operands) => {
                let inst = &source[*first];
                let built = |operand: &Self| operand.build((channels, carried), copier, abilities);
                let operands = Vec::from_iter(operands.iter().map(built));
                let args = |nth: usize| Values::from_iter(operands.iter().map(|it| it[nth]));
                let emit = |nth| b.emit(inst.op.clone(), inst.ty, &args(nth));
                (0..channels).map(emit).collect()
            }
        }
    }
}

/// The first lane of each of `channels`, then the second of each, and so on, in as many vectors.
pub(super) fn shuffled(b: &Builder, channels: &[Value], abilities: &dyn Abilities) -> Vec<Value> {
    let (ty, count) = (b.ty(channels[0]), channels.len());
    let is_uniform = |&it: &Value| matches!(b.inst(it).op, Op::Constant(_) | Op::Splat);
    if channels
        .iter()
        .all(|it| *it == channels[0] && is_uniform(it))
    {
        return channels.to_vec();
    }
    let permuter = Permuter::new(b, abilities, ty.scalar);
    let lanes = ty.lanes.min(permuter.register);
    let registers = (0..ty.lanes).step_by(lanes.into()).flat_map(|first| {
        let parts = Vec::from_iter(channels.iter().map(|&it| b.slice(it, first, lanes)));
        let any = |nth: usize| {
            let places = nth * usize::from(lanes)..(nth + 1) * usize::from(lanes);
            let lane = |at| (parts[at % count], (at / count) as u16);
            b.assemble(&Vec::from_iter(places.map(lane)))
        };
        (count < lanes.into())
            .then(|| permuter.interleaved(&parts))
            .flatten()
            .unwrap_or_else(|| (0..count).map(any).collect())
    });
    let joined = |parts: &[Value]| permuter.concatenate(parts);
    (Vec::from_iter(registers)
        .chunks((ty.lanes / lanes).into())
        .map(joined))
    .collect()
}
