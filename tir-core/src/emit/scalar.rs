//! Helper functions that give C the arithmetic of Rust.

use super::code::{Code, Level, contains, list};
use super::printer::{Printer, scalar_name};
use crate::ext::*;
use crate::ir::{BinaryOp, DType, Math, Number, Scalar};
use crate::{Result, bail};

const F16_TO_F32: &str = "\
const u32 sign = (u32)(a & 0x8000) << 16, rest = (u32)(a & 0x7fff) << 13;
if (rest >= 0x0f800000) return bits_u32_to_f32(sign | 0x7f800000 | rest);
return bits_u32_to_f32(sign | bits_f32_to_u32(bits_u32_to_f32(rest) * 0x1p112f));";

const F32_TO_F16: &str = "\
const u32 bits = bits_f32_to_u32(a), sign = (bits >> 16) & 0x8000, rest = bits & 0x7fffffff;
if (rest >= 0x47800000) return (f16)(sign | (rest > 0x7f800000 ? 0x7e00 : 0x7c00));
/* Adding a half rounds a subnormal result into the low bits. */
if (rest < 0x38800000) return (f16)(sign | bits_f32_to_u32(bits_u32_to_f32(rest) + 0.5f));
return (f16)(sign | ((rest - 0x38000000 + 0xfff + ((rest >> 13) & 1)) >> 13));";

const F32_TO_BF16: &str = "\
const u32 bits = bits_f32_to_u32(a);
if (a != a) return (bf16)((bits >> 16) | 0x40);
return (bf16)((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);";

const DOT_U8_I8: &str = "\
u32 sum = (u32)a;
for (int at = 0; at < 32; at += 8) sum += (u32)((u8)(b >> at) * (i8)(c >> at));
return (i32)sum;";

const DOT_BF16: &str = "\
a = fmaf(bits_u32_to_f32(b & 0xffff0000), bits_u32_to_f32(c & 0xffff0000), a);
return fmaf(bits_u32_to_f32(b << 16), bits_u32_to_f32(c << 16), a);";

/// What helpers call their parameters.
pub(super) const OPERANDS: [&str; 3] = ["a", "b", "c"];

/// A word for `op` in the name of a helper.
pub(super) fn word(op: BinaryOp) -> String {
    format!("{op:?}").to_lowercase()
}

impl Printer {
    /// Calls the helper `{name}_{ty}`, whose operands are all of type `ty`.
    fn uniform(
        &mut self,
        name: &str,
        result: Scalar,
        ty: Scalar,
        body: &str,
        args: &[Code],
    ) -> Code {
        let name = format!("{name}_{ty}");
        let params = OPERANDS.iter().take(args.len());
        let params = list(params.map(|param| format!("{} {param}", scalar_name(ty))));
        self.helper(scalar_name(result), &name, &params, body);
        Code::call(&name, args)
    }

    /// An operator that means something else in C, or that C lacks.
    pub fn operator(&mut self, op: BinaryOp, ty: Scalar, args: &[Code]) -> Code {
        use BinaryOp::*;
        let (name, f) = (scalar_name(ty), float_suffix(ty));
        let unsigned = if ty.bytes() == 8 { "u64" } else { "u32" };
        let last_bit = ty.bits() - 1;
        let differ = "a % b != 0 && (a < 0) != (b < 0)";
        let value = match op {
            Min | Max if ty.is_float() && self.is_cuda() => format!("f{op}{f}(a, b)"),
            Min if ty.is_float() => "a < b || b != b ? a : b".into(),
            Max if ty.is_float() => "a > b || b != b ? a : b".into(),
            Rem if ty.is_float() => format!("fmod{f}(a, b)"),
            FloorDiv if ty.is_float() => format!("floor{f}(a / b)"),
            FloorMod if ty.is_float() => format!("a - floor{f}(a / b) * b"),
            Min => "a < b ? a : b".into(),
            Max => "a > b ? a : b".into(),
            FloorDiv => format!("({name})(a / b - ({differ}))"),
            FloorMod => format!("({name})(a % b + ({differ} ? b : 0))"),
            Shl => format!("({name})(({unsigned})a << (b & {last_bit}))"),
            Shr => format!("({name})(a >> (b & {last_bit}))"),
            _ => format!("({name})(({unsigned})a {op} ({unsigned})b)"),
        };
        self.uniform(&word(op), ty, ty, &format!("return {value};"), args)
    }

    /// Rust's `as`.
    pub fn convert(&mut self, value: Code, from: Scalar, to: Scalar) -> Code {
        let name = format!("{from}_to");
        let body = match (from, to) {
            _ if from == to => return value,
            (Scalar::F16 | Scalar::BF16, Scalar::F32)
            | (Scalar::F32, Scalar::F16 | Scalar::BF16) => self.half_conversion(from, to).into(),
            _ if from.is_half() || to.is_half() => {
                let single = self.convert(value, from, Scalar::F32);
                return self.convert(single, Scalar::F32, to);
            }
            (_, Scalar::Bool) => return Code::infix(BinaryOp::Ne, &value, &Code::atom("0")),
            _ if from.is_float()
                && let Some((min, max)) = to.int_range() =>
            {
                let [least, greatest] = [min, max].map(|it| Code::number(Number::from_int(it, to)));
                let [low, high] = [min, max + 1].map(|it| Code::number(Number::from_int(it, from)));
                format!(
                    "return a != a ? 0 : a <= {low} ? {least} : a >= {high} ? {greatest} : ({to})a;"
                )
            }
            _ => {
                let fits = |bounds: &_| to.int_range().is_some_and(|all| contains(all, *bounds));
                let bounds = value.bounds.filter(fits);
                if to == Scalar::I64 && value.narrow {
                    return value;
                }
                return Code::cast(scalar_name(to), &value).bounded(bounds);
            }
        };
        let name = format!("{name}_{to}");
        self.helper(
            scalar_name(to),
            &name,
            &format!("{} a", scalar_name(from)),
            &body,
        );
        Code::call(&name, &[value])
    }

    fn half_conversion(&mut self, from: Scalar, to: Scalar) -> &'static str {
        match (from, to) {
            (Scalar::F16, _) if self.is_cuda() => {
                return "float r;\nasm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(r) : \"h\"(a));\nreturn r;";
            }
            (_, Scalar::F16) if self.is_cuda() => {
                return "f16 r;\nasm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(r) : \"f\"(a));\nreturn r;";
            }
            _ => {}
        }
        self.bitcaster(Scalar::U32.into(), Scalar::F32.into());
        self.bitcaster(Scalar::F32.into(), Scalar::U32.into());
        match (from, to) {
            (Scalar::F16, _) => F16_TO_F32,
            (_, Scalar::F16) => F32_TO_F16,
            (Scalar::BF16, _) => "return bits_u32_to_f32((u32)a << 16);",
            _ => F32_TO_BF16,
        }
    }

    pub fn bitcast(&mut self, value: Code, from: DType, to: DType) -> Code {
        Code::call(&self.bitcaster(from, to), &[value])
    }

    /// The helper that reads the bits of a `from` as a `to`.
    fn bitcaster(&mut self, from: DType, to: DType) -> String {
        let name = format!("bits_{}_to_{}", type_word(from), type_word(to));
        let (from, to) = (self.type_name(from), self.type_name(to));
        let body = format!("{to} r;\nmemcpy(&r, &a, sizeof r);\nreturn r;");
        self.helper(&to, &name, &format!("{from} a"), &body);
        name
    }

    pub fn math(&mut self, function: Math, ty: Scalar, args: &[Code]) -> Result<Code> {
        let body = match function {
            Math::DotBf16 => {
                self.bitcaster(Scalar::U32.into(), Scalar::F32.into());
                self.helper("float", "dot_bf16", "float a, u32 b, u32 c", DOT_BF16);
                return Ok(Code::call("dot_bf16", args));
            }
            Math::DotU8I8 => DOT_U8_I8.into(),
            _ if ty.is_float() => format!("return {};", self.float_math(function, ty, args.len())),
            _ => self.integer_math(function, ty)?,
        };
        let result = if function.is_predicate() {
            Scalar::Bool
        } else {
            ty
        };
        Ok(self.uniform(function.name(), result, ty, &body, args))
    }

    fn float_math(&self, function: Math, ty: Scalar, arity: usize) -> String {
        let f = float_suffix(ty);
        let library = match function {
            Math::Rsqrt if !self.is_cuda() => return format!("1 / sqrt{f}(a)"),
            Math::Sigmoid => return format!("1 / (1 + exp{f}(-a))"),
            Math::IsNan => return "a != a".into(),
            Math::IsInfinite => return "isinf(a)".into(),
            Math::IsFinite => return "isfinite(a)".into(),
            Math::Abs => "fabs",
            Math::ExpM1 => "expm1",
            Math::Ln => "log",
            Math::Ln1p => "log1p",
            Math::RoundEven => "rint",
            Math::Pow => "pow",
            Math::Fma => "fma",
            _ => function.name(),
        };
        format!("{library}{f}({})", list(&OPERANDS[..arity]))
    }

    fn integer_math(&self, function: Math, ty: Scalar) -> Result<String> {
        let bits = ty.bits();
        let unsigned = format!("(u64)(u{bits})a");
        let (count, leading, trailing) = match self.is_cuda() {
            true => ("__popcll", "__clzll", "-1 + __ffsll"),
            false => ("__builtin_popcountll", "__builtin_clzll", "__builtin_ctzll"),
        };
        let (min, max) = ty.int_range().unwrap_or_default();
        let [min, max] =
            [min, max].map(|it| Code::number(Number::from_int(it, ty)).within(Level::Atom));
        let value = match function {
            Math::Abs => "a < 0 ? 0 - (u64)a : (u64)a".into(),
            Math::CountOnes => format!("{count}({unsigned})"),
            Math::LeadingZeros => format!("a ? {leading}({unsigned}) - {} : {bits}", 64 - bits),
            Math::TrailingZeros => format!("a ? {trailing}({unsigned}) : {bits}"),
            Math::SaturatingAdd => {
                format!("b > 0 && a > {max} - b ? {max} : b < 0 && a < {min} - b ? {min} : a + b")
            }
            Math::SaturatingSub => {
                format!("b < 0 && a > {max} + b ? {max} : b > 0 && a < {min} + b ? {min} : a - b")
            }
            _ => bail!(Invalid, "`{function}` is not defined on `{ty}`"),
        };
        Ok(format!("return ({ty})({value});"))
    }
}

/// A word for `dtype` in the name of a helper.
pub(super) fn type_word(dtype: DType) -> String {
    match dtype.lanes {
        1 => dtype.scalar.name().into(),
        lanes => format!("{}x{lanes}", dtype.scalar),
    }
}

fn float_suffix(ty: Scalar) -> &'static str {
    if ty == Scalar::F32 { "f" } else { "" }
}
