//! What a user can say about a model besides its formula.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use super::Part;
use crate::family::{Family, Gaussian, Link};
use crate::{Error, Prior, Result};

/// The family, the special columns and the priors of a [`Model`](super::Model).
///
/// With several outcomes, each setting applies to every outcome that can take it.
#[derive(Debug, Clone)]
pub struct ModelOptions {
    pub family: Arc<dyn Family>,
    /// The location's link, in place of the family's own.
    pub link: Option<Link>,
    /// The right side of a formula for any slot but the location. Other slots are constant.
    pub slots: BTreeMap<String, String>,
    /// The column of known standard errors, for the Gaussian family.
    pub se: Option<String>,
    /// The column of trials, for the binomial families.
    pub trials: Option<String>,
    /// A column that is added to the location's predictor.
    pub offset: Option<String>,
    /// A column that divides each row's dispersion.
    pub precision: Option<String>,
    /// The column that says how many times each row counts.
    pub weights: Option<String>,
    /// The value of theta_g at which W has no effect; by default the intercept-only estimate.
    pub anchor: Option<f64>,
    /// Settings for single outcomes, by name. They come before those above.
    pub outcomes: BTreeMap<String, OutcomeOptions>,
    /// Whether the anchors of one slot and grouping are correlated across outcomes.
    pub correlate_anchors: bool,
    /// Whether the residuals of Gaussian outcomes are correlated.
    pub correlate_residuals: bool,
    pub missing: Missing,
    pub priors: Priors,
}

/// What one outcome has in place of the [`ModelOptions`] of the same names.
#[derive(Debug, Clone, Default)]
pub struct OutcomeOptions {
    pub family: Option<Arc<dyn Family>>,
    pub link: Option<Link>,
    pub slots: BTreeMap<String, String>,
    pub se: Option<String>,
    pub trials: Option<String>,
    pub offset: Option<String>,
    pub precision: Option<String>,
    pub anchor: Option<f64>,
}

impl Default for ModelOptions {
    fn default() -> Self {
        Self {
            family: Arc::new(Gaussian),
            link: None,
            slots: BTreeMap::new(),
            se: None,
            trials: None,
            offset: None,
            precision: None,
            weights: None,
            anchor: None,
            outcomes: BTreeMap::new(),
            correlate_anchors: true,
            correlate_residuals: true,
            missing: Missing::Drop,
            priors: Priors::default(),
        }
    }
}

impl ModelOptions {
    /// The option called `name`, of those that name a column.
    pub(crate) fn column_mut(&mut self, name: &str) -> Result<&mut Option<String>> {
        let names = ["offset", "weights", "precision", "se", "trials"];
        let columns = [
            &mut self.offset,
            &mut self.weights,
            &mut self.precision,
            &mut self.se,
            &mut self.trials,
        ];
        let found = names.into_iter().zip(columns).find(|(own, _)| *own == name);
        found.map(|(_, column)| column).ok_or_else(|| Error::unknown("option", name, names))
    }
}

/// What to do with a row that lacks a value that the model needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    /// Leave it out, and say so in a note.
    Drop,
    Raise,
}

impl FromStr for Missing {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Error::choose("missing", name, &[("drop", Self::Drop), ("raise", Self::Raise)])
    }
}

/// Priors that replace the defaults, in the user's units. The first five are for every location.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Priors {
    pub reference: Option<Prior>,
    /// For the SD of the group anchors.
    pub tau: Option<Prior>,
    pub additive: Option<CoefficientPrior>,
    pub multiplied: Option<CoefficientPrior>,
    pub modulated: Option<CoefficientPrior>,
    /// For single coefficients, by what their draws' names have in brackets: "x" or "sigma, x".
    /// These come before their part's prior.
    pub coefficients: BTreeMap<String, Prior>,
    /// For references, named likewise: "sigma" or "y2, sigma". A positive prior is for the value of
    /// a slot with a log link, and any other is for the predictor.
    pub slots: BTreeMap<String, Prior>,
    /// For single scales, by their draws' names: "tau[g, x]" or "scale[s(x)]".
    pub scales: BTreeMap<String, Prior>,
    /// The shape of the LKJ prior on every correlation matrix, in place of 2.
    pub correlation: Option<f64>,
}

/// A prior for all the coefficients of a, b or W.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CoefficientPrior {
    /// Each coefficient has this prior.
    Each(Prior),
    /// The coefficients of the standardised columns are normal about 0, with a common SD that is
    /// learned from the data. The SD has this prior, or else the default prior of a scale.
    LearnedScale(Option<Prior>),
}

impl Priors {
    pub(crate) fn of_part(&self, part: Part) -> Option<CoefficientPrior> {
        match part {
            Part::Additive => self.additive,
            Part::Multiplied => self.multiplied,
            Part::Modulated => self.modulated,
        }
    }
}
