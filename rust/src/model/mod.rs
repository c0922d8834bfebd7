//! One representation of a model and its data, shared by every way to fit it.
//!
//! A model is a list of outcomes, a predictor for each slot of each outcome, and the groupings that
//! the predictors use. Its *parameters* are one vector: for each predictor its reference and then
//! its coefficients (together the *globals*), followed by the scales. The group *anchors* theta_g
//! are kept apart from them. All are in standard units, where columns are centred and scaled and so
//! is an outcome with an identity link; each parameter's `Units` lead back to the user's units.
//!
//! The first predictor, the *location*, carries the anchors. A model without groups has one
//! anchor, with tau = 0.

mod basis;
mod build;
mod identify;
pub(crate) mod intercept;
mod options;
mod outcome;
mod passes;
pub(crate) mod predictor;
pub(crate) mod priors;
mod runs;
pub(crate) mod sweep;
pub(crate) mod working;

use std::ops::Range;

pub use options::{CoefficientPrior, Missing, ModelOptions, Priors};
pub(crate) use outcome::{Outcome, read_trials};
use predictor::{Design, Predictor};
use priors::JointPrior;
use runs::Block;

use crate::Note;
use crate::frame::{Label, Levels};

/// A model with its data, checked and packed for fitting.
#[derive(Debug)]
pub struct Model {
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) predictors: Vec<Predictor>,
    /// The columns of each predictor, with rows sorted by group.
    pub(crate) designs: Vec<Design>,
    pub(crate) groupings: Vec<Grouping>,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) prior: JointPrior,
    pub(crate) options: ModelOptions,
    /// Frequency weights, unless all are 1.
    pub(crate) weights: Option<Vec<f64>>,
    /// The sum of the weights.
    pub(crate) count: f64,
    /// Where each row stood in the input.
    pub(crate) positions: Vec<u32>,
    pub(crate) input_rows: usize,
    /// Where each anchor's rows begin, and then where the last one's end.
    pub(crate) starts: Vec<usize>,
    /// The cells of the design whose outcomes all lie at one end of their range, in words.
    extreme_cells: Vec<String>,
    /// The correlation matrix of the columns of the location's coefficients.
    pub(crate) correlation: nalgebra::DMatrix<f64>,
    blocks: Vec<Block>,
    notes: Vec<Note>,
}

/// A column that divides the rows into groups.
#[derive(Debug)]
pub(crate) struct Grouping {
    pub name: String,
    pub levels: Levels,
    /// The parameter that is the SD of its effects.
    pub scale: usize,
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
    /// The SD of a grouping's effects.
    GroupScale(usize),
    /// The learned SD of a part's coefficients.
    SharedScale(Part),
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
    pub name: String,
    pub kind: Kind,
    pub predictor: usize,
    pub units: Units,
}

impl Model {
    /// The number of rows that enter the fit.
    pub fn rows(&self) -> usize {
        self.positions.len()
    }

    /// The family's name.
    pub fn family(&self) -> &'static str {
        self.outcome().family.name()
    }

    /// The name and the levels of the grouping column, if there is one.
    pub fn groups(&self) -> Option<(&str, &[Label])> {
        self.grouping().map(|grouping| (grouping.name.as_str(), grouping.levels.labels()))
    }

    /// The value of theta_g at which W has no effect.
    pub fn anchor(&self) -> f64 {
        self.location().units.to_user(self.location().anchor)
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
        std::ptr::eq(self, other)
            || self.parameters == other.parameters
                && self.anchor() == other.anchor()
                && self.groups() == other.groups()
                && (&self.prior, &self.starts) == (&other.prior, &other.starts)
                && (&self.weights, &self.outcomes) == (&other.weights, &other.outcomes)
                && self.designs == other.designs
    }

    pub(crate) fn outcome(&self) -> &Outcome {
        &self.outcomes[self.location().outcome]
    }

    pub(crate) fn location(&self) -> &Predictor {
        &self.predictors[0]
    }

    pub(crate) fn grouping(&self) -> Option<&Grouping> {
        self.location().grouping.map(|grouping| &self.groupings[grouping])
    }

    /// The index of tau among the parameters.
    pub(crate) fn tau_index(&self) -> Option<usize> {
        self.grouping().map(|grouping| grouping.scale)
    }

    pub(crate) fn tau(&self, parameters: &[f64]) -> f64 {
        self.tau_index().map_or(0.0, |index| parameters[index])
    }

    pub(crate) fn anchor_count(&self) -> usize {
        self.starts.len() - 1
    }

    pub(crate) fn anchor_rows(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// The sum of the weights of `rows`.
    pub(crate) fn count_of(&self, rows: Range<usize>) -> f64 {
        self.weights.as_ref().map_or(rows.len() as f64, |weights| weights[rows].iter().sum())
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

    /// A note on whatever the data give no finite estimate, if there is anything.
    pub(crate) fn extreme_note(&self) -> Option<Note> {
        let text = match self.extreme_cells.as_slice() {
            _ if self.outcome().is_extreme() => format!(
                "every value of {:?} is at the same end of its range, so theta_ref has no finite \
                 maximum and takes its prior",
                self.outcome().name
            ),
            [] => return None,
            cells => format!(
                "the outcomes are {}{}: the data do not bound the size of that effect",
                cells.get(..5).unwrap_or(cells).join("; "),
                if cells.len() > 5 { "; and so on" } else { "" }
            ),
        };
        Some(crate::NoteKind::Boundary.note(text))
    }

    /// Whether the anchors and coefficients are exactly Gaussian given the upper level.
    pub(crate) fn is_conjugate(&self, prior: &JointPrior) -> bool {
        self.outcome().family.is_gaussian()
            && self.location().curves.is_empty()
            && prior.is_gaussian(self.location().coefficients())
    }
}
