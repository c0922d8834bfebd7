//! The three ways a column is stored.

use std::borrow::Cow;

use super::{Factor, Numbers};
use crate::math::pages;

/// One column of a [`Frame`](super::Frame).
#[derive(Debug, Clone)]
pub enum Column<'a> {
    /// Floating-point values.
    Numbers(Numbers<'a>),
    /// Whole numbers, exact as labels at any size. See [`Column::MISSING_INTEGER`].
    Integers(Cow<'a, [i64]>),
    /// Text, dates, true-or-false values or a declared categorical.
    Factor(Factor<'a>),
}

impl Column<'_> {
    /// Marks a missing value among [`Column::Integers`].
    pub const MISSING_INTEGER: i64 = i64::MIN;

    /// The number of rows.
    pub fn len(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Integers(values) => values.len(),
            Self::Factor(factor) => factor.codes.len(),
        }
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether a formula reads the column as a quantity, not as levels.
    pub fn is_numeric(&self) -> bool {
        match self {
            Self::Numbers(_) | Self::Integers(_) => true,
            Self::Factor(factor) => {
                !factor.declared && factor.labels.iter().all(|label| label.as_number().is_some())
            }
        }
    }

    /// Whether `row` has no value. A row past the end has none.
    pub fn is_missing(&self, row: u32) -> bool {
        match self {
            Self::Numbers(numbers) => numbers.get(row as usize).is_nan(),
            Self::Integers(values) => integer(values, row).is_none(),
            Self::Factor(factor) => factor.code(row).is_none(),
        }
    }

    pub(super) fn take(&self, rows: &[u32]) -> Column<'static> {
        match self {
            Self::Numbers(numbers) => numbers.gather(rows).into(),
            Self::Integers(values) => {
                rows.iter().map(|&row| values[row as usize]).collect::<Vec<_>>().into()
            }
            Self::Factor(factor) => factor.take(rows).into(),
        }
    }

    pub(super) fn has_missing(&self) -> bool {
        match self {
            Self::Numbers(numbers) => numbers.has_missing(),
            Self::Integers(values) => values.contains(&Self::MISSING_INTEGER),
            Self::Factor(factor) => factor.codes.iter().fold(0, |signs, code| signs | code) < 0,
        }
    }

    /// The values in `rows`, with NaN for each one that is missing or is not a number.
    pub(super) fn gather(&self, rows: &[u32]) -> Vec<f64> {
        match self {
            Self::Numbers(numbers) => numbers.gather(rows),
            Self::Integers(values) => {
                let values = &**values;
                pages::gather(rows, move |row| {
                    integer(values, row).map_or(f64::NAN, |value| value as f64)
                })
            }
            Self::Factor(factor) => {
                let table: Vec<f64> =
                    factor.labels.iter().map(|l| l.as_number().unwrap_or(f64::NAN)).collect();
                pages::gather(rows, |row| factor.code(row).map_or(f64::NAN, |code| table[code]))
            }
        }
    }
}

pub(super) fn integer(values: &[i64], row: u32) -> Option<i64> {
    values.get(row as usize).copied().filter(|&value| value != Column::MISSING_INTEGER)
}

macro_rules! column_from {
    ($($source:ty => $variant:ident($convert:expr),)*) => {$(
        impl<'a> From<$source> for Column<'a> {
            fn from(values: $source) -> Self {
                Self::$variant($convert(values))
            }
        }
    )*};
}

column_from! {
    Numbers<'a> => Numbers(Numbers::from),
    &'a [f64] => Numbers(Numbers::from),
    Vec<f64> => Numbers(Numbers::from),
    &'a [i64] => Integers(Cow::Borrowed),
    Vec<i64> => Integers(Cow::Owned),
    Factor<'a> => Factor(Factor::from),
    &[&str] => Factor(Factor::from_strings),
    &[String] => Factor(Factor::from_strings),
    &[bool] => Factor(Factor::from_bools),
}
