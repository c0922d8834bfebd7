//! A copy of a model to refit with simulated outcomes. Its units, priors and anchors stay as they are.

use std::sync::Arc;

use super::Model;
use super::grouping::Layout;
use super::likelihood::Likelihoods;
use crate::{Error, Result};

/// The most rows that frequency weights may be spelt out to.
const MOST_ROWS: f64 = 1e8;

impl Model {
    /// A copy in which a row stands as many times as its weight says, since each of those has its
    /// own outcome in a simulation.
    pub(crate) fn replica(&self) -> Result<Self> {
        let mut model = self.clone();
        let Some(name) = &self.options.weights else { return Ok(model) };
        let weight = |row: usize| {
            self.outcomes.iter().map(|outcome| outcome.weight_of(row)).fold(0.0, f64::max)
        };
        if (0..self.rows()).any(|row| weight(row).fract() != 0.0)
            || (0..self.rows()).map(weight).sum::<f64>() > MOST_ROWS
        {
            return Err(Error::Input(format!(
                "simulating repeats each row by its weight, so {name:?} must hold whole numbers that \
                 add up to at most {MOST_ROWS:e}"
            )));
        }
        let rows: Vec<usize> = (0..self.rows())
            .flat_map(|row| std::iter::repeat_n(row, weight(row) as usize))
            .collect();
        let designs = model.designs.iter_mut().flat_map(|design| {
            design
                .additive
                .iter_mut()
                .chain(&mut design.varying)
                .chain(&mut design.slopes)
                .chain(&mut design.offset)
        });
        let outcomes = model.outcomes.iter_mut().flat_map(|outcome| {
            outcome.weights.iter_mut().flatten().for_each(|weight| *weight = weight.min(1.0));
            [&mut outcome.y].into_iter().chain(&mut outcome.size).chain(&mut outcome.weights)
        });
        designs
            .chain(outcomes)
            .for_each(|column| *column = rows.iter().map(|&row| column[row]).collect());
        for grouping in &mut model.groupings {
            grouping.codes = Arc::new(rows.iter().map(|&row| grouping.codes[row]).collect());
        }
        model.positions = rows.iter().map(|&row| self.positions[row]).collect();
        model.layout = Layout::new(&model, self.strata().chain)?;
        model.likelihoods = Likelihoods::new(&model, self.correlated_outcomes());
        Ok(model)
    }

    /// Takes `outcomes`, as [`draw_outcomes`](Self::draw_outcomes) gives them, in place of its own.
    /// The log-likelihood's constant is left as it was.
    pub(crate) fn replace_outcomes(&mut self, outcomes: Vec<Vec<f64>>) {
        for (outcome, mut values) in self.outcomes.iter_mut().zip(outcomes) {
            if outcome.is_transformed() {
                values.iter_mut().for_each(|y| *y = outcome.family.transformed(*y).0);
            }
            values.iter_mut().for_each(|y| *y = outcome.units.to_standard(*y));
            outcome.y = values;
        }
        self.extreme_cells.clear();
    }
}
