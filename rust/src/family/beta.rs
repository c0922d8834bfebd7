//! Proportions strictly between 0 and 1.

use std::f64::consts::TAU;

use super::jet::Logistic;
use super::special::shape;
use super::{Family, Jet, Link, Role, RowDensity, Slot, gamma};
use crate::math::elementary::{ln, ln_1p};
use crate::math::gamma_ratio::GammaRatio;
use crate::math::random::Random;
use crate::prior::Prior;

const PHI: Slot = Slot {
    name: "phi",
    link: Link::Log,
    role: Role::Shape { prior: Prior::Normal { mean: 3.0, sd: 4.0 }, start: 1.0, limit: None },
    precision_power: 1.0,
};

/// The beta distribution with shapes mu phi and (1 - mu) phi.
#[derive(Debug, Clone, Copy)]
pub struct Beta;

/// The two shapes at these predictors.
pub(super) fn shapes(eta: &[f64]) -> [f64; 2] {
    Jet::<1>::constant(eta[0]).ln_probabilities().map(|log| shape(log.value + eta[1]))
}

impl RowDensity<2> for Beta {
    /// Two gamma densities, of y and of 1 - y, over the density of their sum at 1.
    #[inline(always)]
    fn row(y: f64, _size: f64, [eta, log_phi]: [Jet<2>; 2]) -> Jet<2> {
        let [log_mu, log_rest] = eta.ln_probabilities();
        gamma::kernel(-log_mu + ln(y), log_mu + log_phi)
            + gamma::kernel(-log_rest + ln_1p(-y), log_rest + log_phi)
            + (log_phi.stirling_error() - log_phi * 0.5)
    }
}

impl Family for Beta {
    fn name(&self) -> &'static str {
        "beta"
    }

    fn slots(&self) -> &[Slot] {
        const { &[Slot::mu(Link::Logit), PHI] }
    }

    fn admits(&self, y: f64, _size: f64) -> bool {
        super::is_positive(y) && y < 1.0
    }

    fn support(&self) -> &'static str {
        "numbers strictly between 0 and 1; for successes out of known trials use \"binomial\" or \
         \"beta_binomial\", and for other numbers \"gaussian\""
    }

    fn constant(&self, y: f64, _size: f64) -> f64 {
        -ln(y) - ln_1p(-y) - 0.5 * ln(TAU)
    }

    super::evaluate_by_rows!(2);

    fn moments(&self, _size: f64, eta: &[f64]) -> [f64; 2] {
        let Logistic { success, variance, .. } = Logistic::at(eta[0]);
        [success, variance / (1.0 + shape(eta[1]))]
    }

    fn simulate(&self, _size: f64, eta: &[f64], random: &mut Random) -> f64 {
        let [a, b] = shapes(eta);
        let logit = eta[0] + random.ln_gamma(a) - random.ln_gamma(b);
        // Rounding must not carry a draw out of the support.
        Logistic::at(logit).success.clamp(f64::MIN_POSITIVE, 1f64.next_down())
    }

    fn tails(&self, y: f64, _size: f64, eta: &[f64]) -> [f64; 2] {
        let [a, b] = shapes(eta);
        [GammaRatio::new(b, a).above(eta[0] - Link::Logit.apply(y)); 2]
    }
}
