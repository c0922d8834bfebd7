//! A likelihood that reads no rows, for trajectories to follow when groups are large.
//!
//! It is the working model within groups. A group whose average predictor has moved by s adds
//!
//! ```text
//! G s - I exp(E' delta) (exp(k s) - 1 - k s) / k^2,
//! ```
//!
//! where delta is the change in the coefficients, and E is how the group's weighted column means
//! move with its anchor. That has the likelihood's first three derivatives in s, and for Poisson
//! counts all of them. A second Metropolis step on the true likelihood keeps the chain exact
//! (Christen and Fox 2005), so a draw costs one pass over the rows, without a gradient.

use nalgebra::DMatrix;

use crate::math::elementary::{exp, exp_remainder};
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{combine, dot, gram, project, sum};
use crate::model::Model;
use crate::model::sweep::{Point, Sweeper};
use crate::model::working::Working;

/// With fewer rows than this in an average group, the rows cost little more than the groups.
const LEAST_ROWS: usize = 16;
/// The step in the anchors of the difference that gives k and E.
const STEP: f64 = 1e-5;

impl Model {
    pub(crate) fn has_large_groups(&self) -> bool {
        self.rows() >= LEAST_ROWS * self.strata().size().max(1)
    }
}

/// Whether `model` has a surrogate, and groups that are large enough for it to pay.
pub(crate) fn is_worthwhile(model: &Model) -> bool {
    let is_plain = model.predictors.len() == 1
        && !model.has_curves()
        && model.effects.len() == usize::from(model.predictors[0].anchored.is_some());
    is_plain && model.has_large_groups()
}

/// Whether, besides, it has many rows, and no wall that only they would show.
pub(crate) fn is_vital(model: &Model) -> bool {
    is_worthwhile(model) && model.has_many_rows() && !model.has_wall()
}

/// The working model of one anchor in each group; without groups, of the reference as one anchor.
#[derive(Clone)]
struct ByGroup {
    information: Vec<f64>,
    /// Each group's weighted mean of each column, and the products of what those leave.
    means: Vec<Vec<f64>>,
    within: DMatrix<f64>,
}

#[derive(Clone)]
pub(crate) struct Surrogate {
    working: ByGroup,
    origin: Vec<f64>,
    /// Each group's anchor, G and k at that origin, and a column of E for each coefficient.
    anchors: Vec<f64>,
    scores: Vec<f64>,
    skews: Vec<f64>,
    drifts: Vec<Vec<f64>>,
    // Scratch space: z of the working model, and three values for each group.
    contrast: Vec<f64>,
    values: Vec<f64>,
    tilts: Vec<f64>,
    slopes: Vec<f64>,
}

/// Replaces each -s in `values` by the group's log-likelihood, and each -E' delta in `tilts` by the
/// derivative in E' delta. Fills in the derivative in s.
#[apply(vectorised)]
fn by_group(
    [origin, information, skews]: [&[f64]; 3],
    values: &mut [f64],
    tilts: &mut [f64],
    scores: &mut [f64],
) {
    let inputs = origin.iter().zip(information).zip(skews);
    for (((origin, information), k), ((value, tilt), score)) in
        inputs.zip(values.iter_mut().zip(tilts).zip(scores))
    {
        let (s, information) = (-*value, information * exp(-*tilt));
        let bend = s * s * exp_remainder(k * s);
        (*value, *tilt) = (origin * s - information * bend, -information * bend);
        *score = origin - information * (s + k * bend);
    }
}

impl ByGroup {
    fn new(sweeper: &mut Sweeper, point: Point) -> Self {
        let matrix = Working::new(sweeper, point, false).matrix;
        let (mut information, mut means, mut within) =
            (matrix.values, matrix.border, matrix.corner);
        if information.is_empty() {
            (information, means) =
                (vec![within[0]], within.column(0).iter().map(|&entry| vec![entry]).collect());
        }
        means
            .iter_mut()
            .flat_map(|column| column.iter_mut().zip(&information))
            .for_each(|(mean, total)| *mean /= total);
        if matrix.swept.is_none() {
            within -= gram(&means, &information);
        }
        Self { information, means, within }
    }
}

impl Surrogate {
    /// The surrogate about `point`, if the model's shape suits one.
    pub fn new(model: &Model, point: Point) -> Option<Self> {
        if !is_worthwhile(model) {
            return None;
        }
        let (mut sweeper, mut parameters) = (Sweeper::new(model, false), point.parameters.to_vec());
        parameters[0] += STEP;
        let [here, moved] = [point, Point { parameters: &parameters, ..point }]
            .map(|point| ByGroup::new(&mut sweeper, point));
        let slopes = |(here, moved): (&Vec<f64>, &Vec<f64>)| -> Vec<f64> {
            here.iter().zip(moved).map(|(here, moved)| (moved - here) / STEP).collect()
        };
        let skew = |(here, moved): (&f64, &f64)| (moved / here).ln() / STEP;
        let (width, effect) =
            (here.means.len() - 1, |group: usize| point.effects.get(group).unwrap_or(&0.0));
        let anchors: Vec<f64> =
            (0..here.information.len()).map(|group| point.parameters[0] + effect(group)).collect();
        Some(Self {
            scores: (0..anchors.len())
                .map(|g| here.information[g] * (here.means[width][g] - effect(g)))
                .collect(),
            skews: here.information.iter().zip(&moved.information).map(skew).collect(),
            drifts: here.means[1..width].iter().zip(&moved.means[1..]).map(slopes).collect(),
            contrast: (0..=width).map(|k| f64::from(k == width)).collect(),
            origin: point.parameters.to_vec(),
            values: anchors.clone(),
            tilts: anchors.clone(),
            slopes: anchors.clone(),
            anchors,
            working: here,
        })
    }

    /// As [`Sweeper::gradient`], up to a constant.
    pub fn gradient(&mut self, point: Point, gradient: &mut [f64], scores: &mut [f64]) -> f64 {
        let (ByGroup { information, means, within }, width) =
            (&self.working, self.contrast.len() - 1);
        (1..width).for_each(|k| self.contrast[k] = self.origin[k] - point.parameters[k]);
        self.values
            .iter_mut()
            .zip(&self.anchors)
            .for_each(|(value, origin)| *value = origin - point.parameters[0]);
        combine(&mut self.values[..point.effects.len()], &[point.effects], 0, &[-1.0]);
        self.tilts.fill(0.0);
        combine(&mut self.values, &means[1..width], 0, &self.contrast[1..]);
        combine(&mut self.tilts, &self.drifts, 0, &self.contrast[1..]);
        by_group(
            [&self.scores, information, &self.skews],
            &mut self.values,
            &mut self.tilts,
            &mut self.slopes,
        );
        let mut value = sum(&self.values);
        for (k, column) in within.as_slice().chunks_exact(width + 1).enumerate().take(width).skip(1)
        {
            gradient[k] = dot(column, &self.contrast);
            value -= 0.5 * self.contrast[k] * (gradient[k] + column[width]);
        }
        gradient[0] = sum(&self.slopes);
        project(&self.slopes, &means[1..width], 0, &mut gradient[1..]);
        project(&self.tilts, &self.drifts, 0, &mut gradient[1..]);
        scores.copy_from_slice(&self.slopes[..scores.len()]);
        value
    }
}
