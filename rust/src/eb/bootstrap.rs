//! The parametric bootstrap of Laird and Louis (1987), calibrated as by Carlin and Gelfand (1991).
//!
//! Each replicate draws new effects and outcomes from the fit, refits, and measures each error in SDs
//! that take the scales as known. The 95% point of those, over the replicates and over a set of
//! effects' groups, is the multiple of that SD which covers. The propagated intervals are widened to
//! it. They are never narrowed, since a scale that is estimated too small would make them look wide.

use super::EbOptions;
use crate::marginal::{Search, plain_values};
use crate::math::random::Random;
use crate::math::weighted::quantile;
use crate::model::sweep::Point;
use crate::parallel::{self, Monitor};
use crate::posterior::Correction;
use crate::posterior::approximation::Approximation;
use crate::posterior::quantity::Combination;
use crate::{Error, Method, Note, NoteKind, Result};

const LEVEL: f64 = 0.95;
/// Replicates are dealt out this many at a time, and each batch copies the model once.
const BATCH: usize = 50;
/// The errors of no more than this many groups of an effect are kept from each replicate.
const MOST_GROUPS: usize = 200;

/// For each replicate that could be fitted, each global's and each effect's errors in SDs.
fn replicate(
    search: &Search,
    fit: &Approximation,
    ((options, nodes), least_sds): ((&EbOptions, usize), &[f64]),
    monitor: &Monitor,
) -> Result<Vec<Vec<Vec<f64>>>> {
    let (marginal, width) = (&search.marginal, search.marginal.working.width());
    let (template, replica) =
        (marginal.template((&fit.point, &fit.local.curvature), nodes), marginal.model.replica()?);
    monitor.plan(options.replicates);
    let batch = |first: usize| {
        let (mut model, mut kept) = (replica.clone(), Vec::new());
        for number in first..options.replicates.min(first + BATCH) {
            let mut random = Random::new(options.seed, number as u64);
            let effects = model.draw_effects(&fit.parameters, &mut random);
            let truth = Point { parameters: &fit.parameters, effects: &effects };
            monitor.advance(1);
            let Some(refit) = template.refit(&mut model, truth, &mut random, monitor)? else {
                continue;
            };
            let truths = plain_values(&model, width, truth);
            let error =
                |k: usize| ((refit.values[k] - truths[k]) / refit.sds[k].max(least_sds[k])).abs();
            let groups = |effect| {
                let range = model.strata().range(effect);
                let stride = range.len().div_ceil(MOST_GROUPS);
                range
                    .skip(number % stride)
                    .step_by(stride)
                    .map(|place| error(width + place))
                    .collect()
            };
            kept.push(
                (0..width)
                    .map(|k| vec![error(k)])
                    .chain((0..model.effects.len()).map(groups))
                    .collect(),
            );
        }
        Ok(kept)
    };
    let batches = parallel::try_map((0..options.replicates).step_by(BATCH), |first| {
        parallel::serially(|| batch(first))
    })?;
    Ok(batches.concat())
}

/// The factor by which each parameter's interval, and then each effect's, has to widen.
pub(super) fn widening(
    search: &mut Search,
    fit: &Approximation,
    settings: (&EbOptions, usize),
    monitor: &Monitor,
) -> Result<(Vec<f64>, Option<Note>)> {
    let (model, width) = (search.marginal.model, search.marginal.working.width());
    let Some(plain) = search.marginal.plain(&fit.parameters) else {
        return Err(Error::Numerical(
            "the fit is no maximum to bootstrap from: use full Bayes".into(),
        ));
    };
    // Without a prior a refit's scale can be 0, and then so is an SD, whatever the error.
    let least = if fit.method == Method::Marginal { 0.0 } else { 0.5 };
    let least_sds: Vec<f64> = plain.sds.iter().map(|sd| least * sd).collect();
    let errors = replicate(search, fit, (settings, &least_sds), monitor)?;
    let wanted = settings.0.replicates;
    let failures =
        format!("{} of {wanted} bootstrap refits found no maximum", wanted - errors.len());
    if 2 * errors.len() < wanted {
        return Err(Error::Numerical(format!("{failures}: use full Bayes")));
    }
    let intervals = fit.intervals(model, Correction::Propagate, LEVEL)?;
    let factor = |class: usize, sd: f64, reach: f64| {
        let own: Vec<f64> = errors
            .iter()
            .flat_map(|all| &all[class])
            .copied()
            .filter(|error| !error.is_nan())
            .collect();
        if own.is_empty() { 1.0 } else { (quantile(&own, None, LEVEL) * sd / reach).max(1.0) }
    };
    let mut factors = vec![1.0; model.parameters.len()];
    for (index, out) in factors.iter_mut().enumerate().take(width) {
        let own = Combination { parameters: vec![(index, 1.0)], ..Combination::default() };
        *out = factor(index, plain.sds[index], intervals.reach(intervals.combination(&own)));
    }
    for effect in 0..model.effects.len() {
        let (range, unit) = (model.strata().range(effect), model.effect_units(effect).0.scale);
        let reach = |group| {
            intervals.reach(intervals.combination(&Combination::effect(model, effect, group)))
                / unit
        };
        factors.push(factor(
            width + effect,
            plain.sds[width..][range.clone()].iter().sum(),
            (0..range.len()).map(reach).sum(),
        ));
    }
    let kind =
        if 20 * errors.len() < 19 * wanted { NoteKind::Convergence } else { NoteKind::Remark };
    Ok((
        factors,
        (errors.len() < wanted).then(|| kind.note(format!("{failures}, and are left out"))),
    ))
}
