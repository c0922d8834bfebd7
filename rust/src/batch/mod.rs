//! Many models in one call: one for each level of a column, or for each column of a matrix.
//!
//! Each fit answers the [`Question`]s and is then dropped, so memory holds only the answers.
//!
//! ```
//! use robbins::batch::{BatchOptions, Matrix, Outcomes, Split};
//! use robbins::formula::Formula;
//! use robbins::frame::Frame;
//! use robbins::{Monitor, fit_many};
//!
//! let frame = Frame::new().with("dose", vec![0.0, 1.0, 2.0, 3.0, 4.0])?;
//! let genes = [1.0, 2.1, 2.9, 4.2, 5.0, 7.0, 7.0, 7.0, 7.0, 7.0];
//! let split = Split::Outcomes(Outcomes::new(Matrix::column_major(&genes, 5)?));
//! let formulas = [Formula::parse("~ dose")?];
//! let batch = fit_many(&formulas, &frame, &split, &BatchOptions::default(), &Monitor::default())?;
//!
//! assert!(batch.status[0].is_ok());
//! assert!(batch.status[1].reason().unwrap().contains("constant"));
//! let slope = batch.tables[0].rows().find(|row| row.key.term == "dose").unwrap();
//! assert!((slope.values[0] - 1.0).abs() < 0.05);
//! # Ok::<(), robbins::Error>(())
//! ```

mod matrix;
mod moderate;
mod source;
mod table;

use std::sync::Arc;

pub use matrix::Matrix;
pub use moderate::{Moderated, moderate};
use source::Source;
pub use source::{Outcomes, Split};
pub use table::{Key, Question, Row, Table};

use crate::error::{check_level, guarded};
use crate::formula::Formula;
use crate::frame::{Frame, Label};
use crate::math::random::Random;
use crate::posterior::{Correction, Posterior};
use crate::{
    EbOptions, Error, FbOptions, Model, ModelOptions, Monitor, Note, NoteKind, Result, fit_eb,
    fit_fb, parallel,
};

/// The models in one task, which share a design and their tables' keys.
const MOST_IN_A_TASK: usize = 32;
/// The tasks for each thread whose answers wait to be joined.
const TASKS_IN_A_WAVE: usize = 64;

/// How each model is fitted. The seed of either is the whole batch's.
#[derive(Debug, Clone)]
pub enum Engine {
    Eb(EbOptions),
    Fb(FbOptions),
}

/// The settings of [`fit_many`].
#[derive(Debug, Clone)]
pub struct BatchOptions {
    pub model: ModelOptions,
    pub engine: Engine,
    pub questions: Vec<Question>,
    /// Of every interval.
    pub level: f64,
}

impl Default for BatchOptions {
    fn default() -> Self {
        Self {
            model: ModelOptions::default(),
            engine: Engine::Eb(EbOptions::default()),
            questions: vec![Question::Parameters],
            level: 0.95,
        }
    }
}

/// How one model went.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Status {
    /// Why it has no rows in the tables, if it has none.
    pub error: Option<Error>,
    pub notes: Vec<Note>,
    /// The rows that entered the fit.
    pub rows: usize,
    /// The seed with which a fit of this model alone gives the same figures.
    pub seed: u64,
    /// One for each of [`Engine::checks`]; empty after an error.
    pub checks: Vec<f64>,
}

/// The result of [`fit_many`]. A model's number is its place among the `labels`.
#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    pub labels: Vec<Label>,
    pub status: Vec<Status>,
    /// One for each question.
    pub tables: Vec<Table>,
    /// What concerns no single model.
    pub notes: Vec<Note>,
}

impl Status {
    /// Whether the model was fitted, and passed the checks on the optimiser or the sampler.
    pub fn is_ok(&self) -> bool {
        self.reason().is_none()
    }

    /// Why not.
    pub fn reason(&self) -> Option<String> {
        let failed = || self.notes.iter().find(|note| note.kind == NoteKind::Convergence);
        self.error.as_ref().map(Error::to_string).or_else(|| failed().map(|note| note.text.clone()))
    }
}

impl Engine {
    /// The names of the figures that each [`Status`] has.
    pub fn checks(&self) -> &'static [&'static str] {
        match self {
            Self::Eb(_) => &["log_marginal"],
            Self::Fb(_) => &["rhat", "ess_bulk", "ess_tail", "divergences"],
        }
    }

    /// The batch's seed, if the fits draw random numbers.
    pub fn seed(&self) -> Option<u64> {
        match self {
            Self::Eb(options) => {
                (options.correction == Correction::Bootstrap).then_some(options.seed)
            }
            Self::Fb(options) => Some(options.seed),
        }
    }

    fn validate(&self) -> Result<()> {
        match self {
            Self::Eb(options) => options.validate_settings(),
            Self::Fb(options) => options.schedule().validate_settings(),
        }
    }

    /// Fits `model`, fills in its `status`, and hands the fit to `read`.
    fn fit(
        &self,
        (model, status): (&Arc<Model>, &mut Status),
        monitor: &Monitor,
        read: impl FnOnce(Posterior) -> Result<()>,
    ) -> Result<()> {
        let seed = status.seed;
        (status.rows, status.notes) = (model.rows(), model.notes.clone());
        match self {
            Self::Eb(options) => {
                let fit = fit_eb(model, &EbOptions { seed, ..*options }, monitor)?;
                read(fit.posterior())?;
                status.checks = vec![fit.log_marginal];
                status.notes.extend(fit.notes);
            }
            Self::Fb(options) => {
                let fit = fit_fb(model, &FbOptions { seed, ..options.clone() }, monitor)?;
                read(fit.posterior())?;
                let (worst, divergences) = (fit.diagnostics.worst, fit.diagnostics.divergences);
                status.checks =
                    vec![worst.rhat, worst.ess_bulk, worst.ess_tail, divergences as f64];
                status.notes.extend(fit.notes);
            }
        }
        Ok(())
    }
}

/// Fits the models `numbers` one after another.
fn run_task(
    (source, numbers): (&Source, &[usize]),
    options: &BatchOptions,
    monitor: &Monitor,
) -> Result<(Vec<Status>, Vec<Table>)> {
    let (mut builder, quiet) = (source.builder(), monitor.silent());
    let mut tables: Vec<Table> = options.questions.iter().map(Table::new).collect();
    let fit_one = |&number: &usize| {
        monitor.check()?;
        let stream = |seed| Random::named(seed, &source.labels[number].canonical()).seed();
        let seed = options.engine.seed().map_or(0, stream);
        let mut status = Status { seed, ..Status::default() };
        let read = |posterior: Posterior| {
            tables.iter_mut().zip(&options.questions).try_for_each(|(table, question)| {
                table.answer(number, (question, options.level), posterior, &quiet)
            })
        };
        match guarded(|| options.engine.fit((builder.model(number)?, &mut status), &quiet, read)) {
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            outcome => status.error = outcome.err(),
        }
        monitor.advance(1);
        Ok(status)
    };
    Ok((numbers.iter().map(fit_one).collect::<Result<_>>()?, tables))
}

/// Fits one model for each part of `split`, across the threads of the current pool. A model that
/// fails gets a [`Status`] that says why. What is wrong for all alike, such as a misspelt column, is
/// an error.
pub fn fit_many(
    formulas: &[Formula],
    frame: &Frame,
    split: &Split,
    options: &BatchOptions,
    monitor: &Monitor,
) -> Result<Batch> {
    check_level(options.level)?;
    options.engine.validate()?;
    let source = Source::new((formulas, &options.model), frame, split)?;
    let (numbers, threads): (Vec<usize>, _) =
        ((0..source.labels.len()).collect(), parallel::threads());
    monitor.plan(numbers.len());
    let length = match options.engine.seed() {
        Some(_) => 1,
        None => (numbers.len() / (16 * threads)).clamp(1, MOST_IN_A_TASK),
    };
    let mut status = Vec::with_capacity(numbers.len());
    let mut tables: Vec<Table> = options.questions.iter().map(Table::new).collect();
    for wave in numbers.chunks(length * TASKS_IN_A_WAVE * threads) {
        let work = |task| run_task((&source, task), options, monitor);
        for answer in parallel::map_outer(wave.chunks(length), work) {
            let (own_status, own_tables) = answer?;
            status.extend(own_status);
            tables.iter_mut().zip(own_tables).for_each(|(table, own)| table.append(own));
        }
        if status.len() == wave.len() {
            let factor = 1.02 * numbers.len() as f64 / wave.len() as f64;
            tables.iter_mut().for_each(|table| table.reserve(factor));
        }
    }
    Ok(Batch { labels: source.labels, status, tables, notes: source.notes })
}
