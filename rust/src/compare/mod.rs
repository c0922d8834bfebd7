//! How far an empirical Bayes fit, or a variational one, is from the full Bayes fit of the same model.

mod distance;
mod fast;

use distance::Gauge;
pub use fast::Fast;
use fast::Marginals;

use crate::diagnostics::mixing;
use crate::fb::FbFit;
use crate::math::bell::Bell;
use crate::model::Kind;
use crate::posterior::Estimate;
use crate::posterior::draws::{map_sorted, summarise, summarise_all};
use crate::posterior::quantity::{Combination, Quantity, lower_level};
use crate::{Error, Monitor, Result};

/// A gap in a mean is material above this many FB standard deviations.
pub const MEAN_LIMIT: f64 = 0.2;
/// So is an interval's width that is off by more than this share.
pub const WIDTH_LIMIT: f64 = 0.15;
/// Two fits differ materially if any coefficient does, or more than this share of all the quantities.
pub(crate) const SHARE_LIMIT: f64 = 0.05;

/// A gap in FB standard deviations and a ratio of widths, as a multiple of what is material.
pub(crate) fn excess(shift: f64, width_ratio: f64) -> f64 {
    (shift.abs() / MEAN_LIMIT).max((width_ratio - 1.0).abs() / WIDTH_LIMIT)
}

/// The two fits' estimates of one upper-level parameter.
#[derive(Debug, Clone, PartialEq)]
pub struct UpperGap {
    pub name: String,
    pub eb: Estimate,
    pub fb: Estimate,
}

/// One coefficient, point of a smooth, or group effect under the two fits. Each pair is before and after the correction.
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
    /// The mean squared gap between the two fits' estimates of the locations' anchors.
    pub gap: f64,
    /// Its first-order bound: the mean of S Sigma S'. A variational fit has none.
    pub bound: Option<f64>,
    /// The mean FB posterior variance of the anchors, to set both against.
    pub posterior_variance: f64,
    /// The number of anchors; without groups, each outcome's one unit is its theta_ref.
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
pub fn compare<'a>(fast: impl Into<Fast<'a>>, fb: &FbFit, level: f64) -> Result<Comparison> {
    let fast = fast.into();
    let model = fast.model();
    if !model.is_same(&fb.model) {
        return Err(Error::Input(
            "the two fits are of different models or data: their terms, family, priors and rows \
             must all be the same"
                .into(),
        ));
    }
    let marginals = Marginals::new(fast, level)?;
    let quantities = Quantity::all(model);
    let is_upper =
        |(_, q): &(usize, &Quantity)| !matches!(q.kind(model), None | Some(Kind::Coefficient(_)));
    let positions = || quantities.iter().enumerate().filter(is_upper);
    let summaries = summarise_all(positions().map(|(k, _)| &fb.draws.reported[k][..]), level);
    let upper: Vec<UpperGap> = (positions().zip(summaries))
        .map(|((k, &quantity), fb)| UpperGap {
            name: quantity.name(model),
            eb: marginals.quantity(k, quantity),
            fb,
        })
        .collect();

    let items = lower_level(model);
    let globals = items.len() - model.strata().size();
    let (mut lower, moments) = lower_gaps((&items, globals), &marginals, fb, level)?;

    let gap_of = |index: usize| upper.iter().find(|gap| gap.name == model.parameters[index].label);
    let references: Vec<&UpperGap> =
        model.locations().filter_map(|location| gap_of(location.reference())).collect();
    let is_anchor = |one: &Combination| {
        !one.effects.is_empty()
            && model
                .locations()
                .any(|own| one.parameters.iter().any(|(k, _)| *k == own.reference()))
    };
    let mut units: Vec<_> = items
        .into_iter()
        .map(|(_, one)| one)
        .zip(moments)
        .filter(|(one, _)| is_anchor(one))
        .collect();
    if units.is_empty() {
        let own =
            model.locations().map(|location| Combination::parameter(model, location.reference()));
        units.extend(
            own.zip(references.iter().map(|gap| (gap.eb.estimate - gap.fb.estimate, gap.fb.sd))),
        );
    }
    let (eb_suffices, mut verdict) = verdict((fast.name(), fb), &references, &lower, globals);
    let (upper, held): (Vec<_>, Vec<_>) =
        upper.into_iter().partition(|gap| gap.fb.upper > gap.fb.lower);
    if !held.is_empty() {
        let names = crate::error::quoted(&held.iter().map(|gap| &gap.name).collect::<Vec<_>>(), 5);
        verdict += &format!(" But FB held {names} fixed, so this says nothing of what that costs.");
    }
    lower.retain(|gap| gap.width_ratio[1].is_finite());
    Ok(Comparison { risk: risk(&marginals, &units), upper, lower, eb_suffices, verdict })
}

/// The gap of each of `items`, of which the first `globals` are not effects.
fn lower_gaps(
    (items, globals): (&[(String, Combination)], usize),
    marginals: &Marginals,
    fb: &FbFit,
    level: f64,
) -> Result<(Vec<LowerGap>, Vec<Moments>)> {
    let global_draws: Vec<Vec<f64>> =
        items[..globals].iter().map(|(_, one)| fb.draws.combination(&fb.model, one)).collect();
    let mut columns: Vec<&[f64]> = global_draws.iter().map(Vec::as_slice).collect();
    let mut mixings = mixing(&columns, fb.draws.shape().0, &Monitor::default())?;
    mixings.extend(&fb.diagnostics.mixing[fb.draws.reported.len()..]);
    columns.extend(fb.draws.effects_by_group());
    let (gauge, places): (_, Vec<usize>) = (Gauge::new(), (0..items.len()).collect());
    let measure = |&k: &usize, sorted: &[f64]| {
        let (bells, fb) = (marginals.bells(&items[k].1), summarise(sorted, level));
        let width = |bell: Bell| marginals.reach(bell) * 2.0;
        let gap = LowerGap {
            name: items[k].0.clone(),
            standardised: (bells[0].centre - fb.estimate) / fb.sd,
            total_variation: bells.map(|bell| distance::total_variation(bell, sorted)),
            noise_floor: distance::noise_floor(&mixings[k], sorted.len()),
            wasserstein: bells.map(|bell| gauge.wasserstein(bell, sorted) / fb.sd),
            width_ratio: bells.map(|bell| width(bell) / (fb.upper - fb.lower)),
        };
        (gap, (bells[0].centre - fb.estimate, fb.sd))
    };
    Ok(map_sorted(&places, |&k| columns[k].into(), measure).into_iter().unzip())
}

/// The gap between a quantity's estimates, and its FB standard deviation.
type Moments = (f64, f64);
type Unit = (Combination, Moments);

fn risk(marginals: &Marginals, units: &[Unit]) -> Risk {
    let mean =
        |term: &dyn Fn(&Unit) -> f64| units.iter().map(term).sum::<f64>() / units.len() as f64;
    Risk {
        gap: mean(&|(_, (gap, _))| gap * gap),
        bound: marginals.propagated().map(|variance| mean(&|(unit, _)| variance(unit))),
        posterior_variance: mean(&|(_, (_, sd))| sd * sd),
        units: units.len(),
    }
}

/// Judges the locations' `references` with the coefficients and the smooths, which are the first
/// `globals` of `lower`. What FB held fixed is not judged.
fn verdict(
    (method, fb): (&str, &FbFit),
    references: &[&UpperGap],
    lower: &[LowerGap],
    globals: usize,
) -> (bool, String) {
    let first =
        references.iter().map(|gap| (gap.name.as_str(), gap.standardised(), gap.width_ratio()));
    let rest = lower.iter().map(|gap| (gap.name.as_str(), gap.standardised, gap.width_ratio[1]));
    let mut all: Vec<(&str, f64, f64)> = first.chain(rest).collect();
    let is_free = |gap: &(&str, f64, f64)| gap.2.is_finite();
    let coefficients = all[..references.len() + globals].iter().filter(|gap| is_free(gap)).count();
    all.retain(is_free);
    let excess = |&(_, shift, width): &(&str, f64, f64)| excess(shift, width);
    let differing = all.iter().filter(|gap| excess(gap) > 1.0).count();
    let is_widespread = differing as f64 > SHARE_LIMIT * all.len() as f64;
    let judged = if is_widespread { &all[..] } else { &all[..coefficients] };
    let worst = judged
        .iter()
        .max_by(|a, b| excess(a).total_cmp(&excess(b)))
        .filter(|gap| excess(gap) > 1.0);
    let limits =
        format!("{MEAN_LIMIT} SD in the mean and {}% in interval width", 100.0 * WIDTH_LIMIT);
    let mut sentence = match worst {
        None => format!(
            "{method} would have done: {} of {} quantities are within {limits} of FB",
            all.len() - differing,
            all.len()
        ),
        Some((name, shift, width)) => format!(
            "Prefer FB: {differing} of {} quantities are not within {limits} of it, such as {name}, \
             which {method} puts {:.2} SD away with an interval {width:.2} times as wide",
            all.len(),
            shift.abs()
        ),
    };
    if fb.notes.iter().any(|note| note.kind == crate::NoteKind::Convergence) {
        sentence += "; but the FB run failed its own checks, so run it again first";
    }
    (worst.is_none(), sentence + ".")
}
