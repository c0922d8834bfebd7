//! The table of one grouping's anchors, or of one term's coefficient in each of its groups.

use super::quantity::Combination;
use super::{Estimate, Form, Posterior, Which};
use crate::frame::Label;
use crate::model::Model;
use crate::model::sweep::{Point, Sweeper};
use crate::{Error, Result};

/// One group's anchor, or its coefficient.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GroupEstimate {
    pub value: Estimate,
    /// Its estimate less the population's.
    pub deviation: f64,
    /// The number of rows, counted by their weights.
    pub count: f64,
    /// The group's own estimate, given everything else that was fitted.
    pub raw: f64,
    /// The weight of the population in the estimate, 1 / (1 + tau^2 information), from 0 to 1.
    pub shrinkage: f64,
}

/// A row for each level of a grouping.
#[derive(Debug, Clone, PartialEq)]
pub struct GroupTable<'a> {
    pub name: &'a str,
    pub levels: &'a [Label],
    pub rows: Vec<GroupEstimate>,
}

impl Model {
    /// The effect of a predictor for `term` by the grouping `name`. Without a name there must be one
    /// grouping, and without a term an intercept or only one slope.
    pub(crate) fn effect_named(
        &self,
        predictor: usize,
        name: Option<&str>,
        term: Option<&str>,
    ) -> Result<usize> {
        let (all, slot) =
            (&self.predictors[predictor].effects, self.predictors[predictor].slot.name);
        let grouping = |&effect: &usize| &*self.groupings[self.effects[effect].grouping].name;
        let names = crate::formula::once_each(all.iter().map(grouping));
        let names = Vec::from_iter(names.into_iter().map(|name| (name, name)));
        let name = Error::choose_or_only("grouping", name, &names, || {
            format!("the slot {slot:?} has no groups")
        })?;
        let terms: Vec<(&str, usize)> = all
            .iter()
            .filter(|k| grouping(k) == name)
            .map(|&k| (&*self.effects[k].term, k))
            .collect();
        Error::choose(
            "term",
            term.unwrap_or(if terms.len() == 1 { terms[0].0 } else { "Intercept" }),
            &terms,
        )
    }

    /// What the population has where a group has `effect`'s coefficient for the covariates as given.
    fn population_coefficient(&self, effect: usize) -> Combination {
        let (effect, predictor) =
            (&self.effects[effect], &self.predictors[self.effects[effect].predictor]);
        let mut additive = predictor.additive_parameters();
        if effect.slope.is_some() {
            let twin = additive.find(|&index| self.parameters[index].name == effect.term);
            return twin.map(|index| Combination::parameter(self, index)).unwrap_or_default();
        }
        let mut intercept = Combination::parameter(self, predictor.reference());
        additive.zip(&predictor.additive.units).for_each(|(index, units)| {
            intercept.add(-units.shift, &Combination::parameter(self, index))
        });
        intercept
    }

    /// For each group, its anchor, or if `as_given` its coefficient for the covariates as given.
    pub(crate) fn group_values(&self, effect: usize, as_given: bool) -> Vec<Combination> {
        let groups = 0..self.strata().range(effect).len();
        if !as_given && self.effects[effect].slope.is_none() {
            return groups.map(|group| Combination::effect(self, effect, group)).collect();
        }
        let (population, weights) = (self.population_coefficient(effect), self.as_given(effect));
        let own = |group| weights.iter().map(|&(effect, weight)| (effect, group, weight)).collect();
        groups.map(|group| Combination { effects: own(group), ..population.clone() }).collect()
    }

    /// How far each group's own estimate of `effect` is from its value at `point`, in standard units.
    /// That is exact for the anchors of a mean, and otherwise one Newton step.
    fn own_steps(&self, effect: usize, point: Point, information: &[f64]) -> Vec<f64> {
        let (own, range) = (&self.effects[effect], self.strata().range(effect));
        let outcome = &self.outcomes[self.predictors[own.predictor].outcome];
        if own.slope.is_none()
            && own.predictor == outcome.predictors.start
            && outcome.mean_is_location()
        {
            let eta = Sweeper::new(self, false).predictor(point, own.predictor);
            return outcome.group_intercepts(&self.groupings[own.grouping], Some(&eta));
        }
        let (_, scores, _) = Sweeper::new(self, false).effect_derivatives(point);
        scores[range.clone()]
            .iter()
            .zip(&information[range])
            .map(|(score, information)| score / information)
            .collect()
    }
}

impl<'a> Posterior<'a> {
    /// The estimates of the parameters and the effects, in standard units.
    pub(crate) fn centre(&self) -> [Vec<f64>; 2] {
        match self.form {
            Form::Normal(normal) => [normal.parameters.clone(), normal.local.effects.clone()],
            Form::Sampled(draws) => draws.means(self.model),
        }
    }

    /// The anchors of the grouping `name`, which may be left out where there is only one. With a
    /// `term`, each group's coefficient for it instead: the population's plus its own deviation.
    pub fn groups<'b>(
        &self,
        name: Option<&str>,
        term: Option<&str>,
        which: impl Into<Which<'b>>,
        level: f64,
    ) -> Result<GroupTable<'a>> {
        let (model, predictor) = (self.model, self.model.predictor(which.into())?);
        let effect = model.effect_named(predictor, name, term)?;
        let (values, [parameters, effects]) =
            (model.group_values(effect, term.is_some()), self.centre());
        let (grouping, scale) =
            (&model.groupings[model.effects[effect].grouping], model.effects[effect].scale);
        let (outcome, mut counts) =
            (&model.outcomes[model.predictors[predictor].outcome], vec![0.0; grouping.len()]);
        grouping
            .codes
            .iter()
            .enumerate()
            .for_each(|(row, &group)| counts[group as usize] += outcome.weight_of(row));
        let information = &self.information().effects;
        let steps = model.own_steps(
            effect,
            Point { parameters: &parameters, effects: &effects },
            information,
        );
        let population =
            Combination { effects: Vec::new(), ..values[0].clone() }.value(model, &parameters, &[]);
        let row = |(group, value): (usize, Estimate)| GroupEstimate {
            value,
            deviation: value.estimate - population,
            count: counts[group],
            raw: value.estimate + model.parameters[scale].units.scale * steps[group],
            shrinkage: 1.0
                / (1.0
                    + parameters[scale].powi(2)
                        * information[model.strata().range(effect).start + group]),
        };
        let rows = self.estimates(&values, level)?.into_iter().enumerate().map(row).collect();
        Ok(GroupTable { name: &grouping.name, levels: grouping.labels(), rows })
    }
}
