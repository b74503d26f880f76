//! The arguments of a call, and what it gives.

use fastrand::Rng;
use tir::ir::Number;
use tir_testing::{Tolerance, number_in};

use crate::ty::{Ty, U64, USIZE};

/// Lengths around the numbers of lanes and the sizes of tiles.
const LENGTHS: [usize; 6] = [0, 1, 7, 33, 64, 257];
/// Enough for threads, and few enough that small whole numbers have exact sums in `f32`.
pub const LONG: usize = 100_003;
/// Longer arrays repeat with this period, which is prime.
const PERIOD: usize = 1009;
/// How many local variables a function shows in `seen`.
pub const SEEN: usize = 8;

/// Every function is `fn(a: &[A], b: &[B], p: P, q: usize, y: &mut [Y], z: &mut [Z], seen: &mut [u64; 8]) -> R`.
#[derive(Clone, Copy)]
pub struct Signature {
    /// `A`, `B`, `Y` and `Z`.
    pub arrays: [Ty; 4],
    pub p: Ty,
    pub result: Ty,
}

/// The elements of an array, or one number, as bytes.
#[derive(Clone)]
pub struct Values {
    pub ty: Ty,
    pub len: usize,
    pub bytes: Vec<u8>,
}

impl Values {
    pub fn zeros(ty: Ty, len: usize) -> Self {
        Self::new(ty, len, || false.into())
    }

    pub fn new(ty: Ty, len: usize, mut value: impl FnMut() -> Number) -> Self {
        let period: Vec<u8> = (0..len.min(PERIOD))
            .flat_map(|_| {
                value()
                    .to_bits()
                    .to_le_bytes()
                    .into_iter()
                    .take(ty.scalar.bytes())
            })
            .collect();
        let mut bytes = period.repeat(len.div_ceil(PERIOD));
        bytes.truncate(len * ty.scalar.bytes());
        Self { ty, len, bytes }
    }

    pub fn get(&self, at: usize) -> Number {
        number_in(&self.bytes, self.ty.scalar, at)
    }

    pub fn spell(&self, at: usize) -> String {
        self.ty.spell(self.get(at))
    }

    /// The first element with other bits, where all NaNs are alike.
    pub fn first_difference(&self, other: &Self) -> Option<usize> {
        let numbers = |of: &Self| (0..of.len).map(|at| of.get(at)).collect::<Vec<_>>();
        let search = || Tolerance::Bits.first_difference(&numbers(self), &numbers(other));
        (self.bytes != other.bytes).then(search)?
    }

    /// An expression for an array with these elements.
    fn spell_all(&self) -> String {
        let period: Vec<_> = (0..self.len.min(PERIOD)).map(|at| self.spell(at)).collect();
        match self.len {
            ..=PERIOD => format!("[{}]", period.join(", ")),
            len => format!(
                "[{}].repeat({})[..{len}]",
                period.join(", "),
                len.div_ceil(PERIOD)
            ),
        }
    }
}

/// The arguments, in the order of the signature.
#[derive(Clone)]
pub struct Call(pub [Values; 7]);

/// The names of what a call gives.
pub const OUTPUTS: [&str; 4] = ["y", "z", "seen", "the result"];

/// The values of [`OUTPUTS`], or `None` for a panic or a fault.
pub type Outcome = Option<[Values; 4]>;

impl Call {
    /// Calls of each length, shortest first. One function in four also gets a long one.
    pub fn all(signature: &Signature, seed: u64) -> Vec<Self> {
        let mut rng = Rng::with_seed(!seed);
        let short = LENGTHS
            .into_iter()
            .flat_map(|len| [(len, false), (len, true), (len, true)]);
        let long = (rng.u8(..4) == 0).then(|| (LONG, rng.bool()));
        (short.chain(long))
            .map(|(len, is_wild)| Self::new(signature, len, is_wild, &mut rng))
            .collect()
    }

    fn new(signature: &Signature, len: usize, is_wild: bool, rng: &mut Rng) -> Self {
        let mut values = |ty: Ty, len| {
            // Some reductions go wrong only when every item is the same special value.
            let only = (is_wild && rng.u8(..6) == 0).then(|| match rng.u8(..3) {
                0 if ty.is_float() => Number::from_float(f64::NAN, ty.scalar),
                1 if ty.is_float() => Number::from_float(-0.0, ty.scalar),
                _ => ty.wild(rng),
            });
            Values::new(ty, len, || {
                only.unwrap_or_else(|| if is_wild { ty.wild(rng) } else { ty.tame(rng) })
            })
        };
        let [a, b, y, z] = signature.arrays.map(|ty| values(ty, len));
        let (p, q) = (values(signature.p, 1), values(USIZE, 1));
        Self([a, b, p, q, y, z, Values::zeros(U64, SEEN)])
    }

    pub fn len(&self) -> usize {
        self.0[0].len
    }

    /// The arguments as Rust spells them.
    pub fn spell(&self) -> String {
        let [a, b, p, q, y, z, _] = &self.0;
        let ([a, b, y, z], [p, q]) = (
            [a, b, y, z].map(Values::spell_all),
            [p, q].map(|x| x.spell(0)),
        );
        format!("(&{a}, &{b}, {p}, {q}, &mut {y}, &mut {z}, &mut [0; {SEEN}])")
    }
}
