//! Coordinates for the parameters in which their posterior is close to a standard normal.
//!
//! A position goes through an affine map that warm-up may learn, a stretch of each axis that follows
//! the group SDs, the Laplace fit's axes, each scale's [`ScaleMap`], and a stretch of the coefficients that
//! follows their learned scale. Any such map gives the exact posterior: it affects only speed.

use nalgebra::{DMatrix, DVector};

use crate::marginal::ScaleMap;
use crate::math::elementary::Product;

/// The ratio of a precision to its value at the pilot fit, when the `share` of it that comes from a
/// variance has changed by `change`. With it comes the derivative of its logarithm in ln `change`.
fn precision_ratio(share: f64, change: f64) -> (f64, f64) {
    let ratio = 1.0 - share + share * change;
    (ratio, share * change / ratio)
}

/// The information between groups falls as 1 / (tau^2 + noise^2). Without a stretch to match, the
/// reference and the group-level coefficients form a funnel with tau where groups are few.
#[derive(Debug, Clone)]
pub(crate) struct Funnel {
    /// Tau's index.
    pub index: usize,
    pub noise: f64,
    /// tau^2 + noise^2 at the pilot fit.
    pub variance: f64,
}

/// An axis that follows the funnels.
#[derive(Debug, Clone)]
pub(crate) struct Stretch {
    pub axis: usize,
    /// The share of its precision that is between groups, and each funnel's share of that variance.
    pub share: f64,
    pub weights: Vec<f64>,
}

impl Stretch {
    /// The ratio of the variance between groups to the pilot fit's, given each funnel's.
    fn growth(&self, growths: &[f64]) -> f64 {
        self.weights.iter().zip(growths).map(|(weight, growth)| weight * growth).sum()
    }
}

/// A coefficient with a learned scale, which shrinks it and narrows it as a group's is.
#[derive(Debug, Clone)]
pub(crate) struct Shrunk {
    pub index: usize,
    pub scale: usize,
    /// The coefficient and its scale at the pilot fit.
    pub pilot: [f64; 2],
    /// The share of its precision that comes from the prior.
    pub share: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Coordinates {
    pub centre: DVector<f64>,
    /// A row for each parameter, and a column for each coordinate.
    pub axes: DMatrix<f64>,
    /// The scales, which no axis that is stretched moves.
    pub maps: Vec<(usize, ScaleMap)>,
    pub funnels: Vec<Funnel>,
    pub stretches: Vec<Stretch>,
    pub shrunk: Vec<Shrunk>,
    /// The shift and the lower-triangular factor learned in warm-up.
    learned: Option<(DVector<f64>, DMatrix<f64>)>,
    // What the latest call of `forward` passed through.
    stretched: DVector<f64>,
    growths: Vec<f64>,
    /// What each scale's map gave, by the scale's index.
    mapped: Vec<(f64, f64, f64)>,
    unmapped: DVector<f64>,
    pub parameters: Vec<f64>,
}

impl Coordinates {
    pub fn affine(centre: DVector<f64>, axes: DMatrix<f64>) -> Self {
        Self {
            maps: Vec::new(),
            funnels: Vec::new(),
            stretches: Vec::new(),
            shrunk: Vec::new(),
            learned: None,
            stretched: DVector::zeros(axes.ncols()),
            growths: Vec::new(),
            mapped: vec![Default::default(); centre.len()],
            unmapped: centre.clone(),
            parameters: centre.as_slice().to_vec(),
            centre,
            axes,
        }
    }

    pub fn dimension(&self) -> usize {
        self.axes.ncols()
    }

    /// Sets the parameters from `position`. Returns the log Jacobian.
    pub fn forward(&mut self, position: &[f64]) -> f64 {
        let position = nalgebra::DVectorView::from(position);
        match &self.learned {
            None => self.stretched.copy_from(&position),
            Some((shift, factor)) => {
                self.stretched.copy_from(shift);
                self.stretched.gemv(1.0, factor, &position, 1.0);
            }
        }
        let mut volume = Product::default();
        for &(index, map) in &self.maps {
            self.mapped[index] =
                map.at(self.centre[index] + self.axes.row(index).tr_dot(&self.stretched));
            volume.times(self.mapped[index].1);
        }
        self.growths.clear();
        for Funnel { index, noise, variance } in &self.funnels {
            self.growths.push((self.mapped[*index].0.powi(2) + noise * noise) / variance);
        }
        for stretch in &self.stretches {
            let factor = precision_ratio(stretch.share, 1.0 / stretch.growth(&self.growths))
                .0
                .sqrt()
                .recip();
            self.stretched[stretch.axis] *= factor;
            volume.times(factor);
        }
        self.unmapped.copy_from(&self.centre);
        self.unmapped.gemv(1.0, &self.axes, &self.stretched, 1.0);
        self.parameters.copy_from_slice(self.unmapped.as_slice());
        self.maps.iter().for_each(|&(index, _)| self.parameters[index] = self.mapped[index].0);
        for &Shrunk { index, scale, pilot: [mode, sd], share } in &self.shrunk {
            let (ratio, _) = precision_ratio(share, (sd / self.parameters[scale]).powi(2));
            self.parameters[index] = mode / ratio + (self.unmapped[index] - mode) / ratio.sqrt();
            volume.times(ratio.sqrt().recip());
        }
        volume.ln()
    }

    /// Turns `slopes`, a log density's gradient in the parameters, into `gradient`, that in the
    /// latest position with every Jacobian.
    pub fn backward(&self, slopes: &mut [f64], gradient: &mut [f64]) {
        for &Shrunk { index, scale, pilot: [mode, sd], share } in &self.shrunk {
            let (ratio, elasticity) = precision_ratio(share, (sd / self.parameters[scale]).powi(2));
            let moved = self.parameters[index] + mode / ratio;
            slopes[scale] += (slopes[index] * moved + 1.0) * elasticity / self.parameters[scale];
            slopes[index] /= ratio.sqrt();
        }
        for &(index, _) in &self.maps {
            let (_, stretch, bend) = self.mapped[index];
            slopes[index] = slopes[index] * stretch + bend;
        }
        let mut gradient = nalgebra::DVectorViewMut::from(gradient);
        gradient.gemv_tr(1.0, &self.axes, &nalgebra::DVectorView::from(&*slopes), 0.0);
        for (k, Funnel { index, variance, .. }) in self.funnels.iter().enumerate() {
            let along = |stretch: &Stretch| {
                let growth = stretch.growth(&self.growths);
                let (_, elasticity) = precision_ratio(stretch.share, 1.0 / growth);
                (gradient[stretch.axis] * self.stretched[stretch.axis] + 1.0)
                    * elasticity
                    * stretch.weights[k]
                    / growth
            };
            let (tau, rate, _) = self.mapped[*index];
            let slope = self.stretches.iter().map(along).sum::<f64>() * tau * rate / variance;
            gradient
                .iter_mut()
                .zip(self.axes.row(*index).iter())
                .for_each(|(out, entry)| *out += slope * entry);
        }
        for stretch in &self.stretches {
            gradient[stretch.axis] /=
                precision_ratio(stretch.share, 1.0 / stretch.growth(&self.growths)).0.sqrt();
        }
        if let Some((_, factor)) = &self.learned {
            // Going up in order reads only entries that have not been overwritten.
            for k in 0..gradient.len() {
                gradient[k] = factor.column(k).rows_range(k..).dot(&gradient.rows_range(k..));
            }
        }
    }

    /// A position with the scales of `parameters`, and but for the stretches their globals too.
    pub fn position_near(&self, parameters: &[f64]) -> DVector<f64> {
        let mut gap = DVector::from_column_slice(parameters);
        self.maps.iter().for_each(|&(index, map)| gap[index] = map.coordinate(gap[index]));
        gap -= &self.centre;
        let moving: Vec<usize> =
            (0..gap.len()).filter(|&index| self.axes.row(index).amax() > 0.0).collect();
        let position = self.axes.select_rows(&moving).lu().solve(&gap.select_rows(&moving));
        position.unwrap_or_else(|| DVector::zeros(self.dimension()))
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
