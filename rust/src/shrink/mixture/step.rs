//! Newton's step for weights that cannot be negative.

use nalgebra::{DMatrix, DVector};

use crate::Result;
use crate::linalg::dense::{Equilibrated, cholesky, select};

/// Neighbouring components are nearly collinear. This damps the step without moving its fixed point.
const RIDGE: f64 = 1e-11;

/// The non-negative weights that maximise a quadratic with this `gradient` and `curvature` at
/// `weights`, by the active-set method of Lawson and Hanson (1974), started from `weights`.
pub(super) fn constrained(
    curvature: &DMatrix<f64>,
    gradient: DVector<f64>,
    weights: &DVector<f64>,
) -> Result<DVector<f64>> {
    let Equilibrated { mut matrix, roots } = Equilibrated::new(curvature);
    matrix.set_diagonal(&matrix.diagonal().add_scalar(RIDGE));
    let (mut point, mut slope) = (weights.component_mul(&roots), gradient.component_div(&roots));
    let mut free: Vec<usize> = (0..point.len()).filter(|&index| point[index] > 0.0).collect();
    let mut factor = cholesky(select(&matrix, &free, &free), "the curvature in the weights")?;
    for _ in 0..10 + 4 * point.len() {
        let step = factor.solve(&slope.select_rows(&free));
        if !step.sum().is_finite() {
            break;
        }
        let falling = (0..free.len()).filter(|&place| point[free[place]] + step[place] < 0.0);
        let limits = falling.map(|place| (place, -point[free[place]] / step[place]));
        let blocked = limits.min_by(|left, right| left.1.total_cmp(&right.1));
        let length = blocked.map_or(1.0, |(_, length)| length);
        for (&index, change) in free.iter().zip(&step) {
            point[index] = (point[index] + length * change).max(0.0);
            slope.axpy(-length * change, &matrix.column(index), 1.0);
        }
        if let Some((place, _)) = blocked {
            point[free.remove(place)] = 0.0;
            factor = factor.remove_column(place);
            continue;
        }
        let rising = (0..point.len()).filter(|&index| point[index] == 0.0 && slope[index] > 1e-11);
        let rising = rising.filter(|index| !free.contains(index));
        let Some(best) = rising.max_by(|&left, &right| slope[left].total_cmp(&slope[right])) else {
            break;
        };
        free.push(best);
        factor = factor.insert_column(free.len() - 1, matrix.column(best).select_rows(&free));
    }
    Ok(point.component_div(&roots))
}
