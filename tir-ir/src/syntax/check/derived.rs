//! The methods of Rust's numbers that the IR has no node for, in terms of those that it has.

use std::f64::consts::PI;

use super::method::{check_arity, unsigned_like};
use super::{Checked, Checker, Class, Operand, Ty, Typed, Value, advise, refuse};
use crate::ir::{BinaryOp, Expr, Math, Scalar};
use crate::syntax::wrapping::as_data;

/// A method whose operands all have one type.
struct Method {
    name: &'static str,
    class: Class,
    arity: usize,
    /// Whether it mentions an operand more than once.
    repeats: bool,
    /// None if it needs to know a type that is generic.
    define: fn(&[Expr]) -> Option<Expr>,
}

macro_rules! methods {
    ($($class:ident $name:ident($($arg:ident),+) $($repeats:ident)? = $definition:expr;)+) => {
        &[$(Method {
            name: stringify!($name),
            class: Class::$class,
            arity: [$(stringify!($arg)),+].len(),
            repeats: !stringify!($($repeats)?).is_empty(),
            define: |args| match args {
                [$($arg),+] => Some($definition),
                _ => None,
            },
        }),+]
    };
}

const METHODS: &[Method] = methods! {
    Element clone(x) = x.clone();
    Number clamp(x, low, high) repeats = match x.scalar().is_int() {
        true => x.max(low).min(high),
        // Unlike `min` and `max`, it keeps a NaN.
        false => Expr::select(x.lt(low), low.clone(), Expr::select(x.gt(high), high.clone(), x.clone())),
    };
    Number signum(x) repeats = match x.scalar().is_float() {
        true => Expr::select(math(Math::IsNan, [x]), x.clone(), math(Math::Copysign, [&x.like(1), x])),
        false => x.gt(x.like(0)).cast(x.scalar()) - x.lt(x.like(0)).cast(x.scalar()),
    };
    Number rem_euclid(x, y) repeats = match is_positive(y) {
        true => x.mod_floor(y),
        false => Expr::select((x % y).lt(x.like(0)), x % y + math(Math::Abs, [y]), x % y),
    };
    Number div_euclid(x, y) repeats = match is_positive(y) {
        true => x.div_floor(y),
        false => {
            let quotient = if x.scalar().is_int() { x / y } else { math(Math::Trunc, [&(x / y)]) };
            let nearer = Expr::select(y.gt(y.like(0)), &quotient - x.like(1), &quotient + x.like(1));
            Expr::select((x % y).lt(x.like(0)), nearer, quotient)
        }
    };
    Number to_f32(x) = x.cast(Scalar::F32);
    Number to_f64(x) = x.cast(Scalar::F64);

    Float recip(x) = x.like(1) / x;
    Float fract(x) repeats = x - math(Math::Trunc, [x]);
    Float log(x, base) = math(Math::Ln, [x]) / math(Math::Ln, [base]);
    Float to_radians(x) = x * Expr::float(PI / 180.0, x.dtype());
    Float to_degrees(x) = x * Expr::float(180.0 / PI, x.dtype());
    Float to_bits(x) = x.bitcast(x.dtype().with_scalar(unsigned_like(x.scalar())?));
    Float is_sign_negative(x) = math(Math::Copysign, [&x.like(1), x]).lt(x.like(0));
    Float is_sign_positive(x) = math(Math::Copysign, [&x.like(1), x]).gt(x.like(0));

    Integer wrapping_add(x, y) = as_data(x) + y;
    Integer wrapping_sub(x, y) = as_data(x) - y;
    Integer wrapping_mul(x, y) = as_data(x) * y;
    Integer wrapping_neg(x) = -as_data(x);
    Integer wrapping_abs(x) = math(Math::Abs, [x]);
    Integer saturating_mul(x, y) = {
        let ((min, max), wide) = (x.scalar().int_range()?, wider(x.scalar())?);
        let bound = |limit: i128| Expr::int(limit as i64, x.dtype().with_scalar(wide));
        (x.cast(wide) * y.cast(wide)).max(bound(min)).min(bound(max)).cast(x.scalar())
    };
    Integer unsigned_abs(x) = math(Math::Abs, [x]).cast(unsigned_like(x.scalar())?);
    Integer abs_diff(x, y) repeats = (x.max(y) - x.min(y)).cast(unsigned_like(x.scalar())?);
    Integer div_ceil(x, y) repeats = div_ceil(x, y);
    Integer next_multiple_of(x, y) repeats = div_ceil(x, y) * y;
    Integer is_multiple_of(x, y) repeats = Expr::if_else(y.equals(y.like(0)), x.equals(y), (x % y).equals(x.like(0)));
    Integer is_positive(x) = x.gt(x.like(0));
    Integer is_negative(x) = x.lt(x.like(0));
    Integer is_power_of_two(x) = math(Math::CountOnes, [x]).equals(x.like(1));
    Integer count_ones(x) = bit_count(Math::CountOnes, x);
    Integer count_zeros(x) = bit_count(Math::CountOnes, &!x);
    Integer leading_zeros(x) = bit_count(Math::LeadingZeros, x);
    Integer leading_ones(x) = bit_count(Math::LeadingZeros, &!x);
    Integer trailing_zeros(x) = bit_count(Math::TrailingZeros, x);
    Integer trailing_ones(x) = bit_count(Math::TrailingZeros, &!x);
    Integer cast_unsigned(x) = x.cast(unsigned_like(x.scalar())?);
};

/// The methods whose operands differ in type, or which give something else than a number.
const IRREGULAR: [&str; 9] = [
    "into",
    "erfc",
    "powi",
    "pow",
    "sin_cos",
    "rotate_left",
    "rotate_right",
    "wrapping_shl",
    "wrapping_shr",
];

const FLOAT_ONLY: [&str; 3] = ["erfc", "powi", "sin_cos"];

/// Those that floats have, or else integers.
pub(super) fn names(of_floats: bool) -> impl Iterator<Item = &'static str> {
    let other = if of_floats {
        Class::Integer
    } else {
        Class::Float
    };
    let own = METHODS.iter().filter(move |method| method.class != other);
    let irregular = IRREGULAR
        .into_iter()
        .filter(move |name| FLOAT_ONLY.contains(name) == of_floats);
    (own.map(|method| method.name).chain(irregular)).chain(["min", "max", "div_floor", "mod_floor"])
}

fn math<const N: usize>(function: Math, args: [&Expr; N]) -> Expr {
    Expr::math(function, args.map(Expr::clone))
}

fn bit_count(function: Math, x: &Expr) -> Expr {
    math(function, [x]).cast(Scalar::U32)
}

fn is_positive(x: &Expr) -> bool {
    x.as_int().is_some_and(i64::is_positive)
}

fn div_ceil(x: &Expr, y: &Expr) -> Expr {
    match x.is_index() && y.is_index() {
        true if is_positive(y) => (x + crate::syntax::rules::offset_by(y, -1)).div_floor(y),
        true => -(-x).div_floor(y),
        false => x.div_floor(y) + x.mod_floor(y).not_equals(x.like(0)).cast(x.scalar()),
    }
}

/// A type that holds the product of any two values of `ty`.
fn wider(ty: Scalar) -> Option<Scalar> {
    (ty.bytes() < 8).then_some(if ty.is_signed() {
        Scalar::I64
    } else {
        Scalar::U64
    })
}

impl Checker<'_, '_> {
    /// `args[0].name(args[1..])`, if it is one of these methods.
    pub(super) fn derived_method(
        &mut self,
        name: &syn::Ident,
        args: &[Operand],
    ) -> Checked<Option<Value>> {
        let text = name.to_string();
        let receiver = self.scalar_in(args[0].value.clone(), args[0].at)?;
        if let Some(value) = self.saturating(name, args)? {
            return Ok(Some(value.into()));
        }
        if IRREGULAR.contains(&text.as_str()) {
            return self.irregular_method(name, &receiver, args).map(Some);
        }
        let Some(method) = METHODS.iter().find(|method| method.name == text) else {
            return Ok(None);
        };
        check_arity(name, args, method.arity)?;
        let values = self.alike(name, args, method.class)?;
        let common = self.operand_type(name, &values)?;
        match text.as_str() {
            "clamp" => self.note_floor(&values[0], &values[1]),
            "signum" | "is_negative" | "is_positive" | "unsigned_abs" | "wrapping_abs" => {
                self.memo.types.note_signed(common)
            }
            _ => {}
        }
        let is_unsigned = common == Ty::Usize && method.repeats && !self.are_indices(&values);
        let operand = |value: &Typed| {
            let expr = if method.repeats {
                self.share(value).expr
            } else {
                value.expr.clone()
            };
            if is_unsigned {
                expr.cast(Scalar::U64)
            } else {
                expr
            }
        };
        let mut operands: Vec<Expr> = values.iter().map(operand).collect();
        if text == "clamp" && !operands[0].scalar().is_int() {
            // Below the lower bound, the upper one is not looked at.
            operands[2] = self.forced(&operands[2]);
        }
        let Some(result) = (method.define)(&operands) else {
            let message = format!(
                "kernels do not have `{text}` on `{}`",
                self.type_name(receiver.ty)
            );
            return advise(
                name,
                message,
                match text.as_str() {
                    "saturating_mul" => "write `checked_mul`, and `unwrap_or` with the limit",
                    _ => "convert it to a type of known width first",
                },
            );
        };
        let ty = match text.as_str() {
            "abs_diff" if self.memo.types.so_far(common) == Ty::Usize => common,
            _ if text.starts_with("to_f") || result.scalar() != operands[0].scalar() => {
                return Ok(Some(result.into()));
            }
            _ if text.starts_with("wrapping_") => self.wrapped(common),
            _ => common,
        };
        Ok(Some(Typed::new(result.cast(self.scalar_of(ty)), ty).into()))
    }

    /// The type of what the `wrapping_` methods and the rotations make of a `ty`.
    fn wrapped(&mut self, ty: Ty) -> Ty {
        if self.memo.types.so_far(ty) == Ty::Size {
            Ty::Usize
        } else {
            ty
        }
    }

    fn are_indices(&mut self, values: &[Typed]) -> bool {
        values.iter().all(|value| self.is_index_like(&value.expr))
    }

    /// The type of the operands of a method. Some methods cannot do without knowing its sign.
    fn operand_type(&mut self, name: &syn::Ident, values: &[Typed]) -> Checked<Ty> {
        match self.common_type(&Vec::from_iter(values)) {
            Ty::Literal if name == "saturating_sub" || name == "wrapping_sub" => advise(
                name,
                format!("`{name}` needs to know whether this is signed"),
                "write `(x as usize)` or `(x as i64)`",
            ),
            ty => Ok(ty),
        }
    }

    /// `saturating_add` or `saturating_sub`, where a `usize` stops elsewhere than an `i64`.
    fn saturating(&mut self, name: &syn::Ident, args: &[Operand]) -> Checked<Option<Typed>> {
        let Some(function @ (Math::SaturatingAdd | Math::SaturatingSub)) =
            Math::from_name(&name.to_string())
        else {
            return Ok(None);
        };
        check_arity(name, args, 2)?;
        let values = self.alike(name, args, Class::Integer)?;
        let (ty, a, b) = (
            self.operand_type(name, &values)?,
            &values[0].expr,
            &values[1].expr,
        );
        let is_large = ty == Ty::Usize && !self.are_indices(&values);
        let result = match (ty, function) {
            (_, Math::SaturatingSub) if is_large && self.is_natural(a) => {
                let a = self.share(&values[0]).expr;
                &a - self.unsigned(BinaryOp::Min, a.clone(), b.clone())
            }
            _ if is_large => {
                math(function, [&a.cast(Scalar::U64), &b.cast(Scalar::U64)]).cast(Scalar::I64)
            }
            (Ty::Size | Ty::Usize, Math::SaturatingSub) => (a - b).max(0),
            _ => math(function, [a, b]),
        };
        Ok(Some(Typed::new(result, ty)))
    }

    fn irregular_method(
        &mut self,
        name: &syn::Ident,
        x: &Typed,
        args: &[Operand],
    ) -> Checked<Value> {
        let text = name.to_string();
        check_arity(
            name,
            args,
            if matches!(text.as_str(), "into" | "sin_cos" | "erfc") {
                1
            } else {
                2
            },
        )?;
        let class = match text.as_str() {
            "into" => return Ok(self.inferred_conversion(x, name).into()),
            name if FLOAT_ONLY.contains(&name) => Class::Float,
            _ => Class::Integer,
        };
        if text == "pow" && self.scalar_of(x.ty).is_float() {
            return advise(
                name,
                "`pow` is for integers",
                "write `powi` for a whole exponent, or `powf`",
            );
        }
        self.expect_class(x, class, &format!("`{text}`"), args[0].at)?;
        if text == "erfc" {
            let value = self.updated(x).expr;
            return Ok(x.with(self.erfc(&value)).into());
        }
        let ty = self.scalar_of(x.ty);
        let Some(count) = args
            .get(1)
            .map(|count| self.integer_in(count, &format!("`{text}`")))
            .transpose()?
        else {
            let angle = self.share(x).expr;
            return Ok(Value::Tuple(
                [Math::Sin, Math::Cos]
                    .map(|function| x.with(math(function, [&angle])).into())
                    .into(),
            ));
        };
        let result = match (text.as_str(), count.expr.as_int()) {
            ("powi" | "pow", Some(0)) => {
                self.discard(x.clone().into(), name)?;
                x.expr.like(1)
            }
            ("powi" | "pow", Some(exponent @ 1..)) => self.power(x, exponent.unsigned_abs()),
            ("powi", Some(exponent)) => x.expr.like(1) / self.power(x, exponent.unsigned_abs()),
            ("powi", None) => math(Math::Pow, [&x.expr, &count.expr.cast(ty)]),
            ("pow", Some(_)) => {
                let help = "convert it to a float, and write `powi`";
                return advise(args[1].at, "`pow` needs an exponent of at least zero", help);
            }
            ("pow", None) => {
                let power = self.integer_library_method("wrapping_pow", name, args)?;
                return Ok(power.unwrap_or(Value::Never));
            }
            ("wrapping_shl", _) => &x.expr << count.expr.cast(ty),
            ("wrapping_shr", _) if matches!(x.ty, Ty::Size | Ty::Usize) => {
                self.unsigned(BinaryOp::Shr, x.expr.clone(), count.expr.cast(ty))
            }
            ("wrapping_shr", _) => &x.expr >> count.expr.cast(ty),
            _ => {
                let unsigned = unsigned_like(ty)
                    .ok_or_else(|| refuse(name, format!("`{text}` needs to know its type")))?;
                let (bits, by) = (
                    self.share(x).expr.cast(unsigned),
                    self.share(&count).expr.cast(unsigned),
                );
                // A shift takes its amount modulo the width.
                let (left, right) = if text == "rotate_left" {
                    (by.clone(), -by)
                } else {
                    (-&by, by)
                };
                ((&bits << left) | (bits >> right)).cast(ty)
            }
        };
        let ty = if text.starts_with("pow") {
            x.ty
        } else {
            self.wrapped(x.ty)
        };
        Ok(Typed::new(result, ty).into())
    }

    /// `base` to the power `exponent`, by repeated squaring.
    fn power(&mut self, base: &Typed, mut exponent: u64) -> Expr {
        let (mut square, mut product) = (base.clone(), None::<Expr>);
        while exponent > 0 {
            if exponent > 1 {
                square = self.share(&square);
            }
            if exponent % 2 == 1 {
                product =
                    Some(product.map_or(square.expr.clone(), |product| product * &square.expr));
            }
            (square.expr, exponent) = (&square.expr * &square.expr, exponent / 2);
        }
        product.unwrap_or_else(|| base.expr.like(1))
    }
}
