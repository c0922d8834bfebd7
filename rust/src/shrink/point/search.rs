//! Maximum likelihood for the slab's weight and scale.
//!
//! The likelihood is not concave, so the scale is scanned on binned data before Newton's method
//! runs on the data themselves. The weight is sin^2 of an angle, which makes 0 and 1 ordinary points.

use nalgebra::{DMatrix, DVector};

use crate::math::elementary::{exp, ln};
use crate::math::mills::log_kernel;
use crate::math::root;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{BLOCK, dot};
use crate::optim::{Objective, Quadratic, maximise};
use crate::shrink::Units;
use crate::shrink::estimates::{all_null_note, check_for_fit, is_informative};
use crate::shrink::mixture::bins::{Bins, Extent, Keep};
use crate::shrink::mixture::grid;
use crate::shrink::tally::totals;
use crate::{Monitor, Note, NoteKind, Result};

/// A family of symmetric distributions with a scale.
pub(super) trait Slab {
    /// The log of the marginal density of z = x / se, times sqrt(2 pi), when the scale is `ratio`
    /// times se; then its first two derivatives in the log of the scale.
    fn expand(z: f64, ratio: f64) -> [f64; 3];
}

/// The log-likelihood up to a constant; its derivatives in the slab's weight and log scale; and
/// its second derivatives in the weight, in both, and in the log scale.
pub(super) type Sums = [f64; 6];

/// The null's and the slab's densities over the larger, and the log of that.
#[inline(always)]
fn densities(z: f64, log_slab: f64) -> [f64; 3] {
    let excess = log_slab - log_kernel(z);
    let smaller = exp((-excess.abs()).max(-200.0));
    if excess > 0.0 { [smaller, 1.0, log_slab] } else { [1.0, smaller, log_kernel(z)] }
}

#[apply(vectorised)]
fn block_sums<S: Slab>(x: &[f64], se: &[f64], counts: &[f64], weight: f64, scale: f64) -> Sums {
    let len = x.len().min(se.len()).min(counts.len()).min(BLOCK);
    let (mut terms, mut used) = ([[0.0; BLOCK]; 6], [0.0; BLOCK]);
    for row in 0..len {
        let is_used = is_informative(x[row], se[row]);
        let precision = 1.0 / if is_used { se[row] } else { scale };
        let z = if is_used { x[row] * precision } else { 0.0 };
        let [log_slab, slope, bend] = S::expand(z, scale * precision);
        let [null, slab, peak] = densities(z, log_slab);
        let density = (1.0 - weight) * null + weight * slab;
        let inverse = 1.0 / density;
        let (by_weight, share) = ((slab - null) * inverse, weight * slab * inverse);
        used[row] = counts[row] * f64::from(is_used);
        terms[0][row] = peak + ln(density);
        terms[1][row] = by_weight;
        terms[2][row] = share * slope;
        terms[3][row] = -by_weight * by_weight;
        terms[4][row] = slope * (slab * inverse) * (null * inverse);
        terms[5][row] = share * (bend + (1.0 - weight) * null * inverse * slope * slope);
    }
    terms.each_ref().map(|term| dot(&used[..len], term))
}

fn sums<'a, S: Slab>(
    x: &[f64],
    se: &[f64],
    counts: impl Iterator<Item = &'a [f64]>,
    weight: f64,
    scale: f64,
) -> Sums {
    let blocks = x.chunks(BLOCK).zip(se.chunks(BLOCK)).zip(counts);
    totals(blocks.map(|((x, se), counts)| block_sums::<S>(x, se, counts, weight, scale)))
}

pub(super) fn exact_sums<S: Slab>(
    units: &Units,
    weight: f64,
    scale: f64,
    monitor: &Monitor,
) -> Result<Sums> {
    let ones = || std::iter::repeat(&[1.0; BLOCK][..]);
    let pieces =
        units.map(monitor, |piece| sums::<S>(piece.observed, piece.size, ones(), weight, scale))?;
    Ok(totals(pieces))
}

/// The likelihood in the weight's angle and the log of the scale over `unit`.
pub(super) struct Surface<F> {
    pub sums: F,
    pub unit: f64,
    /// The search asks for a point's value and then for its expansion, which one pass gives.
    pub last: Option<(DVector<f64>, Quadratic)>,
}

impl<F: Fn(f64, f64) -> Result<Sums>> Objective for Surface<F> {
    fn value(&mut self, point: &DVector<f64>) -> Result<f64> {
        Ok(self.expand(point, true)?.value)
    }

    fn expand(&mut self, point: &DVector<f64>, _precise: bool) -> Result<Quadratic> {
        if let Some((_, known)) = self.last.as_ref().filter(|(last, _)| last == point) {
            return Ok(known.clone());
        }
        let [value, by_weight, by_scale, weight_bend, cross, scale_bend] =
            (self.sums)(point[0].sin().powi(2), self.unit * point[1].exp())?;
        let (sine, cosine) = (2.0 * point[0]).sin_cos();
        let angle_bend = weight_bend * sine * sine + 2.0 * by_weight * cosine;
        let quadratic = Quadratic {
            value,
            gradient: DVector::from_vec(vec![by_weight * sine, by_scale]),
            curvature: -DMatrix::from_vec(
                2,
                2,
                vec![angle_bend, cross * sine, cross * sine, scale_bend],
            ),
        };
        self.last = Some((point.clone(), quadratic.clone()));
        Ok(quadratic)
    }
}

/// The slab's best weight at `scale`, a concave problem.
fn best_weight<S: Slab>(bins: &Bins, scale: f64) -> f64 {
    let pair = |(x, se): (&f64, &f64)| densities(x / se, S::expand(x / se, scale / se)[0]);
    let pairs: Vec<_> = bins.x.iter().zip(&bins.se).map(pair).collect();
    let slope = |weight: f64| -> f64 {
        let term = |([null, slab, _], count): (&[f64; 3], &f64)| {
            count * (slab - null) / ((1.0 - weight) * null + weight * slab)
        };
        pairs.iter().zip(&bins.count).map(term).sum()
    };
    // The slope spans many orders of magnitude, which asinh tames for the secant steps.
    let logistic = |logit: f64| 1.0 / (1.0 + (-logit).exp());
    let ends = [-25.0, 25.0];
    match ends.map(|end| slope(logistic(end)) > 0.0) {
        [false, _] => 0.0,
        [_, true] => 1.0,
        _ => logistic(root::between(|logit| slope(logistic(logit)).asinh(), ends, 1e-3)),
    }
}

/// The weight and scale at the highest maximum for the bins, unless the null alone is as good.
fn scan<S: Slab>(bins: &Bins, extent: Extent, monitor: &Monitor) -> Result<Option<(f64, f64)>> {
    let binned = |weight, scale| {
        monitor.check()?;
        Ok(sums::<S>(&bins.x, &bins.se, bins.count.chunks(BLOCK), weight, scale))
    };
    let mut scales = grid::scales(extent);
    // A slab far narrower than the errors acts through its variance alone, so one stands for all.
    scales[0] = scales[1] / 16.0;
    let profile = crate::parallel::try_map(scales, |scale| {
        let weight = best_weight::<S>(bins, scale);
        Ok((binned(weight, scale)?[0], weight, scale))
    })?;

    let mut best: Option<(f64, f64, f64)> = None;
    for (index, &(value, weight, unit)) in profile.iter().enumerate() {
        let around = &profile[index.saturating_sub(1)..profile.len().min(index + 2)];
        if weight > 0.0 && around.iter().all(|other| other.0 <= value) {
            let found = climb(binned, weight, unit)?;
            best = best.filter(|best| best.0 >= found.0).or(Some(found));
        }
    }
    Ok(best.map(|(_, weight, scale)| (weight, scale)))
}

/// The value, weight and scale at the maximum that is uphill from `weight` and `scale`.
fn climb(
    sums: impl Fn(f64, f64) -> Result<Sums>,
    weight: f64,
    scale: f64,
) -> Result<(f64, f64, f64)> {
    let start = DVector::from_vec(vec![weight.sqrt().asin(), 0.0]);
    let top = maximise(&mut Surface { sums, unit: scale, last: None }, start)?;
    Ok((top.quadratic.value, top.point[0].sin().powi(2), scale * top.point[1].exp()))
}

pub(super) struct Found {
    pub null_weight: f64,
    pub scale: f64,
    /// The most that another weight could gain, by concavity, plus the scale's Newton decrement.
    pub gap: f64,
    pub notes: Vec<Note>,
}

pub(super) fn fit<S: Slab>(units: &Units, monitor: &Monitor) -> Result<Found> {
    let mut notes = check_for_fit(units, 1, monitor)?;
    let extent = Extent::new(units, monitor)?;
    let bins = Bins::new(units, extent, Keep::Magnitude, monitor)?;
    let exact = |weight, scale| exact_sums::<S>(units, weight, scale, monitor);
    let top = scan::<S>(&bins, extent, monitor)?
        .map(|(weight, scale)| climb(exact, weight, scale))
        .transpose()?;
    let null = exact(0.0, extent.least_se)?[0];
    let Some((_, weight, scale)) = top.filter(|top| top.0 > null + 1e-9) else {
        notes.push(all_null_note());
        return Ok(Found { null_weight: 1.0, scale: 0.0, gap: 0.0, notes });
    };
    let weight = if weight > 1.0 - 1e-12 { 1.0 } else { weight };
    let [_, by_weight, by_scale, weight_bend, cross, scale_bend] = exact(weight, scale)?;
    let profile_bend = scale_bend - if weight < 1.0 { cross * cross / weight_bend } else { 0.0 };
    let decrement =
        by_scale * by_scale / profile_bend.abs().max(by_scale.abs()).max(f64::MIN_POSITIVE);
    if weight == 1.0 {
        notes.push(NoteKind::Remark.note("the fitted prior has no mass at 0"));
    }
    let gap = (by_weight * (1.0 - weight)).max(-by_weight * weight).max(0.0) + decrement;
    Ok(Found { null_weight: 1.0 - weight, scale, gap, notes })
}
