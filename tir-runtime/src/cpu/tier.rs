//! The names of the code generators.

use std::fmt;

/// The code generator that compiled a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tier {
    /// Cranelift, with vectors of 128 bits.
    Cranelift,
    /// The wide tier, with AVX2.
    Avx2,
    /// The wide tier, with AVX-512.
    Avx512,
    /// The wide tier, with NEON.
    Neon,
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cranelift => "cranelift",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
        })
    }
}
