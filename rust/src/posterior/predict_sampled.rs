//! Predictions from draws, one row at a time.

use std::ops::Range;

use super::Estimate;
use super::draws::{Draws, summarise};
use super::request::{GroupEffects, Member, PredictionKind, Request};
use crate::diagnostics::Sorter;
use crate::family::Link;
use crate::math::weighted::mean_and_sd;
use crate::model::Model;

pub(super) struct SampledRows<'a> {
    request: &'a Request<'a>,
    model: &'a Model,
    draws: &'a Draws,
    level: f64,
    /// Sets of draws of a new group's effects: one that is random, or for an average, the nodes of
    /// the three-point Gauss-Hermite rule on either side along each column of Lambda.
    fresh: Vec<Vec<Vec<f64>>>,
}

impl<'a> SampledRows<'a> {
    pub fn new(request: &'a Request, (model, draws): (&'a Model, &'a Draws), level: f64) -> Self {
        let mut rows = Self { request, model, draws, level, fresh: Vec::new() };
        if !rows.is_average() {
            return Self { fresh: vec![draws.fresh_effects(model)], ..rows };
        }
        let lambdas: Vec<_> =
            (0..draws.count()).map(|draw| model.lambda(&draws.at(draw))).collect();
        for (b, side) in (0..model.effects.len()).flat_map(|b| [(b, 1.0), (b, -1.0)]) {
            let effect =
                |a| lambdas.iter().map(|lambda| side * 3f64.sqrt() * lambda[(a, b)]).collect();
            rows.fresh.push((0..model.effects.len()).map(effect).collect());
        }
        rows
    }

    fn is_average(&self) -> bool {
        self.request.needs.groups == GroupEffects::Average
            && self.request.needs.kind != PredictionKind::Observation
    }

    /// For each draw, the mean and the SD over the population of groups of a row's predictor `slot`.
    fn over_groups(&self, (row, slot): (usize, usize), means: &mut [f64], sds: &mut [f64]) {
        let (predictor, row) = (
            (self.model, self.request.needs.predictors.start + slot),
            (&self.request.designs[slot], row),
        );
        let [mut centre, mut above, mut below] = [(); 3].map(|()| vec![0.0; means.len()]);
        self.draws.row(predictor, row, (|_| Member::Zero, &[]), &mut centre);
        means.copy_from_slice(&centre);
        sds.fill(0.0);
        for sides in self.fresh.chunks(2) {
            self.draws.row(predictor, row, (|_| Member::New, &sides[0]), &mut above);
            self.draws.row(predictor, row, (|_| Member::New, &sides[1]), &mut below);
            for draw in 0..means.len() {
                let bend = (above[draw] + below[draw] - 2.0 * centre[draw]) / 6.0;
                means[draw] += bend;
                sds[draw] += (above[draw] - below[draw]).powi(2) / 12.0 + 2.0 * bend * bend;
            }
        }
        sds.iter_mut().for_each(|variance| *variance = variance.sqrt());
    }

    pub fn fill(&self, rows: Range<usize>, out: &mut [Estimate]) {
        let Self { request, model, draws, level, .. } = *self;
        let (count, width, link) = (draws.count(), request.designs.len(), request.link(model));
        let (mut slots, mut spreads) =
            (vec![vec![0.0; count]; width], vec![vec![0.0; count]; width]);
        let (mut eta, mut sds, mut values, mut sorter) =
            (vec![0.0; width], vec![0.0; width], vec![0.0; count], Sorter::new());
        for (row, out) in rows.zip(out) {
            for (slot, (index, design)) in
                request.needs.predictors.clone().zip(&*request.designs).enumerate()
            {
                if self.is_average() {
                    self.over_groups((row, slot), &mut slots[slot], &mut spreads[slot]);
                } else {
                    draws.row(
                        (model, index),
                        (design, row),
                        (|k| request.member(k, row), &self.fresh[0]),
                        &mut slots[slot],
                    );
                }
            }
            if request.needs.kind == PredictionKind::Observation {
                *out = request.observation((row, &slots), (draws.seed, level), &mut sorter);
                continue;
            }
            if width == 1 && !self.is_average() {
                values
                    .iter_mut()
                    .zip(&slots[0])
                    .for_each(|(value, &eta)| *value = request.size(row) * link.invert(eta).0);
            } else {
                for (draw, value) in values.iter_mut().enumerate() {
                    (0..width).for_each(|slot| {
                        (eta[slot], sds[slot]) = (slots[slot][draw], spreads[slot][draw])
                    });
                    *value = request.size(row) * request.mean(link, &mut eta, &sds);
                }
            }
            let (size, (low, high)) = (request.size(row), request.range());
            if link.range().0 < low || link.range().1 > high {
                values.iter_mut().for_each(|value| *value = value.max(size * low).min(size * high));
            }
            *out = summarise(sorter.sorted(&values), level);
            if self.is_average() && link == Link::Log && out.lower > 0.0 {
                // It grows as exp(tau^2 / 2), which has no posterior mean. Its logarithm has one.
                values
                    .iter_mut()
                    .for_each(|value| *value = value.clamp(f64::MIN_POSITIVE, f64::MAX).ln());
                let (centre, spread) = mean_and_sd(&values, None);
                (out.estimate, out.sd) = (centre.exp(), centre.exp() * spread);
            }
        }
    }
}
