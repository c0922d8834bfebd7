//! The variational fit.

use std::sync::Arc;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use robbins::ViOptions;

use crate::draws::draws_to_python;
use crate::error::raise;
use crate::model::Model;
use crate::runtime::{Job, LONG};
use crate::tables::{Source, Tables};

#[pyclass(frozen, module = "robbins._core")]
pub struct ViFit {
    pub fit: Arc<robbins::ViFit>,
    pub threads: Option<usize>,
}

#[pymethods]
impl ViFit {
    #[new]
    fn new(
        py: Python<'_>,
        model: &Model,
        options: (u64, Option<usize>, Option<usize>, String),
        threads: Option<usize>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let (seed, draws, minibatches, reference) = options;
        let options =
            ViOptions { seed, draws, minibatches, reference: reference.parse().map_err(raise)? };
        let fit = Job { threads, size: LONG, progress: progress.as_ref() }
            .run(py, |monitor| robbins::fit_vi(&model.0, &options, monitor))?;
        Ok(Self { fit: Arc::new(fit), threads })
    }

    fn tables(&self) -> Tables {
        Tables { source: Source::Vi(self.fit.clone()), threads: self.threads }
    }

    fn seed(&self) -> u64 {
        self.fit.draws.seed()
    }

    fn draws<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        draws_to_python(py, self.fit.draws.clone())
    }

    /// Whether it converged, Pareto k, the misfit, the bias, the minibatches and the ELBO's trace.
    fn diagnostics<'py>(
        &self,
        py: Python<'py>,
    ) -> (bool, f64, f64, f64, usize, Bound<'py, PyArray1<f64>>) {
        let own = &self.fit.diagnostics;
        (
            own.converged,
            own.pareto_k,
            own.misfit,
            own.bias,
            own.minibatches,
            PyArray1::from_slice(py, &own.elbo),
        )
    }
}
