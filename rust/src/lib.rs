//! Hierarchical models by empirical Bayes and full Bayes, and a comparison of the two.

pub mod diagnostics;
mod error;
pub mod formula;
pub mod frame;
pub mod hmc;
pub mod math;
pub mod parallel;

pub use error::{Error, Result};
