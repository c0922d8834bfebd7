//! Counts whose variance equals their mean.

use super::{Buffer, Derivatives, Family, Link, Role, RowDensity, Rows, Slot, Terms};
use crate::math::elementary::exp;
use crate::math::gamma::ln_factorial;

/// The Poisson distribution with mean mu.
#[derive(Debug, Clone, Copy)]
pub struct Poisson;

impl RowDensity<1> for Poisson {
    #[inline(always)]
    fn row(y: f64, _size: f64, [eta]: [f64; 1]) -> Terms<1> {
        let mean = exp(eta);
        Terms { value: y * eta - mean, derivatives: [[y - mean, -mean, -mean]] }
    }
}

impl Family for Poisson {
    fn name(&self) -> &'static str {
        "poisson"
    }

    fn slots(&self) -> &'static [Slot] {
        &[Slot { name: "mu", link: Link::Log, role: Role::Location }]
    }

    fn admits(&self, y: f64, _size: f64) -> bool {
        super::is_count(y)
    }

    fn support(&self) -> &'static str {
        "whole numbers from 0 up; for a rate give the count and the log exposure as the offset, \
         and for other numbers use \"gaussian\""
    }

    fn constant(&self, y: f64, _size: f64) -> f64 {
        -ln_factorial(y)
    }

    fn evaluate(&self, rows: Rows, eta: &[Buffer], curved: bool, out: &mut [Derivatives]) -> f64 {
        super::evaluate_rows::<1, Self>(rows, eta, curved, out)
    }
}
