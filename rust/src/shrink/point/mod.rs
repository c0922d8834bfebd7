//! Priors that are a point mass at zero and a slab with one scale.

mod laplace;
mod normal;
mod search;
#[cfg(test)]
mod tests;

pub use laplace::{PointLaplacePrior, point_laplace};
pub use normal::{PointNormalPrior, point_normal};

use crate::{Error, Result};

/// Refuses a weight or a scale, which is called `name`, that is out of range.
fn validate(null_weight: f64, scale: f64, name: &str) -> Result<()> {
    if (0.0..=1.0).contains(&null_weight) && (0.0..=1e152).contains(&scale) {
        return Ok(());
    }
    Err(Error::Input(format!(
        "null_weight must be from 0 to 1, and {name} finite and not negative, but they are {null_weight} and {scale}"
    )))
}
