//! Empirical Bayes: maximise the marginal likelihood of the upper level, and plug the estimate in.

mod bootstrap;
mod notes;
mod profile;
mod reports;
mod sample;

use std::sync::Arc;

pub use profile::Profile;
pub use reports::SlotConstants;
pub(crate) use reports::slot_condition_numbers;
pub use sample::SampleOptions;

pub use crate::marginal::LAPLACE_LIMIT;
use crate::marginal::{CONDITION_LIMIT, Covariance, FEW_NODES, Goal, Method, Search, Statistics};
use crate::model::Model;
use crate::parallel::Monitor;
use crate::posterior::approximation::Approximation;
use crate::posterior::{Correction, Information};
use crate::{Error, Note, Result};

/// The settings of [`fit_eb`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct EbOptions {
    pub method: Method,
    pub correction: Correction,
    /// The highest condition number of the upper level's scaled Hessian that is used as it is.
    pub condition_limit: f64,
    /// The nodes of adaptive quadrature over a single effect; 1 is Laplace's approximation. By default
    /// [`Method::Marginal`] takes 5, 9 or 15 where Laplace's error matters, and the other methods 1.
    pub quadrature: Option<usize>,
    /// For [`Correction::Bootstrap`].
    pub replicates: usize,
    pub seed: u64,
}

impl Default for EbOptions {
    fn default() -> Self {
        Self {
            method: Method::Marginal,
            correction: Correction::Propagate,
            condition_limit: CONDITION_LIMIT,
            quadrature: None,
            replicates: 1000,
            seed: 0,
        }
    }
}

/// How the maximisation went.
#[derive(Debug, Clone, PartialEq)]
pub struct EbDiagnostics {
    pub converged: bool,
    pub iterations: usize,
    /// Of the upper level's Hessian scaled to a unit diagonal, before any ridge.
    pub condition_number: f64,
    /// The same for each slot's own references, scales and correlations, over all outcomes.
    pub slot_condition_numbers: Vec<(&'static str, f64)>,
    /// What was added to that diagonal to meet the limit.
    pub ridge: f64,
    /// The criterion at the maximum that each start led to, up to a constant; NaN if it led to none.
    pub start_values: Vec<f64>,
    /// The highest of those less the lowest.
    pub dispersion: f64,
    /// Whether the starts led to more than one maximum.
    pub multimodal: bool,
    /// Whether a scale is estimated at exactly 0, a covariance as singular, or a shape at its limit.
    pub boundary: bool,
    /// The nodes of quadrature that were used; 1 is Laplace's approximation, or an exact integral.
    pub quadrature: usize,
    /// A rough bound, in standard errors, on the bias that Laplace's approximation leaves in the group
    /// SDs. Above [`LAPLACE_LIMIT`] it matters.
    pub laplace_error: f64,
}

/// A model with its upper level estimated. The same input gives the same bits.
pub struct EbFit {
    pub model: Arc<Model>,
    pub options: EbOptions,
    /// The maximised log-likelihood, with all constants and no prior on the upper level.
    pub log_marginal: f64,
    pub diagnostics: EbDiagnostics,
    pub notes: Vec<Note>,
    pub(crate) approximation: Approximation,
    pub(crate) statistics: Statistics,
}

impl EbOptions {
    /// The checks that hold for any model.
    pub(crate) fn validate_settings(&self) -> Result<()> {
        let fault = match self.quadrature {
            _ if !(self.condition_limit > 1.0 && self.condition_limit <= 1e15) => {
                "condition_limit must be above 1 and at most 1e15"
            }
            _ if !(100..=1_000_000).contains(&self.replicates) => {
                "replicates must be from 100 to 1,000,000"
            }
            Some(0 | 101..) => "quadrature must be from 1 to 100 nodes",
            _ => return Ok(()),
        };
        Err(Error::Input(fault.into()))
    }

    fn validate(&self, model: &Model) -> Result<()> {
        self.validate_settings()?;
        if self.quadrature > Some(1) && !model.admits_quadrature() {
            return Err(Error::Input("quadrature needs one outcome with one group effect, such as (1 | g): use full Bayes".into()));
        }
        self.correction.shares(model, 0.95).map(drop)
    }
}

/// Fits `model` by empirical Bayes.
pub fn fit_eb(model: &Arc<Model>, options: &EbOptions, monitor: &Monitor) -> Result<EbFit> {
    model.refuse_networks("empirical Bayes")?;
    fit_with_trained_networks(model, options, monitor)
}

pub(crate) fn fit_with_trained_networks(
    model: &Arc<Model>,
    options: &EbOptions,
    monitor: &Monitor,
) -> Result<EbFit> {
    options.validate(model)?;
    let search = Search::run(model, (Goal::Estimate(options.method), &[]), monitor)?;
    let at = search.marginal.criterion.parameters(&search.point);
    let laplace_error = search.marginal.laplace_error(&at);
    let is_default = options.method == Method::Marginal;
    let needed = if is_default { search.marginal.nodes_needed(&at, laplace_error) } else { 1 };
    let nodes = options.quadrature.unwrap_or(needed);
    let mut search = search.refined(nodes)?;
    let parameters = search.marginal.criterion.parameters(&search.point);
    let log_marginal = search.marginal.log_marginal(&parameters)?;
    if options.quadrature.is_none() && nodes == FEW_NODES && !model.has_tiny_groups() {
        // Here quadrature matters by moving the maximum, and Laplace's curvature is as good.
        search.marginal.use_nodes(1);
    }
    let local = search.local()?;
    let Search { marginal, point, .. } = &mut search;
    let covariance = Covariance::new(model, &local.curvature, options.condition_limit)?;
    let mut approximation = Approximation {
        widening: Vec::new(),
        information: Information::new(model, (&marginal.working, &covariance), &parameters),
        covariance,
        point: point.clone(),
        maps: marginal.criterion.maps.iter().map(|(map, _)| *map).collect(),
        correction: options.correction,
        method: options.method,
        parameters,
        local,
    };
    let (mut notes, boundary) = notes::review(&mut search, &approximation, options.method)?;
    if options.correction == Correction::Bootstrap {
        let (widening, note) =
            bootstrap::widening(&mut search, &approximation, (options, nodes), monitor)?;
        approximation.widening = widening;
        notes.extend(note);
    }
    let values = || search.start_values.iter().copied();
    let diagnostics = EbDiagnostics {
        converged: search.converged,
        iterations: search.iterations,
        condition_number: approximation.covariance.condition_number,
        slot_condition_numbers: slot_condition_numbers(model, &approximation.covariance)?,
        ridge: approximation.covariance.ridge,
        dispersion: values().fold(f64::MIN, f64::max) - values().fold(f64::MAX, f64::min),
        start_values: values().collect(),
        multimodal: !search.rivals.is_empty(),
        boundary,
        quadrature: nodes,
        laplace_error: if nodes > 1 { 0.0 } else { laplace_error },
    };
    let statistics = search.marginal.statistics();
    Ok(EbFit {
        model: model.clone(),
        options: *options,
        log_marginal,
        diagnostics,
        notes,
        approximation,
        statistics,
    })
}
