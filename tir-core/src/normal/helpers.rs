//! Makes the stages of a helper stages of its caller.
//!
//! ```text
//! fn twice(x, y) { let t = compute(…); y.compute(…); }      'root: { let mut t = alloc(…);
//! fn f(x, y) { twice(x, y); }                           =>           t.compute(…); y.compute(…); }
//! ```
//!
//! The copying is `inline`'s. A temporary then joins the root's, as it would if it had been written
//! there. That is sound when it is allocated once, its shape is known on entry, and no `return` can
//! come before it.

use crate::analysis::CallGraph;
use crate::ext::*;
use crate::inline::inline_as_strict;
use crate::ir::{Buffer, Expr, Module, Param, PrimFunc, Scope, Stmt, StmtKind, holds_return};
use crate::updated;

/// `func` with its helpers written out, if it calls any that can be.
pub(super) fn inline_helpers(func: &PrimFunc, module: &Module) -> Option<PrimFunc> {
    if !func.body.any_expr(Expr::has_call) {
        return None;
    }
    let own = module.funcs.iter().position(|it| it.name == func.name)?;
    let is_reached = CallGraph::of(module).reachable(vec![own]);
    let reached = (module.funcs.iter().zip(is_reached)).filter(|(_, is_reached)| *is_reached);
    let funcs = reached.map(|(other, _)| {
        updated!(PrimFunc {
            private: other.name != func.name,
            ..other.clone()
        })
    });
    // A call that is wrong, or too large to write out, stays for lowering to refuse.
    let inlined = inline_as_strict(&Module::new(funcs)).ok()?;
    let body = &inlined.func(&func.name).ok()?.body;
    (!body.same(&func.body)).then(|| func.with_body(body.clone()))
}

/// `func`, with the arrays that its root's statements allocate as the root's own.
pub(super) fn with_temporaries_in_root(func: PrimFunc) -> PrimFunc {
    let Some(root) = func.root().filter(|root| root.is_bare_root()) else {
        return func;
    };
    let is_known_on_entry = |extent: &Expr| {
        let is_given = |var| func.sizes.contains(&var) || func.params.contains(&Param::Scalar(var));
        extent.is_index() && extent.free_vars().into_iter().all(is_given)
    };
    let is_movable = |buffer: &Buffer| {
        buffer.rank() > 0
            && buffer.scope == Scope::Global
            && buffer.layout_exprs().all(is_known_on_entry)
    };
    let (mut root, mut rest, mut may_have_returned) = (root.clone(), Vec::new(), false);
    for stmt in root.body.as_slice() {
        match stmt.kind() {
            StmtKind::Alloc(buffer) if !may_have_returned && is_movable(buffer) => {
                root.allocs.push(buffer.clone());
            }
            _ => rest.push(stmt.clone()),
        }
        may_have_returned |= holds_return(stmt);
    }
    root.body = Stmt::seq(rest);
    func.with_body(root.into())
}
