//! Successes out of one trial or of several.

use super::jet::Logistic;
use super::poisson::{FEW_TERMS, summed};
use super::{Buffer, Derivatives, Family, Jet, Link, Order, RowDensity, Rows, Size, Slot};
use crate::math::elementary::exp;
use crate::math::gamma::ln_factorial;
use crate::math::gamma_ratio::GammaRatio;
use crate::math::random::Random;

/// The number of successes in a known number of trials, each with probability mu.
#[derive(Debug, Clone, Copy)]
pub struct Binomial;

/// 1 with probability mu, and otherwise 0.
#[derive(Debug, Clone, Copy)]
pub struct Bernoulli;

impl RowDensity<1> for Binomial {
    #[inline(always)]
    fn row(successes: f64, trials: f64, eta: [Jet<1>; 1]) -> Jet<1> {
        Self::row_after(Self::first_step(eta[0].value), successes, trials, eta)
    }

    #[inline(always)]
    fn first_step(eta: f64) -> f64 {
        Logistic::lesser_odds(eta)
    }

    #[inline(always)]
    fn row_after(odds: f64, successes: f64, trials: f64, [eta]: [Jet<1>; 1]) -> Jet<1> {
        let Logistic { excess, success, failure, variance, skew } =
            Logistic::given(eta.value, odds);
        let failures = trials - successes;
        let surprises = if eta.value > 0.0 { failures } else { successes };
        let value = -surprises * eta.value.abs() - trials * excess;
        let score = successes * failure - failures * success;
        eta.chain([value, score, -trials * variance, -trials * skew])
    }
}

impl Family for Binomial {
    fn name(&self) -> &'static str {
        "binomial"
    }

    fn slots(&self) -> &[Slot] {
        const { &[Slot::mu(Link::Logit)] }
    }

    fn size(&self) -> Size {
        Size::Trials
    }

    fn admits(&self, successes: f64, trials: f64) -> bool {
        super::is_count(successes) && successes <= trials
    }

    fn support(&self) -> &'static str {
        "whole numbers of successes from 0 to the trials; for counts without a ceiling use \
         \"poisson\", and for other numbers \"gaussian\""
    }

    fn constant(&self, successes: f64, trials: f64) -> f64 {
        ln_factorial(trials) - ln_factorial(successes) - ln_factorial(trials - successes)
    }

    super::evaluate_by_rows!(1);

    fn is_log_concave(&self) -> bool {
        true
    }

    fn moments(&self, trials: f64, eta: &[f64]) -> [f64; 2] {
        let Logistic { success, variance, .. } = Logistic::at(eta[0]);
        [trials * success, trials * variance]
    }

    fn simulate(&self, trials: f64, eta: &[f64], random: &mut Random) -> f64 {
        random.binomial(trials, Logistic::at(eta[0]).success)
    }

    fn tails(&self, successes: f64, trials: f64, eta: &[f64]) -> [f64; 2] {
        let Logistic { excess, success, failure, .. } = Logistic::at(eta[0]);
        let rate = trials * (excess + eta[0].max(0.0));
        if successes < trials.min(FEW_TERMS) && rate < 400.0 {
            let odds = success / failure;
            return summed(successes, exp(-rate), |k| (trials - k) * odds / (k + 1.0));
        }
        // There are fewer than k successes if the k-th smallest uniform draw exceeds mu.
        [successes, successes + 1.0].map(|k| match trials + 1.0 - k {
            _ if k <= 0.0 => 0.0,
            ..=0.0 => 1.0,
            rest => GammaRatio::new(k, rest).above(eta[0] - (k / rest).ln()),
        })
    }
}

impl Family for Bernoulli {
    fn name(&self) -> &'static str {
        "bernoulli"
    }

    fn slots(&self) -> &[Slot] {
        Binomial.slots()
    }

    fn admits(&self, y: f64, _size: f64) -> bool {
        y == 0.0 || y == 1.0
    }

    fn support(&self) -> &'static str {
        "0 and 1; for successes out of several trials use \"binomial\", for counts \"poisson\", \
         and for other numbers \"gaussian\""
    }

    fn constant(&self, _y: f64, _size: f64) -> f64 {
        0.0
    }

    fn evaluate(
        &self,
        rows: Rows,
        eta: &[Buffer],
        order: Order,
        values: &mut Buffer,
        out: Derivatives,
    ) {
        Binomial.evaluate(rows, eta, order, values, out);
    }

    fn is_log_concave(&self) -> bool {
        true
    }

    fn moments(&self, _size: f64, eta: &[f64]) -> [f64; 2] {
        Binomial.moments(1.0, eta)
    }

    fn simulate(&self, _size: f64, eta: &[f64], random: &mut Random) -> f64 {
        f64::from(random.uniform() < Logistic::at(eta[0]).success)
    }

    fn tails(&self, y: f64, _size: f64, eta: &[f64]) -> [f64; 2] {
        let failure = Logistic::at(eta[0]).failure;
        if y == 0.0 { [0.0, failure] } else { [failure, 1.0] }
    }
}
