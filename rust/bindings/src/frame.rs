//! Frames from Python, borrowed, and labels on the way back.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{
    PyDate, PyDateTime, PyFloat, PyList, PyString, PyTuple, PyTzInfo, PyTzInfoAccess,
};
use robbins::frame::{Column, Factor, Frame, Label, Numbers};

use crate::error::{InputError, raise};

/// What `robbins._frames.read_frame` returns, with its arrays borrowed for reading.
pub struct PyFrame<'py> {
    rows: usize,
    columns: Vec<(String, PyColumn<'py>)>,
    other_names: Vec<String>,
}

enum PyColumn<'py> {
    Numbers(PyReadonlyArray1<'py, f64>),
    Integers(PyReadonlyArray1<'py, i64>),
    OfMatrix(PyReadonlyArray2<'py, f64>, usize),
    Factor { codes: PyReadonlyArray1<'py, i32>, labels: Bound<'py, PyList>, declared: bool },
}

impl<'py> FromPyObject<'_, 'py> for PyFrame<'py> {
    type Error = PyErr;

    fn extract(payload: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (rows, columns, other_names) = payload.extract()?;
        Ok(Self { rows, columns, other_names })
    }
}

impl<'py> FromPyObject<'_, 'py> for PyColumn<'py> {
    type Error = PyErr;

    fn extract(column: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(match column.cast::<PyTuple>().map(|tuple| tuple.len()) {
            Ok(2) => {
                let (matrix, index) = column.extract()?;
                Self::OfMatrix(matrix, index)
            }
            Ok(_) => {
                let (codes, labels, declared) = column.extract()?;
                Self::Factor { codes, labels, declared }
            }
            Err(_) if column.is_instance_of::<PyArray1<i64>>() => Self::Integers(column.extract()?),
            Err(_) => Self::Numbers(column.extract()?),
        })
    }
}

impl PyFrame<'_> {
    /// The crate's view of the arrays. It holds no Python object, so it can enter `py.detach`.
    pub fn frame(&self) -> PyResult<Frame<'_>> {
        let mut frame = Frame::of_length(self.rows).map_err(raise)?;
        for (name, column) in &self.columns {
            let column = column.view().map_err(|error| {
                let reason = Python::attach(|py| error.value(py).to_string());
                InputError::new_err(format!("cannot read column {name:?}: {reason}"))
            })?;
            frame = frame.with(name, column).map_err(raise)?;
        }
        Ok(frame.with_other_names(&self.other_names))
    }
}

impl PyColumn<'_> {
    fn view(&self) -> PyResult<Column<'_>> {
        Ok(match self {
            Self::Numbers(values) => values.as_slice()?.into(),
            Self::Integers(values) => values.as_slice()?.into(),
            Self::OfMatrix(matrix, index) => {
                let (rows, width) = (matrix.shape()[0], matrix.shape()[1]);
                if *index >= width {
                    return Err(InputError::new_err(format!("the matrix has {width} columns")));
                }
                let (first, stride) = if matrix.is_fortran_contiguous() {
                    (index * rows, 1)
                } else {
                    (*index, width)
                };
                Numbers::strided(matrix.as_slice()?, first, stride, rows).map_err(raise)?.into()
            }
            Self::Factor { codes, labels, declared } => {
                let labels =
                    labels.iter().map(|label| read_label(&label)).collect::<PyResult<_>>()?;
                let build = if *declared { Factor::categorical } else { Factor::new };
                build(codes.as_slice()?, labels).map_err(raise)?.into()
            }
        })
    }
}

pub fn read_label(label: &Bound<'_, PyAny>) -> PyResult<Label> {
    if let Ok(text) = label.cast::<PyString>() {
        Ok(Label::Text(text.to_str()?.to_owned()))
    } else if let Ok(number) = label.cast::<PyFloat>() {
        Ok(Label::Float(number.value()))
    } else if let Ok(flag) = label.extract() {
        Ok(Label::Bool(flag))
    } else if label.hasattr("__index__")? {
        Ok(Label::Int(label.extract()?))
    } else if let Ok(time) = label.cast::<PyDateTime>() {
        if time.get_tzinfo().is_none() {
            return Ok(Label::Time(time.extract()?));
        }
        let utc = PyTzInfo::utc(label.py())?;
        Ok(Label::Instant(time.call_method1("astimezone", (utc,))?.extract()?))
    } else if label.is_instance_of::<PyDate>() {
        Ok(Label::Date(label.extract()?))
    } else {
        let kind = label.get_type().name()?;
        Err(InputError::new_err(format!(
            "it holds {kind} values, such as {label}; use numbers, text, booleans or dates"
        )))
    }
}

/// A list of `bool`, `int`, `float`, `str`, `date` or `datetime`, as the labels were given.
pub fn labels_to_python<'py>(py: Python<'py>, labels: &[Label]) -> PyResult<Bound<'py, PyList>> {
    let convert = |label: &Label| match label {
        Label::Bool(flag) => flag.into_bound_py_any(py),
        Label::Int(value) => value.into_bound_py_any(py),
        Label::Float(value) => value.into_bound_py_any(py),
        Label::Text(text) => text.into_bound_py_any(py),
        Label::Date(day) => day.into_bound_py_any(py),
        Label::Time(time) => time.into_bound_py_any(py),
        Label::Instant(instant) => instant.into_bound_py_any(py),
    };
    PyList::new(py, labels.iter().map(convert).collect::<PyResult<Vec<_>>>()?)
}
