//! How each access of a nest moves through memory.
//!
//! A step is measured, and not derived: the address is evaluated half way through each loop, and a
//! little further on. So `x[i * n + j]`, `x[[i, j]]` and `x[[i, j.min(W - 1)]]` all step alike.

use rustc_hash::FxHashMap;

use super::nest::Loops;
use super::operations::Survey;
use super::{Guesses, Table, product};
use crate::Machine;
use crate::analysis::{Access, Accesses};
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Scope, Var, VarKind};

/// A temporary of up to so many elements lives in registers.
const REGISTER_ELEMENTS: i64 = 16;
/// The patterns that lowering makes shuffles of repeat within so many iterations.
const PERIODS: i64 = 48;
/// A longer pattern would take too many vectors to come round.
pub(crate) const LONGEST_PERIOD: i64 = 24;

/// The reads and writes of one element in each iteration of a loop.
#[derive(Clone)]
pub(crate) struct Stream {
    pub buffer: Buffer,
    /// In terms of the loops' variables, and of unknowns if it is indirect.
    pub indices: Vec<Expr>,
    pub is_read: bool,
    pub is_write: bool,
    /// Whether all that the loop does with it is to accumulate, in any order.
    pub is_reduction: bool,
    pub is_selection: bool,
    /// The loop whose body holds it.
    pub home: Option<usize>,
    /// For each loop, the elements that it moves by in one iteration, unless that has no rule.
    steps: Vec<Option<i64>>,
    /// For each loop that moves it by a pattern, as `x / 2` does, the elements that it moves by on average.
    drifts: Vec<Option<f64>>,
    pub(super) varies: Loops,
    /// The loops along which it is clamped, mirrored or wrapped, and those that a condition on it tests.
    pub(super) bends: Loops,
    guarded: Loops,
    /// The loops that have a new buffer in each iteration.
    pub(super) private: Loops,
    /// Which element it is, half way through each loop.
    pub(super) offset: i64,
    /// Whether data decide its index.
    pub is_indirect: bool,
    /// The length of its last dimension, if data decide only that index, and the shape is constant.
    pub(super) entries: Option<i64>,
    /// Whether data decide that it happens.
    pub(super) is_conditional: bool,
    pub(super) is_in_register: bool,
    /// The cycles from a load of what the nest writes to this store.
    pub(super) latency: f64,
    /// The position of its first access.
    pub(super) order: usize,
}

impl Stream {
    pub fn varies_with(&self, level: usize) -> bool {
        self.varies.has(level)
    }

    pub fn step_along(&self, level: usize) -> Option<i64> {
        self.steps[level]
    }

    /// The elements that it moves by in an iteration, on average, if a pattern repeats.
    pub(super) fn drift_along(&self, level: usize) -> Option<f64> {
        self.steps[level]
            .map(|step| step as f64)
            .or(self.drifts[level])
    }

    pub fn is_guarded_along(&self, level: usize) -> bool {
        self.guarded.has(level)
    }

    /// Whether a vector across either end of the loop at `level` would go lane by lane.
    pub fn has_border_along(&self, level: usize, machine: &Machine) -> bool {
        self.bends.has(level)
            || self.guarded.has(level)
                && self.varies.has(level)
                && (self.has_slow_masks(machine) || self.steps[level].is_some_and(|it| it > 1))
    }

    /// Without mask registers, only lanes of four bytes or more have masked accesses.
    pub(super) fn has_slow_masks(&self, machine: &Machine) -> bool {
        self.elem_bytes() < 4 && !machine.has_mask_registers()
    }

    /// Whether its buffer is allocated inside the nest.
    pub fn is_private(&self) -> bool {
        !self.private.is_empty()
    }

    pub fn elem_bytes(&self) -> i64 {
        self.buffer.elem.bytes() as i64
    }

    /// Whether the two keep a fixed distance apart.
    pub(super) fn moves_with(&self, other: &Self) -> bool {
        self.buffer == other.buffer && self.steps == other.steps && !self.is_indirect
    }

    /// After how many iterations of the loop at `level` the `other` is where this one is now.
    pub fn distance_to(&self, other: &Self, level: usize) -> Option<i64> {
        let (gap, step) = (
            self.offset.checked_sub(other.offset)?,
            self.step_along(level)?,
        );
        let is_whole = self.moves_with(other) && gap.checked_rem(step)? == 0;
        gap.checked_div(step)
            .filter(|&distance| is_whole && distance > 0)
    }
}

pub(super) fn of(accesses: &Accesses, survey: &Survey) -> Vec<Stream> {
    let (mut streams, mut known) = (Vec::<Stream>::new(), FxHashMap::default());
    let mut balances = Vec::new();
    for access in accesses.iter().filter(|access| !access.in_init) {
        let home = (access.loops.last()).and_then(|(var, _)| survey.positions.get(var).copied());
        let spelt = Vec::from_iter(access.spelling().ranges.iter().map(|it| it.min.clone()));
        let stream = stream(access, &spelt, home, survey);
        let element = if stream.is_indirect {
            spelt
        } else {
            stream.indices.clone()
        };
        let at = *known
            .entry((home, &access.buffer, element))
            .or_insert(streams.len());
        balances.resize(balances.len().max(at + 1), 0);
        balances[at] += if access.is_write { 1 } else { -1 };
        match streams.get_mut(at) {
            None => streams.push(stream),
            Some(same) => {
                same.is_read |= stream.is_read;
                same.is_write |= stream.is_write;
                same.is_conditional |= stream.is_write && stream.is_conditional;
            }
        }
    }
    // Any read but that of an update sees a partial result.
    for (stream, balance) in streams.iter_mut().zip(balances) {
        stream.is_reduction = stream.is_selection || stream.is_reduction && balance == 0;
    }
    streams
}

fn stream(access: &Access, spelt: &[Expr], home: Option<usize>, survey: &Survey) -> Stream {
    let (buffer, guesses) = (&access.buffer, &survey.guesses);
    let indices = Vec::from_iter(access.region.iter().map(|range| range.min.clone()));
    let by_data = (spelt.iter()).fold(None, |all: Option<Loops>, index| {
        let own = survey.loops_of_data_in(index);
        own.map(|own| own | all.unwrap_or_default()).or(all)
    });
    let private = survey.allocated.get(buffer).copied();
    let mut varies = by_data.unwrap_or_default() | private.unwrap_or_default();

    let pitches = pitches(buffer, guesses);
    let address = |moved| {
        (indices.iter().zip(&pitches)).try_fold(0_i64, |sum, (index, &pitch)| {
            sum.checked_add(guesses.index(index, moved)?.checked_mul(pitch)?)
        })
    };
    let offset = address(None);
    let mut steps = vec![Some(0); survey.levels.len()];
    let mut drifts = vec![None; survey.levels.len()];
    let (mut bends, mut guarded) = (Loops::default(), Loops::default());
    for (var, _) in &access.loops {
        let Some(&level) = survey.positions.get(var) else {
            continue;
        };
        if access.guards.iter().any(|guard| guard.uses_var(var)) {
            guarded = guarded | Loops::only(level);
        }
        if access
            .guards
            .iter()
            .any(|guard| guard.any(|node| is_bend(node, var)))
        {
            bends = bends | Loops::only(level);
        }
        if by_data.is_some_and(|loops| loops.has(level)) {
            steps[level] = None;
        } else if indices
            .iter()
            .any(|index| index.any(|node| is_rescaled(node, var, guesses)))
        {
            (varies, steps[level]) = (varies | Loops::only(level), None);
        } else if indices.iter().any(|index| index.uses_var(var)) {
            varies = varies | Loops::only(level);
            steps[level] = typical_step([0, 1, 2, 3].map(|by| address(Some((var, by)))));
            if steps[level].is_none() {
                drifts[level] = drift(|by| address(Some((var, by))));
            }
            if indices
                .iter()
                .any(|index| index.any(|node| is_bend(node, var)))
            {
                bends = bends | Loops::only(level);
            }
        }
    }
    let is_small = |shape: Vec<i64>| product(shape) <= REGISTER_ELEMENTS;
    let is_local = private.is_some() || buffer.rank() == 0 || buffer.scope == Scope::Local;
    let is_data = |node: &Expr| {
        node.as_var()
            .is_some_and(|var| var.kind() != VarKind::Index)
    };
    let write = survey.writes.get(&(home, access.spelling().buffer.clone()));
    Stream {
        buffer: buffer.clone(),
        is_read: !access.is_write,
        is_write: access.is_write,
        is_reduction: write.is_some_and(|write| write.is_reduction),
        is_selection: write.is_some_and(|write| write.is_selection),
        home,
        steps,
        drifts,
        varies,
        bends,
        guarded,
        private: private.unwrap_or_default(),
        offset: offset.unwrap_or(0),
        is_indirect: by_data.is_some(),
        entries: by_data.and_then(|_| {
            let (_, rows) = spelt.split_last()?;
            let is_one_row = rows.iter().all(|it| survey.loops_of_data_in(it).is_none());
            buffer.const_shape().filter(|_| is_one_row)?.pop()
        }),
        is_conditional: access.guards.iter().any(|guard| guard.any(is_data)),
        is_in_register: is_local && buffer.const_shape().is_some_and(is_small),
        latency: write.map_or(0.0, |write| write.latency),
        order: access.order,
        indices,
    }
}

/// The elements between neighbours in each dimension.
pub(super) fn pitches(buffer: &Buffer, guesses: &Guesses) -> Vec<i64> {
    let lengths = Vec::from_iter(buffer.shape.iter().map(|extent| {
        // Even if it is usually small, code for any size cannot count on that.
        extent
            .as_int()
            .unwrap_or_else(|| guesses.length(extent).max(Table::CACHE_LINE))
    }));
    let pitch = |dim: usize| {
        let declared = buffer.strides.get(dim).and_then(Expr::as_int);
        declared.unwrap_or_else(|| product(lengths[dim + 1..].iter().copied()))
    };
    (0..lengths.len()).map(pitch).collect()
}

/// The step that most of these successive addresses take, since one may lie across an edge or a wrap.
fn typical_step(addresses: [Option<i64>; 4]) -> Option<i64> {
    let step = |at: usize| addresses[at + 1]?.checked_sub(addresses[at]?);
    let [a, b, c] = [step(0)?, step(1)?, step(2)?];
    (b != 0 && (a == b || b == c)).then_some(b)
}

/// The average step of addresses that repeat a pattern.
fn drift(address: impl Fn(i64) -> Option<i64>) -> Option<f64> {
    let moved = |at: i64| address(at + PERIODS)?.checked_sub(address(at)?);
    let first = moved(0)?;
    (1..4)
        .all(|at| moved(at) == Some(first))
        .then(|| first as f64 / PERIODS as f64)
}

/// Whether `node` is a border of the loop over `var`.
fn is_bend(node: &Expr, var: &Var) -> bool {
    match node.kind() {
        _ if !node.uses_var(var) => false,
        ExprKind::Binary(BinaryOp::Rem | BinaryOp::FloorMod, _, by) => by
            .as_int()
            .is_none_or(|by| PERIODS.checked_rem(by) != Some(0)),
        ExprKind::Binary(BinaryOp::Eq | BinaryOp::Ne, a, b) => a.is_index() && b.is_index(),
        kind => matches!(kind, ExprKind::Binary(BinaryOp::Min | BinaryOp::Max, ..)),
    }
}

/// Whether `node` scales `var` by a ratio that has no short period, as in `x * from / to`.
fn is_rescaled(node: &Expr, var: &Var, guesses: &Guesses) -> bool {
    let ExprKind::Binary(BinaryOp::Div | BinaryOp::FloorDiv, whole, by) = node.kind() else {
        return false;
    };
    let [here, next] = [0, 1].map(|further| guesses.index(whole, Some((var, further))));
    let step = next.zip(here).map(|(next, here)| next.abs_diff(here));
    step.is_some_and(|it| it > 1)
        && by
            .as_int()
            .is_none_or(|by| by.unsigned_abs() > LONGEST_PERIOD as u64)
}
