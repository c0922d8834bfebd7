//! A point mass at zero and a Laplace slab, under which a posterior is the point mass and a
//! truncated normal on each side of it (Johnstone and Silverman 2005).

use serde::{Deserialize, Serialize};

use super::search::{self, Slab};
use crate::math::elementary::ln;
use crate::math::mills::{ROOT_TAU, exp_or_zero, log_kernel, mills};
use crate::math::{normal, root};
use crate::shrink::estimates::{self, is_exact, is_informative};
use crate::shrink::mixture::finish;
use crate::shrink::rule::{Rule, Summaries};
use crate::shrink::units::Piece;
use crate::shrink::{Fit, Units};
use crate::{Monitor, Result};

/// An effect is 0 with probability `null_weight`, and otherwise has the density
/// exp(-|effect| / scale) / (2 scale).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PointLaplacePrior {
    pub null_weight: f64,
    pub scale: f64,
}

/// Fits a point mass at zero and a Laplace distribution about it by maximum likelihood.
pub fn point_laplace(units: &Units, monitor: &Monitor) -> Result<Fit<PointLaplacePrior>> {
    let found = search::fit::<PointLaplacePrior>(units, monitor)?;
    let prior = PointLaplacePrior { null_weight: found.null_weight, scale: found.scale };
    finish(prior, found.gap, found.notes, units, monitor)
}

/// The size of an effect of one sign, in standard errors: a standard normal's excess over `cut`.
#[derive(Clone, Copy)]
struct Half {
    cut: f64,
    mass: f64,
    mean: f64,
    variance: f64,
}

impl Half {
    /// The mass is Mills' ratio at `cut`, times exp(-cut^2 / 2) if that is negative.
    #[inline(always)]
    fn new(cut: f64) -> Self {
        let (ratio, damping) = (mills(cut.abs()), exp_or_zero(log_kernel(cut.min(0.0))));
        let mass = if cut < 0.0 { ROOT_TAU - damping * ratio } else { ratio };
        let hazard = damping / mass;
        // Far out the hazard less the cut cancels. Laplace's continued fraction has no such loss.
        let (mut above, mut below, inverse) = (0.0, 1.0, 1.0 / cut.max(20.0));
        for depth in (2..12).rev() {
            (above, below) = (f64::from(depth) * inverse * below, below + inverse * above);
        }
        let rest = above / below;
        let mean = if cut > 20.0 { 1.0 / (cut + rest) } else { hazard - cut };
        let variance = if cut > 20.0 { mean * (rest - mean) } else { 1.0 - hazard * mean };
        Self { cut, mass, mean, variance }
    }

    /// The log of the share of this half that is beyond `size`.
    fn log_beyond(self, size: f64) -> f64 {
        let cut = self.cut;
        if cut < 0.0 {
            return normal::log_cdf(-cut - size) - normal::log_cdf(-cut);
        }
        let size = size.min(1e100);
        (mills(cut + size) / mills(cut)).ln() - size * (cut + 0.5 * size)
    }

    /// The size beyond which lies `share` of this half.
    fn size_with(self, share: f64) -> f64 {
        let log = share.clamp(f64::MIN_POSITIVE, 1.0).ln();
        let reach = (-2.0 * log).sqrt();
        let most = if self.cut > 0.0 { reach.min(-log / self.cut) } else { reach + 1.0 - self.cut };
        root::between(|size| self.log_beyond(size) - log, [0.0, most], 1e-13 * most)
    }
}

/// The slab's posterior on the side of z and on the other, with masses that sum to one, and its
/// log density as [`Slab::expand`] gives it. `rate` is se over the scale.
#[inline(always)]
fn halves(z: f64, rate: f64) -> (Half, Half, f64) {
    let size = z.abs().min(1e145);
    let (near, far) = (Half::new(rate - size), Half::new(rate + size));
    let far_mass = far.mass * exp_or_zero(log_kernel(near.cut.min(0.0)));
    let total = near.mass + far_mass;
    let exponent = if near.cut < 0.0 { rate * (0.5 * rate - size) } else { log_kernel(size) };
    let log = exponent + ln(0.5 * rate * total);
    (Half { mass: near.mass / total, ..near }, Half { mass: far_mass / total, ..far }, log)
}

impl Slab for PointLaplacePrior {
    /// The derivatives are moments of the effect's size under the slab's posterior.
    #[inline(always)]
    fn expand(z: f64, ratio: f64) -> [f64; 3] {
        let rate = 1.0 / ratio.clamp(1e-100, 1e300);
        let (near, far, log) = halves(z, rate);
        let mean = near.mass * near.mean + far.mass * far.mean;
        let between = near.mass * far.mass * (near.mean - far.mean) * (near.mean - far.mean);
        let variance = near.mass * near.variance + far.mass * far.variance + between;
        [log, rate * mean - 1.0, rate * (rate * variance - mean)]
    }
}

/// One unit's posterior, in units of `se`.
struct Posterior {
    null: f64,
    up: Half,
    down: Half,
    se: f64,
    loglik: f64,
}

impl Posterior {
    fn new(prior: &PointLaplacePrior, x: f64, se: f64) -> Self {
        let (null_weight, scale) =
            if prior.scale > 0.0 { (prior.null_weight, prior.scale) } else { (1.0, 1.0) };
        // An error this much wider than the slab leaves the prior as it is, to the last digit.
        let is_used = is_informative(x, se);
        let (z, se) = if is_used { (x / se, se) } else { (0.0, 1e9 * scale) };
        let (near, far, log_slab) = halves(z, (se / scale).clamp(1e-300, 1e100));
        let logs = [null_weight.ln() + log_kernel(z), (1.0 - null_weight).ln() + log_slab];
        let peak = logs[0].max(logs[1]);
        let [null, slab] = logs.map(|log| (log - peak).exp());
        let total = null + slab;
        let [up, down] = (if z < 0.0 { [far, near] } else { [near, far] })
            .map(|half| Half { mass: half.mass * slab / total, ..half });
        let loglik = if is_used { peak + (total / (se * ROOT_TAU)).ln() } else { 0.0 };
        Self { null: null / total, up, down, se, loglik }
    }

    fn mean_and_sd(&self) -> (f64, f64) {
        let Self { null, up, down, se, .. } = self;
        let mean = up.mass * up.mean - down.mass * down.mean;
        let spread =
            |half: &Half, centre: f64| half.mass * (half.variance + (half.mean - centre).powi(2));
        (se * mean, se * (null * mean * mean + spread(up, mean) + spread(down, -mean)).sqrt())
    }

    fn quantile(&self, probability: f64) -> f64 {
        if probability < self.down.mass {
            -self.se * self.down.size_with(probability / self.down.mass)
        } else if 1.0 - probability < self.up.mass {
            self.se * self.up.size_with((1.0 - probability) / self.up.mass)
        } else {
            0.0
        }
    }

    fn above(&self, threshold: f64) -> f64 {
        let size = threshold.abs() / self.se;
        if threshold >= 0.0 {
            self.up.mass * self.up.log_beyond(size).exp()
        } else {
            self.up.mass + self.null - self.down.mass * self.down.log_beyond(size).exp_m1()
        }
    }
}

impl Rule for PointLaplacePrior {
    fn validate(&self) -> Result<()> {
        super::validate(self.null_weight, self.scale, "scale")
    }

    fn check(&self, units: &Units, monitor: &Monitor) -> Result<()> {
        estimates::check(units, monitor)
    }

    fn is_signed(&self) -> bool {
        true
    }

    fn summarise(&self, piece: Piece, out: Summaries) -> f64 {
        let mut loglik = 0.0;
        for (row, (x, se)) in piece.rows().enumerate() {
            ((out.mean[row], out.sd[row]), out.lfsr[row]) = if is_exact(x, se) {
                ((x, 0.0), f64::from(x == 0.0))
            } else {
                let posterior = Posterior::new(self, x, se);
                loglik += posterior.loglik;
                let wrong_side = posterior.up.mass.min(posterior.down.mass);
                (posterior.mean_and_sd(), (posterior.null + wrong_side).min(1.0))
            };
        }
        loglik
    }

    fn quantiles(&self, piece: Piece, probability: f64, out: &mut [f64]) {
        for (out, (x, se)) in out.iter_mut().zip(piece.rows()) {
            *out =
                if is_exact(x, se) { x } else { Posterior::new(self, x, se).quantile(probability) };
        }
    }

    fn above(&self, piece: Piece, threshold: f64, out: &mut [f64]) {
        for (out, (x, se)) in out.iter_mut().zip(piece.rows()) {
            *out = if is_exact(x, se) {
                f64::from(x > threshold)
            } else {
                Posterior::new(self, x, se).above(threshold).min(1.0)
            };
        }
    }
}
