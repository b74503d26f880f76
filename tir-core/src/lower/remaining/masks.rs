//! Takes accesses out from under conditions on data, for machines whose masked accesses are slow.
//!
//! ```text
//! if q[i] > 0 { p[i] = r[i]; }   =>   p[i] = select(q[i] > 0, r[i], p[i]);
//! ```
//!
//! Sound when the elements are in bounds whatever the condition, and no other thread touches them: an
//! element that is not chosen is written back as it was.

use super::body::{Action, Body, Step};
use super::domain::Domain;
use super::{Site, exits};
use crate::analysis::Combiner;
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Math, Stmt, Store, Var, VarKind};
use crate::updated;

pub(super) fn avoid(body: &mut Body, domain: &mut Domain, site: &Site) {
    if site.machine.has_mask_registers() || body.steps.iter().all(|it| it.guard.is_empty()) {
        return;
    }
    let mut attempt =
        |body: &mut Body, change: &dyn Fn(&mut Body, &Domain) -> Option<Vec<usize>>| {
            let mut trial = (body.clone(), domain.clone());
            if let Some(freed) = change(&mut trial.0, &trial.1)
                && exits::make_safe(&freed, &trial.0, &mut trial.1, site).is_ok()
            {
                (*body, *domain) = trial;
            }
        };
    let mut arrays = Vec::from_iter(body.arrays.iter().cloned());
    arrays.sort();
    for array in arrays {
        attempt(body, &|body, domain| blend(&array, body, domain));
    }
    attempt(body, &load_anyway);
}

/// A condition on positions is there to keep accesses in bounds, and holds for most whole vectors.
fn is_on_data(guard: &[Expr]) -> bool {
    let is_datum = |node: &Expr| node.as_var().is_some_and(|it| it.kind() == VarKind::Data);
    guard.iter().all(|part| part.any(is_datum))
}

fn is_contiguous(indices: &[Expr], body: &Body, domain: &Domain) -> bool {
    let varying = body.varying();
    let stride = |index: &Expr| {
        domain
            .stride(index)
            .filter(|_| !index.uses_any(&varying))
            .map(|it| it.0.abs())
    };
    (indices.split_last()).is_some_and(|(last, outer)| {
        stride(last) == Some(1) && outer.iter().all(|it| stride(it) == Some(0))
    })
}

/// Frees the cheap values that read only what the loop does not write, and gives their positions.
fn load_anyway(body: &mut Body, domain: &Domain) -> Option<Vec<usize>> {
    let is_plain = |node: &Expr| match node.kind() {
        ExprKind::Load(load) => {
            !body.arrays.contains(&load.buffer) && is_contiguous(&load.indices, body, domain)
        }
        ExprKind::Math(math, _) => matches!(math, Math::Abs | Math::Fma),
        _ => !node.is_lazy() && node.variable_divisor().is_none(),
    };
    let is_freed = |&at: &usize| {
        let step = &body.steps[at];
        let is_cheap = |(var, value): (&Var, &Expr)| {
            var.kind() == VarKind::Data && !value.any(|it| !is_plain(it))
        };
        !step.guard.is_empty() && is_on_data(&step.guard) && step.as_let().is_some_and(is_cheap)
    };
    let freed = Vec::from_iter((0..body.steps.len()).filter(is_freed));
    freed.iter().for_each(|&at| body.steps[at].guard.clear());
    (!freed.is_empty()).then_some(freed)
}

/// Keeps the one element of `array` that an iteration touches in a variable. Gives the steps that load it.
fn blend(array: &Buffer, body: &mut Body, domain: &Domain) -> Option<Vec<usize>> {
    let touches = Vec::from_iter(body.touches().into_iter().filter(|it| it.buffer == array));
    let (last, guard) = (touches.iter().rfind(|it| it.is_write)?, |at: usize| {
        &body.steps[at].guard
    });
    let is_suitable = touches
        .iter()
        .all(|it| it.indices == last.indices && is_on_data(guard(it.step)))
        && touches.iter().any(|it| !guard(it.step).is_empty())
        && is_contiguous(last.indices, body, domain);
    is_suitable.then_some(())?;
    let (positions, last) = (Vec::from_iter(touches.iter().map(|it| it.step)), last.step);
    let element = array.load(touches[0].indices);

    let mut current = Var::data(&array.name, array.elem);
    let has_updates = (body.steps[last].as_stmt()?.as_store()?.value).uses_buffer(array);
    let mut steps = Vec::from_iter((!has_updates).then(|| Step::bind(&current, element)));
    for (at, step) in body.steps.drain(..).enumerate() {
        let Some(stmt) = step.as_stmt().filter(|_| positions.contains(&at)) else {
            steps.push(step);
            continue;
        };
        let store = |store: &Store, value| {
            let stored = Stmt::from(updated!(Store {
                value,
                ..store.clone()
            }));
            Step::always(Action::Run(stored.at_line(stmt.line())))
        };
        match stmt.as_store() {
            None => steps.push(Step::bind(step.defines()?, current.expr())),
            // It stays an update, so that a long sum is still taken in blocks.
            Some(own) if has_updates => steps.push(match step.guard.is_empty() {
                true => step.clone(),
                false => store(own, adding_only_if(&step.condition(), &own.value, array)?),
            }),
            Some(own) => {
                let chosen = Expr::select(step.condition(), own.value.clone(), current.expr());
                current = current.renamed(&array.name);
                steps.push(Step::bind(&current, crate::lower::fold::root(chosen)));
                steps.extend((at == last).then(|| store(own, current.expr())));
            }
        }
    }
    body.steps = steps;
    Some(if has_updates { positions } else { vec![0] })
}

/// `update`, which adds to an element of `sum`, with terms that change nothing unless `holds`.
fn adding_only_if(holds: &Expr, update: &Expr, sum: &Buffer) -> Option<Expr> {
    let nothing = Combiner::Sum.identity(sum.elem);
    let or = |term: &Expr, otherwise: &Expr| {
        Expr::if_else(holds.clone(), term.clone(), otherwise.clone())
    };
    let inner = |so_far| update.descend(|| adding_only_if(holds, so_far, sum));
    Some(match update.kind() {
        ExprKind::Load(_) => update.clone(),
        ExprKind::Binary(BinaryOp::Add, a, b) if a.uses_buffer(sum) => inner(a)? + or(b, &nothing),
        ExprKind::Binary(BinaryOp::Add, a, b) => inner(b)? + or(a, &nothing),
        ExprKind::Binary(BinaryOp::Sub, a, b) => inner(a)? - or(b, &b.like(0)),
        ExprKind::Math(Math::Fma, args) if let [a, b, so_far] = &args[..] => Expr::math(
            Math::Fma,
            [or(a, &nothing), or(b, &b.like(0)), inner(so_far)?],
        ),
        _ => return None,
    })
}
