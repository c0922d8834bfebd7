//! The marginal likelihood of the upper level, and its maximum.
//!
//! Every method maximises, over all the parameters at once,
//!
//! ```text
//! l(globals, scales) + log priors - 1/2 ln det P,
//! ```
//!
//! where l has the effects integrated out and P is the precision of the globals that the method
//! integrates out too. P is the working model's: it follows the scales and the other slots, but
//! holds the weights fixed in the locations, so those globals end at the maximum of l and their prior.

mod backfit;
mod climber;
mod covariance;
mod criterion;
mod curvature;
mod expected;
mod information;
mod laplace;
mod quadrature;
mod refit;
mod scout;
mod search;
mod slice;
mod start;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use covariance::Covariance;
pub use criterion::Method;
pub(crate) use criterion::{Criterion, Goal, ScaleMap};
pub(crate) use curvature::Local;
use laplace::Laplace;
use nalgebra::{Cholesky, DMatrix, DVector, Dyn};
pub(crate) use quadrature::FEW_NODES;
pub use quadrature::LAPLACE_LIMIT;
pub(crate) use refit::plain_values;
pub(crate) use search::Search;

use crate::family::Role;
use crate::linalg::bordered::{Bordered, Reduced, combination};
use crate::linalg::dense::{Equilibrated, cholesky, log_det, select, try_cholesky};
use crate::linalg::sparse::Factor;
use crate::math::vector::sum;
use crate::model::Model;
use crate::model::working::Working;
use crate::parallel::Monitor;
use crate::{Note, NoteKind, Result};

/// The default limit on the condition number of the upper level's scaled curvature.
pub(crate) const CONDITION_LIMIT: f64 = 1e10;

/// What a [`Marginal`] has learned from the rows.
#[derive(Clone)]
pub(crate) struct Statistics {
    pub criterion: Arc<Criterion>,
    pub working: Arc<Working>,
    /// Present where the working model is the likelihood.
    exact: Option<Exact>,
}

#[derive(Clone)]
struct Exact {
    /// The working matrix with fewer groups, where they can be pooled.
    pooled: Option<Arc<Bordered>>,
    /// What the rows' precisions add to the log-likelihood.
    constant: f64,
}

/// The criterion of one method for one model. Without rows, the working model stands in for the
/// likelihood.
pub(crate) struct Marginal<'a> {
    pub model: &'a Model,
    pub criterion: Arc<Criterion>,
    pub working: Arc<Working>,
    exact: Option<Exact>,
    rows: Option<Box<Laplace<'a>>>,
    /// The latest reductions of the working model, which most evaluations can reuse.
    reductions: Vec<Arc<Reduced>>,
    latest: Option<Arc<slice::Slice>>,
    monitor: &'a Monitor,
}

impl<'a> Marginal<'a> {
    /// A criterion that reads no rows: exact for a conjugate model, and otherwise a cheap stand-in.
    pub fn on_statistics(model: &'a Model, statistics: Statistics, monitor: &'a Monitor) -> Self {
        let Statistics { criterion, mut working, exact } = statistics;
        if exact.is_none() && !working.rates.is_empty() {
            // The other slots have columns of their own, which multipliers would count twice.
            Arc::make_mut(&mut working).rates.clear();
        }
        Self {
            model,
            criterion,
            working,
            exact,
            rows: None,
            reductions: Vec::new(),
            latest: None,
            monitor,
        }
    }

    pub fn statistics(&self) -> Statistics {
        Statistics {
            criterion: self.criterion.clone(),
            working: self.working.clone(),
            exact: self.exact.clone(),
        }
    }

    fn matrix(&self) -> &Bordered {
        self.exact
            .as_ref()
            .and_then(|exact| exact.pooled.as_deref())
            .unwrap_or(&self.working.matrix)
    }

    /// Rough nanoseconds for one evaluation on the statistics.
    pub fn cost(&self) -> f64 {
        let (matrix, width) = (self.matrix(), self.working.width() as f64);
        let [factorisation, solution] = matrix.strata.pattern.costs();
        factorisation
            + width
                * (2.0 * solution + 0.2 * width * matrix.strata.size() as f64 + 0.5 * width * width)
    }

    /// Whether evaluations cost so little that there is no point in saving any.
    fn is_cheap(&self) -> bool {
        self.rows.is_none() && self.cost() < 3e3
    }

    /// Whether the maximum only lays out a sampler's coordinates, and is dear to polish. A long last step,
    /// which is not evaluated, could pass a link's wall or a cliff that b or W make.
    fn is_rough(&self) -> bool {
        let is_smooth = !self.model.has_curves() && !self.model.has_wall();
        self.criterion.is_pilot && self.rows.is_some() && self.model.has_many_rows() && is_smooth
    }

    /// The error that rounding leaves in the criterion and its gradient. The first stratum is swept
    /// out exactly, but what it leaves of the others' information is a difference of large numbers.
    fn rounding(&self, point: &DVector<f64>) -> f64 {
        let Bordered { strata, values, .. } = self.matrix();
        if strata.strata.len() < 2 {
            return 0.0;
        }
        let lambda = self.relative_lambda(&self.criterion.parameters(point)).0;
        let trace = |k: usize| lambda.row(k).norm_squared() * sum(&values[strata.range(k)]);
        f64::EPSILON * (strata.strata[1].effects.start..strata.effects()).map(trace).sum::<f64>()
    }

    /// l without its constant; not finite where it cannot be computed. Overwrites `gradient`.
    pub fn likelihood(&mut self, at: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.monitor.check()?;
        gradient.fill(0.0);
        let Some(laplace) = &self.rows else {
            return Ok(self.working_likelihood(at, gradient).unwrap_or(f64::NAN));
        };
        if let Some(value) = laplace.recall(at, gradient) {
            return Ok(value);
        }
        let (guide, contrast) = (self.reduce(self.model.lambda(at)), self.working.contrast(at));
        match (&mut self.rows, guide) {
            (Some(laplace), Some(guide)) => {
                laplace.evaluate(at, (&guide, &contrast), self.monitor, gradient)
            }
            _ => Ok(f64::NAN),
        }
    }

    /// Makes the next evaluation at the latest point as accurate as differences need.
    fn sharpen(&mut self) {
        self.rows.iter_mut().for_each(|laplace| laplace.forget_rough());
    }

    /// The factorisation of P, if it is positive definite.
    pub fn factor(&mut self, at: &[f64]) -> Option<Cholesky<f64, Dyn>> {
        let criterion = self.criterion.clone();
        if criterion.followed.is_empty() {
            return DMatrix::zeros(0, 0).cholesky();
        }
        try_cholesky(select(&self.precision(at), &criterion.followed, &criterion.followed))
    }

    /// l plus the log priors. Overwrites `gradient`.
    pub fn penalised(&mut self, at: &[f64], gradient: &mut [f64]) -> Result<f64> {
        Ok(self.likelihood(at, gradient)? + self.criterion.log_prior(at, gradient))
    }

    /// The criterion and its gradient at `point`, which has the scales in their search coordinates.
    /// The determinant can be left out.
    pub fn evaluate(
        &mut self,
        point: &DVector<f64>,
        with_determinant: bool,
    ) -> Result<(f64, DVector<f64>)> {
        let at = self.criterion.parameters(point);
        let mut gradient = DVector::zeros(at.len());
        let mut value = self.penalised(&at, gradient.as_mut_slice())?;
        if with_determinant {
            let factor = self.factor(&at);
            value += factor
                .and_then(|f| self.determinant(&at, &f, gradient.as_mut_slice()))
                .unwrap_or(f64::NAN);
        }
        value += self.criterion.to_search(point, gradient.as_mut_slice());
        Ok((value, gradient))
    }

    /// The effects' modes, and the factor of H, at the parameters that were last evaluated.
    pub fn conditional(&mut self, at: &[f64]) -> Option<(Vec<f64>, Arc<Factor>)> {
        if let Some(laplace) = &self.rows {
            return laplace.conditional();
        }
        let (slice, matrix) = (self.slice(at)?, &self.working.matrix);
        let Reduced { lambda, factor, .. } = &*slice.reduced;
        let factor = match std::ptr::eq(matrix, self.matrix()) {
            true => factor.clone(),
            false => Arc::new(matrix.strata.factor(&matrix.values, lambda)?),
        };
        let scores = combination(&matrix.border, &self.working.contrast(at));
        let solution = matrix.strata.step((&factor, lambda), &[], &scores);
        Some((matrix.strata.coloured(lambda, &solution), factor))
    }

    /// Moves the working model to `at`, unless it is `near` enough already.
    pub fn recentre(&mut self, at: &[f64], near: f64) -> Result<()> {
        let gap = |(now, then): (&f64, &f64)| (now - then).abs();
        if self.rows.is_none()
            || at.iter().zip(&self.working.origin).map(gap).all(|gap| gap <= near)
            || !self.likelihood(at, &mut vec![0.0; at.len()])?.is_finite()
        {
            return Ok(());
        }
        if let Some(laplace) = &mut self.rows {
            self.working = Arc::new(laplace.working(at));
            (self.reductions, self.latest) = (Vec::new(), None);
        }
        if Working::tilted(self.model).next().is_some()
            && let Some(directions) = self.directions(at).filter(|all| !all.is_empty())
            && let Some(laplace) = &mut self.rows
        {
            laplace.tilt(at, Arc::make_mut(&mut self.working), &directions);
        }
        Ok(())
    }

    /// A note for each shape whose limit the likelihood prefers to its value in `at`.
    pub fn limit_notes(&mut self, at: &[f64]) -> Result<Vec<Note>> {
        let (mut notes, mut unused, mut here) = (Vec::new(), at.to_vec(), None);
        for predictor in &self.model.predictors {
            if let Role::Shape { limit: Some((limit, text)), .. } = predictor.slot.role {
                let mut moved = at.to_vec();
                moved[predictor.reference()] = limit;
                let value = here.map_or_else(|| self.likelihood(at, &mut unused), Ok)?;
                here = Some(value);
                if self.likelihood(&moved, &mut unused)? >= value - 1e-7 {
                    let whose = &self.model.outcomes[predictor.outcome].name;
                    let text = if self.model.outcomes.len() > 1 {
                        format!("for {whose:?}, {text}")
                    } else {
                        text.into()
                    };
                    notes.push(NoteKind::Boundary.note(text));
                }
            }
        }
        Ok(notes)
    }

    /// The log-likelihood with the lower level integrated out, and all constants.
    pub fn log_marginal(&mut self, at: &[f64]) -> Result<f64> {
        let (criterion, mut unused) = (self.criterion.clone(), vec![0.0; at.len()]);
        let Criterion { integrated, prior, .. } = &*criterion;
        self.sharpen();
        let value = self.likelihood(at, &mut unused)? + self.model.constant();
        if integrated.is_empty() {
            return Ok(value);
        }
        let mut scaled = Equilibrated::new(&select(&self.precision(at), integrated, integrated));
        scaled.make_positive()?;
        Ok(value
            + prior.log_kernel(integrated.iter().copied(), at, &mut unused)
            + prior.log_constant(integrated, &self.model.parameters)?
            + 0.5 * integrated.len() as f64 * std::f64::consts::TAU.ln()
            - 0.5 * log_det(cholesky(scaled.matrix, "the working precision")?.l_dirty())
            - scaled.roots.iter().map(|root| root.ln()).sum::<f64>())
    }
}

impl Statistics {
    /// Those of a search by `method` that ended with these `maps` and this `working` model.
    /// `exact_constant` is what [`exact_constant`](Self::exact_constant) gave.
    pub fn restored(
        model: &Model,
        (method, maps): (Method, Vec<(ScaleMap, f64)>),
        (working, exact_constant): (Arc<Working>, Option<f64>),
    ) -> Result<Self> {
        let goal = Goal::Estimate(method);
        let criterion = Criterion::new(model, goal, goal.prior(model)?, Vec::new());
        let exact = exact_constant
            .map(|constant| Exact { pooled: working.matrix.pooled().map(Arc::new), constant });
        Ok(Self { criterion: Arc::new(Criterion { maps, ..criterion }), working, exact })
    }

    /// Where the working model is the likelihood, what the rows' precisions add to it.
    pub fn exact_constant(&self) -> Option<f64> {
        self.exact.as_ref().map(|exact| exact.constant)
    }

    pub fn is_exact(&self) -> bool {
        self.exact.is_some()
    }

    /// The same, but with exactly the coefficients integrated out.
    pub fn for_coefficients(&self, model: &Model) -> Self {
        let criterion = Criterion::clone(&self.criterion).integrating(model, model.levels().1);
        Self { criterion: Arc::new(criterion), ..self.clone() }
    }
}
