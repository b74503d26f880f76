//! Checks that the sizes are small enough for exact index arithmetic to fit in 64 bits.
//!
//! ```text
//! for i in 0..n { if i * m < k { a } }   =>   assert!(c * |n| * |m| <= 2^62);   // in f64, for a constant c
//!                                             for i in 0..n { if i * m < k { a } }
//! ```
//!
//! Sums and products may wrap on the way to an index that is in bounds, and still arrive. What is
//! compared, divided or counted to must not. Each such value is bounded by a polynomial in the
//! *roots*: the sizes, and index variables that are defined by data. Each of its terms is checked
//! once, where its last root is defined.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::arith::{FAR, is_far};
use crate::ext::*;
use crate::ir::{
    BinaryOp, Expr, ExprKind, Loop, LoopKind, Math, Param, PrimFunc, Range, Scalar, Stmt, StmtKind,
    Var, VarKind, evaluate,
};
use crate::limits::{FAULT_VALUES, SIZE};
use crate::updated;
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
    let holds = match &roots[..] {
        // Integers are cheaper, and a back end may find this true of a loop's counter.
        [root] if (1.0..=LIMIT).contains(&factor) && root.dtype() == Scalar::I64 => {
            let most = (LIMIT / factor) as i64;
            root.expr().ge(-most).and(root.expr().le(most))
        }
        _ => product.le(LIMIT),
    };
    Stmt::assert(holds, message, shown.iter().map(Var::expr).collect())
}

/// `inner` after a root for each part of its range that is no arithmetic, if there are any. Passes
/// put such data there when they see through a name.
fn with_named_bounds(inner: &Loop) -> Option<Vec<Stmt>> {
    let mut stmts = Vec::new();
    let mut name = |node: &Expr| match node.kind() {
        _ if node.is_index() => Some(node.clone()),
        ExprKind::Binary(op, ..) if op.is_arithmetic() => None,
        ExprKind::Var(_) => Some(node.clone()),
        ExprKind::Select(_, a, b) if a.is_index() && b.is_index() => Some(node.clone()),
        _ => {
            let root = Var::index("bound");
            stmts.push(Stmt::bind(root.clone(), node.clone()));
            Some(root.into())
        }
    };
    let range = Range::new(
        inner.range.min.replace(&mut name),
        inner.range.extent.replace(&mut name),
    );
    if stmts.is_empty() {
        return None;
    }
    stmts.push(
        updated!(Loop {
            range,
            ..inner.clone()
        })
        .into(),
    );
    Some(stmts)
}

/// Checks that the end of `range` fits, so that a loop over data may run right up to the limit.
fn check_end(Range { min, extent }: &Range) -> Stmt {
    let (highest, lowest) = (
        Expr::from(i64::MAX) - extent.max(0),
        Expr::from(i64::MIN) - extent.min(0),
    );
    let message = "a loop of {} steps from {} overflows 64 bits";
    Stmt::assert(
        lowest.le(min).and(min.le(highest)),
        message,
        vec![extent.clone(), min.clone()],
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
        // Roots count as at least 1, so a common multiple of two products bounds both.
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
    /// The roots that are defined by data.
    data_roots: FxHashSet<Var>,
    /// The factor that each product must leave room for.
    terms: BTreeMap<Roots, f64>,
}

impl Walk {
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stmt = &stmt.map_own_exprs(|expr| match expr.any(is_far) {
            true => expr.replace(&mut |node| self.against_far_constant(node)),
            false => expr.clone(),
        });
        match stmt.kind() {
            StmtKind::Seq(stmts) => return crate::stack::with_stack(|| self.sequence(stmts)),
            StmtKind::For(inner) if let Some(stmts) = with_named_bounds(inner) => {
                return self.sequence(&stmts);
            }
            StmtKind::For(inner) => {
                // The loop's end is arithmetic of its own, even where neither bound has any.
                let bound = self.operands(&[&inner.range.min, &inner.range.extent]);
                let Range { min, extent } = &inner.range;
                let starts_at_data = min
                    .as_var()
                    .is_some_and(|var| self.data_roots.contains(var));
                let is_checked_here =
                    starts_at_data && extent.depth() == 1 && inner.kind == LoopKind::Serial;
                if min.as_int() != Some(0) && !is_checked_here {
                    self.require(&bound);
                }
                self.bounds.insert(inner.var.clone(), bound);
                if is_checked_here {
                    return Stmt::seq([
                        check_end(&inner.range),
                        stmt.map_children(|child| self.stmt(child)),
                    ]);
                }
            }
            StmtKind::Let(var, value) if var.kind() == VarKind::Index && value.is_index() => {
                let bound = self.operands(&[value]);
                self.bounds.insert(var.clone(), bound);
            }
            StmtKind::Let(var, value) if var.kind() == VarKind::Index => {
                self.data(value);
                self.data_roots.insert(var.clone());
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

    /// The outcome of comparing arithmetic with a far constant, which the arithmetic is required not to reach.
    fn against_far_constant(&mut self, node: &Expr) -> Option<Expr> {
        let ExprKind::Binary(op, a, b) = node.kind() else {
            return None;
        };
        let near = [a, b].into_iter().find(|it| it.depth() > 1)?;
        if !(op.is_comparison() && near.is_index() && (is_far(a) || is_far(b)))
            || near.any(|it| it.variable_divisor().is_some())
        {
            return None;
        }
        let room = Magnitude::term(Roots::new(), 2.0 * LIMIT / FAR as f64);
        let scaled = self.magnitude(near).times(&room);
        self.require(&scaled);
        let [a, b] = [a, b].map(|it| Expr::from(it.as_int().unwrap_or(0)));
        evaluate(&Expr::binary(*op, a, b), &|_| None)
            .ok()
            .map(Expr::from)
    }

    fn sequence(&mut self, stmts: &[Stmt]) -> Stmt {
        let mut walked: Vec<Stmt> = stmts.iter().map(|stmt| self.stmt(stmt)).collect();
        // Backwards, so that a term goes to the last of its roots, where all of them are in scope.
        for stmt in walked.iter_mut().rev() {
            if let StmtKind::Let(root, _) = stmt.kind() {
                let own = self.terms.extract_if(.., |roots, _| roots.contains(root));
                let checks: Vec<Stmt> = own.map(|(roots, factor)| check(&roots, factor)).collect();
                *stmt = Stmt::seq([stmt.clone()].into_iter().chain(checks));
            }
        }
        Stmt::seq(walked)
    }

    /// Finds what must be exact within an index, whose own sums and products may wrap.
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
                if let Some(divisor) = node.integer_divisor().filter(|by| by.is_index()) {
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

    /// Gives each term an equal share of the limit, so that the terms can be checked apart.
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
