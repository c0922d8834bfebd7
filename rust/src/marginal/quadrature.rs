//! Adaptive Gauss-Hermite quadrature over one effect a group, where Laplace's approximation is poor.
//!
//! With h(v) a group's log-likelihood less v^2 / 2, its nodes are m + s z about Laplace's mode m and
//! SD s. The derivatives here hold m and s fixed. Those in m and ln s come with them, which are 0
//! and 1 for an exact integral, and [`laplace`](super::laplace) knows how m and s move.

use super::Marginal;
use crate::Result;
use crate::family::Role;
use crate::math::elementary::{exp, ln};
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{add_product, combine, dot, sum};
use crate::model::Model;
use crate::model::sweep::{Point, Sweeper};
use crate::parallel::Monitor;

pub(super) struct Integral {
    pub value: f64,
    /// Its derivatives in the parameters, and in each group's m and ln s.
    pub gradient: Vec<f64>,
    pub by_mode: Vec<f64>,
    pub by_log_sd: Vec<f64>,
}

impl Model {
    pub(crate) fn admits_quadrature(&self) -> bool {
        self.outcomes.len() == 1 && self.effects.len() == 1
    }
}

/// Turns each node's logarithms of its terms into its shares of the groups' sums, and returns the sum
/// over groups of the logarithm of that times the SD.
#[apply(vectorised)]
fn normalise(shares: &mut [Vec<f64>], sds: &[f64]) -> f64 {
    let (mut tops, mut totals) = (vec![f64::MIN; sds.len()], vec![0.0; sds.len()]);
    for terms in &*shares {
        for (top, term) in tops.iter_mut().zip(terms) {
            *top = top.max(*term);
        }
    }
    for terms in &mut *shares {
        for ((term, top), total) in terms.iter_mut().zip(&tops).zip(&mut totals) {
            // Beyond a link's range there is no mass.
            *term = exp(term.max(f64::MIN) - top);
            *total += *term;
        }
    }
    for ((top, total), sd) in tops.iter_mut().zip(&mut totals).zip(sds) {
        (*top, *total) = (*top + ln(*total * sd), 1.0 / *total);
    }
    for terms in shares {
        for (term, inverse) in terms.iter_mut().zip(&totals) {
            *term *= inverse;
        }
    }
    sum(&tops)
}

/// The integral by `rule` about `modes`, whose precisions are `pivots`.
pub(super) fn integrate(
    (sweeper, rule): (&mut Sweeper, &[(f64, f64)]),
    at: &[f64],
    (modes, pivots): (&[f64], &[f64]),
    monitor: &Monitor,
) -> Result<Integral> {
    let (scale, groups) = (sweeper.model.effects[0].scale, modes.len());
    let (tau, sds) = (at[scale], Vec::from_iter(pivots.iter().map(|pivot| pivot.sqrt().recip())));
    let place = |z: f64| modes.iter().zip(&sds).map(move |(mode, sd)| mode + sd * z);
    let (mut shares, mut effects) = (Vec::new(), vec![0.0; groups]);
    for &(z, weight) in rule {
        monitor.check()?;
        effects.iter_mut().zip(place(z)).for_each(|(u, v)| *u = tau * v);
        let values = sweeper.group_log_likelihoods(Point { parameters: at, effects: &effects });
        let lift = 0.5 * z * z + weight.ln();
        shares.push(values.iter().zip(place(z)).map(|(h, v)| h + lift - 0.5 * v * v).collect());
    }
    let (value, mut gradient) = (normalise(&mut shares, &sds), vec![0.0; at.len()]);
    let (mut slopes, [mut scores, mut nodes, mut by_mode, mut by_sd]) =
        (gradient.clone(), [(); 4].map(|()| vec![0.0; groups]));
    for (&(z, _), shares) in rule.iter().zip(&shares) {
        nodes.iter_mut().zip(place(z)).for_each(|(node, v)| *node = v);
        // A node of no weight stands at the mode instead, where the derivatives are finite.
        for (((u, v), mode), share) in effects.iter_mut().zip(&nodes).zip(modes).zip(shares) {
            *u = tau * if *share > 1e-200 { *v } else { *mode };
        }
        let point = Point { parameters: at, effects: &effects };
        sweeper.shared_gradient((point, shares), &mut slopes, &mut scores);
        combine(&mut gradient, &[&slopes[..]], 0, &[1.0]);
        gradient[scale] += dot(&scores, &nodes);
        for (out, weight) in [(&mut by_mode, 1.0), (&mut by_sd, z)] {
            combine(out, &[&scores[..]], 0, &[weight * tau]);
            add_product(out, -weight, shares, &nodes);
        }
    }
    let mut by_log_sd = vec![1.0; groups];
    add_product(&mut by_log_sd, 1.0, &by_sd, &sds);
    Ok(Integral { value, gradient, by_mode, by_log_sd })
}

impl Marginal<'_> {
    /// A rough bound, in standard errors, on the bias that Laplace's approximation gives the group SDs.
    ///
    /// With B a group's shrinkage and s^2 its posterior variance, the next term of the expansion is
    /// about s^2 (1 - B) / 8, since these likelihoods' fourth derivatives are no larger than their
    /// second. Its slope in ln tau is about twice that, and the information there is 2 (1 - B)^2.
    pub fn laplace_error(&self, at: &[f64]) -> f64 {
        let (model, information) = (self.model, self.working.information(self.model, at));
        let error = |(index, effect): (usize, &crate::model::effects::Effect)| {
            let (predictor, variance) =
                (&model.predictors[effect.predictor], at[effect.scale].powi(2));
            if predictor.slot.role == Role::Location
                && model.outcomes[predictor.outcome].family.is_gaussian()
            {
                return 0.0;
            }
            let shares = information[model.strata().range(index)]
                .iter()
                .map(|own| 1.0 - 1.0 / (1.0 + variance * own));
            let slope: f64 =
                shares.clone().map(|share| 0.25 * variance * (1.0 - share) * share).sum();
            slope / (2.0 * shares.map(|share| share * share).sum::<f64>()).sqrt()
        };
        model.effects.iter().enumerate().map(error).fold(0.0, f64::max)
    }

    /// Integrates the effects by quadrature with this many nodes, where that is more than one.
    pub fn use_nodes(&mut self, nodes: usize) {
        let rule = || if nodes > 1 { crate::math::hermite::rule(nodes) } else { Vec::new() };
        self.rows.iter_mut().for_each(|laplace| laplace.use_rule(rule()));
    }
}
