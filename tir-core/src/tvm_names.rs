//! TVM's names for types and nodes, which TVMScript and traces share.

use crate::ir::{BinaryOp, Scalar};

/// Pairs of a thing and its name. Of several names for one thing, the first is written.
pub struct Table<T: 'static>(pub &'static [(T, &'static str)]);

impl<T: Copy + PartialEq> Table<T> {
    pub fn name(&self, thing: T) -> Option<&'static str> {
        let found = self.0.iter().find(|(other, _)| *other == thing);
        found.map(|(_, name)| *name)
    }

    pub fn get(&self, name: &str) -> Option<T> {
        let found = self.0.iter().find(|(_, other)| *other == name);
        found.map(|(thing, _)| *thing)
    }
}

pub const SCALARS: Table<Scalar> = Table(&[
    (Scalar::Bool, "bool"),
    (Scalar::I8, "int8"),
    (Scalar::I16, "int16"),
    (Scalar::I32, "int32"),
    (Scalar::I64, "int64"),
    (Scalar::U8, "uint8"),
    (Scalar::U16, "uint16"),
    (Scalar::U32, "uint32"),
    (Scalar::U64, "uint64"),
    (Scalar::F16, "float16"),
    (Scalar::BF16, "bfloat16"),
    (Scalar::F32, "float32"),
    (Scalar::F64, "float64"),
    (Scalar::Handle, "handle"),
    (Scalar::Void, "void"),
    (Scalar::Void, ""),
    (Scalar::Bool, "uint1"),
    (Scalar::Bool, "boolean"),
    (Scalar::I32, "int"),
    (Scalar::F32, "float"),
]);

/// Constructors that build exactly the node that they name.
pub const NODES: Table<BinaryOp> = Table(&[
    (BinaryOp::Add, "Add"),
    (BinaryOp::Sub, "Sub"),
    (BinaryOp::Mul, "Mul"),
    (BinaryOp::Div, "Div"),
    (BinaryOp::Rem, "Mod"),
    (BinaryOp::FloorDiv, "FloorDiv"),
    (BinaryOp::FloorMod, "FloorMod"),
    (BinaryOp::Min, "Min"),
    (BinaryOp::Max, "Max"),
    (BinaryOp::And, "And"),
    (BinaryOp::Or, "Or"),
    (BinaryOp::BitAnd, "BitwiseAnd"),
    (BinaryOp::BitOr, "BitwiseOr"),
    (BinaryOp::BitXor, "BitwiseXor"),
    (BinaryOp::Shl, "LShift"),
    (BinaryOp::Shr, "RShift"),
    (BinaryOp::Eq, "EQ"),
    (BinaryOp::Ne, "NE"),
    (BinaryOp::Lt, "LT"),
    (BinaryOp::Le, "LE"),
    (BinaryOp::Gt, "GT"),
    (BinaryOp::Ge, "GE"),
]);
