//! The tables that every kind of fit answers with.

use std::sync::Arc;

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;
use pyo3::types::PyList;
use robbins::posterior::{Estimate, Named, Posterior, PredictOptions, Which};
use robbins::{EbFit, FbFit, Monitor, Note, ViFit};

use crate::error::raise;
use crate::frame::{PyFrame, labels_to_python};
use crate::model::notes_to_python;
use crate::runtime::Job;

pub type Matrix<'py> = Bound<'py, PyArray2<f64>>;
/// Each row's outcome, owner, term and other term, and the figures.
type Table<'py> = ([Vec<String>; 4], Matrix<'py>);

pub fn matrix<const N: usize>(
    py: Python<'_>,
    rows: impl IntoIterator<Item = [f64; N]>,
) -> Matrix<'_> {
    Array2::from(rows.into_iter().collect::<Vec<_>>()).into_pyarray(py)
}

pub fn figures(Estimate { estimate, sd, lower, upper }: Estimate) -> [f64; 4] {
    [estimate, sd, lower, upper]
}

#[derive(Clone)]
pub enum Source {
    Eb(Arc<EbFit>),
    Fb(Arc<FbFit>),
    Vi(Arc<ViFit>),
}

impl Source {
    pub fn posterior(&self) -> Posterior<'_> {
        match self {
            Self::Eb(fit) => fit.posterior(),
            Self::Fb(fit) => fit.posterior(),
            Self::Vi(fit) => fit.posterior(),
        }
    }

    pub fn model(&self) -> &robbins::Model {
        match self {
            Self::Eb(fit) => &fit.model,
            Self::Fb(fit) => &fit.model,
            Self::Vi(fit) => &fit.model,
        }
    }

    fn notes(&self) -> &[Note] {
        match self {
            Self::Eb(fit) => &fit.notes,
            Self::Fb(fit) => &fit.notes,
            Self::Vi(fit) => &fit.notes,
        }
    }

    /// The values behind each row of a table.
    fn depth(&self) -> usize {
        match self {
            Self::Eb(_) => 8,
            Self::Fb(fit) => fit.draws.count(),
            Self::Vi(fit) => fit.draws.count(),
        }
    }
}

#[pyclass(frozen, module = "robbins._core")]
pub struct Tables {
    pub source: Source,
    pub threads: Option<usize>,
}

/// The outcome, the slot and the level.
#[derive(FromPyObject)]
pub struct PyChoice(Option<String>, String, pub f64);

impl PyChoice {
    pub fn which(&self) -> Which<'_> {
        Which { outcome: self.0.as_deref(), slot: &self.1 }
    }
}

/// The kind, the groups, and the choice.
#[derive(FromPyObject)]
struct PyRequest(String, String, PyChoice);

impl PyRequest {
    fn convert(self) -> PyResult<PredictOptions> {
        let (kind, groups) = (self.0.parse().map_err(raise)?, self.1.parse().map_err(raise)?);
        let PyChoice(outcome, slot, level) = self.2;
        Ok(PredictOptions { kind, groups, slot, outcome, level })
    }
}

fn table(py: Python<'_>, rows: Vec<Named>) -> Table<'_> {
    let (values, mut labels) =
        (matrix(py, rows.iter().map(|row| figures(row.value))), <[Vec<String>; 4]>::default());
    for Named { outcome, owner, term, other, .. } in rows {
        labels
            .iter_mut()
            .zip([outcome, owner, term, other.unwrap_or_default()])
            .for_each(|(all, label)| all.push(label));
    }
    (labels, values)
}

impl Tables {
    pub fn run<'a, T: Send>(
        &'a self,
        py: Python<'_>,
        rows: usize,
        work: impl FnOnce(Posterior<'a>, &Monitor) -> robbins::Result<T> + Send,
    ) -> PyResult<T> {
        let (posterior, depth) = (self.source.posterior(), self.source.depth());
        Job::sized(self.threads, rows * depth).run(py, |monitor| work(posterior, monitor))
    }

    fn table<'py>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(Posterior) -> robbins::Result<Vec<Named>> + Send,
    ) -> PyResult<Table<'py>> {
        Ok(table(py, self.run(py, 1, |posterior, _| work(posterior))?))
    }
}

#[pymethods]
impl Tables {
    fn notes(&self) -> Vec<(String, String)> {
        notes_to_python(self.source.notes())
    }

    fn reference<'py>(
        &self,
        py: Python<'py>,
        outcome: Option<&str>,
        slot: Option<&str>,
        level: f64,
    ) -> PyResult<Table<'py>> {
        self.table(py, |posterior| posterior.reference(outcome, slot, level))
    }

    fn coef<'py>(&self, py: Python<'py>, choice: PyChoice) -> PyResult<Table<'py>> {
        self.table(py, |posterior| posterior.coef(choice.which(), choice.2))
    }

    fn scales<'py>(&self, py: Python<'py>, choice: PyChoice) -> PyResult<Table<'py>> {
        self.table(py, |posterior| posterior.scales(choice.which(), choice.2))
    }

    fn correlations<'py>(&self, py: Python<'py>, choice: PyChoice) -> PyResult<Table<'py>> {
        self.table(py, |posterior| posterior.correlations(choice.which(), choice.2))
    }

    /// The table of the smooths' scales, and their effective degrees of freedom.
    fn smooths<'py>(&self, py: Python<'py>, choice: PyChoice) -> PyResult<(Table<'py>, Vec<f64>)> {
        let smooths =
            self.run(py, 1, |posterior, _| posterior.smooths(choice.which(), choice.2))?;
        let (scales, edf) = smooths.into_iter().map(|smooth| (smooth.scale, smooth.edf)).unzip();
        Ok((table(py, scales), edf))
    }

    /// The name of a smooth's argument, its values, and the curve there.
    fn smooth<'py>(
        &self,
        py: Python<'py>,
        name: Option<&str>,
        at: Option<Vec<f64>>,
        choice: PyChoice,
    ) -> PyResult<(&str, Vec<f64>, Matrix<'py>)> {
        let (argument, at, values) =
            self.run(py, at.as_ref().map_or(100, Vec::len), |posterior, _| {
                posterior.smooth(name, at.as_deref(), choice.which(), choice.2)
            })?;
        Ok((argument, at, matrix(py, values.into_iter().map(figures))))
    }

    /// The grouping's name, its levels, and their figures.
    fn groups<'py>(
        &self,
        py: Python<'py>,
        name: Option<&str>,
        term: Option<&str>,
        choice: PyChoice,
    ) -> PyResult<(&str, Bound<'py, PyList>, Matrix<'py>)> {
        let groups = self.run(py, self.source.model().rows(), |posterior, _| {
            posterior.groups(name, term, choice.which(), choice.2)
        })?;
        let rows = groups.rows.into_iter().map(|group| {
            let [estimate, sd, lower, upper] = figures(group.value);
            [estimate, sd, lower, upper, group.deviation, group.count, group.raw, group.shrinkage]
        });
        Ok((groups.name, labels_to_python(py, groups.levels)?, matrix(py, rows)))
    }

    fn network_columns(&self, choice: PyChoice) -> PyResult<Vec<&str>> {
        self.source.posterior().network_columns(choice.which()).map_err(raise)
    }

    fn network<'py>(
        &self,
        py: Python<'py>,
        payload: PyFrame<'py>,
        theta: Option<f64>,
        choice: PyChoice,
    ) -> PyResult<Matrix<'py>> {
        let frame = payload.frame()?;
        let rows = self.run(py, frame.rows(), |posterior, monitor| {
            posterior.network((&frame, theta), choice.which(), choice.2, monitor)
        })?;
        Ok(matrix(py, rows.into_iter().map(figures)))
    }

    fn prediction_columns(&self, request: PyRequest) -> PyResult<Vec<&str>> {
        self.source.posterior().prediction_columns(&request.convert()?).map_err(raise)
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        payload: Option<PyFrame<'py>>,
        request: PyRequest,
    ) -> PyResult<Matrix<'py>> {
        let (options, frame) =
            (request.convert()?, payload.as_ref().map(PyFrame::frame).transpose()?);
        let rows = frame.as_ref().map_or(self.source.model().rows(), |frame| frame.rows());
        let rows = self.run(py, rows, |posterior, monitor| {
            posterior.predict(frame.as_ref(), &options, monitor)
        })?;
        Ok(matrix(py, rows.into_iter().map(figures)))
    }
}
