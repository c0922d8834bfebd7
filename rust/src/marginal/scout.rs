//! Follows a start to a known maximum without a climb, where there is only one scale to follow.

use nalgebra::DVector;

use super::Marginal;
use crate::linalg::dense::quadratic_form;

/// The longest step between two looks, in the scale's search coordinate.
const STRIDE: f64 = 0.8;

impl Marginal<'_> {
    /// Whether the criterion on the statistics rises all the way from the scale of `start` to that of
    /// `top`, with the globals and any sigma at their best. If not, only a climb can tell.
    pub(super) fn rises(&mut self, start: &DVector<f64>, top: &DVector<f64>) -> Option<bool> {
        let (model, criterion) = (self.model, self.criterion.clone());
        let [effect] = &model.effects[..] else { return None };
        if model.scales().len() > 1 || !criterion.held.is_empty() {
            return None;
        }
        let (index, mut at) = (effect.scale, criterion.parameters(top));
        let (sigma, gap) = (self.working.rates.first().copied(), start[index] - top[index]);
        let (looks, mut nearer) = ((gap.abs() / STRIDE).ceil().max(2.0), f64::INFINITY);
        for look in 1..=looks as usize {
            at[index] = criterion.maps[index].0.at(top[index] + gap * look as f64 / looks).0;
            at = self.fit_columns(&mut at)?;
            if let Some(sigma) = sigma.map(|rate| rate.parameter) {
                let reduced = self.reduce(self.relative_lambda(&at).0)?;
                let freedom = model.outcomes[0].count - criterion.integrated.len() as f64;
                let best = 0.5
                    * (quadratic_form(&reduced.schur, &self.working.contrast(&at)) / freedom).ln();
                // The scale moves with sigma, which keeps the reduction.
                at[index] *= (best - std::mem::replace(&mut at[sigma], best)).exp();
            }
            let (value, gradient) = self.evaluate(&criterion.point(&at), true).ok()?;
            if !(value < nearer && gradient[index] * gap < 0.0) {
                return Some(false);
            }
            nearer = value;
        }
        Some(true)
    }
}
