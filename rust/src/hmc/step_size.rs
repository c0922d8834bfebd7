//! Adaptation of the step size: Robbins-Monro on its log, averaged over the second half.

use std::f64::consts::LN_2;

use super::Transition;
use crate::{Error, Result};

/// Every static trajectory then has two steps or more. With one, a chain can be rejected dozens
/// of times in a row in a tail while its mean acceptance looks healthy.
const LARGEST: f64 = 1.2;
/// Keeps the step positive when every trajectory diverges.
const SMALLEST: f64 = 1e-12;
/// An early divergence divides the step by four.
const LOG_CUT: f64 = 2.0 * LN_2;
/// Four good iterations undo a cut.
const LOG_RECOVERY: f64 = LOG_CUT / 4.0;

/// The step to start from. The energy error's variance grows as `dimension * step^4`.
pub(super) fn initial(dimension: usize) -> f64 {
    (1.5 / (dimension as f64).sqrt().sqrt()).min(1.0)
}

/// The state of one run of warm-up.
#[derive(Debug)]
pub(super) struct Tuner {
    target: f64,
    planned: usize,
    done: usize,
    log_step: f64,
    /// How much of the early cuts has not been undone.
    log_owed: f64,
    late_sum: f64,
}

impl Tuner {
    pub fn new(step_size: f64, iterations: usize, target: f64) -> Result<Self> {
        if !(target > 0.0 && target < 1.0) {
            return Err(Error::Input(format!(
                "the target acceptance must be between 0 and 1, not {target}"
            )));
        }
        let log_step = libm::log(step_size);
        Ok(Self { target, planned: iterations, done: 0, log_step, log_owed: 0.0, late_sum: 0.0 })
    }

    /// Whether the chain may still be on its way in from the start.
    pub fn is_early(&self) -> bool {
        self.done < self.planned / 3
    }

    /// Learns from one iteration, and gives the step size for the next.
    pub fn update(&mut self, transition: &Transition) -> f64 {
        let surplus = if transition.blocked { 0.0 } else { transition.acceptance - self.target };
        self.log_step += 2.0 * surplus / libm::pow(self.done as f64 + 5.0, 0.6);
        // With a high target the rule above raises the step very slowly, so a cut that was only
        // needed near the start has to be given back separately.
        if self.is_early() && transition.diverged {
            self.log_step -= LOG_CUT;
            self.log_owed += LOG_CUT;
        } else if self.is_early() && surplus > 0.0 {
            let recovery = self.log_owed.min(LOG_RECOVERY);
            self.log_step += recovery;
            self.log_owed -= recovery;
        }
        self.log_step = self.log_step.clamp(libm::log(SMALLEST), libm::log(LARGEST));
        if self.done >= self.planned / 2 {
            self.late_sum += self.log_step;
        }
        self.done += 1;
        libm::exp(self.log_step)
    }

    /// The geometric mean of the steps in the second half, once there are any.
    pub fn average(&self) -> Option<f64> {
        let late = self.done.saturating_sub(self.planned / 2);
        (late > 0).then(|| libm::exp(self.late_sum / late as f64).min(LARGEST))
    }
}
