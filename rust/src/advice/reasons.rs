//! The conditions under which full Bayes is advised, each with its threshold and its sentence.

use super::{Evidence, Forecast, Gap};
use crate::NoteKind;
use crate::eb::{EbFit, LAPLACE_LIMIT};

const MANY_ROWS: f64 = 1000.0;
const MANY_GROUPS: usize = 30;
/// The standard error of a scale's logarithm above which the marginal says little of it.
const VAGUE: f64 = 0.3;
/// A prior is informative if it moves theta_ref by this many standard errors, or gives this share of
/// its precision.
const INFORMATIVE: [f64; 2] = [0.2, 0.1];
/// A forecast gap is small below this share of a material one. The rest allows for its own error.
const SMALL_GAP: f64 = 0.85;

/// Why the fit cannot be trusted, whatever its gap to FB seems to be.
pub(super) fn faults(eb: &EbFit) -> Vec<String> {
    let has_failed = eb.notes.iter().any(|note| note.kind == NoteKind::Convergence);
    let error = eb.diagnostics.laplace_error;
    let search = match eb.diagnostics.multimodal {
        true => Some("the marginal likelihood has several modes, and EB describes only one"),
        false => has_failed.then_some("EB failed its own checks on convergence"),
    };
    let laplace = (error > LAPLACE_LIMIT).then(|| {
        format!(
            "the groups are too small for Laplace's approximation, which may bias the scales by \
             {error:.1} standard errors"
        )
    });
    search.map(String::from).into_iter().chain(laplace).collect()
}

/// Whether the gap is shown to be small, and a sentence on it.
pub(super) fn on_gap(forecast: Option<&Forecast>) -> (bool, String) {
    let Some(Forecast { deciding, .. }) = forecast else {
        let text = "the posterior is too far from normal for EB's gap to FB to be estimated";
        return (false, text.into());
    };
    let (Gap { name, standardised, width_ratio }, excess) = (deciding, deciding.excess());
    let size = match excess {
        ..SMALL_GAP => "small",
        ..1.0 => "too close to material to call",
        _ => "material",
    };
    let text = format!(
        "EB's gap to FB is estimated to be {size}: for {name}, which decides it, EB is about {:.2} \
         SD away with an interval {width_ratio:.2} times as wide",
        standardised.abs()
    );
    (excess < SMALL_GAP, text)
}

/// What in the model and the data speaks for FB.
pub(super) fn doubts(evidence: &Evidence) -> Vec<String> {
    let Evidence { rows, levels, prior_shift, prior_share, .. } = *evidence;
    let mut all = Vec::new();
    if rows < MANY_ROWS {
        all.push(format!("the sample is small or moderate: {rows:.0} rows, under {MANY_ROWS}"));
    }
    if let Some((name, count)) = evidence.groups.as_ref().filter(|own| own.1 < MANY_GROUPS) {
        all.push(format!("groups are few: {name:?} has {count}, under {MANY_GROUPS}"));
    }
    if let Some((name, error)) = evidence.vaguest.as_ref().filter(|own| own.1 > VAGUE) {
        all.push(format!(
            "the marginal information is low: {name} has a standard error of {error:.2} on its \
             unbounded scale, over {VAGUE}"
        ));
    }
    if prior_shift > INFORMATIVE[0] || prior_share > INFORMATIVE[1] {
        all.push(format!(
            "the prior on theta_ref, which EB ignores, is informative: it moves the estimate by \
             {prior_shift:.2} standard errors and gives {:.0}% of its precision",
            100.0 * prior_share
        ));
    }
    if let Some(shape) = evidence.shape.as_ref().filter(|shape| shape.excess() > 1.0) {
        all.push(format!(
            "the effects under {} do not look like their normal prior (skewness {:.1}, excess \
             kurtosis {:.1}); FB has that prior too, so consider a missing covariate as well",
            shape.name, shape.skewness, shape.kurtosis
        ));
    }
    if levels >= 3 {
        all.push(format!("there are {levels} levels, so errors in the upper ones compound"));
    }
    all
}
