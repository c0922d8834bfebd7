//! One pass over the rows: predictors, then the family, then whatever sums the caller wants.
//!
//! A block goes through all three while it is in the cache. Blocks are dealt into shards by their
//! number alone, and the shards' sums are added in order, so threads do not change a result.

use super::Model;
use super::runs::Block;
use crate::family::{Derivatives, Rows};
use crate::math::vector::{BLOCK, Buffer, add_product, combine};
use crate::parallel;

const BLOCKS_IN_A_SHARD: usize = 32;
const MOST_SHARDS: usize = 32;

/// A value for each global and each anchor.
#[derive(Clone, Copy)]
pub(crate) struct Point<'a> {
    pub parameters: &'a [f64],
    pub anchors: &'a [f64],
}

/// What a pass adds up.
#[derive(Default)]
pub(super) struct Sums {
    /// The log-likelihood, without its constant.
    pub value: f64,
    pub totals: Vec<f64>,
    pub by_group: Vec<Vec<f64>>,
}

impl Sums {
    fn reset(&mut self, plan: Plan, groups: usize) {
        self.value = 0.0;
        self.totals.clear();
        self.totals.resize(plan.totals, 0.0);
        if self.by_group.len() < plan.by_group {
            self.by_group.resize(plan.by_group, vec![0.0; groups]);
        }
        self.by_group[..plan.by_group].iter_mut().for_each(|sums| sums.fill(0.0));
    }
}

/// What a pass needs.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    /// Whether it needs second and third derivatives, and [`Scratch::slopes`].
    pub curved: bool,
    pub totals: usize,
    pub by_group: usize,
}

/// A block's values, a row at a time.
pub(super) struct Scratch {
    eta: Vec<Buffer>,
    /// By predictor.
    pub derivatives: Vec<Derivatives>,
    /// The first three derivatives of the location's predictor in the anchor.
    pub slopes: Box<[Buffer; 3]>,
    /// For the caller, who may add more.
    pub spare: Vec<Buffer>,
}

/// A block that has been evaluated, and the sums to add it to.
pub(super) struct Visit<'a> {
    pub block: &'a Block,
    pub scratch: &'a mut Scratch,
    pub sums: &'a mut Sums,
    /// Where the block's first group is in [`Sums::by_group`].
    pub first_group: usize,
}

struct Shard<'a> {
    blocks: &'a [Block],
    scratch: Scratch,
    sums: Sums,
}

impl Shard<'_> {
    fn groups(&self) -> std::ops::Range<usize> {
        self.blocks[0].groups.start..self.blocks[self.blocks.len() - 1].groups.end
    }
}

/// Makes passes over one model's rows, with space that is allocated once.
pub(crate) struct Sweeper<'a> {
    pub model: &'a Model,
    shards: Vec<Shard<'a>>,
    /// For each curve, its value and three derivatives at each anchor.
    curves: Vec<[Vec<f64>; 4]>,
    merged: Sums,
}

impl<'a> Sweeper<'a> {
    pub fn new(model: &'a Model) -> Self {
        let zero = || Buffer::filled(0.0);
        let derivatives = Derivatives { first: zero(), second: zero(), third: zero() };
        let shard = |blocks| Shard {
            blocks,
            scratch: Scratch {
                eta: vec![zero(); model.predictors.len()],
                derivatives: vec![derivatives.clone(); model.predictors.len()],
                slopes: Box::new([Buffer::filled(1.0), zero(), zero()]),
                spare: vec![zero(); 3],
            },
            sums: Sums::default(),
        };
        // An even number of equal shards keeps two threads equally busy.
        let pairs = (model.blocks.len() / (2 * BLOCKS_IN_A_SHARD)).min(MOST_SHARDS / 2);
        let length = model.blocks.len().div_ceil((2 * pairs).max(1));
        let table = |_| std::array::from_fn(|_| vec![0.0; model.anchor_count()]);
        Self {
            model,
            shards: model.blocks.chunks(length).map(shard).collect(),
            curves: model.location().curves.iter().map(table).collect(),
            merged: Sums::default(),
        }
    }

    pub(super) fn run(&mut self, point: Point, plan: Plan, visit: impl Fn(Visit) + Sync) -> &Sums {
        let model = self.model;
        for (curve, table) in model.location().curves.iter().zip(&mut self.curves) {
            for (group, &theta) in point.anchors.iter().enumerate() {
                let jet = curve.basis.combine(theta, &point.parameters[curve.parameters.clone()]);
                table.iter_mut().zip(jet).for_each(|(column, value)| column[group] = value);
            }
        }
        let curves = &self.curves;
        parallel::for_each(&mut self.shards, |shard| {
            let groups = shard.groups();
            let Shard { blocks, scratch, sums } = shard;
            sums.reset(plan, groups.len());
            for block in *blocks {
                scratch.predict(model, block, point);
                scratch.modulate(model, block, curves, plan.curved);
                sums.value += scratch.evaluate(model, block, plan.curved);
                visit(Visit {
                    block,
                    scratch,
                    sums,
                    first_group: block.groups.start - groups.start,
                });
            }
        });
        if let [only] = self.shards.as_slice() {
            return &only.sums;
        }
        let add = |sums: &mut [f64], parts: &[f64]| {
            sums.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
        };
        self.merged.reset(plan, model.anchor_count());
        for shard in &self.shards {
            self.merged.value += shard.sums.value;
            add(&mut self.merged.totals, &shard.sums.totals);
            for (sums, parts) in
                self.merged.by_group.iter_mut().zip(&shard.sums.by_group[..plan.by_group])
            {
                add(&mut sums[shard.groups()], parts);
            }
        }
        &self.merged
    }
}

impl Scratch {
    fn predict(&mut self, model: &Model, block: &Block, point: Point) {
        let parts = model.predictors.iter().zip(&model.designs);
        for (index, ((predictor, design), eta)) in parts.zip(&mut self.eta).enumerate() {
            match index {
                0 => block.spread(point.anchors, eta),
                _ => eta.fill(point.parameters[predictor.reference()]),
            }
            let (eta, first) = (&mut eta[..block.rows.len()], block.rows.start);
            combine(
                eta,
                &design.additive,
                first,
                &point.parameters[predictor.additive_parameters()],
            );
            if design.offset.is_some() {
                combine(eta, design.offset.as_slice(), first, &[1.0]);
            }
        }
    }

    /// Adds b and W to the location's predictor, and to its slopes if they are wanted.
    fn modulate(&mut self, model: &Model, block: &Block, curves: &[[Vec<f64>; 4]], curved: bool) {
        if curved && !curves.is_empty() {
            self.slopes
                .iter_mut()
                .zip([1.0, 0.0, 0.0])
                .for_each(|(slope, start)| slope.fill(start));
        }
        for (table, column) in curves.iter().zip(&model.designs[0].varying) {
            let targets = [&mut self.eta[0]].into_iter().chain(self.slopes.iter_mut());
            for (target, values) in targets.zip(table).take(if curved { 4 } else { 1 }) {
                block.spread(values, &mut self.spare[0]);
                add_product(target, 1.0, &column[block.rows.clone()], &self.spare[0]);
            }
        }
    }

    fn evaluate(&mut self, model: &Model, block: &Block, curved: bool) -> f64 {
        static ONES: [f64; BLOCK] = [1.0; BLOCK];
        fn or_ones<'a>(column: &'a Option<Vec<f64>>, block: &Block) -> &'a [f64] {
            column.as_ref().map_or(&ONES[..block.rows.len()], |column| &column[block.rows.clone()])
        }
        let mut total = 0.0;
        for outcome in &model.outcomes {
            let (y, slots) = (&outcome.y[block.rows.clone()], outcome.predictors.clone());
            let rows = Rows {
                y,
                size: or_ones(&outcome.size, block),
                weight: or_ones(&model.weights, block),
            };
            let (eta, out) = (&self.eta[slots.clone()], &mut self.derivatives[slots]);
            total += outcome.family.evaluate(rows, eta, curved, out);
        }
        total
    }
}
