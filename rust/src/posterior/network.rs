//! The fitted function of a `net()` term.

use super::quantity::Combination;
use super::{Estimate, Posterior, Which};
use crate::frame::Frame;
use crate::model::predictor::Shape;
use crate::{Error, Monitor, Result};

impl<'a> Posterior<'a> {
    /// The columns that [`network`](Self::network) reads from a frame.
    pub fn network_columns<'b>(&self, which: impl Into<Which<'b>>) -> Result<Vec<&'a str>> {
        let predictor = &self.model.predictors[self.model.predictor(which.into())?];
        Ok(predictor.codings(false).flat_map(|coding| coding.columns()).collect())
    }

    /// What a slot's network adds to the predictor of each row of `frame`, for a group whose anchor is
    /// `theta`: a(x) + b(x) (theta - anchor) + (W(theta) - W(anchor)) x. Without `theta` that is a(x),
    /// which includes the inputs' linear terms. A row that lacks a value gets NaN.
    pub fn network<'b>(
        &self,
        (frame, theta): (&Frame, Option<f64>),
        which: impl Into<Which<'b>>,
        level: f64,
        monitor: &Monitor,
    ) -> Result<Vec<Estimate>> {
        let which = which.into();
        let predictor = &self.model.predictors[self.model.predictor(which)?];
        let Some(network) = &predictor.network else {
            return Err(Error::Input(format!("the slot {:?} has no net()", which.slot)));
        };
        if theta.is_some_and(|theta| !theta.is_finite() || predictor.anchored.is_none()) {
            return Err(Error::Input(
                "theta must be a finite number, for a slot with groups".into(),
            ));
        }
        let theta = theta.map_or(predictor.anchor, |theta| predictor.units.to_standard(theta));
        let rows = frame.complete_rows(&self.network_columns(which)?)?;
        let design = predictor.design(frame, &rows, false)?;
        let is_own = |index: usize| {
            predictor.penalty(index).is_some_and(|own| matches!(own.shape, Shape::Network))
        };
        let mut terms: Vec<(usize, &[f64], f64)> = Vec::new();
        for (k, (index, column)) in
            predictor.additive_parameters().zip(&design.additive).enumerate()
        {
            terms.extend((is_own(index) || network.inputs.contains(&k)).then_some((
                index,
                &column[..],
                1.0,
            )));
        }
        for (curve, column) in predictor
            .curves
            .iter()
            .zip(&design.varying)
            .filter(|(curve, _)| is_own(curve.parameters.start))
        {
            curve
                .basis
                .visit(theta, |k, jet| terms.push((curve.parameters.start + k, column, jet[0])));
        }
        let mut all = vec![Estimate::UNKNOWN; frame.rows()];
        for (first, positions) in (0..).step_by(1024).zip(rows.chunks(1024)) {
            monitor.check()?;
            let at = |row: usize| Combination {
                parameters: terms
                    .iter()
                    .map(|&(index, column, factor)| {
                        (index, predictor.units.scale * factor * column[row])
                    })
                    .collect(),
                ..Combination::default()
            };
            let sums: Vec<Combination> = (first..first + positions.len()).map(at).collect();
            positions
                .iter()
                .zip(self.estimates(&sums, level)?)
                .for_each(|(&row, value)| all[row as usize] = value);
        }
        Ok(all)
    }
}
