//! Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry
//! 2017). A row's draws are made, used and dropped, so memory does not grow with rows times draws.

use std::sync::Arc;

use super::Checks;
use super::pointwise::{Densities, ROWS_IN_A_TASK};
use crate::diagnostics::pareto::{Smoother, relative_efficiency};
use crate::diagnostics::pareto_limit;
use crate::error::counted_rows;
use crate::math::elementary::{exp, ln};
use crate::math::vector::sum;
use crate::math::vector::{highest, sum_of_exps};
use crate::{Error, Model, Monitor, Note, NoteKind, Result, parallel};

/// How well one observation is predicted from the rest.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Observation {
    /// Its row in the input.
    pub position: usize,
    /// How many times it counts. The other figures are for leaving out one of those.
    pub weight: f64,
    pub elpd: f64,
    pub p_loo: f64,
    /// NaN where its density is the same at the draws that fit it worst.
    pub pareto_k: f64,
}

/// The result of [`Checks::loo`].
#[derive(Debug, Clone)]
pub struct Loo {
    /// The expected log predictive density, summed over the observations.
    pub elpd: f64,
    /// Its standard error.
    pub se: f64,
    /// The effective number of parameters.
    pub p_loo: f64,
    /// The highest Pareto k that is reliable with this many draws.
    pub k_limit: f64,
    pub relative_efficiency: f64,
    /// In the order of the input, without the rows that were left out.
    pub pointwise: Vec<Observation>,
    pub notes: Vec<Note>,
    pub(super) model: Arc<Model>,
}

/// The sum of values that are each repeated by a weight, and its standard error.
pub(super) fn total_with_error(terms: impl Iterator<Item = (f64, f64)> + Clone) -> (f64, f64) {
    let total: f64 = terms.clone().map(|(value, weight)| weight * value).sum();
    let count: f64 = terms.clone().map(|(_, weight)| weight).sum();
    let squares: f64 = terms.map(|(value, weight)| weight * (value - total / count).powi(2)).sum();
    (total, (squares * count / (count - 1.0)).sqrt())
}

/// The elpd, p_loo and k of an observation with these finite log densities.
fn leave_out(densities: &[f64], smoother: &mut Smoother, log_weights: &mut [f64]) -> [f64; 3] {
    let (count, best) = (densities.len(), highest(densities));
    let within = best + ln(sum_of_exps(densities, best) / count as f64);
    log_weights.iter_mut().zip(densities).for_each(|(out, density)| *out = -density);
    let worst = -highest(log_weights);
    log_weights.iter_mut().for_each(|weight| *weight += worst);
    let shape = smoother.smooth(log_weights);
    // Outside the tail, a weight times its density is the same for every draw.
    let products = smoother.tail().map(|draw| exp(log_weights[draw] + densities[draw] - worst));
    let products = (count - products.len()) as f64 + products.sum::<f64>();
    let elpd = worst + ln(products) - ln(sum_of_exps(log_weights, 0.0));
    [elpd, within - elpd, shape]
}

fn warning(pointwise: &[Observation], limit: f64) -> Option<Note> {
    let high = pointwise.iter().filter(|one| one.pareto_k > limit);
    let worst = high.clone().map(|one| one.pareto_k).reduce(f64::max)?;
    let advice = if worst <= 0.7 {
        "take more `draws`"
    } else {
        "those rows sway the fit too much. If they are outliers, try a family with heavier tails, \
         such as \"student_t\" or \"negative_binomial\"; if they are nearly alone in their groups, \
         refit without them and predict them"
    };
    Some(NoteKind::Convergence.note(format!(
        "Pareto k is over {limit:.2}, and up to {worst:.2}, in {}, so elpd is likely too high: \
         {advice}",
        counted_rows(&high.map(|one| one.position).collect::<Vec<_>>())
    )))
}

impl Checks {
    /// Estimates how well each observation would be predicted by a fit to all the others.
    pub fn loo(&self, monitor: &Monitor) -> Result<Loo> {
        let (model, draws, count) = (&*self.model, &*self.draws, self.draws.count());
        let columns: Vec<&[f64]> =
            draws.scalars().map(|(_, all)| all).chain(draws.effects_by_group()).collect();
        let relative_efficiency = relative_efficiency(&columns, draws.shape().0);
        let smoother = Smoother::new(count, relative_efficiency)?;
        let shared = Densities::new(self, monitor)?;
        let blank = |(row, &position): (usize, &u32)| {
            let (position, weight) = (position as usize, model.frequency(row));
            Observation { position, weight, elpd: 0.0, p_loo: 0.0, pareto_k: 0.0 }
        };
        let mut pointwise: Vec<_> = model.positions.iter().enumerate().map(blank).collect();
        let tasks = pointwise.chunks_mut(ROWS_IN_A_TASK).enumerate();
        parallel::try_map(tasks, |(task, observations)| {
            monitor.check()?;
            let (mut evaluator, mut smoother) = (shared.evaluator(), smoother.clone());
            let (mut densities, mut log_weights) = (vec![0.0; count], vec![0.0; count]);
            for (row, one) in (task * ROWS_IN_A_TASK..).zip(observations) {
                evaluator.fill(row, &mut densities);
                if !sum(&densities).is_finite() {
                    return Err(Error::Numerical(format!(
                        "the row at position {} has no finite density at some draws; if the link \
                         lets the mean leave its range, use the family's own",
                        one.position
                    )));
                }
                [one.elpd, one.p_loo, one.pareto_k] =
                    leave_out(&densities, &mut smoother, &mut log_weights);
            }
            Ok(())
        })?;

        pointwise.sort_unstable_by_key(|one| one.position);
        let (elpd, se) = total_with_error(pointwise.iter().map(|one| (one.elpd, one.weight)));
        let k_limit = pareto_limit(count);
        Ok(Loo {
            elpd,
            se,
            p_loo: pointwise.iter().map(|one| one.weight * one.p_loo).sum(),
            k_limit,
            relative_efficiency,
            notes: warning(&pointwise, k_limit).into_iter().collect(),
            pointwise,
            model: self.model.clone(),
        })
    }
}
