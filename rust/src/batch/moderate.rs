//! Standard errors that borrow strength across models, ready for a normal-means estimator.

use crate::math::{normal, student};
use crate::shrink::{Units, VariancePrior, variances};
use crate::{Error, Monitor, Result};

/// One estimate's uncertainty, once its variance is shrunk towards the other models'.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Moderated {
    pub sd: f64,
    pub df: f64,
    /// The normal standard error that gives the estimate the tail area of its moderated t.
    pub se: f64,
}

/// With more degrees of freedom than this, a variance is as good as known.
const KNOWN: f64 = 1e6;

/// Moderates each estimate's `sd`, which has `df` degrees of freedom, as Smyth (2004) does.
pub fn moderate([estimates, sds, dfs]: [&[f64]; 3], monitor: &Monitor) -> Result<Vec<Moderated>> {
    if sds.len() != estimates.len() || dfs.len() != estimates.len() {
        return Err(Error::Input("each estimate needs an SD and its degrees of freedom".into()));
    }
    let noisy = sds.iter().zip(dfs).filter(|(_, df)| **df < KNOWN);
    let (squares, freedom): (Vec<f64>, Vec<f64>) = noisy.map(|(sd, &df)| (sd * sd, df)).unzip();
    let (weight, variance) = match squares.len() {
        0 | 1 => (0.0, 0.0),
        _ => {
            let VariancePrior { df, variance } =
                variances(&Units::new(&squares[..], &freedom[..])?, monitor)?.prior;
            // The prior cannot know more than all the models together.
            (df.unwrap_or(f64::INFINITY).min(freedom.iter().sum()), variance)
        }
    };
    let moderated = |((estimate, &sd), &df): ((&f64, &f64), &f64)| {
        if df >= KNOWN {
            return Moderated { sd, df, se: sd };
        }
        let (sd, df) = (((weight * variance + df * sd * sd) / (weight + df)).sqrt(), weight + df);
        let t = (estimate / sd).abs().max(1e-4);
        let z = -normal::quantile(student::cdf(-t, df).max(1e-300));
        Moderated { sd, df, se: sd * t / z }
    };
    Ok(estimates.iter().zip(sds).zip(dfs).map(moderated).collect())
}
