//! How far an empirical Bayes fit is from the full Bayes fit of the same model.

mod distance;

use distance::Gauge;

use crate::eb::EbFit;
use crate::fb::FbFit;
use crate::linalg::dense::quadratic_form;
use crate::math::bell::Bell;
use crate::posterior::Estimate;
use crate::posterior::draws::{map_sorted, summarise, summarise_all};
use crate::posterior::quantity::Quantity;
use crate::{Error, Result};

// EB differs materially from FB when a mean or a width is off by more than these, in any
// coefficient or in more than this share of all the quantities.
const MEAN_LIMIT: f64 = 0.2;
const WIDTH_LIMIT: f64 = 0.15;
const SHARE_LIMIT: f64 = 0.05;

/// The two fits' estimates of one upper-level parameter.
#[derive(Debug, Clone, PartialEq)]
pub struct UpperGap {
    pub name: String,
    pub eb: Estimate,
    pub fb: Estimate,
}

/// One coefficient or anchor under the two fits. Each pair is before and after the correction.
#[derive(Debug, Clone, PartialEq)]
pub struct LowerGap {
    pub name: String,
    /// EB's estimate less FB's, in FB standard deviations.
    pub standardised: f64,
    /// Over 20 bins that FB fills equally.
    pub total_variation: [f64; 2],
    /// The total variation that two FB runs of this effective size would show.
    pub noise_floor: f64,
    /// Wasserstein-1, in FB standard deviations.
    pub wasserstein: [f64; 2],
    /// The width of EB's interval over that of FB's.
    pub width_ratio: [f64; 2],
}

/// What plugging in the upper level costs the unit estimates.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Risk {
    /// The mean squared gap between the two fits' estimates of the anchors.
    pub gap: f64,
    /// Its first-order bound: the mean of S Sigma S'.
    pub bound: f64,
    /// The mean FB posterior variance of the anchors, to set both against.
    pub posterior_variance: f64,
    /// The number of anchors; without groups the one unit is theta_ref.
    pub units: usize,
}

/// The result of [`compare`].
#[derive(Debug, Clone, PartialEq)]
pub struct Comparison {
    pub upper: Vec<UpperGap>,
    pub lower: Vec<LowerGap>,
    pub risk: Risk,
    /// Whether EB is free of material differences from FB.
    pub eb_suffices: bool,
    pub verdict: String,
}

impl UpperGap {
    /// EB's estimate less FB's, in FB standard deviations.
    pub fn standardised(&self) -> f64 {
        (self.eb.estimate - self.fb.estimate) / self.fb.sd
    }

    /// The width of EB's interval over that of FB's.
    pub fn width_ratio(&self) -> f64 {
        (self.eb.upper - self.eb.lower) / (self.fb.upper - self.fb.lower)
    }
}

/// Compares two fits of one model, with intervals at `level`.
pub fn compare(eb: &EbFit, fb: &FbFit, level: f64) -> Result<Comparison> {
    let model = &*eb.model;
    if !model.is_same(&fb.model) {
        return Err(Error::Input(
            "the two fits are of different models or data: their terms, family, priors and rows \
             must all be the same"
                .into(),
        ));
    }
    let intervals = eb.both_intervals(level)?;
    let quantities = Quantity::all(model);
    let positions = |is_lower: bool| {
        let all = quantities.iter().enumerate();
        all.filter(move |(_, q)| q.kind(model).is_some() && q.is_coefficient(model) == is_lower)
            .map(|(k, _)| k)
    };
    let summaries = summarise_all(positions(false).map(|k| &fb.draws.reported[k][..]), level);
    let upper: Vec<UpperGap> = (positions(false).map(|k| quantities[k]).zip(summaries))
        .map(|(quantity, fb)| UpperGap {
            name: quantity.name(model),
            eb: intervals[1].quantity(quantity),
            fb,
        })
        .collect();

    let columns: Vec<&[f64]> =
        fb.draws.scalars().map(|(_, all)| all).chain(fb.draws.anchors_by_group()).collect();
    let lower_positions = positions(true).chain(quantities.len()..columns.len());
    let items: Vec<_> = (eb.lower_level(&intervals).into_iter().zip(lower_positions))
        .map(|((name, bells), k)| ((name, bells, fb.diagnostics.mixing[k]), columns[k]))
        .collect();
    let gauge = Gauge::new();
    let (lower, moments): (Vec<LowerGap>, Vec<(f64, f64)>) =
        map_sorted(&items, |(name, bells, mixing), sorted| {
            let fb = summarise(sorted, level);
            let width = |bell: Bell| intervals[0].reach(bell) * 2.0;
            let gap = LowerGap {
                name: name.clone(),
                standardised: (bells[0].centre - fb.estimate) / fb.sd,
                total_variation: bells.map(|bell| distance::total_variation(bell, sorted)),
                noise_floor: distance::noise_floor(mixing, sorted.len()),
                wasserstein: bells.map(|bell| gauge.wasserstein(bell, sorted) / fb.sd),
                width_ratio: bells.map(|bell| width(bell) / (fb.upper - fb.lower)),
            };
            (gap, (bells[0].centre - fb.estimate, fb.sd))
        })
        .into_iter()
        .unzip();

    let coefficients = positions(true).count();
    let risk = risk(eb, &upper[0], &moments[coefficients..]);
    let (eb_suffices, verdict) = verdict(fb, &upper[0], &lower, coefficients);
    Ok(Comparison { upper, lower, risk, eb_suffices, verdict })
}

/// `anchors` holds each anchor's gap and FB standard deviation.
fn risk(eb: &EbFit, reference: &UpperGap, anchors: &[(f64, f64)]) -> Risk {
    let fit = &eb.approximation;
    let only = [(reference.eb.estimate - reference.fb.estimate, reference.fb.sd)];
    let units = if anchors.is_empty() { &only } else { anchors };
    let mean = |total: f64| total / units.len() as f64;
    let sensitivities =
        fit.covariance.transfer.tr_mul(&fit.local.sensitivity) * eb.model.location().units.scale;
    let variances =
        sensitivities.column_iter().map(|s| quadratic_form(&fit.covariance.upper, s.as_slice()));
    Risk {
        gap: mean(units.iter().map(|(gap, _)| gap * gap).sum()),
        bound: mean(variances.sum()),
        posterior_variance: mean(units.iter().map(|(_, sd)| sd * sd).sum()),
        units: units.len(),
    }
}

/// Judges theta_ref with the coefficients, which are the first `coefficients` of `lower`.
fn verdict(
    fb: &FbFit,
    reference: &UpperGap,
    lower: &[LowerGap],
    coefficients: usize,
) -> (bool, String) {
    let first = (reference.name.as_str(), reference.standardised(), reference.width_ratio());
    let rest = lower.iter().map(|gap| (gap.name.as_str(), gap.standardised, gap.width_ratio[1]));
    let all: Vec<(&str, f64, f64)> = [first].into_iter().chain(rest).collect();
    let excess = |&(_, shift, width): &(&str, f64, f64)| {
        (shift.abs() / MEAN_LIMIT).max((width - 1.0).abs() / WIDTH_LIMIT)
    };
    let differing = all.iter().filter(|gap| excess(gap) > 1.0).count();
    let is_widespread = differing as f64 > SHARE_LIMIT * all.len() as f64;
    let judged = if is_widespread { &all[..] } else { &all[..=coefficients] };
    let worst = judged
        .iter()
        .max_by(|a, b| excess(a).total_cmp(&excess(b)))
        .filter(|gap| excess(gap) > 1.0);
    let limits =
        format!("{MEAN_LIMIT} SD in the mean and {}% in interval width", 100.0 * WIDTH_LIMIT);
    let mut sentence = match worst {
        None => format!(
            "EB would have done: {} of {} quantities are within {limits} of FB",
            all.len() - differing,
            all.len()
        ),
        Some((name, shift, width)) => format!(
            "Prefer FB: {differing} of {} quantities are not within {limits} of it, such as {name}, \
             which EB puts {:.2} SD away with an interval {width:.2} times as wide",
            all.len(),
            shift.abs()
        ),
    };
    if fb.notes.iter().any(|note| note.kind == crate::NoteKind::Convergence) {
        sentence += "; but the FB run failed its own checks, so run it again first";
    }
    (worst.is_none(), sentence + ".")
}
