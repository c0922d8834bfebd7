//! Amounts that are exactly zero or positive: a Poisson number of gamma amounts.

use super::jet::Logistic;
use super::{
    Buffer, Derivatives, Family, Jet, Link, Order, Role, RowDensity, Rows, Slot, evaluate_rows,
    gamma, tweedie_series,
};
use crate::math::elementary::{exp, ln};
use crate::math::random::Random;
use crate::prior::Prior;

const PHI: Slot = Slot {
    name: "phi",
    link: Link::Log,
    role: Role::Shape { prior: Prior::Normal { mean: 0.0, sd: 5.0 }, start: 1.0, limit: None },
    precision_power: -1.0,
};
const POWER: Slot = Slot {
    name: "power",
    link: Link::OneToTwo,
    role: Role::Shape {
        prior: Prior::Normal { mean: 0.0, sd: 1.5 },
        start: 0.0,
        limit: Some((
            FURTHEST,
            "the likelihood is highest at a power of 2, which is the \"gamma\" family",
        )),
    },
    precision_power: 0.0,
};
/// At this predictor the power is 1 or 2 to rounding.
const FURTHEST: f64 = 40.0;

/// The Tweedie distribution with mean mu and variance phi mu^power, for a power between 1 and 2.
#[derive(Debug, Clone, Copy)]
pub struct Tweedie;

/// The functions of the power p that the density needs.
pub(super) struct Power<const K: usize> {
    /// The predictor. Each amount's gamma shape, (2 - p) / (p - 1), is e to minus this.
    pub logit: Jet<K>,
    /// p - 1.
    pub over_one: Jet<K>,
    /// 2 - p.
    pub under_two: Jet<K>,
    log_under_two: Jet<K>,
}

impl<const K: usize> Power<K> {
    #[inline(always)]
    pub fn new(mut logit: Jet<K>) -> Self {
        logit.value = logit.value.clamp(-FURTHEST, FURTHEST);
        let Logistic { success, failure, variance, skew, .. } = Logistic::at(logit.value);
        let twist = variance * (1.0 - 6.0 * variance);
        Self {
            logit,
            over_one: logit.chain([success, variance, skew, twist]),
            under_two: logit.chain([failure, -variance, -skew, -twist]),
            log_under_two: -logit.softplus(),
        }
    }

    /// The logarithm of the expected number of amounts, mu^(2 - p) / (phi (2 - p)).
    #[inline(always)]
    pub fn log_count(&self, log_mu: Jet<K>, log_phi: Jet<K>) -> Jet<K> {
        self.under_two * log_mu - log_phi - self.log_under_two
    }
}

/// The part of the log density that mu enters: minus the deviance over 2 phi.
struct Deviance;

impl RowDensity<3> for Deviance {
    #[inline(always)]
    fn row(y: f64, _size: f64, [eta, log_phi, logit]: [Jet<3>; 3]) -> Jet<3> {
        let (power, log_y) = (Power::new(logit), ln(y));
        let log_ratio = eta - log_y;
        let distance = (power.under_two * log_ratio).exp_excess()
            + (-power.logit).exp() * (-power.over_one * log_ratio).exp_excess();
        let count = power.log_count(eta.when(y == 0.0, Jet::constant(log_y)), log_phi).exp();
        -count * Jet::constant(1.0).when(y == 0.0, distance)
    }
}

/// The expected number of amounts, and the gamma shape of each.
fn count_and_shape(eta: &[f64]) -> (f64, f64) {
    let [log_mu, log_phi, logit] = Jet::variables([eta[0], eta[1], eta[2]]);
    let power = Power::new(logit);
    (exp(power.log_count(log_mu, log_phi).value), exp(-power.logit.value))
}

impl Family for Tweedie {
    fn name(&self) -> &'static str {
        "tweedie"
    }

    fn slots(&self) -> &[Slot] {
        const { &[Slot::mu(Link::Log), PHI, POWER] }
    }

    fn collapse(&self, eta: &[f64]) -> Option<&'static str> {
        (eta[2] < -10.0).then_some(
            "its values are whole multiples of one amount, so the likelihood grows without bound as \
             the power goes to 1: for counts use \"poisson\" or \"negative_binomial\"",
        )
    }

    fn admits(&self, y: f64, _size: f64) -> bool {
        y == 0.0 || super::is_positive(y)
    }

    fn support(&self) -> &'static str {
        "zero and positive numbers; with negative numbers use \"gaussian\" or \"student_t\""
    }

    fn constant(&self, y: f64, _size: f64) -> f64 {
        if y > 0.0 { -ln(y) - ln(std::f64::consts::TAU) } else { 0.0 }
    }

    fn evaluate(
        &self,
        rows: Rows,
        eta: &[Buffer],
        order: Order,
        values: &mut Buffer,
        out: Derivatives,
    ) {
        let own = Derivatives { first: out.first, second: out.second, third: out.third };
        evaluate_rows::<3, Deviance>(rows, eta, order, values, own);
        tweedie_series::add(rows, eta, order, values, out);
    }

    fn is_log_concave(&self) -> bool {
        true
    }

    fn moments(&self, _size: f64, eta: &[f64]) -> [f64; 2] {
        [exp(eta[0]), exp(eta[1] + Link::OneToTwo.invert(eta[2]).0 * eta[0])]
    }

    fn simulate(&self, _size: f64, eta: &[f64], random: &mut Random) -> f64 {
        let (expected, shape) = count_and_shape(eta);
        match random.poisson(expected) {
            0.0 => 0.0,
            count => exp(eta[0] + ln(count / expected) + random.ln_gamma(count * shape)),
        }
    }

    fn tails(&self, y: f64, _size: f64, eta: &[f64]) -> [f64; 2] {
        const MOST_TERMS: f64 = 2e4;
        let (expected, shape) = count_and_shape(eta);
        let zero = libm::exp(-expected);
        if y == 0.0 {
            return [0.0, zero];
        }
        // Over counts that change the terms little, one term stands for several.
        let reach = 9.0 * expected.sqrt() + 20.0;
        let smooth = (expected / (1.0 + shape)).sqrt() / 3.0;
        let stride = smooth.max(2.0 * reach / MOST_TERMS).floor().max(1.0);
        let lowest = (expected - reach).floor().max(1.0);
        let (mut below, mut total, mut share) = (0.0, 0.0, 1.0);
        for step in 0..=(2.0 * reach / stride) as u32 {
            let count = lowest + stride * f64::from(step);
            let log_ratio = ln(expected) - ln(count);
            // A Poisson probability is a gamma density with the count as its shape.
            let kernel = gamma::kernel::<1>(Jet::constant(log_ratio), Jet::constant(ln(count)));
            let mass = exp(kernel.value) / count;
            if mass < 1e-16 * total {
                break;
            }
            // More amounts have a larger sum, so once it cannot be below y it never is again.
            if share > 1e-16 * below {
                share = gamma::below(ln(y) - eta[0] + log_ratio, count * shape);
                below += mass * share;
            }
            total += mass;
        }
        [zero - libm::expm1(-expected) * below / total; 2]
    }
}
