//! Quick refits of a model to outcomes that were simulated from its own fit.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::climber::Climber;
use super::laplace::Laplace;
use super::{Exact, Marginal, Statistics};
use crate::Result;
use crate::linalg::bordered::combination;
use crate::linalg::dense::Equilibrated;
use crate::math::vector::{add_product, combine};
use crate::model::Model;
use crate::model::sweep::{Point, Sweeper};
use crate::model::working::Working;
use crate::parallel::Monitor;

/// What a fit hands on to its refits.
pub(crate) struct Template {
    statistics: Statistics,
    point: DVector<f64>,
    slopes: Vec<DVector<f64>>,
    nodes: usize,
    is_expected: bool,
}

/// The globals that have columns, and then the effects, each intercept with its reference added.
pub(crate) struct Plain {
    pub values: Vec<f64>,
    /// Their SDs under the working model, with the scales taken as known.
    pub sds: Vec<f64>,
}

/// The values that [`Plain`] has, from the first `width` of `point`'s parameters and its effects.
pub(crate) fn plain_values(model: &Model, width: usize, point: Point) -> Vec<f64> {
    let mut values = [&point.parameters[..width], point.effects].concat();
    for effect in 0..model.effects.len() {
        let reference = model.effect_units(effect).1.map_or(0.0, |index| point.parameters[index]);
        values[width..][model.strata().range(effect)]
            .iter_mut()
            .for_each(|value| *value += reference);
    }
    values
}

impl Marginal<'_> {
    /// For refits near `point`, the maximum, where the curvature is `curvature`.
    pub fn template(
        &self,
        (point, curvature): (&DVector<f64>, &DMatrix<f64>),
        nodes: usize,
    ) -> Template {
        let slopes = self.partition().1.into_iter().map(|index| -curvature.column(index)).collect();
        let is_expected = self.rows.as_ref().is_some_and(|laplace| laplace.is_expected());
        Template { statistics: self.statistics(), point: point.clone(), slopes, nodes, is_expected }
    }

    /// The working model's estimates at `at`.
    pub fn plain(&mut self, at: &[f64]) -> Option<Plain> {
        let (model, width, mut scaled) =
            (self.model, self.working.width(), Equilibrated::new(&self.precision(at)));
        scaled.make_positive().ok()?;
        let (covariance, strata, lambda) =
            (scaled.inverse("P").ok()?, model.strata(), self.relative_lambda(at).0);
        let reduced = match std::ptr::eq(self.matrix(), &self.working.matrix) {
            true => self.reduce(lambda)?,
            false => Arc::new(self.working.matrix.reduce(lambda)?),
        };
        let effects = strata.coloured(
            &reduced.lambda,
            &combination(&reduced.solutions, &self.working.contrast(at)),
        );
        let inverse = reduced.factor.inverse(&strata.pattern, None).values;
        let mut variances = strata.transformed(&inverse, &model.lambda(at).transpose());
        variances.truncate(strata.size());
        let mut slopes: Vec<Vec<f64>> = reduced.solutions[..width]
            .iter()
            .map(|column| strata.coloured(&-&reduced.lambda, column))
            .collect();
        for effect in 0..model.effects.len() {
            let own = model
                .effect_units(effect)
                .1
                .map_or(&mut [][..], |index| &mut slopes[index][strata.range(effect)]);
            own.iter_mut().for_each(|slope| *slope += 1.0);
        }
        for (column, weights) in slopes.iter().zip(covariance.column_iter()) {
            let mut product = vec![0.0; strata.size()];
            combine(&mut product, &slopes, 0, weights.as_slice());
            add_product(&mut variances, 1.0, &product, column);
        }
        let sds = covariance
            .diagonal()
            .iter()
            .chain(&variances)
            .map(|variance| variance.sqrt())
            .collect();
        Some(Plain {
            values: plain_values(model, width, Point { parameters: at, effects: &effects }),
            sds,
        })
    }
}

impl Template {
    /// The estimates for `model`, whose outcomes were simulated at `truth`, to a small part of their SDs.
    pub fn refit(&self, model: &Model, truth: Point, monitor: &Monitor) -> Result<Option<Plain>> {
        let Statistics { criterion, exact, .. } = &self.statistics;
        let mut sweeper = Sweeper::new(model, exact.is_none());
        let working = match exact {
            Some(_) => Working::sufficient(&mut sweeper).0,
            None => Working::new(&mut sweeper, truth, false),
        };
        let mut marginal = Marginal {
            model,
            criterion: criterion.clone(),
            working: Arc::new(working),
            exact: exact.as_ref().map(|exact| Exact { pooled: None, ..*exact }),
            rows: exact.is_none().then(|| Box::new(Laplace::new(sweeper, criterion.is_classical))),
            reductions: Vec::new(),
            latest: None,
            monitor,
        };
        marginal.use_nodes(self.nodes);
        marginal
            .rows
            .iter_mut()
            .filter(|_| self.is_expected)
            .for_each(|laplace| laplace.use_expected());
        let mut climber = Climber::rough(marginal, &self.slopes);
        Ok(climber.try_climb(self.point.clone())?.and_then(|mode| {
            let at = criterion.parameters(&climber.modes[mode].point);
            climber.marginal.plain(&at).filter(|_| climber.modes[mode].converged)
        }))
    }
}
