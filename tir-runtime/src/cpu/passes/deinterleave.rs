//! Serves the loads whose lanes lie near each other, such as those of a pixel's channels, of a pooling's
//! taps or of a clamped edge, from contiguous loads that they share.
//!
//! ```text
//! even = load x[[0, 2, 4, 6]]   =>   a = load x[0..4]; b = load x[4..8]
//! odd = load x[[1, 3, 5, 7]]         even = shuffle(a, b, [0, 2, 4, 6]); odd = …
//! ```
//!
//! A *group* is the loads at constant offsets from one base, with no store to that memory, check or call
//! between them. They all run, so all that lies between the lowest element that they read and the highest
//! is inside the buffer, and no vector goes further. A lane that a constant mask turns off reads nothing.

use rustc_hash::FxHashMap;
use tir_core::ext::*;
use tir_core::ir::{DType, Scalar};

use super::Abilities;
use super::cells::Touch;
use super::permute::{BLOCK, Permuter};
use crate::cpu::ssa::{Access, Builder, Copier, Function, Memory, Node, Op, Rewrite, Value};

/// With a longer step between lanes, the shuffles cost as much as single loads. It is half as long where
/// they move only a few lanes at a time.
const LONGEST_STEP: i64 = 8;

pub(in crate::cpu) fn deinterleave(source: Function, abilities: &dyn Abilities) -> Function {
    let mut members = FxHashMap::default();
    runs_of_loads(&source, &mut |loads| {
        group(&source, loads, abilities, &mut members)
    });
    if members.is_empty() {
        return source;
    }
    let builder = Builder::new();
    Deinterleave {
        copier: Copier::new(&source, &builder),
        abilities,
        members,
    }
    .nodes(&source.body.nodes);
    builder.finish()
}

/// A load at constant offsets. All positions are in elements from its base.
struct Member {
    /// The position of each lane that is on.
    lanes: Vec<Option<i64>>,
    /// The first position that its group reads, and the one past the last.
    inside: [i64; 2],
    /// Where its vectors start, so that it shares them with its neighbours.
    origin: i64,
}

impl Member {
    fn of(function: &Function, load: &Touch) -> Option<Self> {
        let size = load.ty.scalar.bytes() as i64;
        let position = |(lane, &offset): (usize, &i64)| {
            let is_on = load
                .mask
                .map_or(Some(1), |mask| Some(function.lane(mask, lane)?.to_int()))?
                != 0;
            (offset % size == 0 && Access::is_near(offset)).then(|| is_on.then_some(offset / size))
        };
        let lanes: Vec<_> = load
            .offsets
            .iter()
            .enumerate()
            .map(position)
            .collect::<Option<_>>()?;
        let inside = span(&lanes)?;
        Some(Self {
            lanes,
            inside,
            origin: inside[0],
        })
    }
}

/// The first position of the lanes that are on, and the one past the last.
fn span(lanes: &[Option<i64>]) -> Option<[i64; 2]> {
    let on = lanes.iter().flatten();
    Some([*on.clone().min()?, on.max()? + 1])
}

/// How many lanes are in each of the contiguous rows that they fall into, if that is a block or more.
fn row_length(lanes: &[Option<i64>], scalar: Scalar) -> Option<usize> {
    let is_row =
        |row: &[Option<i64>]| row.is_sorted_by(|a, b| a.is_some() && a.map(|it| it + 1) == *b);
    let lengths = std::iter::successors(Some(lanes.len()), |length| Some(length / 2));
    (lengths.take_while(|length| length * scalar.bytes() >= BLOCK))
        .find(|&length| lanes.chunks(length).all(is_row))
}

/// Visits each run of loads of vectors from one memory, with no store to it, check or call between them.
/// If one of a run is reached, they all are, and they find the same contents.
pub(super) fn runs_of_loads(function: &Function, visit: &mut dyn FnMut(&[Value])) {
    (function.body).for_each_region(|region| runs_among(function, &region.nodes, visit));
}

fn runs_among(function: &Function, nodes: &[Node], visit: &mut dyn FnMut(&[Value])) {
    let mut open = FxHashMap::<Memory, Vec<Value>>::default();
    for node in nodes {
        let ended: Vec<_> = match node {
            Node::Inst(value) => match function[*value].op {
                Op::Load(access) if function[*value].ty.is_vector() => {
                    open.entry(access.memory).or_default().push(*value);
                    continue;
                }
                Op::Store(access) => open.remove(&access.memory).into_iter().collect(),
                // A load must not run before the check that guards it.
                Op::Call(..) | Op::Leave | Op::Check(_) => {
                    open.drain().map(|(_, loads)| loads).collect()
                }
                _ => continue,
            },
            _ => open.drain().map(|(_, loads)| loads).collect(),
        };
        ended.iter().for_each(|loads| visit(loads));
    }
    open.values().for_each(|loads| visit(loads));
}

fn group(
    function: &Function,
    loads: &[Value],
    abilities: &dyn Abilities,
    members: &mut FxHashMap<Value, Member>,
) {
    let is_awkward = |&load: &Value| {
        let (inst, is_vector) = (&function[load], |arg: Value| function[arg].ty.is_vector());
        is_vector(inst.args[1])
            || is_vector(inst.args[2])
                && !abilities.has_quick_masking(false, inst.ty.scalar.bytes())
    };
    if !loads.iter().any(is_awkward) {
        return;
    }
    let mut groups = FxHashMap::<_, Vec<(Value, Member)>>::default();
    for &load in loads {
        let member = Touch::of(function, load).and_then(|touch| Member::of(function, &touch));
        let key = (function[load].args[0], function[load].ty.scalar);
        groups
            .entry(key)
            .or_default()
            .extend(member.map(|member| (load, member)));
    }
    for mut group in groups.into_values() {
        group.sort_by_key(|(_, member)| member.origin);
        let first = group.first().map_or(0, |(_, member)| member.origin);
        let past = group.iter().map(|(_, member)| member.inside[1]).max();
        let mut origin = first;
        for (load, mut member) in group.into_iter().filter(|(load, _)| is_awkward(load)) {
            let (ty, [from, to]) = (function[load].ty, member.inside);
            let block = i64::from(Permuter::block(abilities, ty.scalar));
            let step = if block >= LONGEST_STEP {
                LONGEST_STEP
            } else {
                LONGEST_STEP / 2
            };
            if to - from > step * i64::from(ty.lanes)
                && row_length(&member.lanes, ty.scalar).is_none()
            {
                continue;
            }
            // Those of the load before serve, unless it would then need more of them.
            let width = block.min(ty.lanes.into());
            if (to - 1 - origin) / width > (to - 1 - from) / width {
                origin = from;
            }
            (member.origin, member.inside) = (origin, [first, past.unwrap_or(to)]);
            members.insert(load, member);
        }
    }
}

struct Deinterleave<'a> {
    copier: Copier<'a>,
    abilities: &'a dyn Abilities,
    members: FxHashMap<Value, Member>,
}

impl<'a> Rewrite<'a> for Deinterleave<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        let (inst, b) = (&self.copier.source[value], self.copier.builder);
        let (Some(member), Op::Load(access)) = (self.members.get(&value), &inst.op) else {
            return self.copier.copy(value);
        };
        let window = Window {
            permuter: Permuter::new(b, self.abilities, inst.ty.scalar),
            member,
            base: self.copier.get(inst.args[0]),
            memory: access.memory,
            scalar: inst.ty.scalar,
        };
        let pieces = member.lanes.chunks(window.permuter.register.into());
        let whole = window
            .permuter
            .concatenate(&Vec::from_iter(pieces.map(|lanes| window.piece(lanes))));
        let chosen = match member.lanes.contains(&None) {
            true => b.select(self.copier.get(inst.args[2]), whole, b.int(0, inst.ty)),
            false => whole,
        };
        self.copier.set(value, chosen);
    }
}

/// The memory around one load.
struct Window<'a> {
    permuter: Permuter<'a>,
    member: &'a Member,
    base: Value,
    memory: Memory,
    scalar: Scalar,
}

impl Window<'_> {
    fn load(&self, start: i64, ty: DType) -> Value {
        let (b, offset) = (self.permuter.b, start * self.scalar.bytes() as i64);
        let access = Access::at(self.memory, offset as i32);
        b.emit(Op::Load(access), ty, &[self.base, b.word(0), b.always()])
    }

    /// So many `lanes` at this `step`, as a channel of an access that parts them, if one stays inside.
    fn channel(&self, from: i64, step: i64, lanes: u16) -> Option<Value> {
        self.permuter
            .has_access(step.try_into().ok()?, lanes)
            .then_some(())?;
        let ([first, past], length) = (self.member.inside, step * i64::from(lanes));
        let start = (from - (from - first) % step).min(past - length);
        let ty = self.scalar.x(lanes);
        (start >= first && from - start < step).then(|| {
            let loads =
                Vec::from_iter((0..step).map(|nth| self.load(start + nth * i64::from(lanes), ty)));
            (self.permuter.b).emit(Op::Unzip((from - start) as u8), ty, &loads)
        })
    }

    /// A register of these `lanes`. Those that are off hold anything.
    fn piece(&self, lanes: &[Option<i64>]) -> Value {
        let (permuter, count) = (&self.permuter, lanes.len() as u16);
        let (b, [first, past]) = (permuter.b, self.member.inside);
        let Some([from, to]) = span(lanes) else {
            return b.int(0, self.scalar.x(count));
        };
        if to - from == 1 {
            return b.splat(self.load(from, self.scalar.into()), count);
        }
        if let Some(length) = row_length(lanes, self.scalar) {
            let row = |row: &[Option<i64>]| {
                self.load(row[0].unwrap_or(from), self.scalar.x(length as u16))
            };
            return permuter.concatenate(&Vec::from_iter(lanes.chunks(length).map(row)));
        }
        let step = lanes[0].zip(lanes[1]).map_or(0, |(a, b)| b - a);
        let is_regular = (lanes.iter().zip(0..)).all(|(at, lane)| *at == Some(from + lane * step));
        if is_regular && let Some(channel) = self.channel(from, step, count) {
            return channel;
        }
        // An odd step puts each lane at a place of its own, so blends bring them into one vector.
        let crosses =
            permuter.is_free || permuter.crosses && (to - from <= count.into() || step % 2 != 0);
        let unit = if crosses {
            permuter.register
        } else {
            permuter.block
        };
        let reach = ((to - from) as u64).next_power_of_two() as i64;
        let width = i64::from(unit).min(1 << (past - first).ilog2()).min(reach);
        let unit = if width == i64::from(unit) {
            unit.min(count)
        } else {
            count
        };

        // Each unit of lanes has its own list of vectors, and the nth of them all lie side by side.
        let start_of = |at: i64| (at - (at - self.member.origin) % width).min(past - width);
        let starts = |lanes: &[Option<i64>]| {
            let mut starts = Vec::from_iter(lanes.iter().flatten().map(|&at| start_of(at)));
            starts.sort_unstable();
            starts.dedup();
            starts
        };
        let starts = Vec::from_iter(lanes.chunks(unit.into()).map(starts));
        let source = |nth: usize| {
            let start = |own: &Vec<i64>| *own.get(nth).or(own.last()).unwrap_or(&first);
            let starts = Vec::from_iter(starts.iter().map(start));
            match starts.is_sorted_by(|a, b| a + width == *b) {
                true => self.load(starts[0], self.scalar.x(width as u16 * starts.len() as u16)),
                false => permuter.concatenate(&Vec::from_iter(
                    starts
                        .iter()
                        .map(|&start| self.load(start, self.scalar.x(width as u16))),
                )),
            }
        };
        let sources =
            Vec::from_iter((0..starts.iter().map(Vec::len).max().unwrap_or(0)).map(source));
        let place = |lane: usize, nth: usize, at: i64| {
            let own = lane / usize::from(unit);
            (own as i64 * width + (at - starts[own][nth]).clamp(0, width - 1)) as u16
        };

        let phase = from - start_of(from);
        let fills = step == sources.len() as i64
            && width == i64::from(unit)
            && step <= width
            && phase < step;
        if is_regular && fills && step > 1 && step.count_ones() == 1 && !permuter.is_free {
            // Each vector is first sorted by phase, which serves the loads of the other phases too.
            let each = width / step;
            let sorted = |(nth, &source): (usize, &Value)| {
                let lane = |lane: i64| {
                    let (own, within) = (lane / width, lane % width);
                    let at = from - phase
                        + (own * step + nth as i64) * width
                        + within % each * step
                        + within / each;
                    place(lane as usize, nth, at)
                };
                b.shuffle(source, source, (0..count.into()).map(lane))
            };
            if step > 2 || self.scalar.bytes() < 4 {
                let rows = Vec::from_iter(sources.iter().enumerate().map(sorted));
                return permuter.transposed(rows, unit, phase as u16);
            }
        }
        let pick = |(lane, at): (usize, &Option<i64>)| {
            let nth = starts[lane / usize::from(unit)]
                .binary_search(&start_of((*at)?))
                .ok()?;
            Some((sources[nth], place(lane, nth, (*at)?)))
        };
        permuter.gather(&Vec::from_iter(lanes.iter().enumerate().map(pick)))
    }
}
