//! Full Bayes: exact Hamiltonian Monte Carlo, in coordinates whitened by a Laplace fit.

mod chains;
mod checks;
pub(crate) mod collapsed;
mod coordinates;
mod fixed;
mod groups;
mod joint;
mod outline;
mod pilot;
mod recorder;
pub(crate) mod scatter;
pub(crate) mod surrogate;
#[cfg(test)]
mod tests;
mod transport;
mod walker;
mod whitening;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

pub use chains::ChainReport;
pub(crate) use chains::{Schedule, Target, check_room};
pub use checks::FbDiagnostics;
use collapsed::Collapsed;
use coordinates::Coordinates;
pub(crate) use joint::{Joint, Likelihood};
pub(crate) use recorder::{Run, record};
use scatter::Scatter;
use surrogate::Surrogate;
use whitening::Whitening;

use crate::hmc::Kernel;
use crate::marginal::{CONDITION_LIMIT, Covariance, Marginal, Search, Statistics};
use crate::model::Model;
use crate::model::sweep::Point;
use crate::parallel::Monitor;
use crate::posterior::approximation::Approximation;
use crate::posterior::{Draws, Form, Information, Posterior};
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
#[derive(Debug, Clone, PartialEq)]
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
    /// Parts of the upper level to hold at given values, by their names among the draws.
    /// [`EbFit::upper_level`](crate::EbFit::upper_level) gives an empirical Bayes fit's.
    pub fixed: BTreeMap<String, f64>,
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
            fixed: BTreeMap::new(),
        }
    }
}

impl FbOptions {
    pub(crate) fn schedule(&self) -> Schedule {
        let Self { chains, draws, seed, warmup, target_acceptance, sampler, .. } = *self;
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
    model: &'a Model,
    /// Their criterion gives the priors, and integrates out the coefficients.
    statistics: Statistics,
    coordinates: Coordinates,
    /// The parameters and the effects at the Laplace fit.
    pilot: [Vec<f64>; 2],
    pub information: Information,
    /// Whether the lower level is integrated out, and then drawn exactly.
    pub is_collapsed: bool,
    /// What the Laplace fit noticed.
    pub notes: Vec<Note>,
    /// The parameters at the other modes that it found.
    rivals: Vec<Vec<f64>>,
}

impl<'a> Sampling<'a> {
    /// A conjugate model is collapsed if it `may_collapse` and that pays.
    pub fn of_everything(
        model: &'a Model,
        (held, may_collapse): (&[(usize, f64)], bool),
        monitor: &'a Monitor,
    ) -> Result<Self> {
        let mut search = pilot::search(model, held, monitor)?;
        let rivals = search.close_rivals().iter();
        let rivals: Vec<_> =
            rivals.map(|(_, point)| search.marginal.criterion.parameters(point)).collect();
        let (local, statistics) = (search.local()?, search.marginal.statistics());
        let Search { mut marginal, point, .. } = search;
        let covariance = Covariance::new(model, &local.curvature, CONDITION_LIMIT)?;
        let is_collapsed =
            may_collapse && statistics.is_exact() && collapsed::is_worthwhile(&marginal);
        let mut globals = if is_collapsed { model.levels().0 } else { (0..point.len()).collect() };
        globals.retain(|&index| {
            !model.scales().contains(&index) && !statistics.criterion.is_held(index)
        });
        let pilot = marginal.criterion.parameters(&point);
        Ok(Self {
            model,
            information: Information::new(model, (&statistics.working, &covariance), &pilot),
            notes: model.extreme_notes().into_iter().chain(marginal.limit_notes(&pilot)?).collect(),
            coordinates: pilot::coordinates(
                &mut marginal,
                (&point, &rivals),
                (&local, &covariance),
                &globals,
            )?,
            pilot: [pilot, local.effects],
            statistics,
            rivals,
            is_collapsed,
        })
    }

    /// The lower level, with the upper level held at its values in an empirical Bayes `fit`.
    pub(crate) fn given_upper(
        model: &'a Model,
        statistics: &Statistics,
        fit: &Approximation,
    ) -> Result<Self> {
        let free = if statistics.is_exact() { Vec::new() } else { model.levels().1 };
        Ok(Self {
            model,
            coordinates: pilot::given_upper(&fit.parameters, &fit.covariance, &free)?,
            pilot: [fit.parameters.clone(), fit.local.effects.clone()],
            information: fit.information.clone(),
            is_collapsed: statistics.is_exact(),
            statistics: statistics.for_coefficients(model),
            notes: Vec::new(),
            rivals: Vec::new(),
        })
    }

    pub fn pilot(&self) -> Point<'_> {
        Point { parameters: &self.pilot[0], effects: &self.pilot[1] }
    }

    pub fn has_rivals(&self) -> bool {
        !self.rivals.is_empty()
    }

    pub fn collapsed(&'a self, may_outline: bool, monitor: &'a Monitor) -> Collapsed<'a> {
        Collapsed::new(
            Marginal::on_statistics(self.model, self.statistics.clone(), monitor),
            self.coordinates.clone(),
            may_outline && self.rivals.is_empty(),
        )
    }

    pub fn surrogate(&self) -> Option<Surrogate> {
        Surrogate::new(self.model, self.pilot())
    }

    /// A way to make each chain's joint target, given any surrogate for it to follow. Finding out whether
    /// it pays to take the skew out of the groups costs a dozen passes over the rows.
    pub fn joint(
        &'a self,
        may_unskew: bool,
        monitor: &Monitor,
    ) -> Result<impl Fn(Option<&Surrogate>) -> Joint<'a> + Sync + use<'a>> {
        let whitening = Whitening::new(self.model, &self.statistics, &self.pilot[0])?;
        let (posterior, scatter) =
            ((self.model, &*self.statistics.criterion), Scatter::new(self.model));
        let plain = move || {
            Joint::new(posterior, (self.coordinates.clone(), whitening.clone()), scatter.clone())
        };
        let mut transport = None;
        if may_unskew {
            let mut first = plain();
            first.unskew(monitor)?;
            transport = first.transport;
        }
        Ok(move |surrogate: Option<&Surrogate>| {
            let mut joint = plain();
            (joint.surrogate, joint.transport) = (surrogate.cloned(), transport.clone());
            joint
        })
    }

    pub(crate) fn run(&self, schedule: &Schedule, monitor: &Monitor) -> Result<Run<ChainReport>> {
        if self.is_collapsed {
            return chains::run(
                (self.model, &self.rivals),
                || self.collapsed(schedule.kernel == Kernel::Static, monitor),
                schedule,
                monitor,
            );
        }
        // NUTS is the last resort, so it always follows the true likelihood.
        let surrogate = (schedule.kernel == Kernel::Static).then(|| self.surrogate()).flatten();
        let make = self.joint(true, monitor)?;
        chains::run((self.model, &self.rivals), || make(surrogate.as_ref()), schedule, monitor)
    }

    fn checked_run(
        &self,
        schedule: &Schedule,
        monitor: &Monitor,
    ) -> Result<(Draws, FbDiagnostics)> {
        let Run { parameters, effects, reports } = self.run(schedule, monitor)?;
        let draws = Draws::new(
            self.model,
            (schedule.chains, schedule.seed),
            (parameters, effects),
            self.information.clone(),
        );
        let kind = (schedule.kernel, self.is_collapsed, !self.statistics.criterion.held.is_empty());
        let diagnostics = FbDiagnostics::new(&draws, reports, kind, monitor)?;
        Ok((draws, diagnostics))
    }
}

/// Samples the joint posterior of `model`.
pub fn fit_fb(model: &Arc<Model>, options: &FbOptions, monitor: &Monitor) -> Result<FbFit> {
    fit_holding(model, (options, &fixed::held(model, &options.fixed)?), monitor)
}

/// The same, with the parameters of some indices `held` at values in standard units.
pub(crate) fn fit_holding(
    model: &Arc<Model>,
    (options, held): (&FbOptions, &[(usize, f64)]),
    monitor: &Monitor,
) -> Result<FbFit> {
    let schedule = options.schedule();
    model.refuse_networks("full Bayes")?;
    schedule.validate(model)?;
    let sampling = Sampling::of_everything(model, (held, true), monitor)?;
    let (mut draws, mut diagnostics) = sampling.checked_run(&schedule, monitor)?;
    let mut notes = sampling.notes.clone();
    // No step is short enough to keep a trajectory from running into a wall.
    let has_wall = model.has_wall();
    let is_diverging = diagnostics.divergences > 0 && !has_wall;
    if options.sampler == Sampler::Auto
        && (is_diverging || diagnostics.is_inefficient(draws.count()))
    {
        let cautions: &[f64] = match (is_diverging, has_wall) {
            (true, _) => &[0.98, 0.998],
            (_, false) => &[0.9, 0.99],
            (_, true) => &[0.0],
        };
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
    if !sampling.rivals.is_empty() {
        notes.extend(checks::unvisited(&[&sampling.rivals, &sampling.pilot[..1]].concat(), &draws));
    }
    Ok(FbFit { model: model.clone(), draws: Arc::new(draws), diagnostics, notes })
}
