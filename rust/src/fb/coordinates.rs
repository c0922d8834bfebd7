//! Coordinates for the parameters in which their posterior is close to a standard normal.
//!
//! A position goes through an affine map that warm-up may learn, a stretch of each axis that follows
//! tau, the Laplace fit's axes, each scale's [`ScaleMap`], and a stretch of the coefficients that
//! follows their learned scale. Any such map gives the exact posterior: it affects only speed.

use nalgebra::{DMatrix, DVector};

use crate::marginal::ScaleMap;

/// The ratio of a precision to its value at the pilot fit, when the `share` of it that comes from a
/// variance has changed by `change`. With it comes the derivative of its logarithm in ln `change`.
fn precision_ratio(share: f64, change: f64) -> (f64, f64) {
    let ratio = 1.0 - share + share * change;
    (ratio, share * change / ratio)
}

/// The information between groups falls as 1 / (tau^2 + noise^2). Without a stretch to match, the
/// reference and the group-level coefficients form a funnel with tau where groups are few.
#[derive(Debug, Clone)]
pub(super) struct Funnel {
    /// Tau's index, and the one axis that moves it.
    pub index: usize,
    pub axis: usize,
    pub map: ScaleMap,
    pub noise: f64,
    /// tau^2 + noise^2 at the pilot fit.
    pub variance: f64,
    /// The axes that it stretches, each with the share of its precision that is between groups.
    pub shares: Vec<(usize, f64)>,
}

/// A coefficient with a learned scale, which shrinks it and narrows it as a group's is.
#[derive(Debug, Clone)]
pub(super) struct Shrunk {
    pub index: usize,
    pub scale: usize,
    /// The coefficient and its scale at the pilot fit.
    pub pilot: [f64; 2],
    /// The share of its precision that comes from the prior.
    pub share: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Coordinates {
    pub centre: DVector<f64>,
    /// A row for each parameter, and a column for each coordinate.
    pub axes: DMatrix<f64>,
    pub maps: Vec<(usize, ScaleMap)>,
    pub funnel: Option<Funnel>,
    pub shrunk: Vec<Shrunk>,
    /// The shift and the lower-triangular factor learned in warm-up.
    learned: Option<(DVector<f64>, DMatrix<f64>)>,
    // What the latest call of `forward` passed through.
    stretched: DVector<f64>,
    stretches: DVector<f64>,
    unmapped: DVector<f64>,
    pub parameters: Vec<f64>,
}

impl Coordinates {
    pub fn affine(centre: DVector<f64>, axes: DMatrix<f64>) -> Self {
        Self {
            maps: Vec::new(),
            funnel: None,
            shrunk: Vec::new(),
            learned: None,
            stretched: DVector::zeros(axes.ncols()),
            stretches: DVector::repeat(axes.ncols(), 1.0),
            unmapped: centre.clone(),
            parameters: centre.as_slice().to_vec(),
            centre,
            axes,
        }
    }

    pub fn dimension(&self) -> usize {
        self.axes.ncols()
    }

    /// Sets the parameters from `position`. Returns the log Jacobian of the stretches.
    pub fn forward(&mut self, position: &[f64]) -> f64 {
        let position = nalgebra::DVectorView::from(position);
        match &self.learned {
            None => self.stretched.copy_from(&position),
            Some((shift, factor)) => {
                self.stretched.copy_from(shift);
                self.stretched.gemv(1.0, factor, &position, 1.0);
            }
        }
        let mut volume = 1.0;
        if let Some(Funnel { index, axis, map, noise, variance, shares }) = &self.funnel {
            let tau =
                map.at(self.centre[*index] + self.axes[(*index, *axis)] * self.stretched[*axis]).0;
            for &(axis, share) in shares {
                let (ratio, _) = precision_ratio(share, variance / (tau * tau + noise * noise));
                self.stretches[axis] = ratio.sqrt().recip();
                self.stretched[axis] *= self.stretches[axis];
                volume *= self.stretches[axis];
            }
        }
        self.unmapped.copy_from(&self.centre);
        self.unmapped.gemv(1.0, &self.axes, &self.stretched, 1.0);
        self.parameters.copy_from_slice(self.unmapped.as_slice());
        self.maps
            .iter()
            .for_each(|&(index, map)| self.parameters[index] = map.at(self.unmapped[index]).0);
        let mut log_volume = volume.ln();
        for &Shrunk { index, scale, pilot: [mode, sd], share } in &self.shrunk {
            let (ratio, _) = precision_ratio(share, (sd / self.parameters[scale]).powi(2));
            self.parameters[index] = mode / ratio + (self.unmapped[index] - mode) / ratio.sqrt();
            log_volume -= 0.5 * ratio.ln();
        }
        log_volume
    }

    /// Turns `slopes`, a log density's gradient in the parameters, into `gradient`, that in the
    /// latest position with every Jacobian. Returns the log Jacobian of the scales' maps.
    pub fn backward(&self, slopes: &mut [f64], gradient: &mut [f64]) -> f64 {
        for &Shrunk { index, scale, pilot: [mode, sd], share } in &self.shrunk {
            let (ratio, elasticity) = precision_ratio(share, (sd / self.parameters[scale]).powi(2));
            let moved = self.parameters[index] + mode / ratio;
            slopes[scale] += (slopes[index] * moved + 1.0) * elasticity / self.parameters[scale];
            slopes[index] /= ratio.sqrt();
        }
        let pull_back =
            |&(k, map): &(usize, ScaleMap)| map.pull_back(self.unmapped[k], &mut slopes[k], true);
        let log_jacobian = self.maps.iter().map(pull_back).sum();
        let mut gradient = nalgebra::DVectorViewMut::from(gradient);
        gradient.gemv_tr(1.0, &self.axes, &nalgebra::DVectorView::from(&*slopes), 0.0);
        if let Some(Funnel { index, axis, map, noise, variance, shares }) = &self.funnel {
            let (tau, stretch, _) = map.at(self.unmapped[*index]);
            let (spread, mut by_log_spread) = (tau * tau + noise * noise, 0.0);
            for &(axis, share) in shares {
                let (_, elasticity) = precision_ratio(share, variance / spread);
                by_log_spread += (gradient[axis] * self.stretched[axis] + 1.0) * elasticity;
                gradient[axis] *= self.stretches[axis];
            }
            gradient[*axis] += by_log_spread * tau / spread * stretch * self.axes[(*index, *axis)];
        }
        if let Some((_, factor)) = &self.learned {
            // Going up in order reads only entries that have not been overwritten.
            for k in 0..gradient.len() {
                gradient[k] = factor.column(k).rows_range(k..).dot(&gradient.rows_range(k..));
            }
        }
        log_jacobian
    }

    /// Makes positions with this mean and covariance factor standard, and moves `position` to match.
    pub fn standardise(&mut self, mean: DVector<f64>, factor: DMatrix<f64>, position: &mut [f64]) {
        let mut position = nalgebra::DVectorViewMut::from(position);
        position -= &mean;
        factor.solve_lower_triangular_mut(&mut position);
        self.learned = Some(match self.learned.take() {
            None => (mean, factor),
            Some((shift, earlier)) => (shift + &earlier * mean, earlier * factor),
        });
    }
}
