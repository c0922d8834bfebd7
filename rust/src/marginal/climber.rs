//! Climbs a criterion from one start after another, and keeps the distinct maxima.

use nalgebra::{DMatrix, DVector};

use super::Marginal;
use super::curvature::Wanted;
use super::laplace::Laplace;
use crate::linalg::dense::quadratic_form;
use crate::optim::{Maximum, Objective, Quadratic, TOLERANCE, maximise};
use crate::{Error, Result};

/// A point within this many squared standard errors of a maximum belongs to it.
const SAME_MODE: f64 = 0.05;
/// Differences that are costly are reused within this distance of where they were taken.
const NEARBY: f64 = 0.3;

/// Evaluations that take this many nanoseconds, or quadrature, are not spent on the last thousandth of a
/// standard error.
const DEAR: f64 = 1e7;

/// With many rows, a last step from a third of a standard error leaves next to nothing.
const ROUGH_TOLERANCE: f64 = 0.1;

/// With more rounding error than this, no maximum can be trusted.
const MOST_ROUNDING: f64 = 0.3;

/// A criterion, with the distinct maxima found so far.
pub(super) struct Climber<'a> {
    pub marginal: Marginal<'a>,
    pub modes: Vec<Maximum>,
    /// The latest evaluation on statistics, which the next expansion is usually about.
    latest: Option<(DVector<f64>, f64, DVector<f64>)>,
    memory: Option<Memory>,
    /// The criterion's rounding error at the latest expansion.
    rounding: f64,
    /// Where a rough maximum will do, differences from a like criterion that save taking the first.
    template: Option<&'a [DVector<f64>]>,
}

/// What one set of differences gave, and the points with their gradients from there on.
struct Memory {
    slopes: Vec<DVector<f64>>,
    /// The curvature's block for the free coordinates, where that was precise.
    block: Option<DMatrix<f64>>,
    /// Whether the slopes are only the average information.
    is_informed: bool,
    path: Vec<[DVector<f64>; 2]>,
}

/// BFGS's correction of `curvature` by each step of `path` along which both are concave.
fn correct(curvature: &mut DMatrix<f64>, path: &[[DVector<f64>; 2]]) {
    for pair in path.windows(2) {
        let (step, fall) = (&pair[1][0] - &pair[0][0], &pair[0][1] - &pair[1][1]);
        let expected = &*curvature * &step;
        let (observed, predicted) = (fall.dot(&step), expected.dot(&step));
        if observed > 0.1 * predicted && predicted > 0.0 {
            curvature.ger(1.0 / observed, &fall, &fall, 1.0);
            curvature.ger(-1.0 / predicted, &expected, &expected, 1.0);
        }
    }
}

impl Objective for Climber<'_> {
    fn value(&mut self, point: &DVector<f64>) -> Result<f64> {
        let (value, gradient) = self.marginal.evaluate(point, true)?;
        self.latest = Some((point.clone(), value, gradient));
        Ok(value)
    }

    fn expand(&mut self, point: &DVector<f64>, precise: bool) -> Result<Quadratic> {
        let (on_rows, marginal) = (self.marginal.rows.is_some(), &mut self.marginal);
        self.rounding = marginal.rounding(point);
        let may_inform = !precise && !marginal.is_cheap() && !marginal.model.has_curves();
        // The working model misses how b and W bend the predictor, which is not a small error.
        let precise = on_rows && (precise || marginal.model.has_curves());
        let template = self.template.filter(|_| self.memory.is_none());
        let memory = self.memory.take().filter(|Memory { path, block, is_informed, .. }| {
            let is_fresh = path.len() < 6
                && (point - &path[0][0]).amax() < NEARBY
                && path[path.len() - 1][0] != *point;
            is_fresh
                && (!marginal.is_cheap() || self.template.is_some())
                && block.is_some() == precise
                && (may_inform || !is_informed)
        });
        let may_inform = may_inform && memory.is_none() && template.is_none();
        if memory.is_none() && !may_inform && (template.is_none() || precise) {
            marginal.sharpen();
        }
        let may_lag = marginal.criterion.followed.is_empty() || self.template.is_some() && !precise;
        let near = if may_lag { 0.02 } else { 1e-4 };
        marginal.recentre(&marginal.criterion.parameters(point), near)?;
        let informed = may_inform.then(|| marginal.informed_slopes(point)).flatten();
        if may_inform && informed.is_none() {
            marginal.sharpen();
        }
        let (value, gradient) = match self.latest.take() {
            Some((latest, value, gradient)) if latest == *point && !on_rows => (value, gradient),
            _ => marginal.evaluate(point, true)?,
        };
        let block = match &memory {
            Some(Memory { block: Some(block), .. }) => block.clone(),
            _ => marginal.free_block(point, precise)?,
        };
        let mut memory = match memory {
            Some(memory) => memory,
            None => Memory {
                is_informed: informed.is_some(),
                slopes: match informed.or(template.map(<[_]>::to_vec)) {
                    Some(slopes) => slopes,
                    None => marginal.other_slopes((point, &gradient), Wanted::Gradient)?,
                },
                block: precise.then(|| block.clone()),
                path: Vec::new(),
            },
        };
        memory.path.push([point.clone(), gradient.clone()]);
        let mut curvature = marginal.assemble(&block, &memory.slopes);
        correct(&mut curvature, &memory.path);
        self.memory = Some(memory);
        Ok(Quadratic { value, gradient, curvature })
    }

    fn tolerance(&self) -> f64 {
        let usual = match self.takes_last_step() {
            _ if self.marginal.is_rough() => ROUGH_TOLERANCE,
            true => TOLERANCE,
            false => 1e-6,
        };
        if self.template.is_some() { 0.2 } else { usual.max(self.rounding().powi(2)) }
    }

    fn takes_last_step(&self) -> bool {
        let is_cheap = |laplace: &Laplace| !laplace.has_rule();
        self.template.is_some()
            || self.marginal.rows.as_deref().map_or_else(|| self.marginal.cost() < DEAR, is_cheap)
    }

    fn rounding(&self) -> f64 {
        self.rounding.min(MOST_ROUNDING)
    }

    fn is_known(&self, point: &DVector<f64>) -> bool {
        self.mode_near(point).is_some()
    }
}

impl<'a> Climber<'a> {
    pub fn new(marginal: Marginal<'a>) -> Self {
        Self {
            marginal,
            modes: Vec::new(),
            latest: None,
            memory: None,
            rounding: 0.0,
            template: None,
        }
    }

    pub fn rough(marginal: Marginal<'a>, template: &'a [DVector<f64>]) -> Self {
        Self { template: Some(template), ..Self::new(marginal) }
    }

    fn mode_near(&self, point: &DVector<f64>) -> Option<usize> {
        self.modes.iter().position(|mode| {
            // The curvature belongs to the signs that the scales had at that maximum.
            let [ours, theirs] = [point, &mode.point]
                .map(|at| self.marginal.criterion.folded(self.marginal.model, at));
            let gap = DVector::from_fn(point.len(), |k, _| {
                (ours[k] - theirs[k]) * (theirs[k] * mode.point[k]).signum()
            });
            mode.converged
                && quadratic_form(&mode.quadratic.curvature, gap.as_slice()).abs() < SAME_MODE
        })
    }

    /// Climbs from `start`, and returns the index of the maximum that it led to.
    pub fn climb(&mut self, start: DVector<f64>) -> Result<usize> {
        self.memory = None;
        let mut top = maximise(self, start)?;
        top.converged &= self.rounding <= MOST_ROUNDING;
        let is_level = |mode: &Maximum| {
            (mode.quadratic.value - top.quadratic.value).abs() < 1e-6 + self.rounding()
        };
        let known = self.mode_near(&top.point).or_else(|| self.modes.iter().position(is_level));
        Ok(known.unwrap_or_else(|| {
            self.modes.push(top);
            self.modes.len() - 1
        }))
    }

    /// As [`climb`](Self::climb), for a start that may be somewhere that the criterion is not finite.
    pub fn try_climb(&mut self, start: DVector<f64>) -> Result<Option<usize>> {
        match self.climb(start) {
            Err(Error::Numerical(_)) => Ok(None),
            reached => reached.map(Some),
        }
    }

    /// As [`try_climb`](Self::try_climb), with ever smaller group SDs while that fails. Large ones can
    /// put a mode out of reach: beyond a link's range, or at a sigma near 0 for a group of one row.
    pub fn climb_first(&mut self, start: DVector<f64>) -> Result<Option<usize>> {
        let guess = self.marginal.criterion.parameters(&start);
        let mut reached = self.try_climb(start)?;
        for share in [0.2, 0.03] {
            if reached.is_some() || self.marginal.model.effects.is_empty() {
                break;
            }
            let mut at = guess.clone();
            self.marginal.model.effects.iter().for_each(|effect| at[effect.scale] *= share);
            reached = self.try_climb(self.marginal.criterion.point(&at))?;
        }
        Ok(reached)
    }

    /// Whether more starts would cost much, while the first has fixed every scale to within 15%.
    pub fn is_settled(&self) -> bool {
        let Maximum { quadratic, converged, .. } = &self.modes[0];
        let is_sharp = |index| quadratic.curvature[(index, index)] > 0.15f64.powi(-2);
        *converged && self.marginal.cost() > 1e6 && self.marginal.model.scales().all(is_sharp)
    }

    /// The maximum that each of `starts` leads to. Where the working model is a fair copy they run
    /// on it, and only those that end somewhere new go on to the rows.
    pub fn climb_others<const N: usize>(
        &mut self,
        starts: [DVector<f64>; N],
    ) -> Result<Vec<Option<usize>>> {
        let (model, monitor, top) = (self.marginal.model, self.marginal.monitor, &self.modes[0]);
        let mut copy =
            Climber::new(Marginal::on_statistics(model, self.marginal.statistics(), monitor));
        let (point, may_scout) = (
            self.marginal.criterion.folded(model, &top.point),
            top.converged && !model.has_curves(),
        );
        let is_led = starts
            .each_ref()
            .map(|start| may_scout && copy.marginal.rises(start, &point) == Some(true));
        let mut rehearsal = None;
        if self.marginal.rows.is_some() && !model.has_curves() && is_led.contains(&false) {
            let first = copy.try_climb(top.point.clone())?;
            rehearsal = first.filter(|&mode| copy.modes[mode].converged).map(|_| copy);
        }
        let reach = |(start, is_led)| match &mut rehearsal {
            _ if is_led => Ok(Some(0)),
            None => self.try_climb(start),
            Some(copy) => match copy.try_climb(start)? {
                Some(0) => Ok(Some(0)),
                Some(new) if copy.modes[new].converged => {
                    self.try_climb(copy.modes[new].point.clone())
                }
                _ => Ok(None),
            },
        };
        starts.into_iter().zip(is_led).map(reach).collect()
    }
}
