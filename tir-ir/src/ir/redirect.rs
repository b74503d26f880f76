//! Sends the accesses of a buffer to other elements, or to another buffer.
//!
//! ```text
//! b[[i, j]] = a[[i, j]];   =>   b_tile[j - first] = a[[i, j]];
//! ```
//!
//! Only the buffer and the indices change: an access keeps its mask, and a store still streams.

use easy_ext::ext;

use super::{Buffer, Expr, ExprKind, Load, Range, Region, Rewriter, Stmt, Store};
use crate::ext::*;

/// A buffer, and the indices of an element in it.
type Element = (Buffer, Vec<Expr>);

/// Where accesses go. Each answer is `None` for what stays where it is.
pub trait Redirect: Sized {
    /// What stands for `buffer[indices]`, where it is loaded or stored or its address is taken.
    fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<Element>;

    /// What stands for a region. By default its start moves, and its last extents are kept.
    fn region(&self, region: &Region) -> Option<Region> {
        let start: Vec<Expr> = region.ranges.iter().map(|it| it.min.clone()).collect();
        let (buffer, start) = self.element(&region.buffer, &start)?;
        let mut ranges: Vec<_> = start.into_iter().map(Range::point).collect();
        for (new, old) in ranges.iter_mut().rev().zip(region.ranges.iter().rev()) {
            new.extent = old.extent.clone();
        }
        Some(Region { buffer, ranges })
    }

    /// What stands for `buffer` where it is defined, or its handle is taken.
    fn whole(&self, _buffer: &Buffer) -> Option<Buffer> {
        None
    }

    /// The rewrite that does all this. An index is rewritten before the access that holds it.
    fn rewriter(&self) -> impl Rewriter {
        Redirector(self)
    }
}

struct Redirector<'a, R>(&'a R);

impl<R: Redirect> Rewriter for Redirector<'_, R> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        if expr.is_index() {
            return expr.clone();
        }
        let expr = self.walk_expr(expr);
        match expr.kind() {
            ExprKind::Data(buffer) => self.define_buffer(buffer).data(),
            _ => expr.redirected(|buffer, indices| self.0.element(buffer, indices)),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stmt = self.walk_stmt(stmt);
        stmt.redirected(|buffer, indices| self.0.element(buffer, indices))
    }

    fn region(&mut self, region: &Region) -> Region {
        let region = self.walk_region(region);
        self.0.region(&region).unwrap_or(region)
    }

    fn define_buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.0.whole(buffer).unwrap_or_else(|| buffer.clone())
    }
}

/// For a walk that does more than a [`Redirect`] can.
#[ext(ExprRedirect)]
pub impl Expr {
    /// Moves this node alone, if it is a load or an address.
    fn redirected(&self, element: impl FnOnce(&Buffer, &[Expr]) -> Option<Element>) -> Expr {
        let moved = match self.kind() {
            ExprKind::Load(load) => element(&load.buffer, &load.indices)
                .map(|(buffer, indices)| Load::new(&buffer, indices, load.mask.clone()).into()),
            ExprKind::AddressOf(buffer, indices) => {
                element(buffer, indices).map(|(buffer, indices)| buffer.address_of(indices))
            }
            _ => None,
        };
        moved.map_or_else(|| self.clone(), |moved| moved.at_line(self.line()))
    }
}

/// For a walk that does more than a [`Redirect`] can.
#[ext(StmtRedirect)]
pub impl Stmt {
    /// Moves this statement's target alone, if it is a store.
    fn redirected(&self, element: impl FnOnce(&Buffer, &[Expr]) -> Option<Element>) -> Stmt {
        let moved = self.as_store().and_then(|store| {
            let (buffer, indices) = element(&store.buffer, &store.indices)?;
            Some(Stmt::from(Store {
                buffer,
                indices,
                ..store.clone()
            }))
        });
        moved.map_or_else(|| self.clone(), |moved| moved.at_line(self.line()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Scalar, Var};

    struct IntoSecondRow(Buffer, Buffer);

    impl Redirect for IntoSecondRow {
        fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<Element> {
            (*buffer == self.0).then(|| (self.1.clone(), vec![1.into(), indices[0].clone()]))
        }
    }

    #[test]
    fn an_access_keeps_its_mask_its_streaming_and_its_extent() {
        let (old, new) = (
            Buffer::new("old", Scalar::F32, [8]),
            Buffer::new("new", Scalar::F32, [2, 8]),
        );
        let i = Var::index("i").expr();
        let copy = |buffer: &Buffer, indices: Vec<Expr>| Store {
            value: Load::new(buffer, indices.clone(), Some(i.lt(4))).into(),
            buffer: buffer.clone(),
            indices,
            mask: Some(i.lt(6)),
            streaming: true,
        };
        let redirect = IntoSecondRow(old.clone(), new.clone());
        let moved = redirect
            .rewriter()
            .stmt(&copy(&old, vec![i.clone()]).into());
        assert_eq!(
            moved.as_store(),
            Some(&copy(&new, vec![1.into(), i.clone()]))
        );
        let row = redirect.rewriter().region(&old.full_region());
        assert_eq!(row.ranges, [Range::point(Expr::from(1)), Range::up_to(8)]);
    }
}
