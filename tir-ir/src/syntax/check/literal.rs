//! Literals, and the constants of the number types.

use std::f64::consts;

use syn::Lit;

use super::{Checked, Checker, Class, Ty, Typed, advise, bare, refuse};
use crate::ir::{Expr, Scalar};
use crate::syntax::stage::extreme;

/// The literal that `expr` is, and whether it has a minus sign.
pub(super) fn signed_literal(expr: &syn::Expr) -> Option<(&Lit, bool)> {
    match expr {
        syn::Expr::Lit(literal) => Some((&literal.lit, false)),
        syn::Expr::Group(_) => signed_literal(bare(expr)),
        syn::Expr::Unary(syn::ExprUnary {
            op: syn::UnOp::Neg(_),
            expr,
            ..
        }) => match signed_literal(expr)? {
            (literal @ (Lit::Int(_) | Lit::Float(_)), false) => Some((literal, true)),
            _ => None,
        },
        _ => None,
    }
}

impl Checker<'_, '_> {
    /// A literal, of the type `stated` if its surroundings say so outright.
    pub(super) fn literal(
        &mut self,
        literal: &Lit,
        negated: bool,
        stated: Option<Ty>,
    ) -> Checked<Typed> {
        let (digits, class) = match literal {
            Lit::Bool(flag) => return Ok(Expr::from(flag.value).into()),
            Lit::Byte(byte) => return Ok(Expr::int(byte.value().into(), Scalar::U8).into()),
            Lit::Int(whole) => (whole.base10_digits(), Class::Whole),
            Lit::Float(fraction) => (fraction.base10_digits(), Class::Float),
            _ => {
                return advise(
                    literal,
                    "kernels have no text",
                    "use numbers, or a byte such as `b'a'`",
                );
            }
        };
        let ty: Ty = match (literal.suffix(), stated) {
            ("", Some(ty)) => ty,
            ("", None) => self.unknown(literal, class),
            (suffix, _) => match self.named_type(suffix) {
                Some(ty)
                    if ty.scalar().is_some_and(|ty| {
                        ty.is_float() || ty.is_int() && class == Class::Whole
                    }) =>
                {
                    ty
                }
                _ => {
                    return Err(refuse(
                        literal,
                        format!("this literal cannot have the suffix `{suffix}`"),
                    ));
                }
            },
        };
        let (scalar, digits) = (
            self.scalar_of(ty),
            format!("{}{digits}", if negated { "-" } else { "" }),
        );
        self.note_beyond_rust(scalar.is_half());
        if negated {
            self.memo.types.note_signed(ty);
        }
        // Only a `usize` is that large.
        let is_large = matches!(ty, Ty::Size | Ty::Usize) && digits.parse::<i64>().is_err();
        if is_large && let Ok(bits) = digits.parse::<u64>() {
            return Ok(Typed::new(bits.cast_signed().into(), Ty::Usize));
        }
        let value = match class == Class::Float || scalar.is_float() {
            true => float(&digits, scalar),
            false => self.whole(&digits, scalar),
        };
        let name = self.type_name(ty);
        let out_of_range = || {
            refuse(literal, format!("{digits} does not fit in `{name}`")).help("use a wider type")
        };
        value
            .map(|value| Typed::new(value, ty))
            .ok_or_else(out_of_range)
    }

    fn whole(&self, digits: &str, ty: Scalar) -> Option<Expr> {
        let value: i128 = digits.parse().ok()?;
        let (min, max) = match ty.int_range() {
            _ if !self.memo.types.is_settled => (i128::MIN, i128::MAX),
            // Index arithmetic is exact, so its constants may be larger than their type.
            Some(range) if ty != self.index_type => range,
            _ => (i64::MIN.into(), i64::MAX.into()),
        };
        (min..=max)
            .contains(&value)
            .then(|| Expr::int(value as i64, ty))
    }
}

fn float(digits: &str, ty: Scalar) -> Option<Expr> {
    let (wide, narrow) = (digits.parse::<f64>().ok()?, digits.parse::<f32>().ok()?);
    // Rounding twice is very rarely not the same as rounding once.
    let value = if ty == Scalar::F32 && wide as f32 != narrow {
        narrow.into()
    } else {
        wide
    };
    value.is_finite().then(|| Expr::float(value, ty))
}

/// `ty::NAME`, or `ty::consts::NAME`.
pub(super) fn associated_constant(ty: Scalar, name: &str) -> Option<Expr> {
    let is_concrete = !matches!(ty, Scalar::Param(..));
    match name {
        _ if !ty.is_numeric() => None,
        "ZERO" | "ONE" => Some(Expr::int((name == "ONE").into(), ty)),
        "MIN" | "MAX" if ty.is_int() => Some(extreme(ty, name == "MAX")),
        "BITS" if ty.is_int() && is_concrete => Some(Expr::int(ty.bits().into(), Scalar::U32)),
        _ if ty.is_float() => float_limit(ty, name)
            .or(mathematical(name))
            .map(|value| Expr::float(value, ty)),
        _ => None,
    }
}

fn float_limit(ty: Scalar, name: &str) -> Option<f64> {
    macro_rules! limit_of {
        ($ty:ty) => {
            [<$ty>::MIN, <$ty>::MAX, <$ty>::MIN_POSITIVE, <$ty>::EPSILON].map(f64::from)
        };
    }
    let limits = match ty {
        Scalar::F16 => limit_of!(half::f16),
        Scalar::BF16 => limit_of!(half::bf16),
        Scalar::F32 => limit_of!(f32),
        Scalar::F64 => limit_of!(f64),
        _ => return None,
    };
    let at = ["MIN", "MAX", "MIN_POSITIVE", "EPSILON"]
        .iter()
        .position(|other| *other == name)?;
    Some(limits[at])
}

fn mathematical(name: &str) -> Option<f64> {
    macro_rules! one_of {
        ($($constant:ident)+) => {
            match name {
                "INFINITY" => Some(f64::INFINITY),
                "NEG_INFINITY" => Some(f64::NEG_INFINITY),
                "NAN" => Some(f64::NAN),
                $(stringify!($constant) => Some(consts::$constant),)+
                _ => None,
            }
        };
    }
    one_of!(
        E PI TAU SQRT_2 LN_2 LN_10 LOG2_E LOG2_10 LOG10_E LOG10_2 FRAC_1_PI FRAC_2_PI FRAC_2_SQRT_PI
        FRAC_1_SQRT_2 FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8
    )
}
