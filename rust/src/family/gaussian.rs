//! Normal outcomes, with an unknown SD or a known standard error, and their exponentials.

use std::f64::consts::TAU;

use super::{Buffer, Derivatives, Family, Jet, Link, Order, Role, RowDensity, Rows, Size, Slot};
use crate::math::elementary::{exp, ln};
use crate::math::normal;
use crate::math::random::Random;

pub(super) const SIGMA: Slot =
    Slot { name: "sigma", link: Link::Log, role: Role::Spread, precision_power: -0.5 };
const SLOTS: [Slot; 2] = [Slot::mu(Link::Identity), SIGMA];

/// The normal distribution with mean mu and SD sigma.
#[derive(Debug, Clone, Copy)]
pub struct Gaussian;

/// The normal distribution with mean mu and a known standard error.
#[derive(Debug, Clone, Copy)]
pub struct KnownErrors;

/// The distribution whose logarithm is normal with mean mu and SD sigma.
#[derive(Debug, Clone, Copy)]
pub struct LogNormal;

impl RowDensity<1> for KnownErrors {
    #[inline(always)]
    fn row(y: f64, precision: f64, [mean]: [Jet<1>; 1]) -> Jet<1> {
        let score = precision * (y - mean.value);
        mean.chain([-0.5 * score * (y - mean.value), score, -precision, 0.0])
    }
}

impl RowDensity<2> for Gaussian {
    #[inline(always)]
    fn row(y: f64, size: f64, [mean, log_sd]: [Jet<2>; 2]) -> Jet<2> {
        (mean - y) * (mean - y) * ((log_sd * -2.0).exp() * (-0.5 * size)) - log_sd
    }
}

macro_rules! normal_family {
    ($family:ty, $slots:literal, $size:expr) => {
        impl Family for $family {
            fn name(&self) -> &'static str {
                "gaussian"
            }

            fn slots(&self) -> &[Slot] {
                &SLOTS[..$slots]
            }

            fn size(&self) -> Size {
                $size
            }

            fn admits(&self, _y: f64, _size: f64) -> bool {
                true
            }

            fn support(&self) -> &'static str {
                "finite numbers"
            }

            fn constant(&self, _y: f64, precision: f64) -> f64 {
                0.5 * ln(precision / TAU)
            }

            super::evaluate_by_rows!($slots);

            fn is_gaussian(&self) -> bool {
                true
            }

            fn moments(&self, precision: f64, eta: &[f64]) -> [f64; 2] {
                let variance = eta[..$slots].get(1).map_or(1.0, |log_sd| exp(2.0 * log_sd));
                [eta[0], variance / precision]
            }

            fn simulate(&self, precision: f64, eta: &[f64], random: &mut Random) -> f64 {
                let [mean, variance] = self.moments(precision, eta);
                mean + variance.sqrt() * random.normal()
            }

            fn tails(&self, y: f64, precision: f64, eta: &[f64]) -> [f64; 2] {
                let [mean, variance] = self.moments(precision, eta);
                [normal::cdf((y - mean) / variance.sqrt()); 2]
            }
        }
    };
}

normal_family!(Gaussian, 2, Size::Unit);
normal_family!(KnownErrors, 1, Size::Precision);

impl Family for LogNormal {
    fn name(&self) -> &'static str {
        "lognormal"
    }

    fn slots(&self) -> &[Slot] {
        &SLOTS
    }

    fn admits(&self, y: f64, _size: f64) -> bool {
        super::is_positive(y)
    }

    fn support(&self) -> &'static str {
        "positive numbers; with exact zeros use \"tweedie\", and with negative numbers \"gaussian\""
    }

    fn transformed(&self, y: f64) -> (f64, f64) {
        let log = libm::log(y);
        (log, -log)
    }

    fn restored(&self, log_y: f64) -> f64 {
        libm::exp(log_y)
    }

    fn constant(&self, log_y: f64, size: f64) -> f64 {
        Gaussian.constant(log_y, size)
    }

    fn evaluate(
        &self,
        rows: Rows,
        eta: &[Buffer],
        order: Order,
        values: &mut Buffer,
        out: Derivatives,
    ) {
        Gaussian.evaluate(rows, eta, order, values, out);
    }

    fn is_gaussian(&self) -> bool {
        true
    }

    fn moments(&self, size: f64, eta: &[f64]) -> [f64; 2] {
        let [centre, variance] = Gaussian.moments(size, eta);
        let (mean, sd) = Link::Log.moments(centre, variance.sqrt());
        [mean, sd * sd]
    }

    fn simulate(&self, size: f64, eta: &[f64], random: &mut Random) -> f64 {
        exp(Gaussian.simulate(size, eta, random))
    }

    fn tails(&self, y: f64, size: f64, eta: &[f64]) -> [f64; 2] {
        Gaussian.tails(libm::log(y), size, eta)
    }
}
