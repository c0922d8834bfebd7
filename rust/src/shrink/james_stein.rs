//! The James-Stein estimator, for units with one common standard error.

use serde::{Deserialize, Serialize};

use super::bells::BellRule;
use super::rule::Rule;
use super::units::Piece;
use super::{Fit, Units, estimates};
use crate::math::bell::Bell;
use crate::{Error, Monitor, Result};

/// The point that estimates are shrunk towards.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Center {
    #[default]
    GrandMean,
    Fixed(f64),
}

impl Center {
    /// The constant of the estimator: the number of units less 2, or less 3 for the grand mean.
    pub(super) fn constant(self, units: usize) -> Result<f64> {
        let lost = match self {
            Self::GrandMean => 3,
            Self::Fixed(center) if center.is_finite() => 2,
            Self::Fixed(_) => return Err(Error::Input("center must be a finite number".into())),
        };
        if units <= lost {
            return Err(Error::Input(format!(
                "James-Stein needs at least {} units for this center, but there are {units}: use `normal`",
                lost + 1
            )));
        }
        Ok((units - lost) as f64)
    }
}

/// The settings of [`james_stein`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct JamesSteinOptions {
    pub center: Center,
    /// Whether a negative factor is raised to 0.
    pub positive_part: bool,
    /// Efron and Morris's limited translation: no unit moves by more than this many errors.
    pub limit: Option<f64>,
}

impl Default for JamesSteinOptions {
    fn default() -> Self {
        Self { center: Center::GrandMean, positive_part: true, limit: None }
    }
}

/// The rule `center + factor (x - center)`, for units with the error `se`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JamesSteinPrior {
    pub center: f64,
    pub factor: f64,
    pub se: f64,
    pub limit: Option<f64>,
    /// The variance of the estimates of `center` and of `factor`, which widen each unit's SD as in
    /// Morris (1983).
    pub center_variance: f64,
    pub factor_variance: f64,
}

fn refuse_unequal(units: &Units, se: f64, monitor: &Monitor) -> Result<()> {
    let rule = "`normal` takes unequal errors and missing values; James-Stein needs an x and the \
                same positive, finite se for every unit";
    units.refuse(rule, monitor, |x, own| {
        !estimates::is_informative(x, own) | ((own - se).abs() > 1e-9 * se)
    })
}

impl JamesSteinPrior {
    /// A unit's move from `x`, and whether the limit cut it short.
    fn translation(&self, x: f64) -> (f64, bool) {
        let (free, most) =
            ((self.factor - 1.0) * (x - self.center), self.limit.map_or(f64::MAX, |l| l * self.se));
        (free.clamp(-most, most), free.abs() > most)
    }
}

impl BellRule for JamesSteinPrior {
    fn validate_parameters(&self) -> Result<()> {
        let is_sound = (self.center + self.factor).is_finite()
            && self.factor <= 1.0
            && self.se > 0.0
            && self.center_variance.min(self.factor_variance) >= 0.0;
        match self.limit {
            Some(limit) if !(limit >= 0.0 && limit.is_finite()) => Err(Error::Input(
                "limit must be a finite number of standard errors, from 0 up".into(),
            )),
            _ if is_sound => Ok(()),
            _ => Err(Error::Input(format!("{self:?} is not a James-Stein rule"))),
        }
    }

    fn posterior(&self, piece: &Piece, row: usize) -> (Bell, [f64; 2]) {
        let (x, kept, noise) = (piece.observed[row], self.factor.max(0.0), self.se * self.se);
        let (translation, is_limited) = self.translation(x);
        let centre = if is_limited {
            x + translation
        } else {
            self.center + self.factor * (x - self.center)
        };
        // A negative factor or a limit moves the estimate off the posterior mean, which adds error.
        let variance = (centre - self.center - kept * (x - self.center)).powi(2)
            + kept * noise
            + (1.0 - kept) * self.center_variance
            + self.factor_variance * (x - self.center).powi(2);
        (
            Bell::normal(centre, variance.sqrt()),
            [self.center, noise * kept / (1.0 - kept).max(f64::EPSILON)],
        )
    }

    fn check_more(&self, units: &Units, monitor: &Monitor) -> Result<()> {
        refuse_unequal(units, self.se, monitor)
    }
}

/// Shrinks estimates with equal errors. Also returns Stein's unbiased estimate of the total risk,
/// which allows for the factor and the center having been estimated.
pub fn james_stein(
    units: &Units,
    options: &JamesSteinOptions,
    monitor: &Monitor,
) -> Result<(Fit<JamesSteinPrior>, f64)> {
    let (count, constant) = (units.count() as f64, options.center.constant(units.count())?);
    estimates::check(units, monitor)?;
    let (first, se) = units.map(monitor, |piece| (piece.observed[0], piece.size[0]))?[0];
    refuse_unequal(units, se, monitor)?;
    let total = |term: &(dyn Fn(f64) -> f64 + Sync)| units.sum(monitor, |x, _| term(x));
    let (center, share) = match options.center {
        Center::GrandMean => (first + total(&|x| x - first)? / count, 1.0 / count),
        Center::Fixed(center) => (center, 0.0),
    };
    let squares = total(&|x| (x - center).powi(2))?;
    let plain = constant * se * se / squares;
    let is_floored = options.positive_part && plain >= 1.0;
    if !is_floored && !plain.is_finite() {
        return Err(Error::Input(
            "every x is at the center, so the plain factor is infinite: use `positive_part`".into(),
        ));
    }
    let shrinkage = if is_floored { 1.0 } else { plain };
    let prior = JamesSteinPrior {
        center,
        factor: 1.0 - shrinkage,
        se,
        limit: options.limit,
        center_variance: share * se * se,
        factor_variance: 2.0 * shrinkage.min(1.0).powi(2) / constant,
    };
    prior.validate()?;
    let risk = total(&|x| {
        let (translation, is_limited) = prior.translation(x);
        let through_factor = if is_floored { 0.0 } else { 2.0 * (x - center).powi(2) / squares };
        let slope = if is_limited { 0.0 } else { shrinkage * (through_factor + share - 1.0) };
        translation * translation + se * se * (1.0 + 2.0 * slope)
    })?;
    Ok((Fit { units: prior.shrink(units, monitor)?, prior, gap: None, notes: Vec::new() }, risk))
}
