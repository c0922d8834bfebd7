//! The determinant of Laplace's approximation from the expected curvature (Hartmann and Vanhatalo 2019).
//!
//! Under heavy tails an outlier can flatten its groups' posterior at the mode. The observed curvature
//! then gives the approximation a spike that the integral does not have, and the search climbs it.

use nalgebra::DMatrix;

use crate::family::{Role, Weight};
use crate::math::vector::largest;
use crate::model::Model;
use crate::model::effects::Effect;
use crate::model::sweep::{Point, Sweeper};

/// Z'Z under the rows' known weights and precisions.
pub(super) struct Expected(Vec<f64>);

fn references(model: &Model, at: &[f64]) -> Vec<f64> {
    model.predictors.iter().map(|slot| at[slot.reference()]).collect()
}

/// A row's expected weight, with the other slots at their references.
fn weight(model: &Model, at: &[f64]) -> Option<Weight> {
    model.outcomes[0].family.expected_weight(&references(model, at))
}

/// Whether `model` has one heavy-tailed outcome whose location has several effects, and no b or W.
pub(super) fn applies(model: &Model) -> bool {
    model.outcomes.len() == 1
        && model.effects.len() > 1
        && model.effects.iter().all(|effect| effect.predictor == 0)
        && !model.has_curves()
        && weight(model, &vec![0.0; model.parameters.len()]).is_some()
}

/// Whether the tails at `at` are too heavy for a variance, when spikes are the rule, or one of the
/// `effects` is so far out that it has taken an outlier from the tails.
pub(super) fn is_wild(model: &Model, at: &[f64], effects: &[f64]) -> bool {
    const FAR_OUT: f64 = 4.0;
    let is_far_out = |(index, effect): (usize, &Effect)| {
        largest(&effects[model.strata().range(index)]) > FAR_OUT * at[effect.scale]
    };
    !model.outcomes[0].family.moments(1.0, &references(model, at))[1].is_finite()
        || model.effects.iter().enumerate().any(is_far_out)
}

impl Expected {
    pub fn new(sweeper: &mut Sweeper) -> Option<Self> {
        let model = Some(sweeper.model).filter(|model| applies(model))?;
        // With its shapes at their limits and a spread of 1, the family is the standard normal.
        let mut at = vec![0.0; model.parameters.len()];
        for predictor in &model.predictors {
            if let Role::Shape { limit: Some((limit, _)), .. } = predictor.slot.role {
                at[predictor.reference()] = limit;
            }
        }
        let point = Point { parameters: &at, effects: &vec![0.0; model.strata().size()] };
        Some(Self(sweeper.effect_derivatives(point).2))
    }

    /// -ln det H / 2. Adds its derivatives to `gradient`, and those in Lambda to `slope`.
    pub fn determinant(
        &self,
        (model, at, lambda): (&Model, &[f64], &DMatrix<f64>),
        slope: &mut DMatrix<f64>,
        gradient: &mut [f64],
    ) -> Option<f64> {
        let (strata, Weight { value, log_slopes }) = (model.strata(), weight(model, at)?);
        let relative = lambda * value.sqrt();
        let factor = strata.factor(&self.0, &relative)?;
        let inverse = factor.inverse(&strata.pattern, None).values;
        let by_relative = strata.log_det_slope([&self.0, &inverse], &relative);
        for (predictor, rate) in model.predictors.iter().zip(log_slopes) {
            gradient[predictor.reference()] -= 0.5 * rate * by_relative.dot(&relative);
        }
        *slope -= by_relative * value.sqrt();
        Some(-0.5 * factor.log_det(None))
    }
}
