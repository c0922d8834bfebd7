//! Counts that vary more than Poisson ones.

use super::{Buffer, Derivatives, Family, Link, Poisson, Role, RowDensity, Rows, Slot, Terms};
use crate::math::elementary::{exp, ln_1p};
use crate::math::gamma::ln_rising_excess;
use crate::prior::Prior;

/// The negative binomial distribution with mean mu and variance mu + mu^2 / phi.
#[derive(Debug, Clone, Copy)]
pub struct NegativeBinomial;

impl RowDensity<2> for NegativeBinomial {
    /// Written as the Poisson density plus terms that vanish as phi grows, so the limit is exact.
    #[inline(always)]
    fn row(y: f64, _size: f64, [eta, log_phi]: [f64; 2]) -> Terms<2> {
        let log_phi = log_phi.clamp(-68.0, 68.0);
        let (phi, excess) = (exp(log_phi), exp(eta - log_phi));
        let (rising, rising_slope) = ln_rising_excess(phi, y);
        let log_ratio = ln_1p(excess);
        // The Poisson and the extra shares of the variance.
        let plain = 1.0 / (1.0 + excess);
        let extra = excess * plain;
        let score = y * plain - phi * extra;
        let curvature = (y + phi) * plain * extra;
        let skew = curvature * (plain - extra);
        let shape = [
            rising_slope - phi * log_ratio + (y + phi) * extra,
            score * extra,
            skew - phi * plain * extra,
        ];
        Terms {
            value: rising + y * eta - (y + phi) * log_ratio,
            derivatives: [[score, -curvature, -skew], shape],
        }
    }
}

impl Family for NegativeBinomial {
    fn name(&self) -> &'static str {
        "negative_binomial"
    }

    fn slots(&self) -> &'static [Slot] {
        const SHAPE: Role = Role::Shape {
            prior: Prior::Normal { mean: 1.0, sd: 2.5 },
            at_limit: "the counts show no overdispersion: the likelihood is highest at infinite \
                       phi, which is the \"poisson\" family",
        };
        &[
            Slot { name: "mu", link: Link::Log, role: Role::Location },
            Slot { name: "phi", link: Link::Log, role: SHAPE },
        ]
    }

    fn admits(&self, y: f64, size: f64) -> bool {
        Poisson.admits(y, size)
    }

    fn support(&self) -> &'static str {
        Poisson.support()
    }

    fn constant(&self, y: f64, size: f64) -> f64 {
        Poisson.constant(y, size)
    }

    fn evaluate(&self, rows: Rows, eta: &[Buffer], curved: bool, out: &mut [Derivatives]) -> f64 {
        super::evaluate_rows::<2, Self>(rows, eta, curved, out)
    }
}
