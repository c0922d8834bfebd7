//! A fixed set of points that stands in for draws from a heavy-tailed distribution.

use nalgebra::DVector;

use crate::math::student;

/// Tails this heavy cover those of a scale's logarithm, which are exponential.
const FREEDOM: f64 = 4.0;

/// The digits of `index` in `base`, mirrored about the point. They are multiplied by about
/// 0.38 `base`, without which neighbouring large bases would move in step.
fn radical_inverse(mut index: usize, base: usize) -> f64 {
    let (mut value, mut place, multiplier) = (0.0, 1.0, (base * 382 + 500) / 1000);
    while index > 0 {
        place /= base as f64;
        value += place * (index % base * multiplier % base) as f64;
        index /= base;
    }
    value
}

/// Hammersley's `count` points, with independent Student's t coordinates. Each comes with its log
/// density, up to a constant.
pub(super) fn heavy_tailed(dimension: usize, count: usize) -> Vec<(DVector<f64>, f64)> {
    let quantiles: Vec<f64> =
        (0..count).map(|k| student::quantile((k as f64 + 0.5) / count as f64, FREEDOM)).collect();
    let primes = (2..).filter(|&n: &usize| (2..n).all(|factor| n % factor != 0));
    let bases = [None].into_iter().chain(primes.map(Some)).take(dimension);
    let mut points = vec![DVector::zeros(dimension); count];
    for (axis, base) in bases.enumerate() {
        // Ranks make every coordinate take each of the quantiles once.
        let mut order: Vec<usize> = (0..count).collect();
        if let Some(base) = base {
            order.sort_by(|&a, &b| radical_inverse(a, base).total_cmp(&radical_inverse(b, base)));
        }
        order.into_iter().zip(&quantiles).for_each(|(k, &quantile)| points[k][axis] = quantile);
    }
    let kernel = |x: &f64| -0.5 * (FREEDOM + 1.0) * (x * x / FREEDOM).ln_1p();
    points.into_iter().map(|point| (point.clone(), point.iter().map(kernel).sum())).collect()
}
