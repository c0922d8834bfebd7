//! The joint posterior of the parameters and the effects.

use nalgebra::DMatrix;

use super::chains::Target;
use super::coordinates::Coordinates;
use super::scatter::Scatter;
use super::surrogate::Surrogate;
use super::transport::Transport;
use super::whitening::Whitening;
use crate::hmc::Density;
use crate::marginal::Criterion;
use crate::math::random::Random;
use crate::model::sweep::{Point, Sweeper};
use crate::model::{Model, PullBack};
use crate::{Monitor, Result};

/// With fewer groups, or with b or W, the groups' shapes change so much over the posterior that a
/// [`Transport`] fitted at its centre causes divergences.
const LEAST_GROUPS: usize = 20;

/// A cheaper way to the log-likelihood than a pass over all the rows.
pub(crate) trait Likelihood {
    /// As [`Sweeper::gradient`], given a zero `gradient`.
    fn gradient(&mut self, point: Point, gradient: &mut [f64], scores: &mut [f64]) -> f64;
}

pub(crate) struct Joint<'a> {
    sweeper: Sweeper<'a>,
    pull: PullBack,
    /// Stands in for the likelihood in the density, while there is one.
    pub(super) surrogate: Option<Surrogate>,
    /// The likelihood itself, or an unbiased estimate of it.
    pub summary: Option<Box<dyn Likelihood + 'a>>,
    /// It gives the priors.
    criterion: &'a Criterion,
    coordinates: Coordinates,
    whitening: Whitening,
    pub(super) transport: Option<Transport>,
    // Scratch space: Lambda, the effects and the parameters, each with the derivatives in it.
    lambda: [DMatrix<f64>; 2],
    effects: Vec<f64>,
    scores: Vec<f64>,
    slopes: Vec<f64>,
}

impl<'a> Joint<'a> {
    pub(super) fn new(
        (model, criterion): (&'a Model, &'a Criterion),
        (coordinates, whitening): (Coordinates, Whitening),
        scatter: Option<Scatter<'a>>,
    ) -> Self {
        Self {
            sweeper: Sweeper::new(model, false),
            pull: PullBack::of_gradient(model),
            surrogate: None,
            transport: None,
            summary: scatter.map(|scatter| Box::new(scatter) as _),
            criterion,
            coordinates,
            whitening,
            lambda: [(); 2].map(|()| DMatrix::zeros(model.effects.len(), model.effects.len())),
            effects: vec![0.0; model.strata().size()],
            scores: vec![0.0; model.strata().size()],
            slopes: vec![0.0; model.parameters.len()],
        }
    }

    pub fn is_unskewed(&self) -> bool {
        self.transport.is_some()
    }

    /// Sets the parameters and the effects. Returns the effects' log prior and the log Jacobian.
    fn locate(&mut self, position: &[f64]) -> f64 {
        let (outer, inner) = position.split_at(self.coordinates.dimension());
        let mut log_jacobian = self.coordinates.forward(outer);
        self.whitening.z.copy_from_slice(inner);
        if let Some(transport) = &mut self.transport {
            log_jacobian += transport.forward((outer, inner), &mut self.whitening.z);
        }
        let at = &self.coordinates.parameters;
        self.sweeper.model.fill_lambda(at, &mut self.lambda[0]);
        log_jacobian + self.whitening.forward((at, &self.lambda[0]), &mut self.effects)
    }

    /// The log-likelihood at the latest position, with its derivatives in `slopes` and `scores`.
    fn likelihood(&mut self) -> f64 {
        let point = Point { parameters: &self.coordinates.parameters, effects: &self.effects };
        self.slopes.fill(0.0);
        let (slopes, scores) = (&mut self.slopes, &mut self.scores);
        match (&mut self.surrogate, &mut self.summary) {
            (Some(surrogate), _) => surrogate.gradient(point, slopes, scores),
            (_, Some(summary)) => summary.gradient(point, slopes, scores),
            _ => self.sweeper.gradient(&self.pull, point, slopes, scores),
        }
    }
}

impl Density for Joint<'_> {
    fn dimension(&self) -> usize {
        self.coordinates.dimension() + self.effects.len()
    }

    fn has_wall(&self) -> bool {
        self.surrogate.is_none() && self.sweeper.model.has_wall()
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        let value = self.locate(position) + self.likelihood();
        let (outer, by_z) = gradient.split_at_mut(self.coordinates.dimension());
        let (at, [lambda, by_lambda]) = (&self.coordinates.parameters, &mut self.lambda);
        self.whitening.backward(lambda, &mut self.scores, (by_z, by_lambda, &mut self.slopes));
        self.sweeper.model.pull_back_lambda(at, by_lambda, &mut self.slopes);
        let log_prior = self.criterion.log_prior(at, &mut self.slopes);
        self.coordinates.backward(&mut self.slopes, outer);
        if let Some(transport) = &self.transport {
            transport.backward((outer, by_z), &mut self.scores);
        }
        value + log_prior
    }
}

impl Target for Joint<'_> {
    fn coordinates(&mut self) -> &mut Coordinates {
        &mut self.coordinates
    }

    fn reads_rows(&self) -> bool {
        self.summary.is_none()
    }

    fn record(&mut self, position: &[f64], _: &mut Random) -> (&[f64], &[f64]) {
        self.locate(position);
        (&self.coordinates.parameters, &self.effects)
    }

    fn shortfall(&mut self, position: &[f64]) -> Option<f64> {
        self.surrogate.as_ref()?;
        self.locate(position);
        let stand_in = self.likelihood();
        let point = Point { parameters: &self.coordinates.parameters, effects: &self.effects };
        Some(self.sweeper.log_likelihood(point) - stand_in)
    }

    fn abandon_surrogate(&mut self) {
        self.surrogate = None;
    }

    /// Refits each of the finest groups' information and own estimate as the regression of its score
    /// on its effect, which suits a small, skewed group better than the curvature at its mode. A
    /// transport does that and more.
    fn refine(&mut self, positions: &[Vec<f64>]) {
        if self.is_unskewed() {
            return;
        }
        let mut sums = vec![[0.0; 4]; self.whitening.own_estimates().count()];
        for position in positions {
            self.locate(position);
            self.likelihood();
            for (group, (sums, own)) in
                sums.iter_mut().zip(self.whitening.own_estimates()).enumerate()
            {
                let (miss, score, share) =
                    (self.effects[group] - own, self.scores[group], 1.0 / positions.len() as f64);
                let terms = [miss, score, miss * miss, miss * score];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += share * term);
            }
        }
        let regress = |[miss, score, square, product]: [f64; 4]| {
            let information = (miss * score - product) / (square - miss * miss);
            (information > 0.0 && information.is_finite())
                .then_some([information, miss + score / information])
        };
        self.whitening.revise(&sums.into_iter().map(regress).collect::<Vec<_>>());
    }

    fn unskew(&mut self, monitor: &Monitor) -> Result<()> {
        let (model, size) = (self.sweeper.model, self.coordinates.dimension());
        let first = model.strata().strata.first();
        let is_suited =
            first.is_some_and(|first| first.effects.len() == 1 && first.groups >= LEAST_GROUPS);
        self.transport = None;
        if !is_suited || model.outcomes.len() > 1 || model.has_curves() || !self.reads_rows() {
            return Ok(());
        }
        let (mut sweeper, mut position) = (Sweeper::new(model, true), vec![0.0; self.dimension()]);
        let heights = |outer: &[f64], z: f64| {
            monitor.check()?;
            position[..size].copy_from_slice(outer);
            position[size..][model.strata().range(0)].fill(z);
            self.locate(&position);
            let point = Point { parameters: &self.coordinates.parameters, effects: &self.effects };
            let height =
                |(value, effect): (&f64, &f64)| value - 0.5 * (effect / self.lambda[0][0]).powi(2);
            Ok(sweeper
                .group_log_likelihoods(point, 0)
                .iter()
                .zip(&self.effects)
                .map(height)
                .collect())
        };
        self.transport = Transport::fit(size, heights)?;
        Ok(())
    }
}
