//! New observations of a family that is not Gaussian, from the normal approximation.

use super::Estimate;
use super::approximation::Approximation;
use super::mixture::{Mixture, at_score};
use super::predict::average;
use super::request::Request;
use crate::diagnostics::Sorter;
use crate::math::bell::Bell;
use crate::math::random::Random;

/// A beta-binomial's distribution function takes a term for each count, so over this many trials it
/// is quicker to simulate.
const MOST_TRIALS: f64 = 1000.0;
const DRAWS: usize = 4096;

/// One thread's storage for predicting a row after another.
pub(super) struct Observer<'a> {
    request: &'a Request<'a>,
    fit: &'a Approximation,
    level: f64,
    mixture: Mixture<'a>,
    /// For the row at hand, each slot's predictor, and the part of its SD that new groups give.
    pub bells: Vec<Bell>,
    pub fresh_sds: Vec<f64>,
    eta: Vec<f64>,
}

impl<'a> Observer<'a> {
    pub fn new(request: &'a Request, fit: &'a Approximation, level: f64) -> Self {
        let slots = request.designs.len();
        Self {
            mixture: Mixture::new(&*request.needs.outcome.family, level),
            bells: vec![Bell::normal(0.0, 0.0); slots],
            fresh_sds: vec![0.0; slots],
            eta: vec![0.0; slots],
            request,
            fit,
            level,
        }
    }

    pub fn predict(&mut self, row: usize) -> Estimate {
        let (family, size) = (&self.request.needs.outcome.family, self.request.size(row));
        let [lower, upper] = if size > MOST_TRIALS && family.name() == "beta_binomial" {
            self.simulated(row)
        } else {
            self.mixture.interval(size, &self.bells, |role, error| self.fit.tempered(role, error))
        };
        // The moments are those at the estimates, as the mean's prediction is: under a t they may not exist.
        let Self { mixture, bells, fresh_sds: sds, eta, .. } = self;
        eta.iter_mut().zip(&*bells).for_each(|(eta, bell)| *eta = bell.centre);
        let moments = |eta: &mut [f64]| {
            let location = eta[0];
            eta[0] = mixture.inside(location);
            let moments = family.moments(size, eta);
            eta[0] = location;
            moments
        };
        let estimate = average(&|eta| moments(eta)[0], eta, (0, sds));
        let square = |eta: &mut [f64]| {
            let [mean, variance] = moments(eta);
            variance + (mean - estimate).powi(2)
        };
        sds[0] = bells[0].scale;
        let variance = average(&square, eta, (0, sds));
        let sd = if variance.is_nan() { f64::INFINITY } else { variance.sqrt() };
        Estimate { estimate, sd, lower, upper }
    }

    fn simulated(&self, row: usize) -> [f64; 2] {
        let (slots, mut random) = (self.request.needs.outcome.family.slots(), Random::new(0, 0));
        let mut points = vec![Vec::new(); slots.len()];
        for ((points, bell), slot) in points.iter_mut().zip(&self.bells).zip(slots) {
            let error = |_| at_score(Bell { centre: 0.0, ..*bell }, random.normal());
            points.extend(
                (0..DRAWS)
                    .map(error)
                    .map(|error| bell.centre + self.fit.tempered(slot.role, error)),
            );
        }
        let found = self.request.observation((row, &points), (0, self.level), &mut Sorter::new());
        [found.lower, found.upper]
    }
}
