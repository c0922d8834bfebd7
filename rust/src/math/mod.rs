//! Vectorised loops, special functions and random numbers.

pub mod normal;
pub mod random;
pub(crate) mod simd;
pub mod student;
