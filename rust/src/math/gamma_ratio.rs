//! The logarithm of the ratio of two independent gamma variables with mean 1.
//!
//! With shapes a and b it is the logit of a Beta(a, b) variable less ln(a / b), and the logarithm
//! of an F variable. With one shape [`ENDLESS`] it is that of a gamma or an inverse gamma variable.
//! Nothing below subtracts numbers as large as a shape, so one method serves them all.

use std::f64::consts::TAU;

use super::elementary::exp_remainder;
use super::gamma::stirling_error;
use super::normal;

/// A shape at which no double can tell a gamma variable from its mean.
pub(crate) const ENDLESS: f64 = 1e40;
/// Once both shapes are this large, the saddle-point formula is good to 1e-9.
const LARGE: f64 = 2e4;
/// The exponential of anything within this is finite and positive.
const FURTHEST: f64 = 600.0;
const MOST_STEPS: usize = 1000;

/// The distribution, by the shapes of the numerator and of the denominator.
#[derive(Debug, Clone, Copy)]
pub(crate) struct GammaRatio {
    shapes: [f64; 2],
    /// Each shape over their sum.
    shares: [f64; 2],
    /// The curvature of the log density at its mode, which is 0.
    curvature: f64,
    /// The log density there.
    pub ln_peak: f64,
}

/// The distribution about one point.
struct Tail {
    /// The logarithm of the probability below.
    ln_probability: f64,
    ln_density: f64,
    /// The derivative of `ln_density`.
    slope: f64,
}

impl GammaRatio {
    pub fn new(above: f64, below: f64) -> Self {
        let shares = [above, below].map(|shape| shape / (above + below));
        let curvature = above * shares[1];
        let [both, first, second] = [above + below, above, below].map(|x| stirling_error(x)[0]);
        let ln_peak = 0.5 * libm::log(curvature / TAU) + both - first - second;
        Self { shapes: [above, below], shares, curvature, ln_peak }
    }

    fn negated(self) -> Self {
        let swap = |[first, second]: [f64; 2]| [second, first];
        Self { shapes: swap(self.shapes), shares: swap(self.shares), ..self }
    }

    /// The probability of a value above `point`.
    pub fn above(self, point: f64) -> f64 {
        if point.is_infinite() {
            return f64::from(point < 0.0);
        }
        libm::exp(self.negated().tail(-point.clamp(-FURTHEST, FURTHEST)).ln_probability)
    }

    /// The point with `probability` below it; infinite if its exponential is next to 0 or overflow.
    pub fn quantile(self, probability: f64) -> f64 {
        if probability > 0.5 {
            return -self.negated().quantile(1.0 - probability);
        }
        if probability <= 0.0 {
            return f64::NEG_INFINITY;
        }
        // Halley's method on the log of the tail, which is concave, from Cornish and Fisher's start.
        let (score, width) = (normal::quantile(probability), self.curvature.sqrt().recip());
        let skew = (self.shares[0] - self.shares[1]) * (score * score + 2.0) / 6.0;
        let mut point = (width * (score + width * skew)).clamp(-3.0, 3.0);
        let target = libm::log(probability);
        for _ in 0..MOST_STEPS {
            let tail = self.tail(point);
            let hazard = libm::exp(tail.ln_density - tail.ln_probability);
            let newton = (target - tail.ln_probability) / hazard;
            let step = newton / (1.0 + 0.5 * newton * (tail.slope - hazard)).clamp(0.5, 2.0);
            let reach = width.min(1.0) + point.abs();
            let next = point + step.clamp(-reach, reach);
            if next.abs() > FURTHEST && point.abs() == FURTHEST {
                return f64::INFINITY.copysign(next);
            }
            point = next.clamp(-FURTHEST, FURTHEST);
            if step.abs() < 1e-4 * width.min(1.0) {
                break;
            }
        }
        point
    }

    fn tail(self, point: f64) -> Tail {
        let ([a, b], [p, q]) = (self.shapes, self.shares);
        let (ratio, rise) = (libm::exp(point), libm::expm1(point));
        let mixed = q + p * ratio;
        // The beta variable is x = 1 - y, with mean p = 1 - q.
        let (x, y) = (p * ratio / mixed, q / mixed);
        let fall = |relative: f64, change: f64| {
            let log = if change > -0.5 { libm::log1p(change) } else { libm::log(relative) };
            log * log * exp_remainder(log)
        };
        let drop =
            a * fall(ratio / mixed, q * rise / mixed) + b * fall(1.0 / mixed, -p * rise / mixed);
        let (ln_density, slope) = (self.ln_peak - drop, -self.curvature * rise / mixed);
        let root = (2.0 * drop).sqrt().copysign(point);
        let ln_probability = if a.min(b) > LARGE && root.abs() < 30.0 {
            // Lugannani and Rice (1980), with the limit of its correction at the mode.
            let scale = self.curvature.sqrt();
            let correction = if root.abs() < 1e-4 {
                (q - p) / (3.0 * scale)
            } else {
                1.0 / root + scale / slope
            };
            libm::log(normal::cdf(root) + libm::exp(-drop) / TAU.sqrt() * correction)
        } else if slope > x - y {
            ln_density - libm::log(fraction(a, b, x, y, slope))
        } else {
            libm::log1p(-(libm::exp(ln_density) / fraction(b, a, y, x, -slope)).min(1.0))
        };
        Tail { ln_probability, ln_density, slope }
    }
}

/// x^a y^b / (B(a, b) I(x; a, b)), given `slope` = a y - b x: the continued fraction of DiDonato
/// and Morris (1992), by Lentz's method.
fn fraction(a: f64, b: f64, x: f64, y: f64, slope: f64) -> f64 {
    let mut value = a * (slope + 1.0) / (a + 1.0);
    let (mut forward, mut backward) = (value, 0.0);
    for step in (1..=MOST_STEPS).map(|step| step as f64) {
        let inverse = 1.0 / (a + (2.0 * step - 1.0));
        let shared = step * (b - step) * x * inverse;
        let numerator = (a + (step - 1.0)) * (a + b + (step - 1.0)) * x * inverse * shared;
        let last = (a + step) * (slope + 1.0 + step * (1.0 + y)) / (a + 2.0 * step + 1.0);
        let denominator = step + shared + last;
        backward = 1.0 / (denominator + numerator * backward);
        forward = denominator + numerator / forward;
        value *= forward * backward;
        if (forward * backward - 1.0).abs() < 1e-14 {
            break;
        }
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_agree_with_scipy() {
        let cases = [
            (0.3, 0.6, 0.025, -10.85750163697904),
            (2.5, 14.0, 0.975, 1.1192490983970957),
            (210.0, 580.0, 0.4, -0.0214600383333096),
            (30000.0, 80000.0, 0.01, -0.015775329144225633),
            (4.0, 1e9, 0.9, 0.5129408438054982),
            (1e9, 3e9, 0.025, -7.156841481582916e-05),
            (0.02, ENDLESS, 0.975, 2.2656949449179558),
            (7.5, ENDLESS, 1e-06, -2.5124834867244332),
            (1e9, ENDLESS, 0.995, 8.145343550721694e-05),
        ];
        for (above, below, probability, expected) in cases {
            let found = GammaRatio::new(above, below).quantile(probability);
            assert!((found / expected - 1.0).abs() < 1e-7, "{above} {below} {found} {expected}");
        }
    }

    #[test]
    fn the_quantile_inverts_the_tail() {
        let shapes = [1e-3, 0.05, 0.5, 1.0, 3.3, 70.0, 1.9e4, 2.1e4, 1e9, 1e15, ENDLESS];
        for (above, below) in shapes.into_iter().flat_map(|a| shapes.map(|b| (a, b))) {
            let ratio = GammaRatio::new(above, below);
            for probability in [1e-12, 1e-3, 0.025, 0.4, 0.5, 0.9, 0.999_999] {
                let point = ratio.quantile(probability);
                let found = ratio.negated().above(-point);
                let is_beyond = point.is_infinite() && above.min(below) < 0.1;
                let is_close = (found / probability - 1.0).abs() < 1e-8;
                assert!(is_beyond || is_close, "{above} {below} {probability} {point} {found}");
            }
        }
    }
}
