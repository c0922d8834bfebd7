//! One chain: its warm-up, and its transitions with the correction for a surrogate.

use nalgebra::{DMatrix, DVector};

use super::chains::{Schedule, Target};
use crate::Result;
use crate::hmc::{Chain, Transition};
use crate::math::random::Random;
use crate::parallel::Monitor;

/// A surrogate is kept if this many trial transitions pass its correction this often on average.
const TRIALS: usize = 40;
const LEAST_AGREEMENT: f64 = 0.8;

pub(super) struct Walker<T> {
    chain: Chain<T>,
    position: Vec<f64>,
    /// The target's [`Target::shortfall`] there.
    shortfall: Option<f64>,
    /// The sum of the correction's acceptance probabilities.
    agreement: f64,
}

/// The mean and a regularised covariance factor of the first `size` coordinates, if they show that
/// the Laplace fit has misjudged the posterior. Learning from so few draws otherwise does harm.
fn misfit(positions: &[Vec<f64>], size: usize) -> Option<(DVector<f64>, DMatrix<f64>)> {
    let count = positions.len() as f64;
    let mut centred = DMatrix::from_fn(size, positions.len(), |k, draw| positions[draw][k]);
    let mean = centred.column_mean();
    centred.column_iter_mut().for_each(|mut column| column -= &mean);
    // The largest of many sample variances is high by chance.
    let limit = 1.0 + (2.0 * (40.0 * size as f64).ln()).sqrt() * 2.0 / count.sqrt();
    let is_wide = centred.row_iter().any(|row| row.norm_squared() / count > limit);
    if !is_wide && mean.iter().all(|mean| mean.abs() < 1.0) {
        return None;
    }
    let weight = 20f64.max(2.0 * size as f64);
    let covariance = (&centred * centred.transpose() + DMatrix::identity(size, size) * weight)
        / (count + weight);
    Some((mean, covariance.cholesky()?.unpack()))
}

fn warm_up<T: Target>(chain: &mut Chain<T>, schedule: &Schedule, monitor: &Monitor) -> Result<()> {
    const MOST_KEPT: usize = 400;
    let (third, target) = (schedule.warmup / 3, schedule.target_acceptance);
    let size = chain.density_mut().coordinates().dimension();
    for (skipped, kept) in [(third, schedule.warmup - third), (10, 4 * third)] {
        let (mut positions, mut iteration) = (Vec::new(), 0);
        chain.tune(skipped + kept, target, monitor, |position| {
            iteration += 1;
            if iteration > skipped && iteration % kept.div_ceil(MOST_KEPT) == 0 {
                positions.push(position.to_vec());
            }
        })?;
        let Some((mean, factor)) = misfit(&positions, size) else { return Ok(()) };
        let mut position = chain.position().to_vec();
        chain.density_mut().refine(&positions);
        chain.density_mut().coordinates().standardise(mean, factor, &mut position[..size]);
        chain.density_mut().unskew(monitor)?;
        chain.restart(&position)?;
    }
    chain.tune(third, target, monitor, |_| {})
}

impl<T: Target> Walker<T> {
    pub fn warmed_up(
        mut chain: Chain<T>,
        schedule: &Schedule,
        random: &mut Random,
        monitor: &Monitor,
    ) -> Result<Self> {
        warm_up(&mut chain, schedule, monitor)?;
        let position = chain.position().to_vec();
        let shortfall = chain.density_mut().shortfall(&position);
        let mut walker = Self { chain, position, shortfall, agreement: 0.0 };
        if shortfall.is_none() {
            return Ok(walker);
        }
        for _ in 0..TRIALS {
            walker.step(random, monitor)?;
        }
        if walker.agreement >= LEAST_AGREEMENT * TRIALS as f64 {
            return Ok(walker);
        }
        walker.chain.density_mut().abandon_surrogate();
        walker.chain.restart(&walker.position)?;
        Self::warmed_up(walker.chain, schedule, random, monitor)
    }

    pub fn step_size(&self) -> f64 {
        self.chain.step_size()
    }

    /// The chain's transition is reversible for the surrogate, so accepting it by the change in the
    /// shortfall makes it reversible for the true density.
    pub fn step(&mut self, random: &mut Random, monitor: &Monitor) -> Result<Transition> {
        let mut transition = self.chain.step(monitor)?;
        if let Some(before) = self.shortfall {
            let proposal = self.chain.position().to_vec();
            let after =
                self.chain.density_mut().shortfall(&proposal).filter(|value| value.is_finite());
            let chance = after.map_or(0.0, |after| (after - before).exp().min(1.0));
            self.agreement += chance;
            transition.acceptance *= chance;
            if random.uniform() < chance {
                self.shortfall = after;
            } else {
                self.chain.restart(&self.position)?;
            }
        }
        self.position.copy_from_slice(self.chain.position());
        Ok(transition)
    }

    pub fn record(&mut self, random: &mut Random) -> (&[f64], &[f64]) {
        self.chain.density_mut().record(&self.position, random)
    }
}
