//! One slot's predictor: its terms, its columns, and its value for a row.
//!
//! ```text
//! eta = theta + additive columns . a + sum over curves of column * curve(theta) + offset
//! ```
//!
//! Each column of b or W has a *curve*: a sum of basis functions of theta, with coefficients.

use std::ops::Range;

use super::basis::Basis;
use super::{Kind, Outcome, Parameter, Part, Units};
use crate::family::{Role, Slot};
use crate::formula::{self, Coding, Formula, Term};
use crate::frame::Frame;
use crate::math::weighted::{mean_and_sd, quantile};
use crate::{Error, Result, parallel};

#[derive(Debug)]
pub(crate) struct Predictor {
    pub outcome: usize,
    pub slot: Slot,
    pub units: Units,
    pub anchor: f64,
    /// Its reference, its additive coefficients and then those of its curves.
    pub parameters: Range<usize>,
    /// The grouping whose anchors stand in for the reference.
    pub grouping: Option<usize>,
    pub additive: Columns,
    /// The columns of b and of each W, which `curves` follow in order.
    pub varying: Vec<Columns>,
    pub curves: Vec<Curve>,
}

/// How some terms become centred, scaled columns.
#[derive(Debug)]
pub(crate) struct Columns {
    pub coding: Coding,
    pub units: Vec<Units>,
}

#[derive(Debug)]
pub(crate) struct Curve {
    pub basis: Basis,
    pub parameters: Range<usize>,
    /// The additive coefficient of the same column, for a curve of b that is zero at the anchor.
    /// That coefficient is then a + b anchor.
    pub partner: Option<usize>,
}

/// A predictor's columns for some rows, in standard units.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Design {
    pub additive: Vec<Vec<f64>>,
    /// One for each curve.
    pub varying: Vec<Vec<f64>>,
    pub offset: Option<Vec<f64>>,
}

/// The rows that a model is fitted to.
#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    pub frame: &'a Frame<'a>,
    pub rows: &'a [u32],
    pub weights: Option<&'a [f64]>,
    /// Where each group's rows begin, and then where the last one's end.
    pub starts: &'a [usize],
}

fn standardise(column: &mut [f64], units: Units) {
    let factor = 1.0 / units.scale;
    column.iter_mut().for_each(|value| *value = (*value - units.shift) * factor);
}

impl Columns {
    fn learn(terms: &[Term], sample: Sample) -> Result<(Self, Vec<Vec<f64>>)> {
        let (coding, mut columns) =
            Coding::learn(terms, sample.frame, sample.rows, sample.weights)?;
        let units = parallel::map(&mut columns, |column| {
            let (shift, scale) = mean_and_sd(column, sample.weights);
            standardise(column, Units { shift, scale });
            Units { shift, scale }
        });
        for (name, units) in coding.names().iter().zip(&units) {
            if !units.scale.is_finite() {
                return Err(Error::Input(format!("{name:?} is too large to square: rescale it")));
            }
            if units.scale <= 4.0 * f64::EPSILON * units.shift.abs() {
                return Err(Error::Identifiability(format!(
                    "{name:?} is constant, so it collides with \"Intercept\": remove it"
                )));
            }
        }
        Ok((Self { coding, units }, columns))
    }

    fn apply(&self, frame: &Frame, rows: &[u32]) -> Result<Vec<Vec<f64>>> {
        let mut columns = self.coding.apply(frame, rows)?;
        columns.iter_mut().zip(&self.units).for_each(|(column, units)| standardise(column, *units));
        Ok(columns)
    }
}

/// The range over which a spline W has its knots: nearly all of the groups' own estimates.
fn knot_range(outcome: &Outcome, sample: Sample, offset: Option<&[f64]>) -> (f64, f64) {
    let estimates = outcome.group_intercepts(sample.starts, sample.weights, offset);
    let [low, high] = [0.02, 0.98].map(|share| quantile(&estimates, None, share));
    if high > low { (low, high) } else { (low - 0.5, high + 0.5) }
}

impl Predictor {
    /// Builds the predictor of `slot` from the terms of `formula`, and appends its parameters.
    pub(super) fn learn(
        (formula, sample): (&Formula, Sample),
        (outcome, slot): (&Outcome, Slot),
        (anchor, offset): (Option<f64>, Option<Vec<f64>>),
        parameters: &mut Vec<Parameter>,
    ) -> Result<(Self, Design)> {
        let units = match slot.role {
            Role::Location => outcome.units,
            Role::Spread => Units { shift: outcome.units.scale.ln(), scale: 1.0 },
            Role::Shape { .. } => Units::SAME,
        };
        let (additive, columns) = Columns::learn(&formula.additive, sample)?;
        let mut design = Design { additive: columns, varying: Vec::new(), offset };
        let mut predictor = Self {
            outcome: 0,
            slot,
            units,
            anchor: anchor.map_or(outcome.centre, |anchor| units.to_standard(anchor)),
            parameters: parameters.len()..parameters.len(),
            grouping: None,
            additive,
            varying: Vec::new(),
            curves: Vec::new(),
        };
        predictor.append(parameters, slot.name.into(), Kind::Reference, units);
        for index in 0..design.additive.len() {
            let name = predictor.additive.coding.names()[index].clone();
            let slope = Units::scaled(units.scale / predictor.additive.units[index].scale);
            predictor.append(parameters, name, Kind::Coefficient(Part::Additive), slope);
        }

        let multiplied = Some((&formula.multiplied, None)).filter(|(terms, _)| !terms.is_empty());
        let modulated = formula.modulated.iter().map(|part| (&part.terms, Some(part.basis)));
        for (terms, basis) in multiplied.into_iter().chain(modulated) {
            let (columns, values) = Columns::learn(terms, sample)?;
            let knots = || knot_range(outcome, sample, design.offset.as_deref());
            for (name, units) in columns.coding.names().iter().zip(&columns.units) {
                match basis {
                    None => predictor.add_multiplied(name, units.scale, parameters),
                    Some(basis) => {
                        predictor.add_modulated(
                            (name, units.scale),
                            (basis, &knots),
                            parameters,
                        )?;
                    }
                }
            }
            predictor.varying.push(columns);
            design.varying.extend(values);
        }
        Ok((predictor, design))
    }

    fn append(&mut self, parameters: &mut Vec<Parameter>, name: String, kind: Kind, units: Units) {
        let predictor = match (kind, parameters.last()) {
            (_, None) => 0,
            (kind, Some(last)) => last.predictor + usize::from(kind == Kind::Reference),
        };
        parameters.push(Parameter { name, kind, predictor, units });
        self.parameters.end = parameters.len();
    }

    fn add_multiplied(&mut self, name: &str, sd: f64, parameters: &mut Vec<Parameter>) {
        let twin = self.additive.coding.names().iter().position(|other| other == name);
        // Alone, b multiplies theta itself, so its origin is the user's zero.
        let origin = if twin.is_some() { self.anchor } else { self.units.to_standard(0.0) };
        self.curves.push(Curve {
            basis: Basis::Powers { origin, powers: 1..=1 },
            parameters: parameters.len()..parameters.len() + 1,
            partner: twin.map(|twin| self.parameters.start + 1 + twin),
        });
        let kind = Kind::Coefficient(Part::Multiplied);
        self.append(parameters, format!("b({name})"), kind, Units::scaled(1.0 / sd));
    }

    fn add_modulated(
        &mut self,
        (name, sd): (&str, f64),
        (basis, knots): (formula::Basis, &impl Fn() -> (f64, f64)),
        parameters: &mut Vec<Parameter>,
    ) -> Result<()> {
        let twin = format!("b({name})");
        let linear_is_taken = parameters[self.parameters.clone()].iter().any(|p| p.name == twin);
        let (anchor, dropped) = (self.anchor, usize::from(linear_is_taken));
        let basis = match basis {
            formula::Basis::Polynomial { degree } => {
                Basis::Powers { origin: anchor, powers: 1 + dropped..=degree }
            }
            formula::Basis::Spline { df } => {
                let (start, end) = knots();
                let spacing = (end - start) / (df - 2) as f64;
                Basis::Spline { start, spacing, df, count: df - dropped, anchor }
            }
        };
        if basis.len() == 0 {
            return Err(Error::Identifiability(format!(
                "{twin:?} collides with \"W({name})\" of degree 1, which is the same line: \
                 keep one, or raise the degree"
            )));
        }
        let first = parameters.len();
        for number in basis.numbers() {
            let power = if matches!(basis, Basis::Powers { .. }) { number as i32 } else { 0 };
            let units = Units::scaled(self.units.scale.powi(1 - power) / sd);
            let kind = Kind::Coefficient(Part::Modulated);
            self.append(parameters, format!("W({name})[{number}]"), kind, units);
        }
        self.curves.push(Curve { basis, parameters: first..parameters.len(), partner: None });
        Ok(())
    }

    pub fn reference(&self) -> usize {
        self.parameters.start
    }

    pub fn coefficients(&self) -> Range<usize> {
        self.parameters.start + 1..self.parameters.end
    }

    pub fn additive_parameters(&self) -> Range<usize> {
        self.parameters.start + 1..self.parameters.start + 1 + self.additive.units.len()
    }

    pub fn codings(&self) -> impl Iterator<Item = &Coding> {
        [&self.additive].into_iter().chain(&self.varying).map(|columns| &columns.coding)
    }

    /// The design of new rows, given their offset in the user's units.
    pub fn design(&self, frame: &Frame, rows: &[u32], offset: Option<Vec<f64>>) -> Result<Design> {
        let additive = self.additive.apply(frame, rows)?;
        let mut design = Design { additive, varying: Vec::new(), offset };
        for columns in &self.varying {
            design.varying.extend(columns.apply(frame, rows)?);
        }
        design.offset.iter_mut().for_each(|all| standardise(all, Units::scaled(self.units.scale)));
        Ok(design)
    }

    /// The design of one row whose raw columns are all zero.
    pub fn zero_row(&self) -> Design {
        let zero = |units: &Units| vec![units.to_standard(0.0)];
        Design {
            additive: self.additive.units.iter().map(zero).collect(),
            varying: self.varying.iter().flat_map(|columns| &columns.units).map(zero).collect(),
            offset: None,
        }
    }

    /// A row's predictor at the anchor `theta`, and its derivative in theta. Overwrites the entries
    /// of `gradient` that belong to this predictor's coefficients.
    pub fn linearise(
        &self,
        (design, row): (&Design, usize),
        theta: f64,
        parameters: &[f64],
        gradient: &mut [f64],
    ) -> (f64, f64) {
        let mut eta = theta + design.offset.as_ref().map_or(0.0, |offset| offset[row]);
        for (index, column) in self.additive_parameters().zip(&design.additive) {
            gradient[index] = column[row];
            eta += parameters[index] * column[row];
        }
        let mut slope = 1.0;
        for (curve, column) in self.curves.iter().zip(&design.varying) {
            gradient[curve.parameters.clone()].fill(0.0);
            curve.basis.visit(theta, |k, jet| {
                let index = curve.parameters.start + k;
                gradient[index] += column[row] * jet[0];
                eta += parameters[index] * column[row] * jet[0];
                slope += parameters[index] * column[row] * jet[1];
            });
        }
        (eta, slope)
    }
}
