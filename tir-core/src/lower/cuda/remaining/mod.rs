//! Shares out the nests that a schedule has left unbound, by writing the code of each thread.
//!
//! It lists the ways to run each nest, and takes the one that the cost model likes best. Some are a launch, and others
//! are simpler nests, which are then treated alike.
//!
//! | Way | Files |
//! |---|---|
//! | A thread, a part of a warp or a block for each independent point | `sweep.rs`, `block.rs`, `team.rs`, `hazards.rs` |
//! | Within those, loops with totals and running totals | `carried.rs`, `cells.rs`, `combine.rs`, `slice.rs` |
//! | Tiles of a product, or of a transpose | `product/`, `transpose.rs` |
//! | Nests joined, or taken apart | `fusion.rs`, `fission.rs`, `plan.rs` |
//! | Long rows computed again, and bands of them | `stream.rs`, `bands.rs` |
//! | A long loop in parts, for different blocks | `split.rs` |
//! | A search that starts at its first find | `search.rs` |
//! | Stores that may meet, and arrays that change in place | `scatter.rs`, `in_place.rs`, `ranges.rs` |
//!
//! It runs after checks are inserted, so each of these must keep accesses valid by itself. What they reorder is only
//! what a plain call may, and never differently from one call to the next.

mod bands;
mod block;
mod carried;
mod cells;
mod combine;
mod fission;
mod fusion;
mod hazards;
mod in_place;
mod plan;
mod product;
mod ranges;
mod scalars;
mod scatter;
mod search;
mod slice;
mod split;
mod stream;
mod sweep;
mod team;
mod transpose;
mod ways;

use self::fusion::{Depth, fuse, without_unit_dimensions};
use self::plan::{Piece, Plan};
use self::sweep::{INDEPENDENT, is_declaration, is_long};
use super::tree::*;
use crate::Machine;
use crate::analysis::facts::map_within;
use crate::cost::{Guesses, LAUNCH, Place, RARE, ROUND_TRIP, product, typical_size_key};
use crate::ext::*;
use crate::ir::keys::UNBOUND_LOOPS;
use crate::ir::*;
use crate::lower::context::on_entry;
use crate::simplify::simplify_stmt;

/// What the arguments' open sizes are taken to make of them, as a power of two. A GPU is for large arrays.
const ASSUMED_ELEMENTS: u32 = 22;
/// The nests that are planned for one statement of the function, before only launches are considered.
const BUDGET: usize = 64;

pub(crate) fn bind_remaining(func: &PrimFunc, machine: &Machine) -> PrimFunc {
    let Some(rank) = func.attrs.get(UNBOUND_LOOPS).and_then(Attr::as_int) else {
        return func.clone();
    };
    let mut place = Place {
        facts: on_entry(func),
        guesses: guesses(func),
    };
    if place.facts.float_order == FloatOrder::Free {
        place.facts.float_order = FloatOrder::FreeInSums;
    }
    let planner = Planner {
        machine,
        rank: rank.try_into().unwrap_or(0),
        budget: BUDGET.into(),
    };
    let body = with_epilogues(
        &search::with_ranges_stated(&without_unit_dimensions(&unmarked(&func.body))),
        &mut place.clone(),
    );
    let plan = planner.sequence(&fuse(&body, Depth::Any, &place), &place, true);
    func.with_body(simplify_stmt(&plan.code(), &mut place.facts))
}

fn guesses(func: &PrimFunc) -> Guesses {
    let mut typical = func.clone();
    for size in &func.sizes {
        let share = |buffer: &Buffer| {
            let known = product(buffer.shape.iter().filter_map(Expr::as_int)).max(1);
            let open = buffer.shape.iter().filter(|it| it.as_int().is_none());
            ASSUMED_ELEMENTS.saturating_sub(known.ilog2()) / open.count() as u32
        };
        let users = (func.buffers()).filter(|it| it.shape.iter().any(|dim| dim.uses_var(size)));
        let guess = 1i64
            << users
                .map(share)
                .min()
                .unwrap_or(ASSUMED_ELEMENTS / 2)
                .max(6);
        typical
            .attrs
            .entry(typical_size_key(size))
            .or_insert(guess.into());
    }
    Guesses::of(&typical)
}

/// `stmt` without the scopes and the kinds that are decided here, nor any mark that is made here.
fn unmarked(stmt: &Stmt) -> Stmt {
    match stmt.kind() {
        StmtKind::For(inner) if bound_axis(inner).is_some() => stmt.clone(),
        StmtKind::For(inner) => {
            let mut plain = inner.with_body(unmarked(&inner.body));
            plain
                .attrs
                .retain(|key, _| ![INDEPENDENT, RARE].contains(&key.as_str()));
            if plain.kind != LoopKind::Unrolled {
                plain.kind = LoopKind::Serial;
            }
            plain.into()
        }
        StmtKind::Seq(stmts) => {
            let mut global = Substitution::new();
            for stmt in stmts {
                if let StmtKind::Alloc(buffer) = stmt.kind()
                    && buffer.scope != Scope::Global
                {
                    global.set_buffer(buffer, buffer.with(|info| info.scope = Scope::Global));
                }
            }
            global.stmt(stmt).map_children(unmarked)
        }
        _ => stmt.map_children(unmarked),
    }
}

/// Joins the nests of each sequence that go together at every point.
fn with_epilogues(stmt: &Stmt, place: &mut Place) -> Stmt {
    if stmt.as_loop().and_then(bound_axis).is_some() {
        return stmt.clone();
    }
    let mut guesses = place.guesses.clone();
    stmt.as_loop()
        .map(|own| guesses.enter(&own.var, &own.range));
    let inside = map_within(stmt, &mut place.facts, &mut |child, facts| {
        let (facts, guesses) = (facts.clone(), guesses.clone());
        with_epilogues(child, &mut Place { facts, guesses })
    });
    match inside.kind() {
        StmtKind::Seq(_) => fuse(&inside, Depth::Whole, place),
        _ => inside,
    }
}

struct Planner<'a> {
    machine: &'a Machine,
    /// How many of the best ways to pass over, for the function's own nests.
    rank: usize,
    budget: std::cell::Cell<usize>,
}

impl Planner<'_> {
    /// The plan for statements that the host runs, which are the function's own if they are `outermost`.
    fn sequence(&self, body: &Stmt, place: &Place, is_outermost: bool) -> Plan {
        let stmts = with_values_on_device(&search::with_head_starts(body, place));
        let plan = self.each(&stmts, place, is_outermost);
        plan.joined(|source| self.in_one_block(source, place))
    }

    fn each(&self, stmts: &[Stmt], place: &Place, is_outermost: bool) -> Plan {
        let (mut place, mut plan) = (place.clone(), Plan::default());
        for stmt in stmts {
            if is_outermost {
                self.budget.set(BUDGET);
            }
            let rank = if is_outermost { self.rank } else { 0 };
            plan.0
                .extend(crate::stack::with_stack(|| self.statement(stmt, &place, rank)).0);
            place.pass(stmt);
        }
        plan
    }

    fn statement(&self, stmt: &Stmt, place: &Place, rank: usize) -> Plan {
        let is_users = any_loop(stmt, |_| true);
        let piece = match stmt.kind() {
            StmtKind::For(inner) if bound_axis(inner).is_some() => {
                Piece::fixed(stmt.clone(), LAUNCH)
            }
            StmtKind::For(inner) if inner.attrs.contains_key(RARE) => {
                Piece::fixed(stmt.clone(), LAUNCH)
            }
            _ if is_users => self.on_host(stmt, place),
            _ if is_declaration(stmt) => Piece::fixed(stmt.clone(), 0.0),
            StmtKind::Let(..) => Piece::fixed(stmt.clone(), ROUND_TRIP),
            _ if is_long(stmt) => {
                let mut ways = self.ways(stmt, place);
                ways.sort_by(|a, b| a.cycles().total_cmp(&b.cycles()));
                return ways.swap_remove(rank.min(ways.len() - 1));
            }
            _ => Piece {
                source: (!holds_return(stmt)).then(|| stmt.clone()),
                ..Piece::fixed(stmt.clone(), 1.5 * LAUNCH)
            },
        };
        piece.into()
    }

    /// A loop or a condition that the host runs, around launches.
    fn on_host(&self, stmt: &Stmt, place: &Place) -> Piece {
        let own = Vec::from_iter(stmt.as_loop().map(Loop::counter));
        let mut holds = match stmt.kind() {
            StmtKind::If(condition, ..) => vec![!condition, condition.clone()],
            _ => Vec::new(),
        };
        let mut cycles = 0.0;
        stmt.for_each_expr(|header| {
            cycles += if header.reads_memory() {
                ROUND_TRIP
            } else {
                0.0
            }
        });
        let code = stmt.map_children(|body| {
            let mut inside = place.inside(&own);
            holds.pop().inspect(|it| inside.facts.assume(it));
            let plan = self.sequence(&fuse(body, Depth::Any, &inside), &inside, false);
            cycles += plan.cycles();
            plan.code()
        });
        Piece::fixed(code, cycles * place.guesses.trips(stmt) as f64)
    }
}

/// The statements of `body`, in which a value from memory that the host has no use for stays in a cell on the device.
fn with_values_on_device(body: &Stmt) -> Vec<Stmt> {
    let mut stmts = body.as_slice().to_vec();
    for at in (0..stmts.len()).rev() {
        let StmtKind::Let(var, value) = stmts[at].kind().clone() else {
            continue;
        };
        let (mut derived, mut is_for_host) = (vec![var.clone()], false);
        for later in &stmts[at + 1..] {
            later.visit(|stmt| {
                let uses = |expr: &Expr| derived.iter().any(|it| expr.uses_var(it));
                let picks = |node: &Expr| {
                    node.as_load().is_some_and(|it| it.indices.iter().any(uses))
                        || node.integer_divisor().is_some_and(uses)
                };
                is_for_host |= stmt
                    .as_store()
                    .is_some_and(|it| it.indices.iter().any(uses));
                stmt.for_each_expr(|expr| match stmt.kind() {
                    StmtKind::For(_) | StmtKind::Alloc(_) | StmtKind::Assert(_) => {
                        is_for_host |= uses(expr)
                    }
                    _ => is_for_host |= expr.any(picks),
                });
                if let StmtKind::Let(own, value) = stmt.kind()
                    && uses(value)
                {
                    derived.push(own.clone());
                }
            });
        }
        if value.reads_memory() && !is_for_host {
            let cell = Buffer::scratch(var.name(), value.scalar(), [0; 0]);
            let rest = Stmt::seq(stmts.drain(at..).skip(1));
            let mut stays = Substitution::from_iter([(var, cell.load([0; 0]))]);
            stmts.extend([alloc(&cell), cell.store([0; 0], value)]);
            stmts.extend(with_values_on_device(&stays.stmt(&rest)));
        }
    }
    stmts
}
