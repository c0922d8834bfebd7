//! Models and fits to bytes and files, and back.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use robbins::save::{self, Loaded, Subject};

use crate::fits::{EbFit, FbFit};
use crate::model::Model;
use crate::runtime::Job;
use crate::tables::{Source, Tables};
use crate::vi::ViFit;

#[derive(FromPyObject)]
pub enum PySubject<'py> {
    Model(PyRef<'py, Model>),
    Fit(PyRef<'py, Tables>),
}

impl PySubject<'_> {
    fn get(&self) -> Subject<'_> {
        match self {
            Self::Model(model) => Subject::Model(&model.0),
            Self::Fit(tables) => match &tables.source {
                Source::Eb(fit) => Subject::Eb(fit),
                Source::Fb(fit) => Subject::Fb(fit),
                Source::Vi(fit) => Subject::Vi(fit),
            },
        }
    }
}

/// Nothing here is worth a pool of threads.
const SERIAL: Job<'static> = Job { threads: None, size: 0, progress: None };

/// The model, its fit if it has one, and the attachment.
type Contents<'py> = (Model, Option<Bound<'py, PyAny>>, String);

fn to_python(
    py: Python<'_>,
    (loaded, attachment): (Loaded, String),
    threads: Option<usize>,
) -> PyResult<Contents<'_>> {
    let (model, fit) = match loaded {
        Loaded::Model(model) => (model, None),
        Loaded::Eb(fit) => {
            (fit.model.clone(), Some(EbFit { fit: fit.into(), threads }.into_bound_py_any(py)?))
        }
        Loaded::Vi(fit) => {
            (fit.model.clone(), Some(ViFit { fit: fit.into(), threads }.into_bound_py_any(py)?))
        }
        Loaded::Fb(fit) => {
            (fit.model.clone(), Some(FbFit { fit: fit.into(), threads }.into_bound_py_any(py)?))
        }
    };
    Ok((Model(model), fit, attachment))
}

/// The bytes of a file without an attachment, and the threads that a fit works with.
#[pyfunction]
pub fn to_bytes(py: Python<'_>, subject: PySubject<'_>) -> PyResult<(Vec<u8>, Option<usize>)> {
    let threads = match &subject {
        PySubject::Model(_) => None,
        PySubject::Fit(tables) => tables.threads,
    };
    let subject = subject.get();
    Ok((SERIAL.run(py, |_| save::to_bytes(subject, ""))?, threads))
}

#[pyfunction]
pub fn from_bytes<'py>(
    py: Python<'py>,
    bytes: &[u8],
    threads: Option<usize>,
) -> PyResult<Contents<'py>> {
    to_python(py, SERIAL.run(py, |_| save::from_bytes(bytes))?, threads)
}

#[pyfunction]
pub fn save_file(
    py: Python<'_>,
    subject: PySubject<'_>,
    attachment: &str,
    path: PathBuf,
) -> PyResult<()> {
    let subject = subject.get();
    SERIAL.run(py, |_| save::to_file(subject, attachment, &path))
}

#[pyfunction]
pub fn load_file(py: Python<'_>, path: PathBuf, threads: Option<usize>) -> PyResult<Contents<'_>> {
    to_python(py, SERIAL.run(py, |_| save::from_bytes(&save::read(&path)?))?, threads)
}
