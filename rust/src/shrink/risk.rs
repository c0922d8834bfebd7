//! Total squared-error risks in closed form, for James-Stein without the positive part.

use super::Center;
use crate::math::gamma::ln_factorial;
use crate::{Error, Result};

/// Total risks over units whose true values are drawn from a normal prior.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BayesRisk {
    pub raw: f64,
    pub known_prior: f64,
    /// Towards the prior's true mean.
    pub james_stein: f64,
    /// With three units the factor towards the grand mean is 1, so this is the raw risk.
    pub james_stein_grand_mean: f64,
}

fn check_error(se: f64) -> Result<()> {
    if se > 0.0 && se.is_finite() {
        return Ok(());
    }
    Err(Error::Input(format!("se must be positive and finite, but is {se}")))
}

/// With B = se^2 / (se^2 + tau^2), estimating the prior's SD costs 2 B se^2 in all, and its mean B se^2
/// more, however many units there are (Efron and Morris 1973).
pub fn bayes_risk(units: usize, se: f64, tau: f64) -> Result<BayesRisk> {
    Center::Fixed(0.0).constant(units)?;
    check_error(se)?;
    if !(tau >= 0.0 && tau.is_finite()) {
        return Err(Error::Input(format!("tau must be a finite number from 0 up, but is {tau}")));
    }
    let (raw, price) = (units as f64 * se * se, se * se / (1.0 + (tau / se).powi(2)));
    let known_prior = raw * (tau / tau.hypot(se)).powi(2);
    Ok(BayesRisk {
        raw,
        known_prior,
        james_stein: known_prior + 2.0 * price,
        james_stein_grand_mean: known_prior + 3.0 * price,
    })
}

/// The mean of 1 / (`constant` + 2 K), for K Poisson with the mean `rate`.
fn inverse_moment(constant: f64, rate: f64) -> f64 {
    if rate == 0.0 || rate > 1e7 {
        // The expansion about the mean, whose next term is below 1e-14 of it.
        let mean = constant + 2.0 * rate;
        return (1.0 + 4.0 * (rate / mean).min(0.5) / mean) / mean;
    }
    let reach = 10.0 * rate.sqrt() + 30.0;
    let (mut mass, mut total) = (0.0, 0.0);
    for count in ((rate - reach).max(0.0) as u32..(rate + reach) as u32).map(f64::from) {
        let probability = (count * rate.ln() - rate - ln_factorial(count)).exp();
        mass += probability;
        total += probability / (constant + 2.0 * count);
    }
    total / mass
}

/// James-Stein's total risk when the true values are `theta`.
///
/// By Stein's identity it is se^2 (n - c^2 E[1 / X]), where c is the estimator's constant and X is
/// noncentral chi-square on c + 2 degrees of freedom.
pub fn risk(theta: &[f64], se: f64, center: Center) -> Result<f64> {
    let (count, constant) = (theta.len() as f64, center.constant(theta.len())?);
    check_error(se)?;
    if !theta.iter().all(|value| value.is_finite()) {
        return Err(Error::Input("every theta must be a finite number".into()));
    }
    let center = match center {
        Center::GrandMean => theta.iter().map(|value| value / count).sum(),
        Center::Fixed(center) => center,
    };
    let noncentrality: f64 = theta.iter().map(|value| ((value - center) / se).powi(2)).sum();
    Ok(se * se * (count - constant * constant * inverse_moment(constant, 0.5 * noncentrality)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_inverse_moment_meets_its_closed_form_and_its_expansion() {
        for rate in [1e-9f64, 0.3, 8.0, 4000.0, 0.99e7, 1.01e7] {
            let closed = -(-rate).exp_m1() / (2.0 * rate);
            assert!((inverse_moment(2.0, rate) / closed - 1.0).abs() < 1e-9, "{rate}");
        }
        assert_eq!(risk(&[5.0; 10], 2.0, Center::Fixed(5.0)).unwrap(), 2.0 * 4.0);
        assert_eq!(risk(&[5.0; 10], 2.0, Center::GrandMean).unwrap(), 3.0 * 4.0);
    }
}
