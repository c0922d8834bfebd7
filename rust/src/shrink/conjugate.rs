//! What the beta-binomial and the gamma-Poisson models share: the search for the prior.
//!
//! Both priors have two coordinates. The *location* is the logit or the log of the mean. The
//! *precision* is 1 / spread^2, where the spread is the prior's SD on that scale by the delta
//! method; its logarithm is the second coordinate.

use std::str::FromStr;

use nalgebra::{DMatrix, DVector};

use super::units::{PIECE, Piece};
use super::{Shrunk, Units};
use crate::math::gamma_ratio::ENDLESS;
use crate::math::pages::zeros;
use crate::optim::{Maximum, Objective, Quadratic, maximise};
use crate::{Error, Monitor, Note, NoteKind, Result};

/// With fewer units than this, the likelihood may well have two maxima.
const FEW: usize = 1000;
/// The coordinates stay within these, where the likelihoods are finite.
const REACH: [f64; 2] = [300.0, 70.0];

/// How a beta or a gamma prior is estimated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum CountMethod {
    /// A half-t(3, 0, 1) prior keeps the spread from 0, and each unit's posterior is widened by the
    /// uncertainty of the prior's mean and spread.
    #[default]
    Marginal,
    /// Maximum likelihood, with the prior then taken as known.
    Ml,
}

impl FromStr for CountMethod {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Error::choose("method", name, &[("marginal", Self::Marginal), ("ml", Self::Ml)])
    }
}

/// The covariance of the estimates of the two coordinates.
pub(super) type Covariance = [[f64; 2]; 2];

/// The variance that `covariance` gives a quantity with these `slopes`.
#[inline(always)]
pub(super) fn propagate([[first, cross], [_, second]]: Covariance, slopes: [f64; 2]) -> f64 {
    slopes[0] * (first * slopes[0] + 2.0 * cross * slopes[1]) + second * slopes[1] * slopes[1]
}

/// The slope of digamma(x), the mean logarithm of a gamma variable, to second order in 1 / x.
///
/// With the first order alone, which propagates to the mean itself, 95% intervals for rare events
/// with a wide spread cover only 0.87: the lower tail at a count of 0 depends strongly on the shape.
#[inline(always)]
pub(super) fn digamma_slope(inverse: f64) -> f64 {
    inverse * (1.0 + 0.5 * inverse)
}

pub(super) fn is_covariance([[first, cross], [mirror, second]]: Covariance) -> bool {
    let is_variance = |value| (0.0..ENDLESS).contains(&value);
    is_variance(first) && is_variance(second) && cross == mirror && cross * cross <= first * second
}

/// A log-likelihood to second order.
#[derive(Debug, Clone, Copy)]
pub(super) struct Expansion {
    pub value: f64,
    pub gradient: [f64; 2],
    /// In the location twice, in both, and in the log precision twice.
    pub hessian: [f64; 3],
}

/// What the moments of the data say.
pub(super) struct Pooled {
    pub informative: usize,
    /// The best location for a prior without spread.
    pub location: f64,
    /// An estimate of spread^2, with the sign of the likelihood's slope at no spread.
    pub excess: f64,
    /// Its standard error if there is no spread.
    pub noise: f64,
    /// A precision at which the prior weighs as much as the largest unit.
    pub heaviest: f64,
}

/// The estimated prior.
pub(super) struct Estimate {
    pub location: f64,
    /// `None` if it is infinite.
    pub precision: Option<f64>,
    pub covariance: Option<Covariance>,
    pub loglik: f64,
    pub notes: Vec<Note>,
}

struct Criterion<L> {
    likelihood: L,
    method: CountMethod,
    /// Past this log precision the criterion only climbs to its value at no spread.
    edge: f64,
    /// The optimiser asks for a value, and then for the derivatives at the same point.
    last: Option<(DVector<f64>, Quadratic)>,
}

impl<L: Fn(f64, f64) -> Result<Expansion>> Objective for Criterion<L> {
    fn value(&mut self, point: &DVector<f64>) -> Result<f64> {
        if point[0].abs() > REACH[0] || point[1].abs() > REACH[1] {
            return Ok(f64::NEG_INFINITY);
        }
        Ok(self.expand(point, true)?.value)
    }

    fn expand(&mut self, point: &DVector<f64>, _: bool) -> Result<Quadratic> {
        if let Some((_, quadratic)) = self.last.as_ref().filter(|(last, _)| last == point) {
            return Ok(quadratic.clone());
        }
        let Expansion { mut value, mut gradient, hessian: [first, cross, mut second] } =
            (self.likelihood)(point[0], libm::exp(point[1]))?;
        if self.method == CountMethod::Marginal {
            // The density of the log spread is spread / (1 + spread^2 / 3)^2.
            let odds = libm::exp(-point[1]) / 3.0;
            value -= 0.5 * point[1] + 2.0 * libm::log1p(odds);
            gradient[1] += 2.0 * odds / (1.0 + odds) - 0.5;
            second -= 2.0 * odds / (1.0 + odds).powi(2);
        }
        let curvature = -DMatrix::from_row_slice(2, 2, &[first, cross, cross, second]);
        let quadratic =
            Quadratic { value, gradient: DVector::from_row_slice(&gradient), curvature };
        Ok(self.last.insert((point.clone(), quadratic)).1.clone())
    }

    fn is_known(&self, point: &DVector<f64>) -> bool {
        point[1] > self.edge
    }
}

/// Fits the prior, given the log-likelihood as a function of the location and the precision.
pub(super) fn estimate(
    likelihood: impl Fn(f64, f64) -> Result<Expansion>,
    pooled: &Pooled,
    method: CountMethod,
) -> Result<Estimate> {
    let may_collapse = method == CountMethod::Ml && pooled.excess <= 0.0;
    let edge = libm::log(pooled.heaviest * if may_collapse { 100.0 } else { 1e9 });
    let mut criterion = Criterion { likelihood: &likelihood, method, edge, last: None };
    let mut climb =
        |start: f64| maximise(&mut criterion, DVector::from_row_slice(&[pooled.location, start]));
    let mut top = climb(-libm::log(pooled.excess.max(pooled.noise).min(100.0)))?;
    if pooled.informative < FEW || pooled.excess < 5.0 * pooled.noise {
        let other = climb(0.0)?;
        if other.quadratic.value > top.quadratic.value + 1e-6 {
            top = other;
        }
    }
    let (location, precision) = (top.point[0], libm::exp(top.point[1]));
    let loglik = likelihood(location, precision)?.value;
    if may_collapse || method == CountMethod::Ml && top.point[1] > edge {
        let limit = likelihood(pooled.location, ENDLESS)?.value;
        if top.point[1] > edge || limit >= loglik {
            let notes = vec![NoteKind::Boundary.note(
                "the units vary no more than chance explains, so the prior is a single point and \
                 every sd is 0; method \"marginal\" allows for the uncertainty of the spread",
            )];
            let location = pooled.location;
            return Ok(Estimate {
                location,
                precision: None,
                covariance: None,
                loglik: limit,
                notes,
            });
        }
    }
    let found = covariance(&top);
    // With billions of trials rounding can stop the search, but within a tenth of a standard error.
    let gradient = [0, 1].map(|axis| top.quadratic.gradient[axis]);
    let is_near = found.as_ref().is_ok_and(|&covariance| propagate(covariance, gradient) < 1e-2);
    let warning = "the search for the prior stopped short of a maximum";
    let notes =
        if top.converged || is_near { vec![] } else { vec![NoteKind::Convergence.note(warning)] };
    let covariance = (method == CountMethod::Marginal).then_some(found).transpose()?;
    Ok(Estimate { location, precision: Some(precision), covariance, loglik, notes })
}

fn covariance(top: &Maximum) -> Result<Covariance> {
    let inverse = top.quadratic.curvature.clone().try_inverse();
    let entries = inverse.map(|it| [[it[(0, 0)], it[(0, 1)]], [it[(0, 1)], it[(1, 1)]]]);
    entries.filter(|&entries| is_covariance(entries)).ok_or_else(|| {
        Error::Numerical("the likelihood of the prior is not curved at its maximum".into())
    })
}

/// Whether a widened posterior's interval runs to the end of its range, given its shape at that end.
///
/// Below 1 the density is highest at the end, and a quantile there depends so strongly on the
/// estimated prior that intervals for rare events with a wide spread would cover only 0.81.
pub(super) fn reaches_end(covariance: Option<Covariance>, shape: f64) -> bool {
    covariance.is_some() && shape < 1.0
}

pub(super) fn not_identified(reason: &str) -> Error {
    Error::Identifiability(format!("the prior is not identified: {reason}"))
}

/// The result for units whose `loglik` the fit has found; `moments` writes a piece's mean and sd.
pub(super) fn shrunk(
    units: &Units,
    loglik: f64,
    monitor: &Monitor,
    moments: impl Fn(Piece, &mut [f64], &mut [f64]) + Sync,
) -> Result<Shrunk> {
    let (mut mean, mut sd) = (zeros(units.count()), zeros(units.count()));
    let parts = mean.chunks_mut(PIECE).zip(sd.chunks_mut(PIECE));
    units.zip_map(parts, monitor, |piece, (mean, sd)| moments(piece, mean, sd))?;
    Ok(Shrunk { mean, sd, lfsr: None, loglik })
}

/// A unit's count and size, both 0 if either is missing.
#[inline(always)]
pub(super) fn known(count: f64, size: f64) -> (f64, f64) {
    if count.is_nan() | size.is_nan() { (0.0, 0.0) } else { (count, size) }
}

/// Checks a log-likelihood's derivatives against central differences.
#[cfg(test)]
pub(super) fn assert_derivatives(likelihood: impl Fn(f64, f64) -> Expansion) {
    const STEP: f64 = 1e-4;
    for (location, log_precision) in [(-1.0, 0.5), (0.7, -3.0), (-4.0, 9.0)] {
        let at =
            |shift: [f64; 2]| likelihood(location + shift[0], libm::exp(log_precision + shift[1]));
        let centre = at([0.0; 2]);
        for (axis, shift) in [[STEP, 0.0], [0.0, STEP]].into_iter().enumerate() {
            let (high, low) = (at(shift), at(shift.map(|part| -part)));
            for (exact, change) in [
                (centre.gradient[axis], high.value - low.value),
                (centre.hessian[axis], high.gradient[0] - low.gradient[0]),
                (centre.hessian[axis + 1], high.gradient[1] - low.gradient[1]),
            ] {
                assert!((change / (2.0 * STEP) - exact).abs() < 1e-6 * (1.0 + exact.abs()));
            }
        }
    }
}
