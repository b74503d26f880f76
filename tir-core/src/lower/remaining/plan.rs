//! Chooses how many iterations a strip has, and what to do about each cycle of dependences.
//!
//! | The cycle | What is done |
//! |---|---|
//! | A running total of integers | It is a scan |
//! | It spans a known number of iterations | Strips are no longer than that |
//! | It exists only for some values of a distance | A test before the loop |
//! | It exists only where two indices cross | The iterations near there run one by one |
//! | Any other | It runs serially, in long strips, between the phases of what is left |

use rustc_hash::FxHashSet;

use super::body::{Action, Body, Step};
use super::carried::Route;
use super::dependences::{self, Edge, Escape};
use super::domain::{Domain, simplified};
use super::phases::{Graph, Kind, Phase};
use super::{Site, exits, forwarding, scans};
use crate::ext::*;
use crate::ir::{Expr, ExprKind, Stmt, Var};
use crate::lower::notes::Why;
use crate::lower::vector;

/// The iterations of a strip that has a serial phase. Its values pass through memory, and must have
/// reached the cache before a vector reads them back.
const MIXED_WIDTH: i64 = 64;
/// A vector that was stored this many strips ago has reached the cache, so a load may straddle it.
const SETTLED_STRIPS: i64 = 8;
/// A strip spans several registers only if the loop is likely to have this many such strips.
const STRIPS_OF_A_LONG_LOOP: i64 = 8;

pub(super) struct Plan {
    pub body: Body,
    pub domain: Domain,
    pub phases: Vec<Phase>,
    pub width: i64,
    /// The iterations that fill a register.
    pub lanes: i64,
    /// A guess at the iterations of the loop.
    pub trips: i64,
    /// The iterations that must run one by one, between two runs of strips.
    pub gap: Option<[Expr; 2]>,
    /// Why some phase is serial, if one is.
    pub recurrence: Option<Why>,
    /// Whether some lanes are taken one by one, so that strips are long and their values are in memory.
    pub is_in_memory: bool,
    /// Whether all iterations are independent, so that the loop need only be marked.
    pub is_one_loop: bool,
}

pub(super) fn choose(body: Body, domain: Domain, site: &Site) -> Result<Plan, Why> {
    let packs_in_memory = body.packs().any(|it| !it.has_instruction(site.machine));
    let mut scanned = body.clone();
    if !packs_in_memory
        && scans::recognize(&mut scanned, &domain)
        && let Ok(plan) = in_registers(scanned, domain.clone(), site)
        && plan.recurrence.is_none()
    {
        return Ok(plan);
    }
    let plan = in_registers(body, domain.clone(), site)?;
    match plan.recurrence.clone() {
        Some(why) if plan.body.has_exits() => return Err(why),
        None if !packs_in_memory => return Ok(plan),
        _ => {}
    }
    let body = with_less_in_cycles(plan.body, &plan.phases);
    let edges = dependences::of(&body, &domain);
    let mut mixed = with_width(body, domain, edges, MIXED_WIDTH, site)?;
    (mixed.lanes, mixed.is_in_memory) = (plan.lanes, true);
    Ok(mixed)
}

fn in_registers(mut body: Body, domain: Domain, site: &Site) -> Result<Plan, Why> {
    body.carry_the_rest();
    let whole = dependences::as_loop(&body, &domain);
    let lanes = whole
        .as_loop()
        .map_or(1, |it| vector::lanes(it, site.machine));
    let edges = dependences::of(&body, &domain);

    // A lane's own chain, of comparisons or of floats, needs others beside it to hide its latency.
    let has_chain =
        !body.selections.is_empty() || body.reductions.iter().any(|it| it.is_of_floats());
    let is_long = trips(&domain, site) >= 2 * lanes * STRIPS_OF_A_LONG_LOOP;
    let mut width = if has_chain && is_long && body.packs().next().is_none() {
        2 * lanes
    } else {
        lanes
    };
    let graph = Graph::new(edges.iter().cloned(), body.steps.len(), i64::MAX);
    for edge in graph
        .recurrences()
        .filter(|it| it.is_exact && it.escape.is_none())
    {
        let aligned = 1 << edge.distance.trailing_zeros();
        if aligned > 1 && edge.distance < SETTLED_STRIPS * width {
            width = width.min(aligned);
        }
    }
    let mut plan = with_width(body, domain.clone(), edges, width, site)?;
    let mut forwarded = plan.body.clone();
    if plan.recurrence.is_none()
        && plan.body.packs().next().is_none()
        && forwarding::to_later_strips(&mut forwarded, &domain, width)
    {
        let edges = dependences::of(&forwarded, &domain);
        plan = with_width(forwarded, domain, edges, width, site)?;
    }
    plan.lanes = lanes.min(width);
    Ok(plan)
}

fn trips(domain: &Domain, site: &Site) -> i64 {
    let mut guesses = site.guesses.clone();
    for stmt in domain.hoisted.iter().chain(&domain.entry(None).1) {
        if let crate::ir::StmtKind::Let(var, value) = stmt.kind() {
            guesses.define(var, value);
        }
    }
    let count = domain
        .range
        .as_ref()
        .map(|it| it.extent.clone())
        .or_else(|| domain.count());
    count.map_or(1, |count| guesses.length(&count))
}

fn with_width(
    body: Body,
    mut domain: Domain,
    mut edges: Vec<Edge>,
    width: i64,
    site: &Site,
) -> Result<Plan, Why> {
    let (count, mut gap) = (body.steps.len(), None::<[Expr; 2]>);
    let mut graph = Graph::new(edges.iter().cloned(), count, width);
    let may_split = domain.range.is_some() && !body.has_exits();
    let mut escaped = FxHashSet::default();
    for edge in graph.recurrences() {
        let is_escaped = match &edge.escape {
            Some(Escape::Apart(gap)) => domain.test(gap.not_equals(0)),
            Some(Escape::Far { gap, stride }) => domain.test(gap.le(0).or(gap.ge(stride * width))),
            Some(Escape::Crossing { at, reach }) if may_split => {
                let margin = (reach * width as f64).ceil() as i64;
                let [from, to] = [at - margin, at + (margin + 1)];
                gap = Some(gap.take().map_or([from.clone(), to.clone()], |[a, b]| {
                    [a.min(from), b.max(to)]
                }));
                Some(())
            }
            _ => None,
        };
        escaped.extend(is_escaped.map(|()| (edge.from, edge.to)));
    }
    let is_one_loop = edges.iter().all(|edge| edge.distance == 0);
    // Without mask registers, a tail that stores is better left to scalars.
    let has_slow_tail = !site.machine.has_mask_registers()
        && !body.arrays.is_empty()
        && site.is_repeated
        && domain.count().is_none_or(|count| count.as_int().is_none());
    if !escaped.is_empty() {
        // One that was known to be so many iterations behind has no edge that keeps it out of a phase.
        for edge in (edges.iter_mut())
            .filter(|it| it.escape.is_some() && escaped.contains(&(it.from, it.to)))
        {
            (edge.from, edge.to, edge.distance) = (edge.to, edge.from, 1);
        }
        graph = Graph::new(edges, count, width);
    }
    let recurrence = graph
        .recurrences()
        .next()
        .map(|edge| why_serial(edge, &body, &domain));
    let probe = graph.probe(&body);
    if let Some(why) = recurrence
        .clone()
        .filter(|_| probe.iter().any(|&at| graph.is_in_cycle(at)))
    {
        return Err(why);
    }
    let is_inert = |&at: &usize| {
        !matches!(body.steps[at].action, Action::Scan(_) | Action::Pack(_))
            && body.steps[at]
                .as_stmt()
                .is_none_or(|it| it.as_store().is_none())
    };
    if probe
        .iter()
        .any(|&at| graph.is_in_cycle(at) || !is_inert(&at))
    {
        return Err("whether it ends depends on what it has just stored".into());
    }
    if !probe.is_empty() {
        exits::make_safe(&probe, &body, &mut domain, site).map_err(|danger| {
            Why::new(format!("it may end early, and beyond that point {danger}"))
                .with_help("find the end in one loop, and do the work in another")
        })?;
    }
    if domain.end().is_none() {
        let help = "write it as a `for` over a range, with `break`";
        return Err(Why::new("nothing bounds its iterations before it starts").with_help(help));
    }
    let phases = graph.phases(&body);
    Ok(Plan {
        is_one_loop: is_one_loop
            && !has_slow_tail
            && body.carried.is_empty()
            && probe.is_empty()
            && phases.len() == 1,
        trips: trips(&domain, site),
        gap: gap.map(|ends| ends.map(|end| simplified(&end))),
        lanes: width,
        is_in_memory: false,
        body,
        domain,
        phases,
        width,
        recurrence,
    })
}

fn why_serial(edge: &Edge, body: &Body, domain: &Domain) -> Why {
    let touches = body.touches();
    let touch = |step: usize| touches.iter().find(|touch| touch.step == step);
    if let Action::Receive(at, var) = &body.steps[edge.to].action
        && let carried = &body.carried[*at]
        && carried.route == Route::NextLane
    {
        let (cell, ty) = (&carried.cell, var.dtype().scalar);
        let why = Why::new(match cell.place {
            Some(_) => format!("each iteration needs the `{var}` that the one before computed"),
            None => {
                format!("each iteration reads the element of `{var}` that an earlier one wrote")
            }
        });
        let is_kept = domain.facts.float_order == crate::ir::FloatOrder::Kept;
        return why.with_help(match ty.is_float() && is_kept {
            true => "if it is a sum, remove `#[strict]` to free its order",
            false => "run several independent sequences at once, with the loop over them innermost",
        });
    }
    let (Some(from), Some(to)) = (touch(edge.from), touch(edge.to)) else {
        return "each iteration needs a value that the one before computed".into();
    };
    let name = &from.buffer.name;
    match (from.is_write, to.is_write) {
        (true, true) => Why::new(format!(
            "two iterations may write the same element of `{name}`"
        )),
        (true, false) => Why::new(format!(
            "an iteration may read an element of `{name}` that a recent one wrote"
        ))
        .with_help("if none does, write the results to another buffer"),
        _ => Why::new(format!(
            "an iteration may overwrite an element of `{name}` that a recent one read"
        ))
        .with_help("write the results to another buffer"),
    }
}

/// Gives steps of their own to the parts of serial steps that no cycle passes through.
fn with_less_in_cycles(mut body: Body, phases: &[Phase]) -> Body {
    let serial = phases.iter().filter(|it| it.kind == Kind::Serial);
    let serial = FxHashSet::from_iter(serial.flat_map(|it| it.steps.iter().copied()));
    let cyclic = FxHashSet::from_iter(
        serial
            .iter()
            .filter_map(|&at| body.steps[at].defines().cloned()),
    );
    let mut steps = Vec::new();
    for (at, mut step) in std::mem::take(&mut body.steps).into_iter().enumerate() {
        let is_movable = serial.contains(&at) && !step.guard.iter().any(|it| it.uses_any(&cyclic));
        let guard = step.guard.clone();
        let mut split_off = |node: &Expr| {
            let is_work = node.operands().iter().any(|it| it.depth() > 1) && !node.is_index();
            let is_free =
                !node.uses_any(&cyclic) && !body.arrays.iter().any(|it| node.uses_buffer(it));
            match node.kind() {
                ExprKind::Load(_) => Some(node.clone()),
                _ if is_work && is_free => {
                    let part = Var::data("part", node.dtype());
                    let action = Action::Run(Stmt::bind(part.clone(), node.clone()));
                    let guard = guard.clone();
                    steps.push(Step { guard, action });
                    Some(part.expr())
                }
                _ => (node.is_lazy() || node.is_index()).then(|| node.clone()),
            }
        };
        if let (Action::Run(stmt), true) = (&mut step.action, is_movable) {
            *stmt = match stmt.as_store() {
                Some(store) => {
                    let value = store.value.replace(&mut split_off);
                    stmt.map_own_exprs(|it| {
                        if *it == store.value {
                            value.clone()
                        } else {
                            it.clone()
                        }
                    })
                }
                None if matches!(stmt.kind(), crate::ir::StmtKind::Let(..)) => {
                    stmt.map_own_exprs(|it| it.replace(&mut split_off))
                }
                None => stmt.clone(),
            };
        }
        steps.push(step);
    }
    body.steps = steps;
    body
}
