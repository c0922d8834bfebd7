//! The average of the observed and the expected information (Gilmour, Thompson and Cullis 1995).
//!
//! Their traces cancel. With V the working model's covariance and e its residual, what is left is
//! (V_i V^-1 e)' V^-1 (V_j V^-1 e) / 2. That takes one solve for each coordinate, where differences
//! take a factorisation and an inverse. V is (I + Z S Z') / m, with S the relative Lambda Lambda', so
//! V_i V^-1 e = Z S_i G - e d ln m, where G are the effects' scores.

use nalgebra::{DMatrix, DVector};

use super::Marginal;
use crate::linalg::bordered::combination;
use crate::math::vector::{dot, project};

/// The information in each coordinate above which the priors and the chance of the sample change the
/// curvature little.
const AMPLE: f64 = 16.0;
const STEP: f64 = 1e-6;

impl Marginal<'_> {
    /// A stand-in for [`other_slopes`](Self::other_slopes), if it is likely to be a good one.
    pub(super) fn informed_slopes(&mut self, point: &DVector<f64>) -> Option<Vec<DVector<f64>>> {
        let (model, (free, others)) = (self.model, self.partition());
        let is_covered = |index: &usize| {
            model.effects.iter().any(|effect| effect.scale == *index)
                || model.clusters.iter().any(|cluster| cluster.angles.contains(index))
                || self.exact.is_some() && self.working.rates.iter().any(|r| r.parameter == *index)
        };
        if !others.iter().all(is_covered) || !self.criterion.held.is_empty() {
            return None;
        }
        let at = self.criterion.parameters(point);
        let ((lambda, roots), contrast) = (self.relative_lambda(&at), self.working.contrast(&at));
        let (reduced, multiplier) = (self.reduce(lambda)?, roots[0] * roots[0]);
        let (matrix, scores) = (self.matrix(), combination(&reduced.scores, &contrast));
        let (strata, pull) = (&matrix.strata, &reduced.schur * DVector::from(contrast.clone()));
        let (squares, covariance) =
            (dot(pull.as_slice(), &contrast), &reduced.lambda * reduced.lambda.transpose());
        // For each coordinate: -d ln m, S_i G, and Z' V^-1 Z times that.
        let change = |&index: &usize| {
            let mut moved = point.clone();
            moved[index] += STEP;
            let (lambda, moved_roots) = self.relative_lambda(&self.criterion.parameters(&moved));
            let slope: DMatrix<f64> = (&lambda * lambda.transpose() - &covariance) / STEP;
            let (shift, mut product) = (strata.coloured(&slope, &scores), vec![0.0; scores.len()]);
            strata.pattern.add_product(&matrix.values, 1.0, &shift, &mut product);
            let fit = strata.step((&reduced.factor, &reduced.lambda), &[], &product);
            let fit = strata.coloured(&reduced.lambda, &fit);
            strata.pattern.add_product(&matrix.values, -1.0, &fit, &mut product);
            (2.0 * (roots[0] / moved_roots[0]).ln() / STEP, shift, product)
        };
        let changes: Vec<_> = others.iter().map(change).collect();
        let mut slopes = Vec::new();
        for (&index, (rate, shift, product)) in others.iter().zip(&changes) {
            let (mut column, mut cross) = (DVector::zeros(point.len()), vec![0.0; pull.len()]);
            project(shift, &reduced.scores, 0, &mut cross);
            free.iter().for_each(|&k| column[k] = multiplier * (rate * pull[k] + cross[k]));
            for (&k, (other_rate, other_shift, _)) in others.iter().zip(&changes) {
                column[k] = 0.5
                    * multiplier
                    * (rate * (other_rate * squares + dot(other_shift, &scores))
                        + other_rate * dot(shift, &scores)
                        + dot(other_shift, product));
            }
            slopes.push(Some(-column).filter(|slope| -slope[index] > AMPLE)?);
        }
        Some(slopes)
    }
}
