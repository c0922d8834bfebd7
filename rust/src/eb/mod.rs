//! Empirical Bayes: maximise the marginal likelihood of the upper level, and plug the estimate in.

mod notes;
mod sample;

use std::sync::Arc;

pub use sample::SampleOptions;

use crate::error::check_level;
use crate::marginal::{CONDITION_LIMIT, Covariance, Goal, Method, Search, Statistics};
use crate::math::bell::Bell;
use crate::model::{Kind, Model};
use crate::parallel::Monitor;
use crate::posterior::approximation::{Approximation, Intervals, kappa};
use crate::posterior::quantity::Quantity;
use crate::posterior::{Correction, Form, Posterior};
use crate::{Error, Note, Result};

/// The settings of [`fit_eb`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct EbOptions {
    pub method: Method,
    pub correction: Correction,
    /// The highest condition number of the upper level's scaled Hessian that is used as it is.
    pub condition_limit: f64,
}

impl Default for EbOptions {
    fn default() -> Self {
        Self {
            method: Method::Marginal,
            correction: Correction::Propagate,
            condition_limit: CONDITION_LIMIT,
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
    /// What was added to that diagonal to meet the limit.
    pub ridge: f64,
    /// The criterion at the maximum that each start led to, up to a constant; NaN if it led to none.
    pub start_values: Vec<f64>,
    /// The highest of those less the lowest.
    pub dispersion: f64,
    /// Whether the starts led to more than one maximum.
    pub multimodal: bool,
    /// Whether a scale is estimated at exactly 0, or a shape at infinity.
    pub boundary: bool,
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
    statistics: Statistics,
}

/// Fits `model` by empirical Bayes.
pub fn fit_eb(model: &Arc<Model>, options: &EbOptions, monitor: &Monitor) -> Result<EbFit> {
    if !(options.condition_limit > 1.0 && options.condition_limit <= 1e15) {
        return Err(Error::Input("condition_limit must be above 1 and at most 1e15".into()));
    }
    options.correction.shares(model, 0.95)?;
    let mut search = Search::run(model, Goal::Estimate(options.method), monitor)?;
    let Search { marginal, point, .. } = &mut search;
    let parameters = marginal.criterion.parameters(point);
    let log_marginal = marginal.log_marginal(&parameters)?;
    let local = marginal.local(point)?;
    let approximation = Approximation {
        covariance: Covariance::new(model, &local.curvature, options.condition_limit)?,
        location: marginal.location_covariances(point)?,
        information: marginal.working.information(&parameters),
        spare_groups: marginal.working.spare_groups(),
        point: point.clone(),
        map: marginal.criterion.map,
        correction: options.correction,
        parameters,
        local,
    };
    let (notes, boundary) = notes::review(&mut search, &approximation, options.method)?;
    let values = || search.start_values.iter().copied();
    let diagnostics = EbDiagnostics {
        converged: search.converged,
        iterations: search.iterations,
        condition_number: approximation.covariance.condition_number,
        ridge: approximation.covariance.ridge,
        dispersion: values().fold(f64::MIN, f64::max) - values().fold(f64::MAX, f64::min),
        start_values: values().collect(),
        multimodal: !search.rivals.is_empty(),
        boundary,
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

impl EbFit {
    /// The fit's tables and predictions.
    pub fn posterior(&self) -> Posterior<'_> {
        Posterior { model: &self.model, form: Form::Normal(&self.approximation) }
    }

    /// The intervals before the correction and after it.
    pub(crate) fn both_intervals(&self, level: f64) -> Result<[Intervals<'_>; 2]> {
        check_level(level)?;
        let under = |correction| self.approximation.intervals(&self.model, correction, level);
        Ok([under(Correction::None)?, under(self.options.correction)?])
    }

    /// The name of each coefficient and anchor, with its distribution before and after the correction.
    pub(crate) fn lower_level(&self, intervals: &[Intervals; 2]) -> Vec<(String, [Bell; 2])> {
        let model = &*self.model;
        let coefficients =
            Quantity::all(model).into_iter().filter(|quantity| quantity.is_coefficient(model));
        let coefficients =
            coefficients.map(|q| (q.name(model), intervals.each_ref().map(|all| all.bell(q))));
        let anchors = model.anchor_names().enumerate();
        coefficients
            .chain(anchors.map(|(g, name)| (name, intervals.each_ref().map(|all| all.anchor(g)))))
            .collect()
    }

    /// For each coefficient and anchor, the corrected interval's width over the plug-in one's.
    pub fn inflation(&self, level: f64) -> Result<Vec<(String, f64)>> {
        let intervals = self.both_intervals(level)?;
        let ratio = |[before, after]: [Bell; 2]| {
            let [before, after] = [before, after].map(|bell| intervals[0].reach(bell));
            if after == before { 1.0 } else { after / before }
        };
        Ok(self
            .lower_level(&intervals)
            .into_iter()
            .map(|(name, bells)| (name, ratio(bells)))
            .collect())
    }

    /// For each slot, kappa Sigma: the constant in the 1 / n shortfall of plug-in coverage.
    pub fn correction_constants(&self, level: f64) -> Result<Vec<f64>> {
        check_level(level)?;
        let upper = self
            .model
            .levels()
            .0
            .into_iter()
            .map(|index| &self.model.parameters[index])
            .enumerate();
        let references = upper.filter(|(_, parameter)| parameter.kind == Kind::Reference);
        let sigma = &self.approximation.covariance.upper;
        Ok(references
            .map(|(k, parameter)| kappa(level) * sigma[(k, k)] * parameter.units.scale.powi(2))
            .collect())
    }
}
