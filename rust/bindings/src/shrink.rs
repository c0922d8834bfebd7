//! The shrinkage estimators on borrowed arrays. A prior crosses the boundary as JSON.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use robbins::shrink::{self, Center, Fit, FittedPrior, JamesSteinOptions, Values};
use robbins::{Error, Monitor};

use crate::error::raise;
use crate::model::notes_to_python;
use crate::runtime::Job;

type Array<'py> = Bound<'py, PyArray1<f64>>;
/// The prior; the means, SDs and lfsr; the log-likelihood and its gap; the notes.
type PyFit<'py> =
    (String, Array<'py>, Array<'py>, Option<Array<'py>>, f64, Option<f64>, Vec<(String, String)>);

#[derive(FromPyObject)]
enum PyValues<'py> {
    Real(PyReadonlyArray1<'py, f64>),
    Whole(PyReadonlyArray1<'py, i64>),
    Constant(f64),
}

impl PyValues<'_> {
    fn values(&self) -> PyResult<Values<'_>> {
        Ok(match self {
            Self::Real(array) => array.as_slice()?.into(),
            Self::Whole(array) => array.as_slice()?.into(),
            Self::Constant(value) => (*value).into(),
        })
    }
}

fn center(fixed: Option<f64>) -> Center {
    fixed.map_or(Center::GrandMean, Center::Fixed)
}

fn parse_prior(json: &str) -> robbins::Result<FittedPrior> {
    serde_json::from_str(json)
        .map_err(|error| Error::Input(format!("this is not a fitted prior: {error}")))
}

fn write_prior(prior: &FittedPrior) -> PyResult<String> {
    serde_json::to_string(prior).map_err(|error| raise(Error::Numerical(error.to_string())))
}

fn fit_to_python(
    py: Python<'_>,
    Fit { prior, units, gap, notes }: Fit<FittedPrior>,
) -> PyResult<PyFit<'_>> {
    let (mean, sd) = (units.mean.into_pyarray(py), units.sd.into_pyarray(py));
    let lfsr = units.lfsr.map(|lfsr| lfsr.into_pyarray(py));
    Ok((write_prior(&prior)?, mean, sd, lfsr, units.loglik, gap, notes_to_python(&notes)))
}

/// An estimator's name, and its method, intervals and grid where it has them.
#[derive(FromPyObject)]
struct Estimator(String, String, Option<String>, Option<Vec<f64>>);

impl Estimator {
    fn fit(&self, units: &shrink::Units, monitor: &Monitor) -> robbins::Result<Fit<FittedPrior>> {
        let Self(estimator, method, intervals, grid) = self;
        Ok(match estimator.as_str() {
            "normal" => shrink::normal(
                units,
                method.parse()?,
                intervals.as_deref().map(str::parse).transpose()?,
                monitor,
            )?
            .general(),
            "point_normal" => shrink::point_normal(units, monitor)?.general(),
            "point_laplace" => shrink::point_laplace(units, monitor)?.general(),
            "scale_mixture" => shrink::scale_mixture(units, grid.as_deref(), monitor)?.general(),
            "npmle" => shrink::npmle(units, grid.as_deref(), monitor)?.general(),
            "beta_binomial" => shrink::beta_binomial(units, method.parse()?, monitor)?.general(),
            "gamma_poisson" => shrink::gamma_poisson(units, method.parse()?, monitor)?.general(),
            "robbins" => shrink::robbins(units, method.parse()?, monitor)?.general(),
            "variances" => shrink::variances(units, monitor)?.general(),
            "raw" => FittedPrior::from(shrink::FlatPrior {}).apply(units, monitor)?,
            _ => return Err(Error::Input(format!("{estimator} is not an estimator"))),
        })
    }
}

/// Holds the caller's arrays, and borrows them for each call.
#[pyclass(frozen, module = "robbins._core")]
pub struct Units {
    /// The observations, the sizes, and a list of covariates.
    arrays: Py<PyAny>,
    threads: Option<usize>,
}

impl Units {
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&shrink::Units, &Monitor) -> robbins::Result<T> + Send,
    ) -> PyResult<T> {
        let (observed, size, covariates): (PyValues, PyValues, Vec<PyReadonlyArray1<f64>>) =
            self.arrays.extract(py)?;
        let covariates =
            covariates.iter().map(|column| column.as_slice()).collect::<Result<Vec<_>, _>>()?;
        let units = shrink::Units::new(observed.values()?, size.values()?).map_err(raise)?;
        let job = Job::sized(self.threads, 8 * units.count());
        job.run(py, |monitor| work(&units.with_covariates(&covariates)?, monitor))
    }
}

#[pymethods]
impl Units {
    #[new]
    fn new(arrays: Py<PyAny>, threads: Option<usize>) -> Self {
        Self { arrays, threads }
    }

    fn fingerprint(&self, py: Python<'_>) -> PyResult<u64> {
        self.run(py, |units, _| Ok(units.fingerprint()))
    }

    fn fit<'py>(&self, py: Python<'py>, estimator: Estimator) -> PyResult<PyFit<'py>> {
        fit_to_python(py, self.run(py, |units, monitor| estimator.fit(units, monitor))?)
    }

    fn risk_estimate_of(&self, py: Python<'_>, estimator: Estimator) -> PyResult<f64> {
        self.run(py, |units, monitor| {
            shrink::risk_estimate_of(units, monitor, |moved| {
                Ok(estimator.fit(moved, monitor)?.units)
            })
        })
    }

    fn james_stein<'py>(
        &self,
        py: Python<'py>,
        fixed: Option<f64>,
        positive_part: bool,
        limit: Option<f64>,
    ) -> PyResult<(PyFit<'py>, f64)> {
        let options = JamesSteinOptions { center: center(fixed), positive_part, limit };
        let (fit, risk) =
            self.run(py, |units, monitor| shrink::james_stein(units, &options, monitor))?;
        Ok((fit_to_python(py, fit.general())?, risk))
    }

    fn known_prior<'py>(&self, py: Python<'py>, mean: f64, sd: f64) -> PyResult<PyFit<'py>> {
        let prior = FittedPrior::from(shrink::NormalPrior::known(mean, sd));
        fit_to_python(py, self.run(py, |units, monitor| prior.apply(units, monitor))?)
    }

    fn apply<'py>(&self, py: Python<'py>, prior: &str) -> PyResult<PyFit<'py>> {
        fit_to_python(py, self.run(py, |units, monitor| parse_prior(prior)?.apply(units, monitor))?)
    }

    fn interval<'py>(
        &self,
        py: Python<'py>,
        prior: &str,
        level: f64,
    ) -> PyResult<(Array<'py>, Array<'py>)> {
        let [lower, upper] =
            self.run(py, |units, monitor| parse_prior(prior)?.interval(units, level, monitor))?;
        Ok((lower.into_pyarray(py), upper.into_pyarray(py)))
    }

    fn probability_above<'py>(
        &self,
        py: Python<'py>,
        prior: &str,
        threshold: f64,
    ) -> PyResult<Array<'py>> {
        let tails = self.run(py, |units, monitor| {
            parse_prior(prior)?.probability_above(units, threshold, monitor)
        })?;
        Ok(tails.into_pyarray(py))
    }

    fn risk_estimate(&self, py: Python<'_>, prior: &str) -> PyResult<f64> {
        self.run(py, |units, monitor| parse_prior(prior)?.risk_estimate(units, monitor))
    }
}

/// The prior in its canonical JSON, if it is one that a fit could have given.
#[pyfunction]
pub fn checked_prior(json: &str) -> PyResult<String> {
    let prior = parse_prior(json).map_err(raise)?;
    prior.validate().map_err(raise)?;
    write_prior(&prior)
}

#[pyfunction]
pub fn bayes_risk(units: usize, se: f64, tau: f64) -> PyResult<(f64, f64, f64, f64)> {
    let risks = shrink::bayes_risk(units, se, tau).map_err(raise)?;
    Ok((risks.raw, risks.known_prior, risks.james_stein, risks.james_stein_grand_mean))
}

#[pyfunction]
pub fn risk(theta: PyReadonlyArray1<'_, f64>, se: f64, fixed: Option<f64>) -> PyResult<f64> {
    shrink::risk(theta.as_slice()?, se, center(fixed)).map_err(raise)
}
