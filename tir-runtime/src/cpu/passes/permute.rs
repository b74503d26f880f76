//! Moves lanes among several vectors, by the shuffles that a tier is quick at.
//!
//! | The tier can shuffle | So lanes from many vectors are |
//! |---|---|
//! | any lanes of two registers | taken from one more vector at each step |
//! | only within blocks of 16 bytes | blended and then shuffled once, or transposed in rounds |

use tir_core::ir::Scalar;

use super::Abilities;
use crate::cpu::ssa::{Builder, Inst, Op, Value};

/// Bytes within which every machine shuffles cheaply.
pub(super) const BLOCK: usize = 16;

/// What [`Op::Zip`] or [`Op::Unzip`] gives.
pub(super) fn channels(b: &Builder, inst: &Inst) -> Value {
    let (lanes, step) = (inst.ty.lanes, inst.args.len() as u16);
    let lane = |at: u16| {
        let (operand, lane) = match inst.op {
            Op::Zip(nth) => (
                (u16::from(nth) * lanes + at) % step,
                (u16::from(nth) * lanes + at) / step,
            ),
            Op::Unzip(own) => (
                (at * step + u16::from(own)) / lanes,
                (at * step + u16::from(own)) % lanes,
            ),
            _ => (0, at),
        };
        (inst.args[usize::from(operand)], lane)
    };
    b.assemble(&Vec::from_iter((0..lanes).map(lane)))
}

pub(super) struct Permuter<'a> {
    pub b: &'a Builder<'a>,
    /// The lanes of a register, and of the part of one that a shuffle of two can reach.
    pub register: u16,
    pub block: u16,
    /// Whether one instruction takes any lanes of two registers, and whether one takes any lanes of one.
    pub is_free: bool,
    pub crosses: bool,
    /// The most channels that one access interleaves.
    channels: usize,
}

impl<'a> Permuter<'a> {
    pub fn new(b: &'a Builder<'a>, abilities: &dyn Abilities, scalar: Scalar) -> Self {
        Self {
            b,
            register: (abilities.vector_bytes() / scalar.bytes()) as u16,
            block: Self::block(abilities, scalar),
            is_free: abilities.shuffles_freely(scalar.bytes()),
            crosses: scalar.bytes() >= 4,
            channels: abilities.interleaved_channels(),
        }
    }

    pub fn block(abilities: &dyn Abilities, scalar: Scalar) -> u16 {
        let bytes = match abilities.shuffles_freely(scalar.bytes()) {
            true => abilities.vector_bytes(),
            false => BLOCK,
        };
        (bytes / scalar.bytes()) as u16
    }

    /// Whether one access moves so many interleaved `channels`, each of so many `lanes`.
    pub fn has_access(&self, channels: usize, lanes: u16) -> bool {
        let fills = lanes == self.register || 2 * lanes == self.register;
        (2..=self.channels).contains(&channels) && fills && lanes > 1
    }

    /// Vectors of one type, end to end. Their count is a power of two.
    pub fn concatenate(&self, parts: &[Value]) -> Value {
        if let [only] = parts {
            return *only;
        }
        let (low, high) = parts.split_at(parts.len() / 2);
        let (low, high) = (self.concatenate(low), self.concatenate(high));
        self.b.shuffle(low, high, 0..2 * self.b.ty(low).lanes)
    }

    /// A vector of these lanes, which are of vectors of one type. Where there is none, it holds anything.
    pub fn gather(&self, lanes: &[Option<(Value, u16)>]) -> Value {
        let mut sources = Vec::new();
        for (source, _) in lanes.iter().flatten() {
            if !sources.contains(source) {
                sources.push(*source);
            }
        }
        let (b, width) = (self.b, self.b.ty(sources[0]).lanes);
        let own = |source: Value, at: u16| {
            let lane = lanes.get(usize::from(at)).copied().flatten();
            lane.filter(|lane| lane.0 == source).map(|lane| lane.1)
        };
        let count = lanes.len() as u16;
        // Every fourth lane is every other one twice over, and the phases share the first round.
        let fourth = |phase: u16| {
            let sources = &sources;
            (0..width)
                .map(move |at| 4 * at + phase)
                .map(|at| Some((sources[usize::from(at / width)], at % width)))
        };
        if self.is_free
            && sources.len() == 4
            && let Some(phase) = (0..4).find(|&phase| fourth(phase).eq(lanes.iter().copied()))
        {
            let halve = |x, y, first: u16| b.shuffle(x, y, (0..width).map(|at| 2 * at + first));
            let [low, high] = [0, 2].map(|at| halve(sources[at], sources[at + 1], phase % 2));
            return halve(low, high, phase / 2);
        }
        if self.is_free && sources.len() > 2 && count <= width {
            let first = |at| own(sources[0], at).or(own(sources[1], at).map(|lane| width + lane));
            let start = b.shuffle(
                sources[0],
                sources[1],
                (0..width).map(|at| first(at).unwrap_or(0)),
            );
            let all = sources[2..].iter().fold(start, |all, &next| {
                b.shuffle(
                    all,
                    next,
                    (0..width).map(|at| own(next, at).map_or(at, |lane| width + lane)),
                )
            });
            return b.slice(all, 0, count);
        }
        let mut owners = vec![None; width.into()];
        let is_apart = (lanes.iter().flatten())
            .all(|&(source, lane)| *owners[usize::from(lane)].get_or_insert(source) == source);
        if is_apart && sources.len() > 2 {
            let all = self.blend(&owners);
            return b.shuffle(
                all,
                all,
                (0..)
                    .zip(lanes)
                    .map(|(at, lane)| lane.map_or(at % width, |lane| lane.1)),
            );
        }
        let lanes = (0..)
            .zip(lanes)
            .map(|(at, lane)| lane.unwrap_or((sources[0], at % width)));
        b.assemble(&Vec::from_iter(lanes))
    }

    /// Each lane from its place in the vector that owns it.
    fn blend(&self, owners: &[Option<Value>]) -> Value {
        let (width, mut done) = (owners.len() as u16, Vec::new());
        let mut sources = owners.iter().flatten().copied().filter(|source| {
            let is_new = !done.contains(source);
            done.push(*source);
            is_new
        });
        let first = sources.next().expect("some lane has an owner");
        sources.fold(first, |all, next| {
            let lane =
                |(at, owner): (u16, &Option<Value>)| at + width * u16::from(*owner == Some(next));
            self.b.shuffle(all, next, (0..).zip(owners).map(lane))
        })
    }

    /// Within each `unit` of lanes, `group` of one vector and then of the other in turn, from their
    /// lower halves or from their upper ones.
    fn zip(&self, [a, b]: [Value; 2], unit: u16, group: u16, is_upper: bool) -> Value {
        let count = self.b.ty(a).lanes;
        let lane = |at: u16| {
            let (start, nth) = (at - at % unit, at % unit / group);
            nth % 2 * count + start + u16::from(is_upper) * unit / 2 + nth / 2 * group + at % group
        };
        self.b.shuffle(a, b, (0..count).map(lane))
    }

    /// Each `unit` of each of `rows` is as many parts as there are rows. This is the `nth` part of them all.
    pub fn transposed(&self, mut rows: Vec<Value>, unit: u16, nth: u16) -> Value {
        let mut group = unit / rows.len() as u16;
        while rows.len() > 1 {
            let is_upper = nth & (rows.len() as u16 / 2) != 0;
            rows = Vec::from_iter(
                rows.chunks(2)
                    .map(|pair| self.zip([pair[0], pair[1]], unit, group, is_upper)),
            );
            group *= 2;
        }
        rows[0]
    }

    /// The first lane of each of `channels`, then the second of each, and so on, in as many vectors.
    /// `None` if there is no quicker way than for any lanes.
    pub fn interleaved(&self, channels: &[Value]) -> Option<Vec<Value>> {
        let (b, step) = (self.b, channels.len() as u16);
        let count = b.ty(channels[0]).lanes;
        if self.has_access(channels.len(), count) {
            let zip = |nth| b.emit(Op::Zip(nth as u8), b.ty(channels[0]), channels);
            return Some((0..step).map(zip).collect());
        }
        let unit = match self.crosses && step % 2 == 1 {
            true => count,
            false => self.block.min(count),
        };
        // Within each unit, what the `nth` vector has at this place.
        let element = |nth: u16, at: u16| {
            let position = nth * unit + at % unit;
            (
                usize::from(position % step),
                at - at % unit + position / step,
            )
        };
        let units: Vec<Value> = if step.is_power_of_two() && step <= unit {
            (0..step)
                .map(|nth| self.zipped(channels, unit, nth))
                .collect()
        } else if self.is_free {
            let lane = |nth, at| Some((channels[element(nth, at).0], element(nth, at).1));
            (0..step)
                .map(|nth| self.gather(&Vec::from_iter((0..count).map(|at| lane(nth, at)))))
                .collect()
        } else if step % 2 == 1 {
            // With an odd step, no two lanes of a channel go to the same place.
            let placed = |(channel, &source): (usize, &Value)| {
                let lane = |at| {
                    (0..step)
                        .map(|nth| element(nth, at))
                        .find(|it| it.0 == channel)
                };
                b.shuffle(
                    source,
                    source,
                    (0..count).map(|at| lane(at).map_or(at, |it| it.1)),
                )
            };
            let placed = Vec::from_iter(channels.iter().enumerate().map(placed));
            let owners =
                |nth| Vec::from_iter((0..count).map(|at| Some(placed[element(nth, at).0])));
            (0..step).map(|nth| self.blend(&owners(nth))).collect()
        } else {
            return None;
        };
        let vector = |nth: u16| {
            let lane = |at: u16| {
                let in_memory = (nth * count + at) / unit;
                (
                    units[usize::from(in_memory % step)],
                    in_memory / step * unit + at % unit,
                )
            };
            b.assemble(&Vec::from_iter((0..count).map(lane)))
        };
        Some((0..step).map(vector).collect())
    }

    /// The `nth` vector of `channels` interleaved, within each `unit`. Their count is a power of two.
    fn zipped(&self, channels: &[Value], unit: u16, nth: u16) -> Value {
        if let [only] = channels {
            return *only;
        }
        let (low, high) = channels.split_at(channels.len() / 2);
        let halves = [low, high].map(|half| self.zipped(half, unit, nth / 2));
        self.zip(halves, unit, low.len() as u16, nth % 2 == 1)
    }
}
