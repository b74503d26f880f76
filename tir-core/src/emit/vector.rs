//! Vectors, which only C has: the compiler's own operators where C has them, and otherwise a helper that loops.
//!
//! A vector of `bool` holds 0 or -1 in each lane, as the comparisons of C's vector extension do.

use super::code::{Code, list};
use super::printer::{Printer, element_name, scalar_name};
use super::scalar::{OPERANDS, type_word, word};
use crate::ext::*;
use crate::ir::*;
use crate::{Result, bail};

/// The integer type with `bytes` bytes.
fn integer(bytes: usize, signed: bool) -> Scalar {
    let matches = |ty: &&Scalar| ty.is_int() && ty.bytes() == bytes && ty.is_signed() == signed;
    *Scalar::ELEMENTS
        .iter()
        .find(matches)
        .unwrap_or(&Scalar::I64)
}

/// The type that holds one lane.
fn lane_type(dtype: DType) -> Scalar {
    match dtype.scalar {
        Scalar::Bool => integer(
            (64 / usize::from(dtype.lanes.next_power_of_two())).clamp(1, 4),
            true,
        ),
        scalar => scalar,
    }
}

impl Printer {
    pub fn vector_type(&mut self, dtype: DType) -> String {
        let (name, lane) = (type_word(dtype), lane_type(dtype));
        let (ty, lanes) = (scalar_name(lane), dtype.lanes.next_power_of_two());
        let bytes = lane.bytes() * usize::from(lanes);
        self.define(&name, || {
            format!("typedef {ty} {name} __attribute__((vector_size({bytes})));")
        });
        name
    }

    /// An expression that takes or gives vectors.
    pub fn vector(&mut self, expr: &Expr) -> Result<Code> {
        let dtype = expr.dtype();
        match expr.kind() {
            ExprKind::Load(load) => return self.vector_load(load, dtype),
            ExprKind::Shuffle(vectors, lanes) => return self.shuffle(vectors, lanes, dtype),
            ExprKind::Reduce(op, vector) => return self.reduce(*op, vector),
            _ => {}
        }
        let operands = expr.operands();
        let codes = self.operands(&operands, matches!(expr.kind(), ExprKind::Ramp(..)))?;
        if let Some(code) = self.native(expr, &operands, &codes) {
            return Ok(code);
        }
        let lane = |n: usize| Var::data(OPERANDS[n], operands[n].scalar());
        let vars: Vec<_> = (0..operands.len()).map(lane).collect();
        let at = |n: usize| vars[n].expr();
        let (name, value) = match expr.kind() {
            ExprKind::Broadcast(_) => ("splat".into(), at(0)),
            ExprKind::Ramp(..) => {
                let lane = Var::data("l", Scalar::I32);
                self.values.insert(lane.clone(), Code::atom("l"));
                (
                    "ramp".into(),
                    at(0) + at(1) * lane.expr().cast(dtype.scalar),
                )
            }
            ExprKind::Cast(from) => (format!("{}_to", from.scalar()), at(0).cast(dtype.scalar)),
            ExprKind::Unary(op, _) => (format!("{op:?}").to_lowercase(), Expr::unary(*op, at(0))),
            ExprKind::Binary(op, ..) => (word(*op), Expr::binary(*op, at(0), at(1))),
            ExprKind::Math(function, _) => (
                function.name().into(),
                Expr::math(*function, vars.iter().map(Var::expr)),
            ),
            ExprKind::Select(..) => ("select".into(), Expr::select(at(0), at(1), at(2))),
            _ => bail!(
                Invalid,
                "only a lowered function can be printed as C or CUDA"
            ),
        };
        let mut params = Vec::new();
        for (var, operand) in vars.iter().zip(&operands) {
            params.push(format!("{} {var}", self.type_name(operand.dtype())));
            self.values
                .insert(var.clone(), lane_of(var.name(), operand.dtype(), "l"));
        }
        // The result's type does not tell comparisons apart.
        let mut types = vec![type_word(dtype)];
        if dtype.scalar == Scalar::Bool {
            types.insert(0, type_word(operands[0].dtype()));
        }
        let name = format!("{name}_{}", types.join("_"));
        let value = self.value(&value)?;
        self.lanewise(&name, dtype, &list(params), &value);
        Ok(Code::call(&name, &codes))
    }

    /// Defines a helper whose result holds `value` in each lane `l`.
    fn lanewise(&mut self, name: &str, dtype: DType, params: &str, value: &Code) {
        let (ty, lanes, value) = (self.type_name(dtype), dtype.lanes, as_lane(value, dtype));
        let body = format!(
            "{ty} r = {{0}};\nfor (int l = 0; l < {lanes}; l++) r[l] = {value};\nreturn r;"
        );
        self.helper(&ty, name, params, &body);
    }

    /// `expr` in the operators of the vector extension, if they mean the same.
    fn native(&mut self, expr: &Expr, operands: &[&Expr], codes: &[Code]) -> Option<Code> {
        use BinaryOp::*;
        let (dtype, first) = (expr.dtype(), operands.first()?.dtype());
        if dtype.scalar.is_half() || first.scalar.is_half() || !first.is_vector() {
            return None;
        }
        let ty = self.type_name(dtype);
        let converted =
            |code: &Code, ty: &str| Code::atom(format!("__builtin_convertvector({code}, {ty})"));
        let (is_float, is_bool) = (first.scalar.is_float(), first.scalar == Scalar::Bool);
        let bits = |signed| integer(lane_type(dtype).bytes(), signed).x(dtype.lanes);
        Some(match *expr.kind() {
            ExprKind::Unary(UnaryOp::Not, _) => Code::prefix("~", &codes[0]),
            ExprKind::Unary(UnaryOp::Neg, _) if is_float => Code::prefix("-", &codes[0]),
            ExprKind::Cast(_) if is_bool || dtype.scalar == Scalar::Bool => return None,
            ExprKind::Cast(_) if !is_float || dtype.scalar.is_float() => converted(&codes[0], &ty),
            ExprKind::Binary(op, ..) => match op {
                Add | Sub | Mul | Div if is_float => Code::infix(op, &codes[0], &codes[1]),
                Add | Sub | Mul | Shl | Shr => {
                    let wrapping = self.type_name(bits(op == Shr && first.scalar.is_signed()));
                    let [a, mut b] = [0, 1].map(|n| Code::cast(&wrapping, &codes[n]));
                    if matches!(op, Shl | Shr) {
                        b = Code::infix(
                            BitAnd,
                            &b,
                            &Code::atom((first.scalar.bits() - 1).to_string()),
                        );
                    }
                    Code::cast(&ty, &Code::infix(op, &a, &b))
                }
                And | BitAnd => Code::infix(BitAnd, &codes[0], &codes[1]),
                Or | BitOr => Code::infix(BitOr, &codes[0], &codes[1]),
                BitXor => Code::infix(BitXor, &codes[0], &codes[1]),
                _ if op.is_comparison() && !is_bool => {
                    converted(&Code::infix(op, &codes[0], &codes[1]), &ty)
                }
                _ => return None,
            },
            ExprKind::Select(..) => {
                let (name, mask, int) = (
                    format!("blend_{ty}"),
                    self.type_name(first),
                    self.type_name(bits(true)),
                );
                let body = format!(
                    "const {int} m = __builtin_convertvector(mask, {int});\n\
                     return ({ty})((m & ({int})a) | (~m & ({int})b));"
                );
                self.helper(&ty, &name, &format!("{mask} mask, {ty} a, {ty} b"), &body);
                Code::call(&name, codes)
            }
            _ => return None,
        })
    }

    fn shuffle(&mut self, vectors: &[Expr], lanes: &[u16], dtype: DType) -> Result<Code> {
        let mut all = Vec::new();
        for vector in vectors {
            let mut code = self.value(vector)?;
            if vector.as_var().is_none() {
                code = self.spill(code, vector.dtype());
            }
            let lane = |lane: u16| lane_of(&code.text, vector.dtype(), &lane.to_string());
            all.extend((0..vector.lanes()).map(lane));
        }
        let chosen = lanes.iter().map(|&lane| &all[usize::from(lane)]);
        if let [only] = lanes {
            return Ok(all[usize::from(*only)].clone());
        }
        let (ty, chosen) = (
            self.type_name(dtype),
            list(chosen.map(|code| as_lane(code, dtype))),
        );
        Ok(Code::atom(format!("(({ty}){{{chosen}}})")))
    }

    pub fn compress(&mut self, args: &[Arg], dtype: DType) -> Result<Code> {
        let (ty, lanes) = (self.type_name(dtype), dtype.lanes);
        let mask = self.type_name(dtype.with_scalar(Scalar::Bool));
        let body = format!(
            "{ty} r = {{0}};\nfor (int l = 0, n = 0; l < {lanes}; l++) if (mask[l]) r[n++] = a[l];\nreturn r;"
        );
        let name = format!("compress_{ty}");
        self.helper(&ty, &name, &format!("{ty} a, {mask} mask"), &body);
        Ok(Code::call(&name, &self.arguments(args)?))
    }

    fn reduce(&mut self, op: BinaryOp, vector: &Expr) -> Result<Code> {
        let (dtype, code) = (vector.dtype(), self.value(vector)?);
        let [total, lane] = [Code::atom("r"), lane_of("a", dtype, "l")].map(|code| {
            let var = Var::data("lane", dtype.scalar);
            self.values.insert(var.clone(), code);
            var.expr()
        });
        let step = self.value(&Expr::binary(op, total, lane))?;
        let (ty, first, lanes) = (
            scalar_name(dtype.scalar),
            lane_of("a", dtype, "0"),
            dtype.lanes,
        );
        let body =
            format!("{ty} r = {first};\nfor (int l = 1; l < {lanes}; l++) r = {step};\nreturn r;");
        let name = format!("reduce_{}_{}", word(op), type_word(dtype));
        let param = format!("{} a", self.type_name(dtype));
        self.helper(ty, &name, &param, &body);
        Ok(Code::call(&name, &[code]))
    }

    fn vector_load(&mut self, load: &Load, dtype: DType) -> Result<Code> {
        let access = self.access(&load.buffer, &load.indices, load.mask.as_ref(), dtype)?;
        let (name, ty) = (format!("load{}", access.suffix), self.type_name(dtype));
        let params = format!("const {}", access.params);
        if access.is_plain {
            let body = format!("{ty} r;\nmemcpy(&r, p, sizeof r);\nreturn r;");
            self.helper(&ty, &name, &params, &body);
        } else {
            let mut value = Code::atom(access.element);
            if dtype.scalar == Scalar::Bool {
                value = Code::infix(BinaryOp::Ne, &value, &Code::atom("0"));
            }
            if load.mask.is_some() {
                value = Code::choice(&Code::atom("mask[l]"), &value, &Code::atom("0"));
            }
            self.lanewise(&name, dtype, &params, &value);
        }
        Ok(Code::call(&name, &access.args))
    }

    pub fn vector_store(&mut self, store: &Store) -> Result<()> {
        let (dtype, value) = (store.value.dtype(), self.value(&store.value)?);
        let access = self.access(&store.buffer, &store.indices, store.mask.as_ref(), dtype)?;
        let guard = if store.mask.is_some() {
            "if (mask[l]) "
        } else {
            ""
        };
        let (element, lanes, lane) = (access.element, dtype.lanes, lane_of("a", dtype, "l"));
        let body = match access.is_plain {
            true => "memcpy(p, &a, sizeof a);".into(),
            false => format!("for (int l = 0; l < {lanes}; l++) {guard}{element} = {lane};"),
        };
        let name = format!("store{}", access.suffix);
        let params = format!("{}, {} a", access.params, self.type_name(dtype));
        self.helper("void", &name, &params, &body);
        self.line(format!("{name}({}, {value});", list(access.args)));
        Ok(())
    }

    fn access(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        mask: Option<&Expr>,
        dtype: DType,
    ) -> Result<Access> {
        let [index] = indices else {
            bail!(Invalid, "`{}` has not been flattened", buffer.name);
        };
        // GCC 12's own masked accesses for AVX-512 can fault on lanes that are off: it makes a load into a
        // full one and a blend, and a store into a `vextract`, which does not suppress faults.
        let volatile = if mask.is_some() { "volatile " } else { "" };
        let mut params = format!("{volatile}{} *p", element_name(buffer.elem));
        let mut args = vec![Code::atom(self.buffer(buffer)?)];
        let (mut suffix, element) = match index.kind() {
            ExprKind::Ramp(base, stride) => {
                args[0] = Code::infix(BinaryOp::Add, &args[0], &self.index(base)?);
                if stride.as_int() == Some(1) {
                    (String::new(), "p[l]")
                } else {
                    params += ", i64 stride";
                    args.push(self.index(stride)?);
                    ("_strided".into(), "p[l * stride]")
                }
            }
            _ => {
                params += &format!(", {} at", self.type_name(index.dtype()));
                args.push(self.value(index)?);
                (format!("_at_{}", index.scalar()), "p[at[l]]")
            }
        };
        if let Some(mask) = mask {
            params += &format!(", {} mask", self.type_name(Scalar::Bool.x(dtype.lanes)));
            args.push(self.value(&mask.broadcast(dtype.lanes))?);
            suffix += "_masked";
        }
        let is_plain =
            suffix.is_empty() && dtype.scalar != Scalar::Bool && dtype.lanes.is_power_of_two();
        suffix += &format!("_{}", type_word(dtype));
        Ok(Access {
            suffix,
            params,
            args,
            element,
            is_plain,
        })
    }
}

/// What the helpers that load and that store one pattern of lanes have in common.
struct Access {
    suffix: String,
    params: String,
    args: Vec<Code>,
    /// The element for lane `l`.
    element: &'static str,
    /// Whether the vector's bytes are those in memory.
    is_plain: bool,
}

/// One lane of the variable `name`, which is the same for all if it is a scalar.
fn lane_of(name: &str, dtype: DType, lane: &str) -> Code {
    let held = Code::atom(format!("{name}[{lane}]"));
    match dtype.scalar {
        _ if !dtype.is_vector() => Code::atom(name),
        Scalar::Bool => Code::infix(BinaryOp::Ne, &held, &Code::atom("0")),
        _ => held,
    }
}

/// A scalar as a lane holds it.
fn as_lane(value: &Code, dtype: DType) -> Code {
    let ty = scalar_name(lane_type(dtype));
    match dtype.scalar {
        Scalar::Bool => Code::cast(ty, &Code::prefix("-", value)),
        _ => value.clone(),
    }
}
