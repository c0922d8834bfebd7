//! Estimates with standard errors: the checks that every estimator of normal means shares.

use super::Units;
use crate::error::counted_rows;
use crate::{Error, Monitor, Note, NoteKind, Result};

/// Whether a unit tells anything about the prior. An exact one (se = 0) keeps its value, and one
/// that is missing or has an infinite error gets the prior.
#[inline(always)]
pub(super) fn is_informative(x: f64, se: f64) -> bool {
    !x.is_nan() & (se > 0.0) & (se < f64::INFINITY)
}

/// Whether a unit's effect is known to be x.
#[inline(always)]
pub(super) fn is_exact(x: f64, se: f64) -> bool {
    (se == 0.0) & !x.is_nan()
}

pub(super) fn check(units: &Units, monitor: &Monitor) -> Result<()> {
    let rule = "x must be finite (under 1e150), and se must be 0, infinite or from 1e-150 to 1e150";
    units.refuse(rule, monitor, is_invalid)
}

#[inline(always)]
fn is_invalid(x: f64, se: f64) -> bool {
    let is_extreme = (se > 0.0) & (se < 1e-150) | (se > 1e150) & (se < f64::INFINITY);
    (x.abs() > 1e150) | (se < 0.0) | is_extreme
}

/// Checks the data for a fit that needs `least` informative units, and says which it leaves out.
pub(super) fn check_for_fit(units: &Units, least: usize, monitor: &Monitor) -> Result<Vec<Note>> {
    let left_out = units.find(monitor, |x, se| !is_informative(x, se) | is_invalid(x, se))?;
    if !left_out.is_empty() {
        check(units, monitor)?;
    }
    if units.count() - left_out.len() < least {
        return Err(Error::Identifiability(format!(
            "the prior is not identified: it needs {least} units with an estimate and a \
             positive, finite se, but there are {}",
            units.count() - left_out.len()
        )));
    }
    if left_out.is_empty() {
        return Ok(Vec::new());
    }
    let text = format!(
        "the prior's fit leaves out {}, which are exact or carry no information",
        counted_rows(&left_out)
    );
    Ok([NoteKind::Remark.note(text)].into_iter().chain(units.missing_note(monitor)?).collect())
}

/// The warning for a prior about zero that has put all its weight there.
pub(super) fn all_null_note() -> Note {
    NoteKind::Boundary.note(
        "the fitted prior is a point mass at 0: the estimates vary no more than their errors explain",
    )
}
