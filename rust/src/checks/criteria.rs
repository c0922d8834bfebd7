//! Information criteria of a maximum-likelihood fit.

use crate::model::priors::Belief;
use crate::{EbFit, Error, Method, Result};

impl EbFit {
    /// Akaike's information criterion. Only [`Method::Ml`] has one.
    pub fn aic(&self) -> Result<f64> {
        self.criterion("AIC", 2.0)
    }

    /// Schwarz's criterion, with the rows counted by their weights. Only [`Method::Ml`] has one.
    pub fn bic(&self) -> Result<f64> {
        self.criterion("BIC", self.model.frequencies().iter().sum::<f64>().ln())
    }

    fn criterion(&self, name: &str, penalty: f64) -> Result<f64> {
        if self.options.method != Method::Ml {
            return Err(Error::Input(format!(
                "{name} needs a maximised likelihood: fit with method=\"ml\", or use `loo`"
            )));
        }
        // Penalised coefficients are integrated out, as group effects are, so only their scale counts.
        let beliefs = self.model.prior.beliefs.iter();
        let count = beliefs.filter(|belief| !matches!(belief, Belief::Shared(_))).count();
        Ok(penalty * count as f64 - 2.0 * self.log_marginal)
    }
}
