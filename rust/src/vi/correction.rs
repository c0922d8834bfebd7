//! Carries a Gaussian that was fitted to a surrogate over to the true posterior.
//!
//! At the surrogate's optimum its own residuals average to zero, so the true ones average to their
//! difference from those. That has so little noise that a few passes over the rows give a whole step.

use super::ascent::TOLERANCE;
use super::gaussian::{Gaussian, worst};
use crate::hmc::Density;
use crate::math::random::Random;
use crate::math::vector::{combine, dot};
use crate::{Monitor, Result, parallel};

/// Antithetic pairs of draws.
const PAIRS: usize = 2;
/// One step is trusted to go this far, in SDs.
const LONGEST_MOVE: f64 = 0.5;
/// The differences' sum of squares bounds the variance of the log weights between the two densities.
/// It may be this much, and this share of the true residuals', and leave the checks of quality valid.
const SLACK: f64 = 0.1;
const SHARE: f64 = 0.5;

/// `fitted` after that step, unless the surrogate proves to be a poor likeness. `make` gives the true
/// density and the surrogate's, whose first `globals` coordinates are parameters.
pub(super) fn corrected<D: Density>(
    (fitted, globals): (&Gaussian, usize),
    make: impl Fn() -> [D; 2] + Sync,
    seed: u64,
    monitor: &Monitor,
) -> Result<Option<Gaussian>> {
    let parts = parallel::map_outer(0..PAIRS, |pair| {
        monitor.check()?;
        let ([mut exact, mut stand_in], mut excess) = (make(), 0.0);
        let [mut noise, mut position, mut own, mut above, mut below] =
            [(); 5].map(|()| vec![0.0; exact.dimension()]);
        Random::new(seed, 24 + pair as u64).fill_normal(&mut noise);
        for (sign, residual) in [(1.0, &mut above), (-1.0, &mut below)] {
            fitted.residual(&mut exact, (sign, &noise), [&mut position, residual]);
            fitted.residual(&mut stand_in, (sign, &noise), [&mut position, &mut own]);
            excess -= SLACK + SHARE * dot(residual, residual);
            combine(residual, &[&own[..]], 0, &[-1.0]);
            excess += dot(residual, residual);
        }
        let mut moved = fitted.clone();
        moved.step(1.0, &noise, [&above, &below]);
        Ok((moved, excess))
    });
    let (parts, mut average) = (parts.into_iter().collect::<Result<Vec<_>>>()?, fitted.clone());
    (1..)
        .zip(&parts)
        .for_each(|(count, (moved, _))| average.approach(1.0 / f64::from(count), moved));
    let distance = |other: &Gaussian| worst(&average.distances(other), globals);
    let scatter = parts.iter().map(|(moved, _)| distance(moved).powi(2)).sum::<f64>();
    let is_close = parts.iter().map(|(_, excess)| excess).sum::<f64>() < 0.0
        && distance(fitted) < LONGEST_MOVE
        && (scatter / (PAIRS * (PAIRS - 1)) as f64).sqrt() < TOLERANCE;
    Ok(is_close.then_some(average))
}

#[test]
fn it_moves_to_a_near_density_and_refuses_a_far_one() {
    /// Normal about its mean, in the first of two coordinates.
    struct Shifted(f64);

    impl Density for Shifted {
        fn dimension(&self) -> usize {
            2
        }

        fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
            gradient.copy_from_slice(&[self.0 - position[0], -position[1]]);
            -0.5 * dot(gradient, gradient)
        }
    }

    let correct = |mean: f64| {
        let make = || [Shifted(mean), Shifted(0.0)];
        corrected((&Gaussian::standard(2, 1), 1), make, 1, &Monitor::default()).unwrap()
    };
    let mut position = [0.0; 2];
    correct(0.3).unwrap().place((1.0, &[1.0, 1.0]), &mut position);
    assert!((position[0] - 1.3).abs() < 1e-12 && (position[1] - 1.0).abs() < 1e-12);
    assert!(correct(0.8).is_none());
}
