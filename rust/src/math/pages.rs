//! Large result arrays.

/// A vector of zeros that is about to be overwritten.
///
/// Touching ordinary pages for the first time costs more than most kernels do, so on Linux it asks
/// for huge ones, as NumPy does for its own large arrays.
pub(crate) fn zeros(length: usize) -> Vec<f64> {
    #[allow(unused_mut)]
    let mut values = vec![0.0; length];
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
