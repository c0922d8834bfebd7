//! Groups against each other and against a threshold: ranks, exceedance and differences.

use nalgebra::DVector;

use super::approximation::Approximation;
use super::contrasts::{Contrast, Cuts, Tails};
use super::quantity::Combination;
use super::{Estimate, Form, Posterior, Which};
use crate::diagnostics::Sorter;
use crate::error::check_level;
use crate::frame::Label;
use crate::linalg::dense::eigen;
use crate::math::random::Random;
use crate::math::vector::combine;
use crate::math::weighted::mean_and_sd;
use crate::model::Model;
use crate::parallel::{self, Monitor};
use crate::{Error, Result};

/// The most pairs that are compared without being asked for one by one.
const MOST_PAIRS: usize = 100_000;
/// The draws behind an approximation's ranks: fewer where they would exceed `MOST_RANKS` in all.
const RANK_DRAWS: [usize; 2] = [200, 4000];
const MOST_RANKS: usize = 100_000_000;
/// The groups whose ranks are read together, so that each draw is visited once for them all.
const SIDE_BY_SIDE: usize = 32;

/// One grouping's anchors, or its coefficients for one term.
pub struct League<'a> {
    pub name: &'a str,
    pub levels: &'a [Label],
    posterior: Posterior<'a>,
    /// What every group shares.
    population: Combination,
    /// The effects, each with a weight, whose sum is a group's deviation from that.
    loadings: Vec<(usize, f64)>,
}

/// One group's rank.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rank {
    /// The mean rank. The ends of its interval are ranks that occur.
    pub value: Estimate,
    /// The probability of being among the first few.
    pub top: f64,
}

impl<'a> Posterior<'a> {
    /// The groups that [`groups`](Self::groups) would tabulate, ready to be compared.
    pub fn league<'b>(
        &self,
        name: Option<&str>,
        term: Option<&str>,
        which: impl Into<Which<'b>>,
    ) -> Result<League<'a>> {
        let model = self.model;
        let effect = model.effect_named(model.predictor(which.into())?, name, term)?;
        let grouping = &model.groupings[model.effects[effect].grouping];
        let mut population = model.group_values(effect, term.is_some()).swap_remove(0);
        let loadings = population.effects.drain(..).map(|(k, _, weight)| (k, weight)).collect();
        let (name, levels) = (&*grouping.name, grouping.labels());
        Ok(League { name, levels, posterior: *self, population, loadings })
    }
}

/// Ranks from 1 for the lowest. Ties share their mean.
fn ranks_of(values: &[f64]) -> Vec<f32> {
    let (mut sorter, mut ranks, mut before) = (Sorter::new(), vec![0.0; values.len()], 0);
    let (sorted, order) = sorter.ordered(values);
    for tied in sorted.chunk_by(|a, b| a == b).map(<[_]>::len) {
        let rank = before as f32 + 0.5 * (tied + 1) as f32;
        order[before..before + tied].iter().for_each(|&group| ranks[group as usize] = rank);
        before += tied;
    }
    ranks
}

impl Approximation {
    /// A function from a draw's number to all the effects, from their joint normal approximation
    /// under the fit's correction.
    fn effect_sampler(&self, model: &Model, level: f64) -> Result<impl Fn(usize) -> Vec<f64>> {
        let axes = eigen(self.covariance.with_shares(&self.correction.shares(model, level)?))?;
        let sds = axes.eigenvalues.map(|variance| variance.max(0.0).sqrt());
        let (local, strata) = (&self.local, model.strata().clone());
        let slopes = Vec::from_iter(
            local.sensitivity.row_iter().map(|row| Vec::from_iter(row.iter().copied())),
        );
        Ok(move |draw: usize| {
            let (mut random, mut noise) = (Random::new(0, draw as u64), vec![0.0; strata.size()]);
            let error: DVector<f64> = &axes.eigenvectors * sds.map(|sd| sd * random.normal());
            random.fill_normal(&mut noise);
            local.factor.colour(&strata.pattern, &mut noise);
            let mut effects = local.effects.clone();
            combine(&mut effects, &slopes, 0, error.as_slice());
            strata.add_coloured(&local.lambda, &noise, &mut effects);
            for (effect, factor) in self.widening.iter().skip(self.parameters.len()).enumerate() {
                let modes = &local.effects[strata.range(effect)];
                for (value, mode) in effects[strata.range(effect)].iter_mut().zip(modes) {
                    *value = mode + factor * (*value - mode);
                }
            }
            effects
        })
    }
}

impl League<'_> {
    /// The sum of some groups' deviations, each with a sign.
    fn deviations(&self, signed: &[(usize, f64)]) -> Combination {
        let terms = |&(group, sign): &(usize, f64)| {
            self.loadings.iter().map(move |&(effect, weight)| (effect, group, sign * weight))
        };
        Combination { effects: signed.iter().flat_map(terms).collect(), ..Combination::default() }
    }

    /// Each group's value, or if `relative` its deviation from the population's, against a threshold.
    /// With it comes the local false sign rate of the deviation.
    pub fn exceedance(
        &self,
        cuts: Cuts,
        relative: bool,
        monitor: &Monitor,
    ) -> Result<Vec<(Tails, f64)>> {
        let tails = |relative: bool, cuts: Cuts| {
            let own = |group| {
                let mut value = self.deviations(&[(group, 1.0)]);
                if !relative {
                    value.add(1.0, &self.population);
                }
                Contrast::from(value)
            };
            self.posterior.tails(
                &(0..self.levels.len()).map(own).collect::<Vec<_>>(),
                cuts,
                monitor,
            )
        };
        // A deviation that is exactly 0 has neither sign.
        let lfsr = |Tails { above, below, .. }: Tails| {
            if above + below == 0.0 { 1.0 } else { above.min(below) }
        };
        let (values, signs) =
            (tails(relative, cuts)?, tails(true, Cuts { threshold: 0.0, ..cuts })?);
        Ok(values.into_iter().zip(signs.into_iter().map(lfsr)).collect())
    }

    /// Every pair of groups, the earlier level first.
    pub fn all_pairs(&self) -> Result<Vec<[usize; 2]>> {
        let size = self.levels.len();
        match size * (size - 1) / 2 {
            0..=MOST_PAIRS => {
                Ok((0..size).flat_map(|a| (a + 1..size).map(move |b| [a, b])).collect())
            }
            count => Err(Error::Input(format!(
                "the {size} groups of {:?} make {count} pairs, and the limit is {MOST_PAIRS}: give \
                 the `pairs` that matter, or use `ranks`",
                self.name
            ))),
        }
    }

    /// The first group of each pair less the second, by their places among the levels.
    pub fn differences(
        &self,
        pairs: &[[usize; 2]],
        cuts: Cuts,
        monitor: &Monitor,
    ) -> Result<Vec<Tails>> {
        let difference = |&[a, b]: &[usize; 2]| match self.levels.get(a.max(b)) {
            None => Err(Error::Input(format!("{:?} has no group number {}", self.name, a.max(b)))),
            Some(level) if a == b => {
                Err(Error::Input(format!("the group {level} is paired with itself")))
            }
            Some(_) => Ok(self.deviations(&[(a, 1.0), (b, -1.0)]).into()),
        };
        let contrasts: Vec<Contrast> = pairs.iter().map(difference).collect::<Result<_>>()?;
        self.posterior.tails(&contrasts, cuts, monitor)
    }

    /// For each draw, the groups' ranks by `sign` times their values.
    fn rank_draws(&self, sign: f64, level: f64, monitor: &Monitor) -> Result<Vec<Vec<f32>>> {
        let (model, groups) = (self.posterior.model, self.levels.len());
        let rank = |count: usize, values: &(dyn Fn(usize) -> Vec<f64> + Sync)| {
            let ranks = |draw| monitor.check().map(|()| ranks_of(&values(draw)));
            parallel::try_map(0..count, ranks)
        };
        match self.posterior.form {
            Form::Normal(normal) => {
                let sample = normal.effect_sampler(model, level)?;
                rank((MOST_RANKS / groups).clamp(RANK_DRAWS[0], RANK_DRAWS[1]), &|draw| {
                    let (effects, mut values) = (sample(draw), vec![0.0; groups]);
                    for &(effect, weight) in &self.loadings {
                        combine(
                            &mut values,
                            &[&effects[..]],
                            model.strata().range(effect).start,
                            &[sign * weight],
                        );
                    }
                    values
                })
            }
            Form::Sampled(draws) => {
                // The draws hold anchors, whose common reference does not change their order.
                let all: Vec<&[f64]> = draws.effects_by_group().collect();
                let place = |&(effect, weight): &(usize, f64)| {
                    let units = model.effect_units(effect).0;
                    (&all[model.strata().range(effect)], sign * weight / units.scale)
                };
                let terms: Vec<(&[&[f64]], f64)> = self.loadings.iter().map(place).collect();
                rank(draws.count(), &|draw| {
                    let value = |g: usize| terms.iter().map(|(all, w)| w * all[g][draw]).sum();
                    (0..groups).map(value).collect()
                })
            }
        }
    }

    /// Each group's rank, from 1 for the lowest value or if `descending` for the highest, and its
    /// probability of being among the first `top`. An approximation is sampled with a fixed seed.
    pub fn ranks(
        &self,
        (descending, top): (bool, usize),
        level: f64,
        monitor: &Monitor,
    ) -> Result<Vec<Rank>> {
        check_level(level)?;
        let groups = self.levels.len();
        if !(1..=groups).contains(&top) {
            return Err(Error::Input(format!("top must be from 1 to {groups}, but is {top}")));
        }
        let draws = self.rank_draws(if descending { -1.0 } else { 1.0 }, level, monitor)?;
        let outside =
            (((0.5 - 0.5 * level) * draws.len() as f64 + 1e-9) as usize).min((draws.len() - 1) / 2);
        let batches = parallel::map((0..groups).step_by(SIDE_BY_SIDE), |first| {
            let (mut sorter, own) = (Sorter::new(), first..groups.min(first + SIDE_BY_SIDE));
            let near = Vec::from_iter(draws.iter().flat_map(|all| &all[own.clone()]).copied());
            let summarise = |place: usize| {
                let ranks =
                    Vec::from_iter(near[place..].iter().step_by(own.len()).copied().map(f64::from));
                let ((estimate, sd), sorted) = (mean_and_sd(&ranks, None), sorter.sorted(&ranks));
                let (lower, upper) = (sorted[outside], sorted[sorted.len() - 1 - outside]);
                let among = sorted.partition_point(|&rank| rank <= top as f64);
                let top = among as f64 / sorted.len() as f64;
                Rank { value: Estimate { estimate, sd, lower, upper }, top }
            };
            (0..own.len()).map(summarise).collect::<Vec<_>>()
        });
        Ok(batches.concat())
    }
}
