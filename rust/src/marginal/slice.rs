//! What the working model gives at some parameters: its likelihood, P, and their derivatives.
//!
//! A multiplier m on a location's weights is the same as the square root of m on its columns and on
//! its effects' rows of Lambda. That *relative* Lambda is what the working matrix is reduced by.

use std::sync::Arc;

use nalgebra::{Cholesky, DMatrix, Dyn};

use super::Marginal;
use crate::linalg::bordered::{Reduced, combination};
use crate::linalg::dense::{inverse, log_det, quadratic_form};
use crate::model::priors::Belief;

/// The reduction at some parameters, and each predictor's square root of m there.
pub(super) struct Slice {
    at: Vec<f64>,
    pub reduced: Arc<Reduced>,
    roots: Vec<f64>,
}

/// Overwrites the first entries of `gradient` with the working model's slopes in the globals.
fn fill_pulls(reduced: &Reduced, (multiplier, contrast): (f64, &[f64]), gradient: &mut [f64]) {
    let pulls = &mut gradient[..contrast.len() - 1];
    pulls.fill(0.0);
    for (column, weight) in reduced.schur.as_slice().chunks(contrast.len()).zip(contrast) {
        pulls.iter_mut().zip(column).for_each(|(out, entry)| *out += multiplier * weight * entry);
    }
}

impl Marginal<'_> {
    pub(super) fn reduce(&mut self, lambda: DMatrix<f64>) -> Option<Arc<Reduced>> {
        let is_same = |(known, new): (&f64, &f64)| (known - new).abs() <= 1e-14 * new.abs();
        if let Some(known) =
            self.reductions.iter().find(|known| known.lambda.iter().zip(&lambda).all(is_same))
        {
            return Some(known.clone());
        }
        // On the rows, the guide to the modes and P each need their own.
        self.reductions
            .truncate(usize::from(self.rows.is_some() && !self.working.rates.is_empty()));
        let reduced = Arc::new(self.matrix().reduce(lambda)?);
        self.reductions.insert(0, reduced.clone());
        Some(reduced)
    }

    /// The relative Lambda, and each predictor's square root of m.
    pub(super) fn relative_lambda(&self, at: &[f64]) -> (DMatrix<f64>, Vec<f64>) {
        let roots: Vec<f64> =
            (0..self.model.predictors.len()).map(|k| self.working.root_multiplier(k, at)).collect();
        let mut lambda = self.model.lambda(at);
        lambda
            .row_iter_mut()
            .zip(&self.model.effects)
            .for_each(|(mut row, effect)| row *= roots[effect.predictor]);
        (lambda, roots)
    }

    pub(super) fn slice(&mut self, at: &[f64]) -> Option<Arc<Slice>> {
        let is_same = |known: &&Arc<Slice>| {
            let spreads = self.working.rates.iter().map(|rate| rate.parameter);
            self.model.scales().chain(spreads).all(|index| known.at[index] == at[index])
        };
        if let Some(known) = self.latest.as_ref().filter(is_same) {
            return Some(known.clone());
        }
        let (lambda, roots) = self.relative_lambda(at);
        let slice = Slice { at: at.to_vec(), reduced: self.reduce(lambda)?, roots };
        Some(self.latest.insert(Arc::new(slice)).clone())
    }

    /// Adds to `gradient` the derivatives `slope` in the relative Lambda, and `by_log_root` in the
    /// logarithm of each root at a fixed relative Lambda.
    fn chain(
        &self,
        (reduced, roots): (&Reduced, &[f64]),
        (mut slope, mut by_log_root): (DMatrix<f64>, Vec<f64>),
        at: &[f64],
        gradient: &mut [f64],
    ) {
        for (row, effect) in self.model.effects.iter().enumerate() {
            by_log_root[effect.predictor] += slope.row(row).dot(&reduced.lambda.row(row));
            slope.row_mut(row).scale_mut(roots[effect.predictor]);
        }
        self.model.pull_back_lambda(at, &slope, gradient);
        for rate in &self.working.rates {
            gradient[rate.parameter] += 0.5 * rate.slope * by_log_root[rate.location];
        }
    }

    /// The working model's l. Only a conjugate model has a multiplier here.
    pub fn working_value(&mut self, at: &[f64]) -> Option<f64> {
        let (Slice { reduced, roots, .. }, contrast) =
            (&*self.slice(at)?, self.working.contrast(at));
        let squares = roots[0] * roots[0] * quadratic_form(&reduced.schur, &contrast);
        let log_det = reduced.factor.log_det(self.matrix().counts.as_deref());
        let constant = self.exact.as_ref().map_or(0.0, |exact| exact.constant);
        Some(self.model.outcomes[0].count * roots[0].ln() - 0.5 * (squares + log_det) + constant)
    }

    /// The same, adding to `gradient`.
    pub(super) fn working_likelihood(&mut self, at: &[f64], gradient: &mut [f64]) -> Option<f64> {
        let (Slice { reduced, roots, .. }, contrast) =
            (&*self.slice(at)?, self.working.contrast(at));
        let (matrix, multiplier) = (self.matrix(), roots[0] * roots[0]);
        fill_pulls(reduced, (multiplier, &contrast), gradient);
        let mut slope = -matrix.half_log_det_slope(reduced);
        matrix.add_schur_slope(reduced, (multiplier, &contrast), &mut slope);
        let mut by_log_root = vec![0.0; roots.len()];
        by_log_root[0] =
            self.model.outcomes[0].count - multiplier * quadratic_form(&reduced.schur, &contrast);
        self.chain((reduced, roots), (slope, by_log_root), at, gradient);
        self.working_value(at)
    }

    /// Overwrites the entries of `gradient` for the globals that have columns, with the slopes of the
    /// working model's l plus the log priors. It skips all that only the scales' slopes need.
    pub fn column_slopes(&mut self, at: &[f64], gradient: &mut [f64]) -> Option<()> {
        let (Slice { reduced, roots, .. }, contrast) =
            (&*self.slice(at)?, self.working.contrast(at));
        fill_pulls(reduced, (roots[0] * roots[0], &contrast), gradient);
        self.criterion.log_prior(at, gradient);
        Some(())
    }

    /// The precision of the globals that have columns, with the effects integrated out.
    pub fn precision(&mut self, at: &[f64]) -> DMatrix<f64> {
        let (width, parameters) = (self.working.width(), &self.model.parameters);
        let Some(slice) = self.slice(at) else {
            return DMatrix::repeat(width, width, f64::NAN);
        };
        let Slice { reduced, roots, .. } = &*slice;
        let root = |index: usize| roots[parameters[index].predictor];
        let mut precision =
            DMatrix::from_fn(width, width, |i, j| reduced.schur[(i, j)] * root(i) * root(j));
        self.criterion.prior.add_precision(at, &self.working.origin, &mut precision);
        precision
    }

    /// -1/2 ln det P. Adds to `gradient`.
    pub fn determinant(
        &mut self,
        at: &[f64],
        factor: &Cholesky<f64, Dyn>,
        gradient: &mut [f64],
    ) -> Option<f64> {
        if self.criterion.followed.is_empty() {
            return Some(0.0);
        }
        let (Slice { reduced, roots, .. }, inverse, model) =
            (&*self.slice(at)?, inverse(factor), self.model);
        let (followed, owner) =
            (&self.criterion.followed, |index: usize| model.parameters[index].predictor);
        let (mut slope, mut by_log_root) = (reduced.lambda.map(|_| 0.0), vec![0.0; roots.len()]);
        let mut weights = vec![0.0; self.working.width()];
        for (k, (&index, column)) in followed.iter().zip(inverse.column_iter()).enumerate() {
            if let Belief::Shared(scale) = self.criterion.prior.beliefs[index] {
                gradient[scale] += column[k] / at[scale].powi(3);
            }
            for (&other, entry) in followed.iter().zip(&column) {
                weights[other] = entry * roots[owner(index)] * roots[owner(other)];
                by_log_root[owner(index)] -= weights[other] * reduced.schur[(other, index)];
            }
            if !model.effects.is_empty() {
                let sides =
                    [&reduced.scores[index][..], &combination(&reduced.solutions, &weights)];
                self.matrix().strata.add_bilinear_slope(1.0, sides, &mut slope);
            }
        }
        self.chain((reduced, roots), (slope, by_log_root), at, gradient);
        let mut value = -0.5 * log_det(factor.l_dirty());
        for &(index, tilt) in &self.working.tilts {
            gradient[index] += tilt;
            value += tilt * (at[index] - self.working.origin[index]);
        }
        Some(value)
    }

    /// At the working model's origin, moves of the globals whose outer products sum to the inverse of
    /// P, each with the move of the effects' modes that goes with it.
    pub(super) fn directions(&mut self, at: &[f64]) -> Option<Vec<[Vec<f64>; 2]>> {
        let (factor, Slice { reduced, .. }, followed) =
            (self.factor(at)?, &*self.slice(at)?, &self.criterion.followed);
        let mut root = DMatrix::identity(followed.len(), followed.len());
        factor.l_dirty().tr_solve_lower_triangular_mut(&mut root);
        let direction = |column: &[f64]| {
            let mut globals = vec![0.0; self.working.width()];
            followed.iter().zip(column).for_each(|(&index, &entry)| globals[index] = entry);
            let effects = self
                .model
                .strata()
                .coloured(&-&reduced.lambda, &combination(&reduced.solutions, &globals));
            [globals, effects]
        };
        Some(root.as_slice().chunks(followed.len().max(1)).map(direction).collect())
    }
}
