//! How the fits behave on simulated outcomes, with the user's own design, priors and anchors.
//!
//! [`calibrate`] simulates from an empirical Bayes fit, and scores each method against that truth.
//! [`calibrate_sampler`] simulates from the priors, where exact Bayes is known to be calibrated.

mod ranks;
mod replicates;
mod scores;
mod shapes;
mod targets;
#[cfg(test)]
mod tests;

pub use ranks::{RANKED_DRAWS, Ranks, SamplerCalibration, calibrate_sampler};
pub use replicates::{Failure, Replication};
pub use scores::{Average, Calibration, CalibrationOptions, Procedure, Score, calibrate};
pub use shapes::EffectShape;
