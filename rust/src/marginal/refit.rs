//! Quick refits of a model to outcomes that were simulated from its own fit.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::climber::Climber;
use super::laplace::Laplace;
use super::{Exact, Marginal, Statistics};
use crate::Result;
use crate::linalg::bordered::{Bordered, combination};
use crate::linalg::dense::{Equilibrated, eigen};
use crate::math::random::Random;
use crate::math::vector::{add_product, combine, multiply};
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
    /// Where the sufficient statistics can be drawn directly, R for the products R'R within groups.
    within: Option<DMatrix<f64>>,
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

/// The rows that are left once the groups and `width` columns have had one each.
fn spare_rows(model: &Model, width: usize) -> f64 {
    model.outcomes[0].count - (model.strata().size() + width) as f64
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
        let (statistics, point) = (self.statistics(), point.clone());
        Template { statistics, point, slopes, nodes, is_expected, within: self.within_root() }
    }

    /// It takes a conjugate model with at most one effect, and rows to spare.
    fn within_root(&self) -> Option<DMatrix<f64>> {
        let (model, width) = (self.model, self.working.width());
        self.exact
            .as_ref()
            .filter(|_| model.effects.len() <= 1 && spare_rows(model, width) > 0.0)?;
        let parts = eigen(self.working.matrix.corner.view((0, 0), (width, width)).into()).ok()?;
        let roots = parts.eigenvalues.map(|value| value.max(0.0).sqrt());
        Some(DMatrix::from_diagonal(&roots) * parts.eigenvectors.transpose())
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
    /// The sufficient statistics of outcomes drawn at `truth`. Their noise is one normal for each group and
    /// each row of the root `within`, and a chi-square for the rest.
    fn draw_statistics(
        &self,
        (model, within): (&Model, &DMatrix<f64>),
        truth: Point,
        random: &mut Random,
    ) -> Working {
        let mut working = Working::clone(&self.statistics.working);
        let (width, sigma) =
            (working.width(), working.root_multiplier(0, truth.parameters).recip());
        let change = -DVector::from(working.contrast(truth.parameters)).rows(0, width);
        let Bordered { values, border, corner, swept, .. } = &mut working.matrix;
        if let Some([fits, _]) = swept {
            let own = |(effect, information): (&f64, &f64)| {
                effect + sigma * random.normal() / information.sqrt()
            };
            let mut fit = Vec::from_iter(truth.effects.iter().zip(&*values).map(own));
            combine(&mut fit, &fits[..width], 0, change.as_slice());
            multiply(&mut border[width], values, &fit);
            fits[width] = fit;
        }
        let rotated = (within * change).map(|mean| mean + sigma * random.normal());
        let spare = spare_rows(model, width);
        let squares = rotated.norm_squared()
            + sigma * sigma * spare * libm::exp(random.ln_gamma(0.5 * spare));
        let products = within.tr_mul(&rotated).push(squares);
        corner.set_column(width, &products);
        corner.set_row(width, &products.transpose());
        working
    }

    /// The estimates from outcomes drawn at `truth`, to a small part of their SDs. Those may take the place
    /// of the outcomes in `model`, a [`replica`](Model::replica).
    pub fn refit(
        &self,
        model: &mut Model,
        truth: Point,
        random: &mut Random,
        monitor: &Monitor,
    ) -> Result<Option<Plain>> {
        let Statistics { criterion, exact, .. } = &self.statistics;
        if self.within.is_none() {
            model.replace_outcomes(model.draw_outcomes(truth, random));
        }
        let (model, mut rows) = (&*model, None);
        let working = match (&self.within, exact) {
            (Some(within), _) => self.draw_statistics((model, within), truth, random),
            (None, Some(_)) => Working::sufficient(&mut Sweeper::new(model, false)).0,
            (None, None) => {
                let mut sweeper = Sweeper::new(model, true);
                let working = Working::new(&mut sweeper, truth, false);
                rows = Some(Box::new(Laplace::new(sweeper, criterion.is_classical)));
                working
            }
        };
        let mut marginal = Marginal {
            model,
            criterion: criterion.clone(),
            working: Arc::new(working),
            exact: exact.as_ref().map(|exact| Exact { pooled: None, ..*exact }),
            rows,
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

#[test]
fn drawn_statistics_give_the_estimates_that_drawn_rows_give() {
    use super::{Goal, Method, Search};
    use crate::math::weighted::mean_and_sd;
    const DRAWS: u64 = 3000;
    let (monitor, frame) = (Monitor::default(), crate::specimens::frame(40));
    for formula in ["real ~ x + g + (1 | g)", "real ~ x + z", "real ~ x + (0 + z | g)"] {
        let options = crate::ModelOptions {
            weights: Some("w".into()),
            precision: Some("se".into()),
            ..Default::default()
        };
        let model = Model::new(formula, &frame, options).unwrap();
        let mut search =
            Search::run(&model, (Goal::Estimate(Method::Marginal), &[]), &monitor).unwrap();
        let (local, at) =
            (search.local().unwrap(), search.marginal.criterion.parameters(&search.point));
        let template = || search.marginal.template((&search.point, &local.curvature), 1);
        assert!(template().within.is_some());
        let [direct, by_rows] =
            [template(), Template { within: None, ..template() }].map(|template| {
                let (mut replica, truth) =
                    (model.replica().unwrap(), Point { parameters: &at, effects: &local.effects });
                let refit = |draw| {
                    template
                        .refit(&mut replica, truth, &mut Random::new(1, draw), &monitor)
                        .unwrap()
                        .unwrap()
                };
                let all =
                    Vec::from_iter((0..DRAWS).map(refit).map(|own| [own.values, own.sds].concat()));
                Vec::from_iter(
                    (0..all[0].len())
                        .map(|k| mean_and_sd(&Vec::from_iter(all.iter().map(|own| own[k])), None)),
                )
            });
        for ((mean, sd), (other_mean, other_sd)) in direct.into_iter().zip(by_rows) {
            assert!(
                (mean - other_mean).abs() < 0.11 * sd && (sd / other_sd - 1.0).abs() < 0.1,
                "{formula}"
            );
        }
    }
}
