//! Values that stand for any input, in a form where equal computations get equal numbers.
//!
//! ```text
//! (x + y) + z,   z + (y + x),   0 + x + y + z   =>   Add(x, y, z)
//! ```
//!
//! Sums of floats are regrouped too, and `mul_add` is a product and a sum. So equal terms may round
//! differently, which is why `tensorize` refuses floats that must keep their order.

use rustc_hash::FxHashMap;

use crate::ext::*;
use crate::ir::{BinaryOp, Math, Number, Scalar, UnaryOp};
use crate::{Result, ensure};

/// Operands that all terms together may hold.
const OPERANDS: usize = 1 << 23;

/// A scalar, as its position among the [`Terms`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Term(u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Constant(Number),
    /// What an element of the parameter at a position holds at first.
    Input(usize, usize),
    /// An unwritten element of a temporary, which equals nothing else.
    Unspecified(usize),
    Cast,
    Bitcast,
    Unary(UnaryOp),
    Binary(BinaryOp),
    Math(Math),
    Select,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Node {
    op: Op,
    ty: Scalar,
    operands: Vec<Term>,
}

#[derive(Default)]
pub(super) struct Terms {
    nodes: Vec<Node>,
    known: FxHashMap<Node, Term>,
    operands: usize,
}

impl Terms {
    pub(super) fn leaf(&mut self, op: Op, ty: Scalar) -> Term {
        self.intern(Node {
            op,
            ty,
            operands: Vec::new(),
        })
    }

    pub(super) fn constant(&mut self, number: Number) -> Term {
        self.leaf(Op::Constant(number), number.ty())
    }

    pub(super) fn unspecified(&mut self, ty: Scalar) -> Term {
        self.leaf(Op::Unspecified(self.nodes.len()), ty)
    }

    pub(super) fn number(&self, term: Term) -> Option<Number> {
        match self.node(term).op {
            Op::Constant(number) => Some(number),
            _ => None,
        }
    }

    /// `op` on `operands`, giving a `ty`.
    pub(super) fn apply(&mut self, op: Op, ty: Scalar, mut operands: Vec<Term>) -> Result<Term> {
        let numbers: Option<Vec<Number>> = operands
            .iter()
            .map(|&operand| self.number(operand))
            .collect();
        if let Some(number) = numbers.and_then(|numbers| fold(op, ty, &numbers)) {
            return Ok(self.constant(number));
        }
        match (op, &operands[..]) {
            (Op::Cast | Op::Bitcast, &[value]) if self.node(value).ty == ty => return Ok(value),
            (Op::Select, &[condition, then, otherwise])
                if let Some(taken) = self.number(condition) =>
            {
                return Ok(if taken.to_int() != 0 { then } else { otherwise });
            }
            (Op::Math(Math::Fma), &[a, b, c]) => {
                let product = self.apply(Op::Binary(BinaryOp::Mul), ty, vec![a, b])?;
                return self.apply(Op::Binary(BinaryOp::Add), ty, vec![product, c]);
            }
            (Op::Binary(BinaryOp::Mul), _) if ty.is_float() => operands.sort(),
            (Op::Binary(binary), _) if is_reorderable(binary) => {
                let parts = operands
                    .iter()
                    .flat_map(|operand| match self.node(*operand) {
                        node if node.op == op => &node.operands[..],
                        _ => std::slice::from_ref(operand),
                    });
                // A sum may start from an accumulator of its own.
                let is_zero = |part: &Term| {
                    self.number(*part)
                        .is_some_and(|number| number.to_float() == 0.0)
                };
                operands = parts
                    .copied()
                    .filter(|part| binary != BinaryOp::Add || !is_zero(part))
                    .collect();
                operands.sort();
                if let [only] = operands[..] {
                    return Ok(only);
                }
            }
            _ => {}
        }
        self.operands += operands.len();
        ensure!(
            self.operands <= OPERANDS,
            Limit,
            "its proof is past the limit of {OPERANDS} operands"
        );
        Ok(self.intern(Node { op, ty, operands }))
    }

    fn node(&self, term: Term) -> &Node {
        &self.nodes[term.0 as usize]
    }

    fn intern(&mut self, node: Node) -> Term {
        *self.known.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            Term(self.nodes.len() as u32 - 1)
        })
    }
}

fn is_reorderable(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(
        op,
        Add | Mul | Min | Max | And | Or | BitAnd | BitOr | BitXor
    )
}

fn fold(op: Op, ty: Scalar, operands: &[Number]) -> Option<Number> {
    match (op, operands) {
        (Op::Cast, [value]) => Some(value.cast(ty)),
        (Op::Bitcast, [value]) => Some(Number::from_bits(value.to_bits(), ty)),
        (Op::Unary(op), [value]) => Some(value.unary(op)),
        (Op::Binary(op), [a, b]) => a.binary(op, *b).ok(),
        (Op::Math(function), _) => Number::math(function, operands),
        _ => None,
    }
}
