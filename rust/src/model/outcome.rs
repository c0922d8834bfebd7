//! An outcome's values: read, checked against its family, and put in standard units.

use std::ops::Range;
use std::sync::Arc;

use super::Units;
use super::recipe::{Recipe, Special};
use super::rows::Sample;
use crate::error::{counted_rows, quoted};
use crate::family::{Family, Link, Role, Size, Slot};
use crate::formula::Expr;
use crate::frame::{Frame, Label, Levels};
use crate::math::vector::sum;
use crate::math::weighted::{mean_and_sd, quantile};
use crate::{Error, Note, NoteKind, Result, parallel};

#[derive(Debug, Clone)]
pub(crate) struct Outcome {
    pub name: String,
    pub family: Arc<dyn Family>,
    /// The predictors of its slots.
    pub predictors: Range<usize>,
    pub special: Special,
    /// As the family transforms it, in standard units.
    pub y: Vec<f64>,
    /// See [`Size`]; `None` where it is always 1.
    pub size: Option<Vec<f64>>,
    /// Frequency weights, 0 where the outcome is missing; `None` if all are 1.
    pub weights: Option<Vec<f64>>,
    /// The sum of the weights.
    pub count: f64,
    pub units: Units,
    /// The intercept-only estimate.
    pub centre: f64,
    /// The part of the log-likelihood, in the user's units, that no parameter enters.
    pub constant: f64,
}

impl PartialEq for Outcome {
    fn eq(&self, other: &Self) -> bool {
        (self.family.name(), self.family.slots()) == (other.family.name(), other.family.slots())
            && (&self.y, &self.size, &self.weights) == (&other.y, &other.size, &other.weights)
    }
}

/// Fails, naming the rows, unless every value `is_valid`.
pub(crate) fn require(
    name: &str,
    wanted: &str,
    (values, rows): (&[f64], &[u32]),
    is_valid: impl Fn(usize) -> bool + Sync,
) -> Result<()> {
    let mut invalid = parallel::map_pieces(values.len(), |rows| {
        Vec::from_iter(rows.filter(|&row| !is_valid(row)))
    })
    .concat();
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

/// The logarithms of the column `name` of precisions.
pub(crate) fn read_precision(frame: &Frame, name: &str, rows: &[u32]) -> Result<Vec<f64>> {
    let values = frame.numbers(name, rows)?;
    require(name, "precisions are positive", (&values, rows), |row| values[row] > 0.0)?;
    Ok(values.into_iter().map(f64::ln).collect())
}

/// The reciprocal squares of the column `name` of standard errors.
pub(crate) fn read_errors(frame: &Frame, name: &str, rows: &[u32]) -> Result<Vec<f64>> {
    let se = frame.numbers(name, rows)?;
    let is_usable = |row: usize| (1e-150..1e150).contains(&se[row]);
    let wanted = "a model's standard errors are positive and finite; `shrink.normal` takes any";
    require(name, wanted, (&se, rows), is_usable)?;
    Ok(se.into_iter().map(|se| 1.0 / (se * se)).collect())
}

/// The outcome's numbers. Of two labels, the second is the success.
fn read_values(
    (expr, family): (&Expr, &dyn Family),
    frame: &Frame,
    rows: &[u32],
    notes: &mut Vec<Note>,
) -> Result<Vec<f64>> {
    let is_binary =
        family.size() == Size::Unit && family.range() == (0.0, 1.0) && family.admits(1.0, 1.0);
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
    /// Reads the outcome, whose predictors begin at `first`. Puts it and `offset` in standard units.
    pub(super) fn read(
        (recipe, first): (&Recipe, usize),
        sample: Sample,
        offset: Option<&mut [f64]>,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        let (Recipe { expr, family, special, .. }, Sample { frame, rows, weights }) =
            (recipe, sample);
        let mut outcome = Self {
            name: expr.to_string(),
            family: family.clone(),
            predictors: first..first + family.slots().len(),
            special: special.clone(),
            y: sample.read(|rows| read_values((expr, &**family), frame, rows, notes))?,
            size: match (&special.se, &special.trials) {
                (Some(name), _) => Some(sample.read(|rows| read_errors(frame, name, rows))?),
                (_, Some(name)) => Some(sample.read(|rows| read_trials(frame, name, rows))?),
                _ => None,
            },
            weights: weights.map(<[f64]>::to_vec),
            count: weights.map_or(rows.len() as f64, sum),
            units: Units::SAME,
            centre: 0.0,
            constant: 0.0,
        };
        let wanted = format!("the family {:?} takes {}", family.name(), family.support());
        let is_admitted = |row: usize| {
            family.admits(outcome.y[row], outcome.size_of(row)) || outcome.weight_of(row) == 0.0
        };
        require(&outcome.name, &wanted, (&outcome.y, rows), is_admitted)?;
        if (0..rows.len()).all(|row| outcome.size_of(row) == 0.0) {
            return Err(Error::Input("no row has any trials".into()));
        }
        if outcome.is_transformed() {
            for row in 0..rows.len() {
                let (value, log_jacobian) = family.transformed(outcome.y[row]);
                outcome.y[row] = value;
                outcome.constant += outcome.weight_of(row) * log_jacobian;
            }
        }
        outcome.centre = outcome.intercept(0..rows.len(), offset.as_deref());
        if !outcome.centre.is_finite() {
            return Err(Error::Input(format!(
                "the mean of {:?} is outside the range of its link",
                outcome.name
            )));
        }
        if outcome.link() == Link::Identity {
            outcome.standardise(weights, offset)?;
        }
        let (unit, is_own) = (outcome.units.scale, outcome.needs_own_units());
        let value = |row: usize| if is_own { unit * outcome.y[row] } else { outcome.y[row] };
        let constant =
            |row| outcome.weight_of(row) * family.constant(value(row), outcome.size_of(row));
        let log_jacobian = if is_own { 0.0 } else { -outcome.count * unit.ln() };
        outcome.constant += log_jacobian
            + match outcome.size {
                None if family.is_gaussian() => outcome.count * family.constant(0.0, 1.0),
                _ => sum(&parallel::map_pieces(rows.len(), |rows| rows.map(constant).sum())),
            };
        Ok(outcome)
    }

    /// Whether the family acts on a function of the outcome, as the lognormal does on its logarithm.
    pub fn is_transformed(&self) -> bool {
        self.family.transformed(0.5) != (0.5, 0.0)
    }

    /// Whether the outcome is scaled for an identity link, but its family must see it as it was given.
    pub fn needs_own_units(&self) -> bool {
        self.link() == Link::Identity && self.family.range().0.is_finite()
    }

    /// Whether the link can give a mean that the family does not allow, as the log of a probability can.
    pub fn has_wall(&self) -> bool {
        self.link().range().0 < self.family.range().0
            || self.link().range().1 > self.family.range().1
    }

    /// Whether the mean is the location's value, times any trials, whatever the other slots are.
    pub fn mean_is_location(&self) -> bool {
        let eta: Vec<f64> = (0..self.predictors.len())
            .map(|slot| if slot == 0 { self.link().apply(0.4) } else { 0.7 })
            .collect();
        (self.family.moments(1.0, &eta)[0] - 0.4).abs() < 1e-9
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
        if self.needs_own_units() && !self.family.admits(0.5, 1.0) {
            // Counts come back exactly from a power of two.
            scale = scale.max(1.0).log2().round().exp2();
        }
        if scale <= 4.0 * f64::EPSILON * mean.abs() {
            return Err(Error::Input(format!(
                "{:?} is constant, so its spread cannot be estimated",
                self.name
            )));
        }
        self.units = Units { shift: if self.needs_own_units() { 0.0 } else { self.centre }, scale };
        self.centre = self.units.to_standard(self.centre);
        self.y.iter_mut().for_each(|y| *y = self.units.to_standard(*y));
        offset.into_iter().flatten().for_each(|offset| *offset /= scale);
        self.size.iter_mut().flatten().for_each(|precision| *precision *= scale * scale);
        Ok(())
    }

    /// The units of a slot's predictor, and its intercept-only estimate or a stand-in for that.
    pub fn start(&self, slot: Slot) -> (Units, f64) {
        match slot.role {
            Role::Location => (self.units, self.centre),
            Role::Spread => {
                (Units { shift: self.units.scale.ln(), scale: 1.0 }, self.spread().ln())
            }
            Role::Shape { start, .. } => (Units::SAME, start),
        }
    }

    /// The location's link.
    pub fn link(&self) -> Link {
        self.family.slots()[0].link
    }

    pub fn size_of(&self, row: usize) -> f64 {
        self.size.as_ref().map_or(1.0, |size| size[row])
    }

    /// A row's size in the user's units. Only a known precision has any.
    pub fn given_size(&self, row: usize) -> f64 {
        self.size.as_ref().map_or(1.0, |size| size[row] / self.units.scale.powi(2))
    }

    /// A row's outcome as it was given, to rounding.
    pub fn given(&self, row: usize) -> f64 {
        self.family.restored(self.units.to_user(self.y[row]))
    }

    pub fn weight_of(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// The SD of the outcome in standard units, which is the scale of a spread's prior.
    pub fn spread(&self) -> f64 {
        if self.link() == Link::Identity {
            1.0
        } else {
            mean_and_sd(&self.y, self.weights.as_deref()).1
        }
    }

    /// Whether a row is at the lowest value of its range, and whether at the highest.
    pub fn at_ends(&self, row: usize) -> [bool; 2] {
        let (lowest, highest) = (self.family.lowest_outcome(), self.family.range().1);
        let size = self.size_of(row);
        [self.y[row] <= lowest * size, self.y[row] >= highest * size]
    }

    /// Whether every row is at the same end, so that the reference has no finite estimate.
    pub fn is_extreme(&self) -> bool {
        (0..2).any(|end| (0..self.y.len()).all(|row| self.at_ends(row)[end]))
    }
}
