//! Predictions for the rows of the fit, or for new ones: what both kinds of fit share.

use std::ops::Range;
use std::sync::LazyLock;

use super::mixture::walls;
use super::predict_normal::NormalRows;
use super::predict_sampled::SampledRows;
use super::request::{Needs, PredictOptions, PredictionKind, Request};
use super::{Estimate, Form, Posterior};
use crate::Result;
use crate::diagnostics::Sorter;
use crate::error::check_level;
use crate::family::Link;
use crate::frame::Frame;
use crate::math::random::{Random, streams};
use crate::math::weighted::mean_and_sd;
use crate::model::Model;
use crate::parallel::{self, Monitor};

static HERMITE: LazyLock<Vec<(f64, f64)>> = LazyLock::new(|| crate::math::hermite::rule(9));

/// The mean of `function` when the entries of `eta` from `first` on are independent normals with `sds`.
pub(super) fn average(
    function: &dyn Fn(&mut [f64]) -> f64,
    eta: &mut [f64],
    (first, sds): (usize, &[f64]),
) -> f64 {
    let Some(slot) = (first..sds.len()).find(|&slot| sds[slot] > 0.0) else { return function(eta) };
    let centre = eta[slot];
    let term = |(node, weight): (f64, f64)| {
        eta[slot] = centre + node * sds[slot];
        weight * average(function, eta, (slot + 1, sds))
    };
    let mean = HERMITE.iter().copied().map(term).sum();
    eta[slot] = centre;
    mean
}

impl Request<'_> {
    /// The scale on which the prediction is close to normal: the link of the one predictor that is
    /// needed, or else the logarithm, since a mean that depends on several slots is positive.
    pub(super) fn link(&self, model: &Model) -> Link {
        match (self.needs.kind, self.designs.len()) {
            (PredictionKind::Link, _) => Link::Identity,
            (_, 1) => model.predictors[self.needs.predictors.start].slot.link,
            _ => Link::Log,
        }
    }

    /// The range of the prediction for one trial, which a link other than the family's own can leave.
    pub(super) fn range(&self) -> (f64, f64) {
        let is_mean = self.needs.kind == PredictionKind::Mean && self.needs.has_location();
        if is_mean { self.needs.outcome.family.range() } else { Link::Identity.range() }
    }

    /// The prediction for one trial, averaged over predictors that are normal about `eta` with `sds`.
    pub(super) fn mean(&self, link: Link, eta: &mut [f64], sds: &[f64]) -> f64 {
        match (&*eta, sds) {
            (&[only], [0.0] | []) => link.invert(only).0,
            (&[only], &[sd]) => link.moments(only, sd).0,
            _ => {
                // A lognormal's mean has no finite average over sigma, which stays at its median.
                let sds = if self.needs.outcome.is_transformed() { &sds[..1] } else { sds };
                average(&|eta| self.needs.outcome.family.moments(1.0, eta)[0], eta, (0, sds))
            }
        }
    }

    /// A new value of the outcome in `row`, given draws of each slot's predictor. Every row uses the
    /// same random stream, so its prediction is the same alone.
    pub(super) fn observation(
        &self,
        (row, slots): (usize, &[Vec<f64>]),
        (seed, level): (u64, f64),
        sorter: &mut Sorter,
    ) -> Estimate {
        let (family, size, count) = (&self.needs.outcome.family, self.size(row), slots[0].len());
        let (mut random, mut eta) =
            (Random::new(seed, streams::NEW_OBSERVATIONS), vec![0.0; slots.len()]);
        let (mut values, mut means, mut variance) = (vec![0.0; count], vec![0.0; count], 0f64);
        let [low, high] = walls(&**family);
        for draw in 0..count {
            eta.iter_mut().zip(slots).for_each(|(eta, slot)| *eta = slot[draw]);
            eta[0] = eta[0].clamp(low, high);
            let [mean, own] = family.moments(size, &eta);
            (values[draw], means[draw]) = (family.simulate(size, &eta, &mut random), mean);
            variance += own / count as f64;
        }
        let ((estimate, spread), sorted) = (mean_and_sd(&means, None), sorter.sorted(&values));
        // The ends are draws themselves, so a count's are whole numbers.
        let outside = (((1.0 - level) / 2.0 * (count + 1) as f64).round() as usize)
            .clamp(1, count.div_ceil(2));
        let sd =
            if variance.is_nan() { f64::INFINITY } else { (variance + spread * spread).sqrt() };
        Estimate { estimate, sd, lower: sorted[outside - 1], upper: sorted[count - outside] }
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
        let unknown = Estimate::UNKNOWN;
        let mut predictions = vec![unknown; request.positions.len()];
        let mut fill =
            |size: usize, work: &(dyn Fn(Range<usize>, &mut [Estimate]) + Sync)| -> Result<()> {
                let batches = (0..).step_by(size).zip(predictions.chunks_mut(size));
                let done = parallel::map(batches, |(first, out)| {
                    monitor.check().map(|()| work(first..first + out.len(), out))
                });
                done.into_iter().collect()
            };
        match self.form {
            Form::Normal(normal) => {
                let rows = NormalRows::new(
                    &request,
                    normal.intervals(model, normal.correction, level)?,
                    level,
                );
                fill(rows.batch(), &|range, out| rows.fill(range, out))?;
            }
            Form::Sampled(draws) => {
                let rows = SampledRows::new(&request, (model, draws), level);
                fill(64, &|range, out| rows.fill(range, out))?;
            }
        }
        if predictions.len() == request.input_rows
            && request.weights.is_none()
            && request.positions.is_sorted()
        {
            return Ok(predictions);
        }
        let mut placed = vec![unknown; request.input_rows];
        for (row, (value, &position)) in
            predictions.into_iter().zip(&*request.positions).enumerate()
        {
            placed[position as usize] =
                if request.weights.is_none_or(|all| all[row] > 0.0) { value } else { unknown };
        }
        Ok(placed)
    }
}
