//! A term: the product of some variables.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Expr;
use crate::frame::{Column, Frame};

/// A main effect or an interaction, such as `x`, `poly(x, 2)` or `x:C(f)`.
///
/// Terms are equal when they have the same variables, in any order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Term {
    pub(super) variables: Vec<Variable>,
}

/// One operand of `:`, before any data are seen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Variable {
    pub name: String,
    pub form: Form,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Form {
    /// Numbers or levels, as the column's type says.
    Column(String),
    Categorical(String),
    Numeric(Expr),
    Polynomial(Expr, usize),
    Spline(Expr, usize),
    Smooth(SmoothForm),
}

/// The arguments of `s()`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SmoothForm {
    pub argument: Expr,
    /// `k`, if it was given.
    pub rank: Option<usize>,
    pub by: Option<Box<Variable>>,
}

/// Tells variables apart, even `log(x)` from a column of that name.
pub(super) type VariableKey<'a> = (&'a str, bool);

impl Variable {
    pub fn column(name: &str) -> Self {
        Self { name: name.to_owned(), form: Form::Column(name.to_owned()) }
    }

    pub fn key(&self) -> VariableKey<'_> {
        (&self.name, matches!(self.form, Form::Column(_)))
    }

    /// The fewest columns that the variable can give.
    pub fn least_width(&self) -> usize {
        match self.form {
            Form::Polynomial(_, width) | Form::Spline(_, width) => width,
            Form::Smooth(SmoothForm { rank: Some(rank), .. }) => rank.saturating_sub(2),
            _ => 1,
        }
    }

    fn columns(&self) -> Vec<&str> {
        match &self.form {
            Form::Column(name) | Form::Categorical(name) => vec![name],
            Form::Numeric(expr) | Form::Polynomial(expr, _) | Form::Spline(expr, _) => {
                expr.columns().collect()
            }
            Form::Smooth(SmoothForm { argument, by, .. }) => {
                argument.columns().chain(by.iter().flat_map(|by| by.columns())).collect()
            }
        }
    }
}

impl Term {
    /// The main effect of a column.
    pub fn column(name: impl AsRef<str>) -> Self {
        Self { variables: vec![Variable::column(name.as_ref())] }
    }

    /// The columns read, in order, with any repeats.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().flat_map(Variable::columns)
    }

    /// Roughly the most columns that the term can have for `frame`, without reading its rows.
    pub fn most_columns(&self, frame: &Frame) -> usize {
        let width = |variable: &Variable| match &variable.form {
            Form::Column(name) | Form::Categorical(name) => match frame.column(name) {
                Ok(Column::Factor(factor)) => factor.labels.len(),
                _ if matches!(variable.form, Form::Categorical(_)) => frame.rows(),
                _ => 1,
            },
            _ => variable.least_width(),
        };
        self.variables.iter().map(width).fold(1, usize::saturating_mul)
    }

    pub(super) fn has_smooth(&self) -> bool {
        self.variables.iter().any(|variable| matches!(variable.form, Form::Smooth(_)))
    }

    pub(super) fn key(&self) -> Vec<VariableKey<'_>> {
        let mut key: Vec<_> = self.variables.iter().map(Variable::key).collect();
        key.sort_unstable();
        key
    }

    /// The product, in which a variable that both terms have appears once.
    pub(super) fn times(&self, other: &Self) -> Self {
        let new = other.variables.iter().filter(|variable| !self.variables.contains(variable));
        Self { variables: self.variables.iter().chain(new).cloned().collect() }
    }
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        self.variables.len() == other.variables.len()
            && self.variables.iter().all(|variable| other.variables.contains(variable))
    }
}

impl fmt::Display for Term {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.variables.iter().map(|variable| &*variable.name).collect();
        out.write_str(&names.join(":"))
    }
}
