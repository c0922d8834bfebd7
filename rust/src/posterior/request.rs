//! What to predict, and the rows to predict it for.

use std::borrow::Cow;
use std::str::FromStr;

use super::Which;
use crate::family::Size;
use crate::frame::Frame;
use crate::model::predictor::Design;
use crate::model::{Model, Outcome, read_errors, read_precision, read_trials};
use crate::{Error, Result};

/// The scale of a prediction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PredictionKind {
    /// The mean of the outcome; for another slot, that slot's value.
    #[default]
    Mean,
    /// The predictor, with its offset.
    Link,
    /// A new value of the outcome.
    Observation,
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
    /// All of them: the prediction is the average over the population of groups.
    Average,
}

impl FromStr for PredictionKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices =
            [("mean", Self::Mean), ("link", Self::Link), ("observation", Self::Observation)];
        Error::choose("kind", name, &choices)
    }
}

impl FromStr for GroupEffects {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = [
            ("fitted", Self::Fitted),
            ("new", Self::New),
            ("zero", Self::Zero),
            ("average", Self::Average),
        ];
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
    /// The slot's own, or all of the outcome's for what depends on them.
    pub predictors: std::ops::Range<usize>,
    pub kind: PredictionKind,
    pub groups: GroupEffects,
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
    /// Each row's [`Size`], and what turns that into the user's units.
    sizes: Option<(Cow<'a, [f64]>, f64)>,
    /// Among the model's own rows, those of weight 0 lack the outcome's columns.
    pub weights: Option<&'a [f64]>,
}

impl<'a> Needs<'a> {
    pub fn new(model: &'a Model, options: &PredictOptions) -> Result<Self> {
        let index =
            model.predictor(Which { outcome: options.outcome.as_deref(), slot: &options.slot })?;
        let outcome = &model.outcomes[model.predictors[index].outcome];
        let is_location = index == outcome.predictors.start;
        let is_joint = match options.kind {
            PredictionKind::Observation if !is_location => {
                return Err(Error::Input(format!(
                    "an observation is of the outcome, not of the slot {:?}",
                    options.slot
                )));
            }
            PredictionKind::Observation => true,
            PredictionKind::Mean => is_location && !outcome.mean_is_location(),
            PredictionKind::Link => false,
        };
        let has_varying_spread = model.predictors[outcome.predictors.clone()]
            .iter()
            .skip(1)
            .any(|p| !p.effects.is_empty());
        if options.groups == GroupEffects::Average
            && is_joint
            && outcome.is_transformed()
            && has_varying_spread
        {
            return Err(Error::Input(
                "where a lognormal's sigma varies by group, the average over groups is infinite: \
                 use kind=\"link\" or groups=\"new\""
                    .into(),
            ));
        }
        let predictors = if is_joint { outcome.predictors.clone() } else { index..index + 1 };
        Ok(Self { model, outcome, predictors, kind: options.kind, groups: options.groups })
    }

    pub fn has_location(&self) -> bool {
        self.predictors.start == self.outcome.predictors.start
    }

    fn uses_grouping(&self, grouping: usize) -> bool {
        let mut effects =
            self.model.effects.iter().filter(|effect| self.predictors.contains(&effect.predictor));
        self.groups == GroupEffects::Fitted && effects.any(|effect| effect.grouping == grouping)
    }

    /// The offset, the trials or standard errors, and the precision, as far as they are needed.
    fn special_columns(&self) -> [Option<&'a str>; 3] {
        let (special, predictors) =
            (&self.outcome.special, &self.model.predictors[self.predictors.clone()]);
        let size = match self.kind {
            PredictionKind::Link => None,
            PredictionKind::Mean => special.trials.as_deref(),
            PredictionKind::Observation => special.trials.as_deref().or(special.se.as_deref()),
        };
        [
            special.offset.as_deref().filter(|_| self.has_location()),
            size.filter(|_| self.has_location()),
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
            sizes: self.special_columns()[1]
                .and(self.outcome.size.as_deref())
                .map(|sizes| (sizes.into(), self.outcome.units.scale.powi(-2))),
            weights: self.outcome.weights.as_deref(),
            needs: self,
        }
    }

    /// The request for the complete rows of `frame`.
    pub fn of_frame(self, frame: &Frame) -> Result<Request<'a>> {
        let (model, rows) = (self.model, frame.complete_rows(&self.columns())?);
        let [offset, sizes, precision] = self.special_columns();
        let read_sizes =
            if self.outcome.family.size() == Size::Trials { read_trials } else { read_errors };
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
            sizes: sizes
                .map(|name| read_sizes(frame, name, &rows))
                .transpose()?
                .map(|sizes| (sizes.into(), 1.0)),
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

    pub fn size(&self, row: usize) -> f64 {
        self.sizes.as_ref().map_or(1.0, |(all, unit)| all[row] * unit)
    }
}
