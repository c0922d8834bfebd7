//! What to predict, and the rows to predict it for.

use std::borrow::Cow;
use std::str::FromStr;

use super::Which;
use crate::family::Size;
use crate::frame::Frame;
use crate::model::predictor::Design;
use crate::model::{Model, Outcome, read_precision, read_trials};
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

/// Which effects each row is given.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum GroupEffects {
    /// Its groups'. A group that the fit has not seen is a new draw.
    #[default]
    Fitted,
    /// A new draw from the population.
    New,
    /// None, so that the anchor is theta_ref itself.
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
    /// It may be left out where only one outcome has the slot.
    pub outcome: Option<String>,
    pub level: f64,
}

impl Default for PredictOptions {
    fn default() -> Self {
        Self {
            kind: PredictionKind::Mean,
            groups: GroupEffects::Fitted,
            slot: "mu".into(),
            outcome: None,
            level: 0.95,
        }
    }
}

/// Which effects a row has in one grouping.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Member {
    Fitted(usize),
    /// A fresh draw from the population.
    New,
    Zero,
}

/// The predictors that a prediction depends on.
pub(super) struct Needs<'a> {
    model: &'a Model,
    pub outcome: &'a Outcome,
    /// The slot's own, or for a mean that depends on them, all of the outcome's.
    pub predictors: std::ops::Range<usize>,
    pub kind: PredictionKind,
    groups: GroupEffects,
}

/// Rows that are ready to be predicted.
pub(super) struct Request<'a> {
    pub needs: Needs<'a>,
    /// Where each row stands in the input, and how many that has.
    pub positions: Cow<'a, [u32]>,
    pub input_rows: usize,
    /// One for each predictor that is needed.
    pub designs: Cow<'a, [Design]>,
    /// By grouping, each row's group among the fitted ones, where that is wanted.
    groups: Vec<Vec<Option<u32>>>,
    trials: Option<Cow<'a, [f64]>>,
    /// Among the model's own rows, those of weight 0 lack the outcome's columns.
    pub weights: Option<&'a [f64]>,
}

impl<'a> Needs<'a> {
    pub fn new(model: &'a Model, options: &PredictOptions) -> Result<Self> {
        let index =
            model.predictor(Which { outcome: options.outcome.as_deref(), slot: &options.slot })?;
        let outcome = &model.outcomes[model.predictors[index].outcome];
        let is_joint = options.kind == PredictionKind::Mean
            && index == outcome.predictors.start
            && !outcome.mean_is_location();
        let predictors = if is_joint { outcome.predictors.clone() } else { index..index + 1 };
        Ok(Self { model, outcome, predictors, kind: options.kind, groups: options.groups })
    }

    fn has_location(&self) -> bool {
        self.predictors.start == self.outcome.predictors.start
    }

    fn uses_grouping(&self, grouping: usize) -> bool {
        let mut effects =
            self.model.effects.iter().filter(|effect| self.predictors.contains(&effect.predictor));
        self.groups == GroupEffects::Fitted && effects.any(|effect| effect.grouping == grouping)
    }

    /// The offset, the trials and the precision, as far as they are needed.
    fn special_columns(&self) -> [Option<&'a str>; 3] {
        let (special, predictors) =
            (&self.outcome.special, &self.model.predictors[self.predictors.clone()]);
        let has_trials =
            self.outcome.family.size() == Size::Trials && self.kind == PredictionKind::Mean;
        [
            special.offset.as_deref().filter(|_| self.has_location()),
            special.trials.as_deref().filter(|_| self.has_location() && has_trials),
            special
                .precision
                .as_deref()
                .filter(|_| predictors.iter().any(|p| p.slot.precision_power != 0.0)),
        ]
    }

    /// The columns that are read from a frame, with repeats.
    pub fn columns(&self) -> Vec<&'a str> {
        let predictors = self.model.predictors[self.predictors.clone()].iter();
        let terms = predictors
            .flat_map(|p| p.codings(self.groups != GroupEffects::Zero))
            .flat_map(|coding| coding.columns());
        let groupings =
            self.model.groupings.iter().enumerate().filter(|(k, _)| self.uses_grouping(*k));
        let factors =
            groupings.flat_map(|(_, grouping)| &grouping.factors).map(|(name, _)| name.as_str());
        terms.chain(factors).chain(self.special_columns().into_iter().flatten()).collect()
    }

    /// The request for the model's own rows.
    pub fn of_fit(self) -> Request<'a> {
        let model = self.model;
        let groups = model.groupings.iter().enumerate().map(|(k, grouping)| {
            grouping
                .codes
                .iter()
                .take(if self.uses_grouping(k) { usize::MAX } else { 0 })
                .map(|&code| Some(code))
                .collect()
        });
        Request {
            positions: Cow::Borrowed(&model.positions),
            input_rows: model.input_rows,
            designs: Cow::Borrowed(&model.designs[self.predictors.clone()]),
            groups: groups.collect(),
            trials: self.special_columns()[1].and(self.outcome.size.as_deref()).map(Cow::Borrowed),
            weights: self.outcome.weights.as_deref(),
            needs: self,
        }
    }

    /// The request for the complete rows of `frame`.
    pub fn of_frame(self, frame: &Frame) -> Result<Request<'a>> {
        let (model, rows) = (self.model, frame.complete_rows(&self.columns())?);
        let [offset, trials, precision] = self.special_columns();
        let groups = model.groupings.iter().enumerate();
        let groups = groups.map(|(k, grouping)| {
            if self.uses_grouping(k) { grouping.find(frame, &rows) } else { Ok(Vec::new()) }
        });
        let precision = precision.map(|name| read_precision(frame, name, &rows)).transpose()?;
        let design = |index: usize| {
            let predictor = &model.predictors[index];
            let mut design = predictor.design(frame, &rows, self.groups != GroupEffects::Zero)?;
            design.offset = match offset.filter(|_| index == self.outcome.predictors.start) {
                Some(name) => Some(
                    frame.numbers(name, &rows)?.iter().map(|x| x / predictor.units.scale).collect(),
                ),
                None => predictor.offset_from(precision.as_deref()),
            };
            Ok(design)
        };
        Ok(Request {
            groups: groups.collect::<Result<_>>()?,
            designs: Cow::Owned(self.predictors.clone().map(design).collect::<Result<_>>()?),
            trials: trials.map(|name| read_trials(frame, name, &rows)).transpose()?.map(Cow::Owned),
            input_rows: frame.rows(),
            positions: Cow::Owned(rows),
            weights: None,
            needs: self,
        })
    }
}

impl Request<'_> {
    pub fn member(&self, grouping: usize, row: usize) -> Member {
        match (self.groups[grouping].get(row), self.needs.groups) {
            (Some(Some(group)), _) => Member::Fitted(*group as usize),
            (_, GroupEffects::Zero) => Member::Zero,
            _ => Member::New,
        }
    }

    pub fn trials(&self, row: usize) -> f64 {
        self.trials.as_ref().map_or(1.0, |all| all[row])
    }
}
