//! Emits Cranelift's IR: values, loads and stores. A short vector lies at the start of a full one.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self, Endianness, InstBuilder, MemFlagsData, types};
use tir_core::ir::{BinaryOp, DType, Math, Scalar, UnaryOp};

use super::control::Emitter;
use crate::cpu::library::{self, FloatFunction};
use crate::cpu::ssa::{Access, Inst, Op, Value, bytes, unsigned};

pub(super) const VECTOR_BYTES: usize = 16;

const VALID: MemFlagsData = MemFlagsData::new().with_notrap();

pub(super) fn machine_type(ty: DType) -> ir::Type {
    let lane = match ty.scalar {
        Scalar::F32 => types::F32,
        Scalar::F64 => types::F64,
        other => [types::I8, types::I16, types::I32, types::I64][other.bytes().ilog2() as usize],
    };
    if ty.is_vector() { full(lane) } else { lane }
}

/// The vector that `lane` fills.
fn full(lane: ir::Type) -> ir::Type {
    lane.by(VECTOR_BYTES as u32 / lane.bytes()).unwrap_or(lane)
}

/// The type that a `ty` is loaded and stored as.
fn in_memory(ty: DType) -> ir::Type {
    match bytes(ty) {
        _ if !ty.is_vector() => machine_type(ty),
        // Without AVX, Cranelift would fold a load of floats into `cmpps`, which needs it aligned.
        VECTOR_BYTES => types::I8X16,
        short => machine_type(unsigned(short).into()),
    }
}

impl Emitter<'_> {
    pub fn constant(&mut self, value: Value) -> ir::Value {
        let ty = machine_type(self.function[value].ty);
        let bits = self
            .function
            .number(value)
            .map_or(0, |number| number.to_bits());
        match ty {
            types::F32 => self.out.ins().f32const(Ieee32::with_bits(bits as u32)),
            types::F64 => self.out.ins().f64const(Ieee64::with_bits(bits)),
            _ if ty.is_vector() => {
                let data = self
                    .function
                    .constant_bytes(value)
                    .expect("a value with no place is a constant");
                let data = self
                    .out
                    .func
                    .dfg
                    .constants
                    .insert(data.into_iter().cycle().take(VECTOR_BYTES).collect());
                self.out.ins().vconst(ty, data)
            }
            _ => self.out.ins().iconst(ty, bits as i64),
        }
    }

    fn type_of(&self, value: ir::Value) -> ir::Type {
        self.out.func.dfg.value_type(value)
    }

    /// The first bits of `value`, as a `to`.
    fn reinterpret(&mut self, value: ir::Value, to: ir::Type) -> ir::Value {
        let from = self.type_of(value);
        match (from.is_vector(), to.is_vector()) {
            _ if from == to => value,
            (false, true) => {
                let vector = self.out.ins().splat(full(from), value);
                self.reinterpret(vector, to)
            }
            (true, false) => {
                let vector = self.reinterpret(value, full(to));
                self.out.ins().extractlane(vector, 0)
            }
            _ => self.out.ins().bitcast(
                to,
                MemFlagsData::new().with_endianness(Endianness::Little),
                value,
            ),
        }
    }

    fn address(&mut self, inst: &Inst, access: Access) -> ir::Value {
        let base = self.get(inst.args[0]);
        if self.function.int(inst.args[1]) == Some(0) {
            return base;
        }
        let index = self.get(inst.args[1]);
        let distance = self
            .out
            .ins()
            .ishl_imm_u(index, i64::from(access.scale.ilog2()));
        self.out.ins().iadd(base, distance)
    }

    pub fn store(&mut self, inst: &Inst, access: Access) {
        let (address, value) = (self.address(inst, access), self.get(inst.args[3]));
        let value = self.reinterpret(value, in_memory(self.function.operand_type(inst)));
        self.out.ins().store(VALID, value, address, access.offset);
    }

    pub fn compute(&mut self, inst: &Inst) -> ir::Value {
        let (ty, operand) = (machine_type(inst.ty), self.function.operand_type(inst));
        if let Op::Load(access) = inst.op {
            let address = self.address(inst, access);
            let loaded = self
                .out
                .ins()
                .load(in_memory(inst.ty), VALID, address, access.offset);
            return self.reinterpret(loaded, ty);
        }
        let args: Vec<ir::Value> = inst.args.iter().map(|&arg| self.get(arg)).collect();
        let x = args[0];
        match inst.op {
            Op::Unary(UnaryOp::Not) if inst.ty == Scalar::Bool => self.out.ins().bxor_imm_u(x, 1),
            Op::Unary(UnaryOp::Not) => self.out.ins().bnot(x),
            Op::Unary(_) if operand.scalar.is_float() => self.out.ins().fneg(x),
            Op::Unary(_) => self.out.ins().ineg(x),
            Op::Binary(op) if operand.scalar.is_float() => self.float_binary(op, x, args[1]),
            Op::Binary(op @ (BinaryOp::Shl | BinaryOp::Shr)) if operand.is_vector() => {
                let amount = match self.function.int(inst.args[1]) {
                    Some(amount) => self.out.ins().iconst(types::I64, amount),
                    None => self.out.ins().extractlane(args[1], 0),
                };
                self.integer_binary(op, operand.scalar.is_signed(), x, amount)
            }
            Op::Binary(op) => self.integer_binary(op, operand.scalar.is_signed(), x, args[1]),
            Op::Math(math) => self.math(math, operand.scalar, &args),
            Op::RotateRight(by) => self.out.ins().rotr_imm_u(x, i64::from(by)),
            Op::MulHigh if operand.is_vector() => {
                let [low, high] = self.wide_products([x, args[1]], operand.scalar.is_signed());
                let upper_halves = (0..2 * VECTOR_BYTES).filter(|at| at % 4 >= 2);
                self.shuffle([low, high], upper_halves, ty)
            }
            Op::MulAddPairs => {
                let words = [x, args[1]].map(|it| self.reinterpret(it, types::I16X8));
                let [low, high] = self.wide_products(words, true);
                self.out.ins().iadd_pairwise(low, high)
            }
            Op::Average => self.out.ins().avg_round(x, args[1]),
            Op::Pack if inst.ty.scalar.is_signed() => self.out.ins().snarrow(x, args[1]),
            Op::Pack => self.out.ins().unarrow(x, args[1]),
            Op::PermuteBlocks => self.out.ins().swizzle(args[1], x),
            Op::MulHigh => self.out.ins().umulhi(x, args[1]),
            Op::PickLess | Op::PickGreater => {
                let (low, high) = if inst.op == Op::PickLess {
                    (x, args[1])
                } else {
                    (args[1], x)
                };
                let is_less = self.out.ins().fcmp(FloatCC::LessThan, low, high);
                self.select(is_less, x, args[1])
            }
            Op::Select => self.select(x, args[1], args[2]),
            Op::Convert | Op::ConvertInRange => self.convert(x, operand, inst.ty),
            Op::Reinterpret => self.reinterpret(x, ty),
            Op::Splat => self.out.ins().splat(ty, x),
            Op::Extract(lane) => self.out.ins().extractlane(x, lane as u8),
            Op::Insert(lane) => self.out.ins().insertlane(x, args[1], lane as u8),
            Op::Shuffle(ref lanes) => {
                let (count, size) = (operand.lanes, operand.scalar.bytes());
                let start = |&lane: &u16| {
                    usize::from(lane / count) * VECTOR_BYTES + usize::from(lane % count) * size
                };
                self.shuffle(
                    [x, args[1]],
                    lanes
                        .iter()
                        .map(start)
                        .flat_map(|start| start..start + size),
                    ty,
                )
            }
            Op::MaskBits => {
                let bits = self.out.ins().vhigh_bits(types::I32, x);
                let bits = self.out.ins().uextend(ty, bits);
                self.out.ins().band_imm_u(bits, (1 << operand.lanes) - 1)
            }
            ref other => unreachable!("{other:?} is expanded before this"),
        }
    }

    /// The whole products of the first half of the lanes, and of the second.
    fn wide_products(&mut self, factors: [ir::Value; 2], is_signed: bool) -> [ir::Value; 2] {
        [false, true].map(|is_second| {
            let [x, y] = factors.map(|factor| match (is_signed, is_second) {
                (true, false) => self.out.ins().swiden_low(factor),
                (true, true) => self.out.ins().swiden_high(factor),
                (false, false) => self.out.ins().uwiden_low(factor),
                (false, true) => self.out.ins().uwiden_high(factor),
            });
            self.out.ins().imul(x, y)
        })
    }

    fn select(&mut self, condition: ir::Value, then: ir::Value, otherwise: ir::Value) -> ir::Value {
        if !self.type_of(then).is_vector() {
            return self.out.ins().select(condition, then, otherwise);
        }
        let mask = self.reinterpret(condition, self.type_of(then));
        self.out.ins().bitselect(mask, then, otherwise)
    }

    fn shuffle(
        &mut self,
        sources: [ir::Value; 2],
        picks: impl Iterator<Item = usize> + Clone,
        ty: ir::Type,
    ) -> ir::Value {
        let [a, b] = sources.map(|source| self.reinterpret(source, types::I8X16));
        let picks = self.out.func.dfg.immediates.push(
            picks
                .cycle()
                .take(VECTOR_BYTES)
                .map(|at| at as u8)
                .collect(),
        );
        let shuffled = self.out.ins().shuffle(a, b, picks);
        self.reinterpret(shuffled, ty)
    }

    fn float_binary(&mut self, op: BinaryOp, x: ir::Value, y: ir::Value) -> ir::Value {
        let ins = self.out.ins();
        match op {
            BinaryOp::Add => ins.fadd(x, y),
            BinaryOp::Sub => ins.fsub(x, y),
            BinaryOp::Mul => ins.fmul(x, y),
            BinaryOp::Div => ins.fdiv(x, y),
            BinaryOp::Eq => ins.fcmp(FloatCC::Equal, x, y),
            BinaryOp::Ne => ins.fcmp(FloatCC::NotEqual, x, y),
            BinaryOp::Lt => ins.fcmp(FloatCC::LessThan, x, y),
            BinaryOp::Le => ins.fcmp(FloatCC::LessThanOrEqual, x, y),
            BinaryOp::Rem => self.call_library(library::REMAINDER, x, y),
            other => unreachable!("`{other}` of floats is expanded before this"),
        }
    }

    fn integer_binary(
        &mut self,
        op: BinaryOp,
        is_signed: bool,
        x: ir::Value,
        y: ir::Value,
    ) -> ir::Value {
        let ins = self.out.ins();
        match (op, is_signed) {
            (BinaryOp::Add, _) => ins.iadd(x, y),
            (BinaryOp::Sub, _) => ins.isub(x, y),
            (BinaryOp::Mul, _) => ins.imul(x, y),
            (BinaryOp::Div, true) => ins.sdiv(x, y),
            (BinaryOp::Div, false) => ins.udiv(x, y),
            (BinaryOp::Rem, true) => ins.srem(x, y),
            (BinaryOp::Rem, false) => ins.urem(x, y),
            (BinaryOp::Min, true) => ins.smin(x, y),
            (BinaryOp::Min, false) => ins.umin(x, y),
            (BinaryOp::Max, true) => ins.smax(x, y),
            (BinaryOp::Max, false) => ins.umax(x, y),
            (BinaryOp::BitAnd, _) => ins.band(x, y),
            (BinaryOp::BitOr, _) => ins.bor(x, y),
            (BinaryOp::BitXor, _) => ins.bxor(x, y),
            (BinaryOp::Shl, _) => ins.ishl(x, y),
            (BinaryOp::Shr, true) => ins.sshr(x, y),
            (BinaryOp::Shr, false) => ins.ushr(x, y),
            (BinaryOp::Eq, _) => ins.icmp(IntCC::Equal, x, y),
            (BinaryOp::Ne, _) => ins.icmp(IntCC::NotEqual, x, y),
            (BinaryOp::Lt, true) => ins.icmp(IntCC::SignedLessThan, x, y),
            (BinaryOp::Lt, false) => ins.icmp(IntCC::UnsignedLessThan, x, y),
            (BinaryOp::Le, true) => ins.icmp(IntCC::SignedLessThanOrEqual, x, y),
            (BinaryOp::Le, false) => ins.icmp(IntCC::UnsignedLessThanOrEqual, x, y),
            (other, _) => unreachable!("`{other}` of integers is expanded before this"),
        }
    }

    fn math(&mut self, math: Math, scalar: Scalar, args: &[ir::Value]) -> ir::Value {
        let (x, last) = (args[0], args[args.len() - 1]);
        if let Some(function) = library::function(math) {
            return self.call_library(function, x, last);
        }
        let ins = self.out.ins();
        match math {
            Math::Abs if scalar.is_float() => ins.fabs(x),
            Math::Abs => ins.iabs(x),
            Math::Sqrt => ins.sqrt(x),
            Math::Floor => ins.floor(x),
            Math::Ceil => ins.ceil(x),
            Math::Trunc => ins.trunc(x),
            Math::RoundEven => ins.nearest(x),
            Math::Fma => ins.fma(x, args[1], last),
            Math::CountOnes => ins.popcnt(x),
            Math::LeadingZeros => ins.clz(x),
            Math::TrailingZeros => ins.ctz(x),
            Math::SaturatingAdd if scalar.is_signed() => ins.sadd_sat(x, last),
            Math::SaturatingAdd => ins.uadd_sat(x, last),
            Math::SaturatingSub if scalar.is_signed() => ins.ssub_sat(x, last),
            Math::SaturatingSub => ins.usub_sat(x, last),
            other => unreachable!("`{other}` is expanded before this"),
        }
    }

    fn call_library(&mut self, function: FloatFunction, x: ir::Value, y: ir::Value) -> ir::Value {
        let is_single = self.type_of(x) == types::F32;
        let args = [x, y].map(|arg| {
            if is_single {
                self.out.ins().fpromote(types::F64, arg)
            } else {
                arg
            }
        });
        let result = self
            .call_address(function as *const u8, &args, Some(types::F64))
            .expect("it has a result");
        if is_single {
            self.out.ins().fdemote(types::F32, result)
        } else {
            result
        }
    }

    fn convert(&mut self, x: ir::Value, from: DType, to: DType) -> ir::Value {
        let (ty, is_vector, is_wider) = (machine_type(to), to.is_vector(), bytes(to) > bytes(from));
        let ins = self.out.ins();
        match (from.scalar.is_float(), to.scalar.is_float()) {
            (true, true) => match (is_vector, is_wider) {
                (false, true) => ins.fpromote(ty, x),
                (false, false) => ins.fdemote(ty, x),
                (true, true) => ins.fvpromote_low(x),
                (true, false) => ins.fvdemote(x),
            },
            (true, false) if to.scalar.is_signed() => ins.fcvt_to_sint_sat(ty, x),
            (true, false) => ins.fcvt_to_uint_sat(ty, x),
            (false, true) => {
                let x = if is_vector && is_wider {
                    ins.swiden_low(x)
                } else {
                    x
                };
                self.out.ins().fcvt_from_sint(ty, x)
            }
            _ if bytes(to) == bytes(from) => x,
            _ if is_vector && is_wider => (0..(bytes(to) / bytes(from)).ilog2()).fold(x, |x, _| {
                if from.scalar.is_signed() {
                    self.out.ins().swiden_low(x)
                } else {
                    self.out.ins().uwiden_low(x)
                }
            }),
            _ if is_vector => self.shuffle(
                [x, x],
                (0..bytes(from)).filter(|at| at % from.scalar.bytes() < to.scalar.bytes()),
                ty,
            ),
            _ if !is_wider => ins.ireduce(ty, x),
            _ if from.scalar.is_signed() => ins.sextend(ty, x),
            _ => ins.uextend(ty, x),
        }
    }
}
