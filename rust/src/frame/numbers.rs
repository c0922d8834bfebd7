//! A column of floating-point values that need not be contiguous.

use std::borrow::Cow;
use std::ops::Range;

use crate::math::pages;
use crate::{Error, Result, parallel};

/// Floating-point values, borrowed or owned. NaN marks a missing value.
#[derive(Debug, Clone)]
pub struct Numbers<'a> {
    /// Starts at the first value and ends at the last.
    span: Cow<'a, [f64]>,
    stride: usize,
}

impl<'a> Numbers<'a> {
    /// Borrows `len` values of `slice`, at `first`, `first + stride` and so on.
    ///
    /// Column j of a row-major n x p matrix is `strided(matrix, j, p, n)`.
    pub fn strided(slice: &'a [f64], first: usize, stride: usize, len: usize) -> Result<Self> {
        let Some(steps) = len.checked_sub(1) else { return Ok(Vec::new().into()) };
        let last = steps.checked_mul(stride).and_then(|reach| reach.checked_add(first));
        match last.and_then(|last| slice.get(first..=last)) {
            Some(span) if stride > 0 => Ok(Self { span: span.into(), stride }),
            _ => Err(Error::Input(format!(
                "cannot take {len} values from position {first} in steps of {stride} \
                 out of {} values",
                slice.len()
            ))),
        }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.span.len().div_ceil(self.stride)
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.span.is_empty()
    }

    /// The value in `row`. A row past the end reads as missing.
    pub fn get(&self, row: usize) -> f64 {
        self.span.get(row.saturating_mul(self.stride)).copied().unwrap_or(f64::NAN)
    }

    /// The values in `rows`, in that order. A row past the end reads as missing.
    pub fn gather(&self, rows: &[u32]) -> Vec<f64> {
        let (span, stride) = (&*self.span, self.stride);
        let read = move |position: usize| span.get(position).copied().unwrap_or(f64::NAN);
        if stride == 1 {
            pages::gather(rows, move |row| read(row as usize))
        } else {
            pages::gather(rows, move |row| read((row as usize).saturating_mul(stride)))
        }
    }

    pub(super) fn has_missing(&self) -> bool {
        // Without an early exit the contiguous scan is vectorised.
        let note = |found: bool, value: &f64| found | value.is_nan();
        let scan = |rows: Range<usize>| match self.stride {
            1 => self.span[rows].iter().fold(false, note),
            stride => self.span[rows.start * stride..]
                .iter()
                .step_by(stride)
                .take(rows.len())
                .fold(false, note),
        };
        parallel::map_pieces(self.len(), scan).contains(&true)
    }
}

impl<'a> From<&'a [f64]> for Numbers<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self { span: values.into(), stride: 1 }
    }
}

impl From<Vec<f64>> for Numbers<'_> {
    fn from(values: Vec<f64>) -> Self {
        Self { span: values.into(), stride: 1 }
    }
}
