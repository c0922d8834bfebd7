//! Which of the two fits to use, judged from the empirical Bayes fit alone.

mod cost;
mod evidence;
mod forecast;
mod nested;
mod points;
mod reasons;

use std::sync::Arc;

pub use evidence::{Evidence, Shape};
pub use forecast::{Forecast, Gap, forecast};

use crate::posterior::Posterior;
use crate::{
    EbFit, EbOptions, Error, FbFit, FbOptions, Model, Monitor, NoteKind, Result, fit_eb, fit_fb,
};

/// What only the caller of [`recommend`] knows.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Needs {
    /// Whether the intervals must cover as stated.
    pub coverage_critical: bool,
    /// The seconds that a fit may take, if they are limited.
    pub budget: Option<f64>,
}

/// One of the two ways to fit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Eb,
    Fb,
}

/// The result of [`recommend`].
#[derive(Debug, Clone, PartialEq)]
pub struct Recommendation {
    pub method: Choice,
    pub reasons: Vec<String>,
    /// What speaks for the other method, or for EB in any case.
    pub remarks: Vec<String>,
    pub evidence: Evidence,
}

/// The result of [`fit_auto`]. Its last note says why it was chosen.
#[allow(clippy::large_enum_variant, reason = "there is one for each call")]
pub enum AutoFit {
    Eb(EbFit),
    Fb(FbFit),
}

impl AutoFit {
    /// The fit's tables and predictions.
    pub fn posterior(&self) -> Posterior<'_> {
        match self {
            Self::Eb(fit) => fit.posterior(),
            Self::Fb(fit) => fit.posterior(),
        }
    }
}

/// Advises full Bayes, unless nothing speaks against `eb` and full Bayes is over the budget.
pub fn recommend(eb: &EbFit, needs: &Needs, monitor: &Monitor) -> Result<Recommendation> {
    if let Some(budget) = needs.budget.filter(|budget| budget.is_nan() || *budget < 0.0) {
        return Err(Error::Input(format!("budget must be 0 or more seconds, but is {budget}")));
    }
    let evidence = Evidence::measure(eb, monitor)?;
    let (mut reasons, mut remarks) = (Vec::new(), Vec::new());
    if needs.coverage_critical {
        reasons.push("coverage is critical, and EB's intervals are approximate".into());
    }
    reasons.extend(reasons::faults(eb).into_iter().chain(reasons::doubts(&evidence)));
    let (is_small, gap) = reasons::on_gap(evidence.forecast.as_ref());
    if is_small { &mut remarks } else { &mut reasons }.push(gap);

    let is_tight = needs.budget.is_some_and(|budget| evidence.fb_seconds > budget);
    let limit = needs.budget.map_or("and no budget was given".into(), |budget| {
        format!("{} the budget of {budget} s", if is_tight { "over" } else { "within" })
    });
    let decimals = (1.0 - evidence.fb_seconds.log10().floor()).max(0.0) as usize;
    let cost = format!("FB would take about {:.decimals$} s, {limit}", evidence.fb_seconds);
    let method = if is_tight && reasons.is_empty() { Choice::Eb } else { Choice::Fb };
    if method == Choice::Eb {
        reasons.push("the data are plentiful, and the upper level is well identified".into());
        reasons.append(&mut remarks);
    }
    if is_tight && method == Choice::Fb { &mut remarks } else { &mut reasons }.push(cost);
    remarks.push("EB needs no prior on theta_ref, and uses no random numbers".into());
    Ok(Recommendation { method, reasons, remarks, evidence })
}

/// The default EB fit if its gap to FB is shown to be small, and the reason either way.
fn trusted_eb(model: &Arc<Model>, monitor: &Monitor) -> Result<(Option<EbFit>, String)> {
    let eb = match fit_eb(model, &EbOptions::default(), monitor) {
        Err(Error::Numerical(cause)) => return Ok((None, format!("EB failed: {cause}"))),
        result => result?,
    };
    let faults = reasons::faults(&eb);
    if !faults.is_empty() {
        return Ok((None, faults.join(", and ")));
    }
    let (is_small, reason) = reasons::on_gap(forecast(&eb, monitor)?.as_ref());
    Ok((is_small.then_some(eb), reason))
}

/// Fits `model` by empirical Bayes, and goes on to full Bayes with `options` unless the gap between
/// the two is shown to be small.
pub fn fit_auto(model: &Arc<Model>, options: &FbOptions, monitor: &Monitor) -> Result<AutoFit> {
    if !options.fixed.is_empty() {
        return Err(Error::Input("fit_auto cannot hold parameters fixed: use fit_fb".into()));
    }
    options.schedule().validate_settings()?;
    let (eb, reason) = trusted_eb(model, monitor)?;
    let note = |name| NoteKind::Remark.note(format!("{name} Bayes was chosen because {reason}"));
    Ok(match eb {
        Some(mut eb) => {
            eb.notes.push(note("empirical"));
            AutoFit::Eb(eb)
        }
        None => {
            let mut fb = fit_fb(model, options, monitor)?;
            fb.notes.push(note("full"));
            AutoFit::Fb(fb)
        }
    })
}
