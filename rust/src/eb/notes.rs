//! What the user should know about a maximum.

use crate::error::quoted;
use crate::marginal::{Method, Search};
use crate::model::{Model, Priors};
use crate::posterior::approximation::Approximation;
use crate::posterior::quantity::Quantity;
use crate::{Note, NoteKind, Result};

/// The coefficients whose estimates run off to infinity. The likelihood flattens as they go, so
/// their variance ends far above any that collinear columns could cause.
fn separating<'a>(model: &'a Model, fit: &Approximation) -> Vec<&'a str> {
    if model.outcome().link().range().0.is_infinite() {
        return Vec::new();
    }
    let (total, inflation) = (fit.covariance.total(), model.correlation.clone().cholesky());
    let Some(inflation) = inflation.map(|factor| factor.inverse()) else { return Vec::new() };
    let is_lost = |&k: &usize| total[(k, k)] > 1e4 * inflation[(k - 1, k - 1)];
    model
        .location()
        .coefficients()
        .filter(is_lost)
        .map(|k| model.parameters[k].name.as_str())
        .collect()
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

fn on_zero_scales(model: &Model, fit: &Approximation) -> Vec<Note> {
    let curves =
        if model.location().curves.is_empty() { "" } else { ", b and W are not identified," };
    let note = |index| {
        NoteKind::Boundary.note(format!(
            "{} is estimated at exactly 0, on the boundary, so every group gets theta_ref{curves} and \
             the groups' intervals are too narrow; the method \"marginal\" avoids this",
            Quantity::Parameter(index).name(model)
        ))
    };
    model.scales().filter(|&index| fit.parameters[index] == 0.0).map(note).collect()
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
        notes.extend(model.extreme_note());
    }
    let mut edges = on_zero_scales(model, fit);
    edges.extend(search.marginal.limit_notes(&fit.parameters)?);
    let boundary = is_classical && !edges.is_empty();
    notes.extend(edges);
    notes.extend(on_search(search, fit));
    Ok((notes, boundary))
}
