//! The search from several starts.

use nalgebra::DVector;

use super::{Goal, Marginal, ScaleMap};
use crate::linalg::dense::quadratic_form;
use crate::model::Model;
use crate::optim::{Maximum, Objective, Quadratic, maximise};
use crate::parallel::Monitor;
use crate::{Error, Result};

/// A point within this many squared standard errors of a maximum belongs to it.
const SAME_MODE: f64 = 0.05;

/// The outcome of the search.
pub(crate) struct Search<'a> {
    /// With its working model at `point`.
    pub marginal: Marginal<'a>,
    pub point: DVector<f64>,
    /// The criterion at the maximum that each start led to.
    pub start_values: Vec<f64>,
    /// The other maxima, highest first, each with how far below the best it lies.
    pub rivals: Vec<(f64, DVector<f64>)>,
    pub iterations: usize,
    pub converged: bool,
}

/// A criterion, with the distinct maxima found so far.
struct Climber<'a> {
    marginal: Marginal<'a>,
    modes: Vec<Maximum>,
    /// The latest evaluation on statistics, which the next expansion is usually about.
    latest: Option<(DVector<f64>, f64, DVector<f64>)>,
}

impl Objective for Climber<'_> {
    fn value(&mut self, point: &DVector<f64>) -> Result<f64> {
        let (value, gradient) = self.marginal.evaluate(point, true)?;
        self.latest = Some((point.clone(), value, gradient));
        Ok(value)
    }

    fn expand(&mut self, point: &DVector<f64>, precise: bool) -> Result<Quadratic> {
        let on_rows = self.marginal.is_on_rows();
        if on_rows {
            self.marginal.recentre(&self.marginal.criterion.parameters(point))?;
        }
        let (value, gradient) = match self.latest.take() {
            Some((latest, value, gradient)) if latest == *point && !on_rows => (value, gradient),
            _ => self.marginal.evaluate(point, true)?,
        };
        // The working model misses how b and W bend the predictor, which is not a small error.
        let precise = on_rows && (precise || !self.marginal.model.location().curves.is_empty());
        let curvature = self.marginal.curvature(point, &gradient, precise)?;
        Ok(Quadratic { value, gradient, curvature })
    }

    fn is_known(&self, point: &DVector<f64>) -> bool {
        self.mode_near(point).is_some()
    }
}

impl<'a> Climber<'a> {
    fn new(marginal: Marginal<'a>) -> Self {
        Self { marginal, modes: Vec::new(), latest: None }
    }

    fn mode_near(&self, point: &DVector<f64>) -> Option<usize> {
        self.modes.iter().position(|mode| {
            // The curvature belongs to the signs that the scales had at that maximum.
            let mut gap = self.marginal.criterion.folded(point);
            if self.marginal.criterion.map != ScaleMap::Log {
                self.marginal.model.scales().for_each(|k| gap[k] = gap[k].copysign(mode.point[k]));
            }
            gap -= &mode.point;
            mode.converged
                && quadratic_form(&mode.quadratic.curvature, gap.as_slice()).abs() < SAME_MODE
        })
    }

    /// Climbs from `start`, and returns the index of the maximum that it led to.
    fn climb(&mut self, start: DVector<f64>) -> Result<usize> {
        let top = maximise(self, start)?;
        let is_level = |mode: &Maximum| (mode.quadratic.value - top.quadratic.value).abs() < 1e-6;
        let known = self.mode_near(&top.point).or_else(|| self.modes.iter().position(is_level));
        Ok(known.unwrap_or_else(|| {
            self.modes.push(top);
            self.modes.len() - 1
        }))
    }

    /// As [`climb`](Self::climb), for a start that may be somewhere that the criterion is not finite.
    fn try_climb(&mut self, start: DVector<f64>) -> Result<Option<usize>> {
        match self.climb(start) {
            Err(Error::Numerical(_)) => Ok(None),
            reached => reached.map(Some),
        }
    }
}

impl<'a> Search<'a> {
    /// The rivals that are high enough to carry any weight.
    pub fn close_rivals(&self) -> &[(f64, DVector<f64>)] {
        const NEGLIGIBLE: f64 = 5.0;
        &self.rivals[..self.rivals.partition_point(|(gap, _)| *gap < NEGLIGIBLE)]
    }

    pub fn run(model: &'a Model, goal: Goal, monitor: &'a Monitor) -> Result<Self> {
        let (marginal, guess) = Marginal::new(model, goal, monitor)?;
        let [first, others @ ..] = marginal.starts(&guess);
        let mut climber = Climber::new(marginal);
        let mut reached = vec![Some(climber.climb(first).map_err(|error| {
            match error {
            Error::Numerical(_) if goal.is_classical() => Error::Identifiability(
                "the criterion has no finite maximum, as when the outcomes are separated, or when \
                 tau goes to 0 and leaves b and W unidentified: use the method \"marginal\""
                    .into(),
            ),
            error => error,
        }
        })?)];

        // Where the working model is a fair copy, the other starts run on it, and only those that
        // end somewhere new go on to the rows.
        let mut rehearsal = None;
        if climber.marginal.is_on_rows() && model.location().curves.is_empty() {
            let mut copy = Climber::new(climber.marginal.on_statistics());
            rehearsal = copy.try_climb(climber.modes[0].point.clone())?.map(|_| copy);
        }
        for start in others {
            reached.push(match &mut rehearsal {
                None => climber.try_climb(start)?,
                Some(copy) => match copy.try_climb(start)? {
                    Some(0) => Some(0),
                    Some(new) => climber.try_climb(copy.modes[new].point.clone())?,
                    None => None,
                },
            });
        }

        let Climber { mut marginal, mut modes, .. } = climber;
        let value = |mode: &Maximum| mode.quadratic.value + model.outcome().constant;
        let start_values =
            reached.iter().map(|mode| mode.map_or(f64::NAN, |k| value(&modes[k]))).collect();
        let was_only = modes.len() == 1;
        modes.sort_by(|a, b| value(b).total_cmp(&value(a)));
        let best = &modes[0];
        let mut point = marginal.criterion.folded(&best.point);
        if marginal.criterion.map != ScaleMap::Log {
            for index in model.scales() {
                let reach = best.quadratic.curvature[(index, index)].abs().max(1.0).sqrt();
                point[index] = if point[index] * reach < 1e-4 { 0.0 } else { point[index] };
            }
        }
        if !was_only || rehearsal.is_none() {
            marginal.recentre(&marginal.criterion.parameters(&point))?;
        }
        let others = modes[1..].iter().filter(|mode| mode.converged);
        let rivals = others.map(|mode| (value(best) - value(mode), mode.point.clone())).collect();
        let (iterations, converged) = (best.iterations, best.converged);
        Ok(Self { marginal, point, start_values, rivals, iterations, converged })
    }
}
