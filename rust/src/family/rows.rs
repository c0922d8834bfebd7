//! The loop that turns one row's log density into [`Family::evaluate`](super::Family::evaluate).

use super::jet::each;
use super::{Buffer, Derivatives, Jet, Order, Rows, pair};
use crate::math::simd::{apply, vectorised};
use crate::math::vector::BLOCK;

/// A log density with `K` slots, written for one row.
pub trait RowDensity<const K: usize> {
    /// The log density without [`Family::constant`](super::Family::constant), given the slots'
    /// predictors. The loop over rows vectorises if this is `#[inline(always)]` and has no branches.
    fn row(y: f64, size: f64, eta: [Jet<K>; K]) -> Jet<K>;

    /// A costly first step of [`row`](Self::row), from the first slot's predictor. It gets a loop of its
    /// own, since a processor overlaps more rows of two short loops than of one long one.
    #[inline(always)]
    fn first_step(_eta: f64) -> f64 {
        0.0
    }

    /// [`row`](Self::row), given the result of that step.
    #[inline(always)]
    fn row_after(_step: f64, y: f64, size: f64, eta: [Jet<K>; K]) -> Jet<K> {
        Self::row(y, size, eta)
    }
}

/// [`Family::evaluate`](super::Family::evaluate) for a [`RowDensity`]. The values are NaN if there
/// are too few buffers.
pub fn evaluate_rows<const K: usize, D: RowDensity<K>>(
    rows: Rows,
    eta: &[Buffer],
    order: Order,
    values: &mut Buffer,
    out: Derivatives,
) {
    // Most models leave the last slot constant, and then what depends on it alone leaves the loop.
    let is_steady = || eta.get(K - 1).is_some_and(|last| is_constant(&last[..rows.y.len()]));
    let fill = match order {
        Order::First if const { K > 1 } && is_steady() => fill::<K, false, false, true, D>,
        Order::Location if const { K > 1 } && is_steady() => fill::<K, true, false, true, D>,
        Order::First => fill::<K, false, false, false, D>,
        Order::Location => fill::<K, true, false, false, D>,
        Order::Full => fill::<K, true, true, false, D>,
    };
    fill(rows, eta, values, out.first, out.second, out.third);
}

#[apply(vectorised)]
fn is_constant(values: &[f64]) -> bool {
    values.iter().fold(true, |so_far, value| so_far & (*value == values[0]))
}

/// Zero for a row without weight, even if the derivative has overflowed.
#[inline(always)]
fn weighted(weight: f64, derivative: f64) -> f64 {
    if weight == 0.0 { 0.0 } else { weight * derivative }
}

// The outputs are separate arguments so that the compiler knows they do not overlap.
#[apply(vectorised)]
fn fill<
    const K: usize,
    const CURVED: bool,
    const FULL: bool,
    const STEADY: bool,
    D: RowDensity<K>,
>(
    rows: Rows,
    eta: &[Buffer],
    values: &mut Buffer,
    first: &mut [Buffer],
    second: &mut [Buffer],
    third: &mut [Buffer],
) {
    let pairs = if CURVED { pair(0, K) } else { 0 };
    let triples = K * if FULL { pairs } else { pairs.min(1) };
    if eta.len() < K || first.len() < K || second.len() < pairs || third.len() < triples {
        values.fill(f64::NAN);
        return;
    }
    let (Rows { y, size, weight }, last) = (rows, eta[K - 1].0[0]);
    let length = y.len().min(size.len()).min(weight.len()).min(BLOCK);
    for row in 0..length {
        values.0[row] = D::first_step(eta[0].0[row]);
    }
    for row in 0..length {
        let mut point = [0.0; K];
        each!([a] point[a] = if STEADY && a == K - 1 { last } else { eta[a].0[row] });
        let (jet, weight) =
            (D::row_after(values.0[row], y[row], size[row], Jet::variables(point)), weight[row]);
        values.0[row] = if (weight != 0.0) | jet.value.is_finite() { jet.value } else { 0.0 };
        each!([a] first[a].0[row] = weighted(weight, jet.first(a)));
        if CURVED {
            each!([a, b] second[pair(a, b)].0[row] = weighted(weight, jet.second(a, b)));
        }
        if FULL {
            each!([a, b] {
                each!([c] third[pair(a, b) * K + c].0[row] = weighted(weight, jet.third(a, b, c)));
            });
        } else if CURVED {
            each!([c] third[c].0[row] = weighted(weight, jet.third(0, 0, c)));
        }
    }
}

/// Writes `Family::evaluate` for a type that is a [`RowDensity`] with this many slots.
macro_rules! evaluate_by_rows {
    ($slots:literal) => {
        fn evaluate(
            &self,
            rows: super::Rows,
            eta: &[super::Buffer],
            order: super::Order,
            values: &mut super::Buffer,
            out: super::Derivatives,
        ) {
            super::evaluate_rows::<$slots, Self>(rows, eta, order, values, out);
        }
    };
}
pub(super) use evaluate_by_rows;
