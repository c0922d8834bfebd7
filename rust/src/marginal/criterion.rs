//! What tells the methods apart: which priors count, what is integrated, and the scales' coordinates.

use std::ops::Range;
use std::str::FromStr;

use nalgebra::DVector;

use crate::model::priors::{Belief, JointPrior};
use crate::model::{Kind, Model};
use crate::{Error, Prior, Result};

/// What an empirical Bayes fit maximises.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Method {
    /// The marginal likelihood times the weak priors of the scales, whose mode is taken on the log
    /// scale and so is never 0.
    #[default]
    Marginal,
    /// The likelihood with only the group effects integrated out.
    Ml,
    /// The likelihood with the location's reference and coefficients integrated out too.
    Reml,
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = [("marginal", Self::Marginal), ("ml", Self::Ml), ("reml", Self::Reml)];
        Error::choose("method", name, &choices)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    Estimate(Method),
    /// The mode of the upper level's posterior, about which a sampler's coordinates are laid out.
    Posterior,
}

/// How a scale follows from an unbounded coordinate u.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum ScaleMap {
    Log,
    /// This unit times sinh u. The model depends only on the scale's magnitude, so zero is an
    /// ordinary point rather than an edge, and large scales behave as under the logarithm.
    Sinh(f64),
}

impl ScaleMap {
    /// The scale, its derivative in u, and the derivative of the logarithm of that.
    pub fn at(self, u: f64) -> (f64, f64, f64) {
        match self {
            Self::Log => (u.exp(), u.exp(), 1.0),
            Self::Sinh(unit) => {
                let sinh = u.sinh();
                let cosh = (1.0 + sinh * sinh).sqrt();
                (unit * sinh, unit * cosh, sinh / cosh)
            }
        }
    }

    pub fn coordinate(self, scale: f64) -> f64 {
        match self {
            Self::Log => scale.ln(),
            Self::Sinh(unit) => (scale / unit).asinh(),
        }
    }

    /// Turns `slope`, a derivative in the scale, into one in u. If the function is a density, this
    /// adds the Jacobian's share, and returns the log Jacobian.
    pub fn pull_back(self, u: f64, slope: &mut f64, is_density: bool) -> f64 {
        let (_, stretch, bend) = self.at(u);
        *slope = *slope * stretch + if is_density { bend } else { 0.0 };
        if is_density { stretch.ln() } else { 0.0 }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Criterion {
    pub prior: JointPrior,
    /// The location's globals that are integrated out.
    pub integrated: Range<usize>,
    pub scales: Range<usize>,
    pub map: ScaleMap,
}

impl Goal {
    pub(super) fn is_classical(self) -> bool {
        matches!(self, Self::Estimate(Method::Ml | Method::Reml))
    }

    pub(super) fn prior(self, model: &Model) -> Result<JointPrior> {
        let is_extreme = model.outcome().is_extreme();
        if !self.is_classical() {
            let mut prior = model.prior.clone();
            if self != Self::Posterior && !is_extreme {
                prior.beliefs[0] = Belief::Direct(Prior::Flat);
            }
            return Ok(prior);
        }
        if model.parameters.iter().any(|parameter| matches!(parameter.kind, Kind::SharedScale(_))) {
            return Err(Error::Input(
                "\"ml\" and \"reml\" use no priors, so they cannot learn a prior's scale: use the \
                 method \"marginal\""
                    .into(),
            ));
        }
        if is_extreme {
            return Err(Error::Identifiability(format!(
                "every value of {:?} is at the same end of its range, so \"Intercept\" has no \
                 finite maximum-likelihood estimate: use the method \"marginal\"",
                model.outcome().name
            )));
        }
        Ok(JointPrior::flat(model.parameters.len()))
    }
}

impl Criterion {
    /// `noise` is the standard error of a typical group's own estimate.
    pub(super) fn new(model: &Model, goal: Goal, prior: JointPrior, noise: f64) -> Self {
        let end = model.location().parameters.end;
        let first = match goal {
            Goal::Estimate(Method::Ml) => end,
            Goal::Estimate(Method::Reml) => 0,
            _ => 1,
        };
        let map = if goal.is_classical() { ScaleMap::Sinh(noise) } else { ScaleMap::Log };
        Self { prior, integrated: first..end, scales: model.scales(), map }
    }

    pub fn parameters(&self, point: &DVector<f64>) -> Vec<f64> {
        let mut parameters = point.as_slice().to_vec();
        parameters[self.scales.clone()].iter_mut().for_each(|u| *u = self.map.at(*u).0);
        parameters
    }

    pub fn point(&self, parameters: &[f64]) -> DVector<f64> {
        let mut point = parameters.to_vec();
        point[self.scales.clone()]
            .iter_mut()
            .for_each(|scale| *scale = self.map.coordinate(*scale));
        point.into()
    }

    /// Turns a gradient in the parameters into one in the search coordinates, and returns the log
    /// Jacobian if it counts.
    pub(super) fn to_search(&self, point: &DVector<f64>, gradient: &mut [f64]) -> f64 {
        let is_density = self.map == ScaleMap::Log;
        self.scales
            .clone()
            .map(|k| self.map.pull_back(point[k], &mut gradient[k], is_density))
            .sum()
    }

    /// The twin of `point` whose scales are not negative.
    pub(super) fn folded(&self, point: &DVector<f64>) -> DVector<f64> {
        let mut point = point.clone();
        if self.map != ScaleMap::Log {
            self.scales.clone().for_each(|index| point[index] = point[index].abs());
        }
        point
    }
}
