//! Gives each tile a second copy without its guards, for when they all hold.
//!
//! ```text
//! for l in vector 0..8 { if o + l < n { a } }
//!   =>  if o + 7 < n { for l in vector 0..8 { a } } else { for l in vector 0..8 { if o + l < n { a } } }
//! ```
//!
//! A *tile* is a nest of unrolled and vectorised loops. The guards of uneven splits, padding and
//! clamps inside it hold for all of it, except at the edges. One test of the whole tile chooses
//! between the copies, and it sits outside the serial loops that it does not depend on.
//!
//! A loop that is vectorised whole has been split at its borders already: see `borders.rs`.
//!
//! What is usual is only a guess. A wrong one costs speed alone, since the test proves each replacement
//! for the whole tile.

use rustc_hash::FxHashMap;

use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, Expr, ExprKind, Loop, LoopKind, PrimFunc, Range, Stmt, StmtKind, UnaryOp, Var,
};
use crate::lower::context::{self, excess, is_tile};
use crate::lower::flatten::join_digits;
use crate::lower::fold;
use crate::stack::with_stack;

pub(crate) fn version_tiles(func: &PrimFunc) -> PrimFunc {
    let mut facts = context::on_entry(func);
    let (body, likely) = Tile::default().stmt(&func.body, &mut facts);
    func.with_body(version(body, likely, &facts))
}

/// An expression that is simpler away from the edges.
struct Likely {
    general: Expr,
    simpler: Expr,
    /// They are equal where this is at most zero.
    excess: Expr,
    /// The loops that the test must cover, innermost first.
    loops: Vec<(Var, Range)>,
}

impl Likely {
    fn depends_on(&self, var: &Var) -> bool {
        let bounds =
            |(_, range): &(Var, Range)| range.min.uses_var(var) || range.extent.uses_var(var);
        self.excess.uses_var(var) || self.loops.iter().any(bounds)
    }
}

/// `if all of likely { simpler stmt } else { stmt }`.
fn version(stmt: Stmt, likely: Vec<Likely>, facts: &Analyzer) -> Stmt {
    let (mut tests, mut simpler) = (Vec::new(), FxHashMap::default());
    for mut case in likely {
        if simpler.contains_key(&case.general) {
            continue;
        }
        case.loops.reverse();
        let Some(worst) = facts.bounds_over(&case.excess, &case.loops).max else {
            continue;
        };
        let test = facts.simplify(&worst.le(0));
        // The test runs outside the guards that were around the expression, so it must not read or
        // fail.
        if !context::is_total(&test, facts) || facts.can_prove(&!&test) {
            continue;
        }
        if !tests.contains(&test) && !facts.can_prove(&test) {
            tests.push(test);
        }
        simpler.insert(case.general, case.simpler);
    }
    if simpler.is_empty() {
        return stmt;
    }
    let interior = fold::replace(&stmt, &|expr| simpler.get(expr).cloned());
    if tests.is_empty() {
        return interior;
    }
    StmtKind::If(Expr::all(tests), interior, Some(stmt.duplicate())).into()
}

#[derive(Default)]
struct Tile {
    /// The variables of the tile's loops around the statement in hand.
    vars: Vec<Var>,
    /// The variable of the vectorised one, inside which no test can go.
    lane: Option<Var>,
}

impl Tile {
    /// Gives what is still to be tested, further out.
    fn stmt(&mut self, stmt: &Stmt, facts: &mut Analyzer) -> (Stmt, Vec<Likely>) {
        let mut likely = Vec::new();
        let stmt = match stmt.kind() {
            StmtKind::For(inner) => return with_stack(|| self.in_loop(inner, facts)),
            StmtKind::Seq(stmts) => return with_stack(|| self.in_sequence(stmts, facts)),
            _ if self.vars.is_empty() => map_within(stmt, facts, &mut |child, facts| {
                let (child, likely) = self.stmt(child, facts);
                version(child, likely, facts)
            }),
            _ => {
                self.find_in_statement(stmt, &mut likely);
                stmt.map_children(|child| {
                    let (child, inner) = self.stmt(child, facts);
                    likely.extend(inner);
                    child
                })
            }
        };
        (stmt, likely)
    }

    fn in_loop(&mut self, inner: &Loop, facts: &mut Analyzer) -> (Stmt, Vec<Likely>) {
        let (depth, outer_lane) = (self.vars.len(), self.lane.clone());
        let is_covered = is_tile(inner) || outer_lane.is_some();
        self.vars.extend(is_covered.then(|| inner.var.clone()));
        if inner.kind == LoopKind::Vectorized {
            self.lane = Some(inner.var.clone());
        }
        let (body, likely) = facts.scoped(|facts| {
            if !is_covered {
                facts.bind_range(&inner.var, &inner.range);
            }
            let (body, mut likely) = self.stmt(&inner.body, facts);
            if is_covered {
                for case in likely.iter_mut().filter(|case| case.depends_on(&inner.var)) {
                    case.loops.push(inner.counter());
                }
            } else if likely.iter().any(|case| case.depends_on(&inner.var)) {
                return (version(body, likely, facts), Vec::new());
            }
            (body, likely)
        });
        self.vars.truncate(depth);
        self.lane = outer_lane;
        (inner.with_body(body).into(), likely)
    }

    fn in_sequence(&mut self, stmts: &[Stmt], facts: &mut Analyzer) -> (Stmt, Vec<Likely>) {
        let parts: Vec<_> = stmts.iter().map(|stmt| self.stmt(stmt, facts)).collect();
        if parts.iter().all(|(_, likely)| likely.is_empty()) {
            return (
                Stmt::seq(parts.into_iter().map(|(stmt, _)| stmt)),
                Vec::new(),
            );
        }
        let defined = stmts.iter().filter_map(|stmt| match stmt.kind() {
            StmtKind::Let(var, _) => Some(var),
            _ => None,
        });
        let defined: Vec<&Var> = defined.collect();
        let is_local = |case: &Likely| defined.iter().any(|var| case.depends_on(var));
        let size = |has_cases: bool| -> usize {
            let chosen = parts
                .iter()
                .filter(|(_, likely)| likely.is_empty() != has_cases);
            chosen
                .map(|(stmt, _)| context::unrolled_size(stmt))
                .fold(0, usize::saturating_add)
        };
        // One test serves them all, unless it would copy more than it simplifies.
        let has_local = parts.iter().flat_map(|(_, likely)| likely).any(is_local);
        if self.vars.is_empty() && (has_local || size(false) > size(true) / 2) {
            let parts = parts
                .into_iter()
                .map(|(stmt, likely)| version(stmt, likely, facts));
            return (Stmt::seq(parts), Vec::new());
        }
        let (stmts, likely): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let likely = likely.into_iter().flatten().filter(|case| !is_local(case));
        (Stmt::seq(stmts), likely.collect())
    }

    fn find_in_statement(&self, stmt: &Stmt, likely: &mut Vec<Likely>) {
        if let StmtKind::If(condition, then, otherwise) = stmt.kind() {
            let is_usual = otherwise
                .as_ref()
                .is_none_or(|arm| arm.nodes() <= then.nodes());
            expect(condition, usual_value(condition, is_usual), likely);
        }
        if let Some(store) = stmt.as_store() {
            self.find_rows(&store.buffer, &store.indices, likely);
        }
        stmt.for_each_expr(|expr| self.find_in_expr(expr, likely));
    }

    fn find_in_expr(&self, expr: &Expr, likely: &mut Vec<Likely>) {
        expr.walk(&mut |node| {
            match node.kind() {
                ExprKind::If(condition, a, b) | ExprKind::Select(condition, a, b) => {
                    let usual = usual_value(condition, b.nodes() <= a.nodes());
                    expect(condition, usual, likely);
                }
                ExprKind::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) if node.is_index() => {
                    likely.extend(self.clamp(node, *op, a, b));
                }
                ExprKind::Load(load) => self.find_rows(&load.buffer, &load.indices, likely),
                _ => {}
            }
            true
        });
    }

    /// The lanes of a fused loop usually stay in one row, where they need one division for all.
    fn find_rows(&self, buffer: &Buffer, indices: &[Expr], likely: &mut Vec<Likely>) {
        let divides = |index: &Expr| index.any(|node| node.integer_divisor().is_some());
        let Some(lane) = self.lane.as_ref().filter(|_| indices.iter().any(divides)) else {
            return;
        };
        let mut indices = indices.to_vec();
        join_digits(&mut indices, &buffer.shape);
        for index in indices.iter().filter(|index| index.is_index()) {
            index.visit(|node| {
                if let ExprKind::Binary(op @ (BinaryOp::FloorDiv | BinaryOp::FloorMod), whole, row) = node.kind()
                    && !row.uses_var(lane)
                    && let Some((step, first)) = Analyzer::new().stride_of(whole, lane)
                    && step.as_int() == Some(1)
                {
                    let column = first.mod_floor(row) + lane;
                    likely.push(Likely {
                        general: node.clone(),
                        excess: &column + 1 - row,
                        simpler: if *op == BinaryOp::FloorDiv { first.div_floor(row) } else { column },
                        loops: Vec::new(),
                    });
                }
            });
        }
    }

    /// A clamp usually leaves alone the side that moves within the tile. One that moves only with a loop
    /// inside the lanes is a scalar that leaves the tile anyway.
    fn clamp(&self, node: &Expr, op: BinaryOp, a: &Expr, b: &Expr) -> Option<Likely> {
        let lane = self
            .vars
            .iter()
            .position(|var| Some(var) == self.lane.as_ref());
        let tile = &self.vars[..lane.map_or(self.vars.len(), |at| at + 1)];
        let moves = |side: &Expr| tile.iter().any(|var| side.uses_var(var));
        let (value, limit) = match (moves(a), moves(b)) {
            (true, false) => (a, b),
            (false, true) => (b, a),
            _ => return None,
        };
        Some(Likely {
            general: node.clone(),
            simpler: value.clone(),
            excess: excess(&if op == BinaryOp::Min {
                value.le(limit)
            } else {
                value.ge(limit)
            })?,
            loops: Vec::new(),
        })
    }
}

/// The interior is where all of `a && b` holds, or none of `a || b`, or else the larger arm runs.
fn usual_value(condition: &Expr, then_is_larger: bool) -> bool {
    match condition.kind() {
        ExprKind::Binary(BinaryOp::And, ..) => true,
        ExprKind::Binary(BinaryOp::Or, ..) => false,
        ExprKind::Unary(UnaryOp::Not, inner) => {
            inner.descend(|| !usual_value(inner, !then_is_larger))
        }
        _ => then_is_larger,
    }
}

fn expect(condition: &Expr, value: bool, likely: &mut Vec<Likely>) {
    condition.descend(|| match (condition.kind(), value) {
        (ExprKind::Binary(BinaryOp::And, a, b), true)
        | (ExprKind::Binary(BinaryOp::Or, a, b), false) => {
            expect(a, value, likely);
            expect(b, value, likely);
        }
        (ExprKind::Unary(UnaryOp::Not, inner), _) => expect(inner, !value, likely),
        _ => {
            let holds = if value { condition.clone() } else { !condition };
            likely.extend(excess(&holds).map(|excess| Likely {
                general: condition.clone(),
                simpler: value.into(),
                excess,
                loops: Vec::new(),
            }));
        }
    });
}
