//! The marginal likelihood of the upper level, and its maximum.
//!
//! Every method maximises, over all the parameters at once,
//!
//! ```text
//! l(globals, tau) + log priors - 1/2 ln det P,
//! ```
//!
//! where l has the anchors integrated out and P is the precision of the globals that the method
//! integrates out too. P is the working model's: it follows the scales and the other slots, but
//! holds the weights fixed in the location, so those globals end at the maximum of l and their prior.

mod criterion;
mod curvature;
mod laplace;
mod search;
mod start;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use criterion::Method;
pub(crate) use criterion::{Criterion, Goal, ScaleMap};
pub(crate) use curvature::{Covariance, Local};
use laplace::Laplace;
use nalgebra::{Cholesky, DMatrix, DVector, Dyn};
pub(crate) use search::Search;

use crate::family::Role;
use crate::linalg::arrow::{Arrow, Reduced};
use crate::model::Model;
use crate::model::priors::Belief;
use crate::model::working::Working;
use crate::parallel::Monitor;
use crate::{Note, NoteKind, Result};

/// The default limit on the condition number of the upper level's scaled curvature.
pub(crate) const CONDITION_LIMIT: f64 = 1e10;

/// What a [`Marginal`] has learned from the rows.
pub(crate) struct Statistics {
    criterion: Arc<Criterion>,
    working: Arc<Working>,
    pooled: Option<Arc<Arrow>>,
}

/// Where l comes from.
enum Source<'a> {
    /// The working model is the likelihood. It comes with its arrow pooled.
    Exact(Arc<Arrow>),
    /// The working model stands in for the likelihood, with the other slots held where they are.
    Frozen,
    Laplace(Box<Laplace<'a>>),
}

/// The criterion of one method for one model.
pub(crate) struct Marginal<'a> {
    pub model: &'a Model,
    pub criterion: Arc<Criterion>,
    pub working: Arc<Working>,
    source: Source<'a>,
    /// The latest reduction of the working model, which most evaluations can reuse.
    reduced: Option<Reduced>,
    monitor: &'a Monitor,
}

/// The working model at some parameters.
struct Slice<'a> {
    reduced: &'a Reduced,
    working: &'a Working,
    tau_index: Option<usize>,
    multiplier: f64,
}

impl Slice<'_> {
    /// Adds derivatives in the ratio m tau^2, and in ln m at a fixed ratio, to `gradient`.
    fn chain(&self, by_ratio: f64, by_log_multiplier: f64, at: &[f64], gradient: &mut [f64]) {
        if let Some(tau) = self.tau_index {
            gradient[tau] += by_ratio * 2.0 * self.multiplier * at[tau];
        }
        for &(index, rate) in &self.working.rates {
            gradient[index] += rate * (by_log_multiplier + self.reduced.ratio * by_ratio);
        }
    }
}

impl<'a> Marginal<'a> {
    fn with_source(&self, working: Arc<Working>, source: Source<'a>) -> Self {
        Self { working, source, criterion: self.criterion.clone(), reduced: None, ..*self }
    }

    /// A copy that reads no rows: exact for a conjugate model, and otherwise a cheap stand-in.
    pub fn on_statistics(&self) -> Self {
        match &self.source {
            Source::Exact(pooled) => {
                self.with_source(self.working.clone(), Source::Exact(pooled.clone()))
            }
            _ => {
                let working = Working { rates: Vec::new(), ..Working::clone(&self.working) };
                self.with_source(Arc::new(working), Source::Frozen)
            }
        }
    }

    pub fn statistics(&self) -> Statistics {
        let pooled =
            if let Source::Exact(pooled) = &self.source { Some(pooled.clone()) } else { None };
        Statistics { criterion: self.criterion.clone(), working: self.working.clone(), pooled }
    }

    /// The criterion that `statistics` came from, but with exactly the coefficients integrated out.
    pub fn for_coefficients(
        model: &'a Model,
        statistics: &Statistics,
        monitor: &'a Monitor,
    ) -> Self {
        let Statistics { criterion, working, pooled } = statistics;
        let integrated = model.location().coefficients();
        let criterion = Arc::new(Criterion { integrated, ..Criterion::clone(criterion) });
        let source = pooled.clone().map_or(Source::Frozen, Source::Exact);
        Self { model, criterion, working: working.clone(), source, reduced: None, monitor }
    }

    pub fn is_exact(&self) -> bool {
        matches!(self.source, Source::Exact(_))
    }

    fn slice(&mut self, at: &[f64]) -> Slice<'_> {
        let multiplier = self.working.log_multiplier(at).exp();
        let ratio = multiplier * self.model.tau(at).powi(2);
        let arrow = match &self.source {
            Source::Exact(pooled) => pooled,
            _ => &self.working.arrow,
        };
        self.reduced.take_if(|reduced| reduced.ratio != ratio);
        let reduced = self.reduced.get_or_insert_with(|| arrow.reduce(ratio));
        Slice { reduced, working: &self.working, tau_index: self.model.tau_index(), multiplier }
    }

    /// l without its constant; not finite where it cannot be computed. Overwrites `gradient`.
    pub fn likelihood(&mut self, at: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.monitor.check()?;
        gradient.fill(0.0);
        if let Source::Laplace(laplace) = &mut self.source {
            return laplace.evaluate(at, &self.working, self.monitor, gradient);
        }
        let (count, width) = (self.model.count, self.working.width());
        let contrast = DVector::from(self.working.contrast(at));
        let slice = self.slice(at);
        let (Reduced { schur, schur_slope, log_det, log_det_slope, .. }, m) =
            (slice.reduced, slice.multiplier);
        let pull = schur * &contrast;
        let squares = m * pull.dot(&contrast);
        gradient.iter_mut().zip(&pull.as_slice()[..width]).for_each(|(out, pull)| *out = m * pull);
        let by_ratio = -0.5 * (m * (schur_slope * &contrast).dot(&contrast) + log_det_slope);
        slice.chain(by_ratio, 0.5 * (count - squares), at, gradient);
        let mut value = 0.5 * (count * m.ln() - squares - log_det);
        if matches!(self.source, Source::Frozen) {
            for index in width..self.model.scales().start {
                gradient[index] = 1e4 * (self.working.origin[index] - at[index]);
                value += 0.5 * gradient[index] * (at[index] - self.working.origin[index]);
            }
        }
        Ok(value)
    }

    /// The precision of the location's globals, with the anchors integrated out.
    pub fn precision(&mut self, at: &[f64]) -> DMatrix<f64> {
        let (width, slice) = (self.working.width(), self.slice(at));
        let mut precision = slice.reduced.schur.view((0, 0), (width, width)) * slice.multiplier;
        self.criterion.prior.add_precision(at, &self.working.origin, &mut precision);
        precision
    }

    /// The factorisation of P, if it is positive definite.
    pub fn factor(&mut self, at: &[f64]) -> Option<Cholesky<f64, Dyn>> {
        let (first, size) = (self.criterion.integrated.start, self.criterion.integrated.len());
        if size == 0 {
            return DMatrix::zeros(0, 0).cholesky();
        }
        self.precision(at).view((first, first), (size, size)).into_owned().cholesky()
    }

    /// -1/2 ln det P. Adds to `gradient`.
    pub fn determinant(
        &mut self,
        at: &[f64],
        factor: &Cholesky<f64, Dyn>,
        gradient: &mut [f64],
    ) -> f64 {
        let (first, size) = (self.criterion.integrated.start, self.criterion.integrated.len());
        if size == 0 {
            return 0.0;
        }
        let inverse = factor.inverse();
        for (index, variance) in (first..).zip(inverse.diagonal().iter()) {
            if let Belief::Shared(scale) = self.criterion.prior.beliefs[index] {
                gradient[scale] += variance / at[scale].powi(3);
            }
        }
        let slice = self.slice(at);
        let trace = |matrix: &DMatrix<f64>| {
            -0.5 * slice.multiplier * inverse.dot(&matrix.view((first, first), (size, size)))
        };
        slice.chain(trace(&slice.reduced.schur_slope), trace(&slice.reduced.schur), at, gradient);
        -0.5 * factor.ln_determinant()
    }

    /// l plus the log priors. Overwrites `gradient`.
    pub fn penalised(&mut self, at: &[f64], gradient: &mut [f64]) -> Result<f64> {
        Ok(self.likelihood(at, gradient)?
            + self.criterion.prior.log_kernel(0..at.len(), at, gradient))
    }

    /// The criterion and its gradient at `point`, which has the scales in their search coordinates.
    /// The determinant, which does not depend on the location's globals, can be left out.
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
            value +=
                factor.map_or(f64::NAN, |f| self.determinant(&at, &f, gradient.as_mut_slice()));
        }
        value += self.criterion.to_search(point, gradient.as_mut_slice());
        Ok((value, gradient))
    }

    /// The mode and the variance of each anchor, at the parameters that were last evaluated.
    fn anchors(&self, at: &[f64]) -> (Vec<f64>, Vec<f64>) {
        match &self.source {
            Source::Laplace(laplace) => (laplace.anchors.clone(), laplace.variances.clone()),
            _ => self.working.anchors(at, self.model.tau(at)),
        }
    }

    /// Moves the working model to `at`.
    fn recentre(&mut self, at: &[f64]) -> Result<()> {
        if self.likelihood(at, &mut vec![0.0; at.len()])?.is_finite()
            && let Source::Laplace(laplace) = &mut self.source
        {
            self.working = Arc::new(laplace.working(at));
            self.reduced = None;
        }
        Ok(())
    }

    /// A note for each shape whose limit the likelihood prefers to its value in `at`.
    pub fn limit_notes(&mut self, at: &[f64]) -> Result<Vec<Note>> {
        // At this logarithm a family has reached its limit to rounding.
        const LIMIT: f64 = 40.0;
        let mut notes = Vec::new();
        for predictor in &self.model.predictors {
            if let Role::Shape { at_limit, .. } = predictor.slot.role {
                let (mut moved, mut unused) = (at.to_vec(), at.to_vec());
                moved[predictor.reference()] = LIMIT;
                if self.likelihood(&moved, &mut unused)? >= self.likelihood(at, &mut unused)? - 1e-7
                {
                    notes.push(NoteKind::Boundary.note(at_limit));
                }
            }
        }
        Ok(notes)
    }

    /// The log-likelihood with the lower level integrated out, and all constants.
    pub fn log_marginal(&mut self, at: &[f64]) -> Result<f64> {
        let (criterion, mut unused) = (self.criterion.clone(), vec![0.0; at.len()]);
        let integrated = || criterion.integrated.clone();
        Ok(self.likelihood(at, &mut unused)?
            + self.model.outcome().constant
            + criterion.prior.log_kernel(integrated(), at, &mut unused)
            + criterion.prior.log_constant(integrated(), &self.model.parameters)?
            + 0.5 * integrated().len() as f64 * std::f64::consts::TAU.ln()
            - 0.5 * self.factor(at).map_or(f64::NAN, |factor| factor.ln_determinant()))
    }
}
