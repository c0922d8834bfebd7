//! What every kind of fit can tell: tables and predictions, from a normal approximation or draws.

pub(crate) mod approximation;
mod bounded;
mod contrasts;
pub(crate) mod draws;
mod groups;
mod heterogeneity;
mod league;
mod mixture;
mod network;
mod predict;
mod predict_normal;
mod predict_observed;
mod predict_sampled;
pub(crate) mod quantity;
pub(crate) mod request;
mod rows;
mod smooths;
mod variances;

use approximation::Approximation;
pub use approximation::Correction;
pub use contrasts::{Cuts, Tails};
pub use draws::Draws;
pub use groups::{GroupEstimate, GroupTable};
pub use heterogeneity::Heterogeneity;
pub use league::{League, Rank};
use quantity::{Combination, Quantity};
pub use request::{GroupEffects, PredictOptions, PredictionKind};
pub use smooths::SmoothEstimate;
pub use variances::VarianceFraction;

use crate::error::check_level;
use crate::marginal::Covariance;
use crate::model::priors::Belief;
use crate::model::working::Working;
use crate::model::{Kind, Model};
use crate::{Error, Result};

/// A point estimate with its uncertainty, in the user's units.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub estimate: f64,
    pub sd: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Estimate {
    /// For a row that has none.
    const UNKNOWN: Self =
        Self { estimate: f64::NAN, sd: f64::NAN, lower: f64::NAN, upper: f64::NAN };
}

/// A row of a table.
#[derive(Debug, Clone, PartialEq)]
pub struct Named {
    pub outcome: String,
    /// The slot for a reference or a coefficient, and the group for a scale or a correlation.
    pub owner: String,
    pub term: String,
    /// The second term of a correlation.
    pub other: Option<String>,
    pub value: Estimate,
}

/// A slot, of one outcome or of every outcome that has it. It converts from the slot's name, and
/// from an outcome's and a slot's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Which<'a> {
    pub outcome: Option<&'a str>,
    pub slot: &'a str,
}

impl<'a> From<&'a str> for Which<'a> {
    fn from(slot: &'a str) -> Self {
        Self { outcome: None, slot }
    }
}

impl<'a> From<(&'a str, &'a str)> for Which<'a> {
    fn from((outcome, slot): (&'a str, &'a str)) -> Self {
        Self { outcome: Some(outcome), slot }
    }
}

/// What the data say of each thing that a scale shrinks, at the Laplace fit.
#[derive(Debug, Clone, Default)]
pub(crate) struct Information {
    /// Each group's, on each of its effects.
    pub effects: Vec<f64>,
    /// By parameter; 0 but for coefficients with a shared scale.
    pub coefficients: Vec<f64>,
}

impl Information {
    pub fn new(model: &Model, (working, covariance): (&Working, &Covariance), at: &[f64]) -> Self {
        let own = |(index, belief): (usize, &Belief)| match *belief {
            Belief::Shared(scale) => {
                (1.0 / covariance.conditional[(index, index)] - at[scale].powi(-2)).max(0.0)
            }
            _ => 0.0,
        };
        let coefficients = model.prior.beliefs.iter().enumerate().map(own).collect();
        Self { effects: working.information(model, at), coefficients }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Form<'a> {
    Normal(&'a Approximation),
    Sampled(&'a Draws),
}

/// The tables and predictions of a fit.
#[derive(Clone, Copy)]
pub struct Posterior<'a> {
    pub(crate) model: &'a Model,
    pub(crate) form: Form<'a>,
}

impl Model {
    /// The predictors of `slot`, or of every slot, of `outcome`, or of every outcome.
    fn chosen(&self, outcome: Option<&str>, slot: Option<&str>) -> Result<Vec<usize>> {
        let all = 0..self.outcomes[self.outcomes.len() - 1].predictors.end;
        let all = outcome.map_or(Ok(all), |name| {
            self.outcome_named(Some(name)).map(|own| own.predictors.clone())
        })?;
        let name = |index: usize| self.predictors[index].slot.name;
        match (
            slot,
            all.clone().filter(|&k| slot.is_none_or(|slot| name(k) == slot)).collect::<Vec<_>>(),
        ) {
            (Some(slot), chosen) if chosen.is_empty() => {
                Err(Error::unknown("slot", slot, all.map(name)))
            }
            (_, chosen) => Ok(chosen),
        }
    }

    /// The one predictor that `which` names.
    pub(crate) fn predictor(&self, which: Which) -> Result<usize> {
        match self.chosen(which.outcome, Some(which.slot))?[..] {
            [only] => Ok(only),
            _ => self.outcome_named(None).map(|outcome| outcome.predictors.start),
        }
    }
}

impl Posterior<'_> {
    fn information(&self) -> &Information {
        match self.form {
            Form::Normal(normal) => &normal.information,
            Form::Sampled(draws) => &draws.information,
        }
    }

    /// The estimate and the interval of each of `combinations`.
    fn estimates(&self, combinations: &[Combination], level: f64) -> Result<Vec<Estimate>> {
        check_level(level)?;
        Ok(match self.form {
            Form::Normal(normal) => {
                let intervals = normal.intervals(self.model, normal.correction, level)?;
                combinations
                    .iter()
                    .map(|one| intervals.estimate(intervals.combination(one)))
                    .collect()
            }
            Form::Sampled(draws) => draws::map_sorted(
                combinations,
                |combination| draws.combination(self.model, combination).into(),
                |_, sorted| draws::summarise(sorted, level),
            ),
        })
    }

    /// Each quantity that `is_wanted`, with its estimate and the degrees of freedom of its interval.
    pub(crate) fn figures(
        &self,
        level: f64,
        is_wanted: impl Fn(Quantity) -> bool,
    ) -> Result<Vec<(Quantity, Estimate, f64)>> {
        check_level(level)?;
        let quantities = Quantity::all(self.model);
        let wanted = quantities.iter().enumerate().filter(|(_, quantity)| is_wanted(**quantity));
        Ok(match self.form {
            Form::Normal(normal) => {
                let intervals = normal.intervals(self.model, normal.correction, level)?;
                wanted
                    .map(|(_, &quantity)| {
                        let (value, df) = intervals.quantity(quantity);
                        (quantity, value, df)
                    })
                    .collect()
            }
            Form::Sampled(draws) => {
                let values = draws::summarise_all(
                    wanted.clone().map(|(k, _)| &draws.reported[k][..]),
                    level,
                );
                wanted
                    .zip(values)
                    .map(|((_, &quantity), value)| (quantity, value, f64::INFINITY))
                    .collect()
            }
        })
    }

    fn table(&self, level: f64, is_wanted: impl Fn(Quantity) -> bool) -> Result<Vec<Named>> {
        let figures = self.figures(level, is_wanted)?.into_iter();
        Ok(figures.map(|(quantity, value, _)| quantity.named(self.model, value)).collect())
    }

    /// The rows of the chosen predictors whose kind `is_wanted`. An intercept has no kind.
    fn rows(
        &self,
        chosen: &[usize],
        level: f64,
        is_wanted: fn(Option<Kind>) -> bool,
    ) -> Result<Vec<Named>> {
        let model = self.model;
        self.table(level, |quantity| {
            is_wanted(quantity.kind(model)) && chosen.contains(&quantity.predictor(model))
        })
    }

    /// The references, each the value for an average row on the link scale: all, or those of one
    /// outcome or slot.
    pub fn reference(
        &self,
        outcome: Option<&str>,
        slot: Option<&str>,
        level: f64,
    ) -> Result<Vec<Named>> {
        self.rows(&self.model.chosen(outcome, slot)?, level, |kind| kind == Some(Kind::Reference))
    }

    /// The intercept at covariates = 0, and the coefficients, but for those that a smooth penalises.
    pub fn coef<'a>(&self, which: impl Into<Which<'a>>, level: f64) -> Result<Vec<Named>> {
        let (Which { outcome, slot }, model) = (which.into(), self.model);
        let chosen = model.chosen(outcome, Some(slot))?;
        self.table(level, |quantity| {
            chosen.contains(&quantity.predictor(model))
                && (quantity.kind(model).is_none() || quantity.is_free_coefficient(model))
        })
    }

    /// The SDs of the group effects for the covariates as they were given, and the learned scales
    /// of coefficients and smooths.
    pub fn scales<'a>(&self, which: impl Into<Which<'a>>, level: f64) -> Result<Vec<Named>> {
        let Which { outcome, slot } = which.into();
        let is_scale = |kind| {
            matches!(kind, Some(Kind::GroupScale(_) | Kind::SharedScale(_) | Kind::Smoothness))
        };
        self.rows(&self.model.chosen(outcome, Some(slot))?, level, is_scale)
    }

    /// The correlations between group effects, likewise, and for a location between residuals.
    pub fn correlations<'a>(&self, which: impl Into<Which<'a>>, level: f64) -> Result<Vec<Named>> {
        let (Which { outcome, slot }, model) = (which.into(), self.model);
        let chosen = model.chosen(outcome, Some(slot))?;
        self.table(level, |quantity| match quantity.kind(model) {
            Some(Kind::Angle(pair)) => {
                pair.iter().any(|&k| chosen.contains(&model.effects[k].predictor))
            }
            Some(Kind::Residual(pair)) => {
                pair.iter().any(|&k| chosen.contains(&model.outcomes[k].predictors.start))
            }
            _ => false,
        })
    }
}
