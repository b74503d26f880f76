//! Vector forms of statements. A condition that differs from lane to lane becomes a mask.
//!
//! ```text
//! for i in vector 0..8 { if x[i] > 0.0 { y[i] = x[i]; } }
//!   =>  let lanes = x[0..8] > 0.0;
//!       y[0..8] = x[0..8], masked by lanes;
//! ```
//!
//! Each statement runs for all lanes before the next starts. That is sound because `settle_loop_kinds`
//! has proved the lanes independent but for reductions, and each has its own copy of what the body
//! allocates, unless that is a scalar which would be the same in all.

use super::assertions::assertion;
use super::counters::Counters;
use super::lanes::{Lanes, Masked, affine, any};
use super::narrow::is_widened;
use super::{compress, dot, strip};
use crate::Machine;
use crate::analysis::Update;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, Builtin, Callee, Expr, ExprKind, Loop, LoopKind, PrimFunc, Range, Scalar,
    Stmt, StmtKind, Store, Var,
};
use crate::limits::LANES;
use crate::lower::context::is_total;
use crate::lower::fold;
use crate::lower::notes::{Notes, without_note};
use crate::stack::with_stack;
use crate::updated;
use crate::variance::Variance;

/// Why a loop has no vector form.
type Refusal = &'static str;

/// Vectorises the marked loops of a flat function, whose lanes are known to be independent.
pub(crate) fn vectorize(func: &PrimFunc, machine: &Machine, notes: &mut Notes) -> PrimFunc {
    func.with_body(visit(&func.body, &mut Vec::new(), machine, notes))
}

fn visit(
    stmt: &Stmt,
    around: &mut Vec<(Var, Range)>,
    machine: &Machine,
    notes: &mut Notes,
) -> Stmt {
    let Some(inner) = stmt.as_loop() else {
        return stmt.map_children(|child| visit(child, around, machine, notes));
    };
    if let Some(packed) = compress::of(inner, machine) {
        return packed;
    }
    let mut rest = inner.clone();
    if inner.kind == LoopKind::Vectorized {
        match vectorize_within(inner, around, Some(machine)) {
            Ok(vectors) => {
                if let Some((note, lanes)) = notes.of(inner).zip(inner.range.extent.as_int()) {
                    note.lanes = lanes as u16;
                }
                return vectors;
            }
            Err(reason) => notes.fall_back(&mut rest, reason),
        }
    }
    around.push(inner.counter());
    rest.body = with_stack(|| visit(&inner.body, around, machine, notes));
    around.pop();
    rest.attrs = without_note(&inner.attrs);
    rest.into()
}

/// The body of a loop, with one lane for each of its iterations.
pub(crate) fn vectorize_loop(inner: &Loop, machine: Option<&Machine>) -> Result<Stmt, Refusal> {
    vectorize_within(inner, &[], machine)
}

fn vectorize_within(
    inner: &Loop,
    around: &[(Var, Range)],
    machine: Option<&Machine>,
) -> Result<Stmt, Refusal> {
    let count = match inner.range.extent.as_int() {
        Some(..=0) => return Ok(Stmt::empty()),
        Some(1) => return Ok(inner.body.substitute(&inner.var, &inner.range.min)),
        extent => extent
            .and_then(|extent| u16::try_from(extent).ok())
            .filter(|&count| count <= LANES),
    };
    let count = count.ok_or("its extent is not a small constant")?;
    // Lowering has brought the loop to such a form already.
    let is_masked = |stmt: &Stmt| stmt.as_store().is_some_and(|store| store.mask.is_some());
    if machine.is_none()
        && (inner.body.any(is_masked) || inner.body.any_expr(|expr| !has_vector_form(expr)))
    {
        return Err("it holds vectors, handles or calls");
    }
    let counter = match machine.map(|machine| strip::mask_bytes(inner, count, machine)) {
        Some(1) if count < 128 => Scalar::I8,
        Some(2) => Scalar::I16,
        Some(8) => Scalar::I64,
        _ => Scalar::I32,
    };
    let lanes = &mut Lanes::new(&inner.var, inner.range.min.clone(), count, counter);
    lanes.is_for_machine = machine.is_some();
    lanes.lacks_masks = machine.is_some_and(Machine::is_neon);
    let own = machine
        .map(|_| inner.body.allocated_buffers())
        .unwrap_or_default();
    if !own.is_empty() {
        let variance = Variance::of(&inner.clone().into());
        let is_shared = |buffer: &Buffer| {
            variance
                .of_buffer(buffer)
                .is_some_and(|it| !it.contains(&inner.var))
        };
        lanes.shared.extend(own.into_iter().filter(is_shared));
        lanes.counters = Counters::of(&inner.body);
    }
    lanes.loops = around.to_vec();
    lanes.loops.push(inner.counter());
    statement(&inner.body, lanes, machine)
}

/// Whether an expression is scalar, and names memory only by loading elements of buffers.
pub(crate) fn has_vector_form(expr: &Expr) -> bool {
    !expr.any(|node| match node.kind() {
        ExprKind::Call(_)
        | ExprKind::RawLoad(..)
        | ExprKind::Reduce(..)
        | ExprKind::Shuffle(..) => true,
        ExprKind::Load(load) if load.mask.is_some() => true,
        _ => node.lanes() > 1 || node.scalar() == Scalar::Handle,
    })
}

/// `expr` for the values `0..count` of `var`.
pub(crate) fn vectorize_expr(expr: &Expr, var: &Var, count: u16) -> Expr {
    let mut lanes = Lanes::new(var, 0.into(), count, Scalar::I32);
    lanes.expr(expr).broadcast(count)
}

fn statement(stmt: &Stmt, lanes: &mut Lanes, machine: Option<&Machine>) -> Result<Stmt, Refusal> {
    with_stack(|| {
        Ok(match stmt.kind() {
            StmtKind::Seq(_) => stmt.try_map_children(|child| statement(child, lanes, machine))?,
            StmtKind::Let(var, value) => binding(var, value, lanes),
            StmtKind::Alloc(buffer) if lanes.shared.contains(buffer) => stmt.clone(),
            StmtKind::Store(own) if lanes.shared.contains(&own.buffer) => {
                let once = stmt.map_own_exprs(|expr| lanes.expr(expr));
                lanes.needs_a_lane |= !lanes.is_always_inside(&own.buffer, &own.indices);
                if once.any_expr(|expr| expr.lanes() > 1) {
                    return Err("a scalar that its lanes share would differ between them");
                }
                once
            }
            StmtKind::Alloc(buffer) => {
                let each = StmtKind::Alloc(interleave(buffer, lanes)?).into();
                Stmt::seq([each].into_iter().chain(lanes.counters.allocate(buffer)))
            }
            StmtKind::Assert(check) => assertion(check, lanes).at_line(stmt.line()),
            StmtKind::Store(own) => store(own, lanes)?,
            StmtKind::If(condition, then, otherwise) => {
                let mut stmts = Vec::new();
                let arms = [Some(then), otherwise.as_ref()];
                let skipped = arms.map(|arm| arm.is_some_and(|arm| lanes.skips(condition, arm)));
                // The first arm may write what the condition reads.
                let condition = held(lanes.expr(condition), &mut stmts);
                if condition.lanes() == 1 {
                    let then = sometimes(then, lanes, machine)?;
                    let otherwise = otherwise.as_ref().map(|arm| sometimes(arm, lanes, machine));
                    stmts.push(fold::statement(
                        StmtKind::If(condition, then, otherwise.transpose()?).into(),
                    ));
                } else {
                    stmts.push(masked(&condition, then, skipped[0], lanes, machine)?);
                    if let Some(otherwise) = otherwise {
                        stmts.push(masked(
                            &fold::not(&condition),
                            otherwise,
                            skipped[1],
                            lanes,
                            machine,
                        )?);
                    }
                }
                Stmt::seq(stmts)
            }
            StmtKind::For(inner) => {
                lanes.counters.forget(stmt);
                let product = lanes.perhaps(|lanes| dot::product(inner, lanes, machine?));
                let vectors = match product {
                    Some(product) => product,
                    None => lanes.perhaps(|lanes| inner_loop(inner, lanes, machine))?,
                };
                lanes.counters.forget(stmt);
                vectors
            }
            StmtKind::While(condition, body) => repeat(condition, body, lanes, machine)?,
            StmtKind::Eval(call) => prefetch(call, lanes)?,
            _ => return Err("it holds a statement that has no vector form"),
        })
    })
}

/// A statement that not every lane may run.
fn sometimes(stmt: &Stmt, lanes: &mut Lanes, machine: Option<&Machine>) -> Result<Stmt, Refusal> {
    let vectors = lanes.perhaps(|lanes| statement(stmt, lanes, machine));
    lanes.counters.forget(stmt);
    vectors
}

fn masked(
    condition: &Expr,
    body: &Stmt,
    is_skipped: bool,
    lanes: &mut Lanes,
    machine: Option<&Machine>,
) -> Result<Stmt, Refusal> {
    let Masked { built, test, named } = lanes.under(condition, |lanes| {
        lanes.needs_a_lane = is_skipped;
        sometimes(body, lanes, machine)
    });
    let body = match test {
        Some(test) => fold::statement(Stmt::when(test, built?)),
        None => built?,
    };
    let named = named.map(|(name, mask)| Stmt::bind(name, mask));
    Ok(Stmt::seq(named.into_iter().chain([body])))
}

/// `value` as it is now, whatever is stored later.
fn held(value: Expr, stmts: &mut Vec<Stmt>) -> Expr {
    if value.lanes() == 1 || !value.reads_memory() {
        return value;
    }
    let var = Var::data("lanes", value.dtype());
    stmts.push(Stmt::bind(var.clone(), value));
    var.into()
}

fn binding(var: &Var, value: &Expr, lanes: &mut Lanes) -> Stmt {
    let value = lanes.expr(value);
    match value.kind() {
        _ if value.lanes() == 1 => Stmt::bind(var.clone(), value),
        ExprKind::Ramp(base, stride) if stride.depth() == 1 && !stride.reads_memory() => {
            let first = var.renamed(var.name());
            lanes.values.insert(
                var.clone(),
                Expr::ramp(first.expr(), stride.clone(), lanes.count),
            );
            Stmt::bind(first, base.clone())
        }
        // It stays narrow, for the sake of its comparisons and gathers.
        ExprKind::Cast(narrow) if lanes.is_for_machine && is_widened(&value) => {
            let vector = Var::data(var.name(), narrow.dtype());
            lanes
                .values
                .insert(var.clone(), vector.expr().cast(Scalar::I64));
            Stmt::bind(vector, narrow.clone())
        }
        _ => {
            let vector = Var::data(var.name(), value.dtype());
            lanes.values.insert(var.clone(), vector.expr());
            Stmt::bind(vector, value)
        }
    }
}

/// Gives each lane a copy of `buffer`, side by side, so that one element of all of them is a vector.
fn interleave(buffer: &Buffer, lanes: &mut Lanes) -> Result<Buffer, Refusal> {
    let shape = buffer.const_shape().filter(|_| buffer.strides.is_empty());
    let mut shape = shape.ok_or("it allocates a buffer whose size is not a constant")?;
    let last = shape.pop().unwrap_or(1);
    shape.push(last.saturating_mul(lanes.count.into()));
    let interleaved = buffer.with(|info| info.shape = shape.into_iter().map(Expr::from).collect());
    lanes
        .private
        .insert(buffer.clone(), (interleaved.clone(), lanes.mask.clone()));
    Ok(interleaved)
}

fn store(store: &Store, lanes: &mut Lanes) -> Result<Stmt, Refusal> {
    let (buffer, mut indices) = lanes.element(&store.buffer, &store.indices);
    let moves = |index: &Expr| {
        affine(index)
            .and_then(|(_, step)| step.as_int())
            .is_some_and(|step| step != 0)
    };
    let is_shared = indices.iter().all(|index| index.lanes() == 1);
    if let Some(reduction) = is_shared.then(|| Update::of(store)).flatten() {
        return Ok(combine(&buffer, indices, &reduction, lanes));
    }
    let value = lanes.expr(&store.value);
    // The lanes are independent only up to reductions, which need each other's results.
    if !indices.iter().any(moves) && lanes.loaded.contains(&buffer) && buffer == store.buffer {
        return Err("several lanes may update one element");
    }
    if is_shared {
        let last = indices
            .last_mut()
            .ok_or("its lanes all write one element")?;
        *last = lanes.spread(last);
    }
    // What the other lanes write to their own copies is never read.
    let is_unread = lanes
        .private
        .get(&store.buffer)
        .is_some_and(|(_, users)| *users == lanes.mask);
    let mask = lanes
        .mask
        .clone()
        .filter(|_| !(is_unread && lanes.is_always_inside(&store.buffer, &store.indices)));
    let each = fold::statement(Stmt::from(updated!(Store {
        buffer,
        indices,
        value: lanes.spread(&value),
        mask,
        ..store.clone()
    })));
    let agreed = lanes.counters.store(&store.buffer, &value);
    Ok(Stmt::seq([each].into_iter().chain(agreed)))
}

/// Adds all the running lanes into one element.
/// That element is known to be in bounds only if one of them is running.
fn combine(buffer: &Buffer, indices: Vec<Expr>, reduction: &Update, lanes: &mut Lanes) -> Stmt {
    let term = lanes.expr(&reduction.term);
    let mut terms = lanes.spread(&term);
    if let Some(mask) = &lanes.mask {
        terms = fold::root(Expr::select(
            mask.clone(),
            terms,
            lanes.spread(&reduction.op.identity(buffer.elem)),
        ));
    }
    lanes.needs_a_lane = true;
    let total = Expr::binary(
        reduction.op.op(),
        buffer.load(&indices),
        Expr::reduce(reduction.op.op(), terms),
    );
    buffer.store(indices, total)
}

/// If the lanes disagree on a loop's extent, it runs for the longest, and the others wait.
fn inner_loop(inner: &Loop, lanes: &mut Lanes, machine: Option<&Machine>) -> Result<Stmt, Refusal> {
    let (min, extent) = (
        lanes.expr(&inner.range.min),
        lanes.expr(&inner.range.extent),
    );
    if min.lanes() == 1 && extent.lanes() == 1 {
        lanes.needs_a_lane |= extent.as_int().is_none();
        // What the channels of a pixel share is computed once, even if its vector form has a branch.
        let is_shared = |stmt: &&Stmt| matches!(stmt.kind(), StmtKind::Let(_, value) if !value.uses_var(&inner.var) && is_total(value, &Analyzer::new()));
        let stmts = inner.body.as_slice();
        let (shared, own) = stmts
            .split_at(stmts.iter().take_while(is_shared).count() * usize::from(machine.is_some()));
        let shared = statement(&Stmt::seq(shared.iter().cloned()), lanes, machine)?;
        lanes.loops.push(inner.counter());
        let body = statement(&Stmt::seq(own.iter().cloned()), lanes, machine)?;
        lanes.loops.pop();
        let range = Range::new(min, extent);
        return Ok(Stmt::seq([
            shared,
            updated!(Loop {
                range,
                body,
                ..inner.clone()
            })
            .into(),
        ]));
    }
    let mut stmts = Vec::new();
    let (min, extent) = (held(min, &mut stmts), held(extent, &mut stmts));
    let step = inner.var.renamed(inner.var.name());
    let value = match affine(&min) {
        Some((base, stride)) if min.lanes() > 1 => Expr::ramp(base + &step, stride, lanes.count),
        _ => min + &step,
    };
    lanes.values.insert(inner.var.clone(), value);
    let (longest, body) = if extent.lanes() == 1 {
        lanes.needs_a_lane = true;
        (extent, statement(&inner.body, lanes, machine)?)
    } else {
        let running = Expr::select(lanes.running(&true.into()), extent.clone(), extent.like(0));
        let body = masked(&step.expr().lt(extent), &inner.body, false, lanes, machine)?;
        (Expr::reduce(BinaryOp::Max, fold::root(running)), body)
    };
    let kind = if longest.as_int().is_some() {
        inner.kind
    } else {
        LoopKind::Serial
    };
    stmts.push(
        Loop::new(step, Range::up_to(longest), body)
            .with_kind(kind)
            .into(),
    );
    Ok(Stmt::seq(stmts))
}

/// A `while` runs until no lane wants to. The condition of a lane that has stopped stays false,
/// since nothing that it reads is then written.
fn repeat(
    condition: &Expr,
    body: &Stmt,
    lanes: &mut Lanes,
    machine: Option<&Machine>,
) -> Result<Stmt, Refusal> {
    let mut counters = lanes.counters.forget(body);
    let condition = lanes.expr(condition);
    let mut stmts = Vec::new();
    let wanting = held(lanes.spread(&condition), &mut stmts);
    // A counter is taken to be agreed at the start of each round, if it then still is at the end.
    let Masked { built, named, .. } = loop {
        lanes.counters.agreed.extend(counters.iter().cloned());
        let round = lanes.under(&wanting, |lanes| statement(body, lanes, machine));
        let (before, kept) = (counters.len(), lanes.counters.forget(body));
        counters.retain(|it| kept.contains(it));
        if counters.len() == before {
            break round;
        }
    };
    stmts.extend(named.map(|(name, mask)| Stmt::bind(name, mask)));
    stmts.push(built?);
    Ok(StmtKind::While(any(&lanes.running(&condition)), Stmt::seq(stmts)).into())
}

/// One prefetch, for the first lane.
fn prefetch(call: &Expr, lanes: &mut Lanes) -> Result<Stmt, Refusal> {
    let mut address = None;
    call.kind()
        .for_each_child(|operand| address = Some(operand));
    match (call.kind(), address.map(Expr::kind)) {
        (ExprKind::Call(own), Some(ExprKind::AddressOf(buffer, indices)))
            if own.callee == Callee::Builtin(Builtin::Prefetch) =>
        {
            let (buffer, indices) = lanes.element(buffer, indices);
            let first = |index: &Expr| {
                affine(index).map_or_else(
                    || Expr::shuffle(vec![index.clone()], vec![0]),
                    |(base, _)| base,
                )
            };
            Ok(
                StmtKind::Eval(call.map_children(|_| buffer.address_of(indices.iter().map(first))))
                    .into(),
            )
        }
        _ => Err("it calls a function"),
    }
}
