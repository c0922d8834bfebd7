//! Checks of a model against its data: simulation, residuals, cross-validation and criteria.
//!
//! An *observation* is a row with all of its outcomes. A result with a value for each row of the
//! input has NaN for those that were left out of the fit.

mod criteria;
mod loo;
mod pointwise;
mod ranking;
mod residuals;
mod simulate;

use std::sync::Arc;

pub use loo::{Loo, Observation};
pub use ranking::{Ranked, compare_loo};
pub use residuals::ResidualsAt;
pub use simulate::SimulateOptions;

use crate::eb::SampleOptions;
use crate::fb::{FbOptions, fit_holding};
use crate::frame::Label;
use crate::limits::check_table;
use crate::model::Outcome;
use crate::posterior::Draws;
use crate::{EbFit, Error, FbFit, Model, Monitor, Result, ViFit};

/// A model with the draws that it is checked by.
#[derive(Debug, Clone)]
pub struct Checks {
    model: Arc<Model>,
    draws: Arc<Draws>,
}

impl FbFit {
    pub fn checks(&self) -> Checks {
        Checks { model: self.model.clone(), draws: self.draws.clone() }
    }
}

impl ViFit {
    pub fn checks(&self) -> Checks {
        Checks { model: self.model.clone(), draws: self.draws.clone() }
    }
}

impl EbFit {
    /// The checks, by draws of everything else given the estimated group SDs, their correlations and
    /// the smoothness. Those of [`sample`](Self::sample) follow the upper level only to first order,
    /// which fits the rows badly far out, and importance weights dwell on just those draws.
    /// Without `corrected`, the whole upper level is held.
    pub fn checks(&self, options: &SampleOptions, monitor: &Monitor) -> Result<Checks> {
        let SampleOptions { chains, draws, seed, corrected } = *options;
        if !corrected {
            let draws = Arc::new(self.sample(options, monitor)?);
            return Ok(Checks { model: self.model.clone(), draws });
        }
        let options = FbOptions { chains, draws, seed, ..FbOptions::default() };
        let at = &self.approximation.parameters;
        let held: Vec<_> = self.model.scales().map(|index| (index, at[index])).collect();
        Ok(fit_holding(&self.model, (&options, &held), monitor)?.checks())
    }
}

impl Checks {
    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn draws(&self) -> &Arc<Draws> {
        &self.draws
    }
}

impl Model {
    /// An outcome's value in each row of the input, to rounding.
    pub fn observed(&self, outcome: Option<&str>) -> Result<Vec<f64>> {
        let outcome = self.outcome_named(outcome)?;
        Ok(self.by_input_row(outcome, |row| outcome.given(row)))
    }

    /// How many times each row of the input counts: 0 if it was left out.
    pub fn frequencies(&self) -> Vec<f64> {
        let mut all = vec![0.0; self.input_rows];
        self.positions
            .iter()
            .zip(0..)
            .for_each(|(&at, row)| all[at as usize] = self.frequency(row));
        all
    }

    /// For each of [`Draws::effects`], its name, its grouping's and that grouping's levels.
    pub fn effect_levels(&self) -> impl Iterator<Item = (String, &str, &[Label])> {
        self.effects.iter().enumerate().map(|(index, effect)| {
            let grouping = &self.groupings[effect.grouping];
            (self.effect_label(index), grouping.name.as_str(), grouping.labels())
        })
    }

    fn frequency(&self, row: usize) -> f64 {
        self.outcomes.iter().map(|outcome| outcome.weight_of(row)).fold(0.0, f64::max)
    }

    /// The `value` of each of the model's rows that has `outcome`, at its place in the input.
    fn by_input_row(&self, outcome: &Outcome, mut value: impl FnMut(usize) -> f64) -> Vec<f64> {
        let mut all = vec![f64::NAN; self.input_rows];
        for row in (0..self.rows()).filter(|&row| outcome.weight_of(row) > 0.0) {
            all[self.positions[row] as usize] = value(row);
        }
        all
    }

    /// Room for `count` values for each row of the input, or an error that ends in `advice`.
    fn matrix(&self, count: usize, advice: &str) -> Result<Vec<f64>> {
        check_table([(self.input_rows, "rows"), (count, "draws")], advice)?;
        let (values, mut matrix) = (self.input_rows * count, Vec::new());
        matrix
            .try_reserve_exact(values)
            .map_err(|error| Error::Input(format!("{error}: {advice}")))?;
        matrix.resize(values, f64::NAN);
        Ok(matrix)
    }
}

#[cfg(test)]
mod tests;
