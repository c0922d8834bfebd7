//! Predictions from the normal approximation, by the delta method on the scale of a link.

use std::ops::Range;

use super::Estimate;
use super::approximation::{Intervals, Linearised};
use super::predict::average;
use super::request::{GroupEffects, PredictionKind, Request};
use super::rows::Rows;
use crate::diagnostics::Sorter;
use crate::family::Link;
use crate::math::bell::{Bell, FEW_GROUPS, satterthwaite};
use crate::math::normal;
use crate::math::vector::BLOCK;
use crate::model::predictor::Predictor;

/// The points behind the interval for a new observation, where that has no closed form.
const POINTS: usize = 4096;
const STEP: f64 = 1e-5;

pub(super) struct NormalRows<'a> {
    request: &'a Request<'a>,
    intervals: Intervals<'a>,
    level: f64,
    link: Link,
    /// If they are needed, the standard normal's quantiles at even steps, in a different order for
    /// each slot and for one more thing.
    scores: Vec<Vec<f64>>,
    /// Whether rows without new groups can be done a block at a time, and if the predictor has one
    /// effect, its variance in each group.
    is_plain: bool,
    variances: Option<Vec<f64>>,
}

impl<'a> NormalRows<'a> {
    pub fn new(request: &'a Request, intervals: Intervals<'a>, level: f64) -> Self {
        let is_simulated = request.needs.kind == PredictionKind::Observation
            && !request.needs.outcome.family.is_gaussian();
        // Odd multipliers give a lattice rule, which spreads the points evenly in every pair of slots.
        let order = |power: usize| {
            (0..POINTS)
                .map(move |k| k * (0..power).fold(1, |step, _| step * 1571 % POINTS) % POINTS)
        };
        let scores = |power| {
            order(power).map(|k| normal::quantile((k as f64 + 0.5) / POINTS as f64)).collect()
        };
        let scores = (0..=request.designs.len()).filter(|_| is_simulated).map(scores).collect();
        let (model, effects) =
            (intervals.model, &intervals.model.predictors[request.needs.predictors.start].effects);
        let is_plain = request.designs.len() == 1
            && intervals.fit.widening.is_empty()
            && request.needs.kind != PredictionKind::Observation
            && effects.iter().all(|&effect| model.effects[effect].spare_groups >= FEW_GROUPS);
        let variances = match effects[..] {
            [only] if request.positions.len() > model.strata().size() => {
                let groups = 0..model.strata().range(only).len();
                Some(
                    groups
                        .map(|group| intervals.fit.local.variance(model, &[(only, group, 1.0)]))
                        .collect(),
                )
            }
            _ => None,
        };
        Self { link: request.link(model), request, intervals, level, scores, is_plain, variances }
    }

    /// How many rows take about a millisecond.
    pub fn batch(&self) -> usize {
        if self.scores.is_empty() { 8192 } else { 16 }
    }

    /// Makes `out` the link of the mean, with each slot's predictor normal about its value with `sds`.
    fn through_link(&self, slots: &[Linearised], sds: &[f64], out: &mut Linearised) {
        let is_averaged = sds.iter().any(|sd| *sd > 0.0);
        let eta: Vec<f64> =
            slots.iter().map(|slot| slot.value + f64::from(is_averaged) * slot.bend).collect();
        let moved = |slot: usize, shift: f64, factor: f64| {
            let (mut eta, mut sds) = (eta.clone(), sds.to_vec());
            (eta[slot], sds[slot]) = (eta[slot] + shift, sds[slot] * factor.sqrt());
            self.link.apply(self.request.mean(self.link, &mut eta, &sds))
        };
        out.clear();
        out.value = moved(0, 0.0, 1.0);
        for (k, slot) in slots.iter().enumerate() {
            let shift = STEP * slot.value.abs().max(1.0);
            out.add((moved(k, shift, 1.0) - moved(k, -shift, 1.0)) / (2.0 * shift), slot);
            if sds[k] > 0.0 {
                let by_variance = (moved(k, 0.0, 1.0 + STEP) - moved(k, 0.0, 1.0 - STEP))
                    / (2.0 * STEP * sds[k] * sds[k]);
                out.gradient
                    .iter_mut()
                    .zip(self.intervals.fresh_slopes(slot))
                    .for_each(|(out, slope)| *out += by_variance * slope);
            }
        }
    }

    fn transformed(&self, bell: Bell) -> Estimate {
        let eta = self.intervals.estimate(bell);
        let [(estimate, slope), (lower, _), (upper, _)] =
            [eta.estimate, eta.lower, eta.upper].map(|x| self.link.invert(x));
        Estimate { estimate, sd: slope * eta.sd, lower, upper }
    }

    fn mean(&self, slots: &[Linearised], sum: &mut Linearised) -> Estimate {
        let (intervals, link) = (&self.intervals, self.link);
        let sds = || -> Vec<f64> {
            slots.iter().map(|slot| intervals.fresh_variance(slot).sqrt()).collect()
        };
        let linear = match slots {
            _ if self.request.needs.groups == GroupEffects::Average => {
                self.through_link(slots, &sds(), sum);
                sum.fresh.fill(0.0);
                sum.is_population = true;
                sum
            }
            [only] => only,
            _ => {
                self.through_link(slots, &vec![0.0; slots.len()], sum);
                sum
            }
        };
        if linear.fresh.iter().all(|z| *z == 0.0) {
            return self.transformed(intervals.bell(linear));
        }
        let eta = self.widened(linear, 0.0, std::iter::empty());
        // A new group has no mode of its own, and the value at theta_ref is only its median.
        let mut centres: Vec<f64> = slots.iter().map(|slot| slot.value + slot.bend).collect();
        Estimate {
            estimate: self.request.mean(link, &mut centres, &sds()),
            sd: link.moments(eta.centre, eta.scale).1,
            ..self.transformed(eta)
        }
    }

    /// The location's predictor plus normal `noise`, whose variance has the derivatives `slopes`. The
    /// degrees of freedom allow for the error in that variance and in those of any new groups.
    fn widened(
        &self,
        location: &Linearised,
        noise: f64,
        slopes: impl Iterator<Item = f64>,
    ) -> Bell {
        let (Bell { centre, scale, .. }, mut all) =
            (self.intervals.bell(location), self.intervals.fresh_slopes(location));
        all.iter_mut().zip(slopes).for_each(|(all, slope)| *all += slope);
        let variance = scale * scale + noise;
        let df = satterthwaite(variance, self.intervals.upper_variance(&all));
        Bell { centre: centre + location.bend, scale: variance.sqrt(), df }
    }

    fn gaussian_observation(&self, row: usize, slots: &[Linearised]) -> Estimate {
        let noise = slots.get(1).map_or(1.0, |sigma| {
            (2.0 * (sigma.value + self.intervals.fresh_variance(sigma))).exp()
        }) / self.request.size(row);
        let slopes =
            slots[1..].iter().flat_map(|sigma| &sigma.gradient).map(|slope| 2.0 * noise * slope);
        let normal = self.intervals.estimate(self.widened(&slots[0], noise, slopes));
        if !self.request.needs.outcome.is_transformed() {
            return normal;
        }
        let (estimate, sd) = Link::Log.moments(normal.estimate, normal.sd);
        Estimate { estimate, sd, lower: normal.lower.exp(), upper: normal.upper.exp() }
    }

    fn observation(&self, row: usize, slots: &[Linearised], sorter: &mut Sorter) -> Estimate {
        let (family, size) = (&self.request.needs.outcome.family, self.request.size(row));
        let mut bells: Vec<Bell> = slots.iter().map(|slot| self.intervals.bell(slot)).collect();
        bells[0] = self.widened(&slots[0], 0.0, std::iter::empty());
        let predictors = &self.intervals.model.predictors[self.request.needs.predictors.clone()];
        let points = |((bell, scores), predictor): ((&Bell, &Vec<f64>), &Predictor)| {
            // A t variable is a normal over the root of a chi-square, here by Wilson and Hilferty's rule.
            let spread = 2.0 / (9.0 * bell.df.max(3.0));
            let divisor =
                |score: &f64| (1.0 - spread + score * spread.sqrt()).max(0.2).powi(3).sqrt();
            scores
                .iter()
                .zip(&self.scores[slots.len()])
                .map(|(z, other)| bell.scale * z / divisor(other))
                .map(|error| bell.centre + self.intervals.fit.tempered(predictor.slot.role, error))
                .collect()
        };
        let points: Vec<Vec<f64>> =
            bells.iter().zip(&self.scores).zip(predictors).map(points).collect();
        let Estimate { lower, upper, .. } =
            self.request.observation((row, &points), (0, self.level), sorter);
        // The moments are those at the estimates, as the mean's prediction is: under a t they may not exist.
        let (mut eta, mut sds): (Vec<f64>, Vec<f64>) = slots
            .iter()
            .map(|slot| (slot.value + slot.bend, self.intervals.fresh_variance(slot).sqrt()))
            .unzip();
        let estimate = average(&|eta| family.moments(size, eta)[0], &mut eta, (0, &sds));
        let square = |eta: &[f64]| {
            family.moments(size, eta)[1] + (family.moments(size, eta)[0] - estimate).powi(2)
        };
        sds[0] = bells[0].scale;
        let variance = average(&square, &mut eta, (0, &sds));
        Estimate {
            estimate,
            sd: if variance.is_nan() { f64::INFINITY } else { variance.sqrt() },
            lower,
            upper,
        }
    }

    pub fn fill(&self, rows: Range<usize>, out: &mut [Estimate]) {
        let (request, mut sum) = (self.request, Linearised::new(self.intervals.model));
        let (mut slots, mut sorter) = (vec![sum.clone(); request.designs.len()], Sorter::new());
        let mut blocks: Vec<Rows> = slots.iter().map(|_| Rows::default()).collect();
        let times = |Estimate { estimate, sd, lower, upper }, size: f64| Estimate {
            estimate: size * estimate,
            sd: size * sd,
            lower: size * lower,
            upper: size * upper,
        };
        for (first, out) in rows.step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
            for ((index, design), block) in
                request.needs.predictors.clone().zip(&*request.designs).zip(&mut blocks)
            {
                block.fill(&self.intervals, index, (design, first..first + out.len()), |k, row| {
                    request.member(k, row)
                });
            }
            if self.is_plain && !blocks[0].has_new_groups() {
                let bells = self.intervals.bells(&blocks[0], self.variances.as_deref(), &mut sum);
                (first..).zip(bells).zip(out).for_each(|((row, bell), out)| {
                    *out = times(self.transformed(bell), request.size(row))
                });
                continue;
            }
            for (row, out) in (first..).zip(out) {
                blocks
                    .iter()
                    .zip(&mut slots)
                    .for_each(|(block, slot)| block.row(row - first, slot));
                *out = match request.needs.kind {
                    PredictionKind::Observation if self.scores.is_empty() => {
                        self.gaussian_observation(row, &slots)
                    }
                    PredictionKind::Observation => self.observation(row, &slots, &mut sorter),
                    _ => times(self.mean(&slots, &mut sum), request.size(row)),
                };
            }
        }
    }
}
