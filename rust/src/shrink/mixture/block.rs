//! The likelihood of a block of units under normal components, in loops that vectorise.

use crate::math::elementary::{exp, ln};
use crate::math::mills::{ROOT_TAU, exp_or_zero, log_kernel};
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{BLOCK, sum};
use crate::shrink::estimates::is_informative;

pub(super) type Column = [f64; BLOCK];

/// A normal distribution, or a point mass if `sd` is 0, with its share of a mixture.
#[derive(Debug, Clone, Copy)]
pub(super) struct Component {
    pub weight: f64,
    pub mean: f64,
    pub sd: f64,
}

impl Component {
    /// A unit's se over its marginal sd.
    #[inline(always)]
    fn narrowing(self, precision: f64) -> f64 {
        let ratio = self.sd * precision;
        1.0 / if ratio < 1e150 { (1.0 + ratio * ratio).sqrt() } else { ratio }
    }

    /// The posterior mean and sd of a unit that came from this component.
    #[inline(always)]
    pub fn update(self, x: f64, precision: f64, narrowing: f64) -> (f64, f64) {
        let sd = self.sd * narrowing;
        (self.mean + (sd * precision) * (sd * precision) * (x - self.mean), sd)
    }
}

/// Up to [`BLOCK`] units under a mixture. One without information has precision 0, which makes its
/// posterior the prior with no special case.
pub(super) struct Block {
    pub len: usize,
    pub x: Column,
    /// 1 / se.
    pub precision: Column,
    /// By component, each unit's posterior probability.
    pub shares: Vec<Column>,
    /// By component, each unit's se over its marginal sd.
    pub narrowings: Vec<Column>,
    /// The marginal density is exp(peak) / inverse, times precision / sqrt(2 pi).
    peak: Column,
    inverse: Column,
}

impl Block {
    pub fn new(components: usize) -> Self {
        let (zeros, ones) = ([0.0; BLOCK], vec![[1.0; BLOCK]; components]);
        Self {
            len: 0,
            x: zeros,
            precision: zeros,
            shares: ones.clone(),
            narrowings: ones,
            peak: zeros,
            inverse: zeros,
        }
    }

    /// Takes in new units, and returns their log-likelihood. Every component has a positive weight.
    pub fn load(&mut self, x: &[f64], se: &[f64], components: &[Component]) -> f64 {
        self.len = x.len();
        read(self, x, se);
        weigh(self, components)
    }
}

#[apply(vectorised)]
fn read(block: &mut Block, x: &[f64], se: &[f64]) {
    for (((&x, &se), kept), precision) in
        x.iter().zip(se).zip(&mut block.x).zip(&mut block.precision)
    {
        let is_used = is_informative(x, se);
        *kept = if is_used { x } else { 0.0 };
        *precision = 1.0 / if is_used { se } else { f64::INFINITY };
    }
}

/// Each unit's densities are divided by its largest exponential, so that none is far from all.
#[apply(vectorised)]
fn weigh(block: &mut Block, components: &[Component]) -> f64 {
    let Block { len, x, precision, shares, narrowings, peak, inverse } = block;
    let rows = 0..BLOCK.min(*len);
    peak.fill(f64::MIN);
    for ((component, exponents), narrowing) in
        components.iter().zip(&mut *shares).zip(&mut *narrowings)
    {
        if component.sd > 0.0 {
            for row in rows.clone() {
                narrowing[row] = component.narrowing(precision[row]);
            }
        }
        for row in rows.clone() {
            exponents[row] =
                log_kernel((x[row] - component.mean) * precision[row] * narrowing[row]);
            peak[row] = peak[row].max(exponents[row]);
        }
    }
    let mut total = [0.0; BLOCK];
    for ((component, share), narrowing) in components.iter().zip(&mut *shares).zip(&*narrowings) {
        for row in rows.clone() {
            share[row] = component.weight * narrowing[row] * exp_or_zero(share[row] - peak[row]);
            total[row] += share[row];
        }
    }
    let mut logs = [0.0; BLOCK];
    for row in rows.clone() {
        let total = total[row].max(f64::MIN_POSITIVE);
        inverse[row] = 1.0 / total;
        let log = peak[row] + ln(total) + ln(precision[row] * (1.0 / ROOT_TAU));
        logs[row] = if precision[row] > 0.0 { log } else { 0.0 };
    }
    for share in shares {
        for row in rows.clone() {
            share[row] *= inverse[row];
        }
    }
    sum(&logs)
}

/// Adds to `scores` the derivative of the block's log-likelihood in the weight of each of `grid`.
pub(super) fn add_scores(block: &Block, grid: &[Component], scores: &mut [f64]) {
    let sharpest = block.precision[..block.len].iter().copied().fold(0.0, f64::max);
    let is_covered = block.peak[..block.len].iter().all(|&peak| peak > -200.0);
    let mut first = 0;
    while first < grid.len() {
        let run = if is_covered { even_run(&grid[first..], sharpest) } else { 0 };
        if run > 3 {
            let spacing = grid[first + 1].mean - grid[first].mean;
            add_run(block, grid[first].mean, spacing, &mut scores[first..first + run]);
            first += run;
        } else {
            scores[first] += score(block, grid[first]);
            first += 1;
        }
    }
}

/// How many of `grid`, from its start, are evenly spaced atoms within 10 standard errors.
fn even_run(grid: &[Component], precision: f64) -> usize {
    let [first, second, ..] = grid else { return 0 };
    let continues = |&(index, atom): &(usize, &Component)| {
        let offset = atom.mean - first.mean;
        let error = offset - index as f64 * (second.mean - first.mean);
        atom.sd == 0.0 && offset.abs() * precision <= 10.0 && error.abs() * precision <= 1e-12
    };
    grid.iter().enumerate().take_while(continues).count()
}

/// Along even atoms the ratio of successive densities is itself geometric, so two products replace
/// an exponential. A density that starts below e^-300 of the peak stays negligible over the run.
#[apply(vectorised)]
fn add_run(block: &Block, start: f64, spacing: f64, scores: &mut [f64]) {
    let (mut terms, mut ratios, mut decays) = ([0.0; BLOCK], [0.0; BLOCK], [0.0; BLOCK]);
    for row in 0..BLOCK.min(block.len) {
        let precision = block.precision[row];
        let (z, step) = ((block.x[row] - start) * precision, spacing * precision);
        let exponent = log_kernel(z) - block.peak[row];
        let inverse =
            if (precision > 0.0) & (exponent > -300.0) { block.inverse[row] } else { 0.0 };
        terms[row] = inverse * exp(exponent.max(-300.0));
        ratios[row] = exp(step * (z.clamp(-40.0, 40.0) - 0.5 * step));
        decays[row] = exp(-step * step);
    }
    for score in scores {
        *score += sum(&terms);
        for row in 0..BLOCK {
            terms[row] *= ratios[row];
            ratios[row] *= decays[row];
        }
    }
}

#[apply(vectorised)]
fn score(block: &Block, component: Component) -> f64 {
    let Block { x, precision, peak, inverse, .. } = block;
    let rows = 0..BLOCK.min(block.len);
    let (mut narrowing, mut terms) = ([1.0; BLOCK], [0.0; BLOCK]);
    if component.sd > 0.0 {
        for row in rows.clone() {
            narrowing[row] = component.narrowing(precision[row]);
        }
    }
    for row in rows {
        let z = (x[row] - component.mean) * precision[row] * narrowing[row];
        let term = narrowing[row] * exp_or_zero(log_kernel(z) - peak[row]) * inverse[row];
        terms[row] = if precision[row] > 0.0 { term } else { 0.0 };
    }
    sum(&terms)
}

/// The log density of each point under `component`, up to a constant of the point.
#[apply(vectorised)]
pub(super) fn log_densities(component: Component, x: &[f64], precision: &[f64]) -> Vec<f64> {
    let mut logs = vec![0.0; x.len()];
    let rows = logs.iter_mut().zip(x).zip(precision);
    if component.sd > 0.0 {
        for ((log, x), &precision) in rows {
            let narrowing = component.narrowing(precision);
            *log = ln(narrowing) + log_kernel((x - component.mean) * precision * narrowing);
        }
    } else {
        for ((log, x), precision) in rows {
            *log = log_kernel((x - component.mean) * precision);
        }
    }
    logs
}
