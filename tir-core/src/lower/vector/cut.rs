//! Cuts a vectorised loop into strips, and chooses how to run the iterations that they leave over.
//!
//! | What is left | Runs | If |
//! |---|---|---|
//! | Masked | as one more strip, under a guard | the loop's accesses are quick under a mask |
//! | Overlapped | in a last strip that ends where the loop does | the loop reads nothing that it writes |
//! | One by one | in a scalar loop | neither holds, and its length is not fixed |
//!
//! An overlap runs some iterations twice. They are independent of each other, and their inputs are as they
//! were, so they store the same values again.

use super::patterns::{is_multiple, least_multiple, period};
use crate::Machine;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    Attrs, BinaryOp, Buffer, Expr, Loop, LoopKind, Range, Stmt, StmtKind, Var, VarKind,
};
use crate::lower::fold;
use crate::lower::notes::without_note;
use crate::updated;

/// Fewer lanes are no quicker than scalars.
const FEWEST_LANES: i64 = 4;
/// An access with a longer step is a gather, which takes its mask as it is.
const LONGEST_STEP: i64 = 4;

/// A serial loop around a vectorised one over `0..lanes`, where `lanes` is at most `most`.
pub(super) fn masked(inner: &Loop, most: i64) -> Stmt {
    let known = inner.range.extent.as_int().map(|it| it.clamp(1, most));
    let lanes = known.map_or(most, |extent| (extent as u64).next_power_of_two() as i64);
    Strips::new(inner, lanes, 1).masked()
}

/// [`masked`], or whichever other way is quicker.
pub(super) fn best(inner: &Loop, most: i64, machine: &Machine) -> Stmt {
    let Range { min, extent } = &inner.range;
    let length = extent.as_int();
    let is_one_vector = |length: i64| length <= 1 || length <= most && length.count_ones() == 1;
    // The masks of a single strip are constants, and its tile may be in registers.
    if length.is_some_and(|it| is_one_vector(it) || it <= most && min.as_int().is_some()) {
        return masked(inner, most);
    }
    let lanes = length.map_or(most, |it| most.min(1 << it.ilog2()));
    let period = match period(inner, lanes) {
        period if length.is_some_and(|it| it < least_multiple(period, lanes)) => 1,
        period if min.as_int().is_some() || is_multiple(min, period) => period,
        _ => 1,
    };
    let strips = Strips::new(inner, lanes, period);
    let is_even = length.is_some_and(|it| it % strips.length == 0);
    let is_awkward = || {
        let divides = |index: &Expr| index.any(|node| node.integer_divisor().is_some());
        period > 1 && any_access(inner, usize::MAX, divides)
            || has_slow_masks(inner, machine)
            || gathers_narrow(inner)
    };
    let is_awkward = !is_even && lanes >= FEWEST_LANES && is_awkward();
    let overlaps = is_awkward && can_repeat(inner);
    match (length, is_multiple(extent, period)) {
        (_, true) if overlaps => strips.overlapped(extent),
        (None, false) if overlaps => {
            let whole = extent.max(0).div_floor(period) * period;
            Stmt::seq([strips.overlapped(&whole), strips.one_by_one(&whole, extent)])
        }
        (None, _) if is_awkward => strips.then_one_by_one(),
        // The last strip of a fixed length has constant masks, which cost nothing.
        _ if period == 1 => masked(inner, most),
        _ => strips.masked(),
    }
}

/// The iterations in each strip of a long loop, given so many `lanes`.
pub(super) fn length(inner: &Loop, lanes: i64) -> i64 {
    least_multiple(period(inner, lanes), lanes)
}

/// Whether some access would go lane by lane under a mask.
pub(crate) fn has_slow_masks(inner: &Loop, machine: &Machine) -> bool {
    !machine.has_mask_registers()
        && any_access(inner, 2, |index| {
            index.uses_var(&inner.var) || is_data(index)
        })
}

/// Whether some access steps over a few elements, so that a mask would have to be spread out.
pub(crate) fn has_gaps(inner: &Loop) -> bool {
    any_access(inner, usize::MAX, |index| {
        index.uses_var(&inner.var)
            && (2..=LONGEST_STEP).contains(&Analyzer::new().linear(index).coefficient(&inner.var))
    })
}

/// No machine gathers lanes of under four bytes, so under a mask each takes a branch.
fn gathers_narrow(inner: &Loop) -> bool {
    any_access(inner, 2, is_data)
}

fn is_data(index: &Expr) -> bool {
    index.any(|node| node.as_var().is_some_and(|var| var.kind() == VarKind::Data))
}

/// Whether elements of up to so many `bytes` are accessed at an index that passes `test`.
fn any_access(inner: &Loop, bytes: usize, test: impl Fn(&Expr) -> bool) -> bool {
    let is_found = |buffer: &Buffer, indices: &[Expr]| {
        buffer.elem.bytes() <= bytes && indices.iter().any(&test)
    };
    let loads = |node: &Expr| {
        node.as_load()
            .is_some_and(|it| is_found(&it.buffer, &it.indices))
    };
    let stores = |stmt: &Stmt| {
        stmt.as_store()
            .is_some_and(|it| is_found(&it.buffer, &it.indices))
    };
    inner.body.any(stores) || inner.body.any_expr(|expr| expr.any(loads))
}

/// Whether nothing that outlasts an iteration is both read and written.
fn can_repeat(inner: &Loop) -> bool {
    let (own, mut written) = (inner.body.allocated_buffers(), Vec::new());
    inner.body.visit(|stmt| {
        let buffer = stmt.as_store().map(|store| &store.buffer);
        written.extend(buffer.filter(|it| !own.contains(it) && !written.contains(it)));
    });
    let is_read = |buffer: &&Buffer| inner.body.any_expr(|expr| expr.uses_buffer(buffer));
    !written.iter().any(is_read)
}

struct Strips<'a> {
    inner: &'a Loop,
    lanes: i64,
    period: i64,
    /// The iterations in one strip: whole vectors, and whole periods.
    length: i64,
    strip: Var,
}

impl<'a> Strips<'a> {
    fn new(inner: &'a Loop, lanes: i64, period: i64) -> Self {
        Self {
            inner,
            lanes,
            period,
            length: least_multiple(period, lanes),
            strip: Var::index(format!("{}_strip", inner.var)).at_line(inner.var.line()),
        }
    }

    /// The strip that starts so many iterations into the loop, less those from `past` on.
    fn one(&self, start: &Expr, past: Option<&Expr>) -> Stmt {
        let (inner, copies) = (self.inner, self.length / self.lanes);
        let (lane, copy) = (inner.var.renamed(inner.var.name()), Var::index("vector"));
        let mut position = start.clone();
        if copies > 1 {
            position = fold::add(&position, &(&copy * self.lanes));
        }
        let position = fold::add(&position, &lane.expr());
        // So spelt, the start moves out of each quotient.
        let first = match &inner.range.min {
            min if self.period == 1 || min.as_int().is_some() => min.clone(),
            min => min.div_floor(self.period) * self.period,
        };
        let body = inner
            .body
            .substitute(&inner.var, fold::add(&position, &first));
        let vector = Stmt::from(updated!(Loop {
            var: lane,
            range: Range::up_to(self.lanes),
            body: past.map_or(body.clone(), |past| guarded(position.lt(past), body)),
            ..inner.clone()
        }));
        match copies {
            1 => vector,
            _ => {
                (Loop::new(copy, Range::up_to(copies), vector).with_kind(LoopKind::Unrolled)).into()
            }
        }
    }

    fn repeated(&self, count: Expr, body: Stmt) -> Stmt {
        let mut outer = Loop::new(self.strip.clone(), Range::up_to(count), body);
        outer.attrs = without_note(&self.inner.attrs);
        outer.into()
    }

    /// How many strips it takes to reach so many iterations.
    fn covering(&self, extent: &Expr) -> Expr {
        match extent.as_int() {
            Some(extent) => ((extent - 1) / self.length + 1).into(),
            None => (extent + (self.length - 1)).div_floor(self.length),
        }
    }

    fn masked(&self) -> Stmt {
        let Range { min, extent } = &self.inner.range;
        if (min.as_int(), extent.as_int()) == (Some(0), Some(self.lanes)) {
            return self.inner.clone().into();
        }
        let is_even = extent
            .as_int()
            .is_some_and(|it| it > 0 && it % self.length == 0);
        let past = (!is_even).then_some(extent);
        match extent.as_int().is_some_and(|extent| extent <= self.length) {
            true => self.one(&0.into(), past),
            false => self.repeated(
                self.covering(extent),
                self.one(&(&self.strip * self.length), past),
            ),
        }
    }

    /// The first `extent` iterations, which are whole periods.
    fn overlapped(&self, extent: &Expr) -> Stmt {
        let (periods, each) = (Var::index("start"), self.length / self.period);
        let in_periods = fold::binary(BinaryOp::FloorDiv, extent, &self.period.into());
        let start = (&self.strip * each).min(fold::sub(&in_periods, &each.into()));
        let strip = self.one(&fold::mul(&periods.expr(), &self.period.into()), None);
        let strips = self.repeated(
            self.covering(extent),
            Stmt::seq([Stmt::bind(periods, start), strip]),
        );
        match extent.as_int() {
            Some(_) => strips,
            None => StmtKind::If(
                extent.ge(self.length),
                strips,
                Some(self.one_by_one(&0.into(), extent)),
            )
            .into(),
        }
    }

    fn then_one_by_one(&self) -> Stmt {
        let extent = &self.inner.range.extent;
        let whole = extent.max(0).div_floor(self.length);
        let rest = self.one_by_one(&(&whole * self.length), extent);
        let strips = self.repeated(whole, self.one(&(&self.strip * self.length), None));
        Stmt::seq([strips, rest])
    }

    /// The iterations `from..to` of the loop, counting from its first.
    fn one_by_one(&self, from: &Expr, to: &Expr) -> Stmt {
        Stmt::from(updated!(Loop {
            range: Range::new(fold::add(&self.inner.range.min, from), fold::sub(to, from)),
            kind: LoopKind::Serial,
            // Copies of a few iterations would cost more time to compile than they save.
            attrs: Attrs::from_iter([(super::FIXED_LANES.into(), 1.into())]),
            ..self.inner.clone()
        }))
        .duplicate()
    }
}

fn guarded(guard: Expr, body: Stmt) -> Stmt {
    match body.kind() {
        StmtKind::If(own, then, None) => Stmt::when(guard.and(own), then.clone()),
        _ => Stmt::when(guard, body),
    }
}
