//! Normal outcomes, with an unknown SD or with a known standard error for each row.

use std::f64::consts::TAU;

use super::{Buffer, Derivatives, Family, Link, Role, RowDensity, Rows, Size, Slot, Terms};
use crate::math::elementary::{exp, ln};

const SLOTS: [Slot; 2] = [
    Slot { name: "mu", link: Link::Identity, role: Role::Location },
    Slot { name: "sigma", link: Link::Log, role: Role::Spread },
];

/// The normal distribution with mean mu and SD sigma.
#[derive(Debug, Clone, Copy)]
pub struct Gaussian;

/// The normal distribution with mean mu and a known standard error.
#[derive(Debug, Clone, Copy)]
pub struct KnownErrors;

impl RowDensity<1> for KnownErrors {
    #[inline(always)]
    fn row(y: f64, precision: f64, [mean]: [f64; 1]) -> Terms<1> {
        let score = precision * (y - mean);
        Terms { value: -0.5 * score * (y - mean), derivatives: [[score, -precision, 0.0]] }
    }
}

impl RowDensity<2> for Gaussian {
    #[inline(always)]
    fn row(y: f64, size: f64, [mean, log_sd]: [f64; 2]) -> Terms<2> {
        let Terms { value, derivatives: [location] } =
            KnownErrors::row(y, size * exp(-2.0 * log_sd), [mean]);
        let spread = [-2.0 * value - 1.0, -2.0 * location[0], -2.0 * location[1]];
        Terms { value: value - log_sd, derivatives: [location, spread] }
    }
}

macro_rules! normal_family {
    ($family:ty, $slots:literal, $size:expr) => {
        impl Family for $family {
            fn name(&self) -> &'static str {
                "gaussian"
            }

            fn slots(&self) -> &'static [Slot] {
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

            fn evaluate(
                &self,
                rows: Rows,
                eta: &[Buffer],
                curved: bool,
                out: &mut [Derivatives],
            ) -> f64 {
                super::evaluate_rows::<$slots, Self>(rows, eta, curved, out)
            }

            fn is_gaussian(&self) -> bool {
                true
            }
        }
    };
}

normal_family!(Gaussian, 2, Size::Unit);
normal_family!(KnownErrors, 1, Size::Precision);
