//! Contrasts, comparisons of groups, and shares of the variance.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use pyo3::types::PyList;
use robbins::Error;
use robbins::posterior::{Cuts, League, Posterior, Tails};

use crate::error::raise;
use crate::frame::labels_to_python;
use crate::runtime::{Job, LONG};
use crate::tables::{Matrix, PyChoice, Source, Tables, figures, matrix};

/// The grouping, the term, and the choice.
#[derive(FromPyObject)]
struct PyLeague(Option<String>, Option<String>, PyChoice);

impl PyLeague {
    fn of<'a>(&self, posterior: Posterior<'a>) -> robbins::Result<League<'a>> {
        posterior.league(self.0.as_deref(), self.1.as_deref(), self.2.which())
    }
}

fn tails(py: Python<'_>, rows: Vec<Tails>) -> Matrix<'_> {
    matrix(py, rows.into_iter().map(|row| joined::<6>(row.value, &[row.above, row.below])))
}

/// An estimate's four figures, and then `more`.
fn joined<const N: usize>(value: robbins::posterior::Estimate, more: &[f64]) -> [f64; N] {
    std::array::from_fn(|k| if k < 4 { figures(value)[k] } else { more[k - 4] })
}

/// The name, the estimate, the values of the scale, and the two curves.
type Profile<'py> = (String, f64, Vec<f64>, Matrix<'py>);

#[pyclass(frozen, module = "robbins._core")]
pub struct Questions(Py<Tables>);

#[pymethods]
impl Questions {
    #[new]
    fn new(tables: Py<Tables>) -> Self {
        Self(tables)
    }

    fn contrasts<'py>(
        &self,
        py: Python<'py>,
        sums: Vec<Vec<(String, f64)>>,
        threshold: f64,
        choice: PyChoice,
    ) -> PyResult<Matrix<'py>> {
        let cuts = Cuts { threshold, level: choice.2 };
        let rows = self.0.get().run(py, sums.len(), |posterior, monitor| {
            posterior.contrasts(&sums, choice.which(), cuts, monitor)
        })?;
        Ok(tails(py, rows))
    }

    /// `draws` is C-ordered, with a row for each of `names`.
    fn summarise<'py>(
        &self,
        py: Python<'py>,
        names: Vec<String>,
        draws: PyReadonlyArray2<'py, f64>,
        threshold: f64,
        level: f64,
    ) -> PyResult<Matrix<'py>> {
        let rows = draws.as_slice()?.chunks(draws.as_array().ncols().max(1));
        let named: Vec<(&str, &[f64])> = names.iter().map(String::as_str).zip(rows).collect();
        let job = Job::sized(self.0.get().threads, draws.as_array().len());
        Ok(tails(py, job.run(py, |_| Cuts { threshold, level }.summarise(&named))?))
    }

    /// The grouping's name and its levels.
    fn levels<'py>(
        &self,
        py: Python<'py>,
        league: PyLeague,
    ) -> PyResult<(&str, Bound<'py, PyList>)> {
        let league = league.of(self.0.get().source.posterior()).map_err(raise)?;
        Ok((league.name, labels_to_python(py, league.levels)?))
    }

    fn ranks<'py>(
        &self,
        py: Python<'py>,
        league: PyLeague,
        order: (bool, usize),
    ) -> PyResult<Matrix<'py>> {
        let (posterior, threads) = (self.0.get().source.posterior(), self.0.get().threads);
        let rows = Job::sized(threads, LONG)
            .run(py, |monitor| league.of(posterior)?.ranks(order, league.2.2, monitor))?;
        Ok(matrix(py, rows.into_iter().map(|rank| joined::<5>(rank.value, &[rank.top]))))
    }

    fn exceedance<'py>(
        &self,
        py: Python<'py>,
        league: PyLeague,
        threshold: f64,
        relative: bool,
    ) -> PyResult<Matrix<'py>> {
        let (tables, cuts) = (self.0.get(), Cuts { threshold, level: league.2.2 });
        let rows = tables.run(py, tables.source.model().rows(), |posterior, monitor| {
            league.of(posterior)?.exceedance(cuts, relative, monitor)
        })?;
        let row = |(own, lfsr): (Tails, f64)| joined::<7>(own.value, &[own.above, own.below, lfsr]);
        Ok(matrix(py, rows.into_iter().map(row)))
    }

    /// The pairs, by their places among the levels, and their figures.
    fn differences<'py>(
        &self,
        py: Python<'py>,
        league: PyLeague,
        pairs: Option<Vec<[usize; 2]>>,
        threshold: f64,
    ) -> PyResult<(Vec<[usize; 2]>, Matrix<'py>)> {
        let (tables, cuts) = (self.0.get(), Cuts { threshold, level: league.2.2 });
        let league = league.of(tables.source.posterior()).map_err(raise)?;
        let pairs = pairs.map_or_else(|| league.all_pairs(), Ok).map_err(raise)?;
        let rows =
            tables.run(py, pairs.len(), |_, monitor| league.differences(&pairs, cuts, monitor))?;
        Ok((pairs, tails(py, rows)))
    }

    fn variance_fractions<'py>(
        &self,
        py: Python<'py>,
        choice: PyChoice,
    ) -> PyResult<(Vec<&str>, Matrix<'py>)> {
        let tables = self.0.get();
        let rows = tables.run(py, tables.source.model().rows(), |posterior, _| {
            posterior.variance_fractions(choice.which(), choice.2)
        })?;
        let values = matrix(py, rows.iter().map(|row| joined::<5>(row.fraction, &[row.variance])));
        Ok((rows.iter().map(|row| row.source.unwrap_or("residual")).collect(), values))
    }

    /// The rows of tau^2, I^2, H^2 and a new study; and Q, its degrees of freedom and its p-value.
    fn heterogeneity<'py>(
        &self,
        py: Python<'py>,
        outcome: Option<&str>,
        level: f64,
    ) -> PyResult<(Matrix<'py>, (f64, f64, f64))> {
        let tables = self.0.get();
        let all = tables.run(py, tables.source.model().rows(), |posterior, _| {
            posterior.heterogeneity(outcome, level)
        })?;
        let rows = [all.tau2, all.i2, all.h2, all.new_study].map(figures);
        Ok((matrix(py, rows), (all.q, all.df, all.p_value)))
    }

    fn profile<'py>(
        &self,
        py: Python<'py>,
        name: Option<&str>,
        at: Option<Vec<f64>>,
    ) -> PyResult<Profile<'py>> {
        let Tables { source: Source::Eb(fit), threads } = self.0.get() else {
            return Err(raise(Error::Input("only an empirical Bayes fit has a profile".into())));
        };
        let profile = Job::sized(*threads, LONG)
            .run(py, |monitor| fit.profile(name, at.as_deref(), monitor))?;
        let curves = profile.criterion.iter().zip(&profile.likelihood).map(|(&a, &b)| [a, b]);
        let curves = matrix(py, curves);
        Ok((profile.name, profile.estimate, profile.at, curves))
    }
}
