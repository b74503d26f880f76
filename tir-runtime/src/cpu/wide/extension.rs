//! Finds the narrow integers whose users read more of a register than their own bits.
//!
//! ```text
//! x: u8 = a + b; y = x * 3; store y    needs no extension
//! x: u8 = a + b; y = x >> 1            needs x extended
//! ```
//!
//! Integers are computed in 32 or 64 bits. An *extended* one fills 32 bits as its sign says, and the
//! rest of its register is zero. In any other, only its own bits have a meaning. That is enough where
//! each bit of a result depends on no higher bit of an operand.

use tir_core::ir::BinaryOp;

use crate::cpu::ssa::{Function, Node, Op, Value};

pub(super) struct Extension(Vec<bool>);

impl Extension {
    pub fn of(function: &Function) -> Self {
        let (mut needed, mut insts) = (vec![false; function.value_count()], Vec::new());
        function.body.walk(&mut |node| match node {
            Node::Inst(value) => insts.push(*value),
            _ => node.for_each_use(function, |value| needed[value.index()] = true),
        });
        for value in insts.into_iter().rev() {
            for &arg in &function[value].args {
                needed[arg.index()] |= reads_past(function, value, arg, needed[value.index()]);
            }
        }
        Self(needed)
    }

    pub fn is_needed(&self, value: Value) -> bool {
        self.0[value.index()]
    }
}

/// Whether `user`, which may have to be extended itself, needs `operand` to be.
fn reads_past(function: &Function, user: Value, operand: Value, is_extended: bool) -> bool {
    use BinaryOp::*;
    let (inst, size) = (&function[user], function[operand].ty.scalar.bytes());
    match inst.op {
        Op::Convert if inst.ty.scalar.is_int() => inst.ty.scalar.bytes() > size,
        Op::Reinterpret => size == 4 && is_extended,
        _ if size >= 4 => false,
        Op::Binary(BitAnd | BitOr | BitXor) | Op::Select => is_extended,
        Op::Binary(Add | Sub | Mul | Shl) | Op::Unary(_) => false,
        Op::Store(_) | Op::Splat | Op::Insert(_) => false,
        _ => true,
    }
}
