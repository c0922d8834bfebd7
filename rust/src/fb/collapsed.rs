//! A conjugate model: only the upper level is sampled by HMC, and the rest is drawn exactly.

use nalgebra::{Cholesky, DVector, DVectorViewMut, Dyn};

use super::chains::Target;
use super::coordinates::Coordinates;
use crate::Result;
use crate::hmc::Density;
use crate::marginal::Marginal;
use crate::math::random::Random;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::combine;
use crate::model::Model;
use crate::model::working::Working;
use crate::parallel::{self, Monitor};

/// The marginal posterior of the upper level.
pub(super) struct Collapsed<'a> {
    marginal: Marginal<'a>,
    coordinates: Coordinates,
    /// The latest position, and there the parameters with the coefficients at their conditional
    /// mean and the factor of the coefficients' precision.
    position: Vec<f64>,
    parameters: Vec<f64>,
    factor: Option<Cholesky<f64, Dyn>>,
    slopes: Vec<f64>,
    draw: Vec<f64>,
}

/// Whether factorising the coefficients' precision at every gradient beats a pass over the rows.
/// The costs are rough nanoseconds, and collapsing may cost twice as much because it mixes better.
pub(super) fn is_worthwhile(model: &Model) -> bool {
    let [rows, groups, width] =
        [model.rows(), model.anchor_count(), model.location().parameters.len()]
            .map(|size| size as f64);
    let collapsed = width * width * (0.5 * width + 0.1 * groups);
    // With few rows to spare, sigma and the lower level form a funnel that only collapsing removes.
    rows < 2.0 * (width + groups) || collapsed < 2e4 + 2.0 * rows * (2.0 + 0.2 * width)
}

impl<'a> Collapsed<'a> {
    /// `marginal` integrates out exactly the coefficients.
    pub fn new(marginal: Marginal<'a>, coordinates: Coordinates) -> Self {
        let parameters = coordinates.parameters.clone();
        let (slopes, draw) = (parameters.clone(), parameters.clone());
        Self { marginal, coordinates, position: Vec::new(), parameters, factor: None, slopes, draw }
    }

    /// Moves to `position`, and returns the stretches' log Jacobian.
    fn locate(&mut self, position: &[f64]) -> f64 {
        let log_jacobian = self.coordinates.forward(position);
        position.clone_into(&mut self.position);
        self.parameters.copy_from_slice(&self.coordinates.parameters);
        self.factor = self.marginal.factor(&self.parameters);
        let coefficients = self.marginal.criterion.integrated.clone();
        if let Some(factor) = self.factor.as_ref().filter(|_| !coefficients.is_empty())
            && self.marginal.penalised(&self.parameters, &mut self.slopes).is_ok()
        {
            // The density is quadratic in the coefficients, so one Newton step reaches their mean.
            let step = &mut self.slopes[coefficients.clone()];
            factor.solve_mut(&mut DVectorViewMut::from(&mut *step));
            self.parameters[coefficients]
                .iter_mut()
                .zip(step)
                .for_each(|(value, step)| *value += *step);
        }
        log_jacobian
    }
}

impl Density for Collapsed<'_> {
    fn dimension(&self) -> usize {
        self.coordinates.dimension()
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        if position.is_empty() {
            return 0.0;
        }
        let log_jacobian = self.locate(position);
        let penalised = self.marginal.penalised(&self.parameters, &mut self.slopes);
        let (Ok(value), Some(factor)) = (penalised, &self.factor) else { return f64::NAN };
        let determinant = self.marginal.determinant(&self.parameters, factor, &mut self.slopes);
        value + determinant + log_jacobian + self.coordinates.backward(&mut self.slopes, gradient)
    }
}

impl Target for Collapsed<'_> {
    fn coordinates(&mut self) -> &mut Coordinates {
        self.position.clear();
        &mut self.coordinates
    }

    fn record(&mut self, position: &[f64], random: &mut Random) -> (&[f64], &[f64]) {
        if self.position != position || self.factor.is_none() {
            self.locate(position);
        }
        self.draw.copy_from_slice(&self.parameters);
        if let Some(factor) = &self.factor {
            let coefficients = self.marginal.criterion.integrated.clone();
            let mut noise = DVector::from_fn(coefficients.len(), |_, _| random.normal());
            factor.l_dirty().tr_solve_lower_triangular_mut(&mut noise);
            self.draw[coefficients]
                .iter_mut()
                .zip(&noise)
                .for_each(|(value, noise)| *value += noise);
        }
        (&self.draw, &[])
    }
}

/// Turns a group's own estimates, one for each draw, into draws of its anchor in the user's units.
#[apply(vectorised)]
fn shrink(
    information: f64,
    [references, taus, ratios, noise]: [&[f64]; 4],
    unit: f64,
    own: &mut [f64],
) {
    for ((((own, reference), tau), ratio), noise) in
        own.iter_mut().zip(references).zip(taus).zip(ratios).zip(noise)
    {
        let width = 1.0 / (1.0 + ratio * information).sqrt();
        *own = reference + unit * width * (ratio * information * width * *own + tau * noise);
    }
}

/// Fills `anchors`, group after group, with exact draws given each draw of the `parameters`.
pub(super) fn draw_anchors(
    (model, working): (&Model, &Working),
    parameters: &[Vec<f64>],
    (seed, monitor): (u64, &Monitor),
    anchors: &mut [f64],
) -> Result<()> {
    const GROUPS_IN_A_BATCH: usize = 32;
    let (Some(tau), count, units) =
        (model.tau_index(), parameters[0].len(), model.location().units)
    else {
        return Ok(());
    };
    let references: Vec<f64> = parameters[0].iter().map(|&value| units.to_user(value)).collect();
    let (mut at, mut ratios) = (vec![0.0; parameters.len()], Vec::with_capacity(count));
    for (draw, tau) in parameters[tau].iter().enumerate() {
        working.rates.iter().for_each(|&(index, _)| at[index] = parameters[index][draw]);
        ratios.push(working.log_multiplier(&at).exp() * tau * tau);
    }
    let mut own = vec![0.0; model.anchor_count()];
    working.residuals(&at, &mut own);
    let means = &working.arrow.means[..working.width()];
    let batches = parallel::map(
        anchors.chunks_mut(GROUPS_IN_A_BATCH * count).enumerate(),
        |(batch, anchors)| {
            monitor.check()?;
            let (mut random, mut noise) =
                (Random::new(seed, 1 << 32 | batch as u64), vec![0.0; count]);
            for (group, draws) in (batch * GROUPS_IN_A_BATCH..).zip(anchors.chunks_mut(count)) {
                let weights: Vec<f64> = means.iter().map(|column| -column[group]).collect();
                draws.fill(own[group]);
                combine(draws, &parameters[..weights.len()], 0, &weights);
                random.fill_normal(&mut noise);
                let inputs = [&references[..], &parameters[tau], &ratios, &noise];
                shrink(working.arrow.information[group], inputs, units.scale, draws);
            }
            Ok(())
        },
    );
    batches.into_iter().collect()
}
