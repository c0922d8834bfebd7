//! Vectorised loops, special functions and random numbers.

pub mod random;
pub(crate) mod simd;
