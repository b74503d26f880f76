//! Expressions. What C cannot say in one is written as statements before it.

use super::code::{ANY, Code, Level, bounds_of, contains, fits_int};
use super::printer::{Printer, scalar_name};
use crate::ext::*;
use crate::ir::*;
use crate::{Result, bail, error};

/// Compilers limit the depth of parentheses, so a value is named at every multiple of this depth.
const SPILL_DEPTH: usize = 48;

impl Printer {
    /// An expression whose arithmetic wraps.
    pub fn value(&mut self, expr: &Expr) -> Result<Code> {
        self.code(expr, false)
    }

    /// An index or an extent, whose arithmetic on sizes and loop variables cannot overflow.
    pub fn index(&mut self, expr: &Expr) -> Result<Code> {
        self.code(expr, true)
    }

    pub fn code(&mut self, expr: &Expr, is_index: bool) -> Result<Code> {
        let exact = is_index && expr.is_index() && !expr.dtype().is_vector();
        let mut code = expr.descend(|| self.node(expr, exact))?;
        let dtype = if exact {
            Scalar::I64.into()
        } else {
            expr.dtype()
        };
        if expr.scalar().is_int() && !dtype.is_vector() {
            code.bounds = code.bounds.or(dtype.scalar.int_range());
            code.narrow |= dtype == Scalar::I32;
        }
        if expr.depth().is_multiple_of(SPILL_DEPTH) && dtype != Scalar::Void {
            code = self.spill(code, dtype);
        }
        Ok(code)
    }

    /// Computes `code` now, and gives its name.
    pub fn spill(&mut self, code: Code, dtype: DType) -> Code {
        let var = Var::data("t", dtype);
        let declaration = self.declare(&var, code.bounds);
        self.line(format!("const {declaration} = {code};"));
        self.values[&var].clone()
    }

    pub fn operands(&mut self, exprs: &[&Expr], is_index: bool) -> Result<Vec<Code>> {
        exprs.iter().map(|expr| self.code(expr, is_index)).collect()
    }

    fn node(&mut self, expr: &Expr, exact: bool) -> Result<Code> {
        let scalar = expr.scalar();
        match expr.kind() {
            ExprKind::Var(var) => {
                let code = self.values.get(var).cloned();
                code.ok_or_else(|| error!(Invalid, "`{var}` is used where it is not defined"))
            }
            ExprKind::Let(var, value, body) => {
                self.bind(var, value)?;
                self.value(body)
            }
            ExprKind::Call(call) => self.call(call, expr.dtype()),
            ExprKind::Bitcast(value) => {
                let code = self.value(value)?;
                Ok(self.bitcast(code, value.dtype(), expr.dtype()))
            }
            ExprKind::Shuffle(..) | ExprKind::Reduce(..) => self.vector(expr),
            _ if expr.dtype().is_vector() && !is_one_choice(expr) => self.vector(expr),
            _ if let Some(wider) = by_way_of_f32(expr) => self.value(&wider),
            _ if let Some(number) = expr.as_number() => Ok(self.constant(number)),
            ExprKind::Cast(value) if exact => self.index(value),
            ExprKind::Cast(value) => {
                let code = self.value(value)?;
                Ok(self.convert(code, value.scalar(), scalar))
            }
            ExprKind::Unary(UnaryOp::Neg, value) if scalar.is_int() => {
                self.binary(BinaryOp::Sub, &value.like(0), value, exact)
            }
            ExprKind::Unary(UnaryOp::Not, value) if scalar.is_int() => {
                let inverted = Code::prefix("~", &self.value(value)?);
                Ok(Code::cast(scalar_name(scalar), &inverted))
            }
            ExprKind::Unary(op, value) => Ok(Code::prefix(op.name(), &self.value(value)?)),
            ExprKind::Binary(BinaryOp::And, a, b) if needs_statements(b) => {
                self.branch(a, b, &false.into())
            }
            ExprKind::Binary(BinaryOp::Or, a, b) if needs_statements(b) => {
                self.branch(a, &true.into(), b)
            }
            ExprKind::Binary(op, a, b) => self.binary(*op, a, b, exact),
            ExprKind::Math(function, args) => {
                let codes = self.operands(&args.iter().collect::<Vec<_>>(), false)?;
                self.math(*function, args[0].scalar(), &codes)
            }
            ExprKind::If(condition, a, b) if needs_statements(a) || needs_statements(b) => {
                self.branch(condition, a, b)
            }
            ExprKind::If(condition, a, b) | ExprKind::Select(condition, a, b) => {
                let codes = self.operands(&[condition, a, b], false)?;
                let narrow = codes[1].narrow && codes[2].narrow;
                let bounds = codes[1].bounds.zip(codes[2].bounds);
                let bounds = bounds.map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
                Ok(Code {
                    narrow,
                    bounds,
                    ..Code::choice(&codes[0], &codes[1], &codes[2])
                })
            }
            ExprKind::Load(Load {
                buffer,
                indices,
                mask: Some(mask),
                ..
            }) => self.value(&Expr::if_else(
                mask.clone(),
                buffer.load(indices),
                expr.like(0),
            )),
            ExprKind::Load(load) => {
                let element = self.element(&load.buffer, &load.indices)?;
                Ok(match scalar {
                    Scalar::Bool => Code::new(Level::Comparison, format!("{element} != 0")),
                    _ => Code::atom(element),
                })
            }
            ExprKind::AddressOf(buffer, indices) => Ok(Code::new(
                Level::Prefix,
                format!("&{}", self.element(buffer, indices)?),
            )),
            _ => bail!(
                Invalid,
                "only a lowered function can be printed as C or CUDA"
            ),
        }
    }

    fn constant(&mut self, number: Number) -> Code {
        let bits = match number.ty() {
            Scalar::F32 if !number.to_float().is_finite() => Scalar::U32,
            Scalar::F64 if !number.to_float().is_finite() => Scalar::U64,
            _ => return Code::number(number),
        };
        let code = Code::atom(format!("{:#x} /* {number} */", number.to_bits()));
        self.bitcast(code, bits.into(), number.ty().into())
    }

    /// A choice between values that need statements of their own.
    fn branch(&mut self, condition: &Expr, then: &Expr, otherwise: &Expr) -> Result<Code> {
        let condition = self.value(condition)?;
        let result = Var::data("chosen", then.dtype());
        let declaration = self.declare(&result, None);
        let result = self.values[&result].clone();
        self.line(format!("{declaration};"));
        for (head, arm) in [
            (format!("if ({condition}) {{"), then),
            ("} else {".into(), otherwise),
        ] {
            self.line(head);
            self.indented(|printer| {
                let value = printer.value(arm)?;
                printer.line(format!("{result} = {value};"));
                Ok(())
            })?;
        }
        self.line("}");
        Ok(result)
    }

    fn binary(&mut self, op: BinaryOp, a: &Expr, b: &Expr, exact: bool) -> Result<Code> {
        use BinaryOp::*;
        let compares_indices = op.is_comparison() && a.is_index() && b.is_index();
        let codes = self.operands(&[a, b], exact || compares_indices)?;
        let ty = if exact { Scalar::I64 } else { a.scalar() };
        let (mut a, b) = (codes[0].clone(), &codes[1]);
        if op.is_comparison() || matches!(op, And | Or) {
            return Ok(Code::infix(op, &a, b));
        }
        let (Some(limits), Some(x), Some(y)) = (ty.int_range(), a.bounds, b.bounds) else {
            return Ok(match op {
                Add | Sub | Mul | Div | BitAnd | BitOr | BitXor => Code::infix(op, &a, b),
                _ => self.operator(op, ty, &codes),
            });
        };
        let bounds = bounds_of(op, x, y);
        let no_overflow = bounds.is_some_and(|bounds| contains(limits, bounds));
        let bounds = bounds.filter(|_| no_overflow || exact);
        let bounds = bounds.map(|(min, max)| (min.max(ANY.0), max.min(ANY.1)));
        let op = match op {
            FloorDiv if x.0 >= 0 && y.0 > 0 => Div,
            FloorMod if x.0 >= 0 && y.0 > 0 => Rem,
            // In two's complement these round down, whatever the sign.
            FloorDiv | FloorMod if y.0 == y.1 && y.0 > 0 && y.0.count_ones() == 1 && b.narrow => {
                let (op, by) = if op == FloorDiv {
                    (Shr, y.0.ilog2().into())
                } else {
                    (BitAnd, y.0 - 1)
                };
                let code = Code::infix(op, &a, &Code::atom(by.to_string()));
                return Ok(Code {
                    narrow: a.narrow && b.narrow,
                    bounds,
                    ..code
                });
            }
            _ => op,
        };
        let plain = match op {
            Add | Sub | Mul => exact || no_overflow || matches!(ty, Scalar::U32 | Scalar::U64),
            Div | Rem | BitAnd | BitOr | BitXor => true,
            _ => false,
        };
        if !plain {
            let narrow = ty == Scalar::I64 && a.narrow && b.narrow && bounds.is_some_and(fits_int);
            let ty = if narrow && matches!(op, Min | Max) {
                Scalar::I32
            } else {
                ty
            };
            let narrow = ty == Scalar::I32;
            return Ok(Code {
                narrow,
                bounds,
                ..self.operator(op, ty, &codes)
            });
        }
        let mut narrow = a.narrow && b.narrow;
        if narrow && ty == Scalar::I64 && !bounds.is_some_and(fits_int) {
            (a, narrow) = (Code::cast("i64", &a), false);
        }
        Ok(Code {
            narrow,
            bounds,
            ..Code::infix(op, &a, b)
        })
    }

    fn call(&mut self, call: &Call, result: DType) -> Result<Code> {
        match &call.callee {
            Callee::Builtin(Builtin::Undef) => self.value(&Expr::int(0, result)),
            Callee::Builtin(Builtin::Assume) => Ok(Code::atom("")),
            Callee::Compress => self.compress(&call.args, result),
            Callee::Gpu(op) if self.is_cuda() => self.gpu_op(*op, &call.args),
            Callee::Builtin(Builtin::Barrier) if self.is_cuda() => Ok(self.cuda_barrier()),
            Callee::Builtin(builtin) if self.is_cuda() => {
                bail!(Compile, "`{builtin}` does not run on a GPU")
            }
            Callee::Builtin(Builtin::Prefetch) => Ok(Code::call(
                "__builtin_prefetch",
                &self.arguments(&call.args)?,
            )),
            Callee::Builtin(Builtin::Barrier) => Ok(Code::atom("")),
            Callee::Func(name) if !self.is_cuda() => self.c_call(name, &call.args, result),
            Callee::Func(name) => Err(error!(Compile, "cannot call `{name}` on a GPU")
                .with_help("only calls that can be inlined run there: write recursion as a loop")),
            Callee::Gpu(op) => bail!(Compile, "`{op}` runs only on a GPU"),
            Callee::Extern(name) => bail!(Compile, "safe code cannot call the C function `{name}`"),
            _ => unreachable!("tir-ir has no other kind of callee"),
        }
    }

    /// Scalars as they are, and each region as a pointer to its start.
    pub fn arguments(&mut self, args: &[Arg]) -> Result<Vec<Code>> {
        let operand = |arg: &Arg| match arg {
            Arg::Value(value) => value.clone(),
            Arg::Buffer(region) => region
                .buffer
                .address_of(region.ranges.iter().map(|r| &r.min)),
            _ => unreachable!("tir-ir has no other kind of argument"),
        };
        let operands: Vec<_> = args.iter().map(operand).collect();
        self.operands(&operands.iter().collect::<Vec<_>>(), false)
    }
}

fn needs_statements(expr: &Expr) -> bool {
    expr.depth() >= SPILL_DEPTH
        || expr.any(|inner| matches!(inner.kind(), ExprKind::Let(..) | ExprKind::Shuffle(..)))
}

/// Whether `expr` chooses all of its lanes by one condition.
fn is_one_choice(expr: &Expr) -> bool {
    matches!(expr.kind(), ExprKind::If(by, ..) | ExprKind::Select(by, ..) if by.lanes() == 1)
}

/// The same operation in `f32`, if `expr` computes with half-precision numbers.
fn by_way_of_f32(expr: &Expr) -> Option<Expr> {
    let wide = |value: &Expr| value.cast(Scalar::F32);
    let result = match expr.kind() {
        ExprKind::Unary(op, a) if a.scalar().is_half() => Expr::unary(*op, wide(a)),
        // These two round after each step.
        ExprKind::Binary(BinaryOp::FloorDiv, a, b) if a.scalar().is_half() => {
            Expr::math(Math::Floor, [a / b])
        }
        ExprKind::Binary(BinaryOp::FloorMod, a, b) if a.scalar().is_half() => {
            a - a.div_floor(b) * b
        }
        ExprKind::Binary(op, a, b) if a.scalar().is_half() => Expr::binary(*op, wide(a), wide(b)),
        ExprKind::Math(function, args) if args[0].scalar().is_half() => {
            Expr::math(*function, args.iter().map(wide))
        }
        _ => return None,
    };
    Some(result.cast(expr.scalar()))
}
