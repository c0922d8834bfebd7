//! Maximisation by Newton's method with Levenberg-Marquardt damping.

use nalgebra::{DMatrix, DVector};

use crate::linalg::dense::{Equilibrated, cholesky};
use crate::{Error, Result};

/// The usual [`Objective::tolerance`].
pub const TOLERANCE: f64 = 1e-8;
/// Where the maximum is at infinity the decrement is lost in rounding, and this ends the search.
const FLAT_GRADIENT: f64 = 1e-8;
/// No coordinate moves further than this in one step.
const LONGEST_STEP: f64 = 3.0;
const MOST_ITERATIONS: usize = 200;

/// A function to maximise, in coordinates where a change of 1 is large but not absurd.
pub trait Objective {
    /// The value at `point`; not finite where the function is not defined.
    fn value(&mut self, point: &DVector<f64>) -> Result<f64>;

    /// The value, the exact gradient and the curvature at `point`. The curvature may be a cheap
    /// approximation unless `precise`, which is asked for once progress is slow.
    fn expand(&mut self, point: &DVector<f64>, precise: bool) -> Result<Quadratic>;

    /// The search ends once the Newton decrement, the squared distance to the maximum in standard
    /// errors, is below this.
    fn tolerance(&self) -> f64 {
        TOLERANCE
    }

    /// Whether one more step is then taken, to a point that has not been evaluated.
    fn takes_last_step(&self) -> bool {
        true
    }

    /// The error of the value near the latest expansion, where it is more than that of its last digits.
    fn rounding(&self) -> f64 {
        0.0
    }

    /// Whether `point` is so close to a maximum that is known already that the search can stop.
    fn is_known(&self, _point: &DVector<f64>) -> bool {
        false
    }
}

/// A function to second order about a point.
#[derive(Debug, Clone)]
pub struct Quadratic {
    pub value: f64,
    pub gradient: DVector<f64>,
    /// Minus the Hessian.
    pub curvature: DMatrix<f64>,
}

/// Where a search ended.
#[derive(Debug, Clone)]
pub struct Maximum {
    pub point: DVector<f64>,
    /// The function at the last expansion, at most one negligible step from `point`.
    pub quadratic: Quadratic,
    pub iterations: usize,
    pub converged: bool,
}

/// The steps that one expansion suggests.
struct Steps {
    curvature: Equilibrated,
    gradient: DVector<f64>,
    /// A direction in which the function curves upwards, if there is one.
    escape: Option<DVector<f64>>,
}

impl Steps {
    fn new(quadratic: &Quadratic) -> Result<Self> {
        let mut curvature = Equilibrated::new(&quadratic.curvature);
        let escape = curvature.make_positive()?.filter(|(lowest, _)| *lowest < -1e-4);
        let gradient = quadratic.gradient.component_div(&curvature.roots);
        Ok(Self { curvature, gradient, escape: escape.map(|(_, direction)| direction) })
    }

    fn damped(&self, damping: f64) -> Result<DVector<f64>> {
        let mut matrix = self.curvature.matrix.clone();
        matrix.set_diagonal(&matrix.diagonal().add_scalar(damping));
        let mut step = cholesky(matrix, "the damped curvature")?.solve(&self.gradient);
        // At a saddle the gradient vanishes, so the way out has to come from the curvature.
        if let Some(direction) = &self.escape {
            let length = 0.3 / (1.0 + damping);
            step.axpy(length.copysign(direction.dot(&self.gradient)), direction, 1.0);
        }
        Ok(step.component_div(&self.curvature.roots))
    }
}

/// Raises the damping until a step gains, and returns the new point; `None` if no step does.
fn climb(
    objective: &mut impl Objective,
    point: &DVector<f64>,
    quadratic: &Quadratic,
    (steps, newton): (&Steps, DVector<f64>),
    damping: &mut f64,
) -> Result<Option<DVector<f64>>> {
    let rounding = 1e-13 * (1e3 + quadratic.value.abs()) + objective.rounding();
    let mut undamped = Some(newton).filter(|_| *damping == 0.0);
    while *damping < 1e8 {
        let mut step = undamped.take().map_or_else(|| steps.damped(*damping), Ok)?;
        step *= (LONGEST_STEP / step.amax()).min(1.0);
        let trial = point + &step;
        let gain = objective.value(&trial)? - quadratic.value;
        if gain.is_finite() && gain >= 0.05 * quadratic.gradient.dot(&step) - rounding {
            *damping = if *damping > 0.1 { *damping / 10.0 } else { 0.0 };
            return Ok(Some(trial));
        }
        *damping = (*damping * 5.0).max(0.1);
    }
    Ok(None)
}

/// Climbs from `start` to a local maximum.
pub fn maximise(objective: &mut impl Objective, start: DVector<f64>) -> Result<Maximum> {
    let mut point = start;
    let (mut damping, mut precise, mut last_decrement) = (0.0, false, f64::INFINITY);
    let (mut iterations, mut slow_steps) = (0, 0);
    loop {
        iterations += 1;
        let quadratic = objective.expand(&point, precise)?;
        if !(quadratic.value + quadratic.gradient.sum()).is_finite() {
            return Err(Error::Numerical("the objective or its gradient is not finite".into()));
        }
        let steps = Steps::new(&quadratic)?;
        let newton = steps.damped(0.0)?;
        let decrement = newton.dot(&quadratic.gradient);
        let at_top = decrement < objective.tolerance() && steps.escape.is_none();
        if at_top || quadratic.gradient.amax() < FLAT_GRADIENT && newton.amax() > LONGEST_STEP / 6.0
        {
            let is_short = newton.amax() < (100.0 * objective.tolerance().sqrt()).min(LONGEST_STEP);
            if at_top && is_short && objective.takes_last_step() {
                point += newton;
            }
            return Ok(Maximum { point, quadratic, iterations, converged: true });
        }
        let next = climb(objective, &point, &quadratic, (&steps, newton), &mut damping)?;
        let stuck = next.is_none() && precise || iterations == MOST_ITERATIONS;
        slow_steps += usize::from(decrement < 1.0 && decrement > 0.05 * last_decrement);
        precise |= slow_steps > 1 || iterations >= 15 || next.is_none();
        last_decrement = decrement;
        match next {
            Some(next) => point = next,
            None => damping = 0.0,
        }
        if stuck || objective.is_known(&point) {
            let converged = !stuck || decrement < 1e-5;
            return Ok(Maximum { point, quadratic, iterations, converged });
        }
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::{dmatrix, dvector};

    use super::*;

    struct Given(fn(f64, f64) -> Quadratic);

    impl Objective for Given {
        fn value(&mut self, point: &DVector<f64>) -> Result<f64> {
            Ok(self.0(point[0], point[1]).value)
        }

        fn expand(&mut self, point: &DVector<f64>, _: bool) -> Result<Quadratic> {
            Ok(self.0(point[0], point[1]))
        }
    }

    #[test]
    fn it_follows_rosenbrocks_valley() {
        let mut valley = Given(|x, y| Quadratic {
            value: -(1.0 - x).powi(2) - 100.0 * (y - x * x).powi(2),
            gradient: dvector![2.0 * (1.0 - x) + 400.0 * x * (y - x * x), -200.0 * (y - x * x)],
            curvature: dmatrix![2.0 - 400.0 * y + 1200.0 * x * x, -400.0 * x; -400.0 * x, 200.0],
        });
        let top = maximise(&mut valley, dvector![-1.2, 1.0]).unwrap();
        assert!(top.converged && (top.point - dvector![1.0, 1.0]).amax() < 1e-7);
    }

    #[test]
    fn it_leaves_an_exact_saddle() {
        let mut wells = Given(|x, y| Quadratic {
            value: -(x * x - 1.0).powi(2) - y * y,
            gradient: dvector![-4.0 * x * (x * x - 1.0), -2.0 * y],
            curvature: dmatrix![12.0 * x * x - 4.0, 0.0; 0.0, 2.0],
        });
        let top = maximise(&mut wells, dvector![0.0, 0.0]).unwrap();
        assert!(top.converged && (top.point[0].abs() - 1.0).abs() < 1e-8);
    }

    #[test]
    fn it_backs_away_from_where_the_function_is_undefined() {
        let mut barrier = Given(|x, y| Quadratic {
            value: x.ln() - 10.0 * x - y * y,
            gradient: dvector![1.0 / x - 10.0, -2.0 * y],
            curvature: dmatrix![1.0 / (x * x), 0.0; 0.0, 2.0],
        });
        let top = maximise(&mut barrier, dvector![2.0, 1.0]).unwrap();
        assert!(top.converged && (top.point[0] - 0.1).abs() < 1e-9);
    }
}
