//! The quantities that a calibration scores, with their true values and their estimates.

use super::replicates::scalars_at;
use crate::model::sweep::Point;
use crate::model::{Kind, Model};
use crate::posterior::approximation::Intervals;
use crate::posterior::draws::{map_sorted, summarise, summarise_all};
use crate::posterior::quantity::{Combination, Quantity, lower_level};
use crate::posterior::{Draws, Estimate};

/// Single quantities, and then the members of sets that are pooled: the points of each smooth's
/// curve, and the groups of each effect. Every list of values is in that order.
pub(super) struct Targets {
    /// Each with its place among [`Quantity::all`].
    singles: Vec<(usize, Quantity)>,
    members: Vec<Combination>,
    /// The name of each single quantity or set, and how many values it has.
    pub sets: Vec<(String, usize)>,
}

impl Targets {
    pub fn new(model: &Model) -> Self {
        // Coefficients are not drawn afresh, so a scale that they share has no true value.
        let is_single = |(_, quantity): &(usize, Quantity)| match quantity.kind(model) {
            Some(Kind::Coefficient(_)) => quantity.is_free_coefficient(model),
            Some(Kind::SharedScale(_) | Kind::Smoothness) => false,
            _ => true,
        };
        let singles: Vec<_> =
            Quantity::all(model).into_iter().enumerate().filter(is_single).collect();
        let free = singles.iter().filter(|(_, one)| one.is_free_coefficient(model)).count();
        let (names, members): (Vec<String>, Vec<_>) =
            lower_level(model).into_iter().skip(free).unzip();

        let mut sets: Vec<_> = singles.iter().map(|(_, one)| (one.name(model), 1)).collect();
        let curves: Vec<&str> = (names[..names.len() - model.strata().size()].iter())
            .map(|point| point.rsplit_once('[').map_or(point.as_str(), |(curve, _)| curve))
            .collect();
        sets.extend(curves.chunk_by(|a, b| a == b).map(|same| (same[0].into(), same.len())));
        sets.extend(
            (0..model.effects.len())
                .map(|effect| (model.effect_label(effect), model.strata().range(effect).len())),
        );
        Self { singles, members, sets }
    }

    pub fn truths(&self, model: &Model, Point { parameters, effects }: Point) -> Vec<f64> {
        let scalars = scalars_at(model, parameters);
        let members = self.members.iter().map(|one| one.value(model, parameters, effects));
        self.singles.iter().map(|&(place, _)| scalars[place]).chain(members).collect()
    }

    pub fn approximated(&self, intervals: &Intervals) -> Vec<Estimate> {
        let members = self.members.iter().map(|one| intervals.estimate(intervals.combination(one)));
        self.singles.iter().map(|&(_, one)| intervals.quantity(one).0).chain(members).collect()
    }

    pub fn sampled(&self, model: &Model, draws: &Draws, level: f64) -> Vec<Estimate> {
        let singles = self.singles.iter().map(|&(place, _)| &draws.reported[place][..]);
        let mut all = summarise_all(singles, level);
        all.extend(map_sorted(
            &self.members,
            |one| draws.combination(model, one).into(),
            |_, sorted| summarise(sorted, level),
        ));
        all
    }
}
