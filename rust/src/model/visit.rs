//! What a pass over the rows gives its caller for each block, and the sums that it takes back.

use std::ops::Range;

use super::Model;
use super::runs::Block;
use crate::math::vector::{Buffer, multiply};

/// How much of the rows' likelihood a pass needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    First,
    /// Second and third derivatives too, and [`Evaluated::slopes`].
    Curved,
    /// The same, at the point of the latest pass that was `Curved`. The value is not needed.
    Again,
    /// As `First`, at a point that will come again under this number.
    Node(usize),
    /// The same, at the latest point that had this number. The value is not needed.
    NodeAgain(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Plan<'a> {
    pub need: Need,
    pub totals: usize,
    /// For each sum by cell, the number of its [`Index`].
    pub tallies: &'a [usize],
}

/// What a pass adds up.
#[derive(Default)]
pub(super) struct Sums {
    /// The log-likelihood, without its constant.
    pub value: f64,
    pub totals: Vec<f64>,
    /// One tally after another.
    pub cells: Vec<f64>,
    /// Each tally's index, its first cell, and where that is in `cells`.
    pub places: Vec<[usize; 3]>,
}

impl Sums {
    pub fn reset(&mut self, plan: Plan, ranges: &[Range<usize>]) {
        self.value = 0.0;
        self.places.clear();
        let mut length = 0;
        for &index in plan.tallies {
            self.places.push([index, ranges[index].start, length]);
            length += ranges[index].len();
        }
        for (sums, length) in [(&mut self.totals, plan.totals), (&mut self.cells, length)] {
            sums.clear();
            sums.resize(length, 0.0);
        }
    }

    /// The sums of one tally, and then those of the later ones.
    pub fn tally(&self, tally: usize) -> &[f64] {
        &self.cells[self.places[tally][2]..]
    }

    pub fn collect(&mut self, rows: Evaluated, tally: usize, values: &Buffer) {
        let [index, first, start] = self.places[tally];
        rows.model.layout.indices[index].collect(
            rows.block,
            values,
            (first, &mut self.cells[start..]),
        );
    }
}

/// A block with its weighted derivatives in the predictors.
#[derive(Clone, Copy)]
pub(super) struct Evaluated<'a> {
    pub model: &'a Model,
    pub block: &'a Block,
    pub buffers: &'a [Buffer],
    /// For each predictor with curves, its first three derivatives in the anchor.
    pub slopes: &'a [Option<Box<[Buffer; 3]>>],
}

impl<'a> Evaluated<'a> {
    pub fn first(self, a: usize) -> &'a Buffer {
        &self.buffers[self.model.likelihoods.place(a)]
    }

    pub fn second(self, a: usize, b: usize) -> &'a Buffer {
        &self.buffers[self.model.likelihoods.second(a, b)]
    }

    pub fn third(self, a: usize, b: usize, c: usize) -> &'a Buffer {
        &self.buffers[self.model.likelihoods.third(a, b, c)]
    }

    /// An effect's column; `None` for an intercept.
    pub fn column(self, effect: usize) -> Option<&'a [f64]> {
        self.model.effect_column(effect).map(|column| &column[self.block.rows.clone()])
    }

    /// The derivatives of an effect's predictor in it, if curves act on it.
    pub fn bends(self, effect: usize) -> Option<&'a [Buffer; 3]> {
        let owner = self.model.effects[effect].predictor;
        self.slopes[owner]
            .as_deref()
            .filter(|_| self.model.predictors[owner].anchored == Some(effect))
    }

    /// The derivative of an effect's predictor in it; `None` where that is 1.
    pub fn z(self, effect: usize) -> Option<&'a [f64]> {
        self.bends(effect)
            .map(|[slope, ..]| &slope[..self.block.rows.len()])
            .or(self.column(effect))
    }

    /// Gives each row its cell's entry for two effects, from the `values` of a matrix. For one
    /// effect twice, a vector will do.
    pub fn spread(self, [a, b]: [usize; 2], values: &[f64], out: &mut Buffer) {
        self.model.spread(self.block, [a, b], values, out);
    }
}

/// `values` times `factor`, in `out` unless there is no factor.
pub(super) fn scaled<'a>(
    values: &'a Buffer,
    factor: Option<&[f64]>,
    out: &'a mut Buffer,
) -> &'a Buffer {
    factor.map_or(values, |factor| {
        multiply(out, factor, values);
        out
    })
}

/// Makes sure of `count` spare buffers.
pub(super) fn reserve(spare: &mut Vec<Buffer>, count: usize) {
    if spare.len() < count {
        spare.resize(count, Buffer::filled(0.0));
    }
}

impl Model {
    pub(super) fn effect_column(&self, effect: usize) -> Option<&[f64]> {
        let effect = &self.effects[effect];
        effect.slope.map(|(place, _)| &self.designs[effect.predictor].slopes[place][..])
    }

    /// The number of the index of two effects' cells.
    pub(super) fn index_of(&self, [a, b]: [usize; 2]) -> usize {
        self.layout.index_of_pair
            [crate::family::pair(self.effects[a].grouping, self.effects[b].grouping)]
    }

    /// The number of the index of a predictor's anchors.
    pub(super) fn anchor_index(&self, predictor: usize) -> usize {
        self.predictors[predictor]
            .anchored
            .map_or(self.groupings.len(), |effect| self.effects[effect].grouping)
    }

    /// The pairs of effects, in the order of a matrix's values.
    pub(super) fn effect_pairs(&self) -> impl Iterator<Item = [usize; 2]> + Clone + use<> {
        let count = self.effects.len();
        (0..count)
            .map(|a| [a, a])
            .chain((0..count).flat_map(move |a| (a + 1..count).map(move |b| [a, b])))
    }

    pub(super) fn spread(
        &self,
        block: &Block,
        [a, b]: [usize; 2],
        values: &[f64],
        out: &mut Buffer,
    ) {
        self.layout.indices[self.index_of([a, b])].spread(
            block,
            &values[self.strata().span(a, b)],
            out,
        );
    }
}
