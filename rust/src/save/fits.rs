//! What a file holds of a fit. The names here are the format: see [`super`] before changing one.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::stored::{Read, Record, Stored, Value, choices, records};
use crate::diagnostics::Mixing;
use crate::eb::{EbDiagnostics, slot_condition_numbers};
use crate::error::ensure_sound;
use crate::fb::{ChainReport, FbDiagnostics};
use crate::hmc::Kernel;
use crate::linalg::bordered::Bordered;
use crate::linalg::large::Root;
use crate::linalg::sparse::Factor;
use crate::marginal::{Covariance, Local, ScaleMap, Statistics};
use crate::model::working::{Rate, Working};
use crate::posterior::approximation::Approximation;
use crate::posterior::{Draws, Information};
use crate::vi::{ViDiagnostics, ViFit};
use crate::{Correction, EbFit, EbOptions, FbFit, Method, Model, Note, Result};

/// An empirical Bayes fit without its model.
pub(super) struct Eb {
    options: EbOptions,
    log_marginal: f64,
    diagnostics: EbDiagnostics,
    notes: Vec<Note>,
    parameters: Vec<f64>,
    point: Vec<f64>,
    maps: Vec<(ScaleMap, f64)>,
    effects: Vec<f64>,
    curvature: DMatrix<f64>,
    sensitivity: DMatrix<f64>,
    working_covariance: DMatrix<f64>,
    covariance_slopes: Vec<(usize, DMatrix<f64>)>,
    information: Information,
    widening: Vec<f64>,
    // These two depend on the path of the search in their last digits, so they cannot be rebuilt.
    factor: Arc<Factor>,
    working: Arc<Working>,
    exact_constant: Option<f64>,
}

/// A fit that is made of draws, without its model.
pub(super) struct Sampled<D> {
    seed: u64,
    parameters: Vec<Vec<f64>>,
    effects: Vec<f64>,
    information: Information,
    diagnostics: D,
    notes: Vec<Note>,
}

pub(super) type Fb = Sampled<FbDiagnostics>;
pub(super) type Vi = Sampled<ViDiagnostics>;

records! {
    Eb {
        options: EbOptions, log_marginal: f64, diagnostics: EbDiagnostics, notes: Vec<Note>,
        parameters: Vec<f64>, point: Vec<f64>, maps: Vec<(ScaleMap, f64)>, effects: Vec<f64>,
        curvature: DMatrix<f64>, sensitivity: DMatrix<f64>, working_covariance: DMatrix<f64>,
        covariance_slopes: Vec<(usize, DMatrix<f64>)>, information: Information,
        widening: Vec<f64> = Vec::new(), factor: Arc<Factor>, working: Arc<Working>,
        exact_constant: Option<f64> = None
    }
    EbOptions {
        method: Method, correction: Correction, condition_limit: f64,
        quadrature: Option<usize> = None, replicates: usize = 1000, seed: u64 = 0
    }
    EbDiagnostics {
        converged: bool, iterations: usize, condition_number: f64, ridge: f64,
        start_values: Vec<f64>, dispersion: f64, multimodal: bool, boundary: bool,
        quadrature: usize = 1, laplace_error: f64 = 0.0;
        slot_condition_numbers = Vec::new()
    }
    Information { effects: Vec<f64>, coefficients: Vec<f64> }
    Factor { pivots: Vec<f64>, lower: Vec<f64>, root: Root, is_repaired: bool }
    Working { origin: Vec<f64>, matrix: Bordered, rates: Vec<Rate>, tilts: Vec<(usize, f64)> }
    Rate { parameter: usize, location: usize, slope: f64 }
    Bordered {
        values: Vec<f64>, border: Vec<Vec<f64>>, corner: DMatrix<f64>,
        swept: Option<[Vec<Vec<f64>>; 2]> = None;
        strata = Arc::default(), counts = None
    }
    Fb {
        seed: u64, parameters: Vec<Vec<f64>>, effects: Vec<f64>, information: Information,
        diagnostics: FbDiagnostics, notes: Vec<Note>
    }
    Vi {
        seed: u64, parameters: Vec<Vec<f64>>, effects: Vec<f64>, information: Information,
        diagnostics: ViDiagnostics, notes: Vec<Note>
    }
    ViDiagnostics {
        converged: bool, elbo: Vec<f64>, minibatches: usize, pareto_k: f64, misfit: f64, bias: f64
    }
    FbDiagnostics {
        mixing: Vec<Mixing>, worst: Mixing, divergences: usize, chains: Vec<ChainReport>,
        kernel: Kernel, collapsed: bool
    }
    Mixing { rhat: f64, ess_bulk: f64, ess_tail: f64 }
    ChainReport {
        step_size: f64, acceptance: f64, steps: f64, divergences: usize, energy_fraction: f64
    }
}

choices! {
    Method { Marginal, Ml, Reml }
    Correction { Propagate, Inflate, Bootstrap, None }
    ScaleMap { Log, Sinh(unit: f64), Soft { unit: f64, knee: f64 }, Fisher, Plain }
    Kernel { Static, Nuts }
}

impl Stored for Root {
    fn store(&self) -> Value {
        self.0.store()
    }

    fn restore(value: Value) -> Read<Self> {
        DMatrix::restore(value).map(Self::from)
    }
}

fn all_have(columns: &[Vec<f64>], length: usize) -> bool {
    columns.iter().all(|column| column.len() == length)
}

fn check_information(
    model: &Model,
    Information { effects, coefficients }: &Information,
) -> Result<()> {
    let lengths = (model.strata().size(), model.parameters.len());
    ensure_sound("information", (effects.len(), coefficients.len()) == lengths)
}

impl Eb {
    pub fn of(fit: &EbFit) -> Self {
        let Approximation { parameters, point, local, information, .. } = &fit.approximation;
        Self {
            options: fit.options,
            log_marginal: fit.log_marginal,
            diagnostics: fit.diagnostics.clone(),
            notes: fit.notes.clone(),
            parameters: parameters.clone(),
            point: point.as_slice().to_vec(),
            maps: fit.statistics.criterion.maps.clone(),
            effects: local.effects.clone(),
            curvature: local.curvature.clone(),
            sensitivity: local.sensitivity.clone(),
            working_covariance: local.working_covariance.clone(),
            covariance_slopes: local.covariance_slopes.clone(),
            information: information.clone(),
            widening: fit.approximation.widening.clone(),
            factor: local.factor.clone(),
            working: fit.statistics.working.clone(),
            exact_constant: fit.statistics.exact_constant(),
        }
    }

    fn check(&self, model: &Model) -> Result<()> {
        let (size, strata) = (model.parameters.len(), model.strata());
        let (pattern, Working { origin, matrix, rates, tilts }) = (&strata.pattern, &*self.working);
        let width = match self.exact_constant {
            Some(_) => model.predictors[0].parameters.end,
            None => model.scales().start,
        };
        let (inner, tail) = (strata.range_of_stratum(0).end, pattern.size - pattern.tail);
        let is_border = |columns: &[_], rows| columns.len() == width + 1 && all_have(columns, rows);
        check_information(model, &self.information)?;
        ensure_sound(
            "estimates",
            [self.parameters.len(), self.point.len(), self.maps.len()] == [size; 3]
                && self.effects.len() == pattern.size
                && [0, size + model.effects.len()].contains(&self.widening.len()),
        )?;
        ensure_sound(
            "curvature",
            self.curvature.shape() == (size, size)
                && self.curvature.iter().all(|entry| entry.is_finite())
                && self.sensitivity.shape() == (size, pattern.size)
                && self.working_covariance.shape() == (width, width)
                && (self.covariance_slopes.iter())
                    .all(|(index, slope)| *index < size && slope.shape() == (width, width)),
        )?;
        ensure_sound(
            "factor",
            (self.factor.pivots.len(), self.factor.lower.len(), self.factor.root.0.shape())
                == (pattern.tail, pattern.len() - pattern.size, (tail, tail)),
        )?;
        ensure_sound(
            "working model",
            (origin.len(), matrix.values.len(), matrix.corner.shape())
                == (size, pattern.len(), (width + 1, width + 1))
                && is_border(&matrix.border, pattern.size)
                && matrix.swept.iter().all(|[fits, rest]| {
                    is_border(fits, inner) && is_border(rest, pattern.size - inner)
                })
                && rates.iter().all(|r| r.parameter < size && r.location < model.predictors.len())
                && tilts.iter().all(|(index, _)| *index < size),
        )
    }

    pub fn into_fit(mut self, model: Arc<Model>) -> Result<EbFit> {
        self.check(&model)?;
        Arc::make_mut(&mut self.working).matrix.strata = model.strata().clone();
        let covariance = Covariance::new(&model, &self.curvature, self.options.condition_limit)?;
        self.diagnostics.slot_condition_numbers = slot_condition_numbers(&model, &covariance)?;
        let local = Local {
            curvature: self.curvature,
            effects: self.effects,
            lambda: model.lambda(&self.parameters),
            inverse: self.factor.inverse(&model.strata().pattern, None),
            factor: self.factor,
            sensitivity: self.sensitivity,
            working_covariance: self.working_covariance,
            covariance_slopes: self.covariance_slopes,
        };
        Ok(EbFit {
            approximation: Approximation {
                parameters: self.parameters,
                point: self.point.into(),
                maps: self.maps.iter().map(|(map, _)| *map).collect(),
                local,
                covariance,
                information: self.information,
                correction: self.options.correction,
                method: self.options.method,
                widening: self.widening,
            },
            statistics: Statistics::restored(
                &model,
                (self.options.method, self.maps),
                (self.working, self.exact_constant),
            )?,
            model,
            options: self.options,
            log_marginal: self.log_marginal,
            diagnostics: self.diagnostics,
            notes: self.notes,
        })
    }
}

impl<D: Clone> Sampled<D> {
    pub fn of(draws: &Draws, diagnostics: &D, notes: &[Note]) -> Self {
        Self {
            seed: draws.seed,
            parameters: draws.parameters.clone(),
            effects: draws.effects.clone(),
            information: draws.information.clone(),
            diagnostics: diagnostics.clone(),
            notes: notes.to_vec(),
        }
    }

    fn into_parts(self, model: &Model, chains: usize) -> Result<(Arc<Draws>, D, Vec<Note>)> {
        let Self { seed, parameters, effects, information, diagnostics, notes } = self;
        let count = parameters.first().map_or(0, Vec::len);
        check_information(model, &information)?;
        ensure_sound(
            "draws",
            count > 0
                && count.checked_rem(chains) == Some(0)
                && parameters.len() == model.parameters.len()
                && all_have(&parameters, count)
                && count.checked_mul(model.strata().size()) == Some(effects.len()),
        )?;
        let draws = Draws::new(model, (chains, seed), (parameters, effects), information);
        Ok((Arc::new(draws), diagnostics, notes))
    }
}

impl Fb {
    pub fn into_fit(self, model: Arc<Model>) -> Result<FbFit> {
        let chains = self.diagnostics.chains.len();
        let (draws, diagnostics, notes) = self.into_parts(&model, chains)?;
        ensure_sound(
            "diagnostics",
            diagnostics.mixing.len() == draws.reported.len() + model.strata().size(),
        )?;
        Ok(FbFit { model, draws, diagnostics, notes })
    }
}

impl Vi {
    pub fn into_fit(self, model: Arc<Model>) -> Result<ViFit> {
        let (draws, diagnostics, notes) = self.into_parts(&model, 1)?;
        Ok(ViFit { model, draws, diagnostics, notes })
    }
}
