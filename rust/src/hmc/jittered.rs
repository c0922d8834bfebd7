//! Static HMC: a trajectory whose length is drawn independently of the state, then Metropolis.

use super::leapfrog::{Leapfrog, Phase, Point};
use super::{DIVERGENT_ENERGY, Density, Dynamics, Stage, Transition, metropolis};
use crate::Result;
use crate::parallel::Monitor;

/// A quarter turn, pi/2, gives independent draws of a standard normal. Going a little further
/// makes up for rejections and for directions that are wider than the whitening supposes.
const MEAN_DURATION: f64 = 1.9;
/// Durations vary by this share either way, so that no direction resonates with them.
const JITTER: f64 = 0.25;
const MOST_STEPS: u32 = 256;

/// Integrates from `front`, newly launched from `point`, and moves `point` if the end is accepted.
pub(super) fn transition(
    dynamics: &mut Dynamics<impl Density>,
    front: &mut Phase,
    point: &mut Point,
    stage: Stage,
    monitor: &Monitor,
) -> Result<Transition> {
    let stretch = 1.0 + JITTER * (2.0 * dynamics.random.uniform() - 1.0);
    let duration = MEAN_DURATION * stretch;
    let wanted = (duration / dynamics.step_size).ceil();
    let saturated = wanted > f64::from(MOST_STEPS);
    let (steps, length) = if saturated {
        (MOST_STEPS, dynamics.step_size * stretch / (1.0 + JITTER))
    } else {
        (wanted as u32, duration / wanted)
    };
    let leapfrog = Leapfrog::new(length);

    let initial = front.energy;
    let (mut lowest, mut highest) = (initial, initial);
    for step in 1..=steps {
        monitor.check()?;
        leapfrog.advance(front, &mut dynamics.density);
        // The range of the energies is the same from either end of a trajectory, so giving up on
        // it keeps detailed balance, which the rise from the start would not. Warm-up does use
        // the rise, because a great fall in energy is how a chain comes in from far away.
        highest = highest.max(front.energy);
        if stage == Stage::Sampling {
            lowest = lowest.min(front.energy);
        }
        if !front.energy.is_finite() || highest - lowest > DIVERGENT_ENERGY {
            let (energy, blocked) =
                (initial, !front.energy.is_finite() && dynamics.density.has_wall());
            return Ok(Transition {
                acceptance: 0.0,
                diverged: !blocked,
                blocked,
                steps: step,
                energy,
                saturated,
            });
        }
    }

    let acceptance = metropolis(front.energy - initial);
    let accepted = dynamics.random.uniform() < acceptance;
    if accepted {
        std::mem::swap(point, &mut front.point);
    }
    let energy = if accepted { front.energy } else { initial };
    Ok(Transition { acceptance, diverged: false, blocked: false, steps, energy, saturated })
}
