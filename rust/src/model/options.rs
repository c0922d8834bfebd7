//! What a user can say about a model besides its formula.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use super::Part;
use crate::family::{Family, Gaussian};
use crate::{Error, Prior, Result};

/// The family, the special columns and the priors of a [`Model`](super::Model).
#[derive(Debug, Clone)]
pub struct ModelOptions {
    pub family: Arc<dyn Family>,
    /// The column of known standard errors, for the Gaussian family.
    pub se: Option<String>,
    /// The column of trials, for the binomial family.
    pub trials: Option<String>,
    /// A column that is added to the location's predictor.
    pub offset: Option<String>,
    /// The column that says how many times each row counts.
    pub weights: Option<String>,
    /// The value of theta_g at which W has no effect; by default the intercept-only estimate.
    pub anchor: Option<f64>,
    pub missing: Missing,
    pub priors: Priors,
}

impl Default for ModelOptions {
    fn default() -> Self {
        Self {
            family: Arc::new(Gaussian),
            se: None,
            trials: None,
            offset: None,
            weights: None,
            anchor: None,
            missing: Missing::Drop,
            priors: Priors::default(),
        }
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

/// Priors that replace the defaults, in the user's units.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Priors {
    /// For the location's reference.
    pub reference: Option<Prior>,
    /// For the SD of the group anchors.
    pub tau: Option<Prior>,
    pub additive: Option<CoefficientPrior>,
    pub multiplied: Option<CoefficientPrior>,
    pub modulated: Option<CoefficientPrior>,
    /// For single coefficients, by name. These come before their part's prior.
    pub coefficients: BTreeMap<String, Prior>,
    /// For the other slots, by name. A positive prior is for the slot's value, such as sigma, and
    /// any other for its logarithm.
    pub slots: BTreeMap<String, Prior>,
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
