//! The variational family: x = m + L e, with e standard normal and L lower triangular.
//!
//! L is dense among the first coordinates, and diagonal in the rest. With g the log density's gradient
//! at x, the *residual* L'g + e is zero everywhere once the density is this Gaussian. Its mean and its
//! products with e are the natural gradients of the evidence lower bound, and have no noise there
//! (Roeder, Wu and Duvenaud 2017).

use nalgebra::{DMatrix, DVectorView, DVectorViewMut};

use crate::hmc::Density;

#[derive(Debug, Clone)]
pub(super) struct Gaussian {
    mean: Vec<f64>,
    root: DMatrix<f64>,
    /// The rest of L's diagonal.
    sds: Vec<f64>,
}

impl Gaussian {
    /// The standard normal, with room for correlations among the first `dense` coordinates.
    pub fn standard(dimension: usize, dense: usize) -> Self {
        let (mean, sds) = (vec![0.0; dimension], vec![1.0; dimension - dense]);
        Self { mean, root: DMatrix::identity(dense, dense), sds }
    }

    fn diagonal(&self) -> impl Iterator<Item = f64> {
        (0..self.root.nrows()).map(|k| self.root[(k, k)]).chain(self.sds.iter().copied())
    }

    /// Its entropy, less the standard normal's.
    pub fn log_volume(&self) -> f64 {
        let mut volume = crate::math::elementary::Product::default();
        self.diagonal().for_each(|entry| volume.times(entry));
        volume.ln()
    }

    /// The point for `sign` times `noise`.
    pub fn place(&self, (sign, noise): (f64, &[f64]), position: &mut [f64]) {
        position.copy_from_slice(&self.mean);
        let (dense, rest) = position.split_at_mut(self.root.nrows());
        let rows = rest.iter_mut().zip(&self.sds).zip(&noise[dense.len()..]);
        rows.for_each(|((x, sd), e)| *x += sign * sd * e);
        let own = DVectorView::from(&noise[..dense.len()]);
        DVectorViewMut::from(dense).gemv(sign, &self.root, &own, 1.0);
    }

    /// The log density at that point. Overwrites `residual`, and uses `position` as it likes.
    pub fn residual(
        &self,
        density: &mut impl Density,
        (sign, noise): (f64, &[f64]),
        [position, residual]: [&mut [f64]; 2],
    ) -> f64 {
        self.place((sign, noise), position);
        let (value, dense) = (density.log_density(position, residual), self.root.nrows());
        // Going up in order reads only entries that have not been overwritten.
        for k in 0..dense {
            residual[k] = (k..dense).map(|i| self.root[(i, k)] * residual[i]).sum();
        }
        residual[dense..].iter_mut().zip(&self.sds).for_each(|(slope, sd)| *slope *= sd);
        residual.iter_mut().zip(noise).for_each(|(slope, e)| *slope += sign * e);
        value
    }

    /// A natural step of this `size`, given the residuals at `noise` and at minus that. No mean moves by
    /// more than an SD, and no SD by more than a half.
    pub fn step(&mut self, size: f64, noise: &[f64], [above, below]: [&[f64]; 2]) {
        let dense = self.root.nrows();
        let shift = |k: usize| (0.5 * size * (above[k] + below[k])).clamp(-1.0, 1.0);
        let odd = |k: usize| 0.5 * (above[k] - below[k]);
        let growth = |k: usize| 1.0 + (0.5 * size * odd(k) * noise[k]).clamp(-0.5, 0.5);
        for (k, (mean, sd)) in (dense..).zip(self.mean[dense..].iter_mut().zip(&mut self.sds)) {
            *mean += *sd * shift(k);
            *sd *= growth(k);
        }
        let shifts = nalgebra::DVector::from_fn(dense, |k, _| shift(k));
        DVectorViewMut::from(&mut self.mean[..dense]).gemv(1.0, &self.root, &shifts, 1.0);
        // Each entry's noise comes from all the others, so their step is shorter.
        let rate = 0.5 * size / (1.0 + 0.25 * dense as f64);
        self.root = &self.root
            * DMatrix::from_fn(dense, dense, |i, j| match i.cmp(&j) {
                std::cmp::Ordering::Less => 0.0,
                std::cmp::Ordering::Equal => growth(i),
                std::cmp::Ordering::Greater => {
                    (rate * (odd(i) * noise[j] + odd(j) * noise[i])).clamp(-0.2, 0.2)
                }
            });
    }

    /// Moves the `share` of the way to `other`.
    pub fn approach(&mut self, share: f64, other: &Self) {
        let ours = [&mut self.mean[..], self.root.as_mut_slice(), &mut self.sds];
        for (ours, theirs) in
            ours.into_iter().zip([&other.mean[..], other.root.as_slice(), &other.sds])
        {
            ours.iter_mut()
                .zip(theirs)
                .for_each(|(ours, theirs)| *ours += share * (theirs - *ours));
        }
    }

    /// For each coordinate, the squared distance from `other` in its mean and its SD, in SDs.
    pub fn distances(&self, other: &Self) -> Vec<f64> {
        let sds = |own: &Self| -> Vec<f64> {
            own.root.row_iter().map(|row| row.norm()).chain(own.sds.iter().copied()).collect()
        };
        let (ours, theirs) = (sds(self), sds(other));
        let gap = |k: usize| (self.mean[k] - other.mean[k]).hypot(ours[k] - theirs[k]) / ours[k];
        (0..ours.len()).map(|k| gap(k).powi(2)).collect()
    }
}

/// The root of the largest of the first `globals` of `squares`, or of the mean of the rest.
pub(super) fn worst(squares: &[f64], globals: usize) -> f64 {
    let (first, rest) = squares.split_at(globals);
    let mean = rest.iter().sum::<f64>() / rest.len().max(1) as f64;
    first.iter().copied().fold(mean, f64::max).sqrt()
}
