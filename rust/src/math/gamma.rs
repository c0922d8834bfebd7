//! Logarithms of factorials and of ratios of gamma functions.

use std::f64::consts::TAU;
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
/// Its second derivative is 1/x^3 times this one.
const STIRLING_BEND: [f64; 6] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0];
/// Its third derivative is -1/x^4 times this one.
const STIRLING_TWIST: [f64; 6] =
    [1.0 / 2.0, -1.0 / 6.0, 1.0 / 6.0, -3.0 / 10.0, 5.0 / 6.0, -691.0 / 210.0];

/// The parts of ln Gamma(x) that the leading terms of Stirling's series at x + SHIFT leave out.
struct Remainder {
    /// x (x + 1) ... (x + SHIFT - 1).
    product: f64,
    series: f64,
    /// The derivative of series - ln(product) - ln(x + SHIFT) / 2.
    slope: f64,
    /// Its second derivative.
    bend: f64,
    /// Its third derivative.
    twist: f64,
    inverse: f64,
}

#[inline(always)]
fn remainder(x: f64) -> Remainder {
    // Pairing the factors from both ends makes the product z (z + 6) (z + 10) (z + 12).
    let (z, z_slope) = (x * (x + 7.0), 2.0 * x + 7.0);
    let product = z * (z + 6.0) * ((z + 10.0) * (z + 12.0));
    let raised = x + SHIFT as f64;
    let both = 1.0 / (product * raised);
    let (inverse, reciprocal) = (both * product, both * raised);
    // The first three derivatives of ln(product) in z.
    let first = (((4.0 * z + 84.0) * z + 504.0) * z + 720.0) * reciprocal;
    let second = ((12.0 * z + 168.0) * z + 504.0) * reciprocal - first * first;
    let third = (24.0 * z + 168.0) * reciprocal - first * (3.0 * second + first * first);
    let square = inverse * inverse;
    Remainder {
        product,
        series: inverse * polynomial(&STIRLING, square),
        slope: -square * polynomial(&STIRLING_SLOPE, square) - first * z_slope - 0.5 * inverse,
        bend: square * (inverse * polynomial(&STIRLING_BEND, square) + 0.5)
            - (second * z_slope * z_slope + 2.0 * first),
        twist: -square * (square * polynomial(&STIRLING_TWIST, square) + inverse)
            - z_slope * (third * z_slope * z_slope + 6.0 * second),
        inverse,
    }
}

/// A value and its derivatives in ln x, from the value and x^k times its k-th derivative in x.
#[inline(always)]
fn in_log([value, slope, bend, twist]: [f64; 4]) -> [f64; 4] {
    [value, slope, slope + bend, slope + 3.0 * bend + twist]
}

/// ln(Gamma(x + count) / (Gamma(x) x^count)) and three derivatives in ln x, for x in [1e-30, 1e30].
///
/// All tend to 0 as x grows, and keep an absolute error near 1e-15 (1 + count) there, where a
/// difference of log-gamma functions would lose every digit. It has no branches, so it vectorises.
#[inline(always)]
pub(crate) fn ln_rising_excess(x: f64, count: f64) -> [f64; 4] {
    let (low, high) = (remainder(x), remainder(x + count));
    let growth = ln_1p(count * low.inverse);
    let value = (x + count + (SHIFT as f64 - 0.5)) * growth - count
        + count * ln_1p(SHIFT as f64 / x)
        + (high.series - low.series)
        - ln(high.product / low.product);
    let gap = count * low.inverse * high.inverse;
    in_log([
        value,
        x * (growth + (high.slope - low.slope)) - count,
        x * x * (high.bend - low.bend - gap) + count,
        x * x * x * (high.twist - low.twist + gap * (low.inverse + high.inverse)) - 2.0 * count,
    ])
}

/// The value of [`stirling_error`] and three derivatives in ln x, for x in [1e-30, 1e30], with an
/// absolute error near 1e-14. It has no branches, so it vectorises.
#[inline(always)]
pub(crate) fn stirling_error_in_log(x: f64) -> [f64; 4] {
    let (rest, shift, inverse) = (remainder(x), SHIFT as f64, 1.0 / x);
    let (growth, share) = (ln_1p(shift * inverse), x * rest.inverse);
    let scaled = rest.product * inverse.powi(SHIFT as i32);
    in_log([
        rest.series + (x + (shift - 0.5)) * growth - shift - ln(scaled),
        x * (growth + rest.slope) + 0.5,
        x * x * rest.bend - shift * share - 0.5,
        x * x * x * rest.twist + shift * share * (1.0 + share) + 1.0,
    ])
}

/// ln Gamma(x) - (x - 1/2) ln x + x - ln(2 pi) / 2 and its first two derivatives, for positive x.
#[inline]
pub(crate) fn stirling_error(x: f64) -> [f64; 3] {
    let (mut raised, mut product, mut inverses, mut squares) = (x, 1.0, 0.0, 0.0);
    while raised < SHIFT as f64 {
        let inverse = 1.0 / raised;
        product *= raised;
        inverses += inverse;
        squares += inverse * inverse;
        raised += 1.0;
    }
    let inverse = 1.0 / raised;
    let square = inverse * inverse;
    let value = inverse * polynomial(&STIRLING, square);
    let slope = -square * polynomial(&STIRLING_SLOPE, square);
    let bend = inverse * square * polynomial(&STIRLING_BEND, square);
    if raised == x {
        return [value, slope, bend];
    }
    let (growth, steps) = (ln(raised / x), raised - x);
    [
        value + (x - 0.5) * growth + steps * (ln(raised) - 1.0) - ln(product),
        slope + growth + 0.5 * (1.0 / x - inverse) - inverses,
        bend + squares + (inverse + 0.5 * square) - (1.0 + 0.5 / x) / x,
    ]
}

/// The mean and the variance of the logarithm of a gamma variable with mean 1: digamma(shape) less
/// ln(shape), and trigamma(shape).
pub(crate) fn log_moments(shape: f64) -> [f64; 2] {
    let [_, slope, bend] = stirling_error(shape);
    [slope - 0.5 / shape, bend + (1.0 + 0.5 / shape) / shape]
}

/// For a positive x, the function from a positive count to ln(Gamma(x + count) / (Gamma(x) count!))
/// and its first two derivatives in ln x. Rounding errors grow with the smaller of x and the count
/// only, so either may be huge.
pub(crate) fn ln_multichoose(x: f64) -> impl Fn(f64) -> [f64; 3] {
    let low = stirling_error(x);
    move |count| {
        let high = stirling_error(x + count);
        let (share, rest) = (x / (x + count), count / (x + count));
        let growth = x * ln_1p(count / x);
        let errors = high[0] - low[0] - stirling_error(count)[0];
        let value = growth + count * ln_1p(x / count) + 0.5 * ln(share / (TAU * count)) + errors;
        let slope = growth + 0.5 * rest + x * (high[1] - low[1]);
        [value, slope, slope - rest * (x + 0.5 + 0.5 * share) + x * x * (high[2] - low[2])]
    }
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
                assert!((ours[0] - value).abs() < tolerance, "{x} {count} {ours:?} {value}");
                assert!((ours[1] - slope).abs() < tolerance, "{x} {count} {ours:?} {slope}");
            }
        }
    }

    #[test]
    fn multichoose_is_its_defining_sum() {
        for x in [1e-12, 0.003, 0.7, 1.0, 9.5, 300.0, 1e7, 1e30] {
            for count in [1, 2, 7, 60, 5000] {
                let terms = (0..count)
                    .map(f64::from)
                    .map(|k| [((x + k) / (k + 1.0)).ln(), x / (x + k), x * k / (x + k).powi(2)]);
                for (order, ours) in ln_multichoose(x)(f64::from(count)).into_iter().enumerate() {
                    let sum: f64 = terms.clone().map(|term| term[order]).sum();
                    let tolerance = 1e-11 * (f64::from(count) + sum.abs());
                    assert!((ours - sum).abs() < tolerance, "{x} {count} {order} {ours} {sum}");
                }
            }
        }
    }

    #[test]
    fn log_moments_at_one_are_eulers_constants() {
        let [mean, variance] = log_moments(1.0);
        assert!((mean + 0.577_215_664_901_532_9).abs() < 1e-12);
        assert!((variance - TAU * TAU / 24.0).abs() < 1e-12);
    }

    #[test]
    fn factorials_continue_past_the_table() {
        assert!((ln_factorial(5.0) - 120f64.ln()).abs() < 1e-14);
        assert!((ln_factorial(256.0) - ln_factorial(255.0) - 256f64.ln()).abs() < 1e-11);
    }
}
