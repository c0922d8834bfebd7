//! Sample variances, with a scaled inverse chi-square prior fitted to the moments of their
//! logarithms (Smyth 2004, section 6.2).

use serde::{Deserialize, Serialize};

use super::conjugate::{known, not_identified};
use super::rule::{Rule, Summaries};
use super::tally::{remembered, totals};
use super::units::Piece;
use super::{Fit, Units};
use crate::error::counted_rows;
use crate::math::elementary::{ln, ln_1p};
use crate::math::gamma::log_moments;
use crate::math::gamma_ratio::{ENDLESS, GammaRatio};
use crate::math::simd::{apply, vectorised};
use crate::math::{root, vector};
use crate::{Error, Monitor, Note, NoteKind, Result};

/// A scaled inverse chi-square distribution. Without `df`, it is a point at `variance`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VariancePrior {
    pub df: Option<f64>,
    pub variance: f64,
}

/// Shrinks sample variances with their degrees of freedom toward a prior fitted to them all. Each
/// unit's `mean` is its moderated variance, 1 / E[1 / variance].
pub fn variances(units: &Units, monitor: &Monitor) -> Result<Fit<VariancePrior>> {
    check(units, monitor)?;
    let [count, plain, logs, squares, sampling] = totals(units.map(monitor, log_sums)?);
    if count < 2.0 {
        return Err(not_identified("it needs 2 units with a positive variance and positive df"));
    }
    let mut notes =
        if count < units.count() as f64 { left_out(units, monitor)? } else { Vec::new() };
    let centre = logs / count;
    let excess = (squares - logs * centre) / (count - 1.0) - sampling / count;
    let prior = if excess > 0.0 {
        // Trigamma lies between 1 / x and 1 / x + 1 / x^2.
        let ends = [0.5 / excess, 2.0 / excess + 2.0 / excess.sqrt()].map(libm::log);
        let gap = |log_shape| libm::log(log_moments(libm::exp(log_shape))[1] / excess);
        let shape = libm::exp(root::between(gap, ends, 1e-13));
        VariancePrior { df: Some(2.0 * shape), variance: libm::exp(centre + log_moments(shape)[0]) }
    } else {
        notes.push(NoteKind::Boundary.note(
            "the variances differ no more than chance explains, so the prior is a single point \
             and every sd is 0",
        ));
        VariancePrior { df: None, variance: plain / count }
    };
    prior
        .validate()
        .map_err(|_| Error::Numerical("the prior's variance is out of range".into()))?;
    Ok(Fit { units: prior.shrink(units, monitor)?, prior, gap: None, notes })
}

fn check(units: &Units, monitor: &Monitor) -> Result<()> {
    let rule = "variances must be 0 or from 1e-100 to 1e100, and df must be 0 or from 0.01 to 1e12";
    let is_outside = |value: f64, low, high| (value != 0.0) & (value < low) | (value > high);
    units.refuse(rule, monitor, |variance, df| {
        is_outside(variance, 1e-100, 1e100) | is_outside(df, 0.01, 1e12)
    })
}

#[inline(always)]
fn is_informative(variance: f64, df: f64) -> bool {
    (variance > 0.0) & (df > 0.0)
}

fn left_out(units: &Units, monitor: &Monitor) -> Result<Vec<Note>> {
    let mut notes: Vec<Note> = units.missing_note(monitor)?.into_iter().collect();
    let zeros = units.find(monitor, |variance, df| (variance == 0.0) & (df > 0.0))?;
    if !zeros.is_empty() {
        notes.push(NoteKind::Data.note(format!(
            "the variance is 0 in {}: those units are shrunk, but the prior's fit leaves them out",
            counted_rows(&zeros)
        )));
    }
    let empty = units.find(monitor, |_, df| df == 0.0)?;
    if !empty.is_empty() {
        let text = format!("df is 0 in {}: those units get the prior", counted_rows(&empty));
        notes.push(NoteKind::Remark.note(text));
    }
    Ok(notes)
}

#[apply(vectorised)]
fn take_logs(values: &mut [f64]) {
    for value in values {
        *value = ln(*value);
    }
}

/// Over informative units: their number, and the sums of the variances, of the unbiased estimates
/// of the log variances, of those estimates' squares and of their sampling variances.
fn log_sums(piece: Piece) -> [f64; 5] {
    let mut logs = piece.observed.to_vec();
    take_logs(&mut logs);
    let mut moments = remembered(|df| log_moments(0.5 * df));
    let rows = piece.rows().zip(logs).filter(|&((variance, df), _)| is_informative(variance, df));
    totals(rows.map(|((variance, df), log)| {
        let [bias, sampling] = moments(df);
        [1.0, variance, log - bias, (log - bias).powi(2), sampling]
    }))
}

/// The log-likelihood, less each unit's [`GammaRatio::ln_peak`].
#[apply(vectorised)]
fn kernel(piece: Piece, prior_df: f64, scale: f64, terms: &mut [f64]) -> f64 {
    let (inverse, ln_scale) = (1.0 / scale, ln(scale));
    for ((&variance, &df), term) in piece.observed.iter().zip(piece.size).zip(terms.iter_mut()) {
        let (log, both) = (ln(variance), df + prior_df);
        let fall = both * ln_1p(df / both * (variance * inverse - 1.0)) - df * (log - ln_scale);
        *term = if is_informative(variance, df) { -0.5 * fall - log } else { 0.0 };
    }
    vector::sum(terms)
}

/// A unit's posterior df and moderated variance.
#[inline(always)]
fn posterior(prior_df: f64, scale: f64, variance: f64, df: f64) -> (f64, f64) {
    let (variance, df) = known(variance, df);
    (prior_df + df, (prior_df * scale + df * variance) / (prior_df + df))
}

#[apply(vectorised)]
fn moments(piece: Piece, prior_df: f64, scale: f64, means: &mut [f64], sds: &mut [f64]) {
    let rows = piece.observed.iter().zip(piece.size);
    for ((&variance, &df), (mean, sd)) in rows.zip(means.iter_mut().zip(sds)) {
        let (df, moderated) = posterior(prior_df, scale, variance, df);
        let spread = moderated * df / (df - 2.0) * (2.0 / (df - 4.0)).sqrt();
        *mean = moderated;
        *sd = if df > 4.0 { spread } else { f64::INFINITY };
    }
}

impl Rule for VariancePrior {
    fn validate(&self) -> Result<()> {
        let is_df = |df| (1e-3..ENDLESS).contains(&df);
        if self.df.is_none_or(is_df) && (1e-200..1e200).contains(&self.variance) {
            return Ok(());
        }
        Err(Error::Input(format!(
            "a prior for variances needs a positive, finite variance and df, but it is {self:?}"
        )))
    }

    fn check(&self, units: &Units, monitor: &Monitor) -> Result<()> {
        check(units, monitor)
    }

    fn is_signed(&self) -> bool {
        false
    }

    fn summarise(&self, piece: Piece, out: Summaries) -> f64 {
        let prior_df = self.df.unwrap_or(ENDLESS);
        let mut peak = remembered(|df| GammaRatio::new(0.5 * df, 0.5 * prior_df).ln_peak);
        let informative = piece.rows().filter(|&(variance, df)| is_informative(variance, df));
        let peaks: f64 = informative.map(|(_, df)| peak(df)).sum();
        let loglik = peaks + kernel(piece, prior_df, self.variance, out.sd);
        if self.df.is_some() {
            moments(piece, prior_df, self.variance, out.mean, out.sd);
        } else {
            out.mean.fill(self.variance);
            out.sd.fill(0.0);
        }
        loglik
    }

    fn quantiles(&self, piece: Piece, probability: f64, out: &mut [f64]) {
        let Some(prior_df) = self.df else { return out.fill(self.variance) };
        let mut factor =
            remembered(|df| libm::exp(GammaRatio::new(ENDLESS, 0.5 * df).quantile(probability)));
        for ((variance, df), out) in piece.rows().zip(out) {
            let (df, moderated) = posterior(prior_df, self.variance, variance, df);
            *out = moderated * factor(df);
        }
    }

    fn above(&self, piece: Piece, threshold: f64, out: &mut [f64]) {
        let Some(prior_df) = self.df else { return out.fill(f64::from(self.variance > threshold)) };
        for ((variance, df), out) in piece.rows().zip(out) {
            let (df, moderated) = posterior(prior_df, self.variance, variance, df);
            *out =
                GammaRatio::new(ENDLESS, 0.5 * df).above(libm::log(threshold.max(0.0) / moderated));
        }
    }
}
