//! The criterion's curvature: in closed form where the model allows, and otherwise by differences of its
//! exact gradient.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::Marginal;
use super::covariance::symmetric;
use crate::linalg::bordered::Bordered;
use crate::linalg::dense::{Equilibrated, cholesky, select, try_cholesky};
use crate::linalg::sparse::{Factor, Inverse};
use crate::model::{Kind, Model};
use crate::{Error, Result};

/// Steps in standard units. Each balances the error of its formula against rounding.
const FORWARD_STEP: f64 = 1e-5;
const CENTRAL_STEP: f64 = 5e-5;
const LONGEST_STEP: f64 = 0.2;
/// This many probes of the rows cost no more than a closed form does.
const FEW_PROBES: usize = 3;
/// The closed form's rounding is about 1e-8 of each column's own curvature. It serves only if the others
/// leave this share of that.
const LEAST_PIVOT: f64 = 1e-3;

/// What a probe of the criterion measures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    /// The gradient without P's share, which the free coordinates do not change.
    Free,
    FreeWithEffects,
    Gradient,
    /// The gradient, the effects' modes and the guarded precision.
    Everything,
}

/// Everything about the criterion at its maximum.
pub(crate) struct Local {
    pub curvature: DMatrix<f64>,
    pub effects: Vec<f64>,
    /// Given all the parameters, the effects are Lambda v. These are v's precision and covariance.
    pub lambda: DMatrix<f64>,
    pub factor: Arc<Factor>,
    pub inverse: Inverse,
    /// The derivative of each effect's mode (a column) in each search coordinate (a row).
    pub sensitivity: DMatrix<f64>,
    /// The working covariance of the guarded predictors' globals, and its derivative in each
    /// coordinate that it depends on.
    pub working_covariance: DMatrix<f64>,
    pub covariance_slopes: Vec<(usize, DMatrix<f64>)>,
}

impl Marginal<'_> {
    /// The coordinates that P does not depend on, and the others.
    pub(crate) fn partition(&self) -> (Vec<usize>, Vec<usize>) {
        let model = self.model;
        (0..model.parameters.len()).partition(|&index| {
            let (kind, owner) = (model.parameters[index].kind, model.parameters[index].predictor);
            let is_free = matches!(kind, Kind::Coefficient(_))
                || kind == Kind::Reference && model.location_of(owner) == owner;
            is_free && !self.criterion.is_held(index)
        })
    }

    /// The gradient at `point`, followed by whatever else is `wanted`.
    fn probe(&mut self, point: &DVector<f64>, wanted: Wanted) -> Result<DVector<f64>> {
        let (_, gradient) =
            self.evaluate(point, matches!(wanted, Wanted::Gradient | Wanted::Everything))?;
        if matches!(wanted, Wanted::Free | Wanted::Gradient) {
            return Ok(gradient);
        }
        let (effects, _) =
            self.conditional(&self.criterion.parameters(point)).ok_or_else(not_finite)?;
        let precision = (wanted == Wanted::Everything).then(|| self.guarded_precision(point));
        Ok([gradient.as_slice(), &effects, precision.as_ref().map_or(&[], |all| all.as_slice())]
            .concat()
            .into())
    }

    /// The derivatives of [`probe`](Self::probe) in the coordinates `free`. The steps follow the axes
    /// of the working precision, so that nearly collinear columns lose no accuracy.
    fn probed_slopes(
        &mut self,
        point: &DVector<f64>,
        free: &[usize],
        wanted: Wanted,
    ) -> Result<DMatrix<f64>> {
        let base = self.probe(point, wanted)?;
        let mut scaled = Equilibrated::new(&select(
            &self.precision(&self.criterion.parameters(point)),
            free,
            free,
        ));
        scaled.make_positive()?;
        let root = cholesky(scaled.matrix, "the working precision")?.unpack().transpose();
        let mut to_axes = root.map_with_location(|_, j, entry| entry * scaled.roots[j]);
        let mut axes = DMatrix::identity(free.len(), free.len());
        to_axes.solve_upper_triangular_mut(&mut axes);
        let mut changes = DMatrix::zeros(base.len(), free.len());
        for (k, axis) in axes.column_iter().enumerate() {
            let (mut moved, step) = (point.clone(), FORWARD_STEP / axis.amax());
            free.iter().zip(&axis).for_each(|(&index, entry)| moved[index] += step * entry);
            changes.set_column(k, &(self.probe(&moved, wanted)? - &base));
            to_axes.row_mut(k).unscale_mut(step);
        }
        Ok(changes * to_axes)
    }

    /// The same with the effects' modes, for a criterion on statistics. With normal priors it is quadratic
    /// in the free coordinates, and needs no probes.
    fn working_slopes(&mut self, point: &DVector<f64>, free: &[usize]) -> Result<DMatrix<f64>> {
        if !free.iter().all(|&index| self.criterion.prior.is_gaussian(index..index + 1)) {
            return self.probed_slopes(point, free, Wanted::FreeWithEffects);
        }
        let at = self.criterion.parameters(point);
        let (_, factor) = self.conditional(&at).ok_or_else(not_finite)?;
        let (precision, lambda) = (self.precision(&at), self.relative_lambda(&at).0);
        let Bordered { strata, border, .. } = &self.working.matrix;
        let mut slopes = DMatrix::zeros(at.len() + strata.size(), free.len());
        for (&index, column) in
            free.iter().zip(slopes.as_mut_slice().chunks_mut(at.len() + strata.size()))
        {
            free.iter().for_each(|&row| column[row] = -precision[(row, index)]);
            let solution = strata.step((&factor, &lambda), &[], &border[index]);
            strata.add_coloured(&-&lambda, &solution, &mut column[at.len()..]);
        }
        Ok(slopes)
    }

    /// Whether the columns of the `free` coordinates are far from collinear.
    fn are_distinct(&mut self, at: &[f64], free: &[usize]) -> bool {
        let scaled = Equilibrated::new(&select(&self.precision(at), free, free));
        try_cholesky(scaled.matrix)
            .is_some_and(|root| root.l_dirty().diagonal().min().powi(2) > LEAST_PIVOT)
    }

    /// At least what is `wanted` of [`probed_slopes`](Self::probed_slopes), but for the gradient's other
    /// entries. The rows are not probed where the working model and a closed form serve.
    fn free_slopes(
        &mut self,
        point: &DVector<f64>,
        free: &[usize],
        wanted: Wanted,
    ) -> Result<DMatrix<f64>> {
        let Some(laplace) = &self.rows else { return self.working_slopes(point, free) };
        let at = self.criterion.parameters(point);
        let is_closed = laplace.has_closed_curvature()
            && free.len() > FEW_PROBES
            && self.criterion.held.is_empty();
        if !(is_closed && self.are_distinct(&at, free)) {
            return self.probed_slopes(point, free, wanted);
        }
        self.probe(point, Wanted::Free)?;
        self.recentre(&at, 1e-4)?;
        let mut slopes = Marginal::on_statistics(self.model, self.statistics(), self.monitor)
            .working_slopes(point, free)?;
        let falls = slopes
            .column_iter()
            .map(|slope| slope.iter().skip(at.len()).map(|rise| -rise).collect());
        let falls = Vec::from_iter(falls);
        if let Some(bend) =
            self.rows.as_mut().and_then(|laplace| laplace.log_det_curvature(&at, &falls))
        {
            slopes.view_mut((0, 0), bend.shape()).zip_apply(&bend, |slope, bend| *slope -= bend);
        }
        Ok(slopes)
    }

    /// The curvature from its block for the free coordinates, and the gradient's derivatives in each
    /// of the others.
    pub(super) fn assemble(&self, block: &DMatrix<f64>, slopes: &[DVector<f64>]) -> DMatrix<f64> {
        let ((free, others), size) = (self.partition(), self.model.parameters.len());
        let mut curvature = DMatrix::zeros(size, size);
        for (column, &j) in block.column_iter().zip(&free) {
            free.iter().zip(&column).for_each(|(&i, &entry)| curvature[(i, j)] = entry);
        }
        for (slope, &j) in slopes.iter().zip(&others) {
            curvature.set_column(j, &-slope.rows(0, size));
            free.iter().for_each(|&i| curvature[(j, i)] = -slope[i]);
        }
        symmetric(curvature)
    }

    /// `point` with one coordinate moved. Where that is a conjugate model's sigma, the group SDs move
    /// with it, which leaves the relative Lambda and so the costly reduction as they are.
    fn moved(&self, point: &DVector<f64>, index: usize, step: f64) -> DVector<f64> {
        let mut moved = point.clone();
        moved[index] += step;
        if self.exact.is_some()
            && self.criterion.held.is_empty()
            && index < self.model.scales().start
        {
            for (effect, (map, _)) in self
                .model
                .effects
                .iter()
                .map(|effect| (effect.scale, self.criterion.maps[effect.scale]))
            {
                moved[effect] = map.coordinate(map.at(point[effect]).0 * step.exp());
            }
        }
        moved
    }

    /// The derivatives of [`probe`](Self::probe) in the coordinates that are not free, given its
    /// value `here`. They are central where evaluations are cheap and `wanted` is everything, or where
    /// rounding calls for long steps.
    pub(super) fn other_slopes(
        &mut self,
        (point, here): (&DVector<f64>, &DVector<f64>),
        wanted: Wanted,
    ) -> Result<Vec<DVector<f64>>> {
        let ((_, others), is_central) =
            (self.partition(), self.is_cheap() && wanted == Wanted::Everything);
        let usual = if is_central { CENTRAL_STEP } else { FORWARD_STEP };
        let step = (0.2 * self.rounding(point).sqrt()).clamp(usual, LONGEST_STEP);
        let is_central = is_central || step > 1e-3;
        let (mut slopes, mut moves) = (Vec::new(), Vec::new());
        for &index in &others {
            let above = self.moved(point, index, step);
            let below = if is_central { self.moved(point, index, -step) } else { point.clone() };
            slopes.push(
                self.probe(&above, wanted)?
                    - if is_central { self.probe(&below, wanted)? } else { here.clone() },
            );
            moves.push(above - below);
        }
        // No move is in an earlier coordinate than its own.
        for k in (0..others.len()).rev() {
            let (own, later) = slopes.split_at_mut(k + 1);
            later
                .iter()
                .zip(&others[k + 1..])
                .for_each(|(slope, &index)| own[k].axpy(-moves[k][index], slope, 1.0));
            own[k] /= moves[k][others[k]];
        }
        Ok(slopes)
    }

    /// Minus the Hessian at `point` in the free coordinates; unless `precise`, the working model's.
    pub(super) fn free_block(
        &mut self,
        point: &DVector<f64>,
        precise: bool,
    ) -> Result<DMatrix<f64>> {
        let (free, _) = self.partition();
        if precise {
            return Ok(-self.free_slopes(point, &free, Wanted::Free)?.select_rows(&free));
        }
        Ok(select(&self.precision(&self.criterion.parameters(point)), &free, &free))
    }

    /// The working precision at `point` among the guarded predictors, and the identity elsewhere.
    fn guarded_precision(&mut self, point: &DVector<f64>) -> DMatrix<f64> {
        let (model, precision) = (self.model, self.precision(&self.criterion.parameters(point)));
        let is_guarded = |k: usize| model.is_guarded(model.parameters[k].predictor);
        precision.map_with_location(|i, j, entry| {
            if is_guarded(i) && is_guarded(j) { entry } else { f64::from(i == j) }
        })
    }

    pub fn local(&mut self, point: &DVector<f64>) -> Result<Local> {
        let ((free, others), size, model) = (self.partition(), point.len(), self.model);
        let at = self.criterion.parameters(point);
        self.sharpen();
        let here = self.probe(point, Wanted::Everything)?;
        let (effects, factor) = self.conditional(&at).ok_or_else(not_finite)?;
        let by_free = self.free_slopes(point, &free, Wanted::FreeWithEffects)?;
        let (width, slopes) =
            (self.working.width(), self.other_slopes((point, &here), Wanted::Everything)?);
        let mut sensitivity = DMatrix::zeros(size, effects.len());
        let columns = by_free.column_iter().chain(slopes.iter().map(|slope| slope.column(0)));
        for (&index, column) in free.iter().chain(&others).zip(columns) {
            sensitivity.row_mut(index).tr_copy_from(&column.rows(size, effects.len()));
        }
        let precision = |probe: &DVector<f64>| {
            DMatrix::from_column_slice(width, width, &probe.as_slice()[size + effects.len()..])
        };
        let mut scaled = Equilibrated::new(&precision(&here));
        scaled.make_positive()?;
        let working_covariance = scaled.inverse("the working precision")?;
        let covariance_slope =
            |slope| -&working_covariance * precision(slope) * &working_covariance;
        let covariance_slopes =
            others.into_iter().zip(slopes.iter().map(covariance_slope)).collect();
        let mut curvature = self.assemble(&-by_free.select_rows(&free), &slopes);
        for index in model.idle_angles(&at) {
            curvature.row_mut(index).fill(0.0);
            curvature.set_column(index, &DVector::from_fn(size, |k, _| f64::from(k == index)));
        }
        let (lambda, inverse) = (model.lambda(&at), factor.inverse(&model.strata().pattern, None));
        Ok(Local {
            curvature,
            effects,
            lambda,
            factor,
            inverse,
            sensitivity,
            working_covariance,
            covariance_slopes,
        })
    }
}

fn not_finite() -> Error {
    Error::Numerical("the group effects have no finite mode".into())
}

impl Local {
    /// The variance, given all the parameters, of a sum of effects: each with its group and a weight.
    pub fn variance(&self, model: &Model, terms: &[(usize, usize, f64)]) -> f64 {
        let (strata, mut total) = (model.strata(), 0.0);
        let loadings = || {
            terms.iter().flat_map(|&(effect, group, weight)| {
                let roots = (0..=effect).map(move |b| (b, weight * self.lambda[(effect, b)]));
                roots
                    .filter(|(_, loading)| *loading != 0.0)
                    .map(move |(b, loading)| (strata.range(b).start + group, loading))
            })
        };
        for (k, (i, left)) in loadings().enumerate() {
            for (l, (j, right)) in loadings().take(k + 1).enumerate() {
                let entry = self.inverse.entry((&strata.pattern, &self.factor), i, j);
                total += if l == k { 1.0 } else { 2.0 } * left * right * entry;
            }
        }
        total
    }
}
