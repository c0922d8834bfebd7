//! Named columns, borrowed from the caller, and the levels found in them.
//!
//! Rows are always addressed by position, as `u32`, in whatever order the caller wants them back.

mod column;
mod factor;
mod label;
mod levels;
mod numbers;
pub(crate) mod suspicious;
#[cfg(test)]
mod tests;

pub use column::Column;
pub use factor::Factor;
pub use label::Label;
pub use levels::Levels;
pub use numbers::Numbers;
use rustc_hash::FxHashMap;

use crate::error::{counted_rows, quoted};
use crate::{Error, Result};

/// Columns of equal length, by name.
///
/// ```
/// use robbins::frame::{Factor, Frame};
///
/// let score = [3.0, f64::NAN, 4.5];
/// let frame = Frame::new()
///     .with("score", &score[..])?
///     .with("school", Factor::from_strings(&["north", "north", "south"]))?;
/// assert_eq!(frame.complete_rows(&["score", "school"])?, [0, 2]);
/// # Ok::<(), robbins::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Frame<'a> {
    columns: FxHashMap<String, Column<'a>>,
    other_names: Vec<String>,
    rows: Option<usize>,
}

impl<'a> Frame<'a> {
    /// A frame with no columns, which takes its length from the first one added.
    pub fn new() -> Self {
        Self::default()
    }

    /// A frame of known length with no columns yet, which is all that `~ 1` needs to predict.
    pub fn of_length(rows: usize) -> Result<Self> {
        if u32::try_from(rows).is_err() {
            return Err(Error::Input(format!("{rows} rows are over the limit of {}", u32::MAX)));
        }
        Ok(Self { rows: Some(rows), ..Self::default() })
    }

    /// Adds a column.
    pub fn with(mut self, name: impl Into<String>, column: impl Into<Column<'a>>) -> Result<Self> {
        let (name, column) = (name.into(), column.into());
        let length = column.len();
        match self.rows {
            None => self.rows = Self::of_length(length)?.rows,
            Some(rows) if rows != length => {
                return Err(Error::Input(format!(
                    "column {name:?} has {length} rows, but the frame has {rows}"
                )));
            }
            Some(_) => {}
        }
        if self.columns.contains_key(&name) {
            return Err(Error::Input(format!("two columns are named {name:?}")));
        }
        self.columns.insert(name, column);
        Ok(self)
    }

    /// Names columns of the source that were not added, so that a misspelling can point to them.
    pub fn with_other_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.other_names.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds a column of the frame's length, in place of any that has its name.
    pub(crate) fn replace(&mut self, name: &str, values: Vec<f64>) {
        self.columns.insert(name.into(), values.into());
    }

    /// A copy of some `rows` of the columns `names`.
    pub(crate) fn take(&self, names: &[String], rows: &[u32]) -> Result<Frame<'static>> {
        names.iter().try_fold(Frame::of_length(rows.len())?, |frame, name| {
            frame.with(name, self.column(name)?.take(rows))
        })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows.unwrap_or(0)
    }

    /// The column called `name`, or an error with the nearest match.
    pub fn column(&self, name: &str) -> Result<&Column<'a>> {
        self.columns.get(name).ok_or_else(|| {
            let known = self.columns.keys().chain(&self.other_names).map(String::as_str);
            let mut known: Vec<&str> = known.filter(|known| *known != name).collect();
            known.sort_unstable();
            known.dedup();
            Error::unknown("column", name, known)
        })
    }

    /// The positions of the rows that have a value in every one of the named columns.
    pub fn complete_rows(&self, names: &[&str]) -> Result<Vec<u32>> {
        let mut rows: Vec<u32> = (0..self.rows() as u32).collect();
        for name in names {
            let column = self.column(name)?;
            if column.has_missing() {
                rows.retain(|&row| !column.is_missing(row));
            }
        }
        Ok(rows)
    }

    /// The values of a column in `rows`, all finite. False is 0 and true is 1.
    pub fn numbers(&self, name: &str, rows: &[u32]) -> Result<Vec<f64>> {
        let column = self.column(name)?;
        let values = column.gather(rows);
        let Some(faulty) = non_finite_rows(&values, rows) else { return Ok(values) };
        let (levels, _) = Levels::learn(self, name, rows)?;
        let mut others: Vec<&Label> =
            levels.labels().iter().filter(|label| label.as_number().is_none()).collect();
        // Values that would not convert are the ones to mend, so they are shown first.
        others.sort_by_cached_key(|label| label.to_string().parse::<f64>().is_ok());
        let shown: Vec<String> = others.iter().map(ToString::to_string).collect();
        Err(Error::Input(match others.first() {
            Some(label) => format!(
                "column {name:?} must hold numbers, but holds {}: {}",
                label.kind(),
                quoted(&shown, 5)
            ),
            None => format!("column {name:?} is infinite in {faulty}"),
        }))
    }
}

/// Counts and lists the `rows` whose entry in `values` is infinite or NaN, if there are any.
pub(crate) fn non_finite_rows(values: &[f64], rows: &[u32]) -> Option<String> {
    // Without an early exit the scan is vectorised.
    if values.iter().fold(true, |finite, value| finite & value.is_finite()) {
        return None;
    }
    let faulty = rows.iter().zip(values).filter(|(_, value)| !value.is_finite());
    Some(describe_rows(faulty.map(|(&row, _)| row)))
}

/// Counts rows and lists the first in the frame's order, whatever order they were read in.
pub(crate) fn describe_rows(rows: impl Iterator<Item = u32>) -> String {
    let mut positions: Vec<usize> = rows.map(|row| row as usize).collect();
    positions.sort_unstable();
    counted_rows(&positions)
}
