//! Integer arithmetic.
