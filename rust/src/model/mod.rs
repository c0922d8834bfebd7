//! One representation of a model and its data, shared by every way to fit it.
//!
//! A model is a list of outcomes, a predictor for each slot of each outcome, and the groupings that
//! the predictors use. Its *parameters* are one vector: for each predictor its reference and then
//! its coefficients (together the *globals*), followed by the *scales*, among which are the angles
//! that give correlations. The group *effects* u are another vector, laid out by `Strata`; a
//! group's *anchor* theta_g is its predictor's reference plus its intercept effect.
//!
//! All are in standard units, where columns are centred and scaled and so is an outcome with an
//! identity link. Each parameter's `Units` lead back to the user's units.

mod adjoint;
pub(crate) mod basis;
mod bend;
mod build;
mod builder;
pub(crate) mod covariance;
pub(crate) mod effects;
mod extremes;
pub(crate) mod grouping;
mod identify;
mod intercept;
mod likelihood;
mod minibatch;
pub(crate) mod network;
mod options;
mod outcome;
mod passes;
pub(crate) mod predictor;
pub(crate) mod priors;
mod recipe;
mod refill;
mod replica;
pub(crate) mod residuals;
mod restore;
mod rows;
mod runs;
mod simulate;
pub(crate) mod sweep;
mod visit;
pub(crate) mod working;
mod working_rows;

use std::ops::Range;
use std::sync::Arc;

pub use builder::ModelBuilder;
use covariance::Cluster;
use effects::Effect;
use grouping::{Grouping, Layout};
use likelihood::Likelihoods;
pub(crate) use minibatch::Minibatches;
pub use options::{CoefficientPrior, Missing, ModelOptions, OutcomeOptions, Priors};
pub(crate) use outcome::{Outcome, read_errors, read_precision, read_trials};
pub(crate) use passes::PullBack;
use predictor::{Design, Predictor};
use priors::JointPrior;
pub(crate) use recipe::Special;
pub use recipe::columns_needed;
pub(crate) use refill::Refill;
pub(crate) use working_rows::Direction;

use crate::family::Role;
use crate::frame::Label;
use crate::linalg::strata::Strata;
use crate::{Error, Note, Result};

/// A model with its data, checked and packed for fitting.
#[derive(Debug, Clone)]
pub struct Model {
    pub(crate) outcomes: Vec<Outcome>,
    /// Those of each outcome's slots, and then a constant one for each residual correlation.
    pub(crate) predictors: Vec<Predictor>,
    /// The columns of each predictor, with rows sorted by the first grouping.
    pub(crate) designs: Vec<Design>,
    /// One for each stratum.
    pub(crate) groupings: Vec<Grouping>,
    pub(crate) effects: Vec<Effect>,
    pub(crate) clusters: Vec<Cluster>,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) prior: JointPrior,
    pub(crate) options: ModelOptions,
    /// Where each row stood in the input.
    pub(crate) positions: Vec<u32>,
    pub(crate) input_rows: usize,
    /// For each predictor, the correlation matrix of its unpenalised coefficients' columns.
    pub(crate) correlations: Vec<nalgebra::DMatrix<f64>>,
    layout: Layout,
    likelihoods: Likelihoods,
    /// The cells of the design whose outcomes all lie at one end of their range, in words.
    pub(crate) extreme_cells: Vec<String>,
    pub(crate) notes: Vec<Note>,
}

/// The three parts of a predictor that have coefficients.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Additive,
    Multiplied,
    Modulated,
}

impl Part {
    pub fn letter(self) -> &'static str {
        match self {
            Self::Additive => "a",
            Self::Multiplied => "b",
            Self::Modulated => "W",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Reference,
    Coefficient(Part),
    /// The SD of an effect.
    GroupScale(usize),
    /// The angle whose sine is the partial correlation of two effects.
    Angle([usize; 2]),
    /// The inverse hyperbolic tangent of the partial correlation of two outcomes' residuals.
    Residual([usize; 2]),
    /// The learned SD of a part's coefficients.
    SharedScale(Part),
    /// The SD of a smooth's penalised coefficients.
    Smoothness,
}

/// The user's value is `shift + scale * standard value`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Units {
    pub shift: f64,
    pub scale: f64,
}

impl Units {
    pub const SAME: Self = Self::scaled(1.0);

    pub const fn scaled(scale: f64) -> Self {
        Self { shift: 0.0, scale }
    }

    pub fn to_user(self, standard: f64) -> f64 {
        self.shift + self.scale * standard
    }

    pub fn to_standard(self, user: f64) -> f64 {
        (user - self.shift) / self.scale
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Parameter {
    /// Its term, or for a reference its slot.
    pub name: String,
    /// Its name among the draws, which no other parameter has.
    pub label: String,
    pub kind: Kind,
    pub predictor: usize,
    pub units: Units,
}

impl Model {
    /// The number of rows that enter the fit.
    pub fn rows(&self) -> usize {
        self.positions.len()
    }

    /// The number of rows in its frame, with those that were left out.
    pub fn input_rows(&self) -> usize {
        self.input_rows
    }

    /// Each outcome's name, its family's and its slots'.
    pub fn outcomes(&self) -> impl Iterator<Item = (&str, &'static str, Vec<&'static str>)> {
        self.outcomes.iter().map(|outcome| {
            let slots = outcome.family.slots().iter().map(|slot| slot.name).collect();
            (outcome.name.as_str(), outcome.family.name(), slots)
        })
    }

    /// The name and the levels of each grouping, in the order of the formula.
    pub fn groupings(&self) -> Vec<(&str, &[Label])> {
        let mut all: Vec<&Grouping> = self.groupings.iter().collect();
        all.sort_by_key(|grouping| grouping.written);
        all.into_iter().map(|grouping| (grouping.name.as_str(), grouping.labels())).collect()
    }

    /// For each outcome, the value of theta_g at which its location's W has no effect.
    pub fn anchors(&self) -> Vec<f64> {
        self.locations().map(|location| location.units.to_user(location.anchor)).collect()
    }

    /// What was noticed while reading the data.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The number of values in the design: a measure of what one pass over the rows costs.
    pub fn size(&self) -> usize {
        self.rows() * self.parameters.len()
    }

    /// Whether the two have the same terms, priors and data.
    pub fn is_same(&self, other: &Self) -> bool {
        let anchors =
            |model: &Self| -> Vec<f64> { model.predictors.iter().map(|p| p.anchor).collect() };
        std::ptr::eq(self, other)
            || (&self.parameters, anchors(self)) == (&other.parameters, anchors(other))
                && (&self.prior, &self.groupings) == (&other.prior, &other.groupings)
                && (&self.outcomes, &self.designs) == (&other.outcomes, &other.designs)
    }

    pub(crate) fn strata(&self) -> &Arc<Strata> {
        &self.layout.strata
    }

    /// The first predictor of each outcome.
    pub(crate) fn locations(&self) -> impl Iterator<Item = &Predictor> {
        self.outcomes.iter().map(|outcome| &self.predictors[outcome.predictors.start])
    }

    /// The outcome called `name`, which may be left out where there is only one.
    pub(crate) fn outcome_named(&self, name: Option<&str>) -> Result<&Outcome> {
        let all: Vec<_> =
            self.outcomes.iter().map(|outcome| (outcome.name.as_str(), outcome)).collect();
        match (name, all.as_slice()) {
            (Some(name), _) => Error::choose("outcome", name, &all),
            (None, [(_, only)]) => Ok(only),
            (None, _) => {
                let names: Vec<&str> = all.iter().map(|(name, _)| *name).collect();
                let names = crate::error::quoted(&names, 10);
                Err(Error::Input(format!("there are several outcomes, so give `outcome`: {names}")))
            }
        }
    }

    /// The indices of the scales, which follow the globals.
    pub(crate) fn scales(&self) -> Range<usize> {
        let globals = self.predictors.last().map_or(0, |last| last.parameters.end);
        globals..self.parameters.len()
    }

    /// The indices of the upper level's parameters, and those of the lower level's.
    pub(crate) fn levels(&self) -> (Vec<usize>, Vec<usize>) {
        (0..self.parameters.len())
            .partition(|&index| !matches!(self.parameters[index].kind, Kind::Coefficient(_)))
    }

    /// The part of the log-likelihood, in the user's units, that no parameter enters.
    pub(crate) fn constant(&self) -> f64 {
        self.outcomes.iter().map(|outcome| outcome.constant).sum()
    }

    /// Whether a pass over the rows is what takes the time.
    pub(crate) fn has_many_rows(&self) -> bool {
        self.rows() >= 65_536
    }

    /// Whether a link can give a mean that its family does not allow.
    pub(crate) fn has_wall(&self) -> bool {
        self.outcomes.iter().any(Outcome::has_wall)
    }

    pub(crate) fn has_curves(&self) -> bool {
        self.predictors.iter().any(|predictor| !predictor.curves.is_empty())
    }

    /// Whether sums of squares can stand in for the rows, and the effects and coefficients are
    /// exactly Gaussian given the upper level.
    pub(crate) fn is_conjugate(&self, prior: &JointPrior) -> bool {
        let is_plain = |predictor: &Predictor| match predictor.slot.role {
            Role::Location => {
                predictor.curves.is_empty() && prior.is_gaussian(predictor.coefficients())
            }
            _ => predictor.coefficients().is_empty() && predictor.effects.is_empty(),
        };
        matches!(&self.outcomes[..], [only] if only.family.is_gaussian())
            && self.predictors.iter().all(is_plain)
    }
}
