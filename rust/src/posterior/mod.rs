//! What every kind of fit can tell: tables and predictions, from a normal approximation or draws.

pub(crate) mod approximation;
pub(crate) mod draws;
mod predict;
pub(crate) mod quantity;

use std::ops::Range;

use approximation::Approximation;
pub use approximation::Correction;
pub use draws::Draws;
pub use predict::{GroupEffects, PredictOptions, PredictionKind};
use quantity::Quantity;

use crate::error::check_level;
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

/// A row of a table.
#[derive(Debug, Clone, PartialEq)]
pub struct Named {
    /// The slot for a reference or a coefficient, and the group for a scale.
    pub owner: String,
    pub term: String,
    pub value: Estimate,
}

/// One group's anchor.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GroupEstimate {
    pub anchor: Estimate,
    /// The anchor's estimate less theta_ref's.
    pub deviation: f64,
    /// The number of rows, counted by their weights.
    pub count: f64,
    /// The group's own intercept-only estimate, given the fitted effects of the covariates.
    pub raw: f64,
    /// The weight of theta_ref in the estimate, 1 / (1 + tau^2 information), from 0 to 1.
    pub shrinkage: f64,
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
    pub(crate) fn slot(&self, name: &str) -> Result<usize> {
        let slots = self.predictors.iter().enumerate().map(|(index, p)| (p.slot.name, index));
        Error::choose("slot", name, &slots.collect::<Vec<_>>())
    }
}

impl Posterior<'_> {
    fn table(&self, level: f64, is_wanted: impl Fn(Quantity) -> bool) -> Result<Vec<Named>> {
        check_level(level)?;
        let quantities = Quantity::all(self.model);
        let wanted = quantities.iter().enumerate().filter(|(_, quantity)| is_wanted(**quantity));
        let values: Vec<Estimate> = match self.form {
            Form::Normal(normal) => {
                let intervals = normal.intervals(self.model, normal.correction, level)?;
                wanted.clone().map(|(_, &quantity)| intervals.quantity(quantity)).collect()
            }
            Form::Sampled(draws) => {
                draws::summarise_all(wanted.clone().map(|(k, _)| &draws.reported[k][..]), level)
            }
        };
        let named = |((_, quantity), value): ((usize, &Quantity), Estimate)| {
            let (owner, term) = quantity.labels(self.model);
            Named { owner: owner.into(), term: term.into(), value }
        };
        Ok(wanted.zip(values).map(named).collect())
    }

    /// The reference of `slot`, or of every slot: the value for an average row, on the link scale.
    pub fn reference(&self, slot: Option<&str>, level: f64) -> Result<Vec<Named>> {
        let slot = slot.map(|name| self.model.slot(name)).transpose()?;
        self.table(level, |quantity| {
            quantity.kind(self.model) == Some(Kind::Reference)
                && slot.is_none_or(|slot| quantity.predictor(self.model) == slot)
        })
    }

    /// The intercept at covariates = 0, and the coefficients, of one slot.
    pub fn coef(&self, slot: &str, level: f64) -> Result<Vec<Named>> {
        let slot = self.model.slot(slot)?;
        self.table(level, |quantity| {
            matches!(quantity.kind(self.model), None | Some(Kind::Coefficient(_)))
                && quantity.predictor(self.model) == slot
        })
    }

    /// The SDs of one slot's group effects, and any learned scales of its coefficients.
    pub fn scales(&self, slot: &str, level: f64) -> Result<Vec<Named>> {
        let slot = self.model.slot(slot)?;
        self.table(level, |quantity| {
            quantity.is_scale(self.model) && quantity.predictor(self.model) == slot
        })
    }

    /// The anchors of the grouping `name`, which may be left out where there is only one, in the
    /// order of [`Model::groups`].
    pub fn groups(&self, name: Option<&str>, slot: &str, level: f64) -> Result<Vec<GroupEstimate>> {
        check_level(level)?;
        let model = self.model;
        let Some(grouping) = model.predictors[model.slot(slot)?].grouping else {
            return Err(Error::Input(format!("the slot {slot:?} has no groups")));
        };
        let known = model.groupings[grouping].name.as_str();
        Error::choose("grouping", name.unwrap_or(known), &[(known, ())])?;
        let (parameters, anchors, information) = match self.form {
            Form::Normal(normal) => {
                let intervals = normal.intervals(model, normal.correction, level)?;
                let anchors =
                    (0..model.anchor_count()).map(|g| intervals.estimate(intervals.anchor(g)));
                (normal.parameters.clone(), anchors.collect(), &normal.information)
            }
            Form::Sampled(draws) => (
                draws.means(),
                draws::summarise_all(draws.anchors_by_group(), level),
                &draws.information,
            ),
        };
        let (reference, tau) =
            (model.location().units.to_user(parameters[0]), model.tau(&parameters));
        let groups = model.anchor_rows().zip(anchors).zip(information);
        Ok(groups
            .map(|((rows, anchor), information): ((_, Estimate), _)| GroupEstimate {
                anchor,
                deviation: anchor.estimate - reference,
                count: model.count_of(rows.clone()),
                raw: raw_estimate(model, rows, anchor.estimate, &parameters),
                shrinkage: 1.0 / (1.0 + tau * tau * information),
            })
            .collect())
    }
}

fn raw_estimate(model: &Model, rows: Range<usize>, anchor: f64, parameters: &[f64]) -> f64 {
    let (location, mut unused) = (model.location(), vec![0.0; parameters.len()]);
    let theta = location.units.to_standard(anchor);
    let rest = |row| {
        location.linearise((&model.designs[0], row), theta, parameters, &mut unused).0 - theta
    };
    let rest: Vec<f64> = rows.clone().map(rest).collect();
    location.units.to_user(model.outcome().intercept(rows, model.weights.as_deref(), Some(&rest)))
}
