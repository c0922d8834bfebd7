//! Many models in one call.

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use robbins::NoteKind;
use robbins::batch::{self, BatchOptions, Engine, Key, Outcomes, Question, Split, Status, Table};

use crate::error::raise;
use crate::fits::{PyEbOptions, PyFbOptions};
use crate::frame::{PyFrame, labels_to_python, read_label};
use crate::matrix::PyMatrix;
use crate::model::{Specification, notes_to_python};
use crate::runtime::{Job, LONG};
use crate::tables::{Matrix, matrix};

/// A column's name; or the outcomes, any labels, and the other matrices by their options' names.
#[derive(FromPyObject)]
pub enum PySplit<'py> {
    By(String),
    Outcomes(PyMatrix<'py>, Option<Bound<'py, PyList>>, Vec<(String, PyMatrix<'py>)>),
}

#[derive(FromPyObject)]
pub enum PyEngine {
    Eb(PyEbOptions),
    Fb(PyFbOptions),
}

/// Its kind, the outcome and the slot, a grouping and a term, and labelled sums with a threshold.
#[derive(FromPyObject)]
pub struct PyQuestion(
    String,
    (Option<String>, String),
    (Option<String>, Option<String>),
    (Vec<(String, Sum)>, f64),
);

type Sum = Vec<(String, f64)>;

impl PySplit<'_> {
    fn view(&self) -> PyResult<Split<'_>> {
        Ok(match self {
            Self::By(name) => Split::By(name),
            Self::Outcomes(values, labels, companions) => {
                let read = |all: &Bound<PyList>| {
                    all.iter().map(|label| read_label(&label)).collect::<PyResult<_>>()
                };
                let companions =
                    companions.iter().map(|(name, own)| Ok((name.as_str(), own.view()?)));
                Split::Outcomes(Outcomes {
                    values: values.view()?,
                    labels: labels.as_ref().map(read).transpose()?,
                    companions: companions.collect::<PyResult<_>>()?,
                })
            }
        })
    }
}

impl From<PyQuestion> for Question {
    fn from(
        PyQuestion(kind, (outcome, slot), (name, term), (sums, threshold)): PyQuestion,
    ) -> Self {
        let (labels, sums) = sums.into_iter().unzip();
        match kind.as_str() {
            "smooths" => Self::Smooths { outcome, slot },
            "groups" => Self::Groups { name, term, outcome, slot },
            "contrasts" => Self::Contrasts { labels, sums, threshold, outcome, slot },
            _ => Self::Parameters,
        }
    }
}

/// The models that have a `text`, each with it.
fn texts(status: &[Status], text: impl Fn(&Status) -> Option<String>) -> Vec<(usize, String)> {
    status.iter().enumerate().filter_map(|(number, own)| Some((number, text(own)?))).collect()
}

fn status_to_python<'py>(
    py: Python<'py>,
    status: &[Status],
    engine: &Engine,
) -> PyResult<Bound<'py, PyDict>> {
    let (all, figures) = (PyDict::new(py), PyDict::new(py));
    let others = |own: &Status| {
        let failed = own.notes.iter().position(|note| note.kind == NoteKind::Convergence);
        let others = own.notes.iter().enumerate().filter(|(k, _)| Some(*k) != failed);
        let others: Vec<&str> = others.map(|(_, note)| note.text.as_str()).collect();
        (!others.is_empty()).then(|| others.join("\n"))
    };
    all.set_item("reason", texts(status, Status::reason))?;
    all.set_item("notes", texts(status, others))?;
    let loses_data = |own: &Status| {
        own.notes.iter().find(|note| note.kind == NoteKind::Data).map(|note| note.text.clone())
    };
    all.set_item("data", texts(status, loses_data))?;
    figures.set_item("rows", PyArray1::from_iter(py, status.iter().map(|own| own.rows as i64)))?;
    for (k, name) in engine.checks().iter().enumerate() {
        let values = status.iter().map(|own| own.checks.get(k).copied().unwrap_or(f64::NAN));
        figures.set_item(name, PyArray1::from_iter(py, values))?;
    }
    if engine.seed().is_some() {
        figures
            .set_item("seed", PyArray1::from_iter(py, status.iter().map(|own| own.seed as i64)))?;
    }
    all.set_item("figures", figures)?;
    Ok(all)
}

fn table_to_python(py: Python<'_>, table: Table) -> PyResult<Bound<'_, PyDict>> {
    let (all, keys) = (PyDict::new(py), PyDict::new(py));
    type Field = fn(&Key) -> &str;
    let fields: [(&str, Field); 6] = [
        ("term", |key| &key.term),
        ("kind", |key| key.kind),
        ("outcome", |key| &key.outcome),
        ("slot", |key| key.slot),
        ("group", |key| &key.group),
        ("other", |key| &key.other),
    ];
    for (name, field) in fields {
        keys.set_item(name, table.keys.iter().map(field).collect::<Vec<_>>())?;
    }
    let levels: Vec<_> = table.keys.iter().filter_map(|key| key.level.clone()).collect();
    keys.set_item("level", labels_to_python(py, &levels)?)?;
    all.set_item("keys", keys)?;
    let failures = table.failures.iter().map(|(number, error)| (*number, error.to_string()));
    all.set_item("failures", failures.collect::<Vec<_>>())?;
    all.set_item("columns", table.columns)?;
    let shape = (table.models.len(), table.columns.len());
    let values = Array2::from_shape_vec(shape, table.values)
        .map_err(|error| raise(robbins::Error::Numerical(error.to_string())))?;
    all.set_item("values", values.into_pyarray(py))?;
    all.set_item("models", table.models.into_pyarray(py))?;
    all.set_item("places", table.places.into_pyarray(py))?;
    Ok(all)
}

/// The frame's columns that a batch reads.
#[pyfunction]
pub fn batch_columns(specification: &Specification, split: PySplit) -> PyResult<Vec<String>> {
    split.view()?.columns_needed(&specification.0, &specification.1).map_err(raise)
}

/// The labels, the status, the tables and the notes.
type PyBatch<'py> =
    (Bound<'py, PyList>, Bound<'py, PyDict>, Vec<Bound<'py, PyDict>>, Vec<(String, String)>);

#[pyfunction]
pub fn fit_many<'py>(
    py: Python<'py>,
    specification: &Specification,
    data: (PyFrame<'py>, PySplit<'py>),
    options: (PyEngine, Vec<PyQuestion>, f64),
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
) -> PyResult<PyBatch<'py>> {
    let ((engine, questions, level), frame, split) = (options, data.0.frame()?, data.1.view()?);
    let options = BatchOptions {
        model: specification.1.clone(),
        engine: match engine {
            PyEngine::Eb(options) => Engine::Eb(options.convert()?),
            PyEngine::Fb(options) => Engine::Fb(options.convert()?),
        },
        questions: questions.into_iter().map(Question::from).collect(),
        level,
    };
    let batch = Job { threads, size: LONG, progress: progress.as_ref() }
        .run(py, |monitor| batch::fit_many(&specification.0, &frame, &split, &options, monitor))?;
    Ok((
        labels_to_python(py, &batch.labels)?,
        status_to_python(py, &batch.status, &options.engine)?,
        batch
            .tables
            .into_iter()
            .map(|table| table_to_python(py, table))
            .collect::<PyResult<_>>()?,
        notes_to_python(&batch.notes),
    ))
}

/// The moderated SD, its degrees of freedom and the equivalent normal error of each estimate.
#[pyfunction]
pub fn moderate<'py>(
    py: Python<'py>,
    columns: [PyReadonlyArray1<'py, f64>; 3],
) -> PyResult<Matrix<'py>> {
    let columns = [columns[0].as_slice()?, columns[1].as_slice()?, columns[2].as_slice()?];
    let rows =
        Job::sized(None, columns[0].len()).run(py, |monitor| batch::moderate(columns, monitor))?;
    Ok(matrix(py, rows.into_iter().map(|row| [row.sd, row.df, row.se])))
}
