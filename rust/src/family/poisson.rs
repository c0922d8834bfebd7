//! Counts whose variance equals their mean.

use super::{Family, Jet, Link, RowDensity, Slot};
use crate::math::elementary::exp;
use crate::math::gamma::ln_factorial;
use crate::math::gamma_ratio::{ENDLESS, GammaRatio};
use crate::math::random::Random;
use crate::math::simd::{apply, vectorised};

/// The Poisson distribution with mean mu.
#[derive(Debug, Clone, Copy)]
pub struct Poisson;

/// The log density of a Poisson count without its constant.
#[inline(always)]
pub(super) fn kernel<const K: usize>(y: f64, eta: Jet<K>) -> Jet<K> {
    eta * y - eta.exp()
}

/// P(Y < k) for a Poisson count whose mean is e^eta times a gamma variable with this shape and
/// mean 1. There are fewer than k events if the k-th comes late.
pub(super) fn fewer_than(k: f64, eta: f64, shape: f64) -> f64 {
    if k > 0.0 { GammaRatio::new(k, shape).above(eta - k.ln()) } else { 0.0 }
}

/// Up to this count, a sum of probabilities is quicker than a continued fraction.
pub(super) const FEW_TERMS: f64 = 64.0;

/// P(Y < y) and P(Y <= y), from P(Y = 0) and the `ratio` of P(Y = k + 1) to P(Y = k).
#[inline(always)]
pub(super) fn summed(y: f64, zero: f64, ratio: impl Fn(f64) -> f64) -> [f64; 2] {
    let (mut below, mut mass) = (0.0, zero);
    for k in 0..y as u32 {
        below += mass;
        mass *= ratio(f64::from(k));
    }
    [below, below + mass].map(|sum| sum.clamp(0.0, 1.0))
}

/// P(Y < y) and P(Y <= y) for the count of [`fewer_than`].
pub(super) fn tails(y: f64, eta: f64, shape: f64) -> [f64; 2] {
    // A larger mean could make the probability of a zero underflow.
    if y > FEW_TERMS || eta > 6.0 {
        return [y, y + 1.0].map(|k| fewer_than(k, eta, shape));
    }
    let mean = exp(eta);
    let rate = if shape == ENDLESS { mean } else { shape * (mean / shape).ln_1p() };
    let share = mean / (mean + shape);
    summed(y, exp(-rate), |k| (shape + k) * share / (k + 1.0))
}

/// The rows whose counts are sought together.
const SIDE_BY_SIDE: usize = 32;

/// Whether the mean is so small that a count is under [`FEW_TERMS`] but for a chance of 1e-14.
#[inline(always)]
fn is_small(eta: f64) -> bool {
    eta <= 3.0
}

/// Turns uniform draws into the counts at those quantiles, where the means are small. Rows take each
/// step together, since a loop for each would end at a branch that cannot be predicted.
#[apply(vectorised)]
fn invert(etas: &[f64], draws: &mut [f64]) {
    let [mut means, mut masses, mut rests, mut counts] = [[0.0; SIDE_BY_SIDE]; 4];
    for (row, (&eta, &uniform)) in etas.iter().zip(&*draws).take(SIDE_BY_SIDE).enumerate() {
        (means[row], rests[row]) = if is_small(eta) { (exp(eta), uniform) } else { (0.0, 0.0) };
    }
    for row in 0..SIDE_BY_SIDE {
        masses[row] = exp(-means[row]);
    }
    for count in 1..=FEW_TERMS as u32 {
        let (share, mut is_open) = (1.0 / f64::from(count), false);
        for row in 0..SIDE_BY_SIDE {
            rests[row] -= masses[row];
            masses[row] *= means[row] * share;
            counts[row] += if rests[row] > 0.0 { 1.0 } else { 0.0 };
            is_open |= rests[row] > 0.0;
        }
        if !is_open {
            break;
        }
    }
    draws.copy_from_slice(&counts[..draws.len()]);
}

impl RowDensity<1> for Poisson {
    #[inline(always)]
    fn row(y: f64, _size: f64, [eta]: [Jet<1>; 1]) -> Jet<1> {
        kernel(y, eta)
    }
}

impl Family for Poisson {
    fn name(&self) -> &'static str {
        "poisson"
    }

    fn slots(&self) -> &[Slot] {
        const { &[Slot::mu(Link::Log)] }
    }

    fn admits(&self, y: f64, _size: f64) -> bool {
        super::is_count(y)
    }

    fn support(&self) -> &'static str {
        "whole numbers from 0 up; for a rate give the count and the log exposure as the offset, \
         and for other numbers use \"tweedie\", \"gamma\" or \"gaussian\""
    }

    fn constant(&self, y: f64, _size: f64) -> f64 {
        -ln_factorial(y)
    }

    super::evaluate_by_rows!(1);

    fn is_log_concave(&self) -> bool {
        true
    }

    fn moments(&self, _size: f64, eta: &[f64]) -> [f64; 2] {
        [exp(eta[0]); 2]
    }

    fn simulate(&self, _size: f64, eta: &[f64], random: &mut Random) -> f64 {
        random.poisson(exp(eta[0]))
    }

    fn simulate_rows(&self, _sizes: &[f64], slots: &[Vec<f64>], random: &mut Random) -> Vec<f64> {
        let mut counts = Vec::from_iter(slots[0].iter().map(|_| random.uniform()));
        for (counts, etas) in counts.chunks_mut(SIDE_BY_SIDE).zip(slots[0].chunks(SIDE_BY_SIDE)) {
            invert(etas, counts);
            for (count, &eta) in counts.iter_mut().zip(etas).filter(|(_, eta)| !is_small(**eta)) {
                *count = self.simulate(1.0, &[eta], random);
            }
        }
        counts
    }

    fn tails(&self, y: f64, _size: f64, eta: &[f64]) -> [f64; 2] {
        tails(y, eta[0], ENDLESS)
    }
}

#[test]
fn rows_of_counts_have_the_distribution() {
    const EACH: usize = 20_001;
    let etas = [-4.0, 0.5, 3.0, 3.5];
    let column = Vec::from_iter(etas.into_iter().cycle().take(etas.len() * EACH));
    let counts = Poisson.simulate_rows(&[], &[column], &mut Random::new(1, 0));
    for ((place, eta), y) in
        etas.into_iter().enumerate().flat_map(|own| (0..60).map(move |y| (own, f64::from(y))))
    {
        let below = counts[place..].iter().step_by(etas.len()).filter(|&&count| count <= y).count();
        let chance = tails(y, eta, ENDLESS)[1];
        let error = (EACH as f64 * chance * (1.0 - chance)).sqrt();
        assert!((below as f64 - EACH as f64 * chance).abs() < 4.0 * error + 2.0, "{eta} {y}");
    }
}
