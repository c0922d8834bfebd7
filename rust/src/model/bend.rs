//! The curvature of Laplace's ln det H / 2 in the globals, where each group has one intercept.
//!
//! With w a row's weight, C a group's variance at its mode, and x a row's columns less the fall of that
//! mode along each, a group adds
//!
//! ```text
//! C/2 sum (w'' - C A' w') x x'  -  C^2/2 (sum w' x) (sum w' x)',      A' = sum w'.
//! ```
//!
//! Those sums are differences of the working model's products as the effects move. So three passes
//! over the rows take the place of several for each global.

use nalgebra::DMatrix;

use super::Model;
use super::sweep::{Point, Sweeper};
use super::visit::Need;
use crate::math::vector::gram;

/// In each group's SDs. It balances the error of the second difference against rounding.
const STEP: f64 = 1e-4;

impl Model {
    /// Whether the working model has the joint curvature in the coefficients exactly, and
    /// [`Sweeper::log_det_curvature`] all the rest.
    pub(crate) fn has_closed_curvature(&self) -> bool {
        let location = &self.predictors[0];
        matches!(&self.outcomes[..], [only] if only.family.is_log_concave())
            && location.curves.is_empty()
            && self.effects.len() == usize::from(location.anchored.is_some())
            && self.predictors[1..].iter().all(|other| other.coefficients().is_empty())
    }
}

impl Sweeper<'_> {
    /// `point` has the modes, and was that of the latest curved pass. `falls` has a column for each of
    /// the location's globals.
    pub fn log_det_curvature(
        &mut self,
        point: Point,
        variances: &[f64],
        falls: &[Vec<f64>],
    ) -> DMatrix<f64> {
        let (width, sds) = (falls.len(), Vec::from_iter(variances.iter().map(|own| own.sqrt())));
        let here = self.products((point, Need::Again), 1, falls);
        let mut moved = |distance: &dyn Fn(usize) -> f64| {
            let effects = point
                .effects
                .iter()
                .enumerate()
                .map(|(g, mode)| mode + STEP * sds[g] * distance(g));
            self.products(
                (Point { effects: &Vec::from_iter(effects), ..point }, Need::Curved),
                1,
                falls,
            )
        };
        let above = moved(&|_| 1.0);
        // The pair's midpoint drifts by just what adds the term in A'.
        let below = moved(&|g| -1.0 - variances[g] * (above.values[g] - here.values[g]));
        let change = |(above, below): (&Vec<f64>, &Vec<f64>)| -> Vec<f64> {
            above.iter().zip(below).map(|(above, below)| 0.5 * (above - below)).collect()
        };
        let changes =
            Vec::from_iter(above.border.iter().zip(&below.border).take(width).map(change));
        let bend = (above.corner + below.corner - 2.0 * here.corner).resize(width, width, 0.0);
        (bend - gram(&changes, variances)) / (2.0 * STEP * STEP)
    }
}
