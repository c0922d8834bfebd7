//! Simulation, residuals and cross-validation.

use std::sync::OnceLock;

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use robbins::checks::{ResidualsAt, SimulateOptions};
use robbins::eb::SampleOptions;

use crate::draws::draws_to_python;
use crate::error::raise;
use crate::frame::labels_to_python;
use crate::model::{Model, notes_to_python};
use crate::runtime::{Job, LONG};
use crate::tables::{Matrix, Source, Tables, matrix};

type Vector<'py> = Bound<'py, PyArray1<f64>>;
/// The draws, the seed and the outcome.
type Simulation = (usize, u64, Option<String>);

fn options((draws, seed, outcome): &Simulation) -> SimulateOptions<'_> {
    SimulateOptions { draws: *draws, seed: *seed, outcome: outcome.as_deref() }
}

/// Work that takes a special function or a random number for each of `depth` values in each row.
fn job(threads: Option<usize>, model: &robbins::Model, depth: usize) -> Job<'static> {
    Job::sized(threads, model.size().saturating_mul(depth))
}

#[pyclass(frozen, module = "robbins._core")]
pub struct Checks {
    source: Source,
    /// Made when they are first needed, since an empirical Bayes fit has to sample for them.
    checks: OnceLock<robbins::checks::Checks>,
    threads: Option<usize>,
}

impl Checks {
    fn model(&self) -> &robbins::Model {
        self.source.model()
    }

    fn job(&self, depth: usize) -> Job<'static> {
        job(self.threads, self.model(), depth)
    }

    fn checks(&self, py: Python<'_>) -> PyResult<&robbins::checks::Checks> {
        if let Some(checks) = self.checks.get() {
            return Ok(checks);
        }
        let checks = match &self.source {
            Source::Eb(fit) => Job::sized(self.threads, LONG)
                .run(py, |monitor| fit.checks(&SampleOptions::default(), monitor))?,
            Source::Fb(fit) => fit.checks(),
            Source::Vi(fit) => fit.checks(),
        };
        Ok(self.checks.get_or_init(|| checks))
    }
}

#[pymethods]
impl Checks {
    #[new]
    fn new(tables: &Tables) -> Self {
        Self { source: tables.source.clone(), checks: OnceLock::new(), threads: tables.threads }
    }

    fn shape(&self, py: Python<'_>) -> PyResult<(usize, usize)> {
        Ok(self.checks(py)?.draws().shape())
    }

    fn draws<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        draws_to_python(py, self.checks(py)?.draws().clone())
    }

    fn effect_levels<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Vec<(String, &str, Bound<'py, PyList>)>> {
        let all = self.model().effect_levels();
        all.map(|(name, group, levels)| Ok((name, group, labels_to_python(py, levels)?))).collect()
    }

    fn frequencies<'py>(&self, py: Python<'py>) -> Vector<'py> {
        self.model().frequencies().into_pyarray(py)
    }

    fn observed<'py>(&self, py: Python<'py>, outcome: &str) -> PyResult<Vector<'py>> {
        Ok(self.model().observed(Some(outcome)).map_err(raise)?.into_pyarray(py))
    }

    fn simulate<'py>(
        &self,
        py: Python<'py>,
        request: Simulation,
        groups: &str,
    ) -> PyResult<Vector<'py>> {
        let (options, groups) = (options(&request), groups.parse().map_err(raise)?);
        let values = if let Source::Eb(fit) = &self.source {
            Job::sized(self.threads, LONG)
                .run(py, |monitor| fit.simulate(&options, groups, monitor))?
        } else {
            let checks = self.checks(py)?;
            self.job(options.draws).run(py, |monitor| checks.simulate(&options, groups, monitor))?
        };
        Ok(values.into_pyarray(py))
    }

    fn residuals<'py>(
        &self,
        py: Python<'py>,
        seed: u64,
        outcome: Option<&str>,
        at: &str,
    ) -> PyResult<Vector<'py>> {
        let values = match (&self.source, at.parse().map_err(raise)?) {
            (Source::Eb(fit), ResidualsAt::Mean) => {
                self.job(10).run(py, |monitor| fit.residuals(outcome, seed, monitor))
            }
            (_, at) => {
                let checks = self.checks(py)?;
                self.job(10).run(py, |monitor| checks.residuals((outcome, at), seed, monitor))
            }
        };
        Ok(values?.into_pyarray(py))
    }

    fn log_likelihood<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        let checks = self.checks(py)?;
        let job = self.job(checks.draws().count());
        Ok(job.run(py, |monitor| checks.log_likelihood(monitor))?.into_pyarray(py))
    }

    fn loo(&self, py: Python<'_>) -> PyResult<Loo> {
        let checks = self.checks(py)?;
        self.job(checks.draws().count()).run(py, |monitor| checks.loo(monitor)).map(Loo)
    }
}

#[pyclass(frozen, module = "robbins._core")]
pub struct Loo(robbins::checks::Loo);

#[pymethods]
impl Loo {
    /// The elpd, its standard error, p_loo, the limit of k and the relative efficiency.
    fn totals(&self) -> (f64, f64, f64, f64, f64) {
        (self.0.elpd, self.0.se, self.0.p_loo, self.0.k_limit, self.0.relative_efficiency)
    }

    /// For each of the input's `rows`, the elpd, p_loo, k and weight.
    fn pointwise<'py>(&self, py: Python<'py>, rows: usize) -> Matrix<'py> {
        let mut observations = self.0.pointwise.iter().peekable();
        let figures = |position| match observations.next_if(|one| one.position == position) {
            Some(one) => [one.elpd, one.p_loo, one.pareto_k, one.weight],
            None => [f64::NAN, f64::NAN, f64::NAN, 0.0],
        };
        matrix(py, (0..rows).map(figures))
    }

    /// The number of observations whose k is over the limit.
    fn high_k(&self) -> usize {
        self.0.pointwise.iter().filter(|one| one.pareto_k > self.0.k_limit).count()
    }

    fn notes(&self) -> Vec<(String, String)> {
        notes_to_python(&self.0.notes)
    }
}

/// From the best fit down: its place among `fits`, its shortfall and that one's standard error.
#[pyfunction]
pub fn compare_loo(fits: Vec<(String, Py<Loo>)>) -> PyResult<Vec<(usize, f64, f64)>> {
    let fits: Vec<_> = fits.iter().map(|(name, loo)| (name.as_str(), &loo.get().0)).collect();
    let ranks = robbins::checks::compare_loo(&fits).map_err(raise)?;
    Ok(ranks.iter().map(|rank| (rank.index, rank.difference, rank.difference_se)).collect())
}

#[pyfunction]
pub fn simulate_prior<'py>(
    py: Python<'py>,
    model: &Model,
    request: Simulation,
    threads: Option<usize>,
) -> PyResult<Vector<'py>> {
    let job = job(threads, &model.0, request.0);
    Ok(job.run(py, |monitor| model.0.simulate(&options(&request), monitor))?.into_pyarray(py))
}
