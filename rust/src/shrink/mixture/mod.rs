//! Priors that are mixtures on a grid, with weights by maximum likelihood.

mod binned;
pub(super) mod bins;
mod block;
pub(super) mod grid;
pub(super) mod posterior;
mod step;
#[cfg(test)]
pub(super) mod tests;
mod weights;

use serde::{Deserialize, Serialize};

use self::bins::{Bins, Extent, Keep};
use self::block::Component;
use self::posterior::{Mixture, rule_by_mixture};
use super::rule::{Rule, Summaries};
use super::units::Piece;
use super::{Fit, Units, estimates};
use crate::{Error, Monitor, Note, NoteKind, Result};

/// A mixture of normals with mean zero.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScaleMixturePrior {
    /// The normals' standard deviations; 0 is a point mass.
    pub grid: Vec<f64>,
    pub weights: Vec<f64>,
}

/// A discrete prior.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NpmlePrior {
    /// The atoms.
    pub grid: Vec<f64>,
    pub weights: Vec<f64>,
}

/// Fits a mixture of zero-mean normals with the standard deviations `grid` (Stephens 2017), with
/// no penalty in favour of the null. The prior's grid is sorted and has no repeats.
pub fn scale_mixture(
    units: &Units,
    grid: Option<&[f64]>,
    monitor: &Monitor,
) -> Result<Fit<ScaleMixturePrior>> {
    grid.map_or(Ok(()), |grid| grid::check(grid, 0.0))?;
    let mut notes = estimates::check_for_fit(units, 1, monitor)?;
    let extent = Extent::new(units, monitor)?;
    let bins = Bins::new(units, extent, Keep::Magnitude, monitor)?;
    let grid = grid.map_or_else(|| grid::scales(extent), |grid| grid::sorted(grid.to_vec()));
    let shapes: Vec<_> = grid.iter().map(|&sd| Component { weight: 1.0, mean: 0.0, sd }).collect();
    let found = weights::fit(units, &bins, &shapes, monitor)?;
    if grid[0] == 0.0 && found.weights[0] > 1.0 - 1e-9 {
        notes.push(estimates::all_null_note());
    }
    finish(ScaleMixturePrior { grid, weights: found.weights }, found.gap, notes, units, monitor)
}

/// Fits the nonparametric maximum likelihood prior (Kiefer and Wolfowitz 1956) on the atoms
/// `grid`. The prior's grid is sorted and has no repeats.
pub fn npmle(units: &Units, grid: Option<&[f64]>, monitor: &Monitor) -> Result<Fit<NpmlePrior>> {
    grid.map_or(Ok(()), |grid| grid::check(grid, -1e151))?;
    let mut notes = estimates::check_for_fit(units, 1, monitor)?;
    let extent = Extent::new(units, monitor)?;
    let bins = Bins::new(units, extent, Keep::Location, monitor)?;
    let (grid, note) =
        grid.map_or_else(|| grid::atoms(&bins, extent), |grid| (grid::sorted(grid.to_vec()), None));
    notes.extend(note);
    let shapes: Vec<_> =
        grid.iter().map(|&mean| Component { weight: 1.0, mean, sd: 0.0 }).collect();
    let found = weights::fit(units, &bins, &shapes, monitor)?;
    finish(NpmlePrior { grid, weights: found.weights }, found.gap, notes, units, monitor)
}

/// Applies a fitted prior, with a warning if it may be far from the best.
pub(super) fn finish<P: Rule>(
    prior: P,
    gap: f64,
    mut notes: Vec<Note>,
    units: &Units,
    monitor: &Monitor,
) -> Result<Fit<P>> {
    if gap > 0.1 + 1e-6 * units.count() as f64 {
        let text = format!(
            "the fit stopped early: the log-likelihood may be up to {gap:.3e} below its maximum"
        );
        notes.push(NoteKind::Convergence.note(text));
    }
    Ok(Fit { units: prior.shrink(units, monitor)?, prior, gap: Some(gap), notes })
}

fn check_weights(weights: &[f64], grid: &[f64]) -> Result<()> {
    let is_distribution = weights.iter().all(|&weight| weight >= 0.0)
        && (weights.iter().sum::<f64>() - 1.0).abs() < 1e-6;
    if weights.len() == grid.len() && is_distribution {
        return Ok(());
    }
    Err(Error::Input(
        "the weights must be one for each point of the grid, not negative, and sum to 1".into(),
    ))
}

impl ScaleMixturePrior {
    fn mixture(&self) -> Mixture {
        Mixture::centred(&self.grid, &self.weights)
    }
}

impl Rule for ScaleMixturePrior {
    fn validate(&self) -> Result<()> {
        grid::check(&self.grid, 0.0)?;
        check_weights(&self.weights, &self.grid)
    }

    rule_by_mixture!();
}

impl NpmlePrior {
    fn mixture(&self) -> Mixture {
        Mixture::atoms(&self.grid, &self.weights)
    }
}

impl Rule for NpmlePrior {
    fn validate(&self) -> Result<()> {
        grid::check(&self.grid, -1e151)?;
        check_weights(&self.weights, &self.grid)
    }

    rule_by_mixture!();
}
