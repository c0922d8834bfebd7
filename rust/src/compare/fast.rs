//! The marginals of the fit that is set against full Bayes.

use crate::error::check_level;
use crate::linalg::dense::quadratic_form;
use crate::math::bell::Bell;
use crate::math::normal;
use crate::math::weighted::mean_and_sd;
use crate::posterior::Estimate;
use crate::posterior::approximation::Intervals;
use crate::posterior::draws::summarise_all;
use crate::posterior::quantity::{Combination, Quantity};
use crate::{EbFit, Model, Result, ViFit};

/// A fit that [`compare`](super::compare) takes in its first place. A reference to either converts.
#[derive(Clone, Copy)]
pub enum Fast<'a> {
    Eb(&'a EbFit),
    Vi(&'a ViFit),
}

impl<'a> From<&'a EbFit> for Fast<'a> {
    fn from(fit: &'a EbFit) -> Self {
        Self::Eb(fit)
    }
}

impl<'a> From<&'a ViFit> for Fast<'a> {
    fn from(fit: &'a ViFit) -> Self {
        Self::Vi(fit)
    }
}

impl<'a> Fast<'a> {
    pub(super) fn model(self) -> &'a Model {
        match self {
            Self::Eb(fit) => &fit.model,
            Self::Vi(fit) => &fit.model,
        }
    }

    pub(super) fn name(self) -> &'static str {
        if matches!(self, Self::Eb(_)) { "EB" } else { "VI" }
    }
}

pub(super) enum Marginals<'a> {
    /// Before the correction and after it.
    Eb(Box<[Intervals<'a>; 2]>),
    /// With the level.
    Vi(&'a ViFit, f64),
}

impl<'a> Marginals<'a> {
    pub fn new(fast: Fast<'a>, level: f64) -> Result<Self> {
        check_level(level)?;
        Ok(match fast {
            Fast::Eb(fit) => Self::Eb(Box::new(fit.both_intervals(level)?)),
            Fast::Vi(fit) => Self::Vi(fit, level),
        })
    }

    /// `quantity` is at this `place` among [`Quantity::all`].
    pub fn quantity(&self, place: usize, quantity: Quantity) -> Estimate {
        match self {
            Self::Eb(intervals) => intervals[1].quantity(quantity).0,
            Self::Vi(fit, level) => {
                summarise_all([&fit.draws.reported[place][..]].into_iter(), *level)[0]
            }
        }
    }

    /// Before any correction and after it. Variational draws stand as the normal with their moments.
    pub fn bells(&self, combination: &Combination) -> [Bell; 2] {
        match self {
            Self::Eb(intervals) => intervals.each_ref().map(|all| all.combination(combination)),
            Self::Vi(fit, _) => {
                let (mean, sd) = mean_and_sd(&fit.draws.combination(&fit.model, combination), None);
                [Bell::normal(mean, sd); 2]
            }
        }
    }

    /// Half the width of an interval.
    pub fn reach(&self, bell: Bell) -> f64 {
        match self {
            Self::Eb(intervals) => intervals[0].reach(bell),
            Self::Vi(_, level) => bell.scale * normal::quantile(0.5 + 0.5 * level),
        }
    }

    /// The variance that the error of an estimated upper level gives a combination.
    pub fn propagated(&self) -> Option<impl Fn(&Combination) -> f64> {
        let Self::Eb(intervals) = self else { return None };
        let covariance = &intervals[1].fit.covariance;
        let propagated = &covariance.transfer * &covariance.upper * covariance.transfer.transpose();
        Some(move |unit: &Combination| {
            quadratic_form(&propagated, &intervals[1].linearised(unit).gradient)
        })
    }
}
