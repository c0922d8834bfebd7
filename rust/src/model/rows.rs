//! Which rows of the frame enter the fit, and for which outcomes.

use super::outcome::require;
use super::recipe::Recipe;
use super::{Missing, ModelOptions};
use crate::error::{counted_rows, quoted};
use crate::formula::once_each;
use crate::frame::Frame;
use crate::{Error, Note, NoteKind, Result};

pub(super) struct Usable {
    /// The rows that count for any outcome.
    pub rows: Vec<u32>,
    /// For each outcome, whether each row of the frame is complete for it; `None` if all of `rows` are.
    complete: Vec<Option<Vec<bool>>>,
}

/// Those of `names` that have no value in some of the `dropped` rows.
fn lacking<'a>(frame: &Frame, names: &[&'a str], dropped: &[usize]) -> Vec<&'a str> {
    let is_lacking = |name: &&str| {
        frame
            .column(name)
            .is_ok_and(|column| dropped.iter().any(|&row| column.is_missing(row as u32)))
    };
    names.iter().copied().filter(is_lacking).collect()
}

/// The rows that have every one of `names`, and a note on the rest. `whose` names the outcome, where
/// there are several.
fn complete_rows(
    (frame, names): (&Frame, &[&str]),
    (missing, whose): (Missing, Option<&Recipe>),
    notes: &mut Vec<Note>,
) -> Result<Vec<u32>> {
    let rows = frame.complete_rows(names)?;
    if frame.rows() == 0 {
        return Err(Error::Input("the frame is empty: it has no rows".into()));
    }
    if rows.len() == frame.rows() {
        return Ok(rows);
    }
    let is_dropped = |row: &usize| rows.binary_search(&(*row as u32)).is_err();
    let dropped: Vec<usize> = (0..frame.rows()).filter(is_dropped).collect();
    let lacking = lacking(frame, names, &dropped);
    let text = format!("missing values of {} in {}", quoted(&lacking, 5), counted_rows(&dropped));
    if rows.is_empty() {
        return Err(Error::Input(format!("no row is complete: there are {text}")));
    }
    if missing == Missing::Raise {
        return Err(Error::Input(format!("there are {text}")));
    }
    notes.push(match whose {
        None => NoteKind::Data.note(format!("{text} are left out of the fit")),
        // No observation is lost where the outcome itself is all that is missing.
        Some(recipe)
            if lacking.iter().all(|name| recipe.expr.columns().any(|own| own == *name)) =>
        {
            NoteKind::Remark.note(format!("there are {text}; any other outcome there still counts"))
        }
        Some(recipe) => {
            NoteKind::Data.note(format!("{text} are left out of the fit of \"{}\"", recipe.expr))
        }
    });
    Ok(rows)
}

impl Usable {
    /// A row counts for an outcome if it has that outcome's columns, every grouping column, and a
    /// weight above zero.
    pub fn find(
        recipes: &[Recipe],
        options: &ModelOptions,
        frame: &Frame,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        let groups =
            recipes.iter().flat_map(|recipe| &recipe.formulas).flat_map(|formula| &formula.groups);
        let shared =
            groups.flat_map(|term| &term.factors).chain(&options.weights).map(String::as_str);
        let mut lists = Vec::new();
        for recipe in recipes {
            let names = once_each(recipe.columns().chain(shared.clone()));
            let whose = Some(recipe).filter(|_| recipes.len() > 1);
            lists.push(complete_rows((frame, &names), (options.missing, whose), notes)?);
        }
        let mut usable = Self { rows: Vec::new(), complete: vec![None; recipes.len()] };
        if lists.iter().all(|rows| std::ptr::eq(rows, &lists[0]) || *rows == lists[0]) {
            usable.rows = lists.swap_remove(0);
        } else {
            let mask = |rows: &Vec<u32>| {
                let mut mask = vec![false; frame.rows()];
                rows.iter().for_each(|&row| mask[row as usize] = true);
                mask
            };
            let masks: Vec<Vec<bool>> = lists.iter().map(mask).collect();
            usable.rows = (0..frame.rows() as u32)
                .filter(|&row| masks.iter().any(|m| m[row as usize]))
                .collect();
            usable.complete = masks.into_iter().map(Some).collect();
        }
        if let Some(name) = &options.weights {
            let weights = frame.numbers(name, &usable.rows)?;
            require(name, "weights cannot be negative", (&weights, &usable.rows), |row| {
                weights[row] >= 0.0
            })?;
            let mut weights = weights.into_iter();
            usable.rows.retain(|_| weights.next() != Some(0.0));
            let is_empty =
                |outcome| !usable.rows.iter().any(|&row| usable.counts_for(outcome, row));
            if (0..recipes.len()).any(is_empty) {
                return Err(Error::Input(format!("every weight in {name:?} is 0")));
            }
        }
        Ok(usable)
    }

    fn counts_for(&self, outcome: usize, row: u32) -> bool {
        self.complete[outcome].as_ref().is_none_or(|complete| complete[row as usize])
    }

    /// An outcome's weights: the rows' own `weights`, but 0 where it is missing.
    pub fn weights_of(&self, outcome: usize, weights: Option<&[f64]>) -> Option<Vec<f64>> {
        if self.rows.iter().all(|&row| self.counts_for(outcome, row)) {
            return weights.map(<[f64]>::to_vec);
        }
        let weight = |(k, &row)| {
            f64::from(self.counts_for(outcome, row)) * weights.map_or(1.0, |all: &[f64]| all[k])
        };
        Some(self.rows.iter().enumerate().map(weight).collect())
    }
}

/// The rows that one outcome is fitted to.
#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    pub frame: &'a Frame<'a>,
    pub rows: &'a [u32],
    /// A row of weight 0 may lack its values.
    pub weights: Option<&'a [f64]>,
}

impl Sample<'_> {
    /// What `read` gives for the rows that count. The others repeat the first, which is valid.
    pub fn read(&self, read: impl FnOnce(&[u32]) -> Result<Vec<f64>>) -> Result<Vec<f64>> {
        let Some(weights) = self.weights.filter(|weights| weights.contains(&0.0)) else {
            return read(self.rows);
        };
        let counted = self.rows.iter().zip(weights).filter(|(_, weight)| **weight > 0.0);
        let values = read(&counted.map(|(&row, _)| row).collect::<Vec<_>>())?;
        let (first, mut values) = (values[0], values.into_iter());
        let next =
            |weight: &f64| if *weight > 0.0 { values.next().unwrap_or(first) } else { first };
        Ok(weights.iter().map(next).collect())
    }
}
