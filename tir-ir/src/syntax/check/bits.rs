//! The methods of numbers that work on their bits and bytes, or that refuse some operands.
//!
//! ```text
//! u16::from_le_bytes([a, b])   =>   a as u16 | (b as u16) << 8
//! ```

use super::method::{check_arity, unsigned_like};
use super::{At, Checked, Checker, Class, Operand, Ty, Typed, Value, advise, refuse};
use crate::ir::{Expr, Math, Scalar};

pub(super) const METHODS: &[&str] = &[
    "isqrt",
    "ilog2",
    "next_power_of_two",
    "reverse_bits",
    "swap_bytes",
    "to_le_bytes",
    "to_be_bytes",
    "to_ne_bytes",
];

/// Whether the method or function `name` has the most significant byte first. Kernels run only where
/// the native order is little-endian.
fn is_big_endian(name: &syn::Ident) -> bool {
    name.to_string().contains("_be_")
}

impl Checker<'_, '_> {
    /// The unsigned type with the bits of `ty`.
    fn bits_of(&mut self, ty: Ty, user: &syn::Ident) -> Checked<Scalar> {
        let scalar = self.scalar_of(ty);
        let bits = unsigned_like(scalar).filter(|_| scalar != Scalar::Bool);
        bits.ok_or_else(|| {
            let message = format!("kernels do not have `{user}` on `{}`", self.type_name(ty));
            refuse(user, message).help("convert it to a type of known width, as with `as u64`")
        })
    }

    /// `args[0].name()`, if it is one of these methods.
    pub(super) fn bit_method(
        &mut self,
        name: &syn::Ident,
        args: &[Operand],
    ) -> Checked<Option<Value>> {
        let (text, at) = (name.to_string(), args[0].at);
        if !METHODS.contains(&text.as_str()) {
            return Ok(None);
        }
        check_arity(name, args, 1)?;
        let x = self.scalar_in(args[0].value.clone(), at)?;
        let x = self.share(&x);
        if text.starts_with("to_") {
            return self.bytes_of(&x, name).map(Some);
        }
        if text == "isqrt" && self.scalar_of(x.ty).is_float() {
            let help = "write `sqrt`, or `rsqrt` for one over the root";
            return advise(name, "`isqrt` is for integers", help);
        }
        self.expect_class(&x, Class::Integer, &format!("`{text}`"), at)?;
        let scalar = self.scalar_of(x.ty);
        let is_unsigned = x.ty == Ty::Usize || scalar.is_unsigned();
        // A generic integer is worked on in 64 bits, where that gives the same.
        let bits = match text.as_str() {
            "reverse_bits" | "swap_bytes" => self.bits_of(x.ty, name)?,
            _ => unsigned_like(scalar).unwrap_or(Scalar::U64),
        };
        let unsigned = x.expr.cast(bits);
        let highest = |value: &Expr| {
            value.like(i64::from(bits.bits()) - 1) - Expr::math(Math::LeadingZeros, [value.clone()])
        };
        let result = match text.as_str() {
            "isqrt" => {
                if !is_unsigned {
                    self.check_operand(
                        x.expr.ge(x.expr.like(0)),
                        "`isqrt` of a negative number",
                        at,
                    )?;
                }
                self.root(&unsigned)
            }
            "ilog2" => {
                let zero = x.expr.like(0);
                let is_positive = if is_unsigned {
                    x.expr.not_equals(zero)
                } else {
                    x.expr.gt(zero)
                };
                self.check_operand(is_positive, "`ilog2` of a number below 1", at)?;
                return Ok(Some(highest(&unsigned).cast(Scalar::U32).into()));
            }
            "next_power_of_two" => {
                let above = unsigned.like(2) << highest(&(&unsigned - unsigned.like(1)));
                Expr::select(unsigned.le(unsigned.like(1)), unsigned.like(1), above)
            }
            "reverse_bits" => self.reversed(unsigned, 1),
            _ => self.reversed(unsigned, 8),
        };
        Ok(Some(x.with(result.cast(scalar)).into()))
    }

    fn check_operand(&mut self, holds: Expr, message: &str, at: At) -> Checked<()> {
        let holds = match holds.lanes() {
            1 => holds,
            _ => Expr::reduce(crate::ir::BinaryOp::And, holds),
        };
        self.require([holds], message, [], at)
    }

    /// The root of an unsigned `x`, rounded down.
    fn root(&mut self, x: &Expr) -> Expr {
        let root = Expr::math(Math::Sqrt, [x.cast(Scalar::F64)]);
        if x.scalar() != Scalar::U64 {
            return root.cast(Scalar::I32);
        }
        // `x` may have been rounded, which leaves the root off by one at most.
        let near = root.cast(Scalar::U64).min(x.like(u32::MAX.into()));
        let near = self.define("root", &near);
        let square = &near * &near;
        let is_low = (x - &square).gt(&near + &near).cast(Scalar::U64);
        Expr::select(square.gt(x), &near - x.like(1), near + is_low)
    }

    /// An unsigned `x` with its groups of `width` bits in reverse, by swapping ever larger neighbours.
    fn reversed(&mut self, mut x: Expr, mut width: u32) -> Expr {
        let bits = x.scalar().bits();
        while width < bits {
            let lower = (u64::MAX >> (64 - bits)) / ((1 << width) + 1);
            let (mask, by) = (x.like(lower.cast_signed()), x.like(width.into()));
            let so_far = self.share(&x.into()).expr;
            x = ((&so_far >> &by) & &mask) | ((so_far & mask) << by);
            width *= 2;
        }
        x
    }

    /// `x.to_le_bytes()` and its kin.
    fn bytes_of(&mut self, x: &Typed, name: &syn::Ident) -> Checked<Value> {
        self.expect_lanes(x, 1, name)?;
        let bits = self.bits_of(x.ty, name)?;
        let whole = match self.scalar_of(x.ty).is_float() {
            true => x.expr.bitcast(bits),
            false => x.expr.cast(bits),
        };
        let byte = |at| (&whole >> whole.like(8 * at)).cast(Scalar::U8);
        let mut bytes = Vec::from_iter((0..bits.bytes() as i64).map(byte));
        if is_big_endian(name) {
            bytes.reverse();
        }
        let byte = super::shape::Shape::Number(Scalar::U8.into());
        let array = self.new_array(&super::shape::Shape::Array(
            byte.into(),
            (bytes.len() as i64).into(),
        ));
        for (byte, at) in bytes.into_iter().zip(0..) {
            self.emit(array.buffer.store([at], byte));
        }
        Ok(Value::Owned(array))
    }

    /// `ty::from_le_bytes(bytes)` and its kin.
    pub(super) fn join_bytes(
        &mut self,
        ty: Ty,
        name: &syn::Ident,
        mut bytes: Vec<Typed>,
        at: At,
    ) -> Checked<Value> {
        let (bits, scalar) = (self.bits_of(ty, name)?, self.scalar_of(ty));
        if bytes.len() != bits.bytes() {
            let (ty, count) = (self.type_name(ty), bits.bytes());
            return Err(refuse(
                at,
                format!("`{ty}` has {count} bytes, but this has {}", bytes.len()),
            ));
        }
        for byte in &bytes {
            self.expect(byte, Scalar::U8, at)?;
            self.expect_lanes(byte, 1, at)?;
        }
        if is_big_endian(name) {
            bytes.reverse();
        }
        let placed = bytes
            .iter()
            .zip(0..)
            .map(|(byte, at)| match byte.expr.cast(bits) {
                wide if at == 0 => wide,
                wide => &wide << wide.like(8 * at),
            });
        let whole = placed.reduce(|a, b| a | b).unwrap_or(Expr::int(0, bits));
        let value = if scalar.is_float() {
            whole.bitcast(scalar)
        } else {
            whole.cast(scalar)
        };
        Ok(Typed::new(value, ty).into())
    }

    /// The bytes of `operand`, which must be as many as `ty` has.
    pub(super) fn bytes_in(&mut self, ty: Ty, operand: &Operand) -> Checked<Vec<Typed>> {
        let (count, at) = (self.scalar_of(ty).bytes() as i64, operand.at);
        let Some(view) = operand.value.as_view().filter(|view| view.rank() == 1) else {
            let message = format!(
                "expected an array of bytes, found {}",
                operand.value.description()
            );
            return advise(
                at,
                message,
                format!("write `[a, b, …]`, or `x[i..i + {count}].try_into().unwrap()`"),
            );
        };
        let (view, length) = (self.frozen(view), view.shape()[0].cast(Scalar::I64));
        let message = format!("expected {count} bytes, found {{}}");
        self.require([length.equals(count)], &message, [&length], at)?;
        (0..count)
            .map(|position| self.load(&view.element([position]), at))
            .collect()
    }
}

/// Whether `name` is that of `from_le_bytes` or one of its kin.
pub(super) fn joins_bytes(name: &str) -> bool {
    ["from_le_bytes", "from_be_bytes", "from_ne_bytes"].contains(&name)
}
