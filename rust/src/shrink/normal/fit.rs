//! Estimates a normal prior. The mean and the slopes have a closed form given tau, so the search is
//! for the highest of the roots of one derivative.

use std::str::FromStr;

use nalgebra::{DMatrix, DVector};

use super::sums::{Standardised, Weighting};
use super::{NormalIntervals, NormalPrior};
use crate::linalg::dense::cholesky;
use crate::math::bell::FEW_GROUPS;
use crate::math::root;
use crate::prior::{DEFAULT_SCALE, DEFAULT_SLOPE_SD};
use crate::shrink::estimates::{check_for_fit, is_informative};
use crate::shrink::rule::Rule;
use crate::shrink::{Fit, Units};
use crate::{Error, Monitor, NoteKind, Result};

/// How the prior is estimated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum NormalMethod {
    /// As [`Method::Marginal`](crate::Method) does for the same model, so tau is never 0.
    #[default]
    Marginal,
    Ml,
    Reml,
    /// By the least Stein's unbiased estimate of the unweighted squared error, over the mean and
    /// tau together (Xie, Kou and Brown 2012).
    Sure,
}

/// The choice of [`NormalIntervals`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IntervalKind {
    Plugin,
    Propagate,
    Morris,
    Robust,
}

impl FromStr for NormalMethod {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = [
            ("marginal", Self::Marginal),
            ("ml", Self::Ml),
            ("reml", Self::Reml),
            ("sure", Self::Sure),
        ];
        Error::choose("method", name, &choices)
    }
}

impl FromStr for IntervalKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = [
            ("plugin", Self::Plugin),
            ("propagate", Self::Propagate),
            ("morris", Self::Morris),
            ("robust", Self::Robust),
        ];
        Error::choose("kind of intervals", name, &choices)
    }
}

/// The criterion at one tau, with the mean and the slopes at their best. All is in standard units.
struct Profile {
    tau: f64,
    coefficients: DVector<f64>,
    covariance: DMatrix<f64>,
    /// The derivatives of both in ln tau.
    drift: DVector<f64>,
    covariance_slope: DMatrix<f64>,
    /// Twice the criterion's derivative in tau^2 is the first of these less the second.
    forces: [f64; 2],
    /// Complete only if it was asked for.
    value: f64,
    total_weight: f64,
}

impl Profile {
    /// Has the derivative's sign, and is close to linear in ln tau.
    fn balance(&self) -> f64 {
        let balance = (self.forces[0].max(f64::MIN_POSITIVE) / self.forces[1]).ln();
        if balance.is_nan() { f64::INFINITY } else { balance }
    }
}

fn profile(
    data: &Standardised,
    method: NormalMethod,
    tau: f64,
    with_value: bool,
) -> Result<Profile> {
    let weighting =
        if method == NormalMethod::Sure { Weighting::Risk } else { Weighting::Precision };
    let mut sums = data.sums(weighting, tau * tau, with_value)?;
    let (width, total_weight) = (data.centers.len(), sums.products[(0, 0)]);
    if method == NormalMethod::Marginal {
        let mut slopes = sums.products.view_mut((1, 1), (width - 1, width - 1));
        slopes += &data.correlation / DEFAULT_SLOPE_SD.powi(2);
    }
    let block = |matrix: &DMatrix<f64>, first| {
        matrix.view((first, first), (width - first, width - first)).into_owned()
    };
    let covariance = cholesky(block(&sums.products, 0), "the weighted design")?.inverse();
    let coefficients = &covariance * sums.products.column(width).rows(0, width);
    let contrast = (-&coefficients).push(1.0);
    let pull = &sums.slopes * &contrast;
    let first_integrated = match method {
        NormalMethod::Reml => 0,
        NormalMethod::Marginal => 1,
        NormalMethod::Ml | NormalMethod::Sure => width,
    };
    let integrated = cholesky(block(&sums.products, first_integrated), "the weighted design")?;
    let trace = integrated.inverse().dot(&block(&sums.slopes, first_integrated));
    let mut forces = [pull.dot(&contrast) + trace, total_weight];
    let mut value = -0.5
        * ((&sums.products * &contrast).dot(&contrast)
            + sums.penalty
            + integrated.ln_determinant());
    if method == NormalMethod::Marginal {
        let (log_prior, slope) = DEFAULT_SCALE.kernel(tau);
        forces = [forces[0] + tau.powi(-2), forces[1] - slope / tau];
        value += log_prior + tau.ln();
    }
    Ok(Profile {
        drift: &covariance * pull.rows(0, width) * (-2.0 * tau * tau),
        covariance_slope: &covariance * block(&sums.slopes, 0) * &covariance * (2.0 * tau * tau),
        tau,
        coefficients,
        covariance,
        forces,
        value,
        total_weight,
    })
}

/// Unequal errors can give several maxima, so every fall of the derivative through zero on a grid
/// is followed up. The grid is even in asinh(tau / unit), and so starts at tau = 0.
fn maximise(data: &Standardised, method: NormalMethod) -> Result<Profile> {
    let (least, most) = (data.least_error.powi(2), data.most_error.powi(2));
    let is_large = data.count > 5e4;
    // No residual is above the root of the count, in standard units. With many units the likelihood
    // falls sooner: once (tau^2 + least)^2 is over tau^2 + most, here with a tenth to spare.
    let highest = if is_large && method != NormalMethod::Sure {
        (0.55 + (0.31 + 1.1 * (most - least)).sqrt()).sqrt()
    } else {
        4.0 * data.count.sqrt()
    };
    let unit = data.least_error.min(1.0) / if is_large { 1.0 } else { data.count.powf(0.25) };
    let mut latest = None;
    let mut at =
        |u: f64| Ok(latest.insert(profile(data, method, unit * u.sinh(), false)?).balance());
    let end = (highest / unit).asinh();
    let steps = if is_large {
        ((end / 0.6) as usize).clamp(2, 40)
    } else {
        ((end / 0.35) as usize).clamp(10, 100)
    };
    // One very precise unit can make the design singular at tau = 0, which is then no maximum.
    let mut previous = (
        0.0,
        if method == NormalMethod::Marginal {
            f64::INFINITY
        } else {
            at(0.0).unwrap_or(f64::INFINITY)
        },
    );
    let (mut maxima, mut brackets) =
        (if previous.1 <= 0.0 { vec![0.0] } else { Vec::new() }, Vec::new());
    for step in 1..=steps {
        let u = end * step as f64 / steps as f64;
        let next = (u, at(u)?);
        if previous.1 > 0.0 && next.1 <= 0.0 {
            brackets.push([previous, next]);
        }
        previous = next;
    }
    for bracket in brackets {
        maxima.push(unit * root::find::<Error>(&mut at, bracket, 1e-9)?.sinh());
    }
    if let Some(only) = latest.filter(|latest| maxima == [latest.tau]) {
        return Ok(only);
    }
    let profiles = maxima.iter().map(|&tau| profile(data, method, tau, true));
    let best = profiles
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .max_by(|a, b| a.value.total_cmp(&b.value));
    best.ok_or_else(|| Error::Numerical("the criterion has no maximum in tau".into()))
}

/// The inverse curvature of the criterion in ln tau; 0 on the boundary, where nothing depends on it.
fn log_sd_variance(data: &Standardised, method: NormalMethod, best: &Profile) -> Result<f64> {
    const STEP: f64 = 1e-6;
    if best.tau == 0.0 {
        return Ok(0.0);
    }
    let slope = |at: &Profile| at.tau * at.tau * (at.forces[0] - at.forces[1]);
    Ok(STEP / (slope(best) - slope(&profile(data, method, best.tau * STEP.exp(), false)?)))
}

/// The kurtosis of the effects by weighted moments, with the floor that Armstrong, Kolesar and
/// Plagborg-Moller put on it for small samples.
fn kurtosis(prior: &NormalPrior, data: &Standardised) -> Result<f64> {
    let pieces = data.units.map(data.monitor, |piece| {
        let mut sums = nalgebra::Vector4::zeros();
        for (row, (x, se)) in piece.rows().enumerate().filter(|&(_, (x, se))| is_informative(x, se))
        {
            let (square, variance) =
                (((x - prior.mean_of(&piece, row)) / prior.sd).powi(2), (se / prior.sd).powi(2));
            let weight = (1.0 + variance).powi(-2);
            let fourth = square * square - 6.0 * variance * square + 3.0 * variance * variance;
            let noise = weight * variance * variance;
            sums += nalgebra::Vector4::new(weight, weight * fourth, noise, noise * noise);
        }
        sums
    })?;
    let [weight, fourth, noise, squared_noise]: [f64; 4] =
        pieces.iter().sum::<nalgebra::Vector4<f64>>().into();
    Ok((fourth / weight).max(1.0 + 32.0 * squared_noise / (weight * noise)))
}

fn intervals(
    kind: IntervalKind,
    method: NormalMethod,
    (prior, best): (&NormalPrior, &Profile),
    data: &Standardised,
) -> Result<NormalIntervals> {
    let (width, scale) = (data.centers.len(), data.scale());
    let unit = |k: usize| if k == 0 { scale } else { scale / data.scales[k - 1] };
    let user = |matrix: &DMatrix<f64>| {
        matrix.map_with_location(|i, j, entry| entry * unit(i) * unit(j)).as_slice().to_vec()
    };
    let refuse = |reason: &str| Err(Error::Input(reason.into()));
    match kind {
        IntervalKind::Plugin => Ok(NormalIntervals::Plugin),
        IntervalKind::Robust if prior.sd == 0.0 => {
            refuse("robust intervals need a tau above 0, which the method \"marginal\" gives")
        }
        IntervalKind::Robust => Ok(NormalIntervals::Robust { kurtosis: kurtosis(prior, data)? }),
        _ if method == NormalMethod::Sure => {
            refuse("\"sure\" has no likelihood, so its intervals are \"plugin\" or \"robust\"")
        }
        IntervalKind::Morris if data.count <= (width + 2) as f64 => {
            refuse("Morris intervals need at least 4 units, and one more for each covariate")
        }
        IntervalKind::Morris => Ok(NormalIntervals::Morris {
            covariance: user(&best.covariance),
            units: data.count,
            mean_variance: (data.count / best.total_weight - best.tau.powi(2))
                .max(data.least_error.powi(2))
                * scale
                * scale,
        }),
        IntervalKind::Propagate => Ok(NormalIntervals::Propagate {
            covariance: user(&best.covariance),
            drift: best.drift.iter().enumerate().map(|(k, drift)| drift * unit(k)).collect(),
            log_sd_variance: log_sd_variance(data, method, best)?,
            covariance_slope: (data.count < (width + FEW_GROUPS) as f64)
                .then(|| user(&best.covariance_slope)),
        }),
    }
}

/// Shrinks estimates towards a normal prior that is fitted to them.
///
/// The intervals are by default propagated for [`NormalMethod::Marginal`], and otherwise plug-in.
pub fn normal(
    units: &Units,
    method: NormalMethod,
    kind: Option<IntervalKind>,
    monitor: &Monitor,
) -> Result<Fit<NormalPrior>> {
    let mut notes = check_for_fit(units, units.covariates.len() + 2, monitor)?;
    let data = Standardised::new(units, monitor)?;
    let (best, scale, covariates) =
        (maximise(&data, method)?, data.scale(), units.covariates.len());
    let mut prior = NormalPrior {
        mean: data.centers[covariates] + scale * best.coefficients[0],
        sd: scale * best.tau,
        slopes: (0..covariates)
            .map(|k| best.coefficients[k + 1] * scale / data.scales[k])
            .collect(),
        centers: data.centers[..covariates].to_vec(),
        intervals: NormalIntervals::Plugin,
    };
    let usual = if method == NormalMethod::Marginal {
        IntervalKind::Propagate
    } else {
        IntervalKind::Plugin
    };
    prior.intervals = intervals(kind.unwrap_or(usual), method, (&prior, &best), &data)?;
    if prior.sd == 0.0 {
        notes.push(NoteKind::Boundary.note(
            "tau is estimated at exactly 0, on the boundary, so plug-in intervals collapse to a \
             point; the method \"marginal\" avoids this",
        ));
    }
    Ok(Fit { units: prior.shrink(units, monitor)?, prior, gap: None, notes })
}
