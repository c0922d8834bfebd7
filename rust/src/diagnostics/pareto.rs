//! Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).
//!
//! The largest weights are replaced by the quantiles of a generalised Pareto distribution fitted to
//! them. Its shape k says how far the weights can be trusted. The conventions are those of ArviZ 1.

use super::autocovariance::Geyer;
use super::halves::Halves;
use super::{FEWEST_DRAWS, middles_last};
use crate::math::elementary::{exp, exp_remainder, ln, ln_1p};
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{highest, sum, sum_of_exps};
use crate::{Error, Result, parallel};

const SHORTEST_TAIL: usize = 5;
/// One weight in this many is looked at to guess where the tail begins.
const STRIDE: usize = 16;
/// A tail whose logarithms span less than this is flat to rounding.
const FLAT: f64 = 1e-12;

/// Smooths `log_weights` in place, scales them so that the weights sum to 1, and returns Pareto k.
///
/// `relative_efficiency` is the draws' effective sample size over their number: 1 if they are
/// independent. k is NaN where the largest weights are all equal, which needs no smoothing, and
/// infinite where no distribution can be fitted to them.
pub fn smooth_log_weights(log_weights: &mut [f64], relative_efficiency: f64) -> Result<f64> {
    let mut smoother = Smoother::new(log_weights.len(), relative_efficiency)?;
    let highest = highest(log_weights);
    if !highest.is_finite() || log_weights.iter().any(|weight| weight.is_nan()) {
        return Err(Error::Input("log weights cannot be NaN, +inf or all -inf".into()));
    }
    log_weights.iter_mut().for_each(|weight| *weight -= highest);
    let shape = smoother.smooth(log_weights);
    let log_total = ln(sum_of_exps(log_weights, 0.0));
    log_weights.iter_mut().for_each(|weight| *weight -= log_total);
    Ok(shape)
}

/// The highest Pareto k at which `count` weights are reliable.
pub fn pareto_limit(count: usize) -> f64 {
    (1.0 - 1.0 / libm::log10(count as f64)).min(0.7)
}

/// The parameters' average effective sample size for a mean, over the number of draws. Each has the
/// same number of finite draws, chain after chain. As in ArviZ, one chain counts as independent.
pub(crate) fn relative_efficiency(parameters: &[&[f64]], chains: usize) -> f64 {
    let count = parameters[0].len();
    let (length, half) = (count / chains, count / chains / 2);
    if chains == 1 || length < FEWEST_DRAWS {
        return 1.0;
    }
    let sizes = parallel::map(parameters.chunks(64), |batch| {
        let (mut halves, mut geyer) = (Halves::new(2 * chains, half), Geyer::new(2 * chains, half));
        let (mut storage, kept) = (Vec::new(), 2 * chains * half);
        let size = |draws: &&[f64]| {
            if draws.iter().all(|draw| *draw == draws[0]) {
                return kept as f64;
            }
            halves.values.copy_from_slice(&middles_last(draws, length, &mut storage)[..kept]);
            let spread = halves.centre();
            geyer.effective_size(&halves, spread)
        };
        batch.iter().map(size).sum::<f64>()
    });
    sum(&sizes) / (parameters.len() * count) as f64
}

/// The storage for smoothing one set of weights after another.
#[derive(Clone)]
pub(crate) struct Smoother {
    /// For each place in the tail, the quantile of the unit exponential distribution.
    quantiles: Vec<f64>,
    /// Log weights as the bits of their magnitudes, which sort from the largest weight, with their
    /// draws.
    candidates: Vec<(u64, u32)>,
    /// The tail's weights less the cutoff, in ascending order.
    excesses: Vec<f64>,
    /// Values of -k / scale to try.
    rates: Vec<f64>,
    products: Vec<f64>,
    fits: Vec<f64>,
}

impl Smoother {
    pub fn new(count: usize, relative_efficiency: f64) -> Result<Self> {
        if !(relative_efficiency > 0.0 && relative_efficiency.is_finite()) {
            return Err(Error::Input("the relative efficiency must be positive and finite".into()));
        }
        if count < 5 * SHORTEST_TAIL || u32::try_from(count).is_err() {
            return Err(Error::Input(format!(
                "Pareto smoothing needs from 25 to 2^32 draws, but there are {count}"
            )));
        }
        let draws = count as f64;
        let length = (3.0 * (draws / relative_efficiency).sqrt()).min(draws / 5.0) as usize;
        let length = length.max(SHORTEST_TAIL);
        let quantile = |place: usize| -ln_1p(-(place as f64 + 0.5) / length as f64);
        let grid = vec![0.0; 30 + length.isqrt()];
        Ok(Self {
            quantiles: (0..length).map(quantile).collect(),
            candidates: vec![(0, 0); count + 1],
            excesses: vec![0.0; length],
            rates: grid.clone(),
            products: grid.clone(),
            fits: grid,
        })
    }

    /// The draws in the latest tail, from the largest weight down.
    pub fn tail(&self) -> impl ExactSizeIterator<Item = usize> + DoubleEndedIterator {
        self.candidates[..self.quantiles.len()].iter().map(|&(_, draw)| draw as usize)
    }

    /// Smooths `log_weights`, whose highest is 0, and returns k.
    pub fn smooth(&mut self, log_weights: &mut [f64]) -> f64 {
        let length = self.quantiles.len();
        self.select(log_weights);
        let log_weight = |&(bits, _): &(u64, u32)| -f64::from_bits(bits);
        if log_weight(&self.candidates[length - 1]) > -FLAT {
            return f64::NAN;
        }
        let cutoff = exp(log_weight(&self.candidates[length]));
        for (out, entry) in self.excesses.iter_mut().zip(self.candidates[..length].iter().rev()) {
            *out = log_weight(entry);
        }
        exps_less(&mut self.excesses, cutoff);
        let Some((shape, scale)) = self.fit() else { return f64::INFINITY };
        log_quantiles(&mut self.excesses, &self.quantiles, [shape, scale, cutoff]);
        self.tail().rev().zip(&self.excesses).for_each(|(draw, &new)| log_weights[draw] = new);
        shape
    }

    /// Puts the tail in order at the front of the candidates, and then the next weight.
    fn select(&mut self, log_weights: &[f64]) {
        let (length, key) = (self.quantiles.len(), |weight: &f64| weight.abs().to_bits());
        let sample = &mut self.candidates[..log_weights.len().div_ceil(STRIDE)];
        for (out, weight) in sample.iter_mut().zip(log_weights.iter().step_by(STRIDE)) {
            out.0 = key(weight);
        }
        // Two standard errors beyond the sample's share of the tail, so that it seldom falls short.
        let rank = (length / STRIDE + 2 * (length / STRIDE).isqrt() + 2).min(sample.len() - 1);
        let guess = sample.select_nth_unstable_by_key(rank, |entry| entry.0).1.0;
        let mut found = 0;
        for limit in [guess, u64::MAX] {
            found = 0;
            for (weight, draw) in log_weights.iter().zip(0..) {
                self.candidates[found] = (key(weight), draw);
                found += usize::from(key(weight) <= limit);
            }
            if found > length {
                break;
            }
        }
        let (tail, ..) = self.candidates[..found].select_nth_unstable_by_key(length, |e| e.0);
        tail.sort_unstable_by_key(|entry| entry.0);
    }

    /// The shape and the scale by Zhang and Stephens (2009), the shape with ten draws' worth of
    /// pull towards 1/2.
    fn fit(&mut self) -> Option<(f64, f64)> {
        let Self { excesses, rates, products, fits, .. } = self;
        let (count, points) = (excesses.len() as f64, rates.len() as f64);
        let (quartile, last) = (excesses[(excesses.len() - 2) / 4], excesses[excesses.len() - 1]);
        if quartile <= excesses[0] {
            return None;
        }
        for (point, rate) in rates.iter_mut().enumerate() {
            *rate = 1.0 / last + (1.0 - (points / (point as f64 + 0.5)).sqrt()) / (3.0 * quartile);
        }
        // One logarithm serves many factors, unless their product could overflow.
        let run = if last < 1e15 * quartile { 16 } else { 1 };
        profile(rates, (excesses, run), products, fits);
        let best = highest(fits);
        let weighted = rates.iter().zip(&*fits).map(|(rate, fit)| rate * exp(fit - best));
        let rate = weighted.sum::<f64>() / sum_of_exps(fits, best);
        let log_product =
            |run: &[f64]| ln(run.iter().map(|excess| 1.0 - rate * excess).product::<f64>());
        let shape = excesses.chunks(run).map(log_product).sum::<f64>() / count;
        let scale = -shape / rate;
        (scale > 0.0 && scale.is_finite()).then(|| ((count * shape + 5.0) / (count + 10.0), scale))
    }
}

#[apply(vectorised)]
fn exps_less(values: &mut [f64], cutoff: f64) {
    for value in values {
        *value = exp(*value) - cutoff;
    }
}

/// Fills `fits` with the profile log-likelihood of `excesses` at each of `rates`.
#[apply(vectorised)]
fn profile(rates: &[f64], excesses: (&[f64], usize), products: &mut [f64], fits: &mut [f64]) {
    fits.fill(0.0);
    for run in excesses.0.chunks(excesses.1) {
        products.fill(1.0);
        for excess in run {
            for (product, rate) in products.iter_mut().zip(rates) {
                *product *= 1.0 - rate * excess;
            }
        }
        for (fit, product) in fits.iter_mut().zip(&*products) {
            *fit += ln(*product);
        }
    }
    let count = excesses.0.len() as f64;
    for (fit, rate) in fits.iter_mut().zip(rates) {
        let shape = *fit / count;
        *fit = count * (ln(-rate / shape) - shape - 1.0);
    }
}

/// The logarithms of the fitted distribution's quantiles, none above the largest raw weight.
#[apply(vectorised)]
fn log_quantiles(out: &mut [f64], exponential: &[f64], fitted: [f64; 3]) {
    let [shape, scale, cutoff] = fitted;
    for (out, quantile) in out.iter_mut().zip(exponential) {
        let power = shape * quantile;
        *out = ln((cutoff + scale * quantile * (1.0 + power * exp_remainder(power))).min(1.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::Random;

    #[test]
    fn it_finds_the_shape_of_pareto_weights_and_changes_only_their_tail() {
        let mut random = Random::new(3, 0);
        for shape in [0.2, 0.7, 1.5, 6.0] {
            let raw: Vec<f64> = (0..400_000).map(|_| -shape * ln_1p(-random.uniform())).collect();
            let mut smooth = raw.clone();
            let found = smooth_log_weights(&mut smooth, 1.0).unwrap();
            assert!((found - shape).abs() < 0.08 * (1.0 + shape), "{found} {shape}");
            assert!((sum_of_exps(&smooth, 0.0) - 1.0).abs() < 1e-12);
            let is_moved = |k: &usize| (smooth[*k] - raw[*k] - smooth[0] + raw[0]).abs() > 1e-11;
            assert!((1890..=1897).contains(&(0..raw.len()).filter(is_moved).count()));
        }
    }

    #[test]
    fn the_order_does_not_matter_even_where_it_misleads_the_guess() {
        let mut random = Random::new(4, 0);
        let mut weights: Vec<f64> =
            (0..4000).map(|k| random.normal() + 9.0 * f64::from(k % STRIDE == 0)).collect();
        let mut sorted = weights.clone();
        sorted.sort_by(f64::total_cmp);
        assert_eq!(smooth_log_weights(&mut weights, 0.5), smooth_log_weights(&mut sorted, 0.5));
    }

    #[test]
    fn degenerate_weights_are_told_apart_and_invalid_ones_refused() {
        assert!(smooth_log_weights(&mut [2.0; 100], 1.0).unwrap().is_nan());
        let mut lone = [f64::NEG_INFINITY; 100];
        assert!(smooth_log_weights(&mut lone, 1.0).is_err());
        lone[7] = 0.0;
        assert_eq!(smooth_log_weights(&mut lone, 1.0), Ok(f64::INFINITY));
        assert!(smooth_log_weights(&mut lone, 0.0).is_err());
        assert!(smooth_log_weights(&mut [0.0; 24], 1.0).is_err());
        lone[8] = f64::NAN;
        assert!(smooth_log_weights(&mut lone, 1.0).is_err());
    }
}
