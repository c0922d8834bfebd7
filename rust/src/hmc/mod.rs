//! Hamiltonian Monte Carlo for a density that is already close to the standard normal.
//!
//! The caller whitens its density, so the metric is the identity and only the step size adapts.

mod climb;
mod jittered;
mod leapfrog;
mod nuts;
mod step_size;
#[cfg(test)]
mod tests;

use crate::math::random::Random;
use crate::parallel::Monitor;
use crate::{Error, Result};
use leapfrog::{Phase, Point};
use nuts::Tree;
use step_size::Tuner;

/// A trajectory whose energies differ by more than this has diverged.
const DIVERGENT_ENERGY: f64 = 1000.0;

/// A log density, up to a constant, and its gradient.
pub trait Density {
    /// The length of a position.
    fn dimension(&self) -> usize;

    /// The log density at `position`, which may be NaN or infinite. Overwrites `gradient`.
    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> f64;

    /// Whether the density drops to zero at an edge. A static trajectory that runs into one is then
    /// rejected, which is exact, rather than taken as a sign that the steps are too long.
    fn has_wall(&self) -> bool {
        false
    }
}

/// How the length of a trajectory is chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kernel {
    /// At random, near the best length for a standard normal. Fastest when the whitening is good.
    Static,
    /// By the no-U-turn rule, which copes with a poor whitening.
    Nuts,
}

/// What happened in one iteration.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Transition {
    /// The Metropolis acceptance probability; for NUTS, its mean over the trajectory.
    pub acceptance: f64,
    /// Whether the integrator broke down.
    pub diverged: bool,
    /// Whether the trajectory ran into a [wall](Density::has_wall).
    pub blocked: bool,
    /// The number of gradients evaluated.
    pub steps: u32,
    /// The Hamiltonian where the iteration ended.
    pub energy: f64,
    /// Whether the cap on steps or on depth shortened the trajectory.
    pub saturated: bool,
}

/// One Markov chain.
#[derive(Debug)]
pub struct Chain<D> {
    dynamics: Dynamics<D>,
    point: Point,
    /// The moving end of a trajectory. Between iterations it is scratch space.
    front: Phase,
    /// Present when the kernel is NUTS.
    tree: Option<Tree>,
}

/// What either kernel needs to draw a trajectory.
#[derive(Debug)]
struct Dynamics<D> {
    density: D,
    random: Random,
    step_size: f64,
}

impl<D: Density> Chain<D> {
    /// A chain at `start`, or nearer the origin if the density or gradient is not finite there.
    pub fn new(density: D, start: &[f64], kernel: Kernel, random: Random) -> Result<Self> {
        let dimension = density.dimension();
        let mut chain = Self {
            dynamics: Dynamics { density, random, step_size: step_size::initial(dimension) },
            point: Point::new(dimension),
            front: Phase::new(dimension),
            tree: (kernel == Kernel::Nuts).then(|| Tree::new(dimension)),
        };
        chain.restart(start)?;
        Ok(chain)
    }

    /// Moves the chain as [`Chain::new`] places it, keeping the step size. Call this after any
    /// change to the density, since the chain remembers its last value and gradient.
    pub fn restart(&mut self, position: &[f64]) -> Result<()> {
        const HALVINGS: usize = 64;
        let dimension = self.point.position.len();
        if position.len() != dimension || !position.iter().all(|value| value.is_finite()) {
            return Err(Error::Input(format!(
                "a chain's starting position must be {dimension} finite numbers"
            )));
        }
        let trial = &mut self.front.point;
        let halves = std::iter::successors(Some(1.0), |share| Some(share / 2.0));
        for share in halves.take(HALVINGS).chain([0.0]) {
            trial.position.iter_mut().zip(position).for_each(|(to, from)| *to = share * from);
            trial.evaluate(&mut self.dynamics.density);
            if trial.is_finite() {
                std::mem::swap(&mut self.point, trial);
                return Ok(());
            }
        }
        Err(Error::Numerical(
            "the sampler found no starting point with a finite log density and gradient".to_owned(),
        ))
    }

    /// Runs warm-up iterations that adapt the step size from its current value, then freezes it.
    /// `observe` sees the position after each one.
    pub fn tune(
        &mut self,
        iterations: usize,
        target_acceptance: f64,
        monitor: &Monitor,
        mut observe: impl FnMut(&[f64]),
    ) -> Result<()> {
        let mut tuner = Tuner::new(self.step_size(), iterations, target_acceptance)?;
        let mut may_be_on_a_wall = true;
        for _ in 0..iterations {
            if may_be_on_a_wall {
                let density = &mut self.dynamics.density;
                climb::leave_wall(density, &mut self.point, &mut self.front.point, monitor)?;
            }
            let transition = self.transition(Stage::WarmUp, monitor)?;
            may_be_on_a_wall = transition.diverged && tuner.is_early();
            self.dynamics.step_size = tuner.update(&transition);
            observe(self.position());
        }
        self.dynamics.step_size = tuner.average().unwrap_or(self.step_size());
        Ok(())
    }

    /// Runs one iteration, which leaves the density invariant.
    pub fn step(&mut self, monitor: &Monitor) -> Result<Transition> {
        self.transition(Stage::Sampling, monitor)
    }

    /// The current draw.
    pub fn position(&self) -> &[f64] {
        &self.point.position
    }

    /// The longest step that the integrator takes.
    pub fn step_size(&self) -> f64 {
        self.dynamics.step_size
    }

    /// The density. Its last evaluation need not have been at [`Chain::position`].
    pub fn density_mut(&mut self) -> &mut D {
        &mut self.dynamics.density
    }

    fn transition(&mut self, stage: Stage, monitor: &Monitor) -> Result<Transition> {
        let Self { dynamics, point, front, tree } = self;
        front.launch(point, &mut dynamics.random);
        match tree {
            Some(tree) => tree.transition(dynamics, front, point, monitor),
            None => jittered::transition(dynamics, front, point, stage, monitor),
        }
    }
}

/// Whether an iteration has to be reversible, as it does once its draws are kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    WarmUp,
    Sampling,
}

/// The probability of accepting a move that raises the energy by `rise`.
fn metropolis(rise: f64) -> f64 {
    if rise <= 0.0 { 1.0 } else { libm::exp(-rise) }
}
