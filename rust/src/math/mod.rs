//! Vectorised loops, special functions and random numbers.

pub(crate) mod bell;
pub(crate) mod elementary;
pub(crate) mod gamma;
pub(crate) mod gamma_ratio;
pub(crate) mod hermite;
pub(crate) mod mills;
pub(crate) mod monotone;
pub mod normal;
pub(crate) mod pages;
pub mod random;
pub(crate) mod root;
pub(crate) mod simd;
pub mod student;
pub(crate) mod vector;
pub(crate) mod weighted;
