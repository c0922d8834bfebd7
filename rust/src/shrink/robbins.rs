//! Poisson counts with equal exposures, and a prior of no set form (Robbins 1956).

use std::f64::consts::TAU;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::conjugate::not_identified;
use super::mixture::finish;
use super::poisson_mixture::{self, ln_relative};
use super::rule::{Rule, Summaries};
use super::tally::{Tally, is_not_count, remembered};
use super::units::Piece;
use super::{Fit, Units};
use crate::math::gamma::stirling_error;
use crate::{Error, Monitor, Result};

/// An atom whose log-likelihood is this far below the best cannot matter, whatever its weight.
const NEGLIGIBLE: f64 = 80.0;

/// Which form of Robbins' rule is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RobbinsMethod {
    /// The posterior under the maximum-likelihood distribution of rates. Its mean never falls as
    /// the count rises.
    #[default]
    Monotone,
    /// (y + 1) N(y + 1) / N(y), where N(y) units have the count y. It gives no sd (NaN), interval or
    /// tail probability, and its log-likelihood is NaN.
    Raw,
}

impl FromStr for RobbinsMethod {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Error::choose("method", name, &[("monotone", Self::Monotone), ("raw", Self::Raw)])
    }
}

/// A discrete distribution: of the rates for the monotone rule, and of the counts for the raw one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RobbinsPrior {
    pub method: RobbinsMethod,
    /// In ascending order.
    pub grid: Vec<f64>,
    /// They sum to 1.
    pub weights: Vec<f64>,
}

/// Estimates each unit's Poisson rate from its count and the frequencies of all the counts.
pub fn robbins(
    units: &Units,
    method: RobbinsMethod,
    monitor: &Monitor,
) -> Result<Fit<RobbinsPrior>> {
    check(units, monitor)?;
    let (cells, total) = frequencies(units, monitor)?;
    if total < 2.0 {
        return Err(not_identified("it needs 2 units with a count"));
    }
    if cells.iter().all(|cell| cell.0 == 0.0) {
        return Err(not_identified("every count is 0"));
    }
    let (grid, weights, gap) = match method {
        RobbinsMethod::Monotone => {
            let (grid, weights, gap) = poisson_mixture::fit(&cells, monitor)?;
            (grid, weights, Some(gap))
        }
        RobbinsMethod::Raw => {
            let (grid, weights) = cells.iter().map(|cell| (cell.0, cell.1 / total)).unzip();
            (grid, weights, None)
        }
    };
    let prior = RobbinsPrior { method, grid, weights };
    let notes = units.missing_note(monitor)?.into_iter().collect();
    match gap {
        Some(gap) => finish(prior, gap, notes, units, monitor),
        None => Ok(Fit { units: prior.shrink(units, monitor)?, prior, gap, notes }),
    }
}

fn check(units: &Units, monitor: &Monitor) -> Result<()> {
    let rule = "counts must be whole numbers from 0 to 2^53, each with an exposure of 1";
    units.refuse(rule, monitor, |count, exposure| is_not_count(count) | (exposure != 1.0))
}

/// The distinct counts in ascending order with their frequencies, and the sum of those.
fn frequencies(units: &Units, monitor: &Monitor) -> Result<(Vec<(f64, f64)>, f64)> {
    let parts = units.map(monitor, |piece| {
        let mut part = Tally::new(piece.observed.len(), f64::INFINITY);
        piece.observed.iter().filter(|count| !count.is_nan()).for_each(|&count| part.add(count));
        (part.trimmed(), piece.observed.iter().filter(|&&count| count == 0.0).count())
    })?;
    let mut tally = Tally::default();
    parts.iter().for_each(|part| tally.merge(&part.0));
    let zeros = parts.iter().map(|part| part.1).sum::<usize>() as f64;
    let mut cells: Vec<_> = tally.cells().chain((zeros > 0.0).then_some((0.0, zeros))).collect();
    cells.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
    let runs = cells.chunk_by(|left, right| left.0 == right.0);
    let merged = runs.map(|run| (run[0].0, run.iter().map(|cell| cell.1).sum()));
    Ok((merged.collect(), zeros + tally.sum(|_| 1.0)))
}

impl RobbinsPrior {
    /// The share of the units that had `count`, under the raw rule.
    fn share(&self, count: f64) -> f64 {
        let at = self.grid.partition_point(|&seen| seen < count);
        if self.grid.get(at) == Some(&count) { self.weights[at] } else { 0.0 }
    }

    /// The atoms that matter for `count` with their posterior weights, and its log-likelihood.
    fn posterior(&self, count: f64) -> (&[f64], Vec<f64>, f64) {
        if count.is_nan() {
            return (&self.grid, self.weights.clone(), 0.0);
        }
        // The likelihood rises up to the count, and falls beyond it.
        let (below, above) = self.grid.split_at(self.grid.partition_point(|&atom| atom < count));
        let nearest = below.last().into_iter().chain(above.first());
        let best = nearest.map(|&atom| ln_relative(count, atom)).fold(f64::NEG_INFINITY, f64::max);
        let matters = |atom: &&f64| ln_relative(count, **atom) >= best - NEGLIGIBLE;
        let first = below.len() - below.iter().rev().take_while(matters).count();
        let atoms = &self.grid[first..below.len() + above.iter().take_while(matters).count()];
        let joint = atoms.iter().zip(&self.weights[first..]);
        let mut weights: Vec<f64> = joint
            .map(|(&atom, weight)| weight * libm::exp(ln_relative(count, atom) - best))
            .collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        let peak = if count > 0.0 {
            -0.5 * libm::log(TAU * count) - stirling_error(count)[0]
        } else {
            0.0
        };
        (atoms, weights, peak + best + libm::log(total))
    }

    /// A unit's mean, sd and log-likelihood.
    fn summary(&self, count: f64) -> [f64; 3] {
        if self.method == RobbinsMethod::Raw {
            let mean = if count.is_nan() {
                self.grid.iter().zip(&self.weights).map(|(count, share)| count * share).sum()
            } else {
                (count + 1.0) * self.share(count + 1.0) / self.share(count)
            };
            return [mean, f64::NAN, f64::NAN];
        }
        let (atoms, weights, loglik) = self.posterior(count);
        let pairs = || atoms.iter().zip(&weights);
        // Summing about the likeliest atom keeps rounding from making the mean fall.
        let mode =
            pairs().max_by(|left, right| left.1.total_cmp(right.1)).map_or(0.0, |pair| *pair.0);
        let mean = mode + pairs().map(|(atom, weight)| weight * (atom - mode)).sum::<f64>();
        let variance: f64 = pairs().map(|(atom, weight)| weight * (atom - mean).powi(2)).sum();
        [mean, variance.sqrt(), loglik]
    }

    /// Fills `out` with `answer`, given each unit's posterior atoms and weights.
    fn ask(&self, piece: Piece, out: &mut [f64], answer: impl Fn(&[f64], &[f64]) -> f64) {
        if self.method == RobbinsMethod::Raw {
            return out.fill(f64::NAN);
        }
        let mut answer = remembered(|count| {
            let (atoms, weights, _) = self.posterior(count);
            answer(atoms, &weights)
        });
        out.iter_mut().zip(piece.observed).for_each(|(out, &count)| *out = answer(count));
    }
}

impl Rule for RobbinsPrior {
    fn validate(&self) -> Result<()> {
        let is_valid = self.grid.len() == self.weights.len()
            && self.grid.is_sorted_by(|low, high| low < high)
            && self.grid.first().is_some_and(|&first| first >= 0.0)
            && self.grid.last().is_some_and(|last| (1e-100..1e100).contains(last))
            && self.weights.iter().all(|&weight| weight > 0.0)
            && (self.weights.iter().sum::<f64>() - 1.0).abs() < 1e-6;
        let rule = "a prior for Robbins' rule needs a finite grid that ascends from 0 or more to a \
                    positive value, and as many positive weights that sum to 1";
        if is_valid { Ok(()) } else { Err(Error::Input(rule.into())) }
    }

    fn check(&self, units: &Units, monitor: &Monitor) -> Result<()> {
        check(units, monitor)?;
        if self.method == RobbinsMethod::Monotone {
            return Ok(());
        }
        let rule =
            "method \"raw\", unlike \"monotone\", needs each count to be one that its fit saw";
        units.refuse(rule, monitor, |count, _| !count.is_nan() && self.share(count) == 0.0)
    }

    fn is_signed(&self) -> bool {
        false
    }

    fn summarise(&self, piece: Piece, out: Summaries) -> f64 {
        let (mut summary, mut total) = (remembered(|count| self.summary(count)), 0.0);
        for (&count, (mean, sd)) in piece.observed.iter().zip(out.mean.iter_mut().zip(out.sd)) {
            let loglik;
            [*mean, *sd, loglik] = summary(count);
            total += loglik;
        }
        total
    }

    fn quantiles(&self, piece: Piece, probability: f64, out: &mut [f64]) {
        self.ask(piece, out, |atoms, weights| {
            let mut below = 0.0;
            let reached = weights.iter().position(|weight| {
                below += weight;
                below >= probability
            });
            atoms[reached.unwrap_or(atoms.len() - 1)]
        });
    }

    fn above(&self, piece: Piece, threshold: f64, out: &mut [f64]) {
        self.ask(piece, out, |atoms, weights| {
            let beyond = &weights[atoms.partition_point(|&atom| atom <= threshold)..];
            beyond.iter().fold(0.0, |total, weight| total + weight).min(1.0)
        });
    }

    fn check_intervals(&self) -> Result<()> {
        if self.method == RobbinsMethod::Raw {
            return Err(Error::Input("method \"raw\" gives no intervals; use \"monotone\"".into()));
        }
        Ok(())
    }
}
