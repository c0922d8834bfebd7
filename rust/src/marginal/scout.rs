//! Follows a start to a known maximum without a climb, where the only scales are those of groups.

use nalgebra::DVector;

use super::Marginal;
use crate::linalg::dense::quadratic_form;
use crate::model::Kind;

/// The longest step between two looks, in a scale's search coordinate.
const STRIDE: f64 = 0.8;

impl Marginal<'_> {
    /// Whether the criterion on the statistics rises all the way from the scales of `start` to those of
    /// `top`, and in each SD by itself, with the globals and any sigma at their best. If not, only a
    /// climb can tell.
    pub(super) fn rises(&mut self, start: &DVector<f64>, top: &DVector<f64>) -> Option<bool> {
        let (model, criterion) = (self.model, self.criterion.clone());
        let is_of_groups = |index: usize| {
            matches!(model.parameters[index].kind, Kind::GroupScale(_) | Kind::Angle(_))
        };
        if model.effects.is_empty()
            || !model.scales().all(is_of_groups)
            || !criterion.held.is_empty()
        {
            return None;
        }
        let (sds, gap) = (|| model.effects.iter().map(|effect| effect.scale), start - top);
        let (sigma, mut at) = (self.working.rates.first().copied(), criterion.parameters(top));
        let looks = sds().map(|index| (gap[index].abs() / STRIDE).ceil()).fold(2.0, f64::max);
        let mut nearer = f64::INFINITY;
        for look in 1..=looks as usize {
            let moved = criterion.parameters(&(top + &gap * (look as f64 / looks)));
            at[model.scales()].copy_from_slice(&moved[model.scales()]);
            at = self.fit_columns(&mut at)?;
            if let Some(sigma) = sigma.map(|rate| rate.parameter) {
                let reduced = self.reduce(self.relative_lambda(&at).0)?;
                let freedom = model.outcomes[0].count - criterion.integrated.len() as f64;
                let best = 0.5
                    * (quadratic_form(&reduced.schur, &self.working.contrast(&at)) / freedom).ln();
                // The SDs move with sigma, which keeps the reduction.
                let growth = (best - std::mem::replace(&mut at[sigma], best)).exp();
                sds().for_each(|index| at[index] *= growth);
            }
            let (value, gradient) = self.evaluate(&criterion.point(&at), true).ok()?;
            if !(value < nearer && sds().all(|index| gradient[index] * gap[index] < 0.0)) {
                return Some(false);
            }
            nearer = value;
        }
        Some(true)
    }
}
