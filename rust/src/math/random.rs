//! Seeded random streams that are the same on every platform.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::{Binomial, Gamma, Poisson, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;

/// The streams of work that may share its seed with a fit, whose own are numbered from 0.
pub(crate) mod streams {
    pub const NEW_GROUPS: u64 = u64::MAX;
    pub const CORRECTION: u64 = u64::MAX - 1;
    pub const NEW_OBSERVATIONS: u64 = u64::MAX - 2;
    /// Simulated data sets count up from here, and residuals down.
    pub const CHECKS: u64 = 1 << 62;
}

/// One stream of random numbers.
#[derive(Debug, Clone)]
pub struct Random(Xoshiro256PlusPlus);

impl Random {
    /// The stream named by `seed` and `stream`. Streams with different names are independent.
    pub fn new(seed: u64, stream: u64) -> Self {
        // Scrambling the seed first keeps (seed, stream) apart from (seed + 1, stream - 1).
        let scrambled: u64 = Xoshiro256PlusPlus::seed_from_u64(seed).random();
        Self(Xoshiro256PlusPlus::seed_from_u64(scrambled ^ stream))
    }

    /// The stream named by `seed` and a text.
    pub fn named(seed: u64, name: &str) -> Self {
        name.bytes()
            .fold(Self::new(seed, 0), |mut random, byte| Self::new(random.0.random(), byte.into()))
    }

    /// A seed for other streams. It fits in a signed integer.
    pub fn seed(&mut self) -> u64 {
        self.0.random::<u64>() >> 1
    }

    /// A draw from the uniform distribution on [0, 1).
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        self.0.random()
    }

    /// A draw from the standard normal distribution.
    #[inline]
    pub fn normal(&mut self) -> f64 {
        self.0.sample(StandardNormal)
    }

    /// The logarithm of a draw from the gamma distribution with this shape and mean 1. It is finite
    /// even where a small shape makes the draw underflow, and NaN unless the shape is positive.
    pub fn ln_gamma(&mut self, shape: f64) -> f64 {
        // A gamma variable is one with the next shape times a uniform one to the power 1 / shape.
        let Ok(next) = Gamma::new(shape + 1.0, 1.0 / shape) else { return f64::NAN };
        libm::log(self.0.sample(next)) + libm::log1p(-self.uniform()) / shape
    }

    /// A draw from the Poisson distribution, or NaN if the mean is negative.
    pub fn poisson(&mut self, mean: f64) -> f64 {
        match Poisson::new(mean) {
            Ok(poisson) if mean < 1e12 => self.0.sample(poisson),
            // The mean is zero, or so large that the skewness is at most 1e-6.
            _ => (mean + mean.sqrt() * self.normal()).round(),
        }
    }

    /// A draw from the binomial distribution, or NaN if `probability` is not one.
    pub fn binomial(&mut self, trials: f64, probability: f64) -> f64 {
        Binomial::new(trials as u64, probability).map_or(f64::NAN, |law| self.0.sample(law) as f64)
    }

    /// Puts `items` in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        items.shuffle(&mut self.0);
    }

    /// Overwrites `values` with standard normal draws.
    pub fn fill_normal(&mut self, values: &mut [f64]) {
        values.iter_mut().for_each(|value| *value = self.normal());
    }
}
