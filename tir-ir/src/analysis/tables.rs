//! Finds the arrays that are filled with constants, and then only read.
//!
//! ```text
//! let mut t = alloc([3]);  t[0] = 5;  t[2] = 7;  y[i] = t[x[i]];   =>   y[i] = t[x[i]];   where t is [5, 0, 7]
//! ```
//!
//! Sound because the stores follow the allocation before anything can read, and nothing else can write:
//! there is no other store, and the array is never lent, matched or pointed at. So each load gives the
//! same entry wherever and however often the array is made.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ext::*;
use crate::ir::{Buffer, Expr, ExprKind, Number, Stmt, StmtKind, Store, evaluate};

/// An array of constants.
pub struct ConstantTable {
    /// What its loads name.
    pub buffer: Buffer,
    /// Row by row.
    pub entries: Vec<Number>,
    /// The statements that allocate and fill it.
    pub making: Vec<Stmt>,
    /// Whether some load has an index that comes from data, which no unrolling makes a constant.
    pub is_looked_up: bool,
}

/// How a function uses one buffer.
#[derive(Default)]
struct Uses {
    /// Its allocations and its stores.
    writes: usize,
    escapes: bool,
    is_looked_up: bool,
}

/// `body` without the making of the tables that are `wanted`, and those tables.
pub fn take_tables(
    body: &Stmt,
    wanted: impl Fn(&ConstantTable) -> bool,
) -> (Stmt, Vec<ConstantTable>) {
    let mut tables = Vec::new();
    body.visit(|stmt| {
        if let StmtKind::Seq(stmts) = stmt.kind() {
            let runs = stmts.split(|stmt| filled_by(stmt).is_none());
            tables.extend(runs.flat_map(filled_in));
        }
    });
    if tables.is_empty() {
        return (body.clone(), tables);
    }
    let uses = uses_in(body);
    tables.retain_mut(|table| {
        let uses = &uses[&table.buffer];
        table.is_looked_up = uses.is_looked_up;
        uses.writes == table.making.len() && !uses.escapes && wanted(table)
    });
    let taken: FxHashSet<&Buffer> = tables.iter().map(|table| &table.buffer).collect();
    let rest = body.replace(&mut |stmt| taken.contains(filled_by(stmt)?).then(Stmt::empty));
    (rest, tables)
}

fn constant(expr: &Expr) -> Option<Number> {
    let is_closed = expr.lanes() == 1
        && !expr.any(|node| matches!(node.kind(), ExprKind::Var(_) | ExprKind::Load(_)));
    is_closed.then(|| evaluate(expr, &|_| None).ok())?
}

/// The position and the value of what `store` writes, if both are constants and it is in bounds.
fn entry(store: &Store) -> Option<(usize, Number)> {
    let mut position = 0_usize;
    for (index, length) in store.indices.iter().zip(&store.buffer.shape) {
        let (index, length) = (index.as_int()?, length.as_int()?);
        let index = usize::try_from(index).ok().filter(|_| index < length)?;
        position = position.checked_mul(length as usize)?.checked_add(index)?;
    }
    Some((position, constant(&store.value)?)).filter(|_| store.mask.is_none())
}

/// The buffer that `stmt` allocates or gives a constant entry, if that is all it does.
fn filled_by(stmt: &Stmt) -> Option<&Buffer> {
    match stmt.kind() {
        StmtKind::Alloc(buffer) => Some(buffer),
        StmtKind::Store(store) => entry(store).map(|_| &store.buffer),
        _ => None,
    }
}

/// The arrays that `run` allocates, and of which it gives at least half of the entries.
fn filled_in(run: &[Stmt]) -> Vec<ConstantTable> {
    let mut makings: FxHashMap<&Buffer, Vec<Stmt>> = FxHashMap::default();
    for stmt in run {
        if let Some(buffer) = filled_by(stmt) {
            makings.entry(buffer).or_default().push(stmt.clone());
        }
    }
    let table = |stmt: &Stmt| {
        let StmtKind::Alloc(buffer) = stmt.kind() else {
            return None;
        };
        let making = makings.remove(buffer)?;
        let count = (buffer.const_shape()?.into_iter()).try_fold(1_usize, |count, length| {
            count.checked_mul(length.try_into().ok()?)
        })?;
        let is_plain = buffer.rank() > 0 && buffer.strides.is_empty() && buffer.offset.is_none();
        if !is_plain || !(1..=2 * (making.len() - 1)).contains(&count) {
            return None;
        }
        let mut entries = vec![Number::from_bits(0, buffer.elem); count];
        for stmt in &making[1..] {
            let (position, value) = entry(stmt.as_store()?)?;
            entries[position] = value.cast(buffer.elem);
        }
        Some(ConstantTable {
            buffer: buffer.clone(),
            entries,
            making,
            is_looked_up: false,
        })
    };
    run.iter().filter_map(table).collect()
}

fn uses_in(body: &Stmt) -> FxHashMap<&Buffer, Uses> {
    let mut all: FxHashMap<&Buffer, Uses> = FxHashMap::default();
    body.visit(|stmt| match stmt.kind() {
        StmtKind::Alloc(buffer) | StmtKind::Store(Store { buffer, .. }) => {
            all.entry(buffer).or_default().writes += 1;
        }
        StmtKind::Block(block) => {
            for matched in &block.matches {
                all.entry(&matched.source.buffer).or_default().escapes = true;
            }
        }
        _ => {}
    });
    body.visit_exprs(|expr| match expr.kind() {
        ExprKind::Load(load) => {
            all.entry(&load.buffer).or_default().is_looked_up |=
                !load.indices.iter().all(Expr::is_index);
        }
        other => other.for_each_buffer(|buffer| all.entry(buffer).or_default().escapes = true),
    });
    all
}
