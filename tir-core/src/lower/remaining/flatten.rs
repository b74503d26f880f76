//! Turns the statements of a loop into steps.
//!
//! ```text
//! if q[i] > 0 { s = q[i]; p[i] += s; }   =>   let c = q[i] > 0;
//!                                             [c] let s1 = q[i];
//!                                             [c] let old = p[i];
//!                                             [c] p[i] = old + s1;
//!                                             let s2 = select(c, s1, s0);
//! ```
//!
//! Each access runs under the conditions that it did, and in the same order. A scalar becomes a series of
//! values, and so does an element that the loop keeps to, if it may be read before the loop and written
//! after it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Site;
use super::body::{Action, Body, Cell, Step};
use super::domain::Domain;
use crate::analysis::float_term;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, Expr, ExprKind, Load, Scalar, Stmt, StmtKind, Store, Var, VarKind,
    holds_return,
};
use crate::lower::context::{is_total, is_within};
use crate::lower::fold;
use crate::lower::notes::Why;
use crate::stack::with_stack;
use crate::updated;

/// Later stages compare each step with each other, so this bounds their time.
const MOST_STEPS: usize = 256;
/// A condition this small is repeated wherever it is needed, so that checks can rely on it.
const REPEATED_NODES: usize = 24;

impl Body {
    pub fn of(stmts: &Stmt, domain: &Domain, site: &Site) -> Result<Self, Why> {
        let mut flattener = Flattener::default();
        flattener.sort_buffers(stmts, domain, site)?;
        flattener.stmt(stmts)?;
        let Flattener {
            mut body, values, ..
        } = flattener;
        for (cell, (_, value)) in body.cells.iter_mut().zip(values) {
            cell.after = value;
        }
        body.prune();
        match body.steps.len() + body.cells.len() {
            ..=MOST_STEPS => Ok(body),
            _ => Err(too_long()),
        }
    }
}

fn too_long() -> Why {
    Why::new("its body is too long").with_help("split it into several loops")
}

/// How a loop uses one buffer.
#[derive(Default)]
struct Usage<'a> {
    /// The indices of each element that it names, once.
    elements: Vec<&'a [Expr]>,
    loads: usize,
    stores: usize,
    /// The stores that add to a float.
    additions: usize,
}

impl<'a> Usage<'a> {
    fn note(&mut self, indices: &'a [Expr]) {
        if !self.elements.contains(&indices) && self.elements.len() <= MOST_STEPS {
            self.elements.push(indices);
        }
    }

    fn are_distinct(&self) -> bool {
        let differ = |(a, b): (&Expr, &Expr)| {
            let gap = (a.is_index() && b.is_index()).then(|| Analyzer::new().linear(&(a - b)));
            gap.and_then(|it| it.as_constant())
                .is_some_and(|it| it != 0)
        };
        let mut elements = self.elements.iter().enumerate();
        self.elements.len() <= MOST_STEPS
            && elements
                .all(|(at, a)| (self.elements[..at].iter()).all(|b| a.iter().zip(*b).any(differ)))
    }
}

#[derive(Default)]
struct Flattener {
    body: Body,
    guard: Vec<Expr>,
    /// What each cell holds now, in their order, and then each scalar of the body's own.
    values: Vec<(Load, Expr)>,
    /// The elements of each buffer that the body allocates.
    locals: FxHashMap<Buffer, Vec<Load>>,
    /// Arrays that are only added to. Their updates stay whole, to be taken in blocks.
    sums: FxHashSet<Buffer>,
    /// The elements of arrays whose values have names, with the guards under which they do.
    known: Vec<(Load, Vec<Expr>, Expr)>,
}

impl Flattener {
    /// Decides which of the buffers that `stmts` write are cells, and which are arrays.
    fn sort_buffers(&mut self, stmts: &Stmt, domain: &Domain, site: &Site) -> Result<(), Why> {
        let mut usages = std::collections::BTreeMap::<&Buffer, Usage>::new();
        stmts.visit(|stmt| {
            if let Some(store) = stmt.as_store() {
                let usage = usages.entry(&store.buffer).or_default();
                usage.note(&store.indices);
                usage.stores += 1;
                usage.additions += usize::from(float_term(store).is_some());
            }
        });
        let (allocated, exits) = (stmts.allocated_buffers(), holds_return(stmts));
        usages.extend(Vec::from_iter(
            (allocated.iter().filter(|it| !usages.contains_key(it)))
                .map(|it| (it, Usage::default())),
        ));
        stmts.visit_exprs(|node| {
            if let Some(load) = node.as_load()
                && let Some(usage) = usages.get_mut(&load.buffer)
            {
                usage.note(&load.indices);
                usage.loads += 1;
            }
        });
        let mut varying = stmts.defined_vars();
        varying.insert(domain.var.clone());
        for (buffer, usage) in usages {
            let is_fixed =
                |index: &Expr| !index.uses_any(&varying) && is_total(index, &domain.facts);
            let is_inside = |indices: &[Expr]| {
                (indices.iter().zip(&buffer.shape))
                    .all(|(at, len)| is_within(at, len, &domain.outside))
            };
            let is_always_stored = |indices: &[Expr]| {
                let mut stores = stmts.as_slice().iter().filter_map(Stmt::as_store);
                !exits && stores.any(|store| store.buffer == *buffer && store.indices == indices)
            };
            let is_local = allocated.contains(buffer);
            let may_be_held = |indices: &&[Expr]| match is_local {
                true => is_inside(indices),
                false => {
                    is_always_stored(indices) || site.is_undisturbed(buffer) && is_inside(indices)
                }
            };
            let are_cells = usage.elements.iter().copied().flatten().all(is_fixed)
                && usage.are_distinct()
                && usage.elements.iter().all(may_be_held);
            let places = (usage.elements.iter()).map(|it| Load::new(buffer, it.to_vec(), None));
            match (are_cells, is_local) {
                (true, true) => drop(self.locals.insert(buffer.clone(), places.collect())),
                (true, false) => places.for_each(|place| self.add_cell(place)),
                (false, true) => {
                    let reason = format!("each iteration has its own array `{}`", buffer.name);
                    return Err(Why::new(reason).with_help("index it only by constants"));
                }
                (false, false) => {
                    self.body.arrays.insert(buffer.clone());
                    if usage.loads == usage.additions && usage.stores == usage.additions {
                        self.sums.insert(buffer.clone());
                    }
                }
            }
        }
        Ok(())
    }

    fn add_cell(&mut self, place: Load) {
        let before = Var::data(&place.buffer.name, place.buffer.elem);
        self.values.push((place.clone(), before.expr()));
        self.body.cells.push(Cell {
            initial: place.clone().into(),
            place: Some(place),
            after: before.expr(),
            before,
        });
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<(), Why> {
        if self.body.steps.len() > 4 * MOST_STEPS {
            return Err(too_long());
        }
        let mut has_call = false;
        stmt.for_each_expr(|expr| has_call |= expr.has_call());
        match stmt.kind() {
            _ if has_call => {
                let help = "move the call out of the loop, or write the function without recursion";
                return Err(Why::new("it calls a function that is not inlined").with_help(help));
            }
            StmtKind::Seq(stmts) => stmts.iter().try_for_each(|stmt| self.stmt(stmt))?,
            StmtKind::Let(..) | StmtKind::Assert(_) => {
                let flat = stmt.map_own_exprs(|expr| self.expr(expr));
                self.run(flat);
            }
            StmtKind::Alloc(buffer) => {
                let zero = |place| (place, Expr::int(0, buffer.elem));
                let places = self.locals.remove(buffer).unwrap_or_default();
                self.values.extend(places.into_iter().map(zero));
            }
            StmtKind::Store(store) => self.store(store, stmt),
            StmtKind::If(condition, then, otherwise) => {
                let otherwise = otherwise.clone().unwrap_or_else(Stmt::empty);
                with_stack(|| self.branch(condition, then, &otherwise))?
            }
            StmtKind::Return(_) => self.body.steps.push(Step {
                guard: self.guard.clone(),
                action: Action::Exit,
            }),
            _ => return Err("it holds a statement that has no vector form".into()),
        }
        Ok(())
    }

    fn run(&mut self, stmt: Stmt) {
        let mut step = Step::always(Action::Run(stmt));
        // A guard may let vectors skip what is slow. An index must not be given a value that overflows.
        let is_harmless = step.as_let().is_some_and(|(var, value)| {
            let is_slow = |node: &Expr| matches!(node.kind(), ExprKind::Math(..));
            step.is_arithmetic() && var.kind() == VarKind::Data && !value.any(is_slow)
        });
        if !is_harmless {
            step.guard = self.guard.clone();
        }
        self.body.steps.push(step);
    }

    fn name(&mut self, name: &str, value: Expr) -> Expr {
        let is_named = value.as_var().is_some_and(|it| it.kind() == VarKind::Data);
        if is_named || value.as_bool().is_some() {
            return value;
        }
        let var = Var::data(name, value.dtype());
        self.run(Stmt::bind(var.clone(), value));
        var.into()
    }

    fn store(&mut self, store: &Store, stmt: &Stmt) {
        let place = Load::new(&store.buffer, self.exprs(&store.indices), None);
        let mut value = self.expr(&store.value);
        if !self.sums.contains(&store.buffer) {
            value = self.name(&store.buffer.name, value);
        }
        if let Some((_, held)) = self.values.iter_mut().find(|(it, _)| *it == place) {
            *held = value;
            return;
        }
        self.known.retain(|(it, ..)| it.buffer != store.buffer);
        (self.known).push((place.clone(), self.guard.clone(), value.clone()));
        let flat = updated!(Store {
            indices: place.indices,
            value,
            ..store.clone()
        });
        self.run(Stmt::from(flat).at_line(stmt.line()));
    }

    fn branch(&mut self, condition: &Expr, then: &Stmt, otherwise: &Stmt) -> Result<(), Why> {
        let (depth, before) = (self.guard.len(), self.values.clone());
        for part in condition.conjuncts() {
            let part = self.expr(&part);
            let part = self.literal(part);
            self.guard.push(part);
        }
        let parts = self.guard.split_off(depth);
        let holds = Expr::all(parts.iter().cloned());
        let mut guards = [parts, vec![fold::not(&holds)]];
        // Strips run only where no iteration leaves, so the other arm needs no guard.
        let leaves = [then, otherwise].map(|arm| matches!(arm.kind(), StmtKind::Return(_)));
        if let Some(leaving) = leaves.iter().position(|&leaves| leaves) {
            guards[1 - leaving].clear();
        }
        let mut after = Vec::new();
        for (arm, guard) in [then, otherwise].into_iter().zip(guards) {
            self.guard.extend(guard);
            self.stmt(arm)?;
            self.guard.truncate(depth);
            after.push(std::mem::replace(&mut self.values, before.clone()));
        }
        for (at, (place, _)) in before.iter().enumerate() {
            let (a, b) = (&after[0][at].1, &after[1][at].1);
            self.values[at].1 = match leaves {
                [true, _] => b.clone(),
                _ if leaves[1] || a == b => a.clone(),
                _ => self.name(&place.buffer.name, chosen(&holds, a, b)),
            };
        }
        Ok(())
    }

    /// `condition` in a form that a guard can hold.
    fn literal(&mut self, condition: Expr) -> Expr {
        match condition.nodes() <= REPEATED_NODES && is_total(&condition, &Analyzer::new()) {
            true => condition,
            false => self.name("holds", condition),
        }
    }

    fn exprs(&mut self, exprs: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.descend(|| match expr.kind() {
            _ if !expr.reads_memory() => expr.clone(),
            ExprKind::Load(load) => self.load(load, expr),
            ExprKind::If(condition, a, b) => {
                let condition = self.condition(condition, &[a, b]);
                let a = self.under(condition.clone(), a);
                let b = self.under(fold::not(&condition), b);
                Expr::if_else(condition, a, b)
            }
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                let a = self.condition(a, &[b]);
                let goes_on = if *op == BinaryOp::And {
                    a.clone()
                } else {
                    fold::not(&a)
                };
                Expr::binary(*op, a, self.under(goes_on, b))
            }
            _ => expr.map_children(|operand| self.expr(operand)),
        })
    }

    /// The condition of a lazy choice, as a literal if its `arms` will need steps of their own.
    fn condition(&mut self, condition: &Expr, arms: &[&Expr]) -> Expr {
        let condition = self.expr(condition);
        let arrays = &self.body.arrays;
        let is_step = |node: &Expr| node.as_load().is_some_and(|it| arrays.contains(&it.buffer));
        match arms.iter().any(|arm| arm.any(is_step)) {
            true => self.literal(condition),
            false => condition,
        }
    }

    fn under(&mut self, condition: Expr, arm: &Expr) -> Expr {
        self.guard.push(condition);
        let value = self.expr(arm);
        self.guard.pop();
        value
    }

    fn load(&mut self, load: &Load, expr: &Expr) -> Expr {
        if let Some((_, value)) = self.values.iter().find(|(place, _)| place == load) {
            return value.clone();
        }
        if !self.body.arrays.contains(&load.buffer) || self.sums.contains(&load.buffer) {
            return expr.clone();
        }
        let mut known = self.known.iter();
        if let Some((.., value)) =
            known.find(|(it, guard, _)| it == load && self.guard.starts_with(guard))
        {
            return value.clone();
        }
        let value = self.name(&load.buffer.name, expr.clone());
        (self.known).push((load.clone(), self.guard.clone(), value.clone()));
        value
    }
}

/// `select(holds, a, b)`, in which a choice of truths is logic.
fn chosen(holds: &Expr, a: &Expr, b: &Expr) -> Expr {
    let logic = |op, condition: Expr, other| fold::binary(op, &condition, other);
    match (a.as_bool(), b.as_bool()) {
        _ if a.scalar() != Scalar::Bool => Expr::select(holds.clone(), a.clone(), b.clone()),
        (_, Some(false)) => logic(BinaryOp::And, holds.clone(), a),
        (Some(true), _) => logic(BinaryOp::Or, holds.clone(), b),
        (Some(false), _) => logic(BinaryOp::And, fold::not(holds), b),
        (_, Some(true)) => logic(BinaryOp::Or, fold::not(holds), a),
        _ => Expr::select(holds.clone(), a.clone(), b.clone()),
    }
}
