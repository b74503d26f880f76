//! The cycles that the caches need to feed a nest.
//!
//! If all that one iteration of a loop touches fits in a cache, the whole loop fills each line once.
//! If not, each iteration starts afresh. Buffers that fit whole are taken to be there already.

use super::plan::{Layout, Piece};
use super::table::Table;
use super::{Nest, Stream, overlapped, product};
use crate::Machine;

/// The share of a cache that data can fill before they begin to push each other out.
pub(super) const USABLE: f64 = 0.75;
/// A line that is written goes back as well, though partly in the shadow of other traffic.
const WRITING: f64 = 1.5;
/// Cycles to copy one vector into a packed operand, and one element if that transposes it.
const PACKED_VECTOR: f64 = 2.0;
const TRANSPOSED_ELEMENT: f64 = 0.5;
/// The same where a square of them does not fit the registers, and each is copied alone.
const SINGLE_ELEMENT: f64 = 1.25;

/// The memory that some accesses touch.
#[derive(Clone, Copy, Default)]
struct Footprint {
    /// In whole lines.
    bytes: f64,
    /// The stretches of neighbouring lines in it.
    runs: f64,
    /// The bytes of a cache that it needs.
    room: f64,
    /// The least cache in which the runs of each buffer have ways enough, where they compete for the same sets.
    crowded: f64,
}

impl Footprint {
    fn plus(self, other: Self, times: f64) -> Self {
        Self {
            bytes: self.bytes + other.bytes * times,
            runs: self.runs + other.runs * times,
            room: self.room + other.room * times,
            crowded: self.crowded.max(other.crowded),
        }
    }
}

pub(super) fn cycles(nest: &Nest, layout: &Layout, machine: &Machine) -> f64 {
    // For the whole nest, and then for each piece: the largest footprint in each buffer.
    let mut whole = vec![Vec::new(); layout.pieces.len() + 1];
    let mut iteration = whole.clone();
    let mut copying = 0.0;
    let streams = || nest.streams.iter().filter(|stream| !stream.is_in_register);
    for (position, stream) in streams().enumerate() {
        let is_neighbour = |other: &&Stream| other.home == stream.home && other.moves_with(stream);
        if streams().take(position).any(|other| is_neighbour(&other)) {
            continue;
        }
        let mut offsets = Vec::from_iter(streams().filter(is_neighbour).map(|it| it.offset));
        offsets.push(stream.offset);
        offsets.sort_unstable();
        let is_written = stream.is_write || streams().filter(is_neighbour).any(|it| it.is_write);
        let plan = stream.home.and_then(|level| layout.bodies[level].1);
        let is_packed = !is_written && plan.is_some_and(|it| it.packed.contains(&stream.indices));

        let path = layout.path(stream.home);
        let pieces = Vec::from_iter(path.iter().map(|&at| layout.pieces[at]));
        let within = |depth: usize| {
            let mut found = footprint(stream, &offsets, &pieces[depth..], is_packed);
            found.bytes *= if is_written { WRITING } else { 1.0 };
            (&stream.buffer, found)
        };
        let mut inside = within(0);
        include(&mut iteration[0], inside);
        for (depth, &at) in path.iter().enumerate() {
            include(&mut whole[at + 1], inside);
            inside = within(depth + 1);
            include(&mut iteration[at + 1], inside);
        }
        if is_packed && plan.is_some_and(|it| !it.prepared.contains(&stream.buffer)) {
            copying += packing(nest, layout, stream, &pieces, machine);
        }
    }
    let total = |buffers: &Vec<(_, Footprint)>| {
        (buffers.iter()).fold(Footprint::default(), |all, (_, one)| all.plus(*one, 1.0))
    };
    let [whole, iteration] = [whole, iteration].map(|all| Vec::from_iter(all.iter().map(total)));

    let size = |it: &Stream| Some(product(it.buffer.const_shape()?) * it.elem_bytes());
    let largest = streams().filter_map(size).max().unwrap_or(0) as f64;
    let capacities = [
        machine.l1_bytes as f64,
        machine.l2_bytes as f64,
        Table::LAST_CACHE as f64,
    ];
    let waits = capacities
        .iter()
        .zip(&Table::of(machine).suppliers)
        .map(|(capacity, supplier)| {
            let fits = |footprint: &Footprint| {
                footprint.room <= capacity * USABLE && footprint.crowded <= *capacity
            };
            if fits(&iteration[0]) && largest <= capacity * USABLE {
                return 0.0;
            }
            // What each iteration fills, for each piece. Inner pieces come later, and so are done first.
            let mut filled = vec![None::<Footprint>; whole.len()];
            for (at, piece) in layout.pieces.iter().enumerate().rev() {
                let (each, times) = match fits(&iteration[at + 1]) {
                    true => (whole[at + 1], 1.0),
                    false => (filled[at + 1].unwrap_or(iteration[at + 1]), piece.trips),
                };
                let outer = &mut filled[piece.parent.map_or(0, |parent| parent + 1)];
                *outer = Some(outer.unwrap_or_default().plus(each, times));
            }
            let filled = filled[0].unwrap_or_default();
            filled.bytes / supplier.bytes_per_cycle + filled.runs * supplier.jump
        });
    waits.reduce(overlapped).unwrap_or(0.0) + copying
}

fn include<B: PartialEq>(buffers: &mut Vec<(B, Footprint)>, (buffer, new): (B, Footprint)) {
    match buffers.iter_mut().find(|(known, _)| *known == buffer) {
        Some((_, old)) if old.bytes < new.bytes => *old = new,
        Some(_) => {}
        None => buffers.push((buffer, new)),
    }
}

/// What `stream`, and its neighbours at these `offsets`, touch as `pieces` run.
fn footprint(stream: &Stream, offsets: &[i64], pieces: &[Piece], is_packed: bool) -> Footprint {
    let (elem, line) = (stream.elem_bytes() as f64, Table::CACHE_LINE as f64);
    let moving = pieces
        .iter()
        .filter(|it| stream.varies_with(it.level) && !stream.private.has(it.level));
    let stride = |piece: &Piece| match stream.step_along(piece.level) {
        Some(step) => step.unsigned_abs() as f64 * piece.pace * elem,
        None if stream.is_indirect => f64::INFINITY,
        None => piece.pace * elem,
    };
    let mut dims = Vec::from_iter(moving.map(|piece| (stride(piece), piece.trips)));
    dims.sort_by(|a, b| a.0.total_cmp(&b.0));

    let (mut run, mut runs, mut reach, mut pitch) = (elem, 1.0, elem, None);
    for (stride, trips) in dims.into_iter().filter(|&(_, trips)| trips > 1.0) {
        if is_packed {
            run *= trips;
        } else if pitch.is_none() && stride <= run + line {
            run += stride * (trips - 1.0);
        } else {
            // Windows that overlap add only their new runs.
            let nearest: f64 = *pitch.get_or_insert(stride);
            runs = match stride < reach {
                true => runs + (trips - 1.0) * (stride / nearest).max(1.0),
                false => runs * trips,
            };
        }
        reach += stride * (trips - 1.0);
    }
    let gaps = offsets
        .windows(2)
        .map(|pair| pair[0].abs_diff(pair[1]) as f64 * elem);
    let more: f64 = gaps.map(|gap| (gap / reach.max(line)).min(1.0)).sum();
    runs *= 1.0 + more;

    let run = (run / line).ceil() * line;
    let crowding = pitch
        .filter(|pitch| pitch.is_finite())
        .map_or(0.0, |pitch| {
            (1_u64 << (pitch as u64).trailing_zeros().min(Table::PAGE.ilog2())) as f64
        });
    let known = stream
        .buffer
        .const_shape()
        .map(|shape| product(shape) as f64 * elem + line);
    let most = known.unwrap_or(f64::INFINITY);
    let bytes = (run * runs).min(most);
    Footprint {
        bytes,
        runs: bytes / run,
        room: bytes,
        crowded: (crowding * runs).min(most),
    }
}

/// The cycles to make the packed copies of `stream`, once in each iteration of the loops around its plan.
fn packing(
    nest: &Nest,
    layout: &Layout,
    stream: &Stream,
    pieces: &[Piece],
    machine: &Machine,
) -> f64 {
    let plan = |level: Option<usize>| {
        level
            .and_then(|level| layout.bodies[level].1)
            .map(std::ptr::from_ref)
    };
    let counts = |piece: &&Piece| {
        stream.varies_with(piece.level) || plan(Some(piece.level)) != plan(stream.home)
    };
    let elements: f64 = pieces
        .iter()
        .filter(counts)
        .map(|piece| piece.trips)
        .product();
    match pieces.last() {
        Some(vector) if stream.step_along(vector.level) == Some(1) => {
            elements * PACKED_VECTOR / nest.lanes(vector.level, machine) as f64
        }
        _ if 2 * machine.lanes(stream.buffer.elem) > machine.vector_registers as i64
            && stream
                .home
                .and_then(|level| layout.bodies[level].1)
                .is_some_and(|it| it.dot_depth == 1) =>
        {
            elements * SINGLE_ELEMENT
        }
        _ => elements * TRANSPOSED_ELEMENT,
    }
}
