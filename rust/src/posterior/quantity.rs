//! The numbers that a fit reports, as functions of the parameters and the effects.

use super::{Estimate, Named};
use crate::marginal::Local;
use crate::model::covariance::correlation_root;
use crate::model::{Kind, Model};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quantity {
    /// What the user knows by this parameter's label.
    Parameter(usize),
    /// This predictor's value at raw columns of zero, for a group at the reference.
    Intercept(usize),
}

/// A linear function of the parameters and the effects, which are in standard units.
#[derive(Debug, Clone, Default)]
pub(crate) struct Combination {
    pub constant: f64,
    pub parameters: Vec<(usize, f64)>,
    /// Each effect with its group and its weight.
    pub effects: Vec<(usize, usize, f64)>,
}

impl Combination {
    /// A parameter in the user's units, unless it is [`Quantity::nonlinear`].
    pub fn parameter(model: &Model, index: usize) -> Self {
        let parameter = &model.parameters[index];
        let predictor = &model.predictors[parameter.predictor];
        let mut parameters = vec![(index, parameter.units.scale)];
        // The additive coefficient of a column that is in b too is held as a + b anchor.
        for curve in predictor.curves.iter().filter(|curve| curve.partner == Some(index)) {
            let b = curve.parameters.start;
            parameters.push((
                b,
                -model.parameters[b].units.scale * predictor.units.to_user(predictor.anchor),
            ));
        }
        Self { constant: parameter.units.shift, parameters, effects: Vec::new() }
    }

    /// One group's effect as the draws have it: an anchor, or a slope's deviation.
    pub fn effect(model: &Model, effect: usize, group: usize) -> Self {
        let (units, reference) = model.effect_units(effect);
        let parameters = reference.map(|index| (index, units.scale)).into_iter().collect();
        Self { constant: units.shift, parameters, effects: vec![(effect, group, units.scale)] }
    }

    pub fn add(&mut self, weight: f64, other: &Self) {
        self.constant += weight * other.constant;
        self.parameters.extend(other.parameters.iter().map(|&(index, own)| (index, weight * own)));
        self.effects.extend(
            other.effects.iter().map(|&(effect, group, own)| (effect, group, weight * own)),
        );
    }

    pub fn value(&self, model: &Model, parameters: &[f64], effects: &[f64]) -> f64 {
        let own = self
            .effects
            .iter()
            .map(|&(k, group, weight)| weight * effects[model.strata().range(k).start + group]);
        self.constant
            + self
                .parameters
                .iter()
                .map(|&(k, weight)| weight * parameters[k])
                .chain(own)
                .sum::<f64>()
    }

    /// Adds its derivatives in the search coordinates, through the effects' modes too.
    pub fn add_gradient(&self, model: &Model, local: &Local, gradient: &mut [f64]) {
        self.parameters.iter().for_each(|&(index, weight)| gradient[index] += weight);
        for &(effect, group, weight) in &self.effects {
            let sensitivity = local.sensitivity.column(model.strata().range(effect).start + group);
            gradient.iter_mut().zip(&sensitivity).for_each(|(out, entry)| *out += weight * entry);
        }
    }
}

impl Quantity {
    /// Every quantity, with each intercept after its reference.
    pub fn all(model: &Model) -> Vec<Self> {
        let parameters = model.parameters.iter().enumerate();
        parameters
            .flat_map(|(index, parameter)| {
                let intercept = (parameter.kind == Kind::Reference)
                    .then_some(Self::Intercept(parameter.predictor));
                [Self::Parameter(index)].into_iter().chain(intercept)
            })
            .collect()
    }

    pub fn kind(self, model: &Model) -> Option<Kind> {
        match self {
            Self::Parameter(index) => Some(model.parameters[index].kind),
            Self::Intercept(_) => None,
        }
    }

    /// Whether it is a coefficient that no smooth penalises.
    pub fn is_free_coefficient(self, model: &Model) -> bool {
        let Self::Parameter(index) = self else { return false };
        matches!(self.kind(model), Some(Kind::Coefficient(_)))
            && model.predictors[self.predictor(model)].penalty(index).is_none()
    }

    pub fn predictor(self, model: &Model) -> usize {
        match self {
            Self::Parameter(index) => model.parameters[index].predictor,
            Self::Intercept(predictor) => predictor,
        }
    }

    /// Its row of a table.
    pub fn named(self, model: &Model, value: Estimate) -> Named {
        let predictor = &model.predictors[self.predictor(model)];
        let (slot, group) = (predictor.slot.name, |effect: usize| {
            &*model.groupings[model.effects[effect].grouping].name
        });
        let name = if let Self::Parameter(index) = self {
            &model.parameters[index].name
        } else {
            "Intercept"
        };
        let (owner, term, other) = match self.kind(model) {
            Some(Kind::Reference) => (slot, "theta_ref".into(), None),
            None | Some(Kind::Coefficient(_)) => (slot, name.into(), None),
            Some(Kind::GroupScale(effect)) => (group(effect), name.into(), None),
            Some(Kind::SharedScale(_)) => ("coefficients", name.into(), None),
            Some(Kind::Smoothness) => ("smooth", name.into(), None),
            Some(Kind::Angle([a, b])) => {
                (group(a), model.effect_term(a), Some(model.effect_term(b)))
            }
            Some(Kind::Residual([a, b])) => {
                ("residual", model.outcomes[a].name.clone(), Some(model.outcomes[b].name.clone()))
            }
        };
        Named {
            outcome: model.outcomes[predictor.outcome].name.clone(),
            owner: owner.into(),
            term,
            other,
            value,
        }
    }

    /// Its name among the draws.
    pub fn name(self, model: &Model) -> String {
        match self {
            Self::Parameter(index) => model.parameters[index].label.clone(),
            Self::Intercept(predictor) => model.predictors[predictor].label("coef", &["Intercept"]),
        }
    }

    /// What the parameter `index` stands for at `at`, if that is not linear in the parameters: a
    /// correlation, or the SD of an intercept whose slopes are centred. A correlation is NaN where
    /// one of its SDs is 0.
    pub fn nonlinear(model: &Model, index: usize, at: &[f64]) -> Option<f64> {
        let row = |effect: usize| {
            let (lambda, weights) = (model.lambda(at), model.as_given(effect));
            weights
                .iter()
                .fold(lambda.row(effect) * 0.0, |sum, &(k, weight)| sum + lambda.row(k) * weight)
        };
        match model.parameters[index].kind {
            Kind::GroupScale(effect) if model.as_given(effect).len() > 1 => {
                Some(row(effect).norm())
            }
            Kind::Angle([a, b]) => {
                Some(row(a).normalize().dot(&row(b).normalize()).clamp(-1.0, 1.0))
            }
            Kind::Residual(_) => {
                let (size, first) = model.residual_block();
                let root = correlation_root(&model.residual_angles(at), size);
                let (a, b) = crate::model::covariance::angle_places(size).nth(index - first)?;
                Some(root.row(a).dot(&root.row(b)))
            }
            _ => None,
        }
    }

    /// The parameter `index` as it is reported, at `at`.
    pub fn reported(model: &Model, index: usize, at: &[f64]) -> f64 {
        Self::nonlinear(model, index, at)
            .unwrap_or_else(|| Combination::parameter(model, index).value(model, at, &[]))
    }
}

/// The lower level as it is reported, with names: the coefficients that no smooth penalises, some
/// points of each smooth's curve, and then the effects.
pub(crate) fn lower_level(model: &Model) -> Vec<(String, Combination)> {
    const POINTS: usize = 9;
    let free =
        (0..model.parameters.len()).filter(|&k| Quantity::Parameter(k).is_free_coefficient(model));
    let mut all: Vec<_> = free
        .map(|k| (model.parameters[k].label.clone(), Combination::parameter(model, k)))
        .collect();
    for (predictor, smooth) in
        model.predictors.iter().flat_map(|p| p.smooths.iter().map(move |smooth| (p, smooth)))
    {
        let (label, (_, grid)) =
            (predictor.label("curve", &[&smooth.name]), predictor.grid(smooth, POINTS));
        all.extend(
            (0..POINTS)
                .map(|point| format!("{label}[{point}/{}]", POINTS - 1))
                .zip(predictor.curve(model, smooth, &grid)),
        );
    }
    let groups = |effect| {
        (0..model.strata().range(effect).len())
            .map(move |group| Combination::effect(model, effect, group))
    };
    all.extend(model.effect_names().zip((0..model.effects.len()).flat_map(groups)));
    all
}
