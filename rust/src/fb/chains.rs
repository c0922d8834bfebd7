//! Runs chains in parallel, and stores their draws by parameter.

use super::coordinates::Coordinates;
use super::recorder::{Recorder, Run, record};
use super::walker::Walker;
use crate::diagnostics::energy_fraction;
use crate::hmc::{Chain, Density, Kernel};
use crate::limits::check_table;
use crate::math::random::Random;
use crate::model::Model;
use crate::parallel::Monitor;
use crate::{Error, Result};

/// A posterior in coordinates where it is close to a standard normal.
pub(crate) trait Target: Density {
    fn coordinates(&mut self) -> &mut Coordinates;

    /// A draw of the parameters, and of the effects, at `position`.
    fn record(&mut self, position: &[f64], random: &mut Random) -> (&[f64], &[f64]);

    /// Whether its density makes a pass over the rows.
    fn reads_rows(&self) -> bool {
        false
    }

    /// Improves whatever the target has besides its [`Coordinates`], from warm-up `positions`.
    fn refine(&mut self, _positions: &[Vec<f64>]) {}

    /// Takes the skew out of its groups about the origin of its coordinates, where that pays.
    fn unskew(&mut self, _monitor: &Monitor) -> Result<()> {
        Ok(())
    }

    /// If the density is a surrogate, the true log density less its own, up to a constant.
    fn shortfall(&mut self, _position: &[f64]) -> Option<f64> {
        None
    }

    /// Makes the density the true one.
    fn abandon_surrogate(&mut self) {}
}

/// How to run the chains.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Schedule {
    pub chains: usize,
    pub draws: usize,
    pub seed: u64,
    pub kernel: Kernel,
    pub warmup: usize,
    pub target_acceptance: f64,
}

/// How one chain went, after its warm-up.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct ChainReport {
    pub step_size: f64,
    pub acceptance: f64,
    /// Gradient evaluations for each draw, on average.
    pub steps: f64,
    pub divergences: usize,
    /// E-BFMI: how well momentum refreshment explores the energy. Below 0.3 is poor.
    pub energy_fraction: f64,
}

impl Schedule {
    /// The checks that hold for any model.
    pub fn validate_settings(&self) -> Result<()> {
        let fault = match self {
            Self { chains: 0, .. } => "chains must be at least 1",
            Self { draws: 0..4, .. } => "draws must be at least 4",
            Self { warmup: 0..30 | 100_001.., .. } => "warmup must be from 30 to 100,000",
            _ if !(self.target_acceptance > 0.0 && self.target_acceptance < 1.0) => {
                "target_acceptance must lie between 0 and 1"
            }
            _ => return Ok(()),
        };
        Err(Error::Input(fault.into()))
    }

    pub fn validate(&self, model: &Model) -> Result<()> {
        self.validate_settings()?;
        check_room(model, self.chains.saturating_mul(self.draws))
    }
}

/// Refuses more `draws` than may be held.
pub(crate) fn check_room(model: &Model, draws: usize) -> Result<()> {
    let width = 2 * model.parameters.len() + model.strata().size();
    check_table([(draws, "draws"), (width, "values")], "ask for fewer")
}

/// Runs chain number `index`.
fn run_chain<T: Target>(
    mut target: T,
    (schedule, index, rivals): (&Schedule, usize, &[Vec<f64>]),
    recorder: &mut Recorder,
    monitor: &Monitor,
) -> Result<ChainReport> {
    let [mut random, own] = [0, 1].map(|part| Random::new(schedule.seed, 2 * index as u64 + part));
    let mut start = vec![0.0; target.dimension()];
    random.fill_normal(&mut start);
    // Overdispersed starts are what lets R-hat see a chain that has not forgotten its own.
    start[..target.coordinates().dimension()].iter_mut().for_each(|x| *x *= 2.0);
    // The chains take the modes in turn. One that is sent to a rival starts close to it.
    if let Some(rival) = (index % (rivals.len() + 1)).checked_sub(1).map(|k| &rivals[k]) {
        let position = target.coordinates().position_near(rival);
        start.iter_mut().zip(&position).for_each(|(x, centre)| *x = centre + 0.05 * *x);
    }
    let chain = Chain::new(target, &start, schedule.kernel, own)?;
    let mut walker = Walker::warmed_up(chain, schedule, &mut random, monitor)?;

    let mut report = ChainReport { step_size: walker.step_size(), ..ChainReport::default() };
    let mut energies = Vec::new();
    for draw in 1..=schedule.draws {
        let transition = walker.step(&mut random, monitor)?;
        report.acceptance += transition.acceptance / schedule.draws as f64;
        report.steps += f64::from(transition.steps) / schedule.draws as f64;
        report.divergences += usize::from(transition.diverged);
        energies.push(transition.energy);
        recorder.push(walker.record(&mut random));
        // The counter is shared between threads, so it is not touched at every draw.
        if draw % 16 == 0 || draw == schedule.draws {
            monitor.advance((draw - 1) % 16 + 1);
        }
    }
    Ok(ChainReport { energy_fraction: energy_fraction(&energies), ..report })
}

/// Runs a chain on each target that `make` gives. `rivals` are the parameters at any other modes.
pub(super) fn run<T: Target>(
    (model, rivals): (&Model, &[Vec<f64>]),
    make: impl Fn() -> T + Sync,
    schedule: &Schedule,
    monitor: &Monitor,
) -> Result<Run<ChainReport>> {
    monitor.plan(schedule.chains * schedule.draws);
    record(model, (schedule.chains, schedule.draws), |index, recorder| {
        run_chain(make(), (schedule, index, rivals), recorder, monitor)
    })
}
