//! The two fits and their comparison.

use std::collections::BTreeMap;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use robbins::compare::Fast;
use robbins::eb::SampleOptions;
use robbins::{EbOptions, FbOptions};

use crate::draws::draws_to_python;
use crate::error::{InputError, raise};
use crate::model::Model;
use crate::runtime::{Job, LONG};
use crate::tables::{Matrix, Source, Tables, matrix};

/// The names, the inflation of each, and each slot's constants.
type Correction = (Vec<String>, Vec<f64>, Vec<Vec<f64>>);

/// The method, the correction, the condition limit, the nodes, the replicates and the seed.
#[derive(FromPyObject)]
pub struct PyEbOptions(String, String, f64, Option<usize>, usize, u64);

/// The chains, draws, seed, warm-up, target acceptance, sampler and fixed values.
#[derive(FromPyObject)]
pub struct PyFbOptions(usize, usize, u64, usize, f64, String, BTreeMap<String, f64>);

impl PyEbOptions {
    pub fn convert(self) -> PyResult<EbOptions> {
        let Self(method, correction, condition_limit, quadrature, replicates, seed) = self;
        let (method, correction) =
            (method.parse().map_err(raise)?, correction.parse().map_err(raise)?);
        Ok(EbOptions { method, correction, condition_limit, quadrature, replicates, seed })
    }
}

impl PyFbOptions {
    pub fn convert(self) -> PyResult<FbOptions> {
        let Self(chains, draws, seed, warmup, target_acceptance, sampler, fixed) = self;
        let sampler = sampler.parse().map_err(raise)?;
        Ok(FbOptions { chains, draws, seed, warmup, target_acceptance, sampler, fixed })
    }
}

#[pyclass(frozen, module = "robbins._core")]
pub struct EbFit {
    pub fit: Arc<robbins::EbFit>,
    pub threads: Option<usize>,
}

#[pymethods]
impl EbFit {
    #[new]
    fn new(
        py: Python<'_>,
        model: &Model,
        options: PyEbOptions,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let options = options.convert()?;
        let size = if options.correction == robbins::Correction::Bootstrap {
            LONG
        } else {
            model.0.size()
        };
        let fit = Job::sized(threads, size)
            .run(py, |monitor| robbins::fit_eb(&model.0, &options, monitor))?;
        Ok(Self { fit: Arc::new(fit), threads })
    }

    fn tables(&self) -> Tables {
        Tables { source: Source::Eb(self.fit.clone()), threads: self.threads }
    }

    /// The method and the correction.
    fn settings(&self) -> (String, String) {
        let EbOptions { method, correction, .. } = self.fit.options;
        (format!("{method:?}").to_lowercase(), format!("{correction:?}").to_lowercase())
    }

    fn log_marginal(&self) -> f64 {
        self.fit.log_marginal
    }

    fn aic(&self) -> PyResult<f64> {
        self.fit.aic().map_err(raise)
    }

    fn bic(&self) -> PyResult<f64> {
        self.fit.bic().map_err(raise)
    }

    fn diagnostics(&self) -> (bool, usize, f64, f64, Vec<f64>, f64, bool, bool, usize, f64) {
        let record = &self.fit.diagnostics;
        (
            record.converged,
            record.iterations,
            record.condition_number,
            record.ridge,
            record.start_values.clone(),
            record.dispersion,
            record.multimodal,
            record.boundary,
            record.quadrature,
            record.laplace_error,
        )
    }

    fn slot_condition_numbers(&self) -> Vec<(&str, f64)> {
        self.fit.diagnostics.slot_condition_numbers.clone()
    }

    fn upper_level(&self) -> BTreeMap<String, f64> {
        self.fit.upper_level()
    }

    fn correction(&self, level: f64) -> PyResult<Correction> {
        let (names, inflation) = self.fit.inflation(level).map_err(raise)?.into_iter().unzip();
        let constants = self.fit.correction_constants(level).map_err(raise)?;
        Ok((names, inflation, constants.into_iter().map(|slot| slot.matrix).collect()))
    }

    fn sample<'py>(
        &self,
        py: Python<'py>,
        chains: usize,
        draws: usize,
        seed: u64,
        corrected: bool,
    ) -> PyResult<Bound<'py, PyDict>> {
        let options = SampleOptions { chains, draws, seed, corrected };
        let draws =
            Job::sized(self.threads, LONG).run(py, |monitor| self.fit.sample(&options, monitor))?;
        draws_to_python(py, Arc::new(draws))
    }
}

#[pyclass(frozen, module = "robbins._core")]
pub struct FbFit {
    pub fit: Arc<robbins::FbFit>,
    pub threads: Option<usize>,
}

#[pymethods]
impl FbFit {
    #[new]
    fn new(
        py: Python<'_>,
        model: &Model,
        options: PyFbOptions,
        threads: Option<usize>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let options = options.convert()?;
        let fit = Job { threads, size: LONG, progress: progress.as_ref() }
            .run(py, |monitor| robbins::fit_fb(&model.0, &options, monitor))?;
        Ok(Self { fit: Arc::new(fit), threads })
    }

    fn tables(&self) -> Tables {
        Tables { source: Source::Fb(self.fit.clone()), threads: self.threads }
    }

    fn seed(&self) -> u64 {
        self.fit.draws.seed()
    }

    fn draws<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        draws_to_python(py, self.fit.draws.clone())
    }

    /// The worst R-hat, bulk ESS and tail ESS; the divergences; the kernel; whether collapsed.
    fn diagnostics(&self) -> (f64, f64, f64, usize, String, bool) {
        let (record, worst) = (&self.fit.diagnostics, self.fit.diagnostics.worst);
        let kernel = format!("{:?}", record.kernel).to_lowercase();
        (worst.rhat, worst.ess_bulk, worst.ess_tail, record.divergences, kernel, record.collapsed)
    }

    fn mixing<'py>(&self, py: Python<'py>) -> (Vec<String>, Matrix<'py>) {
        let scalars = self.fit.draws.scalars().map(|(name, _)| name.to_owned());
        let rows =
            self.fit.diagnostics.mixing.iter().map(|row| [row.rhat, row.ess_bulk, row.ess_tail]);
        (scalars.chain(self.fit.model.effect_names()).collect(), matrix(py, rows))
    }

    fn chains<'py>(&self, py: Python<'py>) -> Matrix<'py> {
        matrix(
            py,
            self.fit.diagnostics.chains.iter().map(|chain| {
                [
                    chain.step_size,
                    chain.acceptance,
                    chain.steps,
                    chain.divergences as f64,
                    chain.energy_fraction,
                ]
            }),
        )
    }
}

type NamedRows<'py> = (Vec<String>, Matrix<'py>);
type Comparison<'py> =
    (NamedRows<'py>, NamedRows<'py>, (f64, Option<f64>, f64, usize), bool, String);

/// The upper level's gaps, the lower level's, the risk, whether EB suffices, and the verdict.
#[pyfunction]
pub fn compare<'py>(
    py: Python<'py>,
    fast: &Tables,
    fb: &FbFit,
    level: f64,
) -> PyResult<Comparison<'py>> {
    let fast = match &fast.source {
        Source::Eb(fit) => Fast::Eb(fit),
        Source::Vi(fit) => Fast::Vi(fit),
        Source::Fb(_) => {
            return Err(InputError::new_err(
                "the first fit must be of type EbFit or ViFit, not FbFit",
            ));
        }
    };
    let result =
        Job::sized(fb.threads, LONG).run(py, |_| robbins::compare(fast, &fb.fit, level))?;
    let upper = matrix(
        py,
        result.upper.iter().map(|gap| {
            let (eb, fb) = (gap.eb.estimate, gap.fb.estimate);
            [eb, fb, eb - fb, gap.standardised(), gap.width_ratio()]
        }),
    );
    let lower = matrix(
        py,
        result.lower.iter().map(|gap| {
            let ([tv_before, tv_after], [w1_before, w1_after]) =
                (gap.total_variation, gap.wasserstein);
            let [before, after] = gap.width_ratio;
            [
                tv_before,
                tv_after,
                gap.noise_floor,
                w1_before,
                w1_after,
                gap.standardised,
                before,
                after,
            ]
        }),
    );
    let risk = result.risk;
    Ok((
        (result.upper.into_iter().map(|gap| gap.name).collect(), upper),
        (result.lower.into_iter().map(|gap| gap.name).collect(), lower),
        (risk.gap, risk.bound, risk.posterior_variance, risk.units),
        result.eb_suffices,
        result.verdict,
    ))
}
