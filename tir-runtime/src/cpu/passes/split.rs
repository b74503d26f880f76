//! Cuts vectors into pieces that fit registers, and gives masks the form that the tier uses.
//!
//! ```text
//! y: f32x16 = load [p] + x   =>   y0: f32x8 = load [p] + x0
//!                                 y1: f32x8 = load [p + 32] + x1
//! ```
//!
//! Lanes and registers both come in powers of two, so the pieces are equal. What works lane by lane is
//! done to each piece alike; what moves lanes finds each in its piece.
//!
//! Without mask registers, a mask becomes integers of all ones or zeros, as wide as the lanes that
//! were compared. It is converted where lanes of another width use it: extending the sign and
//! truncating both keep all ones.

use rustc_hash::FxHashMap;
use tir_core::ext::*;
use tir_core::ir::{DType, Number, Scalar, UnaryOp};

use super::{Abilities, integers};
use crate::cpu::ssa::{
    Access, Builder, Copier, Function, Inst, Op, Rewrite, Value, Values, bytes, signed,
};

/// `None` if everything fits already.
pub(super) fn split(source: &Function, abilities: &dyn Abilities) -> Option<Function> {
    let builder = Builder::keeping_branches();
    let mut pass = Split {
        copier: Copier::new(source, &builder),
        vector_bytes: abilities.vector_bytes(),
        has_mask_registers: abilities.has_mask_registers(),
        pieces: FxHashMap::default(),
        short_loads: FxHashMap::default(),
    };
    let mut is_needed = false;
    source.body.walk(&mut |node| {
        node.for_each_use(source, |value| is_needed |= pass.is_split(value));
    });
    if !is_needed {
        return None;
    }
    if !abilities.works_on_halves() {
        pass.find_short_loads();
    }
    pass.nodes(&source.body.nodes);
    Some(builder.finish())
}

struct Split<'a> {
    copier: Copier<'a>,
    vector_bytes: usize,
    has_mask_registers: bool,
    /// The values that are not simply copied. The pieces of one value have one type.
    pieces: FxHashMap<Value, Vec<Value>>,
    /// The loads that are only widened, with the lanes of a register of the result. Loading each such
    /// piece by itself saves a shuffle.
    short_loads: FxHashMap<Value, u16>,
}

impl Split<'_> {
    fn find_short_loads(&mut self) {
        let (source, mut widenings) = (self.copier.source, FxHashMap::default());
        let (uses, mut insts) = (source.use_counts(), Vec::new());
        source.for_each_inst(&source.body.nodes, |value, _| insts.push(value));
        for &value in insts.iter().rev() {
            let Inst { op, ty, args } = &source[value];
            let only = widenings
                .get(&value)
                .filter(|(count, _)| *count == uses[value.index()]);
            let lanes = match (op, only) {
                (Op::Convert | Op::FromHalf, _) if ty.is_vector() => self.natural(*ty).lanes,
                (Op::Reinterpret, Some(&(_, lanes))) if self.ty(args[0]).lanes == ty.lanes => lanes,
                (Op::Load(_), Some(&(_, lanes))) => {
                    let is_plain = args[1..].iter().all(|&arg| !self.ty(arg).is_vector());
                    if is_plain && lanes < self.natural(*ty).lanes {
                        self.short_loads.insert(value, lanes);
                    }
                    continue;
                }
                _ => continue,
            };
            let (count, most) = widenings.entry(args[0]).or_insert((0, lanes));
            (*count, *most) = (*count + 1, lanes.max(*most));
        }
    }

    fn ty(&self, value: Value) -> DType {
        self.copier.source[value].ty
    }

    /// The type of each piece of a `ty`, when nothing else decides it.
    fn natural(&self, ty: DType) -> DType {
        let lanes = ty.lanes.min((self.vector_bytes / ty.scalar.bytes()) as u16);
        self.piece_type(ty, lanes, (self.vector_bytes / usize::from(lanes)).min(8))
    }

    /// The type of `lanes` lanes of a `ty`, where a mask goes with lanes of `width` bytes.
    fn piece_type(&self, ty: DType, lanes: u16, width: usize) -> DType {
        let is_mask = ty.scalar == Scalar::Bool && ty.is_vector();
        if is_mask && !self.has_mask_registers {
            signed(width).x(lanes)
        } else {
            ty.scalar.x(lanes)
        }
    }

    fn is_split(&self, value: Value) -> bool {
        self.ty(value).is_vector()
            && (self.natural(self.ty(value)) != self.ty(value) || self.pieces.contains_key(&value))
    }

    /// The type of the pieces that `value` is in now.
    fn current(&self, value: Value) -> DType {
        match self.pieces.get(&value) {
            Some(pieces) => self.copier.builder.ty(pieces[0]),
            None => self.natural(self.ty(value)),
        }
    }

    /// `value` in pieces of type `piece`.
    fn get(&self, value: Value, piece: DType) -> Vec<Value> {
        let (source, b, whole) = (self.copier.source, self.copier.builder, self.ty(value));
        if source[value].op.is_constant() {
            let number = |lane| {
                let number = source.lane(value, lane).expect("it is a constant");
                if piece.scalar == whole.scalar {
                    number
                } else {
                    number.cast(piece.scalar).unary(UnaryOp::Neg)
                }
            };
            let numbers: Vec<Number> = (0..usize::from(whole.lanes)).map(number).collect();
            return numbers
                .chunks(piece.lanes.into())
                .map(|numbers| b.numbers(numbers))
                .collect();
        }
        let pieces = self
            .pieces
            .get(&value)
            .cloned()
            .unwrap_or_else(|| vec![self.copier.get(value)]);
        let convert = |pieces: Vec<Value>| {
            pieces
                .into_iter()
                .map(|part| b.convert(part, piece.scalar))
                .collect()
        };
        let from = b.ty(pieces[0]);
        // In this order, what is in between fits a register too.
        if (piece.scalar.bytes() + 1..8).contains(&from.scalar.bytes()) {
            regroup(b, integers::pack(b, &pieces, piece.scalar), piece.lanes)
        } else if piece.lanes < from.lanes {
            convert(regroup(b, pieces, piece.lanes))
        } else {
            regroup(b, convert(pieces), piece.lanes)
        }
    }

    fn set(&mut self, value: Value, mut pieces: Vec<Value>) {
        let (b, ty) = (self.copier.builder, self.ty(value));
        if ty.scalar != Scalar::Bool {
            pieces = regroup(b, pieces, self.natural(ty).lanes);
        }
        match pieces[..] {
            [whole] if b.ty(whole) == ty => self.copier.set(value, whole),
            _ => _ = self.pieces.insert(value, pieces),
        }
    }

    /// Does a lanewise operation or an access on each piece.
    fn piecewise(&self, inst: &Inst, most_lanes: u16) -> Vec<Value> {
        let (source, b) = (self.copier.source, self.copier.builder);
        let operand = source.operand_type(inst);
        let types = inst.args.iter().map(|&arg| self.ty(arg)).chain([inst.ty]);
        let data = types.filter(|ty| ty.is_vector() && ty.scalar != Scalar::Bool);
        let (lanes, width) = match data.map(|ty| self.natural(ty).lanes).min() {
            Some(lanes) => (lanes.min(most_lanes), operand.scalar.bytes()),
            None => (
                self.current(inst.args[0]).lanes,
                self.current(inst.args[0]).scalar.bytes(),
            ),
        };
        let piece = |ty: DType| {
            if ty.is_vector() {
                self.piece_type(ty, lanes, width)
            } else {
                ty
            }
        };
        let args: Vec<_> = inst
            .args
            .iter()
            .map(|&arg| self.get(arg, piece(self.ty(arg))))
            .collect();
        let emit = |at: u16| {
            let op = match inst
                .op
                .access()
                .filter(|_| !self.ty(inst.args[1]).is_vector())
            {
                Some(access) => {
                    let offset = access.offset + i32::from(at * lanes) * width as i32;
                    inst.op.with_access(Access { offset, ..access })
                }
                None => inst.op.clone(),
            };
            let args: Values = args
                .iter()
                .map(|pieces| pieces[usize::from(at) % pieces.len()])
                .collect();
            b.emit(op, piece(inst.ty), &args)
        };
        (0..operand.lanes / lanes).map(emit).collect()
    }
}

impl<'a> Rewrite<'a> for Split<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        let (inst, b) = (&self.copier.source[value], self.copier.builder);
        if let Some(&lanes) = self.short_loads.get(&value) {
            self.pieces.insert(value, self.piecewise(inst, lanes));
            return;
        }
        if !self.is_split(value) && !inst.args.iter().any(|&arg| self.is_split(arg)) {
            return self.copier.copy(value);
        }
        let (first, piece) = (inst.args[0], self.natural(inst.ty));
        let operand = |value| self.get(value, self.current(first));
        let pieces = match &inst.op {
            Op::Splat => {
                let mut scalar = self.copier.get(first);
                if piece.scalar != inst.ty.scalar {
                    scalar = b.unary(UnaryOp::Neg, b.convert(scalar, piece.scalar));
                }
                vec![b.splat(scalar, piece.lanes); usize::from(inst.ty.lanes / piece.lanes)]
            }
            Op::Reinterpret => {
                let lanes = bytes(self.current(first)) / piece.scalar.bytes();
                let retyped = |part| b.emit(Op::Reinterpret, piece.scalar.x(lanes as u16), &[part]);
                self.pieces
                    .insert(value, operand(first).into_iter().map(retyped).collect());
                return;
            }
            Op::Extract(lane) => vec![pick(b, &operand(first), [*lane])],
            Op::Shuffle(lanes) => {
                let sources = [operand(first), operand(inst.args[1])].concat();
                lanes
                    .chunks(piece.lanes.into())
                    .map(|lanes| pick(b, &sources, lanes.iter().copied()))
                    .collect()
            }
            Op::MaskBits => {
                let starts = (0..).step_by(self.current(first).lanes.into());
                let shifted = |(part, start)| b.shl(b.emit(Op::MaskBits, inst.ty, &[part]), start);
                vec![
                    operand(first)
                        .into_iter()
                        .zip(starts)
                        .map(shifted)
                        .fold(b.int(0, inst.ty), |all, bits| b.or(all, bits)),
                ]
            }
            _ => self.piecewise(inst, u16::MAX),
        };
        if !inst.op.has_effect() {
            self.set(value, pieces);
        }
    }

    fn carry(&mut self, values: &[Value]) -> Vec<Value> {
        values
            .iter()
            .flat_map(|&value| self.get(value, self.natural(self.ty(value))))
            .collect()
    }

    fn bind(&mut self, values: &[Value], mut carried: &[Value]) {
        for &value in values {
            let (own, rest) = carried
                .split_at((self.ty(value).lanes / self.natural(self.ty(value)).lanes).into());
            self.set(value, own.to_vec());
            carried = rest;
        }
    }
}

/// The chosen lanes of `pieces` laid end to end.
fn pick(b: &Builder, pieces: &[Value], lanes: impl IntoIterator<Item = u16>) -> Value {
    let each = b.ty(pieces[0]).lanes;
    b.assemble(
        &lanes
            .into_iter()
            .map(|lane| (pieces[usize::from(lane / each)], lane % each))
            .collect::<Vec<_>>(),
    )
}

/// The same lanes, in pieces of `lanes`.
fn regroup(b: &Builder, pieces: Vec<Value>, lanes: u16) -> Vec<Value> {
    let each = b.ty(pieces[0]).lanes;
    if each == lanes {
        return pieces;
    }
    // Mask registers are cut anywhere, and joined by whole bytes.
    if b.ty(pieces[0]).scalar == Scalar::Bool && lanes > 1 && (lanes < each || each >= 8) {
        let cut = |&piece: &Value| {
            let starts = (0..each).step_by(lanes.into());
            starts.map(move |start| b.shuffle(piece, piece, start..start + lanes))
        };
        let join = |pair: &[Value]| b.shuffle(pair[0], pair[1], 0..2 * each);
        return match lanes < each {
            true => pieces.iter().flat_map(cut).collect(),
            false => regroup(b, pieces.chunks(2).map(join).collect(), lanes),
        };
    }
    (0..each * pieces.len() as u16)
        .step_by(lanes.into())
        .map(|start| pick(b, &pieces, start..start + lanes))
        .collect()
}
