//! Cholesky factors of dense matrices with hundreds of rows, where faer is several times faster than
//! nalgebra. Only lower triangles are read. One thread does the work, so the bits never change.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::{factor, inverse};
use faer::{MatMut, MatRef, Par};
use nalgebra::DMatrix;

use crate::math::vector::{combine, dot};

fn view(matrix: &DMatrix<f64>) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(matrix.as_slice(), matrix.nrows(), matrix.ncols())
}

fn view_mut(matrix: &mut DMatrix<f64>) -> MatMut<'_, f64> {
    let (rows, columns) = matrix.shape();
    MatMut::from_column_major_slice_mut(matrix.as_mut_slice(), rows, columns)
}

/// L, where L L' is the matrix.
#[derive(Debug, Clone)]
pub(crate) struct Root(pub DMatrix<f64>);

impl Root {
    /// `None` unless `matrix` is positive definite.
    pub fn new(mut matrix: DMatrix<f64>) -> Option<Self> {
        if !matrix.is_empty() {
            let (size, (plain, tuning)) = (matrix.nrows(), Default::default());
            let space = factor::cholesky_in_place_scratch::<f64>(size, Par::Seq, tuning);
            let mut space = MemBuffer::new(space);
            let stack = MemStack::new(&mut space);
            factor::cholesky_in_place(view_mut(&mut matrix), plain, Par::Seq, stack, tuning)
                .ok()?;
        }
        Some(Self(matrix))
    }

    pub fn log_det(&self) -> f64 {
        (0..self.0.nrows()).map(|k| 2.0 * self.0[(k, k)].ln()).sum()
    }

    /// Column `k` from its diagonal down.
    fn column(&self, k: usize) -> &[f64] {
        let size = self.0.nrows();
        &self.0.as_slice()[k * size + k..(k + 1) * size]
    }

    /// Multiplies `vector` by the inverse of L.
    pub fn forward(&self, vector: &mut [f64]) {
        for k in 0..vector.len() {
            let (column, (solved, rest)) = (self.column(k), vector.split_at_mut(k + 1));
            solved[k] /= column[0];
            combine(rest, &[column], 1, &[-solved[k]]);
        }
    }

    /// Multiplies `vector` by the inverse of L'.
    pub fn backward(&self, vector: &mut [f64]) {
        for k in (0..vector.len()).rev() {
            let column = self.column(k);
            vector[k] = (vector[k] - dot(&column[1..], &vector[k + 1..])) / column[0];
        }
    }

    /// The lower triangle of the matrix's inverse.
    pub fn inverse(&self) -> DMatrix<f64> {
        let size = self.0.nrows();
        let mut out = DMatrix::zeros(size, size);
        if size > 0 {
            let mut space = MemBuffer::new(inverse::inverse_scratch::<f64>(size, Par::Seq));
            let stack = MemStack::new(&mut space);
            inverse::inverse(view_mut(&mut out), view(&self.0), Par::Seq, stack);
        }
        out
    }
}
