//! Which functions call which.
//!
//! ```text
//! f calls g, g calls h, h calls g   =>   components: {g, h}, then {f}
//! ```

use rustc_hash::FxHashMap;

use crate::ext::*;
use crate::ir::{Arg, Call, Callee, Expr, ExprKind, Module};
use crate::stack::with_stack;

/// The calls of a module, with functions given by position.
pub struct CallGraph {
    /// What each function calls, once for each call.
    pub callees: Vec<Vec<usize>>,
    /// Whether anything calls each function.
    pub is_called: Vec<bool>,
}

impl CallGraph {
    /// The calls of `module`.
    pub fn of(module: &Module) -> Self {
        let positions: FxHashMap<&str, usize> = module
            .funcs
            .iter()
            .map(|func| &*func.name)
            .zip(0..)
            .collect();
        let mut graph = Self {
            callees: Vec::new(),
            is_called: vec![false; module.funcs.len()],
        };
        for func in &module.funcs {
            let mut callees = Vec::new();
            func.body.visit(|stmt| {
                stmt.for_each_expr(|expr| {
                    expr.walk(&mut |expr| {
                        callees.extend(called(expr).and_then(|(name, _)| positions.get(name)));
                        expr.has_call()
                    });
                });
            });
            callees
                .iter()
                .for_each(|&callee: &usize| graph.is_called[callee] = true);
            graph.callees.push(callees);
        }
        graph
    }

    /// Whether each function is among the `pending` ones, or may be called from them.
    pub fn reachable(&self, mut pending: Vec<usize>) -> Vec<bool> {
        let mut seen = vec![false; self.callees.len()];
        while let Some(next) = pending.pop() {
            if !std::mem::replace(&mut seen[next], true) {
                pending.extend(&self.callees[next]);
            }
        }
        seen
    }

    /// The groups of mutually recursive functions, callees first, by Tarjan's algorithm.
    pub fn components(&self) -> Vec<Vec<usize>> {
        const DONE: usize = usize::MAX;
        fn visit(
            graph: &CallGraph,
            at: usize,
            low: &mut [Option<usize>],
            stack: &mut Vec<usize>,
            found: &mut Vec<Vec<usize>>,
        ) -> usize {
            if let Some(low) = low[at] {
                return low;
            }
            let height = stack.len();
            stack.push(at);
            low[at] = Some(height);
            let callees = graph.callees[at].iter();
            let least = callees.fold(height, |least, &callee| {
                least.min(with_stack(|| visit(graph, callee, low, stack, found)))
            });
            if least < height {
                low[at] = Some(least);
                return least;
            }
            let component = stack.split_off(height);
            component
                .iter()
                .for_each(|&member| low[member] = Some(DONE));
            found.push(component);
            DONE
        }
        let (mut low, mut found) = (vec![None; self.callees.len()], Vec::new());
        for at in 0..self.callees.len() {
            visit(self, at, &mut low, &mut Vec::new(), &mut found);
        }
        found
    }
}

/// The function that `expr` calls, and the arguments.
pub fn called(expr: &Expr) -> Option<(&str, &[Arg])> {
    match expr.kind() {
        ExprKind::Call(Call {
            callee: Callee::Func(name),
            args,
        }) => Some((name, args)),
        _ => None,
    }
}
