//! Predictions for the rows of the fit, or for new ones.

use std::ops::Range;

use super::approximation::{Intervals, Linearised};
use super::draws::{Draws, summarise};
use super::request::{Needs, PredictOptions, PredictionKind, Request};
use super::{Estimate, Form, Posterior};
use crate::Result;
use crate::diagnostics::Sorter;
use crate::error::check_level;
use crate::family::Link;
use crate::frame::Frame;
use crate::model::Model;
use crate::parallel::{self, Monitor};

/// The nodes and weights of the 7-point Gauss-Hermite rule for a standard normal, from the centre out.
const HERMITE: [(f64, f64); 4] = [
    (0.0, 0.457_142_857_142_857_1),
    (1.154_405_394_739_968_2, 0.240_123_178_605_012_7),
    (2.366_759_410_734_541, 0.030_757_123_967_586_5),
    (3.750_439_717_725_742, 0.000_548_268_855_972_217),
];

/// The mean of `function` when the entries of `eta` from `first` on are independent normals with `sds`.
fn average(
    function: &dyn Fn(&[f64]) -> f64,
    eta: &mut [f64],
    (first, sds): (usize, &[f64]),
) -> f64 {
    let Some(slot) = (first..sds.len()).find(|&slot| sds[slot] > 0.0) else { return function(eta) };
    let (centre, mirrored) =
        (eta[slot], HERMITE[1..].iter().map(|&(node, weight)| (-node, weight)));
    let term = |(node, weight): (f64, f64)| {
        eta[slot] = centre + node * sds[slot];
        weight * average(function, eta, (slot + 1, sds))
    };
    let mean = HERMITE.into_iter().chain(mirrored).map(term).sum();
    eta[slot] = centre;
    mean
}

impl Request<'_> {
    /// The map from the one predictor that is needed to the prediction, for one trial.
    fn link(&self, model: &Model) -> Link {
        let is_plain = self.needs.kind == PredictionKind::Link;
        if is_plain {
            Link::Identity
        } else {
            model.predictors[self.needs.predictors.start].slot.link
        }
    }

    /// A mean that depends on several slots. It is positive, so its logarithm is taken as normal.
    fn joint_mean(&self, slots: &[Linearised], sum: &mut Linearised) -> f64 {
        const STEP: f64 = 1e-5;
        let mean = |eta: &[f64]| self.needs.outcome.family.moments(1.0, eta)[0];
        let mut eta: Vec<f64> = slots.iter().map(|slot| slot.value).collect();
        sum.clear();
        for (k, slot) in slots.iter().enumerate() {
            let [above, below] = [STEP, -STEP].map(|step| {
                eta[k] = slot.value + step;
                mean(&eta).ln()
            });
            eta[k] = slot.value;
            sum.add((above - below) / (2.0 * STEP), slot);
        }
        sum.value = mean(&eta).ln();
        average(&mean, &mut eta, (0, &slots.iter().map(Linearised::fresh_sd).collect::<Vec<_>>()))
    }

    fn approximate(
        &self,
        model: &Model,
        intervals: &Intervals,
        rows: Range<usize>,
    ) -> Vec<Estimate> {
        let (mut slots, mut sum) =
            (vec![Linearised::new(model); self.designs.len()], Linearised::new(model));
        let predict = |row| {
            for ((index, design), out) in
                self.needs.predictors.clone().zip(&*self.designs).zip(&mut slots)
            {
                intervals.row(index, (design, row), |grouping| self.member(grouping, row), out);
            }
            let (link, linear, mean) = match &slots[..] {
                [only] => (self.link(model), only, None),
                _ => {
                    let mean = self.joint_mean(&slots, &mut sum);
                    (Link::Log, &sum, Some(mean))
                }
            };
            let (eta, fresh) = (intervals.estimate(intervals.bell(linear)), linear.fresh_sd());
            let [(centre, slope), (lower, _), (upper, _)] =
                [eta.estimate, eta.lower, eta.upper].map(|x| link.invert(x));
            // A new group has no mode of its own, and the value at theta_ref is only its median.
            let (estimate, sd) = match fresh > 0.0 {
                true => (
                    mean.unwrap_or_else(|| link.moments(eta.estimate, fresh).0),
                    link.moments(eta.estimate, eta.sd).1,
                ),
                false => (centre, slope * eta.sd),
            };
            let [estimate, sd, lower, upper] =
                [estimate, sd, lower, upper].map(|value| value * self.trials(row));
            Estimate { estimate, sd, lower, upper }
        };
        rows.map(predict).collect()
    }

    fn sample(
        &self,
        (model, draws): (&Model, &Draws),
        fresh: &[Vec<f64>],
        rows: Range<usize>,
        level: f64,
    ) -> Vec<Estimate> {
        let (mut slots, mut eta) =
            (vec![vec![0.0; draws.count()]; self.designs.len()], vec![0.0; self.designs.len()]);
        let (mut values, mut sorter, link) =
            (vec![0.0; draws.count()], Sorter::new(), self.link(model));
        let predict = |row| {
            for ((index, design), out) in
                self.needs.predictors.clone().zip(&*self.designs).zip(&mut slots)
            {
                draws.row(
                    (model, index),
                    (design, row),
                    (|grouping| self.member(grouping, row), fresh),
                    out,
                );
            }
            for (draw, value) in values.iter_mut().enumerate() {
                eta.iter_mut().zip(&slots).for_each(|(eta, slot)| *eta = slot[draw]);
                *value = self.trials(row)
                    * if let [only] = eta[..] {
                        link.invert(only).0
                    } else {
                        self.needs.outcome.family.moments(1.0, &eta)[0]
                    };
            }
            summarise(sorter.sorted(&values), level)
        };
        rows.map(predict).collect()
    }
}

impl<'a> Posterior<'a> {
    /// The columns that [`predict`](Self::predict) reads from a frame.
    pub fn prediction_columns(&self, options: &PredictOptions) -> Result<Vec<&'a str>> {
        Ok(Needs::new(self.model, options)?.columns())
    }

    /// One prediction for each row of `frame`, or else of the data that the model was built from.
    /// A row that lacks a value, or that was left out of the fit, gets NaN.
    pub fn predict(
        &self,
        frame: Option<&Frame>,
        options: &PredictOptions,
        monitor: &Monitor,
    ) -> Result<Vec<Estimate>> {
        check_level(options.level)?;
        let (model, level, needs) = (self.model, options.level, Needs::new(self.model, options)?);
        let request = match frame {
            Some(frame) => needs.of_frame(frame)?,
            None => needs.of_fit(),
        };
        let rows = request.positions.len();
        let batches = |size: usize, work: &(dyn Fn(Range<usize>) -> Vec<Estimate> + Sync)| {
            parallel::map((0..rows).step_by(size), |first| {
                monitor.check().map(|()| work(first..rows.min(first + size)))
            })
        };
        let batches = match self.form {
            Form::Normal(normal) => {
                let intervals = normal.intervals(model, normal.correction, level)?;
                batches(4096, &|rows| request.approximate(model, &intervals, rows))
            }
            Form::Sampled(draws) => {
                let fresh = draws.fresh_effects(model);
                batches(64, &|rows| request.sample((model, draws), &fresh, rows, level))
            }
        };
        let unknown =
            Estimate { estimate: f64::NAN, sd: f64::NAN, lower: f64::NAN, upper: f64::NAN };
        let (mut predictions, mut positions) =
            (vec![unknown; request.input_rows], request.positions.iter().enumerate());
        for batch in batches {
            let counted = batch?
                .into_iter()
                .zip(&mut positions)
                .filter(|(_, (row, _))| request.weights.is_none_or(|all| all[*row] > 0.0));
            counted.for_each(|(value, (_, &position))| predictions[position as usize] = value);
        }
        Ok(predictions)
    }
}
