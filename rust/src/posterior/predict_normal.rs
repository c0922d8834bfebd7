//! Predictions from the normal approximation, by the delta method on the scale of a link.

use std::ops::Range;

use super::Estimate;
use super::approximation::{Intervals, Linearised};
use super::predict_observed::Observer;
use super::request::{GroupEffects, PredictionKind, Request};
use super::rows::Rows;
use crate::family::Link;
use crate::math::bell::{Bell, FEW_GROUPS, satterthwaite};
use crate::math::gamma_ratio::{ENDLESS, GammaRatio};
use crate::math::vector::BLOCK;

const STEP: f64 = 1e-5;

pub(super) struct NormalRows<'a> {
    request: &'a Request<'a>,
    intervals: Intervals<'a>,
    level: f64,
    link: Link,
    /// Whether the prediction is of an observation whose interval has no closed form.
    is_mixed: bool,
    range: (f64, f64),
    /// The ends of the interval for a variance between groups, in its SDs from its estimate.
    variance_ends: [f64; 2],
    /// Whether rows without new groups can be done a block at a time, and if the first predictor has one
    /// effect, its variance in each group.
    is_plain: bool,
    variances: Option<Vec<f64>>,
}

/// A variance between groups, plus the noise in their own estimates, is estimated as a chi-square with
/// `df` degrees of freedom. This gives the ends of its interval, in SDs from the estimate.
fn variance_ends(df: f64, level: f64) -> [f64; 2] {
    let log_ratio = GammaRatio::new(0.5 * df, ENDLESS);
    [level, -level].map(|side| (-log_ratio.quantile(0.5 + 0.5 * side)).exp_m1() * (0.5 * df).sqrt())
}

fn times(Estimate { estimate, sd, lower, upper }: Estimate, size: f64) -> Estimate {
    Estimate { estimate: size * estimate, sd: size * sd, lower: size * lower, upper: size * upper }
}

impl<'a> NormalRows<'a> {
    pub fn new(request: &'a Request, intervals: Intervals<'a>, level: f64) -> Self {
        let (model, needs) = (intervals.model, &request.needs);
        let is_observation = needs.kind == PredictionKind::Observation;
        let is_mixed = is_observation && !needs.outcome.family.is_gaussian();
        let predictors = &model.predictors[needs.predictors.clone()];
        let spare_groups = (predictors.iter().flat_map(|predictor| &predictor.effects))
            .map(|&effect| model.effects[effect].spare_groups)
            .min();
        let is_plain = (is_mixed || predictors.len() == 1 && !is_observation)
            && intervals.fit.widening.is_empty()
            && spare_groups.is_none_or(|count| count >= FEW_GROUPS);
        let effects = &predictors[0].effects;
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
        Self {
            link: request.link(model),
            range: request.range(),
            variance_ends: variance_ends(spare_groups.unwrap_or(1).max(FEW_GROUPS) as f64, level),
            request,
            intervals,
            level,
            is_mixed,
            is_plain,
            variances,
        }
    }

    /// How many rows take about a millisecond.
    pub fn batch(&self) -> usize {
        if self.is_mixed { BLOCK } else { 8192 }
    }

    /// Makes `out` the link of the mean, with each slot's predictor normal about `eta` with fixed `sds`.
    fn through_link(&self, slots: &[Linearised], [eta, sds]: [&[f64]; 2], out: &mut Linearised) {
        out.clear();
        out.value = self.moved([eta, sds], 0, [0.0, 1.0]);
        for (k, slot) in slots.iter().enumerate() {
            let shift = STEP * slot.value.abs().max(1.0);
            let [above, below] =
                [shift, -shift].map(|shift| self.moved([eta, sds], k, [shift, 1.0]));
            out.add((above - below) / (2.0 * shift), slot);
        }
    }

    /// The link of the mean, after a `shift` of one slot's predictor and a `factor` on its variance.
    fn moved(&self, [eta, sds]: [&[f64]; 2], slot: usize, [shift, factor]: [f64; 2]) -> f64 {
        let (mut eta, mut sds) = (eta.to_vec(), sds.to_vec());
        (eta[slot], sds[slot]) = (eta[slot] + shift, sds[slot] * factor.sqrt());
        self.link.apply(self.request.mean(self.link, &mut eta, &sds))
    }

    /// The mean over the population of groups. The error in their variance is skewed, so its interval
    /// is found apart and then combined with that of the rest (Zou and Donner 2008).
    fn average(&self, slots: &[Linearised], sum: &mut Linearised) -> Estimate {
        let intervals = &self.intervals;
        let eta: Vec<f64> = slots.iter().map(|slot| slot.value + slot.bend).collect();
        let sds: Vec<f64> =
            slots.iter().map(|slot| intervals.fresh_variance(slot).sqrt()).collect();
        self.through_link(slots, [&eta, &sds], sum);
        sum.fresh.fill(0.0);
        sum.is_population = true;
        let mut bell = intervals.bell(sum);
        let mut reaches = [intervals.reach(bell); 2];
        for (k, slot) in slots.iter().enumerate().filter(|(k, _)| sds[*k] > 0.0) {
            let at = |factor: f64| self.moved([&eta, &sds], k, [0.0, factor]) - bell.centre;
            let (slopes, variance) = (intervals.fresh_slopes(slot), sds[k] * sds[k]);
            let by_variance = (at(1.0 + STEP) - at(1.0 - STEP)) / (2.0 * STEP * variance);
            let error = intervals.upper_variance(&slopes).max(0.0).sqrt();
            let [a, b] = self.variance_ends.map(|end| at((1.0 + end * error / variance).max(0.0)));
            let before = intervals.upper_variance(&sum.gradient);
            sum.gradient.iter_mut().zip(&slopes).for_each(|(out, own)| *out += by_variance * own);
            let own = (by_variance * error).abs();
            let shared = intervals.upper_variance(&sum.gradient) - before - own * own;
            let correlation = if own > 0.0 { shared / (2.0 * own * bell.scale) } else { 0.0 };
            for (reach, own) in reaches.iter_mut().zip([a.min(b).abs(), a.max(b).abs()]) {
                let square = (own + correlation * *reach).powi(2);
                *reach = (square + (1.0 - correlation.powi(2)).max(0.0) * reach.powi(2)).sqrt();
            }
            bell = intervals.bell(sum);
        }
        let [lower, upper] = [bell.centre - reaches[0], bell.centre + reaches[1]];
        self.inverted(Estimate { estimate: bell.centre, sd: bell.scale, lower, upper })
    }

    fn inverted(&self, eta: Estimate) -> Estimate {
        let [(estimate, slope), (lower, _), (upper, _)] =
            [eta.estimate, eta.lower, eta.upper].map(|x| self.link.invert(x));
        let [estimate, lower, upper] = [estimate, lower, upper].map(|mean| self.inside(mean));
        Estimate { estimate, sd: slope * eta.sd, lower, upper }
    }

    fn inside(&self, mean: f64) -> f64 {
        mean.clamp(self.range.0, self.range.1)
    }

    fn transformed(&self, bell: Bell) -> Estimate {
        self.inverted(self.intervals.estimate(bell))
    }

    fn mean(&self, slots: &[Linearised], sum: &mut Linearised) -> Estimate {
        let (intervals, link) = (&self.intervals, self.link);
        let sds = || -> Vec<f64> {
            slots.iter().map(|slot| intervals.fresh_variance(slot).sqrt()).collect()
        };
        let linear = match slots {
            _ if self.request.needs.groups == GroupEffects::Average => {
                return self.average(slots, sum);
            }
            [only] => only,
            _ => {
                let eta: Vec<f64> = slots.iter().map(|slot| slot.value).collect();
                self.through_link(slots, [&eta, &vec![0.0; slots.len()]], sum);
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
            estimate: self.inside(self.request.mean(link, &mut centres, &sds())),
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

    fn observation(&self, row: usize, slots: &[Linearised], observer: &mut Observer) -> Estimate {
        for (k, slot) in slots.iter().enumerate() {
            observer.fresh_sds[k] = self.intervals.fresh_variance(slot).sqrt();
            observer.bells[k] = match k {
                0 => self.widened(slot, 0.0, std::iter::empty()),
                _ => Bell { centre: slot.value + slot.bend, ..self.intervals.bell(slot) },
            };
        }
        observer.predict(row)
    }

    /// Predicts a block of rows from `first` on, none of which is in a new group.
    fn fill_plain(
        &self,
        (first, blocks): (usize, &[Rows]),
        (linear, observer): (&mut Linearised, &mut Observer),
        out: &mut [Estimate],
    ) {
        let bells = self.intervals.bells(&blocks[0], self.variances.as_deref(), linear);
        let others: Vec<_> =
            blocks[1..].iter().map(|block| self.intervals.bells(block, None, linear)).collect();
        for (place, (bell, out)) in bells.into_iter().zip(out).enumerate() {
            *out = if self.is_mixed {
                observer.fresh_sds.fill(0.0);
                observer.bells[0] = Bell::normal(bell.centre, bell.scale);
                observer.bells[1..]
                    .iter_mut()
                    .zip(&others)
                    .for_each(|(own, all)| *own = all[place]);
                observer.predict(first + place)
            } else {
                times(self.transformed(bell), self.request.size(first + place))
            };
        }
    }

    pub fn fill(&self, rows: Range<usize>, out: &mut [Estimate]) {
        let (request, mut sum) = (self.request, Linearised::new(self.intervals.model));
        let mut slots = vec![sum.clone(); request.designs.len()];
        let mut observer = Observer::new(request, self.intervals.fit, self.level);
        let mut blocks: Vec<Rows> = slots.iter().map(|_| Rows::default()).collect();
        for (first, out) in rows.step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
            for ((index, design), block) in
                request.needs.predictors.clone().zip(&*request.designs).zip(&mut blocks)
            {
                block.fill(&self.intervals, index, (design, first..first + out.len()), |k, row| {
                    request.member(k, row)
                });
            }
            if self.is_plain && !blocks.iter().any(Rows::has_new_groups) {
                self.fill_plain((first, &blocks), (&mut sum, &mut observer), out);
                continue;
            }
            for (row, out) in (first..).zip(out) {
                blocks
                    .iter()
                    .zip(&mut slots)
                    .for_each(|(block, slot)| block.row(row - first, slot));
                *out = match request.needs.kind {
                    PredictionKind::Observation if !self.is_mixed => {
                        self.gaussian_observation(row, &slots)
                    }
                    PredictionKind::Observation => self.observation(row, &slots, &mut observer),
                    _ => times(self.mean(&slots, &mut sum), request.size(row)),
                };
            }
        }
    }
}
