//! Shrinkage estimators on arrays.

mod estimates;
mod rule;
mod units;

pub use rule::Shrunk;
pub use units::{Units, Values};

use crate::Note;

/// A fitted prior, with the units that it was fitted to.
#[derive(Debug, Clone, PartialEq)]
pub struct Fit<P> {
    pub prior: P,
    pub units: Shrunk,
    /// For a mixture, a bound on how much higher the log-likelihood could be.
    pub gap: Option<f64>,
    pub notes: Vec<Note>,
}
