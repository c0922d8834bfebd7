//! Arithmetic on columns, stored as a flat program for a stack.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::basis::{Weights, standardisation};
use crate::frame::{Frame, non_finite_rows};
use crate::{Error, Result};

/// One number per row, such as `y`, `log(y)` or `I(x / 10)`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Expr {
    pub(super) name: String,
    /// In postfix order.
    pub(super) steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Step {
    Column(String),
    Constant(f64),
    Apply(Function),
    Combine(Operator),
    /// Subtracts the mean and, if `divide`, divides by the SD. Freezing makes it arithmetic.
    Standardise {
        divide: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Function {
    Negate,
    Log,
    Log1p,
    Log2,
    Log10,
    Sqrt,
    Exp,
    Abs,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
}

impl Function {
    fn at(self, x: f64) -> f64 {
        match self {
            Self::Negate => -x,
            Self::Log => libm::log(x),
            Self::Log1p => libm::log1p(x),
            Self::Log2 => libm::log2(x),
            Self::Log10 => libm::log10(x),
            Self::Sqrt => x.sqrt(),
            Self::Exp => libm::exp(x),
            Self::Abs => x.abs(),
        }
    }
}

impl Operator {
    fn at(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Power if right == 2.0 => left * left,
            Self::Power => libm::pow(left, right),
        }
    }
}

impl Expr {
    /// A column as it is.
    pub fn column(name: impl Into<String>) -> Self {
        let name = name.into();
        Self { steps: vec![Step::Column(name.clone())], name }
    }

    /// The column's name, if the expression is a column as it is.
    pub fn as_column(&self) -> Option<&str> {
        match self.steps.as_slice() {
            [Step::Column(name)] => Some(name),
            _ => None,
        }
    }

    /// The columns read, in order, with any repeats.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| match step {
            Step::Column(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// The value in each of `rows`. One that is not finite is an error.
    pub fn evaluate(&self, frame: &Frame<'_>, rows: &[u32]) -> Result<Vec<f64>> {
        Ok(self.freeze(frame, rows, Weights(None))?.1)
    }

    /// The values, and the expression with the means and SDs of these rows written into it.
    pub(super) fn freeze(
        &self,
        frame: &Frame<'_>,
        rows: &[u32],
        weights: Weights<'_>,
    ) -> Result<(Self, Vec<f64>)> {
        if let Some(name) = self.as_column() {
            return Ok((self.clone(), frame.numbers(name, rows)?));
        }
        let mut frozen = Self { name: self.name.clone(), steps: Vec::new() };
        let mut stack: Vec<Vec<f64>> = Vec::new();
        for step in &self.steps {
            let values = match *step {
                Step::Column(ref name) => frame.numbers(name, rows)?,
                Step::Constant(value) => vec![value; rows.len()],
                Step::Apply(function) => {
                    self.pop(&mut stack)?.into_iter().map(|x| function.at(x)).collect()
                }
                Step::Combine(operator) => {
                    let (right, left) = (self.pop(&mut stack)?, self.pop(&mut stack)?);
                    left.into_iter().zip(right).map(|(x, y)| operator.at(x, y)).collect()
                }
                Step::Standardise { divide } => {
                    let values = self.finite(self.pop(&mut stack)?, rows)?;
                    let (mean, sd) = standardisation(&self.name, &values, weights, divide)?;
                    frozen.steps.extend([Step::Constant(mean), Step::Combine(Operator::Subtract)]);
                    frozen.steps.extend([Step::Constant(sd), Step::Combine(Operator::Divide)]);
                    stack.push(values.into_iter().map(|x| (x - mean) / sd).collect());
                    continue;
                }
            };
            frozen.steps.push(step.clone());
            stack.push(values);
        }
        Ok((frozen, self.finite(self.pop(&mut stack)?, rows)?))
    }

    /// Only a damaged saved model can leave the stack short.
    fn pop(&self, stack: &mut Vec<Vec<f64>>) -> Result<Vec<f64>> {
        stack.pop().ok_or_else(|| Error::Input(format!("the stored form of {self} is damaged")))
    }

    fn finite(&self, values: Vec<f64>, rows: &[u32]) -> Result<Vec<f64>> {
        match non_finite_rows(&values, rows) {
            Some(faulty) => Err(Error::Input(format!("{self} is not finite in {faulty}"))),
            None => Ok(values),
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)
    }
}
