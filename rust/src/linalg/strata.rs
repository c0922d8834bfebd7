//! The layout of the group effects, and of the matrices over them.
//!
//! A *stratum* is a number of groups, each with the same few *effects*. A vector holds one effect
//! after another, each for all of its groups. Two effects meet in *cells*: the groups themselves
//! within a stratum, and otherwise the pairs of groups that share a row. The effects' covariance is
//! Lambda Lambda' in every group, where Lambda has a row and a column for each effect.

use std::ops::Range;

use nalgebra::DMatrix;

use super::pair;
use super::sparse::{Factor, Pattern};
use crate::math::vector::{combine, dot};

#[derive(Debug, Clone)]
pub(crate) struct Stratum {
    pub groups: usize,
    pub effects: Range<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct Strata {
    /// In the order of elimination: a chain in which each is nested in the next, and then the rest.
    pub strata: Vec<Stratum>,
    /// The length of that chain.
    pub chain: usize,
    /// By [`pair`] of different strata, the two groups of each cell, the earlier stratum's first.
    pub cells: Vec<Vec<[u32; 2]>>,
    pub pattern: Pattern,
    /// By [`pair`] of effects, where their cells are among a matrix's values.
    spans: Vec<Range<usize>>,
}

/// The row, the column and the value of each entry that is not zero.
fn entries(matrix: &DMatrix<f64>) -> impl Iterator<Item = (usize, usize, f64)> + Clone {
    let size = matrix.nrows();
    let all = matrix.as_slice().iter().enumerate().filter(|(_, value)| **value != 0.0);
    all.map(move |(index, &value)| (index % size, index / size, value))
}

impl Strata {
    pub fn new(strata: Vec<Stratum>, chain: usize, cells: Vec<Vec<[u32; 2]>>) -> Self {
        let owners: Vec<usize> =
            strata.iter().zip(0..).flat_map(|(s, k)| s.effects.clone().map(move |_| k)).collect();
        let (mut spans, mut size) = (vec![0..0; pair(0, owners.len())], 0);
        for (effect, &owner) in owners.iter().enumerate() {
            spans[pair(effect, effect)] = size..size + strata[owner].groups;
            size += strata[owner].groups;
        }
        let mut places = Vec::new();
        for (a, b) in (0..owners.len()).flat_map(|a| (a + 1..owners.len()).map(move |b| (a, b))) {
            let [first, second] = [a, b].map(|effect| spans[pair(effect, effect)].start as u32);
            let start = size + places.len();
            if owners[a] == owners[b] {
                places
                    .extend((0..strata[owners[a]].groups as u32).map(|g| [first + g, second + g]));
            } else {
                let cells = &cells[pair(owners[a], owners[b])];
                places.extend(cells.iter().map(|[g, h]| [first + g, second + h]));
            }
            spans[pair(a, b)] = start..size + places.len();
        }
        let tail = strata[..chain].iter().map(|s| s.groups * s.effects.len()).sum();
        Self { pattern: Pattern::new(size, tail, &places), strata, chain, cells, spans }
    }

    /// The length of a vector.
    pub fn size(&self) -> usize {
        self.pattern.size
    }

    pub fn effects(&self) -> usize {
        self.strata.last().map_or(0, |last| last.effects.end)
    }

    /// Where the cells of two effects are among a matrix's values.
    pub fn span(&self, a: usize, b: usize) -> Range<usize> {
        self.spans[pair(a, b)].clone()
    }

    /// Where an effect is in a vector.
    pub fn range(&self, effect: usize) -> Range<usize> {
        self.span(effect, effect)
    }

    /// Where all the effects of a stratum are in a vector; empty if there is no such stratum.
    pub fn range_of_stratum(&self, stratum: usize) -> Range<usize> {
        self.strata.get(stratum).map_or(self.size()..self.size(), |Stratum { effects, .. }| {
            self.range(effects.start).start..self.range(effects.end - 1).end
        })
    }

    /// `out += lambda * vector`, in every group.
    pub fn add_coloured(&self, lambda: &DMatrix<f64>, vector: &[f64], out: &mut [f64]) {
        for (a, b, value) in entries(lambda) {
            combine(&mut out[self.range(a)], &[vector], self.range(b).start, &[value]);
        }
    }

    /// `lambda * vector`, in every group.
    pub fn coloured(&self, lambda: &DMatrix<f64>, vector: &[f64]) -> Vec<f64> {
        let mut out = vec![0.0; vector.len()];
        self.add_coloured(lambda, vector, &mut out);
        out
    }

    /// The values of T' A T, where A has `values` and T is `map` in every group.
    pub fn transformed(&self, values: &[f64], map: &DMatrix<f64>) -> Vec<f64> {
        let mut out = vec![0.0; values.len()];
        for (c, a, left) in entries(map) {
            for (d, b, right) in entries(map).filter(|&(_, b, _)| a <= b) {
                combine(
                    &mut out[self.span(a, b)],
                    &[values],
                    self.span(c, d).start,
                    &[left * right],
                );
            }
        }
        out
    }

    /// The values of H = I + Lambda' A Lambda: the precision of the effects over Lambda.
    pub fn precision(&self, values: &[f64], lambda: &DMatrix<f64>) -> Vec<f64> {
        let mut precision = self.transformed(values, lambda);
        precision[..self.size()].iter_mut().for_each(|diagonal| *diagonal += 1.0);
        precision
    }

    /// The factor of H; `None` if anything is not finite.
    pub fn factor(&self, values: &[f64], lambda: &DMatrix<f64>) -> Option<Factor> {
        // An overflow would also have put NaN between strata, where Lambda must be zero.
        lambda.iter().all(|entry| entry.is_finite()).then_some(())?;
        self.pattern.factor(&self.precision(values, lambda))
    }

    /// Newton's step for v, where the effects are Lambda v and their scores are `scores`. An empty
    /// `v` stands for zero.
    pub fn step(
        &self,
        (factor, lambda): (&Factor, &DMatrix<f64>),
        v: &[f64],
        scores: &[f64],
    ) -> Vec<f64> {
        let mut step = Vec::with_capacity(scores.len());
        step.extend(v.iter().map(|v| -v));
        step.resize(scores.len(), 0.0);
        for (a, b, value) in entries(lambda) {
            combine(&mut step[self.range(b)], &[scores], self.range(a).start, &[value]);
        }
        factor.solve(&self.pattern, &mut step);
        step
    }

    /// The entries of Lambda that can be other than zero.
    fn free_entries(&self) -> impl Iterator<Item = (usize, usize)> {
        let rows = self.strata.iter().flat_map(|s| s.effects.clone().map(|a| (a, s.effects.start)));
        rows.flat_map(|(a, first)| (first..=a).map(move |b| (a, b)))
    }

    /// Adds `weight` times the derivative in Lambda of left' Lambda right to `slope`.
    pub fn add_bilinear_slope(
        &self,
        weight: f64,
        [left, right]: [&[f64]; 2],
        slope: &mut DMatrix<f64>,
    ) {
        for (a, b) in self.free_entries() {
            slope[(a, b)] += weight * dot(&left[self.range(a)], &right[self.range(b)]);
        }
    }

    /// The derivative in Lambda of ln det H / 2, given the values of A and of H's inverse.
    pub fn log_det_slope(
        &self,
        [values, inverse]: [&[f64]; 2],
        lambda: &DMatrix<f64>,
    ) -> DMatrix<f64> {
        let mut slope = DMatrix::zeros(lambda.nrows(), lambda.ncols());
        for (c, a) in self.free_entries() {
            for (d, b, value) in entries(lambda) {
                slope[(c, a)] += value * dot(&values[self.span(c, d)], &inverse[self.span(a, b)]);
            }
        }
        slope
    }
}
