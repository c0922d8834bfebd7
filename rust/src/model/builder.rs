//! A model's options, set one call at a time.

use std::sync::Arc;

use super::{Missing, Model, ModelOptions, OutcomeOptions, Priors};
use crate::Result;
use crate::family::{Family, Link};
use crate::formula::Formula;
use crate::frame::Frame;

/// Collects the formulas and the [`ModelOptions`] of a model. Nothing is checked until
/// [`build`](Self::build), which can be called for any number of frames.
///
/// ```
/// use robbins::family::NegativeBinomial;
/// use robbins::frame::Frame;
/// use robbins::Model;
///
/// let frame = Frame::new()
///     .with("claims", vec![0.0, 3.0, 1.0, 9.0, 2.0, 14.0])?
///     .with("log_years", vec![0.0, 0.7, 0.0, 1.1, 0.7, 1.4])?
///     .with("region", vec![1_i64, 1, 2, 2, 3, 3])?;
/// let builder = Model::builder("claims ~ (1 | region)").family(NegativeBinomial);
/// let model = builder.offset("log_years").build(&frame)?;
/// assert_eq!(model.rows(), 6);
/// # Ok::<(), robbins::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct ModelBuilder {
    formulas: Vec<String>,
    options: ModelOptions,
}

impl Model {
    /// Starts a Gaussian model with the default priors.
    pub fn builder(formula: impl Into<String>) -> ModelBuilder {
        ModelBuilder { formulas: vec![formula.into()], options: ModelOptions::default() }
    }
}

impl ModelBuilder {
    /// Adds outcomes that have a formula of their own.
    pub fn formula(mut self, formula: impl Into<String>) -> Self {
        self.formulas.push(formula.into());
        self
    }

    /// Sets the likelihood.
    pub fn family(self, family: impl Family + 'static) -> Self {
        self.set(|options| options.family = Arc::new(family))
    }

    /// Sets [`ModelOptions::link`].
    pub fn link(self, link: Link) -> Self {
        self.set(|options| options.link = Some(link))
    }

    /// Gives a slot other than the location some terms, as in `slot("sigma", "x + (1 | g)")`.
    pub fn slot(self, name: impl Into<String>, terms: impl Into<String>) -> Self {
        self.set(|options| drop(options.slots.insert(name.into(), terms.into())))
    }

    /// Sets [`ModelOptions::se`].
    pub fn se(self, column: impl Into<String>) -> Self {
        self.set(|options| options.se = Some(column.into()))
    }

    /// Sets [`ModelOptions::trials`].
    pub fn trials(self, column: impl Into<String>) -> Self {
        self.set(|options| options.trials = Some(column.into()))
    }

    /// Sets [`ModelOptions::offset`].
    pub fn offset(self, column: impl Into<String>) -> Self {
        self.set(|options| options.offset = Some(column.into()))
    }

    /// Sets [`ModelOptions::precision`].
    pub fn precision(self, column: impl Into<String>) -> Self {
        self.set(|options| options.precision = Some(column.into()))
    }

    /// Sets [`ModelOptions::weights`].
    pub fn weights(self, column: impl Into<String>) -> Self {
        self.set(|options| options.weights = Some(column.into()))
    }

    /// Sets [`ModelOptions::anchor`].
    pub fn anchor(self, theta: f64) -> Self {
        self.set(|options| options.anchor = Some(theta))
    }

    /// Gives one outcome settings of its own.
    pub fn outcome(self, name: impl Into<String>, own: OutcomeOptions) -> Self {
        self.set(|options| drop(options.outcomes.insert(name.into(), own)))
    }

    /// Sets [`ModelOptions::correlate_anchors`].
    pub fn correlate_anchors(self, correlate: bool) -> Self {
        self.set(|options| options.correlate_anchors = correlate)
    }

    /// Sets [`ModelOptions::correlate_residuals`].
    pub fn correlate_residuals(self, correlate: bool) -> Self {
        self.set(|options| options.correlate_residuals = correlate)
    }

    /// Says what to do with incomplete rows.
    pub fn missing(self, missing: Missing) -> Self {
        self.set(|options| options.missing = missing)
    }

    /// Replaces default priors.
    pub fn priors(self, priors: Priors) -> Self {
        self.set(|options| options.priors = priors)
    }

    /// The model of `frame`, ready to be shared between fits.
    pub fn build(&self, frame: &Frame) -> Result<Arc<Model>> {
        let formulas = self.formulas.iter().map(|text| Formula::parse(text));
        let formulas = formulas.collect::<Result<Vec<_>>>()?;
        Model::from_formulas(&formulas, frame, self.options.clone()).map(Arc::new)
    }

    fn set(mut self, change: impl FnOnce(&mut ModelOptions)) -> Self {
        change(&mut self.options);
        self
    }
}
