//! The figures that the advice rests on.

use super::cost::fb_seconds;
use super::forecast::{Forecast, forecast};
use crate::eb::EbFit;
use crate::fb::FbOptions;
use crate::model::Kind;
use crate::model::priors::Belief;
use crate::{Monitor, Result};

/// A group says something of the prior's shape if its data remove this share of the prior variance.
const RELIABLE: f64 = 0.7;
/// Fewer such groups than this say nothing of it.
const LEAST_RELIABLE: usize = 20;
/// Where a group's information depends on its effect, as for counts, leaving out more than this
/// share of the groups would itself bend the shape.
const MOST_LEFT_OUT: f64 = 0.02;

/// The shape of one effect's standardised estimates, over the groups that are well measured.
#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    /// The name of the effect's SD.
    pub name: String,
    pub groups: usize,
    pub skewness: f64,
    /// 0 for a normal distribution; negative for two clusters, and positive for heavy tails.
    pub kurtosis: f64,
}

/// What is measured on an empirical Bayes fit.
#[derive(Debug, Clone, PartialEq)]
pub struct Evidence {
    /// Counted by their weights, for the outcome that has the fewest.
    pub rows: f64,
    /// The grouping that has the fewest groups, and their number.
    pub groups: Option<(String, usize)>,
    /// The rows' level, and one for each grouping in the longest nested chain.
    pub levels: usize,
    /// The scale or correlation on which the marginal likelihood has the least information, and its
    /// standard error on the log or Fisher scale.
    pub vaguest: Option<(String, f64)>,
    pub multimodal: bool,
    /// The most that a location's prior on theta_ref would move it, in standard errors, and the
    /// largest share of its precision that would come from that prior.
    pub prior_shift: f64,
    pub prior_share: f64,
    /// That of the effect which looks least normal.
    pub shape: Option<Shape>,
    /// As in [`EbDiagnostics`](crate::eb::EbDiagnostics).
    pub laplace_error: f64,
    pub forecast: Option<Forecast>,
    /// What a default FB fit would take, to within a factor of about 3.
    pub fb_seconds: f64,
}

impl Shape {
    /// The departure from normal, as a multiple of one that is both large and beyond chance: 3.5
    /// standard errors, and a skewness of 0.5 or a kurtosis of 1.
    pub fn excess(&self) -> f64 {
        let error = 3.5 * (6.0 / self.groups as f64).sqrt();
        // Chance gives a kurtosis a long upper tail, and a short lower one.
        let reach = if self.kurtosis > 0.0 { 3.0 } else { 1.2 };
        (self.skewness.abs() / error.max(0.5)).max(self.kurtosis.abs() / (reach * error).max(1.0))
    }

    /// An effect's mode has the prior's variance less the conditional one.
    fn of(eb: &EbFit, effect: usize) -> Option<Self> {
        let (model, local) = (&*eb.model, &eb.approximation.local);
        let prior = local.lambda.row(effect).norm_squared();
        let standardised = |(group, mode): (usize, &f64)| {
            let variance = prior - local.variance(model, &[(effect, group, 1.0)]);
            (variance > RELIABLE * prior).then(|| mode / variance.sqrt())
        };
        let modes = &local.effects[model.strata().range(effect)];
        let values: Vec<f64> = modes.iter().enumerate().filter_map(standardised).collect();
        let (groups, count) = (values.len(), values.len() as f64);
        let mean = values.iter().sum::<f64>() / count;
        let moment = |power| values.iter().map(|x| (x - mean).powi(power)).sum::<f64>() / count;
        let is_fair =
            eb.statistics.is_exact() || count >= (1.0 - MOST_LEFT_OUT) * modes.len() as f64;
        (is_fair && groups >= LEAST_RELIABLE && moment(2) > 0.0).then(|| Self {
            name: model.parameters[model.effects[effect].scale].label.clone(),
            groups,
            skewness: moment(3) / moment(2).powf(1.5),
            kurtosis: moment(4) / moment(2).powi(2) - 3.0,
        })
    }
}

impl Evidence {
    pub(super) fn measure(eb: &EbFit, monitor: &Monitor) -> Result<Self> {
        let (model, fit) = (&*eb.model, &eb.approximation);
        let total = fit.covariance.total();
        let (mut prior_shift, mut prior_share) = (0.0, 0.0);
        for index in model.locations().map(|location| location.reference()) {
            let Belief::Direct(prior) = model.prior.beliefs[index] else { continue };
            let (at, variance) = (fit.parameters[index], total[(index, index)]);
            let odds = prior.precision(at) * variance;
            prior_shift =
                (prior.kernel(at).1.abs() * variance.sqrt() / (1.0 + odds)).max(prior_shift);
            prior_share = (odds / (1.0 + odds)).max(prior_share);
        }
        let error = |index: usize| {
            let (value, stretch, _) = fit.maps[index].at(fit.point[index]);
            let is_angle = matches!(model.parameters[index].kind, Kind::Angle(_));
            let unit = if is_angle { value.cos() } else { value };
            (index, (total[(index, index)].sqrt() * stretch / unit).abs())
        };
        let vaguest = model.scales().map(error).max_by(|a, b| a.1.total_cmp(&b.1));
        let fewest = model.groupings.iter().min_by_key(|grouping| grouping.len());
        let shapes = (0..model.effects.len()).filter_map(|effect| Shape::of(eb, effect));
        Ok(Self {
            rows: model.outcomes.iter().map(|outcome| outcome.count).fold(f64::MAX, f64::min),
            groups: fewest.map(|grouping| (grouping.name.clone(), grouping.len())),
            levels: 1 + model.strata().chain.min(model.groupings.len()),
            vaguest: vaguest.map(|(index, error)| (model.parameters[index].label.clone(), error)),
            multimodal: eb.diagnostics.multimodal,
            prior_shift,
            prior_share,
            shape: shapes.max_by(|a, b| a.excess().total_cmp(&b.excess())),
            laplace_error: eb.diagnostics.laplace_error,
            forecast: forecast(eb, monitor)?,
            fb_seconds: fb_seconds(eb, &FbOptions::default(), monitor),
        })
    }
}
