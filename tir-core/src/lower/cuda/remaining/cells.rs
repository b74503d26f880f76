//! Elements that the iterations of a loop all combine into, and how copies of them start and are merged.

use super::sweep::{Counter, assign, count, counter};
use crate::analysis::Combiner;
use crate::ext::*;
use crate::ir::*;
use crate::lower::cuda::tree::registers;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rule {
    Combine(Combiner),
    /// The best value and its index, as `(better value, better index)` say. It holds in any order.
    Best(BinaryOp, BinaryOp),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// So few elements that each thread can have a copy.
    Total,
    /// One element that the loop also looks at.
    Running,
    /// Too many for that.
    Table,
}

#[derive(Clone)]
pub(super) struct Cell {
    pub rule: Rule,
    pub kind: Kind,
    /// One buffer, or a pair. Each has the indices that the loop does not change; a copy has the other dimensions.
    pub targets: Vec<(Buffer, Vec<Option<Expr>>)>,
}

impl Cell {
    pub fn buffer(&self) -> &Buffer {
        &self.targets[0].0
    }

    /// New loops over the elements of a copy.
    pub fn loops(&self) -> Vec<Counter> {
        let (buffer, fixed) = &self.targets[0];
        let free = (buffer.shape.iter().zip(fixed)).filter(|(_, index)| index.is_none());
        free.map(|(extent, _)| counter("element", extent)).collect()
    }

    pub fn length(&self) -> Option<i64> {
        count(&self.loops()).as_int()
    }

    /// `body` for each element of a copy, given its indices.
    pub fn each(&self, body: impl FnOnce(&[Expr]) -> Stmt) -> Stmt {
        let loops = self.loops();
        let at = Vec::from_iter(loops.iter().map(|(var, _)| var.expr()));
        nest(&loops, body(&at))
    }

    /// New buffers that hold a copy for each index of the `outer` dimensions.
    pub fn copies(&self, suffix: &str, outer: &[Expr]) -> Vec<Buffer> {
        let inner = self.loops().into_iter().map(|(_, range)| range.extent);
        let shape = Vec::from_iter(outer.iter().cloned().chain(inner));
        let copy = |(target, _): &(Buffer, _)| {
            Buffer::scratch(format!("{}_{suffix}", target.name), target.elem, &shape)
        };
        self.targets.iter().map(copy).collect()
    }

    /// A copy for one thread.
    pub fn registers(&self, suffix: &str) -> Vec<Buffer> {
        let local =
            |it: Buffer| registers(&it.name, it.elem, &it.const_shape().unwrap_or_default());
        self.copies(suffix, &[]).into_iter().map(local).collect()
    }

    /// What the element `at` of a copy stands for.
    pub fn originals(&self, at: &[Expr]) -> Vec<Expr> {
        let original = |(buffer, fixed): &(Buffer, Vec<Option<Expr>>)| {
            let mut free = at.iter().cloned();
            buffer.load((fixed.iter()).filter_map(|index| index.clone().or_else(|| free.next())))
        };
        self.targets.iter().map(original).collect()
    }

    /// The indices in a copy of an element of the target at this `position`, if it is one of the cell's.
    pub fn within_copy(&self, position: usize, indices: &[Expr]) -> Option<Vec<Expr>> {
        let pairs = || self.targets[position].1.iter().zip(indices);
        let is_own = pairs().all(|(fixed, index)| fixed.as_ref().is_none_or(|it| it == index));
        let free = pairs().filter(|(fixed, _)| fixed.is_none());
        is_own.then(|| free.map(|(_, index)| index.clone()).collect())
    }

    /// `stmt`, working on `copy`.
    pub fn redirect(&self, stmt: &Stmt, copy: &[Buffer]) -> Stmt {
        struct ToCopy<'a>(&'a Cell, &'a [Buffer]);
        impl Redirect for ToCopy<'_> {
            fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
                let at = self.0.targets.iter().position(|it| it.0 == *buffer)?;
                Some((self.1[at].clone(), self.0.within_copy(at, indices)?))
            }
        }
        ToCopy(self, copy).rewriter().stmt(stmt)
    }

    /// Allocates `copy`, with values that change nothing when they are merged.
    pub fn start(&self, copy: &[Buffer]) -> Stmt {
        let fill = self.each(|at| match self.rule {
            Rule::Combine(op) => copy[0].store(at, op.identity(copy[0].elem)),
            Rule::Best(..) => assign_all(&elements(copy, at), &self.originals(at)),
        });
        let allocs = copy.iter().map(|it| StmtKind::Alloc(it.clone()).into());
        Stmt::seq(allocs.chain([fill]))
    }

    pub fn merge(&self, into: &[Expr], from: &[Expr]) -> Stmt {
        let binary = |op, at: usize| Expr::binary(op, from[at].clone(), into[at].clone());
        match self.rule {
            Rule::Combine(op) => assign(
                &into[0],
                Expr::binary(op.op(), into[0].clone(), from[0].clone()),
            ),
            Rule::Best(value, index) => Stmt::when(
                binary(value, 0).or(binary(BinaryOp::Eq, 0).and(binary(index, 1))),
                assign_all(into, from),
            ),
        }
    }

    /// Merges `from` into the original of the element `at`. Where nothing was combined, that may not exist
    /// or may be another thread's, so it is left alone.
    pub fn finish(&self, at: &[Expr], from: &[Expr]) -> Stmt {
        let merged = self.merge(&self.originals(at), from);
        match self.rule {
            Rule::Combine(op) if self.buffer().rank() > 0 => {
                let identity = op.identity(self.buffer().elem);
                Stmt::when(bits(&from[0]).not_equals(bits(&identity)), merged)
            }
            _ => merged,
        }
    }
}

/// The element `at` of each of `buffers`.
pub(super) fn elements(buffers: &[Buffer], at: &[Expr]) -> Vec<Expr> {
    buffers.iter().map(|buffer| buffer.load(at)).collect()
}

pub(super) fn assign_all(elements: &[Expr], values: &[Expr]) -> Stmt {
    Stmt::seq((elements.iter().zip(values)).map(|(element, value)| assign(element, value.clone())))
}

/// An integer for `value` that tells apart all its values.
pub(super) fn bits(value: &Expr) -> Expr {
    match value.scalar() {
        Scalar::F64 => value.bitcast(Scalar::U64),
        Scalar::F32 => value.bitcast(Scalar::U32),
        ty if ty.is_half() => value.bitcast(Scalar::U16),
        _ => value.clone(),
    }
}
