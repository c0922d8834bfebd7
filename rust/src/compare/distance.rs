//! Distances between an approximate marginal and sorted draws of the exact one.

use std::f64::consts::PI;

use crate::diagnostics::{Mixing, quantile};
use crate::math::bell::Bell;
use crate::math::normal;

/// More bins would see finer differences, but raise the noise floor as their square root.
const BINS: usize = 20;
const QUANTILES: usize = 200;

/// Total variation over bins that the draws fill equally.
pub(super) fn total_variation(bell: Bell, sorted: &[f64]) -> f64 {
    let below = |bin: usize| match bin {
        0 => 0.0,
        BINS => 1.0,
        _ => 1.0 - bell.above(quantile(sorted, bin as f64 / BINS as f64)),
    };
    let edges: [f64; BINS + 1] = std::array::from_fn(below);
    0.5 * edges.windows(2).map(|pair| (pair[1] - pair[0] - 1.0 / BINS as f64).abs()).sum::<f64>()
}

/// The expected total variation between two runs: in each bin, half the mean absolute difference
/// of two binomial shares. Antithetic draws help a mean but not a bin, hence the cap at `count`.
pub(super) fn noise_floor(mixing: &Mixing, count: usize) -> f64 {
    let effective = mixing.ess_bulk.min(mixing.ess_tail).min(count as f64);
    ((BINS - 1) as f64 / (PI * effective)).sqrt()
}

/// Evenly spaced probabilities with their normal quantiles, which most quantities share.
pub(super) struct Gauge([(f64, f64); QUANTILES]);

impl Gauge {
    pub fn new() -> Self {
        Self(std::array::from_fn(|step| {
            let probability = (step as f64 + 0.5) / QUANTILES as f64;
            (probability, normal::quantile(probability))
        }))
    }

    /// The mean distance between the two quantile functions.
    pub fn wasserstein(&self, bell: Bell, sorted: &[f64]) -> f64 {
        let gap = |&(probability, z): &(f64, f64)| {
            (bell.quantile(probability, z) - quantile(sorted, probability)).abs()
        };
        self.0.iter().map(gap).sum::<f64>() / QUANTILES as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::Random;

    fn normal_draws(stream: u64, count: usize) -> Vec<f64> {
        let mut draws = vec![0.0; count];
        Random::new(5, stream).fill_normal(&mut draws);
        draws.sort_by(f64::total_cmp);
        draws
    }

    #[test]
    fn a_shift_gives_the_closed_form_distances() {
        let (draws, shifted) =
            (normal_draws(0, 400_000), Bell { centre: 0.5, scale: 1.0, df: f64::INFINITY });
        assert!((total_variation(shifted, &draws) - (2.0 * normal::cdf(0.25) - 1.0)).abs() < 0.005);
        assert!((Gauge::new().wasserstein(shifted, &draws) - 0.5).abs() < 0.005);
    }

    #[test]
    fn the_noise_floor_is_what_two_runs_show() {
        let count = 2000;
        let between = |pair: u64| {
            let (first, second) =
                (normal_draws(2 * pair, count), normal_draws(2 * pair + 1, count));
            let mut shares = [0.0; BINS];
            for draw in second {
                shares[(first.partition_point(|&x| x < draw) * BINS / count).min(BINS - 1)] +=
                    1.0 / count as f64;
            }
            0.5 * shares.iter().map(|share| (share - 1.0 / BINS as f64).abs()).sum::<f64>()
        };
        let observed = (0..200).map(between).sum::<f64>() / 200.0;
        let floor = noise_floor(&Mixing { rhat: 1.0, ess_bulk: 3000.0, ess_tail: 2000.0 }, count);
        assert!((observed / floor - 1.0).abs() < 0.05, "{observed} {floor}");
    }
}
