//! Dense symmetric matrices, and the sparse ones of a model with groups.

pub(crate) mod bordered;
pub(crate) mod dense;
pub(crate) mod large;
pub(crate) mod sparse;
pub(crate) mod strata;
#[cfg(test)]
mod tests;

/// The position of two indices, in either order, in a packed triangle.
#[inline(always)]
pub const fn pair(a: usize, b: usize) -> usize {
    let (low, high) = if a < b { (a, b) } else { (b, a) };
    high * (high + 1) / 2 + low
}
