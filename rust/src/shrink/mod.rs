//! Shrinkage estimators on arrays.

mod beta_binomial;
mod conjugate;
#[cfg(test)]
mod count_tests;
mod estimates;
mod mixture;
mod point;
mod gamma_poisson;
mod poisson_mixture;
mod robbins;
mod rule;
mod tally;
mod units;
mod variances;

pub use mixture::{NpmlePrior, ScaleMixturePrior, npmle, scale_mixture};
pub use point::{PointLaplacePrior, PointNormalPrior, point_laplace, point_normal};
pub use beta_binomial::{BetaPrior, beta_binomial};
pub use conjugate::CountMethod;
pub use gamma_poisson::{GammaPrior, gamma_poisson};
pub use robbins::{RobbinsMethod, RobbinsPrior, robbins};
pub use rule::Shrunk;
pub use units::{Units, Values};
pub use variances::{VariancePrior, variances};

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
