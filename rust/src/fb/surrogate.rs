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

use crate::linalg::arrow::Arrow;
use crate::math::elementary::{exp, exp_remainder};
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{combine, dot, project, sum};
use crate::model::Model;
use crate::model::sweep::{Point, Sweeper};
use crate::model::working::Working;

/// With fewer rows than this in an average group, the rows cost little more than the groups.
const LEAST_ROWS: usize = 16;
/// The step in the anchors of the difference that gives k and E.
const STEP: f64 = 1e-5;

#[derive(Clone)]
pub(super) struct Surrogate<'a> {
    working: &'a Working,
    /// Each group's anchor, G and k at the working model's origin, and a column of E for each
    /// coefficient.
    anchors: Vec<f64>,
    scores: Vec<f64>,
    skews: Vec<f64>,
    drifts: Vec<Vec<f64>>,
    // Scratch space: z of the working model, and two values for each group.
    contrast: Vec<f64>,
    values: Vec<f64>,
    tilts: Vec<f64>,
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

impl<'a> Surrogate<'a> {
    /// The surrogate about the origin of `working`, if the model's shape suits one.
    pub fn new(model: &Model, working: &'a Working) -> Option<Self> {
        let is_plain = model.predictors.len() == 1 && model.location().curves.is_empty();
        if !is_plain || model.rows() < LEAST_ROWS * model.anchor_count() {
            return None;
        }
        let (parameters, mut sweeper) = (&working.origin[..], Sweeper::new(model));
        let (anchors, _) = working.anchors(parameters, model.tau(parameters));
        let [here, moved] = [0.0, STEP].map(|step| {
            let anchors: Vec<f64> = anchors.iter().map(|theta| theta + step).collect();
            Working::new(&mut sweeper, Point { parameters, anchors: &anchors }, None).arrow
        });
        let slopes = |(here, moved): (&Vec<f64>, &Vec<f64>)| -> Vec<f64> {
            here.iter().zip(moved).map(|(here, moved)| (moved - here) / STEP).collect()
        };
        let skew = |(here, moved): (&f64, &f64)| (moved / here).ln() / STEP;
        let (_, [scores, ..]) = sweeper.anchor_derivatives(Point { parameters, anchors: &anchors });
        Some(Self {
            scores: scores.to_vec(),
            skews: here.information.iter().zip(&moved.information).map(skew).collect(),
            drifts: here.means[1..working.width()]
                .iter()
                .zip(&moved.means[1..])
                .map(slopes)
                .collect(),
            contrast: working.contrast(parameters),
            values: anchors.clone(),
            tilts: anchors.clone(),
            anchors,
            working,
        })
    }

    /// As [`Sweeper::gradient`], up to a constant.
    pub fn gradient(&mut self, point: Point, gradient: &mut [f64], scores: &mut [f64]) -> f64 {
        let (Arrow { information, means, within, .. }, width) =
            (&self.working.arrow, self.working.width());
        (1..width).for_each(|k| self.contrast[k] = self.working.origin[k] - point.parameters[k]);
        for ((value, origin), theta) in self.values.iter_mut().zip(&self.anchors).zip(point.anchors)
        {
            *value = origin - theta;
        }
        self.tilts.fill(0.0);
        combine(&mut self.values, &means[1..width], 0, &self.contrast[1..]);
        combine(&mut self.tilts, &self.drifts, 0, &self.contrast[1..]);
        by_group(
            [&self.scores, information, &self.skews],
            &mut self.values,
            &mut self.tilts,
            scores,
        );
        let mut value = sum(&self.values);
        for (k, column) in within.as_slice().chunks_exact(width + 1).enumerate().take(width) {
            gradient[k] = dot(column, &self.contrast);
            value -= 0.5 * self.contrast[k] * (gradient[k] + column[width]);
        }
        project(scores, &means[1..width], 0, &mut gradient[1..]);
        project(&self.tilts, &self.drifts, 0, &mut gradient[1..]);
        value
    }
}
