//! Coordinates for the effects in which their posterior is close to a standard normal.
//!
//! The strata are placed in the reverse order of their elimination, each by [`Groups`] given the
//! globals and the strata placed before it, with the finer ones integrated out at the pilot fit. The
//! crossed strata of the tail come first, and together. Each of their groups is placed as if alone,
//! after a fixed map has given their coordinates the correlations that they have at the pilot fit.
//! Any such map gives the exact posterior: it affects only speed.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::groups::Groups;
use crate::family::pair;
use crate::linalg::sparse::Factor;
use crate::linalg::strata::Strata;
use crate::marginal::Statistics;
use crate::math::vector::{add_product, combine, project};
use crate::model::Model;
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Whitening {
    strata: Arc<Strata>,
    /// The values of the effects' information, each stratum's with the finer ones integrated out.
    values: Vec<f64>,
    /// For each stratum, its own blocks of those, as [`Groups`] wants them.
    blocks: Vec<Vec<f64>>,
    /// The effects' scores at zero are these columns times the working model's z.
    border: Vec<Vec<f64>>,
    origin: Vec<f64>,
    /// H's factor at the pilot fit, and the entries of the tail's groups' own factors there.
    factor: Arc<Factor>,
    own_roots: Vec<(usize, usize, f64)>,
    /// The coordinates that `forward` takes, and what its latest call passed through.
    pub z: Vec<f64>,
    contrast: Vec<f64>,
    pulls: Vec<f64>,
}

/// The values of each stratum's rows of `values`, once the finer strata are integrated out.
fn given_coarser(strata: &Strata, values: &[f64], lambda: &DMatrix<f64>) -> Vec<f64> {
    let mut all = values.to_vec();
    for (index, stratum) in strata.strata.iter().enumerate().take(strata.chain + 1).skip(1) {
        let first = stratum.effects.start;
        let map = lambda
            .map_with_location(|a, b, entry| if a < first { entry } else { f64::from(a == b) });
        let mut rest = strata
            .pattern
            .complement(&strata.precision(values, &map), strata.range_of_stratum(index).start);
        rest[..strata.size()]
            .iter_mut()
            .for_each(|diagonal| *diagonal = (*diagonal - 1.0).max(0.0));
        for span in (first..strata.effects())
            .flat_map(|a| (a..strata.effects()).map(move |b| strata.span(a, b)))
        {
            all[span.clone()].copy_from_slice(&rest[span]);
        }
    }
    all
}

impl Whitening {
    /// The whitening by the working model, at the parameters `pilot`.
    pub fn new(model: &Model, statistics: &Statistics, pilot: &[f64]) -> Result<Self> {
        let (working, strata, lambda) = (&statistics.working, model.strata(), model.lambda(pilot));
        let root = if statistics.is_exact() { working.root_multiplier(0, pilot) } else { 1.0 };
        let failed = || Error::Numerical("the working model is not positive definite".into());
        let reduced = working.matrix.reduce(&lambda * root).ok_or_else(failed)?;
        let weighted = |values: &Vec<f64>| -> Vec<f64> {
            values.iter().map(|value| root * root * value).collect()
        };
        let values = given_coarser(strata, &weighted(&working.matrix.values), &lambda);
        let block = |effects: std::ops::Range<usize>| {
            let pairs = effects.clone().flat_map(|b| (effects.start..=b).map(move |a| (a, b)));
            pairs.flat_map(|(a, b)| &values[strata.span(a, b)]).copied().collect()
        };
        let mut whitening = Self {
            strata: strata.clone(),
            blocks: strata.strata.iter().map(|stratum| block(stratum.effects.clone())).collect(),
            border: Vec::new(),
            origin: working.origin[..working.width()].to_vec(),
            factor: reduced.factor.clone(),
            own_roots: Vec::new(),
            contrast: working.contrast(pilot),
            pulls: vec![0.0; strata.size()],
            z: vec![0.0; strata.size()],
            values,
        };
        // With these scores, each group's mode at the pilot scales is the joint mode for any globals.
        for (solution, scores) in reduced.solutions.iter().zip(&reduced.scores) {
            let (modes, mut column) =
                (strata.coloured(&reduced.lambda, solution), weighted(scores));
            for (index, stratum) in strata.strata.iter().enumerate() {
                for (a, b) in stratum
                    .effects
                    .clone()
                    .flat_map(|a| stratum.effects.clone().map(move |b| (a, b)))
                {
                    add_product(
                        &mut column[strata.range(a)],
                        1.0,
                        &whitening.values[strata.span(a, b)],
                        &modes[strata.range(b)],
                    );
                }
                whitening.couplings(index, |own, other, value| column[own] += value * modes[other]);
            }
            whitening.border.push(column);
        }
        whitening.own_roots = whitening.own_roots(&lambda).ok_or_else(failed)?;
        Ok(whitening)
    }

    fn own_roots(&self, lambda: &DMatrix<f64>) -> Option<Vec<(usize, usize, f64)>> {
        let (strata, mut entries) = (&self.strata, Vec::new());
        let precision = strata.precision(&self.values, lambda);
        for stratum in &strata.strata[strata.chain..] {
            let (first, width) = (stratum.effects.start, stratum.effects.len());
            for group in 0..stratum.groups {
                let entry = |a, b| precision[strata.span(first + a, first + b).start + group];
                let root = DMatrix::from_fn(width, width, entry).cholesky()?.unpack();
                let place = |a| strata.range(first + a).start + group - strata.pattern.tail;
                entries.extend(
                    (0..width)
                        .flat_map(|a| (0..=a).map(move |b| (a, b)))
                        .map(|(a, b)| (place(a), place(b), root[(a, b)])),
                );
            }
        }
        Some(entries)
    }

    /// Calls `visit` with the two places and the value of each entry that links a stratum of the
    /// chain to a coarser one.
    #[inline(always)]
    fn couplings(&self, index: usize, mut visit: impl FnMut(usize, usize, f64)) {
        let strata = &self.strata;
        for later in (index + 1..strata.strata.len()).filter(|_| index < strata.chain) {
            for (a, b) in strata.strata[index]
                .effects
                .clone()
                .flat_map(|a| strata.strata[later].effects.clone().map(move |b| (a, b)))
            {
                let (own, other) = (strata.range(a).start, strata.range(b).start);
                for (&[g, h], &value) in
                    strata.cells[pair(index, later)].iter().zip(&self.values[strata.span(a, b)])
                {
                    visit(own + g as usize, other + h as usize, value);
                }
            }
        }
    }

    fn groups<'a>(
        &'a self,
        index: usize,
        lambda: &'a DMatrix<f64>,
        pulls: &'a [f64],
    ) -> Groups<'a> {
        let (effects, range) =
            (self.strata.strata[index].effects.clone(), self.strata.range_of_stratum(index));
        Groups {
            effects,
            lambda,
            information: &self.blocks[index],
            pulls: &pulls[range.clone()],
            z: &self.z[range],
        }
    }

    /// Sets `effects` from `z`, which is used up. Returns their log prior and the log Jacobian.
    pub fn forward(&mut self, (at, lambda): (&[f64], &DMatrix<f64>), effects: &mut [f64]) -> f64 {
        let tail = self.strata.pattern.tail;
        if tail < effects.len() {
            // `effects` is free to use until it is placed.
            effects[tail..].copy_from_slice(&self.z[tail..]);
            self.factor.root.backward(&mut effects[tail..]);
            self.z[tail..].fill(0.0);
            self.own_roots.iter().for_each(|&(row, column, value)| {
                self.z[tail + column] += value * effects[tail + row]
            });
        }
        self.contrast
            .iter_mut()
            .zip(&self.origin)
            .zip(at)
            .for_each(|((out, origin), value)| *out = origin - value);
        let (mut pulls, mut value) = (std::mem::take(&mut self.pulls), 0.0);
        pulls.fill(0.0);
        combine(&mut pulls, &self.border, 0, &self.contrast);
        for index in (0..self.blocks.len()).rev() {
            self.couplings(index, |own, other, value| pulls[own] -= value * effects[other]);
            value += self
                .groups(index, lambda, &pulls)
                .place(&mut effects[self.strata.range_of_stratum(index)]);
        }
        self.pulls = pulls;
        value
    }

    /// Given the likelihood's `scores` at the latest effects, overwrites the log density's derivatives
    /// in z and in Lambda, and adds to those in the globals. `scores` is used up.
    pub fn backward(
        &self,
        lambda: &DMatrix<f64>,
        scores: &mut [f64],
        (by_z, by_lambda, slopes): (&mut [f64], &mut DMatrix<f64>, &mut [f64]),
    ) {
        for index in 0..self.blocks.len() {
            let range = self.strata.range_of_stratum(index);
            self.groups(index, lambda, &self.pulls).pull_back(
                &mut scores[range.clone()],
                &mut by_z[range],
                by_lambda,
            );
            self.couplings(index, |own, other, value| scores[other] -= value * scores[own]);
        }
        scores.iter_mut().for_each(|by_pull| *by_pull = -*by_pull);
        project(scores, &self.border[..self.origin.len()], 0, slopes);
        let (tail, by_z) = (self.strata.pattern.tail, &mut by_z[self.strata.pattern.tail..]);
        scores[tail..].copy_from_slice(by_z);
        by_z.fill(0.0);
        self.own_roots
            .iter()
            .for_each(|&(row, column, value)| by_z[row] += value * scores[tail + column]);
        self.factor.root.forward(by_z);
    }

    /// For a first stratum of one effect: each group's own estimate of it at the latest position.
    pub fn own_estimates(&self) -> impl Iterator<Item = f64> {
        let single = self.blocks.first().filter(|_| self.strata.strata[0].effects.len() == 1);
        single.into_iter().flatten().zip(&self.pulls).map(|(information, pull)| pull / information)
    }

    /// Gives each such group a new information, and moves its own estimate by a shift.
    pub fn revise(&mut self, revisions: &[Option<[f64; 2]>]) {
        let (strata, mut factors) = (&self.strata, vec![1.0; revisions.len()]);
        for (group, revision) in revisions.iter().enumerate() {
            let Some([information, shift]) = *revision else { continue };
            factors[group] =
                information / std::mem::replace(&mut self.blocks[0][group], information);
            self.border.iter_mut().for_each(|column| column[group] *= factors[group]);
            self.border[self.origin.len()][group] += information * shift;
        }
        for (later, stratum) in
            strata.strata.iter().enumerate().skip(1).filter(|_| !revisions.is_empty())
        {
            for effect in stratum.effects.clone() {
                let entries = self.values[strata.span(0, effect)]
                    .iter_mut()
                    .zip(&strata.cells[pair(0, later)]);
                entries.for_each(|(value, cell)| *value *= factors[cell[0] as usize]);
            }
        }
    }
}
