//! Draws of the parameters and the effects.

use std::borrow::Cow;

use super::quantity::{Combination, Quantity};
use super::request::Member;
use super::{Estimate, Information};
use crate::diagnostics::{Sorter, quantile};
use crate::math::random::{Random, streams};
use crate::math::vector::{combine, sum};
use crate::math::weighted::mean_and_sd;
use crate::model::Model;
use crate::model::predictor::Design;
use crate::parallel;

/// Draws in the user's units. Each quantity's draws are contiguous, one chain after another.
#[derive(Debug)]
pub struct Draws {
    chains: usize,
    names: Vec<String>,
    /// In the order of [`Quantity::all`].
    pub(crate) reported: Vec<Vec<f64>>,
    /// In standard units.
    pub(crate) parameters: Vec<Vec<f64>>,
    /// As [`Combination::effect`] gives them, one entry of their vector after another.
    pub(crate) effects: Vec<f64>,
    /// Each effect's name, and its entries of that vector.
    layout: Vec<(String, std::ops::Range<usize>)>,
    pub(crate) information: Information,
    pub(crate) seed: u64,
}

impl Draws {
    pub(crate) fn new(
        model: &Model,
        (chains, seed): (usize, u64),
        (parameters, effects): (Vec<Vec<f64>>, Vec<f64>),
        information: Information,
    ) -> Self {
        let quantities = Quantity::all(model);
        let names = quantities.iter().map(|quantity| quantity.name(model)).collect();
        let layout = (0..model.effects.len())
            .map(|k| (model.effect_label(k), model.strata().range(k)))
            .collect();
        let draws = Self {
            chains,
            names,
            reported: Vec::new(),
            parameters,
            effects,
            layout,
            information,
            seed,
        };
        Self {
            reported: quantities.iter().map(|&quantity| draws.report(model, quantity)).collect(),
            ..draws
        }
    }

    fn report(&self, model: &Model, quantity: Quantity) -> Vec<f64> {
        let mut values = vec![0.0; self.count()];
        match quantity {
            Quantity::Intercept(index) => {
                self.row(
                    (model, index),
                    (&model.predictors[index].zero_row(), 0),
                    (|_| Member::Zero, &[]),
                    &mut values,
                );
            }
            Quantity::Parameter(index)
                if Quantity::nonlinear(model, index, &self.at(0)).is_none() =>
            {
                return self.combination(model, &Combination::parameter(model, index));
            }
            // A correlation beside an SD that is held at 0 has no value.
            Quantity::Parameter(index) => (0..self.count()).for_each(|draw| {
                values[draw] = Quantity::nonlinear(model, index, &self.at(draw))
                    .filter(|value| !value.is_nan())
                    .unwrap_or(0.0);
            }),
        }
        values
    }

    /// The number of chains, and of draws in each.
    pub fn shape(&self) -> (usize, usize) {
        (self.chains, self.count() / self.chains)
    }

    /// The seed that gives these draws again.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The name and the draws of each reference, coefficient, scale and correlation.
    pub fn scalars(&self) -> impl Iterator<Item = (&str, &[f64])> + Clone {
        self.names.iter().zip(&self.reported).map(|(name, draws)| (name.as_str(), draws.as_slice()))
    }

    /// The name of each set of anchors or of slopes' deviations, with the draws of its first group,
    /// then its second, and so on.
    pub fn effects(&self) -> impl Iterator<Item = (&str, &[f64])> {
        let count = self.count();
        self.layout.iter().map(move |(name, range)| {
            (name.as_str(), &self.effects[range.start * count..range.end * count])
        })
    }

    /// The number of draws over all chains.
    pub fn count(&self) -> usize {
        self.parameters[0].len()
    }

    /// The parameters of one draw.
    pub(crate) fn at(&self, draw: usize) -> Vec<f64> {
        self.parameters.iter().map(|all| all[draw]).collect()
    }

    pub(crate) fn effects_by_group(&self) -> std::slice::ChunksExact<'_, f64> {
        self.effects.chunks_exact(self.count())
    }

    /// The means of the parameters and the effects, in standard units.
    pub(crate) fn means(&self, model: &Model) -> [Vec<f64>; 2] {
        self.point(model, |draws| sum(draws) / draws.len() as f64)
    }

    /// The parameters and the effects in standard units, each by a linear `choice` from its draws.
    pub(crate) fn point(&self, model: &Model, choice: impl Fn(&[f64]) -> f64) -> [Vec<f64>; 2] {
        let parameters: Vec<f64> = self.parameters.iter().map(|draws| choice(draws)).collect();
        let mut effects: Vec<f64> = self.effects_by_group().map(choice).collect();
        for effect in 0..model.effects.len() {
            let (units, reference) = model.effect_units(effect);
            let own = effects[model.strata().range(effect)].iter_mut();
            own.for_each(|value| {
                *value = units.to_standard(*value) - reference.map_or(0.0, |k| parameters[k])
            });
        }
        [parameters, effects]
    }

    /// Adds `weight` times the draws of one group's effect, in standard units, to `out`.
    fn add_effect(
        &self,
        model: &Model,
        (effect, group, weight): (usize, usize, f64),
        out: &mut [f64],
    ) {
        let ((units, reference), place) =
            (model.effect_units(effect), model.strata().range(effect).start + group);
        let factor = weight / units.scale;
        out.iter_mut()
            .zip(&self.effects[place * self.count()..])
            .for_each(|(out, value)| *out += factor * (value - units.shift));
        reference
            .into_iter()
            .for_each(|index| combine(out, &self.parameters[index..=index], 0, &[-weight]));
    }

    pub(crate) fn combination(&self, model: &Model, combination: &Combination) -> Vec<f64> {
        let mut values = vec![0.0; self.count()];
        combination
            .parameters
            .iter()
            .for_each(|&(k, weight)| combine(&mut values, &self.parameters[k..=k], 0, &[weight]));
        combination.effects.iter().for_each(|&term| self.add_effect(model, term, &mut values));
        values.iter_mut().for_each(|value| *value += combination.constant);
        values
    }

    /// Draws of each effect in a new group. Every row shares them, so its prediction is the same alone.
    pub(crate) fn fresh_effects(&self, model: &Model) -> Vec<Vec<f64>> {
        let (mut random, mut fresh) =
            (Random::new(self.seed, streams::NEW_GROUPS), vec![Vec::new(); model.effects.len()]);
        for draw in (0..self.count()).filter(|_| !model.effects.is_empty()) {
            let effects = model.lambda(&self.at(draw))
                * nalgebra::DVector::from_fn(fresh.len(), |_, _| random.normal());
            fresh.iter_mut().zip(&effects).for_each(|(all, &effect)| all.push(effect));
        }
        fresh
    }

    /// Fills `out` with draws of a row's predictor `index` in the user's units, given which group of
    /// each grouping it is a `member` of.
    pub(crate) fn row(
        &self,
        (model, index): (&Model, usize),
        (design, row): (&Design, usize),
        (member, fresh): (impl Fn(usize) -> Member, &[Vec<f64>]),
        out: &mut [f64],
    ) {
        let predictor = &model.predictors[index];
        let add = |effect: usize, out: &mut [f64]| {
            let weight =
                || model.effects[effect].slope.map_or(1.0, |(place, _)| design.slopes[place][row]);
            match member(model.effects[effect].grouping) {
                Member::Fitted(group) => self.add_effect(model, (effect, group, weight()), out),
                Member::New => combine(out, &fresh[effect..=effect], 0, &[weight()]),
                Member::Zero => {}
            }
        };
        out.copy_from_slice(&self.parameters[predictor.reference()]);
        predictor.anchored.into_iter().for_each(|effect| add(effect, out));
        for (draw, out) in
            out.iter_mut().enumerate().take(if design.varying.is_empty() { 0 } else { usize::MAX })
        {
            let theta = *out;
            for (curve, column) in predictor.curves.iter().zip(&design.varying) {
                let coefficients = &self.parameters[curve.parameters.clone()];
                curve
                    .basis
                    .visit(theta, |k, jet| *out += column[row] * coefficients[k][draw] * jet[0]);
            }
        }
        predictor
            .effects
            .iter()
            .filter(|&&effect| predictor.anchored != Some(effect))
            .for_each(|&effect| add(effect, out));
        let values: Vec<f64> = design.additive.iter().map(|column| column[row]).collect();
        combine(out, &self.parameters[predictor.additive_parameters()], 0, &values);
        let offset = design.offset.as_ref().map_or(0.0, |offset| offset[row]);
        out.iter_mut().for_each(|eta| *eta = predictor.units.to_user(*eta + offset));
    }
}

/// The mean, the SD and the central interval of sorted draws.
pub(crate) fn summarise(sorted: &[f64], level: f64) -> Estimate {
    let (estimate, sd) = mean_and_sd(sorted, None);
    let [lower, upper] = [0.5 - 0.5 * level, 0.5 + 0.5 * level].map(|p| quantile(sorted, p));
    Estimate { estimate, sd, lower, upper }
}

/// Applies `work` to each item with its `draws` sorted, in parallel.
pub(crate) fn map_sorted<'a, T: Sync, R: Send>(
    items: &'a [T],
    draws: impl Fn(&'a T) -> Cow<'a, [f64]> + Sync,
    work: impl Fn(&T, &[f64]) -> R + Sync,
) -> Vec<R> {
    let batches = parallel::map(items.chunks(64), |batch| {
        let mut sorter = Sorter::new();
        batch.iter().map(|item| work(item, sorter.sorted(&draws(item)))).collect::<Vec<R>>()
    });
    batches.into_iter().flatten().collect()
}

pub(crate) fn summarise_all<'a>(
    draws: impl Iterator<Item = &'a [f64]>,
    level: f64,
) -> Vec<Estimate> {
    map_sorted(
        &draws.collect::<Vec<_>>(),
        |&draws| draws.into(),
        |_, sorted| summarise(sorted, level),
    )
}
