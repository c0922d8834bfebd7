//! Where each model of a batch gets its data.

use std::sync::Arc;

use super::Matrix;
use crate::error::counted_rows;
use crate::formula::{Expr, Formula};
use crate::frame::{Factor, Frame, Label, Levels};
use crate::model::grouping::members;
use crate::model::{Missing, Refill, columns_needed};
use crate::{Error, Model, ModelOptions, Note, NoteKind, Result};

/// What tells the models apart.
pub enum Split<'a> {
    /// Each level of this column has its own rows.
    By(&'a str),
    /// All share the frame, and the formula has no left side.
    Outcomes(Outcomes<'a>),
}

/// An outcome for each model.
pub struct Outcomes<'a> {
    pub values: Matrix<'a>,
    /// By default the columns' numbers.
    pub labels: Option<Vec<Label>>,
    /// Matrices of the same shape, each in place of the column that the option of its name would
    /// give: "offset", "weights", "precision", "se" or "trials".
    pub companions: Vec<(&'a str, Matrix<'a>)>,
}

impl<'a> Outcomes<'a> {
    pub fn new(values: Matrix<'a>) -> Self {
        Self { values, labels: None, companions: Vec::new() }
    }

    fn labels(&self) -> Result<Vec<Label>> {
        let columns = self.values.columns;
        match &self.labels {
            None => Ok((0..columns as i64).map(Label::Int).collect()),
            Some(labels) if labels.len() == columns => {
                Factor::new(Vec::new(), labels.clone()).map(|_| labels.clone())
            }
            Some(labels) => Err(Error::Input(format!(
                "there are {} labels for {columns} outcomes",
                labels.len()
            ))),
        }
    }
}

impl Split<'_> {
    /// The columns of a frame that [`fit_many`](super::fit_many) reads.
    pub fn columns_needed(
        &self,
        formulas: &[Formula],
        options: &ModelOptions,
    ) -> Result<Vec<String>> {
        let mut columns = Plan::new((formulas, options), self)?.columns;
        if let Self::By(name) = self {
            columns.push((*name).into());
        }
        Ok(columns)
    }
}

/// The specification of every model, with a column's name for each matrix.
struct Plan<'a> {
    formulas: Vec<Formula>,
    options: ModelOptions,
    /// The frame's columns that it reads.
    columns: Vec<String>,
    matrices: Vec<(String, &'a Matrix<'a>)>,
}

impl<'a> Plan<'a> {
    fn new((formulas, options): (&[Formula], &ModelOptions), split: &'a Split) -> Result<Self> {
        let (mut formulas, mut options, mut matrices) =
            (formulas.to_vec(), options.clone(), Vec::new());
        if let Split::Outcomes(outcomes) = split {
            let [Formula { outcomes: left, .. }] = formulas.as_mut_slice() else {
                return Err(Error::Input("a matrix of outcomes takes one formula".into()));
            };
            if !left.is_empty() {
                return Err(Error::Input(
                    "with a matrix of outcomes the formula has no left side, as in \"~ x\"".into(),
                ));
            }
            matrices.push(("outcomes[]".to_owned(), &outcomes.values));
            left.push(Expr::column(&matrices[0].0));
            for (option, matrix) in &outcomes.companions {
                let name = format!("{option}[]");
                if options.column_mut(option)?.replace(name.clone()).is_some() {
                    return Err(Error::Input(format!("`{option}` is given twice")));
                }
                matrices.push((name, matrix));
            }
        }
        let mut columns = columns_needed(&formulas, &options)?;
        columns.retain(|column| matrices.iter().all(|(name, _)| name != column));
        Ok(Self { formulas, options, columns, matrices })
    }
}

pub(super) struct Source<'a> {
    pub labels: Vec<Label>,
    pub notes: Vec<Note>,
    plan: Plan<'a>,
    frame: &'a Frame<'a>,
    /// Under [`Split::By`], the rows sorted by model, and where each model's begin.
    members: Option<(Vec<u32>, Vec<usize>)>,
}

impl<'a> Source<'a> {
    pub fn new(
        specification: (&[Formula], &ModelOptions),
        frame: &'a Frame,
        split: &'a Split,
    ) -> Result<Self> {
        let plan = Plan::new(specification, split)?;
        plan.columns.iter().try_for_each(|name| frame.column(name).map(drop))?;
        let mut source = Self { labels: Vec::new(), notes: Vec::new(), plan, frame, members: None };
        match split {
            Split::By(name) => source.divide(name)?,
            Split::Outcomes(outcomes) => source.labels = outcomes.labels()?,
        }
        let wanted = [frame.rows(), source.labels.len()];
        match source.plan.matrices.iter().find(|(_, own)| [own.rows, own.columns] != wanted) {
            None => Ok(source),
            Some((name, Matrix { rows, columns, .. })) => Err(Error::Input(format!(
                "`{}` is {rows} x {columns}, but needs the frame's {} rows and a column for each outcome",
                name.trim_end_matches("[]"),
                wanted[0],
            ))),
        }
    }

    fn divide(&mut self, name: &str) -> Result<()> {
        let (frame, column) = (self.frame, self.frame.column(name)?);
        let rows = frame.complete_rows(&[name])?;
        if rows.len() < frame.rows() {
            let lost: Vec<usize> =
                (0..frame.rows()).filter(|&row| column.is_missing(row as u32)).collect();
            let text = format!("missing values of {name:?} in {}", counted_rows(&lost));
            if self.plan.options.missing == Missing::Raise {
                return Err(Error::Input(format!("there are {text}")));
            }
            self.notes.push(NoteKind::Data.note(format!("{text} are left out of every fit")));
        }
        let (levels, codes) = Levels::learn(frame, name, &rows)?;
        self.notes.extend(levels.warnings().into_iter().map(|text| NoteKind::Data.note(text)));
        let (mut order, starts) = members(&codes, levels.labels.len());
        if rows.len() < frame.rows() {
            order.iter_mut().for_each(|place| *place = rows[*place as usize]);
        }
        (self.labels, self.members) = (levels.labels, Some((order, starts)));
        Ok(())
    }

    pub fn builder(&self) -> Builder<'_> {
        Builder { source: self, frame: None, latest: None, refill: None }
    }
}

/// Makes one model after another, and keeps what they have in common.
pub(super) struct Builder<'a> {
    source: &'a Source<'a>,
    /// The source's frame, with the latest model's column of each matrix.
    frame: Option<Frame<'a>>,
    latest: Option<Arc<Model>>,
    /// Present if the latest model's design serves any outcome without missing values.
    refill: Option<Refill>,
}

impl Builder<'_> {
    pub fn model(&mut self, number: usize) -> Result<&Arc<Model>> {
        let Source { plan, frame, members, .. } = self.source;
        let build =
            |frame: &Frame| Model::from_formulas(&plan.formulas, frame, plan.options.clone());
        if let Some((order, starts)) = members {
            let own = frame.take(&plan.columns, &order[starts[number]..starts[number + 1]])?;
            return Ok(self.latest.insert(Arc::new(build(&own)?)));
        }
        let (frame, mut is_shared) = (self.frame.get_or_insert_with(|| (*frame).clone()), true);
        for (name, matrix) in &plan.matrices {
            let mut values = vec![0.0; matrix.rows];
            (matrix.read)(number, &mut values);
            // Weights and missing rows change how the design's columns are centred.
            is_shared &= plan.options.weights.as_ref() != Some(name)
                && values.iter().fold(true, |so_far, value| so_far & !value.is_nan());
            frame.replace(name, values);
        }
        if let (Some(refill), Some(model), true) = (&self.refill, &mut self.latest, is_shared) {
            refill.apply(Arc::make_mut(model), frame)?;
        } else {
            let model = self.latest.insert(Arc::new(build(frame)?));
            self.refill = is_shared.then(|| Refill::new(&plan.formulas, model)).flatten();
        }
        Ok(self.latest.as_ref().expect("a model was just built or refilled"))
    }
}
