//! Hierarchical models by empirical Bayes and full Bayes, and a comparison of the two.

mod error;
pub mod formula;
pub mod frame;
pub mod math;
pub mod parallel;

pub use error::{Error, Result};
