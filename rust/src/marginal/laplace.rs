//! Laplace's approximation to the integral over the anchors, with its exact gradient.
//!
//! At a group's mode u = theta - theta_ref = tau^2 G. With its observed curvature A, T = dA/dtheta
//! and H = 1 + tau^2 A, the group adds its log-likelihood - tau^2 G^2 / 2 - ln(H) / 2. The mode moves
//! by (d theta_ref + 2 tau G d tau + tau^2 dG) / H, and only ln H feels that, through
//! k = -tau^2 T / (2 H). Nothing divides by tau, so tau = 0 is an ordinary point.

use crate::Result;
use crate::math::elementary::ln;
use crate::model::sweep::{Point, Sweeper};
use crate::model::working::Working;
use crate::parallel::Monitor;

/// The last step to a mode is taken on the derivatives alone, which leaves an error of its square.
const TOLERANCE: f64 = 2e-8;
const MOST_PASSES: usize = 80;

pub(super) struct Laplace<'a> {
    sweeper: Sweeper<'a>,
    pub anchors: Vec<f64>,
    pub variances: Vec<f64>,
    /// The latest evaluation: parameters, value and gradient.
    latest: Option<(Vec<f64>, f64, Vec<f64>)>,
}

/// One group's step to the root of `excess` = tau^2 G - u, whose derivatives are `-slope` and
/// `-bend`: Halley's where that is safe, and never out of the `bracket` that the signs have shown.
fn step_to_mode(
    theta: f64,
    [excess, slope, bend]: [f64; 3],
    bracket: &mut [f64; 2],
    reach: f64,
) -> f64 {
    let newton = if slope > 0.0 { excess / slope } else { reach.copysign(excess) };
    if newton.abs() < TOLERANCE {
        return newton;
    }
    let step =
        (newton / (1.0 + (0.5 * newton * bend / slope).clamp(-0.5, 0.5))).clamp(-reach, reach);
    bracket[usize::from(excess < 0.0)] = theta;
    if theta + step > bracket[0] && theta + step < bracket[1] {
        step
    } else {
        0.5 * (bracket[0] + bracket[1]) - theta
    }
}

/// H with a floor, and its derivative in H.
///
/// W can flatten a group's posterior at its mode, and then H and ln H say nothing of its width: the
/// approximation has a pole that would draw the search in. So below 1, which a log-concave likelihood
/// never reaches, H bends smoothly to a constant.
fn floored(spread: f64) -> (f64, f64) {
    const BEND: f64 = 0.6;
    if spread >= 1.0 {
        return (spread, 1.0);
    }
    let t = ((1.0 - spread) / BEND).min(1.0);
    (1.0 - BEND * t * (1.0 - t * t * (1.0 - 0.5 * t)), 1.0 - t * t * (3.0 - 2.0 * t))
}

impl<'a> Laplace<'a> {
    pub fn new(sweeper: Sweeper<'a>) -> Self {
        Self { sweeper, anchors: Vec::new(), variances: Vec::new(), latest: None }
    }

    pub fn working(&mut self, at: &[f64]) -> Working {
        Working::new(&mut self.sweeper, Point { parameters: at, anchors: &self.anchors }, None)
    }

    /// The approximation at `at`, with the modes sought from where `guide` expects them.
    pub fn evaluate(
        &mut self,
        at: &[f64],
        guide: &Working,
        monitor: &Monitor,
        gradient: &mut [f64],
    ) -> Result<f64> {
        if let Some((_, value, known)) = self.latest.as_ref().filter(|(point, ..)| point == at) {
            gradient.copy_from_slice(known);
            return Ok(*value);
        }
        self.latest = None;
        let tau = self.sweeper.model.tau(at);
        (self.anchors, self.variances) = guide.anchors(at, tau);
        let Some((value, derivatives)) = self.find_modes(at, tau * tau, monitor)? else {
            return Ok(f64::NAN);
        };
        let value = value + self.integrate(at, tau, &derivatives, gradient);
        self.latest = Some((at.to_vec(), value, gradient.to_vec()));
        Ok(value)
    }

    /// Moves the anchors to within the tolerance of their modes. Returns the log-likelihood there,
    /// with each group's G, A and T.
    fn find_modes(
        &mut self,
        at: &[f64],
        variance: f64,
        monitor: &Monitor,
    ) -> Result<Option<(f64, Vec<[f64; 3]>)>> {
        let mut brackets = vec![[f64::NEG_INFINITY, f64::INFINITY]; self.anchors.len()];
        let mut steps = vec![0.0; self.anchors.len()];
        for pass in 0..MOST_PASSES {
            monitor.check()?;
            let point = Point { parameters: at, anchors: &self.anchors };
            let (value, [first, second, third]) = self.sweeper.anchor_derivatives(point);
            let derivatives = |g: usize| [first[g], -second[g], -third[g]];
            for (group, (step, bracket)) in steps.iter_mut().zip(&mut brackets).enumerate() {
                let (theta, [score, curvature, skew]) = (self.anchors[group], derivatives(group));
                let root = [
                    variance * score - (theta - at[0]),
                    1.0 + variance * curvature,
                    variance * skew,
                ];
                *step = step_to_mode(theta, root, bracket, 2.0 + pass as f64);
            }
            if steps.iter().all(|step| step.abs() < TOLERANCE) {
                return Ok(Some((value, (0..steps.len()).map(derivatives).collect())));
            }
            if !steps.iter().all(|step| step.is_finite()) {
                break;
            }
            self.anchors.iter_mut().zip(&steps).for_each(|(theta, step)| *theta += step);
        }
        Ok(None)
    }

    /// Takes the last step to the modes, and returns what the integral adds to the log-likelihood.
    fn integrate(
        &mut self,
        at: &[f64],
        tau: f64,
        derivatives: &[[f64; 3]],
        gradient: &mut [f64],
    ) -> f64 {
        let variance = tau * tau;
        let (mut value, mut by_reference, mut by_tau) = (0.0, 0.0, 0.0);
        let (mut halves, mut pulls) = (vec![0.0; derivatives.len()], vec![0.0; derivatives.len()]);
        for (group, &[rough_score, rough_curvature, skew]) in derivatives.iter().enumerate() {
            let deviation = self.anchors[group] - at[0];
            // G after the step, in a form that is accurate whether the data or the prior dominate.
            let score =
                (rough_score + rough_curvature * deviation) / (1.0 + variance * rough_curvature);
            let step = variance * score - deviation;
            let curvature = rough_curvature + skew * step;
            let spread = 1.0 + variance * curvature;
            let shrinkage = if spread > 0.0 { 1.0 / spread } else { f64::NAN };
            let (floored, slope) = floored(spread);
            let half = 0.5 * variance * slope / floored;
            let pull = -half * skew * shrinkage;
            value += 0.5 * ((rough_score + score) * step - variance * score * score - ln(floored));
            by_reference += score + pull;
            by_tau += score * (score + 2.0 * pull) - curvature * slope / floored;
            self.anchors[group] += step;
            self.variances[group] = variance / floored;
            (halves[group], pulls[group]) = (half, pull * variance);
        }
        let point = Point { parameters: at, anchors: &self.anchors };
        self.sweeper.adjoint_gradient(point, (&halves, &pulls), gradient);
        gradient[0] = by_reference;
        if let Some(index) = self.sweeper.model.tau_index() {
            gradient[index] = tau * by_tau;
        }
        if by_tau.is_finite() { value } else { f64::NAN }
    }
}
