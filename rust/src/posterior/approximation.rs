//! The normal approximation of an empirical Bayes fit, and its corrections for the upper level.

use std::str::FromStr;

use nalgebra::{DMatrix, DVector};

use super::quantity::{Combination, Quantity};
use super::request::Member;
use super::rows::Rows;
use super::{Estimate, Information};
use crate::family::Role;
use crate::linalg::dense::{quadratic_form, select};
use crate::marginal::{Covariance, Local, ScaleMap};
use crate::math::bell::{Bell, FEW_GROUPS, satterthwaite, variance_slope};
use crate::math::normal;
use crate::model::predictor::Design;
use crate::model::{Kind, Model};
use crate::{Error, Method, Result};

/// How intervals allow for the upper level being estimated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Correction {
    /// The variance is v + S Sigma S', with t quantiles for theta_ref and the coefficients.
    #[default]
    Propagate,
    /// The width grows by a factor of order 1 / n that allows for the references alone.
    Inflate,
    /// The propagated intervals, widened until they cover in data simulated from the fit.
    Bootstrap,
    /// The upper level is taken as known.
    None,
}

impl FromStr for Correction {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = [
            ("propagate", Self::Propagate),
            ("inflate", Self::Inflate),
            ("bootstrap", Self::Bootstrap),
            ("none", Self::None),
        ];
        Error::choose("correction", name, &choices)
    }
}

pub(crate) struct Approximation {
    pub parameters: Vec<f64>,
    /// The same, in search coordinates, which are those of every matrix here.
    pub point: DVector<f64>,
    pub maps: Vec<ScaleMap>,
    pub local: Local,
    pub covariance: Covariance,
    pub information: Information,
    pub correction: Correction,
    pub method: Method,
    /// After a bootstrap, the factor on the interval of each parameter and then of each effect.
    pub widening: Vec<f64>,
}

/// A function of the parameters and the effects, in the user's units, to first order about the modes.
#[derive(Debug, Clone)]
pub(crate) struct Linearised {
    pub value: f64,
    /// Its derivatives in the search coordinates, through the modes too.
    pub gradient: Vec<f64>,
    /// Its derivatives in fitted effects, each with its group.
    pub effects: Vec<(usize, usize, f64)>,
    /// Its derivatives in any new groups' effects, and how far W's curvature moves its mean there.
    pub fresh: Vec<f64>,
    pub bend: f64,
    /// Whether it is about the population, so that the upper level's error counts in full.
    pub is_population: bool,
}

/// An approximation under one correction, at one level.
pub(crate) struct Intervals<'a> {
    pub model: &'a Model,
    pub fit: &'a Approximation,
    pub total: DMatrix<f64>,
    corrected: DMatrix<f64>,
    /// Sigma over the coordinates that the working covariance depends on; empty where quantiles are
    /// normal.
    spreads: DMatrix<f64>,
    widening: &'a [f64],
    probability: f64,
    pub z: f64,
}

impl Linearised {
    pub fn new(model: &Model) -> Self {
        let (gradient, fresh) = (vec![0.0; model.parameters.len()], vec![0.0; model.effects.len()]);
        Self { value: 0.0, gradient, effects: Vec::new(), fresh, bend: 0.0, is_population: true }
    }

    pub fn clear(&mut self) {
        self.gradient.iter_mut().chain(&mut self.fresh).for_each(|entry| *entry = 0.0);
        self.effects.clear();
        (self.bend, self.is_population) = (0.0, true);
    }

    /// Adds `weight` times the derivatives of `other`.
    pub fn add(&mut self, weight: f64, other: &Self) {
        let ours = self.gradient.iter_mut().chain(&mut self.fresh);
        ours.zip(other.gradient.iter().chain(&other.fresh))
            .for_each(|(out, entry)| *out += weight * entry);
        self.effects.extend(
            other.effects.iter().map(|&(effect, group, own)| (effect, group, weight * own)),
        );
        self.is_population &= other.is_population;
    }
}

/// Half the squared normal quantile at `level`.
pub(crate) fn kappa(level: f64) -> f64 {
    0.5 * normal::quantile(0.5 + 0.5 * level).powi(2)
}

impl Correction {
    /// The factor by which each upper-level parameter's error reaches the lower level.
    pub(crate) fn shares(self, model: &Model, level: f64) -> Result<Vec<f64>> {
        let units = model
            .groupings
            .first()
            .map_or(model.outcomes[0].count, |grouping| grouping.len() as f64);
        let references =
            model.outcomes.iter().map(|outcome| outcome.predictors.len()).sum::<usize>() as f64;
        if self == Self::Inflate && units <= references {
            return Err(Error::Input(format!(
                "the correction \"inflate\" needs more groups (or rows, without groups) than the \
                 {references} references, but there are {units}: use \"propagate\""
            )));
        }
        let share = |index: usize| match (self, model.parameters[index].kind) {
            (Self::Propagate | Self::Bootstrap, _) => 1.0,
            (Self::Inflate, Kind::Reference) => {
                (kappa(level) * units / (units - references)).sqrt()
            }
            _ => 0.0,
        };
        Ok(model.levels().0.into_iter().map(share).collect())
    }
}

impl Approximation {
    /// A normal `error` in a predictor with this `role`, as far as it can be believed.
    ///
    /// With no prior, the likelihood is flat towards a shape's limit, so the SD on the link's scale
    /// can be huge although the other direction is ruled out. The error is then closer to normal on
    /// the scale where the limit is zero, such as 1 / nu, which this follows away from the limit.
    pub fn tempered(&self, role: Role, error: f64) -> f64 {
        match role {
            Role::Shape { .. } if self.method != Method::Marginal => {
                error.abs().ln_1p().copysign(error)
            }
            _ => error,
        }
    }

    pub fn intervals<'a>(
        &'a self,
        model: &'a Model,
        correction: Correction,
        level: f64,
    ) -> Result<Intervals<'a>> {
        let total = self.covariance.total();
        let others = self
            .local
            .covariance_slopes
            .iter()
            .filter(|_| matches!(correction, Correction::Propagate | Correction::Bootstrap));
        let (others, probability): (Vec<usize>, _) =
            (others.map(|(index, _)| *index).collect(), 0.5 + 0.5 * level);
        Ok(Intervals {
            model,
            fit: self,
            corrected: self.covariance.with_shares(&correction.shares(model, level)?),
            spreads: select(&total, &others, &others),
            widening: if correction == Correction::Bootstrap { &self.widening } else { &[] },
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

    /// Satterthwaite's degrees of freedom for a function of the globals.
    fn degrees_of_freedom(&self, gradient: &[f64]) -> f64 {
        let Local { working_covariance, covariance_slopes, .. } = &self.fit.local;
        let slopes: Vec<f64> =
            covariance_slopes.iter().map(|(_, slope)| quadratic_form(slope, gradient)).collect();
        satterthwaite(
            quadratic_form(working_covariance, gradient),
            quadratic_form(&self.spreads, &slopes),
        )
    }

    /// The degrees of freedom of a function of fitted effects, given its `own` variance at fixed
    /// parameters and its whole `variance`. They follow the intercept effect with the fewest groups.
    fn effect_freedom(&self, linear: &Linearised, [own, variance]: [f64; 2]) -> f64 {
        let (Approximation { local, parameters, maps, point, .. }, effects) =
            (self.fit, &self.model.effects);
        let is_few = |&&(k, ..): &&(usize, usize, f64)| {
            effects[k].slope.is_none()
                && effects[k].spare_groups < FEW_GROUPS
                && parameters[effects[k].scale] > 0.0
        };
        let fewest =
            linear.effects.iter().filter(is_few).min_by_key(|(k, ..)| effects[*k].spare_groups);
        let Some(&(effect, group, _)) = fewest.filter(|_| !self.spreads.is_empty()) else {
            return f64::INFINITY;
        };
        let tau = effects[effect].scale;
        let shrinkage =
            local.variance(self.model, &[(effect, group, 1.0)]) / parameters[tau].powi(2);
        let by_log_tau = variance_slope(
            shrinkage,
            own,
            quadratic_form(&local.working_covariance, &linear.gradient),
        );
        let inherited = local.covariance_slopes.iter().filter(|(index, _)| *index == tau);
        let slope = by_log_tau * maps[tau].at(point[tau]).1 / parameters[tau]
            + inherited.map(|(_, slope)| quadratic_form(slope, &linear.gradient)).sum::<f64>();
        satterthwaite(variance, slope * slope * self.total[(tau, tau)])
    }

    /// The variance of a function of the parameters that has `gradient`, as far as it is corrected for.
    pub fn upper_variance(&self, gradient: &[f64]) -> f64 {
        quadratic_form(&self.corrected, gradient)
    }

    /// Its derivative in each of the standard normal draws behind new groups' effects.
    fn loadings(&self, linear: &Linearised) -> impl Iterator<Item = f64> {
        let columns = self.fit.local.lambda.as_slice().chunks_exact(linear.fresh.len().max(1));
        columns.map(|column| column.iter().zip(&linear.fresh).map(|(entry, z)| entry * z).sum())
    }

    /// The variance that new groups give it, at fixed parameters.
    pub fn fresh_variance(&self, linear: &Linearised) -> f64 {
        self.loadings(linear).map(|loading| loading * loading).sum()
    }

    /// The derivatives of that in the search coordinates.
    pub fn fresh_slopes(&self, linear: &Linearised) -> Vec<f64> {
        let (loadings, Approximation { parameters, maps, point, .. }): (Vec<f64>, _) =
            (self.loadings(linear).collect(), self.fit);
        let mut slopes = vec![0.0; parameters.len()];
        let by_lambda = DMatrix::from_fn(loadings.len(), loadings.len(), |a, b| {
            2.0 * linear.fresh[a] * loadings[b]
        });
        self.model.pull_back_lambda(parameters, &by_lambda, &mut slopes);
        self.model.scales().for_each(|index| slopes[index] *= maps[index].at(point[index]).1);
        slopes
    }

    /// The largest factor that a bootstrap has put on any of its effects, or else of its parameters.
    fn widening(&self, linear: &Linearised) -> f64 {
        let Some((parameters, effects)) = self.widening.split_at_checked(linear.gradient.len())
        else {
            return 1.0;
        };
        let largest = |factors: &[f64], weights: &[f64]| {
            factors
                .iter()
                .zip(weights)
                .filter(|(_, weight)| **weight != 0.0)
                .fold(1.0, |most, (factor, _)| factor.max(most))
        };
        match linear.effects.iter().map(|&(effect, ..)| effects[effect]).reduce(f64::max) {
            Some(factor) => factor,
            None => largest(parameters, &linear.gradient),
        }
    }

    pub fn bell(&self, linear: &Linearised) -> Bell {
        let own =
            self.fit.local.variance(self.model, &linear.effects) + self.fresh_variance(linear);
        let covariance = if linear.is_population { &self.total } else { &self.corrected };
        let variance = (own + quadratic_form(covariance, &linear.gradient)).max(0.0);
        let df = match linear.effects.is_empty() {
            true if own == 0.0 => self.degrees_of_freedom(&linear.gradient),
            _ => self.effect_freedom(linear, [own, variance]),
        };
        Bell { centre: linear.value, scale: self.widening(linear) * variance.sqrt(), df }
    }

    /// The [`bell`](Self::bell) of each of `rows`, which are all about the population or all in
    /// fitted groups that are many. `variances` are those of the only effect, if they have just one.
    pub(super) fn bells(
        &self,
        rows: &Rows,
        variances: Option<&[f64]>,
        linear: &mut Linearised,
    ) -> Vec<Bell> {
        let Local { working_covariance, covariance_slopes, .. } = &self.fit.local;
        rows.outline(0, linear);
        let is_population = linear.is_population;
        let inherited =
            rows.quadratic_forms(if is_population { &self.total } else { &self.corrected });
        let matrices = [working_covariance]
            .into_iter()
            .chain(covariance_slopes.iter().map(|(_, slope)| slope));
        let forms: Vec<_> =
            matrices.filter(|_| is_population).map(|matrix| rows.quadratic_forms(matrix)).collect();
        let mut slopes = vec![0.0; covariance_slopes.len()];
        let bell = |(place, inherited): (usize, f64)| {
            rows.outline(place, linear);
            let own = match (&linear.effects[..], variances) {
                (&[(_, group, weight)], Some(variances)) => weight * weight * variances[group],
                (effects, _) => self.fit.local.variance(self.model, effects),
            };
            let df = forms.split_first().map_or(f64::INFINITY, |(working, forms)| {
                slopes.iter_mut().zip(forms).for_each(|(slope, forms)| *slope = forms[place]);
                satterthwaite(working[place], quadratic_form(&self.spreads, &slopes))
            });
            Bell { centre: linear.value, scale: (own + inherited).max(0.0).sqrt(), df }
        };
        inherited.into_iter().enumerate().map(bell).collect()
    }

    pub fn linearised(&self, combination: &Combination) -> Linearised {
        let mut linear = Linearised::new(self.model);
        linear.value = combination.value(self.model, &self.fit.parameters, &self.fit.local.effects);
        combination.add_gradient(self.model, &self.fit.local, &mut linear.gradient);
        let is_reference =
            |&(k, _): &(usize, f64)| self.model.parameters[k].kind == Kind::Reference;
        linear.is_population =
            combination.effects.is_empty() && combination.parameters.iter().any(is_reference);
        linear.effects.clone_from(&combination.effects);
        linear
    }

    /// The predictor `index` for the one row of `design`, as a `member` of every grouping.
    pub fn row(&self, index: usize, design: &Design, member: Member) -> Linearised {
        let (mut rows, mut linear) = (Rows::default(), Linearised::new(self.model));
        rows.fill(self, index, (design, 0..1), |_, _| member);
        rows.row(0, &mut linear);
        linear
    }

    pub fn combination(&self, combination: &Combination) -> Bell {
        self.bell(&self.linearised(combination))
    }

    /// The estimate, and the degrees of freedom of its interval.
    pub fn quantity(&self, quantity: Quantity) -> (Estimate, f64) {
        let bell = match (quantity, quantity.kind(self.model)) {
            (Quantity::Parameter(index), Some(Kind::Reference | Kind::Coefficient(_))) => {
                self.combination(&Combination::parameter(self.model, index))
            }
            (Quantity::Parameter(index), _) => return (self.bounded(index), f64::INFINITY),
            (Quantity::Intercept(index), _) => {
                let design = self.model.predictors[index].zero_row();
                self.bell(&self.row(index, &design, Member::Zero))
            }
        };
        (self.estimate(bell), bell.df)
    }
}
