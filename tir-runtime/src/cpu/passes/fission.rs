//! Runs a loop several times, each for some of its accumulators, when they would not all fit in
//! registers.
//!
//! ```text
//! loop k { s += a[k] * x; t += a[k] * y }   =>   loop k { s += a[k] * x }
//!                                                loop k { t += a[k] * y }
//! ```
//!
//! It applies to counted loops that only load and compute, so each copy reads what the whole loop
//! read. Each accumulator sees the same operations in the same order, so no bit of it changes.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::cpu::ssa::{Builder, Copier, Function, Loop, Node, Op, Repeat, Rewrite, Value};

/// `None` if no loop gains from it.
pub(super) fn distribute(source: &Function, registers: usize) -> Option<Function> {
    let mut shares = FxHashMap::default();
    source.body.walk(&mut |node| {
        if let Node::Loop(inner) = node {
            shares.extend(plan(source, inner, registers).map(|own| (inner.params[0], own)));
        }
    });
    if shares.is_empty() {
        return None;
    }
    let builder = Builder::keeping_branches();
    Fission {
        copier: Copier::new(source, &builder),
        shares,
    }
    .nodes(&source.body.nodes);
    Some(builder.finish())
}

struct Fission<'a> {
    copier: Copier<'a>,
    /// By a loop's first parameter: for each copy of it, the positions of the results that it gives.
    shares: FxHashMap<Value, Vec<Vec<usize>>>,
}

impl<'a> Rewrite<'a> for Fission<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    /// Each copy is whole at first. What it computes for the others is then dead.
    fn repeat(&mut self, source: &'a Loop) {
        let mut results = Vec::new();
        let shares = source
            .params
            .first()
            .and_then(|first| self.shares.remove(first));
        for share in shares.unwrap_or_else(|| vec![Vec::new()]) {
            self.copy_loop(source);
            results.extend(
                share
                    .into_iter()
                    .map(|at| (source.results[at], self.copier.get(source.results[at]))),
            );
        }
        results
            .into_iter()
            .for_each(|(result, copy)| self.copier.set(result, copy));
    }
}

fn is_in_vector_register(function: &Function, value: Value) -> bool {
    function[value].ty.is_vector() || function[value].ty.scalar.is_float()
}

/// The fewest equal shares of the accumulators that fit, if the work they repeat is less than spilling.
fn plan(function: &Function, source: &Loop, registers: usize) -> Option<Vec<Vec<usize>>> {
    let accumulators: Vec<usize> = (0..source.params.len())
        .filter(|&at| is_in_vector_register(function, source.params[at]))
        .collect();
    if accumulators.len() <= registers / 2 || !matches!(source.repeat, Repeat::Times(_)) {
        return None;
    }
    let pure = |node: &Node| match node {
        Node::Inst(value) if !function[*value].op.has_effect() => Some(*value),
        _ => None,
    };
    let body: Vec<Value> = source.body.nodes.iter().map(pure).collect::<Option<_>>()?;
    let whole = Cost::of(function, source, &body, &accumulators);
    if whole.registers <= registers {
        return None;
    }
    (2..=accumulators.len() / 4).find_map(|count| {
        let shares: Vec<Vec<usize>> = accumulators
            .chunks(accumulators.len().div_ceil(count))
            .map(Vec::from)
            .collect();
        let costs: Vec<Cost> = shares
            .iter()
            .map(|share| Cost::of(function, source, &body, share))
            .collect();
        let repeated = costs.iter().map(|cost| cost.work).sum::<usize>() - whole.work;
        // Once one accumulator spills, the allocator loads and stores most of them.
        (costs.iter().all(|cost| cost.registers <= registers) && repeated <= 2 * accumulators.len())
            .then_some(shares)
    })
}

/// What one iteration needs, to update some of its accumulators.
struct Cost {
    registers: usize,
    /// Instructions on vectors and floats, counting a load that is splatted as one.
    work: usize,
}

impl Cost {
    fn of(function: &Function, source: &Loop, body: &[Value], share: &[usize]) -> Self {
        let counts = |value: &Value| {
            is_in_vector_register(function, *value) && !function[*value].op.is_constant()
        };
        let mut needed = FxHashSet::default();
        let mut pending: Vec<Value> = share.iter().map(|&at| source.params[at]).collect();
        while let Some(value) = pending.pop() {
            if needed.insert(value) && function.depth(value) >= source.depth {
                pending.extend(&function[value].args);
                pending.extend(
                    source
                        .params
                        .iter()
                        .position(|&param| param == value)
                        .map(|at| source.body.yields[at]),
                );
            }
        }
        let invariants = needed
            .iter()
            .filter(|&&value| function.depth(value) < source.depth);
        let carried = (source.params.iter().zip(&source.body.yields))
            .filter(|(param, _)| needed.contains(param));
        let mut live: FxHashSet<Value> = invariants
            .chain(carried.map(|(_, next)| next))
            .copied()
            .filter(counts)
            .collect();
        let mut cost = Self {
            registers: live.len(),
            work: 0,
        };
        for value in body.iter().rev().filter(|value| needed.contains(value)) {
            live.remove(value);
            live.extend(function[*value].args.iter().copied().filter(counts));
            cost.registers = cost.registers.max(live.len());
            cost.work += usize::from(counts(value) && function[*value].op != Op::Splat);
        }
        cost
    }
}
