//! The arrow matrix: one diagonal entry for each group, and a dense border.
//!
//! Group g has the diagonal entry I_g + 1 / ratio and the border row I_g D_g'. The corner is
//! within + sum I_g D_g D_g'. Eliminating the groups leaves the Schur complement
//!
//! ```text
//! within + sum omega_g D_g D_g',    omega_g = I_g / (1 + ratio I_g),
//! ```
//!
//! a sum of positive parts, which neither cancels at a large ratio nor divides by a zero one.

use nalgebra::DMatrix;

use crate::math::elementary::ln_1p;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{dot, gram};

#[derive(Debug, Clone)]
pub(crate) struct Arrow {
    /// I_g.
    pub information: Vec<f64>,
    /// The entries of D_g, a column for each.
    pub means: Vec<Vec<f64>>,
    pub within: DMatrix<f64>,
    /// How many groups each row stands for in the determinant.
    pub counts: Vec<f64>,
}

/// What is left of an [`Arrow`] without its groups. The slopes are derivatives in `ratio`.
#[derive(Debug, Clone)]
pub(crate) struct Reduced {
    pub ratio: f64,
    pub schur: DMatrix<f64>,
    pub schur_slope: DMatrix<f64>,
    /// The sum of ln(1 + ratio I_g).
    pub log_det: f64,
    pub log_det_slope: f64,
}

#[apply(vectorised)]
fn weigh(information: &[f64], ratio: f64, omega: &mut [f64], slope: &mut [f64], log: &mut [f64]) {
    for (((information, omega), slope), log) in information.iter().zip(omega).zip(slope).zip(log) {
        *omega = information / (1.0 + ratio * information);
        *slope = -*omega * *omega;
        *log = ln_1p(ratio * information);
    }
}

impl Arrow {
    pub fn reduce(&self, ratio: f64) -> Reduced {
        let rows = self.information.len();
        let mut scratch = vec![0.0; 3 * rows];
        let (omega, rest) = scratch.split_at_mut(rows);
        let (slope, log) = rest.split_at_mut(rows);
        weigh(&self.information, ratio, omega, slope, log);
        Reduced {
            ratio,
            schur: gram(&self.means, omega) + &self.within,
            schur_slope: gram(&self.means, slope),
            log_det: dot(log, &self.counts),
            log_det_slope: dot(omega, &self.counts),
        }
    }

    /// An arrow with the same reductions and fewer rows: groups of equal information are replaced
    /// by the triangular factor of their rows.
    pub fn pooled(&self) -> Self {
        let width = self.means.len();
        let mut order: Vec<usize> = (0..self.information.len()).collect();
        order.sort_by_key(|&group| self.information[group].to_bits());
        let mut pooled = Self {
            information: Vec::new(),
            means: vec![Vec::new(); width],
            within: self.within.clone(),
            counts: Vec::new(),
        };
        for equal in order.chunk_by(|&a, &b| self.information[a] == self.information[b]) {
            if equal.len() > width {
                let rows = DMatrix::from_fn(equal.len(), width, |i, j| self.means[j][equal[i]]);
                let factor = rows.qr().unpack_r();
                for (means, column) in pooled.means.iter_mut().zip(factor.column_iter()) {
                    means.extend(column.iter());
                }
            } else {
                for (means, column) in pooled.means.iter_mut().zip(&self.means) {
                    means.extend(equal.iter().map(|&group| column[group]));
                }
            }
            pooled.counts.push(equal.iter().map(|&group| self.counts[group]).sum());
            pooled.counts.resize(pooled.means[0].len(), 0.0);
            pooled.information.resize(pooled.means[0].len(), self.information[equal[0]]);
        }
        pooled
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::Random;

    fn example(groups: usize, width: usize) -> Arrow {
        let mut random = Random::new(3, 0);
        let root = DMatrix::from_fn(width, width, |_, _| random.normal());
        Arrow {
            information: (0..groups).map(|g| 1.0 + (g % 3 + 7 * (g / 18)) as f64).collect(),
            means: (0..width).map(|_| (0..groups).map(|_| random.normal()).collect()).collect(),
            within: root.tr_mul(&root),
            counts: vec![1.0; groups],
        }
    }

    #[test]
    fn reduction_matches_dense_elimination() {
        let (groups, width, ratio) = (20, 3, 0.7);
        let arrow = example(groups, width);
        let information = DMatrix::from_diagonal(&arrow.information.clone().into());
        let means = DMatrix::from_fn(groups, width, |g, k| arrow.means[k][g]);
        let diagonal = &information + DMatrix::identity(groups, groups) / ratio;
        let border = &information * &means;
        let corner = &arrow.within + means.tr_mul(&border);
        let schur = corner - border.tr_mul(&diagonal.clone().lu().solve(&border).unwrap());

        let pooled = arrow.pooled();
        assert!(pooled.information.len() < groups);
        for reduced in [arrow.reduce(ratio), pooled.reduce(ratio)] {
            assert!((&reduced.schur - &schur).amax() < 1e-11);
            assert!((reduced.log_det - (&diagonal * ratio).determinant().ln()).abs() < 1e-11);
        }
    }

    #[test]
    fn slopes_match_finite_differences() {
        let (arrow, step) = (example(20, 3).pooled(), 1e-6);
        let [below, at, above] = [0.7 - step, 0.7, 0.7 + step].map(|ratio| arrow.reduce(ratio));
        assert!(((above.schur - below.schur) / (2.0 * step) - at.schur_slope).amax() < 1e-6);
        assert!(((above.log_det - below.log_det) / (2.0 * step) - at.log_det_slope).abs() < 1e-6);
    }
}
