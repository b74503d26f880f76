//! The types of numbers, and values of each that are likely to find a fault.

use std::fmt;

use fastrand::Rng;
use tir::ir::{Number, Scalar};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ty {
    pub name: &'static str,
    pub scalar: Scalar,
}

macro_rules! types {
    ($($constant:ident = $name:ident: $scalar:ident),+) => {
        $(pub const $constant: Ty = Ty { name: stringify!($name), scalar: Scalar::$scalar };)+
        pub const ALL: &[Ty] = &[$($constant),+];
    };
}

types! {
    BOOL = bool: Bool, F32 = f32: F32, F64 = f64: F64,
    I8 = i8: I8, I16 = i16: I16, I32 = i32: I32, I64 = i64: I64, ISIZE = isize: I64,
    U8 = u8: U8, U16 = u16: U16, U32 = u32: U32, U64 = u64: U64, USIZE = usize: U64
}

/// What arrays hold, with the commonest repeated.
pub const ELEMENTS: &[Ty] = &[
    BOOL, F32, F32, F32, F64, I8, I16, I32, I32, I64, U8, U8, U16, U32, U64,
];

impl Ty {
    pub fn named(name: &str) -> Option<Self> {
        ALL.iter().copied().find(|ty| ty.name == name)
    }

    pub fn is_float(self) -> bool {
        self.name.starts_with('f')
    }

    pub fn is_signed(self) -> bool {
        self.name.starts_with('i')
    }

    pub fn is_int(self) -> bool {
        self.name.starts_with(['i', 'u'])
    }

    pub fn bits(self) -> u32 {
        self.scalar.bits()
    }

    /// A small value, with which few operations overflow.
    pub fn tame(self, rng: &mut Rng) -> Number {
        match self {
            BOOL => rng.bool().into(),
            F32 | F64 => Number::from_float(f64::from(rng.i32(-1000..=1000)) / 100.0, self.scalar),
            _ => Number::from_int(rng.i128(0..23), self.scalar),
        }
    }

    /// Any value, and often one at a limit.
    pub fn wild(self, rng: &mut Rng) -> Number {
        match self {
            BOOL => rng.bool().into(),
            F32 | F64 => Number::from_float(self.wild_float(rng), self.scalar),
            _ => {
                let (min, max) = self.scalar.int_range().unwrap();
                let power = 1 << rng.u32(..self.bits());
                let value = match rng.u8(..10) {
                    ..3 => rng.choice([min, min + 1, max - 1, max, 0, -1]).unwrap(),
                    3 => rng.choice([power, power - 1, -power]).unwrap(),
                    4..8 => rng.i128(if min < 0 { -20 } else { 0 }..=20),
                    _ => rng.i128(min..=max),
                };
                Number::from_int(value, self.scalar)
            }
        }
    }

    fn wild_float(self, rng: &mut Rng) -> f64 {
        let (max, least) = match self {
            F32 => (f32::MAX.into(), f32::MIN_POSITIVE.into()),
            _ => (f64::MAX, f64::MIN_POSITIVE),
        };
        let magnitude = match rng.u8(..10) {
            0 => rng.choice([f64::NAN, f64::INFINITY, 0.0]).unwrap(),
            1 => (rng.choice([max, least / 4.0, 0.499_999_97, 8_388_609.0])).unwrap(),
            2 | 3 => f64::from(rng.u8(..21)) / 2.0,
            4 => {
                let bits = rng.choice([7, 8, 15, 16, 31, 32, 63, 64]).unwrap();
                ((1_u128 << bits) - rng.u128(..2)) as f64
            }
            5 => rng.f64() * f64::from(rng.i32(-120..120)).exp2(),
            _ => (rng.u64(..) >> rng.u32(..64)) as f64 / 7.0,
        };
        if rng.bool() { magnitude } else { -magnitude }
    }

    /// The value as Rust spells it, with no suffix.
    pub fn spell(self, value: Number) -> String {
        match self {
            BOOL => (value.to_int() != 0).to_string(),
            F32 | F64 => match value.to_float() {
                x if x.is_nan() => format!("{self}::NAN"),
                f64::INFINITY => format!("{self}::INFINITY"),
                f64::NEG_INFINITY => format!("{self}::NEG_INFINITY"),
                x if self == F32 => format!("{:?}", x as f32),
                x => format!("{x:?}"),
            },
            _ => value.to_int().to_string(),
        }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
