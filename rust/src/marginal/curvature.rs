//! The criterion's curvature, by differences of its exact gradient, and the covariance it implies.

use nalgebra::{DMatrix, DVector};

use super::{Marginal, Source};
use crate::Result;
use crate::linalg::dense::{Equilibrated, cholesky, select};
use crate::model::Model;

/// Steps in standard units. Each balances the error of its formula against rounding.
const FORWARD_STEP: f64 = 1e-5;
const CENTRAL_STEP: f64 = 5e-5;

/// Everything about the criterion at its maximum.
pub(crate) struct Local {
    pub curvature: DMatrix<f64>,
    pub anchors: Vec<f64>,
    /// The variance of each anchor, given all the parameters.
    pub anchor_variances: Vec<f64>,
    /// The derivative of each anchor's mode (a column) in each search coordinate (a row).
    pub sensitivity: DMatrix<f64>,
}

/// The covariance of the search coordinates, in two parts.
#[derive(Debug)]
pub(crate) struct Covariance {
    /// Given the upper level, whose rows are zero.
    pub conditional: DMatrix<f64>,
    /// Sigma: the inverse curvature of the upper level's marginal.
    pub upper: DMatrix<f64>,
    /// S: the derivative of each coordinate's conditional mode in the upper level.
    pub transfer: DMatrix<f64>,
    /// That of the upper level's scaled curvature, before the ridge.
    pub condition_number: f64,
    pub ridge: f64,
}

fn symmetric(matrix: DMatrix<f64>) -> DMatrix<f64> {
    (matrix.transpose() + matrix) * 0.5
}

impl Marginal<'_> {
    pub(super) fn is_on_rows(&self) -> bool {
        matches!(self.source, Source::Laplace(_))
    }

    /// The gradient at `point`, followed by the anchors' modes if they are wanted.
    fn probe(
        &mut self,
        point: &DVector<f64>,
        with_determinant: bool,
        with_anchors: bool,
    ) -> Result<DVector<f64>> {
        let (_, mut probe) = self.evaluate(point, with_determinant)?;
        if with_anchors {
            probe.extend(self.anchors(&self.criterion.parameters(point)).0);
        }
        Ok(probe)
    }

    /// The derivatives of [`probe`](Self::probe) in the location's globals. The steps follow the
    /// axes of the working precision, so that nearly collinear columns lose no accuracy.
    fn location_slopes(
        &mut self,
        point: &DVector<f64>,
        with_anchors: bool,
    ) -> Result<DMatrix<f64>> {
        let width = self.working.width();
        let mut scaled = Equilibrated::new(&self.precision(&self.criterion.parameters(point)));
        scaled.make_positive()?;
        let root = cholesky(scaled.matrix, "the working precision")?.unpack().transpose();
        let mut to_axes = root.map_with_location(|_, j, entry| entry * scaled.roots[j]);
        let mut axes = DMatrix::identity(width, width);
        to_axes.solve_upper_triangular_mut(&mut axes);
        let base = self.probe(point, false, with_anchors)?;
        let mut changes = DMatrix::zeros(base.len(), width);
        for (k, axis) in axes.column_iter().enumerate() {
            let (mut moved, step) = (point.clone(), FORWARD_STEP / axis.amax());
            moved.rows_mut(0, width).axpy(step, &axis, 1.0);
            changes.set_column(k, &(self.probe(&moved, false, with_anchors)? - &base));
            to_axes.row_mut(k).unscale_mut(step);
        }
        Ok(changes * to_axes)
    }

    /// The curvature from its block for the location's globals, and the gradient's derivatives in
    /// each of the other coordinates.
    fn assemble(location: DMatrix<f64>, slopes: &[DVector<f64>]) -> DMatrix<f64> {
        let (width, size) = (location.nrows(), location.nrows() + slopes.len());
        symmetric(DMatrix::from_fn(size, size, |i, j| {
            match (i.checked_sub(width), j.checked_sub(width)) {
                (_, Some(other)) => -slopes[other][i],
                (Some(other), None) => -slopes[other][j],
                (None, None) => location[(i, j)],
            }
        }))
    }

    /// Minus the Hessian at `point`, where the gradient is `gradient`. Unless `precise`, the block
    /// for the location's globals is the working model's.
    pub(super) fn curvature(
        &mut self,
        point: &DVector<f64>,
        gradient: &DVector<f64>,
        precise: bool,
    ) -> Result<DMatrix<f64>> {
        let width = self.working.width();
        let location = if precise {
            -self.location_slopes(point, false)?.rows(0, width)
        } else {
            self.precision(&self.criterion.parameters(point))
        };
        let mut slopes = Vec::new();
        for index in width..point.len() {
            let mut moved = point.clone();
            moved[index] += FORWARD_STEP;
            slopes.push((self.probe(&moved, true, false)? - gradient) / FORWARD_STEP);
        }
        Ok(Self::assemble(location, &slopes))
    }

    pub fn local(&mut self, point: &DVector<f64>) -> Result<Local> {
        let (width, size) = (self.working.width(), point.len());
        self.evaluate(point, false)?;
        let (anchors, anchor_variances) = self.anchors(&self.criterion.parameters(point));
        let location = self.location_slopes(point, true)?;
        let mut sensitivity =
            location.rows(size, anchors.len()).transpose().resize_vertically(size, 0.0);
        let mut slopes = Vec::new();
        for index in width..size {
            let (mut above, mut below) = (point.clone(), point.clone());
            above[index] += CENTRAL_STEP;
            below[index] -= CENTRAL_STEP;
            let slope = (self.probe(&above, true, true)? - self.probe(&below, true, true)?)
                / (2.0 * CENTRAL_STEP);
            sensitivity.row_mut(index).tr_copy_from(&slope.rows(size, anchors.len()));
            slopes.push(slope);
        }
        let curvature = Self::assemble(-location.rows(0, width), &slopes);
        Ok(Local { curvature, anchors, anchor_variances, sensitivity })
    }

    /// The working model's covariance of the location's globals, and then its derivative in each of
    /// the other search coordinates.
    pub fn location_covariances(
        &mut self,
        point: &DVector<f64>,
    ) -> Result<(DMatrix<f64>, Vec<DMatrix<f64>>)> {
        let precision = self.precision(&self.criterion.parameters(point));
        let mut scaled = Equilibrated::new(&precision);
        scaled.make_positive()?;
        let covariance = scaled.inverse("the working precision")?;
        let slope = |index: usize| {
            let [above, below] = [CENTRAL_STEP, -CENTRAL_STEP].map(|step| {
                let mut moved = point.clone();
                moved[index] += step;
                self.precision(&self.criterion.parameters(&moved))
            });
            &covariance * (below - above) * &covariance / (2.0 * CENTRAL_STEP)
        };
        let slopes = (precision.nrows()..point.len()).map(slope).collect();
        Ok((covariance, slopes))
    }
}

impl Covariance {
    /// Inverts `curvature`, with a ridge on the upper level if its condition number is over `limit`.
    pub fn new(model: &Model, curvature: &DMatrix<f64>, limit: f64) -> Result<Self> {
        let ((upper, lower), size) = (model.levels(), curvature.nrows());
        let mut given_upper = Equilibrated::new(&select(curvature, &lower, &lower));
        given_upper.make_positive()?;
        let given_upper = given_upper.inverse("the coefficients' curvature")?;
        let cross = select(curvature, &lower, &upper);
        let response = -&given_upper * &cross;
        let marginal = select(curvature, &upper, &upper) + cross.tr_mul(&response);
        let mut marginal = Equilibrated::new(&symmetric(marginal));
        let (condition_number, ridge) = marginal.limit_condition(limit)?;

        let (mut conditional, mut transfer) =
            (DMatrix::zeros(size, size), DMatrix::zeros(size, upper.len()));
        upper.iter().enumerate().for_each(|(column, &index)| transfer[(index, column)] = 1.0);
        for (row, &index) in lower.iter().enumerate() {
            transfer.set_row(index, &response.row(row));
            lower
                .iter()
                .zip(given_upper.column(row))
                .for_each(|(&k, &entry)| conditional[(k, index)] = entry);
        }
        let upper = marginal.inverse("the upper level's curvature")?;
        Ok(Self { conditional, upper, transfer, condition_number, ridge })
    }

    /// The covariance when each upper-level parameter's uncertainty counts by its `share`.
    pub fn with_shares(&self, shares: &[f64]) -> DMatrix<f64> {
        let transfer = self.transfer.map_with_location(|_, j, entry| entry * shares[j]);
        &self.conditional + &transfer * &self.upper * transfer.transpose()
    }

    pub fn total(&self) -> DMatrix<f64> {
        self.with_shares(&vec![1.0; self.upper.nrows()])
    }
}
