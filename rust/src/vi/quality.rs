//! How good a variational approximation is, from fresh draws on all the rows.

use super::ViDiagnostics;
use super::gaussian::{Gaussian, worst};
use crate::diagnostics::smooth_log_weights;
use crate::hmc::Density;
use crate::math::random::Random;
use crate::math::vector::{add_product, combine, dot};
use crate::{Monitor, Note, NoteKind, Result, parallel};

const STREAMS: usize = 4;
/// The rows and effects that all the draws may visit between them, unless that leaves too few draws.
const BUDGET: usize = 50_000_000;
/// The limit that Yao et al. (2018) recommend.
const MOST_K: f64 = 0.7;
/// At this misfit, errors in a mean or an SD begin to pass 0.15 SD.
const MOST_MISFIT: f64 = 0.5;

/// Pareto k and the misfit. A draw visits `cost` rows and effects.
pub(super) fn measure<D: Density>(
    (fitted, globals): (&Gaussian, usize),
    make: &(impl Fn() -> D + Sync),
    (cost, seed): (usize, u64),
    monitor: &Monitor,
) -> Result<(f64, f64)> {
    let each = (BUDGET / (cost + 1)).clamp(100, 2000) / STREAMS;
    let parts = parallel::map_outer(0..STREAMS, |stream| {
        let (mut density, mut random) = (make(), Random::new(seed, 8 + stream as u64));
        let [mut noise, mut position, mut residual, mut squares] =
            [(); 4].map(|()| vec![0.0; density.dimension()]);
        let log_weight = |_| {
            monitor.check()?;
            random.fill_normal(&mut noise);
            let value =
                fitted.residual(&mut density, (1.0, &noise), [&mut position, &mut residual]);
            if !(value + dot(&residual, &residual)).is_finite() {
                return Ok(f64::NEG_INFINITY);
            }
            add_product(&mut squares, 1.0 / (each * STREAMS) as f64, &residual, &residual);
            Ok(value + 0.5 * dot(&noise, &noise))
        };
        Ok(((0..each).map(log_weight).collect::<Result<Vec<f64>>>()?, squares))
    });
    let (weights, squares): (Vec<_>, Vec<_>) = parts.into_iter().collect::<Result<_>>()?;
    let mut total = vec![0.0; squares[0].len()];
    combine(&mut total, &squares, 0, &[1.0; STREAMS]);
    // There is no k where the weights are all equal, and then the approximation is exact.
    let shape = Some(smooth_log_weights(&mut weights.concat(), 1.0)?).filter(|k| !k.is_nan());
    Ok((shape.unwrap_or(0.0), worst(&total, globals)))
}

pub(super) fn notes(diagnostics: &ViDiagnostics, has_rivals: bool) -> Vec<Note> {
    let (ViDiagnostics { converged, pareto_k, misfit, .. }, mut notes) = (diagnostics, Vec::new());
    let mut warn = |text: &str| notes.push(NoteKind::Convergence.note(text));
    if !converged {
        warn(
            "the variational ascent did not settle, so the estimates may be wrong: use full Bayes",
        );
    }
    if has_rivals {
        warn("the posterior has several modes, and the approximation covers one: use full Bayes");
    }
    if *misfit > MOST_MISFIT {
        warn(&format!(
            "the variational approximation is poor (Pareto k {pareto_k:.2}, misfit {misfit:.2}), so \
             its intervals are probably too narrow: use full Bayes"
        ));
    } else if *pareto_k > MOST_K {
        notes.push(NoteKind::Remark.note(format!(
            "Pareto k is {pareto_k:.2}, so the approximation is poor for the joint posterior; single \
             quantities are close to Gaussian (misfit {misfit:.2}), but small errors add up"
        )));
    }
    notes
}
