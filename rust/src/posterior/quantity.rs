//! The numbers that a fit reports, besides the anchors, as functions of the parameters.

use crate::model::{Kind, Model};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quantity {
    Parameter(usize),
    /// This predictor's value at raw columns of zero, for a group at the reference.
    Intercept(usize),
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

    pub fn is_scale(self, model: &Model) -> bool {
        matches!(self.kind(model), Some(Kind::GroupScale(_) | Kind::SharedScale(_)))
    }

    pub fn is_coefficient(self, model: &Model) -> bool {
        matches!(self.kind(model), Some(Kind::Coefficient(_)))
    }

    pub fn predictor(self, model: &Model) -> usize {
        match self {
            Self::Parameter(index) => model.parameters[index].predictor,
            Self::Intercept(predictor) => predictor,
        }
    }

    /// Its slot or group, and its term.
    pub fn labels(self, model: &Model) -> (&str, &str) {
        let slot = model.predictors[self.predictor(model)].slot.name;
        let Self::Parameter(index) = self else { return (slot, "Intercept") };
        let parameter = &model.parameters[index];
        match parameter.kind {
            Kind::Reference => (slot, "theta_ref"),
            Kind::Coefficient(_) => (slot, &parameter.name),
            Kind::GroupScale(grouping) => (&model.groupings[grouping].name, &parameter.name),
            Kind::SharedScale(_) => ("coefficients", &parameter.name),
        }
    }

    /// Its name among the draws. The location's slot goes without saying.
    pub fn name(self, model: &Model) -> String {
        let (owner, term) = self.labels(model);
        match (self.kind(model), self.predictor(model)) {
            (Some(Kind::GroupScale(_)), _) => format!("tau[{owner}]"),
            (Some(Kind::SharedScale(_)), _) => format!("scale[{term}]"),
            (Some(Kind::Reference), 0) => term.into(),
            (Some(Kind::Reference), _) => format!("{term}[{owner}]"),
            (_, 0) => format!("coef[{term}]"),
            _ => format!("coef[{owner}, {term}]"),
        }
    }

    /// For a parameter, the constant and the weights that give it in the user's units.
    pub fn linear(model: &Model, index: usize) -> (f64, Vec<(usize, f64)>) {
        let parameter = &model.parameters[index];
        let predictor = &model.predictors[parameter.predictor];
        let mut weights = vec![(index, parameter.units.scale)];
        // The additive coefficient of a column that is in b too is held as a + b anchor.
        for curve in predictor.curves.iter().filter(|curve| curve.partner == Some(index)) {
            let b = curve.parameters.start;
            weights.push((
                b,
                -model.parameters[b].units.scale * predictor.units.to_user(predictor.anchor),
            ));
        }
        (parameter.units.shift, weights)
    }
}
