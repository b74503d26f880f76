//! Takes what a recent iteration stored from a register, instead of loading it.
//!
//! ```text
//! for i in 1..n { x[i] = x[i - 1] * c; }   =>   let mut last = x[0];
//!                                               for i in 1..n { last *= c; x[i] = last; }
//! ```
//!
//! Sound when the loop makes a store in full in every iteration, a few whole steps ahead of the load,
//! and no other store reaches those bytes in the meantime. A step is at least the size of the value,
//! so the iterations in between store elsewhere. The first loads move before the loop, so nothing that
//! could stop the first iteration may come before the load. With more than one step between them, the
//! same goes for the store: then all the first loads lie between two accesses that are sure to be made.

use rustc_hash::FxHashMap;

use super::streams::{Streams, origin};
use crate::cpu::ssa::{
    Access, Copier, Function, Loop, Node, Op, Polynomial, Polynomials, Repeat, Value, Writes, bytes,
};

/// The most iterations for which a scalar is kept. One that is older is in the cache in good time.
const MOST_STEPS: i64 = 3;

/// The farthest apart that rows of unknown length are told to be, when one loop runs along several.
const MOST_ROWS: i64 = 8;

/// A load of what an earlier iteration stored.
pub(super) struct Recurrence {
    pub load: Value,
    pub stored: Value,
    /// Where each iteration loads from, until the first store comes round.
    start: Polynomial,
    firsts: Vec<Access>,
}

impl Recurrence {
    /// How many values it carries. The oldest, which is first, is the load's.
    pub fn steps(&self) -> usize {
        self.firsts.len()
    }

    /// Makes the first iterations' loads, in the new function.
    pub fn load_firsts(&self, copier: &Copier) -> Vec<Value> {
        let (b, ty) = (copier.builder, copier.source[self.load].ty);
        let start = b.materialize(&self.start, |atom| copier.get(atom));
        self.firsts
            .iter()
            .map(|&access| b.load(ty, access, start))
            .collect()
    }
}

/// The recurrences of `source`, which is an innermost loop with these `streams`.
pub(super) fn find(
    function: &Function,
    polynomials: &mut Polynomials,
    source: &Loop,
    streams: &Streams,
) -> Vec<Recurrence> {
    // A call might store.
    if let Writes::Anything = source.writes {
        return Vec::new();
    }
    // The progress and whole offset of an access to contiguous lanes.
    let place = |value: Value| {
        let (inst, stream) = (&function[value], &streams[&origin(&function[value])?]);
        let is_regular = !function[inst.args[1]].ty.is_vector() && stream.rest.is_zero();
        is_regular.then_some((
            &stream.steady,
            i64::from(stream.offset + inst.op.access()?.offset),
        ))
    };
    let is_whole = |value: Value| {
        !function[function[value].args[2]].ty.is_vector() && function.depth(value) == source.depth
    };
    let mut stores = FxHashMap::<_, Vec<Value>>::default();
    function.for_each_inst(&source.body.nodes, |value, inst| {
        if let Op::Store(access) = inst.op {
            stores.entry(access.memory).or_default().push(value);
        }
    });
    // Past a check or a return, the first iteration might not make an access.
    let goes_on = |node: &&Node| {
        let mut stops = false;
        function.for_each_inst(std::slice::from_ref(node), |_, inst| {
            stops |= matches!(inst.op, Op::Check(_) | Op::Leave);
        });
        !stops
    };
    let unguarded = source.body.nodes.iter().take_while(goes_on);
    let certain: Vec<Value> = unguarded.flat_map(Node::results).copied().collect();
    let count = match source.repeat {
        Repeat::Times(count) if source.body.nodes.iter().all(|it| goes_on(&it)) => {
            Some(polynomials.of(function, count))
        }
        _ => None,
    };
    let recurrence = |&load: &Value| {
        let Op::Load(access) = function[load].op else {
            return None;
        };
        let (stores, ty) = (stores.get(&access.memory)?, function[load].ty);
        let ((steady, offset), size) = (place(load)?, bytes(ty) as i64);
        let step = steady
            .step
            .as_constant()
            .filter(|&step| Access::is_near(step) && step.abs() >= size)?;
        let mut reaching = None;
        for &store in stores {
            let (own, own_offset) = place(store).filter(|(own, _)| own.step == steady.step)?;
            let (ahead, own_size) = (
                own_offset - offset,
                bytes(function.operand_type(&function[store])),
            );
            let gap = (own.start.plus(&steady.start.scaled(-1))).plus(&Polynomial::constant(ahead));
            let is_in_other_row = |count: &Polynomial| {
                own_size as i64 <= step.abs() && is_past(&gap, &count.scaled(step.abs()))
            };
            if count.as_deref().is_some_and(is_in_other_row) {
                continue;
            } else if own != steady {
                return None;
            }
            let into = ahead.rem_euclid(step);
            let is_apart = into >= size && into + own_size as i64 <= step.abs();
            let is_far = ahead.abs() > (MOST_STEPS + 1) * step.abs() + size + own_size as i64;
            if !is_apart && !is_far && reaching.replace((store, ahead)).is_some() {
                return None;
            }
        }
        let (store, ahead) = reaching?;
        let (stored, steps) = (function[store].args[3], ahead / step);
        let is_near = steps == 1
            || (2..=MOST_STEPS).contains(&steps) && !ty.is_vector() && certain.contains(&store);
        let follows = is_near && ahead % step == 0 && function[stored].ty == ty;
        (follows && is_whole(load) && is_whole(store)).then(|| Recurrence {
            load,
            stored,
            start: steady.start.clone(),
            firsts: (0..steps)
                .map(|nth| Access::at(access.memory, (offset + nth * step) as i32))
                .collect(),
        })
    };
    certain.iter().filter_map(recurrence).collect()
}

/// Whether `gap` is at least the `span` of a whole run of the loop, in either direction.
fn is_past(gap: &Polynomial, span: &Polynomial) -> bool {
    let is_at_least = |gap: Polynomial| {
        let beyond = |rows: i64| gap.plus(&span.scaled(-rows)).as_constant();
        (1..=MOST_ROWS).any(|rows| beyond(rows).is_some_and(|it| it >= 0 && Access::is_near(it)))
    };
    is_at_least(gap.clone()) || is_at_least(gap.scaled(-1))
}
