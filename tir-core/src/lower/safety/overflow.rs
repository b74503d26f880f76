//! Checks that the sizes are small enough for exact index arithmetic to fit in 64 bits.
//!
//! Sums and products may wrap on the way to an index that is in bounds, and still arrive. What is
//! compared, divided or counted to must not. Each such value is bounded by a polynomial in the
//! *roots*: the sizes, and index variables that are defined by data. Each of its terms is checked
//! once, where its last root is defined.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::ir::{
    BinaryOp, Expr, ExprKind, Math, Param, PrimFunc, Scalar, Stmt, StmtKind, Var, VarKind,
};
use crate::limits::{FAULT_VALUES, SIZE};
use crate::lower::context::integer_divisor;
use crate::{Result, ensure};

/// Half of the range is left for the differences that vectorising makes.
const LIMIT: f64 = (1u64 << 62) as f64;

pub(crate) fn exclude_overflow(func: &PrimFunc) -> Result<PrimFunc> {
    let mut walk = Walk::default();
    let body = walk.stmt(&func.body);
    let constant = walk.terms.remove(&Roots::new()).unwrap_or(0.0);
    ensure!(
        constant <= LIMIT,
        Compile,
        "index arithmetic in `{}` may reach {constant:.1e}, which overflows 64 bits",
        func.name
    );
    // The caller has checked each size against the limit already.
    let is_checked = |root: &Var| {
        func.sizes.contains(root) || func.params.contains(&Param::Scalar(root.clone()))
    };
    walk.terms.retain(|roots, factor| {
        !matches!(&roots[..], [root] if is_checked(root) && *factor * SIZE as f64 <= LIMIT)
    });
    let checks = walk
        .terms
        .iter()
        .map(|(roots, factor)| check(roots, *factor));
    Ok(func.with_body(Stmt::seq(checks.chain([body]))))
}

fn check(roots: &Roots, factor: f64) -> Stmt {
    let magnitude = |root: &Var| Expr::math(Math::Abs, [root.expr().cast(Scalar::F64)]).max(1.0);
    let product = roots
        .iter()
        .fold(Expr::from(factor), |all, root| all * magnitude(root));
    let mut shown = roots.to_vec();
    shown.dedup();
    shown.truncate(FAULT_VALUES);
    let names: Vec<String> = shown
        .iter()
        .map(|root| format!("`{root}` = {{}}"))
        .collect();
    let message = format!(
        "index arithmetic may overflow 64 bits with {}",
        names.join(", ")
    );
    Stmt::assert(
        product.le(LIMIT),
        message,
        shown.iter().map(Var::expr).collect(),
    )
}

/// A product of roots, in order. Each counts as at least 1.
type Roots = SmallVec<[Var; 2]>;

/// An upper bound on an absolute value.
#[derive(Clone, Default)]
struct Magnitude(SmallVec<[(Roots, f64); 2]>);

impl Magnitude {
    /// More terms than this are merged, so that products of sums stay small.
    const TERMS: usize = 16;
    /// A higher power of a root overflows exactly when this one does.
    const POWER: usize = 64;

    fn term(roots: Roots, factor: f64) -> Self {
        Self(smallvec![(roots, factor)])
    }

    fn add_term(&mut self, roots: Roots, factor: f64) {
        let is_full = self.0.len() >= Self::TERMS;
        let same = self.0.iter().position(|(other, _)| *other == roots);
        let Some(at) = same.or(is_full.then_some(Self::TERMS - 1)) else {
            return self.0.push((roots, factor));
        };
        let (multiple, sum) = &mut self.0[at];
        for run in roots.chunk_by(Var::eq) {
            let present = multiple.iter().filter(|root| **root == run[0]).count();
            multiple.extend(run.iter().skip(present).cloned());
        }
        multiple.sort();
        *sum += factor;
    }

    fn plus(mut self, other: Self) -> Self {
        for (roots, factor) in other.0 {
            self.add_term(roots, factor);
        }
        self
    }

    fn times(&self, other: &Self) -> Self {
        let mut product = Self::default();
        for (left, a) in &self.0 {
            for (right, b) in &other.0 {
                let mut roots: Roots = left.iter().chain(right).cloned().collect();
                roots.sort();
                let powers = roots
                    .chunk_by(Var::eq)
                    .flat_map(|run| run.iter().take(Self::POWER));
                product.add_term(powers.cloned().collect(), a * b);
            }
        }
        product
    }
}

#[derive(Default)]
struct Walk {
    /// Index variables that are not roots.
    bounds: FxHashMap<Var, Magnitude>,
    /// The factor that each product must leave room for.
    terms: BTreeMap<Roots, f64>,
}

impl Walk {
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::Seq(stmts) => return crate::limits::with_stack(|| self.sequence(stmts)),
            StmtKind::For(inner) => {
                // The loop's end is arithmetic of its own, even where neither bound has any.
                let bound = self.operands(&[&inner.range.min, &inner.range.extent]);
                if inner.range.min.as_int() != Some(0) {
                    self.require(&bound);
                }
                self.bounds.insert(inner.var.clone(), bound);
            }
            StmtKind::Let(var, value) if var.kind() == VarKind::Index && value.is_index() => {
                let bound = self.operands(&[value]);
                self.bounds.insert(var.clone(), bound);
            }
            StmtKind::Alloc(buffer) => {
                for extent in buffer.layout_exprs() {
                    self.operands(&[extent]);
                }
            }
            StmtKind::Store(store) => {
                store.indices.iter().for_each(|index| self.index(index));
                self.data(&store.value);
            }
            _ => stmt.for_each_expr(|expr| self.data(expr)),
        }
        stmt.map_children(|child| self.stmt(child))
    }

    fn sequence(&mut self, stmts: &[Stmt]) -> Stmt {
        let mut walked: Vec<Stmt> = stmts.iter().map(|stmt| self.stmt(stmt)).collect();
        for stmt in walked.iter_mut().rev() {
            if let StmtKind::Let(root, _) = stmt.kind()
                && root.kind() == VarKind::Index
            {
                let own = self.terms.extract_if(.., |roots, _| roots.contains(root));
                let checks: Vec<Stmt> = own.map(|(roots, factor)| check(&roots, factor)).collect();
                *stmt = Stmt::seq([stmt.clone()].into_iter().chain(checks));
            }
        }
        Stmt::seq(walked)
    }

    fn index(&mut self, index: &Expr) {
        if !index.is_index() {
            return self.data(index);
        }
        index.walk(&mut |node| match node.kind() {
            ExprKind::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul, ..) => true,
            ExprKind::Var(_) | ExprKind::Int(_) => false,
            _ => {
                self.magnitude(node);
                false
            }
        });
    }

    /// Finds the exact arithmetic within a value that wraps.
    fn data(&mut self, expr: &Expr) {
        expr.walk(&mut |node| match node.kind() {
            ExprKind::Binary(op, a, b) if op.is_comparison() && a.is_index() && b.is_index() => {
                self.operands(&[a, b]);
                false
            }
            ExprKind::Load(_) | ExprKind::Call(_) => {
                node.kind()
                    .for_each_child(|operand| node.descend(|| self.index(operand)));
                false
            }
            _ => {
                // It was proved not to be zero as an exact value.
                if let Some(divisor) = integer_divisor(node).filter(|by| by.is_index()) {
                    self.operands(&[divisor]);
                }
                true
            }
        });
    }

    /// Requires that the sum of `operands` fits, unless there is no arithmetic to overflow.
    fn operands(&mut self, operands: &[&Expr]) -> Magnitude {
        let magnitudes = operands.iter().map(|operand| self.magnitude(operand));
        let sum = magnitudes.fold(Magnitude::default(), Magnitude::plus);
        if operands.iter().any(|operand| operand.depth() > 1) {
            self.require(&sum);
        }
        sum
    }

    fn require(&mut self, sum: &Magnitude) {
        for (roots, factor) in &sum.0 {
            let room = self.terms.entry(roots.clone()).or_default();
            *room = room.max(factor * sum.0.len() as f64);
        }
    }

    fn magnitude(&mut self, expr: &Expr) -> Magnitude {
        use BinaryOp::*;
        let constant = |value: f64| Magnitude::term(Roots::new(), value);
        expr.descend(|| match expr.kind() {
            ExprKind::Int(0) => Magnitude::default(),
            ExprKind::Int(value) => constant(value.unsigned_abs() as f64),
            ExprKind::Var(var) => match self.bounds.get(var) {
                Some(bound) => bound.clone(),
                None => Magnitude::term(smallvec![var.clone()], 1.0),
            },
            ExprKind::Select(condition, a, b) => {
                self.data(condition);
                self.operands(&[a, b])
            }
            ExprKind::Binary(Add | Sub, a, b) => self.magnitude(a).plus(self.magnitude(b)),
            ExprKind::Binary(Mul, a, b) => self.magnitude(a).times(&self.magnitude(b)),
            ExprKind::Binary(Div | FloorDiv, a, b) => {
                self.operands(&[b]);
                let by = b.as_int().map_or(1.0, |by| by.unsigned_abs().max(1) as f64);
                self.operands(&[a])
                    .times(&constant(by.recip()))
                    .plus(constant(1.0))
            }
            ExprKind::Binary(Rem | FloorMod, a, b) => {
                self.operands(&[a]);
                self.operands(&[b])
            }
            ExprKind::Binary(Min | Max, a, b) => self.operands(&[a, b]),
            ExprKind::Unary(_, a) | ExprKind::Cast(a) if expr.is_index() => self.magnitude(a),
            _ => constant(f64::INFINITY),
        })
    }
}
