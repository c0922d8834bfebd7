//! The run-time choice of instruction set.
//!
//! A function marked `#[apply(vectorised)]` is compiled once for each instruction set below, and
//! the processor's best is chosen at the first call. Its body is a plain loop that the compiler
//! vectorises, so whatever it calls must be `#[inline(always)]`. Sums keep [`LANES`] separate
//! accumulators and nothing uses fused multiply-add, so every version gives the same bits.

pub(crate) use macro_rules_attribute::apply;

/// Independent accumulators in a vectorised sum.
pub(crate) const LANES: usize = 8;

macro_rules! vectorised {
    ($function:item) => {
        #[cfg_attr(
            not(feature = "portable"),
            multiversion::multiversion(targets(
                "x86_64+avx2+avx512f+avx512dq+avx512vl+avx512bw",
                "x86_64+avx2"
            ))
        )]
        $function
    };
}
pub(crate) use vectorised;
