//! Draws of the parameters and the anchors.

use super::Estimate;
use super::quantity::Quantity;
use crate::diagnostics::{Sorter, quantile};
use crate::math::vector::{combine, sum};
use crate::math::weighted::mean_and_sd;
use crate::model::Model;
use crate::model::predictor::{Design, Predictor};
use crate::parallel;

/// Draws in the user's units. Each quantity's draws are contiguous, one chain after another.
#[derive(Debug)]
pub struct Draws {
    chains: usize,
    names: Vec<String>,
    /// In the order of [`Quantity::all`].
    pub(crate) reported: Vec<Vec<f64>>,
    /// In standard units.
    pub(crate) parameters: Vec<Vec<f64>>,
    /// Group after group; empty without groups.
    anchors: Vec<f64>,
    /// Each group's information on its anchor.
    pub(crate) information: Vec<f64>,
    pub(crate) seed: u64,
}

impl Draws {
    pub(crate) fn new(
        model: &Model,
        (chains, seed): (usize, u64),
        (parameters, anchors): (Vec<Vec<f64>>, Vec<f64>),
        information: Vec<f64>,
    ) -> Self {
        let quantities = Quantity::all(model);
        let report = |quantity: &Quantity| match *quantity {
            Quantity::Parameter(index) => {
                let (constant, weights) = Quantity::linear(model, index);
                let mut values = vec![constant; parameters[index].len()];
                weights.iter().for_each(|&(k, weight)| {
                    combine(&mut values, &parameters[k..=k], 0, &[weight])
                });
                values
            }
            Quantity::Intercept(index) => {
                let predictor = &model.predictors[index];
                let theta = &parameters[predictor.reference()];
                let mut values = vec![0.0; theta.len()];
                row_draws(predictor, (&predictor.zero_row(), 0), (theta, &parameters), &mut values);
                values
            }
        };
        let reported = quantities.iter().map(report).collect();
        let names = quantities.iter().map(|quantity| quantity.name(model)).collect();
        Self { chains, names, reported, parameters, anchors, information, seed }
    }

    /// The number of chains, and of draws in each.
    pub fn shape(&self) -> (usize, usize) {
        (self.chains, self.count() / self.chains)
    }

    /// The name and the draws of each reference, coefficient and scale.
    pub fn scalars(&self) -> impl Iterator<Item = (&str, &[f64])> + Clone {
        self.names.iter().zip(&self.reported).map(|(name, draws)| (name.as_str(), draws.as_slice()))
    }

    /// The draws of the first group's anchor, then the second's, and so on.
    pub fn anchors(&self) -> &[f64] {
        &self.anchors
    }

    pub(crate) fn count(&self) -> usize {
        self.parameters[0].len()
    }

    pub(crate) fn anchors_by_group(&self) -> std::slice::ChunksExact<'_, f64> {
        self.anchors.chunks_exact(self.count())
    }

    pub(crate) fn means(&self) -> Vec<f64> {
        self.parameters.iter().map(|draws| sum(draws) / draws.len() as f64).collect()
    }
}

/// Fills `out` with draws of a row's predictor in the user's units, given its anchor's draws.
pub(crate) fn row_draws(
    predictor: &Predictor,
    (design, row): (&Design, usize),
    (theta, parameters): (&[f64], &[Vec<f64>]),
    out: &mut [f64],
) {
    out.copy_from_slice(theta);
    let values: Vec<f64> = design.additive.iter().map(|column| column[row]).collect();
    combine(out, &parameters[predictor.additive_parameters()], 0, &values);
    for (curve, column) in predictor.curves.iter().zip(&design.varying) {
        let coefficients = &parameters[curve.parameters.clone()];
        for (draw, (out, &theta)) in out.iter_mut().zip(theta).enumerate() {
            curve.basis.visit(theta, |k, jet| *out += column[row] * coefficients[k][draw] * jet[0]);
        }
    }
    let offset = design.offset.as_ref().map_or(0.0, |offset| offset[row]);
    out.iter_mut().for_each(|eta| *eta = predictor.units.to_user(*eta + offset));
}

/// The mean, the SD and the central interval of sorted draws.
pub(crate) fn summarise(sorted: &[f64], level: f64) -> Estimate {
    let (estimate, sd) = mean_and_sd(sorted, None);
    let [lower, upper] = [0.5 - 0.5 * level, 0.5 + 0.5 * level].map(|p| quantile(sorted, p));
    Estimate { estimate, sd, lower, upper }
}

/// Applies `work` to each item with its draws sorted, in parallel.
pub(crate) fn map_sorted<T: Sync, R: Send>(
    items: &[(T, &[f64])],
    work: impl Fn(&T, &[f64]) -> R + Sync,
) -> Vec<R> {
    let batches = parallel::map(items.chunks(64), |batch| {
        let mut sorter = Sorter::new();
        batch.iter().map(|(item, draws)| work(item, sorter.sorted(draws))).collect::<Vec<R>>()
    });
    batches.into_iter().flatten().collect()
}

pub(crate) fn summarise_all<'a>(
    draws: impl Iterator<Item = &'a [f64]>,
    level: f64,
) -> Vec<Estimate> {
    map_sorted(&draws.map(|draws| ((), draws)).collect::<Vec<_>>(), |(), sorted| {
        summarise(sorted, level)
    })
}
