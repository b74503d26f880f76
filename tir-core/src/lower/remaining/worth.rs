//! Whether vectors pay, as the cost model has it.

use rustc_hash::FxHashSet;

use super::dependences::{self, Edge};
use super::plan::Plan;
use super::strips::Code;
use super::{Site, Source};
use crate::arith::Analyzer;
use crate::cost::{Table, loop_cycles};
use crate::ext::*;
use crate::ir::{Buffer, Expr, Loop, LoopKind, Range, Redirect, Rewriter, Stmt, StmtKind, VarKind};
use crate::lower::notes::Why;

/// Vectors must take at most this share of the scalar loop's time, since both figures are estimates.
const MARGIN: f64 = 0.9;
/// The same beside a serial phase, whose waits the scalar loop would have filled with the other work.
const MARGIN_BESIDE_A_RECURRENCE: f64 = 0.7;
/// A loop with fewer iterations is better written out.
const FEWEST_ITERATIONS: i64 = 4;
/// A loop of unknown length is judged on at least so many strips. A test keeps shorter runs scalar.
const JUDGED_STRIPS: i64 = 8;

pub(super) fn check_length(source: &Source, facts: &Analyzer) -> Result<(), Why> {
    let extent = source.stmt.as_loop().map(|inner| &inner.range.extent);
    match extent.is_some_and(|it| facts.const_bounds(it).at_most(FEWEST_ITERATIONS - 1)) {
        true => Err(too_short()),
        false => Ok(()),
    }
}

fn too_short() -> Why {
    Why::new("it is too short to fill a vector").with_help("make a longer loop the innermost")
}

/// The fewest iterations for which strips should run, if that is worth a test. An error says why they never
/// should.
pub(super) fn fewest_iterations(
    plan: &Plan,
    code: &Code,
    source: &Source,
    site: &Site,
) -> Result<Option<i64>, Why> {
    let count = plan.domain.count().unwrap_or_else(|| 0.into());
    let most = plan
        .domain
        .facts
        .const_bounds(&count)
        .max
        .unwrap_or(i64::MAX);
    let trips = (count
        .as_int()
        .map_or(plan.trips.max(JUDGED_STRIPS * plan.width), |it| {
            it.min(1 << 30)
        }))
    .min(most);
    let covered = match plan.is_one_loop {
        true => trips,
        false => trips / plan.width * plan.width,
    };
    let has_vectors = code.loops().any(|it| it.kind == LoopKind::Vectorized);
    if covered < 2 || !has_vectors && plan.recurrence.is_some() {
        return Err(plan.recurrence.clone().unwrap_or_else(too_short));
    }
    let as_written = Loop::new(
        source.var.clone(),
        Range::up_to(trips),
        source.body().clone(),
    );
    let mut each = cycles(&as_written, trips, 1, site) / trips as f64;
    // Few filters are predictable. Other branches are taken to be, so that no data make the loop slower.
    let is_on_data = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::If(test, ..) if test.reads_memory() || test.free_vars().iter().any(|it| it.kind() == VarKind::Data));
    if plan.body.packs().next().is_some() && source.body().any(is_on_data) {
        each += Table::UNPREDICTABLE * Table::MISPREDICTION;
    }

    // Loops that only move registers cost nothing, and a strip counts its shuffles itself.
    let phases = code.loops().filter(|it| it.var.name() == source.var.name());
    let lanes = |it: &Loop| match it.kind {
        LoopKind::Serial => 1,
        _ if plan.is_one_loop || plan.is_in_memory => plan.lanes,
        _ => plan.width,
    };
    let packed = plan
        .body
        .packs()
        .map(|it| it.targets.len() as f64)
        .sum::<f64>();
    let packing = packed
        * covered as f64
        * match plan.is_in_memory {
            true => Table::of(site.machine).packed_element,
            false => Table::PACKED_VECTOR / plan.lanes as f64,
        };
    let shuffles = (code.shuffles * covered) as f64 / plan.lanes as f64
        * Table::of(site.machine).shifted_lanes;
    let steady = phases
        .map(|it| cycles(it, covered, lanes(it), site))
        .sum::<f64>()
        + shuffles
        + packing
        + (straddling_loads(plan) * covered) as f64 / plan.lanes as f64 * Table::STRADDLING_LOAD
        + (quotients_in_strips(plan, source) * covered) as f64 * Table::LANE_ALONE;
    let once = Table::VECTOR_START + plan.body.selections.len() as f64 * Table::COMPETITION;
    let margin = if plan.recurrence.is_some() {
        MARGIN_BESIDE_A_RECURRENCE
    } else {
        MARGIN
    };
    if steady + once >= margin * each * covered as f64 {
        let is_for_length = steady < MARGIN * each * covered as f64;
        let why = || {
            if is_for_length {
                too_short()
            } else {
                why_slower(plan, site)
            }
        };
        return Err(plan.recurrence.clone().unwrap_or_else(why));
    }
    let (each_in_strips, reduces) = (steady / covered as f64, plan.body.reductions.len() as f64);
    let fixed = once + reduces * Table::HORIZONTAL + Table::REMAINDER;
    let fewest = match plan.is_one_loop {
        // A few iterations cost as much as a whole vector.
        true => ((fixed + each_in_strips * plan.lanes as f64) / each).ceil() as i64,
        false => ((fixed / (each - each_in_strips)).ceil() as i64).max(plan.width),
    };
    let is_worth_a_test =
        count.as_int().is_none() && (site.is_repeated || !plan.domain.is_unconditional());
    Ok(is_worth_a_test.then(|| fewest.clamp(2, JUDGED_STRIPS * plan.width)))
}

/// The steps that load parts of vectors which have only just been stored.
fn straddling_loads(plan: &Plan) -> i64 {
    let (steps, settled) = (&plan.body.steps, Table::SETTLED_VECTORS as i64 * plan.lanes);
    let straddles = |edge: &Edge| {
        let store = steps[edge.from].as_stmt().and_then(|it| it.as_store());
        let mut is_loaded = false;
        steps[edge.to].for_each_expr(|expr| {
            is_loaded |= store.is_some_and(|it| expr.uses_buffer(&it.buffer))
        });
        is_loaded && edge.is_exact && edge.distance < settled && edge.distance % plan.lanes != 0
    };
    if plan.is_one_loop || plan.is_in_memory {
        return 0;
    }
    let edges = dependences::of(&plan.body, &plan.domain).into_iter();
    FxHashSet::from_iter(edges.filter(straddles).map(|it| it.to)).len() as i64
}

/// The quotients of positions that strips compute lane by lane. In a loop that is only marked, they are patterns.
fn quotients_in_strips(plan: &Plan, source: &Source) -> i64 {
    let mut count = 0;
    source.body().visit_exprs(|node| {
        let is_uneven = |by: &Expr| by.as_int().is_some_and(|it| it.count_ones() != 1);
        let varies = node.is_index() && node.uses_var(source.var);
        count += i64::from(varies && node.integer_divisor().is_some_and(is_uneven));
    });
    if plan.is_one_loop { 0 } else { count }
}

fn why_slower(plan: &Plan, site: &Site) -> Why {
    let varying = plan.body.varying();
    let mut apart = None;
    let mut look = |buffer: &Buffer, indices: &[Expr]| {
        let stride = |index: &Expr| {
            plan.domain
                .stride(index)
                .filter(|_| !index.uses_any(&varying))
        };
        let strides = Vec::from_iter(
            indices
                .iter()
                .map(|index| stride(index).map(|it| it.0.abs())),
        );
        let is_near = strides.split_last().is_none_or(|(last, outer)| {
            outer.iter().all(|it| *it == Some(0))
                && (*last == Some(0) || *last == Some(1) && !site.strided.contains(&buffer))
        });
        apart = apart.take().or((!is_near).then(|| buffer.name.clone()));
    };
    for step in &plan.body.steps {
        step.for_each_expr(|it| {
            it.visit(|it| {
                it.as_load()
                    .into_iter()
                    .for_each(|it| look(&it.buffer, &it.indices))
            })
        });
        let store = step.as_stmt().and_then(|it| it.as_store());
        store
            .into_iter()
            .for_each(|it| look(&it.buffer, &it.indices));
    }
    match apart {
        Some(name) => Why::new(format!(
            "vectors would be no faster, since its elements of `{name}` are not adjacent"
        ))
        .with_help(format!(
            "lay `{name}` out so that the innermost loop runs along its last dimension"
        )),
        None => "vectors would be no faster on this machine".into(),
    }
}

/// The cycles of `trips` iterations of the body of `inner`.
fn cycles(inner: &Loop, trips: i64, lanes: i64, site: &Site) -> f64 {
    let body = match site.strided.is_empty() {
        true => inner.body.clone(),
        false => Spread(&site.strided).rewriter().stmt(&inner.body),
    };
    let priced = Loop::new(inner.var.clone(), Range::up_to(trips), body);
    loop_cycles(&priced, lanes, &site.guesses, site.machine)
}

/// Shows the model that the elements of some buffers may each have a cache line.
struct Spread<'a>(&'a [&'a Buffer]);

impl Redirect for Spread<'_> {
    fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        let spread = || {
            indices
                .iter()
                .map(|index| index * Table::CACHE_LINE)
                .collect()
        };
        self.0.contains(&buffer).then(|| (buffer.clone(), spread()))
    }
}
