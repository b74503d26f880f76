//! Finds the product in a nest.
//!
//! An operand is fetched once for a row or a column, so under only those guards and checks that concern its own side.
//! Where that leaves any out, its accesses are proved afresh.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Item, Product, Side};
use crate::analysis::{Accesses, Combiner, Update};
use crate::cost::Place;
use crate::ext::*;
use crate::ir::*;
use crate::lower::context::{is_total, is_within};
use crate::lower::cuda::bytes::use_dot_products;
use crate::lower::cuda::remaining::scalars::{as_values, written_out};
use crate::lower::cuda::remaining::split::heaviest_loop;
use crate::lower::cuda::remaining::sweep::*;
use crate::lower::cuda::tree::*;
use crate::lower::safety::with_checks;

const FEWEST_STEPS: i64 = 8;
/// Limits on what is written out for each of a thread's sums.
const MOST_INNER_STEPS: i64 = 32;
const MOST_NODES: usize = 2048;
const MOST_OPERANDS: usize = 12;
const LARGEST_REST: usize = 400;

impl Product {
    pub fn of(sweep: &Sweep, place: &Place) -> Option<Self> {
        let inside = place.inside(&sweep.loops);
        let sums = heaviest_loop(&sweep.body, &inside).filter(|_| sweep.loops.len() > 1)?;
        let mut items = Vec::new();
        path_to(&sweep.body, sums, &mut items);
        let outside = items.len();
        let (steps, body) = steps_of(sums, sweep, place, &mut items)?;
        let store = only_store(&body, &mut items)?;
        let Update { op, mut term } = Update::of_element(&store)?;
        let (element, sum) = (
            store.buffer.load(&store.indices),
            Var::data("sum", term.dtype()),
        );
        let mut defined = body.defined_vars();
        defined.extend(sums.defined_vars());
        let is_valid = op.may_reorder(store.buffer.elem, place.facts.float_order)
            && !element.uses_any(&defined)
            && place.points(&steps) >= FEWEST_STEPS;
        is_valid.then_some(())?;
        while let ExprKind::If(guard, then, zero) | ExprKind::Select(guard, then, zero) =
            term.clone().kind()
            && op == Combiner::Sum
            && zero.as_number().is_some_and(|it| it.to_float() == 0.0)
        {
            items.extend(guard.conjuncts().into_iter().map(Item::Guard));
            term = then.clone();
        }
        let mut added = sum.expr();
        if let ExprKind::Unary(UnaryOp::Neg, opposite) = term.clone().kind()
            && op == Combiner::Sum
        {
            (term, added) = (opposite.clone(), -added);
        }
        let mut uses = Uses::of(&items, unstable(sweep, sums, &element, place));
        let [batch, rows, columns] = uses.divide(&term, &sweep.loops, &steps)?;

        // With no terms the loop touched nothing, so the element need not exist.
        let dims = store.indices.iter().zip(&store.buffer.shape);
        let doubtful = dims.filter(|(index, extent)| !is_within(index, extent, &inside.facts));
        let mut guards =
            Vec::from_iter(doubtful.map(|(index, extent)| index.ge(0).and(index.lt(extent))));
        let can_precede_loop = |guard: &Expr| {
            let probe = Stmt::bind(Var::data("guard", guard.dtype()), guard.clone());
            !guard.uses_any(&defined)
                && uses.is_stable(guard)
                && !has_checks(&with_checks(&probe, &mut inside.facts.clone()))
        };
        for item in &items[outside..] {
            if let Item::Guard(guard) = item
                && !uses.depends_on(guard, &steps)
            {
                guards.insert(0, Some(guard.clone()).filter(can_precede_loop)?);
            }
        }
        let total = guarded(
            guards,
            assign(&element, Expr::binary(op.op(), element.clone(), added)),
        );
        let rest = (sweep.body).replace(&mut |it| it.same(sums).then(|| total.clone()));
        let has_own_elements = || {
            let is_guarded = items[outside..]
                .iter()
                .any(|it| matches!(it, Item::Guard(_)));
            !is_guarded
                || Sweep::independent(&nest(&sweep.loops, rest.clone()), place)
                    .loops
                    .len()
                    >= sweep.loops.len()
        };
        let is_safe = store.indices.iter().all(|it| is_total(it, &inside.facts));
        (is_safe && !is_long(&rest) && rest.nodes() <= LARGEST_REST && has_own_elements())
            .then_some(())?;

        let mut product = Self {
            batch,
            sides: [rows, columns].map(|loops| Side {
                loops,
                ..Side::default()
            }),
            steps,
            step_guards: Vec::new(),
            op,
            term: term.clone(),
            is_plain: false,
            rest: as_values(&rest),
            sum,
            exact: None,
        };
        product.term = product.with_operands(&term, &mut uses)?;
        product.is_plain = op == Combiner::Sum && product.factors().is_some();
        let has_zeros = product.share_out(&items, outside, &uses, place)?;
        product.exact = (has_zeros && term.scalar().is_float()).then(|| sweep.body.clone());
        let is_small = |side: &Side| (1..=MOST_OPERANDS).contains(&side.operands.len());
        (product.sides.iter().all(is_small) && product.term.nodes() <= MOST_NODES)
            .then_some(product)
    }

    /// The two operands, if the term is their product, in any type.
    pub(super) fn factors(&self) -> Option<[&Expr; 2]> {
        let ([(a, x)], [(b, y)]) = (&self.sides[0].operands[..], &self.sides[1].operands[..])
        else {
            return None;
        };
        let product = match self.term.kind() {
            ExprKind::Cast(product)
                if product.scalar().is_half() && self.term.scalar() == Scalar::F32 =>
            {
                product
            }
            _ => &self.term,
        };
        [a * b, b * a].contains(product).then_some([x, y])
    }

    /// Which sides `expr` depends on.
    fn sides_of(&self, expr: &Expr, uses: &Uses) -> [bool; 2] {
        (self.sides.each_ref()).map(|side| uses.depends_on(expr, &side.loops))
    }

    /// `expr`, with a variable for each largest part that only one side decides.
    fn with_operands(&mut self, expr: &Expr, uses: &mut Uses) -> Option<Expr> {
        uses.is_stable(expr).then_some(())?;
        match self.sides_of(expr, uses) {
            [true, true] => {}
            [false, false] if expr.as_number().is_some() => return Some(expr.clone()),
            [_, is_of_columns] => {
                let operands = &mut self.sides[usize::from(is_of_columns)].operands;
                let at = operands
                    .iter()
                    .position(|it| it.1 == *expr)
                    .unwrap_or_else(|| {
                        operands.push((Var::data("operand", expr.dtype()), expr.clone()));
                        operands.len() - 1
                    });
                return Some(operands[at].0.expr());
            }
        }
        uses.budget = uses.budget.checked_sub(1)?;
        if let Some(var) = expr.as_var() {
            let value = uses
                .values
                .get(var)
                .filter(|_| var.kind() == VarKind::Data)?
                .clone();
            return expr.descend(|| self.with_operands(&value, uses));
        }
        let may_fail = |arm: &&Expr| !is_total(arm, &Default::default());
        let hides_failure = expr.is_lazy() && expr.operands()[1..].iter().any(may_fail);
        // A quotient would be taken in the padding too.
        if hides_failure
            || expr.as_load().is_some()
            || expr.is_index()
            || expr.variable_divisor().is_some()
        {
            return None;
        }
        let mut is_done = true;
        let mapped = expr.map_children(|child| {
            let mapped = expr.descend(|| self.with_operands(child, uses));
            is_done &= mapped.is_some();
            mapped.unwrap_or_else(|| child.clone())
        });
        is_done.then_some(mapped)
    }

    /// Gives each side the items that concern it. It says whether one side's zeros stand for terms that do not count.
    /// The first few are `outside` the loop.
    fn share_out(
        &mut self,
        items: &[Item],
        outside: usize,
        uses: &Uses,
        place: &Place,
    ) -> Option<bool> {
        let (mut has_zeros, mut lacks_guards, mut lacks_checks) = (false, [false; 2], [false; 2]);
        for (at, item) in items.iter().enumerate() {
            let whole = item.as_exprs();
            let is_stable = whole.iter().all(|it| uses.is_stable(it));
            let own = [0, 1].map(|side| whole.iter().any(|it| self.sides_of(it, uses)[side]));
            match item {
                Item::Guard(guard) if uses.depends_on(guard, &self.steps) => {
                    let is_direct = !guard.reads_memory()
                        && !guard.uses_any(&uses.values.keys().cloned().collect());
                    (is_stable
                        && own != [true; 2]
                        && (self.is_plain || own == [false; 2] && is_direct))
                        .then_some(())?;
                    self.step_guards
                        .extend((!self.is_plain).then(|| guard.clone()));
                    has_zeros |= own != [false; 2];
                }
                // If neither side can make it, nothing will.
                Item::Run(check) if has_checks(check) && at >= outside => {
                    (is_stable && own != [true; 2]).then_some(())?
                }
                _ => {}
            }
            for side in 0..2 {
                match item {
                    _ if is_stable && !own[1 - side] => self.sides[side].setup.push(item.clone()),
                    Item::Guard(_) => lacks_guards[side] = true,
                    Item::Run(stmt) => lacks_checks[side] |= has_checks(stmt),
                }
            }
        }
        for at in 0..2 {
            let side = &mut self.sides[at];
            let loops = [&self.batch[..], &side.loops, &self.steps].concat();
            let (inside, probe) = (place.inside(&loops), side.probe());
            if lacks_guards[at] || lacks_checks[at] {
                let checked = with_checks(&probe, &mut inside.facts.clone());
                (checked.nodes() == probe.nodes() && !(lacks_guards[at] && has_checks(&probe)))
                    .then_some(())?;
            }
            let nest = place.describe(&nest(&loops, probe));
            let closeness =
                |loops: &[Counter]| loops.last().map_or(0.0, |it| nest.closeness(&it.0));
            side.is_along_steps = closeness(&self.steps) >= closeness(&side.loops);
        }
        Some(has_zeros)
    }
}

impl Side {
    /// A statement that evaluates its operands, and keeps none.
    fn probe(&self) -> Stmt {
        let evaluate = |(var, value): &(Var, Expr)| Stmt::bind(var.clone(), value.clone());
        self.around(Stmt::seq(self.operands.iter().map(evaluate)), None)
    }
}

impl Item {
    fn as_exprs(&self) -> Vec<&Expr> {
        let mut exprs = Vec::new();
        match self {
            Self::Guard(guard) => exprs.push(guard),
            Self::Run(stmt) => stmt.visit(|it| it.for_each_expr(|expr| exprs.push(expr))),
        }
        exprs
    }
}

/// Adds the definitions, checks and guards that lead to `target`.
fn path_to(body: &Stmt, target: &Stmt, items: &mut Vec<Item>) {
    let holds = |stmt: &Stmt| stmt.any(|it| it.same(target));
    for stmt in body.as_slice() {
        match stmt.kind() {
            StmtKind::If(guard, then, otherwise) if holds(stmt) => {
                let (guards, arm) = match otherwise.as_ref().filter(|it| holds(it)) {
                    Some(otherwise) => (vec![!guard], otherwise),
                    None => (guard.conjuncts(), then),
                };
                items.extend(guards.into_iter().map(Item::Guard));
                return path_to(arm, target, items);
            }
            _ if holds(stmt) => return,
            kind if matches!(kind, StmtKind::Let(..)) || only_checks(stmt) => {
                items.push(Item::Run(stmt.clone()))
            }
            _ => {}
        }
    }
}

/// The loops of `sums` as a box, whose guards join `items`, and their body in a straight line.
fn steps_of(
    sums: &Stmt,
    sweep: &Sweep,
    place: &Place,
    items: &mut Vec<Item>,
) -> Option<(Vec<Counter>, Stmt)> {
    let own = |(var, range): &Counter| Loop::new(var.clone(), range.clone(), Stmt::empty());
    let mut outer = Vec::from_iter(sweep.loops.iter().map(own));
    let (defined, mut steps) = (sweep.body.defined_vars(), Vec::new());
    for inner in perfect(sums, &place.inside(&sweep.loops)) {
        let (range, guard) =
            boxed(&inner, &outer, place).filter(|it| !it.0.end().uses_any(&defined))?;
        items.extend(guard.iter().flat_map(Expr::conjuncts).map(Item::Guard));
        steps.push((inner.var.clone(), range));
        outer.push(inner);
    }
    let body = written_out(&use_dot_products(&outer.last()?.body), MOST_INNER_STEPS)?;
    Some((steps, as_values(&body)))
}

/// The one store of `body`. What leads to it joins `items`.
fn only_store(body: &Stmt, items: &mut Vec<Item>) -> Option<Store> {
    let (last, before) = body.as_slice().split_last()?;
    for stmt in before {
        (matches!(stmt.kind(), StmtKind::Let(..)) || only_checks(stmt)).then_some(())?;
        items.push(Item::Run(stmt.clone()));
    }
    match last.kind() {
        StmtKind::If(guard, then, None) => {
            items.extend(guard.conjuncts().into_iter().map(Item::Guard));
            only_store(then, items)
        }
        _ => last.as_store().cloned(),
    }
}

/// The buffers in which the nest may change what `sums` or the statements before it read, apart from `element` itself.
fn unstable(sweep: &Sweep, sums: &Stmt, element: &Expr, place: &Place) -> BTreeSet<Buffer> {
    let accesses = std::cell::LazyCell::new(|| Accesses::under(&sweep.stmt(), &place.facts));
    let is_other = |load: &&Load| element.as_load() != Some(*load);
    let is_left_alone = |buffer: &Buffer| {
        let is_sum = |it| {
            (element.as_load())
                .is_some_and(|own| own.buffer == *buffer && is_spelt(it, &own.indices))
        };
        let reads = || {
            accesses
                .of_buffer(buffer)
                .filter(|it| !it.is_write && !is_sum(it))
        };
        let mut writes = accesses.of_buffer(buffer).filter(|it| it.is_write);
        !writes.any(|write| reads().any(|read| accesses.may_meet(write, read, &[])))
    };
    let is_operand = |it: &Buffer| loads_of(sums, it).iter().any(is_other);
    let reads_sum_early = |it: &Buffer| {
        sweep.body.any(|stmt| matches!(stmt.kind(), StmtKind::Let(_, value) if value.uses_buffer(it) && value.any(|node| node == element)))
    };
    let mut all = written(&sweep.body);
    all.retain(|it| !is_operand(it) || !is_left_alone(it) || reads_sum_early(it));
    &all | &sweep.body.allocated_buffers()
}

/// What the definitions on the way to a term depend on.
struct Uses {
    values: FxHashMap<Var, Expr>,
    vars: FxHashMap<Var, FxHashSet<Var>>,
    unstable: BTreeSet<Buffer>,
    unstable_vars: FxHashSet<Var>,
    budget: usize,
}

impl Uses {
    fn of(items: &[Item], unstable: BTreeSet<Buffer>) -> Self {
        let mut uses = Self {
            values: FxHashMap::default(),
            vars: FxHashMap::default(),
            unstable,
            unstable_vars: FxHashSet::default(),
            budget: MOST_NODES,
        };
        for item in items {
            if let Item::Run(stmt) = item
                && let StmtKind::Let(var, value) = stmt.kind()
            {
                if !uses.is_stable(value) {
                    uses.unstable_vars.insert(var.clone());
                }
                uses.vars.insert(var.clone(), uses.of_expr(value));
                uses.values.insert(var.clone(), value.clone());
            }
        }
        uses
    }

    /// The variables from outside the definitions.
    fn of_expr(&self, expr: &Expr) -> FxHashSet<Var> {
        let own = |var: Var| {
            self.vars
                .get(&var)
                .cloned()
                .unwrap_or_else(|| [var].into_iter().collect())
        };
        expr.free_vars().into_iter().flat_map(own).collect()
    }

    fn depends_on(&self, expr: &Expr, loops: &[Counter]) -> bool {
        let vars = self.of_expr(expr);
        loops.iter().any(|(var, _)| vars.contains(var))
    }

    fn is_stable(&self, expr: &Expr) -> bool {
        !expr.uses_any(&self.unstable_vars) && !self.unstable.iter().any(|it| expr.uses_buffer(it))
    }

    /// `loops` as the batch, the rows and the columns, by which of them each load of `term` moves with.
    fn divide(
        &self,
        term: &Expr,
        loops: &[Counter],
        steps: &[Counter],
    ) -> Option<[Vec<Counter>; 3]> {
        let (mut pending, mut seen, mut loads) = (vec![term], FxHashSet::default(), Vec::new());
        while let Some(next) = pending.pop() {
            next.visit(|node| {
                loads.extend(node.as_load().map(|_| self.of_expr(node)));
                let unseen = node.as_var().filter(|&it| seen.insert(it));
                pending.extend(unseen.and_then(|it| self.values.get(it)));
            });
        }
        loads.retain(|vars| steps.iter().any(|(var, _)| vars.contains(var)));
        let meet = |a: &Counter, b: &Counter| {
            loads
                .iter()
                .any(|it| it.contains(&a.0) && it.contains(&b.0))
        };
        // The batch is what goes with every other loop.
        let is_batch = |own: &Counter| {
            !meet(own, own) || loops.iter().all(|it| meet(own, it) || !meet(it, it))
        };
        let (batch, others): (Vec<_>, Vec<_>) = loops.iter().cloned().partition(is_batch);
        let last = others.last()?.clone();
        let (columns, rows): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| meet(it, &last));
        (!rows.is_empty()).then_some([batch, rows, columns])
    }
}
