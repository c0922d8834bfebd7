//! Posteriors under a prior that is a mixture of normals and point masses.

use super::block::{Block, Component};
use crate::math::mills::upper_tail;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::BLOCK;
use crate::math::{normal, root};
use crate::shrink::estimates::is_exact;
use crate::shrink::rule::Summaries;
use crate::shrink::units::Piece;

/// The components with positive weight, in order of their means.
pub(in crate::shrink) struct Mixture(pub(super) Vec<Component>);

impl Mixture {
    pub(super) fn new(components: impl Iterator<Item = Component>) -> Self {
        let mut kept: Vec<_> = components.filter(|component| component.weight > 0.0).collect();
        kept.sort_by(|left, right| left.mean.total_cmp(&right.mean));
        Self(kept)
    }

    /// Normals with mean zero.
    pub fn centred(sds: &[f64], weights: &[f64]) -> Self {
        Self::new(sds.iter().zip(weights).map(|(&sd, &weight)| Component { weight, mean: 0.0, sd }))
    }

    pub fn atoms(places: &[f64], weights: &[f64]) -> Self {
        Self::new(places.iter().zip(weights).map(|(&mean, &weight)| Component {
            weight,
            mean,
            sd: 0.0,
        }))
    }

    /// Visits each block with its position in the piece, and returns the log-likelihood.
    pub(super) fn sweep(&self, piece: Piece, mut visit: impl FnMut(usize, &Block)) -> f64 {
        let (mut block, mut loglik) = (Block::new(self.0.len()), 0.0);
        for (index, (x, se)) in
            piece.observed.chunks(BLOCK).zip(piece.size.chunks(BLOCK)).enumerate()
        {
            loglik += block.load(x, se, &self.0);
            visit(index * BLOCK, &block);
        }
        loglik
    }

    pub fn summarise(&self, piece: Piece, out: Summaries) -> f64 {
        let loglik = self.sweep(piece, |first, block| {
            let rows = first..first + block.len;
            moments(block, &self.0, &mut out.mean[rows.clone()], &mut out.sd[rows.clone()]);
            false_signs(block, &self.0, &mut out.lfsr[rows]);
        });
        for (row, (x, _)) in piece.rows().enumerate().filter(|&(_, (x, se))| is_exact(x, se)) {
            (out.mean[row], out.sd[row], out.lfsr[row]) = (x, 0.0, f64::from(x == 0.0));
        }
        loglik
    }

    /// Fills `out` with a number from each unit's posterior components.
    fn describe(&self, piece: Piece, out: &mut [f64], measure: impl Fn(&[Component]) -> f64) {
        let mut posterior = Vec::with_capacity(self.0.len());
        self.sweep(piece, |first, block| {
            for row in 0..block.len {
                let (x, se) = (piece.observed[first + row], piece.size[first + row]);
                posterior.clear();
                if is_exact(x, se) {
                    posterior.push(Component { weight: 1.0, mean: x, sd: 0.0 });
                } else {
                    let parts = self.0.iter().zip(&block.shares).zip(&block.narrowings);
                    let parts = parts.filter(|((_, share), _)| share[row] > 0.0);
                    posterior.extend(parts.map(|((prior, share), narrowing)| {
                        let (mean, sd) =
                            prior.update(block.x[row], block.precision[row], narrowing[row]);
                        Component { weight: share[row], mean, sd }
                    }));
                }
                out[first + row] = measure(&posterior);
            }
        });
    }

    pub fn quantiles(&self, piece: Piece, probability: f64, out: &mut [f64]) {
        let (side, tail) =
            if probability > 0.5 { (1.0, 1.0 - probability) } else { (-1.0, probability) };
        self.describe(piece, out, |posterior| quantile(posterior, side, tail));
    }

    pub fn above(&self, piece: Piece, threshold: f64, out: &mut [f64]) {
        self.describe(piece, out, |posterior| beyond(posterior, 1.0, threshold).min(1.0));
    }
}

#[apply(vectorised)]
fn moments(block: &Block, components: &[Component], means: &mut [f64], sds: &mut [f64]) {
    let rows = 0..BLOCK.min(block.len);
    let parts = || components.iter().zip(&block.shares).zip(&block.narrowings);
    let (mut centre, mut variance) = ([0.0; BLOCK], [0.0; BLOCK]);
    for ((component, share), narrowing) in parts() {
        for row in rows.clone() {
            centre[row] +=
                share[row] * component.update(block.x[row], block.precision[row], narrowing[row]).0;
        }
    }
    for ((component, share), narrowing) in parts() {
        for row in rows.clone() {
            let (mean, sd) = component.update(block.x[row], block.precision[row], narrowing[row]);
            variance[row] += share[row] * (sd * sd + (mean - centre[row]) * (mean - centre[row]));
        }
    }
    means.copy_from_slice(&centre[rows]);
    for (sd, variance) in sds.iter_mut().zip(&variance) {
        *sd = variance.sqrt();
    }
}

/// Both tails are summed, since one less the larger would round the smaller away.
#[apply(vectorised)]
fn false_signs(block: &Block, components: &[Component], rates: &mut [f64]) {
    let rows = 0..BLOCK.min(block.len);
    let (mut up, mut down) = ([0.0; BLOCK], [0.0; BLOCK]);
    for ((component, share), narrowing) in
        components.iter().zip(&block.shares).zip(&block.narrowings)
    {
        if component.sd > 0.0 {
            for row in rows.clone() {
                let (mean, sd) =
                    component.update(block.x[row], block.precision[row], narrowing[row]);
                let small = upper_tail((mean / sd).abs().min(40.0));
                up[row] += share[row] * if mean > 0.0 { 1.0 - small } else { small };
                down[row] += share[row] * if mean > 0.0 { small } else { 1.0 - small };
            }
        } else {
            let (is_up, is_down) =
                (f64::from(component.mean >= 0.0), f64::from(component.mean <= 0.0));
            for row in rows.clone() {
                up[row] += share[row] * is_up;
                down[row] += share[row] * is_down;
            }
        }
    }
    for ((rate, up), down) in rates.iter_mut().zip(&up).zip(&down) {
        *rate = up.min(*down).min(1.0);
    }
}

/// The probability strictly above `point` if `side` is 1, and strictly below it if `side` is -1.
fn beyond(posterior: &[Component], side: f64, point: f64) -> f64 {
    let tail = |part: &Component| {
        let distance = side * (part.mean - point);
        part.weight
            * if part.sd > 0.0 {
                normal::cdf(distance / part.sd)
            } else {
                f64::from(distance > 0.0)
            }
    };
    posterior.iter().map(tail).sum()
}

/// The point with probability `tail` on its `side`.
fn quantile(posterior: &[Component], side: f64, tail: f64) -> f64 {
    if posterior.iter().all(|part| part.sd == 0.0) {
        let mut passed = 0.0;
        let reaches = |part: &&Component| {
            passed += part.weight;
            passed >= tail
        };
        let found = if side > 0.0 {
            posterior.iter().rev().find(reaches)
        } else {
            posterior.iter().find(reaches)
        };
        return found.map_or(f64::NAN, |part| part.mean);
    }
    for atom in posterior.iter().filter(|part| part.sd == 0.0) {
        let outside = beyond(posterior, side, atom.mean);
        if (outside..=outside + atom.weight).contains(&tail) {
            return atom.mean;
        }
    }
    // A mixture's quantile lies among those of its components.
    let z = -side * normal::quantile(tail.max(f64::MIN_POSITIVE));
    let each = posterior.iter().map(|part| part.mean + z * part.sd);
    let ends = [each.clone().fold(f64::MAX, f64::min), each.fold(f64::MIN, f64::max)];
    let spread: f64 = posterior.iter().map(|part| part.weight * part.sd).sum();
    let tolerance = (1e-11 * spread).max(4.0 * f64::EPSILON * ends[0].abs().max(ends[1].abs()));
    root::between(|point| beyond(posterior, side, point) - tail, ends, tolerance)
        .clamp(ends[0], ends[1])
}

/// The methods of `Rule`, other than `validate`, for a prior with a `mixture` method.
macro_rules! rule_by_mixture {
    () => {
        fn check(&self, units: &Units, monitor: &Monitor) -> Result<()> {
            estimates::check(units, monitor)
        }

        fn is_signed(&self) -> bool {
            true
        }

        fn summarise(&self, piece: Piece, out: Summaries) -> f64 {
            self.mixture().summarise(piece, out)
        }

        fn quantiles(&self, piece: Piece, probability: f64, out: &mut [f64]) {
            self.mixture().quantiles(piece, probability, out);
        }

        fn above(&self, piece: Piece, threshold: f64, out: &mut [f64]) {
            self.mixture().above(piece, threshold, out);
        }
    };
}
pub(in crate::shrink) use rule_by_mixture;
