//! Names the parts that a large value repeats, so that no later pass works on each copy.
//!
//! ```text
//! y[i] = (a + b) * (a + b) + …;   =>   let shared = a + b;
//!                                      y[i] = shared * shared + …;
//! ```
//!
//! Inlining a polynomial's argument, as TVM's schedules do, makes such values.

use rustc_hash::FxHashMap;

use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, PrimFunc, Stmt, Store, Var};
use crate::lower::context::is_total;
use crate::updated;

/// Smaller values are left as they are, since later passes look for single stores.
const LARGE_NODES: usize = 64;

pub(crate) fn share_repeated(func: &PrimFunc) -> PrimFunc {
    func.with_body(func.body.replace(&mut |stmt| {
        let store = stmt.as_store()?;
        if store.value.nodes() < LARGE_NODES || store.value.has_call() {
            return None;
        }
        let mut sharer = Sharer::default();
        store.value.walk(&mut |node| {
            let uses = sharer.uses.entry(node).or_default();
            *uses += 1;
            *uses == 1 && is_plain(node)
        });
        let value = sharer.expr(&store.value);
        sharer.lets.push(
            updated!(Store {
                value,
                ..store.clone()
            })
            .into(),
        );
        Some(Stmt::seq(sharer.lets))
    }))
}

/// Whether the operands of `node` always run, in its own scope, and are data.
fn is_plain(node: &Expr) -> bool {
    !node.is_index()
        && !matches!(
            node.kind(),
            ExprKind::If(..)
                | ExprKind::Let(..)
                | ExprKind::Load(_)
                | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..)
        )
}

#[derive(Default)]
struct Sharer<'a> {
    uses: FxHashMap<&'a Expr, usize>,
    names: FxHashMap<Expr, Expr>,
    lets: Vec<Stmt>,
    /// Inside an arm of a `select`, out of which nothing that can fail may move.
    is_in_arm: bool,
}

impl Sharer<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        if let Some(name) = self.names.get(expr) {
            return name.clone();
        }
        let value = match expr.kind() {
            ExprKind::Select(condition, then, otherwise) => {
                let condition = self.expr(condition);
                let was_in_arm = std::mem::replace(&mut self.is_in_arm, true);
                let (then, otherwise) = (self.expr(then), self.expr(otherwise));
                self.is_in_arm = was_in_arm;
                Expr::select(condition, then, otherwise)
            }
            _ if is_plain(expr) => expr.map_children(|operand| self.expr(operand)),
            _ => expr.clone(),
        };
        if self.uses.get(expr) < Some(&2) || expr.depth() == 1 || !expr.scalar().is_float() {
            return value;
        }
        if self.is_in_arm && !is_total(&value, &Analyzer::new()) {
            return value;
        }
        let name = Var::data("shared", expr.dtype());
        self.lets.push(Stmt::bind(name.clone(), value));
        self.names.insert(expr.clone(), name.expr());
        name.into()
    }
}
