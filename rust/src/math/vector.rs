//! Vectorised sums and products over columns of numbers.

use std::ops::{Deref, DerefMut, Range};

use nalgebra::DMatrix;

use super::elementary::{Products, exp};
use super::simd::{LANES, apply, vectorised};

/// Rows are worked on this many at a time, so that a dozen columns stay in the first-level cache.
pub const BLOCK: usize = 256;
/// The buffers that stay in that cache while the columns of a wide design pass by, four at a time.
pub(crate) const PANEL: usize = 8;

/// Scratch space for one column of a block. A vector may be read or written just past the block.
#[derive(Debug, Clone)]
#[repr(align(64))]
pub struct Buffer(pub [f64; BLOCK + LANES]);

impl Buffer {
    /// A buffer with `value` in every row.
    pub const fn filled(value: f64) -> Self {
        Self([value; BLOCK + LANES])
    }
}

impl Deref for Buffer {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        &self.0
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.0
    }
}

#[inline(always)]
pub(crate) fn total(lanes: [f64; LANES]) -> f64 {
    let half: [f64; LANES / 2] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + LANES / 2]);
    (half[0] + half[2]) + (half[1] + half[3])
}

/// As [`dot`], without the cost of choosing a kernel where the vectors are short.
#[inline]
pub(crate) fn short_dot(left: &[f64], right: &[f64]) -> f64 {
    match left.len() {
        0..16 => left.iter().zip(right).map(|(a, b)| a * b).sum(),
        _ => dot(left, right),
    }
}

/// The sum of `values`.
#[apply(vectorised)]
pub(crate) fn sum(values: &[f64]) -> f64 {
    let (vectors, rest) = values.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for vector in vectors {
        lanes = std::array::from_fn(|lane| lanes[lane] + vector[lane]);
    }
    total(lanes) + rest.iter().sum::<f64>()
}

/// The sum of the logarithms of positive, normal `values`.
#[apply(vectorised)]
pub(crate) fn sum_of_logs(values: &[f64]) -> f64 {
    let ((vectors, rest), mut products) = (values.as_chunks::<LANES>(), Products::ONE);
    for vector in vectors {
        products.times(*vector);
    }
    products.times(std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(1.0)));
    products.ln()
}

/// The largest magnitude among `values`; NaN if there is one.
#[apply(vectorised)]
pub(crate) fn largest(values: &[f64]) -> f64 {
    // Magnitudes are in the order of their bits, and a maximum of integers vectorises.
    f64::from_bits(values.iter().fold(0, |most, value| value.abs().to_bits().max(most)))
}

/// The greatest of `values`, passing over NaN.
#[apply(vectorised)]
pub(crate) fn highest(values: &[f64]) -> f64 {
    let greater = |most: f64, value: f64| if value > most { value } else { most };
    let (vectors, rest) = values.as_chunks::<LANES>();
    let mut lanes = [f64::NEG_INFINITY; LANES];
    for vector in vectors {
        lanes = std::array::from_fn(|lane| greater(lanes[lane], vector[lane]));
    }
    lanes.iter().chain(rest).copied().fold(f64::NEG_INFINITY, greater)
}

/// The sum of exp(value - `origin`).
#[apply(vectorised)]
pub(crate) fn sum_of_exps(values: &[f64], origin: f64) -> f64 {
    let (mut lanes, mut terms) = ([0.0; LANES], [0.0; 16 * LANES]);
    for chunk in values.chunks(terms.len()) {
        for (term, value) in terms.iter_mut().zip(chunk) {
            *term = exp(value - origin);
        }
        terms[chunk.len()..].fill(0.0);
        for vector in terms.as_chunks::<LANES>().0 {
            lanes = std::array::from_fn(|lane| lanes[lane] + vector[lane]);
        }
    }
    total(lanes)
}

/// The inner product of `values` with each of `columns`.
#[inline(always)]
fn dots<const N: usize>(values: &[f64], columns: [&[f64]; N]) -> [f64; N] {
    let (vectors, rest) = values.as_chunks::<LANES>();
    let whole = columns.map(|column| &column.as_chunks::<LANES>().0[..vectors.len()]);
    let mut lanes = [[0.0; LANES]; N];
    for (index, vector) in vectors.iter().enumerate() {
        for column in 0..N {
            let other = whole[column][index];
            for lane in 0..LANES {
                lanes[column][lane] += vector[lane] * other[lane];
            }
        }
    }
    // Without this barrier the compiler vectorises across columns, with a shuffle for every load.
    let mut sums = std::hint::black_box(lanes).map(total);
    for column in 0..N {
        for (value, other) in rest.iter().zip(&columns[column][vectors.len() * LANES..]) {
            sums[column] += value * other;
        }
    }
    sums
}

/// The inner product of `left` with as much of `right`.
#[apply(vectorised)]
pub(crate) fn dot(left: &[f64], right: &[f64]) -> f64 {
    dots(left, [right])[0]
}

#[inline(always)]
fn add_dots<C: Deref<Target = [f64]>>(
    values: &[f64],
    columns: &[C],
    first: usize,
    sums: &mut [f64],
) {
    let (fours, rest) = columns.as_chunks::<4>();
    for (four, sums) in fours.iter().zip(sums.as_chunks_mut::<4>().0) {
        let [a, b, c, d] = four;
        let products = dots(values, [&a[first..], &b[first..], &c[first..], &d[first..]]);
        sums.iter_mut().zip(products).for_each(|(sum, product)| *sum += product);
    }
    for (column, sum) in rest.iter().zip(&mut sums[4 * fours.len()..]) {
        *sum += dots(values, [&column[first..]])[0];
    }
}

/// `sums[j] += values . columns[j][first..]`.
#[apply(vectorised)]
pub(crate) fn project<C: Deref<Target = [f64]>>(
    values: &[f64],
    columns: &[C],
    first: usize,
    sums: &mut [f64],
) {
    add_dots(values, columns, first, sums);
}

/// [`project`] for each buffer of a `panel` of up to [`PANEL`], on the `rows` of the columns. Their sums
/// are `stride` apart. The first buffer meets `reach` columns, and each later one meets one more.
#[apply(vectorised)]
pub(crate) fn project_panel<C: Deref<Target = [f64]>>(
    panel: &[Buffer],
    columns: &[C],
    rows: Range<usize>,
    reach: usize,
    stride: usize,
    sums: &mut [f64],
) {
    for start in (0..columns.len().min(reach + panel.len() - 1)).step_by(4) {
        for (k, values) in panel.iter().enumerate() {
            let few = &columns[start..(reach + k).clamp(start, columns.len().min(start + 4))];
            add_dots(&values[..rows.len()], few, rows.start, &mut sums[k * stride + start..]);
        }
    }
}

/// `out += sum over j of coefficients[j] columns[j][first..]`.
#[apply(vectorised)]
pub(crate) fn combine<C: Deref<Target = [f64]>>(
    out: &mut [f64],
    columns: &[C],
    first: usize,
    coefficients: &[f64],
) {
    let rows = first..first + out.len();
    let (fours, rest) = columns.as_chunks::<4>();
    for (four, weights) in fours.iter().zip(coefficients.as_chunks::<4>().0) {
        let [a, b, c, d] = four.each_ref().map(|column| &column[rows.clone()]);
        let [wa, wb, wc, wd] = *weights;
        for ((((out, a), b), c), d) in out.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *out += (wa * a + wb * b) + (wc * c + wd * d);
        }
    }
    for (column, &weight) in rest.iter().zip(&coefficients[4 * fours.len()..]) {
        out.iter_mut().zip(&column[rows.clone()]).for_each(|(out, value)| *out += weight * value);
    }
}

/// `out = left * right`, element by element.
#[apply(vectorised)]
pub(crate) fn multiply(out: &mut [f64], left: &[f64], right: &[f64]) {
    out.iter_mut().zip(left).zip(right).for_each(|((out, left), right)| *out = left * right);
}

/// `out += sign * left * right`, element by element.
#[apply(vectorised)]
pub(crate) fn add_product(out: &mut [f64], sign: f64, left: &[f64], right: &[f64]) {
    out.iter_mut()
        .zip(left)
        .zip(right)
        .for_each(|((out, left), right)| *out += sign * left * right);
}

/// Adds X' diag(weights) X to the upper triangle of the column-major square matrix `gram`, X being
/// `columns` from row `first` on.
pub(crate) fn add_gram<C: Deref<Target = [f64]>>(
    gram: &mut [f64],
    columns: &[C],
    first: usize,
    weights: &[f64],
) {
    let (width, mut panel) = (columns.len(), vec![Buffer::filled(0.0); columns.len().min(PANEL)]);
    for (first, weights) in (first..).step_by(BLOCK).zip(weights.chunks(BLOCK)) {
        crate::parallel::poll();
        for (index, some) in (0..).step_by(PANEL).zip(columns.chunks(PANEL)) {
            let (panel, rows) = (&mut panel[..some.len()], first..first + weights.len());
            for (weighted, column) in panel.iter_mut().zip(some) {
                multiply(weighted, weights, &column[first..]);
            }
            project_panel(panel, columns, rows, index + 1, width, &mut gram[index * width..]);
        }
    }
}

/// X' diag(weights) X.
pub(crate) fn gram<C: Deref<Target = [f64]>>(columns: &[C], weights: &[f64]) -> DMatrix<f64> {
    let mut gram = DMatrix::zeros(columns.len(), columns.len());
    add_gram(gram.as_mut_slice(), columns, 0, weights);
    gram.fill_lower_triangle_with_upper_triangle();
    gram
}

#[cfg(test)]
mod tests {
    use nalgebra::DVector;

    use super::*;
    use crate::math::random::Random;

    #[test]
    fn kernels_match_dense_products_at_awkward_sizes() {
        let mut random = Random::new(2, 0);
        for (rows, width) in [(1, 1), (7, 4), (8, 5), (269, 3), (600, 11), (300, 21)] {
            let x = DMatrix::from_fn(rows, width, |_, _| random.normal());
            let w = DVector::from_fn(rows, |_, _| random.normal());
            let b = DVector::from_fn(width, |_, _| random.normal());
            let columns: Vec<Vec<f64>> = x.column_iter().map(|c| c.as_slice().to_vec()).collect();

            let (mut fitted, mut projected) = (DVector::zeros(rows), DVector::zeros(width));
            combine(fitted.as_mut_slice(), &columns, 0, b.as_slice());
            project(w.as_slice(), &columns, 0, projected.as_mut_slice());
            assert!((fitted - &x * &b).amax() < 1e-12);
            assert!((projected - x.tr_mul(&w)).amax() < 1e-11);
            let dense = x.transpose() * DMatrix::from_diagonal(&w) * &x;
            assert!((gram(&columns, w.as_slice()) - dense).amax() < 1e-11);
            assert!((sum(w.as_slice()) - w.sum()).abs() < 1e-12);
            let huge = w.map(|entry| (100.0 * entry).exp());
            assert!((sum_of_logs(huge.as_slice()) - 100.0 * w.sum()).abs() < 1e-10);
            assert!((dot(w.as_slice(), w.as_slice()) - w.norm_squared()).abs() < 1e-11);
        }
    }
}
