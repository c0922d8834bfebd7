//! Symmetric matrices that may be close to singular.

use nalgebra::{Cholesky, DMatrix, DVector, Dyn, SymmetricEigen};

use super::large::Root;
use crate::math::elementary::Product;
use crate::math::simd::{LANES, apply, vectorised};
use crate::math::vector::{dot, total};
use crate::{Error, Result};

/// A column is collinear when others explain all but this share of its variance.
pub(crate) const COLLINEAR: f64 = 1e-11;

/// From this many rows on, the blocked algorithms are faster. They can also be interrupted.
const LARGE: usize = 48;

/// The Cholesky factorisation of `matrix`, if it is positive definite.
pub(crate) fn try_cholesky(matrix: DMatrix<f64>) -> Option<Cholesky<f64, Dyn>> {
    match matrix.nrows() {
        0..LARGE => matrix.cholesky(),
        _ => Root::new(matrix).map(|root| Cholesky::pack_dirty(root.0)),
    }
}

/// The Cholesky factorisation of `matrix`, which is called `what` if that fails.
pub(crate) fn cholesky(matrix: DMatrix<f64>, what: &str) -> Result<Cholesky<f64, Dyn>> {
    try_cholesky(matrix).ok_or_else(|| Error::Numerical(format!("{what} is not positive definite")))
}

/// The inverse of the matrix that `factor` is of.
pub(crate) fn inverse(factor: &Cholesky<f64, Dyn>) -> DMatrix<f64> {
    if factor.l_dirty().nrows() < LARGE {
        return factor.inverse();
    }
    let mut inverse = DMatrix::clone(Root::from(factor.l()).inverse());
    inverse.fill_upper_triangle_with_lower_triangle();
    inverse
}

/// The log determinant of the matrix whose triangular factor is `root`.
pub(crate) fn log_det(root: &DMatrix<f64>) -> f64 {
    let mut product = Product::default();
    (0..root.nrows()).for_each(|k| product.times(root[(k, k)]));
    2.0 * product.ln()
}

/// The eigenvalues and eigenvectors of a symmetric matrix.
pub(crate) fn eigen(matrix: DMatrix<f64>) -> Result<SymmetricEigen<f64, Dyn>> {
    let sweeps = 1000 * matrix.nrows();
    let finite = matrix.iter().all(|entry| entry.is_finite());
    finite
        .then(|| matrix.try_symmetric_eigen(f64::EPSILON, sweeps))
        .flatten()
        .ok_or_else(|| Error::Numerical("the curvature of the likelihood is not finite".into()))
}

/// The rows `rows` and the columns `columns` of `matrix`.
pub(crate) fn select(matrix: &DMatrix<f64>, rows: &[usize], columns: &[usize]) -> DMatrix<f64> {
    DMatrix::from_fn(rows.len(), columns.len(), |i, j| matrix[(rows[i], columns[j])])
}

/// v' M v for a symmetric M, with as much of v as M has rows.
#[apply(vectorised)]
pub(crate) fn quadratic_form(matrix: &DMatrix<f64>, vector: &[f64]) -> f64 {
    let (size, entries) = (matrix.nrows(), matrix.as_slice());
    let (vector, mut sums) = (&vector[..size.min(vector.len())], [0.0; LANES]);
    if size >= LARGE {
        return entries
            .chunks(size)
            .zip(vector)
            .map(|(column, weight)| weight * dot(vector, column))
            .sum();
    }
    for (first, part) in (0..).step_by(LANES).zip(vector.chunks(LANES)) {
        // A whole vector of each column is read where there is one, and `own` masks what is extra.
        let (mut products, mut own) = ([0.0; LANES], [0.0; LANES]);
        own.iter_mut().zip(part).for_each(|(own, entry)| *own = *entry);
        for (column, &weight) in vector.iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
            let rest = &entries[column * size + first..];
            match rest.first_chunk::<LANES>() {
                Some(whole) => (0..LANES).for_each(|lane| products[lane] += weight * whole[lane]),
                None => {
                    products.iter_mut().zip(rest).for_each(|(sum, entry)| *sum += weight * entry)
                }
            }
        }
        (0..LANES).for_each(|lane| sums[lane] += own[lane] * products[lane]);
    }
    total(sums)
}

/// A symmetric matrix divided on both sides by the roots of its diagonal's magnitudes, which frees
/// its condition number from the units of its rows.
pub(crate) struct Equilibrated {
    pub matrix: DMatrix<f64>,
    pub roots: DVector<f64>,
}

impl Equilibrated {
    pub fn new(matrix: &DMatrix<f64>) -> Self {
        let roots = matrix.diagonal().map(|entry| entry.abs().sqrt().max(1e-8));
        Self {
            matrix: matrix.map_with_location(|i, j, entry| entry / (roots[i] * roots[j])),
            roots,
        }
    }

    /// Makes the matrix positive definite, if it is not, by taking each eigenvalue's magnitude.
    /// Returns the lowest eigenvalue with its vector in that case.
    pub fn make_positive(&mut self) -> Result<Option<(f64, DVector<f64>)>> {
        if try_cholesky(self.matrix.clone()).is_some() {
            return Ok(None);
        }
        let mut parts = eigen(self.matrix.clone())?;
        let (lowest, value) = parts.eigenvalues.argmin();
        let direction = parts.eigenvectors.column(lowest).into_owned();
        let floor = 1e-12 * parts.eigenvalues.amax().max(1.0);
        parts.eigenvalues.apply(|value| *value = value.abs().max(floor));
        self.matrix = parts.recompose();
        Ok(Some((value, direction)))
    }

    /// Adds the least ridge that brings the condition number down to `limit`. Returns the condition
    /// number before that (infinite unless positive definite) and the ridge.
    pub fn limit_condition(&mut self, limit: f64) -> Result<(f64, f64)> {
        let values = eigen(self.matrix.clone())?.eigenvalues;
        let (lowest, highest) = (values.min(), values.max().max(1.0));
        let ridge = ((highest - limit * lowest) / (limit - 1.0)).max(0.0);
        self.matrix.set_diagonal(&self.matrix.diagonal().add_scalar(ridge));
        Ok((if lowest > 0.0 { highest / lowest } else { f64::INFINITY }, ridge))
    }

    /// The inverse, in the units of the original matrix.
    pub fn inverse(self, what: &str) -> Result<DMatrix<f64>> {
        let inverse = inverse(&cholesky(self.matrix, what)?);
        Ok(inverse.map_with_location(|i, j, entry| entry / (self.roots[i] * self.roots[j])))
    }
}

/// A lower-triangular square root of a covariance matrix.
pub(crate) fn covariance_root(covariance: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    let mut scaled = Equilibrated::new(covariance);
    scaled.make_positive()?;
    let root = cholesky(scaled.matrix, "the covariance")?.unpack();
    Ok(root.map_with_location(|i, _, entry| entry * scaled.roots[i]))
}

/// The sets of columns that are collinear, given their correlation matrix. Each set ends with a
/// column of which the earlier ones leave less than the share `tolerance` unexplained.
pub(crate) fn collinear_sets(correlation: &DMatrix<f64>, tolerance: f64) -> Vec<Vec<usize>> {
    let size = correlation.nrows();
    let is_clear = |root: &DMatrix<f64>| (0..size).all(|k| root[(k, k)].powi(2) > 2.0 * tolerance);
    if size >= LARGE && Root::new(correlation.clone()).is_some_and(|root| is_clear(&root.0)) {
        return Vec::new();
    }
    // The transposed Cholesky factor of the columns kept so far.
    let mut upper = DMatrix::<f64>::zeros(size, size);
    let (mut kept, mut sets) = (Vec::new(), Vec::new());
    for column in 0..size {
        crate::parallel::poll();
        let rank = kept.len();
        let factor = upper.view((0, 0), (rank, rank));
        let mut loadings = DVector::from_fn(rank, |row, _| correlation[(kept[row], column)]);
        factor.tr_solve_upper_triangular_mut(&mut loadings);
        let unexplained = correlation[(column, column)] - loadings.norm_squared();
        if unexplained > tolerance {
            upper.view_mut((0, rank), (rank, 1)).copy_from(&loadings);
            upper[(rank, rank)] = unexplained.sqrt();
            kept.push(column);
        } else {
            factor.solve_upper_triangular_mut(&mut loadings);
            let involved = kept.iter().zip(&loadings).filter(|(_, slope)| slope.abs() > 1e-5);
            sets.push(involved.map(|(&index, _)| index).chain([column]).collect());
        }
    }
    sets
}

#[cfg(test)]
mod tests {
    use nalgebra::dmatrix;

    use super::*;

    #[test]
    fn the_guard_sees_through_units_and_adds_the_least_ridge() {
        let mut units_only = Equilibrated::new(&dmatrix![1e12, 0.0; 0.0, 1e-6]);
        assert_eq!(units_only.limit_condition(1e3).unwrap(), (1.0, 0.0));

        let mut tight = Equilibrated::new(&dmatrix![1.0, 0.9999; 0.9999, 1.0]);
        let (before, ridge) = tight.limit_condition(1e3).unwrap();
        assert!((before - 19_999.0).abs() < 1e-5 && ridge > 0.0);
        assert!((tight.limit_condition(1e9).unwrap().0 - 1e3).abs() < 1e-6);
    }

    #[test]
    fn only_the_colliding_columns_are_named() {
        let x = dmatrix![1.0, 0.0, 2.0, 3.0; 0.0, 1.0, 1.0, 1.0; 2.0, 5.0, 0.0, 2.0; 1.0, 1.0, 7.0, 8.0];
        let correlation = Equilibrated::new(&x.tr_mul(&x)).matrix;
        assert_eq!(collinear_sets(&correlation, 1e-10), [[0, 2, 3]]);
    }
}
