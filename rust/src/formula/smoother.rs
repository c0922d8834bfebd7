//! The variable `s(x)` or `s(x, by=z)`, with what it learnt from the fitted rows.

use serde::{Deserialize, Serialize};

use super::Expr;
use super::basis::{Weights, require_distinct};
use super::encoder::{Encoder, Values};
use super::knots::Place;
use super::penalised::{DEFAULT_RANK, Function, LINE, Penalised};
use super::term::SmoothForm;
use crate::frame::Frame;
use crate::limits::COLUMNS;
use crate::{Error, Result};

/// It has a column for every function of every basis. A design uses those that it needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Smoother {
    pub argument: Expr,
    /// One numeric column, or a factor.
    pub by: Option<Box<Encoder>>,
    /// One for each level of a factor `by`, and otherwise one.
    pub bases: Vec<Penalised>,
}

impl Smoother {
    pub fn learn(
        name: &str,
        form: &SmoothForm,
        frame: &Frame<'_>,
        rows: &[u32],
        weights: Weights<'_>,
    ) -> Result<(Self, Vec<Vec<f64>>)> {
        let (argument, x) = form.argument.freeze(frame, rows, weights)?;
        let by = form.by.as_ref().map(|by| Encoder::learn(by, frame, rows, weights)).transpose()?;
        let (by, values) = by.map(|(encoder, values)| (Box::new(encoder), values)).unzip();
        let mut smoother = Self { argument, by, bases: Vec::new() };
        let count = smoother.by.as_ref().map_or(1, |by| by.width());
        if count * (form.rank.unwrap_or(DEFAULT_RANK) - 1) > COLUMNS {
            return Err(Error::Input(format!(
                "{name} has a curve for each of {count} levels, which takes the design over its \
                 limit of {COLUMNS} columns"
            )));
        }
        let mut columns = Vec::new();
        for level in 0..count {
            let (name, scope) = (smoother.name(name, level), Scope::new(values.as_ref(), level));
            let (basis, places) = scope.learn(&name, &x, weights, form.rank)?;
            columns.extend(scope.columns(&basis, &places));
            smoother.bases.push(basis);
        }
        Ok((smoother, columns))
    }

    pub fn apply(&self, frame: &Frame<'_>, rows: &[u32]) -> Result<Vec<Vec<f64>>> {
        if !self.bases.iter().all(Penalised::is_sound) {
            let argument = &self.argument;
            return Err(Error::Input(format!("the stored smooth of {argument} is damaged")));
        }
        let x = self.argument.evaluate(frame, rows)?;
        let values = self.by.as_ref().map(|by| by.apply(frame, rows)).transpose()?;
        let mut columns = Vec::new();
        for (level, basis) in self.bases.iter().enumerate() {
            let scope = Scope::new(values.as_ref(), level);
            let places = match &scope {
                Scope::Level { members, .. } => basis.knots.locate(&select(&x, members)),
                _ => basis.knots.locate(&x),
            };
            columns.extend(scope.columns(basis, &places));
        }
        Ok(columns)
    }

    pub fn width(&self) -> usize {
        self.bases.iter().map(|basis| basis.functions.len()).sum()
    }

    /// The name of the curve for `level`, given that of the variable.
    pub fn name(&self, variable: &str, level: usize) -> String {
        match &self.by {
            Some(by) => by.column_name(variable, level, false),
            None => variable.to_owned(),
        }
    }

    pub fn numeric_by(&self) -> Option<&Encoder> {
        self.by.as_deref().filter(|by| by.levels().is_none())
    }
}

/// Where one basis acts.
enum Scope<'a> {
    Everywhere,
    Times(&'a [f64]),
    /// In `members` of so many `rows`.
    Level {
        members: Vec<usize>,
        rows: usize,
    },
}

impl<'a> Scope<'a> {
    fn new(by: Option<&'a Values>, level: usize) -> Self {
        match by {
            None => Self::Everywhere,
            Some(Values::Columns(by)) => by.first().map_or(Self::Everywhere, |by| Self::Times(by)),
            Some(Values::Codes(codes)) => Self::Level {
                members: (0..codes.len()).filter(|&row| codes[row] as usize == level).collect(),
                rows: codes.len(),
            },
        }
    }

    fn learn(
        &self,
        name: &str,
        x: &[f64],
        weights: Weights<'_>,
        rank: Option<usize>,
    ) -> Result<(Penalised, Vec<Place>)> {
        match self {
            Self::Everywhere => Penalised::learn(name, x, None, weights, rank),
            Self::Times(by) => {
                require_distinct(&format!("by= in {name}"), by, 2)?;
                Penalised::learn(name, x, Some(by), weights, rank)
            }
            Self::Level { members, .. } => {
                let weights = weights.0.map(|weights| select(weights, members));
                Penalised::learn(name, &select(x, members), None, Weights(weights.as_deref()), rank)
            }
        }
    }

    fn columns(&self, basis: &Penalised, places: &[Place]) -> Vec<Vec<f64>> {
        let column = |(index, function): (usize, &Function)| match self {
            Self::Times(by) => (places.iter().zip(*by))
                .map(|(place, by)| by * place.value(&function.pieces) - function.shift)
                .collect(),
            // No design uses the constant alone: the intercept, or the factor, stands for it.
            _ if index < LINE => Vec::new(),
            Self::Everywhere => function.values(places),
            Self::Level { members, rows } => {
                let mut column = vec![0.0; *rows];
                for (&row, place) in members.iter().zip(places) {
                    column[row] = place.value(&function.pieces);
                }
                column
            }
        };
        basis.functions.iter().enumerate().map(column).collect()
    }
}

fn select(values: &[f64], members: &[usize]) -> Vec<f64> {
    members.iter().map(|&row| values[row]).collect()
}
