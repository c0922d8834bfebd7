//! Models, and their options from Python values.

use std::collections::BTreeMap;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyList;
use robbins::formula::{Expr, Formula, GroupTerm, Term};
use robbins::model::{CoefficientPrior, Priors};
use robbins::{Error, ModelOptions, Note, Prior, family};

use crate::error::raise;
use crate::frame::{PyFrame, labels_to_python};
use crate::runtime::Job;

/// A distribution's name and parameters.
#[derive(FromPyObject)]
struct PyPrior(String, Vec<f64>);

/// Whether the prior is for a learned scale, and the prior.
#[derive(FromPyObject)]
struct PyPartPrior(bool, Option<PyPrior>);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PyPriors {
    reference: Option<PyPrior>,
    tau: Option<PyPrior>,
    parts: [Option<PyPartPrior>; 3],
    coefficients: BTreeMap<String, PyPrior>,
    slots: BTreeMap<String, PyPrior>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PyOptions {
    family: String,
    se: Option<String>,
    trials: Option<String>,
    offset: Option<String>,
    weights: Option<String>,
    anchor: Option<f64>,
    missing: String,
    priors: Option<PyPriors>,
}

/// A formula's text, or the names of its outcome, its columns and its grouping.
#[derive(FromPyObject)]
enum PyFormula {
    Text(String),
    Columns(String, Vec<String>, Option<String>),
}

impl PyPrior {
    fn convert(self) -> robbins::Result<Prior> {
        Ok(match (self.0.as_str(), self.1.as_slice()) {
            ("Flat", []) => Prior::Flat,
            ("Normal", &[mean, sd]) => Prior::Normal { mean, sd },
            ("StudentT", &[df, location, scale]) => Prior::StudentT { df, location, scale },
            ("HalfNormal", &[scale]) => Prior::HalfNormal { scale },
            ("HalfStudentT", &[df, scale]) => Prior::HalfStudentT { df, scale },
            ("LogNormal", &[mean, sd]) => Prior::LogNormal { mean, sd },
            ("Gamma", &[shape, rate]) => Prior::Gamma { shape, rate },
            (name, _) => return Err(Error::Input(format!("{name} is not a prior"))),
        })
    }
}

impl PyPriors {
    fn convert(self) -> robbins::Result<Priors> {
        let optional = |prior: Option<PyPrior>| prior.map(PyPrior::convert).transpose();
        let named = |priors: BTreeMap<String, PyPrior>| -> robbins::Result<_> {
            priors.into_iter().map(|(name, prior)| Ok((name, prior.convert()?))).collect()
        };
        let [additive, multiplied, modulated] = self.parts.map(|part| match part {
            Some(PyPartPrior(true, prior)) => {
                Ok(Some(CoefficientPrior::LearnedScale(optional(prior)?)))
            }
            Some(PyPartPrior(false, prior)) => Ok(optional(prior)?.map(CoefficientPrior::Each)),
            None => Ok::<_, Error>(None),
        });
        Ok(Priors {
            reference: optional(self.reference)?,
            tau: optional(self.tau)?,
            additive: additive?,
            multiplied: multiplied?,
            modulated: modulated?,
            coefficients: named(self.coefficients)?,
            slots: named(self.slots)?,
        })
    }
}

impl PyOptions {
    fn convert(self) -> robbins::Result<ModelOptions> {
        let Self { family, se, trials, offset, weights, anchor, missing, priors } = self;
        let priors = priors.map(PyPriors::convert).transpose()?.unwrap_or_default();
        let (family, missing) = (family::named(&family)?, missing.parse()?);
        Ok(ModelOptions { family, se, trials, offset, weights, anchor, missing, priors })
    }
}

impl PyFormula {
    fn convert(self) -> robbins::Result<Formula> {
        let (outcome, columns, group) = match self {
            Self::Text(text) => return Formula::parse(&text),
            Self::Columns(outcome, columns, group) => (outcome, columns, group),
        };
        let anchors = |name| GroupTerm {
            factors: vec![name],
            intercept: true,
            slopes: Vec::new(),
            correlated: true,
        };
        Ok(Formula {
            outcomes: vec![Expr::column(outcome)],
            additive: columns.iter().map(Term::column).collect(),
            groups: group.into_iter().map(anchors).collect(),
            ..Formula::default()
        })
    }
}

/// Each note's kind and text.
pub fn notes_to_python(notes: &[Note]) -> Vec<(String, String)> {
    notes.iter().map(|note| (format!("{:?}", note.kind), note.text.clone())).collect()
}

#[pyclass(frozen, module = "robbins._core")]
pub struct Model(pub Arc<robbins::Model>);

#[pymethods]
impl Model {
    #[new]
    fn new(
        py: Python<'_>,
        formula: PyFormula,
        payload: PyFrame<'_>,
        options: PyOptions,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let (formula, frame) = (formula.convert().map_err(raise)?, payload.frame()?);
        let job = Job::sized(threads, frame.rows() * formula.additive.len());
        let model =
            job.run(py, |_| robbins::Model::from_formula(&formula, &frame, options.convert()?))?;
        Ok(Self(Arc::new(model)))
    }

    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn anchor(&self) -> f64 {
        self.0.anchor()
    }

    fn notes(&self) -> Vec<(String, String)> {
        notes_to_python(self.0.notes())
    }

    /// The grouping's name and its number of levels.
    fn grouping(&self) -> Option<(&str, usize)> {
        self.0.groups().map(|(name, levels)| (name, levels.len()))
    }

    fn levels<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        labels_to_python(py, self.0.groups().map_or(&[], |(_, levels)| levels))
    }
}
