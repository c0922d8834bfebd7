//! Predictions for the rows of the fit, or for new ones.

use std::str::FromStr;

use super::approximation::{Anchor, Intervals};
use super::draws::{Draws, row_draws, summarise};
use super::{Estimate, Form, Posterior};
use crate::diagnostics::Sorter;
use crate::error::check_level;
use crate::family::{Link, Size};
use crate::frame::Frame;
use crate::math::random::Random;
use crate::model::predictor::Design;
use crate::model::{Model, read_trials};
use crate::parallel::{self, Monitor};
use crate::{Error, Result};

/// The scale of a prediction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PredictionKind {
    /// The mean of the outcome; for another slot, that slot's value.
    #[default]
    Mean,
    /// The predictor, with its offset.
    Link,
}

/// Which anchor each row is given.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum GroupEffects {
    /// Its group's. A group that the fit has not seen is a new draw.
    #[default]
    Fitted,
    /// A new draw from the population.
    New,
    /// theta_ref itself.
    Zero,
}

impl FromStr for PredictionKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Error::choose("kind", name, &[("mean", Self::Mean), ("link", Self::Link)])
    }
}

impl FromStr for GroupEffects {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = [("fitted", Self::Fitted), ("new", Self::New), ("zero", Self::Zero)];
        Error::choose("choice of groups", name, &choices)
    }
}

/// What to predict.
#[derive(Debug, Clone, PartialEq)]
pub struct PredictOptions {
    pub kind: PredictionKind,
    pub groups: GroupEffects,
    pub slot: String,
    pub level: f64,
}

impl Default for PredictOptions {
    fn default() -> Self {
        Self {
            kind: PredictionKind::Mean,
            groups: GroupEffects::Fitted,
            slot: "mu".into(),
            level: 0.95,
        }
    }
}

/// Rows that are ready to be predicted.
struct Request<'a> {
    predictor: usize,
    design: &'a Design,
    /// Each row's group among the fitted ones, where that is wanted and there is one.
    groups: Vec<Option<u32>>,
    /// The anchor of the other rows.
    otherwise: Anchor,
    trials: Option<&'a [f64]>,
    link: Link,
}

impl Request<'_> {
    fn anchor(&self, row: usize) -> Anchor {
        self.groups
            .get(row)
            .copied()
            .flatten()
            .map_or(self.otherwise, |g| Anchor::Fitted(g as usize))
    }

    fn trials(&self, row: usize) -> f64 {
        self.trials.map_or(1.0, |all| all[row])
    }

    fn transform(&self, row: usize, eta: f64) -> (f64, f64) {
        let (value, slope) = self.link.invert(eta);
        (self.trials(row) * value, self.trials(row) * slope)
    }

    fn approximate(
        &self,
        intervals: &Intervals,
        rows: std::ops::Range<usize>,
        size: usize,
    ) -> Vec<Estimate> {
        let mut gradient = vec![0.0; size];
        let predict = |row| {
            let anchor = self.anchor(row);
            let (eta, own) =
                intervals.row(self.predictor, (self.design, row), anchor, &mut gradient);
            let [(centre, slope), lower, upper] =
                [eta.estimate, eta.lower, eta.upper].map(|x| self.transform(row, x));
            // A new group has no mode of its own, and the value at theta_ref is only its median.
            let moments = |sd: f64| self.link.moments(eta.estimate, sd);
            let (estimate, sd) = match anchor {
                Anchor::New => {
                    (self.trials(row) * moments(own).0, self.trials(row) * moments(eta.sd).1)
                }
                _ => (centre, slope * eta.sd),
            };
            Estimate { estimate, sd, lower: lower.0, upper: upper.0 }
        };
        rows.map(predict).collect()
    }

    fn sample(
        &self,
        (model, draws): (&Model, &Draws),
        new: &[f64],
        rows: std::ops::Range<usize>,
        level: f64,
    ) -> Vec<Estimate> {
        let predictor = &model.predictors[self.predictor];
        let (mut fitted, mut values, mut sorter) =
            (vec![0.0; new.len()], vec![0.0; new.len()], Sorter::new());
        let predict = |row| {
            let theta = match self.anchor(row) {
                Anchor::Fitted(group) => {
                    let anchors = &draws.anchors()[group * new.len()..];
                    fitted
                        .iter_mut()
                        .zip(anchors)
                        .for_each(|(out, &x)| *out = predictor.units.to_standard(x));
                    &fitted
                }
                Anchor::New => new,
                Anchor::Reference => &draws.parameters[predictor.reference()],
            };
            row_draws(predictor, (self.design, row), (theta, &draws.parameters), &mut values);
            values.iter_mut().for_each(|value| *value = self.transform(row, *value).0);
            summarise(sorter.sorted(&values), level)
        };
        rows.map(predict).collect()
    }
}

/// The columns besides the terms' that a prediction reads: its grouping, offset and trials.
fn special_columns<'a>(
    model: &'a Model,
    predictor: usize,
    options: &PredictOptions,
) -> [Option<&'a str>; 3] {
    let grouping =
        model.predictors[predictor].grouping.filter(|_| options.groups == GroupEffects::Fitted);
    let has_trials =
        model.outcome().family.size() == Size::Trials && options.kind == PredictionKind::Mean;
    [
        grouping.map(|grouping| model.groupings[grouping].name.as_str()),
        model.options.offset.as_deref().filter(|_| predictor == 0),
        model.options.trials.as_deref().filter(|_| predictor == 0 && has_trials),
    ]
}

/// Draws of a new group's anchor. Every row shares them, so a row's prediction is the same alone.
fn new_anchors(model: &Model, draws: &Draws) -> Vec<f64> {
    let mut anchors = draws.parameters[0].clone();
    if let Some(tau) = model.tau_index() {
        let mut random = Random::new(draws.seed, u64::MAX);
        anchors
            .iter_mut()
            .zip(&draws.parameters[tau])
            .for_each(|(theta, tau)| *theta += tau * random.normal());
    }
    anchors
}

impl<'a> Posterior<'a> {
    /// The columns that [`predict`](Self::predict) reads from a frame.
    pub fn prediction_columns(&self, options: &PredictOptions) -> Result<Vec<&'a str>> {
        let index = self.model.slot(&options.slot)?;
        let terms = self.model.predictors[index].codings().flat_map(|coding| coding.columns());
        Ok(terms.chain(special_columns(self.model, index, options).into_iter().flatten()).collect())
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
        let (model, index) = (self.model, self.model.slot(&options.slot)?);
        let predictor = &model.predictors[index];
        let [grouping, offset, trials] = special_columns(model, index, options);
        let is_population = predictor.grouping.is_none() || options.groups == GroupEffects::Zero;
        let mut request = Request {
            predictor: index,
            design: &model.designs[index],
            groups: Vec::new(),
            otherwise: if is_population { Anchor::Reference } else { Anchor::New },
            trials: trials.and(model.outcome().size.as_deref()),
            link: if options.kind == PredictionKind::Link {
                Link::Identity
            } else {
                predictor.slot.link
            },
        };
        let Some(frame) = frame else {
            if grouping.is_some() {
                let groups =
                    model.anchor_rows().zip(0..).flat_map(|(rows, g)| rows.map(move |_| Some(g)));
                request.groups = groups.collect();
            }
            return self.answer(
                &request,
                (&model.positions, model.input_rows),
                options.level,
                monitor,
            );
        };
        let rows = frame.complete_rows(&self.prediction_columns(options)?)?;
        if let (Some(name), Some(fitted)) = (grouping, model.grouping()) {
            request.groups = fitted.levels.find(frame, name, &rows)?;
        }
        let design = predictor.design(
            frame,
            &rows,
            offset.map(|name| frame.numbers(name, &rows)).transpose()?,
        )?;
        let trials = trials.map(|name| read_trials(frame, name, &rows)).transpose()?;
        let request = Request { design: &design, trials: trials.as_deref(), ..request };
        self.answer(&request, (&rows, frame.rows()), options.level, monitor)
    }

    fn answer(
        &self,
        request: &Request,
        (positions, length): (&[u32], usize),
        level: f64,
        monitor: &Monitor,
    ) -> Result<Vec<Estimate>> {
        let batches =
            |size: usize, work: &(dyn Fn(std::ops::Range<usize>) -> Vec<Estimate> + Sync)| {
                parallel::map((0..positions.len()).step_by(size), |first| {
                    monitor.check().map(|()| work(first..positions.len().min(first + size)))
                })
            };
        let batches = match self.form {
            Form::Normal(normal) => {
                let intervals = normal.intervals(self.model, normal.correction, level)?;
                batches(4096, &|rows| {
                    request.approximate(&intervals, rows, normal.parameters.len())
                })
            }
            Form::Sampled(draws) => {
                let new = new_anchors(self.model, draws);
                batches(64, &|rows| request.sample((self.model, draws), &new, rows, level))
            }
        };
        let unknown =
            Estimate { estimate: f64::NAN, sd: f64::NAN, lower: f64::NAN, upper: f64::NAN };
        let (mut predictions, mut positions) = (vec![unknown; length], positions.iter());
        for batch in batches {
            batch?
                .into_iter()
                .zip(&mut positions)
                .for_each(|(value, &row)| predictions[row as usize] = value);
        }
        Ok(predictions)
    }
}
