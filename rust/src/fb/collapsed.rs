//! A conjugate model: only the upper level is sampled by HMC, and the rest is drawn exactly.

use nalgebra::{Cholesky, DVector, Dyn};

use super::chains::Target;
use super::coordinates::Coordinates;
use super::outline::{MOST_AXES, Outline};
use crate::hmc::Density;
use crate::linalg::dense::log_det;
use crate::marginal::Marginal;
use crate::math::random::Random;

/// The marginal posterior of the upper level.
pub(crate) struct Collapsed<'a> {
    marginal: Marginal<'a>,
    coordinates: Coordinates,
    /// Stands in for the density, while there is one.
    outline: Option<Outline>,
    /// Whether an outline is wanted, and has yet to be drawn in the present coordinates.
    is_outline_due: bool,
    /// The latest position, and there the parameters with the coefficients at their conditional
    /// mean and the factor of the coefficients' precision.
    position: Vec<f64>,
    parameters: Vec<f64>,
    factor: Option<Cholesky<f64, Dyn>>,
    slopes: Vec<f64>,
    draw: Vec<f64>,
    effects: Vec<f64>,
}

/// Whether integrating out the lower level at every gradient beats a pass over the rows. The costs
/// are rough nanoseconds, and collapsing may cost twice as much because it mixes better.
pub(crate) fn is_worthwhile(marginal: &Marginal) -> bool {
    let (model, [_, solution]) = (marginal.model, marginal.model.strata().pattern.costs());
    let [rows, groups, width, effects] =
        [model.rows(), model.strata().size(), marginal.working.width(), model.effects.len()]
            .map(|size| size as f64);
    let pass = match super::scatter::is_sufficient(model) {
        true => 3.0 * (groups * (5.0 + 0.4 * width) + width * width),
        false => f64::INFINITY,
    };
    let pass = pass.min(rows * (1.0 + effects + 0.2 * width) + 2.0 * solution);
    // With few rows to spare, sigma and the lower level form a funnel that only collapsing removes.
    rows < 2.0 * (width + groups) || marginal.cost() < 2e4 + 2.0 * pass
}

impl<'a> Collapsed<'a> {
    /// `marginal` integrates out exactly the coefficients.
    pub fn new(marginal: Marginal<'a>, coordinates: Coordinates, may_outline: bool) -> Self {
        let parameters = coordinates.parameters.clone();
        let (slopes, draw) = (parameters.clone(), parameters.clone());
        Self {
            marginal,
            outline: None,
            is_outline_due: may_outline && (1..=MOST_AXES).contains(&coordinates.dimension()),
            coordinates,
            position: Vec::new(),
            parameters,
            factor: None,
            slopes,
            draw,
            effects: Vec::new(),
        }
    }

    /// Moves to `position`, and returns the log Jacobian.
    fn locate(&mut self, position: &[f64]) -> f64 {
        let log_jacobian = self.coordinates.forward(position);
        position.clone_into(&mut self.position);
        self.parameters.copy_from_slice(&self.coordinates.parameters);
        self.factor = self.marginal.factor(&self.parameters);
        if let Some(factor) = self.factor.as_ref().filter(|factor| !factor.l_dirty().is_empty())
            && self.marginal.column_slopes(&self.parameters, &mut self.slopes).is_some()
        {
            // The density is quadratic in the coefficients, so one Newton step reaches their mean.
            let coefficients = &self.marginal.criterion.integrated;
            let mut step =
                DVector::from_fn(coefficients.len(), |k, _| self.slopes[coefficients[k]]);
            factor.solve_mut(&mut step);
            coefficients
                .iter()
                .zip(&step)
                .for_each(|(&index, step)| self.parameters[index] += step);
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
        if std::mem::take(&mut self.is_outline_due) {
            self.outline = Outline::of(self);
        }
        if let Some(outline) = &self.outline {
            return outline.log_density(position, gradient);
        }
        let log_jacobian = self.locate(position);
        let penalised = self.marginal.penalised(&self.parameters, &mut self.slopes);
        let (Ok(value), Some(factor)) = (penalised, &self.factor) else { return f64::NAN };
        let determinant = self
            .marginal
            .determinant(&self.parameters, factor, &mut self.slopes)
            .unwrap_or(f64::NAN);
        self.coordinates.backward(&mut self.slopes, gradient);
        value + determinant + log_jacobian
    }
}

impl Target for Collapsed<'_> {
    fn coordinates(&mut self) -> &mut Coordinates {
        self.position.clear();
        &mut self.coordinates
    }

    fn refine(&mut self, _: &[Vec<f64>]) {
        self.is_outline_due = self.outline.take().is_some();
    }

    fn shortfall(&mut self, position: &[f64]) -> Option<f64> {
        let stand_in = self.outline.as_ref()?.log_density(position, &mut self.slopes);
        let log_jacobian = self.locate(position);
        let value = self.marginal.working_value(&self.parameters).zip(self.factor.as_ref());
        Some(value.map_or(f64::NAN, |(value, factor)| {
            value + self.marginal.criterion.log_prior(&self.parameters, &mut self.slopes)
                - 0.5 * log_det(factor.l_dirty())
                + log_jacobian
                - stand_in
        }))
    }

    fn abandon_surrogate(&mut self) {
        self.outline = None;
    }

    fn record(&mut self, position: &[f64], random: &mut Random) -> (&[f64], &[f64]) {
        if self.position != position || self.factor.is_none() {
            self.locate(position);
        }
        self.draw.copy_from_slice(&self.parameters);
        if let Some(factor) = &self.factor {
            let coefficients = &self.marginal.criterion.integrated;
            let mut noise = DVector::from_fn(coefficients.len(), |_, _| random.normal());
            factor.l_dirty().tr_solve_lower_triangular_mut(&mut noise);
            coefficients.iter().zip(&noise).for_each(|(&index, noise)| self.draw[index] += noise);
        }
        let (model, strata) = (self.marginal.model, self.marginal.model.strata());
        self.effects.resize(strata.size(), 0.0);
        random.fill_normal(&mut self.effects);
        self.effects = match self.marginal.conditional(&self.draw) {
            Some((mut effects, factor)) => {
                factor.colour(&strata.pattern, &mut self.effects);
                strata.add_coloured(&model.lambda(&self.draw), &self.effects, &mut effects);
                effects
            }
            None => vec![f64::NAN; strata.size()],
        };
        (&self.draw, &self.effects)
    }
}
