//! The heterogeneity of a meta-analysis, as Higgins and Thompson (2002) measure it.

use nalgebra::{DMatrix, DVector};

use super::draws::summarise_all;
use super::request::Member;
use super::variances::{Between, Bounds};
use super::{Estimate, Form, Posterior};
use crate::family::{Link, Size};
use crate::linalg::dense::cholesky;
use crate::math::gamma_ratio::{ENDLESS, GammaRatio};
use crate::math::weighted::mean_and_sd;
use crate::model::Model;
use crate::model::predictor::Design;
use crate::{Error, Result};

/// How much the studies' true effects differ, beyond what any moderators explain.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Heterogeneity {
    /// The variance of the true effects, over all groupings.
    pub tau2: Estimate,
    /// tau^2 / (tau^2 + v), from 0 to 1, where v is the typical sampling variance.
    pub i2: Estimate,
    /// (tau^2 + v) / v.
    pub h2: Estimate,
    /// The true effect of a new study whose moderators are average.
    pub new_study: Estimate,
    /// Cochran's Q, its degrees of freedom, and its chi-square tail probability.
    pub q: f64,
    pub df: f64,
    pub p_value: f64,
}

/// The least-squares fit of the unpenalised additive terms with the weights W = 1 / se^2.
pub(super) struct FixedEffectFit {
    q: f64,
    df: f64,
    /// df / trace(W - W X (X' W X)^-1 X' W), in standard units.
    pub typical_variance: f64,
}

impl FixedEffectFit {
    pub fn new(model: &Model, index: usize) -> Result<Self> {
        let (predictor, design) = (&model.predictors[index], &model.designs[index]);
        let outcome = &model.outcomes[predictor.outcome];
        let all = predictor.additive_parameters().zip(&design.additive);
        let columns: Vec<&Vec<f64>> =
            all.filter(|(k, _)| predictor.penalty(*k).is_none()).map(|(_, own)| own).collect();
        let (width, rows) = (columns.len() + 1, 0..model.rows());
        let df = outcome.count - width as f64;
        if df <= 0.0 {
            return Err(Error::Input(format!(
                "heterogeneity needs more studies than the {width} coefficients, but there are {}",
                outcome.count
            )));
        }
        let x = |row: usize| DVector::from_fn(width, |k, _| columns.get(k).map_or(1.0, |x| x[row]));
        let y = |row: usize| outcome.y[row] - design.offset.as_ref().map_or(0.0, |all| all[row]);
        let weight = |row: usize| outcome.weight_of(row) * outcome.size_of(row);
        let (mut gram, mut pull) = (DMatrix::zeros(width, width), DVector::zeros(width));
        for (row, x) in rows.clone().map(|row| (row, x(row))) {
            gram.ger(weight(row), &x, &x, 1.0);
            pull.axpy(weight(row) * y(row), &x, 1.0);
        }
        let factor = cholesky(gram, "the moderators' weighted cross-product")?;
        let (coefficients, mut q, mut trace) = (factor.solve(&pull), 0.0, 0.0);
        for (row, x) in rows.map(|row| (row, x(row))) {
            q += weight(row) * (y(row) - x.dot(&coefficients)).powi(2);
            trace += weight(row) * (1.0 - outcome.size_of(row) * x.dot(&factor.solve(&x)));
        }
        Ok(Self { q, df, typical_variance: df / trace })
    }
}

impl Posterior<'_> {
    /// The predictor `index`, which has no curves, in new groups for a row of average columns.
    fn new_average_row(&self, index: usize, level: f64) -> Result<Estimate> {
        let (model, own) = (self.model, &self.model.designs[index]);
        let weights = model.outcomes[model.predictors[index].outcome].weights.as_deref();
        let means = |columns: &[Vec<f64>]| -> Vec<Vec<f64>> {
            columns.iter().map(|column| vec![mean_and_sd(column, weights).0]).collect()
        };
        let design = Design {
            additive: means(&own.additive),
            slopes: means(&own.slopes),
            ..Design::default()
        };
        Ok(match self.form {
            Form::Normal(normal) => {
                let intervals = normal.intervals(model, normal.correction, level)?;
                intervals.estimate(intervals.bell(&intervals.row(index, &design, Member::New)))
            }
            Form::Sampled(draws) => {
                let (fresh, mut values) = (draws.fresh_effects(model), vec![0.0; draws.count()]);
                draws.row((model, index), (&design, 0), (|_| Member::New, &fresh), &mut values);
                summarise_all([&values[..]].into_iter(), level)[0]
            }
        })
    }

    /// The heterogeneity of an outcome that has known standard errors and groups.
    pub fn heterogeneity(&self, outcome: Option<&str>, level: f64) -> Result<Heterogeneity> {
        let (model, outcome) = (self.model, self.model.outcome_named(outcome)?);
        let (index, name) = (outcome.predictors.start, &outcome.name);
        let predictor = &model.predictors[index];
        if outcome.family.size() != Size::Precision || outcome.link() != Link::Identity {
            return Err(Error::Input(format!(
                "heterogeneity needs known standard errors (`se`) and the identity link, which \
                 {name:?} does not have: use `variance_fractions`"
            )));
        }
        if !(predictor.curves.is_empty() && predictor.smooths.is_empty()) {
            return Err(Error::Input(format!(
                "Cochran's Q is defined for linear moderators, but {name:?} has b, W or a smooth: \
                 use `variance_fractions`"
            )));
        }
        let between = Between::new(model, index, &self.centre()[0])?;
        let FixedEffectFit { q, df, typical_variance } = FixedEffectFit::new(model, index)?;
        let ratio = |at: &[f64]| between.variance(None, at) / typical_variance;
        let odds = self.upper_function(ratio, Bounds::Positive, level)?;
        let affine = |shift: f64, scale: f64| Estimate {
            estimate: shift + scale * odds.estimate,
            sd: scale * odds.sd,
            lower: shift + scale * odds.lower,
            upper: shift + scale * odds.upper,
        };
        Ok(Heterogeneity {
            tau2: affine(0.0, typical_variance * predictor.units.scale.powi(2)),
            i2: self.upper_function(|at| ratio(at) / (1.0 + ratio(at)), Bounds::Unit, level)?,
            h2: affine(1.0, 1.0),
            new_study: self.new_average_row(index, level)?,
            q,
            df,
            p_value: if q > 0.0 {
                GammaRatio::new(0.5 * df, ENDLESS).above((q / df).ln())
            } else {
                1.0
            },
        })
    }
}
