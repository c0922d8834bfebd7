//! Counts that vary more than Poisson ones.

use super::special::shape;
use super::{Family, Jet, Link, Poisson, Role, RowDensity, Slot, poisson};
use crate::math::elementary::exp;
use crate::math::random::Random;
use crate::prior::Prior;

/// The slot phi, with what it means that the likelihood is highest at infinity.
pub(super) const fn phi(at_limit: &'static str) -> Slot {
    let prior = Prior::Normal { mean: 1.0, sd: 2.5 };
    let role = Role::Shape { prior, start: 1.0, limit: Some((40.0, at_limit)) };
    Slot { name: "phi", link: Link::Log, role, precision_power: 1.0 }
}

const PHI: Slot = phi(
    "the counts show no overdispersion: the likelihood is highest at infinite phi, which is the \
     \"poisson\" family",
);

/// The negative binomial distribution with mean mu and variance mu + mu^2 / phi.
#[derive(Debug, Clone, Copy)]
pub struct NegativeBinomial;

/// The log density without its constant, and minus the log probability of a zero. It is written
/// as the Poisson density plus terms that vanish as phi grows, so the limit is exact.
#[inline(always)]
pub(super) fn kernel<const K: usize>(y: f64, eta: Jet<K>, log_phi: Jet<K>) -> [Jet<K>; 2] {
    let log_phi = log_phi.within_reach();
    let (phi, log_ratio) = (log_phi.exp(), (eta - log_phi).softplus());
    [log_phi.ln_rising_excess(y) + eta * y - (phi + y) * log_ratio, phi * log_ratio]
}

impl RowDensity<2> for NegativeBinomial {
    #[inline(always)]
    fn row(y: f64, _size: f64, [eta, log_phi]: [Jet<2>; 2]) -> Jet<2> {
        kernel(y, eta, log_phi)[0]
    }
}

impl Family for NegativeBinomial {
    fn name(&self) -> &'static str {
        "negative_binomial"
    }

    fn slots(&self) -> &[Slot] {
        const { &[Slot::mu(Link::Log), PHI] }
    }

    fn admits(&self, y: f64, size: f64) -> bool {
        Poisson.admits(y, size)
    }

    fn support(&self) -> &'static str {
        Poisson.support()
    }

    fn constant(&self, y: f64, size: f64) -> f64 {
        Poisson.constant(y, size)
    }

    super::evaluate_by_rows!(2);

    fn is_log_concave(&self) -> bool {
        true
    }

    fn moments(&self, _size: f64, eta: &[f64]) -> [f64; 2] {
        let mean = exp(eta[0]);
        [mean, mean + mean * exp(eta[0] - eta[1])]
    }

    fn simulate(&self, _size: f64, eta: &[f64], random: &mut Random) -> f64 {
        let mean = exp(eta[0] + random.ln_gamma(shape(eta[1])));
        random.poisson(mean)
    }

    fn tails(&self, y: f64, _size: f64, eta: &[f64]) -> [f64; 2] {
        poisson::tails(y, eta[0], shape(eta[1]))
    }
}
