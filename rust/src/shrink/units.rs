//! The borrowed data of many units, and parallel passes over them in pieces.

use crate::error::counted_rows;
use crate::math::simd::{LANES, apply, vectorised};
use crate::parallel::{self, Monitor};
use crate::{Error, Note, NoteKind, Result};

/// Units are worked on this many at a time. The split depends on nothing else, so sums that are
/// added in order are the same on any number of threads.
pub(super) const PIECE: usize = 8192;

/// One number for each unit. NaN is missing.
#[derive(Debug, Clone, Copy)]
pub enum Values<'a> {
    Real(&'a [f64]),
    Whole(&'a [i64]),
    /// The same for every unit.
    Constant(f64),
}

impl<'a> From<&'a [f64]> for Values<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self::Real(values)
    }
}

impl<'a> From<&'a [i64]> for Values<'a> {
    fn from(values: &'a [i64]) -> Self {
        Self::Whole(values)
    }
}

impl From<f64> for Values<'_> {
    fn from(value: f64) -> Self {
        Self::Constant(value)
    }
}

impl<'a> Values<'a> {
    fn len(&self) -> Option<usize> {
        match self {
            Self::Real(values) => Some(values.len()),
            Self::Whole(values) => Some(values.len()),
            Self::Constant(_) => None,
        }
    }

    fn read(&self, rows: std::ops::Range<usize>) -> std::borrow::Cow<'a, [f64]> {
        match *self {
            Self::Real(values) => values[rows].into(),
            Self::Whole(values) => to_real(&values[rows]).into(),
            Self::Constant(value) => vec![value; rows.len()].into(),
        }
    }
}

#[apply(vectorised)]
fn to_real(values: &[i64]) -> Vec<f64> {
    let mut real = vec![0.0; values.len()];
    for (real, &value) in real.iter_mut().zip(values) {
        *real = value as f64;
    }
    real
}

/// An observation for each unit, with what says how precise it is: estimates and standard errors,
/// successes and trials, counts and exposures, or variances and degrees of freedom.
#[derive(Debug, Clone, Copy)]
pub struct Units<'a> {
    observed: Values<'a>,
    size: Values<'a>,
    pub(super) covariates: &'a [&'a [f64]],
    len: usize,
}

/// Consecutive units.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    /// The position of the first.
    pub start: usize,
    pub observed: &'a [f64],
    pub size: &'a [f64],
    /// Whole columns, to be read from `start`.
    pub covariates: &'a [&'a [f64]],
}

impl Piece<'_> {
    pub fn rows(&self) -> impl Iterator<Item = (f64, f64)> {
        self.observed.iter().copied().zip(self.size.iter().copied())
    }
}

impl<'a> Units<'a> {
    pub fn new(observed: impl Into<Values<'a>>, size: impl Into<Values<'a>>) -> Result<Self> {
        let (observed, size) = (observed.into(), size.into());
        match (observed.len(), size.len()) {
            (Some(0), _) | (_, Some(0)) => {
                Err(Error::Input("there are no units: an array is empty".into()))
            }
            (Some(first), Some(second)) if first != second => {
                Err(Error::Input(format!("the two arrays differ in length: {first} and {second}")))
            }
            (first, second) => {
                Ok(Self { observed, size, covariates: &[], len: first.or(second).unwrap_or(1) })
            }
        }
    }

    /// The same units, with columns on which the mean of a normal prior depends.
    pub fn with_covariates(self, covariates: &'a [&'a [f64]]) -> Result<Self> {
        for (index, column) in covariates.iter().enumerate() {
            if column.len() != self.len {
                let (found, wanted) = (column.len(), self.len);
                return Err(Error::Input(format!(
                    "the covariates differ in length from x: {found} and {wanted}"
                )));
            }
            let invalid: Vec<usize> =
                (0..self.len).filter(|&row| !column[row].is_finite()).collect();
            if !invalid.is_empty() {
                return Err(Error::Input(format!(
                    "covariate {index} is missing or infinite in {}",
                    counted_rows(&invalid)
                )));
            }
        }
        Ok(Self { covariates, ..self })
    }

    pub fn count(&self) -> usize {
        self.len
    }

    /// Applies `work` to each piece with its item of `extras`, in parallel, and keeps the order.
    pub(super) fn zip_map<T: Send, R: Send>(
        &self,
        extras: impl Iterator<Item = T>,
        monitor: &Monitor,
        work: impl Fn(Piece, T) -> R + Sync,
    ) -> Result<Vec<R>> {
        let results = parallel::map((0..self.len).step_by(PIECE).zip(extras), |(start, extra)| {
            monitor.check()?;
            let [observed, size] =
                [self.observed, self.size].map(|all| all.read(start..self.len.min(start + PIECE)));
            Ok(work(
                Piece { start, observed: &observed, size: &size, covariates: self.covariates },
                extra,
            ))
        });
        results.into_iter().collect()
    }

    /// Applies `work` to each piece, in parallel, and keeps the order.
    pub(super) fn map<R: Send>(
        &self,
        monitor: &Monitor,
        work: impl Fn(Piece) -> R + Sync,
    ) -> Result<Vec<R>> {
        self.zip_map(std::iter::repeat(()), monitor, |piece, ()| work(piece))
    }

    /// The sum of `term` over each unit's observation and size.
    pub(super) fn sum(
        &self,
        monitor: &Monitor,
        term: impl Fn(f64, f64) -> f64 + Sync,
    ) -> Result<f64> {
        let total =
            |piece: Piece| piece.rows().map(|(observed, size)| term(observed, size)).sum::<f64>();
        Ok(self.map(monitor, total)?.iter().sum())
    }

    /// The same units with other observations, one for each.
    pub(super) fn with_observed(self, observed: &'a [f64]) -> Self {
        Self { observed: observed.into(), ..self }
    }

    /// How many units are `is_wanted`.
    pub(super) fn count_if(
        &self,
        monitor: &Monitor,
        is_wanted: impl Fn(f64, f64) -> bool + Sync,
    ) -> Result<usize> {
        Ok(self.map(monitor, |piece| count(piece, &is_wanted))?.iter().sum())
    }

    /// The positions of the units whose observation and size are `is_wanted`.
    pub(super) fn find(
        &self,
        monitor: &Monitor,
        is_wanted: impl Fn(f64, f64) -> bool + Sync,
    ) -> Result<Vec<usize>> {
        let found = self.map(monitor, |piece| -> Vec<usize> {
            // Nearly every piece has none, and a loop without an exit shows that at vector speed.
            if count(piece, &is_wanted) == 0 {
                return Vec::new();
            }
            let rows = (piece.start..).zip(piece.rows());
            rows.filter(|&(_, (observed, size))| is_wanted(observed, size))
                .map(|(row, _)| row)
                .collect()
        })?;
        Ok(found.concat())
    }

    /// Fails with `rule`, the rows and the first one's values, if any unit `is_invalid`.
    pub(super) fn refuse(
        &self,
        rule: &str,
        monitor: &Monitor,
        is_invalid: impl Fn(f64, f64) -> bool + Sync,
    ) -> Result<()> {
        let invalid = self.find(monitor, is_invalid)?;
        let Some(&first) = invalid.first() else { return Ok(()) };
        let [observed, size] = [self.observed, self.size].map(|all| all.read(first..first + 1)[0]);
        Err(Error::Input(format!(
            "{rule}, but not in {}; the first has {observed} and {size}",
            counted_rows(&invalid)
        )))
    }

    /// A warning if any unit lacks a value.
    pub(super) fn missing_note(&self, monitor: &Monitor) -> Result<Option<Note>> {
        let missing = self.find(monitor, |observed, size| observed.is_nan() | size.is_nan())?;
        let text = || {
            format!("a value is missing in {}: those units get the prior", counted_rows(&missing))
        };
        Ok((!missing.is_empty()).then(|| NoteKind::Data.note(text())))
    }

    /// A number that changes when any of the data do.
    pub fn fingerprint(&self) -> u64 {
        let columns = [self.observed, self.size]
            .into_iter()
            .chain(self.covariates.iter().map(|&column| column.into()));
        let sums = parallel::map(columns, |column| match column {
            Values::Real(values) => checksum(values, f64::to_bits),
            Values::Whole(values) => checksum(values, i64::cast_unsigned),
            Values::Constant(value) => value.to_bits(),
        });
        sums.into_iter().fold(0, mix)
    }
}

#[apply(vectorised)]
fn count(piece: Piece, is_wanted: &impl Fn(f64, f64) -> bool) -> usize {
    let mut count = 0;
    for (&observed, &size) in piece.observed.iter().zip(piece.size) {
        count += usize::from(is_wanted(observed, size));
    }
    count
}

fn mix(total: u64, part: u64) -> u64 {
    total.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(part)
}

/// Fletcher's running sums over the values' bits, which see a change of order too.
#[apply(vectorised)]
fn checksum<T: Copy>(values: &[T], bits: impl Fn(T) -> u64) -> u64 {
    let (vectors, rest) = values.as_chunks::<LANES>();
    let (mut plain, mut running) = ([0u64; LANES], [0u64; LANES]);
    for vector in vectors {
        for lane in 0..LANES {
            plain[lane] = plain[lane].wrapping_add(bits(vector[lane]) ^ (bits(vector[lane]) >> 32));
            running[lane] = running[lane].wrapping_add(plain[lane]);
        }
    }
    let rest = rest.iter().map(|&value| bits(value) ^ (bits(value) >> 32));
    plain.into_iter().chain(running).chain(rest).fold(0, mix)
}
