//! Moves out of expressions whatever a check must be able to follow.
//!
//! ```text
//! y[i] = x[k[i]];        =>   let at = k[i]; y[i] = x[at];
//! while x[i] > 0 { a }   =>   again = x[i] > 0; while again { a; again = x[i] > 0; }
//! ```
//!
//! Afterwards there is no `let` expression, a call is the whole value of a statement, indices and
//! divisors read no memory, ranges and shapes are index expressions, and the condition of a `while`
//! is a flag. A lazy operand that needs statements of its own becomes an `if` statement.

use std::mem;

use rustc_hash::FxHashMap;

use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, Builtin, Callee, Expr, ExprKind, Load, PrimFunc, Range, Rewriter, Scalar,
    Stmt, StmtKind, Store, Var,
};
use crate::stack::with_stack;
use crate::updated;

pub(crate) fn untangle(func: &PrimFunc) -> PrimFunc {
    func.with_body(Untangler::default().stmt(&func.body))
}

#[derive(Default)]
struct Untangler {
    /// What must run before the statement in hand.
    prelude: Vec<Stmt>,
    /// Whether the statement in hand has a call, which may change what a load reads.
    keeps_order: bool,
    /// The indices that the prelude has named, so that `h[x[i]] += 1` stays an update of one element.
    named: Vec<(Expr, Expr)>,
    renamed: FxHashMap<Var, Expr>,
    buffers: FxHashMap<Buffer, Buffer>,
}

const SCALAR: [Expr; 0] = [];

impl Untangler {
    fn bind(&mut self, var: Var, value: Expr) -> Expr {
        self.prelude.push(Stmt::bind(var.clone(), value));
        var.into()
    }

    fn without_loads(&mut self, expr: &Expr) -> Expr {
        let value = self.expr(expr);
        if !value.reads_memory() {
            return value;
        }
        if let Some((_, name)) = self.named.iter().find(|(known, _)| *known == value) {
            return name.clone();
        }
        let name = self.bind(Var::data("at", value.dtype()), value.clone());
        (self.named).extend((!self.keeps_order).then(|| (value, name.clone())));
        name
    }

    fn indices(&mut self, indices: &[Expr]) -> Vec<Expr> {
        indices.iter().map(|at| self.without_loads(at)).collect()
    }

    fn extent(&mut self, expr: &Expr) -> Expr {
        let value = self.expr(expr);
        match value.is_index() {
            true => value,
            false => self.bind(Var::index("bound"), value),
        }
    }

    /// Rewrites `expr`, and gives the statements that it needs apart from the others.
    fn isolated(&mut self, expr: &Expr) -> (Vec<Stmt>, Expr) {
        let (outer, named) = (mem::take(&mut self.prelude), self.named.len());
        let value = self.expr(expr);
        self.named.truncate(named);
        (mem::replace(&mut self.prelude, outer), value)
    }

    /// A lazy choice, which `rebuild` makes if it can stay an expression.
    fn choice(
        &mut self,
        [condition, then, otherwise]: [&Expr; 3],
        rebuild: impl FnOnce(Expr, Expr, Expr) -> Expr,
    ) -> Expr {
        let condition = self.expr(condition);
        // What an arm needs may fail or have effects, so it must not run before the choice.
        let (then, otherwise) = (self.isolated(then), self.isolated(otherwise));
        if then.0.is_empty() && otherwise.0.is_empty() {
            return rebuild(condition, then.1, otherwise.1);
        }
        let result = Buffer::new("chosen", then.1.scalar(), SCALAR);
        let arm = |(needs, value): (Vec<Stmt>, Expr)| {
            Stmt::seq(needs.into_iter().chain([result.store(SCALAR, value)]))
        };
        let choose = StmtKind::If(condition, arm(then), Some(arm(otherwise)));
        self.prelude.push(StmtKind::Alloc(result.clone()).into());
        self.prelude.push(choose.into());
        result.load(SCALAR)
    }

    fn own_parts(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::Store(store) => Stmt::from(updated!(Store {
                value: self.expr(&store.value),
                indices: self.indices(&store.indices),
                buffer: self.buffer(&store.buffer),
                ..store.clone()
            })),
            // An endless loop must stay one, since a function may rely on it to reach its `return`.
            StmtKind::While(condition, body) if condition.as_bool().is_none() => {
                let flag = Buffer::new("again", Scalar::Bool, SCALAR);
                let test = flag.store(SCALAR, condition.clone()).at_line(stmt.line());
                let (first, body) = with_stack(|| (self.stmt(&test), self.stmt(body)));
                let body = Stmt::seq([body, self.stmt(&test)]);
                let repeat = StmtKind::While(flag.load(SCALAR), body);
                Stmt::seq([StmtKind::Alloc(flag).into(), first, repeat.into()])
            }
            StmtKind::Eval(value) => match value.kind() {
                ExprKind::Call(call) if call.callee == Callee::Builtin(Builtin::Assume) => {
                    Stmt::empty()
                }
                ExprKind::Call(_) => StmtKind::Eval(self.walk_expr(value)).into(),
                _ if value.scalar() == Scalar::Void => StmtKind::Eval(self.expr(value)).into(),
                _ => Stmt::bind(Var::data("_", value.dtype()), self.expr(value)),
            },
            _ => self.walk_stmt(stmt),
        }
    }
}

impl Rewriter for Untangler {
    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.descend(|| match expr.kind() {
            ExprKind::Var(var) => self.renamed.get(var).unwrap_or(expr).clone(),
            ExprKind::Let(var, value, body) => {
                let value = self.expr(value);
                let name = self.bind(var.renamed(var.name()), value);
                self.renamed.insert(var.clone(), name);
                self.expr(body)
            }
            ExprKind::Load(load) => {
                let value = Expr::from(Load::new(
                    &self.buffer(&load.buffer),
                    self.indices(&load.indices),
                    None,
                ))
                .at_line(expr.line());
                match self.keeps_order {
                    true => self.bind(Var::data("loaded", value.dtype()), value),
                    false => value,
                }
            }
            ExprKind::Call(call) if call.callee == Callee::Builtin(Builtin::Undef) => expr.like(0),
            ExprKind::Call(_) => {
                let call = self.walk_expr(expr);
                self.bind(Var::data("result", call.dtype()), call)
            }
            ExprKind::If(condition, a, b) => self.choice([condition, a, b], Expr::if_else),
            ExprKind::Binary(BinaryOp::And, a, b) => {
                self.choice([a, b, &false.into()], |a, b, _| a.and(b))
            }
            ExprKind::Binary(BinaryOp::Or, a, b) => {
                self.choice([a, &true.into(), b], |a, _, b| a.or(b))
            }
            ExprKind::Binary(op, a, b) if expr.variable_divisor().is_some() => {
                Expr::binary(*op, self.without_loads(a), self.without_loads(b)).at_line(expr.line())
            }
            _ => self.walk_expr(expr),
        })
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let mut has_call = false;
        stmt.for_each_expr(|expr| has_call |= expr.has_call());
        let outer = mem::take(&mut self.prelude);
        let kept_order = mem::replace(&mut self.keeps_order, has_call);
        self.named.clear();
        let (stmt, line) = (self.own_parts(stmt), stmt.line());
        self.named.clear();
        self.keeps_order = kept_order;
        match mem::replace(&mut self.prelude, outer) {
            prelude if prelude.is_empty() => stmt,
            prelude => Stmt::seq(prelude.into_iter().chain([stmt])),
        }
        .at_line(line)
    }

    fn range(&mut self, range: &Range) -> Range {
        Range::new(self.extent(&range.min), self.extent(&range.extent))
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.get(buffer).unwrap_or(buffer).clone()
    }

    fn define_buffer(&mut self, buffer: &Buffer) -> Buffer {
        if buffer.layout_exprs().all(Expr::is_index) {
            return buffer.clone();
        }
        let settled = buffer.with(|info| {
            for extent in info.shape.iter_mut().chain(&mut info.strides) {
                *extent = self.extent(extent);
            }
        });
        self.buffers.insert(buffer.clone(), settled.clone());
        settled
    }
}
