//! The tables that every kind of fit answers with.

use std::sync::Arc;

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;
use robbins::posterior::{Estimate, Named, Posterior, PredictOptions};
use robbins::{EbFit, FbFit, Monitor, Note};

use crate::error::raise;
use crate::frame::PyFrame;
use crate::model::notes_to_python;
use crate::runtime::Job;

pub type Matrix<'py> = Bound<'py, PyArray2<f64>>;
/// Each row's owner and term, and the figures.
type Table<'py> = (Vec<String>, Vec<String>, Matrix<'py>);

pub fn matrix<const N: usize>(
    py: Python<'_>,
    rows: impl IntoIterator<Item = [f64; N]>,
) -> Matrix<'_> {
    Array2::from(rows.into_iter().collect::<Vec<_>>()).into_pyarray(py)
}

fn figures(Estimate { estimate, sd, lower, upper }: Estimate) -> [f64; 4] {
    [estimate, sd, lower, upper]
}

pub enum Source {
    Eb(Arc<EbFit>),
    Fb(Arc<FbFit>),
}

#[pyclass(frozen, module = "robbins._core")]
pub struct Tables {
    pub source: Source,
    pub threads: Option<usize>,
}

/// The kind, the groups, the slot and the level.
#[derive(FromPyObject)]
struct PyRequest(String, String, String, f64);

impl PyRequest {
    fn convert(self) -> PyResult<PredictOptions> {
        let (kind, groups) = (self.0.parse().map_err(raise)?, self.1.parse().map_err(raise)?);
        Ok(PredictOptions { kind, groups, slot: self.2, level: self.3 })
    }
}

impl Tables {
    /// The posterior, the notes, the model, and the values behind each row of a table.
    fn parts(&self) -> (Posterior<'_>, &[Note], &robbins::Model, usize) {
        match &self.source {
            Source::Eb(fit) => (fit.posterior(), &fit.notes, &fit.model, 8),
            Source::Fb(fit) => {
                (fit.posterior(), &fit.notes, &fit.model, fit.draws.shape().0 * fit.draws.shape().1)
            }
        }
    }

    fn run<T: Send>(
        &self,
        py: Python<'_>,
        rows: usize,
        work: impl FnOnce(Posterior, &Monitor) -> robbins::Result<T> + Send,
    ) -> PyResult<T> {
        let (posterior, _, _, depth) = self.parts();
        Job::sized(self.threads, rows * depth).run(py, |monitor| work(posterior, monitor))
    }

    fn table<'py>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(Posterior) -> robbins::Result<Vec<Named>> + Send,
    ) -> PyResult<Table<'py>> {
        let rows = self.run(py, 1, |posterior, _| work(posterior))?;
        let values = matrix(py, rows.iter().map(|row| figures(row.value)));
        let (owners, terms) = rows.into_iter().map(|row| (row.owner, row.term)).unzip();
        Ok((owners, terms, values))
    }
}

#[pymethods]
impl Tables {
    fn notes(&self) -> Vec<(String, String)> {
        notes_to_python(self.parts().1)
    }

    fn reference<'py>(
        &self,
        py: Python<'py>,
        slot: Option<&str>,
        level: f64,
    ) -> PyResult<Table<'py>> {
        self.table(py, |posterior| posterior.reference(slot, level))
    }

    fn coef<'py>(&self, py: Python<'py>, slot: &str, level: f64) -> PyResult<Table<'py>> {
        self.table(py, |posterior| posterior.coef(slot, level))
    }

    fn scales<'py>(&self, py: Python<'py>, slot: &str, level: f64) -> PyResult<Table<'py>> {
        self.table(py, |posterior| posterior.scales(slot, level))
    }

    fn groups<'py>(
        &self,
        py: Python<'py>,
        name: Option<&str>,
        slot: &str,
        level: f64,
    ) -> PyResult<Matrix<'py>> {
        let groups = self
            .run(py, self.parts().2.rows(), |posterior, _| posterior.groups(name, slot, level))?;
        Ok(matrix(
            py,
            groups.into_iter().map(|group| {
                let [estimate, sd, lower, upper] = figures(group.anchor);
                [
                    estimate,
                    sd,
                    lower,
                    upper,
                    group.deviation,
                    group.count,
                    group.raw,
                    group.shrinkage,
                ]
            }),
        ))
    }

    fn prediction_columns(&self, request: PyRequest) -> PyResult<Vec<&str>> {
        self.parts().0.prediction_columns(&request.convert()?).map_err(raise)
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        payload: Option<PyFrame<'py>>,
        request: PyRequest,
    ) -> PyResult<Matrix<'py>> {
        let (options, frame) =
            (request.convert()?, payload.as_ref().map(PyFrame::frame).transpose()?);
        let rows = frame.as_ref().map_or(self.parts().2.rows(), |frame| frame.rows());
        let rows = self.run(py, rows, |posterior, monitor| {
            posterior.predict(frame.as_ref(), &options, monitor)
        })?;
        Ok(matrix(py, rows.into_iter().map(figures)))
    }
}
