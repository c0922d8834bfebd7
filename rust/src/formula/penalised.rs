//! The basis of a penalised spline, in mixed-model form.
//!
//! Among the natural cubic splines on about twice as many knots as the rank, it keeps those with
//! the most variance over the fitted rows for their roughness, the integral of the squared second
//! derivative. These are orthogonal in both senses (Demmler and Reinsch 1975). The rows enter only
//! through a few moments in each piece, so the algebra does not grow with their number.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::basis::Weights;
use super::knots::{Cubic, Knots, Place};
use crate::math::weighted::mean_and_sd;
use crate::{Error, Result};

pub(super) const DEFAULT_RANK: usize = 10;

/// The positions of the two functions that have no roughness. The penalised ones follow.
pub(super) const CONSTANT: usize = 0;
pub(super) const LINE: usize = 1;
pub(super) const UNPENALISED: usize = 2;

/// A function with less than this share of the smoothest one's variance is lost in rounding.
const LEAST_VARIANCE: f64 = 1e-14;

/// The constant 1, the standardised argument, and then the penalised functions from the smoothest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Penalised {
    pub knots: Knots,
    /// The mean and SD of the argument.
    pub mean: f64,
    pub sd: f64,
    pub functions: Vec<Function>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Function {
    pub pieces: Vec<Cubic>,
    /// What centres a penalised function's product with a numeric `by`. Otherwise 0.
    pub shift: f64,
}

impl Penalised {
    /// The basis, and the places of `x`. With `by`, it is the products of the functions with `by`
    /// that are made orthogonal.
    pub fn learn(
        name: &str,
        x: &[f64],
        by: Option<&[f64]>,
        weights: Weights<'_>,
        rank: Option<usize>,
    ) -> Result<(Self, Vec<Place>)> {
        let wanted = rank.unwrap_or(DEFAULT_RANK);
        let knots = Knots::choose(x, weights, 2 * wanted + 4);
        check_distinct(name, knots.count(), rank)?;
        let places = knots.locate(x);
        let (mean, sd) = mean_and_sd(x, weights.0);
        let moments = Moments::new(&places, knots.count() + 1, by, weights);
        let straight = straight_functions(&knots, mean, sd);
        let curved = curved_functions(&knots.gaps())
            .and_then(|curved| moments.residuals(curved, &straight))
            .and_then(|curved| moments.principal(&curved, wanted - UNPENALISED))
            .filter(|curved| rank.is_none_or(|rank| curved.ncols() + UNPENALISED == rank))
            .ok_or_else(|| {
                Error::Input(format!(
                    "the values in {name} are too extreme or too unevenly spread for its basis; \
                     transform them, as in s(log(x)), or use a smaller k"
                ))
            })?;
        let function = |coefficients: &[f64], shift| Function {
            pieces: coefficients.as_chunks().0.to_vec(),
            shift,
        };
        let straight = straight.column_iter().map(|f| function(f.as_slice(), 0.0));
        let curved = curved.column_iter().map(|f| function(f.as_slice(), moments.means.dot(&f)));
        Ok((Self { knots, mean, sd, functions: straight.chain(curved).collect() }, places))
    }

    /// False only for a damaged saved model.
    pub fn is_sound(&self) -> bool {
        let knots = self.knots.count();
        knots > 0 && self.functions.iter().all(|function| function.pieces.len() == knots + 1)
    }
}

impl Function {
    pub fn values(&self, places: &[Place]) -> Vec<f64> {
        places.iter().map(|place| place.value(&self.pieces)).collect()
    }
}

fn check_distinct(name: &str, found: usize, rank: Option<usize>) -> Result<()> {
    let fault = match rank {
        _ if found <= UNPENALISED => format!("needs 3 distinct values, but the data have {found}"),
        Some(rank) if found < rank => format!(
            "needs {rank} distinct values for k={rank}, but the data have {found}; use a smaller \
             k, or leave it out"
        ),
        _ => return Ok(()),
    };
    Err(Error::Input(format!("{name} {fault}")))
}

/// The constant and the line. Here and below, a column holds one function's cubics end to end.
fn straight_functions(knots: &Knots, mean: f64, sd: f64) -> DMatrix<f64> {
    let [low, high] = knots.range();
    DMatrix::from_fn(4 * (knots.count() + 1), UNPENALISED, |row, function| {
        match (function, row % 4) {
            (CONSTANT, 0) => 1.0,
            (LINE, 0) => (knots.origin(row / 4) - mean) / sd,
            (LINE, 1) => (high - low) / sd,
            _ => 0.0,
        }
    })
}

/// Natural splines that are orthonormal in roughness. A second derivative is linear between knots
/// and 0 at both ends, so roughness is a tridiagonal form in its values at the inner knots (Green
/// and Silverman 1994, section 2.1).
fn curved_functions(gaps: &[f64]) -> Option<DMatrix<f64>> {
    let inner = gaps.len() - 1;
    let roughness = DMatrix::from_fn(inner, inner, |row, column| match row.abs_diff(column) {
        0 => (gaps[row] + gaps[row + 1]) / 3.0,
        1 => gaps[row.max(column)] / 6.0,
        _ => 0.0,
    });
    let identity = DMatrix::identity(inner, inner);
    let bends = roughness.cholesky()?.l().tr_solve_lower_triangular(&identity)?;
    let mut coefficients = Vec::new();
    for bends in bends.column_iter() {
        let (mut value, mut slope, mut bend) = (0.0, 0.0, 0.0);
        coefficients.extend([0.0; 4]);
        for (&gap, &next) in gaps.iter().zip(bends.iter().chain(&[0.0])) {
            coefficients.extend([value, slope, bend / 2.0, (next - bend) / (6.0 * gap)]);
            value += gap * (slope + gap * (2.0 * bend + next) / 6.0);
            slope += gap * (bend + next) / 2.0;
            bend = next;
        }
        coefficients.extend([value, slope, 0.0, 0.0]);
    }
    Some(DMatrix::from_vec(coefficients.len() / inner, inner, coefficients))
}

/// An inner product of functions over the fitted rows: the mean of their product or, with `by`,
/// the covariance of their products with it.
struct Moments {
    /// For each piece, its part of the mean of `by^2 offset^power`, for the powers 0 to 6.
    squares: Vec<[f64; 7]>,
    /// The same for `by offset^power`, laid out like a function. Zeros without `by`.
    means: DVector<f64>,
}

impl Moments {
    fn new(places: &[Place], pieces: usize, by: Option<&[f64]>, weights: Weights<'_>) -> Self {
        let share = weights.sum(places.len(), |_| 1.0).recip();
        let share = |row: usize| share * weights.at(row);
        let (squares, means) = match by {
            None => (power_sums(places, pieces, share), vec![[0.0; 4]; pieces]),
            Some(by) => (
                power_sums(places, pieces, |row| share(row) * by[row] * by[row]),
                power_sums(places, pieces, |row| share(row) * by[row]),
            ),
        };
        Self { squares, means: DVector::from_vec(means.into_flattened()) }
    }

    /// The inner product of each of `left` with each of `right`.
    fn products(&self, left: &DMatrix<f64>, right: &DMatrix<f64>) -> DMatrix<f64> {
        let means = right.tr_mul(&self.means);
        left.tr_mul(&DMatrix::from_fn(right.nrows(), right.ncols(), |row, function| {
            let (piece, power) = (row / 4, row % 4);
            let term = |other: usize| {
                self.squares[piece][power + other] * right[(4 * piece + other, function)]
            };
            (0..4).map(term).sum::<f64>() - self.means[row] * means[function]
        }))
    }

    /// `curved` less its projection on `straight`, which leaves its roughness as it was.
    fn residuals(&self, mut curved: DMatrix<f64>, straight: &DMatrix<f64>) -> Option<DMatrix<f64>> {
        let factor = self.products(straight, straight).cholesky()?;
        // The second pass removes the rounding of the first.
        for _ in 0..2 {
            curved -= straight * factor.solve(&self.products(straight, &curved));
        }
        Some(curved)
    }

    /// At most `most` principal components, each positive at the last knot, with a total variance
    /// of 1.
    fn principal(&self, curved: &DMatrix<f64>, most: usize) -> Option<DMatrix<f64>> {
        let covariance = self.products(curved, curved);
        let total = Some(covariance.trace()).filter(|total| total.is_normal() && *total > 0.0)?;
        let eigen = (covariance / total).try_symmetric_eigen(f64::EPSILON, 100 * curved.ncols())?;
        let shares = &eigen.eigenvalues;
        let mut order: Vec<usize> = (0..shares.len()).collect();
        order.retain(|&index| shares[index] > LEAST_VARIANCE * shares.max());
        order.sort_by(|&left, &right| shares[right].total_cmp(&shares[left]));
        order.truncate(most);
        let kept = total * order.iter().map(|&index| shares[index]).sum::<f64>();
        let mut components = curved * eigen.eigenvectors.select_columns(&order);
        for mut component in components.column_iter_mut() {
            component /= kept.sqrt().copysign(component[curved.nrows() - 4]);
        }
        (!order.is_empty()).then_some(components)
    }
}

/// For each piece, the weighted sums of the first `N` powers of the offsets in it.
fn power_sums<const N: usize>(
    places: &[Place],
    pieces: usize,
    weight: impl Fn(usize) -> f64,
) -> Vec<[f64; N]> {
    let mut sums = vec![[0.0; N]; pieces];
    for (row, place) in places.iter().enumerate() {
        let mut term = weight(row);
        for sum in &mut sums[place.piece] {
            *sum += term;
            term *= place.offset;
        }
    }
    sums
}
