//! Why a vector may be read or written lane by lane.

use super::{Remark, RemarkKind, remark_on};
use crate::ir::{Buffer, Expr, ExprKind, PrimFunc, Stmt, StmtKind};
use crate::lower::Why;

/// Back ends cover a stride up to this with whole vectors, where they can.
const SHORT_STRIDE: u64 = 4;

/// How a vector access differs from a plain one, from the least to the most costly.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Uneven {
    Masked,
    ShortStride(i64),
    /// In elements, if it is a constant.
    Stride(Option<i64>),
    Indexed,
}

/// The candidates for a lowered function. Where a loop has costly accesses, its others are left out.
pub(in crate::lower) fn uneven_accesses(func: &PrimFunc) -> Vec<Remark> {
    let mut remarks = Vec::new();
    walk(&func.body, &mut Vec::new(), &mut remarks);
    remarks
}

type Found<'a> = (RemarkKind, &'a Buffer, Uneven);

/// `found` holds the accesses of the loop around `stmt`.
fn walk<'a>(stmt: &'a Stmt, found: &mut Vec<Found<'a>>, remarks: &mut Vec<Remark>) {
    let mut note = |kind, buffer, indices: &[Expr], mask: &Option<Expr>| {
        let access = uneven(indices, mask.is_some()).map(|how| (kind, buffer, how));
        if let Some(access) = access.filter(|access| !found.contains(access)) {
            found.push(access);
        }
    };
    stmt.for_each_expr(|expr| {
        expr.visit(|node| {
            if let Some(load) = node.as_load() {
                note(RemarkKind::Gathers, &load.buffer, &load.indices, &load.mask);
            }
        })
    });
    if let Some(store) = stmt.as_store() {
        note(
            RemarkKind::Scatters,
            &store.buffer,
            &store.indices,
            &store.mask,
        );
    }
    let repeats = match stmt.kind() {
        StmtKind::For(inner) => inner.range.extent.as_int() != Some(1),
        kind => matches!(kind, StmtKind::While(..)),
    };
    if !repeats {
        return stmt.for_each_child(|child| walk(child, found, remarks));
    }
    let mut own = Vec::new();
    stmt.for_each_child(|child| walk(child, &mut own, remarks));
    // Around another loop, a mask is most often that of its last, partial vector.
    if own.iter().any(|found| found.2 == Uneven::Masked) && !super::loops_within(stmt).is_empty() {
        own.retain(|found| found.2 != Uneven::Masked);
    }
    for &(kind, buffer, how) in &own {
        let hides_it = |other: &Found| other.0 == kind && how < other.2.min(Uneven::Stride(None));
        if !own.iter().any(hides_it) {
            remarks.push(remark_on(stmt, kind, why(kind, &buffer.name, how)));
        }
    }
}

fn uneven(indices: &[Expr], is_masked: bool) -> Option<Uneven> {
    let index = indices.iter().find(|index| index.lanes() > 1)?;
    match index.kind() {
        ExprKind::Broadcast(_) => None,
        ExprKind::Ramp(_, stride) => match stride.as_int() {
            Some(0 | 1) => is_masked.then_some(Uneven::Masked),
            Some(short) if short.unsigned_abs() <= SHORT_STRIDE => Some(Uneven::ShortStride(short)),
            long => Some(Uneven::Stride(long)),
        },
        _ => Some(Uneven::Indexed),
    }
}

fn why(kind: RemarkKind, name: &str, how: Uneven) -> Why {
    let does = if kind == RemarkKind::Gathers {
        "reads"
    } else {
        "writes"
    };
    let (place, help) = match how {
        Uneven::Masked => (
            "in only some lanes, and the target has no quick mask for that type".into(),
            format!(
                "access `{name}` on every iteration, with any condition in the value, and in loops that fill whole vectors"
            ),
        ),
        Uneven::ShortStride(stride) | Uneven::Stride(Some(stride)) => (
            format!("at a stride of {stride} elements"),
            format!("lay `{name}` out so that this loop runs along its last dimension"),
        ),
        Uneven::Stride(None) => (
            "at a stride that is known only when it runs".into(),
            format!(
                "lay `{name}` out, with no gaps, so that this loop runs along its last dimension"
            ),
        ),
        Uneven::Indexed => (
            "at an index that each lane computes or looks up".into(),
            format!(
                "if `{name}` has rows, look up a row and loop along it; if the index is only clamped or wrapped, give the border a loop of its own"
            ),
        ),
    };
    Why::new(format!("it {does} `{name}` {place}")).with_help(help)
}
