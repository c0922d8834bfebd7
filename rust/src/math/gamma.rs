//! Logarithms of factorials and of ratios of gamma functions.

use std::sync::LazyLock;

use super::elementary::{ln, ln_1p, polynomial};

/// ln(count!) for a whole number.
pub(crate) fn ln_factorial(count: f64) -> f64 {
    static SMALL: LazyLock<[f64; 256]> =
        LazyLock::new(|| std::array::from_fn(|count| libm::lgamma(count as f64 + 1.0)));
    SMALL.get(count as usize).copied().unwrap_or_else(|| libm::lgamma(count + 1.0))
}

/// The recurrence moves arguments up this far, where Stirling's series is good to 1e-14.
const SHIFT: usize = 8;
/// Stirling's remainder is 1/x times this polynomial in 1/x^2 (DLMF 5.11.1).
const STIRLING: [f64; 6] =
    [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0, -691.0 / 360_360.0];
/// The remainder's derivative is -1/x^2 times this polynomial in 1/x^2.
const STIRLING_SLOPE: [f64; 6] =
    [1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0, -691.0 / 32_760.0];

/// The parts of ln Gamma(x) that the leading terms of Stirling's series at x + SHIFT leave out.
struct Remainder {
    /// x (x + 1) ... (x + SHIFT - 1).
    product: f64,
    series: f64,
    /// The derivative of series - ln(product) - ln(x + SHIFT) / 2.
    slope: f64,
    inverse: f64,
}

#[inline(always)]
fn remainder(x: f64) -> Remainder {
    let (mut product, mut product_slope) = (x, 1.0);
    for step in 1..SHIFT {
        product_slope = product_slope * (x + step as f64) + product;
        product *= x + step as f64;
    }
    let inverse = 1.0 / (x + SHIFT as f64);
    let square = inverse * inverse;
    let series_slope = -square * polynomial(&STIRLING_SLOPE, square);
    Remainder {
        product,
        series: inverse * polynomial(&STIRLING, square),
        slope: series_slope - product_slope / product - 0.5 * inverse,
        inverse,
    }
}

/// ln(Gamma(x + count) / (Gamma(x) x^count)) and its derivative in ln x, for x in [1e-30, 1e30].
///
/// Both tend to 0 as x grows, and keep an absolute error near 1e-15 (1 + count) there, where a
/// difference of log-gamma functions would lose every digit. It has no branches, so it vectorises.
#[inline(always)]
pub(crate) fn ln_rising_excess(x: f64, count: f64) -> (f64, f64) {
    let (low, high) = (remainder(x), remainder(x + count));
    let growth = ln_1p(count * low.inverse);
    let value = (x + count + (SHIFT as f64 - 0.5)) * growth - count
        + count * ln_1p(SHIFT as f64 / x)
        + (high.series - low.series)
        - ln(high.product / low.product);
    (value, x * (growth + (high.slope - low.slope)) - count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rising_excess_is_its_defining_sum() {
        for x in [1e-12, 0.003, 0.7, 1.0, 9.5, 300.0, 1e7, 1e18, 1e30] {
            for count in [0, 1, 2, 7, 60, 5000] {
                let steps = || (0..count).map(f64::from);
                let value: f64 = steps().map(|k| (k / x).ln_1p()).sum();
                let slope: f64 = steps().map(|k| -k / (x + k)).sum();
                let ours = ln_rising_excess(x, f64::from(count));
                let tolerance = 1e-13 * (1.0 + f64::from(count) + value.abs());
                assert!((ours.0 - value).abs() < tolerance, "{x} {count} {ours:?} {value}");
                assert!((ours.1 - slope).abs() < tolerance, "{x} {count} {ours:?} {slope}");
            }
        }
    }

    #[test]
    fn factorials_continue_past_the_table() {
        assert!((ln_factorial(5.0) - 120f64.ln()).abs() < 1e-14);
        assert!((ln_factorial(256.0) - ln_factorial(255.0) - 256f64.ln()).abs() < 1e-11);
    }
}
