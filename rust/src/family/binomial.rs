//! Successes out of one trial or of several.

use super::{Buffer, Derivatives, Family, Link, Role, RowDensity, Rows, Size, Slot, Terms};
use crate::math::elementary::{exp, ln_1p};
use crate::math::gamma::ln_factorial;

/// The number of successes in a known number of trials, each with probability mu.
#[derive(Debug, Clone, Copy)]
pub struct Binomial;

/// 1 with probability mu, and otherwise 0.
#[derive(Debug, Clone, Copy)]
pub struct Bernoulli;

impl RowDensity<1> for Binomial {
    #[inline(always)]
    fn row(successes: f64, trials: f64, [eta]: [f64; 1]) -> Terms<1> {
        // Both probabilities come from the smaller odds, so neither is a difference from 1.
        let odds = exp(-eta.abs());
        let likelier = 1.0 / (1.0 + odds);
        let rarer = odds * likelier;
        let failures = trials - successes;
        let (success, failure, surprises) =
            if eta > 0.0 { (likelier, rarer, failures) } else { (rarer, likelier, successes) };
        let variance = trials * likelier * rarer;
        let score = successes * failure - failures * success;
        Terms {
            value: -surprises * eta.abs() - trials * ln_1p(odds),
            derivatives: [[score, -variance, variance * (success - failure)]],
        }
    }
}

impl Family for Binomial {
    fn name(&self) -> &'static str {
        "binomial"
    }

    fn slots(&self) -> &'static [Slot] {
        &[Slot { name: "mu", link: Link::Logit, role: Role::Location }]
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

    fn evaluate(&self, rows: Rows, eta: &[Buffer], curved: bool, out: &mut [Derivatives]) -> f64 {
        super::evaluate_rows::<1, Self>(rows, eta, curved, out)
    }
}

impl Family for Bernoulli {
    fn name(&self) -> &'static str {
        "bernoulli"
    }

    fn slots(&self) -> &'static [Slot] {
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

    fn evaluate(&self, rows: Rows, eta: &[Buffer], curved: bool, out: &mut [Derivatives]) -> f64 {
        Binomial.evaluate(rows, eta, curved, out)
    }
}
