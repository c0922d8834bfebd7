//! The critical values of Armstrong, Kolesar and Plagborg-Moller (2022).
//!
//! A shrunken estimate is off by a standard normal plus a bias b, in units of its own standard error.
//! Of b only the second moment, (se / tau)^2, and the kurtosis are known. The critical value makes
//! the worst such distribution miss no more often than the level allows, and the worst has two points.

use std::sync::OnceLock;

use crate::math::{normal, root};

/// The table covers ln(se / tau) within this of zero, and beyond it the limits have been reached.
const REACH: f64 = 12.0;
const SPACING: f64 = 1.0 / 64.0;

/// The highest chance that the estimate misses by more than `critical`.
fn worst_miss(critical: f64, second_moment: f64, kurtosis: f64) -> f64 {
    const GRID: usize = 24;
    let miss = |bias: f64| normal::cdf(bias - critical) + normal::cdf(-bias - critical);
    // Given the larger bias, the smaller one is as low as the kurtosis lets it be.
    let mixed = |high: f64| {
        let excess = (high * high - second_moment).max(f64::MIN_POSITIVE);
        let low =
            (second_moment - (kurtosis - 1.0) * second_moment * second_moment / excess).max(0.0);
        let share = (second_moment - low) / (second_moment - low + excess);
        share * miss(high) + (1.0 - share) * miss(low.sqrt())
    };
    // A bias far below the critical value never misses, and one far above it gains nothing more.
    let mut low = second_moment.sqrt().max(critical - 8.0);
    // The worst is often at the corner where the smaller bias leaves 0, which a grid would miss.
    let corner = mixed((kurtosis * second_moment).sqrt());
    let (mut high, mut worst) = (low.max(critical) + 8.0, miss(second_moment.sqrt()).max(corner));
    for _ in 0..4 {
        let step = (high - low) / GRID as f64;
        let grid = (0..=GRID).map(|node| low + step * node as f64).map(|bias| (mixed(bias), bias));
        let (value, best) =
            grid.fold((0.0, low), |best, next| if next.0 > best.0 { next } else { best });
        (worst, low, high) = (worst.max(value), (best - step).max(low), best + step);
    }
    worst
}

fn critical_value(second_moment: f64, kurtosis: f64, level: f64) -> f64 {
    // Chebyshev's inequality gives the upper end.
    let ends = [
        0.99 * normal::quantile(0.5 + 0.5 * level),
        ((1.0 + second_moment) / (1.0 - level)).sqrt(),
    ];
    root::between(
        |critical| (worst_miss(critical, second_moment, kurtosis) / (1.0 - level)).ln(),
        ends,
        1e-9 * ends[1],
    )
}

/// Half-widths in units of tau, on a grid in ln(se / tau) that is filled as it is needed.
pub(super) struct Table {
    kurtosis: f64,
    level: f64,
    /// The critical value over the root mean square of the error, which changes slowly.
    nodes: Vec<OnceLock<f64>>,
}

impl Table {
    pub fn new(kurtosis: f64, level: f64) -> Self {
        Self { kurtosis, level, nodes: vec![OnceLock::new(); (2.0 * REACH / SPACING) as usize + 2] }
    }

    /// The half-width for a unit whose se is `ratio` times tau.
    pub fn half_width(&self, ratio: f64) -> f64 {
        let node = |index: usize| {
            *self.nodes[index].get_or_init(|| {
                let second_moment = (2.0 * (index as f64 * SPACING - REACH)).exp();
                critical_value(second_moment, self.kurtosis, self.level)
                    / (1.0 + second_moment).sqrt()
            })
        };
        let position = (ratio.ln().clamp(-REACH, REACH) + REACH) / SPACING;
        let (below, above) = (node(position as usize), node(position as usize + 1));
        (below + position.fract() * (above - below)) / (1.0 + ratio.powi(-2)).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The figures are those of the authors' R package, ebci.
    #[test]
    fn critical_values_match_the_published_ones() {
        let published = [
            (3.0, [2.192_947_6, 2.811_731_8, 4.619_512_7]),
            (1e12, [2.226_653_6, 3.259_198_5, 7.216_351_1]),
        ];
        for (kurtosis, values) in published {
            let table = Table::new(kurtosis, 0.95);
            for (second_moment, value) in [0.25f64, 1.0, 4.0].into_iter().zip(values) {
                assert!((critical_value(second_moment, kurtosis, 0.95) - value).abs() < 1e-5);
                let error = second_moment.sqrt() / (1.0 + second_moment);
                assert!((table.half_width(second_moment.sqrt()) / error - value).abs() < 1e-4);
            }
        }
    }
}
