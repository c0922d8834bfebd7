//! Dense symmetric matrices, and the arrow matrix of a model with groups.

pub(crate) mod arrow;
pub(crate) mod dense;
