//! Writes the zeros that an allocation is defined to start with. Back ends hand out used memory.
//!
//! ```text
//! let mut t = alloc::<u32>([N]);          let mut t = alloc::<u32>([N]);
//! for i in 0..M { t[at[i]] += 1; }   =>   for i in 0..N { t[i] = 0; }
//!                                         for i in 0..M { t[at[i]] += 1; }
//! ```

use crate::ext::*;
use crate::ir::{
    Buffer, Dim, Expr, ExprKind, Loop, LoopKind, PrimFunc, Range, Scalar, Scope, Stmt, StmtKind,
    ThreadAxis, Var, nest,
};

/// The threads in each block of a launch that only fills.
const THREADS: i64 = 256;

/// Fills each allocation that may be `read_first`, in a function with no other allocations than
/// statements. `None` if there is none.
pub(super) fn fill_where(
    func: &PrimFunc,
    read_first: impl Fn(&Buffer) -> bool,
) -> Option<PrimFunc> {
    let has_launches = func.body.any(|stmt| {
        (stmt.as_loop())
            .is_some_and(|inner| matches!(inner.kind, LoopKind::Bound(ThreadAxis::Block(_))))
    });
    let filler = Filler {
        func,
        read_first: &read_first,
    };
    let manner = match has_launches {
        true => Manner::Launch,
        false => Manner::Vectors,
    };
    let body = filler.stmt(&func.body, manner);
    (!body.same(&func.body)).then(|| func.with_body(body))
}

/// How the elements are shared out, which depends on the loops around the allocation.
#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Serial,
    Vectors,
    /// Between the launches of a GPU program, where a plain loop would have one thread.
    Launch,
}

struct Filler<'a> {
    func: &'a PrimFunc,
    read_first: &'a dyn Fn(&Buffer) -> bool,
}

impl Filler<'_> {
    fn stmt(&self, stmt: &Stmt, mut manner: Manner) -> Stmt {
        match stmt.kind() {
            StmtKind::Alloc(buffer) if buffer.needs_zeros() => {
                let fill = match self.has_reachable_gaps(buffer) {
                    true => Some(fill_through_handle(buffer)),
                    false => (self.read_first)(buffer).then(|| fill(buffer, manner)),
                };
                return fill.map_or(stmt.clone(), |fill| Stmt::seq([stmt.clone(), fill]));
            }
            StmtKind::For(Loop {
                kind: LoopKind::Vectorized | LoopKind::Bound(_),
                ..
            }) => manner = Manner::Serial,
            _ => {}
        }
        stmt.map_children(|child| self.stmt(child, manner))
    }

    /// Whether a handle can reach memory that lies before or between the buffer's elements.
    fn has_reachable_gaps(&self, buffer: &Buffer) -> bool {
        let is_handle = |node: &Expr| matches!(node.kind(), ExprKind::AddressOf(of, _) | ExprKind::Data(of) if of == buffer);
        (!buffer.strides.is_empty() || buffer.offset.is_some())
            && self.func.body.any_expr(|expr| expr.any(is_handle))
    }
}

fn fill(buffer: &Buffer, manner: Manner) -> Stmt {
    let counter = || Var::index(format!("{}_zero", buffer.name));
    let over = |extent: &Expr| (counter(), Range::up_to(extent.cast(Scalar::I64)));
    let mut loops: Vec<(Var, Range)> = buffer.shape.iter().map(over).collect();
    let store = |indices: Vec<Expr>| buffer.store(indices, Expr::int(0, buffer.elem));
    let body = store(loops.iter().map(|(var, _)| var.expr()).collect());
    let Some((last, range)) = loops.pop() else {
        return body;
    };
    let marked = |var: &Var, range: Range, kind: LoopKind, body: Stmt| {
        Stmt::from(Loop::new(var.clone(), range, body).with_kind(kind))
    };
    match manner {
        Manner::Vectors => nest(&loops, marked(&last, range, LoopKind::Vectorized, body)),
        Manner::Launch if buffer.scope == Scope::Global => {
            let (block, thread) = (counter(), counter());
            let column = &block * THREADS + &thread;
            let rows = nest(&loops, body.substitute(&last, &column));
            let threads = marked(
                &thread,
                Range::up_to(THREADS),
                LoopKind::Bound(ThreadAxis::Thread(Dim::X)),
                Stmt::when(column.lt(&range.extent), rows),
            );
            let blocks = Range::up_to((&range.extent + (THREADS - 1)).div_floor(THREADS));
            marked(
                &block,
                blocks,
                LoopKind::Bound(ThreadAxis::Block(Dim::X)),
                threads,
            )
        }
        _ => nest(&loops, Stmt::serial(last, range, body)),
    }
}

fn fill_through_handle(buffer: &Buffer) -> Stmt {
    let wide = |expr: &Expr| expr.cast(Scalar::I64);
    let dims = buffer.shape.iter().map(wide);
    let span = match &buffer.strides[..] {
        [] => dims.fold(Expr::from(1), |all, dim| all * dim),
        strides => (dims.zip(strides)).fold(Expr::from(1), |all, (dim, stride)| {
            all + (dim - 1) * wide(stride)
        }),
    };
    let length = (buffer.offset.iter()).fold(span, |all, offset| all + wide(offset));
    let at = Var::index(format!("{}_zero", buffer.name));
    let store = StmtKind::RawStore(buffer.data(), at.expr(), Expr::int(0, buffer.elem));
    Stmt::serial(at, Range::up_to(length), store.into())
}
