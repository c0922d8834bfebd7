//! The largest inputs that are accepted. Past one, a call is an [`Error::Input`] that gives the size it
//! would have needed, and nothing of that size has been allocated.

use crate::{Error, Result};

/// The bytes of a formula.
pub const FORMULA_BYTES: usize = 100_000;
/// The depth of a formula's brackets and calls.
pub const NESTING: usize = 32;
/// The variables in one interaction.
pub const INTERACTION: usize = 8;
/// The terms in a part of a formula, and the columns in its design.
pub const COLUMNS: usize = 5_000;
/// The outcomes of one model.
pub const OUTCOMES: usize = 32;
/// The references and coefficients of one model.
pub const PARAMETERS: usize = 10_000;
/// The effects of one group.
pub const EFFECTS: usize = 32;
/// The effects of all the groupings that cross the largest, which share a dense matrix.
pub const CROSSED_EFFECTS: usize = 8_000;
/// The numbers in any one table, such as a design or a fit's draws: 16 GiB.
pub const VALUES: u64 = 1 << 31;
/// The bytes of a saved file: 64 GiB.
pub const FILE_BYTES: u64 = 1 << 36;

pub(crate) fn gibibytes(bytes: f64) -> f64 {
    bytes / f64::from(1 << 30)
}

/// Refuses a table of more than [`VALUES`]. Each side comes with the name of what it counts.
pub(crate) fn check_table(sides: [(usize, &str); 2], advice: &str) -> Result<()> {
    let [(rows, of_rows), (columns, of_columns)] = sides;
    match rows as f64 * columns as f64 {
        values if values <= VALUES as f64 => Ok(()),
        values => Err(Error::Input(format!(
            "{rows} {of_rows} by {columns} {of_columns} would take {:.1} GiB, over the limit of {}: \
             {advice}",
            gibibytes(8.0 * values),
            gibibytes(8.0 * VALUES as f64)
        ))),
    }
}

/// Refuses a design of more than [`VALUES`].
pub(crate) fn check_design(rows: usize, columns: usize) -> Result<()> {
    let advice =
        "use fewer terms; a factor with many levels belongs in a group term, as in (1 | g)";
    check_table([(rows, "rows"), (columns, "columns")], advice)
}
