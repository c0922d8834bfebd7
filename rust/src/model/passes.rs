//! The log-likelihood and its derivatives in the globals and the anchors.
//!
//! For a row, l', l'' and l''' are derivatives of its log density in the location's predictor, and
//! Z, Z' and Z'' those of the predictor in the anchor: 1, 0 and 0 without b and W. A group's score
//! is G = sum l' Z, and its curvature is A = -sum (l'' Z^2 + l' Z').

use super::Model;
use super::sweep::{Plan, Point, Sums, Sweeper, Visit};
use crate::family::Derivatives;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{BLOCK, Buffer, multiply, project, sum};

/// The first three derivatives of one group's log-likelihood in its anchor: G, -A and -dA/dtheta.
pub(crate) type AnchorDerivatives<'a> = [&'a [f64]; 3];

/// Turns derivatives in the predictor into derivatives in the anchor, by the chain rule.
#[apply(vectorised)]
fn chain(row: &mut Derivatives, [z, z1, z2]: &[Buffer; 3]) {
    for i in 0..BLOCK {
        let (first, second, z) = (row.first.0[i], row.second.0[i], z.0[i]);
        row.first.0[i] = first * z;
        row.second.0[i] = second * z * z + first * z1.0[i];
        row.third.0[i] = (row.third.0[i] * z * z + 3.0 * second * z1.0[i]) * z + first * z2.0[i];
    }
}

/// Makes `row.first` the derivative, in this slot's predictor, of l - h A + k G.
#[apply(vectorised)]
fn adjoin(row: &mut Derivatives, [z, z1, _]: &[Buffer; 3], h: &Buffer, k: &Buffer) {
    for i in 0..BLOCK {
        let (second, z) = (row.second.0[i], z.0[i]);
        row.first.0[i] +=
            h.0[i] * (row.third.0[i] * z * z + second * z1.0[i]) + k.0[i] * second * z;
    }
}

/// Replaces h and k by the derivatives of l - h A + k G in Z and in Z'.
#[apply(vectorised)]
fn adjoin_slopes(first: &Buffer, second: &Buffer, z: &Buffer, h: &mut Buffer, k: &mut Buffer) {
    for i in 0..BLOCK {
        (h.0[i], k.0[i]) =
            (2.0 * h.0[i] * second.0[i] * z.0[i] + k.0[i] * first.0[i], h.0[i] * first.0[i]);
    }
}

/// Sums row derivatives over the columns. Those in the predictors are in `first`; where `orders` is
/// 3, those in Z and Z' are in the first two spare buffers.
fn sum_over_columns(model: &Model, visit: Visit, orders: usize) {
    let Visit { block, scratch, sums, first_group } = visit;
    let parts = model.predictors.iter().zip(&model.designs).zip(&scratch.derivatives);
    for (index, ((predictor, design), row)) in parts.enumerate() {
        let values = &row.first[..block.rows.len()];
        let totals = &mut sums.totals[predictor.additive_parameters()];
        project(values, &design.additive, block.rows.start, totals);
        if index > 0 {
            sums.totals[predictor.reference()] += sum(values);
        }
    }
    let [in_z, in_z1, product, ..] = scratch.spare.as_mut_slice() else { return };
    let sources = [&scratch.derivatives[0].first, in_z, in_z1];
    let mut by_group = sums.by_group[1..].iter_mut();
    for column in &model.designs[0].varying {
        for (source, sums) in sources[..orders].iter().zip(&mut by_group) {
            multiply(product, &column[block.rows.clone()], source);
            block.collect(product, &mut sums[first_group..]);
        }
    }
}

/// Fills the globals' entries of `gradient` from [`sum_over_columns`]' sums, and adds the curves'
/// share of the anchors' scores.
fn finish(
    (model, point): (&Model, Point),
    (sums, orders): (&Sums, usize),
    gradient: &mut [f64],
    mut scores: Option<&mut [f64]>,
) {
    gradient[..sums.totals.len()].copy_from_slice(&sums.totals);
    for (curve, sums) in model.location().curves.iter().zip(sums.by_group[1..].chunks(orders)) {
        for (group, &theta) in point.anchors.iter().enumerate() {
            curve.basis.visit(theta, |k, jet| {
                let index = curve.parameters.start + k;
                gradient[index] +=
                    sums.iter().zip(jet).map(|(sums, d)| sums[group] * d).sum::<f64>();
                if let Some(scores) = &mut scores {
                    scores[group] += sums[0][group] * point.parameters[index] * jet[1];
                }
            });
        }
    }
}

impl Sweeper<'_> {
    fn gradient_plan(&self, orders: usize) -> Plan {
        let by_group = 1 + orders * self.model.location().curves.len();
        Plan { curved: orders > 1, totals: self.model.scales().start, by_group }
    }

    pub fn log_likelihood(&mut self, point: Point) -> f64 {
        self.run(point, Plan { curved: false, totals: 0, by_group: 0 }, |_| {}).value
    }

    /// The log-likelihood. Overwrites the globals' entries of `gradient`, and `scores` with each G.
    /// The location's reference gets 0, since it acts only through the anchors.
    pub fn gradient(&mut self, point: Point, gradient: &mut [f64], scores: &mut [f64]) -> f64 {
        let model = self.model;
        let sums = self.run(point, self.gradient_plan(1), |visit| {
            let scores = &mut visit.sums.by_group[0][visit.first_group..];
            visit.block.collect(&visit.scratch.derivatives[0].first, scores);
            sum_over_columns(model, visit, 1);
        });
        scores.copy_from_slice(&sums.by_group[0]);
        finish((model, point), (sums, 1), gradient, Some(scores));
        sums.value
    }

    /// The log-likelihood, and each group's derivatives in its anchor.
    pub fn anchor_derivatives(&mut self, point: Point) -> (f64, AnchorDerivatives<'_>) {
        let is_modulated = !self.model.location().curves.is_empty();
        let sums = self.run(point, Plan { curved: true, totals: 0, by_group: 3 }, |visit| {
            let row = &mut visit.scratch.derivatives[0];
            if is_modulated {
                chain(row, &visit.scratch.slopes);
            }
            for (values, sums) in
                [&row.first, &row.second, &row.third].iter().zip(&mut visit.sums.by_group)
            {
                visit.block.collect(values, &mut sums[visit.first_group..]);
            }
        });
        (sums.value, std::array::from_fn(|order| sums.by_group[order].as_slice()))
    }

    /// Overwrites the globals' entries of `gradient` with the derivatives, at fixed anchors, of the
    /// log-likelihood plus the sum over groups of k G - h A.
    pub fn adjoint_gradient(
        &mut self,
        point: Point,
        (h, k): (&[f64], &[f64]),
        gradient: &mut [f64],
    ) {
        let model = self.model;
        let sums = self.run(point, self.gradient_plan(3), |visit| {
            let scratch = &mut *visit.scratch;
            let [row_h, row_k, first, ..] = scratch.spare.as_mut_slice() else { return };
            visit.block.spread(h, row_h);
            visit.block.spread(k, row_k);
            let is_modulated = !model.location().curves.is_empty();
            if is_modulated {
                first.clone_from(&scratch.derivatives[0].first);
            }
            scratch
                .derivatives
                .iter_mut()
                .for_each(|row| adjoin(row, &scratch.slopes, row_h, row_k));
            if is_modulated {
                adjoin_slopes(
                    first,
                    &scratch.derivatives[0].second,
                    &scratch.slopes[0],
                    row_h,
                    row_k,
                );
            }
            sum_over_columns(model, visit, 3);
        });
        finish((model, point), (sums, 3), gradient, None);
    }
}
