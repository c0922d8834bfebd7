//! One slot's predictor: its terms, its columns, and its value for a row.
//!
//! ```text
//! eta = reference + effects + additive columns . a + sum over curves of column * curve(theta) + offset
//! ```
//!
//! Each column of b or W has a *curve*: a sum of basis functions of the anchor theta, with
//! coefficients. Without an intercept effect, theta is the reference.

use std::ops::Range;

use super::basis::{Basis, penalised_mixing};
use super::network::Network;
use super::rows::Sample;
use super::{Kind, Parameter, Part, Units};
use crate::family::Slot;
use crate::formula::{self, Coding, Formula, Term};
use crate::frame::Frame;
use crate::math::weighted::mean_and_sd;
use crate::{Error, Result, parallel};

#[derive(Debug, Clone)]
pub(crate) struct Predictor {
    pub outcome: usize,
    pub slot: Slot,
    /// What its names among the draws begin with: its outcome if there are several, and its slot
    /// unless that is the location.
    pub qualifiers: Vec<String>,
    pub units: Units,
    /// The intercept-only estimate, or a stand-in for it.
    pub centre: f64,
    pub anchor: f64,
    /// Whether the user chose the anchor.
    pub has_own_anchor: bool,
    /// Its reference, its additive coefficients and then those of its curves.
    pub parameters: Range<usize>,
    pub effects: Vec<usize>,
    /// The first intercept effect, which the curves act on.
    pub anchored: Option<usize>,
    pub additive: Columns,
    /// The columns of b and of each W, which `curves` follow in order.
    pub varying: Vec<Columns>,
    /// The columns of each group term.
    pub slopes: Vec<Columns>,
    pub curves: Vec<Curve>,
    pub smooths: Vec<Smooth>,
    /// Once it is trained, its columns end `additive` and `varying`, which have units but no coding for them.
    pub network: Option<Network>,
}

/// How some terms become columns in standard units.
#[derive(Debug, Clone, Default)]
pub(crate) struct Columns {
    pub coding: Coding,
    pub units: Vec<Units>,
}

/// What stands beside some columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Centring {
    /// An intercept that takes up their means.
    Centred,
    /// An intercept that is independent of their coefficients, so that their origin matters.
    Uncentred,
    WithoutIntercept,
}

#[derive(Debug, Clone)]
pub(crate) struct Curve {
    pub basis: Basis,
    pub parameters: Range<usize>,
    /// The additive coefficient of the same column, for a curve of b that is zero at the anchor.
    /// That coefficient is then a + b anchor.
    pub partner: Option<usize>,
}

/// A penalised spline: coefficients that are normal about 0 with a scale of their own.
#[derive(Debug, Clone)]
pub(crate) struct Smooth {
    pub name: String,
    pub parameters: Range<usize>,
    /// The last of those.
    pub penalised: Range<usize>,
    pub scale: usize,
    pub shape: Shape,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Shape {
    /// The smooth numbered `index` in the coding of a or of b, whose coefficients begin at `first`.
    Columns { part: Part, index: usize, first: usize },
    /// This curve of W, whose column has the SD `unit`.
    Curve { curve: usize, unit: f64 },
    /// The last layer of a, b or W in a network.
    Network,
}

/// A predictor's columns for some rows, in standard units.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Design {
    pub additive: Vec<Vec<f64>>,
    /// One for each curve.
    pub varying: Vec<Vec<f64>>,
    pub slopes: Vec<Vec<f64>>,
    pub offset: Option<Vec<f64>>,
}

fn standardise(column: &mut [f64], units: Units) {
    let factor = 1.0 / units.scale;
    column.iter_mut().for_each(|value| *value = (*value - units.shift) * factor);
}

impl Columns {
    pub(super) fn learn(
        terms: &[Term],
        sample: Sample,
        centring: Centring,
    ) -> Result<(Self, Vec<Vec<f64>>)> {
        let learn = if centring == Centring::WithoutIntercept {
            Coding::learn_without_intercept
        } else {
            Coding::learn
        };
        let (coding, mut columns) = learn(terms, sample.frame, sample.rows, sample.weights)?;
        let units = parallel::try_map(columns.iter_mut().enumerate(), |(index, column)| {
            let ((mean, sd), name) = (mean_and_sd(column, sample.weights), &coding.names()[index]);
            // A smooth's columns have the sizes that make their coefficients exchangeable.
            let is_penalised =
                coding.smooths().iter().any(|smooth| smooth.penalised.contains(&index));
            if !sd.is_finite() {
                return Err(Error::Input(format!("{name:?} is too large to square: rescale it")));
            }
            if sd <= 4.0 * f64::EPSILON * mean.abs() && !is_penalised {
                return Err(Error::Identifiability(format!(
                    "{name:?} is constant, so it collides with \"Intercept\": remove it"
                )));
            }
            let shift = if centring == Centring::Centred { mean } else { 0.0 };
            let units = Units { shift, scale: if is_penalised { 1.0 } else { sd } };
            standardise(column, units);
            Ok(units)
        })?;
        Ok((Self { units, coding }, columns))
    }

    fn apply(&self, frame: &Frame, rows: &[u32]) -> Result<Vec<Vec<f64>>> {
        let mut columns = self.coding.apply(frame, rows)?;
        columns.iter_mut().zip(&self.units).for_each(|(column, units)| standardise(column, *units));
        Ok(columns)
    }
}

impl Predictor {
    /// A constant predictor. Its reference is appended to `parameters`.
    pub(super) fn new(
        (outcome, slot, qualifiers): (usize, Slot, Vec<String>),
        (units, centre): (Units, f64),
        parameters: &mut Vec<Parameter>,
    ) -> Self {
        let predictor = Self {
            outcome,
            slot,
            qualifiers,
            units,
            centre,
            anchor: centre,
            has_own_anchor: false,
            parameters: parameters.len()..parameters.len() + 1,
            effects: Vec::new(),
            anchored: None,
            additive: Columns::default(),
            varying: Vec::new(),
            slopes: Vec::new(),
            curves: Vec::new(),
            smooths: Vec::new(),
            network: None,
        };
        parameters.push(Parameter {
            name: slot.name.into(),
            label: predictor.label("theta_ref", &[]),
            kind: Kind::Reference,
            predictor: parameters.last().map_or(0, |last| last.predictor + 1),
            units,
        });
        predictor
    }

    /// The name among the draws of something of this predictor's, such as `coef[sigma, x]`.
    pub fn label(&self, kind: &str, inner: &[&str]) -> String {
        let all: Vec<&str> =
            self.qualifiers.iter().map(String::as_str).chain(inner.iter().copied()).collect();
        if all.is_empty() { kind.into() } else { format!("{kind}[{}]", all.join(", ")) }
    }

    /// Adds a, b and W from `formula`. `knots` gives the range of theta for a spline W.
    pub(super) fn learn(
        &mut self,
        (formula, sample): (&Formula, Sample),
        knots: impl Fn() -> (f64, f64),
        parameters: &mut Vec<Parameter>,
    ) -> Result<Design> {
        let (additive, columns) = Columns::learn(&formula.additive, sample, Centring::Centred)?;
        let mut design = Design { additive: columns, ..Design::default() };
        self.add_smooths(&additive.coding, Part::Additive);
        for (name, units) in additive.coding.names().iter().zip(&additive.units) {
            self.append(parameters, name.clone(), Part::Additive, self.units.scale / units.scale);
        }
        self.network = formula.network.as_ref().map(|net| {
            let terms = formula.additive.iter().zip(additive.coding.term_columns());
            let inputs = terms
                .filter(|(term, _)| net.inputs.contains(term))
                .flat_map(|(_, columns)| columns)
                .collect();
            Network {
                name: net.to_string(),
                inputs,
                hidden: net.hidden.clone(),
                layers: Vec::new(),
                multiplied: 0,
            }
        });
        self.additive = additive;

        let multiplied = Some((&formula.multiplied, None)).filter(|(terms, _)| !terms.is_empty());
        let modulated = formula.modulated.iter().map(|part| (&part.terms, Some(part.basis)));
        for (terms, basis) in multiplied.into_iter().chain(modulated) {
            let (columns, values) = Columns::learn(terms, sample, Centring::Centred)?;
            self.add_smooths(&columns.coding, Part::Multiplied);
            for (name, units) in columns.coding.names().iter().zip(&columns.units) {
                match basis {
                    None => self.add_multiplied(name, units.scale, parameters),
                    Some(basis) => {
                        self.add_modulated((name, units.scale), (basis, &knots), parameters)?
                    }
                }
            }
            self.varying.push(columns);
            design.varying.extend(values);
        }
        Ok(design)
    }

    fn append(&mut self, parameters: &mut Vec<Parameter>, name: String, part: Part, unit: f64) {
        let (label, predictor) =
            (self.label("coef", &[&name]), parameters[self.reference()].predictor);
        let (kind, units) = (Kind::Coefficient(part), Units::scaled(unit));
        parameters.push(Parameter { name, label, kind, predictor, units });
        self.parameters.end = parameters.len();
    }

    /// Adds the smooths of `coding`, whose coefficients come next.
    fn add_smooths(&mut self, coding: &Coding, part: Part) {
        let first = self.parameters.end;
        let moved = |columns: &Range<usize>| first + columns.start..first + columns.end;
        self.smooths.extend(coding.smooths().iter().enumerate().map(|(index, smooth)| Smooth {
            name: if part == Part::Additive {
                smooth.name.clone()
            } else {
                format!("b({})", smooth.name)
            },
            parameters: moved(&smooth.columns),
            penalised: moved(&smooth.penalised),
            scale: 0,
            shape: Shape::Columns { part, index, first },
        }));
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
        self.append(parameters, format!("b({name})"), Part::Multiplied, 1.0 / sd);
    }

    fn add_modulated(
        &mut self,
        (name, sd): (&str, f64),
        (basis, knots): (formula::Basis, &impl Fn() -> (f64, f64)),
        parameters: &mut Vec<Parameter>,
    ) -> Result<()> {
        let twin = format!("b({name})");
        let linear_is_taken = parameters[self.parameters.clone()].iter().any(|p| p.name == twin);
        let (anchor, dropped, first) =
            (self.anchor, usize::from(linear_is_taken), parameters.len());
        let spline = |df: usize, count: usize, is_penalised: bool| {
            let (start, end) = knots();
            let spacing = (end - start) / (df - 2) as f64;
            let mixing = is_penalised.then(|| penalised_mixing(df, spacing, !linear_is_taken));
            Basis::Spline { start, spacing, df, count, anchor, mixing }
        };
        let basis = match basis {
            formula::Basis::Polynomial { degree } => {
                Basis::Powers { origin: anchor, powers: 1 + dropped..=degree }
            }
            formula::Basis::Spline { df } => spline(df, df - dropped, false),
            formula::Basis::Penalised { df } => {
                self.smooths.push(Smooth {
                    name: format!("W({name})"),
                    parameters: first..first + df - dropped,
                    penalised: first + 1 - dropped..first + df - dropped,
                    scale: 0,
                    shape: Shape::Curve { curve: self.curves.len(), unit: sd },
                });
                spline(df, df, true)
            }
        };
        if basis.len() == 0 {
            return Err(Error::Identifiability(format!(
                "{twin:?} collides with \"W({name})\" of degree 1, which is the same line: \
                 keep one, or raise the degree"
            )));
        }
        for number in basis.numbers() {
            let power = if matches!(basis, Basis::Powers { .. }) { number as i32 } else { 0 };
            let unit = self.units.scale.powi(1 - power) / sd;
            self.append(parameters, format!("W({name})[{number}]"), Part::Modulated, unit);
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

    /// The units of a scale of some of its coefficients: b is a pure number, unlike a and W.
    pub fn units_of(&self, part: Part) -> Units {
        Units::scaled(if part == Part::Multiplied { 1.0 } else { self.units.scale })
    }

    /// The smooth that penalises the coefficient `index`, if one does.
    pub fn penalty(&self, index: usize) -> Option<&Smooth> {
        self.smooths.iter().find(|smooth| smooth.penalised.contains(&index))
    }

    pub fn unpenalised(&self) -> impl Iterator<Item = usize> {
        self.coefficients().filter(|&index| self.penalty(index).is_none())
    }

    /// Those of a, b and W, and then of the group terms if they are wanted.
    pub fn codings(&self, with_slopes: bool) -> impl Iterator<Item = &Coding> {
        let slopes = self.slopes.iter().filter(move |_| with_slopes);
        [&self.additive]
            .into_iter()
            .chain(&self.varying)
            .chain(slopes)
            .map(|columns| &columns.coding)
    }

    /// The design of new rows, without an offset.
    pub fn design(&self, frame: &Frame, rows: &[u32], with_slopes: bool) -> Result<Design> {
        let apply = |all: &[Columns]| -> Result<Vec<Vec<f64>>> {
            all.iter().try_fold(Vec::new(), |mut columns, next| {
                columns.extend(next.apply(frame, rows)?);
                Ok(columns)
            })
        };
        let mut design = Design {
            additive: self.additive.apply(frame, rows)?,
            varying: apply(&self.varying)?,
            slopes: apply(if with_slopes { &self.slopes } else { &[] })?,
            offset: None,
        };
        self.network.iter().for_each(|network| network.extend(&mut design));
        Ok(design)
    }

    /// What the logarithms of the rows' precisions add to this predictor, if anything.
    pub fn offset_from(&self, log_precisions: Option<&[f64]>) -> Option<Vec<f64>> {
        let power = self.slot.precision_power;
        log_precisions
            .filter(|_| power != 0.0)
            .map(|all| all.iter().map(|log| power * log).collect())
    }

    /// The derivative of a row's predictor in its anchor, where that is the reference.
    pub fn anchor_slope(&self, (design, row): (&Design, usize), at: &[f64]) -> f64 {
        let slope = |curve: &Curve| {
            curve.basis.combine(at[self.reference()], &at[curve.parameters.clone()])[1]
        };
        1.0 + self
            .curves
            .iter()
            .zip(&design.varying)
            .map(|(curve, column)| column[row] * slope(curve))
            .sum::<f64>()
    }

    /// The design of one row whose raw columns are all zero, without group terms.
    pub fn zero_row(&self) -> Design {
        let zero = |units: &Units| vec![units.to_standard(0.0)];
        Design {
            additive: self.additive.units.iter().map(zero).collect(),
            varying: self.varying.iter().flat_map(|columns| &columns.units).map(zero).collect(),
            ..Design::default()
        }
    }
}
