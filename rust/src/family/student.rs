//! Outcomes with heavier tails than normal ones.

use std::f64::consts::LN_2;

use super::gaussian::SIGMA;
use super::special::shape;
use super::{Family, Gaussian, Jet, Link, Role, RowDensity, Slot, Weight};
use crate::math::elementary::exp;
use crate::math::random::Random;
use crate::math::student;
use crate::prior::Prior;

const NU: Slot = Slot {
    name: "nu",
    link: Link::Log,
    role: Role::Shape {
        prior: Prior::Normal { mean: 2.0, sd: 1.5 },
        start: 2.0,
        limit: Some((
            40.0,
            "the tails are no heavier than normal ones: the likelihood is highest at infinite nu, \
             which is the \"gaussian\" family",
        )),
    },
    precision_power: 0.0,
};

/// Student's t distribution with centre mu, scale sigma and nu degrees of freedom.
#[derive(Debug, Clone, Copy)]
pub struct StudentT;

impl RowDensity<3> for StudentT {
    #[inline(always)]
    fn row(y: f64, _size: f64, [centre, log_scale, log_nu]: [Jet<3>; 3]) -> Jet<3> {
        let log_nu = log_nu.within_reach();
        let distance = (centre - y) * (centre - y) * (log_scale * -2.0 - log_nu).exp();
        // The ratio of gamma functions goes to its normal limit with nothing left to cancel.
        let log_half = log_nu - LN_2;
        log_half.ln_rising_excess(0.5) - log_scale - (log_half.exp() + 0.5) * distance.ln_1p()
    }
}

impl Family for StudentT {
    fn name(&self) -> &'static str {
        "student_t"
    }

    fn slots(&self) -> &[Slot] {
        const { &[Slot::mu(Link::Identity), SIGMA, NU] }
    }

    fn admits(&self, y: f64, size: f64) -> bool {
        Gaussian.admits(y, size)
    }

    fn support(&self) -> &'static str {
        Gaussian.support()
    }

    fn constant(&self, y: f64, _size: f64) -> f64 {
        Gaussian.constant(y, 1.0)
    }

    super::evaluate_by_rows!(3);

    fn expected_weight(&self, eta: &[f64]) -> Option<Weight> {
        let nu = shape(eta[2]);
        Some(Weight {
            value: (nu + 1.0) / (nu + 3.0) * exp(-2.0 * eta[1]),
            log_slopes: vec![0.0, -2.0, 2.0 * nu / ((nu + 1.0) * (nu + 3.0))],
        })
    }

    /// The centre stands for the mean even where nu is too small for there to be one.
    fn moments(&self, _size: f64, eta: &[f64]) -> [f64; 2] {
        [eta[0], exp(2.0 * eta[1]) / (1.0 - 2.0 / shape(eta[2])).max(0.0)]
    }

    fn simulate(&self, _size: f64, eta: &[f64], random: &mut Random) -> f64 {
        eta[0] + exp(eta[1] - 0.5 * random.ln_gamma(0.5 * shape(eta[2]))) * random.normal()
    }

    fn tails(&self, y: f64, _size: f64, eta: &[f64]) -> [f64; 2] {
        [student::cdf((y - eta[0]) * exp(-eta[1]), shape(eta[2])); 2]
    }
}
