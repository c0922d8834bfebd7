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

/// The bias, in standard errors, above which Laplace's approximation matters.
pub const LAPLACE_LIMIT: f64 = 0.5;
/// A group's posterior is far from normal only where it is wide, and only then needs many nodes.
pub(crate) const FEW_NODES: usize = 5;
const NARROW_TAU: f64 = 1.2;
/// Up to this tau, these nodes come within about 0.01 standard errors of the exact maximum.
const MODERATE: (f64, usize) = (1.5, 9);
const MANY_NODES: usize = 15;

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

    pub(crate) fn has_tiny_groups(&self) -> bool {
        self.outcomes[0].count <= 8.0 * self.strata().size() as f64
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
    for (number, &(z, weight)) in rule.iter().enumerate() {
        monitor.check()?;
        effects.iter_mut().zip(place(z)).for_each(|(u, v)| *u = tau * v);
        let values =
            sweeper.group_log_likelihoods(Point { parameters: at, effects: &effects }, number);
        let lift = 0.5 * z * z + weight.ln();
        shares.push(values.iter().zip(place(z)).map(|(h, v)| h + lift - 0.5 * v * v).collect());
    }
    let (value, mut gradient) = (normalise(&mut shares, &sds), vec![0.0; at.len()]);
    let (mut slopes, [mut scores, mut nodes, mut by_mode, mut by_sd]) =
        (gradient.clone(), [(); 4].map(|()| vec![0.0; groups]));
    for (number, (&(z, _), shares)) in rule.iter().zip(&shares).enumerate() {
        nodes.iter_mut().zip(place(z)).for_each(|(node, v)| *node = v);
        effects.iter_mut().zip(&nodes).for_each(|(u, v)| *u = tau * v);
        let point = Point { parameters: at, effects: &effects };
        sweeper.shared_gradient((point, number, shares), &mut slopes, &mut scores);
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

    /// The nodes that remove this [`laplace_error`](Self::laplace_error) at Laplace's maximum `at`.
    pub fn nodes_needed(&self, at: &[f64], error: f64) -> usize {
        // In tiny groups Laplace's tau is low, by half with two binary rows, and so is the bound at it.
        let [share_of_limit, share_of_tau] =
            if self.model.has_tiny_groups() { [0.3, 0.5] } else { [1.0; 2] };
        let tau = || at[self.model.effects[0].scale];
        match self.model.admits_quadrature() && error > share_of_limit * LAPLACE_LIMIT {
            false => 1,
            true if tau() > MODERATE.0 => MANY_NODES,
            true if tau() > share_of_tau * NARROW_TAU => MODERATE.1,
            true => FEW_NODES,
        }
    }

    /// Integrates the effects by quadrature with this many nodes, where that is more than one.
    pub fn use_nodes(&mut self, nodes: usize) {
        let rule = || if nodes > 1 { crate::math::hermite::rule(nodes) } else { Vec::new() };
        self.rows.iter_mut().for_each(|laplace| laplace.use_rule(rule()));
    }
}
