//! Randomised quantile residuals (Dunn and Smyth 1996).

use std::str::FromStr;

use super::Checks;
use crate::math::normal;
use crate::math::random::{Random, streams};
use crate::math::vector::BLOCK;
use crate::model::sweep::{Point, Sweeper};
use crate::{EbFit, Error, Model, Monitor, Result, parallel};

/// A probability nearer to 1 than this has no digits left. Both ends stop here, at 8.1 SDs.
const LEAST_TAIL: f64 = f64::EPSILON;

/// The parameters and effects that residuals are taken at.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ResidualsAt {
    /// Their means. Where groups have few rows, the residuals are too narrow.
    #[default]
    Mean,
    /// One draw. It is as good as the truth, so the residuals are standard normal in groups of any
    /// size (Johnson 2007).
    Draw,
}

impl FromStr for ResidualsAt {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Error::choose("choice of `at`", name, &[("mean", Self::Mean), ("draw", Self::Draw)])
    }
}

impl Checks {
    /// For each row of the input, the normal quantile of the outcome's place in its distribution.
    /// Where that jumps, the place is uniform within the jump.
    pub fn residuals(
        &self,
        (outcome, at): (Option<&str>, ResidualsAt),
        seed: u64,
        monitor: &Monitor,
    ) -> Result<Vec<f64>> {
        let (model, draws) = (&*self.model, &*self.draws);
        let draw =
            (Random::new(seed, streams::CHECKS - 1).uniform() * draws.count() as f64) as usize;
        let [parameters, effects] = &match at {
            ResidualsAt::Mean => draws.means(model),
            ResidualsAt::Draw => draws.point(model, |all| all[draw]),
        };
        model.quantile_residuals((outcome, Point { parameters, effects }), seed, monitor)
    }
}

impl EbFit {
    /// Those of [`Checks::residuals`] at the estimates, which need no draws.
    pub fn residuals(
        &self,
        outcome: Option<&str>,
        seed: u64,
        monitor: &Monitor,
    ) -> Result<Vec<f64>> {
        let fit = &self.approximation;
        let point = Point { parameters: &fit.parameters, effects: &fit.local.effects };
        self.model.quantile_residuals((outcome, point), seed, monitor)
    }
}

impl Model {
    fn quantile_residuals(
        &self,
        (outcome, point): (Option<&str>, Point),
        seed: u64,
        monitor: &Monitor,
    ) -> Result<Vec<f64>> {
        let outcome = self.outcome_named(outcome)?;
        let slots = Sweeper::new(self, false).slots(point, outcome);
        let mut values = vec![0.0; self.rows()];
        // Each outcome has its own stream, or their residuals would be correlated.
        let stream = streams::CHECKS - 2 - outcome.predictors.start as u64;
        let mut random = Random::new(seed, stream);
        values.iter_mut().for_each(|value| *value = random.uniform());
        parallel::try_map(values.chunks_mut(BLOCK).enumerate(), |(block, values)| {
            monitor.check()?;
            let mut eta = Vec::new();
            for (row, value) in (block * BLOCK..).zip(values) {
                eta.clear();
                eta.extend(slots.iter().map(|slot| slot[row]));
                let [below, up_to] =
                    outcome.family.tails(outcome.given(row), outcome.given_size(row), &eta);
                let place = below + *value * (up_to - below);
                *value = normal::quantile(place.clamp(LEAST_TAIL, 1.0 - LEAST_TAIL));
            }
            Ok(())
        })?;

        Ok(self.by_input_row(outcome, |row| values[row]))
    }
}
