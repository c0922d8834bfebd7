//! What tells the methods apart: which priors count, what is integrated, and the scales' coordinates.

use std::str::FromStr;

use nalgebra::DVector;

use crate::family::Role;
use crate::math::elementary::hyperbolic;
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
    /// The likelihood with only the group effects and penalised coefficients integrated out.
    Ml,
    /// The likelihood with the locations' references and coefficients integrated out too.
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

/// Under "ml" and "reml", this much of the Jacobian keeps a smooth's scale from running off to 0
/// where the curve is a line. It costs half as much in log-likelihood.
const BARRIER: f64 = 1e-5;

/// How a scale or an angle follows from an unbounded coordinate u.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum ScaleMap {
    Log,
    /// This unit times sinh u. The model depends only on the scale's magnitude, so zero is an
    /// ordinary point rather than an edge, and large scales behave as under the logarithm.
    Sinh(f64),
    /// The same at `knee` ln(1 + e^u), which is positive. Unlike the logarithm it leaves no steep wall
    /// above a scale that may well be near zero.
    Soft {
        unit: f64,
        knee: f64,
    },
    /// The angle whose sine is tanh u.
    Fisher,
    /// The angle u itself, so that a correlation of 1 is an ordinary point.
    Plain,
}

impl ScaleMap {
    /// The scale, its derivative in u, and the derivative of the logarithm of that.
    pub fn at(self, u: f64) -> (f64, f64, f64) {
        match self {
            Self::Log => (u.exp(), u.exp(), 1.0),
            Self::Sinh(unit) => {
                let (sinh, cosh) = hyperbolic(u);
                (unit * sinh, unit * cosh, sinh / cosh)
            }
            Self::Soft { unit, knee } => {
                let odds = (-u.abs()).exp();
                let (softplus, logistic) =
                    (u.max(0.0) + odds.ln_1p(), if u > 0.0 { 1.0 } else { odds } / (1.0 + odds));
                let (scale, stretch, bend) = Self::Sinh(unit).at(knee * softplus);
                (scale, stretch * knee * logistic, bend * knee * logistic + 1.0 - logistic)
            }
            Self::Fisher => {
                let (sinh, cosh) = hyperbolic(u);
                (sinh.atan(), 1.0 / cosh, -sinh / cosh)
            }
            Self::Plain => (u, 1.0, 0.0),
        }
    }

    pub fn coordinate(self, scale: f64) -> f64 {
        match self {
            Self::Log => scale.ln(),
            Self::Sinh(unit) => (scale / unit).asinh(),
            Self::Soft { unit, knee } => {
                let softplus = Self::Sinh(unit).coordinate(scale) / knee;
                softplus + (-(-softplus).exp_m1()).ln()
            }
            Self::Fisher => scale.tan().asinh(),
            Self::Plain => scale,
        }
    }

    /// Turns `slope`, a derivative in the scale, into one in u, with `weight` times the log Jacobian
    /// added to the function. Returns that term.
    pub fn pull_back(self, u: f64, slope: &mut f64, weight: f64) -> f64 {
        let (_, stretch, bend) = self.at(u);
        *slope = *slope * stretch + weight * bend;
        weight * stretch.ln()
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Criterion {
    pub prior: JointPrior,
    /// The globals that are integrated out.
    pub integrated: Vec<usize>,
    /// Those of them that P is for. The precision of the others does not follow the scales.
    pub followed: Vec<usize>,
    /// For each parameter, its map and the weight of its log Jacobian.
    pub maps: Vec<(ScaleMap, f64)>,
    /// The parameters that are held at given values. Their coordinates are idle, and standard normal.
    pub held: Vec<(usize, f64)>,
    pub is_classical: bool,
    /// Whether its goal is [`Goal::Posterior`].
    pub is_pilot: bool,
}

impl Goal {
    pub(super) fn is_classical(self) -> bool {
        matches!(self, Self::Estimate(Method::Ml | Method::Reml))
    }

    pub(super) fn prior(self, model: &Model) -> Result<JointPrior> {
        if !self.is_classical() {
            let mut prior = model.prior.clone();
            for (location, outcome) in model.locations().zip(&model.outcomes) {
                if self != Self::Posterior && !outcome.is_extreme() {
                    prior.beliefs[location.reference()] = Belief::Direct(Prior::Flat);
                }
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
        if let Some(outcome) = model.outcomes.iter().find(|outcome| outcome.is_extreme()) {
            return Err(Error::Identifiability(format!(
                "{}, so \"Intercept\" has no finite maximum-likelihood estimate: use the method \
                 \"marginal\"",
                outcome.extremity()
            )));
        }
        for parameter in &model.parameters {
            let Kind::Residual(pair) = parameter.kind else { continue };
            let [a, b] = pair.map(|outcome| &model.outcomes[outcome]);
            if (0..model.rows()).all(|row| a.weight_of(row) * b.weight_of(row) == 0.0) {
                return Err(Error::Identifiability(format!(
                    "no row has both {:?} and {:?}, so their residual correlation has no \
                     maximum-likelihood estimate: pass correlate_residuals=False",
                    a.name, b.name
                )));
            }
        }
        let mut prior = JointPrior::flat(model.parameters.len());
        for smooth in model.predictors.iter().flat_map(|predictor| &predictor.smooths) {
            prior.beliefs[smooth.penalised.clone()].fill(Belief::Shared(smooth.scale));
        }
        Ok(prior)
    }
}

impl Criterion {
    /// Its scales are searched for on the log scale, until [`reach_zero`](Self::reach_zero).
    pub(super) fn new(
        model: &Model,
        goal: Goal,
        prior: JointPrior,
        held: Vec<(usize, f64)>,
    ) -> Self {
        let is_integrated = |&index: &usize| {
            let (kind, predictor) = (
                model.parameters[index].kind,
                &model.predictors[model.parameters[index].predictor],
            );
            match goal {
                Goal::Estimate(Method::Reml) if predictor.slot.role == Role::Location => true,
                Goal::Estimate(Method::Ml | Method::Reml) => predictor.penalty(index).is_some(),
                _ => matches!(kind, Kind::Coefficient(_)),
            }
        };
        let map = |kind| match (kind, goal.is_classical()) {
            (Kind::Reference | Kind::Coefficient(_) | Kind::Residual(_), _)
            | (Kind::Angle(_), true) => (ScaleMap::Plain, 0.0),
            (Kind::Angle(_), false) => (ScaleMap::Fisher, 1.0),
            (_, true) => (ScaleMap::Log, BARRIER),
            (_, false) => (ScaleMap::Log, 1.0),
        };
        let maps = model.parameters.iter().map(|parameter| map(parameter.kind)).collect();
        let criterion = Self {
            prior,
            integrated: Vec::new(),
            followed: Vec::new(),
            maps,
            held,
            is_classical: goal.is_classical(),
            is_pilot: goal == Goal::Posterior,
        };
        criterion.integrating(model, (0..model.scales().start).filter(is_integrated).collect())
    }

    pub(super) fn integrating(self, model: &Model, integrated: Vec<usize>) -> Self {
        let followed =
            integrated.iter().copied().filter(|&k| model.is_guarded(model.parameters[k].predictor));
        Self { followed: followed.collect(), integrated, ..self }
    }

    /// Lets a classical criterion's group SD reach 0. `noise` is the standard error of a typical
    /// group's own estimate.
    pub(super) fn reach_zero(&mut self, scale: usize, noise: f64) {
        if self.is_classical {
            self.maps[scale] = (ScaleMap::Sinh(noise), 0.0);
        }
    }

    pub fn is_held(&self, index: usize) -> bool {
        self.held.iter().any(|&(held, _)| held == index)
    }

    /// The log prior of the parameters that are not held, without constants. Adds to `gradient`.
    pub fn log_prior(&self, at: &[f64], gradient: &mut [f64]) -> f64 {
        self.prior.log_kernel((0..at.len()).filter(|&index| !self.is_held(index)), at, gradient)
    }

    pub fn parameters(&self, point: &DVector<f64>) -> Vec<f64> {
        let mut parameters: Vec<f64> =
            point.iter().zip(&self.maps).map(|(&u, (map, _))| map.at(u).0).collect();
        self.held.iter().for_each(|&(index, value)| parameters[index] = value);
        parameters
    }

    pub fn point(&self, parameters: &[f64]) -> DVector<f64> {
        let mut point =
            DVector::from_fn(parameters.len(), |k, _| self.maps[k].0.coordinate(parameters[k]));
        self.held.iter().for_each(|&(index, _)| point[index] = 0.0);
        point
    }

    /// Turns a gradient in the parameters into one in the search coordinates, and returns what the
    /// coordinates add to the criterion.
    pub(super) fn to_search(&self, point: &DVector<f64>, gradient: &mut [f64]) -> f64 {
        let term =
            |(index, (&(map, weight), slope)): (usize, (&(ScaleMap, f64), &mut f64))| match map {
                _ if self.is_held(index) => {
                    *slope = -point[index];
                    -0.5 * point[index].powi(2)
                }
                ScaleMap::Plain => 0.0,
                _ => map.pull_back(point[index], slope, weight),
            };
        self.maps.iter().zip(gradient).enumerate().map(term).sum()
    }

    /// The twin of `point` whose scales are not negative.
    pub(super) fn folded(&self, model: &Model, point: &DVector<f64>) -> DVector<f64> {
        if !self.is_classical {
            return point.clone();
        }
        let mut at = self.parameters(point);
        model.fold(&mut at);
        self.point(&at)
    }
}
