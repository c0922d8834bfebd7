//! Likelihoods. Each family gives one row's log density as a [`Jet`], which finds its derivatives.
//!
//! A new family implements [`RowDensity`] and [`Family`]. This one is the exponential distribution:
//!
//! ```
//! use std::sync::Arc;
//!
//! use robbins::family::{Buffer, Derivatives, Family, Jet, Link, Order, RowDensity, Rows, Slot};
//! use robbins::frame::Frame;
//! use robbins::math::random::Random;
//! use robbins::{EbOptions, Model, ModelOptions, Monitor, fit_eb};
//!
//! #[derive(Debug)]
//! struct Exponential;
//!
//! impl RowDensity<1> for Exponential {
//!     #[inline(always)]
//!     fn row(y: f64, _size: f64, [log_mean]: [Jet<1>; 1]) -> Jet<1> {
//!         -log_mean - (-log_mean).exp() * y
//!     }
//! }
//!
//! impl Family for Exponential {
//!     fn name(&self) -> &'static str { "exponential" }
//!     fn slots(&self) -> &[Slot] { const { &[Slot::mu(Link::Log)] } }
//!     fn admits(&self, y: f64, _size: f64) -> bool { y > 0.0 }
//!     fn support(&self) -> &'static str { "positive numbers" }
//!     fn constant(&self, _y: f64, _size: f64) -> f64 { 0.0 }
//!     fn evaluate(
//!         &self, rows: Rows, eta: &[Buffer], order: Order, values: &mut Buffer, out: Derivatives,
//!     ) {
//!         robbins::family::evaluate_rows::<1, Self>(rows, eta, order, values, out);
//!     }
//!     fn moments(&self, _size: f64, eta: &[f64]) -> [f64; 2] {
//!         [eta[0].exp(), (2.0 * eta[0]).exp()]
//!     }
//!     fn simulate(&self, _size: f64, eta: &[f64], random: &mut Random) -> f64 {
//!         -eta[0].exp() * (1.0 - random.uniform()).ln()
//!     }
//!     fn tails(&self, y: f64, _size: f64, eta: &[f64]) -> [f64; 2] {
//!         [-(-y / eta[0].exp()).exp_m1(); 2]
//!     }
//! }
//!
//! let density = Exponential::row(3.0, 1.0, Jet::variables([0.0]));
//! assert_eq!([density.value, density.first(0), density.second(0, 0)], [-3.0, 2.0, -3.0]);
//!
//! let frame = Frame::new()
//!     .with("wait", vec![0.4, 1.1, 0.7, 2.5, 6.0, 3.1, 1.2, 0.3, 2.2])?
//!     .with("desk", vec![1_i64, 1, 1, 2, 2, 2, 3, 3, 3])?;
//! let options = ModelOptions { family: Arc::new(Exponential), ..ModelOptions::default() };
//! let model = Arc::new(Model::new("wait ~ 1 + (1 | desk)", &frame, options)?);
//! fit_eb(&model, &EbOptions::default(), &Monitor::default())?;
//! # Ok::<(), robbins::Error>(())
//! ```

mod beta;
mod beta_binomial;
mod binomial;
mod gamma;
mod gaussian;
mod jet;
mod link;
mod negative_binomial;
mod poisson;
mod relink;
mod rows;
mod special;
mod student;
mod tweedie;
mod tweedie_series;
mod zeros;

use std::fmt::Debug;
use std::sync::Arc;

pub use beta::Beta;
pub use beta_binomial::BetaBinomial;
pub use binomial::{Bernoulli, Binomial};
pub use gamma::Gamma;
pub use gaussian::{Gaussian, KnownErrors, LogNormal};
pub use jet::Jet;
pub use link::Link;
pub use negative_binomial::NegativeBinomial;
pub use poisson::Poisson;
pub use relink::with_link;
use rows::evaluate_by_rows;
pub use rows::{RowDensity, evaluate_rows};
pub use student::StudentT;
pub use tweedie::Tweedie;
pub use zeros::{Hurdle, ZeroInflated};

pub use crate::linalg::pair;
use crate::math::random::Random;
pub use crate::math::vector::Buffer;
use crate::prior::Prior;
use crate::{Error, Result};

/// One parameter of a family, which a predictor gives on the scale of its link.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Slot {
    pub name: &'static str,
    pub link: Link,
    pub role: Role,
    /// A row's `precision` w adds this multiple of ln w to the predictor.
    pub precision_power: f64,
}

impl Slot {
    /// The first slot of a family.
    pub const fn mu(link: Link) -> Self {
        Self { name: "mu", link, role: Role::Location, precision_power: 0.0 }
    }
}

/// What a slot does to the outcome, which decides its units and its default prior.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// The first slot: it sets the mean.
    Location,
    /// A spread in the units of the outcome.
    Spread,
    /// A shape, which is not rescaled with the outcome.
    Shape {
        /// The default prior, on the scale of the link.
        prior: Prior,
        /// A safe first predictor for a search.
        start: f64,
        /// A predictor at which the family has become a simpler one to rounding, and what that
        /// means for the user.
        limit: Option<(f64, &'static str)>,
    },
}

/// What the second number of each row is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    /// It is always 1.
    Unit,
    /// The number of trials.
    Trials,
    /// The reciprocal of the known variance.
    Precision,
}

/// A block of rows. The slices have one length, at most 256.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    pub y: &'a [f64],
    pub size: &'a [f64],
    pub weight: &'a [f64],
}

/// Which derivatives to find.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// The first.
    First,
    /// The first, the second, and those of the third that are taken twice in the location.
    Location,
    /// All up to the third.
    Full,
}

/// Weighted derivatives of each row's log density in the predictors of its K slots.
#[derive(Debug)]
pub struct Derivatives<'a> {
    /// One buffer for each slot.
    pub first: &'a mut [Buffer],
    /// At `pair(a, b)`. Empty under [`Order::First`].
    pub second: &'a mut [Buffer],
    /// At `pair(a, b) * K + c`. Empty under [`Order::First`], and only a = b = 0 under
    /// [`Order::Location`].
    pub third: &'a mut [Buffer],
}

/// See [`Family::expected_weight`].
#[derive(Debug, Clone)]
pub struct Weight {
    pub value: f64,
    /// The derivative of its logarithm in each slot's predictor.
    pub log_slopes: Vec<f64>,
}

/// The distribution of an outcome given its slots.
pub trait Family: Debug + Send + Sync {
    fn name(&self) -> &'static str;

    fn slots(&self) -> &[Slot];

    fn size(&self) -> Size {
        Size::Unit
    }

    /// Whether a row can take this finite value.
    fn admits(&self, y: f64, size: f64) -> bool;

    /// The admitted values in words, with the families to try for others.
    fn support(&self) -> &'static str;

    /// The range of mu, whatever the link.
    fn range(&self) -> (f64, f64) {
        self.slots()[0].link.range()
    }

    /// The highest outcome that is likeliest, or as likely as anywhere, when mu is at its lowest.
    fn lowest_outcome(&self) -> f64 {
        self.range().0
    }

    /// The value that [`constant`](Self::constant) and [`evaluate`](Self::evaluate) take for an
    /// outcome, and the log Jacobian. The other methods take the outcome itself.
    fn transformed(&self, y: f64) -> (f64, f64) {
        (y, 0.0)
    }

    /// The outcome whose [`transformed`](Self::transformed) value this is.
    fn restored(&self, value: f64) -> f64 {
        value
    }

    /// The part of a row's log density that no slot enters.
    fn constant(&self, y: f64, size: f64) -> f64;

    /// Given a buffer of predictors for each slot, fills `values` with each row's unweighted log
    /// density without [`constant`](Self::constant), and `out` with its weighted derivatives.
    /// A row of weight zero has a finite value and zero derivatives.
    fn evaluate(
        &self,
        rows: Rows,
        eta: &[Buffer],
        order: Order,
        values: &mut Buffer,
        out: Derivatives,
    );

    /// Whether the log density is quadratic in the location, with a constant multiple of each
    /// row's size as its curvature, so that sums of squares stand in for the rows.
    fn is_gaussian(&self) -> bool {
        false
    }

    /// Whether the log density is concave in the location's predictor for every outcome.
    fn is_log_concave(&self) -> bool {
        false
    }

    /// For a heavy-tailed family that is normal at its shapes' limits, the information that a row is
    /// expected to have on its location.
    fn expected_weight(&self, _eta: &[f64]) -> Option<Weight> {
        None
    }

    /// If a search that ended at these predictors has run into a likelihood without bound, the cause.
    fn collapse(&self, _eta: &[f64]) -> Option<&'static str> {
        None
    }

    /// The mean and the variance of the outcome, infinite or NaN where they do not exist.
    fn moments(&self, size: f64, eta: &[f64]) -> [f64; 2];

    /// A draw of the outcome.
    fn simulate(&self, size: f64, eta: &[f64], random: &mut Random) -> f64;

    /// A draw for each row, given their `sizes` and a column of predictors for each slot.
    fn simulate_rows(&self, sizes: &[f64], slots: &[Vec<f64>], random: &mut Random) -> Vec<f64> {
        let mut eta = Vec::new();
        let draw = |(row, &size): (usize, &f64)| {
            eta.clear();
            eta.extend(slots.iter().map(|slot| slot[row]));
            self.simulate(size, &eta, random)
        };
        sizes.iter().enumerate().map(draw).collect()
    }

    /// P(Y < y) and P(Y <= y), for an admitted `y`.
    fn tails(&self, y: f64, size: f64, eta: &[f64]) -> [f64; 2];
}

fn built_in() -> [Arc<dyn Family>; 15] {
    [
        Arc::new(Gaussian),
        Arc::new(StudentT),
        Arc::new(LogNormal),
        Arc::new(Gamma),
        Arc::new(Tweedie),
        Arc::new(Beta),
        Arc::new(Bernoulli),
        Arc::new(Binomial),
        Arc::new(BetaBinomial),
        Arc::new(Poisson),
        Arc::new(NegativeBinomial),
        Arc::new(ZeroInflated(Poisson)),
        Arc::new(ZeroInflated(NegativeBinomial)),
        Arc::new(Hurdle(Poisson)),
        Arc::new(Hurdle(NegativeBinomial)),
    ]
}

/// The family of this name.
pub fn named(name: &str) -> Result<Arc<dyn Family>> {
    Error::choose("family", name, &built_in().map(|family| (family.name(), family)))
}

fn is_count(y: f64) -> bool {
    y >= 0.0 && y == (y as u64) as f64
}

/// Whether `y` is positive and not so small that it has lost digits.
fn is_positive(y: f64) -> bool {
    y >= f64::MIN_POSITIVE
}

#[cfg(test)]
mod tests;
