//! Likelihoods. Each family is one file that gives one row's log density and its derivatives.

mod binomial;
mod gaussian;
mod link;
mod negative_binomial;
mod poisson;

use std::fmt::Debug;
use std::sync::Arc;

pub use binomial::{Bernoulli, Binomial};
pub use gaussian::{Gaussian, KnownErrors};
pub use link::Link;
pub use negative_binomial::NegativeBinomial;
pub use poisson::Poisson;

use crate::math::simd::{apply, vectorised};
pub use crate::math::vector::Buffer;
use crate::math::vector::{BLOCK, dot};
use crate::prior::Prior;
use crate::{Error, Result};

/// One parameter of a family, which a predictor gives on the scale of its link.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Slot {
    pub name: &'static str,
    pub link: Link,
    pub role: Role,
}

/// What a slot does to the outcome, which decides its units and its default prior.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// The first slot: it sets the mean.
    Location,
    /// A spread in the units of the outcome.
    Spread,
    /// A shape without units, with its default prior. As it grows without bound the family tends
    /// to a simpler one, and `at_limit` tells the user what that means.
    Shape { prior: Prior, at_limit: &'static str },
}

/// What the second number of each row is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    /// It is always 1.
    Unit,
    /// The number of trials.
    Trials,
    /// The reciprocal of the known variance.
    Precision,
}

/// A block of rows. The slices have one length, at most 256.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    pub y: &'a [f64],
    pub size: &'a [f64],
    pub weight: &'a [f64],
}

/// Weighted derivatives of each row's log density: once in one slot's predictor, and then zero,
/// one or two times more in the location's.
#[derive(Debug, Clone)]
pub struct Derivatives {
    pub first: Buffer,
    pub second: Buffer,
    pub third: Buffer,
}

/// The distribution of an outcome given its slots.
pub trait Family: Debug + Send + Sync {
    fn name(&self) -> &'static str;

    fn slots(&self) -> &'static [Slot];

    fn size(&self) -> Size {
        Size::Unit
    }

    /// Whether a row can take this finite value.
    fn admits(&self, y: f64, size: f64) -> bool;

    /// The admitted values in words, with the families to try for others.
    fn support(&self) -> &'static str;

    /// The part of a row's log density that no slot enters.
    fn constant(&self, y: f64, size: f64) -> f64;

    /// The weighted log-likelihood of `rows` without [`constant`](Self::constant), given a buffer
    /// of predictors for each slot. Fills the first derivatives, and the others if `curved`.
    fn evaluate(&self, rows: Rows, eta: &[Buffer], curved: bool, out: &mut [Derivatives]) -> f64;

    /// Whether the log density is quadratic in the location, with a constant multiple of each
    /// row's size as its curvature, so that sums of squares stand in for the rows.
    fn is_gaussian(&self) -> bool {
        false
    }
}

/// The family of this name.
pub fn named(name: &str) -> Result<Arc<dyn Family>> {
    let all: [Arc<dyn Family>; 5] = [
        Arc::new(Gaussian),
        Arc::new(Bernoulli),
        Arc::new(Binomial),
        Arc::new(Poisson),
        Arc::new(NegativeBinomial),
    ];
    Error::choose("family", name, &all.map(|family| (family.name(), family)))
}

/// One row's log density, with the entries of [`Derivatives`] for each of `K` slots.
struct Terms<const K: usize> {
    value: f64,
    derivatives: [[f64; 3]; K],
}

/// A log density written for one row, without branches, to be inlined in a vectorised loop.
trait RowDensity<const K: usize> {
    fn row(y: f64, size: f64, eta: [f64; K]) -> Terms<K>;
}

#[apply(vectorised)]
fn fill<const K: usize, const CURVED: bool, D: RowDensity<K>>(
    y: &[f64],
    size: &[f64],
    weight: &[f64],
    eta: &[Buffer; K],
    values: &mut [f64; BLOCK],
    out: &mut [Derivatives; K],
) {
    let length = y.len().min(size.len()).min(weight.len()).min(BLOCK);
    for row in 0..length {
        let terms = D::row(y[row], size[row], std::array::from_fn(|slot| eta[slot].0[row]));
        values[row] = terms.value;
        for (out, [first, second, third]) in out.iter_mut().zip(terms.derivatives) {
            out.first.0[row] = weight[row] * first;
            if CURVED {
                out.second.0[row] = weight[row] * second;
                out.third.0[row] = weight[row] * third;
            }
        }
    }
}

/// [`Family::evaluate`] for a [`RowDensity`].
fn evaluate_rows<const K: usize, D: RowDensity<K>>(
    rows: Rows,
    eta: &[Buffer],
    curved: bool,
    out: &mut [Derivatives],
) -> f64 {
    let (Some(eta), Some(out)) = (eta.first_chunk(), out.first_chunk_mut()) else {
        return f64::NAN;
    };
    let mut values = [0.0; BLOCK];
    let fill = if curved { fill::<K, true, D> } else { fill::<K, false, D> };
    fill(rows.y, rows.size, rows.weight, eta, &mut values, out);
    dot(rows.weight, &values)
}

fn is_count(y: f64) -> bool {
    y >= 0.0 && y == (y as u64) as f64
}

#[cfg(test)]
mod tests;
