//! Counts with a separate probability pi for zeros, which is the last slot.

use super::jet::Logistic;
use super::special::shape;
use super::{
    Family, Jet, Link, NegativeBinomial, Poisson, Role, RowDensity, Slot, negative_binomial,
    poisson,
};
use crate::math::elementary::exp;
use crate::math::gamma_ratio::{ENDLESS, GammaRatio};
use crate::math::random::Random;
use crate::prior::Prior;

/// A count of the family `C`, replaced by zero with probability pi.
#[derive(Debug, Clone, Copy)]
pub struct ZeroInflated<C>(pub C);

/// Zero with probability pi, and otherwise a count of the family `C` given that it is positive.
#[derive(Debug, Clone, Copy)]
pub struct Hurdle<C>(pub C);

const fn pi(mean: f64, at_limit: &'static str) -> Slot {
    let prior = Prior::Normal { mean, sd: 2.0 };
    let role = Role::Shape { prior, start: -1.0, limit: Some((-40.0, at_limit)) };
    Slot { name: "pi", link: Link::Logit, role, precision_power: 0.0 }
}

const EXTRA_ZEROS: Slot = pi(
    -1.0,
    "the counts show no extra zeros: the likelihood is highest at pi = 0, which is the family \
     without zero inflation",
);
const ALL_ZEROS: Slot = pi(0.0, "no count is zero: the likelihood is highest at pi = 0");

/// A Poisson count whose mean has gamma noise, as part of a family with `K` slots.
trait Count<const K: usize>: Family {
    /// The log density without its constant, and minus the log probability of a zero.
    fn kernel(y: f64, eta: &[Jet<K>; K]) -> [Jet<K>; 2];

    /// The shape of the noise.
    fn shape(eta: &[f64]) -> f64;

    /// P(Y > y), with a small relative error.
    fn above(y: f64, eta: &[f64]) -> f64 {
        GammaRatio::new(Self::shape(eta), y + 1.0).above(libm::log1p(y) - eta[0])
    }

    /// P(Y > 0).
    fn positive(eta: &[f64]) -> f64 {
        let shape = Self::shape(eta);
        -libm::expm1(-shape * libm::log1p(exp(eta[0]) / shape))
    }

    /// A draw given that it is positive.
    fn simulate_positive(&self, eta: &[f64], random: &mut Random) -> f64 {
        let positive = Self::positive(eta);
        if positive > 0.05 {
            loop {
                match self.simulate(1.0, eta, random) {
                    0.0 => {}
                    count => return count,
                }
            }
        }
        // Rejection would be slow, so the upper tail is inverted by doubling and then bisection.
        let target = positive * (1.0 - random.uniform());
        let (mut low, mut high) = (0.0, 1.0);
        while high < 1e15 && Self::above(high, eta) > target {
            (low, high) = (high, 2.0 * high);
        }
        while high - low > 1.0 {
            let middle = 0.5 * (low + high);
            *if Self::above(middle, eta) > target { &mut low } else { &mut high } = middle;
        }
        high
    }
}

impl Count<2> for Poisson {
    #[inline(always)]
    fn kernel(y: f64, eta: &[Jet<2>; 2]) -> [Jet<2>; 2] {
        [poisson::kernel(y, eta[0]), eta[0].exp()]
    }

    fn shape(_eta: &[f64]) -> f64 {
        ENDLESS
    }
}

impl Count<3> for NegativeBinomial {
    #[inline(always)]
    fn kernel(y: f64, eta: &[Jet<3>; 3]) -> [Jet<3>; 2] {
        negative_binomial::kernel(y, eta[0], eta[1])
    }

    fn shape(eta: &[f64]) -> f64 {
        shape(eta[1])
    }
}

impl<const K: usize, C: Count<K>> RowDensity<K> for ZeroInflated<C> {
    #[inline(always)]
    fn row(y: f64, _size: f64, eta: [Jet<K>; K]) -> Jet<K> {
        let (count, logit) = (C::kernel(y, &eta)[0], eta[K - 1]);
        // A zero has two sources. The likelier is taken whole and the other as a correction.
        let is_extra = (y == 0.0) & (logit.value > count.value);
        let gap = (count - logit).when(is_extra, logit - count);
        let correction = gap.softplus().when((y == 0.0) & (gap.value > -600.0), Jet::constant(0.0));
        logit.when(is_extra, count) - logit.softplus() + correction
    }
}

impl<const K: usize, C: Count<K>> RowDensity<K> for Hurdle<C> {
    #[inline(always)]
    fn row(y: f64, _size: f64, eta: [Jet<K>; K]) -> Jet<K> {
        let ([count, rate], [zero, positive]) = (C::kernel(y, &eta), eta[K - 1].ln_probabilities());
        zero.when(y == 0.0, positive + count - rate.ln_complement())
    }
}

/// The moments of a variable that is zero, or with probability `kept` has these moments.
fn thinned([mean, variance]: [f64; 2], kept: f64, dropped: f64) -> [f64; 2] {
    [kept * mean, kept * (variance + dropped * mean * mean)]
}

/// What a way of making zeros does to the counts, given the probabilities of pi's predictor.
trait Zeros<const K: usize> {
    /// The lowest count of a row that pi has not made zero.
    const LOWEST: f64;

    fn mixed_moments(&self, eta: &[f64], pi: Logistic) -> [f64; 2];

    /// A draw for a row that pi has not made zero.
    fn simulate_rest(&self, eta: &[f64], random: &mut Random) -> f64;

    /// P(Y <= y) for such a row.
    fn rest_up_to(&self, y: f64, eta: &[f64]) -> f64;
}

impl<const K: usize, C: Count<K>> Zeros<K> for ZeroInflated<C> {
    const LOWEST: f64 = 0.0;

    fn mixed_moments(&self, eta: &[f64], pi: Logistic) -> [f64; 2] {
        thinned(self.0.moments(1.0, eta), pi.failure, pi.success)
    }

    fn simulate_rest(&self, eta: &[f64], random: &mut Random) -> f64 {
        self.0.simulate(1.0, eta, random)
    }

    fn rest_up_to(&self, y: f64, eta: &[f64]) -> f64 {
        poisson::tails(y, eta[0], C::shape(eta))[1]
    }
}

impl<const K: usize, C: Count<K>> Zeros<K> for Hurdle<C> {
    const LOWEST: f64 = 1.0;

    fn mixed_moments(&self, eta: &[f64], pi: Logistic) -> [f64; 2] {
        let [mu, variance] = self.0.moments(1.0, eta);
        let mean = mu / C::positive(eta);
        let variance = (mean * (variance / mu + (mu - mean))).max(0.0);
        thinned([mean, variance], pi.failure, pi.success)
    }

    fn simulate_rest(&self, eta: &[f64], random: &mut Random) -> f64 {
        self.0.simulate_positive(eta, random)
    }

    fn rest_up_to(&self, y: f64, eta: &[f64]) -> f64 {
        if y == 0.0 { 0.0 } else { 1.0 - C::above(y, eta) / C::positive(eta) }
    }
}

macro_rules! family {
    ($family:ty, $name:literal, $count:literal, $slots:expr) => {
        impl Family for $family {
            fn name(&self) -> &'static str {
                $name
            }

            fn slots(&self) -> &[Slot] {
                const { &$slots }
            }

            fn admits(&self, y: f64, size: f64) -> bool {
                self.0.admits(y, size)
            }

            fn support(&self) -> &'static str {
                self.0.support()
            }

            fn lowest_outcome(&self) -> f64 {
                <Self as Zeros<$count>>::LOWEST
            }

            fn constant(&self, y: f64, size: f64) -> f64 {
                self.0.constant(y, size)
            }

            super::evaluate_by_rows!($count);

            fn moments(&self, _size: f64, eta: &[f64]) -> [f64; 2] {
                self.mixed_moments(eta, Logistic::at(eta[$count - 1]))
            }

            fn simulate(&self, _size: f64, eta: &[f64], random: &mut Random) -> f64 {
                let is_zero = random.uniform() < Logistic::at(eta[$count - 1]).success;
                if is_zero { 0.0 } else { self.simulate_rest(eta, random) }
            }

            fn tails(&self, y: f64, _size: f64, eta: &[f64]) -> [f64; 2] {
                let pi = Logistic::at(eta[$count - 1]);
                let up_to = |y| (pi.success + pi.failure * self.rest_up_to(y, eta)).clamp(0.0, 1.0);
                [if y > 0.0 { up_to(y - 1.0) } else { 0.0 }, up_to(y)]
            }
        }
    };
}

const MU: Slot = Slot::mu(Link::Log);
const PHI: Slot = negative_binomial::phi(
    "the counts show no overdispersion beyond their zeros: the likelihood is highest at infinite \
     phi, which is \"zero_inflated_poisson\" or \"hurdle_poisson\"",
);

family!(ZeroInflated<Poisson>, "zero_inflated_poisson", 2, [MU, EXTRA_ZEROS]);
family!(
    ZeroInflated<NegativeBinomial>,
    "zero_inflated_negative_binomial",
    3,
    [MU, PHI, EXTRA_ZEROS]
);
family!(Hurdle<Poisson>, "hurdle_poisson", 2, [MU, ALL_ZEROS]);
family!(Hurdle<NegativeBinomial>, "hurdle_negative_binomial", 3, [MU, PHI, ALL_ZEROS]);
