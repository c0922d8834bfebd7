//! One pass over the rows: predictors, then the likelihood, then whatever sums the caller wants.
//!
//! A block goes through all three while it is in the cache. Blocks are dealt into shards by their
//! number alone, and the shards' sums are added in order, so threads do not change a result.

use std::ops::Range;

use super::Model;
use super::residuals::Precisions;
use super::runs::{Block, Index};
use super::visit::{Evaluated, Need, Plan, Sums, reserve};
use crate::math::vector::{Buffer, add_product, combine};
use crate::parallel;

/// The fewest blocks in a shard; fewer where they have more than this many columns in all.
const BLOCKS_IN_A_SHARD: usize = 32;
const COLUMNS_IN_A_SHARD: usize = 768;
/// The most shards; fewer where groups are crossed, since each then sums over all of their cells.
const MOST_SHARDS: [usize; 2] = [32, 8];
/// Derivatives are remembered if they take no more than this many buffers a block, or in all.
const MOST_REMEMBERED: [usize; 2] = [4, 60_000];
/// Past this many buffers, the nodes of a quadrature would leave the cache, and are worked out again.
const MOST_FOR_NODES: usize = 8_000;

/// A value for each parameter and each effect.
#[derive(Clone, Copy)]
pub(crate) struct Point<'a> {
    pub parameters: &'a [f64],
    pub effects: &'a [f64],
}

/// A predictor's values at each of its anchors.
pub(super) struct AtAnchors {
    pub anchors: Vec<f64>,
    /// For each curve, its value and three derivatives.
    curves: Vec<[Vec<f64>; 4]>,
}

/// What is kept of a block between passes.
#[derive(Default)]
struct Memory {
    derivatives: Vec<Buffer>,
    /// By predictor, its additive part.
    additive: Vec<Buffer>,
}

struct Scratch {
    /// By place.
    eta: Vec<Buffer>,
    slopes: Vec<Option<Box<[Buffer; 3]>>>,
    spare: Vec<Buffer>,
}

struct Shard<'a> {
    blocks: &'a [Block],
    /// The cells of each index that its rows are in.
    ranges: Vec<Range<usize>>,
    /// One for each block, or else one for them all.
    memories: Vec<Memory>,
    scratch: Scratch,
    sums: Sums,
}

/// Makes passes over one model's rows, with space that is allocated once.
pub(crate) struct Sweeper<'a> {
    pub model: &'a Model,
    shards: Vec<Shard<'a>>,
    ranges: Vec<Range<usize>>,
    tables: Vec<AtAnchors>,
    merged: Sums,
    /// If blocks are remembered, the globals that their additive parts are for.
    remembered: Option<Vec<f64>>,
}

/// What all the blocks of a pass share.
#[derive(Clone, Copy)]
struct Pass<'a> {
    model: &'a Model,
    point: Point<'a>,
    tables: &'a [AtAnchors],
    precisions: Option<&'a Precisions>,
    /// Whether the additive parts are remembered, and whether they are up to date.
    additive: Option<bool>,
}

impl<'a> Sweeper<'a> {
    /// A sweeper that `remembers` suits repeated passes at the same globals.
    pub fn new(model: &'a Model, remembers: bool) -> Self {
        Self::on_blocks(model, &model.layout.blocks, remembers)
    }

    /// One whose sums are over these blocks alone.
    pub(super) fn on_blocks(model: &'a Model, all: &'a [Block], remembers: bool) -> Self {
        let indices = &model.layout.indices;
        let buffers = model.likelihoods.buffers() + model.predictors.len();
        let remembers = remembers
            && (buffers <= MOST_REMEMBERED[0] || buffers * all.len() <= MOST_REMEMBERED[1]);
        let zero = || Buffer::filled(0.0);
        let slopes =
            |curves: &[_]| (!curves.is_empty()).then(|| Box::new([zero(), zero(), zero()]));
        let shard = |blocks: &'a [Block]| Shard {
            blocks,
            ranges: indices.iter().map(|index| index.cells(blocks)).collect(),
            memories: (0..if remembers { blocks.len() } else { 1 })
                .map(|_| Memory::default())
                .collect(),
            scratch: Scratch {
                eta: vec![zero(); model.predictors.len()],
                slopes: model
                    .predictors
                    .iter()
                    .map(|predictor| slopes(&predictor.curves))
                    .collect(),
                spare: vec![zero(); 2],
            },
            sums: Sums::default(),
        };
        // An even number of equal shards keeps two threads equally busy.
        let most = MOST_SHARDS[usize::from(model.strata().chain < model.groupings.len())];
        let least = (COLUMNS_IN_A_SHARD / model.parameters.len()).clamp(8, BLOCKS_IN_A_SHARD);
        let pairs = (all.len() / (2 * least)).min(most / 2);
        let shards: Vec<Shard> =
            all.chunks(all.len().div_ceil((2 * pairs).max(1))).map(shard).collect();
        let cells = |index: usize| model.layout.cells[index];
        let table = |index: usize| {
            let zeros = || vec![0.0; cells(model.anchor_index(index))];
            let curves =
                model.predictors[index].curves.iter().map(|_| std::array::from_fn(|_| zeros()));
            AtAnchors { anchors: zeros(), curves: curves.collect() }
        };
        Self {
            model,
            ranges: (0..indices.len()).map(|index| 0..cells(index)).collect(),
            tables: (0..model.predictors.len()).map(table).collect(),
            merged: Sums::default(),
            remembered: remembers.then(Vec::new),
            shards,
        }
    }

    /// Each predictor's values at its anchors at `point`.
    pub(super) fn tabulate(&mut self, Point { parameters, effects }: Point) -> &[AtAnchors] {
        for (predictor, AtAnchors { anchors, curves }) in
            self.model.predictors.iter().zip(&mut self.tables)
        {
            anchors.fill(parameters[predictor.reference()]);
            if let Some(effect) = predictor.anchored {
                combine(anchors, &[effects], self.model.strata().range(effect).start, &[1.0]);
            }
            for (curve, table) in predictor.curves.iter().zip(curves) {
                for (group, &theta) in anchors.iter().enumerate() {
                    let jet = curve.basis.combine(theta, &parameters[curve.parameters.clone()]);
                    table.iter_mut().zip(jet).for_each(|(column, value)| column[group] = value);
                }
            }
        }
        &self.tables
    }

    /// One predictor's value for each row at `point`.
    pub fn predictor(&mut self, point: Point, index: usize) -> Vec<f64> {
        self.tabulate(point);
        let (model, scratch) = (self.model, &mut self.shards[0].scratch);
        let (pass, mut values) = (
            Pass { model, point, tables: &self.tables, precisions: None, additive: None },
            Vec::new(),
        );
        for block in &model.layout.blocks {
            scratch.predict(pass, block, &mut Vec::new());
            scratch.modulate(pass, block, 0..1);
            values.extend(&scratch.eta[model.likelihoods.place(index)][..block.rows.len()]);
        }
        values
    }

    /// The first of a block's buffers that a pass uses, and whether they hold its derivatives already.
    fn whereabouts(&self, need: Need) -> (usize, bool) {
        let (model, remembers) = (self.model, self.remembered.is_some());
        let (Need::Node(number) | Need::NodeAgain(number)) = need else {
            return (0, need == Need::Again && remembers);
        };
        let earlier = number * model.predictors.len();
        // Curves would need their tables of that point too.
        match remembers
            && !model.has_curves()
            && earlier * model.layout.blocks.len() < MOST_FOR_NODES
        {
            true => (model.likelihoods.buffers() + earlier, need == Need::NodeAgain(number)),
            false => (0, false),
        }
    }

    /// Calls `visit` with each block, spare buffers and the sums. Returns their totals.
    pub(super) fn run(
        &mut self,
        point: Point,
        plan: Plan,
        visit: impl Fn(Evaluated, &mut Vec<Buffer>, &mut Sums) + Sync,
    ) -> (&Sums, &[AtAnchors]) {
        let (model, curved) = (self.model, matches!(plan.need, Need::Curved | Need::Again));
        let (place, is_known) = self.whereabouts(plan.need);
        if !is_known {
            self.tabulate(point);
        }
        let globals = &point.parameters[..model.scales().start];
        let additive = self
            .remembered
            .as_mut()
            .map(|known| std::mem::replace(known, globals.to_vec()) == globals);
        let precisions =
            (!is_known).then(|| model.likelihoods.prepare(model, point.parameters)).flatten();
        let pass =
            Pass { model, point, tables: &self.tables, precisions: precisions.as_ref(), additive };
        let buffers = if curved { model.likelihoods.buffers() } else { model.predictors.len() };
        parallel::for_each(
            &mut self.shards,
            |Shard { blocks, ranges, memories, scratch, sums }| {
                sums.reset(plan, ranges);
                for (number, block) in blocks.iter().enumerate() {
                    let memory = &mut memories[if additive.is_some() { number } else { 0 }];
                    if !is_known {
                        reserve(&mut memory.derivatives, place + buffers);
                        scratch.predict(pass, block, &mut memory.additive);
                    }
                    scratch.modulate(
                        pass,
                        block,
                        usize::from(is_known)..if curved { 4 } else { 1 },
                    );
                    if !is_known {
                        let (rows, out) = (
                            (model, block, pass.precisions),
                            (&mut memory.derivatives[place..], &mut scratch.spare),
                        );
                        sums.value += model.likelihoods.evaluate(rows, (&scratch.eta, curved), out);
                    }
                    let rows = Evaluated {
                        model,
                        block,
                        buffers: &memory.derivatives[place..],
                        slopes: &scratch.slopes,
                    };
                    visit(rows, &mut scratch.spare, sums);
                }
            },
        );
        if let [only] = self.shards.as_slice()
            && only.ranges == self.ranges
        {
            return (&only.sums, &self.tables);
        }
        self.merged.reset(plan, &self.ranges);
        for Shard { sums, ranges, .. } in &self.shards {
            self.merged.value += sums.value;
            combine(&mut self.merged.totals, &[&sums.totals[..]], 0, &[1.0]);
            for (&[index, first, start], [.., whole]) in sums.places.iter().zip(&self.merged.places)
            {
                let cells = &mut self.merged.cells[whole + first..][..ranges[index].len()];
                combine(cells, &[&sums.cells[..]], start, &[1.0]);
            }
        }
        (&self.merged, &self.tables)
    }
}

impl Scratch {
    /// Sets the predictors, but for their curves.
    fn predict(
        &mut self,
        Pass { model, point, tables, additive, .. }: Pass,
        block: &Block,
        memory: &mut Vec<Buffer>,
    ) {
        let (rows, first, mut remembered) = (block.rows.len(), block.rows.start, 0);
        for (index, (predictor, design)) in model.predictors.iter().zip(&model.designs).enumerate()
        {
            let eta = &mut self.eta[model.likelihoods.place(index)];
            model.layout.indices[model.anchor_index(index)].spread(
                block,
                &tables[index].anchors,
                eta,
            );
            let add_terms = |out: &mut [f64]| {
                combine(
                    out,
                    &design.additive,
                    first,
                    &point.parameters[predictor.additive_parameters()],
                );
                if design.offset.is_some() {
                    combine(out, design.offset.as_slice(), first, &[1.0]);
                }
            };
            if let Some(is_current) = additive.filter(|_| design.additive.len() > 3) {
                remembered += 1;
                reserve(memory, remembered);
                if !is_current {
                    memory[remembered - 1].fill(0.0);
                    add_terms(&mut memory[remembered - 1][..rows]);
                }
                combine(&mut eta[..rows], &memory[remembered - 1..remembered], 0, &[1.0]);
            } else {
                add_terms(&mut eta[..rows]);
            }
            for &effect in
                predictor.effects.iter().filter(|&&effect| predictor.anchored != Some(effect))
            {
                model.spread(block, [effect; 2], point.effects, &mut self.spare[0]);
                match model.effect_column(effect) {
                    Some(column) => {
                        add_product(eta, 1.0, &column[block.rows.clone()], &self.spare[0])
                    }
                    None => combine(&mut eta[..rows], &self.spare[..1], 0, &[1.0]),
                }
            }
        }
    }

    /// Adds these `orders` of b's and W's derivatives to the predictors and to their slopes.
    fn modulate(&mut self, Pass { model, tables, .. }: Pass, block: &Block, orders: Range<usize>) {
        for (index, slopes) in self.slopes.iter_mut().enumerate() {
            let Some(slopes) = slopes else { continue };
            slopes
                .iter_mut()
                .zip([1.0, 0.0, 0.0])
                .take(orders.end - 1)
                .for_each(|(slope, start)| slope.fill(start));
            let anchors: &Index = &model.layout.indices[model.anchor_index(index)];
            for (table, column) in tables[index].curves.iter().zip(&model.designs[index].varying) {
                let targets = [&mut self.eta[model.likelihoods.place(index)]]
                    .into_iter()
                    .chain(slopes.iter_mut());
                for (target, values) in targets.zip(table).take(orders.end).skip(orders.start) {
                    anchors.spread(block, values, &mut self.spare[0]);
                    add_product(target, 1.0, &column[block.rows.clone()], &self.spare[0]);
                }
            }
        }
    }
}
