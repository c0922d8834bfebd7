//! The joint posterior of the parameters and the anchors.
//!
//! Group g's coordinate z is its anchor, standardised by the working model's conditional mean and SD.
//! With its information I and its own estimate e of theta - theta_ref,
//!
//! ```text
//! k = (1 + I tau^2)^(-1/2),   b = I tau k^2,   v = b e + k z,   theta = theta_ref + tau v,
//! ```
//!
//! and the log density gains ln k - v^2 / 2. This is the centred form where I tau^2 is large and the
//! non-centred one where it is small, and nothing divides by tau.

use super::chains::Target;
use super::coordinates::Coordinates;
use super::surrogate::Surrogate;
use crate::hmc::Density;
use crate::math::elementary::ln;
use crate::math::random::Random;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{combine, project, sum};
use crate::model::Model;
use crate::model::priors::JointPrior;
use crate::model::sweep::{Point, Sweeper};
use crate::model::working::Working;

pub(super) struct Joint<'a> {
    sweeper: Sweeper<'a>,
    /// Stands in for the likelihood in the density, while there is one.
    surrogate: Option<Surrogate<'a>>,
    prior: &'a JointPrior,
    working: &'a Working,
    coordinates: Coordinates,
    /// I, and e at the working model's origin. Each chain may refine its own. Empty without groups.
    information: Vec<f64>,
    own: Vec<f64>,
    // Scratch space: e, k, theta and the likelihood's score for each group, and two spare columns.
    residuals: Vec<f64>,
    widths: Vec<f64>,
    anchors: Vec<f64>,
    scores: Vec<f64>,
    spare: [Vec<f64>; 2],
    /// The gradient in the parameters.
    slopes: Vec<f64>,
    contrast: Vec<f64>,
}

#[apply(vectorised)]
fn place(
    [reference, tau]: [f64; 2],
    information: &[f64],
    residuals: &[f64],
    z: &[f64],
    widths: &mut [f64],
    anchors: &mut [f64],
    log_densities: &mut [f64],
) {
    let inputs = information.iter().zip(residuals).zip(z);
    for (((information, e), z), ((width, theta), log_density)) in
        inputs.zip(widths.iter_mut().zip(anchors).zip(log_densities))
    {
        let spread = 1.0 + information * tau * tau;
        let k = 1.0 / spread.sqrt();
        let v = information * tau * k * k * e + k * z;
        (*width, *theta, *log_density) = (k, reference + tau * v, -0.5 * (v * v + ln(spread)));
    }
}

/// The derivatives in z, in -e and in tau, a group at a time.
#[apply(vectorised)]
fn pull_back(
    tau: f64,
    [information, residuals, z, widths, scores]: [&[f64]; 5],
    by_z: &mut [f64],
    by_residual: &mut [f64],
    by_tau: &mut [f64],
) {
    let inputs = information.iter().zip(residuals).zip(z).zip(widths).zip(scores);
    for (((((information, e), z), k), score), ((by_z, by_residual), by_tau)) in
        inputs.zip(by_z.iter_mut().zip(by_residual).zip(by_tau))
    {
        let b = information * tau * k * k;
        let v = b * e + k * z;
        let by_v = tau * score - v;
        (*by_z, *by_residual) = (by_v * k, -by_v * b);
        *by_tau =
            score * v + by_v * (information * k * k * e * (1.0 - 2.0 * b * tau) - b * k * z) - b;
    }
}

impl<'a> Joint<'a> {
    pub fn new(
        model: &'a Model,
        prior: &'a JointPrior,
        (working, information): (&'a Working, &[f64]),
        coordinates: Coordinates,
        surrogate: Option<Surrogate<'a>>,
    ) -> Self {
        let groups = model.grouping().map_or(0, |_| model.anchor_count());
        let column = || vec![0.0; model.anchor_count()];
        Self {
            sweeper: Sweeper::new(model),
            surrogate,
            prior,
            working,
            coordinates,
            information: information[..groups].to_vec(),
            own: working.arrow.means[working.width()].clone(),
            residuals: column(),
            widths: column(),
            anchors: column(),
            scores: column(),
            spare: [column(), column()],
            slopes: vec![0.0; model.parameters.len()],
            contrast: vec![0.0; working.width()],
        }
    }

    /// Sets the parameters and the anchors. Returns the anchors' log prior and the stretches' log Jacobian.
    fn locate(&mut self, position: &[f64]) -> f64 {
        let (outer, z) = position.split_at(self.coordinates.dimension());
        let log_jacobian = self.coordinates.forward(outer);
        let at = &self.coordinates.parameters;
        if z.is_empty() {
            self.anchors[0] = at[0];
            return log_jacobian;
        }
        for ((contrast, origin), value) in
            self.contrast.iter_mut().zip(&self.working.origin).zip(at)
        {
            *contrast = origin - value;
        }
        self.residuals.copy_from_slice(&self.own);
        combine(
            &mut self.residuals,
            &self.working.arrow.means[..self.contrast.len()],
            0,
            &self.contrast,
        );
        let upper = [at[0], self.sweeper.model.tau(at)];
        place(
            upper,
            &self.information,
            &self.residuals,
            z,
            &mut self.widths,
            &mut self.anchors,
            &mut self.spare[0],
        );
        log_jacobian + sum(&self.spare[0])
    }
}

impl Density for Joint<'_> {
    fn dimension(&self) -> usize {
        self.coordinates.dimension() + self.information.len()
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        let mut value = self.locate(position);
        let (outer, by_z) = gradient.split_at_mut(self.coordinates.dimension());
        let at = &self.coordinates.parameters;
        self.slopes.fill(0.0);
        let point = Point { parameters: at, anchors: &self.anchors };
        value += match &mut self.surrogate {
            Some(surrogate) => surrogate.gradient(point, &mut self.slopes, &mut self.scores),
            None => self.sweeper.gradient(point, &mut self.slopes, &mut self.scores),
        };
        self.slopes[0] = sum(&self.scores);
        if let Some(tau) = self.sweeper.model.tau_index() {
            let [by_residual, by_tau] = &mut self.spare;
            let inputs = [
                &self.information,
                &self.residuals,
                &position[outer.len()..],
                &self.widths,
                &self.scores,
            ];
            pull_back(at[tau], inputs, by_z, by_residual, by_tau);
            project(
                by_residual,
                &self.working.arrow.means[..self.contrast.len()],
                0,
                &mut self.slopes,
            );
            self.slopes[tau] = sum(by_tau);
        }
        value += self.prior.log_kernel(0..at.len(), at, &mut self.slopes);
        value + self.coordinates.backward(&mut self.slopes, outer)
    }
}

impl Target for Joint<'_> {
    fn coordinates(&mut self) -> &mut Coordinates {
        &mut self.coordinates
    }

    fn record(&mut self, position: &[f64], _: &mut Random) -> (&[f64], &[f64]) {
        self.locate(position);
        (&self.coordinates.parameters, &self.anchors[..self.information.len()])
    }

    fn shortfall(&mut self, position: &[f64]) -> Option<f64> {
        self.surrogate.as_ref()?;
        self.locate(position);
        let point = Point { parameters: &self.coordinates.parameters, anchors: &self.anchors };
        let stand_in = self.surrogate.as_mut()?.gradient(point, &mut self.slopes, &mut self.scores);
        Some(self.sweeper.log_likelihood(point) - stand_in)
    }

    fn abandon_surrogate(&mut self) {
        self.surrogate = None;
    }

    /// Refits each group's I and e as the regression of its score on its anchor, which suits a small,
    /// skewed group better than the curvature at its mode.
    fn refine(&mut self, positions: &[Vec<f64>]) {
        let mut sums = vec![[0.0; 4]; self.information.len()];
        let mut gradient = vec![0.0; self.dimension()];
        for position in positions {
            self.log_density(position, &mut gradient);
            for (group, sums) in sums.iter_mut().enumerate() {
                let miss =
                    self.anchors[group] - self.coordinates.parameters[0] - self.residuals[group];
                let (score, share) = (self.scores[group], 1.0 / positions.len() as f64);
                let terms = [miss, score, miss * miss, miss * score];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += share * term);
            }
        }
        for (group, [miss, score, square, product]) in sums.into_iter().enumerate() {
            let information = (miss * score - product) / (square - miss * miss);
            if information > 0.0 && information.is_finite() {
                self.information[group] = information;
                self.own[group] += miss + score / information;
            }
        }
    }
}
