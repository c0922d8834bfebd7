//! From scales and angles to the root Lambda of the effects' covariance, and back.
//!
//! Within a cluster of correlated effects Lambda is diag(tau) L. Row i of L is a unit vector in
//! spherical coordinates, with an angle for each earlier effect. The sine of that angle is the two
//! effects' partial correlation given those before both. Any angles give a valid matrix, and a
//! singular one is an ordinary point.

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;

use nalgebra::DMatrix;

use super::Model;

/// Effects of one grouping that are correlated with each other, and with no others.
#[derive(Debug, Clone)]
pub(crate) struct Cluster {
    pub effects: Vec<usize>,
    /// The parameters that are its angles, row after row.
    pub angles: Range<usize>,
}

/// The row and the column of each angle of a matrix of this size.
pub(crate) fn angle_places(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (1..size).flat_map(|row| (0..row).map(move |column| (row, column)))
}

/// The entries of row `row` of L, with the angle of the column `turned` a right angle further on.
fn unit_row(angles: &[f64], row: usize, turned: Option<usize>) -> impl Iterator<Item = f64> {
    let own = angles[row * row.saturating_sub(1) / 2..][..row].iter().enumerate();
    let own = own
        .map(move |(k, angle)| (angle + if turned == Some(k) { FRAC_PI_2 } else { 0.0 }).sin_cos());
    own.chain([(1.0, 0.0)])
        .scan(1.0, |rest, (sine, cosine)| Some(std::mem::replace(rest, *rest * cosine) * sine))
}

/// The derivative of a row of L in its angle for `column`: each later column with its entry.
fn row_slope(angles: &[f64], (row, column): (usize, usize)) -> impl Iterator<Item = (usize, f64)> {
    unit_row(angles, row, Some(column)).enumerate().skip(column)
}

/// L.
pub(crate) fn correlation_root(angles: &[f64], size: usize) -> DMatrix<f64> {
    let mut root = DMatrix::zeros(size, size);
    for row in 0..size {
        unit_row(angles, row, None)
            .enumerate()
            .for_each(|(column, entry)| root[(row, column)] = entry);
    }
    root
}

/// The derivative of L L' in the angle at `place`.
pub(crate) fn correlation_slope(
    angles: &[f64],
    root: &DMatrix<f64>,
    place: (usize, usize),
) -> DMatrix<f64> {
    let mut slope = DMatrix::zeros(root.nrows(), root.nrows());
    for other in (0..root.nrows()).filter(|&other| other != place.0) {
        let entry = row_slope(angles, place).map(|(k, entry)| entry * root[(other, k)]).sum();
        (slope[(place.0, other)], slope[(other, place.0)]) = (entry, entry);
    }
    slope
}

/// The angles, between -pi/2 and pi/2, of the lower-triangular `root` with its rows made unit.
pub(crate) fn angles_of(root: &DMatrix<f64>) -> impl Iterator<Item = f64> {
    angle_places(root.nrows()).map(|(row, column)| {
        let entry = root[(row, column)] * 1f64.copysign(root[(column, column)]);
        entry.atan2(root.row(row).columns_range(column + 1..).norm())
    })
}

impl Model {
    /// Overwrites the entries of `lambda` that can be other than zero.
    pub(crate) fn fill_lambda(&self, at: &[f64], lambda: &mut DMatrix<f64>) {
        for Cluster { effects, angles } in &self.clusters {
            for (row, &a) in effects.iter().enumerate() {
                for (&b, entry) in effects.iter().zip(unit_row(&at[angles.clone()], row, None)) {
                    lambda[(a, b)] = at[self.effects[a].scale] * entry;
                }
            }
        }
    }

    pub(crate) fn lambda(&self, at: &[f64]) -> DMatrix<f64> {
        let mut lambda = DMatrix::zeros(self.effects.len(), self.effects.len());
        self.fill_lambda(at, &mut lambda);
        lambda
    }

    /// Adds to `gradient` what the derivatives `slope` in Lambda mean for the scales and angles.
    pub(crate) fn pull_back_lambda(&self, at: &[f64], slope: &DMatrix<f64>, gradient: &mut [f64]) {
        for Cluster { effects, angles } in &self.clusters {
            let values = &at[angles.clone()];
            for (row, &a) in effects.iter().enumerate() {
                let entries = effects.iter().zip(unit_row(values, row, None));
                gradient[self.effects[a].scale] +=
                    entries.map(|(&b, entry)| slope[(a, b)] * entry).sum::<f64>();
            }
            for (index, place) in angles.clone().zip(angle_places(effects.len())) {
                let a = effects[place.0];
                let along: f64 =
                    row_slope(values, place).map(|(k, entry)| slope[(a, effects[k])] * entry).sum();
                gradient[index] += at[self.effects[a].scale] * along;
            }
        }
    }

    /// Sets a cluster's scales and angles to those of the lower-triangular `root` of its covariance.
    pub(crate) fn set_cluster(&self, cluster: &Cluster, root: &DMatrix<f64>, at: &mut [f64]) {
        for (&effect, row) in cluster.effects.iter().zip(root.row_iter()) {
            at[self.effects[effect].scale] = row.norm();
        }
        at[cluster.angles.clone()]
            .iter_mut()
            .zip(angles_of(root))
            .for_each(|(out, angle)| *out = angle);
    }

    /// The angles that have no effect at `at`, because a scale is 0 or a correlation is 1.
    pub(crate) fn idle_angles(&self, at: &[f64]) -> Vec<usize> {
        let idle = |Cluster { effects, angles }: &Cluster| -> Vec<usize> {
            let (values, scale) =
                (&at[angles.clone()], |k: usize| at[self.effects[effects[k]].scale]);
            let root = correlation_root(values, effects.len());
            let is_idle = |&(_, place): &(usize, (usize, usize))| {
                let slope = correlation_slope(values, &root, place)
                    .map_with_location(|i, j, entry| entry * f64::from(scale(i) * scale(j) != 0.0));
                // At a right angle the slope vanishes too, but the curvature does not.
                let is_turning = values[place.0 * (place.0 - 1) / 2 + place.1].cos().abs() < 1e-12
                    && root[place].abs() > 1e-12;
                slope.amax() < 1e-12 && !(is_turning && scale(place.0) * scale(place.1) != 0.0)
            };
            angles
                .clone()
                .zip(angle_places(effects.len()))
                .filter(is_idle)
                .map(|(index, _)| index)
                .collect()
        };
        self.clusters.iter().flat_map(idle).collect()
    }

    /// Moves `at` to the same covariance with no negative scale and no angle beyond a right one.
    pub(crate) fn fold(&self, at: &mut [f64]) {
        let lambda = self.lambda(at);
        for cluster in &self.clusters {
            self.set_cluster(
                cluster,
                &crate::linalg::dense::select(&lambda, &cluster.effects, &cluster.effects),
                at,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_angles_give_a_correlation_matrix_with_the_stated_slopes_and_fold_to_the_same_one() {
        let angles = [0.4, -2.0, 1.1, 3.5, 0.2, -0.9];
        let matrix =
            |angles: &[f64]| correlation_root(angles, 4) * correlation_root(angles, 4).transpose();
        let root = correlation_root(&angles, 4);
        assert!(matrix(&angles).diagonal().iter().all(|entry| (entry - 1.0).abs() < 1e-14));
        let folded: Vec<f64> = angles_of(&root).collect();
        assert!(folded.iter().all(|angle| angle.abs() <= FRAC_PI_2));
        assert!((matrix(&folded) - matrix(&angles)).amax() < 1e-14);
        for (index, place) in angle_places(4).enumerate() {
            let [above, below] = [1e-6, -1e-6].map(|step| {
                let mut moved = angles;
                moved[index] += step;
                matrix(&moved)
            });
            assert!(
                ((above - below) / 2e-6 - correlation_slope(&angles, &root, place)).amax() < 1e-9
            );
        }
    }
}
