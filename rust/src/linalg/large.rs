//! Cholesky factors of dense matrices with hundreds of rows, where faer is several times faster than
//! nalgebra. Only lower triangles mean anything. The size alone decides how work is shared among
//! threads, so the bits never change.

use std::sync::{Arc, OnceLock};

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::{factor, inverse};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};
use nalgebra::DMatrix;

use crate::math::vector::{combine, dot};
use crate::parallel;

/// Matrices with fewer rows are not worth sharing.
const SHARED: usize = 400;
/// The columns in one task.
const STRIP: usize = 128;

fn view(matrix: &DMatrix<f64>) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(matrix.as_slice(), matrix.nrows(), matrix.ncols())
}

fn view_mut(matrix: &mut DMatrix<f64>) -> MatMut<'_, f64> {
    let (rows, columns) = matrix.shape();
    MatMut::from_column_major_slice_mut(matrix.as_mut_slice(), rows, columns)
}

/// The strips of `rest`, each with its first column.
fn strips(mut rest: MatMut<'_, f64>) -> Vec<(usize, MatMut<'_, f64>)> {
    let mut all = Vec::new();
    for first in (0..rest.ncols()).step_by(STRIP) {
        let width = STRIP.min(rest.ncols());
        let (strip, later) = rest.split_at_col_mut(width);
        all.push((first, strip));
        rest = later;
    }
    all
}

/// Takes `left` times `right` from `out`.
fn subtract(out: MatMut<f64>, left: MatRef<f64>, right: MatRef<f64>) {
    matmul(out, Accum::Add, left, right, -1.0, Par::Seq);
}

/// Factorises a strip of columns, takes its part from the later ones, and goes on with those.
fn factorise(matrix: MatMut<f64>) -> Option<()> {
    let (size, (plain, tuning)) = (matrix.nrows(), Default::default());
    let width = if size < SHARED { size } else { STRIP };
    let (mut corner, _, mut below, mut rest) = matrix.split_at_mut(width, width);
    let mut space =
        MemBuffer::new(factor::cholesky_in_place_scratch::<f64>(width, Par::Seq, tuning));
    factor::cholesky_in_place(corner.rb_mut(), plain, Par::Seq, MemStack::new(&mut space), tuning)
        .ok()?;
    if width == size {
        return Some(());
    }
    let corner = corner.rb();
    parallel::map(strips(below.rb_mut().transpose_mut()), |(_, rows)| {
        solve_lower_triangular_in_place(corner, rows, Par::Seq);
    });
    let below = below.rb();
    parallel::map(strips(rest.rb_mut()), |(first, strip)| {
        let own = below.subrows(first, strip.ncols()).transpose();
        subtract(strip.get_mut(first.., ..), below.get(first.., ..), own);
    });
    factorise(rest)
}

fn invert(out: MatMut<f64>, root: MatRef<f64>) {
    let mut space = MemBuffer::new(inverse::inverse_scratch::<f64>(root.nrows(), Par::Seq));
    inverse::inverse(out, root, Par::Seq, MemStack::new(&mut space));
}

/// The inverse Z by blocks. With R = L21 L11^-1, Z22 is the inverse of L22 L22', Z21 = -Z22 R, and
/// Z11 is the inverse of L11 L11' less R' Z21. This split makes the first two tasks equally long.
fn invert_by_blocks(out: MatMut<f64>, root: MatRef<f64>) {
    let split = 2 * root.nrows() / 5;
    let ((l11, _, l21, l22), (mut z11, _, z21, mut z22)) =
        (root.split_at(split, split), out.split_at_mut(split, split));
    let mut ratio = l21.to_owned();
    let tasks = [(z11.rb_mut(), l11, Some(ratio.as_mut())), (z22.rb_mut(), l22, None)];
    parallel::map(tasks, |(mut out, root, ratio)| {
        invert(out.rb_mut(), root);
        match ratio {
            Some(ratio) => {
                solve_upper_triangular_in_place(root.transpose(), ratio.transpose_mut(), Par::Seq)
            }
            None => (0..out.ncols()).for_each(|j| (0..j).for_each(|i| out[(i, j)] = out[(j, i)])),
        }
    });
    let z22 = z22.rb();
    parallel::map(strips(z11).into_iter().zip(strips(z21)), |((first, upper), (_, mut lower))| {
        let own = ratio.subcols(first, lower.ncols());
        subtract(lower.rb_mut(), z22, own);
        subtract(upper.get_mut(first.., ..), ratio.get(.., first..).transpose(), lower.rb());
    });
}

/// Takes `left` times the transpose of `right` from `out`.
pub(super) fn subtract_outer(out: &mut DMatrix<f64>, left: &DMatrix<f64>, right: &DMatrix<f64>) {
    subtract(view_mut(out), view(left), view(right).transpose());
}

/// Minus `right`, multiplied by the symmetric matrix of which `lower` is the lower triangle.
pub(super) fn negated_product(lower: &DMatrix<f64>, right: &DMatrix<f64>) -> DMatrix<f64> {
    let (mut whole, mut out) = (lower.clone(), DMatrix::zeros(right.nrows(), right.ncols()));
    whole.fill_upper_triangle_with_lower_triangle();
    subtract(view_mut(&mut out), view(&whole), view(right));
    out
}

/// L, where L L' is the matrix, and the matrix's inverse once that has been asked for.
#[derive(Debug, Clone)]
pub(crate) struct Root(pub DMatrix<f64>, OnceLock<Arc<DMatrix<f64>>>);

impl From<DMatrix<f64>> for Root {
    fn from(lower: DMatrix<f64>) -> Self {
        Self(lower, OnceLock::new())
    }
}

impl Root {
    /// `None` unless `matrix` is positive definite.
    pub fn new(mut matrix: DMatrix<f64>) -> Option<Self> {
        if !matrix.is_empty() {
            factorise(view_mut(&mut matrix))?;
        }
        Some(matrix.into())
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
    pub fn inverse(&self) -> &Arc<DMatrix<f64>> {
        self.1.get_or_init(|| {
            let size = self.0.nrows();
            let mut out = DMatrix::zeros(size, size);
            match size {
                0 => {}
                1..SHARED => invert(view_mut(&mut out), view(&self.0)),
                _ => invert_by_blocks(view_mut(&mut out), view(&self.0)),
            }
            Arc::new(out)
        })
    }
}

#[test]
fn shared_work_gives_the_plain_factor_and_inverse() {
    let (size, mut random) = (SHARED + STRIP + 7, crate::math::random::Random::new(1, 0));
    let noise = DMatrix::from_fn(size, size, |_, _| random.normal());
    let matrix = &noise + noise.transpose() + DMatrix::identity(size, size) * 100.0;
    let (root, plain) = (Root::new(matrix.lower_triangle()).unwrap(), matrix.cholesky().unwrap());
    assert!((root.0.lower_triangle() - plain.l()).amax() < 1e-12);
    assert!((&**root.inverse() - plain.inverse()).lower_triangle().amax() < 1e-14);
}
