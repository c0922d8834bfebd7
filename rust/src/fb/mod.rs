//! Full Bayes: exact Hamiltonian Monte Carlo, in coordinates whitened by a Laplace fit.

mod chains;
mod checks;
mod collapsed;
mod coordinates;
mod joint;
mod pilot;
mod surrogate;
#[cfg(test)]
mod tests;
mod walker;

use std::str::FromStr;
use std::sync::Arc;

pub use chains::ChainReport;
pub(crate) use chains::{Run, Schedule};
pub use checks::FbDiagnostics;
use collapsed::Collapsed;
use coordinates::Coordinates;
use joint::Joint;
pub(crate) use pilot::root;
use surrogate::Surrogate;

use crate::hmc::Kernel;
use crate::marginal::{CONDITION_LIMIT, Covariance, Goal, Marginal, Search};
use crate::model::Model;
use crate::parallel::Monitor;
use crate::posterior::{Draws, Form, Posterior};
use crate::{Error, Note, NoteKind, Result};

/// Which transition the chains use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Sampler {
    /// Short trajectories of random length; and if those mix badly, NUTS.
    #[default]
    Auto,
    Only(Kernel),
}

impl FromStr for Sampler {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = [
            ("auto", Self::Auto),
            ("static", Self::Only(Kernel::Static)),
            ("nuts", Self::Only(Kernel::Nuts)),
        ];
        Error::choose("sampler", name, &choices)
    }
}

/// The settings of [`fit_fb`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct FbOptions {
    pub chains: usize,
    /// The draws that each chain keeps.
    pub draws: usize,
    /// One seed gives the same draws on any number of threads.
    pub seed: u64,
    /// The iterations of a warm-up that finds nothing to correct. One that does takes longer.
    pub warmup: usize,
    pub target_acceptance: f64,
    pub sampler: Sampler,
}

impl Default for FbOptions {
    fn default() -> Self {
        Self {
            chains: 4,
            draws: 1000,
            seed: 0,
            warmup: 150,
            target_acceptance: 0.9,
            sampler: Sampler::Auto,
        }
    }
}

impl FbOptions {
    pub(crate) fn schedule(&self) -> Schedule {
        let Self { chains, draws, seed, warmup, target_acceptance, sampler } = *self;
        let kernel = if let Sampler::Only(kernel) = sampler { kernel } else { Kernel::Static };
        Schedule { chains, draws, seed, kernel, warmup, target_acceptance }
    }
}

/// Draws from a model's joint posterior.
#[derive(Debug)]
pub struct FbFit {
    pub model: Arc<Model>,
    pub draws: Arc<Draws>,
    pub diagnostics: FbDiagnostics,
    pub notes: Vec<Note>,
}

impl FbFit {
    /// The fit's tables and predictions.
    pub fn posterior(&self) -> Posterior<'_> {
        Posterior { model: &self.model, form: Form::Sampled(&self.draws) }
    }
}

/// A posterior that is ready to be sampled.
pub(crate) struct Sampling<'a> {
    /// Its criterion gives the priors, and integrates out the coefficients.
    marginal: Marginal<'a>,
    coordinates: Coordinates,
    information: Vec<f64>,
    /// Whether the lower level is integrated out, and then drawn exactly.
    is_collapsed: bool,
    /// What the Laplace fit noticed.
    notes: Vec<Note>,
    /// The parameters at the other modes that it found.
    rivals: Vec<Vec<f64>>,
}

impl<'a> Sampling<'a> {
    fn of_everything(model: &'a Model, monitor: &'a Monitor) -> Result<Self> {
        let search = Search::run(model, Goal::Posterior, monitor)?;
        let rivals = search.close_rivals().iter();
        let rivals: Vec<_> =
            rivals.map(|(_, point)| search.marginal.criterion.parameters(point)).collect();
        let Search { mut marginal, point, .. } = search;
        let covariance =
            Covariance::new(model, &marginal.local(&point)?.curvature, CONDITION_LIMIT)?;
        let is_collapsed = marginal.is_exact() && collapsed::is_worthwhile(model);
        let mut globals = if is_collapsed { model.levels().0 } else { (0..point.len()).collect() };
        globals.retain(|index| !model.scales().contains(index));
        let pilot = marginal.criterion.parameters(&point);
        let information = marginal.working.information(&pilot);
        let notes = model.extreme_note().into_iter().chain(marginal.limit_notes(&pilot)?).collect();
        let coordinates =
            pilot::coordinates(&mut marginal, (&point, &rivals), &covariance, &globals)?;
        Ok(Self { marginal, coordinates, information, notes, rivals, is_collapsed })
    }

    /// The lower level, with the upper level held at its values in `parameters`.
    pub(crate) fn given_upper(
        marginal: Marginal<'a>,
        parameters: &[f64],
        covariance: &Covariance,
    ) -> Result<Self> {
        let free = if marginal.is_exact() { Vec::new() } else { marginal.model.levels().1 };
        let coordinates = pilot::given_upper(parameters, covariance, &free)?;
        Ok(Self {
            information: marginal.working.information(parameters),
            is_collapsed: marginal.is_exact(),
            marginal,
            coordinates,
            notes: Vec::new(),
            rivals: Vec::new(),
        })
    }

    fn collapsed(&self) -> Collapsed<'a> {
        Collapsed::new(self.marginal.on_statistics(), self.coordinates.clone())
    }

    fn joint<'b>(&'b self, surrogate: Option<Surrogate<'b>>) -> Joint<'b> {
        let Marginal { model, criterion, working, .. } = &self.marginal;
        let groups = (working.as_ref(), self.information.as_slice());
        Joint::new(model, &criterion.prior, groups, self.coordinates.clone(), surrogate)
    }

    pub(crate) fn run(&self, schedule: &Schedule, monitor: &Monitor) -> Result<Run> {
        let Marginal { model, working, .. } = &self.marginal;
        if !self.is_collapsed {
            // NUTS is the last resort, so it always follows the true likelihood.
            let surrogate = (schedule.kernel == Kernel::Static)
                .then(|| Surrogate::new(model, working))
                .flatten();
            return chains::run(model, || self.joint(surrogate.clone()), schedule, monitor);
        }
        let mut run = chains::run(model, || self.collapsed(), schedule, monitor)?;
        collapsed::draw_anchors(
            (model, working),
            &run.parameters,
            (schedule.seed, monitor),
            &mut run.anchors,
        )?;
        Ok(run)
    }

    fn checked_run(
        &self,
        schedule: &Schedule,
        monitor: &Monitor,
    ) -> Result<(Draws, FbDiagnostics)> {
        let Run { parameters, anchors, reports } = self.run(schedule, monitor)?;
        let (model, information) = (self.marginal.model, self.information.clone());
        let draws =
            Draws::new(model, (schedule.chains, schedule.seed), (parameters, anchors), information);
        let diagnostics =
            FbDiagnostics::new(&draws, reports, (schedule.kernel, self.is_collapsed), monitor)?;
        Ok((draws, diagnostics))
    }
}

/// Samples the joint posterior of `model`.
pub fn fit_fb(model: &Arc<Model>, options: &FbOptions, monitor: &Monitor) -> Result<FbFit> {
    let schedule = options.schedule();
    schedule.validate(model)?;
    let sampling = Sampling::of_everything(model, monitor)?;
    let (mut draws, mut diagnostics) = sampling.checked_run(&schedule, monitor)?;
    let mut notes = sampling.notes.clone();
    if options.sampler == Sampler::Auto && diagnostics.is_inefficient(draws.count()) {
        // Only divergences call for shorter steps.
        let cautions: &[f64] =
            if diagnostics.divergences > 0 { &[0.98, 0.998] } else { &[0.9, 0.99] };
        for caution in cautions {
            let target_acceptance = schedule.target_acceptance.max(*caution);
            let warmup = 2 * schedule.warmup;
            let schedule = Schedule { kernel: Kernel::Nuts, warmup, target_acceptance, ..schedule };
            let next = sampling.checked_run(&schedule, monitor)?;
            if next.1.is_better_than(&diagnostics) {
                (draws, diagnostics) = next;
            }
            if diagnostics.divergences == 0 {
                break;
            }
        }
        if diagnostics.kernel == Kernel::Nuts {
            notes.push(NoteKind::Remark.note("short trajectories mixed badly, so NUTS took over"));
        }
    }
    notes.extend(diagnostics.notes(model, &draws));
    notes.extend(checks::unvisited(&sampling.rivals, &draws));
    Ok(FbFit { model: model.clone(), draws: Arc::new(draws), diagnostics, notes })
}
