//! Gives a model another outcome on the same rows, without coding its design again.

use super::priors::JointPrior;
use super::recipe::Recipe;
use super::rows::Sample;
use super::{Kind, Model, Units, extremes};
use crate::Result;
use crate::family::Role;
use crate::formula::Formula;
use crate::frame::Frame;

pub(crate) struct Refill(Recipe);

impl Refill {
    /// For `model`, which was made from `formulas`. `None` if its design depends on its outcome, as
    /// that of b and W does.
    pub fn new(formulas: &[Formula], model: &Model) -> Option<Self> {
        let [recipe] = <[Recipe; 1]>::try_from(Recipe::all(formulas, &model.options).ok()?).ok()?;
        (!model.has_curves()).then_some(Self(recipe))
    }

    /// Makes `model` what `frame` would give, which may differ from its own only in the values of the
    /// outcome, the offset, the precisions, the errors and the trials.
    pub fn apply(&self, model: &mut Model, frame: &Frame) -> Result<()> {
        let weights = model.outcomes[0].weights.as_deref();
        let sample = Sample { frame, rows: &model.positions, weights };
        let (outcome, [mut offset, precision]) =
            super::build::read_outcome((&self.0, 0), sample, &mut Vec::new())?;
        for (predictor, design) in model.predictors.iter_mut().zip(&mut model.designs) {
            (predictor.units, predictor.centre) = outcome.start(predictor.slot);
            predictor.anchor = match self.0.anchor {
                Some(anchor) if predictor.has_own_anchor => predictor.units.to_standard(anchor),
                _ => predictor.centre,
            };
            design.offset = match predictor.slot.role {
                Role::Location => offset.take(),
                _ => predictor.offset_from(precision.as_deref()),
            };
        }
        for (index, parameter) in model.parameters.iter_mut().enumerate() {
            let predictor = &model.predictors[parameter.predictor];
            let per = |column: Units| Units::scaled(predictor.units.scale / column.scale);
            parameter.units = match parameter.kind {
                Kind::Reference => predictor.units,
                Kind::Coefficient(_) => {
                    per(predictor.additive.units[index - predictor.reference() - 1])
                }
                Kind::GroupScale(k) => {
                    per(model.effects[k].slope.map_or(Units::SAME, |slope| slope.1))
                }
                Kind::SharedScale(_) | Kind::Smoothness => per(Units::SAME),
                Kind::Angle(_) | Kind::Residual(_) => Units::SAME,
            };
        }
        model.outcomes[0] = outcome;
        model.extreme_cells = extremes::extreme_cells(model);
        model.prior = JointPrior::assign(model)?;
        Ok(())
    }
}
