//! The search from several starts.

use nalgebra::DVector;

use super::climber::Climber;
use super::{Goal, Local, Marginal, ScaleMap, expected};
use crate::model::{Kind, Model};
use crate::optim::Maximum;
use crate::parallel::Monitor;
use crate::{Error, Result};

const NO_MAXIMUM: &str = "the criterion has no finite maximum, as when the outcomes are separated, \
    or when tau goes to 0 and leaves b and W unidentified: use the method \"marginal\"";

/// The outcome of the search.
pub(crate) struct Search<'a> {
    /// With its working model at `point`.
    pub marginal: Marginal<'a>,
    pub point: DVector<f64>,
    /// The criterion there.
    pub value: f64,
    /// The criterion at the maximum that each start led to.
    pub start_values: Vec<f64>,
    /// The other maxima, highest first, each with how far below the best it lies.
    pub rivals: Vec<(f64, DVector<f64>)>,
    pub iterations: usize,
    pub converged: bool,
}

impl<'a> Search<'a> {
    /// The rivals that are high enough to carry any weight.
    pub fn close_rivals(&self) -> &[(f64, DVector<f64>)] {
        const NEGLIGIBLE: f64 = 5.0;
        &self.rivals[..self.rivals.partition_point(|(gap, _)| *gap < NEGLIGIBLE)]
    }

    /// Everything about the criterion at the maximum. A group with two modes can put a cliff in
    /// Laplace's approximation, at which the search ends. Differences there mean nothing, so the
    /// working model then stands in.
    pub fn local(&mut self) -> Result<Local> {
        let (Marginal { model, monitor, .. }, statistics) =
            (&self.marginal, self.marginal.statistics());
        let (model, monitor) = (*model, *monitor);
        match self.marginal.local(&self.point) {
            Ok(local) if self.converged || local.curvature.clone().cholesky().is_some() => {
                Ok(local)
            }
            Err(Error::Interrupted) => Err(Error::Interrupted),
            _ => Marginal::on_statistics(model, statistics, monitor).local(&self.point),
        }
    }

    /// Climbs on from the maximum, with the effects integrated by quadrature on this many `nodes`.
    pub fn refined(mut self, nodes: usize) -> Result<Self> {
        if nodes <= 1 || self.marginal.rows.is_none() {
            return Ok(self);
        }
        self.marginal.use_nodes(nodes);
        let mut climber = Climber::new(self.marginal);
        climber.climb(self.point)?;
        let Climber { mut marginal, modes, .. } = climber;
        let (point, Maximum { iterations, converged, .. }) =
            (snapped(&marginal, &modes[0]), &modes[0]);
        marginal.recentre(&marginal.criterion.parameters(&point), 1e-4)?;
        let value = modes[0].quadratic.value + marginal.model.constant();
        Ok(Self {
            marginal,
            point,
            value,
            iterations: self.iterations + iterations,
            converged: *converged,
            ..self
        })
    }

    /// The search for `goal`, with some parameters `held` at given values.
    pub fn run(
        model: &'a Model,
        (goal, held): (Goal, &[(usize, f64)]),
        monitor: &'a Monitor,
    ) -> Result<Self> {
        let mut observed = Self::from_starts(Marginal::new(model, (goal, held), monitor)?, goal);
        if goal.is_classical()
            || !expected::applies(model)
            || observed.as_mut().is_ok_and(Self::is_tame)
        {
            return observed;
        }
        let (mut marginal, guess) = Marginal::new(model, (goal, held), monitor)?;
        marginal.rows.iter_mut().for_each(|laplace| laplace.use_expected());
        Self::from_starts((marginal, guess), goal)
    }

    /// Whether a heavy-tailed model's maximum shows no sign of having been led astray by outliers.
    fn is_tame(&mut self) -> bool {
        let (model, at) = (self.marginal.model, self.marginal.criterion.parameters(&self.point));
        let effects = self.marginal.conditional(&at).map(|(effects, _)| effects);
        self.converged
            && self.rivals.is_empty()
            && effects.is_some_and(|effects| !expected::is_wild(model, &at, &effects))
    }

    fn from_starts((marginal, guess): (Marginal<'a>, Vec<f64>), goal: Goal) -> Result<Self> {
        let model = marginal.model;
        let [first, others @ ..] = marginal.starts(&guess);
        let mut climber = Climber::new(marginal);
        let mut reached = vec![Some(climber.climb_first(first)?.ok_or_else(|| lost(model, goal))?)];
        if !climber.is_settled() {
            reached.extend(climber.climb_others(others)?);
        }

        let Climber { mut marginal, mut modes, .. } = climber;
        let value = |mode: &Maximum| mode.quadratic.value + model.constant();
        let start_values =
            reached.iter().map(|mode| mode.map_or(f64::NAN, |k| value(&modes[k]))).collect();
        modes.sort_by(|a, b| value(b).total_cmp(&value(a)));
        let best = &modes[0];
        let point = snapped(&marginal, best);
        check_bounded(model, &marginal.criterion.parameters(&point))?;
        let near = if marginal.is_rough() { 1e-2 } else { 1e-4 };
        marginal.recentre(&marginal.criterion.parameters(&point), near)?;
        let others = modes[1..].iter().filter(|mode| mode.converged);
        let rivals = others.map(|mode| (value(best) - value(mode), mode.point.clone())).collect();
        let (iterations, converged) = (best.iterations, best.converged);
        Ok(Self {
            marginal,
            point,
            value: value(best),
            start_values,
            rivals,
            iterations,
            converged,
        })
    }
}

/// Why no start led anywhere.
fn lost(model: &Model, goal: Goal) -> Error {
    match model.outcomes.iter().find(|outcome| outcome.has_wall()) {
        Some(outcome) => Error::Numerical(format!(
            "with this link the best fit would take the mean of {:?} out of its range: use the \
             family's own link",
            outcome.name
        )),
        None if goal.is_classical() => Error::Identifiability(NO_MAXIMUM.into()),
        None => Error::Numerical("the marginal likelihood is not finite at any start".into()),
    }
}

fn check_bounded(model: &Model, at: &[f64]) -> Result<()> {
    for outcome in &model.outcomes {
        let eta: Vec<f64> = model.predictors[outcome.predictors.clone()]
            .iter()
            .map(|p| at[p.reference()])
            .collect();
        if let Some(cause) = outcome.family.collapse(&eta) {
            let family = outcome.family.name();
            return Err(Error::Identifiability(format!(
                "{:?} cannot be {family:?}: {cause}",
                outcome.name
            )));
        }
    }
    Ok(())
}

/// The folded point of `maximum`, exactly on any boundary that it is indistinguishable from.
fn snapped(marginal: &Marginal, maximum: &Maximum) -> DVector<f64> {
    let (model, criterion) = (marginal.model, &marginal.criterion);
    let mut point = criterion.folded(model, &maximum.point);
    for index in model.scales().filter(|_| criterion.is_classical) {
        let edge = match (criterion.maps[index].0, model.parameters[index].kind) {
            (ScaleMap::Sinh(_), _) => 0.0,
            (_, Kind::Angle(_)) => std::f64::consts::FRAC_PI_2.copysign(point[index]),
            _ => continue,
        };
        let reach = maximum.quadratic.curvature[(index, index)].abs().max(1.0).sqrt();
        point[index] = if (point[index] - edge).abs() * reach < 1e-3 { edge } else { point[index] };
    }
    point
}
