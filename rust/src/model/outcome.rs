//! An outcome's values: read, checked against its family, and put in standard units.

use std::ops::Range;
use std::sync::Arc;

use super::{ModelOptions, Units};
use crate::error::{counted_rows, quoted};
use crate::family::{Family, KnownErrors, Link, Size};
use crate::formula::Expr;
use crate::frame::{Frame, Label, Levels};
use crate::math::weighted::{mean_and_sd, quantile};
use crate::{Error, Note, NoteKind, Result};

#[derive(Debug)]
pub(crate) struct Outcome {
    pub name: String,
    pub family: Arc<dyn Family>,
    /// The predictors of its slots.
    pub predictors: Range<usize>,
    pub y: Vec<f64>,
    /// See [`Size`]; `None` where it is always 1.
    pub size: Option<Vec<f64>>,
    pub units: Units,
    /// The intercept-only estimate.
    pub centre: f64,
    /// The part of the log-likelihood, in the user's units, that no parameter enters.
    pub constant: f64,
}

impl PartialEq for Outcome {
    fn eq(&self, other: &Self) -> bool {
        (self.family.name(), &self.y, &self.size) == (other.family.name(), &other.y, &other.size)
    }
}

/// Fails, naming the rows, unless every value `is_valid`.
pub(crate) fn require(
    name: &str,
    wanted: &str,
    (values, rows): (&[f64], &[u32]),
    is_valid: impl Fn(usize) -> bool,
) -> Result<()> {
    let mut invalid: Vec<usize> = (0..values.len()).filter(|&row| !is_valid(row)).collect();
    invalid.sort_unstable_by_key(|&row| rows[row]);
    let Some(&first) = invalid.first() else { return Ok(()) };
    let positions: Vec<usize> = invalid.iter().map(|&row| rows[row] as usize).collect();
    Err(Error::Input(format!(
        "{name:?} has a value such as {} in {}, but {wanted}",
        values[first],
        counted_rows(&positions)
    )))
}

/// The numbers of trials in the column `name`.
pub(crate) fn read_trials(frame: &Frame, name: &str, rows: &[u32]) -> Result<Vec<f64>> {
    let trials = frame.numbers(name, rows)?;
    let is_whole = |row: usize| trials[row] >= 0.0 && trials[row].fract() == 0.0;
    require(name, "trials are whole numbers from 0 up", (&trials, rows), is_whole)?;
    Ok(trials)
}

impl ModelOptions {
    /// The family, once it has been checked against `se` and `trials`.
    pub(super) fn resolved_family(&self) -> Result<Arc<dyn Family>> {
        let family = match self.se {
            Some(_) if self.family.is_gaussian() => Arc::new(KnownErrors),
            _ => self.family.clone(),
        };
        let columns = [("se", &self.se, Size::Precision), ("trials", &self.trials, Size::Trials)];
        for (option, column, size) in columns {
            if column.is_some() != (family.size() == size) {
                let verb = if column.is_some() { "does not take" } else { "needs" };
                let name = family.name();
                return Err(Error::Input(format!("the family {name:?} {verb} `{option}`")));
            }
        }
        Ok(family)
    }
}

/// The outcome's numbers. Of two labels, the second is the success.
fn read_values(
    (expr, family): (&Expr, &dyn Family),
    frame: &Frame,
    rows: &[u32],
    notes: &mut Vec<Note>,
) -> Result<Vec<f64>> {
    let is_binary = family.size() == Size::Unit && family.slots()[0].link == Link::Logit;
    let labelled = expr
        .as_column()
        .filter(|name| is_binary && frame.column(name).is_ok_and(|column| !column.is_numeric()));
    let Some(name) = labelled else { return expr.evaluate(frame, rows) };
    let (levels, codes) = Levels::learn(frame, name, rows)?;
    match levels.labels() {
        labels if labels.iter().all(|label| matches!(label, Label::Bool(_))) => {
            expr.evaluate(frame, rows)
        }
        labels if labels.iter().all(|label| label.as_number().is_some()) => {
            Ok(codes.iter().filter_map(|&code| labels[code as usize].as_number()).collect())
        }
        [_, success] => {
            let success = success.to_string();
            notes.push(NoteKind::Remark.note(format!("a success is {name} = {success:?}")));
            Ok(codes.into_iter().map(f64::from).collect())
        }
        labels => {
            let labels: Vec<String> = labels.iter().map(Label::to_string).collect();
            Err(Error::Input(format!(
                "a binary outcome needs two levels, but {name:?} has {}: {}",
                labels.len(),
                quoted(&labels, 5)
            )))
        }
    }
}

impl Outcome {
    /// Reads the outcome at `rows`, and puts it and `offset` in standard units.
    pub(super) fn read(
        (expr, options): (&Expr, &ModelOptions),
        (frame, rows): (&Frame, &[u32]),
        weights: Option<&[f64]>,
        offset: Option<&mut [f64]>,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        let (name, family) = (expr.to_string(), options.resolved_family()?);
        let y = read_values((expr, family.as_ref()), frame, rows, notes)?;
        let size = match (&options.se, &options.trials) {
            (Some(column), _) => {
                let se = frame.numbers(column, rows)?;
                let is_usable = |row: usize| (1e-150..1e150).contains(&se[row]);
                require(column, "standard errors are positive and finite", (&se, rows), is_usable)?;
                Some(se.into_iter().map(|se| 1.0 / (se * se)).collect())
            }
            (_, Some(column)) => Some(read_trials(frame, column, rows)?),
            _ => None,
        };
        let predictors = 0..family.slots().len();
        let units = Units::SAME;
        let mut outcome =
            Self { name, family, predictors, y, size, units, centre: 0.0, constant: 0.0 };
        let wanted =
            format!("the family {:?} takes {}", outcome.family.name(), outcome.family.support());
        let is_admitted = |row: usize| outcome.family.admits(outcome.y[row], outcome.size_of(row));
        require(&outcome.name, &wanted, (&outcome.y, rows), is_admitted)?;
        if (0..rows.len()).all(|row| outcome.size_of(row) == 0.0) {
            return Err(Error::Input("no row has any trials".into()));
        }

        outcome.centre = outcome.intercept(0..rows.len(), weights, offset.as_deref());
        if outcome.link() == Link::Identity {
            outcome.standardise(weights, offset)?;
        }
        let constant = |row| outcome.family.constant(outcome.y[row], outcome.size_of(row));
        let log_unit = outcome.units.scale.ln();
        outcome.constant = (0..rows.len())
            .map(|row| weights.map_or(1.0, |weights| weights[row]) * (constant(row) - log_unit))
            .sum();
        Ok(outcome)
    }

    fn standardise(&mut self, weights: Option<&[f64]>, offset: Option<&mut [f64]>) -> Result<()> {
        let net: Option<Vec<f64>> =
            offset.as_deref().map(|offset| self.y.iter().zip(offset).map(|(y, o)| y - o).collect());
        let (mean, mut scale) = mean_and_sd(net.as_ref().unwrap_or(&self.y), weights);
        if let Some(precisions) = &self.size {
            let errors: Vec<f64> =
                precisions.iter().map(|precision| precision.powf(-0.5)).collect();
            scale = scale.max(quantile(&errors, weights, 0.5));
        }
        if !scale.is_finite() {
            return Err(Error::Input(format!(
                "{:?} is too large to square: rescale it",
                self.name
            )));
        }
        if scale <= 4.0 * f64::EPSILON * mean.abs() {
            return Err(Error::Input(format!(
                "{:?} is constant, so its spread cannot be estimated",
                self.name
            )));
        }
        self.units = Units { shift: self.centre, scale };
        self.centre = 0.0;
        self.y.iter_mut().for_each(|y| *y = self.units.to_standard(*y));
        offset.into_iter().flatten().for_each(|offset| *offset /= scale);
        self.size.iter_mut().flatten().for_each(|precision| *precision *= scale * scale);
        Ok(())
    }

    /// The location's link.
    pub fn link(&self) -> Link {
        self.family.slots()[0].link
    }

    pub fn size_of(&self, row: usize) -> f64 {
        self.size.as_ref().map_or(1.0, |size| size[row])
    }

    /// Whether a row is at the lowest value of its range, and whether at the highest.
    pub fn at_ends(&self, row: usize) -> [bool; 2] {
        let ((lowest, highest), size) = (self.link().range(), self.size_of(row));
        [self.y[row] <= lowest * size, self.y[row] >= highest * size]
    }

    /// Whether every row is at the same end, so that the reference has no finite estimate.
    pub fn is_extreme(&self) -> bool {
        (0..2).any(|end| (0..self.y.len()).all(|row| self.at_ends(row)[end]))
    }
}
