//! Weighted sums of coefficients and group effects, and any derived draws, with tail probabilities.

use std::collections::HashMap;

use super::approximation::Intervals;
use super::draws::{Draws, map_sorted, summarise};
use super::quantity::{Combination, Quantity};
use super::request::Member;
use super::{Estimate, Form, Posterior, Which};
use crate::error::{check_level, check_threshold};
use crate::math::bell::Bell;
use crate::model::{Kind, Model};
use crate::parallel::Monitor;
use crate::{Error, Result};

/// An estimate, with the probabilities of lying strictly above and strictly below a threshold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tails {
    pub value: Estimate,
    pub above: f64,
    pub below: f64,
    /// The degrees of freedom of a t interval; infinite for any other.
    pub df: f64,
}

/// The threshold of the tails, and the level of the interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cuts {
    pub threshold: f64,
    pub level: f64,
}

/// A combination plus multiples of predictors' intercepts, which b and W make nonlinear.
#[derive(Debug, Clone, Default)]
pub(super) struct Contrast {
    combination: Combination,
    intercepts: Vec<(usize, f64)>,
}

impl From<Combination> for Contrast {
    fn from(combination: Combination) -> Self {
        Self { combination, intercepts: Vec::new() }
    }
}

impl Cuts {
    fn check(self) -> Result<()> {
        check_threshold(self.threshold)?;
        check_level(self.level)
    }

    fn of_sorted(self, sorted: &[f64]) -> Tails {
        let share = |count: usize| count as f64 / sorted.len() as f64;
        Tails {
            value: summarise(sorted, self.level),
            above: share(sorted.len() - sorted.partition_point(|&draw| draw <= self.threshold)),
            below: share(sorted.partition_point(|&draw| draw < self.threshold)),
            df: f64::INFINITY,
        }
    }

    /// Summarises each named quantity's draws.
    pub fn summarise(self, quantities: &[(&str, &[f64])]) -> Result<Vec<Tails>> {
        self.check()?;
        for (name, draws) in quantities {
            let (unusable, all) = (draws.iter().filter(|x| !x.is_finite()).count(), draws.len());
            if unusable > 0 || all == 0 {
                return Err(Error::Input(format!(
                    "{name:?} must be finite in every draw, but is not in {unusable} of {all}"
                )));
            }
        }
        Ok(map_sorted(quantities, |&(_, draws)| draws.into(), |_, sorted| self.of_sorted(sorted)))
    }
}

impl Contrast {
    fn bell(&self, intervals: &Intervals) -> Bell {
        let (model, mut sum) = (intervals.model, intervals.linearised(&self.combination));
        for &(index, weight) in &self.intercepts {
            let own = intervals.row(index, &model.predictors[index].zero_row(), Member::Zero);
            sum.add(weight, &own);
            sum.value += weight * own.value;
            sum.is_population = self.combination.effects.is_empty();
        }
        intervals.bell(&sum)
    }

    fn draws(&self, model: &Model, draws: &Draws) -> Vec<f64> {
        let mut sum = draws.combination(model, &self.combination);
        for &(index, weight) in &self.intercepts {
            let all = Quantity::all(model).into_iter().zip(&draws.reported);
            for (_, own) in all.filter(|(quantity, _)| *quantity == Quantity::Intercept(index)) {
                sum.iter_mut().zip(own).for_each(|(sum, own)| *sum += weight * own);
            }
        }
        sum
    }
}

/// What a name in a contrast stands for.
#[derive(Clone, Copy)]
enum Part {
    Scalar(Quantity),
    Effect(usize, usize),
}

impl Model {
    /// The terms of the `chosen` predictors, and then the names among the draws.
    fn contrast_names(&self, chosen: &[usize], with_effects: bool) -> Vec<(String, Part)> {
        let quantities = Quantity::all(self);
        let is_term = |q: &&Quantity| {
            chosen == [q.predictor(self)] && (q.kind(self).is_none() || q.is_free_coefficient(self))
        };
        let term = |&quantity: &Quantity| match quantity {
            Quantity::Parameter(k) => (self.parameters[k].name.clone(), Part::Scalar(quantity)),
            Quantity::Intercept(_) => ("Intercept".into(), Part::Scalar(quantity)),
        };
        let mut names: Vec<_> = quantities.iter().filter(is_term).map(term).collect();
        names.extend(quantities.iter().map(|&q| (q.name(self), Part::Scalar(q))));
        if with_effects {
            let groups = |k| (0..self.strata().range(k).len()).map(move |g| Part::Effect(k, g));
            names.extend(self.effect_names().zip((0..self.effects.len()).flat_map(groups)));
        }
        names
    }

    fn add_part(&self, (name, weight): (&str, f64), part: Part, out: &mut Contrast) -> Result<()> {
        if !weight.is_finite() {
            return Err(Error::Input(format!("the weight of {name:?} must be a finite number")));
        }
        match part {
            Part::Effect(effect, group) => {
                out.combination.add(weight, &Combination::effect(self, effect, group))
            }
            Part::Scalar(Quantity::Intercept(index)) => out.intercepts.push((index, weight)),
            Part::Scalar(Quantity::Parameter(index)) => {
                if !matches!(self.parameters[index].kind, Kind::Reference | Kind::Coefficient(_)) {
                    return Err(Error::Input(format!(
                        "{name:?} is a scale or a correlation, so it has no place in a linear \
                         contrast: use `derive`"
                    )));
                }
                out.combination.add(weight, &Combination::parameter(self, index))
            }
        }
        Ok(())
    }
}

impl Posterior<'_> {
    pub(super) fn tails(
        &self,
        contrasts: &[Contrast],
        cuts: Cuts,
        monitor: &Monitor,
    ) -> Result<Vec<Tails>> {
        cuts.check()?;
        let (model, mut all) = (self.model, Vec::with_capacity(contrasts.len()));
        match self.form {
            Form::Normal(normal) => {
                let intervals = normal.intervals(model, normal.correction, cuts.level)?;
                for contrast in contrasts {
                    monitor.check()?;
                    let bell = contrast.bell(&intervals);
                    all.push(Tails {
                        value: intervals.estimate(bell),
                        above: bell.above(cuts.threshold),
                        below: Bell { centre: -bell.centre, ..bell }.above(-cuts.threshold),
                        df: bell.df,
                    });
                }
            }
            Form::Sampled(draws) => {
                for batch in contrasts.chunks(4096) {
                    monitor.check()?;
                    all.extend(map_sorted(
                        batch,
                        |contrast| contrast.draws(model, draws).into(),
                        |_, sorted| cuts.of_sorted(sorted),
                    ));
                }
            }
        }
        Ok(all)
    }

    /// Each of `sums` weights some terms of the slot `which`, or some names among the draws, such as
    /// `coef[sigma, x]` and `theta[school][A]`. No random numbers are used.
    pub fn contrasts<'b>(
        &self,
        sums: &[Vec<(String, f64)>],
        which: impl Into<Which<'b>>,
        cuts: Cuts,
        monitor: &Monitor,
    ) -> Result<Vec<Tails>> {
        let (model, which) = (self.model, which.into());
        let chosen = model.chosen(which.outcome, Some(which.slot))?;
        let with_effects = sums.iter().flatten().any(|(name, _)| name.contains("]["));
        let names = model.contrast_names(&chosen, with_effects);
        // Reversed, so that a term hides a draw of the same name.
        let parts: HashMap<&str, Part> = names.iter().rev().map(|(k, v)| (&**k, *v)).collect();
        let read = |sum: &Vec<(String, f64)>| {
            if sum.is_empty() {
                return Err(Error::Input("a contrast needs at least one term".into()));
            }
            let mut contrast = Contrast::default();
            for (name, weight) in sum {
                let Some(&part) = parts.get(name.as_str()) else {
                    // With several outcomes, a bare term needs one to be named.
                    model
                        .predictor(which)
                        .map(drop)
                        .or_else(|error| if name.ends_with(']') { Ok(()) } else { Err(error) })?;
                    return Err(Error::unknown("term", name, names.iter().map(|(k, _)| &**k)));
                };
                model.add_part((name, *weight), part, &mut contrast)?;
            }
            Ok(contrast)
        };
        self.tails(&sums.iter().map(read).collect::<Result<Vec<_>>>()?, cuts, monitor)
    }
}
