//! The joint prior of a model's parameters, in standard units.

use std::f64::consts::TAU;
use std::ops::Range;

use nalgebra::DMatrix;

use super::{CoefficientPrior, Kind, Model, Parameter, Part, Units};
use crate::family::Role;
use crate::linalg::dense::{cholesky, select};
use crate::prior::{DEFAULT_SCALE, DEFAULT_SLOPE_SD};
use crate::{Error, Prior, Result};

const CURVE: Prior = Prior::Normal { mean: 0.0, sd: 1.0 };

/// What is believed of one parameter.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Belief {
    Direct(Prior),
    /// The prior is for the exponential of the parameter.
    OnExp(Prior),
    /// One of the coefficients that are jointly normal.
    Whitened,
    /// Normal about 0, with the parameter at this index as its SD.
    Shared(usize),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct JointPrior {
    pub beliefs: Vec<Belief>,
    /// The parameters that are [`Belief::Whitened`], and their precision matrix.
    whitened: Vec<usize>,
    precision: DMatrix<f64>,
}

/// Checks a user's prior for `name`, and puts it in standard units.
fn standard(prior: Prior, name: &str, is_positive: bool, units: Units) -> Result<Prior> {
    prior.validate()?;
    if prior.is_positive() != is_positive {
        let (range, example) =
            if is_positive { ("positive", "HalfNormal") } else { ("any real number", "Normal") };
        return Err(Error::Input(format!(
            "{name} is {range}, so its prior cannot be {prior:?}; use one such as {example}"
        )));
    }
    Ok(prior.standardised(units.shift, units.scale))
}

/// Refuses priors for parameters that the model does not have.
fn check_targets(model: &Model) -> Result<()> {
    let priors = &model.options.priors;
    let named = |is_wanted: fn(&Parameter) -> bool| {
        model.parameters.iter().skip(1).filter(move |p| is_wanted(p)).map(|p| p.name.as_str())
    };
    let coefficients = named(|parameter| matches!(parameter.kind, Kind::Coefficient(_)));
    let slots = named(|parameter| parameter.kind == Kind::Reference);
    let targets: [(_, _, Vec<&str>); 2] = [
        ("coefficient", &priors.coefficients, coefficients.collect()),
        ("slot", &priors.slots, slots.collect()),
    ];
    for (kind, given, known) in targets {
        if let Some(name) = given.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(Error::unknown(&format!("{kind} in the priors:"), name, known));
        }
    }
    let has = |part| model.parameters.iter().any(|p| p.kind == Kind::Coefficient(part));
    let parts = [Part::Additive, Part::Multiplied, Part::Modulated].into_iter();
    let absent =
        parts.filter(|&part| priors.of_part(part).is_some() && !has(part)).map(Part::letter);
    let tau = priors.tau.filter(|_| model.grouping().is_none()).map(|_| "tau");
    absent.chain(tau).next().map_or(Ok(()), |name| {
        Err(Error::Input(format!("there is a prior for {name}, but the model has no {name}")))
    })
}

fn reference_belief(
    model: &Model,
    Parameter { name, units, predictor, .. }: &Parameter,
) -> Result<Belief> {
    let priors = &model.options.priors;
    Ok(match (model.predictors[*predictor].slot.role, priors.slots.get(name).copied()) {
        (Role::Location, _) => Belief::Direct(match priors.reference {
            Some(prior) => standard(prior, "theta_ref", false, *units)?,
            None => Prior::StudentT { df: 3.0, location: model.outcome().centre, scale: 2.5 },
        }),
        (_, Some(prior)) if prior.is_positive() => {
            Belief::OnExp(standard(prior, name, true, Units::scaled(units.shift.exp()))?)
        }
        (_, Some(prior)) => Belief::Direct(standard(prior, name, false, *units)?),
        (Role::Spread, None) => Belief::OnExp(DEFAULT_SCALE),
        (Role::Shape { prior, .. }, None) => Belief::Direct(prior),
    })
}

/// The index of the learned scale of `part`, which is added to the parameters if it is new.
fn shared_scale(parameters: &mut Vec<Parameter>, part: Part, unit: f64) -> usize {
    let kind = Kind::SharedScale(part);
    parameters.iter().position(|parameter| parameter.kind == kind).unwrap_or_else(|| {
        // b is a pure number, while a and W are in the units of the predictor.
        let units = Units::scaled(if part == Part::Multiplied { 1.0 } else { unit });
        parameters.push(Parameter { name: part.letter().into(), kind, predictor: 0, units });
        parameters.len() - 1
    })
}

impl JointPrior {
    pub fn flat(parameters: usize) -> Self {
        let beliefs = vec![Belief::Direct(Prior::Flat); parameters];
        Self { beliefs, whitened: Vec::new(), precision: DMatrix::zeros(0, 0) }
    }

    /// Gives each parameter the user's prior or the default, and adds any learned scales to the
    /// model.
    pub(super) fn assign(model: &mut Model) -> Result<Self> {
        check_targets(model)?;
        let mut beliefs = Vec::new();
        while let Some(parameter) = model.parameters.get(beliefs.len()).cloned() {
            let (priors, Parameter { name, units, .. }) = (&model.options.priors, &parameter);
            let scale = |prior: Option<Prior>, name: &str| {
                prior
                    .map_or(Ok(DEFAULT_SCALE), |prior| standard(prior, name, true, *units))
                    .map(Belief::Direct)
            };
            beliefs.push(match parameter.kind {
                Kind::Reference => reference_belief(model, &parameter)?,
                Kind::GroupScale(_) => scale(priors.tau, "tau")?,
                Kind::SharedScale(part) => match priors.of_part(part) {
                    Some(CoefficientPrior::LearnedScale(prior)) => scale(prior, "a learned scale")?,
                    _ => Belief::Direct(DEFAULT_SCALE),
                },
                Kind::Coefficient(part) => {
                    let own = priors.coefficients.get(name).copied().map(CoefficientPrior::Each);
                    match own.or(priors.of_part(part)) {
                        Some(CoefficientPrior::Each(prior)) => {
                            Belief::Direct(standard(prior, &format!("{name:?}"), false, *units)?)
                        }
                        Some(CoefficientPrior::LearnedScale(_)) => {
                            let unit = model.location().units.scale;
                            Belief::Shared(shared_scale(&mut model.parameters, part, unit))
                        }
                        None if part == Part::Additive => Belief::Whitened,
                        None => Belief::Direct(CURVE),
                    }
                }
            });
        }
        let whitened: Vec<usize> =
            (0..beliefs.len()).filter(|&k| beliefs[k] == Belief::Whitened).collect();
        let columns: Vec<usize> = whitened.iter().map(|index| index - 1).collect();
        let precision = select(&model.correlation, &columns, &columns) / DEFAULT_SLOPE_SD.powi(2);
        Ok(Self { beliefs, whitened, precision })
    }

    /// Whether the parameters `indices` are normal, or flat, given the others.
    pub fn is_gaussian(&self, indices: Range<usize>) -> bool {
        !self.beliefs[indices]
            .iter()
            .any(|belief| matches!(belief, Belief::Direct(Prior::StudentT { .. })))
    }

    /// The log density of the parameters `indices`, without constants. Adds to `gradient`.
    pub fn log_kernel(&self, indices: Range<usize>, at: &[f64], gradient: &mut [f64]) -> f64 {
        let mut total = 0.0;
        let mut columns = self.precision.as_slice().chunks_exact(self.whitened.len().max(1));
        for index in indices {
            let x = at[index];
            let (value, slope) = match self.beliefs[index] {
                Belief::Direct(prior) => prior.kernel(x),
                Belief::OnExp(prior) => {
                    let (value, slope) = prior.kernel(x.exp());
                    (value + x, slope * x.exp() + 1.0)
                }
                Belief::Whitened => {
                    let column = columns.next().unwrap_or_default().iter().zip(&self.whitened);
                    let slope = -column.map(|(entry, &other)| entry * at[other]).sum::<f64>();
                    (0.5 * x * slope, slope)
                }
                Belief::Shared(scale) => {
                    let (sd, square) = (at[scale], (x / at[scale]).powi(2));
                    gradient[scale] += (square - 1.0) / sd;
                    (-0.5 * square - sd.ln(), -x / (sd * sd))
                }
            };
            total += value;
            gradient[index] += slope;
        }
        total
    }

    /// The constant that [`log_kernel`](Self::log_kernel) leaves out, for a range that holds all
    /// the coefficients or none. A flat prior has density 1 in the user's units.
    pub fn log_constant(&self, indices: Range<usize>, parameters: &[Parameter]) -> Result<f64> {
        let mut total = 0.0;
        if self.whitened.first().is_some_and(|first| indices.contains(first)) {
            total += 0.5 * cholesky(self.precision.clone(), "the prior")?.ln_determinant();
        }
        for index in indices {
            total += match self.beliefs[index] {
                Belief::Direct(Prior::Flat) => parameters[index].units.scale.ln(),
                Belief::Direct(prior) | Belief::OnExp(prior) => prior.log_constant(),
                Belief::Whitened | Belief::Shared(_) => -0.5 * TAU.ln(),
            };
        }
        Ok(total)
    }

    /// Adds the prior precision of the first parameters, as many as `matrix` has rows. The scales
    /// come from `at`, and a heavy-tailed prior gives its precision at `frozen`.
    pub fn add_precision(&self, at: &[f64], frozen: &[f64], matrix: &mut DMatrix<f64>) {
        for index in 0..matrix.nrows() {
            matrix[(index, index)] += match self.beliefs[index] {
                Belief::Direct(prior) => prior.precision(frozen[index]),
                Belief::Shared(scale) => at[scale].powi(-2),
                Belief::OnExp(_) | Belief::Whitened => 0.0,
            };
        }
        for (column, &j) in self.precision.column_iter().zip(&self.whitened) {
            column.iter().zip(&self.whitened).for_each(|(entry, &i)| matrix[(i, j)] += entry);
        }
    }
}
