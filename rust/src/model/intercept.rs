//! The intercept-only estimate of a set of rows.

use std::ops::Range;

use super::Outcome;
use super::grouping::Grouping;
use crate::family::Size;
use crate::parallel;

/// Sums over some rows, in which a row with a known error counts by its precision.
struct Totals {
    observed: f64,
    exposure: f64,
}

impl Outcome {
    /// The constant that, added to `offset`, makes the fitted total of `rows` equal the observed
    /// one. Where that is infinite, half a count is added. It is NaN if the rows have no weight.
    pub(crate) fn intercept(
        &self,
        rows: impl Iterator<Item = usize> + Clone,
        offset: Option<&[f64]>,
    ) -> f64 {
        let link = self.link();
        let target = link.apply(self.totals(rows.clone()).finite_mean(self.family.range()));
        let Some(offset) = offset.filter(|_| target.is_finite()) else { return target };
        let (lowest, highest) =
            rows.clone().fold((f64::MAX, f64::MIN), |(lowest, highest), row| {
                (lowest.min(offset[row]), highest.max(offset[row]))
            });
        let mut bracket = [target - highest, target - lowest];
        let mut intercept = bracket[0];
        // Newton's method on the link scale, which is exact at once for the identity and the log.
        for _ in 0..100 {
            let (mut exposure, mut mean, mut slope) = (0.0, 0.0, 0.0);
            for row in rows.clone() {
                let weight = self.exposure(row);
                let (value, derivative) = link.invert(intercept + offset[row]);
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

    /// The [`intercept`](Self::intercept) of each group of `grouping`.
    pub(crate) fn group_intercepts(&self, grouping: &Grouping, offset: Option<&[f64]>) -> Vec<f64> {
        let (order, starts) = grouping.members();
        let rows = |pair: &[usize]| order[pair[0]..pair[1]].iter().map(|&row| row as usize);
        // A group goes with the piece of the rows that it starts in.
        let piece = |own: Range<usize>| {
            let [first, end] =
                [own.start, own.end].map(|row| starts.partition_point(|&start| start < row));
            Vec::from_iter(
                starts[first..=end].windows(2).map(|pair| self.intercept(rows(pair), offset)),
            )
        };
        parallel::map_pieces(order.len(), piece).concat()
    }

    fn exposure(&self, row: usize) -> f64 {
        self.weight_of(row) * self.size_of(row)
    }

    fn totals(&self, rows: impl Iterator<Item = usize>) -> Totals {
        let is_total = self.family.size() == Size::Trials;
        let mut totals = Totals { observed: 0.0, exposure: 0.0 };
        for row in rows {
            let exposure = self.exposure(row);
            let count = if is_total { self.weight_of(row) } else { exposure };
            totals.observed += count * self.y[row];
            totals.exposure += exposure;
        }
        totals
    }
}

impl Totals {
    fn finite_mean(&self, (lowest, highest): (f64, f64)) -> f64 {
        let mean = self.observed / self.exposure;
        if mean > lowest && mean < highest || self.exposure == 0.0 {
            mean
        } else {
            // Half a failure goes with the half success where there is a ceiling.
            (self.observed + 0.5) / (self.exposure + f64::from(highest.is_finite()))
        }
    }
}
