//! What [`compare`](crate::compare()) would find, without sampling.

use super::nested::{Component, mixture};
use crate::compare::{SHARE_LIMIT, excess};
use crate::eb::{EbDiagnostics, EbFit};
use crate::marginal::{CONDITION_LIMIT, Covariance, Goal, Search};
use crate::math::bell::Bell;
use crate::model::Model;
use crate::posterior::quantity::{Combination, lower_level};
use crate::{Error, Monitor, Result};

const LEVEL: f64 = 0.95;
/// Of more effects than this, an evenly spaced sample is forecast.
const MOST_EFFECTS: usize = 1000;
/// A bias in the scales too small to matter to the fit still shows in the gap. So from this Laplace's
/// error on, a single effect is integrated by quadrature, with this many nodes.
const SLIGHT_ERROR: f64 = 0.1;
const NODES: usize = 5;
/// The forecast is trusted only from this many effective points, if it has more than one.
const LEAST_POINTS: f64 = 10.0;

/// The forecast gap between the two fits of a reference, a coefficient or a group effect.
#[derive(Debug, Clone, PartialEq)]
pub struct Gap {
    pub name: String,
    /// EB's estimate less FB's, in FB standard deviations.
    pub standardised: f64,
    /// The width of EB's 95% interval over that of FB's.
    pub width_ratio: f64,
}

/// How far an empirical Bayes fit is expected to be from the full Bayes one.
#[derive(Debug, Clone, PartialEq)]
pub struct Forecast {
    /// The locations' references, the lower level's coefficients, and up to 1,000 effects.
    pub gaps: Vec<Gap>,
    /// The one that decides the verdict: the worst of the references and coefficients, or the one
    /// that 5% of all are worse than, if that is worse.
    pub deciding: Gap,
    /// The effective number of points in the upper level.
    pub effective_points: f64,
}

impl Gap {
    /// The gap as a multiple of a material one: 0.2 SD, or 15% of the width.
    pub fn excess(&self) -> f64 {
        excess(self.standardised, self.width_ratio)
    }
}

/// What is compared, and how many of those come before the effects.
fn judged(model: &Model) -> (Vec<String>, Vec<Combination>, usize) {
    let reference = |index: usize| {
        (model.parameters[index].label.clone(), Combination::parameter(model, index))
    };
    let mut all: Vec<_> = model.locations().map(|own| reference(own.reference())).collect();
    all.extend(lower_level(model));
    let (size, globals) = (model.strata().size(), all.len() - model.strata().size());
    let effects = all.split_off(globals);
    all.extend(effects.into_iter().step_by(size.div_ceil(MOST_EFFECTS).max(1)));
    let (names, quantities) = all.into_iter().unzip();
    (names, quantities, globals)
}

/// The quantile of a mixture of normals, by Newton's method from `start`, in steps of at most `sd`.
fn quantile(parts: &[(f64, Bell)], probability: f64, (mut x, sd): (f64, f64)) -> f64 {
    let mut longest = sd;
    for _ in 0..30 {
        let (mut below, mut density) = (1.0, 0.0);
        for (weight, bell) in parts {
            below -= weight * bell.above(x);
            density +=
                weight * (-0.5 * ((x - bell.centre) / bell.scale).powi(2)).exp() / bell.scale;
        }
        let step = (probability - below) * std::f64::consts::TAU.sqrt() / density;
        x += step.min(longest).max(-longest);
        if step.abs() < 0.02 * sd {
            break;
        }
        longest *= 0.8;
    }
    x
}

/// The mean, the SD and the interval's width of the quantity at `place`.
fn summary(components: &[Component], place: usize, z: f64) -> [f64; 3] {
    let parts: Vec<_> = components.iter().map(|own| (own.weight, own.bells[place])).collect();
    let mean: f64 = parts.iter().map(|(weight, bell)| weight * bell.centre).sum();
    let square = |bell: &Bell| (bell.centre - mean).powi(2) + bell.scale * bell.scale;
    let sd = parts.iter().map(|(weight, bell)| weight * square(bell)).sum::<f64>().sqrt();
    let end = |sign: f64| quantile(&parts, 0.5 + 0.5 * sign * LEVEL, (mean + sign * z * sd, sd));
    [mean, sd, if sd > 0.0 { end(1.0) - end(-1.0) } else { 0.0 }]
}

/// The gap that decides, where the first `globals` each count alone.
fn deciding(gaps: &[Gap], globals: usize) -> Gap {
    let mut order: Vec<usize> = (0..gaps.len()).collect();
    order.sort_by(|&a, &b| gaps[b].excess().total_cmp(&gaps[a].excess()));
    let allowed = (SHARE_LIMIT * gaps.len() as f64) as usize;
    gaps[order[order[..allowed].iter().position(|&k| k < globals).unwrap_or(allowed)]].clone()
}

/// The forecast for `eb`, given the `search` for the posterior's mode.
fn attempt<'a>(
    eb: &EbFit,
    search: &mut Search<'a>,
    monitor: &'a Monitor,
) -> Result<Option<Forecast>> {
    if !search.converged || !search.close_rivals().is_empty() {
        return Ok(None);
    }
    let (local, (names, quantities, globals)) = (search.local()?, judged(&eb.model));
    let covariance = Covariance::new(&eb.model, &local.curvature, CONDITION_LIMIT)?;
    let components = mixture(search, (local, &covariance), &quantities, monitor)?;
    let effective_points = 1.0 / components.iter().map(|own| own.weight.powi(2)).sum::<f64>();
    let has_outer = !search.marginal.partition().1.is_empty();
    if components.is_empty() || has_outer && effective_points < LEAST_POINTS {
        return Ok(None);
    }
    let [_, intervals] = eb.both_intervals(LEVEL)?;
    let gap = |(place, name): (usize, String)| {
        let [mean, sd, width] = summary(&components, place, intervals.z);
        let bell = intervals.combination(&quantities[place]);
        let (standardised, width_ratio) = match sd {
            0.0 => (0.0, 1.0),
            _ => ((bell.centre - mean) / sd, 2.0 * intervals.reach(bell) / width),
        };
        Gap { name, standardised, width_ratio }
    };
    let gaps: Vec<Gap> = names.into_iter().enumerate().map(gap).collect();
    let is_finite = gaps.iter().all(|gap| (gap.standardised + gap.width_ratio).is_finite());
    Ok(is_finite.then(|| Forecast { deciding: deciding(&gaps, globals), gaps, effective_points }))
}

/// Forecasts the gap between `eb` and the full Bayes fit, with no random numbers. `None` where the
/// posterior is too far from normal to tell.
pub fn forecast(eb: &EbFit, monitor: &Monitor) -> Result<Option<Forecast>> {
    let EbDiagnostics { quadrature, laplace_error, .. } = eb.diagnostics;
    let is_rough = quadrature > 1 || laplace_error > SLIGHT_ERROR && eb.model.admits_quadrature();
    let search = Search::run(&eb.model, (Goal::Posterior, &[]), monitor)
        .and_then(|search| search.refined(if is_rough { NODES } else { 1 }));
    match search.and_then(|mut search| attempt(eb, &mut search, monitor)) {
        Err(Error::Numerical(_)) => Ok(None),
        result => result,
    }
}
