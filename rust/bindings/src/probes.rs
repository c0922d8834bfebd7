//! Single steps of a fit, for the tests and the benchmarks alone.

use numpy::{PyArray1, PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyList;
use robbins::formula::{Coding, Formula};
use robbins::frame::Levels;

use crate::error::raise;
use crate::frame::{PyFrame, labels_to_python};
use crate::runtime::Job;
use crate::tables::{Matrix, matrix};

/// The columns that a formula uses.
#[pyfunction]
pub fn formula_columns(text: &str) -> PyResult<Vec<String>> {
    let formula = Formula::parse(text).map_err(raise)?;
    Ok(formula.columns().into_iter().map(str::to_owned).collect())
}

type Design<'py> = (Vec<String>, Vec<Bound<'py, PyArray1<f64>>>);

/// The names and values of a formula's additive columns, over its complete rows.
#[pyfunction]
#[pyo3(signature = (formula, payload, weights=None))]
pub fn design_matrix<'py>(
    py: Python<'py>,
    formula: &str,
    payload: PyFrame<'py>,
    weights: Option<&str>,
) -> PyResult<Design<'py>> {
    let frame = payload.frame()?;
    let learn = || {
        let formula = Formula::parse(formula)?;
        let used: Vec<&str> = formula.columns().into_iter().chain(weights).collect();
        let rows = frame.complete_rows(&used)?;
        let weights = weights.map(|name| frame.numbers(name, &rows)).transpose()?;
        Coding::learn(&formula.additive, &frame, &rows, weights.as_deref())
    };
    let (coding, columns) = py.detach(|| robbins::parallel::serially(learn)).map_err(raise)?;
    let columns = columns.into_iter().map(|column| PyArray1::from_vec(py, column));
    Ok((coding.names().to_vec(), columns.collect()))
}

/// The levels that a column uses in its complete rows, in order.
#[pyfunction]
pub fn column_levels<'py>(
    py: Python<'py>,
    payload: PyFrame<'py>,
    name: &str,
) -> PyResult<Bound<'py, PyList>> {
    let frame = payload.frame()?;
    let rows = frame.complete_rows(&[name]).map_err(raise)?;
    let (levels, _) = Levels::learn(&frame, name, &rows).map_err(raise)?;
    labels_to_python(py, levels.labels())
}

/// R-hat and the bulk and tail ESS of draws shaped (parameter, chain, draw).
#[pyfunction]
pub fn mixing<'py>(
    py: Python<'py>,
    draws: PyReadonlyArray3<'py, f64>,
    threads: Option<usize>,
) -> PyResult<Matrix<'py>> {
    let (view, chains, length) = (draws.as_array(), draws.shape()[1], draws.shape()[2]);
    let rows = Job::sized(threads, view.len()).run(py, |monitor| {
        let ordered = view.as_standard_layout();
        let columns: Vec<&[f64]> =
            ordered.as_slice().unwrap_or_default().chunks((chains * length).max(1)).collect();
        robbins::diagnostics::mixing(&columns, chains, monitor)
    })?;
    Ok(matrix(py, rows.iter().map(|row| [row.rhat, row.ess_bulk, row.ess_tail])))
}
