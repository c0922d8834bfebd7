//! What is asked of every fit in a batch, and the answers in long form.

use rustc_hash::FxHashMap;

use crate::frame::Label;
use crate::model::Kind;
use crate::posterior::quantity::Quantity;
use crate::posterior::{Cuts, Estimate, Named, Posterior, Which};
use crate::{Error, Monitor, Result};

/// One table of a [`Batch`](super::Batch).
#[derive(Debug, Clone, PartialEq)]
pub enum Question {
    /// Every reference, coefficient, scale and correlation, of every slot.
    Parameters,
    /// As [`Posterior::smooths`].
    Smooths { outcome: Option<String>, slot: String },
    /// As [`Posterior::groups`].
    Groups { name: Option<String>, term: Option<String>, outcome: Option<String>, slot: String },
    /// As [`Posterior::contrasts`], with a label for each sum.
    Contrasts {
        labels: Vec<String>,
        sums: Vec<Vec<(String, f64)>>,
        threshold: f64,
        outcome: Option<String>,
        slot: String,
    },
}

/// What a row is about. A field that does not apply is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Key {
    /// Among the parameters, the table that a single fit has it in: "reference", "coef", "scales" or
    /// "correlations".
    pub kind: &'static str,
    pub outcome: String,
    pub slot: &'static str,
    pub group: String,
    pub term: String,
    /// The second term of a correlation.
    pub other: String,
    pub level: Option<Label>,
}

/// One model's figures for one key.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    pub model: usize,
    pub key: &'a Key,
    pub values: &'a [f64],
}

/// The answers to one question, in the order of the models.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Table {
    /// The names of a row's values.
    pub columns: &'static [&'static str],
    /// The distinct keys.
    pub keys: Vec<Key>,
    /// For each row, its model's number and its key's.
    pub models: Vec<u32>,
    pub places: Vec<u32>,
    /// One row's after another.
    pub values: Vec<f64>,
    /// The models that were fitted but have no answer, as when a contrast names a level that they lack.
    pub failures: Vec<(usize, Error)>,
    known: FxHashMap<Key, u32>,
}

impl Key {
    fn of(Named { outcome, owner, term, other, .. }: Named) -> Self {
        Self { outcome, group: owner, term, other: other.unwrap_or_default(), ..Self::default() }
    }
}

impl Table {
    pub(super) fn new(question: &Question) -> Self {
        let columns: &[&str] = match question {
            Question::Parameters => &["estimate", "sd", "lower", "upper", "df"],
            Question::Smooths { .. } => &["estimate", "sd", "lower", "upper", "edf"],
            Question::Groups { .. } => {
                &["estimate", "sd", "lower", "upper", "deviation", "n", "raw", "shrinkage"]
            }
            Question::Contrasts { .. } => {
                &["estimate", "sd", "lower", "upper", "p_above", "p_below", "df"]
            }
        };
        Self { columns, ..Self::default() }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let rows = self.models.iter().zip(&self.places).zip(self.values.chunks(self.columns.len()));
        rows.map(|((&model, &place), values)| Row {
            model: model as usize,
            key: &self.keys[place as usize],
            values,
        })
    }

    fn place(&mut self, key: Key) -> u32 {
        *self.known.entry(key).or_insert_with_key(|key| {
            self.keys.push(key.clone());
            self.keys.len() as u32 - 1
        })
    }

    fn push(&mut self, (model, key): (usize, Key), value: Estimate, further: &[f64]) {
        let place = self.place(key);
        self.models.push(model as u32);
        self.places.push(place);
        self.values.extend([value.estimate, value.sd, value.lower, value.upper]);
        self.values.extend(further);
    }

    /// Makes room for `factor` times its rows in all, so that it is not copied as it grows.
    pub(super) fn reserve(&mut self, factor: f64) {
        let more = (self.models.len() as f64 * (factor - 1.0)) as usize;
        self.models.reserve_exact(more);
        self.places.reserve_exact(more);
        self.values.reserve_exact(more * self.columns.len());
    }

    pub(super) fn append(&mut self, later: Self) {
        let places: Vec<u32> = later.keys.into_iter().map(|key| self.place(key)).collect();
        self.places.extend(later.places.iter().map(|&own| places[own as usize]));
        self.models.extend(later.models);
        self.values.extend(later.values);
        self.failures.extend(later.failures);
    }

    /// Adds one model's rows, or its failure. Only an interruption is an error.
    pub(super) fn answer(
        &mut self,
        number: usize,
        question: (&Question, f64),
        posterior: Posterior,
        monitor: &Monitor,
    ) -> Result<()> {
        match self.add_rows(number, question, posterior, monitor) {
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            outcome => self.failures.extend(outcome.err().map(|error| (number, error))),
        }
        Ok(())
    }

    fn add_rows(
        &mut self,
        number: usize,
        (question, level): (&Question, f64),
        posterior: Posterior,
        monitor: &Monitor,
    ) -> Result<()> {
        match question {
            Question::Parameters => self.add_parameters(number, posterior, level)?,
            Question::Smooths { outcome, slot } => {
                for smooth in
                    posterior.smooths(Which { outcome: outcome.as_deref(), slot }, level)?
                {
                    let value = smooth.scale.value;
                    self.push((number, Key::of(smooth.scale)), value, &[smooth.edf]);
                }
            }
            Question::Groups { name, term, outcome, slot } => {
                let which = Which { outcome: outcome.as_deref(), slot };
                let (name, term) = (name.as_deref(), term.as_deref());
                let model = posterior.model;
                let effect =
                    &model.effects[model.effect_named(model.predictor(which)?, name, term)?];
                let groups = posterior.groups(name, term, which, level)?;
                let term =
                    term.unwrap_or(if effect.slope.is_some() { &effect.term } else { "theta" });
                for (label, row) in groups.levels.iter().zip(groups.rows) {
                    let (group, level) = (groups.name.into(), Some(label.clone()));
                    let key = Key { group, term: term.into(), level, ..Key::default() };
                    self.push(
                        (number, key),
                        row.value,
                        &[row.deviation, row.count, row.raw, row.shrinkage],
                    );
                }
            }
            Question::Contrasts { labels, sums, threshold, outcome, slot } => {
                let (which, cuts) = (
                    Which { outcome: outcome.as_deref(), slot },
                    Cuts { threshold: *threshold, level },
                );
                for (label, row) in
                    labels.iter().zip(posterior.contrasts(sums, which, cuts, monitor)?)
                {
                    let key = Key { term: label.clone(), ..Key::default() };
                    self.push((number, key), row.value, &[row.above, row.below, row.df]);
                }
            }
        }
        Ok(())
    }

    fn add_parameters(&mut self, number: usize, posterior: Posterior, level: f64) -> Result<()> {
        let model = posterior.model;
        let kind = |quantity: Quantity| match quantity.kind(model) {
            Some(Kind::Reference) => Some("reference"),
            None if model.predictors[quantity.predictor(model)].slot
                == crate::model::residuals::SLOT =>
            {
                None
            }
            None => Some("coef"),
            Some(Kind::Coefficient(_)) => quantity.is_free_coefficient(model).then_some("coef"),
            Some(Kind::Angle(_) | Kind::Residual(_)) => Some("correlations"),
            Some(_) => Some("scales"),
        };
        for (quantity, value, df) in
            posterior.figures(level, |quantity| kind(quantity).is_some())?
        {
            let owner = match quantity.kind(model) {
                Some(Kind::Residual([first, _])) => model.outcomes[first].predictors.start,
                _ => quantity.predictor(model),
            };
            let (kind, slot) =
                (kind(quantity).unwrap_or_default(), model.predictors[owner].slot.name);
            self.push(
                (number, Key { kind, slot, ..Key::of(quantity.named(model, value)) }),
                value,
                &[df],
            );
        }
        Ok(())
    }
}
