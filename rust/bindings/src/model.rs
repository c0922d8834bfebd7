//! Models, and their options from Python values.

use std::collections::BTreeMap;
use std::sync::Arc;

use pyo3::prelude::*;
use robbins::formula::{Expr, Formula, GroupTerm, Term};
use robbins::model::{CoefficientPrior, OutcomeOptions, Priors, columns_needed};
use robbins::{Error, ModelOptions, Note, Prior, family};

use crate::error::raise;
use crate::frame::PyFrame;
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
    scales: BTreeMap<String, PyPrior>,
    correlation: Option<f64>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PyOutcome {
    family: Option<String>,
    link: Option<String>,
    slots: BTreeMap<String, String>,
    se: Option<String>,
    trials: Option<String>,
    offset: Option<String>,
    precision: Option<String>,
    anchor: Option<f64>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PyOptions {
    shared: PyOutcome,
    outcomes: BTreeMap<String, PyOutcome>,
    /// One for each outcome in order, or none.
    families: Option<Vec<String>>,
    weights: Option<String>,
    correlate_anchors: bool,
    correlate_residuals: bool,
    missing: String,
    priors: Option<PyPriors>,
}

/// The formulas' texts, or the names of an outcome, its columns and its grouping.
#[derive(FromPyObject)]
enum PyFormula {
    Texts(Vec<String>),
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
            scales: named(self.scales)?,
            correlation: self.correlation,
        })
    }
}

impl PyOutcome {
    fn convert(self) -> robbins::Result<OutcomeOptions> {
        let Self { family, link, slots, se, trials, offset, precision, anchor } = self;
        let family = family.map(|name| family::named(&name)).transpose()?;
        let link = link.map(|name| name.parse()).transpose()?;
        Ok(OutcomeOptions { family, link, slots, se, trials, offset, precision, anchor })
    }
}

impl PyOptions {
    fn convert(self, formulas: &[Formula]) -> robbins::Result<ModelOptions> {
        let OutcomeOptions { family, link, slots, se, trials, offset, precision, anchor } =
            self.shared.convert()?;
        let own = self.outcomes.into_iter().map(|(name, own)| Ok((name, own.convert()?)));
        let mut outcomes: BTreeMap<String, OutcomeOptions> = own.collect::<robbins::Result<_>>()?;
        if let Some(families) = self.families {
            let names: Vec<&Expr> = formulas.iter().flat_map(|formula| &formula.outcomes).collect();
            if names.len() != families.len() {
                return Err(Error::Input(format!(
                    "the list of families has length {}, but the outcomes number {}",
                    families.len(),
                    names.len()
                )));
            }
            for (name, family) in names.into_iter().zip(families) {
                outcomes.entry(name.to_string()).or_default().family =
                    Some(family::named(&family)?);
            }
        }
        Ok(ModelOptions {
            family: family.unwrap_or(ModelOptions::default().family),
            link,
            slots,
            se,
            trials,
            offset,
            precision,
            weights: self.weights,
            anchor,
            outcomes,
            correlate_anchors: self.correlate_anchors,
            correlate_residuals: self.correlate_residuals,
            missing: self.missing.parse()?,
            priors: self.priors.map(PyPriors::convert).transpose()?.unwrap_or_default(),
        })
    }
}

impl PyFormula {
    fn convert(self) -> robbins::Result<Vec<Formula>> {
        let (outcome, columns, group) = match self {
            Self::Texts(texts) => return texts.iter().map(|text| Formula::parse(text)).collect(),
            Self::Columns(outcome, columns, group) => (outcome, columns, group),
        };
        let anchors = |name| GroupTerm {
            factors: vec![name],
            intercept: true,
            slopes: Vec::new(),
            correlated: true,
        };
        Ok(vec![Formula {
            outcomes: vec![Expr::column(outcome)],
            additive: columns.iter().map(Term::column).collect(),
            groups: group.into_iter().map(anchors).collect(),
            ..Formula::default()
        }])
    }
}

/// Each note's kind and text.
pub fn notes_to_python(notes: &[Note]) -> Vec<(String, String)> {
    notes.iter().map(|note| (format!("{:?}", note.kind), note.text.clone())).collect()
}

/// A model without its data.
#[pyclass(frozen, module = "robbins._core")]
pub struct Specification(pub Vec<Formula>, pub ModelOptions);

#[pymethods]
impl Specification {
    #[new]
    fn new(formula: PyFormula, options: PyOptions) -> PyResult<Self> {
        let formulas = formula.convert().map_err(raise)?;
        let options = options.convert(&formulas).map_err(raise)?;
        Ok(Self(formulas, options))
    }

    fn outcomes(&self) -> usize {
        self.0.iter().map(|formula| formula.outcomes.len()).sum()
    }

    fn columns(&self) -> PyResult<Vec<String>> {
        columns_needed(&self.0, &self.1).map_err(raise)
    }
}

#[pyclass(frozen, module = "robbins._core")]
pub struct Model(pub Arc<robbins::Model>);

#[pymethods]
impl Model {
    #[new]
    fn new(
        py: Python<'_>,
        specification: &Specification,
        payload: PyFrame<'_>,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let (Specification(formulas, options), frame) = (specification, payload.frame()?);
        let widths = formulas.iter().flat_map(Formula::terms).map(|term| term.most_columns(&frame));
        let columns = widths.fold(specification.outcomes(), usize::saturating_add);
        let model = Job::sized(threads, frame.rows().saturating_mul(columns))
            .run(py, |_| robbins::Model::from_formulas(formulas, &frame, options.clone()))?;
        Ok(Self(Arc::new(model)))
    }

    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn input_rows(&self) -> usize {
        self.0.input_rows()
    }

    fn anchors(&self) -> Vec<f64> {
        self.0.anchors()
    }

    fn notes(&self) -> Vec<(String, String)> {
        notes_to_python(self.0.notes())
    }

    /// Each outcome's name, family and slots.
    fn outcomes(&self) -> Vec<(&str, &str, Vec<&str>)> {
        self.0.outcomes().collect()
    }

    /// Each grouping's name and its number of levels.
    fn groupings(&self) -> Vec<(&str, usize)> {
        self.0.groupings().into_iter().map(|(name, levels)| (name, levels.len())).collect()
    }
}
