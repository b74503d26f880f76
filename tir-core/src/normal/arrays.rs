//! Splits a small local array into scalars, after unrolling the brief loops that index it.
//!
//! ```text
//! let mut a = [0.0; 3];                        let (mut a0, mut a1, mut a2) = …;
//! for j { for c in 0..3 { a[c] += … } }   =>   for j { a0 += …;  a1 += …;  a2 += …; }
//! ```
//!
//! The long loop is then the innermost, and its sums are plain ones. An array is split only if every index
//! of it is a constant in bounds, so each element is a variable of its own.

use rustc_hash::{FxHashMap, FxHashSet};

use super::effects::{declare, for_each_access, new_scalar, passed_buffers};
use crate::ext::*;
use crate::ir::{Buffer, Expr, Loop, Redirect, Rewriter, Stmt, StmtKind, Var};

/// A longer loop over a local array may be worth vectors of its own: this is the narrowest one's length.
const BRIEF_LOOP: i64 = 4;
/// As many as a machine has vector registers.
const SPLIT_ELEMENTS: i64 = 32;
/// The most nodes that a nest of brief loops may have once it is written out.
const UNROLLED_NODES: usize = 1024;

pub(super) fn split_arrays(stmt: &Stmt) -> Stmt {
    let mut arrays: FxHashMap<Buffer, FxHashSet<Var>> = (stmt.allocated_buffers().into_iter())
        .filter(|buffer| buffer.rank() > 0 && element_count(buffer).is_some())
        .map(|buffer| (buffer, FxHashSet::default()))
        .collect();
    if arrays.is_empty() {
        return stmt.clone();
    }
    passed_buffers(stmt)
        .iter()
        .for_each(|it| drop(arrays.remove(it)));
    let mut brief = FxHashSet::default();
    stmt.visit(|stmt| match stmt.as_loop() {
        Some(inner) if unrolled_nodes(stmt).is_some() => drop(brief.insert(&inner.var)),
        _ => {}
    });
    for_each_access(stmt, |buffer, indices| {
        let Some(loops) = arrays.get_mut(buffer) else {
            return;
        };
        let vars: Vec<Var> = indices.iter().flat_map(Expr::free_vars).collect();
        let is_constant = match vars.is_empty() {
            true => position(buffer, indices).is_some(),
            false => indices.iter().all(Expr::is_index) && vars.iter().all(|it| brief.contains(it)),
        };
        loops.extend(vars);
        if !is_constant {
            arrays.remove(buffer);
        }
    });
    let loops: FxHashSet<&Var> = arrays.values().flatten().collect();
    let ready = arrays.iter().filter(|(_, loops)| loops.is_empty());
    let split = Split(
        ready
            .map(|(array, _)| (array.clone(), scalars_for(array)))
            .collect(),
    );
    let stmt = unroll(stmt, &loops);
    if split.0.is_empty() {
        return stmt;
    }
    split
        .rewriter()
        .stmt(&stmt)
        .replace(&mut |stmt| match stmt.kind() {
            StmtKind::Alloc(array) => {
                let zeroed = |scalar: &Buffer| declare(scalar, Expr::int(0, scalar.elem));
                Some(Stmt::seq(split.0.get(array)?.iter().map(zeroed)))
            }
            _ => None,
        })
}

pub(super) fn element_count(array: &Buffer) -> Option<i64> {
    let times = |count: i64, extent: i64| count.checked_mul(extent).filter(|_| extent > 0);
    let count = array.const_shape()?.into_iter().try_fold(1, times)?;
    (count <= SPLIT_ELEMENTS && array.strides.is_empty() && array.offset.is_none()).then_some(count)
}

/// The place of an element in row-major order, if its indices are constants in bounds.
fn position(array: &Buffer, indices: &[Expr]) -> Option<usize> {
    let mut dims = indices.iter().zip(&array.shape);
    dims.try_fold(0, |before, (index, extent)| {
        let (index, extent) = (index.as_int()?, extent.as_int()?);
        (0..extent)
            .contains(&index)
            .then(|| before * extent as usize + index as usize)
    })
}

fn scalars_for(array: &Buffer) -> Vec<Buffer> {
    let scalar = |at| new_scalar(&format!("{}{at}", array.name), array.elem);
    (0..element_count(array).unwrap_or(0)).map(scalar).collect()
}

struct Split(FxHashMap<Buffer, Vec<Buffer>>);

impl Redirect for Split {
    fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        Some((
            self.0.get(buffer)?[position(buffer, indices)?].clone(),
            Vec::new(),
        ))
    }
}

/// The size of `stmt` with all its loops written out, if they are brief and that is small.
pub(super) fn unrolled_nodes(stmt: &Stmt) -> Option<usize> {
    let copies = match stmt.kind() {
        StmtKind::For(inner) => rounds(inner)?.count(),
        StmtKind::While(..) | StmtKind::Block(_) => return None,
        _ => 1,
    };
    let mut nodes = Some(1);
    stmt.for_each_expr(|expr| nodes = nodes.map(|sum| sum + expr.nodes()));
    stmt.for_each_child(|child| nodes = nodes.and_then(|sum| Some(sum + unrolled_nodes(child)?)));
    Some(nodes? * copies).filter(|&nodes| nodes <= UNROLLED_NODES)
}

pub(super) fn rounds(inner: &Loop) -> Option<std::ops::Range<i64>> {
    let (first, count) = (inner.range.min.as_int()?, inner.range.extent.as_int()?);
    let is_brief = (1..=BRIEF_LOOP).contains(&count) && first.unsigned_abs() <= i16::MAX as u64;
    is_brief.then(|| first..first + count)
}

fn unroll(stmt: &Stmt, loops: &FxHashSet<&Var>) -> Stmt {
    let stmt = stmt.map_children(|child| unroll(child, loops));
    let Some((inner, rounds)) = (stmt.as_loop().filter(|inner| loops.contains(&inner.var)))
        .and_then(|inner| Some((inner, rounds(inner)?)))
    else {
        return stmt;
    };
    let copy = |value: i64| {
        let name = Stmt::bind(inner.var.clone(), inner.var.expr().like(value));
        Stmt::seq([name, inner.body.clone()]).duplicate()
    };
    Stmt::seq(rounds.map(copy))
}
