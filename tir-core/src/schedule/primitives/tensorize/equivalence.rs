//! Proving that two small functions compute the same, by running both on symbols.
//!
//! ```text
//! for k in 0..2 { c[0] += a[k] * b[k]; }    both leave   Add(c0, Mul(a0, b0), Mul(a1, b1))
//! c[0] += a[1] * b[1] + a[0] * b[0];
//! ```
//!
//! Loops and indices must be constants, so one run covers every input. What depends on data in any
//! other way than as a value is refused.

use rustc_hash::{FxHashMap, FxHashSet};

use super::terms::{Op, Term, Terms};
use crate::blocks::lower_blocks;
use crate::ext::*;
use crate::ir::*;
use crate::stack::with_stack;
use crate::{Error, Result, ensure, error};

/// Statements, expression lanes and elements that one run may go through.
const STEPS: usize = 1 << 22;

/// Checks that for all inputs, `implementation` leaves what `description` leaves in each buffer, and
/// fails only if it does. Both are verified, and take the same buffers of constant shapes.
pub(super) fn check_equivalent(description: &PrimFunc, implementation: &PrimFunc) -> Result<()> {
    let mut terms = Terms::default();
    let (expected, allowed) = run(description, &mut terms)?;
    let (actual, divisions) = run(implementation, &mut terms)?;
    for ((buffer, expected), actual) in description.buffers().zip(expected).zip(actual) {
        if let Some(position) = expected
            .iter()
            .zip(&actual)
            .position(|(expected, actual)| expected != actual)
        {
            let error = error!(
                Schedule,
                "element {position} of `{}` cannot be proved to be the description's", buffer.name
            );
            return Err(error.with_help(
                "mend the implementation, or take the responsibility with `unsafe_register`",
            ));
        }
    }
    ensure!(
        divisions.is_subset(&allowed),
        Schedule,
        "the implementation has a division that may fail, which the description lacks"
    );
    Ok(())
}

/// The contents of the parameters afterwards, and the divisions that may have failed.
fn run(func: &PrimFunc, terms: &mut Terms) -> Result<(Vec<Vec<Term>>, FxHashSet<Term>)> {
    let mut state = State {
        terms,
        vars: FxHashMap::default(),
        memory: FxHashMap::default(),
        divisions: FxHashSet::default(),
        steps: 0,
    };
    let outcome = func
        .buffers()
        .enumerate()
        .try_for_each(|(position, buffer)| {
            state.allocate(buffer, |terms, element| {
                terms.leaf(Op::Input(position, element), buffer.elem)
            })
        });
    outcome
        .and_then(|()| state.stmt(&lower_blocks(func)?.body))
        .map_err(|error| error.context(format_args!("in `{}`", func.name)))?;
    let contents = func
        .buffers()
        .filter_map(|buffer| state.memory.remove(buffer))
        .map(|array| array.elements);
    Ok((contents.collect(), state.divisions))
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    error!(Schedule, "the proof cannot follow {what}")
        .with_help("write it with constant loops and indices, or use `unsafe_register`")
}

struct Array {
    shape: Vec<i64>,
    elements: Vec<Term>,
}

struct State<'a> {
    terms: &'a mut Terms,
    vars: FxHashMap<Var, Vec<Term>>,
    memory: FxHashMap<Buffer, Array>,
    divisions: FxHashSet<Term>,
    steps: usize,
}

impl State<'_> {
    fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        ensure!(
            self.steps <= STEPS,
            Limit,
            "its proof is past the limit of {STEPS} steps"
        );
        Ok(())
    }

    fn allocate(
        &mut self,
        buffer: &Buffer,
        mut element: impl FnMut(&mut Terms, usize) -> Term,
    ) -> Result<()> {
        let shape: Vec<i64> = buffer
            .shape
            .iter()
            .map(|size| self.integer(size))
            .collect::<Result<_>>()?;
        let count = shape
            .iter()
            .fold(1_usize, |count, &size| count.saturating_mul(size as usize));
        self.spend(count)?;
        let elements = (0..count)
            .map(|position| element(self.terms, position))
            .collect();
        self.memory
            .insert(buffer.clone(), Array { shape, elements });
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        self.spend(1)?;
        match stmt.kind() {
            StmtKind::Seq(stmts) => stmts.iter().try_for_each(|stmt| self.stmt(stmt)),
            StmtKind::Block(block) => with_stack(|| self.stmt(&block.body)),
            StmtKind::Let(var, value) => self.define(var, value),
            StmtKind::Alloc(buffer) => {
                self.allocate(buffer, |terms, _| terms.unspecified(buffer.elem))
            }
            StmtKind::Assert(check) if self.integer(&check.cond)? != 0 => Ok(()),
            StmtKind::For(Loop {
                var, range, body, ..
            }) => {
                let (min, extent) = (self.integer(&range.min)?, self.integer(&range.extent)?);
                (min..min.saturating_add(extent)).try_for_each(|value| {
                    self.define(var, &var.expr().like(value))?;
                    with_stack(|| self.stmt(body))
                })
            }
            StmtKind::If(condition, then, otherwise) => {
                let taken = if self.integer(condition)? != 0 {
                    Some(then)
                } else {
                    otherwise.as_ref()
                };
                taken.map_or(Ok(()), |arm| with_stack(|| self.stmt(arm)))
            }
            StmtKind::Store(store) => {
                let values = self.expr(&store.value)?;
                let positions = self.positions(
                    &store.buffer,
                    &store.indices,
                    store.mask.as_ref(),
                    values.len(),
                )?;
                let elements = self
                    .memory
                    .get_mut(&store.buffer)
                    .map_or(&mut [][..], |array| &mut array.elements);
                positions
                    .into_iter()
                    .zip(values)
                    .filter_map(|(at, value)| Some((at?, value)))
                    .for_each(|(at, value)| elements[at] = value);
                Ok(())
            }
            StmtKind::Assert(check) => {
                Err(error!(Schedule, "an assertion fails: {}", check.message))
            }
            _ => Err(unsupported("a `while`, a call or a handle")),
        }
    }

    fn define(&mut self, var: &Var, value: &Expr) -> Result<()> {
        let value = self.expr(value)?;
        self.vars.insert(var.clone(), value);
        Ok(())
    }

    /// The lanes of an expression that must not depend on data. Index arithmetic is exact.
    fn integers(&mut self, expr: &Expr) -> Result<Vec<i64>> {
        let lanes = self.expr(&exact(expr))?.into_iter();
        let known = lanes.map(|lane| Some(self.terms.number(lane)?.to_int() as i64));
        known
            .collect::<Option<_>>()
            .ok_or_else(|| unsupported(format_args!("`{expr}`, which depends on data")))
    }

    fn integer(&mut self, expr: &Expr) -> Result<i64> {
        Ok(self.integers(expr)?[0])
    }

    /// For each lane, the position of its element, unless the mask leaves it out.
    fn positions(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        mask: Option<&Expr>,
        lanes: usize,
    ) -> Result<Vec<Option<usize>>> {
        let indices: Vec<Vec<i64>> = indices
            .iter()
            .map(|index| self.integers(index))
            .collect::<Result<_>>()?;
        let mask = mask.map_or_else(|| Ok(vec![1]), |mask| self.integers(mask))?;
        let array = self
            .memory
            .get(buffer)
            .ok_or_else(|| unsupported(format_args!("`{}`", buffer.name)))?;
        let position = |lane: usize| {
            indices
                .iter()
                .zip(&array.shape)
                .try_fold(0, |position, (index, &size)| {
                    let index = index[lane % index.len()];
                    ensure!(
                        (0..size).contains(&index),
                        Schedule,
                        "index {index} is out of bounds for `{}`",
                        buffer.name
                    );
                    Ok(position * size as usize + index as usize)
                })
        };
        (0..lanes)
            .map(|lane| {
                (mask[lane % mask.len()] != 0)
                    .then(|| position(lane))
                    .transpose()
            })
            .collect()
    }

    fn expr(&mut self, expr: &Expr) -> Result<Vec<Term>> {
        self.spend(expr.lanes().into())?;
        expr.descend(|| self.lanes_of(expr))
    }

    fn lanes_of(&mut self, expr: &Expr) -> Result<Vec<Term>> {
        let (ty, lanes) = (expr.scalar(), usize::from(expr.lanes()));
        let op = match expr.kind() {
            _ if let Some(number) = expr.as_number() => {
                return Ok(vec![self.terms.constant(number)]);
            }
            ExprKind::Var(var) => {
                return self
                    .vars
                    .get(var)
                    .cloned()
                    .ok_or_else(|| unsupported(format_args!("`{var}`")));
            }
            ExprKind::Let(var, value, body) => {
                return self.define(var, value).and_then(|()| self.expr(body));
            }
            ExprKind::Load(load) => {
                let positions =
                    self.positions(&load.buffer, &load.indices, load.mask.as_ref(), lanes)?;
                let zero = self.terms.constant(Number::from_int(0, ty));
                return Ok(positions
                    .into_iter()
                    .map(|at| at.map_or(zero, |at| self.memory[&load.buffer].elements[at]))
                    .collect());
            }
            ExprKind::Broadcast(value) => return Ok(self.expr(value)?.repeat(lanes)),
            ExprKind::Ramp(base, stride) => {
                let (mut ramp, stride) = (self.expr(base)?, self.expr(stride)?[0]);
                for lane in 1..lanes {
                    ramp.push(self.terms.apply(
                        Op::Binary(BinaryOp::Add),
                        ty,
                        vec![ramp[lane - 1], stride],
                    )?);
                }
                return Ok(ramp);
            }
            ExprKind::Shuffle(vectors, chosen) => {
                let all = vectors
                    .iter()
                    .map(|vector| self.expr(vector))
                    .collect::<Result<Vec<_>>>()?
                    .concat();
                return Ok(chosen.iter().map(|&lane| all[usize::from(lane)]).collect());
            }
            ExprKind::Reduce(op, vector) => {
                let all = self.expr(vector)?;
                return Ok(vec![all[1..].iter().try_fold(all[0], |sum, &lane| {
                    self.terms.apply(Op::Binary(*op), ty, vec![sum, lane])
                })?]);
            }
            ExprKind::If(condition, then, otherwise)
                if let Ok(&[taken]) = self.integers(condition).as_deref() =>
            {
                return self.expr(if taken != 0 { then } else { otherwise });
            }
            ExprKind::Binary(op, a, b)
                if op.is_comparison()
                    && a.is_index()
                    && b.is_index()
                    && a.scalar() != Scalar::I64 =>
            {
                return self.expr(&Expr::binary(*op, exact(a), exact(b)));
            }
            ExprKind::If(..) | ExprKind::Select(..) => Op::Select,
            ExprKind::Cast(_) => Op::Cast,
            ExprKind::Bitcast(value) if value.lanes() == expr.lanes() => Op::Bitcast,
            ExprKind::Unary(op, _) => Op::Unary(*op),
            ExprKind::Binary(op, ..) => Op::Binary(*op),
            ExprKind::Math(function, _) => Op::Math(*function),
            _ => return Err(unsupported(format_args!("`{expr}`"))),
        };
        let children = expr.operands();
        let operands: Vec<Vec<Term>> = children
            .into_iter()
            .map(|child| self.expr(child))
            .collect::<Result<_>>()?;
        let lane_of = |lane: usize| {
            let operands: Vec<Term> = operands
                .iter()
                .map(|operand| operand[lane % operand.len()])
                .collect();
            let is_harmless = |divisor: Term| {
                self.terms
                    .number(divisor)
                    .is_some_and(|divisor| !matches!(divisor.to_int(), 0 | -1))
            };
            let may_fail = matches!(op, Op::Binary(op) if op.is_division() && !ty.is_float() && !is_harmless(operands[1]));
            let term = self.terms.apply(op, ty, operands)?;
            self.divisions.extend(may_fail.then_some(term));
            Ok(term)
        };
        (0..lanes).map(lane_of).collect()
    }
}

/// Index arithmetic in 64 bits, where it does not wrap.
fn exact(expr: &Expr) -> Expr {
    if !expr.is_index() || expr.scalar() == Scalar::I64 {
        return expr.clone();
    }
    expr.replace(&mut |node| {
        matches!(node.kind(), ExprKind::Int(_) | ExprKind::Var(_)).then(|| node.cast(Scalar::I64))
    })
}
