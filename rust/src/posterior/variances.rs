//! How the variance of a predictor divides between the groupings and the residual.

use std::f64::consts::PI;

use nalgebra::DMatrix;

use super::draws::summarise_all;
use super::heterogeneity::FixedEffectFit;
use super::{Estimate, Form, Posterior, Which};
use crate::error::check_level;
use crate::family::{Link, Role, Size};
use crate::linalg::dense::quadratic_form;
use crate::model::sweep::{Point, Sweeper};
use crate::model::{Kind, Model};
use crate::{Error, Result};

/// A grouping's, or the residual's, part of the variance.
#[derive(Debug, Clone, PartialEq)]
pub struct VarianceFraction<'a> {
    /// The grouping; `None` for the residual.
    pub source: Option<&'a str>,
    pub fraction: Estimate,
    /// The estimate of the variance itself.
    pub variance: f64,
}

/// The range of a function of the upper level, which sets the scale on which it is taken as normal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bounds {
    Positive,
    Unit,
}

/// A predictor's variance between groups, in standard units.
pub(super) struct Between<'a> {
    model: &'a Model,
    effects: &'a [usize],
    /// The mean over the rows of the product of two effects' columns.
    moments: DMatrix<f64>,
}

impl<'a> Between<'a> {
    /// Where b or W act on the anchor, its column is the predictor's slope in it at `at`.
    pub fn new(model: &'a Model, index: usize, at: &[f64]) -> Result<Self> {
        let (predictor, design) = (&model.predictors[index], &model.designs[index]);
        let (effects, outcome) = (&predictor.effects[..], &model.outcomes[predictor.outcome]);
        if effects.is_empty() {
            return Err(Error::Input(format!("the slot {:?} has no groups", predictor.slot.name)));
        }
        let mut moments = DMatrix::zeros(effects.len(), effects.len());
        let mut z = nalgebra::DVector::zeros(effects.len());
        for row in 0..model.rows() {
            for (z, &effect) in z.iter_mut().zip(effects) {
                *z = match model.effects[effect].slope {
                    Some((place, _)) => design.slopes[place][row],
                    None if predictor.anchored == Some(effect) && !predictor.curves.is_empty() => {
                        predictor.anchor_slope((design, row), at)
                    }
                    None => 1.0,
                };
            }
            moments.ger(outcome.weight_of(row) / outcome.count, &z, &z, 1.0);
        }
        Ok(Self { model, effects, moments })
    }

    /// The variance that one grouping gives, or that all do.
    pub fn variance(&self, grouping: Option<usize>, at: &[f64]) -> f64 {
        let (lambda, mut total) = (self.model.lambda(at), 0.0);
        for (i, &a) in self.effects.iter().enumerate() {
            if grouping.is_none_or(|grouping| self.model.effects[a].grouping == grouping) {
                for (j, &b) in self.effects.iter().enumerate() {
                    total += self.moments[(i, j)] * lambda.row(a).dot(&lambda.row(b));
                }
            }
        }
        total.max(0.0)
    }
}

/// The residual variance on the link scale: a factor, times sigma^2 if this parameter is its log.
type Residual = (f64, Option<usize>);

impl Model {
    fn latent_residual(&self, index: usize, point: Point) -> Result<Option<Residual>> {
        let outcome = &self.outcomes[self.predictors[index].outcome];
        let is_spread = |&k: &usize| self.predictors[k].slot.role == Role::Spread;
        let is_binomial = matches!(outcome.family.name(), "bernoulli" | "binomial");
        Ok(match outcome.link() {
            _ if index != outcome.predictors.start => None,
            Link::Identity if outcome.family.size() == Size::Precision => {
                Some((FixedEffectFit::new(self, index)?.typical_variance, None))
            }
            Link::Identity => outcome.predictors.clone().find(is_spread).map(|spread| {
                let reference = self.predictors[spread].reference();
                let logs = Sweeper::new(self, false).predictor(point, spread);
                let ratio = |(row, log): (usize, &f64)| {
                    outcome.weight_of(row) * (2.0 * (log - point.parameters[reference])).exp()
                };
                (logs.iter().enumerate().map(ratio).sum::<f64>() / outcome.count, Some(reference))
            }),
            Link::Logit if is_binomial => Some((PI * PI / 3.0, None)),
            Link::Probit if is_binomial => Some((1.0, None)),
            Link::Cloglog if is_binomial => Some((PI * PI / 6.0, None)),
            _ => None,
        })
    }
}

impl<'a> Posterior<'a> {
    /// A function of the upper level. An approximation uses the delta method on its logarithm or its
    /// logit, and lets a scale that is estimated at 0 reach as far as its own interval does.
    pub(super) fn upper_function(
        &self,
        function: impl Fn(&[f64]) -> f64,
        bounds: Bounds,
        level: f64,
    ) -> Result<Estimate> {
        const STEP: f64 = 1e-6;
        check_level(level)?;
        let (model, fit) = match self.form {
            Form::Normal(normal) => (self.model, normal),
            Form::Sampled(draws) => {
                let values: Vec<f64> = (0..draws.count()).map(|k| function(&draws.at(k))).collect();
                return Ok(summarise_all([&values[..]].into_iter(), level)[0]);
            }
        };
        let intervals = fit.intervals(model, fit.correction, level)?;
        let moved = |index: usize, step: f64| function(&fit.moved(index, step));
        let (estimate, mut gradient) = (function(&fit.parameters), vec![0.0; fit.point.len()]);
        for index in model.levels().0 {
            gradient[index] = (moved(index, STEP) - moved(index, -STEP)) / (2.0 * STEP);
        }
        let mut sd = quadratic_form(&intervals.total, &gradient).max(0.0).sqrt();
        let link = if bounds == Bounds::Unit { Link::Logit } else { Link::Log };
        let centre = link.apply(estimate);
        let [mut lower, mut upper] =
            [-intervals.z, intervals.z].map(|z| match centre.is_finite() {
                true => {
                    link.invert(centre + (z * sd / link.invert(centre).1).clamp(-300.0, 300.0)).0
                }
                false => estimate,
            });
        let is_at_edge = |&k: &usize| {
            matches!(model.parameters[k].kind, Kind::GroupScale(_)) && fit.parameters[k] == 0.0
        };
        for index in model.scales().filter(is_at_edge) {
            let spread = intervals.total[(index, index)].sqrt();
            let [near, far] = [1.0, intervals.z]
                .map(|z| moved(index, fit.reach_from_edge(model, index, (z, spread))));
            (sd, lower, upper) = (sd.hypot(near - estimate), lower.min(far), upper.max(far));
        }
        Ok(Estimate { estimate, sd, lower, upper })
    }

    /// Each grouping's share of the variance that the covariates leave on the link scale, with slopes
    /// averaged over the rows; and the residual's, where the family has one on that scale.
    pub fn variance_fractions<'b>(
        &self,
        which: impl Into<Which<'b>>,
        level: f64,
    ) -> Result<Vec<VarianceFraction<'a>>> {
        let (model, [parameters, effects]) = (self.model, self.centre());
        let index = model.predictor(which.into())?;
        let between = Between::new(model, index, &parameters)?;
        let point = Point { parameters: &parameters, effects: &effects };
        let residual = model.latent_residual(index, point)?;
        let variance = |source: Option<usize>, at: &[f64]| match source {
            Some(_) => between.variance(source, at),
            None => residual
                .map_or(0.0, |(factor, log)| factor * log.map_or(1.0, |log| (2.0 * at[log]).exp())),
        };
        let mut groupings: Vec<usize> =
            between.effects.iter().map(|&effect| model.effects[effect].grouping).collect();
        groupings.sort_by_key(|&grouping| model.groupings[grouping].written);
        groupings.dedup();
        let row = |source: Option<usize>| {
            let share = |at: &[f64]| match between.variance(None, at) + variance(None, at) {
                0.0 => 0.0,
                total => (variance(source, at) / total).min(1.0),
            };
            let own = self.upper_function(|at| variance(source, at), Bounds::Positive, level)?;
            Ok(VarianceFraction {
                source: source.map(|grouping| &*model.groupings[grouping].name),
                fraction: self.upper_function(share, Bounds::Unit, level)?,
                variance: own.estimate * model.predictors[index].units.scale.powi(2),
            })
        };
        groupings.into_iter().map(Some).chain(residual.map(|_| None)).map(row).collect()
    }
}
