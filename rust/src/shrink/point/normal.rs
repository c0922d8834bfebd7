//! A point mass at zero and a normal slab.

use serde::{Deserialize, Serialize};

use super::search::{self, Slab};
use crate::math::elementary::ln;
use crate::math::mills::log_kernel;
use crate::shrink::mixture::finish;
use crate::shrink::mixture::posterior::{Mixture, rule_by_mixture};
use crate::shrink::rule::{Rule, Summaries};
use crate::shrink::units::Piece;
use crate::shrink::{Fit, Units, estimates};
use crate::{Monitor, Result};

/// An effect is 0 with probability `null_weight`, and otherwise normal with mean zero.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PointNormalPrior {
    pub null_weight: f64,
    pub sd: f64,
}

/// Fits a point mass at zero and a zero-mean normal by maximum likelihood.
pub fn point_normal(units: &Units, monitor: &Monitor) -> Result<Fit<PointNormalPrior>> {
    let found = search::fit::<PointNormalPrior>(units, monitor)?;
    let prior = PointNormalPrior { null_weight: found.null_weight, sd: found.scale };
    finish(prior, found.gap, found.notes, units, monitor)
}

impl Slab for PointNormalPrior {
    #[inline(always)]
    fn expand(z: f64, ratio: f64) -> [f64; 3] {
        let square = (ratio * ratio).min(1e300);
        let noise = 1.0 / (1.0 + square);
        let (signal, deviance) = (square * noise, -2.0 * log_kernel(z) * noise);
        let bend = 2.0 * signal * (noise * (deviance - 1.0) - signal * deviance);
        [0.5 * (ln(noise) - deviance), signal * (deviance - 1.0), bend]
    }
}

impl PointNormalPrior {
    fn mixture(&self) -> Mixture {
        Mixture::centred(&[0.0, self.sd], &[self.null_weight, 1.0 - self.null_weight])
    }
}

impl Rule for PointNormalPrior {
    fn validate(&self) -> Result<()> {
        super::validate(self.null_weight, self.sd, "sd")
    }

    rule_by_mixture!();
}
