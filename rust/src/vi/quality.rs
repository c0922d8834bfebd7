//! How good a variational approximation is, from fresh draws.

use super::ViDiagnostics;
use super::gaussian::{Gaussian, worst};
use crate::diagnostics::smooth_log_weights;
use crate::hmc::Density;
use crate::math::random::Random;
use crate::math::vector::{add_product, combine, dot, largest};
use crate::{Monitor, Note, NoteKind, Result, parallel};

const STREAMS: usize = 4;
/// The rows and effects that all the draws may visit between them, unless that leaves too few draws.
const BUDGET: usize = 50_000_000;
/// The limit that Yao et al. (2018) recommend.
const MOST_K: f64 = 0.7;
/// Beyond this misfit, or this bias at a high k, errors in single quantities can pass a fifth of an SD.
const MOST_MISFIT: f64 = 0.75;
const MOST_BIAS: f64 = 0.15;

/// Sums over some draws.
struct Sums {
    log_weights: Vec<f64>,
    /// Of each coordinate's squared residual.
    squares: Vec<f64>,
    /// For each draw, the parameters' noise and what the effects lose by being Gaussian.
    losses: Vec<(Vec<f64>, f64)>,
}

/// Pareto k, the misfit and the bias. A draw visits `cost` rows and effects.
///
/// A skewed effect loses a sixth of its mean squared residual from the ELBO. The fit leans away from
/// parameters at which the effects lose much, by that loss's slope in them.
pub(super) fn measure<D: Density>(
    (fitted, globals): (&Gaussian, usize),
    make: &(impl Fn() -> D + Sync),
    (cost, seed): (usize, u64),
    monitor: &Monitor,
) -> Result<[f64; 3]> {
    let each = (BUDGET / (cost + 1)).clamp(100, 2000) / STREAMS;
    let parts = parallel::map_outer(0..STREAMS, |stream| {
        let (mut density, mut random) = (make(), Random::new(seed, 8 + stream as u64));
        let [mut noise, mut position, mut residual, squares] =
            [(); 4].map(|()| vec![0.0; density.dimension()]);
        let mut sums =
            Sums { log_weights: vec![f64::NEG_INFINITY; each], squares, losses: Vec::new() };
        for log_weight in &mut sums.log_weights {
            monitor.check()?;
            random.fill_normal(&mut noise);
            let value =
                fitted.residual(&mut density, (1.0, &noise), [&mut position, &mut residual]);
            if (value + dot(&residual, &residual)).is_finite() {
                *log_weight = value + 0.5 * dot(&noise, &noise);
                add_product(&mut sums.squares, 1.0 / (each * STREAMS) as f64, &residual, &residual);
                sums.losses.push((
                    noise[..globals].to_vec(),
                    dot(&residual[globals..], &residual[globals..]) / 6.0,
                ));
            }
        }
        Ok(sums)
    });
    let parts: Vec<Sums> = parts.into_iter().collect::<Result<_>>()?;
    let mut log_weights: Vec<f64> =
        parts.iter().flat_map(|sums| &sums.log_weights).copied().collect();
    // There is no k where the weights are all equal, and then the approximation is exact.
    let shape = Some(smooth_log_weights(&mut log_weights, 1.0)?).filter(|k| !k.is_nan());
    let (mut squares, mut slopes) = (vec![0.0; parts[0].squares.len()], vec![0.0; globals]);
    parts.iter().for_each(|sums| combine(&mut squares, &[&sums.squares[..]], 0, &[1.0]));
    let (losses, count) = (|| parts.iter().flat_map(|sums| &sums.losses), (each * STREAMS) as f64);
    let mean = losses().map(|(_, loss)| loss).sum::<f64>() / count;
    losses()
        .for_each(|(noise, loss)| combine(&mut slopes, &[&noise[..]], 0, &[(loss - mean) / count]));
    // Each slope has this standard error, which with many effects and few draws would pass for bias.
    let noise = losses().map(|(_, loss)| (loss - mean).powi(2)).sum::<f64>().sqrt() / count;
    let bias = (largest(&slopes) - 2.0 * noise).max(0.0);
    Ok([shape.unwrap_or(0.0), worst(&squares, globals), bias])
}

pub(super) fn notes(diagnostics: &ViDiagnostics, has_rivals: bool) -> Vec<Note> {
    let (ViDiagnostics { converged, pareto_k, misfit, bias, .. }, mut notes) =
        (diagnostics, Vec::new());
    let mut warn = |text: &str| notes.push(NoteKind::Convergence.note(text));
    if !converged {
        warn(
            "the variational ascent did not settle, so the estimates may be wrong: use full Bayes",
        );
    }
    if has_rivals {
        warn("the posterior has several modes, and the approximation covers one: use full Bayes");
    }
    if *misfit > MOST_MISFIT || *pareto_k > MOST_K && *bias > MOST_BIAS {
        warn(&format!(
            "the variational approximation is poor (Pareto k {pareto_k:.2}, misfit {misfit:.2}, bias \
             {bias:.2} SD), so estimates may be off and intervals too narrow: use full Bayes"
        ));
    } else if *pareto_k > MOST_K {
        notes.push(NoteKind::Remark.note(format!(
            "Pareto k is {pareto_k:.2}, so the approximation is poor in the joint tails, although \
             single quantities pass their checks"
        )));
    }
    notes
}
