//! Shrinkage estimators on arrays.

mod estimates;
mod mixture;
mod point;
mod rule;
mod units;

pub use mixture::{NpmlePrior, ScaleMixturePrior, npmle, scale_mixture};
pub use point::{PointLaplacePrior, PointNormalPrior, point_laplace, point_normal};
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
