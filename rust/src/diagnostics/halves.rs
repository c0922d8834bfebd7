//! Half-chains of real numbers, and their variances within and between.

use super::autocovariance::Series;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{dot, sum};

/// The two parts of the variance of a set of half-chains.
#[derive(Debug, Clone, Copy)]
pub(super) struct Spread {
    /// The mean of the halves' unbiased variances.
    pub within: f64,
    /// The estimate of the posterior variance that adds the variance of the halves' means.
    pub pooled: f64,
}

impl Spread {
    /// From the halves' `means`, and the sum of all squares about them.
    pub fn new(means: &[f64], squares: f64, length: usize) -> Self {
        let (count, length) = (means.len() as f64, length as f64);
        let mean = means.iter().sum::<f64>() / count;
        let between = means.iter().map(|each| (each - mean).powi(2)).sum::<f64>() / (count - 1.0);
        Self {
            within: squares / (count * (length - 1.0)),
            pooled: squares / (count * length) + between,
        }
    }

    pub fn rhat(self) -> f64 {
        (self.pooled / self.within).sqrt()
    }
}

/// Half-chains end to end.
pub(super) struct Halves {
    pub values: Vec<f64>,
    means: Vec<f64>,
    length: usize,
}

impl Halves {
    pub fn new(count: usize, length: usize) -> Self {
        Self { values: vec![0.0; count * length], means: vec![0.0; count], length }
    }

    /// Takes each half's mean from it, which must be done before they serve as a [`Series`].
    pub fn centre(&mut self) -> Spread {
        for (half, mean) in self.values.chunks_exact_mut(self.length).zip(&mut self.means) {
            *mean = subtract_mean(half);
        }
        Spread::new(&self.means, dot(&self.values, &self.values), self.length)
    }
}

impl Series for Halves {
    const DIRECT_LAGS: usize = 128;

    fn lagged_products(&self, lag: usize) -> f64 {
        let halves = self.values.chunks_exact(self.length);
        halves.map(|half| dot(&half[..self.length - lag], &half[lag..])).sum()
    }

    fn centred(&self, half: usize, draw: usize) -> f64 {
        self.values[half * self.length + draw]
    }
}

#[apply(vectorised)]
fn subtract_mean(values: &mut [f64]) -> f64 {
    let mean = sum(values) / values.len() as f64;
    for value in values {
        *value -= mean;
    }
    mean
}
