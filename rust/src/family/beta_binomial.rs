//! Successes out of known trials that vary more than binomial ones.

use super::special::shape;
use super::{Beta, Binomial, Family, Jet, Link, Role, RowDensity, Size, Slot, beta};
use crate::math::random::Random;
use crate::prior::Prior;

const PHI: Slot = Slot {
    name: "phi",
    link: Link::Log,
    role: Role::Shape {
        prior: Prior::Normal { mean: 3.0, sd: 2.5 },
        start: 2.0,
        limit: Some((
            40.0,
            "the successes show no overdispersion: the likelihood is highest at infinite phi, \
             which is the \"binomial\" family",
        )),
    },
    precision_power: 1.0,
};

/// The binomial distribution whose probability is beta with shapes mu phi and (1 - mu) phi.
#[derive(Debug, Clone, Copy)]
pub struct BetaBinomial;

impl RowDensity<2> for BetaBinomial {
    /// Written as the binomial density plus terms that vanish as phi grows, so the limit is exact.
    #[inline(always)]
    fn row(successes: f64, trials: f64, [eta, log_phi]: [Jet<2>; 2]) -> Jet<2> {
        let ([log_mu, log_rest], failures) = (eta.ln_probabilities(), trials - successes);
        (log_mu * successes + log_rest * failures)
            + (log_mu + log_phi).ln_rising_excess(successes)
            + (log_rest + log_phi).ln_rising_excess(failures)
            - log_phi.ln_rising_excess(trials)
    }
}

impl Family for BetaBinomial {
    fn name(&self) -> &'static str {
        "beta_binomial"
    }

    fn slots(&self) -> &[Slot] {
        const { &[Slot::mu(Link::Logit), PHI] }
    }

    fn size(&self) -> Size {
        Size::Trials
    }

    fn admits(&self, successes: f64, trials: f64) -> bool {
        Binomial.admits(successes, trials)
    }

    fn support(&self) -> &'static str {
        Binomial.support()
    }

    fn constant(&self, successes: f64, trials: f64) -> f64 {
        Binomial.constant(successes, trials)
    }

    super::evaluate_by_rows!(2);

    fn moments(&self, trials: f64, eta: &[f64]) -> [f64; 2] {
        let [mean, variance] = Binomial.moments(trials, eta);
        [mean, variance * (1.0 + (trials - 1.0) / (1.0 + shape(eta[1])))]
    }

    fn simulate(&self, trials: f64, eta: &[f64], random: &mut Random) -> f64 {
        let probability = Beta.simulate(1.0, eta, random);
        random.binomial(trials, probability)
    }

    /// Sums the probabilities from the nearer end, so its time grows with the count.
    fn tails(&self, successes: f64, trials: f64, eta: &[f64]) -> [f64; 2] {
        if successes > 0.5 * trials {
            let [above, from] = self.tails(trials - successes, trials, &[-eta[0], eta[1]]);
            return [1.0 - from, 1.0 - above];
        }
        let [a, b] = beta::shapes(eta);
        let kernel = Self::row(successes, trials, Jet::variables([eta[0], eta[1]])).value;
        let log_own = kernel + self.constant(successes, trials);
        // The masses are multiples of e^log_unit, which grows before they can overflow.
        let (mut log_unit, mut mass, mut below) = (log_own, 1.0, 0.0);
        for k in (0..successes as u64).rev().map(|k| k as f64) {
            mass *= (k + 1.0) * (b + (trials - k - 1.0)) / ((trials - k) * (a + k));
            below += mass;
            if mass > 1e100 {
                (log_unit, below, mass) = (log_unit + libm::log(mass), below / mass, 1.0);
            }
        }
        let below = libm::exp(log_unit + libm::log(below));
        [below, below + libm::exp(log_own)].map(|sum| sum.clamp(0.0, 1.0))
    }
}
