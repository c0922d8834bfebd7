//! The normal approximation of an empirical Bayes fit, and its corrections for the upper level.

use std::str::FromStr;

use nalgebra::{DMatrix, DVector};

use super::Estimate;
use super::quantity::Quantity;
use crate::linalg::dense::quadratic_form;
use crate::marginal::{Covariance, Local, ScaleMap};
use crate::math::bell::{Bell, FEW_GROUPS, satterthwaite, variance_slope};
use crate::math::normal;
use crate::model::predictor::Design;
use crate::model::{Kind, Model};
use crate::{Error, Result};

/// How intervals allow for the upper level being estimated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Correction {
    /// The variance is v + S Sigma S', with t quantiles for theta_ref and the coefficients.
    #[default]
    Propagate,
    /// The width grows by a factor of order 1 / n that allows for the references alone.
    Inflate,
    /// The upper level is taken as known.
    None,
}

impl FromStr for Correction {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices =
            [("propagate", Self::Propagate), ("inflate", Self::Inflate), ("none", Self::None)];
        Error::choose("correction", name, &choices)
    }
}

pub(crate) struct Approximation {
    pub parameters: Vec<f64>,
    /// The same, in search coordinates, which are those of every matrix here.
    pub point: DVector<f64>,
    pub map: ScaleMap,
    pub local: Local,
    pub covariance: Covariance,
    /// The working covariance of the location's globals, and its derivative in each other
    /// coordinate: what Satterthwaite's degrees of freedom need.
    pub location: (DMatrix<f64>, Vec<DMatrix<f64>>),
    /// Each group's information on its anchor.
    pub information: Vec<f64>,
    /// The groups that are left to estimate tau, after the columns that are constant within them.
    pub spare_groups: usize,
    pub correction: Correction,
}

/// Which anchor a row has.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Anchor {
    Fitted(usize),
    /// A fresh draw from the population.
    New,
    Reference,
}

/// An approximation under one correction, at one level.
pub(crate) struct Intervals<'a> {
    model: &'a Model,
    fit: &'a Approximation,
    total: DMatrix<f64>,
    corrected: DMatrix<f64>,
    /// Sigma over the coordinates outside the location; empty where quantiles are normal.
    spreads: DMatrix<f64>,
    probability: f64,
    z: f64,
}

/// Half the squared normal quantile at `level`.
pub(crate) fn kappa(level: f64) -> f64 {
    0.5 * normal::quantile(0.5 + 0.5 * level).powi(2)
}

impl Correction {
    /// The factor by which each upper-level parameter's error reaches the lower level.
    pub(crate) fn shares(self, model: &Model, level: f64) -> Result<Vec<f64>> {
        let units =
            if model.grouping().is_some() { model.anchor_count() as f64 } else { model.count };
        let references = model.predictors.len() as f64;
        if self == Self::Inflate && units <= references {
            return Err(Error::Input(format!(
                "the correction \"inflate\" needs more groups (or rows, without groups) than the \
                 {references} references, but there are {units}: use \"propagate\""
            )));
        }
        let share = |index: usize| match (self, model.parameters[index].kind) {
            (Self::Propagate, _) => 1.0,
            (Self::Inflate, Kind::Reference) => {
                (kappa(level) * units / (units - references)).sqrt()
            }
            _ => 0.0,
        };
        Ok(model.levels().0.into_iter().map(share).collect())
    }
}

impl Approximation {
    pub fn intervals<'a>(
        &'a self,
        model: &'a Model,
        correction: Correction,
        level: f64,
    ) -> Result<Intervals<'a>> {
        let total = self.covariance.total();
        let others = if correction == Correction::Propagate { self.location.1.len() } else { 0 };
        let (first, probability) = (self.location.0.nrows(), 0.5 + 0.5 * level);
        Ok(Intervals {
            model,
            fit: self,
            corrected: self.covariance.with_shares(&correction.shares(model, level)?),
            spreads: total.view((first, first), (others, others)).into_owned(),
            total,
            probability,
            z: normal::quantile(probability),
        })
    }
}

impl Intervals<'_> {
    pub fn estimate(&self, bell: Bell) -> Estimate {
        let (Bell { centre, scale, .. }, reach) = (bell, self.reach(bell));
        Estimate { estimate: centre, sd: scale, lower: centre - reach, upper: centre + reach }
    }

    /// Half the width of the interval.
    pub fn reach(&self, bell: Bell) -> f64 {
        Bell { centre: 0.0, ..bell }.quantile(self.probability, self.z)
    }

    /// Satterthwaite's degrees of freedom for a function of the location's globals.
    fn degrees_of_freedom(&self, gradient: &[f64]) -> f64 {
        let (covariance, slopes) = &self.fit.location;
        let slopes: Vec<f64> = slopes.iter().map(|slope| quadratic_form(slope, gradient)).collect();
        satterthwaite(quadratic_form(covariance, gradient), quadratic_form(&self.spreads, &slopes))
    }

    /// The distribution of a quantity that is not a scale.
    pub fn bell(&self, quantity: Quantity) -> Bell {
        let mut gradient = vec![0.0; self.fit.parameters.len()];
        let centre = match quantity {
            Quantity::Parameter(index) => {
                let (constant, weights) = Quantity::linear(self.model, index);
                weights.iter().for_each(|&(k, weight)| gradient[k] = weight);
                weights
                    .iter()
                    .fold(constant, |sum, &(k, weight)| sum + weight * self.fit.parameters[k])
            }
            Quantity::Intercept(index) => {
                let design = self.model.predictors[index].zero_row();
                self.linearise(index, (&design, 0), Anchor::Reference, &mut gradient).0
            }
        };
        // An intercept contains its reference, so it belongs with the upper level.
        let covariance =
            if quantity.is_coefficient(self.model) { &self.corrected } else { &self.total };
        let scale = quadratic_form(covariance, &gradient).max(0.0).sqrt();
        Bell { centre, scale, df: self.degrees_of_freedom(&gradient) }
    }

    pub fn quantity(&self, quantity: Quantity) -> Estimate {
        let index = match quantity {
            Quantity::Parameter(index) if quantity.is_scale(self.model) => index,
            _ => return self.estimate(self.bell(quantity)),
        };
        let (unit, spread) =
            (self.model.parameters[index].units.scale, self.total[(index, index)].sqrt());
        let (scale, stretch, _) = self.fit.map.at(self.fit.point[index]);
        let (estimate, sd) = (unit * scale, unit * stretch * spread);
        if scale == 0.0 {
            // Zero has no logarithm, but the criterion is quadratic in the coordinate about it.
            return Estimate {
                estimate,
                sd,
                lower: 0.0,
                upper: unit * self.fit.map.at(self.z * spread).0,
            };
        }
        let factor = crate::math::elementary::exp((self.z * sd / estimate).min(600.0));
        Estimate { estimate, sd, lower: estimate / factor, upper: estimate * factor }
    }

    pub fn anchor(&self, group: usize) -> Bell {
        let (local, units) = (&self.fit.local, self.model.location().units);
        let gradient = local.sensitivity.column(group);
        let own = local.anchor_variances[group];
        let variance = (own + quadratic_form(&self.corrected, gradient.as_slice())).max(0.0);
        let df = self.anchor_freedom(group, gradient.as_slice(), [own, variance]);
        Bell {
            centre: units.to_user(local.anchors[group]),
            scale: units.scale * variance.sqrt(),
            df,
        }
    }

    /// The degrees of freedom of a quantity with this anchor in it, given its gradient, its `own`
    /// variance at fixed parameters, and its whole `variance`.
    fn anchor_freedom(&self, group: usize, gradient: &[f64], [own, variance]: [f64; 2]) -> f64 {
        let Approximation { local, parameters, location: (covariance, slopes), .. } = self.fit;
        let is_needed = self.fit.spare_groups < FEW_GROUPS && !self.spreads.is_empty();
        let Some(tau) = self.model.tau_index().filter(|&tau| is_needed && parameters[tau] > 0.0)
        else {
            return f64::INFINITY;
        };
        let shrinkage = local.anchor_variances[group] / parameters[tau].powi(2);
        let by_log_tau = variance_slope(shrinkage, own, quadratic_form(covariance, gradient));
        let slope = by_log_tau * self.fit.map.at(self.fit.point[tau]).1 / parameters[tau]
            + quadratic_form(&slopes[tau - covariance.nrows()], gradient);
        satterthwaite(variance, slope * slope * self.total[(tau, tau)])
    }

    /// A row's predictor, with its variance given all the parameters. Overwrites `gradient` with its
    /// derivatives in them, through the anchor too.
    fn linearise(
        &self,
        index: usize,
        row: (&Design, usize),
        anchor: Anchor,
        gradient: &mut [f64],
    ) -> (f64, f64) {
        let (predictor, Approximation { parameters, local, .. }) =
            (&self.model.predictors[index], self.fit);
        let (theta, variance) = match anchor {
            Anchor::Fitted(group) => (local.anchors[group], local.anchor_variances[group]),
            Anchor::New => (parameters[predictor.reference()], self.model.tau(parameters).powi(2)),
            Anchor::Reference => (parameters[predictor.reference()], 0.0),
        };
        gradient.fill(0.0);
        let (eta, slope) = predictor.linearise(row, theta, parameters, gradient);
        if let Anchor::Fitted(group) = anchor {
            gradient
                .iter_mut()
                .zip(local.sensitivity.column(group))
                .for_each(|(out, s)| *out += slope * s);
        } else {
            gradient[predictor.reference()] = slope;
        }
        gradient.iter_mut().for_each(|entry| *entry *= predictor.units.scale);
        (predictor.units.to_user(eta), variance * (slope * predictor.units.scale).powi(2))
    }

    /// A row's predictor on the link scale, and its SD at fixed parameters.
    /// `gradient` is scratch space, an entry a parameter.
    pub fn row(
        &self,
        index: usize,
        row: (&Design, usize),
        anchor: Anchor,
        gradient: &mut [f64],
    ) -> (Estimate, f64) {
        let (centre, own) = self.linearise(index, row, anchor, gradient);
        let covariance =
            if matches!(anchor, Anchor::Reference) { &self.total } else { &self.corrected };
        let scale = (own + quadratic_form(covariance, gradient)).max(0.0).sqrt();
        let df = match anchor {
            Anchor::Fitted(group) => self.anchor_freedom(group, gradient, [own, scale * scale]),
            Anchor::New => f64::INFINITY,
            Anchor::Reference => self.degrees_of_freedom(gradient),
        };
        (self.estimate(Bell { centre, scale, df }), own.sqrt())
    }
}
