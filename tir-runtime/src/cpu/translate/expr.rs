//! From the lowered IR to SSA: expressions, loads and stores.

use tir_core::ext::*;
use tir_core::ir::{
    BinaryOp, Buffer, DType, Expr, ExprKind, Load, Math, Number, Scalar, Store, UnaryOp,
};
use tir_core::{Result, bail, error};

use super::{Translator, or_keep};
use crate::cpu::passes::look_up;
use crate::cpu::ssa::{Access, Builder, Inst, Op, Streaming, VOID, Value};

/// The type that SSA holds a `ty` as.
pub(super) fn held_as(ty: DType) -> DType {
    if ty.scalar.is_half() {
        ty.with_scalar(Scalar::U16)
    } else {
        ty
    }
}

/// `value`, which holds a `from`, in a type that has arithmetic.
fn widen(b: &Builder, value: Value, from: Scalar) -> Value {
    match from {
        Scalar::F16 => b.cast(Op::FromHalf, value, Scalar::F32),
        Scalar::BF16 => b.bits_as(b.shl(b.convert(value, Scalar::U32), 16), Scalar::F32),
        _ => value,
    }
}

/// `value as to`, as SSA holds that.
fn narrow(b: &Builder, value: Value, to: Scalar) -> Value {
    if !to.is_half() {
        return b.convert(value, to);
    }
    let single = b.convert(value, Scalar::F32);
    if to == Scalar::F16 {
        return b.cast(Op::ToHalf, single, Scalar::U16);
    }
    let bits = b.bits_as(single, Scalar::U32);
    let rounded = b.add(
        b.add(bits, b.like(bits, 0x7fff)),
        b.and(b.shr(bits, 16), b.like(bits, 1)),
    );
    let quiet_nan = b.or(bits, b.like(bits, 0x40_0000));
    b.convert(
        b.shr(b.select(b.eq(single, single), rounded, quiet_nan), 16),
        Scalar::U16,
    )
}

impl Translator<'_, '_> {
    /// An integer expression, as `i64`.
    pub(super) fn word(&mut self, expr: &Expr) -> Result<Value> {
        let value = self.expr(expr)?;
        Ok(self.b.convert(value, Scalar::I64))
    }

    pub(super) fn expr(&mut self, expr: &Expr) -> Result<Value> {
        expr.descend(|| self.node(expr))
    }

    /// An operand of arithmetic.
    fn number(&mut self, expr: &Expr) -> Result<Value> {
        let value = self.expr(expr)?;
        Ok(widen(self.b, value, expr.scalar()))
    }

    fn node(&mut self, expr: &Expr) -> Result<Value> {
        let (b, scalar, ty) = (self.b, expr.scalar(), held_as(expr.dtype()));
        if let Some(number) = expr.as_number() {
            return Ok(b.constant(Number::from_bits(number.to_bits(), ty.scalar), ty.lanes));
        }
        Ok(match expr.kind() {
            ExprKind::Var(var) => *self
                .vars
                .get(var)
                .ok_or_else(|| error!(Invalid, "`{var}` is not defined"))?,
            ExprKind::Cast(value) if value.scalar() == scalar => self.expr(value)?,
            ExprKind::Cast(value) => narrow(b, self.number(value)?, scalar),
            ExprKind::Bitcast(value) => {
                let bytes = |ty: Scalar| if ty == Scalar::Bool { Scalar::U8 } else { ty };
                let value = self.expr(value)?;
                let value = b.convert(value, bytes(b.ty(value).scalar));
                b.convert(
                    b.emit(Op::Reinterpret, ty.with_scalar(bytes(ty.scalar)), &[value]),
                    ty.scalar,
                )
            }
            ExprKind::Unary(UnaryOp::Neg, value) if scalar.is_half() => {
                b.xor(self.expr(value)?, b.int(0x8000, ty))
            }
            ExprKind::Unary(op, value) => b.unary(*op, self.expr(value)?),
            ExprKind::Binary(BinaryOp::And, first, second) if !ty.is_vector() => {
                self.lazy(first, [Some(second), None])?
            }
            ExprKind::Binary(BinaryOp::Or, first, second) if !ty.is_vector() => {
                self.lazy(first, [None, Some(second)])?
            }
            ExprKind::Binary(op, left, right) => narrow(
                b,
                b.binary(*op, self.number(left)?, self.number(right)?),
                scalar,
            ),
            ExprKind::Math(math, args) => narrow(b, self.math(*math, args)?, scalar),
            ExprKind::If(condition, then, otherwise) if condition.lanes() == 1 => {
                self.lazy(condition, [Some(then), Some(otherwise)])?
            }
            ExprKind::Select(condition, then, otherwise) => b.select(
                self.expr(condition)?,
                self.expr(then)?,
                self.expr(otherwise)?,
            ),
            ExprKind::Let(var, value, body) => {
                let value = self.expr(value)?;
                self.define(var, value);
                self.expr(body)?
            }
            ExprKind::Load(Load {
                buffer,
                indices,
                mask,
                ..
            }) => {
                let mask = self.mask(mask.as_ref())?;
                if let Some(entries) = self.table_entries(buffer, indices, ty)? {
                    return Ok(b.select(mask, entries, b.int(0, ty)));
                }
                let (access, address) = self.address(buffer, indices)?;
                if b.ty(mask).is_vector() {
                    return Ok(self.load_as(ty, access, address, mask));
                }
                b.branch(mask, |is_on| {
                    vec![if is_on {
                        self.load_as(ty, access, address, b.always())
                    } else {
                        b.int(0, ty)
                    }]
                })[0]
            }
            ExprKind::Ramp(base, stride) => {
                let (base, stride) = (self.number(base)?, self.number(stride)?);
                narrow(
                    b,
                    b.add(b.splat(base, ty.lanes), steps(b, stride, ty.lanes)),
                    scalar,
                )
            }
            ExprKind::Broadcast(value) => b.splat(self.expr(value)?, ty.lanes),
            ExprKind::Shuffle(vectors, lanes) => {
                let mut all = Vec::new();
                for vector in vectors {
                    let value = self.expr(vector)?;
                    all.extend((0..vector.lanes()).map(|lane| (value, lane)));
                }
                b.assemble(
                    &lanes
                        .iter()
                        .map(|&lane| all[usize::from(lane)])
                        .collect::<Vec<_>>(),
                )
            }
            ExprKind::Reduce(op, vector) => {
                let vector = self.number(vector)?;
                narrow(
                    b,
                    b.emit(Op::Reduce(*op), b.ty(vector).scalar.into(), &[vector]),
                    scalar,
                )
            }
            ExprKind::Call(call) => self.call(&call.callee, &call.args, ty)?,
            _ => bail!(
                Compile,
                "the CPU cannot compile an expression that was not lowered: {expr}"
            ),
        })
    }

    fn math(&mut self, math: Math, args: &[Expr]) -> Result<Value> {
        let args: Vec<Value> = args
            .iter()
            .map(|arg| self.number(arg))
            .collect::<Result<_>>()?;
        Ok(self.b.math(math, &args))
    }

    /// Evaluates one of `arms`. A missing arm has the condition's value.
    fn lazy(&mut self, condition: &Expr, arms: [Option<&Expr>; 2]) -> Result<Value> {
        let (b, condition, mut outcome) = (self.b, self.expr(condition)?, Ok(()));
        let results = b.branch(condition, |taken| match arms[usize::from(!taken)] {
            Some(arm) => vec![or_keep(
                self.expr(arm),
                &mut outcome,
                b.int(0, held_as(arm.dtype())),
            )],
            None => vec![b.constant(taken.into(), 1)],
        });
        outcome.map(|()| results[0])
    }

    fn mask(&mut self, mask: Option<&Expr>) -> Result<Value> {
        mask.map_or(Ok(self.b.always()), |mask| self.expr(mask))
    }

    pub(super) fn load_as(
        &self,
        ty: DType,
        access: Access,
        [base, index]: [Value; 2],
        mask: Value,
    ) -> Value {
        let stored = if ty.scalar == Scalar::Bool {
            ty.with_scalar(Scalar::U8)
        } else {
            ty
        };
        self.b.convert(
            self.b.emit(Op::Load(access), stored, &[base, index, mask]),
            ty.scalar,
        )
    }

    pub(super) fn store(&mut self, store: &Store) -> Result<()> {
        let (b, mut value) = (self.b, self.expr(&store.value)?);
        if store.value.scalar() == Scalar::Bool {
            value = b.convert(value, Scalar::U8);
        }
        let (mask, (mut access, [base, index])) = (
            self.mask(store.mask.as_ref())?,
            self.address(&store.buffer, &store.indices)?,
        );
        if store.streaming && b.ty(value).is_vector() {
            access.streaming = Streaming::IfAligned;
        }
        let store = |mask| _ = b.emit(Op::Store(access), VOID, &[base, index, mask, value]);
        if b.ty(mask).is_vector() {
            store(mask)
        } else {
            b.when(mask, || store(b.always()))
        }
        Ok(())
    }

    /// `buffer[indices]`, if that gathers from a table that is quicker to hold in registers.
    fn table_entries(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        ty: DType,
    ) -> Result<Option<Value>> {
        let (b, place) = (self.b, self.buffers.get(buffer).copied());
        let ([index], [length], Some((memory, pointer))) = (indices, &buffer.shape[..], place)
        else {
            return Ok(None);
        };
        let is_gather = ty.is_vector() && !matches!(index.kind(), ExprKind::Ramp(..));
        let Some(length) = length
            .as_int()
            .filter(|_| is_gather && ty.scalar != Scalar::Bool)
        else {
            return Ok(None);
        };
        let (start, lanes) = split_gather(b, b.word(0), self.word(index)?);
        if b.inst(lanes).op.is_constant() {
            return Ok(None);
        }
        let access = Access {
            scale: buffer.elem.bytes() as u8,
            ..Access::at(memory, 0)
        };
        let (facts, machine) = (&self.facts, self.program.machine);
        Ok(look_up(
            (b, facts),
            (ty, machine),
            (access, pointer, length),
            [start, lanes],
        ))
    }

    /// The base and index of `buffer[indices]`. Accesses at constant distances get the same base.
    pub(super) fn address(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
    ) -> Result<(Access, [Value; 2])> {
        let b = self.b;
        let Some(&(memory, pointer)) = self.buffers.get(buffer) else {
            bail!(Invalid, "the buffer `{}` is not defined", buffer.name)
        };
        let [index] = indices else {
            bail!(Compile, "the buffer `{}` was not flattened", buffer.name)
        };
        let mut access = Access {
            scale: buffer.elem.bytes() as u8,
            ..Access::at(memory, 0)
        };
        let (start, lanes) = match index.kind() {
            ExprKind::Ramp(start, stride) if stride.as_int() == Some(1) => (start, b.word(0)),
            ExprKind::Ramp(start, stride) => (
                start,
                narrow_index(b, steps(b, self.word(stride)?, index.lanes())),
            ),
            _ if index.lanes() > 1 => {
                let (start, lanes) = split_gather(b, b.word(0), self.word(index)?);
                let (start, lanes) = signed_gather(b, start, lanes);
                let (offset, base) = self.locate(access, pointer, start);
                return Ok((Access { offset, ..access }, [base, narrow_index(b, lanes)]));
            }
            _ => (index, b.word(0)),
        };
        // The copies in an unrolled loop differ only in a last constant term, so they share the rest.
        let (start, elements) = match start.kind() {
            ExprKind::Binary(BinaryOp::Add, rest, last)
                if start.scalar() == Scalar::I64
                    && let Some(near) =
                        last.as_int().filter(|last| (-NEAR..=NEAR).contains(last)) =>
            {
                (rest, near as i32)
            }
            _ => (start, 0),
        };
        let key = (pointer, start.clone());
        let (offset, base) = match self.starts.get(&key) {
            Some(&(offset, base)) if b.is_visible(base) && !start.reads_memory() => (offset, base),
            _ => {
                let start = self.word(start)?;
                let located = self.locate(access, pointer, start);
                *self.starts.entry(key).insert_entry(located).get()
            }
        };
        access.offset = offset + elements * i32::from(access.scale);
        Ok((access, [base, lanes]))
    }

    /// The element `index` past `pointer`, as an offset and a base.
    fn locate(&mut self, access: Access, pointer: Value, index: Value) -> (i32, Value) {
        let (offset, base) = self
            .polynomials
            .address(&self.b.function(), pointer, index, access.scale)
            .split_offset();
        (offset, self.b.materialize(&base, |atom| atom))
    }
}

/// A distance in elements that fits a displacement with room to spare.
const NEAR: i64 = 1 << 25;

/// `0, stride, 2 * stride, …`.
fn steps(b: &Builder, stride: Value, lanes: u16) -> Value {
    let scalar = b.ty(stride).scalar;
    let counts: Vec<Number> = (0..lanes)
        .map(|lane| Number::from_int(lane.into(), scalar))
        .collect();
    b.mul(b.numbers(&counts), b.splat(stride, lanes))
}

/// Moves what the lanes of a gather's index share into its start.
fn split_gather(b: &Builder, mut start: Value, mut lanes: Value) -> (Value, Value) {
    while let Inst {
        op: Op::Binary(BinaryOp::Add),
        args,
        ..
    } = b.inst(lanes)
        && let Some((shared, rest)) =
            (0..2).find_map(|n| Some((b.scalar_of(args[n])?, args[1 - n])))
    {
        (start, lanes) = (b.add(start, shared), rest);
    }
    (start, lanes)
}

/// Counts indices that are `u32`s from the middle of their range, where they are `i32`s.
fn signed_gather(b: &Builder, start: Value, lanes: Value) -> (Value, Value) {
    const MIDDLE: i64 = 1 << 31;
    match b.operand_of(lanes, &Op::Convert) {
        Some(narrow) if b.ty(narrow).scalar == Scalar::U32 => {
            let signed = b.bits_as(b.xor(narrow, b.like(narrow, MIDDLE)), Scalar::I32);
            (b.add(start, b.word(MIDDLE)), b.convert(signed, Scalar::I64))
        }
        _ => (start, lanes),
    }
}

/// The lanes of an index as `i32`, if they are sure to fit.
fn narrow_index(b: &Builder, lanes: Value) -> Value {
    let index = b.inst(lanes);
    let is_narrow = match &index.op {
        Op::Lanes(numbers) => numbers
            .iter()
            .all(|number| i32::try_from(number.to_int()).is_ok()),
        Op::Convert => b
            .ty(index.args[0])
            .scalar
            .int_range()
            .is_some_and(|(_, max)| max <= i32::MAX.into()),
        _ => false,
    };
    if is_narrow {
        b.convert(lanes, Scalar::I32)
    } else {
        lanes
    }
}
