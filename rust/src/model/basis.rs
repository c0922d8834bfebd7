//! The functions of a group's anchor theta by which b and W multiply a column.

use std::ops::RangeInclusive;

use nalgebra::DMatrix;

/// A value with its first three derivatives in theta.
pub(crate) type Jet = [f64; 4];

#[derive(Debug, Clone)]
pub(crate) enum Basis {
    /// (theta - origin)^k for each power k.
    Powers { origin: f64, powers: RangeInclusive<usize> },
    /// B-splines 0 to `df` on evenly spaced knots from `start`, each less its value at
    /// `anchor`. The first is left out, which removes the constant, and so is the last where
    /// `count` is below `df`, which removes the line. The sequence of coefficients goes on in a
    /// straight line past either end, so the curve does too, and smoothly.
    /// With `mixing`, the functions are the combinations of the splines that its columns give.
    Spline {
        start: f64,
        spacing: f64,
        df: usize,
        count: usize,
        anchor: f64,
        mixing: Option<DMatrix<f64>>,
    },
    /// The hidden layer of a hypernetwork: tanh(w (theta - anchor) + c) - tanh c for each unit's w and c.
    Hidden { anchor: f64, units: Vec<[f64; 2]> },
}

/// The six B-splines that are not zero in a cell, at the fraction `u` of its width.
///
/// They are quintic because Laplace's approximation contains the second derivative in theta. With
/// cubics its gradient would jump whenever a group's mode crossed a knot, and trap the optimiser.
fn pieces(u: f64, spacing: f64) -> [Jet; 6] {
    const PIECES: [[f64; 6]; 6] = [
        [1.0, -5.0, 10.0, -10.0, 5.0, -1.0],
        [26.0, -50.0, 20.0, 20.0, -20.0, 5.0],
        [66.0, 0.0, -60.0, 0.0, 30.0, -10.0],
        [26.0, 50.0, 20.0, -20.0, -20.0, 10.0],
        [1.0, 5.0, 10.0, 10.0, 5.0, -5.0],
        [0.0, 0.0, 0.0, 0.0, 0.0, 1.0],
    ];
    let rate = 1.0 / spacing;
    let units = [1.0, rate, rate * rate, rate * rate * rate].map(|unit| unit / 120.0);
    PIECES.map(|piece| {
        let jet = piece.iter().rev().fold([0.0; 4], |jet, coefficient| {
            let [value, first, second, third] = times(jet, u);
            [value + coefficient, first, second, third]
        });
        std::array::from_fn(|order| jet[order] * units[order])
    })
}

/// tanh and its derivatives.
pub(crate) fn tanh_jet(x: f64) -> Jet {
    let value = 1.0 - 2.0 / (1.0 + crate::math::elementary::exp(2.0 * x));
    let slope = 1.0 - value * value;
    [value, slope, -2.0 * value * slope, slope * (4.0 - 6.0 * slope)]
}

/// The jet of t f(t), from that of f.
fn times([value, first, second, third]: Jet, t: f64) -> Jet {
    [t * value, t * first + value, t * second + 2.0 * first, t * third + 3.0 * second]
}

/// Combinations of splines 1 to `df`: the line theta if it is wanted, and then `df - 1` whose
/// coefficients are independent under a penalty on second differences, with a total variance of 1.
pub(super) fn penalised_mixing(df: usize, spacing: f64, with_line: bool) -> DMatrix<f64> {
    let differences = DMatrix::from_fn(df - 1, df + 1, |i, j| match j.wrapping_sub(i) {
        0 | 2 => 1.0,
        1 => -2.0,
        _ => 0.0,
    });
    let parts = differences.svd(false, true);
    let (roughness, shapes) = (parts.singular_values, parts.v_t.unwrap_or_default());
    let unit = ((df + 1) as f64).sqrt() / roughness.map(f64::recip).norm();
    let mixing = DMatrix::from_fn(df, df, |spline, function| match df - 1 - function {
        _ if function == 0 => (spline + 1) as f64 * spacing,
        k => {
            (shapes[(k, spline + 1)] - shapes[(k, 0)]) * unit
                / roughness[k].copysign(shapes[(k, 0)])
        }
    });
    mixing.remove_columns(0, usize::from(!with_line))
}

impl Basis {
    /// The number in each function's name: its power, or its place among the splines.
    pub fn numbers(&self) -> RangeInclusive<usize> {
        match self {
            Self::Powers { powers, .. } => powers.clone(),
            Self::Spline { mixing: Some(mixing), .. } => 1..=mixing.ncols(),
            Self::Spline { count, .. } => 1..=*count,
            Self::Hidden { units, .. } => 1..=units.len(),
        }
    }

    pub fn len(&self) -> usize {
        self.numbers().count()
    }

    /// A range of theta in which every function matters.
    pub fn span(&self, anchor: f64) -> (f64, f64) {
        match *self {
            Self::Powers { .. } | Self::Hidden { .. } => (anchor - 1.0, anchor + 1.0),
            Self::Spline { start, spacing, df, .. } => (start, start + spacing * (df - 2) as f64),
        }
    }

    /// Calls `add(k, jet)` with pieces that sum to the k-th function at `theta`.
    pub fn visit(&self, theta: f64, mut add: impl FnMut(usize, Jet)) {
        match *self {
            Self::Powers { origin, ref powers } => {
                let t = theta - origin;
                let mut jet = [1.0, 0.0, 0.0, 0.0];
                for power in 1..=*powers.end() {
                    jet = times(jet, t);
                    if power >= *powers.start() {
                        add(power - powers.start(), jet);
                    }
                }
            }
            Self::Hidden { anchor, ref units } => {
                for (k, &[w, c]) in units.iter().enumerate() {
                    let [value, first, second, third] = tanh_jet(w * (theta - anchor) + c);
                    add(k, [value - tanh_jet(c)[0], w * first, w * w * second, w * w * w * third]);
                }
            }
            Self::Spline { start, spacing, df, count, anchor, ref mixing } => {
                let mut add = |spline: usize, jet: Jet| match mixing {
                    None => add(spline, jet),
                    Some(mixing) => (0..mixing.ncols())
                        .for_each(|k| add(k, jet.map(|d| d * mixing[(spline, k)]))),
                };
                for (at, signs) in [(theta, [1.0; 4]), (anchor, [-1.0, 0.0, 0.0, 0.0])] {
                    let position = (at - start) / spacing;
                    let cell = position.floor();
                    for (piece, jet) in pieces(position - cell, spacing).iter().enumerate() {
                        let spline = cell - 1.0 + piece as f64;
                        let below = spline.clamp(0.0, (df - 1) as f64);
                        let shares = [1.0 - (spline - below), spline - below];
                        for (number, share) in (below as usize..).zip(shares) {
                            if (1..=count).contains(&number) {
                                add(number - 1, std::array::from_fn(|o| signs[o] * share * jet[o]));
                            }
                        }
                    }
                }
            }
        }
    }

    /// The sum of the functions at `theta`, each times its coefficient.
    pub fn combine(&self, theta: f64, coefficients: &[f64]) -> Jet {
        let mut total = [0.0; 4];
        self.visit(theta, |k, jet| {
            total.iter_mut().zip(jet).for_each(|(total, part)| *total += coefficients[k] * part);
        });
        total
    }

    /// A column for each function, with its value at each of `anchors`.
    pub fn tabulate(&self, anchors: &[f64]) -> Vec<Vec<f64>> {
        let mut table = vec![vec![0.0; anchors.len()]; self.len()];
        for (group, &theta) in anchors.iter().enumerate() {
            self.visit(theta, |k, jet| table[k][group] += jet[0]);
        }
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPLINE: Basis =
        Basis::Spline { start: -1.0, spacing: 0.8, df: 5, count: 5, anchor: 0.3, mixing: None };

    #[test]
    fn derivatives_match_finite_differences_and_the_anchor_gives_zero() {
        let coefficients = [0.5, -1.0, 2.0, 0.3, -0.7];
        for basis in [SPLINE, Basis::Powers { origin: 0.3, powers: 2..=5 }] {
            assert!(basis.combine(0.3, &coefficients)[0].abs() < 1e-15);
            for theta in [-4.1, -1.3, -0.5, 0.9, 1.7, 5.3] {
                let [below, at, above] =
                    [-1e-6, 0.0, 1e-6].map(|step| basis.combine(theta + step, &coefficients));
                for order in 0..3 {
                    let numeric = (above[order] - below[order]) / 2e-6;
                    assert!((numeric - at[order + 1]).abs() < 1e-6 * (1.0 + numeric.abs()));
                }
            }
        }
    }

    #[test]
    fn penalised_functions_have_independent_second_differences() {
        let mixing = penalised_mixing(7, 0.5, true).insert_row(0, 0.0);
        let bends = mixing.rows(0, 6) - 2.0 * mixing.rows(1, 6) + mixing.rows(2, 6);
        let products = bends.tr_mul(&bends) / bends.column(1).norm_squared();
        let expected = DMatrix::from_fn(7, 7, |i, j| f64::from(i == j && i > 0));
        assert!((products - expected).amax() < 1e-10);
    }

    #[test]
    fn splines_hold_the_line_and_end_in_one() {
        for theta in [-9.0, -1.2, 0.0, 1.5, 20.0] {
            let line = SPLINE.combine(theta, &[0.8, 1.6, 2.4, 3.2, 4.0]);
            assert!((line[0] - (theta - 0.3)).abs() < 1e-12);
        }
        assert!(SPLINE.combine(3.1, &[0.5, -1.0, 2.0, 0.3, -0.7])[2].abs() < 1e-12);
    }
}
