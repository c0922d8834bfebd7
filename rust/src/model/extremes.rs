//! Where the outcomes are all at one end of their range, and so give no finite estimate.

use super::{Model, Outcome};
use crate::error::quoted;
use crate::{Note, NoteKind};

/// The outcomes at the lower end, in words.
fn lowest(outcome: &Outcome) -> &'static str {
    if outcome.family.lowest_outcome() > 0.0 { "0 or 1" } else { "zero" }
}

/// Which end of its range every one of `rows` is at, if any of them count and there is one.
fn common_end(outcome: &Outcome, rows: impl Iterator<Item = usize>) -> Option<&'static str> {
    let mut ends = None;
    for row in rows.filter(|&row| outcome.weight_of(row) > 0.0) {
        let ([low, high], [all_low, all_high]) = (outcome.at_ends(row), ends.unwrap_or([true; 2]));
        ends = Some([low && all_low, high && all_high]);
        if ends == Some([false; 2]) {
            return None;
        }
    }
    ends.map(|[low, _]| if low { lowest(outcome) } else { "successes" })
}

/// Describes each level of a flag or a factor in which all outcomes are zero, or all successes.
pub(super) fn extreme_cells(model: &Model) -> Vec<String> {
    let bounded =
        model.outcomes.iter().filter(|y| y.family.range().0.is_finite() && !y.is_extreme());
    let describe = |outcome: &Outcome| {
        let whose = if model.outcomes.len() > 1 {
            format!(" in {:?}", outcome.name)
        } else {
            String::new()
        };
        extreme_cells_of(model, outcome).into_iter().map(move |cell| cell + &whose)
    };
    bounded.flat_map(describe).collect()
}

fn extreme_cells_of(model: &Model, outcome: &Outcome) -> Vec<String> {
    let location = outcome.predictors.start;
    let (additive, columns) =
        (&model.predictors[location].additive, &model.designs[location].additive);
    let names = additive.coding.names();
    let levels = |column: &[f64]| {
        let other = *column.iter().find(|&&value| value != column[0])?;
        let is_flag = column.iter().all(|&value| value == column[0] || value == other);
        is_flag.then_some([column[0].min(other), column[0].max(other)])
    };
    let mut cells = Vec::new();
    for term in additive.coding.term_columns() {
        let Some(flags) = term.clone().map(|k| levels(&columns[k])).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let is_set = |k: usize, row: usize| columns[k][row] == flags[k - term.start][1];
        for k in term.clone() {
            let end = common_end(outcome, (0..model.rows()).filter(|&row| is_set(k, row)));
            cells.extend(end.map(|end| format!("all {end} where {:?} is set", names[k])));
        }
        let baseline = (0..model.rows()).filter(|&row| !term.clone().any(|k| is_set(k, row)));
        cells.extend(common_end(outcome, baseline).map(|end| {
            format!("all {end} at the baseline of {}", quoted(&names[term.clone()], 3))
        }));
    }
    cells
}

impl Outcome {
    /// What it means that this outcome [`is_extreme`](Self::is_extreme).
    pub(crate) fn extremity(&self) -> String {
        match self.family.lowest_outcome() > 0.0 {
            true => format!("no count of {:?} is above 1", self.name),
            false => format!("every value of {:?} is at the same end of its range", self.name),
        }
    }
}

impl Model {
    /// A note on each thing that the data give no finite estimate.
    pub(crate) fn extreme_notes(&self) -> Vec<Note> {
        let whole = self.outcomes.iter().filter(|outcome| outcome.is_extreme()).map(|outcome| {
            format!(
                "{}, so theta_ref has no finite maximum and takes its prior",
                outcome.extremity()
            )
        });
        let cells = Some(&self.extreme_cells[..]).filter(|cells| !cells.is_empty()).map(|cells| {
            format!(
                "the outcomes are {}{}: the data do not bound the size of that effect",
                cells.get(..5).unwrap_or(cells).join("; "),
                if cells.len() > 5 { "; and so on" } else { "" }
            )
        });
        whole.chain(cells).map(|text| NoteKind::Boundary.note(text)).collect()
    }
}
