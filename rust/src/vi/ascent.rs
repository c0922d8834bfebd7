//! Stochastic natural-gradient ascent of the evidence lower bound, in rounds.
//!
//! Each round is twice as long as the last and takes shorter steps, and its iterates are averaged. The
//! ascent ends when two rounds' averages agree, which bounds both the bias and the noise.

use super::gaussian::{Gaussian, worst};
use crate::hmc::Density;
use crate::math::random::Random;
use crate::math::vector::{dot, sum};
use crate::math::weighted::quantile;
use crate::{Error, Monitor, Result};

/// The first round's steps and their size. It is shorter where steps are dear and have little noise.
const FIRST_ROUND: (usize, f64) = (32, 0.25);
const BRISK_ROUND: (usize, f64) = (8, 0.5);
const MANY_COORDINATES: usize = 4096;
const MOST_STEPS: usize = 16_384;
const MOST_RETREATS: usize = 6;
/// The change between two rounds that ends the ascent, in SDs.
pub(super) const TOLERANCE: f64 = 0.06;
/// More parameters than this keep the correlations that they have in the Laplace fit.
const MOST_DENSE: usize = 100;

pub(super) struct Ascent {
    pub fitted: Gaussian,
    pub elbo: Vec<f64>,
    pub converged: bool,
}

/// The average of `length` steps of `size` from `start`. Each takes one antithetic pair of draws.
/// `None` if too few of those have a finite density.
fn round(
    (density, random): (&mut impl Density, &mut Random),
    (start, length, size): (&Gaussian, usize, f64),
    elbo: &mut Vec<f64>,
    monitor: &Monitor,
) -> Result<Option<Gaussian>> {
    let (mut current, mut average, mut taken) = (start.clone(), start.clone(), 0);
    let [mut noise, mut position, mut above, mut below] =
        [(); 4].map(|()| vec![0.0; density.dimension()]);
    monitor.plan(length);
    for _ in 0..length {
        monitor.check()?;
        monitor.advance(1);
        random.fill_normal(&mut noise);
        let values = current.residual(density, (1.0, &noise), [&mut position, &mut above])
            + current.residual(density, (-1.0, &noise), [&mut position, &mut below]);
        if !(values + sum(&above) + sum(&below)).is_finite() {
            continue;
        }
        elbo.push(0.5 * (values + dot(&noise, &noise)) + current.log_volume());
        current.step(size, &noise, [&above, &below]);
        taken += 1;
        average.approach(1.0 / taken as f64, &current);
    }
    Ok(Some(average).filter(|_| taken >= length / 4))
}

fn median(values: &[f64]) -> f64 {
    quantile(values, None, 0.5)
}

/// The first `globals` coordinates of `density` are parameters, and the rest are effects. Its gradient
/// is from one of some `minibatches`.
pub(super) fn climb(
    mut density: impl Density,
    (globals, minibatches): (usize, usize),
    mut random: Random,
    monitor: &Monitor,
) -> Result<Ascent> {
    let fitted =
        Gaussian::standard(density.dimension(), if globals > MOST_DENSE { 0 } else { globals });
    let mut ascent = Ascent { fitted, elbo: Vec::new(), converged: false };
    let is_brisk = minibatches == 1 && density.dimension() >= MANY_COORDINATES;
    let (length, mut size) = if is_brisk { BRISK_ROUND } else { FIRST_ROUND };
    let mut length = length.next_multiple_of(minibatches);
    let (mut rounds, mut retreats, mut level) = (0, 0, None);
    while length < MOST_STEPS && !ascent.converged {
        let (plan, mut elbo) = ((&ascent.fitted, length, size), Vec::new());
        let next = round((&mut density, &mut random), plan, &mut elbo, monitor)?;
        // Steps that are too long for the posterior's curvature end lower than they began.
        let allowance = 3.0 * (1.0 + 0.1 * (density.dimension() as f64).sqrt());
        let late = || median(&elbo[elbo.len() / 2..]);
        let Some(next) = next.filter(|_| late() > level.unwrap_or(elbo[0]) - allowance) else {
            (size, retreats) = (0.25 * size, retreats + 1);
            if retreats < MOST_RETREATS {
                continue;
            }
            if rounds > 0 {
                break;
            }
            return Err(Error::Numerical("no Gaussian fits the posterior, as when it ends at the edge of a link's range: use full Bayes".into()));
        };
        (rounds, level) = (rounds + 1, Some(late()));
        let change = worst(&next.distances(&ascent.fitted), globals);
        // A round that is too short to get anywhere shows no change.
        let has_settled = rounds > 2 && change < TOLERANCE && size * length as f64 > 4.0;
        (ascent.fitted, ascent.converged) = (next, has_settled);
        ascent.elbo.extend(elbo);
        (length, size) = (
            2 * length,
            if retreats > 0 && size * (length as f64) < 8.0 { size } else { 0.6 * size },
        );
    }
    Ok(ascent)
}

#[test]
fn it_finds_a_correlated_normal_exactly_and_the_known_optimum_for_a_log_gamma() {
    /// Two normal coordinates with the correlation 0.6, and the logarithm of a Gamma(4) variable.
    struct Known;

    impl Density for Known {
        fn dimension(&self) -> usize {
            3
        }

        fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
            let (x, y, z) = ((position[0] - 1.0) / 2.0, position[1] + 0.5, position[2]);
            gradient.copy_from_slice(&[(0.6 * y - x) / 1.28, (0.6 * x - y) / 0.64, 4.0 - z.exp()]);
            (1.2 * x * y - x * x - y * y) / 1.28 + 4.0 * z - z.exp()
        }
    }

    let ascent = climb(Known, (2, 1), Random::new(1, 0), &Monitor::default()).unwrap();
    let at = |noise: [f64; 3]| {
        let mut position = [0.0; 3];
        ascent.fitted.place((1.0, &noise), &mut position);
        position
    };
    // For a shape k, the closest normal has the variance 1 / k and the mean ln k - 1 / 2k.
    let mean = 4f64.ln() - 0.125;
    let found = [at([0.0; 3]), at([1.0, 0.0, 1.0]), at([0.0, 1.0, 0.0])];
    let wanted = [[1.0, -0.5, mean], [3.0, 0.1, mean + 0.5], [1.0, 0.3, mean]];
    let gaps = found.as_flattened().iter().zip(wanted.as_flattened()).map(|(a, b)| (a - b).abs());
    assert!(ascent.converged && gaps.fold(0.0, f64::max) < 0.04, "{found:?}");
}
