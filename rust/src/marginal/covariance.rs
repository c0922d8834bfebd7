//! The covariance that the criterion's curvature implies.

use nalgebra::DMatrix;

use crate::Result;
use crate::linalg::dense::{Equilibrated, select};
use crate::model::Model;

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
    /// The upper level's curvature.
    pub marginal: DMatrix<f64>,
}

pub(super) fn symmetric(matrix: DMatrix<f64>) -> DMatrix<f64> {
    (matrix.transpose() + matrix) * 0.5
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
        let marginal = symmetric(select(curvature, &upper, &upper) + cross.tr_mul(&response));
        let mut scaled = Equilibrated::new(&marginal);
        let (condition_number, ridge) = scaled.limit_condition(limit)?;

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
        let upper = scaled.inverse("the upper level's curvature")?;
        Ok(Self { conditional, upper, transfer, condition_number, ridge, marginal })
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
