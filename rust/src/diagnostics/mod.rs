//! Convergence diagnostics and quantiles of Markov chain draws.
//!
//! R-hat and the effective sample sizes follow Vehtari, Gelman, Simpson, Carpenter and Bürkner
//! (2021), "Rank-normalization, folding, and localization". Every chain is split into two halves,
//! without its middle draw if its length is odd.

mod autocovariance;
mod halves;
mod indicator;
pub(crate) mod pareto;
mod ranks;
mod sort;
#[cfg(test)]
mod tests;

pub use pareto::{pareto_limit, smooth_log_weights};
pub use sort::Sorter;

use crate::parallel::{self, Monitor};
use crate::{Error, Result};
use autocovariance::Geyer;
use halves::Halves;
use indicator::Indicator;
use ranks::{Folder, Scorer};

/// Shorter chains have halves with no variance.
const FEWEST_DRAWS: usize = 4;
const TAIL_PROBABILITIES: [f64; 2] = [0.05, 0.95];

/// How well the chains explored one parameter.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Mixing {
    /// The larger of the rank-normalised split R-hat and its folded version. A single chain is
    /// judged by its two halves.
    pub rhat: f64,
    /// The effective sample size of the rank-normalised draws.
    pub ess_bulk: f64,
    /// The smaller of the effective sample sizes for the 5% and 95% quantiles.
    pub ess_tail: f64,
}

impl Mixing {
    const UNDEFINED: Self = Self { rhat: f64::NAN, ess_bulk: f64::NAN, ess_tail: f64::NAN };
}

/// The diagnostics of each parameter, whose draws are given chain after chain.
///
/// They are NaN for a parameter that is constant or has a draw that is not finite, and for chains
/// of fewer than four draws.
pub fn mixing(parameters: &[&[f64]], chains: usize, monitor: &Monitor) -> Result<Vec<Mixing>> {
    let total = parameters.first().map_or(0, |draws| draws.len());
    if chains == 0
        || !total.is_multiple_of(chains)
        || parameters.iter().any(|draws| draws.len() != total)
    {
        return Err(Error::Input(format!(
            "every parameter must have the same number of draws in each of {chains} chains"
        )));
    }
    if u32::try_from(total).is_err() {
        return Err(Error::Input(format!("{total} draws of a parameter are too many to rank")));
    }
    let length = total / chains;
    if length < FEWEST_DRAWS {
        return Ok(vec![Mixing::UNDEFINED; parameters.len()]);
    }
    let table = ranks::normal_scores(2 * chains * (length / 2));
    let batch = parameters.len().div_ceil(4 * parallel::threads()).max(8);
    let batches = parallel::try_map(parameters.chunks(batch), |batch| {
        let mut workspace = Workspace::new(chains, length, &table);
        let diagnose = |draws: &&[f64]| monitor.check().map(|()| workspace.mixing(draws));
        batch.iter().map(diagnose).collect::<Result<Vec<_>>>()
    })?;
    Ok(batches.concat())
}

/// The estimated Bayesian fraction of missing information (E-BFMI) of one chain's energies.
/// Below about 0.3, fresh momenta move the chain between energy levels too slowly.
pub fn energy_fraction(energies: &[f64]) -> f64 {
    let mean = energies.iter().sum::<f64>() / energies.len() as f64;
    let jumps: f64 = energies.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum();
    jumps / energies.iter().map(|energy| (energy - mean).powi(2)).sum::<f64>()
}

/// The quantile of ascending values by linear interpolation, which is NumPy's default.
/// It is NaN if there are no values or `probability` is outside [0, 1].
pub fn quantile(sorted: &[f64], probability: f64) -> f64 {
    if sorted.is_empty() || !(0.0..=1.0).contains(&probability) {
        return f64::NAN;
    }
    let place = probability * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    let share = place.fract();
    if below == above {
        below
    } else if (above - below).is_finite() {
        below + share * (above - below)
    } else {
        (1.0 - share) * below + share * above
    }
}

/// The storage for diagnosing one parameter after another.
struct Workspace<'a> {
    /// The draws in a whole chain.
    length: usize,
    rearranged: Vec<f64>,
    sorter: Sorter,
    scorer: Scorer<'a>,
    folder: Folder,
    halves: Halves,
    indicator: Indicator,
    geyer: Geyer,
}

impl<'a> Workspace<'a> {
    fn new(chains: usize, length: usize, table: &'a [f64]) -> Self {
        let (count, half) = (2 * chains, length / 2);
        Self {
            length,
            rearranged: Vec::new(),
            sorter: Sorter::new(),
            scorer: Scorer::new(table),
            folder: Folder::new(count * half),
            halves: Halves::new(count, half),
            indicator: Indicator::new(count, half),
            geyer: Geyer::new(count, half),
        }
    }

    fn mixing(&mut self, draws: &[f64]) -> Mixing {
        let sorted = self.sorter.sorted(middles_last(draws, self.length, &mut self.rearranged));
        if !(sorted[0].is_finite() && sorted[sorted.len() - 1].is_finite()) {
            return Mixing::UNDEFINED;
        }
        // The quantiles count the middle draws, and nothing else does.
        let limits = TAIL_PROBABILITIES.map(|probability| quantile(sorted, probability));
        let (sorted, order) = self.sorter.keep_first(self.halves.values.len());
        if sorted[0] == sorted[sorted.len() - 1] {
            return Mixing::UNDEFINED;
        }

        let [lower, upper] = limits.map(|limit| sorted.partition_point(|&draw| draw <= limit));
        // An indicator and its complement have the same autocovariances, so mark the rare side.
        let [ess_lower, ess_upper] = [&order[..lower], &order[upper..]].map(|marked| {
            let spread = self.indicator.mark(marked);
            self.geyer.effective_size(&self.indicator, spread)
        });

        self.scorer.score(sorted, order, &mut self.halves.values);
        let bulk = self.halves.centre();
        let ess_bulk = self.geyer.effective_size(&self.halves, bulk);

        let (distances, order) = self.folder.fold(sorted, order);
        self.scorer.score(distances, order, &mut self.halves.values);
        let folded = self.halves.centre();

        Mixing {
            rhat: bulk.rhat().max(folded.rhat()),
            ess_bulk,
            ess_tail: ess_lower.min(ess_upper),
        }
    }
}

/// The halves of all chains end to end, followed by any middle draws.
fn middles_last<'a>(draws: &'a [f64], length: usize, storage: &'a mut Vec<f64>) -> &'a [f64] {
    if length.is_multiple_of(2) {
        return draws;
    }
    let middle = length / 2;
    storage.clear();
    for chain in draws.chunks_exact(length) {
        storage.extend_from_slice(&chain[..middle]);
        storage.extend_from_slice(&chain[middle + 1..]);
    }
    storage.extend(draws.chunks_exact(length).map(|chain| chain[middle]));
    storage
}
