//! Counts over exposures, with a gamma prior on each unit's rate.

use serde::{Deserialize, Serialize};

use super::conjugate::{self, CountMethod, Covariance, Expansion, Pooled, known, not_identified};
use super::rule::{Rule, Summaries};
use super::tally::{Tally, is_not_count, totals};
use super::units::Piece;
use super::{Fit, Units};
use crate::math::elementary::ln_1p;
use crate::math::gamma_ratio::{ENDLESS, GammaRatio};
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{BLOCK, sum};
use crate::{Error, Monitor, Result};

/// A gamma distribution of rates. Without `shape` and `rate`, it is a point at `mean`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GammaPrior {
    pub shape: Option<f64>,
    pub rate: Option<f64>,
    pub mean: f64,
    /// Of the estimates of ln(mean) and ln(shape). It widens each posterior.
    pub covariance: Option<[[f64; 2]; 2]>,
}

/// Shrinks each unit's count per exposure toward a gamma prior fitted to them all.
pub fn gamma_poisson(
    units: &Units,
    method: CountMethod,
    monitor: &Monitor,
) -> Result<Fit<GammaPrior>> {
    let parts = units.map(monitor, |piece| (tally(piece), survey(piece)))?;
    let [invalid, sums @ ..] = totals(parts.iter().map(|part| part.1));
    if invalid > 0.0 {
        check(units, monitor)?;
    }
    let mut counts = Tally::default();
    parts.into_iter().for_each(|part| counts.merge(&part.0));
    let pooled = pooled(&counts, sums)?;
    let likelihood = |location: f64, shape: f64| {
        let rate = shape * libm::exp(-location);
        let parts = units.map(monitor, |piece| exposure_sums(piece, shape, rate))?;
        Ok(expand(&counts, shape, totals(parts)))
    };
    let mut found = conjugate::estimate(likelihood, &pooled, method)?;
    let (shape, mean) = (found.precision, libm::exp(found.location));
    let rate = shape.map(|shape| shape / mean);
    let prior = GammaPrior { shape, rate, mean, covariance: found.covariance };
    if pooled.informative < units.count() {
        found.notes.extend(units.missing_note(monitor)?);
    }
    let moments = |piece: Piece, mean: &mut [f64], sd: &mut [f64]| moments(&prior, piece, mean, sd);
    let units = conjugate::shrunk(units, found.loglik, monitor, moments)?;
    Ok(Fit { prior, units, gap: None, notes: found.notes })
}

#[inline(always)]
fn is_invalid(count: f64, exposure: f64) -> bool {
    let is_tiny = (exposure < 1e-50) & ((exposure != 0.0) | (count > 0.0));
    is_not_count(count) | is_tiny | (exposure > 1e50)
}

fn check(units: &Units, monitor: &Monitor) -> Result<()> {
    let rule = "counts must be whole numbers from 0 to 2^53, and exposure must be positive (from \
                1e-50 to 1e50), or 0 with a count of 0";
    units.refuse(rule, monitor, is_invalid)
}

fn tally(piece: Piece) -> Tally {
    let mut counts = Tally::new(piece.size.len(), f64::INFINITY);
    piece.rows().for_each(|(count, exposure)| counts.add(known(count, exposure).0));
    counts.trimmed()
}

/// The sums of `terms` over a piece's units.
#[inline(always)]
fn row_sums<const N: usize>(piece: Piece, terms: impl Fn(f64, f64) -> [f64; N]) -> [f64; N] {
    let (mut columns, mut sums) = ([[0.0; BLOCK]; N], [0.0; N]);
    for (counts, exposures) in piece.observed.chunks(BLOCK).zip(piece.size.chunks(BLOCK)) {
        let len = counts.len().min(exposures.len()).min(BLOCK);
        for row in 0..len {
            for (column, term) in columns.iter_mut().zip(terms(counts[row], exposures[row])) {
                column[row] = term;
            }
        }
        sums.iter_mut().zip(&columns).for_each(|(total, column)| *total += sum(&column[..len]));
    }
    sums
}

/// The numbers of invalid and of informative units, and the sums of the exposures, of their squares
/// and of their products with the counts.
#[apply(vectorised)]
fn survey(piece: Piece) -> [f64; 5] {
    row_sums(
        piece,
        #[inline(always)]
        |count, exposure| {
            let invalid = f64::from(is_invalid(count, exposure));
            let (count, exposure) = known(count, exposure);
            [invalid, f64::from(exposure > 0.0), exposure, exposure * exposure, count * exposure]
        },
    )
}

fn pooled(counts: &Tally, [informative, exposure, squares, products]: [f64; 4]) -> Result<Pooled> {
    let mean = counts.sum(|count| count) / exposure;
    if informative < 2.0 {
        return Err(not_identified("it needs 2 units with a count and a positive exposure"));
    }
    if mean == 0.0 {
        return Err(not_identified("every count is 0"));
    }
    let (pairs, expected) = (counts.sum(|count| count * (count - 1.0)), mean * mean * squares);
    Ok(Pooled {
        informative: informative as usize,
        location: libm::log(mean),
        excess: (pairs - 2.0 * mean * products + expected) / expected,
        noise: (2.0 / expected).sqrt(),
        heaviest: counts.cells().map(|(count, _)| count).fold(expected.sqrt(), f64::max),
    })
}

/// The sums that [`expand`] needs of the part of the log-likelihood that involves the exposures:
/// -count ln(1 + 1 / odds) - shape ln(1 + odds), with odds = exposure / rate.
#[apply(vectorised)]
fn exposure_sums(piece: Piece, shape: f64, rate: f64) -> [f64; 5] {
    let scale = 1.0 / rate;
    row_sums(
        piece,
        #[inline(always)]
        |count, exposure| {
            let (count, exposure) = known(count, exposure);
            let odds = exposure * scale;
            let rest = 1.0 / (1.0 + odds);
            let share = odds * rest;
            let by_count = count * ln_1p(1.0 / (odds + f64::MIN_POSITIVE));
            [
                by_count,
                ln_1p(odds),
                share,
                count * rest - shape * share,
                (count + shape) * share * rest,
            ]
        },
    )
}

fn expand(
    counts: &Tally,
    shape: f64,
    [by_count, logs, shares, score, weight]: [f64; 5],
) -> Expansion {
    let [value, slope, bend] = counts.multichoose(shape);
    let (logs, shares) = (shape * logs, shape * shares);
    Expansion {
        value: value - by_count - logs,
        gradient: [score, slope - logs - score],
        hessian: [-weight, weight - shares, bend - logs + 2.0 * shares - weight],
    }
}

/// A unit's posterior mean and 1 over its shape, to which is added the variance that `covariance`
/// passes on to the mean of the log rate.
#[inline(always)]
fn posterior(
    (shape, rate): (f64, f64),
    covariance: Covariance,
    count: f64,
    exposure: f64,
) -> [f64; 2] {
    let (count, exposure) = known(count, exposure);
    let (per_count, per_exposure) = (1.0 / (shape + count), 1.0 / (rate + exposure));
    let slopes =
        [rate * per_exposure, shape * conjugate::digamma_slope(per_count) - rate * per_exposure];
    [(shape + count) * per_exposure, per_count + conjugate::propagate(covariance, slopes)]
}

#[apply(vectorised)]
fn moments(prior: &GammaPrior, piece: Piece, means: &mut [f64], sds: &mut [f64]) {
    let Some(parameters) = prior.shape.zip(prior.rate) else {
        means.fill(prior.mean);
        return sds.fill(0.0);
    };
    let covariance = prior.covariance.unwrap_or_default();
    let rows = piece.observed.iter().zip(piece.size);
    for ((&count, &exposure), (mean, sd)) in rows.zip(means.iter_mut().zip(sds)) {
        let [centre, inverse] = posterior(parameters, covariance, count, exposure);
        *mean = centre;
        *sd = centre * inverse.sqrt();
    }
}

impl GammaPrior {
    /// Fills `out` with `answer`, given each unit's posterior mean and shape;
    /// or with `at_point` if the prior is one.
    fn ask(&self, piece: Piece, out: &mut [f64], at_point: f64, answer: impl Fn(f64, f64) -> f64) {
        let Some(parameters) = self.shape.zip(self.rate) else { return out.fill(at_point) };
        let covariance = self.covariance.unwrap_or_default();
        for ((count, exposure), out) in piece.rows().zip(out) {
            let [mean, inverse] = posterior(parameters, covariance, count, exposure);
            *out = answer(mean, 1.0 / inverse);
        }
    }
}

impl Rule for GammaPrior {
    fn validate(&self) -> Result<()> {
        let is_consistent = match self.shape.zip(self.rate) {
            Some((shape, rate)) => {
                (1.0 / ENDLESS..ENDLESS).contains(&shape)
                    && (shape / rate / self.mean - 1.0).abs() < 1e-6
            }
            None => self.shape.or(self.rate).is_none(),
        };
        let is_positive = (1e-150..1e150).contains(&self.mean);
        if is_consistent && is_positive && self.covariance.is_none_or(conjugate::is_covariance) {
            return Ok(());
        }
        Err(Error::Input(format!(
            "a gamma prior needs a positive mean, both or neither of a positive shape and rate \
             with that mean, and a valid covariance, but it is {self:?}"
        )))
    }

    fn check(&self, units: &Units, monitor: &Monitor) -> Result<()> {
        check(units, monitor)
    }

    fn is_signed(&self) -> bool {
        false
    }

    fn summarise(&self, piece: Piece, out: Summaries) -> f64 {
        moments(self, piece, out.mean, out.sd);
        let shape = self.shape.unwrap_or(ENDLESS);
        expand(&tally(piece), shape, exposure_sums(piece, shape, shape / self.mean)).value
    }

    fn quantiles(&self, piece: Piece, probability: f64, out: &mut [f64]) {
        self.ask(piece, out, self.mean, |mean, shape| {
            if probability < 0.5 && conjugate::reaches_end(self.covariance, shape) {
                return 0.0;
            }
            mean * libm::exp(GammaRatio::new(shape, ENDLESS).quantile(probability))
        });
    }

    fn above(&self, piece: Piece, threshold: f64, out: &mut [f64]) {
        self.ask(piece, out, f64::from(self.mean > threshold), |mean, shape| {
            GammaRatio::new(shape, ENDLESS).above(libm::log(threshold.max(0.0) / mean))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_derivatives_match_differences() {
        let (observed, size) = (&[0.0, 3.0, 7.0, 40.0, 0.0], &[0.5, 3.0, 2.0, 900.0, 0.0]);
        let piece = Piece { start: 0, observed, size, covariates: &[] };
        conjugate::assert_derivatives(|location, shape| {
            expand(&tally(piece), shape, exposure_sums(piece, shape, shape / location.exp()))
        });
    }
}
