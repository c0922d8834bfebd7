//! One variable, with what it learnt from the fitted rows.

use serde::{Deserialize, Serialize};

use super::Expr;
use super::basis::{Polynomial, Spline, Weights};
use super::smoother::Smoother;
use super::term::{Form, Variable};
use crate::error::quoted;
use crate::frame::suspicious::{quantities, resembles_number};
use crate::frame::{Column, Frame, Label, Levels, describe_rows, non_finite_rows};
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Encoder {
    Numeric(Expr),
    Polynomial(Expr, Polynomial),
    Spline(Expr, Spline),
    Smooth(Smoother),
    Factor(String, Levels),
}

/// A variable's values in some rows.
pub(super) enum Values {
    Columns(Vec<Vec<f64>>),
    Codes(Vec<u32>),
}

impl Encoder {
    pub fn learn(
        variable: &Variable,
        frame: &Frame<'_>,
        rows: &[u32],
        weights: Weights<'_>,
    ) -> Result<(Self, Values)> {
        let name = &variable.name;
        let numeric = |expr: &Expr| {
            let (expr, x) = expr.freeze(frame, rows, weights)?;
            Ok((Self::Numeric(expr), Values::Columns(vec![x])))
        };
        match &variable.form {
            Form::Column(column) if frame.column(column)?.is_numeric() => {
                numeric(&Expr::column(column))
            }
            Form::Numeric(expr) => numeric(expr),
            Form::Column(column) | Form::Categorical(column) => {
                let (levels, codes) = Levels::learn(frame, column, rows)?;
                let declared = matches!(variable.form, Form::Categorical(_))
                    || matches!(frame.column(column)?, Column::Factor(f) if f.is_declared());
                if !declared {
                    refuse_quantities(column, levels.labels(), &codes, weights)?;
                }
                if let [only] = levels.labels() {
                    return Err(Error::Input(format!(
                        "column {column:?} has one level, {:?}, so it has no effect to estimate",
                        only.to_string()
                    )));
                }
                Ok((Self::Factor(column.clone(), levels), Values::Codes(codes)))
            }
            Form::Polynomial(expr, degree) => {
                let (expr, x) = expr.freeze(frame, rows, weights)?;
                let basis = Polynomial::learn(name, &x, weights, *degree)?;
                let values = finite(&expr, basis.columns(&x), rows)?;
                Ok((Self::Polynomial(expr, basis), values))
            }
            Form::Spline(expr, df) => {
                let (expr, x) = expr.freeze(frame, rows, weights)?;
                let basis = Spline::learn(name, &x, weights, *df)?;
                let values = finite(&expr, basis.columns(&x), rows)?;
                Ok((Self::Spline(expr, basis), values))
            }
            Form::Smooth(form) => {
                let (smoother, columns) = Smoother::learn(name, form, frame, rows, weights)?;
                let values = finite(&smoother.argument, columns, rows)?;
                Ok((Self::Smooth(smoother), values))
            }
        }
    }

    pub fn apply(&self, frame: &Frame<'_>, rows: &[u32]) -> Result<Values> {
        match self {
            Self::Numeric(expr) => Ok(Values::Columns(vec![expr.evaluate(frame, rows)?])),
            Self::Polynomial(expr, basis) => {
                finite(expr, basis.columns(&expr.evaluate(frame, rows)?), rows)
            }
            Self::Spline(expr, basis) => {
                finite(expr, basis.columns(&expr.evaluate(frame, rows)?), rows)
            }
            Self::Smooth(smoother) => {
                finite(&smoother.argument, smoother.apply(frame, rows)?, rows)
            }
            Self::Factor(column, levels) => {
                let found = levels.find(frame, column, rows)?;
                if let Some(codes) = found.iter().copied().collect() {
                    return Ok(Values::Codes(codes));
                }
                let unseen = rows.iter().zip(found).filter(|(_, code)| code.is_none());
                let unseen: Vec<u32> = unseen.map(|(&row, _)| row).collect();
                let (new, _) = Levels::learn(frame, column, &unseen)?;
                Err(Error::Input(format!(
                    "column {column:?} has {} in {}, but the levels at the fit were {}",
                    listed(new.labels(), 5),
                    describe_rows(unseen.into_iter()),
                    listed(levels.labels(), 10)
                )))
            }
        }
    }

    /// The number of columns, or of levels.
    pub fn width(&self) -> usize {
        match self {
            Self::Numeric(_) => 1,
            Self::Polynomial(_, basis) => basis.width(),
            Self::Spline(_, basis) => basis.width(),
            Self::Smooth(smoother) => smoother.width(),
            Self::Factor(_, levels) => levels.labels().len(),
        }
    }

    /// The name of column or level `index`. `T.` marks a contrast with the first level.
    pub fn column_name(&self, variable: &str, index: usize, reduced: bool) -> String {
        match self {
            Self::Numeric(_) => variable.to_owned(),
            Self::Polynomial(..) | Self::Spline(..) | Self::Smooth(_) => {
                format!("{variable}[{}]", index + 1)
            }
            Self::Factor(_, levels) => {
                format!("{variable}[{}{}]", if reduced { "T." } else { "" }, levels.labels()[index])
            }
        }
    }

    pub fn levels(&self) -> Option<&Levels> {
        if let Self::Factor(_, levels) = self { Some(levels) } else { None }
    }

    pub fn smoother(&self) -> Option<&Smoother> {
        if let Self::Smooth(smoother) = self { Some(smoother) } else { None }
    }

    /// Whether both are the same number or the same factor, however they were spelt.
    pub fn reads_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Numeric(one), Self::Numeric(other)) => one.steps == other.steps,
            (Self::Factor(one, _), Self::Factor(other, _)) => one == other,
            _ => false,
        }
    }

    pub fn columns(&self) -> Vec<&str> {
        match self {
            Self::Numeric(expr) | Self::Polynomial(expr, _) | Self::Spline(expr, _) => {
                expr.columns().collect()
            }
            Self::Smooth(Smoother { argument, by, .. }) => {
                argument.columns().chain(by.iter().flat_map(|by| by.columns())).collect()
            }
            Self::Factor(column, _) => vec![column],
        }
    }
}

fn finite(expr: &Expr, columns: Vec<Vec<f64>>, rows: &[u32]) -> Result<Values> {
    match columns.iter().find_map(|column| non_finite_rows(column, rows)) {
        Some(faulty) => Err(Error::Input(format!("the basis for {expr} overflows in {faulty}"))),
        None => Ok(Values::Columns(columns)),
    }
}

fn listed<'a>(labels: impl IntoIterator<Item = &'a Label>, most: usize) -> String {
    let texts: Vec<String> = labels.into_iter().take(most + 1).map(Label::to_string).collect();
    quoted(&texts, most)
}

/// Dates, and numbers that arrived as text, would silently become a factor with many levels.
fn refuse_quantities(
    column: &str,
    labels: &[Label],
    codes: &[u32],
    weights: Weights<'_>,
) -> Result<()> {
    let is_time =
        |label: &&Label| matches!(label, Label::Date(_) | Label::Time(_) | Label::Instant(_));
    if let Some(time) = labels.iter().find(is_time) {
        return Err(Error::Input(format!(
            "column {column:?} holds dates, such as {time}; convert it to numbers for a trend, \
             or write C({column}) for one effect per date"
        )));
    }
    let numeric = quantities(labels);
    let vote = |row: usize| if numeric[codes[row] as usize] { 1.0 } else { -1.0 };
    if !numeric.contains(&true) || weights.sum(codes.len(), vote) <= 0.0 {
        return Ok(());
    }
    // Values that would not convert are the ones to mend, so they are shown first.
    let mut shown: Vec<&Label> = labels.iter().collect();
    shown.sort_by_cached_key(|label| {
        (resembles_number(label), label.to_string().parse::<f64>().is_ok())
    });
    Err(Error::Input(format!(
        "column {column:?} is text, but most of its values look like numbers or dates: {}; convert it to \
         numbers, or write C({column}) if they are labels",
        listed(shown, 6)
    )))
}
