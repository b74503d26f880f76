//! Evaluating expressions.

use std::rc::Rc;

use smallvec::SmallVec;

use super::call::{Binding, Interpreter};
use super::memory::{Handle, Lane, View};
use crate::ext::*;
use crate::ir::evaluate::{apply, binary, exact, is_true, to_index};
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Load, Number, Region, Scalar, Var, VarKind};
use crate::{Result, bail};

impl Interpreter<'_> {
    pub fn scalar(&mut self, expr: &Expr) -> Result<Lane> {
        let lane = expr.descend(|| self.scalar_node(expr));
        lane.map_err(|error| error.at_line(expr.line()))
    }

    fn scalar_node(&mut self, expr: &Expr) -> Result<Lane> {
        match expr.kind() {
            ExprKind::Var(var) => match self.frame.get(&var.id()) {
                Some(Binding::Scalar(lane)) => Ok(Lane {
                    number: lane.number.cast(expr.scalar()),
                    ..*lane
                }),
                _ => bail!(Invalid, "`{var}` has no value"),
            },
            ExprKind::Load(Load {
                buffer,
                indices,
                mask,
            }) => {
                if let Some(mask) = mask
                    && !self.condition(mask)?
                {
                    return Ok(zero(expr));
                }
                let at = self.element(buffer, indices)?;
                self.memory.read(at, buffer.elem)
            }
            ExprKind::Binary(op, a, b) if op.is_comparison() && a.is_index() && b.is_index() => {
                binary(*op, self.index(a)?.into(), self.index(b)?.into()).map(Lane::from)
            }
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => match self.scalar(a)? {
                left if left.unspecified.is_some()
                    || is_true(left.number) == (*op == BinaryOp::Or) =>
                {
                    Ok(left)
                }
                _ => self.scalar(b),
            },
            ExprKind::Binary(_, a, b) => combine(expr, &[self.scalar(a)?, self.scalar(b)?]),
            ExprKind::Select(c, a, b) if expr.has_call() => {
                combine(expr, &[self.scalar(c)?, self.scalar(a)?, self.scalar(b)?])
            }
            ExprKind::Select(c, a, b) | ExprKind::If(c, a, b) => match self.scalar(c)? {
                Lane {
                    unspecified: None,
                    number,
                } => self.scalar(if is_true(number) { a } else { b }),
                Lane { unspecified, .. } => Ok(Lane {
                    unspecified,
                    ..zero(expr)
                }),
            },
            ExprKind::Let(var, value, body) => {
                self.define(var, value).and_then(|()| self.scalar(body))
            }
            ExprKind::Call(call) => self.call(call, expr.scalar()),
            ExprKind::Int(_) | ExprKind::Float(_) => apply(expr, &[]).map(Lane::from),
            ExprKind::Cast(a) | ExprKind::Unary(_, a) => combine(expr, &[self.scalar(a)?]),
            _ => Ok(self.vector_node(expr, &[true])?[0]),
        }
    }

    /// The value in each lane. Lanes that are not `active` cannot fail, and their values mean nothing.
    pub fn vector(&mut self, expr: &Expr, active: &[bool]) -> Result<Vec<Lane>> {
        match expr.lanes().into() {
            _ if !active.contains(&true) => {
                Ok(vec![zero(expr); active.len().max(expr.lanes().into())])
            }
            1_usize => Ok(vec![self.scalar(expr)?; active.len()]),
            _ => expr.descend(|| self.vector_node(expr, active)),
        }
    }

    pub fn all_lanes(&mut self, expr: &Expr) -> Result<Vec<Lane>> {
        self.vector(expr, &vec![true; expr.lanes().into()])
    }

    fn vector_node(&mut self, expr: &Expr, active: &[bool]) -> Result<Vec<Lane>> {
        match expr.kind() {
            ExprKind::Var(var) => match self.frame.get(&var.id()) {
                Some(Binding::Vector(lanes)) => Ok(lanes.clone()),
                _ => bail!(Invalid, "`{var}` has no value"),
            },
            ExprKind::Broadcast(value) => self.vector(value, active),
            ExprKind::Ramp(base, stride) => {
                let (base, stride) = (self.scalar(base)?, self.scalar(stride)?);
                let at = |lane| {
                    Number::from_int(
                        base.number.to_int() + stride.number.to_int() * lane,
                        expr.scalar(),
                    )
                };
                let unspecified = base.unspecified.or(stride.unspecified);
                Ok((0..expr.lanes().into())
                    .map(|lane| Lane {
                        number: at(lane),
                        unspecified,
                    })
                    .collect())
            }
            ExprKind::Load(Load {
                buffer,
                indices,
                mask,
            }) => {
                let places = self.elements(buffer, indices, mask.as_ref(), active)?;
                places
                    .into_iter()
                    .map(|at| at.map_or(Ok(zero(expr)), |at| self.memory.read(at, buffer.elem)))
                    .collect()
            }
            ExprKind::RawLoad(handle, index) => {
                let places = self
                    .raw_elements(handle, index, active)?
                    .into_iter()
                    .zip(active);
                places
                    .map(|(at, &on)| {
                        if on {
                            self.memory.read(at, expr.scalar())
                        } else {
                            Ok(zero(expr))
                        }
                    })
                    .collect()
            }
            ExprKind::Select(c, a, b) | ExprKind::If(c, a, b)
                if !expr.has_call() || matches!(expr.kind(), ExprKind::If(..)) =>
            {
                let c = self.vector(c, active)?;
                let (a, b) = (
                    self.vector(a, &narrowed(active, &c, true))?,
                    self.vector(b, &narrowed(active, &c, false))?,
                );
                lane_wise(expr, &[c, a, b], active)
            }
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                let a = self.vector(a, active)?;
                let b = self.vector(b, &narrowed(active, &a, *op == BinaryOp::And))?;
                lane_wise(expr, &[a, b], active)
            }
            ExprKind::Let(var, value, body) if value.lanes() == expr.lanes() => {
                let lanes = self.vector(value, active)?;
                self.frame.insert(var.id(), Binding::Vector(lanes));
                self.vector(body, active)
            }
            ExprKind::Let(var, value, body) => self
                .define(var, value)
                .and_then(|()| self.vector(body, active)),
            ExprKind::Shuffle(vectors, chosen) => {
                let lanes = vectors
                    .iter()
                    .map(|vector| self.all_lanes(vector))
                    .collect::<Result<Vec<_>>>()?
                    .concat();
                Ok(chosen.iter().map(|&at| lanes[usize::from(at)]).collect())
            }
            ExprKind::Reduce(op, vector) => {
                let lanes = self.all_lanes(vector)?;
                let number = lanes[1..]
                    .iter()
                    .try_fold(lanes[0].number, |all, lane| binary(*op, all, lane.number))?;
                Ok(vec![Lane {
                    number,
                    unspecified: lanes.iter().find_map(|lane| lane.unspecified),
                }])
            }
            ExprKind::Bitcast(value) if value.lanes() != expr.lanes() => {
                Ok(regroup(&self.all_lanes(value)?, expr.scalar()))
            }
            ExprKind::Call(call)
                if call.callee == crate::ir::Callee::Compress
                    && let [vector, mask] = expr.operands()[..] =>
            {
                let lanes = self
                    .all_lanes(vector)?
                    .into_iter()
                    .zip(self.all_lanes(mask)?);
                let chosen = lanes.filter(|(_, on)| is_true(on.number)).map(|it| it.0);
                let all = chosen.chain(std::iter::repeat(zero(expr)));
                Ok(all.take(expr.lanes().into()).collect())
            }
            ExprKind::Call(call) => Ok(vec![self.call(call, expr.scalar())?; active.len()]),
            _ => {
                let operands: Result<Vec<_>> = expr
                    .operands()
                    .into_iter()
                    .map(|child| self.vector(child, active))
                    .collect();
                lane_wise(expr, &operands?, active)
            }
        }
    }

    pub fn binding(&mut self, value: &Expr, is_index: bool) -> Result<Binding> {
        Ok(match value.dtype() {
            dtype if dtype.is_vector() => Binding::Vector(self.all_lanes(value)?),
            dtype if dtype == Scalar::Handle => Binding::Handle(self.handle(value)?),
            _ if is_index && value.is_index() => {
                Binding::Scalar(Number::from(self.index(value)?).into())
            }
            _ => Binding::Scalar(self.scalar(value)?),
        })
    }

    pub fn define(&mut self, var: &Var, value: &Expr) -> Result<()> {
        let binding = self.binding(value, var.kind() == VarKind::Index)?;
        self.frame.insert(var.id(), binding);
        Ok(())
    }

    pub fn condition(&mut self, expr: &Expr) -> Result<bool> {
        let lane = self.scalar(expr)?;
        self.memory.known(lane, "a condition").map(is_true)
    }

    /// An index or an extent.
    pub fn index(&mut self, expr: &Expr) -> Result<i64> {
        if expr.is_index() {
            return exact(expr, &|var| match self.frame.get(&var.id())? {
                Binding::Scalar(lane) => Some(to_index(lane.number)),
                _ => None,
            });
        }
        let lane = self.scalar(expr)?;
        self.memory.known(lane, "an index").map(to_index)
    }

    pub fn indices(&mut self, exprs: &[Expr]) -> Result<SmallVec<[i64; 6]>> {
        exprs.iter().map(|expr| self.index(expr)).collect()
    }

    fn index_lanes(&mut self, expr: &Expr, active: &[bool]) -> Result<Vec<i64>> {
        match expr.kind() {
            _ if !active.contains(&true) => Ok(vec![0; active.len()]),
            _ if expr.lanes() == 1 => Ok(vec![self.index(expr)?; active.len()]),
            ExprKind::Ramp(base, stride) if expr.is_index() => {
                let (base, stride) = (self.index(base)?, self.index(stride)?);
                Ok((0..expr.lanes().into())
                    .map(|lane| base.saturating_add(stride.saturating_mul(lane)))
                    .collect())
            }
            _ => {
                let lanes = self.vector(expr, active)?.into_iter().zip(active);
                lanes
                    .map(|(lane, &on)| {
                        if on {
                            self.memory.known(lane, "an index").map(to_index)
                        } else {
                            Ok(0)
                        }
                    })
                    .collect()
            }
        }
    }

    fn view(&self, buffer: &Buffer) -> Result<&Rc<View>> {
        match self.frame.get(&buffer.id()) {
            Some(Binding::View(view)) => Ok(view),
            _ => bail!(Invalid, "`{}` is not allocated", buffer.name),
        }
    }

    /// The view that `buffer` has when it is matched to `source`.
    pub fn cut(&mut self, buffer: &Buffer, source: &Region) -> Result<View> {
        let bounds = source
            .ranges
            .iter()
            .map(|range| Ok((self.index(&range.min)?, self.index(&range.extent)?)));
        let bounds: Vec<_> = bounds.collect::<Result<_>>()?;
        self.view(&source.buffer)?.cut(buffer, source, &bounds)
    }

    pub fn handle(&mut self, expr: &Expr) -> Result<Handle> {
        match (
            expr.kind(),
            expr.as_var().and_then(|var| self.frame.get(&var.id())),
        ) {
            (_, Some(Binding::Handle(handle))) => Ok(*handle),
            (ExprKind::Data(buffer), _) => Ok(Handle {
                offset: 0,
                ..self.view(buffer)?.start
            }),
            (ExprKind::AddressOf(buffer, indices), _) => {
                let indices = self.indices(indices)?;
                Ok(self.view(buffer)?.address(&indices))
            }
            _ => bail!(Invalid, "`{expr}` is not a handle"),
        }
    }

    pub fn element(&mut self, buffer: &Buffer, indices: &[Expr]) -> Result<Handle> {
        let indices = self.indices(indices)?;
        self.view(buffer)?.locate(buffer, &indices)
    }

    /// The element that each lane of an access touches, if any.
    pub fn elements(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        mask: Option<&Expr>,
        active: &[bool],
    ) -> Result<Vec<Option<Handle>>> {
        let active = match mask {
            Some(mask) => narrowed(active, &self.vector(mask, active)?, true),
            None => active.to_vec(),
        };
        let indices: Vec<_> = indices
            .iter()
            .map(|index| self.index_lanes(index, &active))
            .collect::<Result<_>>()?;
        let view = self.view(buffer)?;
        let locate = |lane: usize| {
            view.locate(
                buffer,
                &indices.iter().map(|index| index[lane]).collect::<Vec<_>>(),
            )
        };
        active
            .iter()
            .enumerate()
            .map(|(lane, &on)| on.then(|| locate(lane)).transpose())
            .collect()
    }

    pub fn raw_elements(
        &mut self,
        handle: &Expr,
        index: &Expr,
        active: &[bool],
    ) -> Result<Vec<Handle>> {
        let start = self.handle(handle)?;
        let step = |index| Handle {
            offset: start.offset.saturating_add(index),
            ..start
        };
        Ok(self
            .index_lanes(index, active)?
            .into_iter()
            .map(step)
            .collect())
    }
}

fn zero(expr: &Expr) -> Lane {
    Number::from_bits(0, expr.scalar()).into()
}

/// The active lanes in which `condition` is `wanted`.
fn narrowed(active: &[bool], condition: &[Lane], wanted: bool) -> Vec<bool> {
    active
        .iter()
        .zip(condition)
        .map(|(&on, lane)| on && is_true(lane.number) == wanted)
        .collect()
}

/// One lane of `expr`, from that lane of its operands. What depends on the unspecified is so too.
fn combine(expr: &Expr, operands: &[Lane]) -> Result<Lane> {
    if let (ExprKind::Select(..) | ExprKind::If(..), [c, a, b]) = (expr.kind(), operands) {
        let chosen = if is_true(c.number) { a } else { b };
        return Ok(Lane {
            unspecified: c.unspecified.or(chosen.unspecified),
            ..*chosen
        });
    }
    let mut numbers = [Number::from(false); 3];
    for (number, operand) in numbers.iter_mut().zip(operands) {
        if operand.unspecified.is_some() {
            return Ok(Lane {
                unspecified: operand.unspecified,
                ..zero(expr)
            });
        }
        *number = operand.number;
    }
    apply(expr, &numbers[..operands.len()]).map(Lane::from)
}

fn lane_wise(expr: &Expr, operands: &[Vec<Lane>], active: &[bool]) -> Result<Vec<Lane>> {
    let at = |lane: usize| {
        combine(
            expr,
            &operands
                .iter()
                .map(|operand| operand[lane])
                .collect::<Vec<_>>(),
        )
    };
    active
        .iter()
        .enumerate()
        .map(|(lane, &on)| if on { at(lane) } else { Ok(zero(expr)) })
        .collect()
}

/// The bytes of `lanes`, in little-endian order, as lanes of another size.
fn regroup(lanes: &[Lane], ty: Scalar) -> Vec<Lane> {
    let bytes_of = |lane: &Lane| {
        let (bytes, unspecified) = (lane.number.to_bits().to_le_bytes(), lane.unspecified);
        bytes
            .into_iter()
            .take(lane.number.ty().bytes())
            .map(move |byte| (byte, unspecified))
    };
    let bytes: Vec<_> = lanes.iter().flat_map(bytes_of).collect();
    let lane = |bytes: &[(u8, Option<u32>)]| Lane {
        number: Number::from_bits(
            bytes
                .iter()
                .rfold(0, |bits, byte| bits << 8 | u64::from(byte.0)),
            ty,
        ),
        unspecified: bytes.iter().find_map(|byte| byte.1),
    };
    bytes.chunks(ty.bytes()).map(lane).collect()
}
