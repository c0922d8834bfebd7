//! Distributions of mean 0 and variance 1, to simulate group effects from.

use std::str::FromStr;

use crate::math::random::Random;
use crate::{Error, Result};

/// The fewest whole degrees of freedom at which a squared error still has a variance.
const HEAVY_DF: f64 = 5.0;
const CLUSTER_CENTRE: f64 = 0.95;

/// The shape of the simulated group effects. Their mean and covariance are the same under each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum EffectShape {
    /// What the model assumes.
    #[default]
    Normal,
    /// Student's t with 5 degrees of freedom.
    Heavy,
    /// Exponential.
    Skewed,
    /// Two equally likely normals, 0.95 SD to either side of the mean.
    Clusters,
}

impl FromStr for EffectShape {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = [
            ("normal", Self::Normal),
            ("heavy", Self::Heavy),
            ("skewed", Self::Skewed),
            ("clusters", Self::Clusters),
        ];
        Error::choose("shape of effects", name, &choices)
    }
}

impl EffectShape {
    pub(super) fn draw(self, random: &mut Random) -> f64 {
        match self {
            Self::Normal => random.normal(),
            Self::Heavy => {
                let student = random.normal() * libm::exp(-0.5 * random.ln_gamma(0.5 * HEAVY_DF));
                student * (1.0 - 2.0 / HEAVY_DF).sqrt()
            }
            Self::Skewed => -libm::log1p(-random.uniform()) - 1.0,
            Self::Clusters => {
                let centre = CLUSTER_CENTRE.copysign(random.uniform() - 0.5);
                centre + (1.0 - CLUSTER_CENTRE * CLUSTER_CENTRE).sqrt() * random.normal()
            }
        }
    }
}
