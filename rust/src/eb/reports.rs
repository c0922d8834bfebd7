//! What an empirical Bayes fit reports: its estimates, and the size of its correction.

use std::collections::BTreeMap;

use super::EbFit;
use crate::Result;
use crate::error::check_level;
use crate::linalg::dense::{Equilibrated, select};
use crate::marginal::{CONDITION_LIMIT, Covariance};
use crate::model::predictor::Predictor;
use crate::model::{Model, Outcome};
use crate::posterior::approximation::{Intervals, kappa};
use crate::posterior::quantity::{Combination, Quantity, lower_level};
use crate::posterior::{Correction, Form, Posterior};

/// A correction's constants for one slot: a p x p matrix, row after row. The entries of an outcome
/// that lacks the slot are NaN.
#[derive(Debug, Clone, PartialEq)]
pub struct SlotConstants {
    pub slot: &'static str,
    pub matrix: Vec<f64>,
}

/// The names of the outcomes' slots, once each.
fn slot_names(model: &Model) -> Vec<&'static str> {
    crate::formula::once_each(
        model.outcomes.iter().flat_map(|outcome| outcome.family.slots()).map(|slot| slot.name),
    )
}

pub(crate) fn slot_condition_numbers(
    model: &Model,
    covariance: &Covariance,
) -> Result<Vec<(&'static str, f64)>> {
    let (upper, slot_of) = (model.levels().0, |index: usize| {
        model.predictors[model.parameters[index].predictor].slot.name
    });
    let condition = |slot| {
        let own: Vec<usize> = (0..upper.len()).filter(|&k| slot_of(upper[k]) == slot).collect();
        Ok((
            slot,
            Equilibrated::new(&select(&covariance.marginal, &own, &own))
                .limit_condition(CONDITION_LIMIT)?
                .0,
        ))
    };
    slot_names(model).into_iter().map(condition).collect()
}

impl EbFit {
    /// The fit's tables and predictions.
    pub fn posterior(&self) -> Posterior<'_> {
        Posterior { model: &self.model, form: Form::Normal(&self.approximation) }
    }

    /// The intervals before the correction and after it.
    pub(crate) fn both_intervals(&self, level: f64) -> Result<[Intervals<'_>; 2]> {
        check_level(level)?;
        let under = |correction| self.approximation.intervals(&self.model, correction, level);
        Ok([under(Correction::None)?, under(self.options.correction)?])
    }

    /// The estimate of each part of the upper level, by its name among the draws.
    pub fn upper_level(&self) -> BTreeMap<String, f64> {
        let (model, at) = (&*self.model, &self.approximation.parameters);
        let value = |index| {
            Some(Quantity::reported(model, index, at))
                .filter(|value| !value.is_nan())
                .unwrap_or(0.0)
        };
        model
            .levels()
            .0
            .into_iter()
            .map(|index| (model.parameters[index].label.clone(), value(index)))
            .collect()
    }

    /// For each part of the lower level, the corrected interval's width over the plug-in one's.
    pub fn inflation(&self, level: f64) -> Result<Vec<(String, f64)>> {
        let intervals = self.both_intervals(level)?;
        let ratio = |(name, combination): (String, Combination)| {
            let [before, after] =
                intervals.each_ref().map(|all| all.reach(all.combination(&combination)));
            (name, if after == before { 1.0 } else { after / before })
        };
        Ok(lower_level(&self.model).into_iter().map(ratio).collect())
    }

    /// For each slot, kappa Sigma over the outcomes' references: the constant in the 1 / n shortfall
    /// of plug-in coverage.
    pub fn correction_constants(&self, level: f64) -> Result<Vec<SlotConstants>> {
        check_level(level)?;
        let (model, total) = (&*self.model, self.approximation.covariance.total());
        let constants = |slot| {
            let own = |outcome: &Outcome| {
                model.predictors[outcome.predictors.clone()].iter().find(|p| p.slot.name == slot)
            };
            let pairs = model
                .outcomes
                .iter()
                .flat_map(|a| model.outcomes.iter().map(move |b| own(a).zip(own(b))));
            let entry = |(a, b): (&Predictor, &Predictor)| {
                kappa(level) * total[(a.reference(), b.reference())] * a.units.scale * b.units.scale
            };
            SlotConstants { slot, matrix: pairs.map(|pair| pair.map_or(f64::NAN, entry)).collect() }
        };
        Ok(slot_names(model).into_iter().map(constants).collect())
    }
}
