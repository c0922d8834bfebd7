//! Gradient ascent out of a stiff tail, for warm-up.
//!
//! High on a wall such as `-exp(x)`, a stable step is vanishingly short, and a trajectory that is
//! integrated well keeps the wall's energy and flies far out the other side. Ascent sheds it.

use super::Density;
use super::leapfrog::Point;
use crate::Result;
use crate::parallel::Monitor;

/// No coordinate moves further at once, so the ascent cannot overshoot by more.
const LONGEST_STRIDE: f64 = 1.0;
/// In a typical draw, whatever its scale, no one coordinate has this much log density to gain.
const NOTABLE_GAIN: f64 = 10.0;
/// Enough to come down from where `exp` overflows.
const MOST_STRIDES: usize = 1000;

/// Moves `point` uphill for as long as the steepest coordinate promises a notable gain. It stops
/// well short of the mode, so chains that started apart stay apart.
pub(super) fn leave_wall(
    density: &mut impl Density,
    point: &mut Point,
    trial: &mut Point,
    monitor: &Monitor,
) -> Result<()> {
    let mut stride = LONGEST_STRIDE;
    for _ in 0..MOST_STRIDES {
        let steepest = point.gradient.iter().fold(0.0, |most, slope| slope.abs().max(most));
        if stride * steepest < NOTABLE_GAIN {
            break;
        }
        monitor.check()?;
        let uphill = point.position.iter().zip(&point.gradient);
        for (to, (from, slope)) in trial.position.iter_mut().zip(uphill) {
            *to = from + stride * (slope / steepest);
        }
        trial.evaluate(density);
        if trial.is_finite() && trial.log_density > point.log_density {
            std::mem::swap(point, trial);
            stride = (2.0 * stride).min(LONGEST_STRIDE);
        } else {
            stride /= 4.0;
        }
    }
    Ok(())
}
