//! A borrowed matrix that is read one column at a time.

use crate::{Error, Result};

type Reader<'a> = dyn Fn(usize, &mut [f64]) + Sync + 'a;

/// A row for each row of a frame, and a column for each model. NaN is a missing value.
pub struct Matrix<'a> {
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) read: Box<Reader<'a>>,
}

impl<'a> Matrix<'a> {
    /// Any storage at all: `read` is given a column's number, and overwrites its values.
    pub fn new([rows, columns]: [usize; 2], read: impl Fn(usize, &mut [f64]) + Sync + 'a) -> Self {
        Self { rows, columns, read: Box::new(read) }
    }

    /// One column of `rows` values after another.
    pub fn column_major(values: &'a [f64], rows: usize) -> Result<Self> {
        if rows == 0 || !values.len().is_multiple_of(rows) {
            let length = values.len();
            return Err(Error::Input(format!(
                "{length} values do not fill columns of {rows} rows"
            )));
        }
        let read =
            move |column, out: &mut [f64]| out.copy_from_slice(&values[column * rows..][..rows]);
        Ok(Self::new([rows, values.len() / rows], read))
    }

    /// Compressed sparse columns. Those of column j are the entries from `starts[j]` up to
    /// `starts[j + 1]`, each with its row among `places` and its `value`. Entries in one place add up.
    pub fn sparse<I: Copy + Sync + Into<i64>>(
        rows: usize,
        [starts, places]: [&'a [I]; 2],
        value: impl Fn(usize) -> f64 + Sync + 'a,
    ) -> Result<Self> {
        let is_within =
            |all: &[I], end: usize| all.iter().all(|&k| (0..end as i64).contains(&k.into()));
        if starts.is_empty()
            || !starts.is_sorted_by_key(|&start| start.into())
            || !is_within(starts, places.len() + 1)
            || !is_within(places, rows)
        {
            return Err(Error::Input("the sparse matrix has indices outside its shape".into()));
        }
        let read = move |column: usize, out: &mut [f64]| {
            out.fill(0.0);
            for entry in starts[column].into() as usize..starts[column + 1].into() as usize {
                out[places[entry].into() as usize] += value(entry);
            }
        };
        Ok(Self::new([rows, starts.len() - 1], read))
    }
}
