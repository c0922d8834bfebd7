//! Any fitted prior, as plain data that shrinks new units.

use serde::{Deserialize, Serialize};

use super::rule::{Rule, fill};
use super::stein::stein_estimate;
use super::{
    BetaPrior, Fit, FlatPrior, GammaPrior, JamesSteinPrior, NormalPrior, NpmlePrior,
    PointLaplacePrior, PointNormalPrior, RobbinsPrior, ScaleMixturePrior, Units, VariancePrior,
};
use crate::error::check_level;
use crate::error::check_threshold;
use crate::{Error, Monitor, Result};

macro_rules! fitted_priors {
    ($($variant:ident($prior:ty)),*) => {
        /// The prior of any estimator. Each estimator's own prior converts to it with `into`.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "kind", rename_all = "snake_case")]
        pub enum FittedPrior {
            $($variant($prior)),*
        }

        $(impl From<$prior> for FittedPrior {
            fn from(prior: $prior) -> Self {
                Self::$variant(prior)
            }
        })*

        impl FittedPrior {
            fn rule(&self) -> &dyn Rule {
                match self {
                    $(Self::$variant(prior) => prior),*
                }
            }
        }
    };
}

fitted_priors!(
    Raw(FlatPrior),
    JamesStein(JamesSteinPrior),
    Normal(NormalPrior),
    PointNormal(PointNormalPrior),
    PointLaplace(PointLaplacePrior),
    ScaleMixture(ScaleMixturePrior),
    Npmle(NpmlePrior),
    BetaBinomial(BetaPrior),
    GammaPoisson(GammaPrior),
    Robbins(RobbinsPrior),
    Variances(VariancePrior)
);

impl<P: Into<FittedPrior>> Fit<P> {
    /// The same fit, with a prior that can be applied and saved like any other.
    pub fn general(self) -> Fit<FittedPrior> {
        Fit { prior: self.prior.into(), units: self.units, gap: self.gap, notes: self.notes }
    }
}

impl FittedPrior {
    /// Refuses parameters that no fit could have given.
    pub fn validate(&self) -> Result<()> {
        self.rule().validate()
    }

    fn checked(&self, units: &Units, monitor: &Monitor) -> Result<&dyn Rule> {
        self.validate()?;
        if !units.covariates.is_empty() && !matches!(self, Self::Normal(_)) {
            return Err(Error::Input("only a normal prior takes covariates".into()));
        }
        self.rule().check(units, monitor)?;
        Ok(self.rule())
    }

    /// Shrinks `units` without refitting.
    pub fn apply(&self, units: &Units, monitor: &Monitor) -> Result<Fit<Self>> {
        let shrunk = self.checked(units, monitor)?.shrink(units, monitor)?;
        let notes = units.missing_note(monitor)?.into_iter().collect();
        Ok(Fit { prior: self.clone(), units: shrunk, gap: None, notes })
    }

    /// The lower and the upper ends of each unit's central interval.
    pub fn interval(&self, units: &Units, level: f64, monitor: &Monitor) -> Result<[Vec<f64>; 2]> {
        check_level(level)?;
        self.checked(units, monitor)?.interval(units, level, monitor)
    }

    /// Each unit's posterior probability of lying strictly above `threshold`.
    pub fn probability_above(
        &self,
        units: &Units,
        threshold: f64,
        monitor: &Monitor,
    ) -> Result<Vec<f64>> {
        check_threshold(threshold)?;
        let rule = self.checked(units, monitor)?;
        fill(units, monitor, |piece, out| rule.above(piece, threshold, out))
    }

    /// Stein's unbiased estimate of the total squared error, for units that the prior was not
    /// fitted to. For those that it was, see [`risk_estimate_of`](super::risk_estimate_of).
    pub fn risk_estimate(&self, units: &Units, monitor: &Monitor) -> Result<f64> {
        let rule = self.checked(units, monitor)?;
        stein_estimate(units, 1e-5, monitor, |moved| rule.shrink(moved, monitor))
    }
}
