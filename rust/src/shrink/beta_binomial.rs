//! Successes out of trials, with a beta prior on each unit's probability.

use serde::{Deserialize, Serialize};

use super::conjugate::{self, CountMethod, Covariance, Expansion, Pooled, known, not_identified};
use super::rule::{Rule, Summaries};
use super::tally::{Tally, is_not_count};
use super::units::Piece;
use super::{Fit, Units};
use crate::math::gamma_ratio::{ENDLESS, GammaRatio};
use crate::math::simd::{apply, vectorised};
use crate::{Error, Monitor, Result};

/// A beta distribution of probabilities. Without `alpha` and `beta`, it is a point at `mean`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BetaPrior {
    pub alpha: Option<f64>,
    pub beta: Option<f64>,
    pub mean: f64,
    /// Of the estimates of logit(mean) and -ln(1 / alpha + 1 / beta). It widens each posterior.
    pub covariance: Option<[[f64; 2]; 2]>,
}

/// Shrinks each unit's share of successes in its trials toward a beta prior fitted to them all.
pub fn beta_binomial(
    units: &Units,
    method: CountMethod,
    monitor: &Monitor,
) -> Result<Fit<BetaPrior>> {
    let mut counts = Counts::default();
    units.map(monitor, Counts::new)?.iter().for_each(|part| counts.merge(part));
    if counts.invalid > 0 {
        check(units, monitor)?;
    }
    let pooled = counts.pooled(method)?;
    let likelihood =
        |location, precision| monitor.check().map(|()| counts.expand(shapes(location, precision)));
    let mut found = conjugate::estimate(likelihood, &pooled, method)?;
    let [alpha, beta] =
        [0, 1].map(|side| found.precision.map(|it| shapes(found.location, it)[side]));
    let mean = 1.0 / (1.0 + libm::exp(-found.location));
    let prior = BetaPrior { alpha, beta, mean, covariance: found.covariance };
    if pooled.informative < units.count() {
        found.notes.extend(units.missing_note(monitor)?);
    }
    let moments = |piece: Piece, mean: &mut [f64], sd: &mut [f64]| moments(&prior, piece, mean, sd);
    let units = conjugate::shrunk(units, found.loglik, monitor, moments)?;
    Ok(Fit { prior, units, gap: None, notes: found.notes })
}

fn shapes(location: f64, precision: f64) -> [f64; 2] {
    [location, -location].map(|logit| precision * (1.0 + libm::exp(logit)))
}

#[inline(always)]
fn is_invalid(successes: f64, trials: f64) -> bool {
    is_not_count(successes) | is_not_count(trials) | (successes > trials)
}

fn check(units: &Units, monitor: &Monitor) -> Result<()> {
    let rule = "successes and trials must be whole numbers with 0 <= successes <= trials <= 2^53";
    units.refuse(rule, monitor, is_invalid)
}

/// All that the likelihood needs of the data.
#[derive(Default)]
struct Counts {
    /// Of successes, of failures and of trials.
    tallies: [Tally; 3],
    invalid: usize,
    /// The units with both successes and failures.
    mixed: usize,
}

/// The numbers of invalid and of mixed units, and the most trials.
#[apply(vectorised)]
fn survey(piece: Piece) -> (usize, usize, f64) {
    let (mut invalid, mut mixed, mut most) = (0, 0, 0);
    for (&successes, &trials) in piece.observed.iter().zip(piece.size) {
        invalid += usize::from(is_invalid(successes, trials));
        mixed += usize::from((successes > 0.0) & (successes < trials));
        // Positive doubles are ordered as their bits are, and a maximum of integers vectorises.
        most = most.max(known(successes, trials).1.to_bits() as i64);
    }
    (invalid, mixed, f64::from_bits(most as u64))
}

impl Counts {
    fn new(piece: Piece) -> Self {
        let (invalid, mixed, most) = survey(piece);
        let mut tallies = [(); 3].map(|()| Tally::new(piece.size.len(), most));
        for (successes, trials) in piece.rows().filter(|(successes, trials)| successes <= trials) {
            tallies[0].add(successes);
            tallies[1].add(trials - successes);
            tallies[2].add(trials);
        }
        Self { tallies, invalid, mixed }
    }

    fn merge(&mut self, other: &Self) {
        self.tallies.iter_mut().zip(&other.tallies).for_each(|(all, part)| all.merge(part));
        self.invalid += other.invalid;
        self.mixed += other.mixed;
    }

    fn pooled(&self, method: CountMethod) -> Result<Pooled> {
        let sums = |term: fn(f64) -> f64| self.tallies.each_ref().map(|tally| tally.sum(term));
        let [successes, failures, trials] = sums(|count| count);
        let pairs = sums(|count| count * (count - 1.0));
        let informative = self.tallies[2].sum(|_| 1.0) as usize;
        let obstacles = [
            (informative < 2, "it needs 2 units with at least one trial"),
            (successes == 0.0, "no trial is a success"),
            (failures == 0.0, "every trial is a success"),
            (pairs[2] == 0.0, "no unit has more than one trial, so the spread is unknown"),
            (
                self.mixed == 0 && method == CountMethod::Ml,
                "no unit has both successes and failures, so the likelihood has no maximum; \
                 use method \"marginal\"",
            ),
        ];
        if let Some((_, reason)) = obstacles.into_iter().find(|&(holds, _)| holds) {
            return Err(not_identified(reason));
        }
        let (mean, rest) = (successes / trials, failures / trials);
        // The correlation of two trials of one unit, 1 / (alpha + beta + 1), by Tarone's score.
        let correlation = (pairs[0] / mean + pairs[1] / rest - pairs[2]) / pairs[2];
        let most = self.tallies[2].cells().map(|(count, _)| count).fold(0.0, f64::max);
        Ok(Pooled {
            informative,
            location: libm::log(successes / failures),
            excess: correlation / ((1.0 - correlation).max(0.1) * mean * rest),
            noise: (2.0 / pairs[2]).sqrt() / (mean * rest),
            heaviest: most,
        })
    }

    fn expand(&self, [alpha, beta]: [f64; 2]) -> Expansion {
        let (mean, rest) = (alpha / (alpha + beta), beta / (alpha + beta));
        // Each argument with its sign, and the first two derivatives of its log in the location.
        let terms = [
            (alpha, 1.0, mean, mean * rest),
            (beta, 1.0, -rest, mean * rest),
            (alpha + beta, -1.0, mean - rest, 2.0 * mean * rest),
        ];
        let parts = self.tallies.iter().zip(terms).map(|(tally, (argument, sign, pace, turn))| {
            let [value, slope, bend] = tally.multichoose(argument).map(|sum| sign * sum);
            [value, slope * pace, slope, bend * pace * pace + slope * turn, bend * pace, bend]
        });
        let [value, by_location, by_precision, hessian @ ..] = super::tally::totals(parts);
        Expansion { value, gradient: [by_location, by_precision], hessian }
    }
}

/// A unit's posterior mean, 1 less that, and 1 over the sum of its two shapes, which is raised by
/// the variance that `covariance` passes on to the mean of the logit.
#[inline(always)]
fn posterior(
    [alpha, beta]: [f64; 2],
    covariance: Covariance,
    successes: f64,
    trials: f64,
) -> [f64; 3] {
    let (successes, trials) = known(successes, trials);
    let inverse = 1.0 / (alpha + beta + trials);
    let (mean, rest) = ((alpha + successes) * inverse, (beta + (trials - successes)) * inverse);
    let scale = inverse / (mean * rest);
    let up = alpha * conjugate::digamma_slope(scale * rest);
    let down = beta * conjugate::digamma_slope(scale * mean);
    let slopes = [(up * alpha + down * beta) * (1.0 / (alpha + beta)), up - down];
    [mean, rest, inverse + conjugate::propagate(covariance, slopes) * mean * rest]
}

#[apply(vectorised)]
fn moments(prior: &BetaPrior, piece: Piece, means: &mut [f64], sds: &mut [f64]) {
    let Some(shapes) = prior.shapes() else {
        means.fill(prior.mean);
        return sds.fill(0.0);
    };
    let covariance = prior.covariance.unwrap_or_default();
    let rows = piece.observed.iter().zip(piece.size);
    for ((&successes, &trials), (mean, sd)) in rows.zip(means.iter_mut().zip(sds)) {
        let [centre, rest, inverse] = posterior(shapes, covariance, successes, trials);
        *mean = centre;
        *sd = (centre * rest * inverse / (1.0 + inverse)).sqrt();
    }
}

impl BetaPrior {
    fn shapes(&self) -> Option<[f64; 2]> {
        Some([self.alpha?, self.beta?])
    }

    /// Fills `out` with `answer`, given each unit's two posterior shapes;
    /// or with `at_point` if the prior is one.
    fn ask(&self, piece: Piece, out: &mut [f64], at_point: f64, answer: impl Fn([f64; 2]) -> f64) {
        let Some(shapes) = self.shapes() else { return out.fill(at_point) };
        let covariance = self.covariance.unwrap_or_default();
        for ((successes, trials), out) in piece.rows().zip(out) {
            let [mean, rest, inverse] = posterior(shapes, covariance, successes, trials);
            *out = answer([mean / inverse, rest / inverse]);
        }
    }
}

impl Rule for BetaPrior {
    fn validate(&self) -> Result<()> {
        let is_consistent = match self.shapes() {
            Some([alpha, beta]) => {
                [alpha, beta].iter().all(|shape| (1.0 / ENDLESS..ENDLESS).contains(shape))
                    && (alpha / (alpha + beta) / self.mean - 1.0).abs() < 1e-6
            }
            None => self.alpha.or(self.beta).is_none() && self.mean > 0.0 && self.mean < 1.0,
        };
        if is_consistent && self.covariance.is_none_or(conjugate::is_covariance) {
            return Ok(());
        }
        Err(Error::Input(format!(
            "a beta prior needs a mean between 0 and 1, both or neither of a positive alpha and \
             beta with that mean, and a valid covariance, but it is {self:?}"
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
        let point = [self.mean, 1.0 - self.mean].map(|share| share * ENDLESS);
        Counts::new(piece).expand(self.shapes().unwrap_or(point)).value
    }

    fn quantiles(&self, piece: Piece, probability: f64, out: &mut [f64]) {
        self.ask(piece, out, self.mean, |[alpha, beta]| {
            let is_upper = probability > 0.5;
            if conjugate::reaches_end(self.covariance, if is_upper { beta } else { alpha }) {
                return f64::from(is_upper);
            }
            1.0 / (1.0
                + libm::exp(-GammaRatio::new(alpha, beta).quantile(probability)) * beta / alpha)
        });
    }

    fn above(&self, piece: Piece, threshold: f64, out: &mut [f64]) {
        let share = threshold.clamp(0.0, 1.0);
        self.ask(piece, out, f64::from(self.mean > threshold), |[alpha, beta]| {
            GammaRatio::new(alpha, beta).above(libm::log(share / (1.0 - share) * beta / alpha))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_derivatives_match_differences() {
        let (observed, size) = (&[0.0, 3.0, 7.0, 40.0, 0.0], &[5.0, 3.0, 20.0, 900.0, 0.0]);
        let counts = Counts::new(Piece { start: 0, observed, size, covariates: &[] });
        conjugate::assert_derivatives(|location, precision| {
            counts.expand(shapes(location, precision))
        });
    }
}
