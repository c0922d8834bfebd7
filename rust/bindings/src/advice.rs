//! The advice on which fit to use, and the automatic choice.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use robbins::FbOptions;
use robbins::advice::{AutoFit, Choice, Evidence, Needs};

use crate::fits::{EbFit, FbFit};
use crate::model::Model;
use crate::runtime::{Job, LONG};
use crate::tables::{Matrix, matrix};

/// The method, the reasons, the remarks, the figures by name, and the forecast's names and gaps.
type Recommendation<'py> = (
    &'static str,
    Vec<String>,
    Vec<String>,
    Bound<'py, PyDict>,
    Option<(Vec<String>, Matrix<'py>)>,
);

fn figures<'py>(py: Python<'py>, evidence: &Evidence) -> PyResult<Bound<'py, PyDict>> {
    let (all, shape, forecast) =
        (PyDict::new(py), evidence.shape.as_ref(), evidence.forecast.as_ref());
    all.set_item("rows", evidence.rows)?;
    all.set_item("groups", evidence.groups.as_ref().map(|(_, count)| count))?;
    all.set_item("levels", evidence.levels)?;
    all.set_item("scale_error", evidence.vaguest.as_ref().map(|(_, error)| error))?;
    all.set_item("multimodal", evidence.multimodal)?;
    all.set_item("prior_shift", evidence.prior_shift)?;
    all.set_item("prior_share", evidence.prior_share)?;
    all.set_item("skewness", shape.map(|shape| shape.skewness))?;
    all.set_item("kurtosis", shape.map(|shape| shape.kurtosis))?;
    all.set_item("laplace_error", evidence.laplace_error)?;
    all.set_item("gap", forecast.map(|forecast| forecast.deciding.excess()))?;
    all.set_item("effective_points", forecast.map(|forecast| forecast.effective_points))?;
    all.set_item("fb_seconds", evidence.fb_seconds)?;
    Ok(all)
}

#[pyfunction]
pub fn recommend<'py>(
    py: Python<'py>,
    eb: &EbFit,
    coverage_critical: bool,
    budget: Option<f64>,
) -> PyResult<Recommendation<'py>> {
    let needs = Needs { coverage_critical, budget };
    // FB's cost is for the threads that sampling would have.
    let advice = Job::sized(eb.threads, LONG)
        .run(py, |monitor| robbins::recommend(&eb.fit, &needs, monitor))?;
    let figures = figures(py, &advice.evidence)?;
    let gaps = advice.evidence.forecast.map(|forecast| {
        let values =
            matrix(py, forecast.gaps.iter().map(|gap| [gap.standardised, gap.width_ratio]));
        (forecast.gaps.into_iter().map(|gap| gap.name).collect(), values)
    });
    let method = if advice.method == Choice::Eb { "eb" } else { "fb" };
    Ok((method, advice.reasons, advice.remarks, figures, gaps))
}

#[pyfunction]
pub fn fit_auto<'py>(
    py: Python<'py>,
    model: &Model,
    options: (usize, usize, u64),
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (chains, draws, seed) = options;
    let options = FbOptions { chains, draws, seed, ..FbOptions::default() };
    let job = Job { threads, size: LONG, progress: progress.as_ref() };
    match job.run(py, |monitor| robbins::fit_auto(&model.0, &options, monitor))? {
        AutoFit::Eb(fit) => EbFit { fit: Arc::new(fit), threads }.into_bound_py_any(py),
        AutoFit::Fb(fit) => FbFit { fit: Arc::new(fit), threads }.into_bound_py_any(py),
    }
}
