//! The effective sample size, by Geyer's (1992) initial monotone sequence.
//!
//! The sum of autocorrelations usually stops within a few lags, so each is computed when it is
//! needed. Only a sum that runs long pays for a Fourier transform of them all.

use rustfft::FftPlannerScalar;
use rustfft::num_complex::Complex64;

use super::halves::Spread;

/// Half-chains of equal length, each less its own mean.
pub(super) trait Series {
    /// The number of lags that cost about as much as a Fourier transform.
    const DIRECT_LAGS: usize;

    /// The sum over all halves of the products of values `lag` apart.
    fn lagged_products(&self, lag: usize) -> f64;

    fn centred(&self, half: usize, draw: usize) -> f64;
}

/// Estimates effective sample sizes for `count` halves of one `length`.
pub(super) struct Geyer {
    count: usize,
    length: usize,
    /// The scalar transforms give the same bits whatever the instruction set.
    planner: FftPlannerScalar<f64>,
}

impl Geyer {
    pub fn new(count: usize, length: usize) -> Self {
        Self { count, length, planner: FftPlannerScalar::new() }
    }

    pub fn effective_size(&mut self, series: &impl Series, spread: Spread) -> f64 {
        let (length, total) = (self.length, (self.count * self.length) as f64);
        // Ties can leave a tail empty.
        if spread.pooled == 0.0 {
            return total;
        }
        let mut transformed = None;
        let mut correlation = |lag: usize| {
            let products = self.products(series, lag, &mut transformed);
            1.0 - (spread.within - products / total) / spread.pooled
        };

        let (mut lag, mut even, mut pair) = (0, 1.0, 1.0 + correlation(1));
        let (mut sum, mut least_pair) = (0.0, f64::INFINITY);
        while pair > 0.0 && lag + 4 < length {
            least_pair = least_pair.min(pair);
            sum += least_pair;
            lag += 2;
            even = correlation(lag);
            pair = even + correlation(lag + 1);
        }
        // Ending half-way through the last pair steadies the estimate for antithetic chains.
        let last = if pair >= 0.0 { even } else { even.max(0.0) };
        total / (2.0 * sum - 1.0 + last).max(1.0 / libm::log10(total))
    }

    fn products<S: Series>(&mut self, series: &S, lag: usize, all: &mut Option<Vec<f64>>) -> f64 {
        if lag < S::DIRECT_LAGS {
            series.lagged_products(lag)
        } else {
            all.get_or_insert_with(|| self.products_at_every_lag(series))[lag]
        }
    }

    /// The transform of the summed power spectra. Two halves go in as the real and imaginary
    /// parts of one signal, whose autocovariance has the sum of theirs as its real part.
    fn products_at_every_lag(&mut self, series: &impl Series) -> Vec<f64> {
        let size = (2 * self.length).next_power_of_two();
        let transform = self.planner.plan_fft_forward(size);
        let mut signal = vec![Complex64::ZERO; size];
        let mut power = vec![Complex64::ZERO; size];
        for half in (0..self.count).step_by(2) {
            for (draw, value) in signal[..self.length].iter_mut().enumerate() {
                *value = Complex64::new(series.centred(half, draw), series.centred(half + 1, draw));
            }
            signal[self.length..].fill(Complex64::ZERO);
            transform.process(&mut signal);
            power.iter_mut().zip(&signal).for_each(|(sum, value)| sum.re += value.norm_sqr());
        }
        transform.process(&mut power);
        power[..self.length].iter().map(|value| value.re / size as f64).collect()
    }
}
