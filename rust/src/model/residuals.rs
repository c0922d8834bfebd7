//! The joint likelihood of Gaussian outcomes whose residuals are correlated.
//!
//! With r_k = (y_k - mu_k) / sigma_k, a row adds (ln det Q - r'Qr) / 2 - sum ln sigma_k, where Q is
//! the inverse of the correlation matrix of the outcomes that it has, and zero for the others. The
//! predictors are every mu, every ln sigma, and then the correlations' own.

use std::sync::Arc;

use nalgebra::DMatrix;
use rustc_hash::FxHashMap;

use super::covariance::{angle_places, correlation_root, correlation_slope};
use super::likelihood::or_ones;
use super::runs::{Block, Index};
use super::{Kind, Model};
use crate::Prior;
use crate::family::{Derivatives, Link, Role, Slot, pair};
use crate::linalg::dense::log_det;
use crate::math::elementary::{exp, hyperbolic};
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{Buffer, add_product, combine, dot, multiply, sum};

/// What a correlation's predictor stands for. Its prior is not this one, but follows from LKJ's.
pub(crate) const SLOT: Slot = Slot {
    name: "residual",
    link: Link::Identity,
    role: Role::Shape { prior: Prior::Flat, start: 0.0, limit: None },
    precision_power: 0.0,
};

#[derive(Debug, Clone)]
pub(super) struct Residuals {
    outcomes: Vec<usize>,
    /// Which outcomes each kind of row has, and each row's kind.
    patterns: Vec<Vec<bool>>,
    index: Index,
    weights: Option<Vec<f64>>,
}

/// Q and ln det Q / 2, and then their derivatives in each correlation's predictor.
pub(super) struct Precisions {
    /// For each of those: Q's entries by [`pair`], and last the scalar. Each has a value a pattern.
    tables: Vec<Vec<Vec<f64>>>,
    /// Minus the expected information between two correlations' predictors, likewise.
    bends: Vec<Vec<f64>>,
}

#[apply(vectorised)]
fn standardise(
    y: &[f64],
    [mean, log_sd]: [&[f64]; 2],
    residual: &mut [f64],
    inverse_sd: &mut [f64],
) {
    let rows = y.iter().zip(mean).zip(log_sd).zip(residual.iter_mut().zip(inverse_sd));
    for (((y, mean), log_sd), (residual, inverse_sd)) in rows {
        *inverse_sd = exp(-log_sd);
        *residual = (y - mean) * *inverse_sd;
    }
}

#[apply(vectorised)]
fn add_triple_product(out: &mut [f64], sign: f64, [a, b, c]: [&[f64]; 3]) {
    out.iter_mut().zip(a).zip(b).zip(c).for_each(|(((out, a), b), c)| *out += sign * a * b * c);
}

/// The quadratic form -r'Qr / 2 for a block, with Q weighted.
struct Form<'a> {
    /// Each r, and then each 1 / sigma.
    factors: &'a [Buffer],
    matrix: &'a [Buffer],
    /// Q r.
    pulls: &'a [Buffer],
}

impl Form<'_> {
    /// The outcome whose r has a derivative in the `chosen` of `slots`, with the size of that.
    fn factor(&self, slots: &[usize], chosen: usize) -> Option<(usize, &Buffer)> {
        let size = self.pulls.len();
        let slots = || {
            slots.iter().enumerate().filter(|(k, _)| chosen >> k & 1 == 1).map(|(_, &slot)| slot)
        };
        let (outcome, means) =
            (slots().next()? % size, slots().filter(|&slot| slot < size).count());
        (means < 2 && slots().all(|slot| slot % size == outcome))
            .then(|| (outcome, &self.factors[means * size + outcome]))
    }

    /// Its derivative in `slots`, by the product rule. Each differentiation of r changes its sign.
    fn differentiate(&self, slots: &[usize], out: &mut [f64]) {
        let (all, sign) = ((1 << slots.len()) - 1, if slots.len() % 2 == 1 { 1.0 } else { -1.0 });
        out.fill(0.0);
        for chosen in (1..=all).step_by(2) {
            match (self.factor(slots, chosen), self.factor(slots, all - chosen)) {
                (Some((k, left)), _) if chosen == all => {
                    add_product(out, sign, left, &self.pulls[k])
                }
                (Some((k, left)), Some((l, right))) => {
                    add_triple_product(out, sign, [left, right, &self.matrix[pair(k, l)]])
                }
                _ => {}
            }
        }
    }
}

impl Model {
    /// The number of outcomes with correlated residuals, and the first of their parameters.
    pub(crate) fn residual_block(&self) -> (usize, usize) {
        let is_residual = |kind| matches!(kind, Kind::Residual(_));
        let first =
            self.parameters.iter().position(|p| is_residual(p.kind)).unwrap_or(self.scales().start);
        let size = (0..).find(|size: &usize| size * (size + 1) / 2 >= self.scales().start - first);
        (size.unwrap_or_default() + 1, first)
    }

    /// The angles of the residuals' correlation matrix.
    pub(crate) fn residual_angles(&self, at: &[f64]) -> Vec<f64> {
        at[self.residual_block().1..self.scales().start]
            .iter()
            .map(|&u| hyperbolic(u).0.atan())
            .collect()
    }
}

impl Residuals {
    pub fn new(model: &Model, outcomes: Vec<usize>) -> Self {
        let own = || outcomes.iter().map(|&outcome| &model.outcomes[outcome]);
        if own().all(|outcome| outcome.weights.is_none()) {
            return Self {
                patterns: vec![vec![true; outcomes.len()]],
                index: Index::Whole,
                weights: None,
                outcomes,
            };
        }
        let (mut known, mut patterns, mut present) = (FxHashMap::default(), Vec::new(), Vec::new());
        let code = |row| {
            present.clear();
            present.extend(own().map(|outcome| outcome.weight_of(row) > 0.0));
            known.get(&present).copied().unwrap_or_else(|| {
                patterns.push(present.clone());
                *known.entry(present.clone()).or_insert(patterns.len() as u32 - 1)
            })
        };
        let index = Index::Codes(Arc::new((0..model.rows()).map(code).collect()));
        let weight = |row| own().map(|outcome| outcome.weight_of(row)).fold(0.0, f64::max);
        Self { patterns, index, weights: Some((0..model.rows()).map(weight).collect()), outcomes }
    }

    pub fn precisions(&self, model: &Model, at: &[f64]) -> Precisions {
        let (size, angles) = (self.outcomes.len(), model.residual_angles(at));
        let root = correlation_root(&angles, size);
        let slope =
            |(place, angle): (_, &f64)| correlation_slope(&angles, &root, place) * angle.cos();
        let slopes: Vec<DMatrix<f64>> = angle_places(size).zip(&angles).map(slope).collect();
        let mut tables = vec![vec![Vec::new(); pair(0, size) + 1]; 1 + slopes.len()];
        let (mut bends, correlation) =
            (vec![Vec::new(); pair(0, slopes.len())], &root * root.transpose());
        for present in &self.patterns {
            let masked = |matrix: &DMatrix<f64>, diagonal: f64| {
                matrix.map_with_location(|i, j, entry| {
                    if present[i] && present[j] { entry } else { diagonal * f64::from(i == j) }
                })
            };
            let (precision, log_det) = match masked(&correlation, 1.0).cholesky() {
                Some(factor) => (masked(&factor.inverse(), 0.0), log_det(factor.l_dirty())),
                None => (DMatrix::repeat(size, size, f64::NAN), f64::NAN),
            };
            let relative: Vec<DMatrix<f64>> =
                slopes.iter().map(|slope| &precision * slope).collect();
            let derivatives =
                relative.iter().map(|relative| (-relative * &precision, relative.trace()));
            for ((matrix, log_det), table) in
                [(precision.clone(), log_det)].into_iter().chain(derivatives).zip(&mut tables)
            {
                let entries =
                    (0..size).flat_map(|j| (0..=j).map(move |i| (i, j))).map(|place| matrix[place]);
                table
                    .iter_mut()
                    .zip(entries.chain([-0.5 * log_det]))
                    .for_each(|(all, entry)| all.push(entry));
            }
            for (i, j) in (0..slopes.len()).flat_map(|j| (0..=j).map(move |i| (i, j))) {
                bends[pair(i, j)].push(-0.5 * relative[i].tr_dot(&relative[j]));
            }
        }
        Precisions { tables, bends }
    }

    /// Gives each row its pattern's entry of `table`, times its weight.
    fn weighted(&self, block: &Block, table: &[f64], out: &mut Buffer) {
        self.index.spread(block, table, out);
        if let Some(weights) = &self.weights {
            out.iter_mut()
                .zip(&weights[block.rows.clone()])
                .for_each(|(out, weight)| *out *= weight);
        }
    }

    /// As [`Family::evaluate`](crate::family::Family::evaluate), but returns the weighted sum. The
    /// second derivatives between correlations, which only guide a search, are the expected ones.
    pub fn evaluate(
        &self,
        (model, block, precisions): (&Model, &Block, &Precisions),
        eta: &[Buffer],
        Derivatives { first, second, third }: Derivatives,
        spare: &mut Vec<Buffer>,
    ) -> f64 {
        let (size, rows, slots) = (self.outcomes.len(), block.rows.len(), eta.len());
        super::visit::reserve(spare, 3 * size + pair(0, size) + 1);
        let (factors, rest) = spare.split_at_mut(2 * size);
        let (pulls, matrix) = rest.split_at_mut(size);
        let (residuals, inverse_sds) = factors.split_at_mut(size);
        for (k, (residual, inverse_sd)) in residuals.iter_mut().zip(inverse_sds).enumerate() {
            let y = &model.outcomes[self.outcomes[k]].y[block.rows.clone()];
            standardise(y, [&eta[k], &eta[size + k]], residual, inverse_sd);
        }
        let pairs = || (0..2 * size).flat_map(|b| (0..=b).map(move |a| (a, b)));
        let (kept, mut total) = (third.len() / slots, 0.0);
        for (order, table) in precisions.tables.iter().enumerate() {
            table
                .iter()
                .zip(&mut *matrix)
                .for_each(|(table, out)| self.weighted(block, table, out));
            let (entries, energy) = matrix.split_at_mut(pair(0, size));
            for (k, pull) in pulls.iter_mut().enumerate() {
                multiply(&mut pull[..rows], &entries[pair(k, 0)], &factors[0]);
                (1..size).for_each(|l| {
                    add_product(&mut pull[..rows], 1.0, &entries[pair(k, l)], &factors[l])
                });
                add_product(&mut energy[0][..rows], -0.5, pull, &factors[k]);
            }
            let (form, own) = (Form { factors, matrix: entries, pulls }, 2 * size + order - 1);
            if order == 0 {
                total = sum(&energy[0][..rows]);
                (0..2 * size).for_each(|a| form.differentiate(&[a], &mut first[a][..rows]));
                pairs()
                    .zip(&mut *second)
                    .for_each(|((a, b), out)| form.differentiate(&[a, b], &mut out[..rows]));
                for ((a, b), outs) in pairs().take(kept).zip(third.chunks_mut(slots)) {
                    (0..2 * size)
                        .for_each(|c| form.differentiate(&[a, b, c], &mut outs[c][..rows]));
                }
                continue;
            }
            first[own][..rows].copy_from_slice(&energy[0][..rows]);
            if kept > 0 {
                (0..2 * size)
                    .for_each(|a| form.differentiate(&[a], &mut second[pair(a, own)][..rows]));
                (0..order).for_each(|k| {
                    self.weighted(
                        block,
                        &precisions.bends[pair(k, order - 1)],
                        &mut second[pair(2 * size + k, own)],
                    )
                });
                pairs()
                    .zip(third.chunks_mut(slots))
                    .for_each(|((a, b), outs)| form.differentiate(&[a, b], &mut outs[own][..rows]));
            }
        }
        for (k, &outcome) in self.outcomes.iter().enumerate() {
            let weights = or_ones(&model.outcomes[outcome].weights, block);
            total -= dot(weights, &eta[size + k]);
            combine(&mut first[size + k][..rows], &[weights], 0, &[-1.0]);
        }
        total
    }
}
