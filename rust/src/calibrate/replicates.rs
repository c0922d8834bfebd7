//! Simulates data sets and fits them, each on one thread with its own random stream.

use std::sync::Arc;

use crate::math::random::Random;
use crate::model::Model;
use crate::model::sweep::Point;
use crate::parallel::{self, Monitor};
use crate::posterior::{Draws, Information};
use crate::{Error, FbFit, FbOptions, Note, NoteKind, Result, fit_fb};

/// With fewer, neither a Monte Carlo error nor a p-value is to be trusted.
const FEWEST: usize = 20;
const MOST: usize = 1_000_000;
const CHAINS: usize = 2;
const FEWEST_DRAWS: usize = 50;
/// Short chains miss the usual limit of 1.01 by chance.
const MOST_RHAT: f64 = 1.1;

/// How many data sets to simulate, and how long to sample each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Replication {
    pub replicates: usize,
    /// The draws that each of a replicate's two chains keeps.
    pub draws: usize,
    /// One seed gives the same result on any number of threads.
    pub seed: u64,
}

impl Default for Replication {
    fn default() -> Self {
        Self { replicates: 200, draws: 500, seed: 0 }
    }
}

/// A replicate that could not be simulated or fitted, and so is in none of the figures.
#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    pub replicate: usize,
    pub error: Error,
}

impl Replication {
    /// The results of `work` on each replicate where it succeeds, and the failures.
    pub(super) fn run<T: Send>(
        &self,
        monitor: &Monitor,
        work: impl Fn(&mut Random, &Monitor) -> Result<T> + Sync,
    ) -> Result<(Vec<T>, Vec<Failure>)> {
        if !(FEWEST..=MOST).contains(&self.replicates) {
            return Err(Error::Input(format!("replicates must be from {FEWEST} to {MOST}")));
        }
        if self.draws < FEWEST_DRAWS {
            return Err(Error::Input(format!("draws must be at least {FEWEST_DRAWS}")));
        }
        monitor.plan(self.replicates);
        let silent = monitor.silent();
        let results = parallel::map(0..self.replicates, |replicate| {
            monitor.check()?;
            let mut random = Random::new(self.seed, replicate as u64);
            let result = parallel::serially(|| work(&mut random, &silent));
            monitor.advance(1);
            result
        });
        monitor.check()?;
        let (mut successes, mut failures) = (Vec::new(), Vec::new());
        for (replicate, result) in results.into_iter().enumerate() {
            match result {
                Ok(value) => successes.push(value),
                Err(error) => failures.push(Failure { replicate, error }),
            }
        }
        match failures.first() {
            Some(first) if successes.len() < FEWEST => Err(Error::Numerical(format!(
                "{} of {} replicates failed, which leaves fewer than {FEWEST}; the first because {}",
                failures.len(),
                self.replicates,
                first.error
            ))),
            _ => Ok((successes, failures)),
        }
    }

    fn fb_options(&self, seed: u64) -> FbOptions {
        FbOptions { chains: CHAINS, draws: self.draws, seed, ..FbOptions::default() }
    }

    /// Refuses chains that no replicate of `model` could run.
    pub(super) fn check_chains(&self, model: &Model) -> Result<()> {
        let draws = self.draws.max(FEWEST_DRAWS);
        Self { draws, ..*self }.fb_options(0).schedule().validate(model)
    }

    /// One replicate's full Bayes fit, and whether its chains disagree.
    pub(super) fn sample(
        &self,
        model: &Arc<Model>,
        random: &mut Random,
        monitor: &Monitor,
    ) -> Result<(FbFit, bool)> {
        let fit = fit_fb(model, &self.fb_options(random.seed()), monitor)?;
        let is_unmixed = fit.diagnostics.worst.rhat > MOST_RHAT;
        Ok((fit, is_unmixed))
    }

    /// A note on any `failures`, and on the fits that are counted although they failed a check.
    pub(super) fn notes(&self, failures: &[Failure], [stuck, unmixed]: [usize; 2]) -> Vec<Note> {
        let of_all = |count: usize| format!("{count} of {} replicates", self.replicates);
        let failed = failures.first().map(|Failure { error, .. }| {
            let text = format!("{} failed and are left out", of_all(failures.len()));
            NoteKind::Convergence.note(format!("{text}; the first because {error}"))
        });
        let doubts = [
            (stuck, "EB did not converge".to_owned()),
            (unmixed, format!("FB's R-hat was above {MOST_RHAT}")),
        ];
        let doubts = doubts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| {
            NoteKind::Remark.note(format!("{what} in {}, which are counted", of_all(count)))
        });
        failed.into_iter().chain(doubts).collect()
    }
}

/// A copy of `replica` with outcomes that are drawn at `truth`.
pub(super) fn simulated(replica: &Model, truth: Point, random: &mut Random) -> Result<Arc<Model>> {
    let mut outcomes = replica.draw_outcomes(truth, random);
    for (outcome, values) in replica.outcomes.iter().zip(&mut outcomes) {
        for (row, y) in values.iter_mut().enumerate() {
            if outcome.weight_of(row) == 0.0 {
                *y = outcome.given(row);
            } else if !(y.is_finite() && outcome.family.admits(*y, outcome.size_of(row))) {
                return Err(Error::Numerical(format!(
                    "a simulated value of {:?} was {y:e}, which the family {:?} does not take",
                    outcome.name,
                    outcome.family.name()
                )));
            }
        }
    }
    let mut model = replica.clone();
    model.replace_outcomes(outcomes);
    Ok(Arc::new(model))
}

/// The value at the parameters `at` of each of [`Draws::scalars`].
pub(super) fn scalars_at(model: &Model, at: &[f64]) -> Vec<f64> {
    let parameters = at.iter().map(|&value| vec![value]).collect();
    Draws::new(model, (1, 0), (parameters, Vec::new()), Information::default()).reported.concat()
}
