//! A leapfrog integrator that is exact for a normal density with unit covariance.
//!
//! With position x, momentum p and the log density's gradient g, a step of length h is
//!
//! ```text
//! p += tan(h/2) g;    x += sin(h) p;    p += tan(h/2) g
//! ```
//!
//! These are three shears in a palindrome, so the step is reversible and preserves volume for any
//! density. When g = mean - x they compose to a rotation by h about the mean. Only the departure
//! from that density limits the step, and the dimension by itself does not.

use super::Density;
use crate::math::random::Random;
use crate::math::simd::{LANES, apply, vectorised};
use crate::math::vector::short_dot;

/// A position with the log density and gradient there.
#[derive(Debug, Clone)]
pub(super) struct Point {
    pub position: Vec<f64>,
    pub gradient: Vec<f64>,
    pub log_density: f64,
}

impl Point {
    pub fn new(dimension: usize) -> Self {
        Self { position: vec![0.0; dimension], gradient: vec![0.0; dimension], log_density: 0.0 }
    }

    pub fn evaluate(&mut self, density: &mut impl Density) {
        self.log_density = density.log_density(&self.position, &mut self.gradient);
    }

    pub fn is_finite(&self) -> bool {
        self.log_density.is_finite() && self.gradient.iter().all(|slope| slope.is_finite())
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.position.copy_from_slice(&other.position);
        self.gradient.copy_from_slice(&other.gradient);
        self.log_density = other.log_density;
    }
}

/// A point with a momentum.
#[derive(Debug, Clone)]
pub(super) struct Phase {
    pub point: Point,
    pub momentum: Vec<f64>,
    /// The Hamiltonian. It is not finite if the log density or the gradient is not.
    pub energy: f64,
}

impl Phase {
    pub fn new(dimension: usize) -> Self {
        Self { point: Point::new(dimension), momentum: vec![0.0; dimension], energy: 0.0 }
    }

    /// Starts a trajectory from `point` with a fresh momentum.
    pub fn launch(&mut self, point: &Point, random: &mut Random) {
        self.point.copy_from(point);
        random.fill_normal(&mut self.momentum);
        self.energy = 0.5 * short_dot(&self.momentum, &self.momentum) - point.log_density;
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.point.copy_from(&other.point);
        self.momentum.copy_from_slice(&other.momentum);
        self.energy = other.energy;
    }
}

/// The coefficients of a step of one length.
#[derive(Debug, Clone, Copy)]
pub(super) struct Leapfrog {
    kick: f64,
    drift: f64,
}

impl Leapfrog {
    pub fn new(length: f64) -> Self {
        let kick = libm::tan(0.5 * length);
        Self { kick, drift: 2.0 * kick / (1.0 + kick * kick) }
    }

    /// The same step backwards in time.
    pub fn reversed(self) -> Self {
        Self { kick: -self.kick, drift: -self.drift }
    }

    #[inline]
    pub fn advance(self, phase: &mut Phase, density: &mut impl Density) {
        let Phase { point, momentum, energy } = phase;
        kick_and_drift(self, &point.gradient, momentum, &mut point.position);
        point.evaluate(density);
        *energy = kick_to_kinetic_energy(self.kick, &point.gradient, momentum) - point.log_density;
    }
}

#[apply(vectorised)]
fn kick_and_drift(step: Leapfrog, gradient: &[f64], momentum: &mut [f64], position: &mut [f64]) {
    for ((x, p), g) in position.iter_mut().zip(momentum).zip(gradient) {
        *p += step.kick * g;
        *x += step.drift * *p;
    }
}

#[apply(vectorised)]
fn kick_to_kinetic_energy(kick: f64, gradient: &[f64], momentum: &mut [f64]) -> f64 {
    let (gradient, gradient_rest) = gradient.as_chunks::<LANES>();
    let (momentum, momentum_rest) = momentum.as_chunks_mut::<LANES>();
    let mut squares = [0.0; LANES];
    for (p, g) in momentum.iter_mut().zip(gradient) {
        for lane in 0..LANES {
            p[lane] += kick * g[lane];
            squares[lane] += p[lane] * p[lane];
        }
    }
    let mut square = if momentum.is_empty() { 0.0 } else { squares.iter().sum() };
    for (p, g) in momentum_rest.iter_mut().zip(gradient_rest) {
        *p += kick * g;
        square += *p * *p;
    }
    0.5 * square
}
