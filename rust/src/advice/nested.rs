//! The posterior as a mixture of normals, by nested Laplace approximations (Rue, Martino and Chopin
//! 2009).
//!
//! The *outer* parameters are the scales and the references of the slots besides the locations. They
//! are importance-weighted about their mode. Given them, the *inner* ones (the locations' references
//! and all coefficients) and the effects are taken as normal, about their modes plus the first-order
//! gap between a mode and a mean.

use nalgebra::{DMatrix, DVector};

use super::points::heavy_tailed;
use crate::linalg::dense::{Equilibrated, covariance_root, log_det, quadratic_form, select};
use crate::marginal::{Covariance, Local, Marginal, ScaleMap, Search};
use crate::math::bell::Bell;
use crate::math::vector::{combine, dot};
use crate::model::Model;
use crate::model::sweep::{Point, Sweeper};
use crate::posterior::quantity::Combination;
use crate::{Monitor, Result};

/// The points to begin with, and for each vague outer parameter; and the most in all.
const POINTS: usize = 32;
const MOST_POINTS: usize = 256;
/// An outer parameter whose SD is below this hardly moves the rest.
const SHARP: f64 = 0.1;
/// The inner mode is near enough once Newton's step would gain less than this.
const SMALL_GAIN: f64 = 0.3;
const MOST_STEPS: usize = 5;
/// A point whose log density is this far below the mode's has no weight worth finding.
const HOPELESS: f64 = 25.0;

/// The normal approximation at one value of the outer parameters.
pub(super) struct Component {
    pub weight: f64,
    /// One for each quantity.
    pub bells: Vec<Bell>,
}

/// The inner parameters near their mode, given the outer ones.
struct Summit {
    at: Vec<f64>,
    /// The outer parameters' log density.
    height: f64,
    /// Columns whose outer products sum to the inner covariance, and the step to the mode in them.
    axes: DMatrix<f64>,
    step: DVector<f64>,
}

/// A shift of the working model's mean, and a factor on its SD.
type Adjustment = (f64, f64);

struct Nested<'a, 'b> {
    marginal: &'b mut Marginal<'a>,
    /// Its factor and Lambda follow the latest point.
    local: Local,
    /// Present unless the lower level is exactly Gaussian.
    sweeper: Option<Sweeper<'a>>,
    inner: Vec<usize>,
    quantities: &'b [Combination],
    monitor: &'a Monitor,
}

impl Nested<'_, '_> {
    fn moved(&self, from: &[f64], step: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let mut moved = from.to_vec();
        self.inner.iter().zip(step).for_each(|(&index, step)| moved[index] += step);
        moved
    }

    fn values(&self, at: &[f64], effects: &[f64]) -> Vec<f64> {
        self.quantities.iter().map(|one| one.value(self.marginal.model, at, effects)).collect()
    }

    /// Newton's method in the inner parameters from `point`. `None` if it finds no mode.
    fn climb(&mut self, mut point: DVector<f64>) -> Result<Option<Summit>> {
        for _ in 0..MOST_STEPS {
            let (value, gradient) = self.marginal.evaluate(&point, false)?;
            if !value.is_finite() {
                break;
            }
            let at = self.marginal.criterion.parameters(&point);
            self.marginal.recentre(&at, 0.0)?;
            let precision = select(&self.marginal.precision(&at), &self.inner, &self.inner);
            let Some(factor) = precision.cholesky() else { break };
            let mut axes = DMatrix::identity(self.inner.len(), self.inner.len());
            factor.l_dirty().tr_solve_lower_triangular_mut(&mut axes);
            let step = axes.tr_mul(&gradient.select_rows(&self.inner));
            let gain = 0.5 * step.norm_squared();
            if gain < SMALL_GAIN {
                let height = value + gain - 0.5 * log_det(factor.l_dirty());
                return Ok(Some(Summit { at, height, axes, step }));
            }
            point = self.moved(point.as_slice(), (axes * step).iter().copied()).into();
        }
        Ok(None)
    }

    /// The effects' means at `at`, the latest point. With C their covariance, those lie C t from the
    /// modes, where t is the derivative of -ln det H / 2.
    fn effect_means(&mut self, at: &[f64]) -> Option<Vec<f64>> {
        let (model, (mut effects, factor)) = (self.marginal.model, self.marginal.conditional(at)?);
        let (strata, lambda) = (model.strata(), model.lambda(at));
        let inverse = factor.inverse(&strata.pattern, None);
        if let Some(sweeper) = self.sweeper.as_mut().filter(|_| !effects.is_empty()) {
            let (point, mut t) =
                (Point { parameters: at, effects: &effects }, vec![0.0; effects.len()]);
            sweeper.effect_derivatives(point);
            let covariance = strata.transformed(&inverse.values, &lambda.transpose());
            sweeper.adjoint((point, false), &covariance, None, &mut t);
            strata.add_coloured(&lambda, &strata.step((&factor, &lambda), &[], &t), &mut effects);
        }
        (self.local.lambda, self.local.factor, self.local.inverse) = (lambda, factor, inverse);
        Some(effects)
    }

    /// Each quantity's distribution at `summit`, the latest point, with the working model's variances.
    fn bells(&mut self, Summit { at, axes, step, .. }: &Summit) -> Option<Vec<Bell>> {
        let (model, effects) = (self.marginal.model, self.effect_means(at)?);
        let mut means = self.values(at, &effects);
        let mut variances: Vec<f64> =
            self.quantities.iter().map(|one| self.local.variance(model, &one.effects)).collect();
        let mut working = Marginal::on_statistics(model, self.marginal.statistics(), self.monitor);
        let base = self.values(at, &working.conditional(at)?.0);
        for (axis, step) in axes.column_iter().zip(step) {
            let moved = self.moved(at, axis.iter().copied());
            let values = self.values(&moved, &working.conditional(&moved)?.0);
            for (k, loading) in values.iter().zip(&base).map(|(new, old)| new - old).enumerate() {
                means[k] += step * loading;
                variances[k] += loading * loading;
            }
        }
        let bell = |(mean, variance): (f64, f64)| Bell::normal(mean, variance.sqrt());
        let bells: Vec<Bell> = means.into_iter().zip(variances).map(bell).collect();
        bells.iter().all(|bell| (bell.centre + bell.scale).is_finite()).then_some(bells)
    }

    /// A quantity's derivatives in the inner parameters, through the effects' modes too.
    fn gradient(&self, quantity: &Combination) -> Vec<f64> {
        let mut all = vec![0.0; self.local.curvature.nrows()];
        quantity.add_gradient(self.marginal.model, &self.local, &mut all);
        self.inner.iter().map(|&index| all[index]).collect()
    }

    /// How far each quantity's mean moves because the inner parameters are skewed, from second
    /// differences about `mode` along the axes of their `covariance`. `None` if that leaves the
    /// density's support.
    fn skews(
        &mut self,
        mode: &DVector<f64>,
        covariance: &DMatrix<f64>,
    ) -> Result<Option<Vec<f64>>> {
        let (mut pull, mut skews) = (mode * 0.0, vec![0.0; self.quantities.len()]);
        if self.sweeper.is_none() {
            return Ok(Some(skews));
        }
        let axes = covariance_root(covariance)?;
        let sides = axes.column_iter().flat_map(|axis| [(axis * 1.0, 0.5), (axis * -1.0, 0.5)]);
        let centre = (DVector::zeros(axes.nrows()), -(axes.ncols() as f64));
        for (step, weight) in sides.chain([centre]) {
            let point = self.moved(mode.as_slice(), step.iter().copied()).into();
            let (value, gradient) = self.marginal.evaluate(&point, false)?;
            let at = self.marginal.criterion.parameters(&point);
            let Some((effects, _)) = self.marginal.conditional(&at).filter(|_| value.is_finite())
            else {
                return Ok(None);
            };
            pull += gradient * weight;
            combine(&mut skews, &[self.values(&at, &effects)], 0, &[weight]);
        }
        let shift = covariance * pull.select_rows(&self.inner);
        for (skew, quantity) in skews.iter_mut().zip(self.quantities) {
            *skew += dot(&self.gradient(quantity), shift.as_slice());
        }
        Ok(Some(skews))
    }

    /// The outer parameters' height at `mode`, and what makes each quantity's figures right there.
    fn calibrate(&mut self, mode: &DVector<f64>) -> Result<Option<(f64, Vec<Adjustment>)>> {
        let mut scaled =
            Equilibrated::new(&select(&self.local.curvature, &self.inner, &self.inner));
        scaled.make_positive()?;
        let covariance = scaled.inverse("the coefficients' curvature")?;
        let Some(skews) = self.skews(mode, &covariance)? else { return Ok(None) };
        let Some(summit) = self.climb(mode.clone())? else { return Ok(None) };
        let Some(bells) = self.bells(&summit) else { return Ok(None) };
        let factor = |(quantity, bell): (&Combination, Bell)| {
            let own = self.local.variance(self.marginal.model, &quantity.effects);
            let sd = (own + quadratic_form(&covariance, &self.gradient(quantity))).sqrt();
            if bell.scale > 0.0 { sd / bell.scale } else { 1.0 }
        };
        let factors = self.quantities.iter().zip(bells).map(factor);
        Ok(Some((summit.height, skews.into_iter().zip(factors).collect())))
    }
}

/// Stretches a negative `offset` in a scale's logarithm, by up to 3 times, and returns the log Jacobian.
/// The likelihood levels off as a scale nears 0, which the curvature at the mode does not show.
fn stretch(offset: &mut f64) -> f64 {
    let below = (-*offset).max(0.0);
    *offset -= 2.0 * below * below / (1.0 + below);
    (3.0 - 2.0 / (1.0 + below).powi(2)).ln()
}

/// Offsets from the mode, each with its log density: the `outer` parameters spread by their share of
/// the covariance `total`, and the others on their ridge.
fn offsets(total: &DMatrix<f64>, outer: &[usize]) -> Result<Vec<(DVector<f64>, f64)>> {
    if outer.is_empty() {
        return Ok(vec![(DVector::zeros(total.nrows()), 0.0)]);
    }
    // The first axes are the most evenly filled, so they go to the vaguest parameters.
    let mut outer = outer.to_vec();
    outer.sort_by(|&a, &b| total[(b, b)].total_cmp(&total[(a, a)]));
    let mut axes = total.select_rows(&outer);
    covariance_root(&select(total, &outer, &outer))?.solve_lower_triangular_mut(&mut axes);
    let vague = outer.iter().filter(|&&k| total[(k, k)] > SHARP * SHARP).count();
    let count = (POINTS * (1 + vague + outer.len() / 4)).min(MOST_POINTS);
    let points = heavy_tailed(outer.len(), count).into_iter();
    Ok(points.map(|(point, log_density)| (axes.tr_mul(&point), log_density)).collect())
}

/// The posterior of `quantities`, given the `search` for its mode and what is `local` to that. The
/// weights sum to 1. It is empty where the approximation breaks down.
pub(super) fn mixture<'a>(
    search: &mut Search<'a>,
    (local, covariance): (Local, &Covariance),
    quantities: &[Combination],
    monitor: &'a Monitor,
) -> Result<Vec<Component>> {
    let Search { marginal, point: mode, .. } = search;
    let (model, (inner, outer)): (&Model, _) = (marginal.model, marginal.partition());
    let sweeper = (!marginal.statistics().is_exact()).then(|| Sweeper::new(model, true));
    let mut nested = Nested { marginal, local, sweeper, inner, quantities, monitor };
    let Some((top, adjustments)) = nested.calibrate(mode)? else { return Ok(Vec::new()) };
    let mut components = Vec::new();
    for (mut offset, mut log_density) in offsets(&covariance.total(), &outer)? {
        for index in
            model.scales().filter(|&k| nested.marginal.criterion.maps[k].0 == ScaleMap::Log)
        {
            log_density -= stretch(&mut offset[index]);
        }
        let summit = nested.climb(&*mode + offset)?.filter(|own| own.height > top - HOPELESS);
        let Some(summit) = summit else { continue };
        let Some(mut bells) = nested.bells(&summit) else { continue };
        for (bell, (shift, factor)) in bells.iter_mut().zip(&adjustments) {
            *bell = Bell::normal(bell.centre + shift, bell.scale * factor);
        }
        components.push(Component { weight: (summit.height - top - log_density).exp(), bells });
    }
    let total: f64 = components.iter().map(|component| component.weight).sum();
    components.iter_mut().for_each(|component| component.weight /= total);
    Ok(if total.is_finite() { components } else { Vec::new() })
}
