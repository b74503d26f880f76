//! Packing: storing the values that meet a condition side by side.
//!
//! ```text
//! if q[i] > 0 { p[k] = q[i]; k += 1; }
//!   =>  for l in 0..8 { packed[n] = q[strip + l]; n += (q[strip + l] > 0) as i32; }
//!       for l in vector 0..8 { if l < n { p[k + l] = packed[l]; } }
//!       k += n;
//! ```
//!
//! The first loop has no branch, and is one instruction on some machines. The second writes just the
//! elements that the loop as it was would have. Nothing in the strip reads them: an array that is packed
//! in place is read only at or after where it has been written to, and before that store.

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Action, Body, Cell, Step, is_same};
use super::domain::Domain;
use super::reductions::{Term, terms_of};
use super::strips::Frame;
use crate::analysis::Combiner;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, Expr, ExprKind, Load, Loop, LoopKind, Range, Scalar, Stmt, StmtKind, Var,
};
use crate::lower::context::is_total;
use crate::lower::fold;
use crate::lower::vector::{FIXED_LANES, PACKS};

/// The most that an index may add to a counter before it is widened.
const NARROW_OFFSET: i64 = 1 << 10;

#[derive(Clone)]
pub(super) struct Pack {
    counter: Load,
    /// Each array, with the element that it would get if the counter were zero.
    pub targets: Vec<Expr>,
    /// Variables: one or zero, for whether an iteration packs, and then the value for each target.
    pub operands: Vec<Expr>,
}

pub(super) fn recognize(body: &mut Body, domain: &mut Domain) {
    for cell in body.cells.clone() {
        if cell.after.scalar().is_int() && cell.after.scalar().bytes() >= 4 && domain.peeled == 0 {
            let mut trial = (body.clone(), domain.clone());
            if pack(&cell, &mut trial.0, &mut trial.1).is_some() {
                (*body, *domain) = trial;
            }
        }
    }
}

fn pack(cell: &Cell, body: &mut Body, domain: &mut Domain) -> Option<()> {
    let (chain, definitions) = (body.downstream(&cell.before), body.definitions());
    let (Combiner::Sum, terms) = terms_of(cell, &chain, body, domain)? else {
        return None;
    };
    let [Term::Plain(term)] = &terms[..] else {
        return None;
    };
    let (conditions, mut varying) = (conditions_of_one(term)?, body.varying());
    varying.insert(domain.var.clone());
    let start = domain
        .hoist(cell.before.name(), cell.initial.clone())
        .expr();
    let start = domain.operand(&start);
    let (_, most) = cell.after.scalar().int_range()?;
    if let Ok(most) = i32::try_from(most / 2) {
        let reached = &start + (&domain.var - domain.first());
        domain.require(&reached.lt(2 * i64::from(most) - NARROW_OFFSET))?;
    }

    let (touches, mut targets, mut values) = (body.touches(), Vec::new(), Vec::new());
    let mut stores = Vec::new();
    for touch in touches
        .iter()
        .filter(|it| it.is_write && body.steps[it.step].uses_any(&chain))
    {
        let (step, (last, outer)) = (&body.steps[touch.step], touch.indices.split_last()?);
        let (stmt, mut pairs) = (step.as_stmt()?, step.guard.iter().zip(&conditions));
        let offset = offset_of(last, &cell.before, &definitions, &varying, 16)?;
        let is_packed = step.guard.len() == conditions.len()
            && pairs.all(|(a, b)| is_same(a, b, body, &definitions))
            && !stmt.as_store()?.value.uses_any(&chain)
            && !stmt.as_store()?.value.uses_buffer(touch.buffer)
            && !outer.iter().any(|index| index.uses_any(&varying));
        is_packed.then_some(())?;
        let offset = if offset.as_int().is_some() {
            offset
        } else {
            domain.operand(&offset)
        };
        for other in touches
            .iter()
            .filter(|it| it.buffer == touch.buffer && it.step != touch.step)
        {
            let (read, its_outer) = other.indices.split_last()?;
            let is_steady = !read.uses_any(&body.varying()) && its_outer == outer;
            let (1, base) = domain.stride(read).filter(|_| is_steady)? else {
                return None;
            };
            (!other.is_write && other.step < touch.step).then_some(())?;
            domain.test((&start + &offset).le(domain.first() + base))?;
        }
        targets.push(
            touch
                .buffer
                .load(outer.iter().chain([&offset]))
                .at_line(stmt.line()),
        );
        values.push(stmt.as_store()?.value.clone());
        stores.push(touch.step);
    }
    (!stores.is_empty()).then_some(())?;
    stores
        .iter()
        .rev()
        .for_each(|&at| drop(body.steps.remove(at)));
    let counter = cell.place.clone()?;
    let takes = Expr::all(conditions).cast(Scalar::I32);
    let operands = ([takes].into_iter().chain(values)).map(|value| body.name("packed", value));
    let pack = Pack {
        counter,
        targets,
        operands: operands.collect(),
    };
    body.steps.push(Step::always(Action::Pack(pack)));
    body.prune();
    body.is_only_for(&chain, &[&cell.before]).then_some(())?;
    body.steps.retain(|step| !step.uses_any(&chain));
    body.take_cell(&cell.before);
    Some(())
}

/// The conditions under which `term` is one, if it is zero otherwise.
fn conditions_of_one(term: &Expr) -> Option<Vec<Expr>> {
    match term.kind() {
        ExprKind::Int(1) => Some(Vec::new()),
        ExprKind::If(condition, a, b) if b.as_int() == Some(0) => Some(
            [
                condition.conjuncts(),
                term.descend(|| conditions_of_one(a))?,
            ]
            .concat(),
        ),
        ExprKind::If(condition, a, b) if a.as_int() == Some(0) => Some(
            [
                vec![fold::not(condition)],
                term.descend(|| conditions_of_one(b))?,
            ]
            .concat(),
        ),
        _ => None,
    }
}

/// What `index` adds to `counter`, as an `i64` that the loop does not change.
fn offset_of(
    index: &Expr,
    counter: &Var,
    definitions: &FxHashMap<Var, Expr>,
    varying: &FxHashSet<Var>,
    depth: usize,
) -> Option<Expr> {
    let of = |part| offset_of(part, counter, definitions, varying, depth.checked_sub(1)?);
    let fixed = |part: &Expr| {
        let is_fixed = !part.uses_any(varying) && is_total(part, &Analyzer::new());
        is_fixed.then(|| part.cast(Scalar::I64))
    };
    match index.kind() {
        ExprKind::Var(var) if var == counter => Some(0.into()),
        ExprKind::Var(var) => of(definitions.get(var)?),
        ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) if let Some(b) = fixed(b) => {
            Some(fold::binary(*op, &of(a)?, &b))
        }
        ExprKind::Binary(BinaryOp::Add, a, b) => Some(fold::add(&of(b)?, &fixed(a)?)),
        ExprKind::Cast(narrow) if narrow.scalar().is_int() && index.scalar().bytes() == 8 => {
            let cannot_wrap = |it: &Expr| (0..NARROW_OFFSET).contains(&it.as_int().unwrap_or(-1));
            of(narrow).filter(|it| narrow.scalar().bytes() == 8 || cannot_wrap(it))
        }
        _ => None,
    }
}

impl Pack {
    /// Whether its strips should be single registers, which one instruction packs.
    pub fn has_instruction(&self, machine: &crate::Machine) -> bool {
        machine.has_mask_registers() && self.operands.iter().all(|it| it.scalar().bytes() >= 4)
    }

    /// Packs one strip, whose `operands` are in these temporaries.
    pub fn code(&self, operands: &[&Buffer], frame: &Frame) -> Stmt {
        let (takes, values) = (operands[0], &operands[1..]);
        let packed = Vec::from_iter(
            values
                .iter()
                .map(|it| frame.temporary("packed", it.elem, 1)),
        );
        let (counted, lane) = (
            Buffer::scratch("count", Scalar::I32, [0; 0]),
            Var::index("lane"),
        );
        let (so_far, next) = (counted.load([0; 0]), Var::data("next", Scalar::I64));
        let clear = counted.store([0; 0], so_far.like(0));
        let count_lane = |lane: &Var| counted.store([0; 0], &so_far + takes.load([lane]));

        // The count is never past the lane, but the mask lets that be proved.
        let within = (&so_far & (frame.width - 1)).cast(Scalar::I64);
        let moves = packed
            .iter()
            .zip(values)
            .map(|(to, from)| to.store([&next], from.load([&lane])));
        let body = [Stmt::bind(next.clone(), within)]
            .into_iter()
            .chain(moves)
            .chain([count_lane(&lane)]);
        let mut packing = Loop::new(lane.clone(), Range::up_to(frame.width), Stmt::seq(body));
        packing.attrs.insert(FIXED_LANES.into(), 1.into());
        (packing.attrs).insert(PACKS.into(), i64::from(!frame.is_in_memory).into());

        let (count, first) = (Var::index("count"), Var::index("first"));
        let copy = |lane: &Var| {
            Stmt::seq(
                self.targets
                    .iter()
                    .zip(&packed)
                    .filter_map(|(target, from)| {
                        let mut place = target.as_load()?.clone();
                        let last = place.indices.last_mut()?;
                        *last = fold::add(&(&first + lane), last);
                        Some(Stmt::from(place.into_store(from.load([lane]))).at_line(target.line()))
                    }),
            )
        };
        let copies = if frame.is_in_memory {
            let lane = Var::index("lane");
            let copies = Loop::new(
                lane.clone(),
                Range::up_to(count.expr().min(frame.width)),
                copy(&lane),
            );
            copies.with_kind(LoopKind::Vectorized).into()
        } else {
            frame.each_lane(|lane| Stmt::when(lane.expr().lt(&count), copy(lane)))
        };
        let counter = Expr::from(self.counter.clone());
        let mut all = Stmt::seq([
            clear.clone(),
            packing.into(),
            Stmt::bind(count.clone(), so_far.cast(Scalar::I64)),
            Stmt::bind(first.clone(), counter.cast(Scalar::I64)),
            copies,
            (self.counter.clone())
                .into_store(&counter + so_far.cast(counter.scalar()))
                .into(),
        ]);
        if frame.is_in_memory {
            // Vectors pass quickly over a strip with nothing to pack.
            all = Stmt::seq([
                clear,
                frame.each_lane(count_lane),
                Stmt::when(so_far.gt(0), all),
            ]);
        }
        let allocations = packed
            .iter()
            .chain([&counted])
            .map(|it| StmtKind::Alloc(it.clone()).into());
        Stmt::seq(allocations.chain([all]))
    }
}
