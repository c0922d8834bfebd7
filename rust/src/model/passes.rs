//! The log-likelihood and its derivatives in the globals and the effects.
//!
//! For a row, l_m is the derivative of its log density in the predictor m, and z_a that of an
//! effect's predictor in the effect: 1, a column, or for an anchor with curves Z, whose own
//! derivatives are Z' and Z''. The effects' scores are G_a = sum l_m z_a, and their curvature is
//! A_ab = -sum l_mn z_a z_b, less sum l_m Z' where a and b are one such anchor.

use super::Model;
use super::sweep::{AtAnchors, Point, Sweeper};
use super::visit::{Evaluated, Need, Plan, Sums, reserve, scaled};
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{Buffer, add_product, multiply, project, sum};

/// Turns derivatives in the rows' predictors into derivatives in the effects, the globals or both.
///
/// Its tallies are one for each effect if they are wanted, and then `orders` for each curve: the
/// sums of its column times the derivatives in the predictor, in Z and in Z'.
pub(crate) struct PullBack {
    to_effects: bool,
    to_globals: bool,
    orders: usize,
    tallies: Vec<usize>,
}

impl PullBack {
    pub(super) fn new(model: &Model, [to_effects, to_globals]: [bool; 2], orders: usize) -> Self {
        let effects = model.effects.iter().map(|effect| effect.grouping).filter(|_| to_effects);
        let curves = model.predictors.iter().enumerate().flat_map(|(index, predictor)| {
            std::iter::repeat_n(model.anchor_index(index), orders * predictor.curves.len())
        });
        Self { to_effects, to_globals, orders, tallies: effects.chain(curves).collect() }
    }

    /// For [`Sweeper::gradient`].
    pub fn of_gradient(model: &Model) -> Self {
        Self::new(model, [true; 2], 1)
    }

    pub(super) fn plan(&self, model: &Model, need: Need) -> Plan<'_> {
        Plan {
            need,
            totals: if self.to_globals { model.scales().start } else { 0 },
            tallies: &self.tallies,
        }
    }

    fn first_curve_tally(&self, model: &Model) -> usize {
        if self.to_effects { model.effects.len() } else { 0 }
    }

    /// Sums one block. `source(m, order)` is the derivative in the predictor m, in its Z or its Z'.
    pub(super) fn sum<'a>(
        &self,
        rows: Evaluated,
        source: impl Fn(usize, usize) -> &'a Buffer,
        (product, sums): (&mut Buffer, &mut Sums),
    ) {
        let (model, range) = (rows.model, rows.block.rows.clone());
        let mut tally = self.first_curve_tally(model);
        for (index, (predictor, design)) in model.predictors.iter().zip(&model.designs).enumerate()
        {
            let values = source(index, 0);
            if self.to_globals {
                project(
                    &values[..range.len()],
                    &design.additive,
                    range.start,
                    &mut sums.totals[predictor.additive_parameters()],
                );
                sums.totals[predictor.reference()] += sum(&values[..range.len()]);
            }
            for &effect in predictor.effects.iter().filter(|_| self.to_effects) {
                sums.collect(rows, effect, scaled(values, rows.column(effect), product));
            }
            for (column, order) in
                design.varying.iter().flat_map(|column| (0..self.orders).map(move |k| (column, k)))
            {
                multiply(product, &column[range.clone()], source(index, order));
                sums.collect(rows, tally, product);
                tally += 1;
            }
        }
    }

    /// Overwrites the globals' entries of `gradient`, and `scores`, as far as they are wanted.
    pub(super) fn finish(
        &self,
        (model, parameters): (&Model, &[f64]),
        (sums, tables): (&Sums, &[AtAnchors]),
        gradient: &mut [f64],
        scores: &mut [f64],
    ) {
        gradient[..sums.totals.len()].copy_from_slice(&sums.totals);
        scores.copy_from_slice(&sums.cells[..scores.len()]);
        let mut tally = self.first_curve_tally(model);
        for (predictor, table) in model.predictors.iter().zip(tables) {
            let anchored = predictor
                .anchored
                .filter(|_| self.to_effects)
                .map(|effect| model.strata().range(effect).start);
            for curve in &predictor.curves {
                let by_order: [&[f64]; 3] =
                    std::array::from_fn(|order| sums.tally(tally + order.min(self.orders - 1)));
                for (group, &theta) in table.anchors.iter().enumerate() {
                    let along = |jet: &[f64]| {
                        by_order[..self.orders]
                            .iter()
                            .zip(jet)
                            .map(|(sums, d)| sums[group] * d)
                            .sum::<f64>()
                    };
                    let mut by_anchor = 0.0;
                    curve.basis.visit(theta, |k, jet| {
                        by_anchor += parameters[curve.parameters.start + k] * along(&jet[1..]);
                        if self.to_globals {
                            gradient[curve.parameters.start + k] += along(&jet);
                        }
                    });
                    if self.to_globals {
                        gradient[predictor.reference()] += by_anchor;
                    }
                    anchored.iter().for_each(|first| scores[first + group] += by_anchor);
                }
                tally += self.orders;
            }
        }
    }
}

/// `out = shares * values`, but zero where the share is negligible, even if the value has overflowed.
#[apply(vectorised)]
fn weigh(out: &mut [f64], shares: &[f64], values: &[f64]) {
    for ((out, share), value) in out.iter_mut().zip(shares).zip(values) {
        *out = if *share > 1e-200 { share * value } else { 0.0 };
    }
}

impl Sweeper<'_> {
    pub fn log_likelihood(&mut self, point: Point) -> f64 {
        self.run(point, Plan { need: Need::First, totals: 0, tallies: &[] }, |_, _, _| {}).0.value
    }

    /// The log-likelihood. Overwrites the globals' entries of `gradient`, and `scores` with G.
    pub fn gradient(
        &mut self,
        pull: &PullBack,
        point: Point,
        gradient: &mut [f64],
        scores: &mut [f64],
    ) -> f64 {
        let model = self.model;
        let (sums, tables) = self.run(point, pull.plan(model, Need::First), |rows, spare, sums| {
            pull.sum(rows, |predictor, _| rows.first(predictor), (&mut spare[0], sums));
        });
        pull.finish((model, point.parameters), (sums, tables), gradient, scores);
        sums.value
    }

    /// For a model with one outcome, the log-likelihood of each group of the first grouping. The point
    /// is the `node` of that number.
    pub fn group_log_likelihoods(&mut self, point: Point, node: usize) -> &[f64] {
        let weights = &self.model.outcomes[0].weights;
        let (sums, _) = self.run(
            point,
            Plan { need: Need::Node(node), totals: 0, tallies: &[0] },
            |rows, spare, sums| {
                // The family has just left the rows' values in the first spare buffer.
                let [values, product, ..] = spare.as_mut_slice() else { return };
                sums.collect(
                    rows,
                    0,
                    scaled(
                        values,
                        weights.as_ref().map(|all| &all[rows.block.rows.clone()]),
                        product,
                    ),
                );
            },
        );
        &sums.cells
    }

    /// With one effect too, the [`gradient`](Self::gradient) at that node, with each group counted by
    /// its share.
    pub fn shared_gradient(
        &mut self,
        (point, node, shares): (Point, usize, &[f64]),
        gradient: &mut [f64],
        scores: &mut [f64],
    ) {
        let (model, pull) = (self.model, PullBack::of_gradient(self.model));
        let sums = self.run(point, pull.plan(model, Need::NodeAgain(node)), |rows, spare, sums| {
            reserve(spare, 1 + model.predictors.len());
            let [work, shared @ ..] = spare.as_mut_slice() else { return };
            rows.spread([0, 0], shares, work);
            (0..model.predictors.len())
                .for_each(|index| weigh(&mut shared[index], work, rows.first(index)));
            pull.sum(rows, |predictor, _| &shared[predictor], (work, sums));
        });
        pull.finish((model, point.parameters), sums, gradient, scores);
    }

    /// The log-likelihood, G, and the values of A.
    pub fn effect_derivatives(&mut self, point: Point) -> (f64, Vec<f64>, Vec<f64>) {
        let (model, count) = (self.model, self.model.effects.len());
        let cells = (0..count).map(|a| [a, a]).chain(model.effect_pairs());
        let tallies: Vec<usize> = cells.map(|pair| model.index_of(pair)).collect();
        let plan = Plan { need: Need::Curved, totals: 0, tallies: &tallies };
        let (sums, _) = self.run(point, plan, |rows, spare, sums| {
            reserve(spare, 2);
            let [once, twice, ..] = spare.as_mut_slice() else { return };
            for (tally, [a, b]) in (count..).zip(model.effect_pairs()) {
                let [m, n] = [a, b].map(|effect| model.effects[effect].predictor);
                if a == b {
                    sums.collect(rows, a, scaled(rows.first(m), rows.z(a), once));
                }
                if let Some([z, bend, _]) = rows.bends(a).filter(|_| a == b) {
                    multiply(once, z, rows.second(m, m));
                    multiply(twice, z, once);
                    add_product(twice, 1.0, bend, rows.first(m));
                    sums.collect(rows, tally, twice);
                } else if model.likelihoods.partners(m).contains(&n) {
                    sums.collect(
                        rows,
                        tally,
                        scaled(scaled(rows.second(m, n), rows.z(a), once), rows.z(b), twice),
                    );
                }
            }
        });
        let (scores, bends) = sums.cells.split_at(model.strata().size());
        (sums.value, scores.to_vec(), bends.iter().map(|bend| -bend).collect())
    }
}
