//! Works out which parameters a kernel may write, which TVMScript does not say.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ext::*;
use crate::ir::{Arg, Expr, ExprKind, Param, PrimFunc, Scalar, Stmt, StmtKind};

/// Makes mutable each buffer parameter that is stored to, through any alias, or passed to a call.
pub(super) fn mark(func: &mut PrimFunc) {
    let mut aliases = Aliases::default();
    func.body.visit(|stmt| aliases.statement(stmt));
    let written = aliases.into_written();
    for param in &mut func.params {
        if let Param::Buffer {
            buffer, mutable, ..
        } = param
        {
            *mutable = written.contains(&buffer.id());
        }
    }
}

/// Buffers and handle variables, by their ids.
#[derive(Default)]
struct Aliases {
    /// What each may point into.
    sources: FxHashMap<u64, Vec<u64>>,
    written: Vec<u64>,
}

impl Aliases {
    fn statement(&mut self, stmt: &Stmt) {
        match stmt.kind() {
            StmtKind::Store(store) => self.written.push(store.buffer.id()),
            StmtKind::RawStore(handle, ..) => self.written.extend(pointees(handle)),
            StmtKind::Let(var, value) => self.alias(var.id(), pointees(value)),
            StmtKind::DeclBuffer(buffer, handle) => self.alias(buffer.id(), pointees(handle)),
            StmtKind::Block(block) => {
                for matched in &block.matches {
                    self.alias(matched.buffer.id(), vec![matched.source.buffer.id()]);
                }
            }
            _ => {}
        }
        stmt.for_each_expr(|expr| {
            expr.walk(&mut |expr| {
                if let ExprKind::Call(call) = expr.kind() {
                    self.written
                        .extend(call.args.iter().flat_map(|arg| match arg {
                            Arg::Value(value) => pointees(value),
                            Arg::Buffer(region) => vec![region.buffer.id()],
                            _ => unreachable!("tir-ir has no other kind of argument"),
                        }));
                }
                expr.has_call()
            });
        });
    }

    fn alias(&mut self, id: u64, sources: Vec<u64>) {
        self.sources.insert(id, sources);
    }

    fn into_written(mut self) -> FxHashSet<u64> {
        let mut written = FxHashSet::default();
        while let Some(id) = self.written.pop() {
            written.insert(id);
            self.written
                .extend(self.sources.remove(&id).unwrap_or_default());
        }
        written
    }
}

fn pointees(handle: &Expr) -> Vec<u64> {
    let mut ids = Vec::new();
    handle.walk(&mut |expr| {
        match expr.kind() {
            ExprKind::AddressOf(buffer, _) | ExprKind::Data(buffer) => ids.push(buffer.id()),
            ExprKind::Var(var) => ids.push(var.id()),
            _ => {}
        }
        expr.dtype() == Scalar::Handle
    });
    ids
}
