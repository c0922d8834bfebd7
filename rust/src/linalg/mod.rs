//! Dense symmetric matrices, and the sparse ones of a model with groups.

pub(crate) mod bordered;
pub(crate) mod dense;
pub(crate) mod large;
pub(crate) mod sparse;
pub(crate) mod strata;
#[cfg(test)]
mod tests;
