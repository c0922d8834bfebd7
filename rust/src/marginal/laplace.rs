//! Laplace's approximation to the integral over the effects, with its exact gradient.
//!
//! The effects are u = Lambda v. At the mode v = Lambda' G, and the approximation is the
//! log-likelihood - v'v / 2 - ln det H / 2, with H = I + Lambda' A Lambda and A the observed
//! curvature. Only ln det H feels a move of the mode. With t its half's derivative in -u and
//! k = H^-1 Lambda' t, that adds (Lambda k)' dG for a global, and (t - A Lambda k) v' + G k' for
//! Lambda. Nothing divides by Lambda, so a scale of 0 is an ordinary point.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::expected::Expected;
use super::quadrature;
use crate::Result;
use crate::linalg::bordered::{Reduced, combination};
use crate::linalg::sparse::Factor;
use crate::linalg::strata::Strata;
use crate::math::vector::{combine, dot, largest};
use crate::model::sweep::{Point, Sweeper};
use crate::model::working::Working;
use crate::model::{Direction, PullBack};
use crate::parallel::Monitor;

/// The last step to the mode is taken on the derivatives alone, which leaves an error of its square
/// in the value and a small multiple of it in the gradient.
const TOLERANCE: f64 = 2e-8;
/// After a move of the parameters longer than this, the modes are found only to this share of it.
const ROUGH: f64 = 1e-3;
const MOST_PASSES: usize = 100;

pub(super) struct Laplace<'a> {
    sweeper: Sweeper<'a>,
    /// The pivot of H below which it is [`floored`].
    knee: f64,
    /// What stands in for A in the determinant, if anything does.
    expected: Option<Expected>,
    /// The nodes and weights of a quadrature about the modes, if that is to replace the approximation.
    rule: Vec<(f64, f64)>,
    latest: Option<Evaluation>,
}

struct Evaluation {
    parameters: Vec<f64>,
    /// The value and the gradient, unless they were rough and are no longer wanted.
    result: Option<(f64, Vec<f64>)>,
    is_rough: bool,
    /// The effects of the last pass over the rows, and the modes.
    passed: Vec<f64>,
    modes: Vec<f64>,
    /// v less what the guide expected.
    surprise: Vec<f64>,
    factor: Arc<Factor>,
}

/// The rows' derivatives within one short Newton step of the mode.
struct Mode {
    v: Vec<f64>,
    effects: Vec<f64>,
    joint: f64,
    scores: Vec<f64>,
    curvature: Vec<f64>,
    factor: Factor,
    step: Vec<f64>,
}

/// A pivot of H with a floor of 0.7, and its derivative.
///
/// A group's posterior can be flat at its mode, and then the pivot says nothing of its width: the
/// approximation has a pole that would draw the search in. So below 1, which a log-concave likelihood
/// never reaches, the pivot bends smoothly to a constant.
fn floored(pivot: f64) -> (f64, f64) {
    const BEND: f64 = 0.6;
    let t = ((1.0 - pivot) / BEND).min(1.0);
    (1.0 - BEND * t * (1.0 - t * t * (1.0 - 0.5 * t)), 1.0 - t * t * (3.0 - 2.0 * t))
}

/// Shortens each group's `step` where it `moves` an effect far. A logarithmic length cannot overshoot
/// a likelihood whose third derivative is bounded by its second (Sun and Tran-Dinh 2019).
fn damp(strata: &Strata, moves: &[f64], step: &mut [f64]) {
    for stratum in &strata.strata {
        for group in 0..stratum.groups {
            let places =
                || stratum.effects.clone().map(|effect| strata.range(effect).start + group);
            let length = places().fold(0.0, |most, place| moves[place].abs().max(most));
            if length > 0.5 {
                places().for_each(|place| step[place] *= (0.5 + (0.5 + length).ln()) / length);
            }
        }
    }
}

impl<'a> Laplace<'a> {
    /// The classical criteria are kept exact further down, unless b or W flatten the posterior.
    pub fn new(sweeper: Sweeper<'a>, is_classical: bool) -> Self {
        let knee = if is_classical && !sweeper.model.has_curves() { 0.5 } else { 1.0 };
        Self { sweeper, knee, expected: None, rule: Vec::new(), latest: None }
    }

    /// Takes the determinant from the expected curvature from now on, if the model has one.
    pub fn use_expected(&mut self) {
        (self.expected, self.latest) = (Expected::new(&mut self.sweeper), None);
    }

    pub fn is_expected(&self) -> bool {
        self.expected.is_some()
    }

    pub fn has_rule(&self) -> bool {
        !self.rule.is_empty()
    }

    pub fn use_rule(&mut self, rule: Vec<(f64, f64)>) {
        (self.rule, self.latest) = (rule, None);
    }

    /// The value at `at` if that was the latest point, with its `gradient`.
    pub fn recall(&self, at: &[f64], gradient: &mut [f64]) -> Option<f64> {
        let (value, known) =
            self.latest.as_ref().filter(|latest| latest.parameters == at)?.result.as_ref()?;
        gradient.copy_from_slice(known);
        Some(*value)
    }

    pub fn forget_rough(&mut self) {
        self.latest
            .iter_mut()
            .filter(|latest| latest.is_rough)
            .for_each(|latest| latest.result = None);
    }

    pub fn conditional(&self) -> Option<(Vec<f64>, Arc<Factor>)> {
        self.latest.as_ref().map(|latest| (latest.modes.clone(), latest.factor.clone()))
    }

    /// The working model at `at`, the latest point.
    pub fn working(&mut self, at: &[f64]) -> Working {
        self.latest.iter_mut().for_each(|latest| latest.surprise.fill(0.0));
        let effects = self.latest.as_ref().map_or(&[][..], |latest| &latest.passed);
        Working::new(&mut self.sweeper, Point { parameters: at, effects }, !effects.is_empty())
    }

    pub fn tilt(&mut self, at: &[f64], working: &mut Working, directions: &[Direction]) {
        let effects = self.latest.as_ref().map_or(&[][..], |latest| &latest.passed);
        working.tilt(&mut self.sweeper, Point { parameters: at, effects }, directions);
    }

    /// Whether [`log_det_curvature`](Self::log_det_curvature) applies.
    pub fn has_closed_curvature(&self) -> bool {
        !self.has_rule() && self.sweeper.model.has_closed_curvature()
    }

    /// What the determinant adds to the curvature in the location's globals at `at`, the latest point.
    /// Along each of those, the modes have their `falls`.
    pub fn log_det_curvature(&mut self, at: &[f64], falls: &[Vec<f64>]) -> Option<DMatrix<f64>> {
        let (latest, effect) = (self.latest.as_mut()?, self.sweeper.model.effects.first()?);
        // The sweeper is about to leave this point.
        latest.result = None;
        let variances = latest.factor.pivots.iter().map(|pivot| at[effect.scale].powi(2) / pivot);
        let point = Point { parameters: at, effects: &latest.passed };
        Some(self.sweeper.log_det_curvature(point, &Vec::from_iter(variances), falls))
    }

    /// The approximation at `at`. The modes are sought from where `guide`, the working model's
    /// reduction there, expects them.
    pub fn evaluate(
        &mut self,
        at: &[f64],
        (guide, contrast): (&Reduced, &[f64]),
        monitor: &Monitor,
        gradient: &mut [f64],
    ) -> Result<f64> {
        let (model, expected) = (self.sweeper.model, combination(&guide.solutions, contrast));
        let (mut start, mut distance) = (expected.clone(), 1.0);
        if let Some(latest) = self.latest.take() {
            distance =
                at.iter().zip(&latest.parameters).fold(0.0, |most, (a, b)| (a - b).abs().max(most));
            combine(&mut start, &[latest.surprise], 0, &[f64::from(distance < 10.0 * ROUGH)]);
        }
        let is_rough = distance > ROUGH && !expected.is_empty();
        let tolerance = if is_rough { ROUGH * distance.min(0.1) } else { TOLERANCE };
        let (value, passed, mut v, factor) = if expected.is_empty() {
            let point = Point { parameters: at, effects: &[] };
            let value =
                self.sweeper.gradient(&PullBack::of_gradient(model), point, gradient, &mut []);
            (value, Vec::new(), Vec::new(), guide.factor.clone())
        } else {
            let Some(mut mode) = self.find_mode(at, (start, guide), tolerance, monitor)? else {
                return Ok(f64::NAN);
            };
            let value = self.integrate((at, &guide.lambda), &mut mode, gradient, monitor)?;
            (value, mode.effects, mode.v, Arc::new(mode.factor))
        };
        if !(value + gradient.iter().sum::<f64>()).is_finite() {
            return Ok(f64::NAN);
        }
        let (modes, result) =
            (model.strata().coloured(&guide.lambda, &v), Some((value, gradient.to_vec())));
        combine(&mut v, &[expected], 0, &[-1.0]);
        self.latest = Some(Evaluation {
            parameters: at.to_vec(),
            result,
            is_rough,
            passed,
            modes,
            surprise: v,
            factor,
        });
        Ok(value)
    }

    /// Newton's method from `v`. Where factorising costs more than a pass over the rows, a factor is
    /// kept for as long as the steps shrink quickly.
    fn find_mode(
        &mut self,
        at: &[f64],
        (mut v, guide): (Vec<f64>, &Reduced),
        tolerance: f64,
        monitor: &Monitor,
    ) -> Result<Option<Mode>> {
        let (model, lambda) = (self.sweeper.model, &guide.lambda);
        let strata = model.strata();
        let is_dear = strata.pattern.costs()[0] > 20.0 * model.rows() as f64
            && strata.chain < strata.strata.len();
        let mut kept = is_dear.then(|| guide.factor.clone());
        // Where the last step began, its value there, and the shorter step to try if it fails.
        let mut retreat = (vec![0.0; v.len()], f64::MIN, vec![0.0; v.len()]);
        let mut last_length = f64::INFINITY;
        for _ in 0..MOST_PASSES {
            monitor.check()?;
            let effects = strata.coloured(lambda, &v);
            let (value, scores, curvature) =
                self.sweeper.effect_derivatives(Point { parameters: at, effects: &effects });
            let joint = value - 0.5 * dot(&v, &v);
            if !joint.is_finite() || joint < retreat.1 - 1e-11 * joint.abs() && last_length > 1e-3 {
                if v == retreat.0 {
                    break;
                }
                v.clone_from(&retreat.0);
                combine(&mut v, &[&retreat.2[..]], 0, &[1.0]);
                retreat.2.iter_mut().for_each(|step| *step *= 0.3);
                kept = None;
                continue;
            }
            let newton = |factor: &Factor| {
                let step = strata.step((factor, lambda), &v, &scores);
                let moves = strata.coloured(lambda, &step);
                (largest(&moves), moves, step)
            };
            let chord = kept
                .as_deref()
                .map(newton)
                .filter(|(length, ..)| (tolerance..0.2 * last_length).contains(length));
            let (length, moves, mut step) = match chord {
                Some(chord) => chord,
                None => {
                    let Some(factor) = strata.factor(&curvature, lambda) else { break };
                    let (length, moves, step) = newton(&factor);
                    if length < tolerance {
                        let is_maximum = !factor.is_repaired;
                        return Ok(is_maximum.then_some(Mode {
                            v,
                            effects,
                            joint,
                            scores,
                            curvature,
                            factor,
                            step,
                        }));
                    }
                    kept = is_dear.then(|| Arc::new(factor));
                    (length, moves, step)
                }
            };
            retreat =
                (v.clone(), joint, step.iter().map(|step| step * 0.4 / length.max(1.0)).collect());
            if length > 0.5 {
                damp(strata, &moves, &mut step);
            }
            combine(&mut v, &[step], 0, &[1.0]);
            last_length = length;
        }
        Ok(None)
    }

    /// Takes the last step to the mode, and returns the approximation. Overwrites `gradient`.
    fn integrate(
        &mut self,
        (at, lambda): (&[f64], &DMatrix<f64>),
        mode: &mut Mode,
        gradient: &mut [f64],
        monitor: &Monitor,
    ) -> Result<f64> {
        let Mode { v, effects, joint, scores, curvature, factor, step } = mode;
        let (model, point, knee) =
            (self.sweeper.model, Point { parameters: at, effects }, self.knee);
        let (strata, pattern, moves) =
            (model.strata(), &model.strata().pattern, model.strata().coloured(lambda, step));
        let gain = 0.5 * (dot(&moves, scores) - dot(step, v));
        combine(v, &[&step[..]], 0, &[1.0]);
        pattern.add_product(curvature, -1.0, &moves, scores);
        if let Some(expected) = &self.expected {
            let mut slope = lambda.map(|_| 0.0);
            strata.add_bilinear_slope(1.0, [scores, v], &mut slope);
            self.sweeper.adjoint((point, true), &vec![0.0; pattern.len()], Some(&moves), gradient);
            let determinant = expected.determinant((model, at, lambda), &mut slope, gradient);
            model.pull_back_lambda(at, &slope, gradient);
            return Ok(*joint + gain + determinant.unwrap_or(f64::NAN));
        }
        let (mut weights, mut pivots) = (vec![1.0; factor.pivots.len()], factor.pivots.clone());
        for (pivot, weight) in
            pivots.iter_mut().zip(&mut weights).filter(|(pivot, _)| **pivot < knee)
        {
            let (value, slope) = floored(*pivot / knee);
            (*weight, *pivot) = (*pivot * slope / (knee * value), knee * value);
        }
        let (mut integral, mut resistance) = (None, Vec::new());
        if self.has_rule() {
            let sums = integral.insert(quadrature::integrate(
                (&mut self.sweeper, &self.rule),
                at,
                (v, &pivots),
                monitor,
            )?);
            weights.iter_mut().zip(&sums.by_log_sd).for_each(|(weight, slope)| *weight *= slope);
            resistance.extend(sums.by_mode.iter().map(|slope| -slope));
            // The passes below read what the latest one left.
            self.sweeper.effect_derivatives(point);
        }

        let inverse = factor.inverse(pattern, Some(&weights)).values;
        let (covariance, mut t) =
            (strata.transformed(&inverse, &lambda.transpose()), vec![0.0; v.len()]);
        self.sweeper.adjoint((point, false), &covariance, None, &mut t);
        let k = strata.step((factor, lambda), &resistance, &t);
        let (mut pulls, mut slope) =
            (strata.coloured(lambda, &k), -strata.log_det_slope([curvature, &inverse], lambda));
        factor.pivots = pivots;
        // The pivots are those from before the last step, which changes them to first order.
        let lag = dot(&t, &moves);
        let value = *joint + gain - 0.5 * factor.log_det(None);
        pattern.add_product(curvature, -1.0, &pulls, &mut t);
        if integral.is_none() {
            combine(&mut t, &[&scores[..]], 0, &[1.0]);
            combine(&mut pulls, &[moves], 0, &[1.0]);
        }
        strata.add_bilinear_slope(1.0, [&t, v], &mut slope);
        strata.add_bilinear_slope(1.0, [scores, &k], &mut slope);
        self.sweeper.adjoint((point, integral.is_none()), &covariance, Some(&pulls), gradient);
        model.pull_back_lambda(at, &slope, gradient);
        Ok(lag
            + integral.map_or(value, |integral| {
                combine(gradient, &[integral.gradient], 0, &[1.0]);
                integral.value
            }))
    }
}
