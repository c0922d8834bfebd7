//! Shrinkage estimators on arrays: each fits a prior to many units, and gives each its posterior.
//!
//! ```
//! use robbins::Monitor;
//! use robbins::shrink::{NormalMethod, Units, normal};
//!
//! let x = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0];
//! let se = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0];
//! let (units, monitor) = (Units::new(&x[..], &se[..])?, Monitor::default());
//! let fit = normal(&units, NormalMethod::Marginal, None, &monitor)?.general();
//! let [lower, upper] = fit.prior.interval(&units, 0.95, &monitor)?;
//! assert!(lower[0] < fit.units.mean[0] && upper[0] < x[0]);
//! # Ok::<(), robbins::Error>(())
//! ```

mod bells;
mod beta_binomial;
mod conjugate;
#[cfg(test)]
mod count_tests;
mod estimates;
mod fitted;
mod gamma_poisson;
mod james_stein;
mod mixture;
mod normal;
mod point;
mod poisson_mixture;
mod risk;
mod robbins;
mod rule;
mod stein;
mod tally;
mod units;
mod variances;

pub use bells::FlatPrior;
pub use beta_binomial::{BetaPrior, beta_binomial};
pub use conjugate::CountMethod;
pub use fitted::FittedPrior;
pub use gamma_poisson::{GammaPrior, gamma_poisson};
pub use james_stein::{Center, JamesSteinOptions, JamesSteinPrior, james_stein};
pub use mixture::{NpmlePrior, ScaleMixturePrior, npmle, scale_mixture};
pub use normal::{IntervalKind, NormalIntervals, NormalMethod, NormalPrior, normal};
pub use point::{PointLaplacePrior, PointNormalPrior, point_laplace, point_normal};
pub use risk::{BayesRisk, bayes_risk, risk};
pub use robbins::{RobbinsMethod, RobbinsPrior, robbins};
pub use rule::Shrunk;
pub use stein::risk_estimate_of;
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
