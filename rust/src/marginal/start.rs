//! The first working model, and the points that the search starts from.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::laplace::Laplace;
use super::{Criterion, Exact, Goal, Marginal};
use crate::family::Role;
use crate::linalg::bordered::combination;
use crate::linalg::dense::{quadratic_form, select};
use crate::math::vector::dot;
use crate::model::sweep::{Point, Sweeper};
use crate::model::working::Working;
use crate::model::{Kind, Model, Outcome, Part};
use crate::parallel::Monitor;
use crate::{Error, Result};

/// For each start, a factor on the scales and a shift of the references and the curves.
const STARTS: [(f64, f64); 3] = [(1.0, 0.0), (0.1, -0.3), (4.0, 0.3)];

/// The logarithm of the SD that goes with the residual sum of `squares` of a Gaussian model that
/// gives each group of the first stratum its own fit.
fn log_residual_sd(model: &Model, squares: f64) -> Result<f64> {
    let Outcome { count, name, .. } = &model.outcomes[0];
    let own = model.strata().range_of_stratum(0).len().max(1);
    let freedom = count - (own + model.predictors[0].coefficients().len()) as f64;
    if freedom > 0.0 && squares <= 1e-25 * count {
        return Err(Error::Identifiability(format!(
            "the terms and groups fit {name:?} exactly, so \"sigma\" cannot be estimated"
        )));
    }
    Ok(if freedom > 0.0 { 0.5 * (squares / freedom).ln() } else { -0.5 })
}

/// Puts each location at its finest groups' own intercepts, and each spread at what those leave.
fn own_intercepts(model: &Model, guess: &mut [f64]) -> Vec<f64> {
    let mut effects = vec![0.0; model.strata().size()];
    for (location, outcome) in model.locations().zip(&model.outcomes) {
        let intercepts =
            location.effects.iter().copied().filter(|&k| model.effects[k].slope.is_none());
        let Some(effect) =
            location.anchored.filter(|_| !location.curves.is_empty()).or(intercepts.min())
        else {
            continue;
        };
        let (grouping, offset) = (
            &model.groupings[model.effects[effect].grouping],
            &model.designs[outcome.predictors.start].offset,
        );
        let mut own = outcome.group_intercepts(grouping, offset.as_deref());
        // A group without trials has no estimate of its own.
        own.iter_mut().filter(|own| !own.is_finite()).for_each(|own| *own = outcome.centre);
        let mean = own.iter().sum::<f64>() / own.len() as f64;
        guess[location.reference()] = mean;
        effects[model.strata().range(effect)]
            .iter_mut()
            .zip(&own)
            .for_each(|(out, own)| *out = own - mean);
        for spread in model.predictors[outcome.predictors.clone()]
            .iter()
            .filter(|p| p.slot.role == Role::Spread)
        {
            let eta = |row: usize| {
                own[grouping.codes[row] as usize] + offset.as_ref().map_or(0.0, |all| all[row])
            };
            let square = |row| {
                outcome.weight_of(row)
                    * (outcome.y[row] - outcome.link().invert(eta(row)).0).powi(2)
            };
            let variance =
                (0..model.rows()).map(square).sum::<f64>() / (outcome.count - own.len() as f64);
            guess[spread.reference()] = if variance > 0.0 {
                (0.5 * variance.ln()).min(spread.centre)
            } else {
                spread.centre
            };
        }
    }
    effects
}

impl<'a> Marginal<'a> {
    /// The criterion for `goal` with some parameters `held`, and a rough guess at its maximum.
    pub(super) fn new(
        model: &'a Model,
        (goal, held): (Goal, &[(usize, f64)]),
        monitor: &'a Monitor,
    ) -> Result<(Self, Vec<f64>)> {
        let prior = goal.prior(model)?;
        let is_conjugate = model.is_conjugate(&prior);
        let mut sweeper = Sweeper::new(model, !is_conjugate);
        let first_guess = |kind, owner: usize| match kind {
            Kind::Reference => model.predictors[owner].centre,
            Kind::GroupScale(_) | Kind::SharedScale(_) | Kind::Smoothness => 0.3,
            _ => 0.0,
        };
        let mut guess: Vec<f64> =
            model.parameters.iter().map(|p| first_guess(p.kind, p.predictor)).collect();
        let effects = if is_conjugate { Vec::new() } else { own_intercepts(model, &mut guess) };
        let (working, exact, rows) = if is_conjugate {
            let (working, squares) = Working::sufficient(&mut sweeper);
            let (mut constant, outcome) = (0.0, &model.outcomes[0]);
            guess[..working.width()].copy_from_slice(&working.origin[..working.width()]);
            if let Some((sigma, design)) = model.predictors.iter().zip(&model.designs).nth(1) {
                guess[sigma.reference()] = log_residual_sd(model, squares)?;
                constant = -design
                    .offset
                    .iter()
                    .flatten()
                    .enumerate()
                    .map(|(row, x)| outcome.weight_of(row) * x)
                    .sum::<f64>();
            }
            let pooled = working.matrix.pooled().map(Arc::new);
            (working, Some(Exact { pooled, constant }), None)
        } else {
            let working =
                Working::new(&mut sweeper, Point { parameters: &guess, effects: &effects }, false);
            (working, None, Some(Box::new(Laplace::new(sweeper, goal.is_classical()))))
        };
        let (criterion, working) =
            (Arc::new(Criterion::new(model, goal, prior, held.to_vec())), Arc::new(working));
        let mut marginal = Self {
            model,
            criterion,
            working,
            exact,
            rows,
            reductions: Vec::new(),
            latest: None,
            monitor,
        };
        let noises = marginal.noises(&guess);
        for (effect, noise) in model.effects.iter().zip(&noises) {
            guess[effect.scale] = (2.0 * noise).min(1.0);
            Arc::make_mut(&mut marginal.criterion).reach_zero(effect.scale, noise.min(1.0));
        }
        if marginal.suits_backfitting() {
            marginal.backfit(&mut guess, &marginal.linear(), &noises);
            marginal.fit_columns(&mut guess);
            return Ok((marginal, guess));
        }
        for _ in 0..if model.effects.is_empty() { 1 } else { 2 } {
            monitor.check()?;
            marginal.improve(&mut guess, &noises);
        }
        if let Some(better) = marginal.first_step(&mut guess, &effects) {
            guess = better;
        }
        Ok((marginal, guess))
    }

    /// For each effect, the standard error of a typical group's own estimate.
    pub fn noises(&self, at: &[f64]) -> Vec<f64> {
        (0..self.model.effects.len())
            .map(|effect| self.working.noise(self.model, effect, at))
            .collect()
    }

    /// The globals that the working model fits by least squares.
    fn linear(&self) -> Vec<usize> {
        let is_linear = |&k: &usize| {
            let (kind, owner) = (self.model.parameters[k].kind, self.model.parameters[k].predictor);
            self.model.is_guarded(owner)
                && matches!(kind, Kind::Reference | Kind::Coefficient(Part::Additive))
        };
        (0..self.working.width()).filter(is_linear).collect()
    }

    /// `guess` with those at the working model's best. A conjugate model's `guess` moves there too.
    pub(super) fn fit_columns(&mut self, guess: &mut [f64]) -> Option<Vec<f64>> {
        let (linear, precision) = (self.linear(), self.precision(guess));
        let mut at = guess.to_vec();
        let mut slopes = vec![0.0; guess.len()];
        self.column_slopes(guess, &mut slopes)?;
        let ridged = select(&precision, &linear, &linear)
            + DMatrix::identity(linear.len(), linear.len()) * 1e-8;
        let step = crate::linalg::dense::try_cholesky(ridged)?
            .solve(&DVector::from_fn(linear.len(), |k, _| slopes[linear[k]]));
        linear.iter().zip(&step).for_each(|(&index, step)| at[index] += step);
        if self.exact.is_some() {
            guess.copy_from_slice(&at);
        }
        Some(at)
    }

    /// `guess` after the Newton step that the first working model, made at these `effects`, has ready. That
    /// saves an iteration on the rows, if the likelihood is concave and shows no overshoot.
    fn first_step(&mut self, guess: &mut [f64], effects: &[f64]) -> Option<Vec<f64>> {
        let model = self.model;
        if model.predictors.len() > 1
            || model.has_curves()
            || !model.outcomes[0].family.is_log_concave()
        {
            return None;
        }
        let at = self.fit_columns(guess)?;
        let (modes, _) =
            Self::on_statistics(model, self.statistics(), self.monitor).conditional(&at)?;
        let mut sweeper = Sweeper::new(model, false);
        let before = sweeper.log_likelihood(Point { parameters: &self.working.origin, effects });
        let after = sweeper.log_likelihood(Point { parameters: &at, effects: &modes });
        // Shrinking an effect from its own estimate costs about a half.
        (after > before - effects.len() as f64).then_some(at)
    }

    /// One round of MacKay's (1992) update on the working model: each variance becomes its modes' sum
    /// of squares over their effective number.
    fn improve(&mut self, guess: &mut [f64], noises: &[f64]) -> Option<()> {
        let (model, at) = (self.model, self.fit_columns(guess)?);
        let reduced = self.reduce(self.relative_lambda(guess).0)?;
        // With coarser groups, the first guess at sigma took in their variance too.
        if let Some(rate) =
            self.working.rates.first().filter(|_| self.exact.is_some() && model.groupings.len() > 1)
        {
            let variance = quadratic_form(&reduced.schur, &self.working.contrast(&at))
                / model.outcomes[0].count;
            guess[rate.parameter] = 0.5 * variance.ln();
        }
        let (matrix, solution) =
            (self.matrix(), combination(&reduced.solutions, &self.working.contrast(&at)));
        let slope = matrix.half_log_det_slope(&reduced);
        for (index, (effect, noise)) in model.effects.iter().zip(noises).enumerate() {
            let (own, unit) =
                (&solution[matrix.strata.range(index)], reduced.lambda[(index, index)]);
            let variance = unit * dot(own, own) / slope[(index, index)];
            guess[effect.scale] = variance.sqrt().max(0.5 * noise).min(2.0);
        }
        Some(())
    }

    /// The deterministic starts about `guess`, the first of which is `guess` itself.
    pub(super) fn starts(&self, guess: &[f64]) -> [DVector<f64>; STARTS.len()] {
        let (model, noises) = (self.model, self.noises(guess));
        STARTS.map(|(factor, shift)| {
            let mut start = guess.to_vec();
            start[model.scales()].iter_mut().for_each(|scale| *scale *= factor);
            // Precise groups that agree and vague ones that do not give a mode at each extreme.
            for (effect, &noise) in model.effects.iter().zip(&noises) {
                start[effect.scale] = match factor {
                    1.0 => start[effect.scale],
                    ..1.0 => start[effect.scale].min(noise),
                    _ => start[effect.scale].max(1.0),
                };
            }
            for location in model.locations() {
                let spread =
                    location.anchored.map(|k| noises[k].hypot(guess[model.effects[k].scale]));
                start[location.reference()] += shift
                    * spread.unwrap_or(model.outcomes[location.outcome].count.powf(-0.5)).min(1.0);
            }
            let curves = model.predictors.iter().flat_map(|predictor| &predictor.curves);
            curves
                .flat_map(|curve| curve.parameters.clone())
                .for_each(|index| start[index] += shift);
            self.criterion.point(&start)
        })
    }
}
