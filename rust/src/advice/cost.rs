//! How long a full Bayes fit takes.

use crate::eb::EbFit;
use crate::fb::{FbOptions, collapsed, scatter, surrogate};
use crate::marginal::Marginal;
use crate::model::Model;
use crate::parallel::{self, Monitor};

/// The gradients in an iteration of a chain.
const STEPS: f64 = 2.2;
/// Rough nanoseconds for a gradient's own upkeep, and to store and diagnose one value of a draw.
const UPKEEP: f64 = 300.0;
const STORAGE: f64 = 40.0;

/// Rough nanoseconds for the likelihood and its gradient on the rows.
fn pass(model: &Model) -> f64 {
    let likelihoods: f64 = (model.outcomes.iter())
        .map(|outcome| match outcome.family.name() {
            "tweedie" => 100.0,
            _ if outcome.family.is_gaussian() => 1.0,
            "beta" | "beta_binomial" => 15.0,
            _ => 2.5 * outcome.predictors.len() as f64,
        })
        .sum();
    let columns = model.effects.len() as f64 + 0.2 * model.scales().start as f64;
    model.rows() as f64 * (likelihoods + columns)
}

/// The seconds that [`fit_fb`](crate::fit_fb) would take with `options`, on the caller's threads.
pub(super) fn fb_seconds(eb: &EbFit, options: &FbOptions, monitor: &Monitor) -> f64 {
    let (model, strata) = (&*eb.model, eb.model.strata());
    let marginal = Marginal::on_statistics(model, eb.statistics.clone(), monitor);
    let (values, [_, solution]) =
        ((strata.size() + model.parameters.len()) as f64, strata.pattern.costs());
    let whitening = UPKEEP + solution + 10.0 * values;
    let iteration = if eb.statistics.is_exact() && collapsed::is_worthwhile(&marginal) {
        STEPS * (6.0 * UPKEEP + 0.4 * marginal.cost()) + whitening
    } else if scatter::is_sufficient(model) {
        STEPS * 2.0 * whitening
    } else if surrogate::is_worthwhile(model) {
        STEPS * whitening + pass(model)
    } else {
        STEPS * (whitening + pass(model))
    };
    let chain = (options.warmup + options.draws) as f64 * iteration
        + options.draws as f64 * values * STORAGE;
    1e-9 * chain * options.chains.div_ceil(parallel::threads()) as f64
}
