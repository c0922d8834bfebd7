//! What the user should know about a maximum.

use std::f64::consts::FRAC_PI_2;

use crate::error::quoted;
use crate::linalg::dense::{inverse, try_cholesky};
use crate::marginal::{Method, Search};
use crate::model::{Kind, Model, Priors};
use crate::posterior::approximation::Approximation;
use crate::{Note, NoteKind, Result};

/// The coefficients whose estimates run off to infinity. The likelihood flattens as they go, so
/// their variance ends far above any that collinear columns could cause.
fn separating<'a>(model: &'a Model, fit: &Approximation) -> Vec<&'a str> {
    let (total, mut names) = (fit.covariance.total(), Vec::new());
    for (predictor, correlation) in model.predictors.iter().zip(&model.correlations) {
        let is_bounded = model.outcomes[predictor.outcome].family.range().0.is_finite();
        let Some(factor) = is_bounded.then(|| try_cholesky(correlation.clone())).flatten() else {
            continue;
        };
        let inflation = inverse(&factor);
        let lost = predictor
            .unpenalised()
            .enumerate()
            .filter(|&(k, index)| total[(index, index)] > 1e4 * inflation[(k, k)]);
        let name = |index: usize| {
            if predictor.qualifiers.is_empty() {
                &*model.parameters[index].name
            } else {
                &*model.parameters[index].label
            }
        };
        names.extend(lost.map(|(_, index)| name(index)));
    }
    names
}

fn on_priors(model: &Model, method: Method) -> Option<Note> {
    let priors = &model.options.priors;
    match method {
        Method::Marginal => priors.reference.map(|_| {
            NoteKind::Remark.note(
                "empirical Bayes estimates theta_ref without its prior, which only full Bayes uses",
            )
        }),
        _ => (*priors != Priors::default()).then(|| {
            NoteKind::Data
                .note("\"ml\" and \"reml\" use no priors, so the model's priors had no effect")
        }),
    }
}

fn on_edges(model: &Model, fit: &Approximation) -> Vec<Note> {
    let at = &fit.parameters;
    let text = |index: usize| match model.parameters[index].kind {
        Kind::GroupScale(effect) if at[index] == 0.0 => {
            let (label, predictor) = (
                &model.parameters[index].label,
                &model.predictors[model.effects[effect].predictor],
            );
            let shared =
                if model.effects[effect].slope.is_some() { "the same slope" } else { "theta_ref" };
            let has_curves = predictor.anchored == Some(effect) && !predictor.curves.is_empty();
            let curves = if has_curves { ", b and W are not identified," } else { "" };
            let place = if model.as_given(effect).len() > 1 { " at the slopes' mean" } else { "" };
            Some(format!(
                "{label}{place} is estimated at exactly 0, on the boundary, so every group gets \
                 {shared}{curves} and the groups' intervals are too narrow"
            ))
        }
        Kind::Angle(pair)
            if at[index].abs() == FRAC_PI_2
                && pair.iter().all(|&k| at[model.effects[k].scale] > 0.0) =>
        {
            Some(format!(
                "the covariance of the effects of {:?} is singular, on the boundary: {:?} is estimated \
             to be an exact multiple or sum of the terms before it",
                model.groupings[model.effects[pair[1]].grouping].name,
                model.effect_term(pair[1])
            ))
        }
        _ => None,
    };
    let note =
        |text| NoteKind::Boundary.note(format!("{text}; the method \"marginal\" avoids this"));
    model.scales().filter_map(text).map(note).collect()
}

fn on_search(search: &Search, fit: &Approximation) -> Vec<Note> {
    let mut texts = Vec::new();
    if !search.converged {
        texts.push("the search did not converge, so the estimates may be wrong: simplify the model, or use full Bayes".into());
    }
    if let Some((gap, _)) = search.close_rivals().first() {
        texts.push(format!(
            "the marginal likelihood has several modes, the second {gap:.2} below the first, and \
             the intervals describe only the first: use full Bayes"
        ));
    }
    if fit.covariance.ridge > 0.0 {
        texts.push(format!(
            "the upper level is barely identified (condition number {:.1e}), so a ridge of {:.1e} \
             was added and its intervals are too narrow: use full Bayes",
            fit.covariance.condition_number, fit.covariance.ridge
        ));
    }
    texts.into_iter().map(|text: String| NoteKind::Convergence.note(text)).collect()
}

/// The fit's notes, and whether an estimate is on a boundary.
pub(super) fn review(
    search: &mut Search,
    fit: &Approximation,
    method: Method,
) -> Result<(Vec<Note>, bool)> {
    let model = search.marginal.model;
    let mut notes: Vec<Note> = on_priors(model, method).into_iter().collect();
    let is_classical = method != Method::Marginal;
    let lost = if is_classical { separating(model, fit) } else { Vec::new() };
    if !lost.is_empty() {
        notes.push(NoteKind::Boundary.note(format!(
            "the outcomes are separated by {}, so those estimates are infinite and their figures \
             mean nothing; the method \"marginal\" gives finite ones",
            quoted(&lost, 10)
        )));
    }
    if lost.is_empty() {
        notes.extend(model.extreme_notes());
    }
    let mut edges = on_edges(model, fit);
    edges.extend(search.marginal.limit_notes(&fit.parameters)?);
    let boundary = is_classical && !edges.is_empty();
    notes.extend(edges);
    notes.extend(on_search(search, fit));
    Ok((notes, boundary))
}
