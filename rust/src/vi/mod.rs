//! Variational inference: the Gaussian that is closest to the posterior, in the sampler's coordinates.
//!
//! Those are whitened by a Laplace fit, and each group's effects follow the scales and the globals in
//! them. So the standard normal is a good start, and the family is far from mean-field in the model's
//! own parameters.

mod ascent;
mod gaussian;
mod quality;
#[cfg(test)]
mod tests;
mod training;

use std::str::FromStr;
use std::sync::Arc;

use gaussian::Gaussian;

use crate::eb::fit_with_trained_networks;
use crate::fb::{Likelihood, Run, Sampling, Target, check_room, record};
use crate::marginal::{Goal, Search};
use crate::math::random::Random;
use crate::model::predictor::Shape;
use crate::model::sweep::Point;
use crate::model::{Kind, Minibatches, Model};
use crate::posterior::{Draws, Form, Posterior};
use crate::{EbOptions, Error, Monitor, Note, NoteKind, Result};

/// By default a minibatch has at least this many rows, and there are at most this many.
const BATCH_ROWS: usize = 32_768;
const MOST_BATCHES: usize = 16;

/// How theta_ref is treated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Reference {
    /// It is in the variational family, like everything else.
    #[default]
    Variational,
    /// Every slot's is held at its empirical Bayes estimate.
    Eb,
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Error::choose("reference", name, &[("vi", Self::Variational), ("eb", Self::Eb)])
    }
}

/// The settings of [`fit_vi`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ViOptions {
    /// One seed gives the same fit on any number of threads.
    pub seed: u64,
    /// The draws that the tables come from: by default 4,000, or as few as 400 with many groups.
    pub draws: Option<usize>,
    /// The parts that the rows are split into; by default up to 16, from 65,536 rows.
    pub minibatches: Option<usize>,
    pub reference: Reference,
}

/// How the ascent went, and how good its result is.
#[derive(Debug, Clone, PartialEq)]
pub struct ViDiagnostics {
    pub converged: bool,
    /// Each step's estimate of the evidence lower bound, up to a constant.
    pub elbo: Vec<f64>,
    /// The parts that the rows were split into.
    pub minibatches: usize,
    /// Of the importance weights of the joint posterior. Above 0.7 they cannot be trusted.
    pub pareto_k: f64,
    /// How far from Gaussian the posterior is along single coordinates: the root mean square error of
    /// its standardised score, for the worst parameter or the average effect.
    pub misfit: f64,
    /// A rough size, in SDs, of the largest shift that skewed effects give a parameter.
    pub bias: f64,
}

/// A variational approximation to a model's posterior, as draws from it.
#[derive(Debug)]
pub struct ViFit {
    /// With any networks trained.
    pub model: Arc<Model>,
    pub draws: Arc<Draws>,
    pub diagnostics: ViDiagnostics,
    pub notes: Vec<Note>,
}

impl ViFit {
    /// The fit's tables and predictions.
    pub fn posterior(&self) -> Posterior<'_> {
        Posterior { model: &self.model, form: Form::Sampled(&self.draws) }
    }
}

/// Minibatches in a fresh random order for each pass. Each serves both draws of an antithetic pair.
struct Shuffled<'a> {
    batches: Minibatches<'a>,
    queue: Vec<usize>,
    random: Random,
}

impl Likelihood for Shuffled<'_> {
    fn gradient(&mut self, point: Point, gradient: &mut [f64], scores: &mut [f64]) -> f64 {
        if self.queue.is_empty() {
            let mut order: Vec<usize> = (0..self.batches.len()).collect();
            self.random.shuffle(&mut order);
            self.queue.extend(order.into_iter().flat_map(|number| [number; 2]));
        }
        self.batches.gradient(self.queue.pop().unwrap_or(0), point, gradient, scores)
    }
}

impl ViOptions {
    /// The number of draws and of minibatches.
    fn sizes(&self, model: &Model) -> Result<(usize, usize)> {
        const MOST_VALUES: usize = 1 << 24;
        let affordable = MOST_VALUES / (model.strata().size() + 1) / 8 * 8;
        let roomy = (2 * model.rows() / Minibatches::weight(model)).min(MOST_BATCHES);
        let draws = self.draws.unwrap_or(affordable.clamp(400, 4000));
        match (draws, self.minibatches.unwrap_or((model.rows() / BATCH_ROWS).min(roomy).max(1))) {
            (0..4, _) => Err(Error::Input("draws must be at least 4".into())),
            (_, 0 | 257..) => Err(Error::Input("minibatches must be from 1 to 256".into())),
            sizes => check_room(model, draws).map(|()| sizes),
        }
    }
}

/// Antithetic pairs of draws, which leave no Monte Carlo error in what is linear in the coordinates.
fn draw<T: Target>(
    (model, fitted): (&Model, &Gaussian),
    make: &(impl Fn() -> T + Sync),
    (count, seed): (usize, u64),
    monitor: &Monitor,
) -> Result<Run<()>> {
    let streams = if count.is_multiple_of(8) { 4 } else { 1 };
    record(model, (streams, count / streams), |stream, recorder| {
        let (mut target, mut random) = (make(), Random::new(seed, 16 + stream as u64));
        let [mut noise, mut position] = [(); 2].map(|()| vec![0.0; target.dimension()]);
        for sign in [1.0, -1.0].into_iter().cycle().take(count / streams) {
            monitor.check()?;
            if sign > 0.0 {
                random.fill_normal(&mut noise);
            }
            fitted.place((sign, &noise), &mut position);
            recorder.push(target.record(&position, &mut random));
        }
        Ok(())
    })
}

/// Climbs on `noisy`, and then checks the result and draws from it on the exact targets of `make`.
fn approximate<T: Target>(
    model: &Model,
    (mut noisy, minibatches): (T, usize),
    make: impl Fn() -> T + Sync,
    (count, seed): (usize, u64),
    monitor: &Monitor,
) -> Result<(Run<()>, ViDiagnostics)> {
    let globals = noisy.coordinates().dimension();
    let ascent = ascent::climb(noisy, (globals, minibatches), Random::new(seed, 0), monitor)?;
    let cost = if make().reads_rows() { model.rows() } else { 0 } + model.strata().size();
    let [pareto_k, misfit, bias] =
        quality::measure((&ascent.fitted, globals), &make, (cost, seed), monitor)?;
    let run = draw((model, &ascent.fitted), &make, (count, seed), monitor)?;
    let ascent::Ascent { converged, elbo, .. } = ascent;
    Ok((run, ViDiagnostics { converged, elbo, minibatches, pareto_k, misfit, bias }))
}

/// The scales of the networks' last layers at their mode, given what is `held`. They are held too, as
/// the hidden layers are: with so few coefficients each, they would be the family's worst funnels.
fn network_scales(
    model: &Model,
    held: &[(usize, f64)],
    monitor: &Monitor,
) -> Result<Vec<(usize, f64)>> {
    let smooths = model.predictors.iter().flat_map(|predictor| &predictor.smooths);
    let scales: Vec<usize> =
        smooths.filter(|own| matches!(own.shape, Shape::Network)).map(|own| own.scale).collect();
    if scales.is_empty() {
        return Ok(Vec::new());
    }
    let Search { marginal, point, .. } = Search::run(model, (Goal::Posterior, held), monitor)?;
    let at = marginal.criterion.parameters(&point);
    Ok(scales.into_iter().map(|index| (index, at[index])).collect())
}

/// Fits `model` by stochastic variational inference, after training any `net()` terms.
pub fn fit_vi(model: &Arc<Model>, options: &ViOptions, monitor: &Monitor) -> Result<ViFit> {
    options.sizes(model)?;
    let model = training::train_networks(model, options.seed, monitor)?;
    let ((count, minibatches), seed, mut held) = (options.sizes(&model)?, options.seed, Vec::new());
    let mut notes = Vec::new();
    if options.reference == Reference::Eb {
        let eb = fit_with_trained_networks(&model, &EbOptions::default(), monitor)?;
        let all = eb.approximation.parameters.iter().copied().enumerate();
        held.extend(all.filter(|&(index, _)| model.parameters[index].kind == Kind::Reference));
        notes.extend(eb.notes.into_iter().filter(|note| note.kind == NoteKind::Convergence));
        notes.push(NoteKind::Remark.note("theta_ref is held at its empirical Bayes estimate, so no interval allows for its error"));
    }
    held.extend(network_scales(&model, &held, monitor)?);
    let sampling = Sampling::of_everything(&model, (&held, true), monitor)?;
    let (run, diagnostics) = if sampling.is_collapsed {
        let make = || sampling.collapsed(false, monitor);
        approximate(&model, (make(), 1), make, (count, seed), monitor)?
    } else {
        let (make, mut used) = (sampling.joint(None)?, 1);
        let mut noisy = make();
        if minibatches > 1 && noisy.reads_rows() {
            let batches = Minibatches::new(&model, sampling.pilot(), minibatches);
            used = batches.len();
            noisy.summary = Some(Box::new(Shuffled {
                batches,
                queue: Vec::new(),
                random: Random::new(seed, 1),
            }));
        }
        approximate(&model, (noisy, used), make, (count, seed), monitor)?
    };
    notes.extend(
        sampling.notes.iter().cloned().chain(quality::notes(&diagnostics, sampling.has_rivals())),
    );
    let draws =
        Draws::new(&model, (1, seed), (run.parameters, run.effects), sampling.information.clone());
    drop(sampling);
    Ok(ViFit { model, draws: Arc::new(draws), diagnostics, notes })
}
