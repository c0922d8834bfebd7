//! The effective degrees of freedom and the curves of penalised splines.

use super::quantity::{Combination, Quantity};
use super::{Estimate, Form, Named, Posterior, Which};
use crate::model::predictor::{Predictor, Shape, Smooth};
use crate::model::{Kind, Model, Part};
use crate::{Error, Result};

/// One smooth.
#[derive(Debug, Clone, PartialEq)]
pub struct SmoothEstimate {
    /// Its scale: the prior root mean square of the curve's departure from a line.
    pub scale: Named,
    /// Its effective degrees of freedom, the line's included.
    pub edf: f64,
}

impl Predictor {
    fn coding_of(&self, part: Part) -> &crate::formula::Coding {
        if part == Part::Additive { &self.additive.coding } else { &self.varying[0].coding }
    }

    /// The name of a smooth's argument, and `points` even steps over the range that it was fitted on.
    pub(crate) fn grid(&self, smooth: &Smooth, points: usize) -> (&str, Vec<f64>) {
        let (name, [low, high]) = match smooth.shape {
            Shape::Columns { part, index, .. } => {
                let smooth = &self.coding_of(part).smooths()[index];
                (smooth.variable.as_str(), smooth.range)
            }
            Shape::Network => return ("", Vec::new()),
            Shape::Curve { curve, .. } => {
                let (low, high) = self.curves[curve].basis.span(self.anchor);
                ("theta", [low, high].map(|theta| self.units.to_user(theta)))
            }
        };
        (
            name,
            (0..points)
                .map(|step| low + (high - low) * step as f64 / (points - 1) as f64)
                .collect(),
        )
    }

    /// A smooth's value at each of `at`.
    pub(crate) fn curve(&self, model: &Model, smooth: &Smooth, at: &[f64]) -> Vec<Combination> {
        let mut values = vec![Combination::default(); at.len()];
        match smooth.shape {
            Shape::Columns { part, index, first } => {
                for (column, weights) in self.coding_of(part).curve(index, at) {
                    let coefficient = Combination::parameter(model, first + column);
                    values
                        .iter_mut()
                        .zip(weights)
                        .for_each(|(value, weight)| value.add(weight, &coefficient));
                }
            }
            Shape::Network => {}
            Shape::Curve { curve, unit } => {
                let anchors: Vec<f64> =
                    at.iter().map(|&theta| self.units.to_standard(theta)).collect();
                for (index, weights) in
                    smooth.parameters.clone().zip(self.curves[curve].basis.tabulate(&anchors))
                {
                    let pairs = values.iter_mut().zip(weights);
                    pairs.for_each(|(value, weight)| {
                        value.parameters.push((index, weight * self.units.scale / unit))
                    });
                }
            }
        }
        values
    }
}

impl<'a> Posterior<'a> {
    /// Each penalised coefficient counts by the share of its precision that comes from the data.
    fn edf(&self, smooth: &Smooth) -> f64 {
        let scales = match self.form {
            Form::Normal(normal) => &normal.parameters[smooth.scale..=smooth.scale],
            Form::Sampled(draws) => &draws.parameters[smooth.scale][..],
        };
        let information = &self.information().coefficients[smooth.penalised.clone()];
        let shares = scales.iter().flat_map(|scale| {
            information.iter().map(move |own| 1.0 - 1.0 / (1.0 + own * scale * scale))
        });
        (smooth.parameters.len() - smooth.penalised.len()) as f64
            + shares.sum::<f64>() / scales.len() as f64
    }

    /// The smooths of a slot.
    pub fn smooths<'b>(
        &self,
        which: impl Into<Which<'b>>,
        level: f64,
    ) -> Result<Vec<SmoothEstimate>> {
        let (Which { outcome, slot }, model) = (which.into(), self.model);
        let chosen = model.chosen(outcome, Some(slot))?;
        let is_wanted = |q: Quantity| {
            q.kind(model) == Some(Kind::Smoothness) && chosen.contains(&q.predictor(model))
        };
        let smooths = chosen.iter().flat_map(|&predictor| &model.predictors[predictor].smooths);
        let rows = self.table(level, is_wanted)?.into_iter().zip(smooths);
        Ok(rows.map(|(scale, smooth)| SmoothEstimate { scale, edf: self.edf(smooth) }).collect())
    }

    /// The curve of the smooth `name`, which may be left out where there is only one, on the link
    /// scale: its argument's name, the values `at` or else 100 over its range, and the curve there.
    pub fn smooth<'b>(
        &self,
        name: Option<&str>,
        at: Option<&[f64]>,
        which: impl Into<Which<'b>>,
        level: f64,
    ) -> Result<(&'a str, Vec<f64>, Vec<Estimate>)> {
        let predictor = &self.model.predictors[self.model.predictor(which.into())?];
        let all: Vec<(&str, &Smooth)> =
            predictor.smooths.iter().map(|smooth| (smooth.name.as_str(), smooth)).collect();
        let none = || format!("the slot {:?} has no smooths", predictor.slot.name);
        let smooth = Error::choose_or_only("smooth", name, &all, none)?;
        if matches!(smooth.shape, Shape::Network) {
            return Err(Error::Input(format!(
                "{:?} is part of a network, and no curve in one variable: use `net`",
                smooth.name
            )));
        }
        let (argument, grid) = predictor.grid(smooth, 100);
        let at = at.map_or(grid, <[f64]>::to_vec);
        if !at.iter().all(|value| value.is_finite()) {
            return Err(Error::Input("a smooth can only be evaluated at finite numbers".into()));
        }
        let values = self.estimates(&predictor.curve(self.model, smooth, &at), level)?;
        Ok((argument, at, values))
    }
}
