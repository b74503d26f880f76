//! Reads a square tile by rows, when straight-line code reads all of its columns.
//!
//! ```text
//! x[ramp(p, n)] … x[ramp(p + 3, n)]   =>   t[0..4] = x[p..p + 4]; … t[12..16] = x[p + 3 * n..p + 3 * n + 4];
//!                                          t[ramp(0, 4)] … t[ramp(3, 4)]
//! ```
//!
//! The rows go to a buffer that fits in registers, and back ends turn the reads of its columns into
//! shuffles. That replaces a gather for each column.
//!
//! Sound because the rows hold just the elements that the columns did, no check or branch lies between
//! the loads, and nothing there writes the buffer.

use rustc_hash::FxHashMap;

use crate::ext::*;
use crate::ir::{Buffer, Expr, ExprKind, Load, PrimFunc, Scope, Stmt, StmtKind};
use crate::lower::fold;

/// For each offset of a column, the statement that first loads it, and that load.
type FirstUses<'a> = FxHashMap<i64, (usize, &'a Expr)>;

/// Longer columns need more rows than there are registers.
const MOST_LANES: u16 = 32;

/// Runs on flat, unrolled code.
pub(crate) fn stage_transposed_loads(func: &PrimFunc) -> PrimFunc {
    fn visit(stmt: &Stmt) -> Stmt {
        let stmt = stmt.map_children(visit);
        let StmtKind::Seq(stmts) = stmt.kind() else {
            return stmt;
        };
        let is_straight =
            |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Store(_) | StmtKind::Let(..));
        let runs = stmts.chunk_by(|a, b| is_straight(a) && is_straight(b));
        Stmt::seq(runs.flat_map(|run| {
            if run.len() > 1 {
                stage(run)
            } else {
                run.to_vec()
            }
        }))
    }
    let has_columns = func
        .body
        .any_expr(|expr| expr.any(|node| Column::of(node).is_some()));
    match has_columns {
        true => func.with_body(visit(&func.body)),
        false => func.clone(),
    }
}

/// What the strided loads that lie side by side have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Column<'a> {
    buffer: &'a Buffer,
    base: &'a Expr,
    stride: &'a Expr,
    lanes: u16,
}

impl<'a> Column<'a> {
    /// Also gives the load's offset from the base. One with no base is in registers already.
    fn of(expr: &'a Expr) -> Option<(Self, i64)> {
        let Load {
            buffer,
            indices,
            mask: None,
            ..
        } = expr.as_load()?
        else {
            return None;
        };
        let ExprKind::Ramp(first, stride) = indices[0].kind() else {
            return None;
        };
        let (lanes, (base, offset)) = (expr.lanes(), fold::split_constant(first));
        let is_wide = stride
            .as_int()
            .is_none_or(|stride| stride.unsigned_abs() >= lanes.into());
        (is_wide && (4..=MOST_LANES).contains(&lanes)).then_some((
            Self {
                buffer,
                base: base?,
                stride,
                lanes,
            },
            offset,
        ))
    }
}

fn stage(run: &[Stmt]) -> Vec<Stmt> {
    // Each group of columns, in order of first use, with the first use of each offset.
    let mut groups: Vec<(Column, FirstUses)> = Vec::new();
    let mut positions = FxHashMap::default();
    for (at, stmt) in run.iter().enumerate() {
        stmt.for_each_expr(|expr| {
            expr.walk(&mut |node| {
                if let Some((column, offset)) = Column::of(node) {
                    let position = *positions.entry(column.clone()).or_insert(groups.len());
                    if position == groups.len() {
                        groups.push((column, FxHashMap::default()));
                    }
                    groups[position].1.entry(offset).or_insert((at, node));
                }
                // What may not be evaluated may not be in bounds.
                node.reads_memory() && !is_lazy(node)
            });
        });
    }
    if groups.is_empty() {
        return run.to_vec();
    }
    let whole = Stmt::seq(run.iter().cloned());
    let defined = whole.defined_vars();
    let (mut loads, mut staged) = (vec![Vec::new(); run.len()], FxHashMap::default());
    for (column, offsets) in &groups {
        let is_written =
            whole.any_expr(Expr::has_call) || whole.any(|stmt| stmt.stores_to(column.buffer));
        if is_written
            || [column.base, column.stride]
                .iter()
                .any(|part| part.uses_any(&defined))
        {
            continue;
        }
        let (side, mut firsts) = (
            i64::from(column.lanes),
            offsets.keys().copied().collect::<Vec<_>>(),
        );
        firsts.sort_unstable();
        for first in firsts {
            let square = (0..side).map(|n| {
                offsets
                    .get(&first.checked_add(n)?)
                    .filter(|(_, load)| !staged.contains_key(*load))
            });
            let Some(square) = square.collect::<Option<Vec<_>>>() else {
                continue;
            };
            let tile = Buffer::new(
                format!("{}_tile", column.buffer.name),
                column.buffer.elem,
                [side * side],
            )
            .with(|info| info.scope = Scope::Local);
            let earliest = square.iter().map(|(at, _)| *at).min().unwrap_or(0);
            loads[earliest].push(load_rows(column, first, &tile));
            for (n, (_, load)) in (0..side).zip(square) {
                staged.insert(
                    (*load).clone(),
                    tile.load([Expr::ramp(n.into(), side.into(), column.lanes)]),
                );
            }
        }
    }
    let mut stmts = Vec::new();
    for (stmt, loads) in run.iter().zip(loads) {
        stmts.extend(loads);
        stmts.push(stmt.map_own_exprs(|expr| expr.replace(&mut |node| staged.get(node).cloned())));
    }
    stmts
}

fn is_lazy(expr: &Expr) -> bool {
    use crate::ir::BinaryOp::{And, Or};
    matches!(
        expr.kind(),
        ExprKind::If(..) | ExprKind::Binary(And | Or, ..)
    )
}

fn load_rows(column: &Column, first: i64, tile: &Buffer) -> Stmt {
    let side = i64::from(column.lanes);
    let row = |start: Expr| Expr::ramp(start, 1.into(), column.lanes);
    let corner = fold::add(column.base, &first.into());
    let rows = (0..side).map(|n| {
        let start = fold::add(&corner, &fold::mul(column.stride, &n.into()));
        tile.store([row((n * side).into())], column.buffer.load([row(start)]))
    });
    Stmt::seq(
        [StmtKind::Alloc(tile.clone()).into()]
            .into_iter()
            .chain(rows),
    )
}
