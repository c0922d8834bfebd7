//! The model run forwards: parameters from the prior, effects given those, and outcomes given both.

use nalgebra::{DMatrix, DVector};

use super::covariance::correlation_root;
use super::priors::Belief;
use super::sweep::{Point, Sweeper};
use super::{Kind, Model, Outcome};
use crate::linalg::dense::cholesky;
use crate::math::elementary::exp;
use crate::math::random::Random;
use crate::math::simd::{apply, vectorised};
use crate::{Error, Prior, Result};

/// A draw from `prior`, unless it is flat.
fn draw(prior: Prior, random: &mut Random) -> Option<f64> {
    let mut student = |df: f64| random.normal() * libm::exp(-0.5 * random.ln_gamma(0.5 * df));
    Some(match prior {
        Prior::Flat => return None,
        Prior::StudentT { df, location, scale } => location + scale * student(df),
        Prior::HalfStudentT { df, scale } => scale * student(df).abs(),
        Prior::Normal { mean, sd } => mean + sd * random.normal(),
        Prior::HalfNormal { scale } => scale * random.normal().abs(),
        Prior::LogNormal { mean, sd } => libm::exp(mean + sd * random.normal()),
        Prior::Gamma { shape, rate } => shape / rate * libm::exp(random.ln_gamma(shape)),
    })
}

/// The inverse hyperbolic tangent of a c whose density is proportional to (1 - c^2)^(shape - 1).
/// (1 + c) / (1 - c) is the ratio of two gamma variables.
fn draw_fisher(shape: f64, random: &mut Random) -> f64 {
    0.5 * (random.ln_gamma(shape) - random.ln_gamma(shape))
}

#[apply(vectorised)]
fn locate_and_scale([means, log_sds]: [&[f64]; 2], normals: &mut [f64]) {
    normals
        .iter_mut()
        .zip(means)
        .zip(log_sds)
        .for_each(|((z, mean), log_sd)| *z = mean + exp(*log_sd) * *z);
}

impl Sweeper<'_> {
    /// The predictor of each of an outcome's slots for each row, in the user's units.
    pub fn slots(&mut self, point: Point, outcome: &Outcome) -> Vec<Vec<f64>> {
        let slot = |index: usize| {
            let units = self.model.predictors[index].units;
            self.predictor(point, index).into_iter().map(|eta| units.to_user(eta)).collect()
        };
        outcome.predictors.clone().map(slot).collect()
    }
}

impl Model {
    /// A draw of the parameters from their prior, in standard units.
    pub(crate) fn draw_parameters(&self, random: &mut Random) -> Result<Vec<f64>> {
        self.refuse_networks("simulation from the prior")?;
        let (prior, mut at) = (&self.prior, vec![0.0; self.parameters.len()]);
        // From the last, so that a shared scale is drawn before its coefficients.
        for (index, belief) in prior.beliefs.iter().enumerate().rev() {
            let value = match *belief {
                Belief::Direct(prior) => draw(prior, random),
                Belief::OnExp(prior) => draw(prior, random).map(libm::log),
                Belief::Whitened => Some(random.normal()),
                Belief::Shared(scale) => Some(at[scale] * random.normal()),
                Belief::Angle(shape) => Some(libm::atan(libm::sinh(draw_fisher(shape, random)))),
                Belief::Fisher(shape) => Some(draw_fisher(shape, random)),
            };
            at[index] = value.ok_or_else(|| {
                Error::Input(format!(
                    "the prior of {} is flat, so nothing can be drawn from it: give it a proper one",
                    self.parameters[index].label
                ))
            })?;
        }
        if !prior.whitened.is_empty() {
            let mut values = DVector::from_fn(prior.whitened.len(), |k, _| at[prior.whitened[k]]);
            let root = cholesky(prior.precision.clone(), "the prior")?;
            root.l_dirty().tr_solve_lower_triangular_mut(&mut values);
            prior.whitened.iter().zip(&values).for_each(|(&index, &value)| at[index] = value);
        }
        Ok(at)
    }

    /// A draw of every group's effects, given the parameters `at`.
    pub(crate) fn draw_effects(&self, at: &[f64], random: &mut Random) -> Vec<f64> {
        let mut normals = vec![0.0; self.strata().size()];
        random.fill_normal(&mut normals);
        self.strata().coloured(&self.lambda(at), &normals)
    }

    /// A draw of each outcome in the user's units, with one value for each of the model's rows
    /// whatever its weight. Where that weight is 0, the value rests on stand-in covariates.
    pub(crate) fn draw_outcomes(&self, point: Point, random: &mut Random) -> Vec<Vec<f64>> {
        let mut sweeper = Sweeper::new(self, false);
        let joint = self.correlated_outcomes();
        let mut normals = DMatrix::zeros(self.rows(), joint.len());
        if !joint.is_empty() {
            random.fill_normal(normals.as_mut_slice());
            normals *= self.residual_root(point.parameters).transpose();
        }
        let mut all = Vec::new();
        for (number, outcome) in self.outcomes.iter().enumerate() {
            let slots = sweeper.slots(point, outcome);
            let family = &outcome.family;
            if !super::recipe::has_residual(&**family) {
                let sizes = Vec::from_iter((0..self.rows()).map(|row| outcome.given_size(row)));
                all.push(family.simulate_rows(&sizes, &slots, random));
                continue;
            }
            let mut values = vec![0.0; self.rows()];
            match joint.iter().position(|&other| other == number) {
                Some(k) => values.copy_from_slice(normals.column(k).as_slice()),
                None => random.fill_normal(&mut values),
            }
            locate_and_scale([&slots[0], &slots[1]], &mut values);
            values
                .iter_mut()
                .take(if outcome.is_transformed() { usize::MAX } else { 0 })
                .for_each(|y| *y = family.restored(*y));
            all.push(values);
        }
        all
    }

    /// The outcomes whose residuals are correlated, in order.
    pub(crate) fn correlated_outcomes(&self) -> Vec<usize> {
        let is_correlated = |outcome: &usize| {
            let mut kinds = self.parameters.iter().map(|parameter| parameter.kind);
            kinds.any(|kind| matches!(kind, Kind::Residual(pair) if pair.contains(outcome)))
        };
        (0..self.outcomes.len()).filter(is_correlated).collect()
    }

    /// The lower-triangular root of those residuals' correlation matrix.
    pub(crate) fn residual_root(&self, at: &[f64]) -> DMatrix<f64> {
        correlation_root(&self.residual_angles(at), self.residual_block().0)
    }
}
