//! Short dot products in each lane, which machines have instructions for.
//!
//! ```text
//! for k in 0..2 { c[lane] += a[k] as i32 * b[2 * lane + k] as i32 }
//!   =>  let terms = [a[0], a[1], a[0], a[1], …] as i32 * b[0..2 * lanes] as i32;
//!       c[0..lanes] += terms[0, 2, 4, …] + terms[1, 3, 5, …];
//! ```
//!
//! The terms of all the steps are one vector, in the order in which they lie in memory. Any arithmetic on
//! integers may make them, and the back end chooses the instruction. `bf16` has just the one form.

use super::lanes::{Lanes, Masked, affine, defining};
use crate::Machine;
use crate::analysis::{Combiner, Update};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Expr, ExprKind, Load, Loop, Math, Rewriter, Scalar, Stmt, StmtKind, Store,
    Substitution, Var,
};
use crate::limits::LANES;
use crate::lower::fold;
use crate::updated;

/// A larger value is not copied to its uses.
const NAMED_NODES: usize = 128;

/// The one statement that does what `inner` does in every lane, if there is one.
pub(super) fn product(inner: &Loop, lanes: &mut Lanes, machine: &Machine) -> Option<Stmt> {
    let depth = (inner.range.extent.as_int())
        .filter(|depth| matches!(depth, 2 | 4) && inner.range.min.as_int() == Some(0))?
        as u16;
    let body = without_lets(&inner.body)?;
    let store = body
        .as_store()
        .filter(|store| !store.indices[0].uses_var(&inner.var))?;
    let sum = Update::of(store).filter(|update| update.op == Combiner::Sum)?;
    let (buffer, indices) = lanes.element(&store.buffer, &store.indices);
    let is_contiguous = affine(&indices[0]).is_some_and(|(_, step)| step.as_int() == Some(1));
    let has_instruction = match store.buffer.elem {
        Scalar::F32 => machine.dot_bf16,
        ty => ty.is_int() && ty.bytes() >= 4,
    };
    if !is_contiguous || !has_instruction || lanes.count * depth > LANES {
        return None;
    }
    let mut steps = Steps {
        var: &inner.var,
        depth,
        lanes,
        has_run: false,
    };
    let terms = steps.of(&sum.term).filter(|_| steps.has_run)?;

    let total = lanes.expr(&store.buffer.load(&store.indices));
    let value = match (named_product(&terms, depth, machine), total.scalar()) {
        (Some((function, [a, b])), _) => Expr::math(function, [total, a, b]),
        (None, Scalar::F32) => return None,
        (None, _) => total + (0..depth.ilog2()).fold(terms, |terms, _| in_pairs(terms)),
    };
    Some(
        updated!(Store {
            buffer,
            indices,
            value,
            mask: lanes.mask.clone(),
            ..store.clone()
        })
        .into(),
    )
}

/// The last statement of `body`, with the values of the few `let`s before it in place of their names.
fn without_lets(body: &Stmt) -> Option<Stmt> {
    let (last, lets) = body.as_slice().split_last()?;
    let mut values = Substitution::new();
    for stmt in lets {
        let StmtKind::Let(var, value) = stmt.kind() else {
            return None;
        };
        let value = values.expr(value);
        (value.nodes() <= NAMED_NODES && cannot_fail(&value)).then_some(())?;
        values.set_var(var, value);
    }
    Some(values.stmt(last))
}

/// Loads have been checked by now.
fn cannot_fail(value: &Expr) -> bool {
    !value.has_call() && !value.any(|node| node.failing_divisor().is_some())
}

/// The sum of each two neighbouring lanes.
fn in_pairs(terms: Expr) -> Expr {
    let (name, count) = (Var::data("terms", terms.dtype()), terms.lanes());
    let side = |first| Expr::shuffle(vec![name.expr()], (first..count).step_by(2).collect());
    let pairs = side(0) + side(1);
    Expr::let_in(name, terms, pairs)
}

/// The function of the IR that adds up `terms`, and its operands, if the machine has it.
fn named_product(terms: &Expr, depth: u16, machine: &Machine) -> Option<(Math, [Expr; 2])> {
    use Scalar::*;
    let ExprKind::Binary(BinaryOp::Mul, a, b) = terms.kind() else {
        return None;
    };
    let (ExprKind::Cast(a), ExprKind::Cast(b)) = (a.kind(), b.kind()) else {
        return None;
    };
    let mut factors = [a, b];
    factors.sort_by_key(|factor| factor.scalar().is_signed());
    let (function, word) = match (terms.scalar(), factors.map(Expr::scalar), depth) {
        (I32, [U8, I8], 4) if machine.dot_u8_i8 => (Math::DotU8I8, I32),
        (F32, [BF16, BF16], 2) => (Math::DotBf16, U32),
        _ => return None,
    };
    Some((
        function,
        factors.map(|it| it.bitcast(word.x(it.lanes() / depth))),
    ))
}

/// Makes vectors that have, for each lane, all the steps of a short loop.
struct Steps<'a> {
    var: &'a Var,
    depth: u16,
    lanes: &'a mut Lanes,
    /// Whether it has loaded narrow elements that differ from lane to lane.
    has_run: bool,
}

impl Steps<'_> {
    fn of(&mut self, expr: &Expr) -> Option<Expr> {
        use BinaryOp::*;
        if !expr.uses_var(self.var) {
            let value = self.lanes.expr(expr);
            return Some(match value.lanes() {
                1 => value.broadcast(self.lanes.count * self.depth),
                _ => self.repeated(value),
            });
        }
        expr.descend(|| match expr.kind() {
            ExprKind::Load(table) if table.indices[0].reads_memory() => self.look_up(table),
            ExprKind::Load(load) => self.load(load),
            // As at the edge of a tile.
            ExprKind::If(guard, then, otherwise) if otherwise.as_number()?.to_bits() == 0 => {
                self.guarded(guard, then.as_load()?)
            }
            ExprKind::Cast(value) => Some(self.of(value)?.cast(expr.scalar())),
            ExprKind::Binary(
                op @ (Add | Sub | Mul | Min | Max | BitAnd | BitOr | BitXor | Shl | Shr),
                a,
                b,
            ) => Some(Expr::combine(*op, self.of(a)?, self.of(b)?)),
            ExprKind::Math(Math::Abs, args) => Some(Expr::math(Math::Abs, [self.of(&args[0])?])),
            _ => None,
        })
    }

    /// Each lane of `value`, once for each step.
    fn repeated(&self, value: Expr) -> Expr {
        let lanes = (0..value.lanes() * self.depth).map(|at| at / self.depth);
        Expr::shuffle(vec![value.clone()], lanes.collect())
    }

    fn guarded(&mut self, guard: &Expr, load: &Load) -> Option<Expr> {
        if guard.uses_var(self.var) || guard.reads_memory() {
            return None;
        }
        let (guard, var, depth) = (self.lanes.expr(guard), self.var, self.depth);
        let Masked { built, test, named } = self.lanes.under(&guard, |lanes| {
            let mut steps = Steps {
                var,
                depth,
                lanes,
                has_run: false,
            };
            steps.load(load).filter(|_| steps.has_run)
        });
        self.has_run = true;
        Some(defining(named, built.filter(|_| test.is_none())?))
    }

    /// The entries of a table that codes choose.
    fn look_up(&mut self, table: &Load) -> Option<Expr> {
        let (buffer, _) = self.lanes.element(&table.buffer, &[0.into()]);
        (buffer == table.buffer && table.mask.is_none()).then_some(())?;
        self.lanes.loaded.insert(buffer.clone());
        let mask = self.lanes.mask.clone().map(|it| self.repeated(it));
        Some(Load::new(&buffer, vec![self.of(&table.indices[0])?], mask).into())
    }

    /// The elements that `load` reads, if they are narrow, and those of each lane lie side by side.
    fn load(&mut self, load: &Load) -> Option<Expr> {
        let (count, depth, size) = (self.lanes.count, self.depth, load.buffer.elem.bytes());
        let (step, _) = Analyzer::new().stride_of(&load.indices[0], self.var)?;
        if step.as_int() != Some(1) || size > 2 || load.buffer.elem == Scalar::Bool {
            return None;
        }
        let first = fold::in_expr(&load.indices[0], &|expr| {
            (expr.as_var() == Some(self.var)).then(|| 0.into())
        });
        let (buffer, indices) = self.lanes.element(&load.buffer, &[first]);
        let (base, lane_step) = affine(&indices[0]).filter(|_| buffer == load.buffer)?;
        self.lanes.loaded.insert(buffer.clone());
        let run = |start: i64, length: u16, mask: Option<Expr>| {
            let index = Expr::ramp(fold::add(&base, &start.into()), 1.into(), length);
            Expr::from(Load::new(&buffer, vec![index], mask))
        };
        let mask = self.lanes.mask.clone();
        let elements = match lane_step.as_int()? {
            0 => {
                // A load that all lanes share takes no mask.
                self.lanes.needs_a_lane = true;
                let word = [Scalar::U16, Scalar::U32, Scalar::U64]
                    [(size * usize::from(depth)).ilog2() as usize - 1];
                let words = run(0, depth, None).bitcast(word.x(1)).broadcast(count);
                return Some(words.bitcast(buffer.elem.x(count * depth)));
            }
            step if step == i64::from(depth) => {
                run(0, count * depth, mask.map(|it| self.repeated(it)))
            }
            // The taps of a filter.
            1 if (size, depth) == (2, 2) && !buffer.elem.is_float() => {
                let taps = [0, 1].map(|tap| run(tap, count, mask.clone()));
                let lanes = (0..2 * count).map(|at| at % 2 * count + at / 2);
                Expr::shuffle(taps.into(), lanes.collect())
            }
            _ => return None,
        };
        self.has_run = true;
        Some(elements)
    }
}
