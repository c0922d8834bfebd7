//! The first working model, and the points that the search starts from.

use std::sync::Arc;

use nalgebra::DVector;

use super::laplace::Laplace;
use super::{Criterion, Goal, Marginal, Source};
use crate::model::Model;
use crate::model::sweep::{Point, Sweeper};
use crate::model::working::Working;
use crate::parallel::Monitor;
use crate::{Error, Result};

/// For each start, a factor on the scales and a shift of the reference and the curves.
const STARTS: [(f64, f64); 3] = [(1.0, 0.0), (0.1, -0.3), (4.0, 0.3)];

/// The logarithm of the residual SD of a Gaussian model that gives each group its own mean.
fn log_residual_sd(model: &Model, working: &Working) -> Result<f64> {
    let width = working.width();
    let freedom = model.count - (model.anchor_count() + width - 1) as f64;
    let mut schur = working.arrow.reduce(if model.grouping().is_some() { 1e28 } else { 0.0 }).schur;
    let before = schur[(width, width)];
    // This ridge keeps the columns that are constant within groups from explaining rounding.
    (0..width).for_each(|k| schur[(k, k)] += 1e-18 * model.count);
    let design = schur.view((0, 0), (width, width)).into_owned().cholesky();
    let Some(design) = design.filter(|_| freedom > 0.0) else { return Ok(-0.5) };
    let cross = schur.view((0, width), (width, 1));
    let squares = before - design.solve(&cross).dot(&cross);
    if squares <= 1e-13 * before + 1e-26 * model.count {
        return Err(Error::Identifiability(format!(
            "the terms and groups fit {:?} exactly, so \"sigma\" cannot be estimated",
            model.outcome().name
        )));
    }
    Ok(0.5 * (squares / freedom).ln())
}

/// DerSimonian and Laird's moment estimate of tau, kept away from zero.
fn moment_tau(working: &Working, at: &[f64]) -> f64 {
    let mut own = vec![0.0; working.arrow.information.len()];
    working.residuals(at, &mut own);
    // Capping the weights at the median's keeps a few large groups from deciding alone.
    let (noise, multiplier) = (working.noise(at), working.log_multiplier(at).exp());
    let (mut excess, mut total) = (0.0, 0.0);
    for (own, information) in own.iter().zip(&working.arrow.information) {
        let weight = (multiplier * information).min(noise.powi(-2));
        excess += weight * (own * own - 1.0 / (multiplier * information));
        total += weight;
    }
    (excess / total).max(0.25 * noise * noise).sqrt().min(2.0)
}

impl<'a> Marginal<'a> {
    /// The criterion for `goal`, and a rough guess at its maximum.
    pub(super) fn new(
        model: &'a Model,
        goal: Goal,
        monitor: &'a Monitor,
    ) -> Result<(Self, Vec<f64>)> {
        let (prior, mut sweeper) = (goal.prior(model)?, Sweeper::new(model));
        let mut guess = vec![0.0; model.parameters.len()];
        let (working, source) = if model.is_conjugate(&prior) {
            let working = Working::sufficient(&mut sweeper);
            guess.copy_from_slice(&working.origin);
            if let Some(&(sigma, _)) = working.rates.first() {
                guess[sigma] = log_residual_sd(model, &working)?;
            }
            let pooled = Arc::new(working.arrow.pooled());
            (working, Source::Exact(pooled))
        } else {
            let (weights, offset) = (model.weights.as_deref(), model.designs[0].offset.as_deref());
            let mut anchors = model.outcome().group_intercepts(&model.starts, weights, offset);
            // A group without trials has no estimate of its own.
            anchors
                .iter_mut()
                .filter(|own| !own.is_finite())
                .for_each(|own| *own = model.outcome().centre);
            guess[0] = anchors.iter().sum::<f64>() / anchors.len() as f64;
            let working =
                Working::new(&mut sweeper, Point { parameters: &guess, anchors: &anchors }, None);
            (working, Source::Laplace(Box::new(Laplace::new(sweeper))))
        };
        guess[model.scales()].fill(0.3);
        if let Some(tau) = model.tau_index() {
            guess[tau] = moment_tau(&working, &guess);
        }
        let criterion =
            Arc::new(Criterion::new(model, goal, prior, working.noise(&guess).min(1.0)));
        let working = Arc::new(working);
        Ok((Self { model, criterion, working, source, reduced: None, monitor }, guess))
    }

    /// The deterministic starts about `guess`, the first of which is `guess` itself.
    pub(super) fn starts(&self, guess: &[f64]) -> [DVector<f64>; STARTS.len()] {
        let curves = self.model.location().curves.iter().flat_map(|curve| curve.parameters.clone());
        let noise = self.working.noise(guess);
        let spread = noise.hypot(self.model.tau(guess)).min(1.0);
        STARTS.map(|(factor, shift)| {
            let mut start = guess.to_vec();
            start[self.model.scales()].iter_mut().for_each(|scale| *scale *= factor);
            // Precise groups that agree and vague ones that do not give a mode at each extreme.
            if let Some(tau) = self.model.tau_index() {
                start[tau] = match factor {
                    1.0 => start[tau],
                    ..1.0 => start[tau].min(noise),
                    _ => start[tau].max(1.0),
                };
            }
            start[0] += shift * spread;
            curves.clone().for_each(|index| start[index] += shift);
            self.criterion.point(&start)
        })
    }
}
