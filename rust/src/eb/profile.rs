//! The criterion along one scale, with everything else at its best.

use super::EbFit;
use crate::marginal::{Goal, ScaleMap, Search};
use crate::model::Kind;
use crate::parallel::{self, Monitor};
use crate::{Error, Result};

/// The default grid reaches until the criterion has fallen this far: 3 SDs of a normal.
const FALL: f64 = 4.5;
const MOST_STEPS: usize = 12;
const POINTS: usize = 40;

/// A profile. Its logarithms are less their values at the estimate.
#[derive(Debug, Clone, PartialEq)]
pub struct Profile {
    /// The scale, in words.
    pub name: String,
    pub estimate: f64,
    pub at: Vec<f64>,
    /// What the fit maximises, so that it is 0 at the estimate and lower elsewhere.
    pub criterion: Vec<f64>,
    /// The same without this scale's own prior and Jacobian.
    pub likelihood: Vec<f64>,
}

impl EbFit {
    fn scale_named(&self, name: Option<&str>) -> Result<usize> {
        let all = self.model.scales().map(|k| (&self.model.parameters[k], k));
        let all: Vec<(&str, usize)> = all
            .filter(|(own, _)| !matches!(own.kind, Kind::Angle(_) | Kind::Residual(_)))
            .map(|(own, index)| (own.label.as_str(), index))
            .collect();
        Error::choose_or_only("scale", name, &all, || "the model has no scale to profile".into())
    }

    /// The criterion and the likelihood with the scale `index` held at `value`, in standard units.
    fn held_at(&self, index: usize, value: f64, monitor: &Monitor) -> Result<[f64; 2]> {
        let goal = Goal::Estimate(self.options.method);
        let search = Search::run(&self.model, (goal, &[(index, value)]), monitor)?;
        let likelihood = search.refined(self.diagnostics.quadrature)?.value;
        // The search leaves out the prior and the Jacobian of what it holds.
        let (criterion, mut at) =
            (&self.statistics.criterion, self.approximation.parameters.clone());
        at[index] = value;
        let prior = criterion.prior.log_kernel(index..index + 1, &at, &mut vec![0.0; at.len()]);
        let (map, weight) = criterion.maps[index];
        let jacobian = map.pull_back(map.coordinate(value), &mut 0.0, weight);
        Ok([likelihood + prior + jacobian, likelihood])
    }

    /// Even steps between where the criterion has fallen far from `top`, and the estimate itself.
    fn profile_grid(&self, index: usize, top: f64, monitor: &Monitor) -> Result<Vec<f64>> {
        let fit = &self.approximation;
        let step = fit.covariance.total()[(index, index)].sqrt().min(0.5);
        let end = |sign: f64| {
            let mut value = fit.parameters[index];
            for count in 1..=MOST_STEPS {
                value = fit.moved(index, sign * step * count as f64)[index].max(0.0);
                if value == 0.0 || self.held_at(index, value, monitor)?[0] < top - FALL {
                    break;
                }
            }
            Ok::<_, Error>(value)
        };
        let (low, high) = (end(-1.0)?, end(1.0)?);
        // Steps in the root are finer near 0, where a criterion on the log scale is steep.
        let (first, width) = (low.sqrt(), (high.sqrt() - low.sqrt()) / (POINTS - 1) as f64);
        let mut grid: Vec<f64> = (0..POINTS).map(|k| (first + width * k as f64).powi(2)).collect();
        grid.push(fit.parameters[index]);
        grid.sort_by(f64::total_cmp);
        grid.dedup();
        Ok(grid)
    }

    /// Refits with the scale `name` held at each of `at`, or else over its plausible range. The name
    /// is the one among the draws, and may be left out where there is only one scale. An intercept
    /// with correlated slopes has its SD taken at the means of their columns.
    pub fn profile(
        &self,
        name: Option<&str>,
        at: Option<&[f64]>,
        monitor: &Monitor,
    ) -> Result<Profile> {
        let (index, fit) = (self.scale_named(name)?, &self.approximation);
        let (parameter, estimate) = (&self.model.parameters[index], fit.parameters[index]);
        let (label, units) = (&parameter.label, parameter.units);
        let reaches_zero = matches!(fit.maps[index], ScaleMap::Sinh(_));
        let is_valid = |x: f64| x.is_finite() && (x > 0.0 || x == 0.0 && reaches_zero);
        if let Some(value) = at.into_iter().flatten().find(|&&value| !is_valid(value)) {
            let range = if reaches_zero { "at least 0" } else { "positive" };
            return Err(Error::Input(format!("{label} must be finite and {range}, not {value}")));
        }
        let top = self.held_at(index, estimate, monitor)?;
        let at = match at {
            Some(at) => at.to_vec(),
            None => {
                let grid = self.profile_grid(index, top[0], monitor)?;
                grid.into_iter().map(|value| units.to_user(value)).collect()
            }
        };
        let values =
            parallel::try_map(&at, |&x| self.held_at(index, units.to_standard(x), monitor))?;

        let [criterion, likelihood] =
            [0, 1].map(|k| values.iter().map(|value| value[k] - top[k]).collect());
        let name = match parameter.kind {
            Kind::GroupScale(effect) if self.model.as_given(effect).len() > 1 => {
                format!("{label} at the slopes' mean")
            }
            _ => label.clone(),
        };
        Ok(Profile { name, estimate: units.to_user(estimate), at, criterion, likelihood })
    }
}
