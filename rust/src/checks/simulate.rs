//! Data sets from the prior and from the posterior.

use super::Checks;
use crate::eb::SampleOptions;
use crate::math::random::{Random, streams};
use crate::model::sweep::Point;
use crate::posterior::GroupEffects;
use crate::{EbFit, Error, Model, Monitor, Result, parallel};

/// What to simulate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SimulateOptions<'a> {
    /// The number of data sets.
    pub draws: usize,
    /// One seed gives every outcome its part of the same data sets.
    pub seed: u64,
    /// It may be left out where there is only one.
    pub outcome: Option<&'a str>,
}

impl Model {
    /// Data sets from the prior, one after another, each with a value for every row of the input.
    pub fn simulate(&self, options: &SimulateOptions, monitor: &Monitor) -> Result<Vec<f64>> {
        self.data_sets(options, monitor, |_, random| {
            let parameters = self.draw_parameters(random)?;
            let effects = self.draw_effects(&parameters, random);
            Ok([parameters, effects])
        })
    }

    /// `point` gives the parameters and the effects of the data set with each number.
    fn data_sets(
        &self,
        options: &SimulateOptions,
        monitor: &Monitor,
        point: impl Fn(usize, &mut Random) -> Result<[Vec<f64>; 2]> + Sync,
    ) -> Result<Vec<f64>> {
        if options.draws == 0 {
            return Err(Error::Input("draws must be at least 1".into()));
        }
        let outcome = self.outcome_named(options.outcome)?;
        let which = self.predictors[outcome.predictors.start].outcome;
        let mut all = self.matrix(options.draws, "ask for fewer")?;
        parallel::try_map(all.chunks_mut(self.input_rows).enumerate(), |(number, out)| {
            monitor.check()?;
            let mut random = Random::new(options.seed, streams::CHECKS + number as u64);
            let [parameters, effects] = &point(number, &mut random)?;
            let values = self.draw_outcomes(Point { parameters, effects }, &mut random);
            out.copy_from_slice(&self.by_input_row(outcome, |row| values[which][row]));
            Ok(())
        })?;
        Ok(all)
    }
}

impl EbFit {
    /// As [`Checks::simulate`], from a run of no more draws than these data sets need.
    pub fn simulate(
        &self,
        options: &SimulateOptions,
        groups: GroupEffects,
        monitor: &Monitor,
    ) -> Result<Vec<f64>> {
        let usual = SampleOptions::default();
        let draws = options.draws.div_ceil(usual.chains).clamp(25, usual.draws);
        self.checks(&SampleOptions { draws, seed: options.seed, ..usual }, monitor)?
            .simulate(options, groups, monitor)
    }
}

impl Checks {
    /// Data sets from the posterior, laid out as those of [`Model::simulate`]. They come from evenly
    /// spaced draws, in order. The `groups` are the fitted ones, or new ones in their places.
    pub fn simulate(
        &self,
        options: &SimulateOptions,
        groups: GroupEffects,
        monitor: &Monitor,
    ) -> Result<Vec<f64>> {
        if !matches!(groups, GroupEffects::Fitted | GroupEffects::New) {
            return Err(Error::Input("simulated groups are \"fitted\" or \"new\"".into()));
        }
        let (model, draws) = (&*self.model, &*self.draws);
        model.data_sets(options, monitor, |number, random| {
            let draw = (number as u64 * draws.count() as u64 / options.draws as u64) as usize;
            if groups == GroupEffects::Fitted {
                return Ok(draws.point(model, |all| all[draw]));
            }
            let parameters = draws.at(draw);
            let effects = model.draw_effects(&parameters, random);
            Ok([parameters, effects])
        })
    }
}
