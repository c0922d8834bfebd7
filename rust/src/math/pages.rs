//! Large result arrays.

use crate::parallel::{self, PIECE};

/// A vector of zeros that is about to be overwritten.
///
/// Touching ordinary pages for the first time costs more than most kernels do, so on Linux it asks
/// for huge ones, as NumPy does for its own large arrays.
pub(crate) fn zeros<T: Clone + Default>(length: usize) -> Vec<T> {
    #[allow(unused_mut)]
    let mut values = vec![T::default(); length];
    #[cfg(target_os = "linux")]
    if size_of_val(values.as_slice()) >= 4 << 20 {
        let skipped = values.as_ptr().align_offset(4096).min(length);
        let rest = &mut values[skipped..];
        // SAFETY: the range is this vector's own, and the advice changes no contents. If the kernel
        // declines it, the pages stay ordinary.
        unsafe { libc::madvise(rest.as_mut_ptr().cast(), size_of_val(rest), libc::MADV_HUGEPAGE) };
    }
    values
}

/// What `read` gives for each of `rows`.
pub(crate) fn gather<T: Copy + Default + Send>(
    rows: &[u32],
    read: impl Fn(u32) -> T + Sync,
) -> Vec<T> {
    let mut values = zeros(rows.len());
    parallel::map(values.chunks_mut(PIECE).zip(rows.chunks(PIECE)), |(values, rows)| {
        values.iter_mut().zip(rows).for_each(|(value, &row)| *value = read(row));
    });
    values
}
