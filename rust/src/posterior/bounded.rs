//! Intervals for scales and correlations under the normal approximation, by the delta method on the
//! logarithm and on Fisher's z.

use super::Estimate;
use super::approximation::{Approximation, Intervals};
use super::quantity::Quantity;
use crate::linalg::dense::quadratic_form;
use crate::math::elementary::exp;
use crate::math::gamma_ratio::{ENDLESS, GammaRatio};
use crate::math::normal;
use crate::model::{Kind, Model};

const STEP: f64 = 1e-6;

impl Approximation {
    /// The parameters, with the search coordinate `index` moved by `step`.
    pub fn moved(&self, index: usize, step: f64) -> Vec<f64> {
        let mut at = self.parameters.clone();
        at[index] = self.maps[index].at(self.point[index] + step).0;
        at
    }

    /// How far `z` SDs take the search coordinate `index` from an estimate on its edge.
    ///
    /// The criterion can be flat to second order at a group SD of 0. But tau^2 + noise^2, which is the
    /// coordinate's squared cosh in units of the noise, is still bounded as a chi-square's scale is.
    pub fn reach_from_edge(&self, model: &Model, index: usize, (z, sd): (f64, f64)) -> f64 {
        let most = match model.parameters[index].kind {
            Kind::GroupScale(effect) => {
                let df = model.effects[effect].spare_groups.max(1) as f64;
                let low = GammaRatio::new(0.5 * df, ENDLESS).quantile(normal::cdf(-z));
                ((1.0 + 1.0 / df) * exp(-low)).sqrt().acosh()
            }
            Kind::Angle(_) | Kind::Residual(_) => std::f64::consts::PI,
            _ => f64::INFINITY,
        };
        (z * sd).min(most)
    }
}

impl Intervals<'_> {
    /// The parameter `index` as it is reported, with the search coordinate `moved` by `step`.
    fn shifted(&self, index: usize, (moved, step): (usize, f64)) -> f64 {
        Quantity::reported(self.model, index, &self.fit.moved(moved, step))
    }

    pub(super) fn bounded(&self, index: usize) -> Estimate {
        let (model, estimate) =
            (self.model, Quantity::reported(self.model, index, &self.fit.parameters));
        let is_correlation =
            matches!(model.parameters[index].kind, Kind::Angle(_) | Kind::Residual(_));
        let spread = self.total[(index, index)].sqrt();
        if estimate.is_nan() {
            // Beside an SD of 0, every correlation fits equally well.
            return Estimate { estimate: 0.0, sd: 3f64.sqrt().recip(), lower: -1.0, upper: 1.0 };
        }
        if if is_correlation { estimate.abs() > 1.0 - 1e-12 } else { estimate == 0.0 } {
            // The edge has no logarithm, but the criterion is quadratic in the coordinate about it.
            let reach = |z| self.fit.reach_from_edge(model, index, (z, spread));
            let [near, far] = [1.0, self.z].map(|z| self.shifted(index, (index, reach(z))));
            return Estimate {
                estimate,
                sd: (near - estimate).abs(),
                lower: far.min(estimate),
                upper: far.max(estimate),
            };
        }
        let mut gradient = vec![0.0; self.total.nrows()];
        for (moved, slope) in gradient.iter_mut().enumerate().skip(model.residual_block().1) {
            *slope = (self.shifted(index, (moved, STEP)) - self.shifted(index, (moved, -STEP)))
                / (2.0 * STEP);
        }
        let sd = quadratic_form(&self.total, &gradient).max(0.0).sqrt();
        let [lower, upper] = [-self.z, self.z].map(|z| match is_correlation {
            true => (estimate.atanh() + z * sd / (1.0 - estimate * estimate)).tanh(),
            false => estimate * exp((z * sd / estimate).clamp(-600.0, 600.0)),
        });
        Estimate { estimate, sd, lower, upper }
    }
}
