//! The joint prior of a model's parameters, in standard units.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::ops::Range;

use nalgebra::DMatrix;

use super::covariance::angle_places;
use super::{CoefficientPrior, Kind, Model, Parameter, Part, Units};
use crate::family::{Link, Role};
use crate::linalg::dense::{cholesky, log_det};
use crate::math::elementary::{Product, hyperbolic};
use crate::math::vector::short_dot;
use crate::prior::{DEFAULT_SCALE, DEFAULT_SLOPE_SD};
use crate::{Error, Prior, Result};

const CURVE: Prior = Prior::Normal { mean: 0.0, sd: 1.0 };
const DEFAULT_LKJ_SHAPE: f64 = 2.0;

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
    /// An angle whose sine c has a density proportional to (1 - c^2)^(shape - 1).
    Angle(f64),
    /// The inverse hyperbolic tangent of such a c.
    Fisher(f64),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct JointPrior {
    pub beliefs: Vec<Belief>,
    /// The parameters that are [`Belief::Whitened`], and their precision matrix.
    pub whitened: Vec<usize>,
    pub precision: DMatrix<f64>,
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

impl Parameter {
    /// Its prior among those `given` by name: what its label has in brackets, or else the part of
    /// that after the outcome.
    fn given(&self, model: &Model, given: &BTreeMap<String, Prior>) -> Option<Prior> {
        self.keys(model).find_map(|key| given.get(key)).copied()
    }

    fn keys(&self, model: &Model) -> impl Iterator<Item = &str> {
        let inner = self.label.split_once('[').and_then(|(_, rest)| rest.strip_suffix(']'));
        let outcome = &model.outcomes[model.predictors[self.predictor].outcome].name;
        let short = inner
            .filter(|_| model.outcomes.len() > 1)
            .and_then(|all| all.strip_prefix(outcome)?.strip_prefix(", "));
        inner.into_iter().chain(short)
    }
}

fn is_location(model: &Model, parameter: &Parameter) -> bool {
    model.predictors[parameter.predictor].slot.role == Role::Location
}

/// Whether `priors.tau` is for this parameter.
fn is_tau(model: &Model, parameter: &Parameter) -> bool {
    is_location(model, parameter)
        && matches!(parameter.kind, Kind::GroupScale(k) if model.effects[k].slope.is_none())
}

/// Refuses priors for parameters that the model does not have.
fn check_targets(model: &Model) -> Result<()> {
    let priors = &model.options.priors;
    let of_kind =
        |is_wanted: fn(Kind) -> bool| model.parameters.iter().filter(move |p| is_wanted(p.kind));
    let keys = |is_wanted| of_kind(is_wanted).flat_map(|parameter| parameter.keys(model)).collect();
    let scales = of_kind(|kind| matches!(kind, Kind::GroupScale(_) | Kind::Smoothness));
    let targets: [(_, _, Vec<&str>); 3] = [
        ("coefficient", &priors.coefficients, keys(|kind| matches!(kind, Kind::Coefficient(_)))),
        ("slot", &priors.slots, keys(|kind| kind == Kind::Reference)),
        ("scale", &priors.scales, scales.map(|parameter| parameter.label.as_str()).collect()),
    ];
    for (kind, given, known) in targets {
        if let Some(name) = given.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(Error::unknown(&format!("{kind} in the priors:"), name, known));
        }
    }
    if priors.correlation.is_some_and(|shape| !(shape > 0.0 && shape.is_finite())) {
        return Err(Error::Input("the shape of the LKJ prior must be positive and finite".into()));
    }
    let has = |part| {
        model.parameters.iter().any(|p| p.kind == Kind::Coefficient(part) && is_location(model, p))
    };
    let parts = [Part::Additive, Part::Multiplied, Part::Modulated].into_iter();
    let absent =
        parts.filter(|&part| priors.of_part(part).is_some() && !has(part)).map(Part::letter);
    let tau =
        priors.tau.filter(|_| !model.parameters.iter().any(|p| is_tau(model, p))).map(|_| "tau");
    let has_correlation =
        of_kind(|kind| matches!(kind, Kind::Angle(_) | Kind::Residual(_))).next().is_some();
    let correlation = priors.correlation.filter(|_| !has_correlation).map(|_| "correlation");
    absent.chain(tau).chain(correlation).next().map_or(Ok(()), |name| {
        Err(Error::Input(format!("there is a prior for {name}, but the model has no {name}")))
    })
}

fn reference_belief(model: &Model, parameter: &Parameter) -> Result<Belief> {
    let (priors, Parameter { name, units, .. }) = (&model.options.priors, parameter);
    let predictor = &model.predictors[parameter.predictor];
    Ok(match (predictor.slot.role, parameter.given(model, &priors.slots)) {
        (Role::Location, own) => Belief::Direct(match own.or(priors.reference) {
            Some(prior) => standard(prior, "theta_ref", false, *units)?,
            None => Prior::StudentT { df: 3.0, location: predictor.centre, scale: 2.5 },
        }),
        (_, Some(prior)) if prior.is_positive() && predictor.slot.link == Link::Log => {
            Belief::OnExp(standard(prior, name, true, Units::scaled(units.shift.exp()))?)
        }
        (_, Some(prior)) => {
            Belief::Direct(standard(prior, &format!("the predictor of {name}"), false, *units)?)
        }
        (Role::Spread, None) => {
            Belief::OnExp(DEFAULT_SCALE.standardised(0.0, (-predictor.centre).exp()))
        }
        (Role::Shape { prior, .. }, None) => Belief::Direct(prior),
    })
}

/// The index of the learned scale of a part of the predictor `owner`, which is added to the
/// parameters if it is new.
fn shared_scale(model: &mut Model, owner: usize, part: Part) -> usize {
    let (kind, predictor) = (Kind::SharedScale(part), &model.predictors[owner]);
    model.parameters.iter().position(|p| (p.kind, p.predictor) == (kind, owner)).unwrap_or_else(
        || {
            let (name, label) = (part.letter().into(), predictor.label("scale", &[part.letter()]));
            model.parameters.push(Parameter {
                name,
                label,
                kind,
                predictor: owner,
                units: predictor.units_of(part),
            });
            model.parameters.len() - 1
        },
    )
}

fn coefficient_belief(model: &mut Model, index: usize, part: Part) -> Result<Belief> {
    let (priors, parameter) = (&model.options.priors, &model.parameters[index]);
    let own = parameter.given(model, &priors.coefficients).map(CoefficientPrior::Each);
    let penalty = model.predictors[parameter.predictor].penalty(index);
    if let (Some(smooth), Some(_)) = (penalty, own) {
        return Err(Error::Input(format!(
            "{:?} is penalised, so it takes no prior of its own: give one for {:?}",
            parameter.name, model.parameters[smooth.scale].label
        )));
    }
    Ok(match (penalty, own.or(priors.of_part(part).filter(|_| is_location(model, parameter)))) {
        (Some(smooth), _) => Belief::Shared(smooth.scale),
        (_, Some(CoefficientPrior::Each(prior))) => Belief::Direct(standard(
            prior,
            &format!("{:?}", parameter.name),
            false,
            parameter.units,
        )?),
        (_, Some(CoefficientPrior::LearnedScale(_))) => {
            Belief::Shared(shared_scale(model, parameter.predictor, part))
        }
        _ if part == Part::Additive => Belief::Whitened,
        _ => Belief::Direct(CURVE),
    })
}

fn scale_belief(model: &Model, parameter: &Parameter) -> Result<Belief> {
    let priors = &model.options.priors;
    let general = match parameter.kind {
        Kind::SharedScale(part) => match priors.of_part(part) {
            Some(CoefficientPrior::LearnedScale(prior)) => prior,
            _ => None,
        },
        _ => priors.tau.filter(|_| is_tau(model, parameter)),
    };
    let given = priors.scales.get(&parameter.label).copied().or(general);
    let checked = given.map(|prior| standard(prior, &parameter.label, true, parameter.units));
    Ok(Belief::Direct(checked.transpose()?.unwrap_or(DEFAULT_SCALE)))
}

/// Under an LKJ prior the partial correlations are independent, each a stretched, symmetric beta
/// variable (Lewandowski, Kurowicka and Joe 2009). This is the shape of the one at `index`.
fn beta_shape(model: &Model, index: usize) -> f64 {
    let cluster = model.clusters.iter().find(|cluster| cluster.angles.contains(&index));
    let (size, first) =
        cluster.map_or_else(|| model.residual_block(), |c| (c.effects.len(), c.angles.start));
    let column = angle_places(size).nth(index - first).map_or(0, |(_, column)| column);
    model.options.priors.correlation.unwrap_or(DEFAULT_LKJ_SHAPE) + 0.5 * (size - 2 - column) as f64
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
        while let Some(parameter) = model.parameters.get(beliefs.len()) {
            let index = beliefs.len();
            beliefs.push(match parameter.kind {
                Kind::Reference => reference_belief(model, parameter)?,
                Kind::Coefficient(part) => coefficient_belief(model, index, part)?,
                Kind::Angle(_) => Belief::Angle(beta_shape(model, index)),
                Kind::Residual(_) => Belief::Fisher(beta_shape(model, index)),
                Kind::GroupScale(_) | Kind::SharedScale(_) | Kind::Smoothness => {
                    scale_belief(model, parameter)?
                }
            });
        }
        let by_predictor = model.predictors.iter().enumerate().flat_map(|(owner, predictor)| {
            predictor.unpenalised().enumerate().map(move |(column, index)| (index, (owner, column)))
        });
        let (whitened, places): (Vec<usize>, Vec<(usize, usize)>) =
            by_predictor.filter(|(index, _)| beliefs[*index] == Belief::Whitened).unzip();
        let precision =
            DMatrix::from_fn(places.len(), places.len(), |i, j| match (places[i], places[j]) {
                ((owner, row), (same, column)) if owner == same => {
                    model.correlations[owner][(row, column)]
                }
                _ => 0.0,
            }) / DEFAULT_SLOPE_SD.powi(2);
        Ok(Self { beliefs, whitened, precision })
    }

    /// Whether the parameters `indices` are normal, or flat, given the others.
    pub fn is_gaussian(&self, indices: Range<usize>) -> bool {
        !self.beliefs[indices]
            .iter()
            .any(|belief| matches!(belief, Belief::Direct(Prior::StudentT { .. })))
    }

    /// The log density of the parameters `indices`, without constants. They hold all of the
    /// whitened coefficients, in order, or none. Adds to `gradient`.
    pub fn log_kernel(
        &self,
        indices: impl Iterator<Item = usize>,
        at: &[f64],
        gradient: &mut [f64],
    ) -> f64 {
        let (mut total, mut sds) = (0.0, Product::default());
        let mut columns = self.precision.as_slice().chunks_exact(self.whitened.len().max(1));
        let ends = self.whitened.first().zip(self.whitened.last());
        let run = ends.map(|(&first, &last)| &at[first..=last]);
        let run = run.filter(|run| run.len() == self.whitened.len());
        for index in indices {
            let x = at[index];
            let (value, slope) = match self.beliefs[index] {
                Belief::Direct(prior) => prior.kernel(x),
                Belief::OnExp(prior) => {
                    let (value, slope) = prior.kernel(x.exp());
                    (value + x, slope * x.exp() + 1.0)
                }
                Belief::Whitened => {
                    let column = columns.next().unwrap_or_default();
                    let slope = -run.map_or_else(
                        || column.iter().zip(&self.whitened).map(|(entry, &k)| entry * at[k]).sum(),
                        |run| short_dot(column, run),
                    );
                    (0.5 * x * slope, slope)
                }
                Belief::Shared(scale) => {
                    let inverse = 1.0 / at[scale];
                    let square = (x * inverse).powi(2);
                    gradient[scale] += (square - 1.0) * inverse;
                    sds.times(at[scale]);
                    (-0.5 * square, -x * inverse * inverse)
                }
                Belief::Angle(shape) => {
                    let (sine, cosine) = x.sin_cos();
                    ((2.0 * shape - 1.0) * cosine.ln(), (1.0 - 2.0 * shape) * sine / cosine)
                }
                Belief::Fisher(shape) => {
                    let (sinh, cosh) = hyperbolic(x);
                    (-2.0 * shape * cosh.ln(), -2.0 * shape * sinh / cosh)
                }
            };
            total += value;
            gradient[index] += slope;
        }
        total - sds.ln()
    }

    /// The constant that [`log_kernel`](Self::log_kernel) leaves out, for globals. A flat prior has
    /// density 1 in the user's units.
    pub fn log_constant(&self, indices: &[usize], parameters: &[Parameter]) -> Result<f64> {
        let mut total = 0.0;
        if self.whitened.first().is_some_and(|first| indices.contains(first)) {
            total += 0.5 * log_det(cholesky(self.precision.clone(), "the prior")?.l_dirty());
        }
        for &index in indices {
            total += match self.beliefs[index] {
                Belief::Direct(Prior::Flat) => parameters[index].units.scale.ln(),
                Belief::Direct(prior) | Belief::OnExp(prior) => prior.log_constant(),
                _ => -0.5 * TAU.ln(),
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
                _ => 0.0,
            };
        }
        for (column, &j) in self.precision.column_iter().zip(&self.whitened) {
            column.iter().zip(&self.whitened).for_each(|(entry, &i)| matrix[(i, j)] += entry);
        }
    }
}
