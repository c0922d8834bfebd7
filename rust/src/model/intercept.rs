//! The intercept-only estimate of a set of rows.

use std::ops::Range;

use super::Outcome;
use crate::family::{Link, Size};

/// Sums over some rows, in which a row with a known error counts by its precision.
struct Totals {
    observed: f64,
    exposure: f64,
}

impl Outcome {
    /// The constant that, added to `offset`, makes the fitted total of `rows` equal the observed
    /// one. Where that is infinite, half a count is added. `offset` starts at the first of `rows`.
    pub(crate) fn intercept(
        &self,
        rows: Range<usize>,
        weights: Option<&[f64]>,
        offset: Option<&[f64]>,
    ) -> f64 {
        let link = self.link();
        let target = link.apply(self.totals(rows.clone(), weights).finite_mean(link));
        let Some(offset) = offset else { return target };
        let (lowest, highest) = offset
            .iter()
            .fold((f64::MAX, f64::MIN), |(lowest, highest), &x| (lowest.min(x), highest.max(x)));
        let mut bracket = [target - highest, target - lowest];
        let mut intercept = bracket[0];
        // Newton's method on the link scale, which is exact at once for the identity and the log.
        for _ in 0..100 {
            let (mut exposure, mut mean, mut slope) = (0.0, 0.0, 0.0);
            for (row, offset) in rows.clone().zip(offset) {
                let weight = self.exposure(row, weights);
                let (value, derivative) = link.invert(intercept + offset);
                exposure += weight;
                mean += weight * value;
                slope += weight * derivative;
            }
            let reached = link.apply(mean / exposure);
            let step = (target - reached) * link.invert(reached).1 * exposure / slope;
            if step.abs() <= 1e-12 * (1.0 + intercept.abs()) || bracket[0] == bracket[1] {
                break;
            }
            bracket[usize::from(reached > target)] = intercept;
            intercept += step;
            if !(bracket[0]..=bracket[1]).contains(&intercept) {
                intercept = 0.5 * (bracket[0] + bracket[1]);
            }
        }
        intercept
    }

    /// The [`intercept`](Self::intercept) of each group, whose rows begin at `starts`.
    pub(crate) fn group_intercepts(
        &self,
        starts: &[usize],
        weights: Option<&[f64]>,
        offset: Option<&[f64]>,
    ) -> Vec<f64> {
        let groups = starts.windows(2).map(|pair| pair[0]..pair[1]);
        groups
            .map(|rows| self.intercept(rows.clone(), weights, offset.map(|all| &all[rows])))
            .collect()
    }

    fn exposure(&self, row: usize, weights: Option<&[f64]>) -> f64 {
        weights.map_or(1.0, |weights| weights[row]) * self.size_of(row)
    }

    fn totals(&self, rows: Range<usize>, weights: Option<&[f64]>) -> Totals {
        let is_total = self.family.size() == Size::Trials;
        let mut totals = Totals { observed: 0.0, exposure: 0.0 };
        for row in rows {
            let exposure = self.exposure(row, weights);
            let count = if is_total { weights.map_or(1.0, |w| w[row]) } else { exposure };
            totals.observed += count * self.y[row];
            totals.exposure += exposure;
        }
        totals
    }
}

impl Totals {
    fn finite_mean(&self, link: Link) -> f64 {
        let (mean, (lowest, highest)) = (self.observed / self.exposure, link.range());
        if mean > lowest && mean < highest {
            mean
        } else {
            // Half a failure goes with the half success where there is a ceiling.
            (self.observed + 0.5) / (self.exposure + f64::from(highest.is_finite()))
        }
    }
}
