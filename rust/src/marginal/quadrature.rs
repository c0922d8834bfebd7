//! Adaptive Gauss-Hermite quadrature over one effect a group, where Laplace's approximation is poor.
//!
//! With h(v) a group's log-likelihood less v^2 / 2, its nodes are m + s z about Laplace's mode m and
//! SD s. The derivatives here hold m and s fixed. Those in m and ln s come with them, which are 0
//! and 1 for an exact integral, and [`laplace`](super::laplace) knows how m and s move.

use super::Marginal;
use crate::Result;
use crate::family::Role;
use crate::math::elementary::{exp, ln};
use crate::math::vector::combine;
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

/// The integral by `rule` about `modes`, whose precisions are `pivots`.
pub(super) fn integrate(
    (sweeper, rule): (&mut Sweeper, &[(f64, f64)]),
    at: &[f64],
    (modes, pivots): (&[f64], &[f64]),
    monitor: &Monitor,
) -> Result<Integral> {
    let (scale, groups) = (sweeper.model.effects[0].scale, modes.len());
    let sds: Vec<f64> = pivots.iter().map(|pivot| pivot.sqrt().recip()).collect();
    let nodes = |z: f64| modes.iter().zip(&sds).map(move |(mode, sd)| mode + sd * z);
    let effects = |z: f64| -> Vec<f64> { nodes(z).map(|v| at[scale] * v).collect() };
    let (mut shares, mut tops) = (Vec::new(), vec![f64::MIN; groups]);
    for &(z, weight) in rule {
        monitor.check()?;
        let values = sweeper.group_log_likelihoods(Point { parameters: at, effects: &effects(z) });
        // Beyond a link's range there is no mass.
        let term =
            |(value, v): (&f64, f64)| (value + 0.5 * (z * z - v * v) + weight.ln()).max(f64::MIN);
        let terms: Vec<f64> = values.iter().zip(nodes(z)).map(term).collect();
        tops.iter_mut().zip(&terms).for_each(|(top, term)| *top = top.max(*term));
        shares.push(terms);
    }
    let mut totals = vec![0.0; groups];
    for terms in &mut shares {
        terms.iter_mut().zip(&tops).for_each(|(term, top)| *term = exp(*term - top));
        combine(&mut totals, &[&terms[..]], 0, &[1.0]);
    }
    let mut integral = Integral {
        value: (0..groups).map(|group| tops[group] + ln(totals[group] * sds[group])).sum(),
        gradient: vec![0.0; at.len()],
        by_mode: vec![0.0; groups],
        by_log_sd: vec![1.0; groups],
    };
    let (mut slopes, mut scores) = (vec![0.0; at.len()], vec![0.0; groups]);
    for (&(z, _), shares) in rule.iter().zip(&mut shares) {
        shares.iter_mut().zip(&totals).for_each(|(share, total)| *share /= total);
        // A node of no weight stands at the mode instead, where the derivatives are finite.
        let placed = effects(z).into_iter().zip(&*shares).zip(modes);
        let placed: Vec<f64> = placed
            .map(|((u, share), mode)| if *share > 1e-200 { u } else { at[scale] * mode })
            .collect();
        sweeper.shared_gradient(
            (Point { parameters: at, effects: &placed }, shares),
            &mut slopes,
            &mut scores,
        );
        combine(&mut integral.gradient, &[&slopes[..]], 0, &[1.0]);
        for (group, v) in nodes(z).enumerate() {
            let slope = at[scale] * scores[group] - shares[group] * v;
            integral.gradient[scale] += scores[group] * v;
            integral.by_mode[group] += slope;
            integral.by_log_sd[group] += slope * sds[group] * z;
        }
    }
    Ok(integral)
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
