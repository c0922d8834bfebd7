//! Simulation-based calibration of the sampler (Talts et al. 2018).
//!
//! Parameters from the prior are a draw from the posterior given the data that they generate, so
//! their rank among independent draws from an exact sampler is uniform. Ranking the log-likelihood
//! too catches faults that leave each margin right (Modrák et al. 2023).

use super::replicates::{Failure, Replication, scalars_at, simulated};
use crate::math::random::Random;
use crate::model::Model;
use crate::model::sweep::{Point, Sweeper};
use crate::posterior::quantity::{Combination, Quantity};
use crate::{Monitor, Note, Result};

/// The truth is ranked among this many draws, spread evenly over the chains.
pub const RANKED_DRAWS: usize = 49;
/// The chance that an exact sampler fails.
const SIGNIFICANCE: f64 = 0.01;

/// Where the truth stood among the draws of one quantity.
#[derive(Debug, Clone, PartialEq)]
pub struct Ranks {
    pub quantity: String,
    /// For each replicate that succeeded, the number of draws below the truth.
    pub ranks: Vec<usize>,
    /// Against their being uniform from 0 to [`RANKED_DRAWS`].
    pub p_value: f64,
}

/// The result of [`calibrate_sampler`].
#[derive(Debug, Clone, PartialEq)]
pub struct SamplerCalibration {
    /// Each parameter, the first group of each effect, and the log-likelihood.
    pub quantities: Vec<Ranks>,
    /// The lowest p-value times their number (Bonferroni), up to 1.
    pub p_value: f64,
    /// Whether that is at least 0.01.
    pub passed: bool,
    pub verdict: String,
    pub failures: Vec<Failure>,
    pub notes: Vec<Note>,
}

/// Neyman's smooth test of order 4, on values that should be uniform on (0, 1). Its terms see a
/// shift, a wrong width, skew and wrong tails, which a histogram spreads over many bins.
pub(super) fn uniformity(values: &[f64]) -> f64 {
    let mut sums = [0.0; 4];
    for value in values {
        // Bonnet's recursion for the Legendre polynomials.
        let x = 2.0 * value - 1.0;
        let (mut previous, mut current) = (1.0, x);
        for (sum, degree) in sums.iter_mut().zip([1.0_f64, 2.0, 3.0, 4.0]) {
            let odd = 2.0 * degree + 1.0;
            *sum += odd.sqrt() * current;
            (previous, current) =
                (current, (odd * x * current - degree * previous) / (degree + 1.0));
        }
    }
    // The upper tail of the chi-squared distribution with 4 degrees of freedom.
    let half = 0.5 * sums.iter().map(|sum| sum * sum).sum::<f64>() / values.len() as f64;
    (1.0 + half) * libm::exp(-half)
}

/// The rank of `truth`, plus a uniform fraction that makes it continuous and breaks any ties.
fn blurred_rank(truth: f64, draws: &[f64], random: &mut Random) -> f64 {
    let below = draws.iter().filter(|&&draw| draw < truth).count();
    let equal = draws.iter().filter(|&&draw| draw == truth).count();
    below as f64 + (equal + 1) as f64 * random.uniform()
}

/// The blurred rank of each quantity, and whether the chains disagree.
fn replicate(
    (replica, replication): (&Model, &Replication),
    random: &mut Random,
    monitor: &Monitor,
) -> Result<(Vec<f64>, bool)> {
    let parameters = replica.draw_parameters(random)?;
    let effects = replica.draw_effects(&parameters, random);
    let model = simulated(replica, Point { parameters: &parameters, effects: &effects }, random)?;
    let (fit, is_unmixed) = replication.sample(&model, random, monitor)?;

    let mut sweeper = Sweeper::new(&model, false);
    let mut values = |[parameters, effects]: &[Vec<f64>; 2]| {
        let mut all = scalars_at(&model, parameters);
        let firsts = (0..model.effects.len()).map(|effect| Combination::effect(&model, effect, 0));
        all.extend(firsts.map(|first| first.value(&model, parameters, effects)));
        all.push(sweeper.log_likelihood(Point { parameters, effects }));
        all
    };
    let thinned = (0..RANKED_DRAWS).map(|k| k * fit.draws.count() / RANKED_DRAWS);
    let draws: Vec<Vec<f64>> =
        thinned.map(|draw| values(&fit.draws.point(&model, |all| all[draw]))).collect();
    let rank = |(k, truth): (usize, f64)| {
        blurred_rank(truth, &draws.iter().map(|draw| draw[k]).collect::<Vec<_>>(), random)
    };
    Ok((values(&[parameters, effects]).into_iter().enumerate().map(rank).collect(), is_unmixed))
}

fn names(model: &Model) -> Vec<String> {
    let mut names: Vec<_> = Quantity::all(model).iter().map(|one| one.name(model)).collect();
    let effects: Vec<String> = model.effect_names().collect();
    names.extend((0..model.effects.len()).map(|k| effects[model.strata().range(k).start].clone()));
    names.push("log_likelihood".into());
    names
}

/// Checks that full Bayes samples the posterior of `model`, on data simulated from its priors.
pub fn calibrate_sampler(
    model: &Model,
    replication: &Replication,
    monitor: &Monitor,
) -> Result<SamplerCalibration> {
    let replica = model.replica()?;
    replication.check_chains(&replica)?;
    // A flat prior is a fault of the input, and not of one replicate.
    replica.draw_parameters(&mut Random::new(0, 0))?;
    let (all, failures) = replication
        .run(monitor, |random, monitor| replicate((&replica, replication), random, monitor))?;
    let test = |(k, quantity): (usize, String)| {
        let blurred = || all.iter().map(|(ranks, _)| ranks[k]);
        let shares: Vec<f64> = blurred().map(|rank| rank / (RANKED_DRAWS + 1) as f64).collect();
        let ranks = blurred().map(|rank| rank as usize).collect();
        Ranks { quantity, ranks, p_value: uniformity(&shares) }
    };
    let quantities: Vec<Ranks> = names(model).into_iter().enumerate().map(test).collect();
    let worst = (quantities.iter()).fold(&quantities[0], |worst, next| {
        if next.p_value < worst.p_value { next } else { worst }
    });
    let p_value = (worst.p_value * quantities.len() as f64).min(1.0);
    let passed = p_value >= SIGNIFICANCE;
    let evidence = format!("over {} replicates and {} quantities", all.len(), quantities.len());
    let verdict = if passed {
        format!("Passed: {evidence}, the ranks look uniform (corrected p = {p_value:.2}).")
    } else {
        format!(
            "Failed: {evidence}, the ranks of {} are not uniform (corrected p = {p_value:.1e}). \
             An exact sampler fails once in {} runs, so try another seed and more draws.",
            worst.quantity,
            1.0 / SIGNIFICANCE
        )
    };
    let unmixed = all.iter().filter(|(_, is_unmixed)| *is_unmixed).count();
    let notes = replication.notes(&failures, [0, unmixed]);
    Ok(SamplerCalibration { quantities, p_value, passed, verdict, failures, notes })
}
