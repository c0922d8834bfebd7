//! Variational inference: the Gaussian that is closest to the posterior, in the sampler's coordinates.
//!
//! Those are whitened by a Laplace fit, and each group's effects follow the scales and the globals in
//! them. So the standard normal is a good start, and the family is far from mean-field in the model's
//! own parameters.

mod ascent;
mod correction;
mod fitting;
mod gaussian;
mod quality;
#[cfg(test)]
mod tests;
mod training;

use std::str::FromStr;
use std::sync::Arc;

use crate::eb::fit_with_trained_networks;
use crate::fb::{Sampling, check_room};
use crate::marginal::{Goal, Search};
use crate::model::predictor::Shape;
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
    let (seed, mut held, mut notes) = (options.seed, Vec::new(), Vec::new());
    if options.reference == Reference::Eb {
        let eb = fit_with_trained_networks(&model, &EbOptions::default(), monitor)?;
        let all = eb.approximation.parameters.iter().copied().enumerate();
        held.extend(all.filter(|&(index, _)| model.parameters[index].kind == Kind::Reference));
        notes.extend(eb.notes.into_iter().filter(|note| note.kind == NoteKind::Convergence));
        notes.push(NoteKind::Remark.note("theta_ref is held at its empirical Bayes estimate, so no interval allows for its error"));
    }
    held.extend(network_scales(&model, &held, monitor)?);
    let sampling = Sampling::of_everything(&model, (&held, true), monitor)?;
    let (run, diagnostics) = fitting::fit((&model, &sampling), options, monitor)?;
    notes.extend(
        sampling.notes.iter().cloned().chain(quality::notes(&diagnostics, sampling.has_rivals())),
    );
    let draws =
        Draws::new(&model, (1, seed), (run.parameters, run.effects), sampling.information.clone());
    drop(sampling);
    Ok(ViFit { model, draws: Arc::new(draws), diagnostics, notes })
}
