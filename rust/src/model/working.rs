//! The working model: the Gaussian, linear model that matches the likelihood near a point.
//!
//! With u_g = theta_g - theta_ref, delta the location's globals less their values at the point, and
//! z = (-delta, 1), the log-likelihood is, up to a constant,
//!
//! ```text
//! -m/2 (z' within z + sum I_g (D_g' z - u_g)^2).
//! ```
//!
//! The last entry of D_g is the group's own estimate of u_g, and the multiplier m follows the other
//! slots: it is 1 / sigma^2 for a Gaussian outcome, where these are sufficient statistics.

use nalgebra::DMatrix;

use super::sweep::{Plan, Point, Sweeper, Visit};
use crate::family::Derivatives;
use crate::linalg::arrow::Arrow;
use crate::linalg::dense::cholesky;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{BLOCK, Buffer, add_gram, add_product, combine, gram, multiply, sum};
use crate::math::weighted::quantile;

#[derive(Debug, Clone)]
pub(crate) struct Working {
    /// The parameters at the point.
    pub origin: Vec<f64>,
    /// Its columns are the location's globals and then the working response.
    pub arrow: Arrow,
    /// The other slots' references, each with the derivative of ln m in it.
    pub rates: Vec<(usize, f64)>,
}

/// The working weight, and the residual on the link scale. The floor on the weight keeps the
/// residual finite where the likelihood is locally a straight line.
#[apply(vectorised)]
fn linearise(row: &Derivatives, weight: &mut Buffer, residual: &mut Buffer) {
    for i in 0..BLOCK {
        weight.0[i] = (-row.second.0[i]).max(1e-9 * row.first.0[i].abs()).max(1e-150);
        residual.0[i] = row.first.0[i] / weight.0[i];
    }
}

impl Working {
    /// The working model at `point`.
    ///
    /// Sums of squares are taken about the group means in `shifts`, if any. Good ones keep the
    /// within-group part accurate however much the groups differ.
    pub fn new(sweeper: &mut Sweeper, point: Point, shifts: Option<&[Vec<f64>]>) -> Self {
        let model = sweeper.model;
        let (location, design) = (model.location(), &model.designs[0]);
        // The reference's column is Z, which has no within-group part. The response takes its place.
        let (width, slots) = (location.parameters.len(), model.predictors.len());
        let tables: Vec<_> =
            location.curves.iter().map(|c| c.basis.tabulate(point.anchors)).collect();
        let plan = Plan { curved: true, totals: width * width + slots, by_group: width + 1 };
        let sums = sweeper.run(point, plan, |Visit { block, scratch, sums, first_group }| {
            scratch.spare.resize(4 + width, Buffer::filled(0.0));
            let Some(([weight, weighted_z, product, response], columns)) =
                scratch.spare.split_first_chunk_mut()
            else {
                return;
            };
            let (rows, z) = (block.rows.clone(), &scratch.slopes[0]);
            linearise(&scratch.derivatives[0], weight, response);
            let mut targets = columns.iter_mut();
            for (column, target) in design.additive.iter().zip(&mut targets) {
                target[..rows.len()].copy_from_slice(&column[rows.clone()]);
            }
            for (table, column) in tables.iter().zip(&design.varying) {
                for (values, target) in table.iter().zip(&mut targets) {
                    block.spread(values, product);
                    multiply(target, product, &column[rows.clone()]);
                }
            }
            columns[width - 1].clone_from(response);
            for (column, shift) in columns.iter_mut().zip(shifts.unwrap_or_default()) {
                block.spread(shift, product);
                add_product(column, -1.0, z, product);
            }
            multiply(weighted_z, weight, z);
            for (column, sums) in [z].into_iter().chain(&*columns).zip(&mut sums.by_group) {
                multiply(product, weighted_z, column);
                block.collect(product, &mut sums[first_group..]);
            }
            let (squares, rates) = sums.totals.split_at_mut(width * width);
            add_gram(squares, columns, 0, &weight[..rows.len()], product);
            rates[0] -= sum(&weight[..rows.len()]);
            for (rate, row) in rates.iter_mut().zip(&scratch.derivatives).skip(1) {
                *rate += sum(&row.third[..rows.len()]);
            }
        });

        let information = sums.by_group[0].clone();
        let divided = |sums: &Vec<f64>| sums.iter().zip(&information).map(|(s, i)| s / i).collect();
        let mut means: Vec<Vec<f64>> = sums.by_group[1..=width].iter().map(divided).collect();
        let (squares, rates) = sums.totals.split_at(width * width);
        let mut within = DMatrix::from_column_slice(width, width, squares);
        within.fill_lower_triangle_with_upper_triangle();
        within -= gram(&means, &information);
        for (means, shift) in means.iter_mut().zip(shifts.unwrap_or_default()) {
            means.iter_mut().zip(shift).for_each(|(mean, shift)| *mean += shift);
        }
        for (own, theta) in means[width - 1].iter_mut().zip(point.anchors) {
            *own += theta - point.parameters[0];
        }
        let ones = vec![1.0; information.len()];
        means.insert(0, ones.clone());
        let within = within.insert_row(0, 0.0).insert_column(0, 0.0);
        let others = model.predictors.iter().zip(rates).skip(1);
        Self {
            origin: point.parameters.to_vec(),
            arrow: Arrow { information, means, within, counts: ones },
            rates: others.map(|(other, rate)| (other.reference(), rate / rates[0])).collect(),
        }
    }

    /// The sufficient statistics of a Gaussian outcome with additive terms.
    ///
    /// A first pass finds the group means and a rough fit. The second takes squares about them, so
    /// no digits are lost when sigma is tiny beside tau or beside the covariates' effects.
    pub fn sufficient(sweeper: &mut Sweeper) -> Self {
        let model = sweeper.model;
        let width = model.location().parameters.len();
        let mut parameters = vec![0.0; model.parameters.len()];
        let mut anchors = vec![0.0; model.anchor_count()];
        let rough = Self::new(sweeper, Point { parameters: &parameters, anchors: &anchors }, None);
        let mut schur = rough.arrow.reduce(1e6).schur;
        schur.set_diagonal(&schur.diagonal().map(|entry| entry.abs() * (1.0 + 1e-12)));
        if let Ok(design) = cholesky(schur.view((0, 0), (width, width)).into(), "the design") {
            parameters[..width]
                .copy_from_slice(design.solve(&schur.view((0, width), (width, 1))).as_slice());
        }
        let mut shifts = rough.arrow.means[1..].to_vec();
        rough.residuals(&parameters, &mut shifts[width - 1]);
        anchors.fill(parameters[0]);
        Self::new(sweeper, Point { parameters: &parameters, anchors: &anchors }, Some(&shifts))
    }

    /// The number of the location's globals.
    pub fn width(&self) -> usize {
        self.arrow.means.len() - 1
    }

    pub fn log_multiplier(&self, parameters: &[f64]) -> f64 {
        self.rates.iter().map(|&(k, rate)| rate * (parameters[k] - self.origin[k])).sum()
    }

    /// Each group's information on its anchor, m I.
    pub fn information(&self, parameters: &[f64]) -> Vec<f64> {
        let multiplier = self.log_multiplier(parameters).exp();
        self.arrow.information.iter().map(|information| multiplier * information).collect()
    }

    /// The standard error of a typical group's own estimate.
    pub fn noise(&self, parameters: &[f64]) -> f64 {
        quantile(&self.information(parameters), None, 0.5).powf(-0.5)
    }

    /// The number of groups less the number of columns that are constant within them.
    pub fn spare_groups(&self) -> usize {
        let Arrow { information, within, .. } = &self.arrow;
        let negligible = 1e-10 * sum(information);
        information
            .len()
            .saturating_sub((0..self.width()).filter(|&k| within[(k, k)] <= negligible).count())
    }

    /// z, the vector that turns a row of the arrow into a residual.
    pub fn contrast(&self, parameters: &[f64]) -> Vec<f64> {
        (0..self.width()).map(|k| self.origin[k] - parameters[k]).chain([1.0]).collect()
    }

    /// Each group's own estimate of u_g, given the globals.
    pub fn residuals(&self, parameters: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        combine(out, &self.arrow.means, 0, &self.contrast(parameters));
    }

    /// The mean and the variance of each anchor, given the globals and tau.
    pub fn anchors(&self, parameters: &[f64], tau: f64) -> (Vec<f64>, Vec<f64>) {
        let ratio = self.log_multiplier(parameters).exp() * tau * tau;
        let mut means = vec![0.0; self.arrow.information.len()];
        self.residuals(parameters, &mut means);
        let variances = means.iter_mut().zip(&self.arrow.information).map(|(mean, information)| {
            let shrinkage = 1.0 / (1.0 + ratio * information);
            *mean = parameters[0] + ratio * information * shrinkage * *mean;
            tau * tau * shrinkage
        });
        let variances = variances.collect();
        (means, variances)
    }
}
